/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The Rx burst, which each rxtx/burst_*.c compiles for its rings and processor. It reads a
 * completion, finds the sender, parses the packet and frames it. What needs more goes to
 * ipoib_rx_receive(), in its turn, so that order holds. The passes that a queue has asked for then
 * run over the mbufs. Runs on the queue's lcore.
 */

#ifndef IPOIB_RXTX_RX_LOOP_H
#define IPOIB_RXTX_RX_LOOP_H

#include "rxtx/offload.h"
#include "rxtx/rx_take.h"

/* A flood of packets to drop must not keep the caller for ever. */
#define MAX_DROPS 256

/*
 * The loop is compiled for each framing and each of these, so that a packet pays only for what its
 * burst uses. The first two have no call, and all that changes stays in registers.
 */
enum run {
	RUN_PLAIN,     /* From a UD ring, what has no GRH and keeps its one buffer. */
	RUN_COPYBREAK, /* That, and what is copied into the smallest pool. */
	RUN_UD,
	RUN_SHARED,
};

/*
 * Notes a peer's first packet since the last sweep; on a large subnet most packets are that. A
 * placeholder's is left to the cold path, which may have a better name for it by now.
 */
static __rte_always_inline bool
hear(struct ipoib_peer *peer)
{
	if (likely(IPOIB_LOAD(peer->heard)))
		return true;
	if (ipoib_addr_placeholder_lid(&peer->addr) != 0)
		return false;
	IPOIB_STORE(peer->heard, true);
	return true;
}

/* Whether the sender is known. A GRH must name the port that the LID and QPN do. */
static __rte_always_inline bool
find_sender(const struct ipoib_receiver *rx, uint64_t key, const struct rte_pmd_ipoib_hdr *hdr,
	    enum run run, struct ipoib_peer **peer, bool *multicast)
{
	const bool grh = run == RUN_UD && (key & IPOIB_SOURCE_GRH);
	struct ipoib_source *source = (struct ipoib_source *)ipoib_map_find(
		&rx->sources, run == RUN_UD ? key & ~IPOIB_SOURCE_GRH : key);

	if (unlikely(source == NULL))
		return false;
	if (run == RUN_SHARED && unlikely(!IPOIB_LOAD(source->used)))
		IPOIB_STORE(source->used, true);
	*peer = IPOIB_ACQUIRE(source->peer);
	*multicast = false;
	if (grh) {
		if (unlikely(memcmp(hdr->sgid, (*peer)->addr.gid, sizeof(hdr->sgid)) != 0))
			return false;
		*multicast = hdr->dgid[0] == 0xff;
		/* The port's own multicast comes back, from its own GID. */
		if (*multicast && unlikely(IPOIB_LOAD((*peer)->lid) == rx->conf.lid) &&
		    ipoib_conf_is_own(&rx->conf, hdr->sgid,
				      (uint32_t)be64toh(key) & IPOIB_QPN_MASK))
			return false;
	}
	return hear(*peer);
}

/* Takes completions up to the end of an array, or until one is not for this kind of run. */
static __rte_always_inline size_t
receive(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **pkts, size_t n,
	enum run run, bool native)
{
	const size_t l2_len = native ? IPOIB_NATIVE_LEN : RTE_ETHER_HDR_LEN;
	const bool shared = run == RUN_SHARED;
	struct rte_mbuf **spare, **next = pkts, **end;
	struct ipoib_rq_walk walk;
	struct rte_mbuf **small = NULL;
	size_t longest_copy = 0;
	uint32_t bytes = 0;

