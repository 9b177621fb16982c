/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Keeping the peer table. Control plane, but for the lookups. */

#include <stdlib.h>

#include "table/peer.h"
#include "util/clock.h"
#include "util/counters.h"

#define MAC_TRIES 8
/* A node's share of the peers. The virtual functions of an adapter count as one node. */
#define MIN_SHARE 4u
#define MAX_SHARE 256u
#define SHARES_PER_TABLE 16
/* Room for a peer with the most queues that we know of, before and after a restart. */
#define MAX_SOURCES_OF_PEER (2 * IPOIB_MAX_QUEUES)
#define MAX_CONNECTIONS 65536

/* The finaliser of SplitMix64. */
static uint64_t
mix(uint64_t x)
{
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
	x = (x ^ x >> 27) * 0x94d049bb133111eb;
	return x ^ x >> 31;
}

uint64_t
ipoib_peers_derive_mac(const struct ipoib_peers *peers, const struct rte_pmd_ipoib_addr *addr)
{
	uint64_t hash = mix(rte_be_to_cpu_64(ipoib_load64(addr->gid)) ^ ipoib_addr_qpn(addr));

	hash ^= rte_be_to_cpu_64(ipoib_load64(addr->gid + 8));
	for (unsigned int i = 0; i < MAC_TRIES; i++) {
		uint64_t mac = rte_cpu_to_be_64((uint64_t)IPOIB_PEER_MAC_PREFIX << 56 |
						mix(hash + 0x9e3779b97f4a7c15) >> 24 << 16);
		const struct ipoib_peer *holder = ipoib_peer_by_mac(peers, mac);

		if (holder == NULL || ipoib_addr_same(&holder->addr, addr))
			return mac;
		/* Anyone can work out an address's first choice and take it, but not the next. */
		hash = mix(hash + ipoib_map_fold(&peers->by_addr, addr->gid));
	}
	return 0;
}

static bool
take_peer_use(struct ipoib_lru_entry *entry, enum ipoib_rank *rank)
{
	struct ipoib_peer *peer = container_of(entry, struct ipoib_peer, lru);
	bool sent_to = ipoib_dest_take_use(&peer->dest);

	*rank = sent_to ? IPOIB_RANK_LIVE : IPOIB_RANK_OVERHEARD;
	return ipoib_take_mark(&peer->heard) || sent_to;
}

/* An address also serves to recognise the packets of a peer's other QPs, which leave no mark. */
static bool
take_neighbour_use(struct ipoib_lru_entry *entry, enum ipoib_rank *rank)
{
	struct ipoib_neighbour *neighbour = container_of(entry, struct ipoib_neighbour, lru);

	*rank = IPOIB_RANK_LIVE;
	return ipoib_take_mark(&neighbour->used) ||
	       (entry->rank != IPOIB_RANK_SURPLUS &&
		IPOIB_LOAD(neighbour->peer->dest.reach) == IPOIB_REACH_ACTIVE);
}

int
ipoib_peers_init(struct ipoib_peers *peers, struct ipoib_grace *grace, uint64_t *counters,
		 uint32_t max)
{
	uint32_t share = RTE_MAX(max / SHARES_PER_TABLE, MIN_SHARE);
	uint32_t max_neighbours = max * IPOIB_NEIGHBOURS_PER_PEER;

	peers->grace = grace;
	peers->counters = counters;
	peers->by_lid = calloc(UINT16_MAX + 1, sizeof(*peers->by_lid));
	ipoib_slab_init(&peers->slab, sizeof(struct ipoib_peer), max);
	ipoib_slab_init(&peers->source_slab, sizeof(struct ipoib_source),
			max * IPOIB_SOURCES_PER_PEER + MAX_CONNECTIONS);
	ipoib_slab_init(&peers->neighbour_slab, sizeof(struct ipoib_neighbour), max_neighbours);
	ipoib_slab_init(&peers->rc_sqs_slab, IPOIB_MAX_QUEUES * sizeof(struct ipoib_rc_sq *), max);
	if (peers->by_lid == NULL ||
	    ipoib_lru_init(&peers->lru, max, RTE_MIN(share, MAX_SHARE), take_peer_use) != 0 ||
	    ipoib_lru_init(&peers->neighbours, max_neighbours, share * IPOIB_NEIGHBOURS_PER_PEER,
			   take_neighbour_use) != 0 ||
	    ipoib_map_init(&peers->by_mac, IPOIB_MAP_BITS) != 0 ||
	    ipoib_map_init(&peers->by_source, IPOIB_MAP_BITS) != 0 ||
	    ipoib_map_init(&peers->by_addr, IPOIB_MAP_BITS) != 0 ||
	    ipoib_map_init(&peers->by_ip, IPOIB_MAP_BITS) != 0)
		return -ENOMEM;
	return 0;
}

