/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * An lcore's memory of where packets go. Looking up a route and then its neighbour costs more than
 * all the rest of forwarding, so the result is kept until a table changes.
 */

#ifndef L3FWD_PATH_H
#define L3FWD_PATH_H

#include "table/multipath.h"
#include "table/neigh.h"

/* What a way without a neighbour stands for. Higher numbers are those of multipaths. */
enum {
	WAY_SLOW,  /* ip_output() has to see to it */
	WAY_LOCAL, /* not to be forwarded: an address of the router, or one that is never routed */
};

/* Each fills an entry of the cache, and may leave it stale. */
void path_fill(struct worker *w, struct path *path, const void *dst, bool ipv4);
void multipath_fill(struct worker *w, struct way *way);

/* PATHS are the worker's of that IP version. The result lasts until the next call. */
static __rte_always_inline const struct way *
path_find(struct worker *w, struct path *paths, uint32_t epoch, const void *dst, bool ipv4)
{
	struct path *path;
	bool same;

	if (ipv4) {
		rte_be32_t addr = load32(dst, 0);

		path = &paths[rte_be_to_cpu_32(addr) * 0x9e3779b9 >> (32 - PATH_BITS)];
		same = path->dst.words[3] == addr;
	} else {
		path = &paths[ip_hash(ip_from6(dst), PATH_BITS)];
		same = ip_equal(path->dst, ip_from6(dst));
	}
	if (unlikely(!same || path->way.epoch != epoch))
		path_fill(w, path, dst, ipv4);
	return &path->way;
}

static __rte_always_inline const struct way *
multipath_find(struct worker *w, struct way *ways, uint32_t epoch, size_t number, size_t slot)
{
	struct way *way = &ways[(number << SLOT_BITS) + slot];

	if (unlikely(way->epoch != epoch))
		multipath_fill(w, way);
	return way;
}

/* Takes up the tables that are in force, and forgets what came from others. */
void paths_refresh(struct worker *w);

/* Whether the routes lead back to SRC: through the interface IN if STRICT, otherwise at all. */
bool path_leads_back(const struct worker *w, const void *src, bool ipv4, uint16_t in, bool strict);

#endif /* L3FWD_PATH_H */
