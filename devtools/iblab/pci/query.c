/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* What the firmware says of itself and of its port. The values are assumed to be a ConnectX-5's. */

#include <stdio.h>
#include <string.h>

#include "device.h"

#define SET_ALL(message, values) set_all(message, values, ARRAY_SIZE(values))

enum capability_page {
	GENERAL = 0,
	IPOIB_OFFLOADS = 6,
	FLOW_TABLES = 7
};

enum access_register {
	PORT_MTU = 0x5003,
	PORT_SPEED = 0x5004,
	PORT_STATUS = 0x5006,
	PORT_COUNTERS = 0x5008,
	PORT_LANES = 0x500f,
	NODE_DESCRIPTION = 0x6001,
	HOST_BYTE_ORDER = 0x7004,
};

struct value {
	uint32_t field, value;
};

/*
 * ib_virt makes mlx5_ib ask for the port with commands and not with SMPs, and its own resources
 * need xrc. log_max_uctx gives DEVX, and with it a number for each context that owns something.
 */
static const struct value general[] = {
	{cmd_hca_cap__num_ports, 1},
	{cmd_hca_cap__ib_virt, 1},
	{cmd_hca_cap__log_max_qp, 18},
	{cmd_hca_cap__log_max_qp_sz, 15},
	{cmd_hca_cap__log_max_srq, 23},
	{cmd_hca_cap__log_max_srq_sz, 15},
	{cmd_hca_cap__log_max_cq, 24},
	{cmd_hca_cap__log_max_cq_sz, 22},
	{cmd_hca_cap__log_max_eq, 6},
	{cmd_hca_cap__log_max_eq_sz, 22},
	{cmd_hca_cap__log_max_mkey, 24},
	{cmd_hca_cap__log_max_mrw_sz, 64},
	{cmd_hca_cap__log_max_klm_list_size, 16},
	{cmd_hca_cap__log_max_pd, 24},
	{cmd_hca_cap__log_max_xrcd, 24},
	{cmd_hca_cap__log_max_msg, 30},
	{cmd_hca_cap__log_max_ra_req_qp, 4},
	{cmd_hca_cap__log_max_ra_res_qp, 4},
	{cmd_hca_cap__local_ca_ack_delay, 16},
	{cmd_hca_cap__max_wqe_sz_sq, 1024},
	{cmd_hca_cap__max_wqe_sz_rq, 512},
	{cmd_hca_cap__max_qp_mcg, 240},
	{cmd_hca_cap__log_max_mcg, 13},
	{cmd_hca_cap__rc, 1},
	{cmd_hca_cap__ud, 1},
	{cmd_hca_cap__xrc, 1},
	{cmd_hca_cap__pkv, 1},
	{cmd_hca_cap__qkv, 1},
	{cmd_hca_cap__set_deth_sqpn, 1},
	{cmd_hca_cap__block_lb_mc, 1},
	{cmd_hca_cap__sctr_data_cqe, 1},
	{cmd_hca_cap__cqe_version, 1},
	{cmd_hca_cap__cq_moderation, 1},
	{cmd_hca_cap__bf, 1},
	{cmd_hca_cap__log_bf_reg_size, 9},
	{cmd_hca_cap__uar_sz, 5},
	{cmd_hca_cap__log_pg_sz, 12},
	{cmd_hca_cap__stat_rate_support, 0xffff},
	{cmd_hca_cap__umr_extended_translation_offset, 1},
	{cmd_hca_cap__max_qp_cnt, 255},
	{cmd_hca_cap__vport_counters, 1},
	{cmd_hca_cap__device_frequency_khz, CLOCK_KHZ},
	{cmd_hca_cap__device_frequency_mhz, CLOCK_KHZ / 1000},
	{cmd_hca_cap__log_max_transport_domain, 16},
	{cmd_hca_cap__log_max_rq, 23},
	{cmd_hca_cap__log_max_sq, 23},
	{cmd_hca_cap__log_max_tir, 16},
	{cmd_hca_cap__log_max_tis, 16},
	{cmd_hca_cap__log_max_rmp, 23},
	{cmd_hca_cap__log_max_rqt, 16},
	{cmd_hca_cap__log_max_rqt_size, 10},
	{cmd_hca_cap__log_max_wq_sz, 15},
	{cmd_hca_cap__basic_cyclic_rcv_wqe, 1},
	{cmd_hca_cap__ipoib_basic_offloads, 1},
	{cmd_hca_cap__log_max_uctx, 16},
	{cmd_hca_cap__log_max_umem, 20},
	{cmd_hca_cap__uctx_cap, 3},
};

