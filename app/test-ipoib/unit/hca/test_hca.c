/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Link rates that the lab's adapter does not have. */

#include "ring/hca.h"
#include "test.h"

#define WIDTH_2X 16
#define WIDTH_4X 2
#define SPEED_HDR 64
#define SPEED_NDR 128

static int
test_speed_is_lanes_times_lane_speed(void)
{
	struct ibv_port_attr attr = {.active_width = WIDTH_2X, .active_speed = SPEED_HDR};

	TEST_ASSERT_EQUAL(ipoib_port_speed(&attr), 100000, "HDR100");
	attr = (struct ibv_port_attr){.active_width = WIDTH_4X, .active_speed = SPEED_NDR};
	TEST_ASSERT_EQUAL(ipoib_port_speed(&attr), 400000, "NDR");
	attr.active_speed = 0;
	TEST_ASSERT_EQUAL(ipoib_port_speed(&attr), UINT32_MAX, "no speed");
	return TEST_SUCCESS;
}

static int
test_rates_that_a_kernel_may_refuse_become_the_ports_own(void)
{
	const struct ipoib_hca hca = {.port = 1};
	struct ibv_ah_attr attr;

	for (uint8_t rate = IBV_RATE_2_5_GBPS; rate < 64; rate++) {
		ipoib_hca_ah_attr(&hca, &(struct ipoib_path){.rate = rate}, NULL, &attr);
		TEST_ASSERT_EQUAL(attr.static_rate, (rate <= 22 ? rate : 0), "rate %u", rate);
	}
	return TEST_SUCCESS;
}

static struct unit_test_suite suite = {
	.suite_name = "IPoIB link rates",
	.unit_test_cases =
		{
			TEST_CASE(test_speed_is_lanes_times_lane_speed),
			TEST_CASE(test_rates_that_a_kernel_may_refuse_become_the_ports_own),
			TEST_CASES_END(),
		},
};

static int
test_ipoib_hca(void)
{
	return unit_test_suite_runner(&suite);
}

REGISTER_TEST_COMMAND(ipoib_hca_autotest, test_ipoib_hca);
