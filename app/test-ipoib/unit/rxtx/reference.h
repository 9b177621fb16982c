/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Packets of every kind and what must become of them, worked out with none of the driver's code. */

#ifndef TEST_RXTX_REFERENCE_H
#define TEST_RXTX_REFERENCE_H

#include "rig.h"

enum extension {
	EXT_NONE,
	EXT_OPTIONS,  /* That say nothing of addresses. */
	EXT_ROUTE,    /* A source route or routing header, which names the final destination. */
	EXT_FRAGMENT, /* The packet is a later fragment. */
	EXT_KINDS,
};

struct packet_spec {
	bool v6;
	bool guest; /* From the bridged host on send, and to it on receive. */
	bool multicast;
	bool may_fragment;
	uint8_t proto;
	uint8_t extension;
	uint8_t tcp_options; /* Words. */
	uint8_t trailer;     /* Bytes between the end of a UDP datagram and that of its packet. */
	uint16_t port;
	uint16_t id;
	uint32_t seq;
	uint8_t tcp_flags;
	uint32_t payload;
	uint32_t first_byte; /* The payload is a part of one endless pattern. */
};

/* Where the parts of a packet lie. */
struct packet_layout {
	uint32_t len;
	uint32_t l4;
	uint32_t l4_checksum; /* 0 if it has none. */
	uint32_t ptype;
};

/* Writes a sound IP packet. */
struct packet_layout reference_build(const struct packet_spec *spec, bool sending, uint8_t *ip);

/* The spec of segment n of a packet. */
struct packet_spec reference_segment(const struct packet_spec *whole, uint32_t mss, uint32_t n);

/* Cuts fragment n out of an IPv4 packet without options. Returns its length, or 0 past the last. */
uint32_t reference_fragment(const uint8_t *ip, uint32_t len, uint32_t mtu, uint32_t n,
			    uint8_t *out);

/* Write the link header of a frame that the application sends, and of one that it receives. */
void reference_sent_header(const struct rig *rig, const struct packet_spec *spec, unsigned int to,
			   uint8_t *frame);
void reference_received_header(const struct rig *rig, const struct packet_spec *spec,
			       unsigned int from, uint8_t *frame);

/* A frame in one mbuf of the first pool, with UDP of so many bytes to a peer. */
struct rte_mbuf *reference_udp(const struct rig *rig, unsigned int to, uint16_t id,
			       uint32_t payload);

#endif /* TEST_RXTX_REFERENCE_H */
