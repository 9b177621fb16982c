/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The thread that watches the ports and the other threads, and the one that takes signals. */

#ifndef L3FWD_CONTROL_H
#define L3FWD_CONTROL_H

#include <stdbool.h>

/* Before any other thread exists. These two return 0, or say why not. */
int signals_start(void);
int control_start(void);
/* Whether the router has stopped for a fault. */
bool control_failed(void);

#endif /* L3FWD_CONTROL_H */
