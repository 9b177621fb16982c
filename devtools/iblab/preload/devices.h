/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The simulated device files, as far as libc/ knows them. Any thread. */

#ifndef IBLAB_DEVICES_H
#define IBLAB_DEVICES_H

#include <stdio.h>

#include "model/host.h"
#include "preload/file.h"

/* The nodes /dev/infiniband/NAME<N>, of which N is the adapter's index. */
struct device_type {
	const char *name;
	unsigned int first_minor;
	/* Optional: whether the user may open it. */
	bool (*permitted)(const struct iblab_adapter *adapter);
	/* Fills in the new file's ops and fd. */
	int (*open)(struct iblab_adapter *adapter, int flags, struct file **file);
};

/* umad.c */
extern const struct device_type umad_device, issm_device;

/* hw_counters.c */
extern const struct device_type hw_counter_file;
/* The adapter whose out_of_buffer counter PATH names, or NULL. */
struct iblab_adapter *hw_counter_owner(const char *path);
FILE *hw_counter_stream(struct iblab_adapter *adapter);

/* verbs/ */
extern const struct device_type uverbs_device;
/* The pages of a range are about to go or to be replaced. */
void regions_invalidate(const void *address, size_t length);

#endif /* IBLAB_DEVICES_H */
