/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Creating UD QPs and moving them through their states. Control plane. */

#include <fcntl.h>
#include <numa.h>
#include <numaif.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_malloc.h>

#include "ipoib.h"

/* A UD QP takes packets of the port's MTU, whatever the group's is. */
#define SPILL_LEN 4096

struct creation {
	struct ipoib_priv *priv;
	struct ipoib_ud_qp *channel;
	unsigned int rx_sges;
};

int
ipoib_on_socket(int socket, int (*fn)(void *arg), void *arg)
{
	struct bitmask *nodes =
		socket >= 0 && numa_available() == 0 ? numa_allocate_nodemask() : NULL;
	int policy = MPOL_DEFAULT, ret;
	bool saved = nodes != NULL && socket <= numa_max_node() &&
		     get_mempolicy(&policy, nodes->maskp, nodes->size + 1, NULL, 0) == 0;

	if (saved)
		numa_set_preferred(socket);
	ret = fn(arg);
	if (saved)
		set_mempolicy(policy, nodes->maskp, nodes->size + 1);
	if (nodes != NULL)
		numa_free_nodemask(nodes);
	return ret;
}

static int
create_spill(struct ipoib_priv *priv)
{
	/* A forked child may lose the registered pages, so nothing else may lie in them. */
	size_t page = getpagesize();
	void *memory = aligned_alloc(page, RTE_ALIGN_CEIL(SPILL_LEN, page));
	int ret;

	if (memory == NULL)
		return -ENOMEM;
	priv->ud_qps.spill = ipoib_reg_mr(priv->hca.pd, memory, SPILL_LEN, true);
	if (priv->ud_qps.spill != NULL)
		return 0;
	ret = ipoib_errno();
	free(memory);
	return ret;
}

static int
create_qp(struct ipoib_priv *priv, struct ipoib_ud_qp *channel, unsigned int rx_sges)
{
	const struct ipoib_hca *hca = &priv->hca;
	unsigned int max_inline = ipoib_args_inline_len(&priv->args);
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = channel->sq.cq.verbs,
		.recv_cq = channel->rq.cq.verbs,
		.qp_type = IBV_QPT_UD,
		.cap.max_send_wr = channel->max_depth,
		.cap.max_recv_wr = IPOIB_RX_MAX_DESC,
		.cap.max_send_sge = RTE_MIN(IPOIB_UD_MAX_SGE, hca->attr.max_sge),
		.cap.max_recv_sge = rx_sges,
		.cap.max_inline_data = max_inline,
	};
	int ret;

	channel->qp = ipoib_hca_create_qp(hca, &attr);
	if (channel->qp == NULL)
		return ipoib_errno();
	if (attr.cap.max_inline_data < max_inline && priv->ud_qps.count == 0)
		IPOIB_PORT_LOG(priv, NOTICE,
			       "the adapter inlines only %u bytes, less than inline= asks",
			       attr.cap.max_inline_data);
	ret = ipoib_rq_init(&channel->rq, hca, channel->qp, rx_sges);
	if (ret != 0)
		return ret;
	return ipoib_sq_init(&channel->sq, hca, channel->qp, &attr.cap, channel->max_depth,
			     max_inline);
}

static int
create(void *arg)
{
	const struct creation *c = arg;
	struct ipoib_ud_qp *channel = c->channel;
	const struct ipoib_hca *hca = &c->priv->hca;
	unsigned int vector = c->priv->ud_qps.count;
	int ret = c->priv->ud_qps.spill != NULL ? 0 : create_spill(c->priv);

	if (ret != 0)
		return ret;
	channel->events = ibv_create_comp_channel(hca->context);
	if (channel->events == NULL || fcntl(channel->events->fd, F_SETFL, O_NONBLOCK) != 0)
		return ipoib_errno();
	/* libmlx5 adds one entry and rounds up to a power of two; the direct path uses them all. */
	ret = ipoib_cq_create(&channel->rq.cq, hca, IPOIB_RX_MAX_DESC - hca->direct,
			      channel->events, vector);
	/* After an error every WQE completes, signalled or not. */
	if (ret == 0)
		ret = ipoib_cq_create(&channel->sq.cq, hca, channel->max_depth, NULL, vector);
	return ret != 0 ? ret : create_qp(c->priv, channel, c->rx_sges);
}

static void
destroy(struct ipoib_ud_qp *channel)
{
	if (channel->qp != NULL)
		ibv_destroy_qp(channel->qp);
	ipoib_sq_fini(&channel->sq);
	ipoib_cq_destroy(&channel->sq.cq);
	ipoib_cq_destroy(&channel->rq.cq);
	if (channel->events != NULL)
		ibv_destroy_comp_channel(channel->events);
	rte_free(channel);
}

