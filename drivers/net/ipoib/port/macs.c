/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The MACs that a port has besides its own. Control plane.
 *
 * IPoIB carries no MAC. A packet is given a further unicast MAC if the application has used that
 * with the packet's destination address, as for a host behind a promiscuous port.
 */

#include "port/port.h"

/* Joins the groups of a list and of the added MACs. A refused list changes nothing. */
static int
subscribe(struct ipoib_priv *priv, const struct rte_ether_addr *list, uint32_t count)
{
	struct rte_ether_addr all[IPOIB_MAX_MC_ADDRS + IPOIB_MAX_MACS];
	uint32_t n = 0;

	for (; n < count; n++)
		all[n] = list[n];
	for (unsigned int i = 0; i < IPOIB_MAX_MACS; i++) {
		const struct rte_ether_addr *mac = &priv->macs.added[i];
		bool known = !rte_is_multicast_ether_addr(mac);

		for (uint32_t j = 0; !known && j < count; j++)
			known = rte_is_same_ether_addr(&list[j], mac);
		if (!known)
			all[n++] = *mac;
	}
	return ipoib_mcast_set_macs(&priv->mcast, all, n);
}

int
ipoib_macs_set_list(struct ipoib_priv *priv, const struct rte_ether_addr *list, uint32_t count)
{
	struct ipoib_macs *macs = &priv->macs;
	int ret = count <= IPOIB_MAX_MC_ADDRS ? subscribe(priv, list, count) : -ENOSPC;

	if (ret != 0) {
		subscribe(priv, macs->listed, macs->nb_listed);
		return ret;
	}
	for (macs->nb_listed = 0; macs->nb_listed < count; macs->nb_listed++)
		macs->listed[macs->nb_listed] = list[macs->nb_listed];
	return 0;
}

int
ipoib_macs_set(struct ipoib_priv *priv, uint32_t index, const struct rte_ether_addr *mac)
{
	static const struct rte_ether_addr none;
	struct ipoib_macs *macs = &priv->macs;
	const bool multicast = mac != NULL && rte_is_multicast_ether_addr(mac);
	const struct rte_ether_addr *group = multicast ? mac : &none;
	int ret;

	ipoib_local_ips_set_mac(&priv->tables.local_ips, index,
				mac != NULL && !multicast ? ipoib_mac_word(mac) : 0);
	if (priv->link.conf.bridging != (priv->tables.local_ips.nb_bridged > 0))
		ipoib_port_apply(priv);
	if (rte_is_same_ether_addr(&macs->added[index], group))
		return 0;
	macs->added[index] = *group;
	ret = subscribe(priv, macs->listed, macs->nb_listed);
	if (ret != 0 && multicast) {
		macs->added[index] = none;
		subscribe(priv, macs->listed, macs->nb_listed);
	}
	return ret;
}
