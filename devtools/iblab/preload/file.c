/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The table of the application's descriptors that are simulated files. Any thread. */

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "preload/file.h"

#define MAX_FILES 65536

static struct file *_Atomic files[MAX_FILES];

static void
after_fork(void)
{
	for (int fd = 0; fd < MAX_FILES; fd++) {
		struct file *file = files[fd];

		if (file == NULL || file->owner == 0)
			continue;
		file->owner = 0;
		if (file->ops->forked != NULL)
			file->ops->forked(file);
	}
}

static void
watch_forks(void)
{
	pthread_atfork(NULL, NULL, after_fork);
}

int
file_install(struct file *file)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (file->fd >= MAX_FILES)
		return -EMFILE;
	pthread_once(&once, watch_forks);
	file->owner = getpid();
	files[file->fd] = file;
	return 0;
}

struct file *
file_of(int fd)
{
	return fd >= 0 && fd < MAX_FILES ? files[fd] : NULL;
}

void
file_close(int fd)
{
	struct file *file = file_of(fd);

	/* After vfork() the table is still the parent's; after fork() the owner is 0. */
	if (file != NULL && (file->owner == getpid() || file->owner == 0)) {
		files[fd] = NULL;
		if (file->owner != 0 && file->ops->close != NULL)
			file->ops->close(file);
	}
}
