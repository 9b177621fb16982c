/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Starting and stopping a port: gives the queues their rings, and takes them back. */

#include <time.h>

#include <rte_errno.h>
#include <rte_malloc.h>

#include "ipoib_ethdev.h"
#include "rxtx/burst.h"
#include "util/ring.h"

/* The fewest WQEs of a ring, and of one that gets only replies to a QP that is not advertised. */
#define MIN_DEPTH 16u
#define MIN_REPLY_DEPTH 32u
/* A shared ring takes about as many mbufs as the queue has descriptors, and no fewer WQEs. */
#define MIN_SRQ_DEPTH 64
/* How long stopping waits for sends. */
#define DRAIN_WAIT_MS 100

static bool
spreads_flows(const struct ipoib_priv *priv)
{
	return priv->nb_rxqs > 1 && !priv->args.spread_peers;
}

static int
collect_queues(struct ipoib_priv *priv)
{
	const struct rte_eth_dev_data *data = priv->dev->data;

	for (unsigned int i = 0; i < data->nb_rx_queues + data->nb_tx_queues; i++) {
		bool rx = i < data->nb_rx_queues;
		unsigned int index = rx ? i : i - data->nb_rx_queues;

		if ((rx ? data->rx_queues : data->tx_queues)[index] == NULL) {
			IPOIB_PORT_LOG(priv, ERR,
				       "%s queue %u is not set up: set up every queue first",
				       rx ? "Rx" : "Tx", index);
			return -EINVAL;
		}
	}
	for (priv->nb_rxqs = 0; priv->nb_rxqs < data->nb_rx_queues; priv->nb_rxqs++)
		priv->rxqs[priv->nb_rxqs] = data->rx_queues[priv->nb_rxqs];
	for (priv->nb_txqs = 0; priv->nb_txqs < data->nb_tx_queues; priv->nb_txqs++)
		priv->txqs[priv->nb_txqs] = data->tx_queues[priv->nb_txqs];
	return 0;
}

/* A packet may be read for another queue, so all of them get timestamps if one asks. */
static int
choose_stamping(struct ipoib_priv *priv)
{
	const struct ipoib_ud_qps *qps = &priv->ud_qps;
	uint64_t offloads = 0;

	for (unsigned int i = 0; i < priv->nb_rxqs; i++)
		offloads |= priv->rxqs[i]->offloads;
	priv->hca.stamps = offloads & RTE_ETH_RX_OFFLOAD_TIMESTAMP;
	priv->stamping.flag = 0;
	if (!priv->hca.stamps)
		return 0;
	for (unsigned int i = 0; !priv->hca.direct && i < qps->count; i++) {
		if (qps->all[i]->rq.cq.extended)
			continue;
		IPOIB_PORT_LOG(
			priv, ERR,
			"the port has been started without timestamps, and on the verbs datapath its rings cannot change: reset the port");
		return -EINVAL;
	}
	if (rte_mbuf_dyn_rx_timestamp_register(&priv->stamping.offset, &priv->stamping.flag) == 0)
		return 0;
	IPOIB_PORT_LOG(priv, ERR, "cannot register the mbuf's field for timestamps: %s",
		       rte_strerror(rte_errno));
	return -ENOSPC;
}

/* The Rx queue whose pool feeds a QP; NULL on a port that only sends. */
static struct ipoib_rxq *
rxq_of(const struct ipoib_priv *priv, unsigned int qp)
{
	return priv->nb_rxqs > 0 ? priv->rxqs[qp % priv->nb_rxqs] : NULL;
}

/* Buffers in a slot. A port that follows the group's MTU uses several for it if it may. */
static int
segs_for(const struct ipoib_priv *priv, const struct ipoib_rxq *rxq, bool shared)
{
	int segs = ipoib_rxq_segs(priv, rxq, ipoib_least_mtu(priv), shared);
	int for_group = ipoib_rq_segs(rxq->pools.large, ipoib_link_ud_mtu(&priv->link));

	if (segs < 0 || priv->mtu_chosen || !(rxq->offloads & IPOIB_RX_SCATTERING))
		return segs;
	return RTE_MAX(segs, RTE_MIN(for_group, IPOIB_UD_MAX_RECV_SGE - 1));
}

/* Entries in a receive WQE: the buffers, and the spill unless they hold any packet. */
static int
rx_sges_for(const struct ipoib_priv *priv, const struct ipoib_rxq *rxq)
{
	int segs = rxq != NULL ? segs_for(priv, rxq, false) : 0;

	if (segs <= 0)
		return segs;
	return segs + (ipoib_rq_capacity(rxq->pools.large, segs) < IPOIB_UD_MAX_MTU);
}

