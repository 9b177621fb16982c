/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * ipoib_sa_autotest: SA records, with no device. $IPOIB_SA_MADS names a file of the MADs that
 * Linux and OpenSM have exchanged, 256 bytes each.
 */

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include <infiniband/umad_sa_mcm.h>

#include <rte_byteorder.h>

#include "test.h"
#include "wire/sa_record.h"

#define HEADER_LEN offsetof(struct umad_sa_packet, data)
#define RECORD_LEN sizeof(struct umad_sa_mcmember_record)
#define MAX_CAPTURED 1024

static const union ibv_gid own = {.raw = {0xfe, 0x80, [15] = 1}};
static const union ibv_gid peer = {.raw = {0xfe, 0x80, [15] = 2}};
static const union ibv_gid mgid = {.raw = {0xff, 0x12, 0x40, 0x1b, 0x81, 0x23, [15] = 1}};

/* Every field differs from the others, and from what a neighbouring field's bits would give. */
static const struct ipoib_path like = {
	.qkey = 0x80000b1b,
	.flow_label = 0xabcde,
	.sl = 13,
	.mtu = IBV_MTU_4096,
	.rate = IBV_RATE_100_GBPS,
	.traffic_class = 0x66,
	.hop_limit = 0x77,
};

/* From the Q_Key to the JoinState. */
static const uint8_t like_bytes[] = {0x80, 0x00, 0x0b, 0x1b, 0x00, 0x00, 0x85, 0x66, 0x81,
				     0x23, 0x90, 0x00, 0xda, 0xbc, 0xde, 0x77, 0x08};

static bool
same_path(const struct ipoib_path *a, const struct ipoib_path *b)
{
	return a->qkey == b->qkey && a->flow_label == b->flow_label && a->dlid == b->dlid &&
	       a->sl == b->sl && a->mtu == b->mtu && a->rate == b->rate &&
	       a->packet_life == b->packet_life && a->traffic_class == b->traffic_class &&
	       a->hop_limit == b->hop_limit;
}

static struct umad_sa_packet
join_answer(uint16_t mlid)
{
	struct umad_sa_packet mad;

	ipoib_sa_encode_join(&mad, &own, &mgid, 0x8123, 8, &like);
	mad.mad_hdr.method = UMAD_METHOD_GET_RESP;
	mad.data[36] = mlid >> 8;
	mad.data[37] = mlid;
	mad.data[43] = 0x92;
	return mad;
}

static struct umad_sa_packet
path_answer(uint16_t dlid)
{
	/* From the flow label to the lifetime, with RawTraffic and a QoS class to be ignored. */
	static const uint8_t fields[] = {0x8a, 0xbc, 0xde, 0x77, 0x66, 0x80, 0x81,
					 0x23, 0xff, 0xfd, 0x85, 0x90, 0x92};
	struct umad_sa_packet mad;

	ipoib_sa_encode_path(&mad, &own, &peer, 0x8123, 0);
	mad.mad_hdr.method = UMAD_METHOD_GET_RESP;
	mad.data[40] = dlid >> 8;
	mad.data[41] = dlid;
	memcpy(&mad.data[44], fields, sizeof(fields));
	return mad;
}

static int
test_join_carries_every_parameter_and_a_full_pkey(void)
{
	struct umad_sa_packet mad;

	ipoib_sa_encode_join(&mad, &own, &mgid, 0x0123, 8, &like);
	TEST_ASSERT_BUFFERS_ARE_EQUAL(&mad.data[32], like_bytes, sizeof(like_bytes), "record");
	return TEST_SUCCESS;
}

static int
test_answers_give_every_parameter(void)
{
	struct umad_sa_packet mad = join_answer(0xc123);
	struct ipoib_path expected = like, found;

	expected.dlid = 0xc123;
	expected.packet_life = 0x12;
	TEST_ASSERT_SUCCESS(ipoib_sa_decode_join(&mad, &mgid, &found), "join");
	TEST_ASSERT(same_path(&found, &expected), "group");
	mad = path_answer(0xbfff);
	expected.dlid = 0xbfff;
	expected.qkey = 0;
	TEST_ASSERT_SUCCESS(ipoib_sa_decode_path(&mad, &peer, &found), "lookup");
	TEST_ASSERT(same_path(&found, &expected), "path");
	return TEST_SUCCESS;
}

