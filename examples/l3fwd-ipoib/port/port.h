/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The router's ports, whether IPoIB or Ethernet, and the interfaces on them. */

#ifndef L3FWD_PORT_H
#define L3FWD_PORT_H

#include <stdatomic.h>

#include <rte_mempool.h>
#include <rte_pmd_ipoib.h>
#include <rte_spinlock.h>

#include "config/options.h"

#define TX_DESCS 1024

/* A MAC followed by zeros, or the 20 bytes of IPoIB. */
union link_addr {
	uint8_t bytes[sizeof(struct rte_pmd_ipoib_addr)];
	struct rte_ether_addr mac;
	struct rte_pmd_ipoib_addr ib;
};

struct port {
	uint16_t id;	 /* as the options have it */
	uint16_t ethdev; /* the same, until the device is probed again */
	bool ipoib;	 /* net_ipoib, with either framing */
	bool native;	 /* frames start with struct rte_pmd_ipoib_hdr */
	bool connected;
	bool bond;
	bool tso;
	uint8_t header_len;
	uint8_t addr_len;
	uint16_t max_segs;     /* of an ordinary packet */
	uint16_t max_tso_segs; /* of a merged one */
	uint16_t nb_rx_queues;
	uint16_t nb_tx_queues;
	struct rte_mempool *pool;	/* each mbuf holds an Ethernet frame or a datagram */
	struct rte_mempool *small_pool; /* for copybreak */
	struct rte_ether_addr mac;	/* ethdev's, which a native port has too */

	/* The control thread keeps these up to date. */
	_Atomic uint16_t mtu;
	_Atomic uint16_t datagram_mtu; /* less than mtu in connected mode */
	atomic_bool running;	       /* see lcores_follow_ports() */
	atomic_bool up;
	atomic_bool forget_neighbours;
	atomic_uint announcements; /* still to be sent */
	unsigned int starts;
	uint16_t refused_mtu;

	rte_spinlock_t addr_lock; /* for addr, whose GID the subnet manager may change */
	union link_addr addr;

	/* The interface of each VLAN ID, 0 standing for no tag, or NO_IFACE to drop its frames. */
	_Atomic uint16_t ifaces[MAX_VLAN_ID + 2];

	rte_spinlock_t tx_locks[RTE_MAX_LCORE]; /* only where lcores outnumber the queues */
};

/* A port's untagged frames, or one of its VLANs: what has addresses, routes and neighbours. */
struct iface {
	struct port *port;
	uint16_t index;
	uint16_t vlan;
	_Atomic uint16_t max_mtu;
	_Atomic uint8_t kernel_rp_filter; /* for IPv4 */
};

extern struct port ports[MAX_PORTS];
extern struct iface ifaces[MAX_IFACES];
/* Whether any interface has a kernel_rp_filter. */
extern atomic_bool any_kernel_rp_filter;

/* NOLINTBEGIN(bugprone-macro-parentheses): P and I are names to declare. */
#define FOREACH_PORT(p)                                                                            \
	for (struct port *p = ports; p < &ports[MAX_PORTS]; p++)                                   \
		if (port_enabled(p - ports))

#define FOREACH_IFACE(i)                                                                           \
	for (struct iface *i = ifaces; i < &ifaces[MAX_PORTS + options.nb_vlans]; i++)             \
		if (iface_exists(i - ifaces))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline uint16_t
port_iface(const struct port *port, uint16_t vlan)
{
	return atomic_load_explicit(&port->ifaces[vlan], memory_order_relaxed);
}

static inline bool
iface_is_open(const struct iface *iface)
{
	return port_iface(iface->port, iface->vlan) != NO_IFACE;
}

static inline void
iface_set_open(const struct iface *iface, bool open)
{
	iface->port->ifaces[iface->vlan] = open ? iface->index : NO_IFACE;
}

static inline uint16_t
iface_mtu(const struct iface *iface)
{
	return RTE_MIN((uint16_t)iface->port->mtu, (uint16_t)iface->max_mtu);
}

/* The mbufs that one lcore's Tx rings can hold. Most drivers keep them until a ring is full. */
unsigned int tx_ring_mbufs(void);

/* Those that return an int return 0, or a negative errno with the cause printed. */

/* Finds the ports that the options ask for, and makes their interfaces. All are closed. */
int ports_find(void);
/* Sets a port up and starts it: at first, and again after its device was reset or probed. */
int port_start(struct port *port);
/* Follows changes of link, MTU and link address. */
void port_watch(struct port *port);
void ports_close(void);

#endif /* L3FWD_PORT_H */
