/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Rings in EAL's heap that need no name. */

#ifndef IPOIB_UTIL_RING_H
#define IPOIB_UTIL_RING_H

#include <rte_malloc.h>
#include <rte_ring.h>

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

#endif /* IPOIB_UTIL_RING_H */
