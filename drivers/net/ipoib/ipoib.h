/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* A port, as port/ and the ethdev operations see it. The control lock guards it. */

#ifndef IPOIB_H
#define IPOIB_H

#include <ethdev_driver.h>

#include "ctrl/claim.h"
#include "ctrl/conn.h"
#include "ctrl/snoop.h"
#include "ipoib_args.h"
#include "util/evloop.h"

/* In dev_private. */
struct ipoib_shared {
	struct ipoib_counters counters;
	struct ipoib_counters at_reset;
	uint64_t gauges[IPOIB_NB_GAUGES];
	uint16_t max_mtu;
	uint16_t max_rx_desc;
	uint16_t max_tx_desc;
	uint16_t l2_len;
	bool can_stamp;
	bool removed;
	char fw_version[64];
};

/* What the application has been told. For port/status.c. */
struct ipoib_status {
	bool up;
	bool muted;		 /* It is told no more. */
	uint32_t pending_events; /* Bits of enum rte_eth_event_type. */
	uint64_t up_by;		 /* Until then, "up" waits for lcores that are held up. */
	struct ipoib_timer retry;
};

/* For port/dispatch.c. */
struct ipoib_dispatch {
	struct ipoib_watch requests;
	struct ipoib_timer sweep;
	uint64_t waiting; /* A bit for each Tx queue that holds packets. */
	struct ipoib_timer regions;
	bool regions_stale; /* Set by any thread. */
	bool retiring;
	uint64_t unfenced; /* A bit for each Tx queue that has yet to note its sends under way. */
};

/* For port/rx_service.c. */
struct ipoib_rx_service {
	LIST_ENTRY(ipoib_priv) link;
	struct ipoib_timer stand_in;
	/* Each receiver's count of packets, when it was last looked at. */
	uint64_t seen_standing_in[IPOIB_MAX_QUEUES];
	uint64_t seen_sweeping[IPOIB_MAX_QUEUES];
	struct ipoib_timer missed;
	uint64_t read_at;
	uint32_t base; /* The adapter's drops up to this count are accounted for. */
	bool has_base;
};

/* For port/macs.c. The multicast MACs, from either call that gives them. */
struct ipoib_macs {
	struct rte_ether_addr added[IPOIB_MAX_MACS]; /* By ethdev's index; zero if not multicast. */
	struct rte_ether_addr listed[IPOIB_MAX_MC_ADDRS];
	uint32_t nb_listed;
};

/* For port/takeover.c. */
struct ipoib_takeover {
	LIST_ENTRY(ipoib_priv) link;
	uint64_t released_mac; /* Given up while no other port had it. */
	uint64_t released_at;
	uint16_t bond; /* That it was in when its MAC was last set, or RTE_MAX_ETHPORTS. */
	bool gave_up;  /* Another port has the same MAC, and the state that goes with it. */
};

/* For ipoib_flow.c, under ethdev's lock for rte_flow. */
struct ipoib_flows {
	struct ipoib_flow_rules rules;
	uint32_t serial; /* Of the next rule. */
	bool isolated;
	LIST_HEAD(, ipoib_flow_hash) hashes;
	unsigned int nb_hashes;
	struct ipoib_inbox *inboxes[IPOIB_MAX_QUEUES]; /* They last until the port stops. */
};

/* For port/secondaries.c, whose own lock guards the first three. */
struct ipoib_secondaries {
	LIST_HEAD(, ipoib_secondary) list;
	unsigned int count;
	bool admitted;		  /* They may use the queues. */
	struct ipoib_watch lives; /* An epoll descriptor, which has a pipe of each. */
	struct ipoib_timer gaps;  /* For port/salvage.c. */
};

/* In process_private. It lies in EAL's memory, but only the primary process changes it. */
struct ipoib_priv {
	struct rte_eth_dev *dev;
	const char *name;
	struct ipoib_shared *shared;
	struct ipoib_args args;
	struct ipoib_hca hca;
	struct ipoib_tables tables;

	/* What the application has set up. */
	bool promiscuous;
	uint64_t mac;
	uint16_t mtu;
	bool mtu_chosen;      /* Otherwise it follows the broadcast group's. */
	uint32_t rx_capacity; /* The longest packet that all running rings hold. */
	struct ipoib_rss_conf rss;
	struct ipoib_flows flows;
	struct ipoib_stamping stamping;
	uint16_t nb_rxqs;
	uint16_t nb_txqs;
	struct ipoib_rxq *rxqs[IPOIB_MAX_QUEUES];
	struct ipoib_txq *txqs[IPOIB_MAX_QUEUES];

	/* The modules of ctrl/, none of which sees this struct. */
	struct ipoib_link link;
	struct ipoib_queues queues;
	struct ipoib_avs avs;
	struct ipoib_ud_qps ud_qps;
	struct ipoib_paths paths;
	struct ipoib_learner learner;
	struct ipoib_mcast mcast;
	struct ipoib_snoop snoop;
	struct ipoib_conns *conns; /* NULL in datagram mode. */
	struct ipoib_neigh neigh;
	struct ipoib_announcer announcer;
	struct ipoib_resolver resolver;
	struct ipoib_claims claims;

	struct ipoib_status status;
	struct ipoib_timer query_retry; /* For port/events.c. */
	struct ipoib_dispatch dispatch;
	struct ipoib_rx_service rx_service;
	struct ipoib_macs macs;
	struct ipoib_takeover takeover;
	struct ipoib_secondaries secondaries;
};

static inline struct ipoib_priv *
ipoib_priv(const struct rte_eth_dev *dev)
{
	return dev->process_private;
}

static inline struct ipoib_shared *
ipoib_shared(const struct rte_eth_dev *dev)
{
	return dev->data->dev_private;
}

#endif /* IPOIB_H */
