/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Owns the MAC list and all-multicast mode, which both want groups that only the SA can name.
 * Control plane.
 *
 * A MAC holds fewer bits than a group. Its likeliest groups are joined at once, and the others if
 * they exist: as the SA lists and reports them, or else as probes of an IPv4 MAC's 32 find them.
 */

#include "ctrl/mcast.h"

/* All-multicast leaves this many of the adapter's groups to other reasons. */
#define ALLMULTI_RESERVE 32

/* One probe is open at a time, and this long lies between two. */
#define PROBE_GAP_MS 5
/* Probes wait so long for the SA's list, or for the link. */
#define WAIT_MS 1000
/*
 * A MAC is searched again after a quarter of its time on the list. The bounds of that pause are
 * for each MAC of the list, so that the SA's load does not grow with their number.
 */
#define MIN_PAUSE_MS 2000
#define MAX_PAUSE_MS 30000
#define FEWEST_MACS 4u
/* The pace at which lists may make us join their groups again. */
#define MS_PER_DOUBT 100

static bool
is_ipv4(const struct rte_ether_addr *mac)
{
	return mac->addr_bytes[0] == 0x01 && ipoib_mac_is_ip_group(mac);
}

/* Returns its index, or nb_macs. */
static unsigned int
find_mac(const struct ipoib_mcast *mcast, uint64_t mac)
{
	unsigned int i = 0;

	while (i < mcast->nb_macs && ipoib_mac_word(&mcast->macs[i]) != mac)
		i++;
	return i;
}

static bool
is_subscribed(const struct ipoib_mcast *mcast, const union ibv_gid *mgid)
{
	return find_mac(mcast, ipoib_mgid_to_mac(mgid)) < mcast->nb_macs;
}

static void
end_round(struct ipoib_mcast *mcast, struct ipoib_mac_search *search)
{
	uint64_t now = ipoib_now(), ms = (now - search->since) / 4;
	unsigned int count = 0;

	for (unsigned int i = 0; i < mcast->nb_macs; i++)
		count += is_ipv4(&mcast->macs[i]);
	ms = RTE_MAX(ms, (uint64_t)count * MIN_PAUSE_MS);
	ms = RTE_MIN(ms, (uint64_t)RTE_MAX(count, FEWEST_MACS) * MAX_PAUSE_MS);
	search->due = now + ipoib_jitter(ms);
	search->next = 0;
}

/* Takes a search to its next candidate. One that the port is in needs no probe. */
static void
search_step(struct ipoib_mcast *mcast, struct ipoib_mac_search *search)
{
	const struct rte_ether_addr *mac = &mcast->macs[search - mcast->searches];
	struct ipoib_link *link = mcast->link;
	/* Hosts that start together begin at different groups. */
	union ibv_gid mgid = ipoib_mgid_from_ipv4_mac(link->id, mac, link->port.lid + search->next);
	struct ipoib_group *group = ipoib_group_find(mcast->groups, &mgid);

	if (++search->next == IPOIB_GROUPS_PER_MAC)
		end_round(mcast, search);
	if (group == NULL) {
		mcast->probing = true;
		ipoib_sa_probe(link->sa, &mgid, &link->broadcast);
	} else if (group->member != 0 || group->reasons != 0) {
		ipoib_mcast_add_mgid(mcast, &mgid, IPOIB_FOR_MAC_FOUND);
		ipoib_group_doubt(mcast, group);
	}
}

static void
search_next(void *arg)
{
	struct ipoib_mcast *mcast = arg;
	struct ipoib_mac_search *search = NULL;
	uint64_t now = ipoib_now();
	unsigned int ms = 0;

	for (unsigned int i = 0; i < mcast->nb_macs; i++) {
		if (is_ipv4(&mcast->macs[i]) &&
		    (search == NULL || mcast->searches[i].due < search->due))
			search = &mcast->searches[i];
	}
	if (search == NULL || mcast->listed || mcast->probing)
		return;
	if (search->due > now)
		ms = search->due - now;
	else if (!mcast->link->conf.up)
		ms = WAIT_MS;
	else
		search_step(mcast, search);
	if (!mcast->probing)
		ipoib_timer_set(&mcast->search, ms);
}

static void
search_in(struct ipoib_mcast *mcast, unsigned int ms)
{
	mcast->search.fn = search_next;
	mcast->search.arg = mcast;
	ipoib_timer_within(&mcast->search, ms);
}

