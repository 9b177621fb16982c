/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The /ipoib commands of dpdk-telemetry.py. They run on telemetry's threads, under the lock. */

#include <ctype.h>
#include <stdlib.h>

#include <rte_telemetry.h>

#include "ctrl/conn_table.h"
#include "ipoib_ethdev.h"

/* An answer is cut at 16 KB, so a table comes in pages. */
#define PAGE_ROWS 16
/* Of a peer's IP addresses. */
#define MAX_LISTED 8

/* One of a port's tables, and how to describe an entry of it. */
struct table {
	const struct ipoib_lru *(*entries)(const struct ipoib_priv *priv); /* NULL for none. */
	void (*describe)(const struct ipoib_priv *priv, const struct ipoib_lru_entry *entry,
			 struct rte_tel_data *row);
};

static const char *const reach_names[] = {
	[IPOIB_REACH_UNKNOWN] = "unknown", [IPOIB_REACH_WANTED] = "resolving",
	[IPOIB_REACH_FAILED] = "failed",   [IPOIB_REACH_IDLE] = "idle",
	[IPOIB_REACH_ACTIVE] = "active",
};

/* Adds a dictionary or a list of strings, which the parent frees. NULL if memory is short. */
static struct rte_tel_data *
add_child(struct rte_tel_data *parent, const char *name, bool list)
{
	struct rte_tel_data *child = rte_tel_data_alloc();

	if (child == NULL)
		return NULL;
	if (list)
		rte_tel_data_start_array(child, RTE_TEL_STRING_VAL);
	else
		rte_tel_data_start_dict(child);
	if (rte_tel_data_add_dict_container(parent, name, child, 0) == 0)
		return child;
	rte_tel_data_free(child);
	return NULL;
}

/* As "ip link" prints it. */
static void
add_address(struct rte_tel_data *d, const struct rte_pmd_ipoib_addr *addr)
{
	const uint8_t *bytes = (const uint8_t *)addr;
	char text[3 * sizeof(*addr) + 1];

	for (size_t i = 0; i < sizeof(*addr); i++)
		snprintf(&text[3 * i], sizeof(text) - 3 * i, ":%02x", bytes[i]);
	rte_tel_data_add_dict_string(d, "address", &text[1]);
	rte_tel_data_add_dict_string(d, "gid", ipoib_gid_format(addr->gid, text));
	rte_tel_data_add_dict_int(d, "qpn", ipoib_addr_qpn(addr));
}

static void
add_mac(struct rte_tel_data *d, uint64_t word)
{
	struct rte_ether_addr mac = ipoib_word_mac(word);
	char text[RTE_ETHER_ADDR_FMT_SIZE];

	rte_ether_format_addr(text, sizeof(text), &mac);
	rte_tel_data_add_dict_string(d, "mac", text);
}

static void
add_path(struct rte_tel_data *row, const struct ipoib_dest *dest, const struct ipoib_path *path)
{
	struct rte_tel_data *d = ipoib_dest_usable(dest) ? add_child(row, "path", false) : NULL;

	rte_tel_data_add_dict_string(row, "state", reach_names[IPOIB_LOAD(dest->reach)]);
	if (d == NULL)
		return;
	rte_tel_data_add_dict_int(d, "lid", path->dlid);
	rte_tel_data_add_dict_int(d, "sl", path->sl);
	rte_tel_data_add_dict_int(d, "mtu", 128 << RTE_MIN(path->mtu, IBV_MTU_4096));
	rte_tel_data_add_dict_int(d, "rate_mbps", ibv_rate_to_mbps(path->rate));
	rte_tel_data_add_dict_int(d, "hop_limit", path->hop_limit);
	rte_tel_data_add_dict_int(d, "traffic_class", path->traffic_class);
}

static const struct ipoib_lru *
peers_of(const struct ipoib_priv *priv)
{
	return &priv->tables.peers.lru;
}

static void
describe_peer(const struct ipoib_priv *priv __rte_unused, const struct ipoib_lru_entry *entry,
	      struct rte_tel_data *row)
{
	const struct ipoib_peer *peer = container_of(entry, const struct ipoib_peer, lru);
	const struct ipoib_neighbour *neighbour;
	char text[IPOIB_ADDR_STRLEN];
	struct rte_tel_data *ips;
	unsigned int listed = 0;

