/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Decides when to repeat the joins that were made through umad. The kernel does not know of them,
 * so when its own interface leaves a group it takes us out too, without notice. Control plane.
 */

#ifndef IPOIB_MAD_SA_REFRESH_H
#define IPOIB_MAD_SA_REFRESH_H

#include "mad/sa_netif.h"
#include "mad/sa_request.h"

struct ipoib_sa_refresh {
	struct ipoib_sa_session *session;
	void (*rejoin)(void *arg);
	void *arg;
	enum ipoib_netif_state state; /* At the last look. */
	bool link_changed;	      /* Since then. */
	struct ipoib_watch events;
	struct ipoib_timer look;
	struct ipoib_timer repeat;
};

/* A failure is logged. */
int ipoib_sa_refresh_open(struct ipoib_sa_refresh *refresh, struct ipoib_sa_session *session,
			  void (*rejoin)(void *arg), void *arg);
void ipoib_sa_refresh_close(struct ipoib_sa_refresh *refresh);
/* Call it after each join. */
void ipoib_sa_refresh_schedule(struct ipoib_sa_refresh *refresh);

#endif /* IPOIB_MAD_SA_REFRESH_H */
