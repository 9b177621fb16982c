/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The rte_flow operations: what a rule owns, and how the receivers come to see it. ethdev runs one
 * at a time, on application threads. They take the control lock only to enter the gates.
 */

#include <stdlib.h>

#include <rte_flow_driver.h>
#include <rte_malloc.h>

#include "ipoib_ethdev.h"
#include "ipoib_flow.h"

/* Each takes 37 KB. */
#define MAX_HASHES 256

/* The rules that have the same key, hash types and queues share one. */
struct ipoib_flow_hash {
	LIST_ENTRY(ipoib_flow_hash) link;
	unsigned int users;
	struct ipoib_rss_conf conf;
	struct ipoib_rss rss;
};

struct rte_flow {
	struct ipoib_flow_rule rule;
	const struct ipoib_priv *port;
	uint64_t queues; /* A bit for each that it sends to. */
	struct ipoib_flow_hash *hash;
	struct ipoib_flow_count at_reset;
};

static int
fail(struct rte_flow_error *error, int code, const char *message)
{
	return rte_flow_error_set(error, code, RTE_FLOW_ERROR_TYPE_UNSPECIFIED, NULL, message);
}

/* Gives the receivers the rules. Once it returns, none of them reads what was taken away. */
static void
publish_locked(struct ipoib_priv *priv)
{
	for (unsigned int i = 0; i < priv->nb_rxqs; i++) {
		struct ipoib_rxq *rxq = priv->rxqs[i];

		if (rxq->rx != &rxq->own)
			continue;
		ipoib_port_enter_gate(&rxq->own.gate);
		rxq->own.flows = priv->flows.rules.index;
		rxq->own.isolated = priv->flows.isolated;
		IPOIB_STORE(rxq->inbox, priv->flows.inboxes[i]);
		rxq->own.inboxes = priv->flows.inboxes;
		rxq->own.nb_receivers = rxq->handover == NULL ? priv->nb_rxqs : 1;
		ipoib_rxq_choose_passes(rxq);
		ipoib_gate_leave(&rxq->own.gate);
	}
}

static void
publish(struct ipoib_priv *priv)
{
	ipoib_lock();
	publish_locked(priv);
	ipoib_unlock();
}

/* Once the last rule is gone, each queue empties its inbox and returns to its plain burst. */
static void
publish_removal(struct ipoib_priv *priv)
{
	publish(priv);
	for (unsigned int i = 0; priv->flows.rules.count == 0 && i < priv->nb_rxqs; i++) {
		if (priv->flows.inboxes[i] != NULL)
			IPOIB_RELEASE(priv->flows.inboxes[i]->closed, true);
	}
}

/*
 * Under rx_spread=peer, opens the way to each of these running queues. Returns how many were not
 * open. Those must be published before a rule sends to them.
 */
static int
open_inboxes(struct ipoib_priv *priv, uint64_t queues)
{
	int opened = 0;

	for (unsigned int i = 0; i < priv->nb_rxqs; i++) {
		struct ipoib_inbox *inbox = priv->flows.inboxes[i];
		struct ipoib_rxq *rxq = priv->rxqs[i];

		if (!(queues & RTE_BIT64(i)) || priv->nb_rxqs == 1 || rxq->handover != NULL ||
		    (inbox != NULL && !inbox->closed))
			continue;
		if (inbox == NULL)
			inbox = ipoib_inbox_create(rxq, priv->nb_rxqs);
		if (inbox == NULL)
			return -ENOMEM;
		IPOIB_RELEASE(inbox->closed, false);
		IPOIB_RELEASE(priv->flows.inboxes[i], inbox);
		opened++;
	}
	return opened;
}

static struct ipoib_flow_hash *
find_hash(const struct ipoib_flows *flows, const struct ipoib_rss_conf *conf)
{
	struct ipoib_flow_hash *hash;

	LIST_FOREACH(hash, &flows->hashes, link) {
		if (memcmp(&hash->conf, conf, sizeof(*conf)) == 0)
			break;
	}
	return hash;
}

static struct ipoib_flow_hash *
get_hash(struct ipoib_flows *flows, const struct ipoib_rss_conf *conf)
{
	struct ipoib_flow_hash *hash = find_hash(flows, conf);

	if (hash == NULL) {
		hash = rte_zmalloc("ipoib_flow_hash", sizeof(*hash), 0);
		if (hash == NULL)
			return NULL;
		memcpy(&hash->conf, conf, sizeof(*conf));
		ipoib_rss_compile(&hash->rss, conf);
		LIST_INSERT_HEAD(&flows->hashes, hash, link);
		flows->nb_hashes++;
	}
	hash->users++;
	return hash;
}

