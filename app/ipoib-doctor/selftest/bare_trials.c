/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The trials on bare QPs. */

#include <poll.h>

#include "selftest/bare.h"

#define LONGEST_HEAD 124
#define LARGEST_INLINE 940
#define SHORT_MESSAGE 64
#define BATCH 24

static bool
heads_pass(struct bare *bare)
{
	struct message m[4];

	for (uint16_t head = 4; head <= LONGEST_HEAD; head++) {
		for (unsigned int i = 0; i < RTE_DIM(m); i++) {
			m[i] = bare_message(bare, 4 * head + i, head + (i == 0 ? 1 : 200 * i));
			m[i].head = head;
			m[i].pointers = i + 1;
		}
		if (!bare_pass(bare, m, RTE_DIM(m)))
			return false;
	}
	return PASS(bare->trial, "inline heads of 4 to %u bytes go before 1 to 4 pointers",
		    LONGEST_HEAD);
}

bool
try_inline_head(struct trial *trial)
{
	return bare_with(trial, (struct bare_conf){0}, heads_pass);
}

/* A message whose inline data fills this many blocks, or nearly. */
static struct message
inline_blocks(const struct bare *bare, uint16_t id, unsigned int blocks)
{
	unsigned int len = (blocks - 1) * MLX5_SEND_WQE_BB - sizeof(uint32_t);
	struct message m = bare_message(bare, id, RTE_MIN(len, bare->from.max_inline));

	m.head = m.len;
	return m;
}

/* Sends WQEs of two and three blocks, until this many are left before the ring's end. */
static bool
advance(struct bare *bare, unsigned int left)
{
	unsigned int size = bare->from.rings.sq.wqe_cnt, way;

	while ((way = (size - left - bare->from.blocks) % size) != 0) {
		unsigned int n = 0, room = size;
		struct message m[BATCH];

		way += way == 1 ? size : 0;
		for (; n < BATCH && way > 0 && room >= 3; n++) {
			unsigned int blocks = 2 + way % 2;

			m[n] = inline_blocks(bare, bare->posted + n, blocks);
			way -= blocks;
			room -= blocks;
		}
		if (!bare_pass(bare, m, n))
			return false;
	}
	return true;
}

static bool
wraps_everywhere(struct bare *bare, struct message m, unsigned int *count)
{
	for (unsigned int left = 1; left <= bare_blocks(bare, &m); left++, ++*count) {
		m.data = bare_message(bare, *count, m.len).data;
		if (!advance(bare, left))
			return false;
		if (!bare_pass(bare, &m, 1))
			return FAIL(
				bare->trial,
				"a WQE of %u blocks with %u inline bytes fails %u blocks before the ring's end",
				bare_blocks(bare, &m), m.head, left);
	}
	return true;
}

static bool
ring_end_is_crossed(struct bare *bare)
{
	unsigned int count = 0, last_len = 0;

	for (unsigned int blocks = 2; last_len < bare->from.max_inline; blocks++) {
		struct message m = inline_blocks(bare, 0, blocks);

		last_len = m.len;
		if (!wraps_everywhere(bare, m, &count))
			return false;
	}
	for (unsigned int i = 0; i < 6; i++) {
		struct message m = bare_message(bare, 0, 900);

		m.head = (uint16_t[]){0, 4, 100}[i / 2];
		m.pointers = i % 2 ? 8 : 1;
		if (!wraps_everywhere(bare, m, &count))
			return false;
	}
	return PASS(bare->trial, "inline and gather WQEs cross the ring's end at all %u offsets",
		    count);
}

bool
try_ring_end(struct trial *trial)
{
	return bare_with(trial, (struct bare_conf){.max_inline = LARGEST_INLINE},
			 ring_end_is_crossed);
}

static bool
short_messages_land(struct bare *bare)
{
	for (uint16_t len = 1; len <= SHORT_MESSAGE; len++) {
		struct message m[] = {bare_message(bare, 2 * len, len),
				      bare_message(bare, 2 * len + 1, len)};

		m[1].head = len;
		if (!bare_pass(bare, m, RTE_DIM(m)))
			return false;
	}
	return PASS(bare->trial, "RC messages of 1 to %u bytes land in their buffers",
		    SHORT_MESSAGE);
}

bool
try_rc_short(struct trial *trial)
{
	return bare_with(trial, (struct bare_conf){.rc = true}, short_messages_land);
}

