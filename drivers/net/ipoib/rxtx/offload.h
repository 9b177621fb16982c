/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Checksums, segmentation and fragmentation, in software. The functions that send change a copy of
 * a packet's headers, so the mbuf is only read. Any thread.
 */

#ifndef IPOIB_RXTX_OFFLOAD_H
#define IPOIB_RXTX_OFFLOAD_H

#include <rte_ethdev.h>
#include <rte_tcp.h>
#include <rte_udp.h>

#include <rte_ipoib_cksum.h>

#include "util/mbuf.h"
#include "wire/parse.h"

#define IPOIB_TX_SEG_FLAGS (RTE_MBUF_F_TX_TCP_SEG | RTE_MBUF_F_TX_UDP_SEG)

/* The IP and L4 headers that an offload can change. */
#define IPOIB_MAX_HEADERS 168u

/* What an offload needs to know of a packet. */
struct ipoib_offload {
	uint64_t pseudo; /* The sum of the pseudo-header, less its length. */
	uint32_t l4_offset;
	uint32_t l4_len;      /* What the L4 checksum covers. */
	uint32_t headers_len; /* The bytes to copy. */
	uint32_t field;	      /* The offset of the L4 checksum; 0 if none is asked for. */
	bool udp;
	bool ip_checksum;
};

/* The sum of a pseudo-header, less its length. False if the addresses cannot be told. */
static __rte_always_inline bool
ipoib_pseudo_sum(const uint8_t *ip, bool v4, uint32_t l4_offset, uint8_t proto, uint64_t *sum)
{
	uint64_t routed;

	if (v4 && likely(l4_offset == IPOIB_IPV4_LEN))
		*sum = rte_ipoib_cksum_pseudo_ipv4(IPOIB_FIELD(ip, rte_ipv4_hdr, src_addr),
						   IPOIB_FIELD(ip, rte_ipv4_hdr, dst_addr), proto,
						   0);
	else if (!v4 && likely(l4_offset == IPOIB_IPV6_LEN))
		*sum = rte_ipoib_cksum_pseudo_ipv6(IPOIB_FIELD(ip, ip6_hdr, ip6_src),
						   IPOIB_FIELD(ip, ip6_hdr, ip6_dst), proto, 0);
	else if (rte_ipoib_cksum_pseudo(ip, l4_offset, proto, 0, &routed) == 0)
		*sum = routed;
	else
		return false;
	return true;
}

/* A length as it counts in a pseudo-header's sum. */
static __rte_always_inline uint64_t
ipoib_length_sum(uint64_t len)
{
	return len * RTE_BE16(1);
}

static __rte_always_inline uint64_t
ipoib_ipv4_header_sum(const uint8_t *ip, uint32_t len)
{
	return likely(len == IPOIB_IPV4_LEN) ? rte_ipoib_cksum_ipv4_hdr(ip)
					     : rte_raw_cksum(ip, len);
}

/* The sum of a range of the packet at ip. That lies at an offset of m, or in one piece if m is
 * NULL. */
static __rte_always_inline uint64_t
ipoib_range_sum(const uint8_t *ip, const struct rte_mbuf *m, size_t offset, size_t from, size_t len)
{
	if (m == NULL)
		return rte_ipoib_cksum_partial(ip + from, len);
	return rte_ipoib_cksum_partial_mbuf(m, offset + from, len);
}

/*
 * Checks a packet against its offload flags. "sight" bytes of it lie at ip. Returns false if it is
 * not what they say, or if its headers go further than that.
 */
