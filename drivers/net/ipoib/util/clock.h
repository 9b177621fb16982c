/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The driver's clock. Any thread; reading it is no system call. */

#ifndef IPOIB_UTIL_CLOCK_H
#define IPOIB_UTIL_CLOCK_H

#include <stdint.h>

/* Milliseconds since some time in the past. */
uint64_t ipoib_now(void);

#endif /* IPOIB_UTIL_CLOCK_H */
