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
#include "rxtx/tx_frame.h"

static __rte_always_inline bool
is_active(const struct ipoib_dest *dest)
{
	return likely(IPOIB_ACQUIRE(dest->reach) == IPOIB_REACH_ACTIVE);
}

static __rte_always_inline uint64_t
source_mac(const uint8_t *frame)
{
	return ipoib_load64(frame + RTE_ETHER_ADDR_LEN) & IPOIB_MAC_MASK;
}

static __rte_always_inline struct ipoib_ip
destination_ip(const uint8_t *ip, rte_be16_t type)
{
	return type == IPOIB_TYPE_IPV4 ? ipoib_ip_from_v4(IPOIB_FIELD(ip, rte_ipv4_hdr, dst_addr))
				       : ipoib_ip_from_v6(IPOIB_FIELD(ip, ip6_hdr, ip6_dst));
}

/* Whether the port knows already where to deliver the answer to a bridged frame. */
static __rte_always_inline bool
knows_source(struct ipoib_txq *txq, const uint8_t *frame, rte_be16_t type)
{
	const struct ipoib_local_ips *ips = &txq->tables->local_ips;
	const uint8_t *ip = frame + RTE_ETHER_HDR_LEN;
	const uint64_t mac = source_mac(frame);
	struct ipoib_local_ip *source;

	if (mac == txq->conf.mac)
		return true;
	source = type == IPOIB_TYPE_IPV4
			 ? ipoib_local_ip_find4(ips, IPOIB_FIELD(ip, rte_ipv4_hdr, src_addr))
			 : ipoib_local_ip_find6(ips, IPOIB_FIELD(ip, ip6_hdr, ip6_src));
	if (unlikely(source == NULL))
		return false;
	if (unlikely(!IPOIB_LOAD(source->used)))
		IPOIB_STORE(source->used, true);
	return likely(IPOIB_LOAD(source->mac) == mac) ||
	       IPOIB_LOAD(source->origin) != IPOIB_LOCAL_IP_SEEN;
}

/* What only some ports ask of each packet. It may change pkt->to. peer is NULL for a group. */
static __rte_always_inline bool
check(struct ipoib_txq *txq, struct ipoib_tx_pkt *pkt, bool native, uint64_t key,
      const struct ipoib_peer *peer)
{
	const uint8_t *frame = pkt->ip - pkt->offset;
	const struct rte_pmd_ipoib_hdr *hdr = (const void *)frame;
	struct ipoib_rc_sq *rc;

	if (unlikely(txq->hold.count > 0) && ipoib_hold_find(&txq->hold, key) != NULL)
		return false;
	if (!native && txq->conf.bridging && !knows_source(txq, frame, pkt->l3.type))
		return false;
	if (!txq->conf.connected || peer == NULL ||
	    !((native ? hdr->flags : IPOIB_LOAD(peer->addr.flags)) & RTE_PMD_IPOIB_FLAG_RC))
		return true;
	rc = ipoib_txq_rc_sq(txq, peer);
	if (unlikely(rc == NULL))
		return false;
	if (unlikely(rc->state != IPOIB_RC_SQ_READY)) {
		IPOIB_STORE(rc->used, true);
		return rc->state == IPOIB_RC_SQ_REFUSED;
	}
	if (unlikely(rc->stuck) || unlikely(!txq->conf.up))
		return false;
	rc->sq.mtu = RTE_MIN(rc->mtu, txq->conf.mtu);
	ipoib_txq_mark_dirty(txq, rc);
	pkt->to = (struct ipoib_tx_route){&rc->sq, NULL};
	return true;
}

/* A frame that came from the subnet must not go back to a group, so its source is looked at. */
static __rte_always_inline const struct ipoib_group *
find_group(const struct ipoib_txq *txq, const uint8_t *frame, rte_be16_t type, bool native)
{
	const struct rte_pmd_ipoib_hdr *hdr = (const void *)frame;
	union ibv_gid mgid;

	if (native) {
		memcpy(&mgid, hdr->dgid, sizeof(mgid));
		if ((hdr->qpn[0] & hdr->qpn[1] & hdr->qpn[2]) != 0xff ||
		    !ipoib_mgid_localize(txq->conf.link, &mgid))
			return NULL;
	} else {
		const uint8_t *ip = frame + RTE_ETHER_HDR_LEN;

		if (source_mac(frame) != txq->conf.mac &&
		    ipoib_tx_may_be_peer(txq, source_mac(frame)))
			return NULL;
		mgid = type == IPOIB_TYPE_IPV4
			       ? ipoib_mgid_from_ipv4(txq->conf.link,
						      IPOIB_FIELD(ip, rte_ipv4_hdr, dst_addr))
			       : ipoib_mgid_from_ipv6(txq->conf.link,
						      IPOIB_FIELD(ip, ip6_hdr, ip6_dst));
	}
	return ipoib_group_find(&txq->tables->groups, &mgid);
}

