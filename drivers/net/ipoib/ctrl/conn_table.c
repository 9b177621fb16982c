/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Owns a port's RC QPs: their cap, their idle time, and their orderly end. Control plane. */

#include <stdlib.h>

#include "ctrl/conn_qp.h"
#include "ctrl/conn_table.h"

#define CHECKS_PER_IDLE_TIME 4
/*
 * Only the sender can close a connection without the risk of losing a packet, so it gets the
 * first chance. Linux takes up to 90 s, and ignores our close until a send has failed.
 */
#define INCOMING_IDLE_TIMES 2
/* Closing takes firmware commands, and meanwhile the control thread answers no peer. */
#define CLOSE_SPACING_MS 2
/* At the cap, a connection must be this idle to make way for an outgoing one. */
#define EVICT_IDLE_MS 5000
/* How often a closed connection is looked at, and how long it may wait for the application. */
#define DRAIN_CHECK_MS 50
#define DRAIN_LIMIT_MS 10000

/* WQEs of a connection. On the verbs path each costs twice the memory. */
#define DEPTH_DIRECT 64
#define DEPTH_VERBS 32

static bool
is_outgoing(const struct ipoib_conn *conn)
{
	return conn->rc_sq != NULL;
}

static uint64_t
source_key(const struct ipoib_conn *conn)
{
	return ipoib_connection_key(conn->qp->qp_num);
}

static bool
take_use(struct ipoib_lru_entry *entry, enum ipoib_rank *rank)
{
	struct ipoib_conn *conn = container_of(entry, struct ipoib_conn, lru);
	struct ipoib_source *source =
		ipoib_source_find(&conn->conns->link->tables->peers, source_key(conn));
	bool received = source != NULL && ipoib_take_mark(&source->used);

	*rank = IPOIB_RANK_LIVE;
	conn->has_received |= received;
	return (is_outgoing(conn) && conn->established && ipoib_take_mark(&conn->rc_sq->used)) ||
	       received;
}

static void
add_to_gauge(const struct ipoib_conn *conn, int change)
{
	ipoib_count(conn->conns->link->gauges,
		    is_outgoing(conn) ? IPOIB_GAUGE_CONNECTIONS_OUT : IPOIB_GAUGE_CONNECTIONS_IN,
		    change);
	if (!is_outgoing(conn))
		conn->conns->load[conn->rxq->index] += change;
}

struct ipoib_conn *
ipoib_conn_of_peer(const struct ipoib_conns *conns, const struct ipoib_peer *peer)
{
	struct ipoib_node *node = ipoib_small_map_find(&conns->by_peer, (uintptr_t)peer);

	return node != NULL ? container_of(node, struct ipoib_conn, by_peer) : NULL;
}

struct ipoib_conn *
ipoib_conn_of_object(const struct ipoib_conns *conns, const void *qp_or_cq)
{
	struct ipoib_node *node = ipoib_small_map_find(&conns->by_qp, (uintptr_t)qp_or_cq);

	if (node != NULL)
		return container_of(node, struct ipoib_conn, by_qp);
	node = ipoib_small_map_find(&conns->by_cq, (uintptr_t)qp_or_cq);
	return node != NULL ? container_of(node, struct ipoib_conn, by_cq) : NULL;
}

void
ipoib_conn_forget_peer(struct ipoib_conn *conn)
{
	struct ipoib_peers *peers = &conn->conns->link->tables->peers;

	if (conn->peer == NULL)
		return;
	ipoib_source_remove(peers, source_key(conn));
	ipoib_map_remove(&conn->conns->by_peer, &conn->by_peer);
	ipoib_peer_release(peers, conn->peer);
	conn->peer = NULL;
}

/*
 * Returns how far the ring has been read, or -1 if its lcore is held up. Counting the completions
 * that wait also takes them out of the CQ on the verbs path, where destroying their QP would
 * discard them with their buffers.
 */
