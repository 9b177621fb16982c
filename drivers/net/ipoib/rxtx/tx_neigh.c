/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Outgoing frames that speak of hosts and groups: what they reveal, whether they may leave, and
 * their translation. Runs inside a Tx queue's gate.
 */

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "rxtx/next_hop.h"
#include "rxtx/tx_frame.h"

struct reporter {
	struct ipoib_requests *requests;
	uint64_t mac;
	bool refused; /* A request found no room. */
};

static enum ipoib_form
form_of(const struct ipoib_frame *frame)
{
	return frame->native ? IPOIB_FORM_IPOIB : IPOIB_FORM_ETHER;
}

/* Also true of the MAC under which other ports see us: an Ethernet loop would bring that here. */
static bool
is_peer_mac(const struct ipoib_txq *txq, uint64_t mac)
{
	const struct ipoib_tables *tables = txq->tables;

	if (mac == txq->conf.mac)
		return false;
	if (ipoib_peer_by_mac(&tables->peers, mac) != NULL ||
	    ipoib_static_mac_by_mac(&tables->local_ips, mac) != NULL)
		return true;
	if (ipoib_word_mac(mac).addr_bytes[0] != IPOIB_PEER_MAC_PREFIX)
		return false;
	for (unsigned int i = 0; i < txq->conf.nb_qpns; i++) {
		struct rte_pmd_ipoib_addr own =
			ipoib_addr_make(0, txq->conf.qpns[i], txq->conf.addr.gid);

		if (ipoib_peers_derive_mac(&tables->peers, &own) == mac)
			return true;
	}
	return false;
}

/* A frame that came from the subnet must not go back to it as broadcast or as ARP or ND. */
static enum ipoib_verdict
refuse_reflection(struct ipoib_txq *txq, struct ipoib_frame *frame)
{
	bool settled = ipoib_requests_served(&txq->tables->requests, frame->job->ticket);
	bool has_sender = frame->l3.kind == IPOIB_KIND_NEIGH && frame->neigh.has_sender;
	uint64_t senders[] = {
		frame->src_mac,
		has_sender ? ipoib_mac_word(&frame->neigh.sender.mac) : frame->src_mac,
	};

	/* A forwarder rewrites the source MAC, and ND may hold no other. */
	if (frame->l3.kind == IPOIB_KIND_NEIGH && !has_sender &&
	    ipoib_peer_by_ip(&txq->tables->peers, &frame->neigh.sender_ip) != NULL &&
	    ipoib_local_ip_find(&txq->tables->local_ips, &frame->neigh.sender_ip) == NULL)
		return ipoib_tx_drop(txq, frame->job, IPOIB_TX_DROP_REFLECTED);
	for (unsigned int i = 0; i < RTE_DIM(senders); i++) {
		if (is_peer_mac(txq, senders[i]))
			return ipoib_tx_drop(txq, frame->job, IPOIB_TX_DROP_REFLECTED);
		/* It may be a sender that the control plane has yet to add. */
		if (!settled && senders[i] != txq->conf.mac &&
		    ipoib_word_mac(senders[i]).addr_bytes[0] == IPOIB_PEER_MAC_PREFIX)
			return IPOIB_WAIT;
	}
	return IPOIB_PASS;
}

/* A received native frame still names its sender in the source GID, and its group as well. */
static enum ipoib_verdict
refuse_native_reflection(struct ipoib_txq *txq, struct ipoib_frame *frame)
{
	const struct rte_pmd_ipoib_addr *sender = &frame->neigh.sender.addr;

	if ((frame->multicast && ipoib_addr_qpn(&frame->dst) != IPOIB_QPN_MULTICAST) ||
	    (frame->l3.kind == IPOIB_KIND_NEIGH && frame->neigh.has_sender &&
	     !ipoib_conf_is_own(&txq->conf, sender->gid, ipoib_addr_qpn(sender))))
		return ipoib_tx_drop(txq, frame->job, IPOIB_TX_DROP_REFLECTED);
	return IPOIB_PASS;
}

static void
note_report(void *arg, const struct ipoib_ip *group, bool join)
{
	struct reporter *reporter = arg;

	reporter->refused |= !ipoib_requests_post(
		reporter->requests,
		&(struct ipoib_request){.type = IPOIB_REQUEST_IGMP_MLD,
					.flags = join ? 0 : IPOIB_REQUEST_F_LEAVE,
					.mac = reporter->mac,
					.ip = *group});
}

