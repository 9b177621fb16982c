/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The thread that watches the ports and the other threads, and the one that takes signals. */

#include <pthread.h>
#include <signal.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <rte_cycles.h>
#include <rte_thread.h>

#include "base/lcore.h"
#include "base/thread.h"
#include "control/control.h"
#include "control/devices.h"
#include "control/reload.h"
#include "control/report.h"
#include "kernel/groups.h"
#include "kernel/mirror.h"

#define WATCH_PERIOD_MS 50
#define STOP_SECONDS 20

static sigset_t signals;
static bool failed;

/* Whatever may be stuck, SIGALRM then ends the process. */
static void
stop(void)
{
	if (!atomic_exchange(&stopping, true))
		alarm(STOP_SECONDS);
}

static uint32_t
signals_main(void *unused __rte_unused)
{
	for (int signal = 0; sigwait(&signals, &signal) == 0 && signal == SIGHUP;)
		reload_request();
	stop();
	return 0;
}

int
signals_start(void)
{
	rte_thread_t thread;

	/* Every thread inherits the mask, which leaves these signals to the one that waits. */
	sigemptyset(&signals);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	if (rte_thread_create(&thread, NULL, signals_main, NULL) != 0)
		return complain("cannot create a thread");
	return rte_thread_detach(thread);
}

/* systemd hears from the router only while each lcore and thread is getting on. */
static void
feed_watchdog(void)
{
	static uint64_t token, next;
	uint64_t now = rte_get_timer_cycles(), period_us;

	if (now < next || sd_watchdog_enabled(false, &period_us) <= 0)
		return;
	if (token == 0)
		token = rte_rcu_qsbr_start(worker_rcu);
	if (!rte_rcu_qsbr_check(worker_rcu, token, false) || !threads_are_alive())
		return;
	token = 0;
	next = now + period_us / 4 * (rte_get_timer_hz() / US_PER_S);
	sd_notify(false, "WATCHDOG=1");
}

static int
watch_ports(void)
{
	if (devices_recover() < 0)
		return -1;
	FOREACH_PORT(port) {
		port_watch(port);
	}
	if (!options.kernel)
		return 0;
	groups_update();
	return mirrors_update();
}

static void
control_round(void)
{
	static bool ready;

	if (watch_ports() < 0) {
		failed = true;
		return stop();
	}
	if (!ready)
		sd_notify(false, "READY=1");
	ready = true;
	report_periodically();
	feed_watchdog();
	usleep(WATCH_PERIOD_MS * 1000);
}

int
control_start(void)
{
	return thread_start("l3fwd-control", control_round, false);
}

bool
control_failed(void)
{
	return failed;
}
