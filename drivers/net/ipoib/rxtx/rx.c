/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* A receiver as a whole: its settings, saved frames, and the passes that read the tables. */

#include <rte_malloc.h>

#include "rxtx/next_hop.h"
#include "rxtx/rx.h"

int
ipoib_receiver_init(struct ipoib_rxq *rxq, struct ipoib_tables *tables, uint16_t port_id)
{
	struct ipoib_receiver *rx = &rxq->own;

	*rx = (struct ipoib_receiver){
		.tables = tables,
		.counters = rxq->counters,
		.traffic = rxq->counters,
		.port_id = port_id,
		.wake_fd = -1,
		.pools = rxq->pools,
	};
	for (unsigned int i = 0; i < rx->pools.nb_small; i++)
		ipoib_spares_init(&rx->small[i], rx->pools.small[i].pool, port_id, rxq->l2_len);
	rxq->rx = rx;
	return ipoib_saved_init(&rx->saved, rxq->nb_desc, rxq->socket);
}

void
ipoib_receiver_fini(struct ipoib_receiver *rx)
{
	RTE_ASSERT(ipoib_saved_count(&rx->saved) == 0);
	for (unsigned int i = 0; i < rx->pools.nb_small; i++)
		ipoib_spares_free(&rx->small[i]);
	ipoib_saved_free_taken(&rx->saved);
	rte_free(rx->saved.frames);
	rte_free(rx->spread);
	rte_free(rx->rss);
	memset(rx, 0, sizeof(*rx));
}

/* A context is one block of the heap. One that is half updated must not be asked for its mbufs. */
void
ipoib_rxq_free_gro(struct ipoib_rxq *rxq)
{
	if (rxq->merging != 0)
		rte_free(rxq->gro);
	else
		rte_ipoib_gro_free(rxq->gro);
	rxq->gro = NULL;
}

void
ipoib_rx_add_ring(struct ipoib_receiver *rx, struct ipoib_rq *rq, bool hot)
{
	rx->rings[rx->nb_rings++] = rq;
	if (!hot)
		return;
	rx->rings[rx->nb_rings - 1] = rx->rings[rx->nb_hot];
	rx->rings[rx->nb_hot++] = rq;
}

void
ipoib_rxq_choose_passes(struct ipoib_rxq *rxq)
{
	struct ipoib_receiver *rx = &rxq->own;

	rx->steers = rx->flows != NULL || rx->isolated || rxq->inbox != NULL;
	IPOIB_STORE(rx->traffic, rx->steers || rx->spread != NULL ? rx->drained : rx->counters);
	rx->plain = rxq->started && rx->nb_rings == 1 && !rx->conf.bridging && rx->rss == NULL &&
		    rxq->checksums == 0 && !rx->steers;
}

void
ipoib_rxq_configure(struct ipoib_rxq *rxq, const struct ipoib_conf *conf)
{
	struct ipoib_receiver *rx = &rxq->own;
	const struct ipoib_pools *pools = &rx->pools;
	uint32_t copied = pools->nb_small > 0 ? pools->small[pools->nb_small - 1].limit : 0;
	uint32_t smallest = pools->nb_small > 0 ? pools->small[0].limit : 0;
	uint32_t least = RTE_MAX(copied + 1, rxq->l2_len + IPOIB_PARSE_MIN_LEN) - rxq->l2_len;

	rx->conf = *conf;
	rx->sources = rx->tables->peers.by_source;
	ipoib_rxq_choose_passes(rxq);
	for (unsigned int i = 0; i < rx->nb_rings; i++) {
		struct ipoib_rq *rq = rx->rings[i];
		uint32_t most = RTE_MIN(rq->buf_len - RTE_PKTMBUF_HEADROOM, conf->mtu);

		rq->plain = (struct ipoib_lengths){least, most >= least ? most - least + 1 : 0};
		rq->longest_copy = smallest < rxq->l2_len + IPOIB_PARSE_MIN_LEN
					   ? 0
					   : RTE_MIN(smallest - rxq->l2_len, most);
		rq->longest = RTE_MIN(rq->capacity, conf->mtu);
		/* The two shortest loops know nothing of timestamps, and so get no packet. */
		if (rx->stamping.flag != 0)
			rq->plain.count = rq->longest_copy = 0;
	}
}

/* A shared ring that runs out only makes its senders wait. */
void
ipoib_rx_ring_trouble(struct ipoib_receiver *rx, const struct ipoib_rq *rq)
{
	if ((rq->failed || !rq->shared) &&
	    !rte_atomic_exchange_explicit(rq->failed ? &rx->ring_failed : &rx->ran_out, true,
					  rte_memory_order_relaxed))
		ipoib_requests_kick(&rx->tables->requests);
}

/* The pool's last mbufs may lie among the spares. */
static struct rte_mbuf *
restore(struct ipoib_receiver *rx, const struct ipoib_saved_frame *saved)
{
	struct rte_mbuf *m = ipoib_rx_from_bytes(rx, saved->bytes, saved->len);

	if (m != NULL)
		return m;
	for (unsigned int i = 0; i < rx->nb_rings; i++)
		ipoib_spares_free(&rx->rings[i]->spares);
	return ipoib_rx_from_bytes(rx, saved->bytes, saved->len);
}

