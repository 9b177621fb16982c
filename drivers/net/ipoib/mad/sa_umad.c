/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The back end that sends its own MADs to the SA. Control plane.
 *
 * A membership belongs to the InfiniBand port. Other ports of net_ipoib mark the groups that they
 * use (mad/sa_share.h). The kernel does not, so while its interface on the partition may be up no
 * leave is sent, and the group is abandoned.
 */

#include "mad/sa_umad.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#include "mad/sa_netif.h"
#include "util/log.h"
#include "wire/sa_record.h"

/* Where a port that must send a GRH finds the SA; Linux's IB_SA_WELL_KNOWN_GUID. */
#define SA_WELL_KNOWN_GUID UINT64_C(0x0200000000000002)
/* How often a join looks whether another port's leave of its group has been answered. */
#define JOIN_WAIT_MS 5

/*
 * The kernel's own repeats cannot back off or be cancelled, and it refuses a transaction ID that
 * is in use. So our half of the ID has a serial number for the request, and above it the number
 * of the copy. An answer to any copy counts, which is what lets a slow SA through.
 */
#define SERIAL_BITS 24
#define SERIAL_MASK ((1u << SERIAL_BITS) - 1)

static uint32_t
serial_of(const struct umad_hdr *header)
{
	return be64toh(header->tid) & SERIAL_MASK;
}

static int
transmit(struct ipoib_sa_umad *umad, const struct umad_sa_packet *mad, unsigned int timeout_ms)
{
	const struct ipoib_ib_port *port = umad->session->port;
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
	ret = ipoib_umad_send(umad->agent, &to, mad, timeout_ms);
	if (ret != 0)
		IPOIB_IB_LOG_LIMITED(port, WARNING, "cannot send to the SA: %s", strerror(-ret));
	return ret;
}

static void
send_request(struct ipoib_sa_umad *umad, struct ipoib_sa_request *request,
	     struct umad_sa_packet *mad)
{
	const struct umad_hdr *sent = &request->umad.sent;
	uint32_t serial = sent->method != 0 ? serial_of(sent) : ++umad->serial & SERIAL_MASK;
	int64_t left = request->deadline - ipoib_now();
	int ret;

	mad->mad_hdr.tid = htobe64((uint32_t)request->umad.copies++ << SERIAL_BITS | serial);
	request->umad.sent = mad->mad_hdr;
	ret = transmit(umad, mad, left > 0 ? left : 1);
	if (ret == -ENETDOWN)
		ipoib_sa_request_finish(request, -ETIMEDOUT);
	/* A table is too much work for the SA to be asked for it twice. */
	else if (ret != 0 || !ipoib_sa_is_list(&request->query))
		ipoib_sa_request_retry(request);
}

static void
send_join(struct ipoib_sa_umad *umad, struct ipoib_sa_request *request)
{
	const struct ipoib_sa_query *query = &request->query;
	struct ipoib_sa_groups *groups = &umad->session->groups;
	struct ipoib_sa_group *group = ipoib_sa_group_find(groups, &query->gid);
	struct umad_sa_packet mad;

	if (ipoib_share_seen(&groups->shares, &query->gid, query->states, IPOIB_SHARE_LEAVING)) {
		ipoib_sa_request_retry_in(request, JOIN_WAIT_MS);
		return;
	}
	ipoib_sa_group_set(groups, group, group->used, group->by_umad | query->states);
	ipoib_sa_encode_join(&mad, &umad->session->port->gid, &query->gid,
			     ipoib_sa_mgid_pkey(&query->gid), query->states,
			     query->create ? &query->like : NULL);
	send_request(umad, request, &mad);
}

