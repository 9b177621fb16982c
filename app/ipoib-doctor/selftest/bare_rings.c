/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Posts to the rings of a bare pair and polls them, by hand or through verbs. */

#include <string.h>

#include <rte_atomic.h>
#include <rte_io.h>

#include "selftest/bare.h"

#define SEGMENT 16
#define MAX_WQE 1024
#define MAX_POINTERS 8
/* The low byte of a key only tells it from the earlier keys of its index, so this is nobody's. */
#define SPOIL_KEY 0x80

struct message
bare_message(const struct bare *bare, uint16_t id, uint16_t len)
{
	return (struct message){.data = bare->memory->noise + id * 7 % MAX_DATAGRAM,
				.len = len,
				.pointers = 1,
				.id = id};
}

static unsigned int
wqe_size(const struct bare *bare, const struct message *m)
{
	return sizeof(struct mlx5_wqe_ctrl_seg) + (bare->conf.rc ? 0 : sizeof(struct mlx5_wqe_av)) +
	       (m->head != 0 ? RTE_ALIGN_CEIL(sizeof(uint32_t) + m->head, SEGMENT) : 0) +
	       (m->head < m->len ? m->pointers * SEGMENT : 0);
}

unsigned int
bare_blocks(const struct bare *bare, const struct message *message)
{
	return RTE_ALIGN_CEIL(wqe_size(bare, message), MLX5_SEND_WQE_BB) / MLX5_SEND_WQE_BB;
}

/* Shares what is not inline among the pointers. Returns their number. */
static unsigned int
gather(const struct bare *bare, const struct message *m, struct ibv_sge *sges)
{
	unsigned int at = m->head, count = m->head < m->len ? m->pointers : 0;

	for (unsigned int i = 0; i < count; at += sges[i++].length)
		sges[i] = (struct ibv_sge){(uintptr_t)m->data + at, (m->len - at) / (count - i),
					   bare->mr->lkey ^ (m->bad_key ? SPOIL_KEY : 0)};
	return count;
}

/* As libmlx5's _mlx5_post_send(); an inline head before pointers as
 * uct_ud_mlx5_ep_inline_iov_post(). */
static uint64_t
write_wqe(struct bare *bare, const struct message *m)
{
	_Alignas(uint64_t) uint8_t wqe[MAX_WQE] = {0};
	uint8_t *at = wqe + sizeof(struct mlx5_wqe_ctrl_seg);
	struct bare_qp *qp = &bare->from;
	unsigned int mask = qp->rings.sq.wqe_cnt - 1;
	struct ibv_sge sges[MAX_POINTERS];
	unsigned int pointers = gather(bare, m, sges);

	mlx5dv_set_ctrl_seg((void *)wqe, qp->blocks, MLX5_OPCODE_SEND, 0, qp->qp->qp_num,
			    m->unsignalled ? 0 : MLX5_WQE_CTRL_CQ_UPDATE,
			    wqe_size(bare, m) / SEGMENT, 0, 0);
	if (!bare->conf.rc)
		at = mempcpy(at, &bare->dest.av, sizeof(bare->dest.av));
	if (m->head != 0) {
		*(rte_be32_t *)at = htobe32(m->head | MLX5_INLINE_SEG);
		memcpy(at + sizeof(uint32_t), m->data, m->head);
		at += RTE_ALIGN_CEIL(sizeof(uint32_t) + m->head, SEGMENT);
	}
	for (unsigned int i = 0; i < pointers; i++, at += SEGMENT)
		mlx5dv_set_data_seg((void *)at, sges[i].length, sges[i].lkey, sges[i].addr);
	qp->ids[qp->blocks & mask] = m->id;
	for (const uint8_t *block = wqe; block < at; block += MLX5_SEND_WQE_BB)
		memcpy((uint8_t *)qp->rings.sq.buf + (qp->blocks++ & mask) * MLX5_SEND_WQE_BB,
		       block, MLX5_SEND_WQE_BB);
	return *(uint64_t *)wqe;
}

