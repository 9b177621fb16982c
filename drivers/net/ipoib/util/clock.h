/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The driver's clock. Any thread; reading it is no system call. */

#ifndef IPOIB_UTIL_CLOCK_H
#define IPOIB_UTIL_CLOCK_H

#include <stdint.h>
#include <time.h>

/* Milliseconds since some time in the past. */
static inline uint64_t
ipoib_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#endif /* IPOIB_UTIL_CLOCK_H */
