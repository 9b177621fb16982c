/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The choice of AVX2 at run time, on x86. Any thread. */

#ifndef IPOIB_GRO_AVX2_H
#define IPOIB_GRO_AVX2_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether the CPU has AVX2, BMI2 and MOVBE, and EAL's SIMD limit allows them. */
bool ipoib_gro_avx2_usable(void);

/* rte_ipoib_cksum_partial() */
uint64_t ipoib_cksum_avx2(const void *buf, size_t len);

#endif /* IPOIB_GRO_AVX2_H */
