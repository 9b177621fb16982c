/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Brings the SA and the adapter into line with what each group is wanted for. A group that has
 * changed is taken one step towards that, and again after every answer. Control plane.
 */

#include "ctrl/mcast.h"

/* The rest of the SA's window is left to path queries. */
#define MAX_OPEN (IPOIB_SA_WINDOW / 2)
/* The whole subnet has the same port event, and should not ask all at once. */
#define REJOIN_DELAY_MS 50
/* How long a join waits for the leave that makes room for it. */
#define ROOM_DELAY_MS 50

static void
unqueue(struct ipoib_group *group)
{
	if (group->queue != NULL)
		TAILQ_REMOVE(group->queue, group, link);
	group->queue = NULL;
}

/* Of the groups that packets wait for, the newest comes first, as with paths. */
static void
enqueue(struct ipoib_mcast *mcast, struct ipoib_group *group, enum ipoib_group_queue queue)
{
	unqueue(group);
	group->queue = &mcast->queues[queue];
	if (queue == IPOIB_QUEUE_SEND || group == mcast->broadcast)
		TAILQ_INSERT_HEAD(group->queue, group, link);
	else
		TAILQ_INSERT_TAIL(group->queue, group, link);
}

static void
schedule(struct ipoib_mcast *mcast, struct ipoib_group *group)
{
	if (group->queue != &mcast->queues[IPOIB_QUEUE_CHANGED])
		enqueue(mcast, group, IPOIB_QUEUE_CHANGED);
	ipoib_timer_within(&mcast->work, 0);
}

static void
end_of_wait(void *arg)
{
	struct ipoib_group *group = arg;

	schedule(group->mcast, group);
}

struct ipoib_group *
ipoib_group_get(struct ipoib_mcast *mcast, const union ibv_gid *mgid)
{
	struct ipoib_groups *groups = mcast->groups;
	struct ipoib_group *group = ipoib_group_find(groups, mgid);

	if (group != NULL || ipoib_lru_full(&groups->lru))
		return group;
	group = ipoib_slab_alloc(&groups->slab);
	if (group == NULL)
		return NULL;
	group->mgid = *mgid;
	group->mcast = mcast;
	group->wait = (struct ipoib_timer){.fn = end_of_wait, .arg = group};
	ipoib_lru_add(&groups->lru, &group->lru, 0, IPOIB_RANK_SURPLUS);
	ipoib_map_add(&groups->by_mgid, &group->node, ipoib_map_fold(&groups->by_mgid, mgid));
	return group;
}

/* Only the first UD QP is ever attached, so that each packet arrives once. */
static void
detach(struct ipoib_mcast *mcast, struct ipoib_group *group)
{
	struct ibv_qp *qp;

	if (group->attached == 0)
		return;
	qp = mcast->ud_qps->all[0]->qp;
	/* A QP that stays attached could never be destroyed. */
	if (ibv_detach_mcast(qp, &group->mgid, group->attached) != 0)
		ibv_detach_mcast(qp, &group->mgid, group->attached);
	group->attached = 0;
}

static enum ipoib_rank
rank_of(const struct ipoib_group *group)
{
	if (group->reasons & ~IPOIB_FOR_ALLMULTI)
		return IPOIB_RANK_KEPT;
	if (group->sending)
		return IPOIB_RANK_LIVE;
	return group->reasons != 0 ? IPOIB_RANK_OVERHEARD : IPOIB_RANK_SURPLUS;
}

void
ipoib_group_changed(struct ipoib_mcast *mcast, struct ipoib_group *group)
{
	if (group->lru.rank != rank_of(group))
		ipoib_lru_move(&mcast->groups->lru, &group->lru, rank_of(group));
	if (group->reasons == 0)
		detach(mcast, group);
	schedule(mcast, group);
}

static bool
evict(struct ipoib_mcast *mcast, enum ipoib_rank rank, unsigned int idle_ms)
{
	struct ipoib_lru_entry *entry = ipoib_lru_oldest(&mcast->groups->lru, rank, idle_ms);
	struct ipoib_group *group;

	if (entry == NULL)
		return false;
	group = container_of(entry, struct ipoib_group, lru);
	if (rank == IPOIB_RANK_OVERHEARD)
		group->reasons = 0;
	group->sending = false;
	ipoib_group_changed(mcast, group);
	ipoib_count(mcast->link->counters, IPOIB_GROUPS_EVICTED, 1);
	return true;
}

