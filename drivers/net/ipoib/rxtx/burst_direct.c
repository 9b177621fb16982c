/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The bursts for mlx5's rings, on any processor. */

#define IPOIB_DIRECT(ring) ((void)(ring), true)

#include "rxtx/burst.h"
#include "rxtx/rx_loop.h"
#include "rxtx/tx_loop.h"

uint16_t
ipoib_rx_burst_direct(void *queue, struct rte_mbuf **pkts, uint16_t n)
{
	return rx_burst(queue, pkts, n);
}

uint16_t
ipoib_tx_burst_direct(void *queue, struct rte_mbuf **pkts, uint16_t n)
{
	return tx_burst(queue, pkts, n);
}
