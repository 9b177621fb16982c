/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Random flow rules come and go, and random packets meet them. The reference compares each item of
 * each rule with the headers that the packet was made of.
 */

#include <inttypes.h>
#include <stdlib.h>

#include <rte_random.h>

#include "ipoib_flow.h"
#include "rxtx/rx.h"
#include "test.h"

#define SEEDS 40
#define MAX_RULES 400
#define QUEUES 8
#define HOME 7
#define MF RTE_IPV4_HDR_MF_FLAG
#define OFFSET RTE_IPV4_HDR_OFFSET_MASK

union header {
	struct rte_flow_item_eth eth;
	struct rte_flow_item_ipv4 v4;
	struct rte_flow_item_ipv6 v6;
	struct rte_flow_item_tcp tcp;
	uint8_t bytes[sizeof(struct rte_flow_item_ipv6)];
};

struct packet {
	/* For each layer. VOID where the packet has no header that an item could name. */
	enum rte_flow_item_type types[3];
	union header headers[3];
	uint16_t fragment;    /* As IPv4 has it. */
	unsigned int options; /* In units of eight bytes. */
	unsigned int l4_len;
};

struct rule {
	struct ipoib_flow_rule made;
	struct ipoib_flow_count count;
	uint64_t hits;
	uint32_t priority;
	uint32_t serial;
	int depth;
	struct rte_flow_item items[4];
	union header specs[3], lasts[3], masks[3];
	enum rte_flow_action_type fate;
	bool marks;
};

static struct rte_mempool *pool;
static struct rule *rules[MAX_RULES];
static unsigned int nb_rules;
static struct ipoib_flow_rules set;
static uint32_t serial;
static bool native;
/* Bytes differ in so few bits that rules overlap, and packets match. */
static uint8_t variety;
/* Every rule names an address. Otherwise one that matches all soon hides most others. */
static bool narrow;

static bool
one_in(unsigned int n)
{
	return rte_rand_max(n) == 0;
}

#define ONE_OF(...)                                                                                \
	((const unsigned int[]){__VA_ARGS__})[rte_rand_max(                                        \
		sizeof((const unsigned int[]){__VA_ARGS__}) / sizeof(unsigned int))]

static struct packet
random_packet(void)
{
	const uint16_t type = ONE_OF(0x800, 0x800, 0x800, 0x86dd, 0x86dd, 0x806, 0x8035);
	const uint8_t proto = ONE_OF(IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP, IPPROTO_ICMPV6, 50);
	const unsigned int whole = proto == IPPROTO_TCP ? 20 : 8;
	struct packet p = {
		.types = {RTE_FLOW_ITEM_TYPE_ETH, RTE_FLOW_ITEM_TYPE_VOID, RTE_FLOW_ITEM_TYPE_VOID},
		.fragment = one_in(6) ? ONE_OF(MF, MF | 1, 0x100, OFFSET) : 0,
		.options = one_in(6) ? ONE_OF(1, 5, type == 0x800 ? 2 : 40) : 0,
		.l4_len = one_in(8) ? rte_rand_max(whole + 1) : 20,
	};

	for (unsigned int layer = 0; layer < 3; layer++) {
		for (unsigned int i = 0; i < IPOIB_IPV6_LEN; i++)
			p.headers[layer].bytes[i] = one_in(4) ? rte_rand() & variety : 0;
	}
	p.headers[0].eth.hdr.ether_type = htobe16(type);
	p.headers[0].eth.has_vlan = 0;
	if (type == 0x800) {
		p.types[1] = RTE_FLOW_ITEM_TYPE_IPV4;
		p.headers[1].v4.hdr.version_ihl = 0x45 + 2 * p.options;
		p.headers[1].v4.hdr.total_length = htobe16(20 + 8 * p.options + p.l4_len);
		p.headers[1].v4.hdr.fragment_offset = htobe16(p.fragment | ONE_OF(0, 0x4000));
		p.headers[1].v4.hdr.next_proto_id = proto;
		p.headers[1].v4.hdr.hdr_checksum = rte_rand();
	} else if (type == 0x86dd) {
		p.types[1] = RTE_FLOW_ITEM_TYPE_IPV6;
		p.headers[1].bytes[0] = 0x60 | (p.headers[1].bytes[0] & 15);
		p.headers[1].v6.hdr.payload_len =
			htobe16(8 * p.options + 8 * (p.fragment != 0) + p.l4_len);
		p.headers[1].v6.hdr.proto = proto;
		p.headers[1].v6.has_frag_ext = p.fragment != 0;
	}
	if (p.types[1] == RTE_FLOW_ITEM_TYPE_VOID || p.fragment != 0 || p.l4_len < whole)
		return p;
	if (proto == IPPROTO_TCP || proto == IPPROTO_UDP)
		p.types[2] = proto == IPPROTO_TCP ? RTE_FLOW_ITEM_TYPE_TCP : RTE_FLOW_ITEM_TYPE_UDP;
	else if (proto == (type == 0x800 ? IPPROTO_ICMP : IPPROTO_ICMPV6))
		p.types[2] = type == 0x800 ? RTE_FLOW_ITEM_TYPE_ICMP : RTE_FLOW_ITEM_TYPE_ICMP6;
	return p;
}

