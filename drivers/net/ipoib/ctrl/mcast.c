/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* What groups are wanted for, and how many may be. ctrl/mcast_join.c follows. Control plane. */

#include "ctrl/mcast.h"

/* A group that is only sent to is left after this long without a packet. */
#define SEND_IDLE_MS 30000
/* A solicitation is repeated within seconds or not at all, and a scan makes a group for each. */
#define SOLICIT_IDLE_MS 4000

static struct ipoib_group *
find_ip(const struct ipoib_mcast *mcast, const struct ipoib_ip *ip)
{
	union ibv_gid mgid = ipoib_mgid_from_ip(mcast->link->id, ip);

	return ipoib_group_find(mcast->groups, &mgid);
}

static int
refuse(struct ipoib_mcast *mcast, const char *kind, uint32_t count)
{
	ipoib_count(mcast->link->counters, IPOIB_GROUPS_REFUSED, 1);
	IPOIB_PORT_LOG_LIMITED(mcast->link, WARNING, "a group is refused, since %u are %s", count,
			       kind);
	return -ENOSPC;
}

int
ipoib_mcast_add_mgid(struct ipoib_mcast *mcast, const union ibv_gid *mgid, unsigned int reasons)
{
	struct ipoib_group *group = ipoib_group_find(mcast->groups, mgid);
	uint32_t count = mcast->groups->lru.counts[IPOIB_RANK_KEPT];

	if (group == NULL || group->lru.rank != IPOIB_RANK_KEPT)
		group = count < IPOIB_MAX_GROUPS ? ipoib_group_get(mcast, mgid) : NULL;
	if (group == NULL)
		return refuse(mcast, "joined: leave some", count);
	group->nb_listeners += reasons == IPOIB_FOR_IGMP_MLD;
	if ((group->reasons & reasons) != reasons) {
		group->reasons |= reasons;
		ipoib_group_changed(mcast, group);
	}
	return 0;
}

int
ipoib_mcast_remove_mgid(struct ipoib_mcast *mcast, const union ibv_gid *mgid, unsigned int reasons)
{
	struct ipoib_group *group = ipoib_group_find(mcast->groups, mgid);

	if (group == NULL || !(group->reasons & reasons))
		return -ENOENT;
	if (reasons == IPOIB_FOR_IGMP_MLD && --group->nb_listeners > 0)
		return 0;
	group->reasons &= ~reasons;
	ipoib_group_changed(mcast, group);
	return 0;
}

int
ipoib_mcast_add(struct ipoib_mcast *mcast, const struct ipoib_ip *ip, enum ipoib_reason reason)
{
	union ibv_gid mgid = ipoib_mgid_from_ip(mcast->link->id, ip);

	return ipoib_mcast_add_mgid(mcast, &mgid, reason);
}

int
ipoib_mcast_remove(struct ipoib_mcast *mcast, const struct ipoib_ip *ip, enum ipoib_reason reason)
{
	union ibv_gid mgid = ipoib_mgid_from_ip(mcast->link->id, ip);

	return ipoib_mcast_remove_mgid(mcast, &mgid, reason);
}

bool
ipoib_mcast_receives(const struct ipoib_mcast *mcast, const struct ipoib_ip *ip)
{
	const struct ipoib_group *group = find_ip(mcast, ip);

	return group != NULL && group->attached != 0 && !group->stale;
}

bool
ipoib_mcast_decided(const struct ipoib_mcast *mcast, const struct ipoib_ip *ip)
{
	const struct ipoib_group *group = find_ip(mcast, ip);

	return group == NULL || group->dest.failures > 0 || ipoib_mcast_receives(mcast, ip);
}

/* A group that finds no room is asked for again by the packets that wait for it. */
void
ipoib_mcast_want_to_send(struct ipoib_mcast *mcast, const void *gid)
{
	struct ipoib_lru *lru = &mcast->groups->lru;
	struct ipoib_group *group;
	union ibv_gid mgid;

	memcpy(&mgid, gid, sizeof(mgid));
	ipoib_mgid_localize(mcast->link->id, &mgid);
	group = ipoib_group_find(mcast->groups, &mgid);
	if (group == NULL && lru->counts[IPOIB_RANK_SURPLUS] < IPOIB_MAX_SEND_GROUPS &&
	    (lru->counts[IPOIB_RANK_LIVE] < IPOIB_MAX_SEND_GROUPS ||
	     ipoib_groups_evict_sending(mcast, IPOIB_LRU_IDLE_MS)))
		group = ipoib_group_get(mcast, &mgid);
	if (group == NULL) {
		refuse(mcast, "being sent to or left: send to fewer", IPOIB_MAX_SEND_GROUPS);
		return;
	}
	ipoib_lru_touch(lru, &group->lru, group->lru.rank);
	if (group->sending && ipoib_dest_usable(&group->dest) && !group->stale)
		return;
	group->sending = true;
	ipoib_group_changed(mcast, group);
}

static unsigned int
idle_limit(const struct ipoib_group *group)
{
	struct rte_ether_addr mac = ipoib_word_mac(ipoib_mgid_to_mac(&group->mgid));

	/* 33:33:ff:xx:xx:xx stands for the solicited-node groups (RFC 2464, section 7). */
	return mac.addr_bytes[0] == 0x33 && mac.addr_bytes[2] == 0xff ? SOLICIT_IDLE_MS
								      : SEND_IDLE_MS;
}

void
ipoib_mcast_sweep(struct ipoib_mcast *mcast)
{
	struct ipoib_lru *lru = &mcast->groups->lru;
	struct ipoib_group *group;

	IPOIB_LRU_FOREACH(group, lru) {
		if (!ipoib_lru_poll(lru, &group->lru) && group->sending &&
		    IPOIB_LOAD(group->dest.reach) != IPOIB_REACH_WANTED &&
		    ipoib_lru_idle_ms(&group->lru) >= idle_limit(group)) {
			group->sending = false;
			ipoib_group_changed(mcast, group);
		}
	}
}

int
ipoib_mcast_open(struct ipoib_mcast *mcast)
{
	union ibv_gid broadcast = ipoib_mgid_broadcast(mcast->link->id);

	if (ipoib_mcast_add_mgid(mcast, &broadcast, IPOIB_FOR_LINK) != 0 ||
	    ipoib_mcast_add(mcast, &IPOIB_ALL_HOSTS, IPOIB_FOR_LINK) != 0 ||
	    ipoib_mcast_add(mcast, &IPOIB_ALL_NODES, IPOIB_FOR_LINK) != 0)
		return -ENOMEM;
	mcast->broadcast = ipoib_group_find(mcast->groups, &broadcast);
	return 0;
}
