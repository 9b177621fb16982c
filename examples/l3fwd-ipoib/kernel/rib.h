/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * A copy of the kernel's routes, of which the best for each prefix goes into the forwarding table.
 * The thread that follows netlink owns it.
 */

#ifndef L3FWD_RIB_H
#define L3FWD_RIB_H

#include "table/multipath.h"

struct kernel_route {
	struct prefix prefix;
	uint64_t rank; /* the lowest wins: the table, then the metric */
	enum route_kind kind;
	bool dead; /* none of its hops can be used, so the next route in rank counts */
	uint16_t mtu;
	uint16_t nb_hops;
	struct hop hops[MAX_HOPS];
};

enum rib_change {
	RIB_DUMPED,
	RIB_CREATED, /* where there was none */
	RIB_REPLACED,
	RIB_ADDED, /* perhaps beside another of its rank */
	RIB_DELETED,
};

/* Returns false if the change does not tell what the kernel has now, which takes a dump. */
bool rib_apply(const struct kernel_route *route, enum rib_change change);

void rib_dump_begin(void);
/*
 * Removes what the dump did not list, and tries again what had found no room. A dump of IPv6 that
 * was DISTURBED by deletions may have skipped routes, so those then have one more chance.
 */
void rib_dump_end(bool disturbed);

/* How many prefixes are not forwarded as the kernel has them, for want of room. Any thread. */
uint32_t rib_missing(void);
void rib_free(void);

#endif /* L3FWD_RIB_H */
