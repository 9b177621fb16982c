/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Multicast membership. Control plane.
 *
 * Callers only change what a group is wanted for. work() then takes each group one step towards
 * that, and runs again after every answer.
 */

#include <stdlib.h>

#include <rte_tailq.h>

#include "ipoib.h"

/* The rest of the SA's window is left to path queries. */
#define MAX_OPEN (IPOIB_SA_WINDOW / 2)
/* A group that is only sent to is left after 30 s without a packet. */
#define IDLE_SWEEPS 6
#define LEAVE_WAIT_MS 2000
#define MAX_REJOIN_DELAY_MS 50
/* All-multicast leaves this much of the table and of the adapter's groups to other reasons. */
#define ALLMULTI_RESERVE 32

static const struct ipoib_ip all_hosts = {{[10] = 0xff, 0xff, 224, 0, 0, 1}};
static const struct ipoib_ip all_nodes = {{0xff, 0x02, [15] = 1}};

static void
schedule(struct ipoib_priv *priv)
{
	ipoib_timer_within(&priv->mcast.work, 0);
}

static struct ipoib_group *
get_group(struct ipoib_priv *priv, const union ibv_gid *mgid)
{
	struct ipoib_groups *groups = &priv->tables.groups;
	struct ipoib_group *group = ipoib_group_find(groups, mgid);

	if (group != NULL)
		return group;
	group = groups->count < IPOIB_MAX_GROUPS ? ipoib_slab_alloc(&groups->slab) : NULL;
	if (group == NULL) {
		ipoib_count(priv->counters, IPOIB_GROUPS_REFUSED, 1);
		IPOIB_PORT_LOG_LIMITED(priv, WARNING,
				       "a group is refused, with %u in use: leave some",
				       groups->count);
		return NULL;
	}
	group->mgid = *mgid;
	TAILQ_INSERT_TAIL(&groups->all, group, link);
	ipoib_map_add(&groups->by_mgid, &group->node, ipoib_map_fold(&groups->by_mgid, mgid));
	IPOIB_STORE(groups->full, ++groups->count == IPOIB_MAX_GROUPS);
	return group;
}

/* Only channel 0 is ever attached, so that each packet arrives once. */
static void
detach(struct ipoib_priv *priv, struct ipoib_group *group)
{
	struct ibv_qp *qp;

	if (group->attached == 0)
		return;
	qp = priv->ud_qps.all[0]->qp;
	/* A QP that stays attached could never be destroyed. */
	if (ibv_detach_mcast(qp, &group->mgid, group->attached) != 0)
		ibv_detach_mcast(qp, &group->mgid, group->attached);
	group->attached = 0;
}

static int
attach(struct ipoib_priv *priv, struct ipoib_group *group)
{
	char text[IPOIB_ADDR_STRLEN];
	int ret;

	detach(priv, group);
	ret = ibv_attach_mcast(priv->ud_qps.all[0]->qp, &group->mgid, group->path.dlid);
	if (ret != 0) {
		ipoib_count(priv->counters, IPOIB_JOIN_FAILURES, 1);
		IPOIB_PORT_LOG_LIMITED(
			priv, WARNING,
			"cannot attach to group %s: %s; the adapter takes %d groups in all",
			ipoib_gid_format(&group->mgid, text), strerror(ret),
			priv->hca.attr.max_mcast_grp);
		return -ret;
	}
	group->attached = group->path.dlid;
	return 0;
}

static void
remove_group(struct ipoib_priv *priv, struct ipoib_group *group)
{
	struct ipoib_groups *groups = &priv->tables.groups;

	detach(priv, group);
	ipoib_dest_clear(priv, &group->dest);
	ipoib_map_remove(&groups->by_mgid, &group->node);
	TAILQ_REMOVE(&groups->all, group, link);
	groups->count--;
	IPOIB_STORE(groups->full, false);
	ipoib_grace_free(&priv->tables.grace, group);
	ipoib_service_wake(priv);
}

static unsigned int
wanted_state(const struct ipoib_group *group)
{
	if (group->reasons != 0)
		return IPOIB_JOIN_FULL;
	return group->sending ? IPOIB_JOIN_SEND_ONLY : 0;
}

static void
back_off(struct ipoib_priv *priv, struct ipoib_group *group)
{
	ipoib_timer_within(&priv->mcast.work, ipoib_dest_fail(&group->dest));
	/* The next packet asks again. */
	if (!ipoib_dest_usable(&group->dest))
		group->sending = false;
	ipoib_service_wake(priv);
}

