/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The ethdev calls that concern a whole port. Main thread, but for the event callback. */

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <rte_dev.h>
#include <rte_ethdev.h>

#include "agent.h"

#define MAX_EVENTS 1024
#define MAX_XSTATS 4096

#define REPLY_FIELD(object, field) reply_int(#field, (object).field)

#define PORT_COMMAND(word, call)                                                                   \
	AGENT_COMMAND(word)                                                                        \
	{                                                                                          \
		return call(arg_port());                                                           \
	}

PORT_COMMAND(start, rte_eth_dev_start)
PORT_COMMAND(stop, rte_eth_dev_stop)
PORT_COMMAND(close, rte_eth_dev_close)
PORT_COMMAND(reset, rte_eth_dev_reset)
PORT_COMMAND(set_link_up, rte_eth_dev_set_link_up)
PORT_COMMAND(set_link_down, rte_eth_dev_set_link_down)
PORT_COMMAND(promiscuous_enable, rte_eth_promiscuous_enable)
PORT_COMMAND(promiscuous_disable, rte_eth_promiscuous_disable)
PORT_COMMAND(allmulticast_enable, rte_eth_allmulticast_enable)
PORT_COMMAND(allmulticast_disable, rte_eth_allmulticast_disable)
PORT_COMMAND(stats_reset, rte_eth_stats_reset)
PORT_COMMAND(xstats_reset, rte_eth_xstats_reset)
PORT_COMMAND(is_removed, rte_eth_dev_is_removed)

static pthread_mutex_t events_lock = PTHREAD_MUTEX_INITIALIZER;
static struct port_events {
	unsigned int count;
	const char *names[MAX_EVENTS];
} events[RTE_MAX_ETHPORTS];

/* Calls back into the driver, as applications do. */
static int
on_event(uint16_t port, enum rte_eth_event_type type, void *name, void *result __rte_unused)
{
	struct rte_eth_link link;
	const char *text = name;

	if (type == RTE_ETH_EVENT_INTR_LSC && rte_eth_link_get_nowait(port, &link) == 0)
		text = link.link_status ? "link up" : "link down";
	pthread_mutex_lock(&events_lock);
	if (events[port].count < MAX_EVENTS)
		events[port].names[events[port].count++] = text;
	pthread_mutex_unlock(&events_lock);
	return 0;
}

void
agent_watch_events(void)
{
	static char names[RTE_ETH_EVENT_MAX][20] = {
		[RTE_ETH_EVENT_INTR_LSC] = "link",
		[RTE_ETH_EVENT_INTR_RESET] = "reset",
		[RTE_ETH_EVENT_INTR_RMV] = "removed",
		[RTE_ETH_EVENT_ERR_RECOVERING] = "recovering",
		[RTE_ETH_EVENT_RECOVERY_SUCCESS] = "recovered",
		[RTE_ETH_EVENT_RECOVERY_FAILED] = "recovery failed",
	};

	for (int type = 0; type < RTE_ETH_EVENT_MAX; type++)
		if (names[type][0] != '\0')
			rte_eth_dev_callback_register(RTE_ETH_ALL, type, on_event, names[type]);
}

AGENT_COMMAND(events)
{
	const struct port_events *seen = &events[arg_port() % RTE_MAX_ETHPORTS];

	reply_list("events");
	pthread_mutex_lock(&events_lock);
	for (unsigned int i = 0; i < seen->count; i++)
		reply_text(NULL, seen->names[i]);
	pthread_mutex_unlock(&events_lock);
	return 0;
}

/* Returns the number of a port. With "devargs" it is hot-plugged first. */
AGENT_COMMAND(attach)
{
	const char *name = arg_text("name"), *devargs = arg_text("devargs");
	uint16_t port;
	int ret = devargs == NULL ? 0 : rte_eal_hotplug_add("vdev", name, devargs);

	if (ret == 0)
		ret = rte_eth_dev_get_port_by_name(name, &port);
	if (ret != 0)
		return ret;
	pthread_mutex_lock(&events_lock);
	events[port].count = 0;
	pthread_mutex_unlock(&events_lock);
	return port;
}

AGENT_COMMAND(detach)
{
	return rte_eal_hotplug_remove("vdev", arg_text("name"));
}

/* Returns the true length of the key. */
static uint8_t
arg_rss(struct rte_eth_rss_conf *rss)
{
	size_t len;

	rss->rss_key = arg_bytes("rss_key", &len);
	rss->rss_key_len = arg_int("rss_key_len", len);
	rss->rss_hf = arg_int("rss_hf", 0);
	return len;
}