/* Headers beyond the first 256 bytes lie in a second mbuf. Stale bytes follow the frame. */
static struct rte_mbuf *
frame_of(const struct packet *p)
{
	const unsigned int l2_len = native ? IPOIB_NATIVE_LEN : RTE_ETHER_HDR_LEN;
	const rte_be16_t type = p->headers[0].eth.hdr.ether_type;
	uint8_t frame[512] = {}, *ip = &frame[l2_len], *at = ip + IPOIB_IPV4_LEN;
	struct rte_mbuf *m = rte_pktmbuf_alloc(pool), *tail;
	unsigned int len, head = 256 + l2_len + rte_rand_max(128);
	struct ipoib_l3 l3;

	memcpy(frame, &p->headers[0], RTE_ETHER_HDR_LEN);
	if (native)
		ipoib_store16(ip - IPOIB_HDR_LEN, type);
	memcpy(ip, &p->headers[1], IPOIB_IPV6_LEN);
	if (p->types[1] == RTE_FLOW_ITEM_TYPE_IPV6) {
		uint8_t *next = &ip[6];

		at = ip + IPOIB_IPV6_LEN;
		if (p->options > 0) {
			*next = ONE_OF(IPPROTO_HOPOPTS, IPPROTO_ROUTING, IPPROTO_DSTOPTS);
			next = at;
			at[1] = p->options - 1;
			at += 8 * p->options;
		}
		if (p->fragment != 0) {
			*next = IPPROTO_FRAGMENT;
			next = at;
			ipoib_store16(at + 2, htobe16(p->fragment << 3 | !!(p->fragment & MF)));
			at += 8;
		}
		*next = p->headers[1].v6.hdr.proto;
	} else {
		at += 8 * p->options;
	}
	memcpy(at, &p->headers[2], 20);
	len = at + p->l4_len - frame;
	memcpy(rte_pktmbuf_append(m, RTE_MIN(len, head)), frame, len > head ? head : sizeof(frame));
	if (len > head) {
		tail = rte_pktmbuf_alloc(pool);
		memcpy(rte_pktmbuf_append(tail, len - head), &frame[head], sizeof(frame) - head);
		rte_pktmbuf_chain(m, tail);
	}
	ipoib_classify(type, ip, len - l2_len, &l3);
	m->packet_type = l3.ptype;
	return m;
}

/* Masks a field whole, as a prefix, in any bits, or most often not at all. */
static void
mask_field(union header *mask, size_t at, size_t len, unsigned int rarity)
{
	unsigned int prefix = one_in(3) ? rte_rand_max(8 * len + 1) : 8 * len;
	const bool ragged = one_in(10);

	if (!one_in(rarity))
		return;
	for (size_t i = 0; i < len; i++, prefix -= RTE_MIN(prefix, 8u))
		mask->bytes[at + i] = ragged ? rte_rand() : 0xff00u >> RTE_MIN(prefix, 8u);
}

