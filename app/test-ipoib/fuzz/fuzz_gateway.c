/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Fuzzes the gateway. An input that starts with '4' or '6' is a file of routes or access rules.
 * Any other is a series of frames, each behind a byte of flags and two of length.
 *
 * Whatever comes in, each frame that goes out must be sound and fit its link, no mbuf may be lost,
 * and the forwarding loop must send just what ip_output() would. What is translated for the kernel
 * must translate back.
 */

#undef NDEBUG
#include <assert.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>

#include <rte_cycles.h>

#include "forward.h"
#include "ip/icmp.h"
#include "ip/output.h"
#include "kernel/translate.h"
#include "ring_router.h"
#include "table/access.h"

enum {
	ON_ETHER = 1,
	FIX_SUMS = 2, /* the fuzzer cannot guess checksums */
	IN_TWO_MBUFS = 4,
	FILTER = 8,
	A_SECOND_LATER = 16,
	CLAMP_MSS = 64,
	STRETCH = 128, /* zeros make the frame 16 times as long */
};

#define MAX_FRAME 4096
#define FIRST_PIECE 96

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct worker *w;
static struct rte_mempool *pool;
static const struct access_table *access_rules;

int
LLVMFuzzerInitialize(int *argc __rte_unused, char ***argv __rte_unused)
{
	static char rules4[] = "@0.0.0.0/0 0.0.0.0/0 0:65535 22:22 6/0xff\n"
			       "R10.0.0.0/8 0.0.0.0/0 0:65535 0:65535 0/0";
	static char rules6[] =
		"@::/0 ::/0 0:65535 22:22 6/0xff\nR2000::/3 ::/0 0:65535 0:65535 0/0";

	w = ring_router_start(NULL);
	ring_router_filter(w, rules4, rules6);
	access_rules = w->access;
	options.neighbour_time = 2;
	pool = rte_pktmbuf_pool_create("fuzz", 4096, 0, 0, RTE_PKTMBUF_HEADROOM + MAX_FRAME, 0);
	assert(pool != NULL);
	return 0;
}

/* What is accepted must print as a line that means the same. */
static void
fuzz_rules(bool ipv4, const uint8_t *data, size_t size)
{
	struct rules rules = {0};
	char *text = malloc(size + 1);

	memcpy(text, data, size);
	if (rules_parse(&rules, "fuzz", ipv4, text, size) == 0) {
		for (uint32_t i = 0; i < rules.count; i++) {
			struct route_text line = route_text(&rules.routes[i]);
			struct rules again = {0};

			assert(rules_parse(&again, "line", ipv4, line.s, strlen(line.s)) == 0);
			assert(again.count == 1);
			assert(memcmp(&again.routes->prefix, &rules.routes[i].prefix, 17) == 0);
			assert(ip_equal(again.routes->hop.gateway, rules.routes[i].hop.gateway));
			rules_free(&again);
		}
		rules_finish(&rules);
	}
	rules_free(&rules);
	free(text);
}

static void
fuzz_access_rules(bool ipv4, const uint8_t *data, size_t size)
{
	struct access_list list = {0};
	char *text = malloc(size + 1);

	memcpy(text, data, size);
	access_list_parse(&list, "fuzz", ipv4, text, size);
	for (uint32_t i = 0; i < list.count; i++) {
		struct access_text line = access_text(&list.rules[i]);
		struct access_list again = {0};

		assert(access_list_parse(&again, "line", ipv4, line.s, strlen(line.s)) == 0);
		assert(again.count == 1 &&
		       strcmp(access_text(again.rules).s, access_text(&list.rules[i]).s) == 0);
		access_list_free(&again);
	}
	access_list_free(&list);
	free(text);
}

static uint8_t *
join(const struct frame *frame)
{
	uint8_t *bytes = malloc(frame->header_len + frame->len);

	memcpy(bytes, RTE_PTR_SUB(&frame->header + 1, frame->header_len), frame->header_len);
	memcpy(bytes + frame->header_len, frame->packet, frame->len);
	return bytes;
}

