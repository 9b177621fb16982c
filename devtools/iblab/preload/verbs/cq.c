/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The commands on completion queues. Under the context's lock. */

#include <stdlib.h>

#include "context.h"

#define RECORD_ARM 1

static struct ib_uverbs_ex_create_cq
read_request(const struct command *command)
{
	const struct ib_uverbs_create_cq *plain = command->in;

	if (command->extended)
		return *(const struct ib_uverbs_ex_create_cq *)command->in;
	return (struct ib_uverbs_ex_create_cq){.user_handle = plain->user_handle,
					       .cqe = plain->cqe,
					       .comp_vector = plain->comp_vector,
					       .comp_channel = plain->comp_channel};
}

int
create_cq(struct context *context, const struct command *command)
{
	struct ib_uverbs_ex_create_cq request = read_request(command);
	const struct mlx5_ib_create_cq *vendor = command->vendor_in;
	struct ib_uverbs_ex_create_cq_resp *reply = command->out;
	struct channel *channel = channel_of(context, request.comp_channel);
	struct cq *cq;
	int ret;

	if (request.comp_vector >= context->hca.adapter->settings.granted_vectors)
		return -ENOSPC;
	if (request.comp_vector >= context->vectors || request.cqe >= MAX_CQE ||
	    (request.comp_channel >= 0 && channel == NULL))
		return -EINVAL;
	if (vendor->cqe_comp_en || vendor->flags != 0)
		return -EOPNOTSUPP;
	cq = malloc(sizeof(*cq));
	if (cq == NULL)
		return -ENOMEM;
	*cq = (struct cq){.object.user_handle = request.user_handle,
			  .channel = channel,
			  .ring = user_pointer(vendor->buf_addr),
			  .record = user_pointer(vendor->db_addr),
			  .size = request.cqe + 1,
			  .stride = vendor->cqe_size,
			  .vector = request.comp_vector,
			  .answered_arm = -1,
			  .ignore_overrun = request.flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN};
	ret = object_add(context, &cq->object,
			 &(struct iblab_object){.kind = IBLAB_OBJECT_CQ, .number = cq->vector},
			 (size_t)cq->size * cq->stride);
	if (ret < 0) {
		free(cq);
		return ret;
	}
	if (channel != NULL) {
		cq->record[RECORD_ARM] = NEVER_ARMED;
		cq->arm = cq->record + RECORD_ARM;
		channel->object.users++;
		LIST_INSERT_HEAD(&context->hca.event_cqs, cq, entry);
	}
	reply->base.cq_handle = cq->object.handle;
	reply->base.cqe = request.cqe;
	reply->response_length = command->out_size;
	((struct mlx5_ib_create_cq_resp *)command->vendor_out)->cqn = cq->object.handle;
	return 0;
}

int
destroy_cq(struct context *context, const struct command *command)
{
	const struct ib_uverbs_destroy_cq *request = command->in;
	struct cq *cq = object_get(context, request->cq_handle, IBLAB_OBJECT_CQ);
	struct ib_uverbs_destroy_cq_resp *reply = command->out;

	if (cq == NULL)
		return -EINVAL;
	if (cq->object.users != 0)
		return -EBUSY;
	if (cq->channel != NULL) {
		reply->comp_events_reported =
			cq->events -
			event_pipe_withdraw(&cq->channel->pipe, cq->object.user_handle);
		LIST_REMOVE(cq, entry);
		channel_release(context, cq->channel);
	}
	reply->async_events_reported = async_events_read(context, &cq->object);
	object_remove(context, &cq->object);
	return 0;
}
