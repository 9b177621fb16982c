/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The CM's state machine (IBA volume 1, section 12.9). Control plane.
 *
 * Messages are matched by their communication IDs alone: the kernel rewrites half of the
 * transaction ID of each one that we send.
 */

#include <errno.h>
#include <string.h>

#include "mad/cm_send.h"
#include "wire/addr.h"

#define QPN_MASK 0xffffffu
#define PSN_MASK 0xffffffu
#define FIRST_MULTICAST_LID 0xc000
#define PERMISSIVE_LID 0xffff

/* A peer must take at least the IPoIB header and the smallest IPv4 MTU. */
#define MIN_RECEIVE_SIZE (4 + 68)

/*
 * A dead peer is noticed after 5 x 268 ms, or twice that on some adapters. Linux allows itself no
 * retry, so that one late ACK costs it the connection.
 */
#define ACK_TIMEOUT 16
#define SEND_RETRIES 4

/* A request for which the user has no room is offered again for 2 s, which our MRA covers. */
#define DEFER_MS 20
#define DEFER_TRIES 100
#define STALE_TRIES 3
#define TIMEWAIT_MS 4000

static unsigned int
timeout_ms(uint8_t exponent)
{
	return ((UINT64_C(4096) << exponent) + 999999) / 1000000;
}

/* Sends the message that the state is named for, and waits for its answer. */
static void
send_pending(struct ipoib_cm_id *id)
{
	if (id->state == IPOIB_CM_REQ_SENT)
		ipoib_cm_send_req(id);
	else if (id->state == IPOIB_CM_REP_SENT)
		ipoib_cm_send(id, UMAD_CM_ATTR_REP);
	else
		ipoib_cm_send_dreq(id);
	ipoib_timer_set(&id->timer, timeout_ms(IPOIB_CM_TIMEOUT));
}

static void
start_exchange(struct ipoib_cm_id *id, enum ipoib_cm_state state)
{
	ipoib_cm_id_enter(id, state);
	id->tries_left = IPOIB_CM_RETRIES;
	send_pending(id);
}

/* A passive connection is kept, so that a late copy of its REQ makes no new one; an active, freed.
 */
static void
enter_timewait(struct ipoib_cm_id *id)
{
	if (id->active) {
		ipoib_cm_id_free(id);
		return;
	}
	ipoib_cm_id_enter(id, IPOIB_CM_TIMEWAIT);
	ipoib_timer_set(&id->timer, TIMEWAIT_MS);
}

void
ipoib_cm_close(struct ipoib_cm_id *id)
{
	if (id->state == IPOIB_CM_REQ_SENT) {
		ipoib_cm_send_rej(id, IPOIB_CM_ABOUT_OTHER, IPOIB_CM_REJ_TIMEOUT);
		enter_timewait(id);
	} else if (id->state == IPOIB_CM_DEFERRED) {
		ipoib_cm_send_rej(id, IPOIB_CM_ABOUT_REQ, IPOIB_CM_REJ_NO_RESOURCES);
		enter_timewait(id);
	} else {
		/* The kernel refuses a MAD while one with the same transaction ID is on its way. */
		id->tid = ipoib_cm_random(id->cm);
		start_exchange(id, IPOIB_CM_DREQ_SENT);
	}
}

/* Disposes of a connection, and only then tells its owner, who may call back. */
static void
end_and_notify(struct ipoib_cm_id *id, void (*dispose)(struct ipoib_cm_id *id), int why)
{
	const struct ipoib_cm_ops *ops = ipoib_cm_id_owned(id) ? id->user->ops : NULL;
	void *owner = id->end.owner;

	dispose(id);
	if (ops != NULL)
		ops->closed(owner, why);
}

/*
 * A peer that offers a QP which we still have a connection with has restarted. The offer is
 * rejected and the old connection ended (IBA, section 12.9.8.3.1), so its next try passes.
 */
static bool
reject_if_stale(struct ipoib_cm *cm, const struct ipoib_umad_addr *from,
		const struct ipoib_cm_msg *msg)
{
	struct ipoib_cm_id *old = ipoib_cm_id_find_qp(cm, msg->ca_guid, msg->qpn);

	if (old == NULL)
		return false;
	ipoib_cm_send_reply(cm, from, msg, UMAD_CM_ATTR_REJ, IPOIB_CM_REJ_STALE);
	end_and_notify(old, ipoib_cm_close, -ESTALE);
	return true;
}

