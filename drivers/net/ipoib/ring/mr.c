/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The table of memory regions. Control plane, but for the cache and for invalidation. */

#include <stdlib.h>
#include <unistd.h>

#include <rte_mbuf.h>
#include <rte_memory.h>

#include "ring/mr.h"
#include "util/counters.h"
#include "util/log.h"

#define CALLBACK_NAME "net_ipoib"

/*
 * The heap is registered in windows, so that one packet does not pin all of it. They overlap by
 * the longest buffer, so that each buffer lies wholly in one.
 */
#define WINDOW ((uintptr_t)64 << 20)
#define WINDOW_OVERLAP ((uintptr_t)UINT16_MAX + 1)

struct range {
	uintptr_t start;
	uintptr_t end;
};

static bool
covers(const struct ipoib_region *region, uintptr_t addr, size_t len)
{
	return addr >= region->start && addr + len <= region->start + region->len;
}

static bool
is_cacheable(const struct ipoib_regions *regions, const struct rte_memseg_list *list)
{
	/* Where EAL tells of no frees its own memory stays, but an external heap can still go. */
	return list != NULL && list->heap && (regions->told_of_frees || !list->external);
}

void
ipoib_mr_cache_clear(struct ipoib_mr_cache *cache, uint32_t generation)
{
	memset(cache->lines, 0, sizeof(cache->lines));
	cache->recent = cache->lines;
	cache->generation = generation;
}

const struct ipoib_mr_line *
ipoib_mr_cache_fill(struct ipoib_mr_cache *cache, const struct ipoib_regions *regions,
		    uintptr_t addr, size_t len, bool *worth_asking)
{
	uintptr_t granule = addr >> IPOIB_MR_CACHE_SHIFT;
	struct ipoib_mr_line *line = &cache->lines[granule % IPOIB_MR_CACHE_SIZE];
	uint32_t used = IPOIB_ACQUIRE(regions->used);

	for (const struct ipoib_region *r = regions->table; r < regions->table + used; r++) {
		if (IPOIB_ACQUIRE(r->state) == IPOIB_REGION_VALID && covers(r, addr, len)) {
			*line = (struct ipoib_mr_line){r->start, r->start + r->len, r->lkey,
						       line->missing};
			return line;
		}
	}
	*worth_asking = line->missing != granule &&
			is_cacheable(regions, rte_mem_virt2memseg_list((void *)addr));
	if (*worth_asking)
		line->missing = granule;
	return NULL;
}

static void
new_generation(struct ipoib_regions *regions)
{
	__atomic_fetch_add(&regions->generation, 1, __ATOMIC_RELEASE);
}

static struct ipoib_region *
reserve(struct ipoib_regions *regions, struct range range)
{
	struct ipoib_region *region = regions->table;

	pthread_mutex_lock(&regions->lock);
	while (region < regions->table + regions->used && region->state != IPOIB_REGION_FREE)
		region++;
	if (region == regions->table + IPOIB_MAX_REGIONS) {
		region = NULL;
	} else {
		region->start = range.start;
		region->len = range.end - range.start;
		IPOIB_RELEASE(region->state, IPOIB_REGION_REGISTERING);
		if (region == regions->table + regions->used)
			IPOIB_RELEASE(regions->used, regions->used + 1);
	}
	pthread_mutex_unlock(&regions->lock);
	return region;
}

/* region is NULL if the table was full. Memory freed meanwhile leaves the region stale. */
static int
do_register(struct ipoib_regions *regions, struct ipoib_region *region, unsigned int access)
{
	int ret = -ENOSPC;

	if (region != NULL) {
		region->mr = ibv_reg_mr(regions->pd, (void *)region->start, region->len, access);
		ret = region->mr != NULL ? 0 : ipoib_errno();
		if (ret == 0)
			region->lkey = region->mr->lkey;
		pthread_mutex_lock(&regions->lock);
		if (region->state == IPOIB_REGION_REGISTERING)
			IPOIB_RELEASE(region->state,
				      ret == 0 ? IPOIB_REGION_VALID : IPOIB_REGION_REFUSED);
		pthread_mutex_unlock(&regions->lock);
	}
	ipoib_count(regions->counters, ret == 0 ? IPOIB_REGIONS_REGISTERED : IPOIB_REGION_FAILURES,
		    1);
	return ret;
}

static const char *
register_error(int ret)
{
	return ret == -ENOSPC ? "the port's " RTE_STR(IPOIB_MAX_REGIONS) " regions are all in use"
			      : ipoib_memlock_error(-ret);
}

static void
make_stale(struct ipoib_regions *regions, struct ipoib_region *region)
{
	pthread_mutex_lock(&regions->lock);
	IPOIB_RELEASE(region->state, IPOIB_REGION_STALE);
	pthread_mutex_unlock(&regions->lock);
	new_generation(regions);
	regions->on_stale(regions->arg);
}

