/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Turns rte_flow's attributes, items and actions into a rule, or says what is wrong with them. */

#include <stdio.h>

#include <rte_per_lcore.h>

#include "ipoib_flow.h"
#include "util/counters.h"

#define SERIAL_BITS 29

#define IPV4 RTE_BIT32(IPOIB_FLOW_IPV4)
#define IPV6 RTE_BIT32(IPOIB_FLOW_IPV6)
#define ANY_FAMILY (RTE_BIT32(IPOIB_FLOW_FAMILIES) - 1)

#define FRAGMENT_BITS (RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK)

enum layer {
	NO_LAYER,
	L2,
	L3,
	L4
};

union any_item {
	struct rte_flow_item_eth eth;
	struct rte_flow_item_ipv4 ipv4;
	struct rte_flow_item_ipv6 ipv6;
	struct rte_flow_item_tcp tcp;
	uint8_t bytes[sizeof(struct rte_flow_item_ipv6)];
};

struct item_kind {
	enum rte_flow_item_type type;
	enum layer layer;
	unsigned int families;
	uint8_t proto;
	size_t size;
	const void *default_mask;
	size_t header_len; /* So many of its first bytes are the header's. */
};

#define KIND(name, default_mask, layer, families, proto, header_len)                               \
	{name, layer, families, proto, sizeof(default_mask), &(default_mask), header_len}

static const struct item_kind kinds[] = {
	KIND(RTE_FLOW_ITEM_TYPE_ETH, rte_flow_item_eth_mask, L2, ANY_FAMILY, 0, RTE_ETHER_HDR_LEN),
	KIND(RTE_FLOW_ITEM_TYPE_IPV4, rte_flow_item_ipv4_mask, L3, IPV4, 0, IPOIB_IPV4_LEN),
	KIND(RTE_FLOW_ITEM_TYPE_IPV6, rte_flow_item_ipv6_mask, L3, IPV6, 0, IPOIB_IPV6_LEN),
	KIND(RTE_FLOW_ITEM_TYPE_UDP, rte_flow_item_udp_mask, L4, IPV4 | IPV6, IPPROTO_UDP, 8),
	KIND(RTE_FLOW_ITEM_TYPE_TCP, rte_flow_item_tcp_mask, L4, IPV4 | IPV6, IPPROTO_TCP,
	     IPOIB_FLOW_L4_LEN),
	KIND(RTE_FLOW_ITEM_TYPE_ICMP, rte_flow_item_icmp_mask, L4, IPV4, IPPROTO_ICMP, 8),
	KIND(RTE_FLOW_ITEM_TYPE_ICMP6, rte_flow_item_icmp6_mask, L4, IPV6, IPPROTO_ICMPV6, 4),
};

/* An item, with its defaults filled in. */
struct fields {
	union any_item spec, last, mask;
	uint8_t bits, bits_mask; /* IPOIB_FLOW_NO_L4 and its like. */
};

/* What a frame of one family must look like. */
struct view {
	uint8_t value[IPOIB_FLOW_VIEW_LEN];
	uint8_t mask[IPOIB_FLOW_VIEW_LEN];
};

/* The message lasts until the thread's next refusal. */
static int
refuse(struct rte_flow_error *error, int code, enum rte_flow_error_type type, const void *cause,
       const char *reason)
{
	static RTE_DEFINE_PER_LCORE(char, message[160]);
	const bool is_item = type == RTE_FLOW_ERROR_TYPE_ITEM;
	uintptr_t number = is_item ? (uintptr_t)((const struct rte_flow_item *)cause)->type
				   : (uintptr_t)((const struct rte_flow_action *)cause)->type;
	const char *name = NULL;

	rte_flow_conv(is_item ? RTE_FLOW_CONV_OP_ITEM_NAME_PTR : RTE_FLOW_CONV_OP_ACTION_NAME_PTR,
		      &name, sizeof(name), (const void *)number, NULL);
	snprintf(RTE_PER_LCORE(message), sizeof(RTE_PER_LCORE(message)), "%s %s %s",
		 is_item ? "item" : "action", name != NULL ? name : "of an unknown type", reason);
	return rte_flow_error_set(error, code, type, cause, RTE_PER_LCORE(message));
}

