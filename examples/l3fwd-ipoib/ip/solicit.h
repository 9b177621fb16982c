/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Sends ARP, neighbour discovery and MLD, with link addresses of 6 or 20 bytes. Any lcore. */

#ifndef L3FWD_SOLICIT_H
#define L3FWD_SOLICIT_H

#include <net/if_arp.h>

#include "table/neigh.h"

#define IP4_LEN 4
#define ND_HOP_LIMIT 255
#define ND_ROUTER 0x80
#define ND_SOLICITED 0x40
#define ND_OVERRIDE 0x20

/* A solicitation or an advertisement. */
struct nd_message {
	uint8_t type;
	uint8_t code;
	uint8_t checksum[2];
	uint8_t flags;
	uint8_t reserved[3];
	uint8_t target[16];
	uint8_t options[];
};

extern const union ip_addr all_nodes;

/* OPERATION is in the CPU's order. The sender's link and IP address follow, then the target's. */
static inline struct arphdr
arp_header(uint8_t addr_len, uint16_t operation)
{
	return (struct arphdr){
		.ar_hrd = rte_cpu_to_be_16(addr_len == RTE_ETHER_ADDR_LEN ? ARPHRD_ETHER
									  : ARPHRD_INFINIBAND),
		.ar_pro = RTE_BE16(RTE_ETHER_TYPE_IPV4),
		.ar_hln = addr_len,
		.ar_pln = IP4_LEN,
		.ar_op = rte_cpu_to_be_16(operation),
	};
}

static inline size_t
arp_len(uint8_t addr_len)
{
	return sizeof(struct arphdr) + 2 * (addr_len + IP4_LEN);
}

/* The address ends the option. On IPoIB two bytes of padding come before it. */
static inline size_t
nd_option_len(uint8_t addr_len)
{
	return RTE_ALIGN_CEIL(2 + addr_len, 8);
}

void arp_send(struct worker *w, const struct iface *iface, uint16_t operation, union ip_addr own_ip,
	      union ip_addr target_ip, union link_addr to);
/* FLAGS are those of an advertisement, or 0 for a solicitation. TO is NULL if DST is a group. */
void nd_send(struct worker *w, const struct iface *iface, uint8_t flags, union ip_addr target,
	     union ip_addr src, union ip_addr dst, const union link_addr *to);
void mld_report(struct worker *w, const struct iface *iface);

/* Asks for a neighbour's link address. The entry may have been retired since it was found. */
void solicit(struct worker *w, const struct neigh *n);
/* Every start brings a new QPN. Without this, hosts would go on sending to the old one. */
void announce(struct worker *w, const struct iface *iface);

#endif /* L3FWD_SOLICIT_H */
