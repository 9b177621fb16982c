/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* ipoib_connections_autotest: which connections a port keeps, against a scripted CM. */

#include <stdlib.h>

#include "ctrl/conn_qp.h"
#include "ctrl/conn_table.h"
#include "rig.h"

#define FRIEND 2
#define STRANGER 9
#define IDLE_MS 60000
#define MTU 65520

struct qp {
	struct ibv_qp verbs;
	struct ipoib_timer last_wqe;
};

static struct ipoib_rxq rxq;
static struct ipoib_txq txqs[2];
static uint64_t tx_counters[IPOIB_NB_TX_COUNTERS];
static struct ipoib_cm_user *user;
static struct ipoib_cm_request last_request;
static unsigned int nb_requests, nb_qps;

/* A replacement has the type of the function that it replaces. */
#define WRAP(name) typeof(name) __wrap_##name

WRAP(ipoib_cm_agent_get);
WRAP(ipoib_cm_agent_put);
WRAP(ipoib_cm_agent_cm);
WRAP(ipoib_cm_add_user);
WRAP(ipoib_cm_remove_user);
WRAP(ipoib_cm_connect);
WRAP(ipoib_cm_close);
WRAP(ipoib_rc_create);
WRAP(ipoib_rc_connect);
WRAP(ipoib_rc_halt);
WRAP(ibv_destroy_qp);
WRAP(ipoib_rq_ready);
WRAP(ipoib_txq_halt);

int
__wrap_ipoib_cm_agent_get(const char *ibdev, uint8_t port, struct ipoib_cm_agent **agent)
{
	return 0;
}

void
__wrap_ipoib_cm_agent_put(struct ipoib_cm_agent *agent)
{
}

struct ipoib_cm *
__wrap_ipoib_cm_agent_cm(const struct ipoib_cm_agent *agent)
{
	return NULL;
}

void
__wrap_ipoib_cm_add_user(struct ipoib_cm *cm, struct ipoib_cm_user *added)
{
	user = added;
}

void
__wrap_ipoib_cm_remove_user(struct ipoib_cm *cm, struct ipoib_cm_user *removed)
{
}

struct ipoib_cm_id *
__wrap_ipoib_cm_connect(struct ipoib_cm *cm, struct ipoib_cm_user *asker,
			const struct ipoib_cm_request *request)
{
	last_request = *request;
	nb_requests++;
	return (struct ipoib_cm_id *)&last_request;
}

void
__wrap_ipoib_cm_close(struct ipoib_cm_id *id)
{
}

static void
report_last_wqe(void *qp)
{
	ipoib_conns_event(rig.conns, IBV_EVENT_QP_LAST_WQE_REACHED, qp);
}

int
__wrap_ipoib_rc_create(const struct ipoib_hca *hca, const struct ipoib_rc_conf *conf,
		       struct ibv_qp **result)
{
	static uint32_t next_qpn = 0x100;
	struct qp *qp = calloc(1, sizeof(*qp));

	RTE_VERIFY(qp != NULL);
	qp->verbs.qp_num = next_qpn++;
	qp->last_wqe = (struct ipoib_timer){.fn = report_last_wqe, .arg = qp};
	*result = &qp->verbs;
	nb_qps++;
	return 0;
}

int
__wrap_ipoib_rc_connect(const struct ipoib_hca *hca, struct ibv_qp *qp,
			const struct ipoib_cm_link *link)
{
	return 0;
}

int
__wrap_ipoib_rc_halt(struct ibv_qp *qp)
{
	ipoib_timer_set(&((struct qp *)qp)->last_wqe, 1);
	return 0;
}

int
__wrap_ibv_destroy_qp(struct ibv_qp *qp)
{
	ipoib_timer_stop(&((struct qp *)qp)->last_wqe);
	free(qp);
	nb_qps--;
	return 0;
}

uint32_t
__wrap_ipoib_rq_ready(struct ipoib_rq *rq, uint32_t max)
{
	return 0;
}

