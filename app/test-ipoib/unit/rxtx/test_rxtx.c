/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Suite ipoib_rxtx_autotest: what the bursts do when something is short, stalled or wrong. */

#include "../fake_clock.h"
#include "reference.h"
#include "test.h"

#define DEPTH 64
#define INLINE 124
#define SHORT 20
#define LONG 1000
#define LIVE 2
#define DEAD 3

static struct rig *rig;
static struct rig_message message;

static void
open_rig(struct rig_conf conf)
{
	conf.avx2 = rig_has_avx2();
	conf.depth = DEPTH;
	conf.max_inline = INLINE;
	rig = rig_open(&conf);
}

/* Has the adapter send all that waits on a ring. Returns how many messages went to a peer. */
static unsigned int
take_all(unsigned int ring, unsigned int who)
{
	unsigned int n = 0;

	while (rig_take(rig, ring, &message))
		n += message.who == who;
	return n;
}

static void
close_rig(void)
{
	for (unsigned int ring = 0; ring <= (rig->conf.connected ? RIG_CONNECTED : 0); ring++)
		take_all(ring, 0);
	rig_close(rig);
	RTE_VERIFY(rig_mbufs_in_use() == 0);
}

static bool
offer(struct rte_mbuf *m)
{
	if (rig->tx_burst(&rig->txq, &m, 1) == 1)
		return true;
	rte_pktmbuf_free(m);
	return false;
}

/* Offers numbered packets until one is refused. Returns how many were taken. */
static unsigned int
flood(unsigned int to, unsigned int most, uint32_t payload)
{
	unsigned int n = 0;

	while (n < most && offer(reference_udp(rig, to, n, payload)))
		n++;
	return n;
}

static uint64_t
tx_drops(void)
{
	uint64_t n = 0;

	for (unsigned int id = IPOIB_TX_DROP_MALFORMED; id <= IPOIB_TX_DROP_STOPPED; id++)
		n += rig_tx_count(rig, id);
	return n;
}

static void
pass(unsigned int ms)
{
	fake_clock_advance(ms);
	rig_service(rig);
}

static int
test_a_long_packet_is_an_inline_header_before_a_pointer(void)
{
	open_rig((struct rig_conf){0});
	TEST_ASSERT(offer(reference_udp(rig, LIVE, 0, INLINE - 32)), "refused");
	TEST_ASSERT(rig_take(rig, 0, &message) && message.pointers == 0, "not inline");
	TEST_ASSERT(offer(reference_udp(rig, LIVE, 0, INLINE - 31)), "refused");
	TEST_ASSERT(rig_take(rig, 0, &message) && message.pointers == 1, "not by pointer");
	return TEST_SUCCESS;
}

static int
test_wqe_indices_pass_their_16_bits(void)
{
	open_rig((struct rig_conf){0});
	for (unsigned int i = 0; i < 50000; i++) {
		TEST_ASSERT(offer(reference_udp(rig, LIVE, i, i % 3 == 0 ? 80 : SHORT)),
			    "packet %u", i);
		TEST_ASSERT_EQUAL(take_all(0, LIVE), 1, "packet %u", i);
	}
	return TEST_SUCCESS;
}

static int
test_a_first_burst_waits_for_a_slow_sa_and_keeps_its_order(void)
{
	open_rig((struct rig_conf){0});
	rig->peers[LIVE]->dest.reach = IPOIB_REACH_UNKNOWN;
	TEST_ASSERT_EQUAL(flood(LIVE, 5000, LONG), IPOIB_HOLD_PER_DEST, "the packets taken");
	pass(10000);
	TEST_ASSERT_EQUAL(flood(LIVE, 1, LONG), 0, "the rest must stay with the application");
	rig->peers[LIVE]->dest.reach = IPOIB_REACH_IDLE;
	for (unsigned int id = 0; id < IPOIB_HOLD_PER_DEST; id++) {
		rig_service(rig);
		TEST_ASSERT(rig_take(rig, 0, &message), "packet %u is missing", id);
		TEST_ASSERT_EQUAL(ipoib_get16(message.bytes + IPOIB_HDR_LEN + 4), id, "the order");
	}
	TEST_ASSERT_EQUAL(tx_drops(), 0, "drops");
	return TEST_SUCCESS;
}

