/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* A host's part in ARP and ND for the configured addresses (RFC 5227, RFC 4862). Control plane. */

#include "ctrl/claim.h"

/* Quicker than RFC 5227, since the link waits for it and the fabric loses little. */
#define PROBES 3
#define PROBE_MS 150

/* Returns whether any address is still being probed for. */
static bool
probe(struct ipoib_claims *claims)
{
	const struct ipoib_local_ip *local;
	bool probing = false;

	IPOIB_CONFIGURED_FOREACH(local, &claims->link->tables->local_ips) {
		struct ipoib_ip nobody = ipoib_ip_unspecified_like(&local->ip);

		if (local->claim != IPOIB_CLAIM_PROBING)
			continue;
		ipoib_neigh_solicit(claims->resolver->announcer->neigh, NULL, &nobody, &local->ip,
				    IPOIB_NEED_SEND);
		probing = true;
	}
	return probing;
}

static void
step(void *arg)
{
	struct ipoib_claims *claims = arg;
	struct ipoib_link *link = claims->link;
	struct ipoib_local_ip *local;

	/* An application does not poll while it waits for the link, which waits for the probes. */
	if (claims->probes > 0) {
		ipoib_queues_stand_in(claims->mcast->avs->queues, 0);
		link->hooks->catch_up(link);
	}
	if (claims->probes < PROBES && probe(claims)) {
		claims->probes++;
		ipoib_timer_set(&claims->timer, PROBE_MS);
		return;
	}
	IPOIB_CONFIGURED_FOREACH(local, &link->tables->local_ips) {
		if (local->claim == IPOIB_CLAIM_DUPLICATE)
			continue;
		local->claim = IPOIB_CLAIM_HELD;
		ipoib_announce(claims->resolver->announcer, local);
	}
	claims->ready = true;
	link->hooks->changed(link);
	ipoib_resolver_enable(claims->resolver, true);
}

void
ipoib_claims_probe(struct ipoib_claims *claims)
{
	claims->probes = 0;
	if (claims->ready)
		ipoib_timer_set(&claims->timer, 0);
}

static bool
groups_decided(const struct ipoib_claims *claims)
{
	const struct ipoib_local_ip *local;

	IPOIB_CONFIGURED_FOREACH(local, &claims->link->tables->local_ips) {
		struct ipoib_ip group = ipoib_ip_solicited_node(&local->ip);

		if (!ipoib_ip_is_v4(&local->ip) && !ipoib_mcast_decided(claims->mcast, &group))
			return false;
	}
	return ipoib_mcast_decided(claims->mcast, &IPOIB_ALL_HOSTS) &&
	       ipoib_mcast_decided(claims->mcast, &IPOIB_ALL_NODES);
}

void
ipoib_claims_groups_changed(struct ipoib_claims *claims)
{
	if (claims->link->conf.up && !claims->ready && claims->timer.due == 0 &&
	    groups_decided(claims))
		ipoib_timer_set(&claims->timer, 0);
}

/* An address that was held stays so; one that was a duplicate gets another chance. */
void
ipoib_claims_link_changed(struct ipoib_claims *claims)
{
	struct ipoib_local_ip *local;

	ipoib_timer_stop(&claims->timer);
	ipoib_resolver_enable(claims->resolver, false);
	claims->ready = false;
	claims->probes = 0;
	IPOIB_CONFIGURED_FOREACH(local, &claims->link->tables->local_ips) {
		if (local->claim == IPOIB_CLAIM_DUPLICATE)
			local->claim = IPOIB_CLAIM_PROBING;
	}
}

static void
note_conflict(struct ipoib_link *link, struct ipoib_local_ip *local, const struct ipoib_peer *other)
{
	char ip[IPOIB_ADDR_STRLEN], gid[IPOIB_ADDR_STRLEN];

	if (local->claim == IPOIB_CLAIM_DUPLICATE)
		return;
	ipoib_count(link->counters, IPOIB_ADDRESS_CONFLICTS, 1);
	ipoib_ip_format(&local->ip, ip);
	ipoib_gid_format(other->addr.gid, gid);
	if (local->claim == IPOIB_CLAIM_HELD) {
		IPOIB_PORT_LOG_LIMITED(link, WARNING,
				       "%s is also claimed by %s: give one another address", ip,
				       gid);
		return;
	}
	local->claim = IPOIB_CLAIM_DUPLICATE;
	IPOIB_PORT_LOG(link, ERR,
		       "%s is in use by %s, and is not claimed: choose another for ip=", ip, gid);
}

void
ipoib_claims_heard(struct ipoib_claims *claims, struct ipoib_peer *peer,
		   const struct ipoib_request *request)
{
	struct ipoib_neigh *neigh = claims->resolver->announcer->neigh;
	struct ipoib_local_ips *ips = &claims->link->tables->local_ips;
	struct ipoib_local_ip *local = ipoib_local_ip_find(ips, &request->ip);
	bool is_probe = ipoib_ip_is_unspecified(&request->ip);

	if (ipoib_local_ip_is_configured(local))
		note_conflict(claims->link, local, peer);
	local = ipoib_local_ip_find(ips, &request->target);
	if (!(request->flags & IPOIB_REQUEST_F_SOLICIT) || !ipoib_local_ip_is_configured(local))
		return;
	/* Two nodes that probe for one address at once both give it up (RFC 5227, 2.1.1). */
	if (is_probe && local->claim == IPOIB_CLAIM_PROBING)
		note_conflict(claims->link, local, peer);
	if (local->claim != IPOIB_CLAIM_HELD)
		return;
	if (is_probe && !ipoib_ip_is_v4(&local->ip))
		ipoib_neigh_advertise(neigh, NULL, &IPOIB_ALL_NODES, local);
	else
		ipoib_neigh_advertise(neigh, peer, &request->ip, local);
}

int
ipoib_claim(struct ipoib_claims *claims, const struct ipoib_ip *ip)
{
	struct ipoib_ip group = ipoib_ip_solicited_node(ip);

	if (ipoib_local_ip_set(&claims->link->tables->local_ips, ip, 0,
			       IPOIB_LOCAL_IP_CONFIGURED) == NULL)
		return -ENOMEM;
	return ipoib_ip_is_v4(ip) ? 0 : ipoib_mcast_add(claims->mcast, &group, IPOIB_FOR_LINK);
}

void
ipoib_claims_init(struct ipoib_claims *claims, struct ipoib_mcast *mcast,
		  struct ipoib_resolver *resolver)
{
	*claims = (struct ipoib_claims){
		.link = mcast->link,
		.mcast = mcast,
		.resolver = resolver,
		.timer = {.fn = step, .arg = claims},
	};
}

void
ipoib_claims_fini(struct ipoib_claims *claims)
{
	ipoib_timer_stop(&claims->timer);
}