bool
ipoib_groups_evict_sending(struct ipoib_mcast *mcast, unsigned int idle_ms)
{
	return evict(mcast, IPOIB_RANK_LIVE, idle_ms);
}

/* For a group that the adapter, or else the SA, has no room for. */
static bool
make_room(struct ipoib_mcast *mcast, const struct ipoib_group *group, bool in_adapter)
{
	if (group->lru.rank < IPOIB_RANK_LIVE)
		return false;
	return evict(mcast, IPOIB_RANK_OVERHEARD, 0) ||
	       (!in_adapter && evict(mcast, IPOIB_RANK_LIVE, IPOIB_LRU_IDLE_MS));
}

static int
attach(struct ipoib_mcast *mcast, struct ipoib_group *group)
{
	struct ibv_qp *qp = mcast->ud_qps->all[0]->qp;
	struct ipoib_link *link = mcast->link;
	char text[IPOIB_ADDR_STRLEN];
	int ret;

	detach(mcast, group);
	ret = ibv_attach_mcast(qp, &group->mgid, group->path.dlid);
	if (ret != 0 && make_room(mcast, group, true))
		ret = ibv_attach_mcast(qp, &group->mgid, group->path.dlid);
	if (ret != 0) {
		ipoib_count(link->counters, IPOIB_JOIN_FAILURES, 1);
		IPOIB_PORT_LOG_LIMITED(
			link, WARNING,
			"cannot attach to group %s: %s; the adapter takes %d groups in all",
			ipoib_gid_format(&group->mgid, text), strerror(ret),
			link->hca->attr.max_mcast_grp);
		return -ret;
	}
	group->attached = group->path.dlid;
	return 0;
}

static void
remove_group(struct ipoib_mcast *mcast, struct ipoib_group *group)
{
	detach(mcast, group);
	unqueue(group);
	ipoib_timer_stop(&group->wait);
	ipoib_dest_clear(mcast->avs, &group->dest);
	ipoib_map_remove(&mcast->groups->by_mgid, &group->node);
	ipoib_lru_remove(&mcast->groups->lru, &group->lru);
	ipoib_grace_free(&mcast->link->tables->grace, group);
	ipoib_queues_wake(mcast->avs->queues, 0);
}

/*
 * A group that is joined only because it exists should go with its last real member, so it is
 * joined as routers do (RFC 4391, section 11). Our own sending makes us a real member.
 */
static unsigned int
wanted_state(const struct ipoib_group *group)
{
	if (group->reasons == 0)
		return group->sending ? IPOIB_JOIN_SEND_ONLY : 0;
	if (group->sending || (group->reasons & ~IPOIB_FOR_FOUND) || !group->mcast->non_member)
		return IPOIB_JOIN_FULL;
	return IPOIB_JOIN_NON_MEMBER;
}

bool
ipoib_group_doubt(struct ipoib_mcast *mcast, struct ipoib_group *group)
{
	if (wanted_state(group) != IPOIB_JOIN_NON_MEMBER)
		return false;
	group->stale = true;
	group->outdated_join = group->busy;
	schedule(mcast, group);
	return true;
}

void
ipoib_group_gone(struct ipoib_mcast *mcast, struct ipoib_group *group)
{
	if (wanted_state(group) != IPOIB_JOIN_NON_MEMBER)
		return;
	group->reasons = 0;
	ipoib_group_changed(mcast, group);
}

static void
back_off(struct ipoib_mcast *mcast, struct ipoib_group *group)
{
	ipoib_timer_set(&group->wait, ipoib_dest_fail(mcast->avs, &group->dest));
	/* The next packet asks again. */
	if (!ipoib_dest_usable(&group->dest))
		group->sending = false;
	ipoib_group_changed(mcast, group);
}

static enum ipoib_group_queue
join_queue(const struct ipoib_group *group)
{
	uint8_t reach = IPOIB_LOAD(group->dest.reach);

	if (group->reasons & IPOIB_FOR_LINK)
		return IPOIB_QUEUE_LINK;
	if (group->sending && reach != IPOIB_REACH_IDLE)
		return IPOIB_QUEUE_SEND;
	return group->lru.rank == IPOIB_RANK_KEPT ? IPOIB_QUEUE_RECEIVE : IPOIB_QUEUE_ROUTINE;
}

