/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The control plane's way to the running queues: their settings, waking them, and packets of the
 * driver's own. Whatever finds an lcore held up in its gate is done later. Control plane.
 */

#ifndef IPOIB_CTRL_QUEUES_H
#define IPOIB_CTRL_QUEUES_H

#include "ctrl/link.h"
#include "rxtx/rx.h"
#include "rxtx/tx.h"

/* Packets of the driver's own that wait for a Tx queue's gate. */
#define IPOIB_MAX_UNSENT 1024

struct ipoib_unsent;

struct ipoib_queues {
	struct ipoib_link *link;
	/* The counts are 0 while the port is stopped. */
	struct ipoib_rxq *const *rx;
	struct ipoib_txq *const *tx;
	uint16_t nb_rx;
	uint16_t nb_tx;
	/* A bit for each queue whose settings are out of date. */
	uint64_t stale_rx;
	uint64_t stale_tx;
	STAILQ_HEAD(, ipoib_unsent) unsent;
	unsigned int nb_unsent;
	struct ipoib_timer retry;
	struct ipoib_timer service;
};

/* serve(arg) is to look after the packets that the Tx queues hold. */
void ipoib_queues_init(struct ipoib_queues *queues, struct ipoib_link *link,
		       void (*serve)(void *arg), void *arg);
/* The arrays must last until the stop. */
void ipoib_queues_start(struct ipoib_queues *queues, struct ipoib_rxq *const *rx, uint16_t nb_rx,
			struct ipoib_txq *const *tx, uint16_t nb_tx);
void ipoib_queues_stop(struct ipoib_queues *queues);

/* Gives each queue the link's settings. */
void ipoib_queues_publish(struct ipoib_queues *queues);

static inline bool
ipoib_queues_current(const struct ipoib_queues *queues)
{
	return (queues->stale_rx | queues->stale_tx) == 0;
}

/* Something that held packets wait for may have happened by then. */
static inline void
ipoib_queues_wake(struct ipoib_queues *queues, unsigned int ms)
{
	ipoib_timer_within(&queues->service, ms);
}

/* Sends ARP or ND of the driver's own, on the first Tx queue that it can enter. */
void ipoib_queues_send(struct ipoib_queues *queues, const struct rte_pmd_ipoib_addr *to,
		       rte_be16_t type, const void *packet, uint32_t len);
/* Hands the application a packet of the driver's own. Returns whether it could. */
bool ipoib_queues_deliver(struct ipoib_queues *queues, uint64_t dst_mac, rte_be16_t type,
			  const void *packet, uint32_t len);
/* Reads the ARP and ND that wait in a receiver, and saves the rest. Returns if there was any. */
bool ipoib_queues_stand_in(struct ipoib_queues *queues, unsigned int index);
/* Drops what waits in the Rx queues. */
void ipoib_queues_discard_rx(struct ipoib_queues *queues);

#endif /* IPOIB_CTRL_QUEUES_H */
