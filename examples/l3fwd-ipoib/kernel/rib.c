/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The copy of the kernel's routes: a tree of prefixes, each with its routes in order of rank. */

#include <search.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/lcore.h"
#include "base/thread.h"
#include "kernel/rib.h"
#include "table/route.h"

struct candidate {
	struct candidate *next;
	uint64_t rank;
	uint32_t dump; /* the latest in or after which the kernel had it */
	enum route_kind kind;
	bool dead;
	bool hides; /* the kernel may have more of this rank behind it */
	uint16_t mtu;
	uint16_t nb_hops;
	struct hop hops[];
};

struct destination {
	struct prefix prefix; /* first, as the tree's key */
	bool missing;
	struct candidate *candidates;
	LIST_ENTRY(destination) link;
};

static void *tree;
static LIST_HEAD(, destination) destinations;
static uint32_t dumps;
static _Atomic uint32_t nb_missing;

static int
compare(const void *a, const void *b)
{
	return prefix_compare(a, b);
}

static struct destination *
find(const struct prefix *prefix, bool create)
{
	struct destination **node = tfind(prefix, &tree, compare), *made;

	if (node != NULL || !create)
		return node != NULL ? *node : NULL;
	made = calloc(1, sizeof(*made));
	if (made == NULL)
		return NULL;
	made->prefix = *prefix;
	if (tsearch(made, &tree, compare) == NULL) {
		free(made);
		return NULL;
	}
	LIST_INSERT_HEAD(&destinations, made, link);
	return made;
}

/* Returns whether the table has the route as it is. Short of multipaths, one hop has to do. */
static bool
set_route(const struct prefix *prefix, const struct candidate *best)
{
	struct route route = {.prefix = *prefix, .kind = best->kind, .mtu = best->mtu};

	if (best->nb_hops > 1)
		route.multipath = multipath_get(best->hops, best->nb_hops, best->mtu);
	if (route.multipath != 0)
		route.kind = ROUTE_MULTIPATH;
	else if (best->nb_hops != 0)
		route.hop = best->hops[0];
	return routes_set(&route) == 0 && (best->nb_hops <= 1 || route.multipath != 0);
}

/* Brings the forwarding table up to date. A destination that has no routes left is freed. */
static void
install(struct destination *dest)
{
	const struct candidate *best = dest->candidates;

	while (best != NULL && best->dead)
		best = best->next;
	nb_missing -= dest->missing;
	dest->missing = best != NULL && !set_route(&dest->prefix, best);
	nb_missing += dest->missing;
	control_counters[ROUTES_REFUSED] += dest->missing;
	if (best == NULL)
		routes_delete(&dest->prefix);
	if (dest->candidates == NULL) {
		tdelete(dest, &tree, compare);
		LIST_REMOVE(dest, link);
		free(dest);
	}
}

static bool
same(const struct candidate *have, const struct kernel_route *route)
{
	return have->kind == route->kind && have->dead == route->dead && have->mtu == route->mtu &&
	       have->nb_hops == route->nb_hops &&
	       hops_equal(have->hops, route->hops, route->nb_hops);
}

static void
unlink_candidate(struct candidate **link)
{
	struct candidate *gone = *link;

	*link = gone->next;
	free(gone);
}

static bool
insert_candidate(struct candidate **link, const struct kernel_route *route)
{
	struct candidate *made = malloc(sizeof(*made) + route->nb_hops * sizeof(struct hop));

	if (made == NULL)
		return false;
	*made = (struct candidate){.next = *link,
				   .rank = route->rank,
				   .dump = dumps,
				   .kind = route->kind,
				   .dead = route->dead,
				   .mtu = route->mtu,
				   .nb_hops = route->nb_hops};
	memcpy(made->hops, route->hops, route->nb_hops * sizeof(struct hop));
	*link = made;
	return true;
}

/*
 * Routes of one rank are where messages fall short. Linux uses the first that is alive, and does
 * not say where a new one stands. In IPv6 it also reports single hops of a multipath route.
 */
bool
rib_apply(const struct kernel_route *route, enum rib_change change)
{
	struct destination *dest = find(&route->prefix, change != RIB_DELETED);
	struct candidate **link, *have;
	bool hides = false, stored = true;

	if (dest == NULL)
		return change == RIB_DELETED;
	for (link = &dest->candidates; *link != NULL && (*link)->rank < route->rank;)
		link = &(*link)->next;
	have = *link != NULL && (*link)->rank == route->rank ? *link : NULL;

	if (have == NULL && change == RIB_DELETED)
		return true;
	if (have != NULL && change == RIB_DUMPED) {
		have->hides = hides = have->dump == dumps;
		have->dump = dumps;
		if (same(have, route) || (hides && !have->dead))
			return true;
	} else if (have != NULL) {
		have->hides |= change == RIB_ADDED;
		if (have->hides || (change != RIB_REPLACED && !same(have, route)))
			return false;
	}

	if (have != NULL)
		unlink_candidate(link);
	if (change != RIB_DELETED && (stored = insert_candidate(link, route)))
		(*link)->hides = hides;
	install(dest);
	return stored;
}

void
rib_dump_begin(void)
{
	dumps++;
}

void
rib_dump_end(bool disturbed)
{
	struct destination *dest, *next;

	for (dest = LIST_FIRST(&destinations); dest != NULL; dest = next) {
		uint32_t grace = disturbed && !ip_is4(dest->prefix.addr);
		bool changed = dest->missing;

		next = LIST_NEXT(dest, link);
		for (struct candidate **link = &dest->candidates; *link != NULL;) {
			if (dumps - (*link)->dump <= grace) {
				link = &(*link)->next;
				continue;
			}
			unlink_candidate(link);
			changed = true;
		}
		if (changed)
			install(dest);
		thread_beat();
	}
}

uint32_t
rib_missing(void)
{
	return nb_missing;
}

static void
free_destination(void *node)
{
	struct destination *dest = node;

	while (dest->candidates != NULL)
		unlink_candidate(&dest->candidates);
	free(dest);
}

void
rib_free(void)
{
	tdestroy(tree, free_destination);
	tree = NULL;
	LIST_INIT(&destinations);
}
