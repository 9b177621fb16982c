/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The general Tx path: parses a frame and leads it through inspection, routing and offloads. Runs
 * inside a Tx queue's gate.
 */

#include <rte_errno.h>
#include <rte_ip.h>

#include "rxtx/rx.h"
#include "rxtx/tx.h"
#include "util/clock.h"
#include "util/mbuf.h"

#define NO_DROP IPOIB_NB_TX_COUNTERS

/* A queue makes at most one ICMP error in this time (RFC 4443, section 2.4). */
#define TOO_BIG_INTERVAL_MS 1

static bool
lengths_agree(const struct rte_mbuf *m)
{
	uint32_t left = m->pkt_len;

	for (; m != NULL; m = m->next)
		left -= m->data_len;
	return left == 0;
}

static void
parse_link(struct ipoib_frame *frame, const uint8_t *bytes)
{
	if (frame->native) {
		struct rte_pmd_ipoib_hdr native;

		memcpy(&native, bytes, sizeof(native));
		frame->type = native.ether_type;
		frame->dst.flags = native.flags;
		memcpy(frame->dst.qpn, native.qpn, sizeof(frame->dst.qpn));
		memcpy(frame->dst.gid, native.dgid, sizeof(frame->dst.gid));
		frame->multicast = native.dgid[0] == 0xff;
		frame->dst_mac = 0;
		frame->src_mac = 0;
		return;
	}
	frame->type = ipoib_load16(bytes + offsetof(struct rte_ether_hdr, ether_type));
	frame->dst_mac = ipoib_load64(bytes) & IPOIB_MAC_MASK;
	frame->src_mac = ipoib_load64(bytes + RTE_ETHER_ADDR_LEN) & IPOIB_MAC_MASK;
	frame->multicast = bytes[0] & RTE_ETHER_GROUP_ADDR;
}

/* The IP length of a packet to be segmented means nothing; the mbuf's counts. */
static void
take_length_from_mbuf(struct ipoib_frame *frame, const struct rte_mbuf *m, uint32_t head_len)
{
	uint8_t *ip = frame->head_copy + frame->l2_len;
	uint32_t len = frame->len - frame->l2_len;

	ipoib_mbuf_read(m, 0, head_len, frame->head_copy);
	frame->head = ip;
	if (len < sizeof(struct rte_ipv4_hdr))
		return;
	if (frame->type == RTE_BE16(RTE_ETHER_TYPE_IPV4))
		ipoib_store16(ip + offsetof(struct rte_ipv4_hdr, total_length),
			      rte_cpu_to_be_16(RTE_MIN(len, (uint32_t)UINT16_MAX)));
	else
		ipoib_store16(ip + offsetof(struct rte_ipv6_hdr, payload_len),
			      rte_cpu_to_be_16(RTE_MIN(len - (uint32_t)sizeof(struct rte_ipv6_hdr),
						       (uint32_t)UINT16_MAX)));
}

/* Returns the reason to drop the frame, or NO_DROP. */
static enum ipoib_tx_counter
parse(const struct ipoib_txq *txq, struct ipoib_job *job, struct ipoib_frame *frame,
      struct ipoib_piece *piece)
{
	struct rte_mbuf *m = job->m;
	const uint8_t *bytes;
	uint32_t head_len;
	bool segmented;

	frame->job = job;
	frame->native = txq->conf.native || job->own;
	frame->l2_len = frame->native ? IPOIB_NATIVE_LEN : RTE_ETHER_HDR_LEN;
	frame->len = m->pkt_len;
	frame->flags = m->ol_flags & txq->offload_flags;
	segmented = frame->flags & IPOIB_TX_SEG_FLAGS;
	if (frame->len <= frame->l2_len || !lengths_agree(m))
		return IPOIB_TX_DROP_MALFORMED;
	head_len = RTE_MIN(frame->len, frame->l2_len + IPOIB_CLASSIFY_LEN);
	bytes = rte_pktmbuf_read(m, 0, head_len, frame->head_copy);
	parse_link(frame, bytes);
	frame->head = bytes + frame->l2_len;
	if (segmented)
		take_length_from_mbuf(frame, m, head_len);

