/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Translates frames between a port and its mirror. The relay's thread. */

#include <netinet/icmp6.h>

#include <rte_ipoib_cksum.h>
#include <rte_jhash.h>

#include "ip/packet.h"
#include "ip/solicit.h"
#include "kernel/translate.h"

#define SETS 16384
#define WAYS 8
#define PEER_MAC_PREFIX 0x12 /* locally administered; as with l2=ether */

/*
 * The IPoIB address behind each MAC that the kernel has been shown. In a full set, the entry that
 * was used longest ago gives way, and the kernel finds that neighbour again as after any move.
 */
static struct peer {
	uint64_t used; /* 0 for a free entry */
	struct rte_ether_addr mac;
	uint16_t port;
	union link_addr addr;
} peers[SETS][WAYS];
static uint64_t uses;

/* The flags are left out: a peer that changes its mode stays the same. */
static struct rte_ether_addr
mac_for(const struct port *port, const union link_addr *addr)
{
	uint32_t high = port->id, low = 0;
	uint32_t words[sizeof(*addr) / 4];

	memcpy(words, addr, sizeof(words));
	words[0] &= RTE_BE32(0xffffff);
	rte_jhash_32b_2hashes(words, RTE_DIM(words), &high, &low);
	return (struct rte_ether_addr){
		{PEER_MAC_PREFIX, high, low >> 24, low >> 16, low >> 8, low}};
}

/* Returns the MAC's entry, or else the one to replace. */
static struct peer *
find_peer(const struct port *port, const struct rte_ether_addr *mac, bool *found)
{
	struct peer *set = peers[(mac->addr_bytes[4] << 8 | mac->addr_bytes[5]) % SETS];
	struct peer *oldest = set;

	for (struct peer *peer = set; peer < &set[WAYS]; peer++) {
		*found = peer->used != 0 && peer->port == port->id &&
			 rte_is_same_ether_addr(&peer->mac, mac);
		if (*found)
			return peer;
		if (peer->used < oldest->used)
			oldest = peer;
	}
	return oldest;
}

/* Turns the link address at FROM into the other side's, at TO. */
static bool
convert_addr(struct port *port, bool inward, const uint8_t *from, uint8_t *to)
{
	union link_addr addr = link_own_addr(port);
	struct rte_ether_addr mac;
	struct peer *peer;
	bool found;

	if (inward) {
		/* Our own address comes back in the answers to our requests. */
		if (memcmp(from + 1, &addr.bytes[1], sizeof(addr) - 1) == 0) {
			memcpy(to, &port->mac, sizeof(mac));
			return true;
		}
		addr = link_addr_from(port, from);
		if (!link_is_unicast(port, &addr))
			return false;
		mac = mac_for(port, &addr);
		*find_peer(port, &mac, &found) = (struct peer){++uses, mac, port->id, addr};
		memcpy(to, &mac, sizeof(mac));
		return true;
	}
	memcpy(&mac, from, sizeof(mac));
	if (!rte_is_same_ether_addr(&mac, &port->mac)) {
		peer = find_peer(port, &mac, &found);
		if (!found)
			return false;
		peer->used = ++uses;
		addr = peer->addr;
	}
	memcpy(to, &addr, sizeof(addr));
	return true;
}

static uint8_t
addr_len(bool kernel_side)
{
	return kernel_side ? RTE_ETHER_ADDR_LEN : sizeof(struct rte_pmd_ipoib_addr);
}

static bool
rewrite_arp(struct port *port, bool inward, struct frame *frame)
{
	uint8_t from_len = addr_len(!inward), to_len = addr_len(inward);
	const uint8_t *from = frame->packet + sizeof(struct arphdr);
	uint8_t *to = frame->rewritten + sizeof(struct arphdr);
	struct arphdr header, expected;

	if (frame->len < arp_len(from_len))
		return false;
	memcpy(&header, frame->packet, sizeof(header));
	expected = arp_header(from_len, rte_be_to_cpu_16(header.ar_op));
	if (memcmp(&header, &expected, sizeof(header)) != 0 ||
	    !convert_addr(port, inward, from, to))
		return false;
	header = arp_header(to_len, rte_be_to_cpu_16(header.ar_op));
	memcpy(frame->rewritten, &header, sizeof(header));
	memcpy(to + to_len, from + from_len, IP4_LEN);

	/* A request has no target address yet. */
	from += from_len + IP4_LEN;
	to += to_len + IP4_LEN;
	if (header.ar_op == RTE_BE16(ARPOP_REQUEST) || !convert_addr(port, inward, from, to))
		memset(to, 0, to_len);
	memcpy(to + to_len, from + from_len, IP4_LEN);
	frame->packet = frame->rewritten;
	frame->len = arp_len(to_len);
	return true;
}

/* Where the options of a message of neighbour discovery start, or 0 for any other packet. */
static size_t
nd_options_offset(const uint8_t *packet, uint32_t len)
{
	static const uint8_t fixed[] = {
		sizeof(struct nd_router_solicit),   sizeof(struct nd_router_advert),
		sizeof(struct nd_neighbor_solicit), sizeof(struct nd_neighbor_advert),
		sizeof(struct nd_redirect),
	};
	const size_t ip_len = sizeof(struct rte_ipv6_hdr);

	if (len <= ip_len || packet[offsetof(struct rte_ipv6_hdr, proto)] != IPPROTO_ICMPV6 ||
	    packet[ip_len] < ND_ROUTER_SOLICIT || packet[ip_len] > ND_REDIRECT)
		return 0;
	return ip_len + fixed[packet[ip_len] - ND_ROUTER_SOLICIT];
}

