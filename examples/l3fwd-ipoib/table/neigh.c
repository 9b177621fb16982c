/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Changes to the neighbour table, by any thread under one lock. Sending is the caller's job.
 *
 * An entry that is not confirmed within --neighbour-time is forgotten if it was idle. If it was
 * used, it is probed by unicast while the traffic goes on (RFC 4861, section 7.3, in short).
 */

#include <errno.h>

#include <rte_cycles.h>
#include <rte_malloc.h>
#include <rte_mbuf_dyn.h>
#include <rte_random.h>
#include <rte_tailq.h>

#include "table/neigh.h"

#define SOLICITATIONS_BEFORE_GIVING_UP 3   /* a second apart */
#define NB_ENTRIES (MAX_NEIGHBOURS + 1024) /* retired ones take a moment to come back */

struct neigh *_Atomic neigh_buckets[1 << NEIGH_HASH_BITS];
uint64_t neigh_hash_key;

static rte_spinlock_t lock = RTE_SPINLOCK_INITIALIZER;
static struct neigh *entries;
/* All entries of a state wait equally long, so each list is in the order of its deadlines. */
static TAILQ_HEAD(, neigh) lists[NEIGH_STATES];
static unsigned int counts[NEIGH_STATES];
static unsigned int held_mbufs;
static int next_held_offset;

static struct rte_mbuf **
next_held(struct rte_mbuf *m)
{
	return RTE_MBUF_DYNFIELD(m, next_held_offset, struct rte_mbuf **);
}

static void
set_state(struct neigh *n, enum neigh_state state, uint64_t deadline)
{
	TAILQ_REMOVE(&lists[n->state], n, in_state);
	counts[n->state]--;
	n->state = state;
	n->deadline = deadline;
	TAILQ_INSERT_TAIL(&lists[state], n, in_state);
	counts[state]++;
}

static unsigned int
in_table(void)
{
	return counts[NEIGH_RESOLVING] + counts[NEIGH_REACHABLE] + counts[NEIGH_PROBING] +
	       counts[NEIGH_STATIC];
}

/* Returns an entry that is in no bucket yet, or NULL. */
static struct neigh *
prepare(const struct iface *iface, union ip_addr addr, const union link_addr *link_addr)
{
	struct neigh *n = TAILQ_FIRST(&lists[NEIGH_RETIRED]);

	if (n != NULL && rte_rcu_qsbr_check(worker_rcu, n->deadline, false))
		set_state(n, NEIGH_FREE, 0);
	else
		n = TAILQ_FIRST(&lists[NEIGH_FREE]);
	if (n == NULL)
		return NULL;

	n->addr = addr;
	n->iface = iface->index;
	n->port = iface->port->id;
	n->max_segs = iface->port->max_segs;
	n->growth[0] = link_header_len(iface) - RTE_ETHER_HDR_LEN;
	n->growth[1] = link_header_len(iface) - sizeof(struct rte_pmd_ipoib_hdr);
	n->solicitations = 0;
	n->known = link_addr != NULL;
	if (link_addr == NULL)
		return n;
	n->link_addr = *link_addr;
	link_header_build(iface, link_addr, RTE_ETHER_TYPE_IPV4, &n->headers[0]);
	link_header_build(iface, link_addr, RTE_ETHER_TYPE_IPV6, &n->headers[1]);
	return n;
}

/* At the end of its bucket: a reader that is on the entry it replaces must still find it. */
static void
publish(struct neigh *n)
{
	struct neigh *_Atomic *link = neigh_bucket(n->addr);

	while (*link != NULL)
		link = &(*link)->next;
	n->next = NULL;
	*link = n;
}

/* Returns the packets that the entry held, oldest first. */
static struct rte_mbuf *
retire(struct neigh *n)
{
	struct neigh *_Atomic *link = neigh_bucket(n->addr);
	struct rte_mbuf *oldest = NULL;

	while (*link != n)
		link = &(*link)->next;
	*link = n->next;
	if (n->state != NEIGH_RESOLVING)
		paths_invalidate();
	set_state(n, NEIGH_RETIRED, rte_rcu_qsbr_start(worker_rcu));

	while (n->held != NULL) {
		struct rte_mbuf *m = n->held;

		n->held = *next_held(m);
		*next_held(m) = oldest;
		oldest = m;
		held_mbufs -= m->nb_segs;
	}
	n->nb_held = 0;
	return oldest;
}

