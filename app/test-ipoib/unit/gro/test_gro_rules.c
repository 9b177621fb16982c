/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Suite ipoib_gro_rules_autotest: what merges and what does not. A case edits a train of segments,
 * and expect() tries it on every link and IP version, vouched for and not, in one burst and with
 * each segment in a call of its own.
 */

#include "test.h"
#include "trial.h"

#define END(name) RTE_IPOIB_GRO_END_##name
#define PASS(name) RTE_IPOIB_GRO_PASS_##name
#define LINK(name) RTE_BIT32(RTE_IPOIB_GRO_LINK_##name)
#define IPV4 RTE_BIT32(4)
#define IPV6 RTE_BIT32(6)

/* Here seq and id say how far each is from where the segments before it would put it. */
static struct segment s[70];
static struct rte_ipoib_gro_conf conf;
static uint32_t links, versions;
/* Segment i belongs to flow i % flows. */
static unsigned int flows;

static int
reset(void)
{
	for (unsigned int i = 0; i < RTE_DIM(s); i++)
		s[i] = segment_default;
	conf = (struct rte_ipoib_gro_conf){.socket_id = SOCKET_ID_ANY};
	links = LINK(ETHER) | LINK(NATIVE) | LINK(UD) | LINK(IP);
	versions = IPV4 | IPV6;
	flows = 1;
	return TEST_SUCCESS;
}

static int
run(unsigned int n, bool ipv6, bool vouch, bool hold, struct rte_ipoib_gro_stats *stats)
{
	/* Both wrap within a short train. */
	uint32_t seq[2] = {-1500, -1500};
	uint16_t id[2] = {-2, -2};

	trial_begin(&conf);
	for (unsigned int i = 0; i < n; i++) {
		struct segment next = s[i];
		unsigned int flow = i % flows;

		next.link = conf.link;
		next.ipv6 = ipv6;
		next.seq += seq[flow];
		next.id += id[flow];
		seq[flow] = next.seq + next.len;
		id[flow] = next.id + 1;
		if (vouch && !(next.ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK))
			next.ol_flags |= next.bad_payload ? RTE_MBUF_F_RX_L4_CKSUM_BAD
							  : RTE_MBUF_F_RX_L4_CKSUM_GOOD;
		if (vouch)
			next.ol_flags |= next.bad_ip_checksum ? RTE_MBUF_F_RX_IP_CKSUM_BAD
							      : RTE_MBUF_F_RX_IP_CKSUM_GOOD;
		trial_add(&next, flow);
		if (hold)
			trial_push(0);
	}
	if (!hold)
		trial_burst();
	return trial_end(stats);
}

/* The first n segments must come out as told, at least one of them for this reason. */
static int
expect(unsigned int n, const char *output, enum rte_ipoib_gro_reason reason)
{
	for (unsigned int variant = 0; variant < 32; variant++) {
		bool ipv6 = variant & 1, vouch = variant & 2, hold = variant & 4;
		struct rte_ipoib_gro_stats stats;

		conf.link = variant >> 3;
		if (!(links & RTE_BIT32(conf.link)) || !(versions & (ipv6 ? IPV6 : IPV4)))
			continue;
		TEST_ASSERT(run(n, ipv6, vouch, hold, &stats) == 0 &&
				    strcmp(trial_output(), output) == 0 &&
				    stats.reasons[reason] > 0,
			    "link %d, ipv6 %d, vouch %d, hold %d: got \"%s\", wanted \"%s\" and %s",
			    conf.link, ipv6, vouch, hold, trial_output(), output,
			    rte_ipoib_gro_reason_name(reason));
	}
	return TEST_SUCCESS;
}

/* Six segments, of which the last three have another value, make two runs. */
#define SPLITS_ON(field, value, reason)                                                            \
	({                                                                                         \
		for (unsigned int i_ = 3; i_ < 6; i_++)                                            \
			s[i_].field = (value);                                                     \
		expect(6, "0-2 3-5", END(reason));                                                 \
	})

