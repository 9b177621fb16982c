/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Parsing device arguments. Runs at probe. */

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include <rte_kvargs.h>
#include <rte_string_fns.h>

#include "ipoib_args.h"
#include "table/peer.h"
#include "util/log.h"
#include "wire/wire.h"

struct option {
	const char *key;
	bool (*parse)(const struct option *option, const char *value, struct ipoib_args *args);
	const char *expected;
	size_t field;
	uint32_t min;
	uint32_t max;
	const char *words[3];
	bool repeatable;
};

static uint32_t *
field_of(const struct option *option, struct ipoib_args *args)
{
	return RTE_PTR_ADD(args, option->field);
}

static bool
read_number(const char *text, int base, uint32_t min, uint32_t max, uint32_t *number)
{
	char *end;
	unsigned long value = strtoul(text, &end, base);

	*number = value;
	return isxdigit((unsigned char)text[0]) && *end == '\0' && value >= min && value <= max;
}

static bool
parse_number(const struct option *option, const char *value, struct ipoib_args *args)
{
	return read_number(value, 10, option->min, option->max, field_of(option, args));
}

static bool
parse_word(const struct option *option, const char *value, struct ipoib_args *args)
{
	for (unsigned int i = 0; i < RTE_DIM(option->words) && option->words[i] != NULL; i++) {
		if (strcmp(value, option->words[i]) == 0) {
			*field_of(option, args) = i;
			return true;
		}
	}
	return false;
}

/* Everything that shows P_Keys shows them in hexadecimal, with or without 0x. */
static bool
parse_pkey(const struct option *option __rte_unused, const char *value, struct ipoib_args *args)
{
	return read_number(value, 16, 1, UINT16_MAX, &args->pkey) && args->pkey != IPOIB_PKEY_FULL;
}

static bool
parse_ibdev(const struct option *option __rte_unused, const char *value, struct ipoib_args *args)
{
	return rte_strscpy(args->ibdev, value, sizeof(args->ibdev)) > 0;
}

static bool
read_mac(const char *text, struct rte_ether_addr *mac)
{
	return rte_ether_unformat_addr(text, mac) == 0 && rte_is_valid_assigned_ether_addr(mac);
}

/* A prefix length is allowed, as people write addresses so, and means nothing to the driver. */
static bool
read_ip(const char *text, struct ipoib_ip *ip)
{
	char address[IPOIB_ADDR_STRLEN + sizeof("/128")], *slash;
	uint32_t prefix;

	if (rte_strscpy(address, text, sizeof(address)) < 0)
		return false;
	slash = strchr(address, '/');
	if (slash != NULL)
		*slash = '\0';
	return ipoib_ip_parse(address, ip) == 0 && ipoib_ip_is_unicast(ip) &&
	       (slash == NULL ||
		read_number(slash + 1, 10, 0, ipoib_ip_is_v4(ip) ? 32 : 128, &prefix));
}

static bool
parse_mac(const struct option *option __rte_unused, const char *value, struct ipoib_args *args)
{
	return read_mac(value, &args->mac);
}

static bool
parse_ip(const struct option *option __rte_unused, const char *value, struct ipoib_args *args)
{
	return args->nb_ips < IPOIB_MAX_IP_ARGS && read_ip(value, &args->ips[args->nb_ips++]);
}

static bool
parse_peer(const struct option *option __rte_unused, const char *value, struct ipoib_args *args)
{
	const char *at = strchr(value, '@');
	char mac[RTE_ETHER_ADDR_FMT_SIZE] = "";
	unsigned int i = args->nb_peers;

	if (i == IPOIB_MAX_PEER_ARGS || at == NULL || at - value >= (ptrdiff_t)sizeof(mac))
		return false;
	memcpy(mac, value, at - value);
	args->nb_peers++;
	return read_mac(mac, &args->peers[i].mac) && read_ip(at + 1, &args->peers[i].ip);
}

#define NUMBER(name, member, low, high)                                                            \
	{.key = (name),                                                                            \
	 .parse = parse_number,                                                                    \
	 .expected = "a number from " RTE_STR(low) " to " RTE_STR(high),                           \
	 .field = offsetof(struct ipoib_args, member),                                             \
	 .min = (low),                                                                             \
	 .max = (high)}
