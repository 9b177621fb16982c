/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Owns each Tx queue's way to each peer that takes connections: by its connection, or by UD while
 * it cannot have one. Control plane.
 */

#include <rte_malloc.h>

#include "ctrl/conn_qp.h"
#include "ctrl/conn_tx.h"
#include "rxtx/salvage.h"

/* Packets wait this long for a connection, and then take UD while the request goes on. */
#define CONNECT_WAIT_MS 2000
static_assert(CONNECT_WAIT_MS < IPOIB_HOLD_MS, "held packets must outlast the wait");

#define RETRY_SOON_MS 20
#define RETRY_MIN_MS 1000
#define RETRY_MAX_MS 4000

struct ipoib_conn_tx {
	struct ipoib_rc_sq rc_sq;
	LIST_ENTRY(ipoib_conn_tx) link;
	struct ipoib_conns *conns;
	struct ipoib_peer *peer; /* NULL once it is removed. */
	struct ipoib_txq *txq;
	struct ipoib_conn *conn; /* NULL between tries. */
	struct ipoib_timer retry;
	struct ipoib_timer connect_wait;
	struct ipoib_timer gate; /* Runs while the queue's lcore is held up. */
	enum ipoib_rc_sq_state next_state;
	unsigned int failures;
};

static struct ipoib_conn_tx *
tx_of(struct ipoib_rc_sq *rc_sq)
{
	return rc_sq != NULL ? container_of(rc_sq, struct ipoib_conn_tx, rc_sq) : NULL;
}

static struct ipoib_conn_tx *
tx_to(const struct ipoib_peer *peer, unsigned int queue)
{
	return peer->rc_sqs != NULL ? tx_of(peer->rc_sqs[queue]) : NULL;
}

static bool
claim_or_retry(struct ipoib_conn_tx *tx)
{
	if (ipoib_gate_claim(&tx->txq->gate))
		return true;
	ipoib_timer_set(&tx->gate, IPOIB_GATE_RETRY_MS);
	return false;
}

static void
publish_state(void *arg)
{
	struct ipoib_conn_tx *tx = arg;

	if (tx->rc_sq.state == tx->next_state || !claim_or_retry(tx))
		return;
	tx->rc_sq.state = tx->next_state;
	ipoib_gate_leave(&tx->txq->gate);
	ipoib_queues_wake(tx->conns->queues, 0);
}

static void
set_state(struct ipoib_conn_tx *tx, enum ipoib_rc_sq_state state)
{
	ipoib_timer_stop(&tx->connect_wait);
	tx->next_state = state;
	publish_state(tx);
}

static void
use_datagrams(void *tx)
{
	set_state(tx, IPOIB_RC_SQ_REFUSED);
}

static void
back_off(struct ipoib_conn_tx *tx, enum ipoib_port_counter reason)
{
	ipoib_count(tx->conns->link->counters, reason, 1);
	use_datagrams(tx);
	ipoib_timer_set(&tx->retry, ipoib_backoff(RETRY_MIN_MS, RETRY_MAX_MS, tx->failures++));
}

/* The QP is stopped, so the adapter reads none of the ring's mbufs. */
static struct ipoib_cq
free_ring(struct ipoib_conn_tx *tx)
{
	struct ipoib_cq cq = tx->rc_sq.sq.cq;

	ipoib_sq_fini(&tx->rc_sq.sq);
	tx->rc_sq.sq = (struct ipoib_sq){0};
	return cq;
}

/* For a connection that the datapath has never been given. */
static void
drop_unused_conn(struct ipoib_conn_tx *tx)
{
	struct ipoib_cq cq;

	ipoib_conn_close(tx->conn);
	cq = free_ring(tx);
	ipoib_conn_release_ring(tx->conn, &cq);
	tx->conn = NULL;
	if (tx->next_state == IPOIB_RC_SQ_READY)
		tx->next_state = tx->rc_sq.state;
}

static void
free_removed(void *arg)
{
	struct ipoib_conn_tx *tx = arg;
	struct ipoib_cq cq;

	if (!claim_or_retry(tx))
		return;
	ipoib_txq_unlist(tx->txq, &tx->rc_sq);
	if (tx->conn != NULL)
		ipoib_txq_halt(tx->txq, &tx->rc_sq.sq);
	cq = free_ring(tx);
	ipoib_gate_leave(&tx->txq->gate);
	if (tx->conn != NULL)
		ipoib_conn_release_ring(tx->conn, &cq);
	ipoib_queues_wake(tx->conns->queues, 0);
	ipoib_timer_stop(&tx->gate);
	LIST_REMOVE(tx, link);
	rte_free(tx);
}

