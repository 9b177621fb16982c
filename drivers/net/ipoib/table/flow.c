/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Builds and changes the index of the flow rules. Runs in rte_flow's calls, one at a time. */

#include <errno.h>
#include <stdlib.h>

#include <rte_malloc.h>

#include "table/flow.h"

/*
 * A bucket takes no more entries that another mask would tell apart. Another table costs every
 * packet as much as two entries cost the few that reach their bucket.
 */
#define MAX_CHAIN 4
/* How many other masks are tried for a table. */
#define TRIALS 32
/* Each change pays for building so many entries anew, and so many builds can be saved up for. */
#define CREDIT 8
#define MIN_CAPACITY 16u
#define BUCKETS_PER_ENTRY 4
#define MAX_BUCKETS (1u << 17)

static void
note_others(struct ipoib_flow_mask *mask)
{
	mask->others = 0;
	for (int i = IPOIB_FLOW_WORD_MACS; i < IPOIB_FLOW_WORDS; i++)
		mask->others |= mask->words[i] != 0 ? RTE_BIT32(i) : 0;
}

void
ipoib_flow_pattern_init(struct ipoib_flow_pattern *pattern, bool v6,
			const uint8_t value[IPOIB_FLOW_VIEW_LEN],
			const uint8_t mask[IPOIB_FLOW_VIEW_LEN])
{
	uint8_t left[IPOIB_FLOW_VIEW_LEN];

	*pattern = (struct ipoib_flow_pattern){};
	memcpy(left, mask, sizeof(left));
	/* Words overlap. A byte belongs to the first that has it. */
	for (int i = 0; i < IPOIB_FLOW_WORDS; i++) {
		int at = RTE_ETHER_HDR_LEN + ipoib_flow_word_offset(i, v6);

		if (i >= ipoib_flow_main_words(v6) && i < IPOIB_FLOW_WORD_MACS)
			continue;
		pattern->mask.words[i] = ipoib_load64(&left[at]);
		pattern->values[i] = ipoib_load64(&value[at]) & pattern->mask.words[i];
		ipoib_store64(&left[at], 0);
	}
	note_others(&pattern->mask);
}

/* The largest mask that a table for both may have. */
static struct ipoib_flow_mask
common_mask(const struct ipoib_flow_mask *a, const struct ipoib_flow_mask *b)
{
	struct ipoib_flow_mask both = {};

	for (int i = 0; i < IPOIB_FLOW_WORD_TCP; i++)
		both.words[i] = a->words[i] & b->words[i];
	note_others(&both);
	return both;
}

static bool
is_part_of(const struct ipoib_flow_mask *part, const struct ipoib_flow_mask *whole)
{
	for (int i = 0; i < IPOIB_FLOW_WORD_TCP; i++) {
		if (part->words[i] & ~whole->words[i])
			return false;
	}
	return true;
}

/* The bucket in which a frame that matches is looked up. */
static struct ipoib_flow_entry **
bucket_of(const struct ipoib_flow_tables *tables, const struct ipoib_flow_table *table,
	  const struct ipoib_flow_pattern *pattern, bool v6)
{
	uint8_t view[IPOIB_FLOW_VIEW_LEN] = {}, *ip = &view[RTE_ETHER_HDR_LEN];

	for (int i = 0; i < IPOIB_FLOW_WORD_TCP; i++) {
		uint8_t *word = ip + ipoib_flow_word_offset(i, v6);

		if (pattern->values[i] != 0)
			ipoib_store64(word, ipoib_load64(word) | pattern->values[i]);
	}
	return ipoib_flow_bucket(tables, table,
				 (struct ipoib_flow_key){ip, pattern->values[0], v6});
}

/* Counts no further than MAX_CHAIN. */
static unsigned int
chain_length(const struct ipoib_flow_entry *entry)
{
	unsigned int length = 0;

	for (; entry != NULL && length < MAX_CHAIN; entry = entry->next)
		length++;
	return length;
}

/* Whether a table takes a pattern however full its bucket is, since no other would do better. */
static bool
is_last_resort(const struct ipoib_flow_table *table, const struct ipoib_flow_pattern *pattern)
{
	return table->seed == IPOIB_FLOW_TABLES - 1 || is_part_of(&pattern->mask, &table->mask);
}

