/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The cold Tx path: parses any frame, and leads it to its ring. Runs inside a Tx queue's gate. */

#include <rte_errno.h>

#include "rxtx/rx.h"
#include "rxtx/tx.h"
#include "rxtx/tx_frame.h"
#include "util/clock.h"

#define NO_DROP IPOIB_NB_TX_COUNTERS

/* A queue makes at most one ICMP error in this time (RFC 4443, section 2.4). */
#define TOO_BIG_INTERVAL_MS 1

/* Keeps the driver's own packets from waiting behind the application's. */
#define OWN_KEY UINT64_C(0x5555555555555555)

static void
parse_link(struct ipoib_frame *frame)
{
	const struct rte_pmd_ipoib_hdr *native = (const void *)frame->copy;

	if (frame->native) {
		frame->pkt.l3.type = ipoib_load16(&native->ether_type);
		frame->dst.flags = native->flags;
		memcpy(frame->dst.qpn, native->qpn, sizeof(frame->dst.qpn));
		memcpy(frame->dst.gid, native->dgid, sizeof(frame->dst.gid));
		frame->multicast = native->dgid[0] == 0xff;
		frame->dst_mac = 0;
		frame->src_mac = 0;
		return;
	}
	frame->pkt.l3.type = ipoib_load16(IPOIB_FIELD(frame->copy, rte_ether_hdr, ether_type));
	frame->dst_mac = ipoib_load64(frame->copy) & IPOIB_MAC_MASK;
	frame->src_mac = ipoib_load64(frame->copy + RTE_ETHER_ADDR_LEN) & IPOIB_MAC_MASK;
	frame->multicast = frame->copy[0] & RTE_ETHER_GROUP_ADDR;
}

/* The IP length of a packet to be segmented means nothing; the mbuf's counts. */
static void
set_length(uint8_t *ip, rte_be16_t type, uint32_t len)
{
	if (type == IPOIB_TYPE_IPV4)
		ipoib_put16(IPOIB_FIELD(ip, rte_ipv4_hdr, total_length),
			    RTE_MIN(len, (uint32_t)UINT16_MAX));
	else
		ipoib_put16(IPOIB_FIELD(ip, ip6_hdr, ip6_plen),
			    RTE_MIN(len - IPOIB_IPV6_LEN, (uint32_t)UINT16_MAX));
}

/* Puts an inner packet's checksums into the frame's copy, which then counts as headers so far. */
static bool
sum_inner(struct ipoib_frame *frame, uint64_t flags)
{
	const struct ipoib_tx_pkt *pkt = &frame->pkt;
	const struct rte_mbuf *m = pkt->m;
	const size_t start =
		m->l2_len +
		(m->ol_flags & IPOIB_TX_OUTER_FLAGS ? m->outer_l2_len + m->outer_l3_len : 0);
	const size_t at = start - pkt->offset, sight = RTE_MIN(pkt->sight, pkt->l3.len);
	struct ipoib_offload offload;
	struct ipoib_parsed inner;
	struct ipoib_l3 l3;
	uint8_t *ip;

	if (at < pkt->l3.l4_offset || at >= sight)
		return false;
	/* Afresh, since a packet that must be fragmented comes here twice. */
	ip = frame->copy + start;
	ipoib_mbuf_read(&(struct ipoib_mbuf_cursor){m, start},
			RTE_MIN(pkt->l3.len - at, (size_t)IPOIB_MAX_HEADERS), ip);
	inner.type = *ip >> 4 == 4 ? IPOIB_TYPE_IPV4 : IPOIB_TYPE_IPV6;
	ipoib_classify(inner.type, ip, pkt->l3.len - at, &l3);
	if (l3.kind == IPOIB_KIND_MALFORMED || l3.l4_offset == 0)
		return false;
	inner.len = l3.len;
	inner.ptype = l3.ptype;
	inner.l4_offset = l3.l4_offset;
	if (!ipoib_offload_open(&offload, ip, sight - at, &inner, flags))
		return false;
	ipoib_patch_apply(ipoib_offload_patch(&offload, ip, m, start), ip);
	frame->offload.headers_len = at + offload.headers_len;
	return true;
}

