/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* What the router receives and does not forward. Any lcore. */

#ifndef L3FWD_INPUT_H
#define L3FWD_INPUT_H

#include "base/lcore.h"

/* Consumes a frame without VLAN tag, whose port is the interface that received it. */
void local_input(struct worker *w, struct rte_mbuf *m);

#endif /* L3FWD_INPUT_H */
