/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The state of the link: port attributes, adapter events, and telling queues and application. */

#ifndef IPOIB_PORT_LINK_H
#define IPOIB_PORT_LINK_H

#include "util/evloop.h"
#include "wire/addr.h"
#include "wire/path_record.h"

struct ipoib_priv;

struct ipoib_link {
	struct ipoib_timer retry;    /* After a failed query. */
	struct ipoib_path broadcast; /* The broadcast group's parameters; mtu is 0 until known. */
	struct ipoib_link_id id;     /* pkey is 0 until the partition is known. */
	uint32_t speed;
	bool cabled;		 /* The physical link is up. */
	bool joined;		 /* The broadcast group is received. */
	bool up;		 /* As the application is told. */
	bool disabled;		 /* The application has set it down. */
	bool broken;		 /* Only a reset or closing helps. */
	bool muted;		 /* The application is told no more. */
	uint32_t pending_events; /* Bits of enum rte_eth_event_type, for the application. */
};

/* Reads the port's attributes and starts watching its events. */
int ipoib_link_open(struct ipoib_priv *priv);
void ipoib_link_close(struct ipoib_priv *priv);
/* Ends the callbacks, and waits for one that is under way. Call it without the lock. */
void ipoib_link_cancel_callbacks(struct ipoib_priv *priv);

/* Whether the port can talk to the subnet in its partition. */
bool ipoib_link_usable(const struct ipoib_priv *priv);
/* The longest IP packet by UD, or 0 until the broadcast group has told. */
uint16_t ipoib_link_ud_mtu(const struct ipoib_priv *priv);

/* Takes the answer to a broadcast join; group is NULL when the membership is lost. */
void ipoib_link_set_broadcast(struct ipoib_priv *priv, const struct ipoib_path *group);

/* Brings the queues' confs and the link state up to date with the port. Enters every gate. */
void ipoib_link_publish(struct ipoib_priv *priv);

/* Takes the link of a started port down, or lets it come up. Peers and memberships stay. */
void ipoib_link_enable(struct ipoib_priv *priv, bool on);

/* Takes the link down for good, and asks the application to reset the port. */
void ipoib_link_break(struct ipoib_priv *priv, const char *cause);

#endif /* IPOIB_PORT_LINK_H */
