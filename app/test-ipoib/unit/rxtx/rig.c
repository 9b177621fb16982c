/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Builds the rig's queues, and plays the adapter. It shares no code with the driver's rings. */

#include <stdlib.h>

#include <rte_cpuflags.h>
#include <rte_malloc.h>

#include "rig.h"

#define OWN_QPN 0x100
#define PEER_QPN 0x48
#define RC_QPN 0x200
#define MLID 0xc001
#define LKEY 0x77
#define RC_DEPTH 16
#define SRQ_DEPTH 32
#define SRQ_STRIDE 256
#define RQ_STRIDE 32

struct rte_mempool *rig_pools[3];
uint8_t rig_unregistered[1 << 20];

int
rig_suite_setup(void)
{
	for (unsigned int i = 0; i < RTE_DIM(rig_pools); i++) {
		char name[] = {'r', 'i', 'g', '0' + i, 0};

		rig_pools[i] = rte_pktmbuf_pool_create(name, 8191, 64, 0,
						       i < 2 ? RTE_MBUF_DEFAULT_BUF_SIZE
							     : RTE_PKTMBUF_HEADROOM + 256,
						       SOCKET_ID_ANY);
		if (rig_pools[i] == NULL)
			return -1;
	}
	return 0;
}

void
rig_suite_teardown(void)
{
	for (unsigned int i = 0; i < RTE_DIM(rig_pools); i++)
		rte_mempool_free(rig_pools[i]);
}

bool
rig_has_avx2(void)
{
#ifdef RTE_ARCH_X86_64
	return rte_cpu_get_flag_enabled(RTE_CPUFLAG_AVX2) > 0 &&
	       rte_cpu_get_flag_enabled(RTE_CPUFLAG_BMI2) > 0 &&
	       rte_cpu_get_flag_enabled(RTE_CPUFLAG_MOVBE) > 0;
#else
	return false;
#endif
}

unsigned int
rig_mbufs_in_use(void)
{
	unsigned int n = 0;

	for (unsigned int i = 0; i < RTE_DIM(rig_pools); i++)
		n += rte_mempool_in_use_count(rig_pools[i]);
	return n;
}

static void
make_ring(struct rig_ring *ring, struct ipoib_cq *cq, uint32_t size, size_t stride,
	  uint32_t cq_size)
{
	ring->size = size;
	ring->cq_size = cq_size;
	ring->wqes = calloc(size, stride);
	ring->cqes = calloc(cq_size, sizeof(*ring->cqes));
	RTE_VERIFY(ring->wqes != NULL && ring->cqes != NULL);
	for (uint32_t i = 0; i < cq_size; i++)
		ring->cqes[i].op_own = MLX5_CQE_INVALID << 4;
	ipoib_cq_map(cq, &(struct mlx5dv_cq){
				 .buf = ring->cqes, .cqe_cnt = cq_size, .dbrec = ring->cq_records});
}

static void
make_sq(struct rig_ring *ring, struct ipoib_sq *sq, uint32_t qpn, unsigned int depth,
	unsigned int max_inline)
{
	const bool datagram = qpn == OWN_QPN;
	const unsigned int blocks = RTE_MAX(datagram ? 4u : 8u, (68 + max_inline + 63) / 64);
	struct mlx5dv_qp qp = {.dbrec = ring->records, .bf = {ring->doorbell, sizeof(uint64_t)}};

	make_ring(ring, &sq->cq, rte_align32pow2(blocks * depth), MLX5_SEND_WQE_BB,
		  rte_align32pow2(depth));
	qp.sq.buf = ring->wqes;
	qp.sq.wqe_cnt = ring->size;
	sq->datagram = datagram;
	sq->max_inline = max_inline;
	RTE_VERIFY(ipoib_sq_init_direct(sq, &qp, qpn, depth,
					datagram ? IPOIB_UD_MAX_SGE : IPOIB_RC_MAX_SGE) == 0);
}

