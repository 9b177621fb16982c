/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Event queues, and the events that go into them. */

#include <string.h>

#include "device.h"

#define EQE_SIZE 64
#define INDEX_MASK 0xffffffu
#define MAX_EQS 0x100

enum event_type {
	COMPLETION = 0x00,
	COMM_EST = 0x02,
	CQ_ERROR = 0x04,
	QUEUE_FATAL = 0x05,
	PORT_CHANGE = 0x09,
	COMMAND_DONE = 0x0a,
	INVALID_REQUEST = 0x10,
	LAST_WQE = 0x13,
	SRQ_LIMIT = 0x14,
};

/* Offsets in an EQE. */
#define EQE_TYPE 1
#define EQE_SUBTYPE 3
#define EQE_DATA 32
#define EQE_PORT 40
#define EQE_QUEUE_KIND 52
#define EQE_NUMBER 56

static const struct {
	enum ibv_event_type event;
	enum event_type type;
	uint8_t subtype;
} translations[] = {
	{IBV_EVENT_CQ_ERR, CQ_ERROR, 0},
	{IBV_EVENT_QP_FATAL, QUEUE_FATAL, 0},
	{IBV_EVENT_QP_REQ_ERR, INVALID_REQUEST, 0},
	{IBV_EVENT_COMM_EST, COMM_EST, 0},
	{IBV_EVENT_QP_LAST_WQE_REACHED, LAST_WQE, 0},
	{IBV_EVENT_SRQ_LIMIT_REACHED, SRQ_LIMIT, 0},
	{IBV_EVENT_PORT_ERR, PORT_CHANGE, 1},
	{IBV_EVENT_PORT_ACTIVE, PORT_CHANGE, 4},
	{IBV_EVENT_LID_CHANGE, PORT_CHANGE, 6},
	{IBV_EVENT_PKEY_CHANGE, PORT_CHANGE, 7},
	{IBV_EVENT_GID_CHANGE, PORT_CHANGE, 8},
	{IBV_EVENT_CLIENT_REREGISTER, PORT_CHANGE, 9},
};

uint64_t pending_vectors;

enum status
eq_create(struct resource *eq)
{
	const uint8_t *context = AT(eq->in, create_eq_in__eq_context_entry);
	struct place place = {AT(eq->in, create_eq_in__pas), eq->in + eq->in_size,
			      PAGE_SHIFT + get(context, eqc__log_page_size), 0};

	eq->eq.size = 1u << get(context, eqc__log_eq_size);
	eq->eq.ring = resource_map(eq, &place, (uint64_t)eq->eq.size * EQE_SIZE);
	eq->eq.armed = true;
	eq->target = get(context, eqc__intr) % VECTORS;
	return eq->eq.ring != NULL ? OK : BAD_PARAMETER;
}

static void
interrupt_if_due(struct resource *eq)
{
	if (eq->eq.armed && (eq->eq.produced & INDEX_MASK) != eq->eq.consumed) {
		eq->eq.armed = false;
		pending_vectors |= UINT64_C(1) << eq->target;
	}
}

void
eq_doorbell(const uint8_t *data, bool arm)
{
	struct resource *eq = resource_find(CREATE_EQ, data[0]);

	if (eq == NULL)
		return;
	eq->eq.consumed = get24(data);
	eq->eq.armed |= arm;
	interrupt_if_due(eq);
}

static void
post(struct resource *eq, const uint8_t *eqe)
{
	uint8_t *entry;

	if (eq == NULL)
		return;
	entry = eq->eq.ring + (size_t)(eq->eq.produced & (eq->eq.size - 1)) * EQE_SIZE;
	memcpy(entry, eqe, EQE_SIZE - 1);
	__atomic_store_n(entry + EQE_SIZE - 1, (eq->eq.produced++ & eq->eq.size) != 0,
			 __ATOMIC_RELEASE);
	interrupt_if_due(eq);
}

static struct resource *
eq_for(enum event_type type)
{
	for (uint32_t id = 0; id < MAX_EQS; id++) {
		struct resource *eq = resource_find(CREATE_EQ, id);

		if (eq != NULL && get64(AT(eq->in, create_eq_in__event_bitmask)) >> type & 1)
			return eq;
	}
	return NULL;
}

bool
commands_raise_events(void)
{
	return eq_for(COMMAND_DONE) != NULL;
}

void
command_event(unsigned int slot)
{
	uint8_t eqe[EQE_SIZE] = {[EQE_TYPE] = COMMAND_DONE};

	put32(eqe + EQE_DATA, 1u << slot);
	post(eq_for(COMMAND_DONE), eqe);
}

/* A dead adapter sends no event: the driver finds out from the registers. */
void
async_event(struct hca *unused, struct object *object, enum ibv_event_type type)
{
	const struct resource *about =
		object != NULL ? CONTAINER_OF(object, struct resource, qp.object) : NULL;
	uint8_t eqe[EQE_SIZE] = {0};

	(void)unused;
	if (about == NULL) {
		eqe[EQE_PORT] = 1 << 4;
	} else {
		put32(eqe + (type == IBV_EVENT_CQ_ERR ? EQE_DATA : EQE_NUMBER), about->id);
		eqe[EQE_QUEUE_KIND] = about->kind == CREATE_RQ	 ? 1
				      : about->kind == CREATE_SQ ? 2
								 : 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(translations); i++) {
		if (translations[i].event == type) {
			eqe[EQE_TYPE] = translations[i].type;
			eqe[EQE_SUBTYPE] = translations[i].subtype;
			post(eq_for(translations[i].type), eqe);
		}
	}
}

void
completion_event(struct hca *unused, struct cq *cq)
{
	const struct resource *resource = CONTAINER_OF(cq, struct resource, cq);
	uint8_t eqe[EQE_SIZE] = {[EQE_TYPE] = COMPLETION};

	(void)unused;
	if (resource->user != 0)
		IBLAB_COUNT(hca.adapter, vector_events[cq->vector]);
	put32(eqe + EQE_NUMBER, resource->id);
	post(resource_find(CREATE_EQ, resource->target), eqe);
}
