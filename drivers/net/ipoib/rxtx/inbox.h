/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * What flow rules send to a queue under rx_spread=peer. Each other queue has a ring of its own
 * here, so that none waits for one that is held up or has died. A ring is filled inside the gate of
 * the queue that it comes from, and emptied inside that of the inbox's queue.
 */

#ifndef IPOIB_RXTX_INBOX_H
#define IPOIB_RXTX_INBOX_H

#include <rte_mbuf.h>

#include "util/counters.h"
#include "util/ring.h"

struct ipoib_inbox {
	uint64_t filled; /* A bit for each ring that may hold packets. */
	/* About so many lie in all rings. Each taker counts anew, so that no error lasts. */
	uint32_t held;
	uint32_t limit;
	struct ipoib_rxq *rxq;
	uint8_t next; /* The ring whose turn it is. */
	bool closed;  /* No rule is left, so nothing more comes in. */
	bool first;   /* It takes turns with the queue's own rings at being first. */
	struct rte_ring *rings[IPOIB_MAX_QUEUES];
};

/* Returns NULL if memory is short. */
struct ipoib_inbox *ipoib_inbox_create(struct ipoib_rxq *rxq, unsigned int nb_queues);
/* It must be empty, or NULL. */
void ipoib_inbox_free(struct ipoib_inbox *inbox);

/* Returns how many it took. It is sequentially consistent with the count. */
unsigned int ipoib_inbox_put(struct ipoib_inbox *inbox, unsigned int from, struct rte_mbuf **pkts,
			     unsigned int n);
size_t ipoib_inbox_take(struct ipoib_inbox *inbox, struct rte_mbuf **pkts, size_t n);
/* For the gate of a queue, either the inbox's or another, in which a process has died. */
void ipoib_inbox_salvage(struct ipoib_inbox *inbox, unsigned int queue);
/* These take NULL too. */
uint32_t ipoib_inbox_count(const struct ipoib_inbox *inbox);
uint32_t ipoib_inbox_discard(struct ipoib_inbox *inbox);

#endif /* IPOIB_RXTX_INBOX_H */
