/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Turns a packet into WQEs, for the Tx loop and the cold path alike. The mbuf is only read: the
 * IPoIB header, and any header that an offload changes, go into the WQE's head. Each function
 * returns false if the ring or the bounce buffers are short. Runs inside a Tx queue's gate.
 */

#ifndef IPOIB_RXTX_TX_WRITE_H
#define IPOIB_RXTX_TX_WRITE_H

#include "rxtx/offload.h"
#include "rxtx/txq.h"

static_assert(IPOIB_HDR_LEN + IPOIB_MAX_HEADERS <= IPOIB_SQ_MAX_HEAD, "the headers fit a head");

/* The way to a destination. */
struct ipoib_tx_route {
	struct ipoib_sq *sq;
	const union ipoib_av *av; /* NULL on a connection. */
};

struct ipoib_tx_pkt {
	struct rte_mbuf *m;
	size_t offset;	   /* Of the IP header in m. */
	const uint8_t *ip; /* That header or a copy: the link header, then 28 bytes or more. */
	size_t sight;	   /* How many bytes lie there. */
	struct ipoib_parsed l3;
	struct ipoib_tx_route to;
};

/* rxtx/tx_bounce.c. The region of a range that the queue's cache lacks, or NULL. */
const struct ipoib_mr_line *ipoib_tx_find_region(struct ipoib_txq *txq, const void *bytes,
						 size_t len);
/* Adds a range to a WQE as copies. Returns the WQE's new size, or 0. */
size_t ipoib_tx_bounce(struct ipoib_txq *txq, struct ipoib_sq *sq, struct ipoib_wqe wqe,
		       struct ipoib_mbuf_cursor at, size_t len);

/* With any of these, l2_len counts from the end of the outer IP header. */
#define IPOIB_TX_OUTER_FLAGS                                                                       \
	(RTE_MBUF_F_TX_TUNNEL_MASK | RTE_MBUF_F_TX_OUTER_IPV4 | RTE_MBUF_F_TX_OUTER_IPV6 |         \
	 RTE_MBUF_F_TX_OUTER_IP_CKSUM)

/* Whether a packet's offloads are meant for an inner packet, which the cold path serves. */
static __rte_always_inline bool
ipoib_tx_is_tunnelled(const struct rte_mbuf *m, size_t l2_len)
{
	return unlikely(m->ol_flags & IPOIB_TX_OUTER_FLAGS) ||
	       unlikely(m->l2_len >= l2_len + IPOIB_PARSE_MIN_LEN + IPOIB_HDR_LEN);
}

/* Writes the IPoIB header, and behind it "copied" bytes from ip, which are 28 or more. */
static __rte_always_inline uint8_t *
ipoib_tx_write_head(const struct ipoib_tx_pkt *pkt, uint8_t *head, size_t copied)
{
	/* Four bytes of the link header come along, which makes the shortest packet 32 bytes. */
	ipoib_copy_short(head, pkt->ip - IPOIB_HDR_LEN, IPOIB_HDR_LEN + copied);
	ipoib_store32(head, ipoib_header_word(pkt->l3.type));
	return head + IPOIB_HDR_LEN;
}

/* Starts a WQE with the IPoIB header and the first len bytes at ip. Returns their copy. */
static __rte_always_inline uint8_t *
ipoib_tx_begin(const struct ipoib_tx_pkt *pkt, size_t len, struct ipoib_wqe *wqe)
{
	uint8_t *head = ipoib_sq_begin(pkt->to.sq, pkt->to.av, IPOIB_HDR_LEN + len, wqe);

	if (len > 0)
		return ipoib_tx_write_head(pkt, head, RTE_MAX(len, (size_t)IPOIB_PARSE_MIN_LEN));
	ipoib_store32(head, ipoib_header_word(pkt->l3.type));
	return head + IPOIB_HDR_LEN;
}

/* Starts a WQE with all of a packet that ipoib_parsed_fits(). */
static __rte_always_inline uint8_t *
ipoib_tx_begin_whole(const struct ipoib_tx_pkt *pkt, struct ipoib_wqe *wqe)
{
	return ipoib_tx_write_head(
		pkt, ipoib_sq_begin(pkt->to.sq, pkt->to.av, IPOIB_HDR_LEN + pkt->l3.len, wqe),
		pkt->l3.len);
}

/*
 * Adds a range to a WQE: a pointer for each segment, and copies from where that is not possible.
 * Moves past the range, and sets *refers if the adapter will read the mbuf. With refers NULL it
 * takes only what it can point to without a call.
 */
static __rte_always_inline bool
ipoib_tx_gather(struct ipoib_txq *txq, struct ipoib_sq *sq, struct ipoib_wqe *wqe,
		struct ipoib_mbuf_cursor *at, size_t len, bool *refers)
{
	for (size_t n; len > 0; len -= n, at->offset += n) {
		const struct ipoib_mr_line *region = NULL;
		const uint8_t *bytes;

		n = len;
		bytes = ipoib_mbuf_peek(at, &n);
		/* The pointers that are left must be able to take the rest in copies. */
		if (likely(len - n <=
			   (ipoib_sq_pointers_left(sq, wqe) - 1) * IPOIB_BOUNCE_RC_SIZE)) {
			region = ipoib_mr_cache_hit(&txq->regions, (uintptr_t)bytes, n);
			if (unlikely(region == NULL) && refers != NULL)
				region = ipoib_tx_find_region(txq, bytes, n);
		}
		if (unlikely(region == NULL)) {
			if (refers == NULL)
				return false;
			wqe->size = ipoib_tx_bounce(txq, sq, *wqe, *at, len);
			at->offset += len;
			return wqe->size != 0;
		}
		ipoib_sq_add_pointer(sq, wqe, bytes, n, region->lkey);
		if (refers != NULL)
			*refers = true;
	}
	return true;
}

