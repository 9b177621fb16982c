/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Freeing, filling and reading mbuf chains. */

#include "util/mbuf.h"

#define BATCH 64

struct batch {
	struct rte_mempool *pool;
	void *mbufs[BATCH];
};

/* Frees the mbufs before "end", and returns the new end. */
static __rte_noinline void **
flush(struct batch *batch, void **end)
{
	if (end != batch->mbufs)
		rte_mempool_put_bulk(batch->pool, batch->mbufs, end - batch->mbufs);
	return batch->mbufs;
}

/* Two batches serve the usual mixes: headers and payload, small and large, or two ports' pools. */
void
ipoib_mbuf_free_mixed(struct rte_mbuf *const *pkts, size_t n)
{
	struct batch first, second;
	void **first_end = first.mbufs, **second_end = second.mbufs;

	first.pool = pkts[0]->pool;
	second.pool = NULL;
	for (struct rte_mbuf *const *end = pkts + n; pkts != end; pkts++) {
		struct rte_mbuf *m = *pkts, *next;

		do {
			next = m->next;
			if (unlikely(rte_pktmbuf_prefree_seg(m) == NULL))
				continue;
			if (m->pool == first.pool) {
				*first_end++ = m;
				if (unlikely(first_end == first.mbufs + BATCH))
					first_end = flush(&first, first_end);
				continue;
			}
			if (unlikely(m->pool != second.pool ||
				     second_end == second.mbufs + BATCH)) {
				second_end = flush(&second, second_end);
				second.pool = m->pool;
			}
			*second_end++ = m;
		} while ((m = next) != NULL);
	}
	flush(&first, first_end);
	flush(&second, second_end);
}

void
ipoib_mbuf_read(struct ipoib_mbuf_cursor *at, size_t len, uint8_t *to)
{
	for (size_t n; len > 0; len -= n, to += n, at->offset += n) {
		const uint8_t *from;

		n = len;
		from = ipoib_mbuf_peek(at, &n);
		memcpy(to, from, n);
	}
}

bool
ipoib_mbuf_append(struct rte_mbuf *m, const void *bytes, uint32_t len)
{
	struct rte_mbuf *last = rte_pktmbuf_lastseg(m);

	for (;;) {
		uint32_t n = RTE_MIN(len, rte_pktmbuf_tailroom(last));

		memcpy(rte_pktmbuf_mtod_offset(last, void *, last->data_len), bytes, n);
		last->data_len += n;
		m->pkt_len += n;
		len -= n;
		if (len == 0)
			return true;
		bytes = RTE_PTR_ADD(bytes, n);
		last->next = rte_pktmbuf_alloc(m->pool);
		if (last->next == NULL)
			return false;
		last = last->next;
		last->data_off = 0;
		m->nb_segs++;
	}
}
