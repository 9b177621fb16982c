/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The Tx burst, which each rxtx/burst_*.c compiles for its rings and processor. It parses a packet,
 * finds its destination and writes its WQE. What needs more goes to ipoib_tx_submit(), in place, so
 * that order holds. Runs on the queue's lcore.
 */

#ifndef IPOIB_RXTX_TX_LOOP_H
#define IPOIB_RXTX_TX_LOOP_H

#include "rxtx/tx.h"
#include "rxtx/tx_lookup.h"

static __rte_always_inline struct ipoib_tx_pkt
first_segment(struct rte_mbuf *m, bool native)
{
	const size_t l2_len = native ? IPOIB_NATIVE_LEN : RTE_ETHER_HDR_LEN;

	return (struct ipoib_tx_pkt){
		.m = m,
		.offset = l2_len,
		.ip = rte_pktmbuf_mtod_offset(m, const uint8_t *, l2_len),
		.sight = m->data_len - l2_len,
	};
}

static __rte_always_inline bool
has_sight(const struct ipoib_tx_pkt *pkt, size_t len)
{
	return likely(pkt->offset + pkt->sight >= pkt->offset + len);
}

/* Whether the offloads that a packet asks for can be done. */
static __rte_always_inline bool
open_offload(const struct ipoib_tx_pkt *pkt, uint64_t flags, struct ipoib_offload *offload)
{
	return !ipoib_tx_is_tunnelled(pkt->m, pkt->offset) &&
	       ipoib_offload_open(offload, pkt->ip, pkt->sight, &pkt->l3, flags);
}

/* Computes the checksums of a packet with a header of this type and length. */
static __rte_always_inline bool
sum_as(struct ipoib_tx_pkt pkt, rte_be16_t type, uint32_t l4_offset, uint64_t flags, bool chain,
       struct ipoib_patch *patch)
{
	struct ipoib_offload offload;

	pkt.l3.type = type;
	pkt.l3.l4_offset = l4_offset;
	if (unlikely(pkt.m->ol_flags & IPOIB_TX_SEG_FLAGS) ||
	    !open_offload(&pkt, flags & ~IPOIB_TX_SEG_FLAGS, &offload))
		return false;
	*patch = ipoib_offload_patch(&offload, pkt.ip, chain ? pkt.m : NULL, pkt.offset);
	return true;
}

/*
 * What a run of packets can do besides single segments to peers. The loop is compiled for a few
 * sets of these, so that a packet pays only for what its burst uses. Without the last it has no
 * call, and all that changes stays in registers.
 */
enum {
	CAN_ROUTE = 1, /* Groups, bridged hosts, and destinations by IP address. */
	CAN_SUM = 2,
	CAN_CHAIN = 4,
	CAN_CHECK = 8, /* Connections, and passing packets that are held. */
};

/* Writes a WQE with pointers, if the memory is known. */
static __rte_always_inline bool
point_to(struct ipoib_txq *txq, const struct ipoib_tx_pkt *pkt, struct ipoib_patch patch,
	 bool chain)
{
	const size_t copied = chain && pkt->sight < pkt->l3.len &&
					      IPOIB_HDR_LEN + pkt->sight <= pkt->to.sq->max_inline
				      ? pkt->sight
				      : patch.headers_len;
	const size_t len = pkt->l3.len - copied;
	struct ipoib_sq *sq = pkt->to.sq;
	const struct ipoib_mr_line *region;
	struct ipoib_wqe wqe;

	if (unlikely(pkt->l3.len > sq->mtu) ||
	    (copied > 0 && (unlikely(len == 0) || unlikely(IPOIB_HDR_LEN + copied > sq->max_head))))
		return false;
	ipoib_patch_apply(patch, ipoib_tx_begin(pkt, copied, &wqe));
	if (chain) {
		struct ipoib_mbuf_cursor at = {pkt->m, pkt->offset + copied};

		if (!ipoib_tx_gather(txq, sq, &wqe, &at, len, NULL))
			return false;
	} else {
		region = ipoib_mr_cache_hit(&txq->regions, (uintptr_t)pkt->ip, pkt->l3.len);
		if (unlikely(region == NULL))
			return false;
		ipoib_sq_add_pointer(sq, &wqe, pkt->ip + copied, len, region->lkey);
	}
	ipoib_sq_end(sq, &wqe);
	ipoib_sq_keep(sq, pkt->m);
	return true;
}

static __rte_always_inline size_t
longest_inline(const struct ipoib_sq *sq)
{
	return RTE_MIN(sq->mtu, RTE_MAX(sq->max_inline, IPOIB_HDR_LEN) - IPOIB_HDR_LEN);
}

