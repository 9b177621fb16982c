/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * A gate admits one thread to a queue.
 *
 * A burst only tries it, once, and never waits. The control plane claims it, to send held packets
 * or to repair a ring, and comes back later if the lcore is held up inside. The datapath reads the
 * tables only inside a gate, so passing through every gate is a grace period: nothing unlinked
 * before is still in use after.
 */

#ifndef IPOIB_UTIL_GATE_H
#define IPOIB_UTIL_GATE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "util/compat.h"
#include "util/slab.h"

#define IPOIB_LOAD(field) rte_atomic_load_explicit(&(field), rte_memory_order_relaxed)
#define IPOIB_STORE(field, value)                                                                  \
	rte_atomic_store_explicit(&(field), value, rte_memory_order_relaxed)
#define IPOIB_ACQUIRE(field) rte_atomic_load_explicit(&(field), rte_memory_order_acquire)
#define IPOIB_RELEASE(field, value)                                                                \
	rte_atomic_store_explicit(&(field), value, rte_memory_order_release)

/* Clears a flag that the datapath sets, and returns what it was. */
static inline bool
ipoib_take_mark(bool *mark)
{
	return IPOIB_LOAD(*mark) &&
	       rte_atomic_exchange_explicit(mark, false, rte_memory_order_relaxed);
}

/* This process's number. The primary gives each secondary another. */
extern uint32_t ipoib_process;
#define IPOIB_PRIMARY 1

static inline bool
ipoib_is_secondary(void)
{
	return ipoib_process != IPOIB_PRIMARY;
}

struct ipoib_gate {
	uint32_t taken; /* The holder's ipoib_process, or 0. */
	/* For the control plane alone. */
	bool held_up; /* The last claim failed. */
	bool passed;  /* Since the older entries were unlinked. */
	LIST_ENTRY(ipoib_gate) link;
};

#define IPOIB_GRACE_BATCH 1024

/* The gates of a port, and the entries that wait for their grace period. Control plane. */
struct ipoib_grace {
	LIST_HEAD(, ipoib_gate) gates;
	struct ipoib_slot_list older;
	struct ipoib_slot_list newer;
	unsigned int since_pass; /* Entries. */
};

static inline bool
ipoib_gate_try(struct ipoib_gate *gate)
{
	uint32_t open = 0;

	return rte_atomic_compare_exchange_strong_explicit(&gate->taken, &open, ipoib_process,
							   rte_memory_order_acquire,
							   rte_memory_order_relaxed);
}

static inline void
ipoib_gate_leave(struct ipoib_gate *gate)
{
	IPOIB_RELEASE(gate->taken, 0);
}

/* Waits as long as it takes. Not for burst functions, and not under the control lock. */
void ipoib_gate_enter(struct ipoib_gate *gate);

/* How soon to claim a gate again. */
#define IPOIB_GATE_RETRY_MS 1

/*
 * Enters under the control lock, or returns false if the holder is held up. It waits a few
 * milliseconds for that verdict, and no longer at all until it has got in again.
 */
__rte_warn_unused_result bool ipoib_gate_claim(struct ipoib_gate *gate);

/*
 * Passes through each gate that can be claimed, and frees what has had its grace period. Returns
 * whether that was every gate. The caller must be inside none.
 */
bool ipoib_grace_pass(struct ipoib_grace *grace);

static inline bool
ipoib_grace_pending(const struct ipoib_grace *grace)
{
	return !SLIST_EMPTY(&grace->older) || !SLIST_EMPTY(&grace->newer);
}

/* Frees an unlinked entry of a slab after a grace period. The caller must be inside no gate. */
void ipoib_grace_free(struct ipoib_grace *grace, void *entry);

#endif /* IPOIB_UTIL_GATE_H */
