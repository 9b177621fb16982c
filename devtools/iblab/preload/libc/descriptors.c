/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The C library's calls on descriptors and memory, on the application's threads. */

#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include <errno.h>
#include <linux/netlink.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "preload/devices.h"

ssize_t __read_chk(int fd, void *data, size_t size, size_t room);
ssize_t __pread_chk(int fd, void *data, size_t size, off_t offset, size_t room);
ssize_t __pread64_chk(int fd, void *data, size_t size, off64_t offset, size_t room);

static ssize_t
set_errno(ssize_t result)
{
	if (result >= 0)
		return result;
	errno = (int)-result;
	return -1;
}

EXPORT ssize_t
read(int fd, void *data, size_t size)
{
	struct file *file = file_of(fd);

	if (file == NULL || file->ops->read == NULL)
		return NEXT(read)(fd, data, size);
	return set_errno(file->ops->read(file, data, size));
}

EXPORT ssize_t
__read_chk(int fd, void *data, size_t size, size_t room)
{
	if (file_of(fd) == NULL || size > room)
		return NEXT(__read_chk)(fd, data, size, room);
	return read(fd, data, size);
}

#define DEFINE_PREAD(function, checked, offset_type)                                               \
	EXPORT ssize_t function(int fd, void *data, size_t size, offset_type offset)               \
	{                                                                                          \
		struct file *file = file_of(fd);                                                   \
                                                                                                   \
		if (file == NULL || file->ops->pread == NULL)                                      \
			return NEXT(function)(fd, data, size, offset);                             \
		return set_errno(file->ops->pread(file, data, size, offset));                      \
	}                                                                                          \
                                                                                                   \
	EXPORT ssize_t checked(int fd, void *data, size_t size, offset_type offset, size_t room)   \
	{                                                                                          \
		if (size > room)                                                                   \
			return NEXT(checked)(fd, data, size, offset, room);                        \
		return function(fd, data, size, offset);                                           \
	}

DEFINE_PREAD(pread, __pread_chk, off_t)
DEFINE_PREAD(pread64, __pread64_chk, off64_t)

/* Like the kernel, this refuses commands from a forked child. */
EXPORT ssize_t
write(int fd, const void *data, size_t size)
{
	struct file *file = file_of(fd);

	if (file == NULL || file->ops->write == NULL)
		return NEXT(write)(fd, data, size);
	return set_errno(file->owner == getpid() ? file->ops->write(file, data, size) : -EACCES);
}

EXPORT int
ioctl(int fd, unsigned long request, ...)
{
	struct file *file = file_of(fd);
	va_list args;
	void *arg;

	va_start(args, request);
	arg = va_arg(args, void *);
	va_end(args);
	if (file == NULL || file->ops->ioctl == NULL)
		return NEXT(ioctl)(fd, request, arg);
	return set_errno(file->owner == getpid() ? file->ops->ioctl(file, request, arg) : -EACCES);
}

EXPORT int
close(int fd)
{
	file_close(fd);
	return NEXT(close)(fd);
}

#define DEFINE_FSTAT(function, parameters)                                                         \
	EXPORT int function parameters                                                             \
	{                                                                                          \
		const struct file *file = file_of(fd);                                             \
		int ret = NEXT(function)(fd, status);                                              \
                                                                                                   \
		if (ret == 0 && file != NULL && file->device != 0) {                               \
			status->st_mode = S_IFCHR | 0666;                                          \
			status->st_rdev = file->device;                                            \
		}                                                                                  \
		return ret;                                                                        \
	}

DEFINE_FSTAT(fstat, (int fd, struct stat *status))
DEFINE_FSTAT(fstat64, (int fd, struct stat64 *status))

/* Refusing RDMA netlink sends libibverbs to sysfs, and hides the machine's real adapters. */
EXPORT int
socket(int domain, int type, int protocol)
{
	if (domain == AF_NETLINK && protocol == NETLINK_RDMA && host_root() != NULL)
		return set_errno(-EPROTONOSUPPORT);
	return NEXT(socket)(domain, type, protocol);
}

EXPORT void *
mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	struct file *file = flags & MAP_ANONYMOUS ? NULL : file_of(fd);
	void *result;

	if (flags & MAP_FIXED)
		regions_invalidate(address, length);
	result = NEXT(mmap)(address, length, protection, flags, fd, offset);
	if (result != MAP_FAILED && file != NULL && file->ops->mapped != NULL)
		file->ops->mapped(file, result, length);
	return result;
}

EXPORT void *
mmap64(void *address, size_t length, int protection, int flags, int fd, off64_t offset)
{
	return mmap(address, length, protection, flags, fd, offset);
}

EXPORT int
munmap(void *address, size_t length)
{
	regions_invalidate(address, length);
	return NEXT(munmap)(address, length);
}

EXPORT void *
mremap(void *address, size_t length, size_t new_length, int flags, ...)
{
	va_list args;
	void *target, *result;

	va_start(args, flags);
	target = flags & MREMAP_FIXED ? va_arg(args, void *) : NULL;
	va_end(args);
	result = NEXT(mremap)(address, length, new_length, flags, target);
	if (result == MAP_FAILED)
		return result;
	if (result != address) {
		regions_invalidate(address, length);
		regions_invalidate(result, new_length);
	} else if (new_length < length) {
		regions_invalidate((char *)address + new_length, length - new_length);
	}
	return result;
}

EXPORT int
madvise(void *address, size_t length, int advice)
{
	if (advice == MADV_DONTNEED || advice == MADV_REMOVE)
		regions_invalidate(address, length);
	return NEXT(madvise)(address, length, advice);
}
