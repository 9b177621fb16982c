/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Reads and writes IP headers of both versions. Any thread. */

#include <netinet/tcp.h>

#include <rte_ipoib_cksum.h>
#include <rte_tcp.h>

#include "ip/packet.h"

#define MAX_EXTENSION_HEADERS 8

/* ESP hides what follows it, and so counts as the protocol. */
static void
skip_extensions(const struct rte_mbuf *m, uint32_t start, struct ip_packet *packet)
{
	uint32_t offset = sizeof(struct rte_ipv6_hdr);

	for (int i = 0; i < MAX_EXTENSION_HEADERS; i++) {
		uint8_t type = packet->protocol, copy[8] = {0};
		const uint8_t *header = rte_pktmbuf_read(m, start + offset, sizeof(copy), copy);
		size_t len;
		int next = rte_ipv6_get_next_ext(header != NULL ? header : copy, type, &len);

		if (next < 0 || type == IPPROTO_ESP) {
			packet->l4_offset = start + offset <= m->pkt_len ? offset : 0;
			return;
		}
		if (header == NULL)
			return;
		packet->protocol = next;
		offset += len;
		packet->fragment |= type == IPPROTO_FRAGMENT;
		packet->later_fragment =
			type == IPPROTO_FRAGMENT && (header[2] << 8 | header[3]) >> 3 != 0;
		if (packet->later_fragment)
			return;
	}
}

struct ip_packet
ip_describe(const struct rte_mbuf *m, uint32_t offset)
{
	const struct rte_ipv4_hdr *ip4 = rte_pktmbuf_mtod_offset(m, const void *, offset);
	const struct rte_ipv6_hdr *ip6 = rte_pktmbuf_mtod_offset(m, const void *, offset);
	struct ip_packet packet = {.ipv4 = ip_version(ip4) == 4};

	if (packet.ipv4) {
		uint16_t fragment = rte_be_to_cpu_16(ip4->fragment_offset);

		packet.src = ip_from4(&ip4->src_addr);
		packet.dst = ip_from4(&ip4->dst_addr);
		packet.ttl = ip4->time_to_live;
		packet.protocol = ip4->next_proto_id;
		packet.fragment = fragment & (RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK);
		packet.later_fragment = fragment & RTE_IPV4_HDR_OFFSET_MASK;
		packet.l4_offset = packet.later_fragment ? 0 : rte_ipv4_hdr_len(ip4);
	} else {
		packet.src = ip_from6(&ip6->src_addr);
		packet.dst = ip_from6(&ip6->dst_addr);
		packet.ttl = ip6->hop_limits;
		packet.protocol = ip6->proto;
		skip_extensions(m, offset, &packet);
	}
	return packet;
}

/* Returns the length that a sound header states, or 0. */
static uint32_t
stated_length(const struct rte_mbuf *m, uint32_t offset, bool ipv4)
{
	const struct rte_ipv4_hdr *ip4 = rte_pktmbuf_mtod_offset(m, const void *, offset);
	const struct rte_ipv6_hdr *ip6 = rte_pktmbuf_mtod_offset(m, const void *, offset);
	uint32_t header_len, len;

	if (m->data_len < offset + (ipv4 ? sizeof(*ip4) : sizeof(*ip6)) ||
	    ip_version(ip4) != (ipv4 ? 4 : 6))
		return 0;
	if (!ipv4)
		return sizeof(*ip6) + rte_be_to_cpu_16(ip6->payload_len);
	header_len = rte_ipv4_hdr_len(ip4);
	len = rte_be_to_cpu_16(ip4->total_length);
	if (header_len < sizeof(*ip4) || offset + header_len > m->data_len || header_len > len)
		return 0;
	return rte_ipoib_cksum(ip4, header_len) == 0xffff ? len : 0;
}

bool
ip_accept(struct rte_mbuf *m, uint32_t offset, bool ipv4)
{
	uint32_t end = offset + stated_length(m, offset, ipv4);

	return end != offset && end <= m->pkt_len && rte_pktmbuf_trim(m, m->pkt_len - end) == 0 &&
	       end == m->pkt_len;
}