static bool
is_data_qpn(uint32_t qpn)
{
	return qpn > 1 && qpn != IPOIB_QPN_MULTICAST;
}

static void
complete_connect(struct ipoib_cm_id *id, const struct ipoib_cm_msg *rep)
{
	int ret = -EPROTO;

	ipoib_cm_id_set_peer(id, rep->ca_guid, rep->local_id);
	id->link.remote_qpn = rep->qpn;
	id->link.remote_receive_size = rep->receive_size;
	id->link.send_psn = rep->psn;
	id->link.rnr_retries = rep->rnr_retries;
	if (is_data_qpn(rep->qpn) && rep->receive_size >= MIN_RECEIVE_SIZE)
		ret = id->user->ops->connected(id->end.owner, &id->link);
	if (ret != 0) {
		ipoib_cm_send_rej(id, IPOIB_CM_ABOUT_REP, IPOIB_CM_REJ_CONSUMER);
		end_and_notify(id, enter_timewait, ret);
		return;
	}
	ipoib_cm_id_enter(id, IPOIB_CM_ESTABLISHED);
	ipoib_cm_send(id, UMAD_CM_ATTR_RTU);
}

static void
on_rep(struct ipoib_cm *cm, const struct ipoib_umad_addr *from, const struct ipoib_cm_msg *rep)
{
	struct ipoib_cm_id *id = ipoib_cm_id_find(cm, rep->remote_id);
	bool seen = id != NULL && id->active && id->remote_id == rep->local_id;

	if (seen && id->state == IPOIB_CM_ESTABLISHED) {
		/* Our RTU was lost. */
		ipoib_cm_send(id, UMAD_CM_ATTR_RTU);
	} else if (seen || id == NULL || id->state != IPOIB_CM_REQ_SENT) {
		ipoib_cm_send_reply(cm, from, rep, UMAD_CM_ATTR_REJ, IPOIB_CM_REJ_INVALID_ID);
	} else if (reject_if_stale(cm, from, rep)) {
		/* Our REQ stays open for another REP, unless the owner has just closed it. */
		id = ipoib_cm_id_find(cm, rep->remote_id);
		if (id != NULL)
			id->remote_id = rep->local_id;
	} else {
		complete_connect(id, rep);
	}
}

/*
 * Whether a REQ names its own sender, and not a third node. With LMC a port may name another of
 * its LIDs; a subnet's adapters all have the same LMC.
 */
static bool
names_sender_lid(const struct ipoib_cm_msg *req, const struct ipoib_umad_addr *from, uint8_t lmc)
{
	return req->local_lid == PERMISSIVE_LID ||
	       (req->local_lid != 0 && req->local_lid < FIRST_MULTICAST_LID &&
		req->local_lid >> lmc == from->lid >> lmc);
}

/* Finds who listens. Returns 0, or the reason to reject the request. */
static enum ipoib_cm_reason
check_req(struct ipoib_cm *cm, const struct ipoib_umad_addr *from, const struct ipoib_cm_msg *req,
	  struct ipoib_cm_user **listener)
{
	uint64_t prefix = req->service_id & ~(uint64_t)QPN_MASK;
	struct ipoib_cm_user *user;

	LIST_FOREACH(user, &cm->users, link) {
		if (user->port->pkey != 0 &&
		    (user->port->pkey | IPOIB_PKEY_FULL) == (req->pkey | IPOIB_PKEY_FULL) &&
		    user->ops->listens(user, req->service_id & QPN_MASK))
			break;
	}
	if (user == NULL || (prefix != IPOIB_CM_SERVICE_LINUX && prefix != IPOIB_CM_SERVICE_RFC))
		return IPOIB_CM_REJ_INVALID_SERVICE;
	*listener = user;
	if (req->transport != IPOIB_CM_TRANSPORT_RC)
		return IPOIB_CM_REJ_INVALID_TRANSPORT;
	if (memcmp(&req->remote_gid, &user->port->gid, sizeof(req->remote_gid)) != 0 ||
	    req->local_gid.raw[0] == 0xff || req->local_gid.global.subnet_prefix == 0 ||
	    (from->grh && memcmp(&req->local_gid, &from->gid, sizeof(from->gid)) != 0))
		return IPOIB_CM_REJ_INVALID_GID;
	if (!names_sender_lid(req, from, user->port->lmc))
		return IPOIB_CM_REJ_INVALID_LID;
	if (req->mtu < IBV_MTU_256 || req->mtu > user->port->mtu)
		return IPOIB_CM_REJ_INVALID_MTU;
	if (!is_data_qpn(req->qpn) || !is_data_qpn(req->ud_qpn))
		return IPOIB_CM_REJ_CONSUMER;
	return 0;
}

