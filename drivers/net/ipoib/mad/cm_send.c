/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Fills in the CM's messages from a connection's state, and sends them. Control plane. */

#include "mad/cm_send.h"

#include "wire/addr.h"

/*
 * A REP says how often the requester may retry when our receive queue is empty. We ask for no
 * limit, since we watch our senders, and grant that to whoever asks. Linux asks for none and gets
 * a few: with no limit, a stopped port of ours would block its whole interface.
 */
#define FEW_RNR_RETRIES 6

#define MRA_TIMEOUT 19 /* 2.1 s */

static void
transmit(struct ipoib_cm *cm, const struct ipoib_umad_addr *to, const struct ipoib_cm_msg *msg)
{
	struct umad_packet mad;

	ipoib_cm_msg_encode(msg, &mad);
	cm->env.send(cm->env.arg, to, &mad);
}

void
ipoib_cm_send_reply(struct ipoib_cm *cm, const struct ipoib_umad_addr *to,
		    const struct ipoib_cm_msg *cause, uint16_t type, enum ipoib_cm_reason reason)
{
	struct ipoib_cm_msg msg = {
		.type = type,
		.tid = cause->tid,
		.local_id = cause->remote_id,
		.remote_id = cause->local_id,
		.subject =
			cause->type == UMAD_CM_ATTR_REP ? IPOIB_CM_ABOUT_REP : IPOIB_CM_ABOUT_REQ,
		.reason = reason,
	};

	transmit(cm, to, &msg);
}

/* What the messages of a connection share; each kind's layout takes the fields that it has. */
static struct ipoib_cm_msg
message(const struct ipoib_cm_id *id, uint16_t type)
{
	bool retry_forever = id->active || id->link.rnr_retries == IPOIB_CM_RNR_FOREVER;

	return (struct ipoib_cm_msg){
		.type = type,
		.tid = id->tid,
		.local_id = id->local_id,
		.remote_id = id->has_peer ? id->remote_id : 0,
		.ca_guid = id->user->ca_guid,
		.qpn = id->end.qpn,
		.psn = id->link.receive_psn,
		.rnr_retries = retry_forever ? IPOIB_CM_RNR_FOREVER : FEW_RNR_RETRIES,
		.srq = 1,
		.ack_delay = id->user->ack_delay,
		.ud_qpn = id->link.local_ud_qpn,
		.receive_size = id->user->receive_size,
		.subject = IPOIB_CM_ABOUT_REQ,
		.service_timeout = MRA_TIMEOUT,
	};
}

void
ipoib_cm_send(const struct ipoib_cm_id *id, uint16_t type)
{
	struct ipoib_cm_msg msg = message(id, type);

	transmit(id->cm, &id->route, &msg);
}

void
ipoib_cm_send_req(const struct ipoib_cm_id *id)
{
	const struct ipoib_ib_port *port = id->user->port;
	const struct ipoib_path *path = &id->link.path;
	struct ipoib_cm_msg msg = message(id, UMAD_CM_ATTR_REQ);

	msg.service_id = IPOIB_CM_SERVICE_LINUX | id->link.remote_ud_qpn;
	msg.transport = IPOIB_CM_TRANSPORT_RC;
	msg.remote_timeout = IPOIB_CM_TIMEOUT;
	msg.local_timeout = IPOIB_CM_TIMEOUT;
	msg.cm_retries = IPOIB_CM_RETRIES;
	msg.retries = id->link.retries;
	msg.ack_timeout = id->link.ack_timeout;
	/* As in a path record: the peer looks for the partition, not for our membership. */
	msg.pkey = port->pkey | IPOIB_PKEY_FULL;
	msg.local_lid = port->lid | id->link.src_path_bits;
	msg.local_gid = port->gid;
	msg.remote_lid = path->dlid;
	msg.remote_gid = id->link.remote_gid;
	msg.flow_label = path->flow_label;
	msg.mtu = path->mtu;
	msg.rate = path->rate;
	msg.traffic_class = path->traffic_class;
	msg.hop_limit = path->hop_limit;
	msg.sl = path->sl;
	msg.subnet_local = path->hop_limit <= 1;
	transmit(id->cm, &id->route, &msg);
}

void
ipoib_cm_send_rej(const struct ipoib_cm_id *id, enum ipoib_cm_subject subject,
		  enum ipoib_cm_reason reason)
{
	struct ipoib_cm_msg msg = message(id, UMAD_CM_ATTR_REJ);

	msg.subject = subject;
	msg.reason = reason;
	/* The peer may not know our ID yet, and then finds the connection by the GUID. */
	if (reason == IPOIB_CM_REJ_TIMEOUT)
		msg.info_length = sizeof(msg.ca_guid);
	else
		msg.ca_guid = 0;
	transmit(id->cm, &id->route, &msg);
}

void
ipoib_cm_send_dreq(const struct ipoib_cm_id *id)
{
	struct ipoib_cm_msg msg = {
		.type = UMAD_CM_ATTR_DREQ,
		.tid = id->tid,
		.local_id = id->local_id,
		.remote_id = id->remote_id,
		.qpn = id->link.remote_qpn,
	};

	transmit(id->cm, &id->route, &msg);
}
