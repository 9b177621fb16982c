/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* ipoib_neighbours_autotest: the driver's own ARP and ND, local addresses and static MACs. */

#include "rig.h"

#define FRIEND 2
#define STRANGER 9
#define GUEST 0x0702
#define STATIC_MAC 0x0902

/* Of the latest packets. */
static bool
was_sent(enum ipoib_neigh_op op, struct ipoib_ip target, unsigned int since)
{
	for (unsigned int back = 0; back < rig.sent.count - since && back < RIG_LOG; back++) {
		const struct ipoib_neigh_msg *msg = &rig_latest(&rig.sent, back)->msg;

		if (msg->op == op && ipoib_ip_same(&msg->target_ip, &target))
			return true;
	}
	return false;
}

static void
resolve(struct ipoib_ip ip)
{
	ipoib_resolve(&rig.resolver, &ip);
}

static int
test_an_address_is_probed_for_three_times_and_then_announced(void)
{
	CHECK(rig.sent.count == 4);
	for (unsigned int back = 1; back <= 3; back++) {
		CHECK(ipoib_ip_is_unspecified(&rig_latest(&rig.sent, back)->msg.sender_ip));
		CHECK(rig_latest(&rig.sent, back - 1)->at - rig_latest(&rig.sent, back)->at == 150);
	}
	CHECK(!ipoib_ip_is_unspecified(&rig_latest(&rig.sent, 0)->msg.sender_ip));
	return TEST_SUCCESS;
}

static int
test_an_address_that_another_holds_is_not_claimed(void)
{
	const struct ipoib_ip ip = rig_host(77);

	CHECK(ipoib_claim(&rig.claims, &ip) == 0);
	ipoib_claims_probe(&rig.claims);
	fake_clock_advance(100);
	rig_arp(FRIEND, 0, ip);
	fake_clock_advance(1000);
	CHECK(ipoib_local_ip_find(&rig.tables.local_ips, &ip)->claim == IPOIB_CLAIM_DUPLICATE);
	CHECK(rig.counters[IPOIB_ADDRESS_CONFLICTS] == 1);
	return TEST_SUCCESS;
}

static int
test_a_whole_subnet_is_answered_once_each_and_the_latest_first(void)
{
	unsigned int before = rig.sent.count;

	for (uint16_t lid = 1000; lid < 49000; lid++) {
		rig_arp(lid, 0, rig_host(lid));
		rig_arp(lid, 0, rig_host(lid));
	}
	rig_arp(FRIEND, 0, rig_host(FRIEND));
	fake_clock_advance(20);
	CHECK(was_sent(IPOIB_NEIGH_ADVERTISE, rig_host(FRIEND), before));
	fake_clock_advance(60000);
	CHECK(rig.sent.count - before == 48001 && rig.counters[IPOIB_OWN_PACKETS_DROPPED] == 0);
	return TEST_SUCCESS;
}

static int
test_an_answer_that_gets_no_path_is_counted(void)
{
	unsigned int before = rig.sent.count;

	rig_arp(STRANGER, 1, rig_host(STRANGER));
	fake_clock_advance(20);
	CHECK(rig.sent.count == before && rig.counters[IPOIB_OWN_PACKETS_DROPPED] == 1);
	return TEST_SUCCESS;
}

static int
test_a_lookup_tries_six_times_or_until_it_is_answered(void)
{
	unsigned int before = rig.sent.count;

	resolve(rig_host(77));
	fake_clock_advance(10000);
	CHECK(rig.sent.count - before == 6 && rig.resolver.lru.count == 0);
	resolve(rig_host(FRIEND));
	rig_arp(FRIEND, 0, rig_host(FRIEND));
	CHECK(rig.resolver.lru.count == 0);
	return TEST_SUCCESS;
}

static int
test_a_scan_is_paced_and_delays_no_other_lookup(void)
{
	unsigned int before = rig.sent.count;

	for (uint32_t n = 0; n < 20000; n++) {
		resolve(rig_host(1000 + n));
		fake_clock_advance(n % 4 == 0);
	}
	CHECK(rig.sent.count - before <= 5 * 1600 + 16);
	CHECK(rig.resolver.lru.count <= IPOIB_MAX_LOOKUPS);
	before = rig.sent.count;
	/* A packet that waits asks every 50 ms. */
	for (unsigned int ms = 0; !was_sent(IPOIB_NEIGH_SOLICIT, rig_host(FRIEND), before);
	     ms += 10) {
		if (ms % 50 == 0)
			resolve(rig_host(FRIEND));
		fake_clock_advance(10);
		CHECK(ms < 200);
	}
	return TEST_SUCCESS;
}

static int
test_a_data_packet_binds_no_static_mac(void)
{
	const struct ipoib_request data = {
		.lid = STRANGER,
		.slid = STRANGER,
		.qpn = 0x48,
		.ip = rig_host(FRIEND),
		.addr = ipoib_addr_placeholder(STRANGER, 0x48),
	};
	unsigned int before = rig.sent.count;
	struct ipoib_peer *friend;

	CHECK(ipoib_learn_static_mac(&rig.learner, STATIC_MAC, &data.ip) == 0);
	ipoib_learn_sender(&rig.learner, &data, IPOIB_RANK_OVERHEARD);
	CHECK(ipoib_peer_by_mac(&rig.tables.peers, STATIC_MAC) == NULL);
	CHECK(ipoib_peer_by_ip(&rig.tables.peers, &data.ip) == NULL);
	CHECK(was_sent(IPOIB_NEIGH_SOLICIT, data.ip, before));
	friend = rig_arp(FRIEND, 0, data.ip);
	ipoib_learn_sender(&rig.learner, &data, IPOIB_RANK_OVERHEARD);
	CHECK(ipoib_peer_by_mac(&rig.tables.peers, STATIC_MAC) == friend);
	return TEST_SUCCESS;
}

