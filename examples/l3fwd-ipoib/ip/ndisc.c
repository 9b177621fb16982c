/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Takes neighbour discovery (RFC 4861; RFC 4391, section 9.3) and MLD queries. Any lcore. */

#include <netinet/icmp6.h>

#include "ip/neighbour_input.h"
#include "ip/output.h"
#include "ip/solicit.h"
#include "table/address.h"

/* Returns 1 with the message's link address in ADDR, 0 if it names none, or -EINVAL. */
static int
find_link_addr(const struct port *port, const struct nd_message *nd, size_t len,
	       union link_addr *addr)
{
	uint8_t wanted =
		nd->type == ND_NEIGHBOR_SOLICIT ? ND_OPT_SOURCE_LINKADDR : ND_OPT_TARGET_LINKADDR;
	const uint8_t *option = nd->options;
	int found = 0;

	for (size_t left = len - sizeof(*nd), size; left != 0; left -= size, option += size) {
		size = left < 2 ? 0 : option[1] * 8;
		if (size == 0 || size > left ||
		    (option[0] == wanted && size != nd_option_len(port->addr_len)))
			return -EINVAL;
		if (option[0] != wanted)
			continue;
		*addr = link_addr_from(port, option + size - port->addr_len);
		if (!link_is_unicast(port, addr))
			return -EINVAL;
		found = 1;
	}
	return found;
}

static bool
take_solicitation(struct worker *w, const struct link_origin *from, const struct ip_packet *packet,
		  union ip_addr target, const union link_addr *link_addr)
{
	/* A host that tests whether an address is free has none to send from. */
	bool testing = ip_is_unspecified(packet->src);

	if (testing && (link_addr != NULL || !ip_equal(packet->dst, ip_solicited_node(target))))
		return false;
	if (!iface_has_addr(w->addresses, from->iface, target))
		return true;
	if (testing) {
		if (!options.kernel)
			nd_send(w, from->iface, ND_ROUTER | ND_OVERRIDE, target, target, all_nodes,
				NULL);
		return true;
	}
	if (link_addr == NULL && !link_is_unicast(from->iface->port, &from->sender))
		return false;
	if (!options.kernel)
		nd_send(w, from->iface, ND_ROUTER | ND_SOLICITED | ND_OVERRIDE, target, target,
			packet->src, link_addr != NULL ? link_addr : &from->sender);
	ip_learn(w, from->iface, packet->src, link_addr, LEARN_CREATE | LEARN_OVERRIDE);
	return true;
}

static bool
take_advertisement(struct worker *w, const struct iface *iface, const struct ip_packet *packet,
		   union ip_addr target, const union link_addr *link_addr, uint8_t flags)
{
	union link_addr own = link_own_addr(iface->port);

	if ((flags & ND_SOLICITED) && ip_is_multicast(packet->dst))
		return false;
	if (iface_has_addr(w->addresses, iface, target))
		w->counters[ADDRESS_CONFLICTS] +=
			!options.kernel && (link_addr == NULL || !link_equal(link_addr, &own));
	else
		ip_learn(w, iface, target, link_addr,
			 (flags & ND_OVERRIDE ? LEARN_OVERRIDE : 0) |
				 (flags & ND_SOLICITED ? LEARN_CONFIRM : 0));
	return true;
}

/* Returns whether the message is valid by RFC 4861, section 7.1. */
static bool
handle(struct worker *w, const struct link_origin *from, const struct ip_packet *packet,
       const struct nd_message *nd, size_t len)
{
	union link_addr addr;
	union ip_addr target;
	int found;

	if (len < sizeof(*nd))
		return false;
	if (nd->type == MLD_LISTENER_QUERY) {
		if (ip_is_link_local(packet->src))
			mld_report(w, from->iface);
		return true;
	}
	target = ip_from6(nd->target);
	found = find_link_addr(from->iface->port, nd, len, &addr);
	if (packet->ttl != ND_HOP_LIMIT || nd->code != 0 || found < 0 || ip_is4(target) ||
	    !ip_is_host(target))
		return false;
	if (nd->type == ND_NEIGHBOR_SOLICIT)
		return take_solicitation(w, from, packet, target, found ? &addr : NULL);
	return take_advertisement(w, from->iface, packet, target, found ? &addr : NULL, nd->flags);
}

bool
ndisc_input(struct worker *w, const struct link_origin *from, const struct rte_mbuf *m,
	    const struct ip_packet *packet)
{
	return m->nb_segs == 1 &&
	       handle(w, from, packet, rte_pktmbuf_mtod_offset(m, const void *, packet->l4_offset),
		      m->pkt_len - packet->l4_offset);
}
