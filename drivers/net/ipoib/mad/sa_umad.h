/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The back end that sends its own MADs to the SA. Control plane. */

#ifndef IPOIB_MAD_SA_UMAD_H
#define IPOIB_MAD_SA_UMAD_H

#include "mad/sa_request.h"
#include "mad/umad.h"

struct ipoib_sa_umad {
	struct ipoib_sa_session *session;
	struct ipoib_umad *agent; /* NULL while closed. */
	uint32_t serial;
};

/* Fails as ipoib_umad_open() does. */
int ipoib_sa_umad_open(struct ipoib_sa_umad *umad, struct ipoib_sa_session *session);
/* Leaves the groups that it may leave, without waiting for answers, and empties the table. */
void ipoib_sa_umad_close(struct ipoib_sa_umad *umad);

/* The group of a join must be in use already, and that of a leave no longer. */
void ipoib_sa_umad_attempt(struct ipoib_sa_umad *umad, struct ipoib_sa_request *request);
/* Answers to the attempts so far will be ignored. */
void ipoib_sa_umad_cancel(struct ipoib_sa_request *request);

#endif /* IPOIB_MAD_SA_UMAD_H */
