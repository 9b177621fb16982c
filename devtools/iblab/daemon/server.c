/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The daemon's start and end, its listening sockets and the calls of its clients. */

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon.h"

#define LOG_FILE "log"
#define MAX_WORDS 64

/* A connection to the socket "calls", and what it has opened. */
struct client {
	struct watch watch;
	struct adapter *adapter;
	struct link *context;
	struct mad_file *umad;
	bool issm;
};

struct request {
	uint32_t op, arg;
	_Alignas(uint64_t) uint8_t data[IBLAB_MAX_CALL];
};

struct reply {
	int fd;
	char *text;
	size_t length;
};

/* All that a lab makes in its folder. Nothing else there is touched. */
static const char *const own_files[] = {
	IBLAB_CALL_SOCKET, IBLAB_WIRE_SOCKET, IBLAB_STATE_FILE, IBLAB_DIAGNOSES_FILE,
	"hosts",	   "opensm",	      LOG_FILE,
};

static int
run_command(char *text, size_t length, struct reply *reply)
{
	char *words[MAX_WORDS];
	int count = 0, ret;
	FILE *out;

	if (length == 0 || text[length - 1] != '\0')
		return -EBADMSG;
	for (char *word = text; word < text + length; word += strlen(word) + 1) {
		if (count == MAX_WORDS)
			return -E2BIG;
		words[count++] = word;
	}
	out = open_memstream(&reply->text, &reply->length);
	if (out == NULL)
		return -errno;
	ret = command_run(count, words, out);
	fclose(out);
	links_flush();
	return ret;
}

static int
open_device(struct client *client, const struct request *request, struct reply *reply)
{
	struct adapter *adapter;

	if (client->adapter != NULL || request->arg >= lab.state->adapter_count)
		return -EINVAL;
	adapter = client->adapter = lab.adapters[request->arg];
	if (adapter->shared->health == IBLAB_REMOVED)
		return -ENXIO;
	if (request->op == IBLAB_OP_OPEN_DEVICE && adapter->device != NULL)
		return -EBUSY;
	if (request->op == IBLAB_OP_OPEN_VERBS || request->op == IBLAB_OP_OPEN_DEVICE) {
		client->context = link_open(adapter, &reply->fd);
		if (request->op == IBLAB_OP_OPEN_DEVICE)
			adapter->device = client->context;
		return client->context != NULL ? 0 : -ENOMEM;
	}
	if (request->op == IBLAB_OP_OPEN_UMAD) {
		client->umad = mad_open(adapter, &reply->fd);
		return client->umad != NULL ? 0 : -ENOMEM;
	}
	if (adapter->shared->kind != IBLAB_KIND_PHYSICAL)
		return -EOPNOTSUPP;
	if (adapter->has_sm)
		return -EAGAIN;
	client->issm = true;
	sma_set_sm(adapter, true);
	return 0;
}

static void
close_device(struct client *client)
{
	bool device = client->context != NULL && client->context == client->adapter->device;

	if (client->context != NULL) {
		link_drain(client->context);
		objects_remove_all(client->adapter, client->context);
		link_free(client->context);
	}
	/* The machine is off. */
	if (device) {
		client->adapter->device = NULL;
		if (client->adapter->shared->kind == IBLAB_KIND_PHYSICAL)
			sma_plug(client->adapter->port, false);
	}
	if (client->umad != NULL)
		mad_close(client->umad);
	if (client->issm)
		sma_set_sm(client->adapter, false);
	*client = (struct client){.watch = client->watch};
}

