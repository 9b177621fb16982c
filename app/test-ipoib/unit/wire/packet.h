/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Packets for the wire suite, built and checked with none of the driver's code. */

#ifndef TEST_WIRE_PACKET_H
#define TEST_WIRE_PACKET_H

#include <errno.h>
#include <netinet/in.h>

#include "test.h"
#include "wire/wire.h"

#define TYPE_ARP RTE_BE16(RTE_ETHER_TYPE_ARP)
#define TYPE_IPV4 RTE_BE16(RTE_ETHER_TYPE_IPV4)
#define TYPE_IPV6 RTE_BE16(RTE_ETHER_TYPE_IPV6)

struct packet {
	uint32_t len;
	uint32_t l4; /* Offset of the message. */
	uint8_t proto;
	uint8_t bytes[1024];
};

/* Appends bytes given in hex, in which spaces mean nothing. */
void packet_add(struct packet *pkt, const char *hex);
void packet_add_zeros(struct packet *pkt, uint32_t count);
struct packet packet_hex(const char *hex);
/* A sealed IP packet of the addresses' version. Options are IPv4's, or extension headers. */
struct packet packet_ip(const char *src, const char *dst, uint8_t proto, const char *hex);
struct packet packet_ip_options(const char *src, const char *dst, uint8_t first_header,
				const char *options, uint8_t proto, const char *hex);
/* Fills in the IP and UDP lengths, and the IP, UDP, ICMP, IGMP and ICMPv6 checksums. */
void packet_seal(struct packet *pkt);
rte_be16_t packet_type(const struct packet *pkt);
struct ipoib_l3 packet_classify(const struct packet *pkt);
/* Whether len bytes are the packet; prints both if not. A negative len is not. */
bool packet_is(const struct packet *pkt, const uint8_t *bytes, int len);

struct ipoib_ip wire_ip(const char *text);
bool wire_ip_is(const void *bytes, const char *text);

extern struct unit_test_suite wire_addr_suite;
extern struct unit_test_suite wire_captures_suite;
extern struct unit_test_suite wire_classify_suite;
extern struct unit_test_suite wire_dhcp_suite;
extern struct unit_test_suite wire_neigh_suite;
extern struct unit_test_suite wire_report_suite;

#endif /* TEST_WIRE_PACKET_H */
