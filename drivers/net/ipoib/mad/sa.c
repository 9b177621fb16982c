/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Owns the client's window of requests, and puts the parts of the SA client together. Control
 * plane. */

#include "mad/sa.h"

#include <errno.h>
#include <stdlib.h>

#include "mad/sa_cleanup.h"
#include "mad/sa_discover.h"
#include "mad/sa_probe.h"
#include "mad/sa_quota.h"
#include "mad/sa_refresh.h"
#include "mad/sa_transport.h"
#include "util/log.h"

/* After so long without an answer the user is told, though the requests go on. */
#define SILENCE_MS 1000
/*
 * With so many groups abandoned, sending to yet another one is refused. The lower number holds
 * until the SA has answered a table query, which one with a quota of 128 groups does not.
 */
#define MAX_ABANDONED 256
#define MAX_ABANDONED_HARDENED 32

enum slot_state {
	SLOT_FREE,
	SLOT_OPEN,
	SLOT_WAITING, /* A join, for the quota to be measured or its group to be probed. */
	SLOT_REFUSED, /* A join that is not sent. */
};

struct slot {
	struct ipoib_sa *sa;
	enum slot_state state;
	int refusal;
	struct ipoib_sa_request request;
};

struct ipoib_sa {
	const struct ipoib_sa_client *client;
	void *arg;
	struct ipoib_sa_transport transport;
	struct ipoib_sa_cleanup cleanup;
	struct ipoib_sa_refresh refresh;
	struct ipoib_sa_quota quota;
	struct ipoib_sa_discover discover;
	struct ipoib_sa_probe probe;
	struct ipoib_timer refusals;
	struct ipoib_timer silence;
	bool silence_logged;
	struct slot slots[IPOIB_SA_WINDOW];
};

static void
tell_client(struct slot *slot, const struct ipoib_sa_query *query,
	    const struct ipoib_sa_answer *answer)
{
	const struct ipoib_sa_client *client = slot->sa->client;
	void *arg = slot->sa->arg;

	slot->state = SLOT_FREE;
	if (query->kind == IPOIB_SA_PATH)
		client->path_done(arg, &query->gid, answer->status, &answer->path);
	else if (query->kind == IPOIB_SA_JOIN)
		client->join_done(arg, &query->gid, query->states, answer->status, &answer->path);
	else
		client->leave_done(arg, &query->gid);
}

static void
log_silence(void *arg)
{
	struct ipoib_sa *sa = arg;
	const struct ipoib_ib_port *port = sa->transport.session.port;

	if (port->active && !sa->silence_logged)
		IPOIB_IB_LOG_LIMITED(
			port, WARNING,
			"the subnet manager at LID %u does not answer, or is slow or busy: start OpenSM or the switch's manager if none runs; requests are repeated",
			port->sm_lid);
	sa->silence_logged = true;
}

static void
join_answered(struct ipoib_sa *sa, unsigned int state, int status)
{
	const struct ipoib_sa_session *session = &sa->transport.session;

	if (status == 0) {
		ipoib_sa_refresh_schedule(&sa->refresh);
		ipoib_sa_cleanup_run(&sa->cleanup);
	} else if (status != -ETIMEDOUT && (state != IPOIB_JOIN_NON_MEMBER || status == -ENOSPC) &&
		   session->groups.count > IPOIB_SA_USUAL_QUOTA / 2) {
		IPOIB_IB_LOG_LIMITED(
			session->port, WARNING,
			"the SA refuses a join with %u groups joined: if it limits the groups of a port, raise that limit (sa_etm_max_num_mcgs, %u by default)",
			session->groups.count, IPOIB_SA_USUAL_QUOTA);
	}
}

static void
answered(void *arg, const struct ipoib_sa_query *query, struct ipoib_sa_answer *answer)
{
	struct slot *slot = arg;
	struct ipoib_sa *sa = slot->sa;

	if (answer->status != -ETIMEDOUT && query->kind != IPOIB_SA_LEAVE) {
		ipoib_timer_stop(&sa->silence);
		sa->silence_logged = false;
	}
	/* A join whose answer was lost has made a member, and a lost leave has left one. */
	if (answer->status == -ETIMEDOUT &&
	    (slot->request.first_join || query->kind == IPOIB_SA_LEAVE))
		ipoib_sa_cleanup_want_list(&sa->cleanup);
	if (query->kind == IPOIB_SA_JOIN)
		join_answered(sa, query->states, answer->status);
	tell_client(slot, query, answer);
}

