/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The program behind gro.py. Only calls into the libraries are measured.
 *
 *   ipoib-gro-bench EAL-OPTION... -- gro ROUNDS FLOWS SUBJECT...
 *   ipoib-gro-bench EAL-OPTION... -- cksum ROUNDS
 *
 * The subjects take turns, round by round, so that all meet the same noise. For each it prints its
 * name, the packets of a round and the median TSC cycles per packet. Under callgrind each subject's
 * last round is dumped under its name.
 */

#include <stdio.h>
#include <stdlib.h>

#include <rte_cycles.h>
#include <rte_eal.h>
#include <rte_gro.h>
#include <valgrind/callgrind.h>

#include <rte_ipoib_cksum.h>

#include "../unit/gro/segment.h"

#define BURST 32
#define IP_PACKET_LEN 2044
#define MAX_ROUNDS 10000
#define MAX_FLOWS 10000
#define SEGMENTS_PER_FLOW 4
#define MAX_PACKETS (MAX_FLOWS * SEGMENTS_PER_FLOW)
#define SENDERS 64

struct subject {
	const char *name;
	enum rte_ipoib_gro_link link;
	bool ipv6;
	bool no_grh;
	bool theirs;   /* librte_gro */
	bool one_call; /* rte_ipoib_gro_burst() */
	bool verify;   /* the mbufs do not vouch for their checksums */
	bool messages; /* each flow's last segment is shorter, and has PSH */
	bool acks;     /* no payload */
	bool udp;
};

static const struct subject subjects[] = {
	{.name = "librte_gro", .link = RTE_IPOIB_GRO_LINK_ETHER, .theirs = true},
	{.name = "ether", .link = RTE_IPOIB_GRO_LINK_ETHER},
	{.name = "ether6", .link = RTE_IPOIB_GRO_LINK_ETHER, .ipv6 = true},
	{.name = "native", .link = RTE_IPOIB_GRO_LINK_NATIVE},
	{.name = "native6", .link = RTE_IPOIB_GRO_LINK_NATIVE, .ipv6 = true},
	{.name = "ud", .link = RTE_IPOIB_GRO_LINK_UD},
	{.name = "ud_local", .link = RTE_IPOIB_GRO_LINK_UD, .no_grh = true},
	{.name = "burst", .link = RTE_IPOIB_GRO_LINK_NATIVE, .one_call = true},
	{.name = "messages", .link = RTE_IPOIB_GRO_LINK_NATIVE, .messages = true},
	{.name = "acks", .link = RTE_IPOIB_GRO_LINK_NATIVE, .acks = true},
	{.name = "udp", .link = RTE_IPOIB_GRO_LINK_NATIVE, .udp = true},
	{.name = "verify", .link = RTE_IPOIB_GRO_LINK_NATIVE, .verify = true},
};

struct contender {
	const struct subject *subject;
	void *context;
	double cycles[MAX_ROUNDS];
};

static struct contender contenders[RTE_DIM(subjects)];
static struct rte_mempool *pool;
static struct rte_mbuf *out[MAX_PACKETS];
static struct frame frame;
static uint32_t flows, packets;
static uint64_t timer_cost, spent;

#define TIMED(statement)                                                                           \
	do {                                                                                       \
		uint64_t start = fenced_tsc();                                                     \
		statement;                                                                         \
		spent += fenced_tsc() - start - timer_cost;                                        \
	} while (0)

static inline uint64_t
fenced_tsc(void)
{
	uint64_t tsc;

	rte_rmb();
	tsc = rte_rdtsc();
	rte_rmb();
	return tsc;
}

