/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* ARP and neighbour discovery messages in Ethernet and IPoIB form. Any thread. */

#include <errno.h>
#include <net/if_arp.h>
#include <netinet/icmp6.h>

#include "wire/inet.h"

#define ARP_IP_LEN 4u
#define ND_OPT_UNIT 8u
#define ND_HOP_LIMIT 255
/* The flags of an NA, in their byte. */
#define NA_ROUTER 0x80
#define NA_SOLICITED 0x40
#define NA_OVERRIDE 0x20

/* RFC 826 and RFC 2464, section 6; RFC 4391, sections 9.2 and 9.3. */
static const struct link_format {
	uint16_t arp_hrd;
	uint8_t addr_len;
	uint8_t opt_len; /* Of an ND option, which ends with the address. */
} formats[] = {
	[IPOIB_FORM_ETHER] = {ARPHRD_ETHER, RTE_ETHER_ADDR_LEN, 8},
	[IPOIB_FORM_IPOIB] = {ARPHRD_INFINIBAND, sizeof(struct rte_pmd_ipoib_addr), 24},
};

/* RFC 4861, section 4. Other link-address options than these mean nothing in the message. */
static const struct nd_format {
	enum ipoib_neigh_op op;
	uint8_t fixed_len;
	uint8_t sender_opt;
	uint8_t target_opt;
} nd_formats[] = {
	{IPOIB_NEIGH_ROUTER, sizeof(struct nd_router_solicit), ND_OPT_SOURCE_LINKADDR, 0},
	{IPOIB_NEIGH_ROUTER, sizeof(struct nd_router_advert), ND_OPT_SOURCE_LINKADDR, 0},
	{IPOIB_NEIGH_SOLICIT, sizeof(struct nd_neighbor_solicit), ND_OPT_SOURCE_LINKADDR, 0},
	{IPOIB_NEIGH_ADVERTISE, sizeof(struct nd_neighbor_advert), ND_OPT_TARGET_LINKADDR, 0},
	{IPOIB_NEIGH_REDIRECT, sizeof(struct nd_redirect), 0, ND_OPT_TARGET_LINKADDR},
};

/* Returns whether the address is one that a node can have. */
static bool
lladdr_read(enum ipoib_form form, const uint8_t *at, union ipoib_lladdr *lladdr)
{
	static const uint8_t no_prefix[8];

	memcpy(lladdr, at, formats[form].addr_len);
	if (form == IPOIB_FORM_ETHER)
		return rte_is_valid_assigned_ether_addr(&lladdr->mac);
	/* A GID without a prefix could pose as a placeholder. */
	return ipoib_addr_is_unicast(&lladdr->addr) &&
	       memcmp(lladdr->addr.gid, no_prefix, sizeof(no_prefix)) != 0;
}

static uint32_t
arp_len(enum ipoib_form form)
{
	return sizeof(struct arphdr) + 2 * (formats[form].addr_len + ARP_IP_LEN);
}

static int
arp_parse(enum ipoib_form form, const uint8_t *pkt, uint32_t len, struct ipoib_neigh_msg *msg)
{
	const struct link_format *link = &formats[form];
	const uint8_t *sender, *target;
	struct arphdr hdr;

	if (len < arp_len(form))
		return -EINVAL;
	memcpy(&hdr, pkt, sizeof(hdr));
	if (hdr.ar_hrd != rte_cpu_to_be_16(link->arp_hrd) || hdr.ar_hln != link->addr_len ||
	    hdr.ar_pro != RTE_BE16(RTE_ETHER_TYPE_IPV4) || hdr.ar_pln != ARP_IP_LEN)
		return -EINVAL;
	if (hdr.ar_op != RTE_BE16(ARPOP_REQUEST) && hdr.ar_op != RTE_BE16(ARPOP_REPLY))
		return -EINVAL;

	sender = pkt + sizeof(hdr);
	target = sender + link->addr_len + ARP_IP_LEN;
	msg->op = hdr.ar_op == RTE_BE16(ARPOP_REPLY) ? IPOIB_NEIGH_ADVERTISE : IPOIB_NEIGH_SOLICIT;
	msg->sender_ip = ipoib_ip_from_v4(sender + link->addr_len);
	msg->target_ip = ipoib_ip_from_v4(target + link->addr_len);
	msg->has_sender = lladdr_read(form, sender, &msg->sender);
	/* A gratuitous reply may name nobody, or everybody. */
	msg->has_target =
		msg->op == IPOIB_NEIGH_ADVERTISE && lladdr_read(form, target, &msg->target);

	if (!ipoib_ip_is_unicast(&msg->sender_ip) && !ipoib_ip_is_unspecified(&msg->sender_ip))
		return -EINVAL;
	return msg->has_sender ? 0 : -EINVAL;
}