static pid_t
pid_of(const struct client *client)
{
	struct ucred peer = {0};
	socklen_t size = sizeof(peer);

	getsockopt(client->watch.fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
	return peer.pid;
}

static int
serve(struct client *client, struct request *request, size_t length, struct reply *reply)
{
	switch (request->op) {
	case IBLAB_OP_COMMAND:
		return run_command((char *)request->data, length, reply);
	case IBLAB_OP_OPEN_VERBS:
	case IBLAB_OP_OPEN_DEVICE:
	case IBLAB_OP_OPEN_UMAD:
	case IBLAB_OP_OPEN_ISSM:
		return open_device(client, request, reply);
	case IBLAB_OP_CLOSE:
		close_device(client);
		return 0;
	case IBLAB_OP_ADD_OBJECT:
		if (client->context == NULL || length != sizeof(struct iblab_object))
			break;
		return object_add(client->adapter, client->context, pid_of(client),
				  (struct iblab_object *)request->data);
	case IBLAB_OP_REMOVE_OBJECT:
		if (client->context == NULL)
			break;
		return object_remove(client->adapter, client->context, request->arg);
	case IBLAB_OP_REGISTER:
		if (client->umad == NULL || length != sizeof(struct iblab_agent))
			break;
		return mad_register(client->umad, (struct iblab_agent *)request->data);
	case IBLAB_OP_UNREGISTER:
		if (client->umad == NULL)
			break;
		return mad_unregister(client->umad, request->arg);
	case IBLAB_OP_SEND_MAD:
		if (client->umad == NULL)
			break;
		return mad_write(client->umad, request->data, length);
	default:
		break;
	}
	return -EINVAL;
}

static void
send_reply(int socket, int32_t result, const struct reply *reply)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
	struct iovec parts[] = {{&result, sizeof(result)}, {reply->text, reply->length}};
	struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts)};

	if (reply->fd >= 0 && result >= 0) {
		struct cmsghdr *header = (struct cmsghdr *)control;

		message.msg_control = control;
		message.msg_controllen = sizeof(control);
		header->cmsg_len = CMSG_LEN(sizeof(int));
		header->cmsg_level = SOL_SOCKET;
		header->cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(header), &reply->fd, sizeof(int));
	}
	if (reply->length >= IBLAB_MAX_CALL ||
	    sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
		result = -EMSGSIZE;
		send(socket, &result, sizeof(result), MSG_DONTWAIT | MSG_NOSIGNAL);
	}
}

static void
client_close(struct client *client)
{
	close_device(client);
	watch_remove(&client->watch);
	close(client->watch.fd);
	free(client);
}

static void
client_ready(struct watch *watch, uint32_t events)
{
	static struct request request;
	struct client *client = CONTAINER_OF(watch, struct client, watch);
	ssize_t n = recv(watch->fd, &request, sizeof(request), MSG_DONTWAIT);
	struct reply reply = {.fd = -1};
	int result;

	(void)events;
	if (n < (ssize_t)offsetof(struct request, data)) {
		if (n >= 0 || errno != EAGAIN)
			client_close(client);
		return;
	}
	result = serve(client, &request, n - offsetof(struct request, data), &reply);
	send_reply(watch->fd, result, &reply);
	free(reply.text);
	if (reply.fd >= 0)
		close(reply.fd);
}

static void
accept_client(struct watch *watch, uint32_t events)
{
	int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);
	struct client *client;

	(void)events;
	if (fd < 0)
		return;
	widen_socket(fd);
	client = calloc(1, sizeof(*client));
	if (client == NULL || watch_add(&client->watch, fd, client_ready) < 0) {
		free(client);
		close(fd);
	}
}

static void
accept_link(struct watch *watch, uint32_t events)
{
	int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);

	(void)events;
	if (fd >= 0)
		link_accept(fd);
}

static int
listen_on(struct watch *watch, const char *name, int type, void (*ready)(struct watch *, uint32_t))
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", name);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return -errno;
	return watch_add(watch, fd, ready);
}

static void
stop(struct watch *watch, uint32_t events)
{
	(void)watch;
	(void)events;
	lab.stopping = true;
}

