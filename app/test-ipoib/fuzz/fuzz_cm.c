/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Fuzzes the CM. The input is a script for two nodes: it connects, closes, restarts, turns the
 * clock, and loses, repeats, reorders, damages and invents messages. Afterwards every connection
 * must go away when closed.
 */

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cm_net.h"

#define SETTLE_MS 60000

enum step {
	INJECT,
	CONNECT,
	CLOSE,
	DELIVER,
	LOSE,
	COPY,
	DAMAGE,
	RETYPE,
	WAIT,
	RESTART,
	SET_USER,
	STEPS,
};

struct script {
	const uint8_t *data;
	size_t size;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static uint8_t
next_byte(struct script *script)
{
	if (script->size == 0)
		return 0;
	script->size--;
	return *script->data++;
}

static void
inject(struct node *node, struct script *script)
{
	size_t length = script->size < IPOIB_MAD_LEN ? script->size : IPOIB_MAD_LEN;

	node_receive(node, script->data, length);
	script->data += length;
	script->size -= length;
}

static void
meddle(enum step step, unsigned int index, struct script *script)
{
	struct flight flight = net.queue[index];
	uint8_t *bytes = (uint8_t *)&net.queue[index].mad;

	if (step == DAMAGE) {
		uint8_t offset = next_byte(script);

		bytes[offset] = next_byte(script);
	} else if (step == RETYPE) {
		bytes[offsetof(struct umad_hdr, attr_id) + 1] =
			UMAD_CM_ATTR_REQ + next_byte(script) % 7;
	}
	if (step == DELIVER || step == LOSE)
		net_take(index);
	if (step == DELIVER || step == COPY)
		net_deliver(&flight);
}

static void
run_step(struct script *script)
{
	static const int results[] = {0, -EAGAIN, -ENOSPC, 0};
	uint8_t code = next_byte(script), value = next_byte(script);
	struct node *node = code & 1 ? &net.b : &net.a;
	enum step step = code / 2 % STEPS;

	if (step == INJECT) {
		inject(node, script);
	} else if (step == CONNECT) {
		node->next_qpn -= value & 1;
		node->next_qpn += node->next_qpn <= node->ud_qpn;
		node_connect(node);
	} else if (step == CLOSE) {
		if (node->count > 0)
			conn_close(&node->conns[value % node->count]);
	} else if (step == WAIT) {
		for (uint64_t until = ipoib_now() + (uint64_t)value * 20; net_tick(until);)
			;
	} else if (step == RESTART) {
		node_restart(node);
	} else if (step == SET_USER) {
		node->accept_result = results[value % 4];
		node->connected_result = value & 4 ? -EIO : 0;
		node->port.grh_required = value & 8;
		if (node->count > 0)
			node->conns[node->count - 1].has_received = value & 16;
	} else if (net.count > 0) {
		meddle(step, value % net.count, script);
	}
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct script script = {data, size};
	struct node *nodes[] = {&net.a, &net.b};

	net_start(1);
	while (script.size > 0)
		run_step(&script);
	net_run(SETTLE_MS);
	for (unsigned int n = 0; n < 2; n++) {
		if (node_ids(nodes[n]) != node_open_conns(nodes[n]))
			abort();
	}
	for (unsigned int n = 0; n < 2; n++) {
		for (unsigned int i = 0; i < nodes[n]->count; i++)
			conn_close(&nodes[n]->conns[i]);
	}
	net_run(SETTLE_MS);
	if (node_ids(&net.a) + node_ids(&net.b) != 0)
		abort();
	net_stop();
	return 0;
}
