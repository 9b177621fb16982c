/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Builds the driver's own ARP and ND. A whole cluster may ask at once, so messages wait for their
 * paths here, and take no room from the application's packets in a Tx queue. Control plane.
 */

#include <stdlib.h>

#include "ctrl/neigh.h"

/* For one node, and at the most for one peer. A bridge asks for each of its hosts. */
#define SHARE 256

struct message {
	enum ipoib_neigh_op op;
	bool router;
	struct ipoib_ip sender_ip;
	struct ipoib_ip target_ip;
};

struct deferred {
	struct ipoib_node node;
	struct ipoib_lru_entry lru;
	struct message message;
};

static void
transmit(struct ipoib_neigh *neigh, const struct ipoib_peer *to, const struct message *message)
{
	const struct ipoib_link *link = neigh->link;
	bool v4 = ipoib_ip_is_v4(&message->target_ip);
	struct ipoib_ip dst = to == NULL && !v4 && message->op == IPOIB_NEIGH_SOLICIT
				      ? ipoib_ip_solicited_node(&message->target_ip)
				      : message->target_ip;
	union ibv_gid mgid =
		v4 ? ipoib_mgid_broadcast(link->id) : ipoib_mgid_from_ip(link->id, &dst);
	const struct ipoib_neigh_msg msg = {
		.op = message->op,
		.has_sender = v4 || !ipoib_ip_is_unspecified(&message->sender_ip),
		.has_target = v4 && to != NULL && message->op == IPOIB_NEIGH_ADVERTISE,
		.override = true,
		.router = message->router,
		.sender_ip = message->sender_ip,
		.target_ip = message->target_ip,
		.sender.addr = ipoib_conf_addr_for(&link->conf, to),
		.target.addr =
			to != NULL ? to->addr : ipoib_addr_make(0, IPOIB_QPN_MULTICAST, &mgid),
	};
	uint8_t packet[IPOIB_NEIGH_BUILD_LEN];

	ipoib_queues_send(neigh->queues, &msg.target.addr,
			  v4 ? RTE_BE16(RTE_ETHER_TYPE_ARP) : RTE_BE16(RTE_ETHER_TYPE_IPV6), packet,
			  ipoib_neigh_build(&msg, &dst, packet));
}

static void
forget(struct ipoib_neigh *neigh, struct deferred *deferred)
{
	ipoib_map_remove(&neigh->deferred, &deferred->node);
	ipoib_lru_remove(&neigh->lru, &deferred->lru);
	free(deferred);
}

static void
count_drop(struct ipoib_neigh *neigh)
{
	ipoib_count(neigh->link->counters, IPOIB_OWN_PACKETS_DROPPED, 1);
}

static bool
is_same(const struct message *a, const struct message *b)
{
	return a->op == b->op && ipoib_ip_same(&a->sender_ip, &b->sender_ip) &&
	       ipoib_ip_same(&a->target_ip, &b->target_ip);
}

/* Returns whether the message waits now. */
static bool
defer(struct ipoib_neigh *neigh, const struct ipoib_peer *to, const struct message *message,
      enum ipoib_rank rank)
{
	struct ipoib_node *node = ipoib_small_map_find(&neigh->deferred, (uintptr_t)to);
	struct ipoib_lru *lru = &neigh->lru;
	struct deferred *deferred;

	for (unsigned int count = 1; node != NULL; node = ipoib_map_next(node), count++) {
		if (is_same(&((struct deferred *)node)->message, message))
			return true;
		if (count == SHARE)
			return false;
	}
	if (ipoib_lru_full(lru)) {
		struct ipoib_lru_entry *victim =
			ipoib_lru_victim(lru, ipoib_lru_rank_for(lru, to->lru.owner, rank));

		if (victim == NULL)
			return false;
		forget(neigh, container_of(victim, struct deferred, lru));
		count_drop(neigh);
	}
	deferred = malloc(sizeof(*deferred));
	if (deferred == NULL)
		return false;
	deferred->message = *message;
	ipoib_map_add(&neigh->deferred, &deferred->node, (uintptr_t)to);
	ipoib_lru_add(lru, &deferred->lru, to->lru.owner, rank);
	return true;
}

static void
send_message(struct ipoib_neigh *neigh, struct ipoib_peer *to, const struct message *message,
	     enum ipoib_need need)
{
	if (!neigh->link->conf.up)
		return;
	if (to != NULL && !ipoib_dest_usable(&to->dest) &&
	    (IPOIB_LOAD(to->dest.reach) != IPOIB_REACH_FAILED ||
	     ipoib_dest_backoff_left(&to->dest) == 0))
		ipoib_path_want(neigh->paths, to, need);
	if (to == NULL || ipoib_dest_usable(&to->dest))
		transmit(neigh, to, message);
	else if (!ipoib_path_pending(neigh->paths, to) ||
		 !defer(neigh, to, message,
			need == IPOIB_NEED_BACKGROUND ? IPOIB_RANK_OVERHEARD : IPOIB_RANK_LIVE))
		count_drop(neigh);
}

void
ipoib_neigh_flush(struct ipoib_neigh *neigh, struct ipoib_peer *peer)
{
	struct ipoib_node *node;

	while ((node = ipoib_small_map_find(&neigh->deferred, (uintptr_t)peer)) != NULL) {
		struct deferred *deferred = (struct deferred *)node;

		if (ipoib_dest_usable(&peer->dest))
			transmit(neigh, peer, &deferred->message);
		else
			count_drop(neigh);
		forget(neigh, deferred);
	}
}

void
ipoib_neigh_solicit(struct ipoib_neigh *neigh, struct ipoib_peer *to, const struct ipoib_ip *from,
		    const struct ipoib_ip *target, enum ipoib_need need)
{
	send_message(neigh, to, &(struct message){IPOIB_NEIGH_SOLICIT, false, *from, *target},
		     need);
}

/* An NA without the router flag would make peers drop their routes through a router. */
void
ipoib_neigh_advertise(struct ipoib_neigh *neigh, struct ipoib_peer *to, const struct ipoib_ip *dst,
		      const struct ipoib_local_ip *local)
{
	send_message(neigh, to,
		     &(struct message){IPOIB_NEIGH_ADVERTISE, local->router, local->ip, *dst},
		     IPOIB_NEED_ANSWER);
}

int
ipoib_neigh_init(struct ipoib_neigh *neigh, struct ipoib_paths *paths)
{
	int ret = ipoib_lru_init(&neigh->lru, IPOIB_MAX_DEFERRED, SHARE, NULL);

	neigh->link = paths->link;
	neigh->queues = paths->avs->queues;
	neigh->paths = paths;
	return ret == 0 ? ipoib_map_init(&neigh->deferred, IPOIB_SMALL_MAP_BITS) : ret;
}

void
ipoib_neigh_fini(struct ipoib_neigh *neigh)
{
	ipoib_lru_fini(&neigh->lru);
	ipoib_map_fini(&neigh->deferred);
}
