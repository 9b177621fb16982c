/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* What the lcores share, and waiting for them. */

#include <sys/eventfd.h>
#include <unistd.h>

#include "base/compat.h"
#include "base/lcore.h"

#define WAIT_US 500

struct worker *workers[RTE_MAX_LCORE];
unsigned int nb_workers;
struct rte_rcu_qsbr *worker_rcu;
_Atomic uint64_t paths_generation = 1;
atomic_uint ports_version = 1;
struct rte_mempool *own_pool;
_Atomic uint64_t control_counters[NB_COUNTERS];
atomic_bool stopping;

void
lcores_wait(void)
{
	uint64_t token = rte_rcu_qsbr_start(worker_rcu);

	/* rte_rcu_qsbr_synchronize() would spin, perhaps on the CPU of the lcore it awaits. */
	while (!rte_rcu_qsbr_check(worker_rcu, token, false))
		usleep(WAIT_US);
}

void
lcore_wake(const struct worker *w)
{
	if (w->wake_fd >= 0)
		eventfd_write(w->wake_fd, 1);
}

/* A grace period would not do: a sleeping lcore has to give up the port's interrupts itself. */
bool
lcores_follow_ports(void)
{
	unsigned int version = ++ports_version;

	for (unsigned int i = 0; i < nb_workers; i++) {
		lcore_wake(workers[i]);
		while (workers[i]->ports_version != version) {
			if (stopping)
				return false;
			usleep(WAIT_US);
		}
	}
	return true;
}

uint64_t
counter_total(enum counter counter)
{
	uint64_t sum = control_counters[counter];

	for (unsigned int i = 0; i < nb_workers; i++)
		sum += rte_atomic_load_explicit(&workers[i]->counters[counter],
						rte_memory_order_relaxed);
	return sum;
}

struct rte_mbuf *
own_packet(struct worker *w, uint16_t len)
{
	struct rte_mbuf *m = rte_pktmbuf_alloc(own_pool);

	if (m == NULL) {
		w->counters[DROP_NO_MBUF]++;
		return NULL;
	}
	memset(rte_pktmbuf_mtod(m, void *), 0, len);
	m->pkt_len = m->data_len = len;
	return m;
}
