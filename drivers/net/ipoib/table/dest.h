/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* A peer or group as a destination: its address vector, and whether that may be used. */

#ifndef IPOIB_TABLE_DEST_H
#define IPOIB_TABLE_DEST_H

#include "ring/hca.h"
#include "util/gate.h"

/* The datapath moves UNKNOWN and FAILED to WANTED, and IDLE to ACTIVE; the control plane, all. */
enum ipoib_reach {
	IPOIB_REACH_UNKNOWN,
	IPOIB_REACH_WANTED, /* The control plane has been asked; packets wait. */
	IPOIB_REACH_FAILED, /* Packets are dropped until retry_at. */
	IPOIB_REACH_IDLE,   /* Usable, and unused since the last sweep. */
	IPOIB_REACH_ACTIVE,
};

struct ipoib_dest {
	union ipoib_av av; /* Changes only while it is not usable. */
	uint8_t reach;
	uint8_t failures;  /* In a row. */
	uint32_t retry_at; /* The low bits of ipoib_now(). */
};

static inline bool
ipoib_dest_usable(const struct ipoib_dest *dest)
{
	return IPOIB_ACQUIRE(dest->reach) >= IPOIB_REACH_IDLE;
}

static inline bool
ipoib_dest_move(struct ipoib_dest *dest, uint8_t from, uint8_t to)
{
	return rte_atomic_compare_exchange_strong_explicit(
		&dest->reach, &from, to, rte_memory_order_acq_rel, rte_memory_order_relaxed);
}

/* Whether a packet has gone there since the last call. The next one asks the control plane. */
static inline bool
ipoib_dest_take_use(struct ipoib_dest *dest)
{
	return IPOIB_LOAD(dest->reach) == IPOIB_REACH_ACTIVE &&
	       ipoib_dest_move(dest, IPOIB_REACH_ACTIVE, IPOIB_REACH_IDLE);
}

#endif /* IPOIB_TABLE_DEST_H */
