/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The forwarding table. DPDK's two lookup libraries give an index into its routes. */

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

#include <rte_fib.h>
#include <rte_rib.h>

#include "base/compat.h"
#include "base/lcore.h"
#include "base/log.h"
#include "base/thread.h"
#include "table/multipath.h"
#include "table/route.h"

/* Both libraries have a first level of 24 bits, then a group of 256 entries for each byte. */
#define FIRST_LEVEL 24
#define SPARE_ROUTES 1024
#define SPARE_GROUPS 1024

enum {
	INDEX_TORN, /* what rte_fib writes over a group that it gives back */
	INDEX_MISS,
	INDEX_FIRST,
};

struct entry {
	struct route route;
	uint32_t index; /* once retired: what becomes free with it, or 0 */
	SLIST_ENTRY(entry) link;
};

struct route_table {
	struct rte_fib *_Atomic fib4;
	struct rte_lpm6 *_Atomic lpm6;
	/* The libraries' way to a default route is the result of a miss. IPv4, then IPv6. */
	_Atomic uint32_t defaults[2];
	atomic_uint changes;
	bool live;    /* it takes routes_set() */
	bool full[2]; /* it could not grow; there is no use in trying for each route */
	uint32_t count;
	uint32_t end;		     /* of the indices that were ever used */
	SLIST_HEAD(, entry) retired; /* an lcore may still be reading these */
	SLIST_HEAD(, entry) vacant;  /* each stands for a free index */
	struct entry *_Atomic entries[];
};

struct route_table *_Atomic routes_in_force;
static pthread_mutex_t readers = PTHREAD_MUTEX_INITIALIZER;

static uint32_t
host_order4(union ip_addr addr)
{
	return (uint32_t)rte_be_to_cpu_64(addr.halves[1]);
}

static bool
is_default(const struct prefix *prefix)
{
	return prefix->depth == (ip_is4(prefix->addr) ? IP4_DEPTH : 0);
}

/*
 * Neither library knows of readers. Within one change, each entry of theirs goes from its old value
 * to the new, but the next change may reuse a group that a reader has entered. So a lookup that
 * spans two changes is repeated. No lcore ever waits for the writer.
 */
const struct route *
route_lookup(const struct route_table *table, union ip_addr dst)
{
	uint32_t ip = host_order4(dst);
	bool ipv4 = ip_is4(dst);

	for (;;) {
		unsigned int changes = atomic_load_explicit(&table->changes, memory_order_acquire);
		uint32_t index6 = INDEX_MISS;
		const struct entry *entry;
		uint64_t index;

		if (ipv4)
			rte_fib_lookup_bulk(table->fib4, &ip, &index, 1);
		else
			index = rte_lpm6_lookup(table->lpm6, LPM6_ADDR(dst), &index6) == 0
					? index6
					: INDEX_MISS;
		if (index == INDEX_MISS)
			index = table->defaults[!ipv4];
		entry = table->entries[index];
		if (likely(changes == table->changes && (entry != NULL || index == INDEX_MISS)))
			return entry != NULL ? &entry->route : NULL;
	}
}

static int
lookup_add(struct rte_fib *fib4, struct rte_lpm6 *lpm6, const struct prefix *prefix, uint32_t index)
{
	if (ip_is4(prefix->addr))
		return rte_fib_add(fib4, host_order4(prefix->addr), prefix->depth - IP4_DEPTH,
				   index);
	return rte_lpm6_add(lpm6, LPM6_ADDR(prefix->addr), prefix->depth, index);
}

static uint32_t
find_index(const struct route_table *table, const struct prefix *prefix)
{
	uint64_t index = INDEX_MISS;
	struct rte_rib_node *node;
	uint32_t index6;

	if (is_default(prefix))
		return table->defaults[!ip_is4(prefix->addr)];
	if (!ip_is4(prefix->addr))
		return rte_lpm6_is_rule_present(table->lpm6, LPM6_ADDR(prefix->addr), prefix->depth,
						&index6) == 1
			       ? index6
			       : INDEX_MISS;
	node = rte_rib_lookup_exact(rte_fib_get_rib(table->fib4), host_order4(prefix->addr),
				    prefix->depth - IP4_DEPTH);
	if (node != NULL)
		rte_rib_get_nh(node, &index);
	return index;
}

struct item {
	struct prefix prefix;
	uint32_t index;
};

static int
compare_items(const void *a, const void *b)
{
	return prefix_compare(a, b);
}

/* Sizing a lookup from the sorted routes spares the user a limit that is hard to foresee. */
static uint32_t
count_groups(const struct item *items, uint32_t count, bool ipv4)
{
	const struct prefix *last = NULL;
	uint32_t groups = 0;

	for (uint32_t i = 0; i < count; last = &items[i++].prefix)
		for (int at = FIRST_LEVEL + (ipv4 ? IP4_DEPTH : 0); at < items[i].prefix.depth;
		     at += 8)
			if (last == NULL || last->depth <= at ||
			    memcmp(&last->addr, &items[i].prefix.addr, at / 8) != 0)
				groups++;
	return groups;
}

