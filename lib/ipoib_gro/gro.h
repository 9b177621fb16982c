/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The context, its flow table, and the beginning and end of a run, which the general path
 * (gro_parse.c, gro_merge.c) and the fast path (gro_fast.h) share. The context's thread.
 */

#ifndef IPOIB_GRO_H
#define IPOIB_GRO_H

#include <stdbool.h>

#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_mbuf.h>
#include <rte_mbuf_dyn.h>
#include <rte_tcp.h>
#include <rte_udp.h>

#include "rte_ipoib_cksum.h"
#include "rte_ipoib_gro.h"

/* Offsets in a native frame or a UD buffer. */
#define GRH_FLAGS 4 /* native only; a real GRH has its payload length here */
#define GRH_QPN 5   /* native only */
#define GRH_NEXT_HEADER 6
#define GRH_SGID 8
#define GRH_LEN 40
#define IPOIB_LINK_LEN 44

#define IPV4_LEN sizeof(struct rte_ipv4_hdr)
#define IPV6_LEN sizeof(struct rte_ipv6_hdr)
#define TCP_LEN sizeof(struct rte_tcp_hdr)
#define UDP_LEN sizeof(struct rte_udp_hdr)
#define IPV4_AT(field) offsetof(struct rte_ipv4_hdr, field)
#define IPV6_AT(field) offsetof(struct rte_ipv6_hdr, field)
#define TCP_AT(field) offsetof(struct rte_tcp_hdr, field)
#define UDP_AT(field) offsetof(struct rte_udp_hdr, field)

#define GRO_MAX_HEADERS 256
/* Flows in one bucket, and so the cost of the worst lookup. */
#define GRO_BUCKET_DEPTH 8
/* Linux's limit, which receivers of trains expect. */
#define GRO_MAX_UDP_SEGMENTS 64
/* The longest TCP header of the fast path: room for timestamps. */
#define GRO_FAST_TCP_LEN 32

#define GRO_VLAN_FLAGS (RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_VLAN_STRIPPED)
#define GRO_QINQ_FLAGS (RTE_MBUF_F_RX_QINQ | RTE_MBUF_F_RX_QINQ_STRIPPED)
/* The flags that bear on merging. */
#define GRO_MBUF_FLAGS                                                                             \
	(RTE_MBUF_F_RX_IP_CKSUM_MASK | RTE_MBUF_F_RX_L4_CKSUM_MASK | RTE_MBUF_F_RX_LRO |           \
	 GRO_VLAN_FLAGS | GRO_QINQ_FLAGS | RTE_MBUF_F_INDIRECT | RTE_MBUF_F_EXTERNAL)

/* Where a packet's headers lie. */
struct gro_layout {
	uint8_t l2_len;
	uint8_t l3_len;
	uint8_t l4_len;
	bool udp;
};

struct gro_totals {
	uint64_t sum; /* checksum of the payloads after the first, which is minus their sum */
	uint32_t len;
	uint32_t mbufs;
};

/* A link of the ring of open runs. Unlike a TAILQ, it has no ends to test for. */
struct gro_age {
	struct gro_age *younger;
	struct gro_age *older;
};

/* Runs that are common enough to be closed by code of their own: TCP with timestamps. */
enum gro_kind {
	GRO_KIND_ANY,
	GRO_KIND_USUAL_IPV4,
	GRO_KIND_USUAL_IPV6,
};

/*
 * An open run. Every segment so far carries mss bytes. The fast path leaves most of the totals to
 * gro_totals(), which can tell its segments by how far next_seq has moved.
 */
struct gro_flow {
	struct gro_age age;
	uint64_t hash;
	struct gro_flow *next; /* in the bucket, or in the free list */
	uint8_t *hdr;	       /* the first segment's headers, unchanged until the run ends */
	struct rte_mbuf *head;
	struct rte_mbuf *tail;
	uint32_t next_seq;
	uint32_t fast_end; /* the fast path takes segments that begin before this */
	struct gro_totals totals;
	uint32_t totals_seq; /* the totals reach this far */
	uint32_t mss;
	struct gro_layout layout;
	uint16_t headers_len;
	uint16_t id_step;
	uint16_t next_id;
	uint8_t kind;	 /* enum gro_kind */
	uint64_t source; /* see gro_source() */
	uint64_t opened;
} __rte_cache_aligned;

