/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* What the suites of the CM share. Each case starts on a fresh wire. */

#ifndef CM_TEST_H
#define CM_TEST_H

#include "test.h"

#include "cm_net.h"

#define FOREVER_MS 60000
#define ASSERT_EQ(a, b) TEST_ASSERT_EQUAL((a), (b), "%s is %jd", #a, (intmax_t)(a))
#define ASSERT_TRUE(condition) TEST_ASSERT(condition, "%s", #condition)

static inline bool
paired(const struct conn *active, const struct conn *passive)
{
	return active->id != NULL && passive->id != NULL && active->ready && passive->passive &&
	       active->link.remote_qpn == passive->qpn && passive->link.remote_qpn == active->qpn &&
	       active->link.send_psn == passive->link.receive_psn &&
	       active->link.receive_psn == passive->link.send_psn;
}

static inline struct conn *
establish(struct node *node)
{
	struct conn *conn = node_connect(node);

	net_flush();
	return conn;
}

static inline int
start(void)
{
	net_start(1);
	return TEST_SUCCESS;
}

#define CASE(name) TEST_CASE_ST(start, net_stop, name)

#endif /* CM_TEST_H */
