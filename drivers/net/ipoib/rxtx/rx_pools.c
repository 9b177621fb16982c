/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Which of a queue's pools a copy goes into, and whether copybreak= is safe. */

#include <ethdev_driver.h>

#include "rxtx/rx.h"
#include "util/log.h"
#include "util/mbuf.h"

struct rte_mbuf *
ipoib_rx_alloc(const struct ipoib_receiver *rx, const struct ipoib_pools *pools, uint32_t frame_len)
{
	struct rte_mbuf *m = NULL;

	for (unsigned int i = 0; m == NULL && i < ipoib_rx_nb_small(rx, pools); i++) {
		if (frame_len <= pools->small[i].limit)
			m = rte_pktmbuf_alloc(pools->small[i].pool);
	}
	if (m == NULL)
		m = rte_pktmbuf_alloc(pools->large);
	if (m != NULL) {
		m->data_off = RTE_PKTMBUF_HEADROOM - ipoib_conf_l2_len(&rx->conf);
		m->port = rx->port_id;
	}
	return m;
}

struct rte_mbuf *
ipoib_rx_from_bytes(struct ipoib_receiver *rx, const void *frame, uint32_t len)
{
	struct rte_mbuf *m = ipoib_rx_alloc(rx, &rx->pools, len);

	if (m == NULL || ipoib_mbuf_append(m, frame, len))
		return m;
	rte_pktmbuf_free(m);
	return NULL;
}

/* This driver does not use the permission, and a bond only passes it on to its members. */
static bool
frees_mbufs_singly(const struct rte_device *device)
{
	const struct rte_driver *driver = device != NULL ? rte_dev_driver(device) : NULL;

	return driver != NULL && (strcmp(rte_driver_name(driver), "net_ipoib") == 0 ||
				  strcmp(rte_driver_name(driver), "net_bonding") == 0);
}

static bool
has_fast_free(uint16_t port)
{
	const struct rte_eth_dev_data *data = rte_eth_devices[port].data;
	uint64_t offloads = data->dev_conf.txmode.offloads;
	struct rte_eth_txq_info queue;

	if (frees_mbufs_singly(rte_eth_devices[port].device))
		return false;
	for (uint16_t q = 0; data->dev_started && q < data->nb_tx_queues; q++) {
		if (data->tx_queue_state[q] != RTE_ETH_QUEUE_STATE_HAIRPIN &&
		    rte_eth_tx_queue_info_get(port, q, &queue) == 0)
			offloads |= queue.conf.offloads;
	}
	return offloads & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
}

/* Such a port puts every mbuf of a burst into the first one's pool. */
bool
ipoib_fast_free_in_use(void)
{
	static bool said;

	for (uint16_t port = 0; port < RTE_MAX_ETHPORTS; port++) {
		if (!rte_eth_dev_is_valid_port(port) || !has_fast_free(port))
			continue;
		if (!rte_atomic_exchange_explicit(&said, true, rte_memory_order_relaxed))
			IPOIB_LOG(
				NOTICE,
				"copybreak= is off, since port %u has MBUF_FAST_FREE and would put small mbufs into a large pool: switch that offload off (testpmd: --tx-offloads=0)",
				port);
		return true;
	}
	return false;
}

/* Nothing announces that another port has been configured, so a burst looks before it copies. */
void
ipoib_rx_watch_fast_free(struct ipoib_receiver *rx)
{
	uint64_t digest = 1;

	IPOIB_UNROLLED(port, RTE_MAX_ETHPORTS, 8, {
		const struct rte_eth_dev_data *data = IPOIB_LOAD(rte_eth_devices[port].data);

		if (unlikely(data != NULL))
			digest = digest * 0x9e3779b97f4a7c15 +
				 2 * IPOIB_LOAD(data->dev_conf.txmode.offloads) + data->dev_started;
	});
	if (likely(digest == rx->ports_seen))
		return;
	rx->ports_seen = digest;
	/* A secondary process may not have probed every port. */
	rx->fast_free = ipoib_fast_free_in_use() || (rx->fast_free && ipoib_is_secondary());
}
