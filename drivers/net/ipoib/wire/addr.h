/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Addresses of the IP and IPoIB layers, and the mappings between them. Pure functions. */

#ifndef IPOIB_WIRE_ADDR_H
#define IPOIB_WIRE_ADDR_H

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include <infiniband/verbs.h>

#include "rte_pmd_ipoib.h"
#include "util/bytes.h"

#define IPOIB_QPN_MULTICAST 0xffffffu
#define IPOIB_PKEY_FULL 0x8000u
#define IPOIB_SCOPE_LINK 2

/* Room for the text of an IP address or a GID. */
#define IPOIB_ADDR_STRLEN 46

/* An IP address. IPv4 is held in its mapped form, ::ffff:a.b.c.d. */
struct ipoib_ip {
	uint8_t bytes[16];
};

#define IPOIB_ALL_HOSTS ((const struct ipoib_ip){{[10] = 0xff, 0xff, 224, 0, 0, 1}})
#define IPOIB_ALL_NODES ((const struct ipoib_ip){{0xff, 0x02, [15] = 1}})

/* What the MGIDs of one IPoIB link have in common. */
struct ipoib_link_id {
	uint16_t pkey; /* The membership bit is ignored. */
	uint8_t scope;
};

static inline uint32_t
ipoib_addr_qpn(const struct rte_pmd_ipoib_addr *addr)
{
	return (uint32_t)addr->qpn[0] << 16 | addr->qpn[1] << 8 | addr->qpn[2];
}

static inline struct rte_pmd_ipoib_addr
ipoib_addr_make(uint8_t flags, uint32_t qpn, const void *gid)
{
	struct rte_pmd_ipoib_addr addr = {.flags = flags, .qpn = {qpn >> 16, qpn >> 8, qpn}};

	memcpy(addr.gid, gid, sizeof(addr.gid));
	return addr;
}

/* The flags are not part of a node's identity. */
static inline bool
ipoib_addr_same(const struct rte_pmd_ipoib_addr *a, const struct rte_pmd_ipoib_addr *b)
{
	return memcmp(a->qpn, b->qpn, sizeof(a->qpn)) == 0 &&
	       memcmp(a->gid, b->gid, sizeof(a->gid)) == 0;
}

/* QP 0 and QP 1 carry management traffic, and are nobody's address. */
static inline bool
ipoib_addr_is_unicast(const struct rte_pmd_ipoib_addr *addr)
{
	uint32_t qpn = ipoib_addr_qpn(addr);

	return addr->gid[0] != 0xff && qpn > 1 && qpn != IPOIB_QPN_MULTICAST;
}

/* The address of a sender known only by its LID. No real GID has a zero prefix. */
static inline struct rte_pmd_ipoib_addr
ipoib_addr_placeholder(uint16_t lid, uint32_t qpn)
{
	const uint8_t gid[RTE_PMD_IPOIB_GID_LEN] = {[14] = lid >> 8, [15] = lid};

	return ipoib_addr_make(0, qpn, gid);
}

/* Returns the LID in a placeholder, or 0 for any other address. */
static inline uint16_t
ipoib_addr_placeholder_lid(const struct rte_pmd_ipoib_addr *addr)
{
	static const uint8_t zeros[14];

	if (memcmp(addr->gid, zeros, sizeof(zeros)) != 0)
		return 0;
	return addr->gid[14] << 8 | addr->gid[15];
}

static inline struct ipoib_ip
ipoib_ip_from_v4(const void *v4)
{
	struct ipoib_ip ip = {.bytes = {[10] = 0xff, [11] = 0xff}};

	memcpy(&ip.bytes[12], v4, 4);
	return ip;
}

static inline bool
ipoib_ip_is_v4(const struct ipoib_ip *ip)
{
	static const uint8_t prefix[12] = {[10] = 0xff, [11] = 0xff};

	return memcmp(ip->bytes, prefix, sizeof(prefix)) == 0;
}

