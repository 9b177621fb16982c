/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The sending side of connected mode, for ctrl/conn.c. Control plane. */

#ifndef IPOIB_CTRL_CONN_TX_H
#define IPOIB_CTRL_CONN_TX_H

#include "ctrl/conn_table.h"

void ipoib_conn_tx_open(struct ipoib_conns *conns, struct ipoib_peer *peer, uint16_t queue);
/* Closes an outgoing connection. The next packet for the peer makes a new one. */
void ipoib_conn_tx_end(struct ipoib_conn *conn);
/* An outgoing connection of the queue that has failed, or NULL. */
struct ipoib_conn *ipoib_conn_tx_find_failed(struct ipoib_conns *conns, struct ipoib_txq *txq);

/* The CM's callbacks for an outgoing connection. */
int ipoib_conn_tx_connected(void *conn, const struct ipoib_cm_link *link);
void ipoib_conn_tx_closed(struct ipoib_conn *conn, int why);

/* The peer has shown that it is there, so connecting is worth a try now. */
void ipoib_conn_txs_retry(struct ipoib_conns *conns, struct ipoib_peer *peer);
void ipoib_conn_txs_remove_of(struct ipoib_conns *conns, struct ipoib_peer *peer);
void ipoib_conn_txs_remove_all(struct ipoib_conns *conns);
/* Frees the removed ones, or else gives up waiting for their gates. */
void ipoib_conn_txs_stop(struct ipoib_conns *conns);

#endif /* IPOIB_CTRL_CONN_TX_H */