void
ip4_prepend(struct worker *w, struct rte_mbuf *m, union ip_addr src, union ip_addr dst,
	    uint8_t protocol)
{
	struct rte_ipv4_hdr *ip = (void *)rte_pktmbuf_prepend(m, sizeof(*ip));

	*ip = (struct rte_ipv4_hdr){
		.version_ihl = RTE_IPV4_VHL_DEF,
		.total_length = rte_cpu_to_be_16(m->pkt_len),
		/* The lcores take turns through the numbers. */
		.packet_id = rte_cpu_to_be_16(w->ip_id++ * nb_workers + w->index),
		.time_to_live = IPDEFTTL,
		.next_proto_id = protocol,
	};
	memcpy(&ip->src_addr, &src.bytes[IP4_OFFSET], sizeof(ip->src_addr));
	memcpy(&ip->dst_addr, &dst.bytes[IP4_OFFSET], sizeof(ip->dst_addr));
	ip->hdr_checksum = rte_ipv4_cksum(ip);
}

void
ip6_prepend(struct rte_mbuf *m, union ip_addr src, union ip_addr dst, uint8_t protocol,
	    uint8_t hop_limit)
{
	struct rte_ipv6_hdr *ip = (void *)rte_pktmbuf_prepend(m, sizeof(*ip));

	ip->vtc_flow = RTE_BE32(6 << 28);
	ip->payload_len = rte_cpu_to_be_16(m->pkt_len - sizeof(*ip));
	ip->proto = protocol;
	ip->hop_limits = hop_limit;
	memcpy(&ip->src_addr, &src, sizeof(src));
	memcpy(&ip->dst_addr, &dst, sizeof(dst));
}

/* Returns the value of the MSS option among LEN bytes of options, or NULL. */
static uint8_t *
find_mss(uint8_t *option, size_t len)
{
	while (len >= TCPOLEN_MAXSEG && option[0] != TCPOPT_EOL) {
		size_t size = option[0] == TCPOPT_NOP ? 1 : option[1];

		if (option[0] == TCPOPT_MAXSEG && size == TCPOLEN_MAXSEG)
			return &option[2];
		if (size == 0 || size > len)
			break;
		option += size;
		len -= size;
	}
	return NULL;
}

bool
ip_clamp_mss(struct rte_mbuf *m, uint16_t mtu, uint16_t max_mss)
{
	struct ip_packet packet = ip_describe(m, 0);
	struct rte_tcp_hdr *tcp = rte_pktmbuf_mtod_offset(m, void *, packet.l4_offset);
	size_t ip_len = packet.ipv4 ? sizeof(struct rte_ipv4_hdr) : sizeof(struct rte_ipv6_hdr);
	uint32_t limit = RTE_MIN((size_t)max_mss, mtu - ip_len - sizeof(*tcp));
	uint32_t len, sum;
	uint8_t *mss;

	if (packet.protocol != IPPROTO_TCP || packet.l4_offset == 0 ||
	    packet.l4_offset + sizeof(*tcp) > m->data_len || !(tcp->tcp_flags & RTE_TCP_SYN_FLAG))
		return false;
	len = (tcp->data_off >> 4) * 4;
	if (len < sizeof(*tcp) || packet.l4_offset + len > m->data_len)
		return false;
	mss = find_mss((uint8_t *)(tcp + 1), len - sizeof(*tcp));
	if (mss == NULL || (uint32_t)(mss[0] << 8 | mss[1]) <= limit)
		return false;

	/* Keeping the header's sum as it was suits an option at any offset, and hides no damage. */
	sum = rte_ipoib_cksum(tcp, len);
	mss[0] = limit >> 8;
	mss[1] = limit;
	tcp->cksum = 0;
	sum += (uint16_t)~rte_ipoib_cksum(tcp, len);
	tcp->cksum = rte_ipoib_cksum_fold(sum);
	return true;
}