struct rte_ipoib_gro {
	uint64_t hash_key[5];
	uint64_t bucket_mask;
	struct gro_flow *free;
	struct gro_age runs; /* younger is the oldest, older the youngest */
	int64_t mbuf_room;   /* max_mbufs less those held */
	uint32_t held_flows;

	/* The call in progress. */
	struct rte_mbuf **out;
	uint64_t now;
	bool in_place; /* a run goes to out when it opens, not when it ends */

	bool avx2;
	int source_offset;
	/* For IPv4 and IPv6: gro_max_len() without tags, or 0 if max_segs allows no merging. */
	uint32_t fast_max_len[2];
	struct rte_ipoib_gro_conf conf; /* with the defaults filled in */

	uint64_t packets_in;
	uint64_t merged;
	uint64_t reasons[RTE_IPOIB_GRO_REASONS];

	struct gro_flow *flows;
	uint8_t (*spill)[GRO_MAX_HEADERS]; /* for each flow, a copy of headers that span mbufs */
	struct gro_flow *buckets[];
};

#define GRO_MERGEABLE RTE_IPOIB_GRO_REASONS

/* What the parser found. Only if verdict is GRO_MERGEABLE are the fields after it valid. */
struct gro_packet {
	struct rte_mbuf *m;
	bool has_flow;
	uint64_t hash;
	enum rte_ipoib_gro_reason verdict;
	struct gro_layout layout;
	const uint8_t *hdr; /* the headers in one piece: the mbuf's, or copy */
	uint64_t source;
	uint32_t payload_len;
	uint8_t tcp_flags;
	struct rte_mbuf *tail;
	uint8_t copy[GRO_MAX_HEADERS];
};

void ipoib_gro_parse(const struct rte_ipoib_gro *gro, struct rte_mbuf *m, struct gro_packet *p);

/* The general path: deals with any one packet. */
void ipoib_gro_merge(struct rte_ipoib_gro *gro, struct rte_mbuf *m);

/*
 * The fast path: takes packets until one does not suit it, and returns how many. The caller
 * charges mbuf_room with one for each.
 */
uint32_t ipoib_gro_fast_portable(struct rte_ipoib_gro *gro, struct rte_mbuf *const *pkts,
				 uint32_t n);
uint32_t ipoib_gro_fast_avx2(struct rte_ipoib_gro *gro, struct rte_mbuf *const *pkts, uint32_t n);

/* Ends a run of any kind and returns its packet. */
struct rte_mbuf *ipoib_gro_close(struct rte_ipoib_gro *gro, struct gro_flow *f);

/* IPv4 with options never gets as far as a layout. */
static inline bool
gro_is_ipv6(struct gro_layout layout)
{
	return layout.l3_len != IPV4_LEN;
}

static inline uint32_t
gro_headers_len(struct gro_layout layout)
{
	return layout.l2_len + layout.l3_len + layout.l4_len;
}

static inline uint16_t
load16(const void *p)
{
	uint16_t v;

	memcpy(&v, p, sizeof(v));
	return v;
}

static inline uint32_t
load32(const void *p)
{
	uint32_t v;

	memcpy(&v, p, sizeof(v));
	return v;
}

static inline uint64_t
load64(const void *p)
{
	uint64_t v;

	memcpy(&v, p, sizeof(v));
	return v;
}

static inline void
store16(void *p, uint16_t v)
{
	memcpy(p, &v, sizeof(v));
}

static inline uint16_t
load_be16(const void *p)
{
	return rte_be_to_cpu_16(load16(p));
}

static inline uint32_t
load_be32(const void *p)
{
	return rte_be_to_cpu_32(load32(p));
}

/* What the caller said of a UD packet's source, as one word. Other links have 0. */
static __rte_always_inline uint64_t
gro_source_word(const struct rte_ipoib_gro *gro, enum rte_ipoib_gro_link link,
		const struct rte_mbuf *m)
{
	RTE_BUILD_BUG_ON(sizeof(struct rte_ipoib_gro_source) != sizeof(uint64_t));
	if (link != RTE_IPOIB_GRO_LINK_UD)
		return 0;
	return load64(RTE_MBUF_DYNFIELD(m, gro->source_offset, const void *));
}

static __rte_always_inline bool
gro_has_grh(uint64_t word)
{
	static const struct rte_ipoib_gro_source mask = {.has_grh = 1};

	return word & load64(&mask);
}

