/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* A completion queue, read directly or through verbs. Used inside its queue's gate. */

#ifndef IPOIB_RING_CQ_H
#define IPOIB_RING_CQ_H

#include <rte_atomic.h>
#include <rte_branch_prediction.h>
#include <rte_byteorder.h>
#include <rte_debug.h>
#include <rte_power_intrinsics.h>

#include "ring/hca.h"
#include "util/gate.h"

/*
 * Orders between the processor and the adapter, as libmlx5's udma_from_device_barrier(),
 * udma_to_device_barrier() and mmio_flush_writes() do. x86 keeps the order of loads and of stores
 * in ordinary memory, so there the first two only bind the compiler.
 */
#define ipoib_dma_rmb() rte_io_rmb()
#define ipoib_dma_wmb() rte_io_wmb()
#ifdef RTE_ARCH_ARM64
/* The register is write-combining: rte_wmb() would order its store, but not push it out. */
#define ipoib_mmio_wmb() __asm__ volatile("dsb st" : : : "memory")
#else
#define ipoib_mmio_wmb() rte_wmb()
#endif

/* Whether the driver works a ring itself. Each build of the bursts makes this a constant. */
#ifndef IPOIB_DIRECT
#define IPOIB_DIRECT(ring) ((ring)->cq.cqes != NULL)
#endif

#define IPOIB_QPN_MASK 0xffffffu

struct ipoib_cq {
	struct mlx5_cqe64 *cqes; /* NULL on the verbs path. */
	uint32_t size;		 /* A power of two. */
	uint32_t ci;
	const struct mlx5_cqe64 *next; /* The CQE at ci. */
	const struct mlx5_cqe64 *last; /* Of the ring. */
	uint8_t op_own; /* Of the next, once the adapter has written it for a received packet. */
	bool extended;	/* Verbs: it is a struct ibv_cq_ex, which gives timestamps. */
	volatile rte_be32_t *dbrec;
	struct ibv_cq *verbs;
	void *uar;
	uint32_t cqn;
	uint32_t events; /* Read from the channel so far. */
};

/* Whether the adapter has written a CQE in the lap with this bit (libmlx5's get_sw_cqe()). */
static inline bool
ipoib_cqe_is_written(const struct mlx5_cqe64 *cqe, uint8_t owner)
{
	uint8_t op_own = IPOIB_ACQUIRE(cqe->op_own);

	if (((op_own ^ owner) & MLX5_CQE_OWNER_MASK) != 0 || op_own >= MLX5_CQE_INVALID << 4)
		return false;
	ipoib_dma_rmb();
	return true;
}

/* Returns the next CQE, or NULL. */
static inline const struct mlx5_cqe64 *
ipoib_cq_peek(const struct ipoib_cq *cq)
{
	return ipoib_cqe_is_written(cq->next, cq->op_own) ? cq->next : NULL;
}

/* Whether the adapter has written the CQE so many places after the next. */
static inline bool
ipoib_cq_has(const struct ipoib_cq *cq, uint32_t ahead)
{
	uint32_t ci = cq->ci + ahead;

	return ipoib_cqe_is_written(&cq->cqes[ci & (cq->size - 1)], (ci & cq->size) != 0);
}

/* How many CQEs, from the next on, lie before the end of the ring. */
static inline uint32_t
ipoib_cq_until_wrap(const struct ipoib_cq *cq)
{
	return cq->last + 1 - cq->next;
}

/* Consumes n CQEs, at most ipoib_cq_until_wrap(). */
static inline void
ipoib_cq_advance(struct ipoib_cq *cq, uint32_t n)
{
	RTE_ASSERT(n <= ipoib_cq_until_wrap(cq));
	cq->ci += n;
	cq->next += n;
	if (unlikely(cq->next > cq->last)) {
		cq->next = cq->cqes;
		cq->op_own ^= MLX5_CQE_OWNER_MASK;
	}
}

/* Writes a doorbell record, after all earlier reads and writes of the ring. */
static inline void
ipoib_dbrec_write(volatile rte_be32_t *dbrec, uint32_t value)
{
	ipoib_dma_wmb();
	IPOIB_RELEASE(*dbrec, htobe32(value));
}

/* Gives the consumed CQEs back to the adapter. */
static inline void
ipoib_cq_return(struct ipoib_cq *cq)
{
	ipoib_dbrec_write(cq->dbrec, cq->ci & 0xffffff);
}

/* Writes eight bytes to a doorbell register, after the record and ahead of later writes. */
static inline void
ipoib_doorbell(void *reg, rte_be64_t value)
{
	ipoib_mmio_wmb();
	IPOIB_RELEASE(*(volatile rte_be64_t *)reg, value);
	ipoib_mmio_wmb();
}

/* Only a receive CQ has a channel. The vector is taken modulo the adapter's count. */
int ipoib_cq_create(struct ipoib_cq *cq, const struct ipoib_hca *hca, unsigned int entries,
		    struct ibv_comp_channel *channel, unsigned int vector);
/* The part of that which makes a new ring a direct one. */
void ipoib_cq_map(struct ipoib_cq *cq, const struct mlx5dv_cq *ring);
/* Makes the CQE with this index the next of a direct ring. */
void ipoib_cq_seek(struct ipoib_cq *cq, uint32_t ci);
/* Harmless on a CQ that is zeroed or destroyed. */
void ipoib_cq_destroy(struct ipoib_cq *cq);

/* Like ibv_poll_cq(), for an extended CQ. Each completion also gets its timestamp. */
int ipoib_cq_poll_stamped(struct ipoib_cq *cq, int n, struct ibv_wc *wcs, uint64_t *stamps);

/* Discards what a QP left behind when it was reset. */
void ipoib_cq_purge(struct ipoib_cq *cq);

/* Asks for an event at the next completion. */
int ipoib_cq_arm(struct ipoib_cq *cq);

/* What rte_power_monitor() needs to wait for the next completion of a direct ring. No gate. */
void ipoib_cq_monitor(const struct ipoib_cq *cq, struct rte_power_monitor_cond *cond);

/* Reads the events that wait on a non-blocking channel. */
void ipoib_cq_take_events(struct ibv_comp_channel *channel);

#endif /* IPOIB_RING_CQ_H */
