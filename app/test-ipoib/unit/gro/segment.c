/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Builds packets for the GRO tests, byte by byte as the RFCs draw them. */

#include <sanitizer/asan_interface.h>

#include <rte_ether.h>

#include "segment.h"

const struct segment segment_default = {
	.link = RTE_IPOIB_GRO_LINK_NATIVE,
	.sender = 1,
	.receiver = 2,
	.source = {.qpn = 0x48, .has_grh = 1, .lid = 5, .partition = 0xffff},
	.host = 1,
	.ttl = 64,
	.fragment = RTE_IPV4_HDR_DF_FLAG,
	.protocol = IPPROTO_TCP,
	.src_port = 40000,
	.ack = 0x01020304,
	.flags = RTE_TCP_ACK_FLAG,
	.window = 502,
	.option_words = 3,
	.len = 1000,
};

static uint8_t *
put_ethernet(const struct segment *s, uint8_t *p)
{
	p[0] = p[6] = 2;
	p[5] = s->receiver;
	p[11] = s->sender;
	p += 12;
	for (unsigned int i = s->tags; i > 0; i--, p += 4) {
		put_be(p, 2, i > 1 ? RTE_ETHER_TYPE_QINQ : RTE_ETHER_TYPE_VLAN);
		put_be(p + 2, 2, s->tci);
	}
	put_be(p, 2, s->ipv6 ? RTE_ETHER_TYPE_IPV6 : RTE_ETHER_TYPE_IPV4);
	return p + 2;
}

static uint8_t *
put_ipoib(const struct segment *s, uint8_t *p)
{
	put_be(p + 8, 2, 0xfe80);
	p[15] = s->subnet;
	p[23] = s->sender;
	put_be(p + 24, 2, 0xfe80);
	p[39] = s->receiver;
	if (s->link == RTE_IPOIB_GRO_LINK_NATIVE) {
		memset(p, s->junk, 4);
		put_be(p + 5, 3, s->source.qpn);
	} else if (s->source.has_grh) {
		p[0] = 0x60;
		put_be(p + 4, 2, s->len);
		p[6] = 0x1b;
	} else {
		memset(p, s->junk, 40);
	}
	put_be(p + 40, 2, s->ipv6 ? RTE_ETHER_TYPE_IPV6 : RTE_ETHER_TYPE_IPV4);
	return p + 44;
}

static uint8_t *
put_ipv4(const struct segment *s, uint8_t *p)
{
	unsigned int len = 20 + 8 * s->ip_options;

	p[0] = 0x40 | len / 4;
	p[1] = s->tos;
	put_be(p + 4, 2, s->id);
	put_be(p + 6, 2, s->fragment);
	p[8] = s->ttl;
	p[9] = s->protocol;
	put_be(p + 12, 4, RTE_IPV4(192u, 0, 2, s->host));
	put_be(p + 16, 4, RTE_IPV4(198u, 51, 100, 1));
	memset(p + 20, RTE_IPV4_HDR_OPT_NOP, len - 20);
	return p + len;
}

static uint8_t *
put_ipv6(const struct segment *s, uint8_t *p)
{
	uint8_t *next = p + 6;

	put_be(p, 4, 6u << 28 | s->tos << 20 | s->label);
	p[7] = s->ttl;
	put_be(p + 8, 4, 0x20010db8);
	p[23] = s->host;
	put_be(p + 24, 4, 0x20010db8);
	put_be(p + 36, 4, 0xfedcba98);
	p += 40;
	if (s->route != ROUTE_NONE) {
		static const uint8_t beginnings[][8] = {
			[ROUTE_SEGMENTS] = {0, 2, 4, 1},
			[ROUTE_HOME_ADDRESS] = {0, 2, 1, 2, 0, 0, 201, 16},
			[ROUTE_UNKNOWN_TYPE] = {0, 2, 253, 1},
		};

		*next = s->route == ROUTE_HOME_ADDRESS ? IPPROTO_DSTOPTS : IPPROTO_ROUTING;
		next = memcpy(p, beginnings[s->route], 8);
		put_be(p + 8, 4, 0x20010db8);
		put_be(p + 20, 4, 0x13572468);
		p += 24;
	}
	if (s->ip_options) {
		*next = IPPROTO_DSTOPTS;
		next = p;
		p[1] = s->ip_options - 1;
		p[2] = 0x1e; /* experimental, RFC 4727 */
		p[3] = 4;
		p[7] = s->ip_option_value;
		p += 8 * s->ip_options;
	}
	if (s->fragment & ~RTE_IPV4_HDR_DF_FLAG) {
		*next = IPPROTO_FRAGMENT;
		next = p;
		put_be(p + 2, 2, s->fragment << 3 | !!(s->fragment & RTE_IPV4_HDR_MF_FLAG));
		p += 8;
	}
	*next = s->protocol;
	return p;
}

static uint8_t *
put_transport(const struct segment *s, uint8_t *p)
{
	unsigned int len = 20 + 4 * s->option_words;

	put_be(p, 2, s->src_port);
	put_be(p + 2, 2, 5201);
	if (s->protocol != IPPROTO_TCP)
		return p + 8;
	put_be(p + 4, 4, s->seq);
	put_be(p + 8, 4, s->ack);
	p[12] = len / 4 << 4;
	p[13] = s->flags;
	put_be(p + 14, 2, s->window);
	memset(p + 20, 1, len - 20);
	if (s->option_words >= 3) {
		p[len - 10] = 8; /* timestamps */
		p[len - 9] = 10;
	}
	if (s->option_words > 0)
		p[len - 1] = s->option_value;
	return p + len;
}

