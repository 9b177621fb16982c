/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Turns any packet into one WQE: inline, by pointer, or copied where it must be. Runs inside a Tx
 * queue's gate.
 */

#include "rxtx/tx.h"
#include "util/mbuf.h"

/* A shorter segment of a chain is cheaper to copy than for the adapter to fetch. */
#define MIN_POINTER_LEN 128

struct gather {
	struct ipoib_txq *txq;
	struct rte_mbuf *bounce; /* The chain of bounce buffers, and its last. */
	struct rte_mbuf *last;
	bool extendable; /* The last entry ends where "last" does. */
	bool refers;	 /* An entry points into the packet's own mbufs. */
	unsigned int nb_sges;
	struct ibv_sge sges[IPOIB_RC_MAX_SGE];
};

static bool
open_bounce(struct gather *g)
{
	struct rte_mbuf *m = rte_pktmbuf_alloc(g->txq->bounce);

	if (m == NULL)
		return false;
	m->data_off = 0;
	if (g->bounce == NULL) {
		g->bounce = m;
	} else {
		g->last->next = m;
		g->bounce->nb_segs++;
	}
	g->last = m;
	return true;
}

/* Each entry of copied bytes gets a buffer of its own, so that it can grow as far as any. */
static bool
add_copy(struct gather *g, const uint8_t *bytes, uint32_t len)
{
	while (len > 0) {
		uint32_t n;

		if (!g->extendable || rte_pktmbuf_tailroom(g->last) == 0) {
			uintptr_t addr;

			if (g->nb_sges == RTE_DIM(g->sges) || !open_bounce(g))
				return false;
			addr = (uintptr_t)g->last->buf_addr;
			g->sges[g->nb_sges++] = (struct ibv_sge){
				addr, 0, ipoib_pool_lkey(g->txq->bounce_regions, addr)};
			g->extendable = true;
		}
		n = RTE_MIN(len, rte_pktmbuf_tailroom(g->last));
		memcpy(RTE_PTR_ADD(g->last->buf_addr, g->last->data_len), bytes, n);
		g->last->data_len += n;
		g->bounce->pkt_len += n;
		g->sges[g->nb_sges - 1].length += n;
		bytes += n;
		len -= n;
	}
	return true;
}

static bool
add_pointer(struct gather *g, const uint8_t *bytes, uint32_t len)
{
	struct ipoib_txq *txq = g->txq;
	uintptr_t addr = (uintptr_t)bytes;
	const struct ipoib_mr_line *region = ipoib_mr_cache_hit(&txq->regions, addr, len);
	bool worth_asking = false;

	if (region == NULL)
		region = ipoib_mr_cache_fill(&txq->regions, &txq->tables->regions, addr, len,
					     &worth_asking);
	if (region == NULL) {
		ipoib_count(txq->counters, IPOIB_TX_REGION_MISSES, 1);
		if (worth_asking &&
		    !ipoib_requests_post(
			    &txq->tables->requests,
			    &(struct ipoib_request){.type = IPOIB_REQUEST_REGION, .memory = addr}))
			ipoib_mr_cache_clear(&txq->regions, txq->regions.generation);
		return false;
	}
	g->sges[g->nb_sges++] = (struct ibv_sge){addr, len, region->lkey};
	g->extendable = false;
	g->refers = true;
	return true;
}

/* A segment goes by pointer only if the entries left could still take all that follows, copied. */
static bool
add_range(struct gather *g, const struct rte_mbuf *m, uint32_t offset, uint32_t len,
	  unsigned int max_sge, bool may_refer)
{
	uint32_t room = rte_pktmbuf_data_room_size(g->txq->bounce);
	uint32_t shortest = RTE_MIN(len, (uint32_t)MIN_POINTER_LEN);

	for (; len > 0; m = m->next) {
		const uint8_t *bytes = rte_pktmbuf_mtod_offset(m, const uint8_t *, offset);
		uint32_t n;

		if (offset >= m->data_len) {
			offset -= m->data_len;
			continue;
		}
		n = RTE_MIN(len, m->data_len - offset);
		len -= n;
		offset = 0;
		if (may_refer && n >= shortest &&
		    g->nb_sges + 1 + (len + room - 1) / room <= max_sge && add_pointer(g, bytes, n))
			continue;
		if (!add_copy(g, bytes, n))
			return false;
	}
	return true;
}

