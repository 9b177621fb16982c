/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Creating UD QPs and moving them through their states. Control plane. */

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_malloc.h>

#include "ctrl/ud_qp.h"

/* A UD QP takes packets of the port's MTU, whatever the group's is. */
#define SPILL_LEN 4096
#define REPAIR_RETRY_MS 100
#define MAX_FAILED_REPAIRS 10

struct creation {
	struct ipoib_ud_qps *qps;
	struct ipoib_ud_qp *ud;
};

static int
create_spill(struct ipoib_ud_qps *qps)
{
	/* A forked child may lose the registered pages, so nothing else may lie in them. */
	size_t page = getpagesize();
	void *memory = aligned_alloc(page, RTE_ALIGN_CEIL(SPILL_LEN, page));
	int ret;

	if (memory == NULL)
		return -ENOMEM;
	qps->spill = ipoib_reg_mr(qps->link->hca->pd, memory, SPILL_LEN, true);
	if (qps->spill != NULL)
		return 0;
	ret = ipoib_errno();
	free(memory);
	return ret;
}

static int
create_qp(struct ipoib_ud_qps *qps, struct ipoib_ud_qp *ud)
{
	const struct ipoib_hca *hca = qps->link->hca;
	unsigned int max_inline = qps->max_inline;
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = ud->sq.cq.verbs,
		.recv_cq = ud->rq.cq.verbs,
		.qp_type = IBV_QPT_UD,
		.cap.max_send_wr = ud->size.tx_depth,
		.cap.max_recv_wr = ud->size.rx_depth,
		.cap.max_send_sge = RTE_MIN(IPOIB_UD_MAX_SGE, hca->attr.max_sge),
		.cap.max_recv_sge = ud->size.rx_sges,
		.cap.max_inline_data = max_inline,
	};
	int ret;

	ud->qp = ipoib_hca_create_qp(hca, &attr);
	if (ud->qp == NULL)
		return ipoib_errno();
	if (attr.cap.max_inline_data < max_inline && qps->count == 0)
		IPOIB_PORT_LOG(qps->link, NOTICE,
			       "the adapter inlines only %u bytes, less than inline= asks",
			       attr.cap.max_inline_data);
	ret = ipoib_rq_init(&ud->rq, hca, ud->qp, ud->size.rx_sges);
	if (ret != 0)
		return ret;
	return ipoib_sq_init(&ud->sq, hca, ud->qp, &attr.cap, ud->size.tx_depth, max_inline);
}

static int
create(void *arg)
{
	const struct creation *c = arg;
	struct ipoib_ud_qp *ud = c->ud;
	const struct ipoib_hca *hca = c->qps->link->hca;
	unsigned int vector = c->qps->count;
	int ret = c->qps->spill != NULL ? 0 : create_spill(c->qps);

	if (ret != 0)
		return ret;
	ud->events = ibv_create_comp_channel(hca->context);
	if (ud->events == NULL || fcntl(ud->events->fd, F_SETFL, O_NONBLOCK) != 0)
		return ipoib_errno();
	/* libmlx5 adds one entry and rounds up to a power of two; the direct path uses them all. */
	ret = ipoib_cq_create(&ud->rq.cq, hca, ud->size.rx_depth - hca->direct, ud->events, vector);
	/* After an error every WQE completes, signalled or not. */
	if (ret == 0)
		ret = ipoib_cq_create(&ud->sq.cq, hca, ud->size.tx_depth - hca->direct, NULL,
				      vector);
	return ret != 0 ? ret : create_qp(c->qps, ud);
}

static void
destroy(struct ipoib_ud_qp *ud)
{
	if (ud->qp != NULL)
		ibv_destroy_qp(ud->qp);
	ipoib_sq_fini(&ud->sq);
	ipoib_cq_destroy(&ud->sq.cq);
	ipoib_cq_destroy(&ud->rq.cq);
	if (ud->events != NULL)
		ibv_destroy_comp_channel(ud->events);
	rte_free(ud);
}

int
ipoib_ud_qp_add(struct ipoib_ud_qps *qps, struct ipoib_ud_size size, int socket)
{
	struct ipoib_ud_qp *ud = rte_zmalloc_socket(NULL, sizeof(*ud), 0, socket);
	int ret = -ENOMEM;

	if (ud != NULL) {
		ud->size = size;
		ret = ipoib_on_socket(socket, create, &(struct creation){qps, ud});
	}
	if (ret == 0) {
		qps->all[qps->count++] = ud;
		return 0;
	}
	IPOIB_PORT_LOG(qps->link, ERR, "cannot create queue pair %u: %s", qps->count,
		       ipoib_memlock_error(-ret));
	if (ud != NULL)
		destroy(ud);
	return ret;
}

