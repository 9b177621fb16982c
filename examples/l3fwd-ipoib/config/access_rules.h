/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Access rules as their files give them, in the format of l3fwd's ACL mode. Needs no EAL. */

#ifndef L3FWD_ACCESS_RULES_H
#define L3FWD_ACCESS_RULES_H

#include <stddef.h>

#include "base/addr.h"

#define MAX_ACCESS_RULES 16384 /* in each file */

struct port_range {
	uint16_t low;
	uint16_t high;
};

struct access_rule {
	struct prefix src;
	struct prefix dst;
	struct port_range src_ports;
	struct port_range dst_ports;
	uint8_t protocol;
	uint8_t protocol_mask;
	bool permit;
	uint32_t line;
};

/* One file's, in its order. */
struct access_list {
	struct access_rule *rules;
	uint32_t count;
};

static inline bool
protocol_has_ports(uint8_t protocol)
{
	return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP ||
	       protocol == IPPROTO_DCCP || protocol == IPPROTO_UDPLITE;
}

bool access_rule_names_ports(const struct access_rule *rule);

/*
 * The two return 0, or a negative errno with the cause printed. LIST starts zeroed, and is for
 * access_list_free() in either case.
 */
int access_list_load(struct access_list *list, const char *path, bool ipv4);
/* TEXT, which is overwritten, has room for LEN + 1 bytes. */
int access_list_parse(struct access_list *list, const char *name, bool ipv4, char *text,
		      size_t len);
void access_list_free(struct access_list *list);

struct access_text {
	char s[160];
};

/* As a line of the file. */
struct access_text access_text(const struct access_rule *rule);

#endif /* L3FWD_ACCESS_RULES_H */
