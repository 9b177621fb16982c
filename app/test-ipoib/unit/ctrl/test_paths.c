/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* ipoib_paths_autotest: the peer table, and the order and pace of path queries. */

#include <signal.h>

#include "rig.h"
#include "util/evloop.h"

#define FLOODER 9
#define FRIEND 2
#define NEWCOMER 3

static struct ipoib_peer *
peer_in_use(uint16_t lid)
{
	struct ipoib_peer *peer = rig_arp(lid, 0, rig_host(lid));

	fake_clock_advance(20);
	RTE_VERIFY(rig_send(peer));
	return peer;
}

/* Sends a packet every 10 ms, and returns after how many ms one goes to the LID. */
static unsigned int
time_to_reach(struct ipoib_peer *peer, uint16_t lid)
{
	unsigned int ms = 0;

	for (; ms < 100000 && !(rig_send(peer) && peer->path.dlid == lid); ms += 10)
		fake_clock_advance(10);
	return ms;
}

static int
test_a_moved_peer_and_a_new_one_overtake_a_flood(void)
{
	struct ipoib_peer *friend = peer_in_use(FRIEND);

	fake_clock_advance(2000);
	for (uint32_t n = 1; n <= 20000; n++)
		rig_send(rig_arp(FLOODER, n, rig_host(FLOODER)));
	rig.sa.lid_offset = 100;
	ipoib_paths_suspect_all(&rig.paths);
	CHECK(time_to_reach(friend, FRIEND + 100) < 400);
	CHECK(time_to_reach(rig_arp(NEWCOMER, 0, rig_host(NEWCOMER)), NEWCOMER + 100) <= 20);
	CHECK(rig.sa.paths < 2000);
	return TEST_SUCCESS;
}

static int
test_a_moved_peer_and_a_new_one_overtake_a_boot_storm(void)
{
	struct ipoib_peer *friend = peer_in_use(FRIEND);

	for (uint16_t lid = 1000; lid < 41000; lid++)
		rig_send(rig_arp(lid, 0, rig_host(lid)));
	fake_clock_advance(3000);
	rig.sa.lid_offset = 100;
	ipoib_paths_suspect_all(&rig.paths);
	CHECK(time_to_reach(friend, FRIEND + 100) < 400);
	CHECK(time_to_reach(rig_arp(NEWCOMER, 0, rig_host(NEWCOMER)), NEWCOMER + 100) <= 20);
	/* None is forgotten. */
	fake_clock_advance(60000);
	for (uint16_t lid = 1000; lid < 41000; lid++)
		CHECK(ipoib_dest_usable(&rig_peer(lid, 0)->dest));
	return TEST_SUCCESS;
}

static int
test_a_silent_move_is_noticed_during_a_flood(void)
{
	struct ipoib_peer *friend = peer_in_use(FRIEND);

	rig.sa.delay_ms = 50;
	for (uint32_t n = 1; n <= 60000; n++)
		rig_arp(FLOODER, n, rig_host(FLOODER));
	rig.sa.lid_offset = 100;
	CHECK(time_to_reach(friend, FRIEND + 100) <= RIG_REFRESH_MS + RIG_SWEEP_MS + 100);
	return TEST_SUCCESS;
}

static int
test_a_silent_move_is_noticed_after_a_boot_storm(void)
{
	struct ipoib_peer *friend;

	for (uint16_t lid = 1000; lid < 41000; lid++)
		rig_send(rig_arp(lid, 0, rig_host(lid)));
	fake_clock_advance(60000);
	friend = peer_in_use(FRIEND);
	rig.sa.lid_offset = 100;
	CHECK(time_to_reach(friend, FRIEND + 100) <= RIG_REFRESH_MS + RIG_SWEEP_MS + 100);
	return TEST_SUCCESS;
}

static int
test_a_path_that_served_outlasts_the_sa(void)
{
	struct ipoib_peer *friend = peer_in_use(FRIEND);

	rig.sa.status = -ETIMEDOUT;
	ipoib_paths_suspect_all(&rig.paths);
	for (unsigned int i = 0; i < 6000; i++) {
		CHECK(rig_send(friend));
		fake_clock_advance(10);
	}
	/* The pauses double from 250 ms to 16 s. */
	CHECK(rig.sa.paths >= 8 && rig.sa.paths <= 13);
	rig.sa.status = 0;
	rig.sa.lid_offset = 100;
	ipoib_paths_suspect_all(&rig.paths);
	CHECK(time_to_reach(friend, FRIEND + 100) < 400);
	return TEST_SUCCESS;
}

