/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Enters the queues' gates for the rest of the control plane. Control plane. */

#include <stdlib.h>

#include "ctrl/queues.h"

struct ipoib_unsent {
	STAILQ_ENTRY(ipoib_unsent) link;
	struct rte_pmd_ipoib_addr to;
	rte_be16_t type;
	uint32_t len;
	uint8_t packet[];
};

/* NULL for a queue that another's receiver serves. */
static struct ipoib_receiver *
receiver_of(struct ipoib_rxq *rxq)
{
	return rxq->rx == &rxq->own ? rxq->rx : NULL;
}

static bool
claim_rx(struct ipoib_queues *queues, unsigned int index)
{
	struct ipoib_receiver *rx = queues->rx[index]->rx;

	if (!ipoib_gate_claim(&rx->gate))
		return false;
	if (queues->stale_rx & RTE_BIT64(index)) {
		ipoib_rxq_configure(queues->rx[index], &queues->link->conf);
		queues->stale_rx &= ~RTE_BIT64(index);
	}
	return true;
}

static bool
claim_tx(struct ipoib_queues *queues, unsigned int index)
{
	struct ipoib_txq *txq = queues->tx[index];

	if (!ipoib_gate_claim(&txq->gate))
		return false;
	if (queues->stale_tx & RTE_BIT64(index)) {
		ipoib_txq_configure(txq, &queues->link->conf);
		queues->stale_tx &= ~RTE_BIT64(index);
		ipoib_queues_wake(queues, 0);
	}
	return true;
}

static void
renew_settings(struct ipoib_queues *queues)
{
	for (unsigned int i = 0; i < queues->nb_rx; i++) {
		if ((queues->stale_rx & RTE_BIT64(i)) && claim_rx(queues, i))
			ipoib_gate_leave(&queues->rx[i]->rx->gate);
	}
	for (unsigned int i = 0; i < queues->nb_tx; i++) {
		if ((queues->stale_tx & RTE_BIT64(i)) && claim_tx(queues, i))
			ipoib_gate_leave(&queues->tx[i]->gate);
	}
	if (!ipoib_queues_current(queues))
		ipoib_timer_within(&queues->retry, IPOIB_GATE_RETRY_MS);
}

void
ipoib_queues_publish(struct ipoib_queues *queues)
{
	for (unsigned int i = 0; i < queues->nb_rx; i++) {
		if (receiver_of(queues->rx[i]) != NULL)
			queues->stale_rx |= RTE_BIT64(i);
	}
	for (unsigned int i = 0; i < queues->nb_tx; i++)
		queues->stale_tx |= RTE_BIT64(i);
	renew_settings(queues);
}

/* ARP and ND name their sender themselves, so any QP of ours may carry them. */
static bool
try_to_send(struct ipoib_queues *queues, const struct rte_pmd_ipoib_addr *to, rte_be16_t type,
	    const void *packet, uint32_t len)
{
	for (unsigned int i = 0; i < queues->nb_tx; i++) {
		if (claim_tx(queues, i)) {
			ipoib_txq_send_own(queues->tx[i], to, type, packet, len);
			ipoib_gate_leave(&queues->tx[i]->gate);
			return true;
		}
	}
	return false;
}

static void
forget_oldest_unsent(struct ipoib_queues *queues)
{
	struct ipoib_unsent *unsent = STAILQ_FIRST(&queues->unsent);

	STAILQ_REMOVE_HEAD(&queues->unsent, link);
	queues->nb_unsent--;
	free(unsent);
}