void
ipoib_ud_qps_destroy(struct ipoib_ud_qps *qps)
{
	qps->failed_repairs = 0;
	while (qps->count > 0)
		destroy(qps->all[--qps->count]);
	if (qps->spill != NULL) {
		void *memory = qps->spill->addr;

		ibv_dereg_mr(qps->spill);
		free(memory);
		qps->spill = NULL;
	}
}

int
ipoib_ud_qp_activate(struct ipoib_ud_qps *qps, struct ipoib_ud_qp *ud)
{
	static uint64_t logged;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.pkey_index = qps->pkey_index,
		.port_num = qps->link->hca->port,
		.qkey = qps->qkey,
	};
	int ret = ibv_modify_qp(ud->qp, &attr,
				IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);

	/* In this state a QP takes buffers and groups, but no packets. */
	if (ret == 0 && qps->link->disabled)
		return 0;
	attr.qp_state = IBV_QPS_RTR;
	if (ret == 0)
		ret = ibv_modify_qp(ud->qp, &attr, IBV_QP_STATE);
	attr.qp_state = IBV_QPS_RTS;
	if (ret == 0)
		ret = ibv_modify_qp(ud->qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN);
	/* A repair is tried again and again; a start that fails must always say why. */
	if (ret != 0 && (!qps->link->started || ipoib_log_due(&logged)))
		IPOIB_PORT_LOG(
			qps->link, ERR, "cannot make QP %#x ready: %s", ud->qp->qp_num,
			ret == EPERM
				? "the group's Q_Key is a privileged one: give the process CAP_NET_RAW"
				: strerror(ret));
	return -ret;
}

void
ipoib_ud_qp_halt(struct ipoib_ud_qp *ud)
{
	ibv_modify_qp(ud->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
}

static int
reset(struct ipoib_ud_qp *ud, enum ipoib_rx_counter unread)
{
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RESET};
	int ret;

	/* The verbs library withdraws a QP's completions when it resets it. */
	if (ud->txq != NULL)
		ipoib_txq_halt(ud->txq, &ud->sq);
	if (ud->rx != NULL) {
		/* A QP in error takes no packet between the count and the reset. */
		ipoib_ud_qp_halt(ud);
		ipoib_count(ud->rx->counters, unread, ipoib_rq_discard(&ud->rq));
	}
	ret = ibv_modify_qp(ud->qp, &attr, IBV_QP_STATE);
	/* The buffers are about to be freed, so a passing failure is worth a second try. */
	if (ret != 0)
		ret = ibv_modify_qp(ud->qp, &attr, IBV_QP_STATE);
	return -ret;
}

void
ipoib_ud_qp_deactivate(struct ipoib_ud_qp *ud)
{
	reset(ud, IPOIB_RX_DROP_STOPPED);
	ipoib_sq_rewind(&ud->sq);
	ipoib_rq_stop(&ud->rq);
	ud->rx = NULL;
	ud->txq = NULL;
	ud->needs_restart = false;
}

/* Inside the gates. */
static int
restart(struct ipoib_ud_qps *qps, struct ipoib_ud_qp *ud)
{
	int ret = reset(ud, ud->in_error ? IPOIB_RX_DROP_ADAPTER : IPOIB_RX_DROP_STOPPED);

	if (ret == 0)
		ret = ipoib_ud_qp_activate(qps, ud);
	if (ret == 0) {
		ipoib_sq_rewind(&ud->sq);
		ipoib_rq_restart(&ud->rq);
		return 0;
	}
	/* Both rings stay shut until the next attempt. */
	ud->rq.failed = true;
	return ret == -EAGAIN ? -EIO : ret;
}

/* Inside the gates. Returns 0, -EAGAIN to be called again soon, or the error of a restart. */
static int
recover(struct ipoib_ud_qps *qps, struct ipoib_ud_qp *ud)
{
	struct ipoib_link *link = qps->link;
	int ret;

	ud->in_error |= ud->rx != NULL && ud->rq.failed;
	if (!ud->in_error && !ud->needs_restart) {
		if (ud->txq == NULL || !ud->sq.failed)
			return 0;
		ret = ipoib_txq_recover(ud->txq);
		ipoib_count(link->counters, IPOIB_QP_RECOVERIES, ret == 0);
		if (ret != -EIO)
			return ret;
		ud->in_error = true;
	}
	if (ud->in_error)
		IPOIB_PORT_LOG_LIMITED(link, WARNING, "QP %#x is in error and is reset",
				       ud->qp->qp_num);
	ret = restart(qps, ud);
	ipoib_count(link->counters, IPOIB_QP_RECOVERIES, ud->in_error && ret == 0);
	ud->in_error = ret != 0;
	ud->needs_restart = false;
	return ret;
}

