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
	ssize_t size = rte_ring_get_memsize_elem(sizeof(struct ipoib_request), IPOIB_MAX_REQUESTS);

	requests->port_id = port_id;
	ipoib_request_fds[port_id] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (ipoib_request_fds[port_id] < 0)
		return -errno;
	for (unsigned int i = 0; i < IPOIB_REQUEST_RINGS; i++) {
		struct rte_ring *ring = rte_zmalloc("ipoib_requests", size, 0);

		if (ring == NULL)
			return -ENOMEM;
		rte_ring_init(ring, "ipoib_requests", IPOIB_MAX_REQUESTS, RING_F_SC_DEQ);
		requests->rings[i].ring = ring;
	}
	return 0;
}

void
ipoib_requests_fini(struct ipoib_requests *requests)
{
	if (ipoib_request_fds[requests->port_id] >= 0)
		close(ipoib_request_fds[requests->port_id]);
	for (unsigned int i = 0; i < IPOIB_REQUEST_RINGS; i++)
		rte_free(requests->rings[i].ring);
}

void
ipoib_requests_kick(struct ipoib_requests *requests)
{
	if (!__atomic_exchange_n(&requests->kicked, true, __ATOMIC_ACQ_REL))
		eventfd_write(ipoib_request_fds[requests->port_id], 1);
}

static bool
is_overheard(const struct ipoib_request *request)
{
	return request->type == IPOIB_REQUEST_LEARN || (request->type == IPOIB_REQUEST_LOCAL_IP &&
							!(request->flags & IPOIB_REQUEST_F_NEIGH));
}

/* How many requests the same node has waiting; NULL for the port's own, which have no limit. */
static uint16_t *
count_of(struct ipoib_request_ring *ring, const struct ipoib_request *request)
{
	bool has_mac =
		request->type == IPOIB_REQUEST_LOCAL_IP || request->type == IPOIB_REQUEST_IGMP_MLD;
	uint16_t owner = has_mac ? ipoib_mac_owner(request->mac) : request->slid;

	return owner != 0 ? &ring->waiting[owner % RTE_DIM(ring->waiting)] : NULL;
}

bool
ipoib_requests_post(struct ipoib_requests *requests, const struct ipoib_request *request)
{
	struct ipoib_request_ring *ring = &requests->rings[is_overheard(request)];
	uint16_t *count = count_of(ring, request);

	if ((count != NULL && __atomic_fetch_add(count, 1, __ATOMIC_RELAXED) >= SHARE) ||
	    rte_ring_mp_enqueue_elem(ring->ring, (void *)(uintptr_t)request, sizeof(*request)) !=
		    0) {
		if (count != NULL)
			__atomic_fetch_sub(count, 1, __ATOMIC_RELAXED);
		return false;
	}
	ipoib_requests_kick(requests);
	return true;
}

/* Returns whether it has emptied the ring. */
static bool
serve_ring(struct ipoib_request_ring *ring, ipoib_request_fn *fn, void *arg)
{
	struct ipoib_request request;

	for (unsigned int i = 0; i < REQUESTS_PER_ROUND; i++) {
		uint16_t *count;

		if (rte_ring_sc_dequeue_elem(ring->ring, &request, sizeof(request)) != 0)
			return true;
		count = count_of(ring, &request);
		if (count != NULL)
			__atomic_fetch_sub(count, 1, __ATOMIC_RELAXED);
		fn(arg, &request);
		IPOIB_RELEASE(ring->served, ring->served + 1);
	}
	return false;
}

void
ipoib_requests_serve(struct ipoib_requests *requests, ipoib_request_fn *fn, void *arg)
{
	eventfd_t kicks;

	eventfd_read(ipoib_request_fds[requests->port_id], &kicks);
	(void)__atomic_exchange_n(&requests->kicked, false, __ATOMIC_ACQ_REL);
	for (unsigned int i = 0; i < IPOIB_REQUEST_RINGS; i++) {
		if (!serve_ring(&requests->rings[i], fn, arg))
			ipoib_requests_kick(requests);
	}
}
