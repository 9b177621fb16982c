/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Enhanced IPoIB's receive side: from an underlay QP through flow tables and RSS to an RQ. */

#include <netinet/in.h>
#include <string.h>

#include "device.h"

#define MAX_HOPS 64
#define MATCH_SIZE (FIELD_WIDTH(flow_context__match_value) / 8)
#define ACTION_FORWARD 0x4
#define MISS_TO_TABLE 1
#define INDIRECT 1
#define MAX_RQT 1024
/* Offsets in a CQE. */
#define CQE_HASH 12
#define CQE_HASH_TYPE 16

enum status
rqt_modify(const struct command *command)
{
	struct resource *rqt = resource_find(CREATE_RQT, get(command->in, OBJECT_NUMBER));

	if (rqt == NULL)
		return BAD_RESOURCE;
	memcpy(AT(rqt->in, create_rqt_in__rqt_context), AT(command->in, modify_rqt_in__ctx),
	       FIELD_START(rqtc__rq_num) / 8 + MAX_RQT * sizeof(__be32));
	return OK;
}

enum status
tir_modify(const struct command *command)
{
	struct resource *tir = resource_find(CREATE_TIR, get(command->in, OBJECT_NUMBER));

	if (tir == NULL)
		return BAD_RESOURCE;
	if (get(AT(command->in, modify_tir_in__bitmask), modify_tir_bitmask__hash))
		memcpy(AT(tir->in, create_tir_in__ctx), AT(command->in, modify_tir_in__ctx),
		       FIELD_WIDTH(modify_tir_in__ctx) / 8);
	return OK;
}

enum status
table_modify(const struct command *command)
{
	struct resource *table = resource_find(CREATE_FLOW_TABLE, get(command->in, TABLE_NUMBER));

	if (table == NULL)
		return BAD_RESOURCE;
	memcpy(AT(table->in, create_flow_table_in__flow_table_context),
	       AT(command->in, modify_flow_table_in__flow_table_context),
	       FIELD_WIDTH(modify_flow_table_in__flow_table_context) / 8);
	return OK;
}

enum status
table_set_root(const struct command *command)
{
	struct resource *underlay =
		queue_find(get(command->in, set_flow_table_root_in__underlay_qpn));

	if (underlay == NULL)
		return BAD_RESOURCE;
	underlay->target = command->modifier == 0 ? get(command->in, TABLE_NUMBER) : 0;
	return OK;
}

enum status
table_change_entry(const struct command *command)
{
	struct resource *table = resource_find(CREATE_FLOW_TABLE, get(command->in, TABLE_NUMBER));
	uint32_t index = get(command->in, set_fte_in__flow_index);
	struct resource **link, *entry;

	if (table == NULL)
		return BAD_RESOURCE;
	for (link = &table->next; *link != NULL && (*link)->id < index; link = &(*link)->next)
		;
	entry = *link;
	if (entry != NULL && entry->id == index) {
		*link = entry->next;
		entry->next = NULL;
		resource_free(entry);
	}
	if (command->opcode == DELETE_FLOW_TABLE_ENTRY)
		return OK;
	entry = resource_new(command);
	if (entry == NULL)
		return NO_RESOURCES;
	entry->id = index;
	entry->next = *link;
	*link = entry;
	return OK;
}

/* Toeplitz, whichever function the TIR names. Its fields are the addresses, then the ports. */
static uint32_t
hash(const uint8_t *tir, const struct headers *h)
{
	unsigned int fields = get(AT(tir, tirc__rx_hash_field_selector_outer),
				  rx_hash_field_select__selected_fields);
	const uint8_t *key = AT(tir, tirc__rx_hash_toeplitz_key);
	uint32_t result = 0;

	for (size_t field = 0; field < 4; field++) {
		size_t size = field < 2 ? h->address_size : h->l4 != NULL ? 2 : 0;

		for (size_t i = 0; (fields >> field & 1) && i < size; i++, key++) {
			uint8_t byte = field < 2 ? h->addresses[field * size + i]
						 : h->l4[(field - 2) * size + i];

			for (int bit = 0; bit < 8; bit++)
				if (byte << bit & 0x80)
					result ^= get64(key) >> (32 - bit);
		}
	}
	return result;
}

