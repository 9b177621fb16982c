/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * iblab-pci INDEX PROXY-FD QTEST-FD: the adapter mlx5_INDEX of $IBLAB_HOST, as a PCI function of a
 * QEMU guest. It ends with QEMU or with the lab.
 *
 * iblab-pci --tsc: prints the rate of the guest's time stamp counter in kHz.
 */

#include <error.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device.h"

/* A receive and a changed setting ring no doorbell, so whatever waits for one looks this often. */
#define WATCH_INTERVAL NS_PER_MS
#define LONGEST_STEP (500 * NS_PER_MS)
#define TSC_INTERVAL_US 30000

static uint64_t
ticks(void)
{
#ifdef __x86_64__
	return __builtin_ia32_rdtsc();
#else
	return iblab_now(); /* as in QEMU */
#endif
}

/* Reads both clocks with no pause between them. */
static uint64_t
read_clocks(uint64_t *ns)
{
	uint64_t count;

	do {
		*ns = iblab_now();
		count = ticks();
	} while (iblab_now() - *ns > 20 * NS_PER_US);
	return count;
}

/* The guest cannot measure it: it has no timer that an emulated processor reads fast enough. */
static int
print_tsc_rate(void)
{
	uint64_t start, end, count = read_clocks(&start);

	usleep(TSC_INTERVAL_US);
	count = read_clocks(&end) - count;
	printf("%.0f\n", (double)count * NS_PER_MS / (double)(end - start));
	return 0;
}

static uint64_t
time_to_sleep(bool watching)
{
	uint64_t sleep = hca.wake_time > hca.now ? hca.wake_time - hca.now : 0;

	if (hca.health == IBLAB_HEALTHY && stream_backlog(&hca.stream) == 0 &&
	    hca_has_unsent_wqes(&hca))
		return 0;
	if (watching ||
	    (hca.health == IBLAB_HEALTHY && (hca.waiting_since != 0 || !LIST_EMPTY(&hca.active))))
		return sleep < WATCH_INTERVAL ? sleep : WATCH_INTERVAL;
	return hca.wake_time == FOREVER ? FOREVER : sleep;
}

/* Waits for the switch, and for QEMU if PROXY is not -1. Returns whether QEMU has a request. */
static bool
await(int proxy, bool *readable)
{
	struct pollfd fds[] = {{proxy, POLLIN, 0}, {hca.stream.fd, hca_poll_events(&hca), 0}};
	uint64_t sleep = time_to_sleep(proxy < 0);
	struct timespec timeout = {sleep / NS_PER_S, sleep % NS_PER_S};

	ppoll(fds, ARRAY_SIZE(fds), sleep != FOREVER ? &timeout : NULL, NULL);
	hca.now = iblab_now();
	*readable = (fds[1].revents & ~POLLOUT) != 0;
	return fds[0].revents != 0;
}

/* To a processor that stands still meanwhile, the adapter and the subnet are infinitely fast. */
static void
catch_up(bool fill_receives)
{
	uint64_t deadline = hca.now + LONGEST_STEP;
	bool readable = false;

	hca_step(&hca, readable);
	while (hca.now < deadline && !hca.cut_off &&
	       (stream_backlog(&hca.stream) != 0 || hca_has_unsent_wqes(&hca) ||
		(fill_receives && hca.waiting_since == 0))) {
		await(-1, &readable);
		hca_step(&hca, readable);
	}
}

static void
serve(void)
{
	unsigned int lockstep = hca.adapter->settings.lockstep;
	struct access access;

	if (!qemu_serve(&access))
		return;
	/* After "iblab fault restore" the firmware runs again. */
	if (hca.adapter->health == IBLAB_HEALTHY)
		hca.health = IBLAB_HEALTHY;
	if (!access.write) {
		qemu_reply(registers_read(&access));
	} else if (lockstep == 0) {
		qemu_reply(0); /* A write is posted: the processor goes on at once. */
		registers_write(&access);
	} else {
		registers_write(&access);
		catch_up(lockstep == 2);
		qemu_reply(0);
	}
}

int
main(int argc, char **argv)
{
	static const struct hca_ops front = {key_copy, async_event, completion_event, key_update,
					     steer};
	bool readable;
	int proxy;

	if (argc == 2 && strcmp(argv[1], "--tsc") == 0)
		return print_tsc_rate();
	hca.adapter = argc == 4 ? host_adapter(strtoul(argv[1], NULL, 10)) : NULL;
	if (hca.adapter == NULL)
		error(2, 0, "this is a part of a Linux host: use 'iblab linux up'");
	hca.calls = host_open(hca.adapter, IBLAB_OP_OPEN_DEVICE, &hca.stream.fd);
	if (hca.calls < 0)
		error(1, -hca.calls, "%s:%u", hca.adapter->host, hca.adapter->index);
	hca.ops = &front;
	hca.may_notify = true;
	hca.wake_time = FOREVER;
	proxy = (int)strtol(argv[2], NULL, 10);
	qemu_connect(proxy, (int)strtol(argv[3], NULL, 10),
		     hca.adapter->kind == IBLAB_KIND_VIRTUAL);
	iblab_prefer_latency();
	while (!hca.cut_off) {
		if (await(proxy, &readable))
			serve();
		hca_step(&hca, readable);
		registers_interrupt();
	}
	return 0;
}
