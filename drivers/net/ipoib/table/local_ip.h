/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The IP addresses on our side of the port, and the static MACs that the user has given to
 * addresses on the other. The control plane writes; the datapath looks things up inside a gate.
 */

#ifndef IPOIB_TABLE_LOCAL_IP_H
#define IPOIB_TABLE_LOCAL_IP_H

#include <rte_bitops.h>

#include "util/lru.h"
#include "util/map.h"
#include "wire/addr.h"

#define IPOIB_MAX_LOCAL_IPS 4096
#define IPOIB_MAX_STATIC_MACS 1024
/* The port's own MAC and those that are added, as many as net_mlx5 has. */
#define IPOIB_MAX_MACS 128

/* How an address became known. */
enum ipoib_local_ip_origin {
	IPOIB_LOCAL_IP_SEEN, /* As the source of a bridged packet; it may lie behind a router. */
	IPOIB_LOCAL_IP_ANNOUNCED,  /* In ARP or ND that the application sent. */
	IPOIB_LOCAL_IP_CONFIGURED, /* By ip=. Never given up. */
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
	bool used;    /* Set by each packet from or to it. */
	uint8_t origin;
	uint8_t claim;
	bool router; /* As its own ND last said. */
	bool needs_steering;
	uint64_t forwarded; /* The leading bits of the latest new source behind it, or 0. */
	struct ipoib_lru_entry lru;
};

struct ipoib_static_mac {
	struct ipoib_node by_mac;
	struct ipoib_node by_ip;
	struct ipoib_ip ip;
	LIST_ENTRY(ipoib_static_mac) link;
};

struct ipoib_local_ips {
	struct ipoib_map by_ip;
	struct ipoib_map static_by_mac;
	struct ipoib_map static_by_ip;
	struct ipoib_slab slab;
	struct ipoib_slab static_slab;
	struct ipoib_grace *grace;
	uint64_t *counters;
	struct ipoib_lru lru; /* The configured ones are those that are kept. */
	LIST_HEAD(, ipoib_static_mac) static_macs;
	uint32_t nb_bridged; /* Addresses with a MAC of their own. */
	uint32_t nb_static_macs;
	uint32_t macs_end;	       /* No MAC has been added from this index on. */
	uint64_t macs[IPOIB_MAX_MACS]; /* The port's further unicast MACs; 0 for none. */
};

/* The key of an IPv4 address is the address itself, which no IPv6 key equals. */
#define IPOIB_LOCAL_IP_KEY6 RTE_BIT64(63)

static __rte_always_inline uint64_t
ipoib_local_ip_key6(const struct ipoib_local_ips *ips, const void *address)
{
	return ipoib_map_fold(&ips->by_ip, address) | IPOIB_LOCAL_IP_KEY6;
}

/* These two take an address as it lies in a packet. */
static __rte_always_inline struct ipoib_local_ip *
ipoib_local_ip_find4(const struct ipoib_local_ips *ips, const void *address)
{
	return (struct ipoib_local_ip *)ipoib_small_map_find(&ips->by_ip, ipoib_load32(address));
}

static __rte_always_inline struct ipoib_local_ip *
ipoib_local_ip_find6(const struct ipoib_local_ips *ips, const void *address)
{
	struct ipoib_node *node =
		ipoib_small_map_find(&ips->by_ip, ipoib_local_ip_key6(ips, address));

	while (likely(node != NULL) && unlikely(memcmp(&((struct ipoib_local_ip *)node)->ip,
						       address, sizeof(struct ipoib_ip)) != 0))
		node = ipoib_map_next(node);
	return (struct ipoib_local_ip *)node;
}

static inline struct ipoib_local_ip *
ipoib_local_ip_find(const struct ipoib_local_ips *ips, const struct ipoib_ip *ip)
{
	return ipoib_ip_is_v4(ip) ? ipoib_local_ip_find4(ips, &ip->bytes[12])
				  : ipoib_local_ip_find6(ips, ip);
}

struct ipoib_static_mac *ipoib_static_mac_by_ip(const struct ipoib_local_ips *ips,
						const struct ipoib_ip *ip);

static inline struct ipoib_static_mac *
ipoib_static_mac_by_mac(const struct ipoib_local_ips *ips, uint64_t mac)
{
	return (struct ipoib_static_mac *)ipoib_small_map_find(&ips->static_by_mac, mac);
}

static inline bool
ipoib_local_ip_is_configured(const struct ipoib_local_ip *local)
{
	return local != NULL && IPOIB_LOAD(local->origin) == IPOIB_LOCAL_IP_CONFIGURED;
}

/* Whether a MAC has been added to the port. */
bool ipoib_local_ips_has_mac(const struct ipoib_local_ips *ips, uint64_t mac);

/* The rest is for the control plane, outside any gate. */

int ipoib_local_ips_init(struct ipoib_local_ips *ips, struct ipoib_grace *grace,
			 uint64_t *counters);
/* Removes every entry. A grace period must pass before the next. */
void ipoib_local_ips_clear(struct ipoib_local_ips *ips);
void ipoib_local_ips_fini(struct ipoib_local_ips *ips);

#define IPOIB_CONFIGURED_FOREACH(local, ips)                                                       \
	for (struct ipoib_lru_entry *at_ = TAILQ_FIRST(&(ips)->lru.lists[IPOIB_RANK_KEPT]);        \
	     at_ != NULL && ((local) = container_of(at_, struct ipoib_local_ip, lru), true);       \
	     at_ = TAILQ_NEXT(at_, link))

/*
 * Adds or updates an address; NULL if it finds no room. What a later kind of origin says, an
 * earlier one does not change.
 */
struct ipoib_local_ip *ipoib_local_ip_set(struct ipoib_local_ips *ips, const struct ipoib_ip *ip,
					  uint64_t mac, enum ipoib_local_ip_origin origin);
void ipoib_local_ip_remove(struct ipoib_local_ips *ips, struct ipoib_local_ip *local);
void ipoib_local_ips_sweep(struct ipoib_local_ips *ips);
/* Adds a MAC to the port, or none for 0. The one that it replaces loses its addresses. */
void ipoib_local_ips_set_mac(struct ipoib_local_ips *ips, uint32_t index, uint64_t mac);
/* Removes the addresses whose MAC is not one of the port's. */
void ipoib_local_ips_forget_bridged(struct ipoib_local_ips *ips);

int ipoib_static_mac_add(struct ipoib_local_ips *ips, uint64_t mac, const struct ipoib_ip *ip);
void ipoib_static_mac_remove(struct ipoib_local_ips *ips, struct ipoib_static_mac *entry);

#endif /* IPOIB_TABLE_LOCAL_IP_H */
