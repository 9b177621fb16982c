/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * A send ring: the send queue of a UD or RC QP, its CQ, and the mbufs that the adapter may still
 * read. Used inside its Tx queue's gate. It frees none of the application's mbufs.
 *
 * Every WQE has the same form: on UD an address, then a "head" of bytes that the driver writes,
 * then any pointers. On the direct path the head is an inline segment. UCX puts data segments
 * behind one in the same way (uct_ud_mlx5_ep_inline_iov_post(), uct_rc_mlx5_txqp_dptr_post_iov()).
 * On the verbs path it is the first gather entry.
 *
 * The ring has room for "depth" WQEs of the largest size, so counting WQEs is enough.
 */

#ifndef IPOIB_RING_SQ_H
#define IPOIB_RING_SQ_H

#include <rte_mbuf.h>

#include "ring/cq.h"
#include "ring/doorbell.h"
#include "util/bytes.h"

/* Gather entries to ask for. They make a WQE 256 and 512 bytes long. */
#define IPOIB_UD_MAX_SGE 12
#define IPOIB_RC_MAX_SGE 30
/* The pointers that the copy of a connection's largest packet takes. */
#define IPOIB_RC_MIN_POINTERS 8
/* The longest head that leaves room for a pointer in such a UD WQE. */
#define IPOIB_SQ_MAX_HEAD 172u

/* WQE sizes count units of 16 bytes, in blocks of four. */
#define IPOIB_WQE_UNIT 16u
#define IPOIB_WQE_BLOCK ((uint32_t)MLX5_SEND_WQE_BB)
#define IPOIB_WQE_INDEX_SHIFT 40

/* The ring's counters just after a WQE that asks for a completion. */
struct ipoib_sq_mark {
	uint32_t posted;
	uint32_t elts;
};

struct ipoib_sq {
	/* Direct: where the next WQE goes, and its first eight bytes less its size. */
	uint8_t *wqe;
	uint64_t ctrl;
	struct mlx5_wqe_ctrl_seg *last;

	/* WQEs are numbered from 0. "credit" more can be written before the one numbered "granted".
	 */
	uint32_t credit;
	uint32_t granted;
	uint32_t rung;	    /* WQEs given to the adapter. */
	uint32_t done;	    /* Of them, known to be complete. */
	uint32_t signal_at; /* A doorbell after so many asks for a completion. */
	uint32_t depth;
	uint32_t mask; /* Of elts, marks, partial and wrs. */
	uint32_t mtu;  /* The longest IP packet that it may carry. */
	uint32_t max_inline;
	uint32_t max_head; /* That leaves room for the pointers to any packet's copy. */
	uint32_t max_size; /* Of a WQE in bytes; on the verbs path, of its gather list. */
	bool datagram;
	bool wrapping; /* "wqe" points into "scratch". */
	bool failed;   /* The ring takes nothing until it is recovered or reset. */

	/* The application's mbufs: at most one for each WQE. */
	struct rte_mbuf **elts;
	uint32_t elts_head;
	uint32_t elts_done; /* Those before this one are no longer read. */
	uint32_t elts_tail;
	uint32_t elts_fence; /* See ipoib_txq_fence(). */
	bool fenced;

	/* Bounce buffers, linked by "next". Each has its WQE's number in hash.usr. */
	struct rte_mbuf *first_bounce;
	struct rte_mbuf *last_bounce;
	uint32_t nb_bounces;

	struct ipoib_sq_mark *marks;
	uint32_t marks_head;
	uint32_t marks_tail;
	uint32_t marked_elts;
	uint32_t *partial; /* See ipoib_sq_note_partial(). */

	/* Direct. */
	uint8_t *wqes;
	uint8_t *scratch; /* Takes a WQE that may pass the end of the ring. */
	uint32_t blocks;  /* A power of two. */
	struct ipoib_doorbell doorbell;
	volatile rte_be32_t *dbrec;

	/* Verbs. Requests are kept, with their heads, so that they can be posted again. */
	struct ibv_send_wr *wrs;
	struct ibv_mr *heads;

	struct ipoib_cq cq;
	struct ibv_qp *qp;

