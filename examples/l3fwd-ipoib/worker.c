/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Shares the queues out among the lcores (main thread), and runs each lcore's loop. */

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_cycles.h>
#include <rte_ethdev.h>
#include <rte_interrupts.h>
#include <rte_ipoib_gro.h>
#include <rte_malloc.h>

#include "forward.h"
#include "ip/output.h"
#include "ip/solicit.h"
#include "port/exchange.h"
#include "port/tx.h"
#include "table/path.h"
#include "worker.h"

#define TICK_MS 100
#define IDLE_US_BEFORE_SLEEP 300
#define NAP_MS 1       /* where a queue cannot interrupt */
#define OWN_MBUFS 2048 /* for each lcore, beyond those in Tx rings */
#define OWN_ROOM 1280

static void
announce_port(struct worker *w, struct port *port)
{
	static uint64_t next[MAX_PORTS];
	unsigned int left = port->announcements;

	if (left == 0 || w->now < next[port->id] ||
	    !atomic_compare_exchange_strong(&port->announcements, &left, left - 1))
		return;
	next[port->id] = left > 1 ? w->now + rte_get_timer_hz() : 0;
	FOREACH_IFACE(iface) {
		if (iface->port == port && iface_is_open(iface))
			announce(w, iface);
	}
}

/* The first worker runs the timers: only an lcore has Tx queues. */
static void
run_timers(struct worker *w)
{
	w->next_tick = w->now + rte_get_timer_hz() * TICK_MS / MS_PER_S;
	ip_tick(w);
	FOREACH_PORT(port) {
		announce_port(w, port);
		/* net_bonding sends its LACPDUs within a burst, and asks for one every 100 ms. */
		if (port->bond)
			tx_flush(w, w->tx[port->id]);
	}
	tx_flush_all(w);
}

static void
watch_queue(struct worker *w, const struct rx_queue *rx, bool on)
{
	if (rte_eth_dev_rx_intr_ctl_q(rx->ethdev, rx->id, RTE_EPOLL_PER_THREAD,
				      on ? RTE_INTR_EVENT_ADD : RTE_INTR_EVENT_DEL, NULL) == 0 ||
	    !on)
		return;
	complain("port %u has no interrupt for queue %u: lcore %u polls it every %d ms when idle",
		 rx->port->id, rx->id, w->lcore, NAP_MS);
	w->sleep_ms = NAP_MS;
}

/* Takes up the ports that have started, and lets go of those that are to stop. */
static void
follow_ports(struct worker *w)
{
	unsigned int version = ports_version;

	for (struct rx_queue *rx = w->rx; rx < &w->rx[w->nb_rx]; rx++) {
		if (rx->running == rx->port->running)
			continue;
		rx->running = !rx->running;
		if (rx->running)
			rx->ethdev = rx->port->ethdev;
		if (options.interrupts)
			watch_queue(w, rx, rx->running);
	}
	for (struct tx_queue *tx = w->tx_queues; tx < &w->tx_queues[w->nb_tx]; tx++) {
		tx->running = tx->port->running;
		if (tx->running)
			tx->ethdev = tx->port->ethdev;
	}
	w->ports_version = version;
}

unsigned int
worker_poll(struct worker *w)
{
	unsigned int total = 0;

	if (unlikely(w->generation != paths_generation))
		paths_refresh(w);
	if (unlikely(w->ports_version != ports_version))
		follow_ports(w);
	for (const struct rx_queue *rx = w->rx; rx < &w->rx[w->nb_rx]; rx++) {
		struct rte_mbuf *pkts[BURST];
		uint16_t count =
			rx->running ? rte_eth_rx_burst(rx->ethdev, rx->id, pkts, BURST) : 0;

		if (count == 0)
			continue;
		forward_burst(w, rx->port, pkts, count);
		tx_flush_all(w);
		total += count;
	}
	if (options.kernel && w->index == 0)
		total += exchange_transmit(w);
	if (unlikely(w->index == 0 && w->now >= w->next_tick))
		run_timers(w);
	rte_rcu_qsbr_quiescent(worker_rcu, w->index);
	return total;
}

/* Some drivers' interrupts are always on, so a refusal means nothing. */
static void
set_interrupts(const struct worker *w, bool on)
{
	/* Drivers change a register that the queues of a port share. */
	static rte_spinlock_t locks[MAX_PORTS];

	for (const struct rx_queue *rx = w->rx; rx < &w->rx[w->nb_rx]; rx++) {
		if (!rx->running)
			continue;
		rte_spinlock_lock(&locks[rx->port->id]);
		if (on)
			rte_eth_dev_rx_intr_enable(rx->ethdev, rx->id);
		else
			rte_eth_dev_rx_intr_disable(rx->ethdev, rx->id);
		rte_spinlock_unlock(&locks[rx->port->id]);
	}
}

/* Returns the number of packets that made it stay awake. */
static unsigned int
sleep_until_packets(struct worker *w)
{
	struct rte_epoll_event events[BURST];
	unsigned int version = w->ports_version, count;
	eventfd_t wakes;

	eventfd_read(w->wake_fd, &wakes);
	set_interrupts(w, true);
	/* A packet that came just before raises no interrupt. */
	count = worker_poll(w);
	if (count == 0 && w->ports_version == version) {
		w->counters[SLEEPS]++;
		rte_rcu_qsbr_thread_offline(worker_rcu, w->index);
		rte_epoll_wait(RTE_EPOLL_PER_THREAD, events, RTE_DIM(events), w->sleep_ms);
		rte_rcu_qsbr_thread_online(worker_rcu, w->index);
	}
	set_interrupts(w, false);
	return count;
}

