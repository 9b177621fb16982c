/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Fail-over between the members of a bond. Control plane.
 *
 * On Ethernet, net_bonding fails over by giving the backup the bond's MAC, and the switch does the
 * rest. Here the backup has another link address, and knows nothing, since nobody polls it. So
 * what a port has learnt follows its MAC, and the subnet is told.
 *
 * Bonding sets its members' MACs in their order, so either port's change may come first. Its first
 * member never loses the MAC if the bond has borrowed that member's own.
 *
 * Ports that merely share a MAC, as a router's do, keep what they have.
 */

#include "port/port.h"
#include "util/compat.h"

#ifdef RTE_NET_BOND
#include <rte_eth_bond.h>
#endif

#define NO_BOND RTE_MAX_ETHPORTS

/* How long a MAC that was given up still carries its port's state. */
#define RELEASE_MS 10000

/* The open ports of the process. */
static LIST_HEAD(, ipoib_priv) ports;

static void
move_static_macs(struct ipoib_priv *from, struct ipoib_priv *to)
{
	struct ipoib_static_mac *static_mac;

	while ((static_mac = LIST_FIRST(&from->tables.local_ips.static_macs)) != NULL) {
		ipoib_learn_static_mac(&to->learner, static_mac->by_mac.key, &static_mac->ip);
		ipoib_forget_static_mac(&from->learner, static_mac->by_mac.key);
	}
}

/* Paths start from a port, so the new one asks for its own. */
static void
copy_peer(struct ipoib_priv *from, struct ipoib_priv *to, struct ipoib_peer *peer)
{
	const struct ipoib_request seen = {
		.flags = IPOIB_REQUEST_F_FLAGS,
		.lid = peer->lid,
		.qpn = ipoib_addr_qpn(&peer->addr),
		.addr = peer->addr,
		.slid = peer->lru.owner,
	};
	const struct ipoib_neighbour *neighbour;
	struct ipoib_peer *copy;

	if (ipoib_conf_is_own(&to->link.conf, peer->addr.gid, seen.qpn))
		return;
	copy = ipoib_learn_sender(&to->learner, &seen, RTE_MIN(peer->lru.rank, IPOIB_RANK_LIVE));
	if (copy == NULL)
		return;
	copy->knows_us = peer->knows_us || ipoib_dest_usable(&peer->dest);
	ipoib_peer_set_static(&to->tables.peers, copy, copy->is_static || peer->is_static);
	ipoib_peer_set_static(&from->tables.peers, peer, false);
	LIST_FOREACH(neighbour, &peer->neighbours, link)
		ipoib_learn_ip(&to->learner, &neighbour->ip, copy, neighbour->lru.owner,
			       neighbour->lru.rank);
}

static void
move_local_ips(struct ipoib_priv *from, struct ipoib_priv *to)
{
	struct ipoib_local_ip *local, *copy;

	IPOIB_LRU_FOREACH(local, &from->tables.local_ips.lru) {
		copy = ipoib_local_ip_set(&to->tables.local_ips, &local->ip, local->mac,
					  local->origin);
		if (copy != NULL)
			copy->router = local->router;
		if (copy != NULL && local->origin == IPOIB_LOCAL_IP_CONFIGURED) {
			copy->claim = local->claim;
			if (local->claim == IPOIB_CLAIM_PROBING)
				ipoib_claims_probe(&to->claims);
		}
		ipoib_local_ip_remove(&from->tables.local_ips, local);
	}
}

/* Each port keeps the groups that every port has, and what the bond gives to every member. */
static void
move_groups(struct ipoib_priv *from, struct ipoib_priv *to)
{
	struct ipoib_group *group;

	ipoib_snoop_move(&from->snoop, &to->snoop);
	if (from->macs.nb_listed > 0 &&
	    ipoib_macs_set_list(to, from->macs.listed, from->macs.nb_listed) == 0)
		ipoib_macs_set_list(from, NULL, 0);
	IPOIB_LRU_FOREACH(group, &from->tables.groups.lru) {
		const struct ipoib_group *twin = ipoib_group_find(&to->tables.groups, &group->mgid);
		unsigned int moving = group->reasons & (IPOIB_FOR_LINK | IPOIB_FOR_API);

		if (twin != NULL)
			moving &= ~(twin->reasons & IPOIB_FOR_LINK);
		if (moving != 0 && ipoib_mcast_add_mgid(&to->mcast, &group->mgid, moving) == 0)
			ipoib_mcast_remove_mgid(&from->mcast, &group->mgid, moving);
	}
}

