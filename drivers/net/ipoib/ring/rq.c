/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Receive rings: posting buffers and reading completions. */

#include <stdlib.h>

#include "ring/rq.h"
#include "util/counters.h"

unsigned int
ipoib_rq_capacity(struct rte_mempool *pool, unsigned int segs)
{
	return segs * rte_pktmbuf_data_room_size(pool) - RTE_PKTMBUF_HEADROOM;
}

unsigned int
ipoib_rq_segs(struct rte_mempool *pool, unsigned int mtu)
{
	unsigned int room = rte_pktmbuf_data_room_size(pool);

	return (RTE_PKTMBUF_HEADROOM + mtu + room - 1) / room;
}

/* Where the adapter starts writing in a slot's buffer. */
static inline uint32_t
buffer_offset(const struct ipoib_rq *rq, unsigned int seg)
{
	return seg == 0 ? RTE_PKTMBUF_HEADROOM - rq->lead : 0;
}

static inline struct mlx5_wqe_data_seg *
wqe_segs(const struct ipoib_rq *rq, uint32_t index)
{
	return RTE_PTR_ADD(rq->wqes,
			   (size_t)(index & rq->wqe_mask) * rq->wqe_size +
				   (rq->shared ? sizeof(struct mlx5_wqe_srq_next_seg) : 0));
}

static void
set_sge(const struct ipoib_rq *rq, uint32_t index, unsigned int seg, struct ibv_sge sge)
{
	if (rq->wqes != NULL)
		mlx5dv_set_data_seg(&wqe_segs(rq, index)[seg], sge.length, sge.lkey, sge.addr);
	else
		rq->wrs[index & rq->mask].sg_list[seg] = sge;
}

/* Points an entry of WQE number index at its slot's buffer. */
static void
point(const struct ipoib_rq *rq, uint32_t index, unsigned int seg)
{
	const struct rte_mbuf *m = rq->elts[(index & rq->mask) * rq->segs + seg];
	uint32_t offset = buffer_offset(rq, seg);
	uintptr_t addr = (uintptr_t)m->buf_addr + offset;

	set_sge(rq, index, seg,
		(struct ibv_sge){addr, rq->buf_len - offset, ipoib_pool_lkey(rq->buffers, addr)});
}

/* Writes into every WQE what stays the same from one buffer to the next. */
static void
prepare_wqes(const struct ipoib_rq *rq, const struct ibv_sge *spill)
{
	uint32_t offset = buffer_offset(rq, 0);
	uint32_t last = rq->wqes != NULL ? rq->wqe_mask : rq->mask;

	for (uint32_t i = 0; i <= last; i++) {
		set_sge(rq, i, 0,
			(struct ibv_sge){0, rq->buf_len - offset, rq->buffers->regions[0]->lkey});
		if (rq->nb_sges > rq->segs)
			set_sge(rq, i, rq->segs, *spill);
		if (rq->wqes != NULL && rq->nb_sges < rq->max_sges)
			set_sge(rq, i, rq->nb_sges, (struct ibv_sge){.lkey = MLX5_INVALID_LKEY});
	}
}

static int
allocate(struct ipoib_rq *rq, const struct ipoib_rq_conf *conf)
{
	size_t slots = rte_align32pow2(conf->depth);
	struct ibv_sge *sges;

	rq->buffers = conf->buffers;
	rq->pool = conf->buffers->pool;
	rq->buf_len = rte_pktmbuf_data_room_size(rq->pool);
	rq->capacity = ipoib_rq_capacity(rq->pool, conf->segs);
	rq->counters = conf->counters;
	rq->depth = conf->depth;
	rq->mask = slots - 1;
	rq->segs = conf->segs;
	rq->nb_sges = conf->segs + (!rq->shared && rq->capacity < IPOIB_UD_MAX_MTU);
	rq->lead = rq->shared ? IPOIB_HDR_LEN : IPOIB_NATIVE_LEN;
	rq->refill_at = RTE_MIN(rq->depth / 4 + 1, (uint32_t)IPOIB_RQ_REFILL);
	rq->packet_offset = 0;
	if (!rq->shared && rq->segs == 1 && !ipoib_pool_is_pinned(rq->pool))
		rq->packet_offset = sizeof(struct rte_mbuf) + rte_pktmbuf_priv_size(rq->pool) +
				    RTE_PKTMBUF_HEADROOM;
	rq->uniform = rq->packet_offset != 0 && rq->buffers->count == 1;
	/* The receive loop prefetches through a few entries past the last. */
	rq->elts = calloc(slots * rq->segs + IPOIB_RQ_REFILL, sizeof(*rq->elts));
	if (rq->elts == NULL)
		return -ENOMEM;
	if (rq->cq.cqes != NULL)
		return 0;

	rq->wcs = calloc(slots, sizeof(*rq->wcs));
	rq->wrs = calloc(slots, sizeof(*rq->wrs) + rq->nb_sges * sizeof(*sges));
	if (rq->wcs == NULL || rq->wrs == NULL)
		return -ENOMEM;
	sges = (struct ibv_sge *)&rq->wrs[slots];
	for (size_t i = 0; i < slots; i++) {
		rq->wrs[i] = (struct ibv_recv_wr){
			.wr_id = i,
			.next = &rq->wrs[(i + 1) & rq->mask],
			.sg_list = &sges[i * rq->nb_sges],
			.num_sge = rq->nb_sges,
		};
	}
	return 0;
}

