/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* What each host is shown of its port. */

#include <string.h>

#include "daemon.h"

/* A virtual function has the tenant's partitions first, and is a limited default member. */
static void
map_pkeys(const struct adapter *adapter, __be16 *table)
{
	const __be16 *physical = adapter->port->host.pkeys;
	unsigned int n = 0;

	memset(table, 0, IBLAB_PKEYS * sizeof(*table));
	if (adapter->shared->settings.blank_pkeys) {
		table[0] = htobe16(0x8000);
	} else if (adapter->shared->kind != IBLAB_KIND_VIRTUAL) {
		memcpy(table, physical, IBLAB_PKEYS * sizeof(*table));
	} else {
		for (unsigned int i = 0; i < IBLAB_PKEYS && n < IBLAB_PKEYS - 1; i++) {
			uint16_t partition = be16toh(physical[i]) & 0x7fff;

			if (partition != 0 && partition != 0x7fff)
				table[n++] = physical[i];
		}
		table[n != 0 ? n : 1] = htobe16(0x7fff);
	}
}

static uint32_t
implied_events(const struct iblab_port_frame *before, const struct iblab_port_frame *now)
{
	uint32_t events = 0;

	if ((before->state == IBV_PORT_ACTIVE) != (now->state == IBV_PORT_ACTIVE))
		events |= now->state == IBV_PORT_ACTIVE ? IBLAB_EVENT_PORT_ACTIVE
							: IBLAB_EVENT_PORT_ERR;
	if (before->lid != now->lid)
		events |= IBLAB_EVENT_LID_CHANGE;
	/* mlx5 has no event for a new SM: the new one asks clients to register again. */
	if (memcmp(before->pkeys, now->pkeys, sizeof(now->pkeys)) != 0)
		events |= IBLAB_EVENT_PKEY_CHANGE;
	return events;
}

void
adapter_publish(struct adapter *adapter, uint32_t events)
{
	struct iblab_adapter *shared = adapter->shared;
	struct iblab_port_frame before = shared->port, now = before;
	uint32_t capabilities = shared->capabilities;
	const struct port_info *info;

	if (adapter->port == NULL)
		return;
	adapter->held_events |= events;
	/* The SA would refuse a virtual function's joins until it knows the GUID. */
	if (shared->kind == IBLAB_KIND_VIRTUAL && !adapter->port->aliases_known &&
	    port_state(adapter->port) == IBV_PORT_ACTIVE)
		return;
	info = &adapter->port->host.info;
	now.lid = info->lid;
	now.sm_lid = info->sm_lid;
	now.state = port_state(adapter->port);
	now.phys_state = info->phys_default >> 4;
	now.sm_sl = info->mtu_sl & 15;
	now.subnet_timeout = info->reregister_timeout & 31;
	map_pkeys(adapter, now.pkeys);
	events = adapter->held_events | implied_events(&before, &now);
	adapter->held_events = 0;
	shared->capabilities = be32toh(info->capabilities);
	if (events == 0 && capabilities == shared->capabilities &&
	    memcmp(&before, &now, sizeof(now)) == 0)
		return;
	shared->port = now;
	sysfs_update(adapter, &before);
	now.events = htobe32(events);
	links_send(adapter, &(struct packet){.frame.type = IBLAB_FRAME_PORT,
					     .payload = (uint8_t *)&now,
					     .length = sizeof(now)});
}

void
port_publish(struct port *port, uint32_t events)
{
	for (int i = 0; i < PORT_FUNCTIONS && port->functions[i] != NULL; i++)
		adapter_publish(port->functions[i], events);
}
