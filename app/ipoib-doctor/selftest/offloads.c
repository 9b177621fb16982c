/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Which hardware offloads the kernel and the firmware would grant. The driver uses only the
 * timestamps. For the others, objects are only made and destroyed: none handles a packet.
 */

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include <rte_ip.h>
#include <rte_udp.h>

#include "selftest/bare.h"

#define IPOIB_HEADER 4
#define BOTH_GOOD (MLX5_CQE_L3_OK | MLX5_CQE_L4_OK)

/* Firmware commands, with offsets in bits, as in DPDK's mlx5_prm.h. */
#define QUERY_HCA_CAP 0x100
#define CREATE_QP 0x500
#define CAP_CURRENT_GENERAL 1
#define CAP 0x80
#define CAP_IPOIB_ENHANCED (CAP + 0x203)
#define CAP_IPOIB_BASIC (CAP + 0x204)
#define CAP_SQ_TS_FORMAT (CAP + 0x440)
#define QPC 0xc0
#define CREATE_QP_LEN (0x880 / 8)
#define ST_UD 2
#define PM_MIGRATED 3
#define RQ_OF_SIZE_0 3

static const char *
granted(const void *object)
{
	return object != NULL ? "granted" : strerror(errno);
}

/* Returns the checksum bits of a packet's CQE, or -1. */
static int
checksum_bits(struct bare *bare, bool good_ip, bool good_udp)
{
	uint8_t *data = bare->memory->scratch;
	struct rte_ipv4_hdr *ip = (void *)(data + IPOIB_HEADER);
	struct rte_udp_hdr *udp = (void *)(ip + 1);
	struct message m = {.data = data, .len = IPOIB_HEADER + 200, .pointers = 1};
	struct completion c;

	memcpy(data, &(rte_be32_t){RTE_BE32(RTE_ETHER_TYPE_IPV4 << 16)}, IPOIB_HEADER);
	stream_packet((uint8_t *)ip, m.len - IPOIB_HEADER, 0);
	udp->dgram_cksum = rte_ipv4_udptcp_cksum(ip, udp);
	data[m.len - 1] ^= !good_udp;
	ip->time_to_live ^= !good_ip;
	if (!bare_expect(bare, 1) || !bare_send(bare, &m, 1) || !bare_arrives(bare, &m, &c))
		return -1;
	return c.cqe.hds_ip_ext & BOTH_GOOD;
}

static bool
compare_checksum_bits(struct bare *bare)
{
	int good = checksum_bits(bare, true, true);
	int bad_ip = good < 0 ? -1 : checksum_bits(bare, false, true);
	int bad_udp = bad_ip < 0 ? -1 : checksum_bits(bare, true, false);

	return bad_udp >= 0 &&
	       PASS(bare->trial,
		    "a plain UD completion %s: its bits are %#x for a good packet, %#x for a bad IP and %#x for a bad UDP checksum",
		    good == BOTH_GOOD && !(bad_ip & MLX5_CQE_L3_OK) && !(bad_udp & MLX5_CQE_L4_OK)
			    ? "tells good checksums from bad"
			    : "says nothing of checksums",
		    good, bad_ip, bad_udp);
}

bool
probe_checksums(struct trial *trial)
{
	return bare_with(trial, (struct bare_conf){.direct_receive = true}, compare_checksum_bits);
}

static bool
compare_timestamps(struct bare *bare)
{
	struct message m = bare_message(bare, 0, 100);
	struct ibv_device_attr_ex attr = {0};
	uint64_t stamps[2], times[2];
	struct completion c;

	for (unsigned int i = 0; i < 2; i++) {
		usleep(i * 20000);
		if (!bare_expect(bare, 1) || !bare_send(bare, &m, 1) || !bare_arrives(bare, &m, &c))
			return false;
		stamps[i] = be64toh(c.cqe.timestamp);
		times[i] = now_ns();
	}
	if (stamps[1] <= stamps[0])
		return PASS(bare->trial, "the timestamps of plain UD completions do not advance");
	ibv_query_device_ex(bare->context, NULL, &attr);
	return PASS(
		bare->trial,
		"the timestamps of plain UD completions advance at %.0f kHz; the adapter's clock has %" PRIu64
		" kHz",
		(stamps[1] - stamps[0]) * 1e6 / (times[1] - times[0]), attr.hca_core_clock);
}

