/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The BAR: the initialisation segment, the MSI-X table, and the doorbells of the UAR pages. */

#include <string.h>

#include "device.h"

/* The initialisation segment. */
#define FIRMWARE_VERSION 0x00
#define INTERFACE_VERSION 0x04
#define COMMAND_QUEUE 0x10
#define COMMAND_QUEUE_SHAPE 0x17
#define INTERFACE_STATE 0x16
#define COMMAND_DOORBELL 0x18
#define CLOCK 0x1000
#define HEALTH_COUNTER 0x1010
#define SEGMENT_SIZE 0x4000
#define INTERFACE_DISABLED 1

/* A UAR page. */
#define CQ_DOORBELL 0x20
#define EQ_ARM 0x40
#define EQ_UPDATE 0x48
#define FIRST_SEND_REGISTER 0x800
#define HALF_REGISTER 0x100

static uint8_t segment[SEGMENT_SIZE];

uint64_t
registers_read(const struct access *access)
{
	uint64_t value = 0;

	put32(segment + FIRMWARE_VERSION, 35 << 16 | 16);
	put32(segment + INTERFACE_VERSION, 5 << 16 | 1000);
	segment[COMMAND_QUEUE_SHAPE] = 5 << 4 | 6; /* 32 entries of 64 bytes */
	segment[INTERFACE_STATE] &= 0xf0;	   /* the rest is part of the queue's address */
	segment[INTERFACE_STATE] |= hca.health != IBLAB_HEALTHY ? INTERFACE_DISABLED : 0;
	put64(segment + CLOCK, hca_ticks(&hca));
	put32(segment + HEALTH_COUNTER, hca.now >> 20 & 0xffffff);
	if (access->offset + access->size <= sizeof(segment))
		memcpy(&value, segment + access->offset, access->size);
	return value;
}

static void
arm_cq(uint32_t uar, const uint8_t *data)
{
	struct resource *cq = resource_find(CREATE_CQ, get24(data + 4));

	if (cq == NULL || cq->uar != uar)
		diagnose(hca.adapter, "a doorbell names CQ 0x%x, which does not use that page",
			 get24(data + 4));
	else
		memcpy(&cq->arm, data, sizeof(cq->arm));
}

static void
ring(uint32_t uar, const struct mlx5_wqe_ctrl_seg *control)
{
	uint32_t number = be32toh(control->qpn_ds) >> 8;
	struct resource *queue = queue_find(number);
	bool belongs = queue != NULL && queue->uar == uar && queue->qp.sq.size != 0;

	if (!belongs || queue->qp.state < IBV_QPS_RTS) {
		diagnose(hca.adapter, "a doorbell names QP 0x%x, which %s", number,
			 belongs ? "is not ready to send" : "does not use that register");
		return;
	}
	QP_COUNT(&queue->qp, doorbells);
	qp_ring(&hca, &queue->qp);
}

/*
 * Linux tests write combining with NOPs that ask for a completion only in their BlueFlame copy. If
 * none comes, programs get uncached doorbells and a BlueFlame size of 0.
 */
static void
pass_combining_test(const struct mlx5_wqe_ctrl_seg *copy)
{
	const struct resource *queue = queue_find(be32toh(copy->qpn_ds) >> 8);
	uint32_t first = be32toh(copy->opmod_idx_opcode);
	const struct mlx5_wqe_ctrl_seg *posted;
	const struct qp *qp;

	if (queue == NULL || !queue->qp.kernel || queue->qp.sq.size == 0 ||
	    (first & 0xff) != MLX5_OPCODE_NOP || !hca.adapter->settings.blueflame)
		return;
	qp = &queue->qp;
	posted =
		(void *)(qp->sq.ring + (size_t)(first >> 8 & (qp->sq.size - 1)) * MLX5_SEND_WQE_BB);
	if (copy->fm_ce_se & ~posted->fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE)
		cq_put(&hca, qp->send_cq,
		       &(struct mlx5_cqe64){.sop_drop_qpn = htobe32(qp->number),
					    .wqe_counter = htobe16(first >> 8)},
		       NULL, false);
}

/* QEMU passes on 8 bytes at a time. WQEs are read from the ring, so the rest of a copy is idle. */
static void
write_uar(const struct access *access)
{
	static struct mlx5_wqe_ctrl_seg control;
	uint32_t uar = access->offset / PAGE_SIZE, offset = access->offset % PAGE_SIZE;

	if (offset == CQ_DOORBELL) {
		arm_cq(uar, access->data);
	} else if (offset == EQ_ARM || offset == EQ_UPDATE) {
		eq_doorbell(access->data, offset == EQ_ARM);
	} else if (offset >= FIRST_SEND_REGISTER && offset % HALF_REGISTER < sizeof(control)) {
		memcpy((uint8_t *)&control + (offset & 8), access->data, 8);
		if (offset % HALF_REGISTER == 0)
			ring(uar, &control);
		else
			pass_combining_test(&control);
	}
}

void
registers_write(const struct access *access)
{
	if (access->offset + access->size <= sizeof(segment))
		memcpy(segment + access->offset, access->data, access->size);
	else if (hca.health == IBLAB_HEALTHY)
		write_uar(access);
	if (access->offset == COMMAND_DOORBELL)
		firmware_run(get64(segment + COMMAND_QUEUE) & -(uint64_t)PAGE_SIZE,
			     get32(access->data));
}

void
registers_interrupt(void)
{
	if (pending_vectors != 0)
		pending_vectors = qemu_interrupt(pending_vectors, segment + MSIX_TABLE);
}
