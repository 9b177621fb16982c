/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The cold Rx path: checks any packet, translates it, and frames it. Runs in a receiver's gate. */

#include <sys/eventfd.h>

#include "rxtx/next_hop.h"
#include "rxtx/rx_take.h"
#include "util/clock.h"

#define NO_DROP IPOIB_NB_RX_COUNTERS

/* ND loses bytes on its way to Ethernet; DHCP may gain a few. */
#define TRANSLATED_MAX (IPOIB_UD_MAX_MTU + 64)

/* A receiver makes at most one ICMP error in this time (RFC 4443, section 2.4). */
#define TOO_BIG_INTERVAL_MS 10

/* Puts the link header ahead of a packet, and returns the frame's type. */
static uint32_t
write_link_header(uint8_t *ip, const struct ipoib_conf *conf, const struct ipoib_arrival *arrival,
		  uint64_t dst_mac)
{
	if (conf->native) {
		ipoib_rx_native_header(ip, ipoib_load32(&arrival->from), arrival->from.gid,
				       arrival->multicast ? arrival->dgid.raw : conf->addr.gid,
				       arrival->type);
		return arrival->l3.ptype;
	}
	ipoib_rx_ether_header(ip, dst_mac, arrival->from_mac, arrival->type);
	return arrival->l3.ptype |
	       (arrival->type == RTE_BE16(RTE_ETHER_TYPE_ARP) ? RTE_PTYPE_L2_ETHER_ARP
							      : RTE_PTYPE_L2_ETHER);
}

static void
save(struct ipoib_receiver *rx, struct ipoib_saved_frame *saved)
{
	ipoib_saved_add(&rx->saved, saved);
	IPOIB_RELEASE(rx->has_saved, true);
	if (rx->wake_fd >= 0)
		eventfd_write(rx->wake_fd, 1);
}

bool
ipoib_rxq_inject(struct ipoib_rxq *rxq, const struct ipoib_conf *conf,
		 const struct rte_pmd_ipoib_addr *from, uint64_t from_mac, uint64_t dst_mac,
		 rte_be16_t type, const void *packet, uint32_t len)
{
	struct ipoib_arrival arrival = {
		.type = type,
		.from = from_mac != 0 ? *from : conf->addr,
		.from_mac = from_mac != 0
				    ? from_mac
				    : ipoib_peers_derive_mac(&rxq->rx->tables->peers, &conf->addr),
	};
	struct ipoib_saved_frame *saved = ipoib_saved_new(&rxq->rx->saved, rxq->l2_len + len);

	if (saved == NULL)
		return false;
	ipoib_classify(type, packet, len, &arrival.l3);
	saved->ptype = write_link_header(memcpy(saved->bytes + rxq->l2_len, packet, len), conf,
					 &arrival, dst_mac != 0 ? dst_mac : conf->mac);
	save(rxq->rx, saved);
	return true;
}

/* The sender learns our MTU, as it would from a router. */
static void
reply_too_big(struct ipoib_receiver *rx, struct ipoib_arrival *arrival, const uint8_t *ip,
	      uint32_t mtu)
{
	struct ipoib_icmp_error *reply = &rx->reply;
	uint32_t now = ipoib_now();

	if (IPOIB_ACQUIRE(reply->len) != 0 || now - rx->replied_at < TOO_BIG_INTERVAL_MS ||
	    arrival->multicast || arrival->l3.kind != IPOIB_KIND_DATA ||
	    !ipoib_ip_is_unicast(&arrival->l3.dst) || !ipoib_rx_identify(rx, arrival))
		return;
	rx->replied_at = now;
	reply->peer = arrival->from;
	reply->type = arrival->type;
	IPOIB_RELEASE(reply->len, ipoib_too_big_build(&arrival->l3, ip, IPOIB_CLASSIFY_LEN, mtu,
						      reply->packet));
	ipoib_requests_kick(&rx->tables->requests);
}

