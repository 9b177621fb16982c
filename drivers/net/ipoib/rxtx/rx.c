/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The Rx bursts: polling a receiver's rings, handing over, and offloads. Runs on lcores. */

#include <sys/eventfd.h>

#include "rxtx/offload.h"
#include "rxtx/rx.h"
#include "util/mbuf.h"

static __rte_always_inline uint16_t
poll_ring(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **pkts, uint16_t n)
{
	return n > 0 && ipoib_rq_worth_polling(rq) ? rx->loop(rx, rq, pkts, n) : 0;
}

static __rte_noinline uint16_t
take_injected(struct ipoib_receiver *rx, struct rte_mbuf **pkts, uint16_t n)
{
	n = rte_ring_sc_dequeue_burst(rx->injected, (void **)pkts, n, NULL);
	ipoib_count(rx->traffic, IPOIB_RX_PACKETS, n);
	for (uint16_t i = 0; i < n; i++)
		ipoib_count(rx->traffic, IPOIB_RX_BYTES, pkts[i]->pkt_len);
	return n;
}

static inline uint8_t
next_turn(uint8_t turn, uint8_t count)
{
	return turn + 1 < count ? turn + 1 : 0;
}

/* The rings take turns at being first, so that a busy one cannot shut out the others. */
static __rte_always_inline uint16_t
poll_rings(struct ipoib_receiver *rx, struct rte_mbuf **pkts, uint16_t n)
{
	uint16_t got = 0;

	if (rx->injected != NULL && !rte_ring_empty(rx->injected))
		got = take_injected(rx, pkts, n);
	if (rx->nb_cold > 0) {
		got += poll_ring(rx, rx->cold[rx->next_cold], &pkts[got], n - got);
		rx->next_cold = next_turn(rx->next_cold, rx->nb_cold);
	}
	for (unsigned int i = 0; i < rx->nb_hot && got < n; i++) {
		got += poll_ring(rx, rx->hot[rx->next_hot], &pkts[got], n - got);
		rx->next_hot = next_turn(rx->next_hot, rx->nb_hot);
	}
	return got;
}

/* Runs outside the gate, on the lcore that the packets are for. */
static __rte_always_inline uint16_t
apply_offloads(struct ipoib_rxq *rxq, struct rte_mbuf **pkts, uint16_t n)
{
	for (uint16_t i = 0; rxq->checksums != 0 && i < n; i++)
		ipoib_verify_checksums(pkts[i], rxq->l2_len, rxq->checksums);
	return rxq->gro != NULL && n > 1 ? rte_ipoib_gro_burst(rxq->gro, pkts, n) : n;
}

uint16_t
ipoib_rx_burst_simple_verbs(void *queue, struct rte_mbuf **pkts, uint16_t n)
{
	struct ipoib_rxq *rxq = queue;

	return likely(ipoib_gate_try(&rxq->own.gate)) ? ipoib_rx_poll_and_leave(rxq, pkts, n) : 0;
}

uint16_t
ipoib_rx_burst_simple(void *queue, struct rte_mbuf **pkts, uint16_t n)
{
	struct ipoib_rxq *rxq = queue;
	struct ipoib_receiver *rx = &rxq->own;
	const struct ipoib_rq *rq = rx->hot[0];

	if (unlikely(!ipoib_gate_try(&rx->gate)))
		return 0;
	if (!ipoib_rq_worth_polling(rq)) {
		ipoib_gate_leave(&rx->gate);
		return 0;
	}
	if (ipoib_cq_next_is_alone(&rq->cq))
		return rx->lone(rxq, pkts, n);
	return ipoib_rx_poll_and_leave(rxq, pkts, n);
}

uint16_t
ipoib_rx_burst(void *queue, struct rte_mbuf **pkts, uint16_t n)
{
	struct ipoib_rxq *rxq = queue;
	struct ipoib_receiver *rx = &rxq->own;

	if (unlikely(!ipoib_gate_try(&rx->gate)))
		return 0;
	n = likely(rxq->started) ? poll_rings(rx, pkts, n) : 0;
	for (uint16_t i = 0; rx->rss != NULL && i < n; i++)
		ipoib_rss_apply(rx->rss, pkts[i], rxq->l2_len);
	ipoib_gate_leave(&rx->gate);
	return apply_offloads(rxq, pkts, n);
}

static bool
in_pools(const struct ipoib_pools *pools, const struct rte_mbuf *m)
{
	for (unsigned int i = 0; i < pools->nb_small; i++) {
		if (m->pool == pools->small[i].pool)
			return true;
	}
	return m->pool == pools->large;
}