static void
take_from_peer(struct ipoib_conn_tx *tx)
{
	struct ipoib_tables *tables = tx->conns->link->tables;
	struct ipoib_peer *peer = tx->peer;
	struct ipoib_rc_sq **rc_sqs = peer->rc_sqs;

	tx->peer = NULL;
	ipoib_peer_release(&tables->peers, peer);
	for (unsigned int queue = 0; queue < tx->conns->queues->nb_tx; queue++) {
		if (rc_sqs[queue] != NULL)
			return;
	}
	IPOIB_RELEASE(peer->rc_sqs, NULL);
	ipoib_grace_free(&tables->grace, rc_sqs);
}

static void
remove_tx(struct ipoib_conn_tx *tx)
{
	IPOIB_RELEASE(tx->peer->rc_sqs[tx->txq->index], NULL);
	take_from_peer(tx);
	if (tx->conn != NULL)
		ipoib_conn_close(tx->conn);
	ipoib_timer_stop(&tx->retry);
	ipoib_timer_stop(&tx->connect_wait);
	LIST_REMOVE(tx, link);
	LIST_INSERT_HEAD(&tx->conns->removed_txs, tx, link);
	tx->gate.fn = free_removed;
	free_removed(tx);
}

void
ipoib_conn_tx_end(struct ipoib_conn *conn)
{
	remove_tx(tx_of(conn->rc_sq));
}

static bool
send_request(struct ipoib_conn_tx *tx)
{
	struct ipoib_conns *conns = tx->conns;
	struct ipoib_peer *peer = tx->peer;
	struct rte_pmd_ipoib_addr own = ipoib_conf_addr_for(&conns->link->conf, peer);
	struct ipoib_cm_request request = {
		.path = peer->path,
		.remote_ud_qpn = ipoib_addr_qpn(&peer->addr),
		.local_ud_qpn = ipoib_addr_qpn(&own),
	};

	tx->conn = ipoib_conn_create(conns, peer, 0, &tx->rc_sq);
	if (tx->conn == NULL)
		return false;
	memcpy(&request.remote_gid, peer->addr.gid, sizeof(request.remote_gid));
	request.end = (struct ipoib_cm_end){.owner = tx->conn, .qpn = tx->conn->qp->qp_num};
	tx->conn->id = ipoib_cm_connect(ipoib_cm_agent_cm(conns->agent), &conns->user, &request);
	if (tx->conn->id == NULL)
		drop_unused_conn(tx);
	return tx->conn != NULL;
}

static void
try_connect(struct ipoib_conn_tx *tx)
{
	int ret = ipoib_conn_make_room(tx->conns, 0);

	if (ret == -EAGAIN)
		ipoib_timer_set(&tx->retry, RETRY_SOON_MS);
	else if (ret != 0)
		back_off(tx, IPOIB_CONNECTIONS_CAPPED);
	else if (ipoib_addr_placeholder_lid(&tx->peer->addr) != 0 || !send_request(tx))
		back_off(tx, IPOIB_CONNECT_FAILURES);
}

/* Packets go on by UD during a new try, so that a silent peer stalls them only once. */
static void
retry(void *arg)
{
	struct ipoib_conn_tx *tx = arg;

	if (ipoib_dest_usable(&tx->peer->dest) &&
	    (tx->rc_sq.state == IPOIB_RC_SQ_CONNECTING || ipoib_take_mark(&tx->rc_sq.used)))
		try_connect(tx);
	else
		remove_tx(tx);
}

/* If this fails, the packets that wait ask again. */
void
ipoib_conn_tx_open(struct ipoib_conns *conns, struct ipoib_peer *peer, uint16_t queue)
{
	struct ipoib_peers *peers = &conns->link->tables->peers;
	struct ipoib_txq *txq = conns->queues->tx[queue];
	struct ipoib_conn_tx *tx;

	if (tx_to(peer, queue) != NULL)
		return;
	tx = rte_zmalloc_socket("ipoib_conn_tx", sizeof(*tx), 0, SOCKET_ID_ANY);
	if (tx != NULL && peer->rc_sqs == NULL)
		IPOIB_RELEASE(peer->rc_sqs, ipoib_slab_alloc(&peers->rc_sqs_slab));
	if (tx == NULL || peer->rc_sqs == NULL) {
		rte_free(tx);
		return;
	}
	tx->conns = conns;
	tx->peer = peer;
	tx->txq = txq;
	tx->retry = (struct ipoib_timer){.fn = retry, .arg = tx};
	tx->connect_wait = (struct ipoib_timer){.fn = use_datagrams, .arg = tx};
	tx->gate = (struct ipoib_timer){.fn = publish_state, .arg = tx};
	ipoib_peer_hold(peers, peer);
	LIST_INSERT_HEAD(&conns->txs, tx, link);
	IPOIB_RELEASE(peer->rc_sqs[queue], &tx->rc_sq);
	ipoib_timer_set(&tx->connect_wait, CONNECT_WAIT_MS);
	try_connect(tx);
}

