/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The table of memory regions. Control plane, but for the cache and for invalidation. */

#include <unistd.h>

#include <rte_malloc.h>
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

/* The tables of all ports of the process. */
static LIST_HEAD(, ipoib_regions) tables;

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is declared. */
#define FOREACH_REGION(r, regions)                                                                 \
	for (struct ipoib_region *r = (regions)->table; r < (regions)->table + (regions)->used; r++)

/* Walks the tables of the other ports on the same adapter. */
#define FOREACH_SIBLING(other, regions)                                                            \
	for (struct ipoib_regions *other = LIST_FIRST(&tables); other != NULL;                     \
	     other = LIST_NEXT(other, link))                                                       \
		if (other != (regions) && other->pd == (regions)->pd)
/* NOLINTEND(bugprone-macro-parentheses) */

static bool
covers(const struct ipoib_region *region, uintptr_t addr, size_t len)
{
	return addr >= region->start && addr + len <= region->start + region->len;
}

static bool
is_cacheable(const struct ipoib_regions *regions, const struct rte_memseg_list *list)
{
	/*
	 * Where EAL tells of no frees its own memory stays, but an external heap can still go. One
	 * that a secondary process uses need not be mapped in the primary.
	 */
	return list != NULL && list->heap &&
	       (!list->external || (regions->told_of_frees && !ipoib_is_secondary()));
}

void
ipoib_mr_cache_clear(struct ipoib_mr_cache *cache, uint32_t generation)
{
	memset(cache->lines, 0, sizeof(cache->lines));
	cache->recent = cache->lines;
	cache->generation = generation;
}

const struct ipoib_region *
ipoib_regions_find(const struct ipoib_regions *regions, uintptr_t addr, size_t len)
{
	uint32_t used = IPOIB_ACQUIRE(regions->used);

	for (const struct ipoib_region *r = regions->table; r < regions->table + used; r++) {
		if (IPOIB_ACQUIRE(r->state) == IPOIB_REGION_VALID && covers(r, addr, len))
			return r;
	}
	return NULL;
}

