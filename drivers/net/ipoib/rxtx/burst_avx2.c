/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The bursts for mlx5's rings, with AVX2, BMI2 and MOVBE. */

#define IPOIB_DIRECT(ring) ((void)(ring), true)

#include "rxtx/burst.h"
#include "rxtx/rx_loop.h"
#include "rxtx/tx_loop.h"

uint16_t
ipoib_rx_burst_avx2(void *queue, struct rte_mbuf **pkts, uint16_t n)
{
	return rx_burst(queue, pkts, n);
}

uint16_t
ipoib_tx_burst_avx2(void *queue, struct rte_mbuf **pkts, uint16_t n)
{
	return tx_burst(queue, pkts, n);
}
