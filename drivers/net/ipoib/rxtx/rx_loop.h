/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The Rx loop, which rxtx/rx_fast.c and rxtx/rx_avx2.c each compile for their processors. A run
 * takes ordinary packets, whole TCP or UDP from a known peer, and stops at the first that
 * is anything else; that one goes through rxtx/rx_frame.c. Runs inside a receiver's gate.
 */

#ifndef IPOIB_RXTX_RX_LOOP_H
#define IPOIB_RXTX_RX_LOOP_H

#include "rxtx/ordinary.h"
#include "rxtx/rx.h"
#include "rxtx/rx_refill.h"

/* How many packets ahead a run prefetches. */
#define PREFETCH 8

/* A flood of packets to drop must not keep the caller for ever. */
#define MAX_DROPS 256

/* Compile-time constants that pick a loop. */
struct variant {
	bool direct;
	bool native;
	bool copy; /* The run is of packets for the first small pool. */
	bool grh;  /* The run is of packets with a GRH. */
	bool lone; /* The run is of one packet, on a queue with no small pool. */
};

/* rxtx/rx_avx2.c */
ipoib_rx_loop ipoib_rx_avx2_ether, ipoib_rx_avx2_native;
ipoib_rx_finisher ipoib_rx_avx2_ether_lone, ipoib_rx_avx2_native_lone;

/* rxtx/rx_shared.c */
ipoib_rx_loop ipoib_rx_shared;

/* rxtx/rx_fast.c. The general path: returns the number of frames, or -1 if no completion waits. */
int ipoib_rx_take_one(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **pkt);
/* The loop that uses nothing else. */
ipoib_rx_loop ipoib_rx_general;
/* Goes on with a burst that has "got" frames, whatever its packets are. */
uint16_t ipoib_rx_mixed(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **pkts,
			uint16_t n, uint16_t got);

static __rte_always_inline uint32_t
link_header_len(struct variant v)
{
	return v.native ? IPOIB_NATIVE_LEN : RTE_ETHER_HDR_LEN;
}

static __rte_always_inline void
write_link_header(const struct ipoib_conf *conf, const struct ipoib_peer *peer, uint8_t *ip,
		  rte_be16_t type, struct variant v)
{
	if (v.native) {
		struct rte_pmd_ipoib_hdr *hdr = (void *)(ip - sizeof(*hdr));

		ipoib_store32(hdr->version, RTE_BE32(0x60000000));
		ipoib_store32(&hdr->flags, IPOIB_LOAD(*(const uint32_t *)&peer->addr));
		memcpy(hdr->sgid, peer->addr.gid, sizeof(hdr->sgid));
		memcpy(hdr->dgid, conf->addr.gid, sizeof(hdr->dgid));
		ipoib_store32(&hdr->ether_type, ipoib_header_word(type));
	} else {
		/* Each store's last two bytes are overwritten by the next. */
		ipoib_store64(ip - RTE_ETHER_HDR_LEN, conf->mac);
		ipoib_store64(ip - RTE_ETHER_HDR_LEN + RTE_ETHER_ADDR_LEN, ipoib_peer_mac(peer));
		ipoib_store16(ip - sizeof(type), type);
	}
}

/* An mbuf's rearm_data and the ol_flags behind it, for one store. */
typedef uint64_t rearm_pair __attribute__((vector_size(16)));

static __rte_always_inline void
write_mbuf(struct rte_mbuf *m, rearm_pair rearm, uint32_t ptype, uint32_t len)
{
	RTE_BUILD_BUG_ON(offsetof(struct rte_mbuf, ol_flags) !=
			 offsetof(struct rte_mbuf, rearm_data) + sizeof(uint64_t));
	memcpy(RTE_PTR_ADD(m, offsetof(struct rte_mbuf, rearm_data)), &rearm, sizeof(rearm));
	m->packet_type = ptype;
	m->pkt_len = len;
	m->data_len = len;
}

static __rte_always_inline const void *
first_completion(const struct ipoib_rq *rq, struct variant v)
{
	if (v.direct)
		return rq->cq.next;
	return &rq->wcs[rq->wc_next];
}

/*
 * Returns false unless the completion is of a packet. One with a GRH finds no source, except in a
 * run of such packets. The length is the byte count, which takes in the link header.
 */
static __rte_always_inline bool
read_completion(const void *entry, uint8_t op_own, uint64_t *source, uint32_t *len,
		struct variant v)
{
	const struct mlx5_cqe64 *cqe = entry;
	const struct ibv_wc *wc = entry;

