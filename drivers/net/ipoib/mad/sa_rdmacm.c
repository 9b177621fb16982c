/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The back end that has the kernel's rdma_cm ask the SA. Control plane.
 *
 * It needs no privilege, and its joins are counted together with those of the kernel's interface
 * and end with the process. Each join and each path query has an rdma_cm identifier of its own.
 * Functions named here are Linux's, in drivers/infiniband/core/cma.c.
 */

#include "mad/sa_rdmacm.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#include <rdma/rdma_cma.h>

#include <rte_common.h>

#include "mad/sa_netif.h"
#include "mad/ucma.h"
#include "util/log.h"
#include "wire/addr.h"
#include "wire/sa_record.h"

/* Events for one turn of the event loop. */
#define EVENT_BATCH 32
/* How often a join looks whether the kernel's interface is back in the broadcast group. */
#define JOIN_WAIT_MS 20
/*
 * The kernel sends a leave from a work queue, tells nobody when, and serves waiting joins first
 * (mcast_work_handler() in multicast.c). OpenSM ends a send-only membership that has overtaken the
 * leave of a group's last full member, so such a join waits for this long.
 */
#define LEAVE_MS 20
/* How long an SA that was found busy is not believed when it refuses. */
#define BUSY_MS 1000
/* Where nothing can tell a busy SA from one that refuses, it is believed after so many times. */
#define MAX_REFUSALS 5
#define MTU_GUESS_LIFE_MS 60000

static struct sockaddr_ib
ib_address(const union ibv_gid *gid, uint16_t pkey)
{
	struct sockaddr_ib address = {
		.sib_family = AF_IB,
		.sib_pkey = htobe16(pkey | IPOIB_PKEY_FULL),
	};

	memcpy(&address.sib_addr, gid, sizeof(*gid));
	return address;
}

static bool
same_partition(uint16_t a, uint16_t b)
{
	return (a | IPOIB_PKEY_FULL) == (b | IPOIB_PKEY_FULL);
}

void
ipoib_sa_rdmacm_cancel(struct ipoib_sa_rdmacm *rdmacm, struct ipoib_sa_request *request)
{
	if (request->rdmacm.has_id)
		ipoib_ucma_destroy_id(rdmacm->paths->fd, request->rdmacm.id);
	request->rdmacm.has_id = false;
	request->rdmacm.probing = false;
}

/* path_event() carries on from here. */
static void
query_path(struct ipoib_sa_rdmacm *rdmacm, struct ipoib_sa_request *request,
	   const union ibv_gid *dgid)
{
	const struct ipoib_ib_port *port = rdmacm->session->port;
	struct sockaddr_ib from = ib_address(&port->gid, ipoib_sa_pkey(rdmacm->session));
	struct sockaddr_ib to = ib_address(dgid, ipoib_sa_pkey(rdmacm->session));
	int ret = ipoib_ucma_create_id(rdmacm->paths->fd, request, &request->rdmacm.id);

	request->rdmacm.has_id = ret == 0;
	from.sib_flowinfo = htobe32((uint32_t)request->query.traffic_class << 20);
	if (ret == 0)
		ret = ipoib_ucma_resolve_addr(rdmacm->paths->fd, request->rdmacm.id, &from, &to);
	if (ret == 0)
		return;
	IPOIB_IB_LOG_LIMITED(port, WARNING, "rdma_cm does not look up a path: %s", strerror(-ret));
	ipoib_sa_rdmacm_cancel(rdmacm, request);
	ipoib_sa_request_retry(request);
}

/* The kernel's join for a request, if the SA has granted it. */
static struct ipoib_sa_kernel_join *
granted_join(const struct ipoib_sa_request *request)
{
	struct ipoib_sa_group *group =
		ipoib_sa_group_find(&request->session->groups, &request->query.gid);
	struct ipoib_sa_kernel_join *join =
		group != NULL ? ipoib_sa_kernel_join(group, request->query.states) : NULL;

	return request->query.kind == IPOIB_SA_JOIN && join != NULL && join->joined ? join : NULL;
}