static int
test_a_peer_that_comes_back_ends_its_back_off(void)
{
	struct ipoib_peer *peer;

	rig.sa.status = -ENOENT;
	peer = rig_arp(FRIEND, 0, rig_host(FRIEND));
	CHECK(time_to_reach(peer, FRIEND) == 100000);
	rig.sa.status = 0;
	rig_arp(FRIEND, 0, rig_host(FRIEND));
	CHECK(time_to_reach(peer, FRIEND) <= 20);
	return TEST_SUCCESS;
}

static int
test_one_node_cannot_take_the_table(void)
{
	CHECK(rig_reopen(64) == 0);
	peer_in_use(FRIEND);
	rig_arp(4, 0, rig_host(4));
	/* The application answers all of it, so that every forged peer is in use. */
	for (uint32_t n = 1; n <= 5000; n++) {
		struct ipoib_peer *forged = rig_arp(FLOODER, n, rig_host(1000 + n));

		if (forged != NULL)
			rig_send(forged);
		fake_clock_advance(1);
		CHECK(!rig.tables.peers.full);
	}
	CHECK(rig.tables.peers.lru.count == 64 && rig.counters[IPOIB_PEERS_REFUSED] > 0);
	for (uint16_t lid = 100; lid < 150; lid++)
		CHECK(rig_arp(lid, 0, rig_host(lid)) != NULL);
	CHECK(rig_peer(FRIEND, 0) != NULL && rig_peer(4, 0) != NULL);
	return TEST_SUCCESS;
}

static int
test_a_table_of_peers_that_were_in_use_admits_a_new_one_within_2_s(void)
{
	unsigned int ms = 0;

	CHECK(rig_reopen(64) == 0);
	for (uint16_t lid = 100; lid < 164; lid++)
		peer_in_use(lid);
	for (; rig_arp(NEWCOMER, 0, rig_host(NEWCOMER)) == NULL; ms += 100) {
		rig_send(rig_peer(100, 0));
		fake_clock_advance(100);
		CHECK(ms < 2000);
	}
	CHECK(rig_peer(100, 0) != NULL && rig.counters[IPOIB_PEERS_EVICTED] == 1);
	return TEST_SUCCESS;
}

static int
test_overheard_peers_leave_most_of_those_that_were_in_use(void)
{
	unsigned int left = 0;

	CHECK(rig_reopen(64) == 0);
	for (uint16_t lid = 100; lid < 164; lid++)
		peer_in_use(lid);
	for (uint16_t lid = 1000; lid < 31000; lid++) {
		rig_arp(lid, 1, rig_host(lid));
		fake_clock_advance(1);
	}
	for (uint16_t lid = 100; lid < 164; lid++)
		left += rig_peer(lid, 0) != NULL;
	CHECK(left >= 64 - 64 / 8 - 1);
	return TEST_SUCCESS;
}

static int
test_what_exceeds_a_share_is_given_back_once_unused(void)
{
	rig_arp(FRIEND, 0, rig_host(FRIEND));
	for (uint32_t n = 1; n <= 20000; n++)
		rig_arp(FLOODER, n, rig_host(1000 + n));
	fake_clock_advance(700000);
	CHECK(rig.tables.peers.lru.count == 256 + 1 && rig_peer(FRIEND, 0) != NULL);
	CHECK(rig.tables.peers.slab.count == 256 + 1);
	return TEST_SUCCESS;
}

static int
test_addresses_that_share_a_hosts_key_do_not_lock_it_out(void)
{
	struct rte_pmd_ipoib_addr forged = rig_addr(FRIEND, 0);

	for (uint16_t senders = 1; senders <= 8; senders *= 8) {
		for (forged.gid[7] = 1; forged.gid[7] <= 8; forged.gid[7]++)
			CHECK(ipoib_learn_peer(&rig.learner, &forged, 100 + forged.gid[7] % senders,
					       IPOIB_RANK_OVERHEARD) != NULL);
		CHECK(rig_arp(FRIEND, 0, rig_host(FRIEND)) != NULL);
		CHECK(rig_reopen(RIG_MAX_PEERS) == 0);
	}
	return TEST_SUCCESS;
}

