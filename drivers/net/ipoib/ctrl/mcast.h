/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Which groups the port is in, and getting the SA and the adapter to agree. Control plane. */

#ifndef IPOIB_CTRL_MCAST_H
#define IPOIB_CTRL_MCAST_H

#include "mad/sa.h"
#include "table/group.h"
#include "util/evloop.h"
#include "wire/addr.h"

#define IPOIB_MAX_MC_ADDRS 256

struct ipoib_priv;

struct ipoib_mcast {
	struct ipoib_timer work;
	struct ipoib_group *broadcast;
	unsigned int nb_open; /* Requests. */
	bool allmulti;
	bool crowded_out; /* A request found the SA's window full. */
	bool listing;
	bool closing;
	int broadcast_status; /* Of its last join; 1 before any answer. */
};

int ipoib_mcast_open(struct ipoib_priv *priv);
/* Leaves the groups, waiting a moment for the SA. */
void ipoib_mcast_leave_all(struct ipoib_priv *priv);
void ipoib_mcast_close(struct ipoib_priv *priv);

/* Follows the port's starting or stopping. A stopped port keeps its memberships, detached. */
void ipoib_mcast_sync(struct ipoib_priv *priv);
/* The subnet may have forgotten or changed the groups, or the partition is another. */
void ipoib_mcast_rejoin(struct ipoib_priv *priv);
/* Repeats the joins, in case another user of the port has left one of the groups. */
void ipoib_mcast_refresh(struct ipoib_priv *priv);
void ipoib_mcast_sweep(struct ipoib_priv *priv);

/* Adds or removes a reason to receive an IP group. */
int ipoib_mcast_add(struct ipoib_priv *priv, const struct ipoib_ip *ip, enum ipoib_reason reason);
int ipoib_mcast_remove(struct ipoib_priv *priv, const struct ipoib_ip *ip,
		       enum ipoib_reason reason);
int ipoib_mcast_add_mgid(struct ipoib_priv *priv, const union ibv_gid *mgid,
			 enum ipoib_reason reason);
/* Whether an IP group is received now. */
bool ipoib_mcast_receives(struct ipoib_priv *priv, const struct ipoib_ip *ip);
/* Whether the groups of ip= and the link are received, or have been refused. */
bool ipoib_mcast_settled(const struct ipoib_priv *priv);

/* A host with this MAC (0 for the port's) has joined or left. */
void ipoib_mcast_report(struct ipoib_priv *priv, const struct ipoib_ip *ip, uint64_t mac,
			bool join);
void ipoib_mcast_want_to_send(struct ipoib_priv *priv, const void *mgid);
int ipoib_mcast_set_macs(struct ipoib_priv *priv, const struct rte_ether_addr *macs,
			 uint32_t count);
int ipoib_mcast_set_allmulti(struct ipoib_priv *priv, bool on);

/* The SA's answers. The first is for those to other requests than the groups'. */
void ipoib_mcast_window_opened(struct ipoib_priv *priv);
void ipoib_mcast_join_done(struct ipoib_priv *priv, const union ibv_gid *mgid,
			   enum ipoib_join state, int status, const struct ipoib_path *path);
void ipoib_mcast_leave_done(struct ipoib_priv *priv, const union ibv_gid *mgid);
void ipoib_mcast_list_done(struct ipoib_priv *priv, int status, const union ibv_gid *mgids,
			   unsigned int count);

#endif /* IPOIB_CTRL_MCAST_H */
