/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Suite ipoib_salvage_autotest: a timer's signal abandons a burst wherever it happens to be, as if
 * its process had been killed. The salvaged queue must carry traffic again, and no mbuf may be
 * freed twice. IPOIB_SALVAGE_DEATHS in the environment says how often each burst dies.
 */

#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>

#include <rte_cycles.h>
#include <rte_random.h>

#include "reference.h"
#include "rxtx/salvage.h"
#include "test.h"

#define ALARM_US 40
#define DEPTH 16
#define POOL_SIZE 1023
#define BURST 3
#define CONNECTED_PEER 1
#define PEER 2
#define PEER_WITHOUT_PATH 3

static struct rig *rig;
static struct rig_message message;
static sigjmp_buf killed;
static volatile bool rang, inside_burst;
/* From setting the alarm to calling the burst. It follows the delay of this machine's signals. */
static int64_t lead_ns;

/* Pools that know which mbufs they have. A real one would not survive a death inside it. */
static volatile bool inside_pool;
static struct stack {
	unsigned int count;
	struct rte_mbuf *mbufs[POOL_SIZE];
} stacks[RTE_DIM(rig_pools)];

static bool *
is_free(struct rte_mbuf *m)
{
	return rte_mbuf_to_priv(m);
}

static int
stack_alloc(struct rte_mempool *pool)
{
	pool->pool_data = &stacks[pool->name[0] - '0'];
	return 0;
}

static void
stack_free(struct rte_mempool *pool)
{
	((struct stack *)pool->pool_data)->count = 0;
}

static int
stack_put(struct rte_mempool *pool, void *const *mbufs, unsigned int n)
{
	struct stack *stack = pool->pool_data;

	inside_pool = true;
	rte_compiler_barrier();
	for (unsigned int i = 0; i < n; i++) {
		struct rte_mbuf *m = mbufs[i];

		RTE_VERIFY(!*is_free(m) && m->next == NULL);
		*is_free(m) = true;
		stack->mbufs[stack->count++] = m;
	}
	rte_compiler_barrier();
	inside_pool = false;
	return 0;
}

static int
stack_get(struct rte_mempool *pool, void **mbufs, unsigned int n)
{
	struct stack *stack = pool->pool_data;

	if (n > stack->count)
		return -ENOBUFS;
	inside_pool = true;
	rte_compiler_barrier();
	for (unsigned int i = 0; i < n; i++)
		*is_free(mbufs[i] = stack->mbufs[--stack->count]) = false;
	rte_compiler_barrier();
	inside_pool = false;
	return 0;
}

static unsigned int
stack_count(const struct rte_mempool *pool)
{
	return ((struct stack *)pool->pool_data)->count;
}

static const struct rte_mempool_ops checked_ops = {
	.name = "ipoib_checked",
	.alloc = stack_alloc,
	.free = stack_free,
	.enqueue = stack_put,
	.dequeue = stack_get,
	.get_count = stack_count,
};
RTE_MEMPOOL_REGISTER_OPS(checked_ops);

static void
reclaim(struct rte_mempool *pool, void *arg __rte_unused, void *m, unsigned int index __rte_unused)
{
	if (*is_free(m))
		return;
	rte_pktmbuf_init(pool, NULL, m, 0);
	stack_put(pool, &m, 1);
}

static void
on_alarm(int signal __rte_unused)
{
	rang = true;
	if (inside_burst && !inside_pool)
		siglongjmp(killed, 1);
}

/* Returns shortly before an alarm is due. */
static void
await_alarm(void)
{
	for (;; lead_ns -= 100) {
		const int64_t wait_ns = RTE_MAX(lead_ns - (int64_t)rte_rand_max(2000), 0);
		uint64_t end;

		rang = false;
		setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = ALARM_US}, NULL);
		end = rte_get_timer_cycles() + wait_ns * rte_get_timer_hz() / NS_PER_S;
		while (rte_get_timer_cycles() < end)
			;
		if (!rang)
			return;
	}
}

