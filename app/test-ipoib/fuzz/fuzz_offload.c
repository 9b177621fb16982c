/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Takes any bytes for a packet: the fast loops' test must agree with the general one, and what the
 * offloads make of it must be whole packets with right checksums.
 */

#include <stdlib.h>

#include <rte_ethdev.h>

#include <rte_ipoib_cksum.h>

#include "rxtx/offload.h"
#include "rxtx/ordinary.h"

#define CHECK(condition) ((condition) ? (void)0 : abort())
#define MAX_LEN 2048

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* DPDK's plain sum stands in for the library's, which has a fuzzer of its own. */
int
rte_ipoib_cksum_mbuf(const struct rte_mbuf *m, uint32_t off, uint32_t len, uint16_t *sum)
{
	uint8_t copy[MAX_LEN];

	CHECK(off + len <= m->pkt_len);
	*sum = rte_raw_cksum(rte_pktmbuf_read(m, off, len, copy), len);
	return 0;
}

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
judge(const struct ipoib_piece *piece, const uint8_t *original, rte_be16_t type)
{
	uint32_t len = piece->headers_len + piece->len;
	uint8_t packet[MAX_LEN];
	struct rte_mbuf m = mbuf_of(packet, len);
	struct ipoib_l3 l3;

	memcpy(packet, piece->bytes + IPOIB_HDR_LEN, piece->headers_len);
	memcpy(packet + piece->headers_len, original + piece->offset, piece->len);
	ipoib_classify(type, packet, len, &l3);
	CHECK(l3.kind != IPOIB_KIND_MALFORMED && l3.len == len);
	m.packet_type = l3.ptype;
	ipoib_verify_checksums(&m, 0, RTE_ETH_RX_OFFLOAD_CHECKSUM);
	return m.ol_flags;
}

/* The packet ends with its allocation, so that reading past it is caught. */
static uint32_t
ordinary_type(rte_be16_t type, const uint8_t *packet, uint32_t len)
{
	uint8_t *message = calloc(1, IPOIB_HDR_LEN + len);
	uint32_t ptype = 0;

	ipoib_store16(message, type);
	memcpy(message + IPOIB_HDR_LEN, packet, len);
	if (len >= IPOIB_ORDINARY_MIN_LEN)
		ptype = ipoib_ordinary(message + IPOIB_HDR_LEN, IPOIB_HDR_LEN, len, 0);
	free(message);
	return ptype;
}

static void
cut(const struct ipoib_piece *whole, const uint8_t *packet, rte_be16_t type, uint32_t size,
    bool segments)
{
	struct ipoib_piece part;
	uint32_t done = 0;

	do {
		uint64_t flags;

		if (segments)
			ipoib_piece_segment(whole, done, size, &part);
		else
			ipoib_piece_fragment(whole, done, size, &part);
		flags = judge(&part, packet, type);
		CHECK(!(flags & RTE_MBUF_F_RX_IP_CKSUM_BAD));
		CHECK(segments ? flags & RTE_MBUF_F_RX_L4_CKSUM_GOOD
			       : part.headers_len + part.len <= size);
		CHECK(part.len > 0 || whole->len == 0);
		done += part.len;
	} while (done < whole->len);
	CHECK(done == whole->len);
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
	struct ipoib_piece piece;
	struct ipoib_l3 l3;
	uint32_t len = size - 3, ptype;
	rte_be16_t type;
	uint64_t flags;

	if (size <= 3 || len > MAX_LEN)
		return 0;
	flags = choices[data[0] % RTE_DIM(choices)];
	type = data[0] & 8 ? RTE_BE16(RTE_ETHER_TYPE_IPV6) : RTE_BE16(RTE_ETHER_TYPE_IPV4);
	ipoib_classify(type, packet, len, &l3);
	ptype = ordinary_type(type, packet, len);
	CHECK(ptype == 0 || (l3.kind == IPOIB_KIND_DATA && l3.ptype == ptype && l3.len == len));
	if (l3.kind == IPOIB_KIND_MALFORMED)
		return 0;
	first = mbuf_of(packet, len);
	first.packet_type = l3.ptype;
	ipoib_verify_checksums(&first, 0, RTE_ETH_RX_OFFLOAD_CHECKSUM);

	first.data_len = RTE_MIN(data[1], len);
	first.next = &second;
	second = mbuf_of(packet + first.data_len, len - first.data_len);
	ipoib_piece_init(&piece, &first, 0, l3.len, type);
	if (ipoib_piece_open(&piece, &l3, flags) != 0)
		return 0;
	if (flags & IPOIB_TX_SEG_FLAGS) {
		cut(&piece, packet, type, data[2] + 1, true);
		return 0;
	}
	ipoib_piece_checksum(&piece, flags);
	CHECK(piece.proto == 0 || (judge(&piece, packet, type) & RTE_MBUF_F_RX_L4_CKSUM_GOOD));
	if (RTE_ETH_IS_IPV4_HDR(l3.ptype))
		cut(&piece, packet, type, IPOIB_MAX_HEADERS + 1 + data[2], false);
	return 0;
}
