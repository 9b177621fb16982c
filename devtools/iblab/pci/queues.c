/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The commands on CQs, QPs, shared receive queues, SQs and RQs, in the model's terms. */

#include <stdlib.h>
#include <string.h>

#include "device.h"

enum service {
	SERVICE_RC = 0,
	SERVICE_UD = 2,
	SERVICE_SMI = 7,
	SERVICE_GSI = 8,
	SERVICE_UMR = 12
};

enum receiver {
	OWN_QUEUE,
	SHARED_QUEUE
};

enum offload_mode {
	NO_OFFLOADS,
	BASIC_OFFLOADS,
	UNDERLAY
};

/* The states of an SQ or an RQ. */
enum {
	QUEUE_RESET = 0,
	QUEUE_READY = 1,
	QUEUE_ERROR = 3
};

/* Bits of a modifying command's mask of optional fields. */
#define NEW_PKEY_INDEX (1 << 4)
#define NEW_QKEY (1 << 5)
#define NEW_RNR_TIMER (1 << 6)
/* Offsets in a work queue's context that only DEVX uses. */
#define WQ_RECORD_UMEM 40
#define WQ_UMEM 44
#define WQ_UMEM_OFFSET 48
#define FIRMWARE_SQE 4
#define RECORD_SIZE 8

static const struct transition {
	enum opcode opcode;
	enum ibv_qp_state from, to;
} transitions[] = {
	{RST2INIT_QP, IBV_QPS_RESET, IBV_QPS_INIT}, {INIT2INIT_QP, IBV_QPS_INIT, IBV_QPS_INIT},
	{INIT2RTR_QP, IBV_QPS_INIT, IBV_QPS_RTR},   {RTR2RTS_QP, IBV_QPS_RTR, IBV_QPS_RTS},
	{RTS2RTS_QP, IBV_QPS_RTS, IBV_QPS_RTS},	    {SQERR2RTS_QP, IBV_QPS_SQE, IBV_QPS_RTS},
};

struct resource *
queue_find(uint32_t number)
{
	struct qp *qp = qp_find(&hca, number);

	return qp != NULL ? CONTAINER_OF(qp, struct resource, qp) : NULL;
}

static struct resource *
named_queue(const struct command *command, enum opcode kind)
{
	struct resource *queue = queue_find(get(command->in, OBJECT_NUMBER));

	return queue != NULL && queue->kind == kind ? queue : NULL;
}

static __be32 *
record_at(uint64_t address)
{
	return (__be32 *)guest_memory(address & ~UINT64_C(3), RECORD_SIZE);
}

/* The offset is in 64ths of a page. */
static struct place
place_in(const struct resource *resource, const uint8_t *pages, unsigned int log_pages,
	 uint64_t offset)
{
	return (struct place){pages, resource->in + resource->in_size, PAGE_SHIFT + log_pages,
			      offset << (PAGE_SHIFT + log_pages - 6)};
}

enum status
cq_create(struct resource *resource)
{
	const uint8_t *context = AT(resource->in, create_cq_in__cq_context);
	struct place place =
		place_in(resource, AT(resource->in, create_cq_in__pas),
			 get(context, cqc__log_page_size), get(context, cqc__page_offset));
	const struct resource *eq =
		resource_find(CREATE_EQ, get(context, cqc__c_eqn_or_apu_element));
	struct cq *cq = &resource->cq;

	*cq = (struct cq){.object.handle = resource->id,
			  .arm = &resource->arm,
			  .record = record_at(get(context, cqc__dbr_addr)),
			  .size = 1u << get(context, cqc__log_cq_size),
			  .stride = get(context, cqc__cqe_sz) ? 128 : 64,
			  /* MSI-X vector 0 is for commands and asynchronous events. */
			  .vector = eq != NULL && eq->target != 0 ? eq->target - 1 : 0,
			  .answered_arm = -1,
			  .ignore_overrun = get(context, cqc__oi)};
	cq->ring = resource_map(resource, &place, (uint64_t)cq->size * cq->stride);
	if (cq->ring == NULL || cq->record == NULL)
		return BAD_PARAMETER;
	resource->arm = NEVER_ARMED;
	resource->uar = get(context, cqc__uar_page);
	resource->target = eq != NULL ? eq->id : 0;
	LIST_INSERT_HEAD(&hca.event_cqs, cq, entry);
	if (resource->user != 0)
		resource_list(resource, &(struct iblab_object){.kind = IBLAB_OBJECT_CQ,
							       .number = cq->vector});
	return OK;
}

