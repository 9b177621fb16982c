/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * What differs between the DPDK releases that the driver builds with. A graft into DPDK keeps only
 * the branches for that release.
 */

#ifndef IPOIB_UTIL_COMPAT_H
#define IPOIB_UTIL_COMPAT_H

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_lcore.h>
#include <rte_log.h>
#include <rte_thread.h>
#include <rte_version.h>

#define IPOIB_DPDK_SINCE(year, month) (RTE_VERSION >= RTE_VERSION_NUM(year, month, 0, 0))

#if IPOIB_DPDK_SINCE(23, 11)
#include <rte_stdatomic.h>
#else
#define rte_memory_order_relaxed __ATOMIC_RELAXED
#define rte_memory_order_acquire __ATOMIC_ACQUIRE
#define rte_memory_order_release __ATOMIC_RELEASE
#define rte_memory_order_acq_rel __ATOMIC_ACQ_REL
#define rte_memory_order_seq_cst __ATOMIC_SEQ_CST
#define rte_atomic_load_explicit __atomic_load_n
#define rte_atomic_store_explicit __atomic_store_n
#define rte_atomic_exchange_explicit __atomic_exchange_n
#define rte_atomic_fetch_add_explicit __atomic_fetch_add
#define rte_atomic_fetch_sub_explicit __atomic_fetch_sub
#define rte_atomic_fetch_and_explicit __atomic_fetch_and
#define rte_atomic_fetch_or_explicit __atomic_fetch_or
#define rte_atomic_compare_exchange_strong_explicit(object, expected, desired, success, failure)   \
	__atomic_compare_exchange_n(object, expected, desired, false, success, failure)
#define rte_atomic_compare_exchange_weak_explicit(object, expected, desired, success, failure)     \
	__atomic_compare_exchange_n(object, expected, desired, true, success, failure)
#endif

#if !IPOIB_DPDK_SINCE(24, 3)
#define RTE_LOG_LINE(level, type, format, ...) RTE_LOG(level, type, format "\n", ##__VA_ARGS__)
#endif

/* The thread is called "dpdk-" and the name, which may have ten characters. */
#if IPOIB_DPDK_SINCE(23, 11)
static inline int
ipoib_control_thread_create(rte_thread_t *thread, const char *name, rte_thread_func fn)
{
	return -abs(rte_thread_create_internal_control(thread, name, fn, NULL));
}
#else
static inline void *
ipoib_control_thread_enter(void *fn)
{
	((rte_thread_func)fn)(NULL);
	return NULL;
}

static inline int
ipoib_control_thread_create(rte_thread_t *thread, const char *name, rte_thread_func fn)
{
	char prefixed[RTE_MAX_THREAD_NAME_LEN];
	pthread_t id = 0;
	int ret;

	snprintf(prefixed, sizeof(prefixed), "dpdk-%s", name);
	ret = rte_ctrl_thread_create(&id, prefixed, NULL, ipoib_control_thread_enter, fn);
	thread->opaque_id = id;
	return ret;
}
#endif

/* ethdev refuses a hash function that the driver does not list. */
#if IPOIB_DPDK_SINCE(23, 11)
#define IPOIB_OFFER_TOEPLITZ(info) ((info)->rss_algo_capa |= RTE_ETH_HASH_ALGO_CAPA_MASK(TOEPLITZ))
#else
#define IPOIB_OFFER_TOEPLITZ(info) RTE_SET_USED(info)
#endif

/* The speeds above 200 Gb/s that ethdev has a name for. */
#if IPOIB_DPDK_SINCE(25, 11)
#define IPOIB_FASTEST_SPEEDS (RTE_ETH_LINK_SPEED_400G | RTE_ETH_LINK_SPEED_800G)
#elif IPOIB_DPDK_SINCE(23, 3)
#define IPOIB_FASTEST_SPEEDS RTE_ETH_LINK_SPEED_400G
#else
#define IPOIB_FASTEST_SPEEDS 0
#endif

/* net_bonding's members have had another name. */
#if IPOIB_DPDK_SINCE(23, 11)
#define IPOIB_DEV_BOND_MEMBER RTE_ETH_DEV_BONDING_MEMBER
#define ipoib_bond_members_get rte_eth_bond_members_get
#else
#define IPOIB_DEV_BOND_MEMBER RTE_ETH_DEV_BONDED_SLAVE
#define ipoib_bond_members_get rte_eth_bond_slaves_get
#endif

/* The list of packet types has a length, or else ends with RTE_PTYPE_UNKNOWN. */
#if IPOIB_DPDK_SINCE(24, 3)
#define IPOIB_PTYPES_PARAMS(dev) struct rte_eth_dev *dev, size_t *ptypes_count
#define IPOIB_PTYPES_SET_COUNT(count) (*ptypes_count = (count))
#else
#define IPOIB_PTYPES_PARAMS(dev) struct rte_eth_dev *dev
#define IPOIB_PTYPES_SET_COUNT(count) RTE_SET_USED(count)
#endif

/* The counts of each queue have a structure of their own, which may be NULL, or else share one. */
#if IPOIB_DPDK_SINCE(25, 11)
typedef struct eth_queue_stats ipoib_queue_stats_t;
#define IPOIB_STATS_PARAMS(stats) struct rte_eth_stats *stats, ipoib_queue_stats_t *of_queues
#define IPOIB_QUEUE_STATS(stats) of_queues
#else
typedef struct rte_eth_stats ipoib_queue_stats_t;
#define IPOIB_STATS_PARAMS(stats) struct rte_eth_stats *stats
#define IPOIB_QUEUE_STATS(stats) (stats)
#endif

#if IPOIB_DPDK_SINCE(25, 11)
typedef int ipoib_queue_count_t;
#else
typedef uint32_t ipoib_queue_count_t;
#endif

#endif /* IPOIB_UTIL_COMPAT_H */
