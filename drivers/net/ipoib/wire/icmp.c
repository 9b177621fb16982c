/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Tells a sender behind the port that its packet does not fit the path. Any thread. */

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include <rte_mbuf_ptype.h>

#include "wire/inet.h"

static bool
is_icmp4_error(uint8_t type)
{
	return type == ICMP_DEST_UNREACH || type == ICMP_SOURCE_QUENCH || type == ICMP_REDIRECT ||
	       type == ICMP_TIME_EXCEEDED || type == ICMP_PARAMETERPROB;
}

/* RFC 1122, section 3.2.2, and RFC 4443, section 2.4 (e). */
static bool
may_answer(const struct ipoib_l3 *l3, const uint8_t *head, uint32_t head_len)
{
	bool v4 = RTE_ETH_IS_IPV4_HDR(l3->ptype) != 0;
	uint8_t type;

	if (l3->ptype == 0 || head_len < (v4 ? IPOIB_IPV4_LEN : IPOIB_IPV6_LEN) ||
	    !ipoib_ip_is_unicast(&l3->src))
		return false;
	if (v4 && (ipoib_get16(IPOIB_FIELD(head, rte_ipv4_hdr, fragment_offset)) &
		   RTE_IPV4_HDR_OFFSET_MASK) != 0)
		return false;
	if ((l3->ptype & RTE_PTYPE_L4_MASK) != RTE_PTYPE_L4_ICMP || l3->l4_offset >= head_len)
		return true;
	type = head[l3->l4_offset];
	if (v4)
		return !is_icmp4_error(type);
	return (type & ICMP6_INFOMSG_MASK) != 0 && type != ND_REDIRECT;
}

uint32_t
ipoib_too_big_build(const struct ipoib_l3 *l3, const uint8_t *head, uint32_t head_len, uint16_t mtu,
		    uint8_t out[IPOIB_TOO_BIG_LEN])
{
	const struct ipoib_ip *from = ipoib_ip_is_unicast(&l3->dst) ? &l3->dst : &l3->src;
	bool v4 = RTE_ETH_IS_IPV4_HDR(l3->ptype) != 0;
	/* The two versions share this layout (RFC 1191, section 4). */
	const struct icmp6_hdr icmp = {
		.icmp6_type = v4 ? ICMP_DEST_UNREACH : ICMP6_PACKET_TOO_BIG,
		.icmp6_code = v4 ? ICMP_FRAG_NEEDED : 0,
		.icmp6_mtu = rte_cpu_to_be_32(mtu),
	};
	uint32_t offset, len;

	head_len = RTE_MIN(head_len, l3->len);
	head_len = RTE_MIN(head_len, IPOIB_CLASSIFY_LEN);
	if (!may_answer(l3, head, head_len))
		return 0;

	offset = ipoib_inet_icmp_begin(out, v4, from, &l3->src);
	memcpy(out + offset, &icmp, sizeof(icmp));
	memcpy(out + offset + sizeof(icmp), head, head_len);
	len = offset + sizeof(icmp) + head_len;
	ipoib_inet_seal(out, offset, len, v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6);
	return len;
}
