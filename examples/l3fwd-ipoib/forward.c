/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The forwarding loop, which every received frame passes. Any lcore.
 *
 * Each check is made here, and once. A frame leaves the loop in one of four ways:
 *  - with a new link header, in the queue of a port;
 *  - to local_input(), if it is not to be forwarded;
 *  - to ip_reject(), if a check has failed;
 *  - to ip_output(), if it has passed but needs more than a new header.
 *
 * The loop is compiled for each framing, with and without the checks that a user must ask for.
 */

#include <rte_ipoib_cksum.h>
#include <rte_tcp.h>

#include "base/compat.h"
#include "forward.h"
#include "ip/filter.h"
#include "ip/input.h"
#include "ip/output.h"
#include "port/tx.h"
#include "table/address.h"
#include "table/path.h"

/* What is the same for a whole burst. The compiler knows native, header_len and policy. */
struct burst {
	struct worker *w;
	const struct port *port;
	const struct addresses *own;
	struct path *paths[2]; /* for IPv4, then IPv6 */
	struct way *ways;      /* of the multipaths */
	uint64_t mac;	       /* see mac_at() */
	uint32_t epoch;
	uint16_t untagged; /* the interface of such frames */
	uint16_t header_len;
	bool native;
	bool policy;
	bool clamp_mss;
	bool rp_filter;
};

/* The other three ways out. IN is the interface that received the frame. */

static __rte_noinline void
to_local(struct worker *w, struct rte_mbuf *m, uint16_t in)
{
	w->counters[SLOW_PATH]++;
	m->port = in;
	if (in == NO_IFACE)
		drop(w, m, DROP_PROTOCOL);
	else
		local_input(w, m);
}

/* REASON is FORWARDED for ip_output(). */
static __rte_noinline void
to_ip(struct worker *w, struct rte_mbuf *m, uint16_t in, enum counter reason)
{
	w->counters[SLOW_PATH]++;
	m->port = in;
	rte_pktmbuf_adj(m, ifaces[in].port->header_len);
	if (reason == FORWARDED)
		ip_output(w, m);
	else
		ip_reject(w, m, reason);
}

/* Reads eight bytes, and returns the first six as a number. */
static __rte_always_inline uint64_t
mac_at(const void *bytes)
{
	uint64_t word = load64(bytes, 0);

	return RTE_BYTE_ORDER == RTE_LITTLE_ENDIAN ? word << 16 : word >> 16;
}

/* Returns the EtherType of a unicast frame for this port, or 0. */
static __rte_always_inline rte_be16_t
unicast_type(const struct burst *b, const void *frame)
{
	const struct rte_pmd_ipoib_hdr *ib = frame;
	const struct rte_ether_hdr *ether = frame;

	if (b->native)
		return likely(ib->dgid[0] != 0xff) ? ib->ether_type : 0;
	return likely(mac_at(&ether->dst_addr) == b->mac) ? ether->ether_type : 0;
}

/* Takes the VLAN tag out of a frame. Returns its interface. */
static __rte_always_inline uint16_t
untag(const struct burst *b, struct rte_mbuf *m, char **frame)
{
	const struct rte_vlan_hdr *vlan = RTE_PTR_ADD(*frame, RTE_ETHER_HDR_LEN);
	uint16_t in = port_iface(b->port, rte_be_to_cpu_16(vlan->vlan_tci) & 0xfff);
	uint8_t macs[2 * RTE_ETHER_ADDR_LEN];

	memcpy(macs, *frame, sizeof(macs));
	*frame += sizeof(*vlan);
	memcpy(*frame, macs, sizeof(macs));
	m->data_off += sizeof(*vlan);
	m->data_len -= sizeof(*vlan);
	m->pkt_len -= sizeof(*vlan);
	return likely(m->data_len >= RTE_ETHER_HDR_LEN + sizeof(struct rte_ipv4_hdr)) ? in
										      : NO_IFACE;
}