void
ipoib_mcast_probe_done(struct ipoib_mcast *mcast, const union ibv_gid *mgid, bool exists)
{
	union ibv_gid local = *mgid;

	mcast->probing = false;
	/* The partition may have changed meanwhile. */
	ipoib_mgid_localize(mcast->link->id, &local);
	if (exists && is_subscribed(mcast, mgid))
		ipoib_mcast_add_mgid(mcast, &local, IPOIB_FOR_MAC_FOUND);
	search_in(mcast, PROBE_GAP_MS);
}

/* IANA's fixed IPv6 groups have no bits beyond their MAC's, and nor has a solicited-node one. */
static void
warn_if_unfindable(struct ipoib_mcast *mcast, const struct rte_ether_addr *mac)
{
	const uint8_t *b = mac->addr_bytes;
	char text[RTE_ETHER_ADDR_FMT_SIZE];

	if (!mcast->unlisted || b[0] != 0x33 || !ipoib_mac_is_ip_group(mac) || b[2] == 0xff ||
	    (b[2] == 0 && b[3] <= 1 && b[4] < 0x10))
		return;
	rte_ether_format_addr(text, sizeof(text), mac);
	IPOIB_PORT_LOG_LIMITED(
		mcast->link, WARNING,
		"the SA's list of groups is out of reach, so an IPv6 group with more bits than %s holds cannot be found: join it with rte_pmd_ipoib_group_join()",
		text);
}

static int
discover(struct ipoib_mcast *mcast)
{
	int ret = ipoib_sa_discover(mcast->link->sa, true);

	mcast->unlisted |= ret != 0;
	mcast->non_member = ret == 0;
	return ret;
}

static void
forget_unwanted(struct ipoib_mcast *mcast)
{
	const unsigned int by_mac = IPOIB_FOR_MAC_LIST | IPOIB_FOR_MAC_FOUND;
	bool wanted = mcast->allmulti;
	struct ipoib_group *group;

	IPOIB_LRU_FOREACH(group, &mcast->groups->lru) {
		if (!mcast->allmulti)
			ipoib_mcast_remove_mgid(mcast, &group->mgid, IPOIB_FOR_ALLMULTI);
		if ((group->reasons & by_mac) && !is_subscribed(mcast, &group->mgid))
			ipoib_mcast_remove_mgid(mcast, &group->mgid, by_mac);
	}
	for (unsigned int i = 0; i < mcast->nb_macs; i++)
		wanted |= ipoib_mac_is_ip_group(&mcast->macs[i]);
	if (!wanted) {
		ipoib_sa_discover(mcast->link->sa, false);
		mcast->listed = false;
		mcast->unlisted = false;
	}
}

/* Returns whether they have all found room. */
static bool
join_likely_groups(struct ipoib_mcast *mcast, const struct rte_ether_addr *mac)
{
	union ibv_gid mgids[IPOIB_MGIDS_PER_MAC];
	bool all = true;

	for (unsigned int n = ipoib_mgids_from_mac(mcast->link->id, mac, mgids); n-- > 0;)
		all &= ipoib_mcast_add_mgid(mcast, &mgids[n], IPOIB_FOR_MAC_LIST) == 0;
	return all;
}

static struct ipoib_mac_search
begin_search(struct ipoib_mcast *mcast, const struct rte_ether_addr *mac)
{
	if (ipoib_mac_is_ip_group(mac)) {
		discover(mcast);
		warn_if_unfindable(mcast, mac);
		search_in(mcast, mcast->unlisted ? 0 : WAIT_MS);
	}
	return (struct ipoib_mac_search){.since = ipoib_now(), .due = ipoib_now()};
}

