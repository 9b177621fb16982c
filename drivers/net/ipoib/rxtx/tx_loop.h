/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The Tx loop, which rxtx/tx_fast.c and rxtx/tx_avx2.c each compile for their processors. A run
 * takes ordinary packets, one plain mbuf of TCP or UDP to a peer that is in use, and stops at the
 * first that is anything else. Runs on the queue's lcore.
 */

#ifndef IPOIB_RXTX_TX_LOOP_H
#define IPOIB_RXTX_TX_LOOP_H

#include "rxtx/ordinary.h"
#include "rxtx/tx.h"
#include "util/mbuf.h"

#define MAX_RUN 64

/* The longest IP packet that two blocks of a UD WQE hold inline. Two moves copy it. */
#define BRIEF_LEN 56

/* Compile-time constants that pick a loop. */
struct variant {
	bool direct;
	bool native;
	bool connected; /* The port is; so each packet must belong to this ring. */
	bool rc;
};

/* rxtx/tx_avx2.c */
ipoib_tx_loop ipoib_tx_avx2_ether, ipoib_tx_avx2_ether_connected;
ipoib_tx_loop ipoib_tx_avx2_native, ipoib_tx_avx2_native_connected;
ipoib_tx_lone ipoib_tx_avx2_ether_lone, ipoib_tx_avx2_native_lone;

/* rxtx/tx_fast.c. Disposes of a run's mbufs one by one. */
void ipoib_tx_release_mixed(const struct ipoib_txq *txq, struct ipoib_sq *sq,
			    struct rte_mbuf **pkts, uint32_t n);
/* Frees a plain mbuf, and returns 1. */
uint16_t ipoib_tx_free_lone(struct rte_mbuf *m);

/* What a run keeps in registers of its ring. */
struct cursor {
	uint8_t *wqe;
	/* Direct: the first word of the next WQE, less its size. Verbs: the number of that WQE. */
	uint64_t next;
	uint64_t step; /* What a block adds to that word. No immediate operand is as wide. */
};

static __rte_always_inline size_t
link_header_len(struct variant v)
{
	return v.native ? IPOIB_NATIVE_LEN : RTE_ETHER_HDR_LEN;
}

/* How far before the IP header the EtherType lies. */
static __rte_always_inline unsigned int
type_offset(struct variant v)
{
	return v.native ? IPOIB_HDR_LEN : sizeof(rte_be16_t);
}

static __rte_always_inline bool
same_gid(const uint8_t *a, const uint8_t *b)
{
#ifdef __AVX2__
	__m128i differs = _mm_loadu_si128((const void *)a) ^ _mm_loadu_si128((const void *)b);

	return _mm_testz_si128(differs, differs);
#else
	return memcmp(a, b, sizeof(union ibv_gid)) == 0;
#endif
}

/* ipoib_mbuf_is_plain(), prepared for many mbufs. */
#ifdef __AVX2__
typedef __m128i flags_test;

static __rte_always_inline flags_test
test_for(uint64_t flags)
{
	return _mm_set_epi64x(flags, 0x0000ffffffff0000);
}

/* Tests the rearm_data, for its refcnt and nb_segs, and the ol_flags behind it. */
static __rte_always_inline bool
is_plain(const struct rte_mbuf *m, flags_test test)
{
	RTE_BUILD_BUG_ON(offsetof(struct rte_mbuf, refcnt) !=
			 offsetof(struct rte_mbuf, rearm_data) + sizeof(uint16_t));
	return _mm_testz_si128(_mm_loadu_si128((const void *)&m->rearm_data) ^
				       _mm_set_epi64x(0, 0x0000000100010000),
			       test);
}
#else
typedef uint64_t flags_test;
#define test_for(flags) (flags)
#define is_plain ipoib_mbuf_is_plain
#endif

