/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Puts queues right after a secondary process has died inside a burst, at any instruction.
 * Control plane, inside the gates that the process has left taken.
 *
 * Where it is unsure whether an mbuf is still the queue's, the mbuf is forgotten: the pool can do
 * without one, but not with the same one twice.
 */

#ifndef IPOIB_RXTX_SALVAGE_H
#define IPOIB_RXTX_SALVAGE_H

#include "rxtx/rx.h"
#include "rxtx/txq.h"

/* What a burst does outside the gate. Needs no gate. */
void ipoib_rxq_salvage(struct ipoib_rxq *rxq, uint32_t process);

/* Leaves the receiver with no ring. Each is then given to the next function. */
void ipoib_receiver_salvage(struct ipoib_receiver *rx);
void ipoib_receiver_salvage_ring(struct ipoib_receiver *rx, struct ipoib_rq *rq, bool hot);

/* The QPs must have been stopped. Each connection is given to the second function. */
void ipoib_txq_salvage(struct ipoib_txq *txq);
void ipoib_txq_salvage_connection(struct ipoib_txq *txq, struct ipoib_rc_sq *rc);

#endif /* IPOIB_RXTX_SALVAGE_H */
