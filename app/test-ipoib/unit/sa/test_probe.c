/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* ipoib_sa_probe_autotest: probes by joins, at an SA that gives out LIDs as OpenSM does. */

#include <string.h>

#include "../fake_clock.h"
#include "mad/sa_probe.h"
#include "test.h"

#define CHECK(condition) TEST_ASSERT(condition, "%s", #condition)
#define NB_HOSTS 8
#define NB_LIDS 64
/* A member that does not probe. */
#define STRANGER (1u << NB_HOSTS)

/* By LID. One with no members is free. */
static struct group {
	union ibv_gid mgid;
	unsigned int members;
} groups[NB_LIDS];

static struct host {
	struct ipoib_sa_session session;
	struct ipoib_sa_probe probe;
	struct ipoib_timer delay;
	unsigned int next; /* The candidates from next up to end are still to be probed. */
	unsigned int end;
	unsigned int found;
	unsigned int requests;
} hosts[NB_HOSTS];

static union ibv_gid
candidate(unsigned int number)
{
	return (union ibv_gid){.raw = {0xff, 0x12, 0x40, 0x1b, 0xff, 0xff, [12] = number % 32}};
}

static struct group *
find_or_make(const union ibv_gid *mgid)
{
	struct group *group;

	for (group = groups; group < &groups[NB_LIDS]; group++) {
		if (group->members != 0 && memcmp(&group->mgid, mgid, sizeof(*mgid)) == 0)
			return group;
	}
	for (group = groups; group->members != 0; group++)
		;
	group->mgid = *mgid;
	return group;
}

static void
answer(void *arg)
{
	struct host *host = arg;
	struct ipoib_sa_request *request = &host->probe.request;
	struct group *group = find_or_make(&request->query.gid);

	if (request->query.kind == IPOIB_SA_JOIN)
		group->members |= 1u << (host - hosts);
	else
		group->members &= ~(1u << (host - hosts));
	request->answer.path.dlid = 0xc000 + (group - groups);
	ipoib_sa_request_finish(request, 0);
}

static void
attempt(struct ipoib_sa_request *request)
{
	struct host *host = container_of(request->session, struct host, session);

	host->requests++;
	ipoib_timer_set(&host->delay, ipoib_jitter(4));
}

static void
end(struct ipoib_sa_request *request __rte_unused)
{
}

static void
probed(void *arg, const union ibv_gid *mgid __rte_unused, bool exists)
{
	struct host *host = arg;
	const union ibv_gid next = candidate(host->next);

	host->found += exists;
	if (host->next++ < host->end)
		ipoib_sa_probe_by_joins(&host->probe, &next, &(struct ipoib_path){0});
}

static void
search(struct host *host, unsigned int first, unsigned int count)
{
	*host = (struct host){
		.session = {.attempt = attempt, .end = end},
		.delay = {.fn = answer, .arg = host},
		.next = first,
		.end = first + count,
	};
	ipoib_sa_probe_open(&host->probe, &host->session, probed, host);
	probed(host, NULL, false);
}

static unsigned int
nb_groups(void)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < NB_LIDS; i++)
		count += groups[i].members != 0;
	return count;
}

static int
empty_subnet(void)
{
	memset(groups, 0, sizeof(groups));
	ipoib_jitter_seed(1);
	return TEST_SUCCESS;
}

static int
test_a_missing_group_costs_one_join_and_one_leave(void)
{
	search(hosts, 0, 32);
	fake_clock_advance(10000);
	CHECK(hosts->found == 0 && nb_groups() == 0);
	/* The first probe has yet to learn which LID is free. */
	CHECK(hosts->requests == 32 * 2 + 4);
	return TEST_SUCCESS;
}

static int
test_a_group_is_found_wherever_its_lid_lies(void)
{
	for (unsigned int lid = 0; lid < 4; lid++) {
		empty_subnet();
		groups[lid] = (struct group){candidate(7), STRANGER};
		search(hosts, 0, 32);
		fake_clock_advance(10000);
		CHECK(hosts->found == 1 && nb_groups() == 1 && groups[lid].members == STRANGER);
	}
	return TEST_SUCCESS;
}

static int
test_a_lower_lid_that_becomes_free_is_no_sign_of_a_group(void)
{
	groups[0] = (struct group){candidate(7), STRANGER};
	search(hosts, 0, 1);
	while (nb_groups() < 2)
		fake_clock_advance(1);
	groups[0].members = 0;
	fake_clock_advance(10000);
	CHECK(hosts->found == 0 && nb_groups() == 0);
	return TEST_SUCCESS;
}

static int
test_hosts_that_search_at_once_find_only_what_exists(void)
{
	const unsigned int searches = 200;

	groups[NB_LIDS - 1] = (struct group){candidate(7), STRANGER};
	for (unsigned int i = 0; i < NB_HOSTS; i++)
		search(&hosts[i], i, 32 * searches);
	fake_clock_advance(3600000);
	for (unsigned int i = 0; i < NB_HOSTS; i++)
		TEST_ASSERT_EQUAL(hosts[i].found, searches, "found %u", hosts[i].found);
	CHECK(nb_groups() == 1);
	return TEST_SUCCESS;
}

#define CASE(function) TEST_CASE_ST(empty_subnet, NULL, function)

static struct unit_test_suite suite = {
	.suite_name = "IPoIB probes for groups",
	.unit_test_cases =
		{
			CASE(test_a_missing_group_costs_one_join_and_one_leave),
			CASE(test_a_group_is_found_wherever_its_lid_lies),
			CASE(test_a_lower_lid_that_becomes_free_is_no_sign_of_a_group),
			CASE(test_hosts_that_search_at_once_find_only_what_exists),
			TEST_CASES_END(),
		},
};

static int
test_ipoib_sa_probe(void)
{
	return unit_test_suite_runner(&suite);
}

REGISTER_TEST_COMMAND(ipoib_sa_probe_autotest, test_ipoib_sa_probe);