static void
opened(struct ipoib_priv *priv, struct ipoib_group *group, int ret)
{
	if (ret == 0) {
		group->busy = true;
		priv->mcast.nb_open++;
	} else if (ret == -EBUSY) {
		priv->mcast.crowded_out = true;
	} else {
		ipoib_count(priv->counters, IPOIB_JOIN_FAILURES, 1);
		back_off(priv, group);
	}
}

void
ipoib_mcast_window_opened(struct ipoib_priv *priv)
{
	if (priv->mcast.crowded_out)
		schedule(priv);
	priv->mcast.crowded_out = false;
}

/* Every other group is created like the broadcast group, so that one comes first. */
static void
join(struct ipoib_priv *priv, struct ipoib_group *group, enum ipoib_join state)
{
	const struct ipoib_group *broadcast = priv->mcast.broadcast;
	int ret;

	if (!ipoib_link_usable(priv))
		return;
	if (group != broadcast &&
	    (broadcast == NULL || broadcast->member == 0 || broadcast->stale || !priv->started))
		return;
	ret = ipoib_sa_join(priv->sa, &group->mgid, state,
			    group != broadcast ? &priv->link.broadcast : NULL);
	group->void_answer = false;
	opened(priv, group, ret);
}

static void
leave(struct ipoib_priv *priv, struct ipoib_group *group, unsigned int states)
{
	int ret = ipoib_sa_leave(priv->sa, &group->mgid, states);

	opened(priv, group, ret);
	if (ret != -EBUSY)
		group->member &= ~states;
}

static void
advance(struct ipoib_priv *priv, struct ipoib_group *group, uint32_t now)
{
	unsigned int state = wanted_state(group);
	int32_t wait = group->dest.failures > 0 ? (int32_t)(group->dest.retry_at - now) : 0;
	bool may_ask = priv->mcast.nb_open < MAX_OPEN;
	bool receive = state == IPOIB_JOIN_FULL && priv->started;

	if (!receive)
		detach(priv, group);
	if (group->busy)
		return;
	if (state == 0 && group->member == 0) {
		/* A failure is remembered until its back-off has passed. */
		if (wait <= 0 || priv->mcast.closing)
			remove_group(priv, group);
		else
			ipoib_timer_within(&priv->mcast.work, wait);
		return;
	}
	if (state != 0 && wait > 0) {
		ipoib_timer_within(&priv->mcast.work, wait);
		return;
	}
	if (receive && (group->member & state) && group->attached != group->path.dlid &&
	    attach(priv, group) != 0) {
		back_off(priv, group);
		return;
	}
	/* A leave goes ahead without a link too, since it ends our share in the membership. */
	if (may_ask && state != 0 && (!(group->member & state) || group->stale))
		join(priv, group, state);
	else if (may_ask && (group->member & ~state) != 0)
		leave(priv, group, group->member & ~state);
}

static void
work(void *arg)
{
	struct ipoib_priv *priv = arg;
	struct ipoib_group *group, *next;
	uint32_t now = ipoib_now();

	RTE_TAILQ_FOREACH_SAFE(group, &priv->tables.groups.all, link, next)
		advance(priv, group, now);
	if (priv->mcast.closing)
		return;
	group = priv->mcast.broadcast;
	/* A port that has moved hears nothing until the SA has answered it there. */
	if (group->member != 0 && (priv->link.joined || !group->stale) &&
	    (group->attached != 0 || !priv->started))
		ipoib_link_set_broadcast(priv, &group->path);
	else
		ipoib_link_set_broadcast(priv, NULL);
	ipoib_neigh_groups_changed(priv);
}

static void
explain_refusal(const struct ipoib_priv *priv, const struct ipoib_group *group, int status)
{
	char text[IPOIB_ADDR_STRLEN];

	ipoib_gid_format(&group->mgid, text);
	if (group != priv->mcast.broadcast)
		IPOIB_PORT_LOG_LIMITED(priv, WARNING, "cannot join group %s: %s; trying again",
				       text,
				       status == -ENOSPC ? "the subnet has no multicast LID left"
							 : strerror(-status));
	else if (status == priv->mcast.broadcast_status)
		return;
	else if (status == -ETIMEDOUT)
		IPOIB_PORT_LOG(
			priv, WARNING,
			"the subnet manager at LID %u does not answer: start OpenSM or the switch's manager; the link will follow",
			priv->port.sm_lid);
	else if (status == -ENOENT)
		IPOIB_PORT_LOG(
			priv, WARNING,
			"the broadcast group %s does not exist: give the partition the ipoib flag in the subnet manager; the link will follow",
			text);
	else
		IPOIB_PORT_LOG(
			priv, WARNING,
			"the subnet manager refuses the broadcast group %s: check that the port is in the partition and has at least the group's MTU and rate; the link will follow",
			text);
}

