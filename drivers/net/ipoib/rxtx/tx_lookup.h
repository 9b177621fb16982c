/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Finds the way for a parsed packet, if its destination is in use and nothing waits for it. For the
 * Tx loop; rxtx/tx_route.c deals with every other case. Runs inside a Tx queue's gate.
 */

#ifndef IPOIB_RXTX_TX_LOOKUP_H
#define IPOIB_RXTX_TX_LOOKUP_H

#include "rxtx/tx_frame.h"

static __rte_always_inline bool
is_active(const struct ipoib_dest *dest)
{
	return likely(IPOIB_ACQUIRE(dest->reach) == IPOIB_REACH_ACTIVE);
}

static __rte_always_inline uint64_t
source_mac(const uint8_t *frame)
{
	return ipoib_load64(frame + RTE_ETHER_ADDR_LEN) & IPOIB_MAC_MASK;
}

static __rte_always_inline struct ipoib_ip
destination_ip(const uint8_t *ip, rte_be16_t type)
{
	return type == IPOIB_TYPE_IPV4 ? ipoib_ip_from_v4(IPOIB_FIELD(ip, rte_ipv4_hdr, dst_addr))
				       : ipoib_ip_from_v6(IPOIB_FIELD(ip, ip6_hdr, ip6_dst));
}

/* Whether the port knows already where to deliver the answer to a bridged frame. */
static __rte_always_inline bool
knows_source(struct ipoib_txq *txq, const uint8_t *frame, rte_be16_t type, uint32_t ptype)
{
	const struct ipoib_local_ips *ips = &txq->tables->local_ips;
	const uint8_t *ip = frame + RTE_ETHER_HDR_LEN;
	const uint64_t mac = source_mac(frame);
	struct ipoib_local_ip *source;

	if (mac == txq->conf.mac)
		return true;
	/* An error may show that a packet went to the wrong router. */
	if (unlikely((ptype & RTE_PTYPE_L4_MASK) == RTE_PTYPE_L4_ICMP))
		return false;
	source = type == IPOIB_TYPE_IPV4
			 ? ipoib_local_ip_find4(ips, IPOIB_FIELD(ip, rte_ipv4_hdr, src_addr))
			 : ipoib_local_ip_find6(ips, IPOIB_FIELD(ip, ip6_hdr, ip6_src));
	if (unlikely(source == NULL))
		return false;
	if (unlikely(!IPOIB_LOAD(source->used)))
		IPOIB_STORE(source->used, true);
	return likely(IPOIB_LOAD(source->mac) == mac) ||
	       IPOIB_LOAD(source->origin) != IPOIB_LOCAL_IP_SEEN;
}

/* While packets are held, and on a port with connections. peer is NULL for a group. */
static __rte_always_inline bool
check(struct ipoib_txq *txq, struct ipoib_tx_pkt *pkt, bool native, uint64_t key,
      const struct ipoib_peer *peer)
{
	const uint8_t *frame = pkt->ip - pkt->offset;
	const struct rte_pmd_ipoib_hdr *hdr = (const void *)frame;
	struct ipoib_rc_sq *rc;

	if (unlikely(txq->hold.count > 0) && ipoib_hold_find(&txq->hold, key) != NULL)
		return false;
	if (!txq->conf.connected || peer == NULL ||
	    !((native ? hdr->flags : IPOIB_LOAD(peer->addr.flags)) & RTE_PMD_IPOIB_FLAG_RC))
		return true;
	rc = ipoib_txq_rc_sq(txq, peer);
	if (unlikely(rc == NULL))
		return false;
	if (unlikely(rc->state != IPOIB_RC_SQ_READY)) {
		IPOIB_STORE(rc->used, true);
		return rc->state == IPOIB_RC_SQ_REFUSED;
	}
	if (unlikely(rc->stuck) || unlikely(!txq->conf.up))
		return false;
	rc->sq.mtu = RTE_MIN(rc->mtu, txq->conf.mtu);
	ipoib_txq_mark_dirty(txq, rc);
	pkt->to = (struct ipoib_tx_route){&rc->sq, NULL};
	return true;
}