static uint32_t
arp_write(enum ipoib_form form, const struct ipoib_neigh_msg *msg, uint8_t *out)
{
	const struct link_format *link = &formats[form];
	const struct arphdr hdr = {
		.ar_hrd = rte_cpu_to_be_16(link->arp_hrd),
		.ar_pro = RTE_BE16(RTE_ETHER_TYPE_IPV4),
		.ar_hln = link->addr_len,
		.ar_pln = ARP_IP_LEN,
		.ar_op = msg->op == IPOIB_NEIGH_SOLICIT ? RTE_BE16(ARPOP_REQUEST)
							: RTE_BE16(ARPOP_REPLY),
	};
	uint8_t *sender = out + sizeof(hdr);
	uint8_t *target = sender + link->addr_len + ARP_IP_LEN;

	memcpy(out, &hdr, sizeof(hdr));
	memcpy(sender, &msg->sender, link->addr_len);
	memcpy(sender + link->addr_len, &msg->sender_ip.bytes[12], ARP_IP_LEN);
	if (msg->has_target)
		memcpy(target, &msg->target, link->addr_len);
	else
		memset(target, 0, link->addr_len);
	memcpy(target + link->addr_len, &msg->target_ip.bytes[12], ARP_IP_LEN);
	return arp_len(form);
}

static const struct nd_format *
nd_format_of(const uint8_t *icmp)
{
	return &nd_formats[icmp[0] - ND_ROUTER_SOLICIT];
}

/* Returns the length of the option at an offset, or 0 if it is not a whole one. */
static uint32_t
nd_opt_len(const uint8_t *pkt, uint32_t offset, uint32_t len)
{
	uint32_t opt_len;

	if (len - offset < ND_OPT_UNIT)
		return 0;
	opt_len = *IPOIB_FIELD(pkt + offset, nd_opt_hdr, nd_opt_len) * ND_OPT_UNIT;
	return opt_len <= len - offset ? opt_len : 0;
}

static bool
nd_opt_is_lladdr(uint8_t type)
{
	return type == ND_OPT_SOURCE_LINKADDR || type == ND_OPT_TARGET_LINKADDR;
}

static bool
nd_opt_read(enum ipoib_form form, const uint8_t *opt, uint32_t len, union ipoib_lladdr *lladdr)
{
	return len == formats[form].opt_len &&
	       lladdr_read(form, opt + len - formats[form].addr_len, lladdr);
}

static uint32_t
nd_opt_write(enum ipoib_form form, uint8_t type, const union ipoib_lladdr *lladdr, uint8_t *out)
{
	const struct link_format *link = &formats[form];

	memset(out, 0, link->opt_len);
	*IPOIB_FIELD(out, nd_opt_hdr, nd_opt_type) = type;
	*IPOIB_FIELD(out, nd_opt_hdr, nd_opt_len) = link->opt_len / ND_OPT_UNIT;
	memcpy(out + link->opt_len - link->addr_len, lladdr, link->addr_len);
	return link->opt_len;
}

/* Of several options of a type, the first counts. */
static int
nd_parse_options(enum ipoib_form form, const uint8_t *icmp, uint32_t len,
		 struct ipoib_neigh_msg *msg)
{
	const struct nd_format *nd = nd_format_of(icmp);
	uint32_t opt_len;

	for (uint32_t at = nd->fixed_len; at < len; at += opt_len) {
		opt_len = nd_opt_len(icmp, at, len);
		if (opt_len == 0)
			return -EINVAL;
		if (!nd_opt_is_lladdr(icmp[at]))
			continue;
		if (icmp[at] == nd->sender_opt && !msg->has_sender) {
			if (!nd_opt_read(form, icmp + at, opt_len, &msg->sender))
				return -EINVAL;
			msg->has_sender = true;
		} else if (icmp[at] == nd->target_opt && !msg->has_target) {
			if (!nd_opt_read(form, icmp + at, opt_len, &msg->target))
				return -EINVAL;
			msg->has_target = true;
		}
	}
	return 0;
}

