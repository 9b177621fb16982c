/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* A connected port's dealings with the driver's core and with the CM. Control plane. */

#include <endian.h>
#include <stdlib.h>

#include <rte_tailq.h>

#include "ctrl/conn.h"
#include "ctrl/conn_table.h"

static struct ipoib_conns *
conns_of(struct ipoib_cm_user *user)
{
	return container_of(user, struct ipoib_conns, user);
}

static bool
listens(struct ipoib_cm_user *user, uint32_t ud_qpn)
{
	const struct ipoib_conf *conf = &conns_of(user)->priv->conf;

	return ipoib_conf_is_own(conf, conf->addr.gid, ud_qpn);
}

static struct ipoib_peer *
requester(struct ipoib_priv *priv, const struct ipoib_cm_link *link)
{
	return ipoib_resolve_learn(
		priv, &(struct ipoib_request){
			      .type = IPOIB_REQUEST_LEARN,
			      .flags = IPOIB_REQUEST_F_FLAGS,
			      .lid = link->path.dlid,
			      .qpn = link->remote_ud_qpn,
			      .addr = ipoib_addr_make(RTE_PMD_IPOIB_FLAG_RC, link->remote_ud_qpn,
						      &link->remote_gid),
		      });
}

/* Linux never falls back to UD, so at the cap even a busy connection makes way. */
static int
accept_request(struct ipoib_cm_user *user, struct ipoib_cm_id *id, const struct ipoib_cm_link *link,
	       struct ipoib_cm_end *end)
{
	struct ipoib_conns *conns = conns_of(user);
	int ret = conns->priv->link.disabled ? -ENETDOWN : ipoib_conn_make_room(conns, 0);
	struct ipoib_peer *peer;
	struct ipoib_conn *conn;

	if (ret != 0)
		return ret;
	peer = requester(conns->priv, link);
	conn = peer != NULL ? ipoib_conn_create(conns, peer, NULL, 0) : NULL;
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

	ipoib_conn_look(conn);
	return conn->has_received;
}

static int
connected(void *owner, const struct ipoib_cm_link *link)
{
	return ipoib_conn_tx_connected(((struct ipoib_conn *)owner)->outlet, link);
}

static void
closed(void *owner, int why)
{
	struct ipoib_conn *conn = owner;

	conn->id = NULL;
	ipoib_count(conn->conns->priv->counters, IPOIB_CONNECTIONS_STALE, why == -ESTALE);
	if (conn->outlet != NULL)
		ipoib_conn_tx_closed(conn->outlet, why);
	else
		ipoib_conn_close(conn);
}

int
ipoib_conns_open(struct ipoib_priv *priv)
{
	static const struct ipoib_cm_ops ops = {
		.listens = listens,
		.accept = accept_request,
		.has_received = has_received,
		.connected = connected,
		.closed = closed,
	};
	struct ipoib_conns *conns;
	int ret;

	if (priv->hca.attr.max_srq == 0) {
		IPOIB_PORT_LOG(priv, ERR, "%s has no shared receive queues: use mode=datagram",
			       priv->port.ibdev);
		return -ENOTSUP;
	}
	conns = calloc(1, sizeof(*conns));
	if (conns == NULL)
		return -ENOMEM;
	ret = ipoib_cm_agent_get(priv->port.ibdev, priv->port.num, &conns->agent);
	if (ret != 0) {
		free(conns);
		return ret;
	}
	conns->priv = priv;
	conns->user = (struct ipoib_cm_user){
		.ops = &ops,
		.port = &priv->port,
		.ca_guid = be64toh(priv->hca.attr.node_guid),
		.ack_delay = priv->hca.attr.local_ca_ack_delay,
	};
	ipoib_conn_table_init(conns);
	priv->conns = conns;
	return 0;
}

void
ipoib_conns_close(struct ipoib_priv *priv)
{
	if (priv->conns == NULL)
		return;
	ipoib_conns_stop(priv);
	ipoib_cm_agent_put(priv->conns->agent);
	free(priv->conns);
	priv->conns = NULL;
}

int
ipoib_conns_start(struct ipoib_priv *priv)
{
	struct ipoib_conns *conns = priv->conns;

	if (conns == NULL)
		return 0;
	if (priv->nb_rxqs == 0) {
		IPOIB_PORT_LOG(
			priv, ERR,
			"mode=connected accepts connections, and so needs an Rx queue: configure one, or use mode=datagram");
		return -EINVAL;
	}
	conns->user.receive_size = IPOIB_HDR_LEN + priv->mtu;
	ipoib_cm_add_user(ipoib_cm_agent_cm(conns->agent), &conns->user);
	conns->listening = true;
	return 0;
}

