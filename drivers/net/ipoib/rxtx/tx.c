/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The Tx burst, and the packets that wait. Runs on the queue's lcore and the control thread. */

#include <rte_tailq.h>

#include "rxtx/tx.h"
#include "util/clock.h"
#include "util/mbuf.h"

/* How soon the control plane looks again at a full ring, and at packets that wait for others. */
#define RETRY_FULL_MS 1
#define RETRY_WAIT_MS 100

/*
 * A peer that takes nothing holds up the queue's other packets for this long. Then its packets are
 * dropped, and in the end its connection goes, so that its mbufs come back.
 */
#define STALLED_MS 250
#define STUCK_MS 2000

static void
ask_service(struct ipoib_txq *txq)
{
	IPOIB_STORE(txq->needs_service, true);
	ipoib_requests_kick(&txq->tables->requests);
}

bool
ipoib_txq_holds(const struct ipoib_txq *txq, uint64_t key)
{
	if (txq->held_in[ipoib_hold_bucket(key)] == 0)
		return false;
	for (unsigned int i = txq->nb_held; i-- > 0;) {
		if (txq->held[i].key == key)
			return true;
	}
	return false;
}

static void
keep(struct ipoib_txq *txq, const struct ipoib_job *job)
{
	txq->held_in[ipoib_hold_bucket(job->key)]++;
	txq->held[txq->nb_held++] = *job;
}

static void
drop_oldest(struct ipoib_txq *txq, unsigned int n, enum ipoib_tx_counter reason)
{
	for (unsigned int i = 0; i < n; i++) {
		txq->held_in[ipoib_hold_bucket(txq->held[i].key)]--;
		ipoib_tx_drop(txq, &txq->held[i], reason);
	}
	txq->nb_held -= n;
	memmove(txq->held, &txq->held[n], txq->nb_held * sizeof(txq->held[0]));
}

/* The oldest give way, so that dead destinations cannot keep a live one out. */
static void
hold(struct ipoib_txq *txq, struct ipoib_job *job)
{
	if (txq->held_in[ipoib_hold_bucket(job->key)] >= IPOIB_HOLD_PER_DEST) {
		ipoib_tx_drop(txq, job, IPOIB_TX_DROP_HOLD_FULL);
		return;
	}
	if (txq->nb_held == IPOIB_HOLD_MAX)
		drop_oldest(txq, IPOIB_HOLD_MAX / 8, IPOIB_TX_DROP_HOLD_FULL);
	job->deadline = ipoib_now() + IPOIB_HOLD_MS;
	keep(txq, job);
	ipoib_count(txq->counters, IPOIB_TX_HELD, 1);
	if (txq->held_in[ipoib_hold_bucket(job->key)] == 1)
		ask_service(txq);
}

/* Returns false, with the packet untouched, if there is no room for it. */
static __rte_noinline bool
submit(struct ipoib_txq *txq, struct rte_mbuf *m, bool own)
{
	struct ipoib_job job = {
		.m = m,
		.own = own,
		.ticket = ipoib_requests_ticket(&txq->tables->requests),
	};
	enum ipoib_verdict verdict = ipoib_tx_send(txq, &job);

	if (verdict == IPOIB_NO_ROOM && job.progress == 0 && !own)
		return false;
	txq->congested |= verdict == IPOIB_NO_ROOM;
	if (verdict != IPOIB_CONSUMED)
		hold(txq, &job);
	return true;
}

static void
list_sender(struct ipoib_txq *txq, struct ipoib_rc_sq *sender)
{
	if (!sender->listed && (ipoib_sq_busy(&sender->sq) || ipoib_rc_sq_failed(sender))) {
		sender->listed = true;
		TAILQ_INSERT_TAIL(&txq->busy, sender, busy_link);
	}
}