static void
take_over(struct ipoib_priv *from, struct ipoib_priv *to)
{
	const struct ipoib_lru *peers = &from->tables.peers.lru;

	IPOIB_PORT_LOG(to, INFO, "takes over from %s", from->name);
	ipoib_count(to->link.counters, IPOIB_TAKEOVERS, 1);
	ipoib_dispatch_requests(from);
	/* Among the old broadcasts are the other port's, which would look like a conflict. */
	ipoib_queues_discard_rx(&to->queues);
	/* Bonding polls its new primary before it moves the MAC, so some may have been read. */
	ipoib_dispatch_requests(to);
	move_static_macs(from, to);
	for (uint32_t i = 0; i < peers->count; i++)
		copy_peer(from, to, container_of(peers->entries[i], struct ipoib_peer, lru));
	move_local_ips(from, to);
	move_groups(from, to);
	ipoib_port_publish(from);
	ipoib_port_publish(to);

	from->takeover.released_mac = 0;
	from->takeover.gave_up = from->mac == to->mac;
	to->takeover.gave_up = false;
	ipoib_announce_all(&to->announcer);
}

/* A member that leaves gets its own MAC back when the bond lists it no more, but has its flag. */
static uint16_t
find_bond(const struct ipoib_priv *priv)
{
	const struct rte_eth_dev_data *data = priv->dev->data;

#ifdef RTE_NET_BOND
	for (uint16_t bond = 0; bond < RTE_MAX_ETHPORTS; bond++) {
		uint16_t members[RTE_MAX_ETHPORTS];
		int n = rte_eth_dev_is_valid_port(bond)
				? ipoib_bond_members_get(bond, members, RTE_DIM(members))
				: 0;

		while (n-- > 0) {
			if (members[n] == data->port_id)
				return bond;
		}
	}
#endif
	return data->dev_flags & IPOIB_DEV_BOND_MEMBER ? priv->takeover.bond : NO_BOND;
}

static bool
is_sibling(const struct ipoib_priv *priv, const struct ipoib_priv *other)
{
	return other != priv && other->link.started &&
	       other->takeover.bond == priv->takeover.bond &&
	       ((other->link.id.pkey ^ priv->link.id.pkey) & ~IPOIB_PKEY_FULL) == 0 &&
	       other->link.id.scope == priv->link.id.scope;
}

static bool
has_state_of(const struct ipoib_priv *priv, uint64_t mac)
{
	const struct ipoib_takeover *takeover = &priv->takeover;

	return (priv->mac == mac && !takeover->gave_up) ||
	       (takeover->released_mac == mac && ipoib_now() - takeover->released_at < RELEASE_MS);
}

void
ipoib_takeover_mac_set(struct ipoib_priv *priv, uint64_t former)
{
	struct ipoib_takeover *takeover = &priv->takeover;
	struct ipoib_priv *other;

	takeover->bond = find_bond(priv);
	if (priv->mac == former || !priv->link.started || takeover->bond == NO_BOND)
		return;
	takeover->released_mac = takeover->gave_up ? 0 : former;
	takeover->released_at = ipoib_now();
	takeover->gave_up = false;
	LIST_FOREACH(other, &ports, takeover.link) {
		if (takeover->released_mac != 0 && is_sibling(priv, other) && other->mac == former)
			take_over(priv, other);
	}
	LIST_FOREACH(other, &ports, takeover.link) {
		if (is_sibling(priv, other) && has_state_of(other, priv->mac))
			take_over(other, priv);
	}
}

void
ipoib_takeover_open(struct ipoib_priv *priv)
{
	priv->takeover.bond = NO_BOND;
	LIST_INSERT_HEAD(&ports, priv, takeover.link);
}

void
ipoib_takeover_close(struct ipoib_priv *priv)
{
	LIST_REMOVE(priv, takeover.link);
}