/* The MAC under which the table of local addresses should have a sender: 0 for the port's own. */
static uint64_t
bridged_mac(const struct ipoib_txq *txq, const struct ipoib_frame *frame)
{
	const struct ipoib_local_ips *ips = &txq->tables->local_ips;

	if (frame->native)
		return 0;
	/* A VRRP router answers ARP for its virtual MAC from its own (RFC 5798, section 8.1.2). */
	if (frame->l3.kind == IPOIB_KIND_NEIGH && frame->neigh.has_sender &&
	    ipoib_local_ips_has_mac(ips, ipoib_mac_word(&frame->neigh.sender.mac)))
		return ipoib_mac_word(&frame->neigh.sender.mac);
	if (frame->src_mac == txq->conf.mac)
		return 0;
	return txq->conf.promiscuous || ipoib_local_ips_has_mac(ips, frame->src_mac)
		       ? frame->src_mac
		       : 0;
}

static bool
is_known(const struct ipoib_txq *txq, const struct ipoib_ip *ip, uint64_t mac)
{
	const struct ipoib_local_ip *local = ipoib_local_ip_find(&txq->tables->local_ips, ip);

	return local != NULL && IPOIB_LOAD(local->mac) == mac;
}

/* A bridged host's first ARP or ND waits until the port knows where to deliver the answer. */
static enum ipoib_verdict
note_neigh(struct ipoib_txq *txq, struct ipoib_frame *frame)
{
	struct ipoib_requests *requests = &txq->tables->requests;
	const struct ipoib_neigh_msg *msg = &frame->neigh;
	const struct ipoib_request request = {
		.type = IPOIB_REQUEST_LOCAL_IP,
		.flags = IPOIB_REQUEST_F_NEIGH |
			 (msg->op == IPOIB_NEIGH_SOLICIT ? IPOIB_REQUEST_F_SOLICIT : 0) |
			 (msg->has_sender ? 0 : IPOIB_REQUEST_F_WEAK) |
			 (msg->router ? IPOIB_REQUEST_F_ROUTER : 0) |
			 (frame->multicast ? IPOIB_REQUEST_F_MULTICAST : 0),
		.mac = bridged_mac(txq, frame),
		.ip = msg->sender_ip,
		.target = msg->target_ip,
	};

	if (!frame->job->noted) {
		frame->job->noted = ipoib_requests_post(requests, &request);
		if (!frame->job->noted)
			return IPOIB_WAIT;
		if (request.mac != 0)
			frame->job->ticket = ipoib_requests_ticket(requests);
	}
	if (request.mac != 0 && !is_known(txq, &request.ip, request.mac) &&
	    !ipoib_requests_served(requests, frame->job->ticket))
		return IPOIB_WAIT;
	return IPOIB_PASS;
}

/* Replies to what a router behind the port forwards must find their way back to it. */
static void
note_bridged_source(struct ipoib_txq *txq, const struct ipoib_frame *frame,
		    const struct ipoib_peer *peer)
{
	const struct ipoib_request request = {
		.type = IPOIB_REQUEST_LOCAL_IP,
		.mac = bridged_mac(txq, frame),
		.ip = frame->l3.src,
	};
	struct ipoib_local_ip *local;

	if (request.mac == 0 || !ipoib_ip_is_unicast(&request.ip))
		return;
	local = ipoib_local_ip_find(&txq->tables->local_ips, &request.ip);
	if (local != NULL)
		IPOIB_STORE(local->used, true);
	if (local != NULL && (IPOIB_LOAD(local->mac) == request.mac ||
			      IPOIB_LOAD(local->origin) != IPOIB_LOCAL_IP_SEEN))
		return;
	if (is_peer_mac(txq, request.mac))
		return;
	ipoib_requests_post(&txq->tables->requests, &request);
	if (peer != NULL)
		ipoib_next_hop_forwarded(txq->tables, peer, request.mac, &request.ip);
}

/* Whether a packet is the ICMP error "no route", and to which address. */
static bool
says_no_route(const struct ipoib_frame *frame, struct ipoib_ip *dst)
{
	const bool v4 = ipoib_ip_is_v4(&frame->l3.dst);
	const uint32_t offset = frame->l3.l4_offset, quote = offset + ICMP_MINLEN;
	const uint8_t *ip = frame->pkt.ip;

	if ((frame->l3.ptype & RTE_PTYPE_L4_MASK) != RTE_PTYPE_L4_ICMP || offset == 0 ||
	    quote + (v4 ? IPOIB_IPV4_LEN : IPOIB_IPV6_LEN) > frame->pkt.sight ||
	    ipoib_get16(ip + offset) != (v4 ? ICMP_DEST_UNREACH << 8 | ICMP_NET_UNREACH
					    : ICMP6_DST_UNREACH << 8 | ICMP6_DST_UNREACH_NOROUTE))
		return false;
	*dst = v4 ? ipoib_ip_from_v4(IPOIB_FIELD(ip + quote, rte_ipv4_hdr, dst_addr))
		  : ipoib_ip_from_v6(IPOIB_FIELD(ip + quote, ip6_hdr, ip6_dst));
	return true;
}

