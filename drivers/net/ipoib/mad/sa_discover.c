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
/* Between readings on demand, with a further millisecond for each group. */
#define AGAIN_MS 250

static const uint16_t traps[] = {UMAD_SM_MGID_CREATED_TRAP, UMAD_SM_MGID_DESTROYED_TRAP};

static void
tell(struct ipoib_sa_discover *discover, enum ipoib_sa_news news, union ibv_gid *mgids,
     unsigned int count)
{
	unsigned int kept = 0;

	for (unsigned int i = 0; i < count; i++) {
		if (!ipoib_sa_is_test_group(&mgids[i]))
			mgids[kept++] = mgids[i];
	}
	discover->found(discover->arg, news, mgids, kept);
}

static void
schedule(struct ipoib_sa_discover *discover)
{
	unsigned int ms = RTE_MAX(discover->table_size * MS_PER_GROUP, (unsigned int)MIN_PERIOD_MS);

	if (discover->table.session != NULL || discover->subscriptions[0].session != NULL)
		return;
	if (discover->again)
		ms = AGAIN_MS + discover->table_size;
	else if (discover->subscribed || ms > MAX_PERIOD_MS)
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

	if (query->kind == IPOIB_SA_SUBSCRIBE) {
		if (query->trap == UMAD_SM_MGID_CREATED_TRAP)
			discover->subscribed = answer->status == 0;
	} else if (answer->status == 0) {
		discover->failures = 0;
		discover->table_size = answer->count;
		tell(discover, IPOIB_SA_LISTED, answer->mgids, answer->count);
	} else if (discover->session->port->active) {
		if (discover->failures == 0)
			tell(discover, IPOIB_SA_UNLISTED, NULL, 0);
		discover->failures += discover->failures < UINT8_MAX;
	}
	schedule(discover);
}

static void
subscribe(struct ipoib_sa_discover *discover, enum ipoib_sa_kind kind)
{
	for (unsigned int i = 0; discover->reports != NULL && i < RTE_DIM(traps); i++) {
		ipoib_sa_request_cancel(&discover->subscriptions[i]);
		ipoib_sa_request_start(&discover->subscriptions[i], discover->session,
				       &(struct ipoib_sa_query){.kind = kind, .trap = traps[i]});
	}
}

/* The subscriptions come first, so that no group is created unseen between them and the table. */
static void
ask(void *arg)
{
	struct ipoib_sa_discover *discover = arg;

	discover->again = false;
	ipoib_sa_request_cancel(&discover->table);
	subscribe(discover, IPOIB_SA_SUBSCRIBE);
	ipoib_sa_request_start(&discover->table, discover->session,
			       &(struct ipoib_sa_query){.kind = IPOIB_SA_LIST});
}

static void
report_received(void *arg, const struct ipoib_umad_addr *from, const void *mad, size_t len)
{
	struct ipoib_sa_discover *discover = arg;
	struct umad_sa_packet response;
	union ibv_gid mgid;
	uint16_t trap;

	if (from->lid != discover->session->port->sm_lid || len < sizeof(response))
		return;
	memcpy(&response, mad, sizeof(response));
	trap = ipoib_sa_decode_group_report(&response, ipoib_sa_pkey(discover->session), &mgid);
	if (trap != 0)
		tell(discover,
		     trap == UMAD_SM_MGID_CREATED_TRAP ? IPOIB_SA_CREATED : IPOIB_SA_DELETED, &mgid,
		     1);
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

	if (discover->session != NULL) {
		discover->again = true;
		schedule(discover);
		return;
	}
	*discover = (struct ipoib_sa_discover){
		.session = session,
		.found = found,
		.arg = arg,
		.subscriptions = {{.done = answered, .arg = discover},
				  {.done = answered, .arg = discover}},
		.table = {.done = answered, .arg = discover},
		.next = {.fn = ask, .arg = discover},
	};
	ret = ipoib_umad_open(port->ibdev, port->num, &reports, report_received, discover,
			      &discover->reports);
	if (ret != 0)
		IPOIB_IB_LOG(port, NOTICE,
			     "new multicast groups are found only by polling the SA: %s",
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
	/* Sent once, with nothing waiting for the answers. */
	subscribe(discover, IPOIB_SA_UNSUBSCRIBE);
	for (unsigned int i = 0; i < RTE_DIM(traps); i++)
		ipoib_sa_request_cancel(&discover->subscriptions[i]);
	ipoib_umad_close(discover->reports);
	discover->session = NULL;
}
