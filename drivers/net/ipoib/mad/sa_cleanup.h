/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Leaves the groups that were joined through umad and that nobody uses: abandoned ones, and those
 * of a process that crashed. It waits until the kernel cannot be a member. Control plane.
 */

#ifndef IPOIB_MAD_SA_CLEANUP_H
#define IPOIB_MAD_SA_CLEANUP_H

#include "mad/sa_request.h"

struct ipoib_sa_cleanup {
	struct ipoib_sa_session *session;
	struct ipoib_sa_request request;
	bool may_list;
	bool list_wanted;      /* The SA may hold memberships that are not in our table. */
	bool list_answered;    /* The SA serves table queries, so it is not hardened. */
	uint8_t list_failures; /* In a row. */
	uint64_t list_after;
	union ibv_gid *mgids; /* Still to be looked at. */
	unsigned int count;
};

/* Without may_list it only leaves abandoned groups. */
void ipoib_sa_cleanup_open(struct ipoib_sa_cleanup *cleanup, struct ipoib_sa_session *session,
			   bool may_list);
void ipoib_sa_cleanup_close(struct ipoib_sa_cleanup *cleanup);
/* Starts whatever is due. Call it when the SA has just answered. */
void ipoib_sa_cleanup_run(struct ipoib_sa_cleanup *cleanup);
/* A join or a leave went unanswered, so the SA may count the port as a member. */
void ipoib_sa_cleanup_want_list(struct ipoib_sa_cleanup *cleanup);

#endif /* IPOIB_MAD_SA_CLEANUP_H */