static int
accept_join(struct ipoib_priv *priv, struct ipoib_group *group, const struct ipoib_path *path)
{
	bool changed = memcmp(&group->path, path, sizeof(*path)) != 0;
	struct ipoib_group *other;

	if (path->mtu < IBV_MTU_256 || path->mtu > IBV_MTU_4096)
		return -EINVAL;
	/* Whatever remade the broadcast group has remade the others. */
	if (changed && group == priv->mcast.broadcast) {
		TAILQ_FOREACH(other, &priv->tables.groups.all, link)
			other->stale = true;
	}
	if (changed || !ipoib_dest_usable(&group->dest)) {
		int ret = ipoib_dest_set(priv, &group->dest, path, &group->mgid,
					 IPOIB_QPN_MULTICAST, path->qkey);

		if (ret != 0)
			return ret;
	}
	group->path = *path;
	group->stale = group->void_answer;
	group->dest.failures = 0;
	return 0;
}

void
ipoib_mcast_join_done(struct ipoib_priv *priv, const union ibv_gid *mgid, enum ipoib_join state,
		      int status, const struct ipoib_path *path)
{
	struct ipoib_group *group = ipoib_group_find(&priv->tables.groups, mgid);

	priv->mcast.nb_open--;
	schedule(priv);
	if (group == NULL)
		return;
	group->busy = false;
	if (status == 0) {
		group->member |= state;
		status = accept_join(priv, group, path);
		group->stale |= status != 0;
	} else if (status != -ETIMEDOUT && !group->void_answer) {
		/* Silence ends nothing: the switches forward on while the SA is away. */
		group->member &= ~state;
		if (group->member == 0 && ipoib_dest_usable(&group->dest)) {
			detach(priv, group);
			ipoib_dest_clear(priv, &group->dest);
			ipoib_grace_pass(&priv->tables.grace);
		}
	}
	ipoib_count(priv->counters, status == 0 ? IPOIB_JOINS : IPOIB_JOIN_FAILURES, 1);
	if (status != 0 && !group->void_answer) {
		explain_refusal(priv, group, status);
		back_off(priv, group);
	}
	if (group == priv->mcast.broadcast)
		priv->mcast.broadcast_status = status;
}

void
ipoib_mcast_leave_done(struct ipoib_priv *priv, const union ibv_gid *mgid)
{
	struct ipoib_group *group = ipoib_group_find(&priv->tables.groups, mgid);

	priv->mcast.nb_open--;
	schedule(priv);
	if (group != NULL)
		group->busy = false;
}

int
ipoib_mcast_add_mgid(struct ipoib_priv *priv, const union ibv_gid *mgid, enum ipoib_reason reason)
{
	struct ipoib_group *group = get_group(priv, mgid);

	if (group == NULL)
		return -ENOSPC;
	if ((group->reasons & reason) != reason)
		schedule(priv);
	group->reasons |= reason;
	return 0;
}

int
ipoib_mcast_add(struct ipoib_priv *priv, const struct ipoib_ip *ip, enum ipoib_reason reason)
{
	union ibv_gid mgid = ipoib_mgid_from_ip(priv->link.id, ip);

	return ipoib_mcast_add_mgid(priv, &mgid, reason);
}

static struct ipoib_group *
find_ip(struct ipoib_priv *priv, const struct ipoib_ip *ip)
{
	union ibv_gid mgid = ipoib_mgid_from_ip(priv->link.id, ip);

	return ipoib_group_find(&priv->tables.groups, &mgid);
}

int
ipoib_mcast_remove(struct ipoib_priv *priv, const struct ipoib_ip *ip, enum ipoib_reason reason)
{
	struct ipoib_group *group = find_ip(priv, ip);

	if (group == NULL || !(group->reasons & reason))
		return -ENOENT;
	group->reasons &= ~reason;
	if (group->reasons == 0)
		detach(priv, group);
	schedule(priv);
	return 0;
}

bool
ipoib_mcast_receives(struct ipoib_priv *priv, const struct ipoib_ip *ip)
{
	const struct ipoib_group *group = find_ip(priv, ip);

	return group != NULL && group->attached != 0 && !group->stale;
}

