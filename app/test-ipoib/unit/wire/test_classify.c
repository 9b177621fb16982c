/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Classification, and the "too big" answer that is built from it. */

#include <rte_mbuf_ptype.h>

#include "packet.h"

#define A4 "192.0.2.1"
#define B4 "192.0.2.2"
#define A6 "2001:db8::1"
#define B6 "2001:db8::2"
#define V4 RTE_PTYPE_L3_IPV4_EXT_UNKNOWN
#define V6 RTE_PTYPE_L3_IPV6_EXT_UNKNOWN
#define ZEROS_40                                                                                   \
	"0000000000000000 0000000000000000 0000000000000000 0000000000000000 0000000000000000"

static int
test_kinds_and_packet_types(void)
{
	static const struct {
		const char *src;
		uint8_t proto;
		const char *hex;
		enum ipoib_kind kind;
		uint32_t ptype;
	} cases[] = {
		{A4, IPPROTO_TCP, "0044 0043", IPOIB_KIND_DATA, V4 | RTE_PTYPE_L4_TCP},
		{A4, IPPROTO_SCTP, "", IPOIB_KIND_DATA, V4 | RTE_PTYPE_L4_SCTP},
		{A4, IPPROTO_GRE, "", IPOIB_KIND_DATA, V4 | RTE_PTYPE_L4_NONFRAG},
		{A4, 255, "", IPOIB_KIND_DATA, V4 | RTE_PTYPE_L4_NONFRAG},
		{A4, IPPROTO_ICMP, "8700 0000", IPOIB_KIND_DATA, V4 | RTE_PTYPE_L4_ICMP},
		{A4, IPPROTO_ICMPV6, "8700 0000", IPOIB_KIND_DATA, V4 | RTE_PTYPE_L4_NONFRAG},
		{A4, IPPROTO_UDP, "0044 0043 00000000", IPOIB_KIND_DHCP, V4 | RTE_PTYPE_L4_UDP},
		{A4, IPPROTO_UDP, "0043 0043 00000000", IPOIB_KIND_DHCP, V4 | RTE_PTYPE_L4_UDP},
		{A4, IPPROTO_UDP, "0045 0043 00000000", IPOIB_KIND_DATA, V4 | RTE_PTYPE_L4_UDP},
		{A4, IPPROTO_UDP, "0044 0143 00000000", IPOIB_KIND_DATA, V4 | RTE_PTYPE_L4_UDP},
		{A4, IPPROTO_UDP, "0044 0043 0000", IPOIB_KIND_DATA, V4 | RTE_PTYPE_L4_UDP},
		{A4, IPPROTO_IGMP, "1100 0000", IPOIB_KIND_DATA, V4 | RTE_PTYPE_L4_NONFRAG},
		{A4, IPPROTO_IGMP, "2200 0000", IPOIB_KIND_IGMP_MLD, V4 | RTE_PTYPE_L4_NONFRAG},
		{A6, IPPROTO_UDP, "0044 0043 00000000", IPOIB_KIND_DATA, V6 | RTE_PTYPE_L4_UDP},
		{A6, IPPROTO_ICMP, "8700 0000", IPOIB_KIND_DATA, V6 | RTE_PTYPE_L4_NONFRAG},
		{A6, IPPROTO_ICMPV6, "", IPOIB_KIND_DATA, V6 | RTE_PTYPE_L4_ICMP},
		{A6, IPPROTO_ICMPV6, "8200 0000", IPOIB_KIND_DATA, V6 | RTE_PTYPE_L4_ICMP},
		{A6, IPPROTO_ICMPV6, "8400 0000", IPOIB_KIND_IGMP_MLD, V6 | RTE_PTYPE_L4_ICMP},
		{A6, IPPROTO_ICMPV6, "8500 0000", IPOIB_KIND_NEIGH, V6 | RTE_PTYPE_L4_ICMP},
		{A6, IPPROTO_ICMPV6, "8900 0000", IPOIB_KIND_NEIGH, V6 | RTE_PTYPE_L4_ICMP},
		{A6, IPPROTO_ICMPV6, "8a00 0000", IPOIB_KIND_DATA, V6 | RTE_PTYPE_L4_ICMP},
	};

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		const char *dst = (cases[i].ptype & RTE_PTYPE_L3_MASK) == V4 ? B4 : B6;
		struct packet pkt = packet_ip(cases[i].src, dst, cases[i].proto, cases[i].hex);
		uint32_t len = pkt.len;
		struct ipoib_l3 l3;

		packet_add(&pkt, "87 0043 0043 00000000"); /* Link padding. */
		l3 = packet_classify(&pkt);
		TEST_ASSERT(l3.kind == cases[i].kind && l3.ptype == cases[i].ptype, "case %zu", i);
		TEST_ASSERT(l3.len == len && l3.l4_offset == pkt.l4, "case %zu", i);
		TEST_ASSERT(wire_ip_is(&l3.src, cases[i].src) && wire_ip_is(&l3.dst, dst),
			    "case %zu", i);
	}
	return TEST_SUCCESS;
}

