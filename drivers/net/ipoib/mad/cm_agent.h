/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The CM of a physical port, on umad. The kernel gives the CM class to one agent,
 * so the ports of a process share it. Control plane.
 */

#ifndef IPOIB_MAD_CM_AGENT_H
#define IPOIB_MAD_CM_AGENT_H

#include "mad/cm.h"

struct ipoib_cm_agent;

/* Claims the class, or shares the claim. A failure is logged with its cause and cure. */
int ipoib_cm_agent_get(const char *ibdev, uint8_t port, struct ipoib_cm_agent **agent);
void ipoib_cm_agent_put(struct ipoib_cm_agent *agent);
struct ipoib_cm *ipoib_cm_agent_cm(const struct ipoib_cm_agent *agent);

#endif /* IPOIB_MAD_CM_AGENT_H */