static int64_t
read_position(struct ipoib_conn *conn)
{
	struct ipoib_gate *gate = &conn->rxq->rx->gate;
	struct ipoib_rq *srq = &conn->rxq->srq;
	uint32_t position;

	if (!ipoib_gate_claim(gate))
		return -1;
	position = srq->ci;
	if (conn->established && !conn->counted)
		conn->last_read = position + ipoib_rq_ready(srq, srq->depth);
	conn->counted = conn->quiet;
	ipoib_gate_leave(gate);
	return position;
}

void
ipoib_conn_abandon(struct ipoib_conn *conn)
{
	struct ipoib_conns *conns = conn->conns;

	ipoib_timer_stop(&conn->timer);
	ipoib_conn_forget_peer(conn);
	ipoib_map_remove(&conns->by_qp, &conn->by_qp);
	TAILQ_REMOVE(&conns->closed, conn, link);
	conns->nb_qps--;
	free(conn);
}

/* The verbs library locks the CQs to destroy a QP, and a burst that is held up may hold a lock. */
bool
ipoib_conn_destroy(struct ipoib_conn *conn)
{
	struct ipoib_cq send_cq = conn->send_cq;
	struct ibv_qp *qp = conn->qp;

	if (is_outgoing(conn) || read_position(conn) < 0)
		return false;
	ipoib_conn_abandon(conn);
	ibv_destroy_qp(qp);
	ipoib_cq_destroy(&send_cq);
	return true;
}

static bool
is_drained(struct ipoib_conn *conn)
{
	int64_t position;

	if (!conn->established || ipoib_now() - conn->closed_at >= DRAIN_LIMIT_MS)
		return true;
	position = conn->quiet ? read_position(conn) : -1;
	return position >= 0 && (int32_t)((uint32_t)position - conn->last_read) >= 0;
}

static void
check_drained(void *arg)
{
	struct ipoib_conn *conn = arg;

	if (!is_drained(conn) || !ipoib_conn_destroy(conn))
		ipoib_timer_set(&conn->timer, DRAIN_CHECK_MS);
}

void
ipoib_conn_quiet(struct ipoib_conn *conn)
{
	conn->quiet = true;
	check_drained(conn);
}

/*
 * A QP that is destroyed in the middle of a packet keeps that buffer of the shared ring for good.
 * So it is put in error first, and the adapter says when it is done.
 */
void
ipoib_conn_close(struct ipoib_conn *conn)
{
	struct ipoib_conns *conns = conn->conns;

	if (conn->id != NULL)
		ipoib_cm_close(conn->id);
	if (conn->established)
		add_to_gauge(conn, -1);
	if (is_outgoing(conn)) {
		TAILQ_REMOVE(&conns->outgoing, conn, link);
		ipoib_map_remove(&conns->by_cq, &conn->by_cq);
	}
	ipoib_lru_remove(&conns->open, &conn->lru);
	TAILQ_INSERT_TAIL(&conns->closed, conn, link);
	conn->id = NULL;
	conn->closed = true;
	conn->closed_at = ipoib_now();
	conn->timer.fn = check_drained;
	/* No event will come for a QP that could not be stopped. */
	if (conn->established && ipoib_rc_halt(conn->qp) != 0)
		conn->closed_at -= DRAIN_LIMIT_MS;
	check_drained(conn);
}

void
ipoib_conn_release_ring(struct ipoib_conn *conn, const struct ipoib_cq *send_cq)
{
	conn->send_cq = *send_cq;
	conn->rc_sq = NULL;
	check_drained(conn);
}

void
ipoib_conn_end(struct ipoib_conn *conn)
{
	if (is_outgoing(conn))
		conn->conns->end_outgoing(conn);
	else
		ipoib_conn_close(conn);
}

