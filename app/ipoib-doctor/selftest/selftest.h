/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The self-test: each thing that the driver assumes of an adapter, tried in the adapter's loopback.
 * Only a multicast group of our own making reaches the switch, and no other member is in that.
 */

#ifndef DOCTOR_SELFTEST_H
#define DOCTOR_SELFTEST_H

#include "doctor.h"

/* Whether the name of any check contains this. */
bool self_test_has(const char *part);

/* These four are for the parent process. */
void self_test_begin(const struct subject *subject, const char *part, unsigned int seconds);
bool self_test_is_over(void);
/* The child has ended in the middle of a check. */
void self_test_interrupted(const char *how);
/* Returns the device arguments that avoid what has failed, or NULL if none do. */
const char *self_test_end(void);

/* Runs the remaining checks, up to the first that fails: that may have spoilt the process. */
void self_test_continue(void);

#endif /* DOCTOR_SELFTEST_H */
