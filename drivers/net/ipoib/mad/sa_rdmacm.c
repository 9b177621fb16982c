/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The back end that has the kernel talk to the SA. Control plane.
 *
 * It needs no privilege, and its joins are counted together with those of the kernel's interface
 * and end with the process. Each membership and each path lookup has an rdma_cm identifier of its
 * own. Functions named here are Linux's, in drivers/infiniband/core/cma.c.
 */

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <infiniband/ib.h>
#include <rdma/rdma_cma.h>

#include <rte_common.h>

#include "mad/sa_backend.h"
#include "mad/sa_netif.h"
#include "util/log.h"
#include "wire/addr.h"
#include "wire/sa_record.h"

/* Events for one turn of the control loop. */
#define EVENT_BATCH 32
/* How often a join looks whether the kernel's interface is back in the broadcast group. */
#define JOIN_WAIT_MS 20
/* The kernel repeats a query at every tenth of its timeout, so this is longer than our own. */
#define ROUTE_TIMEOUT_MS (5 * IPOIB_SA_TIMEOUT_MS)
#define GROUP_PATH_TRIES 5
#define GUESS_LIFE_MS 60000

/* The context of a joining identifier. The client's table of groups bounds their number. */
struct membership {
	LIST_ENTRY(membership) link;
	struct rdma_cm_id *id;
	union ibv_gid mgid;
	unsigned int state;
	bool joined;
	struct ipoib_path group; /* Its mtu is 0 until a lookup has found it. */
};

/* A request's dealings with the kernel. */
struct exchange {
	struct ipoib_sa_request *request;
	struct rdma_cm_id *lookup;
	bool checking_sa; /* The lookup is that of our own port, after the one asked for failed. */
	struct membership *joining;
	struct ipoib_timer wait;
};

struct backend {
	struct ipoib_sa *sa;
	struct rdma_event_channel *channel;
	struct ipoib_watch watch;
	struct ipoib_timer reset;
	unsigned int group_path_refusals; /* In a row. */
	LIST_HEAD(, membership) memberships;
	struct exchange exchanges[IPOIB_SA_SLOTS];
};

static struct backend *
backend_of(const struct exchange *exchange)
{
	return exchange->request->sa->backend;
}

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

static void
lookup_stop(struct exchange *exchange)
{
	if (exchange->lookup != NULL)
		rdma_destroy_id(exchange->lookup);
	exchange->lookup = NULL;
}

/* Between GIDs no ARP is needed. cma_select_ib_ps() admits AF_IB only to some port spaces. */
static void
lookup_start(struct exchange *exchange, const union ibv_gid *dgid)
{
	struct ipoib_sa_request *request = exchange->request;
	const struct ipoib_ib_port *port = request->sa->port;
	struct sockaddr_ib from = ib_address(&port->gid, ipoib_sa_pkey(request->sa));
	struct sockaddr_ib to = ib_address(dgid, ipoib_sa_pkey(request->sa));

	lookup_stop(exchange);
	from.sib_flowinfo = htobe32((uint32_t)request->question.traffic_class << 20);
	if (rdma_create_id(backend_of(exchange)->channel, &exchange->lookup, NULL, RDMA_PS_UDP) ||
	    rdma_resolve_addr(exchange->lookup, (struct sockaddr *)&from, (struct sockaddr *)&to,
			      IPOIB_SA_TIMEOUT_MS)) {
		IPOIB_LOG_LIMITED(WARNING, "%s port %u: rdma_cm does not look up a path: %s",
				  port->ibdev, port->num, strerror(errno));
		lookup_stop(exchange);
		ipoib_sa_finish_soon(request, -ETIMEDOUT, NULL);
	}
}

static struct membership *
membership_find(const struct backend *backend, const union ibv_gid *mgid, unsigned int state)
{
	struct membership *membership;

	LIST_FOREACH(membership, &backend->memberships, link) {
		if (membership->state == state &&
		    memcmp(&membership->mgid, mgid, sizeof(*mgid)) == 0)
			return membership;
	}
	return NULL;
}

