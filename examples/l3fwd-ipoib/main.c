/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * A router between IPoIB and Ethernet. This file starts and stops it. To see how packets move,
 * start with forward.c. Each part uses only those below it:
 *
 *   worker.c   The round of an lcore, and sleeping on interrupts.
 *   forward.c  The forwarding loop, which every frame passes.
 *   control/   Signals, reloads, recovery of devices, the watchdog, telemetry and metrics.
 *   kernel/    Mirrors, netlink, and the translation of native frames for the kernel.
 *   ip/        What leaves the loop: ARP, ND, ICMP, fragments, and packets for the router.
 *   table/     Routes, addresses, neighbours and access rules, which lcores read without a lock.
 *   port/      Port set-up, bonds, link headers and sending.
 *   config/    The command line and the files.
 *   base/      IP addresses, counters, threads, and the state of an lcore.
 *
 * site/ has the systemd unit and the configurations of a redundant pair. The Makefile builds this
 * folder alone, against installed copies of DPDK, the driver, the GRO library, libmnl and
 * libsystemd.
 */

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_pdump.h>

#include "base/thread.h"
#include "control/control.h"
#include "control/devices.h"
#include "control/metrics.h"
#include "control/reload.h"
#include "control/report.h"
#include "control/telemetry.h"
#include "kernel/follow.h"
#include "kernel/mirror.h"
#include "kernel/relay.h"
#include "port/exchange.h"
#include "table/access.h"
#include "table/address.h"
#include "table/neigh.h"
#include "table/route.h"
#include "worker.h"

#define EXIT_USAGE 2

static int
start(struct rule_files *files)
{
	if (ports_find() < 0 || workers_create() < 0 || neigh_init() < 0 ||
	    rule_files_apply(files) < 0 || devices_start() < 0 || workers_attach() < 0)
		return -EINVAL;
	if (options.kernel &&
	    (exchange_init() < 0 || mirrors_open() < 0 || follow_start() < 0 || relay_start() < 0))
		return -EINVAL;
	if (rte_pdump_init() < 0)
		return complain("no memory to allow captures: give EAL more");
	telemetry_start();
	if ((options.metrics_port != 0 && metrics_start() < 0) || reload_start() < 0)
		return -EINVAL;
	return control_start();
}

static void
finish(void)
{
	telemetry_stop();
	rte_pdump_uninit();
	follow_free();
	exchange_free();
	neigh_free();
	access_replace(NULL);
	routes_replace(NULL);
	addresses_free();
	ports_close();
	workers_free();
	rte_eal_cleanup();
}

static int
run(struct rule_files *files)
{
	int ret = start(files);

	rule_files_free(files);
	if (ret == 0) {
		rte_eal_mp_remote_launch(worker_main, NULL, CALL_MAIN);
		rte_eal_mp_wait_lcore();
	}
	stopping = true;
	threads_join();
	mirrors_close();
	reload_stop();
	if (ret == 0)
		report_statistics();
	finish();
	return ret == 0 && !control_failed() ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int
print_rules(const struct rule_files *files)
{
	int ret = 0;

	for (uint32_t i = 0; i < files->routes.count && ret != EOF; i++)
		ret = puts(route_text(&files->routes.routes[i]).s);
	for (int v = 0; v < 2; v++)
		for (uint32_t i = 0; i < files->access[v].count && ret != EOF; i++)
			ret = puts(access_text(&files->access[v].rules[i]).s);
	if (ret == EOF)
		complain("cannot print the rules: %s", strerror(errno));
	return ret != EOF ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Returns the position of "--", or 0 if all the options are the router's. */
static int
find_separator(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		if (strcmp(argv[i], "--") == 0)
			return i;
	return 0;
}

int
main(int argc, char **argv)
{
	int separator = find_separator(argc, argv);
	static struct rule_files files;
	sigset_t hangup;

	setvbuf(stdout, NULL, _IOLBF, 0);
	/* Ours come first, so that a slip, --help and --check touch no device. */
	if (options_parse(argc - separator, &argv[separator]) < 0)
		return EXIT_USAGE;
	if (options.help) {
		options_usage();
		return EXIT_SUCCESS;
	}
	/* SIGTERM is not caught yet, and so ends a read that is stuck. An early SIGHUP waits. */
	sigemptyset(&hangup);
	sigaddset(&hangup, SIGHUP);
	sigprocmask(SIG_BLOCK, &hangup, NULL);
	if (rule_files_read(&files) < 0)
		return EXIT_FAILURE;
	if (options.check)
		return print_rules(&files);

	/* A log reader or a client that goes away is no reason to stop routing. */
	signal(SIGPIPE, SIG_IGN);
	if (signals_start() < 0 || (options.metrics_port != 0 && metrics_listen() < 0))
		return EXIT_FAILURE;
	if (rte_eal_init(RTE_MAX(separator, 1), argv) < 0) {
		complain("EAL did not start: %s", rte_strerror(rte_errno));
		return EXIT_FAILURE;
	}
	return run(&files);
}
