/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The uverbs device file, whose every opening is a context. */

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "context.h"

/* libmlx5 puts the mapping's type above the page's index in the offset. */
#define DEVICE_FILE_SIZE (1 << 26)
#define CLOCK_OFFSET ((off_t)(MLX5_IB_MMAP_CORE_CLOCK << 8) * UAR_PAGE)

static ssize_t
context_write(struct file *file, const void *data, size_t size)
{
	struct context *context = CONTAINER_OF(file, struct context, file);
	ssize_t ret;
	int cancel;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	pthread_mutex_lock(&context->lock);
	ret = uverbs_write(context, data, size);
	pthread_mutex_unlock(&context->lock);
	pthread_setcancelstate(cancel, NULL);
	return ret;
}

static void
context_mapped(struct file *file, void *address, size_t length)
{
	struct context *context = CONTAINER_OF(file, struct context, file);

	if (context->exact_doorbells && length == UAR_PAGE)
		doorbells_trap(context, address);
}

static void
free_objects(struct context *context)
{
	for (uint32_t handle = 0; handle < context->handle_limit; handle++) {
		struct object *object = context->objects[handle];

		if (object == NULL)
			continue;
		unpin(object->pinned);
		if (object->kind == IBLAB_OBJECT_CHANNEL) {
			channel_orphan((struct channel *)object);
			continue;
		}
		if (object->kind == IBLAB_OBJECT_MR)
			free(((struct region *)object)->stale);
		if (object->kind == IBLAB_OBJECT_UD_QP || object->kind == IBLAB_OBJECT_RC_QP)
			qp_free_parts((struct qp *)object);
		free(object);
	}
}

static void
context_free(struct context *context)
{
	if (context->hca.calls >= 0) {
		stream_close(&context->hca.stream);
		iblab_call(context->hca.calls, &(struct iblab_call){.op = IBLAB_OP_CLOSE});
		close(context->hca.calls);
	}
	if (context->uar != MAP_FAILED)
		NEXT(munmap)(context->uar, (size_t)UAR_PAGES * UAR_PAGE);
	if (context->clock != MAP_FAILED)
		NEXT(munmap)(context->clock, UAR_PAGE);
	free(context);
}

static void
context_close(struct file *file)
{
	struct context *context = CONTAINER_OF(file, struct context, file);

	contexts_remove(context);
	if (context->started) {
		engine_stop(context);
		close(context->async.fd);
	}
	doorbells_untrap(context);
	free_objects(context);
	pthread_mutex_destroy(&context->lock);
	context_free(context);
}

/* The child has no engine, and its parent's end must free the parent's QPs. */
static void
context_forked(struct file *file)
{
	struct context *context = CONTAINER_OF(file, struct context, file);

	close(context->hca.calls);
	close(context->hca.stream.fd);
	contexts_forget();
}

/* A memory file takes libmlx5's mappings as they are, and answers its ioctl with ENOTTY. */
static int
make_device_file(struct context *context)
{
	int fd = memfd_create("iblab-uverbs", MFD_CLOEXEC), ret;

	if (fd < 0)
		return -errno;
	if (ftruncate(fd, DEVICE_FILE_SIZE) == 0)
		context->uar = mmap(NULL, (size_t)UAR_PAGES * UAR_PAGE, PROT_READ | PROT_WRITE,
				    MAP_SHARED, fd, 0);
	if (context->uar != MAP_FAILED)
		context->clock = mmap(NULL, UAR_PAGE, PROT_WRITE, MAP_SHARED, fd, CLOCK_OFFSET);
	if (context->clock != MAP_FAILED)
		return fd;
	ret = -errno;
	close(fd);
	return ret;
}

static int
context_open(struct iblab_adapter *adapter, int flags, struct file **file)
{
	static const struct file_ops ops = {.write = context_write,
					    .mapped = context_mapped,
					    .close = context_close,
					    .forked = context_forked};
	static const struct hca_ops front = {
		.copy = region_copy, .event = async_event, .notify = completion_event};
	struct context *context = calloc(1, sizeof(*context));
	int ret;

	(void)flags;
	if (context == NULL)
		return -ENOMEM;
	context->uar = MAP_FAILED;
	context->clock = MAP_FAILED;
	ret = context->hca.calls = host_open(adapter, IBLAB_OP_OPEN_VERBS, &context->hca.stream.fd);
	if (ret >= 0)
		ret = make_device_file(context);
	if (ret < 0) {
		context_free(context);
		return ret;
	}
	context->file = (struct file){.ops = &ops, .fd = ret};
	context->hca.ops = &front;
	context->hca.adapter = adapter;
	context->hca.health = adapter->health;
	context->vectors = adapter->settings.comp_vectors;
	context->blueflame = adapter->settings.blueflame;
	context->exact_doorbells = adapter->settings.exact_doorbells;
	pthread_mutex_init(&context->lock, NULL);
	contexts_add(context);
	*file = &context->file;
	return 0;
}

const struct device_type uverbs_device = {"uverbs", IBLAB_UVERBS_MINOR, NULL, context_open};

/* The rings are still mlx5's, but a driver that asks is told to keep to plain verbs. */
EXPORT bool
mlx5dv_is_supported(struct ibv_device *device)
{
	const struct iblab_adapter *adapter =
		host_adapter(strtoul(device->dev_name + strlen("uverbs"), NULL, 10));

	return adapter != NULL && adapter->settings.mlx5dv;
}