static void
free_slots(struct ipoib_rq *rq, uint32_t from, uint32_t until)
{
	for (; from != until; from++)
		rte_mempool_put_bulk(rq->pool, (void **)&rq->elts[(from & rq->mask) * rq->segs],
				     rq->segs);
}

static void
rewind_ring(struct ipoib_rq *rq)
{
	rq->ci = rq->pi = rq->rung = 0;
	rq->wc_next = rq->wc_end = 0;
	rq->failed = false;
}

static void
deallocate(struct ipoib_rq *rq)
{
	free(rq->elts);
	free(rq->wcs);
	free(rq->wrs);
	rq->elts = NULL;
	rq->wcs = NULL;
	rq->wrs = NULL;
	rewind_ring(rq);
}

int
ipoib_rq_init(struct ipoib_rq *rq, const struct ipoib_hca *hca, struct ibv_qp *qp,
	      unsigned int max_sges)
{
	struct mlx5dv_qp ring = {0};
	struct mlx5dv_obj obj = {.qp = {.in = qp, .out = &ring}};
	int ret;

	rq->qp = qp;
	rq->max_sges = max_sges;
	if (!hca->direct)
		return 0;
	ret = mlx5dv_init_obj(&obj, MLX5DV_OBJ_QP);
	if (ret != 0)
		return -abs(ret);
	rq->wqes = ring.rq.buf;
	rq->wqe_mask = ring.rq.wqe_cnt - 1;
	rq->wqe_size = ring.rq.stride;
	rq->max_sges = ring.rq.stride / sizeof(struct mlx5_wqe_data_seg);
	rq->dbrec = &ring.dbrec[MLX5_RCV_DBR];
	return 0;
}

int
ipoib_rq_start(struct ipoib_rq *rq, const struct ipoib_rq_conf *conf)
{
	int ret = allocate(rq, conf);

	if (ret != 0) {
		deallocate(rq);
		return ret;
	}
	prepare_wqes(rq, &conf->spill);
	ipoib_rq_commit(rq);
	return 0;
}

void
ipoib_rq_stop(struct ipoib_rq *rq)
{
	if (rq->elts == NULL)
		return;
	ipoib_cq_purge(&rq->cq);
	free_slots(rq, rq->ci, rq->pi);
	deallocate(rq);
}

void
ipoib_rq_restart(struct ipoib_rq *rq)
{
	if (rq->elts == NULL)
		return;
	ipoib_cq_purge(&rq->cq);
	free_slots(rq, rq->ci, rq->pi);
	rewind_ring(rq);
	ipoib_rq_commit(rq);
}

static int
map_srq(struct ipoib_rq *rq)
{
	struct mlx5dv_srq ring = {0};
	struct mlx5dv_obj obj = {.srq = {.in = rq->srq, .out = &ring}};
	int ret = mlx5dv_init_obj(&obj, MLX5DV_OBJ_SRQ);

	if (ret != 0)
		return -abs(ret);
	if (ring.head != 0 || ring.tail != rq->mask)
		return -ENOTSUP;
	rq->wqes = ring.buf;
	rq->wqe_mask = ring.tail;
	rq->wqe_size = ring.stride;
	rq->max_sges = ring.stride / sizeof(struct mlx5_wqe_data_seg) - 1;
	rq->dbrec = ring.dbrec;
	rq->tail = ring.tail;
	return 0;
}

