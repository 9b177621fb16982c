/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Sends each request to the SA through the back end that serves it best. Control plane. */

#include "mad/sa_transport.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <rte_common.h>

#include "mad/sa_netif.h"
#include "util/log.h"
#include "wire/sa_record.h"

/* The kernel ignores an answer to its join that takes longer (send_join() in multicast.c). */
#define KERNEL_JOIN_MS 3000

static struct ipoib_sa_transport *
transport_of(const struct ipoib_sa_request *request)
{
	return container_of(request->session, struct ipoib_sa_transport, session);
}

bool
ipoib_sa_transport_has_umad(struct ipoib_sa_transport *transport)
{
	if (transport->umad.agent == NULL && transport->automatic && !transport->umad_failed)
		transport->umad_failed =
			ipoib_sa_umad_open(&transport->umad, &transport->session) != 0;
	return transport->umad.agent != NULL;
}

static bool
has_rdmacm(struct ipoib_sa_transport *transport)
{
	if (transport->rdmacm.joins == NULL && transport->automatic && !transport->rdmacm_failed)
		transport->rdmacm_failed =
			ipoib_sa_rdmacm_open(&transport->rdmacm, &transport->session) != 0;
	return transport->rdmacm.joins != NULL;
}

/*
 * The kernel joins whenever it can, because it then counts us among the group's users and does not
 * leave under us. It cannot without its interface, or with a very slow SA.
 */
static enum ipoib_control
backend_for_join(struct ipoib_sa_transport *transport, const struct ipoib_sa_request *request,
		 struct ipoib_sa_group *group)
{
	const union ibv_gid *port_gid = &transport->session.port->gid;
	bool kernel_can;

	if (!transport->automatic)
		return transport->first;
	if (request->query.states == IPOIB_JOIN_NON_MEMBER)
		return IPOIB_CONTROL_UMAD;
	if (ipoib_sa_kernel_join(group, request->query.states)->id != NULL)
		return IPOIB_CONTROL_RDMACM;
	kernel_can = ipoib_now() - request->started < KERNEL_JOIN_MS &&
		     ipoib_netif_find(port_gid, ipoib_sa_mgid_pkey(&group->mgid)).state ==
			     IPOIB_NETIF_ADDRESSED;
	if (kernel_can && has_rdmacm(transport))
		return IPOIB_CONTROL_RDMACM;
	return ipoib_sa_transport_has_umad(transport) ? IPOIB_CONTROL_UMAD : IPOIB_CONTROL_RDMACM;
}

static void
cancel_attempts(struct ipoib_sa_transport *transport, struct ipoib_sa_request *request)
{
	ipoib_sa_umad_cancel(request);
	ipoib_sa_rdmacm_cancel(&transport->rdmacm, request);
}

static void
attempt_with(struct ipoib_sa_transport *transport, struct ipoib_sa_request *request,
	     enum ipoib_control backend)
{
	if (request->backend != backend && request->backend != IPOIB_CONTROL_AUTO) {
		cancel_attempts(transport, request);
		ipoib_sa_request_extend(request);
	}
	request->backend = backend;
	if (backend == IPOIB_CONTROL_UMAD)
		ipoib_sa_umad_attempt(&transport->umad, request);
	else
		ipoib_sa_rdmacm_attempt(&transport->rdmacm, request);
}

static void
attempt_join(struct ipoib_sa_transport *transport, struct ipoib_sa_request *request)
{
	const struct ipoib_sa_query *query = &request->query;
	struct ipoib_sa_groups *groups = &transport->session.groups;
	struct ipoib_sa_group *group = ipoib_sa_group_find(groups, &query->gid);

	request->first_join |= group == NULL || !(group->used & query->states);
	group = ipoib_sa_group_use(groups, &query->gid, query->states);
	if (group == NULL) {
		ipoib_sa_request_finish(request, -ENOSPC);
		return;
	}
	group->exclusive = query->exclusive;
	attempt_with(transport, request, backend_for_join(transport, request, group));
}

