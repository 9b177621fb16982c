/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The bursts for any adapter, through verbs. */

#define IPOIB_DIRECT(ring) ((void)(ring), false)

#include "rxtx/burst.h"
#include "rxtx/rx_loop.h"
#include "rxtx/tx_loop.h"

uint16_t
ipoib_rx_burst_verbs(void *queue, struct rte_mbuf **pkts, uint16_t n)
{
	return rx_burst(queue, pkts, n);
}

uint16_t
ipoib_tx_burst_verbs(void *queue, struct rte_mbuf **pkts, uint16_t n)
{
	return tx_burst(queue, pkts, n);
}
