/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Requests to the subnet administrator (SA) and its answers. Pure functions. */

#ifndef IPOIB_WIRE_SA_RECORD_H
#define IPOIB_WIRE_SA_RECORD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <infiniband/sa.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_sm.h>
#include <infiniband/verbs.h>

#include "wire/path_record.h"

/* Each of these fills in a whole MAD, with transaction ID 0. */
void ipoib_sa_encode_path(struct umad_sa_packet *mad, const union ibv_gid *sgid,
			  const union ibv_gid *dgid, uint16_t pkey, uint8_t traffic_class);
/* like may be NULL. */
void ipoib_sa_encode_join(struct umad_sa_packet *mad, const union ibv_gid *port_gid,
			  const union ibv_gid *mgid, uint16_t pkey, uint8_t state,
			  const struct ipoib_path *like);
void ipoib_sa_encode_leave(struct umad_sa_packet *mad, const union ibv_gid *port_gid,
			   const union ibv_gid *mgid, uint8_t state);
/* Asks for one group, without joining it. */
void ipoib_sa_encode_find(struct umad_sa_packet *mad, const union ibv_gid *mgid);
/* Asks for the groups that have a port as a member, or with NULL for all groups. */
void ipoib_sa_encode_list(struct umad_sa_packet *mad, const union ibv_gid *member);

/* Asks for a Report of each trap of one number, or ends that. */
void ipoib_sa_encode_subscription(struct umad_sa_packet *mad, uint16_t trap, bool subscribe);

/* Whether a MAD of len bytes responds to a request, by all that their headers say. */
bool ipoib_sa_answers(const struct umad_hdr *request, const struct umad_hdr *answer, size_t len);

/*
 * These take a MAD for which ipoib_sa_answers() holds. They return the SA's verdict as a status of
 * mad/sa.h, or -EPROTO for a record that is not the one asked for or that makes no sense.
 */
int ipoib_sa_decode_status(const struct umad_sa_packet *mad);
int ipoib_sa_decode_path(const struct umad_sa_packet *mad, const union ibv_gid *dgid,
			 struct ipoib_path *path);
int ipoib_sa_decode_join(const struct umad_sa_packet *mad, const union ibv_gid *mgid,
			 struct ipoib_path *group);
/*
 * Gives the IPoIB groups of one partition, sorted and each once, in an array for the caller to
 * free. May also return -ENOMEM.
 */
int ipoib_sa_decode_list(const struct umad_sa_packet *mad, size_t len, uint16_t pkey,
			 union ibv_gid **mgids, unsigned int *count);

/* Takes any MAD. Returns the trap by which it reports that an IPoIB group of the partition was
 * created or deleted, or else 0. */
uint16_t ipoib_sa_decode_group_report(const struct umad_sa_packet *mad, uint16_t pkey,
				      union ibv_gid *mgid);

struct ipoib_path ipoib_sa_path_from_record(const struct ibv_path_record *record);

/* Whether the LID and the MTU are those of a unicast path, and of a multicast group. */
bool ipoib_sa_path_is_valid(const struct ipoib_path *path);
bool ipoib_sa_group_is_valid(const struct ipoib_path *group);

/* The P_Key in an IPoIB MGID (RFC 4391, section 4). */
static inline uint16_t
ipoib_sa_mgid_pkey(const union ibv_gid *mgid)
{
	return mgid->raw[4] << 8 | mgid->raw[5];
}

#endif /* IPOIB_WIRE_SA_RECORD_H */
