/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The thread that serves the counters to Prometheus. */

#ifndef L3FWD_METRICS_H
#define L3FWD_METRICS_H

/* Before the devices start, so that an address that is taken disturbs nothing. */
int metrics_listen(void);
int metrics_start(void);

#endif /* L3FWD_METRICS_H */
