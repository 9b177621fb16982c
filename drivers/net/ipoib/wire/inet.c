/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* IP headers and checksums of the packets that the driver checks, rewrites or builds. Any thread.
 */

#include <netinet/icmp6.h>

#include <rte_udp.h>

#include <rte_ipoib_cksum.h>

#include "wire/inet.h"

/* Neighbour discovery demands it (RFC 4861, section 3.1). */
#define HOP_LIMIT 255

bool
ipoib_inet_is(enum ipoib_kind kind, const uint8_t *pkt, uint32_t len, struct ipoib_l3 *l3)
{
	if (len == 0)
		return false;
	ipoib_classify(
		rte_cpu_to_be_16(ipoib_pkt_is_v4(pkt) ? RTE_ETHER_TYPE_IPV4 : RTE_ETHER_TYPE_IPV6),
		pkt, len, l3);
	return l3->kind == kind;
}

static uint16_t
message_sum(const uint8_t *pkt, uint32_t offset, uint32_t len, uint8_t proto)
{
	uint64_t sum = 0;

	if (proto == IPPROTO_UDP || proto == IPPROTO_ICMPV6)
		rte_ipoib_cksum_pseudo(pkt, offset, proto, len - offset, &sum);
	return rte_ipoib_cksum_fold(sum + rte_ipoib_cksum_partial(pkt + offset, len - offset));
}

bool
ipoib_inet_cksum_ok(const uint8_t *pkt, uint32_t offset, uint32_t len, uint8_t proto)
{
	if (ipoib_pkt_is_v4(pkt) && rte_raw_cksum(pkt, offset) != UINT16_MAX)
		return false;
	if (proto == IPPROTO_UDP &&
	    ipoib_get16(IPOIB_FIELD(pkt + offset, rte_udp_hdr, dgram_cksum)) == 0)
		return true;
	return message_sum(pkt, offset, len, proto) == UINT16_MAX;
}

static void
seal_ipv4(uint8_t *pkt, uint32_t offset, uint32_t len)
{
	uint8_t *field = IPOIB_FIELD(pkt, rte_ipv4_hdr, hdr_checksum);
	uint16_t cksum;

	ipoib_put16(IPOIB_FIELD(pkt, rte_ipv4_hdr, total_length), len);
	ipoib_put16(field, 0);
	cksum = ~rte_raw_cksum(pkt, offset);
	memcpy(field, &cksum, sizeof(cksum));
}

void
ipoib_inet_seal(uint8_t *pkt, uint32_t offset, uint32_t len, uint8_t proto)
{
	uint8_t *field = IPOIB_FIELD(pkt + offset, icmp6_hdr, icmp6_cksum);
	uint16_t cksum;

	if (ipoib_pkt_is_v4(pkt))
		seal_ipv4(pkt, offset, len);
	else
		ipoib_put16(IPOIB_FIELD(pkt, ip6_hdr, ip6_plen), len - IPOIB_IPV6_LEN);

	if (proto == IPPROTO_UDP) {
		ipoib_put16(IPOIB_FIELD(pkt + offset, rte_udp_hdr, dgram_len), len - offset);
		field = IPOIB_FIELD(pkt + offset, rte_udp_hdr, dgram_cksum);
		/* The sender chose to do without (RFC 768). */
		if (ipoib_get16(field) == 0)
			return;
	}
	ipoib_put16(field, 0);
	cksum = ~message_sum(pkt, offset, len, proto);
	if (cksum == 0 && proto == IPPROTO_UDP)
		cksum = UINT16_MAX;
	memcpy(field, &cksum, sizeof(cksum));
}

uint32_t
ipoib_inet_icmp_begin(uint8_t *pkt, bool v4, const struct ipoib_ip *src, const struct ipoib_ip *dst)
{
	const struct rte_ipv4_hdr ip4 = {
		.version_ihl = RTE_IPV4_VHL_DEF,
		.time_to_live = HOP_LIMIT,
		.next_proto_id = IPPROTO_ICMP,
	};
	const struct ip6_hdr ip6 = {
		.ip6_flow = RTE_BE32(6u << 28),
		.ip6_nxt = IPPROTO_ICMPV6,
		.ip6_hlim = HOP_LIMIT,
	};

	if (v4) {
		memcpy(pkt, &ip4, sizeof(ip4));
		memcpy(IPOIB_FIELD(pkt, rte_ipv4_hdr, src_addr), &src->bytes[12], 4);
		memcpy(IPOIB_FIELD(pkt, rte_ipv4_hdr, dst_addr), &dst->bytes[12], 4);
		return sizeof(ip4);
	}
	memcpy(pkt, &ip6, sizeof(ip6));
	memcpy(IPOIB_FIELD(pkt, ip6_hdr, ip6_src), src->bytes, sizeof(src->bytes));
	memcpy(IPOIB_FIELD(pkt, ip6_hdr, ip6_dst), dst->bytes, sizeof(dst->bytes));
	return sizeof(ip6);
}
