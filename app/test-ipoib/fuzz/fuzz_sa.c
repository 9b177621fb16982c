/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Takes any bytes for an answer of the SA, to each kind of request. */

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "wire/sa_record.h"

#define PKEY 0xffff
#define CHECK(condition) ((condition) ? (void)0 : abort())

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool
answers(struct umad_sa_packet *request, const struct umad_sa_packet *mad, size_t len)
{
	request->mad_hdr.tid = mad->mad_hdr.tid;
	return ipoib_sa_answers(&request->mad_hdr, &mad->mad_hdr, len);
}

/* Whatever passes must fit an address vector. */
static bool
accepted(int status, const struct ipoib_path *path)
{
	CHECK(status == 0 || status == -ETIMEDOUT || status == -ENOENT || status == -EACCES ||
	      status == -ENOSPC || status == -EPROTO);
	CHECK(status != 0 || (path->mtu >= IBV_MTU_256 && path->mtu <= IBV_MTU_4096 &&
			      path->sl < 16 && path->flow_label < 1 << 20 && path->rate < 64));
	return status == 0;
}

static void
try_path(const struct umad_sa_packet *mad, size_t len)
{
	struct umad_sa_packet request;
	struct ipoib_path path;
	union ibv_gid dgid;

	memcpy(&dgid, &mad->data[8], sizeof(dgid));
	ipoib_sa_encode_path(&request, &dgid, &dgid, PKEY, 0);
	if (!answers(&request, mad, len) ||
	    !accepted(ipoib_sa_decode_path(mad, &dgid, &path), &path))
		return;
	CHECK(path.dlid > 0 && path.dlid < 0xc000);
	dgid.raw[15] ^= 1;
	CHECK(ipoib_sa_decode_path(mad, &dgid, &path) == -EPROTO);
}

/* A group made like the one in the answer has its parameters. */
static void
try_join(const struct umad_sa_packet *mad, size_t len)
{
	struct umad_sa_packet request;
	struct ipoib_path group, again;
	union ibv_gid mgid;

	memcpy(&mgid, mad->data, sizeof(mgid));
	ipoib_sa_encode_join(&request, &mgid, &mgid, PKEY, 1, NULL);
	if (!answers(&request, mad, len) ||
	    !accepted(ipoib_sa_decode_join(mad, &mgid, &group), &group))
		return;
	CHECK(group.dlid >= 0xc000 && group.dlid != 0xffff);
	ipoib_sa_encode_join(&request, &mgid, &mgid, PKEY, 1, &group);
	request.data[36] = 0xc0;
	CHECK(ipoib_sa_decode_join(&request, &mgid, &again) == 0);
	CHECK(again.qkey == group.qkey && again.mtu == group.mtu && again.rate == group.rate &&
	      again.sl == group.sl && again.flow_label == group.flow_label &&
	      again.hop_limit == group.hop_limit && again.traffic_class == group.traffic_class);
}

static void
try_list(const struct umad_sa_packet *mad, size_t len)
{
	struct umad_sa_packet request;
	union ibv_gid *mgids;
	unsigned int count;

	ipoib_sa_encode_list(&request, NULL);
	if (!answers(&request, mad, len))
		return;
	CHECK(ipoib_sa_decode_list(mad, len, PKEY, &mgids, &count) == 0 || count == 0);
	for (unsigned int i = 0; i < count; i++) {
		CHECK(mgids[i].raw[0] == 0xff && (ipoib_sa_mgid_pkey(&mgids[i]) | 0x8000) == PKEY);
		CHECK(i == 0 || memcmp(&mgids[i - 1], &mgids[i], sizeof(*mgids)) < 0);
	}
	free(mgids);
}

static void
try_report(const struct umad_sa_packet *mad)
{
	union ibv_gid mgid;

	if (ipoib_sa_decode_group_report(mad, PKEY, &mgid) != 0)
		CHECK(mgid.raw[0] == 0xff && (ipoib_sa_mgid_pkey(&mgid) | 0x8000) == PKEY);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* Padded as mad/umad.c does. */
	struct umad_sa_packet *mad = calloc(1, size > sizeof(*mad) ? size : sizeof(*mad));

	CHECK(mad != NULL);
	memcpy(mad, data, size);
	try_path(mad, size);
	try_join(mad, size);
	try_list(mad, size);
	try_report(mad);
	free(mad);
	return 0;
}
