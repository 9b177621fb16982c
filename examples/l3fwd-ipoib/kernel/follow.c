/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The thread that keeps the router's tables like those of its network namespace.
 *
 * A message about a route changes that one route. But Linux removes IPv4 routes without a word when
 * their link, address or next hop goes, and netlink loses messages when its buffer is full. After
 * any of these the tables are dumped again, and only what differs is changed.
 */

#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/netconf.h>
#include <linux/rtnetlink.h>
#include <poll.h>
#include <unistd.h>

#include <rte_cycles.h>

#include "base/thread.h"
#include "kernel/follow.h"
#include "kernel/message.h"
#include "kernel/mirror.h"
#include "table/neigh.h"
#include "table/route.h"

#define EVENT_BUFFER (32 << 20)
#define BATCH 4096	 /* messages between two commits */
#define RETRY_SECONDS 10 /* for routes that have found no room */

static struct mnl_socket *events;
static alignas(struct nlmsghdr) char buffer[32768];

/* What has to be dumped. */
static bool stale_addresses, stale_all;
static bool routes_changed, ipv6_deleted;
static uint64_t next_retry;

/* What a dump collects. */
static uint32_t stamp;
static struct address addresses[MAX_ADDRESSES];
static unsigned int nb_addresses;
static uint32_t rp_filter_of_all, rp_filters[MAX_IFACES];

static void
take_route(const struct nlmsghdr *message, bool dumped)
{
	enum rib_change change = dumped					? RIB_DUMPED
				 : message->nlmsg_type == RTM_DELROUTE	? RIB_DELETED
				 : message->nlmsg_flags & NLM_F_REPLACE ? RIB_REPLACED
				 : message->nlmsg_flags & NLM_F_EXCL	? RIB_CREATED
									: RIB_ADDED;
	struct kernel_route route;

	if (!message_route(message, &route))
		return;
	stale_all |= !rib_apply(&route, change);
	ipv6_deleted |= change == RIB_DELETED && !ip_is4(route.prefix.addr);
	routes_changed = true;
}

static void
take_neighbour(const struct nlmsghdr *message)
{
	struct kernel_neighbour found;

	if (message_neighbour(message, &found))
		neigh_set_static(found.iface, found.addr, found.permanent ? &found.link_addr : NULL,
				 stamp);
}

static void
take_link(const struct nlmsghdr *message)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
	const struct iface *iface = mirrored_iface(link->ifi_index);
	static int warned; /* of those up to this index */
	const char *name;

	if (link->ifi_index > warned && message_stacked_link(message, &name)) {
		warned = link->ifi_index;
		complain(
			"%s lies on top of a mirror, where it gets no unicast: use --vlan for a VLAN, and keepalived without use_vmac",
			name);
	}
	if (iface == NULL || link->ifi_family != AF_UNSPEC)
		return;
	iface_set_open(iface, message->nlmsg_type == RTM_NEWLINK && (link->ifi_flags & IFF_UP));
	mirrors[iface->index].changed = true;
}

static int
take_dumped(const struct nlmsghdr *message, void *unused __rte_unused)
{
	struct address address;
	int32_t ifindex;
	uint32_t mode;

	if (message->nlmsg_type == RTM_NEWROUTE) {
		take_route(message, true);
	} else if (message->nlmsg_type == RTM_NEWNEIGH) {
		take_neighbour(message);
	} else if (message->nlmsg_type == RTM_NEWLINK) {
		take_link(message);
	} else if (message->nlmsg_type == RTM_NEWADDR && message_address(message, &address)) {
		if (nb_addresses++ < MAX_ADDRESSES)
			addresses[nb_addresses - 1] = address;
	} else if (message->nlmsg_type == RTM_NEWNETCONF &&
		   message_rp_filter(message, &ifindex, &mode)) {
		if (ifindex == NETCONFA_IFINDEX_ALL)
			rp_filter_of_all = mode;
		else if (mirrored_iface(ifindex) != NULL)
			rp_filters[mirrored_iface(ifindex)->index] = mode;
	}
	thread_beat();
	return MNL_CB_OK;
}