/* A QP may later get a queue that it lacks now, so it is sized for one like the others. */
static int
add_qps(struct ipoib_priv *priv)
{
	unsigned int needed = RTE_MAX(RTE_MAX(priv->nb_rxqs, priv->nb_txqs), 1);

	for (unsigned int i = priv->ud_qps.count; i < needed; i++) {
		const struct ipoib_txq *txq =
			priv->nb_txqs > 0 ? priv->txqs[i % priv->nb_txqs] : NULL;
		const struct ipoib_rxq *rxq = rxq_of(priv, i);
		int socket = txq != NULL ? txq->socket : SOCKET_ID_ANY;
		int sges = rx_sges_for(priv, rxq), ret;
		const struct ipoib_ud_size size = {
			.tx_depth = txq != NULL ? txq->nb_desc : IPOIB_DEFAULT_DESC,
			.rx_depth = rxq != NULL ? rxq->nb_desc : IPOIB_DEFAULT_DESC,
			.rx_sges = RTE_MAX(sges, 2),
		};

		if (sges < 0)
			return sges;
		if (i < priv->nb_rxqs)
			socket = priv->rxqs[i]->socket;
		ret = ipoib_ud_qp_add(&priv->ud_qps, size, socket);
		if (ret != 0)
			return ret;
	}
	return 0;
}

static int
start_spreading(struct ipoib_priv *priv, struct ipoib_receiver *rx, int socket)
{
	struct ipoib_spread *spread = rte_zmalloc_socket(
		NULL, sizeof(*spread) + priv->nb_rxqs * sizeof(spread->lanes[0]), 0, socket);

	if (spread == NULL)
		return -ENOMEM;
	spread->nb_queues = priv->nb_rxqs;
	spread->same_pools = true;
	for (unsigned int i = 0; i < priv->nb_rxqs; i++) {
		spread->lanes[i].next = spread->lanes[i].staged;
		spread->lanes[i].rxq = priv->rxqs[i];
		spread->same_pools &= ipoib_same_pools(&priv->rxqs[i]->pools, &rx->pools);
	}
	rx->spread = spread;
	return 0;
}

static int
start_receiver(struct ipoib_priv *priv, struct ipoib_rxq *rxq)
{
	struct ipoib_receiver *rx = &rxq->own;

	if (ipoib_receiver_init(rxq, &priv->tables, priv->dev->data->port_id) != 0)
		return -ENOMEM;
	rx->stamping = priv->stamping;
	LIST_INSERT_HEAD(&priv->tables.grace.gates, &rx->gate, link);
	if (spreads_flows(priv) || (rxq->offloads & RTE_ETH_RX_OFFLOAD_RSS_HASH)) {
		rx->rss = rte_malloc_socket(NULL, sizeof(*rx->rss), 0, rxq->socket);
		if (rx->rss == NULL)
			return -ENOMEM;
		ipoib_rss_compile(rx->rss, &priv->rss);
	}
	return spreads_flows(priv) ? start_spreading(priv, rx, rxq->socket) : 0;
}

static struct ipoib_rq_conf
ring_conf(const struct ipoib_priv *priv, const struct ipoib_rxq *rxq)
{
	return (struct ipoib_rq_conf){
		.buffers = rxq->buffers,
		.port_id = priv->dev->data->port_id,
		.l2_len = rxq->l2_len,
	};
}

static void
add_ring(struct ipoib_priv *priv, struct ipoib_receiver *rx, struct ipoib_rq *rq, bool hot)
{
	priv->rx_capacity = RTE_MIN(priv->rx_capacity, rq->capacity);
	priv->dev->data->scattered_rx |= rq->segs > 1;
	ipoib_rx_add_ring(rx, rq, hot);
}

