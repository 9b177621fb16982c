/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Watches the kernel's interface, and has the client join its groups again. Control plane. */

#include "mad/sa_refresh.h"

#include <string.h>
#include <unistd.h>

#include <rte_common.h>

#include "util/log.h"

/* The kernel sends its leaves from a work queue, and repeats unanswered ones for 3.3 s. */
#define LEAVES_SENT_MS 100
#define LEAVES_OVER_MS 4000
/* While the interface may be up, it can leave a group at any time. That costs 2 joins a second. */
#define MS_PER_GROUP 500
#define MIN_PERIOD_MS 1500
#define MAX_PERIOD_MS 60000

static enum ipoib_netif_state
netif_state(const struct ipoib_sa_session *session)
{
	return ipoib_netif_find(&session->port->gid, ipoib_sa_pkey(session)).state;
}

void
ipoib_sa_refresh_schedule(struct ipoib_sa_refresh *refresh)
{
	unsigned int count = refresh->session->groups.nb_by_umad, ms = MAX_PERIOD_MS;

	if (count == 0 || refresh->repeat.due != 0)
		return;
	if (ipoib_netif_may_join(refresh->state))
		ms = RTE_MIN(RTE_MAX(count * MS_PER_GROUP, (unsigned int)MIN_PERIOD_MS), ms);
	ipoib_timer_set(&refresh->repeat, ipoib_jitter(ms));
}

/* With ib_ipoib loaded, an interface that we cannot see may have come and gone. */
static void
repeat_joins(void *arg)
{
	struct ipoib_sa_refresh *refresh = arg;

	refresh->state = netif_state(refresh->session);
	if (refresh->state != IPOIB_NETIF_NO_DRIVER && refresh->session->groups.nb_by_umad > 0)
		refresh->rejoin(refresh->arg);
	ipoib_sa_refresh_schedule(refresh);
}

/* If the interface has got an address, joining again also hands the groups to the kernel. */
static void
look_at_netif(void *arg)
{
	struct ipoib_sa_refresh *refresh = arg;
	enum ipoib_netif_state state = netif_state(refresh->session);
	bool changed = refresh->link_changed || state != refresh->state;

	refresh->state = state;
	refresh->link_changed = false;
	if (changed && refresh->session->groups.nb_by_umad > 0) {
		refresh->rejoin(refresh->arg);
		ipoib_timer_within(&refresh->repeat, LEAVES_OVER_MS);
	}
}

static void
read_events(void *arg)
{
	struct ipoib_sa_refresh *refresh = arg;

	refresh->link_changed |=
		ipoib_netif_events_read(refresh->events.fd, &refresh->session->port->gid);
	ipoib_timer_within(&refresh->look, LEAVES_SENT_MS);
}

int
ipoib_sa_refresh_open(struct ipoib_sa_refresh *refresh, struct ipoib_sa_session *session,
		      void (*rejoin)(void *arg), void *arg)
{
	int fd = ipoib_netif_events_open(), ret;

	*refresh = (struct ipoib_sa_refresh){
		.session = session,
		.rejoin = rejoin,
		.arg = arg,
		.state = netif_state(session),
		.look = {.fn = look_at_netif, .arg = refresh},
		.repeat = {.fn = repeat_joins, .arg = refresh},
	};
	ret = fd < 0 ? fd : ipoib_watch_start(&refresh->events, fd, read_events, refresh);
	if (ret == 0)
		return 0;
	IPOIB_IB_LOG(session->port, ERR, "cannot watch the kernel's interfaces by netlink: %s",
		     strerror(-ret));
	if (fd >= 0)
		close(fd);
	return ret;
}

void
ipoib_sa_refresh_close(struct ipoib_sa_refresh *refresh)
{
	ipoib_timer_stop(&refresh->look);
	ipoib_timer_stop(&refresh->repeat);
	ipoib_watch_stop(&refresh->events);
	close(refresh->events.fd);
}