static int
test_other_ether_types(void)
{
	struct packet pkt = packet_ip(A4, B4, IPPROTO_TCP, "00");
	struct ipoib_l3 l3;

	ipoib_classify(TYPE_ARP, pkt.bytes, 46, &l3);
	TEST_ASSERT(l3.kind == IPOIB_KIND_NEIGH && l3.len == 46 && l3.ptype == 0, "ARP");
	ipoib_classify(RTE_BE16(RTE_ETHER_TYPE_VLAN), pkt.bytes, 46, &l3);
	TEST_ASSERT(l3.kind == IPOIB_KIND_FOREIGN && l3.len == 46 && wire_ip_is(&l3.dst, "::"),
		    "VLAN");
	return TEST_SUCCESS;
}

static int
test_bad_ip_headers_are_malformed(void)
{
	struct packet v4 = packet_ip(A4, B4, IPPROTO_TCP, ZEROS_40);
	struct packet v6 = packet_ip(A6, B6, IPPROTO_TCP, "0000");
	struct ipoib_l3 l3;

	ipoib_classify(TYPE_IPV6, v4.bytes, v4.len, &l3);
	TEST_ASSERT_EQUAL(l3.kind, IPOIB_KIND_MALFORMED, "IPv4 as IPv6");
	ipoib_classify(TYPE_IPV4, v6.bytes, v6.len, &l3);
	TEST_ASSERT_EQUAL(l3.kind, IPOIB_KIND_MALFORMED, "IPv6 as IPv4");
	while (v6.len-- > 0)
		TEST_ASSERT_EQUAL(packet_classify(&v6).kind, IPOIB_KIND_MALFORMED, "%u", v6.len);
	v4.bytes[0] = 0x44;
	TEST_ASSERT_EQUAL(packet_classify(&v4).kind, IPOIB_KIND_MALFORMED, "short header");
	v4.bytes[0] = 0x4f;
	TEST_ASSERT_EQUAL(packet_classify(&v4).l4_offset, 60, "longest header");
	v4.bytes[3]--;
	TEST_ASSERT_EQUAL(packet_classify(&v4).kind, IPOIB_KIND_MALFORMED, "header past the end");
	v4.bytes[0] = 0x45;
	for (v4.len = 0; v4.len < 59; v4.len++)
		TEST_ASSERT_EQUAL(packet_classify(&v4).kind, IPOIB_KIND_MALFORMED, "%u", v4.len);
	return TEST_SUCCESS;
}

static int
test_fragments_are_plain_data(void)
{
	struct packet pkt = packet_ip(A4, B4, IPPROTO_UDP, "0044 0043 00000000");
	struct ipoib_l3 l3;

	pkt.bytes[6] = 0x40;
	TEST_ASSERT_EQUAL(packet_classify(&pkt).kind, IPOIB_KIND_DHCP, "DF makes no fragment");
	for (int last = 0; last <= 1; last++) {
		pkt.bytes[6] = last ? 0x01 : 0x20;
		l3 = packet_classify(&pkt);
		TEST_ASSERT(l3.kind == IPOIB_KIND_DATA && l3.ptype == (V4 | RTE_PTYPE_L4_FRAG),
			    "IPv4");
	}
	pkt = packet_ip_options(A6, B6, IPPROTO_FRAGMENT, "3a00 0001 00000001", IPPROTO_ICMPV6,
				"8700 0000");
	l3 = packet_classify(&pkt);
	TEST_ASSERT(l3.kind == IPOIB_KIND_DATA && l3.ptype == (V6 | RTE_PTYPE_L4_FRAG), "IPv6");
	return TEST_SUCCESS;
}