struct rte_mbuf *
neigh_pop(struct rte_mbuf **held)
{
	struct rte_mbuf *m = *held;

	if (m != NULL)
		*held = *next_held(m);
	return m;
}

static bool
hold(struct neigh *n, struct rte_mbuf *m)
{
	if (n->nb_held == MAX_HELD_PACKETS || held_mbufs + m->nb_segs > MAX_HELD_MBUFS)
		return false;
	*next_held(m) = n->held;
	n->held = m;
	n->nb_held++;
	held_mbufs += m->nb_segs;
	return true;
}

static void
await_answer(const struct worker *w, struct neigh *n, enum neigh_state state)
{
	n->solicitations++;
	set_state(n, state, w->now + rte_get_timer_hz());
}

static void
confirm(const struct worker *w, struct neigh *n)
{
	n->solicitations = 0;
	n->used = false;
	set_state(n, NEIGH_REACHABLE, w->now + options.neighbour_time * rte_get_timer_hz());
}

static struct neigh *
start_resolving(struct worker *w, const struct iface *iface, union ip_addr addr)
{
	struct neigh *n = NULL;

	if (in_table() < MAX_NEIGHBOURS && counts[NEIGH_RESOLVING] < MAX_RESOLVING)
		n = prepare(iface, addr, NULL);
	if (n == NULL) {
		w->counters[NEIGHBOURS_REFUSED]++;
		return NULL;
	}
	await_answer(w, n, NEIGH_RESOLVING);
	publish(n);
	return n;
}

struct neigh_wait
neigh_hold(struct worker *w, const struct iface *iface, union ip_addr addr, struct rte_mbuf *m)
{
	struct neigh_wait wait;

	rte_spinlock_lock(&lock);
	wait.neigh = neigh_lookup(iface->index, addr);
	wait.is_new = wait.neigh == NULL;
	if (wait.is_new)
		wait.neigh = start_resolving(w, iface, addr);
	wait.held = wait.neigh != NULL && !wait.neigh->known && hold(wait.neigh, m);
	rte_spinlock_unlock(&lock);
	return wait;
}

/* Returns the entry that takes the place of OLD, which may be NULL, or NULL if none does. */
static struct neigh *
update(struct worker *w, const struct iface *iface, union ip_addr addr, struct neigh *old,
       const union link_addr *link_addr, unsigned int flags)
{
	bool known = old != NULL && old->state != NEIGH_RESOLVING;
	struct neigh *n = NULL;

	if (known && old->state == NEIGH_STATIC)
		return NULL;
	if (known && (link_addr == NULL || link_equal(link_addr, &old->link_addr))) {
		if (flags & LEARN_CONFIRM)
			confirm(w, old);
		return NULL;
	}
	if (link_addr == NULL || (known && !(flags & LEARN_OVERRIDE)) ||
	    (old == NULL && !(flags & LEARN_CREATE)))
		return NULL;
	if (old != NULL || in_table() < MAX_NEIGHBOURS)
		n = prepare(iface, addr, link_addr);
	if (n == NULL) {
		w->counters[NEIGHBOURS_REFUSED]++;
		return NULL;
	}
	confirm(w, n);
	publish(n);
	return n;
}

struct neigh *
neigh_learn(struct worker *w, const struct iface *iface, union ip_addr addr,
	    const union link_addr *link_addr, unsigned int flags, struct rte_mbuf **held)
{
	struct neigh *old, *n;

	rte_spinlock_lock(&lock);
	old = neigh_lookup(iface->index, addr);
	n = update(w, iface, addr, old, link_addr, flags);
	*held = n != NULL && old != NULL ? retire(old) : NULL;
	rte_spinlock_unlock(&lock);
	return n;
}

bool
neigh_time_out(struct worker *w, enum neigh_state state, struct neigh **ask, struct rte_mbuf **held)
{
	struct neigh *n;
	bool due;

	*ask = NULL;
	*held = NULL;
	rte_spinlock_lock(&lock);
	n = TAILQ_FIRST(&lists[state]);
	due = n != NULL && n->deadline <= w->now;
	if (due && (state == NEIGH_REACHABLE ? n->used
					     : n->solicitations < SOLICITATIONS_BEFORE_GIVING_UP)) {
		await_answer(w, n, state == NEIGH_REACHABLE ? NEIGH_PROBING : state);
		*ask = n;
	} else if (due) {
		*held = retire(n);
	}
	rte_spinlock_unlock(&lock);
	return due;
}