/* Ends the requests that wait for a membership. A refusal is checked as in lookup_done(). */
static void
fail_joins(struct backend *backend, const struct membership *membership, bool refused)
{
	for (unsigned int slot = 0; slot < IPOIB_SA_SLOTS; slot++) {
		struct exchange *exchange = &backend->exchanges[slot];

		if (exchange->joining != membership)
			continue;
		exchange->joining = NULL;
		exchange->checking_sa = refused;
		lookup_stop(exchange);
		if (refused)
			lookup_start(exchange, &backend->sa->port->gid);
		else
			ipoib_sa_finish_soon(exchange->request, -ETIMEDOUT, NULL);
	}
}

/* The kernel sends the leave, if nobody else uses the membership. */
static void
membership_free(struct backend *backend, struct membership *membership)
{
	struct sockaddr_ib group =
		ib_address(&membership->mgid, ipoib_sa_mgid_pkey(&membership->mgid));

	fail_joins(backend, membership, false);
	if (membership->id != NULL) {
		/* Destroying the identifier would leave too, but leak the library's record. */
		rdma_leave_multicast(membership->id, (struct sockaddr *)&group);
		rdma_destroy_id(membership->id);
	}
	ipoib_share_clear(&backend->sa->shares, &membership->mgid, membership->state,
			  IPOIB_SHARE_MEMBER);
	LIST_REMOVE(membership, link);
	free(membership);
}

/* Another interface may have the same IP address. */
static bool
is_bound_to(const struct rdma_cm_id *id, const struct ipoib_ib_port *port, uint16_t pkey)
{
	const struct rdma_ib_addr *bound = &id->route.addr.addr.ibaddr;

	return bound->sgid.global.interface_id == port->gid.global.interface_id &&
	       (be16toh(bound->pkey) | IPOIB_PKEY_FULL) == (pkey | IPOIB_PKEY_FULL);
}

/*
 * cma_join_ib_multicast() takes a group's parameters from the broadcast group of the interface
 * whose address is bound; in the IPoIB port space all of them.
 */
static int
membership_join(struct backend *backend, struct membership *membership, struct ipoib_netif *netif)
{
	uint16_t pkey = ipoib_sa_mgid_pkey(&membership->mgid);
	struct sockaddr_ib group = ib_address(&membership->mgid, pkey);
	struct rdma_cm_join_mc_attr_ex attr = {
		.comp_mask = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
		.join_flags = membership->state == IPOIB_JOIN_FULL
				      ? RDMA_MC_JOIN_FLAG_FULLMEMBER
				      : RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER,
		.addr = (struct sockaddr *)&group,
	};

	if (netif->address.any.sa_family == AF_UNSPEC)
		return -EADDRNOTAVAIL;
	if (rdma_create_id(backend->channel, &membership->id, membership, RDMA_PS_IPOIB) != 0 ||
	    rdma_bind_addr(membership->id, &netif->address.any) != 0)
		return -errno;
	if (!is_bound_to(membership->id, backend->sa->port, pkey))
		return -EADDRINUSE;
	if (rdma_join_multicast_ex(membership->id, &attr, NULL) != 0)
		return -errno;
	/* Tells ports that use umad not to leave, should the interface go down. */
	return ipoib_share_set(&backend->sa->shares, &membership->mgid, membership->state,
			       IPOIB_SHARE_MEMBER);
}

static void
join_failed(struct exchange *exchange, const struct ipoib_netif *netif, int error)
{
	const struct ipoib_ib_port *port = exchange->request->sa->port;

	/* After a port event the interface takes a moment to join its broadcast group again. */
	if (error == -EADDRNOTAVAIL && netif->state == IPOIB_NETIF_ADDRESSED) {
		ipoib_timer_set(&exchange->wait, JOIN_WAIT_MS);
		return;
	}
	if (error == -EADDRNOTAVAIL || error == -EADDRINUSE)
		IPOIB_LOG_LIMITED(WARNING,
				  "%s port %u: cannot join through rdma_cm: the kernel's interface "
				  "on the partition must be up, with an IP address of its own",
				  port->ibdev, port->num);
	else
		IPOIB_LOG_LIMITED(WARNING, "%s port %u: cannot join through rdma_cm: %s",
				  port->ibdev, port->num, strerror(-error));
	ipoib_sa_finish_soon(exchange->request, -ETIMEDOUT, NULL);
}

