/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Finds the addresses of a pseudo-header among IP options and extension headers. Any thread. */

#include <errno.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

#include <rte_ip.h>

#include "rte_ipoib_cksum.h"

#define IPV4_ADDR_LEN sizeof(struct in_addr)
#define IPV6_ADDR_LEN sizeof(struct in6_addr)

#define ROUTING_SOURCE 0  /* RFC 2460, section 4.4 */
#define ROUTING_MOBILE 2  /* RFC 6275, section 6.4 */
#define ROUTING_RPL 3	  /* RFC 6554, section 3 */
#define ROUTING_SEGMENT 4 /* RFC 8754, section 2 */
/* Every extension header is at least this long, and a routing header's addresses begin here. */
#define EXTENSION_MIN_LEN 8
#define OPTION_HOME_ADDRESS 201 /* RFC 6275, section 6.3 */

/* While a source route has addresses left, its last is the destination (RFC 791, section 3.1). */
static int
sum_ipv4(const uint8_t *ip, uint32_t l3_len, uint8_t proto, uint32_t l4_len, uint64_t *sum)
{
	const uint8_t *dst = ip + offsetof(struct ip, ip_dst);
	uint32_t len;

	for (uint32_t at = sizeof(struct ip); at < l3_len && ip[at] != IPOPT_EOL; at += len) {
		const uint8_t *option = ip + at;

		len = 1;
		if (*option == IPOPT_NOP)
			continue;
		len = at + 1 < l3_len ? option[IPOPT_OLEN] : 0;
		if (len < 2 || len > l3_len - at)
			return -EINVAL;
		if (*option != IPOPT_LSRR && *option != IPOPT_SSRR)
			continue;
		if (len % IPV4_ADDR_LEN != IPOPT_MINOFF - 1 || option[IPOPT_OFFSET] < IPOPT_MINOFF)
			return -EINVAL;
		if (option[IPOPT_OFFSET] <= len)
			dst = option + len - IPV4_ADDR_LEN;
	}
	*sum = rte_ipoib_cksum_pseudo_ipv4(ip + offsetof(struct ip, ip_src), dst, proto, l4_len);
	return 0;
}

/* Replaces dst by the address at which this routing header ends. */
static int
follow_route(const uint8_t *header, size_t len, uint8_t *dst)
{
	size_t elided = 0, padding = 0;

	if (header[offsetof(struct ip6_rthdr, ip6r_segleft)] == 0)
		return 0;
	switch (header[offsetof(struct ip6_rthdr, ip6r_type)]) {
	case ROUTING_SOURCE:
	case ROUTING_MOBILE:
		break;
	case ROUTING_RPL:
		/* The last address leaves out the prefix that it shares with the destination. */
		elided = header[4] & 0xf;
		padding = header[5] >> 4;
		break;
	case ROUTING_SEGMENT:
		/* The list is in reverse order. */
		len = RTE_MIN(len, EXTENSION_MIN_LEN + IPV6_ADDR_LEN);
		break;
	default:
		return -ENOTSUP;
	}
	if (len < EXTENSION_MIN_LEN + IPV6_ADDR_LEN - elided + padding)
		return -EINVAL;
	memcpy(dst + elided, header + len - padding - (IPV6_ADDR_LEN - elided),
	       IPV6_ADDR_LEN - elided);
	return 0;
}

static int
find_home_address(const uint8_t *header, size_t len, const uint8_t **src)
{
	for (size_t at = sizeof(struct ip6_dest); at < len;) {
		const uint8_t *option = header + at;

		if (*option == IP6OPT_PAD1) {
			at++;
			continue;
		}
		at += sizeof(struct ip6_opt);
		if (at > len || option[1] > len - at)
			return -EINVAL;
		if (*option == OPTION_HOME_ADDRESS) {
			if (option[1] != IPV6_ADDR_LEN)
				return -EINVAL;
			*src = header + at;
		}
		at += option[1];
	}
	return 0;
}

/* RFC 8200, section 8.1, and RFC 6275, section 11.3.1. */
static int
sum_ipv6(const uint8_t *ip, uint32_t l3_len, uint8_t proto, uint32_t l4_len, uint64_t *sum)
{
	const uint8_t *src = ip + offsetof(struct ip6_hdr, ip6_src);
	int type = ip[offsetof(struct ip6_hdr, ip6_nxt)];
	uint8_t dst[IPV6_ADDR_LEN];
	size_t len = 0;

	memcpy(dst, ip + offsetof(struct ip6_hdr, ip6_dst), sizeof(dst));
	for (size_t at = sizeof(struct ip6_hdr); at < l3_len; at += len) {
		int next, ret = 0;

		if (l3_len - at < EXTENSION_MIN_LEN)
			return -EINVAL;
		next = rte_ipv6_get_next_ext(ip + at, type, &len);
		if (next < 0 || len > l3_len - at)
			return -EINVAL;
		if (type == IPPROTO_ROUTING)
			ret = follow_route(ip + at, len, dst);
		else if (type == IPPROTO_DSTOPTS)
			ret = find_home_address(ip + at, len, &src);
		if (ret != 0)
			return ret;
		type = next;
	}
	*sum = rte_ipoib_cksum_pseudo_ipv6(src, dst, proto, l4_len);
	return 0;
}

int
rte_ipoib_cksum_pseudo(const void *ip, uint32_t l3_len, uint8_t proto, uint32_t l4_len,
		       uint64_t *sum)
{
	const uint8_t *bytes = ip;

	if (l3_len >= sizeof(struct ip) && bytes[0] >> 4 == 4)
		return sum_ipv4(bytes, l3_len, proto, l4_len, sum);
	if (l3_len >= sizeof(struct ip6_hdr) && bytes[0] >> 4 == 6)
		return sum_ipv6(bytes, l3_len, proto, l4_len, sum);
	return -EINVAL;
}