/* A mapped address would pass for an IPv4 one in the tables. */
static bool
is_unicast6(const struct ipoib_ip *ip)
{
	return !ipoib_ip_is_v4(ip) && ipoib_ip_is_unicast(ip);
}

static bool
is_link_local(const struct ipoib_ip *ip)
{
	return ip->bytes[0] == 0xfe && (ip->bytes[1] & 0xc0) == 0x80;
}

static bool
is_solicited_node(const struct ipoib_ip *ip)
{
	struct ipoib_ip group = ipoib_ip_solicited_node(ip);

	return ipoib_ip_same(ip, &group);
}

/* Takes the IP addresses, and returns whether RFC 4861 (6.1, 7.1, 8.1) allows them. */
static bool
nd_parse_addresses(const uint8_t *icmp, const struct ipoib_l3 *l3, struct ipoib_neigh_msg *msg)
{
	bool has_source = is_unicast6(&l3->src);
	bool anonymous = ipoib_ip_is_unspecified(&l3->src) && !msg->has_sender;
	struct ipoib_ip redirected;
	uint8_t flags;

	if (ipoib_ip_is_v4(&l3->src) || ipoib_ip_is_v4(&l3->dst))
		return false;
	msg->sender_ip = l3->src;
	switch (icmp[0]) {
	case ND_ROUTER_SOLICIT:
		return has_source || anonymous;
	case ND_ROUTER_ADVERT:
		msg->router = true;
		return is_link_local(&l3->src);
	case ND_NEIGHBOR_SOLICIT:
		msg->target_ip =
			ipoib_ip_from_v6(IPOIB_FIELD(icmp, nd_neighbor_solicit, nd_ns_target));
		return is_unicast6(&msg->target_ip) &&
		       (has_source || (anonymous && is_solicited_node(&l3->dst)));
	case ND_NEIGHBOR_ADVERT:
		flags = *IPOIB_FIELD(icmp, icmp6_hdr, icmp6_dataun);
		msg->override = (flags & NA_OVERRIDE) != 0;
		msg->router = (flags & NA_ROUTER) != 0;
		msg->sender_ip =
			ipoib_ip_from_v6(IPOIB_FIELD(icmp, nd_neighbor_advert, nd_na_target));
		msg->target_ip = l3->dst;
		return is_unicast6(&msg->sender_ip) &&
		       !((flags & NA_SOLICITED) && ipoib_ip_is_multicast(&l3->dst));
	default:
		msg->router = true;
		msg->target_ip = ipoib_ip_from_v6(IPOIB_FIELD(icmp, nd_redirect, nd_rd_target));
		redirected = ipoib_ip_from_v6(IPOIB_FIELD(icmp, nd_redirect, nd_rd_dst));
		return is_link_local(&l3->src) && is_unicast6(&redirected) &&
		       (is_link_local(&msg->target_ip) ||
			ipoib_ip_same(&msg->target_ip, &redirected));
	}
}

static int
nd_parse(enum ipoib_form form, const uint8_t *pkt, uint32_t len, struct ipoib_neigh_msg *msg)
{
	const uint8_t *icmp;
	struct ipoib_l3 l3;

	if (!ipoib_inet_is(IPOIB_KIND_NEIGH, pkt, len, &l3))
		return -EINVAL;
	icmp = pkt + l3.l4_offset;
	if (l3.len - l3.l4_offset < nd_format_of(icmp)->fixed_len ||
	    *IPOIB_FIELD(pkt, ip6_hdr, ip6_hlim) != ND_HOP_LIMIT ||
	    *IPOIB_FIELD(icmp, icmp6_hdr, icmp6_code) != 0 ||
	    !ipoib_inet_cksum_ok(pkt, l3.l4_offset, l3.len, IPPROTO_ICMPV6))
		return -EINVAL;

	msg->op = nd_format_of(icmp)->op;
	if (nd_parse_options(form, icmp, l3.len - l3.l4_offset, msg) < 0)
		return -EINVAL;
	return nd_parse_addresses(icmp, &l3, msg) ? 0 : -EINVAL;
}

