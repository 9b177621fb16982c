/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The messages of InfiniBand's communication manager (IBA volume 1, chapter 12), with the private
 * data of RFC 4755. Pure functions.
 */

#ifndef IPOIB_WIRE_CM_MSG_H
#define IPOIB_WIRE_CM_MSG_H

#include <stddef.h>
#include <stdint.h>

#include <infiniband/umad_cm.h>
#include <infiniband/verbs.h>

#define IPOIB_CM_CLASS_VERSION 2
#define IPOIB_CM_TRANSPORT_RC 0
#define IPOIB_CM_RNR_FOREVER 7

/*
 * A service ID is a prefix and the listener's UD QPN. Linux, and so everybody, uses another
 * prefix than the one that RFC 4755 draws.
 */
#define IPOIB_CM_SERVICE_LINUX UINT64_C(0x1000000000000000)
#define IPOIB_CM_SERVICE_RFC UINT64_C(0x0100000000000000)

/* What a REJ or an MRA is about. */
enum ipoib_cm_subject {
	IPOIB_CM_ABOUT_REQ,
	IPOIB_CM_ABOUT_REP,
	IPOIB_CM_ABOUT_OTHER,
};

enum ipoib_cm_reason {
	IPOIB_CM_REJ_NO_RESOURCES = 3,
	IPOIB_CM_REJ_TIMEOUT = 4,
	IPOIB_CM_REJ_INVALID_ID = 6,
	IPOIB_CM_REJ_INVALID_SERVICE = 8,
	IPOIB_CM_REJ_INVALID_TRANSPORT = 9,
	IPOIB_CM_REJ_STALE = 10,
	IPOIB_CM_REJ_INVALID_GID = 12,
	IPOIB_CM_REJ_INVALID_LID = 13,
	IPOIB_CM_REJ_INVALID_MTU = 26,
	IPOIB_CM_REJ_CONSUMER = 28,
};

/*
 * Any message, in host byte order. "Local" is the sender's side. Timeouts are exponents: the time
 * is 4.096 us << value. Fields that IPoIB has no use for are sent as zero and not read.
 */
struct ipoib_cm_msg {
	uint64_t tid;
	uint16_t type; /* UMAD_CM_ATTR_* */
	uint32_t local_id;
	uint32_t remote_id; /* Not in a REQ. */

	/* REQ and REP */
	uint64_t ca_guid; /* Also in a REJ for a timeout. */
	uint32_t qpn;	  /* In a DREQ, the receiver's. */
	uint32_t psn;	  /* The first that the sender expects to receive. */
	uint8_t responder_resources;
	uint8_t rnr_retries; /* For the receiver's QP. */
	uint8_t srq;

	/* Private data of REQ, REP, RTU and REJ */
	uint32_t ud_qpn;
	uint32_t receive_size; /* With the 4 bytes of the IPoIB header. */

	/* REQ */
	uint64_t service_id;
	uint8_t transport;
	uint8_t remote_timeout;
	uint8_t local_timeout;
	uint8_t cm_retries;
	uint8_t retries;
	uint16_t pkey;
	uint16_t local_lid;
	uint16_t remote_lid;
	union ibv_gid local_gid;
	union ibv_gid remote_gid;
	uint32_t flow_label;
	uint8_t mtu;
	uint8_t rate;
	uint8_t traffic_class;
	uint8_t hop_limit;
	uint8_t sl;
	uint8_t subnet_local;
	uint8_t ack_timeout;

	/* REP */
	uint8_t ack_delay;

	/* REJ and MRA */
	uint8_t subject;
	uint8_t info_length;
	uint16_t reason;
	uint8_t service_timeout;
};

/* Returns 0, -EBADMSG for what is no CM message, or -ENOTSUP for a kind that IPoIB does not use. */
int ipoib_cm_msg_decode(const void *mad, size_t length, struct ipoib_cm_msg *msg);
void ipoib_cm_msg_encode(const struct ipoib_cm_msg *msg, struct umad_packet *mad);

#endif /* IPOIB_WIRE_CM_MSG_H */
