/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Follows the adapter port, and publishes the link. Control plane. */

#include <rte_alarm.h>
#include <rte_string_fns.h>
#include <stdlib.h>

#include "ctrl/conn.h"
#include "ipoib.h"

#define RETRY_MS 200
#define STARTING_RETRY_US 1000

bool
ipoib_link_usable(const struct ipoib_priv *priv)
{
	return priv->port.active && priv->port.pkey != 0 && !priv->link.broken;
}

static uint16_t
ip_mtu(enum ibv_mtu mtu)
{
	return mtu >= IBV_MTU_256
		       ? RTE_MIN((128u << RTE_MIN((int)mtu, IBV_MTU_4096)) - IPOIB_HDR_LEN,
				 IPOIB_UD_MAX_MTU)
		       : 0;
}

uint16_t
ipoib_link_ud_mtu(const struct ipoib_priv *priv)
{
	return ip_mtu(priv->link.broadcast.mtu);
}

/* Runs on EAL's interrupt thread, because a callback may call the driver, even to close the port.
 */
static void
call_application(void *arg)
{
	struct ipoib_priv *priv = arg;
	struct rte_eth_dev *dev = priv->dev;
	uint32_t events = 0;

	ipoib_lock();
	/* Until rte_eth_dev_start() is through, ethdev would let a callback close a running port.
	 */
	if (!priv->started || dev->data->dev_started ||
	    rte_eal_alarm_set(STARTING_RETRY_US, call_application, priv) != 0) {
		events = priv->link.pending_events;
		priv->link.pending_events = 0;
	}
	ipoib_unlock();
	for (unsigned int event = 0; events >> event != 0; event++) {
		if ((events >> event & 1) && dev->state != RTE_ETH_DEV_UNUSED)
			rte_eth_dev_callback_process(dev, event, NULL);
	}
}

static void
notify(struct ipoib_priv *priv, enum rte_eth_event_type event)
{
	struct ipoib_link *link = &priv->link;

	if (!link->muted &&
	    (link->pending_events != 0 || rte_eal_alarm_set(1, call_application, priv) == 0))
		link->pending_events |= 1u << event;
}

void
ipoib_link_cancel_callbacks(struct ipoib_priv *priv)
{
	ipoib_lock();
	priv->link.muted = true;
	ipoib_unlock();
	rte_eal_alarm_cancel(call_application, priv);
}

static void
make_conf(const struct ipoib_priv *priv, struct ipoib_conf *conf)
{
	const struct ipoib_ud_qps *channels = &priv->ud_qps;
	uint16_t ud_mtu = ipoib_link_ud_mtu(priv);

	memset(conf, 0, sizeof(*conf));
	conf->mac = priv->mac;
	conf->link = priv->link.id;
	conf->lid = priv->port.lid;
	conf->mtu = priv->mtu;
	conf->ud_mtu = ud_mtu != 0 ? RTE_MIN(ud_mtu, priv->mtu) : 0;
	conf->up = priv->started && !priv->link.disabled && priv->link.joined &&
		   ipoib_link_usable(priv);
	conf->native = priv->args.native;
	conf->connected = priv->args.connected;
	conf->promiscuous = priv->promiscuous;
	conf->bridging = priv->tables.local_ips.nb_bridged > 0;
	conf->resolving = !TAILQ_EMPTY(&priv->tables.local_ips.lists[IPOIB_LOCAL_IP_CONFIGURED]);
	conf->nb_qpns = channels->count;
	for (unsigned int i = 0; i < channels->count; i++) {
		conf->qpns[i] = channels->all[i]->qp->qp_num;
		if (priv->started && priv->args.spread_peers && priv->nb_rxqs > 1 &&
		    i < priv->nb_rxqs && priv->rxqs[i]->started)
			conf->spread[conf->nb_spread++] = conf->qpns[i];
	}
	conf->addr = ipoib_addr_make(conf->connected ? RTE_PMD_IPOIB_FLAG_RC : 0, conf->qpns[0],
				     &priv->port.gid);
}

