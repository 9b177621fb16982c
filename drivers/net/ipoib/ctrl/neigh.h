/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Sends the driver's own ARP and ND, and keeps those that wait for a path. Control plane. */

#ifndef IPOIB_CTRL_NEIGH_H
#define IPOIB_CTRL_NEIGH_H

#include "ctrl/path.h"

/* Messages that wait for a path: more than a subnet has nodes. */
#define IPOIB_MAX_DEFERRED 65536

struct ipoib_neigh {
	struct ipoib_link *link;
	struct ipoib_queues *queues;
	struct ipoib_paths *paths;
	struct ipoib_map deferred; /* By the peer's address in memory. */
	struct ipoib_lru lru;
};

int ipoib_neigh_init(struct ipoib_neigh *neigh, struct ipoib_paths *paths);
/* Every peer must have been forgotten. */
void ipoib_neigh_fini(struct ipoib_neigh *neigh);

/* Asks about an address: one peer or, if that is NULL, whoever holds it. */
void ipoib_neigh_solicit(struct ipoib_neigh *neigh, struct ipoib_peer *to,
			 const struct ipoib_ip *from, const struct ipoib_ip *target,
			 enum ipoib_need need);
/* Says that an address is ours: to the peer that asked or, if that is NULL, to the group dst. */
void ipoib_neigh_advertise(struct ipoib_neigh *neigh, struct ipoib_peer *to,
			   const struct ipoib_ip *dst, const struct ipoib_local_ip *local);
/* Sends what has waited for the peer's path, or drops it if none has come. */
void ipoib_neigh_flush(struct ipoib_neigh *neigh, struct ipoib_peer *peer);

#endif /* IPOIB_CTRL_NEIGH_H */
