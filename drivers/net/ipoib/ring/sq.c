/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Send rings: set-up, the ring's end, completions and recovery. */

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include <rte_malloc.h>

#include "ring/sq.h"
#include "util/clock.h"

#define WC_BATCH 8
#define MAX_UNITS 63u
#define MAX_WQE_SIZE (MAX_UNITS * IPOIB_WQE_UNIT)
#define UD_ADDRESSED (sizeof(struct mlx5_wqe_ctrl_seg) + sizeof(struct mlx5_wqe_av))
#define CTRL_INDEX_MASK (UINT64_C(0xffffff) << IPOIB_WQE_INDEX_SHIFT)

/* How long a halt waits for a completion that must come, and for one that may. */
#define HALT_WAIT_MS 50
#define HALT_PAUSE_US 200

static_assert(UD_ADDRESSED + sizeof(struct mlx5_wqe_inl_data_seg) + IPOIB_SQ_MAX_HEAD +
			      IPOIB_WQE_UNIT ==
		      UD_ADDRESSED + IPOIB_UD_MAX_SGE * IPOIB_WQE_UNIT,
	      "the longest head and one pointer fill a UD WQE");

/* libmlx5's mlx5_calc_sq_size() holds the ring's blocks, a power of two, against max_qp_wr. */
unsigned int
ipoib_sq_max_depth(const struct ipoib_hca *hca, unsigned int max_inline)
{
	size_t data = RTE_MAX(IPOIB_UD_MAX_SGE * IPOIB_WQE_UNIT,
			      sizeof(struct mlx5_wqe_inl_data_seg) + max_inline);

	return rte_align32prevpow2(hca->attr.max_qp_wr /
				   howmany(UD_ADDRESSED + data, IPOIB_WQE_BLOCK));
}

static int
allocate(struct ipoib_sq *sq, unsigned int depth, size_t extra)
{
	size_t count = rte_align32pow2(depth);

	sq->depth = depth;
	sq->mask = count - 1;
	sq->elts = rte_zmalloc(
		NULL,
		count * (sizeof(*sq->elts) + sizeof(*sq->marks) + sizeof(*sq->partial)) + extra, 0);
	if (sq->elts == NULL)
		return -ENOMEM;
	sq->marks = (void *)&sq->elts[count];
	sq->partial = (void *)&sq->marks[count];
	sq->scratch = (void *)&sq->partial[count];
	return 0;
}

int
ipoib_sq_init_direct(struct ipoib_sq *sq, const struct mlx5dv_qp *ring, uint32_t qpn,
		     unsigned int depth, unsigned int max_sge)
{
	const size_t fixed = sq->datagram ? UD_ADDRESSED : sizeof(struct mlx5_wqe_ctrl_seg);
	const size_t count = sizeof(struct mlx5_wqe_inl_data_seg);
	/* As libmlx5's mlx5_calc_send_wqe() sizes the WQEs of this QP. */
	const size_t size = RTE_ALIGN_CEIL(
		fixed + RTE_MAX((size_t)max_sge * IPOIB_WQE_UNIT, count + sq->max_inline),
		IPOIB_WQE_BLOCK);
	const size_t pointers = sq->datagram ? 1 : IPOIB_RC_MIN_POINTERS;

	if (size * depth > (size_t)ring->sq.wqe_cnt * IPOIB_WQE_BLOCK)
		return -ENOTSUP;
	sq->max_size = RTE_MIN(size, (size_t)MAX_WQE_SIZE);
	sq->max_inline = RTE_MIN(sq->max_inline, sq->max_size - fixed - count);
	sq->max_head = RTE_MIN(size - fixed - count - pointers * IPOIB_WQE_UNIT,
			       (size_t)IPOIB_SQ_MAX_HEAD);
	sq->wqes = ring->sq.buf;
	sq->blocks = ring->sq.wqe_cnt;
	sq->ctrl = (uint64_t)MLX5_OPCODE_SEND << 32 | qpn << 8;
	sq->dbrec = ring->dbrec;
	sq->doorbell.reg = sq->doorbell.in_primary = ring->bf.reg;
	sq->doorbell.flip = (uintptr_t)ring->bf.reg ^ ((uintptr_t)ring->bf.reg + ring->bf.size);
	sq->doorbell.mappings = IPOIB_PRIMARY;
	sq->doorbell.mmap_offset = ring->uar_mmap_offset;
	return allocate(sq, depth, size);
}

