/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Software offloads. */

#include <netinet/in.h>

#include <rte_ethdev.h>
#include <rte_ip.h>
#include <rte_tcp.h>
#include <rte_udp.h>

#include <rte_ipoib_cksum.h>

#include "rxtx/offload.h"
#include "util/mbuf.h"

#define IPV4_OPTION_END 0
#define IPV4_OPTION_NOP 1
#define IPV4_OPTION_COPIED 0x80

static bool
is_v4(const uint8_t *ip)
{
	return ip[0] >> 4 == 4;
}

static uint16_t
fold(uint32_t sum)
{
	sum = (sum & 0xffff) + (sum >> 16);
	return sum + (sum >> 16);
}

static uint32_t
pseudo_header_sum(const uint8_t *ip, uint8_t proto, uint16_t l4_len)
{
	uint32_t addresses = is_v4(ip) ? rte_raw_cksum(ip + 12, 8) : rte_raw_cksum(ip + 8, 32);

	return addresses + rte_cpu_to_be_16(proto) + rte_cpu_to_be_16(l4_len);
}

static uint8_t
proto_of(uint32_t ptype)
{
	switch (ptype & RTE_PTYPE_L4_MASK) {
	case RTE_PTYPE_L4_TCP:
		return IPPROTO_TCP;
	case RTE_PTYPE_L4_UDP:
		return IPPROTO_UDP;
	default:
		return 0;
	}
}

/* Returns -1 for a checksum that the driver does not offer. */
static int
proto_asked(uint64_t flags)
{
	if (flags & IPOIB_TX_SEG_FLAGS)
		return flags & RTE_MBUF_F_TX_TCP_SEG ? IPPROTO_TCP : IPPROTO_UDP;
	switch (flags & RTE_MBUF_F_TX_L4_MASK) {
	case RTE_MBUF_F_TX_L4_NO_CKSUM:
		return 0;
	case RTE_MBUF_F_TX_TCP_CKSUM:
		return IPPROTO_TCP;
	case RTE_MBUF_F_TX_UDP_CKSUM:
		return IPPROTO_UDP;
	default:
		return -1;
	}
}

static int
copy_headers(struct ipoib_piece *piece, uint32_t len)
{
	if (len > piece->len || piece->headers_len + len > IPOIB_MAX_HEADERS)
		return -EINVAL;
	ipoib_mbuf_read(piece->m, piece->offset, len, ipoib_piece_ip(piece) + piece->headers_len);
	piece->headers_len += len;
	piece->offset += len;
	piece->len -= len;
	return 0;
}

int
ipoib_piece_open(struct ipoib_piece *piece, const struct ipoib_l3 *l3, uint64_t flags)
{
	const struct rte_tcp_hdr *tcp = (const void *)(ipoib_piece_ip(piece) + l3->l4_offset);
	bool v4 = RTE_ETH_IS_IPV4_HDR(l3->ptype);
	int proto = proto_asked(flags);

	if (l3->ptype == 0 || l3->l4_offset == 0 || (!v4 && (flags & RTE_MBUF_F_TX_IP_CKSUM)) ||
	    (proto != 0 && proto != proto_of(l3->ptype)) || copy_headers(piece, l3->l4_offset) != 0)
		return -EINVAL;
	piece->l4_offset = l3->l4_offset;
	piece->proto = proto;
	if (proto != IPPROTO_TCP)
		return proto == 0 ? 0 : copy_headers(piece, sizeof(struct rte_udp_hdr));
	if (copy_headers(piece, sizeof(*tcp)) != 0 || (tcp->data_off >> 4) * 4u < sizeof(*tcp))
		return -EINVAL;
	return copy_headers(piece, (tcp->data_off >> 4) * 4 - sizeof(*tcp));
}

static void
set_ipv4_checksum(uint8_t *ip)
{
	struct rte_ipv4_hdr *header = (void *)ip;

	header->hdr_checksum = 0;
	header->hdr_checksum = ~rte_raw_cksum(ip, rte_ipv4_hdr_len(header));
}

void
ipoib_piece_checksum(struct ipoib_piece *piece, uint64_t flags)
{
	uint8_t *ip = ipoib_piece_ip(piece), *l4 = ip + piece->l4_offset;
	uint8_t *field =
		l4 + (piece->proto == IPPROTO_TCP ? offsetof(struct rte_tcp_hdr, cksum)
						  : offsetof(struct rte_udp_hdr, dgram_cksum));
	uint32_t header_len = piece->headers_len - piece->l4_offset;
	uint16_t sum = 0;

	if (is_v4(ip) && (flags & RTE_MBUF_F_TX_IP_CKSUM))
		set_ipv4_checksum(ip);
	if (piece->proto == 0)
		return;
	ipoib_store16(field, 0);
	if (piece->len > 0)
		rte_ipoib_cksum_mbuf(piece->m, piece->offset, piece->len, &sum);
	sum = ~fold(sum + rte_raw_cksum(l4, header_len) +
		    pseudo_header_sum(ip, piece->proto, header_len + piece->len));
	ipoib_store16(field, sum == 0 && piece->proto == IPPROTO_UDP ? 0xffff : sum);
}

void
ipoib_piece_segment(const struct ipoib_piece *whole, uint32_t done, uint32_t mss,
		    struct ipoib_piece *part)
{
	uint8_t *ip = ipoib_piece_ip(part), *l4 = ip + whole->l4_offset;
	uint16_t len;

