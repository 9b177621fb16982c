/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Starts the ports, and brings back a device that was reset or lost while the other ports go on.
 * The port keeps its number, pools, addresses and routes; only its ethdev is made anew.
 */

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_bus.h>
#include <rte_cycles.h>
#include <rte_devargs.h>
#include <rte_eth_bond.h>
#include <rte_ethdev.h>

#include "base/compat.h"
#include "control/devices.h"
#include "port/bond.h"
#include "port/link.h"
#include "table/address.h"

#define PROBE_PERIOD_MS 500

/* What it takes to find a device again. */
struct lost {
	struct port *port; /* NULL for a free entry */
	bool member;	   /* of that port, which is a bond */
	bool said_other;
	char ethdev_name[RTE_ETH_NAME_MAX_LEN];
	char *bus, *name, *args;
	uint64_t guid;
	uint64_t since, next_probe;
};

static struct lost lost_devices[RTE_MAX_ETHPORTS];
/* By ethdev. EAL's interrupt thread sets them. */
static atomic_bool wants_reset[RTE_MAX_ETHPORTS], removed[RTE_MAX_ETHPORTS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int
on_fault(uint16_t ethdev, enum rte_eth_event_type type, void *arg __rte_unused,
	 void *ret __rte_unused)
{
	(type == RTE_ETH_EVENT_INTR_RMV ? removed : wants_reset)[ethdev] = true;
	return 0;
}

/* InfiniBand has no "all multicast": a port gets only the groups that it has joined. */
static int
join_groups(const struct port *port)
{
	if (!port->ipoib || options.kernel)
		return 0;
	FOREACH_ADDRESS(own, addresses_in_force) {
		union ip_addr group = ip_solicited_node(own->prefix.addr);

		if (own->iface == port->id && !ip_is4(own->prefix.addr) &&
		    rte_pmd_ipoib_group_join(port->ethdev, AF_INET6, &group) < 0)
			return complain("port %u: cannot join a solicited-node group", port->id);
	}
	return 0;
}

static void
describe(const struct port *port)
{
	const union ip_addr *local =
		options.kernel ? NULL : iface_link_local(addresses_in_force, &ifaces[port->id]);
	struct rte_eth_dev_info info;

	if (rte_eth_dev_info_get(port->ethdev, &info) == 0)
		printf("port %u: %s, %s framing, %s, %s%s%u Rx and %u Tx queues%s%s\n", port->id,
		       info.driver_name, port->native ? "native" : "Ethernet",
		       link_text(port, &port->addr).s, local != NULL ? ip_text(*local).s : "",
		       local != NULL ? ", " : "", port->nb_rx_queues, port->nb_tx_queues,
		       port->small_pool != NULL ? ", copybreak" : "", port->tso ? ", GRO" : "");
}

int
devices_start(void)
{
	if (rte_eth_dev_callback_register(RTE_ETH_ALL, RTE_ETH_EVENT_INTR_RESET, on_fault, NULL) <
		    0 ||
	    rte_eth_dev_callback_register(RTE_ETH_ALL, RTE_ETH_EVENT_INTR_RMV, on_fault, NULL) < 0)
		return complain("no memory to watch the devices: give EAL more");
	FOREACH_PORT(port) {
		if (port_start(port) < 0)
			return -EINVAL;
		port->running = true;
	}
	if (!options.kernel && addresses_from_options() < 0)
		return -ENOMEM;
	FOREACH_PORT(port) {
		describe(port);
		if (join_groups(port) < 0)
			return -EINVAL;
	}
	return 0;
}

/* Returns false if the router is stopping, when an lcore may still be using the port. */
static bool
set_running(struct port *port, bool running)
{
	devices_lock();
	port->running = running;
	devices_unlock();
	return lcores_follow_ports();
}

static uint64_t
guid_of(uint16_t ethdev)
{
	struct rte_pmd_ipoib_info info;
	uint64_t guid = 0;

	if (rte_pmd_ipoib_info_get(ethdev, &info) == 0)
		memcpy(&guid, &info.addr.gid[8], sizeof(guid));
	return guid;
}

static void
forget(struct lost *lost)
{
	free(lost->bus);
	free(lost->name);
	free(lost->args);
	*lost = (struct lost){0};
}

static int
remember(struct lost *lost, uint16_t ethdev)
{
	const struct rte_devargs *given;
	struct rte_eth_dev_info info;

	if (rte_eth_dev_info_get(ethdev, &info) < 0 ||
	    rte_eth_dev_get_name_by_port(ethdev, lost->ethdev_name) < 0)
		return -ENODEV;
	given = rte_dev_devargs(info.device);
	lost->bus = strdup(rte_bus_name(rte_dev_bus(info.device)));
	lost->name = strdup(rte_dev_name(info.device));
	lost->args = strdup(given != NULL && given->args != NULL ? given->args : "");
	lost->guid = guid_of(ethdev);
	lost->since = rte_get_timer_cycles();
	return lost->bus != NULL && lost->name != NULL && lost->args != NULL ? 0 : -ENOMEM;
}

static void
unplug(uint16_t ethdev)
{
	struct rte_eth_dev_info info;
	bool known = rte_eth_dev_info_get(ethdev, &info) == 0;

	rte_eth_dev_stop(ethdev);
	rte_eth_dev_close(ethdev);
	/* A device with several ports goes with the last of them. */
	if (known && rte_eth_find_next_of(0, info.device) == RTE_MAX_ETHPORTS)
		rte_dev_remove(info.device);
	removed[ethdev] = wants_reset[ethdev] = false;
}

/* Puts a device that is stopped back into service. */
static bool
restore(struct lost *lost, uint16_t ethdev)
{
	struct port *port = lost->port;
	bool done;

	if (lost->member) {
		done = set_running(port, false) &&
		       rte_eth_bond_member_add(port->ethdev, ethdev) == 0;
	} else {
		port->ethdev = ethdev;
		done = port_start(port) == 0 && join_groups(port) == 0;
	}
	if (done || lost->member)
		set_running(port, true);
	if (!done)
		return false;
	printf("port %u: %s is back\n", port->id, lost->ethdev_name);
	forget(lost);
	return true;
}

static void
probe(struct lost *lost)
{
	uint16_t ethdev;

	rte_eal_hotplug_add(lost->bus, lost->name, lost->args);
	lost->next_probe = rte_get_timer_cycles() + rte_get_timer_hz() * PROBE_PERIOD_MS / MS_PER_S;
	if (rte_eth_dev_get_port_by_name(lost->ethdev_name, &ethdev) < 0)
		return;
	/* Without ibdev=, the driver takes whichever adapter is left, perhaps on another subnet. */
	if (guid_of(ethdev) == lost->guid && restore(lost, ethdev))
		return;
	if (guid_of(ethdev) != lost->guid && !lost->said_other) {
		complain("port %u: only another adapter is there; waiting for its own",
			 lost->port->id);
		lost->said_other = true;
	}
	unplug(ethdev);
}

static struct port *
port_of(uint16_t ethdev)
{
	FOREACH_PORT(port) {
		if (port->running && port->ethdev == ethdev)
			return port;
	}
	return NULL;
}

/* Takes a device out of service. The next round deals with it, once the links have been seen. */
static int
withdraw(uint16_t ethdev)
{
	uint16_t bond = bond_of(ethdev);
	struct port *port = port_of(bond != NO_BOND ? bond : ethdev);
	struct lost *lost = lost_devices;

	if (port == NULL)
		return 0;
	while (lost->port != NULL)
		lost++;
	if (remember(lost, ethdev) < 0)
		return complain("port %u has failed, and cannot be looked for again", port->id);
	lost->port = port;
	lost->member = bond != NO_BOND;
	control_counters[ADAPTER_FAULTS]++;
	complain("port %u: %s %s", port->id, lost->ethdev_name,
		 removed[ethdev] ? "has failed or is gone" : "needs a reset");
	if (set_running(port, false) && lost->member) {
		rte_eth_bond_member_remove(bond, ethdev);
		set_running(port, true);
	}
	return 0;
}

/* A reset is tried first, since it keeps the device's peers and groups. */
static void
retry(struct lost *lost)
{
	uint16_t ethdev;

	if (lost->next_probe == 0 &&
	    rte_eth_dev_get_port_by_name(lost->ethdev_name, &ethdev) == 0) {
		wants_reset[ethdev] = false;
		if (!removed[ethdev] && rte_eth_dev_reset(ethdev) == 0 && restore(lost, ethdev))
			return;
		unplug(ethdev);
	}
	if (rte_get_timer_cycles() >= lost->next_probe)
		probe(lost);
}

int
devices_recover(void)
{
	uint64_t patience = options.recovery_time * rte_get_timer_hz();
	uint16_t ethdev;

	for (struct lost *lost = lost_devices; lost < &lost_devices[RTE_MAX_ETHPORTS]; lost++) {
		if (lost->port != NULL && !stopping)
			retry(lost);
		/* A bond does without a member for as long as it must. */
		if (lost->port != NULL && !lost->member && patience != 0 &&
		    rte_get_timer_cycles() - lost->since > patience)
			return complain(
				"port %u: %s has not come back in %u s; see --recovery-time",
				lost->port->id, lost->ethdev_name, options.recovery_time);
	}
	RTE_ETH_FOREACH_DEV(ethdev) {
		if ((removed[ethdev] || wants_reset[ethdev]) && withdraw(ethdev) < 0)
			return -ENODEV;
	}
	return 0;
}

void
devices_lock(void)
{
	pthread_mutex_lock(&lock);
}

void
devices_unlock(void)
{
	pthread_mutex_unlock(&lock);
}
