/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Unaligned loads and stores, in the byte order of the memory. */

#ifndef IPOIB_UTIL_BYTES_H
#define IPOIB_UTIL_BYTES_H

#include <stdint.h>
#include <string.h>

#include <rte_atomic.h>
#include <rte_branch_prediction.h>
#include <rte_byteorder.h>
#include <rte_ether.h>
#include <rte_vect.h>

/* Runs a statement for each i below n, in rounds of a constant size that the compiler unrolls. */
#define IPOIB_UNROLLED(i, n, round, ...)                                                           \
	do {                                                                                       \
		size_t i = 0;                                                                      \
                                                                                                   \
		for (size_t rounds_ = (n) / (round); rounds_ > 0; rounds_--) {                     \
			for (size_t step_ = 0; step_ < (round); step_++, i++) {                    \
				__VA_ARGS__;                                                       \
			}                                                                          \
		}                                                                                  \
		for (size_t left_ = (n) % (round); left_ > 0; left_--, i++) {                      \
			__VA_ARGS__;                                                               \
		}                                                                                  \
	} while (0)

#define IPOIB_DEFINE_ACCESS(bits)                                                                  \
	static inline uint##bits##_t ipoib_load##bits(const void *from)                            \
	{                                                                                          \
		uint##bits##_t value;                                                              \
                                                                                                   \
		memcpy(&value, from, sizeof(value));                                               \
		return value;                                                                      \
	}                                                                                          \
	static inline void ipoib_store##bits(void *to, uint##bits##_t value)                       \
	{                                                                                          \
		memcpy(to, &value, sizeof(value));                                                 \
	}

IPOIB_DEFINE_ACCESS(16)
IPOIB_DEFINE_ACCESS(32)
IPOIB_DEFINE_ACCESS(64)

/* One move with AVX2, where gcc would split a memcpy() in two. */
static __rte_always_inline void
ipoib_copy32(void *to, const void *from)
{
#ifdef __AVX2__
	_mm256_storeu_si256(to, _mm256_loadu_si256(from));
#else
	memcpy(to, from, 32);
#endif
}

/* Copies 32 bytes or more, and touches none outside either range. For up to a few hundred. */
static __rte_always_inline void
ipoib_copy_short(uint8_t *to, const uint8_t *from, size_t len)
{
	ipoib_copy32(to, from);
	ipoib_copy32(to + len - 32, from + len - 32);
	while (len > 64) {
		len -= 32;
		ipoib_copy32(to + len - 32, from + len - 32);
		/* Keeps the compiler from making a call of this loop. */
		rte_compiler_barrier();
	}
}

/* A MAC as a word: its six bytes in memory order, then two zeros. */
#define IPOIB_MAC_MASK RTE_BE64(0xffffffffffff0000)

static inline uint64_t
ipoib_mac_word(const struct rte_ether_addr *mac)
{
	uint64_t word = 0;

	memcpy(&word, mac, sizeof(*mac));
	return word;
}

static inline struct rte_ether_addr
ipoib_word_mac(uint64_t word)
{
	struct rte_ether_addr mac;

	memcpy(&mac, &word, sizeof(mac));
	return mac;
}

#endif /* IPOIB_UTIL_BYTES_H */
