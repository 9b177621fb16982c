/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The Tx loops for any processor, and the choice of a loop. Runs inside a Tx queue's gate. */

#include "rxtx/tx_loop.h"

void
ipoib_tx_release_mixed(const struct ipoib_txq *txq, struct ipoib_sq *sq, struct rte_mbuf **pkts,
		       uint32_t n)
{
	const uint32_t longest = sq->max_inline + ipoib_conf_l2_len(&txq->conf) - IPOIB_HDR_LEN;
	struct rte_mbuf *spent[MAX_RUN];
	uint32_t nb_spent = 0;

	for (uint32_t i = 0; i < n; i++) {
		if (pkts[i]->data_len <= longest)
			spent[nb_spent++] = pkts[i];
		else
			ipoib_sq_hold(sq, pkts[i]);
	}
	if (nb_spent > 0)
		ipoib_mbuf_free_bulk(spent, nb_spent, true);
}

__rte_noinline uint16_t
ipoib_tx_free_lone(struct rte_mbuf *m)
{
	rte_mbuf_raw_free(m);
	return 1;
}

#define DEFINE_LOOPS(name, ...)                                                                    \
	static uint16_t name(struct ipoib_txq *txq, struct rte_mbuf **pkts, uint16_t n)            \
	{                                                                                          \
		return run(txq, NULL, pkts, n, (struct variant){__VA_ARGS__});                     \
	}                                                                                          \
	static uint16_t name##_connected(struct ipoib_txq *txq, struct rte_mbuf **pkts,            \
					 uint16_t n)                                               \
	{                                                                                          \
		return run_connected(txq, pkts, n, (struct variant){__VA_ARGS__});                 \
	}

DEFINE_LOOPS(tx_direct_ether, .direct = true)
DEFINE_LOOPS(tx_direct_native, .direct = true, .native = true)
DEFINE_LOOPS(tx_verbs_ether, .direct = false)
DEFINE_LOOPS(tx_verbs_native, .direct = false, .native = true)

static uint16_t
tx_direct_ether_lone(struct ipoib_txq *txq, struct rte_mbuf **pkt)
{
	return lone(txq, pkt, false);
}

static uint16_t
tx_direct_native_lone(struct ipoib_txq *txq, struct rte_mbuf **pkt)
{
	return lone(txq, pkt, true);
}

void
ipoib_tx_choose_loop(struct ipoib_txq *txq, const struct ipoib_hca *hca)
{
	static const struct {
		ipoib_tx_loop *datagram;
		ipoib_tx_loop *connected;
		ipoib_tx_lone *lone;
	} paths[][2] = {
		{{tx_verbs_ether, tx_verbs_ether_connected, NULL},
		 {tx_verbs_native, tx_verbs_native_connected, NULL}},
		{{tx_direct_ether, tx_direct_ether_connected, tx_direct_ether_lone},
		 {tx_direct_native, tx_direct_native_connected, tx_direct_native_lone}},
#ifdef RTE_ARCH_X86_64
		{{ipoib_tx_avx2_ether, ipoib_tx_avx2_ether_connected, ipoib_tx_avx2_ether_lone},
		 {ipoib_tx_avx2_native, ipoib_tx_avx2_native_connected, ipoib_tx_avx2_native_lone}},
#endif
	};
	const typeof(paths[0][0]) *path = &paths[hca->direct + hca->vector][txq->conf.native];
	const struct ipoib_peers *peers = &txq->tables->peers;

	txq->loop = NULL;
	txq->lone = NULL;
	if (!txq->conf.up || txq->conf.bridging)
		return;
	txq->peers = txq->conf.native ? peers->by_addr : peers->by_mac;
	txq->lengths = lengths_for(txq->sq, txq->conf.ud_mtu);
	txq->unplain_flags = txq->offload_flags | IPOIB_MBUF_ATTACHED;
	txq->loop = txq->conf.connected ? path->connected : path->datagram;
	if (!txq->conf.connected)
		txq->lone = path->lone;
}