void
__wrap_ipoib_txq_halt(struct ipoib_txq *txq, struct ipoib_sq *sq)
{
}

static int
listen_with(uint32_t max)
{
	static struct ipoib_rxq *const rx[] = {&rxq};
	static struct ipoib_txq *const tx[] = {&txqs[0], &txqs[1]};

	rxq.rx = &rxq.own;
	for (unsigned int i = 0; i < RTE_DIM(txqs); i++) {
		memset(&txqs[i], 0, sizeof(txqs[i]));
		txqs[i].index = i;
		txqs[i].counters = tx_counters;
	}
	nb_requests = 0;
	ipoib_queues_start(&rig.queues, rx, RTE_DIM(rx), tx, RTE_DIM(tx));
	CHECK(nb_qps == 0);
	CHECK(ipoib_conns_open(&rig.learner,
			       &(struct ipoib_conns_conf){.max = max, .idle_ms = IDLE_MS},
			       &rig.conns) == 0);
	return ipoib_conns_start(rig.conns);
}

/* A REQ from a LID, in the name of an address. Returns the connection, or NULL if it is refused. */
static struct ipoib_conn *
request_from(uint16_t lid, struct rte_pmd_ipoib_addr addr)
{
	struct ipoib_cm_link link = {.path.dlid = lid, .remote_ud_qpn = ipoib_addr_qpn(&addr)};
	struct ipoib_cm_end end = {0};

	memcpy(&link.remote_gid, addr.gid, sizeof(link.remote_gid));
	while (user->ops->accept(user, NULL, &link, &end) == -EAGAIN)
		fake_clock_advance(1);
	return end.owner;
}

static void
receive_on(const struct ipoib_conn *conn)
{
	ipoib_peer_by_connection(&rig.tables.peers, conn->qp->qp_num);
}

static struct ipoib_peer *
connect_to(uint16_t lid, uint16_t queue)
{
	struct ipoib_peer *peer = rig_arp(lid, 0, rig_host(lid));

	fake_clock_advance(20);
	ipoib_conns_connect(rig.conns, peer, queue);
	return peer;
}

static void
reply(void)
{
	RTE_VERIFY(user->ops->connected(last_request.end.owner,
					&(struct ipoib_cm_link){.remote_receive_size = MTU + 4}) ==
		   0);
}

static int
test_a_request_in_anothers_name_changes_nothing_of_it(void)
{
	struct ipoib_peer *friend = rig_arp(FRIEND, 0, rig_host(FRIEND));
	const uint64_t source = ipoib_source_key(FRIEND, ipoib_addr_qpn(&friend->addr));

	CHECK(listen_with(8) == 0);
	fake_clock_advance(20);
	CHECK(request_from(STRANGER, friend->addr) != NULL);
	CHECK(request_from(FRIEND, rig_addr(STRANGER, 0)) != NULL);
	fake_clock_advance(2000);
	CHECK(ipoib_peer_by_source(&rig.tables.peers, source) == friend);
	CHECK(friend->lid == FRIEND && friend->path.dlid == FRIEND && friend->addr.flags == 0);
	return TEST_SUCCESS;
}

static int
test_one_node_cannot_take_the_connections(void)
{
	struct ipoib_conn *conn;

	CHECK(listen_with(1024) == 0);
	request_from(FRIEND, rig_addr(FRIEND, 0));
	for (uint32_t n = 0; n < 5000; n++) {
		conn = request_from(STRANGER, rig_addr(STRANGER, n));
		if (conn != NULL)
			receive_on(conn);
		fake_clock_advance(2);
	}
	for (uint16_t lid = 100; lid < 900; lid++)
		CHECK(request_from(lid, rig_addr(lid, 0)) != NULL);
	CHECK(ipoib_conn_of_peer(rig.conns, rig_peer(FRIEND, 0)) != NULL && nb_qps <= 1024);
	return TEST_SUCCESS;
}

