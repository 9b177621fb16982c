/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Owns the two back ends, chooses one for each attempt of a request, and keeps the table of groups
 * in step with joins and leaves. Control plane.
 */

#ifndef IPOIB_MAD_SA_TRANSPORT_H
#define IPOIB_MAD_SA_TRANSPORT_H

#include "mad/sa_rdmacm.h"
#include "mad/sa_umad.h"

struct ipoib_sa_transport {
	struct ipoib_sa_session session; /* Requests are started on this. */
	enum ipoib_control first;	 /* The back end that was chosen at the start. */
	bool automatic;			 /* The other one may be opened when it is needed. */
	bool umad_failed;		 /* It could not be opened, and is not tried again. */
	bool rdmacm_failed;
	struct ipoib_sa_umad umad;
	struct ipoib_sa_rdmacm rdmacm;
};

/* The session's port, pkey and reset must be set. A failure is logged with its cause and cure. */
int ipoib_sa_transport_open(struct ipoib_sa_transport *transport, enum ipoib_control control,
			    bool connected);
/* Leaves all groups that may be left. No request must be open. */
void ipoib_sa_transport_close(struct ipoib_sa_transport *transport);
/* Opens that back end if it may and can. */
bool ipoib_sa_transport_has_umad(struct ipoib_sa_transport *transport);
/* Sends every open request anew, and ignores the answers to what was sent before. */
void ipoib_sa_transport_restart(struct ipoib_sa_transport *transport);

#endif /* IPOIB_MAD_SA_TRANSPORT_H */