/* Sends packets for as long as it can. On UD alone, that ends with the ring's credit. */
static __rte_always_inline size_t
send_run(struct ipoib_txq *txq, struct rte_mbuf **pkts, size_t n, bool native, unsigned int can)
{
	struct rte_mbuf **next = pkts, **end, **spent = txq->spent_end;
	struct ipoib_sq sq = *txq->sq;
	const size_t longest = longest_inline(&sq);
	const bool checks = can & CAN_CHECK;
	uint64_t *counters;
	size_t bytes = 0;

	for (end = pkts + (checks ? n : RTE_MIN(n, (size_t)sq.credit)); next != end; next++) {
		struct ipoib_tx_pkt pkt = first_segment(*next, native);
		const uint64_t flags = pkt.m->ol_flags & txq->offload_flags;
		const bool chain = can & CAN_CHAIN;
		const size_t frame_len = chain ? pkt.m->pkt_len : pkt.m->data_len;
		struct ipoib_patch patch = {0};
		struct ipoib_wqe wqe;

		if (!(can & CAN_SUM) && unlikely(flags != 0))
			break;
		if (chain ? unlikely(!ipoib_mbuf_is_whole(pkt.m)) : unlikely(pkt.m->nb_segs != 1))
			break;
		if (!has_sight(&pkt, IPOIB_PARSE_MIN_LEN) ||
		    !ipoib_parse(pkt.ip, !native, pkt.sight, &pkt.l3) ||
		    !ipoib_parsed_fits(&pkt.l3, frame_len - pkt.offset) ||
		    (chain && !has_sight(&pkt, pkt.l3.l4_offset)))
			break;
		pkt.l3.type = ipoib_type_before(pkt.ip, !native);
		if ((can & CAN_SUM) && likely(flags != 0) &&
		    !(likely(pkt.l3.type == IPOIB_TYPE_IPV4)
			      ? sum_as(pkt, IPOIB_TYPE_IPV4, IPOIB_IPV4_LEN, flags, chain, &patch)
			      : sum_as(pkt, IPOIB_TYPE_IPV6, IPOIB_IPV6_LEN, flags, chain, &patch)))
			break;
		if (!(can & CAN_ROUTE ? route(txq, &pkt, native, checks)
				      : route_to_peer(txq, &pkt, native)))
			break;
		if (!checks)
			pkt.to.sq = &sq;
		else if (!ipoib_sq_has_room(pkt.to.sq))
			break;
		if (pkt.l3.len <= (checks ? longest_inline(pkt.to.sq) : longest) &&
		    (!chain || pkt.l3.len <= pkt.sight)) {
			ipoib_patch_apply(patch, ipoib_tx_begin_whole(&pkt, &wqe));
			ipoib_sq_end(pkt.to.sq, &wqe);
			*spent++ = pkt.m;
		} else if (!point_to(txq, &pkt, patch, chain)) {
			break;
		}
		bytes += frame_len;
	}
	RTE_ASSERT(spent <= txq->spent + txq->max_spent);
	if (!checks)
		ipoib_sq_write_back(txq->sq, &sq, next - pkts);
	counters = txq->counters;
	ipoib_count(counters, IPOIB_TX_INLINED, spent - txq->spent_end);
	ipoib_count(counters, IPOIB_TX_PACKETS, next - pkts);
	ipoib_count(counters, IPOIB_TX_BYTES, bytes);
	txq->spent_end = spent;
	return next - pkts;
}

#define DEFINE_TX_RUN(name, can)                                                                   \
	static __rte_noinline size_t name(struct ipoib_txq *txq, struct rte_mbuf **pkts, size_t n) \
	{                                                                                          \
		return txq->conf.native ? send_run(txq, pkts, n, true, can)                        \
					: send_run(txq, pkts, n, false, can);                      \
	}

DEFINE_TX_RUN(send_plain, 0)
DEFINE_TX_RUN(send_routed, CAN_ROUTE)
DEFINE_TX_RUN(send_summed, CAN_ROUTE | CAN_SUM)
DEFINE_TX_RUN(send_chains, CAN_ROUTE | CAN_CHAIN)
DEFINE_TX_RUN(send_checked, CAN_ROUTE | CAN_CHECK)

/*
 * Sends one packet that no run takes: in segments, through bounce buffers, or with a rarer mix
 * of features. Hands on what needs the cold path. Returns false if it must stay.
 */
