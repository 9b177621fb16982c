/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The set-associative cache of DHCP exchanges. Any thread. The bursts write it themselves, since a
 * reply may come sooner than the control thread would wake.
 */

#include <assert.h>
#include <string.h>

#include "util/gate.h"
#include "wire/dhcp_exchange.h"

/* How far other threads may move the clock while one looks for the oldest slot. */
#define CLOCK_LEAD (1u << 24)

static_assert(sizeof(struct ipoib_dhcp_exchange) == 2 * sizeof(uint32_t),
	      "half in each word of a slot");

static unsigned int
set_of(uint32_t key)
{
	return key * 0x9e3779b9u >> (32 - IPOIB_DHCP_SET_BITS);
}

/* Each word holds the whole key, so a slot that is being overwritten matches none. */
static int
find_way(const struct ipoib_dhcp_set *set, uint32_t key, enum ipoib_dhcp_kind kind,
	 const struct rte_ether_addr *mac, struct ipoib_dhcp_exchange *exchange)
{
	for (int way = 0; way < IPOIB_DHCP_WAYS; way++) {
		const uint64_t first = IPOIB_LOAD(set->slots[way][0]);
		const uint64_t second = IPOIB_LOAD(set->slots[way][1]);

		if (first >> 32 != key || second >> 32 != key)
			continue;
		memcpy(exchange, (const uint32_t[]){first, second}, sizeof(*exchange));
		if (exchange->kind == kind &&
		    (mac == NULL || rte_is_same_ether_addr(&exchange->mac, mac)))
			return way;
	}
	return -1;
}

static int
oldest_way(const struct ipoib_dhcp_set *set, uint32_t now)
{
	int oldest = 0;

	for (int way = 1; way < IPOIB_DHCP_WAYS; way++) {
		if (now - IPOIB_LOAD(set->saved_at[way]) > now - IPOIB_LOAD(set->saved_at[oldest]))
			oldest = way;
	}
	return oldest;
}

void
ipoib_dhcp_save(struct ipoib_dhcp *dhcp, uint32_t key, const struct ipoib_dhcp_exchange *exchange)
{
	struct ipoib_dhcp_set *set = &dhcp->sets[set_of(key)];
	const uint32_t now = IPOIB_LOAD(dhcp->clock) + 1;
	struct ipoib_dhcp_exchange former;
	int way = find_way(set, key, exchange->kind, &exchange->mac, &former);
	uint32_t halves[2];

	if (way < 0)
		way = oldest_way(set, now + CLOCK_LEAD);
	IPOIB_STORE(set->saved_at[way], now);
	IPOIB_STORE(dhcp->clock, now);
	memcpy(halves, exchange, sizeof(halves));
	for (unsigned int i = 0; i < RTE_DIM(halves); i++)
		IPOIB_STORE(set->slots[way][i], (uint64_t)key << 32 | halves[i]);
}

bool
ipoib_dhcp_find(const struct ipoib_dhcp *dhcp, uint32_t key, enum ipoib_dhcp_kind kind,
		const struct rte_ether_addr *mac, struct ipoib_dhcp_exchange *exchange)
{
	return find_way(&dhcp->sets[set_of(key)], key, kind, mac, exchange) >= 0;
}
