/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Moves a port's peers, addresses and groups along with its MAC. Control plane. */

#ifndef IPOIB_PORT_TAKEOVER_H
#define IPOIB_PORT_TAKEOVER_H

#include "util/evloop.h"

struct ipoib_priv;

struct ipoib_takeover {
	LIST_ENTRY(ipoib_priv) link;
	uint64_t released_mac; /* Given up while no other port had it. */
	uint64_t released_at;
	bool gave_up; /* Another port has the same MAC, and the state that goes with it. */
	struct ipoib_timer announce;
	unsigned int rounds; /* Of announcements, still to go. */
	unsigned int done;   /* Addresses announced in this round. */
};

void ipoib_takeover_open(struct ipoib_priv *priv);
/* The port's MAC has just been set, perhaps to what it was. */
void ipoib_takeover_mac_set(struct ipoib_priv *priv, uint64_t former);
void ipoib_takeover_close(struct ipoib_priv *priv);

#endif /* IPOIB_PORT_TAKEOVER_H */
