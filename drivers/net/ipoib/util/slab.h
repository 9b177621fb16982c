/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Table entries of one size, in EAL's memory, where every process can read them. rte_malloc() for
 * each would double their size, and a mempool would take the memory of a full table at once.
 * Control plane.
 */

#ifndef IPOIB_UTIL_SLAB_H
#define IPOIB_UTIL_SLAB_H

#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

struct ipoib_chunk;

/* What lies before each entry. */
struct ipoib_slot {
	SLIST_ENTRY(ipoib_slot) link; /* While the entry is free, or waits for a grace period. */
};

SLIST_HEAD(ipoib_slot_list, ipoib_slot);

struct ipoib_slab {
	LIST_HEAD(, ipoib_chunk) with_room;
	struct ipoib_chunk *spare; /* Empty. */
	uint32_t slot_size;
	uint32_t count;
	uint32_t limit;
};

static inline struct ipoib_slot *
ipoib_slot_of(void *entry)
{
	return (struct ipoib_slot *)entry - 1;
}

/*
 * For a table of up to max entries. As many again may wait for a grace period, so a held-up lcore
 * cannot make the slab grow without end.
 */
void ipoib_slab_init(struct ipoib_slab *slab, size_t size, uint32_t max);
/* Every entry must have been freed. */
void ipoib_slab_fini(struct ipoib_slab *slab);

/* A zeroed entry, or NULL. */
void *ipoib_slab_alloc(struct ipoib_slab *slab);
void ipoib_slab_free(struct ipoib_slot *slot);

#endif /* IPOIB_UTIL_SLAB_H */
