/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Random traffic for a trial, driven by a seed or by a fuzzer's input. */

#ifndef TEST_GRO_SCENARIO_H
#define TEST_GRO_SCENARIO_H

#include "trial.h"

/* Where the choices come from: the bytes if there are any, else the seed. */
struct dice {
	const uint8_t *bytes;
	size_t left;
	uint64_t seed;
};

/* The way makes no difference to the result. */
enum way {
	WAY_GENERAL, /* the library verifies, with its fast path turned off */
	WAY_VERIFIED,
	WAY_VOUCHED, /* the mbufs say whether their checksums are good */
	WAY_MIXED,   /* some of them do, for one checksum or both */
	WAYS,
};

/*
 * Interleaves similar flows with loss, duplicates, reordering, flags, options and corruption, under
 * random limits. A fuzzer's input may also write any bytes anywhere. Returns the result of
 * trial_end().
 */
int scenario_run(struct dice dice, enum way way, struct rte_ipoib_gro_stats *stats);

#endif /* TEST_GRO_SCENARIO_H */
