/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Owns a umad descriptor and its receive buffer. Control plane. */

#include "mad/umad.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include <infiniband/umad.h>
#include <infiniband/umad_types.h>

#include "util/evloop.h"
#include "util/log.h"

/* MADs for one turn of the control loop, so that a flood cannot hold up its timers. */
#define RECV_BATCH 32
#define GSI_QPN 1

struct ipoib_umad {
	int fd;
	int agent;
	struct ipoib_watch watch;
	ipoib_umad_recv_fn *recv;
	void *arg;
};

struct __rte_aligned(8) message {
	struct ib_user_mad header;
	uint8_t mad[IPOIB_MAD_LEN];
};

static void
deliver(struct ipoib_umad *umad, const struct ib_user_mad *message, size_t len)
{
	const ib_mad_addr_t *addr = &message->addr;
	struct ipoib_umad_addr from = {
		.lid = be16toh(addr->lid),
		.sl = addr->sl,
		.path_bits = addr->path_bits,
		.pkey_index = addr->pkey_index,
		.grh = addr->grh_present != 0,
	};

	/* A status marks one of our own requests, handed back unanswered. */
	if (message->status != 0)
		return;
	if (from.grh) {
		memcpy(from.gid.raw, addr->gid, sizeof(from.gid.raw));
		from.flow_label = be32toh(addr->flow_label);
		from.traffic_class = addr->traffic_class;
		from.hop_limit = addr->hop_limit;
	}
	umad->recv(umad->arg, &from, message->data, len);
}

/* A message stays at the head of the queue until a read takes it whole, wanted or not. */
static int
receive_long(struct ipoib_umad *umad, int len)
{
	struct ib_user_mad *message;
	int ret;

	if (len <= IPOIB_MAD_LEN)
		return -EPROTO;
	message = calloc(1, sizeof(*message) + len);
	if (message == NULL)
		return -ENOMEM;
	ret = umad_recv(umad->fd, message, &len, 0);
	if (ret >= 0 && (unsigned int)len <= IPOIB_MAD_MAX_LEN)
		deliver(umad, message, len);
	free(message);
	return ret;
}

static int
receive(struct ipoib_umad *umad)
{
	struct message message = {0};
	int len = IPOIB_MAD_LEN;
	int ret = umad_recv(umad->fd, &message, &len, 0);

	if (ret == -ENOSPC)
		return receive_long(umad, len);
	if (ret >= 0)
		deliver(umad, &message.header, len);
	return ret;
}

static void
readable(void *arg)
{
	struct ipoib_umad *umad = arg;
	int ret = 0;

	for (unsigned int i = 0; i < RECV_BATCH && ret >= 0; i++)
		ret = receive(umad);
	if (ret >= 0 || ret == -EAGAIN || ret == -EINTR)
		return;
	/* The descriptor of a removed adapter stays readable for good. */
	IPOIB_LOG(ERR, "cannot read management datagrams any more (%s): close and reopen the port",
		  strerror(-ret));
	ipoib_watch_stop(&umad->watch);
}

/* libibumad folds every failure of open(2) into -EIO, but leaves errno alone. */
static int
open_port(const char *ibdev, uint8_t port)
{
	int fd = umad_open_port(ibdev, port);

	if (fd >= 0)
		return fd;
	if (fd != -EIO || errno == ENOENT || errno == ENXIO)
		return -ENODEV;
	return errno == EPERM ? -EACCES : -errno;
}

static int
register_class(struct ipoib_umad *umad, const struct ipoib_umad_class *cls)
{
	long methods[16 / sizeof(long)] = {cls->methods};

	/* Kernels before 2.6.24 lack the P_Key index, and so have a shorter header. */
	if (umad_size() != sizeof(struct ib_user_mad))
		return -EPROTONOSUPPORT;
	umad->agent = umad_register(umad->fd, cls->mgmt_class, cls->version,
				    cls->rmpp ? UMAD_RMPP_VERSION : 0, methods);
	if (umad->agent >= 0)
		return 0;
	/* Linux's method_in_use() */
	return errno == EINVAL && cls->methods != 0 ? -EADDRINUSE : -errno;
}

int
ipoib_umad_open(const char *ibdev, uint8_t port, const struct ipoib_umad_class *cls,
		ipoib_umad_recv_fn *recv, void *arg, struct ipoib_umad **result)
{
	struct ipoib_umad *umad = calloc(1, sizeof(*umad));
	int ret;

	if (umad == NULL)
		return -ENOMEM;
	umad->recv = recv;
	umad->arg = arg;
	umad->fd = open_port(ibdev, port);
	ret = umad->fd < 0 ? umad->fd : register_class(umad, cls);
	/* A child of the application would keep the class claimed. */
	if (ret == 0 && fcntl(umad->fd, F_SETFD, FD_CLOEXEC) != 0)
		ret = -errno;
	if (ret == 0)
		ret = ipoib_watch_start(&umad->watch, umad->fd, readable, umad);
	if (ret != 0) {
		ipoib_umad_close(umad);
		return ret;
	}
	*result = umad;
	return 0;
}

void
ipoib_umad_close(struct ipoib_umad *umad)
{
	if (umad == NULL)
		return;
	ipoib_watch_stop(&umad->watch);
	if (umad->fd >= 0)
		umad_close_port(umad->fd);
	free(umad);
}

const char *
ipoib_umad_error(int error)
{
	switch (error) {
	case -EADDRINUSE:
		return "the kernel or another process holds the management class";
	case -EACCES:
		return "no permission for the port's /dev/infiniband/umad device: run as root";
	case -ENODEV:
		return "the port has no /dev/infiniband/umad device: load ib_umad, and in a "
		       "container pass the device in";
	default:
		return strerror(-error);
	}
}

int
ipoib_umad_send(struct ipoib_umad *umad, const struct ipoib_umad_addr *to, const void *mad,
		unsigned int timeout_ms)
{
	struct message message = {0};
	ib_mad_addr_t *addr = &message.header.addr;

	addr->qpn = htobe32(GSI_QPN);
	addr->qkey = htobe32(UMAD_QKEY);
	addr->lid = htobe16(to->lid);
	addr->sl = to->sl;
	addr->path_bits = to->path_bits;
	addr->pkey_index = to->pkey_index;
	if (to->grh) {
		addr->grh_present = 1;
		addr->hop_limit = to->hop_limit;
		addr->traffic_class = to->traffic_class;
		addr->flow_label = htobe32(to->flow_label);
		memcpy(addr->gid, to->gid.raw, sizeof(addr->gid));
	}
	memcpy(message.mad, mad, sizeof(message.mad));
	if (umad_send(umad->fd, umad->agent, &message, IPOIB_MAD_LEN, timeout_ms, 0) != 0)
		return -errno;
	return 0;
}
