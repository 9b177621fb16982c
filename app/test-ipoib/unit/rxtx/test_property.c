/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Suite ipoib_rxtx_property_autotest: seeded random mixes of all features, compared with the plain
 * reference. IPOIB_RXTX_SEEDS sets how many.
 */

#include <stdlib.h>

#include <rte_random.h>

#include "reference.h"
#include "test.h"

#define DEFAULT_SEEDS 200
#define BURSTS 24
#define MAX_BURST 40
#define MAX_FRAME (IPOIB_NATIVE_LEN + RIG_RC_MTU + 256)

/* A packet that the queue has taken. The test keeps a reference, to see that it is only read. */
struct sent {
	struct packet_spec spec;
	unsigned int to;
	uint32_t mss;
	uint32_t next_part;
	uint32_t digest;
	struct rte_mbuf *kept;
	STAILQ_ENTRY(sent) link;
};

STAILQ_HEAD(sent_list, sent);

static struct rig *rig;
static struct rig_message message;
static uint8_t frame[MAX_FRAME], wanted[MAX_FRAME];
static uint64_t seen_tx[IPOIB_NB_TX_COUNTERS], seen_rx[IPOIB_NB_RX_COUNTERS];

static uint32_t
roll(uint32_t sides)
{
	return rte_rand_max(sides);
}

static struct rig_conf
random_conf(void)
{
	static const unsigned int inlines[] = {0, 60, 124, 124, 300, 940};
	static const unsigned int depths[] = {16, 50, 128, 512};
	struct rig_conf conf = {
		.avx2 = rig_has_avx2() && roll(2),
		.native = roll(2),
		.connected = roll(3) == 0,
		.checksums = roll(2),
		.max_inline = inlines[roll(RTE_DIM(inlines))],
		.depth = depths[roll(RTE_DIM(depths))],
		.copybreak = roll(3) == 0 ? 256 : 0,
	};

	conf.bridging = !conf.native && roll(2);
	return conf;
}

/* Its IP packet has at most max_len bytes. */
static struct packet_spec
random_spec(bool multicast, uint32_t max_len)
{
	static const uint8_t protos[] = {IPPROTO_UDP, IPPROTO_UDP,  IPPROTO_TCP,   IPPROTO_TCP,
					 IPPROTO_ESP, IPPROTO_ICMP, IPPROTO_ICMPV6};
	const uint32_t longest[] = {8, 120, 1500, max_len - 128};
	struct packet_spec spec = {
		.v6 = roll(2),
		.guest = rig->conf.bridging && roll(2),
		.multicast = multicast,
		.proto = protos[roll(RTE_DIM(protos))],
		.extension = roll(4) == 0 ? roll(EXT_KINDS) : EXT_NONE,
		.tcp_options = roll(2) ? roll(11) : 0,
		.port = roll(4) == 0 ? 64 + roll(8) : 4000,
		.id = roll(1 << 16),
		.seq = UINT32_MAX - roll(30000),
		.tcp_flags = roll(256),
		.payload = roll(longest[roll(RTE_DIM(longest))]),
		.first_byte = roll(1 << 20),
	};

	spec.trailer = spec.proto == IPPROTO_UDP && roll(8) == 0 ? roll(4) : 0;
	return spec;
}

static void
nothing_to_free(void *addr __rte_unused, void *arg __rte_unused)
{
}

/* One segment in a random pool, a clone, or an attached buffer in memory without a region. */
static struct rte_mbuf *
random_segment(const uint8_t *bytes, uint32_t len, bool exotic)
{
	static struct rte_mbuf_ext_shared_info shared = {.free_cb = nothing_to_free, .refcnt = 1};
	static size_t used;
	struct rte_mbuf *m = rte_pktmbuf_alloc(rig_pools[exotic ? roll(2) : 0]), *clone;

	RTE_VERIFY(m != NULL);
	used = rte_mbuf_ext_refcnt_read(&shared) == 1 ? 0 : used;
	if (exotic && roll(8) == 0 && len > 0 && used + len <= sizeof(rig_unregistered)) {
		rte_mbuf_ext_refcnt_update(&shared, 1);
		rte_pktmbuf_attach_extbuf(m, rig_unregistered + used, 0, len, &shared);
		used += len;
	} else {
		m->data_off = roll(RTE_PKTMBUF_HEADROOM);
	}
	memcpy(rte_pktmbuf_append(m, len), bytes, len);
	if (!exotic || roll(4) != 0)
		return m;
	clone = rte_pktmbuf_clone(m, rig_pools[1]);
	RTE_VERIFY(clone != NULL);
	rte_pktmbuf_free(m);
	return clone;
}

