/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Fail-over between ports of one process. Control plane.
 *
 * On Ethernet, net_bonding fails over by giving the backup the bond's MAC, and the switch does the
 * rest. Here the backup has another link address, and knows nothing, since nobody polls it. So
 * what a port has learnt follows its MAC, and the subnet is told.
 *
 * Bonding sets its members' MACs in their order, so either port's change may come first. Its first
 * member never loses the MAC if the bond has borrowed that member's own.
 */

#include "ipoib.h"

/* How long a MAC that was given up still carries its port's state. */
#define RELEASE_MS 10000

/* A peer that misses the announcement takes tens of seconds to ask again. */
#define ANNOUNCE_ROUNDS 3
#define ANNOUNCE_ROUND_MS 400
#define ANNOUNCE_BATCH 32
#define ANNOUNCE_BATCH_MS 10

/* The open ports of the process. */
static LIST_HEAD(, ipoib_priv) ports;

static bool
is_announced(const struct ipoib_local_ip *host)
{
	return host->origin == IPOIB_LOCAL_IP_ANNOUNCED || host->claim == IPOIB_CLAIM_HELD;
}

/* Hosts that change their place in the lists meanwhile are caught by another round. */
static void
announce(void *arg)
{
	struct ipoib_priv *priv = arg;
	struct ipoib_takeover *takeover = &priv->takeover;
	unsigned int end = takeover->done + ANNOUNCE_BATCH, seen = 0;
	const struct ipoib_local_ip *host;

	for (int origin = IPOIB_LOCAL_IP_CONFIGURED; origin >= IPOIB_LOCAL_IP_ANNOUNCED; origin--) {
		TAILQ_FOREACH(host, &priv->tables.local_ips.lists[origin], link) {
			if (seen == end) {
				takeover->done = end;
				ipoib_timer_set(&takeover->announce, ANNOUNCE_BATCH_MS);
				return;
			}
			if (seen++ >= takeover->done && is_announced(host))
				ipoib_neigh_announce(priv, host);
		}
	}
	takeover->done = 0;
	if (--takeover->rounds > 0)
		ipoib_timer_set(&takeover->announce, ANNOUNCE_ROUND_MS);
}

/* Among the old broadcasts are the other port's, which would look like a rival's claims. */
static void
discard_backlog(struct ipoib_priv *priv)
{
	for (unsigned int i = 0; i < priv->nb_rxqs; i++) {
		struct ipoib_receiver *rx = &priv->rxqs[i]->own;

		if (priv->rxqs[i]->rx != rx)
			continue;
		ipoib_gate_enter(&rx->gate);
		ipoib_count(rx->counters, IPOIB_RX_DROP_STALE, ipoib_receiver_discard(rx));
		ipoib_gate_leave(&rx->gate);
	}
}

static void
move_pins(struct ipoib_priv *from, struct ipoib_priv *to)
{
	struct ipoib_static_mac *pin;

	while ((pin = LIST_FIRST(&from->tables.local_ips.pins)) != NULL) {
		ipoib_resolve_pin(to, pin->by_mac.key, &pin->ip);
		ipoib_resolve_unpin(from, pin->by_mac.key);
	}
}

/* Paths start from a port, so the new one asks for its own. */
static void
copy_peers(struct ipoib_priv *from, struct ipoib_priv *to)
{
	const struct ipoib_neighbour *neighbour;
	struct ipoib_peer *peer, *copy;

	TAILQ_FOREACH(peer, &from->tables.peers.all, link) {
		const struct ipoib_request seen = {
			.flags = IPOIB_REQUEST_F_FLAGS,
			.lid = peer->lid,
			.qpn = ipoib_addr_qpn(&peer->addr),
			.addr = peer->addr,
		};

		if (ipoib_conf_is_own(&to->conf, peer->addr.gid, seen.qpn))
			continue;
		copy = ipoib_resolve_learn(to, &seen);
		if (copy == NULL)
			continue;
		copy->is_static |= peer->is_static;
		peer->is_static = false;
		LIST_FOREACH(neighbour, &peer->neighbours, link)
			ipoib_resolve_bind(to, &neighbour->ip, copy);
	}
}

