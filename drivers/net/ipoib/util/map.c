/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The writing side of the hash table. Control plane. */

#include <errno.h>
#include <sys/random.h>

#include <rte_malloc.h>
#include <rte_random.h>

#include "util/map.h"

int
ipoib_map_init(struct ipoib_map *map, unsigned int bits)
{
	if (getrandom(&map->multiplier, sizeof(map->multiplier), GRND_NONBLOCK) < 0)
		map->multiplier = rte_rand();
	map->multiplier |= 1;
	map->bits = bits;
	map->buckets = rte_zmalloc("ipoib_map", sizeof(*map->buckets) << bits, 0);
	return map->buckets != NULL ? 0 : -ENOMEM;
}

void
ipoib_map_fini(struct ipoib_map *map)
{
	rte_free(map->buckets);
	map->buckets = NULL;
}

void
ipoib_map_add(struct ipoib_map *map, struct ipoib_node *node, uint64_t key)
{
	struct ipoib_node **bucket = ipoib_map_bucket(map, key, map->bits);

	IPOIB_STORE(node->key, key);
	node->next = *bucket;
	IPOIB_RELEASE(*bucket, node);
}

void
ipoib_map_remove(struct ipoib_map *map, struct ipoib_node *node)
{
	struct ipoib_node **link = ipoib_map_bucket(map, node->key, map->bits);

	while (*link != node)
		link = &(*link)->next;
	IPOIB_RELEASE(*link, node->next);
}
