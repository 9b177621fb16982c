/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The back end that talks to the SA itself. Control plane.
 *
 * A membership belongs to the InfiniBand port. Other ports of net_ipoib show their shares in it
 * (mad/sa_share.h). The kernel does not, so while its interface on the partition may be up no
 * leave is sent, and the group is "abandoned". When we are alone, a sweep leaves whatever the SA
 * lists for the port and nobody marks: abandoned groups, and those of a process that crashed.
 */

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "mad/sa_backend.h"
#include "mad/sa_netif.h"
#include "mad/umad.h"
#include "util/log.h"
#include "wire/sa_record.h"

/* Where a port that must send a GRH finds the SA; Linux's IB_SA_WELL_KNOWN_GUID. */
#define SA_WELL_KNOWN_GUID UINT64_C(0x0200000000000002)
#define ALL_STATES (IPOIB_JOIN_FULL | IPOIB_JOIN_SEND_ONLY)
/* One lost MAD should cost no packet. The client does not repeat a leave. */
#define TRIES 2
#define LEAVE_TRIES 3
/* How often a join looks whether somebody's leave of its group is through. */
#define JOIN_WAIT_MS 5
/* With so many groups abandoned, sending to yet another one is refused. */
#define ABANDONED_MAX 256

/* Lasts while either mask has a state. Of the merely abandoned there are ABANDONED_MAX at most. */
struct membership {
	LIST_ENTRY(membership) link;
	union ibv_gid mgid;
	unsigned int held;
	unsigned int abandoned;
};

/* A request's dealings with the SA. */
struct exchange {
	struct ipoib_sa_request *request;
	struct umad_hdr sent; /* Zero while no answer is expected. */
	unsigned int leaving; /* States whose leave is unanswered; the lowest is on its way. */
	bool first_join;
	struct ipoib_timer wait;
};

struct sweep {
	bool wanted;
	bool running;
	union ibv_gid *mgids;
	unsigned int count; /* Still to be looked at. */
};

struct backend {
	struct ipoib_sa *sa;
	struct ipoib_umad *umad;
	uint32_t tid;
	LIST_HEAD(, membership) memberships;
	struct sweep sweep;
	struct exchange exchanges[IPOIB_SA_SLOTS];
};

static unsigned int
lowest(unsigned int states)
{
	return states & -states;
}

static struct backend *
backend_of(const struct exchange *exchange)
{
	return exchange->request->sa->backend;
}

static bool
kernel_may_be_member(const struct backend *backend, uint16_t pkey)
{
	enum ipoib_netif_state state = ipoib_netif_find(&backend->sa->port->gid, pkey).state;

	return state == IPOIB_NETIF_HIDDEN || state >= IPOIB_NETIF_UP;
}

static struct membership *
membership_find(const struct backend *backend, const union ibv_gid *mgid)
{
	struct membership *membership;

	LIST_FOREACH(membership, &backend->memberships, link) {
		if (memcmp(&membership->mgid, mgid, sizeof(*mgid)) == 0)
			return membership;
	}
	return NULL;
}

/* May free the membership. */
static void
membership_update(struct backend *backend, struct membership *membership, unsigned int held,
		  unsigned int abandoned)
{
	struct ipoib_sa *sa = backend->sa;

	sa->abandoned -= membership->held == 0 && membership->abandoned != 0;
	membership->held = held;
	membership->abandoned = abandoned;
	if (held != 0)
		return;
	if (abandoned != 0 && sa->abandoned < ABANDONED_MAX) {
		sa->abandoned++;
		return;
	}
	LIST_REMOVE(membership, link);
	free(membership);
}