static int
test_senseless_records_are_refused(void)
{
	static const uint16_t bad_mlids[] = {0, 5, 0xbfff, 0xffff},
			      bad_lids[] = {0, 0xc000, 0xffff};
	static const uint8_t bad_mtus[] = {0x80, 0x86, 0xbf};
	struct umad_sa_packet join = join_answer(0xc000), path = path_answer(1), mad;
	struct ipoib_path found;

	TEST_ASSERT_EQUAL(ipoib_sa_decode_join(&join, &peer, &found), -EPROTO, "another group");
	TEST_ASSERT_EQUAL(ipoib_sa_decode_path(&path, &own, &found), -EPROTO, "another port");
	for (size_t i = 0; i < RTE_DIM(bad_mlids); i++) {
		mad = join_answer(bad_mlids[i]);
		TEST_ASSERT_EQUAL(ipoib_sa_decode_join(&mad, &mgid, &found), -EPROTO, "MLID");
	}
	for (size_t i = 0; i < RTE_DIM(bad_lids); i++) {
		mad = path_answer(bad_lids[i]);
		TEST_ASSERT_EQUAL(ipoib_sa_decode_path(&mad, &peer, &found), -EPROTO, "LID");
	}
	for (size_t i = 0; i < RTE_DIM(bad_mtus); i++) {
		join.data[38] = path.data[54] = bad_mtus[i];
		TEST_ASSERT_EQUAL(ipoib_sa_decode_join(&join, &mgid, &found), -EPROTO, "MTU");
		TEST_ASSERT_EQUAL(ipoib_sa_decode_path(&path, &peer, &found), -EPROTO, "MTU");
	}
	return TEST_SUCCESS;
}

static int
test_statuses(void)
{
	static const struct {
		uint16_t status;
		int error;
	} cases[] = {
		{0x0001, -ETIMEDOUT}, {0x0002, -ETIMEDOUT}, {0x000c, -ETIMEDOUT}, {0x0100, -ENOSPC},
		{0x0200, -EACCES},    {0x0300, -ENOENT},    {0x0500, -ENOENT},	  {0x0600, -ENOENT},
		{0x0700, -EACCES},    {0xff00, -EACCES},
	};
	struct umad_sa_packet join = join_answer(0xc000), path = path_answer(1);
	struct ipoib_path found;

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		join.mad_hdr.status = path.mad_hdr.status = rte_cpu_to_be_16(cases[i].status);
		TEST_ASSERT_EQUAL(ipoib_sa_decode_join(&join, &mgid, &found), cases[i].error,
				  "join, %#x", cases[i].status);
		TEST_ASSERT_EQUAL(ipoib_sa_decode_path(&path, &peer, &found), cases[i].error,
				  "path, %#x", cases[i].status);
	}
	return TEST_SUCCESS;
}

static int
test_only_the_response_to_a_request_answers_it(void)
{
	/* Versions, class, method, the lower half of the transaction ID, and the attribute. */
	static const size_t significant[] = {0, 1, 2, 3, 12, 13, 14, 15, 16, 17};
	struct umad_sa_packet request, answer = join_answer(0xc000);
	uint8_t *bytes = (uint8_t *)&answer;

	ipoib_sa_encode_join(&request, &own, &mgid, 0x8123, 1, NULL);
	memset(bytes + 8, 0x5a, 4);
	TEST_ASSERT(ipoib_sa_answers(&request.mad_hdr, &answer.mad_hdr, 256), "the kernel's half");
	TEST_ASSERT(!ipoib_sa_answers(&request.mad_hdr, &answer.mad_hdr, 255), "short");
	TEST_ASSERT(!ipoib_sa_answers(&request.mad_hdr, &request.mad_hdr, 256), "an echo");
	for (size_t i = 0; i < RTE_DIM(significant); i++) {
		bytes[significant[i]] ^= 4;
		TEST_ASSERT(!ipoib_sa_answers(&request.mad_hdr, &answer.mad_hdr, 256), "byte %zu",
			    significant[i]);
		bytes[significant[i]] ^= 4;
	}
	return TEST_SUCCESS;
}