	bool only_flushed;    /* The first error was a flush: the whole QP is in error. */
	uint32_t first_error; /* Block index, or on the verbs path WQE number. */
	uint32_t last_error;
};

/* A WQE that is being written. Until ipoib_sq_end() it can be abandoned. */
struct ipoib_wqe {
	uint8_t *start; /* Of the WQE, or of its gather list. */
	size_t size;
};

/* Sets up a ring over a new QP, whose send CQ is sq->cq. The rest of *sq must be zero. */
int ipoib_sq_init(struct ipoib_sq *sq, const struct ipoib_hca *hca, struct ibv_qp *qp,
		  const struct ibv_qp_cap *cap, unsigned int depth, unsigned int max_inline);
/* The direct half of that, for a ring that is mapped already. */
int ipoib_sq_init_direct(struct ipoib_sq *sq, const struct mlx5dv_qp *ring, uint32_t qpn,
			 unsigned int depth, unsigned int max_sge);
/* Frees a ring that holds no mbuf. Leaves QP and CQ alone. */
void ipoib_sq_fini(struct ipoib_sq *sq);

/* The most WQEs that the adapter allows in a UD ring. */
unsigned int ipoib_sq_max_depth(const struct ipoib_hca *hca, unsigned int max_inline);

/* What a fault has cost. */
struct ipoib_sq_loss {
	unsigned int wqes;
	unsigned int packets; /* WQEs that were not noted as partial. */
};

/* Stops the QP, so that the adapter is done with every mbuf. The ring then takes nothing. */
struct ipoib_sq_loss ipoib_sq_halt(struct ipoib_sq *sq);
/*
 * Leaves a direct ring failed, once its writer has died and its QP has been stopped. It keeps the
 * mbufs that were given to the adapter, and forgets newer ones and the bounce buffers.
 */
void ipoib_sq_salvage(struct ipoib_sq *sq);
/* Lets a halted ring start over once its QP has been reset. */
void ipoib_sq_rewind(struct ipoib_sq *sq);

/*
 * Brings a failed UD ring back, and sends again what was flushed behind the faulty WQE.
 * Returns -EAGAIN until the flush is complete; another error means the QP needs a reset.
 */
int ipoib_sq_recover(struct ipoib_sq *sq, struct ipoib_sq_loss *loss);

/* Reads the completions that have come. */
void ipoib_sq_poll(struct ipoib_sq *sq);

/* For the inline functions below. */
bool ipoib_sq_renew_credit(struct ipoib_sq *sq);
void ipoib_sq_leave_scratch(struct ipoib_sq *sq);
void ipoib_sq_post_verbs(struct ipoib_sq *sq, bool signal);
bool ipoib_sq_locate_doorbell(struct ipoib_sq *sq);

/* How many WQEs have been written. */
static inline uint32_t
ipoib_sq_posted(const struct ipoib_sq *sq)
{
	return sq->granted - sq->credit;
}

/* Whether completions are due. */
static inline bool
ipoib_sq_busy(const struct ipoib_sq *sq)
{
	return sq->marks_head != sq->marks_tail;
}

/* Even a WQE that asked for no completion gets one if it fails. */
static __rte_always_inline bool
ipoib_sq_worth_polling(const struct ipoib_sq *sq)
{
	return IPOIB_DIRECT(sq) ? ipoib_cqe_is_written(sq->cq.next, sq->cq.op_own)
				: sq->done != sq->rung;
}

/* Call this before each ipoib_sq_begin(). */
static __rte_always_inline bool
ipoib_sq_has_room(struct ipoib_sq *sq)
{
	return likely(sq->credit != 0) || ipoib_sq_renew_credit(sq);
}

/*
 * Starts a WQE, and returns the place for its head. av is NULL on RC. The head has at most
 * max_inline or max_head bytes, and only the latter leaves room for a pointer.
 */
static __rte_always_inline uint8_t *
ipoib_sq_begin(const struct ipoib_sq *sq, const union ipoib_av *av, size_t head_len,
	       struct ipoib_wqe *wqe)
{
	size_t at = sizeof(struct mlx5_wqe_ctrl_seg);
	struct ibv_send_wr *wr;

