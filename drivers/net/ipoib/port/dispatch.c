/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Hands the datapath's requests to the modules of ctrl/, and runs their sweeps. Control plane. */

#include "port/port.h"
#include "rxtx/next_hop.h"

/* How often the datapath's marks of use are collected. */
#define SWEEP_MS 5000u
#define RETIRE_RETRY_MS 10
#define OLD_AH_MS 1000

static void
follow_bridging(struct ipoib_priv *priv)
{
	if (priv->link.conf.bridging != (priv->tables.local_ips.nb_bridged > 0))
		ipoib_port_publish(priv);
}

/* An advertisement to us alone, or one that a lookup waits for, answers a question of ours. */
static bool
is_answer(const struct ipoib_priv *priv, const struct ipoib_request *request)
{
	return (request->flags & IPOIB_REQUEST_F_NEIGH) &&
	       (!(request->flags & (IPOIB_REQUEST_F_SOLICIT | IPOIB_REQUEST_F_MULTICAST)) ||
		ipoib_resolving(&priv->resolver, &request->ip));
}

static void
peer_has_sent(struct ipoib_priv *priv, const struct ipoib_request *request)
{
	struct ipoib_peer *peer = ipoib_learn_sender(
		&priv->learner, request,
		is_answer(priv, request) ? IPOIB_RANK_LIVE : IPOIB_RANK_OVERHEARD);
	struct ipoib_local_ip *local;

	if (peer == NULL || !(request->flags & IPOIB_REQUEST_F_NEIGH))
		return;
	ipoib_resolver_heard(&priv->resolver, &request->ip);
	ipoib_claims_heard(&priv->claims, peer, request);
	/* It has answered a question from our side, and so has learnt who asked. */
	if (!(request->flags & (IPOIB_REQUEST_F_SOLICIT | IPOIB_REQUEST_F_MULTICAST)))
		ipoib_next_hop_told(&priv->tables, peer, &request->target);
	/* A host may have moved from behind the port to the subnet. */
	local = ipoib_local_ip_find(&priv->tables.local_ips, &request->ip);
	if (local != NULL && !ipoib_local_ip_is_configured(local))
		ipoib_local_ip_remove(&priv->tables.local_ips, local);
}

/* The bridged host that a request speaks of, or 0 for the application under any of its MACs. */
static uint64_t
host_of(const struct ipoib_priv *priv, const struct ipoib_request *request)
{
	return ipoib_local_ips_has_mac(&priv->tables.local_ips, request->mac) ? 0 : request->mac;
}

static void
application_has_sent(struct ipoib_priv *priv, const struct ipoib_request *request)
{
	struct ipoib_local_ips *ips = &priv->tables.local_ips;
	bool neigh = request->flags & IPOIB_REQUEST_F_NEIGH;
	bool solicit = request->flags & IPOIB_REQUEST_F_SOLICIT;
	/* A probe for a duplicate shows the address that its sender is about to take. */
	bool probe = solicit && ipoib_ip_is_unspecified(&request->ip);
	const struct ipoib_ip *ip = probe ? &request->target : &request->ip;
	struct ipoib_local_ip *local;

	if (!ipoib_ip_is_unicast(ip) || (host_of(priv, request) != 0 && !priv->promiscuous))
		return;
	if (neigh && !ipoib_ip_is_v4(ip))
		ipoib_snoop_address(&priv->snoop, ip, host_of(priv, request));
	if (probe)
		return;
	if (!(request->flags & IPOIB_REQUEST_F_WEAK)) {
		ipoib_local_ip_set(ips, ip, request->mac,
				   neigh ? IPOIB_LOCAL_IP_ANNOUNCED : IPOIB_LOCAL_IP_SEEN);
		/* The frame waits until its answer would be given the right MAC. */
		follow_bridging(priv);
		if (request->flags & IPOIB_REQUEST_F_MULTICAST)
			ipoib_steer_peers(&priv->announcer, ip);
	}
	/* Every ND message but an NS tells (RFC 4861, appendix D). */
	local = ipoib_local_ip_find(ips, ip);
	if (local != NULL && neigh && !solicit)
		IPOIB_STORE(local->router, (request->flags & IPOIB_REQUEST_F_ROUTER) != 0);
	if ((request->flags & IPOIB_REQUEST_F_ROUTER) &&
	    (request->flags & IPOIB_REQUEST_F_MULTICAST))
		ipoib_next_hop_advertised(&priv->tables, ip);
}

