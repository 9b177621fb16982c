/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Owns the memory of the CM and its connections. Control plane. */

#include <stdlib.h>

#include "mad/cm_id.h"

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

struct ipoib_cm *
ipoib_cm_create(const struct ipoib_cm_env *env)
{
	struct ipoib_cm *cm = calloc(1, sizeof(*cm));

	if (cm == NULL)
		return NULL;
	cm->env = *env;
	TAILQ_INIT(&cm->deferred);
	TAILQ_INIT(&cm->lingering);
	return cm;
}

void
ipoib_cm_destroy(struct ipoib_cm *cm)
{
	struct ipoib_cm_id *next;

	for (struct ipoib_cm_id *id = TAILQ_FIRST(&cm->lingering); id != NULL; id = next) {
		next = TAILQ_NEXT(id, by_age);
		ipoib_timer_stop(&id->timer);
		free(id);
	}
	free(cm);
}

/* SplitMix64. A generator of its own makes a run repeatable from its seed. */
uint32_t
ipoib_cm_random(struct ipoib_cm *cm)
{
	uint64_t x = cm->env.seed += GOLDEN_RATIO;

	x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
	return x >> 32;
}

static struct ipoib_cm_bucket *
peer_bucket(struct ipoib_cm *cm, uint64_t guid)
{
	return &cm->by_peer[(guid * GOLDEN_RATIO >> 40) % IPOIB_CM_BUCKETS];
}

struct ipoib_cm_id *
ipoib_cm_id_find(struct ipoib_cm *cm, uint32_t local_id)
{
	struct ipoib_cm_id *id;

	LIST_FOREACH(id, &cm->by_id[local_id % IPOIB_CM_BUCKETS], by_id) {
		if (id->local_id == local_id)
			break;
	}
	return id;
}

struct ipoib_cm_id *
ipoib_cm_id_find_request(struct ipoib_cm *cm, uint64_t guid, uint32_t remote_id)
{
	struct ipoib_cm_id *id;

	LIST_FOREACH(id, peer_bucket(cm, guid), by_peer) {
		if (id->remote_guid == guid && id->remote_id == remote_id && !id->active)
			break;
	}
	return id;
}

struct ipoib_cm_id *
ipoib_cm_id_find_qp(struct ipoib_cm *cm, uint64_t guid, uint32_t qpn)
{
	struct ipoib_cm_id *id;

	LIST_FOREACH(id, peer_bucket(cm, guid), by_peer) {
		if (id->remote_guid == guid && id->link.remote_qpn == qpn && id->user != NULL)
			break;
	}
	return id;
}

void
ipoib_cm_id_rename(struct ipoib_cm_id *id)
{
	uint32_t local_id;

	/* 0 stands for an ID that is not known. */
	do
		local_id = ipoib_cm_random(id->cm);
	while (local_id == 0 || ipoib_cm_id_find(id->cm, local_id) != NULL);
	if (id->local_id != 0)
		LIST_REMOVE(id, by_id);
	id->local_id = local_id;
	LIST_INSERT_HEAD(&id->cm->by_id[local_id % IPOIB_CM_BUCKETS], id, by_id);
}

struct ipoib_cm_id *
ipoib_cm_id_new(struct ipoib_cm *cm, struct ipoib_cm_user *user, void (*timeout)(void *id))
{
	struct ipoib_cm_id *id = calloc(1, sizeof(*id));

	if (id == NULL)
		return NULL;
	id->cm = cm;
	id->user = user;
	id->timer = (struct ipoib_timer){.fn = timeout, .arg = id};
	ipoib_cm_id_rename(id);
	return id;
}

void
ipoib_cm_id_set_peer(struct ipoib_cm_id *id, uint64_t guid, uint32_t remote_id)
{
	id->has_peer = true;
	id->remote_guid = guid;
	id->remote_id = remote_id;
	LIST_INSERT_HEAD(peer_bucket(id->cm, guid), id, by_peer);
}

static void
leave_state(struct ipoib_cm_id *id)
{
	struct ipoib_cm *cm = id->cm;

	ipoib_timer_stop(&id->timer);
	if (id->state == IPOIB_CM_DEFERRED) {
		TAILQ_REMOVE(&cm->deferred, id, by_age);
		cm->deferred_count--;
	} else if (id->state >= IPOIB_CM_DREQ_SENT) {
		TAILQ_REMOVE(&cm->lingering, id, by_age);
		cm->lingering_count--;
	}
}

void
ipoib_cm_id_free(struct ipoib_cm_id *id)
{
	leave_state(id);
	LIST_REMOVE(id, by_id);
	if (id->has_peer)
		LIST_REMOVE(id, by_peer);
	free(id);
}

void
ipoib_cm_id_enter(struct ipoib_cm_id *id, enum ipoib_cm_state state)
{
	struct ipoib_cm *cm = id->cm;

	leave_state(id);
	id->state = state;
	id->extended = false;
	if (state == IPOIB_CM_DEFERRED) {
		TAILQ_INSERT_TAIL(&cm->deferred, id, by_age);
		cm->deferred_count++;
	} else if (state >= IPOIB_CM_DREQ_SENT) {
		if (cm->lingering_count == IPOIB_CM_MAX_LINGERING)
			ipoib_cm_id_free(TAILQ_FIRST(&cm->lingering));
		id->user = NULL;
		TAILQ_INSERT_TAIL(&cm->lingering, id, by_age);
		cm->lingering_count++;
	}
}
