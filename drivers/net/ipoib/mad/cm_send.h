/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The messages that the CM sends. For mad/cm.c alone. Control plane. */

#ifndef IPOIB_MAD_CM_SEND_H
#define IPOIB_MAD_CM_SEND_H

#include "mad/cm_id.h"

/* A REP, an RTU or an MRA. */
void ipoib_cm_send(const struct ipoib_cm_id *id, uint16_t type);
void ipoib_cm_send_req(const struct ipoib_cm_id *id);
void ipoib_cm_send_rej(const struct ipoib_cm_id *id, enum ipoib_cm_subject subject,
		       enum ipoib_cm_reason reason);
void ipoib_cm_send_dreq(const struct ipoib_cm_id *id);
/* A REJ or a DREP for a message that may match no connection of ours. */
void ipoib_cm_send_reply(struct ipoib_cm *cm, const struct ipoib_umad_addr *to,
			 const struct ipoib_cm_msg *cause, uint16_t type,
			 enum ipoib_cm_reason reason);

#endif /* IPOIB_MAD_CM_SEND_H */
