/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * A chained hash table whose nodes lie inside their entries. The control plane writes; the
 * datapath reads without a lock, inside a gate. A removed node must stay as it is for a grace
 * period. rte_hash would more than double the cost of a packet.
 */

#ifndef IPOIB_UTIL_MAP_H
#define IPOIB_UTIL_MAP_H

#include <stddef.h>
#include <stdint.h>

#include <rte_branch_prediction.h>
#include <rte_common.h>
#include <rte_debug.h>

#include "util/bytes.h"
#include "util/gate.h"

/* A constant shift is the cheapest, so there are two sizes, each with its lookup. */
#define IPOIB_MAP_BITS 16
#define IPOIB_SMALL_MAP_BITS 13

struct ipoib_node {
	uint64_t key; /* Nodes may share one. */
	struct ipoib_node *next;
};

struct ipoib_map {
	struct ipoib_node **buckets;
	uint64_t multiplier; /* Random, so that nobody can aim keys at one bucket. */
	unsigned int bits;
};

static inline struct ipoib_node **
ipoib_map_bucket(const struct ipoib_map *map, uint64_t key, unsigned int bits)
{
	RTE_ASSERT(bits == map->bits);
	return &map->buckets[key * map->multiplier >> (64 - bits)];
}

static inline struct ipoib_node *
ipoib_map_follow(struct ipoib_node **link, uint64_t key)
{
	struct ipoib_node *node = IPOIB_ACQUIRE(*link);

	while (likely(node != NULL) && unlikely(node->key != key))
		node = IPOIB_ACQUIRE(node->next);
	return node;
}

static inline struct ipoib_node *
ipoib_map_find(const struct ipoib_map *map, uint64_t key)
{
	return ipoib_map_follow(ipoib_map_bucket(map, key, IPOIB_MAP_BITS), key);
}

static inline struct ipoib_node *
ipoib_small_map_find(const struct ipoib_map *map, uint64_t key)
{
	return ipoib_map_follow(ipoib_map_bucket(map, key, IPOIB_SMALL_MAP_BITS), key);
}

/* The next node with the same key. */
static inline struct ipoib_node *
ipoib_map_next(struct ipoib_node *node)
{
	return ipoib_map_follow(&node->next, node->key);
}

/* Folds 16 bytes into a key, in a way that a stranger cannot make collide. */
static inline uint64_t
ipoib_map_fold(const struct ipoib_map *map, const void *bytes)
{
	uint64_t high = ipoib_load64(bytes) * map->multiplier;

	return (high ^ high >> 32) * map->multiplier + ipoib_load64(RTE_PTR_ADD(bytes, 8));
}

int ipoib_map_init(struct ipoib_map *map, unsigned int bits);
void ipoib_map_fini(struct ipoib_map *map);
void ipoib_map_add(struct ipoib_map *map, struct ipoib_node *node, uint64_t key);
void ipoib_map_remove(struct ipoib_map *map, struct ipoib_node *node);

#endif /* IPOIB_UTIL_MAP_H */
