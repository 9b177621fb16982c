/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Learns from ARP and neighbour discovery, and answers them unless the kernel does. Any lcore.
 * Each returns whether the packet is well-formed, and leaves it to the caller.
 */

#ifndef L3FWD_NEIGHBOUR_INPUT_H
#define L3FWD_NEIGHBOUR_INPUT_H

#include "ip/packet.h"
#include "port/link.h"

bool arp_input(struct worker *w, const struct iface *iface, const struct rte_mbuf *m);
/* Takes a solicitation, an advertisement or an MLD query, whose checksum is right. */
bool ndisc_input(struct worker *w, const struct link_origin *from, const struct rte_mbuf *m,
		 const struct ip_packet *packet);

#endif /* L3FWD_NEIGHBOUR_INPUT_H */
