/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Reads a send WQE, checks it and turns it into a frame. */

#include <string.h>

#include "model.h"

#define SEGMENTS_PER_BLOCK (MLX5_SEND_WQE_BB / SEGMENT)
#define DS_MASK 0x3f
#define AV_GRH (1u << 30)
#define FIRST_MLID 0xc000
#define INLINE_HEADER_MASK 0x3ff

struct wqe {
	union {
		struct mlx5_wqe_ctrl_seg control;
		_Alignas(uint64_t) uint8_t bytes[MAX_SEND_WQE];
	};
	size_t size, at;
};

static const uint8_t *
block(const struct qp *qp, uint16_t index)
{
	return qp->sq.ring + (size_t)(index & (qp->sq.size - 1)) * MLX5_SEND_WQE_BB;
}

static unsigned int
segments(const void *control)
{
	return be32toh(((const struct mlx5_wqe_ctrl_seg *)control)->qpn_ds) & DS_MASK;
}

/* At least one, and no more than have been posted. */
unsigned int
wqe_blocks(const struct qp *qp, uint16_t index)
{
	unsigned int blocks =
		(segments(block(qp, index)) + SEGMENTS_PER_BLOCK - 1) / SEGMENTS_PER_BLOCK;
	uint16_t posted = qp->sq.posted - index;

	if (blocks == 0)
		return 1;
	return blocks < posted ? blocks : posted;
}

static uint8_t
reject(struct hca *hca, const struct qp *qp, uint8_t syndrome, const char *fault)
{
	diagnose(hca->adapter, "QP 0x%x: send WQE %u: %s", qp->number, qp->sq.next, fault);
	return syndrome;
}

static const char *
check_control(const struct qp *qp, const struct wqe *wqe, unsigned int blocks)
{
	uint32_t first = be32toh(wqe->control.opmod_idx_opcode);
	uint8_t opcode = first & 0xff;
	size_t least = SEGMENT + (qp_is_ud(qp) ? sizeof(struct mlx5_wqe_av) : 0);

	if ((uint16_t)(first >> 8) != qp->sq.next)
		return "its index is not its place in the queue";
	if (be32toh(wqe->control.qpn_ds) >> 8 != qp->number)
		return "it names another QP";
	if (wqe->size > blocks * MLX5_SEND_WQE_BB)
		return "the doorbell record ends inside it";
	if (opcode == MLX5_OPCODE_UMR && qp->kernel)
		return NULL;
	if (first >> 24 != 0 || wqe->control.signature != 0 ||
	    wqe->control.dci_stream_channel_id != 0)
		return "reserved bytes of its control segment are not zero";
	if (opcode == MLX5_OPCODE_NOP)
		return wqe->size < SEGMENT ? "its size is zero" : NULL;
	if (opcode != MLX5_OPCODE_SEND && opcode != MLX5_OPCODE_SEND_IMM &&
	    !(opcode == MLX5_OPCODE_TSO && qp->offloads))
		return "the model has only the opcodes SEND, SEND_IMM and NOP";
	return wqe->size < least ? "it is too short for its headers" : NULL;
}

static void
set_grh(const struct hca *hca, struct iblab_frame *frame, const uint8_t *dgid,
	uint32_t traffic_class, uint32_t flow_label, uint8_t hop_limit)
{
	frame->flags |= IBLAB_FLAG_GRH;
	frame->grh.version_class_flow =
		htobe32(6u << 28 | traffic_class << 20 | (flow_label & 0xfffff));
	frame->grh.hop_limit = hop_limit;
	memcpy(frame->grh.sgid, hca->adapter->port.gid, sizeof(frame->grh.sgid));
	memcpy(frame->grh.dgid, dgid, sizeof(frame->grh.dgid));
}

static const struct qp *
owner(const struct qp *qp)
{
	return qp->underlay != NULL ? qp->underlay : qp;
}