static int
map_ring(struct ipoib_sq *sq, unsigned int depth, unsigned int max_sge)
{
	struct mlx5dv_qp ring = {.comp_mask = MLX5DV_QP_MASK_UAR_MMAP_OFFSET};
	struct mlx5dv_obj obj = {.qp = {.in = sq->qp, .out = &ring}};
	int ret = mlx5dv_init_obj(&obj, MLX5DV_OBJ_QP);

	return ret != 0 ? -abs(ret)
			: ipoib_sq_init_direct(sq, &ring, sq->qp->qp_num, depth, max_sge);
}

/* The heads get pages of their own, since registering keeps whole pages from a forked child. */
static int
init_verbs(struct ipoib_sq *sq, struct ibv_pd *pd, unsigned int depth, unsigned int max_sge)
{
	size_t count = rte_align32pow2(depth), page = sysconf(_SC_PAGESIZE);
	size_t head = RTE_CACHE_LINE_ROUNDUP(RTE_MAX(sq->max_inline, IPOIB_SQ_MAX_HEAD));
	uint8_t *heads = aligned_alloc(page, RTE_ALIGN_CEIL(count * head, page));
	struct ibv_sge *sges;

	sq->max_size = max_sge * sizeof(*sges);
	sq->max_head = IPOIB_SQ_MAX_HEAD;
	sq->wrs = calloc(count, sizeof(*sq->wrs) + sq->max_size);
	sq->heads = heads != NULL && sq->wrs != NULL ? ipoib_reg_mr(pd, heads, count * head, false)
						     : NULL;
	if (sq->heads == NULL) {
		int ret = ipoib_errno();

		free(heads);
		return ret;
	}
	sges = (struct ibv_sge *)&sq->wrs[count];
	for (size_t i = 0; i < count; i++, sges += max_sge) {
		sq->wrs[i].opcode = IBV_WR_SEND;
		sq->wrs[i].next = &sq->wrs[(i + 1) % count];
		sq->wrs[i].sg_list = sges;
		*sges = (struct ibv_sge){(uintptr_t)heads + i * head, 0, sq->heads->lkey};
	}
	return allocate(sq, depth, 0);
}

int
ipoib_sq_init(struct ipoib_sq *sq, const struct ipoib_hca *hca, struct ibv_qp *qp,
	      const struct ibv_qp_cap *cap, unsigned int depth, unsigned int max_inline)
{
	const bool datagram = qp->qp_type == IBV_QPT_UD;
	const unsigned int max_sge = RTE_MIN(
		cap->max_send_sge, (uint32_t)(datagram ? IPOIB_UD_MAX_SGE : IPOIB_RC_MAX_SGE));
	int ret;

	sq->qp = qp;
	sq->doorbell.hca = hca;
	sq->datagram = datagram;
	sq->max_inline = RTE_MIN(max_inline, cap->max_inline_data);
	ret = hca->direct ? map_ring(sq, depth, max_sge) : init_verbs(sq, hca->pd, depth, max_sge);
	if (ret != 0)
		ipoib_sq_fini(sq);
	return ret;
}

void
ipoib_sq_fini(struct ipoib_sq *sq)
{
	RTE_ASSERT(sq->nb_bounces == 0);
	if (sq->heads != NULL) {
		void *heads = sq->heads->addr;

		ibv_dereg_mr(sq->heads);
		free(heads);
	}
	rte_free(sq->elts);
	free(sq->wrs);
	*sq = (struct ipoib_sq){.cq = sq->cq};
}