int
ipoib_neigh_parse(enum ipoib_form form, rte_be16_t type, const uint8_t *pkt, uint32_t len,
		  struct ipoib_neigh_msg *msg)
{
	memset(msg, 0, sizeof(*msg));
	msg->override = true;
	if (type == RTE_BE16(RTE_ETHER_TYPE_ARP))
		return arp_parse(form, pkt, len, msg);
	if (type == RTE_BE16(RTE_ETHER_TYPE_IPV6))
		return nd_parse(form, pkt, len, msg);
	return -EINVAL;
}

/* Link-address options that mean nothing are left out: they cannot be translated. */
static int
nd_rewrite(enum ipoib_form to, const uint8_t *pkt, const struct ipoib_l3 *l3,
	   const struct ipoib_neigh_msg *msg, uint8_t *out, uint32_t room)
{
	const struct nd_format *nd = nd_format_of(pkt + l3->l4_offset);
	uint8_t wanted = msg->has_sender ? nd->sender_opt : 0;
	const union ipoib_lladdr *lladdr = &msg->sender;
	uint32_t used = l3->l4_offset + nd->fixed_len;
	uint32_t opt_len;

	if (nd->target_opt != 0 && msg->has_target) {
		wanted = nd->target_opt;
		lladdr = &msg->target;
	}
	if (used > room)
		return -EMSGSIZE;
	memcpy(out, pkt, used);

	for (uint32_t at = used; at < l3->len; at += opt_len) {
		opt_len = nd_opt_len(pkt, at, l3->len);
		if (opt_len == 0)
			break;
		if (!nd_opt_is_lladdr(pkt[at])) {
			if (opt_len > room - used)
				return -EMSGSIZE;
			memcpy(out + used, pkt + at, opt_len);
			used += opt_len;
		} else if (pkt[at] == wanted) {
			if (formats[to].opt_len > room - used)
				return -EMSGSIZE;
			used += nd_opt_write(to, wanted, lladdr, out + used);
			wanted = 0;
		}
	}
	ipoib_inet_seal(out, l3->l4_offset, used, IPPROTO_ICMPV6);
	return used;
}

int
ipoib_neigh_rewrite(enum ipoib_form from __rte_unused, enum ipoib_form to, rte_be16_t type,
		    const uint8_t *pkt, uint32_t len, const struct ipoib_neigh_msg *msg,
		    uint8_t *out, uint32_t room)
{
	struct ipoib_l3 l3;

	if (type == RTE_BE16(RTE_ETHER_TYPE_ARP))
		return room < arp_len(to) ? -EMSGSIZE : (int)arp_write(to, msg, out);
	ipoib_classify(type, pkt, len, &l3);
	return nd_rewrite(to, pkt, &l3, msg, out, RTE_MIN(room, IPOIB_IPV6_LEN + UINT16_MAX));
}

uint32_t
ipoib_neigh_build(const struct ipoib_neigh_msg *msg, const struct ipoib_ip *dst,
		  uint8_t out[IPOIB_NEIGH_BUILD_LEN])
{
	bool solicit = msg->op == IPOIB_NEIGH_SOLICIT;
	const struct ipoib_ip *target = solicit ? &msg->target_ip : &msg->sender_ip;
	struct nd_neighbor_advert nd = {0}; /* An NS has the same layout. */
	uint32_t len;

	if (ipoib_ip_is_v4(target))
		return arp_write(IPOIB_FORM_IPOIB, msg, out);

	nd.nd_na_type = solicit ? ND_NEIGHBOR_SOLICIT : ND_NEIGHBOR_ADVERT;
	if (!solicit)
		nd.nd_na_hdr.icmp6_data8[0] = NA_OVERRIDE | (msg->router ? NA_ROUTER : 0) |
					      (ipoib_ip_is_multicast(dst) ? 0 : NA_SOLICITED);
	memcpy(&nd.nd_na_target, target->bytes, sizeof(target->bytes));

	len = ipoib_inet_icmp_begin(out, false, &msg->sender_ip, dst);
	memcpy(out + len, &nd, sizeof(nd));
	len += sizeof(nd);
	if (!ipoib_ip_is_unspecified(&msg->sender_ip))
		len += nd_opt_write(IPOIB_FORM_IPOIB, nd_format_of(&nd.nd_na_type)->sender_opt,
				    &msg->sender, out + len);
	ipoib_inet_seal(out, IPOIB_IPV6_LEN, len, IPPROTO_ICMPV6);
	return len;
}
