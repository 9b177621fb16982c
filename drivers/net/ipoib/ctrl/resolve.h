/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Finds by ARP and ND who holds the IP addresses that packets go to. Control plane. */

#ifndef IPOIB_CTRL_RESOLVE_H
#define IPOIB_CTRL_RESOLVE_H

#include "ctrl/announce.h"

/* Addresses being resolved at one time. */
#define IPOIB_MAX_LOOKUPS 4096

struct ipoib_lookup;
TAILQ_HEAD(ipoib_lookup_list, ipoib_lookup);

struct ipoib_resolver {
	struct ipoib_link *link;
	struct ipoib_announcer *announcer;
	struct ipoib_map lookups;
	struct ipoib_lru lru;
	/* Those whose solicitation is due. The two lists take turns. */
	struct ipoib_lookup_list first_tries;
	struct ipoib_lookup_list others;
	struct ipoib_timer pace; /* Runs while there is a count. */
	unsigned int sent;
	bool enabled;
};

int ipoib_resolver_init(struct ipoib_resolver *resolver, struct ipoib_announcer *announcer);
void ipoib_resolver_fini(struct ipoib_resolver *resolver);
/* Lookups wait until the port has addresses to ask from. */
void ipoib_resolver_enable(struct ipoib_resolver *resolver, bool on);

/* Finds who holds an address, or checks that they still do. */
void ipoib_resolve(struct ipoib_resolver *resolver, const struct ipoib_ip *ip);
bool ipoib_resolving(const struct ipoib_resolver *resolver, const struct ipoib_ip *ip);
/* ARP or ND has spoken for an address. */
void ipoib_resolver_heard(struct ipoib_resolver *resolver, const struct ipoib_ip *ip);

#endif /* IPOIB_CTRL_RESOLVE_H */
