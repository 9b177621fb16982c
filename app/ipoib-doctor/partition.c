/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Brings a port up where the driver would, and looks for another partition if that will not do. */

#include <stdio.h>
#include <string.h>

#include <rte_cycles.h>
#include <rte_ether.h>
#include <rte_pmd_ipoib.h>

#include "doctor.h"

#define CHECK "broadcast-group"
#define IPV6_MIN_MTU 1280
#define SLOW_SA_MS 500
/* The driver works with an SA that takes 10 s, and has to learn that by waiting in vain. */
#define LONGEST_JOIN_MS 30000
#define UNEXPLAINED_JOIN_MS 15000
#define MAX_TRIED 8

/* The driver explains itself as "cause: cure", of which the cause may have several such parts. */
static bool
report_drivers_message(void)
{
	const char *message = port_last_message(), *cure = NULL;

	for (const char *at = message; (at = strstr(at, ": ")) != NULL; at++)
		cure = at;
	if (cure == NULL)
		return report(CHECK, VERDICT_PROBLEM,
			      "run testpmd with --log-level=pmd.net.ipoib:info",
			      "the port does not come up. %s", message);
	return report(CHECK, VERDICT_PROBLEM, cure + 2, "%.*s", (int)(cure - message), message);
}

static bool
report_sa(const struct subject *subject, enum sa_state state)
{
	static const char load[] = "try again, and look at the subnet manager's load and log";
	unsigned int lid = subject->attr.sm_lid;

	/* A port stays active without its subnet manager. */
	if (state >= SA_STOPPED || state == SA_NOT_ASKED)
		report_withdraw("subnet-manager");
	switch (state) {
	case SA_STOPPED:
		return report(CHECK, VERDICT_PROBLEM, "start OpenSM or the switch's manager",
			      "the subnet manager at LID %u has stopped, and does not answer", lid);
	case SA_UNREACHABLE:
		return report(CHECK, VERDICT_PROBLEM,
			      "check that its host is up; or start OpenSM on another",
			      "the subnet manager at LID %u does not answer at all", lid);
	case SA_NOT_ASKED:
		return report(
			CHECK, VERDICT_PROBLEM,
			"run this or sminfo as root, to tell a stopped subnet manager from a busy one",
			"the SA at LID %u does not answer", lid);
	case SA_SILENT:
		return report(CHECK, VERDICT_PROBLEM, load,
			      "the subnet manager at LID %u runs, but its SA is too slow to answer",
			      lid);
	default:
		return report(CHECK, VERDICT_PROBLEM, load,
			      "the subnet manager at LID %u runs, but its SA is %s", lid,
			      state == SA_ANSWERS ? "too slow for a join" : "busy");
	}
}

/* Whether the driver's last message gives a reason other than a lack of answers. */
static bool
was_refused(void)
{
	return port_last_message()[0] != '\0' && strstr(port_last_message(), "not answer") == NULL;
}

static bool
wait_for_group(struct subject *subject, int port, enum sa_state sa)
{
	uint64_t deadline = in_ms(sa == SA_NOT_ASKED	? UNEXPLAINED_JOIN_MS
				  : sa <= SA_OFTEN_BUSY ? LONGEST_JOIN_MS
							: 0);
	struct rte_pmd_ipoib_info info = {0};
	uint64_t start = now_ns();
	bool waited = false;

	while (rte_pmd_ipoib_info_get(port, &info) == 0 && info.datagram_mtu == 0 &&
	       !was_refused() && now_ns() < deadline) {
		rte_delay_us_sleep(1000);
		waited = true;
	}
	/* Probing has waited for the SA already, and for a second at the least. */
	if (sa == SA_NOT_ASKED && waited)
		subject->sa_ms = 1000 + (now_ns() - start) / 1000000;
	subject->mtu = info.datagram_mtu;
	memcpy(&subject->group, info.broadcast.gid, sizeof(subject->group));
	return subject->mtu != 0 && rte_pmd_ipoib_qkey_get(port, &subject->qkey) == 0;
}