bool
probe_timestamps(struct trial *trial)
{
	return bare_with(trial, (struct bare_conf){.direct_receive = true, .timestamps = true},
			 compare_timestamps);
}

static bool
make_work_queue(struct bare *bare)
{
	struct ibv_wq_init_attr attr = {.wq_type = IBV_WQT_RQ,
					.max_wr = 16,
					.max_sge = 1,
					.pd = bare->pd,
					.cq = bare->to.receive_cq.verbs};
	struct ibv_wq *wq = ibv_create_wq(bare->context, &attr);

	conclude(bare->trial, true, "a work queue, which RSS through verbs needs: %s", granted(wq));
	if (wq != NULL)
		ibv_destroy_wq(wq);
	return true;
}

bool
probe_rss(struct trial *trial)
{
	return bare_with(trial, (struct bare_conf){0}, make_work_queue);
}

static bool
borrow_qpn(struct bare *bare)
{
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = bare->from.send_cq.verbs,
		.recv_cq = bare->from.receive_cq.verbs,
		.cap = {16, 16, 1, 1, 0},
		.qp_type = IBV_QPT_UD,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS,
		.pd = bare->pd,
		.create_flags = IBV_QP_CREATE_SOURCE_QPN,
	};
	struct kernel_interface interface;
	struct ibv_qp *qp;

	if (!find_interface(NULL, bare->trial->subject->gid.global.interface_id, &interface))
		return FAIL(bare->trial, "it needs a kernel interface that is up on the port");
	attr.source_qpn = interface.qpn;
	qp = ibv_create_qp_ex(bare->context, &attr);
	conclude(bare->trial, true, "a QP with the QPN of %s, which has checksums and steering: %s",
		 interface.name, granted(qp));
	if (qp != NULL)
		ibv_destroy_qp(qp);
	return true;
}

bool
probe_source_qpn(struct trial *trial)
{
	return bare_with(trial, (struct bare_conf){0}, borrow_qpn);
}

/* No field here crosses a 32-bit word. */
static void
put_bits(rte_be32_t *words, unsigned int offset, unsigned int width, uint32_t value)
{
	words[offset / 32] |= htobe32(value << (32 - offset % 32 - width));
}

static unsigned int
get_bits(const rte_be32_t *words, unsigned int offset, unsigned int width)
{
	return be32toh(words[offset / 32]) >> (32 - offset % 32 - width) & ((1u << width) - 1);
}

/* What a QP that only sends is made of, as in DPDK's mlx5_devx_qp_create(). */
struct devx_parts {
	struct ibv_context *context;
	uint32_t pdn, cqn, uar_page, umem_id;
	bool default_timestamps;
};

static void
try_offload_mode(const struct devx_parts *parts, unsigned int mode, char *result, size_t size)
{
	rte_be32_t in[CREATE_QP_LEN / 4] = {0}, out[4] = {0};
	struct mlx5dv_devx_obj *qp;

	put_bits(in, 0, 16, CREATE_QP);
	put_bits(in, QPC + 0x08, 8, ST_UD);
	put_bits(in, QPC + 0x13, 2, PM_MIGRATED);
	put_bits(in, QPC + 0x28, 24, parts->pdn);
	put_bits(in, QPC + 0x51, 4, 4); /* 16 send blocks */
	put_bits(in, QPC + 0x58, 2, parts->default_timestamps);
	put_bits(in, QPC + 0x5c, 4, mode); /* ulp_stateless_offload_mode */
	put_bits(in, QPC + 0x68, 24, parts->uar_page);
	put_bits(in, QPC + 0x3e8, 24, parts->cqn);
	put_bits(in, QPC + 0x4e8, 24, parts->cqn);
	put_bits(in, QPC + 0x520, 32, 2048); /* the doorbell record's place in the umem */
	put_bits(in, QPC + 0x565, 3, RQ_OF_SIZE_0);
	put_bits(in, QPC + 0x683, 1, 1); /* dbr_umem_valid */
	put_bits(in, QPC + 0x720, 32, parts->umem_id);
	put_bits(in, 0x840, 32, parts->umem_id);
	put_bits(in, 0x860, 1, 1); /* wq_umem_valid */
	qp = mlx5dv_devx_obj_create(parts->context, in, sizeof(in), out, sizeof(out));
	if (qp == NULL && out[1] != 0)
		snprintf(result, size, "syndrome %#x", be32toh(out[1]));
	else
		snprintf(result, size, "%s", granted(qp));
	if (qp != NULL)
		mlx5dv_devx_obj_destroy(qp);
}

