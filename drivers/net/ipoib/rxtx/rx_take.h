/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Takes a packet of any length out of its slot, for the Rx loop and the cold path alike. */

#ifndef IPOIB_RXTX_RX_TAKE_H
#define IPOIB_RXTX_RX_TAKE_H

#include "rxtx/rx.h"

static __rte_noinline __rte_unused bool
ipoib_rx_fetch(struct ipoib_spares *spares)
{
	return ipoib_spares_fetch(spares);
}

/* Returns how many of n spares there are. */
static __rte_always_inline size_t
ipoib_rx_top_up(struct ipoib_spares *spares, size_t n)
{
	if (likely(spares->count >= n))
		return n;
	while (spares->count < RTE_MIN(n, (size_t)IPOIB_SPARES_WANTED) && ipoib_rx_fetch(spares))
		;
	return RTE_MIN(n, spares->count);
}

/* Copies a packet of 28 bytes or more to its place in m, which it returns. */
static __rte_always_inline uint8_t *
ipoib_rx_copy_short(struct rte_mbuf *m, const uint8_t *ip, size_t len)
{
	uint8_t *to = ipoib_rq_packet(m);

	/* What lies before a packet is about to be overwritten, so it can come along. */
	ipoib_copy_short(to - IPOIB_HDR_LEN, ip - IPOIB_HDR_LEN, IPOIB_HDR_LEN + len);
	return to;
}

/* Copybreak: copies a packet into the smallest pool that takes its frame and has an mbuf. */
static __rte_always_inline struct rte_mbuf *
ipoib_rx_copy_small(struct ipoib_receiver *rx, const struct ipoib_rq *rq, struct rte_mbuf **elt,
		    uint32_t len, uint32_t frame_len)
{
	const unsigned int nb_small = ipoib_rx_nb_small(rx, &rx->pools);

	for (unsigned int i = 0; i < nb_small; i++) {
		struct ipoib_spares *spares = &rx->small[i];
		struct rte_mbuf *m;

		if (frame_len > rx->pools.small[i].limit ||
		    (unlikely(spares->count == 0) && !ipoib_rx_fetch(spares) && spares->count == 0))
			continue;
		m = spares->mbufs[--spares->count];
		if (likely(len >= IPOIB_PARSE_MIN_LEN && RTE_PKTMBUF_HEADROOM + len <= rq->buf_len))
			ipoib_rx_copy_short(m, ipoib_rq_packet(*elt), len);
		else
			ipoib_rq_read(rq, elt - rq->elts, len, ipoib_rq_packet(m));
		ipoib_mbuf_rearm(m, spares->rearm, frame_len);
		ipoib_count(rx->counters, IPOIB_RX_COPYBREAK, 1);
		return m;
	}
	return NULL;
}

/*
 * Returns the frame for a packet of len bytes, without its link header and type, or NULL if mbufs
 * are short. If that is the slot's first buffer, the caller must put its spare in that place.
 */
static __rte_always_inline struct rte_mbuf *
ipoib_rx_take(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **elt, uint32_t len,
	      uint32_t l2_len, bool has_spare)
{
	const uint32_t frame_len = l2_len + len;
	struct rte_mbuf *m = ipoib_rx_copy_small(rx, rq, elt, len, frame_len);

	if (m != NULL || !has_spare)
		return m;
	m = *elt;
	ipoib_mbuf_rearm(m, rq->spares.rearm, frame_len);
	return RTE_PKTMBUF_HEADROOM + len <= rq->buf_len || ipoib_rq_chain(rq, elt - rq->elts, len)
		       ? m
		       : NULL;
}

#endif /* IPOIB_RXTX_RX_TAKE_H */
