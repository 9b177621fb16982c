/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Reads rule files. Main thread at the start, then the reloading thread. */

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "config/options.h"
#include "config/rules.h"
#include "config/text.h"

#define GROWTH 1024

static int
append(struct rules *rules, const struct route *route)
{
	if (rules->count % GROWTH == 0) {
		void *more = reallocarray(rules->routes, rules->count + GROWTH, sizeof(*route));

		if (more == NULL)
			return complain("no memory for more than %u routes", rules->count);
		rules->routes = more;
	}
	rules->routes[rules->count++] = *route;
	return 0;
}

static int
parse_destination(const struct place *at, const char *word, struct prefix *prefix)
{
	const struct prefix *range;

	if (text_parse_network(at, word, "--rule_ipv", prefix) < 0)
		return -EINVAL;
	range = prefix_unroutable(prefix);
	if (range != NULL)
		return refuse(at, "%s is within %s, which is never routed", word,
			      prefix_text(range).s);
	return 0;
}

static int
parse_port(const struct place *at, const char *word, struct hop *hop)
{
	const struct iface_options *iface;
	bool usable = !at->ipv4; /* IPv6 can do with the link-local address. */
	uint32_t port, vlan;

	if (word == NULL)
		return refuse(at, "the port is missing: write RPREFIX/LENGTH PORT [NEXT-HOP]");
	if (iface_parse(word, strlen(word), &port, &vlan) < 0)
		return refuse(at, "'%.64s' is not a port number", word);
	hop->iface = iface_find(port, vlan);
	if (hop->iface == NO_IFACE || options.ifaces[hop->iface].nb_addrs == 0)
		return refuse(at, "port %s is not in use: give it an address with --addr", word);
	iface = &options.ifaces[hop->iface];
	for (unsigned int i = 0; i < iface->nb_addrs; i++)
		usable |= ip_is4(iface->addrs[i].addr);
	if (!usable)
		return refuse(at, "port %s has no IPv4 address: give it one with --addr", word);
	return 0;
}

static int
parse_gateway(const struct place *at, const char *word, struct hop *hop)
{
	const struct iface_options *port = &options.ifaces[hop->iface];
	bool on_link;

	if (ip_parse(word, &hop->gateway) < 0 || ip_is4(hop->gateway) != at->ipv4 ||
	    !ip_is_host(hop->gateway))
		return refuse(at, "next hop '%.64s' is not the IPv%d address of a host", word,
			      at->ipv4 ? 4 : 6);
	on_link = ip_is_link_local(hop->gateway);
	for (unsigned int i = 0; i < port->nb_addrs; i++) {
		if (ip_equal(port->addrs[i].addr, hop->gateway))
			return refuse(at, "next hop %s is the router's own address", word);
		if (prefix_broadcasts_to(&port->addrs[i], hop->gateway))
			return refuse(at, "next hop %s is a broadcast address", word);
		on_link |= prefix_contains(&port->addrs[i], hop->gateway);
	}
	if (!on_link)
		return refuse(at, "next hop %s is in no subnet of port %s", word,
			      iface_text(hop->iface).s);
	hop->has_gateway = true;
	return 0;
}

static int
parse_line(void *arg, const struct place *at, char *line)
{
	struct route route = {.line = at->line};
	struct rules *rules = arg;
	char *rest, *word = strtok_r(line, BLANKS, &rest);

	if (word[0] != 'R' && word[0] != 'r')
		return refuse(at, "'%.64s' starts neither a route (R) nor a comment (#)", word);
	word = word[1] != '\0' ? &word[1] : strtok_r(NULL, BLANKS, &rest);
	if (parse_destination(at, word, &route.prefix) < 0 ||
	    parse_port(at, strtok_r(NULL, BLANKS, &rest), &route.hop) < 0)
		return -EINVAL;

	word = strtok_r(NULL, BLANKS, &rest);
	if (word != NULL && parse_gateway(at, word, &route.hop) < 0)
		return -EINVAL;
	word = strtok_r(NULL, BLANKS, &rest);
	if (word != NULL)
		return refuse(at, "unexpected '%.64s' after the next hop; a comment starts with #",
			      word);
	if (rules->from_files++ == MAX_RULES)
		return refuse(at, "more than %d routes, the limit of both files together",
			      MAX_RULES);
	return append(rules, &route);
}

