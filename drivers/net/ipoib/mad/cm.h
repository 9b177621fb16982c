/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The CM protocol of one physical port, active and passive. It knows no device or QP: messages
 * leave through struct ipoib_cm_env, and QPs belong to its users. Control plane.
 *
 * A connection carries data one way, from the side that asked for it, as with Linux. Requests
 * that cross therefore make two connections.
 */

#ifndef IPOIB_MAD_CM_H
#define IPOIB_MAD_CM_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "mad/ib_port.h"
#include "mad/umad.h"
#include "wire/cm_msg.h"
#include "wire/path_record.h"

/* A message is repeated after 537 ms, 5 times, so a silent peer costs 3.2 s. */
#define IPOIB_CM_TIMEOUT 17
#define IPOIB_CM_RETRIES 5
/* The most that a peer's MRA can add. */
#define IPOIB_CM_MAX_MRA_MS 10000
/* Requests that wait for a user to make room; more are refused. */
#define IPOIB_CM_MAX_DEFERRED 256
/* Closed connections that wait for a DREP or for stray duplicates; the oldest makes way. */
#define IPOIB_CM_MAX_LINGERING 1024

struct ipoib_cm;
struct ipoib_cm_id;

struct ipoib_cm_env {
	/* A failure to send is a loss like any other. */
	void (*send)(void *arg, const struct ipoib_umad_addr *to, const struct umad_packet *mad);
	void *arg;
	uint64_t seed; /* Must differ from run to run, or a peer takes new requests for old ones. */
};

/* What an RC QP needs for its transitions to RTR and RTS. */
struct ipoib_cm_link {
	struct ipoib_path path; /* Its hop limit is 0 exactly if there is no GRH. */
	union ibv_gid remote_gid;
	uint32_t remote_qpn;
	uint32_t remote_ud_qpn;
	uint32_t remote_receive_size;
	uint32_t local_ud_qpn;
	uint32_t send_psn;
	uint32_t receive_psn;
	uint8_t src_path_bits; /* Choose the LID that the peer expects our packets from. */
	uint8_t ack_timeout;
	uint8_t retries;
	uint8_t rnr_retries;
};

/* The user's record of a connection, and its RC QP. */
struct ipoib_cm_end {
	void *owner;
	uint32_t qpn;
};

struct ipoib_cm_user;

/* A callback may connect, and may close any connection but the one that it is about. */
struct ipoib_cm_ops {
	/* Whether the user advertises this QPN. */
	bool (*listens)(struct ipoib_cm_user *user, uint32_t ud_qpn);
	/*
	 * Makes a QP that can receive at once, since data may overtake the RTU. Returns 0, -EAGAIN
	 * to be asked again shortly, or another error to refuse.
	 */
	int (*accept)(struct ipoib_cm_user *user, struct ipoib_cm_id *id,
		      const struct ipoib_cm_link *link, struct ipoib_cm_end *end);
	/* Whether an accepted QP has had data, which stands for an RTU. */
	bool (*has_received)(void *owner);
	/* The peer has accepted. Returns 0 if the QP can now send; closed() follows an error. */
	int (*connected)(void *owner, const struct ipoib_cm_link *link);
	/*
	 * The connection is over, and its ID void. Why:
	 *   -ETIMEDOUT     no answer
	 *   -ECONNREFUSED  rejected
	 *   -ESTALE        one side had an old connection with the same QP; a new try should work
	 *   -ECONNRESET    disconnected by the peer
	 *   -EPROTO        the peer's answer is of no use
	 *   or the error of connected()
	 */
	void (*closed)(void *owner, int why);
};

/* One IPoIB port. The user fills in all but the link, and keeps it current. */
struct ipoib_cm_user {
	LIST_ENTRY(ipoib_cm_user) link;
	const struct ipoib_cm_ops *ops;
	const struct ipoib_ib_port *port;
	uint64_t ca_guid;
	uint32_t receive_size;
	uint8_t ack_delay; /* The adapter's. */
};

struct ipoib_cm_request {
	struct ipoib_cm_end end;
	struct ipoib_path path;
	union ibv_gid remote_gid;
	uint32_t remote_ud_qpn;
	uint32_t local_ud_qpn;
};

/* Returns NULL without memory. */
struct ipoib_cm *ipoib_cm_create(const struct ipoib_cm_env *env);
/* All users must have gone. */
void ipoib_cm_destroy(struct ipoib_cm *cm);

void ipoib_cm_add_user(struct ipoib_cm *cm, struct ipoib_cm_user *user);
/* The user must have closed its connections. */
void ipoib_cm_remove_user(struct ipoib_cm *cm, struct ipoib_cm_user *user);

/* Returns NULL without memory. Otherwise connected() or closed() follows, but not from within. */
struct ipoib_cm_id *ipoib_cm_connect(struct ipoib_cm *cm, struct ipoib_cm_user *user,
				     const struct ipoib_cm_request *request);
/* Ends a connection in any state, and tells the peer. No callback follows. */
void ipoib_cm_close(struct ipoib_cm_id *id);

void ipoib_cm_receive(struct ipoib_cm *cm, const struct ipoib_umad_addr *from, const void *mad,
		      size_t length);

#endif /* IPOIB_MAD_CM_H */
