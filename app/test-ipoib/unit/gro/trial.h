/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Runs packets through a context and checks everything that must always hold:
 *
 * - each packet comes out once, in its flow's order, and no mbuf leaks;
 * - an unmerged packet is untouched;
 * - a merged packet has right lengths and checksums, and segmenting it as TSO does gives back the
 *   packets that went in, which all had one sender, port and partition;
 * - limits and counters hold.
 *
 * One trial runs at a time. The first violation is printed, and trial_end() reports it.
 */

#ifndef TEST_GRO_TRIAL_H
#define TEST_GRO_TRIAL_H

#include "segment.h"

#define TRIAL_MAX_PACKETS 256
#define TRIAL_MAX_FLOWS TRIAL_MAX_PACKETS
/* For packets that do not show their flow, and so have no order to keep. */
#define TRIAL_NO_FLOW (-1)

/* Creates and frees the pool that trials use. */
int trial_setup(void);
void trial_teardown(void);
struct rte_mempool *trial_pool(void);

struct rte_ipoib_gro *trial_begin(const struct rte_ipoib_gro_conf *conf);

/* Queue a packet for the next trial_burst() or trial_push(). The mbuf is the trial's. */
struct rte_mbuf *trial_add(const struct segment *s, int flow);
/* The same with any bytes. If the mbuf vouches for them, it may be lying. */
void trial_add_frame(const struct frame *frame, const struct segment *s);
/* Takes a second reference to an mbuf of the packet queued last, until the packet comes out. */
void trial_share(struct rte_mbuf *m);

void trial_burst(void);
void trial_push(uint64_t now);
void trial_expire(uint32_t max, uint64_t now);
void trial_flush(uint32_t max);

/* The packets out so far, by the numbers of their inputs: "0-2 3 4,6". */
const char *trial_output(void);

/* Flushes and frees the context. Returns 0 if all held. */
int trial_end(struct rte_ipoib_gro_stats *stats);

#endif /* TEST_GRO_TRIAL_H */
