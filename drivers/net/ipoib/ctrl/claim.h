/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The addresses of ip=: probing for duplicates, and answering for them. Control plane. */

#ifndef IPOIB_CTRL_CLAIM_H
#define IPOIB_CTRL_CLAIM_H

#include "ctrl/mcast.h"
#include "ctrl/resolve.h"

struct ipoib_claims {
	struct ipoib_link *link;
	struct ipoib_mcast *mcast;
	struct ipoib_resolver *resolver;
	struct ipoib_timer timer;
	unsigned int probes; /* Sent so far. */
	bool ready;	     /* The link's groups are joined, and the probing is over. */
};

void ipoib_claims_init(struct ipoib_claims *claims, struct ipoib_mcast *mcast,
		       struct ipoib_resolver *resolver);
void ipoib_claims_fini(struct ipoib_claims *claims);

/* Adds an address, to be probed for when the link comes up. */
int ipoib_claim(struct ipoib_claims *claims, const struct ipoib_ip *ip);
/* Probes now for the addresses that are not held yet. The link stays up. */
void ipoib_claims_probe(struct ipoib_claims *claims);

/* The queues' link has gone up or down. */
void ipoib_claims_link_changed(struct ipoib_claims *claims);
void ipoib_claims_groups_changed(struct ipoib_claims *claims);
/* A peer has sent ARP or ND. */
void ipoib_claims_heard(struct ipoib_claims *claims, struct ipoib_peer *peer,
			const struct ipoib_request *request);

#endif /* IPOIB_CTRL_CLAIM_H */