	if (run == RUN_COPYBREAK) {
		n = ipoib_rx_top_up(rx->small, n);
		small = &rx->small->mbufs[rx->small->count];
		longest_copy = rq->longest_copy;
	}
	n = ipoib_rx_top_up(&rq->spares, n);
	spare = &rq->spares.mbufs[rq->spares.count];
	walk = ipoib_rq_walk(rq, &n, shared);
	for (end = pkts + n; next != end; next++, ipoib_rq_walk_next(rq, &walk, shared)) {
		const struct rte_pmd_ipoib_hdr *hdr;
		struct ipoib_peer *peer;
		struct ipoib_parsed l3;
		struct rte_mbuf *m;
		bool multicast, as_it_is;
		uint64_t key;
		size_t len;
		uint8_t *ip;

		if (!ipoib_rq_walk_read(rq, &walk, shared, &key, &len))
			break;
		m = *walk.elt;
		ip = ipoib_rq_packet(m);
		hdr = (const void *)(ip - sizeof(*hdr));
		as_it_is = (uint32_t)len - rq->plain.least < rq->plain.count;
		if (run == RUN_PLAIN && unlikely(!as_it_is))
			break;
		if (!ipoib_parse(ip, false, len, &l3) || !ipoib_parsed_fits(&l3, len) ||
		    !find_sender(rx, key, hdr, run, &peer, &multicast))
			break;

		if (as_it_is) {
			ipoib_mbuf_rearm(m, rq->spares.rearm, l2_len + len);
			*walk.elt = *--spare;
		} else if (run == RUN_COPYBREAK) {
			if (unlikely(len - IPOIB_PARSE_MIN_LEN >
				     longest_copy - IPOIB_PARSE_MIN_LEN))
				break;
			m = *--small;
			ip = ipoib_rx_copy_short(m, ip, len);
			ipoib_mbuf_rearm(m, rx->small->rearm, l2_len + len);
		} else {
			if (unlikely(len - IPOIB_PARSE_MIN_LEN > rq->longest - IPOIB_PARSE_MIN_LEN))
				break;
			m = ipoib_rx_take(rx, rq, walk.elt, len, l2_len, true);
			if (unlikely(m == NULL))
				break;
			if (m == *walk.elt)
				*walk.elt = *--spare;
			ip = ipoib_rq_packet(m);
		}
		if (native) {
			m->packet_type = l3.ptype;
			ipoib_rx_native_header(
				ip, IPOIB_LOAD(*(const uint32_t *)&peer->addr), peer->addr.gid,
				multicast ? hdr->dgid : rx->conf.addr.gid, hdr->ether_type);
		} else {
			m->packet_type = l3.ptype | RTE_PTYPE_L2_ETHER;
			ipoib_rx_ether_header(
				ip, multicast ? ipoib_mgid_to_mac(hdr->dgid) : rx->conf.mac,
				ipoib_peer_mac(peer), hdr->ether_type);
		}
		bytes += l2_len + len;
		*next = m;
	}
	n = next - pkts;
	if (run == RUN_COPYBREAK) {
		ipoib_count(rx->counters, IPOIB_RX_COPYBREAK,
			    &rx->small->mbufs[rx->small->count] - small);
		rx->small->count = small - rx->small->mbufs;
	}
	rq->spares.count = spare - rq->spares.mbufs;
	ipoib_rq_walk_end(rq, n, shared);
	ipoib_count(rx->traffic, IPOIB_RX_BYTES, bytes);
	return n;
}

#define DEFINE_RX_RUN(name, run)                                                                   \
	static __rte_noinline size_t name(struct ipoib_receiver *rx, struct ipoib_rq *rq,          \
					  struct rte_mbuf **pkts, size_t n)                        \
	{                                                                                          \
		return rx->conf.native ? receive(rx, rq, pkts, n, run, true)                       \
				       : receive(rx, rq, pkts, n, run, false);                     \
	}

DEFINE_RX_RUN(receive_copybreak, RUN_COPYBREAK)
DEFINE_RX_RUN(receive_ud, RUN_UD)
DEFINE_RX_RUN(receive_shared, RUN_SHARED)

