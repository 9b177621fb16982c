/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Keeping the tables of local IP addresses and static MACs. Control plane, but for the lookups. */

#include <errno.h>

#include "table/local_ip.h"
#include "util/counters.h"

/* The share of one MAC behind the port. A router there has more, and those give way first. */
#define SHARE 256

struct ipoib_static_mac *
ipoib_static_mac_by_ip(const struct ipoib_local_ips *ips, const struct ipoib_ip *ip)
{
	const struct ipoib_map *map = &ips->static_by_ip;

	for (struct ipoib_node *node = ipoib_small_map_find(map, ipoib_map_fold(map, ip));
	     node != NULL; node = ipoib_map_next(node)) {
		struct ipoib_static_mac *entry = container_of(node, struct ipoib_static_mac, by_ip);

		if (ipoib_ip_same(&entry->ip, ip))
			return entry;
	}
	return NULL;
}

bool
ipoib_local_ips_has_mac(const struct ipoib_local_ips *ips, uint64_t mac)
{
	for (uint32_t i = IPOIB_LOAD(ips->macs_end); mac != 0 && i-- > 0;) {
		if (IPOIB_LOAD(ips->macs[i]) == mac)
			return true;
	}
	return false;
}

static bool
take_use(struct ipoib_lru_entry *entry, enum ipoib_rank *rank)
{
	*rank = IPOIB_RANK_LIVE;
	return ipoib_take_mark(&container_of(entry, struct ipoib_local_ip, lru)->used);
}

int
ipoib_local_ips_init(struct ipoib_local_ips *ips, struct ipoib_grace *grace, uint64_t *counters)
{
	ips->grace = grace;
	ips->counters = counters;
	ipoib_slab_init(&ips->slab, sizeof(struct ipoib_local_ip), IPOIB_MAX_LOCAL_IPS);
	ipoib_slab_init(&ips->static_slab, sizeof(struct ipoib_static_mac), IPOIB_MAX_STATIC_MACS);
	if (ipoib_lru_init(&ips->lru, IPOIB_MAX_LOCAL_IPS, SHARE, take_use) != 0 ||
	    ipoib_map_init(&ips->by_ip, IPOIB_SMALL_MAP_BITS) != 0 ||
	    ipoib_map_init(&ips->static_by_mac, IPOIB_SMALL_MAP_BITS) != 0 ||
	    ipoib_map_init(&ips->static_by_ip, IPOIB_SMALL_MAP_BITS) != 0)
		return -ENOMEM;
	return 0;
}

void
ipoib_local_ips_clear(struct ipoib_local_ips *ips)
{
	struct ipoib_local_ip *local;

	IPOIB_LRU_FOREACH(local, &ips->lru)
		ipoib_local_ip_remove(ips, local);
	while (!LIST_EMPTY(&ips->static_macs))
		ipoib_static_mac_remove(ips, LIST_FIRST(&ips->static_macs));
}

void
ipoib_local_ips_fini(struct ipoib_local_ips *ips)
{
	ipoib_slab_fini(&ips->slab);
	ipoib_slab_fini(&ips->static_slab);
	ipoib_lru_fini(&ips->lru);
	ipoib_map_fini(&ips->by_ip);
	ipoib_map_fini(&ips->static_by_mac);
	ipoib_map_fini(&ips->static_by_ip);
}

void
ipoib_local_ip_remove(struct ipoib_local_ips *ips, struct ipoib_local_ip *local)
{
	ipoib_map_remove(&ips->by_ip, &local->node);
	ipoib_lru_remove(&ips->lru, &local->lru);
	ips->nb_bridged -= local->mac != 0;
	ipoib_grace_free(ips->grace, local);
}

static struct ipoib_local_ip *
new_local_ip(struct ipoib_local_ips *ips, enum ipoib_rank rank)
{
	if (ipoib_lru_full(&ips->lru)) {
		struct ipoib_lru_entry *victim = ipoib_lru_victim(&ips->lru, rank);

		/* A router may bring any number of sources, and the newest is about to be answered.
		 */
		if (victim == NULL)
			victim = ipoib_lru_oldest(&ips->lru, IPOIB_RANK_SURPLUS, 0);
		if (victim == NULL)
			return NULL;
		ipoib_local_ip_remove(ips, container_of(victim, struct ipoib_local_ip, lru));
		ipoib_count(ips->counters, IPOIB_HOSTS_EVICTED, 1);
	}
	return ipoib_slab_alloc(&ips->slab);
}

