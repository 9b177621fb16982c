/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The kernel's counters of an InfiniBand port. Control plane. */

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "ring/hca.h"

int
ipoib_hca_out_of_buffer(const struct ipoib_hca *hca, uint32_t *value)
{
	char path[PATH_MAX], text[32];
	const char *line;
	FILE *file;

	snprintf(path, sizeof(path), "%s/ports/%u/hw_counters/out_of_buffer",
		 hca->context->device->ibdev_path, hca->port);
	file = fopen(path, "re");
	if (file == NULL)
		return -errno;
	line = fgets(text, sizeof(text), file);
	fclose(file);
	if (line == NULL)
		return -EIO;
	*value = strtoull(line, NULL, 10);
	return 0;
}
