/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Freeing and filling mbufs. */

#ifndef IPOIB_UTIL_MBUF_H
#define IPOIB_UTIL_MBUF_H

#include <rte_mbuf.h>

#include "util/bytes.h"

#define IPOIB_MBUF_ATTACHED (RTE_MBUF_F_INDIRECT | RTE_MBUF_F_EXTERNAL)

/* One segment with one owner, and none of the given flags. */
static __rte_always_inline bool
ipoib_mbuf_is_plain(const struct rte_mbuf *m, uint64_t flags)
{
	RTE_BUILD_BUG_ON(offsetof(struct rte_mbuf, nb_segs) !=
			 offsetof(struct rte_mbuf, refcnt) + sizeof(uint16_t));
	return ipoib_load32(&m->refcnt) == 0x00010001 && (m->ol_flags & flags) == 0;
}

/* As rte_pktmbuf_free_bulk(), at a quarter of its cost for plain mbufs of one pool. */
static __rte_always_inline void
ipoib_mbuf_free_bulk(struct rte_mbuf **pkts, unsigned int n, bool known_plain)
{
	struct rte_mempool *pool = pkts[0]->pool;

#pragma GCC unroll 4
	for (unsigned int i = 0; i < n; i++) {
		if (unlikely(pkts[i]->pool != pool) ||
		    unlikely(!known_plain && !ipoib_mbuf_is_plain(pkts[i], IPOIB_MBUF_ATTACHED))) {
			rte_pktmbuf_free_bulk(pkts, n);
			return;
		}
	}
	rte_mempool_put_bulk(pool, (void **)pkts, n);
}

/* Appends bytes to a packet, adding segments from its pool. Returns false if those run out. */
bool ipoib_mbuf_append(struct rte_mbuf *m, const void *bytes, uint32_t len);

/* Copies a range that lies within a packet. */
static inline void
ipoib_mbuf_read(const struct rte_mbuf *m, uint32_t offset, uint32_t len, void *to)
{
	const void *from = len > 0 ? rte_pktmbuf_read(m, offset, len, to) : NULL;

	if (from != NULL && from != to)
		memcpy(to, from, len);
}

#endif /* IPOIB_UTIL_MBUF_H */