static int
test_list_has_the_partitions_groups_once(void)
{
	static const union ibv_gid listed[] = {
		{.raw = {0xff, 0x12, 0x60, 0x1b, 0x81, 0x23, [15] = 1}},
		{.raw = {0xff, 0x12, 0x40, 0x1b, 0xff, 0xff, [15] = 1}}, /* Another partition. */
		{.raw = {0xff, 0x12, 0x40, 0x1b, 0x81, 0x23, [15] = 1}},
		{.raw = {0xff, 0x12, 0x40, 0x01, 0x81, 0x23, [15] = 1}}, /* rdma_cm's own. */
		{.raw = {0xff, 0x12, 0x60, 0x1b, 0x81, 0x23, [15] = 1}},
		{.raw = {0xff, 0x12, 0x40, 0x1b, 0x81, 0x23, [15] = 9}}, /* Cut short. */
	};
	union {
		struct umad_sa_packet mad;
		uint8_t bytes[HEADER_LEN + RTE_DIM(listed) * RECORD_LEN];
	} table = {.bytes = {0}};
	union ibv_gid *found;
	unsigned int count;
	bool right;

	table.mad.attr_offset = RTE_BE16(RECORD_LEN / 8);
	for (size_t i = 0; i < RTE_DIM(listed); i++)
		memcpy(&table.bytes[HEADER_LEN + i * RECORD_LEN], &listed[i], sizeof(listed[i]));
	right = ipoib_sa_decode_list(&table.mad, sizeof(table) - 5, 0x0123, &found, &count) == 0 &&
		count == 2 && memcmp(&found[0], &listed[2], 16) == 0 &&
		memcmp(&found[1], &listed[0], 16) == 0;
	free(found);
	TEST_ASSERT(right, "%u groups", count);
	table.mad.attr_offset = RTE_BE16(6);
	TEST_ASSERT_EQUAL(ipoib_sa_decode_list(&table.mad, sizeof(table), 0x0123, &found, &count),
			  -EPROTO, "records too short");
	table.mad.attr_offset = 0;
	TEST_ASSERT(ipoib_sa_decode_list(&table.mad, HEADER_LEN, 0x0123, &found, &count) == 0 &&
			    count == 0,
		    "empty");
	return TEST_SUCCESS;
}

static struct umad_sa_packet captured[MAX_CAPTURED];
static size_t captured_count;

static int
read_captured(void)
{
	const char *path = getenv("IPOIB_SA_MADS");
	FILE *file = path != NULL ? fopen(path, "r") : NULL;

	if (file == NULL)
		return TEST_SKIPPED;
	captured_count = fread(captured, sizeof(captured[0]), MAX_CAPTURED, file);
	fclose(file);
	return captured_count > 0 ? TEST_SUCCESS : TEST_FAILED;
}

static union ibv_gid
gid_at(const struct umad_sa_packet *mad, size_t offset)
{
	union ibv_gid gid;

	memcpy(&gid, &mad->data[offset], sizeof(gid));
	return gid;
}

static const struct umad_sa_packet *
captured_answer(const struct umad_sa_packet *request)
{
	for (const struct umad_sa_packet *mad = request; mad < captured + captured_count; mad++) {
		if (mad->mad_hdr.tid == request->mad_hdr.tid &&
		    ipoib_sa_answers(&request->mad_hdr, &mad->mad_hdr, sizeof(*mad)))
			return mad;
	}
	return NULL;
}