static uint16_t
icmp6_sum(const uint8_t *packet, uint32_t len)
{
	const uint8_t *src = packet + offsetof(struct rte_ipv6_hdr, src_addr);

	len -= sizeof(struct rte_ipv6_hdr);
	return rte_ipoib_cksum_fold(
		rte_ipoib_cksum_pseudo_ipv6(src, src + 16, IPPROTO_ICMPV6, len) +
		rte_ipoib_cksum_partial(src + 32, len));
}

static bool
rewrite_nd(struct port *port, bool inward, struct frame *frame)
{
	size_t from = nd_options_offset(frame->packet, frame->len), to = from;
	size_t from_size = nd_option_len(addr_len(!inward)),
	       to_size = nd_option_len(addr_len(inward));
	struct rte_ipv6_hdr *ip = (void *)frame->rewritten;
	struct icmp6_hdr *icmp = (void *)(ip + 1);

	if (from == 0)
		return true;
	if (from > frame->len || icmp6_sum(frame->packet, frame->len) != 0xffff)
		return false;
	memcpy(frame->rewritten, frame->packet, from);
	while (from < frame->len) {
		const uint8_t *option = &frame->packet[from];
		size_t size = frame->len - from < 2 ? 0 : 8 * option[1];
		bool is_addr =
			option[0] == ND_OPT_SOURCE_LINKADDR || option[0] == ND_OPT_TARGET_LINKADDR;
		size_t made = is_addr ? to_size : size;
		uint8_t *copy = &frame->rewritten[to];

		if (size == 0 || from + size > frame->len || to + made > sizeof(frame->rewritten) ||
		    (is_addr && size != from_size))
			return false;
		if (is_addr) {
			memcpy(copy, (uint8_t[]){option[0], made / 8, 0, 0}, 4);
			if (!convert_addr(port, inward, option + size - addr_len(!inward),
					  copy + made - addr_len(inward)))
				return false;
		} else {
			memcpy(copy, option, size);
		}
		from += size;
		to += made;
	}
	ip->payload_len = rte_cpu_to_be_16(to - sizeof(*ip));
	icmp->icmp6_cksum = 0;
	icmp->icmp6_cksum = ~icmp6_sum(frame->rewritten, to);
	frame->packet = frame->rewritten;
	frame->len = to;
	return true;
}

static bool
rewrite(struct port *port, bool inward, uint16_t type, struct frame *frame)
{
	if (type == RTE_ETHER_TYPE_ARP)
		return rewrite_arp(port, inward, frame);
	return type != RTE_ETHER_TYPE_IPV6 || rewrite_nd(port, inward, frame);
}

/* Where a frame to many goes: to the group of its IP header if it has one, or else to all. */
static union link_addr
group_of(const struct port *port, uint16_t type, const struct frame *frame)
{
	union ip_addr dst = {0};

	if (type == RTE_ETHER_TYPE_IPV4 && frame->len >= sizeof(struct rte_ipv4_hdr))
		dst = ip_from4(frame->packet + offsetof(struct rte_ipv4_hdr, dst_addr));
	if (type == RTE_ETHER_TYPE_IPV6 && frame->len >= sizeof(struct rte_ipv6_hdr))
		dst = ip_from6(frame->packet + offsetof(struct rte_ipv6_hdr, dst_addr));
	return ip_is_multicast(dst) ? link_group(port, dst) : link_broadcast(port);
}

static bool
split(const uint8_t *in, uint32_t len, uint16_t header_len, struct frame *out)
{
	out->packet = in + header_len;
	out->len = len - header_len;
	return len >= header_len;
}

bool
translate_to_kernel(const struct iface *iface, const uint8_t *in, uint32_t len, struct frame *out)
{
	static const struct port ethernet = {.native = false};
	struct rte_ether_hdr *ether = RTE_PTR_SUB(&out->header + 1, sizeof(*ether));
	struct port *port = iface->port;
	struct link_origin from;

	out->header_len = sizeof(*ether);
	if (!split(in, len, port->header_len, out))
		return false;
	if (!port->native) {
		memcpy(ether, in, sizeof(*ether));
		return true;
	}
	from = link_parse(iface, in);
	/* The kernel learns from ARP and ND alone, so this address needs no entry. */
	ether->src_addr = mac_for(port, &from.sender);
	ether->dst_addr =
		from.multicast ? group_of(&ethernet, from.ether_type, out).mac : port->mac;
	ether->ether_type = rte_cpu_to_be_16(from.ether_type);
	return rewrite(port, true, from.ether_type, out);
}

bool
translate_from_kernel(const struct iface *iface, const uint8_t *in, uint32_t len, struct frame *out)
{
	const struct rte_ether_hdr *ether = (const void *)in;
	struct port *port = iface->port;
	union link_addr to = {0};
	uint16_t type;

	out->header_len = link_header_len(iface);
	if (!split(in, len, sizeof(*ether), out))
		return false;
	type = rte_be_to_cpu_16(ether->ether_type);
	if (!port->native) {
		to.mac = ether->dst_addr;
		link_header_build(iface, &to, type, &out->header);
		memcpy(RTE_PTR_SUB(&out->header + 1, out->header_len), ether,
		       2 * RTE_ETHER_ADDR_LEN);
		return true;
	}
	if (rte_is_multicast_ether_addr(&ether->dst_addr))
		to = group_of(port, type, out);
	else if (!convert_addr(port, false, in, to.bytes))
		return false;
	if (!rewrite(port, false, type, out))
		return false;
	/* ARP and ND go as datagrams, and open no connection (RFC 4755, section 2). */
	if (out->packet == out->rewritten)
		to.ib.flags = 0;
	link_header_build(iface, &to, type, &out->header);
	return true;
}
