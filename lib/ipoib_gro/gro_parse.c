/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Decides which flow a packet belongs to and whether it may merge, trusting nothing in it. The
 * context's thread.
 *
 * A packet that cannot merge is still parsed as far as its ports, since it must not overtake the
 * run of its flow.
 */

#include <netinet/in.h>

#include "gro.h"

#define MAX_VLAN_TAGS 2
#define MAX_IPV6_EXTENSIONS 8
#define VLAN_ID_MASK 0xfff

/* The scope of gro_hash(): the VLAN IDs and the protocol. */
#define SCOPE_UDP RTE_BIT32(24)

struct parser {
	struct gro_packet *p;
	uint32_t visible; /* bytes at p->hdr */
	uint32_t l3;
	uint32_t l4;
	uint8_t protocol;
	bool ipv6;
	bool has_ports;
	uint32_t vlans;
};

/* The first objection to a packet stands. */
static void
object(struct gro_packet *p, enum rte_ipoib_gro_reason reason)
{
	if (p->verdict == GRO_MERGEABLE)
		p->verdict = reason;
}

static bool
need(const struct parser *s, uint32_t end)
{
	if (end > s->visible)
		object(s->p, RTE_IPOIB_GRO_PASS_LENGTH);
	return end <= s->visible;
}

static void
add_vlan(struct parser *s, uint16_t tci)
{
	s->vlans = (s->vlans << 12 | (tci & VLAN_ID_MASK)) & (SCOPE_UDP - 1);
}

/* Returns the EtherType, or 0 if the link header is cut short. */
static uint16_t
parse_link(struct parser *s, enum rte_ipoib_gro_link link)
{
	const uint8_t *hdr = s->p->hdr;
	uint16_t type;

	if (link == RTE_IPOIB_GRO_LINK_IP) {
		if (!need(s, 1))
			return 0;
		return hdr[0] >> 4 == 4	  ? RTE_ETHER_TYPE_IPV4
		       : hdr[0] >> 4 == 6 ? RTE_ETHER_TYPE_IPV6
					  : 0;
	}
	if (link != RTE_IPOIB_GRO_LINK_ETHER) {
		s->l3 = IPOIB_LINK_LEN;
		return need(s, s->l3) ? load_be16(hdr + GRH_LEN) : 0;
	}
	s->l3 = RTE_ETHER_HDR_LEN;
	for (unsigned int tags = 0; need(s, s->l3); tags++) {
		type = load_be16(hdr + s->l3 - RTE_ETHER_TYPE_LEN);
		if (tags > 0)
			add_vlan(s, load_be16(hdr + s->l3 - RTE_VLAN_HLEN));
		if (tags == MAX_VLAN_TAGS ||
		    (type != RTE_ETHER_TYPE_VLAN && type != RTE_ETHER_TYPE_QINQ))
			return type;
		s->l3 += RTE_VLAN_HLEN;
	}
	return 0;
}

static bool
parse_ipv4(struct parser *s)
{
	struct gro_packet *p = s->p;
	const uint8_t *ip = p->hdr + s->l3;
	uint16_t fragment;

	if (!need(s, s->l3 + IPV4_LEN))
		return false;
	s->l4 = s->l3 + (ip[0] & RTE_IPV4_HDR_IHL_MASK) * RTE_IPV4_IHL_MULTIPLIER;
	if (ip[0] >> 4 != 4 || s->l4 < s->l3 + IPV4_LEN) {
		object(p, RTE_IPOIB_GRO_PASS_LENGTH);
		return false;
	}
	s->protocol = ip[IPV4_AT(next_proto_id)];
	fragment = load_be16(ip + IPV4_AT(fragment_offset));
	s->has_ports = (fragment & RTE_IPV4_HDR_OFFSET_MASK) == 0;
	if (s->l3 + load_be16(ip + IPV4_AT(total_length)) != p->m->pkt_len)
		object(p, RTE_IPOIB_GRO_PASS_LENGTH);
	if (fragment & ~RTE_IPV4_HDR_DF_FLAG)
		object(p, RTE_IPOIB_GRO_PASS_FRAGMENT);
	if (s->l4 != s->l3 + IPV4_LEN)
		object(p, RTE_IPOIB_GRO_PASS_IP_OPTIONS);
	return true;
}

/* AH is a protocol of its own here: its check value covers one segment, which so cannot merge. */
static bool
is_extension(uint8_t protocol)
{
	return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
	       protocol == IPPROTO_DSTOPTS || protocol == IPPROTO_FRAGMENT;
}

