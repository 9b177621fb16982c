/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The list of routes that the addresses and the rule files amount to. Needs no EAL. */

#ifndef L3FWD_RULES_H
#define L3FWD_RULES_H

#include <stddef.h>

#include "base/addr.h"

#define MAX_RULES 131072 /* of both files together */

/* A rule file has only the first kind. The others come from the kernel. */
enum route_kind {
	ROUTE_HOP,
	ROUTE_MULTIPATH,
	ROUTE_BLACKHOLE,
	ROUTE_UNREACHABLE,
	ROUTE_PROHIBIT,
	ROUTE_THROW,
	ROUTE_LOCAL,  /* the kernel takes the packets as its own */
	ROUTE_KERNEL, /* only the kernel can forward them */
};

struct hop {
	union ip_addr gateway;
	bool has_gateway; /* if not, the destination itself is on the link */
	uint16_t iface;
	uint16_t weight; /* among those of a multipath route */
};

struct route {
	struct prefix prefix;
	struct hop hop;
	enum route_kind kind;
	uint16_t multipath;
	uint16_t mtu;  /* 0 for the link's */
	uint32_t line; /* in its rule file, or 0 for the subnet of an address */
};

struct rules {
	struct route *routes;
	uint32_t count;
	uint32_t from_files;
};

/*
 * The functions return 0, or a negative errno with the cause printed. RULES starts zeroed, and
 * is for rules_free() in either case.
 */

/* Reads the files that the options name. The result is sorted, a prefix before those within it. */
int rules_load(struct rules *rules);
/* Adds the routes of one file. TEXT, which is overwritten, has room for LEN + 1 bytes. */
int rules_parse(struct rules *rules, const char *name, bool ipv4, char *text, size_t len);
/* Adds the interfaces' subnets, sorts, and refuses contradictions. */
int rules_finish(struct rules *rules);
void rules_free(struct rules *rules);

struct route_text {
	char s[128];
};

/* As a line of a rule file. Another kind of route has a word in place of its port. */
struct route_text route_text(const struct route *route);

#endif /* L3FWD_RULES_H */
