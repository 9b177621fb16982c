/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Waiting for gates and grace periods. */

#include <time.h>

#include <rte_pause.h>

#include "util/clock.h"
#include "util/gate.h"

#define SPINS 256
#define NAP_NS 20000
/* Far longer than a burst takes. */
#define HELD_UP_MS 10

uint32_t ipoib_process = IPOIB_PRIMARY;

static bool
spin(struct ipoib_gate *gate)
{
	for (unsigned int i = 0; i < SPINS; i++) {
		if (!IPOIB_LOAD(gate->taken) && ipoib_gate_try(gate))
			return true;
		rte_pause();
	}
	return false;
}

/* The holder may be waiting for this very processor. */
static void
nap(void)
{
	nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
}

void
ipoib_gate_enter(struct ipoib_gate *gate)
{
	while (!spin(gate))
		nap();
}

bool
ipoib_gate_claim(struct ipoib_gate *gate)
{
	uint64_t deadline = ipoib_now() + HELD_UP_MS;

	while (!spin(gate)) {
		if (gate->held_up || ipoib_now() >= deadline) {
			gate->held_up = true;
			return false;
		}
		nap();
	}
	gate->held_up = false;
	return true;
}

static void
free_all(struct ipoib_slot_list *list)
{
	struct ipoib_slot *slot;

	while ((slot = SLIST_FIRST(list)) != NULL) {
		SLIST_REMOVE_HEAD(list, link);
		ipoib_slab_free(slot);
	}
}

bool
ipoib_grace_pass(struct ipoib_grace *grace)
{
	bool begin = SLIST_EMPTY(&grace->older), all_now = true, all_since = true;
	struct ipoib_gate *gate;

	if (begin) {
		grace->older = grace->newer;
		SLIST_INIT(&grace->newer);
	}
	LIST_FOREACH(gate, &grace->gates, link) {
		bool passed = ipoib_gate_claim(gate);

		if (passed)
			ipoib_gate_leave(gate);
		gate->passed = passed || (gate->passed && !begin);
		all_now &= passed;
		all_since &= gate->passed;
	}
	if (all_since)
		free_all(&grace->older);
	if (all_now)
		free_all(&grace->newer);
	grace->since_pass = 0;
	return all_now;
}

void
ipoib_grace_free(struct ipoib_grace *grace, void *entry)
{
	if (grace->since_pass == IPOIB_GRACE_BATCH)
		ipoib_grace_pass(grace);
	grace->since_pass++;
	SLIST_INSERT_HEAD(&grace->newer, ipoib_slot_of(entry), link);
}
