/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Commands of ipoib-test-agent that measure a port's burst functions (e2e/harness/cost.py). The
 * adapter model stands still while they run. Each replies with the TSC cycles that they took.
 * The first "lead" packets are not timed: they bring the code and the peer table into the caches.
 */

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

#include <rte_cycles.h>
#include <rte_ethdev.h>
#include <rte_vect.h>

#include <valgrind/callgrind.h>

#include "../agent/agent.h"

#define MAX_BATCH 4096

/* Of the last receive() or transmit(). */
static uint64_t cycles;

uint16_t measured_rx_burst(uint16_t port, uint16_t queue, struct rte_mbuf **mbufs, uint16_t n);
uint16_t measured_tx_burst(uint16_t port, struct rte_mbuf **mbufs, uint16_t n);

/* Callgrind counts within these two functions. */
__rte_noinline uint16_t
measured_rx_burst(uint16_t port, uint16_t queue, struct rte_mbuf **mbufs, uint16_t n)
{
	return rte_eth_rx_burst(port, queue, mbufs, n);
}

__rte_noinline uint16_t
measured_tx_burst(uint16_t port, struct rte_mbuf **mbufs, uint16_t n)
{
	return rte_eth_tx_burst(port, 0, mbufs, n);
}

static void
model(const char *function)
{
	void (*call)(void) = dlsym(RTLD_DEFAULT, function);

	if (call != NULL)
		call();
}

/* Stops the adapter once it has finished its work. */
static void
settle(void)
{
	model("iblab_pause");
	model("iblab_drain");
}

/* Pushes the packets out of the caches, if "evict" bytes are given. */
static void
evict(void)
{
	static uint8_t other_data[64 << 20];
	size_t len = RTE_MIN((size_t)arg_int("evict", 0), sizeof(other_data));

	for (size_t at = 0; at < len; at += RTE_CACHE_LINE_SIZE)
		((volatile uint8_t *)other_data)[at]++;
}

/* Ports that are probed from now on keep within this many bits. */
AGENT_COMMAND(simd_limit)
{
	return rte_vect_set_max_simd_bitwidth(arg_int("bits", RTE_VECT_DEFAULT_SIMD_BITWIDTH));
}

/* Files the instructions counted since the last call under "label". */
AGENT_COMMAND(cost_dump)
{
	const char *label = arg_text("label");

	CALLGRIND_DUMP_STATS_AT(label);
	return 0;
}

static void
touch(struct rte_mempool *pool __rte_unused, void *arg __rte_unused, void *object,
      unsigned int index __rte_unused)
{
	const volatile uint8_t *packet =
		RTE_PTR_ADD(((struct rte_mbuf *)object)->buf_addr, RTE_PKTMBUF_HEADROOM);

	(void)packet[-1];
	(void)packet[0];
}

/* Polls the queues in turn until so many more packets have come from the wire. Returns how many. */
static int
receive(struct rte_mbuf **mbufs, int *nb_mbufs, int count)
{
	const uint16_t port = arg_port(), queues = arg_int("queues", 1);
	const uint16_t burst = arg_int("burst", AGENT_BURST);
	const bool merged = arg_int("merged", 0);
	uint64_t start = rte_rdtsc_precise();
	int total = 0;

	for (unsigned int q = 0, empty = 0; total < count && empty < 2u * queues;
	     q = q + 1 < queues ? q + 1 : 0) {
		uint16_t got = measured_rx_burst(port, q, &mbufs[*nb_mbufs], burst);

		for (uint16_t i = 0; merged && i < got; i++)
			total += mbufs[*nb_mbufs + i]->nb_segs - 1;
		total += got;
		*nb_mbufs += got;
		empty = got == 0 ? empty + 1 : 0;
	}
	cycles = rte_rdtsc_precise() - start;
	return total;
}

/*
 * Receives the "count" packets that are waiting, and returns how many came. If "pool" is given, its
 * mbufs are first brought back into the caches and the TLB, which other processes have had since.
 */
AGENT_COMMAND(cost_receive)
{
	int count = RTE_MIN(arg_int("count", 0), MAX_BATCH), nb_mbufs = 0, total;
	static struct rte_mbuf *mbufs[MAX_BATCH + AGENT_BURST];

	settle();
	evict();
	if (arg_given("pool"))
		rte_mempool_obj_iter(arg_pool(), touch, NULL);
	total = receive(mbufs, &nb_mbufs, RTE_MIN(arg_int("lead", 0), count));
	count = receive(mbufs, &nb_mbufs, count - total);
	reply_int("cycles", cycles);
	reply_int("timed", count);
	rte_pktmbuf_free_bulk(mbufs, nb_mbufs);
	model("iblab_resume");
	return total + count;
}