/* Returns false if the table cannot take the rule. */
static bool
place(struct ipoib_flow_index *index, enum ipoib_flow_family family, struct ipoib_flow_table *table,
      struct ipoib_flow_rule *rule)
{
	const struct ipoib_flow_pattern *pattern = &rule->patterns[family];
	struct ipoib_flow_tables *tables = &index->families[family];
	struct ipoib_flow_entry **link, *entry;

	if (!is_part_of(&table->mask, &pattern->mask))
		return false;
	link = bucket_of(tables, table, pattern, family == IPOIB_FLOW_IPV6);
	if (chain_length(*link) == MAX_CHAIN && !is_last_resort(table, pattern))
		return false;
	while (*link != NULL && (*link)->rank < rule->rank)
		link = &(*link)->next;
	entry = &index->entries[index->used++];
	*entry = (struct ipoib_flow_entry){*link, rule->rank, rule->actions, *pattern, table};
	IPOIB_RELEASE(*link, entry);
	rule->entries[family] = entry;
	table->nb_entries++;
	return true;
}

static struct ipoib_flow_table *
add_table(struct ipoib_flow_tables *tables, const struct ipoib_flow_mask *mask)
{
	struct ipoib_flow_table *table = tables->end;

	table->seed = table - tables->all;
	if (table->seed < IPOIB_FLOW_TABLES - 1)
		table->mask = common_mask(mask, mask);
	IPOIB_RELEASE(tables->end, table + 1);
	return table;
}

/* The rules of one family that have no table yet. */
struct build {
	struct ipoib_flow_tables *tables;
	enum ipoib_flow_family family;
	struct ipoib_flow_rule **left;
	size_t nb_left;
	uint8_t *chains; /* A length for each bucket. */
};

/* How much a table with this mask would take. A rule that has to share a bucket counts less. */
static size_t
worth_of(const struct build *build, const struct ipoib_flow_mask *mask)
{
	const struct ipoib_flow_tables *tables = build->tables;
	const struct ipoib_flow_table table = {.seed = tables->end - tables->all, .mask = *mask};
	size_t worth = 0;

	memset(build->chains, 0, tables->bucket_mask + 1);
	for (size_t i = 0; i < build->nb_left; i++) {
		const struct ipoib_flow_pattern *pattern = &build->left[i]->patterns[build->family];
		uint8_t *length;

		if (!is_part_of(mask, &pattern->mask))
			continue;
		length = &build->chains[bucket_of(tables, &table, pattern,
						  build->family == IPOIB_FLOW_IPV6) -
					tables->buckets];
		worth += is_last_resort(&table, pattern) ? MAX_CHAIN : MAX_CHAIN - *length;
		*length += *length < MAX_CHAIN;
	}
	return worth;
}

/* Starts from one rule's mask, and gives up bits for a sample of the others while that pays. */
static struct ipoib_flow_mask
choose_mask(const struct build *build)
{
	const size_t trials = RTE_MIN(build->nb_left, (size_t)TRIALS);
	struct ipoib_flow_mask best = build->left[0]->patterns[build->family].mask;
	size_t best_worth = worth_of(build, &best);

	for (size_t i = 1; i <= trials; i++) {
		const struct ipoib_flow_rule *other = build->left[i * build->nb_left / trials - 1];
		struct ipoib_flow_mask mask =
			common_mask(&best, &other->patterns[build->family].mask);
		size_t worth = is_part_of(&best, &mask) ? 0 : worth_of(build, &mask);

		if (worth > best_worth) {
			best = mask;
			best_worth = worth;
		}
	}
	return best;
}

static void
build_tables(struct ipoib_flow_index *index, struct build *build)
{
	while (build->nb_left > 0) {
		const struct ipoib_flow_mask mask = choose_mask(build);
		struct ipoib_flow_table *table = add_table(build->tables, &mask);
		size_t kept = 0;

		for (size_t i = 0; i < build->nb_left; i++) {
			if (!place(index, build->family, table, build->left[i]))
				build->left[kept++] = build->left[i];
		}
		build->nb_left = kept;
	}
}

/* In this order each entry goes to the head of its chain. */
static int
worst_first(const void *a, const void *b)
{
	uint64_t first = (*(struct ipoib_flow_rule *const *)a)->rank;
	uint64_t second = (*(struct ipoib_flow_rule *const *)b)->rank;

	return (first < second) - (first > second);
}

