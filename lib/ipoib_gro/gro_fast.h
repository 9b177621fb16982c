/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The fast path: a full-sized TCP segment in one mbuf opens a run or extends one. It never ends a
 * run, and what it does not recognise it leaves to the general path, whose result would be the
 * same. The context's thread.
 *
 * Compiled once for each instruction set; the including file defines the type gro_vector
 * and gro_vector_is_clear(). The parameters framing and ipv6 are always constants.
 */

#ifndef IPOIB_GRO_FAST_H
#define IPOIB_GRO_FAST_H

#include <assert.h>
#include <netinet/in.h>

#include "gro.h"

/* The bytes that must be equal in the segments of a run, for an IP header at offset at. */
#define SAME(from, to) [(from)...(to) - 1] = 0xff
#define SAME_IPV4(at) SAME(at, (at) + 4), SAME((at) + 6, (at) + 10), SAME((at) + 12, (at) + 20)
#define SAME_IPV6(at) SAME(at, (at) + 40)

/* Ethernet and native frames, which the driver delivers, have loops of their own. */
enum framing {
	FRAMING_ETHER,
	FRAMING_NATIVE,
	FRAMING_OTHER,
};

/* By whether it is IPv6. */
static const uint8_t ether_masks[2][128] = {
	{SAME(0, RTE_ETHER_HDR_LEN), SAME_IPV4(RTE_ETHER_HDR_LEN)},
	{SAME(0, RTE_ETHER_HDR_LEN), SAME_IPV6(RTE_ETHER_HDR_LEN)},
};
static const uint8_t ipoib_masks[2][128] = {
	{SAME(0, IPOIB_LINK_LEN), SAME_IPV4(IPOIB_LINK_LEN)},
	{SAME(0, IPOIB_LINK_LEN), SAME_IPV6(IPOIB_LINK_LEN)},
};
static const uint8_t ip_masks[2][128] = {{SAME_IPV4(0)}, {SAME_IPV6(0)}};

#define VERDICTS(ipv6) (RTE_MBUF_F_RX_L4_CKSUM_MASK | ((ipv6) ? 0 : RTE_MBUF_F_RX_IP_CKSUM_MASK))
#define GOOD (RTE_MBUF_F_RX_L4_CKSUM_GOOD | RTE_MBUF_F_RX_IP_CKSUM_GOOD)

/* What must be equal in their mbufs. One vector from data_off on holds all but perhaps data_len. */
#define SAME_MBUF(flags)                                                                           \
	{.refcnt = UINT16_MAX,                                                                     \
	 .nb_segs = UINT16_MAX,                                                                    \
	 .port = UINT16_MAX,                                                                       \
	 .ol_flags = GRO_UNUSUAL_FLAGS | (flags),                                                  \
	 .data_len = UINT16_MAX}
static const struct rte_mbuf mbuf_mask = SAME_MBUF(0);
static const struct rte_mbuf mbuf_and_verdict_masks[2] = {SAME_MBUF(VERDICTS(false)),
							  SAME_MBUF(VERDICTS(true))};
static const struct rte_mbuf vouched_mbuf = {.ol_flags = GOOD};

#define MBUF_AT(field) (offsetof(struct rte_mbuf, field) - offsetof(struct rte_mbuf, data_off))
#define MBUF_BYTES(m) ((const uint8_t *)(m) + offsetof(struct rte_mbuf, data_off))

static_assert(MBUF_AT(ol_flags) < sizeof(gro_vector), "the fields of mbuf_mask have moved");

static __rte_always_inline uint32_t
ip_len(bool ipv6)
{
	return ipv6 ? IPV6_LEN : IPV4_LEN;
}

static __rte_always_inline gro_vector
load_vector(const uint8_t *p)
{
	gro_vector v;

	memcpy(&v, p, sizeof(v));
	return v;
}

/* From a multiple of 16, where alone SSE takes an operand from memory. */
static __rte_always_inline gro_vector
load_aligned16(const uint8_t *p)
{
	return sizeof(gro_vector) == 16 ? *(const gro_vector *)p : load_vector(p);
}