/* The event of a join lacks the MTU, which a member can get from the path to its group. */
static void
join_proceed(struct exchange *exchange)
{
	const struct ipoib_sa_question *question = &exchange->request->question;
	struct membership *membership = exchange->joining;

	if (!membership->joined)
		return;
	if (question->create) {
		membership->group.mtu = question->like.mtu;
		membership->group.packet_life = question->like.packet_life;
	}
	if (membership->group.mtu != 0)
		ipoib_sa_finish_soon(exchange->request, 0, &membership->group);
	else
		lookup_start(exchange, &membership->mgid);
}

static void
join_start(void *arg)
{
	struct exchange *exchange = arg;
	const struct ipoib_sa_question *question = &exchange->request->question;
	struct backend *backend = backend_of(exchange);
	struct membership *membership = membership_find(backend, &question->gid, question->states);
	struct ipoib_netif netif;
	int ret;

	if (membership != NULL) {
		exchange->joining = membership;
		join_proceed(exchange);
		return;
	}
	netif = ipoib_netif_find(&backend->sa->port->gid, ipoib_sa_mgid_pkey(&question->gid));
	/* The kernel would create a second broadcast group. */
	if (!question->create && netif.state >= IPOIB_NETIF_DOWN &&
	    netif.scope != (question->gid.raw[1] & 0xf)) {
		ipoib_sa_finish_soon(exchange->request, -ENOENT, NULL);
		return;
	}
	membership = calloc(1, sizeof(*membership));
	if (membership == NULL) {
		join_failed(exchange, &netif, -ENOMEM);
		return;
	}
	*membership = (struct membership){.mgid = question->gid, .state = question->states};
	LIST_INSERT_HEAD(&backend->memberships, membership, link);
	ret = membership_join(backend, membership, &netif);
	if (ret != 0) {
		membership_free(backend, membership);
		join_failed(exchange, &netif, ret);
		return;
	}
	exchange->joining = membership;
}

static void
leave(struct backend *backend, const struct ipoib_sa_question *question, unsigned int state)
{
	struct membership *membership = membership_find(backend, &question->gid, state);

	if (membership != NULL && (question->states & state))
		membership_free(backend, membership);
}

static void
backend_start(struct ipoib_sa_request *request)
{
	struct backend *backend = request->sa->backend;
	struct exchange *exchange = &backend->exchanges[request->slot];

	if (request->question.kind == IPOIB_SA_PATH) {
		lookup_start(exchange, &request->question.gid);
	} else if (request->question.kind == IPOIB_SA_JOIN) {
		join_start(exchange);
	} else {
		leave(backend, &request->question, IPOIB_JOIN_FULL);
		leave(backend, &request->question, IPOIB_JOIN_SEND_ONLY);
		ipoib_sa_finish_soon(request, 0, NULL);
	}
}

static void
backend_end(struct ipoib_sa_request *request, int status)
{
	struct backend *backend = request->sa->backend;
	struct exchange *exchange = &backend->exchanges[request->slot];
	struct membership *membership = exchange->joining;

	ipoib_timer_stop(&exchange->wait);
	lookup_stop(exchange);
	exchange->checking_sa = false;
	exchange->joining = NULL;
	if (membership != NULL && status != 0)
		membership_free(backend, membership);
}

static void
group_joined(struct backend *backend, struct membership *membership, const struct rdma_ud_param *ud)
{
	membership->joined = true;
	membership->group = (struct ipoib_path){
		.qkey = ud->qkey,
		.flow_label = ud->ah_attr.grh.flow_label,
		.dlid = ud->ah_attr.dlid,
		.sl = ud->ah_attr.sl,
		.rate = ud->ah_attr.static_rate,
		.traffic_class = ud->ah_attr.grh.traffic_class,
		.hop_limit = ud->ah_attr.grh.hop_limit,
	};
	for (unsigned int slot = 0; slot < IPOIB_SA_SLOTS; slot++) {
		if (backend->exchanges[slot].joining == membership)
			join_proceed(&backend->exchanges[slot]);
	}
}

