/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Paces the reading of the SA's group table, and takes its reports in between. Control plane. */

#include "mad/sa_discover.h"

#include <string.h>

#include <rte_common.h>

#include "mad/sa_quota.h"
#include "util/log.h"
#include "wire/sa_record.h"

/*
 * With reports, the table only makes up for a lost one. Without them it is read the more seldom
 * the longer it is: a large subnet has a solicited-node group for each host.
 */
#define MAX_PERIOD_MS 300000
#define MIN_PERIOD_MS 5000
#define MS_PER_GROUP 250
/* An SA that drops table queries will go on doing so, and logs each as a violation. */
#define RETRY_MIN_MS 30000
#define RETRY_MAX_MS 3600000
/* The whole subnet has had the same event, and has its own groups to join first. */
#define RESTART_MS 1000

static void
tell(struct ipoib_sa_discover *discover, union ibv_gid *mgids, unsigned int count)
{
	unsigned int kept = 0;

	for (unsigned int i = 0; i < count; i++) {
		if (!ipoib_sa_is_test_group(&mgids[i]))
			mgids[kept++] = mgids[i];
	}
	discover->found(discover->arg, mgids, kept);
}

static void
schedule(struct ipoib_sa_discover *discover)
{
	unsigned int ms = RTE_MAX(discover->table_size * MS_PER_GROUP, (unsigned int)MIN_PERIOD_MS);

	if (discover->subscribed || ms > MAX_PERIOD_MS)
		ms = MAX_PERIOD_MS;
	ipoib_timer_within(&discover->next, discover->failures == 0
						    ? ipoib_jitter(ms)
						    : ipoib_backoff(RETRY_MIN_MS, RETRY_MAX_MS,
								    discover->failures - 1));
}

static void
answered(void *arg, const struct ipoib_sa_query *query, struct ipoib_sa_answer *answer)
{
	struct ipoib_sa_discover *discover = arg;
	const struct ipoib_ib_port *port = discover->session->port;

	if (query->kind == IPOIB_SA_SUBSCRIBE) {
		discover->subscribed = answer->status == 0;
	} else if (answer->status == 0) {
		discover->failures = 0;
		discover->table_size = answer->count;
		tell(discover, answer->mgids, answer->count);
	} else if (port->active) {
		if (discover->failures == 0)
			IPOIB_IB_LOG(
				port, WARNING,
				"the SA does not list its groups, as under the enhanced trust model, so all-multicast mode misses those that exist already: join them by address");
		discover->failures += discover->failures < UINT8_MAX;
	}
	if (discover->subscription.session == NULL && discover->table.session == NULL)
		schedule(discover);
}

/* The subscription comes first, so that no group is created unseen between the two. */
static void
ask(void *arg)
{
	struct ipoib_sa_discover *discover = arg;

	ipoib_sa_request_cancel(&discover->subscription);
	ipoib_sa_request_cancel(&discover->table);
	if (discover->reports != NULL)
		ipoib_sa_request_start(&discover->subscription, discover->session,
				       &(struct ipoib_sa_query){.kind = IPOIB_SA_SUBSCRIBE});
	ipoib_sa_request_start(&discover->table, discover->session,
			       &(struct ipoib_sa_query){.kind = IPOIB_SA_LIST});
}

static void
report_received(void *arg, const struct ipoib_umad_addr *from, const void *mad, size_t len)
{
	struct ipoib_sa_discover *discover = arg;
	struct umad_sa_packet response;
	union ibv_gid mgid;

	if (from->lid != discover->session->port->sm_lid || len < sizeof(response))
		return;
	memcpy(&response, mad, sizeof(response));
	if (ipoib_sa_decode_new_group(&response, ipoib_sa_pkey(discover->session), &mgid))
		tell(discover, &mgid, 1);
	response.mad_hdr.method = UMAD_METHOD_REPORT_RESP;
	ipoib_umad_send(discover->reports, from, &response, 0);
}

void
ipoib_sa_discover_start(struct ipoib_sa_discover *discover, struct ipoib_sa_session *session,
			ipoib_sa_found_fn *found, void *arg)
{
	static const struct ipoib_umad_class reports = {
		.mgmt_class = UMAD_CLASS_SUBN_ADM,
		.version = UMAD_SA_CLASS_VERSION,
		.methods = 1u << UMAD_METHOD_REPORT,
	};
	const struct ipoib_ib_port *port = session->port;
	int ret;

	if (discover->session != NULL)
		return;
	*discover = (struct ipoib_sa_discover){
		.session = session,
		.found = found,
		.arg = arg,
		.subscription = {.done = answered, .arg = discover},
		.table = {.done = answered, .arg = discover},
		.next = {.fn = ask, .arg = discover},
	};
	ret = ipoib_umad_open(port->ibdev, port->num, &reports, report_received, discover,
			      &discover->reports);
	if (ret != 0)
		IPOIB_IB_LOG(port, NOTICE,
			     "all-multicast mode finds new groups only by polling the SA: %s",
			     ipoib_umad_error(ret));
	ask(discover);
}

void
ipoib_sa_discover_restart(struct ipoib_sa_discover *discover)
{
	if (discover->session != NULL)
		ipoib_timer_within(&discover->next, ipoib_jitter(RESTART_MS));
}

void
ipoib_sa_discover_stop(struct ipoib_sa_discover *discover)
{
	if (discover->session == NULL)
		return;
	ipoib_timer_stop(&discover->next);
	ipoib_sa_request_cancel(&discover->table);
	ipoib_sa_request_cancel(&discover->subscription);
	/* Sent once, with nothing waiting for the answer. */
	if (discover->reports != NULL) {
		ipoib_sa_request_start(&discover->subscription, discover->session,
				       &(struct ipoib_sa_query){.kind = IPOIB_SA_UNSUBSCRIBE});
		ipoib_sa_request_cancel(&discover->subscription);
	}
	ipoib_umad_close(discover->reports);
	discover->session = NULL;
}
