/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* ipoib_mcast_autotest: groups, and the memberships of the hosts behind a port. */

#include <netinet/in.h>

#include "rig.h"
#include "wire/inet.h"

#define LINK_GROUPS 3
#define GUEST 0x0702
/* The longest that a host is asked for: the interval and three answers, each with its jitter. */
#define VANISHED_MS ((125000 + 3 * 10000) * 5 / 4)

static bool
receives(struct ipoib_ip group)
{
	return ipoib_mcast_receives(&rig.mcast, &group);
}

static void
report(struct ipoib_ip group, uint64_t mac, bool join)
{
	ipoib_snoop_report(&rig.snoop, &group, mac, join);
}

static unsigned int
time_to_reach(struct ipoib_ip group)
{
	unsigned int ms = 0;

	for (; ms < 100000 && !rig_send_to_group(group); ms += 10)
		fake_clock_advance(10);
	return ms;
}

/* One packet for each group, which waits until the group is joined. */
static void
scan(uint32_t first, uint32_t count, unsigned int ms_each)
{
	for (uint32_t n = first; n < first + count; n++) {
		rig_send_to_group(rig_group(n));
		if (n >= first + 20)
			rig_send_to_group(rig_group(n - 20));
		rig_send_to_group(rig_group(0));
		fake_clock_advance(ms_each);
	}
}

static int
test_a_scan_keeps_no_new_group_out_and_evicts_none_in_use(void)
{
	time_to_reach(rig_group(0));
	scan(100, 10000, 4);
	CHECK(rig.tables.groups.lru.count <= IPOIB_MAX_SEND_GROUPS + 64);
	CHECK(rig.counters[IPOIB_GROUPS_EVICTED] > 0 && rig.counters[IPOIB_GROUPS_REFUSED] == 0);
	CHECK(time_to_reach(rig_group(1)) <= 30);
	CHECK(rig.sa.joins == 10000 + 2);
	fake_clock_advance(45000);
	CHECK(rig.tables.groups.lru.count == LINK_GROUPS && rig.sa.nb_groups == LINK_GROUPS);
	return TEST_SUCCESS;
}

static int
test_a_scan_that_outruns_the_sa_delays_no_new_group(void)
{
	rig.sa.delay_ms = 100;
	scan(100, 10000, 1);
	report(rig_group(2), 0, true);
	CHECK(time_to_reach(rig_group(1)) < 2000);
	fake_clock_advance(200);
	CHECK(receives(rig_group(2)));
	return TEST_SUCCESS;
}

static int
test_an_idle_group_makes_room_at_the_sa(void)
{
	rig.sa.max_groups = 128;
	scan(100, 200, 4);
	fake_clock_advance(1000);
	CHECK(rig.sa.nb_groups == 128);
	CHECK(time_to_reach(rig_group(1)) < 2000);
	report(rig_group(2), 0, true);
	fake_clock_advance(2000);
	CHECK(receives(rig_group(2)));
	return TEST_SUCCESS;
}

static int
test_the_groups_of_solicitations_are_left_soon(void)
{
	time_to_reach(rig_ip("ff02::1:ff00:77"));
	time_to_reach(rig_group(1));
	fake_clock_advance(2 * RIG_SWEEP_MS + 100);
	CHECK(rig.sa.leaves == 1 && rig_send_to_group(rig_group(1)));
	return TEST_SUCCESS;
}

static int
test_after_a_restart_the_groups_in_use_are_joined_first(void)
{
	const struct ipoib_ip ip = rig_group(0);
	const union ibv_gid mgid = ipoib_mgid_from_ip(rig.link.id, &ip);

	report(rig_group(1), 0, true);
	scan(100, 2000, 4);
	ipoib_mcast_rejoin(&rig.mcast);
	CHECK(!receives(rig_group(1)));
	for (unsigned int ms = 0; ms < 150; ms += 10) {
		CHECK(rig_send_to_group(ip));
		fake_clock_advance(10);
	}
	CHECK(receives(rig_group(1)) && !ipoib_group_find(&rig.tables.groups, &mgid)->stale);
	return TEST_SUCCESS;
}

static int
test_a_refused_join_is_tried_again_with_back_off(void)
{
	rig.sa.status = -EACCES;
	report(rig_group(1), 0, true);
	fake_clock_advance(60000);
	CHECK(rig.sa.joins >= 7 && rig.sa.joins <= 12 && !receives(rig_group(1)));
	rig.sa.status = 0;
	fake_clock_advance(20100);
	CHECK(receives(rig_group(1)));
	return TEST_SUCCESS;
}