static int
test_a_data_packet_does_not_move_a_peers_path(void)
{
	struct ipoib_peer *friend = rig_arp(FRIEND, 0, rig_host(FRIEND));
	const struct ipoib_request data = {
		.lid = STRANGER,
		.slid = STRANGER,
		.qpn = 0x48,
		.ip = rig_host(FRIEND),
		.addr = friend->addr,
	};

	fake_clock_advance(20);
	for (unsigned int ms = 0; ms < 5000; ms += 10) {
		ipoib_learn_sender(&rig.learner, &data, IPOIB_RANK_OVERHEARD);
		fake_clock_advance(10);
		CHECK(rig_send(friend) && friend->path.dlid == FRIEND);
	}
	CHECK(rig.sa.paths <= 6);
	return TEST_SUCCESS;
}

static int
test_only_peers_that_know_us_are_steered(void)
{
	const struct ipoib_ip own = rig_host(1);
	unsigned int before;

	rig.link.conf.nb_spread = 2;
	rig.link.conf.spread[0] = rig.link.conf.qpns[0];
	rig.link.conf.spread[1] = 0x49;
	for (uint16_t lid = 1000; lid < 7000; lid++) {
		const struct ipoib_request request = {
			.flags = IPOIB_REQUEST_F_NEIGH |
				 (lid < 4000 ? IPOIB_REQUEST_F_MULTICAST : 0),
			.lid = lid,
			.slid = lid,
			.ip = rig_host(lid),
			.addr = rig_addr(lid, 0),
		};

		ipoib_learn_sender(&rig.learner, &request, IPOIB_RANK_OVERHEARD);
	}
	before = rig.sent.count;
	ipoib_steer_peers(&rig.announcer, &own);
	fake_clock_advance(190);
	CHECK(rig.sa.paths == 0);
	fake_clock_advance(5000);
	CHECK(rig.sent.count - before == 1500 && rig.sa.paths == 1500);
	CHECK(ipoib_addr_qpn(&rig_latest(&rig.sent, 0)->msg.sender.addr) == 0x49);
	return TEST_SUCCESS;
}

static struct ipoib_local_ip *
announce(uint32_t n, uint64_t mac, enum ipoib_local_ip_origin origin)
{
	const struct ipoib_ip ip = rig_host(n);

	return ipoib_local_ip_set(&rig.tables.local_ips, &ip, mac, origin);
}

static bool
is_local(uint32_t n)
{
	const struct ipoib_ip ip = rig_host(n);

	return ipoib_local_ip_find(&rig.tables.local_ips, &ip) != NULL;
}

static int
test_short_lived_hosts_evict_no_busy_one(void)
{
	struct ipoib_local_ip *guest = announce(7, GUEST, IPOIB_LOCAL_IP_ANNOUNCED);

	for (uint32_t n = 1000; n < 21000; n++) {
		struct ipoib_local_ip *container = announce(n, n << 8, IPOIB_LOCAL_IP_ANNOUNCED);

		CHECK(container != NULL && is_local(7) && is_local(1));
		container->used = n % 2;
		guest->used = true;
		fake_clock_advance(1);
	}
	CHECK(rig.counters[IPOIB_HOSTS_EVICTED] == 20002 - IPOIB_MAX_LOCAL_IPS);
	return TEST_SUCCESS;
}

static int
test_a_routers_many_sources_evict_no_idle_host(void)
{
	announce(7, GUEST, IPOIB_LOCAL_IP_ANNOUNCED);
	for (uint32_t n = 1000; n < 21000; n++) {
		struct ipoib_local_ip *source = announce(n, 0x0802, IPOIB_LOCAL_IP_SEEN);

		CHECK(source != NULL);
		source->used = true;
		fake_clock_advance(n % 10 == 0);
	}
	CHECK(is_local(7) && announce(8, 0x0a02, IPOIB_LOCAL_IP_SEEN) != NULL);
	return TEST_SUCCESS;
}

RIG_SUITE(ipoib_neighbours_autotest, "IPoIB neighbours",
	  RIG_CASE(test_an_address_is_probed_for_three_times_and_then_announced),
	  RIG_CASE(test_an_address_that_another_holds_is_not_claimed),
	  RIG_CASE(test_a_whole_subnet_is_answered_once_each_and_the_latest_first),
	  RIG_CASE(test_an_answer_that_gets_no_path_is_counted),
	  RIG_CASE(test_a_lookup_tries_six_times_or_until_it_is_answered),
	  RIG_CASE(test_a_scan_is_paced_and_delays_no_other_lookup),
	  RIG_CASE(test_a_data_packet_binds_no_static_mac),
	  RIG_CASE(test_a_data_packet_does_not_move_a_peers_path),
	  RIG_CASE(test_only_peers_that_know_us_are_steered),
	  RIG_CASE(test_short_lived_hosts_evict_no_busy_one),
	  RIG_CASE(test_a_routers_many_sources_evict_no_idle_host));
