/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Sees the access flags of registrations. The lab cannot: libibverbs drops the optional ones
 * unless the kernel has the ioctl interface.
 */

#include <dlfcn.h>

#include <infiniband/verbs.h>

#include "agent.h"

static unsigned int relaxed;

struct ibv_mr *
ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned int access)
{
	__typeof__(&ibv_reg_mr_iova2) next = dlsym(RTLD_NEXT, "ibv_reg_mr_iova2");

	if (access & IBV_ACCESS_RELAXED_ORDERING)
		__atomic_fetch_add(&relaxed, 1, __ATOMIC_RELAXED);
	return next(pd, addr, length, iova, access);
}

/* How many registrations have asked for relaxed ordering. */
AGENT_COMMAND(relaxed_regions)
{
	return __atomic_load_n(&relaxed, __ATOMIC_RELAXED);
}
