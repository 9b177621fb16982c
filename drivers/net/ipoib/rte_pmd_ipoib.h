/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

#ifndef RTE_PMD_IPOIB_H
#define RTE_PMD_IPOIB_H

/**
 * @file
 * What net_ipoib offers beyond ethdev: the native frame, link addresses, peers and groups.
 *
 * The functions are thread-safe and may block briefly, so they do not belong in a packet loop.
 * Each returns 0 or a negative errno, among them -ENODEV for a port that is not net_ipoib and
 * -ENOTSUP in a secondary process.
 */

#include <stdint.h>

#include <rte_byteorder.h>
#include <rte_ether.h>
#include <rte_version.h>

#if RTE_VERSION < RTE_VERSION_NUM(25, 3, 0, 0)
#ifndef __rte_packed_begin
#define __rte_packed_begin
#define __rte_packed_end __rte_packed
#endif
#endif

#ifdef __cplusplus
extern "C" {
#endif

/** In the flags of a link address: its owner accepts connections (RFC 4755). */
#define RTE_PMD_IPOIB_FLAG_RC 0x80

/** Bytes in a GID. */
#define RTE_PMD_IPOIB_GID_LEN 16

/** An IPoIB link address, as ARP and neighbour discovery carry it (RFC 4391, section 9.1.1). */
struct rte_pmd_ipoib_addr {
	uint8_t flags;			    /**< RTE_PMD_IPOIB_FLAG_RC or 0. */
	uint8_t qpn[3];			    /**< UD QP number, big-endian; all ones for a group. */
	uint8_t gid[RTE_PMD_IPOIB_GID_LEN]; /**< Port GID, or a group's MGID. */
};

/**
 * The header of a frame with l2=native: pcap link type 242.
 *
 * On receive, flags, qpn and sgid are the sender's link address, and dgid is the port's GID or
 * the group's MGID. A sender whose GID is not known yet has a placeholder: 14 zero bytes and its
 * LID. A placeholder works as a destination.
 *
 * On send, flags, qpn and dgid address the packet; version and sgid are ignored. The port puts
 * its own scope and P_Key into an MGID.
 */
struct __rte_packed_begin rte_pmd_ipoib_hdr {
	uint8_t version[4];		     /**< 0x60, 0, 0, 0. */
	uint8_t flags;			     /**< The peer's flags. */
	uint8_t qpn[3];			     /**< The peer's QP number. */
	uint8_t sgid[RTE_PMD_IPOIB_GID_LEN]; /**< Source GID. */
	uint8_t dgid[RTE_PMD_IPOIB_GID_LEN]; /**< Destination GID. */
	rte_be16_t ether_type;		     /**< Type of the packet that follows. */
	rte_be16_t reserved;		     /**< Zero. */
} __rte_packed_end;

/** How a port is attached to its subnet. */
struct rte_pmd_ipoib_info {
	struct rte_pmd_ipoib_addr addr;	     /**< Own address; its QPN is 0 until first started. */
	struct rte_pmd_ipoib_addr broadcast; /**< The partition's broadcast address. */
	uint16_t lid;			     /**< The adapter port's LID. */
	uint16_t pkey;			     /**< The P_Key, as the port's table holds it. */
	uint16_t datagram_mtu;		     /**< Largest IP packet by UD; 0 until known. */
	uint8_t native;			     /**< 1 with l2=native. */
	uint8_t connected;		     /**< 1 with mode=connected. */
};

/**
 * Get the link address and the other facts of a port.
 *
 * @param port_id
 *   The port.
 * @param info
 *   Receives the facts.
 * @return
 *   0, or a negative errno.
 */
int rte_pmd_ipoib_info_get(uint16_t port_id, struct rte_pmd_ipoib_info *info);

/**
 * Get the Q_Key of the port's broadcast group, which any QP needs that exchanges datagrams with it.
 *
 * @param port_id
 *   The port.
 * @param qkey
 *   Receives the Q_Key.
 * @return
 *   0, or -EAGAIN until the port has joined the group.
 */
int rte_pmd_ipoib_qkey_get(uint16_t port_id, uint32_t *qkey);

/**
 * Find the link address of the peer that a MAC stands for.
 *
 * @param port_id
 *   The port.
 * @param mac
 *   The MAC under which the application sees the peer.
 * @param addr
 *   Receives the link address.
 * @return
 *   0, or -ENOENT if no peer has that MAC.
 */
int rte_pmd_ipoib_peer_addr_get(uint16_t port_id, const struct rte_ether_addr *mac,
				struct rte_pmd_ipoib_addr *addr);

/**
 * Find the MAC that stands for a link address.
 *
 * @param port_id
 *   The port.
 * @param addr
 *   The link address; its flags are ignored.
 * @param mac
 *   Receives the MAC.
 * @return
 *   0, or -ENOENT if the peer is not known.
 */
int rte_pmd_ipoib_peer_mac_get(uint16_t port_id, const struct rte_pmd_ipoib_addr *addr,
			       struct rte_ether_addr *mac);

/**
 * Make a peer known without ARP, and keep it until it is removed.
 *
 * @param port_id
 *   The port.
 * @param addr
 *   The peer's link address.
 * @param mac
 *   Receives the MAC that stands for the peer. May be NULL.
 * @return
 *   0, -EINVAL if the address is not a unicast one, or -ENOSPC if the peer table is full.
 */
int rte_pmd_ipoib_peer_add(uint16_t port_id, const struct rte_pmd_ipoib_addr *addr,
			   struct rte_ether_addr *mac);

/**
 * Forget a peer.
 *
 * @param port_id
 *   The port.
 * @param addr
 *   The peer's link address.
 * @return
 *   0, or -ENOENT if the peer is not known.
 */
int rte_pmd_ipoib_peer_remove(uint16_t port_id, const struct rte_pmd_ipoib_addr *addr);

/**
 * Pin a MAC to whoever holds an IP address, as the device argument peer= does.
 *
 * @param port_id
 *   The port.
 * @param mac
 *   A unicast MAC.
 * @param family
 *   AF_INET or AF_INET6.
 * @param ip
 *   The address, in network byte order.
 * @return
 *   0, -EINVAL, -EEXIST if the MAC or the address is pinned otherwise, or -ENOSPC.
 */
int rte_pmd_ipoib_peer_pin(uint16_t port_id, const struct rte_ether_addr *mac, int family,
			   const void *ip);

/**
 * Undo rte_pmd_ipoib_peer_pin().
 *
 * @param port_id
 *   The port.
 * @param mac
 *   The pinned MAC.
 * @return
 *   0, or -ENOENT if the MAC is not pinned.
 */
int rte_pmd_ipoib_peer_unpin(uint16_t port_id, const struct rte_ether_addr *mac);

/**
 * Receive an IP multicast group. The port joins in the background, and again whenever the
 * subnet has forgotten it.
 *
 * @param port_id
 *   The port.
 * @param family
 *   AF_INET or AF_INET6.
 * @param group
 *   The group's IP address, in network byte order.
 * @return
 *   0, -EINVAL if the address is not a multicast one, or -ENOSPC if the group table is full.
 */
int rte_pmd_ipoib_group_join(uint16_t port_id, int family, const void *group);

/**
 * Undo rte_pmd_ipoib_group_join().
 *
 * @param port_id
 *   The port.
 * @param family
 *   AF_INET or AF_INET6.
 * @param group
 *   The group's IP address, in network byte order.
 * @return
 *   0, -EINVAL, or -ENOENT if the group was not joined that way.
 */
int rte_pmd_ipoib_group_leave(uint16_t port_id, int family, const void *group);

/**
 * Tell whether the port receives a group at present.
 *
 * @param port_id
 *   The port.
 * @param family
 *   AF_INET or AF_INET6.
 * @param group
 *   The group's IP address, in network byte order.
 * @return
 *   1 if it does, 0 if not, or a negative errno.
 */
int rte_pmd_ipoib_group_joined(uint16_t port_id, int family, const void *group);

#ifdef __cplusplus
}
#endif

#endif /* RTE_PMD_IPOIB_H */