static struct place
place_in_umem(uint32_t id, uint64_t offset)
{
	const struct resource *resource = resource_find(CREATE_UMEM, id);
	const uint8_t *umem;

	if (resource == NULL)
		return (struct place){.page_shift = PAGE_SHIFT};
	umem = AT(resource->in, create_umem_in__umem);
	return (struct place){AT(umem, umem__mtt), resource->in + resource->in_size,
			      PAGE_SHIFT + get(umem, umem__log_page_size),
			      offset + get(umem, umem__page_offset)};
}

static __be32 *
record_in(const struct place *place)
{
	uint64_t index = place->offset >> place->page_shift;

	if (place->end <= place->pages || index >= (size_t)(place->end - place->pages) / 8)
		return NULL;
	return record_at((get64(place->pages + 8 * index) & -(uint64_t)PAGE_SIZE) +
			 (place->offset - (index << place->page_shift)));
}

/* Returns the record of a work queue, or NULL. Through DEVX, ring and record lie in umems. */
static __be32 *
map_work_queue(struct resource *resource, const uint8_t *wq, struct receive_queue *queue)
{
	struct place place = place_in(resource, AT(wq, wq__pas), get(wq, wq__log_wq_pg_sz),
				      get(wq, wq__page_offset));
	__be32 *record = record_at(get(wq, wq__dbr_addr));

	if (get(wq, wq__wq_umem_valid)) {
		place = place_in_umem(get32(wq + WQ_RECORD_UMEM), get(wq, wq__dbr_addr));
		record = record_in(&place);
		place = place_in_umem(get32(wq + WQ_UMEM), get64(wq + WQ_UMEM_OFFSET));
	}
	resource->pd.handle = get(wq, wq__pd);
	resource->uar = get(wq, wq__uar_page);
	queue->size = 1u << get(wq, wq__log_wq_sz);
	queue->stride = 1u << get(wq, wq__log_wq_stride);
	if (queue->size > MAX_QUEUE || queue->stride < SEGMENT)
		return NULL;
	queue->ring = resource_map(resource, &place, (uint64_t)queue->size * queue->stride);
	return queue->ring != NULL ? record : NULL;
}

enum status
srq_create(struct resource *resource)
{
	struct receive_queue queue = {0};
	__be32 *record = map_work_queue(resource,
					AT(AT(resource->in, create_rmp_in__ctx), rmpc__wq), &queue);

	if (record == NULL)
		return BAD_PARAMETER;
	resource->srq = (struct srq){.pd = &resource->pd,
				     .ring = queue.ring,
				     .record = record,
				     .size = queue.size,
				     .stride = queue.stride};
	if (resource->user != 0)
		resource_list(resource, &(struct iblab_object){.kind = IBLAB_OBJECT_SRQ});
	return OK;
}

enum status
srq_modify(const struct command *command)
{
	struct resource *resource = resource_find(CREATE_RMP, get(command->in, OBJECT_NUMBER));

	if (resource == NULL)
		return BAD_RESOURCE;
	resource->srq.limit = get(AT(AT(command->in, modify_rmp_in__ctx), rmpc__wq), wq__lwm);
	return OK;
}

enum status
srq_query(const struct command *command)
{
	const struct resource *resource =
		resource_find(CREATE_RMP, get(command->in, OBJECT_NUMBER));

	if (resource == NULL)
		return BAD_RESOURCE;
	set(AT(AT(command->out, query_rmp_out__rmp_context), rmpc__wq), wq__lwm,
	    resource->srq.limit);
	return OK;
}

static struct cq *
cq_numbered(uint32_t number)
{
	struct resource *resource = resource_find(CREATE_CQ, number);

	return resource != NULL ? &resource->cq : NULL;
}

static void
count_uses(struct qp *qp, int change)
{
	if (qp->send_cq != NULL)
		qp->send_cq->object.users += change;
	if (qp->receive_cq != NULL)
		qp->receive_cq->object.users += change;
	if (qp->srq != NULL)
		qp->srq->object.users += change;
}

