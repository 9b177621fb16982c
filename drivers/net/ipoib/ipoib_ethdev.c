/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The ethdev operations on the port as a whole. */

#include "ipoib_ethdev.h"

#define MIN_DESC 16
#define MIN_RX_BUFSIZE 64

/* Programs ask for VLAN stripping and filtering out of habit. Both hold, as no tag can arrive. */
#define RX_OFFLOADS                                                                                \
	(IPOIB_RX_CHECKSUMS | RTE_ETH_RX_OFFLOAD_SCATTER | RTE_ETH_RX_OFFLOAD_TCP_LRO |            \
	 RTE_ETH_RX_OFFLOAD_RSS_HASH | RTE_ETH_RX_OFFLOAD_VLAN_STRIP |                             \
	 RTE_ETH_RX_OFFLOAD_VLAN_FILTER)
/* Fast free is only a permission. The bursts do not use it, so copybreak may mix their pools. */
#define TX_OFFLOADS                                                                                \
	(RTE_ETH_TX_OFFLOAD_MULTI_SEGS | RTE_ETH_TX_OFFLOAD_IPV4_CKSUM |                           \
	 RTE_ETH_TX_OFFLOAD_UDP_CKSUM | RTE_ETH_TX_OFFLOAD_TCP_CKSUM |                             \
	 RTE_ETH_TX_OFFLOAD_TCP_TSO | RTE_ETH_TX_OFFLOAD_UDP_TSO |                                 \
	 RTE_ETH_TX_OFFLOAD_OUTER_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE)

/* ethdev refuses an MTU above max_mtu on the strength of this call, and cannot name the cure. */
static void
explain_max_mtu(const struct rte_eth_dev_data *data, uint16_t max_mtu)
{
	if (!data->dev_configured && data->dev_conf.rxmode.mtu > max_mtu &&
	    max_mtu < IPOIB_RC_MAX_MTU)
		IPOIB_LOG(
			ERR,
			"%s: an MTU of %u is refused, since datagrams on this partition hold at most %u: " IPOIB_MTU_CURE,
			data->name, data->dev_conf.rxmode.mtu, max_mtu);
}

static int
dev_infos_get(struct rte_eth_dev *dev, struct rte_eth_dev_info *info)
{
	const struct ipoib_shared *shared = ipoib_shared(dev);

	info->min_mtu = RTE_ETHER_MIN_MTU;
	info->max_mtu = IPOIB_LOAD(shared->max_mtu);
	explain_max_mtu(dev->data, info->max_mtu);
	info->max_rx_pktlen = info->max_mtu + shared->l2_len;
	info->max_lro_pkt_size = UINT16_MAX + shared->l2_len;
	info->min_rx_bufsize = MIN_RX_BUFSIZE;
	info->max_rx_queues = IPOIB_MAX_QUEUES;
	info->max_tx_queues = IPOIB_MAX_QUEUES;
	info->max_mac_addrs = IPOIB_MAX_MACS;
	info->max_rx_mempools = IPOIB_MAX_POOLS;
	info->rx_offload_capa = RX_OFFLOADS;
	if (shared->can_stamp)
		info->rx_offload_capa |= RTE_ETH_RX_OFFLOAD_TIMESTAMP;
	info->rx_queue_offload_capa = info->rx_offload_capa & ~RTE_ETH_RX_OFFLOAD_RSS_HASH;
	info->tx_offload_capa = TX_OFFLOADS;
	info->tx_queue_offload_capa = TX_OFFLOADS;
	info->dev_capa |= RTE_ETH_DEV_CAPA_FLOW_RULE_KEEP;
	info->reta_size = IPOIB_RETA_SIZE;
	info->hash_key_size = IPOIB_RSS_KEY_LEN;
	info->flow_type_rss_offloads = IPOIB_RSS_TYPES;
	IPOIB_OFFER_TOEPLITZ(info);
	info->rx_desc_lim.nb_min = MIN_DESC;
	info->rx_desc_lim.nb_max = shared->max_rx_desc;
	info->tx_desc_lim.nb_min = MIN_DESC;
	info->tx_desc_lim.nb_max = shared->max_tx_desc;
	info->default_rxportconf.ring_size = IPOIB_DEFAULT_DESC;
	info->default_txportconf.ring_size = IPOIB_DEFAULT_DESC;
	info->speed_capa = RTE_ETH_LINK_SPEED_10G | RTE_ETH_LINK_SPEED_20G |
			   RTE_ETH_LINK_SPEED_40G | RTE_ETH_LINK_SPEED_56G |
			   RTE_ETH_LINK_SPEED_100G | RTE_ETH_LINK_SPEED_200G | IPOIB_FASTEST_SPEEDS;
	return 0;
}