/* Returns the reason to drop the packet, or NO_DROP. */
static enum ipoib_rx_counter
parse(struct ipoib_receiver *rx, const struct ipoib_rq *rq, struct ipoib_arrival *arrival)
{
	const struct ipoib_completion *done = arrival->done;
	const uint8_t *ip = ipoib_rq_packet(rq->elts[done->slot]);
	const uint32_t mtu = RTE_MIN(rq->capacity, (uint32_t)rx->conf.mtu);
	const struct rte_pmd_ipoib_hdr *hdr = (const void *)(ip - sizeof(*hdr));
	enum ipoib_kind *kind = &arrival->l3.kind;

	if (!done->ok)
		return IPOIB_RX_DROP_ADAPTER;
	if ((int32_t)done->len <= 0)
		return IPOIB_RX_DROP_MALFORMED;
	arrival->connection = rq->shared;
	arrival->sgid = done->grh ? hdr->sgid : NULL;
	arrival->multicast = done->grh && hdr->dgid[0] == 0xff;
	if (arrival->multicast) {
		if (ipoib_conf_is_own(&rx->conf, hdr->sgid, done->qpn))
			return IPOIB_RX_DROP_OWN_MULTICAST;
		memcpy(&arrival->dgid, hdr->dgid, sizeof(arrival->dgid));
	}
	arrival->type = ipoib_load16(&hdr->ether_type);
	ipoib_classify(arrival->type, ip, done->len, &arrival->l3);
	if (done->len > mtu) {
		reply_too_big(rx, arrival, ip, mtu);
		return IPOIB_RX_DROP_OVERSIZE;
	}
	if (*kind == IPOIB_KIND_MALFORMED)
		return IPOIB_RX_DROP_MALFORMED;
	if (*kind == IPOIB_KIND_FOREIGN && !rx->conf.native)
		return IPOIB_RX_DROP_UNSUPPORTED;
	if (*kind != IPOIB_KIND_NEIGH && (*kind != IPOIB_KIND_DHCP || rx->conf.native))
		*kind = IPOIB_KIND_DATA;
	if (*kind != IPOIB_KIND_DATA && done->len > IPOIB_UD_MAX_MTU)
		return IPOIB_RX_DROP_OVERSIZE;
	return NO_DROP;
}

static uint64_t
bridged_mac(const struct ipoib_receiver *rx, const struct ipoib_ip *ip)
{
	struct ipoib_local_ip *local =
		rx->conf.bridging ? ipoib_local_ip_find(&rx->tables->local_ips, ip) : NULL;
	uint64_t mac = local != NULL ? IPOIB_LOAD(local->mac) : 0;

	if (local != NULL)
		IPOIB_STORE(local->used, true);
	return mac != 0 ? mac : rx->conf.mac;
}

/* For IP, ipoib_rx_bridge() puts in a bridged host's MAC later. */
static uint64_t
destination_mac(const struct ipoib_receiver *rx, const struct ipoib_arrival *arrival)
{
	if (arrival->multicast)
		return ipoib_mgid_to_mac(&arrival->dgid);
	if (arrival->type == RTE_BE16(RTE_ETHER_TYPE_ARP))
		return bridged_mac(rx, &arrival->neigh.target_ip);
	/* Another port of this driver has sent its server's broadcast to us alone. */
	if (arrival->l3.kind == IPOIB_KIND_DHCP && !ipoib_ip_is_unicast(&arrival->l3.dst))
		return IPOIB_MAC_MASK;
	return rx->conf.mac;
}