/* Of a tunnel's offloads, only the outer IPv4 checksum is left to do afterwards. */
static bool
open_offload(struct ipoib_frame *frame)
{
	const struct ipoib_tx_pkt *pkt = &frame->pkt;
	const uint64_t inner = frame->flags & ~RTE_MBUF_F_TX_OUTER_IP_CKSUM;

	if (pkt->l3.ptype == 0 || pkt->l3.l4_offset == 0)
		return false;
	if (frame->flags == 0 || !ipoib_tx_is_tunnelled(pkt->m, pkt->offset))
		return ipoib_offload_open(&frame->offload, pkt->ip, pkt->sight, &pkt->l3,
					  frame->flags);
	return frame->l3.kind == IPOIB_KIND_DATA && !(inner & IPOIB_TX_SEG_FLAGS) &&
	       ipoib_offload_open(&frame->offload, pkt->ip, pkt->sight, &pkt->l3,
				  inner != frame->flags ? RTE_MBUF_F_TX_IP_CKSUM : 0) &&
	       (inner == 0 || sum_inner(frame, inner));
}

/* Returns the reason to drop the frame, or NO_DROP. */
static enum ipoib_tx_counter
parse(const struct ipoib_txq *txq, struct ipoib_tx_job *job, struct ipoib_frame *frame)
{
	struct ipoib_tx_pkt *pkt = &frame->pkt;
	struct rte_mbuf *m = job->m;
	bool segmented;
	uint32_t have;

	frame->job = job;
	frame->native = txq->conf.native || job->own;
	frame->flags = m->ol_flags & txq->offload_flags;
	segmented = frame->flags & IPOIB_TX_SEG_FLAGS;
	pkt->m = m;
	pkt->offset = frame->native ? IPOIB_NATIVE_LEN : RTE_ETHER_HDR_LEN;
	pkt->ip = frame->copy + pkt->offset;
	if (m->pkt_len <= pkt->offset || !ipoib_mbuf_is_whole(m))
		return IPOIB_TX_DROP_MALFORMED;
	have = m->pkt_len - pkt->offset;
	pkt->sight = RTE_MIN(have, IPOIB_MAX_HEADERS);
	ipoib_mbuf_read(&(struct ipoib_mbuf_cursor){m, 0}, pkt->offset + pkt->sight, frame->copy);
	parse_link(frame);
	if (segmented)
		set_length(frame->copy + pkt->offset, pkt->l3.type, have);

	ipoib_classify(pkt->l3.type, pkt->ip, have, &frame->l3);
	if (frame->l3.kind == IPOIB_KIND_MALFORMED)
		return IPOIB_TX_DROP_MALFORMED;
	if (frame->l3.kind == IPOIB_KIND_FOREIGN && !frame->native)
		return IPOIB_TX_DROP_UNSUPPORTED;
	if (segmented || frame->l3.kind == IPOIB_KIND_FOREIGN ||
	    (frame->native && frame->l3.kind == IPOIB_KIND_DHCP))
		frame->l3.kind = IPOIB_KIND_DATA;
	pkt->l3.len = segmented ? have : frame->l3.len;
	pkt->l3.ptype = frame->l3.ptype;
	pkt->l3.l4_offset = frame->l3.l4_offset;
	if (frame->flags != 0 && (!open_offload(frame) || (segmented && m->tso_segsz == 0)))
		return IPOIB_TX_DROP_BAD_OFFLOAD;
	return NO_DROP;
}

uint16_t
ipoib_tx_prepare(void *queue, struct rte_mbuf **pkts, uint16_t n)
{
	const uint64_t hints = RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IPV6 | RTE_MBUF_F_TX_OUTER_IPV4 |
			       RTE_MBUF_F_TX_OUTER_IPV6;
	const struct ipoib_txq *txq = queue;
	struct ipoib_frame frame;

	for (uint16_t i = 0; i < n; i++) {
		uint64_t flags = pkts[i]->ol_flags & RTE_MBUF_F_TX_OFFLOAD_MASK & ~hints;

		if (!(flags & IPOIB_TX_SEG_FLAGS))
			flags &= ~RTE_MBUF_F_TX_TUNNEL_MASK;
		if ((flags & ~txq->offload_flags) != 0 ||
		    (flags & RTE_MBUF_F_TX_L4_MASK) == RTE_MBUF_F_TX_SCTP_CKSUM) {
			rte_errno = ENOTSUP;
			return i;
		}
		if (flags != 0 &&
		    parse(txq, &(struct ipoib_tx_job){.m = pkts[i]}, &frame) != NO_DROP) {
			rte_errno = EINVAL;
			return i;
		}
	}
	return n;
}

