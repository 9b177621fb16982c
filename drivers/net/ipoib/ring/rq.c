/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Receive rings: posting buffers and reading completions. */

#include <stdlib.h>

#include <rte_malloc.h>

#include "ring/rq.h"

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

/* Bytes that arrive ahead of the IP header. */
static uint32_t
lead(const struct ipoib_rq *rq)
{
	return rq->shared ? IPOIB_HDR_LEN : IPOIB_NATIVE_LEN;
}

/* Where the adapter starts writing in a slot's buffer. */
static uint32_t
first_byte(const struct ipoib_rq *rq, unsigned int seg)
{
	return seg == 0 ? RTE_PKTMBUF_HEADROOM - lead(rq) : 0;
}

static struct rte_mbuf **
elt_of(const struct ipoib_rq *rq, uint32_t slot, unsigned int seg)
{
	return &rq->elts[seg * rq->depth + slot];
}

static struct mlx5_wqe_data_seg *
wqe_segs(const struct ipoib_rq *rq, uint32_t index)
{
	return RTE_PTR_ADD(rq->wqes,
			   (size_t)(index & rq->wqe_mask) * rq->wqe_size +
				   (rq->shared ? sizeof(struct mlx5_wqe_srq_next_seg) : 0));
}

/* A direct ring has a WQE for each index, and the verbs path a request for each slot. */
static void
set_sge(const struct ipoib_rq *rq, uint32_t index, uint32_t slot, unsigned int seg,
	struct ibv_sge sge)
{
	if (IPOIB_DIRECT(rq))
		mlx5dv_set_data_seg(&wqe_segs(rq, index)[seg], sge.length, sge.lkey, sge.addr);
	else
		rq->wrs[slot].sg_list[seg] = sge;
}

/* Points an entry of WQE number index at its slot's buffer. */
void
ipoib_rq_point(const struct ipoib_rq *rq, uint32_t index, uint32_t slot, unsigned int seg)
{
	uint32_t offset = first_byte(rq, seg);
	uintptr_t addr = (uintptr_t)(*elt_of(rq, slot, seg))->buf_addr + offset;

	set_sge(rq, index, slot, seg,
		(struct ibv_sge){addr, rq->buf_len - offset, ipoib_pool_lkey(rq->buffers, addr)});
}

/* Fills in every WQE, so that later only what changes need be written. */
static void
prepare_wqes(const struct ipoib_rq *rq, const struct ibv_sge *spill)
{
	for (uint32_t i = 0; i <= (IPOIB_DIRECT(rq) ? rq->wqe_mask : rq->depth - 1); i++) {
		for (unsigned int seg = 0; seg < rq->segs; seg++)
			ipoib_rq_point(rq, i, i % rq->depth, seg);
		if (rq->nb_sges > rq->segs)
			set_sge(rq, i, i, rq->segs, *spill);
		if (IPOIB_DIRECT(rq) && rq->nb_sges < rq->max_sges)
			set_sge(rq, i, i, rq->nb_sges, (struct ibv_sge){.lkey = MLX5_INVALID_LKEY});
	}
}

static int
allocate_requests(struct ipoib_rq *rq)
{
	struct ibv_sge *sges;

	rq->wcs = calloc(rq->depth, sizeof(*rq->wcs));
	rq->wrs = calloc(rq->depth, sizeof(*rq->wrs) + rq->nb_sges * sizeof(*sges));
	rq->stamps = rq->cq.extended ? calloc(rq->depth, sizeof(*rq->stamps)) : NULL;
	if (rq->wcs == NULL || rq->wrs == NULL || (rq->cq.extended && rq->stamps == NULL))
		return -ENOMEM;
	sges = (struct ibv_sge *)&rq->wrs[rq->depth];
	for (size_t i = 0; i < rq->depth; i++) {
		rq->wrs[i] = (struct ibv_recv_wr){
			.wr_id = i,
			.next = &rq->wrs[(i + 1) % rq->depth],
			.sg_list = &sges[i * rq->nb_sges],
			.num_sge = rq->nb_sges,
		};
	}
	return 0;
}

