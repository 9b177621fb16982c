/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Ranks, shares and eviction. Each call takes constant time, on average. Control plane. */

#include <errno.h>
#include <stdlib.h>

#include <rte_common.h>

#include "util/clock.h"
#include "util/lru.h"

/* What is only overheard may take this part of a table from entries that were live. */
#define OVERHEARD_FRACTION 8
/* Beyond that part, it takes only those that have been unused for this long. */
#define LIVE_FOR_MS 60000
#define EXPIRY_MS 600000
/* A search that may take an entry in use passes over this many such at the most. */
#define MAX_PASSED_OVER 64

int
ipoib_lru_init(struct ipoib_lru *lru, uint32_t max, uint32_t share, ipoib_take_use_fn *take_use)
{
	*lru = (struct ipoib_lru){
		.entries = calloc(max, sizeof(struct ipoib_lru_entry *)),
		.owned = calloc(UINT16_MAX + 1, sizeof(*lru->owned)),
		.take_use = take_use,
		.max = max,
		.share = share,
	};
	for (unsigned int rank = 0; rank < IPOIB_RANKS; rank++)
		TAILQ_INIT(&lru->lists[rank]);
	return lru->entries != NULL && lru->owned != NULL ? 0 : -ENOMEM;
}

void
ipoib_lru_fini(struct ipoib_lru *lru)
{
	free(lru->entries);
	free(lru->owned);
}

static void
list(struct ipoib_lru *lru, struct ipoib_lru_entry *entry, enum ipoib_rank rank)
{
	entry->rank = rank;
	entry->used_at = ipoib_now();
	TAILQ_INSERT_TAIL(&lru->lists[rank], entry, link);
	lru->counts[rank]++;
}

static void
unlist(struct ipoib_lru *lru, struct ipoib_lru_entry *entry)
{
	TAILQ_REMOVE(&lru->lists[entry->rank], entry, link);
	lru->counts[entry->rank]--;
}

enum ipoib_rank
ipoib_lru_rank_for(const struct ipoib_lru *lru, uint16_t owner, enum ipoib_rank rank)
{
	return owner != 0 && lru->owned[owner] >= lru->share ? IPOIB_RANK_SURPLUS : rank;
}

void
ipoib_lru_add(struct ipoib_lru *lru, struct ipoib_lru_entry *entry, uint16_t owner,
	      enum ipoib_rank rank)
{
	list(lru, entry, ipoib_lru_rank_for(lru, owner, rank));
	entry->owner = owner;
	entry->index = lru->count++;
	lru->entries[entry->index] = entry;
	lru->owned[owner]++;
}

void
ipoib_lru_remove(struct ipoib_lru *lru, struct ipoib_lru_entry *entry)
{
	struct ipoib_lru_entry *last = lru->entries[--lru->count];

	unlist(lru, entry);
	last->index = entry->index;
	lru->entries[last->index] = last;
	lru->owned[entry->owner]--;
}

void
ipoib_lru_move(struct ipoib_lru *lru, struct ipoib_lru_entry *entry, enum ipoib_rank rank)
{
	unlist(lru, entry);
	list(lru, entry, rank);
}

static bool
exceeds_share(const struct ipoib_lru *lru, uint16_t owner)
{
	return owner != 0 && lru->owned[owner] > lru->share;
}

void
ipoib_lru_touch(struct ipoib_lru *lru, struct ipoib_lru_entry *entry, enum ipoib_rank rank)
{
	if (rank < entry->rank ||
	    (entry->rank == IPOIB_RANK_SURPLUS && exceeds_share(lru, entry->owner)))
		rank = entry->rank;
	ipoib_lru_move(lru, entry, rank);
}

bool
ipoib_lru_poll(struct ipoib_lru *lru, struct ipoib_lru_entry *entry)
{
	enum ipoib_rank rank;

	if (lru->take_use == NULL || !lru->take_use(entry, &rank))
		return false;
	ipoib_lru_touch(lru, entry, rank);
	return true;
}

uint32_t
ipoib_lru_idle_ms(const struct ipoib_lru_entry *entry)
{
	return (uint32_t)ipoib_now() - entry->used_at;
}

bool
ipoib_lru_expired(struct ipoib_lru *lru, struct ipoib_lru_entry *entry)
{
	return !ipoib_lru_poll(lru, entry) && entry->rank != IPOIB_RANK_KEPT &&
	       exceeds_share(lru, entry->owner) && ipoib_lru_idle_ms(entry) >= EXPIRY_MS;
}

struct ipoib_lru_entry *
ipoib_lru_oldest(struct ipoib_lru *lru, enum ipoib_rank rank, uint32_t idle_ms)
{
	for (unsigned int passed = 0;; passed++) {
		struct ipoib_lru_entry *entry = TAILQ_FIRST(&lru->lists[rank]);

		if (entry == NULL || ipoib_lru_idle_ms(entry) < idle_ms)
			return NULL;
		if ((idle_ms == 0 && passed == MAX_PASSED_OVER) || !ipoib_lru_poll(lru, entry))
			return entry;
	}
}

struct ipoib_lru_entry *
ipoib_lru_victim(struct ipoib_lru *lru, enum ipoib_rank newcomer)
{
	/* Every live entry begins as an overheard one, so those must have some room. */
	bool few = lru->counts[IPOIB_RANK_OVERHEARD] <= lru->max / OVERHEARD_FRACTION;
	const struct {
		bool applies;
		enum ipoib_rank rank;
		uint32_t idle_ms;
	} order[] = {
		{true, IPOIB_RANK_SURPLUS, 0},
		{few, IPOIB_RANK_LIVE, LIVE_FOR_MS},
		{true, IPOIB_RANK_OVERHEARD, IPOIB_LRU_IDLE_MS},
		{true, IPOIB_RANK_LIVE, few ? IPOIB_LRU_IDLE_MS : LIVE_FOR_MS},
		{newcomer >= IPOIB_RANK_LIVE, IPOIB_RANK_OVERHEARD, 0},
		{newcomer >= IPOIB_RANK_LIVE, IPOIB_RANK_LIVE, IPOIB_LRU_IDLE_MS},
		{newcomer == IPOIB_RANK_KEPT, IPOIB_RANK_LIVE, 0},
	};
	struct ipoib_lru_entry *entry = NULL;

	if (newcomer == IPOIB_RANK_SURPLUS)
		return ipoib_lru_oldest(lru, IPOIB_RANK_SURPLUS, IPOIB_LRU_IDLE_MS);
	for (unsigned int i = 0; entry == NULL && i < RTE_DIM(order); i++) {
		if (order[i].applies)
			entry = ipoib_lru_oldest(lru, order[i].rank, order[i].idle_ms);
	}
	return entry;
}
