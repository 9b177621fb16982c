/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * What every module of a port's control plane knows: the adapter's port, the broadcast group, and
 * the settings that the queues have. Control plane.
 *
 * The modules of ctrl/ come in this order, and each calls only those before it: link, queues, av,
 * ud_qp, path, learn, mcast, snoop, conn, neigh, announce, resolve, claim. What one has to tell a
 * later one goes through the hooks, which port/ provides.
 */

#ifndef IPOIB_CTRL_LINK_H
#define IPOIB_CTRL_LINK_H

#include "mad/sa.h"
#include "table/tables.h"
#include "util/log.h"
#include "util/timer.h"

struct ipoib_link;

struct ipoib_link_hooks {
	/* Something has changed that the queues' settings or the link status depend on. */
	void (*changed)(struct ipoib_link *link);
	/* Only a reset of the port can help. */
	void (*broken)(struct ipoib_link *link, const char *cause);
	/* Memberships have changed. broadcast is NULL unless that group is joined. */
	void (*groups_changed)(struct ipoib_link *link, const struct ipoib_path *broadcast);
	/* A peer's path has changed, or the peer is about to be removed. */
	void (*peer_lost)(struct ipoib_link *link, struct ipoib_peer *peer);
	/* The query for a peer's path has ended, in whatever way. */
	void (*query_ended)(struct ipoib_link *link, struct ipoib_peer *peer);
	/* ARP or ND should tell who holds an address. */
	void (*resolve)(struct ipoib_link *link, const struct ipoib_ip *ip);
	/* Serves the datapath's requests that wait. */
	void (*catch_up)(struct ipoib_link *link);
};

struct ipoib_link {
	const char *name;
	const struct ipoib_link_hooks *hooks;
	struct ipoib_hca *hca;
	struct ipoib_sa *sa;
	struct ipoib_tables *tables;
	uint64_t *counters;
	uint64_t *gauges;

	struct ipoib_ib_port port;
	struct ipoib_path broadcast; /* The broadcast group's parameters; mtu is 0 until known. */
	struct ipoib_link_id id;     /* pkey is 0 until the partition is known. */
	struct ipoib_conf conf;	     /* As last published. */
	uint32_t speed;
	uint16_t wanted_pkey; /* pkey=, or 0. */
	bool cabled;	      /* The physical link is up. */
	bool started;	      /* The queues run. */
	bool joined;	      /* The broadcast group is received. */
	bool disabled;	      /* The application has set it down. */
	bool broken;	      /* Only a reset or closing helps. */
};

/* Whether the port can talk to the subnet in its partition. */
static inline bool
ipoib_link_usable(const struct ipoib_link *link)
{
	return link->port.active && link->port.pkey != 0 && !link->broken;
}

/* The longest IP packet by UD, or 0 until the broadcast group has told. */
uint16_t ipoib_link_ud_mtu(const struct ipoib_link *link);

/* Reads the attributes of the adapter's port anew. On failure the old ones stay. */
int ipoib_link_query(struct ipoib_link *link);
/* Logs why the link cannot come up, or what the user may not expect of it. */
void ipoib_link_explain(const struct ipoib_link *link);

#endif /* IPOIB_CTRL_LINK_H */
