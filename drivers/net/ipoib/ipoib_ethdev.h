/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The ethdev operations that lie outside ipoib_ethdev.c. They run on application threads. */

#ifndef IPOIB_ETHDEV_H
#define IPOIB_ETHDEV_H

#include "port/port.h"
#include "util/compat.h"

#define IPOIB_RX_CHECKSUMS                                                                         \
	(RTE_ETH_RX_OFFLOAD_IPV4_CKSUM | RTE_ETH_RX_OFFLOAD_UDP_CKSUM |                            \
	 RTE_ETH_RX_OFFLOAD_TCP_CKSUM)

/* The offloads under which a packet may come as a chain. */
#define IPOIB_RX_SCATTERING (RTE_ETH_RX_OFFLOAD_SCATTER | RTE_ETH_RX_OFFLOAD_TCP_LRO)

#define IPOIB_DEFAULT_DESC 512

/* ipoib_rxq.c */
int ipoib_rx_queue_setup(struct rte_eth_dev *dev, uint16_t index, uint16_t nb_desc,
			 unsigned int socket, const struct rte_eth_rxconf *conf,
			 struct rte_mempool *pool);
void ipoib_rx_queue_release(struct rte_eth_dev *dev, uint16_t index);
int ipoib_rx_queue_start(struct rte_eth_dev *dev, uint16_t index);
int ipoib_rx_queue_stop(struct rte_eth_dev *dev, uint16_t index);
void ipoib_rxq_info_get(struct rte_eth_dev *dev, uint16_t index, struct rte_eth_rxq_info *info);
ipoib_queue_count_t ipoib_rx_queue_count(void *queue);
int ipoib_rx_descriptor_status(void *queue, uint16_t offset);
int ipoib_get_monitor_addr(void *queue, struct rte_power_monitor_cond *cond);
/* Buffers in a slot of the queue's UD or shared ring; negative, and logged, if mtu cannot be met.
 */
int ipoib_rxq_segs(const struct ipoib_priv *priv, const struct ipoib_rxq *rxq, unsigned int mtu,
		   bool shared);

/* The MTU that the queues must take. One that follows the broadcast group may turn out larger. */
uint16_t ipoib_least_mtu(const struct ipoib_priv *priv);

/* ipoib_small_pool.c. The pool for copybreak= that goes with a large one; NULL if memory is short.
 */
struct rte_mempool *ipoib_small_pool_get(struct rte_mempool *large, unsigned int size, int socket);
void ipoib_small_pool_put(struct rte_mempool *small);

/* ipoib_txq.c */
int ipoib_tx_queue_setup(struct rte_eth_dev *dev, uint16_t index, uint16_t nb_desc,
			 unsigned int socket, const struct rte_eth_txconf *conf);
void ipoib_tx_queue_release(struct rte_eth_dev *dev, uint16_t index);
int ipoib_tx_queue_start(struct rte_eth_dev *dev, uint16_t index);
int ipoib_tx_queue_stop(struct rte_eth_dev *dev, uint16_t index);
void ipoib_txq_info_get(struct rte_eth_dev *dev, uint16_t index, struct rte_eth_txq_info *info);
int ipoib_tx_queue_count(void *queue);
int ipoib_tx_descriptor_status(void *queue, uint16_t offset);
int ipoib_tx_done_cleanup(void *queue, uint32_t count);

/* ipoib_start.c */
int ipoib_dev_start(struct rte_eth_dev *dev);
int ipoib_dev_stop(struct rte_eth_dev *dev);

/* ipoib_intr.c. The first two need the control lock, and queues that have their rings. */
int ipoib_intr_start(struct ipoib_priv *priv);
void ipoib_intr_stop(struct ipoib_priv *priv);
int ipoib_rx_intr_enable(struct rte_eth_dev *dev, uint16_t index);
int ipoib_rx_intr_disable(struct rte_eth_dev *dev, uint16_t index);

/* ipoib_flow.c. The first two are for the port's start and stop, under the control lock. */
int ipoib_flow_start(struct ipoib_priv *priv);
void ipoib_flow_stop(struct ipoib_priv *priv);
/* For a port that has stopped for good. */
void ipoib_flow_free(struct ipoib_priv *priv);
int ipoib_flow_ops_get(struct rte_eth_dev *dev, const struct rte_flow_ops **ops);

/* ipoib_rss_ops.c */
int ipoib_rss_configure(struct rte_eth_dev *dev);
int ipoib_rss_hash_update(struct rte_eth_dev *dev, struct rte_eth_rss_conf *conf);
int ipoib_rss_hash_conf_get(struct rte_eth_dev *dev, struct rte_eth_rss_conf *conf);
int ipoib_reta_update(struct rte_eth_dev *dev, struct rte_eth_rss_reta_entry64 *reta,
		      uint16_t size);
int ipoib_reta_query(struct rte_eth_dev *dev, struct rte_eth_rss_reta_entry64 *reta, uint16_t size);

/* ipoib_stats.c. These work in a secondary process too. */
int ipoib_stats_get(struct rte_eth_dev *dev, IPOIB_STATS_PARAMS(stats));
int ipoib_stats_reset(struct rte_eth_dev *dev);
int ipoib_xstats_get(struct rte_eth_dev *dev, struct rte_eth_xstat *xstats, unsigned int n);
int ipoib_xstats_get_names(struct rte_eth_dev *dev, struct rte_eth_xstat_name *names,
			   unsigned int n);

/* ipoib_ethdev.c */
extern const struct eth_dev_ops ipoib_dev_ops;

/* NULL unless it is an open port of this driver and process. Needs the control lock. */
static inline struct ipoib_priv *
ipoib_priv_of_port(uint16_t port_id)
{
	const struct rte_eth_dev *dev = &rte_eth_devices[port_id];

	return dev->dev_ops == &ipoib_dev_ops ? ipoib_priv(dev) : NULL;
}

/* ipoib_secondary.c */
int ipoib_secondary_probe(struct rte_device *device);
int ipoib_secondary_remove(const struct rte_device *device);
bool ipoib_secondary_has(uint16_t port_id);

/* ipoib_vdev.c */
int ipoib_dev_close(struct rte_eth_dev *dev);
int ipoib_dev_reset(struct rte_eth_dev *dev);

#endif /* IPOIB_ETHDEV_H */
