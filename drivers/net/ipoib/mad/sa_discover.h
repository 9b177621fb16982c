/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Finds the partition's multicast groups, for all-multicast mode: from the SA's table, and from
 * its reports of new groups (trap 66). It needs the umad back end. Control plane.
 */

#ifndef IPOIB_MAD_SA_DISCOVER_H
#define IPOIB_MAD_SA_DISCOVER_H

#include "mad/sa_request.h"
#include "mad/umad.h"

typedef void ipoib_sa_found_fn(void *arg, const union ibv_gid *mgids, unsigned int count);

struct ipoib_sa_discover {
	struct ipoib_sa_session *session; /* NULL while stopped. */
	ipoib_sa_found_fn *found;
	void *arg;
	struct ipoib_umad *reports; /* NULL if another program on the port takes them. */
	bool subscribed;
	uint8_t failures;	 /* Of table queries, in a row. */
	unsigned int table_size; /* At the last answer. */
	struct ipoib_sa_request subscription;
	struct ipoib_sa_request table;
	struct ipoib_timer next;
};

/* These three do nothing when there is nothing to do. */
void ipoib_sa_discover_start(struct ipoib_sa_discover *discover, struct ipoib_sa_session *session,
			     ipoib_sa_found_fn *found, void *arg);
void ipoib_sa_discover_stop(struct ipoib_sa_discover *discover);
/* The SA may have forgotten the subscription. */
void ipoib_sa_discover_restart(struct ipoib_sa_discover *discover);

#endif /* IPOIB_MAD_SA_DISCOVER_H */