/* A right sum is a multiple of 0xffff, whose inverse makes only those small. Folding takes longer.
 */
static __rte_always_inline bool
checksum_is_right(const void *ip)
{
	return rte_ipoib_cksum_ipv4_hdr(ip) * UINT64_C(0xfffefffefffeffff) >> 32 == 0;
}

/* Whether the frame holds a sound IP packet. Most have no options and no padding. */
static __rte_always_inline bool
is_sound(const struct burst *b, struct rte_mbuf *m, const void *ip, bool ipv4)
{
	const struct rte_ipv4_hdr *ip4 = ip;
	const struct rte_ipv6_hdr *ip6 = ip;
	uint32_t len = b->header_len + (ipv4 ? rte_be_to_cpu_16(ip4->total_length)
					     : sizeof(*ip6) + rte_be_to_cpu_16(ip6->payload_len));
	bool usual = ipv4 ? ip4->version_ihl == RTE_IPV4_VHL_DEF && checksum_is_right(ip)
			  : m->data_len >= b->header_len + sizeof(*ip6) && ip_version(ip) == 6;

	if (likely(usual && len == m->pkt_len))
		return true;
	/* Ethernet pads short frames, which are too common to leave the loop for. */
	if (usual && len < m->pkt_len && m->nb_segs == 1 && len >= b->header_len + sizeof(*ip4)) {
		m->pkt_len = m->data_len = len;
		return true;
	}
	return ip_accept(m, b->header_len, ipv4);
}

/* Neither the router's own address, nor a subnet's broadcast address, nor one of no host. */
static __rte_always_inline bool
is_possible_source(const struct burst *b, const uint8_t *src, bool ipv4)
{
	if (likely(!address_is_marked(b->own, src, ipv4)))
		return true;
	return ipv4 ? address_is_foreign(b->own, ip_from4(src))
		    : !ip_is4(ip_from6(src)) && address_is_foreign(b->own, ip_from6(src));
}

static __rte_always_inline bool
passes_rp_filter(const struct burst *b, const uint8_t *src, uint16_t in, bool ipv4)
{
	enum rp_filter mode = options.rp_filter;
	const struct neigh *back;

	if (mode == RP_OFF && ipv4)
		mode = atomic_load_explicit(&ifaces[in].kernel_rp_filter, memory_order_relaxed);
	if (mode == RP_OFF)
		return true;
	back = path_find(b->w, b->paths[!ipv4], b->epoch, src, ipv4)->neigh;
	return likely(back != NULL && back->iface == in) ||
	       path_leads_back(b->w, src, ipv4, in, mode == RP_STRICT);
}

static __rte_always_inline bool
may_be_syn(const struct burst *b, const struct rte_mbuf *m, const void *ip, bool ipv4)
{
	const struct rte_ipv4_hdr *ip4 = ip;
	const struct rte_ipv6_hdr *ip6 = ip;
	size_t ip_len = ipv4 ? rte_ipv4_hdr_len(ip4) : sizeof(*ip6);
	uint8_t protocol = ipv4 ? ip4->next_proto_id : ip6->proto;
	const struct rte_tcp_hdr *tcp = RTE_PTR_ADD(ip, ip_len);

	if (protocol != IPPROTO_TCP)
		return !ipv4 && protocol != IPPROTO_UDP;
	return m->data_len < b->header_len + ip_len + sizeof(*tcp) ||
	       (tcp->tcp_flags & RTE_TCP_SYN_FLAG);
}

/* Whether the neighbour can take the packet as it is. Without one, the MTU is 0. */
static __rte_always_inline bool
fits(const struct burst *b, const struct rte_mbuf *m, const struct way *way, const struct neigh *n)
{
	return m->pkt_len - b->header_len <= way->mtu &&
	       m->data_off + b->header_len >= (int)sizeof(struct link_header) &&
	       m->nb_segs <= n->max_segs;
}

