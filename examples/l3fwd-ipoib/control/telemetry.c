/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The router's telemetry commands. EAL's telemetry threads. */

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/compat.h"
#include "control/report.h"
#include "control/telemetry.h"
#include "table/access.h"
#include "table/multipath.h"
#include "table/neigh.h"
#include "table/route.h"

#define PAGE 100 /* lines that are sure to fit a telemetry reply */

/* Telemetry cannot unregister a command, and its threads outlive the router's state. */
static pthread_mutex_t telemetry_lock = PTHREAD_MUTEX_INITIALIZER;
static bool telemetry_open;

static int
tell_stats(const char *params __rte_unused, struct rte_tel_data *reply)
{
	for (enum counter counter = 0; counter < NB_COUNTERS; counter++)
		rte_tel_data_add_dict_uint(reply, counter_names[counter], counter_total(counter));
	return 0;
}

/* Adds the list of a page to REPLY, and reads where the page starts. */
static struct rte_tel_data *
start_page(const char *params, struct rte_tel_data *reply, const char *name, uint32_t *cursor)
{
	struct rte_tel_data *lines;

	*cursor = 0;
	if (params != NULL && number_parse(params, 0, INT32_MAX, cursor) < 0)
		return NULL;
	lines = rte_tel_data_alloc();
	if (lines != NULL) {
		rte_tel_data_start_array(lines, RTE_TEL_STRING_VAL);
		rte_tel_data_add_dict_container(reply, name, lines, 0);
	}
	return lines;
}

/* A multipath route shows as many of its hops as fit. */
static struct route_text
with_hops(const struct route *route)
{
	const struct multipath *set = multipaths[route->multipath];
	struct route_text text = route_text(route);

	for (unsigned int i = 0; set != NULL && i < set->count; i++) {
		const struct hop *hop = &set->hops[i];
		size_t len = strlen(text.s), room = sizeof(text.s) - len - strlen(" ...");

		if ((size_t)snprintf(&text.s[len], room, "%s %s%s%s", i != 0 ? "," : "",
				     iface_text(hop->iface).s, hop->has_gateway ? " " : "",
				     hop->has_gateway ? ip_text(hop->gateway).s : "") >= room) {
			memcpy(&text.s[len], " ...", sizeof(" ..."));
			break;
		}
	}
	return text;
}

static int
tell_routes(const char *params, struct rte_tel_data *reply)
{
	uint32_t cursor;
	struct rte_tel_data *lines = start_page(params, reply, "routes", &cursor);
	const struct route_table *table;
	const struct route *route;

	if (lines == NULL)
		return -EINVAL;
	table = routes_lock();
	for (int i = 0; i < PAGE && (route = routes_next(table, &cursor)) != NULL; i++)
		rte_tel_data_add_array_string(lines, with_hops(route).s);
	rte_tel_data_add_dict_uint(reply, "total", routes_count(table));
	if (routes_next(table, &cursor) != NULL)
		rte_tel_data_add_dict_uint(reply, "next", cursor - 1);
	routes_unlock();
	return 0;
}

static int
tell_route(const char *params, struct rte_tel_data *reply)
{
	const struct route *route;
	union ip_addr addr;

	if (params == NULL || ip_parse(params, &addr) < 0)
		return -EINVAL;
	route = route_lookup(routes_lock(), addr);
	rte_tel_data_add_dict_string(reply, "route",
				     route != NULL && ip_is_routable(addr) ? with_hops(route).s
									   : "none");
	routes_unlock();
	return 0;
}

/* A rule of IPv6 can be longer than telemetry's strings, so it is named by its line. */
static int
tell_access(const char *params, struct rte_tel_data *reply)
{
	uint32_t cursor, total = 0;
	struct rte_tel_data *lines = start_page(params, reply, "access", &cursor);
	const struct access_table *table;

	if (lines == NULL)
		return -EINVAL;
	table = access_lock();
	for (int v = 0; v < 2 && table != NULL; v++) {
		const struct access_set *set = &table->sets[v];

		for (uint32_t verdict = 0; verdict <= set->list.count; verdict++, total++) {
			char line[64];

			if (total < cursor || total >= cursor + PAGE)
				continue;
			snprintf(line, sizeof(line), "ipv%d %u %" PRIu64, v == 0 ? 4 : 6,
				 verdict != 0 ? set->list.rules[verdict - 1].line : 0,
				 access_hits(set, verdict));
			rte_tel_data_add_array_string(lines, line);
		}
	}
	access_unlock();
	rte_tel_data_add_dict_uint(reply, "total", total);
	if (cursor + PAGE < total)
		rte_tel_data_add_dict_uint(reply, "next", cursor + PAGE);
	return 0;
}

static int
tell_neighbours(const char *params, struct rte_tel_data *reply)
{
	static const char *const states[] = {"resolving", "reachable", "probing", "static"};
	uint32_t cursor;
	struct rte_tel_data *lines = start_page(params, reply, "neighbours", &cursor);
	struct neigh page[PAGE];
	unsigned int count;

	if (lines == NULL)
		return -EINVAL;
	count = neigh_list(&cursor, page, PAGE);
	for (const struct neigh *n = page; n < &page[count]; n++) {
		char line[RTE_TEL_MAX_STRING_LEN + 32];

		snprintf(line, sizeof(line), "%s %s %s %s", ip_text(n->addr).s,
			 iface_text(n->iface).s,
			 n->state == NEIGH_RESOLVING ? "-"
						     : link_text(&ports[n->port], &n->link_addr).s,
			 states[n->state]);
		rte_tel_data_add_array_string(lines, line);
	}
	rte_tel_data_add_dict_uint(reply, "total", neigh_count());
	if (count == PAGE)
		rte_tel_data_add_dict_uint(reply, "next", cursor);
	return 0;
}

static const struct {
	const char *name;
	int (*tell)(const char *params, struct rte_tel_data *reply);
	const char *help;
} commands[] = {
	{"/l3fwd/stats", tell_stats, "Returns the router's counters. No parameters"},
	{"/l3fwd/routes", tell_routes,
	 "Returns a page of routes. Parameter: 'next' of the last page"},
	{"/l3fwd/route", tell_route, "Returns the route to an address. Parameter: the address"},
	{"/l3fwd/access", tell_access,
	 "Returns a page of the access rules' counters. Parameter: 'next' of the last page"},
	{"/l3fwd/neighbours", tell_neighbours,
	 "Returns a page of neighbours. Parameter: 'next' of the last page"},
};

static int
answer(const char *command, const char *params, struct rte_tel_data *reply)
{
	int ret = -EINVAL;

	rte_tel_data_start_dict(reply);
	pthread_mutex_lock(&telemetry_lock);
	for (size_t i = 0; i < RTE_DIM(commands) && telemetry_open; i++)
		if (strcmp(command, commands[i].name) == 0)
			ret = commands[i].tell(params, reply);
	pthread_mutex_unlock(&telemetry_lock);
	return ret;
}

void
telemetry_start(void)
{
	telemetry_open = true;
	for (size_t i = 0; i < RTE_DIM(commands); i++)
		rte_telemetry_register_cmd(commands[i].name, answer, commands[i].help);
}

void
telemetry_stop(void)
{
	pthread_mutex_lock(&telemetry_lock);
	telemetry_open = false;
	pthread_mutex_unlock(&telemetry_lock);
}
