/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The checks of the host: its kernel, its memory and its device files. */

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <infiniband/umad.h>
#include <infiniband/umad_types.h>

#include <rte_version.h>

#include "doctor.h"

#define CM_CLASS_VERSION 2
#define PCI_CLASS_INFINIBAND 0x0207

void
check_versions(void)
{
	struct utsname host = {0};

	uname(&host);
	report("versions", VERDICT_OK, NULL, "net_ipoib %s, %s, Linux %s on %s, user %u",
	       IPOIB_VERSION, rte_version(), host.release, host.machine, geteuid());
}

static unsigned long
read_number(const char *path)
{
	FILE *file = fopen(path, "re");
	char text[32] = "";

	if (file == NULL)
		return 0;
	if (fgets(text, sizeof(text), file) == NULL)
		text[0] = '\0';
	fclose(file);
	return strtoul(text, NULL, 0);
}

void
check_hugepages(void)
{
	unsigned long megabytes = 0;
	glob_t sizes;

	if (glob("/sys/kernel/mm/hugepages/hugepages-*kB/free_hugepages", 0, NULL, &sizes) == 0) {
		for (size_t i = 0; i < sizes.gl_pathc; i++)
			megabytes += read_number(sizes.gl_pathv[i]) *
				     strtoul(strrchr(sizes.gl_pathv[i], '-') + 1, NULL, 10) / 1024;
		globfree(&sizes);
	}
	if (megabytes > 0)
		report("hugepages", VERDICT_OK, NULL, "%lu MB are free", megabytes);
	else
		report("hugepages", VERDICT_WARNING,
		       "run 'dpdk-hugepages.py --setup 1G', or give applications --no-huge",
		       "none are free");
}

static bool
exists(const char *path)
{
	return access(path, F_OK) == 0;
}

void
check_ib_ipoib(void)
{
	if (exists("/sys/module/ib_ipoib"))
		report("ib_ipoib", VERDICT_OK, NULL,
		       "loaded: the driver works beside its interfaces, and needs IP addresses of its own");
	else
		report("ib_ipoib", VERDICT_OK, NULL, "not loaded");
}

void
check_ibacm(void)
{
	if (exists("/run/ibacm-unix.sock") || exists("/run/ibacm.port") || exists("/run/ibacm.pid"))
		report("ibacm", VERDICT_WARNING, "stop ibacm, or run as root",
		       "it answers the kernel's path queries from a cache, so a peer whose LID changes may stay out of reach");
}

/* mlx5_core takes the verbs device away when it finds the firmware dead. */
bool
find_withdrawn_adapter(char *address, size_t size)
{
	bool found = false;
	char path[PATH_MAX];
	glob_t held;

	if (!exists("/sys/module/mlx5_ib") ||
	    glob("/sys/bus/pci/drivers/mlx5_core/*:*", 0, NULL, &held) != 0)
		return false;
	for (size_t i = 0; i < held.gl_pathc && !found; i++) {
		snprintf(path, sizeof(path), "%s/class", held.gl_pathv[i]);
		found = read_number(path) >> 8 == PCI_CLASS_INFINIBAND;
		snprintf(path, sizeof(path), "%s/infiniband", held.gl_pathv[i]);
		found &= !exists(path);
		snprintf(address, size, "%s", strrchr(held.gl_pathv[i], '/') + 1);
	}
	globfree(&held);
	return found;
}

/* Claims the class for an instant, as only that shows whether it is free. Returns an errno. */
static int
try_cm_class(const struct subject *subject)
{
	long methods[16 / sizeof(long)] = {1 << UMAD_METHOD_SEND};
	int fd = umad_open_port(subject->ibdev, subject->port), error;

	if (fd < 0)
		return EACCES;
	error = umad_register(fd, UMAD_CLASS_CM, CM_CLASS_VERSION, 0, methods) >= 0 ? 0 : errno;
	umad_close_port(fd);
	return error;
}

void
check_connected_mode(const struct subject *subject)
{
	static const char unload[] =
		"use datagram mode; or unload ib_cm, if ib_ipoib, NFS, Lustre and MPI can do without it";
	bool loaded = exists("/sys/module/ib_cm");
	char path[160], old_path[160];
	int error;

	/* ib_cm has counters for each port that it serves. A claim would make the kernel warn. */
	snprintf(path, sizeof(path), "/sys/class/infiniband/%s/ports/%u/cm_rx_msgs", subject->ibdev,
		 subject->port);
	snprintf(old_path, sizeof(old_path), "/sys/class/infiniband_cm/%s/%u", subject->ibdev,
		 subject->port);
	if (exists(path) || exists(old_path)) {
		report("ib_cm", VERDICT_WARNING, unload,
		       "loaded: it holds the CM class, so mode=connected cannot work");
		return;
	}
	error = try_cm_class(subject);
	if (error == 0)
		report("ib_cm", VERDICT_OK, NULL, "%s: mode=connected is possible",
		       loaded ? "loaded, but it does not hold the port's CM class" : "not loaded");
	else if (error == EINVAL) /* Linux's method_in_use() */
		report("ib_cm", VERDICT_WARNING,
		       "use datagram mode, or end that process; fuser /dev/infiniband/umad* lists candidates",
		       "another process holds the CM class, so mode=connected cannot work");
	else
		report("ib_cm", VERDICT_WARNING,
		       "use datagram mode, or run as root with ib_umad loaded",
		       "mode=connected cannot work, as the CM class cannot be claimed through umad: %s",
		       strerror(error));
}

static bool
can_open(const char *path)
{
	int fd = open(path, O_RDWR | O_CLOEXEC);

	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

bool
check_control_access(struct subject *subject)
{
	int fd = umad_open_port(subject->ibdev, subject->port);

	subject->umad = fd >= 0;
	if (fd >= 0) {
		umad_close_port(fd);
		return report("umad", VERDICT_OK, NULL, "the port's umad device can be opened");
	}
	if (can_open("/dev/infiniband/rdma_cm"))
		return report(
			"umad", VERDICT_WARNING,
			"keep the partition's kernel interface up with an address; or run as root for connected mode and all-multicast",
			"the port's umad device cannot be opened, so the driver must use librdmacm");
	return report(
		"umad", VERDICT_PROBLEM,
		"load ib_umad and run as root; or load ib_ipoib and rdma_ucm and bring ib0 up. Do not open umad to users: it grants subnet management",
		"neither the port's umad device nor rdma_cm can be opened");
}
