/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The verbs calls for RC QPs. Control plane. */

#include "ctrl/conn_qp.h"

/*
 * How long a sender pauses when it finds our shared ring empty. One that may retry for ever should
 * lose little time; one with six retries should outlast a late poll.
 */
#define RNR_TIMER_80_US 6
#define RNR_TIMER_10_MS 20

/*
 * libmlx5 sizes a WQE for every operation that the QP may do, so it grants 30 gather entries only
 * to a QP that declares that it just sends. Other providers do not know that declaration.
 */
static struct ibv_qp *
create_sending(const struct ipoib_hca *hca, const struct ipoib_rc_conf *conf,
	       struct ibv_qp_init_attr_ex *attr)
{
	bool declare = mlx5dv_is_supported(hca->context->device);

	attr->send_cq = conf->sq->cq.verbs;
	if (declare) {
		attr->comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		attr->send_ops_flags = IBV_QP_EX_WITH_SEND;
	}
	attr->cap = (struct ibv_qp_cap){
		.max_send_wr = conf->depth,
		.max_send_sge = RTE_MIN(hca->attr.max_sge, IPOIB_RC_MAX_SGE),
		.max_inline_data = conf->max_inline,
	};
	return ipoib_hca_create_qp(hca, attr);
}

static int
init_qp(const struct ipoib_hca *hca, const struct ipoib_rc_conf *conf, struct ibv_qp *qp,
	const struct ibv_qp_cap *cap)
{
	/* No access flags: a peer can send, but neither read nor write our memory. */
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.pkey_index = conf->pkey_index,
		.port_num = hca->port,
	};
	int ret = ibv_modify_qp(
		qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);

	if (ret != 0 || conf->sq == NULL)
		return -ret;
	return ipoib_sq_init(conf->sq, hca, qp, cap, conf->depth, conf->max_inline);
}

int
ipoib_rc_create(const struct ipoib_hca *hca, const struct ipoib_rc_conf *conf,
		struct ibv_qp **result)
{
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = conf->srq->cq.verbs,
		.recv_cq = conf->srq->cq.verbs,
		.srq = conf->srq->srq,
		.cap = {.max_send_wr = 1, .max_send_sge = 1},
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp *qp;
	int ret;

	/* An error completes every WQE, signalled or not. */
	ret = conf->sq != NULL ? ipoib_cq_create(&conf->sq->cq, hca, conf->depth, NULL, 0) : 0;
	if (ret != 0)
		return ret;
	qp = conf->sq != NULL ? create_sending(hca, conf, &attr) : ipoib_hca_create_qp(hca, &attr);
	ret = qp != NULL ? init_qp(hca, conf, qp, &attr.cap) : ipoib_errno();
	if (ret == 0) {
		*result = qp;
		return 0;
	}
	if (qp != NULL)
		ibv_destroy_qp(qp);
	if (conf->sq != NULL)
		ipoib_cq_destroy(&conf->sq->cq);
	return ret;
}

/* Like Linux's, a QP that only receives goes to RTS too, so that its first packet raises no event.
 */
int
ipoib_rc_connect(const struct ipoib_hca *hca, struct ibv_qp *qp, const struct ipoib_cm_link *link)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = link->path.mtu,
		.dest_qp_num = link->remote_qpn,
		.rq_psn = link->receive_psn,
		.min_rnr_timer = link->rnr_retries == IPOIB_CM_RNR_FOREVER ? RNR_TIMER_80_US
									   : RNR_TIMER_10_MS,
		.sq_psn = link->send_psn,
		.timeout = link->ack_timeout,
		.retry_cnt = link->retries,
		.rnr_retry = link->rnr_retries,
	};
	int ret;

	ipoib_hca_ah_attr(hca, &link->path, link->path.hop_limit != 0 ? &link->remote_gid : NULL,
			  &attr.ah_attr);
	attr.ah_attr.src_path_bits = link->src_path_bits;
	ret = ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				    IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				    IBV_QP_MIN_RNR_TIMER);
	if (ret != 0)
		return -ret;
	attr.qp_state = IBV_QPS_RTS;
	return -ibv_modify_qp(qp, &attr,
			      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				      IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

int
ipoib_rc_halt(struct ibv_qp *qp)
{
	return -ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
}
