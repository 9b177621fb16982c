/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

#ifndef RTE_IPOIB_CKSUM_H
#define RTE_IPOIB_CKSUM_H

/**
 * @file
 * The one's-complement sum of RFC 1071. Any thread or process may call these functions.
 *
 * As with rte_raw_cksum(), a sum is not complemented, is in the byte order of the data, and is zero
 * only if every byte is. No function reads a byte outside the range that it is given.
 *
 * rte_ipoib_cksum() and rte_ipoib_cksum_mbuf() return a finished sum. They use AVX2 where the CPU
 * and EAL's SIMD limit allow it.
 *
 * The inline functions use AVX2 if the calling file is compiled for it. They return partial sums,
 * which are below 2^56. Add those with +, along with any 16-bit or 32-bit words of a packet, and
 * finish with rte_ipoib_cksum_fold().
 */

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <rte_byteorder.h>
#include <rte_mbuf.h>
#include <rte_vect.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * Sum a buffer.
 *
 * @param buf
 *   The data, at any alignment.
 * @param len
 *   Its length in bytes.
 * @return
 *   The sum.
 */
uint16_t rte_ipoib_cksum(const void *buf, size_t len);

/**
 * Sum a range of a packet, whose segments may have any lengths.
 *
 * @param m
 *   The first mbuf of the packet.
 * @param off
 *   Offset of the range in the packet.
 * @param len
 *   Length of the range.
 * @param sum
 *   Receives the sum.
 * @return
 *   0, or -EINVAL if the range does not lie within the packet.
 */
int rte_ipoib_cksum_mbuf(const struct rte_mbuf *m, uint32_t off, uint32_t len, uint16_t *sum);

/**
 * Sum the pseudo-header of a packet that may have IPv4 options or IPv6 extension headers. A source
 * route or routing header gives the final destination, and a home address option the source.
 *
 * @param ip
 *   The IPv4 or IPv6 header.
 * @param l3_len
 *   Its length, with options or extension headers. These bytes must be contiguous.
 * @param proto
 *   The upper-layer protocol.
 * @param l4_len
 *   Length of the upper-layer header and its data.
 * @param sum
 *   Receives a partial sum.
 * @return
 *   0, -EINVAL if the headers are malformed, or -ENOTSUP if a routing header of an unknown type
 *   hides the final destination. The checksum can then be neither verified nor computed.
 */
int rte_ipoib_cksum_pseudo(const void *ip, uint32_t l3_len, uint8_t proto, uint32_t l4_len,
			   uint64_t *sum);

/** The longest buffer of rte_ipoib_cksum_partial(). Any IP packet but a jumbogram is shorter. */
#define RTE_IPOIB_CKSUM_PARTIAL_MAX 131072

/** @cond internal */

/* 2^16 - 1 divides 2^32 - 1 and 2^64 - 1, so words of any of these widths can be summed. */
static __rte_always_inline uint64_t
__rte_ipoib_cksum_word(const void *buf, size_t offset)
{
	uint32_t word;

	memcpy(&word, (const uint8_t *)buf + offset, sizeof(word));
	return word;
}

/* Adds 8 bytes to a sum of 64 bits, and the carry too. */
static __rte_always_inline uint64_t
__rte_ipoib_cksum_add(uint64_t sum, const void *buf, size_t offset)
{
	uint64_t word;

	memcpy(&word, (const uint8_t *)buf + offset, sizeof(word));
	sum += word;
	return sum + (sum < word);
}

/* Adding a word to its own halves swapped leaves their sum, carry included, in the upper half. */
static __rte_always_inline uint32_t
__rte_ipoib_cksum_fold32(uint64_t sum)
{
	return (uint32_t)((sum + (sum << 32 | sum >> 32)) >> 32);
}

static __rte_always_inline uint16_t
__rte_ipoib_cksum_fold16(uint32_t sum)
{
	return (uint16_t)((sum + (sum << 16 | sum >> 16)) >> 16);
}

/* Sums len % 16 bytes. */
static __rte_always_inline uint64_t
__rte_ipoib_cksum_short(const uint8_t *p, size_t len)
{
	uint64_t sum = 0;
	uint16_t half;

	if (len & 8) {
		sum += __rte_ipoib_cksum_word(p, 0) + __rte_ipoib_cksum_word(p, 4);
		p += 8;
	}
	if (len & 4) {
		sum += __rte_ipoib_cksum_word(p, 0);
		p += 4;
	}
	if (len & 2) {
		memcpy(&half, p, sizeof(half));
		sum += half;
		p += 2;
	}
	if (len & 1)
		sum += (uint64_t)*p * RTE_BE16(0x100);
	return sum;
}

#ifdef __AVX2__

/* 16 bytes as four 64-bit lanes. */
static __rte_always_inline __m256i
__rte_ipoib_cksum_16(const uint8_t *p)
{
	return _mm256_cvtepu32_epi64(_mm_loadu_si128((const __m128i_u *)p));
}

static __rte_always_inline __m256i
__rte_ipoib_cksum_32(const uint8_t *p)
{
	return _mm256_add_epi64(__rte_ipoib_cksum_16(p), __rte_ipoib_cksum_16(p + 16));
}

