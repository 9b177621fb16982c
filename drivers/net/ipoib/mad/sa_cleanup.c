/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Leaves the groups that nobody uses, one at a time. Control plane. */

#include "mad/sa_cleanup.h"

#include <stdlib.h>

#include "mad/sa_netif.h"
#include "util/log.h"

/* An SA that drops table queries will go on doing so, and logs each as a violation. */
#define LIST_RETRY_MIN_MS 60000
#define LIST_RETRY_MAX_MS (24 * 3600 * 1000)

static bool
kernel_may_be_member(const struct ipoib_sa_session *session)
{
	return ipoib_netif_may_join(
		ipoib_netif_find(&session->port->gid, ipoib_sa_pkey(session)).state);
}

/* The SA tells an ordinary port no JoinState, so both are left of a group that we do not know. */
static void
leave_next(struct ipoib_sa_cleanup *cleanup)
{
	struct ipoib_sa_query query = {.kind = IPOIB_SA_LEAVE, .leftover = true};

	while (cleanup->count > 0) {
		const struct ipoib_sa_group *group;

		query.gid = cleanup->mgids[--cleanup->count];
		group = ipoib_sa_group_find(&cleanup->session->groups, &query.gid);
		query.states = group == NULL ? IPOIB_JOIN_ALL : group->by_umad & ~group->used;
		if (query.states != 0) {
			ipoib_sa_request_start(&cleanup->request, cleanup->session, &query);
			return;
		}
	}
	free(cleanup->mgids);
	cleanup->mgids = NULL;
}

static void
leave_abandoned(struct ipoib_sa_cleanup *cleanup)
{
	const struct ipoib_sa_groups *groups = &cleanup->session->groups;
	const struct ipoib_sa_group *group;

	cleanup->mgids = calloc(groups->count, sizeof(*cleanup->mgids));
	if (cleanup->mgids == NULL)
		return;
	LIST_FOREACH(group, &groups->all, link) {
		if (group->by_umad & ~group->used)
			cleanup->mgids[cleanup->count++] = group->mgid;
	}
	leave_next(cleanup);
}

static void
list_failed(struct ipoib_sa_cleanup *cleanup)
{
	if (cleanup->list_failures == 0 && !kernel_may_be_member(cleanup->session))
		IPOIB_IB_LOG(
			cleanup->session->port, WARNING,
			"the SA does not list the port's groups, as under the enhanced trust model: those of a process that crashed stay joined until the link goes down");
	cleanup->list_after = ipoib_now() + ipoib_backoff(LIST_RETRY_MIN_MS, LIST_RETRY_MAX_MS,
							  cleanup->list_failures);
	cleanup->list_failures += cleanup->list_failures < UINT8_MAX;
}

static void
answered(void *arg, const struct ipoib_sa_query *query, struct ipoib_sa_answer *answer)
{
	struct ipoib_sa_cleanup *cleanup = arg;

	if (answer->status != 0) {
		cleanup->list_wanted = true;
		cleanup->count = 0;
		if (query->kind == IPOIB_SA_LIST_OWN)
			list_failed(cleanup);
	} else if (query->kind == IPOIB_SA_LIST_OWN) {
		cleanup->list_answered = true;
		cleanup->list_failures = 0;
		cleanup->list_wanted |= kernel_may_be_member(cleanup->session);
		cleanup->mgids = answer->mgids;
		cleanup->count = answer->count;
		answer->mgids = NULL;
	}
	leave_next(cleanup);
}

/* The first list is asked for even beside the kernel, to learn whether the SA is hardened. */
void
ipoib_sa_cleanup_run(struct ipoib_sa_cleanup *cleanup)
{
	const struct ipoib_sa_query list = {.kind = IPOIB_SA_LIST_OWN};
	bool list_due =
		cleanup->may_list && cleanup->list_wanted && ipoib_now() >= cleanup->list_after;
	bool abandoned = cleanup->session->groups.nb_abandoned > 0, alone;

	if (cleanup->request.session != NULL || !(list_due || abandoned))
		return;
	alone = !kernel_may_be_member(cleanup->session);
	if (list_due && (alone || !cleanup->list_answered)) {
		cleanup->list_wanted = false;
		ipoib_sa_request_start(&cleanup->request, cleanup->session, &list);
	} else if (alone) {
		leave_abandoned(cleanup);
	}
}

void
ipoib_sa_cleanup_want_list(struct ipoib_sa_cleanup *cleanup)
{
	cleanup->list_wanted = true;
}

void
ipoib_sa_cleanup_open(struct ipoib_sa_cleanup *cleanup, struct ipoib_sa_session *session,
		      bool may_list)
{
	*cleanup = (struct ipoib_sa_cleanup){
		.session = session,
		.request = {.done = answered, .arg = cleanup},
		.may_list = may_list,
		.list_wanted = true,
	};
}

void
ipoib_sa_cleanup_close(struct ipoib_sa_cleanup *cleanup)
{
	ipoib_sa_request_cancel(&cleanup->request);
	free(cleanup->mgids);
}