/* Takes completions of any kind. */
static __rte_noinline size_t
receive_all(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **pkts, size_t n)
{
	size_t got = 0, drops = 0;

	if (rx->pools.own_small)
		ipoib_rx_watch_fast_free(rx);
	if (rq->longest_copy != 0 && !rq->shared && ipoib_rx_nb_small(rx, &rx->pools) > 0)
		got = receive_copybreak(rx, rq, pkts, n);
	while (got < n && ipoib_rq_pending(rq)) {
		enum ipoib_rx_outcome outcome;
		size_t taken;

		taken = (rq->shared ? receive_shared : receive_ud)(rx, rq, &pkts[got], n - got);
		if (unlikely(rx->stamping.flag != 0))
			ipoib_rx_stamp_run(rx, rq, &pkts[got], taken);
		got += taken;
		if (likely(taken > 0))
			continue;
		outcome = ipoib_rx_receive(rx, rq, &pkts[got]);
		if (outcome == IPOIB_RX_FRAME)
			ipoib_count(rx->traffic, IPOIB_RX_BYTES, pkts[got++]->pkt_len);
		else if (outcome == IPOIB_RX_LATER || ++drops == MAX_DROPS)
			break;
	}
	return got;
}

/* A completion must be waiting. */
static __rte_noinline size_t
drain(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **pkts, size_t n)
{
	size_t got = 0;

	if (!rq->shared)
		got = rx->conf.native ? receive(rx, rq, pkts, n, RUN_PLAIN, true)
				      : receive(rx, rq, pkts, n, RUN_PLAIN, false);
	if (got < n && ipoib_rq_pending(rq))
		got += receive_all(rx, rq, &pkts[got], n - got);
	ipoib_count(rx->traffic, IPOIB_RX_PACKETS, got);
	ipoib_rx_commit(rx, rq);
	return got;
}

static __rte_always_inline size_t
poll_ring(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **pkts, size_t n)
{
	return ipoib_rq_poll(rq, n) && n > 0 ? drain(rx, rq, pkts, n) : 0;
}

/* The rings take turns at being first, so that a busy one cannot shut out the others. */
static __rte_noinline size_t
poll_rings(struct ipoib_receiver *rx, struct rte_mbuf **pkts, size_t n)
{
	size_t got = 0;

	if (unlikely(IPOIB_LOAD(rx->has_saved))) {
		got = ipoib_rx_take_saved(rx, pkts, n);
		n = IPOIB_LOAD(rx->has_saved) ? got : n;
	}
	if (rx->nb_rings > rx->nb_hot) {
		rx->next_cold = RTE_MAX(rx->next_cold + 1 < rx->nb_rings ? rx->next_cold + 1 : 0,
					rx->nb_hot);
		if (ipoib_rq_poll(rx->rings[rx->next_cold], 1)) {
			RTE_SWAP(rx->rings[rx->next_cold], rx->rings[rx->nb_hot]);
			rx->nb_hot++;
		}
	}
	for (unsigned int i = 0; i < rx->nb_hot && got < n; i++) {
		got += poll_ring(rx, rx->rings[rx->next_hot], &pkts[got], n - got);
		rx->next_hot = rx->next_hot + 1 < rx->nb_hot ? rx->next_hot + 1 : 0;
	}
	if (rx->conf.bridging && !rx->conf.native)
		ipoib_rx_bridge(rx, pkts, got);
	return got;
}

static __rte_always_inline size_t
count_delivered(struct ipoib_rxq *rxq, struct rte_mbuf **pkts, size_t n)
{
	size_t bytes = 0;

	if (n == 0)
		return 0;
	IPOIB_UNROLLED(i, n, 4, bytes += pkts[i]->pkt_len);
	ipoib_count(rxq->counters, IPOIB_RX_PACKETS, n);
	ipoib_count(rxq->counters, IPOIB_RX_BYTES, bytes);
	return n;
}

/* Whichever queue is short of packets drains the adapter for all. So does a burst of none. */
static __rte_always_inline size_t
take_handed_over(struct ipoib_rxq *rxq, struct rte_mbuf **pkts, size_t n)
{
	struct ipoib_receiver *rx = rxq->rx;

	if ((rte_ring_count(rxq->handover) < n || n == 0) && !IPOIB_LOAD(rx->gate.taken) &&
	    ipoib_gate_try(&rx->gate)) {
		struct rte_mbuf *drained[IPOIB_RX_DRAIN];
		size_t got = poll_rings(rx, drained, RTE_DIM(drained));

		if (got > 0)
			ipoib_rx_spread(rx, drained, got);
		ipoib_gate_leave(&rx->gate);
	}
	n = rte_ring_sc_dequeue_burst(rxq->handover, (void **)pkts, n, NULL);
	return count_delivered(rxq, pkts, n);
}