static void
free_flow(struct ipoib_flows *flows, struct rte_flow *flow)
{
	if (flow->hash != NULL && --flow->hash->users == 0) {
		LIST_REMOVE(flow->hash, link);
		flows->nb_hashes--;
		rte_free(flow->hash);
	}
	rte_free(flow->rule.actions.count);
	free(flow);
}

/* Returns NULL if memory is short. */
static struct rte_flow *
new_flow(struct ipoib_priv *priv, const struct ipoib_flow_request *request)
{
	const bool hashes = request->rule.actions.fate == IPOIB_FLOW_RSS;
	struct rte_flow *flow = malloc(sizeof(*flow));
	struct ipoib_flow_actions *actions;

	if (flow == NULL)
		return NULL;
	*flow = (struct rte_flow){.rule = request->rule, .port = priv, .queues = request->queues};
	actions = &flow->rule.actions;
	if (request->counted)
		actions->count = rte_zmalloc("ipoib_flow_count", sizeof(*actions->count), 0);
	if (hashes)
		flow->hash = get_hash(&priv->flows, &request->rss);
	if (flow->hash != NULL)
		actions->rss = &flow->hash->rss;
	if ((request->counted && actions->count == NULL) || (hashes && flow->hash == NULL)) {
		free_flow(&priv->flows, flow);
		return NULL;
	}
	return flow;
}

static int
read_rule(struct rte_eth_dev *dev, const struct rte_flow_attr *attr,
	  const struct rte_flow_item *items, const struct rte_flow_action *actions,
	  struct ipoib_flow_request *request, struct rte_flow_error *error)
{
	const struct ipoib_priv *priv = ipoib_priv(dev);
	const struct ipoib_flows *flows = &priv->flows;
	const struct ipoib_flow_port port = {priv->args.native, dev->data->nb_rx_queues,
					     &priv->rss};
	int ret = ipoib_flow_parse(&port, attr, items, actions, flows->serial, request, error);

	if (ret != 0)
		return ret;
	if (flows->rules.count == IPOIB_MAX_FLOW_RULES)
		return fail(error, ENOSPC,
			    "the port has its limit of " RTE_STR(IPOIB_MAX_FLOW_RULES) " rules");
	if (request->rule.actions.fate == IPOIB_FLOW_RSS && flows->nb_hashes == MAX_HASHES &&
	    find_hash(flows, &request->rss) == NULL)
		return fail(
			error, ENOSPC,
			"the port has its limit of " RTE_STR(MAX_HASHES) " different RSS actions");
	return 0;
}

static int
flow_validate(struct rte_eth_dev *dev, const struct rte_flow_attr *attr,
	      const struct rte_flow_item items[], const struct rte_flow_action actions[],
	      struct rte_flow_error *error)
{
	struct ipoib_flow_request request;

	return read_rule(dev, attr, items, actions, &request, error);
}

static struct rte_flow *
flow_create(struct rte_eth_dev *dev, const struct rte_flow_attr *attr,
	    const struct rte_flow_item items[], const struct rte_flow_action actions[],
	    struct rte_flow_error *error)
{
	struct ipoib_priv *priv = ipoib_priv(dev);
	struct ipoib_flows *flows = &priv->flows;
	struct ipoib_flow_index *former = flows->rules.index;
	struct ipoib_flow_request request;
	struct rte_flow *flow;
	int opened;

	if (read_rule(dev, attr, items, actions, &request, error) != 0)
		return NULL;
	opened = open_inboxes(priv, request.queues);
	if (opened > 0)
		publish(priv);
	flow = opened >= 0 ? new_flow(priv, &request) : NULL;
	if (flow == NULL || ipoib_flow_rules_add(&flows->rules, &flow->rule) != 0) {
		if (flow != NULL)
			free_flow(flows, flow);
		publish_removal(priv);
		fail(error, ENOMEM, "there is no memory for the rule: give EAL more");
		return NULL;
	}
	flows->serial++;
	if (flows->rules.index != former) {
		publish(priv);
		rte_free(former);
	}
	return flow;
}

static int
check_handle(const struct ipoib_priv *priv, const struct rte_flow *flow,
	     struct rte_flow_error *error)
{
	if (flow != NULL && flow->port == priv)
		return 0;
	return rte_flow_error_set(error, EINVAL, RTE_FLOW_ERROR_TYPE_HANDLE, flow,
				  "the rule is not one of this port's");
}

static int
flow_destroy(struct rte_eth_dev *dev, struct rte_flow *flow, struct rte_flow_error *error)
{
	struct ipoib_priv *priv = ipoib_priv(dev);
	struct ipoib_flow_index *former = priv->flows.rules.index;
	int ret = check_handle(priv, flow, error);

	if (ret != 0)
		return ret;
	ipoib_flow_rules_remove(&priv->flows.rules, &flow->rule);
	publish_removal(priv);
	if (priv->flows.rules.index != former)
		rte_free(former);
	free_flow(&priv->flows, flow);
	return 0;
}