static struct rte_mbuf *
random_mbuf(const uint8_t *bytes, uint32_t len)
{
	const bool exotic = roll(3) == 0;
	uint32_t cuts = exotic ? roll(roll(4) == 0 ? 40 : 3) : 0;
	struct rte_mbuf *m = NULL;

	for (uint32_t done = 0, n; done < len; done += n) {
		struct rte_mbuf *seg;

		n = RTE_MIN(len - done, (uint32_t)RTE_MBUF_DEFAULT_DATAROOM);
		if (cuts > 0) {
			const uint32_t most = roll(2) ? 100 : 2 * len / cuts--;

			n = roll(1 + RTE_MIN(n, most));
		}
		seg = random_segment(bytes + done, n, exotic);
		if (m == NULL)
			m = seg;
		else
			RTE_VERIFY(rte_pktmbuf_chain(m, seg) == 0);
	}
	return m;
}

static uint32_t
digest(const struct rte_mbuf *m)
{
	uint32_t total = m->pkt_len;

	for (; m != NULL; m = m->next) {
		for (uint32_t i = 0; i < m->data_len; i++)
			total = total * 31 + rte_pktmbuf_mtod(m, const uint8_t *)[i];
	}
	return total;
}

static bool
by_connection(unsigned int who)
{
	return rig->conf.connected && who < RIG_CONNECTED;
}

static struct rte_mbuf *
random_frame(struct sent *sent)
{
	const unsigned int to = roll(RIG_PEERS + 1);
	struct packet_spec spec =
		random_spec(to == RIG_GROUP, by_connection(to) ? RIG_RC_MTU : RIG_UD_MTU);
	uint8_t *ip = frame + rig->l2_len;
	struct packet_layout at = reference_build(&spec, true, ip);
	uint64_t flags = 0;
	struct rte_mbuf *m;

	*sent = (struct sent){.to = to};
	if (at.l4_checksum != 0 && roll(6) == 0) {
		flags = spec.proto == IPPROTO_TCP ? RTE_MBUF_F_TX_TCP_SEG : RTE_MBUF_F_TX_UDP_SEG;
		sent->mss = 100 + roll(2000);
		spec.payload = roll(RIG_RC_MTU - 128);
		spec.trailer = 0;
	} else if (rig->conf.connected && !spec.v6 && spec.extension == EXT_NONE && roll(6) == 0) {
		spec.may_fragment = true;
		spec.payload = roll(RIG_RC_MTU - 128);
	}
	at = reference_build(&spec, true, ip);
	reference_sent_header(rig, &spec, to, frame);
	if (flags == 0 && at.l4_checksum != 0 && roll(2))
		flags = spec.proto == IPPROTO_TCP ? RTE_MBUF_F_TX_TCP_CKSUM
						  : RTE_MBUF_F_TX_UDP_CKSUM;
	if (flags != 0)
		ipoib_store16(ip + at.l4_checksum, roll(2) ? 0 : roll(1 << 16));
	if (!spec.v6 && roll(2)) {
		flags |= RTE_MBUF_F_TX_IP_CKSUM;
		ipoib_store16(ip + 10, roll(1 << 16));
	}
	m = random_mbuf(frame,
			rig->l2_len + at.len + (sent->mss == 0 && roll(4) == 0 ? roll(20) : 0));
	m->ol_flags |= flags;
	m->tso_segsz = sent->mss;
	sent->spec = spec;
	if (roll(2)) {
		sent->kept = m;
		sent->digest = digest(m);
		rte_pktmbuf_refcnt_update(m, 1);
	}
	return m;
}

