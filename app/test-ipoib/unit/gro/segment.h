/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Builds packets for the GRO tests, with none of the library's code. */

#ifndef TEST_GRO_SEGMENT_H
#define TEST_GRO_SEGMENT_H

#include <stdbool.h>

#include <rte_ip.h>
#include <rte_tcp.h>

#include <rte_ipoib_gro.h>

#define FRAME_MAX (UINT16_MAX + 256)
#define VOUCHED (RTE_MBUF_F_RX_IP_CKSUM_GOOD | RTE_MBUF_F_RX_L4_CKSUM_GOOD)

/* An IPv6 extension header that bears on the pseudo-header. */
enum route {
	ROUTE_NONE,
	ROUTE_SEGMENTS, /* with a segment left */
	ROUTE_HOME_ADDRESS,
	ROUTE_UNKNOWN_TYPE,
};

/* A packet, described. A link ignores the fields that it has no place for. */
struct segment {
	enum rte_ipoib_gro_link link;
	uint16_t port;
	uint8_t sender; /* last byte of the GID or MAC address */
	uint8_t subnet; /* a byte of the GID's prefix */
	uint8_t receiver;
	uint8_t junk; /* fills the bytes that must not matter */
	struct rte_ipoib_gro_source source;
	uint8_t tags;
	uint16_t tci; /* of the tags in the frame, and of a stripped one */

	bool ipv6;
	uint8_t host;
	uint8_t tos;
	uint8_t ttl;
	uint8_t label;
	uint16_t id;
	uint16_t fragment;  /* as in IPv4; IPv6 gets a fragment header for MF or an offset */
	uint8_t ip_options; /* 8-byte units of IPv4 options or IPv6 destination options */
	uint8_t ip_option_value;
	enum route route;
	uint8_t protocol;

	uint16_t src_port;
	uint32_t seq;
	uint32_t ack;
	uint8_t flags;
	uint16_t window;
	uint8_t option_words;
	uint8_t option_value; /* the last byte of the TCP options */
	uint32_t len;

	bool bad_ip_checksum;
	bool bad_payload;
	bool route_not_summed;
	bool no_udp_checksum;
	int32_t excess; /* bytes of padding or, if negative, bytes cut off */

	uint64_t ol_flags;
	uint16_t splits[3]; /* lengths of the first mbufs, up to a 0 */
};

struct frame {
	uint32_t len;
	uint32_t l3;
	uint32_t l4;
	uint32_t payload;
	/* For IPv6, where the addresses of the pseudo-header lie. */
	uint32_t src;
	uint32_t dst;
	uint8_t bytes[FRAME_MAX];
};

/* 1000 bytes of TCP over IPv4 with DF and timestamps, in a native frame. */
extern const struct segment segment_default;

void segment_to_frame(const struct segment *s, struct frame *frame);

/* The context is needed for RTE_IPOIB_GRO_LINK_UD. Panics if the pool is empty. */
struct rte_mbuf *frame_to_mbuf(const struct frame *frame, const struct segment *s,
			       struct rte_mempool *pool, const struct rte_ipoib_gro *gro);

/* Sets the IP and UDP lengths from len, and all checksums from the bytes. */
void frame_seal(struct frame *frame, bool ipv6, uint8_t protocol);

static inline uint32_t
get_be(const uint8_t *p, unsigned int bytes)
{
	uint32_t value = 0;

	while (bytes-- > 0)
		value = value << 8 | *p++;
	return value;
}

static inline void
put_be(uint8_t *p, unsigned int bytes, uint32_t value)
{
	for (; bytes-- > 0; value >>= 8)
		p[bytes] = value;
}

#endif /* TEST_GRO_SEGMENT_H */
