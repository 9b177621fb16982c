/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Finds out who sent a packet. Runs inside a receiver's gate. */

#include "rxtx/rx.h"
#include "util/clock.h"

/* A stream from a new sender is reported once in this time, and not once a packet. */
#define MEMO_MS 20
/* The nodes that others merely name, and senders whose LID is not known, have one share. */
#define NO_LID UINT16_MAX

static bool
tell_once(struct ipoib_receiver *rx, const struct ipoib_request *request)
{
	uint64_t key = ipoib_source_key(request->lid, request->qpn) ^
		       ipoib_addr_key(request->addr.qpn, request->addr.gid) * 3;
	unsigned int line = key * 0x9e3779b97f4a7c15 >> 32 & (IPOIB_RX_MEMO - 1);
	uint32_t now = ipoib_now();

	if (rx->memo[line].key == key && now - rx->memo[line].at < MEMO_MS)
		return true;
	if (!ipoib_requests_post(&rx->tables->requests, request))
		return false;
	rx->memo[line].key = key;
	rx->memo[line].at = now;
	return true;
}

static void
name_peer(struct ipoib_arrival *arrival, struct ipoib_peer *peer)
{
	if (!IPOIB_LOAD(peer->heard))
		IPOIB_STORE(peer->heard, true);
	arrival->from = ipoib_peer_addr(peer);
	arrival->from_mac = ipoib_peer_mac(peer);
}

/*
 * The MAC that a node has, or will have once the control plane has heard that it holds ip. A node
 * that answers a question of ours gets into a full table.
 */
static uint64_t
mac_of(const struct ipoib_tables *tables, const struct ipoib_peer *peer,
       const struct rte_pmd_ipoib_addr *addr, const struct ipoib_ip *ip, bool answers)
{
	const struct ipoib_static_mac *static_mac = ipoib_static_mac_by_ip(&tables->local_ips, ip);

	if (static_mac != NULL)
		return static_mac->by_mac.key;
	if (peer != NULL)
		return ipoib_peer_mac(peer);
	return IPOIB_LOAD(tables->peers.full) && !answers
		       ? 0
		       : ipoib_peers_derive_mac(&tables->peers, addr);
}

uint64_t
ipoib_rx_name_target(struct ipoib_receiver *rx, const struct rte_pmd_ipoib_addr *addr,
		     const struct ipoib_ip *ip)
{
	const struct ipoib_peer *peer = ipoib_peer_by_addr(&rx->tables->peers, addr);

	if (peer == NULL && !tell_once(rx, &(struct ipoib_request){.type = IPOIB_REQUEST_LEARN,
								   .flags = IPOIB_REQUEST_F_FLAGS,
								   .addr = *addr,
								   .slid = NO_LID}))
		return 0;
	return mac_of(rx->tables, peer, addr, ip, false);
}

static bool
is_at(const struct ipoib_peer *peer, const struct ipoib_arrival *arrival)
{
	if (arrival->sgid != NULL)
		return memcmp(peer->addr.gid, arrival->sgid, sizeof(peer->addr.gid)) == 0;
	return IPOIB_LOAD(peer->lid) == arrival->done->slid;
}

/*
 * A peer may send from other QPs than the one it advertises. Such a QP is taken for the peer's
 * when it is on the same port and uses the peer's IP address; *bound says it is known already.
 */
static struct ipoib_peer *
find_sender(const struct ipoib_peers *peers, const struct ipoib_arrival *arrival,
	    const struct rte_pmd_ipoib_addr *on_wire, bool *bound)
{
	const struct ipoib_completion *done = arrival->done;
	struct ipoib_peer *peer =
		ipoib_peer_by_source(peers, ipoib_source_key(done->slid, done->qpn));
	struct ipoib_peer *holder;

	if (arrival->sgid != NULL && (peer == NULL || !is_at(peer, arrival))) {
		peer = ipoib_peer_by_addr(peers, on_wire);
		*bound = peer != NULL && IPOIB_LOAD(peer->lid) == done->slid;
	} else {
		*bound = peer != NULL;
	}
	if (peer != NULL && ipoib_addr_placeholder_lid(&peer->addr) == 0)
		return peer;
	holder = ipoib_peer_by_ip(peers, &arrival->l3.src);
	if (holder == NULL || holder == peer || !is_at(holder, arrival))
		return peer;
	*bound = false;
	return holder;
}

