/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Puts the parts of a port's control plane together, and takes them apart. */

#include <rte_string_fns.h>

#include "ctrl/conn.h"
#include "port/port.h"

/* Probing waits this long for the broadcast group, whose MTU applications ask for next. */
#define FIRST_JOIN_MS 1500

/* Each answer makes room in the SA's window, which paths and groups share. */
static void
path_done(void *arg, const union ibv_gid *dgid, int status, const struct ipoib_path *path)
{
	struct ipoib_priv *priv = arg;

	ipoib_resolve_path_done(priv, dgid, status, path);
	ipoib_neigh_path_done(priv, dgid);
	ipoib_mcast_window_opened(priv);
	ipoib_resolve_pump(priv);
}

static void
join_done(void *priv, const union ibv_gid *mgid, enum ipoib_join state, int status,
	  const struct ipoib_path *group)
{
	ipoib_mcast_join_done(priv, mgid, state, status, group);
	ipoib_resolve_pump(priv);
}

static void
leave_done(void *priv, const union ibv_gid *mgid)
{
	ipoib_mcast_leave_done(priv, mgid);
	ipoib_resolve_pump(priv);
}

static void
list_done(void *priv, int status, const union ibv_gid *mgids, unsigned int count)
{
	ipoib_mcast_list_done(priv, status, mgids, count);
	ipoib_mcast_window_opened(priv);
	ipoib_resolve_pump(priv);
}

static void
memberships_lost(void *priv)
{
	ipoib_mcast_rejoin(priv);
}

static void
refresh_memberships(void *priv)
{
	ipoib_mcast_refresh(priv);
}

static const struct ipoib_sa_client sa_client = {
	.path_done = path_done,
	.join_done = join_done,
	.leave_done = leave_done,
	.list_done = list_done,
	.reset = memberships_lost,
	.refresh = refresh_memberships,
};

static int
open_tables(struct ipoib_priv *priv)
{
	struct ipoib_tables *tables = &priv->tables;
	int ret = ipoib_requests_init(&tables->requests, priv->dev->data->port_id);

	TAILQ_INIT(&tables->groups.all);
	ipoib_slab_init(&tables->groups.slab, sizeof(struct ipoib_group), IPOIB_MAX_GROUPS);
	if (ret == 0)
		ret = ipoib_peers_init(&tables->peers, &tables->grace, priv->args.max_peers);
	if (ret == 0)
		ret = ipoib_local_ips_init(&tables->local_ips, &tables->grace, priv->counters);
	if (ret == 0)
		ret = ipoib_map_init(&tables->groups.by_mgid, IPOIB_SMALL_MAP_BITS);
	if (ret != 0) {
		IPOIB_PORT_LOG(priv, ERR, "cannot make the port's tables: %s; give EAL more memory",
			       strerror(-ret));
		return ret;
	}
	ipoib_regions_init(&tables->regions, priv->hca.pd, priv->counters,
			   ipoib_service_regions_stale, priv);
	return 0;
}

static void
close_tables(struct ipoib_tables *tables)
{
	ipoib_regions_fini(&tables->regions);
	ipoib_grace_pass(&tables->grace);
	ipoib_slab_fini(&tables->groups.slab);
	ipoib_map_fini(&tables->groups.by_mgid);
	ipoib_local_ips_fini(&tables->local_ips);
	ipoib_peers_fini(&tables->peers);
	ipoib_requests_fini(&tables->requests);
}

static bool
first_join_answered(void *arg)
{
	const struct ipoib_priv *priv = arg;

	return !ipoib_link_usable(priv) || ipoib_link_ud_mtu(priv) != 0 ||
	       priv->mcast.broadcast_status < 0;
}

static int
open_parts(struct ipoib_priv *priv)
{
	const struct ipoib_args *args = &priv->args;
	int ret = open_tables(priv);

	ipoib_resolve_open(priv);
	ipoib_takeover_open(priv);
	if (ret == 0)
		ret = ipoib_link_open(priv);
	if (ret == 0)
		ret = ipoib_sa_open(&priv->port, args->pkey, args->control, args->connected,
				    &sa_client, priv, &priv->sa);
	if (ret == 0 && args->connected)
		ret = ipoib_conns_open(priv);
	if (ret == 0)
		ret = ipoib_service_open(priv);
	if (ret == 0)
		ret = ipoib_mcast_open(priv);
	if (ret == 0)
		ret = ipoib_neigh_open(priv);
	if (ret != 0)
		return ret;
	ipoib_link_publish(priv);
	ipoib_evloop_wait(first_join_answered, priv, FIRST_JOIN_MS);
	IPOIB_PORT_LOG(priv, INFO, "%s port %u, P_Key %#06x, %s mode, %s datapath, %s",
		       priv->port.ibdev, priv->port.num, priv->port.pkey,
		       args->connected ? "connected" : "datagram",
		       priv->hca.direct ? "direct" : "verbs", ipoib_sa_name(priv->sa));
	return 0;
}

static void
close_and_unlock(struct ipoib_priv *priv)
{
	ipoib_mcast_leave_all(priv);
	ipoib_link_close(priv);
	ipoib_takeover_close(priv);
	ipoib_neigh_close(priv);
	ipoib_resolve_close(priv);
	ipoib_conns_close(priv);
	ipoib_mcast_close(priv);
	if (priv->sa != NULL)
		ipoib_sa_close(priv->sa);
	ipoib_ud_qps_destroy(priv);
	ipoib_service_close(priv);
	close_tables(&priv->tables);
	ipoib_unlock();
	ipoib_link_cancel_callbacks(priv);
	ipoib_evloop_put();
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
	ret = open_parts(priv);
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
	ipoib_lock();
	close_and_unlock(priv);
}