static bool
post_send(struct bare *bare, const struct message *m)
{
	struct ibv_sge sges[MAX_POINTERS] = {{(uintptr_t)m->data, m->len, 0}};
	struct ibv_send_wr *bad,
		wr = {
			.wr_id = m->id,
			.sg_list = sges,
			.num_sge = gather(bare, m, sges) ?: 1,
			.opcode = IBV_WR_SEND,
			.send_flags = (m->unsignalled ? 0 : IBV_SEND_SIGNALED) |
				      (m->head != 0 ? IBV_SEND_INLINE : 0),
			.wr.ud = {bare->dest.ah, bare->dest.qpn, bare->trial->subject->qkey},
		};
	int error = ibv_post_send(bare->from.qp, &wr, &bad);

	return error == 0 || FAIL(bare->trial, "a send is refused: %s", strerror(error));
}

bool
bare_send(struct bare *bare, const struct message *messages, unsigned int count)
{
	struct bare_qp *qp = &bare->from;
	uint64_t doorbell = 0;

	for (unsigned int i = 0; i < count; i++) {
		if (qp->direct)
			doorbell = write_wqe(bare, &messages[i]);
		else if (!post_send(bare, &messages[i]))
			return false;
	}
	if (qp->direct) {
		rte_io_wmb();
		qp->rings.dbrec[MLX5_SND_DBR] = htobe32(qp->blocks);
		rte_wmb();
		rte_write64_relaxed(doorbell, qp->rings.bf.reg);
		rte_wmb();
	}
	return true;
}

static struct mlx5_wqe_srq_next_seg *
srq_wqe(const struct bare *bare, unsigned int index)
{
	return RTE_PTR_ADD(bare->list.buf, index * bare->list.stride);
}

/* As libmlx5's mlx5_free_srq_wqe(), but the last first, so that the list leaves the ring's order.
 */
static void
free_srq_wqes(struct bare *bare)
{
	for (uint32_t n = bare->taken; n != bare->freed; n--) {
		unsigned int index = bare->order[(n - 1) % BARE_SLOTS];

		srq_wqe(bare, bare->list.tail)->next_wqe_index = htobe16(index);
		bare->list.tail = index;
	}
	bare->freed = bare->taken;
}

static bool
post_receive(struct bare *bare)
{
	struct bare_qp *qp = &bare->to;
	bool by_list = qp->direct && bare->srq != NULL;
	unsigned int slot = by_list ? bare->list.head : bare->posted % BARE_SLOTS;
	struct ibv_sge sge = {(uintptr_t)bare->memory->slots[slot], BARE_SLOT_LEN, bare->mr->lkey};
	struct ibv_recv_wr *bad, wr = {.wr_id = slot, .sg_list = &sge, .num_sge = 1};
	struct mlx5_wqe_data_seg *entry;

	bare->order[bare->posted++ % BARE_SLOTS] = slot;
	if (!qp->direct)
		return (bare->srq != NULL ? ibv_post_srq_recv(bare->srq, &wr, &bad)
					  : ibv_post_recv(qp->qp, &wr, &bad)) == 0;
	if (by_list) {
		entry = (void *)(srq_wqe(bare, slot) + 1);
		bare->list.head = be16toh(srq_wqe(bare, slot)->next_wqe_index);
	} else {
		entry = RTE_PTR_ADD(qp->rings.rq.buf,
				    ((bare->posted - 1) & (qp->rings.rq.wqe_cnt - 1)) *
					    qp->rings.rq.stride);
	}
	mlx5dv_set_data_seg(entry, sge.length, sge.lkey, sge.addr);
	rte_io_wmb();
	*(by_list ? bare->list.dbrec : &qp->rings.dbrec[MLX5_RCV_DBR]) =
		htobe32(bare->posted & UINT16_MAX);
	return true;
}

bool
bare_expect(struct bare *bare, unsigned int count)
{
	if (bare->to.direct && bare->srq != NULL)
		free_srq_wqes(bare);
	while (bare->posted - bare->taken < count) {
		if (!post_receive(bare))
			return FAIL(bare->trial, "a receive is refused");
	}
	return true;
}