/* Numbers a QP, an SQ or an RQ whose rings are mapped, and gives it to the model. */
static enum status
insert(struct resource *resource, enum iblab_object_kind kind)
{
	struct qp *qp = &resource->qp;

	if ((qp->sq.size != 0 && qp->send_cq == NULL) ||
	    ((qp->rq.size != 0 || qp->srq != NULL) && qp->receive_cq == NULL))
		return BAD_RESOURCE;
	qp->kernel = resource->user == 0;
	resource_list(resource, &(struct iblab_object){.kind = kind, .kernel = qp->kernel});
	qp->sq.sent = resource->listed != 0 ? calloc(qp->sq.size + 1, sizeof(*qp->sq.sent)) : NULL;
	if (qp->sq.sent == NULL)
		return NO_RESOURCES;
	qp->object.kind = kind;
	qp->object.id = resource->id = resource->listed;
	qp->pd = &resource->pd;
	count_uses(qp, 1);
	qp_insert(&hca, qp);
	return OK;
}

/* The buffer holds the receive queue, then the send queue. */
static enum status
map_qp(struct resource *resource, const uint8_t *context)
{
	struct place place =
		place_in(resource, AT(resource->in, create_qp_in__pas),
			 get(context, qpc__log_page_size), get(context, qpc__page_offset));
	struct qp *qp = &resource->qp;
	size_t receive_bytes;

	if (get(context, qpc__rq_type) == SHARED_QUEUE) {
		struct resource *srq = resource_find(CREATE_RMP, get(context, qpc__srqn_rmpn_xrqn));

		if (srq == NULL)
			return BAD_RESOURCE;
		qp->srq = &srq->srq;
	}
	qp->rq.size =
		get(context, qpc__rq_type) == OWN_QUEUE ? 1u << get(context, qpc__log_rq_size) : 0;
	qp->rq.stride = SEGMENT << get(context, qpc__log_rq_stride);
	qp->sq.size = get(context, qpc__no_sq) ? 0 : 1u << get(context, qpc__log_sq_size);
	receive_bytes = (size_t)qp->rq.size * qp->rq.stride;
	qp->record = record_at(get(context, qpc__dbr_addr));
	qp->send_cq = cq_numbered(get(context, qpc__cqn_snd));
	qp->receive_cq = cq_numbered(get(context, qpc__cqn_rcv));
	if (receive_bytes + qp->sq.size != 0) {
		qp->rq.ring = resource_map(resource, &place,
					   receive_bytes + (size_t)qp->sq.size * MLX5_SEND_WQE_BB);
		if (qp->rq.ring == NULL)
			return BAD_PARAMETER;
		qp->sq.ring = qp->rq.ring + receive_bytes;
	}
	return qp->record != NULL ? OK : BAD_PARAMETER;
}

enum status
qp_create(struct resource *resource)
{
	const uint8_t *context = AT(resource->in, create_qp_in__qpc);
	enum service service = get(context, qpc__st);
	struct qp *qp = &resource->qp;
	enum status status;

	if (service != SERVICE_RC && service != SERVICE_UD && service != SERVICE_SMI &&
	    service != SERVICE_GSI && service != SERVICE_UMR)
		return BAD_PARAMETER;
	resource->pd.handle = get(context, qpc__pd);
	resource->uar = get(context, qpc__uar_page);
	qp->user_index = get(context, qpc__user_index);
	qp->scatter_to_cqe = service == SERVICE_RC && get(context, qpc__cs_res) != 0;
	qp->block_own_multicast = get(context, qpc__block_lb_mc);
	qp->offloads = get(context, qpc__ulp_stateless_offload_mode) != NO_OFFLOADS;
	qp->steered = get(context, qpc__ulp_stateless_offload_mode) == UNDERLAY;
	status = qp->steered ? OK : map_qp(resource, context);
	if (status == OK)
		status = insert(resource,
				service == SERVICE_RC ? IBLAB_OBJECT_RC_QP : IBLAB_OBJECT_UD_QP);
	if (status == OK && service == SERVICE_GSI) {
		qp->source_qpn = GSI_QPN;
		hca.gsi = qp;
	}
	return status;
}

