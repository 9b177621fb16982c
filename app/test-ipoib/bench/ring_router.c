/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Sets the gateway up for its benchmark and its fuzzer. See ring_router.h. */

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <rte_eal.h>
#include <rte_eth_ring.h>

#include "control/devices.h"
#include "control/reload.h"
#include "ring_router.h"
#include "table/access.h"
#include "table/neigh.h"
#include "table/route.h"

#define RING_SIZE 2048
#define DATAGRAM_MTU 2044
#define CONNECTED_MTU 65520

struct rte_ring *into_port[RING_PORTS];
struct rte_ring *out_of_port[RING_PORTS];

/* These stand in for what the router asks of net_ipoib beyond ethdev. */
int
rte_pmd_ipoib_info_get(uint16_t port_id, struct rte_pmd_ipoib_info *info)
{
	*info = (struct rte_pmd_ipoib_info){
		.addr = {.qpn = {0, 0, 0x48}, .gid = {0xfe, 0x80, [15] = 1}},
		.native = 1,
	};
	return port_id == IB_PORT ? 0 : -ENODEV;
}

int
rte_pmd_ipoib_group_join(uint16_t port_id __rte_unused, int family __rte_unused,
			 const void *group __rte_unused)
{
	return 0;
}

void
require(bool done, const char *what)
{
	if (!done)
		rte_exit(EXIT_FAILURE, "cannot %s\n", what);
}

static int
split(char *line, char **words, int max)
{
	int count = 0;

	for (char *word; count < max - 1 && (word = strsep(&line, " ")) != NULL;)
		words[count++] = word;
	words[count] = NULL;
	return count;
}

static const char *
rule_file(char path[32], const char *text)
{
	int fd = memfd_create("rules", 0);

	require(fd >= 0 && dprintf(fd, "%s", text) > 0, "write a rule file");
	snprintf(path, 32, "/proc/self/fd/%d", fd);
	return path;
}

static void
create_port(int id)
{
	char name[16];

	snprintf(name, sizeof(name), "into%d", id);
	into_port[id] = rte_ring_create(name, RING_SIZE, 0, RING_F_SP_ENQ | RING_F_SC_DEQ);
	snprintf(name, sizeof(name), "out%d", id);
	out_of_port[id] = rte_ring_create(name, RING_SIZE, 0, RING_F_SP_ENQ | RING_F_SC_DEQ);
	require(into_port[id] != NULL && out_of_port[id] != NULL &&
			rte_eth_from_rings(name, &into_port[id], 1, &out_of_port[id], 1, 0) == id,
		"create a ring port");
}

static void
parse_options(bool kernel)
{
	static char with_kernel[] = "ring_router --config (0,0,0),(1,0,0) --kernel --vlan 1.100";
	static char without[] =
		"ring_router --config (0,0,0),(1,0,0) --addr 0,10.0.0.1/16 --addr 0,2001:db8::1/64 "
		"--addr 1,10.1.0.1/16 --addr 1,2001:db8:1::1/64 "
		"--addr 1.100,10.2.0.1/16 --addr 1.100,2001:db8:2::1/64";
	static char path4[32], path6[32], *words[24];

	require(options_parse(split(kernel ? with_kernel : without, words, RTE_DIM(words)),
			      words) == 0,
		"parse the options");
	if (kernel)
		return;
	options.rules[0] =
		rule_file(path4, "R172.16.0.0/16 0 10.0.0.2\nR172.17.0.0/16 1 10.1.0.2\n");
	options.rules[1] = rule_file(
		path6, "R2001:db8:10::/48 0 2001:db8::2\nR2001:db8:11::/48 1 2001:db8:1::2\n");
}

struct worker *
ring_router_start(void (*start_mirrors)(void))
{
	static char eal[] =
		"ring_router --no-pci --no-huge -m 512 --no-shconf --no-telemetry --log-level=3";
	static char lcores[32], *words[16];
	int count = split(eal, words, RTE_DIM(words) - 1);
	struct rule_files files = {0};

	snprintf(lcores, sizeof(lcores), "--lcores=0@%d", sched_getcpu());
	words[count++] = lcores;
	require(rte_eal_init(count, words) >= 0, "start EAL");
	parse_options(start_mirrors != NULL);
	create_port(IB_PORT);
	create_port(ETHER_PORT);
	require(ports_find() == 0 && workers_create() == 0 && neigh_init() == 0 &&
			rule_files_read(&files) == 0 && rule_files_apply(&files) == 0 &&
			devices_start() == 0 && workers_attach() == 0,
		"start the router");
	rule_files_free(&files);
	ports[ETHER_PORT].addr = (union link_addr){.bytes = {2, 0, 0, 0, 0, 1}};
	FOREACH_PORT(port) {
		port->mac = ports[ETHER_PORT].addr.mac;
		port->up = true;
	}
	ports[IB_PORT].mtu = CONNECTED_MTU;
	ports[IB_PORT].datagram_mtu = DATAGRAM_MTU;
	if (start_mirrors != NULL)
		start_mirrors();
	rte_rcu_qsbr_thread_register(worker_rcu, 0);
	rte_rcu_qsbr_thread_online(worker_rcu, 0);
	worker_poll(workers[0]);
	return workers[0];
}

void
ring_router_filter(struct worker *w, char *rules4, char *rules6)
{
	struct access_list lists[2] = {0};
	struct access_table *table;

	require(access_list_parse(&lists[0], "IPv4", true, rules4, strlen(rules4)) == 0 &&
			access_list_parse(&lists[1], "IPv6", false, rules6, strlen(rules6)) == 0,
		"read the access rules");
	table = access_table_build(lists);
	require(table != NULL, "build the access rules");
	access_replace(table);
	worker_poll(w);
}

void
ring_router_enable_gro(struct worker *w)
{
	w->nb_tx = 0;
	FOREACH_PORT(port) {
		port->tso = true;
		require(tx_init(w, port) == 0, "create a GRO context");
	}
}