/* Returns whether the burst was abandoned. */
static bool
dies(ipoib_burst *burst, void *queue, struct rte_mbuf **pkts, uint16_t *n)
{
	if (sigsetjmp(killed, 0) != 0) {
		inside_burst = false;
		return true;
	}
	await_alarm();
	inside_burst = true;
	*n = burst(queue, pkts, *n);
	inside_burst = false;
	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
	lead_ns += rang ? 0 : 300;
	return false;
}

static int
setup(void)
{
	for (unsigned int i = 0; i < RTE_DIM(rig_pools); i++) {
		rig_pools[i] = rte_pktmbuf_pool_create_by_ops(
			(char[]){'0' + i, 0}, POOL_SIZE, 0, RTE_MBUF_PRIV_ALIGN,
			i < 2 ? RTE_MBUF_DEFAULT_BUF_SIZE : RTE_PKTMBUF_HEADROOM + 256,
			SOCKET_ID_ANY, checked_ops.name);
		if (rig_pools[i] == NULL)
			return -1;
		/* Making the mbufs has cleared their marks. */
		stack_free(rig_pools[i]);
		rte_mempool_obj_iter(rig_pools[i], reclaim, NULL);
	}
	lead_ns = ALARM_US * 1000L;
	return sigaction(SIGALRM,
			 &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_NODEFER}, NULL);
}

/* A trial returns what dies() has returned. */
static int
for_each_death(struct rig_conf conf, bool (*trial)(void))
{
	const char *wanted = getenv("IPOIB_SALVAGE_DEATHS");

	conf.avx2 = rig_has_avx2();
	conf.depth = DEPTH;
	conf.max_inline = 124;
	for (long left = wanted != NULL ? strtol(wanted, NULL, 10) : 500; left > 0;) {
		bool died;

		rig = rig_open(&conf);
		died = trial();
		rig_close(rig);
		for (unsigned int i = 0; i < RTE_DIM(rig_pools); i++) {
			TEST_ASSERT(died || rte_mempool_full(rig_pools[i]), "mbufs are lost");
			rte_mempool_obj_iter(rig_pools[i], reclaim, NULL);
		}
		left -= died;
	}
	return TEST_SUCCESS;
}

/* A packet is known by its number. The sizes take each way through a burst in turn. */
static struct packet_spec
spec_of(unsigned int number)
{
	static const uint32_t payloads[] = {1000, 20, 3000};

	return (struct packet_spec){.proto = IPPROTO_UDP,
				    .port = 9,
				    .id = number,
				    .first_byte = number,
				    .payload = payloads[number % RTE_DIM(payloads)]};
}

static void
build(struct rig_message *into, unsigned int number, bool sending)
{
	const struct packet_spec spec = spec_of(number);

	ipoib_store32(into->bytes, ipoib_header_word(IPOIB_TYPE_IPV4));
	into->len =
		IPOIB_HDR_LEN + reference_build(&spec, sending, into->bytes + IPOIB_HDR_LEN).len;
}

/* Returns the number of a packet, which must be intact. */
static unsigned int
verified(const uint8_t *ip, uint32_t len, bool sending)
{
	static struct rig_message expected;
	const unsigned int number = ipoib_get16(IPOIB_FIELD(ip, rte_ipv4_hdr, packet_id));

	build(&expected, number, sending);
	RTE_VERIFY(IPOIB_HDR_LEN + len == expected.len &&
		   memcmp(ip, expected.bytes + IPOIB_HDR_LEN, len) == 0);
	return number;
}

static void
give(unsigned int first, unsigned int n)
{
	for (unsigned int number = first; number < first + n; number++) {
		message = (struct rig_message){.who = CONNECTED_PEER,
					       .connection = rig->conf.connected};
		build(&message, number, false);
		RTE_VERIFY(rig_give(rig, &message));
	}
}

