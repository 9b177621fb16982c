/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Making and destroying QPs, and their multicast attachments. Under the context's lock. */

#include <stdlib.h>
#include <string.h>

#include "context.h"

#define FIRST_MLID 0xc000
#define PERMISSIVE_LID 0xffff

struct qp *
qp_get(const struct context *context, uint32_t handle)
{
	struct qp *qp = object_get(context, handle, IBLAB_OBJECT_UD_QP);

	return qp != NULL ? qp : object_get(context, handle, IBLAB_OBJECT_RC_QP);
}

static struct ib_uverbs_ex_create_qp
read_request(const struct command *command)
{
	const struct ib_uverbs_create_qp *plain = command->in;
	struct ib_uverbs_ex_create_qp request = {0};

	if (command->extended)
		return *(const struct ib_uverbs_ex_create_qp *)command->in;
	memcpy(&request, &plain->user_handle, offsetof(struct ib_uverbs_ex_create_qp, comp_mask));
	return request;
}

static int
check_request(const struct context *context, const struct ib_uverbs_ex_create_qp *request,
	      const struct mlx5_ib_create_qp *vendor)
{
	const struct iblab_settings *settings = &context->hca.adapter->settings;

	if ((request->qp_type != IBV_QPT_UD && request->qp_type != IBV_QPT_RC) ||
	    (request->create_flags & ~IBV_QP_CREATE_BLOCK_SELF_MCAST_LB) != 0 ||
	    request->comp_mask != 0 || (vendor->flags & MLX5_QP_FLAG_SIGNATURE) ||
	    context->hca.adapter->kind == IBLAB_KIND_ETHERNET)
		return -EOPNOTSUPP;
	if (request->max_send_sge > MAX_SEND_ENTRIES ||
	    (!request->is_srq && request->max_recv_sge > MAX_RECEIVE_ENTRIES) ||
	    vendor->sq_wqe_count > MAX_QUEUE || vendor->rq_wqe_count > MAX_QUEUE)
		return -EINVAL;
	if (request->max_inline_data > settings->granted_inline ||
	    request->max_send_sge > settings->granted_send_sge ||
	    (!request->is_srq && request->max_recv_sge > settings->granted_recv_sge))
		return -EINVAL;
	return 0;
}

static int
find_parts(const struct context *context, const struct ib_uverbs_ex_create_qp *request,
	   struct qp *qp)
{
	qp->pd = object_get(context, request->pd_handle, IBLAB_OBJECT_PD);
	qp->send_cq = object_get(context, request->send_cq_handle, IBLAB_OBJECT_CQ);
	qp->receive_cq = object_get(context, request->recv_cq_handle, IBLAB_OBJECT_CQ);
	if (request->is_srq)
		qp->srq = object_get(context, request->srq_handle, IBLAB_OBJECT_SRQ);
	if (qp->pd == NULL || qp->send_cq == NULL || qp->receive_cq == NULL ||
	    (request->is_srq && qp->srq == NULL))
		return -EINVAL;
	return 0;
}

static void
count_uses(struct qp *qp, int change)
{
	qp->pd->users += change;
	qp->send_cq->object.users += change;
	qp->receive_cq->object.users += change;
	if (qp->srq != NULL)
		qp->srq->object.users += change;
}

/* The buffer holds the receive queue, then the send queue. */
static int
set_up(struct context *context, struct qp *qp, const struct ib_uverbs_ex_create_qp *request,
       const struct mlx5_ib_create_qp *vendor)
{
	size_t receive_bytes = (size_t)vendor->rq_wqe_count << vendor->rq_wqe_shift;
	bool ud = request->qp_type == IBV_QPT_UD;

	qp->object.user_handle = request->user_handle;
	qp->record = user_pointer(vendor->db_addr);
	qp->user_index = vendor->uidx;
	qp->scatter_to_cqe = !ud && (vendor->flags & MLX5_QP_FLAG_SCATTER_CQE);
	qp->block_own_multicast = request->create_flags & IBV_QP_CREATE_BLOCK_SELF_MCAST_LB;
	qp->attr.sq_sig_all = request->sq_sig_all;
	qp->rq.ring = user_pointer(vendor->buf_addr);
	qp->rq.size = vendor->rq_wqe_count;
	qp->rq.stride = 1u << vendor->rq_wqe_shift;
	qp->sq.ring = qp->rq.ring + receive_bytes;
	qp->sq.size = vendor->sq_wqe_count;
	qp->sq.sent = calloc(qp->sq.size + 1, sizeof(*qp->sq.sent));
	if (qp->sq.sent == NULL)
		return -ENOMEM;
	return object_add(
		context, &qp->object,
		&(struct iblab_object){.kind = ud ? IBLAB_OBJECT_UD_QP : IBLAB_OBJECT_RC_QP},
		receive_bytes + (size_t)qp->sq.size * MLX5_SEND_WQE_BB);
}

int
create_qp(struct context *context, const struct command *command)
{
	struct ib_uverbs_ex_create_qp request = read_request(command);
	struct mlx5_ib_create_qp_resp *vendor_reply = command->vendor_out;
	struct ib_uverbs_ex_create_qp_resp *reply = command->out;
	int ret = check_request(context, &request, command->vendor_in);
	struct qp *qp;

	if (ret < 0)
		return ret;
	qp = calloc(1, sizeof(*qp));
	if (qp == NULL)
		return -ENOMEM;
	ret = find_parts(context, &request, qp);
	if (ret == 0)
		ret = set_up(context, qp, &request, command->vendor_in);
	if (ret < 0) {
		qp_free_parts(qp);
		free(qp);
		return ret;
	}
	count_uses(qp, 1);
	qp_insert(&context->hca, qp);
	vendor_reply->bfreg_index = doorbell_assign(context, qp);
	reply->base = (struct ib_uverbs_create_qp_resp){.qp_handle = qp->object.handle,
							.qpn = qp->number,
							.max_send_wr = request.max_send_wr,
							.max_recv_wr = request.max_recv_wr,
							.max_send_sge = request.max_send_sge,
							.max_recv_sge = request.max_recv_sge,
							.max_inline_data = request.max_inline_data};
	reply->response_length = command->out_size;
	return 0;
}

int
destroy_qp(struct context *context, const struct command *command)
{
	struct qp *qp =
		qp_get(context, ((const struct ib_uverbs_destroy_qp *)command->in)->qp_handle);

	if (qp == NULL)
		return -EINVAL;
	if (!LIST_EMPTY(&qp->attachments))
		return -EBUSY;
	((struct ib_uverbs_destroy_qp_resp *)command->out)->events_reported =
		async_events_read(context, &qp->object);
	qp_remove(&context->hca, qp);
	LIST_REMOVE(qp, by_register);
	count_uses(qp, -1);
	object_remove(context, &qp->object);
	return 0;
}

int
attach_mcast(struct context *context, const struct command *command)
{
	const struct ib_uverbs_attach_mcast *request = command->in;
	struct qp *qp = object_get(context, request->qp_handle, IBLAB_OBJECT_UD_QP);

	if (qp == NULL || request->gid[0] != 0xff || request->mlid < FIRST_MLID ||
	    request->mlid == PERMISSIVE_LID)
		return -EINVAL;
	return qp_attach(&context->hca, qp, request->gid, request->mlid);
}

int
detach_mcast(struct context *context, const struct command *command)
{
	const struct ib_uverbs_detach_mcast *request = command->in;
	struct qp *qp = object_get(context, request->qp_handle, IBLAB_OBJECT_UD_QP);

	return qp != NULL ? qp_detach(&context->hca, qp, request->gid, request->mlid) : -EINVAL;
}
