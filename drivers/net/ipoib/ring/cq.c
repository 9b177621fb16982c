/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Creating and arming completion queues. */

#include <stdlib.h>

#include "ring/cq.h"
#include "util/log.h"

/* The word of the doorbell record that arms, after the one with the consumer index. */
#define DBREC_ARM 1

void
ipoib_cq_seek(struct ipoib_cq *cq, uint32_t ci)
{
	cq->ci = ci;
	cq->next = &cq->cqes[ci & (cq->size - 1)];
	cq->op_own = MLX5_CQE_RESP_SEND << 4 | ((ci & cq->size) != 0);
}

void
ipoib_cq_map(struct ipoib_cq *cq, const struct mlx5dv_cq *ring)
{
	cq->cqes = ring->buf;
	cq->last = &cq->cqes[ring->cqe_cnt - 1];
	cq->size = ring->cqe_cnt;
	cq->dbrec = ring->dbrec;
	cq->uar = ring->cq_uar;
	cq->cqn = ring->cqn;
	ipoib_cq_seek(cq, 0);
}

static int
create_direct(struct ipoib_cq *cq, const struct ipoib_hca *hca, struct ibv_cq_init_attr_ex *attr)
{
	/* MLX5_CQE_SIZE in the environment would otherwise change the stride. */
	struct mlx5dv_cq_init_attr size = {
		.comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
		.cqe_size = sizeof(struct mlx5_cqe64),
	};
	struct ibv_cq_ex *created;
	struct mlx5dv_cq ring = {0};
	struct mlx5dv_obj obj = {.cq.out = &ring};
	int ret;

	attr->comp_mask |= IBV_CQ_INIT_ATTR_MASK_PD;
	attr->parent_domain = hca->ring_pd;
	created = mlx5dv_create_cq(hca->context, attr, &size);
	if (created == NULL)
		return ipoib_errno();
	cq->verbs = ibv_cq_ex_to_cq(created);
	obj.cq.in = cq->verbs;
	ret = mlx5dv_init_obj(&obj, MLX5DV_OBJ_CQ);
	if (ret != 0) {
		ipoib_cq_destroy(cq);
		return -abs(ret);
	}
	ipoib_cq_map(cq, &ring);
	return 0;
}

static int
create_extended(struct ipoib_cq *cq, const struct ipoib_hca *hca, struct ibv_cq_init_attr_ex *attr)
{
	attr->wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_QP_NUM | IBV_WC_EX_WITH_SRC_QP |
			 IBV_WC_EX_WITH_SLID | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
	cq->verbs = ibv_cq_ex_to_cq(ibv_create_cq_ex(hca->context, attr));
	cq->extended = cq->verbs != NULL;
	return cq->extended ? 0 : ipoib_errno();
}

/* A direct ring need not ask for timestamps: DPDK's mlx5 reads them from any CQE. */
static int
create(struct ipoib_cq *cq, const struct ipoib_hca *hca, unsigned int entries,
       struct ibv_comp_channel *channel, unsigned int vector)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = entries,
		.cq_context = cq,
		.channel = channel,
		.comp_vector = vector,
	};

	*cq = (struct ipoib_cq){0};
	if (hca->direct)
		return create_direct(cq, hca, &attr);
	if (hca->stamps && channel != NULL)
		return create_extended(cq, hca, &attr);
	cq->verbs = ibv_create_cq(hca->context, entries, cq, channel, attr.comp_vector);
	return cq->verbs != NULL ? 0 : ipoib_errno();
}

/*
 * From Linux 6.6 a vector gets its interrupt on first use (mlx5_comp_eqn_get()), and a virtual
 * function may have none left. Vector 0 always has one.
 */
int
ipoib_cq_create(struct ipoib_cq *cq, const struct ipoib_hca *hca, unsigned int entries,
		struct ibv_comp_channel *channel, unsigned int vector)
{
	int ret;

