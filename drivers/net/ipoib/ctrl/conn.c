/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* A connected port's dealings with the rest of the driver and with the CM. Control plane. */

#include <endian.h>
#include <stdlib.h>

#include <rte_tailq.h>

#include "ctrl/conn_tx.h"

static struct ipoib_conns *
conns_of(struct ipoib_cm_user *user)
{
	return container_of(user, struct ipoib_conns, user);
}

static bool
listens(struct ipoib_cm_user *user, uint32_t ud_qpn)
{
	const struct ipoib_conf *conf = &conns_of(user)->link->conf;

	return ipoib_conf_is_own(conf, conf->addr.gid, ud_qpn);
}

/*
 * Anyone can write any link address into a REQ, so a REQ changes nothing of a peer that is known
 * to be elsewhere. The SA is asked whether it has moved.
 */
static struct ipoib_peer *
requester(struct ipoib_conns *conns, const struct ipoib_cm_link *link)
{
	const struct rte_pmd_ipoib_addr addr =
		ipoib_addr_make(RTE_PMD_IPOIB_FLAG_RC, link->remote_ud_qpn, &link->remote_gid);
	struct ipoib_peer *peer =
		ipoib_learn_peer(conns->learner, &addr, link->path.dlid, IPOIB_RANK_LIVE);

	if (peer == NULL)
		return NULL;
	if (peer->lid == link->path.dlid)
		ipoib_peer_set_flags(peer, addr.flags);
	else
		ipoib_path_suspect(conns->learner->paths, peer);
	return peer;
}

static int
accept_request(struct ipoib_cm_user *user, struct ipoib_cm_id *id, const struct ipoib_cm_link *link,
	       struct ipoib_cm_end *end)
{
	struct ipoib_conns *conns = conns_of(user);
	int ret = conns->link->disabled ? -ENETDOWN : ipoib_conn_make_room(conns, link->path.dlid);
	struct ipoib_peer *peer;
	struct ipoib_conn *conn;

	if (ret != 0)
		return ret;
	peer = requester(conns, link);
	conn = peer != NULL ? ipoib_conn_create(conns, peer, link->path.dlid, NULL) : NULL;
	if (conn == NULL)
		return -ENOMEM;
	ret = ipoib_conn_establish(conn, link);
	if (ret != 0) {
		ipoib_conn_close(conn);
		return ret;
	}
	conn->id = id;
	*end = (struct ipoib_cm_end){.owner = conn, .qpn = conn->qp->qp_num};
	ipoib_conn_txs_retry(conns, peer);
	return 0;
}

static bool
has_received(void *owner)
{
	struct ipoib_conn *conn = owner;

	ipoib_lru_poll(&conn->conns->open, &conn->lru);
	return conn->has_received;
}

static void
closed(void *owner, int why)
{
	struct ipoib_conn *conn = owner;

	conn->id = NULL;
	ipoib_count(conn->conns->link->counters, IPOIB_CONNECTIONS_STALE, why == -ESTALE);
	if (conn->rc_sq != NULL)
		ipoib_conn_tx_closed(conn, why);
	else
		ipoib_conn_close(conn);
}

int
ipoib_conns_open(struct ipoib_learner *learner, const struct ipoib_conns_conf *conf,
		 struct ipoib_conns **result)
{
	static const struct ipoib_cm_ops ops = {
		.listens = listens,
		.accept = accept_request,
		.has_received = has_received,
		.connected = ipoib_conn_tx_connected,
		.closed = closed,
	};
	struct ipoib_link *link = learner->link;
	struct ipoib_conns *conns;
	int ret;

	if (link->hca->attr.max_srq == 0) {
		IPOIB_PORT_LOG(link, ERR, "%s has no shared receive queues: use mode=datagram",
			       link->port.ibdev);
		return -ENOTSUP;
	}
	conns = calloc(1, sizeof(*conns));
	if (conns == NULL)
		return -ENOMEM;
	conns->link = link;
	conns->queues = learner->paths->avs->queues;
	conns->learner = learner;
	conns->conf = *conf;
	conns->end_outgoing = ipoib_conn_tx_end;
	conns->user = (struct ipoib_cm_user){
		.ops = &ops,
		.port = &link->port,
		.ca_guid = be64toh(link->hca->attr.node_guid),
		.ack_delay = link->hca->attr.local_ca_ack_delay,
	};
	ret = ipoib_conn_table_init(conns);
	if (ret == 0)
		ret = ipoib_cm_agent_get(link->port.ibdev, link->port.num, &conns->agent);
	if (ret != 0) {
		ipoib_conn_table_fini(conns);
		free(conns);
		return ret;
	}
	*result = conns;
	return 0;
}

