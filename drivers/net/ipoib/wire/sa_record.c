/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * PathRecord and MCMemberRecord (InfiniBand Architecture, volume 1, 15.2.5.16 and 15.2.5.17),
 * Notice and InformInfo (13.4.8.2 and 13.4.8.3).
 * Requests have the components that Linux's have, as every SA is known to accept those.
 */

#include "wire/sa_record.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <infiniband/umad_sa_mcm.h>

#include "wire/addr.h"

#define SA_HEADER_LEN offsetof(struct umad_sa_packet, data)
#define MEMBER_RECORD_LEN offsetof(struct umad_sa_mcmember_record, pad)
#define LID_MULTICAST_FIRST 0xc000
#define LID_PERMISSIVE 0xffff

enum {
	PATH_DGID = 1 << 2,
	PATH_SGID = 1 << 3,
	PATH_TRAFFIC_CLASS = 1 << 10,
	PATH_NUMB_PATH = 1 << 12,
	PATH_PKEY = 1 << 13,
};

#define MCM(component) UMAD_SA_MCM_COMP_MASK_##component
#define MEMBER_COMPONENTS (MCM(MGID) | MCM(PORT_GID) | MCM(JOIN_STATE))
#define CREATE_COMPONENTS                                                                          \
	(MCM(QKEY) | MCM(MTU_SEL) | MCM(MTU) | MCM(TCLASS) | MCM(RATE_SEL) | MCM(RATE) | MCM(SL) | \
	 MCM(FLOW_LABEL) | MCM(HOP_LIMIT))

struct inform_info {
	uint8_t gid[16];
	__be16 lid_range_begin;
	__be16 lid_range_end;
	__be16 reserved;
	uint8_t is_generic;
	uint8_t subscribe;
	__be16 type;
	__be16 trap_number;
	__be32 qpn_resp_time;
	__be32 producer_type;
};

/* As for traps 64 to 67. */
struct notice {
	__be32 generic_type_producer;
	__be16 trap_number;
	__be16 issuer_lid;
	uint8_t toggle_and_reserved[8];
	uint8_t gid[16];
};

#define NOTICE_IS_GENERIC (1u << 31)
/* 4.096 us << 19, or 2 s: how long the SA waits for our ReportResp. */
#define REPORT_RESP_TIME 19

_Static_assert(sizeof(struct inform_info) == 36, "an InformInfo has 36 bytes");
_Static_assert(sizeof(struct umad_sa_packet) == 256, "a MAD has 256 bytes");
_Static_assert(sizeof(struct ibv_path_record) == 64, "a PathRecord has 64 bytes");
_Static_assert(MEMBER_RECORD_LEN == 52, "an MCMemberRecord has 52 bytes");

static void
encode(struct umad_sa_packet *mad, uint8_t method, uint16_t attribute, uint64_t components,
       const void *record, size_t len)
{
	memset(mad, 0, sizeof(*mad));
	mad->mad_hdr.base_version = UMAD_BASE_VERSION;
	mad->mad_hdr.mgmt_class = UMAD_CLASS_SUBN_ADM;
	mad->mad_hdr.class_version = UMAD_SA_CLASS_VERSION;
	mad->mad_hdr.method = method;
	mad->mad_hdr.attr_id = htobe16(attribute);
	mad->comp_mask = htobe64(components);
	memcpy(mad->data, record, len);
}

void
ipoib_sa_encode_path(struct umad_sa_packet *mad, const union ibv_gid *sgid,
		     const union ibv_gid *dgid, uint16_t pkey, uint8_t traffic_class)
{
	const struct ibv_path_record record = {
		.dgid = *dgid,
		.sgid = *sgid,
		.tclass = traffic_class,
		.reversible_numpath = 1,
		.pkey = htobe16(pkey | IPOIB_PKEY_FULL),
	};

	encode(mad, UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC,
	       PATH_DGID | PATH_SGID | PATH_TRAFFIC_CLASS | PATH_NUMB_PATH | PATH_PKEY, &record,
	       sizeof(record));
}

static struct umad_sa_mcmember_record
member_record(const union ibv_gid *port_gid, const union ibv_gid *mgid, uint8_t state)
{
	struct umad_sa_mcmember_record record = {.scope_state = state};

	memcpy(record.mgid, mgid->raw, sizeof(record.mgid));
	memcpy(record.portgid, port_gid->raw, sizeof(record.portgid));
	return record;
}

void
ipoib_sa_encode_join(struct umad_sa_packet *mad, const union ibv_gid *port_gid,
		     const union ibv_gid *mgid, uint16_t pkey, uint8_t state,
		     const struct ipoib_path *like)
{
	struct umad_sa_mcmember_record record = member_record(port_gid, mgid, state);
	uint64_t components = MEMBER_COMPONENTS | MCM(PKEY);

	record.pkey = htobe16(pkey | IPOIB_PKEY_FULL);
	if (like != NULL) {
		components |= CREATE_COMPONENTS;
		record.qkey = htobe32(like->qkey);
		record.mtu = umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_EXACTLY, like->mtu);
		record.rate = umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_EXACTLY, like->rate);
		record.tclass = like->traffic_class;
		/* umad_sa_mcm_set_sl_flow_hop() overflows an int from SL 8 on. */
		record.sl_flow_hop =
			htobe32((uint32_t)like->sl << 28 | like->flow_label << 8 | like->hop_limit);
	}
	encode(mad, UMAD_METHOD_SET, UMAD_SA_ATTR_MCMEMBER_REC, components, &record,
	       sizeof(record));
}