static __rte_always_inline bool
ipoib_offload_open(struct ipoib_offload *o, const uint8_t *ip, size_t sight,
		   const struct ipoib_parsed *l3, uint64_t flags)
{
	const bool v4 = l3->type == IPOIB_TYPE_IPV4, segmented = flags & IPOIB_TX_SEG_FLAGS;
	const uint32_t l4_type = l3->ptype & RTE_PTYPE_L4_MASK;
	const uint8_t *l4 = ip + l3->l4_offset;
	uint64_t asked = flags & RTE_MBUF_F_TX_L4_MASK;
	size_t room = RTE_MIN(sight, l3->len);

	if (unlikely(segmented))
		asked = flags & RTE_MBUF_F_TX_TCP_SEG ? RTE_MBUF_F_TX_TCP_CKSUM
						      : RTE_MBUF_F_TX_UDP_CKSUM;
	*o = (struct ipoib_offload){
		.l4_offset = l3->l4_offset,
		.l4_len = l3->len - l3->l4_offset,
		.headers_len = l3->l4_offset,
		.ip_checksum = v4 && (flags & (RTE_MBUF_F_TX_IP_CKSUM | IPOIB_TX_SEG_FLAGS)),
	};
	if (unlikely(!v4 && (flags & RTE_MBUF_F_TX_IP_CKSUM)))
		return false;
	if (asked == RTE_MBUF_F_TX_UDP_CKSUM) {
		o->udp = true;
		o->field = l3->l4_offset + offsetof(struct rte_udp_hdr, dgram_cksum);
		o->headers_len += sizeof(struct rte_udp_hdr);
		if (unlikely(l4_type != RTE_PTYPE_L4_UDP) || unlikely(o->headers_len > room))
			return false;
		/* A datagram may end before its IP packet does. */
		if (likely(!segmented))
			o->l4_len = be16toh(ipoib_load16(IPOIB_FIELD(l4, rte_udp_hdr, dgram_len)));
		return likely(o->l4_len - sizeof(struct rte_udp_hdr) <= l3->len - o->headers_len) &&
		       ipoib_pseudo_sum(ip, v4, l3->l4_offset, IPPROTO_UDP, &o->pseudo);
	}
	if (asked == RTE_MBUF_F_TX_TCP_CKSUM) {
		size_t least = l3->l4_offset + sizeof(struct rte_tcp_hdr);

		o->field = l3->l4_offset + offsetof(struct rte_tcp_hdr, cksum);
		if (unlikely(l4_type != RTE_PTYPE_L4_TCP) || unlikely(least > room))
			return false;
		o->headers_len += (*IPOIB_FIELD(l4, rte_tcp_hdr, data_off) >> 4) * 4;
		return likely(o->headers_len - least <= room - least) &&
		       ipoib_pseudo_sum(ip, v4, l3->l4_offset, IPPROTO_TCP, &o->pseudo);
	}
	return asked == RTE_MBUF_F_TX_L4_NO_CKSUM && o->headers_len <= room;
}

/* Whatever a checksum field holds is taken out of the sum by adding its complement. */
static __rte_always_inline uint16_t
ipoib_checksum(uint64_t sum, const uint8_t *field)
{
	return ~rte_ipoib_cksum_fold(sum + (uint16_t)~ipoib_load16(field));
}

static __rte_always_inline uint16_t
ipoib_offload_ip_checksum(const struct ipoib_offload *o, const uint8_t *ip)
{
	return ipoib_checksum(ipoib_ipv4_header_sum(ip, o->l4_offset),
			      IPOIB_FIELD(ip, rte_ipv4_hdr, hdr_checksum));
}

/* sum is that of l4_len bytes from the L4 header on. */
static __rte_always_inline uint16_t
ipoib_offload_l4_checksum(const struct ipoib_offload *o, const uint8_t *ip, uint64_t sum,
			  size_t l4_len)
{
	uint16_t checksum =
		ipoib_checksum(sum + o->pseudo + ipoib_length_sum(l4_len), ip + o->field);

	return unlikely(checksum == 0) && o->udp ? 0xffff : checksum;
}

/* The two words that checksum offload changes in a copy of the headers. */
struct ipoib_patch {
	uint32_t headers_len; /* 0 without offloads. */
	uint32_t field;
	uint16_t ip;
	uint16_t l4;
};

/* For a whole packet; see ipoib_range_sum(). A word not asked for keeps its value. */
static __rte_always_inline struct ipoib_patch
ipoib_offload_patch(const struct ipoib_offload *o, const uint8_t *ip, const struct rte_mbuf *m,
		    size_t offset)
{
	const uint32_t ip_field = offsetof(struct rte_ipv4_hdr, hdr_checksum);
	const uint16_t word = likely(o->ip_checksum) ? ipoib_offload_ip_checksum(o, ip)
						     : ipoib_load16(ip + ip_field);

	if (unlikely(o->field == 0))
		return (struct ipoib_patch){o->headers_len, ip_field, word, word};
	return (struct ipoib_patch){
		o->headers_len, o->field, word,
		ipoib_offload_l4_checksum(
			o, ip, ipoib_range_sum(ip, m, offset, o->l4_offset, o->l4_len), o->l4_len)};
}