static int
take_event(const struct nlmsghdr *message, void *unused __rte_unused)
{
	switch (message->nlmsg_type) {
	case RTM_NEWROUTE:
	case RTM_DELROUTE:
		take_route(message, false);
		break;
	case RTM_NEWNEIGH:
	case RTM_DELNEIGH:
		take_neighbour(message);
		break;
	case RTM_NEWADDR:
		stale_addresses = true;
		break;
	case RTM_NEWLINK:
	case RTM_DELLINK:
		take_link(message);
		stale_all = true;
		break;
	case RTM_NEWNEXTHOP: /* Linux reports each route that this changes. */
		break;
	default:
		stale_all = true;
	}
	return MNL_CB_OK;
}

/* Reads a batch of the messages that wait, and passes them to TAKE unless that is NULL. */
static unsigned int
read_events(mnl_cb_t take)
{
	unsigned int count = 0;

	for (; count < BATCH; count++) {
		ssize_t len = mnl_socket_recvfrom(events, buffer, sizeof(buffer));

		if (len < 0 && errno == EAGAIN)
			break;
		if (len < 0) {
			control_counters[KERNEL_OVERRUNS]++;
			stale_all = true;
		} else if (take != NULL) {
			mnl_cb_run(buffer, len, 0, 0, take, NULL);
		}
	}
	return count;
}

/* Each dump has a socket of its own, so that one that fails leaves nothing to the next. */
static int
dump(uint16_t type, size_t header_len, uint8_t family)
{
	struct mnl_socket *link = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	ssize_t len;
	int ret;

	if (link == NULL)
		return -errno;
	request->nlmsg_type = type;
	request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
	*(uint8_t *)mnl_nlmsg_put_extra_header(request, header_len) = family;
	ret = mnl_socket_sendto(link, request, request->nlmsg_len) < 0 ? MNL_CB_ERROR : MNL_CB_OK;
	while (ret == MNL_CB_OK) {
		len = mnl_socket_recvfrom(link, buffer, sizeof(buffer));
		ret = len < 0 ? MNL_CB_ERROR : mnl_cb_run(buffer, len, 0, 0, take_dumped, NULL);
	}
	ret = ret == MNL_CB_STOP ? 0 : -errno;
	mnl_socket_close(link);
	return ret;
}

static int
dump_addresses(void)
{
	static bool said;
	int ret;

	stale_addresses = false;
	nb_addresses = 0;
	ret = dump(RTM_GETADDR, sizeof(struct ifaddrmsg), AF_UNSPEC);
	if (ret < 0)
		return ret;
	if (nb_addresses > MAX_ADDRESSES && !said)
		complain(
			"the kernel has %u addresses, and the router takes %d: the rest are reached, "
			"but not refused as sources",
			nb_addresses, MAX_ADDRESSES);
	said = nb_addresses > MAX_ADDRESSES;
	return addresses_replace(addresses, RTE_MIN(nb_addresses, (unsigned int)MAX_ADDRESSES));
}

/* As in Linux, the higher of an interface's setting and that of "all" counts. */
static int
dump_rp_filters(void)
{
	int ret = dump(RTM_GETNETCONF, sizeof(struct netconfmsg), AF_INET);
	bool any = false;

	if (ret < 0)
		return ret;
	FOREACH_IFACE(iface) {
		uint32_t mode = RTE_MAX(rp_filter_of_all, rp_filters[iface->index]);

		iface->kernel_rp_filter = RTE_MIN(mode, (uint32_t)RP_LOOSE);
		any |= mode != RP_OFF;
	}
	any_kernel_rp_filter = any;
	return 0;
}