static int
watch_for_the_end(void)
{
	static struct watch signals, owner;
	sigset_t set;
	int fd;

	sigemptyset(&set);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGHUP);
	sigprocmask(SIG_BLOCK, &set, NULL);
	fd = signalfd(-1, &set, SFD_CLOEXEC);
	if (fd < 0 || watch_add(&signals, fd, stop) < 0)
		return -errno;
	if (lab.options.owner == 0)
		return 0;
	fd = (int)syscall(SYS_pidfd_open, lab.options.owner, 0);
	return fd < 0 ? -errno : watch_add(&owner, fd, stop);
}

static int
open_sockets(void)
{
	static struct watch calls, wire;
	int ret = listen_on(&wire, IBLAB_WIRE_SOCKET, SOCK_STREAM, accept_link);

	return ret < 0 ? ret : listen_on(&calls, IBLAB_CALL_SOCKET, SOCK_SEQPACKET, accept_client);
}

/* OpenSM would inherit the starter's terminal or pipe. */
static int
drop_input(void)
{
	return freopen("/dev/null", "r", stdin) != NULL ? 0 : -errno;
}

static int
start_opensm(void)
{
	return lab.options.no_sm ? 0 : opensm_start(false);
}

/* From here on the daemon holds nothing of its starter's terminal or pipes. */
static int
open_logs(void)
{
	int diagnoses = creat(IBLAB_DIAGNOSES_FILE, 0666);

	if (diagnoses < 0 || close(diagnoses) < 0 || freopen(LOG_FILE, "a", stdout) == NULL ||
	    dup2(STDOUT_FILENO, STDERR_FILENO) < 0)
		return -errno;
	return 0;
}

static int
start(void)
{
	static const struct {
		int (*run)(void);
		const char *what;
	} steps[] = {
		{loop_init, "make an event loop"},
		{watch_for_the_end, "watch the owner"},
		{capture_open, "write the capture file"},
		{opensm_init, "copy the partitions file"},
		{topology_init, "add the hosts (the switch has 95 ports)"},
		{open_sockets, "listen"},
		{drop_input, "open /dev/null"},
		{start_opensm, "start OpenSM"},
		{open_logs, "open the log"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		int ret = steps[i].run();

		if (ret < 0) {
			fprintf(stderr, "iblab: cannot %s: %s\n", steps[i].what, strerror(-ret));
			return ret;
		}
	}
	return 0;
}

static void
remove_own_files(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(own_files); i++)
		remove_tree(own_files[i]);
}

/* Enters the folder and locks it. Only a lab that was killed may have left our names there. */
static int
claim_folder(const char *dir)
{
	int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 || fchdir(fd) < 0) {
		fprintf(stderr, "iblab: %s: %s\n", dir, strerror(errno));
		return -1;
	}
	if (flock(fd, LOCK_EX | LOCK_NB) < 0) {
		fprintf(stderr, "iblab: a lab is up in %s: run 'iblab down', or set IBLAB_DIR\n",
			dir);
		return -1;
	}
	if (access("opensm/opensm.conf", F_OK) == 0 && access(IBLAB_STATE_FILE, F_OK) == 0)
		remove_own_files();
	for (size_t i = 0; i < ARRAY_SIZE(own_files); i++) {
		if (access(own_files[i], F_OK) == 0) {
			fprintf(stderr,
				"iblab: %s/%s is in the way: set IBLAB_DIR to a new folder\n", dir,
				own_files[i]);
			return -1;
		}
	}
	return 0;
}

int
server_run(const struct lab_options *options, int ready)
{
	struct rlimit files;
	int ret;

	lab.options = *options;
	lab.send = switch_send;
	lab.send_smp = sma_send;
	if (claim_folder(options->dir) < 0)
		return -1;
	prctl(PR_SET_NAME, "iblab-daemon");
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	iblab_prefer_latency();
	ret = start();
	if (ret == 0 && write(ready, "", 1) == 1) {
		close(ready);
		while (!lab.stopping) {
			loop_once();
			links_flush();
		}
	}
	opensm_stop();
	capture_flush();
	remove_own_files();
	rmdir(options->dir);
	return ret;
}
