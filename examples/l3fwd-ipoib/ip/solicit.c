/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Sends ARP (RFC 826) and neighbour discovery (RFC 4861), on IPoIB as RFC 4391, section 9, has
 * them. Without MLD reports, a snooping Ethernet switch would keep solicitations from us.
 */

#include <netinet/icmp6.h>

#include "ip/icmp.h"
#include "ip/solicit.h"
#include "table/address.h"

#define MLD2_REPORT 143
#define MLD2_MODE_IS_EXCLUDE 2

struct mld_report {
	uint8_t hop_by_hop[8];
	uint8_t type;
	uint8_t unused[6];
	uint8_t nb_records;
	struct {
		uint8_t type;
		uint8_t unused[3];
		uint8_t group[16];
	} records[MAX_IFACE_ADDRS + 1];
};

const union ip_addr all_nodes = {.bytes = {0xff, 0x02, [15] = 0x01}};

void
arp_send(struct worker *w, const struct iface *iface, uint16_t operation, union ip_addr own_ip,
	 union ip_addr target_ip, union link_addr to)
{
	uint8_t len = iface->port->addr_len, *sender, *target;
	struct rte_mbuf *m = own_packet(w, arp_len(len));
	union link_addr own = link_own_addr(iface->port);

	if (m == NULL)
		return;
	*rte_pktmbuf_mtod(m, struct arphdr *) = arp_header(len, operation);
	sender = rte_pktmbuf_mtod_offset(m, uint8_t *, sizeof(struct arphdr));
	target = sender + len + IP4_LEN;
	memcpy(sender, &own, len);
	memcpy(sender + len, &own_ip.bytes[IP4_OFFSET], IP4_LEN);
	if (operation == ARPOP_REPLY)
		memcpy(target, &to, len);
	memcpy(target + len, &target_ip.bytes[IP4_OFFSET], IP4_LEN);
	link_send(w, iface, m, to, RTE_ETHER_TYPE_ARP);
}

void
nd_send(struct worker *w, const struct iface *iface, uint8_t flags, union ip_addr target,
	union ip_addr src, union ip_addr dst, const union link_addr *to)
{
	struct port *port = iface->port;
	size_t len = nd_option_len(port->addr_len);
	struct rte_mbuf *m = own_packet(w, sizeof(struct nd_message) + len);
	union link_addr own = link_own_addr(port);
	struct nd_message *nd;

	if (m == NULL)
		return;
	nd = rte_pktmbuf_mtod(m, struct nd_message *);
	nd->type = flags != 0 ? ND_NEIGHBOR_ADVERT : ND_NEIGHBOR_SOLICIT;
	nd->flags = flags;
	memcpy(nd->target, &target, sizeof(nd->target));
	nd->options[0] = flags != 0 ? ND_OPT_TARGET_LINKADDR : ND_OPT_SOURCE_LINKADDR;
	nd->options[1] = len / 8;
	memcpy(&nd->options[len - port->addr_len], &own, port->addr_len);
	icmp_set_checksum(m, 0, src, dst);
	ip6_prepend(m, src, dst, IPPROTO_ICMPV6, ND_HOP_LIMIT);
	link_send(w, iface, m, to != NULL ? *to : link_group(port, dst), RTE_ETHER_TYPE_IPV6);
}

/* RFC 3810, section 5.2. On IPoIB it is the join that brings a group's packets. */
void
mld_report(struct worker *w, const struct iface *iface)
{
	static const union ip_addr all_mld_routers = {.bytes = {0xff, 0x02, [15] = 0x16}};
	static const uint8_t router_alert[] = {IPPROTO_ICMPV6, 0, 5, 2, 0, 0, 1, 0};
	const union ip_addr *src = iface_link_local(w->addresses, iface);
	struct mld_report *report;
	struct rte_mbuf *m;

	if (iface->port->ipoib || options.kernel || (m = own_packet(w, sizeof(*report))) == NULL)
		return;
	report = rte_pktmbuf_mtod(m, struct mld_report *);
	memcpy(report->hop_by_hop, router_alert, sizeof(router_alert));
	report->type = MLD2_REPORT;
	FOREACH_ADDRESS(own, w->addresses) {
		union ip_addr group = ip_solicited_node(own->prefix.addr);

		if (own->iface != iface->index || ip_is4(own->prefix.addr))
			continue;
		report->records[report->nb_records].type = MLD2_MODE_IS_EXCLUDE;
		memcpy(report->records[report->nb_records++].group, &group, sizeof(group));
	}
	rte_pktmbuf_trim(m,
			 sizeof(report->records) - report->nb_records * sizeof(report->records[0]));
	icmp_set_checksum(m, sizeof(router_alert), *src, all_mld_routers);
	ip6_prepend(m, *src, all_mld_routers, IPPROTO_HOPOPTS, 1);
	link_send(w, iface, m, link_group(iface->port, all_mld_routers), RTE_ETHER_TYPE_IPV6);
}

void
solicit(struct worker *w, const struct neigh *n)
{
	const struct iface *iface = &ifaces[n->iface];
	const union ip_addr *src = iface_source(w->addresses, iface, n->addr);

	/* The answer to an address of another link would go astray. */
	if (src != NULL && !ip_is4(*src) && !iface_has_addr(w->addresses, iface, *src))
		src = iface_link_local(w->addresses, iface);
	if (src == NULL)
		return;
	w->counters[SOLICITATIONS]++;
	if (ip_is4(n->addr))
		arp_send(w, iface, ARPOP_REQUEST, *src, n->addr,
			 n->known ? n->link_addr : link_broadcast(iface->port));
	else if (n->known)
		nd_send(w, iface, 0, n->addr, *src, n->addr, &n->link_addr);
	else
		nd_send(w, iface, 0, n->addr, *src, ip_solicited_node(n->addr), NULL);
}

void
announce(struct worker *w, const struct iface *iface)
{
	FOREACH_ADDRESS(own, w->addresses) {
		union ip_addr addr = own->prefix.addr;

		if (own->iface == iface->index && ip_is4(addr))
			arp_send(w, iface, ARPOP_REQUEST, addr, addr, link_broadcast(iface->port));
	}
	if (iface_mtu(iface) < IP6_MIN_MTU)
		return;
	mld_report(w, iface);
	FOREACH_ADDRESS(own, w->addresses) {
		union ip_addr addr = own->prefix.addr;

		if (own->iface == iface->index && !ip_is4(addr) && !own->tentative)
			nd_send(w, iface, ND_ROUTER | ND_OVERRIDE, addr, addr, all_nodes, NULL);
	}
}
