/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Owns the senders. An outlet is one Tx queue's way to one peer that takes connections: by its
 * connection, or by UD while it cannot have one. Control plane.
 */

#include <rte_malloc.h>

#include "ctrl/conn_table.h"

/* Packets wait this long for a connection, and then take UD while the request goes on. */
#define PATIENCE_MS 2000
static_assert(PATIENCE_MS < IPOIB_HOLD_MS, "held packets must outlast the wait");

#define RETRY_SOON_MS 20
#define RETRY_MIN_MS 1000
#define RETRY_MAX_MS 4000
/* At the cap, a connection must be this idle to make way for an outgoing one. */
#define EVICT_IDLE_MS 5000

/* WQEs of a connection. On the verbs path each costs twice the memory. */
#define DEPTH_DIRECT 64
#define DEPTH_VERBS 32

struct ipoib_conn_tx {
	struct ipoib_rc_sq sender;
	LIST_ENTRY(ipoib_conn_tx) link;
	struct ipoib_conns *conns;
	struct ipoib_peer *peer;
	struct ipoib_txq *txq;
	struct ipoib_conn *conn; /* NULL between tries. */
	struct ipoib_timer retry;
	struct ipoib_timer patience;
	unsigned int backoff_ms;
};

static struct ipoib_conn_tx *
outlet_of(const struct ipoib_peer *peer, unsigned int queue)
{
	if (peer->rc_sqs == NULL || peer->rc_sqs[queue] == NULL)
		return NULL;
	return container_of(peer->rc_sqs[queue], struct ipoib_conn_tx, sender);
}

static void
publish(struct ipoib_conn_tx *outlet, enum ipoib_rc_sq_state state)
{
	ipoib_timer_stop(&outlet->patience);
	if (outlet->sender.state == state)
		return;
	ipoib_gate_enter(&outlet->txq->gate);
	outlet->sender.state = state;
	ipoib_gate_leave(&outlet->txq->gate);
	ipoib_service_wake(outlet->conns->priv);
}

static void
lose_patience(void *outlet)
{
	publish(outlet, IPOIB_RC_SQ_REFUSED);
}

static void
fall_back(struct ipoib_conn_tx *outlet, enum ipoib_port_counter reason)
{
	ipoib_count(outlet->conns->priv->counters, reason, 1);
	publish(outlet, IPOIB_RC_SQ_REFUSED);
	outlet->backoff_ms = RTE_MIN(RTE_MAX(2 * outlet->backoff_ms, (unsigned int)RETRY_MIN_MS),
				     (unsigned int)RETRY_MAX_MS);
	ipoib_timer_set(&outlet->retry, ipoib_jitter(outlet->backoff_ms));
}

/* The datapath must have stopped using the ring. */
static void
drop_conn(struct ipoib_conn_tx *outlet)
{
	struct ipoib_sq *sq = &outlet->sender.sq;
	struct ipoib_txq *txq = outlet->txq;
	unsigned int lost;

	if (outlet->conn == NULL)
		return;
	ipoib_sq_reap(sq);
	lost = ipoib_sq_unsent(sq);
	/* The adapter reads no mbuf once the QP is stopped. */
	outlet->conn->send_cq = sq->cq;
	ipoib_conn_close(outlet->conn);
	outlet->conn = NULL;
	ipoib_gate_enter(&txq->gate);
	ipoib_count(txq->counters, IPOIB_TX_DROP_ADAPTER, lost);
	ipoib_sq_fini(sq);
	ipoib_gate_leave(&txq->gate);
	*sq = (struct ipoib_sq){0};
}

static unsigned int
depth_of(const struct ipoib_priv *priv)
{
	if (priv->args.connection_depth != 0)
		return priv->args.connection_depth;
	return priv->hca.direct ? DEPTH_DIRECT : DEPTH_VERBS;
}

