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

#define IPOIB_MAX_HOSTS 4096
#define IPOIB_MAX_PINS 1024

/* How an address became known. A full table gives up the oldest of the first kind it has. */
enum ipoib_host_origin {
	IPOIB_HOST_SEEN,       /* As the source of a bridged packet; it may lie behind a router. */
	IPOIB_HOST_ANNOUNCED,  /* In ARP or ND that the application sent. */
	IPOIB_HOST_CONFIGURED, /* By ip=. Never given up. */
	IPOIB_HOST_ORIGINS,
};

/* Of a configured address, which the driver answers for. */
enum ipoib_claim {
	IPOIB_CLAIM_PROBING,
	IPOIB_CLAIM_HELD,
	IPOIB_CLAIM_DUPLICATE,
};

struct ipoib_host {
	struct ipoib_node node;
	struct ipoib_ip ip;
	uint64_t mac; /* 0 for the port's own. */
	uint8_t origin;
	uint8_t claim;
	bool router; /* As its own ND last said. */
	TAILQ_ENTRY(ipoib_host) link;
};

struct ipoib_pin {
	struct ipoib_node by_mac;
	struct ipoib_node by_ip;
	struct ipoib_ip ip;
	LIST_ENTRY(ipoib_pin) link;
};

struct ipoib_hosts {
	struct ipoib_map by_ip;
	struct ipoib_map pins_by_mac;
	struct ipoib_map pins_by_ip;
	struct ipoib_grace *grace;
	uint64_t *counters;
	TAILQ_HEAD(, ipoib_host) lists[IPOIB_HOST_ORIGINS];
	LIST_HEAD(, ipoib_pin) pins;
	uint32_t count;
	uint32_t nb_bridged; /* Hosts with a MAC of their own. */
	uint32_t nb_pins;
};

struct ipoib_host *ipoib_host_find(const struct ipoib_hosts *hosts, const struct ipoib_ip *ip);
struct ipoib_pin *ipoib_pin_by_ip(const struct ipoib_hosts *hosts, const struct ipoib_ip *ip);

static inline struct ipoib_pin *
ipoib_pin_by_mac(const struct ipoib_hosts *hosts, uint64_t mac)
{
	return (struct ipoib_pin *)ipoib_map_find(&hosts->pins_by_mac, mac);
}

static inline bool
ipoib_host_is_configured(const struct ipoib_host *host)
{
	return host != NULL && IPOIB_LOAD(host->origin) == IPOIB_HOST_CONFIGURED;
}

/* The rest is for the control plane, outside any gate. */

int ipoib_hosts_init(struct ipoib_hosts *hosts, struct ipoib_grace *grace, uint64_t *counters);
void ipoib_hosts_fini(struct ipoib_hosts *hosts);

/* Adds or updates a host. What a later kind of origin says, an earlier one does not change. */
int ipoib_host_set(struct ipoib_hosts *hosts, const struct ipoib_ip *ip, uint64_t mac,
		   enum ipoib_host_origin origin);
void ipoib_host_remove(struct ipoib_hosts *hosts, struct ipoib_host *host);
/* Removes the hosts that have a MAC of their own. */
void ipoib_hosts_forget_bridged(struct ipoib_hosts *hosts);

int ipoib_pin_add(struct ipoib_hosts *hosts, uint64_t mac, const struct ipoib_ip *ip);
void ipoib_pin_remove(struct ipoib_hosts *hosts, struct ipoib_pin *pin);

#endif /* IPOIB_TABLE_LOCAL_IP_H */
