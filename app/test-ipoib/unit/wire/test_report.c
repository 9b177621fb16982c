/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* IGMP and MLD reports. */

#include "packet.h"

#define HEARD_LEN 256
#define SOURCE4 "c0000209"
#define SOURCE6 "20010db800000000 0000000000000009"
#define GROUP6(n) "ff05000000000000 00000000000000" n

static void
hear(void *arg, const struct ipoib_ip *group, bool join)
{
	char text[IPOIB_ADDR_STRLEN];
	char *heard = arg;
	size_t used = strlen(heard);

	snprintf(heard + used, HEARD_LEN - used, "%c%s", join ? '+' : '-',
		 ipoib_ip_format(group, text));
}

/* Both carry a router alert. */
static struct packet
report(uint8_t proto, const char *hex)
{
	if (proto == IPPROTO_IGMP)
		return packet_ip_options("192.0.2.1", "224.0.0.22", 0, "94040000", proto, hex);
	return packet_ip_options("fe80::1", "ff02::16", IPPROTO_HOPOPTS, "3a00 05020000 0100",
				 proto, hex);
}

static const struct {
	uint8_t proto;
	const char *hex, *heard;
} reports[] = {
	{IPPROTO_IGMP, "1200 0000 ef010101", "+239.1.1.1"},
	{IPPROTO_IGMP, "1600 0000 ef010101", "+239.1.1.1"},
	{IPPROTO_IGMP, "1700 0000 ef010101", "-239.1.1.1"},
	{IPPROTO_IGMP, "1600 0000 c0000201", ""},
	{IPPROTO_IGMP,
	 "2200 0000 0000 0008  0100 0000 ef000001  0101 0001 ef000002" SOURCE4 "aaaaaaaa"
	 "0200 0000 ef000003  0300 0000 ef000004  0400 0001 ef000005" SOURCE4
	 "0500 0001 e8000006" SOURCE4 "0600 0001 e8000007" SOURCE4 "0700 0000 ef000008",
	 "-239.0.0.1+239.0.0.2+239.0.0.3-239.0.0.4+239.0.0.5+232.0.0.6"},
	{IPPROTO_ICMPV6, "8300 0000 00000000" GROUP6("01"), "+ff05::1"},
	{IPPROTO_ICMPV6, "8400 0000 00000000" GROUP6("01"), "-ff05::1"},
	{IPPROTO_ICMPV6, "8300 0000 00000000 0000000000000000 0000ffff ef010101", ""},
	{IPPROTO_ICMPV6,
	 "8f00 0000 0000 0002  0300 0001" GROUP6("01") SOURCE6 "0300 0000" GROUP6("02"),
	 "+ff05::1-ff05::2"},
};

static int
test_every_version_is_read(void)
{
	for (size_t i = 0; i < RTE_DIM(reports); i++) {
		struct packet pkt = report(reports[i].proto, reports[i].hex);
		char heard[HEARD_LEN] = "";

		TEST_ASSERT_SUCCESS(ipoib_igmp_mld_parse(pkt.bytes, pkt.len, hear, heard), "%zu",
				    i);
		TEST_ASSERT(strcmp(heard, reports[i].heard) == 0, "case %zu: %s", i, heard);
	}
	return TEST_SUCCESS;
}

static int
test_a_damaged_report_changes_nothing(void)
{
	char heard[HEARD_LEN] = "";

	for (size_t i = 0; i < RTE_DIM(reports); i++) {
		struct packet pkt = report(reports[i].proto, reports[i].hex);

		pkt.bytes[pkt.len - 1] ^= 1;
		TEST_ASSERT_EQUAL(ipoib_igmp_mld_parse(pkt.bytes, pkt.len, hear, heard), -EINVAL,
				  "case %zu, bad checksum", i);
		while (pkt.len-- > pkt.l4) {
			packet_seal(&pkt);
			TEST_ASSERT_EQUAL(ipoib_igmp_mld_parse(pkt.bytes, pkt.len, hear, heard),
					  -EINVAL, "case %zu, cut to %u bytes", i, pkt.len);
		}
	}
	TEST_ASSERT(heard[0] == '\0', "%s", heard);
	return TEST_SUCCESS;
}

struct unit_test_suite wire_report_suite = {
	.suite_name = "IGMP and MLD",
	.unit_test_cases =
		{
			TEST_CASE(test_every_version_is_read),
			TEST_CASE(test_a_damaged_report_changes_nothing),
			TEST_CASES_END(),
		},
};
