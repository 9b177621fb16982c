/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The thread that carries frames between the lcores and the mirrors. */

#ifndef L3FWD_RELAY_H
#define L3FWD_RELAY_H

/* Returns 0, or says why not. */
int relay_start(void);

#endif /* L3FWD_RELAY_H */
