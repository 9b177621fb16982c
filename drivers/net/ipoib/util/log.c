/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The log type, and helpers for messages. Any thread. */

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include <rte_common.h>

#include "util/clock.h"
#include "util/log.h"

#define LOG_INTERVAL_MS 10000

RTE_LOG_REGISTER_DEFAULT(ipoib_logtype, NOTICE);

bool
ipoib_log_due(uint64_t *stamp)
{
	uint64_t due = rte_atomic_load_explicit(stamp, rte_memory_order_relaxed);
	uint64_t now = ipoib_now();

	return now >= due && rte_atomic_compare_exchange_strong_explicit(
				     stamp, &due, now + LOG_INTERVAL_MS, rte_memory_order_relaxed,
				     rte_memory_order_relaxed);
}

const char *
ipoib_memlock_error(int error)
{
	static __thread char text[160];
	struct rlimit limit;

	if (error != ENOMEM || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 ||
	    limit.rlim_cur == RLIM_INFINITY)
		return strerror(error);
	snprintf(text, sizeof(text),
		 "%s; the locked-memory limit is %" PRIu64
		 " KiB: raise it with 'ulimit -l unlimited'",
		 strerror(error), (uint64_t)limit.rlim_cur / 1024);
	return text;
}