/* An address handle never passes through the kernel, so this is its first check. */
static const char *
address_datagram(struct hca *hca, const struct qp *qp, struct wqe *wqe, struct iblab_frame *frame)
{
	const struct mlx5_wqe_av *av = (const void *)(wqe->bytes + wqe->at);
	uint32_t grh = be32toh(av->grh_gid_fl), dqpn = be32toh(av->dqp_dct);

	wqe->at += sizeof(*av);
	if (!(dqpn & MLX5_EXTENDED_UD_AV))
		return "its address vector is not of the extended kind";
	if ((grh & AV_GRH) && (grh >> 20 & 0xff) != 0)
		return "the port has no GID at its source GID index";
	if (!(grh & AV_GRH) && hca->adapter->kind == IBLAB_KIND_VIRTUAL)
		return "a virtual function needs a GRH";
	frame->type = IBLAB_FRAME_UD;
	frame->dlid = av->rlid;
	frame->sl = av->stat_rate_sl & 15;
	frame->dqpn = htobe32(dqpn & 0xffffff);
	/* The top bit stands for the QP's own Q_Key. */
	frame->qkey = be32toh(av->key.qkey.qkey) >> 31 ? htobe32(owner(qp)->attr.qkey)
						       : av->key.qkey.qkey;
	if (grh & AV_GRH)
		set_grh(hca, frame, av->rgid, av->tclass, grh, av->hop_limit);
	/* The adapter sends these without complaint, and nobody receives them. */
	if (av->rlid == 0)
		reject(hca, qp, 0, "its destination LID is 0");
	else if (be16toh(av->rlid) >= FIRST_MLID && (!(grh & AV_GRH) || av->rgid[0] != 0xff ||
						     (dqpn & 0xffffff) != IBLAB_MULTICAST_QPN))
		reject(hca, qp, 0, "multicast needs a GRH, an MGID and the QPN 0xffffff");
	return NULL;
}

static void
address_message(const struct hca *hca, const struct qp *qp, struct iblab_frame *frame)
{
	const struct ib_uverbs_qp_dest *to = &qp->attr.dest;

	frame->type = IBLAB_FRAME_RC;
	frame->code = qp->attr.path_mtu;
	frame->dlid = htobe16(to->dlid);
	frame->sl = to->sl & 15;
	frame->dqpn = htobe32(qp->attr.dest_qp_num);
	if (to->is_global)
		set_grh(hca, frame, to->dgid, to->traffic_class, to->flow_label, to->hop_limit);
}

static uint8_t
gather(struct hca *hca, const struct qp *qp, struct wqe *wqe, uint8_t *payload, size_t limit,
       size_t *length)
{
	unsigned int pointers = 0;

	while (wqe->at < wqe->size) {
		const struct mlx5_wqe_data_seg *segment = (const void *)(wqe->bytes + wqe->at);
		uint32_t count = be32toh(segment->byte_count);
		bool is_inline = count & MLX5_INLINE_SEG;
		const uint8_t *from = wqe->bytes + wqe->at + sizeof(segment->byte_count);

		if (count == 0)
			return reject(hca, qp, MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR,
				      "a segment's length is 0, which means 2 GiB");
		count &= ~MLX5_INLINE_SEG;
		if (count > limit - *length)
			return reject(hca, qp, MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR,
				      qp_is_ud(qp) ? "it is longer than the MTU"
						   : "it is too long");
		wqe->at += is_inline ? (sizeof(count) + count + SEGMENT - 1) & -SEGMENT : SEGMENT;
		if (wqe->at > wqe->size)
			return reject(hca, qp, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR,
				      "its inline data runs past its end");
		if (is_inline) {
			QP_ADD(qp, inline_bytes, count);
			if (FLAW(hca, qp, long_inline) && count > 512)
				count = 512;
			dma_copy(payload + *length, from, count);
		} else if (++pointers > MAX_SEND_ENTRIES) {
			return reject(hca, qp, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR,
				      "it has more than 30 gather entries");
		} else {
			struct dma dma = {qp->pd, be32toh(segment->lkey), be64toh(segment->addr),
					  count, false};

			QP_COUNT(qp, payload_reads);
			if (!qp_dma(hca, qp, &dma, payload + *length))
				return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
		}
		*length += count;
		if (is_inline ? FLAW(hca, qp, inline_head) : FLAW(hca, qp, gather) && pointers == 4)
			break;
	}
	return 0;
}

/* After the address vector come 16 bytes of padding, and an Ethernet segment with the headers. */
static uint8_t
transmit_offloaded(struct hca *hca, struct qp *qp, struct wqe *wqe, struct iblab_frame *frame,
		   bool segmented)
{
	static uint8_t message[IBLAB_MAX_MESSAGE]; /* the one front with offloads has one thread */
	struct mlx5_wqe_eth_seg *asked = (void *)(wqe->bytes + wqe->at + SEGMENT);
	size_t start = wqe->at + SEGMENT + offsetof(struct mlx5_wqe_eth_seg, inline_hdr_start);
	size_t length = start <= wqe->size ? be16toh(asked->inline_hdr_sz) & INLINE_HEADER_MASK : 0;
	const char *fault;
	uint8_t syndrome;

	wqe->at = (start + length + SEGMENT - 1) & -SEGMENT;
	if (wqe->at > wqe->size)
		return reject(hca, qp, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR,
			      "its Ethernet segment runs past its end");
	memcpy(message, wqe->bytes + start, length);
	syndrome =
		gather(hca, qp, wqe, message, segmented ? IBLAB_MAX_MESSAGE : IBLAB_MTU, &length);
	if (syndrome != 0)
		return syndrome;
	if (!segmented)
		asked->mss = 0;
	fault = offload_send(hca, qp, frame, asked, message, length);
	return fault != NULL ? reject(hca, qp, MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR, fault) : 0;
}