static int
test_a_dead_destination_holds_up_a_busy_queue_once_and_briefly(void)
{
	open_rig((struct rig_conf){0});
	rig->peers[DEAD]->dest.reach = IPOIB_REACH_WANTED;
	TEST_ASSERT_EQUAL(flood(DEAD, 5000, SHORT), IPOIB_HOLD_PER_DEST, "the packets taken");
	TEST_ASSERT(flood(LIVE, 1, SHORT) == 1 && take_all(0, LIVE) == 1, "the live peer");
	pass(IPOIB_PUSH_BACK_MS);
	for (unsigned int round = 0; round < 20; round++) {
		TEST_ASSERT_EQUAL(flood(DEAD, 600, SHORT), 600, "pushed back in round %u", round);
		TEST_ASSERT(flood(LIVE, 1, SHORT) == 1 && take_all(0, LIVE) == 1, "the live peer");
		pass(1000);
	}
	TEST_ASSERT_EQUAL(tx_drops() + rig->txq.hold.count, IPOIB_HOLD_PER_DEST + 20 * 600,
			  "counts");
	return TEST_SUCCESS;
}

static int
test_what_the_control_thread_drops_is_freed_by_the_next_burst(void)
{
	unsigned int before;

	open_rig((struct rig_conf){0});
	before = rig_mbufs_in_use();
	rig->peers[DEAD]->dest.reach = IPOIB_REACH_WANTED;
	flood(DEAD, 10, LONG);
	pass(IPOIB_HOLD_FOR_SA_MS);
	TEST_ASSERT_EQUAL(rig_tx_count(rig, IPOIB_TX_DROP_UNRESOLVED), 10, "the drops");
	TEST_ASSERT_EQUAL(rig_mbufs_in_use(), before + 10, "freed too early");
	rig->tx_burst(&rig->txq, NULL, 0);
	TEST_ASSERT_EQUAL(rig_mbufs_in_use(), before, "not freed");
	return TEST_SUCCESS;
}

/* More segments than a WQE has pointers, so that it needs a bounce buffer. */
static struct rte_mbuf *
long_chain(unsigned int to)
{
	struct rte_mbuf *m = reference_udp(rig, to, 0, LONG);

	rte_pktmbuf_trim(m, 10 * 40);
	for (unsigned int i = 0; i < 40; i++) {
		struct rte_mbuf *seg = rte_pktmbuf_alloc(rig_pools[1]);

		RTE_VERIFY(seg != NULL && rte_pktmbuf_append(seg, 10) != NULL);
		rte_pktmbuf_chain(m, seg);
	}
	return m;
}

static int
test_a_stalled_connection_starves_neither_other_peers_nor_arp(void)
{
	static const uint8_t own[40] = {0x45, 0, 0, 40, [9] = IPPROTO_ICMP};
	const struct rte_pmd_ipoib_addr *stalled;
	struct rte_pmd_ipoib_addr by_ud;

	open_rig((struct rig_conf){.connected = true});
	stalled = &rig->peers[0]->addr;
	by_ud = ipoib_addr_make(0, ipoib_addr_qpn(stalled), stalled->gid);
	while (offer(long_chain(0)))
		;
	TEST_ASSERT_EQUAL(tx_drops(), 0, "a full ring must push back first");
	TEST_ASSERT(offer(long_chain(1)) && take_all(2, 1) == 1, "another connection");
	TEST_ASSERT(offer(long_chain(LIVE)) && take_all(0, LIVE) == 1, "a datagram");
	ipoib_txq_send_own(&rig->txq, &by_ud, RTE_BE16(RTE_ETHER_TYPE_IPV4), own, sizeof(own));
	TEST_ASSERT_EQUAL(take_all(0, 0), 1, "the driver's own packet");
	pass(IPOIB_PUSH_BACK_MS);
	TEST_ASSERT(offer(long_chain(0)), "the stalled peer still holds the queue up");
	TEST_ASSERT_EQUAL(rig_tx_count(rig, IPOIB_TX_DROP_STALLED), 1, "the drop");
	return TEST_SUCCESS;
}

