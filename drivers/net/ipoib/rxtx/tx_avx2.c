/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The direct Tx loops, compiled for AVX2, BMI2 and MOVBE. Runs on the queue's lcore. */

#include "rxtx/tx_loop.h"

uint16_t
ipoib_tx_avx2_ether(struct ipoib_txq *txq, struct rte_mbuf **pkts, uint16_t n)
{
	return run(txq, NULL, pkts, n, (struct variant){.direct = true});
}

uint16_t
ipoib_tx_avx2_ether_connected(struct ipoib_txq *txq, struct rte_mbuf **pkts, uint16_t n)
{
	return run_connected(txq, pkts, n, (struct variant){.direct = true});
}

uint16_t
ipoib_tx_avx2_native(struct ipoib_txq *txq, struct rte_mbuf **pkts, uint16_t n)
{
	return run(txq, NULL, pkts, n, (struct variant){.direct = true, .native = true});
}

uint16_t
ipoib_tx_avx2_native_connected(struct ipoib_txq *txq, struct rte_mbuf **pkts, uint16_t n)
{
	return run_connected(txq, pkts, n, (struct variant){.direct = true, .native = true});
}

uint16_t
ipoib_tx_avx2_ether_lone(struct ipoib_txq *txq, struct rte_mbuf **pkt)
{
	return lone(txq, pkt, false);
}

uint16_t
ipoib_tx_avx2_native_lone(struct ipoib_txq *txq, struct rte_mbuf **pkt)
{
	return lone(txq, pkt, true);
}
