/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Peers and their paths. Control plane. */

#include <rte_tailq.h>

#include "ctrl/conn.h"
#include "ipoib.h"

/* The rest of the SA's window is left to joins. */
#define MAX_ASKING (IPOIB_SA_WINDOW - 4)
#define DOUBT_INTERVAL_MS 1000
/* However many peers are in use, routine checks stay below 100 queries a second. */
#define REFRESH_MS_PER_PEER 10
#define EVICT_INTERVAL_MS 1000
#define EVICT_FRACTION 16
/* A peer that we send to is kept for a minute; one that only sent to us, for one sweep. */
#define IDLE_SWEEPS_WITH_PATH 12
#define LID_MULTICAST 0xc000
/* Further back than any interval that matters. */
#define LONG_AGO_MS (1u << 30)

static void
unqueue(struct ipoib_resolver *resolver, struct ipoib_peer *peer)
{
	if (peer->query == IPOIB_QUERY_WAITING)
		TAILQ_REMOVE(&resolver->waiting, peer, query_link);
	else if (peer->query == IPOIB_QUERY_OPEN)
		TAILQ_REMOVE(&resolver->asking, peer, query_link);
	peer->query = IPOIB_QUERY_NONE;
}

void
ipoib_resolve_remove_peer(struct ipoib_priv *priv, struct ipoib_peer *peer)
{
	ipoib_conns_drop_peer(priv, peer);
	unqueue(&priv->resolver, peer);
	ipoib_dest_clear(priv, &peer->dest);
	ipoib_peer_remove(&priv->tables.peers, peer);
}

static bool
in_use(const struct ipoib_peer *peer)
{
	uint8_t reach = IPOIB_LOAD(peer->dest.reach);

	return IPOIB_LOAD(peer->heard) || reach == IPOIB_REACH_ACTIVE ||
	       reach == IPOIB_REACH_WANTED;
}

static bool
may_evict(const struct ipoib_peer *peer)
{
	return peer->holds == 0 && !peer->is_static && !in_use(peer) &&
	       peer->idle_sweeps >= (ipoib_dest_usable(&peer->dest) ? IDLE_SWEEPS_WITH_PATH : 1);
}

/* Frees a part of the table at a time, since each search visits all of it. */
static void
evict(struct ipoib_priv *priv)
{
	struct ipoib_peers *peers = &priv->tables.peers;
	unsigned int quota = peers->max / EVICT_FRACTION + 1;
	struct ipoib_peer *peer, *next;
	uint32_t now = ipoib_now();

	if (IPOIB_LOAD(peers->full) && now - priv->resolver.evicted_at < EVICT_INTERVAL_MS)
		return;
	priv->resolver.evicted_at = now;
	RTE_TAILQ_FOREACH_SAFE(peer, &peers->all, link, next) {
		if (!may_evict(peer))
			continue;
		ipoib_resolve_remove_peer(priv, peer);
		ipoib_count(priv->counters, IPOIB_PEERS_EVICTED, 1);
		if (--quota == 0)
			break;
	}
	IPOIB_STORE(peers->full, peers->count == peers->max);
}

struct ipoib_peer *
ipoib_resolve_get_peer(struct ipoib_priv *priv, const struct rte_pmd_ipoib_addr *addr)
{
	struct ipoib_peers *peers = &priv->tables.peers;
	struct ipoib_peer *peer = ipoib_peer_by_addr(peers, addr);

	if (peer != NULL)
		return peer;
	if (peers->count == peers->max)
		evict(priv);
	peer = ipoib_peer_add(peers, addr);
	if (peer == NULL) {
		ipoib_count(priv->counters, IPOIB_PEERS_REFUSED, 1);
		IPOIB_PORT_LOG_LIMITED(
			priv, WARNING,
			"a new peer is refused, with %u in use: raise max_peers=", peers->count);
		return NULL;
	}
	peer->queried_at = ipoib_now() - LONG_AGO_MS;
	/* The datapath must know before it names the next new sender. */
	if (peers->count == peers->max)
		evict(priv);
	return peer;
}

void
ipoib_resolve_set_flags(struct ipoib_peer *peer, uint8_t flags)
{
	IPOIB_STORE(peer->addr.flags, flags);
}