static void
random_mask(enum rte_flow_item_type type, union header *mask)
{
	if (type == RTE_FLOW_ITEM_TYPE_ETH) {
		mask_field(mask, 0, native ? 0 : 6, 5);
		mask_field(mask, 6, native ? 0 : 6, 5);
		mask_field(mask, 12, 2, 2);
		mask->eth.has_vlan = one_in(2);
	} else if (type == RTE_FLOW_ITEM_TYPE_IPV4) {
		for (size_t at = 0; at < 10; at++)
			mask_field(mask, at, 1, at == 9 ? 3 : 20);
		mask_field(mask, 12, 4, 2);
		mask_field(mask, 16, 4, 1);
		if (one_in(4))
			mask->v4.hdr.fragment_offset = htobe16(ONE_OF(MF | OFFSET, OFFSET));
	} else if (type == RTE_FLOW_ITEM_TYPE_IPV6) {
		mask_field(mask, 0, 4, 10);
		mask_field(mask, 6, 1, 3);
		mask_field(mask, 7, 1, 10);
		mask_field(mask, 8, 16, 2);
		mask_field(mask, 24, 16, 1);
		mask->v6.has_frag_ext = one_in(4);
	} else {
		mask_field(mask, 0, 2, 3);
		mask_field(mask, 2, 2, 2);
		mask_field(mask, 4, type != RTE_FLOW_ITEM_TYPE_ICMP6 ? 4 : 0, 10);
		mask_field(mask, 8, type == RTE_FLOW_ITEM_TYPE_TCP ? 8 : 0, 10);
		mask_field(mask, 13, type == RTE_FLOW_ITEM_TYPE_TCP, 4);
	}
}

/* A rule that some packet matches. */
static void
random_items(struct rule *rule)
{
	struct packet p = random_packet();
	struct rte_flow_item *item = rule->items;

	while (narrow && p.types[1] == RTE_FLOW_ITEM_TYPE_VOID)
		p = random_packet();
	for (int layer = 0; layer < 3; layer++, item++) {
		const bool needed = narrow && layer == 1;

		item->type = !needed && one_in(4) ? RTE_FLOW_ITEM_TYPE_VOID : p.types[layer];
		if (item->type == RTE_FLOW_ITEM_TYPE_VOID)
			continue;
		rule->depth = layer + 1;
		if (!needed && one_in(4))
			continue;
		rule->specs[layer] = p.headers[layer];
		random_mask(item->type, &rule->masks[layer]);
		item->spec = &rule->specs[layer];
		item->mask = &rule->masks[layer];
	}
	if (rule->items[1].type == RTE_FLOW_ITEM_TYPE_IPV4 && p.fragment != 0) {
		const rte_be16_t mask = rule->masks[1].v4.hdr.fragment_offset;

		if (mask == RTE_BE16(MF | OFFSET) ||
		    (mask == RTE_BE16(OFFSET) && p.fragment != MF)) {
			rule->specs[1].v4.hdr.fragment_offset = RTE_BE16(1);
			rule->lasts[1].v4.hdr.fragment_offset = mask;
			rule->items[1].last = &rule->lasts[1];
		}
	}
}

static bool
matches(const struct rule *rule, const struct packet *p)
{
	for (int layer = 0; layer < 3; layer++) {
		union header header = p->headers[layer];
		const union header *spec = &rule->specs[layer], *mask = &rule->masks[layer];

		if (rule->items[layer].type == RTE_FLOW_ITEM_TYPE_VOID)
			continue;
		if (rule->items[layer].type != p->types[layer])
			return false;
		/* The range is all but 0. */
		if (rule->items[layer].last != NULL)
			header.v4.hdr.fragment_offset =
				htobe16((header.v4.hdr.fragment_offset &
					 mask->v4.hdr.fragment_offset) != 0);
		for (size_t i = 0; i < sizeof(header); i++) {
			if ((header.bytes[i] ^ spec->bytes[i]) & mask->bytes[i])
				return false;
		}
	}
	return true;
}

static bool
comes_before(const struct rule *a, const struct rule *b)
{
	if (a->priority != b->priority)
		return a->priority < b->priority;
	return a->depth != b->depth ? a->depth > b->depth : a->serial > b->serial;
}

