/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Suite ipoib_gro_context_autotest: time, limits, eviction, ownership and the interface's edges. */

#include <dlfcn.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_gso.h>
#include <rte_malloc.h>

#include "gro.h"
#include "test.h"
#include "trial.h"

#define ASSERT_OUTPUT(expected)                                                                    \
	TEST_ASSERT(strcmp(trial_output(), expected) == 0, "got \"%s\"", trial_output())

static struct rte_ipoib_gro_conf conf;
static struct rte_ipoib_gro_stats stats;
static struct segment flows[TRIAL_MAX_FLOWS];
static struct frame frame;

static int
reset(void)
{
	conf = (struct rte_ipoib_gro_conf){.link = segment_default.link,
					   .socket_id = SOCKET_ID_ANY};
	for (unsigned int i = 0; i < RTE_DIM(flows); i++) {
		flows[i] = segment_default;
		flows[i].src_port += i;
		flows[i].ol_flags = VOUCHED;
	}
	return TEST_SUCCESS;
}

static void
advance(struct segment *s)
{
	s->seq += s->len;
	s->id++;
}

/* Pushes the next segment of each flow named by a digit. */
static void
push(const char *digits, uint64_t now)
{
	for (; *digits != '\0'; digits++) {
		trial_add(&flows[*digits - '0'], *digits - '0');
		advance(&flows[*digits - '0']);
	}
	trial_push(now);
}

/* The next segment of flow 0, outside any trial. */
static struct rte_mbuf *
next_mbuf(void)
{
	segment_to_frame(&flows[0], &frame);
	advance(&flows[0]);
	return frame_to_mbuf(&frame, &flows[0], trial_pool(), NULL);
}

static int
test_run_expires_by_the_age_of_its_first_segment(void)
{
	conf.timeout = 100;
	trial_begin(&conf);
	push("0", 10);
	trial_expire(8, 20);
	push("1", 50);
	push("01", 109);
	trial_expire(8, 109);
	ASSERT_OUTPUT("");
	trial_expire(8, 110);
	ASSERT_OUTPUT("0,2");
	trial_expire(8, 150);
	ASSERT_OUTPUT("0,2 1,3");
	TEST_ASSERT_SUCCESS(trial_end(&stats), "trial");
	TEST_ASSERT_EQUAL(stats.reasons[RTE_IPOIB_GRO_END_TIMEOUT], 2, "timeouts");
	return TEST_SUCCESS;
}

static int
test_flush_gives_the_oldest_that_fit(void)
{
	trial_begin(&conf);
	push("2101", 0);
	trial_flush(0);
	trial_flush(2);
	ASSERT_OUTPUT("0 1,3");
	return trial_end(NULL);
}

static int
test_full_table_evicts_the_oldest(void)
{
	conf.max_flows = 2;
	trial_begin(&conf);
	push("0102123", 0);
	ASSERT_OUTPUT("0,2 1,4");
	TEST_ASSERT_SUCCESS(trial_end(&stats), "trial");
	TEST_ASSERT_EQUAL(stats.reasons[RTE_IPOIB_GRO_END_TABLE_FULL], 2, "evictions");
	return TEST_SUCCESS;
}

static int
test_held_mbufs_are_bounded(void)
{
	conf.max_mbufs = 4;
	trial_begin(&conf);
	push("0011", 0);
	ASSERT_OUTPUT("");
	push("2", 0);
	ASSERT_OUTPUT("0-1");
	push("22", 0);
	ASSERT_OUTPUT("0-1 4-6");
	TEST_ASSERT_SUCCESS(trial_end(&stats), "trial");
	TEST_ASSERT_EQUAL(stats.reasons[RTE_IPOIB_GRO_END_MBUF_LIMIT], 2, "limit");
	return TEST_SUCCESS;
}

