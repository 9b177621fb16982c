/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Makes each IPoIB port receive the multicast groups that Linux has joined on its mirror. */

#ifndef L3FWD_GROUPS_H
#define L3FWD_GROUPS_H

/* For the control thread. */
void groups_update(void);

#endif /* L3FWD_GROUPS_H */
