/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Filling mbuf chains. Any thread. */

#include "util/mbuf.h"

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
