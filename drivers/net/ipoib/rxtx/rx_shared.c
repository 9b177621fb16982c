/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The Rx loop for the shared ring of connected mode. Runs inside a receiver's gate. */

#include "rxtx/rx_loop.h"

/* What a completion of a shared ring says. */
struct shared_completion {
	uint32_t qpn; /* Only to be compared: on the direct path it is as the CQE has it. */
	uint32_t slot;
	uint32_t len;
};

static __rte_always_inline bool
read_shared(const void *entry, uint8_t op_own, struct shared_completion *done, struct variant v)
{
	const struct mlx5_cqe64 *cqe = entry;
	const struct ibv_wc *wc = entry;

	if (!v.direct) {
		*done = (struct shared_completion){wc->qp_num, wc->wr_id,
						   wc->byte_len - IPOIB_HDR_LEN};
		return likely(wc->status == IBV_WC_SUCCESS);
	}
	if (unlikely(IPOIB_ACQUIRE(cqe->op_own) != op_own))
		return false;
	ipoib_dma_rmb();
	*done = (struct shared_completion){cqe->sop_drop_qpn, rte_be_to_cpu_16(cqe->wqe_counter),
					   rte_be_to_cpu_32(cqe->byte_cnt) - IPOIB_HDR_LEN};
	return true;
}

/* The peer of a connection, if it is in use. */
static __rte_always_inline const struct ipoib_peer *
connection_peer(const struct ipoib_receiver *rx, uint32_t qpn, struct variant v)
{
	const struct ipoib_peer *peer = ipoib_peer_by_connection(
		&rx->tables->peers, v.direct ? rte_be_to_cpu_32(qpn) & IPOIB_QPN_MASK : qpn);

	return peer != NULL && IPOIB_LOAD(peer->heard) ? peer : NULL;
}

/* Gives a slot a new first buffer and puts it at the end of the list, as ipoib_rq_take() does. */
static __rte_always_inline void
repost_shared(struct ipoib_rq *rq, uint32_t slot, struct rte_mbuf *fresh,
	      struct mlx5_wqe_srq_next_seg **tail, bool one_region, struct variant v)
{
	uintptr_t addr = (uintptr_t)ipoib_rq_packet(fresh) - IPOIB_HDR_LEN;
	uint32_t lkey;

	if (v.direct) {
		(*tail)->next_wqe_index = rte_cpu_to_be_16(slot);
		*tail = RTE_PTR_ADD(rq->wqes, (size_t)slot * rq->wqe_size);
		((struct mlx5_wqe_data_seg *)(*tail + 1))->addr = rte_cpu_to_be_64(addr);
		rq->tail = slot;
	} else {
		rq->wrs[slot].sg_list->addr = addr;
		rq->wrs[slot].next = rq->pending;
		rq->pending = &rq->wrs[slot];
	}
	if (likely(one_region))
		return;
	lkey = ipoib_pool_lkey(rq->buffers, addr);
	if (v.direct)
		((struct mlx5_wqe_data_seg *)(*tail + 1))->lkey = rte_cpu_to_be_32(lkey);
	else
		rq->wrs[slot].sg_list->lkey = lkey;
}

/* A run on a shared ring: packets of one connection that each fit one mbuf. */
static __rte_always_inline uint32_t
run_shared(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **pkts, uint32_t n,
	   struct variant v)
{
	const uint32_t l2_len = link_header_len(v);
	const uint32_t min_len = rx->large.least - IPOIB_NATIVE_LEN;
	const uint32_t max_len = RTE_MIN(rq->buf_len - RTE_PKTMBUF_HEADROOM, rx->conf.mtu);
	const uint8_t op_own = rq->cq.op_own;
	const void *entry = first_completion(rq, v);
	const rearm_pair rearm = {rx->rearm, 0};
	struct mlx5_wqe_srq_next_seg *tail = RTE_PTR_ADD(rq->wqes, (size_t)rq->tail * rq->wqe_size);
	const bool one_region = rq->buffers->count == 1;
	struct shared_completion first, done;
	const struct ipoib_peer *peer;
	uint64_t bytes = 0;
	uint32_t i;

	n = RTE_MIN(n, v.direct ? ipoib_cq_until_wrap(&rq->cq) : rq->wc_end - rq->wc_next);
	if (!read_shared(entry, op_own, &first, v) || first.len < min_len || first.len > max_len)
		return 0;
	peer = connection_peer(rx, first.qpn, v);
	n = RTE_MIN(n, (uint32_t)IPOIB_RQ_REFILL);
	/* The new buffers wait in pkts, and each trades places with a packet. */
	if (peer == NULL || rte_mempool_get_bulk(rq->pool, (void **)pkts, n) != 0)
		return 0;
	for (i = 0; i < n; i++) {
		struct rte_mbuf **elt, *m;
		uint32_t ptype;
		rte_be16_t type;
		uint8_t *ip;

		if (!read_shared(entry, op_own, &done, v) || unlikely(done.qpn != first.qpn) ||
		    unlikely(done.len - min_len > max_len - min_len))
			break;
		entry = RTE_PTR_ADD(entry,
				    v.direct ? sizeof(struct mlx5_cqe64) : sizeof(struct ibv_wc));
		elt = &rq->elts[(size_t)done.slot * rq->segs];
		m = *elt;
		ip = ipoib_rq_packet(m);
		type = ipoib_load16(ip - IPOIB_HDR_LEN);
		ptype = ipoib_ordinary(ip, IPOIB_HDR_LEN, done.len,
				       v.native ? 0 : RTE_PTYPE_L2_ETHER);
		if (unlikely(ptype == 0))
			break;

		*elt = pkts[i];
		repost_shared(rq, done.slot, pkts[i], &tail, one_region, v);
		write_link_header(&rx->conf, peer, ip, type, v);
		write_mbuf(m, rearm, ptype, l2_len + done.len);
		bytes += done.len;
		pkts[i] = m;
	}

	if (i < n)
		rte_mempool_put_bulk(rq->pool, (void **)&pkts[i], n - i);
	rq->pi += i;
	consume(rq, i, v);
	ipoib_count(rx->traffic, IPOIB_RX_BYTES, bytes + i * l2_len);
	return i;
}

static __rte_always_inline uint16_t
loop_shared(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **pkts, uint32_t n,
	    struct variant v)
{
	unsigned int got = 0, drops = 0;

	while (got < n && has_completion(rq, n - got, v)) {
		int taken = run_shared(rx, rq, &pkts[got], n - got, v);

		if (taken == 0)
			taken = ipoib_rx_take_one(rx, rq, &pkts[got]);
		if (unlikely(taken <= 0) && (taken < 0 || ++drops == MAX_DROPS))
			break;
		got += taken;
	}
	return finish(rx, rq, got);
}

uint16_t
ipoib_rx_shared(struct ipoib_receiver *rx, struct ipoib_rq *rq, struct rte_mbuf **pkts, uint16_t n)
{
	if (rq->cq.cqes == NULL)
		return loop_shared(rx, rq, pkts, n, (struct variant){.native = rx->conf.native});
	if (rx->conf.native)
		return loop_shared(rx, rq, pkts, n,
				   (struct variant){.direct = true, .native = true});
	return loop_shared(rx, rq, pkts, n, (struct variant){.direct = true});
}
