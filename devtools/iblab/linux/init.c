/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Process 1 of the guest. Makes the files of the machine outside its own, then runs the commands
 * that arrive on a virtio serial port. Single-threaded; channel.py is the other end, and describes
 * the frames.
 */

#include <errno.h>
#include <error.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <poll.h>
#include <pty.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utmp.h>

#include <linux/capability.h>

/* The kernel panics when process 1 exits, and QEMU then ends: the console log keeps the reason. */
#include "must.h"

#define MAX_COMMANDS 128
#define MAX_WORDS 2048
#define MAX_PAYLOAD 98304
/* Standard input, output and errors, and what a command writes to its input. */
#define STREAMS 4
#define REPLY_STREAM 3
#define MAX_DRAINED 16
/* Output frames of one command that may await their TAKEN. */
#define WINDOW 8
/* The shell's statuses for a command that could not be run or found. */
#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127

enum frame_type {
	READY,
	START,
	INPUT,
	OUTPUT,
	ERRORS,
	TAKEN,
	SIGNAL,
	EXIT,
	STOP,
	REPLY,
	PACKETS,
	DESCRIPTOR
};

struct frame {
	uint32_t command;
	uint32_t type;
	uint32_t length;
	char payload[MAX_PAYLOAD];
};

#define HEADER_SIZE (sizeof(struct frame) - MAX_PAYLOAD)

struct command {
	uint32_t id;
	bool used;
	pid_t pid;	  /* 0 for the socket of PACKETS */
	int fds[STREAMS]; /* our ends, -1 once closed */
	int passed;	  /* goes with the next input, if not -1 */
	uint64_t token;	  /* by which DESCRIPTOR names the socket */
	unsigned int untaken;
	size_t input_length;
	char input[MAX_PAYLOAD];
};

static struct command commands[MAX_COMMANDS];
static int channel;

static void
load_modules(void)
{
	glob_t found;

	/* Their names sort in the order of their dependencies. */
	if (glob("/modules/*.ko", 0, NULL, &found) != 0)
		error(EXIT_FAILURE, 0, "the initramfs has no modules");
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *path = found.gl_pathv[i];
		int fd = must(open(path, O_RDONLY), path);

		must(syscall(SYS_finit_module, fd, "", 0), path);
		close(fd);
		unlink(path);
	}
	globfree(&found);
}

static void
mount_new(const char *type, const char *path, const char *options)
{
	mkdir(path, 0755);
	must(mount(type, path, type, 0, options), path);
}

/* The new root shows the machine's, under the files of /own. What is written stays in memory. */
static void
change_root(void)
{
	/* Seen from a user namespace, a set-user-ID program belongs to nobody. */
	must(mount("machine", "/machine", "9p", MS_RDONLY | MS_NOSUID,
		   "trans=virtio,cache=loose,msize=262144"),
	     "/machine");
	mount_new("tmpfs", "/memory", NULL);
	must(mkdir("/memory/files", 0755), "mkdir");
	must(mkdir("/memory/work", 0755), "mkdir");
	must(mount("root", "/root", "overlay", MS_NOSUID,
		   "lowerdir=/own:/machine,upperdir=/memory/files,workdir=/memory/work"),
	     "/root");
	must(chdir("/root"), "/root");
	must(mount(".", "/", NULL, MS_MOVE, NULL), "moving the root");
	must(chroot("."), "chroot");
	mount_new("proc", "/proc", NULL);
	mount_new("sysfs", "/sys", NULL);
	mount_new("devtmpfs", "/dev", NULL);
	mount_new("devpts", "/dev/pts", NULL);
	mount_new("tmpfs", "/dev/shm", NULL);
	mount_new("hugetlbfs", "/dev/hugepages", NULL);
	mount_new("tmpfs", "/run/netns", NULL);
}

/* The port appears once QEMU has answered the driver, some time after the module has loaded. */
static int
open_channel(void)
{
	for (int tries = 0; tries < 6000; tries++) {
		glob_t found;
		int fd = -1;

		if (glob("/dev/vport*p1", 0, NULL, &found) == 0) {
			fd = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC);
			globfree(&found);
		}
		if (fd >= 0)
			return fd;
		usleep(10000);
	}
	return must(-1, "the virtio serial port");
}

