/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The C library's calls on paths, on the application's threads. InfiniBand's parts of /sys and
 * /dev lead into the host's folder, and opening a device node there opens a simulated device.
 */

#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "preload/devices.h"

#define DEVICES "/dev/infiniband/"

static const char *const redirected[] = {
	"/dev/infiniband", "/sys/class/infiniband", "/sys/class/misc/rdma_cm",
	"/sys/module/ib_", "/sys/module/rdma_",
};

static const struct device_type *const device_types[] = {
	&uverbs_device,
	&umad_device,
	&issm_device,
};

struct device {
	const struct device_type *type;
	struct iblab_adapter *adapter;
	dev_t number;
};

int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
char *__realpath_chk(const char *path, char *resolved, size_t room);

static bool
starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The C library declares paths to be non-null, and yet some callers pass null. */
static bool
is_absolute(const char *volatile path)
{
	return path != NULL && path[0] == '/';
}

static const char *
redirect(const char *path, char *buffer)
{
	if (!is_absolute(path))
		return path;
	for (size_t i = 0; i < ARRAY_SIZE(redirected); i++) {
		if (starts_with(path, redirected[i]) && host_root() != NULL) {
			snprintf(buffer, PATH_MAX, "%s%s", host_root(), path);
			return buffer;
		}
	}
	return path;
}

static bool
find_device(const char *path, struct device *device)
{
	char buffer[PATH_MAX];
	const char *name;

	if (!is_absolute(path) || !starts_with(path, DEVICES) ||
	    NEXT(access)(redirect(path, buffer), F_OK) < 0)
		return false;
	for (name = path + strlen(DEVICES); *name == '/'; name++)
		;
	for (size_t i = 0; i < ARRAY_SIZE(device_types); i++) {
		const struct device_type *type = device_types[i];
		unsigned int index;

		if (!starts_with(name, type->name))
			continue;
		index = strtoul(name + strlen(type->name), NULL, 10);
		*device = (struct device){type, host_adapter(index),
					  makedev(IBLAB_DEVICE_MAJOR, type->first_minor + index)};
		return device->adapter != NULL;
	}
	return false;
}

static bool
permitted(const struct device *device)
{
	return device->type->permitted == NULL || device->type->permitted(device->adapter);
}

static int
open_device(const struct device *device, int flags)
{
	struct file *file = NULL;
	int ret = permitted(device) ? device->type->open(device->adapter, flags, &file) : -EACCES;

	if (ret == 0) {
		int fd = file->fd;

		file->device = device->number;
		ret = file_install(file);
		if (ret == 0)
			return fd;
		file->ops->close(file);
		close(fd);
	}
	errno = -ret;
	return -1;
}

static struct iblab_adapter *
find_counter(const char *path)
{
	struct iblab_adapter *adapter = is_absolute(path) ? hw_counter_owner(path) : NULL;

	return adapter != NULL && adapter->health != IBLAB_REMOVED ? adapter : NULL;
}

static int
open_path(int dir, const char *path, int flags, mode_t mode)
{
	char buffer[PATH_MAX];
	struct device device = {.type = &hw_counter_file, .adapter = find_counter(path)};

	if (device.adapter != NULL || find_device(path, &device))
		return open_device(&device, flags);
	if (dir == AT_FDCWD)
		return NEXT(open)(redirect(path, buffer), flags, mode);
	return NEXT(openat)(dir, redirect(path, buffer), flags, mode);
}

#define DEFINE_OPEN(function, dir, ...)                                                            \
	EXPORT int function(__VA_ARGS__, int flags, ...)                                           \
	{                                                                                          \
		va_list args;                                                                      \
		mode_t mode;                                                                       \
                                                                                                   \
		va_start(args, flags);                                                             \
		mode = __OPEN_NEEDS_MODE(flags) ? va_arg(args, mode_t) : 0;                        \
		va_end(args);                                                                      \
		return open_path(dir, path, flags, mode);                                          \
	}

DEFINE_OPEN(open, AT_FDCWD, const char *path)
DEFINE_OPEN(open64, AT_FDCWD, const char *path)
DEFINE_OPEN(openat, dir, int dir, const char *path)
DEFINE_OPEN(openat64, dir, int dir, const char *path)

EXPORT int
__open_2(const char *path, int flags)
{
	return open_path(AT_FDCWD, path, flags, 0);
}

