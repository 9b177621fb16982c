/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The parser of both bursts. It takes IP of any protocol, padded or fragmented, and leaves the rest
 * to ipoib_classify(): options, extension headers, and what holds link addresses or names groups.
 *
 * Bytes are swapped with <endian.h>. DPDK's functions are inline assembly on x86, which keeps the
 * compiler from MOVBE.
 */

#ifndef IPOIB_WIRE_PARSE_H
#define IPOIB_WIRE_PARSE_H

#include <endian.h>
#include <netinet/icmp6.h>
#include <stdalign.h>

#include <rte_mbuf_ptype.h>
#include <rte_vect.h>

#include "util/bytes.h"
#include "wire/inet.h"

/*
 * ipoib_parse() takes no shorter packet. It reads this much, or an IPv6 header and one more byte.
 */
#define IPOIB_PARSE_MIN_LEN 28u

#define IPOIB_TYPE_IPV4 RTE_BE16(RTE_ETHER_TYPE_IPV4)
#define IPOIB_TYPE_IPV6 RTE_BE16(RTE_ETHER_TYPE_IPV6)

struct ipoib_parsed {
	size_t len; /* As the IP header claims. */
	uint32_t ptype;
	uint32_t l4_offset;
	rte_be16_t type;
};

/* The packet types of unfragmented IPv4 and IPv6 by protocol; 0 where that does not settle it. */
extern const uint16_t ipoib_ipv4_ptypes[256];
extern const uint16_t ipoib_ipv6_ptypes[256];

/*
 * Answers most IPv4 packets' questions in one compare: no options, no fragment, not IGMP, and not
 * to a port from 64 to 71, among which are DHCP's. The portable code below it asks them one by one.
 */
static __rte_always_inline bool
ipoib_is_usual_ipv4(const uint8_t *ip, bool ether)
{
#ifdef __AVX2__
	/* Sixteen words from four bytes before the header. The EtherType is one of the first two.
	 */
#define FIELDS(version, fragment, proto, port)                                                     \
	RTE_BE16(version), 0, 0, RTE_BE16(fragment), RTE_BE16(proto), 0, 0, 0, 0, 0, 0,            \
		RTE_BE16(port)
	static const struct {
		alignas(32) uint16_t mask[16], wanted[16];
	} tests[] = {
		{{0xffff, 0, FIELDS(0xff00, 0x3fff, 0xff, 0xfff8)},
		 {IPOIB_TYPE_IPV4, 0, FIELDS(0x4500, 0, IPPROTO_IGMP, 64)}},
		{{0, 0xffff, FIELDS(0xff00, 0x3fff, 0xff, 0xfff8)},
		 {0, IPOIB_TYPE_IPV4, FIELDS(0x4500, 0, IPPROTO_IGMP, 64)}},
	};
#undef FIELDS
	const uint32_t must_differ = 3u << (4 + 8) | 3u << (4 + 22);
	__m256i fields = _mm256_loadu_si256((const void *)(ip - 4)) &
			 _mm256_load_si256((const void *)tests[ether].mask);
	__m256i equal =
		_mm256_cmpeq_epi16(fields, _mm256_load_si256((const void *)tests[ether].wanted));

	return (uint32_t)_mm256_movemask_epi8(equal) == ~must_differ;
#else
	RTE_SET_USED(ip);
	RTE_SET_USED(ether);
	return false;
#endif
}

static __rte_always_inline uint32_t
ipoib_ipv4_ptype(const uint8_t *ip)
{
	uint8_t proto = *IPOIB_FIELD(ip, rte_ipv4_hdr, next_proto_id);
	uint16_t port = ipoib_load16(ip + IPOIB_IPV4_LEN + sizeof(port));

	if (unlikely(ipoib_load16(IPOIB_FIELD(ip, rte_ipv4_hdr, fragment_offset)) &
		     RTE_BE16(RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK)))
		return RTE_PTYPE_L3_IPV4_EXT_UNKNOWN | RTE_PTYPE_L4_FRAG;
	if (unlikely(port == RTE_BE16(IPOIB_DHCP_SERVER_PORT) ||
		     port == RTE_BE16(IPOIB_DHCP_CLIENT_PORT)) &&
	    proto == IPPROTO_UDP)
		return 0;
	return ipoib_ipv4_ptypes[proto];
}

static __rte_always_inline uint32_t
ipoib_ipv6_ptype(const uint8_t *ip, size_t have)
{
	uint8_t proto = *IPOIB_FIELD(ip, ip6_hdr, ip6_nxt);

	if (likely(ipoib_ipv6_ptypes[proto] != 0))
		return ipoib_ipv6_ptypes[proto];
	/* Errors and echoes have the types below those of MLD and ND. */
	if (proto == IPPROTO_ICMPV6 && have > IPOIB_IPV6_LEN &&
	    ip[IPOIB_IPV6_LEN] <= ICMP6_ECHO_REPLY)
		return RTE_PTYPE_L3_IPV6_EXT_UNKNOWN | RTE_PTYPE_L4_ICMP;
	return 0;
}

/* The EtherType in the Ethernet header or the IPoIB header before ip. */
static __rte_always_inline rte_be16_t
ipoib_type_before(const uint8_t *ip, bool ether)
{
	return ipoib_load16(ip - (ether ? sizeof(rte_be16_t) : IPOIB_HDR_LEN));
}

/*
 * Parses the header at ip, of a packet that has "have" bytes with any padding. An Ethernet header
 * or the IPoIB header lies before it. The caller checks the length with ipoib_parsed_fits().
 */
static __rte_always_inline bool
ipoib_parse(const uint8_t *ip, bool ether, size_t have, struct ipoib_parsed *out)
{
	uint32_t ptype;

	if (likely(ipoib_is_usual_ipv4(ip, ether))) {
		ptype = ipoib_ipv4_ptypes[*IPOIB_FIELD(ip, rte_ipv4_hdr, next_proto_id)];
	} else {
		rte_be16_t type = ipoib_type_before(ip, ether);

		if (type == IPOIB_TYPE_IPV6 && likely(ip[0] >> 4 == 6)) {
			*out = (struct ipoib_parsed){
				IPOIB_IPV6_LEN +
					be16toh(ipoib_load16(IPOIB_FIELD(ip, ip6_hdr, ip6_plen))),
				ipoib_ipv6_ptype(ip, have), IPOIB_IPV6_LEN, IPOIB_TYPE_IPV6};
			return likely(out->ptype != 0);
		}
		if (unlikely(type != IPOIB_TYPE_IPV4) || unlikely(ip[0] != RTE_IPV4_VHL_DEF))
			return false;
		ptype = ipoib_ipv4_ptype(ip);
		if (unlikely(ptype == 0))
			return false;
	}
	*out = (struct ipoib_parsed){
		be16toh(ipoib_load16(IPOIB_FIELD(ip, rte_ipv4_hdr, total_length))), ptype,
		IPOIB_IPV4_LEN, IPOIB_TYPE_IPV4};
	return true;
}

static __rte_always_inline bool
ipoib_parsed_fits(const struct ipoib_parsed *parsed, size_t have)
{
	return likely(parsed->len - IPOIB_PARSE_MIN_LEN <= have - IPOIB_PARSE_MIN_LEN);
}

/* The IPoIB header for an EtherType, as it lies in memory. */
static __rte_always_inline uint32_t
ipoib_header_word(rte_be16_t type)
{
	return RTE_BYTE_ORDER == RTE_LITTLE_ENDIAN ? type : (uint32_t)type << 16;
}

#endif /* IPOIB_WIRE_PARSE_H */
