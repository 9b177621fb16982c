/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Reads the kernel's rtnetlink messages. Each returns false for one that is not for the router. */

#ifndef L3FWD_MESSAGE_H
#define L3FWD_MESSAGE_H

#include <linux/netlink.h>

#include "kernel/rib.h"
#include "port/link.h"
#include "table/address.h"

struct kernel_neighbour {
	const struct iface *iface;
	union ip_addr addr;
	union link_addr link_addr;
	bool permanent;
};

bool message_route(const struct nlmsghdr *message, struct kernel_route *route);
bool message_address(const struct nlmsghdr *message, struct address *address);
bool message_neighbour(const struct nlmsghdr *message, struct kernel_neighbour *neighbour);
/* Whether a link is a device on top of a mirror, such as a VLAN. NAME points into the message. */
bool message_stacked_link(const struct nlmsghdr *message, const char **name);
bool message_rp_filter(const struct nlmsghdr *message, int32_t *ifindex, uint32_t *mode);

#endif /* L3FWD_MESSAGE_H */
