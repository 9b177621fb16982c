/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Send rings: set-up, the general WQE writers, completions and recovery. */

#include <stdlib.h>

#include "ring/sq.h"
#include "util/mbuf.h"

#define WC_BATCH 8

static int
init_direct(struct ipoib_sq *sq)
{
	struct mlx5dv_qp ring = {0};
	struct mlx5dv_obj obj = {.qp = {.in = sq->qp, .out = &ring}};
	int ret = mlx5dv_init_obj(&obj, MLX5DV_OBJ_QP);

	if (ret != 0)
		return -abs(ret);
	sq->wqes = ring.sq.buf;
	sq->blocks = ring.sq.wqe_cnt;
	sq->ctrl = (uint64_t)MLX5_OPCODE_SEND << 32 | sq->qp->qp_num << 8;
	sq->max_simple_blocks = ipoib_wqe_blocks(ipoib_wqe_head_units(sq->datagram) +
						 ipoib_wqe_inline_units(sq->max_inline));
	sq->dbrec = ring.dbrec;
	sq->bf = ring.bf.reg;
	sq->bf_size = ring.bf.size;
	return 0;
}

static int
init_verbs(struct ipoib_sq *sq)
{
	size_t count = sq->mask + 1;
	size_t stride = sq->max_sge * sizeof(struct ibv_sge) + RTE_ALIGN(sq->max_inline, 16);

	sq->wrs = calloc(count, sizeof(*sq->wrs) + stride);
	if (sq->wrs == NULL)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		sq->wrs[i].opcode = IBV_WR_SEND;
		sq->wrs[i].next = &sq->wrs[(i + 1) & sq->mask];
		sq->wrs[i].sg_list = RTE_PTR_ADD(&sq->wrs[count], i * stride);
	}
	return 0;
}

int
ipoib_sq_init(struct ipoib_sq *sq, const struct ipoib_hca *hca, struct ibv_qp *qp,
	      const struct ibv_qp_cap *cap, unsigned int depth, unsigned int max_inline)
{
	int ret = -ENOMEM;

	sq->qp = qp;
	sq->datagram = qp->qp_type == IBV_QPT_UD;
	sq->depth = depth;
	sq->mask = rte_align32pow2(depth) - 1;
	sq->max_inline = RTE_MIN(max_inline, cap->max_inline_data);
	sq->max_sge = RTE_MIN(cap->max_send_sge,
			      (uint32_t)(sq->datagram ? IPOIB_UD_MAX_SGE : IPOIB_RC_MAX_SGE));
	sq->elts = calloc(sq->mask + 1, 2 * sizeof(*sq->elts));
	sq->marks = calloc(sq->mask + 1, sizeof(*sq->marks));
	if (sq->elts != NULL && sq->marks != NULL)
		ret = hca->direct ? init_direct(sq) : init_verbs(sq);
	if (ret != 0)
		ipoib_sq_fini(sq);
	return ret;
}

static __rte_always_inline void
free_elts(struct ipoib_sq *sq, uint32_t until)
{
	uint32_t size = 2 * (sq->mask + 1);

	while (sq->elts_tail != until) {
		uint32_t index = sq->elts_tail & (size - 1);
		uint32_t n = RTE_MIN(until - sq->elts_tail, size - index);

		if (sq->elts_head - sq->elts_tail <= sq->nb_plain)
			rte_mempool_put_bulk(sq->plain_pool, (void **)&sq->elts[index], n);
		else
			ipoib_mbuf_free_bulk(&sq->elts[index], n, false);
		sq->elts_tail += n;
	}
}

void
ipoib_sq_fini(struct ipoib_sq *sq)
{
	if (sq->elts != NULL)
		free_elts(sq, sq->elts_head);
	free(sq->elts);
	free(sq->marks);
	free(sq->wrs);
	*sq = (struct ipoib_sq){.cq = sq->cq};
}

/* Forgets the WQEs in the ring, and keeps its mbufs. */
static void
forget_wqes(struct ipoib_sq *sq)
{
	sq->done = sq->posted;
	sq->rung = sq->posted;
	sq->marks_tail = sq->marks_head;
	sq->last_mark = (struct ipoib_sq_mark){sq->posted, sq->elts_tail};
	sq->failed = false;
}

static uint32_t
wqe_blocks_at(const struct ipoib_sq *sq, uint32_t index)
{
	const struct mlx5_wqe_ctrl_seg *ctrl = ipoib_sq_block(sq, index);

	return ipoib_wqe_blocks(rte_be_to_cpu_32(ctrl->qpn_ds) & IPOIB_WQE_MAX_UNITS);
}