/* The part of that word which names the sender. Behind a GRH the LID may be any router's. */
static __rte_always_inline uint64_t
gro_source(uint64_t word, bool has_grh)
{
	static const struct rte_ipoib_gro_source masks[] = {
		[false] = {.qpn = 0xffffff, .lid = UINT16_MAX, .partition = UINT16_MAX},
		[true] = {.qpn = 0xffffff, .has_grh = 1, .partition = UINT16_MAX},
	};

	return word & load64(&masks[has_grh]);
}

static inline uint64_t
gro_mix(uint64_t a, uint64_t b)
{
#if defined(RTE_ARCH_X86_64)
	/* Given a 128-bit type, gcc moves the halves from register to register. */
	uint64_t high;

	__asm__("mulq %2" : "+a"(a), "=d"(high) : "r"(b) : "cc");
	return a ^ high;
#elif defined(__SIZEOF_INT128__)
	__uint128_t product = (__uint128_t)a * b;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
#else
	return a * b ^ rte_bswap64(rte_bswap64(a) * rte_bswap64(b));
#endif
}

/*
 * A flow's name: a keyed hash of its sender, addresses, ports and scope (input port, VLANs and
 * protocol). It only finds the run. Headers are compared in full before a merge, so two flows
 * with one hash would end each other's runs and no more.
 */
static __rte_always_inline uint64_t
gro_hash(const struct rte_ipoib_gro *gro, enum rte_ipoib_gro_link link, bool ipv6, bool has_grh,
	 const uint8_t *l2, const uint8_t *l3, uint32_t ports, uint64_t source, uint64_t scope)
{
	const uint64_t *key = gro->hash_key;
	uint64_t addresses, subnet = 0, node = 0, endpoint = ports;

	if (link == RTE_IPOIB_GRO_LINK_ETHER) {
		node = load64(l2 + RTE_ETHER_ADDR_LEN);
	} else if (link == RTE_IPOIB_GRO_LINK_NATIVE || has_grh) {
		subnet = load64(l2 + GRH_SGID);
		node = load64(l2 + GRH_SGID + 8);
	}
	if (link == RTE_IPOIB_GRO_LINK_NATIVE) {
		endpoint |= (uint64_t)load32(l2 + GRH_QPN) << 32;
	} else if (link == RTE_IPOIB_GRO_LINK_UD) {
		endpoint = source;
		scope = scope << 32 | ports;
	}
	if (ipv6) {
		const uint8_t *a = l3 + IPV6_AT(src_addr);

		addresses = gro_mix(load64(a) ^ key[3], load64(a + 8) ^ key[4]);
		addresses = gro_mix(addresses ^ load64(a + 16), load64(a + 24) ^ key[3]);
	} else {
		addresses = load64(l3 + IPV4_AT(src_addr));
	}
	return gro_mix(addresses + endpoint * key[0], (node + scope * key[1]) ^ key[2]) ^ subnet;
}

/*
 * Finds the run with this hash. If there is none, *end is the end of its bucket, or NULL if the
 * bucket is full.
 */
static __rte_always_inline struct gro_flow *
gro_lookup(struct rte_ipoib_gro *gro, uint64_t hash, struct gro_flow ***end)
{
	struct gro_flow **link = &gro->buckets[hash & gro->bucket_mask];
	unsigned int depth = 0;

	*end = NULL;
	for (; *link != NULL; link = &(*link)->next) {
		if (likely((*link)->hash == hash))
			return *link;
		if (unlikely(++depth == GRO_BUCKET_DEPTH))
			return NULL;
	}
	*end = link;
	return NULL;
}

static inline struct gro_flow *
gro_oldest(const struct rte_ipoib_gro *gro)
{
	return container_of(gro->runs.younger, struct gro_flow, age);
}

static __rte_always_inline uint32_t
gro_link_len(enum rte_ipoib_gro_link link)
{
	if (link == RTE_IPOIB_GRO_LINK_IP)
		return 0;
	return link == RTE_IPOIB_GRO_LINK_ETHER ? RTE_ETHER_HDR_LEN : IPOIB_LINK_LEN;
}

/* The largest pkt_len that a run may reach. */
static __rte_always_inline uint32_t
gro_max_len(const struct rte_ipoib_gro *gro, struct gro_layout layout)
{
	uint32_t by_ip = layout.l2_len + (gro_is_ipv6(layout) ? IPV6_LEN : 0) + UINT16_MAX;

	return RTE_MIN(by_ip, gro->conf.max_pkt_len);
}

