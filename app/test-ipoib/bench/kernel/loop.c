/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * ipoib-bench-loop EAL-OPTION... -- JOB [MAC FRAME]: sends or receives on port 0 until it is ended.
 * As with the sockets of sockets.c, every checksum is made or checked; here the driver does that.
 * FRAME is a file with the IP packet that is sent to MAC over and over.
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rte_ethdev.h>
#include <rte_ip.h>
#include <rte_pmd_ipoib.h>
#include <rte_tcp.h>

#define BURST 32
#define MTU 2044
#define RING 4096
#define BAD_CHECKSUM (RTE_MBUF_F_RX_IP_CKSUM_BAD | RTE_MBUF_F_RX_L4_CKSUM_BAD)
#define HEADERS (RTE_ETHER_HDR_LEN + sizeof(struct rte_ipv4_hdr) + sizeof(struct rte_tcp_hdr))
#define SMALL_FRAME 64

static void
check(int ret, const char *what)
{
	if (ret < 0)
		rte_exit(EXIT_FAILURE, "cannot %s: %s\n", what, rte_strerror(-ret));
}

static struct rte_mempool *
make_pool(const char *name, unsigned int count, unsigned int cache, uint16_t room)
{
	struct rte_mempool *pool = rte_pktmbuf_pool_create(
		name, count, cache, 0, RTE_PKTMBUF_HEADROOM + room, SOCKET_ID_ANY);

	check(pool == NULL ? -rte_errno : 0, "make a pool");
	return pool;
}

static void
start_port(struct rte_mempool *pool, bool sending, bool tcp)
{
	struct rte_eth_conf conf = {.rxmode.mtu = MTU};
	struct rte_pmd_ipoib_info info;
	struct rte_eth_link link;

	check(rte_pmd_ipoib_info_get(0, &info), "find an IPoIB port");
	if (sending)
		conf.txmode.offloads =
			RTE_ETH_TX_OFFLOAD_IPV4_CKSUM |
			(tcp ? RTE_ETH_TX_OFFLOAD_TCP_TSO | RTE_ETH_TX_OFFLOAD_TCP_CKSUM
			     : RTE_ETH_TX_OFFLOAD_UDP_CKSUM);
	else
		conf.rxmode.offloads =
			RTE_ETH_RX_OFFLOAD_CHECKSUM | (tcp ? RTE_ETH_RX_OFFLOAD_TCP_LRO : 0);
	conf.rxmode.max_lro_pkt_size = !sending && tcp ? UINT16_MAX : 0;
	check(rte_eth_dev_configure(0, 1, 1, &conf), "configure the port");
	check(rte_eth_rx_queue_setup(0, 0, RING, SOCKET_ID_ANY, NULL, pool), "set up Rx");
	check(rte_eth_tx_queue_setup(0, 0, 1024, SOCKET_ID_ANY, NULL), "set up Tx");
	check(rte_eth_dev_start(0), "start the port");
	while (rte_eth_link_get_nowait(0, &link) == 0 && !link.link_status)
		usleep(10000);
	puts("ready");
	fflush(stdout);
}

/* It sleeps when the ring is empty, so that waiting for the lab does not count as work. */
static _Noreturn void
receive(void)
{
	for (;;) {
		struct rte_mbuf *mbufs[BURST];
		uint16_t count = rte_eth_rx_burst(0, 0, mbufs, BURST);

		for (uint16_t i = 0; i < count; i++)
			if (mbufs[i]->ol_flags & BAD_CHECKSUM)
				rte_exit(EXIT_FAILURE, "a checksum is bad\n");
		rte_pktmbuf_free_bulk(mbufs, count);
		if (count == 0)
			usleep(2000);
	}
}

/* Writes a small frame whole, and of a long one the headers: Linux copies no such payload either.
 */
static _Noreturn void
send_frames(struct rte_mempool *pool, const uint8_t *frame, uint16_t length, bool tcp)
{
	uint64_t flags = RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IP_CKSUM |
			 (tcp ? RTE_MBUF_F_TX_TCP_SEG : RTE_MBUF_F_TX_UDP_CKSUM);
	uint64_t layout = rte_mbuf_tx_offload(RTE_ETHER_HDR_LEN, sizeof(struct rte_ipv4_hdr),
					      tcp ? sizeof(struct rte_tcp_hdr) : 0,
					      tcp ? MTU + RTE_ETHER_HDR_LEN - HEADERS : 0, 0, 0, 0);
	uint16_t burst = tcp ? 1 : BURST;

	for (unsigned int round = 0;; round++) {
		struct rte_mbuf *mbufs[BURST];

		/* For the answer to the driver's ARP request. */
		if (round % 64 == 0)
			rte_pktmbuf_free_bulk(mbufs, rte_eth_rx_burst(0, 0, mbufs, BURST));
		/* The driver holds what is sent before that answer. */
		if (rte_pktmbuf_alloc_bulk(pool, mbufs, burst) < 0) {
			rte_eth_tx_done_cleanup(0, 0, 0);
			continue;
		}
		for (uint16_t i = 0; i < burst; i++) {
			memcpy(rte_pktmbuf_mtod(mbufs[i], void *), frame, SMALL_FRAME);
			mbufs[i]->pkt_len = mbufs[i]->data_len = length;
			mbufs[i]->ol_flags = flags;
			mbufs[i]->tx_offload = layout;
		}
		for (uint16_t sent = rte_eth_tx_burst(0, 0, mbufs, burst); sent < burst;) {
			struct rte_mbuf *answer;

			rte_pktmbuf_free_bulk(&answer, rte_eth_rx_burst(0, 0, &answer, 1));
			sent += rte_eth_tx_burst(0, 0, mbufs + sent, burst - sent);
		}
	}
}

int
main(int argc, char **argv)
{
	static uint8_t frame[UINT16_MAX - RTE_PKTMBUF_HEADROOM];
	struct rte_ether_hdr *header = (void *)frame;
	int used = rte_eal_init(argc, argv);
	struct rte_mempool *pool;
	size_t length;
	FILE *file;
	bool tcp;

	check(used < 0 || argc - used < 2 ? -EINVAL : 0, "start");
	argv += used;
	tcp = strstr(argv[1], "tcp") != NULL;
	pool = make_pool("small", 2 * RING - 1, 256, RTE_MBUF_DEFAULT_DATAROOM + 128);
	start_port(pool, argv[1][0] == 's', tcp);
	if (argv[1][0] != 's')
		receive();
	file = argc - used == 4 ? fopen(argv[3], "rb") : NULL;
	check(file == NULL || rte_ether_unformat_addr(argv[2], &header->dst_addr) < 0 ? -EINVAL : 0,
	      "read the MAC and the frame");
	length = sizeof(*header) + fread(header + 1, 1, sizeof(frame) - sizeof(*header), file);
	rte_eth_macaddr_get(0, &header->src_addr);
	header->ether_type = RTE_BE16(RTE_ETHER_TYPE_IPV4);
	send_frames(tcp ? make_pool("large", 255, 0, length) : pool, frame, length, tcp);
}