static struct qp *
spread(const uint8_t *tir, const struct headers *h, uint8_t *cqe)
{
	const struct resource *rqt = resource_find(CREATE_RQT, get(tir, tirc__indirect_table));
	uint32_t number = get(tir, tirc__inline_rqn);
	struct resource *rq;

	if (get(tir, tirc__disp_type) == INDIRECT && rqt != NULL) {
		const uint8_t *table = AT(rqt->in, create_rqt_in__rqt_context);
		uint32_t value = get(tir, tirc__rx_hash_fn) != 0 ? hash(tir, h) : 0;
		size_t index = (value & (get(table, rqtc__rqt_actual_size) - 1)) % MAX_RQT;

		put32(cqe + CQE_HASH, value);
		if (value != 0)
			cqe[CQE_HASH_TYPE] = (h->version == 4 ? 0x04 : 0x08) |
					     (h->l4 == NULL		   ? 0
					      : h->protocol == IPPROTO_TCP ? 0x40
									   : 0x80);
		number = get24(AT(table, rqtc__rq_num) + index * sizeof(__be32));
	}
	rq = queue_find(number);
	return rq != NULL && rq->kind == CREATE_RQ && rq->qp.state == IBV_QPS_RTS ? &rq->qp : NULL;
}

/* The packet, in the form of a flow entry's values. */
static void
describe(uint8_t *match, const struct qp *underlay, const struct packet *packet,
	 const struct headers *h)
{
	uint8_t *outer = AT(match, fte_match_param__outer_headers);
	bool tcp = h->protocol == IPPROTO_TCP;

	set(AT(match, fte_match_param__misc_parameters), fte_match_set_misc__bth_dst_qp,
	    underlay->number);
	set(outer, fte_match_set_lyr_2_4__ethertype,
	    packet->length >= 2 ? get16(packet->payload) : 0);
	if (h->version == 0)
		return;
	set(outer, fte_match_set_lyr_2_4__ip_version, h->version);
	set(outer, fte_match_set_lyr_2_4__ip_protocol, h->protocol);
	for (size_t i = 0; i < 2; i++)
		memcpy(AT(outer, fte_match_set_lyr_2_4__src_ipv4_src_ipv6) + 16 * (i + 1) -
			       h->address_size,
		       h->addresses + i * h->address_size, h->address_size);
	if (h->l4 == NULL)
		return;
	set(outer, tcp ? fte_match_set_lyr_2_4__tcp_sport : fte_match_set_lyr_2_4__udp_sport,
	    get16(h->l4));
	set(outer, tcp ? fte_match_set_lyr_2_4__tcp_dport : fte_match_set_lyr_2_4__udp_dport,
	    get16(h->l4 + 2));
}

static bool
matches(const uint8_t *flow, const uint8_t *match)
{
	const struct resource *group =
		resource_find(CREATE_FLOW_GROUP, get(flow, flow_context__group_id));
	const uint8_t *value = AT(flow, flow_context__match_value), *mask;
	uint8_t differences = 0;

	if (group == NULL)
		return false;
	mask = AT(group->in, create_flow_group_in__match_criteria);
	for (size_t i = 0; i < MATCH_SIZE; i++)
		differences |= (match[i] ^ value[i]) & mask[i];
	return differences == 0;
}

/* Returns the number of a table or a TIR, or 0. */
static uint32_t
look_up(const struct resource *table, const uint8_t *match)
{
	const uint8_t *context = AT(table->in, create_flow_table_in__flow_table_context);

	for (const struct resource *entry = table->next; entry != NULL; entry = entry->next) {
		const uint8_t *flow = AT(entry->in, set_fte_in__flow_context);

		if (matches(flow, match))
			return get(flow, flow_context__action) & ACTION_FORWARD
				       ? get24(AT(flow, flow_context__destination))
				       : 0;
	}
	return get(context, flow_table_context__table_miss_action) == MISS_TO_TABLE
		       ? get(context, flow_table_context__table_miss_id)
		       : 0;
}

struct qp *
steer(struct hca *unused, const struct qp *underlay, const struct packet *packet,
      struct mlx5_cqe64 *cqe)
{
	struct headers h = offload_parse(packet->payload, packet->length);
	uint32_t next = CONTAINER_OF(underlay, struct resource, qp)->target;
	const struct resource *table, *tir;
	uint8_t match[MATCH_SIZE] = {0};
	struct qp *rq;

	(void)unused;
	describe(match, underlay, packet, &h);
	for (int hops = 0;
	     hops < MAX_HOPS && (table = resource_find(CREATE_FLOW_TABLE, next)) != NULL; hops++)
		next = look_up(table, match);
	tir = resource_find(CREATE_TIR, next);
	rq = tir != NULL ? spread(AT(tir->in, create_tir_in__ctx), &h, (uint8_t *)cqe) : NULL;
	if (rq == NULL)
		QP_COUNT(underlay, rx_no_qp);
	return rq;
}
