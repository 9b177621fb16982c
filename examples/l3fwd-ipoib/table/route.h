/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The forwarding table, which the lcores read without a lock. A reload builds another and swaps
 * the two, so that they see all of it or none. The kernel's routes change it one by one instead.
 * Either way, one thread makes the changes.
 */

#ifndef L3FWD_ROUTE_H
#define L3FWD_ROUTE_H

#include <stdatomic.h>

#include "config/rules.h"

#define MAX_KERNEL_ROUTES 2000000

struct route_table;

extern struct route_table *_Atomic routes_in_force;

/* For an lcore, or under routes_lock(). Returns NULL if there is no route. */
const struct route *route_lookup(const struct route_table *table, union ip_addr dst);

/* RULES is NULL for a table that takes routes_set(). Returns NULL with the cause printed. */
struct route_table *route_table_build(const struct rules *rules);
/* Puts TABLE, which may be NULL, in force, and frees the one that was. */
void routes_replace(struct route_table *table);

/* Adds or replaces a route, and takes over its use of a multipath. Returns 0 or -ENOSPC. */
int routes_set(const struct route *route);
void routes_delete(const struct prefix *prefix);
/* Makes the lcores forget what they looked up before the changes. May wait for them. */
void routes_commit(void);

/* For the threads that only read, and are no lcores. */
const struct route_table *routes_lock(void);
void routes_unlock(void);
uint32_t routes_count(const struct route_table *table);
/* Returns the next route from *CURSOR on, and advances that. It starts at 0. */
const struct route *routes_next(const struct route_table *table, uint32_t *cursor);

#endif /* L3FWD_ROUTE_H */
