/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The commands on shared receive queues. Application threads, under the context's lock. */

#include <stdlib.h>

#include "context.h"

static int
create(struct context *context, const struct command *command,
       const struct ib_uverbs_create_srq *request)
{
	struct object *pd = object_get(context, request->pd_handle, IBLAB_OBJECT_PD);
	const struct mlx5_ib_create_srq *vendor = command->vendor_in;
	uint32_t stride = 2 * SEGMENT;
	struct srq *srq;
	int ret;

	if (pd == NULL || request->max_wr >= MAX_QUEUE || request->max_sge > MAX_RECEIVE_ENTRIES)
		return -EINVAL;
	while (stride < (request->max_sge + 1) * SEGMENT)
		stride *= 2;
	srq = malloc(sizeof(*srq));
	if (srq == NULL)
		return -ENOMEM;
	*srq = (struct srq){.object.user_handle = request->user_handle,
			    .pd = pd,
			    .ring = user_pointer(vendor->buf_addr),
			    .record = user_pointer(vendor->db_addr),
			    .size = request->max_wr + 1,
			    .stride = stride,
			    .entries = request->max_sge};
	ret = object_add(context, &srq->object, &(struct iblab_object){.kind = IBLAB_OBJECT_SRQ},
			 (size_t)srq->size * stride);
	if (ret < 0) {
		free(srq);
		return ret;
	}
	pd->users++;
	*(struct ib_uverbs_create_srq_resp *)command->out = (struct ib_uverbs_create_srq_resp){
		srq->object.handle, request->max_wr, request->max_sge, srq->object.handle};
	((struct mlx5_ib_create_srq_resp *)command->vendor_out)->srqn = srq->object.handle;
	return 0;
}

int
create_srq(struct context *context, const struct command *command)
{
	return create(context, command, command->in);
}

int
create_xsrq(struct context *context, const struct command *command)
{
	const struct ib_uverbs_create_xsrq *request = command->in;

	if (request->srq_type != IBV_SRQT_BASIC)
		return -EOPNOTSUPP;
	return create(context, command,
		      &(struct ib_uverbs_create_srq){.user_handle = request->user_handle,
						     .pd_handle = request->pd_handle,
						     .max_wr = request->max_wr,
						     .max_sge = request->max_sge});
}

int
modify_srq(struct context *context, const struct command *command)
{
	const struct ib_uverbs_modify_srq *request = command->in;
	struct srq *srq = object_get(context, request->srq_handle, IBLAB_OBJECT_SRQ);

	if (srq == NULL || request->attr_mask != IBV_SRQ_LIMIT || request->srq_limit >= srq->size)
		return -EINVAL;
	srq->limit = request->srq_limit;
	return 0;
}

int
query_srq(struct context *context, const struct command *command)
{
	const struct ib_uverbs_query_srq *request = command->in;
	const struct srq *srq = object_get(context, request->srq_handle, IBLAB_OBJECT_SRQ);

	if (srq == NULL)
		return -EINVAL;
	*(struct ib_uverbs_query_srq_resp *)command->out = (struct ib_uverbs_query_srq_resp){
		.max_wr = srq->size - 1, .max_sge = srq->entries, .srq_limit = srq->limit};
	return 0;
}

int
destroy_srq(struct context *context, const struct command *command)
{
	const struct ib_uverbs_destroy_srq *request = command->in;
	struct srq *srq = object_get(context, request->srq_handle, IBLAB_OBJECT_SRQ);

	if (srq == NULL)
		return -EINVAL;
	if (srq->object.users != 0)
		return -EBUSY;
	((struct ib_uverbs_destroy_srq_resp *)command->out)->events_reported =
		async_events_read(context, &srq->object);
	srq->pd->users--;
	object_remove(context, &srq->object);
	return 0;
}
