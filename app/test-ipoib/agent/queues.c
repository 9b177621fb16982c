/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The ethdev calls that concern one queue. Main thread. */

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include <rte_ethdev.h>
#include <rte_interrupts.h>
#include <rte_version.h>

#include "agent.h"

#define MAX_POOLS 16

#define QUEUE_COMMAND(word, call)                                                                  \
	AGENT_COMMAND(word)                                                                        \
	{                                                                                          \
		return call(arg_port(), arg_queue());                                              \
	}

QUEUE_COMMAND(rx_queue_start, rte_eth_dev_rx_queue_start)
QUEUE_COMMAND(rx_queue_stop, rte_eth_dev_rx_queue_stop)
QUEUE_COMMAND(tx_queue_start, rte_eth_dev_tx_queue_start)
QUEUE_COMMAND(tx_queue_stop, rte_eth_dev_tx_queue_stop)
QUEUE_COMMAND(rx_queue_count, rte_eth_rx_queue_count)
#if RTE_VERSION >= RTE_VERSION_NUM(24, 3, 0, 0)
QUEUE_COMMAND(tx_queue_count, rte_eth_tx_queue_count)
#endif
QUEUE_COMMAND(rx_intr_enable, rte_eth_dev_rx_intr_enable)
QUEUE_COMMAND(rx_intr_disable, rte_eth_dev_rx_intr_disable)

/* Several "pools", parted by commas, go into rx_mempools. */
AGENT_COMMAND(rx_queue_setup)
{
	struct rte_mempool *pools[MAX_POOLS] = {NULL};
	struct rte_eth_rxconf conf = {
		.rx_deferred_start = arg_int("deferred", 0),
		.rx_free_thresh = arg_int("free_thresh", 0),
		.offloads = arg_int("offloads", 0),
	};
	char *names = arg_text("pools");
	uint16_t count = 0;

	while (names != NULL && count < MAX_POOLS)
		pools[count++] = rte_mempool_lookup(strsep(&names, ","));
	if (count > 1) {
		conf.rx_mempools = pools;
		conf.rx_nmempool = count;
	}
	return rte_eth_rx_queue_setup(arg_port(), arg_queue(), arg_int("descriptors", 0),
				      arg_int("socket", SOCKET_ID_ANY), &conf,
				      count > 1 ? NULL : pools[0]);
}

AGENT_COMMAND(tx_queue_setup)
{
	struct rte_eth_txconf conf = {
		.tx_deferred_start = arg_int("deferred", 0),
		.tx_free_thresh = arg_int("free_thresh", 0),
		.offloads = arg_int("offloads", 0),
	};

	return rte_eth_tx_queue_setup(arg_port(), arg_queue(), arg_int("descriptors", 0),
				      arg_int("socket", SOCKET_ID_ANY), &conf);
}

AGENT_COMMAND(rx_queue_info)
{
	struct rte_eth_rxq_info info = {0};
	int ret = rte_eth_rx_queue_info_get(arg_port(), arg_queue(), &info);

	reply_int("descriptors", info.nb_desc);
	reply_int("started", info.queue_state == RTE_ETH_QUEUE_STATE_STARTED);
	reply_int("deferred", info.conf.rx_deferred_start);
	reply_int("scattered", info.scattered_rx);
	return ret;
}

AGENT_COMMAND(tx_queue_info)
{
	struct rte_eth_txq_info info = {0};
	int ret = rte_eth_tx_queue_info_get(arg_port(), arg_queue(), &info);

	reply_int("descriptors", info.nb_desc);
	reply_int("started", info.queue_state == RTE_ETH_QUEUE_STATE_STARTED);
	reply_int("deferred", info.conf.tx_deferred_start);
	return ret;
}

AGENT_COMMAND(burst_mode)
{
	struct rte_eth_burst_mode rx = {0}, tx = {0};
	int ret = rte_eth_rx_burst_mode_get(arg_port(), arg_queue(), &rx);

	if (ret == 0)
		ret = rte_eth_tx_burst_mode_get(arg_port(), arg_queue(), &tx);
	reply_text("rx", rx.info);
	reply_text("tx", tx.info);
	return ret;
}

AGENT_COMMAND(rx_descriptor_status)
{
	return rte_eth_rx_descriptor_status(arg_port(), arg_queue(), arg_int("offset", 0));
}

AGENT_COMMAND(tx_descriptor_status)
{
	return rte_eth_tx_descriptor_status(arg_port(), arg_queue(), arg_int("offset", 0));
}

AGENT_COMMAND(tx_done_cleanup)
{
	return rte_eth_tx_done_cleanup(arg_port(), arg_queue(), arg_int("count", 0));
}

/* Adds a queue's interrupt to the main thread's epoll set, or takes it out. */
AGENT_COMMAND(rx_intr_watch)
{
	uintptr_t data = (uintptr_t)arg_port() << 16 | arg_queue();
	int op = arg_int("on", 1) ? RTE_INTR_EVENT_ADD : RTE_INTR_EVENT_DEL;

	return rte_eth_dev_rx_intr_ctl_q(arg_port(), arg_queue(), RTE_EPOLL_PER_THREAD, op,
					 (void *)data);
}

/* Sleeps, jobs and all, until a watched queue interrupts or time is up. */
AGENT_COMMAND(rx_intr_wait)
{
	struct rte_epoll_event fired[64];
	int count = rte_epoll_wait(RTE_EPOLL_PER_THREAD, fired, RTE_DIM(fired),
				   arg_int("timeout_ms", 0));

	reply_list("queues");
	for (int i = 0; i < count; i++)
		reply_int(NULL, (uintptr_t)fired[i].epdata.data);
	return count;
}

/* EAL never closes a thread's epoll set, so have it made before descriptors are counted. */
AGENT_COMMAND(hello)
{
	struct rte_epoll_event none;

	reply_int("pid", getpid());
	return rte_epoll_wait(RTE_EPOLL_PER_THREAD, &none, 1, 0);
}