static bool
pass_batch(struct bare *bare, unsigned int count)
{
	struct message m[BATCH];

	for (unsigned int i = 0; i < count; i++)
		m[i] = bare_message(bare, bare->taken + i, 100 + (bare->taken + i) * 37 % 800);
	return bare_pass(bare, m, count);
}

static bool
srq_is_reused(struct bare *bare)
{
	uint64_t end = in_ms(bare->trial->share_ms / 30);

	/* If there is time, past the wrap of its 16-bit counter. */
	for (unsigned int round = 0;
	     round < 4 * BATCH || (bare->taken < UINT16_MAX + 1024 && now_ns() < end); round++) {
		if (!pass_batch(bare, 1 + round % BATCH))
			return false;
	}
	return PASS(bare->trial, "%u messages reuse the WQEs of a shared receive queue",
		    bare->taken);
}

bool
try_srq(struct trial *trial)
{
	return bare_with(trial, (struct bare_conf){.rc = true}, srq_is_reused);
}

static bool
last_wqe_is_told(struct bare *bare)
{
	struct pollfd events = {.fd = bare->context->async_fd, .events = POLLIN};
	struct ibv_async_event event;

	if (!pass_batch(bare, 4) || !bare_expect(bare, 4) ||
	    !bare_set_state(bare, &bare->to, IBV_QPS_ERR))
		return false;
	while (poll(&events, 1, PATIENCE_MS) > 0 &&
	       ibv_get_async_event(bare->context, &event) == 0) {
		ibv_ack_async_event(&event);
		if (event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED &&
		    event.element.qp == bare->to.qp)
			return PASS(bare->trial,
				    "a QP in error tells when it is done with its SRQ");
	}
	return FAIL(bare->trial, "a QP in error does not tell when it is done with its SRQ");
}

bool
try_last_wqe(struct trial *trial)
{
	return bare_with(trial, (struct bare_conf){.rc = true}, last_wqe_is_told);
}

static bool
send_error_is_survived(struct bare *bare)
{
	const unsigned int bad = 3;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr = {0};
	struct completion c;
	struct message m[8];

	for (unsigned int i = 0; i < RTE_DIM(m); i++) {
		m[i] = bare_message(bare, i, 500);
		m[i].unsignalled = i < RTE_DIM(m) - 1;
		m[i].bad_key = i == bad;
	}
	if (!bare_expect(bare, RTE_DIM(m)) || !bare_send(bare, m, RTE_DIM(m)))
		return false;
	for (unsigned int i = bad; i < RTE_DIM(m); i++) {
		if (!bare_sent(bare, &c, PATIENCE_MS) || c.id != i ||
		    c.status != (i == bad ? FAILED : FLUSHED))
			return FAIL(bare->trial, "%s",
				    i == bad ? "a send with a bad key is not reported as failed"
					     : "not every send behind a failed one is flushed");
	}
	for (unsigned int i = 0; i < bad; i++) {
		if (!bare_arrives(bare, &m[i], &c))
			return false;
	}
	if (ibv_query_qp(bare->from.qp, &attr, IBV_QP_STATE, &init) != 0 ||
	    attr.qp_state != IBV_QPS_SQE)
		return FAIL(bare->trial, "a failed send leaves a UD QP in state %u, not in SQE",
			    attr.qp_state);
	return bare_set_state(bare, &bare->from, IBV_QPS_RTS) &&
	       bare_pass(bare, m + bad + 1, RTE_DIM(m) - bad - 1) &&
	       PASS(bare->trial, "a bad key fails one send and flushes the rest, which go again");
}

bool
try_send_error(struct trial *trial)
{
	return bare_with(trial, (struct bare_conf){0}, send_error_is_survived);
}

static bool
reset_starts_anew(struct bare *bare)
{
	const unsigned int posted = 8;
	struct completion c;

	for (unsigned int round = 0; round < 3; round++) {
		if (!pass_batch(bare, 5 + round) || !bare_expect(bare, posted) ||
		    !bare_set_state(bare, &bare->to, IBV_QPS_ERR))
			return false;
		for (unsigned int i = 0; i < posted; i++) {
			if (!bare_received(bare, &c, PATIENCE_MS) || c.status != FLUSHED)
				return FAIL(bare->trial, "a QP in error flushes %u of %u receives",
					    i, posted);
		}
		if (!bare_restart(bare))
			return false;
	}
	return pass_batch(bare, BATCH) &&
	       PASS(bare->trial,
		    "a QP in error is flushed, and after a reset its rings start at 0");
}

bool
try_qp_reset(struct trial *trial)
{
	return bare_with(trial, (struct bare_conf){0}, reset_starts_anew);
}
