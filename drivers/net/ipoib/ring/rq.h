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
 *
 * A slot always has all its buffers: a packet takes those that it filled only in exchange for
 * others. So posting a slot again needs no pool, and the control thread can do it.
 */

#ifndef IPOIB_RING_RQ_H
#define IPOIB_RING_RQ_H

#include "ring/cq.h"
#include "ring/mr.h"
#include "ring/spares.h"
#include "wire/wire.h"

#define IPOIB_RX_MAX_DESC 4096
#define IPOIB_UD_MAX_RECV_SGE 8
#define IPOIB_SRQ_MAX_SGE 31
/* A UD ring posts its slots again in batches of this many, or of a quarter of the ring. */
#define IPOIB_RQ_POST_BATCH 32
#define IPOIB_RQ_PREFETCH 8

static_assert(RTE_PKTMBUF_HEADROOM >= IPOIB_NATIVE_LEN, "the link headers need the headroom");

/* A source key names a sender. It is laid out as the bytes of a CQE that hold its LID and QPN. */
#define IPOIB_SOURCE_CQE_OFFSET 20
#define IPOIB_SOURCE_CQE_MASK RTE_BE64(0x0000ffff30ffffff)
/* No source in the table has these bits, which say that the packet has a GRH. */
#define IPOIB_SOURCE_GRH RTE_BE64(0x0000000030000000)
#define IPOIB_SOURCE_CONNECTION RTE_BE64(0x0001000000000000)

static inline uint64_t
ipoib_source_key(uint16_t lid, uint32_t qpn)
{
	return htobe64((uint64_t)lid << 32 | qpn);
}

/* Of what arrives on our RC QP with this number. */
static inline uint64_t
ipoib_connection_key(uint32_t qpn)
{
	return ipoib_source_key(0, qpn) | IPOIB_SOURCE_CONNECTION;
}

struct ipoib_rq_conf {
	struct ipoib_pool_regions *buffers;
	unsigned int depth;
	unsigned int segs;    /* Buffers in a slot. */
	struct ibv_sge spill; /* UD: takes what the buffers cannot, to be dropped. */
	uint16_t port_id;
	uint16_t l2_len;
};

/* A range of packet lengths. */
struct ipoib_lengths {
	uint32_t least;
	uint32_t count;
};

struct ipoib_rq {
	struct ipoib_cq cq;

	struct rte_mbuf **elts; /* The first buffer of every slot, then the second, and so on. */
	/* One store moves both, so that ipoib_rq_salvage() can work out the rest from them. */
	union {
		struct {
			uint32_t slot; /* UD: the next to complete. Shared: the last that has. */
			uint32_t ci;   /* WQEs completed. */
		};
		uint64_t position;
	};
	uint32_t first_cqe;   /* The CQ's index when ci was 0. */
	uint32_t depth;	      /* Slots. */
	uint32_t pi;	      /* WQEs posted. */
	uint32_t post_below;  /* Fewer posted WQEs than this start a batch. */
	uint32_t runs_out_at; /* pi, when the CQ was last seen empty. */
	/* For its receiver: packets that take one buffer as it is, the smallest pool, or any way.
	 */
	struct ipoib_lengths plain;
	uint32_t longest_copy; /* 0 if that pool takes none. */
	uint32_t longest;
	uint16_t segs;
	uint16_t nb_sges;
	uint16_t buf_len;  /* Of each mbuf. */
	uint32_t capacity; /* The longest IP packet that a slot holds. */
	bool shared;
	bool failed; /* The QP is in error. */
	/* The buffers lie behind their mbufs and in one region, so only their addresses differ. */
	bool uniform;
	bool simple;		/* A direct, uniform UD ring with one buffer in a slot. */
	uint32_t buffer_offset; /* From an mbuf to its buffer, if that lies behind it. */
	struct ipoib_pool_regions *buffers;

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
	bool wcs_are_all; /* The last poll emptied the CQ. */

	struct ibv_qp *qp;
	struct ibv_srq *srq;
	uint32_t max_sges; /* What the QP was created with. */
	uint64_t *stamps;  /* One for each of wcs, if the CQ is extended. */