static void
enqueue(struct ipoib_priv *priv, struct ipoib_peer *peer)
{
	struct ipoib_resolver *resolver = &priv->resolver;

	if (peer->query != IPOIB_QUERY_NONE)
		return;
	peer->query = IPOIB_QUERY_WAITING;
	TAILQ_INSERT_TAIL(&resolver->waiting, peer, query_link);
	ipoib_resolve_pump(priv);
}

void
ipoib_resolve_doubt(struct ipoib_priv *priv, struct ipoib_peer *peer)
{
	if (ipoib_addr_placeholder_lid(&peer->addr) != 0)
		return;
	/* It is back, so the SA may know it again. */
	if (ipoib_dest_move(&peer->dest, IPOIB_REACH_FAILED, IPOIB_REACH_UNKNOWN) ||
	    !ipoib_dest_usable(&peer->dest))
		return;
	peer->doubted = true;
	if ((uint32_t)ipoib_now() - peer->queried_at >= DOUBT_INTERVAL_MS)
		enqueue(priv, peer);
	else
		ipoib_timer_within(&priv->resolver.doubts, DOUBT_INTERVAL_MS);
}

/* Whoever else had this LID has moved, unless they are functions of one adapter. */
static void
doubt_others_at(struct ipoib_priv *priv, const struct ipoib_peer *newcomer)
{
	struct ipoib_peers *peers = &priv->tables.peers;
	struct ipoib_peer *other = LIST_FIRST(&peers->by_lid[newcomer->lid]);

	/* The newest come first, and a flood must not make each arrival a long walk. */
	for (unsigned int i = 0; other != NULL && i < 2 * IPOIB_MAX_QUEUES;
	     i++, other = LIST_NEXT(other, by_lid)) {
		if (ipoib_addr_placeholder_lid(&other->addr) != 0 ||
		    memcmp(other->addr.gid, newcomer->addr.gid, sizeof(other->addr.gid)) == 0)
			continue;
		ipoib_peer_forget_sources(peers, other);
		ipoib_resolve_doubt(priv, other);
	}
}

static void
place(struct ipoib_priv *priv, struct ipoib_peer *peer, uint16_t lid)
{
	struct ipoib_peers *peers = &priv->tables.peers;

	if (peer->lid == lid)
		return;
	ipoib_peer_forget_sources(peers, peer);
	ipoib_peer_set_lid(peers, peer, lid);
	if (ipoib_addr_placeholder_lid(&peer->addr) == 0)
		doubt_others_at(priv, peer);
}

void
ipoib_resolve_bind(struct ipoib_priv *priv, const struct ipoib_ip *ip, struct ipoib_peer *peer)
{
	struct ipoib_tables *tables = &priv->tables;
	const struct ipoib_static_mac *pin = ipoib_static_mac_by_ip(&tables->local_ips, ip);
	struct ipoib_peer *former;

	ipoib_neighbour_set(&tables->peers, ip, peer);
	if (pin == NULL)
		return;
	former = ipoib_peer_by_mac(&tables->peers, pin->by_mac.key);
	if (former == peer)
		return;
	if (former != NULL)
		ipoib_peer_set_mac(&tables->peers, former, 0);
	/* A peer that holds several pinned addresses sends under the first. */
	if (ipoib_static_mac_by_mac(&tables->local_ips, ipoib_peer_mac(peer)) == NULL)
		ipoib_peer_set_mac(&tables->peers, peer, pin->by_mac.key);
}

static void
learn_address(struct ipoib_priv *priv, struct ipoib_peer *peer, const struct ipoib_request *request)
{
	struct ipoib_peer *holder = ipoib_peer_by_ip(&priv->tables.peers, &request->ip);

	if (!ipoib_ip_is_unicast(&request->ip))
		return;
	if (request->flags & IPOIB_REQUEST_F_NEIGH) {
		if (!(request->flags & IPOIB_REQUEST_F_WEAK) || holder == peer ||
		    (holder == NULL && (request->flags & IPOIB_REQUEST_F_FLAGS)))
			ipoib_resolve_bind(priv, &request->ip, peer);
	} else if (holder == NULL) {
		/* Until ARP or ND says better, a pinned address is where its packets come from. */
		if (ipoib_static_mac_by_ip(&priv->tables.local_ips, &request->ip) != NULL)
			ipoib_resolve_bind(priv, &request->ip, peer);
	} else if (holder != peer) {
		/* Its address comes from somewhere else: it may have a new LID or a new QPN. */
		ipoib_resolve_doubt(priv, holder);
		if (ipoib_static_mac_by_ip(&priv->tables.local_ips, &request->ip) != NULL)
			ipoib_neigh_resolve(priv, &request->ip);
	}
}

