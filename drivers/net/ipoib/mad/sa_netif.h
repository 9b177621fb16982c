/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The kernel's IPoIB interface (ib0) on a port and partition. Any thread. */

#ifndef IPOIB_MAD_SA_NETIF_H
#define IPOIB_MAD_SA_NETIF_H

#include <net/if.h>
#include <netinet/in.h>
#include <stdint.h>

#include <infiniband/verbs.h>

/* In the order of how much an interface has to do with us. */
enum ipoib_netif_state {
	IPOIB_NETIF_NO_DRIVER, /* ib_ipoib is not loaded. */
	IPOIB_NETIF_HIDDEN,    /* The port's interfaces are in another network namespace. */
	IPOIB_NETIF_ELSEWHERE, /* They are all in other partitions. */
	IPOIB_NETIF_DOWN,
	IPOIB_NETIF_UP,
	IPOIB_NETIF_ADDRESSED, /* Up, with an IP address. */
};

struct ipoib_netif {
	enum ipoib_netif_state state;
	char name[IF_NAMESIZE]; /* From IPOIB_NETIF_DOWN on. */
	uint8_t scope;		/* Of its MGIDs; likewise. */
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} address; /* IPv4 if it has both kinds, AF_UNSPEC if it has none. */
};

/* Asks the kernel anew. Interfaces that cannot be listed count as hidden. */
struct ipoib_netif ipoib_netif_find(const union ibv_gid *port_gid, uint16_t pkey);

#endif /* IPOIB_MAD_SA_NETIF_H */