static __rte_always_inline gro_vector
differences(const uint8_t *a, const uint8_t *b, const uint8_t *mask, uint32_t from, uint32_t to)
{
	gro_vector found = {0};

	for (uint32_t i = from; i < to; i += sizeof(gro_vector))
		found |= (load_vector(a + i) ^ load_vector(b + i)) & load_vector(mask + i);
	return found;
}

static __rte_always_inline size_t
link_len(const struct rte_ipoib_gro *gro, enum framing framing)
{
	if (framing == FRAMING_OTHER)
		return gro->link_len;
	return framing == FRAMING_ETHER ? RTE_ETHER_HDR_LEN : IPOIB_LINK_LEN;
}

/* Verifies what the mbuf does not vouch for. The packet is plain TCP, and ends with the mbuf. */
static __rte_noinline bool
checksums_are_good(const struct rte_mbuf *m, uint32_t l2_len, bool ipv6)
{
	const uint8_t *ip = rte_pktmbuf_mtod_offset(m, const uint8_t *, l2_len);
	uint64_t claim = m->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK;
	uint32_t len = m->data_len - l2_len - ip_len(ipv6);

	if (!ipv6 && !gro_ipv4_checksum_is_good(m, ip))
		return false;
	if (claim != RTE_MBUF_F_RX_L4_CKSUM_UNKNOWN)
		return claim == RTE_MBUF_F_RX_L4_CKSUM_GOOD;
	return rte_ipoib_cksum_fold(gro_pseudo_sum(ip, ip_len(ipv6), IPPROTO_TCP, len) +
				    rte_ipoib_cksum_partial(ip + ip_len(ipv6), len)) == UINT16_MAX;
}

/*
 * Whether an mbuf is like the run's first, and its checksums are good. The first's verdicts are
 * "good" or "unknown", and count as "good", so one comparison settles a packet that is vouched for.
 */
static __rte_always_inline bool
mbuf_may_join(const struct gro_flow *f, const struct rte_mbuf *m, uint32_t l2_len, bool ipv6)
{
	gro_vector found =
		(load_aligned16(MBUF_BYTES(f->head)) | load_aligned16(MBUF_BYTES(&vouched_mbuf))) ^
		load_aligned16(MBUF_BYTES(m));

	if (MBUF_AT(data_len) >= sizeof(gro_vector) && unlikely(m->data_len != f->head->data_len))
		return false;
	if (likely(gro_vector_is_clear(found,
				       load_aligned16(MBUF_BYTES(&mbuf_and_verdict_masks[ipv6])))))
		return true;
	return gro_vector_is_clear(found, load_aligned16(MBUF_BYTES(&mbuf_mask))) &&
	       checksums_are_good(m, l2_len, ipv6);
}

/* Compares a link header from byte "from" on, and the IP header behind it. */
static __rte_always_inline gro_vector
link_and_ip_differences(const uint8_t *a, const uint8_t *b, const uint8_t *mask, uint32_t l2_len,
			uint32_t from, bool ipv6)
{
	const uint32_t to = l2_len + ip_len(ipv6), odd = (to - from) % sizeof(gro_vector);

	/* The bytes that need a mask come last, so the vectors are laid from the end. */
	return differences(a - l2_len, b - l2_len, mask, from, from + odd) |
	       differences(a - l2_len, b - l2_len, mask, from + odd, to);
}

/* Whether headers are like the run's first, but for sequence number, ID and checksums. */
static __rte_always_inline bool
headers_match(const struct rte_ipoib_gro *gro, const struct gro_flow *f, const uint8_t *ip,
	      enum framing framing, bool ipv6)
{
	const size_t tcp = ip_len(ipv6);
	const uint8_t *tcp_mask =
		(const uint8_t *)gro->tcp_masks + (size_t)f->layout.l4_len * (GRO_FAST_TCP_LEN / 4);
	const uint8_t *first = f->l3;
	gro_vector found;