/* They must all come, in order. */
static void
receive(unsigned int first, unsigned int n)
{
	static uint8_t copy[RIG_UD_MTU];
	struct rte_mbuf *pkts[DEPTH];
	unsigned int got = 0;

	give(first, n);
	for (uint16_t more = 1; more > 0; got += more)
		more = rig->rx_burst(&rig->rxq, &pkts[got], DEPTH - got);
	RTE_VERIFY(got == n);
	for (unsigned int i = 0; i < n; i++) {
		const uint32_t len = pkts[i]->pkt_len - rig->l2_len;

		RTE_VERIFY(verified(rte_pktmbuf_read(pkts[i], rig->l2_len, len, copy), len,
				    false) == first + i);
	}
	rte_pktmbuf_free_bulk(pkts, n);
}

static bool
receive_trial(void)
{
	struct ipoib_receiver *rx = &rig->rxq.own;
	struct rte_mbuf *pkts[BURST];
	uint16_t n = BURST;
	bool died;

	/* The burst passes the end of either ring, and posts slots again. */
	for (unsigned int i = 0; i < 6; i++)
		receive(5 * i, 5);
	give(30, BURST + 1);
	died = dies(rig->rx_burst, &rig->rxq, pkts, &n);
	if (!died)
		rte_pktmbuf_free_bulk(pkts, n);
	if (rx->gate.taken) {
		ipoib_receiver_salvage(rx);
		ipoib_receiver_salvage_ring(rx, &rig->rq, true);
		if (rig->conf.connected)
			ipoib_receiver_salvage_ring(rx, &rig->rxq.srq, true);
		ipoib_gate_leave(&rx->gate);
	}
	ipoib_receiver_discard(rx);
	for (unsigned int i = 0; i < 10; i++)
		receive(100 + 7 * i, 7);
	return died;
}

static int
test_a_ud_ring_survives_its_reader(void)
{
	return for_each_death((struct rig_conf){.copybreak = 128}, receive_trial);
}

static int
test_a_shared_ring_survives_its_reader(void)
{
	return for_each_death((struct rig_conf){.connected = true}, receive_trial);
}

static struct ipoib_rxq neighbour;

/* The rig's queue sends its odd packets to the neighbour, and takes some from it. */
static void
add_rules(struct ipoib_flow_rules *rules, struct ipoib_flow_rule *rule,
	  struct ipoib_inbox *inboxes[IPOIB_MAX_QUEUES])
{
	const size_t at = RTE_ETHER_HDR_LEN + offsetof(struct rte_ipv4_hdr, packet_id) + 1;
	struct ipoib_rxq *rxq = &rig->rxq;
	uint8_t odd[IPOIB_FLOW_VIEW_LEN] = {};

	odd[at] = 1;
	*rule = (struct ipoib_flow_rule){.actions = {.fate = IPOIB_FLOW_QUEUE, .queue = 1},
					 .families = RTE_BIT32(IPOIB_FLOW_IPV4)};
	ipoib_flow_pattern_init(&rule->patterns[IPOIB_FLOW_IPV4], false, odd, odd);
	RTE_VERIFY(ipoib_flow_rules_add(rules, rule) == 0);
	neighbour = (struct ipoib_rxq){.started = true,
				       .index = 1,
				       .pools = rxq->pools,
				       .nb_desc = DEPTH,
				       .socket = SOCKET_ID_ANY};
	inboxes[0] = rxq->inbox = ipoib_inbox_create(rxq, 2);
	inboxes[1] = ipoib_inbox_create(&neighbour, 2);
	rxq->own.inboxes = inboxes;
	rxq->own.flows = rules->index;
	rxq->own.nb_receivers = 2;
	ipoib_rxq_choose_passes(rxq);
}

/* Fills an inbox as the neighbour would. Returns how many packets it took. */
static unsigned int
post_from_neighbour(unsigned int n)
{
	struct rte_mbuf *pkts[DEPTH];
	unsigned int taken;

	RTE_VERIFY(rte_pktmbuf_alloc_bulk(rig_pools[0], pkts, n) == 0);
	taken = ipoib_inbox_put(rig->rxq.inbox, neighbour.index, pkts, n);
	rte_pktmbuf_free_bulk(&pkts[taken], n - taken);
	return taken;
}

