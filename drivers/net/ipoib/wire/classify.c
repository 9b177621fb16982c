/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Tells plain IP from the packets that need translating. Any thread. */

#include <netinet/icmp6.h>
#include <netinet/igmp.h>

#include <rte_branch_prediction.h>
#include <rte_udp.h>

#include "wire/parse.h"

/* The unit of an extension header's length, and so the least that one takes. */
#define IPV6_EXT_UNIT 8u

#define V4(l4) (RTE_PTYPE_L3_IPV4_EXT_UNKNOWN | RTE_PTYPE_L4_##l4)
#define V6(l4) (RTE_PTYPE_L3_IPV6_EXT_UNKNOWN | RTE_PTYPE_L4_##l4)

/* Each table names a default first, and then the exceptions. */
const uint16_t ipoib_ipv4_ptypes[256] = {
	[0 ... 255] = V4(NONFRAG), [IPPROTO_ICMP] = V4(ICMP), [IPPROTO_TCP] = V4(TCP),
	[IPPROTO_UDP] = V4(UDP),   [IPPROTO_SCTP] = V4(SCTP), [IPPROTO_IGMP] = 0,
};

const uint16_t ipoib_ipv6_ptypes[256] = {
	[0 ... 255] = V6(NONFRAG), [IPPROTO_FRAGMENT] = V6(FRAG), [IPPROTO_TCP] = V6(TCP),
	[IPPROTO_UDP] = V6(UDP),   [IPPROTO_SCTP] = V6(SCTP),	  [IPPROTO_ICMPV6] = 0,
	[IPPROTO_HOPOPTS] = 0,	   [IPPROTO_ROUTING] = 0,	  [IPPROTO_DSTOPTS] = 0,
};

static inline bool
is_dhcp_port(const uint8_t *port)
{
	uint16_t number = ipoib_get16(port);

	return number == IPOIB_DHCP_SERVER_PORT || number == IPOIB_DHCP_CLIENT_PORT;
}

static inline enum ipoib_kind
ipv4_kind(uint8_t proto, const uint8_t *l4, uint32_t len)
{
	if (proto == IPPROTO_UDP && len >= sizeof(struct rte_udp_hdr) &&
	    is_dhcp_port(IPOIB_FIELD(l4, rte_udp_hdr, dst_port)) &&
	    is_dhcp_port(IPOIB_FIELD(l4, rte_udp_hdr, src_port)))
		return IPOIB_KIND_DHCP;
	if (proto == IPPROTO_IGMP && len > 0 &&
	    (l4[0] == IGMP_V1_MEMBERSHIP_REPORT || l4[0] == IGMP_V2_MEMBERSHIP_REPORT ||
	     l4[0] == IGMP_V2_LEAVE_GROUP || l4[0] == IPOIB_IGMP_V3_REPORT))
		return IPOIB_KIND_IGMP_MLD;
	return IPOIB_KIND_DATA;
}

static inline void
classify_ipv4(const uint8_t *head, uint32_t len, struct ipoib_l3 *l3)
{
	uint32_t offset, total;
	uint8_t proto;

	if (unlikely(len < IPOIB_IPV4_LEN || !ipoib_pkt_is_v4(head)))
		return;
	offset = (head[0] & RTE_IPV4_HDR_IHL_MASK) * RTE_IPV4_IHL_MULTIPLIER;
	total = ipoib_get16(IPOIB_FIELD(head, rte_ipv4_hdr, total_length));
	if (unlikely(offset < IPOIB_IPV4_LEN || offset > total || total > len))
		return;

	l3->len = total;
	l3->l4_offset = offset;
	l3->src = ipoib_ip_from_v4(IPOIB_FIELD(head, rte_ipv4_hdr, src_addr));
	l3->dst = ipoib_ip_from_v4(IPOIB_FIELD(head, rte_ipv4_hdr, dst_addr));
	if (unlikely(ipoib_get16(IPOIB_FIELD(head, rte_ipv4_hdr, fragment_offset)) &
		     (RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK))) {
		l3->kind = IPOIB_KIND_DATA;
		l3->ptype = V4(FRAG);
		return;
	}
	proto = *IPOIB_FIELD(head, rte_ipv4_hdr, next_proto_id);
	l3->kind = ipv4_kind(proto, head + offset, total - offset);
	l3->ptype = proto == IPPROTO_IGMP ? V4(NONFRAG) : ipoib_ipv4_ptypes[proto];
}

