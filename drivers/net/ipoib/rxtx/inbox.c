/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The rings between queues under rx_spread=peer. */

#include "rxtx/rx.h"

struct ipoib_inbox *
ipoib_inbox_create(struct ipoib_rxq *rxq, unsigned int nb_queues)
{
	struct ipoib_inbox *inbox = rte_zmalloc_socket(NULL, sizeof(*inbox), 0, rxq->socket);

	if (inbox == NULL)
		return NULL;
	inbox->rxq = rxq;
	inbox->limit = rxq->nb_desc;
	for (unsigned int from = 0; from < nb_queues; from++) {
		if (from == rxq->index)
			continue;
		inbox->rings[from] =
			ipoib_ring_create(rxq->nb_desc, rxq->socket, RING_F_SP_ENQ | RING_F_SC_DEQ);
		if (inbox->rings[from] == NULL) {
			ipoib_inbox_free(inbox);
			return NULL;
		}
	}
	return inbox;
}

void
ipoib_inbox_free(struct ipoib_inbox *inbox)
{
	for (unsigned int from = 0; inbox != NULL && from < IPOIB_MAX_QUEUES; from++)
		rte_free(inbox->rings[from]);
	rte_free(inbox);
}

unsigned int
ipoib_inbox_put(struct ipoib_inbox *inbox, unsigned int from, struct rte_mbuf **pkts,
		unsigned int n)
{
	const uint32_t held = IPOIB_LOAD(inbox->held);

	if (unlikely(held >= inbox->limit))
		return 0;
	n = rte_ring_sp_enqueue_burst(inbox->rings[from], (void **)pkts,
				      RTE_MIN(n, inbox->limit - held), NULL);
	rte_atomic_fetch_add_explicit(&inbox->held, n, rte_memory_order_relaxed);
	rte_atomic_fetch_or_explicit(&inbox->filled, RTE_BIT64(from), rte_memory_order_seq_cst);
	return n;
}

static uint32_t
count_rings(const struct ipoib_inbox *inbox, uint64_t rings)
{
	uint32_t count = 0;

	for (; rings != 0; rings &= rings - 1)
		count += rte_ring_count(inbox->rings[rte_bsf64(rings)]);
	return count;
}

size_t
ipoib_inbox_take(struct ipoib_inbox *inbox, struct rte_mbuf **pkts, size_t n)
{
	uint64_t filled;
	size_t got = 0;

	if (IPOIB_LOAD(inbox->filled) == 0)
		return 0;
	filled = rte_atomic_exchange_explicit(&inbox->filled, 0, rte_memory_order_seq_cst);
	IPOIB_STORE(inbox->held, 0);
	while (filled != 0 && got < n) {
		const uint64_t ahead = filled & UINT64_MAX << inbox->next;
		const unsigned int from = rte_bsf64(ahead != 0 ? ahead : filled);
		unsigned int left;

		got += rte_ring_sc_dequeue_burst(inbox->rings[from], (void **)&pkts[got], n - got,
						 &left);
		if (left == 0)
			filled &= ~RTE_BIT64(from);
		inbox->next = (from + 1) % IPOIB_MAX_QUEUES;
	}
	if (filled != 0) {
		rte_atomic_fetch_add_explicit(&inbox->held, count_rings(inbox, filled),
					      rte_memory_order_relaxed);
		rte_atomic_fetch_or_explicit(&inbox->filled, filled, rte_memory_order_relaxed);
	}
	return got;
}

void
ipoib_inbox_salvage(struct ipoib_inbox *inbox, unsigned int queue)
{
	for (unsigned int from = 0; from < IPOIB_MAX_QUEUES; from++) {
		if (inbox->rings[from] == NULL)
			continue;
		if (queue == from)
			ipoib_ring_undo_enqueue(inbox->rings[from]);
		else if (queue == inbox->rxq->index)
			ipoib_ring_finish_dequeue(inbox->rings[from]);
		rte_atomic_fetch_or_explicit(&inbox->filled, RTE_BIT64(from),
					     rte_memory_order_seq_cst);
	}
	IPOIB_STORE(inbox->rxq->wants_waking, true);
}

uint32_t
ipoib_inbox_count(const struct ipoib_inbox *inbox)
{
	if (inbox == NULL)
		return 0;
	return count_rings(inbox,
			   rte_atomic_load_explicit(&inbox->filled, rte_memory_order_seq_cst));
}

uint32_t
ipoib_inbox_discard(struct ipoib_inbox *inbox)
{
	struct rte_mbuf *pkts[IPOIB_RX_DRAIN];
	uint32_t dropped = 0;
	size_t got;

	while (inbox != NULL && (got = ipoib_inbox_take(inbox, pkts, RTE_DIM(pkts))) > 0) {
		rte_pktmbuf_free_bulk(pkts, got);
		dropped += got;
	}
	return dropped;
}