/* A frame that came from the subnet must not go back to a group, so its source is looked at. */
static __rte_always_inline const struct ipoib_group *
find_group(const struct ipoib_txq *txq, const uint8_t *frame, rte_be16_t type, bool native)
{
	const struct rte_pmd_ipoib_hdr *hdr = (const void *)frame;
	union ibv_gid mgid;

	if (native) {
		memcpy(&mgid, hdr->dgid, sizeof(mgid));
		if ((hdr->qpn[0] & hdr->qpn[1] & hdr->qpn[2]) != 0xff ||
		    !ipoib_mgid_localize(txq->conf.link, &mgid))
			return NULL;
	} else {
		const uint8_t *ip = frame + RTE_ETHER_HDR_LEN;

		if (source_mac(frame) != txq->conf.mac &&
		    ipoib_tx_may_be_peer(txq, source_mac(frame)))
			return NULL;
		mgid = type == IPOIB_TYPE_IPV4
			       ? ipoib_mgid_from_ipv4(txq->conf.link,
						      IPOIB_FIELD(ip, rte_ipv4_hdr, dst_addr))
			       : ipoib_mgid_from_ipv6(txq->conf.link,
						      IPOIB_FIELD(ip, ip6_hdr, ip6_dst));
	}
	return ipoib_group_find(&txq->tables->groups, &mgid);
}

/* Names the destination among the held packets. */
static __rte_always_inline uint64_t
link_key(const uint8_t *frame, bool native)
{
	const struct rte_pmd_ipoib_hdr *hdr = (const void *)frame;

	return native ? ipoib_addr_key(hdr->qpn, hdr->dgid) : ipoib_load64(frame) & IPOIB_MAC_MASK;
}

static __rte_always_inline const struct ipoib_peer *
find_peer(const struct ipoib_txq *txq, const uint8_t *frame, bool native)
{
	const struct rte_pmd_ipoib_hdr *hdr = (const void *)frame;

	if (native)
		return ipoib_peer_in(&txq->peers, hdr->qpn, hdr->dgid);
	return (const struct ipoib_peer *)ipoib_map_find(&txq->peers, link_key(frame, false));
}

/* Under ip=, an application may give a frame any MAC that is no peer's. */
static __rte_always_inline const struct ipoib_peer *
find_neighbour(const struct ipoib_txq *txq, const uint8_t *frame, rte_be16_t type, uint64_t *key)
{
	const struct ipoib_ip ip = destination_ip(frame + RTE_ETHER_HDR_LEN, type);
	const struct ipoib_neighbour *neighbour = ipoib_neighbour_find(&txq->tables->peers, &ip);

	if (neighbour == NULL || !IPOIB_LOAD(neighbour->used) ||
	    ipoib_local_ip_find(&txq->tables->local_ips, &ip) != NULL)
		return NULL;
	*key = ipoib_map_fold(&txq->tables->peers.by_ip, &ip);
	return IPOIB_ACQUIRE(neighbour->peer);
}

static __rte_always_inline bool
route_to_peer(const struct ipoib_txq *txq, struct ipoib_tx_pkt *pkt, bool native)
{
	const struct ipoib_peer *peer = find_peer(txq, pkt->ip - pkt->offset, native);

	if (unlikely(peer == NULL))
		return false;
	pkt->to = (struct ipoib_tx_route){txq->sq, &peer->dest.av};
	return is_active(&peer->dest);
}

/* Sets pkt->to. "checks" may be false only while txq->checks is. */
static __rte_always_inline bool
route(struct ipoib_txq *txq, struct ipoib_tx_pkt *pkt, bool native, bool checks)
{
	const uint8_t *frame = pkt->ip - pkt->offset;
	const struct rte_pmd_ipoib_hdr *hdr = (const void *)frame;
	uint64_t key = link_key(frame, native);
	const struct ipoib_peer *peer = NULL;
	const struct ipoib_dest *dest;

	if (!native && txq->conf.bridging && !knows_source(txq, frame, pkt->l3.type, pkt->l3.ptype))
		return false;
	if (native ? hdr->dgid[0] == 0xff : frame[0] & RTE_ETHER_GROUP_ADDR) {
		const struct ipoib_group *group = find_group(txq, frame, pkt->l3.type, native);

		if (unlikely(group == NULL))
			return false;
		dest = &group->dest;
	} else {
		peer = find_peer(txq, frame, native);
		if (unlikely(peer == NULL) && !native && ipoib_tx_routes_by_ip(txq, key))
			peer = find_neighbour(txq, frame, pkt->l3.type, &key);
		if (unlikely(peer == NULL))
			return false;
		dest = &peer->dest;
	}
	if (!is_active(dest))
		return false;
	pkt->to = (struct ipoib_tx_route){txq->sq, &dest->av};
	return !checks || check(txq, pkt, native, key, peer);
}

#endif /* IPOIB_RXTX_TX_LOOKUP_H */