/* The first step of ipoib_peers_derive_mac(), as a forger would copy it. */
static uint64_t
mixed_prefix(const struct rte_pmd_ipoib_addr *addr)
{
	uint64_t x = rte_be_to_cpu_64(ipoib_load64(addr->gid)) ^ ipoib_addr_qpn(addr);

	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
	x = (x ^ x >> 27) * 0x94d049bb133111eb;
	return x ^ x >> 31;
}

static int
test_addresses_that_take_a_hosts_mac_do_not_lock_it_out(void)
{
	const struct rte_pmd_ipoib_addr real = rig_addr(FRIEND, 0);
	uint64_t mac = ipoib_peers_derive_mac(&rig.tables.peers, &real);
	struct rte_pmd_ipoib_addr forged = real;

	for (forged.gid[7] = 1; forged.gid[7] <= 100; forged.gid[7]++) {
		ipoib_store64(&forged.gid[8],
			      ipoib_load64(&real.gid[8]) ^ rte_cpu_to_be_64(mixed_prefix(&real) ^
									    mixed_prefix(&forged)));
		CHECK(ipoib_learn_peer(&rig.learner, &forged, FLOODER, IPOIB_RANK_OVERHEARD) !=
		      NULL);
	}
	CHECK(ipoib_peer_by_mac(&rig.tables.peers, mac) != NULL);
	CHECK(rig_arp(FRIEND, 0, rig_host(FRIEND)) != NULL);
	return TEST_SUCCESS;
}

static int
test_one_node_cannot_take_the_sources_or_ip_addresses(void)
{
	struct ipoib_peers *peers = &rig.tables.peers;
	const struct ipoib_ip ip = rig_host(FRIEND), new_ip = rig_host(NEWCOMER);
	struct ipoib_peer *friend, *flooder, *newcomer;

	CHECK(rig_reopen(64) == 0);
	friend = rig_arp(FRIEND, 0, ip);
	for (uint32_t n = 0; n < 5000; n++) {
		flooder = rig_arp(FLOODER, 0, rig_host(1000 + n));
		ipoib_source_set(peers, ipoib_source_key(FLOODER, 1000 + n), flooder);
		fake_clock_advance(1);
	}
	newcomer = rig_arp(NEWCOMER, 0, new_ip);
	CHECK(ipoib_peer_by_ip(peers, &ip) == friend &&
	      ipoib_peer_by_ip(peers, &new_ip) == newcomer);
	CHECK(newcomer->nb_sources == 1);
	CHECK(ipoib_source_set(peers, ipoib_source_key(NEWCOMER, 99), newcomer) == 0);
	return TEST_SUCCESS;
}

static void
count_request(void *counts, const struct ipoib_request *request)
{
	((unsigned int *)counts)[request->type]++;
}

static int
test_a_flood_of_requests_leaves_room_for_others(void)
{
	struct ipoib_requests *requests = &rig.tables.requests;
	struct ipoib_request heard = {.type = IPOIB_REQUEST_LEARN, .slid = FLOODER};
	unsigned int counts[IPOIB_REQUEST_REGION + 1] = {0}, posted = 0;
	uint32_t ticket;

	while (ipoib_requests_post(requests, &heard))
		posted++;
	CHECK(posted == IPOIB_MAX_REQUESTS / 4);
	for (heard.slid = 100; ipoib_requests_post(requests, &heard);
	     heard.slid = 100 + posted % 500)
		posted++;
	CHECK(posted == IPOIB_MAX_REQUESTS);
	CHECK(ipoib_requests_post(requests,
				  &(struct ipoib_request){.type = IPOIB_REQUEST_IGMP_MLD}));
	ticket = ipoib_requests_ticket(requests);
	ipoib_requests_serve(requests, count_request, counts);
	CHECK(counts[IPOIB_REQUEST_IGMP_MLD] == 1);
	while (!ipoib_requests_served(requests, ticket))
		ipoib_requests_serve(requests, count_request, counts);
	CHECK(counts[IPOIB_REQUEST_LEARN] == posted);
	heard.slid = FLOODER;
	CHECK(ipoib_requests_post(requests, &heard));
	return TEST_SUCCESS;
}

