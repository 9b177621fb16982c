/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Suite ipoib_gro_property_autotest: seeded scenarios. IPOIB_GRO_SEEDS sets how many. */

#include <stdlib.h>

#include <rte_vect.h>

#include "scenario.h"
#include "test.h"

#define DEFAULT_SEEDS 1000

static int
run_seed(uint64_t seed, enum way way, uint16_t simd, struct rte_ipoib_gro_stats *stats)
{
	uint16_t before = rte_vect_get_max_simd_bitwidth();
	int ret;

	rte_vect_set_max_simd_bitwidth(simd);
	ret = scenario_run((struct dice){.seed = seed * 0x9e3779b97f4a7c15u}, way, stats);
	rte_vect_set_max_simd_bitwidth(before);
	return ret;
}

/* The general path is the fast path's reference. */
static int
run_on_every_path(uint64_t seed, struct rte_ipoib_gro_stats *stats)
{
	static const uint16_t widths[] = {RTE_VECT_SIMD_128, RTE_VECT_SIMD_256};
	char expected[5 * TRIAL_MAX_PACKETS];

	TEST_ASSERT_SUCCESS(run_seed(seed, WAY_GENERAL, widths[seed & 1], stats), "general path");
	snprintf(expected, sizeof(expected), "%s", trial_output());
	for (enum way way = WAY_VERIFIED; way < WAYS; way++) {
		uint16_t width = widths[(seed + way) & 1];
		struct rte_ipoib_gro_stats fast;

		TEST_ASSERT_SUCCESS(run_seed(seed, way, width, &fast), "way %d, %u bits", way,
				    width);
		TEST_ASSERT(strcmp(trial_output(), expected) == 0 &&
				    memcmp(fast.reasons, stats->reasons, sizeof(fast.reasons)) == 0,
			    "the paths differ:\n%s\n%s", expected, trial_output());
	}
	return TEST_SUCCESS;
}

static int
test_resegmenting_gives_back_the_input(void)
{
	const char *setting = getenv("IPOIB_GRO_SEEDS");
	uint64_t seeds = setting ? strtoull(setting, NULL, 0) : DEFAULT_SEEDS;
	uint64_t reasons[RTE_IPOIB_GRO_REASONS] = {0}, in = 0, out = 0;

	for (uint64_t seed = 1; seed <= seeds; seed++) {
		struct rte_ipoib_gro_stats stats;

		TEST_ASSERT_SUCCESS(run_on_every_path(seed, &stats), "seed %" PRIu64, seed);
		in += stats.packets_in;
		out += stats.packets_out;
		for (unsigned int i = 0; i < RTE_IPOIB_GRO_REASONS; i++)
			reasons[i] += stats.reasons[i];
	}
	printf("%" PRIu64 " packets became %" PRIu64 "\n", in, out);
	TEST_ASSERT(out < in * 3 / 4, "too little merged to prove anything");
	for (unsigned int i = 0; i < RTE_IPOIB_GRO_REASONS; i++)
		TEST_ASSERT(reasons[i] > 0, "no scenario met %s", rte_ipoib_gro_reason_name(i));
	return TEST_SUCCESS;
}

static struct unit_test_suite suite = {
	.suite_name = "ipoib_gro properties",
	.setup = trial_setup,
	.teardown = trial_teardown,
	.unit_test_cases = {TEST_CASE(test_resegmenting_gives_back_the_input), TEST_CASES_END()},
};

static int
run_suite(void)
{
	return unit_test_suite_runner(&suite);
}

REGISTER_TEST_COMMAND(ipoib_gro_property_autotest, run_suite);