static void
expect_every_other(struct rte_mbuf **pkts, unsigned int n, unsigned int first)
{
	static uint8_t copy[RIG_UD_MTU];

	RTE_VERIFY(n == BURST);
	for (unsigned int i = 0; i < n; i++) {
		const uint32_t len = pkts[i]->pkt_len - rig->l2_len;

		RTE_VERIFY(verified(rte_pktmbuf_read(pkts[i], rig->l2_len, len, copy), len,
				    false) == first + 2 * i);
	}
	rte_pktmbuf_free_bulk(pkts, n);
}

static bool
rules_trial(void)
{
	struct ipoib_inbox *inboxes[IPOIB_MAX_QUEUES] = {};
	struct ipoib_receiver *rx = &rig->rxq.own;
	struct ipoib_flow_rules rules = {};
	struct ipoib_flow_rule rule;
	struct rte_mbuf *pkts[DEPTH];
	uint16_t n = DEPTH;
	bool died;

	add_rules(&rules, &rule, inboxes);
	give(0, BURST + 1);
	post_from_neighbour(2);
	died = dies(rig->rx_burst, &rig->rxq, pkts, &n);
	if (!died)
		rte_pktmbuf_free_bulk(pkts, n);
	if (rx->gate.taken) {
		ipoib_receiver_salvage(rx);
		ipoib_receiver_salvage_ring(rx, &rig->rq, true);
		ipoib_gate_leave(&rx->gate);
	}
	ipoib_receiver_discard(rx);
	/* Nothing may stay behind unseen, and no room may be lost. */
	ipoib_inbox_discard(inboxes[0]);
	ipoib_inbox_discard(inboxes[1]);
	RTE_VERIFY(post_from_neighbour(DEPTH) == DEPTH && ipoib_inbox_discard(inboxes[0]) == DEPTH);
	for (unsigned int first = 100; first < 100 + 8 * BURST * 2; first += BURST * 2) {
		give(first, 2 * BURST);
		n = 0;
		for (uint16_t more = 1; more > 0; n += more)
			more = rig->rx_burst(&rig->rxq, &pkts[n], DEPTH - n);
		expect_every_other(pkts, n, first);
		expect_every_other(pkts, ipoib_inbox_take(inboxes[1], pkts, DEPTH), first + 1);
	}
	ipoib_inbox_free(inboxes[0]);
	ipoib_inbox_free(inboxes[1]);
	rte_free(rules.index);
	return died;
}

static int
test_inboxes_survive_a_queue_that_applies_rules(void)
{
	return for_each_death((struct rig_conf){0}, rules_trial);
}

static void
nothing_to_free(void *addr __rte_unused, void *arg __rte_unused)
{
}

/* The longest kind lies in memory without a region, and so takes a bounce buffer. */
static struct rte_mbuf *
frame_to(unsigned int peer, unsigned int number)
{
	static struct rte_mbuf_ext_shared_info shared = {.free_cb = nothing_to_free};
	const struct packet_spec spec = spec_of(number);
	struct rte_mbuf *m = rte_pktmbuf_alloc(rig_pools[0]);
	uint8_t *frame;

	if (spec.payload > RTE_MBUF_DEFAULT_DATAROOM) {
		rte_mbuf_ext_refcnt_set(&shared, UINT16_MAX / 2);
		rte_pktmbuf_attach_extbuf(m, &rig_unregistered[(size_t)(number % 64) * 4096], 0,
					  4096, &shared);
	}
	frame = rte_pktmbuf_mtod(m, uint8_t *);
	reference_sent_header(rig, &spec, peer, frame);
	rte_pktmbuf_append(m, rig->l2_len + reference_build(&spec, true, frame + rig->l2_len).len);
	return m;
}