/* Writes the next message that a packet must make. Returns its length, and sets *last. */
static uint32_t
next_wanted(struct sent *sent, bool *last)
{
	const uint32_t n = sent->next_part++;
	struct packet_spec spec = sent->spec;
	uint32_t len;

	*last = sent->mss == 0 || (n + 1) * sent->mss >= spec.payload;
	if (sent->mss != 0)
		spec = reference_segment(&sent->spec, sent->mss, n);
	len = reference_build(&spec, true, wanted).len;
	if (len <= RIG_UD_MTU || by_connection(sent->to))
		return len;
	memcpy(frame, wanted, len);
	*last = reference_fragment(frame, len, RIG_UD_MTU, n + 1, wanted) == 0;
	return reference_fragment(frame, len, RIG_UD_MTU, n, wanted);
}

/* The two groups share a number, and are two destinations. */
static struct sent_list *
list_for(struct sent_list *lists, unsigned int to, bool v6)
{
	return &lists[to + (to == RIG_GROUP && v6)];
}

static int
check_wire(struct sent_list *lists, unsigned int ring, unsigned int most)
{
	for (; most > 0 && rig_take(rig, ring, &message); most--) {
		const bool v6 = message.bytes[0] == 0x86;
		struct sent_list *list = list_for(lists, message.who, v6);
		struct sent *sent = STAILQ_FIRST(list);
		uint32_t len;
		bool last;

		TEST_ASSERT_NOT_NULL(sent, "a message to %u that nobody sent", message.who);
		TEST_ASSERT_EQUAL(message.connection, by_connection(message.who), "the ring");
		TEST_ASSERT_EQUAL(be32toh(ipoib_load32(message.bytes)),
				  (sent->spec.v6 ? 0x86dd0000 : 0x08000000), "the IPoIB header");
		len = next_wanted(sent, &last);
		TEST_ASSERT_EQUAL(message.len, IPOIB_HDR_LEN + len, "%u bytes for %u", message.len,
				  len);
		TEST_ASSERT_BUFFERS_ARE_EQUAL(message.bytes + IPOIB_HDR_LEN, wanted, len,
					      "the packet");
		if (!last)
			continue;
		TEST_ASSERT(sent->kept == NULL || digest(sent->kept) == sent->digest,
			    "it was written to");
		rte_pktmbuf_free(sent->kept);
		STAILQ_REMOVE_HEAD(list, link);
		free(sent);
	}
	return TEST_SUCCESS;
}

static int
run_adapter(struct sent_list *lists, bool all)
{
	for (unsigned int ring = 0; ring <= (rig->conf.connected ? RIG_CONNECTED : 0); ring++)
		TEST_ASSERT_SUCCESS(
			check_wire(lists, ring, all || ring > 0 || roll(2) ? UINT_MAX : roll(60)),
			"ring %u", ring);
	rig_service(rig);
	return TEST_SUCCESS;
}

static int
send_mix(void)
{
	struct sent_list lists[RIG_PEERS + 2];
	uint64_t packets = 0, bytes = 0;

	for (unsigned int i = 0; i < RTE_DIM(lists); i++)
		STAILQ_INIT(&lists[i]);
	for (unsigned int burst = 0; burst < BURSTS; burst++) {
		const unsigned int n = 1 + roll(MAX_BURST);
		struct rte_mbuf *pkts[MAX_BURST];
		struct sent sent[MAX_BURST];
		uint32_t lens[MAX_BURST];
		uint16_t taken;

		rig->peers[roll(RIG_PEERS)]->dest.reach =
			roll(4) == 0 ? IPOIB_REACH_WANTED : IPOIB_REACH_IDLE;
		for (unsigned int i = 0; i < n; i++) {
			pkts[i] = random_frame(&sent[i]);
			lens[i] = pkts[i]->pkt_len;
		}
		/* Now and then the control thread is in the gate. */
		rig->txq.gate.taken = roll(8) == 0;
		taken = rig->tx_burst(&rig->txq, pkts, n);
		rig->txq.gate.taken = 0;
		for (unsigned int i = 0; i < taken; i++) {
			struct sent *copy = malloc(sizeof(*copy));

			RTE_VERIFY(copy != NULL);
			*copy = sent[i];
			STAILQ_INSERT_TAIL(list_for(lists, copy->to, copy->spec.v6), copy, link);
			bytes += lens[i];
		}
		packets += taken;
		for (unsigned int i = taken; i < n; i++) {
			rte_pktmbuf_free(pkts[i]);
			rte_pktmbuf_free(sent[i].kept);
		}
		TEST_ASSERT_SUCCESS(run_adapter(lists, false), "burst %u", burst);
	}
	for (unsigned int i = 0; i < RIG_PEERS; i++)
		rig->peers[i]->dest.reach = IPOIB_REACH_IDLE;
	while (rig->txq.hold.count > 0 || !rte_ring_empty(rig->txq.backlog))
		TEST_ASSERT_SUCCESS(run_adapter(lists, true), "what waited");
	TEST_ASSERT_SUCCESS(run_adapter(lists, true), "the rest");
	for (unsigned int i = 0; i < RTE_DIM(lists); i++)
		TEST_ASSERT(STAILQ_EMPTY(&lists[i]), "a packet to %u has not left", i);
	TEST_ASSERT_EQUAL(rig_tx_count(rig, IPOIB_TX_PACKETS), packets, "the packets counted");
	TEST_ASSERT_EQUAL(rig_tx_count(rig, IPOIB_TX_BYTES), bytes, "the bytes counted");
	return TEST_SUCCESS;
}

