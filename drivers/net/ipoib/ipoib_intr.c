/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Rx interrupts. A queue sleeps on an epoll descriptor of its own, which holds the completion
 * channels of its receiver's rings and an eventfd for what no adapter event announces: packets
 * that were there before arming, or that another queue has handed over.
 */

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_interrupts.h>

#include "ipoib_ethdev.h"

static int
add_fd(const struct ipoib_rxq *rxq, int fd, struct ibv_comp_channel *channel)
{
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = channel};

	return epoll_ctl(rxq->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0 ? 0 : -errno;
}

static int
open_queue(const struct ipoib_priv *priv, struct ipoib_rxq *rxq)
{
	struct rte_intr_handle *handle = priv->dev->intr_handle;
	int ret;

	rxq->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (rxq->epoll_fd < 0)
		return -errno;
	rxq->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	rxq->own.wake_fd = rxq->wake_fd;
	ret = rxq->wake_fd >= 0 ? add_fd(rxq, rxq->wake_fd, NULL) : -errno;
	for (unsigned int i = 0; ret == 0 && i < priv->ud_qps.count; i++) {
		struct ipoib_ud_qp *ud = priv->ud_qps.all[i];

		if (ud->rx == rxq->rx)
			ret = add_fd(rxq, ud->events->fd, ud->events);
	}
	if (ret == 0)
		ret = rte_intr_vec_list_index_set(handle, rxq->index,
						  RTE_INTR_VEC_RXTX_OFFSET + rxq->index);
	return ret == 0 ? rte_intr_efds_index_set(handle, rxq->index, rxq->epoll_fd) : ret;
}

int
ipoib_intr_start(struct ipoib_priv *priv)
{
	struct rte_intr_handle *handle;
	int ret = -ENOMEM;

	if (!priv->dev->data->dev_conf.intr_conf.rxq || priv->nb_rxqs == 0)
		return 0;
	handle = rte_intr_instance_alloc(RTE_INTR_INSTANCE_F_PRIVATE);
	priv->dev->intr_handle = handle;
	/* EAL leaves descriptors of this type for the driver to read. */
	if (handle != NULL && rte_intr_type_set(handle, RTE_INTR_HANDLE_EXT) == 0 &&
	    rte_intr_event_list_update(handle, priv->nb_rxqs) == 0 &&
	    rte_intr_vec_list_alloc(handle, NULL, priv->nb_rxqs) == 0)
		ret = rte_intr_nb_efd_set(handle, priv->nb_rxqs);
	for (unsigned int i = 0; ret == 0 && i < priv->nb_rxqs; i++)
		ret = open_queue(priv, priv->rxqs[i]);
	if (ret != 0)
		IPOIB_PORT_LOG(priv, ERR, "cannot set up Rx interrupts: %s", strerror(-ret));
	return ret;
}

static void
close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

void
ipoib_intr_stop(struct ipoib_priv *priv)
{
	struct rte_intr_handle *handle = priv->dev->intr_handle;

	if (handle == NULL)
		return;
	rte_intr_free_epoll_fd(handle);
	rte_intr_vec_list_free(handle);
	rte_intr_instance_free(handle);
	priv->dev->intr_handle = NULL;
	for (unsigned int i = 0; i < priv->nb_rxqs; i++) {
		close_fd(&priv->rxqs[i]->epoll_fd);
		close_fd(&priv->rxqs[i]->wake_fd);
		priv->rxqs[i]->sleeping = false;
	}
	/* An event that names a CQ must not outlive it. */
	for (unsigned int i = 0; i < priv->ud_qps.count; i++)
		ipoib_cq_take_events(priv->ud_qps.all[i]->events);
}

/* Returns whether the adapter had raised any, which disarms its CQ. */
static bool
take_events(const struct ipoib_rxq *rxq)
{
	struct epoll_event events[IPOIB_MAX_QUEUES + 1];
	int n = epoll_wait(rxq->epoll_fd, events, RTE_DIM(events), 0);
	bool raised = false;
	eventfd_t count;

	for (int i = 0; i < n; i++) {
		raised |= events[i].data.ptr != NULL;
		if (events[i].data.ptr != NULL)
			ipoib_cq_take_events(events[i].data.ptr);
		else
			eventfd_read(rxq->wake_fd, &count);
	}
	return raised;
}

/* Verbs promise an event only for a completion that comes after arming. */
static int
arm(struct ipoib_rxq *rxq)
{
	struct ipoib_receiver *rx = rxq->rx;
	int ret = 0;

	for (unsigned int i = 0; ret == 0 && i < rx->nb_rings; i++)
		ret = ipoib_cq_arm(&rx->rings[i]->cq);
	if (ipoib_receiver_count(rx, 1) > 0 || ipoib_inbox_count(rxq->inbox) > 0 ||
	    (rxq->handover != NULL && !rte_ring_empty(rxq->handover)))
		eventfd_write(rxq->wake_fd, 1);
	return ret;
}

int
ipoib_rx_intr_enable(struct rte_eth_dev *dev, uint16_t index)
{
	struct ipoib_rxq *rxq = dev->data->rx_queues[index];
	int ret;

	if (rxq == NULL || rxq->epoll_fd < 0)
		return -EINVAL;
	ipoib_gate_enter(&rxq->rx->gate);
	take_events(rxq);
	rte_atomic_store_explicit(&rxq->sleeping, true, rte_memory_order_seq_cst);
	ret = arm(rxq);
	ipoib_gate_leave(&rxq->rx->gate);
	return ret;
}

int
ipoib_rx_intr_disable(struct rte_eth_dev *dev, uint16_t index)
{
	struct ipoib_rxq *rxq = dev->data->rx_queues[index];
	const struct ipoib_spread *spread;
	int ret = 0;

	if (rxq == NULL || rxq->epoll_fd < 0)
		return -EINVAL;
	spread = rxq->rx->spread;
	ipoib_gate_enter(&rxq->rx->gate);
	IPOIB_STORE(rxq->sleeping, false);
	/* Queues that share the event must not come to depend on this one being polled. */
	if (take_events(rxq) && spread != NULL) {
		for (unsigned int i = 0; i < spread->nb_queues; i++) {
			if (spread->lanes[i].rxq->sleeping) {
				ret = arm(spread->lanes[i].rxq);
				break;
			}
		}
	}
	ipoib_gate_leave(&rxq->rx->gate);
	return ret;
}
