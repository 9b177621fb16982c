/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Starts EAL, then serves requests from the socket on standard input until it closes. */

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_ethdev.h>

#include "agent.h"

#define MAX_REQUEST (64u << 20)

static SLIST_HEAD(, agent_command) commands;
static int descriptor = -1;

void
agent_register(struct agent_command *command)
{
	SLIST_INSERT_HEAD(&commands, command, next);
}

int
arg_descriptor(void)
{
	int fd = descriptor;

	descriptor = -1;
	return fd;
}

static ssize_t
receive(char *buffer, size_t room)
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(int))];
	} control;
	struct iovec iov = {.iov_base = buffer, .iov_len = room};
	struct msghdr msg = {.msg_iov = &iov,
			     .msg_iovlen = 1,
			     .msg_control = &control,
			     .msg_controllen = sizeof(control)};
	ssize_t got = recvmsg(STDIN_FILENO, &msg, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

	if (got > 0 && msg.msg_controllen != 0)
		memcpy(&descriptor, CMSG_DATA(&control.header), sizeof(descriptor));
	return got;
}

/* Runs the jobs until a whole request has come. Returns false at the end of input. */
static bool
read_request(char *request)
{
	size_t len = 0;

	while (len == 0 || request[len - 1] != '\n') {
		ssize_t got;

		jobs_run(STDIN_FILENO);
		got = receive(request + len, MAX_REQUEST - len);
		if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
			return false;
		if (got > 0)
			len += got;
	}
	request[len - 1] = '\0';
	return true;
}

static int
run(const char *name)
{
	const struct agent_command *command;

	SLIST_FOREACH(command, &commands, next)
		if (strcmp(command->name, name) == 0)
			return command->run();
	reply_text("mistake", "no such command");
	return -ENOSYS;
}

int
main(int argc, char **argv)
{
	static char request[MAX_REQUEST];

	signal(SIGPIPE, SIG_IGN);
	setvbuf(stdout, NULL, _IOLBF, 0);
	/* The default slack is longer than the shortest pause. */
	prctl(PR_SET_TIMERSLACK, 1000);
	if (rte_eal_init(argc, argv) < 0)
		return EXIT_FAILURE;
	agent_annotate_pools();
	agent_watch_events();

	while (read_request(request)) {
		message_finish(run(message_begin(request)), STDIN_FILENO);
		jobs_hurry();
	}

	jobs_stop_all();
	return rte_eal_cleanup() == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
