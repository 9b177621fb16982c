/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Builds and swaps the table of access rules. Main thread at the start, then the reloading one. */

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_acl.h>
#include <rte_errno.h>
#include <rte_ip.h>

#include "base/compat.h"
#include "base/log.h"
#include "table/access.h"

#define MAX_FIELDS 11 /* the protocol, two IPv6 addresses in words, and two ports */
#define MAX_TRIES_MB 256

RTE_ACL_RULE_DEF(acl_rule, MAX_FIELDS);

struct access_table *_Atomic access_in_force;
static pthread_mutex_t readers = PTHREAD_MUTEX_INITIALIZER;

void
access_classify(const struct access_set *set, enum access_class class, const uint8_t **keys,
		uint32_t *verdicts, unsigned int count)
{
	if (set->contexts[class] != NULL)
		rte_acl_classify(set->contexts[class], keys, verdicts, count, 1);
	else
		memset(verdicts, 0, count * sizeof(*verdicts));
}

static void
define_fields(struct rte_acl_config *config, bool ipv4, bool ports)
{
	uint32_t offset = ipv4 ? offsetof(struct rte_ipv4_hdr, src_addr) -
					  offsetof(struct rte_ipv4_hdr, next_proto_id)
			       : offsetof(struct rte_ipv6_hdr, src_addr) -
					  offsetof(struct rte_ipv6_hdr, proto);
	uint8_t words = ipv4 ? 2 : 8, n = 1;

	config->defs[0] = (struct rte_acl_field_def){RTE_ACL_FIELD_TYPE_BITMASK, 1, 0, 0, 0};
	for (; n <= words; n++, offset += 4)
		config->defs[n] =
			(struct rte_acl_field_def){RTE_ACL_FIELD_TYPE_MASK, 4, n, n, offset};
	for (; ports && n <= words + 2; n++, offset += 2)
		config->defs[n] = (struct rte_acl_field_def){RTE_ACL_FIELD_TYPE_RANGE, 2, n,
							     words + 1, offset};
	config->num_fields = n;
}

static struct rte_acl_field *
put_prefix(struct rte_acl_field *field, const struct prefix *prefix, bool ipv4)
{
	for (int word = ipv4 ? 3 : 0; word < 4; word++, field++) {
		field->value.u32 = rte_be_to_cpu_32(prefix->addr.words[word]);
		field->mask_range.u32 = RTE_MIN(RTE_MAX(prefix->depth - 32 * word, 0), 32);
	}
	return field;
}

static int
add_rule(struct rte_acl_ctx *context, const struct access_rule *rule, uint32_t verdict, bool ipv4)
{
	struct acl_rule made = {.data = {.category_mask = 1,
					 .priority = RTE_ACL_MAX_PRIORITY - verdict,
					 .userdata = verdict}};
	struct rte_acl_field *ports;

	made.field[0].value.u8 = rule->protocol;
	made.field[0].mask_range.u8 = rule->protocol_mask;
	ports = put_prefix(put_prefix(&made.field[1], &rule->src, ipv4), &rule->dst, ipv4);
	ports[0].value.u16 = rule->src_ports.low;
	ports[0].mask_range.u16 = rule->src_ports.high;
	ports[1].value.u16 = rule->dst_ports.low;
	ports[1].mask_range.u16 = rule->dst_ports.high;
	return rte_acl_add_rules(context, (const struct rte_acl_rule *)&made, 1);
}

static bool
can_match(const struct access_rule *rule, enum access_class class)
{
	return class == ACCESS_PORTS || !access_rule_names_ports(rule) ||
	       (class == ACCESS_FRAGMENT && rule->permit);
}

static int
build_context(struct access_set *set, enum access_class class, bool ipv4)
{
	/* With a limit, rte_acl makes as few tries as fit it. Each costs a pass over the key. */
	struct rte_acl_config config = {.num_categories = 1,
					.max_size = (size_t)MAX_TRIES_MB << 20};
	char name[RTE_ACL_NAMESIZE];
	struct rte_acl_param param = {
		.name = name,
		.socket_id = rte_lcore_to_socket_id(rte_get_main_lcore()),
		.rule_size = sizeof(struct acl_rule),
	};
	static unsigned int serial;
	int ret = 0;

	for (uint32_t i = 0; i < set->list.count; i++)
		param.max_rule_num += can_match(&set->list.rules[i], class);
	if (param.max_rule_num == 0)
		return 0;
	snprintf(name, sizeof(name), "access%x", serial++);
	set->contexts[class] = rte_acl_create(&param);
	if (set->contexts[class] == NULL)
		return -ENOMEM;
	for (uint32_t i = 0; i < set->list.count && ret == 0; i++)
		if (can_match(&set->list.rules[i], class))
			ret = add_rule(set->contexts[class], &set->list.rules[i], i + 1, ipv4);
	define_fields(&config, ipv4, class == ACCESS_PORTS);
	return ret < 0 ? ret : rte_acl_build(set->contexts[class], &config);
}

