/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Sends what takes more than a new link header (RFC 1812, RFC 8200): it may wait for a neighbour,
 * be fragmented or be refused. Any lcore.
 *
 * The mbufs start at the IP header, and are consumed. Their port is the interface that received
 * them, or NO_IFACE for the router's own.
 */

#ifndef L3FWD_OUTPUT_H
#define L3FWD_OUTPUT_H

#include "table/neigh.h"

/* Forwards a packet that has passed all checks. */
void ip_output(struct worker *w, struct rte_mbuf *m);
/* Routes a packet of the router's own. A link-local destination is on the link of IFACE. */
void ip_output_own(struct worker *w, const struct iface *iface, struct rte_mbuf *m);
/* Drops a packet and tells its sender why, where icmp_error() has a message for REASON. */
void ip_reject(struct worker *w, struct rte_mbuf *m, enum counter reason);

/* Takes news of a neighbour as neigh_learn() does, and sends what has waited for it. */
void ip_learn(struct worker *w, const struct iface *iface, union ip_addr addr,
	      const union link_addr *link_addr, unsigned int flags);
/* Repeats solicitations, and ages neighbours. */
void ip_tick(struct worker *w);

#endif /* L3FWD_OUTPUT_H */
