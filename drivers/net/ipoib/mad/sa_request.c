/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Times the attempts of a request to the SA. Control plane. */

#include "mad/sa_request.h"

#include <errno.h>
#include <stdlib.h>

#include <rte_common.h>

/* With its jitter the longest pause is under 2 s, the bound for recovery once the SA is back. */
#define RETRY_MIN_MS 500
#define RETRY_MAX_MS 1500
/* The group table of a large subnet comes in thousands of RMPP segments. */
#define LIST_TIMEOUT_MS (IPOIB_SA_TIMEOUT_MS + 8000)

void
ipoib_sa_request_retry_in(struct ipoib_sa_request *request, unsigned int ms)
{
	uint64_t now = ipoib_now(), left = request->deadline > now ? request->deadline - now : 0;

	ipoib_timer_set(&request->timer, RTE_MIN((uint64_t)ms, left));
}

void
ipoib_sa_request_retry(struct ipoib_sa_request *request)
{
	ipoib_sa_request_retry_in(request,
				  ipoib_backoff(RETRY_MIN_MS, RETRY_MAX_MS, request->retries++));
}

void
ipoib_sa_request_extend(struct ipoib_sa_request *request)
{
	unsigned int ms = ipoib_sa_is_list(&request->query) ? LIST_TIMEOUT_MS : IPOIB_SA_TIMEOUT_MS;

	request->deadline = ipoib_now() + ms;
	request->retries = 0;
	ipoib_timer_set(&request->timer, ms);
}

void
ipoib_sa_request_restart(struct ipoib_sa_request *request)
{
	request->started = ipoib_now();
	ipoib_sa_request_extend(request);
	request->session->attempt(request);
}

void
ipoib_sa_request_finish(struct ipoib_sa_request *request, int status)
{
	request->answer.status = status;
	request->answered = true;
	LIST_REMOVE(request, link);
	request->session->end(request);
	ipoib_timer_set(&request->timer, 0);
}

void
ipoib_sa_request_cancel(struct ipoib_sa_request *request)
{
	if (request->session == NULL)
		return;
	if (!request->answered)
		ipoib_sa_request_finish(request, -ECANCELED);
	ipoib_timer_stop(&request->timer);
	free(request->answer.mgids);
	request->session = NULL;
}

static void
deliver(struct ipoib_sa_request *request)
{
	const struct ipoib_sa_query query = request->query;
	struct ipoib_sa_answer answer = request->answer;

	request->session = NULL;
	request->done(request->arg, &query, &answer);
	free(answer.mgids);
}

static void
timer_expired(void *arg)
{
	struct ipoib_sa_request *request = arg;

	if (request->answered) {
		deliver(request);
	} else if (ipoib_now() >= request->deadline) {
		ipoib_sa_request_finish(request, -ETIMEDOUT);
	} else {
		/* Until the attempt asks for less, wait for the deadline. */
		ipoib_sa_request_retry_in(request, UINT32_MAX);
		request->session->attempt(request);
	}
}

void
ipoib_sa_request_start(struct ipoib_sa_request *request, struct ipoib_sa_session *session,
		       const struct ipoib_sa_query *query)
{
	*request = (struct ipoib_sa_request){
		.done = request->done,
		.arg = request->arg,
		.session = session,
		.query = *query,
		.timer = {.fn = timer_expired, .arg = request},
	};
	LIST_INSERT_HEAD(&session->requests, request, link);
	ipoib_sa_request_restart(request);
}
