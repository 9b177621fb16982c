/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The memberships that the application's IGMP, MLD and ND reveal. Control plane. */

#ifndef IPOIB_CTRL_SNOOP_H
#define IPOIB_CTRL_SNOOP_H

#include "ctrl/mcast.h"

/* Of a host in a group. */
#define IPOIB_MAX_MEMBERSHIPS 16384

struct ipoib_snoop {
	struct ipoib_link *link;
	struct ipoib_queues *queues;
	struct ipoib_mcast *mcast;
	struct ipoib_map memberships;
	struct ipoib_lru lru;
};

int ipoib_snoop_init(struct ipoib_snoop *snoop, struct ipoib_mcast *mcast);
void ipoib_snoop_fini(struct ipoib_snoop *snoop);
/* Asks again for the groups that found no room. */
void ipoib_snoop_sweep(struct ipoib_snoop *snoop);

/* A host with this MAC, or 0 for the port's, has reported that it is in a group or leaves it. */
void ipoib_snoop_report(struct ipoib_snoop *snoop, const struct ipoib_ip *group, uint64_t mac,
			bool join);
/* Its ND shows an IPv6 address, so it is in that address's solicited-node group. */
void ipoib_snoop_address(struct ipoib_snoop *snoop, const struct ipoib_ip *address, uint64_t mac);

/* Ends the memberships of hosts with a MAC of their own. */
void ipoib_snoop_forget_bridged(struct ipoib_snoop *snoop);
/* Hands all memberships to another port. */
void ipoib_snoop_move(struct ipoib_snoop *from, struct ipoib_snoop *to);

#endif /* IPOIB_CTRL_SNOOP_H */
