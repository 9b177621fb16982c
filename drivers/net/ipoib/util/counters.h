/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The counters behind stats and xstats. Each set has one writer at a time: whoever holds the
 * queue's gate, or the control lock. Any thread or process may read them.
 */

#ifndef IPOIB_UTIL_COUNTERS_H
#define IPOIB_UTIL_COUNTERS_H

#include <stdint.h>

#include <rte_common.h>

#include "util/compat.h"

/* clang-format off */
#define IPOIB_RX_COUNTERS(X) \
	X(IPOIB_RX_PACKETS, NULL) \
	X(IPOIB_RX_BYTES, NULL) \
	X(IPOIB_RX_NOMBUF, NULL) \
	X(IPOIB_RX_DROP_MALFORMED, "rx_drop_malformed") \
	X(IPOIB_RX_DROP_OVERSIZE, "rx_drop_oversize") \
	X(IPOIB_RX_DROP_UNSUPPORTED, "rx_drop_unsupported") \
	X(IPOIB_RX_DROP_ADAPTER, "rx_drop_adapter_error") \
	X(IPOIB_RX_DROP_UNKNOWN_SENDER, "rx_drop_unknown_sender") \
	X(IPOIB_RX_DROP_NO_MBUF, "rx_drop_no_mbuf") \
	X(IPOIB_RX_DROP_QUEUE_FULL, "rx_drop_queue_full") \
	X(IPOIB_RX_DROP_STOPPED, "rx_drop_queue_stopped") \
	X(IPOIB_RX_DROP_STALE, "rx_drop_stale") \
	X(IPOIB_RX_DROP_OWN_MULTICAST, "rx_drop_own_multicast") \
	X(IPOIB_RX_DROP_BY_RULE, "rx_drop_by_rule") \
	X(IPOIB_RX_DROP_ISOLATED, "rx_drop_isolated") \
	X(IPOIB_RX_ANSWERED, "rx_answered") \
	X(IPOIB_RX_COPYBREAK, "rx_copybreak") \
	X(IPOIB_RX_HANDED_OVER, "rx_handed_over") \
	X(IPOIB_RX_POOL_COPIES, "rx_pool_copies")

#define IPOIB_TX_COUNTERS(X) \
	X(IPOIB_TX_PACKETS, NULL) \
	X(IPOIB_TX_BYTES, NULL) \
	X(IPOIB_TX_DROP_MALFORMED, "tx_drop_malformed") \
	X(IPOIB_TX_DROP_OVERSIZE, "tx_drop_oversize") \
	X(IPOIB_TX_DROP_UNSUPPORTED, "tx_drop_unsupported") \
	X(IPOIB_TX_DROP_BAD_OFFLOAD, "tx_drop_bad_offload") \
	X(IPOIB_TX_DROP_UNKNOWN_DESTINATION, "tx_drop_unknown_destination") \
	X(IPOIB_TX_DROP_REFLECTED, "tx_drop_reflected") \
	X(IPOIB_TX_DROP_WRONG_ROUTER, "tx_drop_wrong_router") \
	X(IPOIB_TX_DROP_LINK_DOWN, "tx_drop_link_down") \
	X(IPOIB_TX_DROP_UNRESOLVED, "tx_drop_unresolved") \
	X(IPOIB_TX_DROP_HOLD_FULL, "tx_drop_hold_full") \
	X(IPOIB_TX_DROP_TOO_BIG, "tx_drop_too_big_for_peer") \
	X(IPOIB_TX_DROP_STALLED, "tx_drop_peer_stalled") \
	X(IPOIB_TX_DROP_ADAPTER, "tx_drop_adapter_error") \
	X(IPOIB_TX_DROP_STOPPED, "tx_drop_queue_stopped") \
	X(IPOIB_TX_DROP_OWN, "tx_drop_own_packets") \
	X(IPOIB_TX_LOST_PARTS, "tx_lost_parts") \
	X(IPOIB_TX_INLINED, "tx_inlined") \
	X(IPOIB_TX_BOUNCED, "tx_bounced") \
	X(IPOIB_TX_REGION_MISSES, "tx_region_misses") \
	X(IPOIB_TX_HELD, "tx_held") \
	X(IPOIB_TX_FRAGMENTED, "tx_fragmented") \
	X(IPOIB_TX_SEGMENTED, "tx_segmented") \
	X(IPOIB_TX_OWN, "tx_own_packets")