static __rte_always_inline const struct ipoib_peer *
find_peer(const struct ipoib_txq *txq, const uint8_t *frame, bool native, uint64_t *key)
{
	const struct rte_pmd_ipoib_hdr *hdr = (const void *)frame;

	if (native) {
		*key = ipoib_addr_key(hdr->qpn, hdr->dgid);
		return ipoib_peer_in(&txq->peers, hdr->qpn, hdr->dgid);
	}
	*key = ipoib_load64(frame) & IPOIB_MAC_MASK;
	return (const struct ipoib_peer *)ipoib_map_find(&txq->peers, *key);
}

/* Under ip=, an application may give a frame any MAC that is no peer's. */
static __rte_always_inline const struct ipoib_peer *
find_neighbour(const struct ipoib_txq *txq, const uint8_t *frame, rte_be16_t type, uint64_t *key)
{
	const struct ipoib_ip ip = destination_ip(frame + RTE_ETHER_HDR_LEN, type);
	const struct ipoib_neighbour *neighbour = ipoib_neighbour_find(&txq->tables->peers, &ip);

	if (neighbour == NULL || !IPOIB_LOAD(neighbour->used) ||
	    ipoib_local_ip_find(&txq->tables->local_ips, &ip) != NULL)
		return NULL;
	*key = ipoib_map_fold(&txq->tables->peers.by_ip, &ip);
	return IPOIB_ACQUIRE(neighbour->peer);
}

/* Sets pkt->to, if the destination is in use and nothing waits for it. */
static __rte_always_inline bool
route(struct ipoib_txq *txq, struct ipoib_tx_pkt *pkt, bool native)
{
	const uint8_t *frame = pkt->ip - pkt->offset;
	const struct rte_pmd_ipoib_hdr *hdr = (const void *)frame;
	const struct ipoib_peer *peer;
	const struct ipoib_dest *dest;
	uint64_t key;

	peer = find_peer(txq, frame, native, &key);
	if (likely(peer != NULL)) {
		dest = &peer->dest;
	} else if (native ? hdr->dgid[0] == 0xff : frame[0] & RTE_ETHER_GROUP_ADDR) {
		const struct ipoib_group *group = find_group(txq, frame, pkt->l3.type, native);

		if (unlikely(group == NULL))
			return false;
		dest = &group->dest;
	} else {
		if (native || !ipoib_tx_routes_by_ip(txq, key))
			return false;
		peer = find_neighbour(txq, frame, pkt->l3.type, &key);
		if (peer == NULL)
			return false;
		dest = &peer->dest;
	}
	if (!is_active(dest))
		return false;
	pkt->to = (struct ipoib_tx_route){txq->sq, &dest->av};
	return !txq->checks || check(txq, pkt, native, key, peer);
}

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

/*
 * Sends packets for as long as they are single segments without offloads, to peers by UD. This is
 * send_packet() less its questions and its calls, so that all that changes fits in registers.
 */
