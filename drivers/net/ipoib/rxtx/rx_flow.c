/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The pass that applies the flow rules. Runs in a receiver's gate. */

#include <rte_tcp.h>

#include "rxtx/rx.h"

#define UDP_LEN 8

/* How much of a protocol's header must be there for an item to match it. */
static inline uint32_t
l4_len(uint8_t proto)
{
	return proto == IPPROTO_TCP ? sizeof(struct rte_tcp_hdr) : UDP_LEN;
}

/* By protocol, the least length field with which patterns read a packet where it lies. */
static const uint32_t least_length[2][256] = {
	{
		[0 ... IPPROTO_TCP - 1] = IPOIB_IPV4_LEN + UDP_LEN,
		[IPPROTO_TCP] = IPOIB_IPV4_LEN + sizeof(struct rte_tcp_hdr),
		[IPPROTO_TCP + 1 ... 255] = IPOIB_IPV4_LEN + UDP_LEN,
	},
	{
		[IPPROTO_HOPOPTS] = UINT32_MAX,
		[IPPROTO_HOPOPTS + 1 ... IPPROTO_TCP - 1] = UDP_LEN,
		[IPPROTO_TCP] = sizeof(struct rte_tcp_hdr),
		[IPPROTO_TCP + 1 ... IPPROTO_ROUTING - 1] = UDP_LEN,
		[IPPROTO_ROUTING... IPPROTO_FRAGMENT] = UINT32_MAX,
		[IPPROTO_FRAGMENT + 1 ... IPPROTO_DSTOPTS - 1] = UDP_LEN,
		[IPPROTO_DSTOPTS] = UINT32_MAX,
		[IPPROTO_DSTOPTS + 1 ... 255] = UDP_LEN,
	},
};

static __rte_always_inline uint16_t
length_field(const uint8_t *ip, bool v6)
{
	return be16toh(ipoib_load16(v6 ? IPOIB_FIELD(ip, ip6_hdr, ip6_plen)
				       : IPOIB_FIELD(ip, rte_ipv4_hdr, total_length)));
}

static __rte_always_inline uint16_t
ipv4_fragment(const uint8_t *ip, uint16_t bits)
{
	return ipoib_load16(IPOIB_FIELD(ip, rte_ipv4_hdr, fragment_offset)) & htobe16(bits);
}

/* Whether a packet already looks as patterns see it. Such headers lie in the first mbuf. */
static __rte_always_inline bool
is_usual(const uint8_t *ip, bool v6)
{
	if (!v6 && (unlikely(ip[0] != RTE_IPV4_VHL_DEF) ||
		    unlikely(ipv4_fragment(ip, RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK))))
		return false;
	return likely(length_field(ip, v6) >= least_length[v6][ip[ipoib_flow_proto_offset(v6)]]);
}

/* For such a packet, none of whose bits is set. */
static __rte_always_inline struct ipoib_flow_key
key_in_place(const uint8_t *ip, bool v6)
{
	const uint64_t bits = v6 ? RTE_BE64(0xffff000000000000) : RTE_BE64(0x0000ffff00000000);

	return (struct ipoib_flow_key){ip, ipoib_load64(ip + ipoib_flow_word_offset(0, v6)) & ~bits,
				       v6};
}

/* Moves *at and *proto past IPv6's extension headers, and returns the bits. */
static uint8_t
skip_extensions(const struct rte_mbuf *m, uint32_t end, uint32_t *at, uint8_t *proto)
{
	uint8_t bits = 0;

	while (ipoib_flow_is_extension(*proto) && !(bits & IPOIB_FLOW_LATER_FRAGMENT)) {
		struct ip6_frag copy;
		const uint8_t *header;
		size_t len = 0;

		if (*proto == IPPROTO_FRAGMENT)
			bits |= IPOIB_FLOW_FRAGMENT | IPOIB_FLOW_NO_L4;
		if (*at + sizeof(copy) > end)
			return bits | IPOIB_FLOW_NO_L4;
		header = rte_pktmbuf_read(m, *at, sizeof(copy), &copy);
		if (*proto == IPPROTO_FRAGMENT &&
		    (ipoib_load16(IPOIB_FIELD(header, ip6_frag, ip6f_offlg)) & IP6F_OFF_MASK))
			bits |= IPOIB_FLOW_LATER_FRAGMENT;
		*proto = rte_ipv6_get_next_ext(header, *proto, &len);
		*at += len;
	}
	return bits;
}