/* A node that probes for an address has none yet, and may be about to take a pinned one. */
static bool
may_be_pinned_soon(const struct ipoib_priv *priv, const struct ipoib_request *request)
{
	return priv->tables.local_ips.nb_pins > 0 && (request->flags & IPOIB_REQUEST_F_MULTICAST) &&
	       ipoib_ip_is_unspecified(&request->ip);
}

static void
learn_source(struct ipoib_priv *priv, struct ipoib_peer *peer, const struct ipoib_request *request)
{
	struct ipoib_peers *peers = &priv->tables.peers;
	uint32_t own_qpn = ipoib_addr_qpn(&peer->addr);
	/* A QP that speaks for an address in ARP is not thereby that address's QP. */
	uint32_t qpn = request->flags & IPOIB_REQUEST_F_NEIGH ? own_qpn : request->qpn;
	struct rte_pmd_ipoib_addr sender = ipoib_addr_make(0, qpn, peer->addr.gid);
	struct ipoib_peer *owner = qpn != own_qpn ? ipoib_peer_by_addr(peers, &sender) : NULL;

	/* A packet close behind a restarted node's ARP was taken for one from its former self. */
	if (owner != NULL && ipoib_peer_by_ip(peers, &request->ip) == owner)
		peer = owner;
	if (peer->lid != request->lid || !ipoib_dest_usable(&peer->dest))
		ipoib_resolve_doubt(priv, peer);
	place(priv, peer, request->lid);
	ipoib_source_set(peers, ipoib_source_key(request->lid, qpn), peer);
}

struct ipoib_peer *
ipoib_resolve_learn(struct ipoib_priv *priv, const struct ipoib_request *request)
{
	struct ipoib_peer *peer = ipoib_resolve_get_peer(priv, &request->addr);

	if (peer == NULL)
		return NULL;
	peer->idle_sweeps = 0;
	if (request->flags & IPOIB_REQUEST_F_FLAGS)
		ipoib_resolve_set_flags(peer, request->addr.flags);
	/* The datapath names a known source without a look at the pins, so they come first. */
	learn_address(priv, peer, request);
	if (request->lid != 0 && !may_be_pinned_soon(priv, request))
		learn_source(priv, peer, request);
	return peer;
}

static void
set_path(struct ipoib_priv *priv, struct ipoib_peer *peer, const struct ipoib_path *path)
{
	bool known = ipoib_addr_placeholder_lid(&peer->addr) == 0;
	bool grh = priv->port.grh_required || (known && path->hop_limit > 0);
	bool had_path = ipoib_dest_usable(&peer->dest);
	uint32_t qpn = ipoib_addr_qpn(&peer->addr);

	peer->dest.failures = 0;
	peer->doubted = false;
	if (!had_path || memcmp(&peer->path, path, sizeof(*path)) != 0) {
		if (had_path) {
			ipoib_count(priv->counters, IPOIB_PATH_CHANGES, 1);
			ipoib_conns_drop_peer(priv, peer);
		}
		if (ipoib_dest_set(priv, &peer->dest, path, grh ? peer->addr.gid : NULL, qpn,
				   priv->link.broadcast.qkey) != 0) {
			ipoib_dest_fail(&peer->dest);
			return;
		}
		/* With several LIDs to a port, the peer may send from another than the path's. */
		if (known && (had_path || peer->lid == 0))
			place(priv, peer, path->dlid);
		peer->path = *path;
	}
	if (known && !grh)
		ipoib_source_set(&priv->tables.peers, ipoib_source_key(path->dlid, qpn), peer);
}

