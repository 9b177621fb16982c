/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The sets of next hops that multipath routes share. The thread that changes routes owns them. */

#ifndef L3FWD_MULTIPATH_H
#define L3FWD_MULTIPATH_H

#include <stdatomic.h>

#include "config/rules.h"

#define MAX_MULTIPATHS 1024
#define MAX_HOPS 64
#define SLOT_BITS 7
#define FIRST_MULTIPATH 2 /* lower numbers mean something else in a struct way */

struct multipath {
	uint8_t slots[1 << SLOT_BITS]; /* a flow's hash picks one; each hop has its share of them */
	uint32_t users;
	uint16_t mtu;
	uint16_t count;
	struct hop hops[];
};

/* An lcore may read one for as long as it may read a route that has its number. */
extern struct multipath *multipaths[FIRST_MULTIPATH + MAX_MULTIPATHS];

static inline const struct hop *
multipath_hop(uint16_t number, unsigned int slot)
{
	return &multipaths[number]->hops[multipaths[number]->slots[slot]];
}

bool hops_equal(const struct hop *a, const struct hop *b, unsigned int count);

/* Returns the number of a set that has gained a user, or 0 if there is no room. */
uint16_t multipath_get(const struct hop *hops, unsigned int count, uint16_t mtu);
void multipath_put(uint16_t number);

#endif /* L3FWD_MULTIPATH_H */