static void
discard(struct neigh *n)
{
	struct rte_mbuf *m, *held = retire(n);

	while ((m = neigh_pop(&held)) != NULL) {
		control_counters[DROP_UNRESOLVED]++;
		rte_pktmbuf_free(m);
	}
}

void
neigh_forget(const struct port *port)
{
	struct neigh *n, *next;

	rte_spinlock_lock(&lock);
	for (enum neigh_state state = NEIGH_REACHABLE; state <= NEIGH_PROBING; state++) {
		RTE_TAILQ_FOREACH_SAFE(n, &lists[state], in_state, next) {
			if (n->port == port->id)
				discard(n);
		}
	}
	rte_spinlock_unlock(&lock);
}

void
neigh_set_static(const struct iface *iface, union ip_addr addr, const union link_addr *link_addr,
		 uint32_t stamp)
{
	struct neigh *old, *n = NULL;

	rte_spinlock_lock(&lock);
	old = neigh_lookup(iface->index, addr);
	if (link_addr == NULL) {
		if (old != NULL && old->state == NEIGH_STATIC)
			discard(old);
	} else if (old != NULL && old->known && link_equal(&old->link_addr, link_addr)) {
		set_state(old, NEIGH_STATIC, stamp);
	} else if ((old != NULL || in_table() < MAX_NEIGHBOURS) &&
		   (n = prepare(iface, addr, link_addr)) != NULL) {
		set_state(n, NEIGH_STATIC, stamp);
		publish(n);
		if (old != NULL)
			discard(old);
	} else {
		control_counters[NEIGHBOURS_REFUSED]++;
	}
	rte_spinlock_unlock(&lock);
}

void
neigh_sweep_static(uint32_t stamp)
{
	struct neigh *n;

	rte_spinlock_lock(&lock);
	while ((n = TAILQ_FIRST(&lists[NEIGH_STATIC])) != NULL && n->deadline != stamp)
		discard(n);
	rte_spinlock_unlock(&lock);
}

unsigned int
neigh_list(uint32_t *cursor, struct neigh *out, unsigned int max)
{
	unsigned int count = 0;

	/* An entry at a time, so that no lcore waits long for the lock. */
	for (; *cursor < NB_ENTRIES && count < max; ++*cursor) {
		rte_spinlock_lock(&lock);
		if (entries != NULL && entries[*cursor].state < NEIGH_RETIRED)
			out[count++] = entries[*cursor];
		rte_spinlock_unlock(&lock);
	}
	return count;
}

unsigned int
neigh_count(void)
{
	unsigned int count;

	rte_spinlock_lock(&lock);
	count = in_table();
	rte_spinlock_unlock(&lock);
	return count;
}

int
neigh_init(void)
{
	static const struct rte_mbuf_dynfield field = {
		.name = "l3fwd_ipoib_next_held",
		.size = sizeof(struct rte_mbuf *),
		.align = alignof(struct rte_mbuf *),
	};

	neigh_hash_key = rte_rand();
	next_held_offset = rte_mbuf_dynfield_register(&field);
	entries = rte_calloc(NULL, NB_ENTRIES, sizeof(*entries), alignof(struct neigh));
	for (int state = 0; state < NEIGH_STATES; state++)
		TAILQ_INIT(&lists[state]);
	if (next_held_offset < 0 || entries == NULL)
		return complain("no memory for the neighbour table: give EAL more");
	for (struct neigh *n = entries; n < &entries[NB_ENTRIES]; n++) {
		n->state = NEIGH_FREE;
		TAILQ_INSERT_TAIL(&lists[NEIGH_FREE], n, in_state);
	}
	counts[NEIGH_FREE] = NB_ENTRIES;
	return 0;
}

void
neigh_free(void)
{
	struct neigh *n;

	rte_spinlock_lock(&lock);
	while ((n = TAILQ_FIRST(&lists[NEIGH_RESOLVING])) != NULL)
		discard(n);
	rte_free(entries);
	entries = NULL;
	rte_spinlock_unlock(&lock);
}
