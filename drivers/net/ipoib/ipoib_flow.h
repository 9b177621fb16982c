/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Reading a rule of rte_flow. Runs on application threads. */

#ifndef IPOIB_FLOW_H
#define IPOIB_FLOW_H

#include <rte_flow.h>

#include "rxtx/rss.h"
#include "table/flow.h"

/* What a rule may ask of its port. */
struct ipoib_flow_port {
	bool native;
	uint16_t nb_queues;
	const struct ipoib_rss_conf *rss;
};

/* A rule that has been read, and has no resources yet. */
struct ipoib_flow_request {
	struct ipoib_flow_rule rule;
	bool counted;
	uint64_t queues;	   /* A bit for each that it sends to. */
	struct ipoib_rss_conf rss; /* For IPOIB_FLOW_RSS. */
};

/* Of two rules that nothing else tells apart, the one with the higher serial number wins. */
int ipoib_flow_parse(const struct ipoib_flow_port *port, const struct rte_flow_attr *attr,
		     const struct rte_flow_item *items, const struct rte_flow_action *actions,
		     uint32_t serial, struct ipoib_flow_request *request,
		     struct rte_flow_error *error);

#endif /* IPOIB_FLOW_H */
