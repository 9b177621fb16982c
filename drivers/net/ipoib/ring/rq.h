/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * A receive ring: the receive queue of a UD QP or a shared one for RC, its CQ, and the mbufs
 * posted to it. Used inside its receiver's gate.
 *
 * A slot is one WQE's buffers. In the first, the IP header lands at RTE_PKTMBUF_HEADROOM and the
 * link headers borrow headroom, so that a default mbuf holds 2,044 bytes. Later buffers are used
 * from their first byte.
 */

#ifndef IPOIB_RING_RQ_H
#define IPOIB_RING_RQ_H

#include <rte_mbuf.h>

#include "ring/cq.h"
#include "ring/mr.h"
#include "wire/wire.h"

#define IPOIB_RX_MAX_DESC 4096
#define IPOIB_UD_MAX_RECV_SGE 8
#define IPOIB_SRQ_MAX_SGE 31
#define IPOIB_RQ_REFILL 32

static_assert(RTE_PKTMBUF_HEADROOM >= IPOIB_NATIVE_LEN, "the link headers need the headroom");

struct ipoib_rq_conf {
	struct ipoib_pool_regions *buffers;
	unsigned int depth;
	unsigned int segs;    /* Buffers in a slot. */
	struct ibv_sge spill; /* UD: takes what the buffers cannot, to be dropped. */
	uint64_t *counters;
};

struct ipoib_rq {
	struct ipoib_cq cq;

	struct rte_mbuf **elts; /* "segs" for each slot. */
	uint32_t mask;		/* Of slots. */
	uint32_t ci;		/* WQEs completed. */
	uint32_t pi;		/* WQEs that have their buffers. */
	uint32_t rung;		/* Of them, given to the adapter. */
	uint32_t depth;
	uint32_t refill_at; /* So many missing buffers start a refill. */
	uint16_t segs;
	uint16_t nb_sges;
	uint16_t lead;	   /* Bytes that arrive ahead of the IP header. */
	uint16_t buf_len;  /* Of each mbuf. */
	uint32_t capacity; /* The longest IP packet that a slot holds. */
	bool shared;
	bool starved; /* The pool had too few mbufs at the last refill. */
	bool failed;  /* The QP is in error. */
	/*
	 * From an mbuf to the IP header in its buffer, which spares reading the mbuf. 0 unless a
	 * UD slot has one buffer and that lies behind its mbuf.
	 */
	uint32_t packet_offset;
	bool uniform; /* With packet_offset and one region: a new buffer changes only an address. */
	struct rte_mempool *pool;
	struct ipoib_pool_regions *buffers;
	uint64_t *counters;

	/* Direct. */
	uint8_t *wqes;
	uint32_t wqe_mask;
	uint32_t wqe_size;
	volatile rte_be32_t *dbrec;
	uint32_t tail; /* Shared: the WQE that ends the list, and is not posted. */

	/* Verbs. */
	struct ibv_recv_wr *wrs;     /* One for each slot. */
	struct ibv_recv_wr *pending; /* Shared: to be posted. */
	struct ibv_wc *wcs;	     /* Polled and not yet consumed: wc_next to wc_end. */
	uint32_t wc_next;
	uint32_t wc_end;

	struct ibv_qp *qp;
	struct ibv_srq *srq;
	uint32_t max_sges; /* What the QP was created with. */
};

struct ipoib_completion {
	uint32_t slot;
	uint32_t len; /* From the IP header on; negative if even the link header is cut. */
	uint32_t qpn; /* UD: the sender's. RC: the connection's own. */
	uint16_t slid;
	bool grh;
	bool ok;
	bool flushed;
};

static inline bool
ipoib_pool_is_pinned(struct rte_mempool *pool)
{
	return rte_pktmbuf_priv_flags(pool) & RTE_PKTMBUF_POOL_F_PINNED_EXT_BUF;
}

/* Buffers in a slot, for packets of mtu bytes. */
unsigned int ipoib_rq_segs(struct rte_mempool *pool, unsigned int mtu);
/* The longest IP packet that so many buffers hold. */
unsigned int ipoib_rq_capacity(struct rte_mempool *pool, unsigned int segs);

