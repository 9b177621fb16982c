/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* One turn of the adapter: the frames and faults that have come, then the sends that are due. */

#include <poll.h>
#include <string.h>

#include "model.h"

/* The adapter stops: nothing more is sent, received or completed. */
static void
die(struct hca *hca, enum iblab_health health)
{
	if (health <= hca->health)
		return;
	hca->health = health;
	hca->ops->event(hca, NULL, IBV_EVENT_DEVICE_FATAL);
}

static void
break_qp(struct hca *hca, struct qp *qp, enum iblab_fault fault)
{
	if (qp->state == IBV_QPS_RESET || qp->state == IBV_QPS_ERR)
		return;
	if (fault == IBLAB_FAULT_SEND_ERROR) {
		qp->sq.fail_next = true;
	} else if (fault == IBLAB_FAULT_CQ_OVERRUN && qp->receive_cq != NULL) {
		cq_overrun(hca, qp->receive_cq);
	} else {
		hca->ops->event(hca, &qp->object, IBV_EVENT_QP_FATAL);
		qp_fail(hca, qp);
	}
}

static void
inject(struct hca *hca, enum iblab_fault fault, uint32_t qpn)
{
	struct qp *qp;

	if (fault == IBLAB_FAULT_FATAL || fault == IBLAB_FAULT_REMOVE) {
		die(hca, fault == IBLAB_FAULT_FATAL ? IBLAB_FATAL : IBLAB_REMOVED);
		return;
	}
	for (int i = 0; i < QP_BUCKETS && hca->health == IBLAB_HEALTHY; i++)
		LIST_FOREACH(qp, &hca->qps[i], by_number)
			if (qpn == 0 ? !qp->kernel : qpn == qp->number)
				break_qp(hca, qp, fault);
}

static bool
has_overrun(const struct cq *cq)
{
	return cq != NULL && cq->overrun;
}

static void
fail_overrun_qps(struct hca *hca)
{
	struct qp *qp;

	hca->overrun = false;
	for (int i = 0; i < QP_BUCKETS; i++)
		LIST_FOREACH(qp, &hca->qps[i], by_number)
			if (has_overrun(qp->send_cq) || has_overrun(qp->receive_cq))
				break_qp(hca, qp, IBLAB_FAULT_QP_ERROR);
}

static void
raise_port_events(struct hca *hca, const struct packet *packet)
{
	struct iblab_port_frame port;

	memcpy(&port, packet->payload, sizeof(port));
	for (unsigned int type = 0; type < 32; type++)
		if (be32toh(port.events) >> type & 1)
			hca->ops->event(hca, NULL, type);
}

static bool
handle(struct hca *hca, const struct packet *packet)
{
	if (packet->frame.type == IBLAB_FRAME_FAULT)
		inject(hca, packet->frame.code, be32toh(packet->frame.dqpn));
	else if (packet->frame.type == IBLAB_FRAME_SYNC)
		hca->synced = true;
	else if (hca->health != IBLAB_HEALTHY)
		return true;
	else if (packet->frame.type == IBLAB_FRAME_PORT)
		raise_port_events(hca, packet);
	else
		return receive_packet(hca, packet);
	return true;
}

static bool
receive(struct hca *hca, bool readable)
{
	struct packet packet;
	bool worked = false;

	if (readable && stream_fill(&hca->stream) < 0) {
		hca->cut_off = true;
		die(hca, IBLAB_REMOVED);
	}
	while (stream_peek(&hca->stream, &packet) > 0 && handle(hca, &packet)) {
		stream_consume(&hca->stream, &packet);
		hca->waiting_since = 0;
		worked = true;
	}
	return worked;
}

static bool
complete(struct hca *hca)
{
	struct qp *qp, *next;
	bool worked = false;

	for (qp = LIST_FIRST(&hca->active); qp != NULL; qp = next) {
		next = LIST_NEXT(qp, by_activity);
		worked |= send_complete(hca, qp);
		if (qp->state == IBV_QPS_ERR) {
			worked |= send_flush(hca, qp);
			worked |= receive_flush(hca, qp);
		}
		/* Receives that are posted to a QP in error need flushing, and ring no doorbell. */
		if (qp->sq.done == qp->sq.posted &&
		    (qp->state != IBV_QPS_ERR || qp->rq.size == 0 || qp->srq != NULL))
			qp_deactivate(qp);
	}
	return worked;
}

/* Takes new WQEs only when the daemon has taken the last ones: that is the back-pressure. */
static bool
transmit(struct hca *hca)
{
	struct qp *qp;
	bool worked;

	stream_flush(&hca->stream);
	worked = complete(hca);
	if (stream_backlog(&hca->stream) != 0)
		return worked;
	LIST_FOREACH(qp, &hca->active, by_activity)
		worked |= send_execute(hca, qp);
	stream_flush(&hca->stream);
	return complete(hca) || worked;
}

bool
hca_has_unsent_wqes(const struct hca *hca)
{
	const struct qp *qp;

	LIST_FOREACH(qp, &hca->active, by_activity)
		if (qp->state == IBV_QPS_RTS && qp->sq.next != qp->sq.posted &&
		    qp->sq.failure == 0 && qp->sq.resume_time <= hca->now && !send_held(hca, qp))
			return true;
	return false;
}

bool
hca_step(struct hca *hca, bool readable)
{
	bool worked;

	hca->wake_time = FOREVER;
	worked = receive(hca, readable);
	if (hca->health != IBLAB_HEALTHY)
		return worked;
	worked |= transmit(hca);
	if (hca->overrun) {
		fail_overrun_qps(hca);
		worked = true;
	}
	cq_raise_events(hca);
	return worked;
}

short
hca_poll_events(const struct hca *hca)
{
	return (hca->waiting_since == 0 ? POLLIN : 0) |
	       (stream_backlog(&hca->stream) != 0 ? POLLOUT : 0);
}
