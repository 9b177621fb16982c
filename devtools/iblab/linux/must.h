/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Ends the program if a system call has failed. Any thread. */

#ifndef IBLAB_MUST_H
#define IBLAB_MUST_H

#include <errno.h>
#include <error.h>
#include <stdlib.h>

static inline int
must(long result, const char *what)
{
	if (result < 0)
		error(EXIT_FAILURE, errno, "%s", what);
	return (int)result;
}

#endif /* IBLAB_MUST_H */