/* The faulty WQE and those behind it. */
static unsigned int
count_failed(const struct ipoib_sq *sq)
{
	unsigned int n = 0;

	if (sq->wqes == NULL)
		return sq->posted - sq->first_error;
	for (uint16_t at = sq->first_error; at != (uint16_t)sq->pi && n < sq->depth; n++)
		at += wqe_blocks_at(sq, at);
	return n;
}

unsigned int
ipoib_sq_unsent(const struct ipoib_sq *sq)
{
	if (sq->failed)
		return count_failed(sq);
	return ipoib_sq_busy(sq) ? sq->posted - sq->done : 0;
}

unsigned int
ipoib_sq_reset(struct ipoib_sq *sq)
{
	unsigned int lost;

	ipoib_sq_reap(sq);
	lost = ipoib_sq_unsent(sq);
	free_elts(sq, sq->elts_head);
	forget_wqes(sq);
	sq->pi = 0;
	return lost;
}

/* Copies into the ring from a unit of the WQE being written; a WQE may wrap at any block. */
static void
write_units(const struct ipoib_sq *sq, uint32_t unit, const void *bytes, uint32_t len)
{
	uint32_t size = sq->blocks * IPOIB_WQE_BLOCK;
	uint32_t at = (sq->pi * IPOIB_WQE_BLOCK + unit * IPOIB_WQE_UNIT) & (size - 1);
	uint32_t first = RTE_MIN(len, size - at);

	memcpy(sq->wqes + at, bytes, first);
	if (first < len)
		memcpy(sq->wqes, RTE_PTR_ADD(bytes, first), len - first);
}

static void
add_direct(struct ipoib_sq *sq, const void *av, const void *data, uint32_t len)
{
	uint32_t head = ipoib_wqe_head_units(av != NULL);
	uint32_t units = head + (len + IPOIB_WQE_UNIT - 1) / IPOIB_WQE_UNIT;

	sq->last = ipoib_sq_block(sq, sq->pi);
	ipoib_store64(sq->last, rte_cpu_to_be_64(ipoib_sq_ctrl_word(sq) + units));
	ipoib_store64(RTE_PTR_ADD(sq->last, 8), 0);
	if (av != NULL)
		memcpy(sq->last + 1, av, sizeof(struct mlx5_wqe_av));
	write_units(sq, head, data, len);
	sq->pi += ipoib_wqe_blocks(units);
}

void
ipoib_sq_add_inline(struct ipoib_sq *sq, const union ipoib_av *av, const void *data, uint32_t len)
{
	uint8_t segment[IPOIB_WQE_MAX_UNITS * IPOIB_WQE_UNIT];

	if (sq->wqes == NULL) {
		memcpy(ipoib_sq_wr_inline(sq, ipoib_sq_wr(sq, sq->posted, av), len), data, len);
	} else {
		ipoib_store32(segment, rte_cpu_to_be_32(len | MLX5_INLINE_SEG));
		memcpy(segment + sizeof(struct mlx5_wqe_inl_data_seg), data, len);
		add_direct(sq, av, segment, sizeof(struct mlx5_wqe_inl_data_seg) + len);
	}
	sq->posted++;
}

void
ipoib_sq_add_gather(struct ipoib_sq *sq, const union ipoib_av *av, const struct ibv_sge *sges,
		    unsigned int nb_sges)
{
	struct mlx5_wqe_data_seg segments[IPOIB_RC_MAX_SGE];

	if (sq->wqes == NULL) {
		struct ibv_send_wr *wr = ipoib_sq_wr(sq, sq->posted, av);

		memcpy(wr->sg_list, sges, nb_sges * sizeof(*sges));
		wr->num_sge = nb_sges;
		wr->send_flags = 0;
	} else {
		for (unsigned int i = 0; i < nb_sges; i++)
			mlx5dv_set_data_seg(&segments[i], sges[i].length, sges[i].lkey,
					    sges[i].addr);
		add_direct(sq, av, segments, nb_sges * sizeof(segments[0]));
	}
	sq->posted++;
}

static __rte_noinline void
note_error(struct ipoib_sq *sq, uint32_t index, bool flushed)
{
	if (!sq->failed) {
		sq->failed = true;
		sq->only_flushed = flushed;
		sq->first_error = index;
	}
	sq->last_error = index;
}

void
ipoib_sq_post_verbs(struct ipoib_sq *sq)
{
	struct ibv_send_wr *last = &sq->wrs[(sq->posted - 1) & sq->mask];
	struct ibv_send_wr *next = last->next, *refused;

	last->next = NULL;
	if (unlikely(ibv_post_send(sq->qp, &sq->wrs[sq->rung & sq->mask], &refused) != 0))
		note_error(sq, sq->rung, true);
	last->next = next;
	sq->rung = sq->posted;
}

