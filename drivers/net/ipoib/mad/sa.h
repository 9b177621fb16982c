/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The client of the subnet administrator (SA): paths and multicast memberships, over umad or
 * rdma_cm. Control plane.
 *
 * A request returns 0 and is then answered exactly once through the client's callbacks, never
 * from within the call. -EBUSY means that IPOIB_SA_WINDOW requests are open: ask again after the
 * next answer. A request is repeated while the SA is silent or busy. Asking again after a failure,
 * with back-off, is up to the client.
 *
 * The status of an answer is 0, or:
 *   -ETIMEDOUT  the SA was silent or busy for IPOIB_SA_TIMEOUT_MS, or the port is down
 *   -ENOENT     no such path, or no such group and no parameters to create it with
 *   -EACCES     refused: the port is not in the partition, or its MTU or rate is too low
 *   -ENOSPC     the SA is out of resources
 *   -EDQUOT     the groups that the SA still allows the port are kept for the kernel
 */

#ifndef IPOIB_MAD_SA_H
#define IPOIB_MAD_SA_H

#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

#include "mad/ib_port.h"
#include "wire/path_record.h"

#define IPOIB_SA_WINDOW 16
/* A busy OpenSM queues a request for up to 10 s (max_msg_fifo_timeout). */
#define IPOIB_SA_TIMEOUT_MS 12000

enum ipoib_control {
	IPOIB_CONTROL_AUTO,
	IPOIB_CONTROL_UMAD,
	IPOIB_CONTROL_RDMACM,
};

/* JoinState bits of an MCMemberRecord. */
enum ipoib_join {
	IPOIB_JOIN_FULL = 1,
	/* Receives, but neither creates the group nor keeps it alive. Only umad offers it. */
	IPOIB_JOIN_NON_MEMBER = 2,
	IPOIB_JOIN_SEND_ONLY = 8,
};

/* What the SA has told of the partition's groups. */
enum ipoib_sa_news {
	IPOIB_SA_LISTED, /* These are all. */
	IPOIB_SA_CREATED,
	IPOIB_SA_DELETED,
	IPOIB_SA_UNLISTED, /* It does not answer for its table. */
};

/* Callbacks may make new requests. */
struct ipoib_sa_client {
	void (*path_done)(void *arg, const union ibv_gid *dgid, int status,
			  const struct ipoib_path *path);
	void (*join_done)(void *arg, const union ibv_gid *mgid, enum ipoib_join state, int status,
			  const struct ipoib_path *group);
	void (*leave_done)(void *arg, const union ibv_gid *mgid);
	/* These two free no request. */
	void (*group_news)(void *arg, enum ipoib_sa_news news, const union ibv_gid *mgids,
			   unsigned int count);
	void (*probe_done)(void *arg, const union ibv_gid *mgid, bool exists);
	/* Memberships may be gone: join everything again. */
	void (*reset)(void *arg);
	/* The same as a precaution, which leaves open joins and back-offs as they are. */
	void (*refresh)(void *arg);
};

struct ipoib_sa;

/*
 * Opens a back end; *port must outlive it, and is kept current by the client. pkey names the
 * partition, or is 0 for whatever port->pkey is or becomes. A failure is logged with its cause
 * and cure.
 */
int ipoib_sa_open(const struct ipoib_ib_port *port, uint16_t pkey, enum ipoib_control control,
		  bool connected, const struct ipoib_sa_client *client, void *arg,
		  struct ipoib_sa **sa);
/* Open requests are dropped unanswered. */
void ipoib_sa_close(struct ipoib_sa *sa);
/* The subnet manager may be another or have restarted: sends the open requests again now. */
void ipoib_sa_restart(struct ipoib_sa *sa);
/* The back end that was chosen at the start: "umad" or "rdmacm". */
const char *ipoib_sa_name(const struct ipoib_sa *sa);

int ipoib_sa_path(struct ipoib_sa *sa, const union ibv_gid *dgid, uint8_t traffic_class);

/*
 * Joins a group, creating it with the parameters of "like" (the broadcast group's) unless that is
 * NULL. Joining again refreshes the membership and is not counted: one leave ends it.
 */
int ipoib_sa_join(struct ipoib_sa *sa, const union ibv_gid *mgid, enum ipoib_join state,
		  const struct ipoib_path *like);

/*
 * Gives up the states in the mask, or only our share in them where the kernel or another process
 * may need the port's membership.
 */
int ipoib_sa_leave(struct ipoib_sa *sa, const union ibv_gid *mgid, unsigned int states);

/*
 * While on, group_news() gets the partition's groups and their changes; turning it on again has
 * them listed again. It takes no part of the window. -ENOTSUP where umad cannot be used.
 */
int ipoib_sa_discover(struct ipoib_sa *sa, bool on);

/*
 * Finds out whether a group exists, with either back end; a failure counts as no. One probe may be
 * open, beside the window, and not for a group that the client has joined or is joining.
 */
void ipoib_sa_probe(struct ipoib_sa *sa, const union ibv_gid *mgid, const struct ipoib_path *like);

/* How many groups we no longer use, and cannot leave because the kernel may be in them too. */
unsigned int ipoib_sa_abandoned(const struct ipoib_sa *sa);

#endif /* IPOIB_MAD_SA_H */