/* Finds a frame's peer, if that is in use. Two link addresses may share a key, but seldom do. */
static __rte_always_inline bool
find_peer(const struct ipoib_txq *txq, const uint8_t *frame, const struct ipoib_peer **peer,
	  struct variant v)
{
	const struct rte_pmd_ipoib_hdr *hdr = (const void *)frame;
	const struct ipoib_node *node =
		ipoib_map_find(&txq->peers, v.native ? ipoib_addr_key(hdr->qpn, hdr->dgid)
						     : ipoib_load64(frame) & IPOIB_MAC_MASK);

	if (unlikely(node == NULL))
		return false;
	*peer = RTE_PTR_SUB(node, v.native ? offsetof(struct ipoib_peer, by_addr)
					   : offsetof(struct ipoib_peer, by_mac));
	if (v.native && unlikely(!same_gid((*peer)->addr.gid, hdr->dgid)))
		return false;
	return likely(IPOIB_ACQUIRE((*peer)->dest.reach) == IPOIB_REACH_ACTIVE);
}

static __rte_always_inline bool
wants_connection(const struct ipoib_peer *peer, const uint8_t *frame, struct variant v)
{
	const struct rte_pmd_ipoib_hdr *hdr = (const void *)frame;

	return (v.native ? hdr->flags : IPOIB_LOAD(peer->addr.flags)) & RTE_PMD_IPOIB_FLAG_RC;
}

static __rte_always_inline size_t
inline_blocks(size_t len, struct variant v)
{
	return (ipoib_wqe_head_units(!v.rc) * IPOIB_WQE_UNIT +
		sizeof(struct mlx5_wqe_inl_data_seg) + IPOIB_HDR_LEN + len + IPOIB_WQE_BLOCK - 1) /
	       IPOIB_WQE_BLOCK;
}

static __rte_always_inline size_t
pointer_blocks(struct variant v)
{
	return v.rc ? 1 : 2;
}

/* Writes the control and address segments of a WQE of so many bytes and blocks. */
static __rte_always_inline void
write_head(struct cursor *at, const struct ipoib_peer *peer, size_t bytes, size_t blocks,
	   struct variant v)
{
	const uint8_t *av = (const uint8_t *)&peer->dest.av.direct;
	uint8_t *wqe = at->wqe;

	ipoib_store64(wqe, htobe64(at->next + (bytes + IPOIB_WQE_UNIT - 1) / IPOIB_WQE_UNIT));
	ipoib_store64(wqe + 8, 0);
	if (!v.rc) {
		memcpy(wqe + 16, av, 16);
		ipoib_copy32(wqe + 32, av + 16);
	}
	at->wqe += blocks * IPOIB_WQE_BLOCK;
	/* No run passes the end of the ring, so the index stays within its 16 bits. */
	at->next += blocks * at->step;
}

/* A brief packet has at most BRIEF_LEN bytes. */
static __rte_always_inline void
add_inline(const struct ipoib_sq *sq, struct cursor *at, const struct ipoib_peer *peer,
	   const uint8_t *ip, size_t len, bool brief, struct variant v)
{
	const size_t head = ipoib_wqe_head_units(!v.rc) * IPOIB_WQE_UNIT;
	const size_t data = head + sizeof(struct mlx5_wqe_inl_data_seg);
	const size_t total = IPOIB_HDR_LEN + len, bytes = data + total;
	const uint8_t *from = ip - IPOIB_HDR_LEN;
	uint8_t *to;

	if (v.direct) {
		to = at->wqe + data;
		ipoib_store32(at->wqe + head, htobe32(MLX5_INLINE_SEG + total));
		write_head(at, peer, bytes, brief && !v.rc ? 2 : inline_blocks(len, v), v);
	} else {
		to = ipoib_sq_wr_inline(
			sq, ipoib_sq_wr(sq, at->next++, v.rc ? NULL : &peer->dest.av), total);
	}
	/* Four bytes of the link header come along, which makes the shortest packet 32 bytes. */
	ipoib_copy32(to, from);
	ipoib_copy32(to + total - 32, from + total - 32);
	if (!brief)
		ipoib_copy_middle(to, from, total);
	ipoib_store32(to, ipoib_header_word(ipoib_load16(ip - type_offset(v))));
}

