/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * A send ring: the send queue of a UD or RC QP, its CQ, and the mbufs that the adapter may still
 * read. Used inside its Tx queue's gate.
 *
 * The ring has room for "depth" WQEs of the largest size, so counting WQEs is enough.
 */

#ifndef IPOIB_RING_SQ_H
#define IPOIB_RING_SQ_H

#include <rte_mbuf.h>

#include "ring/cq.h"

#define IPOIB_UD_MAX_SGE 8
#define IPOIB_RC_MAX_SGE 30

/* WQE sizes count units of 16 bytes, in blocks of four. */
#define IPOIB_WQE_UNIT 16u
#define IPOIB_WQE_BLOCK ((uint32_t)MLX5_SEND_WQE_BB)
#define IPOIB_WQE_MAX_UNITS 63u
#define IPOIB_WQE_INDEX_SHIFT 40

/* The ring's counters just after a WQE that asks for a completion. */
struct ipoib_sq_mark {
	uint32_t posted;
	uint32_t elts;
};

struct ipoib_sq {
	uint32_t posted; /* WQEs written. */
	uint32_t rung;	 /* Of them, given to the adapter. */
	uint32_t done;	 /* Of them, known to be complete. */
	uint32_t depth;
	uint32_t mask; /* Of marks and wrs; elts is twice as long. */
	uint16_t max_inline;
	uint8_t max_sge;
	bool datagram;

	struct rte_mbuf **elts;
	uint32_t elts_head;
	uint32_t elts_tail;
	/* So many of the latest elts are plain mbufs of this pool, and go back to it unread. */
	uint64_t nb_plain;
	struct rte_mempool *plain_pool;
	uint32_t elts_fence; /* See ipoib_txq_fence(). */
	bool fenced;

	struct ipoib_sq_mark *marks;
	uint32_t marks_head;
	uint32_t marks_tail;
	struct ipoib_sq_mark last_mark;

	/* Direct. */
	uint8_t *wqes;
	uint32_t blocks;	    /* A power of two. */
	uint32_t pi;		    /* In blocks; only its low 16 bits count. */
	uint64_t ctrl;		    /* The opcode and QPN of ipoib_sq_ctrl_word(). */
	uint32_t max_simple_blocks; /* Of a WQE that is inline or has one entry. */
	uint32_t bf_offset;
	uint32_t bf_size;
	uint8_t *bf;
	volatile rte_be32_t *dbrec;
	struct mlx5_wqe_ctrl_seg *last;

	/* Verbs. Requests are kept, with their inline data, so that they can be posted again. */
	struct ibv_send_wr *wrs;

	struct ipoib_cq cq;
	struct ibv_qp *qp;

	/* After an error completion the ring takes nothing until it is recovered or reset. */
	bool failed;
	bool only_flushed;    /* The first error was a flush: the whole QP is in error. */
	uint32_t first_error; /* Block index, or on the verbs path WQE count. */
	uint32_t last_error;
};

/* Sets up a ring over a new QP, whose send CQ is sq->cq. The rest of *sq must be zero. */
int ipoib_sq_init(struct ipoib_sq *sq, const struct ipoib_hca *hca, struct ibv_qp *qp,
		  const struct ibv_qp_cap *cap, unsigned int depth, unsigned int max_inline);
/* Frees the ring and its mbufs once the QP is reset or destroyed. Leaves QP and CQ alone. */
void ipoib_sq_fini(struct ipoib_sq *sq);

/* How many packets may not have left, as of the last reap. */
unsigned int ipoib_sq_unsent(const struct ipoib_sq *sq);

/* Empties the ring once its QP is reset. Returns how many packets may not have left. */
unsigned int ipoib_sq_reset(struct ipoib_sq *sq);

/*
 * Brings a failed UD ring back, and sends again what was flushed behind the faulty packet.
 * Returns -EAGAIN until the flush is complete; another error means the QP needs a reset.
 */
int ipoib_sq_recover(struct ipoib_sq *sq);

/* Writes one WQE, for which there must be room. av is NULL on RC. */
void ipoib_sq_add_inline(struct ipoib_sq *sq, const union ipoib_av *av, const void *data,
			 uint32_t len);
void ipoib_sq_add_gather(struct ipoib_sq *sq, const union ipoib_av *av, const struct ibv_sge *sges,
			 unsigned int nb_sges);

/* Reads the completions that have come, and frees their mbufs. */
void ipoib_sq_reap(struct ipoib_sq *sq);

void ipoib_sq_post_verbs(struct ipoib_sq *sq);

static inline uint32_t
ipoib_sq_room(const struct ipoib_sq *sq)
{
	return sq->failed ? 0 : sq->depth - (sq->posted - sq->done);
}

/* Whether completions are due. */
static inline bool
ipoib_sq_busy(const struct ipoib_sq *sq)
{
	return sq->marks_head != sq->marks_tail;
}

/* Keeps an mbuf until the last WQE written completes. At most two for each WQE. */
static inline void
ipoib_sq_hold(struct ipoib_sq *sq, struct rte_mbuf *m)
{
	sq->elts[sq->elts_head++ & (2 * sq->mask + 1)] = m;
	sq->nb_plain = 0;
}