static int
transmit(struct backend *backend, struct umad_sa_packet *mad, unsigned int tries)
{
	const struct ipoib_ib_port *port = backend->sa->port;
	const struct ipoib_umad_addr to = {
		.gid.global = {port->gid.global.subnet_prefix, htobe64(SA_WELL_KNOWN_GUID)},
		.grh = port->grh_required,
		.lid = port->sm_lid,
		.sl = port->sm_sl,
		.pkey_index = port->sa_pkey_index,
	};
	int ret;

	if (!port->active || port->sm_lid == 0)
		return -ENETDOWN;
	mad->mad_hdr.tid = htobe64(++backend->tid);
	ret = ipoib_umad_send(backend->umad, &to, mad, IPOIB_SA_TIMEOUT_MS / tries, tries - 1);
	if (ret != 0)
		IPOIB_LOG_LIMITED(WARNING, "%s port %u: cannot send to the SA: %s", port->ibdev,
				  port->num, strerror(-ret));
	return ret;
}

static void
exchange_send(struct exchange *exchange, struct umad_sa_packet *mad, unsigned int tries)
{
	if (transmit(backend_of(exchange), mad, tries) == 0)
		exchange->sent = mad->mad_hdr;
	else
		ipoib_sa_finish_soon(exchange->request, -ETIMEDOUT, NULL);
}

static void
send_join(void *arg)
{
	struct exchange *exchange = arg;
	const struct ipoib_sa_question *question = &exchange->request->question;
	struct backend *backend = backend_of(exchange);
	struct umad_sa_packet mad;

	if (ipoib_share_seen(&backend->sa->shares, &question->gid, question->states,
			     IPOIB_SHARE_LEAVING)) {
		ipoib_timer_set(&exchange->wait, JOIN_WAIT_MS);
		return;
	}
	ipoib_sa_encode_join(&mad, &backend->sa->port->gid, &question->gid,
			     ipoib_sa_mgid_pkey(&question->gid), question->states,
			     question->create ? &question->like : NULL);
	exchange_send(exchange, &mad, TRIES);
}

static void
sweep_start(struct backend *backend)
{
	const struct ipoib_sa_question question = {.kind = IPOIB_SA_LIST};
	struct sweep *sweep = &backend->sweep;

	if (!sweep->wanted || sweep->running ||
	    kernel_may_be_member(backend, ipoib_sa_pkey(backend->sa)))
		return;
	sweep->wanted = false;
	sweep->running = true;
	ipoib_sa_ask_own(backend->sa, &question);
}

static int
take_share(struct exchange *exchange)
{
	const struct ipoib_sa_question *question = &exchange->request->question;
	struct backend *backend = backend_of(exchange);
	struct membership *membership = membership_find(backend, &question->gid);
	const struct ipoib_sa *sa = backend->sa;

	if (membership == NULL) {
		if (question->states == IPOIB_JOIN_SEND_ONLY && sa->abandoned >= ABANDONED_MAX) {
			IPOIB_LOG_LIMITED(WARNING,
					  "%s port %u: %u unused groups cannot be left beside the "
					  "kernel's interface, so no more are joined for sending: "
					  "use control=rdmacm",
					  sa->port->ibdev, sa->port->num, sa->abandoned);
			return -ENOSPC;
		}
		membership = calloc(1, sizeof(*membership));
		if (membership == NULL)
			return -ENOMEM;
		membership->mgid = question->gid;
		LIST_INSERT_HEAD(&backend->memberships, membership, link);
	}
	exchange->first_join = !(membership->held & question->states);
	membership_update(backend, membership, membership->held | question->states,
			  membership->abandoned);
	return ipoib_share_set(&backend->sa->shares, &question->gid, question->states,
			       IPOIB_SHARE_MEMBER);
}

static void
drop_shares(struct backend *backend, const union ibv_gid *mgid, unsigned int states, bool abandon)
{
	struct membership *membership = membership_find(backend, mgid);

	if (membership == NULL)
		return;
	states &= membership->held;
	for (unsigned int rest = states; rest != 0; rest -= lowest(rest))
		ipoib_share_clear(&backend->sa->shares, mgid, lowest(rest), IPOIB_SHARE_MEMBER);
	membership_update(backend, membership, membership->held & ~states,
			  membership->abandoned | (abandon ? states : 0));
}