static struct ipoib_cm_link
link_from_req(const struct ipoib_cm_msg *req, const struct ipoib_umad_addr *from,
	      const struct ipoib_ib_port *port)
{
	bool grh = from->grh || port->grh_required;
	/* A request that came through a router cannot name the LID on our side of it. */
	bool routed = req->local_lid == PERMISSIVE_LID;
	struct ipoib_path path = {
		.dlid = routed ? from->lid : req->local_lid,
		.sl = routed ? from->sl : req->sl,
		.flow_label = req->flow_label,
		.mtu = req->mtu,
		.rate = req->rate,
		.traffic_class = req->traffic_class,
		.hop_limit = req->hop_limit == 0 && grh ? 1 : req->hop_limit,
	};

	return (struct ipoib_cm_link){
		.path = path,
		.remote_gid = req->local_gid,
		.remote_qpn = req->qpn,
		.remote_ud_qpn = req->ud_qpn,
		.remote_receive_size = req->receive_size,
		.local_ud_qpn = req->service_id & QPN_MASK,
		.send_psn = req->psn,
		.src_path_bits =
			routed ? from->path_bits : ipoib_ib_port_path_bits(port, req->remote_lid),
		.ack_timeout = req->ack_timeout,
		.retries = req->retries,
		.rnr_retries = req->rnr_retries,
	};
}

static void
defer(struct ipoib_cm_id *id)
{
	ipoib_cm_id_enter(id, IPOIB_CM_DEFERRED);
	id->tries_left = DEFER_TRIES;
	ipoib_timer_set(&id->timer, DEFER_MS);
}

static void
offer_to_user(struct ipoib_cm_id *id)
{
	int ret = id->user->ops->accept(id->user, id, &id->link, &id->end);
	bool is_new = id->state == IPOIB_CM_NEW;

	if (ret == 0) {
		start_exchange(id, IPOIB_CM_REP_SENT);
	} else if (ret == -EAGAIN && is_new && id->cm->deferred_count < IPOIB_CM_MAX_DEFERRED) {
		ipoib_cm_send(id, UMAD_CM_ATTR_MRA);
		defer(id);
	} else if (ret == -EAGAIN && !is_new && id->tries_left-- > 0) {
		ipoib_timer_set(&id->timer, DEFER_MS);
	} else {
		ipoib_cm_send_rej(id, IPOIB_CM_ABOUT_REQ, IPOIB_CM_REJ_NO_RESOURCES);
		enter_timewait(id);
	}
}

static void
on_timeout(void *arg)
{
	struct ipoib_cm_id *id = arg;

	if (id->state == IPOIB_CM_TIMEWAIT) {
		ipoib_cm_id_free(id);
	} else if (id->state == IPOIB_CM_DEFERRED) {
		offer_to_user(id);
	} else if (id->state == IPOIB_CM_REP_SENT && id->user->ops->has_received(id->end.owner)) {
		ipoib_cm_id_enter(id, IPOIB_CM_ESTABLISHED);
	} else if (id->tries_left-- > 0) {
		send_pending(id);
	} else {
		if (id->state != IPOIB_CM_DREQ_SENT)
			ipoib_cm_send_rej(id, IPOIB_CM_ABOUT_OTHER, IPOIB_CM_REJ_TIMEOUT);
		end_and_notify(id, enter_timewait, -ETIMEDOUT);
	}
}

