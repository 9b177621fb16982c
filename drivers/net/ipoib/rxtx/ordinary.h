/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The test that admits a packet to the fast loops of both directions. They swap bytes with
 * <endian.h>: DPDK's functions are inline assembly on x86, which keeps the compiler from MOVBE.
 */

#ifndef IPOIB_RXTX_ORDINARY_H
#define IPOIB_RXTX_ORDINARY_H

#include <endian.h>
#include <netinet/in.h>

#include <rte_ip.h>
#include <rte_mbuf_ptype.h>
#include <rte_vect.h>

#include "util/bytes.h"

/* The shortest IP packet that ipoib_ordinary() may be given: IPv4 and UDP headers. */
#define IPOIB_ORDINARY_MIN_LEN 28u

#define IPOIB_DHCP_PORTS 64
#define IPOIB_DHCP_PORTS_MASK 0xfff8

/* Hides where a value came from, so that the compiler keeps it and not the values behind it. */
#define IPOIB_OPAQUE(value) __asm__("" : "+r"(value))

/* The packet type of TCP or UDP within l3, or 0 for another protocol. */
static __rte_always_inline uint32_t
ipoib_ordinary_type(uint8_t protocol, uint32_t l3)
{
	if (likely(protocol == IPPROTO_UDP))
		return l3 | RTE_PTYPE_L4_UDP;
	IPOIB_OPAQUE(protocol);
	return likely(protocol == IPPROTO_TCP) ? l3 | RTE_PTYPE_L4_TCP : 0;
}

/* The IPoIB header for an EtherType, as it lies in memory. */
static __rte_always_inline uint32_t
ipoib_header_word(rte_be16_t type)
{
	return RTE_BYTE_ORDER == RTE_LITTLE_ENDIAN ? type : (uint32_t)type << 16;
}

/*
 * Whether a packet is IPv4 with no options, no fragment, and not to a port from 64 to 71. DHCP's
 * two are among those, and one mask covers them. The type lies "back" bytes before the header.
 */
static __rte_always_inline bool
ipoib_is_simple_ipv4(const uint8_t *ip, unsigned int back)
{
#ifdef __AVX2__
	/* Sixteen words, from four bytes before the header. All must match but for the port. */
	const uint16_t early = back == 4 ? 0xffff : 0, late = ~early;
	const uint16_t type = RTE_BE16(RTE_ETHER_TYPE_IPV4);
	const __m256i mask =
		_mm256_setr_epi16(early, late, RTE_BE16(0xff00), 0, 0, RTE_BE16(0x3fff), 0, 0, 0, 0,
				  0, 0, 0, RTE_BE16(IPOIB_DHCP_PORTS_MASK), 0, 0);
	const __m256i wanted =
		_mm256_setr_epi16(early & type, late & type, RTE_BE16(0x4500), 0, 0, 0, 0, 0, 0, 0,
				  0, 0, 0, RTE_BE16(IPOIB_DHCP_PORTS), 0, 0);
	const __m256i words = _mm256_loadu_si256((const void *)(ip - 4));

	return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi16(words & mask, wanted)) ==
	       ~(3u << (4 + 22));
#else
	return ipoib_load16(ip - back) == RTE_BE16(RTE_ETHER_TYPE_IPV4) && likely(ip[0] == 0x45) &&
	       likely((ipoib_load16(ip + 6) & RTE_BE16(0x3fff)) == 0) &&
	       likely((ipoib_load16(ip + 22) & RTE_BE16(IPOIB_DHCP_PORTS_MASK)) !=
		      RTE_BE16(IPOIB_DHCP_PORTS));
#endif
}

/*
 * Returns base with the packet's type added if it is whole, unpadded TCP or UDP with no options,
 * extension headers or link addresses in it. Otherwise returns 0, and ipoib_classify() decides.
 * The EtherType lies "back" bytes before the packet, 2 or 4; four bytes must be readable there.
 */
static __rte_always_inline uint32_t
ipoib_ordinary(const uint8_t *ip, unsigned int back, uint32_t len, uint32_t base)
{
	if (likely(ipoib_is_simple_ipv4(ip, back))) {
		if (unlikely(be16toh(ipoib_load16(ip + 2)) != (uint16_t)len))
			return 0;
		return ipoib_ordinary_type(ip[9], base | RTE_PTYPE_L3_IPV4_EXT_UNKNOWN);
	}
	if (unlikely(ipoib_load16(ip - back) != RTE_BE16(RTE_ETHER_TYPE_IPV6)) ||
	    unlikely((uint8_t)(ip[0] - 0x60) >= 0x10) ||
	    unlikely(be16toh(ipoib_load16(ip + 4)) + (uint32_t)sizeof(struct rte_ipv6_hdr) != len))
		return 0;
	return ipoib_ordinary_type(ip[6], base | RTE_PTYPE_L3_IPV6_EXT_UNKNOWN);
}

/* Copies 32 bytes in the widest moves that the file is built for. */
static __rte_always_inline void
ipoib_copy32(void *to, const void *from)
{
#ifdef __AVX2__
	_mm256_storeu_si256(to, _mm256_loadu_si256(from));
#else
	memcpy(to, from, 32);
#endif
}

/* Copies what lies between the first and the last 32 bytes of a range. */
static __rte_always_inline void
ipoib_copy_middle(uint8_t *to, const uint8_t *from, size_t len)
{
	for (size_t at = 32; at + 32 < len; at += 32) {
		ipoib_copy32(to + at, from + at);
		/* Keeps the compiler from turning the loop into a call. */
		IPOIB_OPAQUE(at);
	}
}

/* Copies at least 32 bytes, and touches none outside either range. */
static __rte_always_inline void
ipoib_copy_short(uint8_t *to, const uint8_t *from, size_t len)
{
	ipoib_copy32(to, from);
	ipoib_copy32(to + len - 32, from + len - 32);
	ipoib_copy_middle(to, from, len);
}

#endif /* IPOIB_RXTX_ORDINARY_H */
