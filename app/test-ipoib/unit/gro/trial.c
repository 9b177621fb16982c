/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The checks behind trial.h. Every mbuf carries its packet's number in hash.usr. */

#include <stdio.h>
#include <stdlib.h>

#include <sanitizer/asan_interface.h>

#include "trial.h"

#define POOL_SIZE 4095

#define CHECK(condition, ...)                                                                      \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			if (!trial.failed) {                                                       \
				printf("after \"%s\": ", trial.output);                            \
				printf(__VA_ARGS__);                                               \
				printf("\n");                                                      \
			}                                                                          \
			trial.failed = true;                                                       \
			return;                                                                    \
		}                                                                                  \
	} while (0)

struct input {
	struct rte_mbuf mbuf;
	uint8_t *bytes;
	struct rte_mbuf *shared;
	struct rte_ipoib_gro_source source;
	enum route route;
	int flow;
	bool unreliable;
	bool out;
};

static struct rte_mempool *pool;
static struct input inputs[TRIAL_MAX_PACKETS];
static struct frame built, whole, piece;

static struct {
	struct rte_ipoib_gro_conf conf;
	struct rte_ipoib_gro *gro;
	struct rte_mbuf *queue[TRIAL_MAX_PACKETS];
	uint16_t queued;
	uint32_t added;
	uint32_t packets_out;
	uint32_t merged;
	uint32_t next_in_flow[TRIAL_MAX_FLOWS];
	char output[5 * TRIAL_MAX_PACKETS];
	size_t output_len;
	bool failed;
} trial;

int
trial_setup(void)
{
	pool = rte_pktmbuf_pool_create("gro_trial", POOL_SIZE, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE,
				       SOCKET_ID_ANY);
	return pool == NULL ? -1 : 0;
}

static void
unpoison(struct rte_mempool *mp __rte_unused, void *arg __rte_unused,
	 struct rte_mempool_memhdr *chunk __rte_unused, unsigned int index __rte_unused)
{
	ASAN_UNPOISON_MEMORY_REGION(chunk->addr, chunk->len);
}

/* Segments are built with their spare room poisoned, and EAL clears what is freed. */
void
trial_teardown(void)
{
	rte_mempool_mem_iter(pool, unpoison, NULL);
	rte_mempool_free(pool);
}

struct rte_mempool *
trial_pool(void)
{
	return pool;
}

struct rte_ipoib_gro *
trial_begin(const struct rte_ipoib_gro_conf *conf)
{
	memset(&trial, 0, sizeof(trial));
	trial.conf = *conf;
	trial.gro = rte_ipoib_gro_create(conf);
	RTE_VERIFY(trial.gro != NULL);
	return trial.gro;
}

static struct rte_mbuf *
add(const struct frame *frame, const struct segment *s, int flow, bool unreliable)
{
	struct rte_mbuf *head = frame_to_mbuf(frame, s, pool, trial.gro);
	uint8_t *bytes = malloc(frame->len + 1);

	RTE_VERIFY(trial.added < TRIAL_MAX_PACKETS && bytes != NULL);
	for (struct rte_mbuf *m = head; m != NULL; m = m->next)
		m->hash.usr = trial.added;
	inputs[trial.added++] = (struct input){
		.bytes = memcpy(bytes, frame->bytes, frame->len),
		.source = s->source,
		.route = s->route,
		.flow = flow,
		.unreliable = unreliable,
	};
	trial.queue[trial.queued++] = head;
	return head;
}

struct rte_mbuf *
trial_add(const struct segment *s, int flow)
{
	segment_to_frame(s, &built);
	return add(&built, s, flow, false);
}

void
trial_add_frame(const struct frame *frame, const struct segment *s)
{
	add(frame, s, TRIAL_NO_FLOW, true);
}

void
trial_share(struct rte_mbuf *m)
{
	rte_mbuf_refcnt_update(m, 1);
	inputs[trial.added - 1].shared = m;
}

static void
check_untouched(const struct rte_mbuf *m, const struct input *in)
{
	CHECK(memcmp((const uint8_t *)m, (const uint8_t *)&in->mbuf, sizeof(*m)) == 0,
	      "the mbuf of an unmerged packet changed");
	CHECK(memcmp(whole.bytes, in->bytes, whole.len) == 0, "an unmerged packet changed");
}

