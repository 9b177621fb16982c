/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * What the router receives and does not forward. With --kernel it is Linux's, and the router only
 * learns neighbours from it. Otherwise the router answers ARP, neighbour discovery and ping.
 */

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "ip/icmp.h"
#include "ip/input.h"
#include "ip/neighbour_input.h"
#include "ip/output.h"
#include "ip/solicit.h"
#include "port/exchange.h"
#include "table/address.h"
#include "table/route.h"

#define PROTOCOL_OSPF 89
#define PORT_BGP 179

/* Returns the header of an ICMP message that is whole and undamaged, or NULL. */
static const struct icmp_header *
sound_icmp(const struct rte_mbuf *m, const struct ip_packet *packet)
{
	if (packet->l4_offset + sizeof(struct icmp_header) > m->data_len ||
	    !icmp_checksum_is_right(m, packet->l4_offset, packet->src, packet->dst))
		return NULL;
	return rte_pktmbuf_mtod_offset(m, const void *, packet->l4_offset);
}

static bool
is_ndisc(const struct ip_packet *packet, const struct icmp_header *icmp)
{
	return !packet->ipv4 &&
	       (icmp->type == ND_NEIGHBOR_SOLICIT || icmp->type == ND_NEIGHBOR_ADVERT ||
		icmp->type == MLD_LISTENER_QUERY);
}

static bool
has_possible_source(const struct ip_packet *packet)
{
	return ip_is_host(packet->src) || ip_is_unspecified(packet->src);
}

static void
answer_echo(struct worker *w, const struct iface *iface, struct rte_mbuf *m,
	    const struct ip_packet *packet)
{
	union ip_addr src = packet->dst;
	struct icmp_header *icmp;

	if (!icmp_can_answer(w, iface, packet->src))
		return drop(w, m, DROP_BAD_ADDRESS);
	if (ip_equal(src, all_nodes))
		src = *iface_source(w->addresses, iface, packet->src);
	else if (ip_is_multicast(src))
		return drop(w, m, DROP_NOT_FOR_US);
	icmp = (void *)rte_pktmbuf_adj(m, packet->l4_offset);
	icmp->type = packet->ipv4 ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY;
	w->counters[ECHO_REPLIES]++;
	icmp_finish(w, m, src, packet->src);
	ip_output_own(w, iface, m);
}

static void
answer(struct worker *w, const struct link_origin *from, struct rte_mbuf *m,
       const struct ip_packet *packet)
{
	bool to_group = from->multicast || ip_is_multicast(packet->dst);
	const struct icmp_header *icmp;

	if (!router_has_addr(w->addresses, from->iface, packet->dst) &&
	    (packet->ipv4 || !ip_is_multicast(packet->dst)))
		return drop(w, m, DROP_NOT_FOR_US);
	if (packet->fragment || packet->l4_offset == 0)
		return drop(w, m, DROP_PROTOCOL);
	/* Nothing listens on any port. That answer is what ends a traceroute. */
	if (!to_group && (packet->protocol == IPPROTO_UDP || packet->protocol == IPPROTO_TCP))
		return ip_reject(w, m, DROP_PROTOCOL);
	if (!is_icmp(packet))
		return drop(w, m, to_group ? DROP_NOT_FOR_US : DROP_PROTOCOL);
	icmp = sound_icmp(m, packet);
	if (icmp == NULL)
		return drop(w, m, DROP_MALFORMED);
	if (!has_possible_source(packet))
		return drop(w, m, DROP_BAD_ADDRESS);

	if (icmp->type == (packet->ipv4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST))
		answer_echo(w, from->iface, m, packet);
	else if (!is_ndisc(packet, icmp))
		drop(w, m, to_group ? DROP_NOT_FOR_US : DROP_PROTOCOL);
	else if (!ndisc_input(w, from, m, packet))
		drop(w, m, DROP_MALFORMED);
	else
		rte_pktmbuf_free(m);
}

static void
give_kernel(struct worker *w, const struct link_origin *from, struct rte_mbuf *m, bool urgent)
{
	rte_pktmbuf_prepend(m, from->iface->port->header_len);
	exchange_give_kernel(w, m, urgent);
}