	if (framing == FRAMING_ETHER)
		found = link_and_ip_differences(ip, first, ether_masks[ipv6], RTE_ETHER_HDR_LEN, 0,
						ipv6);
	else if (framing == FRAMING_NATIVE)
		found = link_and_ip_differences(ip, first, ipoib_masks[ipv6], IPOIB_LINK_LEN,
						GRH_FLAGS, ipv6);
	else if (likely(f->source_mask.lid != 0)) /* UD without a GRH */
		found = link_and_ip_differences(ip, first, ipoib_masks[ipv6], IPOIB_LINK_LEN,
						GRH_LEN, ipv6);
	else if (likely(f->source_mask.has_grh))
		found = link_and_ip_differences(ip, first, ipoib_masks[ipv6], IPOIB_LINK_LEN, 0,
						ipv6);
	else
		found = link_and_ip_differences(ip, first, ip_masks[ipv6], 0, 0, ipv6);
	for (size_t i = 0; i < GRO_FAST_TCP_LEN; i += sizeof(gro_vector))
		found |= (load_vector(ip + tcp + i) ^ load_vector(first + tcp + i)) &
			 load_aligned16(tcp_mask + i);
	return gro_vector_is_clear(found, found);
}

static __rte_always_inline bool
fast_join(const struct rte_ipoib_gro *gro, struct gro_flow *f, struct rte_mbuf *m,
	  const uint8_t *ip, enum framing framing, bool ipv6)
{
	const uint8_t *tcp = ip + ip_len(ipv6);
	uint32_t mss;

	/* The limit goes first: only a run that allows fast joins has every compared byte. */
	if (unlikely((int32_t)(f->next_seq - f->fast_end) >= 0) ||
	    unlikely(framing == FRAMING_OTHER && !gro_same_source(gro, f, m)) ||
	    unlikely(!headers_match(gro, f, ip, framing, ipv6)) ||
	    unlikely(load_be32(tcp + TCP_AT(sent_seq)) != f->next_seq) ||
	    unlikely(!ipv6 && load_be16(ip + IPV4_AT(packet_id)) != f->next_id) ||
	    unlikely(!mbuf_may_join(f, m, link_len(gro, framing), ipv6)))
		return false;

	mss = f->mss;
	f->totals.sum += load32(tcp + TCP_AT(cksum)); /* and the urgent pointer */
	f->next_seq += mss;
	if (!ipv6)
		f->next_id += f->id_step;
	m->data_off += f->headers_len;
	m->data_len = mss;
	f->tail->next = m;
	f->tail = m;
	return true;
}

/* Whether this is a whole TCP packet of len bytes, with no tags, IP options or padding. */
static __rte_always_inline bool
is_plain_tcp(const uint8_t *ip, uint32_t len, uint32_t l2_len, enum framing framing, bool ipv6)
{
	const uint8_t *type =
		ip - (framing == FRAMING_ETHER ? RTE_ETHER_TYPE_LEN : IPOIB_LINK_LEN - GRH_LEN);

	if (l2_len != 0 &&
	    load16(type) != (ipv6 ? RTE_BE16(RTE_ETHER_TYPE_IPV6) : RTE_BE16(RTE_ETHER_TYPE_IPV4)))
		return false;
	if (ipv6)
		return load_be16(ip) >> 12 == 6 && ip[IPV6_AT(proto)] == IPPROTO_TCP &&
		       l2_len + IPV6_LEN + load_be16(ip + IPV6_AT(payload_len)) == len;
	/* Flags, fragment offset, TTL and protocol. */
	return (load32(ip + IPV4_AT(fragment_offset)) &
		RTE_BE32(~(uint32_t)RTE_IPV4_HDR_DF_FLAG << 16 | 0xff)) == RTE_BE32(IPPROTO_TCP) &&
	       l2_len + load_be16(ip + IPV4_AT(total_length)) == len;
}

/* Whether ACK is the only flag, and the header has 5 to 8 words. */
static __rte_always_inline bool
is_plain_ack(const uint8_t *tcp)
{
	uint32_t word = load16(tcp + TCP_AT(data_off));

	return ((word - RTE_BE16(5 << 12 | RTE_TCP_ACK_FLAG)) & ~(uint32_t)RTE_BE16(3 << 12)) == 0;
}

