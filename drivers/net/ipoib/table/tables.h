/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* All that the datapath knows of its port. */

#ifndef IPOIB_TABLE_TABLES_H
#define IPOIB_TABLE_TABLES_H

#include "ring/mr.h"
#include "table/group.h"
#include "table/local_ip.h"
#include "table/peer.h"
#include "table/request.h"
#include "util/counters.h"
#include "wire/wire.h"

#define IPOIB_FAILURES_BITS 10

/* Shared by the port's queues. */
struct ipoib_tables {
	struct ipoib_peers peers;
	struct ipoib_groups groups;
	struct ipoib_local_ips local_ips;
	struct ipoib_requests requests;
	struct ipoib_regions regions;
	struct ipoib_dhcp dhcp;
	struct ipoib_grace grace;
	/* For rxtx/next_hop.c. A newer failure takes the place of an older one. */
	uint64_t advertised_router;
	uint64_t failures[1 << IPOIB_FAILURES_BITS];
};

/* A failure is undone by the next. The regions are not set up. */
int ipoib_tables_init(struct ipoib_tables *tables, uint16_t port_id, uint32_t max_peers,
		      uint64_t *counters);
/* The peers and groups must have been removed. */
void ipoib_tables_fini(struct ipoib_tables *tables);

/* The port's settings. Each queue has a copy, which the control plane renews inside its gate. */
struct ipoib_conf {
	uint64_t mac;
	struct rte_pmd_ipoib_addr addr;
	struct ipoib_link_id link;
	uint16_t lid;
	uint16_t mtu;
	uint16_t ud_mtu; /* No larger than mtu. */
	bool up;
	bool native;
	bool connected;
	bool promiscuous;
	bool bridging;	/* Hosts with MACs of their own lie behind the port. */
	bool resolving; /* ip= is given. */
	uint8_t nb_qpns;
	uint8_t nb_spread; /* 0 unless peers are told different QPNs. */
	uint32_t qpns[IPOIB_MAX_QUEUES];
	uint32_t spread[IPOIB_MAX_QUEUES];
};

static inline uint32_t
ipoib_conf_l2_len(const struct ipoib_conf *conf)
{
	return conf->native ? IPOIB_NATIVE_LEN : RTE_ETHER_HDR_LEN;
}

/* Our link address, as a peer is told it. peer is NULL for a group. */
static inline struct rte_pmd_ipoib_addr
ipoib_conf_addr_for(const struct ipoib_conf *conf, const struct ipoib_peer *peer)
{
	if (peer == NULL || conf->nb_spread == 0)
		return conf->addr;
	return ipoib_addr_make(conf->addr.flags, conf->spread[peer->serial % conf->nb_spread],
			       conf->addr.gid);
}

static inline bool
ipoib_conf_is_own(const struct ipoib_conf *conf, const void *gid, uint32_t qpn)
{
	if (memcmp(gid, conf->addr.gid, sizeof(conf->addr.gid)) != 0)
		return false;
	for (unsigned int i = 0; i < conf->nb_qpns; i++) {
		if (conf->qpns[i] == qpn)
			return true;
	}
	return false;
}

#endif /* IPOIB_TABLE_TABLES_H */