const struct ipoib_mr_line *
ipoib_mr_cache_fill(struct ipoib_mr_cache *cache, const struct ipoib_regions *regions,
		    uintptr_t addr, size_t len, bool *worth_asking)
{
	uintptr_t granule = addr >> IPOIB_MR_CACHE_SHIFT;
	struct ipoib_mr_line *line = &cache->lines[granule % IPOIB_MR_CACHE_SIZE];
	const struct ipoib_region *r = ipoib_regions_find(regions, addr, len);

	if (r != NULL) {
		*line = (struct ipoib_mr_line){r->start, r->start + r->len, r->lkey, line->missing};
		return line;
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
	rte_atomic_fetch_add_explicit(&regions->generation, 1, rte_memory_order_release);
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

/*
 * Finds another port's registration of the region's range. That port hears of the memory's end
 * no later than we do, so while its entry is valid the pages are those that are mapped now.
 */
static const struct ipoib_region *
find_twin(const struct ipoib_regions *regions, const struct ipoib_region *region, bool writable)
{
	FOREACH_SIBLING(other, regions) {
		FOREACH_REGION(r, other) {
			if (IPOIB_ACQUIRE(r->state) == IPOIB_REGION_VALID &&
			    r->start == region->start && r->len == region->len &&
			    r->writable >= writable)
				return r;
		}
	}
	return NULL;
}

static bool
is_shared(const struct ipoib_regions *regions, const struct ibv_mr *mr)
{
	FOREACH_SIBLING(other, regions) {
		FOREACH_REGION(r, other) {
			if (r->mr == mr)
				return true;
		}
	}
	return false;
}

/* region is NULL if the table was full. Memory freed meanwhile leaves the region stale. */
static int
do_register(struct ipoib_regions *regions, struct ipoib_region *region, bool writable)
{
	int ret = -ENOSPC;

	if (region != NULL) {
		const struct ipoib_region *twin = find_twin(regions, region, writable);

		region->writable = twin != NULL ? twin->writable : writable;
		region->mr = twin != NULL ? twin->mr
					  : ipoib_reg_mr(regions->pd, (void *)region->start,
							 region->len, writable);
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
	FOREACH_REGION(r, regions) {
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
	FOREACH_REGION(r, regions) {
		uint8_t state = IPOIB_ACQUIRE(r->state);

		if ((state == IPOIB_REGION_VALID || state == IPOIB_REGION_REFUSED) &&
		    covers(r, range.start, range.end - range.start))
			return true;
	}
	return false;
}

/* Another port's region around addr that lies within heap, and that this port does not have yet. */
static bool
borrow_range(struct ipoib_regions *regions, uintptr_t addr, struct range heap, struct range *out)
{
	FOREACH_SIBLING(other, regions) {
		FOREACH_REGION(r, other) {
			*out = (struct range){r->start, r->start + r->len};
			if (IPOIB_ACQUIRE(r->state) == IPOIB_REGION_VALID && covers(r, addr, 1) &&
			    out->start >= heap.start && out->end <= heap.end &&
			    !is_known(regions, *out))
				return true;
		}
	}
	return false;
}

/* Keeps a window off what is pinned already. Small regions would only cut it to pieces. */
static void
trim_window(struct ipoib_regions *regions, uintptr_t addr, struct range *window)
{
	FOREACH_REGION(r, regions) {
		uintptr_t end = r->start + r->len;

		if (IPOIB_ACQUIRE(r->state) != IPOIB_REGION_VALID ||
		    r->len >> IPOIB_MR_CACHE_SHIFT == 0)
			continue;
		if (r->start > addr)
			window->end = RTE_MIN(window->end, r->start + WINDOW_OVERLAP);
		else if (end - WINDOW_OVERLAP <= addr)
			window->start = RTE_MAX(window->start, end - WINDOW_OVERLAP);
	}
}

/* Reserves under EAL's memory lock, so that any later free finds the region. */
static int
reserve_window(const struct rte_memseg_list *list, const struct rte_memseg *first, size_t len,
	       void *arg)
{
	struct heap_search *search = arg;
	struct ipoib_regions *regions = search->regions;
	struct range heap = {(uintptr_t)first->addr, (uintptr_t)first->addr + len}, range;
	uintptr_t addr = search->addr, window = RTE_ALIGN_FLOOR(addr, WINDOW);

	if (addr - heap.start >= len)
		return 0;
	if (!is_cacheable(regions, list) ||
	    is_known(regions, (struct range){addr, RTE_MIN(addr + WINDOW_OVERLAP, heap.end)}))
		return 1;
	if (!borrow_range(regions, addr, heap, &range)) {
		range = (struct range){RTE_MAX(heap.start, window),
				       RTE_MIN(heap.end, window + WINDOW + WINDOW_OVERLAP)};
		trim_window(regions, addr, &range);
		FOREACH_SIBLING(other, regions)
			trim_window(other, addr, &range);
	}
	search->found = true;
	search->region = reserve(regions, range);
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
	ret = do_register(regions, search.region, false);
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
	ret = do_register(regions, region, false);
	if (ret == 0)
		return 0;
	IPOIB_LOG(ERR, "cannot register %zu bytes at %p: %s", len, addr, register_error(ret));
	if (region != NULL)
		make_stale(regions, region);
	return ret;
}

/* The memory under a pool's buffers, sorted, with neighbours joined. */
struct page_ranges {
	uintptr_t base_page;
	bool overflow;
	unsigned int count;
	struct range ranges[IPOIB_POOL_MAX_REGIONS];
};

/*
 * No mbuf crosses a page, so large ones leave a gap at the end of each hugepage. Ranges are joined
 * over any gap that lies in the pages that they touch, since those last as long as the pool.
 */
static void
add_range(struct page_ranges *set, void *addr, size_t len)
{
	const struct rte_memseg_list *list = rte_mem_virt2memseg_list(addr);
	struct range new = {RTE_ALIGN_FLOOR((uintptr_t)addr, set->base_page),
			    RTE_ALIGN_CEIL((uintptr_t)addr + len, set->base_page)};
	uintptr_t page = list != NULL ? list->page_sz : set->base_page;
	uintptr_t low = RTE_ALIGN_FLOOR(new.start, page), high = RTE_ALIGN_CEIL(new.end, page);
	unsigned int first = 0, end;

	/* The reach is a page further, within the list, to a neighbour that has a gap of its own.
	 */
	if (list != NULL && low > (uintptr_t)list->base_va)
		low -= page - 1;
	if (list != NULL && high < (uintptr_t)list->base_va + list->len)
		high += page - 1;
	while (first < set->count && set->ranges[first].end < low)
		first++;
	for (end = first; end < set->count && set->ranges[end].start <= high; end++) {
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
add_chunk(struct rte_mempool *pool __rte_unused, void *set, struct rte_mempool_memhdr *chunk,
	  unsigned int index __rte_unused)
{
	add_range(set, chunk->addr, chunk->len);
}

static void
add_pinned_buffer(struct rte_mempool *pool __rte_unused, void *set, void *object,
		  unsigned int index __rte_unused)
{
	const struct rte_mbuf *m = object;

	add_range(set, m->buf_addr, m->buf_len);
}

static int
register_pool(struct ipoib_regions *regions, struct ipoib_pool_regions *out)
{
	struct page_ranges set = {.base_page = getpagesize()};
	int ret = 0;

	if (rte_pktmbuf_priv_flags(out->pool) & RTE_PKTMBUF_POOL_F_PINNED_EXT_BUF)
		rte_mempool_obj_iter(out->pool, add_pinned_buffer, &set);
	else
		rte_mempool_mem_iter(out->pool, add_chunk, &set);
	if (set.overflow || set.count == 0) {
		IPOIB_LOG(ERR, "pool %s must lie in 1 to %u pieces of memory: use larger pages",
			  out->pool->name, IPOIB_POOL_MAX_REGIONS);
		return -ENOSPC;
	}
	for (unsigned int i = 0; ret == 0 && i < set.count; i++) {
		struct ipoib_region *region = reserve(regions, set.ranges[i]);

		if (region != NULL)
			out->regions[out->count++] = region;
		ret = do_register(regions, region, true);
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
	entry = rte_zmalloc_socket("ipoib_pool_regions", sizeof(*entry), 0, SOCKET_ID_ANY);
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
	rte_free(pool);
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
	FOREACH_REGION(r, regions) {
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
		if (!is_shared(regions, region->mr))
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
	FOREACH_REGION(r, regions) {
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
	LIST_INSERT_HEAD(&tables, regions, link);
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
	LIST_REMOVE(regions, link);
	pthread_mutex_destroy(&regions->lock);
	regions->pd = NULL;
}
