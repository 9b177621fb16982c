/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The address vectors of peers and groups, and the address handles behind them. Control plane. */

#ifndef IPOIB_CTRL_AV_H
#define IPOIB_CTRL_AV_H

#include "ctrl/queues.h"

struct ipoib_old_ah;

struct ipoib_avs {
	struct ipoib_link *link;
	struct ipoib_queues *queues;
	STAILQ_HEAD(, ipoib_old_ah) old_ahs; /* A posted request may still name them. */
};

void ipoib_avs_init(struct ipoib_avs *avs, struct ipoib_queues *queues);
/* Destroys the address handles that fell out of use by that time. */
void ipoib_avs_destroy_old(struct ipoib_avs *avs, uint64_t until);

/* Gives a destination an address vector, in place of any it had. dgid is NULL for no GRH. */
int ipoib_dest_set(struct ipoib_avs *avs, struct ipoib_dest *dest, const struct ipoib_path *path,
		   const void *dgid, uint32_t qpn, uint32_t qkey);
/* Makes it unusable. Pass through the gates before it is set again. */
void ipoib_dest_clear(struct ipoib_avs *avs, struct ipoib_dest *dest);
/* Notes a failure, and returns the time until the next try. Without a vector, packets drop. */
unsigned int ipoib_dest_fail(struct ipoib_avs *avs, struct ipoib_dest *dest);
/* What is left of that time. */
unsigned int ipoib_dest_backoff_left(const struct ipoib_dest *dest);
/* Ends the back-off, so that the next packet asks again. */
void ipoib_dest_forget_failures(struct ipoib_dest *dest);

#endif /* IPOIB_CTRL_AV_H */
