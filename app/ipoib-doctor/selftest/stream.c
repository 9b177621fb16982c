/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Numbered packets from one port to the other. Senders may have threads of their own. */

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include <rte_ethdev.h>
#include <rte_ip.h>
#include <rte_udp.h>

#include "selftest/trial.h"

#define BURST 32
/* Packets on their way. Half an Rx ring, so that none is lost for want of a buffer. */
#define WINDOW 512
#define MAX_QUEUES 32
#define MAX_THREADS 2
/* A packet's number is in its IP ID and source port, and its queue in the destination port. */
#define PORT_BASE 0xc000
#define NUMBER_MASK ((1u << 30) - 1)

struct headers {
	struct rte_ipv4_hdr ip;
	struct rte_udp_hdr udp;
};

struct lane {
	_Alignas(RTE_CACHE_LINE_SIZE) _Atomic uint32_t sent;
	_Alignas(RTE_CACHE_LINE_SIZE) _Atomic uint32_t received;
};

struct flow {
	struct trial *trial;
	const struct stream *stream;
	struct rte_mempool *pool;
	struct rte_ether_hdr ether;
	unsigned int queues;
	atomic_bool ending;
	atomic_uint senders; /* Threads that may still send. */
	struct lane lanes[MAX_QUEUES];
};

struct sender {
	struct flow *flow;
	unsigned int first_queue;
	pthread_t thread;
};

static const rte_be32_t address = RTE_BE32(RTE_IPV4(192, 0, 2, 1));
static uint8_t noise[NOISE_LEN];

static uint32_t
mix(uint32_t value)
{
	value = (value ^ value >> 15) * 0x2c1b3c6d;
	value = (value ^ value >> 12) * 0x297a2d39;
	return value ^ value >> 15;
}

void
fill_with_noise(uint8_t *bytes, size_t len)
{
	for (size_t i = 0; i < len; i++)
		bytes[i] = mix(i + 1);
}

RTE_INIT(make_noise)
{
	fill_with_noise(noise, sizeof(noise));
}

/* A buffer's last packet had other bytes, so one that is not written in time shows. */
static const uint8_t *
payload_of(uint32_t number, unsigned int queue)
{
	return noise + (number + 101 * queue) % (MAX_DATAGRAM - 3);
}

static struct headers
headers_of(unsigned int len, uint32_t number, unsigned int queue)
{
	struct headers h = {
		.ip = {.version_ihl = RTE_IPV4_VHL_DEF,
		       .total_length = rte_cpu_to_be_16(len),
		       .packet_id = rte_cpu_to_be_16(number),
		       .time_to_live = IPDEFTTL,
		       .next_proto_id = IPPROTO_UDP,
		       .src_addr = address,
		       .dst_addr = address},
		.udp = {.src_port = rte_cpu_to_be_16(PORT_BASE | number >> 16),
			.dst_port = rte_cpu_to_be_16(PORT_BASE | queue),
			.dgram_len = rte_cpu_to_be_16(len - sizeof(h.ip))},
	};

	h.ip.hdr_checksum = rte_ipv4_cksum(&h.ip);
	return h;
}

static void
write_packet(uint8_t *packet, unsigned int len, uint32_t number, unsigned int queue)
{
	struct headers h = headers_of(len, number, queue);

	memcpy(packet, &h, sizeof(h));
	memcpy(packet + sizeof(h), payload_of(number, queue), len - sizeof(h));
}

void
stream_packet(uint8_t *packet, unsigned int len, uint32_t number)
{
	write_packet(packet, len, number, 0);
}

static const struct headers *
headers_in(const struct rte_mbuf *m, unsigned int l2_len)
{
	const struct headers *h = rte_pktmbuf_mtod_offset(m, const void *, l2_len);

	/* Other hosts' broadcasts arrive too. */
	return m->data_len >= l2_len + sizeof(*h) && h->ip.src_addr == address &&
			       (h->udp.dst_port & RTE_BE16(0xffe0)) == RTE_BE16(PORT_BASE)
		       ? h
		       : NULL;
}

static uint32_t
number_in(const struct headers *h)
{
	return (rte_be_to_cpu_16(h->udp.src_port) << 16 | rte_be_to_cpu_16(h->ip.packet_id)) &
	       NUMBER_MASK;
}

int64_t
stream_number(const struct rte_mbuf *m)
{
	const struct headers *h = headers_in(m, RTE_ETHER_HDR_LEN);

	return h != NULL ? (int64_t)number_in(h) : -1;
}

static bool
is_intact(const struct rte_mbuf *m, unsigned int len, uint32_t number, unsigned int queue)
{
	const uint8_t *packet = rte_pktmbuf_mtod_offset(m, const void *, RTE_ETHER_HDR_LEN);
	struct headers h = headers_of(len, number, queue);

	return m->data_len == RTE_ETHER_HDR_LEN + len && m->pkt_len == m->data_len &&
	       memcmp(packet, &h, sizeof(h)) == 0 &&
	       memcmp(packet + sizeof(h), payload_of(number, queue), len - sizeof(h)) == 0;
}

