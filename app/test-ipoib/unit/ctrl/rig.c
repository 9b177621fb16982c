/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Puts the modules together as port/ does, and stands in for what lies below them. */

#include "rig.h"

#define QPN 0x48
#define FIRST_MLID 0xc000
#define MAX_MEMBERSHIPS 32768

struct rig rig;

static const struct ipoib_path broadcast_path = {.qkey = 0xb1b, .mtu = IBV_MTU_2048, .rate = 3};
static struct ipoib_ud_qp ud_qp;

/* The scripted SA. */

enum kind {
	FREE,
	PATH,
	JOIN,
	PROBE,
	LEAVE
};

static struct request {
	struct ipoib_timer timer;
	enum kind kind;
	union ibv_gid gid;
	unsigned int states;
} requests[IPOIB_SA_WINDOW];

/* By the last bits of the MGID, and its IP version. */
static uint8_t memberships[2][MAX_MEMBERSHIPS];

static uint8_t *
membership(const union ibv_gid *mgid)
{
	return &memberships[mgid->raw[2] == 0x60]
			   [(mgid->raw[14] << 8 | mgid->raw[15]) % MAX_MEMBERSHIPS];
}

static void
answer(void *arg)
{
	struct request *slot = arg, request = *slot;
	uint16_t number = request.gid.raw[14] << 8 | request.gid.raw[15];
	uint8_t *states = membership(&request.gid);
	struct ipoib_path path = broadcast_path;
	int status = rig.sa.status;

	slot->kind = FREE;
	if (request.kind == PATH) {
		path.dlid = number + rig.sa.lid_offset;
		if (status == 0 && ipoib_load32(&request.gid.raw[8]) != 0)
			status = -ENOENT;
		ipoib_paths_answer(&rig.paths, &request.gid, status, &path);
	} else if (request.kind == JOIN) {
		path.dlid = FIRST_MLID | (number & 0x1fff);
		if (status == 0 && *states == 0 && rig.sa.nb_groups == rig.sa.max_groups)
			status = -ENOSPC;
		rig.sa.nb_groups += status == 0 && *states == 0;
		*states |= status == 0 ? request.states : 0;
		ipoib_mcast_join_done(&rig.mcast, &request.gid, request.states, status, &path);
	} else if (request.kind == PROBE) {
		ipoib_mcast_probe_done(
			&rig.mcast, &request.gid,
			memcmp(&request.gid, &rig.sa.existing, sizeof(request.gid)) == 0);
	} else {
		rig.sa.nb_groups -= *states != 0 && (*states & ~request.states) == 0;
		*states &= ~request.states;
		ipoib_mcast_leave_done(&rig.mcast, &request.gid);
	}
	ipoib_mcast_ask(&rig.mcast);
	ipoib_paths_ask(&rig.paths);
}

static int
ask(enum kind kind, const union ibv_gid *gid, unsigned int states, unsigned int *count)
{
	for (struct request *slot = requests; slot < requests + RTE_DIM(requests); slot++) {
		if (slot->kind != FREE)
			continue;
		*slot = (struct request){{.fn = answer, .arg = slot}, kind, *gid, states};
		ipoib_timer_set(&slot->timer, rig.sa.delay_ms);
		++*count;
		return 0;
	}
	return -EBUSY;
}

typeof(ipoib_sa_path) __wrap_ipoib_sa_path;
typeof(ipoib_sa_join) __wrap_ipoib_sa_join;
typeof(ipoib_sa_leave) __wrap_ipoib_sa_leave;

int
__wrap_ipoib_sa_path(struct ipoib_sa *sa __rte_unused, const union ibv_gid *dgid,
		     uint8_t traffic_class __rte_unused)
{
	return ask(PATH, dgid, 0, &rig.sa.paths);
}

int
__wrap_ipoib_sa_join(struct ipoib_sa *sa __rte_unused, const union ibv_gid *mgid,
		     enum ipoib_join state, const struct ipoib_path *like __rte_unused)
{
	return ask(JOIN, mgid, state, &rig.sa.joins);
}

int
__wrap_ipoib_sa_leave(struct ipoib_sa *sa __rte_unused, const union ibv_gid *mgid,
		      unsigned int states)
{
	return ask(LEAVE, mgid, states, &rig.sa.leaves);
}

