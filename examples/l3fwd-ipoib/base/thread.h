/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The threads that are no lcores. The main thread starts and joins them. */

#ifndef L3FWD_THREAD_H
#define L3FWD_THREAD_H

#include <stdbool.h>

#define THREAD_TICK_MS 100 /* the longest that one may sleep */

/* Calls ROUND over and over until the router stops. Returns 0, or says why not. */
int thread_start(const char *name, void (*round)(void), bool watched);
/* For a round that takes long, and is getting on. */
void thread_beat(void);
/* Whether each watched thread has got on since this last returned true. */
bool threads_are_alive(void);
void threads_join(void);

#endif /* L3FWD_THREAD_H */
