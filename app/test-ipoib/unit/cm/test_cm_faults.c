/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Suite ipoib_cm_faults_autotest: the CM under every pattern of lost, repeated and late messages.
 */

#include <errno.h>

#include "cm_test.h"

enum fault {
	DELIVER,
	LOSE,
	DUPLICATE,
	OVERTAKE,  /* Arrives after the next message. */
	DELAY,	   /* Arrives after the sender has repeated it. */
	LATE_COPY, /* Arrives, and again that late. */
	FAULTS,
};

#define PLAN_LENGTH 6
#define DELAY_MS 700

/* The digits of a plan, in base FAULTS, are the fates of the next messages. */
static void
run_with_faults(unsigned int plan)
{
	struct flight held[PLAN_LENGTH];
	uint64_t until = ipoib_now() + FOREVER_MS;
	unsigned int count = 0, released = 0;
	uint64_t due[PLAN_LENGTH];

	while (ipoib_now() < until) {
		enum fault fault = plan % FAULTS;
		struct flight flight;

		if (net.count == 0) {
			if (!net_tick(released < count ? due[released] : until) && released < count)
				net_deliver(&held[released++]);
			continue;
		}
		plan /= FAULTS;
		flight = net_take(fault == OVERTAKE && net.count > 1);
		if (fault == DELAY || fault == LATE_COPY) {
			due[count] = ipoib_now() + DELAY_MS;
			held[count++] = flight;
		}
		if (fault != LOSE && fault != DELAY)
			net_deliver(&flight);
		if (fault == DUPLICATE)
			net_deliver(&flight);
	}
}

static int
for_every_plan(int (*scenario)(unsigned int plan))
{
	unsigned int plans = 1;

	for (unsigned int i = 0; i < PLAN_LENGTH; i++)
		plans *= FAULTS;
	for (unsigned int plan = 0; plan < plans; plan++) {
		net_stop();
		net_start(plan);
		TEST_ASSERT_SUCCESS(scenario(plan), "plan %u", plan);
	}
	return TEST_SUCCESS;
}

/* Only a plan that spoils every try may leave a side without its connection. */
static int
connect_scenario(unsigned int plan)
{
	struct conn *conn = node_connect(&net.a);
	unsigned int spoilt = 0;

	for (unsigned int rest = plan; rest != 0; rest /= FAULTS)
		spoilt += rest % FAULTS == LOSE || rest % FAULTS == DELAY;
	run_with_faults(plan);
	if (spoilt > IPOIB_CM_RETRIES && conn->id == NULL)
		ASSERT_EQ(node_ids(&net.a) + node_ids(&net.b), 0);
	else
		ASSERT_TRUE(net.b.count == 1 && paired(conn, &net.b.conns[0]));
	return TEST_SUCCESS;
}

static int
crossing_scenario(unsigned int plan)
{
	net.a.accept_result = -EAGAIN;
	node_connect(&net.b);
	net_flush();
	net.a.accept_result = 0;
	node_connect(&net.a);
	run_with_faults(plan);
	ASSERT_TRUE(net.a.count == 2 && paired(&net.b.conns[0], &net.a.conns[1]));
	ASSERT_TRUE(net.b.count == 2 && paired(&net.a.conns[0], &net.b.conns[1]));
	return TEST_SUCCESS;
}

/* The listener closes as soon as it has accepted, so that its DREQ can overtake its REP. */
static int
early_close_scenario(unsigned int plan)
{
	struct flight req;

	node_connect(&net.a);
	req = net_take(0);
	net_deliver(&req);
	conn_close(&net.b.conns[0]);
	run_with_faults(plan);
	ASSERT_EQ(node_ids(&net.a) + node_ids(&net.b), 0);
	return TEST_SUCCESS;
}

static int
disconnect_scenario(unsigned int plan)
{
	conn_close(establish(&net.a));
	run_with_faults(plan);
	ASSERT_EQ(node_ids(&net.a), 0);
	/* Only the loss of all six DREQs leaves the peer to find out for itself. */
	ASSERT_EQ(node_ids(&net.b), net.sent[UMAD_CM_ATTR_DREP] == 0);
	return TEST_SUCCESS;
}

static int
restart_scenario(unsigned int plan)
{
	struct conn *conn;

	establish(&net.a);
	node_restart(&net.b);
	conn = node_connect(&net.a);
	run_with_faults(plan);
	if (conn->id == NULL)
		conn = establish(&net.a);
	if (conn->id != NULL && !conn->ready)
		net_run(FOREVER_MS);
	ASSERT_TRUE(node_open_conns(&net.b) == 1 && paired(conn, &net.b.conns[net.b.count - 1]));
	return TEST_SUCCESS;
}

static int
test_connecting_survives_any_faults(void)
{
	return for_every_plan(connect_scenario);
}

static int
test_crossing_and_deferred_requests_survive_any_faults(void)
{
	return for_every_plan(crossing_scenario);
}

static int
test_early_close_leaves_nothing_under_any_faults(void)
{
	return for_every_plan(early_close_scenario);
}

static int
test_disconnecting_survives_any_faults(void)
{
	return for_every_plan(disconnect_scenario);
}

static int
test_restart_heals_under_any_faults(void)
{
	return for_every_plan(restart_scenario);
}

static struct unit_test_suite suite = {
	.suite_name = "IPoIB CM under faults",
	.unit_test_cases =
		{
			CASE(test_connecting_survives_any_faults),
			CASE(test_crossing_and_deferred_requests_survive_any_faults),
			CASE(test_early_close_leaves_nothing_under_any_faults),
			CASE(test_disconnecting_survives_any_faults),
			CASE(test_restart_heals_under_any_faults),
			TEST_CASES_END(),
		},
};

static int
test_cm_faults(void)
{
	return unit_test_suite_runner(&suite);
}

REGISTER_TEST_COMMAND(ipoib_cm_faults_autotest, test_cm_faults);