static void
deliver_refusals(void *arg)
{
	struct ipoib_sa *sa = arg;

	for (struct slot *slot = sa->slots; slot < &sa->slots[IPOIB_SA_WINDOW]; slot++) {
		const struct ipoib_sa_query query = slot->request.query;

		if (slot->state == SLOT_REFUSED)
			tell_client(slot, &query,
				    &(struct ipoib_sa_answer){.status = slot->refusal});
	}
}

static int
admit_join(struct ipoib_sa *sa, const struct ipoib_sa_query *join)
{
	const struct ipoib_sa_session *session = &sa->transport.session;
	unsigned int max = sa->cleanup.list_answered ? MAX_ABANDONED : MAX_ABANDONED_HARDENED;

	if (ipoib_sa_probe_holds(&sa->probe, &join->gid))
		return -EAGAIN;
	/* Once the kernel joins for us, no further group is abandoned. */
	if (join->states == IPOIB_JOIN_SEND_ONLY && session->groups.nb_abandoned >= max &&
	    session->groups.nb_by_umad > 0 &&
	    ipoib_sa_group_find(&session->groups, &join->gid) == NULL) {
		ipoib_sa_cleanup_run(&sa->cleanup);
		IPOIB_IB_LOG_LIMITED(
			session->port, WARNING,
			"%u unused groups cannot be left beside the kernel's interface, so no more are joined for sending: use control=rdmacm",
			session->groups.nb_abandoned);
		return -EDQUOT;
	}
	return ipoib_sa_quota_admit(&sa->quota, join);
}

/* verdict is 0 to send the request, -EAGAIN to keep it waiting, or its answer. */
static void
dispose(struct slot *slot, int verdict)
{
	const struct ipoib_sa_query query = slot->request.query;
	struct ipoib_sa *sa = slot->sa;

	if (verdict == -EAGAIN) {
		slot->state = SLOT_WAITING;
	} else if (verdict != 0) {
		slot->state = SLOT_REFUSED;
		slot->refusal = verdict;
		ipoib_timer_within(&sa->refusals, 0);
	} else {
		slot->state = SLOT_OPEN;
		if (query.kind != IPOIB_SA_LEAVE)
			ipoib_timer_within(&sa->silence, SILENCE_MS);
		ipoib_sa_request_start(&slot->request, &sa->transport.session, &query);
	}
}

static void
resume_joins(void *arg, int status)
{
	struct ipoib_sa *sa = arg;

	for (struct slot *slot = sa->slots; slot < &sa->slots[IPOIB_SA_WINDOW]; slot++) {
		if (slot->state == SLOT_WAITING)
			dispose(slot, status != 0 ? status : admit_join(sa, &slot->request.query));
	}
}

static int
submit(struct ipoib_sa *sa, const struct ipoib_sa_query *query)
{
	for (struct slot *slot = sa->slots; slot < &sa->slots[IPOIB_SA_WINDOW]; slot++) {
		if (slot->state == SLOT_FREE) {
			slot->request.query = *query;
			dispose(slot, query->kind == IPOIB_SA_JOIN ? admit_join(sa, query) : 0);
			return 0;
		}
	}
	return -EBUSY;
}

int
ipoib_sa_path(struct ipoib_sa *sa, const union ibv_gid *dgid, uint8_t traffic_class)
{
	const struct ipoib_sa_query query = {
		.kind = IPOIB_SA_PATH,
		.gid = *dgid,
		.traffic_class = traffic_class,
	};

	return submit(sa, &query);
}

int
ipoib_sa_join(struct ipoib_sa *sa, const union ibv_gid *mgid, enum ipoib_join state,
	      const struct ipoib_path *like)
{
	struct ipoib_sa_query query = {.kind = IPOIB_SA_JOIN, .gid = *mgid, .states = state};

	if (like != NULL) {
		query.create = true;
		query.like = *like;
	}
	return submit(sa, &query);
}

int
ipoib_sa_leave(struct ipoib_sa *sa, const union ibv_gid *mgid, unsigned int states)
{
	const struct ipoib_sa_query query = {
		.kind = IPOIB_SA_LEAVE,
		.gid = *mgid,
		.states = states & IPOIB_JOIN_ALL,
	};

	return submit(sa, &query);
}