void
ipoib_resolve_pump(struct ipoib_priv *priv)
{
	struct ipoib_resolver *resolver = &priv->resolver;
	struct ipoib_peer *peer;

	while (ipoib_link_usable(priv) && resolver->nb_asking < MAX_ASKING &&
	       (peer = TAILQ_FIRST(&resolver->waiting)) != NULL) {
		union ibv_gid gid;
		int ret;

		memcpy(&gid, peer->addr.gid, sizeof(gid));
		ret = ipoib_sa_path(priv->sa, &gid, priv->link.broadcast.traffic_class);
		if (ret == -EBUSY)
			return;
		unqueue(resolver, peer);
		peer->queried_at = ipoib_now();
		ipoib_count(priv->counters, ret == 0 ? IPOIB_PATH_QUERIES : IPOIB_PATH_FAILURES, 1);
		if (ret != 0) {
			ipoib_dest_fail(&peer->dest);
			continue;
		}
		peer->query = IPOIB_QUERY_OPEN;
		TAILQ_INSERT_TAIL(&resolver->asking, peer, query_link);
		resolver->nb_asking++;
	}
}

/* A path that served is kept when the SA fails: known peers lose nothing while it is away. */
void
ipoib_resolve_path_done(struct ipoib_priv *priv, const union ibv_gid *dgid, int status,
			const struct ipoib_path *path)
{
	struct ipoib_resolver *resolver = &priv->resolver;
	struct ipoib_peer *peer;

	resolver->nb_asking--;
	TAILQ_FOREACH(peer, &resolver->asking, query_link) {
		if (memcmp(peer->addr.gid, dgid, sizeof(*dgid)) == 0)
			break;
	}
	if (peer == NULL)
		return;
	unqueue(resolver, peer);
	if (status == 0 && path->dlid != 0 && path->dlid < LID_MULTICAST) {
		set_path(priv, peer, path);
		return;
	}
	ipoib_count(priv->counters, IPOIB_PATH_FAILURES, 1);
	if (peer->doubted)
		ipoib_timer_within(&resolver->doubts, ipoib_dest_fail(&peer->dest));
	else
		ipoib_dest_fail(&peer->dest);
	ipoib_service_wake(priv);
}

static bool
backing_off(const struct ipoib_peer *peer, uint32_t now)
{
	return peer->dest.failures > 0 && (int32_t)(now - peer->dest.retry_at) < 0;
}

void
ipoib_resolve_want_path(struct ipoib_priv *priv, const struct rte_pmd_ipoib_addr *addr)
{
	uint32_t lifetime = RTE_MAX(priv->args.path_refresh * 1000,
				    priv->tables.peers.count * REFRESH_MS_PER_PEER);
	struct ipoib_peer *peer = ipoib_resolve_get_peer(priv, addr);
	uint16_t lid = ipoib_addr_placeholder_lid(addr);
	uint32_t now = ipoib_now();

	if (peer == NULL)
		return;
	peer->idle_sweeps = 0;
	if (lid == 0) {
		if (!ipoib_dest_usable(&peer->dest) ||
		    ((peer->doubted || now - peer->queried_at >= lifetime) &&
		     !backing_off(peer, now)))
			enqueue(priv, peer);
	} else if (lid >= LID_MULTICAST || priv->port.grh_required) {
		ipoib_dest_fail(&peer->dest);
	} else {
		/* The SA needs a GID. What reaches the whole partition will do for one of it. */
		struct ipoib_path path = priv->link.broadcast;

		path.dlid = lid;
		/* The group's rate is that of its slowest member. 0 is the port's own, as in UCX.
		 */
		path.rate = IBV_RATE_MAX;
		set_path(priv, peer, &path);
	}
}

/* A path that is not in use waits: the datapath asks about it when it uses it again. */
static void
recheck_doubted(void *arg)
{
	struct ipoib_priv *priv = arg;
	uint32_t now = ipoib_now();
	struct ipoib_peer *peer;

	TAILQ_FOREACH(peer, &priv->tables.peers.all, link) {
		if (!peer->doubted || peer->query != IPOIB_QUERY_NONE)
			continue;
		if (backing_off(peer, now))
			ipoib_timer_within(
				&priv->resolver.doubts,
				RTE_MAX(peer->dest.retry_at - now, (uint32_t)DOUBT_INTERVAL_MS));
		else if (IPOIB_LOAD(peer->dest.reach) == IPOIB_REACH_ACTIVE)
			enqueue(priv, peer);
	}
}