static bool
request(struct ipoib_conn_tx *outlet)
{
	struct ipoib_conns *conns = outlet->conns;
	struct ipoib_peer *peer = outlet->peer;
	struct rte_pmd_ipoib_addr own = ipoib_conf_addr_for(&conns->priv->conf, peer);
	struct ipoib_cm_request request = {
		.path = peer->path,
		.remote_ud_qpn = ipoib_addr_qpn(&peer->addr),
		.local_ud_qpn = ipoib_addr_qpn(&own),
	};
	struct ipoib_conn *conn =
		ipoib_conn_create(conns, peer, &outlet->sender.sq, depth_of(conns->priv));

	if (conn == NULL)
		return false;
	outlet->conn = conn;
	conn->outlet = outlet;
	memcpy(&request.remote_gid, peer->addr.gid, sizeof(request.remote_gid));
	request.end = (struct ipoib_cm_end){.owner = conn, .qpn = conn->qp->qp_num};
	conn->id = ipoib_cm_connect(ipoib_cm_agent_cm(conns->agent), &conns->user, &request);
	if (conn->id == NULL)
		drop_conn(outlet);
	return outlet->conn != NULL;
}

static void
try_connect(struct ipoib_conn_tx *outlet)
{
	int ret = ipoib_conn_make_room(outlet->conns, EVICT_IDLE_MS);

	if (ret == -EAGAIN)
		ipoib_timer_set(&outlet->retry, RETRY_SOON_MS);
	else if (ret != 0)
		fall_back(outlet, IPOIB_CONNECTIONS_CAPPED);
	else if (ipoib_addr_placeholder_lid(&outlet->peer->addr) != 0 || !request(outlet))
		fall_back(outlet, IPOIB_CONNECT_FAILURES);
}

/* Packets go on by UD during a new try, so that a silent peer stalls them only once. */
static void
retry(void *arg)
{
	struct ipoib_conn_tx *outlet = arg;

	if (ipoib_dest_usable(&outlet->peer->dest) &&
	    (outlet->sender.state == IPOIB_RC_SQ_CONNECTING || ipoib_conn_tx_take_used(outlet)))
		try_connect(outlet);
	else
		ipoib_conn_tx_remove(outlet);
}

static struct ipoib_conn_tx *
outlet_new(struct ipoib_conns *conns, struct ipoib_peer *peer, struct ipoib_txq *txq)
{
	struct ipoib_conn_tx *outlet = rte_zmalloc("ipoib_conn_tx", sizeof(*outlet), 0);

	if (outlet != NULL && peer->rc_sqs == NULL)
		IPOIB_RELEASE(peer->rc_sqs,
			      ipoib_slab_alloc(&conns->priv->tables.peers.rc_sqs_slab));
	if (outlet == NULL || peer->rc_sqs == NULL) {
		rte_free(outlet);
		return NULL;
	}
	outlet->conns = conns;
	outlet->peer = peer;
	outlet->txq = txq;
	outlet->retry = (struct ipoib_timer){.fn = retry, .arg = outlet};
	outlet->patience = (struct ipoib_timer){.fn = lose_patience, .arg = outlet};
	peer->holds++;
	LIST_INSERT_HEAD(&conns->outlets, outlet, link);
	ipoib_gate_enter(&txq->gate);
	peer->rc_sqs[txq->index] = &outlet->sender;
	ipoib_gate_leave(&txq->gate);
	return outlet;
}

void
ipoib_conn_tx_open(struct ipoib_conns *conns, struct ipoib_peer *peer, uint16_t queue)
{
	struct ipoib_conn_tx *outlet;

	if (outlet_of(peer, queue) != NULL)
		return;
	outlet = outlet_new(conns, peer, conns->priv->txqs[queue]);
	if (outlet == NULL)
		return;
	ipoib_timer_set(&outlet->patience, PATIENCE_MS);
	try_connect(outlet);
}

static void
release_peer(struct ipoib_priv *priv, struct ipoib_peer *peer)
{
	struct ipoib_rc_sq **senders = peer->rc_sqs;

	peer->holds--;
	for (unsigned int queue = 0; queue < priv->nb_txqs; queue++) {
		if (senders[queue] != NULL)
			return;
	}
	IPOIB_RELEASE(peer->rc_sqs, NULL);
	ipoib_grace_free(&priv->tables.grace, senders);
}

