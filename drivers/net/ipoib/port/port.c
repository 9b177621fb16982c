/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Puts the modules of a port's control plane together, starts and stops them, and parts them. */

#include <ifaddrs.h>
#include <netinet/in.h>

#include <rte_string_fns.h>

#include "port/port.h"

/* Probing waits this long for the broadcast group, whose MTU applications ask for next. */
#define FIRST_JOIN_MS 1500
/* Starting waits for the link, so that a first burst is not lost. */
#define LINK_WAIT_MS 2000
#define BURSTS_WAIT_MS 500
#define LEAVE_WAIT_MS 2000

/* Each answer makes room in the SA's window. Groups and paths each get it when the other had it. */
static void
path_done(void *arg, const union ibv_gid *dgid, int status, const struct ipoib_path *path)
{
	struct ipoib_priv *priv = arg;

	ipoib_paths_answer(&priv->paths, dgid, status, path);
	ipoib_mcast_ask(&priv->mcast);
	ipoib_paths_ask(&priv->paths);
}

static void
ask_paths_first(struct ipoib_priv *priv)
{
	ipoib_paths_ask(&priv->paths);
	ipoib_mcast_ask(&priv->mcast);
}

static void
join_done(void *arg, const union ibv_gid *mgid, enum ipoib_join state, int status,
	  const struct ipoib_path *group)
{
	struct ipoib_priv *priv = arg;

	ipoib_mcast_join_done(&priv->mcast, mgid, state, status, group);
	ask_paths_first(priv);
}

static void
leave_done(void *arg, const union ibv_gid *mgid)
{
	struct ipoib_priv *priv = arg;

	ipoib_mcast_leave_done(&priv->mcast, mgid);
	ask_paths_first(priv);
}

static void
group_news(void *priv, enum ipoib_sa_news news, const union ibv_gid *mgids, unsigned int count)
{
	ipoib_mcast_group_news(&((struct ipoib_priv *)priv)->mcast, news, mgids, count);
}

static void
probe_done(void *priv, const union ibv_gid *mgid, bool exists)
{
	ipoib_mcast_probe_done(&((struct ipoib_priv *)priv)->mcast, mgid, exists);
}

static void
memberships_lost(void *priv)
{
	ipoib_mcast_rejoin(&((struct ipoib_priv *)priv)->mcast);
}

static void
refresh_memberships(void *priv)
{
	ipoib_mcast_refresh(&((struct ipoib_priv *)priv)->mcast);
}

static const struct ipoib_sa_client sa_client = {
	.path_done = path_done,
	.join_done = join_done,
	.leave_done = leave_done,
	.group_news = group_news,
	.probe_done = probe_done,
	.reset = memberships_lost,
	.refresh = refresh_memberships,
};

static struct ipoib_priv *
priv_of(struct ipoib_link *link)
{
	return container_of(link, struct ipoib_priv, link);
}

static void
on_changed(struct ipoib_link *link)
{
	ipoib_port_publish(priv_of(link));
}

static void
on_broken(struct ipoib_link *link, const char *cause)
{
	ipoib_events_broken(priv_of(link), cause);
}

static void
on_groups_changed(struct ipoib_link *link, const struct ipoib_path *broadcast)
{
	ipoib_events_broadcast(priv_of(link), broadcast);
	ipoib_claims_groups_changed(&priv_of(link)->claims);
}

static void
on_peer_lost(struct ipoib_link *link, struct ipoib_peer *peer)
{
	ipoib_conns_drop_peer(priv_of(link)->conns, peer);
}

static void
on_query_ended(struct ipoib_link *link, struct ipoib_peer *peer)
{
	ipoib_neigh_flush(&priv_of(link)->neigh, peer);
}

static void
on_resolve(struct ipoib_link *link, const struct ipoib_ip *ip)
{
	ipoib_resolve(&priv_of(link)->resolver, ip);
}

static void
on_catch_up(struct ipoib_link *link)
{
	ipoib_dispatch_requests(priv_of(link));
}

static const struct ipoib_link_hooks hooks = {
	.changed = on_changed,
	.broken = on_broken,
	.groups_changed = on_groups_changed,
	.peer_lost = on_peer_lost,
	.query_ended = on_query_ended,
	.resolve = on_resolve,
	.catch_up = on_catch_up,
};