/* Copies the headers of any IP packet, whose length the receiver has checked, into a view. */
static void
view_ip(const struct rte_mbuf *m, uint32_t l2_len, bool v6, uint8_t *ip)
{
	const uint32_t ip_len = v6 ? IPOIB_IPV6_LEN : IPOIB_IPV4_LEN;
	uint8_t *proto = &ip[ipoib_flow_proto_offset(v6)];
	uint32_t at, end;
	uint8_t bits = 0;

	memcpy(ip, rte_pktmbuf_mtod_offset(m, const void *, l2_len), ip_len);
	at = l2_len + (v6 ? ip_len : (ip[0] & RTE_IPV4_HDR_IHL_MASK) * 4);
	end = l2_len + (v6 ? ip_len : 0) + length_field(ip, v6);
	if (v6)
		bits = skip_extensions(m, end, &at, proto);
	else if (ipv4_fragment(ip, RTE_IPV4_HDR_OFFSET_MASK))
		bits = IPOIB_FLOW_NO_L4 | IPOIB_FLOW_FRAGMENT | IPOIB_FLOW_LATER_FRAGMENT;
	else if (ipv4_fragment(ip, RTE_IPV4_HDR_MF_FLAG))
		bits = IPOIB_FLOW_NO_L4 | IPOIB_FLOW_FRAGMENT;
	if (at + l4_len(*proto) > end)
		bits |= IPOIB_FLOW_NO_L4;
	if (bits == 0) {
		const uint32_t len = RTE_MIN(l4_len(*proto), (uint32_t)IPOIB_FLOW_L4_LEN);

		memmove(ip + ip_len, rte_pktmbuf_read(m, at, len, ip + ip_len), len);
	}
	ip[ipoib_flow_bits_offset(v6)] = bits;
}

/* A lookup for any frame. */
static __rte_noinline const struct ipoib_flow_entry *
look_up(const struct ipoib_receiver *rx, const struct rte_mbuf *m)
{
	const uint32_t l2_len = ipoib_conf_l2_len(&rx->conf);
	const uint8_t *packet = rte_pktmbuf_mtod_offset(m, const uint8_t *, l2_len);
	uint8_t view[IPOIB_FLOW_VIEW_LEN] = {}, *ip = &view[RTE_ETHER_HDR_LEN];
	const bool v6 = RTE_ETH_IS_IPV6_HDR(m->packet_type);
	enum ipoib_flow_family family = IPOIB_FLOW_NOT_IP;

	memcpy(view, packet - RTE_ETHER_HDR_LEN, RTE_ETHER_HDR_LEN);
	ipoib_store16(ip - sizeof(rte_be16_t), ipoib_type_before(packet, !rx->conf.native));
	if (v6 || RTE_ETH_IS_IPV4_HDR(m->packet_type)) {
		family = v6 ? IPOIB_FLOW_IPV6 : IPOIB_FLOW_IPV4;
		view_ip(m, l2_len, v6, ip);
	}
	return ipoib_flow_lookup(
		&rx->flows->families[family],
		(struct ipoib_flow_key){ip, ipoib_load64(ip + ipoib_flow_word_offset(0, v6)), v6});
}