/* Sets up a ring over a new UD QP, whose receive CQ is rq->cq. */
int ipoib_rq_init(struct ipoib_rq *rq, const struct ipoib_hca *hca, struct ibv_qp *qp,
		  unsigned int max_sges);
/* Posts buffers to a UD ring whose QP has come from reset. An empty pool is no error. */
int ipoib_rq_start(struct ipoib_rq *rq, const struct ipoib_rq_conf *conf);
/* Frees the buffers once the QP is reset. */
void ipoib_rq_stop(struct ipoib_rq *rq);
/* Starts over with the same buffers once the QP has been reset and is ready again. */
void ipoib_rq_restart(struct ipoib_rq *rq);

/* Creates a shared ring, with its CQ and all its buffers; conf->depth is a power of two. */
int ipoib_srq_create(struct ipoib_rq *rq, const struct ipoib_hca *hca,
		     const struct ipoib_rq_conf *conf, struct ibv_comp_channel *channel,
		     unsigned int vector);
/* No QP may use it any more. Harmless on a zeroed ring. */
void ipoib_srq_destroy(struct ipoib_rq *rq);

/* How many completions wait, counting no further than limit. */
uint32_t ipoib_rq_ready(struct ipoib_rq *rq, uint32_t limit);

/* Consumes a completion. Its slot must then go to ipoib_rq_take() or ipoib_rq_recycle(). */
bool ipoib_rq_next(struct ipoib_rq *rq, struct ipoib_completion *done);

/*
 * Returns the packet of len bytes in a slot, starting at its IP header, and posts the slot
 * with other buffers. Returns NULL, and leaves the slot to the caller, if the pool has too few.
 */
struct rte_mbuf *ipoib_rq_swap(struct ipoib_rq *rq, uint32_t slot, uint32_t len);

/* The same, but a UD slot of one buffer is left for the bulk refill, so that it cannot fail. */
struct rte_mbuf *ipoib_rq_take(struct ipoib_rq *rq, uint32_t slot, uint32_t len);

/* Posts a slot's buffers again. */
void ipoib_rq_recycle(struct ipoib_rq *rq, uint32_t slot);

/* Copies out the packet in a slot. */
void ipoib_rq_read(const struct ipoib_rq *rq, uint32_t slot, uint32_t len, uint8_t *to);

/* Ends a poll: returns the CQEs, refills the ring, and rings its doorbell. */
void ipoib_rq_commit(struct ipoib_rq *rq);

/* The IP header in a slot's first buffer. */
static inline uint8_t *
ipoib_rq_packet(const struct rte_mbuf *m)
{
	return RTE_PTR_ADD(m->buf_addr, RTE_PKTMBUF_HEADROOM);
}

/* Whether a UD ring lacks enough buffers for a refill to be worth its fixed cost. */
static inline bool
ipoib_rq_refill_due(const struct ipoib_rq *rq)
{
	return rq->depth - (rq->rung - rq->ci) >= rq->refill_at || rq->starved;
}

/* Points n WQEs of a uniform, direct UD ring at their buffers. The slots must not wrap. */
static __rte_always_inline void
ipoib_rq_point_direct(const struct ipoib_rq *rq, uint32_t index, uint32_t n)
{
	const uintptr_t offset = rq->packet_offset - IPOIB_NATIVE_LEN;
	const size_t wqe_size = rq->wqe_size;
	struct rte_mbuf *const *elts = &rq->elts[index & rq->mask];
	struct mlx5_wqe_data_seg *seg = RTE_PTR_ADD(rq->wqes, (index & rq->wqe_mask) * wqe_size);

#pragma GCC unroll 32
	for (uint32_t i = 0; i < n; i++, seg = RTE_PTR_ADD(seg, wqe_size))
		seg->addr = htobe64((uintptr_t)elts[i] + offset);
}

#endif /* IPOIB_RING_RQ_H */