static void
make_rq(struct rig *rig, struct ipoib_rq *rq, bool shared, unsigned int depth)
{
	struct rig_ring *ring = &rig->receive[shared];
	const uint32_t size = rte_align32pow2(depth), stride = shared ? SRQ_STRIDE : RQ_STRIDE;
	const struct ipoib_rq_conf conf = {
		.buffers = &rig->buffers,
		.depth = depth,
		.segs = ipoib_rq_segs(rig_pools[0], shared ? RIG_RC_MTU : RIG_UD_MTU),
		.port_id = RIG_PORT,
		.l2_len = rig->l2_len,
	};

	make_ring(ring, &rq->cq, size, stride, size);
	for (uint32_t i = 0; shared && i < size; i++)
		((struct mlx5_wqe_srq_next_seg *)(ring->wqes + i * stride))->next_wqe_index =
			htobe16((i + 1) % size);
	rq->shared = shared;
	rq->wqes = ring->wqes;
	rq->wqe_mask = rq->tail = size - 1;
	rq->wqe_size = stride;
	rq->max_sges = stride / sizeof(struct mlx5_wqe_data_seg) - shared;
	rq->dbrec = ring->records;
	RTE_VERIFY(ipoib_rq_start(rq, &conf) == 0);
	ipoib_rx_add_ring(&rig->rxq.own, rq, true);
}

static void
activate(struct ipoib_dest *dest, uint16_t lid)
{
	dest->av.direct.rlid = htobe16(lid);
	dest->reach = IPOIB_REACH_ACTIVE;
}

static void
fill_tables(struct rig *rig, const struct rig_conf *conf)
{
	static const char *const groups[] = {"239.1.2.3", "ff02::1:3"};
	static const char *const guests[] = {"10.0.0.7", "fd00::7"};
	struct ipoib_tables *tables = &rig->tables;
	struct ipoib_region *regions = tables->regions.table;
	struct ipoib_ip ip;

	RTE_VERIFY(ipoib_tables_init(tables, RIG_PORT, 64, rig->counters.port) == 0);
	for (unsigned int i = 0; i < RIG_PEERS; i++) {
		const bool connected = conf->connected && i < RIG_CONNECTED;
		const uint8_t gid[16] = {0xfe, 0x80, [15] = 1 + i};
		const struct rte_pmd_ipoib_addr addr =
			ipoib_addr_make(connected ? RTE_PMD_IPOIB_FLAG_RC : 0, PEER_QPN, gid);
		struct ipoib_peer *peer =
			ipoib_peer_add(&tables->peers, &addr, 1 + i, IPOIB_RANK_LIVE);

		RTE_VERIFY(peer != NULL);
		rig->peers[i] = peer;
		activate(&peer->dest, 1 + i);
		ipoib_peer_set_lid(&tables->peers, peer, 1 + i);
		ipoib_source_set(&tables->peers, ipoib_source_key(1 + i, PEER_QPN), peer);
		if (!connected)
			continue;
		ipoib_source_set(&tables->peers, ipoib_connection_key(RC_QPN + i), peer);
		make_sq(&rig->send[1 + i], &rig->rc[i].sq, RC_QPN + i, RC_DEPTH, conf->max_inline);
		rig->rc[i].state = IPOIB_RC_SQ_READY;
		rig->rc[i].mtu = RIG_RC_MTU;
		rig->rc_of[i] = &rig->rc[i];
		peer->rc_sqs = &rig->rc_of[i];
	}
	for (unsigned int i = 0; i < RTE_DIM(groups); i++) {
		struct ipoib_group *group = &rig->groups[i];

		ipoib_ip_parse(groups[i], &ip);
		group->mgid = ipoib_mgid_from_ip(rig->conf.link, &ip);
		activate(&group->dest, MLID);
		ipoib_map_add(&tables->groups.by_mgid, &group->node,
			      ipoib_map_fold(&tables->groups.by_mgid, &group->mgid));
		ipoib_ip_parse(guests[i], &ip);
		if (conf->bridging)
			ipoib_local_ip_set(&tables->local_ips, &ip, RIG_GUEST_MAC,
					   IPOIB_LOCAL_IP_ANNOUNCED);
	}
	regions[0] = (struct ipoib_region){
		.len = (uintptr_t)rig_unregistered, .lkey = LKEY, .state = IPOIB_REGION_VALID};
	regions[1] = regions[0];
	regions[1].start = (uintptr_t)rig_unregistered + sizeof(rig_unregistered);
	regions[1].len = UINTPTR_MAX / 2;
	tables->regions.used = 2;
	rig->buffers =
		(struct ipoib_pool_regions){.pool = rig_pools[0], .count = 1, .regions = {regions}};
}

