/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* What the router prints of itself. */

#ifndef L3FWD_REPORT_H
#define L3FWD_REPORT_H

#include "base/counters.h"

extern const char *const counter_names[NB_COUNTERS];

/* Prints the ports' traffic and the counters that are not zero. */
void report_statistics(void);
/* For the control thread: does that as the options say, and warns of what needs the operator. */
void report_periodically(void);

#endif /* L3FWD_REPORT_H */
