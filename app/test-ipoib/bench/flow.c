/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The program behind flow.py's figures for DPDK's own classifiers.
 *
 *   ipoib-flow-bench EAL-OPTION... -- WORDS FILE
 *
 * A key has WORDS words of four bytes, the first of which holds only the protocol. Each line of
 * FILE has a rule's value and mask and a packet's key, in hexadecimal words. The keys are made
 * beforehand, so only the libraries' lookups are counted. It prints how long rte_acl takes to
 * build.
 */

#include <stdio.h>
#include <stdlib.h>

#include <rte_acl.h>
#include <rte_cycles.h>
#include <rte_eal.h>
#include <rte_hash.h>
#include <rte_hash_crc.h>
#include <valgrind/callgrind.h>

#define BURST 32u
#define MAX_RULES 1024
#define MAX_WORDS 10

RTE_ACL_RULE_DEF(acl_rule, MAX_WORDS);

static struct line {
	rte_be32_t value[MAX_WORDS], mask[MAX_WORDS], key[MAX_WORDS];
} lines[MAX_RULES];
static const void *keys[MAX_RULES];
static unsigned int nb_lines, nb_words;

static bool
read_words(FILE *file, rte_be32_t *words)
{
	char text[9];

	for (unsigned int i = 0; i < nb_words; i++) {
		if (fscanf(file, "%8s", text) != 1)
			return false;
		words[i] = rte_cpu_to_be_32(strtoul(text, NULL, 16));
	}
	return true;
}

static void
measure_acl(void)
{
	struct rte_acl_config config = {.num_categories = 1, .num_fields = nb_words};
	struct rte_acl_ctx *acl = rte_acl_create(&(struct rte_acl_param){
		"rules", SOCKET_ID_ANY, RTE_ACL_RULE_SZ(nb_words), MAX_RULES});
	uint32_t results[BURST];
	uint64_t start;

	RTE_VERIFY(acl != NULL);
	for (unsigned int i = 0; i < nb_words; i++)
		config.defs[i] = (struct rte_acl_field_def){RTE_ACL_FIELD_TYPE_BITMASK,
							    i == 0 ? 1 : 4, i, i, 4 * i};
	for (unsigned int n = 0; n < nb_lines; n++) {
		struct acl_rule rule = {.data = {1, MAX_RULES - n, 1 + n}};

		rule.field[0].value.u8 = rte_be_to_cpu_32(lines[n].value[0]) >> 24;
		rule.field[0].mask_range.u8 = rte_be_to_cpu_32(lines[n].mask[0]) >> 24;
		for (unsigned int i = 1; i < nb_words; i++) {
			rule.field[i].value.u32 = rte_be_to_cpu_32(lines[n].value[i]);
			rule.field[i].mask_range.u32 = rte_be_to_cpu_32(lines[n].mask[i]);
		}
		RTE_VERIFY(rte_acl_add_rules(acl, (const void *)&rule, 1) == 0);
	}
	start = rte_rdtsc();
	RTE_VERIFY(rte_acl_build(acl, &config) == 0);
	printf("build %.0f\n", (double)(rte_rdtsc() - start) * US_PER_S / rte_get_tsc_hz());
	CALLGRIND_DUMP_STATS_AT("set-up");
	for (unsigned int done = 0; done < nb_lines; done += BURST) {
		const unsigned int n = RTE_MIN(nb_lines - done, BURST);

		rte_acl_classify(acl, (const uint8_t **)&keys[done], results, n, 1);
		for (unsigned int i = 0; i < n; i++)
			RTE_VERIFY(results[i] != 0);
	}
	CALLGRIND_DUMP_STATS_AT("rte_acl");
	rte_acl_free(acl);
}

/* A table serves one mask. */
static void
measure_hash(void)
{
	struct rte_hash *hash = rte_hash_create(&(struct rte_hash_parameters){
		.name = "rules",
		.entries = 4 * MAX_RULES,
		.key_len = 4 * nb_words,
		.hash_func = rte_hash_crc,
		.socket_id = SOCKET_ID_ANY,
		.extra_flag = RTE_HASH_EXTRA_FLAGS_RW_CONCURRENCY_LF,
	});
	int32_t results[BURST];

	RTE_VERIFY(hash != NULL);
	for (unsigned int n = 0; n < nb_lines; n++)
		RTE_VERIFY(rte_hash_add_key(hash, keys[n]) >= 0);
	CALLGRIND_DUMP_STATS_AT("set-up");
	for (unsigned int done = 0; done < nb_lines; done += BURST) {
		const unsigned int n = RTE_MIN(nb_lines - done, BURST);

		rte_hash_lookup_bulk(hash, &keys[done], n, results);
		for (unsigned int i = 0; i < n; i++)
			RTE_VERIFY(results[i] >= 0);
	}
	CALLGRIND_DUMP_STATS_AT("rte_hash");
	rte_hash_free(hash);
}

int
main(int argc, char **argv)
{
	const int used = rte_eal_init(argc, argv);
	FILE *file;

	RTE_VERIFY(used >= 0 && argc == used + 3);
	nb_words = strtoul(argv[used + 1], NULL, 10);
	file = fopen(argv[used + 2], "r");
	RTE_VERIFY(nb_words <= MAX_WORDS && file != NULL);
	for (struct line *line = lines; nb_lines < MAX_RULES && read_words(file, line->value) &&
					read_words(file, line->mask) && read_words(file, line->key);
	     line++)
		keys[nb_lines++] = line->key;
	fclose(file);
	measure_acl();
	measure_hash();
	return rte_eal_cleanup();
}