static int
dev_configure(struct rte_eth_dev *dev)
{
	struct ipoib_priv *priv = ipoib_priv(dev);

	if (dev->data->dev_conf.rxmode.mq_mode & ~RTE_ETH_MQ_RX_RSS_FLAG) {
		IPOIB_PORT_LOG(priv, ERR, "DCB and VMDq need Ethernet: use RTE_ETH_MQ_RX_RSS");
		return -EINVAL;
	}
	ipoib_lock();
	/* ethdev puts in its default for 0, so only rte_eth_dev_set_mtu() can choose that MTU. */
	priv->mtu_chosen =
		dev->data->mtu != RTE_ETHER_MTU || (priv->mtu_chosen && priv->mtu == RTE_ETHER_MTU);
	priv->mtu = dev->data->mtu;
	ipoib_port_check_mtu(priv);
	ipoib_unlock();
	return ipoib_rss_configure(dev);
}

/* Running rings take a new MTU only if their slots hold it. */
static int
check_queues_for_mtu(const struct ipoib_priv *priv, uint16_t mtu)
{
	const struct rte_eth_dev_data *data = priv->dev->data;

	for (unsigned int i = 0; priv->link.started && i < data->nb_rx_queues; i++) {
		const struct ipoib_rxq *rxq = data->rx_queues[i];
		int segs = ipoib_rxq_segs(priv, rxq, mtu, priv->args.connected);

		if (segs < 0)
			return segs;
		if (segs > (priv->args.connected ? rxq->srq.segs : priv->ud_qps.all[i]->rq.segs)) {
			IPOIB_PORT_LOG(priv, ERR,
				       "an MTU of %u needs other rings: stop the port first", mtu);
			return -EBUSY;
		}
	}
	return 0;
}

static int
mtu_set(struct rte_eth_dev *dev, uint16_t mtu)
{
	struct ipoib_priv *priv = ipoib_priv(dev);
	int ret;

	ipoib_lock();
	ret = check_queues_for_mtu(priv, mtu);
	if (ret == 0) {
		priv->mtu = mtu;
		priv->mtu_chosen = true;
		ipoib_port_check_mtu(priv);
		ipoib_port_apply(priv);
		ipoib_conns_mtu_changed(priv->conns);
	}
	ipoib_unlock();
	return ret;
}

static int
mac_addr_set(struct rte_eth_dev *dev, struct rte_ether_addr *mac)
{
	struct ipoib_priv *priv = ipoib_priv(dev);
	uint64_t former;

	ipoib_lock();
	former = priv->mac;
	priv->mac = ipoib_mac_word(mac);
	ipoib_port_apply(priv);
	ipoib_takeover_mac_set(priv, former);
	ipoib_unlock();
	return 0;
}

/* Index 0 is the port's own MAC, which it has already. */
static int
mac_addr_add(struct rte_eth_dev *dev, struct rte_ether_addr *mac, uint32_t index,
	     uint32_t vmdq_pool __rte_unused)
{
	int ret;

	if (index == 0)
		return 0;
	ipoib_lock();
	ret = ipoib_macs_set(ipoib_priv(dev), index, mac);
	ipoib_unlock();
	return ret;
}

static void
mac_addr_remove(struct rte_eth_dev *dev, uint32_t index)
{
	ipoib_lock();
	ipoib_macs_set(ipoib_priv(dev), index, NULL);
	ipoib_unlock();
}

/* Only what is sent to our QPs arrives. The mode lets hosts behind the port be learnt. */
static int
set_promiscuous(struct rte_eth_dev *dev, bool on)
{
	struct ipoib_priv *priv = ipoib_priv(dev);

	ipoib_lock();
	ipoib_port_set_promiscuous(priv, on);
	ipoib_unlock();
	return 0;
}

static int
promiscuous_enable(struct rte_eth_dev *dev)
{
	return set_promiscuous(dev, true);
}

static int
promiscuous_disable(struct rte_eth_dev *dev)
{
	return set_promiscuous(dev, false);
}

