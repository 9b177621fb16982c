/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Prints statistics and warnings. The control thread, and at the end the main one. */

#include <inttypes.h>
#include <stdio.h>

#include <rte_cycles.h>
#include <rte_ethdev.h>

#include "control/report.h"
#include "kernel/rib.h"
#include "table/neigh.h"
#include "table/route.h"

#define WARNING_PERIOD 10
#define COUNTER_NAME(constant, name, meaning) [constant] = (name),

const char *const counter_names[NB_COUNTERS] = {COUNTERS(COUNTER_NAME)};

void
report_statistics(void)
{
	FOREACH_PORT(port) {
		struct rte_eth_stats stats;

		if (!port->running || rte_eth_stats_get(port->ethdev, &stats) < 0)
			continue;
		printf("port %u: rx_packets=%" PRIu64 " rx_bytes=%" PRIu64 " rx_lost=%" PRIu64
		       " tx_packets=%" PRIu64 " tx_bytes=%" PRIu64 " tx_errors=%" PRIu64 "\n",
		       port->id, stats.ipackets, stats.ibytes, stats.imissed + stats.ierrors,
		       stats.opackets, stats.obytes, stats.oerrors);
	}
	printf("router: neighbours=%u", neigh_count());
	for (enum counter counter = 0; counter < NB_COUNTERS; counter++) {
		uint64_t value = counter_total(counter);

		if (value != 0 || counter == FORWARDED)
			printf(" %s=%" PRIu64, counter_names[counter], value);
	}
	putchar('\n');
}

static void
report_trouble(uint64_t now)
{
	static uint64_t quiet_until, refused, conflicts;
	uint64_t new_refused = counter_total(NEIGHBOURS_REFUSED) - refused;
	uint64_t new_conflicts = counter_total(ADDRESS_CONFLICTS) - conflicts;

	if (now < quiet_until || new_refused + new_conflicts + rib_missing() == 0)
		return;
	if (rib_missing() != 0)
		complain(
			"%u of the kernel's routes are not in force as they are: the limits are EAL's memory, "
			"%d routes, and %d sets of next hops",
			rib_missing(), MAX_KERNEL_ROUTES, MAX_MULTIPATHS);
	if (new_refused != 0)
		complain("refused a new neighbour %" PRIu64 " times: the limits are %d neighbours, "
			 "and %d that have not answered yet",
			 new_refused, MAX_NEIGHBOURS, MAX_RESOLVING);
	if (new_conflicts != 0)
		complain("another host claims an address of the router: change one of the two");
	refused += new_refused;
	conflicts += new_conflicts;
	quiet_until = now + WARNING_PERIOD * rte_get_timer_hz();
}

void
report_periodically(void)
{
	uint64_t now = rte_get_timer_cycles();
	static uint64_t last;

	report_trouble(now);
	if (last == 0)
		last = now;
	if (options.stats_period != 0 && now - last >= options.stats_period * rte_get_timer_hz()) {
		last = now;
		report_statistics();
	}
}
