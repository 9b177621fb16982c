/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* An arriving packet's checks, and its way into a receive WQE and a CQE. */

#include <string.h>

#include "model.h"

#define CQE_GRH (1u << 28)
#define SHORT_SCATTER 32
#define LONG_SCATTER 64
/* An emulated processor is slow to refill its queues, and that should not show as loss. */
#define KERNEL_PATIENCE NS_PER_S

/* A receive WQE that is being filled. */
struct target {
	const struct object *pd;
	const struct mlx5_wqe_data_seg *segment;
	unsigned int segments;
	uint16_t index;
	size_t used; /* of the first segment */
};

static uint16_t
posted_receives(const struct qp *qp)
{
	if (qp->srq != NULL)
		return read_record(qp->srq->record) - qp->srq->consumed;
	return qp->rq.size != 0 ? read_record(qp->record + MLX5_RCV_DBR) - qp->rq.consumed : 0;
}

static struct target
take_wqe(struct hca *hca, struct qp *qp)
{
	struct srq *srq = qp->srq;
	const struct mlx5_wqe_srq_next_seg *link;
	struct target target;

	if (srq == NULL) {
		uint16_t index = qp->rq.consumed++;

		return (struct target){
			.pd = qp->pd,
			.segment =
				(void *)(qp->rq.ring + (index & (qp->rq.size - 1)) * qp->rq.stride),
			.segments = qp->rq.stride / SEGMENT,
			.index = index};
	}
	link = (void *)(srq->ring + (size_t)srq->head * srq->stride);
	target = (struct target){.pd = srq->pd,
				 .segment = (const void *)(link + 1),
				 .segments = srq->stride / SEGMENT - 1,
				 .index = srq->head};
	srq->head = FLAW(hca, qp, srq_links) ? srq->head + 1 : be16toh(link->next_wqe_index);
	srq->head &= srq->size - 1;
	srq->consumed++;
	if (posted_receives(qp) < srq->limit) {
		srq->limit = 0;
		hca->ops->event(hca, &srq->object, IBV_EVENT_SRQ_LIMIT_REACHED);
	}
	return target;
}

/* Returns 0 or a syndrome. */
static uint8_t
scatter(struct hca *hca, const struct qp *qp, struct target *t, const uint8_t *data, size_t length)
{
	while (length != 0) {
		struct dma dma = {.pd = t->pd, .write = true};
		size_t room;

		if (t->segments == 0 || be32toh(t->segment->lkey) == MLX5_INVALID_LKEY)
			return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
		/* A length of 0 means 2 GiB. The top bit asks for padding, which is left out. */
		room = ((be32toh(t->segment->byte_count) - 1) & INT32_MAX) + 1 - t->used;
		dma.key = be32toh(t->segment->lkey);
		dma.address = be64toh(t->segment->addr) + t->used;
		dma.length = length < room ? length : room;
		if (!qp_dma(hca, qp, &dma, (void *)data))
			return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
		if (FLAW(hca, qp, overflow) && length >= room + 64) {
			struct dma beyond = {t->pd, dma.key, dma.address + room, 64, true};

			qp_dma(hca, qp, &beyond, (void *)(data + room));
		}
		data += dma.length;
		length -= dma.length;
		t->used += dma.length;
		if (dma.length == room) {
			t->segment++;
			t->segments = FLAW(hca, qp, one_entry) ? 0 : t->segments - 1;
			t->used = 0;
		}
	}
	return 0;
}

static size_t
capacity(const struct target *t)
{
	size_t bytes = 0;

	for (unsigned int i = 0;
	     i < t->segments && be32toh(t->segment[i].lkey) != MLX5_INVALID_LKEY; i++)
		bytes += be32toh(t->segment[i].byte_count);
	return bytes;
}

/* Without a GRH its slot is undefined. This differs each time, and often looks like multicast. */
static void
fill_with_junk(struct hca *hca, struct iblab_grh *slot)
{
	uint64_t words[sizeof(*slot) / sizeof(uint64_t)];

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = hca->junk = hca->junk * UINT64_C(6364136223846793005) + 1;
	memcpy(slot, words, sizeof(*slot));
	if (hca->junk >> 63)
		slot->dgid[0] = 0xff;
}

