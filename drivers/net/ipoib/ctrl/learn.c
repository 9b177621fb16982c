/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Admits and evicts peers, and learns from their packets. Control plane.
 *
 * Only ARP and ND bind an IP address, and with it a static MAC, to a peer. Any packet may teach
 * whose its own LID and QPN are, since the adapter has put those in.
 */

#include "ctrl/learn.h"

/* The key of an address is cheap, so a stranger can make many addresses that share one. */
#define MAX_PEERS_PER_KEY 8
#define ROOM_CHECK_MS 100
/* Further back than any interval that matters. */
#define LONG_AGO_MS (1u << 30)

static void
check_room(void *arg)
{
	struct ipoib_learner *learner = arg;
	struct ipoib_peers *peers = &learner->link->tables->peers;
	bool full = ipoib_lru_full(&peers->lru) &&
		    ipoib_lru_victim(&peers->lru, IPOIB_RANK_OVERHEARD) == NULL;

	if (full != IPOIB_LOAD(peers->full))
		IPOIB_STORE(peers->full, full);
	if (full)
		ipoib_timer_within(&learner->room, ROOM_CHECK_MS);
}

void
ipoib_forget_peer(struct ipoib_learner *learner, struct ipoib_peer *peer)
{
	struct ipoib_link *link = learner->link;

	link->hooks->peer_lost(link, peer);
	ipoib_path_forget(learner->paths, peer);
	ipoib_peer_remove(&link->tables->peers, peer);
	ipoib_queues_wake(learner->paths->avs->queues, 0);
	check_room(learner);
}

static void
evict(struct ipoib_learner *learner, struct ipoib_peer *peer)
{
	ipoib_forget_peer(learner, peer);
	ipoib_count(learner->link->counters, IPOIB_PEERS_EVICTED, 1);
}

static unsigned int
count_owned(struct ipoib_peer *const *peers, uint16_t owner)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < MAX_PEERS_PER_KEY; i++)
		count += peers[i]->lru.owner == owner;
	return count;
}

/* The node that has brought the most peers with this key loses its lowest, if that is not live. */
static bool
make_room_for_key(struct ipoib_learner *learner, uint64_t key, uint16_t owner)
{
	struct ipoib_node *node = ipoib_map_find(&learner->link->tables->peers.by_addr, key);
	struct ipoib_peer *sharing[MAX_PEERS_PER_KEY], *victim = NULL;
	unsigned int most;

	for (unsigned int i = 0; i < MAX_PEERS_PER_KEY; i++, node = ipoib_map_next(node)) {
		if (node == NULL)
			return true;
		sharing[i] = container_of(node, struct ipoib_peer, by_addr);
	}
	most = count_owned(sharing, owner);
	for (unsigned int i = 0; i < MAX_PEERS_PER_KEY; i++) {
		unsigned int owned = count_owned(sharing, sharing[i]->lru.owner);
		enum ipoib_rank rank = sharing[i]->lru.rank;

		if (rank == IPOIB_RANK_KEPT || (rank == IPOIB_RANK_LIVE && owned == 1))
			continue;
		if (owned > most || (victim != NULL && owned == most && rank <= victim->lru.rank)) {
			victim = sharing[i];
			most = owned;
		}
	}
	if (victim != NULL)
		evict(learner, victim);
	return victim != NULL;
}

static bool
make_room(struct ipoib_learner *learner, uint16_t owner, enum ipoib_rank rank)
{
	struct ipoib_lru *lru = &learner->link->tables->peers.lru;
	struct ipoib_lru_entry *victim;

	if (!ipoib_lru_full(lru))
		return true;
	victim = ipoib_lru_victim(lru, ipoib_lru_rank_for(lru, owner, rank));
	if (victim != NULL)
		evict(learner, container_of(victim, struct ipoib_peer, lru));
	return victim != NULL;
}