static int
test_other_traffic_leaves_a_run_open(void)
{
	trial_begin(&conf);
	flows[1].protocol = IPPROTO_ICMP;
	flows[2].len = 0;
	push("0120", 0);
	ASSERT_OUTPUT("1 2");
	trial_flush(1);
	ASSERT_OUTPUT("1 2 0,3");
	return trial_end(NULL);
}

/* The attacker here knows the hash key, and aims every flow at bucket 0. */
static int
test_crafted_flows_cannot_lengthen_a_lookup(void)
{
	struct rte_ipoib_gro *gro = trial_begin(&conf);
	struct segment s = flows[0];
	int crafted = 0;

	s.len = 100;
	for (uint32_t i = 0; crafted < 40; i++) {
		s.src_port = i;
		s.host = i >> 16;
		segment_to_frame(&s, &frame);
		if (gro_hash(gro, false, frame.bytes + frame.l3, load32(frame.bytes + frame.l4),
			     0) &
		    gro->bucket_mask)
			continue;
		trial_add(&s, crafted++);
	}
	trial_push(0);
	rte_ipoib_gro_stats_get(gro, &stats);
	TEST_ASSERT_EQUAL(stats.held_flows, GRO_BUCKET_DEPTH, "%u in a bucket", stats.held_flows);
	return trial_end(NULL);
}

/* With its addresses and ports as the key, every flow that has either hashes to zero. */
static int
test_flows_with_one_hash_do_not_merge(void)
{
	struct rte_ipoib_gro *gro = trial_begin(&conf);

	segment_to_frame(&flows[0], &frame);
	gro->hash_key[0] = load64(frame.bytes + frame.l3 + IPV4_AT(src_addr));
	gro->hash_key[1] = load32(frame.bytes + frame.l4);
	for (int flow = 0; flow < 6; flow++, advance(&flows[0])) {
		struct segment s = flows[0];

		s.src_port += flow == 1;
		s.host += flow == 3;
		s.ipv6 = flow == 5;
		trial_add(&s, flow);
	}
	trial_push(0);
	ASSERT_OUTPUT("0 1 2 3 4");
	return trial_end(NULL);
}

static int
test_contexts_have_different_hash_keys(void)
{
	struct rte_ipoib_gro *a = rte_ipoib_gro_create(&conf), *b = rte_ipoib_gro_create(&conf);

	TEST_ASSERT(memcmp(a->hash_key, b->hash_key, sizeof(a->hash_key)) != 0, "same key");
	rte_ipoib_gro_free(a);
	rte_ipoib_gro_free(b);
	return TEST_SUCCESS;
}

/* Code and static data lie at other addresses in a secondary process. */
static int
test_context_points_into_no_program_or_library(void)
{
	struct rte_ipoib_gro *gro = trial_begin(&conf);
	void *const *words = (void *const *)gro;
	Dl_info found;
	size_t size;

	push("01201", 0);
	TEST_ASSERT_SUCCESS(rte_malloc_validate(gro, &size), "not on EAL's heap");
	TEST_ASSERT(dladdr(flows, &found) != 0, "dladdr() does not know static data");
	for (size_t i = 0; i < size / sizeof(*words); i++)
		TEST_ASSERT(dladdr(words[i], &found) == 0, "word %zu points into %s", i,
			    found.dli_fname);
	return trial_end(NULL);
}

static int
test_every_truncation_passes_through(void)
{
	for (unsigned int variant = 0; variant < 8; variant++) {
		struct segment s = flows[0];

		s.link = conf.link = variant / 2;
		s.ipv6 = variant & 1;
		s.ip_options = s.ipv6;
		s.tags = 2;
		s.len = 20;
		trial_begin(&conf);
		for (s.excess = -1; s.excess > -150; s.excess--)
			trial_add(&s, TRIAL_NO_FLOW);
		trial_burst();
		TEST_ASSERT_SUCCESS(trial_end(&stats), "variant %u", variant);
		TEST_ASSERT_EQUAL(stats.reasons[RTE_IPOIB_GRO_PASS_LENGTH], 149, "variant %u",
				  variant);
	}
	return TEST_SUCCESS;
}

