/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* A port's hw_counters/out_of_buffer in sysfs, whose every read is counted. Any thread. */

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/devices.h"

#define DEVICE "/sys/class/infiniband/mlx5_"
#define COUNTER "/ports/1/hw_counters/out_of_buffer"
/* ib_core keeps an answer for 10 ms, rounded up to jiffies, and to the end of the last one. */
#define LIFESPAN (16 * NS_PER_MS)

struct counter_file {
	struct file file;
	struct iblab_adapter *adapter;
};

struct iblab_adapter *
hw_counter_owner(const char *path)
{
	unsigned long index;
	char *rest;

	if (strncmp(path, DEVICE, strlen(DEVICE)) != 0)
		return NULL;
	index = strtoul(path + strlen(DEVICE), &rest, 10);
	return strcmp(rest, COUNTER) == 0 ? host_adapter(index) : NULL;
}

/* Returns the length of the text. */
static int
show(struct iblab_adapter *adapter, char *text, size_t size)
{
	uint64_t now = iblab_now();

	IBLAB_COUNT(adapter, out_of_buffer_reads);
	if (adapter->health == IBLAB_REMOVED)
		return -ENODEV;
	if (now - adapter->out_of_buffer_time >= LIFESPAN) {
		if (adapter->health != IBLAB_HEALTHY)
			return -EIO;
		IBLAB_COUNT(adapter, out_of_buffer_queries);
		adapter->out_of_buffer = iblab_out_of_buffer(adapter);
		adapter->out_of_buffer_time = now;
	}
	return snprintf(text, size, "%u\n", adapter->out_of_buffer);
}

/* As in sysfs, a read from the start makes the text anew. */
static int
refresh(int fd, struct iblab_adapter *adapter)
{
	char text[16];
	int length = show(adapter, text, sizeof(text));

	if (length < 0)
		return length;
	return ftruncate(fd, length) < 0 || pwrite(fd, text, length, 0) < 0 ? -errno : 0;
}

static ssize_t
counter_pread(struct file *file, void *data, size_t size, off_t offset)
{
	struct iblab_adapter *adapter = CONTAINER_OF(file, struct counter_file, file)->adapter;
	ssize_t ret = offset == 0 ? refresh(file->fd, adapter) : 0;

	if (ret < 0)
		return ret;
	ret = NEXT(pread)(file->fd, data, size, offset);
	return ret < 0 ? -errno : ret;
}

static ssize_t
counter_read(struct file *file, void *data, size_t size)
{
	ssize_t ret = counter_pread(file, data, size, lseek(file->fd, 0, SEEK_CUR));

	if (ret > 0)
		lseek(file->fd, ret, SEEK_CUR);
	return ret;
}

static void
counter_close(struct file *file)
{
	free(CONTAINER_OF(file, struct counter_file, file));
}

static int
counter_open(struct iblab_adapter *adapter, int flags, struct file **file)
{
	static const struct file_ops ops = {
		.read = counter_read, .pread = counter_pread, .close = counter_close};
	struct counter_file *counter;
	int fd;

	if ((flags & O_ACCMODE) != O_RDONLY)
		return -EACCES;
	fd = memfd_create("out_of_buffer", flags & O_CLOEXEC ? MFD_CLOEXEC : 0);
	if (fd < 0)
		return -errno;
	counter = malloc(sizeof(*counter));
	if (counter == NULL) {
		close(fd);
		return -ENOMEM;
	}
	*counter = (struct counter_file){{.ops = &ops, .fd = fd}, adapter};
	*file = &counter->file;
	return 0;
}

const struct device_type hw_counter_file = {.open = counter_open};

/* The C library's streams read behind our back, so theirs is counted when it is opened. */
FILE *
hw_counter_stream(struct iblab_adapter *adapter)
{
	int fd = memfd_create("out_of_buffer", MFD_CLOEXEC);

	if (fd < 0)
		return NULL;
	refresh(fd, adapter);
	return fdopen(fd, "r");
}