/* Those of the states whose leave cannot end a membership of the kernel's. */
static unsigned int
safe_to_leave(const struct ipoib_sa_session *session, const union ibv_gid *mgid,
	      unsigned int states)
{
	const struct ipoib_sa_group *group = ipoib_sa_group_find(&session->groups, mgid);

	if ((states & IPOIB_JOIN_KERNEL) && (group == NULL || !group->exclusive) &&
	    ipoib_netif_may_join(
		    ipoib_netif_find(&session->port->gid, ipoib_sa_mgid_pkey(mgid)).state))
		return states & ~IPOIB_JOIN_KERNEL;
	return states;
}

/* Returns whether to send the leave, having marked it. If another port uses the group, it will. */
static bool
begin_leave(struct ipoib_sa_groups *groups, const union ibv_gid *mgid, unsigned int state)
{
	struct ipoib_sa_group *group = ipoib_sa_group_find(groups, mgid);

	if (group != NULL && (group->used & state))
		return false;
	if (group != NULL)
		ipoib_sa_group_set(groups, group, group->used, group->by_umad & ~state);
	if (ipoib_share_set(&groups->shares, mgid, state, IPOIB_SHARE_LEAVING) != 0)
		return false;
	if (!ipoib_share_seen(&groups->shares, mgid, state, IPOIB_SHARE_MEMBER))
		return true;
	ipoib_share_clear(&groups->shares, mgid, state, IPOIB_SHARE_LEAVING);
	return false;
}

/* One state at a time: the SA refuses the whole of a leave that names a state not held. */
static void
send_leave(struct ipoib_sa_umad *umad, struct ipoib_sa_request *request)
{
	struct ipoib_sa_session *session = umad->session;
	struct ipoib_sa_query *query = &request->query;
	struct umad_sa_packet mad;

	while (request->umad.leaving == 0) {
		unsigned int state;

		query->states = safe_to_leave(session, &query->gid, query->states);
		state = query->states & -query->states;
		if (state == 0) {
			ipoib_sa_request_finish(request, 0);
			return;
		}
		if (begin_leave(&session->groups, &query->gid, state))
			request->umad.leaving = state;
		else
			query->states -= state;
	}
	ipoib_sa_encode_leave(&mad, &session->port->gid, &query->gid, request->umad.leaving);
	send_request(umad, request, &mad);
}

void
ipoib_sa_umad_attempt(struct ipoib_sa_umad *umad, struct ipoib_sa_request *request)
{
	const struct ipoib_sa_query *query = &request->query;
	const union ibv_gid *own_gid = &umad->session->port->gid;
	struct umad_sa_packet mad;

	switch (query->kind) {
	case IPOIB_SA_JOIN:
		send_join(umad, request);
		return;
	case IPOIB_SA_LEAVE:
		send_leave(umad, request);
		return;
	case IPOIB_SA_PATH:
		ipoib_sa_encode_path(&mad, own_gid, &query->gid, ipoib_sa_pkey(umad->session),
				     query->traffic_class);
		break;
	case IPOIB_SA_FIND:
		ipoib_sa_encode_find(&mad, &query->gid);
		break;
	case IPOIB_SA_LIST:
	case IPOIB_SA_LIST_OWN:
		ipoib_sa_encode_list(&mad, query->kind == IPOIB_SA_LIST_OWN ? own_gid : NULL);
		break;
	case IPOIB_SA_SUBSCRIBE:
	case IPOIB_SA_UNSUBSCRIBE:
		ipoib_sa_encode_subscription(&mad, query->trap, query->kind == IPOIB_SA_SUBSCRIBE);
		break;
	}
	send_request(umad, request, &mad);
}

void
ipoib_sa_umad_cancel(struct ipoib_sa_request *request)
{
	if (request->umad.leaving != 0)
		ipoib_share_clear(&request->session->groups.shares, &request->query.gid,
				  request->umad.leaving, IPOIB_SHARE_LEAVING);
	memset(&request->umad, 0, sizeof(request->umad));
}