static inline bool
ipoib_ip_same(const struct ipoib_ip *a, const struct ipoib_ip *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

static inline struct ipoib_ip
ipoib_ip_unspecified_like(const struct ipoib_ip *ip)
{
	return ipoib_ip_is_v4(ip) ? ipoib_ip_from_v4(&(uint32_t){0}) : (struct ipoib_ip){0};
}

/* 0.0.0.0 or :: */
bool ipoib_ip_is_unspecified(const struct ipoib_ip *ip);
bool ipoib_ip_is_multicast(const struct ipoib_ip *ip);
/* An address that one host can hold: not unspecified, loopback, multicast or all ones. */
bool ipoib_ip_is_unicast(const struct ipoib_ip *ip);
/* Returns 0, or -EINVAL for text that is neither an IPv4 nor an IPv6 address. */
int ipoib_ip_parse(const char *text, struct ipoib_ip *ip);
const char *ipoib_ip_format(const struct ipoib_ip *ip, char text[IPOIB_ADDR_STRLEN]);
const char *ipoib_gid_format(const void *gid, char text[IPOIB_ADDR_STRLEN]);
/* The solicited-node group of an IPv6 address. */
struct ipoib_ip ipoib_ip_solicited_node(const struct ipoib_ip *ip);

/*
 * MGIDs (RFC 4391, section 4): 0xff, flags and scope, a signature, the P_Key, and 80 bits of group
 * ID. An IP address that is not a multicast one maps to broadcast.
 */
#define IPOIB_SIGNATURE_IPV4 0x401b
#define IPOIB_SIGNATURE_IPV6 0x601b

union ibv_gid ipoib_mgid_broadcast(struct ipoib_link_id link);
union ibv_gid ipoib_mgid_from_ip(struct ipoib_link_id link, const struct ipoib_ip *ip);

/* id holds the group ID in its last ten bytes. */
static inline union ibv_gid
ipoib_mgid_make(struct ipoib_link_id link, uint64_t signature, union ibv_gid id)
{
	uint64_t first = (uint64_t)(0xff10 | (link.scope & 0x0f)) << 48 | signature << 32 |
			 (uint64_t)(link.pkey | IPOIB_PKEY_FULL) << 16;

	id.global.subnet_prefix = htobe64(first) | (id.global.subnet_prefix & RTE_BE64(0xffff));
	return id;
}

static inline union ibv_gid
ipoib_mgid_from_ipv4(struct ipoib_link_id link, const uint8_t *address)
{
	uint64_t id =
		address[0] >> 4 == 0xe ? be32toh(ipoib_load32(address)) & 0x0fffffff : UINT32_MAX;

	return ipoib_mgid_make(link, IPOIB_SIGNATURE_IPV4,
			       (union ibv_gid){.global.interface_id = htobe64(id)});
}

static inline union ibv_gid
ipoib_mgid_from_ipv6(struct ipoib_link_id link, const uint8_t *address)
{
	const union ibv_gid id = {.global = {ipoib_load64(address), ipoib_load64(address + 8)}};

	if (address[0] != 0xff)
		return ipoib_mgid_broadcast(link);
	return ipoib_mgid_make(link, IPOIB_SIGNATURE_IPV6, id);
}

static inline uint16_t
ipoib_mgid_signature(const void *mgid)
{
	return be16toh(ipoib_load16(RTE_PTR_ADD(mgid, 2)));
}

/* Puts the link's scope and P_Key into an MGID. Returns false if it is not an IPoIB MGID. */
static inline bool
ipoib_mgid_localize(struct ipoib_link_id link, union ibv_gid *mgid)
{
	uint16_t signature = ipoib_mgid_signature(mgid);

	if (mgid->raw[0] != 0xff ||
	    (signature != IPOIB_SIGNATURE_IPV4 && signature != IPOIB_SIGNATURE_IPV6))
		return false;
	*mgid = ipoib_mgid_make(link, signature, *mgid);
	return true;
}

/* The Ethernet destination, as a word, of a frame that arrived for an MGID. */
static inline uint64_t
ipoib_mgid_to_mac(const void *mgid)
{
	uint64_t low = be32toh(ipoib_load32(RTE_PTR_ADD(mgid, 12)));

	/* RFC 1112, section 6.4, and RFC 2464, section 7. An IPv4 group ID has only 28 bits. */
	if (ipoib_mgid_signature(mgid) == IPOIB_SIGNATURE_IPV4 && low <= 0x0fffffff)
		return htobe64((UINT64_C(0x01005e000000) | (low & 0x7fffff)) << 16);
	if (ipoib_mgid_signature(mgid) == IPOIB_SIGNATURE_IPV6)
		return htobe64((UINT64_C(0x333300000000) | low) << 16);
	return IPOIB_MAC_MASK;
}

/* Whether a MAC stands for IPv4 or IPv6 groups. */
bool ipoib_mac_is_ip_group(const struct rte_ether_addr *mac);

/* One of the groups of an IPv4 multicast MAC, by the low bits of a number. */
#define IPOIB_GROUPS_PER_MAC 32
union ibv_gid ipoib_mgid_from_ipv4_mac(struct ipoib_link_id link, const struct rte_ether_addr *mac,
				       unsigned int number);

/*
 * The likeliest groups of an Ethernet multicast MAC; returns how many. A MAC holds fewer bits
 * than an MGID: for IPv4 this gives the candidates in 224.0.0.0/9 and 239.0.0.0/8, for IPv6 the
 * solicited-node group or the group with no other bits set.
 */
#define IPOIB_MGIDS_PER_MAC 3
unsigned int ipoib_mgids_from_mac(struct ipoib_link_id link, const struct rte_ether_addr *mac,
				  union ibv_gid mgids[IPOIB_MGIDS_PER_MAC]);

#endif /* IPOIB_WIRE_ADDR_H */