static bool
emit_gather(struct ipoib_txq *txq, const struct ipoib_frame *frame, const uint8_t *head,
	    uint32_t head_len, uint32_t offset, uint32_t len, bool consume)
{
	struct rte_mbuf *m = frame->job->m;
	struct gather g = {.txq = txq};

	/* A packet from the backlog may be newer than the burst's look at the regions. */
	ipoib_mr_cache_sync(&txq->regions, &txq->tables->regions);
	if (!add_copy(&g, head, head_len) ||
	    !add_range(&g, m, offset, len, frame->sq->max_sge, consume)) {
		rte_pktmbuf_free(g.bounce);
		return false;
	}
	ipoib_sq_add_gather(frame->sq, frame->av, g.sges, g.nb_sges);
	if (g.bounce != NULL) {
		ipoib_sq_hold(frame->sq, g.bounce);
		ipoib_count(txq->counters, IPOIB_TX_BOUNCED, 1);
	}
	if (g.refers)
		ipoib_sq_hold(frame->sq, m);
	else if (consume)
		rte_pktmbuf_free(m);
	return true;
}

/* Saves the adapter a read by putting the IPoIB header just ahead of the packet. */
static bool
emit_in_place(struct ipoib_txq *txq, const struct ipoib_frame *frame, const uint8_t *header,
	      uint32_t offset, uint32_t len)
{
	uint8_t *place = rte_pktmbuf_mtod_offset(frame->job->m, uint8_t *, offset - IPOIB_HDR_LEN);
	uint32_t saved = ipoib_load32(place);

	memcpy(place, header, IPOIB_HDR_LEN);
	if (emit_gather(txq, frame, NULL, 0, offset - IPOIB_HDR_LEN, IPOIB_HDR_LEN + len, true))
		return true;
	ipoib_store32(place, saved);
	return false;
}

static bool
emit(struct ipoib_txq *txq, const struct ipoib_frame *frame, const uint8_t *head, uint32_t head_len,
     uint32_t offset, uint32_t len, bool consume)
{
	struct rte_mbuf *m = frame->job->m;
	uint8_t whole[IPOIB_WQE_MAX_UNITS * IPOIB_WQE_UNIT];

	if (ipoib_sq_room(frame->sq) == 0)
		return false;
	if (head_len + len <= frame->sq->max_inline) {
		memcpy(whole, head, head_len);
		ipoib_mbuf_read(m, offset, len, whole + head_len);
		ipoib_sq_add_inline(frame->sq, frame->av, whole, head_len + len);
		ipoib_count(txq->counters, IPOIB_TX_INLINED, 1);
		if (consume)
			rte_pktmbuf_free(m);
		return true;
	}
	if (!consume || head_len != IPOIB_HDR_LEN)
		return emit_gather(txq, frame, head, head_len, offset, len, consume);
	if (frame->native)
		return emit_gather(txq, frame, NULL, 0, offset - head_len, head_len + len, true);
	if (RTE_MBUF_DIRECT(m) && rte_mbuf_refcnt_read(m) == 1 && offset <= m->data_len)
		return emit_in_place(txq, frame, head, offset, len);
	return emit_gather(txq, frame, head, head_len, offset, len, true);
}

/* One stalled peer can hold all the bounce buffers. */
static void
watch_senders(struct ipoib_txq *txq)
{
	struct ipoib_rc_sq *sender;

	TAILQ_FOREACH(sender, &txq->busy, busy_link)
		ipoib_txq_stalled(txq, sender);
}

bool
ipoib_tx_emit(struct ipoib_txq *txq, const struct ipoib_frame *frame, const uint8_t *head,
	      uint32_t head_len, uint32_t offset, uint32_t len, bool consume)
{
	if (!emit(txq, frame, head, head_len, offset, len, consume)) {
		ipoib_txq_reap(txq);
		if (!emit(txq, frame, head, head_len, offset, len, consume)) {
			watch_senders(txq);
			return false;
		}
	}
	if (frame->sender != NULL)
		ipoib_txq_mark_dirty(txq, frame->sender);
	return true;
}