static int
start_srq(struct ipoib_priv *priv, struct ipoib_rxq *rxq)
{
	int ret, segs = segs_for(priv, rxq, true);
	struct ipoib_rq_conf conf = ring_conf(priv, rxq);

	if (segs < 0)
		return segs;
	conf.segs = segs;
	conf.depth =
		RTE_MAX(rte_align32prevpow2(rxq->nb_desc / conf.segs), (uint32_t)MIN_SRQ_DEPTH);
	ret = ipoib_srq_create(&rxq->srq, &priv->hca, &conf, priv->ud_qps.all[rxq->index]->events,
			       rxq->index);
	if (ret == -ENOBUFS)
		IPOIB_PORT_LOG(
			priv, ERR,
			"Rx queue %u needs %u mbufs for connections, and pool %s has %u left: enlarge the pool, or lower the MTU",
			rxq->index, conf.depth * conf.segs, rxq->pools.large->name,
			rte_mempool_avail_count(rxq->pools.large));
	else if (ret != 0)
		IPOIB_PORT_LOG(priv, ERR,
			       "cannot create the shared receive queue of Rx queue %u: %s",
			       rxq->index, ipoib_memlock_error(-ret));
	else
		add_ring(priv, rxq->rx, &rxq->srq, true);
	return ret;
}

static int
start_rxq_parts(struct ipoib_priv *priv, struct ipoib_rxq *rxq)
{
	const struct rte_ipoib_gro_conf gro = {
		.link = priv->args.native ? RTE_IPOIB_GRO_LINK_NATIVE : RTE_IPOIB_GRO_LINK_ETHER,
		.max_pkt_len = priv->dev->data->dev_conf.rxmode.max_lro_pkt_size,
		.socket_id = rxq->socket,
	};

	rxq->rx = &priv->rxqs[spreads_flows(priv) ? 0 : rxq->index]->own;
	if (rxq->rx == &rxq->own && start_receiver(priv, rxq) != 0)
		return -ENOMEM;
	if (spreads_flows(priv)) {
		rxq->handover =
			ipoib_ring_create(rxq->nb_desc, rxq->socket, RING_F_SP_ENQ | RING_F_SC_DEQ);
		if (rxq->handover == NULL)
			return -ENOMEM;
	}
	if (rxq->offloads & RTE_ETH_RX_OFFLOAD_TCP_LRO) {
		rxq->gro_conf = gro;
		rxq->gro = rte_ipoib_gro_create(&gro);
		if (rxq->gro == NULL)
			return -rte_errno;
	}
	return 0;
}

struct start {
	struct ipoib_priv *priv;
	unsigned int index;
};

static int
start_rxq(void *arg)
{
	struct ipoib_priv *priv = ((struct start *)arg)->priv;
	struct ipoib_rxq *rxq = priv->rxqs[((struct start *)arg)->index];
	int ret = start_rxq_parts(priv, rxq);

	if (ret != 0) {
		IPOIB_PORT_LOG(priv, ERR, "cannot start Rx queue %u: %s; give EAL more memory",
			       rxq->index, strerror(-ret));
		return ret;
	}
	rxq->started = !rxq->deferred_start;
	ret = ipoib_regions_get_pool(&priv->tables.regions, rxq->pools.large, &rxq->buffers);
	return ret == 0 && priv->args.connected ? start_srq(priv, rxq) : ret;
}

/* Returns the depth in force. */
static unsigned int
limit_depth(const struct ipoib_priv *priv, const char *side, unsigned int queue, unsigned int asked,
	    unsigned int made)
{
	if (asked > made)
		IPOIB_PORT_LOG(
			priv, WARNING,
			"%s queue %u keeps the %u descriptors of the port's first start, not %u: reset the port to change that",
			side, queue, made, asked);
	return RTE_MIN(asked, made);
}

/*
 * A ring that gets only replies was not counted when the pool was sized, so all such rings together
 * take no more than a quarter of what is left. Any ring leaves some mbufs to exchange.
 */
static unsigned int
affordable_depth(const struct ipoib_priv *priv, const struct ipoib_rxq *rxq, unsigned int index,
		 unsigned int segs, bool hot)
{
	unsigned int slots = rte_mempool_avail_count(rxq->pools.large) / segs;
	unsigned int depth = RTE_MIN(rxq->nb_desc, priv->ud_qps.all[index]->size.rx_depth);

	if (!hot)
		return RTE_MIN(depth,
			       RTE_MAX(slots / 4 / (priv->ud_qps.count - 1), MIN_REPLY_DEPTH));
	if (slots > depth || slots / 2 < MIN_DEPTH)
		return depth;
	IPOIB_PORT_LOG(priv, WARNING, "Rx queue %u uses %u of its %u descriptors: enlarge pool %s",
		       rxq->index, slots / 2, depth, rxq->pools.large->name);
	return slots / 2;
}

