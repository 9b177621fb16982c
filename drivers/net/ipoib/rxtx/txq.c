/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* A Tx queue's memory, and what comes back from its rings. Runs inside the queue's gate. */

#include <rte_malloc.h>
#include <rte_tailq.h>

#include "rxtx/txq.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/ring.h"

/*
 * A peer that takes nothing holds up the queue's other packets for IPOIB_PUSH_BACK_MS. Then its
 * packets are dropped, and in the end its connection goes, so that its mbufs come back. If its next
 * connection stalls too, the others wait only briefly.
 */
#define STUCK_MS 2000
#define STALLED_AGAIN_MS 10
#define STALL_MEMO_MS 10000

static size_t
always_reserved(const struct ipoib_txq *txq)
{
	return IPOIB_TX_MAX_BURST + IPOIB_HOLD_MAX + txq->nb_desc;
}

bool
ipoib_txq_reserve(struct ipoib_txq *txq, size_t n)
{
	size_t used = txq->spent_end - txq->spent, needed = used + n + always_reserved(txq);
	struct rte_mbuf **larger;

	if (likely(needed <= txq->max_spent))
		return true;
	if (ipoib_is_secondary()) {
		ipoib_txq_ask_service(txq);
		return false;
	}
	larger = rte_realloc_socket(txq->spent, 2 * needed * sizeof(*larger), 0, txq->socket);
	if (larger == NULL)
		return false;
	txq->spent = larger;
	txq->spent_end = larger + used;
	txq->max_spent = 2 * needed;
	return true;
}

int
ipoib_txq_init(struct ipoib_txq *txq, const char *name, bool connected)
{
	TAILQ_INIT(&txq->busy);
	ipoib_hold_init(&txq->hold);
	ipoib_mr_cache_clear(&txq->regions, 0);
	txq->backlog = ipoib_ring_create(txq->nb_desc, txq->socket, RING_F_SP_ENQ | RING_F_SC_DEQ);
	txq->bounce = rte_pktmbuf_pool_create_by_ops(
		name, IPOIB_BOUNCE_BUFFERS, 0, 0,
		connected ? IPOIB_BOUNCE_RC_SIZE : IPOIB_BOUNCE_UD_SIZE, txq->socket, "ring_sp_sc");
	if (txq->backlog != NULL && txq->bounce != NULL && ipoib_txq_reserve(txq, txq->nb_desc))
		return 0;
	ipoib_txq_fini(txq);
	return -ENOMEM;
}

void
ipoib_txq_free_own(struct ipoib_txq *txq)
{
	while (txq->own_spent != NULL) {
		struct rte_mbuf *m = txq->own_spent;

		txq->own_spent = m->next;
		rte_free(m);
	}
}

void
ipoib_txq_fini(struct ipoib_txq *txq)
{
	RTE_ASSERT(txq->hold.count == 0 && txq->spent_end == txq->spent);
	ipoib_txq_free_own(txq);
	rte_mempool_free(txq->bounce);
	rte_free(txq->backlog);
	rte_free(txq->spent);
}

/* Without a link no packet fits the ring, which sends them all to the cold path. */
void
ipoib_txq_configure(struct ipoib_txq *txq, const struct ipoib_conf *conf)
{
	txq->conf = *conf;
	txq->peers = conf->native ? txq->tables->peers.by_addr : txq->tables->peers.by_mac;
	txq->sq->mtu = conf->up ? conf->ud_mtu : 0;
	ipoib_txq_update_checks(txq);
}

void
ipoib_txq_ask_service(struct ipoib_txq *txq)
{
	IPOIB_STORE(txq->needs_service, true);
	ipoib_requests_kick(&txq->tables->requests);
}

void
ipoib_txq_reap_ring(struct ipoib_txq *txq, struct ipoib_sq *sq)
{
	bool had_failed = sq->failed;

	if (unlikely(!ipoib_txq_reserve(txq, sq->elts_head - sq->elts_tail)))
		return;
	ipoib_sq_poll(sq);
	txq->spent_end = ipoib_sq_take_done(sq, txq->spent_end);
	if (unlikely(sq->failed) && !had_failed)
		ipoib_txq_ask_service(txq);
}

void
ipoib_txq_unlist(struct ipoib_txq *txq, struct ipoib_rc_sq *rc)
{
	if (rc->listed)
		TAILQ_REMOVE(&txq->busy, rc, busy_link);
	rc->listed = false;
}

/* Leaves a connection on the list for as long as there is more to come from it. */
static void
reap_connection(struct ipoib_txq *txq, struct ipoib_rc_sq *rc)
{
	if (ipoib_sq_worth_polling(&rc->sq))
		ipoib_txq_reap_ring(txq, &rc->sq);
	if (!ipoib_sq_busy(&rc->sq) && !ipoib_rc_sq_failed(rc)) {
		ipoib_txq_unlist(txq, rc);
	} else if (!rc->listed) {
		rc->listed = true;
		TAILQ_INSERT_TAIL(&txq->busy, rc, busy_link);
	}
}

void
ipoib_txq_reap_next(struct ipoib_txq *txq)
{
	struct ipoib_rc_sq *rc = TAILQ_FIRST(&txq->busy);

	ipoib_txq_unlist(txq, rc);
	reap_connection(txq, rc);
}

