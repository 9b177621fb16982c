/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Opening and closing a port's control plane. Call both without the control lock. */

#ifndef IPOIB_PORT_PORT_H
#define IPOIB_PORT_PORT_H

#include "ipoib.h"

/* priv has its device, name, shared part and arguments. A failure is logged and undone. */
int ipoib_port_open(struct ipoib_priv *priv);
/* The port must be stopped. */
void ipoib_port_close(struct ipoib_priv *priv);

#endif /* IPOIB_PORT_PORT_H */
