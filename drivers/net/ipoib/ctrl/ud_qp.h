/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * A channel is a UD QP with its two rings. Tx queue n sends on channel n, and under
 * rx_spread=peer Rx queue n has its QPN advertised. Peers remember QPNs and answer to the one
 * they see, so a channel lasts until the port closes, and always receives. Control plane.
 */

#ifndef IPOIB_CTRL_UD_QP_H
#define IPOIB_CTRL_UD_QP_H

#include "ring/rq.h"
#include "ring/sq.h"
#include "util/counters.h"

struct ipoib_priv;

struct ipoib_ud_qp {
	struct ipoib_rq rq;
	struct ipoib_sq sq;
	struct ibv_qp *qp;
	struct ibv_comp_channel *events;
	unsigned int max_depth; /* Of the send ring. */
	bool in_error;		/* The adapter has said so. */
	/* While the port runs; either may be NULL. */
	struct ipoib_receiver *rx;
	struct ipoib_txq *txq;
};

struct ipoib_ud_qps {
	unsigned int count;
	struct ipoib_ud_qp *all[IPOIB_MAX_QUEUES];
	struct ibv_mr *spill; /* Shared by all receive rings, and never read. */
	/* What the QPs were last set up with. */
	uint16_t pkey_index;
	uint32_t qkey;
};

/* Adds a channel, whose QP is in reset. A failure is logged. */
int ipoib_ud_qp_add(struct ipoib_priv *priv, unsigned int tx_depth, unsigned int rx_sges,
		    int socket);
void ipoib_ud_qps_destroy(struct ipoib_priv *priv);

/* Gives the QP the port's P_Key and Q_Key, and makes it ready unless the link is set down. */
int ipoib_ud_qp_activate(struct ipoib_priv *priv, struct ipoib_ud_qp *channel);
/* Resets the QP, and frees the mbufs of both rings. */
void ipoib_ud_qp_deactivate(struct ipoib_ud_qp *channel);
/* Resets and activates a running channel. Its QPN and its groups stay. Enters its gates. */
int ipoib_ud_qp_restart(struct ipoib_priv *priv, struct ipoib_ud_qp *channel);
/* Follows a change of the port's P_Key index or Q_Key. */
int ipoib_ud_qps_update(struct ipoib_priv *priv);

/* Runs fn with the calling thread's new pages taken from a NUMA node. */
int ipoib_on_socket(int socket, int (*fn)(void *arg), void *arg);

#endif /* IPOIB_CTRL_UD_QP_H */
