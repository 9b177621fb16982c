/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Takes a probe through its steps. Control plane. */

#include "mad/sa_probe.h"

#include <string.h>

#include <rte_common.h>

#include "mad/sa_quota.h"

/* The kernel does not tell when the SA has answered a leave. The pause grows with each round. */
#define LEAVE_MS 15
#define ROUND_MS 3
#define FREE_LID_MS 200
/* Other hosts' groups come and go meanwhile, and may let a group get its LID again by chance. */
#define ROUNDS 12
/* With its jitter, the number of a test group that the quota does not use. */
#define OTHER_NUMBER 200

/*
 * Rounds without and with the other group take turns, so that a new group gets the first free LID
 * and the second in turn. One round is enough if it gets the LID that the last probe has freed.
 */
enum step {
	JOIN,
	LEAVE,
	JOIN_OTHER,
	JOIN_AGAIN,
	LEAVE_OTHER,
	LEAVE_AGAIN,
};

/* As a sender, so that no traffic is drawn to the port. */
static void
take_step(void *arg)
{
	struct ipoib_sa_probe *probe = arg;
	enum step step = probe->step;
	bool join = step == JOIN || step == JOIN_OTHER || step == JOIN_AGAIN;

	/* Hosts that probe at once should not keep each other's group alive. */
	if (step == JOIN_OTHER)
		probe->other = ipoib_sa_test_group(&probe->mgid, ipoib_jitter(OTHER_NUMBER));
	ipoib_sa_request_start(&probe->request, probe->session,
			       &(struct ipoib_sa_query){
				       .kind = join ? IPOIB_SA_JOIN : IPOIB_SA_LEAVE,
				       .gid = step == JOIN_OTHER || step == LEAVE_OTHER
						      ? probe->other
						      : probe->mgid,
				       .states = IPOIB_JOIN_SEND_ONLY,
				       .create = true,
				       .like = probe->like,
			       });
}

static void
finish(struct ipoib_sa_probe *probe, bool exists)
{
	const union ibv_gid mgid = probe->mgid;

	probe->open = false;
	probe->free_until = ipoib_now() + FREE_LID_MS;
	probe->done(probe->arg, &mgid, exists);
}

static void
answered(void *arg, const struct ipoib_sa_query *query, struct ipoib_sa_answer *answer)
{
	struct ipoib_sa_probe *probe = arg;
	uint16_t lid = answer->status == 0 ? answer->path.dlid : 0;
	const enum step step = probe->step;

	if (query->kind == IPOIB_SA_FIND) {
		probe->done(probe->arg, &query->gid, answer->status == 0);
		return;
	}
	probe->step++;
	switch (step) {
	case JOIN:
	case JOIN_AGAIN:
		if (probe->rounds == 0)
			probe->lid = lid != probe->free_lid ? lid : 0;
		probe->kept_lid = lid != 0 && lid == probe->lid;
		if (!probe->kept_lid && step == JOIN)
			probe->free_lid = lid;
		break;
	case JOIN_OTHER:
		/* With no LID left the SA creates nothing, so what it lets us join was there. */
		probe->free_lid = lid;
		break;
	case LEAVE:
	case LEAVE_AGAIN:
		if (!probe->kept_lid || ++probe->rounds == ROUNDS) {
			finish(probe, probe->kept_lid);
			return;
		}
		probe->step = step == LEAVE ? JOIN_OTHER : JOIN;
		ipoib_timer_set(&probe->pause, ipoib_jitter(LEAVE_MS + ROUND_MS * probe->rounds));
		return;
	default:
		break;
	}
	take_step(probe);
}

void
ipoib_sa_probe_by_joins(struct ipoib_sa_probe *probe, const union ibv_gid *mgid,
			const struct ipoib_path *like)
{
	if (ipoib_now() >= probe->free_until)
		probe->free_lid = 0;
	probe->open = true;
	probe->step = JOIN;
	probe->rounds = 0;
	probe->mgid = *mgid;
	probe->like = *like;
	take_step(probe);
}

void
ipoib_sa_probe_by_query(struct ipoib_sa_probe *probe, const union ibv_gid *mgid)
{
	ipoib_sa_request_start(&probe->request, probe->session,
			       &(struct ipoib_sa_query){.kind = IPOIB_SA_FIND, .gid = *mgid});
}

bool
ipoib_sa_probe_holds(const struct ipoib_sa_probe *probe, const union ibv_gid *mgid)
{
	return probe->open && memcmp(&probe->mgid, mgid, sizeof(*mgid)) == 0;
}

void
ipoib_sa_probe_open(struct ipoib_sa_probe *probe, struct ipoib_sa_session *session,
		    ipoib_sa_probed_fn *done, void *arg)
{
	*probe = (struct ipoib_sa_probe){
		.session = session,
		.done = done,
		.arg = arg,
		.request = {.done = answered, .arg = probe},
		.pause = {.fn = take_step, .arg = probe},
	};
}

void
ipoib_sa_probe_close(struct ipoib_sa_probe *probe)
{
	ipoib_timer_stop(&probe->pause);
	ipoib_sa_request_cancel(&probe->request);
}
