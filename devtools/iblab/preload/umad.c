/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The umad and issm device files, on the application's threads. The MAD layer itself is in the
 * daemon: writes and ioctls are calls to it, and received MADs wait in the descriptor's socket.
 */

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rdma/ib_user_mad.h>

#include "preload/devices.h"

struct umad {
	struct file file;
	struct iblab_adapter *adapter;
	pthread_mutex_t lock; /* one call at a time */
	int calls;
};

static bool
must_fail(struct iblab_adapter *adapter)
{
	IBLAB_COUNT(adapter, umad_calls);
	return iblab_must_fail(adapter, &adapter->settings.fail_umad);
}

static int
call(struct umad *umad, const struct iblab_call *request)
{
	int ret, cancel;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	pthread_mutex_lock(&umad->lock);
	ret = iblab_call(umad->calls, request);
	pthread_mutex_unlock(&umad->lock);
	pthread_setcancelstate(cancel, NULL);
	return ret;
}

/* A MAD that does not fit stays queued, and its header gives the length. */
static ssize_t
umad_read(struct file *file, void *data, size_t size)
{
	ssize_t length;

	if (size < sizeof(struct ib_user_mad_hdr))
		return -EINVAL;
	length = recv(file->fd, data, size, MSG_PEEK);
	if (length <= 0)
		return length < 0 ? -errno : -EIO;
	if (((struct ib_user_mad_hdr *)data)->length > size)
		return size < sizeof(struct ib_user_mad_hdr) + 256 ? -EINVAL : -ENOSPC;
	length = recv(file->fd, data, size, MSG_DONTWAIT);
	return length < 0 ? -errno : length;
}

static ssize_t
umad_write(struct file *file, const void *data, size_t size)
{
	struct umad *umad = CONTAINER_OF(file, struct umad, file);
	int ret;

	if (must_fail(umad->adapter))
		return -ENOMEM;
	ret = call(umad,
		   &(struct iblab_call){.op = IBLAB_OP_SEND_MAD, .data = data, .length = size});
	return ret < 0 ? ret : (ssize_t)size;
}

static int
register_agent(struct umad *umad, struct iblab_agent *agent, const void *methods, __u32 *id)
{
	int ret;

	if (must_fail(umad->adapter))
		return -ENOMEM;
	/* Without a class an agent gets only the answers to its own requests. */
	if (agent->mgmt_class != 0)
		memcpy(agent->methods, methods, sizeof(agent->methods));
	ret = call(umad, &(struct iblab_call){
				 .op = IBLAB_OP_REGISTER, .data = agent, .length = sizeof(*agent)});
	if (ret < 0)
		return ret;
	*id = ret;
	return 0;
}

static int
umad_ioctl(struct file *file, unsigned long request, void *arg)
{
	struct umad *umad = CONTAINER_OF(file, struct umad, file);
	struct ib_user_mad_reg_req2 *second = arg;
	struct ib_user_mad_reg_req *first = arg;
	struct iblab_agent agent;

	memset(&agent, 0, sizeof(agent));
	switch ((uint32_t)request) {
	case IB_USER_MAD_ENABLE_PKEY:
		return 0;
	case IB_USER_MAD_REGISTER_AGENT:
		agent.qpn = first->qpn;
		agent.mgmt_class = first->mgmt_class;
		agent.class_version = first->mgmt_class_version;
		agent.rmpp_version = first->rmpp_version;
		return register_agent(umad, &agent, first->method_mask, &first->id);
	case IB_USER_MAD_REGISTER_AGENT2:
		/* RMPP by the application is not modelled. */
		if (second->flags != 0) {
			second->flags = 0;
			return -EINVAL;
		}
		agent.qpn = second->qpn;
		agent.mgmt_class = second->mgmt_class;
		agent.class_version = second->mgmt_class_version;
		agent.rmpp_version = second->rmpp_version;
		return register_agent(umad, &agent, second->method_mask, &second->id);
	case IB_USER_MAD_UNREGISTER_AGENT:
		return call(umad,
			    &(struct iblab_call){.op = IBLAB_OP_UNREGISTER, .arg = *(__u32 *)arg});
	default:
		return -ENOTTY;
	}
}

static void
umad_forked(struct file *file)
{
	close(CONTAINER_OF(file, struct umad, file)->calls);
}

static void
umad_close(struct file *file)
{
	struct umad *umad = CONTAINER_OF(file, struct umad, file);

	call(umad, &(struct iblab_call){.op = IBLAB_OP_CLOSE});
	close(umad->calls);
	pthread_mutex_destroy(&umad->lock);
	free(umad);
}

static int
umad_open(struct iblab_adapter *adapter, int flags, struct file **file)
{
	static const struct file_ops ops = {.read = umad_read,
					    .write = umad_write,
					    .ioctl = umad_ioctl,
					    .close = umad_close,
					    .forked = umad_forked};
	struct umad *umad = must_fail(adapter) ? NULL : calloc(1, sizeof(*umad));
	int calls;

	if (umad == NULL)
		return -ENOMEM;
	calls = host_open(adapter, IBLAB_OP_OPEN_UMAD, &umad->file.fd);
	if (calls < 0) {
		free(umad);
		return calls;
	}
	fcntl(umad->file.fd, F_SETFL, flags & O_NONBLOCK);
	pthread_mutex_init(&umad->lock, NULL);
	umad->file.ops = &ops;
	umad->adapter = adapter;
	umad->calls = calls;
	*file = &umad->file;
	return 0;
}

static void
issm_close(struct file *file)
{
	free(file);
}

static int
issm_open(struct iblab_adapter *adapter, int flags, struct file **file)
{
	static const struct file_ops ops = {.close = issm_close};
	int fd;

	/* The port has one subnet manager at a time, and the kernel makes the next one wait. */
	while ((fd = host_open(adapter, IBLAB_OP_OPEN_ISSM, NULL)) == -EAGAIN &&
	       !(flags & O_NONBLOCK))
		usleep(10000);
	if (fd < 0)
		return fd;
	*file = malloc(sizeof(**file));
	if (*file == NULL) {
		close(fd);
		return -ENOMEM;
	}
	**file = (struct file){.ops = &ops, .fd = fd};
	return 0;
}

static bool
permitted(const struct iblab_adapter *adapter)
{
	return adapter->settings.umad_access;
}

const struct device_type umad_device = {"umad", IBLAB_UMAD_MINOR, permitted, umad_open};
const struct device_type issm_device = {"issm", IBLAB_ISSM_MINOR, permitted, issm_open};
