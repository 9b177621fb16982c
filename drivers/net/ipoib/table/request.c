/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Posting and serving requests. */

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_malloc.h>

#include "table/request.h"
#include "util/lru.h"

/* Of each ring. A flood must leave the control thread time for its timers and the SA. */
#define REQUESTS_PER_ROUND 512
/* What one node may have waiting in a ring. */
#define SHARE (IPOIB_MAX_REQUESTS / 4)

int ipoib_request_fds[RTE_MAX_ETHPORTS];

int
ipoib_requests_init(struct ipoib_requests *requests, uint16_t port_id)
{
	requests->port_id = port_id;
	ipoib_request_fds[port_id] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (ipoib_request_fds[port_id] < 0)
		return -errno;
	for (unsigned int i = 0; i < IPOIB_REQUEST_RINGS; i++) {
		requests->rings[i].slots =
			rte_zmalloc("ipoib_requests",
				    IPOIB_MAX_REQUESTS * sizeof(struct ipoib_request_slot), 0);
		if (requests->rings[i].slots == NULL)
			return -ENOMEM;
	}
	return 0;
}

void
ipoib_requests_fini(struct ipoib_requests *requests)
{
	if (ipoib_request_fds[requests->port_id] >= 0)
		close(ipoib_request_fds[requests->port_id]);
	for (unsigned int i = 0; i < IPOIB_REQUEST_RINGS; i++)
		rte_free(requests->rings[i].slots);
}

void
ipoib_requests_kick(struct ipoib_requests *requests)
{
	if (!rte_atomic_exchange_explicit(&requests->kicked, true, rte_memory_order_acq_rel))
		eventfd_write(ipoib_request_fds[requests->port_id], 1);
}

static bool
is_overheard(const struct ipoib_request *request)
{
	return request->type == IPOIB_REQUEST_LEARN || (request->type == IPOIB_REQUEST_LOCAL_IP &&
							!(request->flags & IPOIB_REQUEST_F_NEIGH));
}

/* 0 for the port's own requests, which have no share. */
static uint16_t
owner_of(const struct ipoib_request *request)
{
	bool has_mac =
		request->type == IPOIB_REQUEST_LOCAL_IP || request->type == IPOIB_REQUEST_IGMP_MLD;

	return has_mac ? ipoib_mac_owner(request->mac) : request->slid;
}

/* Returns how many requests the owner had waiting before. */
static uint16_t
add_waiting(struct ipoib_request_ring *ring, uint16_t owner, int change)
{
	return owner != 0 ? rte_atomic_fetch_add_explicit(
				    &ring->waiting[owner % RTE_DIM(ring->waiting)], change,
				    rte_memory_order_relaxed)
			  : 0;
}

static bool
enqueue(struct ipoib_request_ring *ring, const struct ipoib_request *request)
{
	uint32_t index = IPOIB_LOAD(ring->posted);
	struct ipoib_request_slot *slot;

	do {
		if ((int32_t)(index - IPOIB_ACQUIRE(ring->served)) >= IPOIB_MAX_REQUESTS)
			return false;
	} while (!rte_atomic_compare_exchange_weak_explicit(&ring->posted, &index, index + 1,
							    rte_memory_order_relaxed,
							    rte_memory_order_relaxed));
	slot = &ring->slots[index % IPOIB_MAX_REQUESTS];
	slot->request = *request;
	IPOIB_RELEASE(slot->filled, index + 1);
	return true;
}

bool
ipoib_requests_post(struct ipoib_requests *requests, const struct ipoib_request *request)
{
	struct ipoib_request_ring *ring = &requests->rings[is_overheard(request)];
	uint16_t owner = owner_of(request);

	if (add_waiting(ring, owner, 1) >= SHARE || !enqueue(ring, request)) {
		add_waiting(ring, owner, -1);
		return false;
	}
	ipoib_requests_kick(requests);
	return true;
}

void
ipoib_requests_void_unfinished(struct ipoib_requests *requests, uint32_t ticket)
{
	for (unsigned int i = 0; i < IPOIB_REQUEST_RINGS; i++, ticket >>= 16) {
		struct ipoib_request_ring *ring = &requests->rings[i];

		for (uint32_t at = ring->served; (uint16_t)at != (uint16_t)ticket; at++) {
			struct ipoib_request_slot *slot = &ring->slots[at % IPOIB_MAX_REQUESTS];

			if (IPOIB_ACQUIRE(slot->filled) != at + 1)
				*slot = (struct ipoib_request_slot){at + 1,
								    {.type = IPOIB_REQUEST_VOID}};
		}
	}
}

/* Returns whether it has emptied the ring. */
static bool
serve_ring(struct ipoib_request_ring *ring, ipoib_request_fn *fn, void *arg)
{
	for (unsigned int i = 0; i < REQUESTS_PER_ROUND; i++) {
		const struct ipoib_request_slot *slot =
			&ring->slots[ring->served % IPOIB_MAX_REQUESTS];

		if (IPOIB_ACQUIRE(slot->filled) != ring->served + 1)
			return true;
		add_waiting(ring, owner_of(&slot->request), -1);
		if (slot->request.type != IPOIB_REQUEST_VOID)
			fn(arg, &slot->request);
		IPOIB_RELEASE(ring->served, ring->served + 1);
	}
	return false;
}

void
ipoib_requests_serve(struct ipoib_requests *requests, ipoib_request_fn *fn, void *arg)
{
	eventfd_t kicks;

	eventfd_read(ipoib_request_fds[requests->port_id], &kicks);
	(void)rte_atomic_exchange_explicit(&requests->kicked, false, rte_memory_order_acq_rel);
	for (unsigned int i = 0; i < IPOIB_REQUEST_RINGS; i++) {
		if (!serve_ring(&requests->rings[i], fn, arg))
			ipoib_requests_kick(requests);
	}
}
