/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Linux's cooked headers, as "tcpdump -i any" writes them. The library has no such link, so it is
 * shown a native IPoIB frame whose sender is the cooked header's interface, direction and address.
 * The copies of a forwarded packet are then different flows. One thread.
 */

#ifndef GRO_PCAP_COOKED_H
#define GRO_PCAP_COOKED_H

#include <pcap/sll.h>
#include <rte_ether.h>
#include <rte_mbuf.h>

/* The header that was taken off a packet. libpcap puts a VLAN tag behind it. */
struct cooked_header {
	uint8_t len;
	uint8_t bytes[SLL2_HDR_LEN + RTE_VLAN_HLEN];
};

/* Leaves a packet that is shorter than its header as it is, and saves no bytes. */
void cooked_to_native(struct rte_mbuf *m, int dlt, struct cooked_header *saved);

void cooked_restore(struct rte_mbuf *m, const struct cooked_header *saved);

#endif /* GRO_PCAP_COOKED_H */