/* The copy is laid out as if it had been received into those pools. */
static struct rte_mbuf *
copy_to_pools(const struct ipoib_pools *pools, const struct rte_mbuf *m, uint32_t l2_len)
{
	struct rte_mbuf *copy = ipoib_pools_alloc_small(pools, m->pkt_len);

	if (copy == NULL)
		copy = rte_pktmbuf_alloc(pools->large);
	if (copy == NULL)
		return NULL;
	copy->data_off = RTE_PKTMBUF_HEADROOM - l2_len;
	copy->port = m->port;
	copy->packet_type = m->packet_type;
	copy->hash.rss = m->hash.rss;
	copy->ol_flags |= m->ol_flags & RTE_MBUF_F_RX_RSS_HASH;
	for (; m != NULL; m = m->next) {
		if (!ipoib_mbuf_append(copy, rte_pktmbuf_mtod(m, const void *), m->data_len)) {
			rte_pktmbuf_free(copy);
			return NULL;
		}
	}
	return copy;
}

/*
 * The pool of one queue feeds the adapter for all. Once its reader has emptied the pool, that queue
 * must do without the last half of the ring, or the others would get nothing either.
 */
static bool
needs_buffer_back(const struct ipoib_receiver *rx, const struct rte_mbuf *m)
{
	const struct ipoib_rq *rq = rx->hot[0];

	return m->pool == rq->pool && rq->starved && rq->pi - rq->ci < rq->depth / 2;
}

/* Returns how many of the staged packets are left. */
static __rte_noinline unsigned int
move_to_own_pools(struct ipoib_lane *lane, unsigned int n)
{
	struct ipoib_rxq *rxq = lane->rxq;
	unsigned int kept = 0;

	for (unsigned int i = 0; i < n; i++) {
		struct rte_mbuf *m = lane->staged[i], *copy = m;
		bool own = in_pools(&rxq->pools, m);

		if (!own || needs_buffer_back(rxq->rx, m)) {
			copy = own ? NULL : copy_to_pools(&rxq->pools, m, rxq->l2_len);
			ipoib_count(rxq->counters,
				    copy ? IPOIB_RX_POOL_COPIES : IPOIB_RX_DROP_NO_MBUF, 1);
			if (copy == NULL) {
				ipoib_count(rxq->counters, IPOIB_RX_NOMBUF, 1);
				lane->bytes -= m->pkt_len;
			}
			rte_pktmbuf_free(m);
		}
		if (copy != NULL)
			lane->staged[kept++] = copy;
	}
	return kept;
}

static __rte_noinline void
drop_staged(struct ipoib_lane *lane, unsigned int from, unsigned int n)
{
	struct ipoib_rxq *rxq = lane->rxq;

	ipoib_count(rxq->counters, rxq->started ? IPOIB_RX_DROP_QUEUE_FULL : IPOIB_RX_DROP_STOPPED,
		    n - from);
	for (unsigned int i = from; i < n; i++)
		lane->bytes -= lane->staged[i]->pkt_len;
	rte_pktmbuf_free_bulk(&lane->staged[from], n - from);
}

static __rte_always_inline void
hand_over(const struct ipoib_spread *spread, struct ipoib_lane *lane)
{
	struct ipoib_rxq *rxq = lane->rxq;
	unsigned int n = lane->next - lane->staged, taken = 0;

	if (likely(rxq->started)) {
		if (unlikely(!spread->same_pools))
			n = move_to_own_pools(lane, n);
		taken = rte_ring_sp_enqueue_burst(rxq->handover, (void **)lane->staged, n, NULL);
	}
	if (unlikely(taken < n))
		drop_staged(lane, taken, n);
	ipoib_count(rxq->counters, IPOIB_RX_PACKETS, taken);
	ipoib_count(rxq->counters, IPOIB_RX_HANDED_OVER, taken);
	ipoib_count(rxq->counters, IPOIB_RX_BYTES, lane->bytes);
	lane->next = lane->staged;
	lane->bytes = 0;
	if (unlikely(rxq->sleeping) && taken > 0) {
		eventfd_write(rxq->wake_fd, 1);
		rxq->sleeping = false;
	}
}