static int
rebuild(struct ipoib_flow_rules *rules)
{
	const uint32_t capacity = rules->nb_entries + rules->nb_entries / 2 + MIN_CAPACITY;
	const size_t nb_buckets =
		RTE_MIN(rte_align32pow2(BUCKETS_PER_ENTRY * capacity), MAX_BUCKETS);
	struct build build = {
		.left = calloc(rules->count, sizeof(build.left[0])),
		.chains = malloc(nb_buckets),
	};
	struct ipoib_flow_index *index = NULL;

	if (build.left != NULL && build.chains != NULL)
		index = rte_zmalloc("ipoib_flow_index",
				    sizeof(*index) + capacity * sizeof(index->entries[0]) +
					    IPOIB_FLOW_FAMILIES * nb_buckets * sizeof(void *),
				    0);
	for (; index != NULL && build.family < IPOIB_FLOW_FAMILIES; build.family++) {
		struct ipoib_flow_entry **buckets = (void *)&index->entries[capacity];
		struct ipoib_flow_rule *rule;

		build.tables = &index->families[build.family];
		build.tables->buckets = &buckets[build.family * nb_buckets];
		build.tables->bucket_mask = nb_buckets - 1;
		build.tables->end = build.tables->all;
		LIST_FOREACH(rule, &rules->list, link) {
			if (rule->families & RTE_BIT32(build.family))
				build.left[build.nb_left++] = rule;
		}
		qsort(build.left, build.nb_left, sizeof(build.left[0]), worst_first);
		build_tables(index, &build);
	}
	free(build.left);
	free(build.chains);
	if (index == NULL)
		return -ENOMEM;
	index->capacity = capacity;
	rules->index = index;
	rules->untidy = false;
	return 0;
}

/* An index for which memory is short stays as it is, and is only slower. */
static void
tidy(struct ipoib_flow_rules *rules)
{
	rules->credit = RTE_MIN(rules->credit + CREDIT, CREDIT * rules->nb_entries);
	if (!rules->untidy || rules->credit < rules->nb_entries)
		return;
	rules->credit -= rules->nb_entries;
	rebuild(rules);
}

static void
insert(struct ipoib_flow_rules *rules, enum ipoib_flow_family family, struct ipoib_flow_rule *rule)
{
	struct ipoib_flow_tables *tables = &rules->index->families[family];

	for (struct ipoib_flow_table *table = tables->all;; table++) {
		if (table == tables->end) {
			add_table(tables, &rule->patterns[family].mask);
			rules->untidy = true;
		}
		if (place(rules->index, family, table, rule))
			return;
	}
}

static unsigned int
nb_families(const struct ipoib_flow_rule *rule)
{
	unsigned int count = 0;

	for (unsigned int family = 0; family < IPOIB_FLOW_FAMILIES; family++)
		count += rule->families >> family & 1;
	return count;
}

static void
unlist(struct ipoib_flow_rules *rules, struct ipoib_flow_rule *rule)
{
	LIST_REMOVE(rule, link);
	rules->count--;
	rules->nb_entries -= nb_families(rule);
}

int
ipoib_flow_rules_add(struct ipoib_flow_rules *rules, struct ipoib_flow_rule *rule)
{
	const struct ipoib_flow_index *index = rules->index;

	LIST_INSERT_HEAD(&rules->list, rule, link);
	rules->count++;
	rules->nb_entries += nb_families(rule);
	if (index == NULL || index->used + nb_families(rule) > index->capacity) {
		int ret = rebuild(rules);

		if (ret != 0)
			unlist(rules, rule);
		return ret;
	}
	for (unsigned int family = 0; family < IPOIB_FLOW_FAMILIES; family++) {
		if (rule->families & RTE_BIT32(family))
			insert(rules, family, rule);
	}
	tidy(rules);
	return 0;
}

void
ipoib_flow_rules_remove(struct ipoib_flow_rules *rules, struct ipoib_flow_rule *rule)
{
	for (unsigned int family = 0; family < IPOIB_FLOW_FAMILIES; family++) {
		struct ipoib_flow_entry **link, *entry = rule->entries[family];

		if (!(rule->families & RTE_BIT32(family)))
			continue;
		link = bucket_of(&rules->index->families[family], entry->table, &entry->pattern,
				 family == IPOIB_FLOW_IPV6);
		while (*link != entry)
			link = &(*link)->next;
		IPOIB_RELEASE(*link, entry->next);
		rules->untidy |= --entry->table->nb_entries == 0;
	}
	unlist(rules, rule);
	rules->untidy |= rules->index->capacity > 8 * (rules->nb_entries + MIN_CAPACITY);
	if (rules->count == 0)
		*rules = (struct ipoib_flow_rules){};
	else
		tidy(rules);
}