struct arrived {
	struct packet_spec spec;
	unsigned int from;
	uint32_t padding;
	uint32_t spoilt; /* The offset of a checksum that is wrong, or 0. */
};

/* Writes the frame that the application must get. */
static struct packet_layout
build_arrived(const struct arrived *arrived)
{
	uint8_t *ip = wanted + rig->l2_len;
	struct packet_layout at = reference_build(&arrived->spec, false, ip);

	reference_received_header(rig, &arrived->spec, arrived->from, wanted);
	memset(ip + at.len, 0, arrived->padding);
	at.len += arrived->padding;
	/* This never makes the zero that stands for no checksum. */
	if (arrived->spoilt != 0)
		ip[arrived->spoilt] = ip[arrived->spoilt] == 1 ? 2 : 1;
	return at;
}

static bool
arrive(struct arrived *arrived, bool connection)
{
	struct packet_layout at;

	message.connection = connection;
	message.who = roll(connection ? RIG_CONNECTED : RIG_PEERS);
	message.multicast = !connection && roll(6) == 0;
	message.grh = message.multicast || (!connection && roll(4) == 0);
	*arrived = (struct arrived){
		.spec = random_spec(message.multicast, (connection ? RIG_RC_MTU : RIG_UD_MTU) - 20),
		.from = message.who,
		.padding = roll(4) == 0 ? roll(20) : 0,
	};
	at = build_arrived(arrived);
	if (roll(8) == 0)
		arrived->spoilt = roll(2) && !arrived->spec.v6 ? 10 : at.l4_checksum;
	build_arrived(arrived);
	ipoib_store32(message.bytes,
		      arrived->spec.v6 ? RTE_BE32(0x86dd0000) : RTE_BE32(0x08000000));
	memcpy(message.bytes + IPOIB_HDR_LEN, wanted + rig->l2_len, at.len);
	message.len = IPOIB_HDR_LEN + at.len;
	return rig_give(rig, &message);
}

static int
check_frame(const struct rig_conf *conf, const struct arrived *arrived, const struct rte_mbuf *m)
{
	const struct packet_layout at = build_arrived(arrived);
	const uint32_t len = rig->l2_len + at.len;
	uint64_t flags = 0;

	if (conf->checksums && !arrived->spec.v6)
		flags |= arrived->spoilt == 10 ? RTE_MBUF_F_RX_IP_CKSUM_BAD
					       : RTE_MBUF_F_RX_IP_CKSUM_GOOD;
	if (conf->checksums && at.l4_checksum != 0)
		flags |= arrived->spoilt == at.l4_checksum ? RTE_MBUF_F_RX_L4_CKSUM_BAD
							   : RTE_MBUF_F_RX_L4_CKSUM_GOOD;
	rte_mbuf_sanity_check(m, 1);
	TEST_ASSERT_EQUAL(m->pkt_len, len, "%u bytes for %u", m->pkt_len, len);
	TEST_ASSERT_BUFFERS_ARE_EQUAL(rte_pktmbuf_read(m, 0, len, frame), wanted, len, "the frame");
	TEST_ASSERT_EQUAL(m->packet_type, (at.ptype | (conf->native ? 0 : RTE_PTYPE_L2_ETHER)),
			  "type %#x", m->packet_type);
	TEST_ASSERT_EQUAL(m->ol_flags, flags, "flags %#" PRIx64, m->ol_flags);
	TEST_ASSERT_EQUAL(m->port, RIG_PORT, "the port");
	TEST_ASSERT_EQUAL(m->pool, rig_pools[len <= conf->copybreak ? 2 : 0], "the pool");
	return TEST_SUCCESS;
}