int
rules_parse(struct rules *rules, const char *name, bool ipv4, char *text, size_t len)
{
	return text_parse(name, ipv4, text, len, parse_line, rules);
}

static int
add_subnets(struct rules *rules, uint16_t index)
{
	const struct iface_options *port = &options.ifaces[index];

	for (unsigned int i = 0; i < port->nb_addrs; i++) {
		struct route route = {.prefix = port->addrs[i], .hop.iface = index};

		if (ip_is_link_local(route.prefix.addr))
			continue;
		route.prefix.addr = ip_and(route.prefix.addr, ip_mask(route.prefix.depth));
		if (append(rules, &route) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int
compare_routes(const void *left, const void *right)
{
	const struct route *a = left, *b = right;
	int order = prefix_compare(&a->prefix, &b->prefix);

	return order != 0 ? order : (a->line > b->line) - (a->line < b->line);
}

static int
contradiction(const struct route *first, const struct route *second)
{
	struct place at = {
		.name = options.rules[!ip_is4(second->prefix.addr)],
		.line = second->line,
	};
	struct ip_text prefix = prefix_text(&first->prefix);

	if (second->line == 0)
		return complain("--addr: ports %s and %s are both in %s; each needs its own subnet",
				iface_text(first->hop.iface).s, iface_text(second->hop.iface).s,
				prefix.s);
	if (first->line == 0)
		return refuse(&at, "%s is the subnet of port %s", prefix.s,
			      iface_text(first->hop.iface).s);
	return refuse(&at, "%s has another route on line %u", prefix.s, first->line);
}

int
rules_finish(struct rules *rules)
{
	uint32_t kept = 1;

	for (uint16_t id = 0; id < MAX_IFACES; id++)
		if (add_subnets(rules, id) < 0)
			return -ENOMEM;
	if (rules->count == 0)
		return 0;
	qsort(rules->routes, rules->count, sizeof(*rules->routes), compare_routes);

	for (uint32_t i = 1; i < rules->count; i++) {
		const struct route *last = &rules->routes[kept - 1], *route = &rules->routes[i];

		if (prefix_compare(&last->prefix, &route->prefix) != 0)
			rules->routes[kept++] = *route;
		else if (last->hop.iface != route->hop.iface ||
			 !ip_equal(last->hop.gateway, route->hop.gateway))
			return contradiction(last, route);
	}
	rules->count = kept;
	return 0;
}

int
rules_load(struct rules *rules)
{
	for (int v = 0; v < 2; v++)
		if (options.rules[v] != NULL &&
		    text_load(options.rules[v], v == 0, parse_line, rules) < 0)
			return -EINVAL;
	return rules_finish(rules);
}

void
rules_free(struct rules *rules)
{
	free(rules->routes);
	*rules = (struct rules){0};
}

struct route_text
route_text(const struct route *route)
{
	static const char *const words[] = {
		[ROUTE_MULTIPATH] = "multipath",
		[ROUTE_BLACKHOLE] = "blackhole",
		[ROUTE_UNREACHABLE] = "unreachable",
		[ROUTE_PROHIBIT] = "prohibit",
		[ROUTE_THROW] = "throw",
		[ROUTE_LOCAL] = "local",
		[ROUTE_KERNEL] = "kernel",
	};
	const struct hop *hop = &route->hop;
	struct route_text text;

	snprintf(text.s, sizeof(text.s), "R%s %s%s%s", prefix_text(&route->prefix).s,
		 route->kind == ROUTE_HOP ? iface_text(hop->iface).s : words[route->kind],
		 hop->has_gateway ? " " : "", hop->has_gateway ? ip_text(hop->gateway).s : "");
	return text;
}