static int
by_value(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static double
median(double *values, uint32_t n)
{
	qsort(values, n, sizeof(*values), by_value);
	return values[n / 2];
}

static void
calibrate(void)
{
	double costs[101];

	for (unsigned int i = 0; i < RTE_DIM(costs); i++) {
		spent = 0;
		for (unsigned int j = 0; j < 100; j++)
			TIMED();
		costs[i] = (double)spent / 100;
	}
	timer_cost = median(costs, RTE_DIM(costs));
}

/* The flows take turns. A payload is written only if it will be read. */
static struct rte_mbuf *
make_packet(const struct contender *c, uint32_t number)
{
	const struct subject *subject = c->subject;
	uint32_t flow = number % flows, len = IP_PACKET_LEN - (subject->ipv6 ? 72 : 52);
	struct segment s = segment_default;
	struct rte_mbuf *m;

	s.link = subject->link;
	s.ipv6 = subject->ipv6;
	s.sender = s.host = flow % SENDERS;
	s.source.has_grh = !subject->no_grh;
	s.source.lid += s.sender;
	s.src_port += flow;
	s.id = number / flows;
	s.seq = s.id * len;
	if (subject->messages && number >= packets - flows) {
		s.flags |= RTE_TCP_PSH_FLAG;
		len /= 2;
	}
	if (subject->acks)
		len = 0;
	if (subject->udp)
		s.protocol = IPPROTO_UDP;
	s.len = subject->verify ? len : 0;
	s.ol_flags = subject->verify ? 0 : VOUCHED;
	segment_to_frame(&s, &frame);
	put_be(frame.bytes + frame.l3 + (s.ipv6 ? 4 : 2), 2,
	       frame.payload + len - (s.ipv6 ? frame.l4 : frame.l3));
	m = frame_to_mbuf(&frame, &s, pool, c->context);
	rte_pktmbuf_append(m, len - s.len);
	/* librte_gro does not parse. */
	m->packet_type = RTE_PTYPE_L2_ETHER | RTE_PTYPE_L3_IPV4 | RTE_PTYPE_L4_TCP;
	m->tx_offload = rte_mbuf_tx_offload(frame.l3, frame.l4 - frame.l3, frame.payload - frame.l4,
					    0, 0, 0, 0);
	return m;
}

static uint32_t
run_burst(const struct contender *c, struct rte_mbuf **pkts)
{
	uint32_t n;

	if (c->subject->theirs) {
		TIMED(n = rte_gro_reassemble(pkts, BURST, c->context));
	} else if (c->subject->one_call) {
		TIMED(n = rte_ipoib_gro_burst(c->context, pkts, BURST));
	} else {
		TIMED(n = rte_ipoib_gro_push(c->context, pkts, BURST, out, rte_rdtsc()));
		pkts = out;
	}
	rte_pktmbuf_free_bulk(pkts, n);
	return n;
}

static double
run_round(const struct contender *c)
{
	uint32_t expected = flows, total = 0, n;

	spent = 0;
	for (uint32_t first = 0; first < packets; first += BURST) {
		struct rte_mbuf *pkts[BURST];

		for (uint32_t i = 0; i < BURST; i++)
			pkts[i] = make_packet(c, first + i);
		total += run_burst(c, pkts);
	}
	if (c->subject->theirs)
		TIMED(n = rte_gro_timeout_flush(c->context, 0, RTE_GRO_TCP_IPV4, out, MAX_PACKETS));
	else
		TIMED(n = rte_ipoib_gro_flush(c->context, out, MAX_PACKETS));
	rte_pktmbuf_free_bulk(out, n);
	if (c->subject->one_call)
		expected = packets / BURST * RTE_MIN(flows, (uint32_t)BURST);
	if (c->subject->acks || c->subject->udp)
		expected = packets;
	if (total + n != expected || !rte_mempool_full(pool))
		rte_exit(EXIT_FAILURE, "%s made %u packets, not %u, or leaked mbufs\n",
			 c->subject->name, total + n, expected);
	return (double)(int64_t)spent / packets;
}

static void
enter(struct contender *c, const char *name)
{
	const struct rte_gro_param theirs = {RTE_GRO_TCP_IPV4, flows, SEGMENTS_PER_FLOW, 0};
	struct rte_ipoib_gro_conf ours = {.max_flows = flows, .max_mbufs = packets};

	for (unsigned int i = 0; i < RTE_DIM(subjects); i++)
		if (strcmp(name, subjects[i].name) == 0)
			c->subject = &subjects[i];
	if (c->subject == NULL)
		rte_exit(EXIT_FAILURE, "no subject '%s': see the table in " __FILE__ "\n", name);
	ours.link = c->subject->link;
	c->context = c->subject->theirs ? rte_gro_ctx_create(&theirs) : rte_ipoib_gro_create(&ours);
	if (c->context == NULL)
		rte_exit(EXIT_FAILURE, "no memory for %s: raise -m\n", name);
}

static void
bench_gro(uint32_t rounds, uint32_t n, char **names)
{
	for (uint32_t i = 0; i < n; i++)
		enter(&contenders[i], names[i]);
	for (uint32_t round = 0; round < rounds; round++) {
		for (struct contender *c = contenders; c < contenders + n; c++) {
			CALLGRIND_ZERO_STATS;
			c->cycles[round] = run_round(c);
			if (round == rounds - 1)
				CALLGRIND_DUMP_STATS_AT(c->subject->name);
		}
	}
	for (uint32_t i = 0; i < n; i++)
		printf("result %s %u %.1f\n", names[i], packets,
		       median(contenders[i].cycles, rounds));
}

static __rte_noinline uint16_t
dpdk_raw_cksum(const void *data, size_t len)
{
	return rte_raw_cksum(data, len);
}

/* Sums the TCP segment of each packet of a burst. */
static void
bench_cksum(uint32_t rounds)
{
	static const char *const names[] = {"rte_raw_cksum", "rte_ipoib_cksum"};
	static uint16_t (*const volatile routines[])(const void *, size_t) = {dpdk_raw_cksum,
									      rte_ipoib_cksum};
	struct contender maker = {.subject = &subjects[RTE_DIM(subjects) - 1]};
	struct rte_mbuf *pkts[BURST];
	uint16_t sums[2][BURST];

	for (uint32_t i = 0; i < BURST; i++)
		pkts[i] = make_packet(&maker, i);
	for (uint32_t turn = 0; turn < 2 * rounds; turn++) {
		uint16_t (*routine)(const void *, size_t) = routines[turn % 2];

		spent = 0;
		CALLGRIND_ZERO_STATS;
		TIMED(for (uint32_t i = 0; i < BURST; i++) sums[turn % 2][i] =
			      routine(rte_pktmbuf_mtod_offset(pkts[i], void *, frame.l4),
				      frame.len - frame.l4));
		contenders[turn % 2].cycles[turn / 2] = (double)spent / BURST;
		if (turn / 2 == rounds - 1)
			CALLGRIND_DUMP_STATS_AT(names[turn % 2]);
	}
	if (memcmp(sums[0], sums[1], sizeof(sums[0])) != 0)
		rte_exit(EXIT_FAILURE, "the two checksums differ\n");
	for (unsigned int i = 0; i < 2; i++)
		printf("result %s %u %.1f\n", names[i], BURST,
		       median(contenders[i].cycles, rounds));
}

int
main(int argc, char **argv)
{
	int taken = rte_eal_init(argc, argv);
	uint32_t rounds;
	bool cksum;

	if (taken < 0)
		rte_exit(EXIT_FAILURE, "EAL did not start\n");
	argc -= taken;
	argv += taken;
	cksum = argc == 3 && strcmp(argv[1], "cksum") == 0;
	if (!cksum &&
	    (argc < 5 || argc > 4 + (int)RTE_DIM(subjects) || strcmp(argv[1], "gro") != 0))
		rte_exit(EXIT_FAILURE, "give 'gro ROUNDS FLOWS SUBJECT...' or 'cksum ROUNDS'\n");
	rounds = strtoul(argv[2], NULL, 10);
	flows = cksum ? 1 : strtoul(argv[3], NULL, 10);
	packets = flows == 1 ? BURST : flows * SEGMENTS_PER_FLOW;
	if (rounds - 1 >= MAX_ROUNDS || flows - 1 >= MAX_FLOWS || packets % BURST != 0)
		rte_exit(EXIT_FAILURE, "ROUNDS is 1 to %d; FLOWS is 1, or a multiple of 8 to %d\n",
			 MAX_ROUNDS, MAX_FLOWS);
	pool = rte_pktmbuf_pool_create("bench", packets + 1023, 256, 0, 2304, SOCKET_ID_ANY);
	if (pool == NULL)
		rte_exit(EXIT_FAILURE, "no memory for the mbufs: raise -m\n");
	calibrate();
	if (cksum)
		bench_cksum(rounds);
	else
		bench_gro(rounds, argc - 4, argv + 4);
	return rte_eal_cleanup();
}
