/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The general path: the rules by which a packet joins, ends or opens a run. They are those of
 * Linux's inet_gro_receive(), ipv6_gro_receive(), tcp_gro_receive() and
 * udp_gro_receive_segment(). The context's thread.
 *
 * A packet causes at most one other to come out, which is what bounds the output of a call.
 */

#include "gro.h"

#define TCP_CLOSING_FLAGS (RTE_TCP_PSH_FLAG | RTE_TCP_FIN_FLAG)

struct rte_mbuf *
ipoib_gro_close(struct rte_ipoib_gro *gro, struct gro_flow *f)
{
	uint32_t left = gro_headers_len(f->layout);
	const uint8_t *spilled = gro_headers(f);
	struct rte_mbuf *head = gro_close(gro, f, f->layout.l3_len, f->layout.udp, false);

	if (!f->layout.spilled)
		return head;
	for (struct rte_mbuf *m = head; left > 0; m = m->next) {
		uint32_t part = RTE_MIN(left, (uint32_t)m->data_len);

		memcpy(rte_pktmbuf_mtod(m, void *), spilled, part);
		spilled += part;
		left -= part;
	}
	return head;
}

static void
end_run(struct rte_ipoib_gro *gro, struct gro_flow *f, enum rte_ipoib_gro_reason reason)
{
	struct rte_mbuf *m = ipoib_gro_close(gro, f);

	gro->held_flows--;
	gro->reasons[reason]++;
	if (!gro->in_place)
		*gro->out++ = m;
}

static void
pass(struct rte_ipoib_gro *gro, struct rte_mbuf *m, enum rte_ipoib_gro_reason reason)
{
	gro->reasons[reason]++;
	*gro->out++ = m;
}

static bool
same_bytes(const uint8_t *a, const uint8_t *b, size_t from, size_t to)
{
	return memcmp(a + from, b + from, to - from) == 0;
}

static bool
same_vlans(const struct rte_mbuf *a, const struct rte_mbuf *b)
{
	return ((a->ol_flags ^ b->ol_flags) & (GRO_VLAN_FLAGS | GRO_QINQ_FLAGS)) == 0 &&
	       (!(a->ol_flags & GRO_VLAN_FLAGS) || a->vlan_tci == b->vlan_tci) &&
	       (!(a->ol_flags & GRO_QINQ_FLAGS) || a->vlan_tci_outer == b->vlan_tci_outer);
}

/* What tells flows apart and is not in their hash. */
static bool
same_sender(const struct rte_ipoib_gro *gro, const struct gro_flow *f, const struct gro_packet *p)
{
	if (f->head->port != p->m->port)
		return false;
	switch (gro->conf.link) {
	case RTE_IPOIB_GRO_LINK_ETHER:
		return same_bytes(gro_headers(f), p->hdr, RTE_ETHER_ADDR_LEN,
				  2 * RTE_ETHER_ADDR_LEN);
	case RTE_IPOIB_GRO_LINK_NATIVE:
		return same_bytes(gro_headers(f), p->hdr, GRH_QPN, GRH_DGID);
	case RTE_IPOIB_GRO_LINK_UD:
		return gro_same_source(gro, f, p->m) &&
		       (!f->source.has_grh ||
			same_bytes(gro_headers(f), p->hdr, GRH_SGID, GRH_DGID));
	default:
		return true;
	}
}

/* Returns the run of the packet's flow, or NULL. */
static struct gro_flow *
find_run(struct rte_ipoib_gro *gro, const struct gro_packet *p, bool *bucket_full)
{
	struct gro_flow *f = *gro_bucket(gro, p->hash);
	unsigned int depth = 0;

	for (; f != NULL && !(f->hash == p->hash && same_sender(gro, f, p)); f = f->next)
		depth++;
	*bucket_full = depth == GRO_BUCKET_DEPTH;
	return f;
}