static void
check_same_origin(const struct input *a, const struct input *b)
{
	const uint64_t stripped = RTE_MBUF_F_RX_VLAN_STRIPPED | RTE_MBUF_F_RX_QINQ_STRIPPED;
	const struct rte_ipoib_gro_source *x = &a->source, *y = &b->source;

	CHECK(b->shared == NULL && !(b->mbuf.ol_flags & RTE_MBUF_F_RX_LRO),
	      "a shared or merged packet was merged");
	CHECK(a->mbuf.port == b->mbuf.port, "two ports were merged");
	CHECK(!((a->mbuf.ol_flags ^ b->mbuf.ol_flags) & stripped) &&
		      (!(a->mbuf.ol_flags & stripped) || a->mbuf.vlan_tci == b->mbuf.vlan_tci),
	      "two VLANs were merged");
	CHECK(trial.conf.link != RTE_IPOIB_GRO_LINK_UD ||
		      (x->qpn == y->qpn && x->partition == y->partition &&
		       x->has_grh == y->has_grh && (x->has_grh || x->lid == y->lid)),
	      "two sources were merged");
}

static void
copy_bytes(struct frame *to, const uint8_t *from, uint32_t offset, uint32_t len)
{
	memcpy(to->bytes + offset, from + offset, len);
}

/* Cuts segment i of n out of whole, as TSO does. */
static void
resegment(uint32_t mss, uint32_t i, uint32_t n, bool ipv6, uint8_t protocol, uint16_t id_step)
{
	uint32_t offset = i * mss, len = RTE_MIN(mss, whole.len - whole.payload - offset);
	uint8_t *ip = piece.bytes + whole.l3, *tcp = piece.bytes + whole.l4;

	piece.l3 = whole.l3;
	piece.l4 = whole.l4;
	piece.len = whole.payload + len;
	copy_bytes(&piece, whole.bytes, 0, whole.payload);
	memcpy(piece.bytes + whole.payload, whole.bytes + whole.payload + offset, len);
	if (!ipv6)
		put_be(ip + 4, 2, get_be(ip + 4, 2) + i * id_step);
	if (protocol == IPPROTO_TCP) {
		put_be(tcp + 4, 4, get_be(tcp + 4, 4) + offset);
		if (i > 0)
			tcp[13] &= ~RTE_TCP_CWR_FLAG;
		if (i < n - 1)
			tcp[13] &= ~(RTE_TCP_PSH_FLAG | RTE_TCP_FIN_FLAG);
	}
	frame_seal(&piece, ipv6, protocol);
}

static void
excuse_checksums(struct frame *frame, const uint8_t *actual, bool ipv6, uint8_t protocol)
{
	if (!ipv6)
		copy_bytes(frame, actual, whole.l3 + 10, 2);
	copy_bytes(frame, actual, whole.l4 + (protocol == IPPROTO_TCP ? 16 : 6), 2);
}

/* The link bytes that the library promises to ignore. */
static void
excuse_link(const struct input *in)
{
	if (trial.conf.link == RTE_IPOIB_GRO_LINK_NATIVE)
		copy_bytes(&piece, in->bytes, 0, 4);
	else if (trial.conf.link == RTE_IPOIB_GRO_LINK_UD && in->source.has_grh)
		copy_bytes(&piece, in->bytes, 4, 2);
	else if (trial.conf.link == RTE_IPOIB_GRO_LINK_UD)
		copy_bytes(&piece, in->bytes, 0, 40);
}

