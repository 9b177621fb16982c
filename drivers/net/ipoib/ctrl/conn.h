/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Connected mode (RFC 4755): the RC connections of a port. Control plane; no caller is inside a
 * gate.
 *
 * A connection carries packets one way. An outgoing one is a struct ipoib_rc_sq in
 * peer->rc_sqs, changed inside its Tx queue's gate. An incoming one is a QP on an Rx queue's
 * shared ring, and a source of its peer under ipoib_connection_key(). A peer that has either is
 * held (peer->holds).
 */

#ifndef IPOIB_CTRL_CONN_H
#define IPOIB_CTRL_CONN_H

#include "ipoib.h"

/* At probe: takes the CM class, or logs why it cannot. Sets priv->conns. */
int ipoib_conns_open(struct ipoib_priv *priv);
/* Harmless if the port is not connected, as are all that follow. */
void ipoib_conns_close(struct ipoib_priv *priv);

/* The queues run: listens on the QPNs of all channels. */
int ipoib_conns_start(struct ipoib_priv *priv);
/* Disconnects all peers and destroys every RC QP, before the queues stop. */
void ipoib_conns_stop(struct ipoib_priv *priv);

/* A peer learns our MTU when it connects, so a change closes the incoming connections. */
void ipoib_conns_mtu_changed(struct ipoib_priv *priv);

/* IPOIB_REQUEST_CONNECT. The peer has a path. */
void ipoib_conns_connect(struct ipoib_priv *priv, struct ipoib_peer *peer, uint16_t queue);
/* A sender on txq->busy may have failed. */
void ipoib_conns_service(struct ipoib_priv *priv, struct ipoib_txq *txq);
/* Closes the connections of a peer whose path has changed or that is about to be removed. */
void ipoib_conns_drop_peer(struct ipoib_priv *priv, struct ipoib_peer *peer);
/* Closes all connections, because the port's LID, P_Key or state has changed. */
void ipoib_conns_drop_all(struct ipoib_priv *priv);
/* An asynchronous event that concerns a QP or CQ that is no channel's. It is acknowledged. */
void ipoib_conns_event(struct ipoib_priv *priv, enum ibv_event_type type, void *element);

#endif /* IPOIB_CTRL_CONN_H */
