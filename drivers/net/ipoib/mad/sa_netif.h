/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The kernel's IPoIB interface (ib0) on a port and partition. Any thread. */

#ifndef IPOIB_MAD_SA_NETIF_H
#define IPOIB_MAD_SA_NETIF_H

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

/* Ordered: where the port has several interfaces, the highest state counts. */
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

/* Whether the kernel may hold memberships on the partition. */
static inline bool
ipoib_netif_may_join(enum ipoib_netif_state state)
{
	return state == IPOIB_NETIF_HIDDEN || state >= IPOIB_NETIF_UP;
}

/* Returns a netlink socket that is readable when an interface or address changes, or -errno. */
int ipoib_netif_events_open(void);
/* Empties it. Returns whether an interface of the port may have gone up, down or away. */
bool ipoib_netif_events_read(int fd, const union ibv_gid *port_gid);

#endif /* IPOIB_MAD_SA_NETIF_H */
