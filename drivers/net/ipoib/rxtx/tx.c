/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The packets that cannot leave at once. Runs on a Tx queue's lcore and on the control thread. */

#include <rte_malloc.h>
#include <rte_tailq.h>

#include "rxtx/tx.h"
#include "rxtx/tx_frame.h"
#include "util/clock.h"
#include "util/ring.h"

/* How soon the control thread looks again at a full ring, and at packets that wait for others. */
#define RETRY_FULL_MS 1
#define RETRY_WAIT_MS 100

static bool
is_consumed(enum ipoib_verdict verdict)
{
	return verdict == IPOIB_SENT || verdict == IPOIB_DROPPED;
}

/* Returns whether the FIFO has more. */
static bool
drop_first(struct ipoib_txq *txq, struct ipoib_fifo *fifo, enum ipoib_tx_counter reason)
{
	ipoib_tx_drop(txq, STAILQ_FIRST(&fifo->jobs), reason);
	return ipoib_hold_pop(&txq->hold, fifo);
}

/*
 * Whether the queue has traffic that a long wait would starve: packets have left without waiting,
 * or it is full of destinations of which the oldest has not even answered ARP or ND.
 */
static bool
is_shared(struct ipoib_txq *txq, bool full_of_one)
{
	return txq->counters[IPOIB_TX_PACKETS] != txq->sent_before_hold ||
	       (!full_of_one && TAILQ_FIRST(&txq->hold.fifos)->verdict == IPOIB_WAIT);
}

/*
 * The control thread must be able to read a packet that waits. Of a secondary process's memory it
 * surely has only EAL's own, and what is registered.
 */
static bool
can_wait(const struct ipoib_txq *txq, const struct rte_mbuf *m)
{
	for (; ipoib_is_secondary() && m != NULL; m = m->next) {
		const struct rte_memseg_list *list = rte_mem_virt2memseg_list(m->buf_addr);

		if ((list == NULL || list->external) &&
		    ipoib_regions_find(&txq->tables->regions, (uintptr_t)m->buf_addr, m->buf_len) ==
			    NULL)
			return false;
	}
	return true;
}

/* Returns false to leave the packet with the application, which is allowed if it is untouched. */
static bool
hold(struct ipoib_txq *txq, struct ipoib_tx_job *job, enum ipoib_verdict verdict)
{
	struct ipoib_fifo *fifo = ipoib_hold_find(&txq->hold, job->key);
	bool full_of_one = fifo != NULL && fifo->count == IPOIB_HOLD_PER_DEST;
	bool may_refuse = !job->own && job->progress == 0;
	uint64_t now = ipoib_now();

	if (may_refuse && (fifo != NULL ? fifo->verdict : verdict) == IPOIB_NO_ROOM)
		return false;
	if (!can_wait(txq, job->m)) {
		ipoib_tx_drop(txq, job, IPOIB_TX_DROP_UNSUPPORTED);
		return true;
	}
	if (full_of_one || txq->hold.count == IPOIB_HOLD_MAX) {
		if (may_refuse &&
		    ipoib_hold_push_back(&txq->hold, is_shared(txq, full_of_one), now))
			return false;
		if (full_of_one) {
			ipoib_tx_drop(txq, job, IPOIB_TX_DROP_HOLD_FULL);
			return true;
		}
		drop_first(txq, TAILQ_FIRST(&txq->hold.fifos), IPOIB_TX_DROP_HOLD_FULL);
	}
	if (txq->hold.count == 0)
		txq->sent_before_hold = txq->counters[IPOIB_TX_PACKETS];
	job->held_at = now;
	txq->congested |= verdict == IPOIB_NO_ROOM;
	txq->checks = true;
	ipoib_count(txq->counters, IPOIB_TX_HELD, 1);
	if (ipoib_hold_push(&txq->hold, job, verdict)->count == 1)
		ipoib_txq_ask_service(txq);
	return true;
}

static bool
submit(struct ipoib_txq *txq, struct ipoib_tx_job *job)
{
	enum ipoib_verdict verdict;

	job->ticket = ipoib_requests_ticket(&txq->tables->requests);
	verdict = ipoib_tx_send(txq, job);
	return is_consumed(verdict) || hold(txq, job, verdict);
}

bool
ipoib_tx_submit(struct ipoib_txq *txq, struct rte_mbuf *m, uint32_t progress)
{
	return submit(txq, &(struct ipoib_tx_job){.m = m, .progress = progress});
}

/* Offers a FIFO's packets again, until one must go on waiting. */
static void
drain(struct ipoib_txq *txq, struct ipoib_fifo *fifo, uint64_t now)
{
	enum ipoib_verdict verdict;

	do {
		struct ipoib_tx_job *job = STAILQ_FIRST(&fifo->jobs);
		uint32_t limit;

		verdict = ipoib_tx_send(txq, job);
		/* One that has waited long for the SA must have time for the steps after that. */
		if (verdict == IPOIB_WAIT_FOR_SA)
			fifo->sa_wait_ms = (uint32_t)now - job->held_at;
		limit = verdict == IPOIB_WAIT_FOR_SA ? IPOIB_HOLD_FOR_SA_MS
						     : IPOIB_HOLD_MS + fifo->sa_wait_ms;
		if (!is_consumed(verdict) && (uint32_t)now - job->held_at >= limit)
			verdict = ipoib_tx_drop(txq, job, IPOIB_TX_DROP_UNRESOLVED);
		if (!is_consumed(verdict)) {
			txq->congested |= verdict == IPOIB_NO_ROOM;
			ipoib_hold_judge(&txq->hold, fifo, verdict);
			return;
		}
		txq->sent_before_hold += verdict == IPOIB_SENT && !job->own;
		if (!job->own)
			ipoib_hold_note_outcome(&txq->hold, verdict == IPOIB_SENT, now);
	} while (ipoib_hold_pop(&txq->hold, fifo));
}