	vector %= RTE_MAX(hca->context->num_comp_vectors, 1);
	ret = create(cq, hca, entries, channel, vector);
	if (ret != 0 && ret != -ENOMEM && vector != 0) {
		IPOIB_LOG_LIMITED(NOTICE,
				  "%s refuses completion vector %u, so queues share vector 0",
				  ibv_get_device_name(hca->context->device), vector);
		ret = create(cq, hca, entries, channel, 0);
	}
	if (ret == -EINVAL)
		IPOIB_LOG_LIMITED(
			ERR,
			"%s refuses a completion queue of %u entries: set the queues up with fewer descriptors",
			ibv_get_device_name(hca->context->device), entries);
	return ret;
}

void
ipoib_cq_destroy(struct ipoib_cq *cq)
{
	if (cq->verbs != NULL)
		ibv_destroy_cq(cq->verbs);
	*cq = (struct ipoib_cq){0};
}

int
ipoib_cq_poll_stamped(struct ipoib_cq *cq, int n, struct ibv_wc *wcs, uint64_t *stamps)
{
	struct ibv_cq_ex *ex = (struct ibv_cq_ex *)cq->verbs;
	int got = 0;

	if (ibv_start_poll(ex, &(struct ibv_poll_cq_attr){0}) != 0)
		return 0;
	do {
		struct ibv_wc *wc = &wcs[got];

		*wc = (struct ibv_wc){
			.wr_id = ex->wr_id, .status = ex->status, .qp_num = ibv_wc_read_qp_num(ex)};
		if (wc->status != IBV_WC_SUCCESS)
			continue;
		wc->byte_len = ibv_wc_read_byte_len(ex);
		wc->src_qp = ibv_wc_read_src_qp(ex);
		wc->slid = ibv_wc_read_slid(ex);
		wc->wc_flags = ibv_wc_read_wc_flags(ex);
		stamps[got] = ibv_wc_read_completion_ts(ex);
	} while (++got < n && ibv_next_poll(ex) == 0);
	ibv_end_poll(ex);
	return got;
}

void
ipoib_cq_purge(struct ipoib_cq *cq)
{
	struct ibv_wc wc;

	if (cq->cqes == NULL) {
		while (ibv_poll_cq(cq->verbs, 1, &wc) > 0)
			;
		return;
	}
	while (ipoib_cq_peek(cq) != NULL)
		ipoib_cq_advance(cq, 1);
	ipoib_cq_return(cq);
}

/* As libmlx5's mlx5_arm_cq(), which cannot serve because it does not know our consumer index. */
int
ipoib_cq_arm(struct ipoib_cq *cq)
{
	uint32_t request = (cq->events & 3) << 28 | MLX5_CQ_DB_REQ_NOT | (cq->ci & 0xffffff);

	if (cq->cqes == NULL)
		return -ibv_req_notify_cq(cq->verbs, 0);
	ipoib_dbrec_write(&cq->dbrec[DBREC_ARM], request);
	ipoib_doorbell(RTE_PTR_ADD(cq->uar, MLX5_CQ_DOORBELL),
		       rte_cpu_to_be_64((uint64_t)request << 32 | cq->cqn));
	return 0;
}

static int
refuse_sleep_if_written(const uint64_t op_own, const uint64_t owner[RTE_POWER_MONITOR_OPAQUE_SZ])
{
	return ipoib_cqe_is_written(&(struct mlx5_cqe64){.op_own = op_own}, owner[0]) ? -1 : 0;
}

/* The byte that DPDK's mlx5_get_monitor_addr() watches. */
void
ipoib_cq_monitor(const struct ipoib_cq *cq, struct rte_power_monitor_cond *cond)
{
	const uint32_t ci = IPOIB_LOAD(cq->ci);

	*cond = (struct rte_power_monitor_cond){
		.addr = &cq->cqes[ci & (cq->size - 1)].op_own,
		.size = sizeof(cq->cqes->op_own),
		.fn = refuse_sleep_if_written,
		.opaque = {(ci & cq->size) != 0},
	};
}

void
ipoib_cq_take_events(struct ibv_comp_channel *channel)
{
	struct ibv_cq *verbs;
	void *cq;

	while (ibv_get_cq_event(channel, &verbs, &cq) == 0) {
		((struct ipoib_cq *)cq)->events++;
		ibv_ack_cq_events(verbs, 1);
	}
}