static __rte_always_inline void
ipoib_tx_release(struct ipoib_txq *txq, const struct ipoib_tx_pkt *pkt, bool refers)
{
	if (refers)
		ipoib_sq_keep(pkt->to.sq, pkt->m);
	else
		ipoib_txq_spend(txq, pkt->m);
}

/* Sends a packet of any shape as one WQE. */
static __rte_always_inline bool
ipoib_tx_write(struct ipoib_txq *txq, const struct ipoib_tx_pkt *pkt, struct ipoib_patch patch)
{
	struct ipoib_sq *sq = pkt->to.sq;
	const size_t len = pkt->l3.len;
	struct ipoib_mbuf_cursor at;
	bool refers = false;
	struct ipoib_wqe wqe;
	size_t copied;

	if (!ipoib_sq_has_room(sq))
		return false;
	copied = RTE_MIN(len, pkt->sight);
	if (likely(copied == len) && IPOIB_HDR_LEN + len <= sq->max_inline) {
		ipoib_patch_apply(patch, ipoib_tx_begin(pkt, len, &wqe));
		ipoib_sq_end(sq, &wqe);
		ipoib_txq_spend(txq, pkt->m);
		ipoib_count(txq->counters, IPOIB_TX_INLINED, 1);
		return true;
	}
	/* A short first segment is cheaper to copy than for the adapter to fetch. */
	if (IPOIB_HDR_LEN + copied > RTE_MIN(sq->max_inline, sq->max_head))
		copied = patch.headers_len;
	ipoib_patch_apply(patch, ipoib_tx_begin(pkt, copied, &wqe));
	at = (struct ipoib_mbuf_cursor){pkt->m, pkt->offset + copied};
	if (!ipoib_tx_gather(txq, sq, &wqe, &at, len - copied, &refers))
		return false;
	ipoib_sq_end(sq, &wqe);
	ipoib_tx_release(txq, pkt, refers);
	return true;
}

/* Ends a run of the WQEs of one packet. Until the last, the caller keeps a reference of its own. */
static inline bool
ipoib_tx_end_parts(struct ipoib_txq *txq, const struct ipoib_tx_pkt *pkt, bool refers, bool last)
{
	if (last) {
		ipoib_tx_release(txq, pkt, refers);
	} else if (refers) {
		rte_pktmbuf_refcnt_update(pkt->m, 1);
		ipoib_sq_keep(pkt->to.sq, pkt->m);
	}
	return last;
}

/* Sends the segments from *progress payload bytes on, and moves that mark. */
static inline bool
ipoib_tx_write_segments(struct ipoib_txq *txq, const struct ipoib_tx_pkt *pkt,
			const struct ipoib_offload *o, uint32_t *progress)
{
	const uint32_t mss = pkt->m->tso_segsz, payload = pkt->l3.len - o->headers_len;
	struct ipoib_mbuf_cursor at = {pkt->m, pkt->offset + o->headers_len + *progress};
	struct ipoib_part part = {.index = *progress / mss, .start = *progress};
	struct ipoib_sq *sq = pkt->to.sq;
	bool refers = false;

	while (ipoib_sq_has_room(sq)) {
		const struct ipoib_mbuf_cursor from = at;
		bool wqe_refers = false;
		struct ipoib_wqe wqe;
		uint8_t *copy = ipoib_tx_begin(pkt, o->headers_len, &wqe);

		part.len = RTE_MIN(mss, payload - part.start);
		part.last = part.start + part.len == payload;
		if (!ipoib_tx_gather(txq, sq, &wqe, &at, part.len, &wqe_refers))
			break;
		ipoib_offload_segment(
			o, copy, part,
			rte_ipoib_cksum_partial_mbuf(from.seg, from.offset, part.len));
		ipoib_sq_end(sq, &wqe);
		refers |= wqe_refers;
		if (part.last) {
			ipoib_count(txq->counters, IPOIB_TX_SEGMENTED, 1);
			return ipoib_tx_end_parts(txq, pkt, refers, true);
		}
		ipoib_sq_note_partial(sq);
		part.start += part.len;
		part.index++;
	}
	*progress = part.start;
	return ipoib_tx_end_parts(txq, pkt, refers, false);
}

/* The longest IP packet that sending a packet puts on the wire. */
static __rte_always_inline size_t
ipoib_tx_wire_len(const struct ipoib_tx_pkt *pkt, const struct ipoib_offload *o, uint64_t flags)
{
	if (flags & IPOIB_TX_SEG_FLAGS)
		return RTE_MIN(pkt->l3.len, (size_t)o->headers_len + pkt->m->tso_segsz);
	return pkt->l3.len;
}

#endif /* IPOIB_RXTX_TX_WRITE_H */
