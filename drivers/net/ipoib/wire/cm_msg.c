/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The layouts of CM messages, as tables that serve both directions. Pure functions. */

#include <endian.h>
#include <errno.h>
#include <string.h>

#include "wire/cm_msg.h"

/* Places count from the end of the MAD header and from a byte's top bit, as the IBA's tables do. */
struct field {
	uint16_t first_bit;
	uint8_t bits;
	uint8_t offset; /* In struct ipoib_cm_msg. */
	uint8_t size;	/* Of that member; 0 ends a table. */
};

#define FIELD(member, byte, bit, width)                                                            \
	{(byte) * 8 + (bit), width, offsetof(struct ipoib_cm_msg, member),                         \
	 sizeof(((struct ipoib_cm_msg *)0)->member)}
#define BOTH_IDS FIELD(local_id, 0, 0, 32), FIELD(remote_id, 4, 0, 32)
#define PRIVATE_DATA(byte) FIELD(ud_qpn, (byte) + 1, 0, 24), FIELD(receive_size, (byte) + 4, 0, 32)

static const struct field req_fields[] = {
	FIELD(local_id, 0, 0, 32),
	FIELD(service_id, 8, 0, 64),
	FIELD(ca_guid, 16, 0, 64),
	FIELD(qpn, 32, 0, 24),
	FIELD(responder_resources, 35, 0, 8),
	FIELD(remote_timeout, 43, 0, 5),
	FIELD(transport, 43, 5, 2),
	FIELD(psn, 44, 0, 24),
	FIELD(local_timeout, 47, 0, 5),
	FIELD(retries, 47, 5, 3),
	FIELD(pkey, 48, 0, 16),
	FIELD(mtu, 50, 0, 4),
	FIELD(rnr_retries, 50, 5, 3),
	FIELD(cm_retries, 51, 0, 4),
	FIELD(srq, 51, 4, 1),
	FIELD(local_lid, 52, 0, 16),
	FIELD(remote_lid, 54, 0, 16),
	FIELD(local_gid, 56, 0, 128),
	FIELD(remote_gid, 72, 0, 128),
	FIELD(flow_label, 88, 0, 20),
	FIELD(rate, 91, 2, 6),
	FIELD(traffic_class, 92, 0, 8),
	FIELD(hop_limit, 93, 0, 8),
	FIELD(sl, 94, 0, 4),
	FIELD(subnet_local, 94, 4, 1),
	FIELD(ack_timeout, 95, 0, 5),
	PRIVATE_DATA(140),
	{0},
};

static const struct field mra_fields[] = {
	BOTH_IDS,
	FIELD(subject, 8, 0, 2),
	FIELD(service_timeout, 9, 0, 5),
	{0},
};

static const struct field rej_fields[] = {
	BOTH_IDS,
	FIELD(subject, 8, 0, 2),
	FIELD(info_length, 9, 0, 7),
	FIELD(reason, 10, 0, 16),
	FIELD(ca_guid, 12, 0, 64),
	PRIVATE_DATA(84),
	{0},
};

static const struct field rep_fields[] = {
	BOTH_IDS,
	FIELD(qpn, 12, 0, 24),
	FIELD(psn, 20, 0, 24),
	FIELD(responder_resources, 24, 0, 8),
	FIELD(ack_delay, 26, 0, 5),
	FIELD(rnr_retries, 27, 0, 3),
	FIELD(srq, 27, 3, 1),
	FIELD(ca_guid, 28, 0, 64),
	PRIVATE_DATA(36),
	{0},
};

static const struct field rtu_fields[] = {BOTH_IDS, PRIVATE_DATA(8), {0}};
static const struct field dreq_fields[] = {BOTH_IDS, FIELD(qpn, 8, 0, 24), {0}};
static const struct field drep_fields[] = {BOTH_IDS, {0}};

static const struct field *const layouts[] = {
	[UMAD_CM_ATTR_REQ] = req_fields,   [UMAD_CM_ATTR_MRA] = mra_fields,
	[UMAD_CM_ATTR_REJ] = rej_fields,   [UMAD_CM_ATTR_REP] = rep_fields,
	[UMAD_CM_ATTR_RTU] = rtu_fields,   [UMAD_CM_ATTR_DREQ] = dreq_fields,
	[UMAD_CM_ATTR_DREP] = drep_fields,
};

static void
read_field(const struct field *field, const uint8_t *data, void *member)
{
	uint64_t value = 0;

	if (field->size == sizeof(union ibv_gid)) {
		memcpy(member, data + field->first_bit / 8, field->size);
		return;
	}
	for (unsigned int bit = field->first_bit; bit < field->first_bit + field->bits; bit++)
		value = value << 1 | (data[bit / 8] >> (7 - bit % 8) & 1);
	if (field->size == sizeof(uint8_t))
		*(uint8_t *)member = value;
	else if (field->size == sizeof(uint16_t))
		*(uint16_t *)member = value;
	else if (field->size == sizeof(uint32_t))
		*(uint32_t *)member = value;
	else
		*(uint64_t *)member = value;
}

static void
write_field(const struct field *field, const void *member, uint8_t *data)
{
	uint64_t value;

	if (field->size == sizeof(union ibv_gid)) {
		memcpy(data + field->first_bit / 8, member, field->size);
		return;
	}
	if (field->size == sizeof(uint8_t))
		value = *(const uint8_t *)member;
	else if (field->size == sizeof(uint16_t))
		value = *(const uint16_t *)member;
	else if (field->size == sizeof(uint32_t))
		value = *(const uint32_t *)member;
	else
		value = *(const uint64_t *)member;
	for (unsigned int bit = field->first_bit + field->bits; bit-- > field->first_bit;) {
		data[bit / 8] |= (value & 1) << (7 - bit % 8);
		value >>= 1;
	}
}

int
ipoib_cm_msg_decode(const void *mad, size_t length, struct ipoib_cm_msg *msg)
{
	struct umad_packet packet;
	const struct umad_hdr *hdr = &packet.mad_hdr;

	if (length < sizeof(packet))
		return -EBADMSG;
	memcpy(&packet, mad, sizeof(packet));
	if (hdr->base_version != UMAD_BASE_VERSION || hdr->mgmt_class != UMAD_CLASS_CM ||
	    hdr->class_version != IPOIB_CM_CLASS_VERSION || hdr->method != UMAD_METHOD_SEND)
		return -EBADMSG;
	*msg = (struct ipoib_cm_msg){.tid = be64toh(hdr->tid), .type = be16toh(hdr->attr_id)};
	if (msg->type < UMAD_CM_ATTR_REQ || msg->type > UMAD_CM_ATTR_DREP)
		return -ENOTSUP;
	for (const struct field *field = layouts[msg->type]; field->size != 0; field++)
		read_field(field, packet.data, (uint8_t *)msg + field->offset);
	return 0;
}

void
ipoib_cm_msg_encode(const struct ipoib_cm_msg *msg, struct umad_packet *mad)
{
	memset(mad, 0, sizeof(*mad));
	mad->mad_hdr.base_version = UMAD_BASE_VERSION;
	mad->mad_hdr.mgmt_class = UMAD_CLASS_CM;
	mad->mad_hdr.class_version = IPOIB_CM_CLASS_VERSION;
	mad->mad_hdr.method = UMAD_METHOD_SEND;
	mad->mad_hdr.tid = htobe64(msg->tid);
	mad->mad_hdr.attr_id = htobe16(msg->type);
	for (const struct field *field = layouts[msg->type]; field->size != 0; field++)
		write_field(field, (const uint8_t *)msg + field->offset, mad->data);
}
