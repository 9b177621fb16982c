/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Finds the access rule of each packet of a burst. Any lcore. */

#ifndef L3FWD_FILTER_H
#define L3FWD_FILTER_H

#include "ip/packet.h"
#include "table/access.h"

/* Accepted packets of one IP version. rte_acl is several times as fast on many as on one. */
struct filter_batch {
	size_t count;
	struct rte_mbuf *pkts[BURST];
	uint32_t verdicts[BURST];
};

/* Fills in the verdicts. The IP headers are at OFFSET. */
void filter_run(const struct worker *w, struct filter_batch *batch, uint32_t offset, bool ipv4);

#endif /* L3FWD_FILTER_H */
