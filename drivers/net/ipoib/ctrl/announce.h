/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Tells the subnet where our addresses are and, under rx_spread=peer, each peer which QPN is its.
 * Control plane.
 */

#ifndef IPOIB_CTRL_ANNOUNCE_H
#define IPOIB_CTRL_ANNOUNCE_H

#include "ctrl/neigh.h"

/* Both jobs go through a table from its last entry down, so that removals make them miss none. */
struct ipoib_announcer {
	struct ipoib_link *link;
	struct ipoib_neigh *neigh;
	struct ipoib_timer pace;

	unsigned int rounds; /* Of announcing every address, still to begin. */
	uint64_t next_round_at;
	uint32_t ips_left;

	bool steering_due; /* An address may be marked. */
	uint64_t steer_from;
	uint32_t next_steered; /* Where the search for a marked address goes on. */
	struct ipoib_ip steered;
	uint32_t peers_left;
};

void ipoib_announcer_init(struct ipoib_announcer *announcer, struct ipoib_neigh *neigh);
void ipoib_announcer_fini(struct ipoib_announcer *announcer);

/* Tells the subnet now that an address is at this port. */
void ipoib_announce(struct ipoib_announcer *announcer, struct ipoib_local_ip *local);
/* Does so for all our addresses, a few at a time and several times over. */
void ipoib_announce_all(struct ipoib_announcer *announcer);
/*
 * ARP or ND from this address has gone to a group. It named the first queue's QPN, and so peers
 * must be told theirs again.
 */
void ipoib_steer_peers(struct ipoib_announcer *announcer, const struct ipoib_ip *from);

#endif /* IPOIB_CTRL_ANNOUNCE_H */