static bool
parse_ipv6(struct parser *s)
{
	struct gro_packet *p = s->p;
	const uint8_t *ip = p->hdr + s->l3;

	if (!need(s, s->l3 + IPV6_LEN))
		return false;
	if (ip[0] >> 4 != 6) {
		object(p, RTE_IPOIB_GRO_PASS_LENGTH);
		return false;
	}
	s->l4 = s->l3 + IPV6_LEN;
	s->protocol = ip[IPV6_AT(proto)];
	s->has_ports = true;
	if (s->l4 + load_be16(ip + IPV6_AT(payload_len)) != p->m->pkt_len)
		object(p, RTE_IPOIB_GRO_PASS_LENGTH);

	for (unsigned int n = 0; s->has_ports && is_extension(s->protocol); n++) {
		uint8_t copy[4];
		const uint8_t *ext = rte_pktmbuf_read(p->m, s->l4, sizeof(copy), copy);
		size_t len = 0;

		if (ext == NULL || n == MAX_IPV6_EXTENSIONS) {
			object(p, ext ? RTE_IPOIB_GRO_PASS_IP_OPTIONS : RTE_IPOIB_GRO_PASS_LENGTH);
			return false;
		}
		if (s->protocol == IPPROTO_FRAGMENT) {
			object(p, RTE_IPOIB_GRO_PASS_FRAGMENT);
			s->has_ports = (load_be16(ext + 2) & RTE_IPV6_EHDR_FO_MASK) == 0;
		}
		s->protocol = rte_ipv6_get_next_ext(ext, s->protocol, &len);
		s->l4 += len;
	}
	return true;
}

static void
find_flow(const struct rte_ipoib_gro *gro, struct parser *s)
{
	struct gro_packet *p = s->p;
	const struct rte_mbuf *m = p->m;
	uint32_t copy;
	const void *ports = rte_pktmbuf_read(m, s->l4, sizeof(copy), &copy);

	if (ports == NULL) {
		object(p, RTE_IPOIB_GRO_PASS_LENGTH);
		return;
	}
	if (m->ol_flags & GRO_QINQ_FLAGS)
		add_vlan(s, m->vlan_tci_outer);
	if (m->ol_flags & GRO_VLAN_FLAGS)
		add_vlan(s, m->vlan_tci);
	p->hash = gro_hash(gro, s->ipv6, p->hdr + s->l3, load32(ports),
			   s->vlans | (p->layout.udp ? SCOPE_UDP : 0));
	p->has_flow = true;
}

/* Whether the headers, which end here, are all at p->hdr. */
static bool
headers_fit(const struct parser *s, uint32_t end)
{
	if (end > s->p->m->pkt_len)
		object(s->p, RTE_IPOIB_GRO_PASS_LENGTH);
	else if (end > s->visible)
		object(s->p, RTE_IPOIB_GRO_PASS_IP_OPTIONS);
	return end <= s->visible;
}

static void
parse_transport(const struct parser *s)
{
	struct gro_packet *p = s->p;
	uint32_t l4_len = p->layout.udp ? UDP_LEN : TCP_LEN;
	const uint8_t *l4;

	if (!headers_fit(s, s->l4 + l4_len))
		return;
	l4 = p->hdr + s->l4;
	p->tcp_flags = 0;
	if (p->layout.udp) {
		if (s->l4 + load_be16(l4 + UDP_AT(dgram_len)) != p->m->pkt_len)
			object(p, RTE_IPOIB_GRO_PASS_LENGTH);
		if (load16(l4 + UDP_AT(dgram_cksum)) == 0)
			object(p, RTE_IPOIB_GRO_PASS_CHECKSUM);
	} else {
		l4_len = (l4[TCP_AT(data_off)] >> 4) * 4;
		if (l4_len < TCP_LEN)
			object(p, RTE_IPOIB_GRO_PASS_LENGTH);
		if (!headers_fit(s, s->l4 + l4_len))
			return;
		p->tcp_flags = l4[TCP_AT(tcp_flags)];
		if (p->tcp_flags & (RTE_TCP_SYN_FLAG | RTE_TCP_RST_FLAG | RTE_TCP_URG_FLAG))
			object(p, RTE_IPOIB_GRO_PASS_TCP_FLAGS);
	}
	p->layout.l2_len = s->l3;
	p->layout.l3_len = s->l4 - s->l3;
	p->layout.l4_len = l4_len;
	p->layout.spilled = p->m->data_len < s->l4 + l4_len;
	p->payload_len = p->m->pkt_len - s->l4 - l4_len;
	if (p->payload_len == 0)
		object(p, RTE_IPOIB_GRO_PASS_NO_DATA);
}