void
ipoib_queues_send(struct ipoib_queues *queues, const struct rte_pmd_ipoib_addr *to, rte_be16_t type,
		  const void *packet, uint32_t len)
{
	struct ipoib_unsent *unsent;

	if (!queues->link->conf.up || queues->nb_tx == 0 ||
	    (queues->nb_unsent == 0 && try_to_send(queues, to, type, packet, len)))
		return;
	if (queues->nb_unsent == IPOIB_MAX_UNSENT) {
		forget_oldest_unsent(queues);
		ipoib_count(queues->link->counters, IPOIB_OWN_PACKETS_DROPPED, 1);
	}
	unsent = malloc(sizeof(*unsent) + len);
	if (unsent == NULL) {
		ipoib_count(queues->link->counters, IPOIB_OWN_PACKETS_DROPPED, 1);
		return;
	}
	*unsent = (struct ipoib_unsent){.to = *to, .type = type, .len = len};
	memcpy(unsent->packet, packet, len);
	STAILQ_INSERT_TAIL(&queues->unsent, unsent, link);
	queues->nb_unsent++;
	ipoib_timer_within(&queues->retry, IPOIB_GATE_RETRY_MS);
}

static void
retry(void *arg)
{
	struct ipoib_queues *queues = arg;
	const struct ipoib_unsent *unsent;

	renew_settings(queues);
	while ((unsent = STAILQ_FIRST(&queues->unsent)) != NULL) {
		if (!try_to_send(queues, &unsent->to, unsent->type, unsent->packet, unsent->len)) {
			ipoib_timer_within(&queues->retry, IPOIB_GATE_RETRY_MS);
			return;
		}
		forget_oldest_unsent(queues);
	}
}

bool
ipoib_queues_deliver(struct ipoib_queues *queues, uint64_t dst_mac, rte_be16_t type,
		     const void *packet, uint32_t len)
{
	struct ipoib_rxq *rxq = queues->nb_rx > 0 ? queues->rx[0] : NULL;

	return rxq != NULL && rxq->started &&
	       ipoib_rxq_inject(rxq, &queues->link->conf, NULL, 0, dst_mac, type, packet, len);
}

bool
ipoib_queues_stand_in(struct ipoib_queues *queues, unsigned int index)
{
	bool any;

	if (index >= queues->nb_rx || !claim_rx(queues, index))
		return false;
	any = ipoib_receiver_stand_in(queues->rx[index]->rx);
	ipoib_gate_leave(&queues->rx[index]->rx->gate);
	return any;
}

/* A queue that an lcore is in is being polled, and so has nothing old. */
void
ipoib_queues_discard_rx(struct ipoib_queues *queues)
{
	for (unsigned int i = 0; i < queues->nb_rx; i++) {
		struct ipoib_receiver *rx = receiver_of(queues->rx[i]);

		if (rx == NULL || !claim_rx(queues, i))
			continue;
		ipoib_count(rx->counters, IPOIB_RX_DROP_STALE, ipoib_receiver_discard(rx));
		ipoib_gate_leave(&rx->gate);
	}
}

void
ipoib_queues_init(struct ipoib_queues *queues, struct ipoib_link *link, void (*serve)(void *arg),
		  void *arg)
{
	*queues = (struct ipoib_queues){
		.link = link,
		.unsent = STAILQ_HEAD_INITIALIZER(queues->unsent),
		.retry = {.fn = retry, .arg = queues},
		.service = {.fn = serve, .arg = arg},
	};
}

void
ipoib_queues_start(struct ipoib_queues *queues, struct ipoib_rxq *const *rx, uint16_t nb_rx,
		   struct ipoib_txq *const *tx, uint16_t nb_tx)
{
	queues->rx = rx;
	queues->tx = tx;
	queues->nb_rx = nb_rx;
	queues->nb_tx = nb_tx;
}

void
ipoib_queues_stop(struct ipoib_queues *queues)
{
	queues->nb_rx = 0;
	queues->nb_tx = 0;
	queues->stale_rx = 0;
	queues->stale_tx = 0;
	while (queues->nb_unsent > 0)
		forget_oldest_unsent(queues);
	ipoib_timer_stop(&queues->retry);
	ipoib_timer_stop(&queues->service);
}