/* The error may come from a router that the peer never meant. */
static enum ipoib_verdict
note_bridged(struct ipoib_txq *txq, struct ipoib_frame *frame)
{
	const struct ipoib_peer *peer = ipoib_peer_by_mac(&txq->tables->peers, frame->dst_mac);
	struct ipoib_ip dst;

	note_bridged_source(txq, frame, peer);
	if (peer != NULL && bridged_mac(txq, frame) != 0 && says_no_route(frame, &dst) &&
	    ipoib_next_hop_refused(txq->tables, peer, frame->src_mac, &dst))
		return ipoib_tx_drop(txq, frame->job, IPOIB_TX_DROP_WRONG_ROUTER);
	return IPOIB_PASS;
}

/* A report waits until the control plane has heard all of it. */
static enum ipoib_verdict
note_reports(struct ipoib_txq *txq, struct ipoib_frame *frame)
{
	struct reporter reporter = {&txq->tables->requests, bridged_mac(txq, frame), false};

	if (ipoib_igmp_mld_parse(frame->pkt.ip, frame->l3.len, note_report, &reporter) < 0)
		return ipoib_tx_drop(txq, frame->job, IPOIB_TX_DROP_MALFORMED);
	return reporter.refused ? IPOIB_WAIT : IPOIB_PASS;
}

enum ipoib_verdict
ipoib_tx_inspect(struct ipoib_txq *txq, struct ipoib_frame *frame)
{
	enum ipoib_kind kind = frame->l3.kind;
	enum ipoib_verdict verdict = IPOIB_PASS;

	if (kind == IPOIB_KIND_NEIGH &&
	    ipoib_neigh_parse(form_of(frame), frame->pkt.l3.type, frame->pkt.ip, frame->l3.len,
			      &frame->neigh) != 0)
		return ipoib_tx_drop(txq, frame->job, IPOIB_TX_DROP_MALFORMED);
	if (frame->job->own)
		return IPOIB_PASS;

	if (frame->multicast || kind == IPOIB_KIND_NEIGH)
		verdict = frame->native ? refuse_native_reflection(txq, frame)
					: refuse_reflection(txq, frame);
	if (verdict != IPOIB_PASS)
		return verdict;
	if (kind == IPOIB_KIND_NEIGH)
		return note_neigh(txq, frame);
	if (frame->job->noted)
		return IPOIB_PASS;
	if (kind == IPOIB_KIND_IGMP_MLD)
		verdict = note_reports(txq, frame);
	frame->job->noted = verdict == IPOIB_PASS;
	return verdict == IPOIB_PASS && txq->conf.bridging ? note_bridged(txq, frame) : verdict;
}

/* Every host behind the port has the port's link address. */
static void
translate_addresses(const struct ipoib_txq *txq, const struct ipoib_frame *frame,
		    struct ipoib_neigh_msg *msg)
{
	uint64_t target_mac = ipoib_mac_word(&msg->target.mac);
	const struct ipoib_peer *target;

	msg->sender.addr = ipoib_conf_addr_for(&txq->conf, frame->peer);
	if (frame->native || !msg->has_target)
		return;
	target = ipoib_peer_by_mac(&txq->tables->peers, target_mac);
	if (target != NULL && ipoib_addr_placeholder_lid(&target->addr) == 0)
		msg->target.addr = ipoib_peer_addr(target);
	else if (target_mac == frame->src_mac || target_mac == txq->conf.mac ||
		 ipoib_local_ip_find(&txq->tables->local_ips, &msg->target_ip) != NULL)
		msg->target.addr = msg->sender.addr;
	else
		msg->has_target = false;
}

int
ipoib_tx_translate(struct ipoib_txq *txq, struct ipoib_frame *frame, uint8_t *out, uint32_t room)
{
	const struct ipoib_tx_pkt *pkt = &frame->pkt;

	if (frame->l3.kind == IPOIB_KIND_DHCP)
		return ipoib_dhcp_to_ipoib(&txq->tables->dhcp, pkt->ip, pkt->l3.len, out, room);
	if (frame->l3.kind != IPOIB_KIND_NEIGH)
		return 0;
	/* The driver's own solicitations steer peers that have never asked for the address. */
	if (frame->peer != NULL && !(frame->job->own && frame->neigh.op == IPOIB_NEIGH_SOLICIT))
		ipoib_next_hop_told(txq->tables, frame->peer, &frame->neigh.sender_ip);
	translate_addresses(txq, frame, &frame->neigh);
	return ipoib_neigh_rewrite(form_of(frame), IPOIB_FORM_IPOIB, pkt->l3.type, pkt->ip,
				   pkt->l3.len, &frame->neigh, out, room);
}