static int
receive_mix(const struct rig_conf *conf)
{
	uint64_t packets = 0, bytes = 0;

	for (unsigned int round = 0; round < BURSTS; round++) {
		const bool connection = conf->connected && roll(2);
		struct arrived arrived[2 * MAX_BURST];
		unsigned int n = 0, most = 1 + roll(RTE_DIM(arrived));

		while (n < most && arrive(&arrived[n], connection))
			n++;
		TEST_ASSERT(n > 0, "no buffer is posted");
		if (roll(6) == 0) {
			unsigned int before = rig_mbufs_in_use();

			ipoib_receiver_stand_in(&rig->rxq.own);
			TEST_ASSERT_EQUAL(rig_mbufs_in_use(), before,
					  "the control thread used a pool");
		}
		for (unsigned int done = 0; done < n;) {
			struct rte_mbuf *pkts[MAX_BURST];
			uint16_t got = rig->rx_burst(&rig->rxq, pkts, 1 + roll(MAX_BURST));

			TEST_ASSERT(got > 0 && done + got <= n, "%u after %u of %u", got, done, n);
			for (unsigned int i = 0; i < got; i++, done++) {
				TEST_ASSERT_SUCCESS(check_frame(conf, &arrived[done], pkts[i]),
						    "frame %u", done);
				bytes += pkts[i]->pkt_len;
			}
			rte_pktmbuf_free_bulk(pkts, got);
		}
		packets += n;
	}
	TEST_ASSERT_EQUAL(rig_rx_count(rig, IPOIB_RX_PACKETS), packets, "the packets counted");
	TEST_ASSERT_EQUAL(rig_rx_count(rig, IPOIB_RX_BYTES), bytes, "the bytes counted");
	return TEST_SUCCESS;
}

static int
test_any_mix_of_features_agrees_with_the_reference(void)
{
	static const enum ipoib_tx_counter ways[] = {IPOIB_TX_INLINED, IPOIB_TX_BOUNCED,
						     IPOIB_TX_HELD, IPOIB_TX_FRAGMENTED,
						     IPOIB_TX_SEGMENTED};
	const char *setting = getenv("IPOIB_RXTX_SEEDS");
	uint64_t seeds = setting != NULL ? strtoull(setting, NULL, 0) : DEFAULT_SEEDS;

	for (uint64_t seed = 1; seed <= seeds; seed++) {
		struct rig_conf conf;

		rte_srand(seed);
		conf = random_conf();
		rig = rig_open(&conf);
		rte_srand(seed);
		TEST_ASSERT_SUCCESS(send_mix(), "sending with seed %" PRIu64, seed);
		TEST_ASSERT_SUCCESS(receive_mix(&conf), "receiving with seed %" PRIu64, seed);
		for (unsigned int i = 0; i < IPOIB_NB_TX_COUNTERS; i++)
			seen_tx[i] += rig_tx_count(rig, i);
		for (unsigned int i = 0; i < IPOIB_NB_RX_COUNTERS; i++)
			seen_rx[i] += rig_rx_count(rig, i);
		rig_close(rig);
		TEST_ASSERT_EQUAL(rig_mbufs_in_use(), 0, "mbufs are lost with seed %" PRIu64, seed);
	}
	for (unsigned int i = 0; i < RTE_DIM(ways); i++)
		TEST_ASSERT(seen_tx[ways[i]] > 0, "no packet went way %u", i);
	TEST_ASSERT(seen_rx[IPOIB_RX_COPYBREAK] > 0, "no packet was copied");
	return TEST_SUCCESS;
}

static struct unit_test_suite suite = {
	.suite_name = "IPoIB bursts against a reference",
	.setup = rig_suite_setup,
	.teardown = rig_suite_teardown,
	.unit_test_cases = {TEST_CASE(test_any_mix_of_features_agrees_with_the_reference),
			    TEST_CASES_END()},
};

static int
test_ipoib_rxtx_property(void)
{
	return unit_test_suite_runner(&suite);
}

REGISTER_TEST_COMMAND(ipoib_rxtx_property_autotest, test_ipoib_rxtx_property);
