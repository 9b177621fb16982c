/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Mapping doorbell registers into a secondary process. Any thread. */

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ring/doorbell.h"
#include "util/log.h"

struct ipoib_doorbell_page {
	SLIST_ENTRY(ipoib_doorbell_page) link;
	off_t offset;
	uint8_t *address;
};

uint32_t ipoib_mappings = IPOIB_PRIMARY;

/* The newest comes first, since the primary may have used a closed port's memory again. */
static LIST_HEAD(, ipoib_doorbell_pages) ports;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* libmlx5 takes further pages as connections open, so each is mapped when it is first needed. */
static uint8_t *
page_of(const struct ipoib_doorbell *doorbell)
{
	struct ipoib_doorbell_pages *port = LIST_FIRST(&ports);
	struct ipoib_doorbell_page *page;

	while (port->hca != doorbell->hca)
		port = LIST_NEXT(port, link);
	SLIST_FOREACH(page, &port->pages, link) {
		if (page->offset == doorbell->mmap_offset)
			return page->address;
	}
	page = malloc(sizeof(*page));
	if (page == NULL)
		return NULL;
	page->offset = doorbell->mmap_offset;
	page->address = mmap(NULL, getpagesize(), PROT_WRITE, MAP_SHARED, port->fd, page->offset);
	if (page->address == MAP_FAILED) {
		free(page);
		return NULL;
	}
	SLIST_INSERT_HEAD(&port->pages, page, link);
	return page->address;
}

bool
ipoib_doorbell_locate(struct ipoib_doorbell *doorbell)
{
	const uint32_t mappings = IPOIB_ACQUIRE(ipoib_mappings);
	uint8_t *page = RTE_PTR_ALIGN_FLOOR(doorbell->in_primary, getpagesize());

	if (ipoib_is_secondary()) {
		pthread_mutex_lock(&lock);
		page = page_of(doorbell);
		pthread_mutex_unlock(&lock);
	}
	if (page == NULL) {
		IPOIB_LOG_LIMITED(ERR, "this process cannot map a doorbell register: %s",
				  strerror(errno));
		return false;
	}
	doorbell->reg = page + (uintptr_t)doorbell->reg % getpagesize();
	doorbell->mappings = mappings;
	return true;
}

void
ipoib_doorbell_pages_open(struct ipoib_doorbell_pages *pages, const struct ipoib_hca *hca, int fd,
			  uint32_t number)
{
	*pages = (struct ipoib_doorbell_pages){.hca = hca, .fd = fd};
	pthread_mutex_lock(&lock);
	LIST_INSERT_HEAD(&ports, pages, link);
	IPOIB_RELEASE(ipoib_mappings, number);
	pthread_mutex_unlock(&lock);
}

void
ipoib_doorbell_pages_close(struct ipoib_doorbell_pages *pages)
{
	struct ipoib_doorbell_page *page;

	pthread_mutex_lock(&lock);
	LIST_REMOVE(pages, link);
	pthread_mutex_unlock(&lock);
	while ((page = SLIST_FIRST(&pages->pages)) != NULL) {
		SLIST_REMOVE_HEAD(&pages->pages, link);
		munmap(page->address, getpagesize());
		free(page);
	}
	close(pages->fd);
}