static int
set_allmulticast(struct rte_eth_dev *dev, bool on)
{
	int ret;

	ipoib_lock();
	ret = ipoib_mcast_set_allmulti(&ipoib_priv(dev)->mcast, on);
	ipoib_unlock();
	return ret;
}

static int
allmulticast_enable(struct rte_eth_dev *dev)
{
	return set_allmulticast(dev, true);
}

static int
allmulticast_disable(struct rte_eth_dev *dev)
{
	return set_allmulticast(dev, false);
}

static int
set_mc_addr_list(struct rte_eth_dev *dev, struct rte_ether_addr *macs, uint32_t count)
{
	int ret;

	ipoib_lock();
	ret = ipoib_macs_set_list(ipoib_priv(dev), macs, count);
	ipoib_unlock();
	return ret;
}

static int
set_link(struct rte_eth_dev *dev, bool up)
{
	ipoib_lock();
	ipoib_port_set_link(ipoib_priv(dev), up);
	ipoib_unlock();
	return 0;
}

static int
set_link_up(struct rte_eth_dev *dev)
{
	return set_link(dev, true);
}

static int
set_link_down(struct rte_eth_dev *dev)
{
	return set_link(dev, false);
}

static int
vlan_offload_set(struct rte_eth_dev *dev __rte_unused, int mask __rte_unused)
{
	return 0;
}

/* VLAN 0 stands for frames without a tag. */
static int
vlan_filter_set(struct rte_eth_dev *dev, uint16_t id, int on)
{
	if (id == 0 || !on)
		return 0;
	IPOIB_PORT_LOG(
		ipoib_priv(dev), ERR,
		"IPoIB cannot carry VLAN %u: use a partition, with a port for its pkey=", id);
	return -ENOTSUP;
}

/* ethdev's flow control is by pause frames. Programs turn those off, and they are. */
static int
flow_ctrl_get(struct rte_eth_dev *dev __rte_unused, struct rte_eth_fc_conf *conf)
{
	*conf = (struct rte_eth_fc_conf){.mode = RTE_ETH_FC_NONE};
	return 0;
}

static int
flow_ctrl_set(struct rte_eth_dev *dev, struct rte_eth_fc_conf *conf)
{
	if (conf->mode == RTE_ETH_FC_NONE)
		return 0;
	IPOIB_PORT_LOG(ipoib_priv(dev), ERR,
		       "InfiniBand has credits in place of pause frames: ask for RTE_ETH_FC_NONE");
	return -ENOTSUP;
}

/* The control thread keeps the state current; a real query would sleep uninterruptibly. */
static int
link_update(struct rte_eth_dev *dev __rte_unused, int wait_to_complete __rte_unused)
{
	return 0;
}

static int
is_removed(struct rte_eth_dev *dev)
{
	return IPOIB_LOAD(ipoib_shared(dev)->removed);
}

static int
fw_version_get(struct rte_eth_dev *dev, char *text, size_t size)
{
	size_t len = snprintf(text, size, "%s", ipoib_shared(dev)->fw_version);

	return len < size ? 0 : len + 1;
}

static int
read_clock(struct rte_eth_dev *dev, uint64_t *ticks)
{
	return is_removed(dev) ? -EIO : ipoib_clock_read(ipoib_priv(dev)->hca.clock, ticks);
}

/* Flow rules deliver these whether or not they were asked for. */
static int
rx_metadata_negotiate(struct rte_eth_dev *dev __rte_unused, uint64_t *features)
{
	*features &= RTE_ETH_RX_METADATA_USER_FLAG | RTE_ETH_RX_METADATA_USER_MARK;
	return 0;
}

static const uint32_t *
supported_ptypes_get(IPOIB_PTYPES_PARAMS(dev))
{
	static const uint32_t ptypes[] = {
		RTE_PTYPE_L2_ETHER,
		RTE_PTYPE_L2_ETHER_ARP,
		RTE_PTYPE_L3_IPV4_EXT_UNKNOWN,
		RTE_PTYPE_L3_IPV6_EXT_UNKNOWN,
		RTE_PTYPE_L4_TCP,
		RTE_PTYPE_L4_UDP,
		RTE_PTYPE_L4_SCTP,
		RTE_PTYPE_L4_ICMP,
		RTE_PTYPE_L4_FRAG,
		RTE_PTYPE_L4_NONFRAG,
		RTE_PTYPE_UNKNOWN,
	};
	/* A native frame has no L2 type. */
	size_t first = ipoib_shared(dev)->l2_len == RTE_ETHER_HDR_LEN ? 0 : 2;

	IPOIB_PTYPES_SET_COUNT(RTE_DIM(ptypes) - 1 - first);
	return &ptypes[first];
}

