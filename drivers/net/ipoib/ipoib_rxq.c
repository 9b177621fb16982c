/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The ethdev operations on one Rx queue. */

#include <stdlib.h>

#include <rte_errno.h>
#include <rte_malloc.h>

#include "ipoib_ethdev.h"

/* The first buffer of a packet must hold all the headers that the driver reads. */
#define MIN_LARGE_ROOM (RTE_PKTMBUF_HEADROOM + 256)

uint16_t
ipoib_least_mtu(const struct ipoib_priv *priv)
{
	uint16_t group = ipoib_link_ud_mtu(&priv->link);

	if (priv->mtu_chosen)
		return priv->mtu;
	return group != 0 ? RTE_MIN(group, RTE_ETHER_MTU) : RTE_ETHER_MTU;
}

int
ipoib_rxq_segs(const struct ipoib_priv *priv, const struct ipoib_rxq *rxq, unsigned int mtu,
	       bool shared)
{
	unsigned int len = shared ? mtu : RTE_MIN(mtu, IPOIB_UD_MAX_MTU);
	unsigned int segs = ipoib_rq_segs(rxq->pools.large, len);
	unsigned int limit = shared ? RTE_MIN(IPOIB_SRQ_MAX_SGE, priv->hca.attr.max_srq_sge)
				    : IPOIB_UD_MAX_RECV_SGE - 1;
	bool scatter = rxq->offloads & IPOIB_RX_SCATTERING;

	if (segs > 1 && !scatter) {
		IPOIB_PORT_LOG(
			priv, ERR,
			"an MTU of %u does not fit one mbuf of pool %s: enable RTE_ETH_RX_OFFLOAD_SCATTER, or give the pool a data room of %u",
			mtu, rxq->pools.large->name, RTE_PKTMBUF_HEADROOM + mtu);
		return -EINVAL;
	}
	if (segs > limit) {
		IPOIB_PORT_LOG(
			priv, ERR,
			"an MTU of %u needs more than %u mbufs of pool %s for a packet: give the pool a data room of %u",
			mtu, limit, rxq->pools.large->name,
			(RTE_PKTMBUF_HEADROOM + len + limit - 1) / limit);
		return -EINVAL;
	}
	return segs;
}

static int
by_room(const void *a, const void *b)
{
	return rte_pktmbuf_data_room_size(*(struct rte_mempool *const *)a) -
	       rte_pktmbuf_data_room_size(*(struct rte_mempool *const *)b);
}

/* The pool with the largest mbufs is posted; packets that fit another are copied there. */
static void
sort_pools(struct ipoib_pools *pools, const struct rte_eth_rxconf *conf, unsigned int copybreak)
{
	struct rte_mempool *sorted[IPOIB_MAX_POOLS];

	memcpy(sorted, conf->rx_mempools, conf->rx_nmempool * sizeof(sorted[0]));
	qsort(sorted, conf->rx_nmempool, sizeof(sorted[0]), by_room);
	pools->large = sorted[conf->rx_nmempool - 1];
	for (unsigned int i = 0; by_room(&sorted[i], &pools->large) < 0; i++) {
		unsigned int limit = rte_pktmbuf_data_room_size(sorted[i]) - RTE_PKTMBUF_HEADROOM;

		pools->small[i].pool = sorted[i];
		pools->small[i].limit = copybreak != 0 ? RTE_MIN(limit, copybreak) : limit;
		pools->nb_small++;
	}
}

static int
choose_pools(struct ipoib_priv *priv, struct ipoib_rxq *rxq, const struct rte_eth_rxconf *conf,
	     struct rte_mempool *pool)
{
	unsigned int copybreak = priv->args.copybreak;
	struct ipoib_pools *pools = &rxq->pools;

	pools->large = pool;
	if (pool == NULL)
		sort_pools(pools, conf, copybreak);
	if (rte_pktmbuf_data_room_size(pools->large) < MIN_LARGE_ROOM) {
		IPOIB_PORT_LOG(priv, ERR,
			       "the mbufs of pool %s are too small: give it a data room of %u",
			       pools->large->name, MIN_LARGE_ROOM);
		return -EINVAL;
	}
	if (ipoib_rxq_segs(priv, rxq, ipoib_least_mtu(priv), priv->args.connected) < 0)
		return -EINVAL;
	if (pools->nb_small > 0 || copybreak == 0 || ipoib_fast_free_in_use())
		return 0;
	pools->small[0].pool = ipoib_small_pool_get(pools->large, copybreak, rxq->socket);
	if (pools->small[0].pool == NULL) {
		IPOIB_PORT_LOG(priv, ERR,
			       "cannot make %u mbufs for copybreak=: %s; give EAL more memory",
			       pools->large->size, rte_strerror(rte_errno));
		return -ENOMEM;
	}
	pools->small[0].limit = copybreak;
	pools->nb_small = 1;
	pools->own_small = true;
	return 0;
}