static const struct item_kind *
kind_of(const struct rte_flow_item *item)
{
	for (size_t i = 0; i < RTE_DIM(kinds); i++) {
		if (kinds[i].type == item->type)
			return &kinds[i];
	}
	return NULL;
}

static void
ask_bit(struct fields *fields, uint8_t bit, bool set)
{
	fields->bits |= set ? bit : 0;
	fields->bits_mask |= bit;
}

/*
 * The functions for one item return what is not supported, or NULL. They clear in the mask what
 * they have dealt with and is no part of the view.
 */
static const char *
read_eth(struct fields *fields, bool native)
{
	struct rte_flow_item_eth *mask = &fields->mask.eth;

	if (mask->has_vlan && fields->spec.eth.has_vlan)
		return "asks for a VLAN, which IPoIB does not have";
	mask->has_vlan = 0;
	if (native && !(rte_is_zero_ether_addr(&mask->hdr.dst_addr) &&
			rte_is_zero_ether_addr(&mask->hdr.src_addr)))
		return "matches a MAC, and l2=native has none: mask only the type";
	return NULL;
}

/* Programs ask for fragments with a range of offsets, as net_mlx5 has taught them. */
static const char *
read_ipv4(struct fields *fields)
{
	struct rte_ipv4_hdr *mask = &fields->mask.ipv4.hdr;
	const uint16_t bits = be16toh(mask->fragment_offset);
	const uint16_t first = be16toh(fields->spec.ipv4.hdr.fragment_offset) & bits;
	const uint16_t last = be16toh(fields->last.ipv4.hdr.fragment_offset) & bits;

	if (mask->hdr_checksum != 0)
		return "cannot match the checksum";
	if (bits == FRAGMENT_BITS && first == 0 && last == 0)
		ask_bit(fields, IPOIB_FLOW_FRAGMENT, false);
	else if (bits == FRAGMENT_BITS && first == 1 && last == bits)
		ask_bit(fields, IPOIB_FLOW_FRAGMENT, true);
	else if (bits == RTE_IPV4_HDR_OFFSET_MASK && first == 1 && last == bits)
		ask_bit(fields, IPOIB_FLOW_LATER_FRAGMENT, true);
	else
		return NULL;
	mask->fragment_offset = 0;
	return NULL;
}

static const char *
read_ipv6(struct fields *fields)
{
	struct rte_flow_item_ipv6 *mask = &fields->mask.ipv6;

	if (mask->hdr.payload_len != 0)
		return "cannot match the payload length";
	if (mask->hdr.proto == UINT8_MAX && ipoib_flow_is_extension(fields->spec.ipv6.hdr.proto))
		return "matches the protocol after any extension headers: for fragments, use has_frag_ext";
	if (mask->has_frag_ext)
		ask_bit(fields, IPOIB_FLOW_FRAGMENT, fields->spec.ipv6.has_frag_ext);
	mask->has_frag_ext = 0;
	return NULL;
}

static const char *
read_fields(const struct rte_flow_item *item, const struct item_kind *kind, bool native,
	    struct fields *fields)
{
	const char *unsupported = NULL;
	/* Only padding and reserved bits follow the Ethernet header and has_vlan. */
	const size_t size = kind->layer == L2 ? kind->header_len : kind->size;

