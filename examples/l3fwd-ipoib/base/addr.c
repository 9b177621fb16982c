/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Classifies, parses and prints IP addresses. Any thread. */

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_common.h>

#include "base/addr.h"

/* RFC 1812, section 5.3.7, RFC 3927 and RFC 4291. */
static const struct prefix unroutable[] = {
	{{.bytes = {[10] = 0xff, 0xff, 0}}, IP4_DEPTH + 8},
	{{.bytes = {[10] = 0xff, 0xff, 127}}, IP4_DEPTH + 8},
	{{.bytes = {[10] = 0xff, 0xff, 169, 254}}, IP4_DEPTH + 16},
	{{.bytes = {[10] = 0xff, 0xff, 224}}, IP4_DEPTH + 3},
	{{.bytes = {0}}, 16},
	{{.bytes = {0xfe, 0x80}}, 10},
	{{.bytes = {0xff}}, 8},
};

static rte_be64_t
half_mask(int bits)
{
	return bits <= 0 ? 0 : rte_cpu_to_be_64(UINT64_MAX << (64 - RTE_MIN(bits, 64)));
}

union ip_addr
ip_mask(unsigned int depth)
{
	return (union ip_addr){.halves = {half_mask(depth), half_mask((int)depth - 64)}};
}

bool
prefix_contains(const struct prefix *prefix, union ip_addr a)
{
	union ip_addr mask = ip_mask(prefix->depth);

	return ip_is4(a) == ip_is4(prefix->addr) &&
	       ip_equal(ip_and(a, mask), ip_and(prefix->addr, mask));
}

int
prefix_compare(const struct prefix *a, const struct prefix *b)
{
	int order = ip_is4(b->addr) - ip_is4(a->addr);

	if (order == 0)
		order = memcmp(&a->addr, &b->addr, sizeof(a->addr));
	return order != 0 ? order : a->depth - b->depth;
}

const struct prefix *
prefix_unroutable(const struct prefix *prefix)
{
	for (size_t i = 0; i < RTE_DIM(unroutable); i++)
		if (prefix->depth >= unroutable[i].depth &&
		    prefix_contains(&unroutable[i], prefix->addr))
			return &unroutable[i];
	return NULL;
}

bool
prefix_broadcasts_to(const struct prefix *subnet, union ip_addr a)
{
	/* A /31 has no such address (RFC 3021). */
	return ip_is4(a) && subnet->depth < 127 && prefix_contains(subnet, a) &&
	       (a.halves[1] | ip_mask(subnet->depth).halves[1]) == UINT64_MAX;
}

bool
ip_is_unspecified(union ip_addr a)
{
	return ip_equal(a, ip_from4(&in6addr_any)) || ip_equal(a, ip_from6(&in6addr_any));
}

bool
ip_is_multicast(union ip_addr a)
{
	return ip_is4(a) ? a.bytes[IP4_OFFSET] >> 4 == 0xe : a.bytes[0] == 0xff;
}

bool
ip_is_link_local(union ip_addr a)
{
	if (ip_is4(a))
		return a.bytes[IP4_OFFSET] == 169 && a.bytes[IP4_OFFSET + 1] == 254;
	return a.bytes[0] == 0xfe && (a.bytes[1] & 0xc0) == 0x80;
}

bool
ip_is_routable(union ip_addr a)
{
	return prefix_unroutable(&(struct prefix){a, 128}) == NULL;
}

bool
ip_is_host(union ip_addr a)
{
	return ip_is_link_local(a) || ip_is_routable(a);
}

union ip_addr
ip_solicited_node(union ip_addr a)
{
	union ip_addr group = {.bytes = {0xff, 0x02, [11] = 0x01, 0xff}};

	memcpy(&group.bytes[13], &a.bytes[13], 3);
	return group;
}

int
number_parse(const char *text, uint32_t min, uint32_t max, uint32_t *value)
{
	unsigned long long number;

	if (text[0] == '\0' || text[strspn(text, "0123456789")] != '\0')
		return -EINVAL;
	number = strtoull(text, NULL, 10);
	if (number < min || number > max)
		return -EINVAL;
	*value = number;
	return 0;
}

int
ip_parse(const char *text, union ip_addr *addr)
{
	struct in_addr v4;

	if (inet_pton(AF_INET, text, &v4) == 1) {
		*addr = ip_from4(&v4);
		return 0;
	}
	return inet_pton(AF_INET6, text, addr) == 1 && !ip_is4(*addr) ? 0 : -EINVAL;
}

const char *
prefix_parse(const char *text, struct prefix *prefix)
{
	size_t len = strcspn(text, "/");
	char addr[INET6_ADDRSTRLEN] = "";
	uint32_t skipped, depth;

	if (len < sizeof(addr))
		memcpy(addr, text, len);
	if (ip_parse(addr, &prefix->addr) < 0)
		return "is not an IP address with a prefix length";
	if (text[len] == '\0')
		return "lacks a prefix length, such as /24";
	skipped = ip_is4(prefix->addr) ? IP4_DEPTH : 0;
	if (number_parse(&text[len + 1], 0, 128 - skipped, &depth) < 0)
		return skipped ? "needs a prefix length from 0 to 32"
			       : "needs a prefix length from 0 to 128";
	prefix->depth = skipped + depth;
	return NULL;
}

struct ip_text
ip_text(union ip_addr a)
{
	struct ip_text text;

	if (ip_is4(a))
		inet_ntop(AF_INET, &a.bytes[IP4_OFFSET], text.s, sizeof(text.s));
	else
		inet_ntop(AF_INET6, &a, text.s, sizeof(text.s));
	return text;
}

struct ip_text
prefix_text(const struct prefix *prefix)
{
	struct ip_text text = ip_text(prefix->addr);
	size_t len = strlen(text.s);

	snprintf(&text.s[len], sizeof(text.s) - len, "/%d",
		 prefix->depth - (ip_is4(prefix->addr) ? IP4_DEPTH : 0));
	return text;
}
