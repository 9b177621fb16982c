/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * A context's engine thread, which runs the model. Packets wake it. Doorbells cannot, so it
 * polls for them: often while there is traffic, and ever more rarely after.
 */

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "context.h"

#define SHORTEST_NAP (20 * NS_PER_US)
#define QUIET_NAP (4 * NS_PER_MS)
#define DORMANT_NAP (20 * NS_PER_MS)
#define DORMANT_AFTER (3 * NS_PER_S)
#define IDLE_PER_NAP 4

/*
 * For benchmarks, which find them with dlsym(). They act on all contexts of the process.
 * iblab_drain() returns once every posted send has been executed and everything on its way to this
 * process has been delivered. It works while the model is paused, and leaves it so.
 */
EXPORT void iblab_pause(void);
EXPORT void iblab_resume(void);
EXPORT void iblab_drain(void);

static cpu_set_t initial_cpus;

/* The thread that opens a device may be pinned by then, and an adapter does not share its core. */
__attribute__((constructor)) static void
note_cpus(void)
{
	sched_getaffinity(0, sizeof(initial_cpus), &initial_cpus);
}

void
engine_kick(const struct context *context)
{
	eventfd_write(context->kick, 1);
}

static void
advance_drain(struct context *context)
{
	if (context->drain == DRAIN_NONE)
		return;
	if (context->hca.synced || context->hca.health != IBLAB_HEALTHY) {
		context->drain = DRAIN_NONE;
		context->hca.synced = false;
		pthread_cond_broadcast(&context->drained);
	} else if (context->drain == DRAIN_WANTED && !hca_has_unsent_wqes(&context->hca)) {
		stream_put(&context->hca.stream, &(struct packet){.frame.type = IBLAB_FRAME_SYNC});
		stream_flush(&context->hca.stream);
		context->drain = DRAIN_SYNCING;
	}
}

static bool
step(struct context *context, bool readable)
{
	bool worked = context->hca.health == IBLAB_HEALTHY && doorbells_poll(context);

	worked |= hca_step(&context->hca, readable);
	advance_drain(context);
	return worked;
}

static uint64_t
nap_length(const struct context *context, uint64_t idle)
{
	uint64_t nap = idle / IDLE_PER_NAP;

	if (context->hca.health != IBLAB_HEALTHY ||
	    (context->hca.qp_count == 0 && LIST_EMPTY(&context->hca.event_cqs)))
		return FOREVER;
	if (stream_backlog(&context->hca.stream) == 0 && hca_has_unsent_wqes(&context->hca))
		return 0;
	if (nap > QUIET_NAP)
		nap = idle > DORMANT_AFTER ? DORMANT_NAP : QUIET_NAP;
	if (context->hca.wake_time < context->hca.now + nap)
		nap = context->hca.wake_time > context->hca.now
			      ? context->hca.wake_time - context->hca.now
			      : 0;
	return nap > SHORTEST_NAP ? nap : SHORTEST_NAP;
}

static bool
is_halted(const struct context *context)
{
	return context->paused && context->drain == DRAIN_NONE;
}

/* Sleeps without the lock. Returns whether the daemon has sent something. */
static bool
nap(struct context *context, uint64_t idle)
{
	uint64_t length = is_halted(context) ? FOREVER : nap_length(context, idle);
	struct timespec timeout = {length / NS_PER_S, length % NS_PER_S};
	struct pollfd fds[] = {
		{.fd = context->kick, .events = POLLIN},
		{.fd = context->hca.cut_off || is_halted(context) ? -1 : context->hca.stream.fd,
		 .events = hca_poll_events(&context->hca)},
	};
	eventfd_t kicks;

	pthread_mutex_unlock(&context->lock);
	ppoll(fds, ARRAY_SIZE(fds), length != FOREVER ? &timeout : NULL, NULL);
	if (fds[0].revents != 0)
		eventfd_read(context->kick, &kicks);
	pthread_mutex_lock(&context->lock);
	context->hca.now = iblab_now();
	__atomic_store_n(context->clock, htobe64(hca_ticks(&context->hca)), __ATOMIC_RELEASE);
	if (fds[0].revents != 0)
		context->busy_time = context->hca.now;
	return (fds[1].revents & ~POLLOUT) != 0;
}

static void *
engine(void *arg)
{
	struct context *context = arg;

	sched_setaffinity(0, sizeof(initial_cpus), &initial_cpus);
	iblab_prefer_latency();
	pthread_mutex_lock(&context->lock);
	while (!context->stopping) {
		bool readable = nap(context, context->hca.now - context->busy_time);

		/* Once the context is closing, the application's rings may be gone. */
		if (!context->stopping && !is_halted(context) && step(context, readable))
			context->busy_time = context->hca.now;
	}
	stream_flush(&context->hca.stream);
	pthread_mutex_unlock(&context->lock);
	return NULL;
}

int
engine_start(struct context *context)
{
	sigset_t all, old;
	int error;

	context->kick = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (context->kick < 0)
		return -errno;
	pthread_cond_init(&context->drained, NULL);
	sigfillset(&all);
	sigdelset(&all, SIGSEGV);
	sigdelset(&all, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	error = pthread_create(&context->engine, NULL, engine, context);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (error != 0) {
		close(context->kick);
		return -error;
	}
	pthread_setname_np(context->engine, "iblab-adapter");
	context->started = true;
	return 0;
}

void
engine_stop(struct context *context)
{
	pthread_mutex_lock(&context->lock);
	context->stopping = true;
	pthread_mutex_unlock(&context->lock);
	engine_kick(context);
	pthread_join(context->engine, NULL);
	pthread_cond_destroy(&context->drained);
	close(context->kick);
}

static void
set_paused(struct context *context, void *paused)
{
	context->paused = *(bool *)paused;
	if (context->started)
		engine_kick(context);
}

void
iblab_pause(void)
{
	contexts_visit(set_paused, &(bool){true});
}

void
iblab_resume(void)
{
	contexts_visit(set_paused, &(bool){false});
}

static void
drain(struct context *context, void *unused)
{
	(void)unused;
	if (!context->started)
		return;
	context->drain = DRAIN_WANTED;
	engine_kick(context);
	while (context->drain != DRAIN_NONE)
		pthread_cond_wait(&context->drained, &context->lock);
}

/* One round sends, the next receives, and the last brings RC's acknowledgements back. */
void
iblab_drain(void)
{
	for (int round = 0; round < 3; round++)
		contexts_visit(drain, NULL);
}
