/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The public API. Runs on application threads, under the control lock. */

#include <sys/socket.h>

#include "ipoib_ethdev.h"

/* On success the control lock is held, until leave(). */
static int
enter(uint16_t port_id, struct ipoib_priv **priv)
{
	const struct rte_eth_dev *dev;

	if (!rte_eth_dev_is_valid_port(port_id))
		return -ENODEV;
	dev = &rte_eth_devices[port_id];
	if (dev->dev_ops != &ipoib_dev_ops)
		return ipoib_secondary_has(port_id) ? -ENOTSUP : -ENODEV;
	ipoib_lock();
	*priv = ipoib_priv(dev);
	if (*priv != NULL)
		return 0;
	ipoib_unlock();
	return -ENODEV;
}

static int
leave(int ret)
{
	ipoib_unlock();
	return ret;
}

static bool
read_ip(int family, const void *bytes, struct ipoib_ip *ip)
{
	if (bytes != NULL && family == AF_INET)
		*ip = ipoib_ip_from_v4(bytes);
	else if (bytes != NULL && family == AF_INET6)
		memcpy(ip, bytes, sizeof(*ip));
	else
		return false;
	return true;
}

int
rte_pmd_ipoib_info_get(uint16_t port_id, struct rte_pmd_ipoib_info *info)
{
	struct ipoib_priv *priv;
	union ibv_gid broadcast;
	int ret = info != NULL ? enter(port_id, &priv) : -EINVAL;

	if (ret != 0)
		return ret;
	broadcast = ipoib_mgid_broadcast(priv->link.id);
	*info = (struct rte_pmd_ipoib_info){
		.addr = priv->link.conf.addr,
		.broadcast = ipoib_addr_make(0, IPOIB_QPN_MULTICAST, &broadcast),
		.lid = priv->link.port.lid,
		.pkey = priv->link.port.pkey,
		.datagram_mtu = ipoib_link_ud_mtu(&priv->link),
		.native = priv->args.native,
		.connected = priv->args.connected,
	};
	return leave(0);
}

int
rte_pmd_ipoib_qkey_get(uint16_t port_id, uint32_t *qkey)
{
	struct ipoib_priv *priv;
	int ret = qkey != NULL ? enter(port_id, &priv) : -EINVAL;

	if (ret != 0)
		return ret;
	*qkey = priv->link.broadcast.qkey;
	return leave(ipoib_link_ud_mtu(&priv->link) != 0 ? 0 : -EAGAIN);
}

int
rte_pmd_ipoib_peer_addr_get(uint16_t port_id, const struct rte_ether_addr *mac,
			    struct rte_pmd_ipoib_addr *addr)
{
	const struct ipoib_peer *peer;
	const struct ipoib_static_mac *static_mac;
	struct ipoib_priv *priv;
	int ret = mac != NULL && addr != NULL ? enter(port_id, &priv) : -EINVAL;

	if (ret != 0)
		return ret;
	ipoib_dispatch_requests(priv);
	static_mac = ipoib_static_mac_by_mac(&priv->tables.local_ips, ipoib_mac_word(mac));
	peer = static_mac != NULL ? ipoib_peer_by_ip(&priv->tables.peers, &static_mac->ip)
				  : ipoib_peer_by_mac(&priv->tables.peers, ipoib_mac_word(mac));
	if (peer == NULL)
		return leave(-ENOENT);
	*addr = peer->addr;
	return leave(0);
}

int
rte_pmd_ipoib_peer_mac_get(uint16_t port_id, const struct rte_pmd_ipoib_addr *addr,
			   struct rte_ether_addr *mac)
{
	const struct ipoib_peer *peer;
	struct ipoib_priv *priv;
	int ret = mac != NULL && addr != NULL ? enter(port_id, &priv) : -EINVAL;

	if (ret != 0)
		return ret;
	ipoib_dispatch_requests(priv);
	peer = ipoib_peer_by_addr(&priv->tables.peers, addr);
	if (peer == NULL)
		return leave(-ENOENT);
	*mac = ipoib_word_mac(ipoib_peer_mac(peer));
	return leave(0);
}

