/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Reads files of access rules. Main thread at the start, then the reloading thread. */

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "config/access_rules.h"
#include "config/text.h"

#define GROWTH 256
#define FORM "write @SOURCE/LENGTH DESTINATION/LENGTH LOW : HIGH LOW : HIGH PROTOCOL/MASK"

bool
access_rule_names_ports(const struct access_rule *rule)
{
	return rule->src_ports.low != 0 || rule->src_ports.high != UINT16_MAX ||
	       rule->dst_ports.low != 0 || rule->dst_ports.high != UINT16_MAX;
}

/* Takes a decimal or hexadecimal number off the front of *TEXT. */
static int
take_number(const struct place *at, char **text, const char *what, uint32_t max, uint32_t *value)
{
	char *start = *text + strspn(*text, BLANKS);
	int len = strcspn(start, BLANKS ":/");
	unsigned long long number = strtoull(start, text, 0);

	if (len == 0)
		return refuse(at, "a %s is missing: " FORM, what);
	if (len > 1 && start[0] == '0' && start[1] >= '0' && start[1] <= '9')
		return refuse(at, "l3fwd would read '%.*s' as octal: leave the leading zero out",
			      RTE_MIN(len, 64), start);
	if (start[0] < '0' || start[0] > '9' || *text != start + len || number > max)
		return refuse(at, "'%.*s' is not a %s from 0 to %u", RTE_MIN(len, 64), start, what,
			      max);
	*value = number;
	return 0;
}

/* Takes two numbers with SIGN between them. */
static int
take_pair(const struct place *at, char **text, const char *what, char sign, uint32_t max,
	  uint32_t pair[2])
{
	if (take_number(at, text, what, max, &pair[0]) < 0)
		return -EINVAL;
	*text += strspn(*text, BLANKS);
	if (**text != sign)
		return refuse(at, "'%c' is missing after %s %u: " FORM, sign, what, pair[0]);
	++*text;
	return take_number(at, text, sign == '/' ? "mask" : what, max, &pair[1]);
}

static int
take_ports(const struct place *at, char **text, struct port_range *range)
{
	uint32_t pair[2] = {0};

	if (take_pair(at, text, "port", ':', UINT16_MAX, pair) < 0)
		return -EINVAL;
	if (pair[0] > pair[1])
		return refuse(at, "the ports %u : %u run backwards", pair[0], pair[1]);
	*range = (struct port_range){pair[0], pair[1]};
	return 0;
}

static int
take_protocol(const struct place *at, char **text, struct access_rule *rule)
{
	bool can_match = !access_rule_names_ports(rule);
	uint32_t pair[2] = {0};

	if (take_pair(at, text, "protocol", '/', UINT8_MAX, pair) < 0)
		return -EINVAL;
	rule->protocol = pair[0] & pair[1];
	rule->protocol_mask = pair[1];
	for (unsigned int protocol = 0; protocol <= UINT8_MAX; protocol++)
		can_match |= protocol_has_ports(protocol) && (protocol & pair[1]) == rule->protocol;
	if (!can_match)
		return refuse(at, "protocol %u has no ports: write 0 : 65535 for both", pair[0]);
	return 0;
}

static int
parse_line(void *arg, const struct place *at, char *line)
{
	struct access_rule rule = {.permit = line[0] != '@', .line = at->line};
	struct access_list *list = arg;
	char *word, *rest;
	uint32_t unused;

	if (strchr("@Rr", line[0]) == NULL)
		return refuse(at, "'%.64s' starts neither a rule (@ or R) nor a comment (#)",
			      strtok_r(line, BLANKS, &rest));
	if (text_parse_network(at, strtok_r(line + 1, BLANKS, &rest), "--access_ipv", &rule.src) <
		    0 ||
	    text_parse_network(at, strtok_r(NULL, BLANKS, &rest), "--access_ipv", &rule.dst) < 0)
		return -EINVAL;
	rest = rest != NULL ? rest : strchr(line, '\0');
	if (take_ports(at, &rest, &rule.src_ports) < 0 ||
	    take_ports(at, &rest, &rule.dst_ports) < 0 || take_protocol(at, &rest, &rule) < 0)
		return -EINVAL;
	word = strtok_r(rest, BLANKS, &rest);
	/* Here l3fwd has the port to send to. The routes decide that. */
	if (rule.permit && word != NULL && number_parse(word, 0, UINT16_MAX, &unused) == 0)
		word = strtok_r(NULL, BLANKS, &rest);
	if (word != NULL)
		return refuse(at, "unexpected '%.64s' after the rule; a comment starts with #",
			      word);

	if (list->count == MAX_ACCESS_RULES)
		return refuse(at, "more than %d access rules, the limit of a file",
			      MAX_ACCESS_RULES);
	if (list->count % GROWTH == 0) {
		void *more = reallocarray(list->rules, list->count + GROWTH, sizeof(rule));

		if (more == NULL)
			return complain("no memory for more than %u access rules", list->count);
		list->rules = more;
	}
	list->rules[list->count++] = rule;
	return 0;
}

int
access_list_parse(struct access_list *list, const char *name, bool ipv4, char *text, size_t len)
{
	return text_parse(name, ipv4, text, len, parse_line, list);
}

/* What matches no rule is dropped. A file that only forbids was hardly meant to cut all off. */
int
access_list_load(struct access_list *list, const char *path, bool ipv4)
{
	const char *any = ipv4 ? "0.0.0.0/0" : "::/0";
	uint8_t whole = ipv4 ? IP4_DEPTH : 0;

	if (text_load(path, ipv4, parse_line, list) < 0)
		return -EINVAL;
	for (uint32_t i = 0; i < list->count; i++) {
		const struct access_rule *rule = &list->rules[i];

		if (rule->permit || (rule->src.depth == whole && rule->dst.depth == whole &&
				     rule->protocol_mask == 0 && !access_rule_names_ports(rule)))
			return 0;
	}
	return complain("%s: would let nothing pass: end it with R%s %s 0 : 65535 0 : 65535 0/0, "
			"or with @ for R if that is meant",
			path, any, any);
}

void
access_list_free(struct access_list *list)
{
	free(list->rules);
	*list = (struct access_list){0};
}

struct access_text
access_text(const struct access_rule *rule)
{
	struct access_text text;

	snprintf(text.s, sizeof(text.s), "%c%s %s %u : %u %u : %u %u/%#x", rule->permit ? 'R' : '@',
		 prefix_text(&rule->src).s, prefix_text(&rule->dst).s, rule->src_ports.low,
		 rule->src_ports.high, rule->dst_ports.low, rule->dst_ports.high, rule->protocol,
		 rule->protocol_mask);
	return text;
}
