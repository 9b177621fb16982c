/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * What was done to the latest DHCP requests, and must be undone to their replies. Any thread may
 * use it at any time, and may die doing so: at the worst a client has to ask again.
 */

#ifndef IPOIB_WIRE_DHCP_EXCHANGE_H
#define IPOIB_WIRE_DHCP_EXCHANGE_H

#include <stdbool.h>
#include <stdint.h>

#include <rte_ether.h>

#define IPOIB_DHCP_SET_BITS 8
#define IPOIB_DHCP_WAYS 64
/* So many of the latest are kept. With twice the slots, a set is too small once in 20,000 times. */
#define IPOIB_MAX_DHCP_EXCHANGES ((IPOIB_DHCP_WAYS << IPOIB_DHCP_SET_BITS) / 2)

enum ipoib_dhcp_kind {
	IPOIB_DHCP_MADE_ETHER = 1, /* A client on the subnet was given its sender's MAC. */
	IPOIB_DHCP_MADE_IPOIB,	   /* One behind the port lost its MAC and its transaction ID. */
	IPOIB_DHCP_AWAITED,	   /* Such a client waits for the ID that is the key. */
	IPOIB_DHCP_RELAYED,	   /* A relayed request was given an identifier. */
};

struct ipoib_dhcp_exchange {
	struct rte_ether_addr mac;
	uint8_t kind : 7;
	uint8_t added_id : 1;
	union {
		uint8_t hlen;	 /* IPOIB_DHCP_MADE_ETHER: as the client gave it. */
		uint8_t skipped; /* IPOIB_DHCP_MADE_IPOIB: the IDs that other clients had. */
	};
};

/* Starts zeroed. */
struct ipoib_dhcp {
	uint32_t clock;
	struct ipoib_dhcp_set {
		uint64_t slots[IPOIB_DHCP_WAYS][2];
		uint32_t saved_at[IPOIB_DHCP_WAYS];
	} sets[1 << IPOIB_DHCP_SET_BITS];
};

/* Replaces the exchange with the same key, kind and MAC, or else the oldest of its set. */
void ipoib_dhcp_save(struct ipoib_dhcp *dhcp, uint32_t key,
		     const struct ipoib_dhcp_exchange *exchange);

/* mac is NULL for any. */
bool ipoib_dhcp_find(const struct ipoib_dhcp *dhcp, uint32_t key, enum ipoib_dhcp_kind kind,
		     const struct rte_ether_addr *mac, struct ipoib_dhcp_exchange *exchange);

#endif /* IPOIB_WIRE_DHCP_EXCHANGE_H */
