/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The packets of a Tx queue that wait for a path, a join, a neighbour, a connection or room in a
 * ring: one FIFO for each destination. Used inside the queue's gate.
 */

#ifndef IPOIB_RXTX_TX_HOLD_H
#define IPOIB_RXTX_TX_HOLD_H

#include <stdbool.h>
#include <sys/queue.h>

#include <rte_mbuf.h>

#define IPOIB_HOLD_MAX 1024
#define IPOIB_HOLD_PER_DEST (IPOIB_HOLD_MAX / 2)
/* How long a packet waits, and how long while the SA is still being asked about its destination. */
#define IPOIB_HOLD_MS 3000
#define IPOIB_HOLD_FOR_SA_MS 15000
/* How long one destination may hold up the queue's packets to others. */
#define IPOIB_PUSH_BACK_MS 250

#define IPOIB_HOLD_BUCKET_BITS 10

/* What has become of a packet in the cold path. */
enum ipoib_verdict {
	IPOIB_PASS, /* On to the next step. */
	IPOIB_SENT,
	IPOIB_DROPPED,
	IPOIB_WAIT,
	IPOIB_WAIT_FOR_SA,
	IPOIB_NO_ROOM, /* In its ring, or among the bounce buffers. */
};

/* What the cold path remembers of a packet. */
struct ipoib_tx_job {
	struct rte_mbuf *m;
	uint64_t key; /* Its destination. Packets with one key keep their order. */
	uint32_t held_at;
	uint32_t ticket;   /* Requests that may bear on it. */
	uint32_t progress; /* Payload bytes that have left as segments or fragments. */
	uint32_t asked_at;
	uint8_t asked; /* The type of its last request, plus one. */
	bool noted;    /* The control plane has heard what the packet reveals. */
	bool own;      /* The driver's own, in native framing and in memory from rte_malloc(). */
	bool held;
	STAILQ_ENTRY(ipoib_tx_job) link;
};

struct ipoib_fifo {
	uint64_t key;
	struct ipoib_fifo *next; /* In its bucket, or among the unused. */
	TAILQ_ENTRY(ipoib_fifo) by_age;
	STAILQ_HEAD(, ipoib_tx_job) jobs;
	uint16_t count;
	uint8_t verdict; /* On its first packet. */
	uint32_t sa_wait_ms;
};

struct ipoib_hold {
	uint32_t count;
	bool blocked; /* A packet has been left with the application, and the wait goes on. */
	uint32_t blocked_at;
	uint64_t shedding_until; /* Waiting has not helped lately, so packets are dropped. */
	TAILQ_HEAD(, ipoib_fifo) fifos;
	struct ipoib_fifo *unused_fifos;
	STAILQ_HEAD(, ipoib_tx_job) unused_jobs;
	struct ipoib_fifo *buckets[1 << IPOIB_HOLD_BUCKET_BITS];
	struct ipoib_fifo fifo_memory[IPOIB_HOLD_MAX];
	struct ipoib_tx_job job_memory[IPOIB_HOLD_MAX];
};

/* The link that leads to a key's FIFO, or to NULL. */
static inline struct ipoib_fifo **
ipoib_hold_link(struct ipoib_hold *hold, uint64_t key)
{
	struct ipoib_fifo **link =
		&hold->buckets[key * 0x9e3779b97f4a7c15 >> (64 - IPOIB_HOLD_BUCKET_BITS)];

	while (*link != NULL && (*link)->key != key)
		link = &(*link)->next;
	return link;
}

static inline struct ipoib_fifo *
ipoib_hold_find(struct ipoib_hold *hold, uint64_t key)
{
	return *ipoib_hold_link(hold, key);
}

/* The memory must be zero. */
void ipoib_hold_init(struct ipoib_hold *hold);

/* Copies a job to the end of its FIFO, which it returns. There must be room. */
struct ipoib_fifo *ipoib_hold_push(struct ipoib_hold *hold, const struct ipoib_tx_job *job,
				   enum ipoib_verdict verdict);

/* Forgets the first job of a FIFO. Returns false if it was the last, and the FIFO is gone. */
bool ipoib_hold_pop(struct ipoib_hold *hold, struct ipoib_fifo *fifo);

/* Notes a new verdict on a FIFO's first job, which stays. */
void ipoib_hold_judge(struct ipoib_hold *hold, struct ipoib_fifo *fifo, enum ipoib_verdict verdict);

/*
 * For a packet that finds no room here: whether to leave it with the application, or else to drop
 * one. A queue that is "shared" has traffic for other destinations, which must not wait long.
 */
bool ipoib_hold_push_back(struct ipoib_hold *hold, bool shared, uint64_t now);

/* Notes that a held packet has left, or was given up. */
void ipoib_hold_note_outcome(struct ipoib_hold *hold, bool sent, uint64_t now);

#endif /* IPOIB_RXTX_TX_HOLD_H */
