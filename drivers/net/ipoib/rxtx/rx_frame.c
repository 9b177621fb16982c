/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The general Rx path: checks a packet, translates it, and frames it. Runs in a receiver's gate. */

#include <sys/eventfd.h>

#include "rxtx/rx.h"
#include "util/mbuf.h"

#define NO_DROP IPOIB_NB_RX_COUNTERS

/* ND loses bytes on its way to Ethernet; DHCP may gain a few. */
#define TRANSLATED_MAX (IPOIB_UD_MAX_MTU + 64)

/* Puts the link header ahead of a packet that starts at its IP header. */
static void
push_link_header(struct rte_mbuf *m, const struct ipoib_conf *conf,
		 const struct ipoib_arrival *arrival, uint64_t dst_mac)
{
	uint32_t l2_len = ipoib_conf_l2_len(conf);
	uint8_t *frame;

	m->data_off -= l2_len;
	m->data_len += l2_len;
	m->pkt_len += l2_len;
	m->packet_type = arrival->l3.ptype;
	frame = rte_pktmbuf_mtod(m, uint8_t *);
	if (conf->native) {
		struct rte_pmd_ipoib_hdr hdr = {
			.version = {0x60},
			.flags = arrival->from.flags,
			.ether_type = arrival->type,
		};

		memcpy(hdr.qpn, arrival->from.qpn, sizeof(hdr.qpn));
		memcpy(hdr.sgid, arrival->from.gid, sizeof(hdr.sgid));
		memcpy(hdr.dgid, arrival->multicast ? arrival->dgid.raw : conf->addr.gid,
		       sizeof(hdr.dgid));
		memcpy(frame, &hdr, sizeof(hdr));
		return;
	}
	ipoib_store64(frame, dst_mac);
	ipoib_store64(frame + RTE_ETHER_ADDR_LEN, arrival->from_mac);
	ipoib_store16(frame + offsetof(struct rte_ether_hdr, ether_type), arrival->type);
	m->packet_type |= arrival->type == RTE_BE16(RTE_ETHER_TYPE_ARP) ? RTE_PTYPE_L2_ETHER_ARP
									: RTE_PTYPE_L2_ETHER;
}

static struct rte_mbuf *
from_bytes(const struct ipoib_pools *pools, uint32_t l2_len, const void *packet, uint32_t len)
{
	struct rte_mbuf *m = ipoib_pools_alloc_small(pools, l2_len + len);

	if (m == NULL)
		m = rte_pktmbuf_alloc(pools->large);
	if (m != NULL && !ipoib_mbuf_append(m, packet, len)) {
		rte_pktmbuf_free(m);
		return NULL;
	}
	return m;
}

void
ipoib_rxq_inject(struct ipoib_rxq *rxq, const struct ipoib_conf *conf,
		 const struct ipoib_peer *from, uint64_t dst_mac, rte_be16_t type,
		 const void *packet, uint32_t len)
{
	struct ipoib_arrival arrival = {
		.type = type,
		.from = from != NULL ? ipoib_peer_addr(from) : conf->addr,
		.from_mac = from != NULL
				    ? ipoib_peer_mac(from)
				    : ipoib_peers_derive_mac(&rxq->rx->tables->peers, &conf->addr),
	};
	struct rte_mbuf *m = from_bytes(&rxq->pools, rxq->l2_len, packet, len);

	if (m == NULL)
		return;
	ipoib_classify(type, packet, len, &arrival.l3);
	push_link_header(m, conf, &arrival, dst_mac != 0 ? dst_mac : conf->mac);
	m->port = rxq->rx->port_id;
	if (rte_ring_mp_enqueue(rxq->rx->injected, m) != 0)
		rte_pktmbuf_free(m);
	else if (rxq->wake_fd >= 0)
		eventfd_write(rxq->wake_fd, 1);
}