static void
move_hosts(struct ipoib_priv *from, struct ipoib_priv *to)
{
	struct ipoib_local_ips *hosts = &from->tables.local_ips;
	struct ipoib_local_ip *host, *copy;

	for (unsigned int origin = 0; origin < IPOIB_LOCAL_IP_ORIGINS; origin++) {
		while ((host = TAILQ_FIRST(&hosts->lists[origin])) != NULL) {
			ipoib_local_ip_set(&to->tables.local_ips, &host->ip, host->mac, origin);
			copy = ipoib_local_ip_find(&to->tables.local_ips, &host->ip);
			if (copy != NULL)
				copy->router = host->router;
			if (copy != NULL && origin == IPOIB_LOCAL_IP_CONFIGURED) {
				copy->claim = host->claim;
				if (host->claim == IPOIB_CLAIM_PROBING)
					ipoib_neigh_claim(to);
			}
			ipoib_local_ip_remove(hosts, host);
		}
	}
}

/* Each port keeps the groups that every port has, and its own all-multicast mode. */
static void
move_groups(struct ipoib_priv *from, struct ipoib_priv *to)
{
	struct ipoib_group *group, *twin;

	TAILQ_FOREACH(group, &from->tables.groups.all, link) {
		unsigned int moving = group->reasons & ~IPOIB_FOR_ALLMULTI;

		twin = ipoib_group_find(&to->tables.groups, &group->mgid);
		if (twin != NULL)
			moving &= ~(twin->reasons & IPOIB_FOR_LINK);
		if (moving == 0 || ipoib_mcast_add_mgid(to, &group->mgid, moving) != 0)
			continue;
		twin = ipoib_group_find(&to->tables.groups, &group->mgid);
		if (group->nb_reporters > 0) {
			twin->nb_reporters = group->nb_reporters;
			memcpy(twin->reporters, group->reporters, sizeof(twin->reporters));
		}
		group->nb_reporters = 0;
		group->reasons &= ~moving;
	}
	ipoib_mcast_sync(from);
}

static void
take_over(struct ipoib_priv *from, struct ipoib_priv *to)
{
	struct ipoib_takeover *takeover = &to->takeover;

	IPOIB_PORT_LOG(to, INFO, "takes over from %s", from->name);
	ipoib_count(to->counters, IPOIB_TAKEOVERS, 1);
	ipoib_service_catch_up(from);
	discard_backlog(to);
	/* Bonding polls its new primary before it moves the MAC, so some may have been read. */
	ipoib_service_catch_up(to);
	move_pins(from, to);
	copy_peers(from, to);
	move_hosts(from, to);
	move_groups(from, to);
	ipoib_link_publish(from);
	ipoib_link_publish(to);

	from->takeover.released_mac = 0;
	from->takeover.gave_up = from->mac == to->mac;
	takeover->gave_up = false;
	takeover->rounds = ANNOUNCE_ROUNDS;
	takeover->done = 0;
	ipoib_timer_set(&takeover->announce, 0);
}

/* Ports that merely share a MAC, as a router's may, get it before they start. */
static bool
is_sibling(const struct ipoib_priv *priv, const struct ipoib_priv *other)
{
	return other != priv && other->started &&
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

	if (priv->mac == former || !priv->started)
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
	priv->takeover.announce = (struct ipoib_timer){.fn = announce, .arg = priv};
	LIST_INSERT_HEAD(&ports, priv, takeover.link);
}

void
ipoib_takeover_close(struct ipoib_priv *priv)
{
	LIST_REMOVE(priv, takeover.link);
	ipoib_timer_stop(&priv->takeover.announce);
}