/* Both return the number of successful completions, each of which stands for one mark. */
static inline unsigned int
poll_direct(struct ipoib_sq *sq)
{
	const struct mlx5_cqe64 *cqe;
	unsigned int n = 0;

	for (; (cqe = ipoib_cq_peek(&sq->cq)) != NULL; ipoib_cq_advance(&sq->cq, 1)) {
		const struct mlx5_err_cqe *error = (const void *)cqe;

		if (likely(cqe->op_own >> 4 == MLX5_CQE_REQ))
			n++;
		else
			note_error(sq, rte_be_to_cpu_16(cqe->wqe_counter),
				   error->syndrome == MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
	}
	ipoib_cq_return(&sq->cq);
	return n;
}

static __rte_noinline unsigned int
poll_verbs(struct ipoib_sq *sq)
{
	struct ibv_wc wcs[WC_BATCH];
	unsigned int n = 0;
	int polled;

	do {
		polled = ibv_poll_cq(sq->cq.verbs, WC_BATCH, wcs);
		for (int i = 0; i < polled; i++) {
			if (likely(wcs[i].status == IBV_WC_SUCCESS))
				n++;
			else
				note_error(sq, wcs[i].wr_id, wcs[i].status == IBV_WC_WR_FLUSH_ERR);
		}
	} while (polled == WC_BATCH);
	return n;
}

void
ipoib_sq_reap(struct ipoib_sq *sq)
{
	unsigned int n = sq->cq.cqes != NULL ? poll_direct(sq) : poll_verbs(sq);
	const struct ipoib_sq_mark *mark;

	if (n == 0)
		return;
	sq->marks_tail += n;
	mark = &sq->marks[(sq->marks_tail - 1) & sq->mask];
	sq->done = mark->posted;
	free_elts(sq, mark->elts);
}

/* Each copy lands on blocks whose own WQEs are finished or already copied. */
static void
repeat_direct(struct ipoib_sq *sq, unsigned int n)
{
	uint32_t from = sq->first_error + wqe_blocks_at(sq, sq->first_error);
	uint8_t wqe[(IPOIB_WQE_MAX_UNITS + 1) * IPOIB_WQE_UNIT] = {0};

	for (; n > 0; n--, sq->posted++) {
		const struct mlx5_wqe_ctrl_seg *ctrl = ipoib_sq_block(sq, from);
		uint32_t units = rte_be_to_cpu_32(ctrl->qpn_ds) & IPOIB_WQE_MAX_UNITS;
		uint32_t head = ipoib_wqe_head_units(true);

		for (uint32_t i = 0; i < ipoib_wqe_blocks(units); i++)
			memcpy(wqe + i * IPOIB_WQE_BLOCK, ipoib_sq_block(sq, from++),
			       IPOIB_WQE_BLOCK);
		add_direct(sq, wqe + sizeof(*ctrl), wqe + head * IPOIB_WQE_UNIT,
			   (units - head) * IPOIB_WQE_UNIT);
	}
}

/* The requests are still there, so the counters only step back over them. */
static void
repeat_verbs(struct ipoib_sq *sq, unsigned int n)
{
	sq->rung -= n;
	sq->done -= n;
	sq->last_mark.posted -= n;
	for (uint32_t i = sq->rung; i != sq->posted; i++)
		sq->wrs[i & sq->mask].send_flags &= ~IBV_SEND_SIGNALED;
}

static bool
all_flushed(const struct ipoib_sq *sq)
{
	if (sq->wqes == NULL)
		return sq->last_error == sq->posted - 1;
	return (uint16_t)(sq->last_error + wqe_blocks_at(sq, sq->last_error)) == (uint16_t)sq->pi;
}

int
ipoib_sq_recover(struct ipoib_sq *sq)
{
	struct ibv_qp_init_attr created;
	struct ibv_qp_attr attr;
	unsigned int behind;
	int ret;

	ipoib_sq_reap(sq);
	if (sq->only_flushed)
		return -EIO;
	if (!all_flushed(sq))
		return -EAGAIN;
	/* The query also updates the state that the kernel starts a modification from. */
	ret = ibv_query_qp(sq->qp, &attr, IBV_QP_STATE, &created);
	if (ret != 0 || attr.qp_state != IBV_QPS_SQE)
		return -EIO;
	attr = (struct ibv_qp_attr){.qp_state = IBV_QPS_RTS};
	ret = ibv_modify_qp(sq->qp, &attr, IBV_QP_STATE);
	if (ret != 0)
		return -EIO;

	behind = count_failed(sq) - 1;
	if (behind == 0)
		free_elts(sq, sq->elts_head);
	forget_wqes(sq);
	if (sq->wqes != NULL)
		repeat_direct(sq, behind);
	else
		repeat_verbs(sq, behind);
	ipoib_sq_ring(sq);
	return 0;
}