static void
send_frame(uint32_t command, enum frame_type type, const void *payload, size_t length)
{
	static struct frame frame;

	frame.command = command;
	frame.type = type;
	frame.length = length;
	memcpy(frame.payload, payload, length);
	for (size_t done = 0; done < HEADER_SIZE + length;)
		done += must(write(channel, (char *)&frame + done, HEADER_SIZE + length - done),
			     "writing to the channel");
}

static void
receive(void *to, size_t length)
{
	for (size_t done = 0; done < length;) {
		int got = must(read(channel, (char *)to + done, length - done), "the channel");

		if (got == 0)
			error(EXIT_FAILURE, 0, "the channel was closed");
		done += got;
	}
}

static void
close_stream(struct command *command, int stream)
{
	if (command->fds[stream] >= 0)
		close(command->fds[stream]);
	command->fds[stream] = -1;
}

/* A host is a network namespace. It needs a sysfs of its own to see its interfaces there. */
static void
enter_host(const char *host)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "/run/netns/%s", host);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || setns(fd, CLONE_NEWNET) < 0 || unshare(CLONE_NEWNS) < 0 ||
	    mount(NULL, "/", NULL, MS_SLAVE | MS_REC, NULL) < 0 ||
	    umount2("/sys", MNT_DETACH) < 0 || mount("sysfs", "/sys", "sysfs", 0, NULL) < 0)
		error(STATUS_CANNOT_RUN, errno, "cannot enter host %s", host);
}