void
ipoib_regions_invalidate(struct ipoib_regions *regions, const void *addr, size_t len)
{
	bool any = false;

	pthread_mutex_lock(&regions->lock);
	for (struct ipoib_region *r = regions->table; r < regions->table + regions->used; r++) {
		if (r->state != IPOIB_REGION_FREE && r->state < IPOIB_REGION_STALE &&
		    r->start < (uintptr_t)addr + len && (uintptr_t)addr < r->start + r->len) {
			IPOIB_RELEASE(r->state, IPOIB_REGION_STALE);
			any = true;
		}
	}
	pthread_mutex_unlock(&regions->lock);
	if (any) {
		new_generation(regions);
		regions->on_stale(regions->arg);
	}
}

/* EAL calls this with its memory lock held, before it unmaps. */
static void
memory_event(enum rte_mem_event event, const void *addr, size_t len, void *regions)
{
	if (event == RTE_MEM_EVENT_FREE)
		ipoib_regions_invalidate(regions, addr, len);
	else
		new_generation(regions);
}

struct heap_search {
	struct ipoib_regions *regions;
	uintptr_t addr;
	struct ipoib_region *region;
	bool found;
};

static bool
is_known(struct ipoib_regions *regions, struct range range)
{
	for (struct ipoib_region *r = regions->table; r < regions->table + regions->used; r++) {
		uint8_t state = IPOIB_ACQUIRE(r->state);

		if ((state == IPOIB_REGION_VALID || state == IPOIB_REGION_REFUSED) &&
		    covers(r, range.start, range.end - range.start))
			return true;
	}
	return false;
}

/* Reserves under EAL's memory lock, so that any later free finds the region. */
static int
reserve_window(const struct rte_memseg_list *list, const struct rte_memseg *first, size_t len,
	       void *arg)
{
	struct heap_search *search = arg;
	uintptr_t start = (uintptr_t)first->addr, window = RTE_ALIGN_FLOOR(search->addr, WINDOW);
	struct range range = {RTE_MAX(start, window),
			      RTE_MIN(start + len, window + WINDOW + WINDOW_OVERLAP)};

	if (search->addr - start >= len)
		return 0;
	search->found = is_cacheable(search->regions, list) && !is_known(search->regions, range);
	if (search->found)
		search->region = reserve(search->regions, range);
	return 1;
}

void
ipoib_regions_add_heap(struct ipoib_regions *regions, uintptr_t addr)
{
	struct heap_search search = {.regions = regions, .addr = addr};
	int ret;

	rte_memseg_contig_walk(reserve_window, &search);
	if (!search.found)
		return;
	ret = do_register(regions, search.region, 0);
	if (ret != 0)
		IPOIB_LOG_LIMITED(WARNING, "packets are copied: cannot register their memory: %s",
				  register_error(ret));
	else
		new_generation(regions);
}

int
ipoib_regions_map(struct ipoib_regions *regions, void *addr, size_t len)
{
	struct ipoib_region *region;
	int ret;

	if (len == 0 || (uintptr_t)addr + len < len)
		return -EINVAL;
	region = reserve(regions, (struct range){(uintptr_t)addr, (uintptr_t)addr + len});
	ret = do_register(regions, region, 0);
	if (ret == 0)
		return 0;
	IPOIB_LOG(ERR, "cannot register %zu bytes at %p: %s", len, addr, register_error(ret));
	if (region != NULL)
		make_stale(regions, region);
	return ret;
}

/* The pages under a pool's buffers, sorted, with neighbours joined. */
struct page_ranges {
	uintptr_t page;
	bool overflow;
	unsigned int count;
	struct range ranges[IPOIB_POOL_MAX_REGIONS];
};

static void
add_range(struct page_ranges *set, struct range new)
{
	unsigned int first = 0, end;

	while (first < set->count && set->ranges[first].end < new.start)
		first++;
	for (end = first; end < set->count && set->ranges[end].start <= new.end; end++) {
		new.start = RTE_MIN(new.start, set->ranges[end].start);
		new.end = RTE_MAX(new.end, set->ranges[end].end);
	}
	if (end == first && set->count == RTE_DIM(set->ranges)) {
		set->overflow = true;
		return;
	}
	memmove(&set->ranges[first + 1], &set->ranges[end], (set->count - end) * sizeof(new));
	set->ranges[first] = new;
	set->count += 1 - (end - first);
}

static void
add_buffer(struct rte_mempool *pool, void *arg, void *object, unsigned int index __rte_unused)
{
	const struct rte_mbuf *m = object;
	struct page_ranges *set = arg;
	struct range range = {(uintptr_t)m, (uintptr_t)m + pool->elt_size};

	/* Of an ordinary mbuf in use, buf_addr may point at another's buffer. */
	if (rte_pktmbuf_priv_flags(pool) & RTE_PKTMBUF_POOL_F_PINNED_EXT_BUF)
		range = (struct range){(uintptr_t)m->buf_addr, (uintptr_t)m->buf_addr + m->buf_len};
	add_range(set, (struct range){RTE_ALIGN_FLOOR(range.start, set->page),
				      RTE_ALIGN_CEIL(range.end, set->page)});
}

