/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The ethdev operations on one Tx queue. */

#include <rte_malloc.h>

#include "ipoib_ethdev.h"

static uint64_t
mbuf_flags_for(uint64_t offloads)
{
	const uint64_t l4 = RTE_ETH_TX_OFFLOAD_TCP_CKSUM | RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
	const uint64_t implied = RTE_MBUF_F_TX_IP_CKSUM | RTE_MBUF_F_TX_L4_MASK;

	return (offloads & RTE_ETH_TX_OFFLOAD_IPV4_CKSUM ? RTE_MBUF_F_TX_IP_CKSUM : 0) |
	       (offloads & RTE_ETH_TX_OFFLOAD_OUTER_IPV4_CKSUM ? RTE_MBUF_F_TX_OUTER_IP_CKSUM : 0) |
	       (offloads & l4 ? RTE_MBUF_F_TX_L4_MASK : 0) |
	       (offloads & RTE_ETH_TX_OFFLOAD_TCP_TSO ? RTE_MBUF_F_TX_TCP_SEG | implied : 0) |
	       (offloads & RTE_ETH_TX_OFFLOAD_UDP_TSO ? RTE_MBUF_F_TX_UDP_SEG | implied : 0);
}

static void
free_queue(struct ipoib_txq *txq)
{
	if (txq == NULL)
		return;
	ipoib_txq_fini(txq);
	rte_free(txq);
}

int
ipoib_tx_queue_setup(struct rte_eth_dev *dev, uint16_t index, uint16_t nb_desc, unsigned int socket,
		     const struct rte_eth_txconf *conf)
{
	struct ipoib_txq *txq = rte_zmalloc_socket(NULL, sizeof(*txq), 0, socket);
	struct ipoib_priv *priv = ipoib_priv(dev);
	char name[RTE_MEMPOOL_NAMESIZE];

	snprintf(name, sizeof(name), "ipoib_bounce_%u_%u", dev->data->port_id, index);
	if (txq != NULL) {
		txq->nb_desc = nb_desc;
		txq->socket = socket;
	}
	if (txq == NULL || ipoib_txq_init(txq, name, priv->args.connected) != 0) {
		IPOIB_PORT_LOG(priv, ERR, "no memory for Tx queue %u on socket %d: give EAL more",
			       index, (int)socket);
		rte_free(txq);
		return -ENOMEM;
	}
	txq->index = index;
	txq->deferred_start = conf->tx_deferred_start;
	txq->offloads = conf->offloads | dev->data->dev_conf.txmode.offloads;
	txq->offload_flags = mbuf_flags_for(txq->offloads);
	txq->tables = &priv->tables;
	txq->counters = priv->shared->counters.tx[index].n;
	txq->conf.native = priv->args.native;
	dev->data->tx_queues[index] = txq;
	return 0;
}

void
ipoib_tx_queue_release(struct rte_eth_dev *dev, uint16_t index)
{
	free_queue(dev->data->tx_queues[index]);
	dev->data->tx_queues[index] = NULL;
}

static int
set_started(struct rte_eth_dev *dev, uint16_t index, bool started)
{
	struct ipoib_txq *txq = dev->data->tx_queues[index];

	ipoib_gate_enter(&txq->gate);
	IPOIB_STORE(txq->started, started);
	if (!started) {
		ipoib_txq_reap(txq);
		ipoib_txq_discard(txq);
	}
	ipoib_gate_leave(&txq->gate);
	dev->data->tx_queue_state[index] =
		started ? RTE_ETH_QUEUE_STATE_STARTED : RTE_ETH_QUEUE_STATE_STOPPED;
	return 0;
}

int
ipoib_tx_queue_start(struct rte_eth_dev *dev, uint16_t index)
{
	return set_started(dev, index, true);
}

int
ipoib_tx_queue_stop(struct rte_eth_dev *dev, uint16_t index)
{
	return set_started(dev, index, false);
}

void
ipoib_txq_info_get(struct rte_eth_dev *dev, uint16_t index, struct rte_eth_txq_info *info)
{
	const struct ipoib_txq *txq = dev->data->tx_queues[index];

	info->nb_desc = txq->nb_desc;
	info->conf.tx_deferred_start = txq->deferred_start;
	info->conf.offloads = txq->offloads;
}

/* Of the UD ring. */
int
ipoib_tx_queue_count(void *queue)
{
	struct ipoib_txq *txq = queue;
	uint32_t in_flight = 0;

	if (txq->sq == NULL)
		return 0;
	ipoib_gate_enter(&txq->gate);
	ipoib_txq_reap(txq);
	if (ipoib_sq_busy(txq->sq))
		in_flight = ipoib_sq_posted(txq->sq) - txq->sq->done;
	ipoib_gate_leave(&txq->gate);
	return RTE_MIN(in_flight, (uint32_t)txq->nb_desc);
}

int
ipoib_tx_descriptor_status(void *queue, uint16_t offset)
{
	const struct ipoib_txq *txq = queue;

	if (offset >= txq->nb_desc)
		return -EINVAL;
	if (txq->sq == NULL)
		return RTE_ETH_TX_DESC_UNAVAIL;
	return offset + ipoib_tx_queue_count(queue) >= txq->nb_desc ? RTE_ETH_TX_DESC_FULL
								    : RTE_ETH_TX_DESC_DONE;
}

/* One completion stands for many packets, so more than count may be freed. */
int
ipoib_tx_done_cleanup(void *queue, uint32_t count)
{
	struct ipoib_txq *txq = queue;
	uint32_t freed;

	if (txq->sq == NULL || !ipoib_gate_try(&txq->gate))
		return 0;
	ipoib_txq_reap(txq);
	freed = ipoib_txq_free_spent(txq);
	ipoib_gate_leave(&txq->gate);
	return count != 0 ? RTE_MIN(freed, count) : freed;
}
