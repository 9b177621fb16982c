/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The parts of the software offloads that few packets need. */

#include "rxtx/offload.h"

#define IPV4_OPTION_END 0
#define IPV4_OPTION_NOP 1
#define IPV4_OPTION_COPIED 0x80

/* Later fragments keep only the options marked for copying (RFC 791, section 3.2). */
static void
blank_uncopied_options(uint8_t *option, const uint8_t *end)
{
	while (option + 1 < end && *option != IPV4_OPTION_END) {
		size_t len = *option == IPV4_OPTION_NOP ? 1 : option[1];

		if (len == 0 || len > (size_t)(end - option))
			return;
		if (!(*option & IPV4_OPTION_COPIED))
			memset(option, IPV4_OPTION_NOP, len);
		option += len;
	}
}

void
ipoib_offload_fragment(const struct ipoib_offload *o, uint8_t *ip, struct ipoib_part part)
{
	uint8_t *field = IPOIB_FIELD(ip, rte_ipv4_hdr, fragment_offset);

	if (part.start > 0)
		blank_uncopied_options(ip + IPOIB_IPV4_LEN, ip + o->l4_offset);
	ipoib_put16(field, (ipoib_get16(field) + part.start / RTE_IPV4_HDR_OFFSET_UNITS) |
				   (part.last ? 0 : RTE_IPV4_HDR_MF_FLAG));
	ipoib_put16(IPOIB_FIELD(ip, rte_ipv4_hdr, total_length), o->l4_offset + part.len);
	ipoib_store16(IPOIB_FIELD(ip, rte_ipv4_hdr, hdr_checksum),
		      ipoib_offload_ip_checksum(o, ip));
}

uint32_t
ipoib_ipv6_l4_offset(const uint8_t *ip, uint32_t len)
{
	struct ipoib_l3 l3;

	ipoib_classify(IPOIB_TYPE_IPV6, ip, len, &l3);
	return l3.l4_offset;
}