/* The kernel reports every refusal as -EINVAL, and the loss of a membership as -ENETRESET. */
static void
group_failed(struct backend *backend, struct membership *membership, int error)
{
	fail_joins(backend, membership, error == -EINVAL);
	if (membership->joined)
		ipoib_timer_within(&backend->reset, 0);
	membership_free(backend, membership);
}

static void
tell_reset(void *arg)
{
	const struct ipoib_sa *sa = arg;

	sa->client->reset(sa->arg);
}

static int
path_of(const struct rdma_cm_id *id, struct ipoib_path *path)
{
	const struct ibv_sa_path_rec *record = id->route.path_rec;

	if (id->route.num_paths < 1)
		return -EINVAL;
	*path = (struct ipoib_path){
		.flow_label = be32toh(record->flow_label) & 0xfffff,
		.dlid = be16toh(record->dlid),
		.sl = record->sl,
		.mtu = record->mtu,
		.rate = record->rate,
		.packet_life = record->packet_life_time,
		.traffic_class = record->traffic_class,
		.hop_limit = record->hop_limit,
	};
	return 0;
}

/* A busy SA's answer looks like a refusal, so the MTU is guessed late, and the guess is not kept.
 */
static void
group_path_done(struct exchange *exchange, int error, const struct ipoib_path *path)
{
	const struct ipoib_ib_port *port = exchange->request->sa->port;
	struct ipoib_path *group = &exchange->joining->group, guess = *group;
	struct backend *backend = backend_of(exchange);

	if (error == 0 && ipoib_sa_group_is_valid(path)) {
		backend->group_path_refusals = 0;
		group->mtu = path->mtu;
		group->packet_life = path->packet_life;
		ipoib_sa_finish_soon(exchange->request, 0, group);
		return;
	}
	if (++backend->group_path_refusals < GROUP_PATH_TRIES) {
		ipoib_sa_finish_soon(exchange->request, -ETIMEDOUT, NULL);
		return;
	}
	/* RFC 4391, section 7 */
	guess.mtu = RTE_MIN(port->mtu, (uint8_t)IBV_MTU_2048);
	IPOIB_LOG_LIMITED(WARNING,
			  "%s port %u: the SA tells no path to the broadcast group, so its "
			  "MTU is taken to be %u: if it is not, use control=umad",
			  port->ibdev, port->num, 128u << guess.mtu);
	ipoib_timer_within(&backend->reset, GUESS_LIFE_MS);
	ipoib_sa_finish_soon(exchange->request, 0, &guess);
}

/*
 * "No such path" comes as -EINVAL, but so does the answer of a host whose SA is busy or has died.
 * The path to our own port, which a working SA always has, tells them apart.
 */
static void
lookup_done(struct exchange *exchange, int error)
{
	struct ipoib_sa_request *request = exchange->request;
	struct ipoib_path path = {0};

	if (error == 0)
		error = path_of(exchange->lookup, &path);
	lookup_stop(exchange);
	if (error == -EINVAL && !exchange->checking_sa) {
		exchange->checking_sa = true;
		lookup_start(exchange, &request->sa->port->gid);
		return;
	}
	if (error != 0)
		ipoib_sa_finish_soon(request, -ETIMEDOUT, NULL);
	else if (exchange->joining != NULL)
		group_path_done(exchange, exchange->checking_sa ? -ENOENT : 0, &path);
	else if (request->question.kind == IPOIB_SA_JOIN)
		ipoib_sa_finish_soon(request, -EACCES, NULL);
	else if (exchange->checking_sa || !ipoib_sa_path_is_valid(&path))
		ipoib_sa_finish_soon(request, -ENOENT, NULL);
	else
		ipoib_sa_finish_soon(request, 0, &path);
}