	if (v.direct) {
		if (unlikely(IPOIB_ACQUIRE(cqe->op_own) != op_own))
			return false;
		ipoib_dma_rmb();
		*source = ipoib_load64(RTE_PTR_ADD(cqe, IPOIB_SOURCE_CQE_OFFSET)) &
			  IPOIB_SOURCE_CQE_MASK;
		if (v.grh && (*source & IPOIB_SOURCE_CQE_GRH) == 0)
			return false;
		if (v.grh)
			*source &= ~IPOIB_SOURCE_CQE_GRH;
		*len = be32toh(cqe->byte_cnt);
	} else {
		if (unlikely(wc->status != IBV_WC_SUCCESS) ||
		    unlikely(((wc->wc_flags & IBV_WC_GRH) != 0) != v.grh))
			return false;
		*source = ipoib_source_key(wc->slid, wc->src_qp);
		*len = wc->byte_len;
	}
	return true;
}

/* How many slots follow one another in every array that a run walks. */
static __rte_always_inline uint32_t
run_limit(const struct ipoib_receiver *rx, const struct ipoib_rq *rq, uint32_t n, struct variant v)
{
	uint32_t posted = rq->pi - rq->ci;

	if (v.lone)
		return 1;
	n = RTE_MIN(n, rq->mask + 1 - (rq->ci & rq->mask));
	if (v.direct)
		n = RTE_MIN(n, ipoib_cq_until_wrap(&rq->cq));
	else
		n = RTE_MIN(n, rq->wc_end - rq->wc_next);
	if (!v.copy && unlikely(rx->pools.nb_small > 0))
		n = RTE_MIN(n, posted - RTE_MIN(posted, ipoib_rq_reserve(rq)));
	return n;
}

static __rte_always_inline void
consume(struct ipoib_rq *rq, uint32_t n, struct variant v)
{
	rq->ci += n;
	if (v.direct)
		ipoib_cq_advance(&rq->cq, n);
	else
		rq->wc_next += n;
}

/*
 * Notes a peer's first packet since the last sweep; on a large subnet most packets are that. A
 * placeholder's is left to the general path, which may have a better name for it by now.
 */
static __rte_always_inline bool
hear(struct ipoib_peer *peer)
{
	if (ipoib_addr_placeholder_lid(&peer->addr) != 0)
		return false;
	IPOIB_STORE(peer->heard, true);
	return true;
}

/* Whether a packet's GRH says that it is unicast, and from the peer that its LID and QPN name. */
static __rte_always_inline bool
grh_agrees(const uint8_t *ip, const struct ipoib_peer *peer)
{
	const struct rte_pmd_ipoib_hdr *hdr = (const void *)(ip - sizeof(*hdr));

	return hdr->dgid[0] != 0xff && memcmp(hdr->sgid, peer->addr.gid, sizeof(hdr->sgid)) == 0;
}

/* The adapter wrote these lines, so no cache of ours has them. An IP header begins a line. */
static __rte_always_inline void
prefetch(const struct mlx5_cqe64 *cqe, const uint8_t *ip, struct variant v)
{
	if (v.direct)
		__builtin_prefetch(cqe + PREFETCH);
	__builtin_prefetch(ip - IPOIB_HDR_LEN);
	__builtin_prefetch(ip);
}

/* Needs a UD ring with a packet_offset. */
static __rte_always_inline uint32_t
run(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **pkts, uint32_t n,
    struct variant v)
{
	const struct ipoib_lengths *lengths = v.copy ? &rx->small : &rx->large;
	const uint8_t op_own = rq->cq.op_own;
	const size_t limit = run_limit(rx, rq, n, v), offset = rq->packet_offset;
	struct rte_mbuf *const *elts = &rq->elts[(rq->ci & rq->mask) + limit];
	const void *entry = first_completion(rq, v);
	const rearm_pair rearm = {rx->rearm, 0};
	uint32_t bytes = 0;
	ptrdiff_t i;

