/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * What the primary process and one secondary share about a port, beside EAL's memory.
 *
 * The secondary reaches each queue through a board, which lies in a memory file and so outlives
 * the port. It marks the queue's entry before it reads it. The primary empties the entries before
 * it stops the port, and then waits for the marks to go.
 */

#ifndef IPOIB_PORT_BOARD_H
#define IPOIB_PORT_BOARD_H

#include <rte_eal.h>

#include "ipoib.h"

#define IPOIB_MP_NAME "net_ipoib"

struct ipoib_board {
	struct __rte_cache_aligned ipoib_board_entry {
		uint32_t in_burst;
		uint32_t asking; /* Other calls under way, which any thread may make. */
		void *queue;	 /* NULL while the port does not run. */
	} rx[IPOIB_MAX_QUEUES], tx[IPOIB_MAX_QUEUES];
};

enum ipoib_mp_type {
	/*
	 * Has the board, and the reading end of a pipe that stays open while the secondary lives.
	 * The reply for a direct port has the verbs context, and the control thread's eventfd.
	 */
	IPOIB_MP_ATTACH,
	IPOIB_MP_RX_QUEUE_START,
	IPOIB_MP_RX_QUEUE_STOP,
	IPOIB_MP_TX_QUEUE_START,
	IPOIB_MP_TX_QUEUE_STOP,
	IPOIB_MP_CLOSING, /* The only one that the primary sends. */
};

/* Differs between most builds whose queues differ. */
#define IPOIB_LAYOUT                                                                               \
	(sizeof(struct ipoib_priv) + (sizeof(struct ipoib_rxq) << 20) +                            \
	 ((uint64_t)sizeof(struct ipoib_txq) << 40))

struct ipoib_mp_param {
	enum ipoib_mp_type type;
	uint16_t port_id;
	uint16_t queue;
	uint64_t layout;
	/* A secondary gives the number that it has, if any. The reply has one that is new. */
	uint32_t process;
	int result;
	struct ipoib_priv *priv;
};

static inline struct rte_mp_msg
ipoib_mp_message(struct ipoib_mp_param param)
{
	struct rte_mp_msg msg = {.name = IPOIB_MP_NAME, .len_param = sizeof(param)};

	memcpy(msg.param, &param, sizeof(param));
	return msg;
}

static inline struct ipoib_mp_param
ipoib_mp_param(const struct rte_mp_msg *msg)
{
	struct ipoib_mp_param param;

	memcpy(&param, msg->param, sizeof(param));
	return param;
}

/* Enters the port's queues or, with NULL, none. */
static inline void
ipoib_board_fill(struct ipoib_board *board, const struct ipoib_priv *priv)
{
	for (unsigned int i = 0; i < IPOIB_MAX_QUEUES; i++) {
		IPOIB_RELEASE(board->rx[i].queue, priv && i < priv->nb_rxqs ? priv->rxqs[i] : NULL);
		IPOIB_RELEASE(board->tx[i].queue, priv && i < priv->nb_txqs ? priv->txqs[i] : NULL);
	}
	rte_atomic_thread_fence(rte_memory_order_seq_cst);
}

static inline bool
ipoib_board_entry_in_use(const struct ipoib_board_entry *entry)
{
	return IPOIB_ACQUIRE(entry->in_burst) || IPOIB_ACQUIRE(entry->asking);
}

static inline bool
ipoib_board_in_use(const struct ipoib_board *board)
{
	for (unsigned int i = 0; i < IPOIB_MAX_QUEUES; i++) {
		if (ipoib_board_entry_in_use(&board->rx[i]) ||
		    ipoib_board_entry_in_use(&board->tx[i]))
			return true;
	}
	return false;
}

#endif /* IPOIB_PORT_BOARD_H */
