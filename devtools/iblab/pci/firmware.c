/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The command queue: takes each command from its mailboxes to its handler, and the answer back. */

#include <stdlib.h>
#include <string.h>

#include "device.h"

#define SLOTS 32
#define MAX_MESSAGE (64 << 20)
#define MAX_GIVEN_PAGES 64
#define WANTED_PAGES 4

/* The first 16 bytes of a message are in the queue's entry, the rest in a chain of mailboxes. */
struct entry {
	__be32 type, in_size;
	__be64 in_mailbox;
	uint8_t in[16], out[16];
	__be64 out_mailbox;
	__be32 out_size;
	uint8_t token, signature, reserved, owner;
};

struct mailbox {
	uint8_t data[512], reserved[48];
	__be64 next;
};

enum page_request {
	GIVE_PAGES = 1,
	TAKE_PAGES = 2
};

static enum status list_pd(struct resource *pd);
static enum status list_context(struct resource *context);

static const struct kind {
	enum opcode create, destroy;
	enum status (*set_up)(struct resource *resource);
	uint32_t number; /* the field that names it in the destroying command */
} kinds[] = {
	{CREATE_MKEY, DESTROY_MKEY, key_create, OBJECT_NUMBER},
	{CREATE_EQ, DESTROY_EQ, eq_create, OBJECT_NUMBER},
	{CREATE_CQ, DESTROY_CQ, cq_create, OBJECT_NUMBER},
	{CREATE_QP, DESTROY_QP, qp_create, OBJECT_NUMBER},
	{CREATE_SQ, DESTROY_SQ, sq_create, OBJECT_NUMBER},
	{CREATE_RQ, DESTROY_RQ, rq_create, OBJECT_NUMBER},
	{CREATE_RMP, DESTROY_RMP, srq_create, OBJECT_NUMBER},
	{ALLOC_PD, DEALLOC_PD, list_pd, OBJECT_NUMBER},
	{CREATE_UCTX, DESTROY_UCTX, list_context, OBJECT_NUMBER},
	{CREATE_XRC_SRQ, DESTROY_XRC_SRQ, NULL, OBJECT_NUMBER},
	{CREATE_RQT, DESTROY_RQT, NULL, OBJECT_NUMBER},
	{CREATE_TIR, DESTROY_TIR, NULL, OBJECT_NUMBER},
	{CREATE_TIS, DESTROY_TIS, NULL, OBJECT_NUMBER},
	{CREATE_UMEM, DESTROY_UMEM, NULL, OBJECT_NUMBER},
	{CREATE_FLOW_TABLE, DESTROY_FLOW_TABLE, NULL, TABLE_NUMBER},
	{CREATE_FLOW_GROUP, DESTROY_FLOW_GROUP, NULL, destroy_flow_group_in__group_id},
	{ALLOC_XRCD, DEALLOC_XRCD, NULL, OBJECT_NUMBER},
	{ALLOC_Q_COUNTER, DEALLOC_Q_COUNTER, NULL, OBJECT_NUMBER},
	{ALLOC_TRANSPORT_DOMAIN, DEALLOC_TRANSPORT_DOMAIN, NULL, OBJECT_NUMBER},
};

static bool uar_taken[BAR_SIZE / PAGE_SIZE];
static uint8_t given_pages[MAX_GIVEN_PAGES][8];
static unsigned int given_count, context_count;

static enum status
list_pd(struct resource *pd)
{
	if (pd->user != 0)
		resource_list(pd, &(struct iblab_object){.kind = IBLAB_OBJECT_PD});
	return OK;
}

/* The first is mlx5_ib's own. */
static enum status
list_context(struct resource *context)
{
	if (context_count++ != 0)
		resource_list(context, &(struct iblab_object){.kind = IBLAB_OBJECT_CONTEXT});
	return OK;
}

static bool
is_queue(enum opcode kind)
{
	return kind == CREATE_QP || kind == CREATE_SQ || kind == CREATE_RQ;
}

static enum status
create(const struct kind *kind, const struct command *command)
{
	struct resource *resource = resource_new(command);
	enum status status = NO_RESOURCES;

	if (resource != NULL && (is_queue(kind->create) || resource_number(resource)))
		status = kind->set_up != NULL ? kind->set_up(resource) : OK;
	if (status == OK)
		set(command->out, OBJECT_NUMBER, resource->id);
	else
		resource_free(resource);
	return status;
}