static void
deallocate(struct ipoib_rq *rq)
{
	rte_free(rq->elts);
	free(rq->wcs);
	free(rq->wrs);
	free(rq->stamps);
	rq->elts = NULL;
	rq->wcs = NULL;
	rq->wrs = NULL;
	rq->stamps = NULL;
	rq->failed = false;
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

static void
post_all(struct ipoib_rq *rq)
{
	rq->ci = rq->pi = 0;
	rq->first_cqe = rq->cq.ci;
	rq->wc_next = rq->wc_end = 0;
	rq->failed = false;
	ipoib_rq_post(rq);
	rq->runs_out_at = rq->pi;
}

int
ipoib_rq_start(struct ipoib_rq *rq, const struct ipoib_rq_conf *conf)
{
	struct rte_mempool *pool = conf->buffers->pool;
	size_t count = (size_t)conf->depth * conf->segs;
	int ret = -ENOMEM;

	RTE_ASSERT(!IPOIB_DIRECT(rq) ||
		   (conf->depth <= rq->wqe_mask + 1 && conf->depth <= rq->cq.size));
	ipoib_spares_init(&rq->spares, pool, conf->port_id, conf->l2_len);
	rq->buffers = conf->buffers;
	rq->buf_len = rte_pktmbuf_data_room_size(pool);
	rq->capacity = ipoib_rq_capacity(pool, conf->segs);
	rq->depth = conf->depth;
	rq->slot = rq->shared ? rq->tail : 0;
	rq->segs = conf->segs;
	rq->nb_sges = conf->segs + (!rq->shared && rq->capacity < IPOIB_UD_MAX_MTU);
	rq->post_below =
		rq->depth - (rq->shared ? 1 : RTE_MIN(rq->depth / 4, IPOIB_RQ_POST_BATCH - 1u));
	rq->buffer_offset = sizeof(struct rte_mbuf) + rte_pktmbuf_priv_size(pool);
	rq->uniform = !ipoib_pool_is_pinned(pool) && rq->buffers->count == 1;
	rq->simple = IPOIB_DIRECT(rq) && rq->uniform && rq->segs == 1 && !rq->shared;
	rq->elts = rte_calloc_socket(NULL, count + IPOIB_RQ_PREFETCH, sizeof(*rq->elts), 0,
				     pool->socket_id);
	if (rq->elts != NULL)
		ret = IPOIB_DIRECT(rq) ? 0 : allocate_requests(rq);
	if (ret == 0 && rte_mempool_get_bulk(pool, (void **)rq->elts, count) != 0)
		ret = -ENOBUFS;
	if (ret != 0) {
		deallocate(rq);
		return ret;
	}
	prepare_wqes(rq, &conf->spill);
	/* One WQE of a shared ring ends its list. It keeps its buffers too. */
	if (rq->shared && !IPOIB_DIRECT(rq)) {
		rq->pending = rq->wrs;
		rq->wrs[rq->depth - 2].next = NULL;
	}
	post_all(rq);
	return rq->failed ? -EIO : 0;
}

void
ipoib_rq_stop(struct ipoib_rq *rq)
{
	if (rq->elts == NULL)
		return;
	if (!rq->shared)
		ipoib_cq_purge(&rq->cq);
	rte_mempool_put_bulk(rq->spares.pool, (void **)rq->elts, rq->depth * rq->segs);
	ipoib_spares_free(&rq->spares);
	deallocate(rq);
}

void
ipoib_rq_restart(struct ipoib_rq *rq)
{
	if (rq->elts == NULL)
		return;
	ipoib_cq_purge(&rq->cq);
	post_all(rq);
}

static int
map_srq(struct ipoib_rq *rq, uint32_t depth)
{
	struct mlx5dv_srq ring = {0};
	struct mlx5dv_obj obj = {.srq = {.in = rq->srq, .out = &ring}};
	int ret = mlx5dv_init_obj(&obj, MLX5DV_OBJ_SRQ);

	if (ret != 0)
		return -abs(ret);
	if (ring.head != 0 || ring.tail != depth - 1)
		return -ENOTSUP;
	rq->wqes = ring.buf;
	rq->wqe_mask = ring.tail;
	rq->wqe_size = ring.stride;
	rq->max_sges = ring.stride / sizeof(struct mlx5_wqe_data_seg) - 1;
	rq->dbrec = ring.dbrec;
	rq->tail = ring.tail;
	return 0;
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
	if (ret == 0) {
		rq->srq = ibv_create_srq(hca->ring_pd, &attr);
		ret = rq->srq != NULL ? 0 : ipoib_errno();
	}
	if (ret == 0 && hca->direct)
		ret = map_srq(rq, conf->depth);
	if (ret == 0)
		ret = ipoib_rq_start(rq, conf);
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
	ipoib_rq_stop(rq);
	*rq = (struct ipoib_rq){0};
}

/* Polls for n completions, behind the "kept" that wait already. */
static __rte_noinline int
poll_stamped(struct ipoib_rq *rq, uint32_t kept, uint32_t n)
{
	memmove(rq->stamps, &rq->stamps[rq->wc_next], kept * sizeof(*rq->stamps));
	return ipoib_cq_poll_stamped(&rq->cq, n, &rq->wcs[kept], &rq->stamps[kept]);
}

uint32_t
ipoib_rq_ready(struct ipoib_rq *rq, uint32_t limit)
{
	uint32_t n = 0;
	int polled;

	limit = RTE_MIN(limit, rq->depth);
	if (IPOIB_DIRECT(rq)) {
		while (n < limit && ipoib_cq_has(&rq->cq, n))
			n++;
		return n;
	}
	n = rq->wc_end - rq->wc_next;
	if (n >= limit)
		return limit;
	if (n > 0)
		memmove(rq->wcs, &rq->wcs[rq->wc_next], n * sizeof(*rq->wcs));
	polled = unlikely(rq->cq.extended) ? poll_stamped(rq, n, limit - n)
					   : ibv_poll_cq(rq->cq.verbs, limit - n, &rq->wcs[n]);
	rq->wc_next = 0;
	rq->wc_end = n + RTE_MAX(polled, 0);
	rq->wcs_are_all = rq->wc_end < limit;
	if (rq->wc_end == 0)
		rq->runs_out_at = rq->pi;
	return rq->wc_end;
}

/* As libmlx5's handle_responder(). */
static void
read_cqe(const struct ipoib_rq *rq, struct ipoib_completion *done)
{
	const struct mlx5_cqe64 *cqe = rq->cq.next;
	uint32_t flags_rqpn = rte_be_to_cpu_32(cqe->flags_rqpn);
	uint8_t opcode = cqe->op_own >> 4;

	done->ok = opcode != MLX5_CQE_RESP_ERR && opcode != MLX5_CQE_REQ_ERR;
	done->flushed = !done->ok && ((const struct mlx5_err_cqe *)cqe)->syndrome ==
					     MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
	done->slot = rte_be_to_cpu_16(cqe->wqe_counter);
	done->len = rte_be_to_cpu_32(cqe->byte_cnt);
	done->qpn =
		(rq->shared ? rte_be_to_cpu_32(cqe->sop_drop_qpn) : flags_rqpn) & IPOIB_QPN_MASK;
	done->slid = rte_be_to_cpu_16(cqe->slid);
	done->grh = (flags_rqpn >> 28 & 3) != 0;
}

static void
read_wc(const struct ipoib_rq *rq, struct ipoib_completion *done)
{
	const struct ibv_wc *wc = &rq->wcs[rq->wc_next];

	done->ok = wc->status == IBV_WC_SUCCESS;
	done->flushed = wc->status == IBV_WC_WR_FLUSH_ERR;
	done->slot = wc->wr_id;
	done->len = wc->byte_len;
	done->qpn = rq->shared ? wc->qp_num : wc->src_qp;
	done->slid = wc->slid;
	done->grh = (wc->wc_flags & IBV_WC_GRH) != 0;
}

bool
ipoib_rq_peek(struct ipoib_rq *rq, struct ipoib_completion *done)
{
	if (!ipoib_rq_pending(rq) && !ipoib_rq_poll(rq, IPOIB_RQ_POST_BATCH))
		return false;
	if (IPOIB_DIRECT(rq))
		read_cqe(rq, done);
	else
		read_wc(rq, done);
	done->slot = rq->shared ? done->slot & (rq->depth - 1) : rq->slot;
	done->len -= lead(rq);
	done->grh &= !rq->shared;
	return true;
}

void
ipoib_rq_consume(struct ipoib_rq *rq, const struct ipoib_completion *done)
{
	/* On a shared ring an error concerns one connection alone. */
	if (rq->shared)
		ipoib_srq_repost(rq, done->slot);
	else
		rq->failed |= !done->ok;
	ipoib_rq_walk_end(rq, 1, rq->shared);
}

uint32_t
ipoib_rq_discard(struct ipoib_rq *rq)
{
	struct ipoib_completion done;
	uint32_t n = 0;

	for (; rq->elts != NULL && ipoib_rq_peek(rq, &done); n += !done.flushed)
		ipoib_rq_consume(rq, &done);
	return n;
}

/*
 * A slot's buffers are the ring's alone at every moment, since it gets a spare before its packet
 * goes anywhere. Putting a shared ring's slots on its list a second time writes the same links.
 */
uint32_t
ipoib_rq_salvage(struct ipoib_rq *rq)
{
	struct ipoib_completion done;
	uint32_t dropped = 0;

	ipoib_cq_seek(&rq->cq, rq->first_cqe + rq->ci);
	rq->pi = rq->ci + (uint16_t)(be32toh(*rq->dbrec) - rq->ci);
	rq->tail = rq->slot;
	rq->spares.count = 0;
	/* No walk is longer than there are spares. */
	for (size_t i = 0; i < RTE_DIM(rq->spares.mbufs) && ipoib_rq_peek(rq, &done); i++) {
		for (unsigned int seg = 0; seg < rq->segs; seg++) {
			struct rte_mbuf *m = *elt_of(rq, done.slot, seg);

			m->next = NULL;
			m->nb_segs = 1;
			if (rq->shared)
				ipoib_rq_point(rq, done.slot, done.slot, seg);
		}
		ipoib_rq_consume(rq, &done);
		dropped += !done.flushed;
	}
	return dropped;
}

bool
ipoib_rq_chain(struct ipoib_rq *rq, uint32_t slot, uint32_t len)
{
	struct rte_mbuf *fresh[IPOIB_SRQ_MAX_SGE], *first = rq->elts[slot], *m = first;
	uint32_t left = len - (rq->buf_len - RTE_PKTMBUF_HEADROOM);
	unsigned int n = (left + rq->buf_len - 1) / rq->buf_len;

	RTE_ASSERT(n > 0 && n < rq->segs);
	if (rte_mempool_get_bulk(rq->spares.pool, (void **)fresh, n) != 0)
		return false;
	first->nb_segs = 1 + n;
	first->data_len = rq->buf_len - first->data_off;
	for (unsigned int seg = 1; seg <= n; seg++, left -= rq->buf_len) {
		m = m->next = *elt_of(rq, slot, seg);
		ipoib_mbuf_rearm(m, rq->spares.rearm, RTE_MIN(left, (uint32_t)rq->buf_len));
		m->data_off = 0;
		*elt_of(rq, slot, seg) = fresh[seg - 1];
		if (rq->shared)
			ipoib_rq_point(rq, slot, slot, seg);
	}
	return true;
}

void
ipoib_rq_read(const struct ipoib_rq *rq, uint32_t slot, uint32_t len, uint8_t *to)
{
	for (uint32_t seg = 0, offset = RTE_PKTMBUF_HEADROOM; len > 0; offset = 0, seg++) {
		uint32_t n = RTE_MIN(len, rq->buf_len - offset);

		to = mempcpy(to, RTE_PTR_ADD((*elt_of(rq, slot, seg))->buf_addr, offset), n);
		len -= n;
	}
}

/* Points one entry of each of n WQEs of a UD ring at its buffer. Nothing may wrap. */
static void
point_run(const struct ipoib_rq *rq, uint32_t index, uint32_t slot, unsigned int seg, size_t n)
{
	const uintptr_t offset = rq->buffer_offset + first_byte(rq, seg);
	struct rte_mbuf *const *elts = elt_of(rq, slot, seg);

	if (unlikely(!rq->uniform)) {
		for (size_t i = 0; i < n; i++)
			ipoib_rq_point(rq, index + i, slot + i, seg);
	} else if (IPOIB_DIRECT(rq)) {
		ipoib_rq_point_run(rq, &wqe_segs(rq, index)[seg], elts, n, offset);
	} else {
		struct ibv_sge *sge = &rq->wrs[slot].sg_list[seg];
		const size_t nb_sges = rq->nb_sges;

		IPOIB_UNROLLED(i, n, 8, sge[i * nb_sges].addr = (uintptr_t)elts[i] + offset);
	}
}

/* The slots that wait to be posted are those just before rq->slot. */
static int
post_ud(struct ipoib_rq *rq, uint32_t count)
{
	const uint32_t first = rq->slot + (rq->slot < count ? rq->depth : 0) - count;
	struct ibv_recv_wr *last, *refused;
	int ret;

	for (uint32_t index = rq->pi, slot = first, n; count > 0; count -= n, index += n) {
		n = RTE_MIN(count, rq->depth - slot);
		if (IPOIB_DIRECT(rq))
			n = RTE_MIN(n, rq->wqe_mask + 1 - (index & rq->wqe_mask));
		for (unsigned int seg = 0; seg < rq->segs; seg++)
			point_run(rq, index, slot, seg, n);
		slot = slot + n < rq->depth ? slot + n : 0;
	}
	if (IPOIB_DIRECT(rq))
		return 0;
	last = &rq->wrs[(rq->slot > 0 ? rq->slot : rq->depth) - 1];
	last->next = NULL;
	ret = ibv_post_recv(rq->qp, &rq->wrs[first], &refused);
	last->next = &rq->wrs[rq->slot];
	return ret;
}

void
ipoib_rq_post(struct ipoib_rq *rq)
{
	uint32_t count = rq->depth - rq->shared - (rq->pi - rq->ci);
	struct ibv_recv_wr *refused;

	RTE_ASSERT(count > 0 && count <= rq->depth);
	if (unlikely(rq->failed))
		return;
	if (!rq->shared)
		rq->failed = post_ud(rq, count) != 0;
	else if (!IPOIB_DIRECT(rq))
		rq->failed = ibv_post_srq_recv(rq->srq, rq->pending, &refused) != 0;
	rq->pending = NULL;
	rq->pi += count;
	if (IPOIB_DIRECT(rq))
		ipoib_dbrec_write(rq->dbrec, rq->pi & 0xffff);
}
