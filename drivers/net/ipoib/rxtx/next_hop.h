/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Finds the bridged host that a peer has meant as the next hop of a packet. Inside any gate, or in
 * the control plane. Threads that race, or die, lose a hint at the worst.
 */

#ifndef IPOIB_RXTX_NEXT_HOP_H
#define IPOIB_RXTX_NEXT_HOP_H

#include <rte_mbuf.h>

#include "table/tables.h"

/* The peer with a MAC has asked the whole subnet for an address. */
void ipoib_next_hop_asked(struct ipoib_tables *tables, uint64_t mac, const struct ipoib_ip *ip);
/* A peer has learnt that an address is at this port. */
void ipoib_next_hop_told(struct ipoib_tables *tables, struct ipoib_peer *peer,
			 const struct ipoib_ip *ip);
/* Every peer has learnt that an address at this port is a router's. */
void ipoib_next_hop_advertised(struct ipoib_tables *tables, const struct ipoib_ip *ip);
/* The bridged host with a MAC sends a peer a packet from an address that it has not announced. */
void ipoib_next_hop_forwarded(struct ipoib_tables *tables, const struct ipoib_peer *peer,
			      uint64_t mac, const struct ipoib_ip *source);
/*
 * It tells the peer that it has no route to an address. Returns whether to withhold that, so that
 * the peer tries again and reaches another host.
 */
bool ipoib_next_hop_refused(struct ipoib_tables *tables, const struct ipoib_peer *peer,
			    uint64_t mac, const struct ipoib_ip *dst);

/*
 * The MAC, or 0 for the port's, for a received frame whose IP destination no host has announced.
 * "seen" is the MAC that has sent from that address, or 0.
 */
uint64_t ipoib_next_hop(struct ipoib_tables *tables, const struct rte_mbuf *m, uint64_t seen);

#endif /* IPOIB_RXTX_NEXT_HOP_H */
