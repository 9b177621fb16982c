/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Makes destinations usable and unusable, which only the control plane does. */

#include <stdlib.h>

#include "ctrl/av.h"

#define BACKOFF_MIN_MS 250
#define BACKOFF_MAX_MS 16000

struct ipoib_old_ah {
	struct ibv_ah *ah;
	uint64_t since;
	STAILQ_ENTRY(ipoib_old_ah) link;
};

void
ipoib_avs_init(struct ipoib_avs *avs, struct ipoib_queues *queues)
{
	avs->link = queues->link;
	avs->queues = queues;
	STAILQ_INIT(&avs->old_ahs);
}

void
ipoib_avs_destroy_old(struct ipoib_avs *avs, uint64_t until)
{
	struct ipoib_old_ah *old;

	while ((old = STAILQ_FIRST(&avs->old_ahs)) != NULL && old->since <= until) {
		STAILQ_REMOVE_HEAD(&avs->old_ahs, link);
		ibv_destroy_ah(old->ah);
		free(old);
	}
}

void
ipoib_dest_clear(struct ipoib_avs *avs, struct ipoib_dest *dest)
{
	if (ipoib_dest_usable(dest) && !avs->link->hca->direct) {
		struct ipoib_old_ah *old = dest->av.verbs.record;

		old->ah = dest->av.verbs.ah;
		old->since = ipoib_now();
		STAILQ_INSERT_TAIL(&avs->old_ahs, old, link);
	}
	IPOIB_RELEASE(dest->reach, IPOIB_REACH_UNKNOWN);
	dest->failures = 0;
}

int
ipoib_dest_set(struct ipoib_avs *avs, struct ipoib_dest *dest, const struct ipoib_path *path,
	       const void *dgid, uint32_t qpn, uint32_t qkey)
{
	struct ipoib_link *link = avs->link;
	bool was_usable = ipoib_dest_usable(dest);
	struct ipoib_old_ah *old = NULL;
	union ipoib_av av;
	int ret;

	/* Allocated now, so that retiring the AH cannot fail. */
	if (!link->hca->direct) {
		old = malloc(sizeof(*old));
		if (old == NULL)
			return -ENOMEM;
	}
	ret = ipoib_hca_make_av(link->hca, path, dgid, qpn, qkey, &av);
	if (ret != 0) {
		IPOIB_PORT_LOG_LIMITED(link, ERR, "cannot create an address handle: %s",
				       strerror(-ret));
		free(old);
		return ret;
	}
	ipoib_dest_clear(avs, dest);
	/*
	 * The other queues do not wait for an lcore that is held up. If that is halfway through
	 * copying this vector, one packet goes by a mix of the destination's old and new path.
	 */
	if (was_usable)
		ipoib_grace_pass(&link->tables->grace);
	dest->av = av;
	if (old != NULL)
		dest->av.verbs.record = old;
	IPOIB_RELEASE(dest->reach, IPOIB_REACH_IDLE);
	ipoib_queues_wake(avs->queues, 0);
	return 0;
}

unsigned int
ipoib_dest_fail(struct ipoib_avs *avs, struct ipoib_dest *dest)
{
	unsigned int ms = ipoib_backoff(BACKOFF_MIN_MS, BACKOFF_MAX_MS, dest->failures);

	if (dest->failures < UINT8_MAX)
		dest->failures++;
	IPOIB_STORE(dest->retry_at, ipoib_now() + ms);
	if (!ipoib_dest_usable(dest))
		IPOIB_RELEASE(dest->reach, IPOIB_REACH_FAILED);
	ipoib_queues_wake(avs->queues, 0);
	return ms;
}

unsigned int
ipoib_dest_backoff_left(const struct ipoib_dest *dest)
{
	uint32_t left = dest->retry_at - (uint32_t)ipoib_now();

	return dest->failures > 0 && left <= 2 * BACKOFF_MAX_MS ? left : 0;
}

void
ipoib_dest_forget_failures(struct ipoib_dest *dest)
{
	dest->failures = 0;
	ipoib_dest_move(dest, IPOIB_REACH_FAILED, IPOIB_REACH_UNKNOWN);
}
