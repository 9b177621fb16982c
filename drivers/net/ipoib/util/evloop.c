/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The control thread's event loop. */

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <rte_common.h>

#include "util/compat.h"
#include "util/evloop.h"
#include "util/log.h"

#define EVENTS_PER_ROUND 16

static struct {
	pthread_mutex_t users_lock; /* Orders starting and stopping the thread. */
	unsigned int users;
	pthread_mutex_t lock;
	pthread_cond_t round_done;
	rte_thread_t thread;
	bool running;
	int epoll_fd;
	int timer_fd;
	uint64_t armed_for;
	LIST_HEAD(, ipoib_watch) watches;
} loop = {
	.users_lock = PTHREAD_MUTEX_INITIALIZER,
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.round_done = PTHREAD_COND_INITIALIZER,
};

static __thread sigset_t signals_before_lock;

static struct timespec
to_timespec(uint64_t ms)
{
	return (struct timespec){.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000};
}

/* Zero disarms. Either way an earlier expiry is forgotten, so the descriptor is never read. */
static void
wake_at(uint64_t due)
{
	struct itimerspec spec = {.it_value = to_timespec(due)};

	timerfd_settime(loop.timer_fd, TFD_TIMER_ABSTIME, &spec, NULL);
	loop.armed_for = due;
}

static void
follow_timers(void)
{
	if (loop.armed_for != ipoib_timers_next())
		wake_at(ipoib_timers_next());
}

/* Faults must stay the application's to see. */
static void
block_signals(sigset_t *before)
{
	sigset_t signals;

	sigfillset(&signals);
	sigdelset(&signals, SIGSEGV);
	sigdelset(&signals, SIGBUS);
	sigdelset(&signals, SIGTRAP);
	pthread_sigmask(SIG_BLOCK, &signals, before);
}

void
ipoib_lock(void)
{
	block_signals(&signals_before_lock);
	pthread_mutex_lock(&loop.lock);
}

void
ipoib_unlock(void)
{
	if (loop.running)
		follow_timers();
	pthread_mutex_unlock(&loop.lock);
	pthread_sigmask(SIG_SETMASK, &signals_before_lock, NULL);
}

int
ipoib_watch_start(struct ipoib_watch *watch, int fd, ipoib_evloop_fn *fn, void *arg)
{
	struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};

	if (fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) != 0 ||
	    epoll_ctl(loop.epoll_fd, EPOLL_CTL_ADD, fd, &event) != 0)
		return -errno;
	*watch = (struct ipoib_watch){.fd = fd, .fn = fn, .arg = arg};
	LIST_INSERT_HEAD(&loop.watches, watch, link);
	return 0;
}

void
ipoib_watch_stop(struct ipoib_watch *watch)
{
	if (watch->fn == NULL)
		return;
	epoll_ctl(loop.epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
	LIST_REMOVE(watch, link);
	watch->fn = NULL;
}

/* Goes by descriptor, because the watch may have been freed since epoll returned. */
static void
run_watch(int fd)
{
	struct ipoib_watch *watch;

	LIST_FOREACH(watch, &loop.watches, link) {
		if (watch->fd == fd) {
			watch->fn(watch->arg);
			return;
		}
	}
}

static uint32_t
control_thread(void *arg __rte_unused)
{
	struct epoll_event events[EVENTS_PER_ROUND];
	bool running = true;

	block_signals(NULL);
	while (running) {
		int n = epoll_wait(loop.epoll_fd, events, RTE_DIM(events), -1);
		uint64_t woken = ipoib_now();
		bool due = false;

		pthread_mutex_lock(&loop.lock);
		for (int i = 0; i < n; i++) {
			if (events[i].data.fd == loop.timer_fd)
				due = true;
			else
				run_watch(events[i].data.fd);
		}
		/* An answer that has come beats its timeout, however late the thread runs. */
		if (due)
			ipoib_timers_run(woken);
		if (due || loop.armed_for != ipoib_timers_next())
			wake_at(loop.running ? ipoib_timers_next() : 1);
		running = loop.running;
		pthread_cond_broadcast(&loop.round_done);
		pthread_mutex_unlock(&loop.lock);
	}
	return 0;
}

bool
ipoib_evloop_wait(bool (*done)(void *arg), void *arg, unsigned int ms)
{
	struct timespec deadline = to_timespec(ipoib_now() + ms);

	while (!done(arg)) {
		follow_timers();
		if (pthread_cond_clockwait(&loop.round_done, &loop.lock, CLOCK_MONOTONIC,
					   &deadline) != 0)
			return done(arg);
	}
	return true;
}

static int
loop_start(void)
{
	struct epoll_event event = {.events = EPOLLIN};
	unsigned int seed;
	int ret;

	if (getrandom(&seed, sizeof(seed), GRND_NONBLOCK) < 0)
		seed = ipoib_now() ^ getpid();
	ipoib_jitter_seed(seed);
	loop.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (loop.epoll_fd < 0)
		return -errno;
	loop.timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (loop.timer_fd < 0) {
		ret = -errno;
		goto close_epoll;
	}
	event.data.fd = loop.timer_fd;
	if (epoll_ctl(loop.epoll_fd, EPOLL_CTL_ADD, loop.timer_fd, &event) != 0) {
		ret = -errno;
		goto close_timer;
	}
	ipoib_lock();
	loop.armed_for = 0;
	ret = ipoib_control_thread_create(&loop.thread, "ipoib-ctrl", control_thread);
	loop.running = ret == 0;
	ipoib_unlock();
	if (ret == 0)
		return 0;
close_timer:
	close(loop.timer_fd);
close_epoll:
	close(loop.epoll_fd);
	return ret;
}

static void
loop_stop(void)
{
	ipoib_lock();
	loop.running = false;
	wake_at(1);
	ipoib_unlock();
	rte_thread_join(loop.thread, NULL);
	close(loop.timer_fd);
	close(loop.epoll_fd);
}

int
ipoib_evloop_get(void)
{
	int ret = 0;

	pthread_mutex_lock(&loop.users_lock);
	if (loop.users == 0)
		ret = loop_start();
	if (ret == 0)
		loop.users++;
	else
		IPOIB_LOG(ERR, "cannot start the control thread: %s", strerror(-ret));
	pthread_mutex_unlock(&loop.users_lock);
	return ret;
}

void
ipoib_evloop_put(void)
{
	pthread_mutex_lock(&loop.users_lock);
	if (--loop.users == 0)
		loop_stop();
	pthread_mutex_unlock(&loop.users_lock);
}