static int
test_at_the_cap_the_idle_connection_gives_way(void)
{
	struct ipoib_conn *busy;

	CHECK(listen_with(2) == 0);
	busy = request_from(100, rig_addr(100, 0));
	request_from(101, rig_addr(101, 0));
	fake_clock_advance(2000);
	receive_on(busy);
	CHECK(request_from(102, rig_addr(102, 0)) != NULL);
	CHECK(rig_peer(100, 0)->holds == 1 && rig_peer(101, 0)->holds == 0);
	return TEST_SUCCESS;
}

static int
test_idle_connections_close_a_few_at_a_time(void)
{
	struct ipoib_conn *busy;

	CHECK(listen_with(1024) == 0);
	busy = request_from(FRIEND, rig_addr(FRIEND, 0));
	for (uint16_t lid = 100; lid < 1100; lid++)
		request_from(lid, rig_addr(lid, 0));
	for (unsigned int ms = 0; ms < 3 * IDLE_MS; ms += 10) {
		unsigned int before = rig.conns->open.count;

		receive_on(busy);
		fake_clock_advance(10);
		CHECK(before - rig.conns->open.count <= 6);
		CHECK(ms + 10 >= 2 * IDLE_MS || rig.conns->open.count == 1001);
	}
	CHECK(nb_qps == 1 && rig.counters[IPOIB_CONNECTIONS_IDLE] == 1000);
	return TEST_SUCCESS;
}

static int
test_packets_take_ud_while_a_peer_is_silent(void)
{
	struct ipoib_rc_sq *rc_sq;

	CHECK(listen_with(8) == 0);
	rc_sq = connect_to(FRIEND, 0)->rc_sqs[0];
	fake_clock_advance(1900);
	CHECK(rc_sq->state == IPOIB_RC_SQ_CONNECTING);
	fake_clock_advance(200);
	CHECK(rc_sq->state == IPOIB_RC_SQ_REFUSED);
	user->ops->closed(last_request.end.owner, -ETIMEDOUT);
	rc_sq->used = true;
	fake_clock_advance(1300);
	CHECK(nb_requests == 2 && nb_qps == 1);
	reply();
	CHECK(rc_sq->state == IPOIB_RC_SQ_READY && rc_sq->mtu == MTU);
	return TEST_SUCCESS;
}

static int
test_a_held_up_lcore_delays_only_its_own_queues_connections(void)
{
	struct ipoib_peer *peer;

	CHECK(listen_with(8) == 0);
	txqs[0].gate = (struct ipoib_gate){.taken = 1, .held_up = true};
	peer = connect_to(FRIEND, 0);
	reply();
	connect_to(FRIEND, 1);
	reply();
	CHECK(peer->rc_sqs[0]->state == IPOIB_RC_SQ_CONNECTING);
	CHECK(peer->rc_sqs[1]->state == IPOIB_RC_SQ_READY);
	ipoib_gate_leave(&txqs[0].gate);
	fake_clock_advance(5);
	CHECK(peer->rc_sqs[0]->state == IPOIB_RC_SQ_READY);

	/* The QP whose ring the lcore may be writing must outlive even its peer. */
	txqs[0].gate = (struct ipoib_gate){.taken = 1, .held_up = true};
	ipoib_forget_peer(&rig.learner, peer);
	fake_clock_advance(20000);
	CHECK(nb_qps == 1);
	ipoib_gate_leave(&txqs[0].gate);
	fake_clock_advance(5);
	CHECK(nb_qps == 0);
	return TEST_SUCCESS;
}

RIG_SUITE(ipoib_connections_autotest, "IPoIB connections",
	  RIG_CASE(test_a_request_in_anothers_name_changes_nothing_of_it),
	  RIG_CASE(test_one_node_cannot_take_the_connections),
	  RIG_CASE(test_at_the_cap_the_idle_connection_gives_way),
	  RIG_CASE(test_idle_connections_close_a_few_at_a_time),
	  RIG_CASE(test_packets_take_ud_while_a_peer_is_silent),
	  RIG_CASE(test_a_held_up_lcore_delays_only_its_own_queues_connections));