static void
report_group(const struct subject *subject, enum sa_state sa)
{
	if (sa == SA_OFTEN_BUSY || subject->sa_ms >= SLOW_SA_MS)
		report("sa", VERDICT_WARNING,
		       "look at the subnet manager's load; until then the link and new peers take that long",
		       "the SA is %s: an answer took %u ms or more",
		       sa == SA_OFTEN_BUSY ? "busy" : "slow", subject->sa_ms);
	if (subject->mtu < IPV6_MIN_MTU)
		report(CHECK, VERDICT_WARNING,
		       "set mtu=4 or mtu=5 on the partition in the subnet manager",
		       "joined; it allows an MTU of %u (--max-pkt-len=%u in testpmd), with which IPv6 cannot work",
		       subject->mtu, subject->mtu + RTE_ETHER_HDR_LEN);
	else
		report(CHECK, VERDICT_OK, NULL,
		       "joined; it allows an MTU of %u (--max-pkt-len=%u in testpmd)", subject->mtu,
		       subject->mtu + RTE_ETHER_HDR_LEN);
}

static bool
check_broadcast_group(struct subject *subject)
{
	enum sa_state sa = subject->umad ? ask_sa(subject) : SA_NOT_ASKED;
	int joiner, port = -1;
	bool joined;

	if (sa == SA_STOPPED)
		return report_sa(subject, sa);
	joiner = port_probe(subject, NULL);
	joined = joiner >= 0 && wait_for_group(subject, joiner, sa);
	if (joiner >= 0 && !joined && (sa >= SA_BUSY || !was_refused())) {
		report_sa(subject, sa);
	} else {
		/* Only a start shows whether the QPs may have the group's Q_Key. */
		port = joined ? port_open(subject, &(struct port_conf){0}) : -1;
		subject->try_another = !joined;
		if (port >= 0)
			report_group(subject, sa);
		else
			report_drivers_message();
	}
	port_close(port);
	port_close(joiner);
	return port >= 0;
}

static bool
comes_up(struct subject *subject)
{
	return check_adapter(subject) && check_control_access(subject) &&
	       check_broadcast_group(subject);
}

static void
report_choice(const struct subject *usual, bool came_up, const struct subject *found)
{
	char cure[160];

	snprintf(cure, sizeof(cure), "give applications ibdev=%s,port=%u,pkey=%#06x", found->ibdev,
		 found->port, found->pkey);
	report("partition", VERDICT_WARNING, cure,
	       "a bare --vdev takes slot 0 of %s port %u, where %s; all of this is about %#06x on %s",
	       usual->ibdev, usual->port,
	       came_up ? "the port is only a limited member" : "the link does not come up",
	       found->pkey, found->ibdev);
}

static bool
is_subject(const struct membership *m, const struct subject *subject)
{
	return strcmp(m->ibdev, subject->ibdev) == 0 && m->port == subject->port &&
	       (m->pkey | PKEY_FULL) == subject->pkey;
}

bool
check_partition(struct subject *subject)
{
	const struct subject asked = *subject;
	unsigned int first = report_count(), end, count, tried = 0;
	bool came_up = comes_up(subject);
	struct membership all[MAX_MEMBERSHIPS];

	if (asked.pkey != 0 || (came_up ? !subject->limited : !subject->try_another))
		return came_up;
	end = report_count();
	count = list_memberships(&asked, all);
	/* Full memberships first. A limited one is better only than none. */
	for (unsigned int i = 0; i < (came_up ? 1 : 2) * count && tried < MAX_TRIED; i++) {
		const struct membership *m = &all[i < count ? i : i - count];
		struct subject other = {.port = m->port, .pkey = m->pkey};

		if (!(m->pkey & PKEY_FULL) == (i < count) || is_subject(m, subject))
			continue;
		tried++;
		memcpy(other.ibdev, m->ibdev, sizeof(other.ibdev));
		if (comes_up(&other)) {
			report_cut(first, end);
			report_choice(subject, came_up, &other);
			*subject = other;
			return true;
		}
		report_cut(end, report_count());
	}
	return came_up;
}
