/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The FIFOs of held packets, and what a queue does when they are full. Inside a Tx queue's gate. */

#include "rxtx/tx_hold.h"

void
ipoib_hold_init(struct ipoib_hold *hold)
{
	TAILQ_INIT(&hold->fifos);
	STAILQ_INIT(&hold->unused_jobs);
	for (unsigned int i = 0; i < IPOIB_HOLD_MAX; i++) {
		hold->fifo_memory[i].next = hold->unused_fifos;
		hold->unused_fifos = &hold->fifo_memory[i];
		STAILQ_INSERT_TAIL(&hold->unused_jobs, &hold->job_memory[i], link);
	}
}

struct ipoib_fifo *
ipoib_hold_push(struct ipoib_hold *hold, const struct ipoib_tx_job *job, enum ipoib_verdict verdict)
{
	struct ipoib_fifo **link = ipoib_hold_link(hold, job->key), *fifo = *link;
	struct ipoib_tx_job *copy = STAILQ_FIRST(&hold->unused_jobs);

	RTE_ASSERT(hold->count < IPOIB_HOLD_MAX);
	if (fifo == NULL) {
		fifo = *link = hold->unused_fifos;
		hold->unused_fifos = fifo->next;
		*fifo = (struct ipoib_fifo){.key = job->key, .verdict = verdict};
		STAILQ_INIT(&fifo->jobs);
		TAILQ_INSERT_TAIL(&hold->fifos, fifo, by_age);
	}
	STAILQ_REMOVE_HEAD(&hold->unused_jobs, link);
	*copy = *job;
	copy->held = true;
	STAILQ_INSERT_TAIL(&fifo->jobs, copy, link);
	fifo->count++;
	hold->count++;
	return fifo;
}

bool
ipoib_hold_pop(struct ipoib_hold *hold, struct ipoib_fifo *fifo)
{
	struct ipoib_tx_job *job = STAILQ_FIRST(&fifo->jobs);

	STAILQ_REMOVE_HEAD(&fifo->jobs, link);
	STAILQ_INSERT_HEAD(&hold->unused_jobs, job, link);
	hold->count--;
	if (--fifo->count > 0)
		return true;
	*ipoib_hold_link(hold, fifo->key) = fifo->next;
	TAILQ_REMOVE(&hold->fifos, fifo, by_age);
	fifo->next = hold->unused_fifos;
	hold->unused_fifos = fifo;
	return false;
}

/* A destination that has got a step further is alive, so it becomes the last to give way. */
void
ipoib_hold_judge(struct ipoib_hold *hold, struct ipoib_fifo *fifo, enum ipoib_verdict verdict)
{
	if (verdict == fifo->verdict)
		return;
	fifo->verdict = verdict;
	TAILQ_REMOVE(&hold->fifos, fifo, by_age);
	TAILQ_INSERT_TAIL(&hold->fifos, fifo, by_age);
}

/* Once waiting has failed, the queue does not wait again until the flood has been over a while. */
bool
ipoib_hold_push_back(struct ipoib_hold *hold, bool shared, uint64_t now)
{
	if (!hold->blocked)
		hold->blocked_at = now;
	hold->blocked = now >= hold->shedding_until &&
			(!shared || (uint32_t)now - hold->blocked_at < IPOIB_PUSH_BACK_MS);
	if (!hold->blocked)
		hold->shedding_until = now + IPOIB_HOLD_MS;
	return hold->blocked;
}

void
ipoib_hold_note_outcome(struct ipoib_hold *hold, bool sent, uint64_t now)
{
	if (hold->blocked && !sent)
		hold->shedding_until = now + IPOIB_HOLD_MS;
	/* A scan that moves at the SA's pace makes room for itself alone, and ends no wait. */
	if (!sent || hold->count <= IPOIB_HOLD_MAX / 2)
		hold->blocked = false;
}
