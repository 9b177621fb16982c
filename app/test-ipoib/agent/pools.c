/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Pools, the mbufs that the application holds, and what is left of EAL's heap. */

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_debug.h>
#include <rte_errno.h>
#include <rte_malloc.h>

#include "agent.h"
#include "failing_allocator.h"

static struct {
	pthread_mutex_t lock;
	struct rte_mbuf **mbufs;
	size_t count;
	size_t room;
} held = {.lock = PTHREAD_MUTEX_INITIALIZER};

void
agent_hold(struct rte_mbuf *m)
{
	pthread_mutex_lock(&held.lock);
	if (held.count == held.room) {
		held.room = 2 * held.room + 64;
		held.mbufs = reallocarray(held.mbufs, held.room, sizeof(m));
		RTE_VERIFY(held.mbufs != NULL);
	}
	held.mbufs[held.count++] = m;
	pthread_mutex_unlock(&held.lock);
}

AGENT_COMMAND(held)
{
	reply_list("frames");
	pthread_mutex_lock(&held.lock);
	for (size_t i = 0; i < held.count; i++)
		agent_reply_frame(held.mbufs[i]);
	pthread_mutex_unlock(&held.lock);
	return 0;
}

/* Frees the mbufs held last, or all. */
AGENT_COMMAND(release)
{
	int64_t count = arg_int("count", INT32_MAX);
	int freed = 0;

	pthread_mutex_lock(&held.lock);
	for (; freed < count && held.count > 0; freed++)
		rte_pktmbuf_free(held.mbufs[--held.count]);
	pthread_mutex_unlock(&held.lock);
	return freed;
}

static void
free_chunk(struct rte_mempool_memhdr *chunk __rte_unused, void *memory)
{
	free(memory);
}

/*
 * Its mbufs lie in memory that EAL knows nothing of. rte_mempool_populate_anon() would lock that
 * memory, which is more than a user may.
 */
static int
create_anonymous(const char *name, unsigned int count, unsigned int cache,
		 struct rte_pktmbuf_pool_private sizes)
{
	struct rte_mempool *pool = rte_mempool_create_empty(
		name, count,
		sizeof(struct rte_mbuf) + sizes.mbuf_priv_size + sizes.mbuf_data_room_size, cache,
		sizeof(sizes), SOCKET_ID_ANY, RTE_MEMPOOL_F_NO_IOVA_CONTIG);
	void *memory;
	size_t len;

	if (pool == NULL)
		return -rte_errno;
	/* An mbuf that would cross a page begins on the next. */
	len = (size_t)count *
	      RTE_ALIGN_CEIL(pool->header_size + pool->elt_size + pool->trailer_size,
			     (size_t)getpagesize());
	memory = aligned_alloc(getpagesize(), len);
	if (memory == NULL ||
	    rte_mempool_populate_iova(pool, memory, RTE_BAD_IOVA, len, free_chunk, memory) <= 0) {
		free(memory);
		rte_mempool_free(pool);
		return -ENOMEM;
	}
	rte_pktmbuf_pool_init(pool, &sizes);
	rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
	return 0;
}

AGENT_COMMAND(pool_create)
{
	const char *name = arg_text("pool");

	if (name == NULL)
		return -EINVAL;
	if (arg_int("anonymous", 0))
		return create_anonymous(
			name, arg_int("count", 0), arg_int("cache", 0),
			(struct rte_pktmbuf_pool_private){.mbuf_data_room_size = arg_int("room", 0),
							  .mbuf_priv_size = arg_int("private", 0)});
	if (rte_pktmbuf_pool_create_by_ops(
		    name, arg_int("count", 0), arg_int("cache", 0), arg_int("private", 0),
		    arg_int("room", 0), arg_int("socket", SOCKET_ID_ANY), arg_text("ops")) == NULL)
		return -rte_errno;
	return 0;
}