	memset(fields, 0, sizeof(*fields));
	if (kind->layer == L4)
		ask_bit(fields, IPOIB_FLOW_NO_L4, false);
	if (item->spec == NULL)
		return NULL;
	memcpy(&fields->spec, item->spec, kind->size);
	memcpy(&fields->mask, item->mask != NULL ? item->mask : kind->default_mask, kind->size);
	if (item->last != NULL)
		memcpy(&fields->last, item->last, kind->size);
	if (kind->layer == L2)
		unsupported = read_eth(fields, native);
	else if (kind->layer == L3)
		unsupported = kind->families == IPV4 ? read_ipv4(fields) : read_ipv6(fields);
	for (size_t i = 0; unsupported == NULL && i < size; i++) {
		const uint8_t mask = fields->mask.bytes[i], last = fields->last.bytes[i] & mask;

		if (last != 0 && last != (fields->spec.bytes[i] & mask))
			unsupported = "has a range, which is not supported: use masks";
		else if (mask != 0 && i >= kind->header_len)
			unsupported = kind->layer == L3
					      ? "can match no extension header but has_frag_ext"
					      : "cannot match the checksum or the urgent pointer";
	}
	return unsupported;
}

/* Returns false if the view already wants something else there. */
static bool
want(struct view *view, size_t at, const uint8_t *value, const uint8_t *mask, size_t len)
{
	for (size_t i = 0; i < len; i++, at++) {
		if ((view->value[at] ^ value[i]) & view->mask[at] & mask[i])
			return false;
		view->value[at] |= value[i] & mask[i];
		view->mask[at] |= mask[i];
	}
	return true;
}

/* Returns whether a frame of the family can still match. */
static bool
add_item(struct view *view, enum ipoib_flow_family family, const struct item_kind *kind,
	 const struct fields *fields)
{
	const bool v6 = family == IPOIB_FLOW_IPV6;
	const size_t ip = RTE_ETHER_HDR_LEN;
	const size_t starts[] = {
		[L2] = 0, [L3] = ip, [L4] = ip + (v6 ? IPOIB_IPV6_LEN : IPOIB_IPV4_LEN)};

	if (kind->layer == L4 &&
	    !want(view, ip + ipoib_flow_proto_offset(v6), &kind->proto, &(uint8_t){UINT8_MAX}, 1))
		return false;
	return want(view, starts[kind->layer], fields->spec.bytes, fields->mask.bytes,
		    kind->header_len) &&
	       want(view, ip + ipoib_flow_bits_offset(v6), &fields->bits, &fields->bits_mask, 1);
}

/* Returns the innermost layer, or a negative errno. */
static int
parse_pattern(const struct rte_flow_item *item, bool native, struct ipoib_flow_rule *rule,
	      struct rte_flow_error *error)
{
	const size_t type_at = offsetof(struct rte_ether_hdr, ether_type);
	const rte_be16_t types[] = {IPOIB_TYPE_IPV4, IPOIB_TYPE_IPV6};
	struct view views[IPOIB_FLOW_FAMILIES] = {};
	enum layer layer = NO_LAYER;

	rule->families = ANY_FAMILY;
	for (size_t i = 0; i < RTE_DIM(types); i++) {
		ipoib_store16(&views[i].value[type_at], types[i]);
		ipoib_store16(&views[i].mask[type_at], UINT16_MAX);
	}
	for (; item->type != RTE_FLOW_ITEM_TYPE_END; item++) {
		const struct item_kind *kind = kind_of(item);
		const char *unsupported;
		struct fields fields;

		if (item->type == RTE_FLOW_ITEM_TYPE_VOID)
			continue;
		if (kind == NULL)
			unsupported =
				"is not supported: use ETH, IPV4, IPV6, UDP, TCP, ICMP or ICMP6";
		else if (kind->layer <= layer)
			unsupported = "is out of order, or inside a tunnel, which is not supported";
		else
			unsupported = read_fields(item, kind, native, &fields);
		if (unsupported != NULL)
			return refuse(error, ENOTSUP, RTE_FLOW_ERROR_TYPE_ITEM, item, unsupported);
		if (item->spec == NULL && (item->mask != NULL || item->last != NULL))
			return refuse(error, EINVAL, RTE_FLOW_ERROR_TYPE_ITEM, item,
				      "has a mask or a range, but no spec");
		layer = kind->layer;
		rule->families &= kind->families;
		for (unsigned int i = 0; i < IPOIB_FLOW_FAMILIES; i++) {
			if (!add_item(&views[i], i, kind, &fields))
				rule->families &= ~RTE_BIT32(i);
		}
		if (rule->families == 0)
			return refuse(error, EINVAL, RTE_FLOW_ERROR_TYPE_ITEM, item,
				      "contradicts the type or protocol of the item before it");
	}
	/* The family settles the type of IP. */
	for (size_t i = 0; i < RTE_DIM(types); i++)
		ipoib_store16(&views[i].mask[type_at], 0);
	for (unsigned int i = 0; i < IPOIB_FLOW_FAMILIES; i++)
		ipoib_flow_pattern_init(&rule->patterns[i], i == IPOIB_FLOW_IPV6, views[i].value,
					views[i].mask);
	return layer;
}

