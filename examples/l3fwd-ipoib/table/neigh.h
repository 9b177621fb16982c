/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The neighbours of all interfaces and both IP versions. The lcores look them up without a lock:
 * what they read of an entry never changes, and a new link address makes a new entry.
 *
 * The table is not an rte_hash, whose lookup alone costs as much as forwarding a packet.
 */

#ifndef L3FWD_NEIGH_H
#define L3FWD_NEIGH_H

#include <stdalign.h>
#include <sys/queue.h>

#include "port/link.h"

#define MAX_NEIGHBOURS 16384
#define MAX_RESOLVING 1024  /* of those, so that a scan of a subnet cannot fill the table */
#define MAX_HELD_PACKETS 64 /* for one neighbour: the fragments of the largest datagram */
#define NEIGH_HASH_BITS 16

enum neigh_state {
	NEIGH_RESOLVING,
	NEIGH_REACHABLE,
	NEIGH_PROBING, /* still used, while it is asked whether it is there */
	NEIGH_STATIC,  /* one of the kernel's permanent entries */
	NEIGH_RETIRED, /* out of the table, but an lcore may still be reading it */
	NEIGH_FREE,
	NEIGH_STATES
};

struct neigh {
	alignas(RTE_CACHE_LINE_SIZE) union ip_addr addr;
	struct neigh *_Atomic next;
	uint16_t iface;
	uint16_t port;
	uint16_t max_segs;
	int16_t growth[2]; /* of a frame that came with an Ethernet header, or a native one */
	bool known;	   /* the link address is; so are the headers */
	atomic_bool used;  /* since it was last confirmed */
	/* For IPv4, then IPv6: a route of one version may have a next hop of the other. */
	alignas(16) struct link_header headers[2];
	union link_addr link_addr;

	/* Under the table's lock. */
	enum neigh_state state;
	uint8_t solicitations;
	uint8_t nb_held;
	uint64_t deadline; /* a time; if static, a stamp; once retired, an RCU token */
	struct rte_mbuf *held;
	TAILQ_ENTRY(neigh) in_state;
};

extern struct neigh *_Atomic neigh_buckets[1 << NEIGH_HASH_BITS];
/* Random, since any sender can choose destinations, and could otherwise fill one bucket. */
extern uint64_t neigh_hash_key;

static inline struct neigh *_Atomic *
neigh_bucket(union ip_addr addr)
{
	addr.halves[1] ^= neigh_hash_key;
	return &neigh_buckets[ip_hash(addr, NEIGH_HASH_BITS)];
}

static inline struct neigh *
neigh_lookup(uint16_t iface, union ip_addr addr)
{
	struct neigh *_Atomic *link = neigh_bucket(addr);
	struct neigh *n;

	while ((n = atomic_load_explicit(link, memory_order_acquire)) != NULL) {
		if (likely(ip_equal(n->addr, addr) && n->iface == iface))
			break;
		link = &n->next;
	}
	return n;
}

static inline uint16_t
neigh_mtu(const struct neigh *n)
{
	const struct port *port = &ports[n->port];
	/* Even in connected mode, a peer that takes no connections is reached by datagrams. */
	bool datagrams = port->native && !(n->link_addr.ib.flags & RTE_PMD_IPOIB_FLAG_RC);
	uint16_t mtu = datagrams ? port->datagram_mtu : port->mtu;

	return RTE_MIN(mtu, (uint16_t)ifaces[n->iface].max_mtu);
}

static inline void
neigh_use(struct neigh *n)
{
	/* Storing every time would make the lcores fight over the cache line. */
	if (unlikely(!atomic_load_explicit(&n->used, memory_order_relaxed)))
		atomic_store_explicit(&n->used, true, memory_order_relaxed);
}

enum {
	LEARN_CREATE = 1,   /* even if nobody has asked for the address */
	LEARN_OVERRIDE = 2, /* even if another link address is known */
	LEARN_CONFIRM = 4,  /* it is an answer, so the neighbour hears us */
};

int neigh_init(void);
void neigh_free(void);

struct neigh_wait {
	struct neigh *neigh; /* NULL if the table has no room; it may have become known meanwhile */
	bool is_new;	     /* so the caller has to ask for it */
	bool held;
};

/* Keeps a packet until the neighbour ADDR has answered, if there is room. */
struct neigh_wait neigh_hold(struct worker *w, const struct iface *iface, union ip_addr addr,
			     struct rte_mbuf *m);
/*
 * LINK_ADDR may be NULL, for an answer that names none. If packets have waited, it returns the
 * entry and puts them in HELD.
 */
struct neigh *neigh_learn(struct worker *w, const struct iface *iface, union ip_addr addr,
			  const union link_addr *link_addr, unsigned int flags,
			  struct rte_mbuf **held);
/*
 * Deals with the oldest entry of a state, unless its time has not come. ASK gets an entry to
 * solicit, or HELD the packets of one that has not answered.
 */
bool neigh_time_out(struct worker *w, enum neigh_state state, struct neigh **ask,
		    struct rte_mbuf **held);
/* Takes the oldest packet off such a list. */
struct rte_mbuf *neigh_pop(struct rte_mbuf **held);

/* Any thread. Forgets the link addresses that were learnt on a port. */
void neigh_forget(const struct port *port);
/* Any thread. Makes a static entry, or with a LINK_ADDR of NULL removes one. */
void neigh_set_static(const struct iface *iface, union ip_addr addr,
		      const union link_addr *link_addr, uint32_t stamp);
/* Any thread. Removes the static entries that were last set with another stamp. */
void neigh_sweep_static(uint32_t stamp);

/* Any thread: copies up to MAX entries from *CURSOR on, and advances it. Returns how many. */
unsigned int neigh_list(uint32_t *cursor, struct neigh *out, unsigned int max);
unsigned int neigh_count(void);

#endif /* L3FWD_NEIGH_H */
