/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The router's telemetry commands. */

#ifndef L3FWD_TELEMETRY_H
#define L3FWD_TELEMETRY_H

void telemetry_start(void);
/* Returns once no request is under way. Later ones fail. */
void telemetry_stop(void);

#endif /* L3FWD_TELEMETRY_H */