/* Makes a lookup for ITEMS and PERCENT more, and puts it in the place of the table's. */
static int
replace_lookup(struct route_table *table, const struct item *items, uint32_t count, bool ipv4,
	       uint64_t percent)
{
	uint32_t groups = count_groups(items, count, ipv4) * (100 + percent) / 100 + SPARE_GROUPS;
	uint32_t routes = count * (100 + percent) / 100 + SPARE_ROUTES;
	bool narrow = !table->live && RTE_MAX(table->end, groups) < INT16_MAX;
	struct rte_fib_conf conf4 = {
		.type = RTE_FIB_DIR24_8,
		.default_nh = INDEX_MISS,
		.max_routes = routes,
		.dir24_8.nh_sz = narrow ? RTE_FIB_DIR24_8_2B : RTE_FIB_DIR24_8_4B,
		.dir24_8.num_tbl8 = groups,
	};
	/* Not rte_fib6, which reserves up to 13 kB for each route whatever the routes share. */
	struct rte_lpm6_config conf6 = {.max_rules = routes, .number_tbl8s = groups};
	int socket = rte_lcore_to_socket_id(rte_get_main_lcore());
	static unsigned int serial;
	struct rte_lpm6 *lpm6;
	struct rte_fib *fib4;
	char name[16];
	int ret;

	snprintf(name, sizeof(name), "routes%x", serial++);
	fib4 = ipv4 ? rte_fib_create(name, socket, &conf4) : NULL;
	lpm6 = ipv4 ? NULL : rte_lpm6_create(name, socket, &conf6);
	ret = fib4 != NULL || lpm6 != NULL ? 0 : -ENOMEM;
	for (uint32_t i = 0; i < count && ret == 0; i++) {
		ret = lookup_add(fib4, lpm6, &items[i].prefix, items[i].index);
		thread_beat();
	}
	if (ret == 0) {
		pthread_mutex_lock(&readers);
		if (ipv4)
			fib4 = atomic_exchange(&table->fib4, fib4);
		else
			lpm6 = atomic_exchange(&table->lpm6, lpm6);
		pthread_mutex_unlock(&readers);
		lcores_wait();
	}
	rte_fib_free(fib4);
	rte_lpm6_free(lpm6);
	return ret;
}

/* Gives one IP version a lookup that holds all its entries. A live table gets room to grow. */
static int
build_lookup(struct route_table *table, bool ipv4)
{
	struct item *items = calloc(table->end, sizeof(*items));
	uint32_t count = 0;
	int ret = -ENOMEM;

	if (items == NULL)
		return complain("no memory for %u routes", table->count);
	for (uint32_t i = INDEX_FIRST; i < table->end; i++) {
		const struct entry *entry = table->entries[i];

		if (entry != NULL && ip_is4(entry->route.prefix.addr) == ipv4 &&
		    !is_default(&entry->route.prefix))
			items[count++] = (struct item){entry->route.prefix, i};
	}
	qsort(items, count, sizeof(*items), compare_items);
	if (table->live)
		ret = replace_lookup(table, items, count, ipv4, 200);
	if (ret < 0)
		ret = replace_lookup(table, items, count, ipv4, table->live ? 20 : 0);
	if (ret < 0)
		complain("no memory for a table of %u routes, whose IPv%d part takes about %u MB: "
			 "give EAL more",
			 table->count, ipv4 ? 4 : 6,
			 64 + count_groups(items, count, ipv4) / 1024 + count / 2048);
	free(items);
	return ret;
}

static void
release_retired(struct route_table *table)
{
	struct entry *entry;

	while ((entry = SLIST_FIRST(&table->retired)) != NULL) {
		SLIST_REMOVE_HEAD(&table->retired, link);
		multipath_put(entry->route.multipath);
		if (entry->index != 0)
			SLIST_INSERT_HEAD(&table->vacant, entry, link);
		else
			free(entry);
	}
}

static void
route_table_free(struct route_table *table)
{
	struct entry *entry;

	if (table == NULL)
		return;
	for (uint32_t i = INDEX_FIRST; i < table->end; i++)
		if ((entry = table->entries[i]) != NULL)
			SLIST_INSERT_HEAD(&table->retired, entry, link);
	release_retired(table);
	while ((entry = SLIST_FIRST(&table->vacant)) != NULL) {
		SLIST_REMOVE_HEAD(&table->vacant, link);
		free(entry);
	}
	rte_fib_free(table->fib4);
	rte_lpm6_free(table->lpm6);
	free(table);
}