/* It depends on the frame alone, so that it stays the same while the tables change. */
static uint64_t
key_of(const struct ipoib_txq *txq, const struct ipoib_frame *frame)
{
	if (frame->native)
		return ipoib_addr_key(frame->dst.qpn, frame->dst.gid) ^
		       (frame->job->own ? OWN_KEY : 0);
	if (!frame->multicast && ipoib_tx_routes_by_ip(txq, frame->dst_mac))
		return ipoib_map_fold(&txq->tables->peers.by_ip, &frame->l3.dst);
	return frame->dst_mac;
}

static bool
is_flat(const struct ipoib_frame *frame)
{
	return frame->l3.kind != IPOIB_KIND_DATA || frame->job->own;
}

static struct ipoib_patch
patch_of(const struct ipoib_frame *frame)
{
	const struct ipoib_tx_pkt *pkt = &frame->pkt;

	return frame->flags != 0
		       ? ipoib_offload_patch(&frame->offload, pkt->ip, pkt->m, pkt->offset)
		       : (struct ipoib_patch){0};
}

/* Brings all of a packet into the frame, with any checksums that it asks for. */
static void
flatten(struct ipoib_frame *frame)
{
	struct ipoib_tx_pkt *pkt = &frame->pkt;
	uint8_t *ip = frame->copy + pkt->offset;

	ipoib_mbuf_read(&(struct ipoib_mbuf_cursor){pkt->m, pkt->offset}, pkt->l3.len, ip);
	pkt->sight = pkt->l3.len;
	ipoib_patch_apply(patch_of(frame), ip);
}

/* The frame still counts as a broadcast, which must not be a reflected one. */
static void
narrow_dhcp(const struct ipoib_txq *txq, struct ipoib_frame *frame)
{
	uint64_t mac = ipoib_dhcp_addressee(&txq->tables->dhcp, frame->pkt.ip, frame->pkt.l3.len);

	if (mac != 0)
		frame->dst_mac = mac;
}

/* Sends bytes in place of the packet. Four more must lie before them. */
static bool
write_bytes(struct ipoib_txq *txq, struct ipoib_frame *frame, const uint8_t *bytes, uint32_t len)
{
	const struct rte_mbuf whole = {.buf_addr = (void *)(uintptr_t)bytes, .data_len = len};
	const bool fits = IPOIB_HDR_LEN + len <= frame->pkt.to.sq->max_head;
	struct ipoib_tx_pkt pkt = frame->pkt;
	struct ipoib_wqe wqe;

	if (!ipoib_sq_has_room(pkt.to.sq))
		return false;
	pkt.ip = bytes;
	ipoib_tx_begin(&pkt, fits ? len : 0, &wqe);
	if (!fits)
		wqe.size = ipoib_tx_bounce(txq, pkt.to.sq, wqe,
					   (struct ipoib_mbuf_cursor){&whole, 0}, len);
	if (wqe.size == 0)
		return false;
	ipoib_sq_end(pkt.to.sq, &wqe);
	if (frame->job->own)
		ipoib_sq_note_partial(pkt.to.sq);
	ipoib_tx_job_end(txq, frame->job);
	return true;
}

