/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Which groups the port is in, and getting the SA and the adapter to agree. Control plane. */

#ifndef IPOIB_CTRL_MCAST_H
#define IPOIB_CTRL_MCAST_H

#include "ctrl/av.h"
#include "ctrl/ud_qp.h"

#define IPOIB_MAX_MC_ADDRS 256

/* What a group waits for. The link's own groups go first, and the next four take turns. */
enum ipoib_group_queue {
	IPOIB_QUEUE_LINK,
	IPOIB_QUEUE_RECEIVE,
	IPOIB_QUEUE_SEND,
	IPOIB_QUEUE_ROUTINE, /* A join that no packet waits for. */
	IPOIB_QUEUE_LEAVE,
	IPOIB_QUEUE_CHANGED, /* Not for the SA, but to be looked at. */
	IPOIB_GROUP_QUEUES,
};

/* The search for the groups of an IPv4 MAC, where the SA does not list them. */
struct ipoib_mac_search {
	uint64_t since;
	uint64_t due;
	unsigned int next; /* Of the candidates. */
};

struct ipoib_mcast {
	struct ipoib_link *link;
	struct ipoib_avs *avs;
	struct ipoib_ud_qps *ud_qps;
	struct ipoib_groups *groups;
	struct ipoib_group *broadcast; /* NULL once the port is closing. */
	struct ipoib_group_list queues[IPOIB_GROUP_QUEUES];
	unsigned int turn;
	unsigned int nb_open; /* Requests. */
	struct ipoib_timer work;
	struct ipoib_timer rejoin_delay; /* No join is sent while it runs. */
	int broadcast_status;		 /* Of its last join; 1 before any answer. */
	bool allmulti;
	unsigned int nb_macs;
	struct rte_ether_addr macs[IPOIB_MAX_MC_ADDRS];
	struct ipoib_mac_search searches[IPOIB_MAX_MC_ADDRS];
	struct ipoib_timer search;
	bool probing;
	/* Whether the SA lists its groups. Both are false until that is known. */
	bool listed;
	bool unlisted;
	bool non_member;      /* The back end can join a group without keeping it alive. */
	uint64_t doubt_after; /* Until then a list makes no group be joined again. */
};

void ipoib_mcast_init(struct ipoib_mcast *mcast, struct ipoib_avs *avs,
		      struct ipoib_ud_qps *ud_qps);
/* Begins to join the groups that every node is in. */
int ipoib_mcast_open(struct ipoib_mcast *mcast);
/* Begins to leave every group. Each goes from the table once it is left. */
void ipoib_mcast_leave_all(struct ipoib_mcast *mcast);
void ipoib_mcast_fini(struct ipoib_mcast *mcast);

/* Follows the port's starting or stopping. A stopped port keeps its memberships, detached. */
void ipoib_mcast_sync(struct ipoib_mcast *mcast);
/* The subnet may have forgotten or changed the groups, or the partition is another. */
void ipoib_mcast_rejoin(struct ipoib_mcast *mcast);
/* Repeats the joins, in case another user of the port has left one of the groups. */
void ipoib_mcast_refresh(struct ipoib_mcast *mcast);
void ipoib_mcast_sweep(struct ipoib_mcast *mcast);

/* Adds or removes reasons to receive a group. IPOIB_FOR_IGMP_MLD is counted; the others not. */
int ipoib_mcast_add_mgid(struct ipoib_mcast *mcast, const union ibv_gid *mgid,
			 unsigned int reasons);
int ipoib_mcast_remove_mgid(struct ipoib_mcast *mcast, const union ibv_gid *mgid,
			    unsigned int reasons);
int ipoib_mcast_add(struct ipoib_mcast *mcast, const struct ipoib_ip *ip, enum ipoib_reason reason);
int ipoib_mcast_remove(struct ipoib_mcast *mcast, const struct ipoib_ip *ip,
		       enum ipoib_reason reason);
int ipoib_mcast_set_macs(struct ipoib_mcast *mcast, const struct rte_ether_addr *macs,
			 uint32_t count);
int ipoib_mcast_set_allmulti(struct ipoib_mcast *mcast, bool on);
/* IPOIB_REQUEST_GROUP. */
void ipoib_mcast_want_to_send(struct ipoib_mcast *mcast, const void *mgid);

/* Whether an IP group is received now. */
bool ipoib_mcast_receives(const struct ipoib_mcast *mcast, const struct ipoib_ip *ip);
/* Whether it is, or its join has failed. */
bool ipoib_mcast_decided(const struct ipoib_mcast *mcast, const struct ipoib_ip *ip);

/* Sends the requests that the SA's window has room for. */
void ipoib_mcast_ask(struct ipoib_mcast *mcast);
void ipoib_mcast_join_done(struct ipoib_mcast *mcast, const union ibv_gid *mgid,
			   enum ipoib_join state, int status, const struct ipoib_path *path);
void ipoib_mcast_leave_done(struct ipoib_mcast *mcast, const union ibv_gid *mgid);
void ipoib_mcast_group_news(struct ipoib_mcast *mcast, enum ipoib_sa_news news,
			    const union ibv_gid *mgids, unsigned int count);
void ipoib_mcast_probe_done(struct ipoib_mcast *mcast, const union ibv_gid *mgid, bool exists);

/* For ctrl/mcast.c and ctrl/mcast_find.c, from ctrl/mcast_join.c. */

/* NULL if the table has no room. A new group goes again unless it is given a purpose. */
struct ipoib_group *ipoib_group_get(struct ipoib_mcast *mcast, const union ibv_gid *mgid);
/* Its reasons, or whether it is sent to, have changed. */
void ipoib_group_changed(struct ipoib_mcast *mcast, struct ipoib_group *group);
/* The group may have been deleted or made anew. Returns whether it is therefore joined again. */
bool ipoib_group_doubt(struct ipoib_mcast *mcast, struct ipoib_group *group);
/* The group is gone, unless we keep it alive. */
void ipoib_group_gone(struct ipoib_mcast *mcast, struct ipoib_group *group);
/* Stops sending to the group that has gone unused longest, if that is for idle_ms. */
bool ipoib_groups_evict_sending(struct ipoib_mcast *mcast, unsigned int idle_ms);

#endif /* IPOIB_CTRL_MCAST_H */
