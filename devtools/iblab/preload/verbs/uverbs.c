/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Decodes the commands that libibverbs writes to the device file. Application threads. */

#include <string.h>

#include "context.h"

#define PART_SIZE 512

struct handler {
	uint32_t number;
	command_fn *run;
	size_t in_size, out_size; /* of the core parts of a plain command */
	bool releases;		  /* works on a dead device, and is never made to fail */
};

#define PLAIN(NAME, name, reply_size, releases)                                                    \
	{IB_USER_VERBS_CMD_##NAME, name, sizeof(struct ib_uverbs_##name), reply_size, releases}
#define REPLY(name) sizeof(struct ib_uverbs_##name##_resp)
#define EXTENDED(NAME, name)                                                                       \
	{IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##NAME, name, 0, 0, false}

static const struct handler handlers[] = {
	PLAIN(GET_CONTEXT, get_context, REPLY(get_context), false),
	PLAIN(QUERY_DEVICE, query_device, REPLY(query_device), false),
	PLAIN(QUERY_PORT, query_port, REPLY(query_port), false),
	PLAIN(ALLOC_PD, alloc_pd, REPLY(alloc_pd), false),
	PLAIN(DEALLOC_PD, dealloc_pd, 0, true),
	PLAIN(REG_MR, reg_mr, REPLY(reg_mr), false),
	PLAIN(DEREG_MR, dereg_mr, 0, true),
	PLAIN(CREATE_COMP_CHANNEL, create_comp_channel, REPLY(create_comp_channel), false),
	PLAIN(CREATE_CQ, create_cq, REPLY(create_cq), false),
	PLAIN(DESTROY_CQ, destroy_cq, REPLY(destroy_cq), true),
	PLAIN(CREATE_QP, create_qp, REPLY(create_qp), false),
	PLAIN(QUERY_QP, query_qp, REPLY(query_qp), false),
	PLAIN(MODIFY_QP, modify_qp, 0, false),
	PLAIN(DESTROY_QP, destroy_qp, REPLY(destroy_qp), true),
	PLAIN(ATTACH_MCAST, attach_mcast, 0, false),
	PLAIN(DETACH_MCAST, detach_mcast, 0, true),
	PLAIN(CREATE_SRQ, create_srq, REPLY(create_srq), false),
	PLAIN(MODIFY_SRQ, modify_srq, 0, false),
	PLAIN(QUERY_SRQ, query_srq, REPLY(query_srq), false),
	PLAIN(DESTROY_SRQ, destroy_srq, REPLY(destroy_srq), true),
	{IB_USER_VERBS_CMD_CREATE_XSRQ, create_xsrq, sizeof(struct ib_uverbs_create_xsrq),
	 REPLY(create_srq), false},
	EXTENDED(QUERY_DEVICE, query_device),
	EXTENDED(CREATE_CQ, create_cq),
	EXTENDED(CREATE_QP, create_qp),
	EXTENDED(MODIFY_QP, modify_qp),
};

/* Where a command's parts are in the caller's memory. */
struct layout {
	const uint8_t *in;
	uint8_t *out;
	size_t in_size, vendor_in_size, out_size, vendor_out_size;
};

/*
 * A plain command counts 4-byte words and starts with the reply's address. An extended one counts
 * 8-byte words and has a second header. Vendor data follows the core part both ways.
 */
static int
lay_out(const struct handler *handler, const struct ib_uverbs_cmd_hdr *header, size_t size,
	struct layout *l)
{
	const struct ib_uverbs_ex_cmd_hdr *second = (const void *)(header + 1);

	if (handler->in_size == 0) {
		if (size < sizeof(*header) + sizeof(*second))
			return -EINVAL;
		*l = (struct layout){(const uint8_t *)(second + 1), user_pointer(second->response),
				     header->in_words * 8,	    second->provider_in_words * 8,
				     header->out_words * 8,	    second->provider_out_words * 8};
		return size == sizeof(*header) + sizeof(*second) + l->in_size + l->vendor_in_size
			       ? 0
			       : -EINVAL;
	}
	if (size < sizeof(*header) + handler->in_size || header->out_words * 4u < handler->out_size)
		return -ENOSPC;
	*l = (struct layout){.in = (const uint8_t *)(header + 1),
			     .in_size = handler->in_size,
			     .vendor_in_size = size - sizeof(*header) - handler->in_size};
	if (handler->out_size != 0) {
		l->out = user_pointer(second->response);
		l->out_size = handler->out_size;
		l->vendor_out_size = header->out_words * 4 - handler->out_size;
	}
	return 0;
}

/* Copies into zeroed room, so that a shorter structure of another release does no harm. */
static int
run(struct context *context, const struct handler *handler, const struct layout *l)
{
	_Alignas(uint64_t) uint8_t parts[4][PART_SIZE] = {0};
	struct command command = {.in = parts[0],
				  .vendor_in = parts[1],
				  .out = parts[2],
				  .vendor_out = parts[3],
				  .out_size = l->out_size,
				  .vendor_out_size = l->vendor_out_size,
				  .extended = handler->in_size == 0};
	int ret;

	if (l->in_size > PART_SIZE || l->vendor_in_size > PART_SIZE || l->out_size > PART_SIZE ||
	    l->vendor_out_size > PART_SIZE)
		return -E2BIG;
	memcpy(parts[0], l->in, l->in_size);
	memcpy(parts[1], l->in + l->in_size, l->vendor_in_size);
	ret = handler->run(context, &command);
	if (ret == 0 && l->out != NULL) {
		memcpy(l->out, parts[2], l->out_size);
		memcpy(l->out + l->out_size, parts[3], l->vendor_out_size);
	}
	return ret;
}

/* libmlx5 asks for a context several times over, and takes no failure for final. */
static bool
must_fail(struct context *context, const struct handler *handler)
{
	struct iblab_adapter *adapter = context->hca.adapter;

	if (handler->run != get_context)
		return !handler->releases &&
		       iblab_must_fail(adapter, &adapter->settings.fail_verbs);
	if (!context->asked)
		context->refused = iblab_must_fail(adapter, &adapter->settings.fail_verbs);
	context->asked = true;
	return context->refused;
}

ssize_t
uverbs_write(struct context *context, const void *data, size_t size)
{
	const struct ib_uverbs_cmd_hdr *header = data;
	const struct handler *handler = NULL;
	struct layout layout;
	int ret;

	if (size < sizeof(*header))
		return -EINVAL;
	IBLAB_COUNT(context->hca.adapter, verbs_commands);
	for (size_t i = 0; i < ARRAY_SIZE(handlers); i++)
		if (handlers[i].number == header->command)
			handler = &handlers[i];
	if (handler == NULL)
		return -EOPNOTSUPP;
	if (context->hca.health == IBLAB_REMOVED ||
	    (context->hca.health == IBLAB_FATAL && !handler->releases))
		return -EIO;
	if (!context->started && handler->run != get_context)
		return -EINVAL;
	if (must_fail(context, handler))
		return -ENOMEM;
	ret = lay_out(handler, header, size, &layout);
	if (ret < 0)
		return ret;
	/* What was rung before the command takes effect before it. */
	doorbells_poll(context);
	ret = run(context, handler, &layout);
	if (context->started)
		engine_kick(context);
	return ret < 0 ? ret : (ssize_t)size;
}
