/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The group table. ctrl/mcast.c writes it; the datapath looks groups up inside a gate. */

#ifndef IPOIB_TABLE_GROUP_H
#define IPOIB_TABLE_GROUP_H

#include "table/dest.h"
#include "util/map.h"

#define IPOIB_MAX_GROUPS 2048
#define IPOIB_GROUP_REPORTERS 8

/* Why a group is received. */
enum ipoib_reason {
	IPOIB_FOR_LINK = 1 << 0, /* Broadcast, all-hosts, all-nodes, and those of ip=. */
	IPOIB_FOR_MAC_LIST = 1 << 1,
	IPOIB_FOR_IGMP_MLD = 1 << 2, /* IGMP, MLD or ND revealed it. */
	IPOIB_FOR_API = 1 << 3,
	IPOIB_FOR_ALLMULTI = 1 << 4,
};

struct ipoib_group {
	struct ipoib_node node;
	struct ipoib_dest dest;
	union ibv_gid mgid;

	/* For the control plane alone. */
	struct ipoib_path path;
	uint8_t reasons;
	uint8_t member;	   /* The join states that the SA has granted. */
	bool stale;	   /* The SA may have forgotten them. */
	bool busy;	   /* A request is open. */
	bool void_answer;  /* The open join was sent before the subnet last changed. */
	bool sending;	   /* Packets have gone to it lately. */
	uint16_t attached; /* The MLID with which the QP is attached, or 0. */
	uint8_t idle_sweeps;
	/* Bridged hosts share the membership. With more than fit here, nobody's leave ends it. */
	uint8_t nb_reporters;
	uint64_t reporters[IPOIB_GROUP_REPORTERS];
	TAILQ_ENTRY(ipoib_group) link;
};

struct ipoib_groups {
	struct ipoib_map by_mgid;
	struct ipoib_slab slab;
	TAILQ_HEAD(, ipoib_group) all;
	uint32_t count;
	bool full;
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