/* The same for plain mbufs of one pool. */
static inline void
ipoib_sq_hold_bulk(struct ipoib_sq *sq, struct rte_mbuf *const *pkts, uint32_t n)
{
	const uint32_t size = 2 * (sq->mask + 1), index = sq->elts_head & (size - 1);
	const uint32_t first = RTE_MIN(n, size - index);

	sq->nb_plain = pkts[0]->pool == sq->plain_pool ? sq->nb_plain + n : n;
	sq->plain_pool = pkts[0]->pool;
	sq->elts_head += n;
	memcpy(&sq->elts[index], pkts, first * sizeof(*sq->elts));
	if (unlikely(first < n))
		memcpy(sq->elts, &pkts[first], (n - first) * sizeof(*sq->elts));
}

static inline void *
ipoib_sq_block(const struct ipoib_sq *sq, uint32_t index)
{
	return sq->wqes + (size_t)(index & (sq->blocks - 1)) * IPOIB_WQE_BLOCK;
}

/* Units ahead of a WQE's data: the control segment, and on UD the address vector. */
static inline uint32_t
ipoib_wqe_head_units(bool datagram)
{
	return (sizeof(struct mlx5_wqe_ctrl_seg) + (datagram ? sizeof(struct mlx5_wqe_av) : 0)) /
	       IPOIB_WQE_UNIT;
}

static inline uint32_t
ipoib_wqe_inline_units(uint32_t len)
{
	return (sizeof(struct mlx5_wqe_inl_data_seg) + len + IPOIB_WQE_UNIT - 1) / IPOIB_WQE_UNIT;
}

static inline uint32_t
ipoib_wqe_blocks(uint32_t units)
{
	return (units * IPOIB_WQE_UNIT + IPOIB_WQE_BLOCK - 1) / IPOIB_WQE_BLOCK;
}

/* The first eight bytes of the next WQE, less its size, in the processor's byte order. */
static inline uint64_t
ipoib_sq_ctrl_word(const struct ipoib_sq *sq)
{
	return (uint64_t)(uint16_t)sq->pi << IPOIB_WQE_INDEX_SHIFT | sq->ctrl;
}

/* The request for WQE number index, addressed and ready for its data. */
static inline struct ibv_send_wr *
ipoib_sq_wr(const struct ipoib_sq *sq, uint32_t index, const union ipoib_av *av)
{
	struct ibv_send_wr *wr = &sq->wrs[index & sq->mask];

	wr->wr_id = index;
	if (av != NULL) {
		wr->wr.ud.ah = av->verbs.ah;
		wr->wr.ud.remote_qpn = av->verbs.qpn;
		wr->wr.ud.remote_qkey = av->verbs.qkey;
	}
	return wr;
}

/* Makes a request an inline one, and returns the room for its data, behind its gather list. */
static inline uint8_t *
ipoib_sq_wr_inline(const struct ipoib_sq *sq, struct ibv_send_wr *wr, uint32_t len)
{
	uint8_t *data = (uint8_t *)&wr->sg_list[sq->max_sge];

	wr->sg_list[0].addr = (uintptr_t)data;
	wr->sg_list[0].length = len;
	wr->num_sge = 1;
	wr->send_flags = IBV_SEND_INLINE;
	return data;
}

/*
 * Hands the new WQEs to the adapter with one doorbell. The last asks for a completion if an mbuf
 * waits for one, so that every mbuf comes back without further sends, and otherwise only as
 * often as the ring needs to keep moving.
 */
static __rte_always_inline void
ipoib_sq_ring_new(struct ipoib_sq *sq, bool direct)
{
	bool signal = sq->elts_head != sq->last_mark.elts ||
		      sq->posted - sq->last_mark.posted >= sq->depth / 4;

	if (signal) {
		sq->last_mark = (struct ipoib_sq_mark){sq->posted, sq->elts_head};
		sq->marks[sq->marks_head++ & sq->mask] = sq->last_mark;
	}
	if (!direct) {
		if (signal)
			sq->wrs[(sq->posted - 1) & sq->mask].send_flags |= IBV_SEND_SIGNALED;
		ipoib_sq_post_verbs(sq);
		return;
	}
	if (signal)
		sq->last->fm_ce_se = MLX5_WQE_CTRL_CQ_UPDATE;
	sq->rung = sq->posted;
	/* libmlx5's post_send_db(), less BlueFlame, whose lock mlx5dv does not expose. */
	ipoib_dbrec_write(&sq->dbrec[MLX5_SND_DBR], sq->pi & 0xffff);
	ipoib_doorbell(sq->bf + sq->bf_offset, *(rte_be64_t *)sq->last);
	sq->bf_offset ^= sq->bf_size;
}

/* The same, if there are any. */
static __rte_always_inline void
ipoib_sq_ring(struct ipoib_sq *sq)
{
	if (sq->posted != sq->rung)
		ipoib_sq_ring_new(sq, sq->wqes != NULL);
}

#endif /* IPOIB_RING_SQ_H */