	add_mac(row, ipoib_peer_mac(peer));
	add_address(row, &peer->addr);
	rte_tel_data_add_dict_int(row, "static", peer->is_static);
	add_path(row, &peer->dest, &peer->path);
	ips = add_child(row, "ips", true);
	LIST_FOREACH(neighbour, &peer->neighbours, link) {
		if (ips == NULL || listed++ == MAX_LISTED)
			break;
		rte_tel_data_add_array_string(ips, ipoib_ip_format(&neighbour->ip, text));
	}
}

static const struct ipoib_lru *
groups_of(const struct ipoib_priv *priv)
{
	return &priv->tables.groups.lru;
}

static void
describe_group(const struct ipoib_priv *priv __rte_unused, const struct ipoib_lru_entry *entry,
	       struct rte_tel_data *row)
{
	static const struct {
		unsigned int reason;
		const char *name;
	} reasons[] = {
		{IPOIB_FOR_LINK, "link"},
		{IPOIB_FOR_MAC_LIST | IPOIB_FOR_MAC_FOUND, "mac_list"},
		{IPOIB_FOR_IGMP_MLD, "snooped"},
		{IPOIB_FOR_API, "api"},
		{IPOIB_FOR_ALLMULTI, "allmulticast"},
	};
	const struct ipoib_group *group = container_of(entry, const struct ipoib_group, lru);
	char text[IPOIB_ADDR_STRLEN];
	struct rte_tel_data *list;

	rte_tel_data_add_dict_string(row, "mgid", ipoib_gid_format(&group->mgid, text));
	rte_tel_data_add_dict_int(row, "receiving", group->attached != 0);
	rte_tel_data_add_dict_int(row, "sending", group->sending);
	add_path(row, &group->dest, &group->path);
	list = add_child(row, "reasons", true);
	for (size_t i = 0; list != NULL && i < RTE_DIM(reasons); i++) {
		if (group->reasons & reasons[i].reason)
			rte_tel_data_add_array_string(list, reasons[i].name);
	}
}

static const struct ipoib_lru *
connections_of(const struct ipoib_priv *priv)
{
	return priv->conns != NULL ? &priv->conns->open : NULL;
}

static void
describe_connection(const struct ipoib_priv *priv __rte_unused, const struct ipoib_lru_entry *entry,
		    struct rte_tel_data *row)
{
	const struct ipoib_conn *conn = container_of(entry, const struct ipoib_conn, lru);

	add_mac(row, ipoib_peer_mac(conn->peer));
	add_address(row, &conn->peer->addr);
	rte_tel_data_add_dict_string(row, "direction", conn->rc_sq != NULL ? "out" : "in");
	rte_tel_data_add_dict_string(row, "state",
				     conn->established ? "established" : "connecting");
	rte_tel_data_add_dict_int(row, "local_qpn", conn->qp->qp_num);
	rte_tel_data_add_dict_int(row, "rx_queue", conn->rxq->index);
}

static const struct ipoib_lru *
local_ips_of(const struct ipoib_priv *priv)
{
	return &priv->tables.local_ips.lru;
}

static void
describe_local_ip(const struct ipoib_priv *priv, const struct ipoib_lru_entry *entry,
		  struct rte_tel_data *row)
{
	static const char *const claims[] = {
		[IPOIB_CLAIM_PROBING] = "probing",
		[IPOIB_CLAIM_HELD] = "held",
		[IPOIB_CLAIM_DUPLICATE] = "duplicate",
	};
	const struct ipoib_local_ip *local = container_of(entry, const struct ipoib_local_ip, lru);
	const char *learnt = local->origin == IPOIB_LOCAL_IP_SEEN ? "seen" : "announced";
	char text[IPOIB_ADDR_STRLEN];

	rte_tel_data_add_dict_string(row, "ip", ipoib_ip_format(&local->ip, text));
	add_mac(row, local->mac != 0 ? local->mac : priv->mac);
	rte_tel_data_add_dict_string(
		row, "state", ipoib_local_ip_is_configured(local) ? claims[local->claim] : learnt);
}