/* Does what needs no SA, and queues the group for what does. */
static void
advance(struct ipoib_mcast *mcast, struct ipoib_group *group)
{
	unsigned int state = wanted_state(group);
	bool receive = group->reasons != 0 && mcast->link->started;
	/*
	 * When a group's only member leaves as a full one and stays as a sender, OpenSM's
	 * osm_mgrp_remove_port() ends both memberships, and never deletes the group.
	 */
	bool leave_first = state == IPOIB_JOIN_SEND_ONLY && (group->member & IPOIB_JOIN_FULL);
	/* A failure is remembered until its back-off has passed. */
	bool waiting = group->wait.due != 0 && mcast->broadcast != NULL;

	unqueue(group);
	if (!receive)
		detach(mcast, group);
	if (group->busy || (waiting && (state != 0 || group->member == 0)))
		return;
	if (state == 0 && group->member == 0)
		remove_group(mcast, group);
	else if (receive && (group->member & state) && group->attached != group->path.dlid &&
		 attach(mcast, group) != 0)
		back_off(mcast, group);
	else if (state != 0 && !leave_first && (!(group->member & state) || group->stale))
		enqueue(mcast, group, join_queue(group));
	else if ((group->member & ~state) != 0)
		enqueue(mcast, group, IPOIB_QUEUE_LEAVE);
}

/*
 * Every other group is created like the broadcast group, so that one comes first. A leave goes
 * ahead without a link too, since it ends our share in the membership.
 */
static struct ipoib_group *
next_request(struct ipoib_mcast *mcast)
{
	struct ipoib_group *broadcast = mcast->broadcast;
	struct ipoib_group *first = TAILQ_FIRST(&mcast->queues[IPOIB_QUEUE_LINK]);
	bool may_join =
		broadcast != NULL && ipoib_link_usable(mcast->link) && mcast->rejoin_delay.due == 0;

	if (may_join && first == broadcast)
		return first;
	if (!may_join || broadcast->member == 0 || broadcast->stale || !mcast->link->started)
		return TAILQ_FIRST(&mcast->queues[IPOIB_QUEUE_LEAVE]);
	for (unsigned int i = 0; first == NULL && i < IPOIB_QUEUE_LEAVE; i++) {
		mcast->turn = mcast->turn % IPOIB_QUEUE_LEAVE + 1;
		first = TAILQ_FIRST(&mcast->queues[mcast->turn]);
	}
	return first;
}

/* The subnet may delete a group that we are not in, and give its LID to another. */
static void
forget_address(struct ipoib_mcast *mcast, struct ipoib_group *group)
{
	if (!ipoib_dest_usable(&group->dest))
		return;
	detach(mcast, group);
	ipoib_dest_clear(mcast->avs, &group->dest);
	group->was_usable = true;
}

/* Returns false if the SA's window is full. */
static bool
send_request(struct ipoib_mcast *mcast, struct ipoib_group *group)
{
	struct ipoib_link *link = mcast->link;
	unsigned int state = wanted_state(group);

	group->outdated_join = false;
	if (group->queue != &mcast->queues[IPOIB_QUEUE_LEAVE])
		return ipoib_sa_join(link->sa, &group->mgid, state,
				     group != mcast->broadcast ? &link->broadcast : NULL) == 0;
	if (ipoib_sa_leave(link->sa, &group->mgid, group->member & ~state) != 0)
		return false;
	group->member &= state;
	if (group->member == 0)
		forget_address(mcast, group);
	return true;
}

void
ipoib_mcast_ask(struct ipoib_mcast *mcast)
{
	struct ipoib_group *group;

	while (mcast->nb_open < MAX_OPEN && (group = next_request(mcast)) != NULL &&
	       send_request(mcast, group)) {
		unqueue(group);
		group->busy = true;
		mcast->nb_open++;
	}
}

static void
work(void *arg)
{
	struct ipoib_mcast *mcast = arg;
	struct ipoib_link *link = mcast->link;
	struct ipoib_group *group;
	bool joined;

	while ((group = TAILQ_FIRST(&mcast->queues[IPOIB_QUEUE_CHANGED])) != NULL)
		advance(mcast, group);
	group = mcast->broadcast;
	if (group != NULL) {
		/* A port that has moved hears nothing until the SA has answered it there. */
		joined = group->member != 0 && (link->joined || !group->stale) &&
			 (group->attached != 0 || !link->started);
		link->hooks->groups_changed(link, joined ? &group->path : NULL);
	}
	ipoib_mcast_ask(mcast);
}

