/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * dpdk-test's runner refers to entry points of DPDK's own suites, which are not linked here.
 * Each of them fails if it is called.
 */

#include <rte_common.h>

#define ABSENT(name, parameter)                                                                    \
	int name(parameter);                                                                       \
	int name(parameter)                                                                        \
	{                                                                                          \
		return -1;                                                                         \
	}

ABSENT(test_exit, void)
ABSENT(test_mp_secondary, void)
ABSENT(test_panic, void)
ABSENT(test_pdump, void)
ABSENT(test_timer_secondary, void)
ABSENT(test_set_rxtx_anchor, char *type __rte_unused)
ABSENT(test_set_rxtx_conf, char *mode __rte_unused)
ABSENT(test_set_rxtx_sc, char *type __rte_unused)
