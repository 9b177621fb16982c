/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * A Tx queue. Its lcore runs it inside the gate, and so does the control plane when packets must
 * leave without a burst call.
 *
 * A packet passes through the fast loop (rxtx/tx_fast.c) if it is ordinary, and otherwise
 * through the general path, which rxtx/tx_frame.c leads. rxtx/tx.c holds what waits.
 */

#ifndef IPOIB_RXTX_TX_H
#define IPOIB_RXTX_TX_H

#include "ring/sq.h"
#include "rxtx/offload.h"
#include "table/tables.h"

#define IPOIB_TX_MAX_DESC 4096

/* Packets that wait for a path, a join, a neighbour or a connection. */
#define IPOIB_HOLD_MAX 1024
#define IPOIB_HOLD_PER_DEST 256
#define IPOIB_HOLD_MS 3000
#define IPOIB_HOLD_BUCKETS 256

/* The registered buffers into which packets are copied. */
#define IPOIB_BOUNCE_BUFFERS 127
#define IPOIB_BOUNCE_UD_SIZE 4224
#define IPOIB_BOUNCE_RC_SIZE 8192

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

/* A packet on its way through the general path. */
struct ipoib_job {
	struct rte_mbuf *m;
	uint64_t key; /* Its destination. Packets with one key keep their order. */
	uint32_t deadline;
	uint32_t ticket;   /* Requests that may bear on it. */
	uint32_t progress; /* Payload bytes that have left as segments or fragments. */
	uint32_t asked_at;
	uint8_t asked; /* The type of its last request, plus one. */
	bool noted;    /* The control plane has heard what the packet reveals. */
	bool own;      /* The driver's own, in native framing. */
};

enum ipoib_verdict {
	IPOIB_PASS,	/* On to the next step. */
	IPOIB_CONSUMED, /* Sent, or dropped and counted. */
	IPOIB_WAIT,	/* To be held; job->key is set. */
	IPOIB_NO_ROOM,	/* The ring is full. */
};

/* How many lengths of IP packet, from the shortest ordinary one up, a ring sends in each way. */
struct ipoib_tx_lengths {
	size_t brief;
	size_t inlined;
	size_t all;
};

/* What the fast loop notes of a run. It lies in the queue, since the loop is short of registers. */
struct ipoib_tx_tally {
	struct rte_mbuf **pkts;
	struct rte_mempool *pool; /* Of the first packet. */
	uint64_t bytes;
	uint32_t by_pointer;
	bool several_pools;
};

struct ipoib_txq;
struct ipoib_rxq;

/* Sends a prefix of the packets, and returns its length. */
typedef uint16_t ipoib_tx_loop(struct ipoib_txq *txq, struct rte_mbuf **pkts, uint16_t n);

/* Finishes a burst of one packet on a queue where nothing waits, and leaves the gate. */
typedef uint16_t ipoib_tx_lone(struct ipoib_txq *txq, struct rte_mbuf **pkt);

struct __rte_cache_aligned ipoib_txq {
	struct ipoib_gate gate;
	bool started;
	bool needs_service; /* The control plane should call ipoib_txq_service(). */
	bool backlogged;
	uint16_t nb_held;
	uint16_t index;
	ipoib_tx_loop *loop; /* NULL while every packet needs the general path. */
	ipoib_tx_lone *lone; /* NULL then, with connections, and on the verbs path. */
	struct ipoib_sq *sq;
	struct ipoib_tables *tables;
	uint64_t *counters;
	uint64_t offload_flags;		 /* The mbuf flags that the queue's offloads serve. */
	uint64_t unplain_flags;		 /* Those that keep an mbuf from the fast loop. */
	struct ipoib_map peers;		 /* The handle of the table that it searches. */
	struct ipoib_tx_lengths lengths; /* Of its UD ring. */
	struct ipoib_tx_tally tally;
	struct ipoib_rc_sq *dirty;	/* Have WQEs to ring. */
	TAILQ_HEAD(, ipoib_rc_sq) busy; /* Have completions to come, or have failed. */
	struct ipoib_conf conf;

	bool congested;		  /* A held packet waits only for room, so bursts take no more. */
	struct rte_ring *backlog; /* Bursts that found the control plane in the gate. */
	struct rte_mempool *bounce;
	struct ipoib_pool_regions *bounce_regions;
	struct ipoib_rxq *reply_to; /* Gets the ICMP errors; may be NULL. */
	uint32_t too_big_at;
	uint16_t nb_desc;
	int socket;
	bool deferred_start;
	uint64_t offloads;

	uint16_t held_in[IPOIB_HOLD_BUCKETS];
	struct ipoib_job held[IPOIB_HOLD_MAX];
	struct ipoib_mr_cache regions;
};

/* A frame, parsed. */
struct ipoib_frame {
	struct ipoib_job *job;
	bool native;
	bool multicast;
	rte_be16_t type;
	uint32_t l2_len;
	uint32_t len;
	uint64_t flags; /* The offloads to do. */
	uint64_t dst_mac;
	uint64_t src_mac;
	struct rte_pmd_ipoib_addr dst;
	struct ipoib_l3 l3;
	struct ipoib_neigh_msg neigh; /* Valid for IPOIB_KIND_NEIGH. */
	const uint8_t *head;	      /* For ipoib_classify(). */
	uint8_t head_copy[IPOIB_NATIVE_LEN + IPOIB_CLASSIFY_LEN];

