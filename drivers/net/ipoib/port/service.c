/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Serves the datapath. Control plane. */

#include <stdlib.h>

#include "ctrl/conn.h"
#include "ipoib.h"

#define REPAIR_RETRY_MS 100
#define MAX_FAILED_REPAIRS 10
#define RETIRE_RETRY_MS 10
#define OLD_AH_MS 1000
#define BACKOFF_MIN_MS 250
#define BACKOFF_MAX_MS 16000

static void
serve_request(void *arg, const struct ipoib_request *request)
{
	struct ipoib_priv *priv = arg;
	struct ipoib_peer *peer;

	if (priv->mcast.closing)
		return;
	switch (request->type) {
	case IPOIB_REQUEST_LEARN:
		peer = ipoib_resolve_learn(priv, request);
		if (peer != NULL && (request->flags & IPOIB_REQUEST_F_NEIGH))
			ipoib_neigh_heard(priv, peer, request);
		break;
	case IPOIB_REQUEST_PATH:
		ipoib_resolve_want_path(priv, &request->addr);
		break;
	case IPOIB_REQUEST_GROUP:
		ipoib_mcast_want_to_send(priv, request->addr.gid);
		break;
	case IPOIB_REQUEST_RESOLVE:
		ipoib_neigh_resolve(priv, &request->ip);
		break;
	case IPOIB_REQUEST_LOCAL_IP:
		ipoib_neigh_sent(priv, request);
		break;
	case IPOIB_REQUEST_IGMP_MLD:
		ipoib_mcast_report(priv, &request->ip, request->mac,
				   !(request->flags & IPOIB_REQUEST_F_LEAVE));
		break;
	case IPOIB_REQUEST_CONNECT:
		peer = ipoib_peer_by_addr(&priv->tables.peers, &request->addr);
		if (priv->conf.up && request->queue < priv->nb_txqs && peer != NULL &&
		    ipoib_dest_usable(&peer->dest))
			ipoib_conns_connect(priv, peer, request->queue);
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

	ipoib_gate_enter(&txq->gate);
	ms = ipoib_txq_service(txq);
	connections = !TAILQ_EMPTY(&txq->busy);
	failed = txq->sq->failed;
	ipoib_gate_leave(&txq->gate);
	if (failed)
		ipoib_service_repair(priv);
	if (connections)
		ipoib_conns_service(priv, txq);
	return ms;
}

/* A queue that has nothing waiting is left alone, since entering its gate disturbs its lcore. */
static void
serve_queues(void *arg)
{
	struct ipoib_priv *priv = arg;
	struct ipoib_service *service = &priv->service;

	for (unsigned int i = 0; priv->started && i < priv->nb_txqs; i++) {
		uint64_t bit = RTE_BIT64(i);
		unsigned int ms;

		if (!(service->waiting & bit) && !IPOIB_LOAD(priv->txqs[i]->needs_service))
			continue;
		ms = serve_txq(priv, priv->txqs[i]);
		service->waiting = ms != 0 ? service->waiting | bit : service->waiting & ~bit;
		if (ms != 0)
			ipoib_timer_within(&service->queues, ms);
	}
	for (unsigned int i = 0; priv->started && i < priv->nb_rxqs; i++) {
		if (IPOIB_LOAD(priv->rxqs[i]->own.needs_service))
			ipoib_service_repair(priv);
	}
}

static void
publish_gauges(struct ipoib_priv *priv)
{
	uint64_t *gauges = priv->shared->gauges;

	IPOIB_STORE(gauges[IPOIB_GAUGE_PEERS], priv->tables.peers.count);
	IPOIB_STORE(gauges[IPOIB_GAUGE_GROUPS], priv->tables.groups.count);
	IPOIB_STORE(gauges[IPOIB_GAUGE_HOSTS], priv->tables.local_ips.count);
	IPOIB_STORE(gauges[IPOIB_GAUGE_GROUPS_ABANDONED], ipoib_sa_abandoned(priv->sa));
}

static void
look_around(void *priv)
{
	serve_queues(priv);
	publish_gauges(priv);
}

static void
kicked(void *arg)
{
	struct ipoib_priv *priv = arg;

	ipoib_requests_serve(&priv->tables.requests, serve_request, priv);
	if (__atomic_exchange_n(&priv->service.regions_stale, false, __ATOMIC_ACQ_REL))
		ipoib_timer_within(&priv->service.regions, 0);
	look_around(priv);
}

void
ipoib_service_catch_up(struct ipoib_priv *priv)
{
	kicked(priv);
}

void
ipoib_service_wake(struct ipoib_priv *priv)
{
	ipoib_timer_within(&priv->service.queues, 0);
}

void
ipoib_service_send(struct ipoib_priv *priv, const struct rte_pmd_ipoib_addr *to, rte_be16_t type,
		   const void *packet, uint32_t len)
{
	struct ipoib_txq *txq = priv->txqs[0];

	if (!priv->conf.up || priv->nb_txqs == 0)
		return;
	ipoib_gate_enter(&txq->gate);
	ipoib_txq_send_own(txq, to, type, packet, len);
	ipoib_gate_leave(&txq->gate);
}

/* Returns 0, -EAGAIN to be called again soon, or the error of a failed restart. */
static int
repair_channel(struct ipoib_priv *priv, struct ipoib_ud_qp *channel)
{
	bool restart = channel->in_error;
	int ret = 0;

	if (channel->rx != NULL) {
		ipoib_gate_enter(&channel->rx->gate);
		restart |= channel->rq.failed;
		ipoib_gate_leave(&channel->rx->gate);
	}
	if (!restart && channel->txq != NULL) {
		ipoib_gate_enter(&channel->txq->gate);
		if (channel->sq.failed) {
			ret = ipoib_sq_recover(&channel->sq);
			ipoib_count(channel->txq->counters, IPOIB_TX_DROP_ADAPTER, ret == 0);
			ipoib_count(priv->counters, IPOIB_QP_RECOVERIES, ret == 0);
		}
		ipoib_gate_leave(&channel->txq->gate);
	}
	if (!restart && ret != -EIO)
		return ret;
	IPOIB_PORT_LOG_LIMITED(priv, WARNING, "QP %#x is in error and is reset",
			       channel->qp->qp_num);
	ret = ipoib_ud_qp_restart(priv, channel);
	channel->in_error = ret != 0;
	ipoib_count(priv->counters, IPOIB_QP_RECOVERIES, ret == 0);
	return ret == -EAGAIN ? -EIO : ret;
}

static void
repair(void *arg)
{
	struct ipoib_priv *priv = arg;
	struct ipoib_service *service = &priv->service;
	bool failed = false;

	if (!priv->started || priv->link.broken)
		return;
	for (unsigned int i = 0; i < priv->nb_rxqs; i++)
		IPOIB_STORE(priv->rxqs[i]->own.needs_service, false);
	for (unsigned int i = 0; i < priv->ud_qps.count; i++) {
		int ret = repair_channel(priv, priv->ud_qps.all[i]);

		if (ret != 0)
			ipoib_timer_within(&service->repair, ret == -EAGAIN ? 1 : REPAIR_RETRY_MS);
		failed |= ret != 0 && ret != -EAGAIN;
	}
	service->failed_repairs = failed ? service->failed_repairs + 1 : 0;
	if (service->failed_repairs == MAX_FAILED_REPAIRS)
		ipoib_link_break(priv, "a queue pair cannot be recovered");
}

void
ipoib_service_repair(struct ipoib_priv *priv)
{
	if (priv->service.repair.due == 0)
		ipoib_timer_set(&priv->service.repair, 0);
}

void
ipoib_service_regions_stale(void *arg)
{
	struct ipoib_priv *priv = arg;

	IPOIB_RELEASE(priv->service.regions_stale, true);
	ipoib_requests_kick(&priv->tables.requests);
}

/* A region is deregistered only when no send that may use it is under way. */
static void
retire_regions(void *arg)
{
	struct ipoib_priv *priv = arg;
	struct ipoib_service *service = &priv->service;
	bool begin = !service->retiring, past = true;

	if (begin && !ipoib_regions_begin_retire(&priv->tables.regions))
		return;
	for (unsigned int i = 0; priv->started && i < priv->nb_txqs; i++) {
		struct ipoib_txq *txq = priv->txqs[i];

		ipoib_gate_enter(&txq->gate);
		if (begin)
			ipoib_txq_fence(txq);
		past &= ipoib_txq_past_fence(txq);
		ipoib_gate_leave(&txq->gate);
	}
	service->retiring = !past;
	if (past)
		ipoib_regions_end_retire(&priv->tables.regions);
	/* More may have gone stale meanwhile. */
	ipoib_timer_set(&service->regions, past ? 1 : RETIRE_RETRY_MS);
}

void
ipoib_service_retire_now(struct ipoib_priv *priv)
{
	ipoib_regions_begin_retire(&priv->tables.regions);
	ipoib_regions_end_retire(&priv->tables.regions);
	priv->service.retiring = false;
}

static void
destroy_old_ahs(struct ipoib_service *service, uint64_t older_than)
{
	struct ipoib_old_ah *old;

	while ((old = STAILQ_FIRST(&service->old_ahs)) != NULL && old->since <= older_than) {
		STAILQ_REMOVE_HEAD(&service->old_ahs, link);
		ibv_destroy_ah(old->ah);
		free(old);
	}
}

void
ipoib_dest_clear(struct ipoib_priv *priv, struct ipoib_dest *dest)
{
	/* Only the control plane makes a destination usable or unusable. */
	if (ipoib_dest_usable(dest) && !priv->hca.direct) {
		struct ipoib_old_ah *old = dest->av.verbs.record;

		old->ah = dest->av.verbs.ah;
		old->since = ipoib_now();
		STAILQ_INSERT_TAIL(&priv->service.old_ahs, old, link);
	}
	IPOIB_RELEASE(dest->reach, IPOIB_REACH_UNKNOWN);
	dest->failures = 0;
}

int
ipoib_dest_set(struct ipoib_priv *priv, struct ipoib_dest *dest, const struct ipoib_path *path,
	       const void *dgid, uint32_t qpn, uint32_t qkey)
{
	bool was_usable = ipoib_dest_usable(dest);
	struct ipoib_old_ah *old = NULL;
	union ipoib_av av;
	int ret;

	/* Allocated now, so that retiring the AH cannot fail. */
	if (!priv->hca.direct) {
		old = malloc(sizeof(*old));
		if (old == NULL)
			return -ENOMEM;
	}
	ret = ipoib_hca_make_av(&priv->hca, path, dgid, qpn, qkey, &av);
	if (ret != 0) {
		IPOIB_PORT_LOG_LIMITED(priv, ERR, "cannot create an address handle: %s",
				       strerror(-ret));
		free(old);
		return ret;
	}
	ipoib_dest_clear(priv, dest);
	if (was_usable)
		ipoib_grace_pass(&priv->tables.grace);
	dest->av = av;
	if (old != NULL)
		dest->av.verbs.record = old;
	IPOIB_RELEASE(dest->reach, IPOIB_REACH_IDLE);
	ipoib_service_wake(priv);
	return 0;
}

unsigned int
ipoib_dest_fail(struct ipoib_dest *dest)
{
	unsigned int ms = ipoib_jitter(RTE_MIN(BACKOFF_MIN_MS << dest->failures, BACKOFF_MAX_MS));

	if (BACKOFF_MIN_MS << dest->failures < BACKOFF_MAX_MS)
		dest->failures++;
	IPOIB_STORE(dest->retry_at, ipoib_now() + ms);
	if (!ipoib_dest_usable(dest))
		IPOIB_RELEASE(dest->reach, IPOIB_REACH_FAILED);
	return ms;
}

static void
sweep(void *arg)
{
	struct ipoib_priv *priv = arg;
	bool sending_failed = false;

	ipoib_resolve_sweep(priv);
	ipoib_mcast_sweep(priv);
	/* Finds the errors of queues that the application has stopped calling. */
	for (unsigned int i = 0; priv->started && i < priv->nb_txqs; i++) {
		struct ipoib_txq *txq = priv->txqs[i];

		ipoib_gate_enter(&txq->gate);
		ipoib_txq_reap(txq);
		sending_failed |= txq->sq->failed;
		ipoib_gate_leave(&txq->gate);
	}
	/* Recovery posts flushed requests again, with the AHs that they had. */
	if (!sending_failed)
		destroy_old_ahs(&priv->service, ipoib_now() - OLD_AH_MS);
	ipoib_grace_pass(&priv->tables.grace);
	publish_gauges(priv);
	ipoib_timer_set(&priv->service.sweep,
			RTE_MIN((uint32_t)IPOIB_SWEEP_MS, priv->args.path_refresh * 1000));
}

int
ipoib_service_open(struct ipoib_priv *priv)
{
	struct ipoib_service *service = &priv->service;

	service->queues = (struct ipoib_timer){.fn = look_around, .arg = priv};
	service->repair = (struct ipoib_timer){.fn = repair, .arg = priv};
	service->regions = (struct ipoib_timer){.fn = retire_regions, .arg = priv};
	service->sweep = (struct ipoib_timer){.fn = sweep, .arg = priv};
	STAILQ_INIT(&service->old_ahs);
	ipoib_timer_set(&service->sweep, 1000);
	return ipoib_watch_start(&service->requests,
				 ipoib_request_fds[priv->tables.requests.port_id], kicked, priv);
}

void
ipoib_service_close(struct ipoib_priv *priv)
{
	struct ipoib_service *service = &priv->service;

	ipoib_watch_stop(&service->requests);
	ipoib_timer_stop(&service->queues);
	ipoib_timer_stop(&service->repair);
	ipoib_timer_stop(&service->regions);
	ipoib_timer_stop(&service->sweep);
	destroy_old_ahs(service, UINT64_MAX);
}