static bool
same_link(const struct rte_ipoib_gro *gro, const struct gro_flow *f, const struct gro_packet *p)
{
	const uint8_t *a = gro_headers(f), *b = p->hdr;

	if (f->layout.l2_len != p->layout.l2_len || !same_vlans(f->head, p->m))
		return false;
	switch (gro->conf.link) {
	case RTE_IPOIB_GRO_LINK_NATIVE:
		return same_bytes(a, b, GRH_FLAGS, IPOIB_LINK_LEN);
	case RTE_IPOIB_GRO_LINK_UD:
		if (!f->source.has_grh)
			return same_bytes(a, b, GRH_LEN, IPOIB_LINK_LEN);
		return load32(a) == load32(b) && same_bytes(a, b, GRH_NEXT_HEADER, IPOIB_LINK_LEN);
	default:
		return same_bytes(a, b, 0, p->layout.l2_len);
	}
}

/* Everything but the length, and IPv4's ID and checksum. */
static bool
same_ip(const struct gro_flow *f, const struct gro_packet *p)
{
	const uint8_t *a = f->l3, *b = p->hdr + p->layout.l2_len;

	if (f->layout.l3_len != p->layout.l3_len)
		return false;
	if (gro_is_ipv6(p->layout))
		return load32(a) == load32(b) && same_bytes(a, b, IPV6_AT(proto), p->layout.l3_len);
	return load16(a) == load16(b) &&
	       same_bytes(a, b, IPV4_AT(fragment_offset), IPV4_AT(hdr_checksum)) &&
	       same_bytes(a, b, IPV4_AT(src_addr), IPV4_LEN);
}

/* Segmentation gives CWR to the first segment alone, and PSH and FIN to the last. */
static bool
same_tcp(const uint8_t *first, const uint8_t *next, uint32_t len)
{
	uint8_t expected = first[TCP_AT(tcp_flags)] & ~RTE_TCP_CWR_FLAG;

	return load32(first) == load32(next) &&
	       same_bytes(first, next, TCP_AT(recv_ack), TCP_AT(tcp_flags)) &&
	       (next[TCP_AT(tcp_flags)] & ~TCP_CLOSING_FLAGS) == expected &&
	       same_bytes(first, next, TCP_AT(rx_win), TCP_AT(cksum)) &&
	       same_bytes(first, next, TCP_AT(tcp_urp), len);
}

/* IDs count up. With DF they may instead stand still, which the second segment decides. */
static bool
id_follows(const struct gro_flow *f, const uint8_t *ip)
{
	uint16_t id = load_be16(ip + IPV4_AT(packet_id));

	return id == f->next_id ||
	       (f->totals.len == 0 && id == (uint16_t)(f->next_id - 1) &&
		(load_be16(ip + IPV4_AT(fragment_offset)) & RTE_IPV4_HDR_DF_FLAG));
}

/* The mbufs of a packet that are left when its headers are gone. */
static uint32_t
payload_mbufs(const struct gro_packet *p)
{
	uint32_t headers_len = gro_headers_len(p->layout), mbufs = p->m->nb_segs;

	for (const struct rte_mbuf *m = p->m; m->data_len <= headers_len; m = m->next) {
		headers_len -= m->data_len;
		mbufs--;
	}
	return mbufs;
}

static bool
has_room(const struct rte_ipoib_gro *gro, const struct gro_flow *f, const struct gro_packet *p)
{
	uint32_t len = f->head->pkt_len + f->totals.len + p->payload_len;

	if (f->layout.udp && len - gro_headers_len(f->layout) > GRO_MAX_UDP_SEGMENTS * f->mss)
		return false;
	return len <= gro_max_len(gro, f->layout) &&
	       f->head->nb_segs + f->totals.mbufs + payload_mbufs(p) <= gro->conf.max_segs;
}