static void *
block_at(const struct ipoib_sq *sq, uint32_t index)
{
	return sq->wqes + (size_t)(index & (sq->blocks - 1)) * IPOIB_WQE_BLOCK;
}

static void
grant(struct ipoib_sq *sq, uint32_t credit)
{
	sq->granted = ipoib_sq_posted(sq) + credit;
	sq->credit = credit;
}

/* A WQE may wrap at any block (libmlx5's set_data_inl_seg()). */
void
ipoib_sq_leave_scratch(struct ipoib_sq *sq)
{
	uint32_t blocks = (sq->wqe - sq->scratch) / IPOIB_WQE_BLOCK;
	uint32_t first = ipoib_sq_next_block(sq) - blocks;

	for (uint32_t i = 0; i < blocks; i++)
		memcpy(block_at(sq, first + i), sq->scratch + i * IPOIB_WQE_BLOCK, IPOIB_WQE_BLOCK);
	if (blocks > 0)
		sq->last = block_at(sq, first);
	sq->wrapping = false;
	grant(sq, 0);
}

static void
set_next_block(struct ipoib_sq *sq, uint16_t index)
{
	sq->ctrl = (sq->ctrl & ~CTRL_INDEX_MASK) | (uint64_t)index << IPOIB_WQE_INDEX_SHIFT;
}

/* Credit never reaches past the ring's end, so a writer need not look out for it. */
bool
ipoib_sq_renew_credit(struct ipoib_sq *sq)
{
	uint32_t credit = sq->failed ? 0 : sq->depth - (ipoib_sq_posted(sq) - sq->done);

	RTE_ASSERT(sq->credit == 0 && credit <= sq->depth);
	if (sq->wrapping)
		ipoib_sq_leave_scratch(sq);
	if (IPOIB_DIRECT(sq) && credit > 0) {
		uint16_t index = ipoib_sq_next_block(sq);
		uint32_t fit = (sq->blocks - (index & (sq->blocks - 1))) /
			       howmany(sq->max_size, IPOIB_WQE_BLOCK);

		/* Drops what the index has carried into the byte above it. */
		set_next_block(sq, index);
		sq->wrapping = fit == 0;
		sq->wqe = sq->wrapping ? sq->scratch : block_at(sq, index);
		credit = sq->wrapping ? 1 : RTE_MIN(credit, fit);
	}
	grant(sq, credit);
	return credit > 0;
}

void
ipoib_sq_keep_bounce(struct ipoib_sq *sq, struct rte_mbuf *m)
{
	m->hash.usr = ipoib_sq_posted(sq);
	*(sq->nb_bounces++ == 0 ? &sq->first_bounce : &sq->last_bounce->next) = m;
	sq->last_bounce = m;
	sq->signal_at = ipoib_sq_posted(sq);
}

static void
complete(struct ipoib_sq *sq, struct ipoib_sq_mark mark)
{
	RTE_ASSERT(mark.posted - sq->done <= ipoib_sq_posted(sq) - sq->done);
	RTE_ASSERT(mark.elts - sq->elts_done <= sq->elts_head - sq->elts_done);
	sq->done = mark.posted;
	sq->elts_done = mark.elts;
	for (; sq->nb_bounces > 0 && (int32_t)(sq->done - sq->first_bounce->hash.usr) > 0;
	     sq->nb_bounces--) {
		struct rte_mbuf *m = sq->first_bounce;

		sq->first_bounce = m->next;
		m->next = NULL;
		rte_mbuf_raw_free(m);
	}
}

static __rte_noinline void
note_error(struct ipoib_sq *sq, uint32_t index, bool flushed)
{
	if (!sq->failed) {
		sq->failed = true;
		sq->only_flushed = flushed;
		sq->first_error = index;
		grant(sq, 0);
	}
	sq->last_error = index;
}