static __rte_always_inline void
ipoib_patch_apply(struct ipoib_patch patch, uint8_t *copy)
{
	if (patch.headers_len == 0)
		return;
	ipoib_store16(IPOIB_FIELD(copy, rte_ipv4_hdr, hdr_checksum), patch.ip);
	ipoib_store16(copy + patch.field, patch.l4);
}

/* A part of a packet's payload. */
struct ipoib_part {
	uint32_t index;
	uint32_t start;
	uint32_t len;
	bool last;
};

/* Turns a copy of the headers into those of a segment whose payload has the given sum. */
static __rte_always_inline void
ipoib_offload_segment(const struct ipoib_offload *o, uint8_t *ip, struct ipoib_part part,
		      uint64_t sum)
{
	const size_t len = o->headers_len + part.len, l4_len = len - o->l4_offset;
	uint8_t *l4 = ip + o->l4_offset, *field;

	if (o->ip_checksum) {
		field = IPOIB_FIELD(ip, rte_ipv4_hdr, packet_id);
		ipoib_store16(field, htobe16(be16toh(ipoib_load16(field)) + part.index));
		ipoib_store16(IPOIB_FIELD(ip, rte_ipv4_hdr, total_length), htobe16(len));
		ipoib_store16(IPOIB_FIELD(ip, rte_ipv4_hdr, hdr_checksum),
			      ipoib_offload_ip_checksum(o, ip));
	} else {
		ipoib_store16(IPOIB_FIELD(ip, ip6_hdr, ip6_plen), htobe16(len - IPOIB_IPV6_LEN));
	}
	if (o->udp) {
		ipoib_store16(IPOIB_FIELD(l4, rte_udp_hdr, dgram_len), htobe16(l4_len));
	} else {
		field = IPOIB_FIELD(l4, rte_tcp_hdr, sent_seq);
		ipoib_store32(field, htobe32(be32toh(ipoib_load32(field)) + part.start));
		*IPOIB_FIELD(l4, rte_tcp_hdr, tcp_flags) &=
			~((part.index > 0 ? RTE_TCP_CWR_FLAG : 0) |
			  (part.last ? 0 : RTE_TCP_FIN_FLAG | RTE_TCP_PSH_FLAG));
	}
	sum += rte_ipoib_cksum_partial(l4, o->headers_len - o->l4_offset);
	ipoib_store16(ip + o->field, ipoib_offload_l4_checksum(o, ip, sum, l4_len));
}

/* Turns a copy of an IPv4 header into that of a fragment. The part starts at a multiple of 8. */
void ipoib_offload_fragment(const struct ipoib_offload *o, uint8_t *ip, struct ipoib_part part);

/* The verdict on a received TCP or UDP checksum. The first segment holds the headers. */
static __rte_always_inline uint64_t
ipoib_verify_l4(const struct rte_mbuf *m, const uint8_t *ip, size_t l2_len, bool v4,
		size_t l4_offset, size_t len, bool udp)
{
	const uint8_t *l4 = ip + l4_offset;
	uint64_t sum;

	len -= l4_offset;
	if (unlikely(len < (udp ? sizeof(struct rte_udp_hdr) : sizeof(struct rte_tcp_hdr))))
		return RTE_MBUF_F_RX_L4_CKSUM_BAD;
	if (udp) {
		size_t claimed = be16toh(ipoib_load16(IPOIB_FIELD(l4, rte_udp_hdr, dgram_len)));

		if (unlikely(claimed - sizeof(struct rte_udp_hdr) >
			     len - sizeof(struct rte_udp_hdr)))
			return RTE_MBUF_F_RX_L4_CKSUM_BAD;
		/* IPv6 may do without only in tunnels (RFC 6935), which the application knows. */
		if (ipoib_load16(IPOIB_FIELD(l4, rte_udp_hdr, dgram_cksum)) == 0)
			return v4 ? RTE_MBUF_F_RX_L4_CKSUM_GOOD : RTE_MBUF_F_RX_L4_CKSUM_UNKNOWN;
		len = claimed;
	}
	if (!ipoib_pseudo_sum(ip, v4, l4_offset, udp ? IPPROTO_UDP : IPPROTO_TCP, &sum))
		return RTE_MBUF_F_RX_L4_CKSUM_UNKNOWN;
	sum += ipoib_length_sum(len) + ipoib_range_sum(ip, m, l2_len, l4_offset, len);
	return rte_ipoib_cksum_fold(sum) == 0xffff ? RTE_MBUF_F_RX_L4_CKSUM_GOOD
						   : RTE_MBUF_F_RX_L4_CKSUM_BAD;
}

