/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* What a dead process may have left half done in a queue. Control plane. */

#include "rxtx/salvage.h"
#include "util/ring.h"

void
ipoib_rxq_salvage(struct ipoib_rxq *rxq, uint32_t process)
{
	struct rte_ipoib_gro *fresh;

	if (rxq->handover != NULL)
		ipoib_ring_finish_dequeue(rxq->handover);
	if (IPOIB_ACQUIRE(rxq->merging) != process)
		return;
	/* Without memory for another context, the queue merges nothing until the port restarts. */
	fresh = rte_ipoib_gro_create(&rxq->gro_conf);
	if (fresh == NULL)
		return;
	ipoib_rxq_free_gro(rxq);
	rxq->gro = fresh;
	IPOIB_RELEASE(rxq->merging, 0);
}

void
ipoib_receiver_salvage(struct ipoib_receiver *rx)
{
	struct ipoib_rxq *rxq = container_of(rx, struct ipoib_rxq, own);

	ipoib_rxq_choose_passes(rxq);
	rx->nb_rings = rx->nb_hot = rx->next_hot = rx->next_cold = 0;
	for (unsigned int i = 0; i < RTE_DIM(rx->small); i++)
		rx->small[i].count = 0;
	IPOIB_STORE(rx->has_saved, true);
	rx->ports_seen = 0;
	for (unsigned int i = 0; rx->spread != NULL && i < rx->spread->nb_queues; i++) {
		struct ipoib_lane *lane = &rx->spread->lanes[i];

		lane->next = lane->staged;
		ipoib_ring_undo_enqueue(lane->rxq->handover);
		IPOIB_STORE(lane->rxq->wants_waking, true);
	}
	for (unsigned int i = 0; rx->inboxes != NULL && i < IPOIB_MAX_QUEUES; i++) {
		struct ipoib_inbox *inbox = IPOIB_ACQUIRE(rx->inboxes[i]);

		if (inbox != NULL)
			ipoib_inbox_salvage(inbox, rxq->index);
	}
}

void
ipoib_receiver_salvage_ring(struct ipoib_receiver *rx, struct ipoib_rq *rq, bool hot)
{
	ipoib_rx_add_ring(rx, rq, hot);
	ipoib_count(rx->counters, IPOIB_RX_DROP_STOPPED, ipoib_rq_salvage(rq));
	ipoib_rx_commit(rx, rq);
}

static void
put_back(struct rte_mempool *pool, void *arg __rte_unused, void *m, unsigned int index __rte_unused)
{
	((struct rte_mbuf *)m)->next = NULL;
	rte_mempool_put(pool, m);
}

void
ipoib_txq_salvage(struct ipoib_txq *txq)
{
	ipoib_sq_salvage(txq->sq);
	TAILQ_INIT(&txq->busy);
	txq->dirty = NULL;
	txq->spent_end = txq->spent;

	ipoib_count(txq->counters, IPOIB_TX_DROP_STOPPED, txq->hold.count);
	memset(&txq->hold, 0, sizeof(txq->hold));
	ipoib_hold_init(&txq->hold);
	txq->congested = false;
	ipoib_txq_update_checks(txq);
	ipoib_ring_finish_dequeue(txq->backlog);

	rte_ring_reset(txq->bounce->pool_data);
	rte_mempool_obj_iter(txq->bounce, put_back, NULL);
	ipoib_mr_cache_clear(&txq->regions, txq->regions.generation);
}

void
ipoib_txq_salvage_connection(struct ipoib_txq *txq, struct ipoib_rc_sq *rc)
{
	rc->dirty = false;
	rc->listed = rc->state == IPOIB_RC_SQ_READY;
	if (!rc->listed)
		return;
	ipoib_sq_salvage(&rc->sq);
	TAILQ_INSERT_TAIL(&txq->busy, rc, busy_link);
}