static void
publish_conf(struct ipoib_priv *priv)
{
	for (unsigned int i = 0; i < priv->nb_rxqs; i++) {
		struct ipoib_receiver *rx = &priv->rxqs[i]->own;

		if (priv->rxqs[i]->rx != rx)
			continue;
		ipoib_gate_enter(&rx->gate);
		rx->conf = priv->conf;
		ipoib_rx_choose_loop(rx, &priv->hca);
		ipoib_gate_leave(&rx->gate);
	}
	for (unsigned int i = 0; i < priv->nb_txqs; i++) {
		struct ipoib_txq *txq = priv->txqs[i];

		ipoib_gate_enter(&txq->gate);
		txq->conf = priv->conf;
		ipoib_tx_choose_loop(txq, &priv->hca);
		ipoib_gate_leave(&txq->gate);
	}
}

static void
publish_status(struct ipoib_priv *priv)
{
	bool up = priv->conf.up && ipoib_neigh_ready(priv);
	struct rte_eth_link status = {
		.link_speed = up ? priv->link.speed : RTE_ETH_SPEED_NUM_NONE,
		.link_duplex = RTE_ETH_LINK_FULL_DUPLEX,
		.link_autoneg = RTE_ETH_LINK_AUTONEG,
		.link_status = up,
	};

	rte_eth_linkstatus_set(priv->dev, &status);
	if (up == priv->link.up)
		return;
	priv->link.up = up;
	ipoib_count(priv->counters, IPOIB_LINK_CHANGES, 1);
	IPOIB_PORT_LOG(priv, INFO, "link %s", up ? "up" : "down");
	if (priv->started && priv->dev->data->dev_conf.intr_conf.lsc)
		notify(priv, RTE_ETH_EVENT_INTR_LSC);
}

void
ipoib_link_publish(struct ipoib_priv *priv)
{
	bool was_up = priv->conf.up;

	make_conf(priv, &priv->conf);
	if (priv->started) {
		publish_conf(priv);
		ipoib_service_wake(priv);
	}
	if (priv->conf.up != was_up)
		ipoib_neigh_link_changed(priv);
	publish_status(priv);
}

void
ipoib_link_set_broadcast(struct ipoib_priv *priv, const struct ipoib_path *group)
{
	struct ipoib_link *link = &priv->link;
	struct ipoib_path old = link->broadcast;
	bool changed = group != NULL && memcmp(&old, group, sizeof(old)) != 0;
	bool joined = group != NULL && priv->started;

	if (!changed && joined == link->joined)
		return;
	link->joined = joined;
	if (changed) {
		link->broadcast = *group;
		if (ipoib_ud_qps_update(priv) != 0)
			ipoib_service_repair(priv);
		/* Unicast uses the group's Q_Key too. */
		if (old.qkey != group->qkey)
			ipoib_resolve_forget_paths(priv);
		if (!priv->args.connected && priv->mtu > ipoib_link_ud_mtu(priv))
			IPOIB_PORT_LOG(
				priv, WARNING,
				"the broadcast group's MTU allows %u bytes and the port's MTU is %u: longer packets are dropped; set mtu=5 on the partition in the subnet manager",
				ipoib_link_ud_mtu(priv), priv->mtu);
	}
	ipoib_link_publish(priv);
}

/* The adapter's port has other users, so only our QPs fall silent. */
void
ipoib_link_enable(struct ipoib_priv *priv, bool on)
{
	if (!priv->started || priv->link.disabled == !on)
		return;
	priv->link.disabled = !on;
	if (!on) {
		ipoib_link_publish(priv);
		ipoib_conns_drop_all(priv);
	}
	for (unsigned int i = 0; i < priv->ud_qps.count; i++) {
		if (ipoib_ud_qp_restart(priv, priv->ud_qps.all[i]) != 0)
			ipoib_service_repair(priv);
	}
	ipoib_link_publish(priv);
	ipoib_mcast_sync(priv);
}

