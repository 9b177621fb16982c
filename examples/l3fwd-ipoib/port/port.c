/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Sets up the ports and follows their links: the main thread at first, then the control thread.
 * This is where an IPoIB port differs from an Ethernet one in ethdev's terms.
 */

#include <errno.h>
#include <stdio.h>

#include <rte_bitops.h>
#include <rte_errno.h>
#include <rte_ethdev.h>

#include "base/lcore.h"
#include "port/bond.h"
#include "port/port.h"

#define RX_DESCS 1024
#define POOL_CACHE 256
#define COPYBREAK 256
#define ANNOUNCEMENTS 2
/* The largest InfiniBand MTU. Only connected mode's packets need more than one such mbuf. */
#define IPOIB_ROOM (4096 + sizeof(struct rte_pmd_ipoib_hdr))
#define IPOIB_MIN_MTU (256 - 4) /* which every broadcast group allows */
#define ETHER_OVERHEAD (RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN + RTE_ETHER_CRC_LEN)
#define TSO_OFFLOADS                                                                               \
	(RTE_ETH_TX_OFFLOAD_TCP_TSO | RTE_ETH_TX_OFFLOAD_IPV4_CKSUM |                              \
	 RTE_ETH_TX_OFFLOAD_TCP_CKSUM | RTE_ETH_TX_OFFLOAD_MULTI_SEGS)

struct port ports[MAX_PORTS];
struct iface ifaces[MAX_IFACES];
atomic_bool any_kernel_rp_filter;

static unsigned int nb_tx_devices; /* ports, with a bond counting as its members */

unsigned int
tx_ring_mbufs(void)
{
	return nb_tx_devices * TX_DESCS;
}

static int
failed(const struct port *port, const char *step, int ret)
{
	return complain("port %u: cannot %s: %s", port->id, step, rte_strerror(-ret));
}

static bool
can_segment(const struct rte_eth_dev_info *info)
{
	/* net_tap offers TSO, but refuses full-sized segments and does not segment IPv6. */
	return (info->tx_offload_capa & TSO_OFFLOADS) == TSO_OFFLOADS &&
	       strcmp(info->driver_name, "net_tap") != 0;
}

static uint16_t
first_mtu(const struct port *port, const struct rte_eth_dev_info *info)
{
	uint32_t wanted = options.ifaces[port->id].mtu;

	/* The buffers of connections are sized when the port starts. */
	if (port->connected)
		return wanted != 0 ? wanted : info->max_mtu;
	/* The limit for datagrams is unknown until the link is up: see follow_mtu(). */
	if (port->ipoib)
		return IPOIB_MIN_MTU;
	return wanted != 0 ? wanted : RTE_MIN((uint32_t)RTE_ETHER_MTU, info->max_mtu);
}

/*
 * RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE stays off: a Tx queue gets mbufs of several pools, and
 * fragments refer to the mbufs of their packet.
 */
static struct rte_eth_conf
choose_conf(struct port *port, const struct rte_eth_dev_info *info)
{
	struct rte_eth_conf conf = {
		.rxmode.mtu = first_mtu(port, info),
		.txmode.offloads = info->tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS,
		.intr_conf.rxq = options.interrupts,
		.intr_conf.rmv = (*info->dev_flags & RTE_ETH_DEV_INTR_RMV) != 0,
	};
	uint64_t hash =
		info->flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP);

	if (port->nb_rx_queues > 1 && hash != 0) {
		conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
		conf.rx_adv_conf.rss_conf.rss_hf = hash;
	}
	if (port->ipoib)
		conf.rxmode.offloads = RTE_ETH_RX_OFFLOAD_SCATTER;
	else if (options.gro) /* net_ipoib would check in software, as GRO does when it must. */
		conf.rxmode.offloads = info->rx_offload_capa & RTE_ETH_RX_OFFLOAD_CHECKSUM;

	if (port->starts == 0) {
		port->max_segs = conf.txmode.offloads != 0 ? info->tx_desc_lim.nb_mtu_seg_max : 1;
		if (port->max_segs == 0) /* how some drivers say that they have no limit */
			port->max_segs = UINT16_MAX;
		port->max_tso_segs = info->tx_desc_lim.nb_seg_max;
		port->tso = options.gro && can_segment(info);
	}
	if (port->tso)
		conf.txmode.offloads |= TSO_OFFLOADS;
	port->mtu = conf.rxmode.mtu;
	port->datagram_mtu = port->connected ? IPOIB_MIN_MTU : conf.rxmode.mtu;
	port->refused_mtu = 0;
	return conf;
}