void
ipoib_sa_encode_leave(struct umad_sa_packet *mad, const union ibv_gid *port_gid,
		      const union ibv_gid *mgid, uint8_t state)
{
	const struct umad_sa_mcmember_record record = member_record(port_gid, mgid, state);

	encode(mad, UMAD_SA_METHOD_DELETE, UMAD_SA_ATTR_MCMEMBER_REC, MEMBER_COMPONENTS, &record,
	       sizeof(record));
}

void
ipoib_sa_encode_find(struct umad_sa_packet *mad, const union ibv_gid *mgid)
{
	const struct umad_sa_mcmember_record record = member_record(&(union ibv_gid){0}, mgid, 0);

	encode(mad, UMAD_METHOD_GET, UMAD_SA_ATTR_MCMEMBER_REC, MCM(MGID), &record, sizeof(record));
}

/* The P_Key is no component: OpenSM would compare its membership bit too. */
void
ipoib_sa_encode_list(struct umad_sa_packet *mad, const union ibv_gid *member)
{
	struct umad_sa_mcmember_record record = {0};

	if (member != NULL)
		memcpy(record.portgid, member->raw, sizeof(record.portgid));
	encode(mad, UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_MCMEMBER_REC,
	       member != NULL ? MCM(PORT_GID) : 0, &record, sizeof(record));
}

/* All ones stands for any LID, type or producer. */
void
ipoib_sa_encode_subscription(struct umad_sa_packet *mad, uint16_t trap, bool subscribe)
{
	const struct inform_info info = {
		.lid_range_begin = UINT16_MAX,
		.is_generic = 1,
		.subscribe = subscribe,
		.type = UINT16_MAX,
		.trap_number = htobe16(trap),
		.qpn_resp_time = htobe32(1 << 8 | REPORT_RESP_TIME),
		.producer_type = htobe32(0xffffff),
	};

	encode(mad, UMAD_METHOD_SET, UMAD_ATTR_INFORM_INFO, 0, &info, sizeof(info));
}

bool
ipoib_sa_answers(const struct umad_hdr *request, const struct umad_hdr *answer, size_t len)
{
	uint8_t method = request->method == UMAD_METHOD_SET ? UMAD_METHOD_GET : request->method;
	bool table = method == UMAD_SA_METHOD_GET_TABLE;

	/* The upper half of the transaction ID is the kernel's. */
	return len >= (table ? SA_HEADER_LEN : sizeof(struct umad_sa_packet)) &&
	       answer->base_version == request->base_version &&
	       answer->mgmt_class == request->mgmt_class &&
	       answer->class_version == request->class_version &&
	       answer->method == (method | UMAD_METHOD_RESP_MASK) &&
	       answer->attr_id == request->attr_id &&
	       (uint32_t)be64toh(answer->tid) == (uint32_t)be64toh(request->tid);
}

int
ipoib_sa_decode_status(const struct umad_sa_packet *mad)
{
	uint16_t status = be16toh(mad->mad_hdr.status);

	/* Busy, redirected, or turned down by the kernel of a host whose SA has died. */
	if (status & ~UMAD_STATUS_CLASS_MASK)
		return -ETIMEDOUT;
	switch (status >> 8) {
	case UMAD_SA_STATUS_SUCCESS:
		return 0;
	case UMAD_SA_STATUS_NO_RESOURCES:
		return -ENOSPC;
	case UMAD_SA_STATUS_NO_RECORDS:
	case UMAD_SA_STATUS_INVALID_GID:
	case UMAD_SA_STATUS_INSUF_COMPS: /* A join of an absent group is taken for its creation. */
		return -ENOENT;
	default:
		return -EACCES;
	}
}

static bool
mtu_is_valid(uint8_t mtu)
{
	return mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096;
}

bool
ipoib_sa_path_is_valid(const struct ipoib_path *path)
{
	return path->dlid != 0 && path->dlid < LID_MULTICAST_FIRST && mtu_is_valid(path->mtu);
}

bool
ipoib_sa_group_is_valid(const struct ipoib_path *group)
{
	return group->dlid >= LID_MULTICAST_FIRST && group->dlid != LID_PERMISSIVE &&
	       mtu_is_valid(group->mtu);
}

