/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* rte_flow (e2e/harness/flow.py). A refusal is a reply with "errno" and "message". Main thread. */

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <rte_cycles.h>
#include <rte_errno.h>
#include <rte_flow.h>

#include "agent.h"

#define MAX_STEPS 8

struct rule {
	struct rte_flow_attr attr;
	struct rte_flow_item items[MAX_STEPS + 1];
	struct rte_flow_action actions[MAX_STEPS + 1];
	struct rte_flow_action_rss rss;
	uint64_t data[4 * MAX_STEPS + 2][160];
	unsigned int nb_data;
};

/* Types have no fixed numbers. */
static int
type_named(enum rte_flow_conv_op op, const char *name)
{
	const char *each;

	for (uintptr_t type = 0; type < 256; type++) {
		each = NULL;
		rte_flow_conv(op, &each, sizeof(each), (const void *)type, NULL);
		if (each != NULL && strcmp(each, name) == 0)
			return type;
	}
	return -1;
}

/* Takes the next hexadecimal field. An empty one is NULL. */
static const void *
next_field(struct rule *rule, char **text, uint32_t *len)
{
	char *field = strsep(text, ":");
	size_t size = field != NULL ? hex_decode(field) : 0;

	RTE_VERIFY(size <= sizeof(rule->data[0]) && rule->nb_data < RTE_DIM(rule->data));
	if (len != NULL)
		*len = size;
	if (size == 0)
		return NULL;
	memset(rule->data[rule->nb_data], 0, sizeof(rule->data[0]));
	return memcpy(rule->data[rule->nb_data++], field, size);
}

/* "PRIORITY/ITEM:SPEC:LAST:MASK,.../ACTION:CONF,..."; RSS has its key and queues after its CONF. */
static void
read_rule(struct rule *rule, char *text)
{
	const char *priority = strsep(&text, "/");
	char *items = strsep(&text, "/"), *step;
	unsigned int n;

	memset(rule, 0, offsetof(struct rule, data));
	rule->nb_data = 0;
	rule->attr = (struct rte_flow_attr){.group = arg_int("group", 0),
					    .priority = strtoul(priority, NULL, 10),
					    .ingress = arg_int("ingress", 1),
					    .egress = arg_int("egress", 0),
					    .transfer = arg_int("transfer", 0)};
	for (n = 0; n < MAX_STEPS && (step = strsep(&items, ",")) != NULL && *step != '\0'; n++) {
		rule->items[n].type =
			type_named(RTE_FLOW_CONV_OP_ITEM_NAME_PTR, strsep(&step, ":"));
		rule->items[n].spec = next_field(rule, &step, NULL);
		rule->items[n].last = next_field(rule, &step, NULL);
		rule->items[n].mask = next_field(rule, &step, NULL);
	}
	for (n = 0; n < MAX_STEPS && (step = strsep(&text, ",")) != NULL && *step != '\0'; n++) {
		struct rte_flow_action *action = &rule->actions[n];

		action->type = type_named(RTE_FLOW_CONV_OP_ACTION_NAME_PTR, strsep(&step, ":"));
		action->conf = next_field(rule, &step, NULL);
		if (action->type != RTE_FLOW_ACTION_TYPE_RSS || action->conf == NULL)
			continue;
		memcpy(&rule->rss, action->conf, sizeof(rule->rss));
		rule->rss.key = next_field(rule, &step, &rule->rss.key_len);
		rule->rss.queue = next_field(rule, &step, &rule->rss.queue_num);
		rule->rss.queue_num /= sizeof(rule->rss.queue[0]);
		action->conf = &rule->rss;
	}
}

static int
report(int ret, const struct rte_flow_error *error)
{
	if (ret != 0) {
		reply_int("errno", -ret);
		reply_text("message", error->message);
	}
	return 0;
}

static struct rte_flow *
arg_flow(void)
{
	return (struct rte_flow *)(uintptr_t)arg_int("flow", 0);
}

/* Validates and creates each of the "rules", which semicolons part, up to the first refusal. */
AGENT_COMMAND(flow_create)
{
	char *rules = arg_text("rules"), *text;
	struct rte_flow_error error = {};
	const uint16_t port = arg_port();
	static struct rule rule;
	uint64_t cycles = 0;
	int ret = 0;

	reply_list("flows");
	while (ret == 0 && (text = strsep(&rules, ";")) != NULL) {
		struct rte_flow *flow;
		int verdict;

		read_rule(&rule, text);
		verdict = rte_flow_validate(port, &rule.attr, rule.items, rule.actions, NULL);
		cycles -= rte_rdtsc();
		flow = rte_flow_create(port, &rule.attr, rule.items, rule.actions, &error);
		cycles += rte_rdtsc();
		ret = flow != NULL ? 0 : -rte_errno;
		RTE_VERIFY(ret == verdict || ret == -ENOMEM);
		if (flow != NULL)
			reply_int(NULL, (uintptr_t)flow);
	}
	reply_end();
	reply_int("microseconds", cycles * US_PER_S / rte_get_tsc_hz());
	return report(ret, &error);
}

AGENT_COMMAND(flow_destroy)
{
	struct rte_flow_error error;

	return report(rte_flow_destroy(arg_port(), arg_flow(), &error), &error);
}

AGENT_COMMAND(flow_flush)
{
	struct rte_flow_error error;

	return report(rte_flow_flush(arg_port(), &error), &error);
}

AGENT_COMMAND(flow_isolate)
{
	struct rte_flow_error error;

	return report(rte_flow_isolate(arg_port(), arg_int("set", 1), &error), &error);
}

AGENT_COMMAND(flow_query)
{
	const struct rte_flow_action count[] = {{.type = RTE_FLOW_ACTION_TYPE_COUNT}, {}};
	struct rte_flow_query_count query = {.reset = arg_int("reset", 0)};
	struct rte_flow_error error;
	int ret = rte_flow_query(arg_port(), arg_flow(), count, &query, &error);

	reply_int("hits", query.hits_set ? (int64_t)query.hits : -1);
	reply_int("bytes", query.bytes_set ? (int64_t)query.bytes : -1);
	return report(ret, &error);
}