void
ipoib_resolve_doubt_paths(struct ipoib_priv *priv)
{
	struct ipoib_peer *peer;

	TAILQ_FOREACH(peer, &priv->tables.peers.all, link) {
		peer->doubted = ipoib_dest_usable(&peer->dest) &&
				ipoib_addr_placeholder_lid(&peer->addr) == 0;
		peer->dest.failures = 0;
		ipoib_dest_move(&peer->dest, IPOIB_REACH_FAILED, IPOIB_REACH_UNKNOWN);
	}
	/* The whole subnet has had the same event. */
	ipoib_timer_within(&priv->resolver.doubts, ipoib_jitter(DOUBT_INTERVAL_MS / 4));
	ipoib_resolve_pump(priv);
}

void
ipoib_resolve_forget_paths(struct ipoib_priv *priv)
{
	struct ipoib_peer *peer;

	TAILQ_FOREACH(peer, &priv->tables.peers.all, link) {
		unqueue(&priv->resolver, peer);
		ipoib_dest_clear(priv, &peer->dest);
		peer->doubted = false;
	}
	ipoib_grace_pass(&priv->tables.grace);
}

void
ipoib_resolve_sweep(struct ipoib_priv *priv)
{
	struct ipoib_neighbour *neighbour;
	struct ipoib_peer *peer;

	TAILQ_FOREACH(peer, &priv->tables.peers.all, link) {
		bool active = ipoib_dest_move(&peer->dest, IPOIB_REACH_ACTIVE, IPOIB_REACH_IDLE);
		const struct ipoib_static_mac *pin =
			active ? ipoib_static_mac_by_mac(&priv->tables.local_ips,
							 ipoib_peer_mac(peer))
			       : NULL;

		if (active || IPOIB_LOAD(peer->heard)) {
			peer->idle_sweeps = 0;
			IPOIB_STORE(peer->heard, false);
		} else if (peer->idle_sweeps < UINT8_MAX) {
			peer->idle_sweeps++;
		}
		/* Packets to a pinned MAC pass no neighbour that could notice a restart. */
		if (pin != NULL)
			ipoib_neigh_resolve(priv, &pin->ip);
		LIST_FOREACH(neighbour, &peer->neighbours, link) {
			if (IPOIB_LOAD(neighbour->used))
				IPOIB_STORE(neighbour->used, false);
		}
	}
}

int
ipoib_resolve_pin(struct ipoib_priv *priv, uint64_t mac, const struct ipoib_ip *ip)
{
	struct ipoib_tables *tables = &priv->tables;
	struct ipoib_peer *holder = ipoib_peer_by_ip(&tables->peers, ip);
	struct ipoib_peer *owner = ipoib_peer_by_mac(&tables->peers, mac);
	int ret;

	if (owner != NULL && ipoib_static_mac_by_mac(&tables->local_ips, mac) == NULL)
		return -EEXIST;
	ret = ipoib_static_mac_add(&tables->local_ips, mac, ip);
	if (ret == 0 && holder != NULL)
		ipoib_resolve_bind(priv, ip, holder);
	return ret;
}

int
ipoib_resolve_unpin(struct ipoib_priv *priv, uint64_t mac)
{
	struct ipoib_tables *tables = &priv->tables;
	struct ipoib_static_mac *pin = ipoib_static_mac_by_mac(&tables->local_ips, mac);
	struct ipoib_peer *owner = ipoib_peer_by_mac(&tables->peers, mac);

	if (pin == NULL)
		return -ENOENT;
	ipoib_static_mac_remove(&tables->local_ips, pin);
	if (owner != NULL)
		ipoib_peer_set_mac(&tables->peers, owner, 0);
	return 0;
}

void
ipoib_resolve_open(struct ipoib_priv *priv)
{
	TAILQ_INIT(&priv->resolver.waiting);
	TAILQ_INIT(&priv->resolver.asking);
	priv->resolver.doubts = (struct ipoib_timer){.fn = recheck_doubted, .arg = priv};
	priv->resolver.evicted_at = ipoib_now() - LONG_AGO_MS;
}

void
ipoib_resolve_close(struct ipoib_priv *priv)
{
	ipoib_timer_stop(&priv->resolver.doubts);
	while (!TAILQ_EMPTY(&priv->tables.peers.all))
		ipoib_resolve_remove_peer(priv, TAILQ_FIRST(&priv->tables.peers.all));
}