void
ipoib_txq_unlist(struct ipoib_txq *txq, struct ipoib_rc_sq *sender)
{
	if (sender->listed)
		TAILQ_REMOVE(&txq->busy, sender, busy_link);
	sender->listed = false;
}

static __rte_noinline void
ring_senders(struct ipoib_txq *txq)
{
	for (struct ipoib_rc_sq *sender = txq->dirty; sender != NULL; sender = sender->next_dirty) {
		sender->dirty = false;
		ipoib_sq_ring(&sender->sq);
		list_sender(txq, sender);
	}
	txq->dirty = NULL;
}

static __rte_always_inline void
ring(struct ipoib_txq *txq)
{
	ipoib_sq_ring(txq->sq);
	if (txq->dirty != NULL)
		ring_senders(txq);
}

static __rte_always_inline void
reap(struct ipoib_txq *txq, struct ipoib_sq *sq)
{
	ipoib_sq_reap(sq);
	if (unlikely(sq->failed))
		ask_service(txq);
}

/* Takes the connections in turn. */
static __rte_noinline void
reap_next_sender(struct ipoib_txq *txq)
{
	struct ipoib_rc_sq *sender = TAILQ_FIRST(&txq->busy);

	reap(txq, &sender->sq);
	ipoib_txq_unlist(txq, sender);
	list_sender(txq, sender);
}

static void
reap_all(struct ipoib_txq *txq)
{
	struct ipoib_rc_sq *sender, *next;

	ipoib_sq_reap(txq->sq);
	RTE_TAILQ_FOREACH_SAFE(sender, &txq->busy, busy_link, next) {
		ipoib_sq_reap(&sender->sq);
		if (!ipoib_sq_busy(&sender->sq) && !ipoib_rc_sq_failed(sender))
			ipoib_txq_unlist(txq, sender);
	}
}

void
ipoib_txq_reap(struct ipoib_txq *txq)
{
	struct ipoib_rc_sq *sender;
	bool failed;

	reap_all(txq);
	failed = txq->sq->failed;
	TAILQ_FOREACH(sender, &txq->busy, busy_link)
		failed |= sender->sq.failed;
	if (failed && !IPOIB_LOAD(txq->needs_service))
		ask_service(txq);
}

bool
ipoib_txq_stalled(struct ipoib_txq *txq, struct ipoib_rc_sq *sender)
{
	uint32_t now = ipoib_now();

	reap(txq, &sender->sq);
	if (sender->watched != sender->sq.done + 1) {
		sender->watched = sender->sq.done + 1;
		sender->watched_at = now;
	}
	if (now - sender->watched_at >= STUCK_MS && !sender->stuck) {
		sender->stuck = true;
		ask_service(txq);
	}
	return now - sender->watched_at >= STALLED_MS;
}

/* Offers each held packet again, in order. */
static __rte_noinline void
retry_held(struct ipoib_txq *txq)
{
	unsigned int count = txq->nb_held;
	uint32_t now = ipoib_now();

	txq->congested = false;
	txq->nb_held = 0;
	memset(txq->held_in, 0, sizeof(txq->held_in));
	for (unsigned int i = 0; i < count; i++) {
		struct ipoib_job job = txq->held[i];
		enum ipoib_verdict verdict = IPOIB_WAIT;

		if (!ipoib_txq_holds(txq, job.key))
			verdict = ipoib_tx_send(txq, &job);
		if (verdict == IPOIB_CONSUMED)
			continue;
		txq->congested |= verdict == IPOIB_NO_ROOM;
		if ((int32_t)(now - job.deadline) >= 0)
			ipoib_tx_drop(txq, &job, IPOIB_TX_DROP_UNRESOLVED);
		else
			keep(txq, &job);
	}
}

/* Returns whether the backlog is empty now. */
static __rte_noinline bool
drain_backlog(struct ipoib_txq *txq)
{
	void *m;

	while (rte_ring_dequeue_bulk_start(txq->backlog, &m, 1, NULL) != 0) {
		bool taken = !txq->congested && submit(txq, m, false);

		rte_ring_dequeue_finish(txq->backlog, taken);
		if (!taken)
			return false;
	}
	return true;
}