__typeof__(ipoib_sa_discover) __wrap_ipoib_sa_discover;
__typeof__(ipoib_sa_probe) __wrap_ipoib_sa_probe;

int
__wrap_ipoib_sa_discover(struct ipoib_sa *sa __rte_unused, bool on)
{
	return on ? -ENOTSUP : 0;
}

void
__wrap_ipoib_sa_probe(struct ipoib_sa *sa __rte_unused, const union ibv_gid *mgid,
		      const struct ipoib_path *like __rte_unused)
{
	RTE_VERIFY(ask(PROBE, mgid, 0, &rig.sa.probes) == 0);
}

/* The adapter and the queues. */

typeof(ibv_attach_mcast) __wrap_ibv_attach_mcast, __wrap_ibv_detach_mcast;
typeof(ipoib_hca_make_av) __wrap_ipoib_hca_make_av;
typeof(ipoib_queues_send) __wrap_ipoib_queues_send;
typeof(ipoib_queues_deliver) __wrap_ipoib_queues_deliver;

int
__wrap_ibv_attach_mcast(struct ibv_qp *qp __rte_unused, const union ibv_gid *gid __rte_unused,
			uint16_t lid __rte_unused)
{
	if (rig.nb_attached == (unsigned int)rig.hca.attr.max_mcast_grp)
		return ENOMEM;
	rig.nb_attached++;
	return 0;
}

int
__wrap_ibv_detach_mcast(struct ibv_qp *qp __rte_unused, const union ibv_gid *gid __rte_unused,
			uint16_t lid __rte_unused)
{
	rig.nb_attached--;
	return 0;
}

int
__wrap_ipoib_hca_make_av(const struct ipoib_hca *hca __rte_unused,
			 const struct ipoib_path *path __rte_unused, const void *dgid __rte_unused,
			 uint32_t qpn __rte_unused, uint32_t qkey __rte_unused, union ipoib_av *av)
{
	memset(av, 0, sizeof(*av));
	return 0;
}

static struct rig_packet *
record(struct rig_log *log, enum ipoib_form form, rte_be16_t type, const void *bytes, uint32_t len)
{
	struct rig_packet *packet = &log->packets[log->count++ % RIG_LOG];

	*packet = (struct rig_packet){.at = ipoib_now()};
	RTE_VERIFY(len <= sizeof(packet->bytes));
	memcpy(packet->bytes, bytes, len);
	ipoib_classify(type, packet->bytes, len, &packet->l3);
	RTE_VERIFY(packet->l3.kind != IPOIB_KIND_NEIGH ||
		   ipoib_neigh_parse(form, type, packet->bytes, len, &packet->msg) == 0);
	return packet;
}

void
__wrap_ipoib_queues_send(struct ipoib_queues *queues __rte_unused,
			 const struct rte_pmd_ipoib_addr *to, rte_be16_t type, const void *packet,
			 uint32_t len)
{
	record(&rig.sent, IPOIB_FORM_IPOIB, type, packet, len)->to = *to;
}

bool
__wrap_ipoib_queues_deliver(struct ipoib_queues *queues __rte_unused, uint64_t dst_mac __rte_unused,
			    rte_be16_t type, const void *packet, uint32_t len)
{
	if (!rig.not_polled)
		record(&rig.delivered, IPOIB_FORM_ETHER, type, packet, len);
	return !rig.not_polled;
}

const struct rig_packet *
rig_latest(const struct rig_log *log, unsigned int back)
{
	return &log->packets[(log->count - 1 - back) % RIG_LOG];
}

/* The port. */

static void
ignore(struct ipoib_link *link __rte_unused)
{
}

static void
on_groups_changed(struct ipoib_link *link, const struct ipoib_path *broadcast)
{
	link->joined = broadcast != NULL;
	link->conf.up = link->joined;
	if (broadcast != NULL)
		link->broadcast = *broadcast;
	ipoib_claims_groups_changed(&rig.claims);
}

static void
on_peer_lost(struct ipoib_link *link __rte_unused, struct ipoib_peer *peer)
{
	ipoib_conns_drop_peer(rig.conns, peer);
}

static void
on_query_ended(struct ipoib_link *link __rte_unused, struct ipoib_peer *peer)
{
	ipoib_neigh_flush(&rig.neigh, peer);
}

