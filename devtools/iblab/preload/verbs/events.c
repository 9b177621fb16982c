/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Completion channels and the asynchronous event file. Under the context's lock. */

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "context.h"

#define PIPE_SIZE 65536

int
event_pipe_open(struct event_pipe *pipe, size_t record_size)
{
	char path[32];
	int ends[2], ret;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	/* Opened anew, the pipe has flags of its own, whatever the application sets on its end. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", ends[1]);
	pipe->fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	pipe->record_size = record_size;
	ret = pipe->fd < 0 ? -errno : ends[0];
	close(ends[1]);
	if (ret < 0)
		close(ends[0]);
	return ret;
}

static bool
event_pipe_put(struct context *context, const struct event_pipe *pipe, const void *record)
{
	if (write(pipe->fd, record, pipe->record_size) > 0)
		return true;
	IBLAB_COUNT(context->hca.adapter, events_lost);
	return false;
}

uint32_t
event_pipe_withdraw(const struct event_pipe *pipe, uint64_t user_handle)
{
	uint8_t records[PIPE_SIZE];
	ssize_t length = read(pipe->fd, records, sizeof(records));
	uint32_t withdrawn = 0;
	size_t kept = 0;

	for (ssize_t at = 0; at < length; at += pipe->record_size) {
		if (memcmp(records + at, &user_handle, sizeof(user_handle)) == 0) {
			withdrawn++;
		} else {
			memmove(records + kept, records + at, pipe->record_size);
			kept += pipe->record_size;
		}
	}
	if (kept != 0 && write(pipe->fd, records, kept) < 0)
		perror("iblab: events lost");
	return withdrawn;
}

void
async_event(struct hca *hca, struct object *object, enum ibv_event_type type)
{
	struct context *context = context_of(hca);
	struct ib_uverbs_async_event_desc event = {
		.element = object != NULL ? object->user_handle : type != IBV_EVENT_DEVICE_FATAL,
		.event_type = type};

	if (event_pipe_put(context, &context->async, &event) && object != NULL)
		object->async_events++;
}

void
completion_event(struct hca *hca, struct cq *cq)
{
	IBLAB_COUNT(hca->adapter, vector_events[cq->vector]);
	cq->events += event_pipe_put(context_of(hca), &cq->channel->pipe, &cq->object.user_handle);
}

/* libibverbs waits in a destroy call until this many have been acknowledged. */
uint32_t
async_events_read(struct context *context, const struct object *object)
{
	if (object->async_events == 0)
		return 0;
	return object->async_events - event_pipe_withdraw(&context->async, object->user_handle);
}

/* The application's descriptor and each CQ are users. */
void
channel_release(struct context *context, struct channel *channel)
{
	if (--channel->object.users != 0)
		return;
	close(channel->pipe.fd);
	object_remove(context, &channel->object);
}

void
channel_orphan(struct channel *channel)
{
	close(channel->pipe.fd);
	channel->context = NULL;
	if (channel->closed)
		free(channel);
}

static void
channel_close(struct file *file)
{
	struct channel *channel = CONTAINER_OF(file, struct channel, file);
	struct context *context = channel->context;

	if (context == NULL) {
		free(channel);
		return;
	}
	pthread_mutex_lock(&context->lock);
	channel->closed = true;
	channel_release(context, channel);
	pthread_mutex_unlock(&context->lock);
}

struct channel *
channel_of(const struct context *context, int fd)
{
	struct file *file = file_of(fd);
	struct channel *channel;

	if (file == NULL || file->ops->close != channel_close)
		return NULL;
	channel = CONTAINER_OF(file, struct channel, file);
	return channel->context == context ? channel : NULL;
}

int
create_comp_channel(struct context *context, const struct command *command)
{
	static const struct file_ops ops = {.close = channel_close};
	struct channel *channel = calloc(1, sizeof(*channel));
	int fd, ret;

	if (channel == NULL)
		return -ENOMEM;
	ret = object_add(context, &channel->object,
			 &(struct iblab_object){.kind = IBLAB_OBJECT_CHANNEL}, 0);
	if (ret < 0) {
		free(channel);
		return ret;
	}
	fd = event_pipe_open(&channel->pipe, sizeof(struct ib_uverbs_comp_event_desc));
	if (fd < 0) {
		object_remove(context, &channel->object);
		return fd;
	}
	channel->object.users = 1;
	channel->context = context;
	channel->file = (struct file){.ops = &ops, .fd = fd};
	ret = file_install(&channel->file);
	if (ret < 0) {
		close(fd);
		channel_release(context, channel);
		return ret;
	}
	((struct ib_uverbs_create_comp_channel_resp *)command->out)->fd = fd;
	return 0;
}
