/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Path queries by the commands of the kernel's rdma_cm device (rdma/rdma_user_cm.h).
 *
 * librdmacm's rdma_resolve_route() cannot be used. It first asks ibacm, on a socket that blocks
 * for seconds while the SA is silent, and without the P_Key, so that ibacm may answer for another
 * partition. The kernel's header clashes with the library's, hence a file of its own.
 *
 * fd is that of an event channel which the library is not otherwise told about. Each function
 * returns 0 or a negative errno, and none waits for the SA.
 */

#ifndef IPOIB_MAD_UCMA_H
#define IPOIB_MAD_UCMA_H

#include <stdint.h>

#include <infiniband/ib.h>
#include <infiniband/sa.h>

struct ipoib_ucma_event {
	void *context;
	unsigned int type; /* enum rdma_cm_event_type */
	int status;
};

int ipoib_ucma_create_id(int fd, void *context, uint32_t *id);
/* Cancels the identifier's query, and discards its unread events. */
void ipoib_ucma_destroy_id(int fd, uint32_t id);
int ipoib_ucma_resolve_addr(int fd, uint32_t id, const struct sockaddr_ib *from,
			    const struct sockaddr_ib *to);
/* The kernel sends the query eleven times, a tenth of the time-out apart. */
int ipoib_ucma_resolve_route(int fd, uint32_t id, unsigned int timeout_ms);
int ipoib_ucma_query_path(int fd, uint32_t id, struct ibv_path_record *record);
int ipoib_ucma_get_event(int fd, struct ipoib_ucma_event *event);

#endif /* IPOIB_MAD_UCMA_H */
