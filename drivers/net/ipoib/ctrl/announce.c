/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Owns the pace of the messages that nobody has asked for. Control plane. */

#include "ctrl/announce.h"

/* A step sends this many messages, and looks at this many entries, at the most. */
#define STEP_MS 10
#define STEP_MESSAGES 32
#define STEP_ENTRIES 1024

/* A peer that misses an announcement takes tens of seconds to ask again. */
#define ROUNDS 3
#define ROUND_MS 400
/* Linux lets a gratuitous ARP override at once, but it must not overtake the broadcast. */
#define STEER_DELAY_MS 200

static struct ipoib_local_ip *
local_ip_at(const struct ipoib_announcer *announcer, uint32_t index)
{
	return container_of(announcer->link->tables->local_ips.lru.entries[index],
			    struct ipoib_local_ip, lru);
}

void
ipoib_steer_peers(struct ipoib_announcer *announcer, const struct ipoib_ip *from)
{
	struct ipoib_local_ip *local =
		ipoib_local_ip_find(&announcer->link->tables->local_ips, from);

	if (local == NULL || announcer->link->conf.nb_spread == 0)
		return;
	local->needs_steering = true;
	if (!announcer->steering_due)
		announcer->steer_from = ipoib_now() + STEER_DELAY_MS;
	announcer->steering_due = true;
	ipoib_timer_within(&announcer->pace, STEP_MS);
}

void
ipoib_announce(struct ipoib_announcer *announcer, struct ipoib_local_ip *local)
{
	if (ipoib_ip_is_v4(&local->ip))
		ipoib_neigh_solicit(announcer->neigh, NULL, &local->ip, &local->ip,
				    IPOIB_NEED_SEND);
	else
		ipoib_neigh_advertise(announcer->neigh, NULL, &IPOIB_ALL_NODES, local);
	ipoib_steer_peers(announcer, &local->ip);
}

/* Returns whether it has sent a message, as does the next. */
static bool
announce_next(struct ipoib_announcer *announcer)
{
	struct ipoib_local_ip *local = local_ip_at(announcer, --announcer->ips_left);

	if (local->origin != IPOIB_LOCAL_IP_ANNOUNCED && local->claim != IPOIB_CLAIM_HELD)
		return false;
	ipoib_announce(announcer, local);
	return true;
}

/*
 * A peer that was only overheard has no entry for us to correct. A solicitation serves for IPv6,
 * since an advertisement would have to say whether we are a router.
 */
static bool
steer_next(struct ipoib_announcer *announcer)
{
	const struct ipoib_conf *conf = &announcer->link->conf;
	const struct ipoib_ip *from = &announcer->steered;
	uint32_t index = --announcer->peers_left;
	struct ipoib_peer *peer = container_of(announcer->link->tables->peers.lru.entries[index],
					       struct ipoib_peer, lru);
	const struct ipoib_neighbour *neighbour = LIST_FIRST(&peer->neighbours);

	if (conf->nb_spread == 0 || ipoib_addr_placeholder_lid(&peer->addr) != 0 ||
	    conf->spread[peer->serial % conf->nb_spread] == conf->qpns[0] ||
	    !(peer->knows_us || ipoib_dest_usable(&peer->dest)))
		return false;
	while (neighbour != NULL && ipoib_ip_is_v4(&neighbour->ip) != ipoib_ip_is_v4(from))
		neighbour = LIST_NEXT(neighbour, link);
	if (neighbour != NULL)
		ipoib_neigh_solicit(announcer->neigh, peer, from,
				    ipoib_ip_is_v4(from) ? from : &neighbour->ip,
				    IPOIB_NEED_BACKGROUND);
	return neighbour != NULL;
}

/* The marked addresses take turns. */
static void
begin_steering(struct ipoib_announcer *announcer)
{
	struct ipoib_tables *tables = announcer->link->tables;

	for (uint32_t i = 0; i < tables->local_ips.lru.count; i++) {
		struct ipoib_local_ip *local;

		announcer->next_steered =
			(announcer->next_steered + 1) % tables->local_ips.lru.count;
		local = local_ip_at(announcer, announcer->next_steered);
		if (local->needs_steering) {
			local->needs_steering = false;
			announcer->steered = local->ip;
			announcer->peers_left = tables->peers.lru.count;
			return;
		}
	}
	announcer->steering_due = false;
}

static void
step(void *arg)
{
	struct ipoib_announcer *announcer = arg;
	const struct ipoib_tables *tables = announcer->link->tables;
	uint64_t now = ipoib_now();
	unsigned int sent = 0;

	announcer->ips_left = RTE_MIN(announcer->ips_left, tables->local_ips.lru.count);
	announcer->peers_left = RTE_MIN(announcer->peers_left, tables->peers.lru.count);
	if (announcer->ips_left == 0 && announcer->rounds > 0 && now >= announcer->next_round_at) {
		announcer->rounds--;
		announcer->next_round_at = now + ROUND_MS;
		announcer->ips_left = tables->local_ips.lru.count;
	}
	if (announcer->peers_left == 0 && announcer->steering_due && now >= announcer->steer_from)
		begin_steering(announcer);
	for (unsigned int i = 0; i < STEP_ENTRIES && sent < STEP_MESSAGES; i++) {
		if (announcer->ips_left > 0)
			sent += announce_next(announcer);
		else if (announcer->peers_left > 0)
			sent += steer_next(announcer);
	}
	if (announcer->rounds > 0 || announcer->ips_left > 0 || announcer->steering_due)
		ipoib_timer_set(&announcer->pace, STEP_MS);
}

void
ipoib_announce_all(struct ipoib_announcer *announcer)
{
	announcer->rounds = ROUNDS;
	announcer->next_round_at = 0;
	announcer->ips_left = 0;
	ipoib_timer_set(&announcer->pace, 0);
}

void
ipoib_announcer_init(struct ipoib_announcer *announcer, struct ipoib_neigh *neigh)
{
	*announcer = (struct ipoib_announcer){
		.link = neigh->link,
		.neigh = neigh,
		.pace = {.fn = step, .arg = announcer},
	};
}

void
ipoib_announcer_fini(struct ipoib_announcer *announcer)
{
	ipoib_timer_stop(&announcer->pace);
}