static void
check_idle(void *arg)
{
	struct ipoib_conn *conn = arg;
	struct ipoib_conns *conns = conn->conns;
	uint32_t limit = conns->conf.idle_ms * (is_outgoing(conn) ? 1 : INCOMING_IDLE_TIMES);
	uint64_t now = ipoib_now();

	ipoib_lru_poll(&conns->open, &conn->lru);
	if (!conn->established || ipoib_lru_idle_ms(&conn->lru) < limit) {
		conn->has_turn = false;
		ipoib_timer_set(&conn->timer, conns->conf.idle_ms / CHECKS_PER_IDLE_TIME);
	} else if (!conn->has_turn) {
		conn->has_turn = true;
		conns->next_turn = RTE_MAX(conns->next_turn + CLOSE_SPACING_MS, now);
		ipoib_timer_set(&conn->timer, conns->next_turn - now);
	} else {
		ipoib_count(conns->link->counters, IPOIB_CONNECTIONS_IDLE, 1);
		ipoib_conn_end(conn);
	}
}

/* The queue with the fewest connections, of those whose ring is polled if there are any. */
static struct ipoib_rxq *
choose_rxq(const struct ipoib_conns *conns)
{
	const struct ipoib_queues *queues = conns->queues;
	struct ipoib_rxq *best = queues->rx[0];

	for (unsigned int i = 1; i < queues->nb_rx; i++) {
		struct ipoib_rxq *rxq = queues->rx[i];

		if (rxq->started && (!best->started || conns->load[i] < conns->load[best->index]))
			best = rxq;
	}
	return best;
}

static int
create_qp(struct ipoib_conn *conn)
{
	const struct ipoib_conns *conns = conn->conns;
	const struct ipoib_hca *hca = conns->link->hca;
	struct ipoib_rc_conf conf = {
		.srq = &conn->rxq->srq,
		.sq = is_outgoing(conn) ? &conn->rc_sq->sq : NULL,
		.depth = conns->conf.depth,
		.max_inline = conns->conf.max_inline,
		.pkey_index = conns->link->port.pkey_index,
	};

	if (conf.depth == 0)
		conf.depth = hca->direct ? DEPTH_DIRECT : DEPTH_VERBS;
	return ipoib_rc_create(hca, &conf, &conn->qp);
}

struct ipoib_conn *
ipoib_conn_create(struct ipoib_conns *conns, struct ipoib_peer *peer, uint16_t lid,
		  struct ipoib_rc_sq *rc_sq)
{
	struct ipoib_conn *conn = calloc(1, sizeof(*conn));
	int ret;

	if (conn == NULL)
		return NULL;
	conn->conns = conns;
	conn->peer = peer;
	conn->rc_sq = rc_sq;
	conn->rxq = choose_rxq(conns);
	ret = create_qp(conn);
	if (ret != 0) {
		IPOIB_PORT_LOG_LIMITED(conns->link, ERR, "cannot create a QP for a connection: %s",
				       ipoib_memlock_error(-ret));
		free(conn);
		return NULL;
	}
	conns->nb_qps++;
	ipoib_peer_hold(&conns->link->tables->peers, peer);
	ipoib_lru_add(&conns->open, &conn->lru, lid, IPOIB_RANK_LIVE);
	ipoib_map_add(&conns->by_qp, &conn->by_qp, (uintptr_t)conn->qp);
	ipoib_map_add(&conns->by_peer, &conn->by_peer, (uintptr_t)peer);
	if (is_outgoing(conn)) {
		TAILQ_INSERT_TAIL(&conns->outgoing, conn, link);
		ipoib_map_add(&conns->by_cq, &conn->by_cq, (uintptr_t)rc_sq->sq.cq.verbs);
	}
	conn->timer = (struct ipoib_timer){.fn = check_idle, .arg = conn};
	ipoib_timer_set(&conn->timer, conns->conf.idle_ms / CHECKS_PER_IDLE_TIME);
	return conn;
}

