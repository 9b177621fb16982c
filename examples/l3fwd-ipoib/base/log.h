/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Messages for the operator. Any thread. */

#ifndef L3FWD_LOG_H
#define L3FWD_LOG_H

#include <rte_common.h>

#define PROGRAM "dpdk-l3fwd-ipoib"

/* Prints a line on standard error. Returns -EINVAL, for the callers that give up. */
int complain(const char *format, ...) __rte_format_printf(1, 2);

#endif /* L3FWD_LOG_H */