	struct ipoib_spares spares;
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

/* Buffers in a slot, for packets of mtu bytes. */
unsigned int ipoib_rq_segs(struct rte_mempool *pool, unsigned int mtu);
/* The longest IP packet that so many buffers hold. */
unsigned int ipoib_rq_capacity(struct rte_mempool *pool, unsigned int segs);

/* Sets up a ring over a new UD QP, whose receive CQ is rq->cq. */
int ipoib_rq_init(struct ipoib_rq *rq, const struct ipoib_hca *hca, struct ibv_qp *qp,
		  unsigned int max_sges);

/* These four take mbufs from the pool, or give them back. -ENOBUFS says that it has too few. */

/* Posts buffers to a UD ring whose QP has come from reset, or to a shared ring that is mapped. */
int ipoib_rq_start(struct ipoib_rq *rq, const struct ipoib_rq_conf *conf);
/* Frees the buffers once the QP is reset. */
void ipoib_rq_stop(struct ipoib_rq *rq);
/* Creates and starts a shared ring, with its CQ; conf->depth is a power of two. */
int ipoib_srq_create(struct ipoib_rq *rq, const struct ipoib_hca *hca,
		     const struct ipoib_rq_conf *conf, struct ibv_comp_channel *channel,
		     unsigned int vector);
/* No QP may use it any more. Harmless on a zeroed ring. */
void ipoib_srq_destroy(struct ipoib_rq *rq);

/* Starts over with the same buffers once the QP has been reset and is ready again. */
void ipoib_rq_restart(struct ipoib_rq *rq);

/*
 * Puts a direct ring right after a process has died while reading it. Returns how many packets it
 * has dropped, because the process may have taken their buffers already.
 */
uint32_t ipoib_rq_salvage(struct ipoib_rq *rq);

/* How many completions wait, counting no further than limit. */
uint32_t ipoib_rq_ready(struct ipoib_rq *rq, uint32_t limit);

/* Reads the next completion, of any kind. It stays until it is consumed. */
bool ipoib_rq_peek(struct ipoib_rq *rq, struct ipoib_completion *done);
void ipoib_rq_consume(struct ipoib_rq *rq, const struct ipoib_completion *done);
/* Consumes all that waits, and returns how many packets that was. */
uint32_t ipoib_rq_discard(struct ipoib_rq *rq);

/*
 * Links the further buffers that a packet of len bytes has filled to its first, which is made a
 * frame already, and gives the slot others. Returns false if the pool has too few.
 */
bool ipoib_rq_chain(struct ipoib_rq *rq, uint32_t slot, uint32_t len);

/* Copies out the packet in a slot. */
void ipoib_rq_read(const struct ipoib_rq *rq, uint32_t slot, uint32_t len, uint8_t *to);

/* For the inline functions below. */
void ipoib_rq_point(const struct ipoib_rq *rq, uint32_t index, uint32_t slot, unsigned int seg);
void ipoib_rq_post(struct ipoib_rq *rq);

/*
 * The timestamp of the completion so many places before the next, or 0 if it has none. One that
 * was consumed can be read until the ring is polled or committed.
 */
static inline uint64_t
ipoib_rq_timestamp(const struct ipoib_rq *rq, uint32_t back)
{
	if (IPOIB_DIRECT(rq))
		return be64toh(rq->cq.cqes[(rq->cq.ci - back) & (rq->cq.size - 1)].timestamp);
	return rq->stamps != NULL ? rq->stamps[rq->wc_next - back] : 0;
}

/* The IP header in a slot's first buffer. */
static inline uint8_t *
ipoib_rq_packet(const struct rte_mbuf *m)
{
	return RTE_PTR_ADD(m->buf_addr, RTE_PKTMBUF_HEADROOM);
}

/* Whether a completion waits, of those that ipoib_rq_ready() has fetched on the verbs path. */
static __rte_always_inline bool
ipoib_rq_pending(const struct ipoib_rq *rq)
{
	return IPOIB_DIRECT(rq) ? ipoib_cqe_is_written(rq->cq.next, rq->cq.op_own)
				: rq->wc_next != rq->wc_end;
}

/* Whether a completion waits. The verbs path fetches up to n. */
static __rte_always_inline bool
ipoib_rq_poll(struct ipoib_rq *rq, uint32_t n)
{
	return IPOIB_DIRECT(rq) ? ipoib_rq_pending(rq) : ipoib_rq_ready(rq, n) > 0;
}

/* A walk over completions that follow one another in memory, as their UD slots do. */
struct ipoib_rq_walk {
	const void *entry;
	struct rte_mbuf **elt; /* The first buffer of the slot. */
	size_t to_packet;      /* From an mbuf to its IP header, at a guess. */
	uint8_t op_own;
};

/* Cuts *n down to the longest walk. */
static __rte_always_inline struct ipoib_rq_walk
ipoib_rq_walk(const struct ipoib_rq *rq, size_t *n, bool shared)
{
	const uint32_t entries =
		IPOIB_DIRECT(rq) ? ipoib_cq_until_wrap(&rq->cq) : rq->wc_end - rq->wc_next;

	*n = RTE_MIN(*n, (size_t)(shared ? entries : RTE_MIN(entries, rq->depth - rq->slot)));
	return (struct ipoib_rq_walk){
		IPOIB_DIRECT(rq) ? (const void *)rq->cq.next : &rq->wcs[rq->wc_next],
		&rq->elts[rq->slot], rq->buffer_offset + RTE_PKTMBUF_HEADROOM, rq->cq.op_own};
}

/*
 * Reads the source key and the length of a packet, as libmlx5's handle_responder() does. Returns
 * false for no completion, and for one that ipoib_rq_peek() must read.
 */
static __rte_always_inline bool
ipoib_rq_walk_read(const struct ipoib_rq *rq, struct ipoib_rq_walk *walk, bool shared,
		   uint64_t *source, size_t *len)
{
	uint32_t slot;

	if (IPOIB_DIRECT(rq)) {
		const struct mlx5_cqe64 *cqe = walk->entry;

		if (unlikely(IPOIB_ACQUIRE(cqe->op_own) != walk->op_own))
			return false;
		ipoib_dma_rmb();
		*source = shared ? ipoib_connection_key(be32toh(cqe->sop_drop_qpn) & IPOIB_QPN_MASK)
				 : ipoib_load64(RTE_PTR_ADD(cqe, IPOIB_SOURCE_CQE_OFFSET)) &
					   IPOIB_SOURCE_CQE_MASK;
		*len = be32toh(cqe->byte_cnt);
		slot = be16toh(cqe->wqe_counter);
		rte_prefetch0(cqe + IPOIB_RQ_PREFETCH);
	} else {
		const struct ibv_wc *wc = walk->entry;

		if (unlikely(wc->status != IBV_WC_SUCCESS))
			return false;
		*source = shared ? ipoib_connection_key(wc->qp_num)
				 : ipoib_source_key(wc->slid, wc->src_qp) |
					   (wc->wc_flags & IBV_WC_GRH ? IPOIB_SOURCE_GRH : 0);
		*len = wc->byte_len;
		slot = wc->wr_id;
	}
	*len -= shared ? IPOIB_HDR_LEN : IPOIB_NATIVE_LEN;
	if (shared) {
		walk->elt = &rq->elts[slot & (rq->depth - 1)];
	} else {
		/* The adapter wrote the packet, so no cache has it. An IP header begins a line. */
		const uint8_t *later = (const uint8_t *)walk->elt[IPOIB_RQ_PREFETCH];

		rte_prefetch0_write(later);
		rte_prefetch0_write(later + walk->to_packet - IPOIB_HDR_LEN);
		rte_prefetch0_write(later + walk->to_packet);
	}
	return true;
}

/* Puts a slot at the end of a shared ring's list, as libmlx5's mlx5_free_srq_wqe() does. */
static __rte_always_inline void
ipoib_srq_repost(struct ipoib_rq *rq, uint32_t slot)
{
	uintptr_t addr = (uintptr_t)rq->elts[slot] + rq->buffer_offset + RTE_PKTMBUF_HEADROOM -
			 IPOIB_HDR_LEN;

	RTE_ASSERT(slot < rq->depth && (!IPOIB_DIRECT(rq) || slot != rq->tail));
	if (IPOIB_DIRECT(rq)) {
		struct mlx5_wqe_srq_next_seg *wqe =
			RTE_PTR_ADD(rq->wqes, (size_t)slot * rq->wqe_size);
		struct mlx5_wqe_srq_next_seg *tail =
			RTE_PTR_ADD(rq->wqes, (size_t)rq->tail * rq->wqe_size);

		((struct mlx5_wqe_data_seg *)(wqe + 1))->addr = htobe64(addr);
		tail->next_wqe_index = htobe16(slot);
		rq->tail = slot;
	} else {
		rq->wrs[slot].sg_list->addr = addr;
		rq->wrs[slot].next = rq->pending;
		rq->pending = &rq->wrs[slot];
	}
	if (unlikely(!rq->uniform))
		ipoib_rq_point(rq, slot, slot, 0);
}

static __rte_always_inline void
ipoib_rq_walk_next(struct ipoib_rq *rq, struct ipoib_rq_walk *walk, bool shared)
{
	walk->entry = RTE_PTR_ADD(walk->entry, IPOIB_DIRECT(rq) ? sizeof(struct mlx5_cqe64)
								: sizeof(struct ibv_wc));
	if (shared)
		ipoib_srq_repost(rq, walk->elt - rq->elts);
	else
		walk->elt++;
}

/* Consumes the n completions of a walk. */
static __rte_always_inline void
ipoib_rq_walk_end(struct ipoib_rq *rq, uint32_t n, bool shared)
{
	const uint32_t slot = shared ? rq->tail : rq->slot + n < rq->depth ? rq->slot + n : 0;

	RTE_ASSERT(n <= rq->pi - rq->ci);
	RTE_BUILD_BUG_ON(RTE_BYTE_ORDER != RTE_LITTLE_ENDIAN);
	IPOIB_RELEASE(rq->position, (uint64_t)(rq->ci + n) << 32 | slot);
	if (IPOIB_DIRECT(rq))
		ipoib_cq_advance(&rq->cq, n);
	else
		rq->wc_next += n;
}

/* Points one entry of each of n WQEs of a direct and uniform ring at an mbuf's buffer. */
static __rte_always_inline void
ipoib_rq_point_run(const struct ipoib_rq *rq, struct mlx5_wqe_data_seg *entry,
		   struct rte_mbuf *const *elts, size_t n, uintptr_t offset)
{
	const size_t size = rq->wqe_size;

