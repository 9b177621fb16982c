/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Tells the queues their settings, and the application the link's status. Control plane. */

#include <time.h>

#include <rte_alarm.h>

#include "port/port.h"

#define STARTING_RETRY_US 1000
/* A queue that is held up for longer gets its settings as soon as it goes on. */
#define APPLY_WAIT_MS 1000

/* Runs on EAL's interrupt thread, since a callback may call the driver, even to close the port. */
static void
call_application(void *arg)
{
	struct ipoib_priv *priv = arg;
	struct rte_eth_dev *dev = priv->dev;
	uint32_t events = 0;

	ipoib_lock();
	/* Until rte_eth_dev_start() returns, ethdev would let a callback close a running port. */
	if (!priv->link.started || dev->data->dev_started ||
	    rte_eal_alarm_set(STARTING_RETRY_US, call_application, priv) != 0) {
		events = priv->status.pending_events;
		priv->status.pending_events = 0;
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
	struct ipoib_status *status = &priv->status;

	if (!status->muted &&
	    (status->pending_events != 0 || rte_eal_alarm_set(1, call_application, priv) == 0))
		status->pending_events |= 1u << event;
}

void
ipoib_port_cancel_callbacks(struct ipoib_priv *priv)
{
	ipoib_lock();
	priv->status.muted = true;
	ipoib_unlock();
	rte_eal_alarm_cancel(call_application, priv);
}

/*
 * Many applications ask for max_mtu, so it is the broadcast group's. It never falls, since one may
 * ask for it later, and it covers Ethernet's MTU, which others ask for blindly.
 */
void
ipoib_port_check_mtu(struct ipoib_priv *priv)
{
	const uint16_t group = ipoib_link_ud_mtu(&priv->link);
	uint16_t most = group != 0 ? RTE_MAX(group, RTE_ETHER_MTU) : IPOIB_UD_MAX_MTU;

	if (priv->args.connected)
		most = IPOIB_RC_MAX_MTU;
	if (most > priv->shared->max_mtu) {
		IPOIB_STORE(priv->shared->max_mtu, most);
		if (most < IPOIB_UD_MAX_MTU)
			IPOIB_PORT_LOG(priv, NOTICE,
				       "the MTU may be up to %u; for more, " IPOIB_MTU_CURE, most);
	}
	if (!priv->args.connected && priv->mtu_chosen && group != 0 && priv->mtu > group)
		IPOIB_PORT_LOG(
			priv, WARNING,
			"the broadcast group's MTU allows %u bytes and the port's MTU is %u, so longer packets are fragmented or refused by ICMP: " IPOIB_MTU_CURE,
			group, priv->mtu);
}

/* Every Linux host sends as much as the broadcast group allows, whatever DPDK's default is. */
static void
follow_group_mtu(struct ipoib_priv *priv)
{
	uint32_t mtu = RTE_MIN((uint32_t)ipoib_link_ud_mtu(&priv->link), priv->rx_capacity);

	if (priv->mtu_chosen || !priv->link.started || mtu == 0)
		return;
	if (mtu != priv->mtu)
		IPOIB_PORT_LOG(priv, INFO, "the MTU is %u, after the broadcast group's", mtu);
	priv->mtu = priv->dev->data->mtu = mtu;
}

static void
make_conf(const struct ipoib_priv *priv, struct ipoib_conf *conf)
{
	const struct ipoib_local_ips *ips = &priv->tables.local_ips;
	const struct ipoib_queues *queues = &priv->queues;
	const struct ipoib_link *link = &priv->link;

	memset(conf, 0, sizeof(*conf));
	conf->mac = priv->mac;
	conf->link = link->id;
	conf->lid = link->port.lid;
	conf->mtu = priv->mtu;
	conf->ud_mtu = RTE_MIN(ipoib_link_ud_mtu(link), priv->mtu);
	conf->up = link->started && !link->disabled && link->joined && ipoib_link_usable(link);
	conf->native = priv->args.native;
	conf->connected = priv->args.connected;
	conf->promiscuous = priv->promiscuous;
	conf->bridging = ips->nb_bridged > 0;
	conf->resolving = ips->lru.counts[IPOIB_RANK_KEPT] > 0;
	conf->nb_qpns = priv->ud_qps.count;
	for (unsigned int i = 0; i < priv->ud_qps.count; i++) {
		conf->qpns[i] = priv->ud_qps.all[i]->qp->qp_num;
		if (priv->args.spread_peers && queues->nb_rx > 1 && i < queues->nb_rx &&
		    queues->rx[i]->started)
			conf->spread[conf->nb_spread++] = conf->qpns[i];
	}
	conf->addr = ipoib_addr_make(conf->connected ? RTE_PMD_IPOIB_FLAG_RC : 0, conf->qpns[0],
				     &link->port.gid);
}

static void
publish_status(struct ipoib_priv *priv)
{
	bool up = priv->link.conf.up && priv->claims.ready;
	struct rte_eth_link status = {
		.link_speed = up ? priv->link.speed : RTE_ETH_SPEED_NUM_NONE,
		.link_duplex = RTE_ETH_LINK_FULL_DUPLEX,
		.link_autoneg = RTE_ETH_LINK_AUTONEG,
		.link_status = up,
	};

	/* An application that is told of a link must find that its queues have it. */
	if (up && !priv->status.up && !ipoib_queues_current(&priv->queues) &&
	    ipoib_now() < priv->status.up_by) {
		ipoib_timer_set(&priv->status.retry, IPOIB_GATE_RETRY_MS);
		return;
	}
	rte_eth_linkstatus_set(priv->dev, &status);
	if (up == priv->status.up)
		return;
	priv->status.up = up;
	ipoib_count(priv->link.counters, IPOIB_LINK_CHANGES, 1);
	IPOIB_PORT_LOG(priv, INFO, "link %s", up ? "up" : "down");
	if (priv->link.started && priv->dev->data->dev_conf.intr_conf.lsc)
		notify(priv, RTE_ETH_EVENT_INTR_LSC);
}

static void
retry_status(void *priv)
{
	publish_status(priv);
}

void
ipoib_port_publish(struct ipoib_priv *priv)
{
	bool was_up = priv->link.conf.up;

	follow_group_mtu(priv);
	make_conf(priv, &priv->link.conf);
	ipoib_queues_publish(&priv->queues);
	ipoib_rx_service_follow(priv);
	if (priv->link.conf.up != was_up) {
		priv->status.up_by = ipoib_now() + APPLY_WAIT_MS;
		ipoib_claims_link_changed(&priv->claims);
	}
	ipoib_timer_stop(&priv->status.retry);
	priv->status.retry = (struct ipoib_timer){.fn = retry_status, .arg = priv};
	publish_status(priv);
}

static bool
is_applied(void *arg)
{
	const struct ipoib_priv *priv = arg;

	return ipoib_queues_current(&priv->queues) && !ipoib_ud_qps_restarting(&priv->ud_qps);
}

void
ipoib_port_apply(struct ipoib_priv *priv)
{
	ipoib_port_publish(priv);
	ipoib_evloop_wait(is_applied, priv, APPLY_WAIT_MS);
}

void
ipoib_port_enter_gate(struct ipoib_gate *gate)
{
	while (!ipoib_gate_claim(gate)) {
		ipoib_unlock();
		nanosleep(&(struct timespec){.tv_nsec = IPOIB_GATE_RETRY_MS * 1000000L}, NULL);
		ipoib_lock();
	}
}

void
ipoib_port_fail(struct ipoib_priv *priv, enum rte_eth_event_type event)
{
	priv->link.broken = true;
	ipoib_port_publish(priv);
	notify(priv, event);
}
