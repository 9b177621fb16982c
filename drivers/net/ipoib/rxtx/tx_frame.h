/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The steps of the cold Tx path, which takes any packet that the loop does not: rxtx/tx_frame.c
 * leads it through rxtx/tx_neigh.c and rxtx/tx_route.c. Runs inside a Tx queue's gate.
 */

#ifndef IPOIB_RXTX_TX_FRAME_H
#define IPOIB_RXTX_TX_FRAME_H

#include "rxtx/tx_write.h"

struct ipoib_frame {
	struct ipoib_tx_job *job;
	struct ipoib_tx_pkt pkt;
	bool native;
	bool multicast;
	uint64_t flags; /* The offloads to do. */
	struct ipoib_offload offload;
	uint64_t dst_mac;
	uint64_t src_mac;
	struct rte_pmd_ipoib_addr dst;
	struct ipoib_l3 l3;
	struct ipoib_neigh_msg neigh; /* Valid for IPOIB_KIND_NEIGH. */
	struct ipoib_peer *peer;      /* NULL for a group. */
	struct ipoib_rc_sq *rc;	      /* NULL on UD. */
	/* The link header and the IP headers; all of a packet that is not plain data. */
	uint8_t copy[IPOIB_NATIVE_LEN + IPOIB_UD_MAX_MTU];
};

/* Lets go of a packet that no ring has. */
static inline void
ipoib_tx_job_end(struct ipoib_txq *txq, const struct ipoib_tx_job *job)
{
	if (job->own) {
		job->m->next = txq->own_spent;
		IPOIB_RELEASE(txq->own_spent, job->m);
	} else {
		ipoib_txq_spend(txq, job->m);
	}
}

static inline enum ipoib_verdict
ipoib_tx_drop(struct ipoib_txq *txq, const struct ipoib_tx_job *job, enum ipoib_tx_counter reason)
{
	ipoib_count(txq->counters, job->own ? IPOIB_TX_DROP_OWN : reason, 1);
	ipoib_tx_job_end(txq, job);
	return IPOIB_DROPPED;
}

/* False for a MAC that is surely not a peer's. */
static inline bool
ipoib_tx_may_be_peer(const struct ipoib_txq *txq, uint64_t mac)
{
	return ipoib_word_mac(mac).addr_bytes[0] == IPOIB_PEER_MAC_PREFIX ||
	       ipoib_static_mac_by_mac(&txq->tables->local_ips, mac) != NULL;
}

/* Whether a frame with this destination MAC goes to its IP destination, as under ip= it may. */
static inline bool
ipoib_tx_routes_by_ip(const struct ipoib_txq *txq, uint64_t mac)
{
	return txq->conf.resolving && !ipoib_tx_may_be_peer(txq, mac);
}

/* rxtx/tx_frame.c. Sets job->key before it returns a verdict other than sent or dropped. */
enum ipoib_verdict ipoib_tx_send(struct ipoib_txq *txq, struct ipoib_tx_job *job);

/* rxtx/tx_neigh.c. Tells the control plane what a frame reveals, and says whether it may leave. */
enum ipoib_verdict ipoib_tx_inspect(struct ipoib_txq *txq, struct ipoib_frame *frame);
/* Gives ARP, ND or DHCP its IPoIB form. Returns the length, 0 for no change, or a negative errno.
 */
int ipoib_tx_translate(struct ipoib_txq *txq, struct ipoib_frame *frame, uint8_t *out,
		       uint32_t room);

/* rxtx/tx_route.c. Sets pkt.to, or asks the control plane for what is missing. */
enum ipoib_verdict ipoib_tx_route(struct ipoib_txq *txq, struct ipoib_frame *frame);

#endif /* IPOIB_RXTX_TX_FRAME_H */
