/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The peer table. The control plane writes it; the datapath looks things up inside a gate.
 *
 * A peer is a (GID, QPN), found by that address or by the MAC that stands for it. Local unicast
 * has no GRH, so "sources" map what does arrive, a LID and QPN or a connection, to a peer.
 * "Neighbours" record which peer ARP and ND have shown to hold an IP address.
 */

#ifndef IPOIB_TABLE_PEER_H
#define IPOIB_TABLE_PEER_H

#include "ring/rq.h"
#include "table/dest.h"
#include "util/lru.h"
#include "util/map.h"
#include "wire/addr.h"

#define IPOIB_DEFAULT_MAX_PEERS 65536
#define IPOIB_SOURCES_PER_PEER 4 /* On average, as are the neighbours. */
#define IPOIB_NEIGHBOURS_PER_PEER 2
#define IPOIB_NEXT_HOPS 8

/* The first byte of a MAC that is derived from a link address. */
#define IPOIB_PEER_MAC_PREFIX 0x12

struct ipoib_rc_sq;

struct ipoib_source {
	struct ipoib_node node;
	struct ipoib_peer *peer;
	bool used; /* Of a connection: set by each packet. */
	LIST_ENTRY(ipoib_source) link;
};

struct ipoib_neighbour {
	struct ipoib_node node;
	struct ipoib_ip ip;
	struct ipoib_peer *peer;
	bool used; /* Set by a packet that is sent to the address. */
	uint32_t confirmed_at;
	LIST_ENTRY(ipoib_neighbour) link;
	struct ipoib_lru_entry lru;
};

struct ipoib_peer {
	struct ipoib_node by_mac; /* The key is the MAC, as a word. */
	struct ipoib_dest dest;
	struct rte_pmd_ipoib_addr addr; /* Only the flags ever change. */
	uint16_t lid;			/* Last seen or told; 0 if neither. */
	bool heard;			/* Set by each packet from it. */
	struct ipoib_node by_addr;
	uint32_t serial; /* Counts peers; picks the Rx queue under rx_spread=peer. */
	uint32_t holds;	 /* By connections, and for being static. It is kept while there are any. */
	/* One for each Tx queue, each used inside that queue's gate. NULL without connections. */
	struct ipoib_rc_sq **rc_sqs;

	/* For rxtx/next_hop.c. The local addresses that it has resolved, the latest first. */
	uint64_t next_hops[IPOIB_NEXT_HOPS];
	uint64_t asked; /* What it last asked the whole subnet for, and when. */
	uint32_t asked_at;

	/* For the control plane alone. */
	LIST_ENTRY(ipoib_peer) by_lid;
	struct ipoib_path path; /* Valid while dest is usable. */
	uint32_t queried_at;
	uint8_t nb_sources;
	bool suspect;  /* The path may be out of date. */
	bool knows_us; /* It has sent to us by unicast. */
	bool is_static;
	LIST_HEAD(, ipoib_source) sources; /* Other than its connections. */
	LIST_HEAD(, ipoib_neighbour) neighbours;
	struct ipoib_lru_entry lru;
};

struct ipoib_peers {
	struct ipoib_map by_mac;
	struct ipoib_map by_source;
	struct ipoib_map by_addr;
	struct ipoib_map by_ip;
	bool full; /* No peer would give way to a new sender, which so cannot be answered. */

	LIST_HEAD(ipoib_peer_list, ipoib_peer) * by_lid; /* For each LID, newest first. */
	struct ipoib_slab slab;
	struct ipoib_slab source_slab;
	struct ipoib_slab neighbour_slab;
	struct ipoib_slab rc_sqs_slab;
	struct ipoib_grace *grace;
	uint64_t *counters;
	struct ipoib_lru lru;
	struct ipoib_lru neighbours;
	uint32_t nb_further_sources; /* Beyond the first of each peer. */
	uint32_t next_serial;
};

static inline uint64_t
ipoib_peer_mac(const struct ipoib_peer *peer)
{
	return IPOIB_LOAD(peer->by_mac.key);
}

static inline struct rte_pmd_ipoib_addr
ipoib_peer_addr(const struct ipoib_peer *peer)
{
	return ipoib_addr_make(IPOIB_LOAD(peer->addr.flags), ipoib_addr_qpn(&peer->addr),
			       peer->addr.gid);
}

static inline struct ipoib_peer *
ipoib_peer_by_mac(const struct ipoib_peers *peers, uint64_t mac)
{
	return (struct ipoib_peer *)ipoib_map_find(&peers->by_mac, mac);
}

static inline struct ipoib_source *
ipoib_source_find(const struct ipoib_peers *peers, uint64_t key)
{
	return (struct ipoib_source *)ipoib_map_find(&peers->by_source, key);
}

