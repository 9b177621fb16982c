/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Where libmlx5 puts its rings and doorbell records. On the direct path that is EAL's heap, so that
 * a secondary process can work them. Control plane.
 */

#include <numa.h>
#include <numaif.h>

#include <rte_malloc.h>

#include "ring/hca.h"

static __thread int ring_socket = SOCKET_ID_ANY;

/* libmlx5 clears no memory that it is given (mlx5_alloc_cq_buf()). */
static void *
allocate(struct ibv_pd *pd __rte_unused, void *arg __rte_unused, size_t size, size_t alignment,
	 uint64_t type __rte_unused)
{
	void *memory = rte_zmalloc_socket("ipoib_ring", size, alignment, ring_socket);

	if (memory == NULL)
		errno = ENOMEM;
	return memory;
}

static void
release(struct ibv_pd *pd __rte_unused, void *arg __rte_unused, void *memory,
	uint64_t type __rte_unused)
{
	rte_free(memory);
}

struct ibv_pd *
ipoib_ring_domain_create(struct ibv_pd *pd)
{
	struct ibv_parent_domain_init_attr attr = {
		.pd = pd,
		.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS,
		.alloc = allocate,
		.free = release,
	};

	return ibv_alloc_parent_domain(pd->context, &attr);
}

int
ipoib_on_socket(int socket, int (*fn)(void *arg), void *arg)
{
	struct bitmask *nodes =
		socket >= 0 && numa_available() == 0 ? numa_allocate_nodemask() : NULL;
	int policy = MPOL_DEFAULT, outer = ring_socket, ret;
	bool saved = nodes != NULL && socket <= numa_max_node() &&
		     get_mempolicy(&policy, nodes->maskp, nodes->size + 1, NULL, 0) == 0;

	if (saved)
		numa_set_preferred(socket);
	ring_socket = socket;
	ret = fn(arg);
	ring_socket = outer;
	if (saved)
		set_mempolicy(policy, nodes->maskp, nodes->size + 1);
	if (nodes != NULL)
		numa_free_nodemask(nodes);
	return ret;
}