static int
read_port(struct ipoib_priv *priv, struct ipoib_ib_port *port)
{
	struct ibv_port_attr attr;
	struct ipoib_pkeys keys;
	int ret = ibv_query_port(priv->hca.context, port->num, &attr);

	if (ret != 0)
		return -abs(ret);
	if (ibv_query_gid(priv->hca.context, port->num, 0, &port->gid) != 0)
		return ipoib_errno();
	port->active = attr.state == IBV_PORT_ACTIVE || attr.state == IBV_PORT_ACTIVE_DEFER;
	port->grh_required = attr.flags & IBV_QPF_GRH_REQUIRED;
	port->sm_sl = attr.sm_sl;
	port->sm_lid = attr.sm_lid;
	port->lid = attr.lid;
	port->lmc = attr.lmc;
	port->mtu = attr.active_mtu;
	priv->link.speed = ipoib_port_speed(&attr);
	priv->link.cabled = attr.state > IBV_PORT_DOWN;
	ret = ipoib_hca_pkeys(&priv->hca, &attr, &keys);
	if (ret != 0)
		return ret;
	port->pkey = keys.data.pkey;
	port->pkey_index = keys.data.index;
	port->sa_pkey_index = keys.sa.index;
	return 0;
}

/* Says why the link cannot come up, or what the user may not expect of it. */
static void
explain_port(const struct ipoib_priv *priv)
{
	const struct ipoib_ib_port *port = &priv->port;

	if (!port->active && priv->link.cabled)
		IPOIB_PORT_LOG(
			priv, WARNING,
			"no subnet manager has made %s port %u active: start OpenSM or the switch's manager; the link will follow",
			port->ibdev, port->num);
	else if (!port->active)
		IPOIB_PORT_LOG(priv, WARNING,
			       "%s port %u is down: check the cable; the link will follow",
			       port->ibdev, port->num);
	else if (port->pkey == 0 && priv->args.pkey != 0)
		IPOIB_PORT_LOG(
			priv, WARNING,
			"P_Key %#06x is not in the table of %s port %u: add the port to the partition in the subnet manager; the link will follow",
			priv->args.pkey, port->ibdev, port->num);
	else if (port->pkey == 0)
		IPOIB_PORT_LOG(
			priv, WARNING,
			"%s port %u has no P_Key in slot 0: put the port in a partition, or name one with pkey=; the link will follow",
			port->ibdev, port->num);
	else if (!(port->pkey & IPOIB_PKEY_FULL))
		IPOIB_PORT_LOG(
			priv, NOTICE,
			"%s port %u is a limited member (P_Key %#06x), so only full members can be reached: make it a full member in the subnet manager to reach the others",
			port->ibdev, port->num, port->pkey);
}

/*
 * Recovers as deeply as what has changed demands: a new partition or address voids every path and
 * connection; a new or restarted subnet manager only makes memberships and paths doubtful.
 */
static void
refresh(struct ipoib_priv *priv, bool reregister)
{
	struct ipoib_ib_port old = priv->port, new = priv->port;
	bool repartitioned, moved;
	int ret = read_port(priv, &new);

	if (ret != 0) {
		IPOIB_PORT_LOG_LIMITED(priv, ERR, "cannot query the port: %s", strerror(-ret));
		ipoib_timer_within(&priv->link.retry, RETRY_MS);
		return;
	}
	priv->port = new;
	repartitioned = new.pkey != old.pkey || new.pkey_index != old.pkey_index;
	moved = repartitioned || new.active != old.active || new.lid != old.lid ||
		memcmp(&new.gid, &old.gid, sizeof(new.gid)) != 0;
	if (new.active != old.active || new.pkey != old.pkey)
		explain_port(priv);
	if (new.pkey != 0)
		priv->link.id.pkey = new.pkey | IPOIB_PKEY_FULL;
	if (moved) {
		priv->link.joined = false;
		ipoib_link_publish(priv);
		ipoib_conns_drop_all(priv);
		ipoib_resolve_forget_paths(priv);
		if (ipoib_ud_qps_update(priv) != 0)
			ipoib_service_repair(priv);
	}
	if (moved || reregister || new.sm_lid != old.sm_lid) {
		ipoib_sa_restart(priv->sa);
		ipoib_mcast_rejoin(priv);
		ipoib_resolve_doubt_paths(priv);
	}
	ipoib_link_publish(priv);
}