	RTE_ASSERT(sq->credit > 0 && !sq->failed && (av != NULL) == sq->datagram);
	RTE_ASSERT(head_len > 0 && head_len <= RTE_MAX(sq->max_inline, sq->max_head));
	if (IPOIB_DIRECT(sq)) {
		wqe->start = sq->wqe;
		if (likely(av != NULL)) {
			memcpy(wqe->start + at, av, 16);
			ipoib_copy32(wqe->start + at + 16, RTE_PTR_ADD(av, 16));
			at += sizeof(av->direct);
		}
		ipoib_store32(wqe->start + at, htobe32(MLX5_INLINE_SEG + head_len));
		at += sizeof(struct mlx5_wqe_inl_data_seg);
		wqe->size = RTE_ALIGN_CEIL(at + head_len, IPOIB_WQE_UNIT);
		return wqe->start + at;
	}
	wr = &sq->wrs[ipoib_sq_posted(sq) & sq->mask];
	if (av != NULL) {
		wr->wr.ud.ah = av->verbs.ah;
		wr->wr.ud.remote_qpn = av->verbs.qpn;
		wr->wr.ud.remote_qkey = av->verbs.qkey;
	}
	*wqe = (struct ipoib_wqe){(uint8_t *)wr->sg_list, sizeof(*wr->sg_list)};
	wr->sg_list->length = head_len;
	return (uint8_t *)(uintptr_t)wr->sg_list->addr;
}

/* How many more pointers the WQE can take. */
static __rte_always_inline size_t
ipoib_sq_pointers_left(const struct ipoib_sq *sq, const struct ipoib_wqe *wqe)
{
	return (sq->max_size - wqe->size) / IPOIB_WQE_UNIT;
}

static __rte_always_inline void
ipoib_sq_add_pointer(const struct ipoib_sq *sq, struct ipoib_wqe *wqe, const void *bytes,
		     uint32_t len, uint32_t lkey)
{
	void *entry = wqe->start + wqe->size;

	RTE_BUILD_BUG_ON(sizeof(struct ibv_sge) != IPOIB_WQE_UNIT);
	RTE_ASSERT(len > 0 && ipoib_sq_pointers_left(sq, wqe) > 0);
	RTE_SET_USED(sq);
	if (IPOIB_DIRECT(sq))
		mlx5dv_set_data_seg(entry, len, lkey, (uintptr_t)bytes);
	else
		*(struct ibv_sge *)entry = (struct ibv_sge){(uintptr_t)bytes, len, lkey};
	wqe->size += IPOIB_WQE_UNIT;
}

static __rte_always_inline void
ipoib_sq_end(struct ipoib_sq *sq, const struct ipoib_wqe *wqe)
{
	RTE_ASSERT(wqe->size <= sq->max_size && ipoib_sq_posted(sq) - sq->done < sq->depth);
	if (IPOIB_DIRECT(sq)) {
		const uint64_t ctrl = sq->ctrl, stride = RTE_ALIGN_CEIL(wqe->size, IPOIB_WQE_BLOCK);

		RTE_ASSERT(wqe->start == sq->wqe && ctrl >> (IPOIB_WQE_INDEX_SHIFT + 16) == 0);
		ipoib_store64(wqe->start, htobe64(ctrl + wqe->size / IPOIB_WQE_UNIT));
		ipoib_store64(wqe->start + 8, 0);
		sq->last = (void *)wqe->start;
		sq->wqe = wqe->start + stride;
		sq->ctrl =
			ctrl + stride * ((UINT64_C(1) << IPOIB_WQE_INDEX_SHIFT) / IPOIB_WQE_BLOCK);
	} else {
		struct ibv_send_wr *wr = &sq->wrs[ipoib_sq_posted(sq) & sq->mask];

		wr->wr_id = ipoib_sq_posted(sq);
		wr->num_sge = wqe->size / IPOIB_WQE_UNIT;
		wr->send_flags = wr->num_sge == 1 && wr->sg_list->length <= sq->max_inline
					 ? IBV_SEND_INLINE
					 : 0;
	}
	sq->credit--;
}