/* Returns the reason to drop the packet, or NO_DROP. */
static enum ipoib_rx_counter
parse(const struct ipoib_receiver *rx, const struct ipoib_rq *rq, struct ipoib_arrival *arrival)
{
	const struct ipoib_completion *done = arrival->done;
	const uint8_t *ip = ipoib_rq_packet(rq->elts[done->slot * rq->segs]);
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
	if (done->len > RTE_MIN(rq->capacity, (uint32_t)rx->conf.mtu))
		return IPOIB_RX_DROP_OVERSIZE;
	arrival->type = ipoib_load16(&hdr->ether_type);
	ipoib_classify(arrival->type, ip, done->len, &arrival->l3);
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
host_mac(const struct ipoib_receiver *rx, const struct ipoib_ip *ip)
{
	struct ipoib_local_ip *host =
		rx->conf.bridging ? ipoib_local_ip_find(&rx->tables->local_ips, ip) : NULL;
	uint64_t mac = host != NULL ? IPOIB_LOAD(host->mac) : 0;

	if (host != NULL)
		IPOIB_STORE(host->used, true);
	return mac != 0 ? mac : rx->conf.mac;
}

static uint64_t
destination_mac(const struct ipoib_receiver *rx, const struct ipoib_arrival *arrival)
{
	if (arrival->multicast) {
		struct rte_ether_addr mac = ipoib_mgid_to_mac(&arrival->dgid);

		return ipoib_mac_word(&mac);
	}
	return host_mac(rx, arrival->type == RTE_BE16(RTE_ETHER_TYPE_ARP)
				    ? &arrival->neigh.target_ip
				    : &arrival->l3.dst);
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
			mac = host_mac(rx, &msg.target_ip);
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

/* Takes the packet out of its slot as it is. Leaves the slot to the caller if it returns NULL. */
static struct rte_mbuf *
take(struct ipoib_receiver *rx, struct ipoib_rq *rq, const struct ipoib_completion *done)
{
	struct rte_mbuf *m;

	if (rx->pools.nb_small == 0)
		return ipoib_rq_take(rq, done->slot, done->len);
	m = ipoib_pools_alloc_small(&rx->pools, ipoib_conf_l2_len(&rx->conf) + done->len);
	if (m != NULL) {
		ipoib_rq_read(rq, done->slot, done->len,
			      (uint8_t *)rte_pktmbuf_append(m, done->len));
		ipoib_rq_recycle(rq, done->slot);
		ipoib_count(rx->counters, IPOIB_RX_COPYBREAK, 1);
		return m;
	}
	if (rq->pi - rq->ci < ipoib_rq_reserve(rq))
		return ipoib_rq_swap(rq, done->slot, done->len);
	return ipoib_rq_take(rq, done->slot, done->len);
}

static struct rte_mbuf *
drop(struct ipoib_receiver *rx, struct ipoib_rq *rq, const struct ipoib_completion *done,
     enum ipoib_rx_counter reason)
{
	/* A flushed buffer held no packet. */
	if (!done->flushed)
		ipoib_count(rx->counters, reason, 1);
	ipoib_rq_recycle(rq, done->slot);
	return NULL;
}

static bool
driver_answers(const struct ipoib_receiver *rx, const struct ipoib_neigh_msg *msg)
{
	return rx->conf.resolving && msg->op == IPOIB_NEIGH_SOLICIT &&
	       ipoib_local_ip_is_configured(
		       ipoib_local_ip_find(&rx->tables->local_ips, &msg->target_ip));
}

/* ARP, ND and DHCP. Returns the reason for *m being NULL, or NO_DROP. */
static __rte_noinline enum ipoib_rx_counter
receive_special(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct ipoib_arrival *arrival,
		struct rte_mbuf **m)
{
	uint8_t packet[IPOIB_UD_MAX_MTU], out[TRANSLATED_MAX];
	const struct ipoib_completion *done = arrival->done;
	bool neigh = arrival->l3.kind == IPOIB_KIND_NEIGH;
	int len;

	ipoib_rq_read(rq, done->slot, done->len, packet);
	if (neigh && ipoib_neigh_parse(IPOIB_FORM_IPOIB, arrival->type, packet, arrival->l3.len,
				       &arrival->neigh) != 0)
		return IPOIB_RX_DROP_MALFORMED;
	if (!ipoib_rx_identify(rx, arrival))
		return IPOIB_RX_DROP_UNKNOWN_SENDER;
	if (neigh && driver_answers(rx, &arrival->neigh))
		return IPOIB_RX_ANSWERED;
	len = translate(rx, arrival, packet, out);
	if (len < 0)
		return IPOIB_RX_DROP_MALFORMED;
	if (len == 0) {
		*m = take(rx, rq, done);
		return *m != NULL ? NO_DROP : IPOIB_RX_DROP_NO_MBUF;
	}
	/* Where it fits, the packet's own buffer serves, so that an empty pool does not stop ARP.
	 */
	if (len <= rq->buf_len - RTE_PKTMBUF_HEADROOM) {
		struct ipoib_completion translated = *done;

		memcpy(ipoib_rq_packet(rq->elts[done->slot * rq->segs]), out, len);
		translated.len = len;
		*m = take(rx, rq, &translated);
	} else {
		*m = from_bytes(&rx->pools, ipoib_conf_l2_len(&rx->conf), out, len);
		if (*m != NULL)
			ipoib_rq_recycle(rq, done->slot);
	}
	return *m != NULL ? NO_DROP : IPOIB_RX_DROP_NO_MBUF;
}

struct rte_mbuf *
ipoib_rx_receive(struct ipoib_receiver *rx, struct ipoib_rq *rq,
		 const struct ipoib_completion *done)
{
	struct ipoib_arrival arrival;
	enum ipoib_rx_counter reason;
	struct rte_mbuf *m = NULL;

	arrival.done = done;
	reason = parse(rx, rq, &arrival);
	if (reason != NO_DROP)
		return drop(rx, rq, done, reason);
	if (arrival.l3.kind != IPOIB_KIND_DATA) {
		reason = receive_special(rx, rq, &arrival, &m);
	} else if (!ipoib_rx_identify(rx, &arrival)) {
		reason = IPOIB_RX_DROP_UNKNOWN_SENDER;
	} else {
		m = take(rx, rq, done);
		reason = IPOIB_RX_DROP_NO_MBUF;
	}
	if (m == NULL)
		return drop(rx, rq, done, reason);
	push_link_header(m, &rx->conf, &arrival,
			 rx->conf.native ? 0 : destination_mac(rx, &arrival));
	m->port = rx->port_id;
	return m;
}