/* Returns GRO_MERGEABLE, or why the packet ends the run instead. */
static enum rte_ipoib_gro_reason
judge(const struct rte_ipoib_gro *gro, const struct gro_flow *f, const struct gro_packet *p)
{
	const struct gro_layout layout = p->layout;
	const uint8_t *first, *next;

	if (!same_link(gro, f, p))
		return RTE_IPOIB_GRO_END_LINK_HEADER;
	if (!same_ip(f, p))
		return RTE_IPOIB_GRO_END_IP_HEADER;
	first = f->l3 + layout.l3_len;
	next = p->hdr + layout.l2_len + layout.l3_len;
	if (!layout.udp && load_be32(next + TCP_AT(sent_seq)) != f->next_seq)
		return RTE_IPOIB_GRO_END_SEQUENCE;
	if (layout.udp ? load32(first) != load32(next) : !same_tcp(first, next, layout.l4_len))
		return RTE_IPOIB_GRO_END_TCP_HEADER;
	if (p->payload_len > f->mss)
		return RTE_IPOIB_GRO_END_LONGER;
	if (!gro_is_ipv6(layout) && !id_follows(f, p->hdr + layout.l2_len))
		return RTE_IPOIB_GRO_END_IP_ID;
	return has_room(gro, f, p) ? GRO_MERGEABLE : RTE_IPOIB_GRO_END_SIZE_LIMIT;
}

/* A valid segment sums to zero, so the sum of its headers is the checksum of its payload. */
static uint16_t
payload_checksum(const struct gro_packet *p)
{
	const uint8_t *l4 = p->hdr + p->layout.l2_len + p->layout.l3_len;

	return rte_ipoib_cksum_fold(p->pseudo_sum + rte_ipoib_cksum_partial(l4, p->layout.l4_len));
}

static void
append_payload(struct rte_ipoib_gro *gro, struct gro_flow *f, const struct gro_packet *p)
{
	uint32_t headers_len = gro_headers_len(p->layout), mbufs = p->m->nb_segs;
	struct rte_mbuf *m = p->m;

	while (m->data_len <= headers_len) {
		struct rte_mbuf *empty = m;

		headers_len -= m->data_len;
		m = m->next;
		mbufs--;
		rte_pktmbuf_free_seg(empty);
	}
	m->data_off += headers_len;
	m->data_len -= headers_len;
	m->nb_segs = 1;
	f->tail->next = m;
	f->tail = p->tail;
	f->totals.len += p->payload_len;
	f->totals.mbufs += mbufs;
	gro->mbuf_room -= mbufs;
}

/* Whether the fast path could have opened this run. An odd mss would need byte swaps. */
static bool
suits_fast_path(const struct rte_ipoib_gro *gro, const struct gro_flow *f)
{
	const struct gro_layout layout = f->layout;

	return gro->fast_max_len[gro_is_ipv6(layout)] != 0 && !layout.udp &&
	       layout.l3_len <= IPV6_LEN && layout.l4_len <= GRO_FAST_TCP_LEN &&
	       layout.l2_len == gro->link_len && !(f->mss & 1) && gro_mbuf_is_sole(f->head) &&
	       !(f->head->ol_flags & GRO_UNUSUAL_FLAGS) &&
	       gro_is_long_enough(f->head, layout.l2_len) &&
	       !(f->l3[layout.l3_len + TCP_AT(tcp_flags)] & RTE_TCP_CWR_FLAG);
}

static void
allow_fast_joins(const struct rte_ipoib_gro *gro, struct gro_flow *f)
{
	uint32_t bytes = 0;

	if (suits_fast_path(gro, f))
		bytes = RTE_MIN(gro_max_len(gro, f->layout) - f->head->pkt_len - f->totals.len,
				(gro->conf.max_segs - 1 - f->totals.mbufs) * f->mss);
	gro_allow_fast_joins(f, bytes);
}

static void
join(struct rte_ipoib_gro *gro, struct gro_flow *f, const struct gro_packet *p)
{
	const struct gro_layout layout = p->layout;
	uint8_t closing = p->tcp_flags & TCP_CLOSING_FLAGS;
	uint16_t checksum = payload_checksum(p);

	/* A payload that lands on an odd byte has its bytes swapped in the sum. */
	f->totals.sum += (f->mss + f->totals.len) & 1 ? rte_bswap16(checksum) : checksum;
	f->next_seq += p->payload_len;
	f->totals_seq = f->next_seq;
	if (!gro_is_ipv6(layout)) {
		uint16_t id = load_be16(p->hdr + layout.l2_len + IPV4_AT(packet_id));

		if (id != f->next_id)
			f->id_step = 0;
		f->next_id = id + f->id_step;
	}
	append_payload(gro, f, p);

	if (closing) {
		f->l3[layout.l3_len + TCP_AT(tcp_flags)] |= closing;
		f->totals.sum += (uint16_t)~rte_cpu_to_be_16(closing);
		end_run(gro, f, RTE_IPOIB_GRO_END_PUSH);
	} else if (p->payload_len < f->mss) {
		end_run(gro, f, RTE_IPOIB_GRO_END_SHORTER);
	} else if (gro->mbuf_room < 0) {
		end_run(gro, f, RTE_IPOIB_GRO_END_MBUF_LIMIT);
	} else {
		allow_fast_joins(gro, f);
	}
}

