/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The sending side of RMPP. Within the lab an SA table travels as one long MAD, which would put a
 * real kernel's QP 1 into the error state. Nothing is lost on the way, so nothing is sent twice.
 */

#include <stdlib.h>
#include <string.h>

#include <infiniband/umad_sa.h>

#include "daemon.h"

#define HEADERS offsetof(struct umad_sa_packet, data)
/* RMPP counts the SA's own header as payload, in every segment. */
#define SA_HEADER (HEADERS - offsetof(struct umad_sa_packet, sm_key))
#define TYPE_DATA 1
#define TYPE_ACK 2
#define FLAG_FIRST 2
#define FLAG_LAST 4

struct transfer {
	struct iblab_frame frame;
	uint32_t size, sent, segments;
	_Alignas(uint64_t) uint8_t mad[];
};

static bool
read_headers(const struct packet *packet, struct umad_sa_packet *mad)
{
	if (packet->length < HEADERS)
		return false;
	memcpy(mad, packet->payload, HEADERS);
	return mad->mad_hdr.mgmt_class == UMAD_CLASS_SUBN_ADM &&
	       (mad->rmpp_hdr.rmpp_rtime_flags & UMAD_RMPP_FLAG_ACTIVE);
}

static void
send_up_to(struct adapter *to, struct transfer *t, uint32_t end)
{
	for (; t->sent < end && t->sent < t->segments; t->sent++) {
		size_t done = (size_t)t->sent * UMAD_LEN_SA_DATA;
		bool first = t->sent == 0, last = t->sent + 1 == t->segments;
		size_t size = last ? t->size - done : UMAD_LEN_SA_DATA;
		struct umad_sa_packet mad = {0};

		memcpy(&mad, t->mad, HEADERS);
		memcpy(mad.data, t->mad + HEADERS + done, size);
		mad.rmpp_hdr = (struct umad_rmpp_hdr){
			.rmpp_version = UMAD_RMPP_VERSION,
			.rmpp_type = TYPE_DATA,
			.rmpp_rtime_flags =
				UMAD_RMPP_FLAG_ACTIVE | first * FLAG_FIRST | last * FLAG_LAST,
			.seg_num = htobe32(t->sent + 1),
			.paylen_newwin = htobe32(last	 ? SA_HEADER + size
						 : first ? SA_HEADER * t->segments + t->size
							 : 0)};
		link_send(to->device, &(struct packet){t->frame, (uint8_t *)&mad, sizeof(mad)});
	}
}

/* A transfer that is still open when RMPP_TRANSFERS more have begun is given up. */
void
rmpp_to_host(struct adapter *to, const struct packet *packet)
{
	struct umad_sa_packet mad;
	struct transfer *t;

	if (!read_headers(packet, &mad)) {
		link_send(to->device, packet);
		return;
	}
	t = malloc(sizeof(*t) + packet->length);
	if (t == NULL) {
		IBLAB_COUNT(to->shared, mads_lost);
		return;
	}
	*t = (struct transfer){.frame = packet->frame, .size = packet->length - HEADERS};
	t->segments = t->size != 0 ? (t->size - 1) / UMAD_LEN_SA_DATA + 1 : 1;
	memcpy(t->mad, packet->payload, packet->length);
	free(to->transfers[RMPP_TRANSFERS - 1]);
	for (int i = RMPP_TRANSFERS - 1; i > 0; i--)
		to->transfers[i] = to->transfers[i - 1];
	to->transfers[0] = t;
	send_up_to(to, t, 1);
}

bool
rmpp_from_host(struct adapter *from, const struct packet *packet)
{
	struct umad_sa_packet mad;

	if (from->device == NULL || !read_headers(packet, &mad) ||
	    mad.rmpp_hdr.rmpp_type < TYPE_ACK)
		return false;
	for (int i = 0; i < RMPP_TRANSFERS && mad.rmpp_hdr.rmpp_type == TYPE_ACK; i++) {
		struct transfer *t = from->transfers[i];

		if (t != NULL && ((struct umad_hdr *)t->mad)->tid == mad.mad_hdr.tid) {
			send_up_to(from, t, be32toh(mad.rmpp_hdr.paylen_newwin));
			break;
		}
	}
	return true;
}
