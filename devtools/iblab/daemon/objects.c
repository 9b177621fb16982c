/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The verbs objects alive on each adapter, whichever process owns them: QPs and multicast
 * attachments steer packets, and the rest are there to be listed.
 */

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon.h"

/* A QP's id is its number; other ids lie above all of those. */
#define FIRST_PLAIN_ID (1u << 24)

static const char *const kind_names[IBLAB_OBJECT_KINDS] = {
	"context", "pd", "mr", "channel", "cq", "srq", "ud_qp", "rc_qp", "attachment",
};

struct object *
object_find(struct adapter *adapter, uint32_t id)
{
	struct object *object;

	LIST_FOREACH(object, &adapter->objects[id % OBJECT_BUCKETS], by_id)
		if (object->id == id)
			return object;
	return NULL;
}

static uint32_t
new_id(struct adapter *adapter, enum iblab_object_kind kind)
{
	_Atomic uint32_t *next_qpn = &adapter->shared->settings.next_qpn;
	uint32_t id;

	do {
		if (kind == IBLAB_OBJECT_UD_QP || kind == IBLAB_OBJECT_RC_QP) {
			id = *next_qpn;
			*next_qpn = id + 1 < IBLAB_MULTICAST_QPN ? id + 1 : 2;
		} else {
			id = FIRST_PLAIN_ID + adapter->next_id++ % (INT32_MAX - FIRST_PLAIN_ID);
		}
	} while (object_find(adapter, id) != NULL);
	return id;
}

static unsigned int
bucket(const uint8_t *mgid)
{
	return (mgid[13] * 31 + (mgid[14] << 8 | mgid[15])) % OBJECT_BUCKETS;
}

/* A Linux host's adapter is not told the MLID. */
static bool
is_for_group(const struct object *attachment, uint16_t mlid, const uint8_t *mgid)
{
	return (attachment->is.mlid == mlid || attachment->is.mlid == 0) &&
	       memcmp(attachment->is.mgid, mgid, 16) == 0;
}

static bool
group_attached(struct adapter *adapter, const struct iblab_object *is)
{
	struct object *other;

	LIST_FOREACH(other, &adapter->attachments[bucket(is->mgid)], by_group)
		if (is_for_group(other, is->mlid, is->mgid))
			return true;
	return false;
}

int
object_add(struct adapter *adapter, struct link *link, pid_t pid, const struct iblab_object *is)
{
	bool attachment = is->kind == IBLAB_OBJECT_ATTACHMENT;
	bool new_group = attachment && !group_attached(adapter, is);
	struct object *object;

	if ((unsigned int)is->kind >= IBLAB_OBJECT_KINDS)
		return -EINVAL;
	if (new_group && adapter->groups >= adapter->shared->settings.max_groups)
		return -ENOMEM;
	object = malloc(sizeof(*object));
	if (object == NULL)
		return -ENOMEM;
	*object = (struct object){
		.link = link, .id = new_id(adapter, is->kind), .pid = pid, .is = *is};
	if (object->id < FIRST_PLAIN_ID)
		object->is.number = object->id;
	LIST_INSERT_HEAD(&adapter->objects[object->id % OBJECT_BUCKETS], object, by_id);
	if (attachment)
		LIST_INSERT_HEAD(&adapter->attachments[bucket(is->mgid)], object, by_group);
	adapter->groups += new_group;
	return (int)object->id;
}

static void
destroy(struct adapter *adapter, struct object *object)
{
	LIST_REMOVE(object, by_id);
	if (object->is.kind == IBLAB_OBJECT_ATTACHMENT) {
		LIST_REMOVE(object, by_group);
		adapter->groups -= !group_attached(adapter, &object->is);
	}
	free(object);
}

int
object_remove(struct adapter *adapter, struct link *link, uint32_t id)
{
	struct object *object = object_find(adapter, id);

	if (object == NULL || object->link != link)
		return -EINVAL;
	destroy(adapter, object);
	return 0;
}

void
objects_remove_all(struct adapter *adapter, struct link *link)
{
	struct object *object, *next;

	for (int i = 0; i < OBJECT_BUCKETS; i++) {
		for (object = LIST_FIRST(&adapter->objects[i]); object != NULL; object = next) {
			next = LIST_NEXT(object, by_id);
			if (object->link == link)
				destroy(adapter, object);
		}
	}
}

void
objects_multicast(struct adapter *adapter, const struct packet *packet)
{
	uint16_t mlid = be16toh(packet->frame.dlid);
	struct packet copy = *packet;
	struct object *attachment;

	LIST_FOREACH(attachment, &adapter->attachments[bucket(packet->frame.grh.dgid)], by_group) {
		if (is_for_group(attachment, mlid, packet->frame.grh.dgid)) {
			copy.frame.dqpn = htobe32(attachment->is.number);
			attachment->packets++;
			link_send(attachment->link, &copy);
		}
	}
}

static void
print(const struct object *object, FILE *out)
{
	const struct iblab_object *is = &object->is;
	char mgid[INET6_ADDRSTRLEN];

	fprintf(out, "%s pid=%d number=0x%x", kind_names[is->kind], object->pid, is->number);
	if (is->kind == IBLAB_OBJECT_MR)
		fprintf(out, " address=0x%" PRIx64 " length=%" PRIu64 " access=0x%x", is->address,
			is->length, is->access);
	if (is->kind == IBLAB_OBJECT_ATTACHMENT)
		fprintf(out, " mgid=%s packets=%" PRIu64,
			inet_ntop(AF_INET6, is->mgid, mgid, sizeof(mgid)), object->packets);
	fputc('\n', out);
}

void
objects_print(const struct adapter *adapter, bool kernel, FILE *out)
{
	const struct object *object;

	for (unsigned int kind = 0; kind < IBLAB_OBJECT_KINDS; kind++)
		for (int i = 0; i < OBJECT_BUCKETS; i++)
			LIST_FOREACH(object, &adapter->objects[i], by_id)
				if (object->is.kind == kind && object->is.kernel == kernel)
					print(object, out);
}

void
objects_print_counts(const struct adapter *adapter, FILE *out)
{
	unsigned int counts[IBLAB_OBJECT_KINDS] = {0};
	const struct object *object;

	for (int i = 0; i < OBJECT_BUCKETS; i++)
		LIST_FOREACH(object, &adapter->objects[i], by_id)
			counts[object->is.kind] += !object->is.kernel;
	for (int kind = 0; kind < IBLAB_OBJECT_KINDS; kind++)
		fprintf(out, "live.%s %u\n", kind_names[kind], counts[kind]);
}