static bool
poll_ring(struct bare_cq *cq, struct completion *c)
{
	const struct mlx5_cqe64 *entries = cq->ring.buf;
	const volatile struct mlx5_cqe64 *next = &entries[cq->consumed & (cq->ring.cqe_cnt - 1)];
	uint8_t op_own = next->op_own, opcode = op_own >> 4;

	if (opcode == MLX5_CQE_INVALID ||
	    (op_own & MLX5_CQE_OWNER_MASK) != !!(cq->consumed & cq->ring.cqe_cnt))
		return false;
	rte_io_rmb();
	c->cqe = entries[cq->consumed++ & (cq->ring.cqe_cnt - 1)];
	rte_mb();
	*cq->ring.dbrec = htobe32(cq->consumed & 0xffffff);
	c->id = be16toh(c->cqe.wqe_counter);
	c->len = be32toh(c->cqe.byte_cnt);
	if (opcode != MLX5_CQE_REQ_ERR && opcode != MLX5_CQE_RESP_ERR)
		c->status = COMPLETED;
	else if (((struct mlx5_err_cqe *)&c->cqe)->syndrome == MLX5_CQE_SYNDROME_WR_FLUSH_ERR)
		c->status = FLUSHED;
	else
		c->status = FAILED;
	return true;
}

static bool
poll_verbs(struct bare_cq *cq, struct completion *c)
{
	struct ibv_wc wc;

	if (ibv_poll_cq(cq->verbs, 1, &wc) != 1)
		return false;
	c->id = wc.wr_id;
	c->len = wc.byte_len;
	c->status = wc.status == IBV_WC_SUCCESS	       ? COMPLETED
		    : wc.status == IBV_WC_WR_FLUSH_ERR ? FLUSHED
						       : FAILED;
	return true;
}

static bool
wait_for(struct bare_cq *cq, bool direct, struct completion *c, unsigned int wait_ms)
{
	uint64_t deadline = 0;
	unsigned int polls = 0;

	while (!(direct ? poll_ring(cq, c) : poll_verbs(cq, c))) {
		deadline = deadline ?: in_ms(wait_ms);
		if (wait_ms == 0 || now_ns() > deadline)
			return false;
		relax(&polls);
	}
	return true;
}

bool
bare_sent(struct bare *bare, struct completion *completion, unsigned int wait_ms)
{
	struct bare_qp *qp = &bare->from;

	if (!wait_for(&qp->send_cq, qp->direct, completion, wait_ms))
		return false;
	if (qp->direct)
		completion->id = qp->ids[completion->id & (qp->rings.sq.wqe_cnt - 1)];
	return true;
}

bool
bare_received(struct bare *bare, struct completion *completion, unsigned int wait_ms)
{
	unsigned int slot = bare->order[bare->taken % BARE_SLOTS];
	unsigned int grh = bare->conf.rc ? 0 : BARE_GRH_LEN;

	if (!wait_for(&bare->to.receive_cq, bare->to.direct, completion, wait_ms))
		return false;
	bare->taken++;
	/* A QP's own ring completes in order, so only an SRQ's index is read. */
	if ((!bare->to.direct || bare->srq != NULL) && completion->id != slot)
		completion->status = FAILED;
	completion->data = bare->memory->slots[slot] + grh;
	completion->len -= grh;
	return true;
}

bool
bare_arrives(struct bare *bare, const struct message *m, struct completion *c)
{
	const char *fault = NULL;

	if (!bare_received(bare, c, PATIENCE_MS))
		fault = "did not arrive";
	else if (c->status != COMPLETED)
		fault = "failed, or took another buffer than the next";
	else if (c->len != m->len || memcmp(c->data, m->data, m->len) != 0)
		fault = "is not in its buffer as it was sent";
	return fault == NULL || FAIL(bare->trial, "a message of %u bytes, %u of them inline, %s",
				     m->len, m->head, fault);
}

bool
bare_pass(struct bare *bare, struct message *messages, unsigned int count)
{
	const struct message *last = &messages[count - 1];
	struct completion c;

	for (unsigned int i = 0; i < count; i++)
		messages[i].unsignalled = &messages[i] != last;
	if (!bare_expect(bare, count) || !bare_send(bare, messages, count))
		return false;
	if (!bare_sent(bare, &c, PATIENCE_MS))
		return FAIL(bare->trial, "a send did not complete");
	if (c.status != COMPLETED || c.id != last->id)
		return FAIL(bare->trial,
			    "a send of %u bytes, %u of them inline, or one before it, %s",
			    last->len, last->head,
			    c.status != COMPLETED ? "failed" : "completed as another");
	for (unsigned int i = 0; i < count; i++) {
		if (!bare_arrives(bare, &messages[i], &c))
			return false;
	}
	return true;
}
