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
 * held in its table.
 */

#ifndef IPOIB_CTRL_CONN_H
#define IPOIB_CTRL_CONN_H

#include "ctrl/learn.h"

struct ipoib_conns;

struct ipoib_conns_conf {
	uint32_t max;
	uint32_t idle_ms;
	uint32_t depth; /* Of a send ring; 0 for the datapath's default. */
	uint32_t max_inline;
};

/* Takes the CM class, or logs why it cannot. */
int ipoib_conns_open(struct ipoib_learner *learner, const struct ipoib_conns_conf *conf,
		     struct ipoib_conns **conns);
/* conns is NULL in datagram mode, and then this and all that follow do nothing. */
void ipoib_conns_close(struct ipoib_conns *conns);

/* The queues run: listens on the QPNs of all UD QPs. */
int ipoib_conns_start(struct ipoib_conns *conns);
/* Disconnects all peers and destroys every RC QP, before the queues stop. */
void ipoib_conns_stop(struct ipoib_conns *conns);

/* A peer learns our MTU when it connects, so a change closes the incoming connections. */
void ipoib_conns_mtu_changed(struct ipoib_conns *conns);

/* IPOIB_REQUEST_CONNECT. The peer has a path. */
void ipoib_conns_connect(struct ipoib_conns *conns, struct ipoib_peer *peer, uint16_t queue);
/* A connection of this queue may have failed. */
void ipoib_conns_service(struct ipoib_conns *conns, struct ipoib_txq *txq);
/* See ipoib_txq_salvage(). This one is called inside the queue's gate. */
void ipoib_conns_salvage(struct ipoib_conns *conns, struct ipoib_txq *txq);
/* Closes the connections of a peer whose path has changed or that is about to be removed. */
void ipoib_conns_drop_peer(struct ipoib_conns *conns, struct ipoib_peer *peer);
/* Closes all connections, because the port's LID, P_Key or state has changed. */
void ipoib_conns_drop_all(struct ipoib_conns *conns);
/* An asynchronous event of a QP or CQ, which may be another port's. */
void ipoib_conns_event(struct ipoib_conns *conns, enum ibv_event_type type, void *object);

#endif /* IPOIB_CTRL_CONN_H */