/* An announced address is let in as a live one, and stays so only if packets follow. */
struct ipoib_local_ip *
ipoib_local_ip_set(struct ipoib_local_ips *ips, const struct ipoib_ip *ip, uint64_t mac,
		   enum ipoib_local_ip_origin origin)
{
	static const enum ipoib_rank ranks[] = {
		[IPOIB_LOCAL_IP_SEEN] = IPOIB_RANK_OVERHEARD,
		[IPOIB_LOCAL_IP_ANNOUNCED] = IPOIB_RANK_LIVE,
		[IPOIB_LOCAL_IP_CONFIGURED] = IPOIB_RANK_KEPT,
	};
	struct ipoib_local_ip *local = ipoib_local_ip_find(ips, ip);
	enum ipoib_rank rank = ranks[origin];
	uint16_t owner = ipoib_mac_owner(mac);

	if (local != NULL && origin < local->origin)
		return local;
	if (local != NULL && local->mac == mac) {
		IPOIB_STORE(local->origin, origin);
		ipoib_lru_touch(&ips->lru, &local->lru, rank);
		return local;
	}
	if (local != NULL) {
		ipoib_lru_remove(&ips->lru, &local->lru);
		ips->nb_bridged -= local->mac != 0;
		IPOIB_STORE(local->mac, mac);
		IPOIB_STORE(local->origin, origin);
	} else {
		local = new_local_ip(ips, ipoib_lru_rank_for(&ips->lru, owner, rank));
		if (local == NULL) {
			ipoib_count(ips->counters, IPOIB_HOSTS_REFUSED, 1);
			return NULL;
		}
		*local = (struct ipoib_local_ip){.ip = *ip, .mac = mac, .origin = origin};
		ipoib_map_add(&ips->by_ip, &local->node,
			      ipoib_ip_is_v4(ip) ? ipoib_load32(&ip->bytes[12])
						 : ipoib_local_ip_key6(ips, ip));
	}
	ips->nb_bridged += mac != 0;
	ipoib_lru_add(&ips->lru, &local->lru, owner,
		      rank == IPOIB_RANK_LIVE ? IPOIB_RANK_OVERHEARD : rank);
	return local;
}

void
ipoib_local_ips_set_mac(struct ipoib_local_ips *ips, uint32_t index, uint64_t mac)
{
	const uint64_t former = ips->macs[index];
	struct ipoib_local_ip *local;

	if (mac == former)
		return;
	IPOIB_STORE(ips->macs[index], mac);
	IPOIB_STORE(ips->macs_end, RTE_MAX(ips->macs_end, index + 1));
	if (former == 0)
		return;
	IPOIB_LRU_FOREACH(local, &ips->lru) {
		if (local->mac == former)
			ipoib_local_ip_remove(ips, local);
	}
}

void
ipoib_local_ips_forget_bridged(struct ipoib_local_ips *ips)
{
	struct ipoib_local_ip *local;

	IPOIB_LRU_FOREACH(local, &ips->lru) {
		if (local->mac != 0 && !ipoib_local_ips_has_mac(ips, local->mac))
			ipoib_local_ip_remove(ips, local);
	}
}

void
ipoib_local_ips_sweep(struct ipoib_local_ips *ips)
{
	struct ipoib_local_ip *local;

	IPOIB_LRU_FOREACH(local, &ips->lru) {
		if (ipoib_lru_expired(&ips->lru, &local->lru))
			ipoib_local_ip_remove(ips, local);
	}
}

int
ipoib_static_mac_add(struct ipoib_local_ips *ips, uint64_t mac, const struct ipoib_ip *ip)
{
	struct ipoib_static_mac *entry = ipoib_static_mac_by_mac(ips, mac);

	if (entry != NULL && ipoib_ip_same(&entry->ip, ip))
		return 0;
	if (entry != NULL || ipoib_static_mac_by_ip(ips, ip) != NULL)
		return -EEXIST;
	if (ips->nb_static_macs == IPOIB_MAX_STATIC_MACS)
		return -ENOSPC;
	entry = ipoib_slab_alloc(&ips->static_slab);
	if (entry == NULL)
		return -ENOMEM;
	entry->ip = *ip;
	ips->nb_static_macs++;
	LIST_INSERT_HEAD(&ips->static_macs, entry, link);
	ipoib_map_add(&ips->static_by_mac, &entry->by_mac, mac);
	ipoib_map_add(&ips->static_by_ip, &entry->by_ip, ipoib_map_fold(&ips->static_by_ip, ip));
	return 0;
}

void
ipoib_static_mac_remove(struct ipoib_local_ips *ips, struct ipoib_static_mac *entry)
{
	ipoib_map_remove(&ips->static_by_mac, &entry->by_mac);
	ipoib_map_remove(&ips->static_by_ip, &entry->by_ip);
	LIST_REMOVE(entry, link);
	ips->nb_static_macs--;
	ipoib_grace_free(ips->grace, entry);
}