bool
stream_is_intact(const struct rte_mbuf *m, uint16_t len)
{
	return is_intact(m, len, stream_number(m), 0);
}

static unsigned int
length_of(const struct stream *stream, uint32_t number)
{
	if (stream->min_len == stream->max_len)
		return stream->min_len;
	return stream->min_len +
	       (stream->shuffled ? mix(number) : number) % (stream->max_len - stream->min_len + 1);
}

/* Moves all but the first part of a packet into further mbufs. */
static void
split(struct rte_mbuf *m, unsigned int segments)
{
	unsigned int part = m->data_len / segments;
	struct rte_mbuf *next;

	while (m->nb_segs < segments && (next = rte_pktmbuf_alloc(m->pool)) != NULL) {
		m->data_len -= part;
		next->data_len = part;
		memcpy(rte_pktmbuf_mtod(next, void *),
		       rte_pktmbuf_mtod_offset(m, void *, m->data_len), part);
		memset(rte_pktmbuf_mtod_offset(m, void *, m->data_len), 0, part);
		next->next = m->next;
		m->next = next;
		m->nb_segs++;
	}
}

/* Returns how many of n packets, at most a burst, were taken. */
static unsigned int
send_burst(int port, const struct flow *flow, unsigned int queue, uint32_t first, unsigned int n)
{
	struct rte_mbuf *burst[BURST];
	unsigned int taken;

	if (rte_pktmbuf_alloc_bulk(flow->pool, burst, n) != 0) {
		rte_eth_tx_done_cleanup(port, queue, 0);
		return 0;
	}
	for (unsigned int i = 0; i < n; i++) {
		unsigned int len = length_of(flow->stream, first + i);
		uint8_t *frame = rte_pktmbuf_mtod(burst[i], uint8_t *);

		burst[i]->pkt_len = burst[i]->data_len = RTE_ETHER_HDR_LEN + len;
		/* The Ethernet header borrows headroom, as on receive, so that 2,044 bytes fit. */
		burst[i]->data_off -= RTE_ETHER_HDR_LEN;
		memcpy(frame - RTE_ETHER_HDR_LEN, &flow->ether, RTE_ETHER_HDR_LEN);
		write_packet(frame, len, first + i, queue);
		if (flow->stream->max_segments > 1)
			split(burst[i], 1 + (first + i) % flow->stream->max_segments);
	}
	taken = rte_eth_tx_burst(port, queue, burst, n);
	rte_pktmbuf_free_bulk(burst + taken, n - taken);
	return taken;
}

static void
address_flow(struct flow *flow, int port, const struct rte_ether_addr *to)
{
	struct rte_ether_addr own;

	rte_eth_macaddr_get(port, &own);
	flow->ether = (struct rte_ether_hdr){*to, own, RTE_BE16(RTE_ETHER_TYPE_IPV4)};
	flow->pool = port_pool(flow->stream->max_len > RTE_MBUF_DEFAULT_DATAROOM);
}

bool
stream_send(int port, const struct rte_ether_addr *to, uint32_t first, unsigned int count,
	    uint16_t len)
{
	const struct stream stream = {.min_len = len, .max_len = len};
	uint64_t deadline = in_ms(PATIENCE_MS);
	static struct flow flow;
	unsigned int polls = 0;

	flow.stream = &stream;
	address_flow(&flow, port, to);
	while (count > 0) {
		unsigned int taken =
			send_burst(port, &flow, 0, first, RTE_MIN(count, (unsigned int)BURST));

		first += taken;
		count -= taken;
		if (taken == 0 && now_ns() > deadline)
			break;
		if (taken == 0)
			relax(&polls);
	}
	flow.stream = NULL;
	return count == 0;
}

struct rte_mbuf *
stream_receive(int port, unsigned int l2_len, unsigned int wait_ms)
{
	uint64_t deadline = in_ms(wait_ms);
	unsigned int polls = 0;
	struct rte_mbuf *m;

	do {
		if (rte_eth_rx_burst(port, 0, &m, 1) == 0) {
			relax(&polls);
			continue;
		}
		if (headers_in(m, l2_len) != NULL)
			return m;
		rte_pktmbuf_free(m);
	} while (now_ns() < deadline);
	return NULL;
}

/* Returns whether anything was sent. */
static bool
send_some(struct flow *flow, unsigned int first_queue, unsigned int step)
{
	uint32_t count = flow->stream->count ?: NUMBER_MASK;
	bool any = false;

	for (unsigned int queue = first_queue; queue < flow->queues; queue += step) {
		struct lane *lane = &flow->lanes[queue];
		uint32_t sent = lane->sent, received = lane->received;
		/* The first packet may have to wait for its path. */
		uint32_t window = received == 0 ? 1 : WINDOW / flow->queues;
		uint32_t n = RTE_MIN(RTE_MIN(window, (uint32_t)BURST), count - sent);

		if (n == 0 || sent - received + n > window)
			continue;
		n = send_burst(flow->trial->from, flow, queue, sent, n);
		atomic_store_explicit(&lane->sent, sent + n, memory_order_release);
		any |= n > 0;
	}
	return any;
}

