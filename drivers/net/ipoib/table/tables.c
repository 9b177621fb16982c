/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Making and freeing a port's tables, other than its regions. Control plane. */

#include "table/tables.h"

static bool
take_group_use(struct ipoib_lru_entry *entry, enum ipoib_rank *rank)
{
	struct ipoib_group *group = container_of(entry, struct ipoib_group, lru);

	*rank = entry->rank;
	return ipoib_dest_take_use(&group->dest);
}

int
ipoib_tables_init(struct ipoib_tables *tables, uint16_t port_id, uint32_t max_peers,
		  uint64_t *counters)
{
	struct ipoib_groups *groups = &tables->groups;
	int ret = ipoib_requests_init(&tables->requests, port_id);

	ipoib_slab_init(&groups->slab, sizeof(struct ipoib_group), IPOIB_GROUP_TABLE_SIZE);
	if (ret == 0)
		ret = ipoib_peers_init(&tables->peers, &tables->grace, counters, max_peers);
	if (ret == 0)
		ret = ipoib_local_ips_init(&tables->local_ips, &tables->grace, counters);
	if (ret == 0)
		ret = ipoib_lru_init(&groups->lru, IPOIB_GROUP_TABLE_SIZE, 0, take_group_use);
	return ret == 0 ? ipoib_map_init(&groups->by_mgid, IPOIB_SMALL_MAP_BITS) : ret;
}

void
ipoib_tables_fini(struct ipoib_tables *tables)
{
	ipoib_local_ips_clear(&tables->local_ips);
	ipoib_grace_pass(&tables->grace);
	ipoib_slab_fini(&tables->groups.slab);
	ipoib_lru_fini(&tables->groups.lru);
	ipoib_map_fini(&tables->groups.by_mgid);
	ipoib_local_ips_fini(&tables->local_ips);
	ipoib_peers_fini(&tables->peers);
	ipoib_requests_fini(&tables->requests);
}
