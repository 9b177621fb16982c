/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* What the parts of the connection manager share. Control plane. */

#ifndef IPOIB_CTRL_CONN_TABLE_H
#define IPOIB_CTRL_CONN_TABLE_H

#include "ipoib.h"
#include "mad/cm_agent.h"

struct ipoib_conn_tx;

/*
 * An RC QP. Outgoing ones are on a shared ring too: so their failure raises an event, and a peer
 * that sends on them, as RFC 4755 allows, is heard.
 *
 * A closed one stays until the adapter has let go of the ring's buffers and the application has
 * had time to read what came.
 */
struct ipoib_conn {
	TAILQ_ENTRY(ipoib_conn) link;
	struct ipoib_conns *conns;
	struct ipoib_peer *peer;      /* NULL if it went before the QP. */
	struct ipoib_conn_tx *outlet; /* Of an open outgoing one. */
	struct ipoib_cm_id *id;	      /* NULL once the CM is done with it. */
	struct ipoib_rxq *rxq;
	struct ibv_qp *qp;
	struct ipoib_cq send_cq; /* Left by its outlet. */
	struct ipoib_timer timer;
	uint64_t active_at; /* When it was last found used, or was closed. */
	uint32_t last_read; /* Once quiet: the ring's count when all its packets are read. */
	bool established;
	bool has_received;
	bool quiet; /* It takes no more buffers. */
};

TAILQ_HEAD(ipoib_conn_list, ipoib_conn);

struct ipoib_conns {
	struct ipoib_cm_user user;
	struct ipoib_priv *priv;
	struct ipoib_cm_agent *agent;
	bool listening;
	unsigned int nb_qps; /* On both lists; at most max_connections=. */
	struct ipoib_conn_list open;
	struct ipoib_conn_list closed;
	LIST_HEAD(, ipoib_conn_tx) outlets;
	struct ipoib_timer sweep;
	unsigned int load[IPOIB_MAX_QUEUES]; /* Open incoming connections of each Rx queue. */
};

/* ctrl/conn_table.c */

void ipoib_conn_table_init(struct ipoib_conns *conns);
/* sq is for the sends of an outgoing one, and NULL for an incoming one. A failure is logged. */
struct ipoib_conn *ipoib_conn_create(struct ipoib_conns *conns, struct ipoib_peer *peer,
				     struct ipoib_sq *sq, unsigned int depth);
int ipoib_conn_establish(struct ipoib_conn *conn, const struct ipoib_cm_link *link);
/* Tells the peer, and stops the QP. An outgoing one is closed through its outlet. */
void ipoib_conn_close(struct ipoib_conn *conn);
/* Closes either kind. */
void ipoib_conn_end(struct ipoib_conn *conn);
/* The adapter has reported that a closed one takes no more buffers. */
void ipoib_conn_quiet(struct ipoib_conn *conn);
/* Frees a closed one without waiting. */
void ipoib_conn_destroy(struct ipoib_conn *conn);
void ipoib_conn_forget_peer(struct ipoib_conn *conn);
/* Takes note of what the datapath has done with it since the last look. */
void ipoib_conn_look(struct ipoib_conn *conn);
/*
 * Returns 0 if there is room for a QP, -EAGAIN if there soon will be, or -ENOSPC. Closes the
 * connection that has been idle longest, if that is for min_idle ms at least.
 */
int ipoib_conn_make_room(struct ipoib_conns *conns, unsigned int min_idle);

/* ctrl/conn_tx.c */

void ipoib_conn_tx_open(struct ipoib_conns *conns, struct ipoib_peer *peer, uint16_t queue);
/* With its connection. The next packet for the peer makes a new one. */
void ipoib_conn_tx_remove(struct ipoib_conn_tx *outlet);
void ipoib_conn_txs_remove_of(struct ipoib_conns *conns, struct ipoib_peer *peer);
void ipoib_conn_txs_remove_all(struct ipoib_conns *conns);
/* The peer has shown that it is there, so connecting is worth a try now. */
void ipoib_conn_txs_retry(struct ipoib_conns *conns, struct ipoib_peer *peer);
/* Returns the connection of a sender that has failed, or NULL. */
struct ipoib_conn *ipoib_conn_tx_find_failed(struct ipoib_txq *txq);
struct ibv_cq *ipoib_conn_tx_cq(const struct ipoib_conn_tx *outlet);
bool ipoib_conn_tx_take_used(struct ipoib_conn_tx *outlet);
/* The CM's callbacks. */
int ipoib_conn_tx_connected(struct ipoib_conn_tx *outlet, const struct ipoib_cm_link *link);
void ipoib_conn_tx_closed(struct ipoib_conn_tx *outlet, int why);

#endif /* IPOIB_CTRL_CONN_TABLE_H */
