/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* IP addresses and prefixes of either version. Any thread. */

#ifndef L3FWD_ADDR_H
#define L3FWD_ADDR_H

#include <arpa/inet.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include <rte_byteorder.h>

/* IPv4 is held as ::ffff:a.b.c.d, so that one table and one comparison serve both versions. */
union ip_addr {
	uint8_t bytes[16];
	rte_be32_t words[4];
	rte_be64_t halves[2];
};

#define IP4_OFFSET 12
#define IP4_DEPTH (8 * IP4_OFFSET)

struct prefix {
	union ip_addr addr;
	uint8_t depth; /* out of 128, so an IPv4 /24 has IP4_DEPTH + 24 */
};

/* An IP header is aligned to two bytes only. */
static inline uint32_t
load32(const void *words, size_t index)
{
	uint32_t word;

	memcpy(&word, (const char *)words + index * sizeof(word), sizeof(word));
	return word;
}

static inline uint64_t
load64(const void *words, size_t index)
{
	uint64_t word;

	memcpy(&word, (const char *)words + index * sizeof(word), sizeof(word));
	return word;
}

/* Returned by value, to be used within one printf(). */
struct ip_text {
	char s[INET6_ADDRSTRLEN + sizeof("/128")];
};

static inline union ip_addr
ip_from4(const void *bytes)
{
	rte_be32_t word;

	memcpy(&word, bytes, sizeof(word));
#if RTE_BYTE_ORDER == RTE_LITTLE_ENDIAN
	return (union ip_addr){.halves = {0, (uint64_t)word << 32 | 0xffff0000}};
#else
	return (union ip_addr){.halves = {0, UINT64_C(0xffff) << 32 | word}};
#endif
}

static inline union ip_addr
ip_from6(const void *bytes)
{
	union ip_addr addr;

	memcpy(&addr, bytes, sizeof(addr));
	return addr;
}

static inline bool
ip_is4(union ip_addr a)
{
	return a.halves[0] == 0 && rte_be_to_cpu_64(a.halves[1]) >> 32 == 0xffff;
}

static inline bool
ip_equal(union ip_addr a, union ip_addr b)
{
	return a.halves[0] == b.halves[0] && a.halves[1] == b.halves[1];
}

static inline union ip_addr
ip_and(union ip_addr a, union ip_addr b)
{
	return (union ip_addr){.halves = {a.halves[0] & b.halves[0], a.halves[1] & b.halves[1]}};
}

/* Fibonacci hashing, which spreads consecutive addresses evenly. */
static inline uint32_t
ip_hash(union ip_addr a, unsigned int bits)
{
	return (rte_be_to_cpu_64(a.halves[0] ^ a.halves[1]) * UINT64_C(0x9e3779b97f4a7c15)) >>
	       (64 - bits);
}

union ip_addr ip_mask(unsigned int depth);
bool ip_is_unspecified(union ip_addr a);
bool ip_is_multicast(union ip_addr a);
bool ip_is_link_local(union ip_addr a);
/* Whether a host on a link can have the address. */
bool ip_is_host(union ip_addr a);
union ip_addr ip_solicited_node(union ip_addr a);

bool ip_is_routable(union ip_addr a);

bool prefix_contains(const struct prefix *prefix, union ip_addr a);
/* IPv4 comes first, and a prefix before those within it. */
int prefix_compare(const struct prefix *a, const struct prefix *b);
/* The range around PREFIX that no router forwards to, or NULL. */
const struct prefix *prefix_unroutable(const struct prefix *prefix);
/* Whether A is the broadcast address of an IPv4 subnet. */
bool prefix_broadcasts_to(const struct prefix *subnet, union ip_addr a);

/* Each returns 0 or -EINVAL. Numbers are decimal. */
int number_parse(const char *text, uint32_t min, uint32_t max, uint32_t *value);
int ip_parse(const char *text, union ip_addr *addr);
/* Returns NULL, or what is wrong with TEXT. */
const char *prefix_parse(const char *text, struct prefix *prefix);

struct ip_text ip_text(union ip_addr a);
struct ip_text prefix_text(const struct prefix *prefix);

#endif /* L3FWD_ADDR_H */
