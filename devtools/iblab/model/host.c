/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Which host of which lab this process is on. Any thread. */

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "host.h"

#define MAX_PRINTED_DIAGNOSES 100
#define MAX_DIR 108

static char dir[MAX_DIR], name[IBLAB_NAME_SIZE], root[MAX_DIR + 8 + IBLAB_NAME_SIZE];
static struct iblab_state *state;

/* A constructor, because the application may clear its environment. */
__attribute__((constructor)) static void
read_environment(void)
{
	const char *lab = getenv("IBLAB_DIR"), *host = getenv("IBLAB_HOST");

	if (lab == NULL || host == NULL || root[0] != '\0')
		return;
	snprintf(dir, sizeof(dir), "%s", lab);
	snprintf(name, sizeof(name), "%s", host);
	snprintf(root, sizeof(root), "%s/hosts/%s", dir, name);
}

const char *
host_root(void)
{
	/* Another library's constructor may come first. */
	if (root[0] == '\0')
		read_environment();
	return root[0] != '\0' ? root : NULL;
}

static int
open_in_lab(const char *file, int flags)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", dir, file);
	return open(path, flags | O_CLOEXEC);
}

static void
map_state(void)
{
	int fd = open_in_lab(IBLAB_STATE_FILE, O_RDWR);
	void *map;

	if (fd < 0)
		return;
	map = mmap(NULL, sizeof(*state), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (map != MAP_FAILED)
		state = map;
	close(fd);
}

struct iblab_adapter *
host_adapter(unsigned int index)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (host_root() == NULL)
		return NULL;
	pthread_once(&once, map_state);
	for (uint32_t i = 0; state != NULL && i < state->adapter_count; i++)
		if (state->adapters[i].index == index && strcmp(state->adapters[i].host, name) == 0)
			return &state->adapters[i];
	return NULL;
}

int
host_open(const struct iblab_adapter *adapter, enum iblab_op op, int *fd)
{
	int calls = iblab_connect(dir, IBLAB_CALL_SOCKET, SOCK_SEQPACKET), ret;

	if (calls < 0)
		return calls == -EMFILE ? calls : -ENXIO;
	ret = iblab_call(
		calls, &(struct iblab_call){.op = op, .arg = adapter - state->adapters, .fd = fd});
	if (ret < 0) {
		close(calls);
		return ret;
	}
	return calls;
}

void
diagnose(struct iblab_adapter *adapter, const char *format, ...)
{
	static _Atomic unsigned int printed;
	char text[256];
	va_list args;
	int fd;

	if (printed++ < MAX_PRINTED_DIAGNOSES) {
		va_start(args, format);
		vsnprintf(text, sizeof(text), format, args);
		va_end(args);
		fd = open_in_lab(IBLAB_DIAGNOSES_FILE, O_WRONLY | O_APPEND);
		if (fd >= 0) {
			dprintf(fd, "%s mlx5_%u: %s\n", name, adapter->index, text);
			close(fd);
		}
		dprintf(STDERR_FILENO, "iblab: %s mlx5_%u: %s\n", name, adapter->index, text);
	}
	IBLAB_COUNT(adapter, diagnoses);
}
