/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Runs the background jobs. A job that finds nothing to do pauses for ever longer, so that many
 * agents can share a core; with no job the main thread sleeps until the next request.
 */

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

#include <rte_debug.h>
#include <rte_errno.h>
#include <rte_lcore.h>

#include "agent.h"

#define MAX_JOBS 256
#define SHORTEST_PAUSE_NS 20000
#define LONGEST_PAUSE_NS 2000000

static struct job *jobs[MAX_JOBS];
static long main_pause_ns;

int64_t
agent_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void
pause_longer(struct pollfd *fds, unsigned int nb_fds, long *pause_ns)
{
	*pause_ns = RTE_MIN(*pause_ns + *pause_ns / 2 + SHORTEST_PAUSE_NS, LONGEST_PAUSE_NS);
	ppoll(fds, nb_fds, &(struct timespec){.tv_nsec = *pause_ns}, NULL);
}

void
jobs_hurry(void)
{
	main_pause_ns = 0;
}

void
jobs_run(int fd)
{
	struct pollfd fds[MAX_JOBS + 1];
	unsigned int nb_fds = 0;
	bool any = false, busy = false;

	for (unsigned int i = 0; i < MAX_JOBS; i++) {
		if (jobs[i] == NULL || jobs[i]->threaded)
			continue;
		any = true;
		busy |= jobs[i]->poll(jobs[i]);
		if (jobs[i]->fd > 0)
			fds[nb_fds++] = (struct pollfd){.fd = jobs[i]->fd, .events = POLLIN};
	}
	fds[nb_fds++] = (struct pollfd){.fd = fd, .events = POLLIN};
	if (busy)
		jobs_hurry();
	else if (any || fd < 0)
		pause_longer(fds, nb_fds, &main_pause_ns);
	else
		poll(fds, nb_fds, -1);
}

static void *
job_thread(void *arg)
{
	struct job *job = arg;
	long pause_ns = 0;

	/* EAL gives no further lcores once there is a secondary process. */
	RTE_VERIFY(rte_thread_register() == 0 || rte_errno == EINVAL);
	while (!__atomic_load_n(&job->stop, __ATOMIC_RELAXED)) {
		struct pollfd input = {.events = POLLIN};
		bool busy;

		pthread_mutex_lock(&job->lock);
		busy = job->poll(job);
		input.fd = job->fd;
		pthread_mutex_unlock(&job->lock);
		if (busy)
			pause_ns = 0;
		else if (job->sleep != NULL)
			job->sleep(job);
		else
			pause_longer(&input, input.fd > 0, &pause_ns);
	}
	rte_thread_unregister();
	return NULL;
}

static void
job_free(struct job *job)
{
	if (job->finish != NULL)
		job->finish(job);
	pthread_mutex_destroy(&job->lock);
	free(job);
}

int
job_start(struct job *job)
{
	int number = 0;

	while (number < MAX_JOBS && jobs[number] != NULL)
		number++;
	pthread_mutex_init(&job->lock, NULL);
	job->threaded = arg_int("thread", 0) || job->sleep != NULL;
	if (number == MAX_JOBS ||
	    (job->threaded && pthread_create(&job->thread, NULL, job_thread, job) != 0)) {
		job_free(job);
		return -EAGAIN;
	}
	jobs[number] = job;
	return number;
}

static struct job **
arg_job(void)
{
	uint64_t number = arg_int("job", MAX_JOBS);

	return number < MAX_JOBS && jobs[number] != NULL ? &jobs[number] : NULL;
}

static void
job_join(struct job *job)
{
	__atomic_store_n(&job->stop, true, __ATOMIC_RELAXED);
	if (job->threaded)
		pthread_join(job->thread, NULL);
}

static void
job_report(struct job *job)
{
	pthread_mutex_lock(&job->lock);
	reply_int("packets", job->packets);
	if (job->report != NULL)
		job->report(job);
	pthread_mutex_unlock(&job->lock);
}

static uint64_t
job_packets(struct job *job)
{
	uint64_t packets;

	pthread_mutex_lock(&job->lock);
	packets = job->packets;
	pthread_mutex_unlock(&job->lock);
	return packets;
}

AGENT_COMMAND(job_wait)
{
	struct job **job = arg_job();
	uint64_t packets = arg_int("packets", 0);
	int64_t deadline = arg_deadline();

	if (job == NULL)
		return -ENOENT;
	while (job_packets(*job) < packets && agent_now() < deadline)
		jobs_run(-1);
	job_report(*job);
	return 0;
}

AGENT_COMMAND(job_credit)
{
	struct job **job = arg_job();

	if (job == NULL)
		return -ENOENT;
	pthread_mutex_lock(&(*job)->lock);
	(*job)->credit += arg_int("packets", 0);
	pthread_mutex_unlock(&(*job)->lock);
	return 0;
}

AGENT_COMMAND(job_stop)
{
	struct job **job = arg_job();

	if (job == NULL)
		return -ENOENT;
	job_join(*job);
	job_report(*job);
	job_free(*job);
	*job = NULL;
	return 0;
}

void
jobs_stop_all(void)
{
	for (unsigned int i = 0; i < MAX_JOBS; i++)
		if (jobs[i] != NULL)
			__atomic_store_n(&jobs[i]->stop, true, __ATOMIC_RELAXED);
	for (unsigned int i = 0; i < MAX_JOBS; i++) {
		if (jobs[i] != NULL) {
			job_join(jobs[i]);
			job_free(jobs[i]);
			jobs[i] = NULL;
		}
	}
}

AGENT_COMMAND(jobs_stop)
{
	jobs_stop_all();
	return 0;
}