static int
test_a_group_ends_with_the_last_of_many_hosts(void)
{
	for (uint64_t host = 1; host <= 1000; host++)
		report(rig_group(1), host << 8, true);
	fake_clock_advance(20);
	for (uint64_t host = 1; host <= 1000; host++) {
		CHECK(receives(rig_group(1)));
		report(rig_group(1), host << 8, false);
	}
	fake_clock_advance(20);
	CHECK(!receives(rig_group(1)) && rig.sa.nb_groups == LINK_GROUPS);
	/* In case others had kept quiet. */
	CHECK(rig.delivered.count == 1);
	return TEST_SUCCESS;
}

static bool
is_query(const struct rig_packet *packet, const struct ipoib_ip *group)
{
	bool v4 = ipoib_ip_is_v4(group);
	const uint8_t *message = packet->bytes + packet->l3.l4_offset;

	return ipoib_ip_same(&packet->l3.dst, group) && message[0] == (v4 ? 0x11 : 130) &&
	       memcmp(message + (v4 ? 4 : 8), &group->bytes[v4 ? 12 : 0], v4 ? 4 : 16) == 0 &&
	       ipoib_inet_cksum_ok(packet->bytes, packet->l3.l4_offset, packet->l3.len,
				   v4 ? IPPROTO_IGMP : IPPROTO_ICMPV6);
}

static int
test_a_silent_host_stays_while_it_answers_queries(void)
{
	const struct ipoib_ip groups[] = {rig_group(1), rig_ip("ff05::77")};

	for (unsigned int i = 0; i < RTE_DIM(groups); i++) {
		unsigned int first = rig.delivered.count, answered = first;

		report(groups[i], GUEST, true);
		for (unsigned int s = 0; s < 3600; s++) {
			fake_clock_advance(1000);
			CHECK(receives(groups[i]));
			if (rig.delivered.count == answered)
				continue;
			CHECK(is_query(rig_latest(&rig.delivered, 0), &groups[i]));
			report(groups[i], GUEST, true);
			answered++;
		}
		CHECK(answered - first >= 20 && answered - first <= 40);
		fake_clock_advance(VANISHED_MS);
		CHECK(!receives(groups[i]));
	}
	return TEST_SUCCESS;
}

static int
test_a_host_without_mld_is_asked_by_nd(void)
{
	const struct ipoib_ip address = rig_ip("fd00::77");

	ipoib_snoop_address(&rig.snoop, &address, GUEST);
	while (rig.delivered.count < 2)
		fake_clock_advance(1000);
	CHECK(rig_latest(&rig.delivered, 0)->l3.kind == IPOIB_KIND_NEIGH);
	CHECK(ipoib_ip_same(&rig_latest(&rig.delivered, 0)->msg.target_ip, &address));
	ipoib_snoop_address(&rig.snoop, &address, GUEST);
	fake_clock_advance(60000);
	CHECK(receives(ipoib_ip_solicited_node(&address)));
	return TEST_SUCCESS;
}

static int
test_vanished_hosts_go_however_many_they_were(void)
{
	report(rig_group(0), 0, true);
	for (uint32_t n = 1; n <= 20000; n++) {
		report(rig_group(n), (uint64_t)n << 8, true);
		fake_clock_advance(2);
	}
	fake_clock_advance(10000);
	CHECK(receives(rig_group(20000)));
	fake_clock_advance(VANISHED_MS + 10000);
	CHECK(rig.snoop.lru.count == 1 && rig.sa.nb_groups == LINK_GROUPS + 1);
	CHECK(receives(rig_group(0)));
	return TEST_SUCCESS;
}

static int
test_no_host_goes_that_could_not_be_asked(void)
{
	rig.not_polled = true;
	report(rig_group(1), GUEST, true);
	fake_clock_advance(10 * VANISHED_MS);
	CHECK(receives(rig_group(1)));
	return TEST_SUCCESS;
}

static int
test_a_report_that_found_no_room_is_not_forgotten(void)
{
	struct ipoib_ip ip;
	uint32_t n = 100;

	do
		ip = rig_group(n++);
	while (ipoib_mcast_add(&rig.mcast, &ip, IPOIB_FOR_API) == 0);
	CHECK(n - 101 == IPOIB_MAX_GROUPS - LINK_GROUPS);
	fake_clock_advance(30000);
	report(rig_group(1), 0, true);
	fake_clock_advance(RIG_SWEEP_MS);
	CHECK(!receives(rig_group(1)) && time_to_reach(rig_group(2)) <= 30);
	ip = rig_group(100);
	CHECK(ipoib_mcast_remove(&rig.mcast, &ip, IPOIB_FOR_API) == 0);
	fake_clock_advance(RIG_SWEEP_MS + 20);
	CHECK(receives(rig_group(1)));
	return TEST_SUCCESS;
}