int
ipoib_sa_discover(struct ipoib_sa *sa, bool on)
{
	if (!on)
		ipoib_sa_discover_stop(&sa->discover);
	else if (ipoib_sa_transport_has_umad(&sa->transport))
		ipoib_sa_discover_start(&sa->discover, &sa->transport.session,
					sa->client->group_news, sa->arg);
	else
		return -ENOTSUP;
	return 0;
}

static void
probe_done(void *arg, const union ibv_gid *mgid, bool exists)
{
	struct ipoib_sa *sa = arg;

	resume_joins(sa, 0);
	sa->client->probe_done(sa->arg, mgid, exists);
}

void
ipoib_sa_probe(struct ipoib_sa *sa, const union ibv_gid *mgid, const struct ipoib_path *like)
{
	if (ipoib_sa_transport_has_umad(&sa->transport))
		ipoib_sa_probe_by_query(&sa->probe, mgid);
	else
		ipoib_sa_probe_by_joins(&sa->probe, mgid, like);
}

void
ipoib_sa_restart(struct ipoib_sa *sa)
{
	ipoib_sa_transport_restart(&sa->transport);
	ipoib_sa_discover_restart(&sa->discover);
}

const char *
ipoib_sa_name(const struct ipoib_sa *sa)
{
	return sa->transport.first == IPOIB_CONTROL_UMAD ? "umad" : "rdmacm";
}

unsigned int
ipoib_sa_abandoned(const struct ipoib_sa *sa)
{
	return sa->transport.session.groups.nb_abandoned;
}

int
ipoib_sa_open(const struct ipoib_ib_port *port, uint16_t pkey, enum ipoib_control control,
	      bool connected, const struct ipoib_sa_client *client, void *arg,
	      struct ipoib_sa **result)
{
	struct ipoib_sa *sa = calloc(1, sizeof(*sa));
	struct ipoib_sa_session *session;
	int ret;

	if (sa == NULL) {
		IPOIB_IB_LOG(port, ERR, "no memory for the SA client");
		return -ENOMEM;
	}
	sa->client = client;
	sa->arg = arg;
	sa->refusals = (struct ipoib_timer){.fn = deliver_refusals, .arg = sa};
	sa->silence = (struct ipoib_timer){.fn = log_silence, .arg = sa};
	for (struct slot *slot = sa->slots; slot < &sa->slots[IPOIB_SA_WINDOW]; slot++)
		*slot = (struct slot){.sa = sa, .request = {.done = answered, .arg = slot}};
	session = &sa->transport.session;
	session->port = port;
	session->pkey = pkey;
	session->reset = (struct ipoib_timer){.fn = client->reset, .arg = arg};
	ret = ipoib_sa_transport_open(&sa->transport, control, connected);
	if (ret != 0)
		goto free_sa;
	ret = ipoib_sa_refresh_open(&sa->refresh, session, client->refresh, arg);
	if (ret != 0)
		goto close_transport;
	ipoib_sa_cleanup_open(&sa->cleanup, session, sa->transport.first == IPOIB_CONTROL_UMAD);
	ipoib_sa_quota_open(&sa->quota, session, resume_joins, sa);
	ipoib_sa_probe_open(&sa->probe, session, probe_done, sa);
	*result = sa;
	return 0;

close_transport:
	ipoib_sa_transport_close(&sa->transport);
free_sa:
	free(sa);
	return ret;
}

void
ipoib_sa_close(struct ipoib_sa *sa)
{
	if (sa == NULL)
		return;
	for (struct slot *slot = sa->slots; slot < &sa->slots[IPOIB_SA_WINDOW]; slot++)
		ipoib_sa_request_cancel(&slot->request);
	ipoib_timer_stop(&sa->refusals);
	ipoib_timer_stop(&sa->silence);
	ipoib_sa_discover_stop(&sa->discover);
	ipoib_sa_probe_close(&sa->probe);
	ipoib_sa_quota_close(&sa->quota);
	ipoib_sa_cleanup_close(&sa->cleanup);
	ipoib_sa_refresh_close(&sa->refresh);
	ipoib_sa_transport_close(&sa->transport);
	free(sa);
}