/* Returns what is not supported, or NULL. What the action leaves open is as the port has it now. */
static const char *
read_rss(const struct ipoib_flow_port *port, const struct rte_flow_action_rss *action,
	 struct ipoib_rss_conf *rss)
{
	if (action->func != RTE_ETH_HASH_FUNCTION_DEFAULT &&
	    action->func != RTE_ETH_HASH_FUNCTION_TOEPLITZ)
		return "supports only Toeplitz: for a symmetric hash, repeat 0x6d5a as the key";
	if (action->level > 1)
		return "cannot hash inner headers: give level 0 or 1";
	if (action->types & ~IPOIB_RSS_TYPES)
		return "has a hash type that is not among the port's flow_type_rss_offloads";
	if (action->key_len != 0 && (action->key == NULL || action->key_len != IPOIB_RSS_KEY_LEN))
		return "needs a key of 40 bytes, or none";
	if (action->queue_num > IPOIB_RETA_SIZE || (action->queue_num > 0 && action->queue == NULL))
		return "needs a list of up to 512 queues";
	memcpy(rss->key, action->key_len != 0 ? action->key : port->rss->key, sizeof(rss->key));
	rss->types = action->types != 0 ? action->types : port->rss->types;
	if (rss->types == 0)
		rss->types = RTE_ETH_RSS_IP;
	for (unsigned int i = 0; i < IPOIB_RETA_SIZE; i++)
		rss->reta[i] = action->queue_num == 0
				       ? port->rss->reta[i]
				       : RTE_MIN(action->queue[i % action->queue_num], UINT8_MAX);
	return NULL;
}

/* Returns false if the port has no such queue. */
static bool
use_queue(const struct ipoib_flow_port *port, struct ipoib_flow_request *request,
	  unsigned int queue)
{
	if (queue < port->nb_queues)
		request->queues |= RTE_BIT64(queue);
	return queue < port->nb_queues;
}

static int
parse_action(const struct ipoib_flow_port *port, const struct rte_flow_action *action,
	     struct ipoib_flow_request *request, struct rte_flow_error *error)
{
	struct ipoib_flow_actions *actions = &request->rule.actions;
	enum ipoib_flow_fate fate = IPOIB_FLOW_AS_USUAL;
	const char *unsupported = NULL;
	bool queues_exist = true;

