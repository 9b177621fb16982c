/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Takes ARP on Ethernet (RFC 826) and on IPoIB (RFC 4391, section 9.2). Any lcore. */

#include "ip/neighbour_input.h"
#include "ip/output.h"
#include "ip/solicit.h"
#include "table/address.h"

static bool
handle(struct worker *w, const struct iface *iface, const struct arphdr *arp)
{
	struct port *port = iface->port;
	const uint8_t *sender = (const uint8_t *)(arp + 1);
	union link_addr link_addr = link_addr_from(port, sender), own = link_own_addr(port);
	union ip_addr ip = ip_from4(sender + port->addr_len);
	union ip_addr target = ip_from4(sender + 2 * port->addr_len + IP4_LEN);
	bool request = arp->ar_op == RTE_BE16(ARPOP_REQUEST);
	struct arphdr expected = arp_header(port->addr_len, request ? ARPOP_REQUEST : ARPOP_REPLY);
	/* An interface without an IPv4 address asks from that of another. */
	bool for_us = iface_has_addr(w->addresses, request ? iface : NULL, target);

	if (memcmp(arp, &expected, sizeof(*arp)) != 0 || !link_is_unicast(port, &link_addr))
		return false;
	if (iface_has_addr(w->addresses, iface, ip)) {
		/* The kernel's addresses are claimed by another host whenever VRRP hands over. */
		w->counters[ADDRESS_CONFLICTS] += !options.kernel && !link_equal(&link_addr, &own);
		return true;
	}
	/* A host that tests whether an address is free sends from 0.0.0.0 (RFC 5227). */
	if (!ip_is_host(ip) && !ip_is_unspecified(ip))
		return false;
	if (request && for_us && !options.kernel)
		arp_send(w, iface, ARPOP_REPLY, target, ip, link_addr);
	if (ip_is_host(ip))
		ip_learn(w, iface, ip, &link_addr,
			 LEARN_OVERRIDE | (!for_us   ? 0
					   : request ? LEARN_CREATE
						     : LEARN_CONFIRM));
	return true;
}

bool
arp_input(struct worker *w, const struct iface *iface, const struct rte_mbuf *m)
{
	return m->data_len >= arp_len(iface->port->addr_len) &&
	       handle(w, iface, rte_pktmbuf_mtod(m, const struct arphdr *));
}
