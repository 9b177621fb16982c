/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The sets of next hops that multipath routes share. The thread that changes routes owns them. */

#include <stdlib.h>

#include <rte_common.h>

#include "table/multipath.h"

struct multipath *multipaths[FIRST_MULTIPATH + MAX_MULTIPATHS];

bool
hops_equal(const struct hop *a, const struct hop *b, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		if (a[i].iface != b[i].iface || a[i].weight != b[i].weight ||
		    !ip_equal(a[i].gateway, b[i].gateway))
			return false;
	return true;
}

/* The hash-threshold method of RFC 2992: when a hop comes or goes, most flows keep theirs. */
static void
share_slots(struct multipath *set)
{
	uint32_t total = 0, covered = 0;

	for (unsigned int i = 0; i < set->count; i++)
		total += set->hops[i].weight;
	for (unsigned int i = 0, slot = 0; i < set->count; i++) {
		covered += set->hops[i].weight;
		while (slot < RTE_DIM(set->slots) &&
		       (2 * slot + 1) * total <= 2 * RTE_DIM(set->slots) * covered)
			set->slots[slot++] = i;
	}
}

uint16_t
multipath_get(const struct hop *hops, unsigned int count, uint16_t mtu)
{
	struct multipath *set;
	uint16_t unused = 0;

	for (size_t number = FIRST_MULTIPATH; number < RTE_DIM(multipaths); number++) {
		set = multipaths[number];
		if (set == NULL && unused == 0)
			unused = number;
		if (set != NULL && set->count == count && set->mtu == mtu &&
		    hops_equal(set->hops, hops, count)) {
			set->users++;
			return number;
		}
	}
	set = unused != 0 ? malloc(sizeof(*set) + count * sizeof(*hops)) : NULL;
	if (set == NULL)
		return 0;
	*set = (struct multipath){.users = 1, .mtu = mtu, .count = count};
	memcpy(set->hops, hops, count * sizeof(*hops));
	share_slots(set);
	multipaths[unused] = set;
	return unused;
}

void
multipath_put(uint16_t number)
{
	if (number != 0 && --multipaths[number]->users == 0) {
		free(multipaths[number]);
		multipaths[number] = NULL;
	}
}
