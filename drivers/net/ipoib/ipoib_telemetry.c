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

/* The rows of one answer, keyed by their position in the table. */
struct page {
	struct rte_tel_data *rows;
	unsigned long first;
	unsigned int total;
};

typedef void table_fn(const struct ipoib_priv *priv, struct page *page);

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

/* Counts a row, and returns it if it is on the page. */
static struct rte_tel_data *
add_row(struct page *page)
{
	unsigned int index = page->total++;
	char name[sizeof("4294967295")];

	if (index < page->first || index - page->first >= PAGE_ROWS)
		return NULL;
	snprintf(name, sizeof(name), "%u", index);
	return add_child(page->rows, name, false);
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

static void
list_peers(const struct ipoib_priv *priv, struct page *page)
{
	const struct ipoib_neighbour *neighbour;
	const struct ipoib_peer *peer;
	char text[IPOIB_ADDR_STRLEN];

	TAILQ_FOREACH(peer, &priv->tables.peers.all, link) {
		struct rte_tel_data *row = add_row(page), *ips;
		unsigned int listed = 0;

		if (row == NULL)
			continue;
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
}

static void
list_groups(const struct ipoib_priv *priv, struct page *page)
{
	static const struct {
		enum ipoib_reason reason;
		const char *name;
	} reasons[] = {
		{IPOIB_FOR_LINK, "link"},
		{IPOIB_FOR_MAC_LIST, "mac_list"},
		{IPOIB_FOR_IGMP_MLD, "snooped"},
		{IPOIB_FOR_API, "api"},
		{IPOIB_FOR_ALLMULTI, "allmulticast"},
	};
	const struct ipoib_group *group;
	char text[IPOIB_ADDR_STRLEN];

	TAILQ_FOREACH(group, &priv->tables.groups.all, link) {
		struct rte_tel_data *row = add_row(page), *list;

		if (row == NULL)
			continue;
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
}

static void
list_connections(const struct ipoib_priv *priv, struct page *page)
{
	const struct ipoib_conn *conn;

	if (priv->conns == NULL)
		return;
	TAILQ_FOREACH(conn, &priv->conns->open, link) {
		struct rte_tel_data *row = add_row(page);

		if (row == NULL)
			continue;
		if (conn->peer != NULL) {
			add_mac(row, ipoib_peer_mac(conn->peer));
			add_address(row, &conn->peer->addr);
		}
		rte_tel_data_add_dict_string(row, "direction", conn->outlet != NULL ? "out" : "in");
		rte_tel_data_add_dict_string(row, "state",
					     conn->established ? "established" : "connecting");
		rte_tel_data_add_dict_int(row, "local_qpn", conn->qp->qp_num);
		rte_tel_data_add_dict_int(row, "rx_queue", conn->rxq->index);
	}
}

static void
list_hosts(const struct ipoib_priv *priv, struct page *page)
{
	static const char *const claims[] = {
		[IPOIB_CLAIM_PROBING] = "probing",
		[IPOIB_CLAIM_HELD] = "held",
		[IPOIB_CLAIM_DUPLICATE] = "duplicate",
	};
	const struct ipoib_local_ip *host;
	char text[IPOIB_ADDR_STRLEN];

	for (int origin = IPOIB_LOCAL_IP_CONFIGURED; origin >= 0; origin--) {
		const char *learnt = origin == IPOIB_LOCAL_IP_SEEN ? "seen" : "announced";

		TAILQ_FOREACH(host, &priv->tables.local_ips.lists[origin], link) {
			struct rte_tel_data *row = add_row(page);

			if (row == NULL)
				continue;
			rte_tel_data_add_dict_string(row, "ip", ipoib_ip_format(&host->ip, text));
			add_mac(row, host->mac != 0 ? host->mac : priv->mac);
			rte_tel_data_add_dict_string(
				row, "state",
				origin == IPOIB_LOCAL_IP_CONFIGURED ? claims[host->claim] : learnt);
		}
	}
}

static void
describe_port(const struct ipoib_priv *priv, struct rte_tel_data *d)
{
	add_mac(d, priv->mac);
	add_address(d, &priv->conf.addr);
	rte_tel_data_add_dict_string(d, "ibdev", priv->port.ibdev);
	rte_tel_data_add_dict_int(d, "port", priv->port.num);
	rte_tel_data_add_dict_int(d, "lid", priv->port.lid);
	rte_tel_data_add_dict_int(d, "sm_lid", priv->port.sm_lid);
	rte_tel_data_add_dict_int(d, "pkey", priv->port.pkey);
	rte_tel_data_add_dict_int(d, "datagram_mtu", ipoib_link_ud_mtu(priv));
	rte_tel_data_add_dict_string(d, "l2", priv->args.native ? "native" : "ether");
	rte_tel_data_add_dict_string(d, "mode", priv->args.connected ? "connected" : "datagram");
	rte_tel_data_add_dict_string(d, "datapath", priv->hca.direct ? "direct" : "verbs");
	rte_tel_data_add_dict_string(d, "control", ipoib_sa_name(priv->sa));
}

static int
describe_table(const struct ipoib_priv *priv, table_fn *table, unsigned long first,
	       struct rte_tel_data *d)
{
	struct page page = {.rows = add_child(d, "rows", false), .first = first};

	if (page.rows == NULL)
		return -ENOMEM;
	table(priv, &page);
	rte_tel_data_add_dict_int(d, "total", page.total);
	if (page.total > first && page.total - first > PAGE_ROWS)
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
answer(const char *params, table_fn *table, struct rte_tel_data *d)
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
	return answer(params, list_peers, d);
}

static int
handle_groups(const char *command __rte_unused, const char *params, struct rte_tel_data *d)
{
	return answer(params, list_groups, d);
}

static int
handle_connections(const char *command __rte_unused, const char *params, struct rte_tel_data *d)
{
	return answer(params, list_connections, d);
}

static int
handle_hosts(const char *command __rte_unused, const char *params, struct rte_tel_data *d)
{
	return answer(params, list_hosts, d);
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