static void
on_resolve(struct ipoib_link *link __rte_unused, const struct ipoib_ip *ip)
{
	ipoib_resolve(&rig.resolver, ip);
}

static void
serve_queues(void *arg __rte_unused)
{
}

static void
sweep(void *arg __rte_unused)
{
	ipoib_learner_sweep(&rig.learner);
	ipoib_mcast_sweep(&rig.mcast);
	ipoib_snoop_sweep(&rig.snoop);
	ipoib_local_ips_sweep(&rig.tables.local_ips);
	ipoib_grace_pass(&rig.tables.grace);
	ipoib_timer_set(&rig.sweep, RIG_SWEEP_MS);
}

static int
open_with(uint32_t max_peers)
{
	static const struct ipoib_link_hooks hooks = {
		.changed = ignore,
		.groups_changed = on_groups_changed,
		.peer_lost = on_peer_lost,
		.query_ended = on_query_ended,
		.resolve = on_resolve,
		.catch_up = ignore,
	};
	const struct ipoib_ip own = rig_host(1);

	memset(&rig, 0, sizeof(rig));
	memset(memberships, 0, sizeof(memberships));
	rig.sa = (struct rig_sa){.delay_ms = 10, .max_groups = UINT_MAX};
	rig.hca.direct = true;
	rig.hca.attr.max_mcast_grp = INT_MAX;
	rig.hca.attr.max_srq = 1;
	rig.link = (struct ipoib_link){
		.name = "rig",
		.hooks = &hooks,
		.hca = &rig.hca,
		.tables = &rig.tables,
		.counters = rig.counters,
		.gauges = rig.gauges,
		.port = {.active = true, .pkey = 0xffff, .lid = 1},
		.id = {.pkey = 0xffff, .scope = IPOIB_SCOPE_LINK},
		.conf = {.addr = rig_addr(1, 0), .mtu = 2044, .nb_qpns = 1, .qpns = {QPN}},
		.started = true,
	};
	CHECK(ipoib_tables_init(&rig.tables, 0, max_peers, rig.counters) == 0);
	ipoib_queues_init(&rig.queues, &rig.link, serve_queues, NULL);
	ipoib_avs_init(&rig.avs, &rig.queues);
	rig.ud_qps.all[0] = &ud_qp;
	CHECK(ipoib_paths_init(&rig.paths, &rig.avs, RIG_REFRESH_MS) == 0);
	ipoib_learner_init(&rig.learner, &rig.paths);
	ipoib_mcast_init(&rig.mcast, &rig.avs, &rig.ud_qps);
	CHECK(ipoib_snoop_init(&rig.snoop, &rig.mcast) == 0);
	CHECK(ipoib_neigh_init(&rig.neigh, &rig.paths) == 0);
	ipoib_announcer_init(&rig.announcer, &rig.neigh);
	CHECK(ipoib_resolver_init(&rig.resolver, &rig.announcer) == 0);
	ipoib_claims_init(&rig.claims, &rig.mcast, &rig.resolver);
	CHECK(ipoib_mcast_open(&rig.mcast) == 0 && ipoib_claim(&rig.claims, &own) == 0);
	fake_clock_advance(1000);
	CHECK(rig.claims.ready);
	rig.sweep = (struct ipoib_timer){.fn = sweep};
	ipoib_timer_set(&rig.sweep, RIG_SWEEP_MS);
	rig.sa.joins = 0;
	return TEST_SUCCESS;
}

int
rig_open(void)
{
	return open_with(RIG_MAX_PEERS);
}

/* Nothing may be left running or allocated. */
void
rig_close(void)
{
	for (unsigned int i = 0; i < RTE_DIM(requests); i++) {
		ipoib_timer_stop(&requests[i].timer);
		requests[i].kind = FREE;
	}
	ipoib_timer_stop(&rig.sweep);
	ipoib_conns_close(rig.conns);
	rig.conns = NULL;
	ipoib_claims_fini(&rig.claims);
	ipoib_resolver_fini(&rig.resolver);
	ipoib_announcer_fini(&rig.announcer);
	ipoib_learner_fini(&rig.learner);
	ipoib_neigh_fini(&rig.neigh);
	ipoib_snoop_fini(&rig.snoop);
	ipoib_mcast_fini(&rig.mcast);
	ipoib_paths_fini(&rig.paths);
	ipoib_queues_stop(&rig.queues);
	ipoib_tables_fini(&rig.tables);
	RTE_VERIFY(ipoib_timers_next() == 0 && rig.nb_attached == 0 && rig.neigh.lru.count == 0);
	RTE_VERIFY(rig.tables.peers.slab.count + rig.tables.peers.source_slab.count +
			   rig.tables.peers.rc_sqs_slab.count + rig.tables.groups.slab.count ==
		   0);
}

