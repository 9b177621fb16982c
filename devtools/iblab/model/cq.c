/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Completion queues: CQEs, overrun and events. */

#include "model.h"

#define RECORD_CONSUMED 0
#define INDEX_MASK 0xffffffu
#define ARM_SOLICITED (1u << 24)
#define ARM_SEQUENCE_SHIFT 28

void
cq_overrun(struct hca *hca, struct cq *cq)
{
	if (cq->overrun)
		return;
	cq->overrun = hca->overrun = true;
	hca->ops->event(hca, &cq->object, IBV_EVENT_CQ_ERR);
}

void
cq_put(struct hca *hca, struct cq *cq, const struct mlx5_cqe64 *cqe, const void *front,
       bool solicited)
{
	uint32_t unread = (cq->produced - read_record(cq->record + RECORD_CONSUMED)) & INDEX_MASK;
	const struct iblab_settings *settings = &hca->adapter->settings;
	size_t stride = settings->flaw_cqe_size ? sizeof(*cqe) : cq->stride;
	uint8_t *entry = cq->ring + (cq->produced & (cq->size - 1)) * stride;
	uint8_t *last = entry + stride - sizeof(*cqe);

	if ((settings->flaw_full_cq && unread == cq->size - 1) ||
	    (settings->flaw_cq_wrap != 0 && cq->produced >> settings->flaw_cq_wrap != 0))
		cq_overrun(hca, cq);
	if (unread >= cq->size && !cq->ignore_overrun && !cq->overrun) {
		diagnose(hca->adapter, "CQ 0x%x: overrun of its %u entries", cq->object.handle,
			 cq->size);
		cq_overrun(hca, cq);
	}
	if (cq->overrun)
		return;
	if (front != NULL)
		dma_copy(entry, front, sizeof(*cqe));
	dma_copy(last, cqe, sizeof(*cqe) - 1);
	__atomic_store_n(last + sizeof(*cqe) - 1, cqe->op_own | ((cq->produced & cq->size) != 0),
			 __ATOMIC_RELEASE);
	cq->produced++;
	if (solicited)
		cq->solicited = cq->produced;
}

void
cq_put_error(struct hca *hca, const struct qp *qp, bool send, uint16_t index, uint8_t syndrome)
{
	union {
		struct mlx5_err_cqe error;
		struct mlx5_cqe64 plain;
	} cqe = {.error = {.srqn = htobe32(qp->user_index),
			   .syndrome = syndrome,
			   .s_wqe_opcode_qpn =
				   htobe32((send ? MLX5_OPCODE_SEND << 24 : 0) | qp->number),
			   .wqe_counter = htobe16(index),
			   .op_own = (send ? MLX5_CQE_REQ_ERR : MLX5_CQE_RESP_ERR) << 4}};

	if (syndrome != MLX5_CQE_SYNDROME_WR_FLUSH_ERR)
		QP_COUNT(qp, error_completions);
	cq_put(hca, send ? qp->send_cq : qp->receive_cq, &cqe.plain, NULL, true);
}

/*
 * An arm names a consumer index, and is answered once a completion lies beyond that. One that
 * repeats the sequence number of the last answered arm is ignored.
 */
static bool
event_is_due(const struct cq *cq, uint32_t arm)
{
	uint32_t wanted = arm & ARM_SOLICITED ? cq->solicited : cq->produced;
	uint32_t ahead = (wanted - arm) & INDEX_MASK;

	return arm != NEVER_ARMED && (int)(arm >> ARM_SEQUENCE_SHIFT & 3) != cq->answered_arm &&
	       ahead != 0 && ahead <= INDEX_MASK / 2;
}

void
cq_raise_events(struct hca *hca)
{
	struct cq *cq;

	if (!hca->may_notify)
		return;
	LIST_FOREACH(cq, &hca->event_cqs, entry) {
		uint32_t arm = read_record(cq->arm);

		if (!event_is_due(cq, arm) ||
		    (hca->adapter->settings.flaw_arming && cq->answered_arm == 3))
			continue;
		cq->answered_arm = arm >> ARM_SEQUENCE_SHIFT & 3;
		hca->ops->notify(hca, cq);
	}
}
