/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Pairs of QPs without the driver. With "direct" their rings are worked by hand, in the layouts
 * of libmlx5 and UCX that the driver uses; otherwise through verbs. One thread.
 */

#ifndef DOCTOR_BARE_H
#define DOCTOR_BARE_H

#include <infiniband/mlx5dv.h>

#include "selftest/trial.h"

#define BARE_SLOTS 64
#define BARE_SLOT_LEN 4224
#define BARE_GRH_LEN 40
#define BARE_MAX_BLOCKS 1024

struct bare_conf {
	bool rc;	     /* The receiver then has an SRQ. */
	bool strict;	     /* No relaxed ordering. */
	bool timestamps;     /* In the receiver's CQEs. */
	bool direct_receive; /* Even on the verbs path. */
	uint8_t rate;	     /* enum ibv_rate */
	uint16_t max_inline; /* With it the send ring is as short as can be. */
};

struct bare_cq {
	struct ibv_cq *verbs;
	struct mlx5dv_cq ring;
	uint32_t consumed;
};

struct bare_qp {
	struct ibv_qp *qp;
	bool direct;
	struct bare_cq send_cq, receive_cq;
	struct mlx5dv_qp rings;
	uint16_t blocks; /* Posted, modulo 2^16. */
	uint16_t ids[BARE_MAX_BLOCKS];
	unsigned int max_inline;
};

/* Where datagrams go. */
struct bare_dest {
	struct ibv_ah *ah;
	struct mlx5_wqe_av av;
	uint32_t qpn;
};

/* Registered. */
struct bare_memory {
	uint8_t noise[NOISE_LEN];
	uint8_t scratch[BARE_SLOT_LEN];
	uint8_t slots[BARE_SLOTS][BARE_SLOT_LEN];
};

struct bare {
	struct trial *trial;
	struct bare_conf conf;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct bare_memory *memory;
	struct bare_qp from, to;
	struct bare_dest dest;

	/* The receiver's buffers: the slots that are posted, in order. */
	struct ibv_srq *srq;
	struct mlx5dv_srq list;
	uint8_t order[BARE_SLOTS];
	uint32_t posted, taken, freed;
};

struct message {
	const uint8_t *data; /* In the registered memory. */
	uint16_t len;
	uint16_t head; /* So many bytes are inline. */
	uint8_t pointers;
	bool unsignalled;
	bool bad_key;
	uint16_t id;
};

struct completion {
	enum {
		COMPLETED,
		FLUSHED,
		FAILED
	} status;
	uint32_t id;
	uint32_t len;
	const uint8_t *data;   /* Of a receive, past any GRH. */
	struct mlx5_cqe64 cqe; /* On the direct path. */
};

/* All that return false have said why in the trial's finding. */

/* Runs a function on a connected pair. */
bool bare_with(struct trial *trial, struct bare_conf conf, bool (*fn)(struct bare *bare));
/* Sends to a QP of the adapter port from now on. */
bool bare_aim(struct bare *bare, uint32_t qpn, bool grh);
bool bare_set_state(struct bare *bare, struct bare_qp *qp, enum ibv_qp_state state);
/* From any state to RTS, with empty rings. */
bool bare_restart(struct bare *bare);

/* A message of noise that goes by one pointer. */
struct message bare_message(const struct bare *bare, uint16_t id, uint16_t len);
/* The 64-byte blocks of its WQE. */
unsigned int bare_blocks(const struct bare *bare, const struct message *message);
bool bare_send(struct bare *bare, const struct message *messages, unsigned int count);
/* Posts buffers until the receiver has this many. */
bool bare_expect(struct bare *bare, unsigned int count);
/* These return whether there was a completion within the time. */
bool bare_sent(struct bare *bare, struct completion *completion, unsigned int wait_ms);
bool bare_received(struct bare *bare, struct completion *completion, unsigned int wait_ms);
/* Waits for a message, and compares it. */
bool bare_arrives(struct bare *bare, const struct message *message, struct completion *completion);
/* Sends messages with only the last signalled, and checks every completion and byte. */
bool bare_pass(struct bare *bare, struct message *messages, unsigned int count);

#endif /* DOCTOR_BARE_H */