static int
add_to_set(struct ipoib_flow_rule *rule)
{
	struct ipoib_flow_index *former = set.index;
	int ret = ipoib_flow_rules_add(&set, rule);

	if (set.index != former)
		rte_free(former);
	return ret;
}

static void
remove_from_set(struct ipoib_flow_rule *rule)
{
	struct ipoib_flow_index *former = set.index;

	ipoib_flow_rules_remove(&set, rule);
	if (set.index != former)
		rte_free(former);
}

/* The rules stay in the order in which they apply. */
static int
add_rule(void)
{
	const struct ipoib_flow_port port = {.native = native, .nb_queues = QUEUES};
	struct rule *rule = calloc(1, sizeof(*rule));
	const struct rte_flow_action_queue queue = {++serial % QUEUES};
	const struct rte_flow_action_mark mark = {serial};
	struct ipoib_flow_request request;
	struct rte_flow_error error = {};
	unsigned int at = nb_rules++;

	rule->serial = serial;
	rule->priority = ONE_OF(0, 0, 1, 2, 70000, UINT32_MAX);
	rule->marks = !one_in(4);
	rule->fate = ONE_OF(RTE_FLOW_ACTION_TYPE_QUEUE, RTE_FLOW_ACTION_TYPE_VOID,
			    RTE_FLOW_ACTION_TYPE_DROP);
	random_items(rule);
	for (; at > 0 && comes_before(rule, rules[at - 1]); at--)
		rules[at] = rules[at - 1];
	rules[at] = rule;
	TEST_ASSERT_SUCCESS(
		ipoib_flow_parse(
			&port, &(struct rte_flow_attr){.priority = rule->priority, .ingress = 1},
			rule->items,
			(struct rte_flow_action[]){{rule->fate, &queue},
						   {rule->marks ? RTE_FLOW_ACTION_TYPE_MARK
								: RTE_FLOW_ACTION_TYPE_VOID,
						    &mark},
						   {}},
			serial, &request, &error),
		"%s", error.message);
	rule->made = request.rule;
	rule->made.actions.count = &rule->count;
	return add_to_set(&rule->made);
}

static int
remove_rule(void)
{
	const unsigned int at = rte_rand_max(nb_rules);
	struct rule *rule = rules[at];

	TEST_ASSERT_EQUAL(rule->count.hits, rule->hits, "rule %u has miscounted", rule->serial);
	remove_from_set(&rule->made);
	memmove(&rules[at], &rules[at + 1], (--nb_rules - at) * sizeof(rules[0]));
	free(rule);
	return TEST_SUCCESS;
}

static unsigned int nb_matched, nb_unmatched;

static int
check_packet(struct ipoib_receiver *rx)
{
	const struct packet p = random_packet();
	struct rte_mbuf *m = frame_of(&p);
	const struct rule *found = NULL;
	uint32_t mark = 0, marked;
	bool dropped;
	struct ipoib_lane lanes[QUEUES];
	unsigned int queue;

	for (unsigned int i = 0; i < nb_rules && found == NULL; i++) {
		if (!matches(rules[i], &p))
			continue;
		rules[i]->hits++;
		mark = rules[i]->marks ? rules[i]->serial : 0;
		found = rules[i];
	}
	*(found != NULL ? &nb_matched : &nb_unmatched) += 1;
	rx->flows = set.index;
	rx->isolated = one_in(4);
	dropped = found != NULL ? found->fate == RTE_FLOW_ACTION_TYPE_DROP : rx->isolated;
	queue = found != NULL && found->fate == RTE_FLOW_ACTION_TYPE_QUEUE ? found->serial % QUEUES
									   : HOME;
	for (unsigned int i = 0; i < QUEUES; i++)
		lanes[i].next = lanes[i].staged;
	ipoib_rx_apply_rules(rx, &m, 1, lanes, &lanes[HOME]);
	for (unsigned int i = 0; i < QUEUES; i++)
		TEST_ASSERT_EQUAL(lanes[i].next - lanes[i].staged, (!dropped && i == queue),
				  "queue %u is wrong", i);
	if (dropped)
		return TEST_SUCCESS;
	marked = m->ol_flags & RTE_MBUF_F_RX_FDIR_ID ? m->hash.fdir.hi : 0;
	rte_pktmbuf_free(m);
	TEST_ASSERT_EQUAL(marked, mark, "mark %u, not %u", marked, mark);
	return TEST_SUCCESS;
}

