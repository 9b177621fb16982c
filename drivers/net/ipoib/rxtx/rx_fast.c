/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The Rx loops for any processor, the bursts that mix kinds of packet, and the choice of a loop.
 * Runs inside a receiver's gate.
 */

#include "rxtx/rx_loop.h"

__rte_noinline int
ipoib_rx_take_one(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **pkt)
{
	struct ipoib_completion done;
	struct rte_mbuf *m;

	if (!ipoib_rq_next(rq, &done))
		return -1;
	m = ipoib_rx_receive(rx, rq, &done);
	if (m == NULL)
		return 0;
	ipoib_count(rx->traffic, IPOIB_RX_BYTES, m->pkt_len);
	*pkt = m;
	return 1;
}

uint16_t
ipoib_rx_general(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **pkts, uint16_t n)
{
	unsigned int got = 0, drops = 0;

	while (got < n && drops < MAX_DROPS) {
		int taken = ipoib_rx_take_one(rx, rq, &pkts[got]);

		if (taken < 0)
			break;
		got += taken;
		drops += !taken;
	}
	return finish(rx, rq, got);
}

uint16_t
ipoib_rx_poll_and_leave(struct ipoib_rxq *rxq, struct rte_mbuf **pkts, uint16_t n)
{
	struct ipoib_receiver *rx = &rxq->own;

	n = likely(rxq->started) ? rx->loop(rx, rx->hot[0], pkts, n) : 0;
	ipoib_gate_leave(&rx->gate);
	return n;
}

/* A run of whichever size the next packet has. */
static __rte_always_inline uint32_t
run_any_size(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **pkts, uint32_t n,
	     struct variant v, bool grh)
{
	uint32_t taken = 0;

	if (rx->small.count > 0)
		taken = run(rx, rq, pkts, n,
			    (struct variant){v.direct, v.native, .copy = true, .grh = grh});
	if (taken == 0)
		taken = run(rx, rq, pkts, n, (struct variant){v.direct, v.native, .grh = grh});
	return taken;
}

static __rte_always_inline uint16_t
mixed(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **pkts, uint32_t n,
      uint32_t got, struct variant v)
{
	unsigned int drops = 0;

	while (got < n && has_completion(rq, n - got, v)) {
		int taken = run_any_size(rx, rq, &pkts[got], n - got, v, false);

		if (taken == 0)
			taken = run_any_size(rx, rq, &pkts[got], n - got, v, true);
		if (taken == 0)
			taken = ipoib_rx_take_one(rx, rq, &pkts[got]);
		if (unlikely(taken <= 0) && (taken < 0 || ++drops == MAX_DROPS))
			break;
		got += taken;
	}
	return finish(rx, rq, got);
}

#define DEFINE_LOOP(name, ...)                                                                     \
	static uint16_t name(struct ipoib_receiver *rx, struct ipoib_rq *rq,                       \
			     struct rte_mbuf **pkts, uint16_t n)                                   \
	{                                                                                          \
		return loop(rx, rq, pkts, n, (struct variant){__VA_ARGS__});                       \
	}                                                                                          \
	static __rte_noinline uint16_t name##_mixed(struct ipoib_receiver *rx,                     \
						    struct ipoib_rq *rq, struct rte_mbuf **pkts,   \
						    uint16_t n, uint16_t got)                      \
	{                                                                                          \
		return mixed(rx, rq, pkts, n, got, (struct variant){__VA_ARGS__});                 \
	}

DEFINE_LOOP(rx_direct_ether, .direct = true)
DEFINE_LOOP(rx_direct_native, .direct = true, .native = true)
DEFINE_LOOP(rx_verbs_ether, .direct = false)
DEFINE_LOOP(rx_verbs_native, .direct = false, .native = true)

static uint16_t
rx_direct_ether_lone(struct ipoib_rxq *rxq, struct rte_mbuf **pkts, uint16_t n)
{
	return lone(rxq, pkts, n, false);
}

static uint16_t
rx_direct_native_lone(struct ipoib_rxq *rxq, struct rte_mbuf **pkts, uint16_t n)
{
	return lone(rxq, pkts, n, true);
}

__rte_noinline uint16_t
ipoib_rx_mixed(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **pkts, uint16_t n,
	       uint16_t got)
{
	static typeof(ipoib_rx_mixed) *const loops[2][2] = {
		{rx_verbs_ether_mixed, rx_verbs_native_mixed},
		{rx_direct_ether_mixed, rx_direct_native_mixed},
	};

	return loops[rq->cq.cqes != NULL][rx->conf.native](rx, rq, pkts, n, got);
}

static struct ipoib_lengths
lengths_between(uint32_t least, uint32_t most)
{
	least = RTE_MAX(least, IPOIB_ORDINARY_MIN_LEN);
	return (struct ipoib_lengths){IPOIB_NATIVE_LEN + least,
				      most >= least ? most - least + 1 : 0};
}

/* The longest IP packet whose frame has at most so many bytes. */
static uint32_t
packet_within(const struct ipoib_conf *conf, uint32_t frame_len)
{
	return frame_len - RTE_MIN(frame_len, ipoib_conf_l2_len(conf));
}

static void
set_constants(struct ipoib_receiver *rx)
{
	const struct ipoib_pools *pools = &rx->pools;
	const struct ipoib_conf *conf = &rx->conf;
	struct rte_mbuf model = {
		.data_off = RTE_PKTMBUF_HEADROOM - ipoib_conf_l2_len(conf),
		.nb_segs = 1,
		.port = rx->port_id,
	};
	uint32_t smallest = 0, largest = 0;

	rte_mbuf_refcnt_set(&model, 1);
	rx->rearm = ipoib_load64(&model.rearm_data);
	rx->sources = rx->tables->peers.by_source;
	if (pools->nb_small > 0) {
		smallest = packet_within(conf, pools->small[0].limit);
		largest = packet_within(conf, pools->small[pools->nb_small - 1].limit);
	}
	rx->small = lengths_between(0, RTE_MIN(smallest, (uint32_t)conf->ud_mtu));
	rx->large = lengths_between(largest + 1, conf->ud_mtu);
}

void
ipoib_rx_choose_loop(struct ipoib_receiver *rx, const struct ipoib_hca *hca)
{
	static const struct {
		ipoib_rx_loop *loop;
		ipoib_rx_finisher *lone;
	} paths[][2] = {
		{{rx_verbs_ether, NULL}, {rx_verbs_native, NULL}},
		{{rx_direct_ether, rx_direct_ether_lone},
		 {rx_direct_native, rx_direct_native_lone}},
#ifdef RTE_ARCH_X86_64
		{{ipoib_rx_avx2_ether, ipoib_rx_avx2_ether_lone},
		 {ipoib_rx_avx2_native, ipoib_rx_avx2_native_lone}},
#endif
	};
	const typeof(paths[0][0]) *path = &paths[hca->direct + hca->vector][rx->conf.native];
	const struct ipoib_pools *pools = &rx->pools;

	set_constants(rx);
	rx->loop = ipoib_rx_general;
	rx->lone = ipoib_rx_poll_and_leave;
	/* A run clears ol_flags, and knows one destination MAC. */
	if (ipoib_pool_is_pinned(pools->large) || rx->conf.bridging ||
	    (pools->nb_small > 0 && ipoib_pool_is_pinned(pools->small[0].pool)))
		return;
	rx->loop = path->loop;
	if (pools->nb_small == 0 && rx->nb_hot == 1 && rx->hot[0]->packet_offset != 0)
		rx->lone = path->lone;
}