void
ipoib_txq_reap(struct ipoib_txq *txq)
{
	struct ipoib_rc_sq *rc, *next;

	ipoib_txq_reap_ring(txq, txq->sq);
	RTE_TAILQ_FOREACH_SAFE(rc, &txq->busy, busy_link, next)
		reap_connection(txq, rc);
}

void
ipoib_txq_ring_connections(struct ipoib_txq *txq)
{
	for (struct ipoib_rc_sq *rc = txq->dirty; rc != NULL; rc = rc->next_dirty) {
		rc->dirty = false;
		ipoib_sq_ring(&rc->sq);
		reap_connection(txq, rc);
		if (unlikely(rc->sq.failed))
			ipoib_txq_ask_service(txq);
	}
	txq->dirty = NULL;
}

/* Returns for how long a connection has completed nothing, as far as anyone has looked. */
static uint32_t
watch(struct ipoib_txq *txq, struct ipoib_rc_sq *rc, uint32_t now)
{
	if (rc->watched != rc->sq.done + 1 || !ipoib_sq_busy(&rc->sq)) {
		rc->watched = rc->sq.done + 1;
		rc->watched_at = now;
	}
	if (now - rc->watched_at >= STUCK_MS && !rc->stuck) {
		rc->stuck = true;
		ipoib_txq_ask_service(txq);
	}
	return now - rc->watched_at;
}

bool
ipoib_txq_stalled(struct ipoib_txq *txq, struct ipoib_rc_sq *rc, uint64_t key)
{
	typeof(txq->stalled[0]) *memo = &txq->stalled[key % IPOIB_STALL_MEMO];
	struct ipoib_sq *sq = rc != NULL ? &rc->sq : txq->sq;
	uint32_t now = ipoib_now(), ms;
	struct ipoib_rc_sq *other;

	ipoib_txq_reap_ring(txq, sq);
	/* Then it was bounce buffers that it lacked, and any ring may have those. */
	if (ipoib_sq_has_room(sq) && rte_mempool_avail_count(txq->bounce) <= sq->nb_bounces) {
		ipoib_txq_reap(txq);
		TAILQ_FOREACH(other, &txq->busy, busy_link) {
			if (other->sq.nb_bounces > 0)
				watch(txq, other, now);
		}
	}
	if (rc == NULL)
		return false;
	ms = watch(txq, rc, now);
	if (ms >= STUCK_MS)
		*memo = (typeof(*memo)){key, now};
	return ms >= (memo->key == key && now - memo->at < STALL_MEMO_MS ? STALLED_AGAIN_MS
									 : IPOIB_PUSH_BACK_MS);
}

/* A packet counts as sent once its WQE is written, so a lost one moves to the drops. */
static void
count_loss(struct ipoib_txq *txq, struct ipoib_sq_loss loss)
{
	ipoib_count(txq->counters, IPOIB_TX_PACKETS, -(uint64_t)loss.packets);
	ipoib_count(txq->counters, IPOIB_TX_DROP_ADAPTER, loss.packets);
	ipoib_count(txq->counters, IPOIB_TX_LOST_PARTS, loss.wqes - loss.packets);
}

void
ipoib_txq_halt(struct ipoib_txq *txq, struct ipoib_sq *sq)
{
	count_loss(txq, ipoib_sq_halt(sq));
	if (ipoib_txq_reserve(txq, sq->elts_head - sq->elts_tail))
		txq->spent_end = ipoib_sq_take_done(sq, txq->spent_end);
	else
		IPOIB_LOG(ERR, "%u mbufs are lost for lack of memory: give EAL more",
			  sq->elts_head - sq->elts_tail);
	sq->elts_tail = sq->elts_head;
}

int
ipoib_txq_recover(struct ipoib_txq *txq)
{
	struct ipoib_sq_loss loss = {0};
	int ret = ipoib_sq_recover(txq->sq, &loss);

	count_loss(txq, loss);
	ipoib_txq_reap_ring(txq, txq->sq);
	return ret;
}

static void
fence(struct ipoib_sq *sq)
{
	sq->elts_fence = sq->elts_head;
	sq->fenced = true;
}

void
ipoib_txq_fence(struct ipoib_txq *txq)
{
	struct ipoib_rc_sq *rc;

	ipoib_mr_cache_sync(&txq->regions, &txq->tables->regions);
	fence(txq->sq);
	TAILQ_FOREACH(rc, &txq->busy, busy_link)
		fence(&rc->sq);
}

static bool
past_fence(struct ipoib_sq *sq)
{
	if ((int32_t)(sq->elts_done - sq->elts_fence) >= 0 || sq->elts_done == sq->elts_head)
		sq->fenced = false;
	return !sq->fenced;
}

bool
ipoib_txq_past_fence(struct ipoib_txq *txq)
{
	struct ipoib_rc_sq *rc;
	bool past;

	ipoib_txq_reap(txq);
	past = past_fence(txq->sq);
	TAILQ_FOREACH(rc, &txq->busy, busy_link)
		past &= past_fence(&rc->sq);
	return past;
}