static int
configure(struct port *port, const struct rte_eth_dev_info *info)
{
	struct rte_eth_conf conf = choose_conf(port, info);
	int ret;

	if (port->nb_rx_queues > info->max_rx_queues)
		return complain("port %u has only %u Rx queues: shorten --config", port->id,
				info->max_rx_queues);
	port->nb_tx_queues = RTE_MIN(nb_workers, info->max_tx_queues);
	/* net_tap has its queues in pairs. */
	if (strcmp(info->driver_name, "net_tap") == 0)
		port->nb_tx_queues = port->nb_rx_queues;
	ret = rte_eth_dev_configure(port->ethdev, port->nb_rx_queues, port->nb_tx_queues, &conf);
	/* Left at DPDK's default, net_ipoib would choose an MTU itself. */
	if (ret == 0 && port->connected)
		ret = rte_eth_dev_set_mtu(port->ethdev, conf.rxmode.mtu);
	if (ret < 0)
		return complain("port %u: cannot configure it with MTU %u%s: %s", port->id,
				conf.rxmode.mtu, options.interrupts ? " and interrupts" : "",
				rte_strerror(-ret));
	return 0;
}

static struct rte_mempool *
create_pool(const struct port *port, const char *kind, unsigned int count, unsigned int room)
{
	char name[RTE_MEMPOOL_NAMESIZE];
	struct rte_mempool *pool;

	room += RTE_PKTMBUF_HEADROOM;
	snprintf(name, sizeof(name), "%s%u", kind, port->id);
	pool = rte_pktmbuf_pool_create(name, count, POOL_CACHE, 0,
				       RTE_MIN(room, (unsigned int)UINT16_MAX),
				       rte_eth_dev_socket_id(port->ethdev));
	if (pool == NULL)
		complain("port %u: no memory for %u mbufs of %u bytes: give EAL more", port->id,
			 count, room);
	return pool;
}

static int
create_pools(struct port *port, const struct rte_eth_dev_info *info)
{
	unsigned int room = RTE_MAX(port->mtu + ETHER_OVERHEAD, RTE_MBUF_DEFAULT_DATAROOM);
	unsigned int rings = port->bond ? 1 + bond_size(port->ethdev) : port->connected ? 4 : 2;
	/* An mbuf may wait in an Rx ring, for a neighbour or the kernel, in a cache, or to be sent.
	 */
	unsigned int count = rings * port->nb_rx_queues * RX_DESCS + MAX_HELD_MBUFS +
			     (options.kernel ? 3 * (MAX_KERNEL_MBUFS + BURST) : 0) +
			     nb_workers * (2 * POOL_CACHE + tx_ring_mbufs());

	port->pool = create_pool(port, "large", count, port->ipoib ? IPOIB_ROOM : room);
	if (port->pool == NULL)
		return -ENOMEM;
	if (!options.copybreak || !port->ipoib || info->max_rx_mempools < 2)
		return 0;
	port->small_pool = create_pool(port, "small", count, COPYBREAK);
	return port->small_pool == NULL ? -ENOMEM : 0;
}

static int
setup_queues(struct port *port, const struct rte_eth_dev_info *info)
{
	struct rte_mempool *pools[] = {port->small_pool, port->pool};
	struct rte_eth_rxconf rxconf = info->default_rxconf;
	uint16_t rx_descs = RX_DESCS, tx_descs = TX_DESCS;
	int socket = rte_eth_dev_socket_id(port->ethdev);
	int ret = rte_eth_dev_adjust_nb_rx_tx_desc(port->ethdev, &rx_descs, &tx_descs);

	/* Given two pools, net_ipoib copies what fits into the smaller and reuses the larger. */
	if (port->small_pool != NULL) {
		rxconf.rx_mempools = pools;
		rxconf.rx_nmempool = RTE_DIM(pools);
	}
	for (uint16_t queue = 0; queue < port->nb_rx_queues && ret == 0; queue++)
		ret = rte_eth_rx_queue_setup(port->ethdev, queue, rx_descs, socket, &rxconf,
					     port->small_pool != NULL ? NULL : port->pool);
	for (uint16_t queue = 0; queue < port->nb_tx_queues && ret == 0; queue++)
		ret = rte_eth_tx_queue_setup(port->ethdev, queue, tx_descs, socket, NULL);
	return ret < 0 ? failed(port, "set up its queues", ret) : 0;
}