static int
test_a_new_mac_list_disturbs_no_group_that_stays(void)
{
	const struct rte_ether_addr macs[] = {{{0x33, 0x33, 0xff, 0, 0, 7}},
					      {{0x33, 0x33, 0xff, 0, 0, 8}},
					      {{0x33, 0x33, 0xff, 0, 0, 9}}};

	CHECK(ipoib_mcast_set_macs(&rig.mcast, macs, 2) == 0);
	fake_clock_advance(20);
	CHECK(ipoib_mcast_set_macs(&rig.mcast, &macs[1], 2) == 0);
	CHECK(!receives(rig_ip("ff02::1:ff00:7")) && receives(rig_ip("ff02::1:ff00:8")));
	fake_clock_advance(20);
	CHECK(receives(rig_ip("ff02::1:ff00:9")));
	return TEST_SUCCESS;
}

#define MINUTE_MS 60000
#define HOUR_MS (60 * MINUTE_MS)

static int
test_a_late_group_of_a_mac_is_found_by_probes(void)
{
	const struct rte_ether_addr mac = {{0x01, 0x00, 0x5e, 0x36, 12, 111}};
	const struct ipoib_ip feed = rig_ip("233.182.12.111");

	CHECK(ipoib_mcast_set_macs(&rig.mcast, &mac, 1) == 0);
	fake_clock_advance(HOUR_MS);
	rig.sa.probes = 0;
	fake_clock_advance(HOUR_MS);
	CHECK(rig.sa.joins == IPOIB_MGIDS_PER_MAC && rig.sa.probes < 3600 / 3);
	rig.sa.existing = ipoib_mgid_from_ip(rig.link.id, &feed);
	fake_clock_advance(3 * MINUTE_MS);
	CHECK(receives(feed));
	fake_clock_advance(HOUR_MS);
	CHECK(rig.sa.joins == IPOIB_MGIDS_PER_MAC + 1 && rig.sa.leaves == 0);
	CHECK(ipoib_mcast_set_macs(&rig.mcast, NULL, 0) == 0);
	fake_clock_advance(100);
	rig.sa.probes = 0;
	fake_clock_advance(HOUR_MS);
	CHECK(rig.sa.probes == 0 && rig.tables.groups.lru.count == LINK_GROUPS);
	return TEST_SUCCESS;
}

static int
test_the_longest_mac_list_costs_the_sa_one_probe_a_second(void)
{
	const struct ipoib_ip last = rig_ip("232.1.2.255");
	struct rte_ether_addr macs[IPOIB_MAX_MC_ADDRS];

	rig.sa.existing = ipoib_mgid_from_ip(rig.link.id, &last);
	for (unsigned int i = 0; i < RTE_DIM(macs); i++) {
		macs[i] = (struct rte_ether_addr){{0x01, 0x00, 0x5e, 1, 2, i}};
		CHECK(ipoib_mcast_set_macs(&rig.mcast, macs, i + 1) == 0);
	}
	fake_clock_advance(120000);
	CHECK(receives(last) && rig.sa.probes == RTE_DIM(macs) * 29);
	fake_clock_advance(10 * HOUR_MS);
	rig.sa.probes = 0;
	fake_clock_advance(5 * HOUR_MS);
	CHECK(rig.sa.probes > 0 && rig.sa.probes < 1.2 * 5 * 3600);
	return TEST_SUCCESS;
}

RIG_SUITE(ipoib_mcast_autotest, "IPoIB multicast",
	  RIG_CASE(test_a_scan_keeps_no_new_group_out_and_evicts_none_in_use),
	  RIG_CASE(test_a_scan_that_outruns_the_sa_delays_no_new_group),
	  RIG_CASE(test_an_idle_group_makes_room_at_the_sa),
	  RIG_CASE(test_the_groups_of_solicitations_are_left_soon),
	  RIG_CASE(test_after_a_restart_the_groups_in_use_are_joined_first),
	  RIG_CASE(test_a_refused_join_is_tried_again_with_back_off),
	  RIG_CASE(test_a_group_ends_with_the_last_of_many_hosts),
	  RIG_CASE(test_a_silent_host_stays_while_it_answers_queries),
	  RIG_CASE(test_a_host_without_mld_is_asked_by_nd),
	  RIG_CASE(test_vanished_hosts_go_however_many_they_were),
	  RIG_CASE(test_no_host_goes_that_could_not_be_asked),
	  RIG_CASE(test_a_report_that_found_no_room_is_not_forgotten),
	  RIG_CASE(test_a_late_group_of_a_mac_is_found_by_probes),
	  RIG_CASE(test_the_longest_mac_list_costs_the_sa_one_probe_a_second),
	  RIG_CASE(test_a_new_mac_list_disturbs_no_group_that_stays));