static void
serve_request(void *arg, const struct ipoib_request *request)
{
	struct ipoib_priv *priv = arg;
	struct ipoib_peer *peer;

	switch (request->type) {
	case IPOIB_REQUEST_LEARN:
		peer_has_sent(priv, request);
		break;
	case IPOIB_REQUEST_PATH:
		peer = ipoib_learn_peer(&priv->learner, &request->addr, 0, IPOIB_RANK_LIVE);
		if (peer != NULL)
			ipoib_path_want(&priv->paths, peer, IPOIB_NEED_SEND);
		break;
	case IPOIB_REQUEST_GROUP:
		ipoib_mcast_want_to_send(&priv->mcast, request->addr.gid);
		break;
	case IPOIB_REQUEST_RESOLVE:
		ipoib_resolve(&priv->resolver, &request->ip);
		break;
	case IPOIB_REQUEST_LOCAL_IP:
		application_has_sent(priv, request);
		break;
	case IPOIB_REQUEST_IGMP_MLD:
		ipoib_snoop_report(&priv->snoop, &request->ip, host_of(priv, request),
				   !(request->flags & IPOIB_REQUEST_F_LEAVE));
		break;
	case IPOIB_REQUEST_CONNECT:
		peer = ipoib_peer_by_addr(&priv->tables.peers, &request->addr);
		if (priv->link.conf.up && peer != NULL && ipoib_dest_usable(&peer->dest))
			ipoib_conns_connect(priv->conns, peer, request->queue);
		break;
	default:
		ipoib_regions_add_heap(&priv->tables.regions, request->memory);
	}
}

/* Returns in how many ms the queue wants to be looked at again, or 0. */
static unsigned int
serve_txq(struct ipoib_priv *priv, struct ipoib_txq *txq)
{
	bool connections, failed;
	unsigned int ms;

	if (!ipoib_gate_claim(&txq->gate))
		return IPOIB_GATE_RETRY_MS;
	ms = ipoib_txq_service(txq);
	connections = !TAILQ_EMPTY(&txq->busy);
	failed = txq->sq->failed;
	ipoib_gate_leave(&txq->gate);
	if (failed)
		ipoib_ud_qps_repair(&priv->ud_qps);
	if (connections)
		ipoib_conns_service(priv->conns, txq);
	return ms;
}

static void
publish_gauges(struct ipoib_priv *priv)
{
	uint64_t *gauges = priv->link.gauges;

	IPOIB_STORE(gauges[IPOIB_GAUGE_PEERS], priv->tables.peers.lru.count);
	IPOIB_STORE(gauges[IPOIB_GAUGE_GROUPS], priv->tables.groups.lru.count);
	IPOIB_STORE(gauges[IPOIB_GAUGE_HOSTS], priv->tables.local_ips.lru.count);
	IPOIB_STORE(gauges[IPOIB_GAUGE_GROUPS_ABANDONED],
		    priv->link.sa != NULL ? ipoib_sa_abandoned(priv->link.sa) : 0);
}

/* A queue that has nothing waiting is left alone, since entering its gate disturbs its lcore. */
void
ipoib_dispatch_queues(void *arg)
{
	struct ipoib_priv *priv = arg;
	struct ipoib_dispatch *dispatch = &priv->dispatch;
	struct ipoib_queues *queues = &priv->queues;

	for (unsigned int i = 0; i < queues->nb_tx; i++) {
		uint64_t bit = RTE_BIT64(i);
		unsigned int ms;

		if (!(dispatch->waiting & bit) && !IPOIB_LOAD(queues->tx[i]->needs_service))
			continue;
		ms = serve_txq(priv, queues->tx[i]);
		dispatch->waiting = ms != 0 ? dispatch->waiting | bit : dispatch->waiting & ~bit;
		if (ms != 0)
			ipoib_queues_wake(queues, ms);
	}
	ipoib_rx_service_run(priv);
	publish_gauges(priv);
}

void
ipoib_dispatch_requests(void *arg)
{
	struct ipoib_priv *priv = arg;

	ipoib_requests_serve(&priv->tables.requests, serve_request, priv);
	follow_bridging(priv);
	if (rte_atomic_exchange_explicit(&priv->dispatch.regions_stale, false,
					 rte_memory_order_acq_rel))
		ipoib_timer_within(&priv->dispatch.regions, 0);
	ipoib_dispatch_queues(priv);
}