struct route_table *
route_table_build(const struct rules *rules)
{
	size_t room = INDEX_FIRST + (rules != NULL ? rules->count : MAX_KERNEL_ROUTES);
	/* Only the pages that routes fill are ever touched. */
	struct route_table *table = calloc(1, sizeof(*table) + room * sizeof(table->entries[0]));

	if (table == NULL) {
		complain("no memory for the routes");
		return NULL;
	}
	table->live = rules == NULL;
	table->end = INDEX_FIRST;
	table->defaults[0] = table->defaults[1] = INDEX_MISS;
	while (rules != NULL && table->count < rules->count) {
		struct entry *entry = calloc(1, sizeof(*entry));

		if (entry == NULL) {
			complain("no memory for %u routes", rules->count);
			goto fail;
		}
		entry->route = rules->routes[table->count++];
		if (is_default(&entry->route.prefix))
			table->defaults[!ip_is4(entry->route.prefix.addr)] = table->end;
		table->entries[table->end++] = entry;
	}
	if (build_lookup(table, true) == 0 && build_lookup(table, false) == 0)
		return table;
fail:
	route_table_free(table);
	return NULL;
}

void
routes_replace(struct route_table *table)
{
	pthread_mutex_lock(&readers);
	table = atomic_exchange(&routes_in_force, table);
	pthread_mutex_unlock(&readers);
	if (table == NULL)
		return;
	paths_invalidate();
	lcores_wait();
	route_table_free(table);
}

/* Puts ENTRY, or NULL, at an index. */
static void
put_entry(struct route_table *table, uint32_t index, struct entry *entry)
{
	struct entry *old;

	pthread_mutex_lock(&readers);
	old = atomic_exchange(&table->entries[index], entry);
	table->count += (entry != NULL) - (old != NULL);
	table->end = RTE_MAX(table->end, index + 1);
	pthread_mutex_unlock(&readers);
	if (old != NULL) {
		old->index = entry == NULL ? index : 0;
		SLIST_INSERT_HEAD(&table->retired, old, link);
	}
}

/* Returns INDEX_MISS at the limit. */
static uint32_t
take_index(struct route_table *table)
{
	struct entry *vacant = SLIST_FIRST(&table->vacant);
	uint32_t index;

	if (vacant == NULL)
		return table->end < INDEX_FIRST + MAX_KERNEL_ROUTES ? table->end : INDEX_MISS;
	SLIST_REMOVE_HEAD(&table->vacant, link);
	index = vacant->index;
	free(vacant);
	return index;
}

/* Makes the entry at INDEX the one that its prefix leads to. */
static int
link_entry(struct route_table *table, const struct prefix *prefix, uint32_t index)
{
	bool ipv4 = ip_is4(prefix->addr);

	table->changes++;
	if (is_default(prefix))
		table->defaults[!ipv4] = index;
	else if (lookup_add(table->fib4, table->lpm6, prefix, index) < 0 &&
		 (table->full[!ipv4] || (table->full[!ipv4] = build_lookup(table, ipv4) < 0)))
		return -ENOSPC;
	return 0;
}

int
routes_set(const struct route *route)
{
	struct route_table *table = routes_in_force;
	struct entry *entry = calloc(1, sizeof(*entry));
	uint32_t index = find_index(table, &route->prefix);
	bool is_new = index == INDEX_MISS;

	if (entry == NULL || (is_new && (index = take_index(table)) == INDEX_MISS)) {
		multipath_put(route->multipath);
		free(entry);
		return -ENOSPC;
	}
	entry->route = *route;
	put_entry(table, index, entry);
	if (!is_new || link_entry(table, &route->prefix, index) == 0)
		return 0;
	put_entry(table, index, NULL);
	return -ENOSPC;
}

void
routes_delete(const struct prefix *prefix)
{
	struct route_table *table = routes_in_force;
	uint32_t index = find_index(table, prefix);
	bool ipv4 = ip_is4(prefix->addr);

	if (index == INDEX_MISS)
		return;
	table->changes++;
	table->full[!ipv4] = false;
	if (is_default(prefix))
		table->defaults[!ipv4] = INDEX_MISS;
	else if (ipv4)
		rte_fib_delete(table->fib4, host_order4(prefix->addr), prefix->depth - IP4_DEPTH);
	else
		rte_lpm6_delete(table->lpm6, LPM6_ADDR(prefix->addr), prefix->depth);
	put_entry(table, index, NULL);
}

void
routes_commit(void)
{
	struct route_table *table = routes_in_force;

	paths_invalidate();
	if (SLIST_EMPTY(&table->retired))
		return;
	lcores_wait();
	pthread_mutex_lock(&readers);
	release_retired(table);
	pthread_mutex_unlock(&readers);
}

const struct route_table *
routes_lock(void)
{
	pthread_mutex_lock(&readers);
	return routes_in_force;
}

void
routes_unlock(void)
{
	pthread_mutex_unlock(&readers);
}

uint32_t
routes_count(const struct route_table *table)
{
	return table->count;
}

const struct route *
routes_next(const struct route_table *table, uint32_t *cursor)
{
	while (*cursor < table->end) {
		const struct entry *entry = table->entries[(*cursor)++];

		if (entry != NULL)
			return &entry->route;
	}
	return NULL;
}