static int
dump_all(void)
{
	int ret;

	/* What still waits is older than the dump. */
	while (read_events(NULL) == BATCH && !stopping)
		thread_beat();
	stale_all = ipv6_deleted = false;
	stamp++;
	/* The links come first: Linux lists them only once it has finished with a change. */
	if ((ret = dump(RTM_GETLINK, sizeof(struct ifinfomsg), AF_UNSPEC)) < 0 ||
	    (ret = dump_addresses()) < 0 || (ret = dump_rp_filters()) < 0 ||
	    (ret = dump(RTM_GETNEIGH, sizeof(struct ndmsg), AF_UNSPEC)) < 0)
		return ret;
	neigh_sweep_static(stamp);
	rib_dump_begin();
	ret = dump(RTM_GETROUTE, sizeof(struct rtmsg), AF_UNSPEC);
	if (ret < 0)
		return ret;
	/* Linux resumes a dump of IPv6 by counting routes, so a deletion can make it skip one. */
	ipv6_deleted = read_events(take_event) == BATCH || ipv6_deleted || stale_all;
	rib_dump_end(ipv6_deleted);
	stale_all |= ipv6_deleted;
	routes_changed = true;
	next_retry = rte_get_timer_cycles() + RETRY_SECONDS * rte_get_timer_hz();
	control_counters[KERNEL_DUMPS]++;
	return 0;
}

/* Returns 0, or a negative errno once it has arranged for another try. */
static int
catch_up(void)
{
	int ret = stale_all ? dump_all() : stale_addresses ? dump_addresses() : 0;

	if (routes_changed)
		routes_commit();
	routes_changed = false;
	stale_all |= ret < 0;
	/* EINTR is how Linux says that a list has changed during its dump. */
	if (ret < 0 && ret != -EINTR)
		complain("cannot read the kernel's tables: %s", strerror(-ret));
	return ret;
}

static void
follow_round(void)
{
	struct pollfd wait = {.fd = mnl_socket_get_fd(events), .events = POLLIN};
	int ret;

	poll(&wait, 1, stale_all || stale_addresses ? 0 : THREAD_TICK_MS);
	read_events(take_event);
	stale_all |= rib_missing() != 0 && rte_get_timer_cycles() >= next_retry;
	ret = catch_up();
	if (ret < 0 && ret != -EINTR)
		sleep(1);
}

static int
subscribe(void)
{
	static const int groups[] = {
		RTNLGRP_LINK,	     RTNLGRP_NEIGH,	 RTNLGRP_NEXTHOP,
		RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV4_NETCONF,
		RTNLGRP_IPV6_IFADDR, RTNLGRP_IPV6_ROUTE, RTNLGRP_IPV6_NETCONF,
	};
	int size = EVENT_BUFFER;

	events = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (events == NULL || mnl_socket_bind(events, 0, MNL_SOCKET_AUTOPID) < 0)
		return -errno;
	/* In a user namespace net.core.rmem_max is the limit, and a burst costs a dump sooner. */
	if (setsockopt(mnl_socket_get_fd(events), SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size)))
		setsockopt(mnl_socket_get_fd(events), SOL_SOCKET, SO_RCVBUF, &size, sizeof(size));
	for (size_t i = 0; i < RTE_DIM(groups); i++)
		if (mnl_socket_setsockopt(events, NETLINK_ADD_MEMBERSHIP, &(int){groups[i]},
					  sizeof(int)) < 0)
			return -errno;
	return 0;
}

int
follow_start(void)
{
	struct route_table *table = route_table_build(NULL);
	int ret;

	if (table == NULL)
		return -ENOMEM;
	routes_replace(table);
	ret = subscribe();
	if (ret < 0)
		return complain("cannot listen to netlink: %s", strerror(-ret));
	stale_all = true;
	while ((ret = catch_up()) == -EINTR)
		;
	return ret < 0 ? ret : thread_start("l3fwd-netlink", follow_round, true);
}

void
follow_free(void)
{
	if (events != NULL)
		mnl_socket_close(events);
	rib_free();
}
