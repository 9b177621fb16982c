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

int
ipoib_rss_hash_update(struct rte_eth_dev *dev, struct rte_eth_rss_conf *conf)
{
	struct ipoib_priv *priv = ipoib_priv(dev);

	if (conf->rss_key != NULL && conf->rss_key_len != IPOIB_RSS_KEY_LEN) {
		IPOIB_PORT_LOG(priv, ERR, "the RSS key has %u bytes: give %u", conf->rss_key_len,
			       IPOIB_RSS_KEY_LEN);
		return -EINVAL;
	}
	ipoib_lock();
	if (conf->rss_key != NULL)
		memcpy(priv->rss.key, conf->rss_key, IPOIB_RSS_KEY_LEN);
	priv->rss.types = conf->rss_hf;
	publish(priv);
	ipoib_unlock();
	return 0;
}

int
ipoib_rss_configure(struct rte_eth_dev *dev)
{
	struct rte_eth_conf *conf = &dev->data->dev_conf;

	ipoib_rss_conf_init(&ipoib_priv(dev)->rss, dev->data->nb_rx_queues);
	if (!(conf->rxmode.mq_mode & RTE_ETH_MQ_RX_RSS_FLAG))
		return 0;
	return ipoib_rss_hash_update(dev, &conf->rx_adv_conf.rss_conf);
}

int
ipoib_rss_hash_conf_get(struct rte_eth_dev *dev, struct rte_eth_rss_conf *conf)
{
	const struct ipoib_priv *priv = ipoib_priv(dev);

	if (conf->rss_key != NULL && conf->rss_key_len < IPOIB_RSS_KEY_LEN)
		return -EINVAL;
	if (conf->rss_key != NULL)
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

int
ipoib_reta_update(struct rte_eth_dev *dev, struct rte_eth_rss_reta_entry64 *reta, uint16_t size)
{
	struct ipoib_priv *priv = ipoib_priv(dev);

	if (size != IPOIB_RETA_SIZE)
		return -EINVAL;
	ipoib_lock();
	for (unsigned int i = 0; i < size; i++) {
		if (entry(reta, i) != NULL)
			priv->rss.reta[i] = *entry(reta, i);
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