/* Every module can be closed afterwards, even if this fails. */
static int
init_modules(struct ipoib_priv *priv)
{
	const struct ipoib_args *args = &priv->args;
	bool failed = false;
	int ret;

	priv->link = (struct ipoib_link){
		.name = priv->name,
		.hooks = &hooks,
		.hca = &priv->hca,
		.tables = &priv->tables,
		.counters = priv->shared->counters.port,
		.gauges = priv->shared->gauges,
		.id.scope = IPOIB_SCOPE_LINK,
		.wanted_pkey = args->pkey,
	};
	ret = ipoib_tables_init(&priv->tables, priv->dev->data->port_id, args->max_peers,
				priv->link.counters);
	ipoib_regions_init(&priv->tables.regions, priv->hca.pd, priv->link.counters,
			   ipoib_dispatch_regions_stale, priv);
	ipoib_queues_init(&priv->queues, &priv->link, ipoib_dispatch_queues, priv);
	ipoib_avs_init(&priv->avs, &priv->queues);
	ipoib_ud_qps_init(&priv->ud_qps, &priv->link, ipoib_args_inline_len(args));
	failed |= ipoib_paths_init(&priv->paths, &priv->avs, args->path_refresh * 1000) != 0;
	ipoib_learner_init(&priv->learner, &priv->paths);
	ipoib_mcast_init(&priv->mcast, &priv->avs, &priv->ud_qps);
	failed |= ipoib_snoop_init(&priv->snoop, &priv->mcast) != 0;
	failed |= ipoib_neigh_init(&priv->neigh, &priv->paths) != 0;
	ipoib_announcer_init(&priv->announcer, &priv->neigh);
	failed |= ipoib_resolver_init(&priv->resolver, &priv->announcer) != 0;
	ipoib_claims_init(&priv->claims, &priv->mcast, &priv->resolver);
	ipoib_takeover_open(priv);
	if (ret == 0 && failed)
		ret = -ENOMEM;
	if (ret != 0)
		IPOIB_PORT_LOG(priv, ERR, "cannot make the port's tables: %s%s", strerror(-ret),
			       ret == -ENOMEM ? "; give EAL more memory" : "");
	return ret;
}

static bool
is_address(const struct sockaddr *address, const struct ipoib_ip *ip)
{
	struct ipoib_ip held;

	if (address != NULL && address->sa_family == AF_INET)
		held = ipoib_ip_from_v4(&((const struct sockaddr_in *)address)->sin_addr);
	else if (address != NULL && address->sa_family == AF_INET6)
		memcpy(&held, &((const struct sockaddr_in6 *)address)->sin6_addr, sizeof(held));
	else
		return false;
	return ipoib_ip_same(&held, ip);
}

/* Answering for such an address would take the host's own traffic away. */
static int
refuse_host_addresses(const struct ipoib_priv *priv)
{
	char text[IPOIB_ADDR_STRLEN];
	struct ifaddrs *all;
	int ret = 0;

	if (priv->args.nb_ips == 0)
		return 0;
	if (getifaddrs(&all) != 0) {
		ret = ipoib_errno();
		IPOIB_PORT_LOG(priv, ERR, "cannot list the host's addresses to check ip=: %s",
			       strerror(-ret));
		return ret;
	}
	for (const struct ifaddrs *ifa = all; ret == 0 && ifa != NULL; ifa = ifa->ifa_next) {
		for (unsigned int i = 0; ret == 0 && i < priv->args.nb_ips; i++) {
			if (!is_address(ifa->ifa_addr, &priv->args.ips[i]))
				continue;
			IPOIB_PORT_LOG(
				priv, ERR,
				"ip=%s belongs to the host's interface %s: give the port an address of its own",
				ipoib_ip_format(&priv->args.ips[i], text), ifa->ifa_name);
			ret = -EADDRINUSE;
		}
	}
	freeifaddrs(all);
	return ret;
}