/* Whether an mbuf is alone in its packet, ours to change, and vouches for its checksums. */
static __rte_always_inline bool
gro_mbuf_is_plain(const struct rte_mbuf *m, bool ipv6)
{
	const uint64_t examined = GRO_MBUF_FLAGS & ~(ipv6 ? RTE_MBUF_F_RX_IP_CKSUM_MASK : 0);
	const uint64_t good = RTE_MBUF_F_RX_L4_CKSUM_GOOD | RTE_MBUF_F_RX_IP_CKSUM_GOOD;
	const uint8_t *refcnt_and_nb_segs = (const uint8_t *)m + offsetof(struct rte_mbuf, refcnt);

	RTE_BUILD_BUG_ON(offsetof(struct rte_mbuf, nb_segs) !=
			 offsetof(struct rte_mbuf, refcnt) + 2);
	return likely((m->ol_flags & examined) == (good & examined)) &&
	       likely(load32(refcnt_and_nb_segs) == 0x00010001);
}

/*
 * Opens a run at the end of a bucket. There must be a free flow. The caller charges mbuf_room and
 * calls gro_allow_fast_joins() and gro_keep_place().
 */
static __rte_always_inline struct gro_flow *
gro_open(struct rte_ipoib_gro *gro, struct gro_flow **end, uint64_t hash, struct rte_mbuf *m,
	 uint8_t *hdr, struct gro_layout layout, enum gro_kind kind, uint32_t len, uint32_t mbufs)
{
	struct gro_flow *f = gro->free;
	struct gro_age *youngest = gro->runs.older;
	const uint8_t *l3 = hdr + layout.l2_len;
	uint32_t mss = len - gro_headers_len(layout);

	gro->free = f->next;
	*end = f;
	f->next = NULL;
	f->age = (struct gro_age){.younger = &gro->runs, .older = youngest};
	youngest->younger = &f->age;
	gro->runs.older = &f->age;
	gro->held_flows++;

	f->hash = hash;
	f->hdr = hdr;
	f->head = m;
	f->tail = m;
	f->next_seq = layout.udp ? 0 : load_be32(l3 + layout.l3_len + TCP_AT(sent_seq)) + mss;
	if (!gro_is_ipv6(layout))
		f->next_id = load_be16(l3 + IPV4_AT(packet_id)) + 1;
	f->mss = mss;
	f->layout = layout;
	f->headers_len = gro_headers_len(layout);
	f->kind = kind;
	f->id_step = 1;
	f->totals.sum = 0;
	f->totals.len = len;
	f->totals.mbufs = mbufs;
	f->opened = gro->now;
	return f;
}

static __rte_always_inline void
gro_keep_place(struct rte_ipoib_gro *gro, struct rte_mbuf *head)
{
	if (gro->in_place)
		*gro->out++ = head;
}

/* Lets the fast path add whole segments within this many bytes. The totals must be up to date. */
static __rte_always_inline void
gro_allow_fast_joins(struct gro_flow *f, uint32_t bytes)
{
	f->totals_seq = f->next_seq;
	f->fast_end = f->next_seq + bytes - f->mss + 1;
}

/* For a packet without extension headers. */
static __rte_always_inline uint64_t
gro_pseudo_sum(const uint8_t *l3, struct gro_layout layout, uint32_t payload_len)
{
	uint8_t proto = layout.udp ? IPPROTO_UDP : IPPROTO_TCP;
	uint32_t len = layout.l4_len + payload_len;

	if (gro_is_ipv6(layout))
		return rte_ipoib_cksum_pseudo_ipv6(l3 + IPV6_AT(src_addr), l3 + IPV6_AT(dst_addr),
						   proto, len);
	return rte_ipoib_cksum_pseudo_ipv4(l3 + IPV4_AT(src_addr), l3 + IPV4_AT(dst_addr), proto,
					   len);
}

/*
 * A run's totals with its fast joins. A valid segment sums to zero, so the sum of its headers is
 * the checksum of its payload. The headers of fast joins differ from the first only in sequence
 * number and checksum, which the fast path has summed. This adds the rest, once for all of them.
 */