/* For a queue with a receiver of its own, on a port with flow rules. */
static __rte_noinline size_t
poll_with_rules(struct ipoib_rxq *rxq, struct rte_mbuf **pkts, size_t n)
{
	struct ipoib_inbox *inbox = rxq->inbox;
	size_t got = 0;

	if (!rxq->started)
		return 0;
	if (inbox != NULL && (inbox->first = !inbox->first))
		got = ipoib_inbox_take(inbox, pkts, n);
	got += ipoib_rxq_steer(rxq, &pkts[got], poll_rings(&rxq->own, &pkts[got], n - got));
	if (inbox != NULL && !inbox->first)
		got += ipoib_inbox_take(inbox, &pkts[got], n - got);
	if (inbox != NULL && unlikely(IPOIB_ACQUIRE(inbox->closed)) &&
	    ipoib_inbox_count(inbox) == 0) {
		rxq->inbox = NULL;
		ipoib_rxq_choose_passes(rxq);
	}
	return count_delivered(rxq, pkts, got);
}

/* These passes run outside the gate, on the lcore that the packets are for. */
static __rte_noinline size_t
offload(struct ipoib_rxq *rxq, struct rte_mbuf **pkts, size_t n)
{
	const uint64_t checksums = rxq->checksums;
	const size_t l2_len = rxq->l2_len;

	for (struct rte_mbuf **next = pkts; next != pkts + n; next++)
		ipoib_verify_checksums(*next, l2_len, checksums);
	if (!(rxq->offloads & RTE_ETH_RX_OFFLOAD_TCP_LRO) || n == 1 ||
	    unlikely(IPOIB_ACQUIRE(rxq->merging) != 0))
		return n;
	IPOIB_STORE(rxq->merging, ipoib_process);
	n = rte_ipoib_gro_burst(rxq->gro, pkts, n);
	IPOIB_RELEASE(rxq->merging, 0);
	return n;
}

/* Finishes the burst of a queue that has more than one ring, or passes. Leaves the gate. */
static __rte_noinline uint16_t
rx_with_passes(struct ipoib_rxq *rxq, struct rte_mbuf **pkts, size_t n)
{
	struct ipoib_receiver *rx = &rxq->own;

	if (unlikely(rx->steers)) {
		n = poll_with_rules(rxq, pkts, n);
	} else {
		n = likely(rxq->started) ? poll_rings(rx, pkts, n) : 0;
		if (rx->rss != NULL)
			ipoib_rx_hash(rx, pkts, n);
	}
	ipoib_gate_leave(&rx->gate);
	return n > 0 && rxq->checksums != 0 ? offload(rxq, pkts, n) : n;
}

static __rte_noinline uint16_t
rx_spread(struct ipoib_rxq *rxq, struct rte_mbuf **pkts, size_t n)
{
	n = take_handed_over(rxq, pkts, n);
	return n > 0 && rxq->checksums != 0 ? offload(rxq, pkts, n) : n;
}

static __rte_always_inline uint16_t
rx_burst(struct ipoib_rxq *rxq, struct rte_mbuf **pkts, uint16_t n)
{
	struct ipoib_receiver *rx = &rxq->own;

	if (rxq->handover != NULL)
		return rx_spread(rxq, pkts, n);
	if (unlikely(!ipoib_gate_try(&rx->gate)))
		return 0;
	if (!rx->plain || unlikely(IPOIB_LOAD(rx->has_saved)))
		return rx_with_passes(rxq, pkts, n);
	n = poll_ring(rx, rx->rings[0], pkts, n);
	ipoib_gate_leave(&rx->gate);
	return n;
}

#endif /* IPOIB_RXTX_RX_LOOP_H */
