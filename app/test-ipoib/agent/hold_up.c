/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Holds an lcore up inside a burst: with an array of mbufs that faults, and a signal handler. */

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rte_ethdev.h>

#include "agent.h"

static struct {
	pthread_t thread;
	uint16_t port;
	uint16_t queue;
	bool receive;
	bool stop_port;
	int stop_result;
	struct rte_mbuf **pkts; /* A page of its own, which the burst cannot touch at first. */
	sem_t held;
	sem_t go_on;
	struct sigaction before;
} burst;

static void
on_fault(int signal __rte_unused)
{
	if (burst.stop_port)
		burst.stop_result = rte_eth_dev_stop(burst.port);
	sem_post(&burst.held);
	while (sem_wait(&burst.go_on) != 0)
		;
	mprotect(burst.pkts, getpagesize(), PROT_READ | PROT_WRITE);
}

static void *
run_burst(void *arg __rte_unused)
{
	if (burst.receive) {
		while (rte_eth_rx_burst(burst.port, burst.queue, burst.pkts, 1) == 0)
			usleep(100);
	} else if (rte_eth_tx_burst(burst.port, burst.queue, burst.pkts, 1) == 1) {
		return NULL;
	}
	rte_pktmbuf_free(burst.pkts[0]);
	return NULL;
}

/*
 * Sends "frame" or, without that, receives a packet, and returns once that burst is held up. With
 * "stop" the handler stops the port first, and the reply tells what that returned.
 */
AGENT_COMMAND(hold_up)
{
	size_t len = 0;
	uint8_t *frame = arg_bytes("frame", &len);

	burst.port = arg_port();
	burst.queue = arg_queue();
	burst.receive = frame == NULL;
	burst.stop_port = arg_int("stop", 0);
	burst.pkts = mmap(NULL, getpagesize(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0);
	if (burst.pkts == MAP_FAILED ||
	    (frame != NULL && agent_append(burst.pkts, arg_pool(), frame, len) != 0))
		return -ENOMEM;
	sem_init(&burst.held, 0, 0);
	sem_init(&burst.go_on, 0, 0);
	mprotect(burst.pkts, getpagesize(), PROT_NONE);
	sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault}, &burst.before);
	if (pthread_create(&burst.thread, NULL, run_burst, NULL) != 0)
		return -EAGAIN;
	sem_wait(&burst.held);
	sigaction(SIGSEGV, &burst.before, NULL);
	reply_int("stopped", burst.stop_result);
	return 0;
}

/* Lets that burst end. */
AGENT_COMMAND(go_on)
{
	sem_post(&burst.go_on);
	pthread_join(burst.thread, NULL);
	return munmap(burst.pkts, getpagesize());
}
