/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Finds the partition's multicast groups: from the SA's table, and from its reports of groups that
 * are created and deleted (traps 66 and 67). It needs the umad back end. Control plane.
 */

#ifndef IPOIB_MAD_SA_DISCOVER_H
#define IPOIB_MAD_SA_DISCOVER_H

#include "mad/sa_request.h"
#include "mad/umad.h"

typedef void ipoib_sa_found_fn(void *arg, enum ipoib_sa_news news, const union ibv_gid *mgids,
			       unsigned int count);

struct ipoib_sa_discover {
	struct ipoib_sa_session *session; /* NULL while stopped. */
	ipoib_sa_found_fn *found;
	void *arg;
	struct ipoib_umad *reports; /* NULL if another program on the port takes them. */
	bool subscribed;
	bool again;		 /* The table has been asked for since its query was sent. */
	uint8_t failures;	 /* Of table queries, in a row. */
	unsigned int table_size; /* At the last answer. */
	struct ipoib_sa_request subscriptions[2];
	struct ipoib_sa_request table;
	struct ipoib_timer next;
};

/* If it has started already, the table is read again soon. */
void ipoib_sa_discover_start(struct ipoib_sa_discover *discover, struct ipoib_sa_session *session,
			     ipoib_sa_found_fn *found, void *arg);
/* These two do nothing while it is stopped. */
void ipoib_sa_discover_stop(struct ipoib_sa_discover *discover);
/* The SA may have forgotten the subscription. */
void ipoib_sa_discover_restart(struct ipoib_sa_discover *discover);

#endif /* IPOIB_MAD_SA_DISCOVER_H */
