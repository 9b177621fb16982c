/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The fast path with AVX2. The context's thread. */

#include <immintrin.h>
#include <stdbool.h>

typedef __m256i gro_vector;

static inline bool
gro_vector_is_clear(gro_vector v, gro_vector mask)
{
	return _mm256_testz_si256(v, mask);
}

#include "gro_fast.h"

uint32_t
ipoib_gro_fast_avx2(struct rte_ipoib_gro *gro, struct rte_mbuf *const *pkts, uint32_t n)
{
	return fast_packets(gro, pkts, n);
}
