/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * A port's flow rules, and the index in which the datapath looks them up.
 *
 * A pattern is a masked comparison of a few words of the frame. The index is a set of hash tables,
 * each with a mask of its own, and a lookup probes them all. A rule may lie in any table whose mask
 * is part of its own, so that many masks need few tables (Daly and Torng's TupleMerge). rte_acl
 * and rte_hash cost more for each lookup, and rte_acl must build all anew for each change; see
 * doc/performance.rst.
 *
 * One thread at a time writes; the datapath reads without a lock, inside a gate.
 */

#ifndef IPOIB_TABLE_FLOW_H
#define IPOIB_TABLE_FLOW_H

#include <rte_hash_crc.h>
#include <rte_vect.h>

#include "util/gate.h"
#include "wire/parse.h"

#define IPOIB_MAX_FLOW_RULES 65536
/* Of each family. The last has an empty mask, and so takes any rule. */
#define IPOIB_FLOW_TABLES 32

enum ipoib_flow_family {
	IPOIB_FLOW_IPV4,
	IPOIB_FLOW_IPV6,
	IPOIB_FLOW_NOT_IP,
	IPOIB_FLOW_FAMILIES
};

/*
 * Patterns see a frame as an Ethernet header, an IP header with no options or extensions, and the
 * start of the next header. These bits take the place of IPv4's checksum and of IPv6's length.
 */
#define IPOIB_FLOW_NO_L4 1 /* A fragment, or too short for its protocol's header. */
#define IPOIB_FLOW_FRAGMENT 2
#define IPOIB_FLOW_LATER_FRAGMENT 4

#define IPOIB_FLOW_L4_LEN 16
#define IPOIB_FLOW_VIEW_LEN (RTE_ETHER_HDR_LEN + IPOIB_IPV6_LEN + IPOIB_FLOW_L4_LEN)

static __rte_always_inline int
ipoib_flow_bits_offset(bool v6)
{
	return v6 ? offsetof(struct ip6_hdr, ip6_plen)
		  : offsetof(struct rte_ipv4_hdr, hdr_checksum);
}

static inline int
ipoib_flow_proto_offset(bool v6)
{
	return v6 ? offsetof(struct ip6_hdr, ip6_nxt)
		  : offsetof(struct rte_ipv4_hdr, next_proto_id);
}

/* The IPv6 headers that patterns look past. AH and ESP count as protocols. */
static inline bool
ipoib_flow_is_extension(uint8_t proto)
{
	return proto == IPPROTO_HOPOPTS || proto == IPPROTO_ROUTING || proto == IPPROTO_FRAGMENT ||
	       proto == IPPROTO_DSTOPTS;
}

/*
 * The first words hold the bits above, the protocol, the addresses and the ports: two for IPv4, and
 * five for IPv6. The others are read only for a mask that has a bit in them.
 */
enum {
	IPOIB_FLOW_WORD_MACS = 5, /* And the next. */
	IPOIB_FLOW_WORD_IP = 7,
	IPOIB_FLOW_WORD_L4,
	IPOIB_FLOW_WORD_TCP, /* Other packets may end before it, so no table has it. */
	IPOIB_FLOW_WORDS,
};

static __rte_always_inline int
ipoib_flow_main_words(bool v6)
{
	return v6 ? 5 : 2;
}

/* From the IP header. */
static __rte_always_inline int
ipoib_flow_word_offset(int word, bool v6)
{
	if (word < IPOIB_FLOW_WORD_MACS)
		return (v6 ? 4 : 8) + 8 * word;
	if (word < IPOIB_FLOW_WORD_IP)
		return word == IPOIB_FLOW_WORD_MACS ? -RTE_ETHER_HDR_LEN : -8;
	if (word == IPOIB_FLOW_WORD_IP)
		return 0;
	return (v6 ? IPOIB_IPV6_LEN : IPOIB_IPV4_LEN) + 8 * (word - IPOIB_FLOW_WORD_L4);
}

struct ipoib_flow_mask {
	uint32_t others; /* A bit for each word after the first ones that is not 0. */
	uint64_t words[IPOIB_FLOW_WORDS];
};

struct ipoib_flow_pattern {
	struct ipoib_flow_mask mask;
	uint64_t values[IPOIB_FLOW_WORDS];
};

enum ipoib_flow_fate {
	IPOIB_FLOW_AS_USUAL,
	IPOIB_FLOW_QUEUE,
	IPOIB_FLOW_RSS,
	IPOIB_FLOW_DROP,
};

struct ipoib_flow_count {
	uint64_t hits;
	uint64_t bytes;
};

/* What these point to lies in EAL's memory. */
struct ipoib_flow_actions {
	uint64_t ol_flags;
	uint32_t mark;
	uint8_t fate;
	uint8_t queue;
	const struct ipoib_rss *rss;
	struct ipoib_flow_count *count; /* May be NULL. */
};

/* A rule, for one family. */
struct ipoib_flow_entry {
	struct ipoib_flow_entry *next; /* In the order of rank. */
	uint64_t rank;
	struct ipoib_flow_actions actions;
	struct ipoib_flow_pattern pattern;
	struct ipoib_flow_table *table;
};

struct ipoib_flow_table {
	uint32_t seed; /* Its number. */
	uint32_t nb_entries;
	struct ipoib_flow_mask mask;
};

/* The tables of a family share their buckets. An entry is compared in full, whoever finds it. */
struct ipoib_flow_tables {
	struct ipoib_flow_entry **buckets;
	uint32_t bucket_mask;
	struct ipoib_flow_table *end;
	struct ipoib_flow_table all[IPOIB_FLOW_TABLES];
};

/* One block of EAL's heap. An entry's place is used once, so a reader may stay on a removed one. */
struct ipoib_flow_index {
	struct ipoib_flow_tables families[IPOIB_FLOW_FAMILIES];
	uint32_t capacity;
	uint32_t used;
	struct ipoib_flow_entry entries[];
};

struct ipoib_flow_rule {
	LIST_ENTRY(ipoib_flow_rule) link;
	uint64_t rank; /* The lowest wins. Never UINT64_MAX. */
	struct ipoib_flow_actions actions;
	unsigned int families; /* A bit for each that has a pattern. */
	struct ipoib_flow_pattern patterns[IPOIB_FLOW_FAMILIES];
	struct ipoib_flow_entry *entries[IPOIB_FLOW_FAMILIES];
};

/* All zero when it has no rule. */
struct ipoib_flow_rules {
	LIST_HEAD(, ipoib_flow_rule) list;
	uint32_t count;
	uint32_t nb_entries;
	uint32_t credit; /* How many entries may be built anew only to make lookups cheaper. */
	bool untidy;	 /* A table has been added or emptied since the index was built. */
	struct ipoib_flow_index *index;
};

/* Makes a pattern of two views of a frame. Bits of the value that the mask lacks are ignored. */
void ipoib_flow_pattern_init(struct ipoib_flow_pattern *pattern, bool v6,
			     const uint8_t value[IPOIB_FLOW_VIEW_LEN],
			     const uint8_t mask[IPOIB_FLOW_VIEW_LEN]);

/*
 * These take constant time on average. Either may put another index, or NULL, into rules->index:
 * the caller then frees the former one with rte_free(), once nobody reads it.
 */
int ipoib_flow_rules_add(struct ipoib_flow_rules *rules, struct ipoib_flow_rule *rule);
void ipoib_flow_rules_remove(struct ipoib_flow_rules *rules, struct ipoib_flow_rule *rule);

/* DPDK's function asks for each word which instructions there are. The result is the same. */
static __rte_always_inline uint64_t
ipoib_flow_hash_word(uint64_t hash, uint64_t word)
{
#ifdef RTE_ARCH_X86_64
	return _mm_crc32_u64(hash, word);
#else
	return rte_hash_crc_8byte(word, hash);
#endif
}

/* A frame as patterns see it. "first" is its first word, with the bits. */
struct ipoib_flow_key {
	const uint8_t *ip;
	uint64_t first;
	bool v6;
};

static __rte_always_inline uint64_t
ipoib_flow_masked(struct ipoib_flow_key key, const struct ipoib_flow_mask *mask, int word)
{
	return mask->words[word] &
	       (word == 0 ? key.first
			  : ipoib_load64(key.ip + ipoib_flow_word_offset(word, key.v6)));
}

static __rte_always_inline struct ipoib_flow_entry **
ipoib_flow_bucket(const struct ipoib_flow_tables *tables, const struct ipoib_flow_table *table,
		  struct ipoib_flow_key key)
{
	const struct ipoib_flow_mask *mask = &table->mask;
	uint64_t hash = table->seed;

	for (int i = 0; i < ipoib_flow_main_words(key.v6); i++)
		hash = ipoib_flow_hash_word(hash, ipoib_flow_masked(key, mask, i));
	if (unlikely(mask->others != 0)) {
		for (int i = IPOIB_FLOW_WORD_MACS; i < IPOIB_FLOW_WORD_TCP; i++)
			hash = ipoib_flow_hash_word(hash, ipoib_flow_masked(key, mask, i));
	}
	return &tables->buckets[hash & tables->bucket_mask];
}

static __rte_always_inline bool
ipoib_flow_matches(const struct ipoib_flow_pattern *pattern, struct ipoib_flow_key key)
{
	const struct ipoib_flow_mask *mask = &pattern->mask;

	/* Rules of one bucket differ most often in their ports. */
	for (int i = ipoib_flow_main_words(key.v6) - 1; i >= 0; i--) {
		if (ipoib_flow_masked(key, mask, i) != pattern->values[i])
			return false;
	}
	if (likely(mask->others == 0))
		return true;
	for (int i = IPOIB_FLOW_WORD_MACS; i < IPOIB_FLOW_WORDS; i++) {
		if ((mask->others & RTE_BIT32(i)) &&
		    ipoib_flow_masked(key, mask, i) != pattern->values[i])
			return false;
	}
	return true;
}

/* The matching entry of the lowest rank, or NULL. */
static __rte_always_inline const struct ipoib_flow_entry *
ipoib_flow_lookup(const struct ipoib_flow_tables *tables, struct ipoib_flow_key key)
{
	const struct ipoib_flow_table *end = IPOIB_ACQUIRE(tables->end);
	const struct ipoib_flow_entry *found = NULL;
	uint64_t rank = UINT64_MAX;

	for (const struct ipoib_flow_table *table = tables->all; table != end; table++) {
		const struct ipoib_flow_entry *entry =
			IPOIB_ACQUIRE(*ipoib_flow_bucket(tables, table, key));

		for (; entry != NULL && entry->rank < rank; entry = IPOIB_ACQUIRE(entry->next)) {
			if (ipoib_flow_matches(&entry->pattern, key)) {
				found = entry;
				rank = entry->rank;
				break;
			}
		}
	}
	return found;
}

#endif /* IPOIB_TABLE_FLOW_H */