/* The control plane is in the gate, and will send these before it rests. */
static __rte_noinline uint16_t
leave_in_backlog(struct ipoib_txq *txq, struct rte_mbuf **pkts, uint16_t n)
{
	if (!IPOIB_LOAD(txq->started))
		return 0;
	txq->backlogged = true;
	n = rte_ring_sp_enqueue_burst(txq->backlog, (void **)pkts, n, NULL);
	ask_service(txq);
	return n;
}

/* How many packets from the first on cannot overtake a held one. */
static __rte_noinline uint16_t
count_unheld(const struct ipoib_txq *txq, struct rte_mbuf **pkts, uint16_t n)
{
	for (uint16_t i = 0; i < n; i++) {
		const struct rte_pmd_ipoib_hdr *hdr = rte_pktmbuf_mtod(pkts[i], const void *);
		uint64_t key;

		if (pkts[i]->data_len < ipoib_conf_l2_len(&txq->conf))
			return i;
		key = txq->conf.native ? ipoib_addr_key(hdr->qpn, hdr->dgid)
				       : ipoib_load64(hdr) & IPOIB_MAC_MASK;
		if (txq->held_in[ipoib_hold_bucket(key)] != 0)
			return i;
	}
	return n;
}

/* Goes on with a burst of which "sent" have left, and leaves the gate. */
static __rte_noinline uint16_t
send_rest(struct ipoib_txq *txq, struct rte_mbuf **pkts, uint16_t n, uint16_t sent)
{
	while (sent < n && !txq->congested) {
		uint16_t run = n - sent;

		if (unlikely(txq->nb_held > 0))
			run = count_unheld(txq, &pkts[sent], run);
		run = likely(txq->loop != NULL) && run > 0 ? txq->loop(txq, &pkts[sent], run) : 0;
		if (run == 0 && !submit(txq, pkts[sent], false))
			break;
		sent += RTE_MAX(run, 1);
	}
	ring(txq);
	ipoib_gate_leave(&txq->gate);
	return sent;
}

/* What has waited for room goes first. */
static __rte_noinline uint16_t
send_after_waiting(struct ipoib_txq *txq, struct rte_mbuf **pkts, uint16_t n)
{
	if (txq->congested)
		retry_held(txq);
	if (txq->backlogged)
		txq->backlogged = !drain_backlog(txq);
	return send_rest(txq, pkts, txq->backlogged ? 0 : n, 0);
}

/* Even a WQE that asked for no completion gets one if it fails. */
static __rte_always_inline bool
worth_reaping(const struct ipoib_sq *sq)
{
	return ipoib_cq_worth_polling(&sq->cq) && sq->done != sq->posted;
}

static __rte_noinline uint16_t
send_and_leave(struct ipoib_txq *txq, struct rte_mbuf **pkts, uint16_t n)
{
	uint16_t sent;

	if (unlikely(!txq->started)) {
		ipoib_gate_leave(&txq->gate);
		return 0;
	}
	ipoib_mr_cache_sync(&txq->regions, &txq->tables->regions);
	if (worth_reaping(txq->sq))
		reap(txq, txq->sq);
	if (!TAILQ_EMPTY(&txq->busy))
		reap_next_sender(txq);
	if (unlikely(txq->backlogged || txq->nb_held > 0 || txq->loop == NULL || n == 0))
		return send_after_waiting(txq, pkts, n);
	sent = txq->loop(txq, pkts, n);
	if (unlikely(sent < n))
		return send_rest(txq, pkts, n, sent);
	ring(txq);
	ipoib_gate_leave(&txq->gate);
	return n;
}

uint16_t
ipoib_tx_send_one(struct ipoib_txq *txq, struct rte_mbuf **pkt)
{
	return send_and_leave(txq, pkt, 1);
}