static void
check_segments(const struct rte_mbuf *m, const uint32_t *members, uint32_t n, bool ipv6,
	       uint8_t protocol)
{
	const uint8_t *ip = whole.bytes + whole.l3, *second = inputs[members[1]].bytes + whole.l3;
	bool fixed_id = !ipv6 && (get_be(ip + 6, 2) & RTE_IPV4_HDR_DF_FLAG) &&
			get_be(ip + 4, 2) == get_be(second + 4, 2);
	bool unreliable = false;

	for (uint32_t i = 0; i < n; i++) {
		const struct input *in = &inputs[members[i]];

		check_same_origin(&inputs[members[0]], in);
		resegment(m->tso_segsz, i, n, ipv6, protocol, !fixed_id);
		CHECK(piece.len == in->mbuf.pkt_len, "packet %u has another length", members[i]);
		excuse_link(in);
		if (in->unreliable)
			excuse_checksums(&piece, in->bytes, ipv6, protocol);
		unreliable |= in->unreliable && (in->mbuf.ol_flags & VOUCHED);
		CHECK(memcmp(piece.bytes, in->bytes, piece.len) == 0,
		      "segmenting does not give back packet %u", members[i]);
	}
	piece.len = whole.len;
	copy_bytes(&piece, whole.bytes, 0, whole.len);
	frame_seal(&piece, ipv6, protocol);
	if (unreliable)
		excuse_checksums(&piece, whole.bytes, ipv6, protocol);
	CHECK(memcmp(piece.bytes, whole.bytes, whole.len) == 0, "wrong length or checksum");
}

static void
check_merged(const struct rte_mbuf *m, const uint32_t *members, uint32_t n)
{
	uint8_t protocol = m->l4_len == 8 ? IPPROTO_UDP : IPPROTO_TCP;
	bool ipv6 = whole.bytes[m->l2_len] >> 4 == 6;
	enum route route = inputs[members[0]].route;

	whole.l3 = m->l2_len;
	whole.l4 = whole.l3 + m->l3_len;
	whole.payload = whole.l4 + m->l4_len;
	piece.src = whole.l3 + (route == ROUTE_HOME_ADDRESS ? 48 : 8);
	piece.dst = whole.l3 + (route == ROUTE_SEGMENTS ? 48 : 24);
	CHECK((m->ol_flags & RTE_MBUF_F_RX_LRO) &&
		      (m->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK) == RTE_MBUF_F_RX_L4_CKSUM_GOOD &&
		      (ipv6 ||
		       (m->ol_flags & RTE_MBUF_F_RX_IP_CKSUM_MASK) == RTE_MBUF_F_RX_IP_CKSUM_GOOD),
	      "a merged packet is not marked");
	CHECK(whole.len > whole.payload + (n - 1) * m->tso_segsz &&
		      whole.len <= whole.payload + n * m->tso_segsz,
	      "tso_segsz is wrong");
	CHECK(whole.len - whole.l3 - (ipv6 ? 40 : 0) <= UINT16_MAX, "too long for IP");
	CHECK(trial.conf.max_pkt_len == 0 || whole.len <= trial.conf.max_pkt_len, "too long");
	CHECK(trial.conf.max_segs == 0 || m->nb_segs <= trial.conf.max_segs, "too many mbufs");
	CHECK(protocol == IPPROTO_TCP || (trial.conf.flags & RTE_IPOIB_GRO_F_UDP),
	      "UDP was merged");
	check_segments(m, members, n, ipv6, protocol);
}

static void
check_order(uint32_t number)
{
	struct input *in = &inputs[number];

	CHECK(!in->out, "packet %u came out twice", number);
	in->out = true;
	if (in->flow == TRIAL_NO_FLOW)
		return;
	CHECK(number >= trial.next_in_flow[in->flow], "packet %u was overtaken", number);
	trial.next_in_flow[in->flow] = number + 1;
}

static void
describe(const uint32_t *members, uint32_t n)
{
	for (uint32_t i = 0; i < n; i++) {
		bool follows = i > 0 && members[i] == members[i - 1] + 1;
		const char *separator = i == 0 ? " " : follows ? "-" : ",";

		if (follows && i + 1 < n && members[i + 1] == members[i] + 1)
			continue;
		trial.output_len += sprintf(trial.output + trial.output_len, "%s%u",
					    trial.output_len == 0 ? "" : separator, members[i]);
	}
}