static __rte_always_inline size_t
send_plain(struct ipoib_txq *txq, struct rte_mbuf **pkts, size_t n, bool native)
{
	struct rte_mbuf **next = pkts, **end, **spent = txq->spent_end;
	struct ipoib_sq sq = *txq->sq;
	const size_t mtu = sq.mtu;
	const size_t longest_inline =
		RTE_MIN(mtu, RTE_MAX(sq.max_inline, IPOIB_HDR_LEN) - IPOIB_HDR_LEN);
	size_t bytes = 0;

	for (end = pkts + RTE_MIN(n, (size_t)sq.credit); next != end; next++) {
		struct ipoib_tx_pkt pkt = first_segment(*next, native);
		const struct ipoib_peer *peer;
		struct ipoib_wqe wqe;
		uint64_t key;

		if (unlikely(pkt.m->nb_segs != 1) ||
		    unlikely(pkt.m->ol_flags & txq->offload_flags) ||
		    !has_sight(&pkt, IPOIB_PARSE_MIN_LEN) ||
		    !ipoib_parse(pkt.ip, !native, pkt.sight, &pkt.l3) ||
		    !ipoib_parsed_fits(&pkt.l3, pkt.sight))
			break;
		peer = find_peer(txq, pkt.ip - pkt.offset, native, &key);
		if (unlikely(peer == NULL) || !is_active(&peer->dest))
			break;
		pkt.to = (struct ipoib_tx_route){&sq, &peer->dest.av};
		pkt.l3.type = ipoib_type_before(pkt.ip, !native);
		if (pkt.l3.len <= longest_inline) {
			ipoib_tx_begin_whole(&pkt, &wqe);
			ipoib_sq_end(&sq, &wqe);
			*spent++ = pkt.m;
		} else {
			const struct ipoib_mr_line *region =
				ipoib_mr_cache_hit(&txq->regions, (uintptr_t)pkt.ip, pkt.l3.len);

			if (unlikely(region == NULL) || unlikely(pkt.l3.len > mtu))
				break;
			ipoib_tx_begin(&pkt, 0, &wqe);
			ipoib_sq_add_pointer(&sq, &wqe, pkt.ip, pkt.l3.len, region->lkey);
			ipoib_sq_end(&sq, &wqe);
			ipoib_sq_keep(&sq, pkt.m);
		}
		bytes += pkt.offset + pkt.sight;
	}
	RTE_ASSERT(spent <= txq->spent + txq->max_spent);
	ipoib_sq_write_back(txq->sq, &sq, next - pkts);
	ipoib_count(txq->counters, IPOIB_TX_PACKETS, next - pkts);
	ipoib_count(txq->counters, IPOIB_TX_BYTES, bytes);
	ipoib_count(txq->counters, IPOIB_TX_INLINED, spent - txq->spent_end);
	txq->spent_end = spent;
	return next - pkts;
}

/* Whether the offloads that a packet asks for can be done. */
static __rte_always_inline bool
open_offload(const struct ipoib_tx_pkt *pkt, uint64_t flags, struct ipoib_offload *offload)
{
	return !ipoib_tx_is_tunnelled(pkt->m, pkt->offset) &&
	       ipoib_offload_open(offload, pkt->ip, pkt->sight, &pkt->l3, flags);
}

/* Sends a packet of "have" bytes as one WQE, with any checksums. */
static __rte_always_inline bool
send_packet(struct ipoib_txq *txq, struct ipoib_tx_pkt *pkt, size_t have, uint64_t flags,
	    bool native)
{
	struct ipoib_patch patch = {0};
	struct ipoib_offload offload;

	if (!ipoib_parse(pkt->ip, !native, pkt->sight, &pkt->l3) ||
	    !ipoib_parsed_fits(&pkt->l3, have) || !has_sight(pkt, pkt->l3.l4_offset))
		return false;
	if (flags != 0) {
		if (!open_offload(pkt, flags, &offload))
			return false;
		patch = ipoib_offload_patch(&offload, pkt->ip, pkt->m, pkt->offset);
	}
	return route(txq, pkt, native) && likely(pkt->l3.len <= pkt->to.sq->mtu) &&
	       likely(IPOIB_HDR_LEN + patch.headers_len <= pkt->to.sq->max_head) &&
	       ipoib_tx_write(txq, pkt, patch);
}

/* Sends a packet that is to be segmented, which has no length of its own, or else hands it on. */
static __rte_noinline bool
send_segments(struct ipoib_txq *txq, struct rte_mbuf *m, uint64_t flags)
{
	const bool native = txq->conf.native;
	struct ipoib_tx_pkt pkt = first_segment(m, native);
	const size_t frame_len = m->pkt_len;
	struct ipoib_offload offload;
	uint32_t progress = 0;

	if (!has_sight(&pkt, IPOIB_PARSE_MIN_LEN) || unlikely(!ipoib_mbuf_is_whole(m)) ||
	    !ipoib_parse(pkt.ip, !native, pkt.sight, &pkt.l3))
		return ipoib_tx_submit(txq, m, 0);
	pkt.l3.len = frame_len - pkt.offset;
	if (!open_offload(&pkt, flags, &offload) || !route(txq, &pkt, native) ||
	    m->tso_segsz == 0 || IPOIB_HDR_LEN + offload.headers_len > pkt.to.sq->max_head ||
	    ipoib_tx_wire_len(&pkt, &offload, flags) > pkt.to.sq->mtu ||
	    !ipoib_tx_write_segments(txq, &pkt, &offload, &progress))
		return ipoib_tx_submit(txq, m, progress);
	ipoib_count(txq->counters, IPOIB_TX_PACKETS, 1);
	ipoib_count(txq->counters, IPOIB_TX_BYTES, frame_len);
	return true;
}

