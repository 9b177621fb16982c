/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Waiting for gates. Control plane. */

#include <stdlib.h>
#include <time.h>

#include <rte_pause.h>

#include "util/gate.h"

#define SPINS 256
#define NAP_NS 20000

void
ipoib_gate_enter(struct ipoib_gate *gate)
{
	for (unsigned int tries = 1; IPOIB_LOAD(gate->taken) || !ipoib_gate_try(gate); tries++) {
		/* The holder may be waiting for this very processor. */
		if (tries % SPINS == 0)
			nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
		else
			rte_pause();
	}
}

void
ipoib_grace_wait(struct ipoib_grace *grace)
{
	struct ipoib_gate *gate;

	LIST_FOREACH(gate, &grace->gates, link) {
		ipoib_gate_enter(gate);
		ipoib_gate_leave(gate);
	}
	while (grace->nb_garbage > 0)
		free(grace->garbage[--grace->nb_garbage]);
}

void
ipoib_grace_free(struct ipoib_grace *grace, void *memory)
{
	if (grace->nb_garbage == IPOIB_GRACE_BATCH)
		ipoib_grace_wait(grace);
	grace->garbage[grace->nb_garbage++] = memory;
}
