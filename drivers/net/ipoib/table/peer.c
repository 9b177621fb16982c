/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Keeping the peer table. Control plane, but for the lookups. */

#include <stdlib.h>

#include "table/peer.h"
#include "util/clock.h"
#include "util/counters.h"

#define MAC_TRIES 8
#define MAX_PEERS_PER_KEY 8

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
	for (unsigned int i = 1; i <= MAC_TRIES; i++) {
		uint64_t mac = rte_cpu_to_be_64((uint64_t)IPOIB_PEER_MAC_PREFIX << 56 |
						mix(hash + i * 0x9e3779b97f4a7c15) >> 24 << 16);
		const struct ipoib_peer *holder = ipoib_peer_by_mac(peers, mac);

		if (holder == NULL || ipoib_addr_same(&holder->addr, addr))
			return mac;
	}
	return 0;
}

int
ipoib_peers_init(struct ipoib_peers *peers, struct ipoib_grace *grace, uint32_t max)
{
	peers->grace = grace;
	peers->max = max;
	peers->by_lid = calloc(UINT16_MAX + 1, sizeof(*peers->by_lid));
	ipoib_slab_init(&peers->slab, sizeof(struct ipoib_peer), max);
	ipoib_slab_init(&peers->source_slab, sizeof(struct ipoib_source),
			max * IPOIB_SOURCES_PER_PEER + UINT16_MAX);
	ipoib_slab_init(&peers->neighbour_slab, sizeof(struct ipoib_neighbour),
			max * IPOIB_NEIGHBOURS_PER_PEER);
	ipoib_slab_init(&peers->rc_sqs_slab, IPOIB_MAX_QUEUES * sizeof(struct ipoib_rc_sq *), max);
	TAILQ_INIT(&peers->all);
	TAILQ_INIT(&peers->neighbours);
	if (ipoib_map_init(&peers->by_mac, IPOIB_MAP_BITS) != 0 ||
	    ipoib_map_init(&peers->by_source, IPOIB_MAP_BITS) != 0 ||
	    ipoib_map_init(&peers->by_addr, IPOIB_MAP_BITS) != 0 ||
	    ipoib_map_init(&peers->by_ip, IPOIB_MAP_BITS) != 0 || peers->by_lid == NULL)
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
	ipoib_slab_fini(&peers->slab);
	ipoib_slab_fini(&peers->source_slab);
	ipoib_slab_fini(&peers->neighbour_slab);
	ipoib_slab_fini(&peers->rc_sqs_slab);
	free(peers->by_lid);
}

/* The key is cheap, and a stranger can make addresses that share one. */
static bool
key_is_crowded(const struct ipoib_peers *peers, const struct rte_pmd_ipoib_addr *addr)
{
	struct ipoib_node *node =
		ipoib_map_find(&peers->by_addr, ipoib_addr_key(addr->qpn, addr->gid));
	unsigned int count = 0;

	for (; node != NULL; node = ipoib_map_next(node))
		count++;
	return count >= MAX_PEERS_PER_KEY;
}

struct ipoib_peer *
ipoib_peer_add(struct ipoib_peers *peers, const struct rte_pmd_ipoib_addr *addr)
{
	uint64_t mac = ipoib_peers_derive_mac(peers, addr);
	struct ipoib_peer *peer;

	if (peers->count == peers->max || mac == 0 || key_is_crowded(peers, addr))
		return NULL;
	peer = ipoib_slab_alloc(&peers->slab);
	if (peer == NULL)
		return NULL;
	peer->addr = *addr;
	peer->serial = peers->next_serial;
	/* Senders that never learn an address of ours must not skew the spreading. */
	if (ipoib_addr_placeholder_lid(addr) == 0)
		peers->next_serial++;
	peers->count++;
	TAILQ_INSERT_TAIL(&peers->all, peer, link);
	/* Whoever finds the peer by its address reads its MAC, which is the other key. */
	ipoib_map_add(&peers->by_mac, &peer->by_mac, mac);
	ipoib_map_add(&peers->by_addr, &peer->by_addr, ipoib_addr_key(addr->qpn, addr->gid));
	return peer;
}

static void
remove_source(struct ipoib_peers *peers, struct ipoib_source *source)
{
	ipoib_map_remove(&peers->by_source, &source->node);
	LIST_REMOVE(source, link);
	peers->nb_sources--;
	ipoib_grace_free(peers->grace, source);
}