static int
test_cloned_data_is_not_rewritten(void)
{
	struct rte_ipoib_gro *gro = rte_ipoib_gro_create(&conf);
	struct rte_mbuf *original = next_mbuf();
	struct rte_mbuf *pkts[] = {rte_pktmbuf_clone(original, trial_pool()), next_mbuf()};

	TEST_ASSERT_EQUAL(rte_ipoib_gro_burst(gro, pkts, 2), 2, "a clone merged");
	rte_pktmbuf_free(original);
	TEST_ASSERT_EQUAL(rte_ipoib_gro_burst(gro, pkts, 2), 1, "its last owner may merge it");
	rte_pktmbuf_free(pkts[0]);
	rte_ipoib_gro_free(gro);
	TEST_ASSERT(rte_mempool_full(trial_pool()), "mbufs leaked");
	return TEST_SUCCESS;
}

/* The merged checksum is derived from the segments' own, so it cannot hide what they would show. */
static int
test_wrongly_vouched_corruption_stays_detectable(void)
{
	struct rte_ipoib_gro *gro = rte_ipoib_gro_create(&conf);
	struct rte_mbuf *pkts[] = {next_mbuf(), next_mbuf()};
	const struct rte_ipv4_hdr *ip;

	rte_pktmbuf_mtod(pkts[1], uint8_t *)[500] ^= 1;
	TEST_ASSERT_EQUAL(rte_ipoib_gro_burst(gro, pkts, 2), 1, "the mbuf's word was not taken");
	ip = rte_pktmbuf_read(pkts[0], frame.l3, pkts[0]->pkt_len - frame.l3, frame.bytes);
	TEST_ASSERT_FAIL(rte_ipv4_udptcp_cksum_verify(ip, ip + 1), "the corruption was hidden");
	rte_pktmbuf_free(pkts[0]);
	rte_ipoib_gro_free(gro);
	return TEST_SUCCESS;
}

static int
test_rte_gso_restores_the_segments(void)
{
	struct rte_gso_ctx gso = {trial_pool(), trial_pool(), 0, RTE_ETH_TX_OFFLOAD_TCP_TSO, 0};
	struct rte_ipoib_gro *gro = rte_ipoib_gro_create(&conf);
	struct segment s = flows[0];
	struct rte_mbuf *pkts[] = {next_mbuf(), next_mbuf(), next_mbuf()}, *out[8], *m;
	static struct frame restored;

	TEST_ASSERT_EQUAL(rte_ipoib_gro_burst(gro, pkts, 3), 1, "merge");
	m = pkts[0];
	m->ol_flags |= RTE_MBUF_F_TX_TCP_SEG | RTE_MBUF_F_TX_IPV4;
	gso.gso_size = m->l2_len + m->l3_len + m->l4_len + m->tso_segsz;
	TEST_ASSERT_EQUAL(rte_gso_segment(m, &gso, out, RTE_DIM(out)), 3, "segments");
	for (unsigned int i = 0; i < 3; i++, advance(&s)) {
		segment_to_frame(&s, &frame);
		restored = (struct frame){.len = out[i]->pkt_len, .l3 = frame.l3, .l4 = frame.l4};
		rte_pktmbuf_read(out[i], 0, restored.len, restored.bytes);
		frame_seal(&restored, false, IPPROTO_TCP); /* rte_gso leaves checksums alone */
		TEST_ASSERT(restored.len == frame.len &&
				    memcmp(restored.bytes, frame.bytes, frame.len) == 0,
			    "segment %u", i);
	}
	rte_pktmbuf_free_bulk(out, 3);
	rte_pktmbuf_free(m);
	rte_ipoib_gro_free(gro);
	return TEST_SUCCESS;
}