static int
test_a_held_up_lcore_keeps_removed_entries_and_nothing_else(void)
{
	struct ipoib_gate gate = {.taken = 1, .held_up = true};
	struct ipoib_peer *friend = peer_in_use(FRIEND);

	LIST_INSERT_HEAD(&rig.tables.grace.gates, &gate, link);
	ipoib_forget_peer(&rig.learner, peer_in_use(NEWCOMER));
	rig.sa.lid_offset = 100;
	ipoib_paths_suspect_all(&rig.paths);
	CHECK(time_to_reach(friend, FRIEND + 100) < 400);
	fake_clock_advance(3 * RIG_SWEEP_MS);
	CHECK(rig.tables.peers.slab.count == 2);
	ipoib_gate_leave(&gate);
	fake_clock_advance(RIG_SWEEP_MS);
	LIST_INIT(&rig.tables.grace.gates);
	CHECK(rig.tables.peers.slab.count == 1);
	return TEST_SUCCESS;
}

static struct ipoib_timer timers[1000];
static uint64_t dues[RTE_DIM(timers)];
static unsigned int nb_on_time, nb_fired;

static void
note_firing(void *due)
{
	nb_fired++;
	nb_on_time += *(uint64_t *)due == ipoib_now();
}

static int
test_timers_fire_on_time_however_they_were_moved(void)
{
	unsigned int seed = 1, running = 0;

	for (unsigned int step = 0; step < 20000; step++) {
		unsigned int i = rand_r(&seed) % RTE_DIM(timers), ms = rand_r(&seed) % 3000;

		timers[i].fn = note_firing;
		timers[i].arg = &dues[i];
		running -= timers[i].due != 0;
		ipoib_timer_stop(&timers[i]);
		if (step % 3 != 0) {
			dues[i] = ipoib_now() + ms;
			ipoib_timer_set(&timers[i], ms);
			running++;
		}
		fake_clock_advance(step % 2);
	}
	fake_clock_advance(3000);
	CHECK(nb_fired == running && nb_on_time == running && running > 1000);
	return TEST_SUCCESS;
}

static volatile sig_atomic_t handled;

static void
note_signal(int number)
{
	handled = number;
}

static int
test_a_signal_waits_for_the_control_lock(void)
{
	bool under_lock;

	signal(SIGUSR1, note_signal);
	ipoib_lock();
	raise(SIGUSR1);
	under_lock = handled;
	ipoib_unlock();
	signal(SIGUSR1, SIG_DFL);
	CHECK(!under_lock && handled);
	return TEST_SUCCESS;
}

RIG_SUITE(ipoib_paths_autotest, "IPoIB peers and paths",
	  RIG_CASE(test_a_moved_peer_and_a_new_one_overtake_a_flood),
	  RIG_CASE(test_a_moved_peer_and_a_new_one_overtake_a_boot_storm),
	  RIG_CASE(test_a_silent_move_is_noticed_during_a_flood),
	  RIG_CASE(test_a_silent_move_is_noticed_after_a_boot_storm),
	  RIG_CASE(test_a_path_that_served_outlasts_the_sa),
	  RIG_CASE(test_a_peer_that_comes_back_ends_its_back_off),
	  RIG_CASE(test_one_node_cannot_take_the_table),
	  RIG_CASE(test_a_table_of_peers_that_were_in_use_admits_a_new_one_within_2_s),
	  RIG_CASE(test_overheard_peers_leave_most_of_those_that_were_in_use),
	  RIG_CASE(test_what_exceeds_a_share_is_given_back_once_unused),
	  RIG_CASE(test_addresses_that_share_a_hosts_key_do_not_lock_it_out),
	  RIG_CASE(test_addresses_that_take_a_hosts_mac_do_not_lock_it_out),
	  RIG_CASE(test_one_node_cannot_take_the_sources_or_ip_addresses),
	  RIG_CASE(test_a_flood_of_requests_leaves_room_for_others),
	  RIG_CASE(test_a_held_up_lcore_keeps_removed_entries_and_nothing_else),
	  RIG_CASE(test_a_signal_waits_for_the_control_lock),
	  RIG_CASE(test_timers_fire_on_time_however_they_were_moved));