static struct ipoib_request
learn_request(const struct ipoib_arrival *arrival)
{
	const struct ipoib_completion *done = arrival->done;

	return (struct ipoib_request){
		.type = IPOIB_REQUEST_LEARN,
		.flags = arrival->multicast ? IPOIB_REQUEST_F_MULTICAST : 0,
		.lid = arrival->connection ? 0 : done->slid,
		.qpn = done->qpn,
		.ip = arrival->l3.src,
		.addr = arrival->from,
		.slid = done->slid != 0 ? done->slid : NO_LID,
	};
}

static bool
identify_on_wire(struct ipoib_receiver *rx, struct ipoib_arrival *arrival)
{
	const struct ipoib_completion *done = arrival->done;
	const struct ipoib_peers *peers = &rx->tables->peers;
	struct ipoib_request request;
	struct ipoib_peer *peer;
	bool bound = true;

	if (arrival->connection) {
		peer = ipoib_peer_by_connection(peers, done->qpn);
		if (peer == NULL)
			return false;
	} else {
		arrival->from = arrival->sgid != NULL
					? ipoib_addr_make(0, done->qpn, arrival->sgid)
					: ipoib_addr_placeholder(done->slid, done->qpn);
		peer = find_sender(peers, arrival, &arrival->from, &bound);
	}
	if (peer != NULL)
		name_peer(arrival, peer);
	else if (!ipoib_addr_is_unicast(&arrival->from))
		return false;
	if (bound)
		return true;
	arrival->from_mac = mac_of(rx->tables, peer, &arrival->from, &arrival->l3.src, false);
	request = learn_request(arrival);
	return (tell_once(rx, &request) || peer != NULL) && arrival->from_mac != 0;
}

/* ARP and ND name their sender themselves. */
static bool
identify_by_message(struct ipoib_receiver *rx, struct ipoib_arrival *arrival)
{
	const struct ipoib_neigh_msg *msg = &arrival->neigh;
	struct ipoib_request request;
	struct ipoib_peer *peer;

	if (!msg->has_sender && !identify_on_wire(rx, arrival))
		return false;
	if (msg->has_sender)
		arrival->from = msg->sender.addr;
	peer = ipoib_peer_by_addr(&rx->tables->peers, &arrival->from);
	if (peer != NULL)
		IPOIB_STORE(peer->heard, true);
	arrival->from_mac = mac_of(rx->tables, peer, &arrival->from, &msg->sender_ip,
				   msg->op == IPOIB_NEIGH_ADVERTISE && !arrival->multicast);

	request = learn_request(arrival);
	request.ip = msg->sender_ip;
	request.target = msg->target_ip;
	request.flags |= IPOIB_REQUEST_F_NEIGH | (msg->has_sender ? IPOIB_REQUEST_F_FLAGS : 0) |
			 (msg->op == IPOIB_NEIGH_SOLICIT ? IPOIB_REQUEST_F_SOLICIT : 0) |
			 (msg->override && msg->has_sender ? 0 : IPOIB_REQUEST_F_WEAK);
	/* A proxy speaks for a node that is somewhere else. */
	if (arrival->sgid != NULL &&
	    memcmp(arrival->sgid, arrival->from.gid, sizeof(arrival->from.gid)) != 0)
		request.lid = 0;
	return (ipoib_requests_post(&rx->tables->requests, &request) || peer != NULL) &&
	       arrival->from_mac != 0;
}

bool
ipoib_rx_identify(struct ipoib_receiver *rx, struct ipoib_arrival *arrival)
{
	return arrival->l3.kind == IPOIB_KIND_NEIGH ? identify_by_message(rx, arrival)
						    : identify_on_wire(rx, arrival);
}