/* Headers of all lengths end at the IP header, so the same copy serves for each. */
static __rte_always_inline void
replace_header(const struct burst *b, struct rte_mbuf *m, void *ip, const struct neigh *n,
	       bool ipv4)
{
	int growth = n->growth[b->native];

	m->data_off -= growth;
	m->data_len += growth;
	m->pkt_len += growth;
	memcpy(RTE_PTR_SUB(ip, sizeof(struct link_header)), &n->headers[!ipv4],
	       sizeof(struct link_header));
}

/* Routes a sound packet. VERDICT is that of the access rules, or NULL if there are none. */
static __rte_always_inline void
forward(const struct burst *b, struct rte_mbuf *m, void *ip, uint16_t in, bool ipv4,
	const uint32_t *verdict)
{
	struct rte_ipv4_hdr *ip4 = ip;
	struct rte_ipv6_hdr *ip6 = ip;
	const uint8_t *src = ipv4 ? (const void *)&ip4->src_addr : (const void *)&ip6->src_addr;
	bool leads_back = !b->policy || !b->rp_filter || passes_rp_filter(b, src, in, ipv4);
	const struct way *way =
		path_find(b->w, b->paths[!ipv4], b->epoch, src + (ipv4 ? 4 : 16), ipv4);
	struct neigh *n = way->neigh;

	if (unlikely(n == NULL)) {
		if (likely(way->kind >= FIRST_MULTIPATH)) {
			way = multipath_find(b->w, b->ways, b->epoch, way->kind,
					     ip_flow_slot(m, ip, b->header_len, ipv4));
			n = way->neigh;
		} else if (way->kind == WAY_LOCAL) {
			return to_local(b->w, m, in);
		}
	}
	if (unlikely(!is_possible_source(b, src, ipv4)))
		return to_ip(b->w, m, in, DROP_BAD_ADDRESS);
	if (unlikely(!leads_back))
		return to_ip(b->w, m, in, DROP_REVERSE_PATH);
	if (verdict != NULL && !access_permits(b->w, &b->w->access->sets[!ipv4], *verdict))
		return to_ip(b->w, m, in, DROP_ACCESS);
	if (unlikely((ipv4 ? ip4->time_to_live : ip6->hop_limits) <= 1))
		return to_ip(b->w, m, in, DROP_TTL);
	if (unlikely(!fits(b, m, way, n)) ||
	    (b->policy && b->clamp_mss && may_be_syn(b, m, ip, ipv4)))
		return to_ip(b->w, m, in, FORWARDED);

	__rte_assume(n != NULL); /* It would not have fitted. */
	ip_decrement_ttl(ip, ipv4);
	replace_header(b, m, ip, n, ipv4);
	neigh_use(n);
	tx_append(b->w->tx[n->port], m);
}

static inline void
prefetch_headers(struct rte_mbuf *const *pkts, size_t count, size_t offset)
{
	for (; count >= 4; count -= 4, pkts += 4)
		for (size_t i = 0; i < 4; i++)
			rte_prefetch0(rte_pktmbuf_mtod_offset(pkts[i], void *, offset));
	for (size_t i = 0; i < count; i++)
		rte_prefetch0(rte_pktmbuf_mtod_offset(pkts[i], void *, offset));
}

/* With access rules, a packet waits in BATCH for the rest of its burst. */
static __rte_always_inline void
take_ip(const struct burst *b, struct rte_mbuf *m, void *ip, uint16_t in, bool ipv4,
	struct filter_batch *batch)
{
	if (unlikely(!is_sound(b, m, ip, ipv4)))
		return to_local(b->w, m, in);
	if (batch == NULL)
		return forward(b, m, ip, in, ipv4, NULL);
	m->port = in;
	batch[!ipv4].pkts[batch[!ipv4].count++] = m;
}

