/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* A clock that stands still until a test moves it. */

#include "fake_clock.h"
#include "util/timer.h"

/* Shortly before the low 32 bits wrap, which tables keep alone. */
static uint64_t now = UINT32_MAX - 3000;

uint64_t __wrap_ipoib_now(void);

uint64_t
__wrap_ipoib_now(void)
{
	return now;
}

void
fake_clock_advance(unsigned int ms)
{
	uint64_t end = now + ms, due;

	while ((due = ipoib_timers_next()) != 0 && due <= end) {
		now = due > now ? due : now;
		ipoib_timers_run(now);
	}
	now = end;
}