/* A frame of the Ethernet port serves as one from the kernel. */
static void
fuzz_translation(bool from_kernel, struct rte_mbuf *m)
{
	const struct iface *iface = &ifaces[IB_PORT];
	uint8_t *copy = malloc(m->pkt_len), *made;
	static struct frame there, back;

	memmove(copy, rte_pktmbuf_read(m, 0, m->pkt_len, copy), m->pkt_len);
	if (from_kernel) {
		if (translate_from_kernel(iface, copy, m->pkt_len, &there))
			free(join(&there));
	} else if (translate_to_kernel(iface, copy, m->pkt_len, &there)) {
		made = join(&there);
		memset(made, 0xff, RTE_ETHER_ADDR_LEN);
		assert(translate_from_kernel(iface, made, there.header_len + there.len, &back) ||
		       m->pkt_len > RTE_ETHER_MTU);
		free(made);
	}
	free(copy);
	rte_pktmbuf_free(m);
}

static void
fix_sums(struct rte_mbuf *m)
{
	struct rte_ipv4_hdr *ip4 = rte_pktmbuf_mtod(m, void *);
	struct rte_ipv6_hdr *ip6 = rte_pktmbuf_mtod(m, void *);
	struct ip_packet packet;

	if (m->data_len >= sizeof(*ip6) && ip_version(ip6) == 6) {
		ip6->payload_len = rte_cpu_to_be_16(m->pkt_len - sizeof(*ip6));
	} else if (m->data_len >= sizeof(*ip4) && ip_version(ip4) == 4 &&
		   rte_ipv4_hdr_len(ip4) <= m->data_len) {
		ip4->total_length = rte_cpu_to_be_16(m->pkt_len);
		ip4->hdr_checksum = 0;
		ip4->hdr_checksum = rte_ipv4_cksum(ip4);
	} else {
		return;
	}
	packet = ip_describe(m, 0);
	if ((packet.protocol == IPPROTO_ICMP || packet.protocol == IPPROTO_ICMPV6) &&
	    packet.l4_offset != 0 && packet.l4_offset % 4 == 0 &&
	    packet.l4_offset + 8 <= m->data_len)
		icmp_set_checksum(m, packet.l4_offset, packet.src, packet.dst);
}

static struct rte_mbuf *
make_frame(const struct port *port, uint8_t flags, const uint8_t *data, size_t size)
{
	size_t len = RTE_MIN(flags & STRETCH ? 16 * size : size, (size_t)MAX_FRAME);
	struct rte_mbuf *m = rte_pktmbuf_alloc(pool);
	char *bytes = rte_pktmbuf_append(m, len);

	memset(bytes, 0, len);
	memcpy(bytes, data, RTE_MIN(size, len));
	if ((flags & FIX_SUMS) && rte_pktmbuf_adj(m, port->header_len) != NULL) {
		fix_sums(m);
		rte_pktmbuf_prepend(m, port->header_len);
	}
	if ((flags & IN_TWO_MBUFS) && len > FIRST_PIECE) {
		struct rte_mbuf *rest = rte_pktmbuf_copy(m, pool, FIRST_PIECE, UINT32_MAX);

		rte_pktmbuf_trim(m, len - FIRST_PIECE);
		rte_pktmbuf_chain(m, rest);
	}
	return m;
}

/* Gives ip_output() a frame that the forwarding loop has sent on by itself. */
static void
output(const struct port *port, struct rte_mbuf *m)
{
	const rte_be16_t *words = rte_pktmbuf_mtod(m, const void *);
	bool tagged = !port->native && words[6] == RTE_BE16(RTE_ETHER_TYPE_VLAN);

	m->port = port_iface(port, tagged ? rte_be_to_cpu_16(words[7]) & 0xfff : 0);
	assert(ip_accept(m, 0, ip_version(rte_pktmbuf_adj(m, port->header_len + 4 * tagged)) == 4));
	ip_output(w, m);
}

/* ASan knows nothing of mempools, so it is told where the frame ends. */
static void
receive(struct port *port, struct rte_mbuf *m, bool output_only)
{
	char *end = rte_pktmbuf_mtod_offset(m, char *, m->data_len);
	size_t spare = rte_pktmbuf_tailroom(m);

	ASAN_POISON_MEMORY_REGION(end, spare);
	if (output_only)
		output(port, m);
	else
		forward_burst(w, port, &m, 1);
	ASAN_UNPOISON_MEMORY_REGION(end, spare);
	tx_flush_all(w);
}