/* Not every SA gives paths to groups. RFC 4391, section 7, names the default MTU. */
static void
guess_mtu(struct ipoib_sa_request *request, const struct ipoib_sa_kernel_join *join)
{
	struct ipoib_sa_session *session = request->session;

	request->answer.path = join->path;
	request->answer.path.mtu = RTE_MIN(session->port->mtu, (uint8_t)IBV_MTU_2048);
	IPOIB_IB_LOG_LIMITED(
		session->port, WARNING,
		"the SA tells no path to the broadcast group, so its MTU is taken to be %u: if it is not, use control=umad",
		128u << request->answer.path.mtu);
	ipoib_timer_within(&session->reset, MTU_GUESS_LIFE_MS);
	ipoib_sa_request_finish(request, 0);
}

/*
 * A destination to which a working SA has a path, or NULL. That is our own port, except for a
 * limited member: two limited members have no path, and OpenSM makes no exception for one port.
 */
static const union ibv_gid *
known_destination(const struct ipoib_sa_rdmacm *rdmacm)
{
	const struct ipoib_ib_port *port = rdmacm->session->port;

	if (port->pkey & IPOIB_PKEY_FULL)
		return &port->gid;
	return same_partition(ipoib_sa_mgid_pkey(&rdmacm->broadcast), port->pkey)
		       ? &rdmacm->broadcast
		       : NULL;
}

/*
 * The kernel reports every status of the SA as -EINVAL: a refusal, but also "busy", and the answer
 * of a host whose SA has died. So a refusal counts only if the SA then gives a path that is known
 * to exist, and after that refuses again.
 */
static void
refused(struct ipoib_sa_rdmacm *rdmacm, struct ipoib_sa_request *request)
{
	const union ibv_gid *probe = known_destination(rdmacm);
	const struct ipoib_sa_kernel_join *join = granted_join(request);

	if (probe != NULL && (!request->rdmacm.sa_served || ipoib_now() < rdmacm->busy_until)) {
		request->rdmacm.probing = true;
		query_path(rdmacm, request, probe);
	} else if (probe == NULL && ++request->rdmacm.refusals < MAX_REFUSALS) {
		ipoib_sa_request_retry(request);
	} else if (join != NULL) {
		guess_mtu(request, join);
	} else {
		ipoib_sa_request_finish(request,
					request->query.kind == IPOIB_SA_JOIN ? -EACCES : -ENOENT);
	}
}

static void
probe_done(struct ipoib_sa_rdmacm *rdmacm, struct ipoib_sa_request *request, bool served)
{
	request->rdmacm.sa_served = served;
	if (!served)
		rdmacm->busy_until = ipoib_now() + BUSY_MS;
	if (ipoib_now() < rdmacm->busy_until)
		ipoib_sa_request_retry(request);
	else
		ipoib_sa_request_retry_in(request, 0);
}

static void
path_found(struct ipoib_sa_rdmacm *rdmacm, struct ipoib_sa_request *request,
	   const struct ipoib_path *path)
{
	struct ipoib_sa_kernel_join *join = granted_join(request);

	/* The kernel lets a running ibacm answer in the SA's place. */
	if (!same_partition(path->pkey, ipoib_sa_pkey(rdmacm->session))) {
		IPOIB_IB_LOG_LIMITED(
			rdmacm->session->port, WARNING,
			"ignored a path for P_Key %#06x, which is another partition's: stop ibacm, or use control=umad",
			path->pkey);
		ipoib_sa_request_retry(request);
	} else if (join != NULL && ipoib_sa_group_is_valid(path)) {
		rdmacm->broadcast = request->query.gid;
		join->path.mtu = path->mtu;
		join->path.packet_life = path->packet_life;
		request->answer.path = join->path;
		ipoib_sa_request_finish(request, 0);
	} else if (request->query.kind == IPOIB_SA_PATH && ipoib_sa_path_is_valid(path)) {
		request->answer.path = *path;
		ipoib_sa_request_finish(request, 0);
	} else {
		refused(rdmacm, request);
	}
}