	/* Counting up to 0 from the ends of the arrays needs no comparison. */
	pkts += limit;
	for (i = -limit; i != 0; i++) {
		const struct ipoib_source *source;
		struct ipoib_peer *peer;
		struct rte_mbuf *m;
		uint32_t arrived, len, ptype;
		uint64_t key;
		uint8_t *ip;

		if (!read_completion(entry, op_own, &key, &arrived, v))
			break;
		len = arrived - IPOIB_NATIVE_LEN;
		IPOIB_OPAQUE(len);
		if (unlikely(arrived - lengths->least >= lengths->count))
			break;
		entry = RTE_PTR_ADD(entry,
				    v.direct ? sizeof(struct mlx5_cqe64) : sizeof(struct ibv_wc));
		if (!v.lone)
			prefetch(entry, RTE_PTR_ADD(elts[i + PREFETCH], offset), v);
		source = (const struct ipoib_source *)ipoib_map_find(&rx->sources, key);
		if (unlikely(source == NULL))
			break;
		peer = IPOIB_ACQUIRE(source->peer);
		if (unlikely(!IPOIB_LOAD(peer->heard)) && !hear(peer))
			break;
		m = elts[i];
		ip = RTE_PTR_ADD(m, offset);
		ptype = ipoib_ordinary(ip, IPOIB_HDR_LEN, len, v.native ? 0 : RTE_PTYPE_L2_ETHER);
		if (unlikely(ptype == 0) || (v.grh && !grh_agrees(ip, peer)))
			break;

		if (v.copy) {
			m = rte_mbuf_raw_alloc(rx->pools.small[0].pool);
			if (unlikely(m == NULL))
				break;
			ipoib_copy_short(ipoib_rq_packet(m) - IPOIB_HDR_LEN, ip - IPOIB_HDR_LEN,
					 IPOIB_HDR_LEN + len);
			ip = ipoib_rq_packet(m);
			rq->elts[rq->pi++ & rq->mask] = elts[i];
		}
		len += link_header_len(v);
		bytes += len;
		write_mbuf(m, rearm, ptype, len);
		pkts[i] = m;
		write_link_header(&rx->conf, peer, ip, ipoib_load16(ip - IPOIB_HDR_LEN), v);
	}

	n = limit + i;
	if (v.lone && unlikely(n == 0))
		return 0;
	consume(rq, n, v);
	ipoib_count(rx->traffic, IPOIB_RX_BYTES, bytes);
	if (v.copy)
		ipoib_count(rx->counters, IPOIB_RX_COPYBREAK, n);
	return n;
}

/* Whether a completion waits. The verbs path asks for up to n. */
static __rte_always_inline bool
has_completion(struct ipoib_rq *rq, uint32_t n, struct variant v)
{
	if (v.direct)
		return ipoib_cq_peek(&rq->cq) != NULL;
	return rq->wc_next != rq->wc_end || ipoib_rq_ready(rq, n) > 0;
}

static __rte_always_inline uint16_t
finish(struct ipoib_receiver *rx, struct ipoib_rq *rq, uint16_t got)
{
	ipoib_count(rx->traffic, IPOIB_RX_PACKETS, got);
	ipoib_rq_commit(rq);
	if (unlikely(rq->failed) && !IPOIB_LOAD(rx->needs_service)) {
		IPOIB_STORE(rx->needs_service, true);
		ipoib_requests_kick(&rx->tables->requests);
	}
	return got;
}

/* As finish(), for a direct UD ring that has met no error. */
static __rte_always_inline void
finish_direct(struct ipoib_receiver *rx, struct ipoib_rq *rq, uint16_t got)
{
	ipoib_count(rx->traffic, IPOIB_RX_PACKETS, got);
	ipoib_cq_return(&rq->cq);
	if (unlikely(ipoib_rq_refill_due(rq)))
		refill_direct(rq);
}

/* Most bursts are one run. Leaving the others to a function keeps its values in registers. */
static __rte_always_inline uint16_t
loop(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **pkts, uint16_t n,
     struct variant v)
{
	uint16_t got;

	if (unlikely(rq->packet_offset == 0))
		return rq->shared ? ipoib_rx_shared(rx, rq, pkts, n)
				  : ipoib_rx_general(rx, rq, pkts, n);
	if (!v.direct && !has_completion(rq, n, v))
		return finish(rx, rq, 0);
	got = run(rx, rq, pkts, n, v);
	/* A verbs poll that brought fewer than n has emptied the CQ. */
	if (got < n && (v.direct ? has_completion(rq, 0, v) : rq->wc_next != rq->wc_end))
		return ipoib_rx_mixed(rx, rq, pkts, n, got);
	if (!v.direct)
		return finish(rx, rq, got);
	finish_direct(rx, rq, got);
	return got;
}

/*
 * Under light load most bursts are one packet, whose latency a run's fixed costs would double.
 * Needs a direct UD ring with a packet_offset.
 */
static __rte_always_inline uint16_t
lone(struct ipoib_rxq *rxq, struct rte_mbuf **pkts, uint16_t n, bool native)
{
	const struct variant v = {.direct = true, .native = native, .lone = true};
	struct ipoib_receiver *rx = &rxq->own;
	struct ipoib_rq *rq = rx->hot[0];

	if (unlikely(n == 0 || !rxq->started) || unlikely(run(rx, rq, pkts, 1, v) == 0))
		return ipoib_rx_poll_and_leave(rxq, pkts, n);
	finish_direct(rx, rq, 1);
	ipoib_gate_leave(&rx->gate);
	return 1;
}

#endif /* IPOIB_RXTX_RX_LOOP_H */
