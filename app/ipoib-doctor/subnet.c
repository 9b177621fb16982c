/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Questions to the subnet manager (SM) and its administrator (SA). They change nothing. */

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <infiniband/umad.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_sa_mcm.h>
#include <infiniband/umad_sm.h>

#include <rte_cycles.h>

#include "doctor.h"

#define SA_WELL_KNOWN_GUID UINT64_C(0x0200000000000002)
/* A busy OpenSM drops a request that has waited for 10 s. */
#define SA_WAIT_MS 11000
#define SM_WAIT_MS 2000
#define BUSY_TRIES 12
#define BUSY_PAUSE_US 250000
#define ROOM 4096

/* Returns the status of the answer, or a negative errno. */
static int
ask(const struct subject *subject, const struct umad_sa_packet *request, unsigned int wait_ms)
{
	const struct umad_hdr *header = &request->mad_hdr;
	bool sa = header->mgmt_class == UMAD_CLASS_SUBN_ADM;
	struct ib_user_mad *message = calloc(1, sizeof(*message) + ROOM);
	int fd = umad_open_port(subject->ibdev, subject->port), agent = -1, len = ROOM, ret = -EIO;

	if (fd >= 0 && message != NULL)
		agent = umad_register(fd, header->mgmt_class, header->class_version,
				      sa ? UMAD_RMPP_VERSION : 0, NULL);
	if (agent >= 0) {
		union ibv_gid gid = {
			.global = {subject->gid.global.subnet_prefix, htobe64(SA_WELL_KNOWN_GUID)}};

		memcpy(umad_get_mad(message), request, sizeof(*request));
		umad_set_addr(message, subject->attr.sm_lid, sa, sa ? subject->attr.sm_sl : 0,
			      sa ? UMAD_QKEY : 0);
		message->addr.pkey_index = subject->sa_pkey_index;
		message->addr.grh_present = sa && (subject->attr.flags & IBV_QPF_GRH_REQUIRED);
		memcpy(message->addr.gid, &gid, sizeof(gid));
		if (umad_send(fd, agent, message, sizeof(*request), wait_ms, 0) == 0)
			ret = umad_recv(fd, message, &len, wait_ms);
		if (ret >= 0 && umad_status(message) != 0)
			ret = -ETIMEDOUT;
		else if (ret >= 0)
			ret = be16toh(((struct umad_hdr *)umad_get_mad(message))->status);
	}
	if (fd >= 0)
		umad_close_port(fd);
	free(message);
	return ret;
}

static struct umad_sa_packet
question(uint8_t class, uint8_t method, uint16_t attribute)
{
	static uint64_t serial;

	return (struct umad_sa_packet){.mad_hdr = {.base_version = UMAD_BASE_VERSION,
						   .mgmt_class = class,
						   .class_version = class == UMAD_CLASS_SUBN_ADM
									    ? UMAD_SA_CLASS_VERSION
									    : 1,
						   .method = method,
						   .tid = htobe64(++serial),
						   .attr_id = htobe16(attribute)}};
}

static bool
sm_answers(const struct subject *subject)
{
	struct umad_sa_packet request =
		question(UMAD_CLASS_SUBN_LID_ROUTED, UMAD_METHOD_GET, UMAD_SM_ATTR_SM_INFO);

	return ask(subject, &request, SM_WAIT_MS) == 0;
}

/* Every SA tells anyone its ClassPortInfo. */
enum sa_state
ask_sa(struct subject *subject)
{
	uint64_t start = now_ns();

	for (unsigned int tries = 0; tries < BUSY_TRIES; tries++) {
		struct umad_sa_packet request =
			question(UMAD_CLASS_SUBN_ADM, UMAD_METHOD_GET, UMAD_ATTR_CLASS_PORT_INFO);
		int status = ask(subject, &request, SA_WAIT_MS);

		subject->sa_ms = (now_ns() - start) / 1000000;
		if (status == 0)
			return tries == 0 ? SA_ANSWERS : SA_OFTEN_BUSY;
		/* A virtual function cannot ask the SM, as it has no QP 0. */
		if (status == -ETIMEDOUT && (subject->attr.flags & IBV_QPF_GRH_REQUIRED))
			break;
		if (status == -ETIMEDOUT)
			return sm_answers(subject) ? SA_SILENT : SA_UNREACHABLE;
		/* Linux's generate_unmatched_resp() answers so for a class that nobody serves. */
		if (status == UMAD_STATUS_ATTR_NOT_SUPPORTED)
			return SA_STOPPED;
		if (status != UMAD_STATUS_BUSY)
			break;
		if (tries == BUSY_TRIES - 1 || subject->sa_ms > SA_WAIT_MS)
			return SA_BUSY;
		rte_delay_us_sleep(BUSY_PAUSE_US);
	}
	subject->sa_ms = 0;
	return SA_NOT_ASKED;
}

/* Asks for a table of one record, our own membership of the broadcast group. */
bool
sa_answers_table_queries(const struct subject *subject)
{
	struct umad_sa_packet request =
		question(UMAD_CLASS_SUBN_ADM, UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_MCMEMBER_REC);
	struct umad_sa_mcmember_record record = {0};

	memcpy(record.mgid, &subject->group, sizeof(record.mgid));
	memcpy(record.portgid, &subject->gid, sizeof(record.portgid));
	memcpy(request.data, &record, sizeof(record));
	request.comp_mask = htobe64(UMAD_SA_MCM_COMP_MASK_MGID | UMAD_SA_MCM_COMP_MASK_PORT_GID);
	return ask(subject, &request, 1000 + 2 * subject->sa_ms) == 0;
}
