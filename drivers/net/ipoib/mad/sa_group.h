/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The multicast groups that one SA client has asked for, and who has joined them at the SA: the
 * kernel, or we ourselves through umad. Control plane.
 */

#ifndef IPOIB_MAD_SA_GROUP_H
#define IPOIB_MAD_SA_GROUP_H

#include <sys/queue.h>

#include "mad/sa.h"
#include "mad/sa_share.h"

/* The states that the kernel knows, for itself and through rdma_cm. */
#define IPOIB_JOIN_KERNEL (IPOIB_JOIN_FULL | IPOIB_JOIN_SEND_ONLY)
#define IPOIB_JOIN_ALL (IPOIB_JOIN_KERNEL | IPOIB_JOIN_NON_MEMBER)

/* Runs over each enum ipoib_join in a mask. */
#define IPOIB_FOREACH_JOIN_STATE(state, mask)                                                      \
	for (unsigned int rest_ = (mask), state; ((state) = rest_ & -rest_) != 0; rest_ -= (state))

/* Further abandoned groups are forgotten. The client's own table bounds the others. */
#define IPOIB_SA_MAX_ABANDONED 1024

struct rdma_cm_id;

/* A join that the kernel makes for us, and counts with those of its other users. */
struct ipoib_sa_kernel_join {
	struct rdma_cm_id *id; /* NULL if there is none. */
	bool joined;
	struct ipoib_path path; /* Once joined. Its MTU is 0 until a path query has told it. */
};

/*
 * Exists while either mask has a JoinState. With none in "used" the group is abandoned: the port
 * is still a member, because our leave might have ended the kernel's membership too.
 */
struct ipoib_sa_group {
	union ibv_gid mgid; /* First, as the key of the tree. */
	LIST_ENTRY(ipoib_sa_group) link;
	uint8_t used;	 /* Joined or being joined, and marked for other ports to see. */
	uint8_t by_umad; /* Ours to leave, since we sent the join. */
	bool exclusive;	 /* The kernel never joins it. */
	struct ipoib_sa_kernel_join full, send_only;
};

struct ipoib_sa_groups {
	void *tree;
	LIST_HEAD(, ipoib_sa_group) all;
	unsigned int count;
	unsigned int nb_abandoned;
	unsigned int nb_by_umad; /* Of those in use. */
	struct ipoib_shares shares;
};

struct ipoib_sa_group *ipoib_sa_group_find(const struct ipoib_sa_groups *groups,
					   const union ibv_gid *mgid);
/* Adds a JoinState to "used", and the group to the table if need be. NULL without memory. */
struct ipoib_sa_group *ipoib_sa_group_use(struct ipoib_sa_groups *groups, const union ibv_gid *mgid,
					  unsigned int state);
/* Changes both masks, and may free the group. "used" must gain no state. */
void ipoib_sa_group_set(struct ipoib_sa_groups *groups, struct ipoib_sa_group *group,
			unsigned int used, unsigned int by_umad);

static inline struct ipoib_sa_kernel_join *
ipoib_sa_kernel_join(struct ipoib_sa_group *group, unsigned int state)
{
	return state == IPOIB_JOIN_FULL ? &group->full : &group->send_only;
}

#endif /* IPOIB_MAD_SA_GROUP_H */