/* The protocols that hold the gateway together. VRRP, BFD and ND come with a TTL of 255. */
static bool
is_urgent(const struct rte_mbuf *m, const struct ip_packet *packet)
{
	const rte_be16_t *tcp = rte_pktmbuf_mtod_offset(m, const void *, packet->l4_offset);

	if (packet->protocol != IPPROTO_TCP)
		return packet->protocol == PROTOCOL_OSPF || packet->ttl == UINT8_MAX;
	return packet->l4_offset != 0 && packet->l4_offset + 2 * sizeof(*tcp) <= m->data_len &&
	       (tcp[0] == RTE_BE16(PORT_BGP) || tcp[1] == RTE_BE16(PORT_BGP));
}

/* The kernel gets nothing that it would forward, which would get round the access rules. */
static bool
is_for_kernel(const struct worker *w, const struct link_origin *from, union ip_addr dst)
{
	const struct route *route;

	if (ip_is_multicast(dst) || router_has_addr(w->addresses, from->iface, dst))
		return true;
	if (!ip_is_routable(dst) || router_has_broadcast(w->addresses, dst))
		return from->multicast || (ip_is4(dst) && dst.words[3] == UINT32_MAX);
	route = route_lookup(w->routes, dst);
	return route != NULL && route->kind == ROUTE_LOCAL;
}

static void
pass_to_kernel(struct worker *w, const struct link_origin *from, struct rte_mbuf *m,
	       const struct ip_packet *packet)
{
	const struct icmp_header *icmp;

	if (!is_for_kernel(w, from, packet->dst))
		return drop(w, m, DROP_NOT_FOR_US);
	if (!packet->ipv4 && is_icmp(packet) && packet->ttl == ND_HOP_LIMIT && !packet->fragment &&
	    packet->l4_offset != 0 && has_possible_source(packet) &&
	    (icmp = sound_icmp(m, packet)) != NULL && is_ndisc(packet, icmp))
		ndisc_input(w, from, m, packet);
	give_kernel(w, from, m, is_urgent(m, packet));
}

static void
ip_input(struct worker *w, const struct link_origin *from, struct rte_mbuf *m, bool ipv4)
{
	struct ip_packet packet;

	if (!ip_accept(m, 0, ipv4))
		return drop(w, m, DROP_MALFORMED);
	packet = ip_describe(m, 0);
	/* On the wire, ::ffff:a.b.c.d must not pass for an IPv4 address. */
	if (ip_is4(packet.src) != ipv4 || ip_is4(packet.dst) != ipv4)
		drop(w, m, DROP_BAD_ADDRESS);
	else if (options.kernel)
		pass_to_kernel(w, from, m, &packet);
	else
		answer(w, from, m, &packet);
}

void
local_input(struct worker *w, struct rte_mbuf *m)
{
	const struct iface *iface = &ifaces[m->port];
	const void *header = rte_pktmbuf_mtod(m, const void *);
	struct link_origin from;

	if (rte_pktmbuf_adj(m, iface->port->header_len) == NULL)
		return drop(w, m, DROP_MALFORMED);
	from = link_parse(iface, header);
	if (from.for_other)
		return drop(w, m, DROP_NOT_FOR_US);

	switch (from.ether_type) {
	case RTE_ETHER_TYPE_IPV4:
	case RTE_ETHER_TYPE_IPV6:
		return ip_input(w, &from, m, from.ether_type == RTE_ETHER_TYPE_IPV4);
	case RTE_ETHER_TYPE_ARP:
		if (!arp_input(w, iface, m))
			return drop(w, m, DROP_MALFORMED);
		return options.kernel ? give_kernel(w, &from, m, true) : rte_pktmbuf_free(m);
	case RTE_ETHER_TYPE_VLAN:
	case RTE_ETHER_TYPE_QINQ:
		/* Linux would take a second tag off, and then forward what lies behind it. */
		return drop(w, m, DROP_PROTOCOL);
	default:
		return options.kernel ? give_kernel(w, &from, m, false) : drop(w, m, DROP_PROTOCOL);
	}
}
