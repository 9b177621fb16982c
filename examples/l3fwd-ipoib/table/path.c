/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Fills an lcore's memory of where packets go. Runs on that lcore. */

#include "table/path.h"
#include "table/access.h"
#include "table/address.h"
#include "table/route.h"

static void
resolve(const struct worker *w, struct way *way, uint16_t iface, union ip_addr next, uint16_t mtu)
{
	struct neigh *n = neigh_lookup(iface, next);

	/* Nothing tells the lcores when a neighbour first answers, so its absence is not kept. */
	if (n == NULL || !n->known) {
		*way = (struct way){.kind = WAY_SLOW};
		return;
	}
	mtu = mtu != 0 ? RTE_MIN(mtu, neigh_mtu(n)) : neigh_mtu(n);
	/* A link this narrow carries no IPv6, which the forwarding loop does not check. */
	if (mtu < IP6_MIN_MTU && !ip_is4(next))
		*way = (struct way){.epoch = w->epoch, .kind = WAY_SLOW};
	else
		*way = (struct way){.epoch = w->epoch, .mtu = mtu, .neigh = n};
}

void
path_fill(struct worker *w, struct path *path, const void *dst, bool ipv4)
{
	const struct route *route;

	path->dst = ipv4 ? ip_from4(dst) : ip_from6(dst);
	path->way = (struct way){.epoch = w->epoch, .kind = WAY_LOCAL};
	/* On the wire, ::ffff:a.b.c.d must not pass for an IPv4 address. */
	if (address_is_marked(w->addresses, dst, ipv4) &&
	    (ip_is4(path->dst) != ipv4 || !address_is_foreign(w->addresses, path->dst)))
		return;
	route = route_lookup(w->routes, path->dst);
	if (route != NULL && route->kind == ROUTE_HOP)
		resolve(w, &path->way, route->hop.iface,
			route->hop.has_gateway ? route->hop.gateway : path->dst, route->mtu);
	else if (route != NULL && route->kind == ROUTE_MULTIPATH)
		path->way.kind = route->multipath;
	else if (route == NULL || route->kind != ROUTE_LOCAL)
		path->way.kind = WAY_SLOW;
}

void
multipath_fill(struct worker *w, struct way *way)
{
	size_t at = way - w->multipath_ways, number = at >> SLOT_BITS;
	const struct hop *hop = multipath_hop(number, at - (number << SLOT_BITS));

	if (hop->has_gateway)
		resolve(w, way, hop->iface, hop->gateway, multipaths[number]->mtu);
	else
		*way = (struct way){.epoch = w->epoch, .kind = WAY_SLOW};
}

void
paths_refresh(struct worker *w)
{
	w->generation = paths_generation;
	w->routes = routes_in_force;
	w->addresses = addresses_in_force;
	w->access = access_in_force;
	if (++w->epoch != 0)
		return;
	/* Entries of the last time round would come back to life. */
	w->epoch = 1;
	memset(w->paths4, 0, sizeof(w->paths4));
	memset(w->paths6, 0, sizeof(w->paths6));
	if (w->multipath_ways != NULL)
		memset(w->multipath_ways, 0, sizeof(struct way) * RTE_DIM(multipaths) << SLOT_BITS);
}

/* RFC 3704, sections 2.2 and 2.4. As in Linux, any hop of a multipath route will do. */
bool
path_leads_back(const struct worker *w, const void *src, bool ipv4, uint16_t in, bool strict)
{
	const struct route *route = route_lookup(w->routes, ipv4 ? ip_from4(src) : ip_from6(src));

	if (route == NULL)
		return false;
	if (route->kind == ROUTE_HOP)
		return !strict || route->hop.iface == in;
	if (route->kind != ROUTE_MULTIPATH)
		return !strict && route->kind == ROUTE_KERNEL;
	for (unsigned int i = 0; i < multipaths[route->multipath]->count; i++)
		if (!strict || multipaths[route->multipath]->hops[i].iface == in)
			return true;
	return false;
}