EXPORT int
__open64_2(const char *path, int flags)
{
	return open_path(AT_FDCWD, path, flags, 0);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists */

/* In ARGUMENTS, "there" is the redirected "path". */
#define DEFINE_REDIRECT(type, function, parameters, arguments)                                     \
	EXPORT type function parameters                                                            \
	{                                                                                          \
		char buffer[PATH_MAX];                                                             \
		const char *there = redirect(path, buffer);                                        \
                                                                                                   \
		return NEXT(function) arguments;                                                   \
	}

#define DEFINE_FOPEN(function)                                                                     \
	EXPORT FILE *function(const char *path, const char *mode)                                  \
	{                                                                                          \
		struct iblab_adapter *adapter = find_counter(path);                                \
		char buffer[PATH_MAX];                                                             \
                                                                                                   \
		if (adapter != NULL)                                                               \
			return hw_counter_stream(adapter);                                         \
		return NEXT(function)(redirect(path, buffer), mode);                               \
	}

#define DEFINE_SCANDIR(function, entry)                                                            \
	DEFINE_REDIRECT(int, function,                                                             \
			(const char *path, entry ***list, int (*filter)(const entry *),            \
			 int (*compare)(const entry **, const entry **)),                          \
			(there, list, filter, compare))

#define DEFINE_STAT(function, parameters, arguments)                                               \
	EXPORT int function parameters                                                             \
	{                                                                                          \
		char buffer[PATH_MAX];                                                             \
		const char *there = redirect(path, buffer);                                        \
		int ret = NEXT(function) arguments;                                                \
		struct device device;                                                              \
                                                                                                   \
		if (ret == 0 && find_device(path, &device)) {                                      \
			status->st_mode = S_IFCHR | (permitted(&device) ? 0666 : 0600);            \
			status->st_rdev = device.number;                                           \
		}                                                                                  \
		return ret;                                                                        \
	}

#define DEFINE_ACCESS(function, parameters, arguments)                                             \
	EXPORT int function parameters                                                             \
	{                                                                                          \
		char buffer[PATH_MAX];                                                             \
		const char *there = redirect(path, buffer);                                        \
		struct device device;                                                              \
                                                                                                   \
		if (mode != F_OK && find_device(path, &device) && !permitted(&device)) {           \
			errno = EACCES;                                                            \
			return -1;                                                                 \
		}                                                                                  \
		return NEXT(function) arguments;                                                   \
	}

/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
DEFINE_FOPEN(fopen)
DEFINE_FOPEN(fopen64)
DEFINE_REDIRECT(DIR *, opendir, (const char *path), (there))
DEFINE_REDIRECT(ssize_t, readlink, (const char *path, char *to, size_t size), (there, to, size))
DEFINE_REDIRECT(char *, realpath, (const char *path, char *to), (there, to))
DEFINE_REDIRECT(char *, __realpath_chk, (const char *path, char *to, size_t room),
		(there, to, room))
DEFINE_REDIRECT(int, statx,
		(int dir, const char *path, int flags, unsigned int mask, struct statx *status),
		(dir, there, flags, mask, status))
DEFINE_REDIRECT(ssize_t, getxattr, (const char *path, const char *name, void *to, size_t size),
		(there, name, to, size))
DEFINE_REDIRECT(ssize_t, lgetxattr, (const char *path, const char *name, void *to, size_t size),
		(there, name, to, size))
DEFINE_SCANDIR(scandir, struct dirent)
DEFINE_SCANDIR(scandir64, struct dirent64)
DEFINE_STAT(stat, (const char *path, struct stat *status), (there, status))
DEFINE_STAT(stat64, (const char *path, struct stat64 *status), (there, status))
DEFINE_STAT(lstat, (const char *path, struct stat *status), (there, status))
DEFINE_STAT(lstat64, (const char *path, struct stat64 *status), (there, status))
DEFINE_STAT(fstatat, (int dir, const char *path, struct stat *status, int flags),
	    (dir, there, status, flags))
DEFINE_STAT(fstatat64, (int dir, const char *path, struct stat64 *status, int flags),
	    (dir, there, status, flags))
DEFINE_ACCESS(access, (const char *path, int mode), (there, mode))
DEFINE_ACCESS(eaccess, (const char *path, int mode), (there, mode))
DEFINE_ACCESS(euidaccess, (const char *path, int mode), (there, mode))
DEFINE_ACCESS(faccessat, (int dir, const char *path, int mode, int flags),
	      (dir, there, mode, flags))
/* clang-format on */
