/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Follows the adapter's events, and recovers as deeply as each demands. Control plane. */

#include <rte_string_fns.h>

#include "port/port.h"

#define QUERY_RETRY_MS 200

void
ipoib_events_broadcast(struct ipoib_priv *priv, const struct ipoib_path *broadcast)
{
	struct ipoib_link *link = &priv->link;
	struct ipoib_path old = link->broadcast;
	bool changed = broadcast != NULL && memcmp(&old, broadcast, sizeof(old)) != 0;
	bool joined = broadcast != NULL && link->started;

	if (!changed && joined == link->joined)
		return;
	link->joined = joined;
	if (changed) {
		link->broadcast = *broadcast;
		ipoib_ud_qps_update(&priv->ud_qps);
		/* Unicast uses the group's Q_Key too. */
		if (old.qkey != broadcast->qkey)
			ipoib_paths_forget_all(&priv->paths);
		ipoib_port_check_mtu(priv);
	}
	ipoib_port_publish(priv);
	if (link->started)
		ipoib_conns_mtu_changed(priv->conns);
}

/*
 * A new partition or address voids every path and connection. After a new or restarted subnet
 * manager, memberships and paths are only checked.
 */
static void
follow_port(struct ipoib_priv *priv, bool reregister)
{
	struct ipoib_link *link = &priv->link;
	const struct ipoib_ib_port old = link->port, *new = &link->port;
	int ret = ipoib_link_query(link);
	bool moved;

	if (ret != 0) {
		IPOIB_PORT_LOG_LIMITED(priv, ERR, "cannot query the port: %s", strerror(-ret));
		ipoib_timer_within(&priv->query_retry, QUERY_RETRY_MS);
		return;
	}
	moved = new->pkey != old.pkey || new->pkey_index != old.pkey_index ||
		new->active != old.active || new->lid != old.lid ||
		memcmp(&new->gid, &old.gid, sizeof(old.gid)) != 0;
	if (new->active != old.active || new->pkey != old.pkey)
		ipoib_link_explain(link);
	if (moved) {
		link->joined = false;
		ipoib_port_publish(priv);
		ipoib_conns_drop_all(priv->conns);
		ipoib_paths_forget_all(&priv->paths);
		ipoib_ud_qps_update(&priv->ud_qps);
	}
	if (moved || reregister || new->sm_lid != old.sm_lid) {
		ipoib_sa_restart(link->sa);
		ipoib_mcast_rejoin(&priv->mcast);
		ipoib_paths_suspect_all(&priv->paths);
	}
	ipoib_port_publish(priv);
}

static void
retry_query(void *priv)
{
	follow_port(priv, true);
}

static void
port_changed(void *arg, unsigned int events, bool reregister)
{
	struct ipoib_priv *priv = arg;

	ipoib_count(priv->link.counters, IPOIB_PORT_EVENTS, events);
	follow_port(priv, reregister);
}

void
ipoib_events_broken(struct ipoib_priv *priv, const char *cause)
{
	if (priv->link.broken)
		return;
	IPOIB_PORT_LOG(priv, ERR, "%s: call rte_eth_dev_reset(), or close the port", cause);
	ipoib_port_fail(priv, RTE_ETH_EVENT_INTR_RESET);
}

static void
device_gone(void *arg)
{
	struct ipoib_priv *priv = arg;

	ipoib_timer_stop(&priv->query_retry);
	IPOIB_PORT_LOG(
		priv, ERR,
		"%s has failed or was removed: close the port, and probe it again once the adapter is back",
		priv->link.port.ibdev);
	IPOIB_STORE(priv->shared->removed, true);
	ipoib_port_fail(priv, RTE_ETH_EVENT_INTR_RMV);
}

static void
object_event(void *arg, enum ibv_event_type type, void *object)
{
	struct ipoib_priv *priv = arg;

	if (ipoib_ud_qps_event(&priv->ud_qps, type, object))
		return;
	for (unsigned int i = 0; i < priv->queues.nb_rx; i++) {
		const struct ipoib_rq *srq = &priv->queues.rx[i]->srq;

		if (object == srq->cq.verbs || (object == srq->srq && type == IBV_EVENT_SRQ_ERR)) {
			ipoib_events_broken(priv, "a shared receive queue has failed");
			return;
		}
	}
	ipoib_conns_event(priv->conns, type, object);
}

int
ipoib_events_open(struct ipoib_priv *priv)
{
	static const struct ipoib_hca_listener listener = {device_gone, port_changed, object_event};
	struct ipoib_link *link = &priv->link;
	int ret;

	priv->query_retry = (struct ipoib_timer){.fn = retry_query, .arg = priv};
	link->port.num = priv->hca.port;
	rte_strscpy(link->port.ibdev, ibv_get_device_name(priv->hca.context->device),
		    sizeof(link->port.ibdev));
	ret = ipoib_link_query(link);
	if (ret == 0)
		ret = ipoib_hca_listen(&priv->hca, &listener, priv);
	if (ret != 0) {
		IPOIB_PORT_LOG(priv, ERR, "cannot query %s port %u: %s; see the kernel's log",
			       link->port.ibdev, link->port.num, strerror(-ret));
		return ret;
	}
	ipoib_ud_qps_update(&priv->ud_qps);
	ipoib_link_explain(link);
	return 0;
}

void
ipoib_events_close(struct ipoib_priv *priv)
{
	ipoib_hca_stop_listening(&priv->hca);
	ipoib_timer_stop(&priv->query_retry);
}
