/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Everything that differs between the DPDK releases from 22.11 on. */

#ifndef L3FWD_COMPAT_H
#define L3FWD_COMPAT_H

#include <pthread.h>

#include <rte_lcore.h>
#include <rte_lpm6.h>
#include <rte_telemetry.h>
#include <rte_thread.h>
#include <rte_version.h>

#if RTE_VERSION < RTE_VERSION_NUM(23, 3, 0, 0)
#define rte_tel_data_add_dict_uint rte_tel_data_add_dict_u64
#endif

#if RTE_VERSION < RTE_VERSION_NUM(23, 11, 0, 0)
#define rte_atomic_load_explicit __atomic_load_n
#define rte_memory_order_relaxed __ATOMIC_RELAXED
#define rte_eth_bond_members_get rte_eth_bond_slaves_get
#define rte_eth_bond_active_members_get rte_eth_bond_active_slaves_get
#define rte_eth_bond_member_add rte_eth_bond_slave_add
#define rte_eth_bond_member_remove rte_eth_bond_slave_remove
#define rte_eth_bond_8023ad_member_info rte_eth_bond_8023ad_slave_info
#endif

#if RTE_VERSION < RTE_VERSION_NUM(24, 11, 0, 0)
#define __rte_assume(condition) ((condition) ? (void)0 : __builtin_unreachable())
#endif

/* An IPv6 address as rte_lpm6 takes it. */
#if RTE_VERSION < RTE_VERSION_NUM(24, 11, 0, 0)
#define LPM6_ADDR(addr) ((addr).bytes)
#else
#define LPM6_ADDR(addr) ((const struct rte_ipv6_addr *)(addr).bytes)
#endif

/* A thread that keeps off the forwarding CPUs where there are others. */
#if RTE_VERSION < RTE_VERSION_NUM(23, 11, 0, 0)
typedef pthread_t control_thread_t;
typedef void *control_result_t;
#define control_thread_create(thread, name, fn, arg)                                               \
	rte_ctrl_thread_create(thread, name, NULL, fn, arg)
#define control_thread_join(thread) pthread_join(thread, NULL)
#else
typedef rte_thread_t control_thread_t;
typedef uint32_t control_result_t;
#define control_thread_create(thread, name, fn, arg)                                               \
	rte_thread_create_control(thread, name, fn, arg)
#define control_thread_join(thread) rte_thread_join(thread, NULL)
#endif

#endif /* L3FWD_COMPAT_H */