void
ipoib_conns_close(struct ipoib_conns *conns)
{
	if (conns == NULL)
		return;
	ipoib_conns_stop(conns);
	ipoib_cm_agent_put(conns->agent);
	ipoib_conn_table_fini(conns);
	free(conns);
}

int
ipoib_conns_start(struct ipoib_conns *conns)
{
	if (conns == NULL)
		return 0;
	if (conns->queues->nb_rx == 0) {
		IPOIB_PORT_LOG(
			conns->link, ERR,
			"mode=connected accepts connections, and so needs an Rx queue: configure one, or use mode=datagram");
		return -EINVAL;
	}
	conns->user.receive_size = IPOIB_HDR_LEN + conns->link->conf.mtu;
	ipoib_cm_add_user(ipoib_cm_agent_cm(conns->agent), &conns->user);
	conns->listening = true;
	return 0;
}

void
ipoib_conns_mtu_changed(struct ipoib_conns *conns)
{
	struct ipoib_conn *conn;

	if (conns == NULL || conns->user.receive_size == IPOIB_HDR_LEN + conns->link->conf.mtu)
		return;
	conns->user.receive_size = IPOIB_HDR_LEN + conns->link->conf.mtu;
	IPOIB_LRU_FOREACH(conn, &conns->open) {
		if (conn->rc_sq == NULL)
			ipoib_conn_close(conn);
	}
}

void
ipoib_conns_drop_all(struct ipoib_conns *conns)
{
	struct ipoib_conn *conn;

	if (conns == NULL)
		return;
	ipoib_conn_txs_remove_all(conns);
	IPOIB_LRU_FOREACH(conn, &conns->open)
		ipoib_conn_close(conn);
}

/*
 * The shared rings go next, so no buffer of theirs is worth waiting for. What an lcore is still
 * held up in is never freed.
 */
void
ipoib_conns_stop(struct ipoib_conns *conns)
{
	struct ipoib_conn *conn, *next;

	if (conns == NULL || !conns->listening)
		return;
	ipoib_conns_drop_all(conns);
	ipoib_conn_txs_stop(conns);
	RTE_TAILQ_FOREACH_SAFE(conn, &conns->closed, link, next) {
		if (!ipoib_conn_destroy(conn))
			ipoib_conn_abandon(conn);
	}
	ipoib_cm_remove_user(ipoib_cm_agent_cm(conns->agent), &conns->user);
	conns->listening = false;
}

void
ipoib_conns_connect(struct ipoib_conns *conns, struct ipoib_peer *peer, uint16_t queue)
{
	if (conns != NULL && conns->listening && queue < conns->queues->nb_tx)
		ipoib_conn_tx_open(conns, peer, queue);
}

void
ipoib_conns_drop_peer(struct ipoib_conns *conns, struct ipoib_peer *peer)
{
	struct ipoib_conn *conn;

	if (conns == NULL || peer->holds == 0)
		return;
	ipoib_conn_txs_remove_of(conns, peer);
	while ((conn = ipoib_conn_of_peer(conns, peer)) != NULL) {
		ipoib_conn_forget_peer(conn);
		if (!conn->closed)
			ipoib_conn_close(conn);
	}
}

/* The peer may have moved, so its path is checked too. */
static void
fail(struct ipoib_conns *conns, struct ipoib_conn *conn)
{
	struct ipoib_peer *peer = conn->peer;

	ipoib_count(conns->link->counters, IPOIB_CONNECTIONS_FAILED, 1);
	ipoib_conn_end(conn);
	ipoib_path_suspect(conns->learner->paths, peer);
}

void
ipoib_conns_service(struct ipoib_conns *conns, struct ipoib_txq *txq)
{
	struct ipoib_conn *conn;

	while (conns != NULL && (conn = ipoib_conn_tx_find_failed(conns, txq)) != NULL)
		fail(conns, conn);
}

void
ipoib_conns_event(struct ipoib_conns *conns, enum ibv_event_type type, void *object)
{
	bool last_wqe = type == IBV_EVENT_QP_LAST_WQE_REACHED;
	struct ipoib_conn *conn;

	if (conns == NULL ||
	    (!last_wqe && type != IBV_EVENT_QP_FATAL && type != IBV_EVENT_QP_REQ_ERR &&
	     type != IBV_EVENT_QP_ACCESS_ERR && type != IBV_EVENT_CQ_ERR))
		return;
	conn = ipoib_conn_of_object(conns, object);
	if (conn != NULL && !conn->closed)
		fail(conns, conn);
	/* Failing may have destroyed it. */
	conn = last_wqe ? ipoib_conn_of_object(conns, object) : NULL;
	if (conn != NULL)
		ipoib_conn_quiet(conn);
}
