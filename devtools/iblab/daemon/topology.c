/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Adds hosts and adapters, and changes their health. */

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon.h"

#define GUID_BASE UINT64_C(0x0002c90300a00000)
#define ETHERNET_GUID_BASE UINT64_C(0x0002c90300e00000)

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
	opensm_poll_sa();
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