static __rte_noinline bool
send_one(struct ipoib_txq *txq, struct rte_mbuf *m)
{
	const uint64_t flags = m->ol_flags & txq->offload_flags;
	const bool native = txq->conf.native, segmented = flags & IPOIB_TX_SEG_FLAGS;
	uint8_t joined[IPOIB_NATIVE_LEN + IPOIB_PARSE_MIN_LEN];
	struct ipoib_tx_pkt pkt = first_segment(m, native);
	const size_t frame_len = m->pkt_len;
	struct ipoib_offload offload;
	uint32_t progress = 0;
	bool sent;

	if (unlikely(frame_len < pkt.offset + IPOIB_PARSE_MIN_LEN) ||
	    unlikely(!ipoib_mbuf_is_whole(m)))
		goto cold;
	/* As in the fragments of rte_ip_frag, whose first segment ends with the IP header. */
	if (!has_sight(&pkt, IPOIB_PARSE_MIN_LEN)) {
		ipoib_mbuf_read(&(struct ipoib_mbuf_cursor){m, 0}, pkt.offset + IPOIB_PARSE_MIN_LEN,
				joined);
		pkt.ip = joined + pkt.offset;
		pkt.sight = IPOIB_PARSE_MIN_LEN;
	}
	if (!ipoib_parse(pkt.ip, !native, pkt.sight, &pkt.l3) || !has_sight(&pkt, pkt.l3.l4_offset))
		goto cold;
	/* A packet that is to be segmented has no length of its own. */
	if (segmented)
		pkt.l3.len = frame_len - pkt.offset;
	if (!ipoib_parsed_fits(&pkt.l3, frame_len - pkt.offset) ||
	    !route(txq, &pkt, native, txq->checks))
		goto cold;
	if (flags == 0)
		sent = pkt.l3.len <= pkt.to.sq->mtu &&
		       ipoib_tx_write(txq, &pkt, (struct ipoib_patch){0});
	else if (!open_offload(&pkt, flags, &offload) ||
		 IPOIB_HDR_LEN + offload.headers_len > pkt.to.sq->max_head ||
		 ipoib_tx_wire_len(&pkt, &offload, flags) > pkt.to.sq->mtu)
		goto cold;
	else if (segmented)
		sent = m->tso_segsz != 0 && ipoib_tx_write_segments(txq, &pkt, &offload, &progress);
	else
		sent = ipoib_tx_write(txq, &pkt,
				      ipoib_offload_patch(&offload, pkt.ip, m, pkt.offset));
	if (unlikely(!sent))
		goto cold;
	ipoib_count(txq->counters, IPOIB_TX_PACKETS, 1);
	ipoib_count(txq->counters, IPOIB_TX_BYTES, frame_len);
	return true;
cold:
	return ipoib_tx_submit(txq, m, progress);
}

/* Goes on from packet i, each time with the run that its next packet needs. */
static __rte_noinline size_t
send_rest(struct ipoib_txq *txq, struct rte_mbuf **pkts, size_t i, size_t n)
{
	while (i < n) {
		const uint64_t flags = pkts[i]->ol_flags & txq->offload_flags;
		size_t sent = 0;

		if (txq->checks)
			sent = pkts[i]->nb_segs == 1 && flags == 0
				       ? send_checked(txq, &pkts[i], n - i)
				       : 0;
		else if ((flags & IPOIB_TX_SEG_FLAGS) || !ipoib_sq_has_room(txq->sq))
			sent = 0;
		else if (pkts[i]->nb_segs == 1)
			sent = (flags != 0 ? send_summed : send_routed)(txq, &pkts[i], n - i);
		else if (flags == 0)
			sent = send_chains(txq, &pkts[i], n - i);
		if (sent == 0 && !send_one(txq, pkts[i]))
			break;
		i += RTE_MAX(sent, (size_t)1);
	}
	return i;
}

static __rte_always_inline size_t
send_all(struct ipoib_txq *txq, struct rte_mbuf **pkts, size_t n)
{
	size_t sent = 0;

	if (n > 0 && !txq->checks && !txq->conf.bridging && pkts[0]->nb_segs == 1 &&
	    !(pkts[0]->ol_flags & txq->offload_flags)) {
		do
			sent += ipoib_sq_has_room(txq->sq) ? send_plain(txq, &pkts[sent], n - sent)
							   : 0;
		while (unlikely(sent != n) && txq->sq->credit == 0 &&
		       ipoib_sq_renew_credit(txq->sq));
	}
	return likely(sent == n) ? n : send_rest(txq, pkts, sent, n);
}

static __rte_always_inline uint16_t
tx_burst(struct ipoib_txq *txq, struct rte_mbuf **pkts, uint16_t n)
{
	if (unlikely(!ipoib_gate_try(&txq->gate)))
		return ipoib_tx_leave_in_backlog(txq, pkts, n);
	if (unlikely(!txq->started)) {
		ipoib_gate_leave(&txq->gate);
		return 0;
	}
	ipoib_mr_cache_sync(&txq->regions, &txq->tables->regions);
	if (ipoib_sq_worth_polling(txq->sq))
		ipoib_txq_reap_ring(txq, txq->sq);
	if (!TAILQ_EMPTY(&txq->busy))
		ipoib_txq_reap_next(txq);
	if (unlikely(txq->congested || txq->backlogged) && !ipoib_tx_catch_up(txq))
		n = 0;
	n = send_all(txq, pkts, RTE_MIN(n, IPOIB_TX_MAX_BURST));
	ipoib_txq_ring(txq);
	ipoib_txq_free_spent(txq);
	ipoib_gate_leave(&txq->gate);
	return n;
}

#endif /* IPOIB_RXTX_TX_LOOP_H */