/* One with a TIS sends in the name of that one's underlay QP. The others only run NOPs. */
enum status
sq_create(struct resource *resource)
{
	const uint8_t *context = AT(resource->in, create_sq_in__ctx);
	const struct resource *tis = resource_find(CREATE_TIS, get(context, sqc__tis_num_0));
	struct receive_queue queue = {0};
	struct qp *qp = &resource->qp;

	qp->record = map_work_queue(resource, AT(context, sqc__wq), &queue);
	if (qp->record == NULL || queue.stride != MLX5_SEND_WQE_BB)
		return BAD_PARAMETER;
	qp->sq.ring = queue.ring;
	qp->sq.size = queue.size;
	qp->send_cq = cq_numbered(get(context, sqc__cqn));
	qp->user_index = get(context, sqc__user_index);
	qp->offloads = true;
	if (tis != NULL)
		qp->underlay =
			qp_find(&hca, get(AT(tis->in, create_tis_in__ctx), tisc__underlay_qpn));
	return insert(resource, IBLAB_OBJECT_UD_QP);
}

enum status
rq_create(struct resource *resource)
{
	const uint8_t *context = AT(resource->in, create_rq_in__ctx);
	struct qp *qp = &resource->qp;

	qp->record = map_work_queue(resource, AT(context, rqc__wq), &qp->rq);
	if (qp->record == NULL)
		return BAD_PARAMETER;
	qp->receive_cq = cq_numbered(get(context, rqc__cqn));
	qp->user_index = get(context, rqc__user_index);
	qp->is_rq = true;
	return insert(resource, IBLAB_OBJECT_UD_QP);
}

void
queue_destroy(struct resource *queue)
{
	struct qp *qp = &queue->qp, *other;
	const struct attachment *attachment;

	for (int i = 0; i < QP_BUCKETS; i++)
		LIST_FOREACH(other, &hca.qps[i], by_number)
			if (other->underlay == qp)
				other->underlay = NULL;
	LIST_FOREACH(attachment, &qp->attachments, entry)
		hca_remove_object(&hca, attachment->id);
	if (hca.gsi == qp)
		hca.gsi = NULL;
	count_uses(qp, -1);
	qp_remove(&hca, qp);
	resource_free(queue);
}

static void
store_peer(struct qp *qp, const uint8_t *context)
{
	const uint8_t *path = AT(context, qpc__primary_address_path);

	qp->attr.dest = (struct ib_uverbs_qp_dest){.flow_label = get(path, ads__flow_label),
						   .dlid = get(path, ads__rlid),
						   .hop_limit = get(path, ads__hop_limit),
						   .traffic_class = get(path, ads__tclass),
						   .sl = get(path, ads__sl),
						   .is_global = get(path, ads__grh)};
	memcpy(qp->attr.dest.dgid, AT(path, ads__rgid_rip), sizeof(qp->attr.dest.dgid));
	qp->attr.path_mtu = get(context, qpc__mtu);
	qp->attr.dest_qp_num = get(context, qpc__remote_qpn);
	qp->rq.psn = get(context, qpc__next_rcv_psn);
}

static enum status
store(struct resource *resource, const struct transition *t, const uint8_t *in)
{
	const uint8_t *context = AT(in, rst2init_qp_in__qpc),
		      *path = AT(context, qpc__primary_address_path);
	uint32_t changed = get(in, rst2init_qp_in__opt_param_mask);
	struct qp *qp = &resource->qp;

	if (t->from == IBV_QPS_RESET)
		changed = NEW_PKEY_INDEX | NEW_QKEY;
	if (changed & NEW_PKEY_INDEX) {
		if (get(path, ads__pkey_index) >= IBLAB_PKEYS)
			return BAD_PARAMETER;
		qp->attr.pkey_index = get(path, ads__pkey_index);
	}
	if (changed & NEW_QKEY)
		qp->attr.qkey = get(context, qpc__q_key);
	if ((changed & NEW_RNR_TIMER) || t->to == IBV_QPS_RTR)
		qp->attr.min_rnr_timer = get(context, qpc__min_rnr_nak);
	if (t->to == IBV_QPS_RTR)
		store_peer(qp, context);
	if (t->from == IBV_QPS_RTR) {
		qp->sq.psn = get(context, qpc__next_send_psn);
		qp->attr.timeout = get(path, ads__ack_timeout);
		qp->attr.retry_cnt = get(context, qpc__retry_count);
		qp->attr.rnr_retry = get(context, qpc__rnr_retry);
	}
	if (get(context, qpc__deth_sqpn) != 0)
		qp->source_qpn = get(context, qpc__deth_sqpn);
	/* The QP for UMR has no PD until now. */
	if (t->from == IBV_QPS_RESET &&
	    get(AT(resource->in, create_qp_in__qpc), qpc__st) == SERVICE_UMR)
		resource->pd.handle = get(context, qpc__pd);
	return OK;
}