AGENT_COMMAND(configure)
{
	/* ethdev keeps the pointer to the key. */
	static uint8_t keys[RTE_MAX_ETHPORTS][UINT8_MAX];
	uint16_t port = arg_port();
	struct rte_eth_conf conf = {
		.rxmode.mq_mode = arg_given("rss_hf") ? RTE_ETH_MQ_RX_RSS : RTE_ETH_MQ_RX_NONE,
		.link_speeds = arg_int("link_speeds", 0),
		.rxmode.mtu = arg_int("mtu", 0),
		.rxmode.offloads = arg_int("rx_offloads", 0),
		.rxmode.max_lro_pkt_size = arg_int("max_lro_pkt_size", 0),
		.txmode.offloads = arg_int("tx_offloads", 0),
		.intr_conf.lsc = arg_int("lsc", 0),
		.intr_conf.rxq = arg_int("rx_interrupts", 0),
		.intr_conf.rmv = arg_int("rmv", 0),
	};
	struct rte_eth_rss_conf *rss = &conf.rx_adv_conf.rss_conf;
	uint8_t len = arg_rss(rss);

	if (rss->rss_key != NULL)
		rss->rss_key = memcpy(keys[port % RTE_MAX_ETHPORTS], rss->rss_key, len);
	return rte_eth_dev_configure(port, arg_int("rx_queues", 1), arg_int("tx_queues", 1), &conf);
}

AGENT_COMMAND(info)
{
	struct rte_eth_dev_info info;
	int ret = rte_eth_dev_info_get(arg_port(), &info);

	if (ret != 0)
		return ret;
	REPLY_FIELD(info, min_mtu);
	REPLY_FIELD(info, max_mtu);
	REPLY_FIELD(info, max_rx_pktlen);
	REPLY_FIELD(info, max_lro_pkt_size);
	REPLY_FIELD(info, min_rx_bufsize);
	REPLY_FIELD(info, max_rx_queues);
	REPLY_FIELD(info, max_tx_queues);
	REPLY_FIELD(info, nb_rx_queues);
	REPLY_FIELD(info, nb_tx_queues);
	REPLY_FIELD(info, max_mac_addrs);
	REPLY_FIELD(info, max_rx_mempools);
	REPLY_FIELD(info, rx_offload_capa);
	REPLY_FIELD(info, tx_offload_capa);
	REPLY_FIELD(info, rx_queue_offload_capa);
	REPLY_FIELD(info, tx_queue_offload_capa);
	REPLY_FIELD(info, reta_size);
	REPLY_FIELD(info, hash_key_size);
	REPLY_FIELD(info, flow_type_rss_offloads);
	REPLY_FIELD(info, speed_capa);
	REPLY_FIELD(info, dev_capa);
	REPLY_FIELD(info, rx_desc_lim.nb_min);
	REPLY_FIELD(info, rx_desc_lim.nb_max);
	REPLY_FIELD(info, tx_desc_lim.nb_min);
	REPLY_FIELD(info, tx_desc_lim.nb_max);
	REPLY_FIELD(info, tx_desc_lim.nb_seg_max);
	REPLY_FIELD(info, tx_desc_lim.nb_mtu_seg_max);
	reply_int("dev_flags", *info.dev_flags);
	reply_int("socket", rte_eth_dev_socket_id(arg_port()));
	return 0;
}

AGENT_COMMAND(ptypes)
{
	uint32_t ptypes[64];
	int count = rte_eth_dev_get_supported_ptypes(arg_port(), RTE_PTYPE_ALL_MASK, ptypes,
						     RTE_DIM(ptypes));

	reply_list("ptypes");
	for (int i = 0; i < RTE_MIN(count, (int)RTE_DIM(ptypes)); i++)
		reply_int(NULL, ptypes[i]);
	return count;
}

AGENT_COMMAND(link)
{
	struct rte_eth_link link = {0};
	int ret = arg_int("wait", 0) ? rte_eth_link_get(arg_port(), &link)
				     : rte_eth_link_get_nowait(arg_port(), &link);

	reply_int("up", link.link_status);
	reply_int("speed", link.link_speed);
	reply_int("full_duplex", link.link_duplex);
	return ret;
}

AGENT_COMMAND(clock)
{
	uint64_t ticks = 0;
	int ret = rte_eth_read_clock(arg_port(), &ticks);

	reply_int("ticks", ticks);
	return ret;
}

AGENT_COMMAND(mtu)
{
	uint16_t mtu;
	int ret = rte_eth_dev_get_mtu(arg_port(), &mtu);

	return ret == 0 ? mtu : ret;
}

AGENT_COMMAND(set_mtu)
{
	return rte_eth_dev_set_mtu(arg_port(), arg_int("mtu", 0));
}

AGENT_COMMAND(mac)
{
	struct rte_ether_addr mac = {0};
	int ret = rte_eth_macaddr_get(arg_port(), &mac);

	reply_bytes("mac", &mac, sizeof(mac));
	return ret;
}