/* The WQEs of a ring that cannot be rung count as lost when its QP is reset. */
bool
ipoib_sq_locate_doorbell(struct ipoib_sq *sq)
{
	if (ipoib_doorbell_locate(&sq->doorbell))
		return true;
	note_error(sq, ipoib_sq_next_block(sq), true);
	return false;
}

void
ipoib_sq_post_verbs(struct ipoib_sq *sq, bool signal)
{
	struct ibv_send_wr *last = &sq->wrs[(ipoib_sq_posted(sq) - 1) & sq->mask];
	struct ibv_send_wr *next = last->next, *refused;

	last->next = NULL;
	last->send_flags |= signal ? IBV_SEND_SIGNALED : 0;
	if (unlikely(ibv_post_send(sq->qp, &sq->wrs[sq->rung & sq->mask], &refused) != 0))
		note_error(sq, sq->rung, true);
	last->next = next;
	sq->rung = ipoib_sq_posted(sq);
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
ipoib_sq_poll(struct ipoib_sq *sq)
{
	unsigned int n = IPOIB_DIRECT(sq) ? poll_direct(sq) : poll_verbs(sq);

	/* A halt has written off the marks of what completes after it. */
	if (n == 0 || unlikely(!ipoib_sq_busy(sq)))
		return;
	RTE_ASSERT(n <= sq->marks_head - sq->marks_tail);
	sq->marks_tail += n;
	complete(sq, sq->marks[(sq->marks_tail - 1) & sq->mask]);
}

static uint32_t
units_at(const struct ipoib_sq *sq, uint32_t index)
{
	const struct mlx5_wqe_ctrl_seg *ctrl = block_at(sq, index);

	return rte_be_to_cpu_32(ctrl->qpn_ds) & MAX_UNITS;
}

static uint16_t
block_after(const struct ipoib_sq *sq, uint32_t index)
{
	return index + howmany(units_at(sq, index) * IPOIB_WQE_UNIT, IPOIB_WQE_BLOCK);
}

/* The faulty WQE and those behind it. */
static uint32_t
count_failed(const struct ipoib_sq *sq)
{
	uint32_t n = 0, open = ipoib_sq_posted(sq) - sq->done;

	if (!IPOIB_DIRECT(sq))
		return RTE_MIN(ipoib_sq_posted(sq) - sq->first_error, open);
	for (uint16_t at = sq->first_error; at != ipoib_sq_next_block(sq) && n < open; n++)
		at = block_after(sq, at);
	return n;
}

static struct ipoib_sq_loss
loss_of(const struct ipoib_sq *sq, uint32_t first, uint32_t wqes)
{
	struct ipoib_sq_loss loss = {.wqes = wqes};

	for (uint32_t i = first; i != first + wqes; i++)
		loss.packets += sq->partial[i & sq->mask] != i + 1;
	return loss;
}

/* Forgets the marks, and takes all WQEs but the last few for complete. */
static void
write_off(struct ipoib_sq *sq, uint32_t but)
{
	/* Those have at most one mbuf each. More must not stay, since credit counts only WQEs. */
	const uint32_t kept = RTE_MIN(but, sq->elts_head - sq->elts_done);

	complete(sq, (struct ipoib_sq_mark){ipoib_sq_posted(sq) - but, sq->elts_head - kept});
	sq->marks_tail = sq->marks_head;
	sq->rung = sq->signal_at = sq->done;
	sq->marked_elts = sq->elts_done;
}

/* A QP in error completes each WQE that it has not sent, so the first of those tells the loss. */
struct ipoib_sq_loss
ipoib_sq_halt(struct ipoib_sq *sq)
{
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};
	uint64_t deadline = ipoib_now() + HALT_WAIT_MS;
	uint32_t lost;

	RTE_ASSERT(sq->rung == ipoib_sq_posted(sq));
	ipoib_sq_poll(sq);
	if (sq->done != sq->rung && ibv_modify_qp(sq->qp, &attr, IBV_QP_STATE) == 0) {
		do {
			usleep(HALT_PAUSE_US);
			ipoib_sq_poll(sq);
		} while (!sq->failed && ipoib_sq_busy(sq) && ipoib_now() < deadline);
	}
	lost = sq->failed ? count_failed(sq) : ipoib_sq_busy(sq) ? sq->rung - sq->done : 0;
	write_off(sq, 0);
	note_error(sq, 0, true);
	sq->only_flushed = true;
	return loss_of(sq, sq->done - lost, lost);
}

