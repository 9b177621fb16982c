/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Measures how many more groups the SA allows the port. Control plane. */

#include "mad/sa_quota.h"

#include <errno.h>
#include <string.h>

#include "mad/sa_netif.h"
#include "util/log.h"

/* So many groups are joined without measuring. */
#define UNMEASURED 32
/* Of the room that a measurement finds, so many groups are left to the kernel. */
#define KERNEL_RESERVE 16
#define MEASUREMENT_LIFE_MS 60000

/* An IPv6 group of the same partition and scope, ff0X::6970:6f69:62NN, which spells "ipoib". */
union ibv_gid
ipoib_sa_test_group(const union ibv_gid *like, uint8_t number)
{
	union ibv_gid mgid = {.raw = {[10] = 'i', 'p', 'o', 'i', 'b', number}};

	memcpy(mgid.raw, like->raw, 6);
	mgid.raw[2] = 0x60;
	return mgid;
}

bool
ipoib_sa_is_test_group(const union ibv_gid *mgid)
{
	const union ibv_gid test = ipoib_sa_test_group(mgid, mgid->raw[15]);

	return memcmp(mgid, &test, sizeof(test)) == 0;
}

static void
allow(struct ipoib_sa_quota *quota, unsigned int groups, bool exhausted)
{
	quota->allowed = groups;
	quota->exhausted = exhausted;
	quota->valid_until = ipoib_now() + MEASUREMENT_LIFE_MS;
}

static void
conclude(struct ipoib_sa_quota *quota)
{
	unsigned int room = quota->session->groups.count + quota->nb_granted;

	if (quota->nb_granted + quota->nb_refused < IPOIB_SA_TEST_GROUPS) {
		quota->measured(quota->arg, -ETIMEDOUT);
		return;
	}
	quota->unlimited = quota->nb_refused == 0 && room > IPOIB_SA_USUAL_QUOTA;
	/*
	 * With no room there is none to keep. The SA may also have no multicast LID left, or let
	 * nobody create groups, and then still admits us to those that exist.
	 */
	if (quota->nb_granted == 0)
		allow(quota, UINT32_MAX, false);
	else
		allow(quota, room > KERNEL_RESERVE ? room - KERNEL_RESERVE : 0,
		      quota->nb_refused > 0);
	quota->measured(quota->arg, 0);
}

static void
answered(void *arg, const struct ipoib_sa_query *query, struct ipoib_sa_answer *answer)
{
	struct ipoib_sa_quota *quota = arg;

	if (query->kind == IPOIB_SA_JOIN) {
		quota->nb_granted += answer->status == 0;
		quota->nb_refused += answer->status != 0 && answer->status != -ETIMEDOUT;
	}
	if (--quota->nb_open > 0)
		return;
	if (query->kind == IPOIB_SA_LEAVE) {
		conclude(quota);
		return;
	}
	quota->nb_open = IPOIB_SA_TEST_GROUPS;
	for (unsigned int i = 0; i < IPOIB_SA_TEST_GROUPS; i++) {
		struct ipoib_sa_query leave = quota->requests[i].query;

		leave.kind = IPOIB_SA_LEAVE;
		ipoib_sa_request_start(&quota->requests[i], quota->session, &leave);
	}
}

static void
measure(struct ipoib_sa_quota *quota, const struct ipoib_sa_query *like)
{
	struct ipoib_sa_query join = *like;

	join.states = IPOIB_JOIN_FULL;
	join.exclusive = true;
	quota->nb_open = IPOIB_SA_TEST_GROUPS;
	quota->nb_granted = 0;
	quota->nb_refused = 0;
	for (unsigned int i = 0; i < IPOIB_SA_TEST_GROUPS; i++) {
		join.gid = ipoib_sa_test_group(&like->gid, i);
		ipoib_sa_request_start(&quota->requests[i], quota->session, &join);
	}
}

int
ipoib_sa_quota_admit(struct ipoib_sa_quota *quota, const struct ipoib_sa_query *join)
{
	const struct ipoib_sa_session *session = quota->session;
	unsigned int count = session->groups.count;
	bool valid = ipoib_now() < quota->valid_until;

	/* The broadcast group is the only one that is not created, and nothing works without it. */
	if (quota->unlimited || !join->create ||
	    ipoib_sa_group_find(&session->groups, &join->gid) != NULL)
		return 0;
	if (quota->nb_open > 0)
		return -EAGAIN;
	if (count < UNMEASURED || (valid && count < quota->allowed))
		return 0;
	if (valid && quota->exhausted) {
		IPOIB_IB_LOG_LIMITED(
			session->port, WARNING,
			"no more than %u groups are joined, to leave %u to the kernel: the SA has no more for this port; raise its limit (sa_etm_max_num_mcgs, %u by default), or add multicast LIDs",
			count, KERNEL_RESERVE, IPOIB_SA_USUAL_QUOTA);
		return -EDQUOT;
	}
	if (ipoib_netif_find(&session->port->gid, ipoib_sa_pkey(session)).state ==
	    IPOIB_NETIF_NO_DRIVER) {
		allow(quota, UINT32_MAX, false);
		return 0;
	}
	measure(quota, join);
	return -EAGAIN;
}

void
ipoib_sa_quota_open(struct ipoib_sa_quota *quota, struct ipoib_sa_session *session,
		    void (*measured)(void *arg, int status), void *arg)
{
	quota->session = session;
	quota->measured = measured;
	quota->arg = arg;
	for (unsigned int i = 0; i < IPOIB_SA_TEST_GROUPS; i++)
		quota->requests[i] = (struct ipoib_sa_request){.done = answered, .arg = quota};
}

void
ipoib_sa_quota_close(struct ipoib_sa_quota *quota)
{
	for (unsigned int i = 0; i < IPOIB_SA_TEST_GROUPS; i++)
		ipoib_sa_request_cancel(&quota->requests[i]);
}
