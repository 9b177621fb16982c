/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Owns the lookups, and paces their solicitations. Control plane. */

#include <stdlib.h>

#include <rte_bitops.h>

#include "ctrl/resolve.h"

#define TRIES 6
#define RETRY_MS 500
/* An address confirmed this lately is not checked. */
#define CONFIRMED_MS 1000
/* A scan must not become a broadcast storm: 1,600 solicitations a second at the most. */
#define PACE_MS 10
#define PACE_COUNT 16

struct ipoib_lookup {
	struct ipoib_node node;
	struct ipoib_lru_entry lru;
	struct ipoib_resolver *resolver;
	struct ipoib_lookup_list *list; /* NULL while it waits for an answer. */
	TAILQ_ENTRY(ipoib_lookup) link;
	struct ipoib_timer timer;
	struct ipoib_ip ip;
	uint8_t tries;
};

static struct ipoib_lookup *
find(const struct ipoib_resolver *resolver, const struct ipoib_ip *ip)
{
	const struct ipoib_map *map = &resolver->lookups;
	struct ipoib_node *node = ipoib_small_map_find(map, ipoib_map_fold(map, ip));

	while (node != NULL && !ipoib_ip_same(&((struct ipoib_lookup *)node)->ip, ip))
		node = ipoib_map_next(node);
	return (struct ipoib_lookup *)node;
}

static void
unlist(struct ipoib_lookup *lookup)
{
	if (lookup->list != NULL)
		TAILQ_REMOVE(lookup->list, lookup, link);
	lookup->list = NULL;
}

static void
end(struct ipoib_lookup *lookup)
{
	unlist(lookup);
	ipoib_timer_stop(&lookup->timer);
	ipoib_map_remove(&lookup->resolver->lookups, &lookup->node);
	ipoib_lru_remove(&lookup->resolver->lru, &lookup->lru);
	free(lookup);
}

static unsigned int
common_prefix(const struct ipoib_ip *a, const struct ipoib_ip *b)
{
	for (unsigned int i = 0; i < sizeof(a->bytes); i++) {
		if (a->bytes[i] != b->bytes[i])
			return (i + 1) * 8 - rte_fls_u32(a->bytes[i] ^ b->bytes[i]);
	}
	return sizeof(a->bytes) * 8;
}

/* The held address nearest to the target, or one that claims nothing. */
static struct ipoib_ip
source_for(const struct ipoib_local_ips *ips, const struct ipoib_ip *target)
{
	const struct ipoib_local_ip *local, *best = NULL;

	IPOIB_CONFIGURED_FOREACH(local, ips) {
		if (local->claim == IPOIB_CLAIM_HELD &&
		    ipoib_ip_is_v4(&local->ip) == ipoib_ip_is_v4(target) &&
		    (best == NULL ||
		     common_prefix(&local->ip, target) > common_prefix(&best->ip, target)))
			best = local;
	}
	/*
	 * The port's link-local address would not do for IPv6, since the kernel's interface may
	 * hold it. A probe is answered to all nodes, with the link address.
	 */
	return best != NULL ? best->ip : ipoib_ip_unspecified_like(target);
}

/* A known holder is asked first, by unicast, which disturbs nobody else. */
static void
solicit(struct ipoib_resolver *resolver, struct ipoib_lookup *lookup)
{
	struct ipoib_tables *tables = resolver->link->tables;
	struct ipoib_peer *holder = ipoib_peer_by_ip(&tables->peers, &lookup->ip);
	struct ipoib_ip from = source_for(&tables->local_ips, &lookup->ip);

	unlist(lookup);
	ipoib_timer_set(&lookup->timer, RETRY_MS);
	/* The answer is taken even if the lookup has given way by then. */
	if (holder == NULL)
		ipoib_lru_move(&resolver->lru, &lookup->lru, IPOIB_RANK_OVERHEARD);
	if (lookup->tries++ > 0 || (!ipoib_ip_is_v4(&from) && ipoib_ip_is_unspecified(&from)))
		holder = NULL;
	ipoib_neigh_solicit(resolver->announcer->neigh, holder, &from, &lookup->ip,
			    IPOIB_NEED_SEND);
	if (holder == NULL)
		ipoib_steer_peers(resolver->announcer, &from);
}

