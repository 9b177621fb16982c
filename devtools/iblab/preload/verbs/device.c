/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The commands on a context itself and on protection domains. Under the context's lock. */

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "context.h"

int
get_context(struct context *context, const struct command *command)
{
	const struct mlx5_ib_alloc_ucontext_req_v2 *request = command->vendor_in;
	struct mlx5_ib_alloc_ucontext_resp *vendor = command->vendor_out;
	struct ib_uverbs_get_context_resp *reply = command->out;
	int fd, ret;

	if (context->started)
		return -EINVAL;
	if (request->flags & MLX5_IB_ALLOC_UCTX_DEVX)
		return -EOPNOTSUPP;
	fd = event_pipe_open(&context->async, sizeof(struct ib_uverbs_async_event_desc));
	if (fd < 0)
		return fd;
	ret = engine_start(context);
	if (ret < 0) {
		close(fd);
		close(context->async.fd);
		return ret;
	}
	hca_add_object(&context->hca, &(struct iblab_object){.kind = IBLAB_OBJECT_CONTEXT});
	reply->async_fd = fd;
	reply->num_comp_vectors = context->vectors;
	/* Registers given here spare libmlx5 the dynamic ones, which need the ioctl interface. */
	*vendor = (struct mlx5_ib_alloc_ucontext_resp){
		.comp_mask = MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_CORE_CLOCK_OFFSET,
		.qp_tab_size = 1 << 24,
		.bf_reg_size = context->blueflame ? REGISTER_SIZE : 0,
		.tot_bfregs = REGISTERS,
		.cache_line_size = 64,
		.max_sq_desc_sz = MAX_SEND_WQE,
		.max_rq_desc_sz = (MAX_RECEIVE_ENTRIES + 1) * SEGMENT,
		.max_send_wqebb = MAX_QUEUE,
		.max_recv_wr = MAX_QUEUE,
		.max_srq_recv_wr = MAX_QUEUE,
		.num_ports = 1,
		.response_length = command->vendor_out_size,
		.cqe_version = 1,
		.log_uar_size = 12,
		.num_uars_per_page = 1};
	return 0;
}

int
query_device(struct context *context, const struct command *command)
{
	const struct iblab_adapter *adapter = context->hca.adapter;
	struct ib_uverbs_ex_query_device_resp *reply = command->out;
	__be64 guid;

	memcpy(&guid, adapter->port.gid + 8, sizeof(guid));
	reply->base = (struct ib_uverbs_query_device_resp){
		.fw_ver = UINT64_C(16) << 32 | 35 << 16,
		.node_guid = guid,
		.sys_image_guid = guid,
		.max_mr_size = UINT64_MAX,
		.page_size_cap = ~UINT64_C(0xfff),
		.vendor_id = 0x2c9,
		.vendor_part_id = 4119 + (adapter->kind == IBLAB_KIND_VIRTUAL),
		/* The hardware claims UD checksums too, and has none for a plain QP. */
		.device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID |
				    IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_UD_IP_CSUM,
		.max_qp = MAX_HANDLES - 1,
		.max_qp_wr = MAX_QUEUE,
		.max_sge = MAX_SEND_ENTRIES,
		.max_sge_rd = MAX_SEND_ENTRIES,
		.max_cq = MAX_HANDLES - 1,
		.max_cqe = MAX_CQE - 1,
		.max_mr = MAX_HANDLES - 1,
		.max_pd = MAX_HANDLES - 1,
		.max_qp_rd_atom = MAX_RD_ATOMIC,
		.max_qp_init_rd_atom = MAX_RD_ATOMIC,
		.max_mcast_grp = adapter->settings.max_groups,
		.max_mcast_qp_attach = 240,
		.max_total_mcast_qp_attach = 240 * adapter->settings.max_groups,
		.max_ah = INT32_MAX,
		.max_srq = MAX_HANDLES - 1,
		.max_srq_wr = MAX_QUEUE - 1,
		.max_srq_sge = MAX_RECEIVE_ENTRIES,
		.max_pkeys = IBLAB_PKEYS,
		.local_ca_ack_delay = 16,
		.phys_port_cnt = 1};
	reply->timestamp_mask = INT64_MAX;
	reply->hca_core_clock = CLOCK_KHZ;
	reply->response_length = command->out_size;
	return 0;
}

int
query_port(struct context *context, const struct command *command)
{
	const struct ib_uverbs_query_port *request = command->in;
	const struct iblab_adapter *adapter = context->hca.adapter;
	const struct iblab_port_frame *port = &adapter->port;

	if (request->port_num != 1)
		return -EINVAL;
	*(struct ib_uverbs_query_port_resp *)command->out = (struct ib_uverbs_query_port_resp){
		.port_cap_flags = adapter->capabilities,
		.max_msg_sz = IBLAB_MAX_MESSAGE,
		.bad_pkey_cntr = adapter->counters.rx_bad_pkey,
		.qkey_viol_cntr = adapter->counters.rx_bad_qkey,
		.gid_tbl_len = 1,
		.pkey_tbl_len = IBLAB_PKEYS,
		.lid = be16toh(port->lid),
		.sm_lid = be16toh(port->sm_lid),
		.state = port->state,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = port->mtu,
		.max_vl_num = 1,
		.sm_sl = port->sm_sl,
		.subnet_timeout = port->subnet_timeout,
		.active_width = 2, /* 4X */
		.active_speed = 4, /* QDR */
		.phys_state = port->phys_state,
		.link_layer = adapter->kind == IBLAB_KIND_ETHERNET ? IBV_LINK_LAYER_ETHERNET
								   : IBV_LINK_LAYER_INFINIBAND,
		.flags = adapter->kind != IBLAB_KIND_PHYSICAL ? IBV_QPF_GRH_REQUIRED : 0};
	return 0;
}

int
alloc_pd(struct context *context, const struct command *command)
{
	struct object *pd = calloc(1, sizeof(*pd));
	int ret = pd == NULL ? -ENOMEM
			     : object_add(context, pd,
					  &(struct iblab_object){.kind = IBLAB_OBJECT_PD}, 0);

	if (ret < 0) {
		free(pd);
		return ret;
	}
	((struct ib_uverbs_alloc_pd_resp *)command->out)->pd_handle = pd->handle;
	((struct mlx5_ib_alloc_pd_resp *)command->vendor_out)->pdn = pd->handle;
	return 0;
}

int
dealloc_pd(struct context *context, const struct command *command)
{
	const struct ib_uverbs_dealloc_pd *request = command->in;
	struct object *pd = object_get(context, request->pd_handle, IBLAB_OBJECT_PD);

	if (pd == NULL)
		return -EINVAL;
	if (pd->users != 0)
		return -EBUSY;
	object_remove(context, pd);
	return 0;
}
