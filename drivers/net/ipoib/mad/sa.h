/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Joins and path lookups, over umad or librdmacm. Control plane.
 *
 * A request returns 0 and is then answered exactly once through the client's callbacks, never
 * from within the call. -EBUSY means that IPOIB_SA_WINDOW requests are open: ask again after the
 * next answer. Repeating a failed request, with back-off, is up to the client.
 *
 * The status of an answer is 0, or:
 *   -ETIMEDOUT  no SA answered, or it was busy, for IPOIB_SA_TIMEOUT_MS at the most
 *   -ENOENT     no such path, or no such group and no parameters to create it with
 *   -EACCES     refused: the port is not in the partition, or its MTU or rate is too low
 *   -ENOSPC     the SA is out of resources
 */

#ifndef IPOIB_MAD_SA_H
#define IPOIB_MAD_SA_H

#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

#include "wire/path_record.h"

#define IPOIB_SA_WINDOW 16
#define IPOIB_SA_TIMEOUT_MS 1000

enum ipoib_control {
	IPOIB_CONTROL_AUTO,
	IPOIB_CONTROL_UMAD,
	IPOIB_CONTROL_RDMACM,
};

/* JoinState bits of an MCMemberRecord. */
enum ipoib_join {
	IPOIB_JOIN_FULL = 1,
	IPOIB_JOIN_SEND_ONLY = 8,
};

/* The local port, as of its last event. */
struct ipoib_ib_port {
	char ibdev[IBV_SYSFS_NAME_MAX];
	uint8_t num;
	bool active;
	bool grh_required;
	uint8_t sm_sl;
	uint16_t sm_lid;
	uint16_t lid;
	uint8_t mtu;	     /* enum ibv_mtu */
	uint16_t pkey;	     /* As in the table; 0 while the table lacks the partition. */
	uint16_t pkey_index; /* Of that entry. */
	/* Of the default partition, which SA requests use; pkey_index if the table lacks it. */
	uint16_t sa_pkey_index;
	union ibv_gid gid;
};

/* Callbacks may make new requests. */
struct ipoib_sa_client {
	void (*path_done)(void *arg, const union ibv_gid *dgid, int status,
			  const struct ipoib_path *path);
	void (*join_done)(void *arg, const union ibv_gid *mgid, enum ipoib_join state, int status,
			  const struct ipoib_path *group);
	void (*leave_done)(void *arg, const union ibv_gid *mgid);
	/* The MGIDs of the partition's groups, each once. */
	void (*list_done)(void *arg, int status, const union ibv_gid *mgids, unsigned int count);
	/* Memberships may be gone: join everything again. */
	void (*reset)(void *arg);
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
/* "umad" or "rdmacm". */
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

/* Lists the partition's groups, where the back end can. */
bool ipoib_sa_can_list(const struct ipoib_sa *sa);
int ipoib_sa_list(struct ipoib_sa *sa);

/* Whether another user of the port can end our memberships, so that they need refreshing. */
bool ipoib_sa_needs_refresh(struct ipoib_sa *sa);

/* Groups that we no longer use and did not dare to leave. */
unsigned int ipoib_sa_abandoned(const struct ipoib_sa *sa);

#endif /* IPOIB_MAD_SA_H */