/* Polls "count" times, and returns how many packets came. */
AGENT_COMMAND(cost_poll)
{
	const uint16_t port = arg_port();
	int count = arg_int("count", 0), got = 0;
	struct rte_mbuf *mbufs[AGENT_BURST];
	uint64_t start;

	settle();
	start = rte_rdtsc_precise();
	for (int i = 0; i < count && got == 0; i++)
		got = measured_rx_burst(port, 0, mbufs, AGENT_BURST);
	reply_int("cycles", rte_rdtsc_precise() - start);
	rte_pktmbuf_free_bulk(mbufs, got);
	model("iblab_resume");
	return got;
}

/* The frames to send, which take turns. Each is given by its length and its first bytes. */
struct frame_start {
	rte_be16_t len;
	uint8_t bytes[126];
};

static struct rte_mbuf *
new_segment(struct rte_mempool *pool, const struct frame_start *start, uint16_t len)
{
	struct rte_mbuf *m = rte_pktmbuf_alloc(pool);

	RTE_VERIFY(m != NULL);
	/* A full-size frame borrows headroom, as a received one does. */
	m->data_off = RTE_MIN(m->data_off, m->buf_len - len);
	memcpy(rte_pktmbuf_append(m, len), start->bytes, RTE_MIN(len, sizeof(start->bytes)));
	return m;
}

/*
 * "head" cuts a first segment off, and the rest into segments of "tso_segsz" if that is given.
 * Every second mbuf is from the "other" pool, or with "clones" each is a clone in it.
 */
static struct rte_mbuf *
build(const struct frame_start *start, struct rte_mempool *const pools[2], size_t number)
{
	const uint16_t len = rte_be_to_cpu_16(start->len), mss = arg_int("tso_segsz", 0);
	const bool clones = arg_int("clones", 0);
	struct rte_mbuf *m = new_segment(pools[!clones && number % 2], start, arg_int("head", len));

	while (m->pkt_len < len)
		rte_pktmbuf_chain(m,
				  new_segment(pools[0], start, mss != 0 ? mss : len - m->pkt_len));
	if (clones) {
		struct rte_mbuf *clone = rte_pktmbuf_clone(m, pools[1]);

		rte_pktmbuf_free(m);
		m = clone;
	}
	RTE_VERIFY(m != NULL);
	m->ol_flags |= arg_int("ol_flags", 0);
	m->tso_segsz = mss;
	return m;
}

static int
transmit(struct rte_mbuf **mbufs, int count)
{
	const int burst = arg_int("burst", AGENT_BURST);
	const uint16_t port = arg_port();
	uint64_t start = rte_rdtsc_precise();
	int sent = 0;

	for (int taken = 1; sent < count && taken > 0; sent += taken)
		taken = measured_tx_burst(port, &mbufs[sent], RTE_MIN(count - sent, burst));
	cycles = rte_rdtsc_precise() - start;
	return sent;
}

/*
 * Sends "rounds" times "count" of the "frames". The adapter completes them after each round.
 * Returns how many were taken.
 */
AGENT_COMMAND(cost_send)
{
	int count = RTE_MIN(arg_int("count", 0), MAX_BATCH), rounds = arg_int("rounds", 1);
	struct rte_mempool *const pools[] = {
		arg_pool(),
		arg_given("other") ? rte_mempool_lookup(arg_text("other")) : arg_pool()};
	int lead = RTE_MIN(arg_int("lead", 0), count), total = 0;
	static struct rte_mbuf *mbufs[MAX_BATCH];
	size_t size = 0, next = 0;
	const struct frame_start *starts = (const void *)arg_bytes("frames", &size);

	if (size < sizeof(*starts))
		return -EINVAL;
	reply_list("cycles");
	for (int round = 0; round < rounds; round++) {
		int sent;

		settle();
		for (int i = 0; i < count; i++, next++)
			mbufs[i] = build(&starts[next % (size / sizeof(*starts))], pools, next);
		evict();
		sent = transmit(mbufs, lead);
		sent += transmit(&mbufs[sent], count - sent);
		reply_int(NULL, cycles);
		rte_pktmbuf_free_bulk(&mbufs[sent], count - sent);
		total += sent;
	}
	model("iblab_drain");
	model("iblab_resume");
	return total;
}
