/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Checksums of any length, with AVX2 where it may be used. Any thread. */

#include <errno.h>

#include <rte_cpuflags.h>
#include <rte_vect.h>

#include "gro_avx2.h"
#include "rte_ipoib_cksum.h"

#ifdef RTE_ARCH_X86
/* Below this, asking EAL for its limit costs more than AVX2 saves. */
#define AVX2_MIN_LEN 128

static bool cpu_has_avx2;

RTE_INIT(detect_avx2)
{
	cpu_has_avx2 = rte_cpu_get_flag_enabled(RTE_CPUFLAG_AVX2) > 0 &&
		       rte_cpu_get_flag_enabled(RTE_CPUFLAG_BMI2) > 0 &&
		       rte_cpu_get_flag_enabled(RTE_CPUFLAG_MOVBE) > 0;
}

bool
ipoib_gro_avx2_usable(void)
{
	return cpu_has_avx2 && rte_vect_get_max_simd_bitwidth() >= RTE_VECT_SIMD_256;
}
#endif

static uint16_t
sum_block(const uint8_t *data, size_t len)
{
#ifdef RTE_ARCH_X86
	if (len >= AVX2_MIN_LEN && ipoib_gro_avx2_usable())
		return rte_ipoib_cksum_fold(ipoib_cksum_avx2(data, len));
#endif
	return rte_ipoib_cksum_fold(rte_ipoib_cksum_partial(data, len));
}

uint16_t
rte_ipoib_cksum(const void *buf, size_t len)
{
	const size_t block = RTE_IPOIB_CKSUM_PARTIAL_MAX;
	const uint8_t *data = buf;
	uint64_t sum = 0;

	for (; unlikely(len > block); data += block, len -= block)
		sum += sum_block(data, block);
	return rte_ipoib_cksum_fold(sum + sum_block(data, len));
}

int
rte_ipoib_cksum_mbuf(const struct rte_mbuf *m, uint32_t off, uint32_t len, uint16_t *sum)
{
	uint64_t total = 0;
	uint32_t done = 0;

	if ((uint64_t)off + len > m->pkt_len)
		return -EINVAL;
	for (; m != NULL && done < len; m = m->next) {
		uint32_t part;
		uint64_t part_sum;

		if (off >= m->data_len) {
			off -= m->data_len;
			continue;
		}
		part = RTE_MIN(m->data_len - off, len - done);
		part_sum = rte_ipoib_cksum(rte_pktmbuf_mtod_offset(m, const void *, off), part);
		/* At an odd offset the bytes change places, which is a multiplication by 256. */
		total += done & 1 ? part_sum << 8 : part_sum;
		done += part;
		off = 0;
	}
	if (done < len)
		return -EINVAL;
	*sum = rte_ipoib_cksum_fold(total);
	return 0;
}