static void
take_answer(struct ipoib_sa_umad *umad, struct ipoib_sa_request *request,
	    const struct umad_sa_packet *mad, size_t len)
{
	struct ipoib_sa_query *query = &request->query;
	struct ipoib_sa_answer *answer = &request->answer;
	int status = ipoib_sa_decode_status(mad);

	/* The SA is busy or has died. All but a table query have their next attempt scheduled. */
	if (status == -ETIMEDOUT) {
		if (ipoib_sa_is_list(query))
			ipoib_sa_request_retry(request);
		return;
	}
	/* A refused leave means that the port is no member, which is as good. */
	if (query->kind == IPOIB_SA_LEAVE) {
		query->states -= request->umad.leaving;
		ipoib_sa_umad_cancel(request);
		ipoib_sa_request_extend(request);
		send_leave(umad, request);
		return;
	}
	if (query->kind == IPOIB_SA_PATH)
		status = ipoib_sa_decode_path(mad, &query->gid, &answer->path);
	else if (query->kind == IPOIB_SA_JOIN)
		status = ipoib_sa_decode_join(mad, &query->gid, &answer->path);
	else if (ipoib_sa_is_list(query))
		status = ipoib_sa_decode_list(mad, len, ipoib_sa_pkey(umad->session),
					      &answer->mgids, &answer->count);
	if (status == -EPROTO || status == -ENOMEM)
		IPOIB_IB_LOG_LIMITED(umad->session->port, WARNING,
				     "cannot use an answer of the SA: %s", strerror(-status));
	else
		ipoib_sa_request_finish(request, status);
}

static void
received(void *arg, const struct ipoib_umad_addr *from, const void *mad, size_t len)
{
	struct ipoib_sa_umad *umad = arg;
	const struct ipoib_ib_port *port = umad->session->port;
	const struct umad_hdr *header = mad;
	struct ipoib_sa_request *request;

	/* The kernel matches a response by its transaction ID, whoever sent it. */
	if (from->lid != port->sm_lid) {
		IPOIB_IB_LOG_LIMITED(
			port, WARNING,
			"ignored an SA answer from LID %u: the subnet manager has LID %u",
			from->lid, port->sm_lid);
		return;
	}
	LIST_FOREACH(request, &umad->session->requests, link) {
		struct umad_hdr copy = request->umad.sent;

		if (copy.method == 0 || serial_of(&copy) != serial_of(header))
			continue;
		copy.tid = header->tid;
		if (ipoib_sa_answers(&copy, header, len))
			take_answer(umad, request, mad, len);
		return;
	}
}

int
ipoib_sa_umad_open(struct ipoib_sa_umad *umad, struct ipoib_sa_session *session)
{
	static const struct ipoib_umad_class sa_class = {
		.mgmt_class = UMAD_CLASS_SUBN_ADM,
		.version = UMAD_SA_CLASS_VERSION,
		.rmpp = true,
	};

	umad->session = session;
	return ipoib_umad_open(session->port->ibdev, session->port->num, &sa_class, received, umad,
			       &umad->agent);
}

void
ipoib_sa_umad_close(struct ipoib_sa_umad *umad)
{
	struct ipoib_sa_session *session = umad->session;
	struct ipoib_sa_group *group;

	if (umad->agent == NULL)
		return;
	while ((group = LIST_FIRST(&session->groups.all)) != NULL) {
		const union ibv_gid mgid = group->mgid;
		unsigned int states = safe_to_leave(session, &mgid, group->by_umad);
		struct umad_sa_packet mad;

		ipoib_sa_group_set(&session->groups, group, 0, 0);
		IPOIB_FOREACH_JOIN_STATE(state, states) {
			if (!begin_leave(&session->groups, &mgid, state))
				continue;
			ipoib_sa_encode_leave(&mad, &session->port->gid, &mgid, state);
			mad.mad_hdr.tid = htobe64(++umad->serial & SERIAL_MASK);
			transmit(umad, &mad, IPOIB_SA_TIMEOUT_MS);
		}
	}
	ipoib_umad_close(umad->agent);
	umad->agent = NULL;
}
