/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Memory regions: the port's table, and the cache that each Tx queue keeps in front of it.
 *
 * Only memory whose end we hear of is ever registered: EAL's heap, ranges given to
 * rte_dev_dma_map(), and the pools of running queues. A region is for local access alone.
 *
 * Ports of one adapter pin their memory once: each has its own table, whose entries come and go by
 * themselves, but entries for the same range share one ibv_mr.
 */

#ifndef IPOIB_RING_MR_H
#define IPOIB_RING_MR_H

#include <pthread.h>

#include <rte_mempool.h>

#include "ring/hca.h"
#include "util/gate.h"

#define IPOIB_MAX_REGIONS 1024
#define IPOIB_POOL_MAX_REGIONS 256
#define IPOIB_MR_CACHE_SIZE 256
#define IPOIB_MR_CACHE_SHIFT 21

enum ipoib_region_state {
	IPOIB_REGION_FREE,
	IPOIB_REGION_REGISTERING,
	IPOIB_REGION_VALID,
	IPOIB_REGION_REFUSED,  /* The adapter would not have it; it is copied from. */
	IPOIB_REGION_STALE,    /* Its memory is gone, but caches may not know yet. */
	IPOIB_REGION_RETIRING, /* No cache has it; sends that use it may be under way. */
};

struct ipoib_region {
	uintptr_t start;
	size_t len;
	uint32_t lkey;
	uint8_t state;
	bool writable;
	struct ibv_mr *mr;
};

/* The regions over the buffers of one pool. It lies in EAL's memory, since bursts read it. */
struct ipoib_pool_regions {
	LIST_ENTRY(ipoib_pool_regions) link;
	struct rte_mempool *pool;
	unsigned int users;
	unsigned int count;
	struct ipoib_region *regions[IPOIB_POOL_MAX_REGIONS];
};

struct ipoib_regions {
	uint32_t generation; /* Changes whenever caches must look again. */
	uint32_t used;	     /* No region lies at this index or beyond. */
	bool told_of_frees;
	LIST_ENTRY(ipoib_regions) link;
	struct ibv_pd *pd;
	uint64_t *counters;
	/* Guards changes of state. Taken under EAL's memory lock, so never held across a call. */
	pthread_mutex_t lock;
	void (*on_stale)(void *arg); /* Any thread. */
	void *arg;
	LIST_HEAD(, ipoib_pool_regions) pools;
	struct ipoib_region table[IPOIB_MAX_REGIONS];
};

struct ipoib_mr_line {
	uintptr_t start;
	uintptr_t end; /* 0 while empty. */
	uint32_t lkey;
	uintptr_t missing; /* An address near here is known to have no region. */
};

struct ipoib_mr_cache {
	uint32_t generation;
	const struct ipoib_mr_line *recent; /* The last hit of the fast loop. */
	struct ipoib_mr_line lines[IPOIB_MR_CACHE_SIZE];
};

static __rte_always_inline bool
ipoib_mr_line_covers(const struct ipoib_mr_line *line, uintptr_t addr, size_t len)
{
	return addr >= line->start && addr + len <= line->end;
}

static __rte_always_inline const struct ipoib_mr_line *
ipoib_mr_cache_hit(const struct ipoib_mr_cache *cache, uintptr_t addr, size_t len)
{
	const struct ipoib_mr_line *line =
		&cache->lines[(addr >> IPOIB_MR_CACHE_SHIFT) % IPOIB_MR_CACHE_SIZE];

	return ipoib_mr_line_covers(line, addr, len) ? line : NULL;
}

/* Also sets a cache up. */
void ipoib_mr_cache_clear(struct ipoib_mr_cache *cache, uint32_t generation);

/* Memory that a caller got after a free comes with the generation of that free. */
static inline void
ipoib_mr_cache_sync(struct ipoib_mr_cache *cache, const struct ipoib_regions *regions)
{
	uint32_t generation = IPOIB_ACQUIRE(regions->generation);

	if (unlikely(cache->generation != generation))
		ipoib_mr_cache_clear(cache, generation);
}

/* The valid region that covers a range, or NULL. Any thread. */
const struct ipoib_region *ipoib_regions_find(const struct ipoib_regions *regions, uintptr_t addr,
					      size_t len);

/*
 * Looks past the cache, inside a gate. On a miss, *worth_asking says whether
 * ipoib_regions_add_heap() could help; it says so once for a range.
 */
const struct ipoib_mr_line *ipoib_mr_cache_fill(struct ipoib_mr_cache *cache,
						const struct ipoib_regions *regions, uintptr_t addr,
						size_t len, bool *worth_asking);

/* The key of a buffer of the pool. */
static inline uint32_t
ipoib_pool_lkey(const struct ipoib_pool_regions *pool, uintptr_t addr)
{
	unsigned int low = 0, high = pool->count;

	while (high - low > 1) {
		unsigned int middle = (low + high) / 2;

		if (addr >= pool->regions[middle]->start)
			low = middle;
		else
			high = middle;
	}
	return pool->regions[low]->lkey;
}

/* The rest is for the control plane. */

void ipoib_regions_init(struct ipoib_regions *regions, struct ibv_pd *pd, uint64_t *counters,
			void (*on_stale)(void *arg), void *arg);
void ipoib_regions_fini(struct ipoib_regions *regions);

/* Registers the heap memory around an address. */
void ipoib_regions_add_heap(struct ipoib_regions *regions, uintptr_t addr);
/* Registers a range that the application vouches for. */
int ipoib_regions_map(struct ipoib_regions *regions, void *addr, size_t len);
/* Makes the regions that touch a range stale. Any thread; never waits for another. */
void ipoib_regions_invalidate(struct ipoib_regions *regions, const void *addr, size_t len);

/* Registers a pool's buffers for receiving and sending, or shares what is registered. */
int ipoib_regions_get_pool(struct ipoib_regions *regions, struct rte_mempool *pool,
			   struct ipoib_pool_regions **out);
void ipoib_regions_put_pool(struct ipoib_regions *regions, struct ipoib_pool_regions *pool);

/*
 * Retiring takes two steps, with a wait for the sends under way in between. The first returns
 * whether there is anything to retire.
 */
bool ipoib_regions_begin_retire(struct ipoib_regions *regions);
void ipoib_regions_end_retire(struct ipoib_regions *regions);

#endif /* IPOIB_RING_MR_H */
