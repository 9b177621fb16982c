/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The forwarding loop. Any lcore. */

#ifndef L3FWD_FORWARD_H
#define L3FWD_FORWARD_H

#include "base/lcore.h"
#include "port/port.h"

/* Consumes at most BURST frames that a port has received. tx_flush_all() must follow. */
void forward_burst(struct worker *w, const struct port *port, struct rte_mbuf **pkts,
		   unsigned int count);

#endif /* L3FWD_FORWARD_H */
