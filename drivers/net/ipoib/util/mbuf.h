/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Freeing, filling and reading mbufs. What uses a pool runs on the application's threads. */

#ifndef IPOIB_UTIL_MBUF_H
#define IPOIB_UTIL_MBUF_H

#include <rte_mbuf.h>
#include <rte_vect.h>

#include "util/bytes.h"

#define IPOIB_MBUF_ATTACHED (RTE_MBUF_F_INDIRECT | RTE_MBUF_F_EXTERNAL)

/* One segment with one owner and its own buffer, which can go back to its pool as it is. */
static __rte_always_inline bool
ipoib_mbuf_is_plain(const struct rte_mbuf *m)
{
	RTE_BUILD_BUG_ON(offsetof(struct rte_mbuf, nb_segs) !=
			 offsetof(struct rte_mbuf, rearm_data) + 4);
	RTE_BUILD_BUG_ON(offsetof(struct rte_mbuf, ol_flags) !=
			 offsetof(struct rte_mbuf, rearm_data) + 8);
#ifdef __AVX2__
	return _mm_testz_si128(_mm_loadu_si128((const void *)&m->rearm_data) ^
				       _mm_set_epi64x(0, 0x0000000100010000),
			       _mm_set_epi64x(IPOIB_MBUF_ATTACHED, 0x0000ffffffff0000));
#else
	return ipoib_load32(&m->refcnt) == 0x00010001 && !(m->ol_flags & IPOIB_MBUF_ATTACHED);
#endif
}

/* As rte_pktmbuf_free_bulk(), which starts a new batch whenever the pool changes. */
void ipoib_mbuf_free_mixed(struct rte_mbuf *const *pkts, size_t n);

/* The same for n > 0, at a quarter of the cost while the mbufs are plain and of one pool. */
static __rte_always_inline void
ipoib_mbuf_free_bulk(struct rte_mbuf *const *pkts, size_t n)
{
	struct rte_mempool *pool = pkts[0]->pool;

	IPOIB_UNROLLED(i, n, 4, {
		if (unlikely(pkts[i]->pool != pool) || unlikely(!ipoib_mbuf_is_plain(pkts[i]))) {
			ipoib_mbuf_free_mixed(pkts, n);
			return;
		}
	});
	rte_mempool_put_bulk(pool, (void *const *)pkts, n);
}

/* Appends bytes to a packet, adding segments from its pool. Returns false if those run out. */
bool ipoib_mbuf_append(struct rte_mbuf *m, const void *bytes, uint32_t len);

/* Whether the segments hold what pkt_len says. */
static inline bool
ipoib_mbuf_is_whole(const struct rte_mbuf *m)
{
	uint32_t left = m->pkt_len;

	do
		left -= m->data_len;
	while ((m = m->next) != NULL);
	return left == 0;
}

/* A place in a chain. The offset may lie past the end of the segment. */
struct ipoib_mbuf_cursor {
	const struct rte_mbuf *seg;
	size_t offset;
};

/* Returns the next contiguous bytes, of which there must be some, and cuts *len down to them. */
static __rte_always_inline const uint8_t *
ipoib_mbuf_peek(struct ipoib_mbuf_cursor *at, size_t *len)
{
	while (at->offset >= at->seg->data_len) {
		at->offset -= at->seg->data_len;
		at->seg = at->seg->next;
	}
	*len = RTE_MIN(*len, at->seg->data_len - at->offset);
	return rte_pktmbuf_mtod_offset(at->seg, const uint8_t *, at->offset);
}

/* Copies a range that lies within a chain, and moves past it. */
void ipoib_mbuf_read(struct ipoib_mbuf_cursor *at, size_t len, uint8_t *to);

#endif /* IPOIB_UTIL_MBUF_H */