	ipoib_classify(frame->type, frame->head, frame->len - frame->l2_len, &frame->l3);
	if (frame->l3.kind == IPOIB_KIND_MALFORMED)
		return IPOIB_TX_DROP_MALFORMED;
	if (frame->l3.kind == IPOIB_KIND_FOREIGN && !frame->native)
		return IPOIB_TX_DROP_UNSUPPORTED;
	if (segmented) {
		frame->l3.kind = IPOIB_KIND_DATA;
		frame->l3.len = frame->len - frame->l2_len;
	}
	ipoib_piece_init(piece, m, frame->l2_len, frame->l3.len, frame->type);
	if (frame->flags != 0 && ipoib_piece_open(piece, &frame->l3, frame->flags) != 0)
		return IPOIB_TX_DROP_BAD_OFFLOAD;
	if (segmented && m->tso_segsz == 0)
		return IPOIB_TX_DROP_BAD_OFFLOAD;
	return NO_DROP;
}

/* The longest packet that the frame puts on the wire, before any fragmentation. */
static uint32_t
wire_len(const struct ipoib_frame *frame, const struct ipoib_piece *piece)
{
	if (frame->flags & IPOIB_TX_SEG_FLAGS)
		return piece->headers_len + RTE_MIN(piece->len, (uint32_t)piece->m->tso_segsz);
	return frame->l3.len;
}

uint16_t
ipoib_tx_prepare(void *queue, struct rte_mbuf **pkts, uint16_t n)
{
	const uint64_t hints = RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IPV6 | RTE_MBUF_F_TX_OUTER_IPV4 |
			       RTE_MBUF_F_TX_OUTER_IPV6;
	const struct ipoib_txq *txq = queue;
	struct ipoib_frame frame;
	struct ipoib_piece piece;

	for (uint16_t i = 0; i < n; i++) {
		uint64_t flags = pkts[i]->ol_flags & RTE_MBUF_F_TX_OFFLOAD_MASK & ~hints;

		if ((flags & ~txq->offload_flags) != 0 ||
		    (flags & RTE_MBUF_F_TX_L4_MASK) == RTE_MBUF_F_TX_SCTP_CKSUM) {
			rte_errno = ENOTSUP;
			return i;
		}
		if (flags != 0 &&
		    parse(txq, &(struct ipoib_job){.m = pkts[i]}, &frame, &piece) != NO_DROP) {
			rte_errno = EINVAL;
			return i;
		}
	}
	return n;
}

static bool
emit_piece(struct ipoib_txq *txq, const struct ipoib_frame *frame, const struct ipoib_piece *piece,
	   bool consume)
{
	return ipoib_tx_emit(txq, frame, piece->bytes, IPOIB_HDR_LEN + piece->headers_len,
			     piece->offset, piece->len, consume);
}

/* The parts are copied, so that the mbuf's fate does not hang on several WQEs. */
static enum ipoib_verdict
send_in_parts(struct ipoib_txq *txq, struct ipoib_frame *frame, const struct ipoib_piece *whole)
{
	bool segmented = frame->flags & IPOIB_TX_SEG_FLAGS;
	struct ipoib_job *job = frame->job;
	struct ipoib_piece part;

	do {
		if (segmented)
			ipoib_piece_segment(whole, job->progress, job->m->tso_segsz, &part);
		else
			ipoib_piece_fragment(whole, job->progress, frame->mtu, &part);
		if (!emit_piece(txq, frame, &part, false))
			return IPOIB_NO_ROOM;
		job->progress += part.len;
	} while (job->progress < whole->len);
	ipoib_count(txq->counters, segmented ? IPOIB_TX_SEGMENTED : IPOIB_TX_FRAGMENTED, 1);
	rte_pktmbuf_free(job->m);
	return ipoib_tx_sent(txq, frame);
}

