/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Shares the queues out among the lcores (main thread), and runs each lcore's loop. */

#ifndef L3FWD_WORKER_H
#define L3FWD_WORKER_H

#include "base/lcore.h"

/* Before the ports start: shares out their Rx queues. Returns 0, or says why not. */
int workers_create(void);
/* After they have started. */
int workers_attach(void);
void workers_free(void);
/* Runs on every lcore until stopping is set. */
int worker_main(void *unused);
/* One round of the queues and the timers. Returns the number of packets that it moved. */
unsigned int worker_poll(struct worker *w);

#endif /* L3FWD_WORKER_H */
