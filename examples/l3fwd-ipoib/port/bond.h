/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* What the router has to know of net_bonding. Main and control thread. */

#ifndef L3FWD_BOND_H
#define L3FWD_BOND_H

#include <stdbool.h>
#include <stdint.h>

#define NO_BOND UINT16_MAX

bool is_bond(uint16_t ethdev);
/* Makes a bond take the members that its device arguments name. Returns 0 or a negative errno. */
int bond_assemble(uint16_t bond);
unsigned int bond_size(uint16_t bond);
/* The bond that has ETHDEV as a member, or NO_BOND. */
uint16_t bond_of(uint16_t ethdev);
/* Whether a bond that has a link can also send: with LACP, the partner has to agree first. */
bool bond_is_ready(uint16_t bond);

#endif /* L3FWD_BOND_H */