/* The L4 header, if it has a new checksum, goes into the head of the first fragment. */
static bool
write_fragments(struct ipoib_txq *txq, struct ipoib_frame *frame, uint32_t mtu)
{
	const struct ipoib_offload *o = &frame->offload;
	struct ipoib_tx_pkt whole = frame->pkt, *pkt = &whole;
	uint8_t headers[IPOIB_HDR_LEN + IPOIB_MAX_HEADERS];
	const uint32_t room = RTE_ALIGN_FLOOR(mtu - o->l4_offset, RTE_IPV4_HDR_OFFSET_UNITS);
	const uint32_t payload = pkt->l3.len - o->l4_offset;
	struct ipoib_part part = {.start = frame->job->progress};
	bool refers = false, done = false;

	pkt->ip = memcpy(headers + IPOIB_HDR_LEN, frame->pkt.ip, o->headers_len);
	if (part.start == 0)
		ipoib_patch_apply(patch_of(frame), headers + IPOIB_HDR_LEN);
	while (!done && ipoib_sq_has_room(pkt->to.sq)) {
		uint32_t copied = part.start == 0 ? o->headers_len - o->l4_offset : 0;
		struct ipoib_mbuf_cursor at = {pkt->m,
					       pkt->offset + o->l4_offset + part.start + copied};
		bool wqe_refers = false;
		struct ipoib_wqe wqe;
		uint8_t *copy = ipoib_tx_begin(pkt, o->l4_offset + copied, &wqe);

		part.len = RTE_MIN(room, payload - part.start);
		part.last = part.start + part.len == payload;
		if (!ipoib_tx_gather(txq, pkt->to.sq, &wqe, &at, part.len - copied, &wqe_refers))
			break;
		ipoib_offload_fragment(o, copy, part);
		ipoib_sq_end(pkt->to.sq, &wqe);
		refers |= wqe_refers;
		part.start += part.len;
		done = part.last;
		if (!done)
			ipoib_sq_note_partial(pkt->to.sq);
	}
	frame->job->progress = part.start;
	ipoib_count(txq->counters, IPOIB_TX_FRAGMENTED, done);
	return ipoib_tx_end_parts(txq, pkt, refers, done);
}

static bool
may_fragment(struct ipoib_frame *frame, uint32_t mtu)
{
	return frame->pkt.l3.type == IPOIB_TYPE_IPV4 && !(frame->flags & IPOIB_TX_SEG_FLAGS) &&
	       !(ipoib_get16(IPOIB_FIELD(frame->pkt.ip, rte_ipv4_hdr, fragment_offset)) &
		 RTE_IPV4_HDR_DF_FLAG) &&
	       mtu >= IPOIB_MAX_HEADERS + RTE_IPV4_HDR_OFFSET_UNITS && open_offload(frame) &&
	       IPOIB_HDR_LEN + frame->offload.headers_len <= frame->pkt.to.sq->max_head;
}

static void
report_too_big(struct ipoib_txq *txq, const struct ipoib_frame *frame, uint32_t mtu)
{
	struct ipoib_icmp_error *error = &txq->too_big;
	uint32_t now = ipoib_now(), len;

	if (IPOIB_ACQUIRE(error->len) != 0 || now - txq->too_big_at < TOO_BIG_INTERVAL_MS)
		return;
	len = ipoib_too_big_build(&frame->l3, frame->pkt.ip, frame->pkt.sight, mtu, error->packet);
	if (len == 0)
		return;
	txq->too_big_at = now;
	error->type = frame->pkt.l3.type;
	error->local_mac = frame->src_mac;
	error->peer_mac = frame->peer != NULL ? ipoib_peer_mac(frame->peer) : 0;
	if (frame->peer != NULL)
		error->peer = ipoib_peer_addr(frame->peer);
	IPOIB_RELEASE(error->len, len);
	ipoib_requests_kick(&txq->tables->requests);
}

/* Only a packet that is all in sight can go inline. */
static bool
write_whole(struct ipoib_txq *txq, struct ipoib_frame *frame)
{
	struct ipoib_tx_pkt *pkt = &frame->pkt;
	const size_t at = pkt->offset + pkt->sight;

	if (pkt->sight < pkt->l3.len && IPOIB_HDR_LEN + pkt->l3.len <= pkt->to.sq->max_inline) {
		ipoib_mbuf_read(&(struct ipoib_mbuf_cursor){pkt->m, at}, pkt->l3.len - pkt->sight,
				frame->copy + at);
		pkt->sight = pkt->l3.len;
	}
	return ipoib_tx_write(txq, pkt, patch_of(frame));
}