static int
run_seed(void)
{
	static uint64_t counters[IPOIB_NB_RX_COUNTERS];
	static struct ipoib_receiver rx = {.counters = counters};
	const unsigned int most = ONE_OF(3, 30, MAX_RULES);

	rx.conf.native = native = one_in(4);
	rx.nb_receivers = ONE_OF(1, QUEUES);
	narrow = !one_in(4);
	variety = ONE_OF(0x01, 0x81, 0xff);
	for (unsigned int step = 0; step < 1500 || nb_rules > 0; step++) {
		const bool adds = nb_rules == 0 || (step < 1500 && nb_rules < most && !one_in(4));

		TEST_ASSERT_SUCCESS((adds ? add_rule() : remove_rule()), "step %u", step);
		for (unsigned int i = 0; i < 3; i++)
			TEST_ASSERT_SUCCESS(check_packet(&rx), "step %u", step);
	}
	TEST_ASSERT_NULL(set.index, "an index is left");
	TEST_ASSERT_EQUAL(rte_mempool_in_use_count(pool), 0, "mbufs are lost");
	return TEST_SUCCESS;
}

static int
test_any_rules_agree_with_the_reference(void)
{
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		rte_srand(seed);
		TEST_ASSERT_SUCCESS(run_seed(), "with seed %" PRIu64, seed);
	}
	TEST_ASSERT(nb_matched > nb_unmatched / 4 && nb_unmatched > nb_matched / 4,
		    "%u packets matched, and %u did not", nb_matched, nb_unmatched);
	return TEST_SUCCESS;
}

/* Each rule has a mask of its own, and so asks for a new table. */
static int
test_the_work_of_building_grows_with_the_rules_and_no_faster(void)
{
	enum {
		COUNT = 2000
	};
	static struct ipoib_flow_rule many[COUNT];
	uint64_t built = 0;

	for (unsigned int i = 0; i < 2 * COUNT; i++) {
		const struct ipoib_flow_index *former = set.index;
		struct ipoib_flow_rule *rule = &many[i % COUNT];
		struct ipoib_flow_pattern *pattern = &rule->patterns[IPOIB_FLOW_IPV4];

		if (i < COUNT) {
			rule->rank = COUNT - i;
			rule->families = RTE_BIT32(IPOIB_FLOW_IPV4);
			for (unsigned int bit = 0; bit < 64; bit++)
				pattern->mask.words[1] |= one_in(8) ? RTE_BIT64(bit) : 0;
			pattern->values[1] = rte_rand() & pattern->mask.words[1];
			TEST_ASSERT_SUCCESS(add_to_set(rule), "rule %u is refused", i);
		} else {
			remove_from_set(rule);
		}
		built += set.index != former ? set.nb_entries : 0;
	}
	TEST_ASSERT(built >= COUNT && built < 12 * 2 * COUNT, "%" PRIu64 " entries built", built);
	return TEST_SUCCESS;
}

static int
setup(void)
{
	pool = rte_pktmbuf_pool_create("flow", 15, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
	return pool != NULL ? TEST_SUCCESS : TEST_FAILED;
}

static void
teardown(void)
{
	rte_mempool_free(pool);
}

static struct unit_test_suite suite = {
	.suite_name = "IPoIB flow rules",
	.setup = setup,
	.teardown = teardown,
	.unit_test_cases = {TEST_CASE(test_any_rules_agree_with_the_reference),
			    TEST_CASE(test_the_work_of_building_grows_with_the_rules_and_no_faster),
			    TEST_CASES_END()},
};

static int
test_ipoib_flow(void)
{
	return unit_test_suite_runner(&suite);
}

REGISTER_TEST_COMMAND(ipoib_flow_autotest, test_ipoib_flow);