static void
report_too_big(struct ipoib_txq *txq, const struct ipoib_frame *frame)
{
	uint32_t now = ipoib_now(), len;
	uint8_t icmp[IPOIB_TOO_BIG_LEN];

	if (txq->reply_to == NULL || frame->l3.ptype == 0 ||
	    now - txq->too_big_at < TOO_BIG_INTERVAL_MS)
		return;
	len = ipoib_too_big_build(&frame->l3, frame->head,
				  RTE_MIN(frame->l3.len, IPOIB_CLASSIFY_LEN), frame->mtu, icmp);
	if (len == 0)
		return;
	txq->too_big_at = now;
	ipoib_rxq_inject(txq->reply_to, &txq->conf, frame->peer, frame->src_mac, frame->type, icmp,
			 len);
}

/* The packet fits the port's MTU, but not its way to this destination. */
static enum ipoib_verdict
send_too_big(struct ipoib_txq *txq, struct ipoib_frame *frame, struct ipoib_piece *piece)
{
	const struct rte_ipv4_hdr *v4 = (const void *)frame->head;

	if (RTE_ETH_IS_IPV4_HDR(frame->l3.ptype) && !(frame->flags & IPOIB_TX_SEG_FLAGS) &&
	    !(v4->fragment_offset & RTE_BE16(RTE_IPV4_HDR_DF_FLAG)) &&
	    frame->mtu > IPOIB_MAX_HEADERS &&
	    (piece->headers_len > 0 || ipoib_piece_open(piece, &frame->l3, 0) == 0))
		return send_in_parts(txq, frame, piece);
	report_too_big(txq, frame);
	return ipoib_tx_drop(txq, frame->job, IPOIB_TX_DROP_TOO_BIG);
}

enum ipoib_verdict
ipoib_tx_send(struct ipoib_txq *txq, struct ipoib_job *job)
{
	struct ipoib_frame frame;
	struct ipoib_piece piece;
	enum ipoib_tx_counter reason = parse(txq, job, &frame, &piece);
	enum ipoib_verdict verdict;
	bool segmented = frame.flags & IPOIB_TX_SEG_FLAGS;

	if (reason != NO_DROP)
		return ipoib_tx_drop(txq, job, reason);
	if (frame.l3.kind == IPOIB_KIND_FOREIGN ||
	    (frame.native && frame.l3.kind == IPOIB_KIND_DHCP))
		frame.l3.kind = IPOIB_KIND_DATA;
	if ((wire_len(&frame, &piece) > txq->conf.mtu && !job->own) ||
	    (frame.l3.kind != IPOIB_KIND_DATA && frame.l3.len > IPOIB_UD_MAX_MTU))
		return ipoib_tx_drop(txq, job, IPOIB_TX_DROP_OVERSIZE);
	if (frame.flags != 0 && !segmented)
		ipoib_piece_checksum(&piece, frame.flags);

	/* Groups that are reported while the link is down are joined when it comes up. */
	verdict = ipoib_tx_inspect(txq, &frame, &piece);
	if (verdict == IPOIB_PASS && !txq->conf.up)
		return ipoib_tx_drop(txq, job, IPOIB_TX_DROP_LINK_DOWN);
	if (verdict == IPOIB_PASS)
		verdict = ipoib_tx_route(txq, &frame);
	if (verdict == IPOIB_PASS && job->progress == 0 &&
	    (frame.l3.kind == IPOIB_KIND_NEIGH || frame.l3.kind == IPOIB_KIND_DHCP))
		verdict = ipoib_tx_translate(txq, &frame, &piece);
	if (verdict != IPOIB_PASS)
		return verdict;

	/* A packet that has begun to leave as fragments must end so, even if its way has widened.
	 */
	if (wire_len(&frame, &piece) > frame.mtu || (job->progress > 0 && !segmented))
		return send_too_big(txq, &frame, &piece);
	if (segmented)
		return send_in_parts(txq, &frame, &piece);
	return emit_piece(txq, &frame, &piece, true) ? ipoib_tx_sent(txq, &frame) : IPOIB_NO_ROOM;
}
