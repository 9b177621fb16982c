/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Hands each packet to the queue that its hash or a flow rule picks. In a receiver's gate. */

#include <sys/eventfd.h>

#include "rxtx/rx_take.h"
#include "util/mbuf.h"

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
copy_to_pools(const struct ipoib_receiver *rx, const struct ipoib_pools *pools,
	      const struct rte_mbuf *m)
{
	struct rte_mbuf *copy = ipoib_rx_alloc(rx, pools, m->pkt_len);

	if (copy == NULL)
		return NULL;
	rte_mbuf_dynfield_copy(copy, m);
	copy->packet_type = m->packet_type;
	copy->hash = m->hash;
	copy->ol_flags |= m->ol_flags & ~RTE_MBUF_F_EXTERNAL;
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
 * must do without the last spares, or the others would get nothing either.
 */
static bool
needs_buffer_back(struct ipoib_receiver *rx, const struct rte_mbuf *m)
{
	for (unsigned int i = 0; i < rx->nb_hot; i++) {
		struct ipoib_spares *spares = &rx->rings[i]->spares;

		if (m->pool == spares->pool && spares->count < IPOIB_SPARES_BATCH &&
		    !ipoib_rx_fetch(spares))
			return true;
	}
	return false;
}

/* Returns how many of the staged packets are left. */
static __rte_noinline unsigned int
move_to_own_pools(struct ipoib_receiver *rx, const struct ipoib_rxq *rxq, uint64_t *counters,
		  struct rte_mbuf **staged, unsigned int n)
{
	unsigned int kept = 0;

	if (rxq->pools.own_small)
		ipoib_rx_watch_fast_free(rx);
	for (unsigned int i = 0; i < n; i++) {
		struct rte_mbuf *m = staged[i], *copy = m;
		bool own = in_pools(&rxq->pools, m);

		if (!own || (rx->spread != NULL && needs_buffer_back(rx, m))) {
			copy = own ? NULL : copy_to_pools(rx, &rxq->pools, m);
			ipoib_count(counters, copy ? IPOIB_RX_POOL_COPIES : IPOIB_RX_DROP_NO_MBUF,
				    1);
			ipoib_count(counters, IPOIB_RX_NOMBUF, copy == NULL);
			rte_pktmbuf_free(m);
		}
		if (copy != NULL)
			staged[kept++] = copy;
	}
	return kept;
}

static void
wake(struct ipoib_rxq *rxq)
{
	/* First, since the queue may wake and go to sleep again outside this gate. */
	IPOIB_STORE(rxq->sleeping, false);
	if (ipoib_is_secondary()) {
		IPOIB_RELEASE(rxq->wants_waking, true);
		ipoib_requests_kick(&rxq->rx->tables->requests);
	} else {
		eventfd_write(rxq->wake_fd, 1);
	}
}

static __rte_always_inline void
hand_over(const struct ipoib_spread *spread, struct ipoib_lane *lane)
{
	struct ipoib_rxq *rxq = lane->rxq;
	unsigned int n = lane->next - lane->staged, taken = 0;

	if (likely(rxq->started)) {
		if (unlikely(!spread->same_pools))
			n = move_to_own_pools(rxq->rx, rxq, rxq->counters, lane->staged, n);
		taken = rte_ring_sp_enqueue_burst(rxq->handover, (void **)lane->staged, n, NULL);
	}
	if (unlikely(taken < n)) {
		ipoib_count(rxq->counters,
			    rxq->started ? IPOIB_RX_DROP_QUEUE_FULL : IPOIB_RX_DROP_STOPPED,
			    n - taken);
		rte_pktmbuf_free_bulk(&lane->staged[taken], n - taken);
	}
	ipoib_count(rxq->counters, IPOIB_RX_HANDED_OVER, taken);
	lane->next = lane->staged;
	if (unlikely(rxq->sleeping) && taken > 0)
		wake(rxq);
}

void
ipoib_rx_spread(struct ipoib_receiver *rx, struct rte_mbuf **pkts, size_t n)
{
	const uint32_t l2_len = ipoib_conf_l2_len(&rx->conf);
	struct ipoib_spread *spread = rx->spread;
	const struct ipoib_rss *rss = rx->rss;

	if (unlikely(rx->steers)) {
		ipoib_rx_apply_rules(rx, pkts, n, spread->lanes, NULL);
	} else {
		for (size_t i = 0; i < n; i++) {
			struct rte_mbuf *m = pkts[i];

			*spread->lanes[ipoib_rss_apply(rss, m, l2_len)].next++ = m;
		}
	}
	for (struct ipoib_lane *lane = spread->lanes; lane < spread->lanes + spread->nb_queues;
	     lane++) {
		if (lane->next != lane->staged)
			hand_over(spread, lane);
	}
}

/* The other queue's gate is not held, so whatever happens counts against the sender. */
static void
post(struct ipoib_rxq *from, struct ipoib_inbox *inbox, struct rte_mbuf **staged, unsigned int n)
{
	struct ipoib_rxq *to = inbox->rxq;
	const bool started = IPOIB_LOAD(to->started);
	unsigned int taken = 0;

	if (likely(started)) {
		if (unlikely(!ipoib_same_pools(&from->pools, &to->pools)))
			n = move_to_own_pools(&from->own, to, from->counters, staged, n);
		taken = ipoib_inbox_put(inbox, from->index, staged, n);
	}
	if (unlikely(taken < n)) {
		ipoib_count(from->counters,
			    started ? IPOIB_RX_DROP_QUEUE_FULL : IPOIB_RX_DROP_STOPPED, n - taken);
		rte_pktmbuf_free_bulk(&staged[taken], n - taken);
	}
	ipoib_count(from->counters, IPOIB_RX_HANDED_OVER, taken);
	/* Either this sees that the queue sleeps, or that sees the packets before it does. */
	if (unlikely(rte_atomic_load_explicit(&to->sleeping, rte_memory_order_seq_cst)) &&
	    taken > 0)
		wake(to);
}

size_t
ipoib_rxq_steer(struct ipoib_rxq *rxq, struct rte_mbuf **pkts, size_t n)
{
	struct ipoib_receiver *rx = &rxq->own;
	struct ipoib_lane lanes[IPOIB_MAX_QUEUES], *home = &lanes[rxq->index];
	struct rte_mbuf **kept = pkts;

	for (size_t done = 0; done < n; done += IPOIB_RX_DRAIN) {
		for (unsigned int i = 0; i < rx->nb_receivers; i++)
			lanes[i].next = lanes[i].staged;
		/* What stays closes up where it is. */
		home->next = kept;
		ipoib_rx_apply_rules(rx, &pkts[done], RTE_MIN(n - done, (size_t)IPOIB_RX_DRAIN),
				     lanes, home);
		kept = home->next;
		for (unsigned int i = 0; i < rx->nb_receivers; i++) {
			if (i != rxq->index && lanes[i].next != lanes[i].staged)
				post(rxq, IPOIB_ACQUIRE(rx->inboxes[i]), lanes[i].staged,
				     lanes[i].next - lanes[i].staged);
		}
	}
	return kept - pkts;
}
