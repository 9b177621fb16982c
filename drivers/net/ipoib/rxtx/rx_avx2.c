/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The direct Rx loops, compiled for AVX2, BMI2 and MOVBE. Runs inside a receiver's gate. */

#include "rxtx/rx_loop.h"

uint16_t
ipoib_rx_avx2_ether(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **pkts,
		    uint16_t n)
{
	return loop(rx, rq, pkts, n, (struct variant){.direct = true});
}

uint16_t
ipoib_rx_avx2_native(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **pkts,
		     uint16_t n)
{
	return loop(rx, rq, pkts, n, (struct variant){.direct = true, .native = true});
}

uint16_t
ipoib_rx_avx2_ether_lone(struct ipoib_rxq *rxq, struct rte_mbuf **pkts, uint16_t n)
{
	return lone(rxq, pkts, n, false);
}

uint16_t
ipoib_rx_avx2_native_lone(struct ipoib_rxq *rxq, struct rte_mbuf **pkts, uint16_t n)
{
	return lone(rxq, pkts, n, true);
}