static void
check_frame(const struct port *port, const struct rte_mbuf *m)
{
	bool tagged = !port->native &&
		      rte_pktmbuf_mtod(m, rte_be16_t *)[6] == RTE_BE16(RTE_ETHER_TYPE_VLAN);
	uint32_t header_len = port->header_len + 4 * tagged, len = m->pkt_len - header_len;
	const struct rte_ipv4_hdr *ip4 = rte_pktmbuf_mtod_offset(m, void *, header_len);
	const struct rte_ipv6_hdr *ip6 = (const void *)ip4;
	rte_be16_t type = ((const rte_be16_t *)ip4)[port->native ? -2 : -1];
	const char *reason;

	assert(rte_mbuf_check(m, 1, &reason) == 0 && len <= port->mtu);
	if (type == RTE_BE16(RTE_ETHER_TYPE_IPV4)) {
		assert(rte_be_to_cpu_16(ip4->total_length) == len && ip4->time_to_live != 0);
		assert(rte_raw_cksum(ip4, rte_ipv4_hdr_len(ip4)) == 0xffff);
	} else if (type == RTE_BE16(RTE_ETHER_TYPE_IPV6)) {
		assert(rte_be_to_cpu_16(ip6->payload_len) + sizeof(*ip6) == len &&
		       ip6->hop_limits != 0);
	} else {
		assert(type == RTE_BE16(RTE_ETHER_TYPE_ARP));
	}
}

/* Returns a hash of all that was sent. */
static uint64_t
drain(void)
{
	static uint8_t copy[2 * MAX_FRAME];
	uint64_t hash = 0;
	struct rte_mbuf *m;

	FOREACH_PORT(port) {
		while (rte_ring_dequeue(out_of_port[port->id], (void **)&m) == 0) {
			const uint8_t *bytes = rte_pktmbuf_read(m, 0, m->pkt_len, copy);

			check_frame(port, m);
			for (uint32_t i = 0; i < m->pkt_len; i++)
				hash = hash * 131 + bytes[i] + port->id;
			rte_pktmbuf_free(m);
		}
	}
	return hash;
}

static void
pass_a_second(void)
{
	w->now += rte_get_timer_hz();
	worker_poll(w);
	drain();
}

static void
fuzz_frame(uint8_t flags, const uint8_t *data, size_t size)
{
	struct port *port = &ports[flags & ON_ETHER];
	uint64_t slow = w->counters[SLOW_PATH], sent;

	options.max_mss = flags & CLAMP_MSS ? 1000 : 0;
	worker_poll(w);
	drain();
	fuzz_translation(flags & ON_ETHER, make_frame(port, flags, data, size));
	w->access = flags & FILTER ? access_rules : NULL;
	receive(port, make_frame(port, flags, data, size), false);
	sent = drain();
	if (w->counters[SLOW_PATH] == slow) {
		receive(port, make_frame(port, flags, data, size), true);
		assert(drain() == sent);
	}
	if (flags & A_SECOND_LATER)
		pass_a_second();
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size != 0 && (data[0] == '4' || data[0] == '6')) {
		fuzz_rules(data[0] == '4', data + 1, size - 1);
		fuzz_access_rules(data[0] == '4', data + 1, size - 1);
		return 0;
	}
	for (int frames = 0; size >= 3 && frames < 2 * MAX_HELD_PACKETS; frames++) {
		size_t len = RTE_MIN((size_t)(data[1] << 8 | data[2]), size - 3);

		fuzz_frame(data[0], data + 3, len);
		data += 3 + len;
		size -= 3 + len;
	}
	/* Every neighbour goes in the end, which leaves the next input a clean table. */
	for (int seconds = 0; neigh_count() != 0; seconds++) {
		assert(seconds < 10);
		pass_a_second();
	}
	assert(rte_mempool_full(pool) && rte_mempool_full(own_pool));
	return 0;
}
