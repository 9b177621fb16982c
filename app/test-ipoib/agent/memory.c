/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Memory of every kind that a packet can lie in, and sending from it. Main thread. */

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_malloc.h>

#include "agent.h"

#define HEAP_NAME "agent_external"

/* The agent has one area at a time. */
static struct {
	enum {
		NONE,
		HEAP,
		ANONYMOUS,
		REGISTERED,
		EXTERNAL_HEAP
	} kind;
	void *mapping;
	size_t mapping_len;
	uint8_t *data;
	size_t len;
	struct rte_mbuf_ext_shared_info users;
} area;

static void
never_freed(void *addr __rte_unused, void *arg __rte_unused)
{
}

static int
map(void *addr)
{
	area.mapping =
		mmap(addr, area.mapping_len, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | (addr != NULL ? MAP_FIXED_NOREPLACE : 0), -1, 0);
	area.data = area.mapping;
	return area.mapping != MAP_FAILED ? 0 : -errno;
}

static int
make_external_heap(size_t page)
{
	/* Only a page larger than the system's needs aligning, and such a heap is never removed. */
	void *start = RTE_PTR_ALIGN_CEIL(area.mapping, page);
	size_t len = RTE_ALIGN_FLOOR(area.mapping_len - RTE_PTR_DIFF(start, area.mapping), page);

	if (rte_malloc_heap_create(HEAP_NAME) != 0 ||
	    rte_malloc_heap_memory_add(HEAP_NAME, start, len, NULL, 0, page) != 0)
		return -rte_errno;
	reply_int("socket", rte_malloc_heap_get_socket(HEAP_NAME));
	area.data = rte_malloc_socket(NULL, area.len, 0, rte_malloc_heap_get_socket(HEAP_NAME));
	return area.data != NULL ? 0 : -ENOMEM;
}

/* "at" asks for the mapping that an earlier area had. */
AGENT_COMMAND(area_create)
{
	static const char *const kinds[] = {"", "heap", "anonymous", "registered", "external_heap"};
	const char *kind = arg_text("kind");
	void *at = (void *)(uintptr_t)arg_int("at", 0);
	int ret = 0;

	if (area.kind != NONE || kind == NULL)
		return -EINVAL;
	while (strcmp(kinds[++area.kind], kind) != 0 && area.kind < EXTERNAL_HEAP)
		;
	area.len = arg_int("size", 0);
	area.mapping_len = arg_int("mapping", 2 * area.len);
	area.users = (struct rte_mbuf_ext_shared_info){.free_cb = never_freed};
	rte_mbuf_ext_refcnt_set(&area.users, 1);
	if (area.kind == HEAP) {
		area.mapping = area.data = rte_malloc(NULL, area.len, 0);
		ret = area.data != NULL ? 0 : -ENOMEM;
	} else {
		ret = map(at);
	}
	if (ret == 0 && area.kind == REGISTERED &&
	    rte_extmem_register(area.mapping, area.mapping_len, NULL, 0, getpagesize()) != 0)
		ret = -rte_errno;
	if (ret == 0 && area.kind == EXTERNAL_HEAP)
		ret = make_external_heap(arg_int("page", getpagesize()));
	reply_int("at", (uintptr_t)area.mapping);
	reply_int("data", (uintptr_t)area.data);
	return ret;
}

/* How many mbufs still point into the area. */
AGENT_COMMAND(area_users)
{
	return rte_mbuf_ext_refcnt_read(&area.users) - 1;
}

AGENT_COMMAND(area_destroy)
{
	int ret = 0;

	if (area.kind == HEAP || area.kind == EXTERNAL_HEAP)
		rte_free(area.data);
	if (area.kind == EXTERNAL_HEAP)
		ret = rte_malloc_heap_memory_remove(HEAP_NAME, area.mapping, area.mapping_len) |
		      rte_malloc_heap_destroy(HEAP_NAME);
	if (area.kind == REGISTERED)
		ret = rte_extmem_unregister(area.mapping, area.mapping_len);
	if (area.kind > HEAP)
		munmap(area.mapping, area.mapping_len);
	area.kind = NONE;
	return ret == 0 ? 0 : -rte_errno;
}

AGENT_COMMAND(area_dma)
{
	struct rte_eth_dev_info info;
	bool on = arg_int("on", 1);
	int ret = rte_eth_dev_info_get(arg_port(), &info);

	if (ret != 0)
		return ret;
	ret = (on ? rte_dev_dma_map : rte_dev_dma_unmap)(info.device, area.mapping, RTE_BAD_IOVA,
							 area.mapping_len);
	return ret == 0 ? 0 : -rte_errno;
}

struct rte_mbuf *
agent_area_mbuf(struct rte_mempool *pool, size_t offset, const uint8_t *frame, uint16_t len)
{
	struct rte_mbuf *m;

	if (area.kind == NONE || offset + len > area.len)
		return NULL;
	m = rte_pktmbuf_alloc(pool);
	if (m == NULL)
		return NULL;
	rte_mbuf_ext_refcnt_update(&area.users, 1);
	rte_pktmbuf_attach_extbuf(m, area.data + offset, RTE_BAD_IOVA, len, &area.users);
	memcpy(rte_pktmbuf_append(m, len), frame, len);
	return m;
}

static int
send_one(struct rte_mbuf *m)
{
	if (m == NULL)
		return -ENOBUFS;
	if (rte_eth_tx_burst(arg_port(), arg_queue(), &m, 1) == 1)
		return 0;
	rte_pktmbuf_free(m);
	return -EAGAIN;
}

/* Sends a frame from "offset" of the area, as an external buffer. */
AGENT_COMMAND(area_send)
{
	struct rte_mempool *pool = arg_pool();
	size_t len = 0;
	const uint8_t *frame = arg_bytes("frame", &len);

	if (pool == NULL || frame == NULL)
		return -EINVAL;
	return send_one(agent_area_mbuf(pool, arg_int("offset", 0), frame, len));
}

/* Sends a clone of a frame, and holds the original. */
AGENT_COMMAND(send_clone)
{
	struct rte_mempool *pool = arg_pool();
	struct rte_mbuf *original = NULL;
	size_t len = 0;
	const uint8_t *frame = arg_bytes("frame", &len);
	int ret =
		pool != NULL && frame != NULL ? agent_append(&original, pool, frame, len) : -EINVAL;

	if (original != NULL)
		agent_hold(original);
	return ret != 0 ? ret : send_one(rte_pktmbuf_clone(original, pool));
}