static int
test_a_checksum_that_cannot_be_right_is_refused(void)
{
	static const struct packet_spec routed = {
		.v6 = true, .proto = IPPROTO_UDP, .extension = EXT_ROUTE, .payload = SHORT};
	struct rte_mbuf *m[3];
	uint8_t *ip;

	open_rig((struct rig_conf){0});
	for (unsigned int i = 0; i < RTE_DIM(m); i++) {
		m[i] = reference_udp(rig, LIVE, 0, 200);
		m[i]->ol_flags = RTE_MBUF_F_TX_UDP_CKSUM;
	}
	/* It is meant for a packet inside a tunnel. */
	m[0]->l2_len = 14 + 20 + 8 + 8 + 14;
	/* The datagram claims more than its packet has. */
	ipoib_put16(rte_pktmbuf_mtod_offset(m[1], uint8_t *, 14 + 24), 209);
	/* A routing header of an unknown type hides the final destination. */
	reference_sent_header(rig, &routed, LIVE, rte_pktmbuf_mtod(m[2], uint8_t *));
	ip = rte_pktmbuf_mtod_offset(m[2], uint8_t *, 14);
	reference_build(&routed, true, ip);
	ip[42] = 99;
	TEST_ASSERT_EQUAL(rig->tx_burst(&rig->txq, m, RTE_DIM(m)), RTE_DIM(m), "not taken");
	TEST_ASSERT_EQUAL(rig_tx_count(rig, IPOIB_TX_DROP_BAD_OFFLOAD), RTE_DIM(m), "not refused");
	TEST_ASSERT_EQUAL(take_all(0, LIVE), 0, "sent");
	return TEST_SUCCESS;
}

static struct packet_layout
prepare_message(const struct packet_spec *spec)
{
	struct packet_layout at = reference_build(spec, false, message.bytes + IPOIB_HDR_LEN);

	message.who = LIVE;
	message.connection = message.multicast = message.grh = false;
	message.len = IPOIB_HDR_LEN + at.len;
	ipoib_store32(message.bytes, spec->v6 ? RTE_BE32(0x86dd0000) : RTE_BE32(0x08000000));
	return at;
}

/* Returns how many were received. */
static unsigned int
give(unsigned int n, uint32_t payload)
{
	unsigned int given = 0;

	prepare_message(&(struct packet_spec){.proto = IPPROTO_UDP, .port = 9, .payload = payload});
	while (given < n && rig_give(rig, &message))
		given++;
	return given;
}

/* Returns how many frames waited, and ORs their flags into *flags. */
static unsigned int
poll_all(uint64_t *flags)
{
	struct rte_mbuf *pkts[32];
	unsigned int total = 0;

	for (uint16_t n; (n = rig->rx_burst(&rig->rxq, pkts, RTE_DIM(pkts))) > 0; total += n) {
		for (uint16_t i = 0; flags != NULL && i < n; i++)
			*flags |= pkts[i]->ol_flags;
		rte_pktmbuf_free_bulk(pkts, n);
	}
	return total;
}

static int
test_a_checksum_that_cannot_be_judged_is_not_called_bad(void)
{
	struct packet_spec spec = {.v6 = true, .proto = IPPROTO_UDP, .payload = SHORT};
	uint8_t *ip = message.bytes + IPOIB_HDR_LEN;
	uint64_t flags = 0;

	open_rig((struct rig_conf){.checksums = true});
	ipoib_store16(ip + prepare_message(&spec).l4_checksum, 0);
	rig_give(rig, &message);
	spec.extension = EXT_ROUTE;
	prepare_message(&spec);
	ip[42] = 99;
	rig_give(rig, &message);
	TEST_ASSERT_EQUAL(poll_all(&flags), 2, "the frames");
	TEST_ASSERT_EQUAL(flags, RTE_MBUF_F_RX_L4_CKSUM_UNKNOWN, "flags %#" PRIx64, flags);
	return TEST_SUCCESS;
}

static struct rte_mbuf *
exhaust(struct rte_mempool *pool)
{
	struct rte_mbuf *first = rte_pktmbuf_alloc(pool), *last = first;

	while (last != NULL)
		last = last->next = rte_pktmbuf_alloc(pool);
	return first;
}

static int
test_an_empty_pool_leaves_datagrams_in_the_ring(void)
{
	struct rte_mbuf *hoard;

	open_rig((struct rig_conf){0});
	hoard = exhaust(rig_pools[0]);
	give(10, LONG);
	TEST_ASSERT_EQUAL(poll_all(NULL), 0, "a frame without an mbuf");
	TEST_ASSERT(rig_rx_count(rig, IPOIB_RX_NOMBUF) > 0, "not counted");
	rte_pktmbuf_free(hoard);
	TEST_ASSERT_EQUAL(poll_all(NULL), 10, "packets were lost");
	return TEST_SUCCESS;
}