static void
path_event(struct ipoib_sa_rdmacm *rdmacm, const struct ipoib_ucma_event *event)
{
	struct ipoib_sa_request *request = event->context;
	bool probing = request->rdmacm.probing;
	int fd = rdmacm->paths->fd, ret = -EIO;
	struct ibv_path_record record = {0};
	struct ipoib_path path;

	if (event->type == RDMA_CM_EVENT_ADDR_RESOLVED &&
	    ipoib_ucma_resolve_route(fd, request->rdmacm.id, IPOIB_SA_TIMEOUT_MS) == 0)
		return;
	if (event->type == RDMA_CM_EVENT_ROUTE_RESOLVED)
		ret = ipoib_ucma_query_path(fd, request->rdmacm.id, &record);
	else if (event->type == RDMA_CM_EVENT_ROUTE_ERROR)
		ret = event->status;
	ipoib_sa_rdmacm_cancel(rdmacm, request);
	path = ipoib_sa_path_from_record(&record);
	if (probing)
		probe_done(rdmacm, request, ret == 0);
	else if (ret == 0)
		path_found(rdmacm, request, &path);
	else if (ret == -EINVAL)
		refused(rdmacm, request);
	else
		ipoib_sa_request_retry(request);
}

void
ipoib_sa_rdmacm_leave(struct ipoib_sa_group *group, unsigned int states)
{
	struct sockaddr_ib address = ib_address(&group->mgid, ipoib_sa_mgid_pkey(&group->mgid));

	IPOIB_FOREACH_JOIN_STATE(state, states & IPOIB_JOIN_KERNEL) {
		struct ipoib_sa_kernel_join *join = ipoib_sa_kernel_join(group, state);

		if (join->id == NULL)
			continue;
		/* Destroying the identifier would leave too, but leak the library's record. */
		rdma_leave_multicast(join->id, (struct sockaddr *)&address);
		rdma_destroy_id(join->id);
		memset(join, 0, sizeof(*join));
	}
}

/*
 * cma_join_ib_multicast() takes a group's parameters from the broadcast group of the interface
 * whose address is bound; in the IPoIB port space all of them. Returns -EAGAIN while that
 * interface's own join is unanswered.
 */
static int
bind_to_netif(struct rdma_cm_id *id, const struct ipoib_ib_port *port, uint16_t pkey,
	      struct ipoib_netif *netif)
{
	const struct rdma_ib_addr *bound = &id->route.addr.addr.ibaddr;
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT};
	int mask;

	if (netif->address.any.sa_family == AF_UNSPEC)
		return -EADDRNOTAVAIL;
	if (rdma_bind_addr(id, &netif->address.any) != 0)
		return -errno;
	/* Another interface may have the same IP address. */
	if (bound->sgid.global.interface_id != port->gid.global.interface_id ||
	    !same_partition(be16toh(bound->pkey), pkey))
		return -EADDRINUSE;
	if (rdma_init_qp_attr(id, &attr, &mask) != 0)
		return -errno;
	/*
	 * Until the answer, the kernel's record of the broadcast group is all zeroes. A join would
	 * inherit Q_Key 0, for which cma_ib_mc_handler() sends no event and warns, and that stops a
	 * host with panic_on_warn.
	 */
	return attr.qkey != 0 ? 0 : -EAGAIN;
}

static int
start_join(struct ipoib_sa_rdmacm *rdmacm, struct ipoib_sa_group *group, unsigned int state,
	   struct ipoib_netif *netif)
{
	struct ipoib_sa_kernel_join *join = ipoib_sa_kernel_join(group, state);
	uint16_t pkey = ipoib_sa_mgid_pkey(&group->mgid);
	struct sockaddr_ib address = ib_address(&group->mgid, pkey);
	struct rdma_cm_join_mc_attr_ex attr = {
		.comp_mask = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
		.join_flags = state == IPOIB_JOIN_FULL ? RDMA_MC_JOIN_FLAG_FULLMEMBER
						       : RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER,
		.addr = (struct sockaddr *)&address,
	};
	struct rdma_cm_id *id;
	int ret;

	if (rdma_create_id(rdmacm->joins, &id, group, RDMA_PS_IPOIB) != 0)
		return -errno;
	ret = bind_to_netif(id, rdmacm->session->port, pkey, netif);
	if (ret == 0 && rdma_join_multicast_ex(id, &attr, NULL) != 0)
		ret = -errno;
	if (ret == 0)
		join->id = id;
	else
		rdma_destroy_id(id);
	return ret;
}

/* The event of a join lacks the MTU. It is the broadcast group's, which a path query tells. */
static void
complete_join(struct ipoib_sa_rdmacm *rdmacm, struct ipoib_sa_request *request,
	      struct ipoib_sa_kernel_join *join)
{
	if (request->query.create) {
		join->path.mtu = request->query.like.mtu;
		join->path.packet_life = request->query.like.packet_life;
	}
	request->answer.path = join->path;
	if (join->path.mtu != 0)
		ipoib_sa_request_finish(request, 0);
	else
		query_path(rdmacm, request, &request->query.gid);
}

