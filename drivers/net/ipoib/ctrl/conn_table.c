/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Owns a port's RC QPs: their cap, their idle time, and their orderly end. Control plane. */

#include <stdlib.h>

#include <rte_tailq.h>

#include "ctrl/conn_qp.h"
#include "ctrl/conn_table.h"

#define SWEEPS_PER_IDLE_TIME 4
/*
 * Only the sender can close a connection without the risk of losing a packet, so it gets the
 * first chance. Linux takes up to 90 s, and ignores our close until a send has failed.
 */
#define INCOMING_IDLE_TIMES 2
/* Closing takes firmware commands, and meanwhile the control thread answers no peer. */
#define CLOSES_PER_TURN 8
#define TURN_PAUSE_MS 10
/* How often a closed connection is looked at, and how long it may wait for the application. */
#define DRAIN_CHECK_MS 50
#define DRAIN_LIMIT_MS 10000

static unsigned int
idle_ms(const struct ipoib_conns *conns)
{
	return conns->priv->args.connection_idle * 1000;
}

static bool
is_outgoing(const struct ipoib_conn *conn)
{
	return conn->outlet != NULL;
}

static void
add_to_gauge(const struct ipoib_conn *conn, int change)
{
	uint64_t *gauges = conn->conns->priv->shared->gauges;

	ipoib_count(gauges,
		    is_outgoing(conn) ? IPOIB_GAUGE_CONNECTIONS_OUT : IPOIB_GAUGE_CONNECTIONS_IN,
		    change);
	if (!is_outgoing(conn))
		conn->conns->load[conn->rxq->index] += change;
}

/* The queue with the fewest connections, of those whose ring is polled if there are any. */
static struct ipoib_rxq *
choose_rxq(const struct ipoib_conns *conns)
{
	const struct ipoib_priv *priv = conns->priv;
	struct ipoib_rxq *best = priv->rxqs[0];

	for (unsigned int i = 1; i < priv->nb_rxqs; i++) {
		struct ipoib_rxq *rxq = priv->rxqs[i];

		if (rxq->started && (!best->started || conns->load[i] < conns->load[best->index]))
			best = rxq;
	}
	return best;
}

static void check_drained(void *arg);

static int
create_qp(struct ipoib_conn *conn, struct ipoib_sq *sq, unsigned int depth)
{
	struct ipoib_priv *priv = conn->conns->priv;
	const struct ipoib_rc_conf conf = {
		.srq = &conn->rxq->srq,
		.sq = sq,
		.depth = depth,
		.max_inline = ipoib_args_inline_len(&priv->args),
		.pkey_index = priv->port.pkey_index,
	};

	return ipoib_rc_create(&priv->hca, &conf, &conn->qp);
}

struct ipoib_conn *
ipoib_conn_create(struct ipoib_conns *conns, struct ipoib_peer *peer, struct ipoib_sq *sq,
		  unsigned int depth)
{
	struct ipoib_conn *conn = calloc(1, sizeof(*conn));
	int ret;

	if (conn == NULL)
		return NULL;
	conn->conns = conns;
	conn->peer = peer;
	conn->rxq = choose_rxq(conns);
	conn->timer = (struct ipoib_timer){.fn = check_drained, .arg = conn};
	conn->active_at = ipoib_now();
	ret = create_qp(conn, sq, depth);
	if (ret != 0) {
		IPOIB_PORT_LOG_LIMITED(conns->priv, ERR, "cannot create a QP for a connection: %s",
				       ipoib_memlock_error(-ret));
		free(conn);
		return NULL;
	}
	peer->holds++;
	conns->nb_qps++;
	TAILQ_INSERT_TAIL(&conns->open, conn, link);
	ipoib_timer_within(&conns->sweep, idle_ms(conns) / SWEEPS_PER_IDLE_TIME);
	return conn;
}

int
ipoib_conn_establish(struct ipoib_conn *conn, const struct ipoib_cm_link *link)
{
	struct ipoib_priv *priv = conn->conns->priv;
	int ret = ipoib_source_set(&priv->tables.peers, ipoib_connection_key(conn->qp->qp_num),
				   conn->peer);

	if (ret == 0)
		ret = ipoib_rc_connect(&priv->hca, conn->qp, link);
	if (ret != 0) {
		IPOIB_PORT_LOG_LIMITED(priv, ERR, "cannot connect a QP to LID %u: %s",
				       link->path.dlid, strerror(-ret));
		return ret;
	}
	conn->established = true;
	conn->active_at = ipoib_now();
	add_to_gauge(conn, 1);
	ipoib_count(priv->counters,
		    is_outgoing(conn) ? IPOIB_CONNECTIONS_OPENED : IPOIB_CONNECTIONS_ACCEPTED, 1);
	return 0;
}

void
ipoib_conn_forget_peer(struct ipoib_conn *conn)
{
	if (conn->peer == NULL)
		return;
	ipoib_source_remove(&conn->conns->priv->tables.peers,
			    ipoib_connection_key(conn->qp->qp_num));
	conn->peer->holds--;
	conn->peer = NULL;
}

/*
 * Returns the ring's count of completions once those that wait are read. On the verbs path this
 * also takes them out of the CQ, where destroying their QP would discard them with their buffers.
 */
static uint32_t
ring_count(const struct ipoib_conn *conn, bool with_waiting)
{
	struct ipoib_gate *gate = &conn->rxq->rx->gate;
	struct ipoib_rq *srq = &conn->rxq->srq;
	uint32_t count;

	ipoib_gate_enter(gate);
	count = srq->ci + (with_waiting ? ipoib_rq_ready(srq, srq->depth) : 0);
	ipoib_gate_leave(gate);
	return count;
}

