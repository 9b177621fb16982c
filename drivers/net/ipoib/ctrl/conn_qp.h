/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Making an RC QP and bringing it through its states. Control plane. */

#ifndef IPOIB_CTRL_CONN_QP_H
#define IPOIB_CTRL_CONN_QP_H

#include "mad/cm.h"
#include "ring/rq.h"
#include "ring/sq.h"

struct ipoib_rc_conf {
	struct ipoib_rq *srq;
	struct ipoib_sq
		*sq; /* Zeroed, to be set up with its CQ; NULL for a QP that only receives. */
	unsigned int depth;
	unsigned int max_inline;
	uint16_t pkey_index;
};

/* Leaves the QP in the state INIT. On failure nothing is left, of conf->sq either. */
int ipoib_rc_create(const struct ipoib_hca *hca, const struct ipoib_rc_conf *conf,
		    struct ibv_qp **qp);
/* Makes it ready to receive and to send. */
int ipoib_rc_connect(const struct ipoib_hca *hca, struct ibv_qp *qp,
		     const struct ipoib_cm_link *link);
/* Puts it in error. IBV_EVENT_QP_LAST_WQE_REACHED follows, unless it was in error before. */
int ipoib_rc_halt(struct ibv_qp *qp);

#endif /* IPOIB_CTRL_CONN_QP_H */