/*
 * A loop can write WQEs and keep mbufs through a local copy of a ring, which the compiler holds in
 * registers, for as long as its credit lasts. This brings the ring up to date afterwards.
 */
static __rte_always_inline void
ipoib_sq_write_back(struct ipoib_sq *sq, const struct ipoib_sq *copy, uint32_t wqes)
{
	RTE_ASSERT(copy->credit == sq->credit - wqes);
	sq->wqe = copy->wqe;
	sq->ctrl = copy->ctrl;
	sq->last = copy->last;
	sq->credit -= wqes;
	sq->elts_head = copy->elts_head;
}

/* Keeps an mbuf until the last WQE written completes. */
static __rte_always_inline void
ipoib_sq_keep(struct ipoib_sq *sq, struct rte_mbuf *m)
{
	RTE_ASSERT(sq->elts_head - sq->elts_tail <= sq->mask);
	sq->elts[sq->elts_head++ & sq->mask] = m;
}

/* Frees a bounce buffer once the WQE that is being written completes. */
void ipoib_sq_keep_bounce(struct ipoib_sq *sq, struct rte_mbuf *m);

/* Notes that the last WQE written ends none of the application's packets. */
static inline void
ipoib_sq_note_partial(struct ipoib_sq *sq)
{
	sq->partial[(ipoib_sq_posted(sq) - 1) & sq->mask] = ipoib_sq_posted(sq);
}

/* Moves the mbufs that the adapter is done with to an array. Returns its new end. */
static inline struct rte_mbuf **
ipoib_sq_take_done(struct ipoib_sq *sq, struct rte_mbuf **to)
{
	while (sq->elts_tail != sq->elts_done) {
		uint32_t index = sq->elts_tail & sq->mask;
		size_t n = RTE_MIN(sq->elts_done - sq->elts_tail, sq->mask + 1 - index);

		to = mempcpy(to, &sq->elts[index], n * sizeof(*to));
		sq->elts_tail += n;
	}
	return to;
}

static inline uint16_t
ipoib_sq_next_block(const struct ipoib_sq *sq)
{
	return sq->ctrl >> IPOIB_WQE_INDEX_SHIFT;
}

/*
 * Hands any new WQEs to the adapter with one doorbell. The last asks for a completion if an mbuf
 * waits for one, so that every mbuf comes back without further sends. On a connection it always
 * does, so that what a peer has not taken is known. Otherwise one in a quarter of the ring does.
 */
static __rte_always_inline void
ipoib_sq_ring(struct ipoib_sq *sq)
{
	const uint32_t posted = ipoib_sq_posted(sq);
	uint8_t *reg;
	bool signal;

	if (posted == sq->rung)
		return;
	signal = sq->elts_head != sq->marked_elts || (int32_t)(posted - sq->signal_at) >= 0;
	if (signal) {
		RTE_ASSERT(sq->marks_head - sq->marks_tail <= sq->mask);
		sq->marks[sq->marks_head++ & sq->mask] =
			(struct ipoib_sq_mark){posted, sq->elts_head};
		sq->marked_elts = sq->elts_head;
		sq->signal_at = posted + (sq->datagram ? sq->depth / 4 : 1);
	}
	if (!IPOIB_DIRECT(sq)) {
		ipoib_sq_post_verbs(sq, signal);
		return;
	}
	if (unlikely(sq->wrapping))
		ipoib_sq_leave_scratch(sq);
	if (signal)
		sq->last->fm_ce_se = MLX5_WQE_CTRL_CQ_UPDATE;
	sq->rung = posted;
	/* libmlx5's post_send_db(), less BlueFlame, whose lock mlx5dv does not expose. */
	ipoib_dbrec_write(&sq->dbrec[MLX5_SND_DBR], ipoib_sq_next_block(sq));
	if (unlikely(sq->doorbell.mappings != IPOIB_LOAD(ipoib_mappings)) &&
	    !ipoib_sq_locate_doorbell(sq))
		return;
	reg = sq->doorbell.reg;
	sq->doorbell.reg = (uint8_t *)((uintptr_t)reg ^ sq->doorbell.flip);
	ipoib_doorbell(reg, *(rte_be64_t *)sq->last);
}

#endif /* IPOIB_RING_SQ_H */