static void
remove_neighbour(struct ipoib_peers *peers, struct ipoib_neighbour *neighbour)
{
	ipoib_map_remove(&peers->by_ip, &neighbour->node);
	LIST_REMOVE(neighbour, link);
	TAILQ_REMOVE(&peers->neighbours, neighbour, by_age);
	peers->nb_neighbours--;
	ipoib_grace_free(peers->grace, neighbour);
}

void
ipoib_peer_remove(struct ipoib_peers *peers, struct ipoib_peer *peer)
{
	while (!LIST_EMPTY(&peer->sources))
		remove_source(peers, LIST_FIRST(&peer->sources));
	while (!LIST_EMPTY(&peer->neighbours))
		remove_neighbour(peers, LIST_FIRST(&peer->neighbours));
	ipoib_peer_set_lid(peers, peer, 0);
	ipoib_map_remove(&peers->by_mac, &peer->by_mac);
	ipoib_map_remove(&peers->by_addr, &peer->by_addr);
	TAILQ_REMOVE(&peers->all, peer, link);
	peers->count--;
	IPOIB_STORE(peers->full, false);
	ipoib_grace_free(peers->grace, peer);
}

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

int
ipoib_source_set(struct ipoib_peers *peers, uint64_t key, struct ipoib_peer *peer)
{
	struct ipoib_source *source = (struct ipoib_source *)ipoib_map_find(&peers->by_source, key);

	if (source != NULL) {
		LIST_REMOVE(source, link);
		IPOIB_RELEASE(source->peer, peer);
	} else {
		/* Connections have a limit of their own. */
		if (!(key & IPOIB_SOURCE_CONNECTION) &&
		    peers->nb_sources >= peers->max * IPOIB_SOURCES_PER_PEER)
			return -ENOSPC;
		source = ipoib_slab_alloc(&peers->source_slab);
		if (source == NULL)
			return -ENOMEM;
		source->peer = peer;
		peers->nb_sources++;
		ipoib_map_add(&peers->by_source, &source->node, key);
	}
	LIST_INSERT_HEAD(&peer->sources, source, link);
	return 0;
}

void
ipoib_source_remove(struct ipoib_peers *peers, uint64_t key)
{
	struct ipoib_node *node = ipoib_map_find(&peers->by_source, key);

	if (node != NULL)
		remove_source(peers, (struct ipoib_source *)node);
}

void
ipoib_peer_forget_sources(struct ipoib_peers *peers, struct ipoib_peer *peer)
{
	struct ipoib_source *source, *next;

	for (source = LIST_FIRST(&peer->sources); source != NULL; source = next) {
		next = LIST_NEXT(source, link);
		if (!(source->node.key & IPOIB_SOURCE_CONNECTION))
			remove_source(peers, source);
	}
}

struct ipoib_neighbour *
ipoib_neighbour_find(const struct ipoib_peers *peers, const struct ipoib_ip *ip)
{
	struct ipoib_node *node = ipoib_map_find(&peers->by_ip, ipoib_map_fold(&peers->by_ip, ip));

	while (node != NULL && !ipoib_ip_same(&((struct ipoib_neighbour *)node)->ip, ip))
		node = ipoib_map_next(node);
	return (struct ipoib_neighbour *)node;
}

int
ipoib_neighbour_set(struct ipoib_peers *peers, const struct ipoib_ip *ip, struct ipoib_peer *peer)
{
	struct ipoib_neighbour *neighbour = ipoib_neighbour_find(peers, ip);

	if (neighbour != NULL) {
		LIST_REMOVE(neighbour, link);
		TAILQ_REMOVE(&peers->neighbours, neighbour, by_age);
		IPOIB_RELEASE(neighbour->peer, peer);
	} else {
		if (peers->nb_neighbours == peers->max * IPOIB_NEIGHBOURS_PER_PEER)
			remove_neighbour(peers, TAILQ_FIRST(&peers->neighbours));
		neighbour = ipoib_slab_alloc(&peers->neighbour_slab);
		if (neighbour == NULL)
			return -ENOMEM;
		neighbour->ip = *ip;
		neighbour->peer = peer;
		peers->nb_neighbours++;
		ipoib_map_add(&peers->by_ip, &neighbour->node, ipoib_map_fold(&peers->by_ip, ip));
	}
	neighbour->confirmed_at = ipoib_now();
	LIST_INSERT_HEAD(&peer->neighbours, neighbour, link);
	TAILQ_INSERT_TAIL(&peers->neighbours, neighbour, by_age);
	return 0;
}
