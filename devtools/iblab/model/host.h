/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The lab and the host that a front of the model runs on. */

#ifndef IBLAB_HOST_H
#define IBLAB_HOST_H

#include "shared.h"

/* The host's folder, or NULL outside a lab. */
const char *host_root(void);
struct iblab_adapter *host_adapter(unsigned int index);
/* Opens something of ADAPTER in the daemon. Returns the socket for further calls. */
int host_open(const struct iblab_adapter *adapter, enum iblab_op op, int *fd);
/* Reports a mistake that hardware would punish, perhaps silently. */
__attribute__((format(printf, 2, 3))) void diagnose(struct iblab_adapter *adapter,
						    const char *format, ...);

#endif /* IBLAB_HOST_H */