/* Returns how many packets the adapter had. */
static uint16_t
drain(struct ipoib_receiver *rx)
{
	struct rte_mbuf *pkts[IPOIB_RX_DRAIN];
	uint16_t n = poll_rings(rx, pkts, RTE_DIM(pkts));
	uint32_t l2_len = ipoib_conf_l2_len(&rx->conf);
	struct ipoib_spread *spread = rx->spread;
	const struct ipoib_rss *rss = rx->rss;

	if (n == 0)
		return 0;
	for (uint16_t i = 0; i < n; i++) {
		struct rte_mbuf *m = pkts[i];
		struct ipoib_lane *lane = &spread->lanes[ipoib_rss_apply(rss, m, l2_len)];

		lane->bytes += m->pkt_len;
		*lane->next++ = m;
	}
	for (struct ipoib_lane *lane = spread->lanes; lane < spread->lanes + spread->nb_queues;
	     lane++) {
		if (lane->next != lane->staged)
			hand_over(spread, lane);
	}
	return n;
}

uint16_t
ipoib_rx_burst_spread(void *queue, struct rte_mbuf **pkts, uint16_t n)
{
	struct ipoib_rxq *rxq = queue;
	struct ipoib_receiver *rx = rxq->rx;

	if (rte_ring_count(rxq->handover) < n && !IPOIB_LOAD(rx->gate.taken) &&
	    ipoib_gate_try(&rx->gate)) {
		drain(rx);
		ipoib_gate_leave(&rx->gate);
	}
	n = rte_ring_sc_dequeue_burst(rxq->handover, (void **)pkts, n, NULL);
	return apply_offloads(rxq, pkts, n);
}

static uint32_t
count_ready(struct ipoib_receiver *rx, uint32_t limit)
{
	uint32_t n = rx->injected != NULL ? rte_ring_count(rx->injected) : 0;

	for (unsigned int i = 0; i < rx->nb_hot; i++)
		n += ipoib_rq_ready(rx->hot[i], limit);
	for (unsigned int i = 0; i < rx->nb_cold; i++)
		n += ipoib_rq_ready(rx->cold[i], limit);
	return n;
}

bool
ipoib_receiver_pending(struct ipoib_receiver *rx)
{
	/* A ring without buffers raises no event, and only polling refills it. */
	for (unsigned int i = 0; i < rx->nb_hot; i++) {
		if (rx->hot[i]->starved && rx->hot[i]->pi == rx->hot[i]->ci)
			return true;
	}
	return count_ready(rx, 1) > 0;
}

uint32_t
ipoib_rxq_count(struct ipoib_rxq *rxq)
{
	if (rxq->handover == NULL)
		return count_ready(rxq->rx, rxq->nb_desc);
	for (unsigned int i = 0; i < rxq->nb_desc && drain(rxq->rx) > 0; i += IPOIB_RX_DRAIN)
		;
	return rte_ring_count(rxq->handover);
}

uint32_t
ipoib_receiver_discard(struct ipoib_receiver *rx)
{
	struct ipoib_completion done;
	uint32_t dropped = 0;

	for (unsigned int i = 0; i < rx->nb_hot + rx->nb_cold; i++) {
		struct ipoib_rq *rq = i < rx->nb_hot ? rx->hot[i] : rx->cold[i - rx->nb_hot];

		for (; ipoib_rq_next(rq, &done); dropped++)
			ipoib_rq_recycle(rq, done.slot);
		ipoib_rq_commit(rq);
	}
	return dropped;
}

void
ipoib_rxq_discard(struct ipoib_rxq *rxq)
{
	uint64_t dropped = rxq->handover == NULL ? ipoib_receiver_discard(rxq->rx) : 0;
	void *m;

	while (rxq->handover != NULL && rte_ring_sc_dequeue(rxq->handover, &m) == 0) {
		rte_pktmbuf_free(m);
		dropped++;
	}
	ipoib_count(rxq->counters, IPOIB_RX_DROP_STOPPED, dropped);
}

void
ipoib_rxq_overhear(struct ipoib_rxq *rxq)
{
	uint64_t undelivered[IPOIB_NB_RX_COUNTERS] = {0};
	struct rte_mbuf *pkts[IPOIB_RX_DRAIN];
	struct ipoib_receiver *rx = rxq->rx;
	uint64_t *traffic = rx->traffic;

	rx->traffic = undelivered;
	/* A burst that returns nothing may still have taken packets. */
	for (unsigned int i = 0; i < rxq->nb_desc && count_ready(rx, 1) > 0; i++)
		rte_pktmbuf_free_bulk(pkts, poll_rings(rx, pkts, RTE_DIM(pkts)));
	rx->traffic = traffic;
	ipoib_count(rxq->counters, IPOIB_RX_DROP_PROBING, undelivered[IPOIB_RX_PACKETS]);
}