/* Of a group that is in the table, only what we joined through umad needs a leave of ours. */
static void
attempt_leave(struct ipoib_sa_transport *transport, struct ipoib_sa_request *request)
{
	struct ipoib_sa_query *query = &request->query;
	struct ipoib_sa_groups *groups = &transport->session.groups;
	struct ipoib_sa_group *group = ipoib_sa_group_find(groups, &query->gid);

	if (request->backend == IPOIB_CONTROL_AUTO && !query->leftover) {
		unsigned int states = query->states;

		query->states &= group != NULL ? group->by_umad : 0;
		if (group != NULL) {
			if ((states & IPOIB_JOIN_FULL) && group->full.id != NULL)
				transport->rdmacm.left_at = ipoib_now();
			ipoib_sa_rdmacm_leave(group, states);
			ipoib_sa_group_set(groups, group, group->used & ~states, group->by_umad);
		}
	}
	if (query->states != 0)
		attempt_with(transport, request, IPOIB_CONTROL_UMAD);
	else
		ipoib_sa_request_finish(request, 0);
}

/*
 * For paths umad is the better one: it tells refusals apart, and the kernel would let a running
 * ibacm answer from a cache that outlives a change of LID.
 */
static void
attempt(struct ipoib_sa_request *request)
{
	struct ipoib_sa_transport *transport = transport_of(request);

	if (request->query.kind == IPOIB_SA_JOIN)
		attempt_join(transport, request);
	else if (request->query.kind == IPOIB_SA_LEAVE)
		attempt_leave(transport, request);
	else
		attempt_with(transport, request,
			     ipoib_sa_transport_has_umad(transport) ? IPOIB_CONTROL_UMAD
								    : IPOIB_CONTROL_RDMACM);
}

static void
end(struct ipoib_sa_request *request)
{
	struct ipoib_sa_transport *transport = transport_of(request);
	struct ipoib_sa_groups *groups = &transport->session.groups;
	unsigned int state = request->query.states;
	int status = request->answer.status;
	struct ipoib_sa_group *group;

	cancel_attempts(transport, request);
	/* A cancelled join is left at close, and a refresh that goes unanswered ends nothing. */
	if (request->query.kind != IPOIB_SA_JOIN || status == 0 || status == -ECANCELED ||
	    (status == -ETIMEDOUT && !request->first_join))
		return;
	group = ipoib_sa_group_find(groups, &request->query.gid);
	if (group == NULL)
		return;
	ipoib_sa_rdmacm_leave(group, state);
	ipoib_sa_group_set(groups, group, group->used & ~state, group->by_umad & ~state);
}

void
ipoib_sa_transport_restart(struct ipoib_sa_transport *transport)
{
	struct ipoib_sa_request *request, *next;

	for (request = LIST_FIRST(&transport->session.requests); request != NULL; request = next) {
		next = LIST_NEXT(request, link);
		cancel_attempts(transport, request);
		ipoib_sa_request_restart(request);
	}
}

static void
describe_netif(const struct ipoib_netif *netif, char *text, size_t size)
{
	static const char *const states[] = {
		[IPOIB_NETIF_DOWN] = "is down",
		[IPOIB_NETIF_UP] = "has no IP address",
		[IPOIB_NETIF_ADDRESSED] = "is up",
	};

	if (netif->state >= IPOIB_NETIF_DOWN)
		snprintf(text, size, "the kernel's %s %s", netif->name, states[netif->state]);
	else if (netif->state == IPOIB_NETIF_HIDDEN)
		snprintf(text, size, "the kernel's interface is in another network namespace");
	else
		snprintf(text, size, "the kernel has no interface on the partition");
}