static __rte_always_inline bool
mbuf_may_open(const struct rte_mbuf *m, uint32_t l2_len, bool ipv6)
{
	if (unlikely(!gro_mbuf_is_sole(m)))
		return false;
	if (likely((m->ol_flags & (GRO_UNUSUAL_FLAGS | VERDICTS(ipv6))) == (GOOD & VERDICTS(ipv6))))
		return true;
	return !(m->ol_flags & GRO_UNUSUAL_FLAGS) && checksums_are_good(m, l2_len, ipv6);
}

static __rte_always_inline bool
fast_open(struct rte_ipoib_gro *gro, struct gro_flow **end, uint64_t hash, struct rte_mbuf *m,
	  uint8_t *ip, enum framing framing, bool ipv6)
{
	const uint32_t l2_len = link_len(gro, framing), len = m->pkt_len;
	const uint8_t *tcp = ip + ip_len(ipv6);
	const uint32_t l4_len = load_be32(tcp + TCP_AT(data_off)) >> 28 << 2;
	struct gro_flow *f;
	uint32_t room;

	if (unlikely(!is_plain_tcp(ip, len, l2_len, framing, ipv6)) ||
	    unlikely(!is_plain_ack(tcp)) || unlikely(len & 1) ||
	    unlikely(len >= gro->fast_max_len[ipv6]) || unlikely(gro->free == NULL) ||
	    unlikely(!mbuf_may_open(m, l2_len, ipv6)))
		return false;
	f = gro_open(gro, end, hash, m, ip, l2_len, ip_len(ipv6), l4_len, len);
	if (framing == FRAMING_OTHER)
		gro_set_source(gro, f, m);
	room = gro->fast_max_len[ipv6] - len;
	if (gro->conf.max_segs != RTE_MBUF_MAX_NB_SEGS)
		room = RTE_MIN(room, (gro->conf.max_segs - 1u) * f->mss);
	gro_allow_fast_joins(f, room);
	gro_keep_place(gro, m);
	return true;
}

static __rte_always_inline bool
join_or_open(struct rte_ipoib_gro *gro, struct rte_mbuf *m, uint8_t *ip, enum framing framing,
	     bool ipv6)
{
	uint64_t hash = gro_hash(gro, ipv6, ip, load32(ip + ip_len(ipv6)), 0);
	struct gro_flow **link = gro_bucket(gro, hash);

	/* A run of another sender may have this hash. The join then fails. */
	for (unsigned int depth = 1; *link != NULL; link = &(*link)->next, depth++) {
		if (likely((*link)->hash == hash))
			return fast_join(gro, *link, m, ip, framing, ipv6);
		if (unlikely(depth == GRO_BUCKET_DEPTH))
			return false;
	}
	return fast_open(gro, link, hash, m, ip, framing, ipv6);
}

static __rte_always_inline uint32_t
fast_loop(struct rte_ipoib_gro *gro, struct rte_mbuf *const *pkts, uint32_t n, enum framing framing)
{
	struct rte_mbuf *const *next = pkts;

	for (; next < pkts + n; next++) {
		struct rte_mbuf *m = *next;
		uint8_t *ip = rte_pktmbuf_mtod_offset(m, uint8_t *, link_len(gro, framing));
		bool taken;

		if (unlikely(!gro_is_long_enough(
			    m, framing == FRAMING_OTHER ? IPOIB_LINK_LEN : link_len(gro, framing))))
			break;
		if (ip[0] == RTE_IPV4_VHL_DEF)
			taken = join_or_open(gro, m, ip, framing, false);
		else
			taken = join_or_open(gro, m, ip, framing, true);
		if (unlikely(!taken))
			break;
	}
	return next - pkts;
}

static __rte_always_inline uint32_t
fast_packets(struct rte_ipoib_gro *gro, struct rte_mbuf *const *pkts, uint32_t n)
{
	if (gro->conf.link == RTE_IPOIB_GRO_LINK_ETHER)
		return fast_loop(gro, pkts, n, FRAMING_ETHER);
	if (gro->conf.link == RTE_IPOIB_GRO_LINK_NATIVE)
		return fast_loop(gro, pkts, n, FRAMING_NATIVE);
	return fast_loop(gro, pkts, n, FRAMING_OTHER);
}

#endif /* IPOIB_GRO_FAST_H */