/* Returns the new length, 0 if the packet stays as it is, or a negative errno. */
static int
translate(struct ipoib_receiver *rx, const struct ipoib_arrival *arrival, const uint8_t *packet,
	  uint8_t out[TRANSLATED_MAX])
{
	struct rte_ether_addr sender = ipoib_word_mac(arrival->from_mac);
	struct ipoib_neigh_msg msg;

	if (rx->conf.native)
		return 0;
	if (arrival->l3.kind == IPOIB_KIND_DHCP)
		return ipoib_dhcp_to_ether(&rx->tables->dhcp, &sender, packet, arrival->l3.len, out,
					   TRANSLATED_MAX);
	msg = arrival->neigh;
	msg.sender.mac = sender;
	if (msg.has_target) {
		const struct rte_pmd_ipoib_addr *addr = &arrival->neigh.target.addr;
		uint64_t mac = 0;

		if (ipoib_conf_is_own(&rx->conf, addr->gid, ipoib_addr_qpn(addr)))
			mac = bridged_mac(rx, &msg.target_ip);
		else if (ipoib_addr_same(addr, &arrival->from))
			mac = arrival->from_mac;
		else
			mac = ipoib_rx_name_target(rx, addr, &msg.target_ip);
		msg.has_target = mac != 0;
		msg.target.mac = ipoib_word_mac(mac);
	}
	return ipoib_neigh_rewrite(IPOIB_FORM_IPOIB, IPOIB_FORM_ETHER, arrival->type, packet,
				   arrival->l3.len, &msg, out, TRANSLATED_MAX);
}

static bool
driver_answers(const struct ipoib_receiver *rx, const struct ipoib_neigh_msg *msg)
{
	return rx->conf.resolving && msg->op == IPOIB_NEIGH_SOLICIT &&
	       ipoib_local_ip_is_configured(
		       ipoib_local_ip_find(&rx->tables->local_ips, &msg->target_ip));
}

/* ARP, ND and DHCP. Returns the reason for no frame, or NO_DROP and what translate() does. */
static enum ipoib_rx_counter
inspect(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct ipoib_arrival *arrival,
	uint8_t out[TRANSLATED_MAX], int *len)
{
	bool neigh = arrival->l3.kind == IPOIB_KIND_NEIGH;
	uint8_t packet[IPOIB_UD_MAX_MTU];

	ipoib_rq_read(rq, arrival->done->slot, arrival->done->len, packet);
	if (neigh && ipoib_neigh_parse(IPOIB_FORM_IPOIB, arrival->type, packet, arrival->l3.len,
				       &arrival->neigh) != 0)
		return IPOIB_RX_DROP_MALFORMED;
	if (!ipoib_rx_identify(rx, arrival))
		return IPOIB_RX_DROP_UNKNOWN_SENDER;
	if (neigh && arrival->multicast && arrival->neigh.op == IPOIB_NEIGH_SOLICIT)
		ipoib_next_hop_asked(rx->tables, arrival->from_mac, &arrival->neigh.target_ip);
	if (neigh && driver_answers(rx, &arrival->neigh))
		return IPOIB_RX_ANSWERED;
	*len = translate(rx, arrival, packet, out);
	return *len < 0 ? IPOIB_RX_DROP_MALFORMED : NO_DROP;
}

/* In both, "translated" is NULL for the packet in the slot, and otherwise has room before it. */
static bool
save_frame(struct ipoib_receiver *rx, struct ipoib_rq *rq, const struct ipoib_arrival *arrival,
	   const uint8_t *translated, uint32_t len)
{
	const uint32_t l2_len = ipoib_conf_l2_len(&rx->conf);
	struct ipoib_saved_frame *saved = ipoib_saved_new(&rx->saved, l2_len + len);

	if (saved == NULL)
		return false;
	if (translated != NULL)
		memcpy(saved->bytes + l2_len, translated, len);
	else
		ipoib_rq_read(rq, arrival->done->slot, len, saved->bytes + l2_len);
	saved->ptype = write_link_header(saved->bytes + l2_len, &rx->conf, arrival,
					 destination_mac(rx, arrival));
	saved->timestamp = ipoib_rq_timestamp(rq, 0);
	save(rx, saved);
	return true;
}