/* The QPN of an IPoIB port exists once it is started. Returns whether the address changed. */
static bool
follow_link_addr(struct port *port)
{
	union link_addr addr = {0};
	struct rte_pmd_ipoib_info info;
	bool changed;

	if (port->native ? rte_pmd_ipoib_info_get(port->ethdev, &info)
			 : rte_eth_macaddr_get(port->ethdev, &addr.mac))
		return false;
	if (port->native)
		addr.ib = info.addr;
	changed = memcmp(addr.bytes, port->addr.bytes, sizeof(addr.bytes)) != 0;
	if (changed) {
		rte_spinlock_lock(&port->addr_lock);
		port->addr = addr;
		rte_spinlock_unlock(&port->addr_lock);
	}
	return changed;
}

static int
open_filters(const struct port *port)
{
	int ret = 0;

	if (options.promiscuous)
		ret = rte_eth_promiscuous_enable(port->ethdev);
	else if (!port->ipoib)
		ret = rte_eth_allmulticast_enable(port->ethdev);
	/* A port without these operations has no filter to open. */
	return ret < 0 && ret != -ENOTSUP ? failed(port, "receive multicast", ret) : 0;
}

/* The MTU of an IPoIB port is that of its broadcast group, which the subnet manager decides. */
static bool
follow_mtu(struct port *port)
{
	uint32_t wanted = options.ifaces[port->id].mtu;
	struct rte_pmd_ipoib_info ipoib;
	uint16_t mtu;
	int ret;

	if (rte_pmd_ipoib_info_get(port->ethdev, &ipoib) < 0 || ipoib.datagram_mtu == 0)
		return false;
	mtu = wanted != 0 ? RTE_MIN(wanted, ipoib.datagram_mtu) : ipoib.datagram_mtu;
	if (mtu == port->datagram_mtu || mtu == port->refused_mtu)
		return false;
	if (mtu < IP6_MIN_MTU && !port->connected)
		complain(
			"port %u: the partition's MTU of %u is too small for IPv6, and serves IPv4 only",
			port->id, mtu);
	if (port->connected) {
		port->datagram_mtu = mtu;
		paths_invalidate();
		return false;
	}
	ret = rte_eth_dev_set_mtu(port->ethdev, mtu);
	if (ret < 0) {
		failed(port, "take the partition's MTU", ret);
		port->refused_mtu = mtu;
		return false;
	}
	if (wanted > mtu)
		complain("port %u: the partition allows an MTU of %u, not %u", port->id, mtu,
			 wanted);
	port->mtu = port->datagram_mtu = mtu;
	paths_invalidate();
	return true;
}

int
port_start(struct port *port)
{
	struct rte_eth_dev_info info;
	int ret = rte_eth_dev_info_get(port->ethdev, &info);

	if (ret < 0)
		return failed(port, "read its properties", ret);
	/* The pools outlast the device, since their mbufs may be anywhere. */
	if (configure(port, &info) < 0 || (port->pool == NULL && create_pools(port, &info) < 0) ||
	    setup_queues(port, &info) < 0)
		return -EINVAL;
	ret = rte_eth_dev_start(port->ethdev);
	if (ret < 0)
		return failed(port, options.interrupts ? "start it with interrupts" : "start it",
			      ret);
	/* Some drivers make up a MAC at each probe. Hosts and the kernel know the first. */
	ret = port->starts++ == 0 ? rte_eth_macaddr_get(port->ethdev, &port->mac)
	      : port->ipoib	  ? 0
				  : rte_eth_dev_default_mac_addr_set(port->ethdev, &port->mac);
	if (ret < 0 && ret != -ENOTSUP)
		return failed(port, "keep its MAC", ret);
	follow_link_addr(port);
	follow_mtu(port);
	return open_filters(port);
}

static bool
has_link(const struct port *port)
{
	struct rte_eth_link link;

	return port->running && rte_eth_link_get_nowait(port->ethdev, &link) == 0 &&
	       link.link_status && (!port->bond || bond_is_ready(port->ethdev));
}

