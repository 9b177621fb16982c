/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Finds the kernel's IPoIB interfaces by their link addresses (RFC 4391, section 9.1.1). */

#include "mad/sa_netif.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "wire/addr.h"
#include "wire/sa_record.h"

/* Messages for one turn of the event loop. */
#define EVENT_BATCH 64

/* The GID in an IPoIB link address. The C library makes room for all 20 bytes of sll_addr. */
static bool
link_gid(const struct sockaddr *address, union ibv_gid *gid)
{
	const struct sockaddr_ll *link = (const struct sockaddr_ll *)address;
	const size_t offset =
		offsetof(struct sockaddr_ll, sll_addr) + offsetof(struct rte_pmd_ipoib_addr, gid);

	if (address == NULL || address->sa_family != AF_PACKET ||
	    link->sll_hatype != ARPHRD_INFINIBAND ||
	    link->sll_halen != sizeof(struct rte_pmd_ipoib_addr))
		return false;
	memcpy(gid, (const uint8_t *)address + offset, sizeof(*gid));
	return true;
}

/* An IPv4 address may carry a label, as in "ib0:1". */
static bool
belongs_to(const struct ifaddrs *entry, const char *name)
{
	size_t len = strcspn(entry->ifa_name, ":");

	return len == strlen(name) && memcmp(entry->ifa_name, name, len) == 0;
}

static void
find_address(const struct ifaddrs *all, struct ipoib_netif *netif)
{
	for (const struct ifaddrs *entry = all; entry != NULL; entry = entry->ifa_next) {
		if (entry->ifa_addr == NULL || !belongs_to(entry, netif->name))
			continue;
		if (entry->ifa_addr->sa_family == AF_INET) {
			memcpy(&netif->address, entry->ifa_addr, sizeof(netif->address.v4));
			return;
		}
		if (entry->ifa_addr->sa_family == AF_INET6)
			memcpy(&netif->address, entry->ifa_addr, sizeof(netif->address.v6));
	}
}

static struct ipoib_netif
describe(const struct ifaddrs *all, const struct ifaddrs *link, uint16_t pkey)
{
	struct ipoib_netif netif = {.state = IPOIB_NETIF_ELSEWHERE};
	union ibv_gid broadcast;

	if (!link_gid(link->ifa_broadaddr, &broadcast) ||
	    (ipoib_sa_mgid_pkey(&broadcast) | IPOIB_PKEY_FULL) != (pkey | IPOIB_PKEY_FULL))
		return netif;
	snprintf(netif.name, sizeof(netif.name), "%s", link->ifa_name);
	netif.scope = broadcast.raw[1] & 0xf;
	find_address(all, &netif);
	if (!(link->ifa_flags & IFF_UP))
		netif.state = IPOIB_NETIF_DOWN;
	else if (netif.address.any.sa_family == AF_UNSPEC)
		netif.state = IPOIB_NETIF_UP;
	else
		netif.state = IPOIB_NETIF_ADDRESSED;
	return netif;
}

struct ipoib_netif
ipoib_netif_find(const union ibv_gid *port_gid, uint16_t pkey)
{
	struct ipoib_netif best = {.state = IPOIB_NETIF_HIDDEN};
	struct ifaddrs *all;

	/* Once loaded, ib_ipoib has an interface on every InfiniBand port, seen or not. */
	if (access("/sys/module/ib_ipoib", F_OK) != 0)
		best.state = IPOIB_NETIF_NO_DRIVER;
	if (getifaddrs(&all) != 0)
		return best;
	for (const struct ifaddrs *link = all; link != NULL; link = link->ifa_next) {
		struct ipoib_netif netif;
		union ibv_gid gid;

		/* The subnet prefix may be out of date. */
		if (!link_gid(link->ifa_addr, &gid) ||
		    gid.global.interface_id != port_gid->global.interface_id)
			continue;
		netif = describe(all, link, pkey);
		if (netif.state > best.state)
			best = netif;
	}
	freeifaddrs(all);
	return best;
}

int
ipoib_netif_events_open(void)
{
	const struct sockaddr_nl address = {
		.nl_family = AF_NETLINK,
		.nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
	};
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE), ret;

	if (fd < 0)
		return -errno;
	if (bind(fd, (const struct sockaddr *)&address, sizeof(address)) == 0)
		return fd;
	ret = -errno;
	close(fd);
	return ret;
}

/* A message about a link carries its address, and an IPoIB address ends in the port's GUID. */
bool
ipoib_netif_events_read(int fd, const union ibv_gid *port_gid)
{
	const __be64 guid = port_gid->global.interface_id;
	bool changed = false;
	char message[4096];

	for (unsigned int i = 0; i < EVENT_BATCH; i++) {
		ssize_t len = recv(fd, message, sizeof(message), MSG_DONTWAIT);

		/* After an overrun, anything may have happened. */
		if (len < 0)
			return changed || errno == ENOBUFS;
		changed |= memmem(message, len, &guid, sizeof(guid)) != NULL;
	}
	return changed;
}