/* 64 bytes as eight 32-bit lanes. The instruction wants signed words, so each is 2^15 too low. */
static __rte_always_inline __m256i
__rte_ipoib_cksum_64(const uint8_t *p)
{
	const __m256i sign = _mm256_set1_epi16(INT16_MIN), one = _mm256_set1_epi16(1);
	__m256i a = _mm256_xor_si256(_mm256_loadu_si256((const __m256i_u *)p), sign);
	__m256i b = _mm256_xor_si256(_mm256_loadu_si256((const __m256i_u *)(p + 32)), sign);

	return _mm256_add_epi32(_mm256_madd_epi16(a, one), _mm256_madd_epi16(b, one));
}

/* Sums a multiple of 128 bytes into four 64-bit lanes. */
static __rte_always_inline __m256i
__rte_ipoib_cksum_blocks(const uint8_t *p, size_t len)
{
	/* A lane takes one word in 16 bytes. It starts with what they will lack. */
	__m256i lanes = _mm256_set1_epi32((int)(len / 16 << 15));
	const uint8_t *end = p + len;

	do {
		lanes = _mm256_add_epi32(lanes, _mm256_add_epi32(__rte_ipoib_cksum_64(p),
								 __rte_ipoib_cksum_64(p + 64)));
		p += 128;
	} while (p != end);
	return _mm256_cvtepu32_epi64(
		_mm_add_epi32(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256(lanes, 1)));
}

static __rte_always_inline uint64_t
__rte_ipoib_cksum_buffer(const uint8_t *p, size_t len)
{
	/* Read at offset n, this shuffle drops the first n bytes of a vector and appends zeros. */
	static const int8_t drop[32] = {0,  1,	2,  3,	4,  5,	6,  7,	8,  9,	10,
					11, 12, 13, 14, 15, -1, -1, -1, -1, -1, -1,
					-1, -1, -1, -1, -1, -1, -1, -1, -1, -1};
	size_t body = len - 1;
	__m256i lanes;
	__m128i half;

	if (len < 16)
		return __rte_ipoib_cksum_short(p, len);
	/* The last 1 to 16 bytes come from a load that ends with the buffer. */
	half = _mm_shuffle_epi8(_mm_loadu_si128((const __m128i_u *)(p + len - 16)),
				_mm_loadu_si128((const __m128i_u *)(drop + (-len & 15))));
	lanes = _mm256_cvtepu32_epi64(half);
	if (body >= 64) {
		if (body >= 128) {
			size_t blocks = body & ~(size_t)127;

			lanes = _mm256_add_epi64(lanes, __rte_ipoib_cksum_blocks(p, blocks));
			p += blocks;
		}
		if (body & 64) {
			lanes = _mm256_add_epi64(lanes, __rte_ipoib_cksum_32(p));
			lanes = _mm256_add_epi64(lanes, __rte_ipoib_cksum_32(p + 32));
			p += 64;
		}
	}
	if (body & 32) {
		lanes = _mm256_add_epi64(lanes, __rte_ipoib_cksum_32(p));
		p += 32;
	}
	if (body & 16)
		lanes = _mm256_add_epi64(lanes, __rte_ipoib_cksum_16(p));
	half = _mm_add_epi64(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256(lanes, 1));
	return (uint64_t)_mm_add_epi64(half, _mm_unpackhi_epi64(half, half))[0];
}

#else /* !__AVX2__ */

/* As many 64-bit words as the processor adds at once. */
#if defined(__SSE2__)
typedef __v2du __rte_ipoib_cksum_words;
#elif defined(__ARM_NEON)
typedef uint64x2_t __rte_ipoib_cksum_words;
#else
typedef uint64_t __rte_ipoib_cksum_words;
#endif

/* The sum of 64-bit words, which overflows, and that of their upper halves, which makes it good. */
struct __rte_ipoib_cksum_lanes {
	__rte_ipoib_cksum_words whole;
	__rte_ipoib_cksum_words upper;
};

static __rte_always_inline void
__rte_ipoib_cksum_16(struct __rte_ipoib_cksum_lanes *lanes, const uint8_t *p)
{
	__rte_ipoib_cksum_words words;

	for (size_t i = 0; i < 16; i += sizeof(words)) {
		memcpy(&words, p + i, sizeof(words));
		lanes->whole += words;
		lanes->upper += words >> 32;
	}
}

static __rte_always_inline uint64_t
__rte_ipoib_cksum_buffer(const uint8_t *p, size_t len)
{
	struct __rte_ipoib_cksum_lanes lanes;
	uint64_t sums[2] = {0, 0};

	memset(&lanes, 0, sizeof(lanes));
	for (const uint8_t *end = p + (len & ~(size_t)63); p != end; p += 64) {
		__rte_ipoib_cksum_16(&lanes, p);
		__rte_ipoib_cksum_16(&lanes, p + 16);
		__rte_ipoib_cksum_16(&lanes, p + 32);
		__rte_ipoib_cksum_16(&lanes, p + 48);
	}
	if (len & 32) {
		__rte_ipoib_cksum_16(&lanes, p);
		__rte_ipoib_cksum_16(&lanes, p + 16);
		p += 32;
	}
	if (len & 16) {
		__rte_ipoib_cksum_16(&lanes, p);
		p += 16;
	}
	lanes.whole += lanes.upper - (lanes.upper << 32);
	memcpy(sums, &lanes.whole, sizeof(lanes.whole));
	return sums[0] + sums[1] + __rte_ipoib_cksum_short(p, len);
}