static __rte_always_inline struct gro_totals
gro_totals(const struct gro_flow *f, struct gro_layout layout)
{
	const uint8_t *l3 = f->hdr + layout.l2_len, *tcp = l3 + layout.l3_len;
	uint32_t bytes = f->next_seq - f->totals_seq, joins;
	uint64_t same;

	if (bytes == 0)
		return f->totals;
	joins = bytes / f->mss;
	same = (uint64_t)load32(tcp) + load16(tcp + TCP_AT(tcp_urp));
	same += (uint64_t)load32(tcp + TCP_AT(recv_ack)) + load32(tcp + TCP_AT(data_off));
	for (unsigned int i = TCP_LEN; i < layout.l4_len; i += 4)
		same += load32(tcp + i);
	same += gro_pseudo_sum(l3, layout, f->mss);

	return (struct gro_totals){
		.sum = f->totals.sum + (uint64_t)joins * same,
		.len = f->totals.len + bytes,
		.mbufs = f->totals.mbufs + joins,
	};
}

static inline void
store_be16(void *p, uint16_t v)
{
	store16(p, rte_cpu_to_be_16(v));
}

/* Makes the first segment's headers and mbuf describe the whole run. */
static __rte_always_inline void
gro_finish(const struct gro_flow *f, struct rte_mbuf *m, struct gro_layout layout,
	   struct gro_totals totals)
{
	uint8_t *l3 = f->hdr + layout.l2_len, *l4 = l3 + layout.l3_len;
	uint8_t *field = l4 + (layout.udp ? UDP_AT(dgram_cksum) : TCP_AT(cksum));
	uint32_t ip_len = totals.len - layout.l2_len;
	/*
	 * A checksum falls as a length grows. Folding gives 1 to 0xffff, but TCP and IP want 0 to
	 * 0xfffe (RFC 1624), so this is one too large, and the result is lowered again.
	 */
	uint32_t fall = (UINT16_MAX - (totals.len - m->pkt_len)) * RTE_BE16(1) + 1;
	uint64_t sum = totals.sum + load16(field) + fall;

	if (gro_is_ipv6(layout)) {
		store_be16(l3 + IPV6_AT(payload_len), ip_len - IPV6_LEN);
		m->ol_flags |= RTE_MBUF_F_RX_LRO | RTE_MBUF_F_RX_L4_CKSUM_GOOD;
	} else {
		uint8_t *checksum = l3 + IPV4_AT(hdr_checksum);

		store_be16(l3 + IPV4_AT(total_length), ip_len);
		store16(checksum, rte_ipoib_cksum_fold(load16(checksum) + fall) - 1);
		m->ol_flags |= RTE_MBUF_F_RX_LRO | RTE_MBUF_F_RX_L4_CKSUM_GOOD |
			       RTE_MBUF_F_RX_IP_CKSUM_GOOD;
	}
	if (layout.udp) {
		/* UDP sums its length twice, and keeps zero for no checksum. */
		store_be16(l4 + UDP_AT(dgram_len), ip_len - layout.l3_len);
		store16(field, rte_ipoib_cksum_fold(sum + fall - 2));
	} else {
		store16(field, rte_ipoib_cksum_fold(sum) - 1);
	}
	m->pkt_len = totals.len;
	m->nb_segs = totals.mbufs;
	m->tx_offload =
		rte_mbuf_tx_offload(layout.l2_len, layout.l3_len, layout.l4_len, f->mss, 0, 0, 0);
}

/*
 * Ends a run whose headers are in one mbuf. The layout is the run's, perhaps as constants. A run
 * known to be the oldest needs no search, since buckets too are in the order of opening.
 */
static __rte_always_inline struct rte_mbuf *
gro_close(struct rte_ipoib_gro *gro, struct gro_flow *f, struct gro_layout layout, bool oldest)
{
	struct gro_totals totals = gro_totals(f, layout);
	struct rte_mbuf *m = f->head;
	struct gro_flow **link;
	struct gro_age age;

	if (totals.len != m->pkt_len) {
		gro_finish(f, m, layout, totals);
		gro->merged++;
	}
	gro->mbuf_room += totals.mbufs;
	gro->held_flows--;

	link = &gro->buckets[f->hash & gro->bucket_mask];
	while (!oldest && unlikely(*link != f))
		link = &(*link)->next;
	*link = f->next;
	age = (struct gro_age){f->age.younger, oldest ? &gro->runs : f->age.older};
	age.older->younger = age.younger;
	age.younger->older = age.older;
	f->next = gro->free;
	gro->free = f;
	return m;
}

#endif /* IPOIB_GRO_H */