AGENT_COMMAND(pool_free)
{
	struct rte_mempool *pool = arg_pool();

	if (pool == NULL)
		return -ENOENT;
	rte_mempool_free(pool);
	return 0;
}

/* Holds all but "leave" of a pool's free mbufs. */
AGENT_COMMAND(pool_exhaust)
{
	struct rte_mempool *pool = arg_pool();
	unsigned int leave = arg_int("leave", 0);
	int taken = 0;

	if (pool == NULL)
		return -ENOENT;
	for (; rte_mempool_avail_count(pool) > leave; taken++) {
		struct rte_mbuf *m = rte_pktmbuf_alloc(pool);

		if (m == NULL)
			break;
		agent_hold(m);
	}
	return taken;
}

static void
count_free(struct rte_mempool *pool __rte_unused, void *arg, void *object,
	   unsigned int index __rte_unused)
{
	const struct rte_mbuf *m = object;
	int64_t *clean = arg;

	*clean += m->next == NULL && m->nb_segs == 1 && rte_mbuf_refcnt_read(m) == 1;
}

static void
reply_pool(struct rte_mempool *pool, void *arg __rte_unused)
{
	reply_object(pool->name);
	reply_int("size", pool->size);
	reply_int("in_use", rte_mempool_in_use_count(pool));
	reply_int("socket", pool->socket_id);
	reply_int("object_size", pool->header_size + pool->elt_size + pool->trailer_size);
	reply_end();
}

AGENT_COMMAND(pools)
{
	reply_object("pools");
	rte_mempool_walk(reply_pool, NULL);
	return 0;
}

/*
 * Returns how many of an idle pool's mbufs are missing from it, are in it twice, or are not in
 * the state that a free mbuf must have. A count alone would let a leak hide a double free.
 */
AGENT_COMMAND(pool_audit)
{
	struct rte_mempool *pool = arg_pool();
	unsigned int taken = 0, distinct = 0;
	int64_t clean = 0;
	struct rte_mbuf **all;

	if (pool == NULL)
		return -ENOENT;
	rte_mempool_obj_iter(pool, count_free, &clean);
	for (unsigned int lcore = 0; lcore < RTE_MAX_LCORE && pool->cache_size != 0; lcore++)
		rte_mempool_cache_flush(rte_mempool_default_cache(pool, lcore), pool);
	all = calloc(2 * pool->size, sizeof(*all));
	if (all == NULL)
		return -ENOMEM;
	while (taken < 2 * pool->size &&
	       rte_mempool_generic_get(pool, (void **)&all[taken], 1, NULL) == 0)
		all[taken++]->hash.usr = 0;
	for (unsigned int i = 0; i < taken; i++)
		distinct += all[i]->hash.usr++ == 0 && all[i]->pool == pool;
	if (taken != 0)
		rte_mempool_generic_put(pool, (void **)all, taken, NULL);
	free(all);
	return (pool->size - distinct) + (taken - distinct) + (pool->size - clean);
}

AGENT_COMMAND(heap)
{
	int64_t blocks = 0, bytes = 0;

	for (unsigned int i = 0; i < rte_socket_count(); i++) {
		struct rte_malloc_socket_stats stats;

		if (rte_malloc_get_socket_stats(rte_socket_id_by_idx(i), &stats) == 0) {
			blocks += stats.alloc_count;
			bytes += stats.heap_allocsz_bytes;
		}
	}
	reply_int("blocks", blocks);
	reply_int("bytes", bytes);
	return 0;
}

AGENT_COMMAND(fail_allocation)
{
	__typeof__(&failing_allocator_arm) arm = dlsym(RTLD_DEFAULT, "failing_allocator_arm");
	struct failing_allocator_state before;

	if (arm == NULL)
		return -ENOTSUP;
	before = arm(arg_int("nth", 0));
	reply_int("pending", before.pending);
	reply_int("live", before.live);
	return 0;
}