static inline enum ipoib_kind
icmp6_kind(uint8_t type)
{
	if (type >= ND_ROUTER_SOLICIT && type <= ND_REDIRECT)
		return IPOIB_KIND_NEIGH;
	if (type == MLD_LISTENER_REPORT || type == MLD_LISTENER_REDUCTION ||
	    type == IPOIB_MLD_V2_REPORT)
		return IPOIB_KIND_IGMP_MLD;
	return IPOIB_KIND_DATA;
}

/* AH ends the walk like ESP: what it protects cannot be translated. */
static inline void
classify_ipv6_payload(const uint8_t *head, struct ipoib_l3 *l3)
{
	uint32_t sight = RTE_MIN(l3->len, IPOIB_CLASSIFY_LEN);
	uint8_t proto = *IPOIB_FIELD(head, ip6_hdr, ip6_nxt);
	uint32_t offset = IPOIB_IPV6_LEN;

	while (unlikely(proto == IPPROTO_HOPOPTS || proto == IPPROTO_ROUTING ||
			proto == IPPROTO_DSTOPTS) &&
	       offset + IPV6_EXT_UNIT <= sight) {
		size_t len = 0;

		proto = rte_ipv6_get_next_ext(head + offset, proto, &len);
		offset += len;
	}
	if (unlikely(proto == IPPROTO_FRAGMENT)) {
		l3->ptype |= RTE_PTYPE_L4_FRAG;
		offset += sizeof(struct ip6_frag);
		l3->l4_offset = offset <= sight ? offset : 0;
		return;
	}
	if (unlikely(offset > sight || proto == IPPROTO_HOPOPTS || proto == IPPROTO_ROUTING ||
		     proto == IPPROTO_DSTOPTS)) {
		l3->ptype |= RTE_PTYPE_L4_NONFRAG;
		return;
	}
	l3->l4_offset = offset;
	l3->ptype = proto == IPPROTO_ICMPV6 ? V6(ICMP) : ipoib_ipv6_ptypes[proto];
	if (proto == IPPROTO_ICMPV6 && offset < sight)
		l3->kind = icmp6_kind(head[offset]);
}

static inline void
classify_ipv6(const uint8_t *head, uint32_t len, struct ipoib_l3 *l3)
{
	uint32_t total;

	if (unlikely(len < IPOIB_IPV6_LEN || head[0] >> 4 != 6))
		return;
	total = IPOIB_IPV6_LEN + ipoib_get16(IPOIB_FIELD(head, ip6_hdr, ip6_plen));
	if (unlikely(total > len))
		return;

	l3->kind = IPOIB_KIND_DATA;
	l3->len = total;
	l3->ptype = RTE_PTYPE_L3_IPV6_EXT_UNKNOWN;
	l3->src = ipoib_ip_from_v6(IPOIB_FIELD(head, ip6_hdr, ip6_src));
	l3->dst = ipoib_ip_from_v6(IPOIB_FIELD(head, ip6_hdr, ip6_dst));
	classify_ipv6_payload(head, l3);
}

void
ipoib_classify(rte_be16_t type, const uint8_t *head, uint32_t len, struct ipoib_l3 *l3)
{
	*l3 = (struct ipoib_l3){.kind = IPOIB_KIND_MALFORMED, .len = len};

	if (type == RTE_BE16(RTE_ETHER_TYPE_IPV4))
		classify_ipv4(head, len, l3);
	else if (type == RTE_BE16(RTE_ETHER_TYPE_IPV6))
		classify_ipv6(head, len, l3);
	else if (type == RTE_BE16(RTE_ETHER_TYPE_ARP))
		l3->kind = IPOIB_KIND_NEIGH;
	else
		l3->kind = IPOIB_KIND_FOREIGN;
}