static void
describe_port(const struct ipoib_priv *priv, struct rte_tel_data *d)
{
	add_mac(d, priv->mac);
	add_address(d, &priv->link.conf.addr);
	rte_tel_data_add_dict_string(d, "ibdev", priv->link.port.ibdev);
	rte_tel_data_add_dict_int(d, "port", priv->link.port.num);
	rte_tel_data_add_dict_int(d, "lid", priv->link.port.lid);
	rte_tel_data_add_dict_int(d, "sm_lid", priv->link.port.sm_lid);
	rte_tel_data_add_dict_int(d, "pkey", priv->link.port.pkey);
	rte_tel_data_add_dict_int(d, "datagram_mtu", ipoib_link_ud_mtu(&priv->link));
	rte_tel_data_add_dict_string(d, "l2", priv->args.native ? "native" : "ether");
	rte_tel_data_add_dict_string(d, "mode", priv->args.connected ? "connected" : "datagram");
	rte_tel_data_add_dict_string(d, "datapath", priv->hca.direct ? "direct" : "verbs");
	rte_tel_data_add_dict_string(d, "control", ipoib_sa_name(priv->link.sa));
}

static int
describe_table(const struct ipoib_priv *priv, const struct table *table, unsigned long first,
	       struct rte_tel_data *d)
{
	const struct ipoib_lru *lru = table->entries(priv);
	struct rte_tel_data *rows = add_child(d, "rows", false);
	uint32_t total = lru != NULL ? lru->count : 0;

	if (rows == NULL)
		return -ENOMEM;
	for (size_t i = first; i < total && i - first < PAGE_ROWS; i++) {
		char name[sizeof("18446744073709551615")];
		struct rte_tel_data *row;

		snprintf(name, sizeof(name), "%zu", i);
		row = add_child(rows, name, false);
		if (row != NULL)
			table->describe(priv, lru->entries[i], row);
	}
	rte_tel_data_add_dict_int(d, "total", total);
	if (total > first && total - first > PAGE_ROWS)
		rte_tel_data_add_dict_int(d, "next", first + PAGE_ROWS);
	return 0;
}

/* Returns the text after the number, or NULL if there is no number. */
static const char *
read_number(const char *text, unsigned long *number)
{
	char *end;

	if (text == NULL || !isdigit((unsigned char)text[0]))
		return NULL;
	*number = strtoul(text, &end, 10);
	return end;
}

/* Without a table, it describes the port. */
static int
answer(const char *params, const struct table *table, struct rte_tel_data *d)
{
	unsigned long port_id, first = 0;
	const struct ipoib_priv *priv;
	int ret = 0;

	params = read_number(params, &port_id);
	if (params != NULL && params[0] == ',' && table != NULL)
		params = read_number(&params[1], &first);
	if (params == NULL || params[0] != '\0' || port_id >= RTE_MAX_ETHPORTS)
		return -EINVAL;

	rte_tel_data_start_dict(d);
	ipoib_lock();
	priv = ipoib_priv_of_port(port_id);
	if (priv == NULL)
		ret = -ENODEV;
	else if (table == NULL)
		describe_port(priv, d);
	else
		ret = describe_table(priv, table, first, d);
	ipoib_unlock();
	return ret;
}

static int
handle_info(const char *command __rte_unused, const char *params, struct rte_tel_data *d)
{
	return answer(params, NULL, d);
}

static int
handle_peers(const char *command __rte_unused, const char *params, struct rte_tel_data *d)
{
	return answer(params, &(struct table){peers_of, describe_peer}, d);
}

static int
handle_groups(const char *command __rte_unused, const char *params, struct rte_tel_data *d)
{
	return answer(params, &(struct table){groups_of, describe_group}, d);
}

static int
handle_connections(const char *command __rte_unused, const char *params, struct rte_tel_data *d)
{
	return answer(params, &(struct table){connections_of, describe_connection}, d);
}

static int
handle_hosts(const char *command __rte_unused, const char *params, struct rte_tel_data *d)
{
	return answer(params, &(struct table){local_ips_of, describe_local_ip}, d);
}

#define TABLE_PARAMETERS " Parameters: int port_id, int first_row (optional)"

RTE_INIT(ipoib_telemetry_init)
{
	rte_telemetry_register_cmd("/ipoib/info", handle_info,
				   "Returns a port's link address. Parameters: int port_id");
	rte_telemetry_register_cmd("/ipoib/peers", handle_peers,
				   "Returns a port's peers and their paths." TABLE_PARAMETERS);
	rte_telemetry_register_cmd("/ipoib/groups", handle_groups,
				   "Returns a port's multicast groups." TABLE_PARAMETERS);
	rte_telemetry_register_cmd("/ipoib/connections", handle_connections,
				   "Returns a port's connections." TABLE_PARAMETERS);
	rte_telemetry_register_cmd("/ipoib/hosts", handle_hosts,
				   "Returns the IP addresses behind a port." TABLE_PARAMETERS);
}