static void
enter(struct qp *qp, enum ibv_qp_state state)
{
	if (qp->state == IBV_QPS_SQE && state == IBV_QPS_RTS)
		send_flush(&hca, qp);
	qp->state = state;
	if (state == IBV_QPS_RESET)
		qp_reset(qp);
	if (state == IBV_QPS_ERR)
		qp_fail(&hca, qp);
}

enum status
qp_modify(const struct command *command)
{
	struct resource *resource = named_queue(command, CREATE_QP);

	if (resource == NULL)
		return BAD_RESOURCE;
	if (command->opcode == TO_RESET_QP || command->opcode == TO_ERROR_QP) {
		enter(&resource->qp, command->opcode == TO_RESET_QP ? IBV_QPS_RESET : IBV_QPS_ERR);
		return OK;
	}
	for (const struct transition *t = transitions; t < transitions + ARRAY_SIZE(transitions);
	     t++) {
		if (t->opcode == command->opcode && t->from == resource->qp.state) {
			enum status status = store(resource, t, command->in);

			if (status == OK)
				enter(&resource->qp, t->to);
			return status;
		}
	}
	return BAD_QP_STATE;
}

enum status
qp_query(const struct command *command)
{
	const struct resource *resource = named_queue(command, CREATE_QP);
	uint8_t *context = AT(command->out, query_qp_out__qpc),
		*path = AT(context, qpc__primary_address_path);
	const struct qp *qp;

	if (resource == NULL)
		return BAD_RESOURCE;
	qp = &resource->qp;
	memcpy(context, AT(resource->in, create_qp_in__qpc), FIELD_WIDTH(create_qp_in__qpc) / 8);
	set(context, qpc__state, qp->state == IBV_QPS_SQE ? FIRMWARE_SQE : qp->state);
	set(context, qpc__mtu, qp_is_ud(qp) ? IBV_MTU_4096 : qp->attr.path_mtu);
	set(context, qpc__q_key, qp->attr.qkey);
	set(context, qpc__remote_qpn, qp->attr.dest_qp_num);
	set(context, qpc__next_send_psn, qp->sq.psn);
	set(context, qpc__next_rcv_psn, qp->rq.psn);
	set(path, ads__pkey_index, qp->attr.pkey_index);
	set(path, ads__rlid, qp->attr.dest.dlid);
	set(path, ads__vhca_port_num, 1);
	return OK;
}

/* The firmware is not told the MLID. */
enum status
qp_change_groups(const struct command *command)
{
	struct resource *resource = named_queue(command, CREATE_QP);
	const uint8_t *mgid = AT(command->in, attach_to_mcg_in__multicast_gid);

	if (resource == NULL)
		return BAD_RESOURCE;
	if (command->opcode == ATTACH_TO_MCG)
		return qp_attach(&hca, &resource->qp, mgid, 0) < 0 ? NO_RESOURCES : OK;
	return qp_detach(&hca, &resource->qp, mgid, 0) < 0 ? BAD_RESOURCE : OK;
}

/* An SQ's context and an RQ's have the state in the same place. */
enum status
queue_modify(const struct command *command)
{
	struct resource *queue =
		named_queue(command, command->opcode == MODIFY_SQ ? CREATE_SQ : CREATE_RQ);
	unsigned int state = get(AT(command->in, modify_rq_in__ctx), rqc__state);

	if (queue == NULL)
		return BAD_RESOURCE;
	enter(&queue->qp, state == QUEUE_RESET	 ? IBV_QPS_RESET
			  : state == QUEUE_READY ? IBV_QPS_RTS
						 : IBV_QPS_ERR);
	return OK;
}

enum status
queue_query(const struct command *command)
{
	const struct resource *queue =
		named_queue(command, command->opcode == QUERY_SQ ? CREATE_SQ : CREATE_RQ);

	if (queue == NULL)
		return BAD_RESOURCE;
	set(AT(command->out, query_rq_out__rq_context), rqc__state,
	    queue->qp.state == IBV_QPS_RESET ? QUEUE_RESET
	    : queue->qp.state == IBV_QPS_RTS ? QUEUE_READY
					     : QUEUE_ERROR);
	return OK;
}
