/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Rings in EAL's heap that need no name. */

#ifndef IPOIB_UTIL_RING_H
#define IPOIB_UTIL_RING_H

#include <rte_malloc.h>
#include <rte_ring.h>

#include "util/gate.h"

/* A ring for exactly so many pointers. Free it with rte_free(). */
static inline struct rte_ring *
ipoib_ring_create(unsigned int count, int socket, unsigned int flags)
{
	struct rte_ring *ring = rte_zmalloc_socket(
		NULL, rte_ring_get_memsize(rte_align32pow2(count + 1)), 0, socket);

	if (ring != NULL)
		rte_ring_init(ring, "ipoib", count, flags | RING_F_EXACT_SZ);
	return ring;
}

/* For a single producer or consumer that may have died half-way. Its entries are forgotten. */

static inline void
ipoib_ring_undo_enqueue(struct rte_ring *ring)
{
	IPOIB_STORE(ring->prod.head, IPOIB_LOAD(ring->prod.tail));
}

static inline void
ipoib_ring_finish_dequeue(struct rte_ring *ring)
{
	const uint32_t head = IPOIB_LOAD(ring->cons.head);

	if (IPOIB_LOAD(ring->cons.tail) != head)
		IPOIB_RELEASE(ring->cons.tail, head);
}

#endif /* IPOIB_UTIL_RING_H */