/* Returns those of the states that nobody has a share in, marked as being left. */
static unsigned int
begin_leaving(struct backend *backend, const union ibv_gid *mgid, unsigned int states)
{
	const struct ipoib_shares *shares = &backend->sa->shares;
	struct membership *membership = membership_find(backend, mgid);
	unsigned int unused = 0;

	for (unsigned int rest = states; rest != 0; rest -= lowest(rest)) {
		if (ipoib_share_set(shares, mgid, lowest(rest), IPOIB_SHARE_LEAVING) != 0)
			continue;
		if (ipoib_share_seen(shares, mgid, lowest(rest), IPOIB_SHARE_MEMBER))
			ipoib_share_clear(shares, mgid, lowest(rest), IPOIB_SHARE_LEAVING);
		else
			unused |= lowest(rest);
	}
	if (membership != NULL)
		membership_update(backend, membership, membership->held,
				  membership->abandoned & ~states);
	return unused;
}

/* One state at a time: the SA refuses the whole of a leave that names a state not held. */
static void
send_leave(struct exchange *exchange)
{
	struct ipoib_sa_request *request = exchange->request;
	struct umad_sa_packet mad;

	if (exchange->leaving == 0) {
		ipoib_sa_finish_soon(request, 0, NULL);
		return;
	}
	ipoib_sa_encode_leave(&mad, &request->sa->port->gid, &request->question.gid,
			      lowest(exchange->leaving));
	exchange_send(exchange, &mad, LEAVE_TRIES);
}

static void
end_leaving_state(struct exchange *exchange)
{
	unsigned int state = lowest(exchange->leaving);

	ipoib_share_clear(&exchange->request->sa->shares, &exchange->request->question.gid, state,
			  IPOIB_SHARE_LEAVING);
	exchange->leaving -= state;
}

static void
start_leave(struct exchange *exchange)
{
	const struct ipoib_sa_question *question = &exchange->request->question;
	struct backend *backend = backend_of(exchange);
	bool shared = kernel_may_be_member(backend, ipoib_sa_mgid_pkey(&question->gid));

	if (!ipoib_sa_is_own(exchange->request))
		drop_shares(backend, &question->gid, question->states, shared);
	if (shared)
		backend->sweep.wanted = true;
	else
		exchange->leaving = begin_leaving(backend, &question->gid, question->states);
	send_leave(exchange);
}

static void
backend_start(struct ipoib_sa_request *request)
{
	const struct ipoib_sa_question *question = &request->question;
	const struct ipoib_ib_port *port = request->sa->port;
	struct backend *backend = request->sa->backend;
	struct exchange *exchange = &backend->exchanges[request->slot];
	struct umad_sa_packet mad;

	switch (question->kind) {
	case IPOIB_SA_PATH:
		ipoib_sa_encode_path(&mad, &port->gid, &question->gid, ipoib_sa_pkey(request->sa),
				     question->traffic_class);
		exchange_send(exchange, &mad, TRIES);
		break;
	case IPOIB_SA_JOIN:
		if (take_share(exchange) == 0)
			send_join(exchange);
		else
			ipoib_sa_finish_soon(request, -ENOSPC, NULL);
		break;
	case IPOIB_SA_LEAVE:
		start_leave(exchange);
		break;
	case IPOIB_SA_LIST:
		ipoib_sa_encode_list(&mad, ipoib_sa_is_own(request) ? &port->gid : NULL);
		exchange_send(exchange, &mad, 1);
		break;
	case IPOIB_SA_FREE:
		break;
	}
}