static void
attempt_join(struct ipoib_sa_rdmacm *rdmacm, struct ipoib_sa_request *request)
{
	const struct ipoib_sa_query *query = &request->query;
	const struct ipoib_ib_port *port = rdmacm->session->port;
	struct ipoib_sa_group *group = ipoib_sa_group_find(&rdmacm->session->groups, &query->gid);
	struct ipoib_sa_kernel_join *join = ipoib_sa_kernel_join(group, query->states);
	struct ipoib_netif netif;
	int ret;

	if (join->id != NULL) {
		if (join->joined)
			complete_join(rdmacm, request, join);
		return;
	}
	if (query->states == IPOIB_JOIN_SEND_ONLY && !request->rdmacm.has_waited &&
	    ipoib_now() < rdmacm->left_at + LEAVE_MS) {
		request->rdmacm.has_waited = true;
		ipoib_sa_request_retry_in(request, LEAVE_MS);
		return;
	}
	netif = ipoib_netif_find(&port->gid, ipoib_sa_mgid_pkey(&query->gid));
	/* The kernel would create a second broadcast group. */
	if (!query->create && netif.state >= IPOIB_NETIF_DOWN &&
	    netif.scope != (query->gid.raw[1] & 0xf)) {
		ipoib_sa_request_finish(request, -ENOENT);
		return;
	}
	ret = start_join(rdmacm, group, query->states, &netif);
	if (ret == 0)
		return;
	/* After a port event the interface takes a moment to join its broadcast group again. */
	if (ret == -EAGAIN || (ret == -EADDRNOTAVAIL && netif.state == IPOIB_NETIF_ADDRESSED)) {
		ipoib_sa_request_retry_in(request, JOIN_WAIT_MS);
		return;
	}
	IPOIB_IB_LOG_LIMITED(
		port, WARNING, "cannot join through rdma_cm: %s",
		ret == -EADDRNOTAVAIL || ret == -EADDRINUSE
			? "the kernel's interface on the partition must be up, with an IP address of its own"
			: strerror(-ret));
	ipoib_sa_request_retry(request);
}

void
ipoib_sa_rdmacm_attempt(struct ipoib_sa_rdmacm *rdmacm, struct ipoib_sa_request *request)
{
	ipoib_sa_rdmacm_cancel(rdmacm, request);
	if (request->query.kind == IPOIB_SA_JOIN)
		attempt_join(rdmacm, request);
	else
		query_path(rdmacm, request, &request->query.gid);
}

static struct ipoib_sa_request *
find_join_request(const struct ipoib_sa_session *session, const union ibv_gid *mgid,
		  unsigned int state)
{
	struct ipoib_sa_request *request;

	LIST_FOREACH(request, &session->requests, link) {
		if (request->query.kind == IPOIB_SA_JOIN && request->query.states == state &&
		    memcmp(&request->query.gid, mgid, sizeof(*mgid)) == 0)
			break;
	}
	return request;
}

static void
join_granted(struct ipoib_sa_rdmacm *rdmacm, struct ipoib_sa_group *group, unsigned int state,
	     const struct rdma_ud_param *ud)
{
	struct ipoib_sa_request *request = find_join_request(rdmacm->session, &group->mgid, state);
	struct ipoib_sa_kernel_join *join = ipoib_sa_kernel_join(group, state);

	join->joined = true;
	join->path = (struct ipoib_path){
		.qkey = ud->qkey,
		.flow_label = ud->ah_attr.grh.flow_label,
		.dlid = ud->ah_attr.dlid,
		.sl = ud->ah_attr.sl,
		.rate = ud->ah_attr.static_rate,
		.traffic_class = ud->ah_attr.grh.traffic_class,
		.hop_limit = ud->ah_attr.grh.hop_limit,
	};
	/* If we had joined through umad before, the leave is now the kernel's to send. */
	ipoib_sa_group_set(&rdmacm->session->groups, group, group->used, group->by_umad & ~state);
	if (request == NULL)
		return;
	memset(&request->rdmacm, 0, sizeof(request->rdmacm));
	ipoib_sa_request_extend(request);
	complete_join(rdmacm, request, join);
}