/*
 * Every WQE of a shared ring keeps buffers, even the one that is never posted. So a completion
 * rewrites only the entries that its packet used.
 */
static int
fill_srq(struct ipoib_rq *rq)
{
	if (rte_mempool_get_bulk(rq->pool, (void **)rq->elts, rq->depth * rq->segs) != 0) {
		rq->elts[0] = NULL;
		return -ENOBUFS;
	}
	prepare_wqes(rq, &(struct ibv_sge){0});
	for (uint32_t slot = 0; slot < rq->depth; slot++) {
		for (unsigned int seg = 0; seg < rq->segs; seg++)
			point(rq, slot, seg);
	}
	rq->pi = rq->depth - 1;
	if (rq->wqes == NULL) {
		rq->pending = rq->wrs;
		rq->wrs[rq->pi - 1].next = NULL;
	}
	ipoib_rq_commit(rq);
	return rq->failed ? -EIO : 0;
}

int
ipoib_srq_create(struct ipoib_rq *rq, const struct ipoib_hca *hca, const struct ipoib_rq_conf *conf,
		 struct ibv_comp_channel *channel, unsigned int vector)
{
	struct ibv_srq_init_attr attr = {
		.attr = {.max_wr = conf->depth - 1, .max_sge = conf->segs}};
	int ret;

	*rq = (struct ipoib_rq){.shared = true};
	ret = ipoib_cq_create(&rq->cq, hca, conf->depth, channel, vector);
	if (ret == 0)
		ret = allocate(rq, conf);
	if (ret == 0) {
		rq->srq = ibv_create_srq(hca->pd, &attr);
		ret = rq->srq != NULL ? 0 : ipoib_errno();
	}
	if (ret == 0 && hca->direct)
		ret = map_srq(rq);
	if (ret == 0)
		ret = fill_srq(rq);
	if (ret != 0)
		ipoib_srq_destroy(rq);
	return ret;
}

void
ipoib_srq_destroy(struct ipoib_rq *rq)
{
	if (rq->srq != NULL)
		ibv_destroy_srq(rq->srq);
	ipoib_cq_destroy(&rq->cq);
	if (rq->elts != NULL && rq->elts[0] != NULL)
		free_slots(rq, 0, rq->depth);
	deallocate(rq);
	*rq = (struct ipoib_rq){0};
}

uint32_t
ipoib_rq_ready(struct ipoib_rq *rq, uint32_t limit)
{
	uint32_t n = 0;
	int polled;

	limit = RTE_MIN(limit, rq->depth);
	if (rq->cq.cqes != NULL) {
		while (n < limit && ipoib_cq_has(&rq->cq, n))
			n++;
		return n;
	}
	n = rq->wc_end - rq->wc_next;
	if (n >= limit)
		return limit;
	if (n > 0)
		memmove(rq->wcs, &rq->wcs[rq->wc_next], n * sizeof(*rq->wcs));
	polled = ibv_poll_cq(rq->cq.verbs, limit - n, &rq->wcs[n]);
	rq->wc_next = 0;
	rq->wc_end = n + RTE_MAX(polled, 0);
	return rq->wc_end;
}

/* As libmlx5's handle_responder(). */
static bool
next_direct(struct ipoib_rq *rq, struct ipoib_completion *done)
{
	const struct mlx5_cqe64 *cqe = ipoib_cq_peek(&rq->cq);
	uint32_t flags_rqpn;
	uint8_t opcode;

	if (cqe == NULL)
		return false;
	ipoib_cq_advance(&rq->cq, 1);
	opcode = cqe->op_own >> 4;
	flags_rqpn = rte_be_to_cpu_32(cqe->flags_rqpn);
	done->ok = opcode != MLX5_CQE_RESP_ERR && opcode != MLX5_CQE_REQ_ERR;
	done->flushed = !done->ok && ((const struct mlx5_err_cqe *)cqe)->syndrome ==
					     MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
	done->slot = rq->shared ? rte_be_to_cpu_16(cqe->wqe_counter) : rq->ci;
	done->len = rte_be_to_cpu_32(cqe->byte_cnt);
	done->qpn =
		(rq->shared ? rte_be_to_cpu_32(cqe->sop_drop_qpn) : flags_rqpn) & IPOIB_QPN_MASK;
	done->slid = rte_be_to_cpu_16(cqe->slid);
	done->grh = (flags_rqpn >> 28 & 3) != 0;
	return true;
}

