/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The threads that are no lcores. The main thread starts and joins them. */

#include <stdatomic.h>

#include "base/compat.h"
#include "base/lcore.h"
#include "base/log.h"
#include "base/thread.h"

#define MAX_THREADS 4

struct thread {
	control_thread_t id;
	void (*round)(void);
	bool watched;
	atomic_bool alive;
};

static struct thread threads[MAX_THREADS];
static atomic_uint nb_threads;
static _Thread_local struct thread *self;

void
thread_beat(void)
{
	if (self != NULL)
		atomic_store_explicit(&self->alive, true, memory_order_relaxed);
}

static control_result_t
thread_main(void *thread)
{
	self = thread;
	while (!stopping) {
		self->round();
		thread_beat();
	}
	return 0;
}

int
thread_start(const char *name, void (*round)(void), bool watched)
{
	struct thread *thread = &threads[nb_threads];

	RTE_VERIFY(nb_threads < MAX_THREADS);
	thread->round = round;
	thread->watched = watched;
	if (control_thread_create(&thread->id, name, thread_main, thread) != 0)
		return complain("cannot create the thread %s", name);
	nb_threads++;
	return 0;
}

bool
threads_are_alive(void)
{
	for (unsigned int i = 0; i < nb_threads; i++)
		if (threads[i].watched && !threads[i].alive)
			return false;
	for (unsigned int i = 0; i < nb_threads; i++)
		threads[i].alive = false;
	return true;
}

void
threads_join(void)
{
	while (nb_threads > 0)
		control_thread_join(threads[--nb_threads].id);
}