static const struct value offloads[] = {
	{per_protocol_networking_offload_caps__csum_cap, 1},
	{per_protocol_networking_offload_caps__max_lso_cap, 18},
	{per_protocol_networking_offload_caps__rss_ind_tbl_cap, 10},
};

/* An enhanced interface needs tables that can be chained. */
static const struct value flow_tables[] = {
	{flow_table_prop_layout__ft_support, 1},
	{flow_table_prop_layout__flow_modify_en, 1},
	{flow_table_prop_layout__modify_root, 1},
	{flow_table_prop_layout__identified_miss_table_mode, 1},
	{flow_table_prop_layout__flow_table_modify, 1},
	{flow_table_prop_layout__log_max_ft_size, 16},
	{flow_table_prop_layout__max_ft_level, 255},
	{flow_table_prop_layout__log_max_ft_num, 16},
	{flow_table_prop_layout__log_max_destination, 6},
	{flow_table_prop_layout__log_max_flow, 16},
};

static void
set_all(uint8_t *message, const struct value *values, size_t count)
{
	for (size_t i = 0; i < count; i++)
		set(message, values[i].field, values[i].value);
}

static bool
is_physical(void)
{
	return hca.adapter->kind == IBLAB_KIND_PHYSICAL;
}

enum status
query_issi(const struct command *command)
{
	set(command->out, query_issi_out__supported_issi_dw0, 1 << 1);
	return OK;
}

enum status
query_capabilities(const struct command *command)
{
	uint8_t *page = AT(command->out, query_hca_cap_out__capability);
	uint8_t *receive = AT(page, flow_table_nic_cap__flow_table_properties_nic_receive);
	uint8_t *fields = AT(receive, flow_table_prop_layout__ft_field_support);

	if (command->modifier >> 1 == GENERAL) {
		SET_ALL(page, general);
		set(page, cmd_hca_cap__vport_group_manager, is_physical());
		set(page, cmd_hca_cap__ipoib_enhanced_offloads,
		    hca.adapter->settings.enhanced_ipoib);
	} else if (command->modifier >> 1 == IPOIB_OFFLOADS) {
		SET_ALL(page, offloads);
	} else if (command->modifier >> 1 == FLOW_TABLES) {
		SET_ALL(receive, flow_tables);
		memset(fields, 0xff, 3); /* those of the outer headers */
		set(fields, flow_table_fields_supported__bth_dst_qp, 1);
	}
	return OK;
}

enum status
query_adapter(const struct command *command)
{
	uint8_t *adapter = AT(command->out, query_adapter_out__query_adapter_struct);

	set(adapter, query_adapter_param_block__ieee_vendor_id, 0x2c9);
	memcpy(AT(adapter, query_adapter_param_block__vsd_contd_psid), "IBLAB", sizeof("IBLAB"));
	return OK;
}