static void
discard(struct resource *resource)
{
	if (resource->kind == CREATE_CQ)
		LIST_REMOVE(&resource->cq, entry);
	context_count -= resource->kind == CREATE_UCTX;
	if (is_queue(resource->kind))
		queue_destroy(resource);
	else
		resource_free(resource);
}

static enum status
destroy(const struct kind *kind, const struct command *command)
{
	uint32_t id = get(command->in, kind->number);
	struct resource *resource =
		is_queue(kind->create) ? queue_find(id) : resource_find(kind->create, id);

	if (resource == NULL || resource->kind != kind->create)
		return BAD_RESOURCE;
	if ((resource->kind == CREATE_CQ && resource->cq.object.users != 0) ||
	    (resource->kind == CREATE_RMP && resource->srq.object.users != 0))
		return BAD_RESOURCE_STATE;
	discard(resource);
	return OK;
}

/* A driver that has lost its adapter destroys nothing. */
static enum status
enable(const struct command *command)
{
	uint32_t cursor = UINT32_MAX;
	struct resource *resource;

	(void)command;
	for (int i = 0; i < QP_BUCKETS; i++)
		while (!LIST_EMPTY(&hca.qps[i]))
			discard(CONTAINER_OF(LIST_FIRST(&hca.qps[i]), struct resource, qp));
	while ((resource = resource_before(&cursor)) != NULL)
		discard(resource);
	memset(uar_taken, 0, sizeof(uar_taken));
	given_count = 0;
	return OK;
}

static enum status
query_pages(const struct command *command)
{
	set(command->out, query_pages_out__num_pages, WANTED_PAGES);
	return OK;
}

/* The pages are not used, but the driver wants them back. */
static enum status
manage_pages(const struct command *command)
{
	size_t wanted = get(command->in, manage_pages_in__input_num_entries), n = 0;

	for (; command->modifier == GIVE_PAGES && n < wanted && given_count < MAX_GIVEN_PAGES; n++)
		memcpy(given_pages[given_count++], AT(command->in, manage_pages_in__pas) + 8 * n,
		       8);
	for (; command->modifier == TAKE_PAGES && n < wanted && given_count != 0; n++)
		memcpy(AT(command->out, manage_pages_out__pas) + 8 * n, given_pages[--given_count],
		       8);
	if (command->modifier == TAKE_PAGES)
		set(command->out, manage_pages_out__output_num_entries, n);
	return OK;
}

static enum status
allocate_uar(const struct command *command)
{
	for (size_t id = FIRST_UAR; id < ARRAY_SIZE(uar_taken); id++) {
		if (!uar_taken[id]) {
			uar_taken[id] = true;
			set(command->out, OBJECT_NUMBER, id);
			return OK;
		}
	}
	return NO_RESOURCES;
}

static enum status
free_uar(const struct command *command)
{
	uar_taken[get(command->in, OBJECT_NUMBER) % ARRAY_SIZE(uar_taken)] = false;
	return OK;
}

/* Without a handler, a command succeeds with an answer of zeroes. */
static const struct handler {
	enum opcode opcode;
	command_fn *run;
} handlers[] = {
	{ENABLE_HCA, enable},
	{DISABLE_HCA, NULL},
	{INIT_HCA, NULL},
	{TEARDOWN_HCA, NULL},
	{NOP, NULL},
	{QUERY_ISSI, query_issi},
	{SET_ISSI, NULL},
	{QUERY_HCA_CAP, query_capabilities},
	{SET_HCA_CAP, NULL},
	{QUERY_PAGES, query_pages},
	{MANAGE_PAGES, manage_pages},
	{QUERY_ADAPTER, query_adapter},
	{QUERY_SPECIAL_CONTEXTS, NULL},
	{MAD_IFC, NULL},
	{ACCESS_REG, access_register},
	{QUERY_HCA_VPORT_CONTEXT, query_port},
	{MODIFY_HCA_VPORT_CONTEXT, NULL},
	{QUERY_VPORT_STATE, query_port_state},
	{QUERY_HCA_VPORT_GID, query_gid},
	{QUERY_HCA_VPORT_PKEY, query_pkey},
	{QUERY_VPORT_COUNTER, query_port_counters},
	{QUERY_Q_COUNTER, query_queue_counters},
	{ALLOC_UAR, allocate_uar},
	{DEALLOC_UAR, free_uar},
	{MODIFY_CQ, NULL},
	{RST2INIT_QP, qp_modify},
	{INIT2INIT_QP, qp_modify},
	{INIT2RTR_QP, qp_modify},
	{RTR2RTS_QP, qp_modify},
	{RTS2RTS_QP, qp_modify},
	{SQERR2RTS_QP, qp_modify},
	{TO_ERROR_QP, qp_modify},
	{TO_RESET_QP, qp_modify},
	{QUERY_QP, qp_query},
	{ATTACH_TO_MCG, qp_change_groups},
	{DETACH_FROM_MCG, qp_change_groups},
	{MODIFY_RMP, srq_modify},
	{QUERY_RMP, srq_query},
	{MODIFY_SQ, queue_modify},
	{MODIFY_RQ, queue_modify},
	{QUERY_SQ, queue_query},
	{QUERY_RQ, queue_query},
	{MODIFY_RQT, rqt_modify},
	{MODIFY_TIR, tir_modify},
	{MODIFY_TIS, NULL},
	{MODIFY_FLOW_TABLE, table_modify},
	{SET_FLOW_TABLE_ROOT, table_set_root},
	{SET_FLOW_TABLE_ENTRY, table_change_entry},
	{DELETE_FLOW_TABLE_ENTRY, table_change_entry},
};

