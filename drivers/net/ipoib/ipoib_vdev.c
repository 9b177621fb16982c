/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The virtual device: probing, resetting, closing, and mapping memory. */

#include <stdlib.h>

#include <bus_vdev_driver.h>
#include <ethdev_vdev.h>
#include <rte_errno.h>
#include <rte_hash_crc.h>
#include <rte_malloc.h>

#include "ipoib_ethdev.h"

#define KMOD_DEP "* ib_uverbs & ib_umad"

/* The same on every run, and different for each port, partition and device name. */
static struct rte_ether_addr
default_mac(const struct ipoib_priv *priv)
{
	uint32_t seed = rte_hash_crc(priv->name, strlen(priv->name), priv->args.pkey);
	uint32_t hash =
		rte_hash_crc(&priv->link.port.gid.global.interface_id, sizeof(uint64_t), seed);

	return (struct rte_ether_addr){
		{RTE_ETHER_LOCAL_ADMIN_ADDR, seed, hash >> 24, hash >> 16, hash >> 8, hash}};
}

static int
open_device(struct rte_eth_dev *dev, const struct ipoib_args *args)
{
	struct ipoib_priv *priv = rte_zmalloc("ipoib_priv", sizeof(*priv), 0);
	struct ipoib_shared *shared = ipoib_shared(dev);
	struct rte_ether_addr *mac = dev->data->mac_addrs;
	int ret;

	if (priv == NULL)
		return -ENOMEM;
	priv->dev = dev;
	priv->name = dev->data->name;
	priv->shared = shared;
	priv->args = *args;
	priv->mtu = RTE_ETHER_MTU;
	shared->l2_len = args->native ? IPOIB_NATIVE_LEN : RTE_ETHER_HDR_LEN;
	ipoib_rss_conf_init(&priv->rss, 0);
	ret = ipoib_port_open(priv);
	if (ret != 0) {
		rte_free(priv);
		return ret;
	}
	if (rte_is_zero_ether_addr(mac))
		*mac = rte_is_zero_ether_addr(&args->mac) ? default_mac(priv) : args->mac;
	ipoib_lock();
	priv->mac = ipoib_mac_word(mac);
	dev->process_private = priv;
	ipoib_unlock();
	shared->max_rx_desc =
		RTE_MIN(rte_align32prevpow2(priv->hca.attr.max_qp_wr), (uint32_t)IPOIB_RX_MAX_DESC);
	shared->max_tx_desc = RTE_MIN(ipoib_sq_max_depth(&priv->hca, ipoib_args_inline_len(args)),
				      (uint32_t)IPOIB_TX_MAX_DESC);
	shared->can_stamp = priv->hca.can_stamp;
	dev->data->numa_node = priv->hca.socket;
	return 0;
}

int
ipoib_dev_close(struct rte_eth_dev *dev)
{
	struct ipoib_priv *priv = ipoib_priv(dev);
	int ret;

	ipoib_port_cancel_callbacks(priv);
	ret = ipoib_dev_stop(dev);
	ipoib_lock();
	dev->process_private = NULL;
	ipoib_unlock();
	ipoib_port_close(priv);
	/* The burst that kept the port from stopping may yet go on, with all that it touches. */
	if (ret != 0)
		return ret;
	ipoib_flow_free(priv);
	for (uint16_t i = 0; i < dev->data->nb_rx_queues; i++)
		ipoib_rx_queue_release(dev, i);
	for (uint16_t i = 0; i < dev->data->nb_tx_queues; i++)
		ipoib_tx_queue_release(dev, i);
	rte_free(priv);
	return 0;
}

/* Peers, groups and addresses stay. The QPs are made anew at the next start, with other QPNs. */
int
ipoib_dev_reset(struct rte_eth_dev *dev)
{
	struct ipoib_priv *priv = ipoib_priv(dev);

	if (IPOIB_LOAD(priv->shared->removed))
		return -ENODEV;
	ipoib_lock();
	ipoib_port_reset(priv);
	ipoib_unlock();
	return 0;
}