static bool
next_verbs(struct ipoib_rq *rq, struct ipoib_completion *done)
{
	const struct ibv_wc *wc;

	if (rq->wc_next == rq->wc_end && ipoib_rq_ready(rq, IPOIB_RQ_REFILL) == 0)
		return false;
	wc = &rq->wcs[rq->wc_next++];
	done->ok = wc->status == IBV_WC_SUCCESS;
	done->flushed = wc->status == IBV_WC_WR_FLUSH_ERR;
	done->slot = wc->wr_id;
	done->len = wc->byte_len;
	done->qpn = rq->shared ? wc->qp_num : wc->src_qp;
	done->slid = wc->slid;
	done->grh = (wc->wc_flags & IBV_WC_GRH) != 0;
	return true;
}

bool
ipoib_rq_next(struct ipoib_rq *rq, struct ipoib_completion *done)
{
	if (!(rq->cq.cqes != NULL ? next_direct(rq, done) : next_verbs(rq, done)))
		return false;
	rq->ci++;
	done->slot &= rq->mask;
	done->len -= rq->lead;
	done->grh &= !rq->shared;
	/* On a shared ring an error concerns one connection alone. */
	rq->failed |= !done->ok && !rq->shared;
	return true;
}

void
ipoib_rq_recycle(struct ipoib_rq *rq, uint32_t slot)
{
	uint32_t to = rq->pi++ & rq->mask;

	if (!rq->shared) {
		for (unsigned int seg = 0; seg < rq->segs; seg++)
			rq->elts[to * rq->segs + seg] = rq->elts[slot * rq->segs + seg];
	} else if (rq->wqes != NULL) {
		/* libmlx5's mlx5_free_srq_wqe(); the old tail is what gets posted. */
		struct mlx5_wqe_srq_next_seg *tail =
			RTE_PTR_SUB(wqe_segs(rq, rq->tail), sizeof(*tail));

		tail->next_wqe_index = rte_cpu_to_be_16(slot);
		rq->tail = slot;
	} else {
		rq->wrs[slot].next = rq->pending;
		rq->pending = &rq->wrs[slot];
	}
}

static struct rte_mbuf *
chain(const struct ipoib_rq *rq, struct rte_mbuf **segs, unsigned int n, uint32_t len)
{
	uint32_t left = len;

	for (unsigned int i = 0; i < n; i++) {
		struct rte_mbuf *m = segs[i];

		rte_pktmbuf_reset(m);
		m->data_off = i == 0 ? RTE_PKTMBUF_HEADROOM : 0;
		m->data_len = RTE_MIN(left, (uint32_t)rq->buf_len - m->data_off);
		m->next = i + 1 < n ? segs[i + 1] : NULL;
		left -= m->data_len;
	}
	segs[0]->nb_segs = n;
	segs[0]->pkt_len = len;
	return segs[0];
}

struct rte_mbuf *
ipoib_rq_swap(struct ipoib_rq *rq, uint32_t slot, uint32_t len)
{
	struct rte_mbuf **segs = &rq->elts[slot * rq->segs];
	struct rte_mbuf *fresh[IPOIB_SRQ_MAX_SGE], *m;
	unsigned int n = 1;

	if (RTE_PKTMBUF_HEADROOM + len > rq->buf_len)
		n = RTE_MIN(ipoib_rq_segs(rq->pool, len), (unsigned int)IPOIB_SRQ_MAX_SGE);
	if (rte_mempool_get_bulk(rq->pool, (void **)fresh, n) != 0) {
		ipoib_count(rq->counters, IPOIB_RX_NOMBUF, n);
		return NULL;
	}
	m = chain(rq, segs, n, len);
	for (unsigned int seg = 0; seg < n; seg++) {
		segs[seg] = fresh[seg];
		if (rq->shared)
			point(rq, slot, seg);
	}
	ipoib_rq_recycle(rq, slot);
	return m;
}