static int
build_set(struct access_set *set, bool ipv4)
{
	int ret = 0;

	/* No two lcores count in one cache line. */
	set->stride = set->list.count + 1 + RTE_CACHE_LINE_SIZE / sizeof(*set->hits);
	set->hits = calloc(nb_workers * set->stride, sizeof(*set->hits));
	set->earlier_hits = calloc(set->stride, sizeof(*set->earlier_hits));
	set->permits = calloc(set->stride, sizeof(*set->permits));
	set->flows = calloc((size_t)nb_workers << ACCESS_FLOW_BITS, sizeof(*set->flows));
	if (set->flows == NULL || set->hits == NULL || set->earlier_hits == NULL ||
	    set->permits == NULL)
		ret = -ENOMEM;
	for (uint32_t i = 0; i < set->list.count && ret == 0; i++)
		set->permits[i + 1] = set->list.rules[i].permit;
	for (int class = 0; class < NB_ACCESS_CLASSES && ret == 0; class ++)
		ret = build_context(set, class, ipv4);
	if (ret == -ERANGE)
		return complain("the %u IPv%d access rules overlap too much to fit in %d MB",
				set->list.count, ipv4 ? 4 : 6, MAX_TRIES_MB);
	if (ret < 0)
		return complain("cannot build %u IPv%d access rules: %s; give EAL more memory",
				set->list.count, ipv4 ? 4 : 6, rte_strerror(-ret));
	return 0;
}

struct access_table *
access_table_build(struct access_list lists[2])
{
	struct access_table *table = calloc(1, sizeof(*table));

	if (table == NULL) {
		complain("no memory for the access rules");
		return NULL;
	}
	for (int v = 0; v < 2; v++) {
		table->sets[v].list = lists[v];
		lists[v] = (struct access_list){0};
	}
	if (build_set(&table->sets[0], true) == 0 && build_set(&table->sets[1], false) == 0)
		return table;
	access_table_free(table);
	return NULL;
}

void
access_table_free(struct access_table *table)
{
	for (int v = 0; v < 2 && table != NULL; v++) {
		struct access_set *set = &table->sets[v];

		for (int class = 0; class < NB_ACCESS_CLASSES; class ++)
			rte_acl_free(set->contexts[class]);
		access_list_free(&set->list);
		free(set->permits);
		free(set->flows);
		free(set->hits);
		free(set->earlier_hits);
	}
	free(table);
}

uint64_t
access_hits(const struct access_set *set, uint32_t verdict)
{
	uint64_t sum = set->earlier_hits[verdict];

	for (unsigned int i = 0; i < nb_workers; i++)
		sum += rte_atomic_load_explicit(&set->hits[i * set->stride + verdict],
						rte_memory_order_relaxed);
	return sum;
}

static bool
same_rule(const struct access_rule *a, const struct access_rule *b)
{
	return ip_equal(a->src.addr, b->src.addr) && ip_equal(a->dst.addr, b->dst.addr) &&
	       a->src.depth == b->src.depth && a->dst.depth == b->dst.depth &&
	       a->src_ports.low == b->src_ports.low && a->src_ports.high == b->src_ports.high &&
	       a->dst_ports.low == b->dst_ports.low && a->dst_ports.high == b->dst_ports.high &&
	       a->protocol == b->protocol && a->protocol_mask == b->protocol_mask &&
	       a->permit == b->permit;
}

static void
carry_hits(struct access_set *set, const struct access_set *old)
{
	set->earlier_hits[0] = access_hits(old, 0);
	for (uint32_t from = 0; from < old->list.count; from++) {
		uint64_t hits = access_hits(old, from + 1);

		for (uint32_t to = 0; to < set->list.count && hits != 0; to++) {
			if (same_rule(&set->list.rules[to], &old->list.rules[from])) {
				set->earlier_hits[to + 1] += hits;
				break;
			}
		}
	}
}

void
access_replace(struct access_table *table)
{
	struct access_table *old;

	/* No reader may see the counts before they are carried over. */
	pthread_mutex_lock(&readers);
	old = atomic_exchange(&access_in_force, table);
	paths_invalidate();
	if (old != NULL)
		lcores_wait();
	for (int v = 0; v < 2 && old != NULL && table != NULL; v++)
		carry_hits(&table->sets[v], &old->sets[v]);
	pthread_mutex_unlock(&readers);
	access_table_free(old);
}

const struct access_table *
access_lock(void)
{
	pthread_mutex_lock(&readers);
	return access_in_force;
}

void
access_unlock(void)
{
	pthread_mutex_unlock(&readers);
}
