/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The frames that the control thread has for a receiver, as copies in EAL's heap.
 *
 * Only the control plane allocates and frees them. A burst takes no lock of the heap, because its
 * process may be killed, and every other process would then wait for that lock for ever.
 */

#ifndef IPOIB_RXTX_RX_SAVED_H
#define IPOIB_RXTX_RX_SAVED_H

#include <rte_malloc.h>

#include "util/gate.h"

struct ipoib_saved_frame {
	uint32_t len;
	uint32_t ptype;
	uint64_t timestamp; /* 0 for none. */
	uint8_t bytes[];
};

struct ipoib_saved {
	struct ipoib_saved_frame **frames; /* NULL while the receiver is stopped. */
	uint32_t mask;
	uint32_t limit;
	uint32_t added;
	uint32_t taken; /* Changes inside the receiver's gate. */
	uint32_t freed;
};

static inline uint32_t
ipoib_saved_count(const struct ipoib_saved *saved)
{
	return IPOIB_ACQUIRE(saved->added) - IPOIB_ACQUIRE(saved->taken);
}

/* These two need the gate. The first returns NULL if there is none. */

static inline const struct ipoib_saved_frame *
ipoib_saved_first(const struct ipoib_saved *saved)
{
	return ipoib_saved_count(saved) > 0 ? saved->frames[saved->taken & saved->mask] : NULL;
}

static inline void
ipoib_saved_take(struct ipoib_saved *saved, uint32_t n)
{
	IPOIB_RELEASE(saved->taken, saved->taken + n);
}

/* The rest is for the control plane. */

static inline int
ipoib_saved_init(struct ipoib_saved *saved, uint32_t limit, int socket)
{
	*saved = (struct ipoib_saved){.mask = rte_align32pow2(limit) - 1, .limit = limit};
	saved->frames = rte_calloc_socket(NULL, saved->mask + 1, sizeof(void *), 0, socket);
	return saved->frames != NULL ? 0 : -ENOMEM;
}

static inline void
ipoib_saved_free_taken(struct ipoib_saved *saved)
{
	for (uint32_t taken = IPOIB_ACQUIRE(saved->taken); saved->freed != taken; saved->freed++)
		rte_free(saved->frames[saved->freed & saved->mask]);
}

static inline bool
ipoib_saved_full(const struct ipoib_saved *saved)
{
	return ipoib_saved_count(saved) == saved->limit;
}

/* Returns a frame to fill in and add, or NULL if there is no room. */
static inline struct ipoib_saved_frame *
ipoib_saved_new(struct ipoib_saved *saved, uint32_t len)
{
	struct ipoib_saved_frame *frame;

	if (ipoib_saved_full(saved))
		return NULL;
	ipoib_saved_free_taken(saved);
	frame = rte_malloc(NULL, sizeof(*frame) + len, 0);
	if (frame != NULL)
		*frame = (struct ipoib_saved_frame){.len = len};
	return frame;
}

static inline void
ipoib_saved_add(struct ipoib_saved *saved, struct ipoib_saved_frame *frame)
{
	saved->frames[saved->added & saved->mask] = frame;
	IPOIB_RELEASE(saved->added, saved->added + 1);
}

#endif /* IPOIB_RXTX_RX_SAVED_H */
