/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The running timers, as a pairing heap: it needs no memory of its own, so setting a timer cannot
 * fail, and each entry of a large table can have one.
 */

#include <stdlib.h>

#include "util/timer.h"

static struct ipoib_timer *root;
static uint64_t next_serial;
static unsigned int jitter_seed;

static void
attach(struct ipoib_timer **link, struct ipoib_timer *timer)
{
	*link = timer;
	if (timer != NULL)
		timer->link = link;
}

/* Joins two heaps, either of which may be NULL. The result's sibling and link are not set. */
static struct ipoib_timer *
meld(struct ipoib_timer *a, struct ipoib_timer *b)
{
	struct ipoib_timer *first, *second;

	if (a == NULL || b == NULL)
		return a != NULL ? a : b;
	first = a->due < b->due || (a->due == b->due && a->serial < b->serial) ? a : b;
	second = first == a ? b : a;
	attach(&second->sibling, first->child);
	attach(&first->child, second);
	return first;
}

/* In pairs from the left, and then the pairs from the right. */
static struct ipoib_timer *
meld_siblings(struct ipoib_timer *list)
{
	struct ipoib_timer *pairs = NULL, *heap = NULL;

	while (list != NULL) {
		struct ipoib_timer *a = list, *b = a->sibling;

		list = b != NULL ? b->sibling : NULL;
		a = meld(a, b);
		a->sibling = pairs;
		pairs = a;
	}
	while (pairs != NULL) {
		struct ipoib_timer *pair = pairs;

		pairs = pair->sibling;
		heap = meld(heap, pair);
	}
	return heap;
}

static void
add(struct ipoib_timer *heap)
{
	attach(&root, meld(root, heap));
	if (root != NULL)
		root->sibling = NULL;
}

void
ipoib_timer_stop(struct ipoib_timer *timer)
{
	if (timer->due == 0)
		return;
	attach(timer->link, timer->sibling);
	add(meld_siblings(timer->child));
	timer->child = NULL;
	timer->due = 0;
}

void
ipoib_timer_set(struct ipoib_timer *timer, unsigned int ms)
{
	ipoib_timer_stop(timer);
	timer->due = ipoib_now() + ms;
	timer->serial = next_serial++;
	add(timer);
}

void
ipoib_timer_within(struct ipoib_timer *timer, unsigned int ms)
{
	if (timer->due == 0 || timer->due > ipoib_now() + ms)
		ipoib_timer_set(timer, ms);
}

uint64_t
ipoib_timers_next(void)
{
	return root != NULL ? root->due : 0;
}

void
ipoib_timers_run(uint64_t now)
{
	while (root != NULL && root->due <= now) {
		struct ipoib_timer *timer = root;

		ipoib_timer_stop(timer);
		timer->fn(timer->arg);
	}
}

void
ipoib_jitter_seed(unsigned int seed)
{
	jitter_seed = seed;
}

unsigned int
ipoib_jitter(unsigned int ms)
{
	return ms - ms / 4 + rand_r(&jitter_seed) % (ms / 2 + 1);
}

unsigned int
ipoib_backoff(unsigned int min_ms, unsigned int max_ms, unsigned int failures)
{
	uint64_t ms = failures < 32 ? (uint64_t)min_ms << failures : max_ms;

	return ipoib_jitter(ms < max_ms ? ms : max_ms);
}
