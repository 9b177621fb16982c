/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Carries on after a secondary process has died inside a burst. Control plane. */

#include "rxtx/salvage.h"
#include "port/board.h"
#include "port/port.h"

static void
salvage_receiver(struct ipoib_priv *priv, struct ipoib_receiver *rx)
{
	ipoib_receiver_salvage(rx);
	for (unsigned int i = 0; i < priv->nb_rxqs; i++) {
		if (priv->rxqs[i]->rx == rx && priv->args.connected)
			ipoib_receiver_salvage_ring(rx, &priv->rxqs[i]->srq, true);
	}
	for (unsigned int i = 0; i < priv->ud_qps.count; i++) {
		if (priv->ud_qps.all[i]->rx == rx)
			ipoib_receiver_salvage_ring(rx, &priv->ud_qps.all[i]->rq,
						    i < priv->nb_rxqs && rx == &priv->rxqs[i]->own);
	}
}

/* A request that is begun and not finished holds up all that follow. */
static void
fill_gaps(void *arg)
{
	struct ipoib_priv *priv = arg;
	const uint32_t ticket = ipoib_requests_ticket(&priv->tables.requests);

	/* Requests are posted inside gates, so every live thread has then finished its own. */
	if (ipoib_grace_pass(&priv->tables.grace))
		ipoib_requests_void_unfinished(&priv->tables.requests, ticket);
	else
		ipoib_timer_set(&priv->secondaries.gaps, IPOIB_GATE_RETRY_MS);
	/* The process may also have died just before it woke the control thread. */
	ipoib_dispatch_requests(priv);
}

void
ipoib_port_salvage(struct ipoib_priv *priv, const struct ipoib_board *board, uint32_t process)
{
	IPOIB_PORT_LOG(priv, NOTICE, "a secondary process has ended inside a burst");
	for (unsigned int i = 0; i < priv->queues.nb_rx; i++) {
		struct ipoib_rxq *rxq = priv->rxqs[i];

		if (board->rx[i].in_burst || IPOIB_ACQUIRE(rxq->merging) == process)
			ipoib_rxq_salvage(rxq, process);
		if (IPOIB_ACQUIRE(rxq->own.gate.taken) == process) {
			salvage_receiver(priv, &rxq->own);
			ipoib_gate_leave(&rxq->own.gate);
		}
	}
	for (unsigned int i = 0; i < priv->queues.nb_tx; i++) {
		struct ipoib_txq *txq = priv->txqs[i];

		if (IPOIB_ACQUIRE(txq->gate.taken) == process) {
			ipoib_ud_qp_halt(priv->ud_qps.all[i]);
			ipoib_txq_salvage(txq);
			ipoib_conns_salvage(priv->conns, txq);
			ipoib_gate_leave(&txq->gate);
		}
		if (board->tx[i].in_burst)
			IPOIB_STORE(txq->needs_service, true);
	}
	ipoib_ud_qps_repair(&priv->ud_qps);
	ipoib_count(priv->link.counters, IPOIB_BURSTS_ABANDONED, 1);
	ipoib_timer_stop(&priv->secondaries.gaps);
	priv->secondaries.gaps = (struct ipoib_timer){.fn = fill_gaps, .arg = priv};
	ipoib_timer_set(&priv->secondaries.gaps, 0);
}
