/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Makes a pair of QPs without the driver, and moves them through their states. */

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "selftest/bare.h"

#define CQ_ENTRIES 127
#define SEND_ENTRIES 8
#define SRQ_ENTRIES 31
#define SHORTEST_RING 4
#define RNR_FOREVER 7
#define RNR_TIMER_80_US 6
#define ACK_TIMEOUT_268_MS 16

static bool
refused(struct bare *bare, const char *what, int error)
{
	return FAIL(bare->trial, "%s is refused: %s", what, strerror(error));
}

static bool
make_cq(struct bare *bare, struct bare_cq *cq, bool direct, bool timestamps)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = CQ_ENTRIES,
		.wc_flags = timestamps ? IBV_WC_EX_WITH_COMPLETION_TIMESTAMP : 0,
	};
	struct mlx5dv_cq_init_attr size = {.comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
					   .cqe_size = sizeof(struct mlx5_cqe64)};
	struct ibv_cq_ex *made = direct ? mlx5dv_create_cq(bare->context, &attr, &size) : NULL;

	if (made != NULL)
		cq->verbs = ibv_cq_ex_to_cq(made);
	else if (!direct)
		cq->verbs = ibv_create_cq(bare->context, CQ_ENTRIES, NULL, NULL, 0);
	if (cq->verbs == NULL)
		return refused(bare, "a CQ", errno);
	return !direct ||
	       mlx5dv_init_obj(&(struct mlx5dv_obj){.cq = {cq->verbs, &cq->ring}}, MLX5DV_OBJ_CQ) ==
		       0 ||
	       refused(bare, "access to a CQ", EINVAL);
}

static bool
make_qp(struct bare *bare, struct bare_qp *qp, bool direct, struct ibv_srq *srq)
{
	struct mlx5dv_qp_init_attr no_scatter = {
		.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
		.create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE,
	};
	unsigned int max_inline = bare->conf.max_inline ?: 128;

	qp->direct = direct;
	if (!make_cq(bare, &qp->send_cq, direct, false) ||
	    !make_cq(bare, &qp->receive_cq, direct, bare->conf.timestamps))
		return false;
	/* No device attribute gives the inline limit. */
	for (; qp->qp == NULL && max_inline >= 64; max_inline /= 2) {
		struct ibv_qp_init_attr_ex attr = {
			.send_cq = qp->send_cq.verbs,
			.recv_cq = qp->receive_cq.verbs,
			.srq = srq,
			.cap = {bare->conf.max_inline != 0 ? SHORTEST_RING : BARE_SLOTS, BARE_SLOTS,
				direct ? SEND_ENTRIES : 1, 1, max_inline},
			.qp_type = bare->conf.rc ? IBV_QPT_RC : IBV_QPT_UD,
			.comp_mask = IBV_QP_INIT_ATTR_PD,
			.pd = bare->pd,
		};

		qp->qp = direct ? mlx5dv_create_qp(bare->context, &attr, &no_scatter)
				: ibv_create_qp_ex(bare->context, &attr);
		qp->max_inline = max_inline;
	}
	if (qp->qp == NULL)
		return refused(bare, "a QP", errno);
	return !direct ||
	       (mlx5dv_init_obj(&(struct mlx5dv_obj){.qp = {qp->qp, &qp->rings}}, MLX5DV_OBJ_QP) ==
			0 &&
		qp->rings.sq.wqe_cnt <= BARE_MAX_BLOCKS) ||
	       refused(bare, "access to a QP", EINVAL);
}

static bool
make_srq(struct bare *bare, bool direct)
{
	struct ibv_srq_init_attr attr = {.attr = {.max_wr = SRQ_ENTRIES, .max_sge = 1}};

	bare->srq = ibv_create_srq(bare->pd, &attr);
	if (bare->srq == NULL)
		return refused(bare, "an SRQ", errno);
	return !direct ||
	       (mlx5dv_init_obj(&(struct mlx5dv_obj){.srq = {bare->srq, &bare->list}},
				MLX5DV_OBJ_SRQ) == 0 &&
		bare->list.tail < BARE_SLOTS) ||
	       refused(bare, "access to an SRQ", EINVAL);
}

static struct ibv_ah_attr
own_port(const struct bare *bare, bool grh)
{
	const struct subject *subject = bare->trial->subject;

	return (struct ibv_ah_attr){
		.grh = {.dgid = subject->gid, .hop_limit = 1},
		.dlid = subject->attr.lid,
		.static_rate = bare->conf.rate,
		.is_global = grh || (subject->attr.flags & IBV_QPF_GRH_REQUIRED),
		.port_num = subject->port,
	};
}

