/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Finds out whether one multicast group exists. Control plane.
 *
 * Through umad that is one query. rdma_cm has none: its joins create what they do not find, and
 * OpenSM gives the path to a group only to a member. But a group that has no other member is
 * deleted when we leave it, and its multicast LID goes to the next one that is created. So a group
 * exists if it keeps its LID while we leave it and create another (OpenSM's get_new_mlid()).
 */

#ifndef IPOIB_MAD_SA_PROBE_H
#define IPOIB_MAD_SA_PROBE_H

#include "mad/sa_request.h"

typedef void ipoib_sa_probed_fn(void *arg, const union ibv_gid *mgid, bool exists);

struct ipoib_sa_probe {
	struct ipoib_sa_session *session;
	ipoib_sa_probed_fn *done;
	void *arg;
	struct ipoib_sa_request request;
	struct ipoib_timer pause;

	/* Of a probe by joins. */
	bool open;
	bool kept_lid;
	uint8_t step;
	uint8_t rounds;
	uint16_t lid;
	union ibv_gid mgid;
	union ibv_gid other;
	struct ipoib_path like;
	uint16_t free_lid; /* A group that we created had it a moment ago. */
	uint64_t free_until;
};

void ipoib_sa_probe_open(struct ipoib_sa_probe *probe, struct ipoib_sa_session *session,
			 ipoib_sa_probed_fn *done, void *arg);
void ipoib_sa_probe_close(struct ipoib_sa_probe *probe);

void ipoib_sa_probe_by_query(struct ipoib_sa_probe *probe, const union ibv_gid *mgid);
void ipoib_sa_probe_by_joins(struct ipoib_sa_probe *probe, const union ibv_gid *mgid,
			     const struct ipoib_path *like);
/* Whether a join of the group must wait, because the probe's leave would end it. */
bool ipoib_sa_probe_holds(const struct ipoib_sa_probe *probe, const union ibv_gid *mgid);

#endif /* IPOIB_MAD_SA_PROBE_H */