static unsigned int
nb_send_rings(void)
{
	return 1 + (rig->conf.connected ? RIG_CONNECTED : 0);
}

/* The adapter sends all that it has been told of, which must be intact. Returns how much. */
static unsigned int
take_all(void)
{
	unsigned int n = 0;

	for (unsigned int ring = 0; ring < nb_send_rings(); ring++) {
		for (; rig_take(rig, ring, &message); n++)
			verified(message.bytes + IPOIB_HDR_LEN, message.len - IPOIB_HDR_LEN, true);
	}
	return n;
}

static void
send_some(unsigned int first, unsigned int n)
{
	for (unsigned int number = first; number < first + n; number++) {
		struct rte_mbuf *m = frame_to(number % 2 ? CONNECTED_PEER : PEER, number);

		RTE_VERIFY(rig->tx_burst(&rig->txq, &m, 1) == 1);
	}
	RTE_VERIFY(take_all() == n);
}

/* What the control plane and the adapter do when a QP is reset. */
static void
reset(struct ipoib_sq *sq, struct rig_ring *ring)
{
	ipoib_txq_halt(&rig->txq, sq);
	ipoib_sq_rewind(sq);
	ring->next = ring->records[MLX5_SND_DBR] = 0;
}

static bool
send_trial(void)
{
	struct ipoib_txq *txq = &rig->txq;
	struct rte_mbuf *pkts[BURST + 1];
	uint16_t n = RTE_DIM(pkts);
	bool died;

	rig->peers[PEER_WITHOUT_PATH]->dest.reach = IPOIB_REACH_UNKNOWN;
	/* The burst finds completions to read. */
	send_some(0, 6);
	for (unsigned int i = 0; i < BURST; i++)
		pkts[i] = frame_to(i == 0 ? CONNECTED_PEER : PEER, 6 + i);
	pkts[BURST] = frame_to(PEER_WITHOUT_PATH, 9);
	died = dies(rig->tx_burst, txq, pkts, &n);
	take_all();
	if (txq->gate.taken) {
		ipoib_txq_salvage(txq);
		reset(&rig->sq, &rig->send[0]);
		for (unsigned int i = 1; i < nb_send_rings(); i++) {
			ipoib_txq_salvage_connection(txq, &rig->rc[i - 1]);
			reset(&rig->rc[i - 1].sq, &rig->send[i]);
		}
		ipoib_gate_leave(&txq->gate);
	}
	ipoib_requests_void_unfinished(&rig->tables.requests,
				       ipoib_requests_ticket(&rig->tables.requests));
	rig_service(rig);
	RTE_VERIFY(ipoib_requests_served(&rig->tables.requests,
					 ipoib_requests_ticket(&rig->tables.requests)));
	for (unsigned int i = 0; i < 10; i++)
		send_some(10 + 5 * i, 5);
	ipoib_txq_reap(txq);
	RTE_VERIFY(rte_mempool_full(txq->bounce));
	return died;
}

static int
test_a_send_ring_survives_its_writer(void)
{
	return for_each_death((struct rig_conf){0}, send_trial);
}

static int
test_connections_survive_their_writer(void)
{
	return for_each_death((struct rig_conf){.connected = true}, send_trial);
}

static struct unit_test_suite suite = {
	.suite_name = "IPoIB salvage",
	.setup = setup,
	.teardown = rig_suite_teardown,
	.unit_test_cases =
		{
			TEST_CASE(test_a_ud_ring_survives_its_reader),
			TEST_CASE(test_a_shared_ring_survives_its_reader),
			TEST_CASE(test_inboxes_survive_a_queue_that_applies_rules),
			TEST_CASE(test_a_send_ring_survives_its_writer),
			TEST_CASE(test_connections_survive_their_writer),
			TEST_CASES_END(),
		},
};

static int
test_ipoib_salvage(void)
{
	return unit_test_suite_runner(&suite);
}

REGISTER_TEST_COMMAND(ipoib_salvage_autotest, test_ipoib_salvage);
