/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The inline sum, compiled for AVX2, for callers that are not. Any thread. */

#include "gro_avx2.h"
#include "rte_ipoib_cksum.h"

uint64_t
ipoib_cksum_avx2(const void *buf, size_t len)
{
	return rte_ipoib_cksum_partial(buf, len);
}
