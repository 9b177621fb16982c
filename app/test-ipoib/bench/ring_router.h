/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The gateway's own code between two ring ports, driven by the caller's one thread. Port 0 has
 * native IPoIB framing and port 1 is Ethernet.
 */

#ifndef RING_ROUTER_H
#define RING_ROUTER_H

#include <rte_ring.h>

#include "port/tx.h"
#include "worker.h"

enum {
	IB_PORT,
	ETHER_PORT,
	RING_PORTS,
	VLAN_IFACE = MAX_PORTS,
};

extern struct rte_ring *into_port[RING_PORTS];
extern struct rte_ring *out_of_port[RING_PORTS];

/*
 * Starts EAL and the router, or exits. The ports have 10.P.0.1/16 and 2001:db8:P::1/64, and MTUs
 * of 65520 (2044 for datagrams) and 1500. Host 2 of each is the next hop to 172.(16+P)/16 and
 * 2001:db8:1P::/48. VLAN 100 of port 1 has the addresses of a port 2.
 *
 * With START_MIRRORS, the router runs with --kernel, and that function has to provide all this.
 */
struct worker *ring_router_start(void (*start_mirrors)(void));

/* Exits unless DONE. */
void require(bool done, const char *what);

/* Puts the access rules of two files in force. */
void ring_router_filter(struct worker *w, char *rules4, char *rules6);

/* Makes the ports, which pass on whatever they are given, count as able to segment. */
void ring_router_enable_gro(struct worker *w);

#endif /* RING_ROUTER_H */