struct ipoib_cm_id *
ipoib_cm_connect(struct ipoib_cm *cm, struct ipoib_cm_user *user,
		 const struct ipoib_cm_request *request)
{
	struct ipoib_cm_id *id = ipoib_cm_id_new(cm, user, on_timeout);
	struct ipoib_path path = request->path;

	if (id == NULL)
		return NULL;
	/* Linux answers with a GRH exactly if the REQ's hop limit is not 0. */
	if (user->port->grh_required && path.hop_limit == 0)
		path.hop_limit = 1;
	id->active = true;
	id->end = request->end;
	id->tid = ipoib_cm_random(cm);
	id->link = (struct ipoib_cm_link){
		.path = path,
		.remote_gid = request->remote_gid,
		.remote_ud_qpn = request->remote_ud_qpn,
		.local_ud_qpn = request->local_ud_qpn,
		.receive_psn = ipoib_cm_random(cm) & PSN_MASK,
		.src_path_bits = ipoib_ib_port_path_bits(user->port, path.slid),
		.ack_timeout = ACK_TIMEOUT,
		.retries = SEND_RETRIES,
	};
	id->route = (struct ipoib_umad_addr){
		.gid = request->remote_gid,
		.flow_label = path.flow_label,
		.traffic_class = path.traffic_class,
		.hop_limit = path.hop_limit,
		.grh = path.hop_limit != 0,
		.sl = path.sl,
		.path_bits = id->link.src_path_bits,
		.lid = path.dlid,
		.pkey_index = user->port->pkey_index,
	};
	start_exchange(id, IPOIB_CM_REQ_SENT);
	return id;
}

static void
on_repeated_req(struct ipoib_cm_id *id, const struct ipoib_umad_addr *from,
		const struct ipoib_cm_msg *req)
{
	if (id->state == IPOIB_CM_REP_SENT)
		ipoib_cm_send(id, UMAD_CM_ATTR_REP);
	else if (id->state == IPOIB_CM_DEFERRED)
		ipoib_cm_send(id, UMAD_CM_ATTR_MRA);
	else if (id->state != IPOIB_CM_ESTABLISHED)
		ipoib_cm_send_reply(id->cm, from, req, UMAD_CM_ATTR_REJ, IPOIB_CM_REJ_STALE);
}

static void
on_req(struct ipoib_cm *cm, const struct ipoib_umad_addr *from, const struct ipoib_cm_msg *req)
{
	struct ipoib_cm_id *id = ipoib_cm_id_find_request(cm, req->ca_guid, req->local_id);
	struct ipoib_cm_user *user = NULL;
	enum ipoib_cm_reason reason;

	if (id != NULL) {
		on_repeated_req(id, from, req);
		return;
	}
	reason = check_req(cm, from, req, &user);
	if (reason != 0) {
		ipoib_cm_send_reply(cm, from, req, UMAD_CM_ATTR_REJ, reason);
		return;
	}
	if (reject_if_stale(cm, from, req))
		return;
	id = ipoib_cm_id_new(cm, user, on_timeout);
	if (id == NULL) {
		ipoib_cm_send_reply(cm, from, req, UMAD_CM_ATTR_REJ, IPOIB_CM_REJ_NO_RESOURCES);
		return;
	}
	ipoib_cm_id_set_peer(id, req->ca_guid, req->local_id);
	id->tid = req->tid;
	id->route = *from;
	id->link = link_from_req(req, from, user->port);
	id->link.receive_psn = ipoib_cm_random(cm) & PSN_MASK;
	offer_to_user(id);
}

/* The connection that a message names. Until its REP arrives, the peer's ID can be any. */
static struct ipoib_cm_id *
find_connection(struct ipoib_cm *cm, const struct ipoib_cm_msg *msg)
{
	struct ipoib_cm_id *id = ipoib_cm_id_find(cm, msg->remote_id);

	if (msg->type == UMAD_CM_ATTR_REJ && msg->remote_id == 0 &&
	    msg->reason == IPOIB_CM_REJ_TIMEOUT)
		return ipoib_cm_id_find_request(cm, msg->ca_guid, msg->local_id);
	if (id == NULL || (id->has_peer && id->remote_id != msg->local_id &&
			   !(msg->type == UMAD_CM_ATTR_REJ && msg->local_id == 0 && !id->active)))
		return NULL;
	return id;
}