static int
test_free_returns_held_mbufs(void)
{
	struct rte_ipoib_gro *gro = rte_ipoib_gro_create(&conf);
	struct rte_mbuf *pkts[] = {next_mbuf(), next_mbuf(), next_mbuf(), next_mbuf()}, *out[4];

	TEST_ASSERT_EQUAL(rte_ipoib_gro_push(gro, pkts, 2, out, 0), 0, "held");
	TEST_ASSERT_EQUAL(rte_ipoib_gro_burst(gro, pkts + 2, 2), 2, "a burst beside held packets");
	rte_pktmbuf_free_bulk(pkts + 2, 2);
	rte_ipoib_gro_stats_reset(gro);
	rte_ipoib_gro_stats_get(gro, &stats);
	TEST_ASSERT(stats.packets_in == 0 && stats.held_flows == 1 && stats.held_mbufs == 2,
		    "counters after a reset");
	rte_ipoib_gro_free(gro);
	rte_ipoib_gro_free(NULL);
	TEST_ASSERT(rte_mempool_full(trial_pool()), "mbufs leaked");
	return TEST_SUCCESS;
}

static int
test_bad_parameters_are_refused(void)
{
	static const struct rte_ipoib_gro_conf bad[] = {
		{.link = RTE_IPOIB_GRO_LINK_IP + 1},
		{.flags = RTE_IPOIB_GRO_F_UDP << 1},
		{.max_flows = RTE_IPOIB_GRO_MAX_FLOWS + 1},
	};

	for (unsigned int i = 0; i <= RTE_DIM(bad); i++) {
		rte_errno = 0;
		TEST_ASSERT(rte_ipoib_gro_create(i < RTE_DIM(bad) ? &bad[i] : NULL) == NULL &&
				    rte_errno == EINVAL,
			    "case %u", i);
	}
	conf.max_flows = RTE_IPOIB_GRO_MAX_FLOWS;
	TEST_ASSERT(rte_eal_has_hugepages() ||
			    (rte_ipoib_gro_create(&conf) == NULL && rte_errno == ENOMEM),
		    "a table of over 400 MB does not fit the suite's heap");
	TEST_ASSERT_NULL(rte_ipoib_gro_reason_name(RTE_IPOIB_GRO_REASONS), "no such reason");
	return TEST_SUCCESS;
}

static struct unit_test_suite suite = {
	.suite_name = "ipoib_gro context",
	.setup = trial_setup,
	.teardown = trial_teardown,
	.unit_test_cases =
		{
			TEST_CASE_ST(reset, NULL, test_run_expires_by_the_age_of_its_first_segment),
			TEST_CASE_ST(reset, NULL, test_flush_gives_the_oldest_that_fit),
			TEST_CASE_ST(reset, NULL, test_full_table_evicts_the_oldest),
			TEST_CASE_ST(reset, NULL, test_held_mbufs_are_bounded),
			TEST_CASE_ST(reset, NULL, test_other_traffic_leaves_a_run_open),
			TEST_CASE_ST(reset, NULL, test_crafted_flows_cannot_lengthen_a_lookup),
			TEST_CASE_ST(reset, NULL, test_flows_with_one_hash_do_not_merge),
			TEST_CASE_ST(reset, NULL, test_contexts_have_different_hash_keys),
			TEST_CASE_ST(reset, NULL, test_context_points_into_no_program_or_library),
			TEST_CASE_ST(reset, NULL, test_every_truncation_passes_through),
			TEST_CASE_ST(reset, NULL, test_cloned_data_is_not_rewritten),
			TEST_CASE_ST(reset, NULL, test_wrongly_vouched_corruption_stays_detectable),
			TEST_CASE_ST(reset, NULL, test_rte_gso_restores_the_segments),
			TEST_CASE_ST(reset, NULL, test_free_returns_held_mbufs),
			TEST_CASE_ST(reset, NULL, test_bad_parameters_are_refused),
			TEST_CASES_END(),
		},
};

static int
run_suite(void)
{
	return unit_test_suite_runner(&suite);
}

REGISTER_TEST_COMMAND(ipoib_gro_context_autotest, run_suite);
