/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* A send queue's progress: execution, completion, and RC's retries. */

#include "model.h"

#define TURN_BYTES ((size_t)64 * 1024)
#define INFINITE_RNR_RETRIES 7
/*
 * The lab says so when it drops a message, and only then does a short timeout run. Otherwise the
 * answer is merely late, on a loaded machine, or went with a process that died.
 */
#define LEAST_BLIND_TIMEOUT (4 * NS_PER_S)

static struct sent *
sent_at(const struct qp *qp, uint16_t index)
{
	return &qp->sq.sent[index & (qp->sq.size - 1)];
}

bool
send_held(const struct hca *hca, const struct qp *qp)
{
	if (FLAW(hca, qp, shared_registers) && hca->qp_count > 16 && qp->number % 4 == 0)
		return true;
	return hca->adapter->settings.hold_sends && !qp->kernel;
}

bool
send_execute(struct hca *hca, struct qp *qp)
{
	size_t limit = stream_backlog(&hca->stream) + TURN_BYTES;
	struct send_queue *sq = &qp->sq;
	bool worked = false;

	if (qp->state != IBV_QPS_RTS || send_held(hca, qp))
		return false;
	if (hca->now < sq->resume_time) {
		hca_wake_at(hca, sq->resume_time);
		return false;
	}
	if (sq->next == sq->done)
		sq->progress_time = hca->now;
	while (sq->next != sq->posted && sq->failure == 0 && stream_backlog(&hca->stream) < limit) {
		struct sent *sent = sent_at(qp, sq->next);

		sq->failure = sq->fail_next ? MLX5_CQE_SYNDROME_LOCAL_PROT_ERR
					    : wqe_execute(hca, qp, sent);
		sq->fail_next = false;
		if (sq->failure == 0)
			sq->next += sent->blocks;
		worked = true;
	}
	return worked;
}

static void
complete_oldest(struct hca *hca, struct qp *qp)
{
	const struct sent *sent = sent_at(qp, qp->sq.done);
	struct mlx5_cqe64 cqe = {.srqn_uidx = htobe32(qp->user_index),
				 .sop_drop_qpn = htobe32((uint32_t)sent->opcode << 24 | qp->number),
				 .wqe_counter = htobe16(qp->sq.done),
				 .op_own = MLX5_CQE_REQ << 4};

	qp->sq.done += sent->blocks;
	if (sent->signalled) {
		QP_COUNT(qp, send_completions);
		cq_put(hca, qp->send_cq, &cqe, NULL, false);
	}
}

/* Signalled or not, a WQE that fails gets a completion. */
static void
fail_oldest(struct hca *hca, struct qp *qp, uint8_t syndrome)
{
	struct send_queue *sq = &qp->sq;
	uint16_t index = sq->done;

	sq->next = sq->done += wqe_blocks(qp, index);
	sq->failure = 0;
	if (qp->state == IBV_QPS_RTS)
		qp->state = qp_is_ud(qp) && !FLAW(hca, qp, send_error) ? IBV_QPS_SQE : IBV_QPS_ERR;
	if (FLAW(hca, qp, quiet_flush) && syndrome == MLX5_CQE_SYNDROME_WR_FLUSH_ERR &&
	    sq->done != sq->posted)
		return;
	cq_put_error(hca, qp, true, index, syndrome);
}

bool
send_flush(struct hca *hca, struct qp *qp)
{
	bool worked = qp->sq.done != qp->sq.posted;

	while (qp->sq.done != qp->sq.posted)
		fail_oldest(hca, qp, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
	return worked;
}

static void
go_back(struct qp *qp)
{
	struct send_queue *sq = &qp->sq;

	QP_COUNT(qp, retransmissions);
	sq->psn = sent_at(qp, sq->done)->first_psn;
	sq->next = sq->done;
	sq->failure = 0;
	sq->silence = false;
}

static bool
check_timeout(struct hca *hca, struct qp *qp)
{
	uint64_t timeout = UINT64_C(4096) << qp->attr.timeout;
	struct send_queue *sq = &qp->sq;

	if (qp->attr.timeout == 0)
		return false;
	if (!sq->silence && timeout < LEAST_BLIND_TIMEOUT)
		timeout = LEAST_BLIND_TIMEOUT;
	if (hca->now < sq->progress_time + timeout) {
		hca_wake_at(hca, sq->progress_time + timeout);
		return false;
	}
	if (sq->retries++ < qp->attr.retry_cnt)
		go_back(qp);
	else
		fail_oldest(hca, qp, MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR);
	return true;
}

/* A datagram is complete once the daemon has it: its sender may then exit. */
bool
send_complete(struct hca *hca, struct qp *qp)
{
	struct send_queue *sq = &qp->sq;
	uint16_t before = sq->done;

	if (qp->state != IBV_QPS_RTS)
		return send_flush(hca, qp);
	while (sq->done != sq->next &&
	       (qp_is_ud(qp) ? stream_backlog(&hca->stream) == 0
			     : sent_at(qp, sq->done)->opcode == MLX5_OPCODE_NOP))
		complete_oldest(hca, qp);
	if (sq->done == sq->next && sq->failure != 0)
		fail_oldest(hca, qp, sq->failure);
	if (sq->done != sq->next && !qp_is_ud(qp) && check_timeout(hca, qp))
		return true;
	return sq->done != before;
}

/* The RNR timer's codes: 10 us, 20, 30, 40, 60, 80, 120 and so on; 0 is the longest. */
static uint64_t
rnr_delay(unsigned int code)
{
	if (code == 0)
		code = 32;
	if (code == 1)
		return 10 * NS_PER_US;
	return (code % 2 ? 15 : 10) * NS_PER_US << code / 2;
}

static void
refused(struct hca *hca, struct qp *qp, const struct iblab_frame *ack)
{
	struct send_queue *sq = &qp->sq;

	if (ack->code == IBLAB_ACK_SILENCE) {
		sq->silence = true;
	} else if (ack->code == IBLAB_ACK_TOO_LONG) {
		fail_oldest(hca, qp, MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
	} else if (ack->code != IBLAB_ACK_RNR) {
		fail_oldest(hca, qp, MLX5_CQE_SYNDROME_REMOTE_OP_ERR);
	} else if (qp->attr.rnr_retry == INFINITE_RNR_RETRIES ||
		   sq->rnr_retries++ < qp->attr.rnr_retry) {
		go_back(qp);
		sq->resume_time = hca->now + rnr_delay(be32toh(ack->imm) & 31);
	} else {
		fail_oldest(hca, qp, MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR);
	}
}

void
send_acknowledged(struct hca *hca, struct qp *qp, const struct iblab_frame *ack)
{
	struct send_queue *sq = &qp->sq;
	uint32_t psn = be32toh(ack->psn);

	if (qp->state != IBV_QPS_RTS || sq->done == sq->next ||
	    !psn_reached(psn, (sq->psn - 1) & PSN_MASK))
		return;
	/* A refusal of a later message follows from the fate of the oldest. */
	if (ack->code != IBLAB_ACK_OK) {
		if (psn == sent_at(qp, sq->done)->last_psn)
			refused(hca, qp, ack);
		return;
	}
	while (sq->done != sq->next && psn_reached(sent_at(qp, sq->done)->last_psn, psn)) {
		complete_oldest(hca, qp);
		sq->progress_time = hca->now;
		sq->retries = sq->rnr_retries = 0;
		sq->silence = false;
	}
}