/* WORDS are the host's name, empty for the guest itself, the folder, the environment, "", ARGV. */
static _Noreturn void
become_command(char *next, const char *end)
{
	char *words[MAX_WORDS + 1], **argv = NULL;
	sigset_t none;
	int count = 0;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	for (; next < end && count < MAX_WORDS && end[-1] == '\0'; next += strlen(next) + 1) {
		words[count++] = next;
		if (count > 2 && argv == NULL && *next == '\0') {
			words[count - 1] = NULL;
			argv = words + count;
		}
	}
	words[count] = NULL;
	if (argv == NULL || argv[0] == NULL || next < end)
		error(STATUS_CANNOT_RUN, 0, "a command and its environment have at most %d words",
		      MAX_WORDS);
	if (words[0][0] != '\0')
		enter_host(words[0]);
	if (chdir(words[1]) < 0)
		must(chdir("/"), "/");
	environ = words + 2;
	execvp(argv[0], argv);
	error(0, errno, "%s", argv[0]);
	_exit(errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

static void
refuse(uint32_t id, const char *why)
{
	int32_t status = STATUS_CANNOT_RUN;

	send_frame(id, ERRORS, why, strlen(why));
	send_frame(id, EXIT, &status, sizeof(status));
}

/* Returns the other end. */
static int
open_socket(struct command *command, int type)
{
	int ends[2];

	must(socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends), "socketpair");
	command->fds[STDIN_FILENO] = ends[0];
	command->fds[REPLY_STREAM] = must(fcntl(ends[0], F_DUPFD_CLOEXEC, 0), "dup");
	return ends[1];
}

static int
open_terminal(struct command *command, bool translating)
{
	struct termios modes;
	int theirs;

	must(openpty(&command->fds[STDIN_FILENO], &theirs, NULL, NULL, NULL), "openpty");
	fcntl(command->fds[STDIN_FILENO], F_SETFD, FD_CLOEXEC);
	command->fds[STDOUT_FILENO] =
		must(fcntl(command->fds[STDIN_FILENO], F_DUPFD_CLOEXEC, 0), "dup");
	if (!translating && tcgetattr(theirs, &modes) == 0) {
		modes.c_oflag &= ~OPOST;
		tcsetattr(theirs, TCSANOW, &modes);
	}
	return theirs;
}

/* The payload's first byte is the kind of input: see channel.py. */
static void
spawn(struct command *command, struct frame *frame)
{
	char kind = frame->payload[0];
	bool terminal = kind == 't' || kind == 'r';
	int theirs[3] = {-1, -1, -1};

	if (terminal)
		theirs[0] = open_terminal(command, kind == 't');
	else if (kind == 's')
		theirs[0] = open_socket(command, SOCK_STREAM);
	for (int i = theirs[0] >= 0; i < 3 && !terminal; i++) {
		int ends[2];

		must(pipe2(ends, O_CLOEXEC), "pipe");
		theirs[i] = ends[i != STDIN_FILENO];
		command->fds[i] = ends[i == STDIN_FILENO];
	}
	command->pid = must(fork(), "fork");
	if (command->pid == 0) {
		if (terminal)
			login_tty(theirs[0]);
		else
			setsid();
		for (int i = 0; i < 3 && !terminal; i++)
			dup2(theirs[i], i);
		become_command(frame->payload + 1, frame->payload + frame->length);
	}
	for (int i = 0; i < 3 && theirs[i] >= 0; i++)
		close(theirs[i]);
}

static void
start(struct frame *frame)
{
	struct command *command = commands;

	while (command < commands + MAX_COMMANDS && command->used)
		command++;
	if (command == commands + MAX_COMMANDS) {
		refuse(frame->command, "too many commands are running in the guest: end some\n");
		return;
	}
	memset(command, 0, offsetof(struct command, input));
	memset(command->fds, -1, sizeof(command->fds));
	command->id = frame->command;
	command->used = true;
	command->passed = -1;
	if (frame->type == START) {
		spawn(command, frame);
	} else {
		memcpy(&command->token, frame->payload, sizeof(command->token));
		command->passed = open_socket(command, SOCK_SEQPACKET);
		send_frame(command->id, TAKEN, "", 0);
	}
	for (int i = 0; i < STREAMS; i++)
		fcntl(command->fds[i], F_SETFL, O_NONBLOCK);
}

static void
finish(struct command *command, int32_t status)
{
	for (int stream = 0; stream < STREAMS; stream++)
		close_stream(command, stream);
	if (command->passed >= 0)
		close(command->passed);
	send_frame(command->id, EXIT, &status, sizeof(status));
	command->used = false;
}

static void
take_descriptor(struct command *command, const void *token)
{
	for (struct command *from = commands; from < commands + MAX_COMMANDS; from++) {
		if (from->used && from->pid == 0 && command->passed < 0 &&
		    memcmp(&from->token, token, sizeof(from->token)) == 0) {
			command->passed = from->passed;
			from->passed = -1;
		}
	}
}

static void
handle_frame(void)
{
	static struct frame frame;
	struct command *command = commands;

	receive(&frame, HEADER_SIZE);
	if (frame.length > MAX_PAYLOAD)
		error(EXIT_FAILURE, 0, "a frame of %u bytes is too long", frame.length);
	receive(frame.payload, frame.length);
	if (frame.type == START || frame.type == PACKETS) {
		start(&frame);
		return;
	}
	while (!command->used || command->id != frame.command)
		if (++command == commands + MAX_COMMANDS)
			return; /* It ended while the frame was on its way. */
	if (frame.type == INPUT && frame.length == 0) {
		shutdown(command->fds[STDIN_FILENO], SHUT_WR);
		close_stream(command, STDIN_FILENO);
	} else if (frame.type == INPUT) {
		memcpy(command->input, frame.payload, frame.length);
		command->input_length = frame.length;
	} else if (frame.type == TAKEN && command->untaken > 0) {
		command->untaken--;
	} else if (frame.type == DESCRIPTOR) {
		take_descriptor(command, frame.payload);
	} else if (frame.type == SIGNAL && command->pid == 0) {
		finish(command, 0);
	} else if (frame.type == SIGNAL && kill(-command->pid, frame.payload[0]) < 0) {
		kill(command->pid, frame.payload[0]); /* It has yet to make its group. */
	}
}

static ssize_t
write_input(struct command *command)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(int))];
	} control = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
	struct iovec part = {command->input, command->input_length};
	ssize_t done;

	if (command->passed < 0 || command->pid == 0)
		return writev(command->fds[STDIN_FILENO], &part, 1);
	memcpy(CMSG_DATA(&control.header), &command->passed, sizeof(int));
	done = sendmsg(command->fds[STDIN_FILENO],
		       &(struct msghdr){.msg_iov = &part,
					.msg_iovlen = 1,
					.msg_control = &control,
					.msg_controllen = sizeof(control)},
		       0);
	if (done > 0) {
		close(command->passed);
		command->passed = -1;
	}
	return done;
}

