/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Marks by which all ports of net_ipoib on one InfiniBand port, in any process, tell each other
 * which groups they use. The SA keeps no reference count: one leave ends a membership for
 * everybody.
 *
 * Whoever joins sets its member mark, and then waits until it sees no leaving mark. Whoever leaves
 * clears its member mark, sets its leaving mark, and then sends the leave only if it sees no member
 * mark. So no leave overtakes a join. Marks vanish with their process. Control plane.
 */

#ifndef IPOIB_MAD_SA_SHARE_H
#define IPOIB_MAD_SA_SHARE_H

#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

enum ipoib_share_mark {
	IPOIB_SHARE_MEMBER,
	IPOIB_SHARE_LEAVING,
};

struct ipoib_shares {
	int holder;
	int observer;
};

int ipoib_shares_open(struct ipoib_shares *shares, const char *ibdev, uint8_t port);
/* Clears all our marks. */
void ipoib_shares_close(struct ipoib_shares *shares);

/* state is one enum ipoib_join. Our own marks are not counted: one clear undoes any sets. */
int ipoib_share_set(const struct ipoib_shares *shares, const union ibv_gid *mgid,
		    unsigned int state, enum ipoib_share_mark mark);
void ipoib_share_clear(const struct ipoib_shares *shares, const union ibv_gid *mgid,
		       unsigned int state, enum ipoib_share_mark mark);
/* Whether anybody has set a mark, ourselves included. */
bool ipoib_share_seen(const struct ipoib_shares *shares, const union ibv_gid *mgid,
		      unsigned int state, enum ipoib_share_mark mark);

#endif /* IPOIB_MAD_SA_SHARE_H */
