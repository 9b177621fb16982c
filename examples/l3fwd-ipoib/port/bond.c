/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* What the router has to know of net_bonding. Main and control thread. */

#include <rte_eth_bond.h>
#include <rte_eth_bond_8023ad.h>
#include <rte_ethdev.h>

#include "base/compat.h"
#include "port/bond.h"

bool
is_bond(uint16_t ethdev)
{
	struct rte_eth_dev_info info;

	return rte_eth_dev_info_get(ethdev, &info) == 0 &&
	       strcmp(info.driver_name, "net_bonding") == 0;
}

/* It reads its arguments when first configured, and until then cannot tell what it offers. */
int
bond_assemble(uint16_t bond)
{
	return rte_eth_dev_configure(bond, 1, 1, &(struct rte_eth_conf){0});
}

unsigned int
bond_size(uint16_t bond)
{
	uint16_t members[RTE_MAX_ETHPORTS];

	return RTE_MAX(rte_eth_bond_members_get(bond, members, RTE_DIM(members)), 0);
}

uint16_t
bond_of(uint16_t ethdev)
{
	uint16_t bond, members[RTE_MAX_ETHPORTS];

	RTE_ETH_FOREACH_DEV(bond) {
		int count = is_bond(bond)
				    ? rte_eth_bond_members_get(bond, members, RTE_DIM(members))
				    : 0;

		while (count-- > 0)
			if (members[count] == ethdev)
				return bond;
	}
	return NO_BOND;
}

bool
bond_is_ready(uint16_t bond)
{
	uint16_t members[RTE_MAX_ETHPORTS];
	int count = rte_eth_bond_active_members_get(bond, members, RTE_DIM(members));

	if (rte_eth_bond_mode_get(bond) != BONDING_MODE_8023AD)
		return true;
	while (count-- > 0) {
		struct rte_eth_bond_8023ad_member_info info;

		if (rte_eth_bond_8023ad_member_info(bond, members[count], &info) == 0 &&
		    (info.actor_state & STATE_DISTRIBUTING))
			return true;
	}
	return false;
}
