/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Memory regions. Under the context's lock.
 *
 * An adapter keeps using the pages that were there at registration. The model can reach only the
 * present ones, so it notes which have been replaced, and fails an access to those.
 */

#include <stdio.h>
#include <stdlib.h>

#include "context.h"

#define PAGE_SHIFT 12
#define PAGE_MASK ((UINT64_C(1) << PAGE_SHIFT) - 1)
#define KNOWN_ACCESS                                                                               \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |               \
	 IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND | IBV_ACCESS_HUGETLB |                      \
	 IBV_ACCESS_OPTIONAL_RANGE)

struct range {
	uint64_t start, end;
};

/* Pinning needs every page mapped, and writable if the adapter may write. */
static bool
is_mapped(uint64_t start, uint64_t end, bool writable)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char *line = NULL, *rest;
	size_t size = 0;

	if (maps == NULL)
		return false;
	while (start < end && getline(&line, &size, maps) > 0) {
		uint64_t first = strtoull(line, &rest, 16), last = strtoull(rest + 1, &rest, 16);

		if (last <= start)
			continue;
		if (first > start || rest[1] != 'r' || (writable && rest[2] != 'w'))
			break;
		start = last;
	}
	free(line);
	fclose(maps);
	return start >= end;
}

static int
check_request(const struct ib_uverbs_reg_mr *request)
{
	uint32_t access = request->access_flags;

	if (access & ~KNOWN_ACCESS)
		return -EOPNOTSUPP;
	if (request->length == 0 || request->start + request->length < request->start ||
	    ((request->start ^ request->hca_va) & PAGE_MASK) != 0)
		return -EINVAL;
	if ((access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) &&
	    !(access & IBV_ACCESS_LOCAL_WRITE))
		return -EINVAL;
	return is_mapped(request->start, request->start + request->length,
			 access & IBV_ACCESS_LOCAL_WRITE)
		       ? 0
		       : -EFAULT;
}

int
reg_mr(struct context *context, const struct command *command)
{
	const struct ib_uverbs_reg_mr *request = command->in;
	struct object *pd = object_get(context, request->pd_handle, IBLAB_OBJECT_PD);
	struct iblab_object is = {.kind = IBLAB_OBJECT_MR,
				  .number = ++context->key_variant,
				  .address = request->start,
				  .length = request->length,
				  .access = request->access_flags};
	int ret = pd != NULL ? check_request(request) : -EINVAL;
	struct region *region;

	if (ret < 0)
		return ret;
	region = calloc(1, sizeof(*region));
	if (region == NULL)
		return -ENOMEM;
	ret = object_add(context, &region->object, &is, (is.address & PAGE_MASK) + is.length);
	if (ret < 0) {
		free(region);
		return ret;
	}
	pd->users++;
	region->pd = pd;
	region->key = region_key(region->object.handle, is.number);
	region->access = request->access_flags;
	region->start = request->start;
	region->length = request->length;
	region->iova = request->hca_va;
	*(struct ib_uverbs_reg_mr_resp *)command->out =
		(struct ib_uverbs_reg_mr_resp){region->object.handle, region->key, region->key};
	return 0;
}

int
dereg_mr(struct context *context, const struct command *command)
{
	const struct ib_uverbs_dereg_mr *request = command->in;
	struct region *region = object_get(context, request->mr_handle, IBLAB_OBJECT_MR);

	if (region == NULL)
		return -EINVAL;
	region->pd->users--;
	free(region->stale);
	object_remove(context, &region->object);
	return 0;
}

static uint64_t
page_of(const struct region *region, uint64_t address)
{
	return (address >> PAGE_SHIFT) - (region->start >> PAGE_SHIFT);
}

static void
mark_stale(struct region *region, const struct range *gone)
{
	uint64_t end = region->start + region->length;
	uint64_t from = gone->start > region->start ? gone->start : region->start;
	uint64_t to = gone->end < end ? gone->end : end;

	if (from >= to)
		return;
	if (region->stale == NULL)
		region->stale = calloc(page_of(region, end) / 8 + 1, 1);
	if (region->stale == NULL)
		return;
	for (uint64_t page = page_of(region, from); page <= page_of(region, to - 1); page++)
		region->stale[page / 8] |= 1 << page % 8;
}

static bool
contains(const struct range *range, const void *address)
{
	return (uintptr_t)address >= range->start && (uintptr_t)address < range->end;
}

static bool
has_ring_in(const struct object *object, const struct range *range)
{
	const struct cq *cq = (const struct cq *)object;
	const struct srq *srq = (const struct srq *)object;
	const struct qp *qp = (const struct qp *)object;

	switch (object->kind) {
	case IBLAB_OBJECT_CQ:
		return contains(range, cq->ring) || contains(range, cq->record);
	case IBLAB_OBJECT_SRQ:
		return contains(range, srq->ring) || contains(range, srq->record);
	case IBLAB_OBJECT_UD_QP:
	case IBLAB_OBJECT_RC_QP:
		return contains(range, qp->rq.ring) || contains(range, qp->record);
	default:
		return false;
	}
}

static void
invalidate(struct context *context, void *gone)
{
	for (uint32_t handle = 0; handle < context->handle_limit; handle++) {
		struct object *object = context->objects[handle];

		if (object == NULL)
			continue;
		if (object->kind == IBLAB_OBJECT_MR)
			mark_stale((struct region *)object, gone);
		else if (has_ring_in(object, gone))
			context->stopping = true;
	}
}

void
regions_invalidate(const void *address, size_t length)
{
	struct range gone = {(uintptr_t)address,
			     (uintptr_t)address + ((length + PAGE_MASK) & ~PAGE_MASK)};

	contexts_visit(invalidate, &gone);
}

static bool
is_stale(const struct region *region, uint64_t address, size_t length)
{
	if (region->stale == NULL || length == 0)
		return false;
	for (uint64_t page = page_of(region, address);
	     page <= page_of(region, address + length - 1); page++)
		if (region->stale[page / 8] >> page % 8 & 1)
			return true;
	return false;
}

const char *
region_copy(struct hca *hca, const struct dma *dma, void *data)
{
	const struct region *region =
		object_get(context_of(hca), (dma->key >> 8) - FIRST_KEY_INDEX, IBLAB_OBJECT_MR);
	uint64_t offset = region != NULL ? dma->address - region->iova : 0;
	uint8_t *memory;

	if (region == NULL || region->key != dma->key)
		return "no region has this key";
	if (region->pd != dma->pd)
		return "the region is in another protection domain";
	if (dma->length > region->length || offset > region->length - dma->length)
		return "outside the region";
	if (dma->write && !(region->access & IBV_ACCESS_LOCAL_WRITE))
		return "the region lacks local write access";
	if (is_stale(region, region->start + offset, dma->length)) {
		IBLAB_COUNT(hca->adapter, stale_accesses);
		return "stale region: the memory was unmapped or replaced after registration";
	}
	memory = user_pointer(region->start + offset);
	dma_copy(dma->write ? memory : data, dma->write ? data : memory, dma->length);
	return NULL;
}
