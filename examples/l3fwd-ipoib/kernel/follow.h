/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The thread that keeps the router's tables like those of its network namespace. */

#ifndef L3FWD_FOLLOW_H
#define L3FWD_FOLLOW_H

/* Fills the tables, then starts the thread. Returns 0, or says why not. */
int follow_start(void);
/* Once the thread has ended. */
void follow_free(void);

#endif /* L3FWD_FOLLOW_H */
