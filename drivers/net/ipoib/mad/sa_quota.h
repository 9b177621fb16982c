/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Keeps us from using up the groups that the kernel's interfaces need. Control plane.
 *
 * An SA may limit the groups of a port, whoever on it joins them: to 128 under NVIDIA's enhanced
 * trust model. No query tells the limit or the room that is left. So beyond its first groups, a
 * client measures the room by joining test groups and leaving them, and takes only a part of it.
 */

#ifndef IPOIB_MAD_SA_QUOTA_H
#define IPOIB_MAD_SA_QUOTA_H

#include "mad/sa_request.h"

#define IPOIB_SA_USUAL_QUOTA 128
#define IPOIB_SA_TEST_GROUPS 32

struct ipoib_sa_quota {
	struct ipoib_sa_session *session;
	void (*measured)(void *arg, int status); /* Gets 0 or -ETIMEDOUT. */
	void *arg;
	bool unlimited; /* The port has held more than the usual quota. */
	bool exhausted; /* The last measurement met the limit. */
	unsigned int allowed;
	uint64_t valid_until;

	/* Of the measurement under way. */
	unsigned int nb_open;
	unsigned int nb_granted;
	unsigned int nb_refused;
	struct ipoib_sa_request requests[IPOIB_SA_TEST_GROUPS];
};

void ipoib_sa_quota_open(struct ipoib_sa_quota *quota, struct ipoib_sa_session *session,
			 void (*measured)(void *arg, int status), void *arg);
void ipoib_sa_quota_close(struct ipoib_sa_quota *quota);

/* Whether a join may go ahead: 0, -EDQUOT, or -EAGAIN to ask again once measured() is called. */
int ipoib_sa_quota_admit(struct ipoib_sa_quota *quota, const struct ipoib_sa_query *join);

/* A group that nobody uses. The quota takes the first IPOIB_SA_TEST_GROUPS numbers. */
union ibv_gid ipoib_sa_test_group(const union ibv_gid *like, uint8_t number);
bool ipoib_sa_is_test_group(const union ibv_gid *mgid);

#endif /* IPOIB_MAD_SA_QUOTA_H */