struct ipoib_peer *
ipoib_learn_peer(struct ipoib_learner *learner, const struct rte_pmd_ipoib_addr *addr,
		 uint16_t owner, enum ipoib_rank rank)
{
	struct ipoib_link *link = learner->link;
	struct ipoib_peers *peers = &link->tables->peers;
	struct ipoib_peer *peer = ipoib_peer_by_addr(peers, addr);
	const char *cause = "its address is too like those of others, which may be forged";

	if (peer != NULL) {
		ipoib_lru_touch(&peers->lru, &peer->lru, rank);
		return peer;
	}
	if (make_room_for_key(learner, ipoib_addr_key(addr->qpn, addr->gid), owner)) {
		cause = "the others are in use: raise max_peers=";
		if (make_room(learner, owner, rank)) {
			cause = "memory is short: give EAL more";
			peer = ipoib_peer_add(peers, addr, owner, rank);
		}
	}
	if (peer == NULL) {
		ipoib_count(link->counters, IPOIB_PEERS_REFUSED, 1);
		IPOIB_PORT_LOG_LIMITED(link, WARNING, "a new peer is refused, since %s", cause);
		return NULL;
	}
	peer->queried_at = ipoib_now() - LONG_AGO_MS;
	/* The datapath must know before it names the next new sender. */
	check_room(learner);
	return peer;
}

void
ipoib_learn_ip(struct ipoib_learner *learner, const struct ipoib_ip *ip, struct ipoib_peer *peer,
	       uint16_t owner, enum ipoib_rank rank)
{
	struct ipoib_tables *tables = learner->link->tables;
	const struct ipoib_static_mac *static_mac = ipoib_static_mac_by_ip(&tables->local_ips, ip);
	struct ipoib_peer *former;

	if (static_mac == NULL) {
		ipoib_neighbour_set(&tables->peers, ip, peer, owner, rank);
		return;
	}
	ipoib_neighbour_set(&tables->peers, ip, peer, 0, IPOIB_RANK_LIVE);
	former = ipoib_peer_by_mac(&tables->peers, static_mac->by_mac.key);
	if (former == peer)
		return;
	if (former != NULL)
		ipoib_peer_set_mac(&tables->peers, former, 0);
	/* A peer that holds the addresses of several static MACs sends under the first. */
	if (ipoib_static_mac_by_mac(&tables->local_ips, ipoib_peer_mac(peer)) == NULL)
		ipoib_peer_set_mac(&tables->peers, peer, static_mac->by_mac.key);
}

/* Returns false if it is too early to tell under which MAC the sender should appear. */
static bool
learn_from_ip(struct ipoib_learner *learner, struct ipoib_peer *peer,
	      const struct ipoib_request *request, enum ipoib_rank rank)
{
	struct ipoib_link *link = learner->link;
	struct ipoib_peer *holder = ipoib_peer_by_ip(&link->tables->peers, &request->ip);
	const struct ipoib_local_ips *ips = &link->tables->local_ips;

	/* A node that probes for an address may be about to take that of a static MAC. */
	if (!ipoib_ip_is_unicast(&request->ip))
		return ips->nb_static_macs == 0 || !(request->flags & IPOIB_REQUEST_F_MULTICAST) ||
		       !ipoib_ip_is_unspecified(&request->ip);
	if (request->flags & IPOIB_REQUEST_F_NEIGH) {
		if (!(request->flags & IPOIB_REQUEST_F_WEAK) || holder == peer ||
		    (holder == NULL && (request->flags & IPOIB_REQUEST_F_FLAGS)))
			ipoib_learn_ip(learner, &request->ip, peer, request->slid, rank);
		return true;
	}
	if (holder == peer)
		return true;
	/* The address comes from somewhere else: its holder may have a new LID or a new QPN. */
	if (holder != NULL)
		ipoib_path_suspect(learner->paths, holder);
	if (ipoib_static_mac_by_ip(ips, &request->ip) == NULL)
		return true;
	link->hooks->resolve(link, &request->ip);
	return holder != NULL;
}

static void
learn_source(struct ipoib_learner *learner, struct ipoib_peer *peer,
	     const struct ipoib_request *request)
{
	struct ipoib_peers *peers = &learner->link->tables->peers;
	uint32_t own_qpn = ipoib_addr_qpn(&peer->addr);
	/* A QP that speaks for an address in ARP is not thereby that address's QP. */
	uint32_t qpn = request->flags & IPOIB_REQUEST_F_NEIGH ? own_qpn : request->qpn;
	struct rte_pmd_ipoib_addr sender = ipoib_addr_make(0, qpn, peer->addr.gid);
	struct ipoib_peer *owner = qpn != own_qpn ? ipoib_peer_by_addr(peers, &sender) : NULL;

	/* A packet close behind a restarted node's ARP was taken for one from its former self. */
	if (owner != NULL && ipoib_peer_by_ip(peers, &request->ip) == owner)
		peer = owner;
	if (peer->lid != request->lid || !ipoib_dest_usable(&peer->dest))
		ipoib_path_suspect(learner->paths, peer);
	ipoib_path_seen_at(learner->paths, peer, request->lid);
	ipoib_source_set(peers, ipoib_source_key(request->lid, qpn), peer);
}

