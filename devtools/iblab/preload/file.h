/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The preloaded library stands in for a host's kernel. libc/ takes over the C library's calls, and
 * passes those that concern InfiniBand to the simulated files of devices.h. This header has what
 * both sides share: the table of open files, and the way to the C library's own functions.
 */

#ifndef IBLAB_FILE_H
#define IBLAB_FILE_H

#include <dlfcn.h>
#include <sys/types.h>

#define EXPORT __attribute__((visibility("default")))

/* The definition that ours hides. */
#define NEXT(function)                                                                             \
	({                                                                                         \
		static void *_Atomic next_;                                                        \
		if (next_ == NULL)                                                                 \
			next_ = dlsym(RTLD_NEXT, #function);                                       \
		(__typeof__(&(function)))next_;                                                    \
	})

struct file;

/* Each is optional, and returns a negative errno on failure. */
struct file_ops {
	ssize_t (*read)(struct file *file, void *data, size_t size);
	ssize_t (*pread)(struct file *file, void *data, size_t size, off_t offset);
	ssize_t (*write)(struct file *file, const void *data, size_t size);
	int (*ioctl)(struct file *file, unsigned long request, void *arg);
	void (*mapped)(struct file *file, void *address, size_t length);
	/* The application's descriptor is closed afterwards. */
	void (*close)(struct file *file);
	/* In a forked child: lets go of the descriptors that the application does not know of. */
	void (*forked)(struct file *file);
};

/* A real descriptor, so that poll and epoll need no help, some of whose calls are ours. */
struct file {
	const struct file_ops *ops;
	int fd;
	pid_t owner;
	dev_t device; /* 0 if it is no device file */
};

int file_install(struct file *file);
struct file *file_of(int fd);
/* The application is about to close FD, which may or may not be a file of ours. */
void file_close(int fd);

#endif /* IBLAB_FILE_H */