/* Returns false, with the packet untouched, if the cache has no region for it. */
static __rte_always_inline bool
add_pointer(const struct ipoib_sq *sq, struct ipoib_mr_cache *regions, struct cursor *at,
	    const struct ipoib_peer *peer, uint8_t *ip, size_t len, struct variant v)
{
	const size_t head = ipoib_wqe_head_units(!v.rc) * IPOIB_WQE_UNIT;
	const struct ipoib_mr_line *region = regions->recent;
	uint8_t *start = ip - IPOIB_HDR_LEN;
	size_t total = IPOIB_HDR_LEN + len;
	struct ibv_send_wr *wr;

	IPOIB_OPAQUE(total);
	if (unlikely(!ipoib_mr_line_covers(region, (uintptr_t)start, total))) {
		region = ipoib_mr_cache_hit(regions, (uintptr_t)start, total);
		if (region == NULL)
			return false;
		regions->recent = region;
	}
	if (!v.native)
		ipoib_store32(start, ipoib_header_word(ipoib_load16(ip - type_offset(v))));
	if (v.direct) {
		mlx5dv_set_data_seg((void *)(at->wqe + head), total, region->lkey,
				    (uintptr_t)start);
		write_head(at, peer, head + sizeof(struct mlx5_wqe_data_seg), pointer_blocks(v), v);
	} else {
		wr = ipoib_sq_wr(sq, at->next++, v.rc ? NULL : &peer->dest.av);
		wr->sg_list[0] = (struct ibv_sge){(uintptr_t)start, total, region->lkey};
		wr->num_sge = 1;
		wr->send_flags = 0;
	}
	return true;
}

static __rte_always_inline bool
may_wrap(const struct ipoib_sq *sq, uint32_t n)
{
	return (sq->pi & (sq->blocks - 1)) + n * sq->max_simple_blocks > sq->blocks;
}

/* How many packets surely fit. A WQE that may wrap is left to the general path. */
static __rte_always_inline uint32_t
run_limit(const struct ipoib_sq *sq, uint32_t n, struct variant v)
{
	n = RTE_MIN(RTE_MIN(n, (uint32_t)MAX_RUN), ipoib_sq_room(sq));
	if (v.direct && unlikely(may_wrap(sq, n)))
		n = (sq->blocks - (sq->pi & (sq->blocks - 1))) / sq->max_simple_blocks;
	return n;
}

/* Whether a packet is ordinary and belongs to this ring. Finds its peer. */
static __rte_always_inline bool
admit(const struct ipoib_txq *txq, const struct ipoib_rc_sq *sender, const uint8_t *ip, size_t len,
      const struct ipoib_peer **peer, struct variant v)
{
	const uint8_t *frame = ip - link_header_len(v);

	if (unlikely(ipoib_ordinary(ip, type_offset(v), len, 0) == 0))
		return false;
	if (!find_peer(txq, frame, peer, v))
		return false;
	return !v.connected || (wants_connection(*peer, frame, v) == v.rc &&
				(!v.rc || ipoib_txq_rc_sq(txq, *peer) == sender));
}

static __rte_always_inline struct ipoib_tx_lengths
lengths_for(const struct ipoib_sq *sq, size_t mtu)
{
	const size_t below = IPOIB_ORDINARY_MIN_LEN - 1;
	const size_t all = RTE_MAX(mtu, below) - below;
	size_t inlined = RTE_MAX((size_t)sq->max_inline, IPOIB_HDR_LEN + below);

	inlined = RTE_MIN(inlined - IPOIB_HDR_LEN - below, all);
	return (struct ipoib_tx_lengths){RTE_MIN(inlined, BRIEF_LEN - below), inlined, all};
}