static void
free_rules(struct ipoib_priv *priv, const struct ipoib_flow_rules *rules)
{
	struct ipoib_flow_rule *rule, *next;

	rte_free(rules->index);
	for (rule = LIST_FIRST(&rules->list); rule != NULL; rule = next) {
		next = LIST_NEXT(rule, link);
		free_flow(&priv->flows, container_of(rule, struct rte_flow, rule));
	}
}

static int
flow_flush(struct rte_eth_dev *dev, struct rte_flow_error *error __rte_unused)
{
	struct ipoib_priv *priv = ipoib_priv(dev);
	const struct ipoib_flow_rules former = priv->flows.rules;

	priv->flows.rules = (struct ipoib_flow_rules){};
	publish_removal(priv);
	free_rules(priv, &former);
	return 0;
}

static int
flow_query(struct rte_eth_dev *dev, struct rte_flow *flow, const struct rte_flow_action *action,
	   void *data, struct rte_flow_error *error)
{
	struct rte_flow_query_count *query = data;
	struct ipoib_flow_count now;
	int ret = check_handle(ipoib_priv(dev), flow, error);

	if (ret != 0)
		return ret;
	while (action != NULL && action->type == RTE_FLOW_ACTION_TYPE_VOID)
		action++;
	if (action == NULL || action->type != RTE_FLOW_ACTION_TYPE_COUNT ||
	    flow->rule.actions.count == NULL)
		return rte_flow_error_set(
			error, ENOTSUP, RTE_FLOW_ERROR_TYPE_ACTION, action,
			"only action COUNT can be queried, of a rule that has it");
	if (query == NULL)
		return fail(error, EINVAL, "the query has no place for its result");
	now.hits = IPOIB_LOAD(flow->rule.actions.count->hits);
	now.bytes = IPOIB_LOAD(flow->rule.actions.count->bytes);
	query->hits_set = 1;
	query->bytes_set = 1;
	query->hits = now.hits - flow->at_reset.hits;
	query->bytes = now.bytes - flow->at_reset.bytes;
	if (query->reset)
		flow->at_reset = now;
	return 0;
}

static int
flow_isolate(struct rte_eth_dev *dev, int set, struct rte_flow_error *error __rte_unused)
{
	struct ipoib_priv *priv = ipoib_priv(dev);

	if (set && !priv->flows.isolated && !priv->link.conf.resolving)
		IPOIB_PORT_LOG(
			priv, NOTICE,
			"an isolated port drops ARP and ND too, and no kernel answers in its place: add rules for them, or give ip=");
	priv->flows.isolated = set != 0;
	publish(priv);
	return 0;
}

int
ipoib_flow_ops_get(struct rte_eth_dev *dev, const struct rte_flow_ops **ops)
{
	static const struct rte_flow_ops flow_ops = {
		.validate = flow_validate,
		.create = flow_create,
		.destroy = flow_destroy,
		.flush = flow_flush,
		.query = flow_query,
		.isolate = flow_isolate,
	};

	/* net_mlx5 refuses too: ethdev's lock for rte_flow works only within one process. */
	if (rte_eal_process_type() != RTE_PROC_PRIMARY) {
		IPOIB_PORT_LOG_LIMITED(
			dev->data, ERR,
			"a secondary process cannot use rte_flow: make the rules in the primary, and they apply here too");
		/* ethdev takes this result as it is for rte_errno. */
		return ENOTSUP;
	}
	*ops = &flow_ops;
	return 0;
}

int
ipoib_flow_start(struct ipoib_priv *priv)
{
	const struct ipoib_flow_rule *rule;
	uint64_t queues = 0;

	LIST_FOREACH(rule, &priv->flows.rules.list, link)
		queues |= container_of(rule, const struct rte_flow, rule)->queues;
	if (rte_fls_u64(queues) > priv->nb_rxqs) {
		IPOIB_PORT_LOG(
			priv, ERR,
			"a flow rule sends to Rx queue %d, which the port no longer has: destroy the rule",
			(int)rte_fls_u64(queues) - 1);
		return -EINVAL;
	}
	if (open_inboxes(priv, queues) < 0) {
		IPOIB_PORT_LOG(priv, ERR, "there is no memory for the flow rules: give EAL more");
		return -ENOMEM;
	}
	publish_locked(priv);
	return 0;
}

void
ipoib_flow_stop(struct ipoib_priv *priv)
{
	for (unsigned int i = 0; i < priv->nb_rxqs; i++) {
		ipoib_inbox_free(priv->flows.inboxes[i]);
		priv->flows.inboxes[i] = NULL;
		priv->rxqs[i]->inbox = NULL;
	}
}

void
ipoib_flow_free(struct ipoib_priv *priv)
{
	free_rules(priv, &priv->flows.rules);
}