/* Ends the one run, if any, that most stands in a new one's way. */
static void
evict(struct rte_ipoib_gro *gro, const struct gro_packet *p, bool bucket_full)
{
	if (bucket_full)
		end_run(gro, *gro_bucket(gro, p->hash), RTE_IPOIB_GRO_END_TABLE_FULL);
	else if (gro->free == NULL)
		end_run(gro, gro_oldest(gro), RTE_IPOIB_GRO_END_TABLE_FULL);
	else if (gro->mbuf_room < p->m->nb_segs)
		end_run(gro, gro_oldest(gro), RTE_IPOIB_GRO_END_MBUF_LIMIT);
}

/* Returns GRO_MERGEABLE, or why a run that began with this packet could never grow. */
static enum rte_ipoib_gro_reason
judge_first(const struct rte_ipoib_gro *gro, const struct gro_packet *p)
{
	if (p->tcp_flags & TCP_CLOSING_FLAGS)
		return RTE_IPOIB_GRO_PASS_TCP_FLAGS;
	if (p->m->pkt_len >= gro_max_len(gro, p->layout) || p->m->nb_segs >= gro->conf.max_segs ||
	    p->m->nb_segs > gro->conf.max_mbufs)
		return RTE_IPOIB_GRO_PASS_LIMIT;
	return GRO_MERGEABLE;
}

/* The table has a place for the packet. */
static void
open_run(struct rte_ipoib_gro *gro, const struct gro_packet *p)
{
	struct rte_mbuf *m = p->m;
	uint8_t *hdr = rte_pktmbuf_mtod(m, uint8_t *);
	struct gro_flow **end, *f;

	if (p->layout.spilled)
		hdr = memcpy(gro->spill[gro->free - gro->flows], p->hdr,
			     gro_headers_len(p->layout));
	end = gro_bucket(gro, p->hash);
	while (*end != NULL)
		end = &(*end)->next;
	f = gro_open(gro, end, p->hash, m, hdr + p->layout.l2_len, p->layout.l2_len,
		     p->layout.l3_len, p->layout.l4_len, m->pkt_len);
	f->layout = p->layout;
	gro->mbuf_room -= m->nb_segs;
	f->tail = p->tail;
	gro_set_source(gro, f, m);
	allow_fast_joins(gro, f);
	gro_keep_place(gro, m);
}

void
ipoib_gro_merge(struct rte_ipoib_gro *gro, struct rte_mbuf *m)
{
	struct gro_flow *f = NULL;
	bool bucket_full = false;
	enum rte_ipoib_gro_reason reason;
	struct gro_packet p;

	ipoib_gro_parse(gro, m, &p);
	if (p.has_flow)
		f = find_run(gro, &p, &bucket_full);
	if (f != NULL) {
		f->totals = gro_totals(f, f->layout.l3_len);
		f->totals_seq = f->next_seq;
		reason = p.verdict == GRO_MERGEABLE ? judge(gro, f, &p)
						    : RTE_IPOIB_GRO_END_UNMERGEABLE;
		if (reason == GRO_MERGEABLE) {
			join(gro, f, &p);
			return;
		}
		end_run(gro, f, reason);
	}

	reason = p.verdict == GRO_MERGEABLE ? judge_first(gro, &p) : p.verdict;
	if (reason != GRO_MERGEABLE) {
		pass(gro, m, reason);
		return;
	}
	if (f == NULL)
		evict(gro, &p, bucket_full);
	if (gro->mbuf_room < m->nb_segs)
		pass(gro, m, RTE_IPOIB_GRO_PASS_LIMIT);
	else
		open_run(gro, &p);
}
