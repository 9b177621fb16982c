/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Link headers and link addresses: all that native IPoIB framing changes for a router. */

#ifndef L3FWD_LINK_H
#define L3FWD_LINK_H

#include "base/lcore.h"
#include "port/port.h"

/* Any header, at the end of a block that whole vector stores can copy. */
struct link_header {
	uint8_t bytes[48];
};

struct link_text {
	char s[3 * sizeof(union link_addr)];
};

/* What the link header said about a received packet. */
struct link_origin {
	const struct iface *iface;
	union link_addr sender;
	uint16_t ether_type;
	bool multicast;
	bool for_other; /* sent to another host's MAC */
};

static inline bool
link_equal(const union link_addr *a, const union link_addr *b)
{
	return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

/* Of the frames that are sent. One that was received has lost its tag, and has its port's. */
static inline uint16_t
link_header_len(const struct iface *iface)
{
	return iface->port->header_len + (iface->vlan != 0 ? sizeof(struct rte_vlan_hdr) : 0);
}

union link_addr link_own_addr(struct port *port);
union link_addr link_addr_from(const struct port *port, const void *bytes);
/* Where packets to an IP group go. */
union link_addr link_group(const struct port *port, union ip_addr group);
union link_addr link_broadcast(const struct port *port);
bool link_is_unicast(const struct port *port, const union link_addr *addr);
struct link_text link_text(const struct port *port, const union link_addr *addr);

struct link_origin link_parse(const struct iface *iface, const void *header);
void link_header_build(const struct iface *iface, const union link_addr *to, uint16_t ether_type,
		       struct link_header *header);

static inline const void *
link_header_start(const struct iface *iface, const struct link_header *header)
{
	return &header->bytes[sizeof(*header) - link_header_len(iface)];
}

/* The functions below consume the mbuf. */

/* Puts HEADER before a packet and sends it. */
void link_output(struct worker *w, const struct iface *iface, struct rte_mbuf *m,
		 const struct link_header *header);
/* Sends an ARP, ND or MLD packet. */
void link_send(struct worker *w, const struct iface *iface, struct rte_mbuf *m, union link_addr to,
	       uint16_t ether_type);

#endif /* L3FWD_LINK_H */
