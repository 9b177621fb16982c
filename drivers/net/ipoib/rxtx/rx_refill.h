/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The refill of a direct UD ring, which each Rx loop compiles for its processor. Whatever is not
 * the usual case is left to ipoib_rq_commit(). Runs inside a receiver's gate.
 */

#ifndef IPOIB_RXTX_RX_REFILL_H
#define IPOIB_RXTX_RX_REFILL_H

#include <rte_vect.h>

#include "ring/rq.h"

/* Gives the next slots their buffers, and points their WQEs at them. */
static __rte_always_inline void
place_batch(struct ipoib_rq *rq, uint32_t slot, void *const batch[IPOIB_RQ_REFILL])
{
#ifdef __AVX2__
	const __m256i offset = _mm256_set1_epi64x(rq->packet_offset - IPOIB_NATIVE_LEN);
	const __m256i swap = _mm256_broadcastsi128_si256(
		_mm_setr_epi8(7, 6, 5, 4, 3, 2, 1, 0, 15, 14, 13, 12, 11, 10, 9, 8));
	const size_t size = rq->wqe_size;
	uint8_t *addr = rq->wqes + (rq->pi & rq->wqe_mask) * size +
			offsetof(struct mlx5_wqe_data_seg, addr);
	struct rte_mbuf **elts = &rq->elts[slot];

#pragma GCC unroll 8
	for (unsigned int i = 0; i < IPOIB_RQ_REFILL; i += 4, addr += 4 * size) {
		__m256i mbufs = _mm256_loadu_si256((const void *)&batch[i]);
		__m256i four = _mm256_shuffle_epi8(mbufs + offset, swap);

		_mm256_storeu_si256((void *)&elts[i], mbufs);
		for (unsigned int j = 0; j < 4; j++)
			ipoib_store64(addr + j * size, four[j]);
	}
#else
	memcpy(&rq->elts[slot], batch, IPOIB_RQ_REFILL * sizeof(*batch));
	ipoib_rq_point_direct(rq, rq->pi, IPOIB_RQ_REFILL);
#endif
}

/* Knowing that the cache has a batch, the compiler makes a few moves of the mempool's loops. */
static __rte_always_inline bool
refill_batch(struct ipoib_rq *rq, struct rte_mempool_cache *cache)
{
	const uint32_t slot = rq->pi & rq->mask;
	void *batch[IPOIB_RQ_REFILL];

	if (unlikely(rq->depth - (rq->pi - rq->ci) < IPOIB_RQ_REFILL) ||
	    unlikely(slot + IPOIB_RQ_REFILL > rq->mask + 1) ||
	    unlikely(cache->len < IPOIB_RQ_REFILL) ||
	    unlikely(rte_mempool_generic_get(rq->pool, batch, IPOIB_RQ_REFILL, cache) != 0))
		return false;
	place_batch(rq, slot, batch);
	rq->pi += IPOIB_RQ_REFILL;
	rq->rung = rq->pi;
	ipoib_dbrec_write(rq->dbrec, rq->pi & 0xffff);
	return true;
}

static __rte_noinline __rte_unused void
refill_direct(struct ipoib_rq *rq)
{
	struct rte_mempool_cache *cache = rte_mempool_default_cache(rq->pool, rte_lcore_id());

	if (likely(cache != NULL && rq->uniform && rq->rung == rq->pi && !rq->failed &&
		   !rq->starved)) {
		while (refill_batch(rq, cache)) {
			if (likely(!ipoib_rq_refill_due(rq)))
				return;
		}
	}
	ipoib_rq_commit(rq);
}

#endif /* IPOIB_RXTX_RX_REFILL_H */