static int
start_with_rdmacm(struct ipoib_sa_transport *transport, const char *reason)
{
	const struct ipoib_ib_port *port = transport->session.port;
	int ret = ipoib_sa_rdmacm_open(&transport->rdmacm, &transport->session);
	const char *cause =
		ret == -ENODEV
			? "cannot open /dev/infiniband/rdma_cm: load rdma_ucm, and in a container pass the device in"
			: strerror(-ret);

	transport->first = IPOIB_CONTROL_RDMACM;
	if (ret == 0)
		IPOIB_IB_LOG(port, NOTICE, "control=rdmacm, as %s", reason);
	else if (transport->automatic)
		IPOIB_IB_LOG(port, WARNING, "control=rdmacm: %s", cause);
	else
		IPOIB_IB_LOG(port, ERR, "control=rdmacm: %s", cause);
	return ret;
}

static int
start_with_umad(struct ipoib_sa_transport *transport, const char *reason)
{
	const struct ipoib_ib_port *port = transport->session.port;
	int ret = ipoib_sa_umad_open(&transport->umad, &transport->session);

	transport->first = IPOIB_CONTROL_UMAD;
	if (ret == 0)
		IPOIB_IB_LOG(port, NOTICE, "control=umad, as %s", reason);
	else
		IPOIB_IB_LOG(port, ERR, "control=umad: %s", ipoib_umad_error(ret));
	return ret;
}

static int
open_first(struct ipoib_sa_transport *transport, enum ipoib_control control, bool connected)
{
	const struct ipoib_ib_port *port = transport->session.port;
	struct ipoib_netif netif = ipoib_netif_find(&port->gid, ipoib_sa_pkey(&transport->session));
	bool automatic = transport->automatic;
	int ret = -EADDRNOTAVAIL;
	char found[80];

	if (control == IPOIB_CONTROL_UMAD)
		return start_with_umad(transport, "asked");
	if (automatic && connected)
		return start_with_umad(transport, "connected mode needs it");
	describe_netif(&netif, found, sizeof(found));
	if (netif.state == IPOIB_NETIF_ADDRESSED) {
		ret = start_with_rdmacm(transport, automatic ? found : "asked");
		return ret != 0 && automatic ? start_with_umad(transport, "rdma_cm cannot be used")
					     : ret;
	}
	if (automatic)
		ret = start_with_umad(transport, found);
	if (ret != 0)
		IPOIB_IB_LOG(
			port, ERR,
			"control=rdmacm: %s: bring up an IPoIB interface with an IP address on the partition",
			found);
	return ret;
}

int
ipoib_sa_transport_open(struct ipoib_sa_transport *transport, enum ipoib_control control,
			bool connected)
{
	struct ipoib_sa_session *session = &transport->session;
	const struct ipoib_ib_port *port = session->port;
	int ret = ipoib_shares_open(&session->groups.shares, port->ibdev, port->num);

	if (ret != 0) {
		IPOIB_LOG(ERR, "cannot open /sys/class/infiniband/%s/ports/%u: %s; mount sysfs",
			  port->ibdev, port->num, strerror(-ret));
		return ret;
	}
	session->attempt = attempt;
	session->end = end;
	transport->automatic = control == IPOIB_CONTROL_AUTO;
	ret = open_first(transport, control, connected);
	if (ret != 0)
		ipoib_shares_close(&session->groups.shares);
	return ret;
}

void
ipoib_sa_transport_close(struct ipoib_sa_transport *transport)
{
	struct ipoib_sa_groups *groups = &transport->session.groups;
	struct ipoib_sa_group *group, *next;

	for (group = LIST_FIRST(&groups->all); group != NULL; group = next) {
		next = LIST_NEXT(group, link);
		ipoib_sa_rdmacm_leave(group, IPOIB_JOIN_ALL);
		if (group->by_umad == 0)
			ipoib_sa_group_set(groups, group, 0, 0);
	}
	ipoib_sa_rdmacm_close(&transport->rdmacm);
	ipoib_sa_umad_close(&transport->umad);
	ipoib_timer_stop(&transport->session.reset);
	ipoib_shares_close(&groups->shares);
}
