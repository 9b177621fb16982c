/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Fresh mbufs of one pool, fetched in bulk. Only the application's threads fetch or free them. */

#ifndef IPOIB_RING_SPARES_H
#define IPOIB_RING_SPARES_H

#include <rte_mbuf.h>
#include <rte_vect.h>

#include "util/bytes.h"

#define IPOIB_SPARES_BATCH 32
/* A burst fetches until there are as many as it asks for, or this many. */
#define IPOIB_SPARES_WANTED 64

/* An mbuf's rearm_data and the ol_flags behind it, for one store. */
typedef xmm_t ipoib_rearm;

struct ipoib_spares {
	ipoib_rearm rearm; /* Of a received frame in one segment. */
	struct rte_mempool *pool;
	size_t count;
	struct rte_mbuf *mbufs[IPOIB_SPARES_WANTED + IPOIB_SPARES_BATCH];
};

static inline bool
ipoib_pool_is_pinned(struct rte_mempool *pool)
{
	return rte_pktmbuf_priv_flags(pool) & RTE_PKTMBUF_POOL_F_PINNED_EXT_BUF;
}

/* A frame's link header, of l2_len bytes, borrows headroom. */
static inline void
ipoib_spares_init(struct ipoib_spares *spares, struct rte_mempool *pool, uint16_t port,
		  uint32_t l2_len)
{
	struct rte_mbuf model = {
		.data_off = RTE_PKTMBUF_HEADROOM - l2_len, .nb_segs = 1, .port = port};
	uint64_t flags = ipoib_pool_is_pinned(pool) ? RTE_MBUF_F_EXTERNAL : 0;

	rte_mbuf_refcnt_set(&model, 1);
	spares->rearm = (rte_xmm_t){.u64 = {ipoib_load64(&model.rearm_data), flags}}.x;
	spares->pool = pool;
	spares->count = 0;
}

static inline void
ipoib_spares_free(struct ipoib_spares *spares)
{
	if (spares->count > 0)
		rte_mempool_put_bulk(spares->pool, (void **)spares->mbufs, spares->count);
	spares->count = 0;
}

/* Adds a batch, or else what the pool has left. Returns false in that case. */
static __rte_always_inline bool
ipoib_spares_fetch(struct ipoib_spares *spares)
{
	struct rte_mempool_cache *cache = rte_mempool_default_cache(spares->pool, rte_lcore_id());

	RTE_ASSERT(spares->count < IPOIB_SPARES_WANTED);
#ifndef RTE_LIBRTE_MEMPOOL_DEBUG
	/* Straight from the lcore's cache, as net_ice's vector path refills. */
	if (likely(cache != NULL && cache->len >= IPOIB_SPARES_BATCH)) {
		cache->len -= IPOIB_SPARES_BATCH;
		memcpy(&spares->mbufs[spares->count], &cache->objs[cache->len],
		       IPOIB_SPARES_BATCH * sizeof(*cache->objs));
		spares->count += IPOIB_SPARES_BATCH;
		return true;
	}
#else
	RTE_SET_USED(cache);
#endif
	for (unsigned int n = IPOIB_SPARES_BATCH; n > 0; n /= 2) {
		if (rte_mempool_get_bulk(spares->pool, (void **)&spares->mbufs[spares->count], n) ==
		    0) {
			spares->count += n;
			return n == IPOIB_SPARES_BATCH;
		}
	}
	return false;
}

/* Makes an mbuf of the pool a frame of len bytes. */
static __rte_always_inline void
ipoib_mbuf_rearm(struct rte_mbuf *m, ipoib_rearm rearm, uint32_t len)
{
	memcpy(RTE_PTR_ADD(m, offsetof(struct rte_mbuf, rearm_data)), &rearm, sizeof(rearm));
	m->pkt_len = len;
	m->data_len = len;
}

#endif /* IPOIB_RING_SPARES_H */
