/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* A port's RC QPs, for the other files of connected mode. Control plane. */

#ifndef IPOIB_CTRL_CONN_TABLE_H
#define IPOIB_CTRL_CONN_TABLE_H

#include "ctrl/conn.h"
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
	struct ipoib_lru_entry lru;   /* While it is open. */
	TAILQ_ENTRY(ipoib_conn) link; /* Among the closed ones, or else the outgoing ones. */
	struct ipoib_node by_qp;
	struct ipoib_node by_cq;
	struct ipoib_node by_peer;
	struct ipoib_conns *conns;
	struct ipoib_peer *peer;   /* NULL if it went before the QP. */
	struct ipoib_rc_sq *rc_sq; /* Of an outgoing one, until its Tx queue has let go of it. */
	struct ipoib_cm_id *id;	   /* NULL once the CM is done with it. */
	struct ipoib_rxq *rxq;
	struct ibv_qp *qp;
	struct ipoib_cq send_cq; /* Left by its send ring. */
	struct ipoib_timer timer;
	uint64_t closed_at;
	uint32_t last_read; /* Once counted: the ring's count when all its packets are read. */
	bool established;
	bool has_received;
	bool has_turn; /* It is idle, and its timer runs until its turn to close. */
	bool closed;
	bool quiet; /* It takes no more buffers. */
	bool counted;
};

TAILQ_HEAD(ipoib_conn_list, ipoib_conn);

struct ipoib_conns {
	struct ipoib_cm_user user;
	struct ipoib_link *link;
	struct ipoib_queues *queues;
	struct ipoib_learner *learner;
	struct ipoib_cm_agent *agent;
	struct ipoib_conns_conf conf;
	bool listening;

	unsigned int nb_qps; /* Open and closed; at most conf.max. */
	struct ipoib_lru open;
	struct ipoib_conn_list outgoing; /* The open ones, oldest first. */
	struct ipoib_conn_list closed;
	/* The keys are addresses in memory: of a QP, of its send CQ, and of its peer. */
	struct ipoib_map by_qp;
	struct ipoib_map by_cq;
	struct ipoib_map by_peer;
	uint64_t next_turn;		     /* When the next idle one may close. */
	unsigned int load[IPOIB_MAX_QUEUES]; /* Open incoming connections of each Rx queue. */
	/* Takes an outgoing one from its Tx queue, and closes it. */
	void (*end_outgoing)(struct ipoib_conn *conn);

	LIST_HEAD(, ipoib_conn_tx) txs;
	LIST_HEAD(, ipoib_conn_tx) removed_txs; /* They wait for their queues' gates. */
};

int ipoib_conn_table_init(struct ipoib_conns *conns);
void ipoib_conn_table_fini(struct ipoib_conns *conns);

/*
 * Returns 0 if there is room for a QP, -EAGAIN if there soon will be, or -ENOSPC. lid is that of
 * the node that asks, or 0 for an outgoing connection.
 */
int ipoib_conn_make_room(struct ipoib_conns *conns, uint16_t lid);
/* rc_sq is for the sends of an outgoing one, and NULL for an incoming one. A failure is logged. */
struct ipoib_conn *ipoib_conn_create(struct ipoib_conns *conns, struct ipoib_peer *peer,
				     uint16_t lid, struct ipoib_rc_sq *rc_sq);
int ipoib_conn_establish(struct ipoib_conn *conn, const struct ipoib_cm_link *link);

/* Any one, open or closed, or NULL. */
struct ipoib_conn *ipoib_conn_of_peer(const struct ipoib_conns *conns,
				      const struct ipoib_peer *peer);
struct ipoib_conn *ipoib_conn_of_object(const struct ipoib_conns *conns, const void *qp_or_cq);

/* Tells the peer, and stops the QP. An outgoing one lasts until its ring is released. */
void ipoib_conn_close(struct ipoib_conn *conn);
void ipoib_conn_release_ring(struct ipoib_conn *conn, const struct ipoib_cq *send_cq);
/* Closes either kind. */
void ipoib_conn_end(struct ipoib_conn *conn);
/* The adapter has reported that a closed one takes no more buffers. */
void ipoib_conn_quiet(struct ipoib_conn *conn);
/* Frees a closed one without waiting for its packets. Fails while an lcore may be in its rings. */
bool ipoib_conn_destroy(struct ipoib_conn *conn);
/* Takes a closed one out of the table, and leaves its QP as it is. */
void ipoib_conn_abandon(struct ipoib_conn *conn);
void ipoib_conn_forget_peer(struct ipoib_conn *conn);

#endif /* IPOIB_CTRL_CONN_TABLE_H */
