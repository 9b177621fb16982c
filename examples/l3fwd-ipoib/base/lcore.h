/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The state of each forwarding lcore, and how other threads change what the lcores read. */

#ifndef L3FWD_LCORE_H
#define L3FWD_LCORE_H

#include <stdalign.h>
#include <stdatomic.h>

#include <rte_mbuf.h>
#include <rte_rcu_qsbr.h>
#include <rte_spinlock.h>

#include "base/addr.h"
#include "base/counters.h"
#include "base/limits.h"

#define PATH_BITS 14

struct rx_queue {
	struct port *port;
	uint16_t ethdev;
	uint16_t id;
	bool running;
};

struct tx_queue {
	struct rte_mbuf *pkts[3 * BURST];
	size_t count;
	struct port *port;
	uint16_t ethdev;
	uint16_t id;
	bool running;
	rte_spinlock_t *lock;	   /* if other lcores use the queue */
	struct rte_ipoib_gro *gro; /* if the port can segment */
};

/* The outcome of looking up a route and then its next hop. See table/path.h. */
struct way {
	uint32_t epoch; /* it holds while this is the worker's */
	uint16_t mtu;	/* 0 without a neighbour */
	uint16_t kind;	/* without a neighbour: WAY_SLOW, WAY_LOCAL or a multipath's number */
	struct neigh *neigh;
};

struct path {
	struct way way;
	union ip_addr dst;
};

/* Only its lcore writes this. */
struct worker {
	alignas(RTE_CACHE_LINE_SIZE) uint64_t counters[NB_COUNTERS];
	/* The tables of this round of the queues. */
	const struct route_table *routes;
	const struct addresses *addresses;
	const struct access_table *access; /* NULL without access rules */
	uint64_t generation;
	uint32_t epoch;
	atomic_uint ports_version;

	unsigned int index;
	unsigned int lcore;
	int wake_fd;
	int sleep_ms;
	uint64_t now; /* in timer cycles */
	uint64_t next_tick;
	uint64_t icmp_due[2]; /* see within_rate() */
	uint16_t ip_id;
	unsigned int nb_rx;
	unsigned int nb_tx;
	struct rx_queue rx[MAX_RX_QUEUES];
	struct tx_queue *tx[MAX_PORTS]; /* by port; they point into tx_queues */
	struct tx_queue tx_queues[MAX_PORTS];
	struct way *multipath_ways;
	struct path paths4[1 << PATH_BITS];
	struct path paths6[1 << PATH_BITS];
};

extern struct worker *workers[RTE_MAX_LCORE];
extern unsigned int nb_workers;
/* An lcore holds no pointer into a table between two rounds of its queues. */
extern struct rte_rcu_qsbr *worker_rcu;
extern _Atomic uint64_t paths_generation;
extern atomic_uint ports_version;
/* For the router's own packets, and for the pieces of fragments. */
extern struct rte_mempool *own_pool;
/* The counters of the threads that are no lcores. */
extern _Atomic uint64_t control_counters[NB_COUNTERS];
extern atomic_bool stopping;

/* After changing a route, an address, a neighbour or an MTU, and before lcores_wait(). */
static inline void
paths_invalidate(void)
{
	paths_generation++;
}

/* Not for an lcore. Returns once none can still be reading what was replaced before the call. */
void lcores_wait(void);
/* Ends its sleep. */
void lcore_wake(const struct worker *w);
/* After a port has started or before it stops. Returns false if the lcores have ended. */
bool lcores_follow_ports(void);

uint64_t counter_total(enum counter counter);

static inline void
drop(struct worker *w, struct rte_mbuf *m, enum counter reason)
{
	w->counters[reason]++;
	rte_pktmbuf_free(m);
}

/* Returns a zeroed packet of LEN bytes, at most 1280, or counts the failure and returns NULL. */
struct rte_mbuf *own_packet(struct worker *w, uint16_t len);

#endif /* L3FWD_LCORE_H */
