/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The fast path with the 16-byte vectors that every DPDK target has. The context's thread. */

#include <stdbool.h>
#include <stdint.h>

#include <rte_vect.h>

typedef xmm_t gro_vector;

static inline bool
gro_vector_is_clear(gro_vector v, gro_vector mask)
{
#ifdef __SSE4_1__
	return _mm_testz_si128(v, mask);
#else
	rte_xmm_t left = {.x = v & mask};

	return (left.u64[0] | left.u64[1]) == 0;
#endif
}

#include "gro_fast.h"

uint32_t
ipoib_gro_fast_portable(struct rte_ipoib_gro *gro, struct rte_mbuf *const *pkts, uint32_t n)
{
	return fast_packets(gro, pkts, n);
}
