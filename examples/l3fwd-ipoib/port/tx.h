/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* An lcore's queue of packets for each port. */

#ifndef L3FWD_TX_H
#define L3FWD_TX_H

#include "base/lcore.h"
#include "port/port.h"

int tx_init(struct worker *w, struct port *port);
void tx_flush(struct worker *w, struct tx_queue *queue);

/* For the packets of one received burst, for which there is always room. */
static inline void
tx_append(struct tx_queue *queue, struct rte_mbuf *m)
{
	queue->pkts[queue->count++] = m;
}

/* For any number of packets. */
static inline void
tx_enqueue(struct worker *w, struct tx_queue *queue, struct rte_mbuf *m)
{
	tx_append(queue, m);
	if (queue->count >= RTE_DIM(queue->pkts) - BURST)
		tx_flush(w, queue);
}

static inline void
tx_flush_all(struct worker *w)
{
	for (unsigned int i = 0; i < w->nb_tx; i++)
		if (w->tx_queues[i].count != 0)
			tx_flush(w, &w->tx_queues[i]);
}

#endif /* L3FWD_TX_H */