struct ipoib_path
ipoib_sa_path_from_record(const struct ibv_path_record *record)
{
	uint32_t flow_hop = be32toh(record->flowlabel_hoplimit);

	return (struct ipoib_path){
		.flow_label = flow_hop >> 8 & 0xfffff,
		.dlid = be16toh(record->dlid),
		.slid = be16toh(record->slid),
		.pkey = be16toh(record->pkey),
		.sl = be16toh(record->qosclass_sl) & 0xf,
		.mtu = umad_sa_get_rate_mtu_or_life(record->mtu),
		.rate = umad_sa_get_rate_mtu_or_life(record->rate),
		.packet_life = umad_sa_get_rate_mtu_or_life(record->packetlifetime),
		.traffic_class = record->tclass,
		.hop_limit = flow_hop & 0xff,
	};
}

int
ipoib_sa_decode_path(const struct umad_sa_packet *mad, const union ibv_gid *dgid,
		     struct ipoib_path *path)
{
	struct ibv_path_record record;
	int status = ipoib_sa_decode_status(mad);

	if (status != 0)
		return status;
	memcpy(&record, mad->data, sizeof(record));
	*path = ipoib_sa_path_from_record(&record);
	if (memcmp(&record.dgid, dgid, sizeof(*dgid)) != 0 || !ipoib_sa_path_is_valid(path))
		return -EPROTO;
	return 0;
}

int
ipoib_sa_decode_join(const struct umad_sa_packet *mad, const union ibv_gid *mgid,
		     struct ipoib_path *group)
{
	struct umad_sa_mcmember_record record;
	int status = ipoib_sa_decode_status(mad);

	if (status != 0)
		return status;
	memcpy(&record, mad->data, sizeof(record));
	*group = (struct ipoib_path){
		.qkey = be32toh(record.qkey),
		.dlid = be16toh(record.mlid),
		.mtu = umad_sa_get_rate_mtu_or_life(record.mtu),
		.rate = umad_sa_get_rate_mtu_or_life(record.rate),
		.packet_life = umad_sa_get_rate_mtu_or_life(record.pkt_life),
		.traffic_class = record.tclass,
	};
	umad_sa_mcm_get_sl_flow_hop(record.sl_flow_hop, &group->sl, &group->flow_label,
				    &group->hop_limit);
	if (memcmp(record.mgid, mgid, sizeof(*mgid)) != 0 || !ipoib_sa_group_is_valid(group))
		return -EPROTO;
	return 0;
}

static bool
is_ipoib_group(const union ibv_gid *mgid, uint16_t pkey)
{
	const uint8_t *raw = mgid->raw;

	return raw[0] == 0xff && (raw[2] == 0x40 || raw[2] == 0x60) && raw[3] == 0x1b &&
	       (ipoib_sa_mgid_pkey(mgid) | IPOIB_PKEY_FULL) == (pkey | IPOIB_PKEY_FULL);
}

uint16_t
ipoib_sa_decode_group_report(const struct umad_sa_packet *mad, uint16_t pkey, union ibv_gid *mgid)
{
	struct notice notice;
	uint16_t trap;

	memcpy(&notice, mad->data, sizeof(notice));
	memcpy(mgid, notice.gid, sizeof(*mgid));
	trap = be16toh(notice.trap_number);
	if (mad->mad_hdr.method != UMAD_METHOD_REPORT ||
	    mad->mad_hdr.attr_id != htobe16(UMAD_ATTR_NOTICE) ||
	    !(be32toh(notice.generic_type_producer) & NOTICE_IS_GENERIC) ||
	    !is_ipoib_group(mgid, pkey))
		return 0;
	return trap == UMAD_SM_MGID_CREATED_TRAP || trap == UMAD_SM_MGID_DESTROYED_TRAP ? trap : 0;
}

static int
compare_gids(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(union ibv_gid));
}

/* An SA may list a group once for each member. */
static unsigned int
sort_unique(union ibv_gid *gids, unsigned int count)
{
	unsigned int kept = 0;

	qsort(gids, count, sizeof(*gids), compare_gids);
	for (unsigned int i = 0; i < count; i++) {
		if (kept == 0 || compare_gids(&gids[kept - 1], &gids[i]) != 0)
			gids[kept++] = gids[i];
	}
	return kept;
}

int
ipoib_sa_decode_list(const struct umad_sa_packet *mad, size_t len, uint16_t pkey,
		     union ibv_gid **mgids, unsigned int *count)
{
	const uint8_t *bytes = (const uint8_t *)mad;
	size_t stride = (size_t)be16toh(mad->attr_offset) * 8;
	int status = ipoib_sa_decode_status(mad);
	unsigned int found = 0;

	*mgids = NULL;
	*count = 0;
	/* An empty table has no record size. */
	if (status == -ENOENT || (status == 0 && stride == 0))
		return 0;
	if (status != 0)
		return status;
	if (stride < MEMBER_RECORD_LEN)
		return -EPROTO;
	*mgids = calloc(len / stride + 1, sizeof(**mgids));
	if (*mgids == NULL)
		return -ENOMEM;
	for (size_t at = SA_HEADER_LEN; at + MEMBER_RECORD_LEN <= len; at += stride) {
		memcpy(&(*mgids)[found], bytes + at, sizeof(**mgids));
		found += is_ipoib_group(&(*mgids)[found], pkey);
	}
	*count = sort_unique(*mgids, found);
	return 0;
}