AGENT_COMMAND(set_mac)
{
	struct rte_ether_addr mac;
	int ret = arg_copy("mac", &mac, sizeof(mac));

	return ret != 0 ? ret : rte_eth_dev_default_mac_addr_set(arg_port(), &mac);
}

AGENT_COMMAND(add_mac)
{
	struct rte_ether_addr mac;
	int ret = arg_copy("mac", &mac, sizeof(mac));

	return ret != 0 ? ret : rte_eth_dev_mac_addr_add(arg_port(), &mac, 0);
}

AGENT_COMMAND(remove_mac)
{
	struct rte_ether_addr mac;
	int ret = arg_copy("mac", &mac, sizeof(mac));

	return ret != 0 ? ret : rte_eth_dev_mac_addr_remove(arg_port(), &mac);
}

AGENT_COMMAND(set_multicast_list)
{
	size_t len;
	uint8_t *bytes = arg_bytes("macs", &len);
	struct rte_ether_addr *macs = malloc(len + 1);
	int ret;

	if (macs == NULL)
		return -ENOMEM;
	if (len != 0)
		memcpy(macs, bytes, len);
	ret = rte_eth_dev_set_mc_addr_list(arg_port(), len == 0 ? NULL : macs, len / sizeof(*macs));
	free(macs);
	return ret;
}

AGENT_COMMAND(rss)
{
	uint8_t key[UINT8_MAX] = {0};
	struct rte_eth_rss_conf rss = {.rss_key = key, .rss_key_len = arg_int("room", sizeof(key))};
	int ret = rte_eth_dev_rss_hash_conf_get(arg_port(), &rss);

	if (ret == 0) {
		reply_bytes("rss_key", key, rss.rss_key_len);
		reply_int("rss_hf", rss.rss_hf);
	}
	return ret;
}

AGENT_COMMAND(set_rss)
{
	struct rte_eth_rss_conf rss = {0};

	arg_rss(&rss);
	return rte_eth_dev_rss_hash_update(arg_port(), &rss);
}

AGENT_COMMAND(reta)
{
	struct rte_eth_rss_reta_entry64 groups[RTE_ETH_RSS_RETA_SIZE_512 / RTE_ETH_RETA_GROUP_SIZE];
	uint16_t size = RTE_MIN(arg_int("size", 0), RTE_ETH_RSS_RETA_SIZE_512);
	int ret;

	memset(groups, 0xff, sizeof(groups));
	ret = rte_eth_dev_rss_reta_query(arg_port(), groups, size);
	reply_list("reta");
	for (uint16_t i = 0; i < size; i++)
		reply_int(NULL,
			  groups[i / RTE_ETH_RETA_GROUP_SIZE].reta[i % RTE_ETH_RETA_GROUP_SIZE]);
	return ret;
}

/* A byte for each entry; 0xff leaves it alone. */
AGENT_COMMAND(set_reta)
{
	struct rte_eth_rss_reta_entry64
		groups[RTE_ETH_RSS_RETA_SIZE_512 / RTE_ETH_RETA_GROUP_SIZE] = {0};
	size_t size;
	const uint8_t *queues = arg_bytes("reta", &size);

	if (size > RTE_ETH_RSS_RETA_SIZE_512)
		return -E2BIG;
	for (size_t i = 0; i < size; i++) {
		struct rte_eth_rss_reta_entry64 *group = &groups[i / RTE_ETH_RETA_GROUP_SIZE];

		group->reta[i % RTE_ETH_RETA_GROUP_SIZE] = queues[i];
		if (queues[i] != UINT8_MAX)
			group->mask |= RTE_BIT64(i % RTE_ETH_RETA_GROUP_SIZE);
	}
	return rte_eth_dev_rss_reta_update(arg_port(), groups, size);
}

AGENT_COMMAND(stats)
{
	struct rte_eth_stats stats = {0};
	int ret = rte_eth_stats_get(arg_port(), &stats);

	REPLY_FIELD(stats, ipackets);
	REPLY_FIELD(stats, opackets);
	REPLY_FIELD(stats, ibytes);
	REPLY_FIELD(stats, obytes);
	REPLY_FIELD(stats, imissed);
	REPLY_FIELD(stats, ierrors);
	REPLY_FIELD(stats, oerrors);
	REPLY_FIELD(stats, rx_nombuf);
	return ret;
}

AGENT_COMMAND(xstats)
{
	static struct rte_eth_xstat_name names[MAX_XSTATS];
	static struct rte_eth_xstat values[MAX_XSTATS];
	int count = rte_eth_xstats_get_names(arg_port(), names, MAX_XSTATS);

	if (count < 0)
		return count;
	if (count > MAX_XSTATS || rte_eth_xstats_get(arg_port(), values, MAX_XSTATS) != count)
		return -ERANGE;
	for (int i = 0; i < count; i++)
		reply_int(names[values[i].id].name, values[i].value);
	return 0;
}
