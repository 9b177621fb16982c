/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Hosts, adapters and ports, and what each host is shown of its port. */

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon.h"

#define GUID_BASE UINT64_C(0x0002c90300a00000)
#define ETHERNET_GUID_BASE UINT64_C(0x0002c90300e00000)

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

void
adapter_set_health(struct adapter *adapter, enum iblab_health health)
{
	struct packet fault = {.frame.type = IBLAB_FRAME_FAULT};

	adapter->shared->health = health;
	if (health == IBLAB_REMOVED) {
		sysfs_remove(adapter);
		mad_disconnect(adapter);
	} else {
		sysfs_update(adapter, NULL);
	}
	if (health != IBLAB_HEALTHY) {
		fault.frame.code = health == IBLAB_FATAL ? IBLAB_FAULT_FATAL : IBLAB_FAULT_REMOVE;
		links_send(adapter, &fault);
	}
	if (adapter->port != NULL && adapter->shared->kind != IBLAB_KIND_VIRTUAL)
		sma_plug(adapter->port, health == IBLAB_HEALTHY);
}

static struct port *
free_port(void)
{
	FOREACH_PORT(port)
		if (port->functions[0] == NULL)
			return port;
	return NULL;
}

static void
init_shared(struct iblab_adapter *shared, const char *host, enum iblab_adapter_kind kind,
	    uint64_t guid)
{
	__be64 gid[] = {htobe64(GID_PREFIX), htobe64(guid)};

	for (const struct iblab_adapter *other = lab.state->adapters; other < shared; other++)
		shared->index += strcmp(other->host, host) == 0;
	snprintf(shared->host, sizeof(shared->host), "%s", host);
	shared->kind = kind;
	memcpy(shared->port.gid, gid, sizeof(gid));
	shared->port.mtu = IBV_MTU_4096;
	shared->port.state = IBV_PORT_DOWN;
	shared->port.phys_state = PHYS_POLLING;
	if (kind == IBLAB_KIND_ETHERNET) {
		shared->port.mtu = IBV_MTU_1024;
		shared->port.state = IBV_PORT_ACTIVE;
		shared->port.phys_state = PHYS_LINK_UP;
		shared->port.pkeys[0] = htobe16(0xffff);
	}
#define X(name, initial, ...) shared->settings.name = initial;
	IBLAB_SETTINGS(X)
#undef X
}

struct adapter *
adapter_add(const char *host, enum iblab_adapter_kind kind, struct port *port)
{
	uint32_t id = lab.state->adapter_count;
	uint64_t guid = ETHERNET_GUID_BASE + id;
	struct adapter *adapter;
	int function = 0;

	if (kind == IBLAB_KIND_PHYSICAL)
		port = free_port();
	while (port != NULL && function < PORT_FUNCTIONS && port->functions[function] != NULL)
		function++;
	if (id == IBLAB_MAX_ADAPTERS || function == PORT_FUNCTIONS ||
	    (port == NULL && kind != IBLAB_KIND_ETHERNET)) {
		errno = ENOSPC;
		return NULL;
	}
	adapter = sysfs_add_host(host) == 0 ? calloc(1, sizeof(*adapter)) : NULL;
	if (adapter == NULL)
		return NULL;
	adapter->shared = &lab.state->adapters[id];
	adapter->port = port;
	if (port != NULL) {
		guid = GUID_BASE + (port->number << 8) + function + 1;
		port->functions[function] = adapter;
		port->aliases_known = function == 0;
		if (function == 0)
			port->guids[0] = htobe64(guid);
	}
	init_shared(adapter->shared, host, kind, guid);
	lab.adapters[id] = adapter;
	lab.state->adapter_count++;
	sysfs_update(adapter, NULL);
	adapter_publish(adapter, 0);
	if (kind == IBLAB_KIND_PHYSICAL)
		sma_plug(port, true);
	sa_poll();
	return adapter;
}

static int
map_state(void)
{
	int fd = open(IBLAB_STATE_FILE, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	int error = 0;

	if (fd < 0)
		return -errno;
	lab.state = mmap(NULL, sizeof(*lab.state), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (lab.state == MAP_FAILED || ftruncate(fd, sizeof(*lab.state)) < 0)
		error = -errno;
	close(fd);
	return error;
}

/* Hosts 2N-1 and 2N get functions of the adapters of the host pfN. */
static int
add_host_adapter(unsigned int number, unsigned int index)
{
	char host[IBLAB_NAME_SIZE], pf[IBLAB_NAME_SIZE], name[2 * IBLAB_NAME_SIZE];
	struct adapter *parent;

	snprintf(host, sizeof(host), "h%u", number);
	if (!lab.options.vfs)
		return adapter_add(host, IBLAB_KIND_PHYSICAL, NULL) != NULL ? 0 : -errno;
	snprintf(pf, sizeof(pf), "pf%u", (number + 1) / 2);
	snprintf(name, sizeof(name), "%s:%u", pf, index);
	parent = number % 2 ? adapter_add(pf, IBLAB_KIND_PHYSICAL, NULL) : adapter_find(name);
	if (parent == NULL || adapter_add(host, IBLAB_KIND_VIRTUAL, parent->port) == NULL)
		return -errno;
	return 0;
}

int
topology_init(void)
{
	int ret = map_state();

	if (ret < 0)
		return ret;
#define X(name, initial, ...) lab.settings.name = initial;
	SUBNET_SETTINGS(X)
#undef X
	memset(lab.lft, 0xff, sizeof(lab.lft));
	lab.ports[0].guids[0] = htobe64(GUID_BASE);
	for (unsigned int i = 0; i <= SWITCH_PORTS; i++) {
		lab.ports[i].number = i;
		sma_init_port(&lab.ports[i]);
	}
	if (adapter_add("sm", IBLAB_KIND_PHYSICAL, NULL) == NULL)
		return -errno;
	for (unsigned int host = 1; host <= lab.options.hosts; host++)
		for (unsigned int i = 0; i < lab.options.adapters && ret == 0; i++)
			ret = add_host_adapter(host, i);
	FOREACH_PORT(port)
		if (port->functions[0] != NULL)
			port->wanted_lid = port->number;
	return ret;
}