static __rte_always_inline struct cursor
open_cursor(const struct ipoib_sq *sq, struct variant v)
{
	uint64_t step = UINT64_C(1) << IPOIB_WQE_INDEX_SHIFT;

	if (!v.direct)
		return (struct cursor){.next = sq->posted};
	IPOIB_OPAQUE(step);
	return (struct cursor){ipoib_sq_block(sq, sq->pi), ipoib_sq_ctrl_word(sq), step};
}

/* The last of the n WQEs has so many blocks. */
static __rte_always_inline void
close_cursor(struct ipoib_sq *sq, const struct cursor *at, uint32_t n, size_t blocks,
	     struct variant v)
{
	sq->posted += n;
	if (v.direct) {
		sq->pi = at->next >> IPOIB_WQE_INDEX_SHIFT;
		sq->last = (void *)(at->wqe - blocks * IPOIB_WQE_BLOCK);
	}
}

static __rte_always_inline void
count_sent(uint64_t *counters, size_t n, size_t bytes, size_t inlined)
{
	ipoib_count(counters, IPOIB_TX_PACKETS, n);
	ipoib_count(counters, IPOIB_TX_BYTES, bytes);
	ipoib_count(counters, IPOIB_TX_INLINED, inlined);
}

/*
 * Counts a run, frees the mbufs whose packets went inline, and leaves the others to the ring. Its
 * calls would take registers from the loop.
 */
static __rte_noinline uint16_t
settle(struct ipoib_txq *txq, struct ipoib_sq *sq, size_t n, size_t bytes)
{
	const struct ipoib_tx_tally *tally = &txq->tally;

	count_sent(txq->counters, n, bytes, n - tally->by_pointer);
	if (likely(!tally->several_pools) && tally->by_pointer == 0)
		rte_mempool_put_bulk(tally->pool, (void **)tally->pkts, n);
	else if (likely(!tally->several_pools) && tally->by_pointer == n)
		ipoib_sq_hold_bulk(sq, tally->pkts, n);
	else
		ipoib_tx_release_mixed(txq, sq, tally->pkts, n);
	return n;
}

/* The packets must all go by sender, or all by UD if that is NULL. */
static __rte_always_inline uint16_t
run(struct ipoib_txq *txq, struct ipoib_rc_sq *sender, struct rte_mbuf **pkts, uint32_t n,
    struct variant v)
{
	const size_t l2_len = link_header_len(v);
	struct ipoib_sq *sq = v.rc ? &sender->sq : txq->sq;
	struct rte_mbuf **next = pkts, **end = pkts + run_limit(sq, n, v);
	const struct ipoib_tx_lengths *lengths = &txq->lengths;
	const flags_test unplain = test_for(txq->unplain_flags);
	struct ipoib_tx_tally *tally = &txq->tally;
	struct cursor at = open_cursor(sq, v);
	struct ipoib_tx_lengths of_sender;
	size_t len;

	if (v.rc) {
		of_sender = lengths_for(sq, RTE_MIN(sender->mtu, txq->conf.mtu));
		lengths = &of_sender;
	}
	*tally = (struct ipoib_tx_tally){.pkts = pkts, .pool = pkts[0]->pool};
	for (; next != end; next++) {
		struct rte_mbuf *m = *next;
		uint8_t *ip = rte_pktmbuf_mtod_offset(m, uint8_t *, l2_len);
		const struct ipoib_peer *peer;
		size_t extra;

		len = m->data_len - l2_len;
		IPOIB_OPAQUE(ip);
		IPOIB_OPAQUE(len);
		if (unlikely(!is_plain(m, unplain)))
			break;
		if (unlikely(m->pool != tally->pool))
			tally->several_pools = true;
		extra = len - IPOIB_ORDINARY_MIN_LEN;
		if (extra < lengths->brief) {
			if (!admit(txq, sender, ip, len, &peer, v))
				break;
			add_inline(sq, &at, peer, ip, len, true, v);
		} else if (extra < lengths->inlined) {
			if (!admit(txq, sender, ip, len, &peer, v))
				break;
			add_inline(sq, &at, peer, ip, len, false, v);
		} else {
			if (unlikely(extra >= lengths->all) ||
			    !admit(txq, sender, ip, len, &peer, v) ||
			    unlikely(!add_pointer(sq, &txq->regions, &at, peer, ip, len, v)))
				break;
			tally->by_pointer++;
		}
		tally->bytes += len;
	}

