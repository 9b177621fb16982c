/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The IP addresses on our side of the port, and the MACs that the user has pinned to addresses on
 * the other. The control plane writes; the datapath looks things up inside a gate.
 */

#ifndef IPOIB_TABLE_LOCAL_IP_H
#define IPOIB_TABLE_LOCAL_IP_H

#include "util/map.h"
#include "wire/addr.h"

#define IPOIB_MAX_LOCAL_IPS 4096
#define IPOIB_MAX_STATIC_MACS 1024

/* How an address became known. A full table gives up the oldest of the first kind it has. */
enum ipoib_local_ip_origin {
	IPOIB_LOCAL_IP_SEEN, /* As the source of a bridged packet; it may lie behind a router. */
	IPOIB_LOCAL_IP_ANNOUNCED,  /* In ARP or ND that the application sent. */
	IPOIB_LOCAL_IP_CONFIGURED, /* By ip=. Never given up. */
	IPOIB_LOCAL_IP_ORIGINS,
};

/* Of a configured address, which the driver answers for. */
enum ipoib_claim {
	IPOIB_CLAIM_PROBING,
	IPOIB_CLAIM_HELD,
	IPOIB_CLAIM_DUPLICATE,
};

struct ipoib_local_ip {
	struct ipoib_node node;
	struct ipoib_ip ip;
	uint64_t mac; /* 0 for the port's own. */
	uint8_t origin;
	uint8_t claim;
	bool router; /* As its own ND last said. */
	TAILQ_ENTRY(ipoib_local_ip) link;
};

struct ipoib_static_mac {
	struct ipoib_node by_mac;
	struct ipoib_node by_ip;
	struct ipoib_ip ip;
	LIST_ENTRY(ipoib_static_mac) link;
};

struct ipoib_local_ips {
	struct ipoib_map by_ip;
	struct ipoib_map pins_by_mac;
	struct ipoib_map pins_by_ip;
	struct ipoib_grace *grace;
	uint64_t *counters;
	TAILQ_HEAD(, ipoib_local_ip) lists[IPOIB_LOCAL_IP_ORIGINS];
	LIST_HEAD(, ipoib_static_mac) pins;
	uint32_t count;
	uint32_t nb_bridged; /* Hosts with a MAC of their own. */
	uint32_t nb_pins;
};

struct ipoib_local_ip *ipoib_local_ip_find(const struct ipoib_local_ips *hosts,
					   const struct ipoib_ip *ip);
struct ipoib_static_mac *ipoib_static_mac_by_ip(const struct ipoib_local_ips *hosts,
						const struct ipoib_ip *ip);

static inline struct ipoib_static_mac *
ipoib_static_mac_by_mac(const struct ipoib_local_ips *hosts, uint64_t mac)
{
	return (struct ipoib_static_mac *)ipoib_map_find(&hosts->pins_by_mac, mac);
}

static inline bool
ipoib_local_ip_is_configured(const struct ipoib_local_ip *host)
{
	return host != NULL && IPOIB_LOAD(host->origin) == IPOIB_LOCAL_IP_CONFIGURED;
}

/* The rest is for the control plane, outside any gate. */

int ipoib_local_ips_init(struct ipoib_local_ips *hosts, struct ipoib_grace *grace,
			 uint64_t *counters);
void ipoib_local_ips_fini(struct ipoib_local_ips *hosts);

/* Adds or updates a host. What a later kind of origin says, an earlier one does not change. */
int ipoib_local_ip_set(struct ipoib_local_ips *hosts, const struct ipoib_ip *ip, uint64_t mac,
		       enum ipoib_local_ip_origin origin);
void ipoib_local_ip_remove(struct ipoib_local_ips *hosts, struct ipoib_local_ip *host);
/* Removes the hosts that have a MAC of their own. */
void ipoib_local_ips_forget_bridged(struct ipoib_local_ips *hosts);

int ipoib_static_mac_add(struct ipoib_local_ips *hosts, uint64_t mac, const struct ipoib_ip *ip);
void ipoib_static_mac_remove(struct ipoib_local_ips *hosts, struct ipoib_static_mac *pin);

#endif /* IPOIB_TABLE_LOCAL_IP_H */
