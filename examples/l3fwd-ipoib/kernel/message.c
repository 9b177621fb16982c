/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Reads the kernel's rtnetlink messages, as rtnetlink(7) describes them. */

#include <libmnl/libmnl.h>
#include <linux/netconf.h>
#include <linux/rtnetlink.h>

#include "kernel/message.h"
#include "kernel/mirror.h"

#define MAX_TYPE 63

/* By their type. */
struct attributes {
	const struct nlattr *of[MAX_TYPE + 1];
};

static int
collect(const struct nlattr *attribute, void *found)
{
	if (mnl_attr_get_type(attribute) <= MAX_TYPE)
		((struct attributes *)found)->of[mnl_attr_get_type(attribute)] = attribute;
	return MNL_CB_OK;
}

/* Returns the fixed part of SIZE bytes that comes before the attributes. */
static const void *
parse(const struct nlmsghdr *message, size_t size, struct attributes *found)
{
	*found = (struct attributes){0};
	mnl_attr_parse(message, size, collect, found);
	return mnl_nlmsg_get_payload(message);
}

static uint32_t
number(const struct nlattr *attribute, uint32_t otherwise)
{
	return attribute != NULL ? mnl_attr_get_u32(attribute) : otherwise;
}

/* Reads the address that ends an attribute, or without one gives the unspecified address. */
static bool
read_addr(const struct nlattr *attribute, int family, union ip_addr *addr)
{
	size_t len = family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	const void *bytes = &in6addr_any;

	if ((family != AF_INET && family != AF_INET6) ||
	    (attribute != NULL && mnl_attr_get_payload_len(attribute) < len))
		return false;
	if (attribute != NULL)
		bytes = RTE_PTR_ADD(mnl_attr_get_payload(attribute),
				    mnl_attr_get_payload_len(attribute) - len);
	*addr = family == AF_INET ? ip_from4(bytes) : ip_from6(bytes);
	return ip_is4(*addr) == (family == AF_INET);
}

static bool
read_prefix(const struct nlattr *attribute, int family, uint8_t len, struct prefix *prefix)
{
	prefix->depth = len + (family == AF_INET ? IP4_DEPTH : 0);
	return read_addr(attribute, family, &prefix->addr);
}

/* The hops of a route, as they are read. */
struct hops {
	struct kernel_route *route;
	int family;
	bool foreign; /* it has a hop that only the kernel can use */
	bool carrier; /* those that it has kept have one */
};

/* Linux goes on using a hop without carrier. Here one counts only if no other has a carrier. */
static void
add_hop(struct hops *hops, const struct attributes *found, unsigned int ifindex, unsigned int flags,
	uint16_t weight)
{
	const struct nlattr *via = found->of[RTA_VIA];
	const struct nlattr *gateway = via != NULL ? via : found->of[RTA_GATEWAY];
	int family = via != NULL ? ((const struct rtvia *)mnl_attr_get_payload(via))->rtvia_family
				 : hops->family;
	struct hop hop = {.has_gateway = gateway != NULL, .weight = weight};
	const struct iface *iface = mirrored_iface(ifindex);
	bool carrier = !(flags & RTNH_F_LINKDOWN);

	if (flags & RTNH_F_DEAD)
		return;
	if (iface == NULL || found->of[RTA_ENCAP] != NULL ||
	    (gateway != NULL && !read_addr(gateway, family, &hop.gateway))) {
		hops->foreign = true;
		return;
	}
	if (carrier && !hops->carrier)
		hops->route->nb_hops = 0;
	hops->carrier |= carrier;
	hop.iface = iface->index;
	if (carrier == hops->carrier && hops->route->nb_hops < MAX_HOPS)
		hops->route->hops[hops->route->nb_hops++] = hop;
}

static void
read_hops(const struct rtmsg *header, const struct attributes *found, struct kernel_route *route)
{
	struct hops hops = {.route = route, .family = header->rtm_family};
	const struct nlattr *list = found->of[RTA_MULTIPATH];

	if (list == NULL) {
		add_hop(&hops, found, number(found->of[RTA_OIF], 0), header->rtm_flags, 1);
	} else {
		const struct rtnexthop *next = mnl_attr_get_payload(list);

		for (int left = mnl_attr_get_payload_len(list);
		     left >= (int)sizeof(*next) && RTNH_OK(next, left);
		     left -= RTNH_ALIGN(next->rtnh_len), next = RTNH_NEXT(next)) {
			struct attributes nested = {0};

			mnl_attr_parse_payload(next + 1, next->rtnh_len - sizeof(*next), collect,
					       &nested);
			add_hop(&hops, &nested, next->rtnh_ifindex, next->rtnh_flags,
				next->rtnh_hops + 1);
		}
	}
	if (hops.foreign && !hops.carrier)
		route->nb_hops = 0;
	route->kind = route->nb_hops != 0 ? ROUTE_HOP : ROUTE_KERNEL;
	route->dead = route->nb_hops == 0 && !hops.foreign;
}

