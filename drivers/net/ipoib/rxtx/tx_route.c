/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Finds where a frame goes, and asks the control plane for what is missing. Runs inside a Tx
 * queue's gate.
 */

#include "rxtx/tx_frame.h"
#include "util/clock.h"

#define ASK_AGAIN_MS 50

/*
 * Only the first packet for a destination asks, and it asks again now and then while it is held:
 * at once would only wake the control thread, which would offer the packet again.
 */
static enum ipoib_verdict
ask(struct ipoib_txq *txq, struct ipoib_tx_job *job, const struct ipoib_request *request)
{
	uint32_t now = ipoib_now();

	if (job->asked == request->type + 1 && now - job->asked_at < ASK_AGAIN_MS)
		return IPOIB_WAIT;
	job->asked = request->type + 1;
	job->asked_at = now;
	ipoib_requests_post(&txq->tables->requests, request);
	return IPOIB_WAIT;
}

static enum ipoib_verdict
use_dest(struct ipoib_txq *txq, struct ipoib_frame *frame, struct ipoib_dest *dest,
	 const struct ipoib_request *request)
{
	struct ipoib_requests *requests = &txq->tables->requests;
	uint8_t reach = IPOIB_ACQUIRE(dest->reach);

	switch (reach) {
	case IPOIB_REACH_FAILED:
		if ((int32_t)((uint32_t)ipoib_now() - IPOIB_LOAD(dest->retry_at)) < 0)
			return ipoib_tx_drop(txq, frame->job, IPOIB_TX_DROP_UNRESOLVED);
		/* fall through */
	case IPOIB_REACH_UNKNOWN:
		if (ipoib_dest_move(dest, reach, IPOIB_REACH_WANTED) &&
		    !ipoib_requests_post(requests, request))
			ipoib_dest_move(dest, IPOIB_REACH_WANTED, reach);
		return IPOIB_WAIT_FOR_SA;
	case IPOIB_REACH_WANTED:
		return IPOIB_WAIT_FOR_SA;
	case IPOIB_REACH_IDLE:
		/* The path may be due for a check. */
		if (ipoib_dest_move(dest, reach, IPOIB_REACH_ACTIVE) &&
		    !ipoib_requests_post(requests, request))
			ipoib_dest_move(dest, IPOIB_REACH_ACTIVE, reach);
		break;
	default:
		break;
	}
	frame->pkt.to = (struct ipoib_tx_route){txq->sq, &dest->av};
	return IPOIB_PASS;
}

static enum ipoib_verdict
to_group(struct ipoib_txq *txq, struct ipoib_frame *frame, const union ibv_gid *mgid)
{
	const struct ipoib_groups *groups = &txq->tables->groups;
	struct ipoib_group *group = ipoib_group_find(groups, mgid);
	const struct ipoib_request request = {
		.type = IPOIB_REQUEST_GROUP,
		.addr = ipoib_addr_make(0, IPOIB_QPN_MULTICAST, mgid),
	};

	if (group != NULL)
		return use_dest(txq, frame, &group->dest, &request);
	return ask(txq, frame->job, &request);
}

static enum ipoib_verdict
use_connection(struct ipoib_txq *txq, struct ipoib_frame *frame)
{
	struct ipoib_rc_sq *rc = ipoib_txq_rc_sq(txq, frame->peer);

	if (rc == NULL)
		return ask(txq, frame->job,
			   &(struct ipoib_request){.type = IPOIB_REQUEST_CONNECT,
						   .queue = txq->index,
						   .addr = ipoib_peer_addr(frame->peer)});
	if (rc->state == IPOIB_RC_SQ_REFUSED) {
		IPOIB_STORE(rc->used, true);
		return IPOIB_PASS;
	}
	if (rc->state == IPOIB_RC_SQ_CONNECTING || ipoib_rc_sq_failed(rc))
		return IPOIB_WAIT;
	rc->sq.mtu = RTE_MIN(rc->mtu, txq->conf.mtu);
	frame->rc = rc;
	frame->pkt.to = (struct ipoib_tx_route){&rc->sq, NULL};
	return IPOIB_PASS;
}