/* Those of ip= and peer=. */
static int
add_addresses(struct ipoib_priv *priv)
{
	const struct ipoib_args *args = &priv->args;
	int ret = refuse_host_addresses(priv);
	char text[IPOIB_ADDR_STRLEN];

	for (unsigned int i = 0; ret == 0 && i < args->nb_ips; i++)
		ret = ipoib_claim(&priv->claims, &args->ips[i]);
	for (unsigned int i = 0; ret == 0 && i < args->nb_peers; i++) {
		ret = ipoib_learn_static_mac(&priv->learner, ipoib_mac_word(&args->peers[i].mac),
					     &args->peers[i].ip);
		if (ret == -EEXIST)
			IPOIB_PORT_LOG(
				priv, ERR,
				"the peer= of %s repeats a MAC or an address: give each once",
				ipoib_ip_format(&args->peers[i].ip, text));
	}
	return ret;
}

static bool
link_is_ruled_out(const struct ipoib_priv *priv)
{
	return !ipoib_link_usable(&priv->link) || priv->mcast.broadcast_status < 0;
}

static bool
first_join_answered(void *arg)
{
	const struct ipoib_priv *priv = arg;

	return ipoib_link_ud_mtu(&priv->link) != 0 || link_is_ruled_out(priv);
}

static int
open_modules(struct ipoib_priv *priv)
{
	const struct ipoib_args *args = &priv->args;
	const struct ipoib_conns_conf conns_conf = {
		.max = args->max_connections,
		.idle_ms = args->connection_idle * 1000,
		.depth = args->connection_depth,
		.max_inline = ipoib_args_inline_len(args),
	};
	struct ipoib_link *link = &priv->link;
	int ret = init_modules(priv);

	if (ret == 0)
		ret = ipoib_events_open(priv);
	if (ret == 0)
		ret = ipoib_sa_open(&link->port, args->pkey, args->control, args->connected,
				    &sa_client, priv, &link->sa);
	if (ret == 0 && args->connected)
		ret = ipoib_conns_open(&priv->learner, &conns_conf, &priv->conns);
	if (ret == 0)
		ret = ipoib_dispatch_open(priv);
	if (ret == 0)
		ret = ipoib_mcast_open(&priv->mcast);
	if (ret == 0)
		ret = add_addresses(priv);
	if (ret == 0)
		ret = ipoib_secondaries_open(priv);
	if (ret != 0)
		return ret;
	ipoib_port_publish(priv);
	ipoib_evloop_wait(first_join_answered, priv, FIRST_JOIN_MS);
	ipoib_port_check_mtu(priv);
	IPOIB_PORT_LOG(priv, INFO, "%s port %u, P_Key %#06x, %s mode, %s datapath, %s",
		       link->port.ibdev, link->port.num, link->port.pkey,
		       args->connected ? "connected" : "datagram",
		       priv->hca.direct ? "direct" : "verbs", ipoib_sa_name(link->sa));
	return 0;
}

static bool
all_groups_left(void *priv)
{
	return ((struct ipoib_priv *)priv)->tables.groups.lru.count == 0;
}

static void
close_and_unlock(struct ipoib_priv *priv)
{
	bool in_use = priv->link.started;

	if (in_use)
		ipoib_port_stop(priv);
	ipoib_secondaries_close(priv);
	ipoib_takeover_close(priv);
	ipoib_dispatch_close(priv);
	ipoib_snoop_fini(&priv->snoop);
	ipoib_mcast_leave_all(&priv->mcast);
	ipoib_evloop_wait(all_groups_left, priv, LEAVE_WAIT_MS);
	ipoib_events_close(priv);
	ipoib_claims_fini(&priv->claims);
	ipoib_resolver_fini(&priv->resolver);
	ipoib_announcer_fini(&priv->announcer);
	ipoib_learner_fini(&priv->learner);
	ipoib_neigh_fini(&priv->neigh);
	ipoib_conns_close(priv->conns);
	ipoib_mcast_fini(&priv->mcast);
	ipoib_paths_fini(&priv->paths);
	ipoib_sa_close(priv->link.sa);
	ipoib_queues_stop(&priv->queues);
	ipoib_timer_stop(&priv->ud_qps.repair);
	if (!in_use) {
		ipoib_ud_qps_destroy(&priv->ud_qps);
		ipoib_avs_destroy_old(&priv->avs, UINT64_MAX);
		ipoib_regions_fini(&priv->tables.regions);
		ipoib_tables_fini(&priv->tables);
	}
	ipoib_unlock();
	ipoib_port_cancel_callbacks(priv);
	ipoib_evloop_put();
	if (!in_use)
		ipoib_hca_close(&priv->hca);
}

