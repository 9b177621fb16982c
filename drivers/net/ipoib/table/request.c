/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Posting and serving requests. */

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_malloc.h>

#include "table/request.h"

/* A flood must leave the control thread time for its timers and the SA. */
#define REQUESTS_PER_ROUND 512

int ipoib_request_fds[RTE_MAX_ETHPORTS];

int
ipoib_requests_init(struct ipoib_requests *requests, uint16_t port_id)
{
	ssize_t size = rte_ring_get_memsize_elem(sizeof(struct ipoib_request), IPOIB_MAX_REQUESTS);

	requests->port_id = port_id;
	ipoib_request_fds[requests->port_id] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (ipoib_request_fds[requests->port_id] < 0)
		return -errno;
	requests->ring = rte_zmalloc("ipoib_requests", size, 0);
	if (requests->ring == NULL) {
		close(ipoib_request_fds[requests->port_id]);
		return -ENOMEM;
	}
	return rte_ring_init(requests->ring, "ipoib_requests", IPOIB_MAX_REQUESTS, RING_F_SC_DEQ);
}

void
ipoib_requests_fini(struct ipoib_requests *requests)
{
	if (requests->ring == NULL)
		return;
	close(ipoib_request_fds[requests->port_id]);
	rte_free(requests->ring);
	requests->ring = NULL;
}

void
ipoib_requests_kick(struct ipoib_requests *requests)
{
	if (!__atomic_exchange_n(&requests->kicked, true, __ATOMIC_ACQ_REL))
		eventfd_write(ipoib_request_fds[requests->port_id], 1);
}

bool
ipoib_requests_post(struct ipoib_requests *requests, const struct ipoib_request *request)
{
	if (rte_ring_mp_enqueue_bulk_elem(requests->ring, request, sizeof(*request), 1, NULL) == 0)
		return false;
	ipoib_requests_kick(requests);
	return true;
}

void
ipoib_requests_serve(struct ipoib_requests *requests,
		     void (*fn)(void *arg, const struct ipoib_request *request), void *arg)
{
	struct ipoib_request request;
	eventfd_t kicks;

	eventfd_read(ipoib_request_fds[requests->port_id], &kicks);
	(void)__atomic_exchange_n(&requests->kicked, false, __ATOMIC_ACQ_REL);
	for (unsigned int i = 0; i < REQUESTS_PER_ROUND; i++) {
		if (rte_ring_sc_dequeue_elem(requests->ring, &request, sizeof(request)) != 0)
			return;
		fn(arg, &request);
		IPOIB_RELEASE(requests->served, requests->served + 1);
	}
	ipoib_requests_kick(requests);
}
