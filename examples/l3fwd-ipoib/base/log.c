/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Messages for the operator. Any thread. */

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"

int
complain(const char *format, ...)
{
	char line[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	fprintf(stderr, PROGRAM ": %s\n", line);
	return -EINVAL;
}