static void
make_txq(struct rig *rig, const struct rig_conf *conf)
{
	struct ipoib_txq *txq = &rig->txq;

	make_sq(&rig->send[0], &rig->sq, OWN_QPN, conf->depth, conf->max_inline);
	txq->nb_desc = conf->depth;
	txq->socket = SOCKET_ID_ANY;
	RTE_VERIFY(ipoib_txq_init(txq, "rig_bounce", conf->connected) == 0);
	txq->sq = &rig->sq;
	txq->tables = &rig->tables;
	txq->counters = rig->counters.tx[0].n;
	txq->offload_flags = RTE_MBUF_F_TX_IP_CKSUM | RTE_MBUF_F_TX_L4_MASK |
			     RTE_MBUF_F_TX_TCP_SEG | RTE_MBUF_F_TX_UDP_SEG;
	txq->bounce_regions = &rig->buffers;
	txq->started = true;
	ipoib_txq_configure(txq, &rig->conf);
}

static void
make_rxq(struct rig *rig, const struct rig_conf *conf)
{
	struct ipoib_rxq *rxq = &rig->rxq;

	rxq->counters = rig->counters.rx[0].n;
	rxq->l2_len = rig->l2_len;
	rxq->nb_desc = conf->depth;
	rxq->socket = SOCKET_ID_ANY;
	rxq->checksums = conf->checksums ? RTE_ETH_RX_OFFLOAD_CHECKSUM : 0;
	rxq->pools = (struct ipoib_pools){
		.large = rig_pools[0],
		.nb_small = conf->copybreak != 0,
		.small = {{rig_pools[2], conf->copybreak}},
	};
	rxq->started = true;
	RTE_VERIFY(ipoib_receiver_init(rxq, &rig->tables, RIG_PORT) == 0);
	make_rq(rig, &rig->rq, false, conf->depth);
	if (conf->connected)
		make_rq(rig, &rxq->srq, true, SRQ_DEPTH);
	ipoib_rxq_configure(rxq, &rig->conf);
}

struct rig *
rig_open(const struct rig_conf *conf)
{
	static const uint8_t gid[16] = {0xfe, 0x80, [15] = 0xff};
	struct rig *rig = rte_zmalloc(NULL, sizeof(*rig), 0);

	RTE_VERIFY(rig != NULL);
	rig->conf = (struct ipoib_conf){
		.mac = RIG_MAC,
		.addr = ipoib_addr_make(0, OWN_QPN, gid),
		.link = {0xffff, IPOIB_SCOPE_LINK},
		.lid = 99,
		.mtu = conf->connected ? RIG_RC_MTU : RIG_UD_MTU,
		.ud_mtu = RIG_UD_MTU,
		.up = true,
		.native = conf->native,
		.connected = conf->connected,
		.promiscuous = conf->bridging,
		.bridging = conf->bridging,
		.nb_qpns = 1,
		.qpns = {OWN_QPN},
	};
	rig->l2_len = ipoib_conf_l2_len(&rig->conf);
	rig->rx_burst = ipoib_rx_burst_direct;
	rig->tx_burst = ipoib_tx_burst_direct;
#ifdef RTE_ARCH_X86_64
	if (conf->avx2) {
		rig->rx_burst = ipoib_rx_burst_avx2;
		rig->tx_burst = ipoib_tx_burst_avx2;
	}
#endif
	fill_tables(rig, conf);
	make_txq(rig, conf);
	make_rxq(rig, conf);
	return rig;
}

