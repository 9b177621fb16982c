/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The back end that has the kernel's rdma_cm ask the SA. Control plane. */

#ifndef IPOIB_MAD_SA_RDMACM_H
#define IPOIB_MAD_SA_RDMACM_H

#include "mad/sa_request.h"

struct ipoib_sa_rdmacm {
	struct ipoib_sa_session *session;
	struct rdma_event_channel *joins; /* NULL while closed. */
	struct rdma_event_channel *paths;
	struct ipoib_watch join_events;
	struct ipoib_watch path_events;
	uint64_t busy_until;	 /* Refusals before then may only mean that the SA is busy. */
	uint64_t left_at;	 /* When the client last left a group as a full member. */
	union ibv_gid broadcast; /* Zero until the SA has given a path to that group. */
};

/* Returns -ENODEV if the rdma_cm device cannot be opened. */
int ipoib_sa_rdmacm_open(struct ipoib_sa_rdmacm *rdmacm, struct ipoib_sa_session *session);
/* Its groups must have been left. */
void ipoib_sa_rdmacm_close(struct ipoib_sa_rdmacm *rdmacm);

/* Takes a path query, or the join of a group that is in use already. */
void ipoib_sa_rdmacm_attempt(struct ipoib_sa_rdmacm *rdmacm, struct ipoib_sa_request *request);
/* Ends the request's path query. A join that it has begun stays. */
void ipoib_sa_rdmacm_cancel(struct ipoib_sa_rdmacm *rdmacm, struct ipoib_sa_request *request);
/* Ends the kernel's joins of these states, if any. It sends the leave after the last user's. */
void ipoib_sa_rdmacm_leave(struct ipoib_sa_group *group, unsigned int states);

#endif /* IPOIB_MAD_SA_RDMACM_H */