int
ipoib_conn_establish(struct ipoib_conn *conn, const struct ipoib_cm_link *cm_link)
{
	struct ipoib_link *link = conn->conns->link;
	int ret = ipoib_source_set(&link->tables->peers, source_key(conn), conn->peer);

	if (ret == 0)
		ret = ipoib_rc_connect(link->hca, conn->qp, cm_link);
	if (ret != 0) {
		IPOIB_PORT_LOG_LIMITED(link, ERR, "cannot connect a QP to LID %u: %s",
				       cm_link->path.dlid, strerror(-ret));
		return ret;
	}
	conn->established = true;
	ipoib_lru_touch(&conn->conns->open, &conn->lru, IPOIB_RANK_LIVE);
	add_to_gauge(conn, 1);
	ipoib_count(link->counters,
		    is_outgoing(conn) ? IPOIB_CONNECTIONS_OPENED : IPOIB_CONNECTIONS_ACCEPTED, 1);
	return 0;
}

/*
 * Linux never falls back to UD, so for a peer's request even a busy connection makes way: first an
 * outgoing one, since its packets can take UD. A node that has its share replaces only its own.
 */
static struct ipoib_conn *
choose_victim(struct ipoib_conns *conns, uint16_t lid)
{
	struct ipoib_lru *open = &conns->open;
	struct ipoib_lru_entry *entry = ipoib_lru_oldest(open, IPOIB_RANK_SURPLUS, 0);
	bool has_share = ipoib_lru_rank_for(open, lid, IPOIB_RANK_LIVE) == IPOIB_RANK_SURPLUS;

	if (entry == NULL && !has_share)
		entry = ipoib_lru_oldest(open, IPOIB_RANK_LIVE,
					 lid == 0 ? EVICT_IDLE_MS : IPOIB_LRU_IDLE_MS);
	if (entry == NULL && lid != 0) {
		if (!has_share && !TAILQ_EMPTY(&conns->outgoing))
			return TAILQ_FIRST(&conns->outgoing);
		entry = ipoib_lru_oldest(open, IPOIB_RANK_LIVE, 0);
		if (has_share && entry != NULL && entry->owner != lid)
			return NULL;
	}
	return entry != NULL ? container_of(entry, struct ipoib_conn, lru) : NULL;
}

int
ipoib_conn_make_room(struct ipoib_conns *conns, uint16_t lid)
{
	struct ipoib_conn *conn = TAILQ_FIRST(&conns->closed);

	if (conns->nb_qps < conns->conf.max)
		return 0;
	/* An application that does not poll must not keep others out. */
	if (conn != NULL)
		return conn->quiet && ipoib_now() - conn->closed_at >= DRAIN_CHECK_MS &&
				       ipoib_conn_destroy(conn)
			       ? 0
			       : -EAGAIN;
	IPOIB_PORT_LOG_LIMITED(
		conns->link, WARNING,
		"all %u connections are in use: raise max_connections=", conns->conf.max);
	conn = choose_victim(conns, lid);
	if (conn == NULL)
		return -ENOSPC;
	ipoib_count(conns->link->counters, IPOIB_CONNECTIONS_EVICTED, 1);
	ipoib_conn_end(conn);
	return conns->nb_qps < conns->conf.max ? 0 : -EAGAIN;
}

/* A node's share is an eighth, and enough for each queue of a port unless that is over half. */
int
ipoib_conn_table_init(struct ipoib_conns *conns)
{
	uint32_t max = conns->conf.max;
	uint32_t least = RTE_MIN(max / 2 + 1, (uint32_t)IPOIB_MAX_QUEUES);

	TAILQ_INIT(&conns->outgoing);
	TAILQ_INIT(&conns->closed);
	if (ipoib_lru_init(&conns->open, max, RTE_MAX(max / 8, least), take_use) != 0 ||
	    ipoib_map_init(&conns->by_qp, IPOIB_SMALL_MAP_BITS) != 0 ||
	    ipoib_map_init(&conns->by_cq, IPOIB_SMALL_MAP_BITS) != 0 ||
	    ipoib_map_init(&conns->by_peer, IPOIB_SMALL_MAP_BITS) != 0)
		return -ENOMEM;
	return 0;
}

void
ipoib_conn_table_fini(struct ipoib_conns *conns)
{
	ipoib_lru_fini(&conns->open);
	ipoib_map_fini(&conns->by_qp);
	ipoib_map_fini(&conns->by_cq);
	ipoib_map_fini(&conns->by_peer);
}