static bool
data_is_shared(struct rte_mbuf *m)
{
	if (RTE_MBUF_HAS_EXTBUF(m))
		return rte_mbuf_ext_refcnt_read(m->shinfo) != 1;
	return RTE_MBUF_CLONED(m) && rte_mbuf_refcnt_read(rte_mbuf_from_indirect(m)) != 1;
}

/* Merging rewrites every mbuf of a packet, and the data of those that hold headers. */
static void
check_mbufs(struct gro_packet *p)
{
	uint32_t headers_len = gro_headers_len(p->layout), offset = 0;

	if (p->m->ol_flags & RTE_MBUF_F_RX_LRO)
		object(p, RTE_IPOIB_GRO_PASS_MBUF);
	for (struct rte_mbuf *m = p->m; m != NULL; m = m->next) {
		if (rte_mbuf_refcnt_read(m) != 1 || (offset < headers_len && data_is_shared(m)))
			object(p, RTE_IPOIB_GRO_PASS_MBUF);
		offset += m->data_len;
		p->tail = m;
	}
}

/* With CKSUM_NONE the data are good and the field is not, so nothing can be derived from it. */
static bool
l4_checksum_is_good(const struct gro_packet *p)
{
	const struct gro_layout layout = p->layout;
	uint64_t claim = p->m->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK;
	uint16_t sum;

	if (claim != RTE_MBUF_F_RX_L4_CKSUM_UNKNOWN && claim != RTE_MBUF_F_RX_L4_CKSUM_GOOD)
		return false;
	/* Whoever vouched may have overlooked an address in the extension headers. */
	if (claim == RTE_MBUF_F_RX_L4_CKSUM_GOOD && layout.l3_len <= IPV6_LEN)
		return true;
	return rte_ipoib_cksum_mbuf(p->m, layout.l2_len + layout.l3_len,
				    layout.l4_len + p->payload_len, &sum) == 0 &&
	       rte_ipoib_cksum_fold(p->pseudo_sum + sum) == UINT16_MAX;
}

static void
check_checksums(const struct parser *s)
{
	struct gro_packet *p = s->p;
	const uint8_t *ip = p->hdr + s->l3;

	if (p->layout.l3_len <= IPV6_LEN)
		p->pseudo_sum =
			gro_pseudo_sum(ip, p->layout.l3_len, s->protocol, p->m->pkt_len - s->l4);
	else if (rte_ipoib_cksum_pseudo(ip, p->layout.l3_len, s->protocol, p->m->pkt_len - s->l4,
					&p->pseudo_sum) != 0)
		object(p, RTE_IPOIB_GRO_PASS_IP_OPTIONS);
	if (p->verdict == GRO_MERGEABLE &&
	    !((s->ipv6 || gro_ipv4_checksum_is_good(p->m, ip)) && l4_checksum_is_good(p)))
		object(p, RTE_IPOIB_GRO_PASS_CHECKSUM);
}

static bool
parse_network(struct parser *s, uint16_t type)
{
	s->ipv6 = type == RTE_ETHER_TYPE_IPV6;
	if (type == RTE_ETHER_TYPE_IPV4)
		return parse_ipv4(s);
	if (type == RTE_ETHER_TYPE_IPV6)
		return parse_ipv6(s);
	object(s->p, RTE_IPOIB_GRO_PASS_PROTOCOL);
	return false;
}

void
ipoib_gro_parse(const struct rte_ipoib_gro *gro, struct rte_mbuf *m, struct gro_packet *p)
{
	struct parser s = {.p = p, .visible = RTE_MIN(m->pkt_len, (uint32_t)GRO_MAX_HEADERS)};

	p->m = m;
	p->has_flow = false;
	p->verdict = GRO_MERGEABLE;
	p->hdr = rte_pktmbuf_read(m, 0, s.visible, p->copy);
	if (p->hdr == NULL) {
		object(p, RTE_IPOIB_GRO_PASS_LENGTH);
		return;
	}
	if (!parse_network(&s, parse_link(&s, gro->conf.link)))
		return;

	p->layout.udp = s.protocol == IPPROTO_UDP && (gro->conf.flags & RTE_IPOIB_GRO_F_UDP);
	if (s.protocol != IPPROTO_TCP && !p->layout.udp) {
		p->verdict = RTE_IPOIB_GRO_PASS_PROTOCOL;
		return;
	}
	if (s.has_ports)
		find_flow(gro, &s);
	if (p->verdict == GRO_MERGEABLE)
		parse_transport(&s);
	if (p->verdict == GRO_MERGEABLE)
		check_mbufs(p);
	if (p->verdict == GRO_MERGEABLE)
		check_checksums(&s);
}
