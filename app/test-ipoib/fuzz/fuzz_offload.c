/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Takes any bytes for a packet: the bursts' parser must agree with the general one, and what the
 * offloads make of it must be whole packets with right checksums.
 */

#include <stdlib.h>

#include "rxtx/offload.h"

#define CHECK(condition) ((condition) ? (void)0 : abort())
#define MAX_LEN 2048

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct rte_mbuf
mbuf_of(const uint8_t *bytes, uint32_t len)
{
	return (struct rte_mbuf){.buf_addr = (void *)(uintptr_t)bytes,
				 .data_len = len,
				 .pkt_len = len,
				 .nb_segs = 1};
}

/* Returns the checksum flags that a receiver would set. */
static uint64_t
judge(const uint8_t *packet, uint32_t len, rte_be16_t type)
{
	struct rte_mbuf m = mbuf_of(packet, len);
	struct ipoib_l3 l3;

	ipoib_classify(type, packet, len, &l3);
	CHECK(l3.kind != IPOIB_KIND_MALFORMED && l3.len == len);
	m.packet_type = l3.ptype;
	ipoib_verify_checksums(&m, 0, RTE_ETH_RX_OFFLOAD_CHECKSUM);
	return m.ol_flags;
}

/* The packet ends with its allocation, so that reading past it is caught. */
static void
compare_parsers(rte_be16_t type, const uint8_t *packet, uint32_t len, const struct ipoib_l3 *l3)
{
	uint8_t *message = calloc(1, IPOIB_HDR_LEN + len);
	struct ipoib_parsed parsed;

	ipoib_store16(message, type);
	memcpy(message + IPOIB_HDR_LEN, packet, len);
	if (len >= IPOIB_PARSE_MIN_LEN &&
	    ipoib_parse(message + IPOIB_HDR_LEN, false, len, &parsed) &&
	    ipoib_parsed_fits(&parsed, len))
		CHECK(l3->kind == IPOIB_KIND_DATA && l3->ptype == parsed.ptype &&
		      l3->len == parsed.len);
	free(message);
}

static void
cut(const struct ipoib_offload *o, const uint8_t *packet, const struct ipoib_parsed *l3,
    uint32_t size, bool segments)
{
	const uint32_t headers = segments ? o->headers_len : o->l4_offset,
		       payload = l3->len - headers;
	struct ipoib_part part = {0};
	uint8_t out[MAX_LEN];
	uint64_t flags;

	for (; !part.last; part.index++, part.start += part.len) {
		part.len = RTE_MIN(size, payload - part.start);
		part.last = part.start + part.len == payload;
		memcpy(mempcpy(out, packet, headers), packet + headers + part.start, part.len);
		if (segments)
			ipoib_offload_segment(o, out, part,
					      rte_ipoib_cksum_partial(out + headers, part.len));
		else
			ipoib_offload_fragment(o, out, part);
		flags = judge(out, headers + part.len, l3->type);
		CHECK(!(flags & RTE_MBUF_F_RX_IP_CKSUM_BAD));
		CHECK(!segments || (flags & RTE_MBUF_F_RX_L4_CKSUM_GOOD));
	}
}

/* The first three bytes choose the offloads, where the chain is cut, and the size of the parts. */
int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint64_t choices[] = {
		0,
		RTE_MBUF_F_TX_IP_CKSUM,
		RTE_MBUF_F_TX_TCP_CKSUM,
		RTE_MBUF_F_TX_UDP_CKSUM,
		RTE_MBUF_F_TX_TCP_CKSUM | RTE_MBUF_F_TX_IP_CKSUM,
		RTE_MBUF_F_TX_SCTP_CKSUM,
		RTE_MBUF_F_TX_TCP_SEG,
		RTE_MBUF_F_TX_UDP_SEG,
	};
	const uint8_t *packet = data + 3;
	struct rte_mbuf first, second;
	struct ipoib_offload offload;
	struct ipoib_parsed parsed;
	uint32_t len = size - 3;
	uint8_t out[MAX_LEN];
	struct ipoib_l3 l3;
	uint64_t flags;

	if (size <= 3 || len > MAX_LEN)
		return 0;
	flags = choices[data[0] % RTE_DIM(choices)];
	parsed.type = data[0] & 8 ? IPOIB_TYPE_IPV6 : IPOIB_TYPE_IPV4;
	ipoib_classify(parsed.type, packet, len, &l3);
	compare_parsers(parsed.type, packet, len, &l3);
	if (l3.kind == IPOIB_KIND_MALFORMED)
		return 0;
	judge(packet, l3.len, parsed.type);

	parsed = (struct ipoib_parsed){l3.len, l3.ptype, l3.l4_offset, parsed.type};
	if (l3.l4_offset == 0 ||
	    !ipoib_offload_open(&offload, packet, RTE_MIN(len, IPOIB_MAX_HEADERS), &parsed, flags))
		return 0;
	if (flags & IPOIB_TX_SEG_FLAGS) {
		cut(&offload, packet, &parsed, data[2] + 1, true);
		return 0;
	}
	first = mbuf_of(packet, RTE_MIN(data[1], len));
	first.next = &second;
	second = mbuf_of(packet + first.data_len, len - first.data_len);
	ipoib_patch_apply(ipoib_offload_patch(&offload, packet, &first, 0),
			  memcpy(out, packet, l3.len));
	flags = judge(out, l3.len, parsed.type);
	CHECK(offload.field == 0 || (flags & RTE_MBUF_F_RX_L4_CKSUM_GOOD));
	CHECK(!offload.ip_checksum || (flags & RTE_MBUF_F_RX_IP_CKSUM_GOOD));
	if (parsed.type == IPOIB_TYPE_IPV4)
		cut(&offload, out, &parsed, 8 * (data[2] + 1), false);
	return 0;
}