void
ipoib_peers_fini(struct ipoib_peers *peers)
{
	ipoib_map_fini(&peers->by_mac);
	ipoib_map_fini(&peers->by_source);
	ipoib_map_fini(&peers->by_addr);
	ipoib_map_fini(&peers->by_ip);
	ipoib_lru_fini(&peers->lru);
	ipoib_lru_fini(&peers->neighbours);
	ipoib_slab_fini(&peers->slab);
	ipoib_slab_fini(&peers->source_slab);
	ipoib_slab_fini(&peers->neighbour_slab);
	ipoib_slab_fini(&peers->rc_sqs_slab);
	free(peers->by_lid);
}

struct ipoib_peer *
ipoib_peer_add(struct ipoib_peers *peers, const struct rte_pmd_ipoib_addr *addr, uint16_t owner,
	       enum ipoib_rank rank)
{
	uint64_t mac = ipoib_peers_derive_mac(peers, addr);
	struct ipoib_peer *peer = mac != 0 ? ipoib_slab_alloc(&peers->slab) : NULL;

	if (peer == NULL)
		return NULL;
	peer->addr = *addr;
	peer->serial = peers->next_serial;
	/* Senders that never learn an address of ours must not skew the spreading. */
	if (ipoib_addr_placeholder_lid(addr) == 0)
		peers->next_serial++;
	ipoib_lru_add(&peers->lru, &peer->lru, owner, rank);
	/* Whoever finds the peer by its address reads its MAC, which is the other key. */
	ipoib_map_add(&peers->by_mac, &peer->by_mac, mac);
	ipoib_map_add(&peers->by_addr, &peer->by_addr, ipoib_addr_key(addr->qpn, addr->gid));
	return peer;
}

void
ipoib_peer_hold(struct ipoib_peers *peers, struct ipoib_peer *peer)
{
	if (peer->holds++ == 0)
		ipoib_lru_move(&peers->lru, &peer->lru, IPOIB_RANK_KEPT);
}

void
ipoib_peer_release(struct ipoib_peers *peers, struct ipoib_peer *peer)
{
	if (--peer->holds == 0)
		ipoib_lru_move(&peers->lru, &peer->lru,
			       ipoib_lru_rank_for(&peers->lru, peer->lru.owner, IPOIB_RANK_LIVE));
}

void
ipoib_peer_set_static(struct ipoib_peers *peers, struct ipoib_peer *peer, bool is_static)
{
	if (is_static && !peer->is_static)
		ipoib_peer_hold(peers, peer);
	else if (!is_static && peer->is_static)
		ipoib_peer_release(peers, peer);
	peer->is_static = is_static;
}

static bool
is_connection(uint64_t key)
{
	return key & IPOIB_SOURCE_CONNECTION;
}

static void
link_source(struct ipoib_peers *peers, struct ipoib_source *source, uint64_t key,
	    struct ipoib_peer *peer)
{
	IPOIB_RELEASE(source->peer, peer);
	if (is_connection(key))
		return;
	LIST_INSERT_HEAD(&peer->sources, source, link);
	peers->nb_further_sources += peer->nb_sources++ > 0;
}

static void
unlink_source(struct ipoib_peers *peers, struct ipoib_source *source)
{
	if (is_connection(source->node.key))
		return;
	LIST_REMOVE(source, link);
	peers->nb_further_sources -= --source->peer->nb_sources > 0;
}

static void
remove_source(struct ipoib_peers *peers, struct ipoib_source *source)
{
	ipoib_map_remove(&peers->by_source, &source->node);
	unlink_source(peers, source);
	ipoib_grace_free(peers->grace, source);
}

static void
remove_neighbour(struct ipoib_peers *peers, struct ipoib_neighbour *neighbour)
{
	ipoib_map_remove(&peers->by_ip, &neighbour->node);
	LIST_REMOVE(neighbour, link);
	ipoib_lru_remove(&peers->neighbours, &neighbour->lru);
	ipoib_grace_free(peers->grace, neighbour);
}

void
ipoib_peer_remove(struct ipoib_peers *peers, struct ipoib_peer *peer)
{
	ipoib_peer_forget_sources(peers, peer);
	while (!LIST_EMPTY(&peer->neighbours))
		remove_neighbour(peers, LIST_FIRST(&peer->neighbours));
	ipoib_peer_set_lid(peers, peer, 0);
	ipoib_map_remove(&peers->by_mac, &peer->by_mac);
	ipoib_map_remove(&peers->by_addr, &peer->by_addr);
	ipoib_lru_remove(&peers->lru, &peer->lru);
	ipoib_grace_free(peers->grace, peer);
}

/* A burst that is held up on this very node goes on in another chain, and misses once. */
void
ipoib_peer_set_mac(struct ipoib_peers *peers, struct ipoib_peer *peer, uint64_t mac)
{
	if (mac == 0)
		mac = ipoib_peers_derive_mac(peers, &peer->addr);
	if (mac == 0 || mac == ipoib_peer_mac(peer))
		return;
	ipoib_map_remove(&peers->by_mac, &peer->by_mac);
	ipoib_grace_pass(peers->grace);
	ipoib_map_add(&peers->by_mac, &peer->by_mac, mac);
}