/* Makes the request that Linux made, and decodes what OpenSM said to it. */
static int
replay(const struct umad_sa_packet *theirs, const struct umad_sa_packet *answer,
       struct umad_sa_packet *ours, struct ipoib_path *path)
{
	static struct ipoib_path broadcast;
	union ibv_gid first = gid_at(theirs, 0), second = gid_at(theirs, 16);
	uint8_t state = theirs->data[48] & 0xf;
	bool create = rte_be_to_cpu_64(theirs->comp_mask) & UMAD_SA_MCM_COMP_MASK_QKEY;
	int ret;

	if (theirs->mad_hdr.method == UMAD_METHOD_GET) {
		first = gid_at(theirs, 8);
		second = gid_at(theirs, 24);
		ipoib_sa_encode_path(ours, &second, &first,
				     theirs->data[50] << 8 | theirs->data[51], 0);
		return ipoib_sa_decode_path(answer, &first, path);
	}
	if (theirs->mad_hdr.method == UMAD_SA_METHOD_DELETE) {
		ipoib_sa_encode_leave(ours, &second, &first, state);
		return ipoib_sa_decode_status(answer);
	}
	ipoib_sa_encode_join(ours, &second, &first, ipoib_sa_mgid_pkey(&first), state,
			     create ? &broadcast : NULL);
	ret = ipoib_sa_decode_join(answer, &first, path);
	if (!create)
		broadcast = *path;
	return ret;
}

/* Linux leaves whatever it likes in the components that a request does not name. */
static struct umad_sa_packet
without_unnamed(struct umad_sa_packet mad)
{
	if (mad.mad_hdr.method == UMAD_SA_METHOD_DELETE)
		memset(&mad.data[32], 0, 16);
	if (mad.mad_hdr.method == UMAD_METHOD_GET) {
		memset(&mad.data[40], 0, 8);
		/* NumbPath is named, but a refresh repeats the 0 of the last answer. */
		mad.data[49] = 1;
		memset(&mad.data[52], 0, 12);
	} else {
		mad.data[48] &= 0xf;
	}
	mad.mad_hdr.tid = 0;
	return mad;
}

/* Prints what it decodes, for comparison with another dissector. */
static int
test_requests_equal_those_of_linux(void)
{
	for (size_t i = 0; i < captured_count; i++) {
		const struct umad_sa_packet *theirs = &captured[i], *answer;
		struct umad_sa_packet ours, expected = without_unnamed(*theirs);
		struct ipoib_path path = {0};
		int status;

		if (theirs->mad_hdr.method & UMAD_METHOD_RESP_MASK)
			continue;
		answer = captured_answer(theirs);
		TEST_ASSERT_NOT_NULL(answer, "MAD %zu has no answer", i);
		status = replay(theirs, answer, &ours, &path);
		TEST_ASSERT_BUFFERS_ARE_EQUAL(&ours, &expected, sizeof(ours), "MAD %zu", i);
		printf("answer %td: %d %u %u %u %u %u\n", answer - captured, -status, path.dlid,
		       path.mtu, path.rate, path.packet_life, path.qkey);
	}
	return TEST_SUCCESS;
}

static struct unit_test_suite suite = {
	.suite_name = "IPoIB SA records",
	.unit_test_cases =
		{
			TEST_CASE(test_join_carries_every_parameter_and_a_full_pkey),
			TEST_CASE(test_answers_give_every_parameter),
			TEST_CASE(test_senseless_records_are_refused),
			TEST_CASE(test_statuses),
			TEST_CASE(test_only_the_response_to_a_request_answers_it),
			TEST_CASE(test_list_has_the_partitions_groups_once),
			TEST_CASE_ST(read_captured, NULL, test_requests_equal_those_of_linux),
			TEST_CASES_END(),
		},
};

static int
test_ipoib_sa(void)
{
	return unit_test_suite_runner(&suite);
}

REGISTER_TEST_COMMAND(ipoib_sa_autotest, test_ipoib_sa);
