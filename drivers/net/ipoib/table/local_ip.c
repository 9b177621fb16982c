/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Keeping the tables of hosts and pins. Control plane, but for the lookups. */

#include <errno.h>
#include <stdlib.h>

#include <rte_tailq.h>

#include "table/local_ip.h"
#include "util/counters.h"

struct ipoib_static_mac *
ipoib_static_mac_by_ip(const struct ipoib_local_ips *hosts, const struct ipoib_ip *ip)
{
	const struct ipoib_map *map = &hosts->pins_by_ip;

	for (struct ipoib_node *node = ipoib_small_map_find(map, ipoib_map_fold(map, ip));
	     node != NULL; node = ipoib_map_next(node)) {
		struct ipoib_static_mac *pin = container_of(node, struct ipoib_static_mac, by_ip);

		if (ipoib_ip_same(&pin->ip, ip))
			return pin;
	}
	return NULL;
}

int
ipoib_local_ips_init(struct ipoib_local_ips *hosts, struct ipoib_grace *grace, uint64_t *counters)
{
	hosts->grace = grace;
	hosts->counters = counters;
	ipoib_slab_init(&hosts->slab, sizeof(struct ipoib_local_ip), IPOIB_MAX_LOCAL_IPS);
	ipoib_slab_init(&hosts->pin_slab, sizeof(struct ipoib_static_mac), IPOIB_MAX_STATIC_MACS);
	for (unsigned int i = 0; i < IPOIB_LOCAL_IP_ORIGINS; i++)
		TAILQ_INIT(&hosts->lists[i]);
	if (ipoib_map_init(&hosts->by_ip, IPOIB_SMALL_MAP_BITS) != 0 ||
	    ipoib_map_init(&hosts->pins_by_mac, IPOIB_SMALL_MAP_BITS) != 0 ||
	    ipoib_map_init(&hosts->pins_by_ip, IPOIB_SMALL_MAP_BITS) != 0)
		return -ENOMEM;
	return 0;
}

void
ipoib_local_ips_fini(struct ipoib_local_ips *hosts)
{
	for (unsigned int i = 0; i < IPOIB_LOCAL_IP_ORIGINS; i++) {
		while (!TAILQ_EMPTY(&hosts->lists[i]))
			ipoib_local_ip_remove(hosts, TAILQ_FIRST(&hosts->lists[i]));
	}
	while (!LIST_EMPTY(&hosts->pins))
		ipoib_static_mac_remove(hosts, LIST_FIRST(&hosts->pins));
	if (hosts->grace != NULL)
		ipoib_grace_pass(hosts->grace);
	ipoib_slab_fini(&hosts->slab);
	ipoib_slab_fini(&hosts->pin_slab);
	ipoib_map_fini(&hosts->by_ip);
	ipoib_map_fini(&hosts->pins_by_mac);
	ipoib_map_fini(&hosts->pins_by_ip);
}

void
ipoib_local_ip_remove(struct ipoib_local_ips *hosts, struct ipoib_local_ip *host)
{
	ipoib_map_remove(&hosts->by_ip, &host->node);
	TAILQ_REMOVE(&hosts->lists[host->origin], host, link);
	hosts->count--;
	hosts->nb_bridged -= host->mac != 0;
	ipoib_grace_free(hosts->grace, host);
}

static bool
make_room(struct ipoib_local_ips *hosts, enum ipoib_local_ip_origin newcomer)
{
	if (hosts->count < IPOIB_MAX_LOCAL_IPS)
		return true;
	for (unsigned int i = 0; i <= newcomer && i < IPOIB_LOCAL_IP_CONFIGURED; i++) {
		if (!TAILQ_EMPTY(&hosts->lists[i])) {
			ipoib_local_ip_remove(hosts, TAILQ_FIRST(&hosts->lists[i]));
			ipoib_count(hosts->counters, IPOIB_HOSTS_EVICTED, 1);
			return true;
		}
	}
	return false;
}

int
ipoib_local_ip_set(struct ipoib_local_ips *hosts, const struct ipoib_ip *ip, uint64_t mac,
		   enum ipoib_local_ip_origin origin)
{
	struct ipoib_local_ip *host = ipoib_local_ip_find(hosts, ip);

	if (host != NULL) {
		if (origin < host->origin)
			return 0;
		TAILQ_REMOVE(&hosts->lists[host->origin], host, link);
		hosts->nb_bridged -= host->mac != 0;
		IPOIB_STORE(host->mac, mac);
		IPOIB_STORE(host->origin, origin);
	} else {
		if (!make_room(hosts, origin))
			return -ENOSPC;
		host = ipoib_slab_alloc(&hosts->slab);
		if (host == NULL)
			return -ENOMEM;
		*host = (struct ipoib_local_ip){.ip = *ip, .mac = mac, .origin = origin};
		hosts->count++;
		ipoib_map_add(&hosts->by_ip, &host->node,
			      ipoib_ip_is_v4(ip) ? ipoib_load32(&ip->bytes[12])
						 : ipoib_local_ip_key6(hosts, ip));
	}
	hosts->nb_bridged += mac != 0;
	TAILQ_INSERT_TAIL(&hosts->lists[origin], host, link);
	return 0;
}

void
ipoib_local_ips_forget_bridged(struct ipoib_local_ips *hosts)
{
	struct ipoib_local_ip *host, *next;

	for (unsigned int i = 0; i < IPOIB_LOCAL_IP_ORIGINS; i++) {
		RTE_TAILQ_FOREACH_SAFE(host, &hosts->lists[i], link, next) {
			if (host->mac != 0)
				ipoib_local_ip_remove(hosts, host);
		}
	}
}

int
ipoib_static_mac_add(struct ipoib_local_ips *hosts, uint64_t mac, const struct ipoib_ip *ip)
{
	struct ipoib_static_mac *pin = ipoib_static_mac_by_mac(hosts, mac);

	if (pin != NULL && ipoib_ip_same(&pin->ip, ip))
		return 0;
	if (pin != NULL || ipoib_static_mac_by_ip(hosts, ip) != NULL)
		return -EEXIST;
	if (hosts->nb_pins == IPOIB_MAX_STATIC_MACS)
		return -ENOSPC;
	pin = ipoib_slab_alloc(&hosts->pin_slab);
	if (pin == NULL)
		return -ENOMEM;
	pin->ip = *ip;
	hosts->nb_pins++;
	LIST_INSERT_HEAD(&hosts->pins, pin, link);
	ipoib_map_add(&hosts->pins_by_mac, &pin->by_mac, mac);
	ipoib_map_add(&hosts->pins_by_ip, &pin->by_ip, ipoib_map_fold(&hosts->pins_by_ip, ip));
	return 0;
}

void
ipoib_static_mac_remove(struct ipoib_local_ips *hosts, struct ipoib_static_mac *pin)
{
	ipoib_map_remove(&hosts->pins_by_mac, &pin->by_mac);
	ipoib_map_remove(&hosts->pins_by_ip, &pin->by_ip);
	LIST_REMOVE(pin, link);
	hosts->nb_pins--;
	ipoib_grace_free(hosts->grace, pin);
}
