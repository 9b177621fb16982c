/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * A Tx queue. Its lcore runs it inside the gate, and so does the control thread when packets must
 * leave without a burst call. The queue and all that it points to lie in EAL's memory.
 *
 * The control thread never frees one of the application's mbufs, since their pool may be made for
 * one thread. Whichever thread is done with an mbuf puts it among the "spent", and the next call
 * from the application frees those.
 */

#ifndef IPOIB_RXTX_TXQ_H
#define IPOIB_RXTX_TXQ_H

#include "ring/sq.h"
#include "rxtx/tx_hold.h"
#include "table/tables.h"
#include "util/mbuf.h"

#define IPOIB_TX_MAX_DESC 4096
/* The most packets that one burst takes. */
#define IPOIB_TX_MAX_BURST 1024

/* The registered buffers for what the adapter cannot read where it lies. */
#define IPOIB_BOUNCE_BUFFERS 127
#define IPOIB_BOUNCE_UD_SIZE 4096
#define IPOIB_BOUNCE_RC_SIZE 8192

static_assert(IPOIB_RC_MIN_POINTERS * IPOIB_BOUNCE_RC_SIZE >= IPOIB_RC_MAX_MTU, "any packet fits");

#define IPOIB_STALL_MEMO 13

enum ipoib_rc_sq_state {
	IPOIB_RC_SQ_CONNECTING, /* Packets wait. */
	IPOIB_RC_SQ_READY,
	IPOIB_RC_SQ_REFUSED, /* Packets go by UD. */
};

/* The sending end of a connection from one Tx queue to one peer. Used inside the queue's gate. */
struct ipoib_rc_sq {
	uint8_t state;
	bool used; /* Set by each send. */
	bool dirty;
	bool listed;
	bool stuck;	  /* Its peer has taken nothing for too long. */
	uint32_t mtu;	  /* The longest IP packet that the peer takes. */
	uint32_t watched; /* sq.done + 1, as it has been since watched_at. */
	uint32_t watched_at;
	struct ipoib_rc_sq *next_dirty;
	TAILQ_ENTRY(ipoib_rc_sq) busy_link;
	struct ipoib_sq sq; /* Set up while READY. */
};

struct __rte_cache_aligned ipoib_txq {
	struct ipoib_gate gate;
	bool started;
	bool needs_service; /* The control plane should call ipoib_txq_service(). */
	bool backlogged;
	bool congested; /* A held packet waits only for room. */
	bool checks;	/* The port has connections, or packets are held. */
	uint16_t index;
	struct ipoib_sq *sq;
	struct ipoib_tables *tables;
	uint64_t *counters;
	uint64_t offload_flags; /* The mbuf flags that the queue's offloads serve. */
	struct ipoib_map peers; /* The handle of the table that its framing searches. */
	struct rte_mbuf **spent;
	struct rte_mbuf **spent_end;
	size_t max_spent;
	struct ipoib_rc_sq *dirty;	/* May have WQEs to ring. */
	TAILQ_HEAD(, ipoib_rc_sq) busy; /* Have completions to come, or have failed. */
	struct ipoib_conf conf;

	struct rte_ring *backlog; /* Bursts that found the control thread in the gate. */
	struct rte_mempool *bounce;
	struct ipoib_pool_regions *bounce_regions;
	struct rte_mbuf *own_spent; /* The driver's own packets, for the control plane to free. */
	struct ipoib_icmp_error too_big;
	uint32_t too_big_at;
	uint64_t sent_before_hold; /* IPOIB_TX_PACKETS, less those held since the hold was empty. */
	/* Peers whose connections were lately closed for taking nothing. */
	struct {
		uint64_t key;
		uint32_t at;
	} stalled[IPOIB_STALL_MEMO];
	uint16_t nb_desc;
	int socket;
	bool deferred_start;
	uint64_t offloads;

	struct ipoib_mr_cache regions;
	struct ipoib_hold hold;
};