static enum ipoib_verdict
to_peer(struct ipoib_txq *txq, struct ipoib_frame *frame, struct ipoib_peer *peer)
{
	const struct ipoib_request request = {
		.type = IPOIB_REQUEST_PATH,
		.addr = ipoib_peer_addr(peer),
	};
	uint8_t flags = frame->native ? frame->dst.flags : request.addr.flags;
	enum ipoib_verdict verdict = use_dest(txq, frame, &peer->dest, &request);

	frame->peer = peer;
	/* Neither finding an address nor getting one may depend on a connection. */
	if (!txq->conf.connected || !(flags & RTE_PMD_IPOIB_FLAG_RC) ||
	    frame->l3.kind == IPOIB_KIND_NEIGH || frame->l3.kind == IPOIB_KIND_DHCP)
		return verdict;
	return verdict == IPOIB_PASS ? use_connection(txq, frame) : verdict;
}

static enum ipoib_verdict
to_ip(struct ipoib_txq *txq, struct ipoib_frame *frame, const struct ipoib_ip *ip)
{
	struct ipoib_neighbour *neighbour = ipoib_neighbour_find(&txq->tables->peers, ip);
	const struct ipoib_request request = {.type = IPOIB_REQUEST_RESOLVE, .ip = *ip};

	if (neighbour == NULL)
		return ask(txq, frame->job, &request);
	/* Once a sweep, the control plane checks that the address has not moved. */
	if (!IPOIB_LOAD(neighbour->used) && ipoib_requests_post(&txq->tables->requests, &request))
		IPOIB_STORE(neighbour->used, true);
	return to_peer(txq, frame, IPOIB_ACQUIRE(neighbour->peer));
}

static enum ipoib_verdict
to_mac(struct ipoib_txq *txq, struct ipoib_frame *frame)
{
	const struct ipoib_tables *tables = txq->tables;
	struct ipoib_tx_job *job = frame->job;
	bool settled = ipoib_requests_served(&tables->requests, job->ticket);
	struct ipoib_peer *peer = ipoib_peer_by_mac(&tables->peers, frame->dst_mac);
	const struct ipoib_ip *dst = &frame->l3.dst;
	const struct ipoib_static_mac *pinned;

	if (peer != NULL)
		return to_peer(txq, frame, peer);
	pinned = ipoib_static_mac_by_mac(&tables->local_ips, frame->dst_mac);
	if (pinned != NULL)
		return to_ip(txq, frame, &pinned->ip);
	/* The application may be answering a sender that the control plane has yet to add. */
	if (!settled && ipoib_word_mac(frame->dst_mac).addr_bytes[0] == IPOIB_PEER_MAC_PREFIX)
		return IPOIB_WAIT;
	if (!txq->conf.resolving || frame->l3.ptype == 0 || !ipoib_ip_is_unicast(dst) ||
	    ipoib_local_ip_find(&tables->local_ips, dst) != NULL)
		return ipoib_tx_drop(txq, job, IPOIB_TX_DROP_UNKNOWN_DESTINATION);
	return to_ip(txq, frame, dst);
}

static enum ipoib_verdict
to_addr(struct ipoib_txq *txq, struct ipoib_frame *frame)
{
	const struct ipoib_peers *peers = &txq->tables->peers;
	struct ipoib_peer *peer = ipoib_peer_by_addr(peers, &frame->dst);

	if (peer != NULL)
		return to_peer(txq, frame, peer);
	if (!ipoib_addr_is_unicast(&frame->dst))
		return ipoib_tx_drop(txq, frame->job, IPOIB_TX_DROP_UNKNOWN_DESTINATION);
	return ask(txq, frame->job,
		   &(struct ipoib_request){.type = IPOIB_REQUEST_PATH, .addr = frame->dst});
}

enum ipoib_verdict
ipoib_tx_route(struct ipoib_txq *txq, struct ipoib_frame *frame)
{
	union ibv_gid mgid;

	frame->peer = NULL;
	frame->rc = NULL;
	if (!frame->native) {
		if (!(ipoib_word_mac(frame->dst_mac).addr_bytes[0] & RTE_ETHER_GROUP_ADDR))
			return to_mac(txq, frame);
		mgid = ipoib_mgid_from_ip(txq->conf.link, &frame->l3.dst);
		return to_group(txq, frame, &mgid);
	}
	if (!frame->multicast)
		return to_addr(txq, frame);
	memcpy(&mgid, frame->dst.gid, sizeof(mgid));
	if (!ipoib_mgid_localize(txq->conf.link, &mgid))
		return ipoib_tx_drop(txq, frame->job, IPOIB_TX_DROP_UNKNOWN_DESTINATION);
	return to_group(txq, frame, &mgid);
}