/* The peer at the other end of our RC QP, whose use is noted. */
static inline struct ipoib_peer *
ipoib_peer_by_connection(const struct ipoib_peers *peers, uint32_t qpn)
{
	struct ipoib_source *source = ipoib_source_find(peers, ipoib_connection_key(qpn));

	if (source == NULL)
		return NULL;
	if (!IPOIB_LOAD(source->used))
		IPOIB_STORE(source->used, true);
	return IPOIB_ACQUIRE(source->peer);
}

static inline struct ipoib_peer *
ipoib_peer_by_source(const struct ipoib_peers *peers, uint64_t key)
{
	struct ipoib_source *source = ipoib_source_find(peers, key);

	return source != NULL ? IPOIB_ACQUIRE(source->peer) : NULL;
}

/* qpn points at three big-endian bytes that have another byte before them. */
static __rte_always_inline uint64_t
ipoib_addr_key(const uint8_t *qpn, const uint8_t *gid)
{
	return ipoib_load64(gid + 8) + (ipoib_load32(qpn - 1) & RTE_BE32(0xffffff));
}

static __rte_always_inline struct ipoib_peer *
ipoib_peer_in(const struct ipoib_map *by_addr, const uint8_t *qpn, const uint8_t *gid)
{
	struct ipoib_node *node = ipoib_map_find(by_addr, ipoib_addr_key(qpn, gid));

	/* With equal keys, equal GIDs imply equal QPNs. */
	for (; likely(node != NULL); node = ipoib_map_next(node)) {
		struct ipoib_peer *peer = container_of(node, struct ipoib_peer, by_addr);

		if (likely(memcmp(peer->addr.gid, gid, sizeof(peer->addr.gid)) == 0))
			return peer;
	}
	return NULL;
}

static inline struct ipoib_peer *
ipoib_peer_by_addr(const struct ipoib_peers *peers, const struct rte_pmd_ipoib_addr *addr)
{
	return ipoib_peer_in(&peers->by_addr, addr->qpn, addr->gid);
}

struct ipoib_neighbour *ipoib_neighbour_find(const struct ipoib_peers *peers,
					     const struct ipoib_ip *ip);

static inline struct ipoib_peer *
ipoib_peer_by_ip(const struct ipoib_peers *peers, const struct ipoib_ip *ip)
{
	struct ipoib_neighbour *neighbour = ipoib_neighbour_find(peers, ip);

	return neighbour != NULL ? IPOIB_ACQUIRE(neighbour->peer) : NULL;
}

/*
 * The MAC that a new peer with this address gets, or 0 if none is free. It depends on the address
 * alone unless another peer has that MAC, so the datapath can tell before the peer is added, and
 * every port and every run agree.
 */
uint64_t ipoib_peers_derive_mac(const struct ipoib_peers *peers,
				const struct rte_pmd_ipoib_addr *addr);

/* The rest is for the control plane, outside any gate. */

int ipoib_peers_init(struct ipoib_peers *peers, struct ipoib_grace *grace, uint64_t *counters,
		     uint32_t max);
/* The peers must have been removed, and a grace period have passed. */
void ipoib_peers_fini(struct ipoib_peers *peers);

/* The table must not be full. NULL if memory is short. */
struct ipoib_peer *ipoib_peer_add(struct ipoib_peers *peers, const struct rte_pmd_ipoib_addr *addr,
				  uint16_t owner, enum ipoib_rank rank);
void ipoib_peer_hold(struct ipoib_peers *peers, struct ipoib_peer *peer);
void ipoib_peer_release(struct ipoib_peers *peers, struct ipoib_peer *peer);
void ipoib_peer_set_static(struct ipoib_peers *peers, struct ipoib_peer *peer, bool is_static);

static inline void
ipoib_peer_set_flags(struct ipoib_peer *peer, uint8_t flags)
{
	IPOIB_STORE(peer->addr.flags, flags);
}

/* With its sources and neighbours. It must have no connection. */
void ipoib_peer_remove(struct ipoib_peers *peers, struct ipoib_peer *peer);
/* No other peer may have the MAC; 0 restores the derived one. */
void ipoib_peer_set_mac(struct ipoib_peers *peers, struct ipoib_peer *peer, uint64_t mac);
void ipoib_peer_set_lid(struct ipoib_peers *peers, struct ipoib_peer *peer, uint16_t lid);

/* Adds the source, or moves it from another peer. */
int ipoib_source_set(struct ipoib_peers *peers, uint64_t key, struct ipoib_peer *peer);
void ipoib_source_remove(struct ipoib_peers *peers, uint64_t key);
/* Removes a peer's sources other than its connections. */
void ipoib_peer_forget_sources(struct ipoib_peers *peers, struct ipoib_peer *peer);

/* Adds the neighbour, if it finds room, or moves it from another peer. */
void ipoib_neighbour_set(struct ipoib_peers *peers, const struct ipoib_ip *ip,
			 struct ipoib_peer *peer, uint16_t owner, enum ipoib_rank rank);
void ipoib_neighbours_sweep(struct ipoib_peers *peers);

#endif /* IPOIB_TABLE_PEER_H */