static enum ipoib_verdict
write_frame(struct ipoib_txq *txq, struct ipoib_frame *frame)
{
	const struct ipoib_tx_pkt *pkt = &frame->pkt;
	const uint32_t mtu = pkt->to.sq->mtu;
	const bool segmented = frame->flags & IPOIB_TX_SEG_FLAGS;
	uint8_t out[IPOIB_HDR_LEN + IPOIB_UD_MAX_MTU];
	struct ipoib_tx_job *job = frame->job;
	int len = 0;
	bool done;

	if (is_flat(frame))
		len = ipoib_tx_translate(txq, frame, out + IPOIB_HDR_LEN,
					 RTE_MIN(mtu, IPOIB_UD_MAX_MTU));
	if (len == 0 && is_flat(frame) && pkt->l3.len > mtu)
		len = -EMSGSIZE;
	if (len < 0)
		return ipoib_tx_drop(txq, job,
				     len == -EMSGSIZE ? IPOIB_TX_DROP_OVERSIZE
						      : IPOIB_TX_DROP_MALFORMED);
	if (len > 0) {
		done = write_bytes(txq, frame, out + IPOIB_HDR_LEN, len);
	} else if (is_flat(frame)) {
		done = write_bytes(txq, frame, pkt->ip, pkt->l3.len);
	} else if (frame->flags != 0 &&
		   IPOIB_HDR_LEN + frame->offload.headers_len > pkt->to.sq->max_head) {
		return ipoib_tx_drop(txq, job, IPOIB_TX_DROP_BAD_OFFLOAD);
	} else if (ipoib_tx_wire_len(pkt, &frame->offload, frame->flags) <= mtu &&
		   (segmented || job->progress == 0)) {
		done = segmented
			       ? ipoib_tx_write_segments(txq, pkt, &frame->offload, &job->progress)
			       : write_whole(txq, frame);
	} else if (may_fragment(frame, mtu)) {
		/* Also for one that has begun to leave so, and whose way has widened since. */
		done = write_fragments(txq, frame, mtu);
	} else {
		report_too_big(txq, frame, mtu);
		return ipoib_tx_drop(txq, job, IPOIB_TX_DROP_TOO_BIG);
	}
	return done ? IPOIB_SENT : IPOIB_NO_ROOM;
}

static enum ipoib_verdict
write_or_wait(struct ipoib_txq *txq, struct ipoib_frame *frame)
{
	struct ipoib_tx_job *job = frame->job;
	uint32_t frame_len = job->m->pkt_len;
	enum ipoib_verdict verdict;

	if (frame->rc != NULL)
		ipoib_txq_mark_dirty(txq, frame->rc);
	/* A packet from the backlog may be newer than the burst's look at the regions. */
	ipoib_mr_cache_sync(&txq->regions, &txq->tables->regions);
	verdict = write_frame(txq, frame);
	if (verdict == IPOIB_NO_ROOM && ipoib_txq_stalled(txq, frame->rc, job->key))
		return ipoib_tx_drop(txq, job, IPOIB_TX_DROP_STALLED);
	/* That has read the completions. */
	if (verdict == IPOIB_NO_ROOM)
		verdict = write_frame(txq, frame);
	if (verdict == IPOIB_SENT) {
		ipoib_count(txq->counters, job->own ? IPOIB_TX_OWN : IPOIB_TX_PACKETS, 1);
		ipoib_count(txq->counters, IPOIB_TX_BYTES, job->own ? 0 : frame_len);
	}
	return verdict;
}

enum ipoib_verdict
ipoib_tx_send(struct ipoib_txq *txq, struct ipoib_tx_job *job)
{
	struct ipoib_frame frame;
	enum ipoib_tx_counter reason = parse(txq, job, &frame);
	enum ipoib_verdict verdict;

	if (reason != NO_DROP)
		return ipoib_tx_drop(txq, job, reason);
	if ((ipoib_tx_wire_len(&frame.pkt, &frame.offload, frame.flags) > txq->conf.mtu &&
	     !job->own) ||
	    (is_flat(&frame) && frame.l3.len > IPOIB_UD_MAX_MTU))
		return ipoib_tx_drop(txq, job, IPOIB_TX_DROP_OVERSIZE);
	if (is_flat(&frame))
		flatten(&frame);
	if (frame.l3.kind == IPOIB_KIND_DHCP && frame.multicast)
		narrow_dhcp(txq, &frame);
	if (!job->held)
		job->key = key_of(txq, &frame);

	/* Groups that are reported while the link is down are joined when it comes up. */
	verdict = ipoib_tx_inspect(txq, &frame);
	if (verdict != IPOIB_PASS)
		return verdict;
	if (!txq->conf.up)
		return ipoib_tx_drop(txq, job, IPOIB_TX_DROP_LINK_DOWN);
	if (!job->held && ipoib_hold_find(&txq->hold, job->key) != NULL)
		return IPOIB_WAIT;
	verdict = ipoib_tx_route(txq, &frame);
	return verdict == IPOIB_PASS ? write_or_wait(txq, &frame) : verdict;
}