/* Two flows that alternate, and differ in nothing else, make a run each. */
#define TELLS_APART(field, value)                                                                  \
	({                                                                                         \
		flows = 2;                                                                         \
		s[1].field = s[3].field = s[5].field = (value);                                    \
		expect(6, "0,2,4 1,3,5", END(FLUSH));                                              \
	})

/* Segment 2 of five passes through, between two runs. */
#define TRAVELS_ALONE(field, value, reason)                                                        \
	({                                                                                         \
		s[2].field = (value);                                                              \
		expect(5, "0-1 2 3-4", RTE_IPOIB_GRO_PASS_##reason);                               \
	})

static int
test_equal_segments_merge(void)
{
	for (unsigned int words = 0; words < 11; words++) {
		for (unsigned int i = 0; i < 4; i++)
			s[i].option_words = words;
		TEST_ASSERT_SUCCESS(expect(4, "0-3", END(FLUSH)), "%u words of options", words);
	}
	return TEST_SUCCESS;
}

static int
test_odd_and_tiny_segments_merge(void)
{
	for (unsigned int len = 1; len < 16; len++) {
		for (unsigned int i = 0; i < 5; i++)
			s[i].len = len;
		TEST_ASSERT_SUCCESS(expect(5, "0-4", END(FLUSH)), "%u bytes", len);
	}
	return TEST_SUCCESS;
}

static int
test_shorter_segment_joins_and_ends_the_run(void)
{
	s[2].len = 499;
	return expect(5, "0-2 3-4", END(SHORTER));
}

static int
test_longer_segment_does_not_join(void)
{
	return SPLITS_ON(len, 1002, LONGER);
}

static int
test_pure_and_duplicate_acks_stay_apart(void)
{
	s[2].len = s[3].len = s[4].len = 0;
	s[4].ack++;
	return expect(7, "0-1 2 3 4 5-6", PASS(NO_DATA));
}

static int
test_psh_and_fin_close_the_run_they_join(void)
{
	s[2].flags |= RTE_TCP_PSH_FLAG;
	s[4].flags |= RTE_TCP_FIN_FLAG;
	s[6].flags |= RTE_TCP_PSH_FLAG | RTE_TCP_FIN_FLAG;
	return expect(8, "0-2 3-4 5-6 7", END(PUSH));
}

static int
test_psh_does_not_open_a_run(void)
{
	s[0].flags |= RTE_TCP_PSH_FLAG;
	return expect(3, "0 1-2", PASS(TCP_FLAGS));
}

static int
test_syn_rst_and_urg_travel_alone(void)
{
	return TRAVELS_ALONE(flags, RTE_TCP_ACK_FLAG | RTE_TCP_SYN_FLAG, TCP_FLAGS) ||
	       TRAVELS_ALONE(flags, RTE_TCP_ACK_FLAG | RTE_TCP_RST_FLAG, TCP_FLAGS) ||
	       TRAVELS_ALONE(flags, RTE_TCP_ACK_FLAG | RTE_TCP_URG_FLAG, TCP_FLAGS);
}

static int
test_cwr_may_only_begin_a_run(void)
{
	s[2].flags |= RTE_TCP_CWR_FLAG;
	s[3].flags |= RTE_TCP_CWR_FLAG;
	return expect(6, "0-1 2 3-5", END(TCP_HEADER));
}

static int
test_ece_splits(void)
{
	return SPLITS_ON(flags, RTE_TCP_ACK_FLAG | RTE_TCP_ECE_FLAG, TCP_HEADER);
}

static int
test_bad_tcp_checksum_travels_alone(void)
{
	return TRAVELS_ALONE(bad_payload, true, CHECKSUM);
}

static int
test_bad_ip_checksum_travels_alone(void)
{
	versions = IPV4;
	return TRAVELS_ALONE(bad_ip_checksum, true, CHECKSUM);
}

static int
test_checksum_that_the_mbuf_disowns_travels_alone(void)
{
	return TRAVELS_ALONE(ol_flags, RTE_MBUF_F_RX_L4_CKSUM_NONE, CHECKSUM) ||
	       TRAVELS_ALONE(ol_flags, RTE_MBUF_F_RX_L4_CKSUM_BAD, CHECKSUM);
}

static int
test_gap_and_duplicate_split(void)
{
	s[2].seq = 1;
	s[4].seq = -1000;
	return expect(6, "0-1 2-3 4-5", END(SEQUENCE));
}

static int
test_earlier_segment_is_not_prepended(void)
{
	s[1].seq = -2000;
	s[1].id = -2;
	return expect(2, "0 1", END(SEQUENCE));
}

static int
test_ack_number_splits(void)
{
	return SPLITS_ON(ack, 7, TCP_HEADER);
}

static int
test_window_splits(void)
{
	return SPLITS_ON(window, 7, TCP_HEADER);
}

static int
test_timestamp_options_and_padding_split(void)
{
	for (unsigned int words = 1; words < 11; words++) {
		reset();
		for (unsigned int i = 0; i < 6; i++)
			s[i].option_words = words;
		TEST_ASSERT_SUCCESS(SPLITS_ON(option_value, 1, TCP_HEADER), "%u words", words);
	}
	reset();
	return SPLITS_ON(option_words, 4, TCP_HEADER);
}

static int
test_congestion_mark_stays_on_its_own_bytes(void)
{
	for (unsigned int i = 0; i < 5; i++)
		s[i].tos = i == 2 ? 3 : 2;
	return expect(5, "0-1 2 3-4", END(IP_HEADER));
}

static int
test_tos_splits(void)
{
	return SPLITS_ON(tos, 0x20, IP_HEADER);
}

static int
test_ttl_splits(void)
{
	return SPLITS_ON(ttl, 63, IP_HEADER);
}

static int
test_df_splits(void)
{
	versions = IPV4;
	return SPLITS_ON(fragment, 0, IP_HEADER);
}

static int
test_flow_label_splits(void)
{
	versions = IPV6;
	return SPLITS_ON(label, 1, IP_HEADER);
}

static int
test_ipv4_options_never_merge(void)
{
	versions = IPV4;
	s[2].ip_options = s[3].ip_options = 1;
	return expect(6, "0-1 2 3 4-5", PASS(IP_OPTIONS));
}

static int
test_only_identical_ipv6_extensions_merge(void)
{
	versions = IPV6;
	for (unsigned int i = 2; i < 6; i++)
		s[i].ip_options = 2;
	s[4].ip_option_value = s[5].ip_option_value = 1;
	return expect(6, "0-1 2-3 4-5", END(IP_HEADER));
}

static int
test_checksum_covers_the_ends_of_a_route(void)
{
	for (enum route route = ROUTE_SEGMENTS; route <= ROUTE_HOME_ADDRESS; route++) {
		reset();
		versions = IPV6;
		for (unsigned int i = 0; i < 5; i++)
			s[i].route = route;
		TEST_ASSERT_SUCCESS(expect(5, "0-4", END(FLUSH)), "sound, route %d", route);
		TEST_ASSERT_SUCCESS(TRAVELS_ALONE(route_not_summed, true, CHECKSUM),
				    "bad, route %d", route);
	}
	return TEST_SUCCESS;
}

static int
test_unknown_route_is_not_called_a_bad_checksum(void)
{
	versions = IPV6;
	return TRAVELS_ALONE(route, ROUTE_UNKNOWN_TYPE, IP_OPTIONS);
}

static int
test_vouched_and_verified_segments_merge(void)
{
	s[1].ol_flags = s[4].ol_flags = VOUCHED;
	s[2].ol_flags = RTE_MBUF_F_RX_IP_CKSUM_GOOD;
	s[3].ol_flags = RTE_MBUF_F_RX_L4_CKSUM_GOOD;
	TEST_ASSERT_SUCCESS(expect(6, "0-5", END(FLUSH)), "all sound");
	s[2].bad_payload = true;
	TEST_ASSERT_SUCCESS(expect(6, "0-1 2 3-5", PASS(CHECKSUM)), "vouched for IP alone");
	versions = IPV4;
	s[2].bad_payload = false;
	s[3].bad_ip_checksum = true;
	return expect(6, "0-2 3 4-5", PASS(CHECKSUM));
}

static int
test_overlong_headers_keep_their_place(void)
{
	versions = IPV6;
	return TRAVELS_ALONE(ip_options, 32, IP_OPTIONS);
}

static int
test_fragment_travels_alone(void)
{
	return TRAVELS_ALONE(fragment, RTE_IPV4_HDR_MF_FLAG, FRAGMENT);
}

static int
test_padded_or_truncated_packet_travels_alone(void)
{
	return TRAVELS_ALONE(excess, 2, LENGTH) || TRAVELS_ALONE(excess, -2, LENGTH) ||
	       TRAVELS_ALONE(excess, -1028, LENGTH);
}

static int
test_merged_packet_is_not_merged_again(void)
{
	return TRAVELS_ALONE(ol_flags, RTE_MBUF_F_RX_LRO, MBUF);
}

static int
test_ipv4_id_counts_up_or_stands_still_with_df(void)
{
	versions = IPV4;
	s[1].id = s[2].id = -1;
	s[5].id = -1;
	s[7].id = 5;
	TEST_ASSERT_SUCCESS(expect(9, "0-2 3-4 5-6 7-8", END(IP_ID)), "with DF");
	for (unsigned int i = 0; i < 3; i++)
		s[i].fragment = 0;
	return expect(3, "0 1 2", END(IP_ID));
}

static int
reaches_the_limit(uint32_t max_payload)
{
	s[65].len = max_payload - 65000;
	TEST_ASSERT_SUCCESS(expect(66, "0-65", END(SHORTER)), "the exact maximum");
	s[65].len++;
	TEST_ASSERT_SUCCESS(expect(66, "0-64 65", END(SIZE_LIMIT)), "one byte more");
	s[65].len = 1000;
	return expect(68, "0-64 65-67", END(SIZE_LIMIT));
}

static int
test_run_reaches_the_maximum_ip_length_exactly(void)
{
	versions = IPV4;
	TEST_ASSERT_SUCCESS(reaches_the_limit(UINT16_MAX - 20 - 32), "IPv4");
	versions = IPV6;
	return reaches_the_limit(UINT16_MAX - 32);
}

static int
test_max_pkt_len_counts_the_link_header(void)
{
	links = LINK(NATIVE);
	versions = IPV4;
	conf.max_pkt_len = 44 + 52 + 3000;
	TEST_ASSERT_SUCCESS(expect(6, "0-2 3-5", END(SIZE_LIMIT)), "three fit");
	conf.max_pkt_len--;
	TEST_ASSERT_SUCCESS(expect(6, "0-1 2-3 4-5", END(SIZE_LIMIT)), "two fit");
	conf.max_pkt_len = 1000;
	return expect(2, "0 1", PASS(LIMIT));
}

static int
test_max_segs_counts_mbufs(void)
{
	conf.max_segs = 3;
	s[4].splits[0] = 500;
	return expect(6, "0-2 3-4 5", END(SIZE_LIMIT));
}

static int
test_chains_merge_wherever_they_are_cut(void)
{
	for (unsigned int cut = 1; cut < 124; cut++) {
		s[0].splits[0] = s[2].splits[0] = cut;
		s[2].splits[1] = 1 + cut % 7;
		TEST_ASSERT_SUCCESS(expect(4, "0-3", END(FLUSH)), "cut after %u", cut);
	}
	return TEST_SUCCESS;
}

static int
test_long_chains_merge(void)
{
	for (unsigned int i = 0; i < 4; i++)
		s[i].len = 20001;
	return expect(4, "0-2 3", END(SIZE_LIMIT));
}

static int
test_addresses_and_ports_tell_flows_apart(void)
{
	return TELLS_APART(host, 9) || reset() || TELLS_APART(src_port, 9);
}

static int
test_input_ports_never_merge(void)
{
	return TELLS_APART(port, 1);
}

static int
test_senders_never_merge(void)
{
	links &= ~LINK(IP);
	return TELLS_APART(sender, 9);
}

static int
test_subnets_never_merge(void)
{
	links = LINK(NATIVE) | LINK(UD);
	return TELLS_APART(subnet, 9);
}

static int
test_qps_of_one_port_never_merge(void)
{
	links = LINK(NATIVE) | LINK(UD);
	return TELLS_APART(source.qpn, 0x49) || TELLS_APART(source.qpn, 0x10048);
}

static int
test_partitions_never_merge(void)
{
	links = LINK(UD);
	return TELLS_APART(source.partition, 0x8001);
}

static int
test_lid_names_the_sender_only_without_a_grh(void)
{
	links = LINK(UD);
	s[1].source.lid = 9;
	TEST_ASSERT_SUCCESS(expect(3, "0-2", END(FLUSH)), "through two routers");
	for (unsigned int i = 0; i < 6; i++)
		s[i].source.has_grh = 0;
	return TELLS_APART(source.lid, 9);
}

static int
test_bytes_of_an_absent_grh_never_matter(void)
{
	links = LINK(NATIVE) | LINK(UD);
	for (unsigned int i = 0; i < 4; i++) {
		s[i].source.has_grh = 0;
		s[i].junk = 0x60 + i;
	}
	return expect(4, "0-3", END(FLUSH));
}

static int
test_vlans_never_merge(void)
{
	links = LINK(ETHER);
	for (unsigned int tags = 1; tags < 3; tags++) {
		for (unsigned int i = 0; i < 6; i++)
			s[i].tags = tags;
		TEST_ASSERT_SUCCESS(TELLS_APART(tci, 9), "%u tags", tags);
	}
	reset();
	for (unsigned int i = 0; i < 6; i++)
		s[i].ol_flags = RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_VLAN_STRIPPED;
	return TELLS_APART(tci, 9);
}

static int
test_priority_or_destination_splits_in_order(void)
{
	links &= ~LINK(IP);
	TEST_ASSERT_SUCCESS(SPLITS_ON(receiver, 9, LINK_HEADER), "destination");
	reset();
	links = LINK(ETHER);
	for (unsigned int i = 0; i < 6; i++)
		s[i].tags = 1;
	return SPLITS_ON(tci, 0x2000, LINK_HEADER);
}

static void
use_udp(void)
{
	conf.flags = RTE_IPOIB_GRO_F_UDP;
	for (unsigned int i = 0; i < RTE_DIM(s); i++)
		s[i].protocol = IPPROTO_UDP;
}

static int
test_udp_merges_only_when_asked(void)
{
	use_udp();
	s[2].len = 1;
	s[5].len = 1001;
	TEST_ASSERT_SUCCESS(expect(6, "0-2 3-4 5", END(LONGER)), "asked");
	conf.flags = 0;
	return expect(2, "0 1", PASS(PROTOCOL));
}

static int
test_udp_without_a_checksum_travels_alone(void)
{
	use_udp();
	return TRAVELS_ALONE(no_udp_checksum, true, CHECKSUM);
}

static int
test_udp_train_has_at_most_64_datagrams(void)
{
	use_udp();
	for (unsigned int i = 0; i < 66; i++)
		s[i].len = 33;
	return expect(66, "0-63 64-65", END(SIZE_LIMIT));
}

static int
test_udp_and_tcp_are_different_flows(void)
{
	conf.flags = RTE_IPOIB_GRO_F_UDP;
	return TELLS_APART(protocol, IPPROTO_UDP);
}

static struct unit_test_suite suite = {
	.suite_name = "ipoib_gro rules",
	.setup = trial_setup,
	.teardown = trial_teardown,
	.unit_test_cases =
		{
			TEST_CASE_ST(reset, NULL, test_equal_segments_merge),
			TEST_CASE_ST(reset, NULL, test_odd_and_tiny_segments_merge),
			TEST_CASE_ST(reset, NULL, test_shorter_segment_joins_and_ends_the_run),
			TEST_CASE_ST(reset, NULL, test_longer_segment_does_not_join),
			TEST_CASE_ST(reset, NULL, test_pure_and_duplicate_acks_stay_apart),
			TEST_CASE_ST(reset, NULL, test_psh_and_fin_close_the_run_they_join),
			TEST_CASE_ST(reset, NULL, test_psh_does_not_open_a_run),
			TEST_CASE_ST(reset, NULL, test_syn_rst_and_urg_travel_alone),
			TEST_CASE_ST(reset, NULL, test_cwr_may_only_begin_a_run),
			TEST_CASE_ST(reset, NULL, test_ece_splits),
			TEST_CASE_ST(reset, NULL, test_bad_tcp_checksum_travels_alone),
			TEST_CASE_ST(reset, NULL, test_bad_ip_checksum_travels_alone),
			TEST_CASE_ST(reset, NULL,
				     test_checksum_that_the_mbuf_disowns_travels_alone),
			TEST_CASE_ST(reset, NULL, test_gap_and_duplicate_split),
			TEST_CASE_ST(reset, NULL, test_earlier_segment_is_not_prepended),
			TEST_CASE_ST(reset, NULL, test_ack_number_splits),
			TEST_CASE_ST(reset, NULL, test_window_splits),
			TEST_CASE_ST(reset, NULL, test_timestamp_options_and_padding_split),
			TEST_CASE_ST(reset, NULL, test_congestion_mark_stays_on_its_own_bytes),
			TEST_CASE_ST(reset, NULL, test_tos_splits),
			TEST_CASE_ST(reset, NULL, test_ttl_splits),
			TEST_CASE_ST(reset, NULL, test_df_splits),
			TEST_CASE_ST(reset, NULL, test_flow_label_splits),
			TEST_CASE_ST(reset, NULL, test_ipv4_options_never_merge),
			TEST_CASE_ST(reset, NULL, test_only_identical_ipv6_extensions_merge),
			TEST_CASE_ST(reset, NULL, test_checksum_covers_the_ends_of_a_route),
			TEST_CASE_ST(reset, NULL, test_unknown_route_is_not_called_a_bad_checksum),
			TEST_CASE_ST(reset, NULL, test_vouched_and_verified_segments_merge),
			TEST_CASE_ST(reset, NULL, test_overlong_headers_keep_their_place),
			TEST_CASE_ST(reset, NULL, test_fragment_travels_alone),
			TEST_CASE_ST(reset, NULL, test_padded_or_truncated_packet_travels_alone),
			TEST_CASE_ST(reset, NULL, test_merged_packet_is_not_merged_again),
			TEST_CASE_ST(reset, NULL, test_ipv4_id_counts_up_or_stands_still_with_df),
			TEST_CASE_ST(reset, NULL, test_run_reaches_the_maximum_ip_length_exactly),
			TEST_CASE_ST(reset, NULL, test_max_pkt_len_counts_the_link_header),
			TEST_CASE_ST(reset, NULL, test_max_segs_counts_mbufs),
			TEST_CASE_ST(reset, NULL, test_chains_merge_wherever_they_are_cut),
			TEST_CASE_ST(reset, NULL, test_long_chains_merge),
			TEST_CASE_ST(reset, NULL, test_addresses_and_ports_tell_flows_apart),
			TEST_CASE_ST(reset, NULL, test_input_ports_never_merge),
			TEST_CASE_ST(reset, NULL, test_senders_never_merge),
			TEST_CASE_ST(reset, NULL, test_subnets_never_merge),
			TEST_CASE_ST(reset, NULL, test_qps_of_one_port_never_merge),
			TEST_CASE_ST(reset, NULL, test_partitions_never_merge),
			TEST_CASE_ST(reset, NULL, test_lid_names_the_sender_only_without_a_grh),
			TEST_CASE_ST(reset, NULL, test_bytes_of_an_absent_grh_never_matter),
			TEST_CASE_ST(reset, NULL, test_vlans_never_merge),
			TEST_CASE_ST(reset, NULL, test_priority_or_destination_splits_in_order),
			TEST_CASE_ST(reset, NULL, test_udp_merges_only_when_asked),
			TEST_CASE_ST(reset, NULL, test_udp_without_a_checksum_travels_alone),
			TEST_CASE_ST(reset, NULL, test_udp_train_has_at_most_64_datagrams),
			TEST_CASE_ST(reset, NULL, test_udp_and_tcp_are_different_flows),
			TEST_CASES_END(),
		},
};

static int
run_suite(void)
{
	return unit_test_suite_runner(&suite);
}

REGISTER_TEST_COMMAND(ipoib_gro_rules_autotest, run_suite);