bool
ipoib_mcast_settled(const struct ipoib_priv *priv)
{
	const struct ipoib_group *group;

	TAILQ_FOREACH(group, &priv->tables.groups.all, link) {
		if ((group->reasons & IPOIB_FOR_LINK) && group->dest.failures == 0 &&
		    (group->attached == 0 || group->stale))
			return false;
	}
	return true;
}

void
ipoib_mcast_report(struct ipoib_priv *priv, const struct ipoib_ip *ip, uint64_t mac, bool join)
{
	struct ipoib_group *group;
	unsigned int i = 0;

	if (join)
		ipoib_mcast_add(priv, ip, IPOIB_FOR_IGMP_MLD);
	group = find_ip(priv, ip);
	if (group == NULL || group->nb_reporters > IPOIB_GROUP_REPORTERS)
		return;
	while (i < group->nb_reporters && group->reporters[i] != mac)
		i++;
	if (join && i == group->nb_reporters) {
		if (group->nb_reporters++ < IPOIB_GROUP_REPORTERS)
			group->reporters[i] = mac;
	} else if (!join && i < group->nb_reporters) {
		group->reporters[i] = group->reporters[--group->nb_reporters];
		if (group->nb_reporters == 0)
			ipoib_mcast_remove(priv, ip, IPOIB_FOR_IGMP_MLD);
	}
}

void
ipoib_mcast_want_to_send(struct ipoib_priv *priv, const void *gid)
{
	struct ipoib_group *group;
	union ibv_gid mgid;

	memcpy(&mgid, gid, sizeof(mgid));
	ipoib_mgid_localize(priv->link.id, &mgid);
	group = get_group(priv, &mgid);
	if (group == NULL)
		return;
	group->idle_sweeps = 0;
	if (!group->sending || !ipoib_dest_usable(&group->dest))
		schedule(priv);
	group->sending = true;
}

static void
clear_reason(struct ipoib_priv *priv, enum ipoib_reason reason)
{
	struct ipoib_group *group;

	TAILQ_FOREACH(group, &priv->tables.groups.all, link)
		group->reasons &= ~reason;
	schedule(priv);
}

int
ipoib_mcast_set_macs(struct ipoib_priv *priv, const struct rte_ether_addr *macs, uint32_t count)
{
	union ibv_gid mgids[IPOIB_MGIDS_PER_MAC];
	int ret = 0;

	if (count > IPOIB_MAX_MC_ADDRS)
		return -ENOSPC;
	for (uint32_t i = 0; i < count; i++) {
		if (!rte_is_multicast_ether_addr(&macs[i]))
			return -EINVAL;
	}
	clear_reason(priv, IPOIB_FOR_MAC_LIST);
	for (uint32_t i = 0; i < count; i++) {
		unsigned int n = ipoib_mgids_from_mac(priv->link.id, &macs[i], mgids);

		while (n-- > 0) {
			if (ipoib_mcast_add_mgid(priv, &mgids[n], IPOIB_FOR_MAC_LIST) != 0)
				ret = -ENOSPC;
		}
	}
	return ret;
}

static void
list_groups(struct ipoib_priv *priv)
{
	struct ipoib_mcast *mcast = &priv->mcast;

	if (mcast->allmulti && !mcast->listing && priv->conf.up)
		mcast->listing = ipoib_sa_list(priv->sa) == 0;
}

void
ipoib_mcast_list_done(struct ipoib_priv *priv, int status, const union ibv_gid *mgids,
		      unsigned int count)
{
	int room = RTE_MIN(priv->hca.attr.max_mcast_grp, IPOIB_MAX_GROUPS) - ALLMULTI_RESERVE;

	priv->mcast.listing = false;
	for (unsigned int i = 0; status == 0 && priv->mcast.allmulti && i < count; i++) {
		union ibv_gid mgid = mgids[i];

		if (!ipoib_mgid_localize(priv->link.id, &mgid) ||
		    memcmp(&mgid, &mgids[i], sizeof(mgid)) != 0)
			continue;
		if ((int)priv->tables.groups.count < room ||
		    ipoib_group_find(&priv->tables.groups, &mgid) != NULL)
			ipoib_mcast_add_mgid(priv, &mgid, IPOIB_FOR_ALLMULTI);
		else
			ipoib_count(priv->counters, IPOIB_GROUPS_REFUSED, 1);
	}
}

int
ipoib_mcast_set_allmulti(struct ipoib_priv *priv, bool on)
{
	if (on && !ipoib_sa_can_list(priv->sa)) {
		IPOIB_PORT_LOG(priv, ERR,
			       "all-multicast needs the SA's list of groups: use control=umad");
		return -ENOTSUP;
	}
	priv->mcast.allmulti = on;
	if (!on)
		clear_reason(priv, IPOIB_FOR_ALLMULTI);
	list_groups(priv);
	return 0;
}