#define WORD(name, member, text, ...)                                                              \
	{                                                                                          \
		.key = (name),                                                                     \
		.parse = parse_word,                                                               \
		.expected = (text),                                                                \
		.field = offsetof(struct ipoib_args, member),                                      \
		.words = {__VA_ARGS__},                                                            \
	}

static const struct option options[] = {
	{.key = "ibdev", .parse = parse_ibdev, .expected = "an adapter's name, such as mlx5_0"},
	{.key = "pkey", .parse = parse_pkey, .expected = "a P_Key in hexadecimal, such as 0x8001"},
	{.key = "mac", .parse = parse_mac, .expected = "a unicast MAC, such as 02:00:00:00:00:01"},
	{.key = "ip",
	 .parse = parse_ip,
	 .expected = "a unicast IPv4 or IPv6 address, " RTE_STR(IPOIB_MAX_IP_ARGS) " times at most",
	 .repeatable = true},
	{.key = "peer",
	 .parse = parse_peer,
	 .expected = "a unicast MAC@IP, " RTE_STR(IPOIB_MAX_PEER_ARGS) " times at most",
	 .repeatable = true},
	WORD("l2", native, "ether or native", "ether", "native"),
	WORD("mode", connected, "datagram or connected", "datagram", "connected"),
	WORD("datapath", datapath, "auto, direct or verbs", "auto", "direct", "verbs"),
	WORD("control", control, "auto, umad or rdmacm", "auto", "umad", "rdmacm"),
	WORD("rx_spread", spread_peers, "flow or peer", "flow", "peer"),
	NUMBER("port", port, 1, 254),
	NUMBER("copybreak", copybreak, 0, 2048),
	NUMBER("inline", max_inline, 0, IPOIB_MAX_INLINE),
	NUMBER("max_peers", max_peers, 1, 1048576),
	NUMBER("max_connections", max_connections, 1, 65536),
	NUMBER("connection_idle", connection_idle, 1, 86400),
	NUMBER("connection_depth", connection_depth, 8, 4096),
	NUMBER("path_refresh", path_refresh, 1, 86400),
};

static int
parse_pair(const struct rte_kvargs *list, const struct rte_kvargs_pair *pair,
	   struct ipoib_args *args)
{
	for (const struct option *option = options; option < options + RTE_DIM(options); option++) {
		if (strcmp(pair->key, option->key) != 0)
			continue;
		if (!option->repeatable && rte_kvargs_count(list, pair->key) > 1) {
			IPOIB_LOG(ERR, "%s= is given more than once: keep one", pair->key);
			return -EINVAL;
		}
		if (pair->value != NULL && option->parse(option, pair->value, args))
			return 0;
		IPOIB_LOG(ERR, "%s=%s is not valid: expected %s", pair->key,
			  pair->value != NULL ? pair->value : "", option->expected);
		return -EINVAL;
	}
	IPOIB_LOG(ERR, "unknown argument '%s': the arguments are " IPOIB_ARGS_USAGE, pair->key);
	return -EINVAL;
}

int
ipoib_args_parse(const char *text, struct ipoib_args *args)
{
	struct rte_kvargs *list;
	int ret = 0;

	*args = (struct ipoib_args){
		.max_inline = IPOIB_DEFAULT_INLINE,
		.max_peers = IPOIB_DEFAULT_MAX_PEERS,
		.max_connections = 1024,
		.connection_idle = 60,
		.path_refresh = 30,
	};
	if (text == NULL || text[0] == '\0')
		return 0;
	list = rte_kvargs_parse(text, NULL);
	if (list == NULL) {
		IPOIB_LOG(ERR,
			  "cannot parse '%s': expected at most %u of key=value, between commas",
			  text, RTE_KVARGS_MAX);
		return -EINVAL;
	}
	for (unsigned int i = 0; ret == 0 && i < list->count; i++)
		ret = parse_pair(list, &list->pairs[i], args);
	rte_kvargs_free(list);
	if (ret == 0 && args->native && args->nb_peers > 0) {
		IPOIB_LOG(ERR, "peer= pins a MAC, and l2=native has none: drop one of them");
		return -EINVAL;
	}
	return ret;
}
