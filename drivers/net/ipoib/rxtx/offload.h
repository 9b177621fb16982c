/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Checksums, segmentation and fragmentation, in software. They work on a copy of a packet's
 * headers, so the mbuf is only read. Any thread.
 */

#ifndef IPOIB_RXTX_OFFLOAD_H
#define IPOIB_RXTX_OFFLOAD_H

#include <rte_mbuf.h>

#include "wire/wire.h"

#define IPOIB_TX_SEG_FLAGS (RTE_MBUF_F_TX_TCP_SEG | RTE_MBUF_F_TX_UDP_SEG)
#define IPOIB_TX_OFFLOAD_FLAGS (RTE_MBUF_F_TX_IP_CKSUM | RTE_MBUF_F_TX_L4_MASK | IPOIB_TX_SEG_FLAGS)

/* IP headers within sight of ipoib_classify(), and the longest TCP header. */
#define IPOIB_MAX_HEADERS (IPOIB_CLASSIFY_LEN + 60)

/* A packet as it goes on the wire: the IPoIB header, copied headers, and a range of an mbuf. */
struct ipoib_piece {
	struct rte_mbuf *m;
	uint32_t offset;
	uint32_t len;
	uint16_t l4_offset;
	uint16_t headers_len;
	uint8_t proto; /* TCP or UDP if the headers include its own, otherwise 0. */
	uint8_t bytes[IPOIB_HDR_LEN + IPOIB_MAX_HEADERS];
};

static inline uint8_t *
ipoib_piece_ip(struct ipoib_piece *piece)
{
	return piece->bytes + IPOIB_HDR_LEN;
}

/* The piece that is the whole packet at an offset of m, with no header copied. */
static inline void
ipoib_piece_init(struct ipoib_piece *piece, struct rte_mbuf *m, uint32_t offset, uint32_t len,
		 rte_be16_t type)
{
	const rte_be16_t header[] = {type, 0};

	piece->m = m;
	piece->offset = offset;
	piece->len = len;
	piece->headers_len = 0;
	piece->proto = 0;
	memcpy(piece->bytes, header, sizeof(header));
}

/*
 * Copies the IP header of a whole packet, and the L4 header too if flags need it. Returns -EINVAL
 * if the packet is not what the flags say.
 */
int ipoib_piece_open(struct ipoib_piece *piece, const struct ipoib_l3 *l3, uint64_t flags);

/* Fills in the checksums of an opened piece that flags ask for. */
void ipoib_piece_checksum(struct ipoib_piece *piece, uint64_t flags);

/*
 * Cut the part of an opened piece that starts "done" bytes into its mbuf range, as a segment of
 * at most mss payload bytes or as an IPv4 fragment that fits mtu.
 */
void ipoib_piece_segment(const struct ipoib_piece *whole, uint32_t done, uint32_t mss,
			 struct ipoib_piece *part);
void ipoib_piece_fragment(const struct ipoib_piece *whole, uint32_t done, uint32_t mtu,
			  struct ipoib_piece *part);

/* Sets the checksum flags of a received packet, for the given RTE_ETH_RX_OFFLOAD_* bits. */
void ipoib_verify_checksums(struct rte_mbuf *m, uint32_t l2_len, uint64_t offloads);

#endif /* IPOIB_RXTX_OFFLOAD_H */
