/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The fields of commands, and the table of what commands have made. */

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "device.h"

#define MAX_RESOURCES 0x10000
/* EQs and queue counters have numbers of 8 bits. */
#define FIRST_SHORT_ID 0x10
#define FIRST_LONG_ID 0x100
#define MAX_RING ((uint64_t)MAX_CQE * 128)

struct hca hca;
static struct resource *resources[MAX_RESOURCES];

uint64_t
get(const uint8_t *message, uint32_t field)
{
	unsigned int start = FIELD_START(field), width = FIELD_WIDTH(field);

	/* Only a field of 64 bits leaves its word. */
	if (width == 64)
		return get64(message + start / 8);
	return get32(message + start / 32 * 4) >> (32 - start % 32 - width) &
	       ((UINT64_C(1) << width) - 1);
}

void
set(uint8_t *message, uint32_t field, uint64_t value)
{
	unsigned int start = FIELD_START(field), width = FIELD_WIDTH(field);
	uint8_t *word = message + start / 32 * 4;
	unsigned int shift;
	uint32_t mask;

	if (width == 64) {
		put64(word, value);
		return;
	}
	shift = 32 - start % 32 - width;
	mask = ((UINT64_C(1) << width) - 1) << shift;
	put32(word, (get32(word) & ~mask) | (value << shift & mask));
}

struct resource *
resource_new(const struct command *command)
{
	/* Linux makes thousands of keys when it starts, and a key's fields are all near its start.
	 */
	size_t room = command->in_size + (command->opcode == CREATE_MKEY ? 512 : LEAST_MESSAGE);
	struct resource *resource = calloc(1, sizeof(*resource) + room);

	if (resource == NULL)
		return NULL;
	resource->kind = command->opcode;
	resource->user = command->user;
	resource->in = memcpy(resource + 1, command->in, command->in_size);
	resource->in_size = command->in_size;
	return resource;
}

/* Long numbers go round, so that a stale one is rarely valid. */
bool
resource_number(struct resource *resource)
{
	static uint32_t last;
	bool is_short = resource->kind == CREATE_EQ || resource->kind == ALLOC_Q_COUNTER;
	uint32_t first = is_short ? FIRST_SHORT_ID : FIRST_LONG_ID;
	uint32_t count = (is_short ? FIRST_LONG_ID : MAX_RESOURCES) - first;

	for (uint32_t i = 0; i < count; i++) {
		uint32_t id = first + (is_short ? i : last++ % count);

		if (resources[id] == NULL) {
			resources[id] = resource;
			resource->id = id;
			return true;
		}
	}
	return false;
}

struct resource *
resource_find(enum opcode kind, uint32_t id)
{
	struct resource *resource = id < MAX_RESOURCES ? resources[id] : NULL;

	return resource != NULL && resource->kind == kind ? resource : NULL;
}

struct resource *
resource_before(uint32_t *cursor)
{
	if (*cursor > MAX_RESOURCES)
		*cursor = MAX_RESOURCES;
	while (*cursor != 0)
		if (resources[--*cursor] != NULL)
			return resources[*cursor];
	return NULL;
}

/* Shows it in "iblab objects", or with NULL no longer. */
void
resource_list(struct resource *resource, const struct iblab_object *is)
{
	int id;

	if (resource->listed != 0)
		hca_remove_object(&hca, resource->listed);
	id = is != NULL ? hca_add_object(&hca, is) : 0;
	resource->listed = id > 0 ? id : 0;
}

void
resource_free(struct resource *resource)
{
	for (struct resource *next; resource != NULL; resource = next) {
		next = resource->next;
		if (resource_find(resource->kind, resource->id) == resource)
			resources[resource->id] = NULL;
		resource_list(resource, NULL);
		if (resource->map != NULL)
			munmap(resource->map, resource->map_size);
		if (resource->kind == CREATE_MKEY)
			free(resource->key.pages);
		free(resource);
	}
}

uint8_t *
resource_map(struct resource *resource, const struct place *place, uint64_t size)
{
	uint64_t page = UINT64_C(1) << place->page_shift,
		 first = place->offset & -(uint64_t)PAGE_SIZE;
	uint8_t *map;

	if (size > MAX_RING || place->offset > INT64_MAX || place->end < place->pages)
		return NULL;
	size = (place->offset - first + size + PAGE_SIZE - 1) & -(uint64_t)PAGE_SIZE;
	map = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (map == MAP_FAILED)
		return NULL;
	resource->map = map;
	resource->map_size = size;
	for (uint64_t done = 0, part; done < size; done += part) {
		uint64_t index = (first + done) / page, within = (first + done) % page;

		part = page - within < size - done ? page - within : size - done;
		if (index >= (size_t)(place->end - place->pages) / 8 ||
		    !guest_map(map + done,
			       (get64(place->pages + 8 * index) & -(uint64_t)PAGE_SIZE) + within,
			       part))
			return NULL;
	}
	return map + place->offset % PAGE_SIZE;
}