static void
retry_held(struct ipoib_txq *txq, bool only_for_room)
{
	struct ipoib_fifo *fifo, *next;
	uint64_t now = ipoib_now();

	txq->congested = false;
	RTE_TAILQ_FOREACH_SAFE(fifo, &txq->hold.fifos, by_age, next) {
		if (!only_for_room || fifo->verdict == IPOIB_NO_ROOM)
			drain(txq, fifo, now);
	}
	ipoib_txq_update_checks(txq);
}

/* Returns whether the backlog is empty now. */
static bool
drain_backlog(struct ipoib_txq *txq)
{
	void *m;

	for (unsigned int left = txq->nb_desc; left > 0; left--) {
		bool taken;

		if (rte_ring_dequeue_bulk_start(txq->backlog, &m, 1, NULL) == 0)
			break;
		taken = ipoib_tx_submit(txq, m, 0);
		rte_ring_dequeue_finish(txq->backlog, taken);
		if (!taken)
			break;
	}
	return rte_ring_empty(txq->backlog);
}

uint16_t
ipoib_tx_leave_in_backlog(struct ipoib_txq *txq, struct rte_mbuf **pkts, uint16_t n)
{
	uint16_t fit = 0;

	if (!IPOIB_LOAD(txq->started))
		return 0;
	while (fit < n && can_wait(txq, pkts[fit]))
		fit++;
	txq->backlogged = true;
	ipoib_ring_undo_enqueue(txq->backlog);
	n = rte_ring_sp_enqueue_burst(txq->backlog, (void **)pkts, fit, NULL);
	ipoib_txq_ask_service(txq);
	return n;
}

bool
ipoib_tx_catch_up(struct ipoib_txq *txq)
{
	if (txq->congested)
		retry_held(txq, true);
	if (txq->backlogged)
		txq->backlogged = !drain_backlog(txq);
	return !txq->backlogged;
}

unsigned int
ipoib_txq_service(struct ipoib_txq *txq)
{
	bool full;

	IPOIB_STORE(txq->needs_service, false);
	rte_atomic_thread_fence(rte_memory_order_seq_cst);
	ipoib_txq_reap(txq);
	if ((txq->sq->failed && txq->conf.up) || !ipoib_txq_reserve(txq, txq->nb_desc))
		return RETRY_FULL_MS;
	retry_held(txq, false);
	full = !drain_backlog(txq) || txq->congested;
	ipoib_txq_ring(txq);
	ipoib_txq_free_own(txq);
	if (full)
		return RETRY_FULL_MS;
	return txq->hold.count > 0 ? RETRY_WAIT_MS : 0;
}

void
ipoib_txq_send_own(struct ipoib_txq *txq, const struct rte_pmd_ipoib_addr *to, rte_be16_t type,
		   const void *packet, uint32_t len)
{
	struct {
		struct rte_mbuf m;
		struct rte_pmd_ipoib_hdr hdr;
		uint8_t packet[];
	} *own = ipoib_txq_reserve(txq, 1) ? rte_zmalloc(NULL, sizeof(*own) + len, 0) : NULL;

	if (own == NULL) {
		ipoib_count(txq->counters, IPOIB_TX_DROP_OWN, 1);
		return;
	}
	own->m.buf_addr = &own->hdr;
	own->m.pkt_len = own->m.data_len = sizeof(own->hdr) + len;
	own->hdr.ether_type = type;
	memcpy(own->hdr.qpn, to->qpn, sizeof(own->hdr.qpn));
	memcpy(own->hdr.dgid, to->gid, sizeof(own->hdr.dgid));
	memcpy(own->packet, packet, len);
	submit(txq, &(struct ipoib_tx_job){.m = &own->m, .own = true});
	ipoib_txq_ring(txq);
	ipoib_txq_free_own(txq);
}

void
ipoib_txq_discard(struct ipoib_txq *txq)
{
	void *m;

	ipoib_txq_free_spent(txq);
	while (txq->hold.count > 0)
		drop_first(txq, TAILQ_FIRST(&txq->hold.fifos), IPOIB_TX_DROP_STOPPED);
	while (rte_ring_sc_dequeue(txq->backlog, &m) == 0)
		ipoib_tx_drop(txq, &(struct ipoib_tx_job){.m = m}, IPOIB_TX_DROP_STOPPED);
	txq->congested = false;
	txq->hold.blocked = false;
	ipoib_txq_update_checks(txq);
	ipoib_txq_free_spent(txq);
}