void
ipoib_dispatch_regions_stale(void *arg)
{
	struct ipoib_priv *priv = arg;

	IPOIB_RELEASE(priv->dispatch.regions_stale, true);
	ipoib_requests_kick(&priv->tables.requests);
}

static bool
is_past_fence(struct ipoib_dispatch *dispatch, struct ipoib_txq *txq)
{
	bool past;

	if (!ipoib_gate_claim(&txq->gate))
		return false;
	if (dispatch->unfenced & RTE_BIT64(txq->index))
		ipoib_txq_fence(txq);
	dispatch->unfenced &= ~RTE_BIT64(txq->index);
	past = ipoib_txq_past_fence(txq);
	ipoib_gate_leave(&txq->gate);
	return past;
}

/* A region is deregistered only when no send that may use it is under way. */
static void
retire_regions(void *arg)
{
	struct ipoib_priv *priv = arg;
	struct ipoib_dispatch *dispatch = &priv->dispatch;
	bool past = true;

	if (!dispatch->retiring) {
		if (!ipoib_regions_begin_retire(&priv->tables.regions))
			return;
		dispatch->unfenced = UINT64_MAX;
	}
	for (unsigned int i = 0; i < priv->queues.nb_tx; i++)
		past &= is_past_fence(dispatch, priv->queues.tx[i]);
	dispatch->retiring = !past;
	if (past)
		ipoib_regions_end_retire(&priv->tables.regions);
	/* More may have gone stale meanwhile. */
	ipoib_timer_set(&dispatch->regions, past ? 1 : RETIRE_RETRY_MS);
}

void
ipoib_dispatch_retire_now(struct ipoib_priv *priv)
{
	ipoib_regions_begin_retire(&priv->tables.regions);
	ipoib_regions_end_retire(&priv->tables.regions);
	priv->dispatch.retiring = false;
}

/* Finds the errors of queues that the application has stopped calling. Returns if all are well. */
static bool
reap_sends(const struct ipoib_queues *queues)
{
	bool well = true;

	for (unsigned int i = 0; i < queues->nb_tx; i++) {
		struct ipoib_txq *txq = queues->tx[i];

		if (!ipoib_gate_claim(&txq->gate)) {
			well = false;
			continue;
		}
		ipoib_txq_reap(txq);
		well &= !txq->sq->failed;
		ipoib_gate_leave(&txq->gate);
	}
	return well;
}

static void
sweep(void *arg)
{
	struct ipoib_priv *priv = arg;

	ipoib_learner_sweep(&priv->learner);
	ipoib_mcast_sweep(&priv->mcast);
	ipoib_snoop_sweep(&priv->snoop);
	ipoib_local_ips_sweep(&priv->tables.local_ips);
	follow_bridging(priv);
	ipoib_rx_service_sweep(priv);
	/* Recovery posts flushed requests again, with the AHs that they had. */
	if (reap_sends(&priv->queues))
		ipoib_avs_destroy_old(&priv->avs, ipoib_now() - OLD_AH_MS);
	if (ipoib_grace_pending(&priv->tables.grace))
		ipoib_grace_pass(&priv->tables.grace);
	publish_gauges(priv);
	ipoib_timer_set(&priv->dispatch.sweep, RTE_MIN(SWEEP_MS, priv->paths.refresh_ms));
}

int
ipoib_dispatch_open(struct ipoib_priv *priv)
{
	struct ipoib_dispatch *dispatch = &priv->dispatch;

	dispatch->regions = (struct ipoib_timer){.fn = retire_regions, .arg = priv};
	dispatch->sweep = (struct ipoib_timer){.fn = sweep, .arg = priv};
	ipoib_timer_set(&dispatch->sweep, 1000);
	return ipoib_watch_start(&dispatch->requests,
				 ipoib_request_fds[priv->tables.requests.port_id],
				 ipoib_dispatch_requests, priv);
}

void
ipoib_dispatch_close(struct ipoib_priv *priv)
{
	ipoib_watch_stop(&priv->dispatch.requests);
	ipoib_timer_stop(&priv->dispatch.regions);
	ipoib_timer_stop(&priv->dispatch.sweep);
}
