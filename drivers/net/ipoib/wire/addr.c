/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* IP addresses, and their mapping to MGIDs and multicast MACs. Any thread. */

#include <arpa/inet.h>
#include <errno.h>

#include "wire/inet.h"

/* An MGID: 0xff, flags and scope, signature, P_Key, group ID (RFC 4391, section 4). */
#define MGID_SCOPE 1
#define MGID_SIGNATURE 2
#define MGID_PKEY 4
#define MGID_GROUP 6
#define MGID_TRANSIENT 0x10
#define SIGNATURE_IPV4 0x401b
#define SIGNATURE_IPV6 0x601b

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

static void
mgid_set_link(union ibv_gid *mgid, struct ipoib_link_id link)
{
	mgid->raw[MGID_SCOPE] = MGID_TRANSIENT | (link.scope & 0x0f);
	ipoib_put16(&mgid->raw[MGID_PKEY], link.pkey | IPOIB_PKEY_FULL);
}

static union ibv_gid
mgid_prefix(struct ipoib_link_id link, uint16_t signature)
{
	union ibv_gid mgid = {.raw = {0xff}};

	ipoib_put16(&mgid.raw[MGID_SIGNATURE], signature);
	mgid_set_link(&mgid, link);
	return mgid;
}

union ibv_gid
ipoib_mgid_broadcast(struct ipoib_link_id link)
{
	union ibv_gid mgid = mgid_prefix(link, SIGNATURE_IPV4);

	memcpy(&mgid.raw[LOW32], all_ones, sizeof(all_ones));
	return mgid;
}

union ibv_gid
ipoib_mgid_from_ip(struct ipoib_link_id link, const struct ipoib_ip *ip)
{
	union ibv_gid mgid;

	if (!ipoib_ip_is_multicast(ip))
		return ipoib_mgid_broadcast(link);
	if (ipoib_ip_is_v4(ip)) {
		mgid = mgid_prefix(link, SIGNATURE_IPV4);
		memcpy(&mgid.raw[LOW32], &ip->bytes[LOW32], 4);
		mgid.raw[LOW32] &= 0x0f;
	} else {
		mgid = mgid_prefix(link, SIGNATURE_IPV6);
		memcpy(&mgid.raw[MGID_GROUP], &ip->bytes[MGID_GROUP], sizeof(mgid) - MGID_GROUP);
	}
	return mgid;
}

bool
ipoib_mgid_localize(struct ipoib_link_id link, union ibv_gid *mgid)
{
	uint16_t signature = ipoib_get16(&mgid->raw[MGID_SIGNATURE]);

	if (mgid->raw[0] != 0xff || (signature != SIGNATURE_IPV4 && signature != SIGNATURE_IPV6))
		return false;
	mgid_set_link(mgid, link);
	return true;
}

struct rte_ether_addr
ipoib_mgid_to_mac(const union ibv_gid *mgid)
{
	uint16_t signature = ipoib_get16(&mgid->raw[MGID_SIGNATURE]);
	const uint8_t *low = &mgid->raw[LOW32];

	/* RFC 2464, section 7, and RFC 1112, section 6.4. An IPv4 group ID has only 28 bits. */
	if (signature == SIGNATURE_IPV6)
		return (struct rte_ether_addr){{0x33, 0x33, low[0], low[1], low[2], low[3]}};
	if (signature == SIGNATURE_IPV4 && low[0] <= 0x0f)
		return (struct rte_ether_addr){{0x01, 0x00, 0x5e, low[1] & 0x7f, low[2], low[3]}};
	return (struct rte_ether_addr){{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};
}

unsigned int
ipoib_mgids_from_mac(struct ipoib_link_id link, const struct rte_ether_addr *mac,
		     union ibv_gid mgids[IPOIB_MGIDS_PER_MAC])
{
	static const uint8_t high_bits[IPOIB_MGIDS_PER_MAC][2] = {{224, 0}, {239, 0}, {239, 0x80}};
	const uint8_t *b = mac->addr_bytes;
	struct ipoib_ip group;

	if (b[0] == 0x33 && b[1] == 0x33) {
		group = (struct ipoib_ip){.bytes = {0xff, 0x02, [LOW32] = b[2], b[3], b[4], b[5]}};
		if (b[2] == 0xff)
			group = ipoib_ip_solicited_node(&group);
		mgids[0] = ipoib_mgid_from_ip(link, &group);
		return 1;
	}
	if (b[0] != 0x01 || b[1] != 0x00 || b[2] != 0x5e || (b[3] & 0x80) != 0)
		return 0;
	for (unsigned int i = 0; i < IPOIB_MGIDS_PER_MAC; i++) {
		const uint8_t v4[] = {high_bits[i][0], high_bits[i][1] | b[3], b[4], b[5]};

		group = ipoib_ip_from_v4(v4);
		mgids[i] = ipoib_mgid_from_ip(link, &group);
	}
	return IPOIB_MGIDS_PER_MAC;
}