#define IPOIB_PORT_COUNTERS(X) \
	X(IPOIB_RX_OUT_OF_BUFFER, "rx_out_of_buffer") \
	X(IPOIB_PORT_EVENTS, "port_events") \
	X(IPOIB_LINK_CHANGES, "link_changes") \
	X(IPOIB_QP_RECOVERIES, "qp_recoveries") \
	X(IPOIB_BURSTS_ABANDONED, "bursts_abandoned") \
	X(IPOIB_PATH_QUERIES, "path_queries") \
	X(IPOIB_PATH_FAILURES, "path_failures") \
	X(IPOIB_PATH_CHANGES, "path_changes") \
	X(IPOIB_JOINS, "group_joins") \
	X(IPOIB_JOIN_FAILURES, "group_join_failures") \
	X(IPOIB_GROUPS_REFUSED, "groups_refused") \
	X(IPOIB_GROUPS_EVICTED, "groups_evicted") \
	X(IPOIB_PEERS_EVICTED, "peers_evicted") \
	X(IPOIB_PEERS_REFUSED, "peers_refused") \
	X(IPOIB_PEER_IPS_EVICTED, "peer_ips_evicted") \
	X(IPOIB_PEER_IPS_REFUSED, "peer_ips_refused") \
	X(IPOIB_HOSTS_EVICTED, "hosts_evicted") \
	X(IPOIB_HOSTS_REFUSED, "hosts_refused") \
	X(IPOIB_OWN_PACKETS_DROPPED, "own_packets_dropped") \
	X(IPOIB_ADDRESS_CONFLICTS, "address_conflicts") \
	X(IPOIB_CONNECTIONS_OPENED, "connections_opened") \
	X(IPOIB_CONNECTIONS_ACCEPTED, "connections_accepted") \
	X(IPOIB_CONNECTIONS_FAILED, "connections_failed") \
	X(IPOIB_CONNECTIONS_STALE, "connections_stale") \
	X(IPOIB_CONNECTIONS_IDLE, "connections_idle_closed") \
	X(IPOIB_CONNECTIONS_EVICTED, "connections_evicted") \
	X(IPOIB_CONNECTIONS_CAPPED, "connections_capped") \
	X(IPOIB_CONNECT_FAILURES, "connect_failures") \
	X(IPOIB_TAKEOVERS, "takeovers") \
	X(IPOIB_REGIONS_REGISTERED, "regions_registered") \
	X(IPOIB_REGIONS_RETIRED, "regions_retired") \
	X(IPOIB_REGION_FAILURES, "region_failures")

/* What is there now. A reset leaves these alone. */
#define IPOIB_GAUGES(X) \
	X(IPOIB_GAUGE_PEERS, "peers") \
	X(IPOIB_GAUGE_CONNECTIONS_OUT, "connections_out") \
	X(IPOIB_GAUGE_CONNECTIONS_IN, "connections_in") \
	X(IPOIB_GAUGE_GROUPS, "groups") \
	X(IPOIB_GAUGE_GROUPS_ABANDONED, "groups_abandoned") \
	X(IPOIB_GAUGE_HOSTS, "hosts")

#define IPOIB_COUNTER_ID(id, name) id,
enum ipoib_rx_counter { IPOIB_RX_COUNTERS(IPOIB_COUNTER_ID) IPOIB_NB_RX_COUNTERS };
enum ipoib_tx_counter { IPOIB_TX_COUNTERS(IPOIB_COUNTER_ID) IPOIB_NB_TX_COUNTERS };
enum ipoib_port_counter { IPOIB_PORT_COUNTERS(IPOIB_COUNTER_ID) IPOIB_NB_PORT_COUNTERS };
enum ipoib_gauge { IPOIB_GAUGES(IPOIB_COUNTER_ID) IPOIB_NB_GAUGES };
/* clang-format on */

#define IPOIB_MAX_QUEUES 64

struct ipoib_counters {
	struct __rte_cache_aligned {
		uint64_t n[IPOIB_NB_RX_COUNTERS];
	} rx[IPOIB_MAX_QUEUES];
	struct __rte_cache_aligned {
		uint64_t n[IPOIB_NB_TX_COUNTERS];
	} tx[IPOIB_MAX_QUEUES];
	uint64_t port[IPOIB_NB_PORT_COUNTERS];
};

static inline void
ipoib_count(uint64_t *counters, unsigned int id, uint64_t n)
{
	rte_atomic_store_explicit(&counters[id], counters[id] + n, rte_memory_order_relaxed);
}

#endif /* IPOIB_UTIL_COUNTERS_H */
