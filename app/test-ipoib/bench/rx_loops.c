/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * ipoib-rx-loops-bench: times the vector and the scalar Rx loop on one ring, with no adapter.
 *
 * Behind the lab's adapter each burst finds its lines in another cache, and waiting for them hides
 * the difference between the loops. Here this thread writes the completions and the packets, and
 * the loops take turns on the same memory. Prints the median TSC cycles per packet of each.
 */

#include <stdio.h>
#include <stdlib.h>

#include <rte_cycles.h>
#include <rte_eal.h>
#include <rte_udp.h>

#include "rxtx/rx.h"

#define BURST 32
#define BATCH 256
#define DEPTH 512
#define PEERS 64
#define PEER_QPN 0x48
#define ROUNDS 4001
#define PACKET_LEN 50

static struct mlx5_cqe64 cqes[IPOIB_RX_MAX_DESC] __rte_cache_aligned;
static struct mlx5_wqe_data_seg wqes[IPOIB_RX_MAX_DESC][2] __rte_cache_aligned;
static rte_be32_t records[2];
static uint64_t counters[IPOIB_NB_RX_COUNTERS];
static struct ipoib_peer peers[PEERS];
static struct ipoib_source sources[PEERS];
static struct ipoib_tables tables;
static struct ipoib_receiver rx = {
	.tables = &tables,
	.counters = counters,
	.traffic = counters,
	.conf = {.mtu = 2044, .ud_mtu = 2044},
};
static struct ipoib_rq rq = {
	.cq = {.cqes = cqes,
	       .next = cqes,
	       .last = &cqes[RTE_DIM(cqes) - 1],
	       .size = RTE_DIM(cqes),
	       .op_own = MLX5_CQE_RESP_SEND << 4,
	       .dbrec = &records[0]},
	.wqes = (uint8_t *)wqes,
	.wqe_mask = RTE_DIM(wqes) - 1,
	.wqe_size = sizeof(wqes[0]),
	.max_sges = RTE_DIM(wqes[0]),
	.dbrec = &records[1],
};

static void
set_up(void)
{
	static struct ipoib_region region;
	static struct ipoib_pool_regions buffers = {.count = 1, .regions = {&region}};
	const struct ipoib_rq_conf conf = {&buffers, DEPTH, 1, .counters = counters};

	for (size_t i = 0; i < RTE_DIM(cqes); i++)
		cqes[i].op_own = MLX5_CQE_INVALID << 4;
	buffers.pool = rte_pktmbuf_pool_create("bench", 2047, 512, 0, RTE_MBUF_DEFAULT_BUF_SIZE,
					       SOCKET_ID_ANY);
	if (buffers.pool == NULL || ipoib_rq_start(&rq, &conf) != 0 ||
	    ipoib_map_init(&tables.peers.by_source, IPOIB_MAP_BITS) != 0)
		rte_exit(EXIT_FAILURE, "no memory for the ring: raise -m\n");
	rx.pools.large = buffers.pool;
	for (unsigned int i = 0; i < PEERS; i++) {
		peers[i].heard = true;
		sources[i].peer = &peers[i];
		ipoib_map_add(&tables.peers.by_source, &sources[i].node,
			      ipoib_source_key(1 + i, PEER_QPN));
	}
}

/* Does what the adapter would for a batch of UDP packets. */
static void
arrive(void)
{
	static const struct {
		rte_be16_t type, reserved;
		struct rte_ipv4_hdr ip;
		struct rte_udp_hdr udp;
	} head = {
		.type = RTE_BE16(RTE_ETHER_TYPE_IPV4),
		.ip = {.version_ihl = RTE_IPV4_VHL_DEF,
		       .total_length = RTE_BE16(PACKET_LEN),
		       .next_proto_id = IPPROTO_UDP},
	};

	RTE_VERIFY(rq.elts != NULL && rq.pi - rq.ci >= BATCH);
	for (uint32_t i = rq.ci; i != rq.ci + BATCH; i++) {
		struct mlx5_cqe64 *cqe = &cqes[i % RTE_DIM(cqes)];

		memcpy(ipoib_rq_packet(rq.elts[i % DEPTH]) - IPOIB_HDR_LEN, &head, sizeof(head));
		cqe->slid = rte_cpu_to_be_16(1 + i % PEERS);
		cqe->flags_rqpn = RTE_BE32(PEER_QPN);
		cqe->byte_cnt = RTE_BE32(IPOIB_NATIVE_LEN + PACKET_LEN);
		cqe->op_own = MLX5_CQE_RESP_SEND << 4 | ((i & RTE_DIM(cqes)) != 0);
	}
}

static int
time_batch(bool vector)
{
	struct rte_mbuf *mbufs[BATCH];
	unsigned int got = 0;
	uint64_t cycles;

	ipoib_rx_choose_loop(&rx, &(struct ipoib_hca){.direct = true, .vector = vector});
	arrive();
	cycles = rte_rdtsc_precise();
	for (unsigned int i = 0; i < BATCH / BURST; i++)
		got += rx.loop(&rx, &rq, &mbufs[got], BURST);
	cycles = rte_rdtsc_precise() - cycles;
	if (got != BATCH)
		rte_exit(EXIT_FAILURE, "the loop took %u of %d packets\n", got, BATCH);
	rte_pktmbuf_free_bulk(mbufs, got);
	return cycles;
}

static int
ascending(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

/* The caller makes sure that the processor has what the vector loop needs. */
int
main(int argc, char **argv)
{
	static int cycles[2][ROUNDS];

	if (rte_eal_init(argc, argv) < 0)
		rte_exit(EXIT_FAILURE, "EAL did not start\n");
	set_up();
	for (int round = 0; round < ROUNDS; round++) {
		for (int vector = 0; vector < 2; vector++)
			cycles[vector][round] = time_batch(vector);
	}
	for (int vector = 0; vector < 2; vector++) {
		const int *median = &cycles[vector][ROUNDS / 2];

		qsort(cycles[vector], ROUNDS, sizeof(int), ascending);
		printf("result %s %.2f\n", vector ? "vector" : "scalar", (double)*median / BATCH);
	}
	return rte_eal_cleanup();
}
