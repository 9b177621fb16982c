/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The access rules as rte_acl holds them, and their counters. A reload swaps the whole table. */

#ifndef L3FWD_ACCESS_H
#define L3FWD_ACCESS_H

#include "base/lcore.h"
#include "config/access_rules.h"

#define ACCESS_FLOW_BITS 15

/* Which rules can match a packet. */
enum access_class {
	ACCESS_PORTS,	 /* it shows its ports: all */
	ACCESS_NO_PORTS, /* its protocol has none: the rules that name none */
	/* A later fragment: those too, and the rules that might have let the first one pass. */
	ACCESS_FRAGMENT,
	NB_ACCESS_CLASSES
};

/* A flow of TCP or UDP whose verdict is known. IPv4's two addresses fit the first word. */
struct access_flow {
	uint32_t ports;
	uint16_t verdict;
	uint8_t protocol; /* 0 in an empty entry */
	uint64_t addrs[4];
};

/* The rules of one IP version. A verdict is the position of one, from 1, or 0 for no match. */
struct access_set {
	struct access_list list;
	struct rte_acl_ctx *contexts[NB_ACCESS_CLASSES]; /* NULL where no rule can match */
	bool *permits;					 /* by verdict */
	uint64_t *hits;					 /* by lcore, then by verdict */
	uint64_t *earlier_hits;				 /* under the tables before */
	size_t stride;
	struct access_flow *flows; /* by lcore, then by hash */
};

struct access_table {
	struct access_set sets[2]; /* IPv4, then IPv6 */
};

extern struct access_table *_Atomic access_in_force;

/*
 * A key is laid out as in a packet without options: from the IP header's protocol on, with the
 * ports right after the destination.
 */
void access_classify(const struct access_set *set, enum access_class class, const uint8_t **keys,
		     uint32_t *verdicts, unsigned int count);

/* Counts a packet for its rule. */
static inline bool
access_permits(const struct worker *w, const struct access_set *set, uint32_t verdict)
{
	set->hits[w->index * set->stride + verdict]++;
	return set->permits[verdict];
}

/* Takes the rules out of LISTS. Returns NULL with the cause printed. */
struct access_table *access_table_build(struct access_list lists[2]);
void access_table_free(struct access_table *table);
/* Puts TABLE, which may be NULL, in force. A rule that was there before keeps its count. */
void access_replace(struct access_table *table);

/* For the threads that only read, and are no lcores. The table may be NULL. */
const struct access_table *access_lock(void);
void access_unlock(void);
uint64_t access_hits(const struct access_set *set, uint32_t verdict);

#endif /* L3FWD_ACCESS_H */