static int
test_small_packets_pass_large_ones_that_find_no_mbuf(void)
{
	struct rte_mbuf *hoard;

	open_rig((struct rig_conf){.copybreak = 256});
	hoard = exhaust(rig_pools[0]);
	for (unsigned int round = 0; round < 100; round++) {
		TEST_ASSERT(give(1, LONG) + give(1, SHORT) == 2, "the ring has shrunk");
		TEST_ASSERT_EQUAL(poll_all(NULL), 1, "the small packet");
	}
	TEST_ASSERT_EQUAL(rig_rx_count(rig, IPOIB_RX_DROP_NO_MBUF), 100, "the large ones");
	rte_pktmbuf_free(hoard);
	return TEST_SUCCESS;
}

static int
test_only_a_ring_that_was_full_is_reported(void)
{
	open_rig((struct rig_conf){0});
	for (unsigned int round = 0; round < 100; round++)
		TEST_ASSERT_EQUAL(give(DEPTH / 2, SHORT), poll_all(NULL), "round %u", round);
	ipoib_receiver_check_rings(&rig->rxq.own);
	TEST_ASSERT(!rig->rxq.own.ran_out, "a ring that was never full");
	give(UINT_MAX, SHORT);
	ipoib_receiver_check_rings(&rig->rxq.own);
	TEST_ASSERT(rig->rxq.own.ran_out, "not found while nobody polls");
	rig->rxq.own.ran_out = false;
	poll_all(NULL);
	TEST_ASSERT(rig->rxq.own.ran_out, "not found by the burst");
	return TEST_SUCCESS;
}

static int
test_the_control_thread_saves_a_ring_of_packets_and_counts_the_rest(void)
{
	unsigned int given = 0;

	open_rig((struct rig_conf){0});
	for (unsigned int round = 0; round < 5; round++) {
		given += give(DEPTH / 2, LONG);
		TEST_ASSERT(ipoib_receiver_stand_in(&rig->rxq.own), "round %u", round);
	}
	TEST_ASSERT_EQUAL(given, 5 * DEPTH / 2, "the ring was not refilled");
	TEST_ASSERT_EQUAL(poll_all(NULL), DEPTH, "the saved frames");
	TEST_ASSERT_EQUAL(rig_rx_count(rig, IPOIB_RX_DROP_QUEUE_FULL), given - DEPTH, "the rest");
	return TEST_SUCCESS;
}

static int
test_a_saved_frame_gets_one_of_the_spares_if_the_pool_is_empty(void)
{
	struct rte_mbuf *hoard;

	open_rig((struct rig_conf){0});
	TEST_ASSERT_EQUAL(give(1, LONG), poll_all(NULL), "the packet that fetches spares");
	hoard = exhaust(rig_pools[0]);
	give(1, LONG);
	TEST_ASSERT(ipoib_receiver_stand_in(&rig->rxq.own), "not saved");
	TEST_ASSERT_EQUAL(poll_all(NULL), 1, "the saved frame");
	rte_pktmbuf_free(hoard);
	return TEST_SUCCESS;
}

#define CASE(name) TEST_CASE_ST(NULL, close_rig, name)

static struct unit_test_suite suite = {
	.suite_name = "IPoIB bursts",
	.setup = rig_suite_setup,
	.teardown = rig_suite_teardown,
	.unit_test_cases =
		{
			CASE(test_a_long_packet_is_an_inline_header_before_a_pointer),
			CASE(test_wqe_indices_pass_their_16_bits),
			CASE(test_a_first_burst_waits_for_a_slow_sa_and_keeps_its_order),
			CASE(test_a_dead_destination_holds_up_a_busy_queue_once_and_briefly),
			CASE(test_what_the_control_thread_drops_is_freed_by_the_next_burst),
			CASE(test_a_stalled_connection_starves_neither_other_peers_nor_arp),
			CASE(test_a_checksum_that_cannot_be_right_is_refused),
			CASE(test_a_checksum_that_cannot_be_judged_is_not_called_bad),
			CASE(test_an_empty_pool_leaves_datagrams_in_the_ring),
			CASE(test_small_packets_pass_large_ones_that_find_no_mbuf),
			CASE(test_only_a_ring_that_was_full_is_reported),
			CASE(test_the_control_thread_saves_a_ring_of_packets_and_counts_the_rest),
			CASE(test_a_saved_frame_gets_one_of_the_spares_if_the_pool_is_empty),
			TEST_CASES_END(),
		},
};

static int
test_ipoib_rxtx(void)
{
	return unit_test_suite_runner(&suite);
}

REGISTER_TEST_COMMAND(ipoib_rxtx_autotest, test_ipoib_rxtx);