uint16_t
ipoib_tx_burst(void *queue, struct rte_mbuf **pkts, uint16_t n)
{
	struct ipoib_txq *txq = queue;

	if (unlikely(!ipoib_gate_try(&txq->gate)))
		return leave_in_backlog(txq, pkts, n);
	if (n == 1 && txq->lone != NULL && txq->started && !txq->backlogged && txq->nb_held == 0 &&
	    !worth_reaping(txq->sq))
		return txq->lone(txq, pkts);
	return send_and_leave(txq, pkts, n);
}

unsigned int
ipoib_txq_service(struct ipoib_txq *txq)
{
	bool full;

	IPOIB_STORE(txq->needs_service, false);
	rte_atomic_thread_fence(__ATOMIC_SEQ_CST);
	reap_all(txq);
	/* A failed ring takes nothing, and trying would only ask for this call again. */
	if (txq->sq->failed && txq->conf.up)
		return RETRY_FULL_MS;
	retry_held(txq);
	full = !drain_backlog(txq) || txq->congested;
	ring(txq);
	if (full)
		return RETRY_FULL_MS;
	return txq->nb_held > 0 ? RETRY_WAIT_MS : 0;
}

void
ipoib_txq_send_own(struct ipoib_txq *txq, const struct rte_pmd_ipoib_addr *to, rte_be16_t type,
		   const void *packet, uint32_t len)
{
	struct rte_pmd_ipoib_hdr hdr = {.ether_type = type};
	struct rte_mbuf *m = NULL;

	ipoib_txq_reap(txq);
	/* Half the buffers stay free for the application's packets. */
	if (rte_mempool_avail_count(txq->bounce) > IPOIB_BOUNCE_BUFFERS / 2)
		m = rte_pktmbuf_alloc(txq->bounce);
	if (m == NULL) {
		ipoib_count(txq->counters, IPOIB_TX_DROP_HOLD_FULL, 1);
		return;
	}
	memcpy(hdr.qpn, to->qpn, sizeof(hdr.qpn));
	memcpy(hdr.dgid, to->gid, sizeof(hdr.dgid));
	ipoib_mbuf_append(m, &hdr, sizeof(hdr));
	ipoib_mbuf_append(m, packet, len);
	submit(txq, m, true);
	ring(txq);
}

void
ipoib_txq_discard(struct ipoib_txq *txq)
{
	void *m;

	drop_oldest(txq, txq->nb_held, IPOIB_TX_DROP_STOPPED);
	txq->congested = false;
	while (rte_ring_sc_dequeue(txq->backlog, &m) == 0)
		ipoib_tx_drop(txq, &(struct ipoib_job){.m = m}, IPOIB_TX_DROP_STOPPED);
}

void
ipoib_txq_fence(struct ipoib_txq *txq)
{
	struct ipoib_rc_sq *sender;

	ipoib_mr_cache_sync(&txq->regions, &txq->tables->regions);
	txq->sq->elts_fence = txq->sq->elts_head;
	txq->sq->fenced = true;
	TAILQ_FOREACH(sender, &txq->busy, busy_link) {
		sender->sq.elts_fence = sender->sq.elts_head;
		sender->sq.fenced = true;
	}
}

static bool
past_fence(struct ipoib_sq *sq)
{
	if ((int32_t)(sq->elts_tail - sq->elts_fence) >= 0 || sq->elts_tail == sq->elts_head)
		sq->fenced = false;
	return !sq->fenced;
}

bool
ipoib_txq_past_fence(struct ipoib_txq *txq)
{
	struct ipoib_rc_sq *sender;
	bool past;

	ipoib_txq_reap(txq);
	past = past_fence(txq->sq);
	TAILQ_FOREACH(sender, &txq->busy, busy_link)
		past &= past_fence(&sender->sq);
	return past;
}