static bool
must_fail(const struct command *command)
{
	return command->user != 0 && command->opcode != DETACH_FROM_MCG &&
	       command->opcode != DEALLOC_UAR && command->opcode != TO_RESET_QP &&
	       iblab_must_fail(hca.adapter, &hca.adapter->settings.fail_verbs);
}

static enum status
execute(const struct command *command)
{
	IBLAB_COUNT(hca.adapter, firmware_commands);
	IBLAB_ADD(hca.adapter, verbs_commands, command->user != 0);
	if (hca.health != IBLAB_HEALTHY)
		return INTERNAL_ERROR;
	for (const struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
		if (command->opcode == kind->create)
			return must_fail(command) ? NO_RESOURCES : create(kind, command);
		if (command->opcode == kind->destroy)
			return destroy(kind, command);
	}
	if (must_fail(command))
		return NO_RESOURCES;
	for (const struct handler *h = handlers; h < handlers + ARRAY_SIZE(handlers); h++)
		if (command->opcode == h->opcode)
			return h->run != NULL ? h->run(command) : OK;
	return BAD_OPCODE;
}

static bool
move(uint8_t *message, size_t size, uint8_t *start, __be64 next, bool to_guest)
{
	size_t part = sizeof(((struct entry *)NULL)->in);

	for (size_t at = 0; at < size; at += part) {
		if (at != 0) {
			uint8_t *box = guest_memory(be64toh(next), sizeof(struct mailbox));

			if (box == NULL)
				return false;
			memcpy(&next, box + offsetof(struct mailbox, next), sizeof(next));
			start = box;
			part = sizeof(((struct mailbox *)NULL)->data);
		}
		memcpy(to_guest ? start : message + at, to_guest ? message + at : start,
		       part < size - at ? part : size - at);
	}
	return true;
}

static void
run(struct entry *entry)
{
	struct command command = {.in_size = be32toh(entry->in_size),
				  .out_size = be32toh(entry->out_size)};
	uint8_t *in = NULL;

	if (command.in_size <= MAX_MESSAGE && command.out_size <= MAX_MESSAGE)
		in = calloc(1, command.in_size + command.out_size + 2 * (size_t)LEAST_MESSAGE);
	if (in == NULL || !move(in, command.in_size, entry->in, entry->in_mailbox, false)) {
		entry->out[0] = BAD_PARAMETER;
		free(in);
		return;
	}
	command.in = in;
	command.out = in + command.in_size + LEAST_MESSAGE;
	command.opcode = get16(in);
	command.user = get16(in + 2);
	command.modifier = get16(in + 6);
	command.out[0] = execute(&command);
	move(command.out, command.out_size, entry->out, entry->out_mailbox, true);
	free(in);
}

void
firmware_run(uint64_t address, uint32_t slots)
{
	struct entry *entries = (struct entry *)guest_memory(address, SLOTS * sizeof(*entries));

	for (unsigned int slot = 0; entries != NULL && slot < SLOTS; slot++) {
		bool awaited;

		if (!(slots >> slot & 1))
			continue;
		/* The command that makes the commands' EQ is polled for, and must raise no event.
		 */
		awaited = commands_raise_events();
		run(&entries[slot]);
		__atomic_store_n(&entries[slot].owner, 0, __ATOMIC_RELEASE);
		if (awaited)
			command_event(slot);
	}
}