	if (action->conf == NULL && (action->type == RTE_FLOW_ACTION_TYPE_MARK ||
				     action->type == RTE_FLOW_ACTION_TYPE_QUEUE ||
				     action->type == RTE_FLOW_ACTION_TYPE_RSS))
		return refuse(error, EINVAL, RTE_FLOW_ERROR_TYPE_ACTION, action,
			      "has no configuration");
	switch (action->type) {
	case RTE_FLOW_ACTION_TYPE_VOID:
		break;
	case RTE_FLOW_ACTION_TYPE_MARK:
		actions->mark = ((const struct rte_flow_action_mark *)action->conf)->id;
		actions->ol_flags |= RTE_MBUF_F_RX_FDIR | RTE_MBUF_F_RX_FDIR_ID;
		break;
	case RTE_FLOW_ACTION_TYPE_FLAG:
		actions->ol_flags |= RTE_MBUF_F_RX_FDIR;
		break;
	case RTE_FLOW_ACTION_TYPE_COUNT:
		if (request->counted)
			unsupported = "may be given only once";
		request->counted = true;
		break;
	case RTE_FLOW_ACTION_TYPE_QUEUE: {
		const struct rte_flow_action_queue *queue = action->conf;

		fate = IPOIB_FLOW_QUEUE;
		actions->queue = queue->index;
		queues_exist = use_queue(port, request, queue->index);
		break;
	}
	case RTE_FLOW_ACTION_TYPE_RSS:
		fate = IPOIB_FLOW_RSS;
		unsupported = read_rss(port, action->conf, &request->rss);
		for (unsigned int i = 0; i < IPOIB_RETA_SIZE; i++)
			queues_exist &= use_queue(port, request, request->rss.reta[i]);
		break;
	case RTE_FLOW_ACTION_TYPE_DROP:
		fate = IPOIB_FLOW_DROP;
		break;
	default:
		unsupported = "is not supported: use QUEUE, RSS, DROP, MARK, FLAG or COUNT";
	}
	if (fate != IPOIB_FLOW_AS_USUAL && actions->fate != IPOIB_FLOW_AS_USUAL)
		unsupported = "is a second fate: give one of QUEUE, RSS and DROP";
	if (unsupported != NULL)
		return refuse(error, ENOTSUP, RTE_FLOW_ERROR_TYPE_ACTION, action, unsupported);
	if (!queues_exist)
		return refuse(error, EINVAL, RTE_FLOW_ERROR_TYPE_ACTION, action,
			      "names an Rx queue that the port is not configured with");
	if (fate != IPOIB_FLOW_AS_USUAL)
		actions->fate = fate;
	return 0;
}

static int
check_attr(const struct rte_flow_attr *attr, struct rte_flow_error *error)
{
	if (attr->transfer)
		return rte_flow_error_set(error, ENOTSUP, RTE_FLOW_ERROR_TYPE_ATTR_TRANSFER, attr,
					  "attribute transfer is not supported: use ingress");
	if (attr->egress)
		return rte_flow_error_set(error, ENOTSUP, RTE_FLOW_ERROR_TYPE_ATTR_EGRESS, attr,
					  "attribute egress is not supported: use ingress");
	if (!attr->ingress)
		return rte_flow_error_set(error, EINVAL, RTE_FLOW_ERROR_TYPE_ATTR_INGRESS, attr,
					  "attribute ingress is missing");
	if (attr->group != 0)
		return rte_flow_error_set(error, ENOTSUP, RTE_FLOW_ERROR_TYPE_ATTR_GROUP, attr,
					  "attribute group must be 0: use priorities");
	return 0;
}

int
ipoib_flow_parse(const struct ipoib_flow_port *port, const struct rte_flow_attr *attr,
		 const struct rte_flow_item *items, const struct rte_flow_action *actions,
		 uint32_t serial, struct ipoib_flow_request *request, struct rte_flow_error *error)
{
	int layer, ret;

	RTE_BUILD_BUG_ON(IPOIB_MAX_QUEUES > 64);
	if (attr == NULL || items == NULL || actions == NULL)
		return rte_flow_error_set(error, EINVAL, RTE_FLOW_ERROR_TYPE_UNSPECIFIED, NULL,
					  "a rule needs attributes, a pattern and actions");
	memset(request, 0, sizeof(*request));
	ret = check_attr(attr, error);
	if (ret != 0)
		return ret;
	layer = parse_pattern(items, port->native, &request->rule, error);
	if (layer < 0)
		return layer;
	/* Within a priority, the rule that goes into more layers wins, as on net_mlx5. */
	request->rule.rank = (uint64_t)attr->priority << 32 |
			     (uint64_t)(L4 - layer + 1) << SERIAL_BITS |
			     (~serial & (RTE_BIT32(SERIAL_BITS) - 1));
	for (; ret == 0 && actions->type != RTE_FLOW_ACTION_TYPE_END; actions++)
		ret = parse_action(port, actions, request, error);
	return ret;
}
