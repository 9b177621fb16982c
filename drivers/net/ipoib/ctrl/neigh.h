/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The driver's own ARP and ND: answering for ip=, resolving destinations, and steering peers to
 * their queues. Control plane.
 */

#ifndef IPOIB_CTRL_NEIGH_H
#define IPOIB_CTRL_NEIGH_H

#include "table/local_ip.h"
#include "table/peer.h"
#include "table/request.h"
#include "util/evloop.h"

/* Addresses being resolved at one time. */
#define IPOIB_MAX_LOOKUPS 256
/* Answers that wait for the path to the peer that asked. */
#define IPOIB_MAX_ANSWERS 4096
/* Our addresses whose peers wait to be steered at one time. */
#define IPOIB_MAX_STEERS 8

struct ipoib_priv;

struct ipoib_lookup {
	struct ipoib_ip ip;
	uint32_t due;
	uint8_t tries;
};

struct ipoib_answer {
	TAILQ_ENTRY(ipoib_answer) link;
	struct rte_pmd_ipoib_addr to;
	struct ipoib_ip asker;
	struct ipoib_ip target;
};

struct ipoib_neigh {
	struct ipoib_timer claim;
	unsigned int probes; /* Sent so far. */
	bool ready;

	TAILQ_HEAD(, ipoib_answer) answers; /* Oldest first. */
	unsigned int nb_answers;

	struct ipoib_timer lookup_timer;
	unsigned int nb_lookups;
	struct ipoib_lookup lookups[IPOIB_MAX_LOOKUPS];

	struct ipoib_timer steer;
	unsigned int nb_steers;
	struct ipoib_ip steers[IPOIB_MAX_STEERS];
	uint32_t steer_next; /* The serial of the next peer for steers[0]. */
};

/* Takes ip= and peer=. A failure is logged. */
int ipoib_neigh_open(struct ipoib_priv *priv);
void ipoib_neigh_close(struct ipoib_priv *priv);

/* Whether the link's groups are joined and the addresses of ip= have been probed for. */
bool ipoib_neigh_ready(const struct ipoib_priv *priv);
void ipoib_neigh_link_changed(struct ipoib_priv *priv);
void ipoib_neigh_groups_changed(struct ipoib_priv *priv);

/* A peer has sent ARP or ND. */
void ipoib_neigh_heard(struct ipoib_priv *priv, struct ipoib_peer *peer,
		       const struct ipoib_request *request);
/* A path query for a GID has ended, in whatever way. */
void ipoib_neigh_path_done(struct ipoib_priv *priv, const union ibv_gid *gid);
/* IPOIB_REQUEST_LOCAL_IP. */
void ipoib_neigh_sent(struct ipoib_priv *priv, const struct ipoib_request *request);
/* Finds who holds an address, or checks that they still do. */
void ipoib_neigh_resolve(struct ipoib_priv *priv, const struct ipoib_ip *ip);
/* Probes for the configured addresses that are not held yet. The link stays up. */
void ipoib_neigh_claim(struct ipoib_priv *priv);
/* Tells the subnet that an address is at this port. */
void ipoib_neigh_announce(struct ipoib_priv *priv, const struct ipoib_local_ip *host);

#endif /* IPOIB_CTRL_NEIGH_H */
