/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The context, its flow table, and the beginning and end of a run, which the general path
 * (gro_parse.c, gro_merge.c) and the fast path (gro_fast.h) share. The context's thread.
 */

#ifndef IPOIB_GRO_H
#define IPOIB_GRO_H

#include <endian.h>
#include <stdalign.h>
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
#define GRH_DGID 24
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
/* The flags, other than verdicts on checksums, that keep a packet from the fast path. */
#define GRO_UNUSUAL_FLAGS                                                                          \
	(RTE_MBUF_F_RX_LRO | GRO_VLAN_FLAGS | GRO_QINQ_FLAGS | RTE_MBUF_F_INDIRECT |               \
	 RTE_MBUF_F_EXTERNAL)

/* Where a packet's headers lie. */
struct gro_layout {
	uint8_t l2_len;
	uint8_t l3_len;
	uint8_t l4_len;
	bool udp;
	bool spilled; /* the headers span mbufs, and are read from a copy */
};

/* What has joined a run's first segment. */
struct gro_totals {
	uint64_t sum; /* checksum of the payloads, which is minus their sum */
	uint32_t len;
	uint32_t mbufs;
};

/* A link of the ring of open runs. Unlike a TAILQ, it has no ends to test for. */
struct gro_age {
	struct gro_age *younger;
	struct gro_age *older;
};

/*
 * An open run. Every segment so far carries mss bytes. The fast path leaves most of the totals to
 * gro_totals(), which can tell its segments by how far next_seq has moved.
 */
struct __rte_cache_aligned gro_flow {
	struct gro_age age;
	uint64_t hash;
	struct gro_flow *next; /* in the bucket, or in the free list */
	uint8_t *l3; /* in the first segment's headers, which stay unchanged until the run ends */
	struct rte_mbuf *head;
	struct rte_mbuf *tail;
	struct gro_totals totals;
	uint32_t next_seq;
	uint32_t totals_seq; /* the totals reach this far */
	uint32_t fast_end;   /* the fast path takes segments that begin before this */
	uint32_t mss;
	struct gro_layout layout;
	uint16_t headers_len;
	uint16_t next_id;
	uint16_t id_step;
	/* Only for the links UD and IP: see gro_source(). */
	struct rte_ipoib_gro_source source;
	struct rte_ipoib_gro_source source_mask;
	uint64_t opened;
};

/* One block of EAL's memory that points only to mbufs and into itself: any process may use it. */
struct rte_ipoib_gro {
	uint64_t hash_key[4];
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
	size_t link_len; /* without VLAN tags */
	size_t source_offset;
	struct rte_ipoib_gro_source source_masks[2]; /* by has_grh; see gro_source() */
	/* For IPv4 and IPv6: gro_max_len() without tags, or 0 to turn the fast path off. */
	uint32_t fast_max_len[2];
	struct rte_ipoib_gro_conf conf; /* with the defaults filled in */

