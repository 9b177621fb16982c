/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The preloaded library stands in for a host's kernel. This header has its seams with the C
 * library, and what a simulated device file must provide.
 */

#ifndef IBLAB_PRELOAD_H
#define IBLAB_PRELOAD_H

#include <dlfcn.h>
#include <stdio.h>
#include <sys/types.h>

#include "model/host.h"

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

/* The nodes /dev/infiniband/NAME<N>, of which N is the adapter's index. */
struct device_type {
	const char *name;
	unsigned int first_minor;
	/* Optional: whether the user may open it. */
	bool (*permitted)(const struct iblab_adapter *adapter);
	/* Fills in the new file's ops and fd. */
	int (*open)(struct iblab_adapter *adapter, int flags, struct file **file);
};

extern const struct device_type uverbs_device, umad_device, issm_device;

/* files.c */
int file_install(struct file *file);
struct file *file_of(int fd);

/* hw_counters.c */
extern const struct device_type hw_counter_file;
/* The adapter whose out_of_buffer counter PATH names, or NULL. */
struct iblab_adapter *hw_counter_owner(const char *path);
FILE *hw_counter_stream(struct iblab_adapter *adapter);

/* region.c */
/* The pages of a range are about to go or to be replaced. */
void regions_invalidate(const void *address, size_t length);

#endif /* IBLAB_PRELOAD_H */