/* What the CQE says of the packet. An RQ's names the underlay QP. */
static struct mlx5_cqe64
describe(const struct qp *qp, const struct packet *packet)
{
	const struct iblab_frame *frame = &packet->frame;
	bool immediate = frame->flags & IBLAB_FLAG_IMMEDIATE;
	/* On QP 1, mlx5_ib looks for the P_Key itself. */
	uint32_t pkey = qp->source_qpn == GSI_QPN ? be16toh(frame->pkey) : qp->attr.pkey_index;
	struct mlx5_cqe64 cqe = {
		.slid = frame->slid,
		/* RC's packets do not carry their source QPN. */
		.flags_rqpn = htobe32((frame->flags & IBLAB_FLAG_GRH ? CQE_GRH : 0) |
				      (frame->sl & 15) << 24 |
				      (qp_is_ud(qp) ? be32toh(frame->sqpn) & 0xffffff : 0)),
		.imm_inval_pkey = immediate ? frame->imm : htobe32(pkey),
		.byte_cnt = htobe32((qp_is_ud(qp) ? sizeof(frame->grh) : 0) + packet->length),
		.sop_drop_qpn = htobe32(qp->number),
		.op_own = (immediate ? MLX5_CQE_RESP_SEND_IMM : MLX5_CQE_RESP_SEND) << 4};

	if (qp->offloads)
		offload_describe(packet, &cqe);
	return cqe;
}

/* Changes a CQE as the settings ask. Returns how many of the packet's bytes reach memory. */
static size_t
apply_flaws(const struct hca *hca, const struct qp *qp, const struct packet *packet,
	    struct mlx5_cqe64 *cqe)
{
	bool multicast =
		(packet->frame.flags & IBLAB_FLAG_GRH) && packet->frame.grh.dgid[0] == 0xff;

	if (hca->adapter->settings.ud_offloads && !qp->kernel && qp_is_ud(qp))
		offload_describe(packet, cqe);
	if (!qp->kernel && (hca->adapter->settings.ud_offloads || !qp_is_ud(qp)))
		cqe->timestamp = htobe64(hca_ticks(hca));
	if (FLAW(hca, qp, source_lid))
		cqe->slid = __builtin_bswap16(cqe->slid);
	if (FLAW(hca, qp, grh_flag))
		cqe->flags_rqpn &= ~htobe32(CQE_GRH);
	if (FLAW(hca, qp, echo) && multicast)
		cqe->flags_rqpn ^= htobe32(0x800000);
	if (FLAW(hca, qp, late_data) && qp->rq.consumed % 1024 == 0 && packet->length > 8)
		return packet->length - 8;
	return packet->length - (FLAW(hca, qp, last_byte) && packet->length % 256 == 255);
}

/* Uses up one receive WQE. Returns 0 or a syndrome. */
static uint8_t
deliver(struct hca *hca, struct qp *qp, const struct packet *packet, struct mlx5_cqe64 cqe)
{
	size_t length = packet->length, slot = qp_is_ud(qp) ? sizeof(struct iblab_grh) : 0;
	struct target target = take_wqe(hca, qp);
	size_t in_cqe = qp->receive_cq->stride > sizeof(cqe) ? LONG_SCATTER : SHORT_SCATTER;
	struct iblab_grh grh = packet->frame.grh;
	uint8_t front[LONG_SCATTER] = {0}, syndrome = 0;
	bool to_cqe = qp->scatter_to_cqe || (FLAW(hca, qp, scatter_to_cqe) && !qp_is_ud(qp));
	size_t written = apply_flaws(hca, qp, packet, &cqe);

	cqe.srqn_uidx = htobe32(qp->user_index);
	cqe.wqe_counter = htobe16(target.index);
	if (to_cqe && length != 0 && length <= in_cqe && length <= capacity(&target)) {
		memcpy(length <= SHORT_SCATTER ? (uint8_t *)&cqe : front, packet->payload, length);
		cqe.op_own |=
			length <= SHORT_SCATTER ? MLX5_INLINE_SCATTER_32 : MLX5_INLINE_SCATTER_64;
	} else {
		if (!(packet->frame.flags & IBLAB_FLAG_GRH))
			fill_with_junk(hca, &grh);
		syndrome = scatter(hca, qp, &target, (uint8_t *)&grh, slot);
		if (syndrome == 0)
			syndrome = scatter(hca, qp, &target, packet->payload, written);
	}
	if (syndrome != 0) {
		if (!qp->is_rq || syndrome != MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR)
			qp_fail(hca, qp);
		cq_put_error(hca, qp, false, target.index, syndrome);
		return syndrome;
	}
	if (qp != hca->gsi) {
		QP_COUNT(qp, rx_packets);
		QP_ADD(qp, rx_rc, !qp_is_ud(qp));
		QP_ADD(qp, rx_unicast_grh,
		       (packet->frame.flags & IBLAB_FLAG_GRH) && packet->frame.grh.dgid[0] != 0xff);
		QP_ADD(qp, rx_bytes, length);
	}
	cq_put(hca, qp->receive_cq, &cqe, cqe.op_own & MLX5_INLINE_SCATTER_64 ? front : NULL,
	       packet->frame.flags & IBLAB_FLAG_SOLICITED);
	return 0;
}