static void
backend_end(struct ipoib_sa_request *request, int status)
{
	const struct ipoib_sa_question *question = &request->question;
	struct backend *backend = request->sa->backend;
	struct exchange *exchange = &backend->exchanges[request->slot];

	ipoib_timer_stop(&exchange->wait);
	while (exchange->leaving != 0)
		end_leaving_state(exchange);
	/* A refresh that goes unanswered ends nothing. */
	if (question->kind == IPOIB_SA_JOIN && status != 0 &&
	    (exchange->first_join || status != -ETIMEDOUT))
		drop_shares(backend, &question->gid, question->states, false);
	/* A join whose answer was lost has made a member, and a lost leave has left one. */
	if (status == -ETIMEDOUT && (exchange->first_join || question->kind == IPOIB_SA_LEAVE))
		backend->sweep.wanted = true;
	exchange->first_join = false;
	exchange->sent = (struct umad_hdr){0};
	/* A join that succeeds shows that the SA is there. */
	if (question->kind == IPOIB_SA_JOIN && status == 0)
		sweep_start(backend);
}

static void
sweep_end(struct sweep *sweep)
{
	free(sweep->mgids);
	*sweep = (struct sweep){.wanted = sweep->wanted};
}

/*
 * The SA tells an ordinary port no JoinState, so both are left. Groups in which we hold one are
 * spared, as that would mostly be a refused leave in the SA's log.
 */
static void
sweep_next(struct backend *backend)
{
	struct ipoib_sa_question question = {.kind = IPOIB_SA_LEAVE};
	struct sweep *sweep = &backend->sweep;

	while (sweep->count > 0) {
		const struct membership *membership;

		question.gid = sweep->mgids[--sweep->count];
		membership = membership_find(backend, &question.gid);
		question.states =
			membership == NULL ? ALL_STATES : membership->abandoned & ~membership->held;
		if (question.states != 0) {
			ipoib_sa_ask_own(backend->sa, &question);
			return;
		}
	}
	sweep_end(sweep);
}

static void
backend_own_done(struct ipoib_sa *sa, const struct ipoib_sa_question *question,
		 const struct ipoib_sa_answer *answer)
{
	struct backend *backend = sa->backend;
	struct sweep *sweep = &backend->sweep;

	if (answer->status != 0) {
		sweep->wanted = answer->status == -ETIMEDOUT;
		sweep_end(sweep);
		return;
	}
	if (question->kind == IPOIB_SA_LIST && answer->count > 0) {
		sweep->mgids = calloc(answer->count, sizeof(*sweep->mgids));
		sweep->count = sweep->mgids != NULL ? answer->count : 0;
		for (unsigned int i = 0; i < sweep->count; i++)
			sweep->mgids[i] = answer->mgids[i];
	}
	sweep_next(backend);
}

static void
take_answer(struct exchange *exchange, const struct umad_sa_packet *mad, size_t len)
{
	struct ipoib_sa_request *request = exchange->request;
	const struct ipoib_sa_question *question = &request->question;
	const struct ipoib_sa *sa = request->sa;
	struct ipoib_sa_answer answer = {0};
	union ibv_gid *mgids = NULL;

	exchange->sent = (struct umad_hdr){0};
	if (question->kind == IPOIB_SA_PATH) {
		answer.status = ipoib_sa_decode_path(mad, &question->gid, &answer.path);
	} else if (question->kind == IPOIB_SA_JOIN) {
		answer.status = ipoib_sa_decode_join(mad, &question->gid, &answer.path);
	} else if (question->kind == IPOIB_SA_LIST) {
		answer.status =
			ipoib_sa_decode_list(mad, len, ipoib_sa_pkey(sa), &mgids, &answer.count);
		answer.mgids = mgids;
	} else if (ipoib_sa_decode_status(mad) == -ETIMEDOUT) {
		answer.status = -ETIMEDOUT;
	} else {
		/* A refused leave means that the port is no member, which is as good. */
		end_leaving_state(exchange);
		send_leave(exchange);
		return;
	}
	if (answer.status == -EPROTO || answer.status == -ENOMEM)
		IPOIB_LOG_LIMITED(WARNING, "%s port %u: cannot use an answer of the SA: %s",
				  sa->port->ibdev, sa->port->num, strerror(-answer.status));
	else
		ipoib_sa_finish(request, &answer);
	free(mgids);
}

