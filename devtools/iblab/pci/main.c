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
time_to_sleep(void)
{
	uint64_t sleep = hca.wake_time > hca.now ? hca.wake_time - hca.now : 0;

	if (hca.health != IBLAB_HEALTHY)
		return FOREVER;
	if (stream_backlog(&hca.stream) == 0 && hca_has_unsent_wqes(&hca))
		return 0;
	if ((hca.waiting_since != 0 || !LIST_EMPTY(&hca.active)) && sleep > WATCH_INTERVAL)
		return WATCH_INTERVAL;
	return hca.wake_time == FOREVER ? FOREVER : sleep;
}

/* Waits for the switch, and for QEMU if PROXY is not -1. Returns whether QEMU has a request. */
static bool
turn(int proxy, bool *readable)
{
	struct pollfd fds[] = {{proxy, POLLIN, 0}, {hca.stream.fd, hca_poll_events(&hca), 0}};
	uint64_t sleep = time_to_sleep();
	struct timespec timeout = {sleep / NS_PER_S, sleep % NS_PER_S};

	ppoll(fds, ARRAY_SIZE(fds), sleep != FOREVER ? &timeout : NULL, NULL);
	hca.now = iblab_now();
	*readable = (fds[1].revents & ~POLLOUT) != 0;
	return fds[0].revents != 0;
}

static void
serve(void)
{
	struct access access;

	if (!qemu_serve(&access))
		return;
	/* After "iblab fault restore" the firmware runs again. */
	if (hca.adapter->health == IBLAB_HEALTHY)
		hca.health = IBLAB_HEALTHY;
	/* A write is posted: the processor goes on at once. */
	qemu_reply(access.write ? 0 : registers_read(&access));
	if (access.write)
		registers_write(&access);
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
		if (turn(proxy, &readable))
			serve();
		hca_step(&hca, readable);
		registers_interrupt();
	}
	return 0;
}