static int
start_ring(struct ipoib_priv *priv, unsigned int index)
{
	struct ipoib_ud_qp *ud = priv->ud_qps.all[index];
	const struct ibv_mr *spill = priv->ud_qps.spill;
	struct ipoib_rxq *rxq = rxq_of(priv, index);
	const bool hot = index < priv->nb_rxqs && rxq->rx == &rxq->own;
	struct ipoib_rq_conf conf = ring_conf(priv, rxq);
	int ret = rx_sges_for(priv, rxq);

	if (ret > (int)ud->rq.max_sges) {
		IPOIB_PORT_LOG(
			priv, ERR,
			"the port was first started with larger mbufs than pool %s has, and its rings cannot change: use a data room of %u, or reset the port",
			rxq->pools.large->name, RTE_MBUF_DEFAULT_BUF_SIZE);
		return -EINVAL;
	}
	if (ret < 0)
		return ret;
	if (hot)
		rxq->nb_desc = limit_depth(priv, "Rx", index, rxq->nb_desc, ud->size.rx_depth);
	conf.segs = segs_for(priv, rxq, false);
	conf.depth = affordable_depth(priv, rxq, index, conf.segs, hot);
	conf.spill = (struct ibv_sge){(uintptr_t)spill->addr, spill->length, spill->lkey};
	ret = ipoib_rq_start(&ud->rq, &conf);
	if (ret != 0) {
		IPOIB_PORT_LOG(priv, ERR, "cannot post %u mbufs of pool %s for Rx queue %u: %s",
			       conf.depth * conf.segs, rxq->pools.large->name, rxq->index,
			       ret == -ENOBUFS ? "enlarge the pool" : strerror(-ret));
		return ret;
	}
	ud->rx = rxq->rx;
	add_ring(priv, rxq->rx, &ud->rq, hot);
	return 0;
}

static int
start_txq(struct ipoib_priv *priv, struct ipoib_ud_qp *ud, struct ipoib_txq *txq)
{
	int ret = ipoib_regions_get_pool(&priv->tables.regions, txq->bounce, &txq->bounce_regions);

	if (ret != 0)
		return ret;
	txq->nb_desc = limit_depth(priv, "Tx", txq->index, txq->nb_desc, ud->size.tx_depth);
	ud->sq.depth = txq->nb_desc;
	ud->txq = txq;
	txq->sq = &ud->sq;
	txq->started = !txq->deferred_start;
	LIST_INSERT_HEAD(&priv->tables.grace.gates, &txq->gate, link);
	return 0;
}

static int
start_qp(void *arg)
{
	struct ipoib_priv *priv = ((struct start *)arg)->priv;
	unsigned int index = ((struct start *)arg)->index;
	struct ipoib_ud_qp *ud = priv->ud_qps.all[index];
	int ret = ipoib_ud_qp_activate(&priv->ud_qps, ud);

	if (ret == 0 && priv->nb_rxqs > 0)
		ret = start_ring(priv, index);
	if (ret == 0 && index < priv->nb_txqs)
		ret = start_txq(priv, ud, priv->txqs[index]);
	return ret;
}

static void
stop_rxq(struct ipoib_priv *priv, struct ipoib_rxq *rxq)
{
	ipoib_srq_destroy(&rxq->srq);
	ipoib_regions_put_pool(&priv->tables.regions, rxq->buffers);
	ipoib_receiver_fini(&rxq->own);
	ipoib_rxq_free_gro(rxq);
	rte_free(rxq->handover);
	rxq->buffers = NULL;
	rxq->merging = 0;
	rxq->handover = NULL;
	rxq->rx = NULL;
	rxq->started = false;
}

static void
stop_txq(struct ipoib_priv *priv, struct ipoib_txq *txq)
{
	ipoib_txq_discard(txq);
	ipoib_regions_put_pool(&priv->tables.regions, txq->bounce_regions);
	txq->bounce_regions = NULL;
	txq->sq = NULL;
	txq->started = false;
}

/* Undoes as much of a start as was done. */
static void
stop_queues(struct ipoib_priv *priv)
{
	ipoib_intr_stop(priv);
	for (unsigned int i = 0; i < priv->nb_rxqs; i++)
		ipoib_rxq_discard(priv->rxqs[i], true);
	ipoib_flow_stop(priv);
	for (unsigned int i = 0; i < priv->ud_qps.count; i++)
		ipoib_ud_qp_deactivate(priv->ud_qps.all[i]);
	LIST_INIT(&priv->tables.grace.gates);
	for (unsigned int i = 0; i < priv->nb_txqs; i++)
		stop_txq(priv, priv->txqs[i]);
	for (unsigned int i = 0; i < priv->nb_rxqs; i++)
		stop_rxq(priv, priv->rxqs[i]);
	priv->nb_rxqs = 0;
	priv->nb_txqs = 0;
	ipoib_dispatch_retire_now(priv);
}