/* A group that is on both the old list and the new one misses no packet. */
int
ipoib_mcast_set_macs(struct ipoib_mcast *mcast, const struct rte_ether_addr *macs, uint32_t count)
{
	struct ipoib_mac_search searches[IPOIB_MAX_MC_ADDRS];
	bool all = true;

	if (count > IPOIB_MAX_MC_ADDRS)
		return -ENOSPC;
	for (uint32_t i = 0; i < count; i++) {
		if (!rte_is_multicast_ether_addr(&macs[i]))
			return -EINVAL;
	}
	for (uint32_t i = 0; i < count; i++) {
		unsigned int old = find_mac(mcast, ipoib_mac_word(&macs[i]));

		searches[i] =
			old < mcast->nb_macs ? mcast->searches[old] : begin_search(mcast, &macs[i]);
	}
	for (mcast->nb_macs = 0; mcast->nb_macs < count; mcast->nb_macs++) {
		mcast->macs[mcast->nb_macs] = macs[mcast->nb_macs];
		mcast->searches[mcast->nb_macs] = searches[mcast->nb_macs];
	}
	forget_unwanted(mcast);
	for (uint32_t i = 0; i < count; i++)
		all &= join_likely_groups(mcast, &macs[i]);
	return all ? 0 : -ENOSPC;
}

static void
warn_of_allmulti(struct ipoib_mcast *mcast)
{
	if (mcast->allmulti && mcast->unlisted)
		IPOIB_PORT_LOG(
			mcast->link, WARNING,
			"the SA does not list its groups, as under the enhanced trust model, so all-multicast mode misses those that exist already: join them by address");
}

int
ipoib_mcast_set_allmulti(struct ipoib_mcast *mcast, bool on)
{
	if (on && discover(mcast) != 0) {
		IPOIB_PORT_LOG(mcast->link, ERR,
			       "all-multicast needs the SA's list of groups: use control=umad");
		return -ENOTSUP;
	}
	mcast->allmulti = on;
	warn_of_allmulti(mcast);
	forget_unwanted(mcast);
	return 0;
}

static void
group_exists(struct ipoib_mcast *mcast, const union ibv_gid *mgid)
{
	struct ipoib_link *link = mcast->link;
	const uint32_t *counts = mcast->groups->lru.counts;
	int room = RTE_MIN(link->hca->attr.max_mcast_grp - ALLMULTI_RESERVE, IPOIB_MAX_SEND_GROUPS);
	union ibv_gid local = *mgid;

	if (!ipoib_mgid_localize(link->id, &local) || memcmp(&local, mgid, sizeof(local)) != 0)
		return;
	if (is_subscribed(mcast, mgid))
		ipoib_mcast_add_mgid(mcast, mgid, IPOIB_FOR_MAC_FOUND);
	if (!mcast->allmulti)
		return;
	if ((int)(counts[IPOIB_RANK_OVERHEARD] + counts[IPOIB_RANK_KEPT]) < room ||
	    ipoib_group_find(mcast->groups, mgid) != NULL)
		ipoib_mcast_add_mgid(mcast, mgid, IPOIB_FOR_ALLMULTI);
	else
		ipoib_count(link->counters, IPOIB_GROUPS_REFUSED, 1);
}

/* Only a join tells whether a group was deleted and made anew, with no report of either. */
static void
doubt_all(struct ipoib_mcast *mcast)
{
	struct ipoib_group *group;

	if (ipoib_now() < mcast->doubt_after)
		return;
	mcast->doubt_after = ipoib_now();
	IPOIB_LRU_FOREACH(group, &mcast->groups->lru)
		mcast->doubt_after += ipoib_group_doubt(mcast, group) ? MS_PER_DOUBT : 0;
}

void
ipoib_mcast_group_news(struct ipoib_mcast *mcast, enum ipoib_sa_news news,
		       const union ibv_gid *mgids, unsigned int count)
{
	if (news == IPOIB_SA_LISTED || news == IPOIB_SA_UNLISTED) {
		mcast->listed = news == IPOIB_SA_LISTED;
		mcast->unlisted = !mcast->listed;
		warn_of_allmulti(mcast);
		for (unsigned int i = 0; i < mcast->nb_macs; i++)
			warn_if_unfindable(mcast, &mcast->macs[i]);
		search_in(mcast, 0);
	}
	if (news == IPOIB_SA_LISTED)
		doubt_all(mcast);
	for (unsigned int i = 0; i < count; i++) {
		struct ipoib_group *group;

		if (news != IPOIB_SA_DELETED)
			group_exists(mcast, &mgids[i]);
		group = ipoib_group_find(mcast->groups, &mgids[i]);
		if (group == NULL)
			continue;
		group->listed = news == IPOIB_SA_LISTED;
		if (news == IPOIB_SA_DELETED)
			ipoib_group_gone(mcast, group);
		else if (news == IPOIB_SA_CREATED)
			ipoib_group_doubt(mcast, group);
	}
}
