/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The control plane's timers. They need the control lock, and neither EAL nor a thread. */

#ifndef IPOIB_UTIL_TIMER_H
#define IPOIB_UTIL_TIMER_H

#include "util/clock.h"

/* Calls fn once. Set fn and arg, and zero the rest, before first use. */
struct ipoib_timer {
	uint64_t due; /* 0 while not running. */
	void (*fn)(void *arg);
	void *arg;
	uint64_t
		serial; /* Timers that are due together fire in the order in which they were set. */
	struct ipoib_timer *child;
	struct ipoib_timer *sibling;
	struct ipoib_timer **link; /* What points at this one. */
};

/* Starts a timer, or moves it. */
void ipoib_timer_set(struct ipoib_timer *timer, unsigned int ms);
/* Makes a timer fire in ms at the latest. */
void ipoib_timer_within(struct ipoib_timer *timer, unsigned int ms);
void ipoib_timer_stop(struct ipoib_timer *timer);

/* When the first timer is due, or 0 if none runs. */
uint64_t ipoib_timers_next(void);
/* Fires the timers that are due by that time. */
void ipoib_timers_run(uint64_t now);

void ipoib_jitter_seed(unsigned int seed);
/* A random time between 3/4 and 5/4 of ms, so that hosts do not act in step. */
unsigned int ipoib_jitter(unsigned int ms);
/* The pause before another try, with jitter: min_ms, doubled for each earlier failure in a row. */
unsigned int ipoib_backoff(unsigned int min_ms, unsigned int max_ms, unsigned int failures);

#endif /* IPOIB_UTIL_TIMER_H */
