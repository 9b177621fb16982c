/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Makes ICMP messages of both versions. Any lcore. */

#ifndef L3FWD_ICMP_H
#define L3FWD_ICMP_H

#include "ip/packet.h"
#include "port/port.h"

/* The start of every message of either version. */
struct icmp_header {
	uint8_t type;
	uint8_t code;
	rte_be16_t checksum;
	rte_be16_t value[2]; /* IP headers are aligned to no more than this */
};

static inline bool
is_icmp(const struct ip_packet *packet)
{
	return packet->protocol == (packet->ipv4 ? IPPROTO_ICMP : IPPROTO_ICMPV6);
}

/* For the message that runs from OFFSET, in the first segment, to the end. */
bool icmp_checksum_is_right(const struct rte_mbuf *m, uint32_t offset, union ip_addr src,
			    union ip_addr dst);
void icmp_set_checksum(struct rte_mbuf *m, uint32_t offset, union ip_addr src, union ip_addr dst);
/* Makes a whole packet of the message in M. */
void icmp_finish(struct worker *w, struct rte_mbuf *m, union ip_addr src, union ip_addr dst);

bool icmp_can_answer(const struct worker *w, const struct iface *iface, union ip_addr src);

/*
 * Returns the packet that tells the sender of M why it is dropped, or NULL if REASON has no
 * message, or the rules or the rate forbid one. MTU is for DROP_TOO_BIG.
 */
struct rte_mbuf *icmp_error(struct worker *w, const struct rte_mbuf *m, enum counter reason,
			    uint16_t mtu);

#endif /* L3FWD_ICMP_H */