static int
start_queues(struct ipoib_priv *priv)
{
	int ret = collect_queues(priv);

	priv->rx_capacity = UINT32_MAX;
	priv->dev->data->scattered_rx = 0;
	if (ret == 0)
		ret = choose_stamping(priv);
	if (ret == 0)
		ret = add_qps(priv);
	for (unsigned int i = 0; ret == 0 && i < priv->nb_rxqs; i++)
		ret = ipoib_on_socket(priv->rxqs[i]->socket, start_rxq, &(struct start){priv, i});
	for (unsigned int i = 0; ret == 0 && i < priv->ud_qps.count; i++) {
		const struct ipoib_rxq *rxq = rxq_of(priv, i);

		ret = ipoib_on_socket(rxq != NULL ? rxq->socket : SOCKET_ID_ANY, start_qp,
				      &(struct start){priv, i});
	}
	if (ret == 0)
		ret = ipoib_flow_start(priv);
	return ret == 0 ? ipoib_intr_start(priv) : ret;
}

static void
report_queues(const struct ipoib_priv *priv)
{
	struct rte_eth_dev_data *data = priv->dev->data;

	for (unsigned int i = 0; i < data->nb_rx_queues; i++) {
		const struct ipoib_rxq *rxq = data->rx_queues[i];

		data->rx_queue_state[i] =
			rxq->started ? RTE_ETH_QUEUE_STATE_STARTED : RTE_ETH_QUEUE_STATE_STOPPED;
	}
	for (unsigned int i = 0; i < data->nb_tx_queues; i++) {
		const struct ipoib_txq *txq = data->tx_queues[i];

		data->tx_queue_state[i] =
			txq->started ? RTE_ETH_QUEUE_STATE_STARTED : RTE_ETH_QUEUE_STATE_STOPPED;
	}
}

static void
stop(struct ipoib_priv *priv)
{
	ipoib_port_stop(priv);
	stop_queues(priv);
}

int
ipoib_dev_start(struct rte_eth_dev *dev)
{
	struct ipoib_priv *priv = ipoib_priv(dev);
	const struct ipoib_bursts bursts = ipoib_bursts_for(priv->hca.direct, priv->hca.vector);
	int ret;

	ipoib_lock();
	if (priv->link.broken)
		IPOIB_PORT_LOG(priv, ERR, "the port has failed, and cannot start: %s it",
			       IPOIB_LOAD(priv->shared->removed) ? "close" : "reset");
	ret = priv->link.broken ? -EIO : start_queues(priv);
	if (ret == 0)
		ret = ipoib_port_start(priv);
	if (ret == 0) {
		dev->rx_pkt_burst = bursts.rx;
		dev->tx_pkt_burst = bursts.tx;
		report_queues(priv);
		ipoib_port_wait_link(priv);
	} else {
		stop(priv);
	}
	ipoib_unlock();
	return ret;
}

/* What a burst has accepted should leave. The tail of inlined packets asks for no completion. */
static void
drain_sends(struct ipoib_priv *priv)
{
	uint64_t deadline = ipoib_now() + DRAIN_WAIT_MS;
	bool busy;

	do {
		nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
		busy = false;
		for (unsigned int i = 0; i < priv->nb_txqs; i++) {
			struct ipoib_txq *txq = priv->txqs[i];

			ipoib_port_enter_gate(&txq->gate);
			ipoib_txq_service(txq);
			busy |= ipoib_sq_busy(txq->sq) || !TAILQ_EMPTY(&txq->busy);
			ipoib_gate_leave(&txq->gate);
		}
	} while (busy && priv->link.conf.up && ipoib_now() < deadline);
}

int
ipoib_dev_stop(struct rte_eth_dev *dev)
{
	struct ipoib_priv *priv = ipoib_priv(dev);

	ipoib_lock();
	if (priv->link.started) {
		dev->rx_pkt_burst = rte_eth_pkt_burst_dummy;
		dev->tx_pkt_burst = rte_eth_pkt_burst_dummy;
		if (ipoib_port_wait_bursts(priv) != 0) {
			ipoib_unlock();
			return -EBUSY;
		}
		drain_sends(priv);
		stop(priv);
		report_queues(priv);
	}
	dev->data->dev_started = 0;
	ipoib_unlock();
	return 0;
}
