/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The table of QPs, their doorbell records and multicast attachments, and their DMA. */

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

int
hca_add_object(const struct hca *hca, const struct iblab_object *is)
{
	return iblab_call(
		hca->calls,
		&(struct iblab_call){.op = IBLAB_OP_ADD_OBJECT, .data = is, .length = sizeof(*is)});
}

void
hca_remove_object(const struct hca *hca, uint32_t id)
{
	iblab_call(hca->calls, &(struct iblab_call){.op = IBLAB_OP_REMOVE_OBJECT, .arg = id});
}

void
qp_insert(struct hca *hca, struct qp *qp)
{
	qp->number = qp->object.id;
	qp->counters = qp->kernel ? &hca->adapter->kernel_counters : &hca->adapter->counters;
	hca->qp_count++;
	LIST_INSERT_HEAD(&hca->qps[qp->number % QP_BUCKETS], qp, by_number);
}

void
qp_remove(struct hca *hca, struct qp *qp)
{
	qp_deactivate(qp);
	LIST_REMOVE(qp, by_number);
	hca->qp_count--;
	qp_free_parts(qp);
}

struct qp *
qp_find(const struct hca *hca, uint32_t number)
{
	struct qp *qp;

	LIST_FOREACH(qp, &hca->qps[number % QP_BUCKETS], by_number)
		if (qp->number == number)
			return qp;
	return NULL;
}

static void
qp_activate(struct hca *hca, struct qp *qp)
{
	if (!qp->active)
		LIST_INSERT_HEAD(&hca->active, qp, by_activity);
	qp->active = true;
}

void
qp_deactivate(struct qp *qp)
{
	if (qp->active)
		LIST_REMOVE(qp, by_activity);
	qp->active = false;
}

/* It is flushed from now on. */
void
qp_fail(struct hca *hca, struct qp *qp)
{
	qp->state = IBV_QPS_ERR;
	qp_activate(hca, qp);
}

void
qp_free_parts(struct qp *qp)
{
	struct attachment *attachment, *next;

	for (attachment = LIST_FIRST(&qp->attachments); attachment != NULL; attachment = next) {
		next = LIST_NEXT(attachment, entry);
		free(attachment);
	}
	free(qp->sq.sent);
}

/* What was posted goes without a completion. */
void
qp_reset(struct qp *qp)
{
	qp_deactivate(qp);
	qp->sq = (struct send_queue){.ring = qp->sq.ring, .sent = qp->sq.sent, .size = qp->sq.size};
	qp->rq.consumed = 0;
	qp->established = qp->flushed = false;
}

/* The doorbell record says how far the queue has been filled, but alone it starts nothing. */
void
qp_ring(struct hca *hca, struct qp *qp)
{
	struct send_queue *sq = &qp->sq;
	uint16_t posted = read_record(qp->record + MLX5_SND_DBR);

	if (qp->state < IBV_QPS_RTS || posted == sq->posted)
		return;
	if ((uint16_t)(posted - sq->done) > sq->size ||
	    (uint16_t)(posted - sq->done) < (uint16_t)(sq->posted - sq->done)) {
		if (qp->state != IBV_QPS_ERR) {
			diagnose(
				hca->adapter,
				"QP 0x%x: doorbell record %u overruns the send queue of %u blocks, "
				"which is complete up to %u",
				qp->number, posted, sq->size, sq->done);
			hca->ops->event(hca, &qp->object, IBV_EVENT_QP_FATAL);
			qp_fail(hca, qp);
		}
		return;
	}
	sq->posted = posted;
	qp_activate(hca, qp);
}

static struct attachment *
find_attachment(const struct qp *qp, const uint8_t *mgid, uint16_t mlid)
{
	struct attachment *attachment;

	LIST_FOREACH(attachment, &qp->attachments, entry)
		if (attachment->mlid == mlid && memcmp(attachment->mgid, mgid, 16) == 0)
			return attachment;
	return NULL;
}

/* A repeat succeeds and is not counted. */
int
qp_attach(const struct hca *hca, struct qp *qp, const uint8_t *mgid, uint16_t mlid)
{
	struct iblab_object is = {.kind = IBLAB_OBJECT_ATTACHMENT,
				  .number = qp->number,
				  .mlid = mlid,
				  .kernel = qp->kernel};
	struct attachment *attachment;
	int id;

	if (find_attachment(qp, mgid, mlid) != NULL)
		return 0;
	attachment = malloc(sizeof(*attachment));
	if (attachment == NULL)
		return -ENOMEM;
	memcpy(is.mgid, mgid, sizeof(is.mgid));
	id = hca_add_object(hca, &is);
	if (id < 0) {
		free(attachment);
		return id;
	}
	*attachment = (struct attachment){.id = id, .mlid = mlid};
	memcpy(attachment->mgid, mgid, sizeof(attachment->mgid));
	LIST_INSERT_HEAD(&qp->attachments, attachment, entry);
	return 0;
}

int
qp_detach(const struct hca *hca, struct qp *qp, const uint8_t *mgid, uint16_t mlid)
{
	struct attachment *attachment = find_attachment(qp, mgid, mlid);

	if (attachment == NULL)
		return -EINVAL;
	hca_remove_object(hca, attachment->id);
	LIST_REMOVE(attachment, entry);
	free(attachment);
	return 0;
}

/*
 * Not memcpy(), which a sanitizer intercepts: it would see this thread's accesses, but not the
 * CQEs and doorbells that order them. The empty statements keep the loops from becoming memcpy().
 */
void
dma_copy(void *to, const void *from, size_t length)
{
	typedef uint8_t chunk __attribute__((vector_size(32), aligned(1), may_alias));
	const uint8_t *in = from;
	uint8_t *out = to;
	size_t at = 0;

	for (; at + sizeof(chunk) <= length; at += sizeof(chunk)) {
		*(chunk *)(out + at) = *(const chunk *)(in + at);
		__asm__ volatile("" ::: "memory");
	}
	for (; at < length; at++) {
		out[at] = in[at];
		__asm__ volatile("" ::: "memory");
	}
}

bool
qp_dma(struct hca *hca, const struct qp *qp, const struct dma *dma, void *data)
{
	const char *fault = hca->ops->copy(hca, dma, data);

	if (fault != NULL)
		diagnose(hca->adapter,
			 "QP 0x%x: %s of %zu bytes at 0x%" PRIx64 " with lkey 0x%x: %s", qp->number,
			 dma->write ? "receive" : "send", dma->length, dma->address, dma->key,
			 fault);
	return fault == NULL;
}