void
port_watch(struct port *port)
{
	bool up = has_link(port);
	bool changed = up != port->up;

	if (port->running && port->ipoib)
		changed |= follow_mtu(port) && up;
	if (up && port->ipoib)
		changed |= follow_link_addr(port);
	if (!changed)
		return;
	port->up = up;
	port->announcements = up ? ANNOUNCEMENTS : 0;
	if (up) {
		printf("port %u: link up, MTU %u\n", port->id, port->mtu);
	} else {
		port->forget_neighbours = true;
		printf("port %u: link down\n", port->id);
	}
}

static int
identify(struct port *port, uint16_t id)
{
	struct rte_pmd_ipoib_info ipoib;

	if (!rte_eth_dev_is_valid_port(id))
		return complain("there is no port %u: EAL found %u. Add a device with -a or --vdev",
				id, rte_eth_dev_count_avail());
	if (bond_of(id) != NO_BOND)
		return complain("port %u is a member of a bond: use the bond, which is port %u", id,
				bond_of(id));
	port->id = port->ethdev = id;
	port->bond = is_bond(id);
	port->ipoib = rte_pmd_ipoib_info_get(id, &ipoib) == 0;
	port->connected = port->ipoib && ipoib.connected;
	port->native = port->ipoib && ipoib.native;
	port->header_len = port->native ? sizeof(struct rte_pmd_ipoib_hdr) : RTE_ETHER_HDR_LEN;
	port->addr_len = port->native ? sizeof(struct rte_pmd_ipoib_addr) : RTE_ETHER_ADDR_LEN;
	for (size_t vlan = 0; vlan < RTE_DIM(port->ifaces); vlan++)
		port->ifaces[vlan] = NO_IFACE;
	nb_tx_devices += port->bond ? bond_size(id) : 1;
	return 0;
}

static int
make_iface(struct iface *iface, uint16_t index)
{
	const struct iface_options *given = &options.ifaces[index];
	uint32_t port_mtu;

	iface->index = index;
	iface->vlan = given->vlan;
	iface->port = &ports[index < MAX_PORTS ? index : given->port];
	iface->max_mtu = given->mtu != 0 ? given->mtu : UINT16_MAX;
	if (iface->vlan == 0)
		return 0;
	if (iface->port->ipoib)
		return complain(
			"port %u is IPoIB, which has no VLANs: make a port for each partition",
			given->port);
	port_mtu = options.ifaces[given->port].mtu;
	if (given->mtu > (port_mtu != 0 ? port_mtu : RTE_ETHER_MTU))
		return complain("--mtu: VLAN %s cannot have more than its port: raise that too",
				iface_text(index).s);
	return 0;
}

int
ports_find(void)
{
	uint32_t found = 0;
	uint16_t id;

	RTE_ETH_FOREACH_DEV(id) {
		if (is_bond(id) && bond_assemble(id) < 0)
			return complain("port %u: cannot make the bond: check its arguments", id);
	}
	RTE_ETH_FOREACH_DEV(id) {
		if (id < MAX_PORTS && bond_of(id) == NO_BOND)
			found |= RTE_BIT32(id);
	}
	if (options.port_mask == 0) {
		options.port_mask = found;
		if (found == 0)
			return complain("EAL found no port: add a device with -a or --vdev");
		if (options_check_ports() < 0)
			return -EINVAL;
	}
	FOREACH_PORT(port) {
		if (identify(port, port - ports) < 0)
			return -EINVAL;
	}
	FOREACH_IFACE(iface) {
		if (make_iface(iface, iface - ifaces) < 0)
			return -EINVAL;
	}
	return 0;
}

static void
close_device(uint16_t id)
{
	int stopped = rte_eth_dev_stop(id);

	if (rte_eth_dev_close(id) < 0 || stopped < 0)
		complain("device %u did not close", id);
}

void
ports_close(void)
{
	uint16_t id;

	/* A bond uses its members until it is closed. */
	RTE_ETH_FOREACH_DEV(id) {
		if (is_bond(id))
			close_device(id);
	}
	RTE_ETH_FOREACH_DEV(id) {
		close_device(id);
	}
	/* Only now: one port's Tx ring holds the mbufs of another's pool. */
	FOREACH_PORT(port) {
		rte_mempool_free(port->pool);
		rte_mempool_free(port->small_pool);
	}
}
