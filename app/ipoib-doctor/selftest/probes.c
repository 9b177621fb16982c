/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Measurements that only report: what the driver's choices cost or gain on this adapter. */

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "ring/hca_port.h"
#include "selftest/bare.h"

#define PUMP_WINDOW 48
#define PUMP_BATCH 8
#define LATENCY_SAMPLES 2000

/* The result of the last measurement. */
static double measured;

bool
probe_limits(struct trial *trial)
{
	const struct ibv_port_attr *port = &trial->subject->attr;
	struct ibv_context *context = open_adapter(trial->subject);
	struct ibv_device_attr a = {0};
	int vectors;

	if (context == NULL)
		return FAIL(trial, "%s", strerror(errno));
	ibv_query_device(context, &a);
	vectors = context->num_comp_vectors;
	ibv_close_device(context);
	return PASS(
		trial,
		"firmware %s, %u Mb/s, LMC %u, %u P_Keys; %d WRs and %d entries on a QP, %d and %d on an SRQ; %d CQEs, %d vectors, %d groups",
		a.fw_ver, ipoib_port_speed(port), port->lmc, port->pkey_tbl_len, a.max_qp_wr,
		a.max_sge, a.max_srq_wr, a.max_srq_sge, a.max_cqe, vectors, a.max_mcast_grp);
}

bool
probe_sa(struct trial *trial)
{
	struct subject subject = *trial->subject;
	uint64_t start = now_ns(), ns;

	if (!subject.umad)
		return FAIL(trial, "the SA can be asked directly only through umad");
	if (ask_sa(&subject) != SA_ANSWERS)
		return FAIL(trial, "the SA is busy");
	ns = now_ns() - start;
	return PASS(
		trial, "the SA answers in %.1f ms, and %s", ns / 1e6,
		sa_answers_table_queries(&subject)
			? "answers table queries"
			: "drops table queries, without which all-multicast mode finds no groups");
}

/* Measures Gb/s with the longest datagrams. */
static bool
pump(struct bare *bare)
{
	uint16_t len = 128u << bare->trial->subject->attr.active_mtu;
	uint64_t start = now_ns(), end = in_ms(bare->trial->share_ms / 50);
	uint32_t sent = 0, completed = 0;
	struct message m[PUMP_BATCH];
	struct completion c;

	for (unsigned int i = 0; i < PUMP_BATCH; i++) {
		m[i] = bare_message(bare, i, len);
		m[i].unsignalled = i < PUMP_BATCH - 1;
	}
	while (sent == 0 || bare->taken != sent) {
		while (sent - bare->taken < PUMP_WINDOW && (sent == 0 || now_ns() < end)) {
			if (sent - completed >= PUMP_WINDOW) {
				if (!bare_sent(bare, &c, PATIENCE_MS))
					return FAIL(bare->trial, "a send did not complete");
				completed += PUMP_BATCH;
			}
			sent += PUMP_BATCH;
			if (!bare_expect(bare, sent - bare->taken) ||
			    !bare_send(bare, m, PUMP_BATCH))
				return false;
		}
		if (!bare_received(bare, &c, PATIENCE_MS) || c.status != COMPLETED)
			return FAIL(bare->trial, "a datagram did not arrive");
	}
	measured = 8.0 * sent * len / (now_ns() - start);
	return true;
}

bool
probe_rate(struct trial *trial)
{
	double unlimited;

	if (!bare_with(trial, (struct bare_conf){0}, pump))
		return false;
	unlimited = measured;
	return bare_with(trial, (struct bare_conf){.rate = IBV_RATE_10_GBPS}, pump) &&
	       PASS(trial, "one QP passes %.2f Gb/s at rate 0, and %.2f Gb/s at a rate of 10",
		    unlimited, measured);
}

bool
probe_ordering(struct trial *trial)
{
	double relaxed;

	if (!bare_with(trial, (struct bare_conf){0}, pump))
		return false;
	relaxed = measured;
	if (!bare_with(trial, (struct bare_conf){.strict = true}, pump))
		return PASS(trial,
			    "one QP passes %.2f Gb/s with relaxed ordering, and fails without",
			    relaxed);
	return PASS(trial, "one QP passes %.2f Gb/s with relaxed ordering, and %.2f Gb/s without",
		    relaxed, measured);
}

/* Measures microseconds from posting a short inline send to its arrival. */
static bool
time_one_way(struct bare *bare)
{
	uint64_t ns[LATENCY_SAMPLES], end = in_ms(bare->trial->share_ms / 100);
	struct message m = bare_message(bare, 0, 50);
	unsigned int count = 0;
	struct completion c;

	m.head = m.len;
	do {
		uint64_t start;

		if (!bare_expect(bare, PUMP_BATCH))
			return false;
		start = now_ns();
		if (!bare_send(bare, &m, 1) || !bare_arrives(bare, &m, &c))
			return false;
		ns[count++] = now_ns() - start;
		if (!bare_sent(bare, &c, PATIENCE_MS))
			return FAIL(bare->trial, "a send did not complete");
	} while (count < LATENCY_SAMPLES && now_ns() < end);
	measured = median_us(ns, count);
	return true;
}

/* libmlx5 copies a lone small WQE into the doorbell register, and the direct path does not. */
bool
probe_blueflame(struct trial *trial)
{
	const struct bare_conf conf = {.direct_receive = true};
	double with;

	if (!bare_with(trial, conf, time_one_way))
		return false;
	with = measured;
	trial->direct = true;
	return bare_with(trial, conf, time_one_way) &&
	       PASS(trial,
		    "a short send takes %.2f us with libmlx5's BlueFlame, and %.2f us without",
		    with, measured);
}