struct ipoib_peer *
ipoib_learn_sender(struct ipoib_learner *learner, const struct ipoib_request *request,
		   enum ipoib_rank rank)
{
	struct ipoib_peer *peer = ipoib_learn_peer(learner, &request->addr, request->slid, rank);

	if (peer == NULL)
		return NULL;
	if (request->flags & IPOIB_REQUEST_F_FLAGS)
		ipoib_peer_set_flags(peer, request->addr.flags);
	peer->knows_us |= request->lid != 0 && !(request->flags & IPOIB_REQUEST_F_MULTICAST);
	/* The datapath names a known source without a look at the static MACs. */
	if (learn_from_ip(learner, peer, request, rank) && request->lid != 0)
		learn_source(learner, peer, request);
	return peer;
}

void
ipoib_learner_sweep(struct ipoib_learner *learner)
{
	struct ipoib_link *link = learner->link;
	struct ipoib_peers *peers = &link->tables->peers;
	const struct ipoib_static_mac *static_mac;
	struct ipoib_peer *peer;

	/* Packets to a static MAC pass no neighbour that could notice a restart. */
	LIST_FOREACH(static_mac, &link->tables->local_ips.static_macs, link) {
		peer = ipoib_peer_by_mac(peers, static_mac->by_mac.key);
		if (peer != NULL && IPOIB_LOAD(peer->dest.reach) == IPOIB_REACH_ACTIVE)
			link->hooks->resolve(link, &static_mac->ip);
	}
	ipoib_neighbours_sweep(peers);
	learner->paths->nb_in_use = 0;
	IPOIB_LRU_FOREACH(peer, &peers->lru) {
		learner->paths->nb_in_use += peer->lru.rank != IPOIB_RANK_SURPLUS &&
					     IPOIB_LOAD(peer->dest.reach) == IPOIB_REACH_ACTIVE;
		if (ipoib_lru_expired(&peers->lru, &peer->lru))
			evict(learner, peer);
	}
}

int
ipoib_learn_static_mac(struct ipoib_learner *learner, uint64_t mac, const struct ipoib_ip *ip)
{
	struct ipoib_tables *tables = learner->link->tables;
	struct ipoib_peer *holder = ipoib_peer_by_ip(&tables->peers, ip);
	int ret;

	if (ipoib_peer_by_mac(&tables->peers, mac) != NULL &&
	    ipoib_static_mac_by_mac(&tables->local_ips, mac) == NULL)
		return -EEXIST;
	ret = ipoib_static_mac_add(&tables->local_ips, mac, ip);
	if (ret == 0 && holder != NULL)
		ipoib_learn_ip(learner, ip, holder, 0, IPOIB_RANK_LIVE);
	return ret;
}

int
ipoib_forget_static_mac(struct ipoib_learner *learner, uint64_t mac)
{
	struct ipoib_tables *tables = learner->link->tables;
	struct ipoib_static_mac *static_mac = ipoib_static_mac_by_mac(&tables->local_ips, mac);
	struct ipoib_peer *peer = ipoib_peer_by_mac(&tables->peers, mac);

	if (static_mac == NULL)
		return -ENOENT;
	ipoib_static_mac_remove(&tables->local_ips, static_mac);
	if (peer != NULL)
		ipoib_peer_set_mac(&tables->peers, peer, 0);
	return 0;
}

void
ipoib_learner_init(struct ipoib_learner *learner, struct ipoib_paths *paths)
{
	*learner = (struct ipoib_learner){
		.link = paths->link,
		.paths = paths,
		.room = {.fn = check_room, .arg = learner},
	};
}

void
ipoib_learner_fini(struct ipoib_learner *learner)
{
	struct ipoib_peer *peer;

	IPOIB_LRU_FOREACH(peer, &learner->link->tables->peers.lru)
		ipoib_forget_peer(learner, peer);
	ipoib_timer_stop(&learner->room);
}