static __rte_always_inline void
take_frame(const struct burst *b, struct rte_mbuf *m, struct filter_batch *batches)
{
	char *frame = rte_pktmbuf_mtod(m, char *);
	uint16_t in = b->untagged;
	bool closed = b->policy && in == NO_IFACE;
	rte_be16_t type;

	if (unlikely(m->data_len < b->header_len + sizeof(struct rte_ipv4_hdr)))
		return to_ip(b->w, m, b->port->id, DROP_MALFORMED);
	/* Some drivers take the tag off by themselves. */
	if (!b->native && unlikely(m->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED))
		closed = (in = port_iface(b->port, m->vlan_tci & 0xfff)) == NO_IFACE;
	else if (!b->native && unlikely(((struct rte_ether_hdr *)frame)->ether_type ==
					RTE_BE16(RTE_ETHER_TYPE_VLAN)))
		closed = (in = untag(b, m, &frame)) == NO_IFACE;
	type = likely(!closed) ? unicast_type(b, frame) : 0;
	if (type == RTE_BE16(RTE_ETHER_TYPE_IPV4))
		take_ip(b, m, frame + b->header_len, in, true, batches);
	else if (type == RTE_BE16(RTE_ETHER_TYPE_IPV6))
		take_ip(b, m, frame + b->header_len, in, false, batches);
	else
		to_local(b->w, m, in);
}

static __rte_always_inline void
forward_batch(const struct burst *b, struct filter_batch *batch, bool ipv4)
{
	filter_run(b->w, batch, b->header_len, ipv4);
	for (unsigned int i = 0; i < batch->count; i++) {
		struct rte_mbuf *m = batch->pkts[i];

		forward(b, m, rte_pktmbuf_mtod_offset(m, void *, b->header_len), m->port, ipv4,
			&batch->verdicts[i]);
	}
}

static __rte_always_inline void
forward_all(struct worker *w, const struct port *port, struct rte_mbuf **pkts, size_t count,
	    uint16_t untagged, bool native, bool policy)
{
	const struct burst b = {
		.w = w,
		.port = port,
		.own = w->addresses,
		.paths = {w->paths4, w->paths6},
		.ways = w->multipath_ways,
		.mac = native ? 0 : mac_at(&port->addr),
		.epoch = w->epoch,
		.untagged = untagged,
		.header_len = native ? sizeof(struct rte_pmd_ipoib_hdr) : RTE_ETHER_HDR_LEN,
		.native = native,
		.policy = policy,
		.clamp_mss = options.max_mss != 0,
		.rp_filter = options.rp_filter != RP_OFF || any_kernel_rp_filter,
	};
	struct filter_batch room[2], *batches = policy && w->access != NULL ? room : NULL;
	uint64_t slow = w->counters[SLOW_PATH];

	room[0].count = room[1].count = 0;
	prefetch_headers(pkts, count, b.header_len);
	for (struct rte_mbuf **m = pkts; m < &pkts[count]; m++)
		take_frame(&b, *m, batches);
	if (batches != NULL) {
		forward_batch(&b, &batches[0], true);
		forward_batch(&b, &batches[1], false);
	}
	w->counters[FORWARDED] += count - (w->counters[SLOW_PATH] - slow);
}

void
forward_burst(struct worker *w, const struct port *port, struct rte_mbuf **pkts, unsigned int count)
{
	uint16_t untagged = port_iface(port, 0);
	bool policy = untagged == NO_IFACE || w->access != NULL || options.max_mss != 0 ||
		      options.rp_filter != RP_OFF || any_kernel_rp_filter;

	if (port->native && policy)
		forward_all(w, port, pkts, count, untagged, true, true);
	else if (port->native)
		forward_all(w, port, pkts, count, untagged, true, false);
	else if (policy)
		forward_all(w, port, pkts, count, untagged, false, true);
	else
		forward_all(w, port, pkts, count, untagged, false, false);
}