void
frame_seal(struct frame *frame, bool ipv6, uint8_t protocol)
{
	uint8_t *ip = frame->bytes + frame->l3, *l4 = frame->bytes + frame->l4;
	uint8_t *field = l4 + (protocol == IPPROTO_TCP ? 16 : 6);
	uint32_t l4_len = frame->len - frame->l4;
	uint16_t sums[5], checksum;

	if (ipv6) {
		put_be(ip + 4, 2, frame->len - frame->l3 - 40);
	} else {
		put_be(ip + 2, 2, frame->len - frame->l3);
		put_be(ip + 10, 2, 0);
		checksum = ~rte_raw_cksum(ip, frame->l4 - frame->l3);
		memcpy(ip + 10, &checksum, 2);
	}
	if (protocol != IPPROTO_TCP)
		put_be(l4 + 4, 2, l4_len);
	put_be(field, 2, 0);
	sums[0] = ipv6 ? rte_raw_cksum(frame->bytes + frame->src, 16) : rte_raw_cksum(ip + 12, 8);
	sums[4] = ipv6 ? rte_raw_cksum(frame->bytes + frame->dst, 16) : 0;
	sums[1] = rte_cpu_to_be_16(protocol);
	sums[2] = rte_cpu_to_be_16(l4_len);
	sums[3] = rte_raw_cksum(l4, l4_len);
	checksum = ~rte_raw_cksum(sums, sizeof(sums));
	if (protocol != IPPROTO_TCP && checksum == 0)
		checksum = UINT16_MAX;
	memcpy(field, &checksum, 2);
}

void
segment_to_frame(const struct segment *s, struct frame *frame)
{
	uint8_t *start = frame->bytes, *p = start;

	memset(start, 0, 512);
	if (s->link != RTE_IPOIB_GRO_LINK_IP)
		p = s->link == RTE_IPOIB_GRO_LINK_ETHER ? put_ethernet(s, p) : put_ipoib(s, p);
	frame->l3 = p - start;
	p = s->ipv6 ? put_ipv6(s, p) : put_ipv4(s, p);
	frame->l4 = p - start;
	frame->src = frame->l3 + 8;
	frame->dst = frame->l3 + 24;
	if (s->route != ROUTE_NONE && !s->route_not_summed)
		*(s->route == ROUTE_HOME_ADDRESS ? &frame->src : &frame->dst) = frame->l3 + 48;
	p = put_transport(s, p);
	frame->payload = p - start;
	for (uint32_t i = 0; i < s->len; i++)
		p[i] = (s->seq + i) * 2654435761u >> 24;
	frame->len = frame->payload + s->len;
	frame_seal(frame, s->ipv6, s->protocol);

	if (s->no_udp_checksum && s->protocol == IPPROTO_UDP)
		put_be(start + frame->l4 + 6, 2, 0);
	if (s->bad_ip_checksum && !s->ipv6)
		start[frame->l3 + 10] ^= 1;
	if (s->bad_payload && s->len > 0)
		p[s->len - 1] ^= 1;
	if (s->excess > 0)
		memset(start + frame->len, 0, s->excess);
	frame->len = RTE_MAX((int32_t)frame->len + s->excess, 0);
}

/* Under ASan, reading past the data is an error although the buffer goes on. */
static struct rte_mbuf *
filled_mbuf(struct rte_mempool *pool, const uint8_t *bytes, uint32_t len)
{
	struct rte_mbuf *m = rte_pktmbuf_alloc(pool);

	if (m == NULL)
		rte_panic("the test's mbuf pool is empty\n");
	len = RTE_MIN(len, (uint32_t)rte_pktmbuf_tailroom(m));
	ASAN_POISON_MEMORY_REGION(m->buf_addr, m->buf_len);
	ASAN_UNPOISON_MEMORY_REGION(rte_pktmbuf_mtod(m, void *), len);
	memcpy(rte_pktmbuf_append(m, len), bytes, len);
	return m;
}

struct rte_mbuf *
frame_to_mbuf(const struct frame *frame, const struct segment *s, struct rte_mempool *pool,
	      const struct rte_ipoib_gro *gro)
{
	struct rte_mbuf *head = NULL;
	unsigned int split = 0;
	uint32_t done = 0;

	do {
		uint32_t len = frame->len - done;
		struct rte_mbuf *m;

		if (split < RTE_DIM(s->splits) && s->splits[split] != 0 && s->splits[split] < len)
			len = s->splits[split++];
		m = filled_mbuf(pool, frame->bytes + done, len);
		done += m->data_len;
		if (head == NULL)
			head = m;
		else
			rte_pktmbuf_chain(head, m);
	} while (done < frame->len);

	head->port = s->port;
	head->ol_flags = s->ol_flags;
	head->vlan_tci = s->tci;
	head->vlan_tci_outer = s->tci;
	if (s->link == RTE_IPOIB_GRO_LINK_UD)
		*rte_ipoib_gro_source_get(gro, head) = s->source;
	return head;
}