/* The offset of the TCP or UDP header in a packet whose type names one. */
uint32_t ipoib_ipv6_l4_offset(const uint8_t *ip, uint32_t len);

static __rte_always_inline void
ipoib_verify(struct rte_mbuf *m, const uint8_t *ip, size_t l2_len, bool chain, bool v4,
	     size_t l4_offset, uint64_t offloads)
{
	const uint32_t l4_type = m->packet_type & RTE_PTYPE_L4_MASK;
	const bool udp = l4_type == RTE_PTYPE_L4_UDP;
	size_t len;

	if (v4 && (offloads & RTE_ETH_RX_OFFLOAD_IPV4_CKSUM))
		m->ol_flags |=
			likely(rte_ipoib_cksum_fold(ipoib_ipv4_header_sum(ip, l4_offset)) == 0xffff)
				? RTE_MBUF_F_RX_IP_CKSUM_GOOD
				: RTE_MBUF_F_RX_IP_CKSUM_BAD;
	if (udp ? !(offloads & RTE_ETH_RX_OFFLOAD_UDP_CKSUM)
		: l4_type != RTE_PTYPE_L4_TCP || !(offloads & RTE_ETH_RX_OFFLOAD_TCP_CKSUM))
		return;
	if (v4) {
		len = be16toh(ipoib_load16(IPOIB_FIELD(ip, rte_ipv4_hdr, total_length)));
	} else {
		len = l4_offset + be16toh(ipoib_load16(IPOIB_FIELD(ip, ip6_hdr, ip6_plen)));
		if (unlikely(ipoib_ipv6_ptypes[*IPOIB_FIELD(ip, ip6_hdr, ip6_nxt)] == 0))
			l4_offset = ipoib_ipv6_l4_offset(ip, len);
	}
	m->ol_flags |= ipoib_verify_l4(chain ? m : NULL, ip, l2_len, v4, l4_offset, len, udp);
}

static __rte_noinline __rte_unused void
ipoib_verify_any(struct rte_mbuf *m, const uint8_t *ip, size_t l2_len, uint64_t offloads)
{
	const bool v4 = RTE_ETH_IS_IPV4_HDR(m->packet_type);

	ipoib_verify(m, ip, l2_len, m->nb_segs != 1, v4,
		     v4 ? (ip[0] & RTE_IPV4_HDR_IHL_MASK) * 4 : IPOIB_IPV6_LEN, offloads);
}

/* Sets the checksum flags of a received packet, for the given RTE_ETH_RX_OFFLOAD_* bits. */
static __rte_always_inline void
ipoib_verify_checksums(struct rte_mbuf *m, size_t l2_len, uint64_t offloads)
{
	const uint8_t *ip = rte_pktmbuf_mtod_offset(m, const uint8_t *, l2_len);

	if (likely(RTE_ETH_IS_IPV4_HDR(m->packet_type) && ip[0] == RTE_IPV4_VHL_DEF &&
		   m->nb_segs == 1))
		ipoib_verify(m, ip, l2_len, false, true, IPOIB_IPV4_LEN, offloads);
	else
		ipoib_verify_any(m, ip, l2_len, offloads);
}

#endif /* IPOIB_RXTX_OFFLOAD_H */