int
rig_reopen(uint32_t max_peers)
{
	rig_close();
	return open_with(max_peers);
}

/* The subnet and the datapath. */

struct rte_pmd_ipoib_addr
rig_addr(uint16_t lid, uint32_t n)
{
	const uint8_t gid[] = {0xfe, 0x80, [9] = n >> 16, n >> 8, n, [14] = lid >> 8, lid};

	return ipoib_addr_make(0, QPN, gid);
}

struct ipoib_ip
rig_ip(const char *text)
{
	struct ipoib_ip ip;

	RTE_VERIFY(ipoib_ip_parse(text, &ip) == 0);
	return ip;
}

struct ipoib_ip
rig_host(uint32_t n)
{
	return ipoib_ip_from_v4((uint8_t[]){10, n >> 16, n >> 8, n});
}

struct ipoib_ip
rig_group(uint32_t n)
{
	/* The SA tells groups apart by their last bits, and the first are the link's own. */
	n += 16;
	return ipoib_ip_from_v4((uint8_t[]){239, n >> 16, n >> 8, n});
}

struct ipoib_peer *
rig_peer(uint16_t lid, uint32_t n)
{
	const struct rte_pmd_ipoib_addr addr = rig_addr(lid, n);

	return ipoib_peer_by_addr(&rig.tables.peers, &addr);
}

struct ipoib_peer *
rig_arp(uint16_t lid, uint32_t n, struct ipoib_ip from)
{
	const struct ipoib_request request = {
		.flags = IPOIB_REQUEST_F_NEIGH | IPOIB_REQUEST_F_FLAGS | IPOIB_REQUEST_F_SOLICIT |
			 IPOIB_REQUEST_F_MULTICAST,
		.lid = lid,
		.slid = lid,
		.qpn = QPN,
		.ip = from,
		.target = rig_host(1),
		.addr = rig_addr(lid, n),
	};
	struct ipoib_peer *peer = ipoib_learn_sender(&rig.learner, &request, IPOIB_RANK_OVERHEARD);

	if (peer != NULL) {
		ipoib_resolver_heard(&rig.resolver, &from);
		ipoib_claims_heard(&rig.claims, peer, &request);
	}
	return peer;
}

/* Returns whether a Tx queue would ask the control plane. */
static bool
use(struct ipoib_dest *dest)
{
	if (dest->reach == IPOIB_REACH_FAILED && ipoib_dest_backoff_left(dest) > 0)
		return false;
	return ipoib_dest_move(dest, IPOIB_REACH_IDLE, IPOIB_REACH_ACTIVE) ||
	       ipoib_dest_move(dest, IPOIB_REACH_UNKNOWN, IPOIB_REACH_WANTED) ||
	       ipoib_dest_move(dest, IPOIB_REACH_FAILED, IPOIB_REACH_WANTED);
}

bool
rig_send(struct ipoib_peer *peer)
{
	if (use(&peer->dest))
		ipoib_path_want(&rig.paths,
				ipoib_learn_peer(&rig.learner, &peer->addr, 0, IPOIB_RANK_LIVE),
				IPOIB_NEED_SEND);
	return ipoib_dest_usable(&peer->dest);
}

bool
rig_send_to_group(struct ipoib_ip ip)
{
	union ibv_gid mgid = ipoib_mgid_from_ip(rig.link.id, &ip);
	struct ipoib_group *group = ipoib_group_find(&rig.tables.groups, &mgid);

	if (group == NULL || use(&group->dest))
		ipoib_mcast_want_to_send(&rig.mcast, &mgid);
	return group != NULL && ipoib_dest_usable(&group->dest);
}