static void
send_due(struct ipoib_resolver *resolver)
{
	while (resolver->enabled && resolver->sent < PACE_COUNT) {
		struct ipoib_lookup *first_try = TAILQ_FIRST(&resolver->first_tries);
		struct ipoib_lookup *other = TAILQ_FIRST(&resolver->others);

		if (first_try == NULL && other == NULL)
			return;
		solicit(resolver, other == NULL || (first_try != NULL && resolver->sent % 2 == 0)
					  ? first_try
					  : other);
		resolver->sent++;
		ipoib_timer_within(&resolver->pace, PACE_MS);
	}
}

static void
next_period(void *arg)
{
	struct ipoib_resolver *resolver = arg;

	resolver->sent = 0;
	send_due(resolver);
}

/* The newest first try comes first, and an address that had a holder before one that had none. */
static void
make_due(void *arg)
{
	struct ipoib_lookup *lookup = arg;
	struct ipoib_resolver *resolver = lookup->resolver;
	bool known = ipoib_neighbour_find(&resolver->link->tables->peers, &lookup->ip) != NULL;

	if (lookup->tries == TRIES) {
		end(lookup);
		return;
	}
	unlist(lookup);
	lookup->list = lookup->tries == 0 && !known ? &resolver->first_tries : &resolver->others;
	if (lookup->tries == 0 || known)
		TAILQ_INSERT_HEAD(lookup->list, lookup, link);
	else
		TAILQ_INSERT_TAIL(lookup->list, lookup, link);
	send_due(resolver);
}

static struct ipoib_lookup *
add(struct ipoib_resolver *resolver, const struct ipoib_ip *ip)
{
	struct ipoib_lookup *lookup;

	if (ipoib_lru_full(&resolver->lru)) {
		struct ipoib_lru_entry *victim = ipoib_lru_victim(&resolver->lru, IPOIB_RANK_LIVE);

		if (victim == NULL)
			return NULL;
		end(container_of(victim, struct ipoib_lookup, lru));
	}
	lookup = calloc(1, sizeof(*lookup));
	if (lookup == NULL)
		return NULL;
	lookup->resolver = resolver;
	lookup->ip = *ip;
	lookup->timer = (struct ipoib_timer){.fn = make_due, .arg = lookup};
	ipoib_map_add(&resolver->lookups, &lookup->node, ipoib_map_fold(&resolver->lookups, ip));
	ipoib_lru_add(&resolver->lru, &lookup->lru, 0, IPOIB_RANK_LIVE);
	return lookup;
}

/* An address that finds no room is asked for again by the packets that wait for it. */
void
ipoib_resolve(struct ipoib_resolver *resolver, const struct ipoib_ip *ip)
{
	const struct ipoib_neighbour *neighbour =
		ipoib_neighbour_find(&resolver->link->tables->peers, ip);
	struct ipoib_lookup *lookup = find(resolver, ip);

	if (neighbour != NULL && (uint32_t)ipoib_now() - neighbour->confirmed_at < CONFIRMED_MS)
		return;
	if (lookup == NULL)
		lookup = add(resolver, ip);
	if (lookup != NULL && lookup->tries == 0)
		make_due(lookup);
}

bool
ipoib_resolving(const struct ipoib_resolver *resolver, const struct ipoib_ip *ip)
{
	return find(resolver, ip) != NULL;
}

void
ipoib_resolver_heard(struct ipoib_resolver *resolver, const struct ipoib_ip *ip)
{
	struct ipoib_lookup *lookup = find(resolver, ip);

	if (lookup != NULL && ipoib_neighbour_find(&resolver->link->tables->peers, ip) != NULL)
		end(lookup);
}

void
ipoib_resolver_enable(struct ipoib_resolver *resolver, bool on)
{
	resolver->enabled = on;
	send_due(resolver);
}

int
ipoib_resolver_init(struct ipoib_resolver *resolver, struct ipoib_announcer *announcer)
{
	int ret = ipoib_lru_init(&resolver->lru, IPOIB_MAX_LOOKUPS, 0, NULL);

	resolver->link = announcer->link;
	resolver->announcer = announcer;
	resolver->pace = (struct ipoib_timer){.fn = next_period, .arg = resolver};
	TAILQ_INIT(&resolver->first_tries);
	TAILQ_INIT(&resolver->others);
	return ret == 0 ? ipoib_map_init(&resolver->lookups, IPOIB_SMALL_MAP_BITS) : ret;
}

void
ipoib_resolver_fini(struct ipoib_resolver *resolver)
{
	struct ipoib_lookup *lookup;

	IPOIB_LRU_FOREACH(lookup, &resolver->lru)
		end(lookup);
	ipoib_timer_stop(&resolver->pace);
	ipoib_lru_fini(&resolver->lru);
	ipoib_map_fini(&resolver->lookups);
}