static void
lookup_event(struct exchange *exchange, const struct rdma_cm_event *event)
{
	if (event->event == RDMA_CM_EVENT_ROUTE_RESOLVED)
		lookup_done(exchange, 0);
	else if (event->event == RDMA_CM_EVENT_ROUTE_ERROR)
		lookup_done(exchange, event->status);
	else if (event->event != RDMA_CM_EVENT_ADDR_RESOLVED ||
		 rdma_resolve_route(event->id, ROUTE_TIMEOUT_MS) != 0)
		lookup_done(exchange, -ETIMEDOUT);
}

static void
dispatch(struct backend *backend, const struct rdma_cm_event *event)
{
	struct membership *membership = event->id->context;

	if (membership == NULL) {
		for (unsigned int slot = 0; slot < IPOIB_SA_SLOTS; slot++) {
			if (backend->exchanges[slot].lookup == event->id) {
				lookup_event(&backend->exchanges[slot], event);
				return;
			}
		}
	} else if (event->event == RDMA_CM_EVENT_MULTICAST_JOIN) {
		group_joined(backend, membership, &event->param.ud);
	} else if (event->event == RDMA_CM_EVENT_MULTICAST_ERROR) {
		group_failed(backend, membership, event->status);
	} else if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL) {
		group_failed(backend, membership, -ENODEV);
	}
}

static void
readable(void *arg)
{
	struct backend *backend = arg;
	struct rdma_cm_event *event;

	for (unsigned int i = 0; i < EVENT_BATCH; i++) {
		struct rdma_cm_event copy;

		if (rdma_get_cm_event(backend->channel, &event) != 0) {
			if (errno == EAGAIN || errno == EINTR || errno == ENOMEM)
				return;
			IPOIB_LOG(ERR,
				  "cannot read rdma_cm's events (%s): close and reopen the port",
				  strerror(errno));
			ipoib_watch_stop(&backend->watch);
			return;
		}
		/* Destroying an identifier waits until its events are acknowledged. */
		copy = *event;
		rdma_ack_cm_event(event);
		dispatch(backend, &copy);
	}
}

static bool
backend_needs_refresh(struct ipoib_sa *sa __rte_unused)
{
	return false;
}

static void
backend_close(struct ipoib_sa *sa)
{
	struct backend *backend = sa->backend;
	struct membership *membership = LIST_FIRST(&backend->memberships);

	for (unsigned int slot = 0; slot < IPOIB_SA_SLOTS; slot++) {
		backend->exchanges[slot].joining = NULL;
		ipoib_timer_stop(&backend->exchanges[slot].wait);
		lookup_stop(&backend->exchanges[slot]);
	}
	while (membership != NULL) {
		struct membership *next = LIST_NEXT(membership, link);

		membership_free(backend, membership);
		membership = next;
	}
	ipoib_timer_stop(&backend->reset);
	ipoib_watch_stop(&backend->watch);
	rdma_destroy_event_channel(backend->channel);
}

static int
backend_open(struct ipoib_sa *sa, const char **cause)
{
	struct backend *backend = sa->backend;
	int ret;

	backend->sa = sa;
	backend->reset = (struct ipoib_timer){.fn = tell_reset, .arg = sa};
	for (unsigned int slot = 0; slot < IPOIB_SA_SLOTS; slot++) {
		backend->exchanges[slot].request = &sa->requests[slot];
		backend->exchanges[slot].wait =
			(struct ipoib_timer){.fn = join_start, .arg = &backend->exchanges[slot]};
	}
	backend->channel = rdma_create_event_channel();
	if (backend->channel == NULL) {
		*cause = "cannot open /dev/infiniband/rdma_cm: load rdma_ucm, and in a container "
			 "pass the device in";
		return -ENODEV;
	}
	ret = ipoib_watch_start(&backend->watch, backend->channel->fd, readable, backend);
	if (ret != 0)
		rdma_destroy_event_channel(backend->channel);
	return ret;
}

const struct ipoib_sa_ops ipoib_sa_rdmacm_ops = {
	.name = "rdmacm",
	.size = sizeof(struct backend),
	.open = backend_open,
	.close = backend_close,
	.start = backend_start,
	.end = backend_end,
	.needs_refresh = backend_needs_refresh,
};
