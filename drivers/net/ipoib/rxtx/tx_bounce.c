/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* What the adapter cannot read where it lies is copied. Runs inside a Tx queue's gate. */

#include "rxtx/tx_write.h"

const struct ipoib_mr_line *
ipoib_tx_find_region(struct ipoib_txq *txq, const void *bytes, size_t len)
{
	const struct ipoib_request request = {.type = IPOIB_REQUEST_REGION,
					      .memory = (uintptr_t)bytes};
	bool worth_asking = false;
	const struct ipoib_mr_line *region = ipoib_mr_cache_fill(
		&txq->regions, &txq->tables->regions, (uintptr_t)bytes, len, &worth_asking);

	if (region != NULL)
		return region;
	ipoib_count(txq->counters, IPOIB_TX_REGION_MISSES, 1);
	/* The cache remembers that it has asked. */
	if (worth_asking && !ipoib_requests_post(&txq->tables->requests, &request))
		ipoib_mr_cache_clear(&txq->regions, txq->regions.generation);
	return NULL;
}

size_t
ipoib_tx_bounce(struct ipoib_txq *txq, struct ipoib_sq *sq, struct ipoib_wqe wqe,
		struct ipoib_mbuf_cursor at, size_t len)
{
	const size_t size = rte_pktmbuf_data_room_size(txq->bounce),
		     count = (len + size - 1) / size;
	struct rte_mbuf *buffers[IPOIB_RC_MIN_POINTERS];

	RTE_ASSERT(count <= RTE_DIM(buffers) && count <= ipoib_sq_pointers_left(sq, &wqe));
	/* A connection leaves as many as it has, so that a stalled peer cannot take them all. */
	if ((!sq->datagram && rte_mempool_avail_count(txq->bounce) <= sq->nb_bounces) ||
	    rte_mempool_get_bulk(txq->bounce, (void **)buffers, count) != 0)
		return 0;
	for (size_t i = 0; i < count; i++) {
		uint8_t *to = buffers[i]->buf_addr;
		size_t n = RTE_MIN(len - i * size, size);

		ipoib_mbuf_read(&at, n, to);
		ipoib_sq_add_pointer(sq, &wqe, to, n,
				     ipoib_pool_lkey(txq->bounce_regions, (uintptr_t)to));
		ipoib_sq_keep_bounce(sq, buffers[i]);
	}
	ipoib_count(txq->counters, IPOIB_TX_BOUNCED, 1);
	return wqe.size;
}