/* Mode 0 is a plain QP, and shows whether the request as such is right. */
static bool
try_offload_modes(struct trial *trial, struct ibv_context *context, const rte_be32_t *caps)
{
	size_t page = getpagesize();
	void *ring = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct mlx5dv_devx_umem *umem =
		ring != MAP_FAILED
			? mlx5dv_devx_umem_reg(context, ring, page, IBV_ACCESS_LOCAL_WRITE)
			: NULL;
	struct mlx5dv_devx_uar *uar = mlx5dv_devx_alloc_uar(context, MLX5DV_UAR_ALLOC_TYPE_NC);
	struct mlx5dv_pd pd_number = {0};
	struct mlx5dv_cq cq_number = {0};
	struct mlx5dv_obj obj = {.cq = {ibv_create_cq(context, 16, NULL, NULL, 0), &cq_number},
				 .pd = {ibv_alloc_pd(context), &pd_number}};
	char modes[3][48] = {"not tried", "not tried", "not tried"};

	if (umem != NULL && uar != NULL && obj.cq.in != NULL && obj.pd.in != NULL &&
	    mlx5dv_init_obj(&obj, MLX5DV_OBJ_CQ | MLX5DV_OBJ_PD) == 0) {
		struct devx_parts parts = {context,	  pd_number.pdn,
					   cq_number.cqn, uar->page_id,
					   umem->umem_id, get_bits(caps, CAP_SQ_TS_FORMAT, 2) != 0};

		for (unsigned int mode = 0; mode < RTE_DIM(modes); mode++)
			try_offload_mode(&parts, mode, modes[mode], sizeof(modes[mode]));
	}
	if (obj.pd.in != NULL)
		ibv_dealloc_pd(obj.pd.in);
	if (obj.cq.in != NULL)
		ibv_destroy_cq(obj.cq.in);
	if (uar != NULL)
		mlx5dv_devx_free_uar(uar);
	if (umem != NULL)
		mlx5dv_devx_umem_dereg(umem);
	if (ring != MAP_FAILED)
		munmap(ring, page);
	return PASS(
		trial,
		"the firmware %s basic and %s enhanced IPoIB offloads. A plain UD QP: %s; with checksums and LSO: %s; as an underlay: %s",
		get_bits(caps, CAP_IPOIB_BASIC, 1) ? "has" : "lacks",
		get_bits(caps, CAP_IPOIB_ENHANCED, 1) ? "has" : "lacks", modes[0], modes[1],
		modes[2]);
}

bool
probe_devx(struct trial *trial)
{
	struct mlx5dv_context_attr wanted = {.flags = MLX5DV_CONTEXT_FLAGS_DEVX};
	struct ibv_context *plain = open_adapter(trial->subject);
	struct ibv_context *context =
		plain != NULL ? mlx5dv_open_device(plain->device, &wanted) : NULL;
	rte_be32_t in[4] = {0}, caps[(CAP / 8 + 4096) / 4] = {0};
	bool passed;

	put_bits(in, 0, 16, QUERY_HCA_CAP);
	put_bits(in, 0x30, 16, CAP_CURRENT_GENERAL);
	if (context == NULL ||
	    mlx5dv_devx_general_cmd(context, in, sizeof(in), caps, sizeof(caps)) != 0)
		passed = PASS(trial, "a context for firmware commands (DEVX): %s", strerror(errno));
	else
		passed = try_offload_modes(trial, context, caps);
	if (context != NULL)
		ibv_close_device(context);
	if (plain != NULL)
		ibv_close_device(plain);
	return passed;
}