bool
bare_aim(struct bare *bare, uint32_t qpn, bool grh)
{
	struct ibv_ah_attr attr = own_port(bare, grh);
	struct bare_dest *dest = &bare->dest;
	struct mlx5dv_ah vector = {0};

	if (dest->ah != NULL)
		ibv_destroy_ah(dest->ah);
	dest->qpn = qpn;
	dest->ah = ibv_create_ah(bare->pd, &attr);
	if (dest->ah == NULL)
		return refused(bare, "an address handle", errno);
	if (!bare->from.direct)
		return true;
	if (mlx5dv_init_obj(&(struct mlx5dv_obj){.ah = {dest->ah, &vector}}, MLX5DV_OBJ_AH) != 0)
		return refused(bare, "access to an address handle", EINVAL);
	dest->av = *vector.av;
	dest->av.dqp_dct = htobe32(qpn | MLX5_EXTENDED_UD_AV);
	dest->av.key.qkey.qkey = htobe32(bare->trial->subject->qkey);
	return true;
}

bool
bare_set_state(struct bare *bare, struct bare_qp *qp, enum ibv_qp_state state)
{
	int error = ibv_modify_qp(qp->qp, &(struct ibv_qp_attr){.qp_state = state}, IBV_QP_STATE);

	return error == 0 || refused(bare, "a change of the QP's state", error);
}

static bool
make_ready(struct bare *bare, struct bare_qp *qp, const struct bare_qp *peer)
{
	static const int masks[][3] = {
		{IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN},
		{IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		 IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		 IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			 IBV_QP_MAX_QP_RD_ATOMIC},
	};
	const struct subject *subject = bare->trial->subject;
	struct ibv_qp_attr attr = {
		.path_mtu = subject->attr.active_mtu,
		.qkey = subject->qkey,
		.dest_qp_num = peer->qp->qp_num,
		.ah_attr = own_port(bare, false),
		.pkey_index = subject->pkey_index,
		.min_rnr_timer = RNR_TIMER_80_US,
		.port_num = subject->port,
		.timeout = ACK_TIMEOUT_268_MS,
		.retry_cnt = 7,
		.rnr_retry = RNR_FOREVER,
	};
	int error = 0;

	for (unsigned int i = 0; error == 0 && i < RTE_DIM(masks[0]); i++) {
		attr.qp_state = IBV_QPS_INIT + i;
		error = ibv_modify_qp(qp->qp, &attr, IBV_QP_STATE | masks[bare->conf.rc][i]);
	}
	return error == 0 || refused(bare, "making a QP ready", error);
}

static bool
connect_pair(struct bare *bare)
{
	return make_ready(bare, &bare->to, &bare->from) && make_ready(bare, &bare->from, &bare->to);
}

bool
bare_restart(struct bare *bare)
{
	bare->from.blocks = 0;
	bare->posted = bare->taken = 0;
	return bare_set_state(bare, &bare->from, IBV_QPS_RESET) &&
	       bare_set_state(bare, &bare->to, IBV_QPS_RESET) && connect_pair(bare);
}

static bool
set_up(struct bare *bare)
{
	bool direct = bare->trial->direct, direct_receive = direct || bare->conf.direct_receive;
	void *memory;

	bare->context = open_adapter(bare->trial->subject);
	bare->pd = bare->context != NULL ? ibv_alloc_pd(bare->context) : NULL;
	if (bare->pd == NULL)
		return refused(bare, "a context", errno);
	memory = mmap(NULL, sizeof(*bare->memory), PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return refused(bare, "memory", errno);
	bare->memory = memory;
	fill_with_noise(bare->memory->noise, NOISE_LEN);
	bare->mr = ibv_reg_mr(bare->pd, memory, sizeof(*bare->memory),
			      IBV_ACCESS_LOCAL_WRITE |
				      (bare->conf.strict ? 0 : IBV_ACCESS_RELAXED_ORDERING));
	if (bare->mr == NULL)
		return refused(bare, "a region", errno);
	return (!bare->conf.rc || make_srq(bare, direct_receive)) &&
	       make_qp(bare, &bare->from, direct, NULL) &&
	       make_qp(bare, &bare->to, direct_receive, bare->srq) && connect_pair(bare) &&
	       bare_aim(bare, bare->to.qp->qp_num, false);
}

static void
destroy_qp(struct bare_qp *qp)
{
	if (qp->qp != NULL)
		ibv_destroy_qp(qp->qp);
	if (qp->send_cq.verbs != NULL)
		ibv_destroy_cq(qp->send_cq.verbs);
	if (qp->receive_cq.verbs != NULL)
		ibv_destroy_cq(qp->receive_cq.verbs);
}

bool
bare_with(struct trial *trial, struct bare_conf conf, bool (*fn)(struct bare *bare))
{
	struct bare bare = {.trial = trial, .conf = conf};
	bool passed = set_up(&bare) && fn(&bare);

	destroy_qp(&bare.from);
	destroy_qp(&bare.to);
	if (bare.dest.ah != NULL)
		ibv_destroy_ah(bare.dest.ah);
	if (bare.srq != NULL)
		ibv_destroy_srq(bare.srq);
	if (bare.mr != NULL)
		ibv_dereg_mr(bare.mr);
	if (bare.memory != NULL)
		munmap(bare.memory, sizeof(*bare.memory));
	if (bare.pd != NULL)
		ibv_dealloc_pd(bare.pd);
	if (bare.context != NULL)
		ibv_close_device(bare.context);
	return passed;
}