static void
acknowledge(struct hca *hca, const struct qp *qp, const struct packet *packet, enum iblab_ack code)
{
	struct packet ack;

	if (packet->frame.type != IBLAB_FRAME_RC)
		return;
	ack = packet_ack(packet, code);
	if (qp != NULL) {
		ack.frame.pkey = hca->adapter->port.pkeys[qp->attr.pkey_index];
		ack.frame.imm = htobe32(qp->attr.min_rnr_timer);
		/* A real answer takes the responder's own path, right or wrong. */
		ack.frame.dlid = htobe16(qp->attr.dest.dlid);
		ack.frame.dqpn = htobe32(qp->attr.dest_qp_num);
		ack.frame.flags = qp->attr.dest.is_global ? IBLAB_FLAG_GRH : 0;
		ack.frame.grh.version_class_flow = htobe32(6u << 28);
		memcpy(ack.frame.grh.sgid, hca->adapter->port.gid, 16);
		memcpy(ack.frame.grh.dgid, qp->attr.dest.dgid, 16);
	}
	stream_put(&hca->stream, &ack);
}

static bool
admits(struct hca *hca, const struct qp *qp, const struct iblab_frame *frame)
{
	struct iblab_adapter *adapter = hca->adapter;
	bool ud = frame->type == IBLAB_FRAME_UD;

	if (qp == NULL || qp->state < IBV_QPS_RTR || qp->state == IBV_QPS_ERR ||
	    qp_is_ud(qp) != ud || (!ud && be16toh(frame->slid) != qp->attr.dest.dlid))
		IBLAB_COUNT(adapter, rx_no_qp);
	else if (qp == hca->gsi
			 ? iblab_pkey_find(&adapter->port, frame->pkey) < 0
			 : !iblab_pkey_match(adapter->port.pkeys[qp->attr.pkey_index], frame->pkey))
		QP_COUNT(qp, rx_bad_pkey);
	else if (ud && be32toh(frame->qkey) != qp->attr.qkey)
		QP_COUNT(qp, rx_bad_qkey);
	else
		return true;
	return false;
}

static bool
is_own_multicast(const struct hca *hca, const struct qp *qp, const struct iblab_frame *frame)
{
	return (frame->flags & IBLAB_FLAG_GRH) && frame->grh.dgid[0] == 0xff &&
	       be32toh(frame->sqpn) == qp->number &&
	       memcmp(frame->grh.sgid, hca->adapter->port.gid, 16) == 0;
}

static bool
in_sequence(struct hca *hca, struct qp *qp, const struct packet *packet)
{
	uint32_t psn = be32toh(packet->frame.psn);

	if (qp->state == IBV_QPS_RTR && !qp->established)
		hca->ops->event(hca, &qp->object, IBV_EVENT_COMM_EST);
	qp->established = true;
	if (psn == qp->rq.psn)
		return true;
	QP_COUNT(qp, rx_bad_psn);
	/* An earlier number passes for a duplicate: acknowledged, and not delivered. */
	if (psn_reached(psn, qp->rq.psn))
		acknowledge(hca, qp, packet, IBLAB_ACK_OK);
	else
		acknowledge(hca, NULL, packet, IBLAB_ACK_SILENCE);
	return false;
}

/* With rx_patience_ms, a queue that runs dry gets that long to be refilled, once. */
static bool
worth_waiting(struct hca *hca, const struct qp *qp, bool *starved)
{
	uint64_t patience =
		qp->kernel ? KERNEL_PATIENCE : hca->adapter->settings.rx_patience_ms * NS_PER_MS;

	if (hca->waiting_since == 0)
		hca->waiting_since = hca->now;
	if (hca->now - hca->waiting_since >= patience)
		*starved = true;
	return !*starved;
}