/* Sends packets for as long as each makes one WQE and needs nothing of the cold path. */
static __rte_always_inline size_t
send_packets(struct ipoib_txq *txq, struct rte_mbuf **pkts, size_t n, bool native)
{
	size_t i, bytes = 0;

	for (i = 0; i < n; i++) {
		struct ipoib_tx_pkt pkt = first_segment(pkts[i], native);
		const uint64_t flags = pkt.m->ol_flags & txq->offload_flags;
		uint8_t joined[IPOIB_NATIVE_LEN + IPOIB_PARSE_MIN_LEN];
		size_t have = pkt.sight;

		if (pkt.m->nb_segs != 1) {
			have = pkt.m->pkt_len - pkt.offset;
			if (unlikely(!ipoib_mbuf_is_whole(pkt.m)))
				break;
		}
		if (!has_sight(&pkt, IPOIB_PARSE_MIN_LEN)) {
			/* As in the fragments of rte_ip_frag, whose first segment ends with the IP
			 * header. */
			if ((ssize_t)have < (ssize_t)IPOIB_PARSE_MIN_LEN)
				break;
			ipoib_mbuf_read(&(struct ipoib_mbuf_cursor){pkt.m, 0},
					pkt.offset + IPOIB_PARSE_MIN_LEN, joined);
			pkt.ip = joined + pkt.offset;
			pkt.sight = IPOIB_PARSE_MIN_LEN;
		}
		if (unlikely(flags & IPOIB_TX_SEG_FLAGS) ||
		    !send_packet(txq, &pkt, have, flags, native))
			break;
		bytes += pkt.offset + have;
	}
	ipoib_count(txq->counters, IPOIB_TX_PACKETS, i);
	ipoib_count(txq->counters, IPOIB_TX_BYTES, bytes);
	return i;
}

#define DEFINE_TX_RUN(name, run, native)                                                           \
	static __rte_noinline size_t name(struct ipoib_txq *txq, struct rte_mbuf **pkts, size_t n) \
	{                                                                                          \
		return run(txq, pkts, n, native);                                                  \
	}

DEFINE_TX_RUN(send_plain_ether, send_plain, false)
DEFINE_TX_RUN(send_plain_native, send_plain, true)
DEFINE_TX_RUN(send_packets_ether, send_packets, false)
DEFINE_TX_RUN(send_packets_native, send_packets, true)

static __rte_noinline size_t
send_rest(struct ipoib_txq *txq, struct rte_mbuf **pkts, size_t i, size_t n)
{
	while (i < n) {
		uint64_t flags = pkts[i]->ol_flags & txq->offload_flags;

		if (flags & IPOIB_TX_SEG_FLAGS) {
			if (!send_segments(txq, pkts[i], flags))
				break;
			i++;
			continue;
		}
		i += (txq->conf.native ? send_packets_native : send_packets_ether)(txq, &pkts[i],
										   n - i);
		if (i == n || (pkts[i]->ol_flags & txq->offload_flags & IPOIB_TX_SEG_FLAGS))
			continue;
		if (!ipoib_tx_submit(txq, pkts[i], 0))
			break;
		i++;
	}
	return i;
}

static __rte_always_inline size_t
send_all(struct ipoib_txq *txq, struct rte_mbuf **pkts, size_t n)
{
	size_t sent = 0, run;

	if (!txq->checks) {
		do {
			if (unlikely(sent == n) || !ipoib_sq_has_room(txq->sq))
				break;
			run = txq->conf.native ? send_plain_native(txq, &pkts[sent], n - sent)
					       : send_plain_ether(txq, &pkts[sent], n - sent);
			sent += run;
		} while (unlikely(sent != n) && txq->sq->credit == 0);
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