static int
register_pool(struct ipoib_regions *regions, struct ipoib_pool_regions *out)
{
	struct page_ranges set = {.page = sysconf(_SC_PAGESIZE)};
	int ret = 0;

	rte_mempool_obj_iter(out->pool, add_buffer, &set);
	if (set.overflow || set.count == 0) {
		IPOIB_LOG(ERR, "pool %s must lie in 1 to %u pieces of memory: use larger pages",
			  out->pool->name, IPOIB_POOL_MAX_REGIONS);
		return -ENOSPC;
	}
	for (unsigned int i = 0; ret == 0 && i < set.count; i++) {
		struct ipoib_region *region = reserve(regions, set.ranges[i]);

		if (region != NULL)
			out->regions[out->count++] = region;
		ret = do_register(regions, region, IBV_ACCESS_LOCAL_WRITE);
	}
	if (ret != 0)
		IPOIB_LOG(ERR, "cannot register pool %s: %s", out->pool->name, register_error(ret));
	return ret;
}

int
ipoib_regions_get_pool(struct ipoib_regions *regions, struct rte_mempool *pool,
		       struct ipoib_pool_regions **out)
{
	struct ipoib_pool_regions *entry;
	int ret;

	LIST_FOREACH(entry, &regions->pools, link) {
		if (entry->pool == pool) {
			entry->users++;
			*out = entry;
			return 0;
		}
	}
	entry = calloc(1, sizeof(*entry));
	if (entry == NULL) {
		IPOIB_LOG(ERR, "cannot register pool %s: %s", pool->name, strerror(ENOMEM));
		return -ENOMEM;
	}
	entry->pool = pool;
	entry->users = 1;
	LIST_INSERT_HEAD(&regions->pools, entry, link);
	ret = register_pool(regions, entry);
	if (ret != 0)
		ipoib_regions_put_pool(regions, entry);
	else
		*out = entry;
	return ret;
}

void
ipoib_regions_put_pool(struct ipoib_regions *regions, struct ipoib_pool_regions *pool)
{
	if (pool == NULL || --pool->users > 0)
		return;
	for (unsigned int i = 0; i < pool->count; i++)
		make_stale(regions, pool->regions[i]);
	LIST_REMOVE(pool, link);
	free(pool);
}

/* Whatever has become of a pool's region, its entry is the pool's until that is put. */
static bool
belongs_to_pool(const struct ipoib_regions *regions, const struct ipoib_region *region)
{
	const struct ipoib_pool_regions *pool;

	LIST_FOREACH(pool, &regions->pools, link) {
		for (unsigned int i = 0; i < pool->count; i++) {
			if (pool->regions[i] == region)
				return true;
		}
	}
	return false;
}

bool
ipoib_regions_begin_retire(struct ipoib_regions *regions)
{
	bool any = false;

	pthread_mutex_lock(&regions->lock);
	for (struct ipoib_region *r = regions->table; r < regions->table + regions->used; r++) {
		if (r->state == IPOIB_REGION_STALE && !belongs_to_pool(regions, r))
			IPOIB_RELEASE(r->state, IPOIB_REGION_RETIRING);
		any |= r->state == IPOIB_REGION_RETIRING;
	}
	pthread_mutex_unlock(&regions->lock);
	/* Whoever made them stale may not have got this far yet. */
	if (any)
		new_generation(regions);
	return any;
}

static void
release(struct ipoib_regions *regions, struct ipoib_region *region)
{
	if (region->mr != NULL) {
		ibv_dereg_mr(region->mr);
		ipoib_count(regions->counters, IPOIB_REGIONS_RETIRED, 1);
	}
	region->mr = NULL;
	pthread_mutex_lock(&regions->lock);
	IPOIB_RELEASE(region->state, IPOIB_REGION_FREE);
	pthread_mutex_unlock(&regions->lock);
}

void
ipoib_regions_end_retire(struct ipoib_regions *regions)
{
	for (struct ipoib_region *r = regions->table; r < regions->table + regions->used; r++) {
		if (IPOIB_ACQUIRE(r->state) == IPOIB_REGION_RETIRING)
			release(regions, r);
	}
}

void
ipoib_regions_init(struct ipoib_regions *regions, struct ibv_pd *pd, uint64_t *counters,
		   void (*on_stale)(void *arg), void *arg)
{
	regions->pd = pd;
	regions->counters = counters;
	regions->on_stale = on_stale;
	regions->arg = arg;
	pthread_mutex_init(&regions->lock, NULL);
	regions->told_of_frees =
		rte_mem_event_callback_register(CALLBACK_NAME, memory_event, regions) == 0;
}

void
ipoib_regions_fini(struct ipoib_regions *regions)
{
	if (regions->pd == NULL)
		return;
	if (regions->told_of_frees)
		rte_mem_event_callback_unregister(CALLBACK_NAME, regions);
	for (uint32_t i = 0; i < regions->used; i++)
		release(regions, &regions->table[i]);
	pthread_mutex_destroy(&regions->lock);
	regions->pd = NULL;
}
