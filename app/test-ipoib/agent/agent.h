/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * ipoib-test-agent is a DPDK application that a test drives (e2e/harness/agent.py). A request is
 * a line, "command name=value ...", and its reply a line of JSON. Commands run on the main thread.
 */

#ifndef AGENT_H
#define AGENT_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include <rte_common.h>
#include <rte_mbuf.h>

#define AGENT_BURST 32
/* More than any frame of any framing. */
#define AGENT_MAX_FRAME (1u << 17)

struct agent_command {
	const char *name;
	int (*run)(void);
	SLIST_ENTRY(agent_command) next;
};

void agent_register(struct agent_command *command);

/* Defines a command, in any file. Its result is the reply's "ret"; a negative errno raises. */
#define AGENT_COMMAND(word)                                                                        \
	static int command_##word(void);                                                           \
	RTE_INIT(register_##word)                                                                  \
	{                                                                                          \
		static struct agent_command command = {.name = #word, .run = command_##word};      \
		agent_register(&command);                                                          \
	}                                                                                          \
	static int command_##word(void)

/* The request's arguments. One that the command does not read is reported to the test. */
bool arg_given(const char *name);
int64_t arg_int(const char *name, int64_t fallback);
/* These return NULL for an absent argument. arg_bytes() decodes in place, so call it once. */
char *arg_text(const char *name);
uint8_t *arg_bytes(const char *name, size_t *len);
/* Copies an argument of exactly size bytes, or returns -EINVAL. */
int arg_copy(const char *name, void *out, size_t size);
uint16_t arg_port(void);
uint16_t arg_queue(void);
/* The pool that the argument "pool" names, or NULL. */
struct rte_mempool *arg_pool(void);
/* Takes the descriptor that came with the request, or returns -1. */
int arg_descriptor(void);
/* Turns hexadecimal text into bytes in place, and returns their number. */
size_t hex_decode(char *text);

/* The reply's members. Within a list the name is NULL. reply_end() ends a list or an object. */
void reply_int(const char *name, int64_t value);
void reply_text(const char *name, const char *text);
void reply_bytes(const char *name, const void *data, size_t len);
void reply_list(const char *name);
void reply_object(const char *name);
void reply_end(void);

/* For main.c: returns the command's name, and sends the reply. */
const char *message_begin(char *request);
void message_finish(int ret, int fd);

/* Tells ThreadSanitizer, if it is there, that a pool passes mbufs between threads. */
void agent_annotate_pools(void);
/* Once for all ports, since the callbacks outlast a port and would keep its hugepages. */
void agent_watch_events(void);

/* Adds bytes to the chain *head, which may be NULL, starting a new segment. */
int agent_append(struct rte_mbuf **head, struct rte_mempool *pool, const uint8_t *data, size_t len);
/* Adds a frame with its metadata to the reply's open list. */
void agent_reply_frame(const struct rte_mbuf *m);
/* An mbuf whose external buffer is the frame, copied to an offset of the agent's area; or NULL. */
struct rte_mbuf *agent_area_mbuf(struct rte_mempool *pool, size_t offset, const uint8_t *frame,
				 uint16_t len);
/* Keeps an mbuf until the command "release", as a slow reader does. Any thread. */
void agent_hold(struct rte_mbuf *m);

/* Work that goes on between commands, on the main thread or on a thread of its own. */
struct job {
	/* Does a bounded amount of work, and returns whether there was any. */
	bool (*poll)(struct job *job);
	/* Optional: adds members to a reply, and releases what the job holds. */
	void (*report)(struct job *job);
	void (*finish)(struct job *job);
	/* Optional, for a job with a thread: replaces the pause after a poll that found nothing. */
	void (*sleep)(struct job *job);
	int fd;		  /* If positive, input here ends a pause. */
	uint64_t packets; /* What "job_wait" waits for. */
	uint64_t credit;  /* What "job_credit" adds to. */

	/* The rest belongs to jobs.c. */
	bool threaded;
	bool stop;
	pthread_t thread;
	pthread_mutex_t lock;
};

/*
 * Starts a job, the first member of a block from malloc(), which it takes over. The argument
 * "thread" gives it an lcore of its own. Returns its number, or a negative errno.
 */
int job_start(struct job *job);
/* Polls the main thread's jobs once, then pauses if they are idle; input on fd ends the pause. */
void jobs_run(int fd);
/* Makes the next pauses short: something has just happened. */
void jobs_hurry(void);
void jobs_stop_all(void);

/* Milliseconds on a steady clock, and the moment at which the argument "timeout_ms" ends. */
int64_t agent_now(void);
int64_t arg_deadline(void);

#endif /* AGENT_H */