static const char *
path_name(struct rte_eth_dev *dev)
{
	const struct ipoib_hca *hca = &ipoib_priv(dev)->hca;

	if (!hca->direct)
		return "Verbs";
	return hca->vector ? "Vector AVX2 direct" : "Scalar direct";
}

static int
rx_burst_mode_get(struct rte_eth_dev *dev, uint16_t queue __rte_unused,
		  struct rte_eth_burst_mode *mode)
{
	snprintf(mode->info, sizeof(mode->info), "%s%s", path_name(dev),
		 dev->data->nb_rx_queues > 1 && !ipoib_priv(dev)->args.spread_peers
			 ? ", software RSS"
			 : "");
	return 0;
}

static int
tx_burst_mode_get(struct rte_eth_dev *dev, uint16_t queue __rte_unused,
		  struct rte_eth_burst_mode *mode)
{
	snprintf(mode->info, sizeof(mode->info), "%s", path_name(dev));
	return 0;
}

const struct eth_dev_ops ipoib_dev_ops = {
	.dev_configure = dev_configure,
	.dev_start = ipoib_dev_start,
	.dev_stop = ipoib_dev_stop,
	.dev_close = ipoib_dev_close,
	.dev_reset = ipoib_dev_reset,
	.dev_set_link_up = set_link_up,
	.dev_set_link_down = set_link_down,
	.link_update = link_update,
	.is_removed = is_removed,
	.promiscuous_enable = promiscuous_enable,
	.promiscuous_disable = promiscuous_disable,
	.allmulticast_enable = allmulticast_enable,
	.allmulticast_disable = allmulticast_disable,
	.mac_addr_set = mac_addr_set,
	.mac_addr_add = mac_addr_add,
	.mac_addr_remove = mac_addr_remove,
	.set_mc_addr_list = set_mc_addr_list,
	.mtu_set = mtu_set,
	.vlan_offload_set = vlan_offload_set,
	.vlan_filter_set = vlan_filter_set,
	.flow_ctrl_get = flow_ctrl_get,
	.flow_ctrl_set = flow_ctrl_set,
	.stats_get = ipoib_stats_get,
	.stats_reset = ipoib_stats_reset,
	.xstats_get = ipoib_xstats_get,
	.xstats_get_names = ipoib_xstats_get_names,
	.xstats_reset = ipoib_stats_reset,
	.dev_infos_get = dev_infos_get,
	.rxq_info_get = ipoib_rxq_info_get,
	.txq_info_get = ipoib_txq_info_get,
	.rx_burst_mode_get = rx_burst_mode_get,
	.tx_burst_mode_get = tx_burst_mode_get,
	.fw_version_get = fw_version_get,
	.read_clock = read_clock,
	.rx_metadata_negotiate = rx_metadata_negotiate,
	.dev_supported_ptypes_get = supported_ptypes_get,
	.rx_queue_setup = ipoib_rx_queue_setup,
	.rx_queue_release = ipoib_rx_queue_release,
	.rx_queue_start = ipoib_rx_queue_start,
	.rx_queue_stop = ipoib_rx_queue_stop,
	.rx_queue_intr_enable = ipoib_rx_intr_enable,
	.rx_queue_intr_disable = ipoib_rx_intr_disable,
	.get_monitor_addr = ipoib_get_monitor_addr,
	.tx_queue_setup = ipoib_tx_queue_setup,
	.tx_queue_release = ipoib_tx_queue_release,
	.tx_queue_start = ipoib_tx_queue_start,
	.tx_queue_stop = ipoib_tx_queue_stop,
	.tx_done_cleanup = ipoib_tx_done_cleanup,
	.rss_hash_update = ipoib_rss_hash_update,
	.rss_hash_conf_get = ipoib_rss_hash_conf_get,
	.reta_update = ipoib_reta_update,
	.reta_query = ipoib_reta_query,
	.flow_ops_get = ipoib_flow_ops_get,
};