static uint8_t
transmit(struct hca *hca, struct qp *qp, struct wqe *wqe, struct sent *sent)
{
	size_t limit = qp_is_ud(qp) ? IBLAB_MTU : IBLAB_MAX_MESSAGE, length = 0;
	struct iblab_frame frame = {
		.pkey = hca->adapter->port.pkeys[owner(qp)->attr.pkey_index],
		.sqpn = htobe32(qp->source_qpn != 0 ? qp->source_qpn : owner(qp)->number),
		.psn = htobe32(qp->sq.psn)};
	uint8_t *payload = stream_reserve(&hca->stream, limit), syndrome;
	const char *fault = payload == NULL ? "the model is out of memory" : NULL;

	if (!qp_is_ud(qp))
		address_message(hca, qp, &frame);
	else if (fault == NULL)
		fault = address_datagram(hca, qp, wqe, &frame);
	if (fault != NULL)
		return reject(hca, qp, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR, fault);
	if (qp->offloads)
		return transmit_offloaded(hca, qp, wqe, &frame, sent->opcode == MLX5_OPCODE_TSO);
	syndrome = gather(hca, qp, wqe, payload, limit, &length);
	if (syndrome != 0)
		return syndrome;
	if (sent->opcode == MLX5_OPCODE_SEND_IMM) {
		frame.flags |= IBLAB_FLAG_IMMEDIATE;
		frame.imm = wqe->control.imm;
	}
	if (wqe->control.fm_ce_se & MLX5_WQE_CTRL_SOLICITED)
		frame.flags |= IBLAB_FLAG_SOLICITED;
	stream_commit(&hca->stream, &frame, length);
	qp->sq.psn =
		(qp->sq.psn + (qp_is_ud(qp) ? 1 : packet_count(length, frame.code))) & PSN_MASK;
	if (qp->source_qpn == GSI_QPN)
		return 0;
	QP_COUNT(qp, tx_packets);
	QP_ADD(qp, tx_rc, !qp_is_ud(qp));
	QP_ADD(qp, tx_bytes, length);
	return 0;
}

uint8_t
wqe_execute(struct hca *hca, struct qp *qp, struct sent *sent)
{
	unsigned int blocks = wqe_blocks(qp, qp->sq.next);
	uint8_t syndrome = 0;
	const char *fault;
	struct wqe wqe;

	/* A WQE may wrap at any block boundary. */
	dma_copy(wqe.bytes, block(qp, qp->sq.next), MLX5_SEND_WQE_BB);
	for (unsigned int i = 1; i < blocks; i++)
		dma_copy(wqe.bytes + i * MLX5_SEND_WQE_BB, block(qp, qp->sq.next + i),
			 MLX5_SEND_WQE_BB);
	for (unsigned int i = qp->sq.size - (qp->sq.next & (qp->sq.size - 1));
	     i < blocks && FLAW(hca, qp, ring_end); i++)
		memset(wqe.bytes + i * MLX5_SEND_WQE_BB, 0, MLX5_SEND_WQE_BB);
	wqe.size = segments(&wqe.control) * SEGMENT;
	wqe.at = sizeof(wqe.control);
	*sent = (struct sent){.first_psn = qp->sq.psn,
			      .blocks = blocks,
			      .opcode = be32toh(wqe.control.opmod_idx_opcode) & 0xff,
			      .signalled = wqe.control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE};
	QP_COUNT(qp, send_wqes);
	QP_ADD(qp, send_blocks, blocks);
	fault = check_control(qp, &wqe, blocks);
	if (fault != NULL)
		return reject(hca, qp, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR, fault);
	if (sent->opcode == MLX5_OPCODE_UMR)
		syndrome = hca->ops->umr(hca, qp, wqe.bytes, wqe.size);
	else if (sent->opcode != MLX5_OPCODE_NOP)
		syndrome = transmit(hca, qp, &wqe, sent);
	sent->last_psn = (qp->sq.psn - 1) & PSN_MASK;
	return syndrome;
}