void
rig_close(struct rig *rig)
{
	ipoib_txq_reap(&rig->txq);
	ipoib_txq_discard(&rig->txq);
	ipoib_txq_fini(&rig->txq);
	ipoib_sq_fini(&rig->sq);
	ipoib_receiver_fini(&rig->rxq.own);
	ipoib_rq_stop(&rig->rq);
	ipoib_rq_stop(&rig->rxq.srq);
	for (unsigned int i = 0; i < RIG_PEERS; i++) {
		if (rig->peers[i]->rc_sqs != NULL) {
			ipoib_source_remove(&rig->tables.peers, ipoib_connection_key(RC_QPN + i));
			ipoib_sq_fini(&rig->rc[i].sq);
		}
		rig->peers[i]->rc_sqs = NULL;
		ipoib_peer_remove(&rig->tables.peers, rig->peers[i]);
	}
	ipoib_tables_fini(&rig->tables);
	for (struct rig_ring *ring = rig->send; ring < rig->send + RTE_DIM(rig->send); ring++) {
		free(ring->wqes);
		free(ring->cqes);
	}
	for (struct rig_ring *ring = rig->receive; ring < rig->receive + RTE_DIM(rig->receive);
	     ring++) {
		free(ring->wqes);
		free(ring->cqes);
	}
	rte_free(rig);
}

static void
complete(struct rig_ring *ring, struct mlx5_cqe64 cqe, uint8_t opcode)
{
	RTE_VERIFY(((ring->completed - be32toh(ring->cq_records[0])) & 0xffffff) < ring->cq_size);
	cqe.op_own = opcode << 4 | ((ring->completed & ring->cq_size) != 0);
	ring->cqes[ring->completed++ % ring->cq_size] = cqe;
}

static void
append(struct rig_message *message, const void *bytes, uint32_t len)
{
	RTE_VERIFY(len > 0 && message->len + len <= sizeof(message->bytes));
	memcpy(message->bytes + message->len, bytes, len);
	message->len += len;
}

/* UCX's layout: one inline segment, padded to 16 bytes, and then only data segments. */
static void
read_data(const uint8_t *at, const uint8_t *end, struct rig_message *message)
{
	uint32_t count = be32toh(ipoib_load32(at));

	RTE_VERIFY(count & MLX5_INLINE_SEG);
	count &= ~MLX5_INLINE_SEG;
	append(message, at + sizeof(count), count);
	for (at += RTE_ALIGN_CEIL(sizeof(count) + count, 16); at < end; at += 16) {
		const struct mlx5_wqe_data_seg *seg = (const void *)at;
		uintptr_t from = be64toh(seg->addr);

		RTE_VERIFY(seg->lkey == htobe32(LKEY));
		RTE_VERIFY(from - (uintptr_t)rig_unregistered >= sizeof(rig_unregistered));
		append(message, (const void *)from, be32toh(seg->byte_count));
		message->pointers++;
	}
	RTE_VERIFY(at == end);
}