void
ipoib_sq_salvage(struct ipoib_sq *sq)
{
	ipoib_cq_seek(&sq->cq, sq->cq.ci);
	sq->elts_head = sq->elts_done = sq->marked_elts;
	sq->granted = sq->done = sq->rung;
	sq->credit = 0;
	sq->marks_tail = sq->marks_head;
	sq->nb_bounces = 0;
	sq->doorbell.mappings = 0;
	sq->failed = sq->only_flushed = true;
}

void
ipoib_sq_rewind(struct ipoib_sq *sq)
{
	RTE_ASSERT(sq->credit == 0 && sq->done == sq->granted);
	ipoib_cq_purge(&sq->cq);
	set_next_block(sq, 0);
	sq->wrapping = false;
	sq->failed = false;
}

/* Each copy lands on blocks whose own WQEs are finished or already copied. */
static void
repeat_direct(struct ipoib_sq *sq, uint32_t n)
{
	uint16_t from = block_after(sq, sq->first_error);

	sq->granted -= n;
	for (; n > 0 && ipoib_sq_has_room(sq); n--) {
		const struct ipoib_wqe wqe = {sq->wqe, units_at(sq, from) * IPOIB_WQE_UNIT};

		for (size_t at = 0; at < wqe.size; at += IPOIB_WQE_BLOCK)
			memmove(wqe.start + at, block_at(sq, from++), IPOIB_WQE_BLOCK);
		ipoib_sq_end(sq, &wqe);
	}
}

static bool
all_flushed(const struct ipoib_sq *sq)
{
	if (!IPOIB_DIRECT(sq))
		return sq->last_error == ipoib_sq_posted(sq) - 1;
	return block_after(sq, sq->last_error) == ipoib_sq_next_block(sq);
}

int
ipoib_sq_recover(struct ipoib_sq *sq, struct ipoib_sq_loss *loss)
{
	struct ibv_qp_init_attr created;
	struct ibv_qp_attr attr;
	uint32_t behind;

	ipoib_sq_poll(sq);
	if (sq->only_flushed)
		return -EIO;
	if (!all_flushed(sq))
		return -EAGAIN;
	/* The query also updates the state that the kernel starts a modification from. */
	if (ibv_query_qp(sq->qp, &attr, IBV_QP_STATE, &created) != 0 ||
	    attr.qp_state != IBV_QPS_SQE)
		return -EIO;
	attr = (struct ibv_qp_attr){.qp_state = IBV_QPS_RTS};
	if (ibv_modify_qp(sq->qp, &attr, IBV_QP_STATE) != 0)
		return -EIO;

	behind = count_failed(sq) - 1;
	write_off(sq, behind);
	*loss = loss_of(sq, sq->done - 1, 1);
	sq->failed = false;
	if (IPOIB_DIRECT(sq))
		repeat_direct(sq, behind);
	/* The requests are still there. */
	for (uint32_t i = 0; !IPOIB_DIRECT(sq) && i < behind; i++)
		sq->wrs[(sq->done + i) & sq->mask].send_flags &= ~IBV_SEND_SIGNALED;
	ipoib_sq_ring(sq);
	return 0;
}