static void
explain_refusal(const struct ipoib_mcast *mcast, const struct ipoib_group *group, int status)
{
	const struct ipoib_link *link = mcast->link;
	char text[IPOIB_ADDR_STRLEN];

	ipoib_gid_format(&group->mgid, text);
	/* The back end explains a quota, and silence. */
	if (status == -EDQUOT || status == -ETIMEDOUT ||
	    (group == mcast->broadcast && status == mcast->broadcast_status))
		return;
	if (group != mcast->broadcast)
		IPOIB_PORT_LOG_LIMITED(link, WARNING, "cannot join group %s: %s; trying again",
				       text,
				       status == -ENOSPC ? "the subnet has no multicast LID left"
							 : strerror(-status));
	else if (status == -ENOENT)
		IPOIB_PORT_LOG(
			link, WARNING,
			"the broadcast group %s does not exist: give the partition the ipoib flag in the subnet manager; the link will follow",
			text);
	else
		IPOIB_PORT_LOG(
			link, WARNING,
			"the subnet manager refuses the broadcast group %s: check that the port is in the partition and has at least the group's MTU and rate; the link will follow",
			text);
}

/* With its mark of use taken, a group that packets still go to asks again, and overtakes. */
void
ipoib_mcast_refresh(struct ipoib_mcast *mcast)
{
	struct ipoib_lru *lru = &mcast->groups->lru;
	struct ipoib_group *group;

	IPOIB_LRU_FOREACH(group, lru) {
		group->stale = true;
		ipoib_lru_poll(lru, &group->lru);
		schedule(mcast, group);
	}
}

static int
accept_join(struct ipoib_mcast *mcast, struct ipoib_group *group, const struct ipoib_path *path)
{
	bool changed = memcmp(&group->path, path, sizeof(*path)) != 0;

	if (path->mtu < IBV_MTU_256 || path->mtu > IBV_MTU_4096)
		return -EINVAL;
	/* Whatever remade the broadcast group has remade the others. */
	if (changed && group == mcast->broadcast)
		ipoib_mcast_refresh(mcast);
	if (group->was_usable)
		ipoib_grace_pass(&mcast->link->tables->grace);
	group->was_usable = false;
	if (changed || !ipoib_dest_usable(&group->dest)) {
		int ret = ipoib_dest_set(mcast->avs, &group->dest, path, &group->mgid,
					 IPOIB_QPN_MULTICAST, path->qkey);

		if (ret != 0)
			return ret;
	}
	group->path = *path;
	group->stale = group->outdated_join;
	group->dest.failures = 0;
	group->made_room = false;
	group->listed = false;
	return 0;
}

static void
join_failed(struct ipoib_mcast *mcast, struct ipoib_group *group, int status)
{
	bool first_try = !group->made_room;

	group->made_room =
		(status == -ENOSPC || status == -EDQUOT) && make_room(mcast, group, false);
	if (group->made_room && first_try) {
		ipoib_timer_set(&group->wait, ROOM_DELAY_MS);
		return;
	}
	explain_refusal(mcast, group, status);
	back_off(mcast, group);
}

/* Mostly the group has gone since the SA named it. If not, the next list brings it back. */
static void
non_member_refused(struct ipoib_mcast *mcast, struct ipoib_group *group, int status)
{
	if (group->listed && group->member == 0 && !group->outdated_join) {
		ipoib_count(mcast->link->counters, IPOIB_JOIN_FAILURES, 1);
		explain_refusal(mcast, group, status);
	}
	group->member &= ~IPOIB_JOIN_NON_MEMBER;
	if (group->member == 0)
		forget_address(mcast, group);
	if (!group->outdated_join)
		ipoib_group_gone(mcast, group);
}

/* Returns the group, unless it has gone meanwhile. */
static struct ipoib_group *
request_done(struct ipoib_mcast *mcast, const union ibv_gid *mgid)
{
	struct ipoib_group *group = ipoib_group_find(mcast->groups, mgid);

	mcast->nb_open--;
	if (group != NULL) {
		group->busy = false;
		schedule(mcast, group);
	}
	return group;
}