static bool
overruns(struct hca *hca, struct qp *qp, uint16_t posted)
{
	uint32_t size = qp->srq != NULL ? qp->srq->size - 1 : qp->rq.size;

	if (posted <= size)
		return false;
	diagnose(hca->adapter, "QP 0x%x: the doorbell record posts %u receives to a queue of %u",
		 qp->number, posted, size);
	hca->ops->event(hca, &qp->object, IBV_EVENT_QP_FATAL);
	qp_fail(hca, qp);
	return true;
}

static bool
receive_on(struct hca *hca, struct qp *qp, const struct packet *packet,
	   const struct mlx5_cqe64 *cqe)
{
	bool *starved = qp->srq != NULL ? &qp->srq->starved : &qp->rq.starved;
	uint16_t posted = posted_receives(qp);
	uint8_t syndrome;

	if (posted == 0 && FLAW(hca, qp, empty_ring)) {
		hca->ops->event(hca, &qp->object, IBV_EVENT_QP_FATAL);
		qp_fail(hca, qp);
		return true;
	}
	if (posted == 0 || (posted == 1 && FLAW(hca, qp, last_receive))) {
		if (worth_waiting(hca, qp, starved))
			return false;
		if (qp_is_ud(qp))
			QP_COUNT(qp, rx_no_buffer);
		else
			QP_COUNT(qp, rnr_naks);
		acknowledge(hca, qp, packet, IBLAB_ACK_RNR);
		return true;
	}
	*starved = false;
	syndrome = overruns(hca, qp, posted) ? MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR
					     : deliver(hca, qp, packet, *cqe);
	qp->rq.psn = (qp->rq.psn + packet_count(packet->length, packet->frame.code)) & PSN_MASK;
	if (syndrome == MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR)
		acknowledge(hca, qp, packet, IBLAB_ACK_TOO_LONG);
	else
		acknowledge(hca, qp, packet, syndrome == 0 ? IBLAB_ACK_OK : IBLAB_ACK_FAILED);
	return true;
}

/* Each packet of a message but the last must be exactly as long as the responder's path MTU. */
static bool
fits_path_mtu(struct hca *hca, struct qp *qp, const struct packet *packet)
{
	if (packet->frame.code == qp->attr.path_mtu ||
	    (packet_count(packet->length, packet->frame.code) == 1 &&
	     packet_count(packet->length, qp->attr.path_mtu) == 1))
		return true;
	diagnose(hca->adapter, "QP 0x%x: its path MTU differs from its peer's", qp->number);
	acknowledge(hca, qp, packet, IBLAB_ACK_TOO_LONG);
	hca->ops->event(hca, &qp->object, IBV_EVENT_QP_REQ_ERR);
	qp_fail(hca, qp);
	return false;
}

bool
receive_packet(struct hca *hca, const struct packet *packet)
{
	const struct iblab_frame *frame = &packet->frame;
	uint32_t qpn = be32toh(frame->dqpn) & 0xffffff;
	struct qp *qp = qpn == GSI_QPN ? hca->gsi : qp_find(hca, qpn);
	struct mlx5_cqe64 cqe;

	if (frame->type == IBLAB_FRAME_ACK) {
		/* Word of silence comes from the lab, and need not pass for a packet. */
		if (qp != NULL && !qp_is_ud(qp) &&
		    (frame->code == IBLAB_ACK_SILENCE || admits(hca, qp, frame)))
			send_acknowledged(hca, qp, frame);
		return true;
	}
	if (!admits(hca, qp, frame)) {
		acknowledge(hca, NULL, packet, IBLAB_ACK_SILENCE);
		return true;
	}
	if (qp_is_ud(qp) ? qp->block_own_multicast && is_own_multicast(hca, qp, frame)
			 : !in_sequence(hca, qp, packet) || !fits_path_mtu(hca, qp, packet))
		return true;
	cqe = describe(qp, packet);
	if (qp->steered)
		qp = hca->ops->steer(hca, qp, packet, &cqe);
	return qp == NULL || receive_on(hca, qp, packet, &cqe);
}

/* A shared queue's WQEs stay for the other QPs. */
bool
receive_flush(struct hca *hca, struct qp *qp)
{
	uint16_t posted = qp->srq == NULL ? posted_receives(qp) : 0;

	if (qp->srq != NULL && !qp->flushed && !FLAW(hca, qp, last_wqe))
		hca->ops->event(hca, &qp->object, IBV_EVENT_QP_LAST_WQE_REACHED);
	qp->flushed = true;
	if (posted > qp->rq.size)
		return false;
	for (uint16_t i = 0; i < posted; i++)
		cq_put_error(hca, qp, false, qp->rq.consumed++, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
	return posted != 0;
}
