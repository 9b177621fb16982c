/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Reads and writes link headers, outside the forwarding loop. Any thread. */

#include <stdio.h>

#include "port/link.h"
#include "port/tx.h"

union link_addr
link_own_addr(struct port *port)
{
	union link_addr addr;

	rte_spinlock_lock(&port->addr_lock);
	addr = port->addr;
	rte_spinlock_unlock(&port->addr_lock);
	return addr;
}

union link_addr
link_addr_from(const struct port *port, const void *bytes)
{
	union link_addr addr = {0};

	memcpy(&addr, bytes, port->addr_len);
	return addr;
}

/* The MGIDs are those of RFC 4391, section 4. The port fills in its scope and P_Key. */
union link_addr
link_group(const struct port *port, union ip_addr group)
{
	union link_addr ib = {.ib = {.qpn = {0xff, 0xff, 0xff}, .gid = {0xff, 0x12, 0x60, 0x1b}}};
	union link_addr ether = {.bytes = {0x33, 0x33}};

	if (ip_is4(group)) {
		group.bytes[IP4_OFFSET] &= 0x0f;
		ib.ib.gid[2] = 0x40;
		memcpy(&ib.ib.gid[12], &group.bytes[IP4_OFFSET], 4);
		ether = (union link_addr){.bytes = {0x01, 0x00, 0x5e, group.bytes[13] & 0x7f,
						    group.bytes[14], group.bytes[15]}};
	} else {
		memcpy(&ib.ib.gid[6], &group.bytes[6], 10);
		memcpy(&ether.bytes[2], &group.bytes[12], 4);
	}
	return port->native ? ib : ether;
}

union link_addr
link_broadcast(const struct port *port)
{
	static const union link_addr ether = {.bytes = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};
	static const union link_addr ib = {
		.ib.qpn = {0xff, 0xff, 0xff},
		.ib.gid = {0xff, 0x12, 0x40, 0x1b, [12] = 0xff, 0xff, 0xff, 0xff},
	};

	return port->native ? ib : ether;
}

bool
link_is_unicast(const struct port *port, const union link_addr *addr)
{
	uint32_t qpn = addr->ib.qpn[0] << 16 | addr->ib.qpn[1] << 8 | addr->ib.qpn[2];

	if (!port->native)
		return rte_is_valid_assigned_ether_addr(&addr->mac);
	/* QPs 0 and 1 are for management. */
	return qpn > 1 && qpn != 0xffffff && addr->ib.gid[0] != 0xff;
}

struct link_text
link_text(const struct port *port, const union link_addr *addr)
{
	struct link_text text;

	for (size_t i = 0, len = 0; i < port->addr_len; i++)
		len += sprintf(&text.s[len], i == 0 ? "%02x" : ":%02x", addr->bytes[i]);
	return text;
}

struct link_origin
link_parse(const struct iface *iface, const void *header)
{
	const struct rte_pmd_ipoib_hdr *ib = header;
	const struct rte_ether_hdr *ether = header;
	struct link_origin from = {.iface = iface};

	if (iface->port->native) {
		from.sender.ib.flags = ib->flags;
		memcpy(from.sender.ib.qpn, ib->qpn, sizeof(ib->qpn));
		memcpy(from.sender.ib.gid, ib->sgid, sizeof(ib->sgid));
		from.multicast = ib->dgid[0] == 0xff;
		from.ether_type = rte_be_to_cpu_16(ib->ether_type);
	} else {
		from.sender.mac = ether->src_addr;
		from.multicast = rte_is_multicast_ether_addr(&ether->dst_addr);
		from.for_other = !from.multicast &&
				 !rte_is_same_ether_addr(&ether->dst_addr, &iface->port->addr.mac);
		from.ether_type = rte_be_to_cpu_16(ether->ether_type);
	}
	return from;
}

void
link_header_build(const struct iface *iface, const union link_addr *to, uint16_t ether_type,
		  struct link_header *header)
{
	void *start = &header->bytes[sizeof(*header) - link_header_len(iface)];
	struct rte_pmd_ipoib_hdr *ib = start;
	struct rte_ether_hdr *ether = start;

	*header = (struct link_header){0};
	if (iface->port->native) {
		ib->version[0] = 0x60;
		ib->flags = to->ib.flags;
		memcpy(ib->qpn, to->ib.qpn, sizeof(ib->qpn));
		memcpy(ib->dgid, to->ib.gid, sizeof(ib->dgid));
		ib->ether_type = rte_cpu_to_be_16(ether_type);
		return;
	}
	ether->dst_addr = to->mac;
	ether->src_addr = iface->port->addr.mac;
	ether->ether_type = rte_cpu_to_be_16(ether_type);
	if (iface->vlan != 0) {
		*(struct rte_vlan_hdr *)(ether + 1) =
			(struct rte_vlan_hdr){rte_cpu_to_be_16(iface->vlan), ether->ether_type};
		ether->ether_type = RTE_BE16(RTE_ETHER_TYPE_VLAN);
	}
}

void
link_output(struct worker *w, const struct iface *iface, struct rte_mbuf *m,
	    const struct link_header *header)
{
	const struct port *port = iface->port;
	uint16_t len = link_header_len(iface);

	/* A chain that the port cannot take fits one of its own mbufs, or few. */
	if (m->nb_segs > port->max_segs || rte_pktmbuf_headroom(m) < len) {
		struct rte_mbuf *copy = rte_pktmbuf_copy(m, port->pool, 0, UINT32_MAX);

		if (copy == NULL)
			return drop(w, m, DROP_NO_MBUF);
		rte_pktmbuf_free(m);
		m = copy;
	}
	memcpy(rte_pktmbuf_prepend(m, len), link_header_start(iface, header), len);
	tx_enqueue(w, w->tx[port->id], m);
}

void
link_send(struct worker *w, const struct iface *iface, struct rte_mbuf *m, union link_addr to,
	  uint16_t ether_type)
{
	struct link_header header;

	/* Without the flag it goes as a datagram, and opens no connection (RFC 4755, section 2). */
	if (iface->port->native)
		to.ib.flags = 0;
	link_header_build(iface, &to, ether_type, &header);
	link_output(w, iface, m, &header);
}