static inline bool
ipoib_rc_sq_failed(const struct ipoib_rc_sq *rc)
{
	return rc->sq.failed || rc->stuck;
}

static inline struct ipoib_rc_sq *
ipoib_txq_rc_sq(const struct ipoib_txq *txq, const struct ipoib_peer *peer)
{
	struct ipoib_rc_sq **rc_sqs = IPOIB_ACQUIRE(peer->rc_sqs);

	return rc_sqs != NULL ? IPOIB_ACQUIRE(rc_sqs[txq->index]) : NULL;
}

/* Notes that a WQE is about to be written to a connection. */
static inline void
ipoib_txq_mark_dirty(struct ipoib_txq *txq, struct ipoib_rc_sq *rc)
{
	if (rc->dirty)
		return;
	IPOIB_STORE(rc->used, true);
	rc->dirty = true;
	rc->next_dirty = txq->dirty;
	txq->dirty = rc;
}

static __rte_always_inline void
ipoib_txq_spend(struct ipoib_txq *txq, struct rte_mbuf *m)
{
	RTE_ASSERT(txq->spent_end < txq->spent + txq->max_spent);
	*txq->spent_end++ = m;
}

/* Returns how many. Only on the application's threads. */
static __rte_always_inline size_t
ipoib_txq_free_spent(struct ipoib_txq *txq)
{
	size_t n = txq->spent_end - txq->spent;

	txq->spent_end = txq->spent;
	if (n > 0)
		ipoib_mbuf_free_bulk(txq->spent, n);
	return n;
}

static inline void
ipoib_txq_update_checks(struct ipoib_txq *txq)
{
	txq->checks = txq->conf.connected || txq->hold.count > 0;
}

/* Makes what a queue needs beyond its ring, in zeroed memory with nb_desc and socket set. */
int ipoib_txq_init(struct ipoib_txq *txq, const char *name, bool connected);
void ipoib_txq_fini(struct ipoib_txq *txq);

/* Frees "own_spent". Control plane, inside the gate. */
void ipoib_txq_free_own(struct ipoib_txq *txq);

/* Has the control thread call ipoib_txq_service(). Needs no gate. */
void ipoib_txq_ask_service(struct ipoib_txq *txq);

/* The rest needs the gate. */

/* Gives the queue the port's settings. */
void ipoib_txq_configure(struct ipoib_txq *txq, const struct ipoib_conf *conf);

/*
 * Makes sure that n more mbufs can be spent, besides one burst and all that waits. A secondary
 * process leaves growing to the control thread, since it may die with the heap's lock.
 */
bool ipoib_txq_reserve(struct ipoib_txq *txq, size_t n);

/* Reads the completions of one ring, of the next connection in turn, or of all rings. */
void ipoib_txq_reap_ring(struct ipoib_txq *txq, struct ipoib_sq *sq);
void ipoib_txq_reap_next(struct ipoib_txq *txq);
void ipoib_txq_reap(struct ipoib_txq *txq);

/* Rings the doorbells of the dirty connections. */
void ipoib_txq_ring_connections(struct ipoib_txq *txq);

/*
 * For a packet that found no room: reads completions, and returns whether its connection's peer
 * has stopped taking packets. rc is NULL on UD.
 */
bool ipoib_txq_stalled(struct ipoib_txq *txq, struct ipoib_rc_sq *rc, uint64_t key);

/* ipoib_sq_halt() and ipoib_sq_recover() for a ring of the queue. They count what was lost. */
void ipoib_txq_halt(struct ipoib_txq *txq, struct ipoib_sq *sq);
int ipoib_txq_recover(struct ipoib_txq *txq);

/* Notes the sends under way, and tells whether they have finished. */
void ipoib_txq_fence(struct ipoib_txq *txq);
bool ipoib_txq_past_fence(struct ipoib_txq *txq);

/* Takes a connection off the queue's list, before its ring is freed. */
void ipoib_txq_unlist(struct ipoib_txq *txq, struct ipoib_rc_sq *rc);

#endif /* IPOIB_RXTX_TXQ_H */
