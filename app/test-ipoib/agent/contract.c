/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The ethdev calls that few programs make. Main thread. */

#include <errno.h>

#include <rte_dev.h>
#include <rte_ethdev.h>
#include <rte_mtr.h>
#include <rte_power_intrinsics.h>
#include <rte_tm.h>

#include "agent.h"

/* Makes a call on the port, and replies with its result under its name. */
#define TRY(call, ...) reply_int(#call, call(arg_port(), ##__VA_ARGS__))
#define BLANK(type) (&(struct type){0})

/* One call of each kind that the driver refuses. */
AGENT_COMMAND(try_the_rest)
{
	struct rte_eth_udp_tunnel vxlan = {.udp_port = 4789,
					   .prot_type = RTE_ETH_TUNNEL_TYPE_VXLAN};
	uint32_t word = 0;

	TRY(rte_eth_dev_set_vlan_ether_type, RTE_ETH_VLAN_TYPE_OUTER, RTE_ETHER_TYPE_QINQ);
	TRY(rte_eth_dev_set_vlan_pvid, 1, 1);
	TRY(rte_eth_dev_priority_flow_ctrl_set, BLANK(rte_eth_pfc_conf));
	TRY(rte_eth_dev_priority_flow_ctrl_queue_info_get, BLANK(rte_eth_pfc_queue_info));
	TRY(rte_eth_dev_get_dcb_info, BLANK(rte_eth_dcb_info));
	TRY(rte_eth_dev_uc_all_hash_table_set, 1);
	TRY(rte_eth_dev_udp_tunnel_port_add, &vxlan);
	TRY(rte_eth_timesync_enable);
	TRY(rte_eth_led_on);
	TRY(rte_eth_fec_get, &word);
	TRY(rte_eth_dev_get_reg_info, BLANK(rte_dev_reg_info));
	TRY(rte_eth_dev_get_eeprom_length);
	TRY(rte_eth_dev_get_module_info, BLANK(rte_eth_dev_module_info));
	TRY(rte_eth_set_queue_rate_limit, 0, 100);
	TRY(rte_eth_dev_hairpin_capability_get, BLANK(rte_eth_hairpin_cap));
	TRY(rte_eth_representor_info_get, NULL);
	TRY(rte_eth_rx_avail_thresh_set, 0, 50);
	TRY(rte_eth_cman_info_get, BLANK(rte_eth_cman_info));
	TRY(rte_eth_ip_reassembly_capability_get, BLANK(rte_eth_ip_reassembly_params));
	TRY(rte_eth_buffer_split_get_supported_hdr_ptypes, &word, 1);
	TRY(rte_mtr_capabilities_get, BLANK(rte_mtr_capabilities), BLANK(rte_mtr_error));
	TRY(rte_tm_capabilities_get, BLANK(rte_tm_capabilities), BLANK(rte_tm_error));
	return 0;
}

/* Returns the mode, after setting it if one is given. */
AGENT_COMMAND(flow_control)
{
	struct rte_eth_fc_conf conf = {.mode = arg_int("mode", RTE_ETH_FC_FULL)};
	int ret = arg_given("mode") ? rte_eth_dev_flow_ctrl_set(arg_port(), &conf) : 0;

	if (ret == 0)
		ret = rte_eth_dev_flow_ctrl_get(arg_port(), &conf);
	return ret != 0 ? ret : (int)conf.mode;
}

/* Returns the mask in force. */
AGENT_COMMAND(set_vlan_offload)
{
	int ret = rte_eth_dev_set_vlan_offload(arg_port(), arg_int("mask", 0));

	return ret != 0 ? ret : rte_eth_dev_get_vlan_offload(arg_port());
}

AGENT_COMMAND(vlan_filter)
{
	return rte_eth_dev_vlan_filter(arg_port(), arg_int("vlan", 0), arg_int("on", 1));
}

/* Returns those of the features that the port delivers. */
AGENT_COMMAND(negotiate_metadata)
{
	uint64_t features = arg_int("features", 0);
	int ret = rte_eth_rx_metadata_negotiate(arg_port(), &features);

	return ret != 0 ? ret : (int)features;
}

static struct rte_power_monitor_cond monitor;

AGENT_COMMAND(monitor_start)
{
	return rte_eth_get_monitor_addr(arg_port(), arg_queue(), &monitor);
}

/* Whether rte_power_monitor() would stay awake. */
AGENT_COMMAND(monitor_fired)
{
	if (monitor.size != 1)
		return -EINVAL;
	return monitor.fn(*(volatile uint8_t *)monitor.addr, monitor.opaque) != 0;
}

/* Returns the port that a device string names. */
AGENT_COMMAND(find_device)
{
	const char *device = arg_text("device");
	struct rte_dev_iterator iterator;
	uint16_t port;

	RTE_ETH_FOREACH_MATCHING_DEV(port, device, &iterator)
	{
		rte_eth_iterator_cleanup(&iterator);
		return port;
	}
	return -ENODEV;
}