void
ipoib_mcast_sync(struct ipoib_priv *priv)
{
	work(priv);
}

/* A group's MGID holds the P_Key, so in another partition each reason moves to another group. */
static void
move_to_partition(struct ipoib_priv *priv)
{
	struct ipoib_groups *groups = &priv->tables.groups;
	struct ipoib_group *group;

	TAILQ_FOREACH(group, &groups->all, link) {
		detach(priv, group);
		ipoib_dest_clear(priv, &group->dest);
		ipoib_map_remove(&groups->by_mgid, &group->node);
	}
	ipoib_grace_pass(&priv->tables.grace);
	TAILQ_FOREACH(group, &groups->all, link) {
		ipoib_mgid_localize(priv->link.id, &group->mgid);
		group->member = 0;
		group->busy = false;
		ipoib_map_add(&groups->by_mgid, &group->node,
			      ipoib_map_fold(&groups->by_mgid, &group->mgid));
	}
}

void
ipoib_mcast_rejoin(struct ipoib_priv *priv)
{
	union ibv_gid broadcast = ipoib_mgid_broadcast(priv->link.id);
	struct ipoib_group *group;

	if (priv->mcast.closing)
		return;
	if (memcmp(&broadcast, &priv->mcast.broadcast->mgid, sizeof(broadcast)) != 0)
		move_to_partition(priv);
	TAILQ_FOREACH(group, &priv->tables.groups.all, link) {
		group->stale = true;
		group->void_answer = group->busy;
		group->dest.failures = 0;
		ipoib_dest_move(&group->dest, IPOIB_REACH_FAILED, IPOIB_REACH_UNKNOWN);
	}
	/* The whole subnet has had the same event. */
	ipoib_timer_set(&priv->mcast.work, ipoib_jitter(MAX_REJOIN_DELAY_MS));
}

void
ipoib_mcast_refresh(struct ipoib_priv *priv)
{
	struct ipoib_group *group;

	TAILQ_FOREACH(group, &priv->tables.groups.all, link)
		group->stale = true;
	schedule(priv);
}

void
ipoib_mcast_sweep(struct ipoib_priv *priv)
{
	struct ipoib_group *group;

	TAILQ_FOREACH(group, &priv->tables.groups.all, link) {
		if (ipoib_dest_move(&group->dest, IPOIB_REACH_ACTIVE, IPOIB_REACH_IDLE)) {
			group->idle_sweeps = 0;
		} else if (group->sending && ++group->idle_sweeps >= IDLE_SWEEPS) {
			group->sending = false;
			schedule(priv);
		}
	}
	list_groups(priv);
}

int
ipoib_mcast_open(struct ipoib_priv *priv)
{
	union ibv_gid broadcast = ipoib_mgid_broadcast(priv->link.id);
	struct ipoib_mcast *mcast = &priv->mcast;

	mcast->work = (struct ipoib_timer){.fn = work, .arg = priv};
	mcast->broadcast_status = 1;
	if (ipoib_mcast_add_mgid(priv, &broadcast, IPOIB_FOR_LINK) != 0 ||
	    ipoib_mcast_add(priv, &all_hosts, IPOIB_FOR_LINK) != 0 ||
	    ipoib_mcast_add(priv, &all_nodes, IPOIB_FOR_LINK) != 0)
		return -ENOMEM;
	mcast->broadcast = ipoib_group_find(&priv->tables.groups, &broadcast);
	return 0;
}

static bool
all_left(void *arg)
{
	const struct ipoib_priv *priv = arg;

	return priv->tables.groups.count == 0;
}

void
ipoib_mcast_leave_all(struct ipoib_priv *priv)
{
	struct ipoib_group *group;

	if (priv->mcast.work.fn == NULL)
		return;
	priv->mcast.closing = true;
	priv->mcast.allmulti = false;
	priv->mcast.broadcast = NULL;
	TAILQ_FOREACH(group, &priv->tables.groups.all, link) {
		group->reasons = 0;
		group->sending = false;
	}
	work(priv);
	ipoib_evloop_wait(all_left, priv, LEAVE_WAIT_MS);
}

void
ipoib_mcast_close(struct ipoib_priv *priv)
{
	while (!TAILQ_EMPTY(&priv->tables.groups.all))
		remove_group(priv, TAILQ_FIRST(&priv->tables.groups.all));
	ipoib_timer_stop(&priv->mcast.work);
}
