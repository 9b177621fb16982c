/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * One request to the SA: its attempts, its deadline and its answer. The back ends make the
 * attempts. Control plane.
 */

#ifndef IPOIB_MAD_SA_REQUEST_H
#define IPOIB_MAD_SA_REQUEST_H

#include <infiniband/umad_types.h>

#include "mad/sa_group.h"
#include "util/evloop.h"

enum ipoib_sa_kind {
	IPOIB_SA_PATH,
	IPOIB_SA_JOIN,
	IPOIB_SA_LEAVE,
	IPOIB_SA_FIND,	    /* Whether a group exists. */
	IPOIB_SA_LIST,	    /* The partition's groups. */
	IPOIB_SA_LIST_OWN,  /* Those of them that the InfiniBand port is a member of. */
	IPOIB_SA_SUBSCRIBE, /* To the reports of a trap. */
	IPOIB_SA_UNSUBSCRIBE,
};

struct ipoib_sa_query {
	enum ipoib_sa_kind kind;
	union ibv_gid gid;
	unsigned int states; /* enum ipoib_join: one to join, any to leave. */
	uint8_t traffic_class;
	uint16_t trap;
	bool exclusive; /* The kernel never joins this group. */
	bool leftover; /* The group to leave is none of the client's: it may not be in the table. */
	bool create;   /* With the parameters in "like". */
	struct ipoib_path like;
};

struct ipoib_sa_answer {
	int status; /* As in mad/sa.h. */
	struct ipoib_path path;
	union ibv_gid *mgids; /* Freed after the callback, unless that sets it to NULL. */
	unsigned int count;
};

struct ipoib_sa_request;

/* Gets the answer. The request may be started again from within. */
typedef void ipoib_sa_done_fn(void *arg, const struct ipoib_sa_query *query,
			      struct ipoib_sa_answer *answer);

/* Its owner sets done and arg, and zeroes the rest, before the first use. */
struct ipoib_sa_request {
	ipoib_sa_done_fn *done;
	void *arg;
	struct ipoib_sa_session *session; /* NULL unless the request is open. */
	LIST_ENTRY(ipoib_sa_request) link;
	struct ipoib_sa_query query;
	struct ipoib_sa_answer answer;
	bool answered; /* The timer is about to call done. */
	struct ipoib_timer timer;
	uint64_t started;
	uint64_t deadline;
	unsigned int retries;
	enum ipoib_control
		backend; /* Of the latest attempt; IPOIB_CONTROL_AUTO before the first. */
	bool first_join; /* It is no refresh of a membership. */
	struct {
		struct umad_hdr sent; /* Zero while no answer is expected. */
		uint8_t copies;	      /* How often that MAD has been sent. */
		uint8_t leaving;      /* The JoinState whose leave is on its way. */
	} umad;
	struct {
		bool has_id;
		uint32_t id;	 /* The rdma_cm identifier of a path query. */
		bool probing;	 /* That query only tests whether the SA serves. */
		bool sa_served;	 /* It did, since the last refusal. */
		bool has_waited; /* For the kernel to send a leave. */
		uint8_t refusals;
	} rdmacm;
};

/* What the parts of one SA client have in common. */
struct ipoib_sa_session {
	const struct ipoib_ib_port *port;
	uint16_t pkey; /* As given to ipoib_sa_open(). */
	struct ipoib_sa_groups groups;
	LIST_HEAD(, ipoib_sa_request) requests; /* The unanswered ones. */
	/* Sends a request, or sends it again. If that does nothing, the request times out. */
	void (*attempt)(struct ipoib_sa_request *request);
	/* Called once for each request, as soon as it has its answer. */
	void (*end)(struct ipoib_sa_request *request);
	struct ipoib_timer reset; /* Tells the client that memberships are gone. */
};

/* The partition's P_Key; 0 while it is not known. */
static inline uint16_t
ipoib_sa_pkey(const struct ipoib_sa_session *session)
{
	return session->pkey != 0 ? session->pkey : session->port->pkey;
}

static inline bool
ipoib_sa_is_list(const struct ipoib_sa_query *query)
{
	return query->kind == IPOIB_SA_LIST || query->kind == IPOIB_SA_LIST_OWN;
}

void ipoib_sa_request_start(struct ipoib_sa_request *request, struct ipoib_sa_session *session,
			    const struct ipoib_sa_query *query);
/* Makes a new attempt at once, with the whole time-out ahead. */
void ipoib_sa_request_restart(struct ipoib_sa_request *request);
/* Gives a request that has entered its next stage the whole time-out again. */
void ipoib_sa_request_extend(struct ipoib_sa_request *request);
/* Asks for another attempt, after a back-off or a given time. */
void ipoib_sa_request_retry(struct ipoib_sa_request *request);
void ipoib_sa_request_retry_in(struct ipoib_sa_request *request, unsigned int ms);
/* Ends a request. Its owner gets request->answer, with this status, on the event loop's next turn.
 */
void ipoib_sa_request_finish(struct ipoib_sa_request *request, int status);
/* Ends a request, if it is open, without telling its owner. */
void ipoib_sa_request_cancel(struct ipoib_sa_request *request);

#endif /* IPOIB_MAD_SA_REQUEST_H */
