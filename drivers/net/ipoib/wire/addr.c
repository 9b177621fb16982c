/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* IP addresses, and their mapping to MGIDs and multicast MACs. Any thread. */

#include <arpa/inet.h>
#include <errno.h>

#include "wire/inet.h"

/* Where an IPv4 address, or what a MAC keeps of an IPv6 group, lies in 16 bytes. */
#define LOW32 12

static const uint8_t all_ones[4] = {0xff, 0xff, 0xff, 0xff};

bool
ipoib_ip_is_unspecified(const struct ipoib_ip *ip)
{
	static const struct ipoib_ip any6;
	static const struct ipoib_ip any4 = {.bytes = {[10] = 0xff, [11] = 0xff}};

	return ipoib_ip_same(ip, &any4) || ipoib_ip_same(ip, &any6);
}

bool
ipoib_ip_is_multicast(const struct ipoib_ip *ip)
{
	return ipoib_ip_is_v4(ip) ? ip->bytes[LOW32] >> 4 == 0xe : ip->bytes[0] == 0xff;
}

bool
ipoib_ip_is_unicast(const struct ipoib_ip *ip)
{
	if (ipoib_ip_is_unspecified(ip) || ipoib_ip_is_multicast(ip))
		return false;
	if (!ipoib_ip_is_v4(ip))
		return memcmp(ip->bytes, &in6addr_loopback, sizeof(ip->bytes)) != 0;
	return ip->bytes[LOW32] != IN_LOOPBACKNET &&
	       memcmp(&ip->bytes[LOW32], all_ones, sizeof(all_ones)) != 0;
}

int
ipoib_ip_parse(const char *text, struct ipoib_ip *ip)
{
	struct in_addr v4;

	if (inet_pton(AF_INET, text, &v4) == 1) {
		*ip = ipoib_ip_from_v4(&v4);
		return 0;
	}
	return inet_pton(AF_INET6, text, ip->bytes) == 1 ? 0 : -EINVAL;
}

const char *
ipoib_ip_format(const struct ipoib_ip *ip, char text[IPOIB_ADDR_STRLEN])
{
	if (ipoib_ip_is_v4(ip))
		return inet_ntop(AF_INET, &ip->bytes[LOW32], text, IPOIB_ADDR_STRLEN);
	return inet_ntop(AF_INET6, ip->bytes, text, IPOIB_ADDR_STRLEN);
}

const char *
ipoib_gid_format(const void *gid, char text[IPOIB_ADDR_STRLEN])
{
	return inet_ntop(AF_INET6, gid, text, IPOIB_ADDR_STRLEN);
}

struct ipoib_ip
ipoib_ip_solicited_node(const struct ipoib_ip *ip)
{
	struct ipoib_ip group = {.bytes = {0xff, 0x02, [11] = 0x01, 0xff}};

	memcpy(&group.bytes[13], &ip->bytes[13], 3);
	return group;
}

union ibv_gid
ipoib_mgid_broadcast(struct ipoib_link_id link)
{
	return ipoib_mgid_from_ipv4(link, all_ones);
}

union ibv_gid
ipoib_mgid_from_ip(struct ipoib_link_id link, const struct ipoib_ip *ip)
{
	return ipoib_ip_is_v4(ip) ? ipoib_mgid_from_ipv4(link, &ip->bytes[LOW32])
				  : ipoib_mgid_from_ipv6(link, ip->bytes);
}

bool
ipoib_mac_is_ip_group(const struct rte_ether_addr *mac)
{
	const uint8_t *b = mac->addr_bytes;

	return (b[0] == 0x33 && b[1] == 0x33) ||
	       (b[0] == 0x01 && b[1] == 0x00 && b[2] == 0x5e && (b[3] & 0x80) == 0);
}

union ibv_gid
ipoib_mgid_from_ipv4_mac(struct ipoib_link_id link, const struct rte_ether_addr *mac,
			 unsigned int number)
{
	const uint8_t *b = mac->addr_bytes;
	const uint8_t v4[] = {224 | (number >> 1 & 0xf), (number & 1) << 7 | b[3], b[4], b[5]};

	return ipoib_mgid_from_ipv4(link, v4);
}

unsigned int
ipoib_mgids_from_mac(struct ipoib_link_id link, const struct rte_ether_addr *mac,
		     union ibv_gid mgids[IPOIB_MGIDS_PER_MAC])
{
	static const uint8_t numbers[IPOIB_MGIDS_PER_MAC] = {0, 30, 31};
	const uint8_t *b = mac->addr_bytes;
	struct ipoib_ip group = {.bytes = {0xff, 0x02, [LOW32] = b[2], b[3], b[4], b[5]}};

	if (!ipoib_mac_is_ip_group(mac))
		return 0;
	if (b[0] == 0x33) {
		if (b[2] == 0xff)
			group = ipoib_ip_solicited_node(&group);
		mgids[0] = ipoib_mgid_from_ip(link, &group);
		return 1;
	}
	for (unsigned int i = 0; i < IPOIB_MGIDS_PER_MAC; i++)
		mgids[i] = ipoib_mgid_from_ipv4_mac(link, mac, numbers[i]);
	return IPOIB_MGIDS_PER_MAC;
}
