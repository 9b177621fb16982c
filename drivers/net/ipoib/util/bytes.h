/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Unaligned loads and stores, in the byte order of the memory. */

#ifndef IPOIB_UTIL_BYTES_H
#define IPOIB_UTIL_BYTES_H

#include <stdint.h>
#include <string.h>

#include <rte_byteorder.h>
#include <rte_ether.h>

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