int
ipoib_conn_tx_connected(void *owner, const struct ipoib_cm_link *link)
{
	struct ipoib_conn *conn = owner;
	int ret = ipoib_conn_establish(conn, link);

	if (ret != 0)
		return ret;
	conn->rc_sq->mtu = link->remote_receive_size - IPOIB_HDR_LEN;
	set_state(tx_of(conn->rc_sq), IPOIB_RC_SQ_READY);
	return 0;
}

void
ipoib_conn_tx_closed(struct ipoib_conn *conn, int why)
{
	struct ipoib_conn_tx *tx = tx_of(conn->rc_sq);
	struct ipoib_conns *conns = tx->conns;
	char gid[IPOIB_ADDR_STRLEN];

	if (tx->rc_sq.state == IPOIB_RC_SQ_READY) {
		remove_tx(tx);
		return;
	}
	drop_unused_conn(tx);
	if (why == -ESTALE && tx->next_state == IPOIB_RC_SQ_CONNECTING) {
		ipoib_timer_set(&tx->retry, RETRY_SOON_MS);
		return;
	}
	IPOIB_PORT_LOG_LIMITED(conns->link, NOTICE,
			       "cannot connect to %s (%s): its packets go by UD",
			       ipoib_gid_format(tx->peer->addr.gid, gid), strerror(-why));
	back_off(tx, IPOIB_CONNECT_FAILURES);
	ipoib_path_suspect(conns->learner->paths, tx->peer);
}

struct ipoib_conn *
ipoib_conn_tx_find_failed(struct ipoib_conns *conns, struct ipoib_txq *txq)
{
	struct ipoib_rc_sq *rc_sq;

	if (!ipoib_gate_claim(&txq->gate)) {
		IPOIB_STORE(txq->needs_service, true);
		ipoib_queues_wake(conns->queues, IPOIB_GATE_RETRY_MS);
		return NULL;
	}
	TAILQ_FOREACH(rc_sq, &txq->busy, busy_link) {
		if (ipoib_rc_sq_failed(rc_sq) && tx_of(rc_sq)->peer != NULL)
			break;
	}
	ipoib_gate_leave(&txq->gate);
	return rc_sq != NULL ? tx_of(rc_sq)->conn : NULL;
}

static void
salvage_list(struct ipoib_conn_tx *tx, struct ipoib_txq *txq)
{
	for (; tx != NULL; tx = LIST_NEXT(tx, link)) {
		if (tx->txq != txq)
			continue;
		if (tx->rc_sq.state == IPOIB_RC_SQ_READY)
			ipoib_rc_halt(tx->rc_sq.sq.qp);
		ipoib_txq_salvage_connection(txq, &tx->rc_sq);
	}
}

void
ipoib_conns_salvage(struct ipoib_conns *conns, struct ipoib_txq *txq)
{
	if (conns == NULL)
		return;
	salvage_list(LIST_FIRST(&conns->txs), txq);
	salvage_list(LIST_FIRST(&conns->removed_txs), txq);
}

void
ipoib_conn_txs_retry(struct ipoib_conns *conns, struct ipoib_peer *peer)
{
	for (unsigned int queue = 0; queue < conns->queues->nb_tx; queue++) {
		struct ipoib_conn_tx *tx = tx_to(peer, queue);

		if (tx != NULL && tx->conn == NULL)
			ipoib_timer_within(&tx->retry, 0);
	}
}

void
ipoib_conn_txs_remove_of(struct ipoib_conns *conns, struct ipoib_peer *peer)
{
	for (unsigned int queue = 0; queue < conns->queues->nb_tx; queue++) {
		struct ipoib_conn_tx *tx = tx_to(peer, queue);

		if (tx != NULL)
			remove_tx(tx);
	}
}

void
ipoib_conn_txs_remove_all(struct ipoib_conns *conns)
{
	while (!LIST_EMPTY(&conns->txs))
		remove_tx(LIST_FIRST(&conns->txs));
}

void
ipoib_conn_txs_stop(struct ipoib_conns *conns)
{
	struct ipoib_conn_tx *tx, *next;

	for (tx = LIST_FIRST(&conns->removed_txs); tx != NULL; tx = next) {
		next = LIST_NEXT(tx, link);
		free_removed(tx);
	}
	LIST_FOREACH(tx, &conns->removed_txs, link)
		ipoib_timer_stop(&tx->gate);
	LIST_INIT(&conns->removed_txs);
}