void
ipoib_conns_mtu_changed(struct ipoib_priv *priv)
{
	struct ipoib_conn *conn, *next;

	if (priv->conns == NULL || priv->conns->user.receive_size == IPOIB_HDR_LEN + priv->mtu)
		return;
	priv->conns->user.receive_size = IPOIB_HDR_LEN + priv->mtu;
	RTE_TAILQ_FOREACH_SAFE(conn, &priv->conns->open, link, next) {
		if (conn->outlet == NULL)
			ipoib_conn_close(conn);
	}
}

void
ipoib_conns_drop_all(struct ipoib_priv *priv)
{
	struct ipoib_conn *conn, *next;

	if (priv->conns == NULL)
		return;
	ipoib_conn_txs_remove_all(priv->conns);
	RTE_TAILQ_FOREACH_SAFE(conn, &priv->conns->open, link, next)
		ipoib_conn_close(conn);
}

/* The shared rings go next, so no buffer of theirs is worth waiting for. */
void
ipoib_conns_stop(struct ipoib_priv *priv)
{
	struct ipoib_conns *conns = priv->conns;
	struct ipoib_conn *conn, *next;

	if (conns == NULL || !conns->listening)
		return;
	ipoib_conns_drop_all(priv);
	RTE_TAILQ_FOREACH_SAFE(conn, &conns->closed, link, next)
		ipoib_conn_destroy(conn);
	ipoib_cm_remove_user(ipoib_cm_agent_cm(conns->agent), &conns->user);
	ipoib_timer_stop(&conns->sweep);
	conns->listening = false;
}

void
ipoib_conns_connect(struct ipoib_priv *priv, struct ipoib_peer *peer, uint16_t queue)
{
	if (priv->conns != NULL && priv->conns->listening)
		ipoib_conn_tx_open(priv->conns, peer, queue);
}

void
ipoib_conns_drop_peer(struct ipoib_priv *priv, struct ipoib_peer *peer)
{
	struct ipoib_conns *conns = priv->conns;
	struct ipoib_conn *conn, *next;

	if (conns == NULL || peer->holds == 0)
		return;
	ipoib_conn_txs_remove_of(conns, peer);
	RTE_TAILQ_FOREACH_SAFE(conn, &conns->open, link, next) {
		if (conn->peer == peer)
			ipoib_conn_close(conn);
	}
	TAILQ_FOREACH(conn, &conns->closed, link) {
		if (conn->peer == peer)
			ipoib_conn_forget_peer(conn);
	}
}

/* The peer may have moved, so its path is checked too. */
static void
fail(struct ipoib_priv *priv, struct ipoib_conn *conn)
{
	struct ipoib_peer *peer = conn->peer;

	ipoib_count(priv->counters, IPOIB_CONNECTIONS_FAILED, 1);
	ipoib_conn_end(conn);
	ipoib_resolve_doubt(priv, peer);
}

void
ipoib_conns_service(struct ipoib_priv *priv, struct ipoib_txq *txq)
{
	struct ipoib_conn *conn;

	while ((conn = ipoib_conn_tx_find_failed(txq)) != NULL)
		fail(priv, conn);
}

static struct ipoib_conn *
find(struct ipoib_conn_list *list, const void *element)
{
	struct ipoib_conn *conn;

	TAILQ_FOREACH(conn, list, link) {
		if (element == conn->qp ||
		    (conn->outlet != NULL && element == ipoib_conn_tx_cq(conn->outlet)))
			break;
	}
	return conn;
}

void
ipoib_conns_event(struct ipoib_priv *priv, enum ibv_event_type type, void *element)
{
	bool last_wqe = type == IBV_EVENT_QP_LAST_WQE_REACHED;
	struct ipoib_conn *conn;

	if (priv->conns == NULL ||
	    (!last_wqe && type != IBV_EVENT_QP_FATAL && type != IBV_EVENT_QP_REQ_ERR &&
	     type != IBV_EVENT_QP_ACCESS_ERR && type != IBV_EVENT_CQ_ERR))
		return;
	conn = find(&priv->conns->open, element);
	if (conn != NULL)
		fail(priv, conn);
	conn = last_wqe ? find(&priv->conns->closed, element) : NULL;
	if (conn != NULL)
		ipoib_conn_quiet(conn);
}