void
ipoib_mcast_join_done(struct ipoib_mcast *mcast, const union ibv_gid *mgid, enum ipoib_join state,
		      int status, const struct ipoib_path *path)
{
	struct ipoib_group *group = request_done(mcast, mgid);

	if (group == NULL)
		return;
	if (state == IPOIB_JOIN_NON_MEMBER && (status == -ENOENT || status == -EACCES)) {
		non_member_refused(mcast, group, status);
		return;
	}
	if (status == 0) {
		group->member |= state;
		status = accept_join(mcast, group, path);
		group->stale |= status != 0;
	} else if (status != -ETIMEDOUT && !group->outdated_join) {
		/* Silence ends nothing: the switches forward on while the SA is away. */
		group->member &= ~state;
		if (group->member == 0)
			forget_address(mcast, group);
	}
	ipoib_count(mcast->link->counters, status == 0 ? IPOIB_JOINS : IPOIB_JOIN_FAILURES, 1);
	if (status != 0 && !group->outdated_join)
		join_failed(mcast, group, status);
	if (group != mcast->broadcast)
		return;
	mcast->broadcast_status = status;
	/* The other groups are created with the parameters that this brings. */
	work(mcast);
}

void
ipoib_mcast_leave_done(struct ipoib_mcast *mcast, const union ibv_gid *mgid)
{
	request_done(mcast, mgid);
}

void
ipoib_mcast_sync(struct ipoib_mcast *mcast)
{
	struct ipoib_group *group;

	IPOIB_LRU_FOREACH(group, &mcast->groups->lru)
		schedule(mcast, group);
	work(mcast);
}

/* A group's MGID holds the P_Key, so in another partition each reason moves to another group. */
static void
move_to_partition(struct ipoib_mcast *mcast)
{
	struct ipoib_groups *groups = mcast->groups;
	struct ipoib_group *group;

	IPOIB_LRU_FOREACH(group, &groups->lru) {
		detach(mcast, group);
		ipoib_dest_clear(mcast->avs, &group->dest);
		ipoib_map_remove(&groups->by_mgid, &group->node);
	}
	ipoib_grace_pass(&mcast->link->tables->grace);
	IPOIB_LRU_FOREACH(group, &groups->lru) {
		ipoib_mgid_localize(mcast->link->id, &group->mgid);
		group->member = 0;
		group->busy = false;
		ipoib_map_add(&groups->by_mgid, &group->node,
			      ipoib_map_fold(&groups->by_mgid, &group->mgid));
	}
}

void
ipoib_mcast_rejoin(struct ipoib_mcast *mcast)
{
	union ibv_gid broadcast = ipoib_mgid_broadcast(mcast->link->id);
	struct ipoib_group *group;

	if (mcast->broadcast == NULL)
		return;
	if (memcmp(&broadcast, &mcast->broadcast->mgid, sizeof(broadcast)) != 0)
		move_to_partition(mcast);
	IPOIB_LRU_FOREACH(group, &mcast->groups->lru) {
		group->outdated_join = group->busy;
		ipoib_dest_forget_failures(&group->dest);
		ipoib_timer_stop(&group->wait);
	}
	ipoib_mcast_refresh(mcast);
	ipoib_timer_set(&mcast->rejoin_delay, ipoib_jitter(REJOIN_DELAY_MS));
}

void
ipoib_mcast_init(struct ipoib_mcast *mcast, struct ipoib_avs *avs, struct ipoib_ud_qps *ud_qps)
{
	*mcast = (struct ipoib_mcast){
		.link = avs->link,
		.avs = avs,
		.ud_qps = ud_qps,
		.groups = &avs->link->tables->groups,
		.work = {.fn = work, .arg = mcast},
		.rejoin_delay = {.fn = work, .arg = mcast},
		.broadcast_status = 1,
	};
	for (unsigned int queue = 0; queue < IPOIB_GROUP_QUEUES; queue++)
		TAILQ_INIT(&mcast->queues[queue]);
}

void
ipoib_mcast_leave_all(struct ipoib_mcast *mcast)
{
	struct ipoib_group *group;

	mcast->allmulti = false;
	mcast->nb_macs = 0;
	mcast->broadcast = NULL;
	IPOIB_LRU_FOREACH(group, &mcast->groups->lru) {
		group->reasons = 0;
		group->sending = false;
		ipoib_group_changed(mcast, group);
	}
	work(mcast);
}

void
ipoib_mcast_fini(struct ipoib_mcast *mcast)
{
	struct ipoib_group *group;

	IPOIB_LRU_FOREACH(group, &mcast->groups->lru)
		remove_group(mcast, group);
	ipoib_timer_stop(&mcast->work);
	ipoib_timer_stop(&mcast->rejoin_delay);
	ipoib_timer_stop(&mcast->search);
}
