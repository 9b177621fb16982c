/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Logging. Messages take no newline. */

#ifndef IPOIB_UTIL_LOG_H
#define IPOIB_UTIL_LOG_H

#include <stdbool.h>
#include <stdint.h>

#include <rte_log.h>

#include "util/compat.h"

extern int ipoib_logtype;
#define RTE_LOGTYPE_net_ipoib ipoib_logtype

#define IPOIB_LOG(level, ...) RTE_LOG_LINE(level, net_ipoib, __VA_ARGS__)

/* Returns true at most once in 10 s for one stamp. Any thread. */
bool ipoib_log_due(uint64_t *stamp);

/* For whatever the wire or an application can provoke at will. */
#define IPOIB_LOG_LIMITED(level, ...)                                                              \
	do {                                                                                       \
		static uint64_t stamp_;                                                            \
		if (ipoib_log_due(&stamp_))                                                        \
			IPOIB_LOG(level, __VA_ARGS__);                                             \
	} while (0)

/* For anything that has a port's name. */
#define IPOIB_PORT_LOG(port, level, format, ...)                                                   \
	IPOIB_LOG(level, "%s: " format, (port)->name, ##__VA_ARGS__)
#define IPOIB_PORT_LOG_LIMITED(port, level, format, ...)                                           \
	IPOIB_LOG_LIMITED(level, "%s: " format, (port)->name, ##__VA_ARGS__)

/* The cause of a failed verbs call that pins memory, with the cure if it is the limit. */
const char *ipoib_memlock_error(int error);

#endif /* IPOIB_UTIL_LOG_H */
