/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The process's contexts, their tables of objects, and the memory that those pin. Any thread. */

#include <stdlib.h>
#include <sys/resource.h>

#include "context.h"

#define PAGE_MASK ((size_t)4095)

static LIST_HEAD(, context) contexts;
static pthread_mutex_t contexts_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic size_t pinned_bytes;

void
contexts_add(struct context *context)
{
	pthread_mutex_lock(&contexts_lock);
	LIST_INSERT_HEAD(&contexts, context, entry);
	pthread_mutex_unlock(&contexts_lock);
}

void
contexts_remove(struct context *context)
{
	pthread_mutex_lock(&contexts_lock);
	LIST_REMOVE(context, entry);
	pthread_mutex_unlock(&contexts_lock);
}

void
contexts_forget(void)
{
	LIST_INIT(&contexts);
	contexts_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static size_t
whole_pages(size_t bytes)
{
	return (bytes + PAGE_MASK) & ~PAGE_MASK;
}

static int
pin(const struct context *context, size_t bytes)
{
	size_t total = atomic_fetch_add(&pinned_bytes, whole_pages(bytes)) + whole_pages(bytes);
	struct rlimit limit;

	if (bytes == 0 || !context->hca.adapter->settings.memlock ||
	    getrlimit(RLIMIT_MEMLOCK, &limit) < 0 || total <= limit.rlim_cur)
		return 0;
	unpin(bytes);
	return -ENOMEM;
}

void
unpin(size_t bytes)
{
	pinned_bytes -= whole_pages(bytes);
}

void
contexts_visit(void (*visit)(struct context *context, void *arg), void *arg)
{
	struct context *context;

	if (__atomic_load_n(&LIST_FIRST(&contexts), __ATOMIC_RELAXED) == NULL)
		return;
	pthread_mutex_lock(&contexts_lock);
	LIST_FOREACH(context, &contexts, entry) {
		pthread_mutex_lock(&context->lock);
		visit(context, arg);
		pthread_mutex_unlock(&context->lock);
	}
	pthread_mutex_unlock(&contexts_lock);
}

/* Handles go round, so that a stale one is rarely valid. */
static uint32_t
free_handle(const struct context *context)
{
	for (uint32_t i = 1; i <= MAX_HANDLES; i++) {
		uint32_t handle = (context->last_handle + i) % MAX_HANDLES;

		if (handle != 0 && context->objects[handle] == NULL)
			return handle;
	}
	return 0;
}

int
object_add(struct context *context, struct object *object, const struct iblab_object *is,
	   size_t pinned)
{
	uint32_t handle = free_handle(context);
	struct iblab_object numbered = *is;
	int ret = handle != 0 ? pin(context, pinned) : -ENOMEM;

	if (ret < 0)
		return ret;
	if (is->kind == IBLAB_OBJECT_MR)
		numbered.number = region_key(handle, is->number);
	ret = hca_add_object(&context->hca, &numbered);
	if (ret < 0) {
		unpin(pinned);
		return ret;
	}
	object->kind = is->kind;
	object->handle = context->last_handle = handle;
	object->id = ret;
	object->pinned = pinned;
	context->objects[handle] = object;
	if (handle >= context->handle_limit)
		context->handle_limit = handle + 1;
	return 0;
}

void
object_remove(struct context *context, struct object *object)
{
	hca_remove_object(&context->hca, object->id);
	context->objects[object->handle] = NULL;
	unpin(object->pinned);
	free(object);
}

void *
object_get(const struct context *context, uint32_t handle, enum iblab_object_kind kind)
{
	struct object *object = handle < MAX_HANDLES ? context->objects[handle] : NULL;

	return object != NULL && object->kind == kind ? object : NULL;
}