static void *
send_until_the_end(void *arg)
{
	const struct sender *sender = arg;
	struct flow *flow = sender->flow;
	unsigned int polls = 0;

	/* For the pool's cache. */
	rte_thread_register();
	while (!flow->ending) {
		if (send_some(flow, sender->first_queue, flow->stream->threads))
			polls = 0;
		else
			relax(&polls);
	}
	if (rte_lcore_id() != LCORE_ID_ANY)
		rte_mempool_cache_flush(NULL, flow->pool);
	rte_thread_unregister();
	flow->senders--;
	return NULL;
}

static bool
check_frame(struct flow *flow, const struct rte_mbuf *m, const struct headers *h)
{
	unsigned int queue = rte_be_to_cpu_16(h->udp.dst_port) % MAX_QUEUES;
	uint32_t due = atomic_load_explicit(&flow->lanes[queue].received, memory_order_relaxed);
	unsigned int len = length_of(flow->stream, due);

	if (number_in(h) != due)
		return FAIL(flow->trial, "packet %u came where packet %u, of %u bytes, was due",
			    number_in(h), due, len);
	if (!is_intact(m, len, due, queue))
		return FAIL(flow->trial, "packet %u, of %u bytes, was changed", due, len);
	atomic_store_explicit(&flow->lanes[queue].received, due + 1, memory_order_release);
	return true;
}

/* Returns the number of the stream's packets, or -1 for a wrong one. */
static int
receive_some(struct flow *flow)
{
	struct rte_mbuf *burst[BURST];
	unsigned int n = rte_eth_rx_burst(flow->trial->to, 0, burst, BURST);
	int good = 0;

	for (unsigned int i = 0; i < n && good >= 0; i++) {
		const struct headers *h = headers_in(burst[i], RTE_ETHER_HDR_LEN);

		if (h != NULL)
			good = check_frame(flow, burst[i], h) ? good + 1 : -1;
	}
	rte_pktmbuf_free_bulk(burst, n);
	return good;
}

/* The first queue that has yet to deliver a packet, or NULL at the end of the stream. */
static const struct lane *
unfinished(const struct flow *flow)
{
	bool over = flow->ending && flow->senders == 0;

	for (const struct lane *lane = flow->lanes; lane < flow->lanes + flow->queues; lane++) {
		if (lane->received != (over ? lane->sent : flow->stream->count ?: NUMBER_MASK))
			return lane;
	}
	return NULL;
}

static bool
receive_all(struct flow *flow, struct stream *stream)
{
	struct trial *trial = flow->trial;
	uint64_t start = now_ns(), progress = start;
	unsigned int polls = 0;
	const struct lane *lane;

	while ((lane = unfinished(flow)) != NULL) {
		uint64_t now = now_ns();
		int n;

		if (stream->ms != 0 && stream->passed > 0 && now - start > stream->ms * 1000000ull)
			flow->ending = true;
		if (stream->threads == 0 && !flow->ending)
			send_some(flow, 0, 1);
		n = receive_some(flow);
		if (n < 0)
			return false;
		if (n > 0) {
			/* The time runs from the first packet. */
			start = stream->passed == 0 ? now : start;
			stream->passed += n;
			stream->ns = now - start;
			progress = now;
			polls = 0;
			continue;
		}
		if ((now - progress) / 1000000 >
		    PATIENCE_MS + (stream->passed == 0 ? 3 * trial->subject->sa_ms : 0)) {
			trial->dead = stream->passed == 0;
			return FAIL(trial, "packet %u, of %u bytes, did not arrive", lane->received,
				    length_of(stream, lane->received));
		}
		relax(&polls);
	}
	return true;
}

bool
stream_run(struct trial *trial, struct stream *stream)
{
	struct flow flow = {.trial = trial, .stream = stream, .queues = stream->queues ?: 1};
	struct sender senders[MAX_THREADS];
	unsigned int started = 0;
	bool passed;

	address_flow(&flow, trial->from, &trial->to_mac);
	stream->passed = 0;
	flow.senders = stream->threads;
	for (; started < stream->threads; started++) {
		senders[started] = (struct sender){.flow = &flow, .first_queue = started};
		if (pthread_create(&senders[started].thread, NULL, send_until_the_end,
				   &senders[started]) != 0)
			break;
	}
	passed = started == stream->threads ? receive_all(&flow, stream)
					    : FAIL(trial, "no thread can be started");
	flow.ending = true;
	while (started > 0)
		pthread_join(senders[--started].thread, NULL);
	return passed;
}

static int
compare_times(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

double
median_us(uint64_t *ns, unsigned int count)
{
	unsigned int middle = count / 2;

	qsort(ns, count, sizeof(*ns), compare_times);
	return ns[middle] / 1e3;
}