static uint16_t
read_mtu(const struct nlattr *metrics)
{
	struct attributes found = {0};

	if (metrics != NULL)
		mnl_attr_parse_nested(metrics, collect, &found);
	return RTE_MIN(number(found.of[RTAX_MTU], 0), (uint32_t)UINT16_MAX);
}

bool
message_route(const struct nlmsghdr *message, struct kernel_route *route)
{
	struct attributes found;
	const struct rtmsg *header = parse(message, sizeof(*header), &found);
	uint32_t table = number(found.of[RTA_TABLE], header->rtm_table);

	if ((table != RT_TABLE_MAIN && table != RT_TABLE_LOCAL) || header->rtm_tos != 0 ||
	    header->rtm_src_len != 0 || (header->rtm_flags & RTM_F_CLONED) ||
	    !read_prefix(found.of[RTA_DST], header->rtm_family, header->rtm_dst_len,
			 &route->prefix) ||
	    prefix_unroutable(&route->prefix) != NULL)
		return false;
	route->rank = (uint64_t)(table == RT_TABLE_MAIN) << 32 | number(found.of[RTA_PRIORITY], 0);
	route->mtu = read_mtu(found.of[RTA_METRICS]);
	route->dead = false;
	route->nb_hops = 0;
	switch (header->rtm_type) {
	case RTN_UNICAST:
		read_hops(header, &found, route);
		return true;
	case RTN_LOCAL:
	case RTN_ANYCAST:
		route->kind = ROUTE_LOCAL;
		return true;
	case RTN_BLACKHOLE:
		route->kind = ROUTE_BLACKHOLE;
		return true;
	case RTN_UNREACHABLE:
		route->kind = ROUTE_UNREACHABLE;
		return true;
	case RTN_PROHIBIT:
		route->kind = ROUTE_PROHIBIT;
		return true;
	case RTN_THROW:
		route->kind = ROUTE_THROW;
		return true;
	default:
		return false;
	}
}

bool
message_address(const struct nlmsghdr *message, struct address *address)
{
	struct attributes found;
	const struct ifaddrmsg *header = parse(message, sizeof(*header), &found);
	const struct nlattr *own =
		found.of[IFA_LOCAL] != NULL ? found.of[IFA_LOCAL] : found.of[IFA_ADDRESS];
	const struct iface *iface = mirrored_iface(header->ifa_index);

	address->iface = iface != NULL ? iface->index : NO_IFACE;
	address->tentative = header->ifa_flags & IFA_F_TENTATIVE;
	return !(header->ifa_flags & IFA_F_DADFAILED) &&
	       read_prefix(own, header->ifa_family, header->ifa_prefixlen, &address->prefix) &&
	       (iface != NULL ? ip_is_host : ip_is_routable)(address->prefix.addr);
}

bool
message_neighbour(const struct nlmsghdr *message, struct kernel_neighbour *neighbour)
{
	struct attributes found;
	const struct ndmsg *header = parse(message, sizeof(*header), &found);
	const struct nlattr *mac = found.of[NDA_LLADDR];

	neighbour->iface = mirrored_iface(header->ndm_ifindex);
	/* Nobody can know beforehand the MAC that stands for an IPoIB address. */
	if (neighbour->iface == NULL || neighbour->iface->port->native ||
	    (header->ndm_flags & NTF_PROXY) ||
	    !read_addr(found.of[NDA_DST], header->ndm_family, &neighbour->addr))
		return false;
	neighbour->permanent = message->nlmsg_type == RTM_NEWNEIGH &&
			       (header->ndm_state & NUD_PERMANENT) && mac != NULL &&
			       mnl_attr_get_payload_len(mac) == RTE_ETHER_ADDR_LEN;
	if (neighbour->permanent)
		neighbour->link_addr =
			link_addr_from(neighbour->iface->port, mnl_attr_get_payload(mac));
	return true;
}

bool
message_stacked_link(const struct nlmsghdr *message, const char **name)
{
	struct attributes found;

	parse(message, sizeof(struct ifinfomsg), &found);
	if (found.of[IFLA_IFNAME] == NULL || found.of[IFLA_LINK] == NULL ||
	    found.of[IFLA_LINK_NETNSID] != NULL)
		return false;
	*name = mnl_attr_get_str(found.of[IFLA_IFNAME]);
	return mirrored_iface(mnl_attr_get_u32(found.of[IFLA_LINK])) != NULL;
}

bool
message_rp_filter(const struct nlmsghdr *message, int32_t *ifindex, uint32_t *mode)
{
	struct attributes found;
	const struct netconfmsg *header = parse(message, sizeof(*header), &found);

	*ifindex = number(found.of[NETCONFA_IFINDEX], 0);
	*mode = number(found.of[NETCONFA_RP_FILTER], 0);
	return header->ncm_family == AF_INET && found.of[NETCONFA_RP_FILTER] != NULL;
}