int
ipoib_rx_queue_setup(struct rte_eth_dev *dev, uint16_t index, uint16_t nb_desc, unsigned int socket,
		     const struct rte_eth_rxconf *conf, struct rte_mempool *pool)
{
	struct ipoib_rxq *rxq = rte_zmalloc_socket(NULL, sizeof(*rxq), 0, socket);
	struct ipoib_priv *priv = ipoib_priv(dev);
	int ret;

	if (rxq == NULL) {
		IPOIB_PORT_LOG(priv, ERR, "no memory for Rx queue %u on socket %d: give EAL more",
			       index, (int)socket);
		return -ENOMEM;
	}
	rxq->index = index;
	rxq->nb_desc = nb_desc;
	rxq->socket = socket;
	rxq->deferred_start = conf->rx_deferred_start;
	rxq->offloads = conf->offloads | dev->data->dev_conf.rxmode.offloads;
	/* GRO merges faster what has been verified. */
	rxq->checksums = rxq->offloads & RTE_ETH_RX_OFFLOAD_TCP_LRO
				 ? RTE_ETH_RX_OFFLOAD_IPV4_CKSUM | RTE_ETH_RX_OFFLOAD_TCP_CKSUM
				 : 0;
	rxq->checksums |= rxq->offloads & IPOIB_RX_CHECKSUMS;
	rxq->l2_len = priv->shared->l2_len;
	rxq->counters = priv->shared->counters.rx[index].n;
	rxq->epoll_fd = -1;
	rxq->wake_fd = -1;
	ipoib_lock();
	ret = choose_pools(priv, rxq, conf, pool);
	ipoib_unlock();
	if (ret != 0)
		rte_free(rxq);
	else
		dev->data->rx_queues[index] = rxq;
	return ret;
}

void
ipoib_rx_queue_release(struct rte_eth_dev *dev, uint16_t index)
{
	struct ipoib_rxq *rxq = dev->data->rx_queues[index];

	if (rxq != NULL && rxq->pools.own_small) {
		ipoib_lock();
		ipoib_small_pool_put(rxq->pools.small[0].pool);
		ipoib_unlock();
	}
	rte_free(rxq);
	dev->data->rx_queues[index] = NULL;
}

/* The rings keep their buffers, since other queues and the Tx side may share their QPs. */
static int
set_started(struct rte_eth_dev *dev, uint16_t index, bool started)
{
	struct ipoib_rxq *rxq = dev->data->rx_queues[index];

	ipoib_lock();
	ipoib_port_enter_gate(&rxq->rx->gate);
	ipoib_rxq_discard(rxq, false);
	IPOIB_STORE(rxq->started, started);
	rxq->own.plain = false;
	ipoib_gate_leave(&rxq->rx->gate);
	dev->data->rx_queue_state[index] =
		started ? RTE_ETH_QUEUE_STATE_STARTED : RTE_ETH_QUEUE_STATE_STOPPED;
	ipoib_port_apply(ipoib_priv(dev));
	ipoib_unlock();
	return 0;
}

int
ipoib_rx_queue_start(struct rte_eth_dev *dev, uint16_t index)
{
	return set_started(dev, index, true);
}

int
ipoib_rx_queue_stop(struct rte_eth_dev *dev, uint16_t index)
{
	return set_started(dev, index, false);
}

void
ipoib_rxq_info_get(struct rte_eth_dev *dev, uint16_t index, struct rte_eth_rxq_info *info)
{
	const struct ipoib_rxq *rxq = dev->data->rx_queues[index];

	info->mp = rxq->pools.large;
	info->scattered_rx = dev->data->scattered_rx;
	info->nb_desc = rxq->nb_desc;
	info->rx_buf_size = ipoib_rq_capacity(rxq->pools.large, 1) + rxq->l2_len;
	info->conf.rx_free_thresh = IPOIB_RQ_POST_BATCH;
	info->conf.rx_drop_en = 1;
	info->conf.rx_deferred_start = rxq->deferred_start;
	info->conf.offloads = rxq->offloads;
}

ipoib_queue_count_t
ipoib_rx_queue_count(void *queue)
{
	struct ipoib_rxq *rxq = queue;
	uint32_t count;

	if (rxq->rx == NULL || !rxq->started)
		return 0;
	/* Only the hash tells which queue a packet is for, so a burst of none hands them over. */
	for (unsigned int n = 0; rxq->handover != NULL && n < rxq->nb_desc; n += IPOIB_RX_DRAIN)
		rte_eth_devices[rxq->rx->port_id].rx_pkt_burst(rxq, NULL, 0);
	if (rxq->handover != NULL)
		return rte_ring_count(rxq->handover);
	ipoib_gate_enter(&rxq->rx->gate);
	count = ipoib_receiver_count(rxq->rx, rxq->nb_desc) + ipoib_inbox_count(rxq->inbox);
	ipoib_gate_leave(&rxq->rx->gate);
	return RTE_MIN(count, rxq->nb_desc);
}

int
ipoib_rx_descriptor_status(void *queue, uint16_t offset)
{
	const struct ipoib_rxq *rxq = queue;

	if (offset >= rxq->nb_desc)
		return -EINVAL;
	if (rxq->rx == NULL)
		return RTE_ETH_RX_DESC_UNAVAIL;
	return offset < ipoib_rx_queue_count(queue) ? RTE_ETH_RX_DESC_DONE : RTE_ETH_RX_DESC_AVAIL;
}

/* The lcore sleeps until the next CQE is written, so all its packets must come that way. */
int
ipoib_get_monitor_addr(void *queue, struct rte_power_monitor_cond *cond)
{
	const struct ipoib_rxq *rxq = queue;
	const struct ipoib_receiver *rx = rxq != NULL ? rxq->rx : NULL;

	if (rx == NULL)
		return -EINVAL;
	if (rxq->handover != NULL || IPOIB_LOAD(rxq->inbox) != NULL || rx->nb_rings != 1 ||
	    !IPOIB_DIRECT(rx->rings[0]))
		return -ENOTSUP;
	if (IPOIB_LOAD(rx->has_saved))
		return -EAGAIN;
	ipoib_cq_monitor(&rx->rings[0]->cq, cond);
	return 0;
}