/* Linux, having rejected a REP as stale, ends its old connection and waits for another REP. */
static void
retry_rep(struct ipoib_cm_id *id)
{
	id->stale_tries++;
	ipoib_cm_id_rename(id);
	defer(id);
}

static void
on_rej(struct ipoib_cm_id *id, const struct ipoib_cm_msg *rej)
{
	bool stale = rej->reason == IPOIB_CM_REJ_STALE;

	if (stale && id->state == IPOIB_CM_REP_SENT && id->stale_tries < STALE_TRIES &&
	    id->cm->deferred_count < IPOIB_CM_MAX_DEFERRED)
		end_and_notify(id, retry_rep, -ESTALE);
	else if (id->state != IPOIB_CM_TIMEWAIT)
		end_and_notify(id, enter_timewait, stale ? -ESTALE : -ECONNREFUSED);
}

static void
on_mra(struct ipoib_cm_id *id, const struct ipoib_cm_msg *mra)
{
	unsigned int ms = timeout_ms(mra->service_timeout);
	bool awaited = (id->state == IPOIB_CM_REQ_SENT && mra->subject == IPOIB_CM_ABOUT_REQ) ||
		       (id->state == IPOIB_CM_REP_SENT && mra->subject == IPOIB_CM_ABOUT_REP);

	if (!awaited || id->extended)
		return;
	id->extended = true;
	ipoib_timer_set(&id->timer, (ms < IPOIB_CM_MAX_MRA_MS ? ms : IPOIB_CM_MAX_MRA_MS) +
					    timeout_ms(IPOIB_CM_TIMEOUT));
}

/* Always answered: the peer cannot let go of a connection that we have forgotten otherwise. */
static void
on_dreq(struct ipoib_cm *cm, const struct ipoib_umad_addr *from, const struct ipoib_cm_msg *dreq)
{
	struct ipoib_cm_id *id = find_connection(cm, dreq);

	ipoib_cm_send_reply(cm, from, dreq, UMAD_CM_ATTR_DREP, 0);
	if (id != NULL && id->end.qpn == dreq->qpn && id->state != IPOIB_CM_TIMEWAIT)
		end_and_notify(id, enter_timewait, -ECONNRESET);
}

static void
on_answer(struct ipoib_cm *cm, const struct ipoib_cm_msg *msg)
{
	struct ipoib_cm_id *id = find_connection(cm, msg);

	if (id == NULL)
		return;
	if (msg->type == UMAD_CM_ATTR_REJ)
		on_rej(id, msg);
	else if (msg->type == UMAD_CM_ATTR_MRA)
		on_mra(id, msg);
	else if (msg->type == UMAD_CM_ATTR_RTU && id->state == IPOIB_CM_REP_SENT)
		ipoib_cm_id_enter(id, IPOIB_CM_ESTABLISHED);
	else if (msg->type == UMAD_CM_ATTR_DREP && id->state == IPOIB_CM_DREQ_SENT)
		enter_timewait(id);
}

void
ipoib_cm_receive(struct ipoib_cm *cm, const struct ipoib_umad_addr *from, const void *mad,
		 size_t length)
{
	struct ipoib_cm_msg msg;

	if (ipoib_cm_msg_decode(mad, length, &msg) != 0)
		return;
	if (msg.type == UMAD_CM_ATTR_REQ)
		on_req(cm, from, &msg);
	else if (msg.type == UMAD_CM_ATTR_REP)
		on_rep(cm, from, &msg);
	else if (msg.type == UMAD_CM_ATTR_DREQ)
		on_dreq(cm, from, &msg);
	else
		on_answer(cm, &msg);
}

void
ipoib_cm_add_user(struct ipoib_cm *cm, struct ipoib_cm_user *user)
{
	LIST_INSERT_HEAD(&cm->users, user, link);
}

void
ipoib_cm_remove_user(struct ipoib_cm *cm, struct ipoib_cm_user *user)
{
	struct ipoib_cm_id *next;

	for (struct ipoib_cm_id *id = TAILQ_FIRST(&cm->deferred); id != NULL; id = next) {
		next = TAILQ_NEXT(id, by_age);
		if (id->user == user)
			ipoib_cm_close(id);
	}
	LIST_REMOVE(user, link);
}
