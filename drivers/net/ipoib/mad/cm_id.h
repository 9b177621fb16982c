/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The CM's table of connections. For mad/cm*.c alone. Control plane. */

#ifndef IPOIB_MAD_CM_ID_H
#define IPOIB_MAD_CM_ID_H

#include "mad/cm.h"
#include "util/timer.h"

#define IPOIB_CM_BUCKETS 1024

enum ipoib_cm_state {
	IPOIB_CM_NEW,
	IPOIB_CM_DEFERRED, /* A request that the user has yet to accept. */
	/* These three have an owner. */
	IPOIB_CM_REQ_SENT,
	IPOIB_CM_REP_SENT,
	IPOIB_CM_ESTABLISHED,
	/* These two linger, and have no user either. */
	IPOIB_CM_DREQ_SENT,
	IPOIB_CM_TIMEWAIT,
};

struct ipoib_cm_id {
	LIST_ENTRY(ipoib_cm_id) by_id;
	LIST_ENTRY(ipoib_cm_id) by_peer; /* Once has_peer. */
	TAILQ_ENTRY(ipoib_cm_id) by_age; /* While deferred or lingering. */
	struct ipoib_cm *cm;
	struct ipoib_cm_user *user;
	struct ipoib_cm_end end;
	enum ipoib_cm_state state;
	bool active;	     /* We sent the REQ. */
	bool has_peer;	     /* remote_guid and remote_id are known. */
	bool extended;	     /* An MRA has lengthened the present wait. */
	uint8_t stale_tries; /* REPs that the peer found stale. */
	unsigned int tries_left;
	struct ipoib_timer timer;
	uint64_t tid;
	uint64_t remote_guid;
	uint32_t local_id;
	uint32_t remote_id; /* Before has_peer, that of a REP which we rejected. */
	struct ipoib_umad_addr route;
	struct ipoib_cm_link link;
};

LIST_HEAD(ipoib_cm_bucket, ipoib_cm_id);
TAILQ_HEAD(ipoib_cm_queue, ipoib_cm_id);

struct ipoib_cm {
	struct ipoib_cm_env env;
	LIST_HEAD(, ipoib_cm_user) users;
	struct ipoib_cm_queue deferred;
	struct ipoib_cm_queue lingering; /* Oldest first. */
	unsigned int deferred_count;
	unsigned int lingering_count;
	struct ipoib_cm_bucket by_id[IPOIB_CM_BUCKETS];
	struct ipoib_cm_bucket by_peer[IPOIB_CM_BUCKETS];
};

static inline bool
ipoib_cm_id_owned(const struct ipoib_cm_id *id)
{
	return id->state >= IPOIB_CM_REQ_SENT && id->state <= IPOIB_CM_ESTABLISHED;
}

uint32_t ipoib_cm_random(struct ipoib_cm *cm);

/* Returns NULL without memory. */
struct ipoib_cm_id *ipoib_cm_id_new(struct ipoib_cm *cm, struct ipoib_cm_user *user,
				    void (*timeout)(void *id));
void ipoib_cm_id_free(struct ipoib_cm_id *id);
/* Gives it a local ID that no other has. */
void ipoib_cm_id_rename(struct ipoib_cm_id *id);
void ipoib_cm_id_set_peer(struct ipoib_cm_id *id, uint64_t guid, uint32_t remote_id);
/* Stops the timer. Entering a lingering state may free another lingering connection. */
void ipoib_cm_id_enter(struct ipoib_cm_id *id, enum ipoib_cm_state state);

struct ipoib_cm_id *ipoib_cm_id_find(struct ipoib_cm *cm, uint32_t local_id);
/* The passive connection that a peer's REQ made. */
struct ipoib_cm_id *ipoib_cm_id_find_request(struct ipoib_cm *cm, uint64_t guid,
					     uint32_t remote_id);
/* The connection, not yet closed, with a peer's QP. */
struct ipoib_cm_id *ipoib_cm_id_find_qp(struct ipoib_cm *cm, uint64_t guid, uint32_t qpn);

#endif /* IPOIB_MAD_CM_ID_H */