static void
run(struct worker *w)
{
	uint64_t patience = rte_get_timer_hz() * IDLE_US_BEFORE_SLEEP / US_PER_S;
	struct rte_epoll_event wake = {.epdata.event = EPOLLIN};
	uint64_t last_packet = 0;

	if (options.interrupts)
		rte_epoll_ctl(RTE_EPOLL_PER_THREAD, EPOLL_CTL_ADD, w->wake_fd, &wake);
	rte_rcu_qsbr_thread_register(worker_rcu, w->index);
	rte_rcu_qsbr_thread_online(worker_rcu, w->index);
	while (!atomic_load_explicit(&stopping, memory_order_relaxed)) {
		unsigned int count;

		w->now = rte_get_timer_cycles();
		count = worker_poll(w);
		if (count == 0 && options.interrupts && w->now - last_packet > patience)
			count = sleep_until_packets(w);
		if (count != 0)
			last_packet = w->now;
	}
	rte_rcu_qsbr_thread_offline(worker_rcu, w->index);
	rte_rcu_qsbr_thread_unregister(worker_rcu, w->index);
}

static struct worker *
find_worker(unsigned int lcore)
{
	for (unsigned int i = 0; i < nb_workers; i++)
		if (workers[i]->lcore == lcore)
			return workers[i];
	return NULL;
}

int
worker_main(void *unused __rte_unused)
{
	struct worker *w = find_worker(rte_lcore_id());

	if (w != NULL)
		run(w);
	return 0;
}

static struct worker *
add_worker(unsigned int lcore)
{
	struct worker *w = rte_zmalloc_socket(NULL, sizeof(*w), alignof(struct worker),
					      rte_lcore_to_socket_id(lcore));

	if (w == NULL)
		return NULL;
	w->lcore = lcore;
	w->index = nb_workers;
	w->sleep_ms = TICK_MS;
	w->wake_fd = options.interrupts ? eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC) : -1;
	if (options.kernel)
		w->multipath_ways = calloc(RTE_DIM(multipaths) << SLOT_BITS, sizeof(struct way));
	workers[nb_workers++] = w;
	if ((options.interrupts && w->wake_fd < 0) || (options.kernel && w->multipath_ways == NULL))
		return NULL;
	return w;
}

static int
assign_queue(unsigned int lcore, struct port *port, uint16_t queue)
{
	struct worker *w = find_worker(lcore);

	if (!rte_lcore_is_enabled(lcore))
		return complain("--config: lcore %u is not enabled: add it to EAL's -l", lcore);
	if (w == NULL && (w = add_worker(lcore)) == NULL)
		return complain("no memory for lcore %u: give EAL some on its NUMA node", lcore);
	w->rx[w->nb_rx++] = (struct rx_queue){.port = port, .id = queue};
	port->nb_rx_queues++;
	return 0;
}

/* A queue for each lcore, as far as the port goes. The next port starts where this one ends. */
static int
assign_default_queues(uint16_t id, unsigned int *lcore)
{
	struct rte_eth_dev_info info;

	if (rte_eth_dev_info_get(id, &info) < 0)
		return complain("port %u: cannot read its properties", id);
	for (unsigned int queue = 0; queue < RTE_MIN(rte_lcore_count(), info.max_rx_queues);
	     queue++) {
		*lcore = rte_get_next_lcore(*lcore, false, true);
		if (assign_queue(*lcore, &ports[id], queue) < 0)
			return -EINVAL;
	}
	return 0;
}

int
workers_create(void)
{
	unsigned int lcore = -1;

	FOREACH_PORT(port) {
		if (options.nb_queues == 0 && assign_default_queues(port->id, &lcore) < 0)
			return -EINVAL;
	}
	for (unsigned int i = 0; i < options.nb_queues; i++) {
		const struct queue_option *given = &options.queues[i];

		if (assign_queue(given->lcore, &ports[given->port], given->queue) < 0)
			return -EINVAL;
	}

	worker_rcu = rte_zmalloc(NULL, rte_rcu_qsbr_get_memsize(nb_workers), RTE_CACHE_LINE_SIZE);
	own_pool = rte_pktmbuf_pool_create(
		"own", (OWN_MBUFS + tx_ring_mbufs()) * nb_workers + MAX_HELD_MBUFS, BURST, 0,
		RTE_PKTMBUF_HEADROOM + OWN_ROOM, rte_socket_id());
	if (worker_rcu == NULL || own_pool == NULL)
		return complain(
			"no memory for the lcores' packets: give EAL more, with -m or hugepages");
	return rte_rcu_qsbr_init(worker_rcu, nb_workers) == 0 ? 0 : -EINVAL;
}

int
workers_attach(void)
{
	for (unsigned int i = 0; i < nb_workers; i++) {
		FOREACH_PORT(port) {
			if (tx_init(workers[i], port) < 0)
				return -ENOMEM;
		}
	}
	return 0;
}

void
workers_free(void)
{
	while (nb_workers > 0) {
		struct worker *w = workers[--nb_workers];

		for (unsigned int i = 0; i < w->nb_tx; i++)
			rte_ipoib_gro_free(w->tx_queues[i].gro);
		if (w->wake_fd >= 0)
			close(w->wake_fd);
		free(w->multipath_ways);
		rte_free(w);
	}
	rte_mempool_free(own_pool);
	rte_free(worker_rcu);
}