enum status
access_register(const struct command *command)
{
	uint8_t *data = AT(command->out, access_register_out__register_data);

	switch (get(command->in, access_register_in__register_id)) {
	case PORT_MTU:
		set(data, pmtu_reg__max_mtu, IBLAB_MTU);
		set(data, pmtu_reg__oper_mtu, 128 << hca.adapter->port.mtu);
		return OK;
	case PORT_SPEED:
		set(data, ptys_reg__ib_link_width_oper, 1 << 2); /* 4X */
		set(data, ptys_reg__ib_proto_oper, 1 << 2);	 /* QDR */
		return OK;
	case PORT_LANES:
		set(data, pvlc_reg__vl_hw_cap, 4);
		return OK;
	case NODE_DESCRIPTION:
		snprintf((char *)data, 64, "%s mlx5_%u", hca.adapter->host, hca.adapter->index);
		return OK;
	case PORT_STATUS:
	case PORT_COUNTERS:
	case HOST_BYTE_ORDER:
		return OK;
	default:
		return BAD_PARAMETER;
	}
}

enum status
query_port(const struct command *command)
{
	uint8_t *context = AT(command->out, query_hca_vport_context_out__hca_vport_context);
	const struct iblab_port_frame *port = &hca.adapter->port;
	const struct value values[] = {
		{hca_vport_context__has_smi, is_physical()},
		{hca_vport_context__grh_required, !is_physical()},
		{hca_vport_context__port_physical_state, port->phys_state},
		{hca_vport_context__port_state, port->state},
		{hca_vport_context__vport_state, port->state},
		{hca_vport_context__cap_mask1, hca.adapter->capabilities},
		{hca_vport_context__cap_mask1_field_select, UINT32_MAX},
		{hca_vport_context__lid, be16toh(port->lid)},
		{hca_vport_context__sm_lid, be16toh(port->sm_lid)},
		{hca_vport_context__sm_sl, port->sm_sl},
		{hca_vport_context__subnet_timeout, port->subnet_timeout},
	};

	SET_ALL(context, values);
	set(context, hca_vport_context__port_guid, get64(port->gid + 8));
	set(context, hca_vport_context__node_guid, get64(port->gid + 8));
	set(context, hca_vport_context__system_image_guid, get64(port->gid + 8));
	return OK;
}

enum status
query_port_state(const struct command *command)
{
	set(command->out, query_vport_state_out__state, hca.adapter->port.state == IBV_PORT_ACTIVE);
	return OK;
}

/* The other entries have only the prefix. */
enum status
query_gid(const struct command *command)
{
	set(command->out, query_hca_vport_gid_out__gids_num, 1);
	memcpy(AT(command->out, query_hca_vport_gid_out__gid), hca.adapter->port.gid,
	       get(command->in, query_hca_vport_gid_in__gid_index) == 0 ? 16 : 8);
	return OK;
}

/* The table has 128 entries, of which the subnet manager fills the first few. */
enum status
query_pkey(const struct command *command)
{
	uint32_t index = get(command->in, query_hca_vport_pkey_in__pkey_index);

	if (index < IBLAB_PKEYS)
		put32(AT(command->out, query_hca_vport_pkey_out__pkey),
		      be16toh(hca.adapter->port.pkeys[index]));
	return OK;
}

/* Multicast is counted with the rest. */
enum status
query_port_counters(const struct command *command)
{
	const struct iblab_counters *user = &hca.adapter->counters,
				    *kernel = &hca.adapter->kernel_counters;
	uint8_t *received = AT(command->out, query_vport_counter_out__received_ib_unicast);
	uint8_t *sent = AT(command->out, query_vport_counter_out__transmitted_ib_unicast);

	set(received, traffic_counter__packets, user->rx_packets + kernel->rx_packets);
	set(received, traffic_counter__octets, user->rx_bytes + kernel->rx_bytes);
	set(sent, traffic_counter__packets, user->tx_packets + kernel->tx_packets);
	set(sent, traffic_counter__octets, user->tx_bytes + kernel->tx_bytes);
	return OK;
}

enum status
query_queue_counters(const struct command *command)
{
	IBLAB_COUNT(hca.adapter, out_of_buffer_queries);
	set(command->out, query_q_counter_out__out_of_buffer, iblab_out_of_buffer(hca.adapter));
	return OK;
}