	/* What is read again here needs no register in the loop. */
	rte_compiler_barrier();
	sq = v.rc ? &sender->sq : txq->sq;
	n = next - tally->pkts;
	if (unlikely(n == 0))
		return 0;
	len = next[-1]->data_len - l2_len;
	close_cursor(sq, &at, n,
		     len - IPOIB_ORDINARY_MIN_LEN < lengths->inlined ? inline_blocks(len, v)
								     : pointer_blocks(v),
		     v);
	if (v.rc)
		ipoib_txq_mark_dirty(txq, sender);
	return settle(txq, sq, n, tally->bytes + n * l2_len);
}

/*
 * Under light load most bursts are one packet, whose latency a run's fixed costs would double.
 * This sends one that goes inline on a direct UD ring, and rings the doorbell before it frees the
 * mbuf.
 */
static __rte_always_inline uint16_t
lone(struct ipoib_txq *txq, struct rte_mbuf **pkt, bool native)
{
	const struct variant v = {.direct = true, .native = native};
	const uint8_t *ip = rte_pktmbuf_mtod_offset(*pkt, const uint8_t *, link_header_len(v));
	size_t len = (*pkt)->data_len - link_header_len(v);
	struct ipoib_sq *sq = txq->sq;
	const struct ipoib_peer *peer;
	struct cursor at;

	IPOIB_OPAQUE(len);
	if (len - IPOIB_ORDINARY_MIN_LEN >= txq->lengths.inlined ||
	    unlikely(!ipoib_mbuf_is_plain(*pkt, txq->unplain_flags)) ||
	    unlikely(!admit(txq, NULL, ip, len, &peer, v)) || unlikely(ipoib_sq_room(sq) == 0) ||
	    unlikely(may_wrap(sq, 1)))
		return ipoib_tx_send_one(txq, pkt);
	at = open_cursor(sq, v);
	add_inline(sq, &at, peer, ip, len, false, v);
	close_cursor(sq, &at, 1, inline_blocks(len, v), v);
	count_sent(txq->counters, 1, len + link_header_len(v), 1);
	ipoib_sq_ring_new(sq, true);
	ipoib_gate_leave(&txq->gate);
	return ipoib_tx_free_lone(*pkt);
}

/* The first packet picks the ring. */
static __rte_always_inline uint16_t
run_connected(struct ipoib_txq *txq, struct rte_mbuf **pkts, uint16_t n, struct variant v)
{
	const uint8_t *frame = rte_pktmbuf_mtod(pkts[0], const uint8_t *);
	const struct ipoib_peer *peer;
	struct ipoib_rc_sq *sender;

	v.connected = true;
	if (pkts[0]->data_len < ipoib_conf_l2_len(&txq->conf))
		return 0;
	if (!find_peer(txq, frame, &peer, v))
		return 0;
	if (!wants_connection(peer, frame, v))
		return run(txq, NULL, pkts, n, v);
	sender = ipoib_txq_rc_sq(txq, peer);
	if (sender == NULL || sender->state != IPOIB_RC_SQ_READY)
		return 0;
	v.rc = true;
	return run(txq, sender, pkts, n, v);
}

#endif /* IPOIB_RXTX_TX_LOOP_H */
