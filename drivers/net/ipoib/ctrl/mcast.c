/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* What groups are wanted for, and how many may be. ctrl/mcast_join.c follows. Control plane. */

#include "ctrl/mcast.h"

/* A group that is only sent to is left after this long without a packet. */
#define SEND_IDLE_MS 30000
/* A solicitation is repeated within seconds or not at all, and a scan makes a group for each. */
#define SOLICIT_IDLE_MS 4000
/* All-multicast leaves this many of the adapter's groups to other reasons. */
#define ALLMULTI_RESERVE 32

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

static void
forget_mac(struct ipoib_mcast *mcast, const struct rte_ether_addr *mac)
{
	union ibv_gid mgids[IPOIB_MGIDS_PER_MAC];

	for (unsigned int n = ipoib_mgids_from_mac(mcast->link->id, mac, mgids); n-- > 0;) {
		struct ipoib_group *group = ipoib_group_find(mcast->groups, &mgids[n]);

		if (group != NULL && !group->listed)
			ipoib_mcast_remove_mgid(mcast, &mgids[n], IPOIB_FOR_MAC_LIST);
	}
}

/* Returns whether all its groups have found room. */
static bool
mark_mac(struct ipoib_mcast *mcast, const struct rte_ether_addr *mac, bool listed)
{
	union ibv_gid mgids[IPOIB_MGIDS_PER_MAC];
	bool all = true;

	for (unsigned int n = ipoib_mgids_from_mac(mcast->link->id, mac, mgids); n-- > 0;) {
		struct ipoib_group *group;

		all &= !listed || ipoib_mcast_add_mgid(mcast, &mgids[n], IPOIB_FOR_MAC_LIST) == 0;
		group = ipoib_group_find(mcast->groups, &mgids[n]);
		if (group != NULL)
			group->listed = listed;
	}
	return all;
}

/* A group that is on both the old list and the new one misses no packet. */
int
ipoib_mcast_set_macs(struct ipoib_mcast *mcast, const struct rte_ether_addr *macs, uint32_t count)
{
	bool all = true;

	if (count > IPOIB_MAX_MC_ADDRS)
		return -ENOSPC;
	for (uint32_t i = 0; i < count; i++) {
		if (!rte_is_multicast_ether_addr(&macs[i]))
			return -EINVAL;
	}
	for (uint32_t i = 0; i < mcast->nb_macs; i++)
		mark_mac(mcast, &mcast->macs[i], false);
	for (uint32_t i = 0; i < count; i++)
		all &= mark_mac(mcast, &macs[i], true);
	for (uint32_t i = 0; i < mcast->nb_macs; i++)
		forget_mac(mcast, &mcast->macs[i]);
	for (mcast->nb_macs = 0; mcast->nb_macs < count; mcast->nb_macs++)
		mcast->macs[mcast->nb_macs] = macs[mcast->nb_macs];
	return all ? 0 : -ENOSPC;
}

void
ipoib_mcast_groups_found(struct ipoib_mcast *mcast, const union ibv_gid *mgids, unsigned int count)
{
	struct ipoib_link *link = mcast->link;
	const uint32_t *counts = mcast->groups->lru.counts;
	int room = RTE_MIN(link->hca->attr.max_mcast_grp - ALLMULTI_RESERVE, IPOIB_MAX_SEND_GROUPS);

	for (unsigned int i = 0; mcast->allmulti && i < count; i++) {
		union ibv_gid mgid = mgids[i];

		if (!ipoib_mgid_localize(link->id, &mgid) ||
		    memcmp(&mgid, &mgids[i], sizeof(mgid)) != 0)
			continue;
		if ((int)(counts[IPOIB_RANK_OVERHEARD] + counts[IPOIB_RANK_KEPT]) < room ||
		    ipoib_group_find(mcast->groups, &mgid) != NULL)
			ipoib_mcast_add_mgid(mcast, &mgid, IPOIB_FOR_ALLMULTI);
		else
			ipoib_count(link->counters, IPOIB_GROUPS_REFUSED, 1);
	}
}

int
ipoib_mcast_set_allmulti(struct ipoib_mcast *mcast, bool on)
{
	struct ipoib_group *group;

	if (ipoib_sa_discover(mcast->link->sa, on) != 0) {
		IPOIB_PORT_LOG(mcast->link, ERR,
			       "all-multicast needs the SA's list of groups: use control=umad");
		return -ENOTSUP;
	}
	if (mcast->allmulti && !on) {
		IPOIB_LRU_FOREACH(group, &mcast->groups->lru)
			ipoib_mcast_remove_mgid(mcast, &group->mgid, IPOIB_FOR_ALLMULTI);
	}
	mcast->allmulti = on;
	return 0;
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
