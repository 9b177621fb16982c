/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Creates a QP with as much as the adapter grants. Its attributes do not tell that: none gives the
 * inline limit, and the others are each the limit for a QP that asks for nothing else. A virtual
 * function may have lower ones. Control plane.
 */

#include <errno.h>
#include <stddef.h>

#include <rte_common.h>

#include "ring/hca.h"
#include "util/log.h"

/* The fewest gather entries that take the largest packet, with most of it copied. */
#define MIN_UD_SEND_SGE 4
#define MIN_RC_SEND_SGE 10

/* What the driver cannot do without, and the user can ask for less of. */
static const struct {
	size_t offset; /* In struct ibv_qp_cap. */
	const char *name;
	const char *cure;
} features[] = {
	{offsetof(struct ibv_qp_cap, max_send_wr), "send descriptors",
	 "set the Tx queue up with fewer"},
	{offsetof(struct ibv_qp_cap, max_recv_wr), "receive descriptors",
	 "set the Rx queue up with fewer"},
	{offsetof(struct ibv_qp_cap, max_recv_sge), "scatter entries",
	 "give the pool a data room that holds 4,096 bytes after the headroom"},
	{offsetof(struct ibv_qp_cap, max_send_sge), "gather entries",
	 "use another adapter or function, or for an RC QP mode=datagram"},
};

static bool
is_refusal(int error)
{
	return error == EINVAL || error == EOPNOTSUPP;
}

static struct ibv_qp *
create(const struct ipoib_hca *hca, struct ibv_qp_init_attr_ex *attr, struct ibv_qp_cap cap)
{
	/* Otherwise a short RC message lands in the CQE and not in its buffer. */
	struct mlx5dv_qp_init_attr direct = {
		.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
		.create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE,
	};

	attr->cap = cap;
	return hca->direct ? mlx5dv_create_qp(hca->context, attr, &direct)
			   : ibv_create_qp_ex(hca->context, attr);
}

static struct ibv_qp *
create_with_most_inline(const struct ipoib_hca *hca, struct ibv_qp_init_attr_ex *attr,
			struct ibv_qp_cap cap)
{
	struct ibv_qp *qp;

	while ((qp = create(hca, attr, cap)) == NULL && is_refusal(errno) &&
	       cap.max_inline_data > 0)
		cap.max_inline_data /= 2;
	return qp;
}

/* The error number does not say what was refused, so this asks for 1 of each feature in turn. */
static void
explain_refusal(const struct ipoib_hca *hca, struct ibv_qp_init_attr_ex *attr,
		struct ibv_qp_cap refused)
{
	const char *device = ibv_get_device_name(hca->context->device);
	const char *type = attr->qp_type == IBV_QPT_UD ? "a UD" : "an RC";

	for (unsigned int i = 0; i < RTE_DIM(features); i++) {
		struct ibv_qp_cap cap = refused;
		uint32_t *value = RTE_PTR_ADD(&cap, features[i].offset), asked = *value;
		struct ibv_qp *qp;

		*value = 1;
		qp = asked > 1 ? create(hca, attr, cap) : NULL;
		if (qp != NULL) {
			ibv_destroy_qp(qp);
			IPOIB_LOG(ERR, "%s refuses %s QP with %u %s: %s", device, type, asked,
				  features[i].name, features[i].cure);
			return;
		}
	}
	IPOIB_LOG(ERR, "%s refuses %s QP of any size: %s", device, type,
		  attr->qp_type == IBV_QPT_RC ? "use mode=datagram"
		  : hca->direct		      ? "try datapath=verbs, and see the kernel's log"
					      : "see the kernel's log");
}

struct ibv_qp *
ipoib_hca_create_qp(const struct ipoib_hca *hca, struct ibv_qp_init_attr_ex *attr)
{
	static uint64_t logged;
	bool datagram = attr->qp_type == IBV_QPT_UD;
	unsigned int min_sges = datagram ? MIN_UD_SEND_SGE : MIN_RC_SEND_SGE;
	struct ibv_qp_cap cap = attr->cap;
	struct ibv_qp *qp;
	int error;

	attr->comp_mask |= IBV_QP_INIT_ATTR_PD;
	attr->pd = hca->ring_pd;
	while ((qp = create_with_most_inline(hca, attr, cap)) == NULL && is_refusal(errno) &&
	       cap.max_send_sge > min_sges)
		cap.max_send_sge = RTE_MAX(cap.max_send_sge - 2, min_sges);
	if (qp != NULL || !is_refusal(errno))
		return qp;
	error = errno;
	cap.max_inline_data = 0;
	/* Any peer can make us try for an RC QP. */
	if (datagram || ipoib_log_due(&logged))
		explain_refusal(hca, attr, cap);
	errno = error;
	return NULL;
}
