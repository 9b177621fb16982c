/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The control thread, one for the process, and the control lock.
 *
 * The thread sleeps in epoll and runs watches and timers with the lock held. Application threads
 * take the same lock to enter the control plane, so control-plane code is single-threaded
 * wherever it runs. Everything here needs the lock, except where stated.
 */

#ifndef IPOIB_UTIL_EVLOOP_H
#define IPOIB_UTIL_EVLOOP_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "util/timer.h"

typedef void ipoib_evloop_fn(void *arg);

/* Calls fn while fd is readable or hung up. */
struct ipoib_watch {
	LIST_ENTRY(ipoib_watch) link;
	int fd;
	ipoib_evloop_fn *fn; /* NULL while not watching. */
	void *arg;
};

/* The thread runs from the first get to the last put. Call both without the lock. */
int ipoib_evloop_get(void);
void ipoib_evloop_put(void);

/* Signals wait while a thread holds the lock, since a handler may call the driver. */
void ipoib_lock(void);
void ipoib_unlock(void);

/*
 * Lets the control thread work until done(arg) holds; returns false after ms. The lock is
 * released meanwhile. Not for the control thread itself.
 */
bool ipoib_evloop_wait(bool (*done)(void *arg), void *arg, unsigned int ms);

/* The descriptor is made non-blocking. Stopping is harmless if the watch is not running. */
int ipoib_watch_start(struct ipoib_watch *watch, int fd, ipoib_evloop_fn *fn, void *arg);
void ipoib_watch_stop(struct ipoib_watch *watch);

#endif /* IPOIB_UTIL_EVLOOP_H */
