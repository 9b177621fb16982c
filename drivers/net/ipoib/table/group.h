/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The group table. The control plane writes it; the datapath looks groups up inside a gate. */

#ifndef IPOIB_TABLE_GROUP_H
#define IPOIB_TABLE_GROUP_H

#include "table/dest.h"
#include "util/lru.h"
#include "util/map.h"
#include "util/timer.h"

/* Groups that are received because something names them. */
#define IPOIB_MAX_GROUPS 16384
/* Groups that are only sent to. As many may be joined for all-multicast, and be being left. */
#define IPOIB_MAX_SEND_GROUPS 2048
#define IPOIB_GROUP_TABLE_SIZE (IPOIB_MAX_GROUPS + 3 * IPOIB_MAX_SEND_GROUPS)

/* Why a group is received. */
enum ipoib_reason {
	IPOIB_FOR_LINK = 1 << 0, /* Broadcast, all-hosts, all-nodes, and those of ip=. */
	IPOIB_FOR_MAC_LIST = 1 << 1,
	IPOIB_FOR_IGMP_MLD = 1 << 2, /* IGMP, MLD or ND revealed it. */
	IPOIB_FOR_API = 1 << 3,
	IPOIB_FOR_ALLMULTI = 1 << 4,
	IPOIB_FOR_MAC_FOUND = 1 << 5, /* It exists, and has a MAC of the list. */
};

/* The reasons that hold only while others keep the group alive. */
#define IPOIB_FOR_FOUND (IPOIB_FOR_ALLMULTI | IPOIB_FOR_MAC_FOUND)

TAILQ_HEAD(ipoib_group_list, ipoib_group);

struct ipoib_group {
	struct ipoib_node node;
	struct ipoib_dest dest;
	union ibv_gid mgid;

	/* For the control plane alone. */
	struct ipoib_lru_entry lru; /* Its use is the packets sent to it. */
	struct ipoib_mcast *mcast;
	struct ipoib_group_list *queue; /* May be NULL. */
	TAILQ_ENTRY(ipoib_group) link;
	struct ipoib_timer wait; /* No join is sent while it runs. */
	struct ipoib_path path;
	uint32_t nb_listeners; /* The memberships behind IPOIB_FOR_IGMP_MLD. */
	uint16_t attached;     /* The MLID with which the QP is attached, or 0. */
	uint8_t reasons;
	uint8_t member;	    /* The join states that the SA has granted. */
	bool stale;	    /* The SA may have forgotten them. */
	bool busy;	    /* A request is open. */
	bool outdated_join; /* The open join was sent before the subnet last changed. */
	bool sending;	    /* Packets have gone to it lately. */
	bool was_usable;    /* A burst may still be reading its former address vector. */
	bool made_room;	    /* Another group was left for it. */
	bool listed;	    /* The SA's table names it, so a refused join is a failure. */
};

struct ipoib_groups {
	struct ipoib_map by_mgid;
	struct ipoib_slab slab;
	struct ipoib_lru lru;
};

static inline struct ipoib_group *
ipoib_group_find(const struct ipoib_groups *groups, const union ibv_gid *mgid)
{
	const struct ipoib_map *map = &groups->by_mgid;
	struct ipoib_node *node = ipoib_small_map_find(map, ipoib_map_fold(map, mgid));

	while (node != NULL &&
	       memcmp(&((struct ipoib_group *)node)->mgid, mgid, sizeof(*mgid)) != 0)
		node = ipoib_map_next(node);
	return (struct ipoib_group *)node;
}

#endif /* IPOIB_TABLE_GROUP_H */
