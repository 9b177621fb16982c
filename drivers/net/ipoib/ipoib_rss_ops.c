/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The ethdev operations on the RSS key, hash types and redirection table. */

#include "ipoib_ethdev.h"

static void
publish(struct ipoib_priv *priv)
{
	for (unsigned int i = 0; i < priv->nb_rxqs; i++) {
		struct ipoib_receiver *rx = &priv->rxqs[i]->own;

		if (rx->rss == NULL)
			continue;
		ipoib_port_enter_gate(&rx->gate);
		ipoib_rss_compile(rx->rss, &priv->rss);
		ipoib_gate_leave(&rx->gate);
	}
}

static int
set_hash(struct ipoib_priv *priv, uint64_t types, const uint8_t *key, unsigned int key_len)
{
	if (key != NULL && key_len != IPOIB_RSS_KEY_LEN) {
		IPOIB_PORT_LOG(priv, ERR, "the RSS key has %u bytes: give %u", key_len,
			       IPOIB_RSS_KEY_LEN);
		return -EINVAL;
	}
	ipoib_lock();
	if (key != NULL)
		memcpy(priv->rss.key, key, IPOIB_RSS_KEY_LEN);
	priv->rss.types = types;
	publish(priv);
	ipoib_unlock();
	return 0;
}

/* A key of no length leaves the key as it is, as in mlx5_rss_hash_update(). */
int
ipoib_rss_hash_update(struct rte_eth_dev *dev, struct rte_eth_rss_conf *conf)
{
	return set_hash(ipoib_priv(dev), conf->rss_hf,
			conf->rss_key_len != 0 ? conf->rss_key : NULL, conf->rss_key_len);
}

int
ipoib_rss_configure(struct rte_eth_dev *dev)
{
	struct rte_eth_rxmode *mode = &dev->data->dev_conf.rxmode;
	const struct rte_eth_rss_conf *conf = &dev->data->dev_conf.rx_adv_conf.rss_conf;
	struct ipoib_priv *priv = ipoib_priv(dev);

	ipoib_rss_conf_init(&priv->rss, dev->data->nb_rx_queues);
	if (!(mode->mq_mode & RTE_ETH_MQ_RX_RSS_FLAG))
		return 0;
	/* net_mlx5 gives the hash unasked, even on one queue, and routers choose paths by it. */
	if (!priv->args.spread_peers)
		mode->offloads |= RTE_ETH_RX_OFFLOAD_RSS_HASH;
	/* Up to 23.07, rte_ethdev.h lets a key of the usual 40 bytes go without its length. */
	return set_hash(priv, conf->rss_hf, conf->rss_key, conf->rss_key_len ?: IPOIB_RSS_KEY_LEN);
}

/* A caller with too little room for the key still learns its length, and the hash types. */
int
ipoib_rss_hash_conf_get(struct rte_eth_dev *dev, struct rte_eth_rss_conf *conf)
{
	const struct ipoib_priv *priv = ipoib_priv(dev);

	if (conf->rss_key != NULL && conf->rss_key_len >= IPOIB_RSS_KEY_LEN)
		memcpy(conf->rss_key, priv->rss.key, IPOIB_RSS_KEY_LEN);
	conf->rss_key_len = IPOIB_RSS_KEY_LEN;
	conf->rss_hf = priv->rss.types;
	return 0;
}

/* The entry for index i, or NULL if the caller has masked it out. */
static uint16_t *
entry(struct rte_eth_rss_reta_entry64 *reta, unsigned int i)
{
	struct rte_eth_rss_reta_entry64 *group = &reta[i / RTE_ETH_RETA_GROUP_SIZE];
	unsigned int at = i % RTE_ETH_RETA_GROUP_SIZE;

	return group->mask >> at & 1 ? &group->reta[at] : NULL;
}

/* Programs have a table size built in, which net_mlx5 takes. A shorter table is repeated. */
int
ipoib_reta_update(struct rte_eth_dev *dev, struct rte_eth_rss_reta_entry64 *reta, uint16_t size)
{
	struct ipoib_priv *priv = ipoib_priv(dev);

	if (size > IPOIB_RETA_SIZE) {
		IPOIB_PORT_LOG(priv, ERR, "the redirection table has %u entries: give at most %u",
			       size, IPOIB_RETA_SIZE);
		return -EINVAL;
	}
	ipoib_lock();
	for (unsigned int i = 0; i < IPOIB_RETA_SIZE; i++) {
		if (entry(reta, i % size) != NULL)
			priv->rss.reta[i] = *entry(reta, i % size);
	}
	publish(priv);
	ipoib_unlock();
	return 0;
}

int
ipoib_reta_query(struct rte_eth_dev *dev, struct rte_eth_rss_reta_entry64 *reta, uint16_t size)
{
	if (size > IPOIB_RETA_SIZE)
		return -EINVAL;
	for (unsigned int i = 0; i < size; i++) {
		if (entry(reta, i) != NULL)
			*entry(reta, i) = ipoib_priv(dev)->rss.reta[i];
	}
	return 0;
}