static __rte_always_inline const struct ipoib_flow_entry *
find_rule(const struct ipoib_receiver *rx, const struct ipoib_flow_index *index,
	  const struct rte_mbuf *m, size_t l2_len)
{
	const uint8_t *ip = rte_pktmbuf_mtod_offset(m, const uint8_t *, l2_len);

	if (likely(RTE_ETH_IS_IPV4_HDR(m->packet_type))) {
		if (is_usual(ip, false))
			return ipoib_flow_lookup(&index->families[IPOIB_FLOW_IPV4],
						 key_in_place(ip, false));
	} else if (likely(RTE_ETH_IS_IPV6_HDR(m->packet_type)) && is_usual(ip, true)) {
		return ipoib_flow_lookup(&index->families[IPOIB_FLOW_IPV6], key_in_place(ip, true));
	}
	return look_up(rx, m);
}

/* Under rx_spread=peer, other receivers count at the same time. */
static __rte_always_inline void
count(const struct ipoib_receiver *rx, struct ipoib_flow_count *count, const struct rte_mbuf *m)
{
	if (rx->nb_receivers > 1) {
		rte_atomic_fetch_add_explicit(&count->hits, 1, rte_memory_order_relaxed);
		rte_atomic_fetch_add_explicit(&count->bytes, m->pkt_len, rte_memory_order_relaxed);
	} else {
		IPOIB_STORE(count->hits, count->hits + 1);
		IPOIB_STORE(count->bytes, count->bytes + m->pkt_len);
	}
}

static __rte_noinline void
drop(struct ipoib_receiver *rx, struct rte_mbuf *m, enum ipoib_rx_counter reason)
{
	ipoib_count(rx->counters, reason, 1);
	rte_pktmbuf_free(m);
}

/* Gives a packet the port's hash, which picks its lane if "home" is NULL. */
static __rte_always_inline struct ipoib_lane *
usual_lane(const struct ipoib_receiver *rx, struct rte_mbuf *m, uint32_t l2_len,
	   struct ipoib_lane *lanes, struct ipoib_lane *home)
{
	unsigned int queue;

	if (rx->rss == NULL)
		return home;
	queue = ipoib_rss_apply(rx->rss, m, l2_len);
	return home != NULL ? home : &lanes[queue];
}

void
ipoib_rx_apply_rules(struct ipoib_receiver *rx, struct rte_mbuf **pkts, size_t n,
		     struct ipoib_lane *lanes, struct ipoib_lane *home)
{
	const size_t l2_len = ipoib_conf_l2_len(&rx->conf);
	const struct ipoib_flow_index *index = rx->flows;

	for (struct rte_mbuf **end = pkts + n; pkts != end; pkts++) {
		struct rte_mbuf *m = *pkts;
		const struct ipoib_flow_entry *entry =
			likely(index != NULL) ? find_rule(rx, index, m, l2_len) : NULL;
		const struct ipoib_flow_actions *actions;
		struct ipoib_lane *lane;

		if (entry == NULL) {
			if (unlikely(rx->isolated))
				drop(rx, m, IPOIB_RX_DROP_ISOLATED);
			else
				*usual_lane(rx, m, l2_len, lanes, home)->next++ = m;
			continue;
		}
		actions = &entry->actions;
		/* The mark means nothing without its flag. */
		m->hash.fdir.hi = actions->mark;
		m->ol_flags |= actions->ol_flags;
		if (actions->count != NULL)
			count(rx, actions->count, m);
		if (actions->fate == IPOIB_FLOW_AS_USUAL) {
			lane = usual_lane(rx, m, l2_len, lanes, home);
		} else if (actions->fate == IPOIB_FLOW_QUEUE) {
			lane = usual_lane(rx, m, l2_len, lanes, &lanes[actions->queue]);
		} else if (actions->fate == IPOIB_FLOW_RSS) {
			lane = &lanes[ipoib_rss_apply(actions->rss, m, l2_len)];
			if (unlikely(!(m->ol_flags & RTE_MBUF_F_RX_RSS_HASH)))
				lane = &lanes[actions->rss->reta[0]];
		} else {
			drop(rx, m, IPOIB_RX_DROP_BY_RULE);
			continue;
		}
		*lane->next++ = m;
	}
}
