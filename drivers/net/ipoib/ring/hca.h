/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The adapter: finding and opening it, and the verbs objects that all rings need. Control plane. */

#ifndef IPOIB_RING_HCA_H
#define IPOIB_RING_HCA_H

#include <stdbool.h>

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include "wire/path_record.h"

enum ipoib_datapath {
	IPOIB_DATAPATH_AUTO,
	IPOIB_DATAPATH_DIRECT,
	IPOIB_DATAPATH_VERBS,
};

struct ipoib_hca {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_device_attr attr;
	uint8_t port;
	bool direct; /* The driver works the mlx5 rings itself. */
	bool vector; /* It does so with the loops that need AVX2. */
	int socket;  /* The adapter's NUMA node, or SOCKET_ID_ANY. */
};

/* What a UD send needs to reach one peer or group. */
union ipoib_av {
	struct mlx5_wqe_av direct;
	struct {
		struct ibv_ah *ah;
		uint32_t qpn;
		uint32_t qkey;
		void *record; /* For the owner of the AH. */
	} verbs;
};

/*
 * Opens the named adapter and port, or where name is empty or port 0, the first InfiniBand port
 * that fits, an active one first. A failure is logged with its cause and cure.
 */
int ipoib_hca_open(struct ipoib_hca *hca, const char *name, uint8_t port,
		   enum ipoib_datapath datapath);
void ipoib_hca_close(struct ipoib_hca *hca);

/*
 * Creates a QP in the adapter's PD, fit for either datapath. Where the adapter cannot inline as
 * much as attr->cap asks, it settles for less, and attr->cap tells. NULL with errno on failure.
 */
struct ibv_qp *ipoib_hca_create_qp(const struct ipoib_hca *hca, struct ibv_qp_init_attr_ex *attr);

/* Fills in the address of a UD send or an RC QP. dgid is NULL for no GRH. */
void ipoib_hca_ah_attr(const struct ipoib_hca *hca, const struct ipoib_path *path, const void *dgid,
		       struct ibv_ah_attr *attr);

/* On the verbs path the caller owns av->verbs.ah afterwards. */
int ipoib_hca_make_av(const struct ipoib_hca *hca, const struct ipoib_path *path, const void *dgid,
		      uint32_t qpn, uint32_t qkey, union ipoib_av *av);

/* The errno of a verbs call that returned NULL, as a negative number. */
static inline int
ipoib_errno(void)
{
	int error = errno;

	return error > 0 ? -error : -EIO;
}

#endif /* IPOIB_RING_HCA_H */