int
ipoib_ud_qp_add(struct ipoib_priv *priv, unsigned int tx_depth, unsigned int rx_sges, int socket)
{
	struct ipoib_ud_qp *channel = rte_zmalloc_socket(NULL, sizeof(*channel), 0, socket);
	int ret = -ENOMEM;

	if (channel != NULL) {
		channel->max_depth = tx_depth;
		ret = ipoib_on_socket(socket, create, &(struct creation){priv, channel, rx_sges});
	}
	if (ret == 0) {
		priv->ud_qps.all[priv->ud_qps.count++] = channel;
		return 0;
	}
	IPOIB_PORT_LOG(priv, ERR, "cannot create queue pair %u: %s", priv->ud_qps.count,
		       ipoib_memlock_error(-ret));
	if (channel != NULL)
		destroy(channel);
	return ret;
}

void
ipoib_ud_qps_destroy(struct ipoib_priv *priv)
{
	struct ipoib_ud_qps *channels = &priv->ud_qps;

	while (channels->count > 0)
		destroy(channels->all[--channels->count]);
	if (channels->spill != NULL) {
		void *memory = channels->spill->addr;

		ibv_dereg_mr(channels->spill);
		free(memory);
		channels->spill = NULL;
	}
}

int
ipoib_ud_qp_activate(struct ipoib_priv *priv, struct ipoib_ud_qp *channel)
{
	static uint64_t logged;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.pkey_index = priv->ud_qps.pkey_index,
		.port_num = priv->hca.port,
		.qkey = priv->ud_qps.qkey,
	};
	int ret = ibv_modify_qp(channel->qp, &attr,
				IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);

	/* In this state a QP takes buffers and groups, but no packets. */
	if (ret == 0 && priv->link.disabled)
		return 0;
	attr.qp_state = IBV_QPS_RTR;
	if (ret == 0)
		ret = ibv_modify_qp(channel->qp, &attr, IBV_QP_STATE);
	attr.qp_state = IBV_QPS_RTS;
	if (ret == 0)
		ret = ibv_modify_qp(channel->qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN);
	/* A repair is tried again and again; a start that fails must always say why. */
	if (ret != 0 && (!priv->started || ipoib_log_due(&logged)))
		IPOIB_PORT_LOG(
			priv, ERR, "cannot make QP %#x ready: %s", channel->qp->qp_num,
			ret == EPERM
				? "the group's Q_Key is a privileged one: give the process CAP_NET_RAW"
				: strerror(ret));
	return -ret;
}

static int
reset(struct ipoib_ud_qp *channel)
{
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RESET};
	unsigned int lost;
	int ret;

	/* The verbs library withdraws a QP's completions when it resets it. */
	ipoib_sq_reap(&channel->sq);
	ret = ibv_modify_qp(channel->qp, &attr, IBV_QP_STATE);
	/* The buffers are about to be freed, so a passing failure is worth a second try. */
	if (ret != 0)
		ret = ibv_modify_qp(channel->qp, &attr, IBV_QP_STATE);
	lost = ipoib_sq_reset(&channel->sq);
	if (channel->txq != NULL)
		ipoib_count(channel->txq->counters, IPOIB_TX_DROP_ADAPTER, lost);
	return -ret;
}

void
ipoib_ud_qp_deactivate(struct ipoib_ud_qp *channel)
{
	reset(channel);
	ipoib_rq_stop(&channel->rq);
	channel->rx = NULL;
	channel->txq = NULL;
}

int
ipoib_ud_qp_restart(struct ipoib_priv *priv, struct ipoib_ud_qp *channel)
{
	int ret;

	if (channel->txq != NULL)
		ipoib_gate_enter(&channel->txq->gate);
	if (channel->rx != NULL)
		ipoib_gate_enter(&channel->rx->gate);
	ret = reset(channel);
	if (ret == 0)
		ret = ipoib_ud_qp_activate(priv, channel);
	if (ret == 0) {
		ipoib_rq_restart(&channel->rq);
	} else {
		/* Both rings stay shut until the next attempt. */
		channel->rq.failed = true;
		channel->sq.failed = true;
		channel->sq.only_flushed = true;
		channel->sq.first_error =
			channel->sq.wqes != NULL ? channel->sq.pi : channel->sq.posted;
	}
	if (channel->rx != NULL)
		ipoib_gate_leave(&channel->rx->gate);
	if (channel->txq != NULL)
		ipoib_gate_leave(&channel->txq->gate);
	return ret;
}

int
ipoib_ud_qps_update(struct ipoib_priv *priv)
{
	struct ipoib_ud_qps *channels = &priv->ud_qps;
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTS, .qkey = priv->link.broadcast.qkey};
	bool new_pkey = channels->pkey_index != priv->port.pkey_index;
	bool new_qkey = channels->qkey != attr.qkey;
	int ret = 0;

	channels->pkey_index = priv->port.pkey_index;
	channels->qkey = attr.qkey;
	/* A QP that is ready can change its Q_Key, but not its P_Key. */
	for (unsigned int i = 0; priv->started && (new_pkey || new_qkey) && i < channels->count;
	     i++) {
		if ((new_pkey || priv->link.disabled ||
		     ibv_modify_qp(channels->all[i]->qp, &attr, IBV_QP_STATE | IBV_QP_QKEY) != 0) &&
		    ipoib_ud_qp_restart(priv, channels->all[i]) != 0)
			ret = -EIO;
	}
	return ret;
}
