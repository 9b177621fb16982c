/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * A gate admits one thread to a queue.
 *
 * A burst only tries it, once, and never waits. The control plane waits for it, to send held
 * packets or to repair a ring. The datapath reads the tables only inside a gate, so passing
 * through every gate is a grace period: nothing unlinked before is still in use after.
 */

#ifndef IPOIB_UTIL_GATE_H
#define IPOIB_UTIL_GATE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#define IPOIB_LOAD(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define IPOIB_STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELAXED)
#define IPOIB_ACQUIRE(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define IPOIB_RELEASE(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)

struct ipoib_gate {
	uint32_t taken;
	LIST_ENTRY(ipoib_gate) link;
};

#define IPOIB_GRACE_BATCH 1024

/* The gates of a port, and memory that waits for their grace period. Control plane. */
struct ipoib_grace {
	LIST_HEAD(, ipoib_gate) gates;
	unsigned int nb_garbage;
	void *garbage[IPOIB_GRACE_BATCH];
};

static inline bool
ipoib_gate_try(struct ipoib_gate *gate)
{
	return __atomic_exchange_n(&gate->taken, 1, __ATOMIC_ACQUIRE) == 0;
}

static inline void
ipoib_gate_leave(struct ipoib_gate *gate)
{
	IPOIB_RELEASE(gate->taken, 0);
}

/* Waits. Not for burst functions. */
void ipoib_gate_enter(struct ipoib_gate *gate);

/* Waits for a grace period, and frees the garbage. The caller must be inside no gate. */
void ipoib_grace_wait(struct ipoib_grace *grace);

/* Frees unlinked heap memory after a grace period, which it may wait for. */
void ipoib_grace_free(struct ipoib_grace *grace, void *memory);

#endif /* IPOIB_UTIL_GATE_H */
