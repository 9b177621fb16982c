/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The libFuzzer target: its input drives a scenario. Built by harness/fuzz.py, not by meson. */

#include <stdio.h>
#include <stdlib.h>

#include <rte_eal.h>
#include <rte_vect.h>

#include "scenario.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int
LLVMFuzzerInitialize(int *argc __rte_unused, char ***argv __rte_unused)
{
	static const char *args[] = {"fuzz_gro",       "--no-huge", "--no-pci", "--no-shconf",
				     "--no-telemetry", "-m",	    "64"};

	if (rte_eal_init(RTE_DIM(args), (char **)args) < 0 || trial_setup() != 0)
		abort();
	return 0;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size == 0)
		return 0;
	rte_vect_set_max_simd_bitwidth(data[0] & 1 ? RTE_VECT_SIMD_128 : RTE_VECT_SIMD_256);
	if (scenario_run((struct dice){.bytes = data + 1, .left = size - 1}, data[0] / 2 % WAYS,
			 NULL)) {
		fflush(stdout);
		abort();
	}
	return 0;
}