int
rte_pmd_ipoib_peer_add(uint16_t port_id, const struct rte_pmd_ipoib_addr *addr,
		       struct rte_ether_addr *mac)
{
	struct ipoib_priv *priv;
	struct ipoib_peer *peer;
	int ret = addr != NULL && ipoib_addr_is_unicast(addr) ? enter(port_id, &priv) : -EINVAL;

	if (ret != 0)
		return ret;
	peer = ipoib_learn_peer(&priv->learner, addr, 0, IPOIB_RANK_LIVE);
	if (peer == NULL)
		return leave(-ENOSPC);
	ipoib_peer_set_static(&priv->tables.peers, peer, true);
	ipoib_peer_set_flags(peer, addr->flags);
	if (mac != NULL)
		*mac = ipoib_word_mac(ipoib_peer_mac(peer));
	ipoib_dispatch_requests(priv);
	return leave(0);
}

int
rte_pmd_ipoib_peer_remove(uint16_t port_id, const struct rte_pmd_ipoib_addr *addr)
{
	struct ipoib_priv *priv;
	struct ipoib_peer *peer;
	int ret = addr != NULL ? enter(port_id, &priv) : -EINVAL;

	if (ret != 0)
		return ret;
	peer = ipoib_peer_by_addr(&priv->tables.peers, addr);
	if (peer == NULL)
		return leave(-ENOENT);
	ipoib_forget_peer(&priv->learner, peer);
	return leave(0);
}

int
rte_pmd_ipoib_peer_pin(uint16_t port_id, const struct rte_ether_addr *mac, int family,
		       const void *ip)
{
	struct ipoib_priv *priv;
	struct ipoib_ip address;
	int ret;

	if (mac == NULL || !rte_is_valid_assigned_ether_addr(mac) ||
	    !read_ip(family, ip, &address) || !ipoib_ip_is_unicast(&address))
		return -EINVAL;
	ret = enter(port_id, &priv);
	return ret != 0 ? ret
			: leave(ipoib_learn_static_mac(&priv->learner, ipoib_mac_word(mac),
						       &address));
}

int
rte_pmd_ipoib_peer_unpin(uint16_t port_id, const struct rte_ether_addr *mac)
{
	struct ipoib_priv *priv;
	int ret = mac != NULL ? enter(port_id, &priv) : -EINVAL;

	return ret != 0 ? ret : leave(ipoib_forget_static_mac(&priv->learner, ipoib_mac_word(mac)));
}

static int
enter_for_group(uint16_t port_id, int family, const void *group, struct ipoib_priv **priv,
		struct ipoib_ip *ip)
{
	return read_ip(family, group, ip) && ipoib_ip_is_multicast(ip) ? enter(port_id, priv)
								       : -EINVAL;
}

int
rte_pmd_ipoib_group_join(uint16_t port_id, int family, const void *group)
{
	struct ipoib_priv *priv;
	struct ipoib_ip ip;
	int ret = enter_for_group(port_id, family, group, &priv, &ip);

	return ret != 0 ? ret : leave(ipoib_mcast_add(&priv->mcast, &ip, IPOIB_FOR_API));
}

int
rte_pmd_ipoib_group_leave(uint16_t port_id, int family, const void *group)
{
	struct ipoib_priv *priv;
	struct ipoib_ip ip;
	int ret = enter_for_group(port_id, family, group, &priv, &ip);

	return ret != 0 ? ret : leave(ipoib_mcast_remove(&priv->mcast, &ip, IPOIB_FOR_API));
}

int
rte_pmd_ipoib_group_joined(uint16_t port_id, int family, const void *group)
{
	struct ipoib_priv *priv;
	struct ipoib_ip ip;
	int ret = enter_for_group(port_id, family, group, &priv, &ip);

	return ret != 0 ? ret : leave(ipoib_mcast_receives(&priv->mcast, &ip));
}
