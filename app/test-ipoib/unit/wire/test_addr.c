/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* IP addresses, MGIDs and multicast MACs. */

#include "packet.h"

static const struct ipoib_link_id link_id = {.pkey = 0x0123, .scope = 5};

static int
test_addresses_fall_into_classes(void)
{
	static const struct {
		const char *text;
		bool unspecified, multicast, unicast;
	} cases[] = {
		{"0.0.0.0", 1, 0, 0},	  {"::", 1, 0, 0},	{"224.0.0.0", 0, 1, 0},
		{"239.255.0.1", 0, 1, 0}, {"ff02::1", 0, 1, 0}, {"223.255.255.255", 0, 0, 1},
		{"240.0.0.1", 0, 0, 1},	  {"fe80::1", 0, 0, 1}, {"255.255.255.255", 0, 0, 0},
		{"127.0.0.2", 0, 0, 0},	  {"::1", 0, 0, 0},	{"2001:db8::e000:1", 0, 0, 1},
	};

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		const char *name = cases[i].text;
		char text[IPOIB_ADDR_STRLEN];
		struct ipoib_ip ip;

		TEST_ASSERT(ipoib_ip_parse(name, &ip) == 0 && wire_ip_is(&ip, name), "%s", name);
		TEST_ASSERT(strcmp(ipoib_ip_format(&ip, text), name) == 0, "%s", name);
		TEST_ASSERT_EQUAL(ipoib_ip_is_unspecified(&ip), cases[i].unspecified, "%s", name);
		TEST_ASSERT_EQUAL(ipoib_ip_is_multicast(&ip), cases[i].multicast, "%s", name);
		TEST_ASSERT_EQUAL(ipoib_ip_is_unicast(&ip), cases[i].unicast, "%s", name);
	}
	return TEST_SUCCESS;
}

static int
test_bad_text_is_refused(void)
{
	static const char *const texts[] = {"", "10.1", "10.0.0.256", "10.0.0.1/24", "fe80::1%ib0"};
	struct ipoib_ip ip;

	for (size_t i = 0; i < RTE_DIM(texts); i++)
		TEST_ASSERT_EQUAL(ipoib_ip_parse(texts[i], &ip), -EINVAL, "%s", texts[i]);
	return TEST_SUCCESS;
}

static int
test_derived_addresses(void)
{
	static const char *const gids[] = {"fec0::2:c903:0:1", "fe80::202:c903:0:1"};
	struct ipoib_ip ip = wire_ip("2001:db8::1:2345:6789");

	ip = ipoib_ip_solicited_node(&ip);
	TEST_ASSERT(wire_ip_is(&ip, "ff02::1:ff45:6789"), "solicited node");
	for (size_t i = 0; i < RTE_DIM(gids); i++) {
		char text[IPOIB_ADDR_STRLEN];

		ip = wire_ip(gids[i]);
		TEST_ASSERT(strcmp(ipoib_gid_format(&ip, text), gids[i]) == 0, "%s", text);
	}
	return TEST_SUCCESS;
}

static int
test_groups_map_to_mgids_and_macs(void)
{
	static const char *const cases[][3] = {
		{"255.255.255.255", "ff15:401b:8123::ffff:ffff", "ffffffffffff"},
		{"192.0.2.255", "ff15:401b:8123::ffff:ffff", "ffffffffffff"},
		{"224.0.0.2", "ff15:401b:8123::2", "01005e000002"},
		{"239.255.255.255", "ff15:401b:8123::fff:ffff", "01005e7fffff"},
		{"ff02::2", "ff15:601b:8123::2", "333300000002"},
		{"ff3e:1:2:3:4:5:ffff:ffff", "ff15:601b:8123:3:4:5:ffff:ffff", "3333ffffffff"},
	};

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		struct ipoib_ip ip = wire_ip(cases[i][0]);
		union ibv_gid mgid = ipoib_mgid_from_ip(link_id, &ip);
		struct rte_ether_addr mac = ipoib_word_mac(ipoib_mgid_to_mac(&mgid));
		struct packet expected = packet_hex(cases[i][2]);

		TEST_ASSERT(wire_ip_is(&mgid, cases[i][1]), "%s", cases[i][0]);
		TEST_ASSERT(packet_is(&expected, mac.addr_bytes, sizeof(mac)), "%s", cases[i][0]);
	}
	return TEST_SUCCESS;
}

static int
test_macs_imply_groups(void)
{
	static const char *const cases[][1 + IPOIB_MGIDS_PER_MAC] = {
		{"01005e010203", "ff15:401b:8123::1:203", "ff15:401b:8123::f01:203",
		 "ff15:401b:8123::f81:203"},
		{"3333ff010203", "ff15:601b:8123::1:ff01:203"},
		{"3333000000fb", "ff15:601b:8123::fb"},
		{"01005e810203"},
		{"0180c2000002"},
		{"ffffffffffff"},
	};

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		struct packet bytes = packet_hex(cases[i][0]);
		union ibv_gid mgids[IPOIB_MGIDS_PER_MAC];
		struct rte_ether_addr mac;
		unsigned int count;

		memcpy(&mac, bytes.bytes, sizeof(mac));
		count = ipoib_mgids_from_mac(link_id, &mac, mgids);
		for (unsigned int n = 0; n < IPOIB_MGIDS_PER_MAC; n++) {
			const char *expected = cases[i][1 + n];

			TEST_ASSERT(expected == NULL ? n >= count
						     : n < count && wire_ip_is(&mgids[n], expected),
				    "%s, group %u", cases[i][0], n);
		}
	}
	return TEST_SUCCESS;
}

static int
test_only_ipoib_mgids_are_localized(void)
{
	static const char *const cases[][2] = {
		{"ff12:401b:ffff::ffff:ffff", "ff15:401b:8123::ffff:ffff"},
		{"ff00:601b:0:1::2", "ff15:601b:8123:1::2"},
		{"ff12:a01b:ffff::1", NULL},
		{"fe80:401b::1", NULL},
	};

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		struct ipoib_ip bytes = wire_ip(cases[i][0]);
		bool ipoib = cases[i][1] != NULL;
		union ibv_gid mgid;

		memcpy(&mgid, &bytes, sizeof(mgid));
		TEST_ASSERT_EQUAL(ipoib_mgid_localize(link_id, &mgid), ipoib, "%s", cases[i][0]);
		TEST_ASSERT(wire_ip_is(&mgid, cases[i][ipoib]), "%s", cases[i][0]);
	}
	return TEST_SUCCESS;
}

struct unit_test_suite wire_addr_suite = {
	.suite_name = "addresses",
	.unit_test_cases =
		{
			TEST_CASE(test_addresses_fall_into_classes),
			TEST_CASE(test_bad_text_is_refused),
			TEST_CASE(test_derived_addresses),
			TEST_CASE(test_groups_map_to_mgids_and_macs),
			TEST_CASE(test_macs_imply_groups),
			TEST_CASE(test_only_ipoib_mgids_are_localized),
			TEST_CASES_END(),
		},
};
