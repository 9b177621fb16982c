/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The one policy by which the control plane's tables age and give way. A table keeps its entries
 * here, by rank and by last use. Control plane.
 *
 * In a full table a surplus entry gives way first, and then the least recently used overheard one.
 * Overheard entries may take an eighth of a table from live ones, since every live peer begins as
 * one, and more only from those unused for a minute. A surplus newcomer replaces only a surplus
 * entry. Entries beyond a node's share go after ten idle minutes. Eviction looks at the datapath's
 * mark of use on each entry that it is about to take.
 */

#ifndef IPOIB_UTIL_LRU_H
#define IPOIB_UTIL_LRU_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

/* No entry gives way to an equal until it has been unused for this long. */
#define IPOIB_LRU_IDLE_MS 1000

enum ipoib_rank {
	IPOIB_RANK_SURPLUS, /* Came when its owner had its share already. */
	IPOIB_RANK_OVERHEARD,
	IPOIB_RANK_LIVE, /* The application's traffic has needed it. */
	IPOIB_RANK_KEPT, /* Configured; it never gives way. */
	IPOIB_RANKS,
};

struct ipoib_lru_entry {
	TAILQ_ENTRY(ipoib_lru_entry) link;
	uint32_t used_at; /* The low bits of ipoib_now(). */
	uint32_t index;
	uint16_t owner; /* The node that brought it, as a LID or a hash; 0 for the port itself. */
	uint8_t rank;
};

/* Takes the datapath's mark of use off an entry, and tells the rank that the use has earned. */
typedef bool ipoib_take_use_fn(struct ipoib_lru_entry *entry, enum ipoib_rank *rank);

struct ipoib_lru {
	TAILQ_HEAD(, ipoib_lru_entry) lists[IPOIB_RANKS]; /* Least recently used first. */
	uint32_t counts[IPOIB_RANKS];
	struct ipoib_lru_entry *
		*entries; /* All, with no gaps. The last fills the place of one that goes. */
	uint32_t *owned;  /* How many each owner has. */
	ipoib_take_use_fn *take_use; /* May be NULL. */
	uint32_t count;
	uint32_t max;
	uint32_t share;
};

/* From the last entry to the first, so that the body may remove the one that it is at. */
#define IPOIB_LRU_FOREACH(item, table)                                                             \
	for (uint32_t at_ = (table)->count;                                                        \
	     at_-- > 0 &&                                                                          \
	     ((item) = container_of((table)->entries[at_], typeof(*(item)), lru), true);)

/* The owner that stands for a host behind the port; 0 for the port's own MAC, given as 0. */
static inline uint16_t
ipoib_mac_owner(uint64_t mac)
{
	return mac != 0 ? (mac * 0x9e3779b97f4a7c15 >> 32) % UINT16_MAX + 1 : 0;
}

static inline bool
ipoib_lru_full(const struct ipoib_lru *lru)
{
	return lru->count == lru->max;
}

int ipoib_lru_init(struct ipoib_lru *lru, uint32_t max, uint32_t share,
		   ipoib_take_use_fn *take_use);
void ipoib_lru_fini(struct ipoib_lru *lru);

/* The rank of an owner's next entry: the one asked for, or surplus. */
enum ipoib_rank ipoib_lru_rank_for(const struct ipoib_lru *lru, uint16_t owner,
				   enum ipoib_rank rank);
/* The table must not be full. */
void ipoib_lru_add(struct ipoib_lru *lru, struct ipoib_lru_entry *entry, uint16_t owner,
		   enum ipoib_rank rank);
void ipoib_lru_remove(struct ipoib_lru *lru, struct ipoib_lru_entry *entry);

/* Notes a use. It raises the entry to that rank, unless the entry is still surplus. */
void ipoib_lru_touch(struct ipoib_lru *lru, struct ipoib_lru_entry *entry, enum ipoib_rank rank);
/* Notes a use, and gives the entry exactly that rank. */
void ipoib_lru_move(struct ipoib_lru *lru, struct ipoib_lru_entry *entry, enum ipoib_rank rank);
/* Notes the datapath's use, and returns whether there was any. */
bool ipoib_lru_poll(struct ipoib_lru *lru, struct ipoib_lru_entry *entry);
/* Polls, and returns whether the entry is to be given back although the table has room. */
bool ipoib_lru_expired(struct ipoib_lru *lru, struct ipoib_lru_entry *entry);
uint32_t ipoib_lru_idle_ms(const struct ipoib_lru_entry *entry);

/* The least recently used entry of a rank, if it has been unused for that long. */
struct ipoib_lru_entry *ipoib_lru_oldest(struct ipoib_lru *lru, enum ipoib_rank rank,
					 uint32_t idle_ms);
/* The entry that should give way to a newcomer of that rank, or NULL if none should. */
struct ipoib_lru_entry *ipoib_lru_victim(struct ipoib_lru *lru, enum ipoib_rank newcomer);

#endif /* IPOIB_UTIL_LRU_H */
