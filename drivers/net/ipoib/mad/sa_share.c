/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * A mark is a read lock on one byte of the port's folder in sysfs. That takes no privilege and no
 * file of our own, and the kernel cleans up after a crash.
 */

#include "mad/sa_share.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "mad/sa.h"

int
ipoib_shares_open(struct ipoib_shares *shares, const char *ibdev, uint8_t port)
{
	char path[PATH_MAX];
	int ret;

	snprintf(path, sizeof(path), "/sys/class/infiniband/%s/ports/%u", ibdev, port);
	shares->holder = open(path, O_RDONLY | O_CLOEXEC);
	if (shares->holder < 0)
		return -errno;
	/* A descriptor does not see its own locks. */
	shares->observer = open(path, O_RDONLY | O_CLOEXEC);
	if (shares->observer >= 0)
		return 0;
	ret = -errno;
	close(shares->holder);
	return ret;
}

void
ipoib_shares_close(struct ipoib_shares *shares)
{
	close(shares->observer);
	close(shares->holder);
}

/*
 * All releases of the driver must agree on this byte: 60 bits of the MGID's FNV-1a hash, the state
 * and the mark. Two groups with one hash could only delay or prevent each other's leave.
 */
static struct flock
mark_lock(const union ibv_gid *mgid, unsigned int state, enum ipoib_share_mark mark, short type)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);

	for (unsigned int i = 0; i < sizeof(mgid->raw); i++)
		hash = (hash ^ mgid->raw[i]) * UINT64_C(0x100000001b3);
	if (state == IPOIB_JOIN_NON_MEMBER)
		hash = ~hash;
	return (struct flock){
		.l_type = type,
		.l_whence = SEEK_SET,
		.l_start = hash >> 4 << 2 | (state == IPOIB_JOIN_FULL) << 1 | mark,
		.l_len = 1,
	};
}

int
ipoib_share_set(const struct ipoib_shares *shares, const union ibv_gid *mgid, unsigned int state,
		enum ipoib_share_mark mark)
{
	struct flock lock = mark_lock(mgid, state, mark, F_RDLCK);

	return fcntl(shares->holder, F_OFD_SETLK, &lock) == 0 ? 0 : -errno;
}

void
ipoib_share_clear(const struct ipoib_shares *shares, const union ibv_gid *mgid, unsigned int state,
		  enum ipoib_share_mark mark)
{
	struct flock lock = mark_lock(mgid, state, mark, F_UNLCK);

	fcntl(shares->holder, F_OFD_SETLK, &lock);
}

bool
ipoib_share_seen(const struct ipoib_shares *shares, const union ibv_gid *mgid, unsigned int state,
		 enum ipoib_share_mark mark)
{
	struct flock lock = mark_lock(mgid, state, mark, F_WRLCK);

	/* In doubt, join and do not leave. */
	if (fcntl(shares->observer, F_OFD_GETLK, &lock) != 0)
		return mark == IPOIB_SHARE_MEMBER;
	return lock.l_type != F_UNLCK;
}