static int
test_extension_headers_are_followed_while_in_sight(void)
{
	struct packet pkt = packet_ip_options(A6, B6, IPPROTO_HOPOPTS,
					      "3c00 000000000000 3a05 000000000000" ZEROS_40,
					      IPPROTO_ICMPV6, "8f00 0000");
	struct ipoib_l3 l3 = packet_classify(&pkt);

	TEST_ASSERT(l3.kind == IPOIB_KIND_IGMP_MLD && l3.l4_offset == 96, "two headers");
	pkt = packet_ip_options(A6, B6, IPPROTO_DSTOPTS,
				"3a0f 000000000000" ZEROS_40 ZEROS_40 ZEROS_40, IPPROTO_ICMPV6,
				"8700 0000");
	l3 = packet_classify(&pkt);
	TEST_ASSERT(l3.kind == IPOIB_KIND_DATA && l3.l4_offset == 0 &&
			    l3.ptype == (V6 | RTE_PTYPE_L4_NONFRAG),
		    "out of sight");
	return TEST_SUCCESS;
}

static uint32_t
too_big(const struct packet *pkt, uint8_t *out)
{
	struct ipoib_l3 l3 = packet_classify(pkt);

	return ipoib_too_big_build(&l3, pkt->bytes, RTE_MIN(pkt->len, IPOIB_CLASSIFY_LEN), 2044,
				   out);
}

static int
test_too_big_quotes_the_packet(void)
{
	static const struct {
		const char *src, *dst, *answerer;
		uint8_t proto;
		const char *icmp;
	} cases[] = {
		{A4, B4, B4, IPPROTO_ICMP, "0304 0000 0000 07fc"},
		{A4, "239.1.1.1", A4, IPPROTO_ICMP, "0304 0000 0000 07fc"},
		{A6, B6, B6, IPPROTO_ICMPV6, "0200 0000 0000 07fc"},
		{A6, "ff05::2", A6, IPPROTO_ICMPV6, "0200 0000 0000 07fc"},
	};

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		struct packet pkt = packet_ip(cases[i].src, cases[i].dst, IPPROTO_TCP,
					      "0102" ZEROS_40 ZEROS_40 ZEROS_40);
		struct packet answer =
			packet_ip(cases[i].answerer, cases[i].src, cases[i].proto, cases[i].icmp);
		uint8_t out[IPOIB_TOO_BIG_LEN];

		memcpy(answer.bytes + answer.len, pkt.bytes, IPOIB_CLASSIFY_LEN);
		answer.len += IPOIB_CLASSIFY_LEN;
		packet_seal(&answer);
		TEST_ASSERT(packet_is(&answer, out, too_big(&pkt, out)), "to %s", cases[i].dst);
	}
	return TEST_SUCCESS;
}

static int
test_too_big_is_withheld_where_forbidden(void)
{
	static const struct {
		const char *src, *dst;
		uint8_t proto;
		const char *hex;
		bool answered;
	} cases[] = {
		{A4, B4, IPPROTO_ICMP, "0800 0000", true},
		{A4, B4, IPPROTO_ICMP, "0b00 0000", false},
		{A6, B6, IPPROTO_ICMPV6, "8000 0000", true},
		{A6, B6, IPPROTO_ICMPV6, "0100 0000", false},
		{A6, B6, IPPROTO_ICMPV6, "8900 0000", false},
		{"0.0.0.0", B4, IPPROTO_TCP, "", false},
		{"ff02::1", B6, IPPROTO_TCP, "", false},
	};
	uint8_t out[IPOIB_TOO_BIG_LEN];
	struct packet pkt;

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		pkt = packet_ip(cases[i].src, cases[i].dst, cases[i].proto, cases[i].hex);
		TEST_ASSERT((too_big(&pkt, out) != 0) == cases[i].answered, "case %zu", i);
	}
	pkt = packet_ip(A4, B4, IPPROTO_TCP, ZEROS_40);
	pkt.bytes[6] = 0x20;
	TEST_ASSERT(too_big(&pkt, out) != 0, "first fragment");
	pkt.bytes[7] = 1;
	TEST_ASSERT(too_big(&pkt, out) == 0, "later fragment");
	return TEST_SUCCESS;
}

struct unit_test_suite wire_classify_suite = {
	.suite_name = "classification",
	.unit_test_cases =
		{
			TEST_CASE(test_kinds_and_packet_types),
			TEST_CASE(test_other_ether_types),
			TEST_CASE(test_bad_ip_headers_are_malformed),
			TEST_CASE(test_fragments_are_plain_data),
			TEST_CASE(test_extension_headers_are_followed_while_in_sight),
			TEST_CASE(test_too_big_quotes_the_packet),
			TEST_CASE(test_too_big_is_withheld_where_forbidden),
			TEST_CASES_END(),
		},
};