	IPOIB_UNROLLED(i, n, 8, {
		entry->addr = htobe64((uintptr_t)elts[i] + offset);
		entry = RTE_PTR_ADD(entry, size);
	});
}

/* ipoib_rq_post() where one buffer makes a slot, and neither the slots nor the WQEs wrap. */
static __rte_always_inline bool
ipoib_rq_post_in_a_row(struct ipoib_rq *rq)
{
	const uint32_t count = rq->depth - (rq->pi - rq->ci), index = rq->pi & rq->wqe_mask;
	const uint32_t end = rq->slot > 0 ? rq->slot : rq->depth;

	if (!rq->simple || unlikely(rq->failed) || unlikely(count > end) ||
	    unlikely(index + count > rq->wqe_mask + 1))
		return false;
	ipoib_rq_point_run(rq, RTE_PTR_ADD(rq->wqes, (size_t)index * rq->wqe_size),
			   &rq->elts[end - count], count,
			   rq->buffer_offset + RTE_PKTMBUF_HEADROOM - IPOIB_NATIVE_LEN);
	rq->pi += count;
	ipoib_dbrec_write(rq->dbrec, rq->pi & 0xffff);
	return true;
}

/*
 * Ends a poll: returns the CQEs, and posts slots again. Returns whether the ring may have run out
 * of buffers, which it has not if its CQ was seen empty before all posted WQEs had completed.
 */
static __rte_always_inline bool
ipoib_rq_commit(struct ipoib_rq *rq)
{
	bool ran_out = (int32_t)(rq->ci - rq->runs_out_at) >= 0;

	if (IPOIB_DIRECT(rq))
		ipoib_cq_return(&rq->cq);
	if (rq->pi - rq->ci < rq->post_below && !ipoib_rq_post_in_a_row(rq))
		ipoib_rq_post(rq);
	if (ran_out || (!ipoib_rq_pending(rq) && (IPOIB_DIRECT(rq) || rq->wcs_are_all)))
		rq->runs_out_at = rq->pi;
	return ran_out;
}

#endif /* IPOIB_RING_RQ_H */