#endif /* __AVX2__ */

/** @endcond */

/**
 * Finish a sum.
 *
 * @param sum
 *   A partial sum, or the total of several.
 * @return
 *   The sum in 16 bits: 0xffff over data whose checksum is right. Its complement is the checksum of
 *   data whose checksum field is zero.
 */
static __rte_always_inline uint16_t
rte_ipoib_cksum_fold(uint64_t sum)
{
	return __rte_ipoib_cksum_fold16(__rte_ipoib_cksum_fold32(sum));
}

/**
 * Sum a buffer, inline.
 *
 * @param buf
 *   The data, at any alignment.
 * @param len
 *   Its length in bytes, from 0 to RTE_IPOIB_CKSUM_PARTIAL_MAX.
 * @return
 *   A partial sum.
 */
static __rte_always_inline uint64_t
rte_ipoib_cksum_partial(const void *buf, size_t len)
{
	RTE_ASSERT(len <= RTE_IPOIB_CKSUM_PARTIAL_MAX);
	return __rte_ipoib_cksum_buffer((const uint8_t *)buf, len);
}

/**
 * Sum a range of a chain, inline. The segments may have any lengths.
 *
 * @param m
 *   Any mbuf of the chain.
 * @param off
 *   Offset of the range from the beginning of that mbuf's data.
 * @param len
 *   Length of the range, which must lie within the chain.
 * @return
 *   A partial sum.
 */
static inline uint64_t
rte_ipoib_cksum_partial_mbuf(const struct rte_mbuf *m, uint32_t off, uint32_t len)
{
	uint64_t total = 0;

	for (uint32_t done = 0; done < len; m = m->next) {
		uint32_t part = m->data_len;
		uint64_t sum;

		if (off >= part) {
			off -= part;
			continue;
		}
		part = RTE_MIN(part - off, len - done);
		sum = __rte_ipoib_cksum_fold32(rte_ipoib_cksum_partial(
			rte_pktmbuf_mtod_offset(m, const uint8_t *, off), part));
		/* At an odd offset the bytes change places, which is a multiplication by 256. */
		total += done & 1 ? sum << 8 : sum;
		done += part;
		off = 0;
	}
	return total;
}

/**
 * Sum an IPv4 header that has no options.
 *
 * @param ip
 *   Its 20 bytes, at any alignment.
 * @return
 *   A partial sum, which includes the checksum field.
 */
static __rte_always_inline uint64_t
rte_ipoib_cksum_ipv4_hdr(const void *ip)
{
	return __rte_ipoib_cksum_word(ip, 0) + __rte_ipoib_cksum_word(ip, 4) +
	       __rte_ipoib_cksum_word(ip, 8) +
	       (__rte_ipoib_cksum_word(ip, 12) + __rte_ipoib_cksum_word(ip, 16));
}

/**
 * Sum an IPv4 pseudo-header.
 *
 * @param src
 *   The source address, at any alignment.
 * @param dst
 *   The final destination, likewise.
 * @param proto
 *   The upper-layer protocol.
 * @param l4_len
 *   Length of the upper-layer header and its data, in the CPU's byte order.
 * @return
 *   A partial sum.
 */
static __rte_always_inline uint64_t
rte_ipoib_cksum_pseudo_ipv4(const void *src, const void *dst, uint8_t proto, uint32_t l4_len)
{
	/* Moving a number up by a byte makes it big-endian, as far as this sum can tell. */
	return __rte_ipoib_cksum_word(src, 0) + __rte_ipoib_cksum_word(dst, 0) +
	       ((uint64_t)l4_len + proto) * RTE_BE16(1);
}

/**
 * Sum an IPv6 pseudo-header.
 *
 * @param src
 *   The source or home address, at any alignment.
 * @param dst
 *   The final destination, likewise.
 * @param proto
 *   The upper-layer protocol.
 * @param l4_len
 *   Length of the upper-layer header and its data, in the CPU's byte order.
 * @return
 *   A partial sum.
 */
static __rte_always_inline uint64_t
rte_ipoib_cksum_pseudo_ipv6(const void *src, const void *dst, uint8_t proto, uint32_t l4_len)
{
	uint64_t sum = ((uint64_t)l4_len + proto) * RTE_BE16(1);

	sum = __rte_ipoib_cksum_add(__rte_ipoib_cksum_add(sum, src, 0), src, 8);
	sum = __rte_ipoib_cksum_add(__rte_ipoib_cksum_add(sum, dst, 0), dst, 8);
	return __rte_ipoib_cksum_fold32(sum);
}

#ifdef __cplusplus
}
#endif

#endif /* RTE_IPOIB_CKSUM_H */