	/* Where it goes. */
	struct ipoib_peer *peer; /* NULL for a group. */
	struct ipoib_sq *sq;
	const union ipoib_av *av; /* NULL on a connection. */
	struct ipoib_rc_sq *sender;
	uint32_t mtu;
};

static inline unsigned int
ipoib_hold_bucket(uint64_t key)
{
	return key * 0x9e3779b97f4a7c15 >> 56;
}

static inline void
ipoib_txq_mark_dirty(struct ipoib_txq *txq, struct ipoib_rc_sq *sender)
{
	IPOIB_STORE(sender->used, true);
	if (sender->dirty)
		return;
	sender->dirty = true;
	sender->next_dirty = txq->dirty;
	txq->dirty = sender;
}

static inline bool
ipoib_rc_sq_failed(const struct ipoib_rc_sq *sender)
{
	return sender->sq.failed || sender->stuck;
}

static inline struct ipoib_rc_sq *
ipoib_txq_rc_sq(const struct ipoib_txq *txq, const struct ipoib_peer *peer)
{
	struct ipoib_rc_sq **senders = IPOIB_ACQUIRE(peer->rc_sqs);

	return senders != NULL ? IPOIB_ACQUIRE(senders[txq->index]) : NULL;
}

static inline enum ipoib_verdict
ipoib_tx_drop(struct ipoib_txq *txq, struct ipoib_job *job, enum ipoib_tx_counter reason)
{
	ipoib_count(txq->counters, reason, 1);
	rte_pktmbuf_free(job->m);
	return IPOIB_CONSUMED;
}

/* Counts a frame whose last WQE is written. */
static inline enum ipoib_verdict
ipoib_tx_sent(struct ipoib_txq *txq, const struct ipoib_frame *frame)
{
	if (frame->job->own) {
		ipoib_count(txq->counters, IPOIB_TX_OWN, 1);
	} else {
		ipoib_count(txq->counters, IPOIB_TX_PACKETS, 1);
		ipoib_count(txq->counters, IPOIB_TX_BYTES, frame->len);
	}
	return IPOIB_CONSUMED;
}

/* rxtx/tx_fast.c. Sets the loops and their constants from the conf. */
void ipoib_tx_choose_loop(struct ipoib_txq *txq, const struct ipoib_hca *hca);

/* rxtx/tx_frame.c */
enum ipoib_verdict ipoib_tx_send(struct ipoib_txq *txq, struct ipoib_job *job);
uint16_t ipoib_tx_prepare(void *queue, struct rte_mbuf **pkts, uint16_t n);

/* rxtx/tx_neigh.c. The first says whether a frame may leave; the second sends ARP, ND or DHCP. */
enum ipoib_verdict ipoib_tx_inspect(struct ipoib_txq *txq, struct ipoib_frame *frame,
				    struct ipoib_piece *piece);
enum ipoib_verdict ipoib_tx_translate(struct ipoib_txq *txq, struct ipoib_frame *frame,
				      struct ipoib_piece *piece);

/* rxtx/tx_route.c */
enum ipoib_verdict ipoib_tx_route(struct ipoib_txq *txq, struct ipoib_frame *frame);

/*
 * rxtx/tx_emit.c. Writes one WQE, or returns false if the ring or the bounce buffers are short.
 * With "consume" the mbuf is the ring's afterwards; without, what it gives is copied.
 */
bool ipoib_tx_emit(struct ipoib_txq *txq, const struct ipoib_frame *frame, const uint8_t *head,
		   uint32_t head_len, uint32_t offset, uint32_t len, bool consume);

/* rxtx/tx.c */
uint16_t ipoib_tx_burst(void *queue, struct rte_mbuf **pkts, uint16_t n);
/* Whether an earlier packet with this key is held. */
bool ipoib_txq_holds(const struct ipoib_txq *txq, uint64_t key);

/* The rest needs the gate. */

/* For the packet that a lone function does not take. */
ipoib_tx_lone ipoib_tx_send_one;
/* Reads all completions. */
void ipoib_txq_reap(struct ipoib_txq *txq);
/* Whether the peer of a busy sender has stopped taking packets. Call it when room is short. */
bool ipoib_txq_stalled(struct ipoib_txq *txq, struct ipoib_rc_sq *sender);
/* Sends what can leave by now. Returns in how many ms to call again, or 0 for no need. */
unsigned int ipoib_txq_service(struct ipoib_txq *txq);
/* Sends a packet of the driver's own. One that finds no room is counted and dropped. */
void ipoib_txq_send_own(struct ipoib_txq *txq, const struct rte_pmd_ipoib_addr *to, rte_be16_t type,
			const void *packet, uint32_t len);
/* Drops all that is held. */
void ipoib_txq_discard(struct ipoib_txq *txq);
/* Notes the sends under way, and tells whether they have finished. */
void ipoib_txq_fence(struct ipoib_txq *txq);
bool ipoib_txq_past_fence(struct ipoib_txq *txq);
/* Takes a sender off the queue's lists, before its ring is freed. */
void ipoib_txq_unlist(struct ipoib_txq *txq, struct ipoib_rc_sq *sender);

#endif /* IPOIB_RXTX_TX_H */
