/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Which peers are in the table, and what a received packet may teach about them. Control plane. */

#ifndef IPOIB_CTRL_LEARN_H
#define IPOIB_CTRL_LEARN_H

#include "ctrl/path.h"

struct ipoib_learner {
	struct ipoib_link *link;
	struct ipoib_paths *paths;
	struct ipoib_timer room; /* Runs while the datapath is told that the table is full. */
};

void ipoib_learner_init(struct ipoib_learner *learner, struct ipoib_paths *paths);
/* Removes every peer. */
void ipoib_learner_fini(struct ipoib_learner *learner);
void ipoib_learner_sweep(struct ipoib_learner *learner);

/* Finds or adds a peer, for the node at LID owner or, with 0, for us. NULL if there is no room. */
struct ipoib_peer *ipoib_learn_peer(struct ipoib_learner *learner,
				    const struct rte_pmd_ipoib_addr *addr, uint16_t owner,
				    enum ipoib_rank rank);
void ipoib_forget_peer(struct ipoib_learner *learner, struct ipoib_peer *peer);

/* IPOIB_REQUEST_LEARN. The rank is that of a new peer or IP address. */
struct ipoib_peer *ipoib_learn_sender(struct ipoib_learner *learner,
				      const struct ipoib_request *request, enum ipoib_rank rank);
/* Records that a peer holds an IP address, which may bring it a static MAC. */
void ipoib_learn_ip(struct ipoib_learner *learner, const struct ipoib_ip *ip,
		    struct ipoib_peer *peer, uint16_t owner, enum ipoib_rank rank);

/* Gives a MAC to whoever holds an IP address, and takes it back. */
int ipoib_learn_static_mac(struct ipoib_learner *learner, uint64_t mac, const struct ipoib_ip *ip);
int ipoib_forget_static_mac(struct ipoib_learner *learner, uint64_t mac);

#endif /* IPOIB_CTRL_LEARN_H */