static struct rte_mbuf *
make_frame(struct ipoib_receiver *rx, struct ipoib_rq *rq, const struct ipoib_arrival *arrival,
	   uint8_t *translated, uint32_t len)
{
	const uint32_t l2_len = ipoib_conf_l2_len(&rx->conf), slot = arrival->done->slot;
	const uint64_t dst_mac = destination_mac(rx, arrival);
	struct ipoib_spares *spares = &rq->spares;
	struct rte_mbuf *m, *first = rq->elts[slot];
	uint32_t ptype;

	/* Where it fits, the slot's own buffer serves, for which a spare may be at hand. */
	if (translated != NULL && RTE_PKTMBUF_HEADROOM + len > rq->buf_len) {
		ptype = write_link_header(translated, &rx->conf, arrival, dst_mac);
		m = ipoib_rx_from_bytes(rx, translated - l2_len, l2_len + len);
	} else {
		m = ipoib_rx_take(rx, rq, &rq->elts[slot], len, l2_len, spares->count > 0);
		if (m == NULL)
			return NULL;
		if (m == first)
			rq->elts[slot] = spares->mbufs[--spares->count];
		if (translated != NULL)
			memcpy(ipoib_rq_packet(m), translated, len);
		ptype = write_link_header(ipoib_rq_packet(m), &rx->conf, arrival, dst_mac);
	}
	if (m == NULL)
		return NULL;
	m->packet_type = ptype;
	ipoib_rx_stamp(rx, m, ipoib_rq_timestamp(rq, 0));
	return m;
}

/*
 * A packet that finds no memory stays in its ring, unless it would hold up others that need none:
 * small ones under copybreak, ARP and ND for the control thread, or other connections.
 */
static enum ipoib_rx_counter
reason_to_give_up(struct ipoib_receiver *rx, const struct ipoib_rq *rq, bool saving)
{
	if (saving)
		return ipoib_saved_full(&rx->saved) && !rq->shared ? IPOIB_RX_DROP_QUEUE_FULL
								   : NO_DROP;
	ipoib_count(rx->counters, IPOIB_RX_NOMBUF, 1);
	return rq->shared || ipoib_rx_nb_small(rx, &rx->pools) > 0 || rq->spares.count > 0
		       ? IPOIB_RX_DROP_NO_MBUF
		       : NO_DROP;
}

enum ipoib_rx_outcome
ipoib_rx_receive(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **m)
{
	uint8_t frame[IPOIB_NATIVE_LEN + TRANSLATED_MAX], *translated = frame + IPOIB_NATIVE_LEN;
	struct ipoib_completion done;
	struct ipoib_arrival arrival;
	enum ipoib_rx_counter reason;
	int len = 0;

	if (!ipoib_rq_peek(rq, &done))
		return IPOIB_RX_LATER;
	arrival.done = &done;
	reason = parse(rx, rq, &arrival);
	if (reason == NO_DROP && arrival.l3.kind != IPOIB_KIND_DATA)
		reason = inspect(rx, rq, &arrival, translated, &len);
	else if (reason == NO_DROP && !ipoib_rx_identify(rx, &arrival))
		reason = IPOIB_RX_DROP_UNKNOWN_SENDER;
	if (len == 0) {
		translated = NULL;
		len = done.len;
	}
	if (reason == NO_DROP &&
	    (m != NULL ? (*m = make_frame(rx, rq, &arrival, translated, len)) == NULL
		       : !save_frame(rx, rq, &arrival, translated, len))) {
		reason = reason_to_give_up(rx, rq, m == NULL);
		if (reason == NO_DROP)
			return IPOIB_RX_LATER;
	}
	ipoib_rq_consume(rq, &done);
	if (reason == NO_DROP)
		return IPOIB_RX_FRAME;
	/* A flushed buffer held no packet. */
	ipoib_count(rx->counters, reason, !done.flushed);
	return IPOIB_RX_NO_FRAME;
}