void
ipoib_conn_tx_remove(struct ipoib_conn_tx *outlet)
{
	struct ipoib_priv *priv = outlet->conns->priv;
	struct ipoib_txq *txq = outlet->txq;

	ipoib_gate_enter(&txq->gate);
	outlet->peer->rc_sqs[txq->index] = NULL;
	ipoib_txq_unlist(txq, &outlet->sender);
	ipoib_gate_leave(&txq->gate);
	drop_conn(outlet);
	release_peer(priv, outlet->peer);
	ipoib_timer_stop(&outlet->retry);
	ipoib_timer_stop(&outlet->patience);
	LIST_REMOVE(outlet, link);
	rte_free(outlet);
	ipoib_service_wake(priv);
}

void
ipoib_conn_txs_remove_of(struct ipoib_conns *conns, struct ipoib_peer *peer)
{
	for (unsigned int queue = 0; queue < conns->priv->nb_txqs; queue++) {
		struct ipoib_conn_tx *outlet = outlet_of(peer, queue);

		if (outlet != NULL)
			ipoib_conn_tx_remove(outlet);
	}
}

void
ipoib_conn_txs_retry(struct ipoib_conns *conns, struct ipoib_peer *peer)
{
	for (unsigned int queue = 0; queue < conns->priv->nb_txqs; queue++) {
		struct ipoib_conn_tx *outlet = outlet_of(peer, queue);

		if (outlet != NULL && outlet->conn == NULL)
			ipoib_timer_within(&outlet->retry, 0);
	}
}

int
ipoib_conn_tx_connected(struct ipoib_conn_tx *outlet, const struct ipoib_cm_link *link)
{
	int ret = ipoib_conn_establish(outlet->conn, link);

	if (ret != 0)
		return ret;
	outlet->sender.mtu = link->remote_receive_size - IPOIB_HDR_LEN;
	publish(outlet, IPOIB_RC_SQ_READY);
	return 0;
}

void
ipoib_conn_tx_closed(struct ipoib_conn_tx *outlet, int why)
{
	struct ipoib_priv *priv = outlet->conns->priv;
	char gid[IPOIB_ADDR_STRLEN];

	if (outlet->sender.state == IPOIB_RC_SQ_READY) {
		ipoib_conn_tx_remove(outlet);
		return;
	}
	drop_conn(outlet);
	if (why == -ESTALE && outlet->sender.state == IPOIB_RC_SQ_CONNECTING) {
		ipoib_timer_set(&outlet->retry, RETRY_SOON_MS);
		return;
	}
	IPOIB_PORT_LOG_LIMITED(priv, NOTICE, "cannot connect to %s (%s): its packets go by UD",
			       ipoib_gid_format(outlet->peer->addr.gid, gid), strerror(-why));
	fall_back(outlet, IPOIB_CONNECT_FAILURES);
	ipoib_resolve_doubt(priv, outlet->peer);
}

struct ipoib_conn *
ipoib_conn_tx_find_failed(struct ipoib_txq *txq)
{
	struct ipoib_rc_sq *sender;

	ipoib_gate_enter(&txq->gate);
	TAILQ_FOREACH(sender, &txq->busy, busy_link) {
		if (ipoib_rc_sq_failed(sender))
			break;
	}
	ipoib_gate_leave(&txq->gate);
	return sender != NULL ? container_of(sender, struct ipoib_conn_tx, sender)->conn : NULL;
}

struct ibv_cq *
ipoib_conn_tx_cq(const struct ipoib_conn_tx *outlet)
{
	return outlet->sender.sq.cq.verbs;
}

bool
ipoib_conn_tx_take_used(struct ipoib_conn_tx *outlet)
{
	return __atomic_exchange_n(&outlet->sender.used, false, __ATOMIC_RELAXED);
}

void
ipoib_conn_txs_remove_all(struct ipoib_conns *conns)
{
	struct ipoib_conn_tx *next;

	for (struct ipoib_conn_tx *outlet = LIST_FIRST(&conns->outlets); outlet; outlet = next) {
		next = LIST_NEXT(outlet, link);
		ipoib_conn_tx_remove(outlet);
	}
}