static void
received(void *arg, const struct ipoib_umad_addr *from, const void *mad, size_t len)
{
	struct backend *backend = arg;
	const struct ipoib_ib_port *port = backend->sa->port;

	/* The kernel matches a response by its transaction ID, whoever sent it. */
	if (from->lid != port->sm_lid) {
		IPOIB_LOG_LIMITED(WARNING,
				  "%s port %u: ignored an SA answer from LID %u: the subnet "
				  "manager has LID %u",
				  port->ibdev, port->num, from->lid, port->sm_lid);
		return;
	}
	for (unsigned int slot = 0; slot < IPOIB_SA_SLOTS; slot++) {
		struct exchange *exchange = &backend->exchanges[slot];

		if (exchange->sent.method != 0 && ipoib_sa_answers(&exchange->sent, mad, len)) {
			take_answer(exchange, mad, len);
			return;
		}
	}
}

/* An interface can come up and go down again, leaving our groups, between two looks at it. */
static bool
backend_needs_refresh(struct ipoib_sa *sa)
{
	return ipoib_netif_find(&sa->port->gid, ipoib_sa_pkey(sa)).state != IPOIB_NETIF_NO_DRIVER;
}

/* Nothing waits for the answers. */
static void
leave_now(struct backend *backend, union ibv_gid mgid, unsigned int states)
{
	struct umad_sa_packet mad;

	if (kernel_may_be_member(backend, ipoib_sa_mgid_pkey(&mgid)))
		return;
	for (states = begin_leaving(backend, &mgid, states); states != 0;
	     states -= lowest(states)) {
		ipoib_sa_encode_leave(&mad, &backend->sa->port->gid, &mgid, lowest(states));
		transmit(backend, &mad, 1);
	}
}

/* Leaves what the client has not, if we have come to be alone or it closes during a join. */
static void
backend_close(struct ipoib_sa *sa)
{
	struct backend *backend = sa->backend;
	struct membership *membership = LIST_FIRST(&backend->memberships);

	for (unsigned int slot = 0; slot < IPOIB_SA_SLOTS; slot++)
		ipoib_timer_stop(&backend->exchanges[slot].wait);
	LIST_INIT(&backend->memberships);
	while (membership != NULL) {
		struct membership *next = LIST_NEXT(membership, link);

		for (unsigned int rest = membership->held; rest != 0; rest -= lowest(rest))
			ipoib_share_clear(&backend->sa->shares, &membership->mgid, lowest(rest),
					  IPOIB_SHARE_MEMBER);
		leave_now(backend, membership->mgid, membership->held | membership->abandoned);
		free(membership);
		membership = next;
	}
	sweep_end(&backend->sweep);
	ipoib_umad_close(backend->umad);
}

static int
backend_open(struct ipoib_sa *sa, const char **cause)
{
	static const struct ipoib_umad_class sa_class = {
		.mgmt_class = UMAD_CLASS_SUBN_ADM,
		.version = UMAD_SA_CLASS_VERSION,
		.rmpp = true,
	};
	struct backend *backend = sa->backend;
	int ret;

	backend->sa = sa;
	backend->sweep.wanted = true;
	for (unsigned int slot = 0; slot < IPOIB_SA_SLOTS; slot++) {
		backend->exchanges[slot].request = &sa->requests[slot];
		backend->exchanges[slot].wait =
			(struct ipoib_timer){.fn = send_join, .arg = &backend->exchanges[slot]};
	}
	ret = ipoib_umad_open(sa->port->ibdev, sa->port->num, &sa_class, received, backend,
			      &backend->umad);
	if (ret != 0)
		*cause = ipoib_umad_error(ret);
	return ret;
}

const struct ipoib_sa_ops ipoib_sa_umad_ops = {
	.name = "umad",
	.lists = true,
	.size = sizeof(struct backend),
	.open = backend_open,
	.close = backend_close,
	.start = backend_start,
	.end = backend_end,
	.own_done = backend_own_done,
	.needs_refresh = backend_needs_refresh,
};