struct rte_mbuf *
ipoib_rq_take(struct ipoib_rq *rq, uint32_t slot, uint32_t len)
{
	if (rq->segs == 1 && !rq->shared)
		return chain(rq, &rq->elts[slot], 1, len);
	return ipoib_rq_swap(rq, slot, len);
}

void
ipoib_rq_read(const struct ipoib_rq *rq, uint32_t slot, uint32_t len, uint8_t *to)
{
	struct rte_mbuf *const *seg = &rq->elts[slot * rq->segs];

	for (uint32_t offset = RTE_PKTMBUF_HEADROOM; len > 0; offset = 0, seg++) {
		uint32_t n = RTE_MIN(len, rq->buf_len - offset);

		memcpy(to, RTE_PTR_ADD((*seg)->buf_addr, offset), n);
		to += n;
		len -= n;
	}
}

/* Takes ever smaller batches, so that the last few mbufs of a pool are used too. */
static void
refill(struct ipoib_rq *rq)
{
	uint32_t batch = 2 * IPOIB_RQ_REFILL;

	while (batch > 0 && rq->pi - rq->ci < rq->depth) {
		uint32_t slot = rq->pi & rq->mask;
		uint32_t n = RTE_MIN(rq->depth - (rq->pi - rq->ci), rq->mask + 1 - slot);

		n = RTE_MIN(n, batch);
		if (likely(rte_mempool_get_bulk(rq->pool, (void **)&rq->elts[slot * rq->segs],
						n * rq->segs) == 0))
			rq->pi += n;
		else
			batch = n / 2;
	}
	rq->starved = batch == 0;
	if (unlikely(rq->starved))
		ipoib_count(rq->counters, IPOIB_RX_NOMBUF, 1);
}

static void
point_uniform(const struct ipoib_rq *rq)
{
	const uintptr_t offset = rq->packet_offset - rq->lead;
	uint32_t n;

	for (uint32_t index = rq->rung; index != rq->pi; index += n) {
		uint32_t slot = index & rq->mask;
		struct rte_mbuf *const *elts = &rq->elts[slot];
		const struct ibv_recv_wr *wrs;

		n = RTE_MIN(rq->pi - index, rq->mask + 1 - slot);
		if (rq->wqes != NULL) {
			ipoib_rq_point_direct(rq, index, n);
			continue;
		}
		wrs = &rq->wrs[slot];
#pragma GCC unroll 4
		for (uint32_t i = 0; i < n; i++)
			wrs[i].sg_list->addr = (uintptr_t)elts[i] + offset;
	}
}

static void
point_new_slots(const struct ipoib_rq *rq)
{
	if (likely(rq->uniform)) {
		point_uniform(rq);
		return;
	}
	for (uint32_t index = rq->rung; index != rq->pi; index++) {
		for (unsigned int seg = 0; seg < rq->segs; seg++)
			point(rq, index, seg);
	}
}

static int
post_verbs(struct ipoib_rq *rq)
{
	struct ibv_recv_wr *last = &rq->wrs[(rq->pi - 1) & rq->mask];
	struct ibv_recv_wr *next = last->next, *refused;
	int ret;

	if (rq->shared) {
		ret = ibv_post_srq_recv(rq->srq, rq->pending, &refused);
		rq->pending = NULL;
		return ret;
	}
	last->next = NULL;
	ret = ibv_post_recv(rq->qp, &rq->wrs[rq->rung & rq->mask], &refused);
	last->next = next;
	return ret;
}

static __rte_noinline void
post(struct ipoib_rq *rq)
{
	if (!rq->shared) {
		refill(rq);
		point_new_slots(rq);
	}
	if (rq->rung == rq->pi)
		return;
	if (rq->wqes != NULL)
		ipoib_dbrec_write(rq->dbrec, rq->pi & 0xffff);
	else if (unlikely(post_verbs(rq) != 0))
		rq->failed = true;
	rq->rung = rq->pi;
}

void
ipoib_rq_commit(struct ipoib_rq *rq)
{
	if (rq->cq.cqes != NULL)
		ipoib_cq_return(&rq->cq);
	if (unlikely(rq->failed))
		return;
	if (rq->shared || ipoib_rq_refill_due(rq))
		post(rq);
}
