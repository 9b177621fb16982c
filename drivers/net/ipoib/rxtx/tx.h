/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* What the Tx loop, ethdev and the control thread ask of a Tx queue's cold path. */

#ifndef IPOIB_RXTX_TX_H
#define IPOIB_RXTX_TX_H

#include "rxtx/txq.h"

uint16_t ipoib_tx_prepare(void *queue, struct rte_mbuf **pkts, uint16_t n);

/* For a burst that finds the gate taken. The control thread will send these before it rests. */
uint16_t ipoib_tx_leave_in_backlog(struct ipoib_txq *txq, struct rte_mbuf **pkts, uint16_t n);

/* The rest needs the gate. */

/*
 * Sends, holds or drops any packet, of whose payload "progress" bytes have left already. Returns
 * false if it stays with the application.
 */
bool ipoib_tx_submit(struct ipoib_txq *txq, struct rte_mbuf *m, uint32_t progress);

/* Sends what has waited for room or for the gate. Returns whether the queue can take more. */
bool ipoib_tx_catch_up(struct ipoib_txq *txq);

/* Sends what can leave by now. Returns in how many ms to call again, or 0 for no need. */
unsigned int ipoib_txq_service(struct ipoib_txq *txq);

/* Sends a packet of the driver's own. It waits behind none of the application's. */
void ipoib_txq_send_own(struct ipoib_txq *txq, const struct rte_pmd_ipoib_addr *to, rte_be16_t type,
			const void *packet, uint32_t len);

/* Drops all that waits, and frees the spent mbufs. Only on the application's threads. */
void ipoib_txq_discard(struct ipoib_txq *txq);

/* Rings the doorbell of each ring that has new WQEs. */
static __rte_always_inline void
ipoib_txq_ring(struct ipoib_txq *txq)
{
	ipoib_sq_ring(txq->sq);
	if (!IPOIB_DIRECT(txq->sq) && unlikely(txq->sq->failed))
		ipoib_txq_ask_service(txq);
	if (txq->dirty != NULL)
		ipoib_txq_ring_connections(txq);
}

#endif /* IPOIB_RXTX_TX_H */
