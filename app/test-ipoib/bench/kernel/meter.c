/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * ipoib-bench-meter MILLIONS [known]: in a one-CPU guest whose time stamp counter counts
 * instructions, prints how many of the next MILLIONS anybody ran, and the adapter's packets.
 *
 * A thread of the lowest priority keeps the CPU from idling with a loop of known length, whose
 * instructions are taken off. With "known", another such loop is the load, to check all this.
 */

#include <errno.h>
#include <error.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <x86intrin.h>

#define COUNTERS "/sys/class/infiniband/mlx5_0/ports/1/counters/"
#define ROUND 1000 /* instructions */
#define ROUNDS_BETWEEN_NAPS 3000

struct sample {
	uint64_t clock, spare, known, received, sent;
};

static volatile uint64_t spare_rounds, known_rounds;

static void
run_rounds(volatile uint64_t *counter, uint64_t rounds) /* NOLINT: the assembly writes to it */
{
	__asm__ volatile("1: mov $498, %%eax\n"
			 "2: dec %%eax; jnz 2b\n"
			 "incq %0; dec %1; jnz 1b"
			 : "+m"(*counter), "+r"(rounds)
			 :
			 : "eax", "cc");
}

static void *
spare(void *unused)
{
	sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
	run_rounds(&spare_rounds, UINT64_MAX);
	return unused;
}

/* It sleeps half of the time, so that a wrong count of the spare loop would show. */
static void *
known(void *unused)
{
	for (;;) {
		run_rounds(&known_rounds, ROUNDS_BETWEEN_NAPS);
		usleep(ROUNDS_BETWEEN_NAPS);
	}
	return unused;
}

static uint64_t
read_counter(const char *path)
{
	FILE *file = fopen(path, "r");
	char text[32];

	if (file == NULL || fgets(text, sizeof(text), file) == NULL)
		error(EXIT_FAILURE, errno, "%s", path);
	fclose(file);
	return strtoull(text, NULL, 10);
}

static struct sample
take_sample(void)
{
	struct sample sample = {.received = read_counter(COUNTERS "port_rcv_packets"),
				.sent = read_counter(COUNTERS "port_xmit_packets")};

	sample.clock = __rdtsc();
	sample.spare = spare_rounds;
	sample.known = known_rounds;
	return sample;
}

int
main(int argc, char **argv)
{
	struct sample first, last;
	pthread_t thread;

	if (argc < 2)
		error(EXIT_FAILURE, 0, "say how many million instructions to watch");
	if (argc > 2)
		pthread_create(&thread, NULL, known, NULL);
	pthread_create(&thread, NULL, spare, NULL);
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1}) < 0)
		error(EXIT_FAILURE, errno, "real-time priority");
	/* An instruction takes a nanosecond. The first sample only warms the way to the counters.
	 */
	take_sample();
	usleep(10000);
	first = take_sample();
	usleep(strtoul(argv[1], NULL, 10) * 1000);
	last = take_sample();
	printf("elapsed=%" PRIu64 " busy=%" PRIu64 " known=%" PRIu64 " received=%" PRIu64
	       " sent=%" PRIu64 "\n",
	       last.clock - first.clock,
	       last.clock - first.clock - (last.spare - first.spare) * ROUND,
	       (last.known - first.known) * ROUND, last.received - first.received,
	       last.sent - first.sent);
	fflush(stdout);
	/* A thread of the lowest priority would take long to end. */
	pthread_setschedparam(thread, SCHED_OTHER, &(struct sched_param){0});
	return 0;
}