	*part = *whole;
	part->offset += done;
	part->len = RTE_MIN(mss, whole->len - done);
	len = part->headers_len + part->len;
	if (is_v4(ip)) {
		struct rte_ipv4_hdr *v4 = (void *)ip;

		v4->total_length = rte_cpu_to_be_16(len);
		v4->packet_id = rte_cpu_to_be_16(rte_be_to_cpu_16(v4->packet_id) + done / mss);
	} else {
		ipoib_store16(ip + offsetof(struct rte_ipv6_hdr, payload_len),
			      rte_cpu_to_be_16(len - sizeof(struct rte_ipv6_hdr)));
	}
	if (part->proto == IPPROTO_TCP) {
		struct rte_tcp_hdr *tcp = (void *)l4;

		tcp->sent_seq = rte_cpu_to_be_32(rte_be_to_cpu_32(tcp->sent_seq) + done);
		if (done > 0)
			tcp->tcp_flags &= ~RTE_TCP_CWR_FLAG;
		if (done + part->len < whole->len)
			tcp->tcp_flags &= ~(RTE_TCP_FIN_FLAG | RTE_TCP_PSH_FLAG);
	} else {
		((struct rte_udp_hdr *)l4)->dgram_len = rte_cpu_to_be_16(len - part->l4_offset);
	}
	ipoib_piece_checksum(part, RTE_MBUF_F_TX_IP_CKSUM);
}

/* Later fragments keep only the options marked for copying (RFC 791, section 3.2). */
static void
blank_uncopied_options(uint8_t *option, const uint8_t *end)
{
	while (option + 1 < end && *option != IPV4_OPTION_END) {
		size_t len = *option == IPV4_OPTION_NOP ? 1 : option[1];

		if (len == 0 || len > (size_t)(end - option))
			return;
		if (!(*option & IPV4_OPTION_COPIED))
			memset(option, IPV4_OPTION_NOP, len);
		option += len;
	}
}

void
ipoib_piece_fragment(const struct ipoib_piece *whole, uint32_t done, uint32_t mtu,
		     struct ipoib_piece *part)
{
	uint8_t *ip = ipoib_piece_ip(part);
	struct rte_ipv4_hdr *v4 = (void *)ip;
	uint32_t copied = whole->headers_len - whole->l4_offset;
	uint32_t room = RTE_ALIGN_FLOOR(mtu - whole->l4_offset, RTE_IPV4_HDR_OFFSET_UNITS);
	uint16_t fragment;

	*part = *whole;
	fragment = rte_be_to_cpu_16(v4->fragment_offset);
	if (done == 0) {
		room -= copied;
	} else {
		part->headers_len = whole->l4_offset;
		blank_uncopied_options(ip + sizeof(*v4), ip + whole->l4_offset);
		fragment += (copied + done) / RTE_IPV4_HDR_OFFSET_UNITS;
	}
	part->offset += done;
	part->len = RTE_MIN(room, whole->len - done);
	if (done + part->len < whole->len)
		fragment |= RTE_IPV4_HDR_MF_FLAG;
	v4->fragment_offset = rte_cpu_to_be_16(fragment);
	v4->total_length = rte_cpu_to_be_16(part->headers_len + part->len);
	set_ipv4_checksum(ip);
}

static uint64_t
verify_l4(const struct rte_mbuf *m, uint32_t l2_len, const struct ipoib_l3 *l3, uint8_t proto)
{
	const uint8_t *ip = rte_pktmbuf_mtod_offset(m, const uint8_t *, l2_len);
	uint32_t len = l3->len - l3->l4_offset;
	struct rte_udp_hdr udp;
	uint16_t sum = 0;

	if (len < (proto == IPPROTO_TCP ? sizeof(struct rte_tcp_hdr) : sizeof(udp)))
		return RTE_MBUF_F_RX_L4_CKSUM_BAD;
	if (proto == IPPROTO_UDP) {
		ipoib_mbuf_read(m, l2_len + l3->l4_offset, sizeof(udp), &udp);
		/* Only IPv4 may do without. */
		if (udp.dgram_cksum == 0)
			return is_v4(ip) ? RTE_MBUF_F_RX_L4_CKSUM_GOOD : RTE_MBUF_F_RX_L4_CKSUM_BAD;
	}
	rte_ipoib_cksum_mbuf(m, l2_len + l3->l4_offset, len, &sum);
	return fold(sum + pseudo_header_sum(ip, proto, len)) == 0xffff ? RTE_MBUF_F_RX_L4_CKSUM_GOOD
								       : RTE_MBUF_F_RX_L4_CKSUM_BAD;
}

void
ipoib_verify_checksums(struct rte_mbuf *m, uint32_t l2_len, uint64_t offloads)
{
	const uint8_t *ip = rte_pktmbuf_mtod_offset(m, const uint8_t *, l2_len);
	uint8_t proto = proto_of(m->packet_type);
	struct ipoib_l3 l3;

	if (RTE_ETH_IS_IPV4_HDR(m->packet_type) && (offloads & RTE_ETH_RX_OFFLOAD_IPV4_CKSUM))
		m->ol_flags |= rte_raw_cksum(ip, rte_ipv4_hdr_len((const void *)ip)) == 0xffff
				       ? RTE_MBUF_F_RX_IP_CKSUM_GOOD
				       : RTE_MBUF_F_RX_IP_CKSUM_BAD;
	if (proto == 0 || !(offloads & (proto == IPPROTO_TCP ? RTE_ETH_RX_OFFLOAD_TCP_CKSUM
							     : RTE_ETH_RX_OFFLOAD_UDP_CKSUM)))
		return;
	ipoib_classify(is_v4(ip) ? RTE_BE16(RTE_ETHER_TYPE_IPV4) : RTE_BE16(RTE_ETHER_TYPE_IPV6),
		       ip, m->pkt_len - l2_len, &l3);
	if (l3.l4_offset != 0 && l3.l4_offset <= l3.len)
		m->ol_flags |= verify_l4(m, l2_len, &l3, proto);
}