static int
probe(struct rte_vdev_device *vdev)
{
	struct rte_eth_dev *dev;
	struct ipoib_args args;
	int ret;

	if (rte_eal_process_type() == RTE_PROC_SECONDARY)
		return ipoib_secondary_probe(&vdev->device);
	ret = ipoib_args_parse(rte_vdev_device_args(vdev), &args);
	if (ret != 0)
		return ret;
	dev = rte_eth_vdev_allocate(vdev, sizeof(struct ipoib_shared));
	if (dev == NULL)
		return -ENOMEM;
	dev->data->mac_addrs = rte_calloc(NULL, IPOIB_MAX_MACS, sizeof(struct rte_ether_addr), 0);
	ret = dev->data->mac_addrs != NULL ? open_device(dev, &args) : -ENOMEM;
	if (ret != 0) {
		rte_eth_dev_release_port(dev);
		return ret;
	}
	dev->data->dev_flags = RTE_ETH_DEV_INTR_LSC | RTE_ETH_DEV_INTR_RMV;
	dev->dev_ops = &ipoib_dev_ops;
	dev->rx_pkt_burst = rte_eth_pkt_burst_dummy;
	dev->tx_pkt_burst = rte_eth_pkt_burst_dummy;
	dev->tx_pkt_prepare = ipoib_tx_prepare;
	dev->rx_queue_count = ipoib_rx_queue_count;
#if IPOIB_DPDK_SINCE(24, 3)
	dev->tx_queue_count = ipoib_tx_queue_count;
#endif
	dev->rx_descriptor_status = ipoib_rx_descriptor_status;
	dev->tx_descriptor_status = ipoib_tx_descriptor_status;
	rte_eth_dev_probing_finish(dev);
	return 0;
}

static int
remove_device(struct rte_vdev_device *vdev)
{
	struct rte_eth_dev *dev = rte_eth_dev_allocated(rte_vdev_device_name(vdev));

	if (rte_eal_process_type() == RTE_PROC_SECONDARY)
		return ipoib_secondary_remove(&vdev->device);
	if (dev == NULL)
		return 0;
	if (ipoib_priv(dev) == NULL || ipoib_dev_close(dev) != 0)
		return -EBUSY;
	return rte_eth_dev_release_port(dev);
}

static struct ipoib_priv *
priv_of(struct rte_vdev_device *vdev)
{
	struct rte_eth_dev *dev = rte_eth_dev_allocated(rte_vdev_device_name(vdev));

	return dev != NULL ? ipoib_priv_of_port(dev->data->port_id) : NULL;
}

static int
bus_result(int ret)
{
	if (ret == 0)
		return 0;
	rte_errno = -ret;
	return -1;
}

static int
dma_map(struct rte_vdev_device *vdev, void *addr, uint64_t iova __rte_unused, size_t len)
{
	struct ipoib_priv *priv = priv_of(vdev);
	int ret;

	/* Only the primary can register memory. Packets in any other are copied. */
	if (ipoib_is_secondary())
		return 0;
	if (priv == NULL)
		return bus_result(-ENODEV);
	ipoib_lock();
	ret = ipoib_regions_map(&priv->tables.regions, addr, len);
	ipoib_unlock();
	return bus_result(ret);
}

static int
dma_unmap(struct rte_vdev_device *vdev, void *addr, uint64_t iova __rte_unused, size_t len)
{
	struct ipoib_priv *priv = priv_of(vdev);

	if (ipoib_is_secondary())
		return 0;
	if (priv == NULL)
		return bus_result(-ENODEV);
	ipoib_regions_invalidate(&priv->tables.regions, addr, len);
	return 0;
}

static struct rte_vdev_driver ipoib_driver = {
	.probe = probe,
	.remove = remove_device,
	.dma_map = dma_map,
	.dma_unmap = dma_unmap,
};

RTE_PMD_REGISTER_VDEV(net_ipoib, ipoib_driver);
RTE_PMD_REGISTER_PARAM_STRING(net_ipoib, IPOIB_ARGS_USAGE);
RTE_PMD_REGISTER_KMOD_DEP(net_ipoib, KMOD_DEP);

/* What dpdk-pmdinfo.py looks for. DPDK's own build, which defines this name, generates it. */
#ifndef RTE_NET_IPOIB
static const char pmd_info[] __rte_used =
	"PMD_INFO_STRING= {\"name\": \"net_ipoib\", \"params\": \"" IPOIB_ARGS_USAGE
	"\", \"kmod\": \"" KMOD_DEP "\", \"pci_ids\": []}";
#endif
