/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Cuts chunks of EAL's heap into table entries, and gives empty chunks back. Control plane. */

#include <string.h>

#include <rte_common.h>
#include <rte_malloc.h>

#include "util/gate.h"
#include "util/slab.h"

/* A slot finds its chunk by rounding down. The gap is for EAL's header of the next chunk. */
#define CHUNK_ALIGN 32768
#define CHUNK_SIZE (CHUNK_ALIGN - 4 * RTE_CACHE_LINE_SIZE)

struct ipoib_chunk {
	LIST_ENTRY(ipoib_chunk) link;
	struct ipoib_slab *slab;
	struct ipoib_slot_list free;
	uint32_t count;
	struct ipoib_slot slots[];
};

void
ipoib_slab_init(struct ipoib_slab *slab, size_t size, uint32_t max)
{
	*slab = (struct ipoib_slab){
		.slot_size = sizeof(struct ipoib_slot) + RTE_ALIGN(size, sizeof(struct ipoib_slot)),
		.limit = 2 * max + IPOIB_GRACE_BATCH,
	};
}

void
ipoib_slab_fini(struct ipoib_slab *slab)
{
	rte_free(slab->spare);
	slab->spare = NULL;
}

static struct ipoib_chunk *
new_chunk(struct ipoib_slab *slab)
{
	struct ipoib_chunk *chunk = rte_zmalloc("ipoib_slab", CHUNK_SIZE, CHUNK_ALIGN);

	if (chunk == NULL)
		return NULL;
	chunk->slab = slab;
	for (size_t i = (CHUNK_SIZE - sizeof(*chunk)) / slab->slot_size; i-- > 0;) {
		struct ipoib_slot *slot = RTE_PTR_ADD(chunk->slots, i * slab->slot_size);

		SLIST_INSERT_HEAD(&chunk->free, slot, link);
	}
	return chunk;
}

void *
ipoib_slab_alloc(struct ipoib_slab *slab)
{
	struct ipoib_chunk *chunk = LIST_FIRST(&slab->with_room);
	struct ipoib_slot *slot;

	if (slab->count == slab->limit)
		return NULL;
	if (chunk == NULL) {
		chunk = slab->spare != NULL ? slab->spare : new_chunk(slab);
		if (chunk == NULL)
			return NULL;
		slab->spare = NULL;
		LIST_INSERT_HEAD(&slab->with_room, chunk, link);
	}
	slot = SLIST_FIRST(&chunk->free);
	SLIST_REMOVE_HEAD(&chunk->free, link);
	if (SLIST_EMPTY(&chunk->free))
		LIST_REMOVE(chunk, link);
	chunk->count++;
	slab->count++;
	return memset(slot + 1, 0, slab->slot_size - sizeof(*slot));
}

void
ipoib_slab_free(struct ipoib_slot *slot)
{
	struct ipoib_chunk *chunk = RTE_PTR_ALIGN_FLOOR((void *)slot, CHUNK_ALIGN);
	struct ipoib_slab *slab = chunk->slab;

	if (SLIST_EMPTY(&chunk->free))
		LIST_INSERT_HEAD(&slab->with_room, chunk, link);
	SLIST_INSERT_HEAD(&chunk->free, slot, link);
	slab->count--;
	if (--chunk->count > 0)
		return;
	/* One empty chunk stays, since EAL may map and unmap a hugepage for it. */
	LIST_REMOVE(chunk, link);
	rte_free(slab->spare);
	slab->spare = chunk;
}
