/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The burst functions. One source is built for verbs, for mlx5's rings, and for those with AVX2. */

#ifndef IPOIB_RXTX_BURST_H
#define IPOIB_RXTX_BURST_H

#include <rte_mbuf.h>

typedef uint16_t ipoib_burst(void *queue, struct rte_mbuf **pkts, uint16_t n);

ipoib_burst ipoib_rx_burst_verbs, ipoib_tx_burst_verbs;
ipoib_burst ipoib_rx_burst_direct, ipoib_tx_burst_direct;
/* Needs AVX2, BMI2 and MOVBE. */
ipoib_burst ipoib_rx_burst_avx2, ipoib_tx_burst_avx2;

struct ipoib_bursts {
	ipoib_burst *rx;
	ipoib_burst *tx;
};

static inline struct ipoib_bursts
ipoib_bursts_for(bool direct, bool vector __rte_unused)
{
#ifdef RTE_ARCH_X86_64
	if (vector)
		return (struct ipoib_bursts){ipoib_rx_burst_avx2, ipoib_tx_burst_avx2};
#endif
	return direct ? (struct ipoib_bursts){ipoib_rx_burst_direct, ipoib_tx_burst_direct}
		      : (struct ipoib_bursts){ipoib_rx_burst_verbs, ipoib_tx_burst_verbs};
}

#endif /* IPOIB_RXTX_BURST_H */
