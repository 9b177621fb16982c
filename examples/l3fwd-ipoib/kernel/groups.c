/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * InfiniBand has no "all multicast", so VRRP and OSPF are heard only on a port that joins their
 * groups. The driver does follow IGMP and MLD, but a new device has missed the reports, and Linux
 * can be told to send none. So the control thread reads the kernel's own lists.
 */

#include <stdio.h>
#include <stdlib.h>

#include "kernel/groups.h"
#include "kernel/mirror.h"

#define MAX_GROUPS 2048 /* on each port, as in the driver */

static struct memberships {
	unsigned int starts; /* of the port, when these were joined */
	unsigned int count;
	bool refused;
	struct {
		union ip_addr group;
		bool wanted;
	} joined[MAX_GROUPS];
} memberships[MAX_PORTS];

static int
ask_driver(int (*call)(uint16_t, int, const void *), const struct port *port, union ip_addr group)
{
	return ip_is4(group) ? call(port->ethdev, AF_INET, &group.bytes[IP4_OFFSET])
			     : call(port->ethdev, AF_INET6, &group);
}

static bool
takes_groups(const struct port *port)
{
	return port->ipoib && port->running;
}

static void
want(unsigned int ifindex, union ip_addr group)
{
	const struct iface *iface = mirrored_iface(ifindex);
	struct memberships *set;
	unsigned int i = 0;

	/* Groups of interface-local scope never leave the host. */
	if (iface == NULL || !takes_groups(iface->port) ||
	    (!ip_is4(group) && (group.bytes[1] & 0xf) <= 1))
		return;
	set = &memberships[iface->port->id];
	while (i < set->count && !ip_equal(set->joined[i].group, group))
		i++;
	if (i == set->count &&
	    (i == MAX_GROUPS || ask_driver(rte_pmd_ipoib_group_join, iface->port, group) < 0)) {
		if (!set->refused)
			complain("port %u: no room to join %s: a port has at most %d groups",
				 iface->port->id, ip_text(group).s, MAX_GROUPS);
		set->refused = true;
		return;
	}
	set->count += i == set->count;
	set->joined[i].group = group;
	set->joined[i].wanted = true;
}

/* A line that starts with an interface's index is followed by one for each of its groups. */
static void
read_ipv4(FILE *file)
{
	unsigned int ifindex = 0;
	char line[256];

	while (fgets(line, sizeof(line), file) != NULL) {
		uint32_t number = strtoul(line, NULL, line[0] == '\t' ? 16 : 10);

		if (line[0] == '\t')
			want(ifindex, ip_from4(&number));
		else
			ifindex = number;
	}
}

static void
read_ipv6(FILE *file)
{
	char line[256], high[17], low[17];

	while (fgets(line, sizeof(line), file) != NULL)
		if (sscanf(line, "%*s %*s %16s%16s", high, low) == 2)
			want(strtoul(line, NULL, 10),
			     (union ip_addr){
				     .halves = {rte_cpu_to_be_64(strtoull(high, NULL, 16)),
						rte_cpu_to_be_64(strtoull(low, NULL, 16))}});
}

static void
read_list(const char *path, void (*parse)(FILE *))
{
	FILE *file = fopen(path, "re");

	if (file == NULL)
		return;
	parse(file);
	fclose(file);
}

void
groups_update(void)
{
	bool any = false;

	FOREACH_PORT(port) {
		struct memberships *set = &memberships[port->id];

		any |= takes_groups(port);
		if (set->starts != port->starts)
			set->count = 0;
		set->starts = port->starts;
	}
	if (!any)
		return;
	read_list("/proc/net/igmp", read_ipv4);
	read_list("/proc/net/igmp6", read_ipv6);
	FOREACH_PORT(port) {
		struct memberships *set = &memberships[port->id];

		for (unsigned int i = takes_groups(port) ? set->count : 0; i-- > 0;) {
			if (!set->joined[i].wanted) {
				ask_driver(rte_pmd_ipoib_group_leave, port, set->joined[i].group);
				set->joined[i] = set->joined[--set->count];
			}
			set->joined[i].wanted = false;
		}
	}
}
