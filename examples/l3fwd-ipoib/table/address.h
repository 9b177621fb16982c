/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The router's own IP addresses. A set never changes once in force: another takes its place. */

#ifndef L3FWD_ADDRESS_H
#define L3FWD_ADDRESS_H

#include "base/lcore.h"
#include "port/port.h"

#define MAX_ADDRESSES 8192
#define MARK_BITS 16

struct address {
	struct prefix prefix;
	uint16_t iface; /* NO_IFACE for an interface of the kernel that is no mirror */
	bool tentative; /* still being tested for duplicates, so not to be sent from */
};

struct addresses {
	/* Filters for the forwarding loop. An address that none marks is an ordinary host's. */
	uint8_t first_bytes[2][256]; /* IPv4, then IPv6 */
	uint8_t marks[1 << MARK_BITS];
	unsigned int count;
	struct address list[];
};

extern struct addresses *_Atomic addresses_in_force;

/* For one thread at a time, and no lcore. Returns 0, or says why not. */
int addresses_replace(const struct address *list, unsigned int count);
/* Those of the options, and a link-local one for each interface, once the ports have started. */
int addresses_from_options(void);
void addresses_free(void);

/* Of IPv6, the words that hosts and subnets differ in. */
static __rte_always_inline uint32_t
address_mark(const void *bytes, bool ipv4)
{
	uint32_t word = ipv4 ? load32(bytes, 0) : load32(bytes, 1) ^ load32(bytes, 3);

	return word * 0x9e3779b9 >> (32 - MARK_BITS);
}

/* Whether the address at BYTES may be one that address_is_foreign() refuses. */
static __rte_always_inline bool
address_is_marked(const struct addresses *own, const uint8_t *bytes, bool ipv4)
{
	return own->first_bytes[!ipv4][bytes[0]] | own->marks[address_mark(bytes, ipv4)];
}

/* Whether ADDR is routable, and is neither the router's nor the broadcast address of a subnet. */
bool address_is_foreign(const struct addresses *own, union ip_addr addr);

/* Whether ADDR is the router's: on this interface, or on any as seen from this one. */
bool iface_has_addr(const struct addresses *own, const struct iface *iface, union ip_addr addr);
bool router_has_addr(const struct addresses *own, const struct iface *iface, union ip_addr addr);
/* Whether ADDR is the broadcast address of any IPv4 subnet of the router. */
bool router_has_broadcast(const struct addresses *own, union ip_addr addr);
bool iface_on_link(const struct addresses *own, const struct iface *iface, union ip_addr addr);
/* The best address from which to talk to PEER, or NULL if there is none of its version. */
const union ip_addr *iface_source(const struct addresses *own, const struct iface *iface,
				  union ip_addr peer);
/* The first IPv6 link-local address. Only a mirror can lack one, which gives NULL. */
const union ip_addr *iface_link_local(const struct addresses *own, const struct iface *iface);

/* NOLINTBEGIN(bugprone-macro-parentheses): A is a name to declare. */
#define FOREACH_ADDRESS(a, own)                                                                    \
	for (const struct address *a = (own)->list; a < &(own)->list[(own)->count]; a++)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif /* L3FWD_ADDRESS_H */