	/* By its length in words, the bytes of a TCP header that are equal in all segments. */
	alignas(GRO_FAST_TCP_LEN) uint8_t tcp_masks[GRO_FAST_TCP_LEN / 4 + 1][GRO_FAST_TCP_LEN];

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
	const uint8_t *hdr; /* the headers in one piece: the mbuf's, or copy */
	enum rte_ipoib_gro_reason verdict;
	struct gro_layout layout;
	uint32_t payload_len;
	uint64_t pseudo_sum;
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

/* Ends any run and returns its packet. */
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

static inline uint8_t *
gro_headers(const struct gro_flow *f)
{
	return f->l3 - f->layout.l2_len;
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

/* DPDK's byte swaps are assembly, which the compiler cannot combine with a load. */
static inline uint16_t
load_be16(const void *p)
{
	return be16toh(load16(p));
}

static inline uint32_t
load_be32(const void *p)
{
	return be32toh(load32(p));
}

/*
 * What the caller said of a UD packet's source. A mask picks what names the sender. On other links
 * the source means nothing, and the mask is 0.
 */
static __rte_always_inline const struct rte_ipoib_gro_source *
gro_source(const struct rte_ipoib_gro *gro, const struct rte_mbuf *m)
{
	return RTE_MBUF_DYNFIELD(m, gro->source_offset, const struct rte_ipoib_gro_source *);
}

static __rte_always_inline void
gro_set_source(const struct rte_ipoib_gro *gro, struct gro_flow *f, const struct rte_mbuf *m)
{
	f->source = *gro_source(gro, m);
	f->source_mask = gro->source_masks[f->source.has_grh];
}

static __rte_always_inline bool
gro_same_source(const struct rte_ipoib_gro *gro, const struct gro_flow *f, const struct rte_mbuf *m)
{
	RTE_BUILD_BUG_ON(sizeof(f->source) != sizeof(uint64_t));
	return ((load64(gro_source(gro, m)) ^ load64(&f->source)) & load64(&f->source_mask)) == 0;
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
 * A keyed hash of a flow's addresses, ports and scope (VLANs and protocol). Flows that differ only
 * in their sender or input port are rare, and share it. Headers are compared in full before a
 * merge, so other flows with one hash would end each other's runs and no more.
 */
static __rte_always_inline uint64_t
gro_hash(const struct rte_ipoib_gro *gro, bool ipv6, const uint8_t *l3, uint32_t ports,
	 uint32_t scope)
{
	const uint64_t *key = gro->hash_key;
	uint64_t addresses;

	if (ipv6) {
		const uint8_t *a = l3 + IPV6_AT(src_addr);

		addresses = gro_mix(load64(a) ^ key[2], load64(a + 8) ^ key[3]);
		addresses = gro_mix(addresses ^ load64(a + 16), load64(a + 24) ^ key[2]);
	} else {
		addresses = load64(l3 + IPV4_AT(src_addr));
	}
	return gro_mix(addresses ^ key[0], ((uint64_t)scope << 32 | ports) ^ key[1]);
}

static __rte_always_inline struct gro_flow **
gro_bucket(struct rte_ipoib_gro *gro, uint64_t hash)
{
	return &gro->buckets[hash & gro->bucket_mask];
}

static inline struct gro_flow *
gro_oldest(const struct rte_ipoib_gro *gro)
{
	return container_of(gro->runs.younger, struct gro_flow, age);
}

/* The largest pkt_len that a run may reach. */
static __rte_always_inline uint32_t
gro_max_len(const struct rte_ipoib_gro *gro, struct gro_layout layout)
{
	uint32_t by_ip = layout.l2_len + (gro_is_ipv6(layout) ? IPV6_LEN : 0) + UINT16_MAX;

	return RTE_MIN(by_ip, gro->conf.max_pkt_len);
}

/* Whether an mbuf is the only one of its packet, and has one owner. */
static __rte_always_inline bool
gro_mbuf_is_sole(const struct rte_mbuf *m)
{
	const uint8_t *refcnt_and_nb_segs = (const uint8_t *)m + offsetof(struct rte_mbuf, refcnt);

	RTE_BUILD_BUG_ON(offsetof(struct rte_mbuf, nb_segs) !=
			 offsetof(struct rte_mbuf, refcnt) + 2);
	return load32(refcnt_and_nb_segs) == 0x00010001;
}

/* Whether an mbuf has every byte that the fast path may compare, and payload after them. */
static __rte_always_inline bool
gro_is_long_enough(const struct rte_mbuf *m, uint32_t l2_len)
{
	return m->data_len > l2_len + IPV6_LEN + GRO_FAST_TCP_LEN;
}

/* Takes the mbuf's word, if it has one. The header has no options. */
static __rte_always_inline bool
gro_ipv4_checksum_is_good(const struct rte_mbuf *m, const uint8_t *ip)
{
	uint64_t claim = m->ol_flags & RTE_MBUF_F_RX_IP_CKSUM_MASK;

	if (claim != RTE_MBUF_F_RX_IP_CKSUM_UNKNOWN)
		return claim == RTE_MBUF_F_RX_IP_CKSUM_GOOD;
	return rte_ipoib_cksum_fold(rte_ipoib_cksum_ipv4_hdr(ip)) == UINT16_MAX;
}

/*
 * Opens a run at the end of a bucket. There must be a free flow. The caller marks UDP or spilled
 * headers in the layout, charges mbuf_room, and calls gro_allow_fast_joins() and gro_keep_place().
 */
static __rte_always_inline struct gro_flow *
gro_open(struct rte_ipoib_gro *gro, struct gro_flow **end, uint64_t hash, struct rte_mbuf *m,
	 uint8_t *l3, uint32_t l2_len, uint32_t l3_len, uint32_t l4_len, uint32_t len)
{
	const uint32_t headers_len = l2_len + l3_len + l4_len;
	struct gro_flow *f = gro->free;
	struct gro_age *youngest = gro->runs.older;

	gro->free = f->next;
	*end = f;
	f->next = NULL;
	f->age = (struct gro_age){.younger = &gro->runs, .older = youngest};
	youngest->younger = &f->age;
	gro->runs.older = &f->age;
	gro->held_flows++;

	f->hash = hash;
	f->l3 = l3;
	f->head = m;
	f->tail = m;
	f->mss = len - headers_len;
	f->next_seq = load_be32(l3 + l3_len + TCP_AT(sent_seq)) + f->mss; /* unused for UDP */
	if (l3_len == IPV4_LEN)
		f->next_id = load_be16(l3 + IPV4_AT(packet_id)) + 1;
	f->id_step = 1;
	f->headers_len = headers_len;
	f->layout.l2_len = l2_len;
	f->layout.l3_len = l3_len;
	f->layout.l4_len = l4_len;
	f->layout.udp = false;
	f->layout.spilled = false;
	f->totals = (struct gro_totals){0};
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
gro_pseudo_sum(const uint8_t *l3, uint32_t l3_len, uint8_t proto, uint32_t len)
{
	if (l3_len != IPV4_LEN)
		return rte_ipoib_cksum_pseudo_ipv6(l3 + IPV6_AT(src_addr), l3 + IPV6_AT(dst_addr),
						   proto, len);
	return rte_ipoib_cksum_pseudo_ipv4(l3 + IPV4_AT(src_addr), l3 + IPV4_AT(dst_addr), proto,
					   len);
}

/*
 * A run's totals with its fast joins. A valid segment sums to zero, so the sum of its headers is
 * the checksum of its payload. The headers of fast joins differ from the first only in the
 * checksum, which the fast path has summed, and the sequence number, for which their mean stands
 * in.
 */
static __rte_always_inline struct gro_totals
gro_totals(const struct gro_flow *f, uint32_t l3_len)
{
	const uint8_t *tcp = f->l3 + l3_len;
	const uint32_t l4_len = f->layout.l4_len, mss = f->mss;
	uint32_t bytes = f->next_seq - f->totals_seq, joins;
	uint64_t each, sum;

	if (bytes == 0)
		return f->totals;
	each = (uint64_t)f->totals_seq * RTE_BE16(1) +
	       gro_pseudo_sum(f->l3, l3_len, IPPROTO_TCP, l4_len + (bytes + mss) / 2) +
	       load32(tcp) + load32(tcp + TCP_AT(recv_ack)) + load32(tcp + TCP_AT(data_off));
	RTE_BUILD_BUG_ON(GRO_FAST_TCP_LEN > TCP_LEN + 12);
	if (l4_len >= TCP_LEN + 8)
		each += (uint64_t)load32(tcp + TCP_LEN) + load32(tcp + TCP_LEN + 4);
	if (!(l4_len & 4))
		each += load32(tcp + l4_len - 4);
	joins = bytes / mss;
	sum = f->totals.sum + joins * each;
	/* A sequence number that has wrapped is lower by 2^32, which counts as 1. */
	if (unlikely(f->next_seq < f->totals_seq))
		sum += (UINT16_MAX - f->next_seq / mss) * RTE_BE16(1);
	return (struct gro_totals){sum, f->totals.len + bytes, f->totals.mbufs + joins};
}

static inline void
store_be16(void *p, uint16_t v)
{
	store16(p, htobe16(v));
}

/* Makes the first segment's headers and mbuf describe the whole run. */
static __rte_always_inline void
gro_finish(const struct gro_flow *f, struct rte_mbuf *m, uint32_t l3_len, bool udp,
	   struct gro_totals totals)
{
	uint8_t *l3 = f->l3, *l4 = l3 + l3_len;
	uint8_t *field = l4 + (udp ? UDP_AT(dgram_cksum) : TCP_AT(cksum));
	uint32_t added = totals.len, l4_total = f->layout.l4_len + f->mss + added;
	/*
	 * A checksum falls as a length grows. Folding gives 1 to 0xffff, but TCP and IP want 0 to
	 * 0xfffe (RFC 1624), so this is one too large, and the result is lowered again.
	 */
	uint32_t fall = (UINT16_MAX - added) * RTE_BE16(1) + 1;
	uint64_t sum = totals.sum + load16(field) + fall;

	m->tx_offload =
		rte_mbuf_tx_offload(f->layout.l2_len, l3_len, f->layout.l4_len, f->mss, 0, 0, 0);
	m->pkt_len += added;
	m->nb_segs += totals.mbufs;
	if (l3_len != IPV4_LEN) {
		store_be16(l3 + IPV6_AT(payload_len), l3_len - IPV6_LEN + l4_total);
		m->ol_flags |= RTE_MBUF_F_RX_LRO | RTE_MBUF_F_RX_L4_CKSUM_GOOD;
	} else {
		uint8_t *checksum = l3 + IPV4_AT(hdr_checksum);

		store_be16(l3 + IPV4_AT(total_length), IPV4_LEN + l4_total);
		store16(checksum, __rte_ipoib_cksum_fold16(load16(checksum) + fall) - 1);
		m->ol_flags |= RTE_MBUF_F_RX_LRO | RTE_MBUF_F_RX_L4_CKSUM_GOOD |
			       RTE_MBUF_F_RX_IP_CKSUM_GOOD;
	}
	if (udp) {
		/* UDP sums its length twice, and keeps zero for no checksum. */
		store_be16(l4 + UDP_AT(dgram_len), l4_total);
		store16(field, rte_ipoib_cksum_fold(sum + fall - 2));
	} else {
		store16(field, rte_ipoib_cksum_fold(sum) - 1);
	}
}

/*
 * Ends a run, and leaves spilled headers where they are. l3_len and udp are the run's, perhaps as
 * constants. A run known to be the oldest needs no search, since buckets too are in the order of
 * opening.
 */
static __rte_always_inline struct rte_mbuf *
gro_close(struct rte_ipoib_gro *gro, struct gro_flow *f, uint32_t l3_len, bool udp, bool oldest)
{
	struct gro_totals totals = gro_totals(f, l3_len);
	struct rte_mbuf *m = f->head;
	struct gro_flow **link;
	struct gro_age age;

	if (totals.len != 0) {
		gro_finish(f, m, l3_len, udp, totals);
		gro->merged++;
	}
	gro->mbuf_room += m->nb_segs;

	link = gro_bucket(gro, f->hash);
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