static void
check_packet(const struct rte_mbuf *m)
{
	uint32_t members[TRIAL_MAX_PACKETS] = {m->hash.usr}, n = 1, mbufs = 0;

	whole.len = 0;
	for (const struct rte_mbuf *seg = m; seg != NULL; seg = seg->next, mbufs++) {
		CHECK(whole.len + seg->data_len <= FRAME_MAX, "the chain is too long");
		memcpy(whole.bytes + whole.len, rte_pktmbuf_mtod(seg, void *), seg->data_len);
		whole.len += seg->data_len;
		if (seg->hash.usr != members[n - 1]) {
			CHECK(seg->hash.usr > members[n - 1], "a packet was prepended");
			members[n++] = seg->hash.usr;
		}
	}
	describe(members, n);
	CHECK(whole.len == m->pkt_len && mbufs == m->nb_segs, "pkt_len or nb_segs is wrong");
	for (uint32_t i = 0; i < n; i++)
		check_order(members[i]);
	trial.merged += n > 1;
	if (n == 1)
		check_untouched(m, &inputs[members[0]]);
	else
		check_merged(m, members, n);
}

static void
check_counters(void)
{
	struct rte_ipoib_gro_stats stats;

	rte_ipoib_gro_stats_get(trial.gro, &stats);
	CHECK(stats.packets_in == trial.added - trial.queued &&
		      stats.packets_out == trial.packets_out && stats.merged == trial.merged,
	      "the packet counters are wrong");
	CHECK(trial.queued > 0 || stats.held_mbufs == rte_mempool_in_use_count(pool),
	      "%u mbufs are held, but %u are in use", stats.held_mbufs,
	      rte_mempool_in_use_count(pool));
	CHECK(stats.held_flows <= (trial.conf.max_flows ?: RTE_IPOIB_GRO_DEFAULT_FLOWS) &&
		      stats.held_mbufs <= (trial.conf.max_mbufs ?: RTE_IPOIB_GRO_DEFAULT_MBUFS),
	      "too much is held");
}

static void
receive(struct rte_mbuf **out, uint32_t n, uint32_t max)
{
	CHECK(n <= max, "%u packets came out where %u fit", n, max);
	for (uint32_t i = 0; i < n; i++) {
		struct rte_mbuf *shared = inputs[out[i]->hash.usr].shared;

		check_packet(out[i]);
		if (shared != NULL)
			rte_mbuf_refcnt_update(shared, -1);
		rte_pktmbuf_free(out[i]);
	}
	trial.packets_out += n;
	check_counters();
}

static uint16_t
dequeue(void)
{
	uint16_t n = trial.queued;

	for (uint16_t i = 0; i < n; i++)
		memcpy(&inputs[trial.queue[i]->hash.usr].mbuf, trial.queue[i],
		       sizeof(struct rte_mbuf));
	trial.queued = 0;
	return n;
}

static void
check_positions(uint16_t n)
{
	for (uint16_t i = 1; i < n; i++)
		CHECK(trial.queue[i - 1]->hash.usr < trial.queue[i]->hash.usr,
		      "a packet is not where its first segment was");
}

void
trial_burst(void)
{
	uint16_t n = dequeue(), left = rte_ipoib_gro_burst(trial.gro, trial.queue, n);

	check_positions(left);
	receive(trial.queue, left, n);
}

void
trial_push(uint64_t now)
{
	struct rte_mbuf *out[3 * TRIAL_MAX_PACKETS];
	uint16_t n = dequeue();

	receive(out, rte_ipoib_gro_push(trial.gro, trial.queue, n, out, now), 2 * n);
}

void
trial_expire(uint32_t max, uint64_t now)
{
	struct rte_mbuf *out[TRIAL_MAX_PACKETS];

	receive(out, rte_ipoib_gro_expire(trial.gro, out, max, now), max);
}

void
trial_flush(uint32_t max)
{
	struct rte_mbuf *out[TRIAL_MAX_PACKETS];

	receive(out, rte_ipoib_gro_flush(trial.gro, out, max), max);
}

const char *
trial_output(void)
{
	return trial.output;
}

static void
check_nothing_is_lost(void)
{
	for (uint32_t i = 0; i < trial.added; i++)
		CHECK(inputs[i].out, "packet %u was lost", i);
	CHECK(rte_mempool_full(pool), "mbufs leaked");
}

int
trial_end(struct rte_ipoib_gro_stats *stats)
{
	trial_flush(TRIAL_MAX_PACKETS);
	check_nothing_is_lost();
	if (stats != NULL)
		rte_ipoib_gro_stats_get(trial.gro, stats);
	rte_ipoib_gro_free(trial.gro);
	for (uint32_t i = 0; i < trial.added; i++)
		free(inputs[i].bytes);
	return trial.failed ? -1 : 0;
}
