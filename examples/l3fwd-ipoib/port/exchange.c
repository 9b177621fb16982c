/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The rings between the lcores and the kernel's relay. */

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_ring.h>

#include "port/exchange.h"
#include "port/tx.h"

enum {
	URGENT,
	ORDINARY,
	OUTWARD,
	NB_LANES
};

/* It is bounded in mbufs, since a packet of connected mode may have 17. */
static struct lane {
	struct rte_ring *ring;
	atomic_uint mbufs;
} lanes[NB_LANES];

static int doorbell = -1;
static atomic_bool rung;

static bool
put(struct lane *lane, struct rte_mbuf *m)
{
	unsigned int segs = m->nb_segs;

	if (atomic_fetch_add(&lane->mbufs, segs) + segs <= MAX_KERNEL_MBUFS &&
	    rte_ring_enqueue(lane->ring, m) == 0)
		return true;
	lane->mbufs -= segs;
	return false;
}

static unsigned int
get(struct lane *lane, struct rte_mbuf **pkts, unsigned int max)
{
	unsigned int count = rte_ring_sc_dequeue_burst(lane->ring, (void **)pkts, max, NULL);

	for (unsigned int i = 0; i < count; i++)
		lane->mbufs -= pkts[i]->nb_segs;
	return count;
}

void
exchange_give_kernel(struct worker *w, struct rte_mbuf *m, bool urgent)
{
	if (!put(&lanes[urgent ? URGENT : ORDINARY], m))
		return drop(w, m, DROP_KERNEL);
	if (!atomic_exchange(&rung, true))
		eventfd_write(doorbell, 1);
}

unsigned int
exchange_transmit(struct worker *w)
{
	struct rte_mbuf *pkts[BURST];
	unsigned int count;

	if (likely(lanes[OUTWARD].mbufs == 0))
		return 0;
	count = get(&lanes[OUTWARD], pkts, BURST);
	for (unsigned int i = 0; i < count; i++)
		tx_append(w->tx[ifaces[pkts[i]->port].port->id], pkts[i]);
	tx_flush_all(w);
	return count;
}

int
exchange_doorbell(void)
{
	return doorbell;
}

unsigned int
exchange_take(struct rte_mbuf **pkts)
{
	unsigned int count;

	atomic_exchange(&rung, false);
	/* Neither ring can starve the other. */
	count = get(&lanes[URGENT], pkts, BURST - BURST / 4);
	return count + get(&lanes[ORDINARY], &pkts[count], BURST - count);
}

void
exchange_give_ports(struct rte_mbuf *m)
{
	if (put(&lanes[OUTWARD], m)) {
		lcore_wake(workers[0]);
		return;
	}
	control_counters[DROP_KERNEL]++;
	rte_pktmbuf_free(m);
}

int
exchange_init(void)
{
	static const char *const names[] = {"kernel_urgent", "kernel_ordinary", "kernel_outward"};

	for (int i = 0; i < NB_LANES; i++) {
		lanes[i].ring = rte_ring_create(names[i], MAX_KERNEL_MBUFS, rte_socket_id(),
						RING_F_EXACT_SZ | RING_F_SC_DEQ);
		if (lanes[i].ring == NULL)
			return complain("no memory for the kernel's rings: give EAL more");
	}
	doorbell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	return doorbell < 0 ? complain("cannot make an eventfd: %s", strerror(errno)) : 0;
}

void
exchange_free(void)
{
	for (struct lane *lane = lanes; lane < &lanes[NB_LANES] && lane->ring != NULL; lane++) {
		for (struct rte_mbuf *m; get(lane, &m, 1) != 0;)
			rte_pktmbuf_free(m);
		rte_ring_free(lane->ring);
	}
	if (doorbell >= 0)
		close(doorbell);
}
