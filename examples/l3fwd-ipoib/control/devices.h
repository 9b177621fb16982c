/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Starts the ports, and brings back a device that was reset or lost. */

#ifndef L3FWD_DEVICES_H
#define L3FWD_DEVICES_H

/* The main thread's. Returns 0, or says why not. */
int devices_start(void);
/* The control thread's. Fails if a port has been lost for longer than the options allow. */
int devices_recover(void);
/* For other threads: while they hold it, a port that is running stays so. */
void devices_lock(void);
void devices_unlock(void);

#endif /* L3FWD_DEVICES_H */