/* After a port event the kernel ends every membership, with -ENETRESET. */
static void
join_failed(struct ipoib_sa_rdmacm *rdmacm, struct ipoib_sa_group *group, unsigned int state,
	    int error)
{
	struct ipoib_sa_session *session = rdmacm->session;
	struct ipoib_sa_request *request = find_join_request(session, &group->mgid, state);
	bool was_joined = ipoib_sa_kernel_join(group, state)->joined;

	ipoib_sa_rdmacm_leave(group, state);
	if (was_joined)
		ipoib_timer_within(&session->reset, 0);
	if (request == NULL) {
		if (was_joined)
			ipoib_sa_group_set(&session->groups, group, group->used & ~state,
					   group->by_umad);
		return;
	}
	ipoib_sa_rdmacm_cancel(rdmacm, request);
	if (error == -EINVAL)
		refused(rdmacm, request);
	else if (error == -ETIMEDOUT || error == -ENETRESET)
		ipoib_sa_request_retry_in(request, 0);
	else
		ipoib_sa_request_retry(request);
}

static void
join_event(struct ipoib_sa_rdmacm *rdmacm, const struct rdma_cm_event *event)
{
	struct ipoib_sa_group *group = event->id->context;
	unsigned int state = event->id == group->full.id ? IPOIB_JOIN_FULL : IPOIB_JOIN_SEND_ONLY;

	if (event->event == RDMA_CM_EVENT_MULTICAST_JOIN)
		join_granted(rdmacm, group, state, &event->param.ud);
	else if (event->event == RDMA_CM_EVENT_MULTICAST_ERROR)
		join_failed(rdmacm, group, state, event->status);
	else if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL)
		join_failed(rdmacm, group, state, -ENODEV);
}

static void
read_failed(struct ipoib_watch *watch, int error)
{
	if (error == EAGAIN || error == EINTR || error == ENOMEM)
		return;
	IPOIB_LOG(ERR, "cannot read rdma_cm's events (%s): close and reopen the port",
		  strerror(error));
	ipoib_watch_stop(watch);
}

static void
read_join_events(void *arg)
{
	struct ipoib_sa_rdmacm *rdmacm = arg;

	for (unsigned int i = 0; i < EVENT_BATCH; i++) {
		struct rdma_cm_event *event, copy;

		if (rdma_get_cm_event(rdmacm->joins, &event) != 0) {
			read_failed(&rdmacm->join_events, errno);
			return;
		}
		/* Destroying an identifier waits until its events are acknowledged. */
		copy = *event;
		rdma_ack_cm_event(event);
		join_event(rdmacm, &copy);
	}
}

static void
read_path_events(void *arg)
{
	struct ipoib_sa_rdmacm *rdmacm = arg;

	for (unsigned int i = 0; i < EVENT_BATCH; i++) {
		struct ipoib_ucma_event event;
		int ret = ipoib_ucma_get_event(rdmacm->paths->fd, &event);

		if (ret != 0) {
			read_failed(&rdmacm->path_events, -ret);
			return;
		}
		path_event(rdmacm, &event);
	}
}

void
ipoib_sa_rdmacm_close(struct ipoib_sa_rdmacm *rdmacm)
{
	ipoib_watch_stop(&rdmacm->join_events);
	ipoib_watch_stop(&rdmacm->path_events);
	if (rdmacm->joins != NULL)
		rdma_destroy_event_channel(rdmacm->joins);
	if (rdmacm->paths != NULL)
		rdma_destroy_event_channel(rdmacm->paths);
	memset(rdmacm, 0, sizeof(*rdmacm));
}

int
ipoib_sa_rdmacm_open(struct ipoib_sa_rdmacm *rdmacm, struct ipoib_sa_session *session)
{
	int ret = -ENODEV;

	rdmacm->session = session;
	rdmacm->joins = rdma_create_event_channel();
	rdmacm->paths = rdmacm->joins != NULL ? rdma_create_event_channel() : NULL;
	if (rdmacm->paths != NULL)
		ret = ipoib_watch_start(&rdmacm->join_events, rdmacm->joins->fd, read_join_events,
					rdmacm);
	if (ret == 0)
		ret = ipoib_watch_start(&rdmacm->path_events, rdmacm->paths->fd, read_path_events,
					rdmacm);
	if (ret != 0)
		ipoib_sa_rdmacm_close(rdmacm);
	return ret;
}
