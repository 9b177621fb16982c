/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The lab's state, and how to find a port or an adapter in it. */

#include <stdlib.h>
#include <string.h>

#include "daemon.h"

struct lab lab;

bool
host_name_valid(const char *name)
{
	size_t length = strlen(name);

	return length > 0 && length < IBLAB_NAME_SIZE && strcmp(name, "subnet") != 0 &&
	       strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_-") == length;
}

struct adapter *
adapter_find(const char *name)
{
	size_t length = strcspn(name, ":");
	unsigned long index = 0;
	char *end;

	if (name[length] == ':') {
		index = strtoul(name + length + 1, &end, 10);
		if (*end != '\0')
			return NULL;
	}
	for (uint32_t i = 0; i < lab.state->adapter_count; i++) {
		const struct iblab_adapter *shared = &lab.state->adapters[i];

		if (strlen(shared->host) == length && memcmp(shared->host, name, length) == 0 &&
		    shared->index == index)
			return lab.adapters[i];
	}
	return NULL;
}

struct port *
switch_route(struct port *from, uint16_t lid)
{
	struct port *to;

	if (lid == 0 || lid >= FIRST_MLID)
		return NULL;
	if (from != NULL && lid == be16toh(from->host.info.lid))
		return from;
	if ((from != NULL && !port_plugged(from)) || lid > lab.lft_top ||
	    lab.lft[lid] > SWITCH_PORTS)
		return NULL;
	to = &lab.ports[lab.lft[lid]];
	return port_plugged(to) && be16toh(to->host.info.lid) == lid ? to : NULL;
}