bool
rig_take(struct rig *rig, unsigned int index, struct rig_message *message)
{
	struct rig_ring *ring = &rig->send[index];
	union {
		struct {
			struct mlx5_wqe_ctrl_seg ctrl;
			struct mlx5_wqe_av av;
		};
		uint8_t bytes[1024];
	} wqe;
	uint32_t size, blocks = 0;

	if ((uint16_t)ring->next == be32toh(ring->records[MLX5_SND_DBR]))
		return false;
	do {
		memcpy(wqe.bytes + 64 * blocks,
		       ring->wqes + (ring->next + blocks) % ring->size * 64, 64);
		size = (be32toh(wqe.ctrl.qpn_ds) & 63) * 16;
	} while (++blocks * 64 < size);
	RTE_VERIFY(be32toh(wqe.ctrl.opmod_idx_opcode) ==
		   ((ring->next & 0xffff) << 8 | MLX5_OPCODE_SEND));
	RTE_VERIFY(be32toh(wqe.ctrl.qpn_ds) >> 8 == (index == 0 ? OWN_QPN : RC_QPN + index - 1));
	message->connection = index != 0;
	message->multicast = index == 0 && be16toh(wqe.av.rlid) == MLID;
	message->who = index != 0	    ? index - 1
		       : message->multicast ? RIG_GROUP
					    : be16toh(wqe.av.rlid) - 1u;
	message->len = message->pointers = 0;
	read_data(wqe.bytes + (index == 0 ? 64 : 16), wqe.bytes + size, message);
	if (wqe.ctrl.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE)
		complete(ring, (struct mlx5_cqe64){.wqe_counter = htobe16(ring->next)},
			 MLX5_CQE_REQ);
	ring->next += blocks;
	return true;
}

bool
rig_give(struct rig *rig, const struct rig_message *message)
{
	static uint8_t packet[IPOIB_GRH_LEN + sizeof(message->bytes)];
	const bool shared = message->connection;
	struct rig_ring *ring = &rig->receive[shared];
	const uint32_t index = ring->next % ring->size,
		       len = (shared ? 0 : IPOIB_GRH_LEN) + message->len;
	const uint8_t *wqe = ring->wqes + index * (shared ? SRQ_STRIDE : RQ_STRIDE);
	const struct mlx5_wqe_data_seg *seg = (const struct mlx5_wqe_data_seg *)wqe + shared;
	const bool v6 = message->bytes[0] == 0x86;

	if ((uint16_t)ring->taken == be32toh(ring->records[0]))
		return false;
	/* Without a GRH its place holds anything. */
	memset(packet, 0xff, IPOIB_GRH_LEN);
	if (message->grh) {
		memcpy(packet + 8, rig->peers[message->who]->addr.gid, 16);
		memcpy(packet + 24,
		       message->multicast ? rig->groups[v6].mgid.raw : rig->conf.addr.gid, 16);
	}
	memcpy(packet + len - message->len, message->bytes, message->len);
	for (uint32_t done = 0, n; done < len; done += n, seg++) {
		RTE_VERIFY(seg->lkey == htobe32(LKEY));
		n = RTE_MIN(len - done, be32toh(seg->byte_count));
		memcpy((void *)(uintptr_t)be64toh(seg->addr), packet + done, n);
	}
	complete(ring,
		 (struct mlx5_cqe64){
			 .slid = htobe16(1 + message->who),
			 .flags_rqpn = htobe32(shared ? 0 : PEER_QPN | message->grh << 28),
			 .sop_drop_qpn = htobe32(shared ? RC_QPN + message->who : OWN_QPN),
			 .byte_cnt = htobe32(len),
			 .wqe_counter = htobe16(ring->next),
		 },
		 MLX5_CQE_RESP_SEND);
	ring->taken++;
	ring->next = shared ? be16toh(((const struct mlx5_wqe_srq_next_seg *)wqe)->next_wqe_index)
			    : ring->next + 1;
	return true;
}

static void
ignore(void *arg __rte_unused, const struct ipoib_request *request __rte_unused)
{
}

void
rig_service(struct rig *rig)
{
	unsigned int before = rig_mbufs_in_use();

	ipoib_requests_serve(&rig->tables.requests, ignore, NULL);
	ipoib_txq_service(&rig->txq);
	RTE_VERIFY(rig_mbufs_in_use() == before);
}