int
ipoib_port_open(struct ipoib_priv *priv)
{
	const struct ipoib_args *args = &priv->args;
	int ret = ipoib_hca_open(&priv->hca, args->ibdev, args->port, args->pkey, args->datapath);

	if (ret != 0)
		return ret;
	ret = ipoib_evloop_get();
	if (ret != 0) {
		ipoib_hca_close(&priv->hca);
		return ret;
	}
	rte_strscpy(priv->shared->fw_version, priv->hca.attr.fw_ver,
		    sizeof(priv->shared->fw_version));
	ipoib_lock();
	ret = open_modules(priv);
	/* The control thread must never see half a port. */
	if (ret != 0)
		close_and_unlock(priv);
	else
		ipoib_unlock();
	return ret;
}

void
ipoib_port_close(struct ipoib_priv *priv)
{
	ipoib_secondaries_tell_closing(priv);
	ipoib_lock();
	close_and_unlock(priv);
}

int
ipoib_port_start(struct ipoib_priv *priv)
{
	int ret;

	priv->link.started = true;
	ipoib_queues_start(&priv->queues, priv->rxqs, priv->nb_rxqs, priv->txqs, priv->nb_txqs);
	ipoib_rx_service_start(priv);
	ipoib_port_publish(priv);
	ret = ipoib_conns_start(priv->conns);
	if (ret != 0)
		return ret;
	ipoib_mcast_sync(&priv->mcast);
	ipoib_secondaries_admit(priv, true);
	return 0;
}

static bool
link_decided(void *arg)
{
	const struct ipoib_priv *priv = arg;

	return priv->status.up || link_is_ruled_out(priv);
}

void
ipoib_port_wait_link(struct ipoib_priv *priv)
{
	ipoib_evloop_wait(link_decided, priv, LINK_WAIT_MS);
}

static bool
bursts_ended(void *arg)
{
	struct ipoib_priv *priv = arg;

	ipoib_queues_wake(&priv->queues, IPOIB_GATE_RETRY_MS);
	return !ipoib_secondaries_in_bursts(priv) && ipoib_grace_pass(&priv->tables.grace);
}

int
ipoib_port_wait_bursts(struct ipoib_priv *priv)
{
	ipoib_secondaries_admit(priv, false);
	if (ipoib_evloop_wait(bursts_ended, priv, BURSTS_WAIT_MS))
		return 0;
	IPOIB_PORT_LOG(
		priv, ERR,
		"the port cannot stop while an lcore is inside a burst, as under a signal handler or in a suspended secondary process: let the handler set a flag, and stop the port from the main loop");
	return -EBUSY;
}

void
ipoib_port_stop(struct ipoib_priv *priv)
{
	ipoib_conns_stop(priv->conns);
	if (priv->link.started)
		ipoib_rx_service_stop(priv);
	ipoib_queues_stop(&priv->queues);
	priv->link.started = false;
	priv->link.disabled = false;
	ipoib_mcast_sync(&priv->mcast);
	ipoib_port_publish(priv);
}

void
ipoib_port_reset(struct ipoib_priv *priv)
{
	ipoib_ud_qps_destroy(&priv->ud_qps);
	priv->link.broken = false;
	ipoib_mcast_rejoin(&priv->mcast);
	ipoib_port_publish(priv);
}

void
ipoib_port_set_promiscuous(struct ipoib_priv *priv, bool on)
{
	priv->promiscuous = on;
	if (!on) {
		ipoib_local_ips_forget_bridged(&priv->tables.local_ips);
		ipoib_snoop_forget_bridged(&priv->snoop);
	}
	ipoib_port_apply(priv);
}

/* The adapter's port has other users, so only our QPs fall silent. */
void
ipoib_port_set_link(struct ipoib_priv *priv, bool up)
{
	if (!priv->link.started || priv->link.disabled == !up)
		return;
	priv->link.disabled = !up;
	if (!up) {
		ipoib_port_publish(priv);
		ipoib_conns_drop_all(priv->conns);
	}
	ipoib_ud_qps_restart(&priv->ud_qps);
	ipoib_port_apply(priv);
	ipoib_mcast_sync(&priv->mcast);
}
