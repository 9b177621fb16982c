/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* A QP's states and attributes. Application threads, under the context's lock. */

#include "context.h"

/* By transport: UD, then RC. */
struct transition {
	enum ibv_qp_state from, to;
	uint32_t required[2], optional[2];
};

#define RC_TO_RTR                                                                                  \
	(IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |                           \
	 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define RC_TO_RTS                                                                                  \
	(IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |                    \
	 IBV_QP_MAX_QP_RD_ATOMIC)
#define UD_INIT (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY)
#define RC_INIT (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define UD_RUNNING (IBV_QP_CUR_STATE | IBV_QP_QKEY)
#define RC_RUNNING (IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER)

/* Alternate paths and SQD are not modelled. Any state leads to RESET, and all but that to ERR. */
static const struct transition transitions[] = {
	{IBV_QPS_RESET, IBV_QPS_INIT, {UD_INIT, RC_INIT}, {0, 0}},
	{IBV_QPS_INIT, IBV_QPS_INIT, {0, 0}, {UD_INIT, RC_INIT}},
	{IBV_QPS_INIT,
	 IBV_QPS_RTR,
	 {0, RC_TO_RTR},
	 {IBV_QP_PKEY_INDEX | IBV_QP_QKEY, IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS}},
	{IBV_QPS_RTR, IBV_QPS_RTS, {IBV_QP_SQ_PSN, RC_TO_RTS}, {UD_RUNNING, RC_RUNNING}},
	{IBV_QPS_RTS, IBV_QPS_RTS, {0, 0}, {UD_RUNNING, RC_RUNNING}},
	{IBV_QPS_SQE, IBV_QPS_RTS, {0, 0}, {UD_RUNNING, 0}},
};

static bool
mask_fits(const struct qp *qp, enum ibv_qp_state from, enum ibv_qp_state to, uint32_t mask)
{
	int rc = !qp_is_ud(qp);

	mask &= ~IBV_QP_STATE;
	if (to == IBV_QPS_RESET || to == IBV_QPS_ERR)
		return mask == 0 && (to == IBV_QPS_RESET || from != IBV_QPS_RESET);
	for (size_t i = 0; i < ARRAY_SIZE(transitions); i++) {
		const struct transition *t = &transitions[i];

		/* The adapter refuses a command for a state that the QP has left by itself. */
		if (t->from == from && t->to == to)
			return from == qp->state && (mask & ~t->optional[rc]) == t->required[rc];
	}
	return false;
}

static bool
values_fit(const struct context *context, const struct ib_uverbs_modify_qp *r)
{
	uint32_t mask = r->attr_mask;
	bool grh_required = context->hca.adapter->kind == IBLAB_KIND_VIRTUAL;

	return !((mask & IBV_QP_PORT) && r->port_num != 1) &&
	       !((mask & IBV_QP_PKEY_INDEX) && r->pkey_index >= IBLAB_PKEYS) &&
	       !((mask & IBV_QP_PATH_MTU) &&
		 (r->path_mtu < IBV_MTU_256 || r->path_mtu > IBV_MTU_4096)) &&
	       !((mask & IBV_QP_MAX_QP_RD_ATOMIC) && r->max_rd_atomic > MAX_RD_ATOMIC) &&
	       !((mask & IBV_QP_MAX_DEST_RD_ATOMIC) && r->max_dest_rd_atomic > MAX_RD_ATOMIC) &&
	       !((mask & IBV_QP_AV) &&
		 (r->dest.port_num != 1 ||
		  (r->dest.is_global ? r->dest.sgid_index != 0 : grh_required)));
}

static void
store(struct qp *qp, const struct ib_uverbs_modify_qp *r)
{
	struct ib_uverbs_query_qp_resp *attr = &qp->attr;

#define STORE(bit, field, value) (attr->field = r->attr_mask & IBV_QP_##bit ? (value) : attr->field)
	STORE(ACCESS_FLAGS, qp_access_flags, r->qp_access_flags);
	STORE(PKEY_INDEX, pkey_index, r->pkey_index);
	STORE(PORT, port_num, r->port_num);
	STORE(QKEY, qkey, r->qkey);
	STORE(AV, dest, r->dest);
	STORE(PATH_MTU, path_mtu, r->path_mtu);
	STORE(TIMEOUT, timeout, r->timeout & 31);
	STORE(RETRY_CNT, retry_cnt, r->retry_cnt & 7);
	STORE(RNR_RETRY, rnr_retry, r->rnr_retry & 7);
	STORE(MAX_QP_RD_ATOMIC, max_rd_atomic, r->max_rd_atomic);
	STORE(MIN_RNR_TIMER, min_rnr_timer, r->min_rnr_timer & 31);
	STORE(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, r->max_dest_rd_atomic);
	STORE(DEST_QPN, dest_qp_num, r->dest_qp_num & 0xffffff);
#undef STORE
	if (r->attr_mask & IBV_QP_RQ_PSN)
		qp->rq.psn = r->rq_psn & PSN_MASK;
	if (r->attr_mask & IBV_QP_SQ_PSN)
		qp->sq.psn = r->sq_psn & PSN_MASK;
}

int
modify_qp(struct context *context, const struct command *command)
{
	const struct ib_uverbs_modify_qp *request = command->in;
	struct qp *qp = qp_get(context, request->qp_handle);
	uint32_t mask = request->attr_mask;
	enum ibv_qp_state from, to;

	if (qp == NULL)
		return -EINVAL;
	/* Such a Q_Key is for privileged users, and the model takes its user for an ordinary one.
	 */
	if ((mask & IBV_QP_QKEY) && request->qkey >> 31)
		return -EPERM;
	from = mask & IBV_QP_CUR_STATE ? request->cur_qp_state : qp->known_state;
	to = mask & IBV_QP_STATE ? request->qp_state : from;
	if (!mask_fits(qp, from, to, mask) || !values_fit(context, request))
		return -EINVAL;
	store(qp, request);
	if (from == IBV_QPS_SQE && to == IBV_QPS_RTS)
		send_flush(&context->hca, qp);
	qp->state = qp->known_state = to;
	if (to == IBV_QPS_RESET) {
		uint16_t consumed = FLAW(&context->hca, qp, reset) ? qp->rq.consumed : 0;

		qp_reset(qp);
		qp->rq.consumed = consumed;
	}
	if (to == IBV_QPS_ERR)
		qp_fail(&context->hca, qp);
	((struct ib_uverbs_ex_modify_qp_resp *)command->out)->response_length = command->out_size;
	return 0;
}

int
query_qp(struct context *context, const struct command *command)
{
	struct qp *qp =
		qp_get(context, ((const struct ib_uverbs_query_qp *)command->in)->qp_handle);
	struct ib_uverbs_query_qp_resp *reply = command->out;

	if (qp == NULL)
		return -EINVAL;
	qp->known_state = qp->state;
	*reply = qp->attr;
	reply->qp_state = reply->cur_qp_state = qp->state;
	reply->sq_psn = qp->sq.psn;
	reply->rq_psn = qp->rq.psn;
	reply->max_recv_wr = qp->rq.size;
	reply->max_recv_sge = qp->rq.stride / SEGMENT;
	if (qp_is_ud(qp))
		reply->path_mtu = IBV_MTU_4096;
	return 0;
}
