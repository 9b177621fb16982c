/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Owns the records of an SA client's groups. Control plane. */

#include "mad/sa_group.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int
compare_mgids(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(union ibv_gid));
}

struct ipoib_sa_group *
ipoib_sa_group_find(const struct ipoib_sa_groups *groups, const union ibv_gid *mgid)
{
	struct ipoib_sa_group **node = tfind(mgid, &groups->tree, compare_mgids);

	return node != NULL ? *node : NULL;
}

static void
tally(struct ipoib_sa_groups *groups, const struct ipoib_sa_group *group, int change)
{
	if (group->used == 0 && group->by_umad != 0)
		groups->nb_abandoned += change;
	if (group->used & group->by_umad)
		groups->nb_by_umad += change;
}

void
ipoib_sa_group_set(struct ipoib_sa_groups *groups, struct ipoib_sa_group *group, unsigned int used,
		   unsigned int by_umad)
{
	IPOIB_FOREACH_JOIN_STATE(state, group->used & ~used)
		ipoib_share_clear(&groups->shares, &group->mgid, state, IPOIB_SHARE_MEMBER);
	tally(groups, group, -1);
	group->used = used;
	group->by_umad = by_umad;
	if (used != 0 || (by_umad != 0 && groups->nb_abandoned < IPOIB_SA_MAX_ABANDONED)) {
		tally(groups, group, 1);
		return;
	}
	tdelete(group, &groups->tree, compare_mgids);
	LIST_REMOVE(group, link);
	groups->count--;
	free(group);
}

static struct ipoib_sa_group *
add(struct ipoib_sa_groups *groups, const union ibv_gid *mgid)
{
	struct ipoib_sa_group *group = calloc(1, sizeof(*group));

	if (group == NULL)
		return NULL;
	group->mgid = *mgid;
	if (tsearch(group, &groups->tree, compare_mgids) == NULL) {
		free(group);
		return NULL;
	}
	LIST_INSERT_HEAD(&groups->all, group, link);
	groups->count++;
	return group;
}

struct ipoib_sa_group *
ipoib_sa_group_use(struct ipoib_sa_groups *groups, const union ibv_gid *mgid, unsigned int state)
{
	struct ipoib_sa_group *group = ipoib_sa_group_find(groups, mgid);

	if (group != NULL && (group->used & state))
		return group;
	if (ipoib_share_set(&groups->shares, mgid, state, IPOIB_SHARE_MEMBER) != 0)
		return NULL;
	if (group == NULL)
		group = add(groups, mgid);
	if (group == NULL) {
		ipoib_share_clear(&groups->shares, mgid, state, IPOIB_SHARE_MEMBER);
		return NULL;
	}
	tally(groups, group, -1);
	group->used |= state;
	tally(groups, group, 1);
	return group;
}