static void
retry_refresh(void *priv)
{
	refresh(priv, true);
}

static void
stop_working(struct ipoib_priv *priv, enum rte_eth_event_type event)
{
	priv->link.broken = true;
	ipoib_link_publish(priv);
	notify(priv, event);
}

void
ipoib_link_break(struct ipoib_priv *priv, const char *cause)
{
	if (priv->link.broken)
		return;
	IPOIB_PORT_LOG(priv, ERR, "%s: call rte_eth_dev_reset(), or close the port", cause);
	stop_working(priv, RTE_ETH_EVENT_INTR_RESET);
}

static void
device_gone(void *arg)
{
	struct ipoib_priv *priv = arg;

	ipoib_timer_stop(&priv->link.retry);
	IPOIB_PORT_LOG(
		priv, ERR,
		"%s has failed or was removed: close the port, and probe it again once the adapter is back",
		priv->port.ibdev);
	IPOIB_STORE(priv->shared->removed, true);
	stop_working(priv, RTE_ETH_EVENT_INTR_RMV);
}

static void
object_event(void *arg, enum ibv_event_type type, void *object)
{
	struct ipoib_priv *priv = arg;

	for (unsigned int i = 0; i < priv->ud_qps.count; i++) {
		struct ipoib_ud_qp *channel = priv->ud_qps.all[i];

		if (object == channel->rq.cq.verbs || object == channel->sq.cq.verbs) {
			/* A QP cannot get another CQ, and a new QP has another QPN. */
			ipoib_link_break(priv, "a completion queue has failed");
			return;
		}
		if (object == channel->qp) {
			channel->in_error |= type == IBV_EVENT_QP_FATAL ||
					     type == IBV_EVENT_QP_REQ_ERR ||
					     type == IBV_EVENT_QP_ACCESS_ERR;
			ipoib_service_repair(priv);
			return;
		}
	}
	for (unsigned int i = 0; priv->started && i < priv->nb_rxqs; i++) {
		const struct ipoib_rq *srq = &priv->rxqs[i]->srq;

		if (object == srq->cq.verbs || (object == srq->srq && type == IBV_EVENT_SRQ_ERR)) {
			ipoib_link_break(priv, "a shared receive queue has failed");
			return;
		}
	}
	ipoib_conns_event(priv, type, object);
}

static void
port_changed(void *arg, unsigned int events, bool reregister)
{
	struct ipoib_priv *priv = arg;

	ipoib_count(priv->counters, IPOIB_PORT_EVENTS, events);
	refresh(priv, reregister);
}

static const struct ipoib_hca_listener listener = {device_gone, port_changed, object_event};

int
ipoib_link_open(struct ipoib_priv *priv)
{
	struct ipoib_link *link = &priv->link;
	int ret;

	link->retry = (struct ipoib_timer){.fn = retry_refresh, .arg = priv};
	link->id.scope = IPOIB_SCOPE_LINK;
	priv->port.num = priv->hca.port;
	rte_strscpy(priv->port.ibdev, ibv_get_device_name(priv->hca.context->device),
		    sizeof(priv->port.ibdev));
	ret = read_port(priv, &priv->port);
	if (ret == 0)
		ret = ipoib_hca_listen(&priv->hca, &listener, priv);
	if (ret != 0) {
		IPOIB_PORT_LOG(priv, ERR, "cannot query %s port %u: %s; see the kernel's log",
			       priv->port.ibdev, priv->port.num, strerror(-ret));
		return ret;
	}
	if (priv->args.pkey != 0 || priv->port.pkey != 0)
		link->id.pkey = priv->args.pkey | priv->port.pkey | IPOIB_PKEY_FULL;
	priv->ud_qps.pkey_index = priv->port.pkey_index;
	explain_port(priv);
	return 0;
}

void
ipoib_link_close(struct ipoib_priv *priv)
{
	ipoib_hca_stop_listening(&priv->hca);
	ipoib_timer_stop(&priv->link.retry);
}