static int
enter_and_recover(struct ipoib_ud_qps *qps, struct ipoib_ud_qp *ud)
{
	int ret = -EAGAIN;

	if (ud->txq != NULL && !ipoib_gate_claim(&ud->txq->gate))
		return ret;
	if (ud->rx == NULL || ipoib_gate_claim(&ud->rx->gate)) {
		ret = recover(qps, ud);
		if (ud->rx != NULL)
			ipoib_gate_leave(&ud->rx->gate);
	}
	if (ud->txq != NULL)
		ipoib_gate_leave(&ud->txq->gate);
	return ret;
}

static void
repair(void *arg)
{
	struct ipoib_ud_qps *qps = arg;
	struct ipoib_link *link = qps->link;
	bool failed = false;

	if (!link->started || link->broken)
		return;
	for (unsigned int i = 0; i < qps->count; i++) {
		int ret = enter_and_recover(qps, qps->all[i]);

		if (ret != 0)
			ipoib_timer_within(&qps->repair,
					   ret == -EAGAIN ? IPOIB_GATE_RETRY_MS : REPAIR_RETRY_MS);
		failed |= ret != 0 && ret != -EAGAIN;
	}
	qps->failed_repairs = failed ? qps->failed_repairs + 1 : 0;
	if (qps->failed_repairs == MAX_FAILED_REPAIRS)
		link->hooks->broken(link, "a queue pair cannot be recovered");
}

void
ipoib_ud_qps_repair(struct ipoib_ud_qps *qps)
{
	if (qps->repair.due == 0)
		ipoib_timer_set(&qps->repair, 0);
}

void
ipoib_ud_qps_restart(struct ipoib_ud_qps *qps)
{
	for (unsigned int i = 0; i < qps->count; i++)
		qps->all[i]->needs_restart = true;
	repair(qps);
}

bool
ipoib_ud_qps_restarting(const struct ipoib_ud_qps *qps)
{
	for (unsigned int i = 0; !qps->link->broken && i < qps->count; i++) {
		if (qps->all[i]->needs_restart)
			return true;
	}
	return false;
}

void
ipoib_ud_qps_update(struct ipoib_ud_qps *qps)
{
	const struct ipoib_link *link = qps->link;
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTS, .qkey = link->broadcast.qkey};
	bool new_pkey = qps->pkey_index != link->port.pkey_index;
	bool new_qkey = qps->qkey != attr.qkey;

	qps->pkey_index = link->port.pkey_index;
	qps->qkey = attr.qkey;
	if (!link->started || (!new_pkey && !new_qkey))
		return;
	/* A QP that is ready can change its Q_Key, but not its P_Key. */
	for (unsigned int i = 0; i < qps->count; i++)
		qps->all[i]->needs_restart |=
			new_pkey || link->disabled ||
			ibv_modify_qp(qps->all[i]->qp, &attr, IBV_QP_STATE | IBV_QP_QKEY) != 0;
	repair(qps);
}

bool
ipoib_ud_qps_event(struct ipoib_ud_qps *qps, enum ibv_event_type type, const void *object)
{
	for (unsigned int i = 0; i < qps->count; i++) {
		struct ipoib_ud_qp *ud = qps->all[i];

		if (object == ud->rq.cq.verbs || object == ud->sq.cq.verbs) {
			/* A QP cannot get another CQ, and a new QP has another QPN. */
			qps->link->hooks->broken(qps->link, "a completion queue has failed");
			return true;
		}
		if (object == ud->qp) {
			ud->in_error |= type == IBV_EVENT_QP_FATAL ||
					type == IBV_EVENT_QP_REQ_ERR ||
					type == IBV_EVENT_QP_ACCESS_ERR;
			ipoib_ud_qps_repair(qps);
			return true;
		}
	}
	return false;
}

void
ipoib_ud_qps_init(struct ipoib_ud_qps *qps, struct ipoib_link *link, unsigned int max_inline)
{
	qps->link = link;
	qps->max_inline = max_inline;
	qps->repair = (struct ipoib_timer){.fn = repair, .arg = qps};
}
