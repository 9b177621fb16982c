/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Reads and writes IP headers of both versions. Any thread. */

#ifndef L3FWD_PACKET_H
#define L3FWD_PACKET_H

#include <rte_ip.h>

#include "base/lcore.h"
#include "table/multipath.h"

struct ip_packet {
	union ip_addr src;
	union ip_addr dst;
	bool ipv4;
	bool fragment;
	bool later_fragment;
	uint8_t ttl;
	uint8_t protocol;   /* past any extension headers */
	uint32_t l4_offset; /* from the IP header; 0 if this packet lacks that protocol's header */
};

static inline unsigned int
ip_version(const void *ip)
{
	return *(const uint8_t *)ip >> 4;
}

static __rte_always_inline void
ip_decrement_ttl(void *ip, bool ipv4)
{
	struct rte_ipv4_hdr *ip4 = ip;
	struct rte_ipv6_hdr *ip6 = ip;

	if (!ipv4) {
		ip6->hop_limits--;
		return;
	}
	/* RFC 1624, with the carry; the result is never 0xffff. */
	if (unlikely(ip4->hdr_checksum >= 0xffff - RTE_BE16(0x0100)))
		ip4->hdr_checksum++;
	ip4->hdr_checksum += RTE_BE16(0x0100);
	ip4->time_to_live--;
}

/* Whether the ports of TCP or UDP follow a bare header at OFFSET, in the first mbuf. */
static __rte_always_inline bool
ip_shows_ports(const struct rte_mbuf *m, const void *ip, uint16_t offset, bool ipv4)
{
	const struct rte_ipv4_hdr *ip4 = ip;
	const struct rte_ipv6_hdr *ip6 = ip;
	uint8_t protocol = ipv4 ? ip4->next_proto_id : ip6->proto;

	if (ipv4 && unlikely(ip4->version_ihl != RTE_IPV4_VHL_DEF ||
			     (ip4->fragment_offset &
			      RTE_BE16(RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK))))
		return false;
	if (unlikely(protocol != IPPROTO_TCP) && protocol != IPPROTO_UDP)
		return false;
	return likely(m->data_len >=
		      offset + (ipv4 ? sizeof(*ip4) : sizeof(*ip6)) + sizeof(uint32_t));
}

/* Of the addresses, and perhaps of the ports that follow. Its high bits are the good ones. */
static __rte_always_inline uint64_t
ip_flow_hash(const void *ip, bool with_ports, bool ipv4)
{
	size_t offset = ipv4 ? offsetof(struct rte_ipv4_hdr, src_addr)
			     : offsetof(struct rte_ipv6_hdr, src_addr);
	const char *addrs = (const char *)ip + offset;
	uint64_t flow = load64(addrs, 0);

	if (!ipv4)
		flow += load64(addrs, 1) + load64(addrs, 2) + load64(addrs, 3);
	if (likely(with_ports))
		flow += load32(addrs, ipv4 ? 2 : 8);
	return flow * UINT64_C(0x9e3779b97f4a7c15);
}

/* The slot of a multipath route that a packet takes. All fragments of one datagram agree. */
static __rte_always_inline size_t
ip_flow_slot(const struct rte_mbuf *m, const void *ip, uint16_t offset, bool ipv4)
{
	return ip_flow_hash(ip, ip_shows_ports(m, ip, offset, ipv4), ipv4) >> (64 - SLOT_BITS);
}

/* Whether the packet at OFFSET has a sound header and is whole. Takes any padding off. */
bool ip_accept(struct rte_mbuf *m, uint32_t offset, bool ipv4);
/* Describes a packet that has been accepted. */
struct ip_packet ip_describe(const struct rte_mbuf *m, uint32_t offset);

/* Each needs headroom for the header. */
void ip4_prepend(struct worker *w, struct rte_mbuf *m, union ip_addr src, union ip_addr dst,
		 uint8_t protocol);
void ip6_prepend(struct rte_mbuf *m, union ip_addr src, union ip_addr dst, uint8_t protocol,
		 uint8_t hop_limit);

/* Lowers the MSS of a TCP SYN, which starts its mbuf, to fit MTU. Returns whether it did. */
bool ip_clamp_mss(struct rte_mbuf *m, uint16_t mtu, uint16_t max_mss);

#endif /* L3FWD_PACKET_H */