size_t
ipoib_rx_take_saved(struct ipoib_receiver *rx, struct rte_mbuf **pkts, size_t n)
{
	const struct ipoib_saved_frame *saved;
	size_t got = 0;

	if (rx->pools.own_small)
		ipoib_rx_watch_fast_free(rx);
	(void)rte_atomic_exchange_explicit(&rx->has_saved, false, rte_memory_order_seq_cst);
	while (got < n && (saved = ipoib_saved_first(&rx->saved)) != NULL) {
		struct rte_mbuf *m = restore(rx, saved);
		/* It must not hold up packets that have other pools to go to. */
		const bool waits = m == NULL && ipoib_rx_nb_small(rx, &rx->pools) == 0 &&
				   (rx->spread == NULL || rx->spread->same_pools);

		ipoib_count(rx->counters, IPOIB_RX_NOMBUF, m == NULL);
		if (waits)
			break;
		if (m != NULL) {
			m->packet_type = saved->ptype;
			ipoib_rx_stamp(rx, m, saved->timestamp);
			ipoib_count(rx->traffic, IPOIB_RX_BYTES, m->pkt_len);
			pkts[got++] = m;
		}
		ipoib_count(rx->counters, IPOIB_RX_DROP_NO_MBUF, m == NULL);
		ipoib_saved_take(&rx->saved, 1);
	}
	ipoib_count(rx->traffic, IPOIB_RX_PACKETS, got);
	if (ipoib_saved_count(&rx->saved) > 0)
		IPOIB_STORE(rx->has_saved, true);
	return got;
}

void
ipoib_rx_stamp_run(const struct ipoib_receiver *rx, const struct ipoib_rq *rq,
		   struct rte_mbuf **pkts, size_t n)
{
	for (size_t i = 0; i < n; i++)
		ipoib_rx_stamp(rx, pkts[i], ipoib_rq_timestamp(rq, n - i));
}

void
ipoib_rx_bridge(const struct ipoib_receiver *rx, struct rte_mbuf **pkts, size_t n)
{
	for (struct rte_mbuf **end = pkts + n; pkts != end; pkts++) {
		uint8_t *frame = rte_pktmbuf_mtod(*pkts, uint8_t *);
		const uint32_t ptype = (*pkts)->packet_type;
		const struct ipoib_local_ip *local;
		uint64_t mac;

		if (unlikely(!(ptype & RTE_PTYPE_L3_MASK)) || (frame[0] & RTE_ETHER_GROUP_ADDR))
			continue;
		local = ipoib_rx_local_ip(rx, frame + RTE_ETHER_HDR_LEN,
					  RTE_ETH_IS_IPV4_HDR(ptype));
		mac = local != NULL ? IPOIB_LOAD(local->mac) : 0;
		if (unlikely(local == NULL || IPOIB_LOAD(local->origin) == IPOIB_LOCAL_IP_SEEN) &&
		    rx->conf.promiscuous && (ipoib_load64(frame) & IPOIB_MAC_MASK) == rx->conf.mac)
			mac = ipoib_next_hop(rx->tables, *pkts, mac);
		if (mac != 0)
			memcpy(frame, &mac, RTE_ETHER_ADDR_LEN);
	}
}

void
ipoib_rx_hash(const struct ipoib_receiver *rx, struct rte_mbuf **pkts, size_t n)
{
	for (size_t i = 0; i < n; i++)
		ipoib_rss_apply(rx->rss, pkts[i], ipoib_conf_l2_len(&rx->conf));
}

uint32_t
ipoib_receiver_count(struct ipoib_receiver *rx, uint32_t limit)
{
	uint32_t n = ipoib_saved_count(&rx->saved);

	for (unsigned int i = 0; i < rx->nb_rings; i++)
		n += ipoib_rq_ready(rx->rings[i], limit);
	return n;
}

uint32_t
ipoib_receiver_discard(struct ipoib_receiver *rx)
{
	uint32_t dropped = ipoib_saved_count(&rx->saved);

	ipoib_saved_take(&rx->saved, dropped);
	for (unsigned int i = 0; i < rx->nb_rings; i++) {
		dropped += ipoib_rq_discard(rx->rings[i]);
		ipoib_rx_commit(rx, rx->rings[i]);
	}
	return dropped;
}

void
ipoib_rxq_discard(struct ipoib_rxq *rxq, bool whole_port)
{
	uint64_t dropped = 0;
	void *m;

	/* A receiver that serves all queues keeps its packets for the others. */
	if (rxq->rx == &rxq->own && (rxq->handover == NULL || whole_port))
		dropped = ipoib_receiver_discard(&rxq->own);
	for (; rxq->handover != NULL && rte_ring_sc_dequeue(rxq->handover, &m) == 0; dropped++)
		rte_pktmbuf_free(m);
	ipoib_count(rxq->counters, IPOIB_RX_DROP_STOPPED,
		    dropped + ipoib_inbox_discard(rxq->inbox));
}

bool
ipoib_receiver_stand_in(struct ipoib_receiver *rx)
{
	bool any = false;

	for (unsigned int i = 0; i < rx->nb_rings; i++) {
		struct ipoib_rq *rq = rx->rings[i];
		uint32_t left = rq->depth;

		while (left > 0 && ipoib_rx_receive(rx, rq, NULL) != IPOIB_RX_LATER)
			left--;
		if (left == rq->depth)
			continue;
		ipoib_rx_commit(rx, rq);
		any = true;
	}
	return any;
}

void
ipoib_receiver_check_rings(struct ipoib_receiver *rx)
{
	for (unsigned int i = 0; i < rx->nb_rings; i++) {
		struct ipoib_rq *rq = rx->rings[i];
		uint32_t posted = rq->pi - rq->ci;

		if (!rq->failed && ipoib_rq_ready(rq, posted) == posted)
			ipoib_rx_ring_trouble(rx, rq);
	}
}
