/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Unaligned access, IP headers and checksums, for the files behind wire/wire.h. Pure functions. */

#ifndef IPOIB_WIRE_INET_H
#define IPOIB_WIRE_INET_H

#include <netinet/in.h>
#include <netinet/ip6.h>
#include <stddef.h>

#include <rte_ip.h>

#include "wire/wire.h"

#define IPOIB_IPV4_LEN ((uint32_t)sizeof(struct rte_ipv4_hdr))
#define IPOIB_IPV6_LEN ((uint32_t)sizeof(struct ip6_hdr))

#define IPOIB_DHCP_SERVER_PORT 67
#define IPOIB_DHCP_CLIENT_PORT 68
#define IPOIB_IGMP_V3_REPORT 0x22
#define IPOIB_MLD_V2_REPORT 143

/* A field of a header, by address: the bytes are not aligned for the struct. */
#define IPOIB_FIELD(bytes, type, field) ((bytes) + offsetof(struct type, field))

static inline uint16_t
ipoib_get16(const uint8_t *at)
{
	return at[0] << 8 | at[1];
}

static inline void
ipoib_put16(uint8_t *at, uint16_t value)
{
	at[0] = value >> 8;
	at[1] = value;
}

static inline struct ipoib_ip
ipoib_ip_from_v6(const void *v6)
{
	struct ipoib_ip ip;

	memcpy(ip.bytes, v6, sizeof(ip.bytes));
	return ip;
}

static inline bool
ipoib_pkt_is_v4(const uint8_t *pkt)
{
	return pkt[0] >> 4 == 4;
}

/* Classifies a whole IP packet of either version. Returns whether it is of the given kind. */
bool ipoib_inet_is(enum ipoib_kind kind, const uint8_t *pkt, uint32_t len, struct ipoib_l3 *l3);

/* Whether the checksum of the UDP, ICMP, IGMP or ICMPv6 message in pkt[offset, len) holds. */
bool ipoib_inet_cksum_ok(const uint8_t *pkt, uint32_t offset, uint32_t len, uint8_t proto);

/* Fills in the lengths and checksums of the IP header and of such a message. */
void ipoib_inet_seal(uint8_t *pkt, uint32_t offset, uint32_t len, uint8_t proto);

/* Writes the header of an ICMP or ICMPv6 packet, to be sealed, and returns its length. */
uint32_t ipoib_inet_icmp_begin(uint8_t *pkt, bool v4, const struct ipoib_ip *src,
			       const struct ipoib_ip *dst);

#endif /* IPOIB_WIRE_INET_H */
