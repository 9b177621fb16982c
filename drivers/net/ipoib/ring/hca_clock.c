/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The adapter's free-running clock, in whose ticks completions are stamped. Any thread. */

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rte_io.h>

#include "ring/hca.h"

/* The page of a verbs context that libmlx5's mlx5_map_internal_clock() maps. */
#define CLOCK_PAGE (5 << 8)

/* The kernel withholds the register where pages are larger than 4 KB. */
const rte_be32_t *
ipoib_clock_find(struct ibv_context *context)
{
	struct mlx5dv_context attr = {.comp_mask = MLX5DV_CONTEXT_MASK_HCA_CORE_CLOCK};

	return mlx5dv_query_device(context, &attr) == 0 ? attr.hca_core_clock : NULL;
}

const rte_be32_t *
ipoib_clock_map(const struct ipoib_hca *hca, int fd)
{
	const size_t size = getpagesize();
	void *page;

	if (hca->clock == NULL)
		return NULL;
	page = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, CLOCK_PAGE * size);
	return page != MAP_FAILED ? RTE_PTR_ADD(page, (uintptr_t)hca->clock % size) : NULL;
}

void
ipoib_clock_unmap(const rte_be32_t *clock)
{
	if (clock != NULL)
		munmap((void *)RTE_ALIGN_FLOOR((uintptr_t)clock, getpagesize()), getpagesize());
}

/* Half at a time, as libmlx5's mlx5_read_clock() does. */
int
ipoib_clock_read(const rte_be32_t *clock, uint64_t *ticks)
{
	rte_be32_t high, low;

	if (clock == NULL)
		return -ENOTSUP;
	do {
		high = rte_read32(&clock[0]);
		low = rte_read32(&clock[1]);
	} while (rte_read32(&clock[0]) != high);
	*ticks = (uint64_t)rte_be_to_cpu_32(high) << 32 | rte_be_to_cpu_32(low);
	return 0;
}
