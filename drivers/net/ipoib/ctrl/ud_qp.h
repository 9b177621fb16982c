/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The port's UD QPs, each with its two rings. Tx queue n sends on QP n, and under rx_spread=peer
 * Rx queue n has its QPN advertised. Peers remember QPNs and answer to the one they see, so a QP
 * lasts until the port closes, and always receives. Control plane.
 */

#ifndef IPOIB_CTRL_UD_QP_H
#define IPOIB_CTRL_UD_QP_H

#include "ctrl/queues.h"

/* What a QP is made for. It cannot grow later. */
struct ipoib_ud_size {
	unsigned int tx_depth;
	unsigned int rx_depth;
	unsigned int rx_sges;
};

struct ipoib_ud_qp {
	struct ipoib_rq rq;
	struct ipoib_sq sq;
	struct ibv_qp *qp;
	struct ibv_comp_channel *events;
	struct ipoib_ud_size size;
	bool in_error; /* The adapter has said so. */
	bool needs_restart;
	/* While the port runs; either may be NULL. */
	struct ipoib_receiver *rx;
	struct ipoib_txq *txq;
};

struct ipoib_ud_qps {
	struct ipoib_link *link;
	unsigned int max_inline;
	unsigned int count;
	struct ipoib_ud_qp *all[IPOIB_MAX_QUEUES];
	struct ibv_mr *spill; /* Shared by all receive rings, and never read. */
	/* What the QPs were last set up with. */
	uint16_t pkey_index;
	uint32_t qkey;
	struct ipoib_timer repair;
	unsigned int failed_repairs; /* In a row. */
};

void ipoib_ud_qps_init(struct ipoib_ud_qps *qps, struct ipoib_link *link, unsigned int max_inline);
/* Adds a QP, in the state RESET. A failure is logged. */
int ipoib_ud_qp_add(struct ipoib_ud_qps *qps, struct ipoib_ud_size size, int socket);
void ipoib_ud_qps_destroy(struct ipoib_ud_qps *qps);

/* Gives the QP the port's P_Key and Q_Key, and makes it ready unless the link is set down. */
int ipoib_ud_qp_activate(struct ipoib_ud_qps *qps, struct ipoib_ud_qp *ud);
/* Puts the QP in error, so that the adapter touches none of its buffers. */
void ipoib_ud_qp_halt(struct ipoib_ud_qp *ud);
/* Resets the QP, and frees the mbufs of both rings. */
void ipoib_ud_qp_deactivate(struct ipoib_ud_qp *ud);

/* Resets and activates the running QPs, now or as soon as it can. QPNs and groups stay. */
void ipoib_ud_qps_restart(struct ipoib_ud_qps *qps);
bool ipoib_ud_qps_restarting(const struct ipoib_ud_qps *qps);
/* Follows a change of the port's P_Key index or Q_Key. */
void ipoib_ud_qps_update(struct ipoib_ud_qps *qps);
/* A ring may have failed. */
void ipoib_ud_qps_repair(struct ipoib_ud_qps *qps);
/* Takes an asynchronous event, and returns whether it is of one of these QPs or their CQs. */
bool ipoib_ud_qps_event(struct ipoib_ud_qps *qps, enum ibv_event_type type, const void *object);

#endif /* IPOIB_CTRL_UD_QP_H */