void
ipoib_conn_destroy(struct ipoib_conn *conn)
{
	struct ipoib_conns *conns = conn->conns;

	if (conn->established && !conn->quiet)
		ring_count(conn, true);
	ipoib_timer_stop(&conn->timer);
	ipoib_conn_forget_peer(conn);
	ibv_destroy_qp(conn->qp);
	ipoib_cq_destroy(&conn->send_cq);
	TAILQ_REMOVE(&conns->closed, conn, link);
	conns->nb_qps--;
	free(conn);
}

static void
check_drained(void *arg)
{
	struct ipoib_conn *conn = arg;

	if ((conn->quiet && (int32_t)(ring_count(conn, false) - conn->last_read) >= 0) ||
	    ipoib_now() - conn->active_at >= DRAIN_LIMIT_MS)
		ipoib_conn_destroy(conn);
	else
		ipoib_timer_set(&conn->timer, DRAIN_CHECK_MS);
}

void
ipoib_conn_quiet(struct ipoib_conn *conn)
{
	conn->quiet = true;
	conn->last_read = ring_count(conn, true);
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
	conn->id = NULL;
	conn->outlet = NULL;
	conn->active_at = ipoib_now();
	TAILQ_REMOVE(&conns->open, conn, link);
	TAILQ_INSERT_TAIL(&conns->closed, conn, link);
	if (conn->established && ipoib_rc_halt(conn->qp) == 0)
		ipoib_timer_set(&conn->timer, DRAIN_LIMIT_MS);
	else
		ipoib_conn_destroy(conn);
}

void
ipoib_conn_end(struct ipoib_conn *conn)
{
	if (is_outgoing(conn))
		ipoib_conn_tx_remove(conn->outlet);
	else
		ipoib_conn_close(conn);
}

void
ipoib_conn_look(struct ipoib_conn *conn)
{
	struct ipoib_source *source = ipoib_source_find(&conn->conns->priv->tables.peers,
							ipoib_connection_key(conn->qp->qp_num));
	bool received = source != NULL && IPOIB_LOAD(source->used);

	if (received) {
		IPOIB_STORE(source->used, false);
		conn->has_received = true;
	}
	if (received ||
	    (is_outgoing(conn) && conn->established && ipoib_conn_tx_take_used(conn->outlet)))
		conn->active_at = ipoib_now();
}

static void
sweep(void *arg)
{
	struct ipoib_conns *conns = arg;
	struct ipoib_conn *conn, *next;
	unsigned int closes = 0;

	RTE_TAILQ_FOREACH_SAFE(conn, &conns->open, link, next) {
		unsigned int limit = idle_ms(conns) * (is_outgoing(conn) ? 1 : INCOMING_IDLE_TIMES);

		ipoib_conn_look(conn);
		if (conn->established && ipoib_now() - conn->active_at >= limit) {
			ipoib_count(conns->priv->counters, IPOIB_CONNECTIONS_IDLE, 1);
			ipoib_conn_end(conn);
			if (++closes == CLOSES_PER_TURN) {
				ipoib_timer_set(&conns->sweep, TURN_PAUSE_MS);
				return;
			}
		}
	}
	if (!TAILQ_EMPTY(&conns->open))
		ipoib_timer_set(&conns->sweep, idle_ms(conns) / SWEEPS_PER_IDLE_TIME);
}

/* Of two that are equally busy the outgoing one goes, since its packets can take UD. */
static struct ipoib_conn *
idlest(struct ipoib_conns *conns, uint64_t now)
{
	struct ipoib_conn *conn, *best = NULL;

	TAILQ_FOREACH(conn, &conns->open, link) {
		ipoib_conn_look(conn);
		conn->active_at = RTE_MIN(conn->active_at, now);
		if (best == NULL || conn->active_at < best->active_at ||
		    (conn->active_at == best->active_at && is_outgoing(conn) && !is_outgoing(best)))
			best = conn;
	}
	return best;
}

int
ipoib_conn_make_room(struct ipoib_conns *conns, unsigned int min_idle)
{
	unsigned int cap = conns->priv->args.max_connections;
	uint64_t now = ipoib_now();
	struct ipoib_conn *conn;

	if (conns->nb_qps < cap)
		return 0;
	conn = TAILQ_FIRST(&conns->closed);
	if (conn != NULL) {
		/* An application that does not poll must not keep others out. */
		if (!conn->quiet || now - conn->active_at < DRAIN_CHECK_MS)
			return -EAGAIN;
		ipoib_conn_destroy(conn);
		return 0;
	}
	IPOIB_PORT_LOG_LIMITED(conns->priv, WARNING,
			       "all %u connections are in use: raise max_connections=", cap);
	conn = idlest(conns, now);
	if (now - conn->active_at < min_idle)
		return -ENOSPC;
	ipoib_count(conns->priv->counters, IPOIB_CONNECTIONS_EVICTED, 1);
	ipoib_conn_end(conn);
	return conns->nb_qps < cap ? 0 : -EAGAIN;
}

void
ipoib_conn_table_init(struct ipoib_conns *conns)
{
	TAILQ_INIT(&conns->open);
	TAILQ_INIT(&conns->closed);
	conns->sweep = (struct ipoib_timer){.fn = sweep, .arg = conns};
}