void
ipoib_peer_set_lid(struct ipoib_peers *peers, struct ipoib_peer *peer, uint16_t lid)
{
	if (peer->lid != 0)
		LIST_REMOVE(peer, by_lid);
	IPOIB_STORE(peer->lid, lid);
	if (lid != 0)
		LIST_INSERT_HEAD(&peers->by_lid[lid], peer, by_lid);
}

/* Each peer has room for one source. For more it draws on a pool, unless it is surplus. */
static bool
may_add_source(const struct ipoib_peers *peers, const struct ipoib_peer *peer)
{
	return peer->nb_sources == 0 ||
	       (peer->lru.rank != IPOIB_RANK_SURPLUS &&
		peers->nb_further_sources < peers->lru.max * (IPOIB_SOURCES_PER_PEER - 1));
}

int
ipoib_source_set(struct ipoib_peers *peers, uint64_t key, struct ipoib_peer *peer)
{
	struct ipoib_source *source = ipoib_source_find(peers, key);

	if (source != NULL && source->peer == peer)
		return 0;
	/* Those that are in use come back with their next packet. */
	if (!is_connection(key) && peer->nb_sources == MAX_SOURCES_OF_PEER)
		ipoib_peer_forget_sources(peers, peer);
	if (source != NULL) {
		unlink_source(peers, source);
		link_source(peers, source, key, peer);
		return 0;
	}
	if (!is_connection(key) && !may_add_source(peers, peer))
		return -ENOSPC;
	source = ipoib_slab_alloc(&peers->source_slab);
	if (source == NULL)
		return -ENOMEM;
	link_source(peers, source, key, peer);
	ipoib_map_add(&peers->by_source, &source->node, key);
	return 0;
}

void
ipoib_source_remove(struct ipoib_peers *peers, uint64_t key)
{
	struct ipoib_source *source = ipoib_source_find(peers, key);

	if (source != NULL)
		remove_source(peers, source);
}

void
ipoib_peer_forget_sources(struct ipoib_peers *peers, struct ipoib_peer *peer)
{
	while (!LIST_EMPTY(&peer->sources))
		remove_source(peers, LIST_FIRST(&peer->sources));
}

struct ipoib_neighbour *
ipoib_neighbour_find(const struct ipoib_peers *peers, const struct ipoib_ip *ip)
{
	struct ipoib_node *node = ipoib_map_find(&peers->by_ip, ipoib_map_fold(&peers->by_ip, ip));

	while (node != NULL && !ipoib_ip_same(&((struct ipoib_neighbour *)node)->ip, ip))
		node = ipoib_map_next(node);
	return (struct ipoib_neighbour *)node;
}

static struct ipoib_neighbour *
new_neighbour(struct ipoib_peers *peers, enum ipoib_rank rank)
{
	if (ipoib_lru_full(&peers->neighbours)) {
		struct ipoib_lru_entry *victim = ipoib_lru_victim(&peers->neighbours, rank);

		if (victim == NULL)
			return NULL;
		remove_neighbour(peers, container_of(victim, struct ipoib_neighbour, lru));
		ipoib_count(peers->counters, IPOIB_PEER_IPS_EVICTED, 1);
	}
	return ipoib_slab_alloc(&peers->neighbour_slab);
}

void
ipoib_neighbour_set(struct ipoib_peers *peers, const struct ipoib_ip *ip, struct ipoib_peer *peer,
		    uint16_t owner, enum ipoib_rank rank)
{
	struct ipoib_neighbour *neighbour = ipoib_neighbour_find(peers, ip);

	if (neighbour != NULL) {
		LIST_REMOVE(neighbour, link);
		IPOIB_RELEASE(neighbour->peer, peer);
		ipoib_lru_touch(&peers->neighbours, &neighbour->lru, rank);
	} else {
		neighbour =
			new_neighbour(peers, ipoib_lru_rank_for(&peers->neighbours, owner, rank));
		if (neighbour == NULL) {
			ipoib_count(peers->counters, IPOIB_PEER_IPS_REFUSED, 1);
			return;
		}
		neighbour->ip = *ip;
		neighbour->peer = peer;
		ipoib_lru_add(&peers->neighbours, &neighbour->lru, owner, rank);
		ipoib_map_add(&peers->by_ip, &neighbour->node, ipoib_map_fold(&peers->by_ip, ip));
	}
	neighbour->confirmed_at = ipoib_now();
	LIST_INSERT_HEAD(&peer->neighbours, neighbour, link);
}

void
ipoib_neighbours_sweep(struct ipoib_peers *peers)
{
	struct ipoib_neighbour *neighbour;

	IPOIB_LRU_FOREACH(neighbour, &peers->neighbours) {
		if (ipoib_lru_expired(&peers->neighbours, &neighbour->lru))
			remove_neighbour(peers, neighbour);
	}
}
