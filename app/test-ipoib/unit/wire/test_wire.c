/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* ipoib_wire_autotest: the driver's addresses and wire formats, with no device. */

#include "packet.h"

static struct unit_test_suite *parts[] = {
	&wire_addr_suite,
	&wire_classify_suite,
	&wire_neigh_suite,
	&wire_report_suite,
	&wire_dhcp_suite,
	&wire_captures_suite,
	NULL,
};

static struct unit_test_suite suite = {
	.suite_name = "IPoIB wire formats",
	.unit_test_suites = parts,
	.unit_test_cases = {TEST_CASES_END()},
};

static int
test_ipoib_wire(void)
{
	return unit_test_suite_runner(&suite);
}

REGISTER_TEST_COMMAND(ipoib_wire_autotest, test_ipoib_wire);