static void
feed_input(struct command *command)
{
	ssize_t done = write_input(command);

	if (done < 0) {
		if (errno != EAGAIN)
			close_stream(command, STDIN_FILENO);
		return;
	}
	command->input_length -= done;
	memmove(command->input, command->input + done, command->input_length);
	if (command->input_length == 0)
		send_frame(command->id, TAKEN, "", 0);
}

static bool
forward(struct command *command, int stream)
{
	static const enum frame_type types[STREAMS] = {0, OUTPUT, ERRORS, REPLY};
	static char data[MAX_PAYLOAD];
	ssize_t got = read(command->fds[stream], data, sizeof(data));

	if (got == 0 || (got < 0 && errno != EAGAIN))
		close_stream(command, stream);
	if (got <= 0)
		return false;
	send_frame(command->id, types[stream], data, got);
	command->untaken++;
	return true;
}

/* Forwards what has been written so far: a daemon that it left may hold the pipes for good. */
static void
drain(struct command *command, int last_stream)
{
	for (int stream = STDOUT_FILENO; stream <= last_stream; stream++)
		for (int i = 0;
		     i < MAX_DRAINED && command->fds[stream] >= 0 && forward(command, stream); i++)
			;
}

static void
serve_stream(struct command *command, int stream)
{
	if (stream == STDIN_FILENO) {
		feed_input(command);
		return;
	}
	/* What a command has printed before a reply arrives before it. */
	if (stream == REPLY_STREAM)
		drain(command, STDERR_FILENO);
	forward(command, stream);
	if (command->pid == 0 && command->fds[REPLY_STREAM] < 0)
		finish(command, 0);
}

static void
reap(int signals)
{
	struct signalfd_siginfo info;
	int status;
	pid_t pid;

	must(read(signals, &info, sizeof(info)), "signalfd");
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		for (struct command *command = commands; command < commands + MAX_COMMANDS;
		     command++) {
			if (command->used && command->pid == pid) {
				drain(command, REPLY_STREAM);
				finish(command,
				       WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status));
			}
		}
	}
}

static void
serve_once(int signals)
{
	struct pollfd fds[2 + STREAMS * MAX_COMMANDS] = {{channel, POLLIN, 0},
							 {signals, POLLIN, 0}};
	int owners[2 + STREAMS * MAX_COMMANDS], count = 2;

	for (int i = 0; i < STREAMS * MAX_COMMANDS; i++) {
		const struct command *command = &commands[i / STREAMS];
		bool input = i % STREAMS == STDIN_FILENO;

		if (!command->used ||
		    (input ? command->input_length == 0 : command->untaken >= WINDOW))
			continue;
		fds[count] =
			(struct pollfd){command->fds[i % STREAMS], input ? POLLOUT : POLLIN, 0};
		owners[count++] = i;
	}
	must(poll(fds, count, -1), "poll");
	for (int i = 2; i < count; i++)
		if (fds[i].revents != 0)
			serve_stream(&commands[owners[i] / STREAMS], owners[i] % STREAMS);
	if (fds[1].revents != 0)
		reap(signals);
	if (fds[0].revents != 0)
		handle_frame();
}

int
main(void)
{
	sigset_t blocked;
	int signals;

	if (getpid() != 1)
		error(EXIT_FAILURE, 0, "this is the init of the lab's guest: use 'iblab linux up'");
	load_modules();
	change_root();
	/* Root may lock any amount of memory, but a limit that a command sets counts. */
	setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
	prctl(PR_CAPBSET_DROP, CAP_IPC_LOCK);

	sigemptyset(&blocked);
	sigaddset(&blocked, SIGCHLD);
	signals = must(signalfd(-1, &blocked, SFD_CLOEXEC), "signalfd");
	sigaddset(&blocked, SIGPIPE);
	sigprocmask(SIG_BLOCK, &blocked, NULL);

	channel = open_channel();
	send_frame(0, READY, "", 0);
	for (;;)
		serve_once(signals);
}
