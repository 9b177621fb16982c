/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Finding and opening the adapter. Control plane. */

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_byteorder.h>
#include <rte_cpuflags.h>
#include <rte_memory.h>
#include <rte_vect.h>

#include "ring/hca.h"
#include "util/log.h"

/* How well a port suits, worst first. Below FIT_INACTIVE it is the reason for failing. */
enum fit {
	FIT_NO_DEVICE,
	FIT_NO_PORT,
	FIT_ETHERNET,
	FIT_UNUSABLE,
	FIT_INACTIVE,
	FIT_ACTIVE,
};

struct choice {
	enum fit fit;
	struct ibv_device *device;
	uint8_t port;
	int error;
};

/* Without it, libibverbs keeps the memory and descriptors of an adapter that was removed. */
RTE_INIT(ipoib_hca_init)
{
	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0);
}

static void
offer(struct choice *best, struct choice candidate)
{
	if (candidate.fit > best->fit)
		*best = candidate;
}

static void
consider_device(struct ibv_device *device, uint8_t wanted, struct choice *best)
{
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_device_attr attr = {0};
	int error = context != NULL ? ibv_query_device(context, &attr) : -ipoib_errno();

	offer(best, (struct choice){FIT_NO_PORT, device, wanted, 0});
	for (unsigned int num = 1; error == 0 && num <= attr.phys_port_cnt; num++) {
		struct ibv_port_attr port;
		enum fit fit;

		if (wanted != 0 && num != wanted)
			continue;
		error = ibv_query_port(context, num, &port);
		if (error != 0)
			break;
		if (port.link_layer == IBV_LINK_LAYER_ETHERNET)
			fit = FIT_ETHERNET;
		else
			fit = port.state == IBV_PORT_ACTIVE ? FIT_ACTIVE : FIT_INACTIVE;
		offer(best, (struct choice){fit, device, num, 0});
	}
	if (error != 0)
		offer(best, (struct choice){FIT_UNUSABLE, device, wanted, error});
	if (context != NULL)
		ibv_close_device(context);
}

static int
explain(const struct choice *best, const char *name)
{
	const char *found = best->device != NULL ? ibv_get_device_name(best->device) : name;

	switch (best->fit) {
	case FIT_NO_PORT:
		IPOIB_LOG(ERR, "%s has no port %u: ibstat lists its ports", found, best->port);
		return -ENODEV;
	case FIT_ETHERNET:
		IPOIB_LOG(
			ERR,
			"%s port %u is in Ethernet mode: use net_mlx5, or switch the port to InfiniBand",
			found, best->port);
		return -ENODEV;
	case FIT_UNUSABLE:
		IPOIB_LOG(
			ERR,
			"cannot open %s: %s; check that /dev/infiniband/%s is accessible and the kernel's log is clean",
			found, strerror(best->error), best->device->dev_name);
		return -best->error;
	default:
		if (name[0] != '\0')
			IPOIB_LOG(ERR, "no adapter is named %s: ibv_devices lists the names", name);
		else
			IPOIB_LOG(
				ERR,
				"no InfiniBand adapter found: load ib_uverbs and the adapter's kernel driver, and install ibverbs-providers");
		return -ENODEV;
	}
}

static int
device_socket(const struct ibv_device *device)
{
	char path[PATH_MAX], text[16] = "-1";
	FILE *file;

	snprintf(path, sizeof(path), "%s/device/numa_node", device->ibdev_path);
	file = fopen(path, "re");
	if (file == NULL)
		return SOCKET_ID_ANY;
	if (fgets(text, sizeof(text), file) == NULL)
		strcpy(text, "-1");
	fclose(file);
	return strtol(text, NULL, 10);
}

static bool
vector_usable(void)
{
#ifdef RTE_ARCH_X86_64
	return rte_cpu_get_flag_enabled(RTE_CPUFLAG_AVX2) == 1 &&
	       rte_cpu_get_flag_enabled(RTE_CPUFLAG_BMI2) == 1 &&
	       rte_cpu_get_flag_enabled(RTE_CPUFLAG_MOVBE) == 1 &&
	       rte_vect_get_max_simd_bitwidth() >= RTE_VECT_SIMD_256;
#else
	return false;
#endif
}

static int
open_choice(struct ipoib_hca *hca, const struct choice *choice, enum ipoib_datapath datapath)
{
	const char *name = ibv_get_device_name(choice->device);
	bool mlx5 = mlx5dv_is_supported(choice->device);
	int ret;

	if (datapath == IPOIB_DATAPATH_DIRECT && !mlx5) {
		IPOIB_LOG(ERR, "%s is not an mlx5 adapter: use datapath=verbs", name);
		return -ENOTSUP;
	}
	hca->direct = mlx5 && datapath != IPOIB_DATAPATH_VERBS;
	hca->vector = hca->direct && vector_usable();
	/* The variable moves every receive entry to make room for a signature. */
	if (hca->direct &&
	    (getenv("MLX5_QP_SIGNATURE") != NULL || getenv("MLX5_SRQ_SIGNATURE") != NULL)) {
		IPOIB_LOG(
			ERR,
			"the direct datapath does not sign WQEs: unset MLX5_QP_SIGNATURE and MLX5_SRQ_SIGNATURE, or use datapath=verbs");
		return -ENOTSUP;
	}
	hca->port = choice->port;
	hca->socket = device_socket(choice->device);
	hca->context = ibv_open_device(choice->device);
	ret = hca->context != NULL ? -ibv_query_device(hca->context, &hca->attr) : ipoib_errno();
	if (ret == 0) {
		hca->pd = ibv_alloc_pd(hca->context);
		if (hca->pd != NULL)
			return 0;
		ret = ipoib_errno();
	}
	ipoib_hca_close(hca);
	return explain(&(struct choice){FIT_UNUSABLE, choice->device, choice->port, -ret}, name);
}

int
ipoib_hca_open(struct ipoib_hca *hca, const char *name, uint8_t port, enum ipoib_datapath datapath)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct choice best = {.fit = FIT_NO_DEVICE};
	int ret;

	for (struct ibv_device **device = devices; device != NULL && *device != NULL; device++) {
		if (best.fit != FIT_ACTIVE &&
		    (name[0] == '\0' || strcmp(name, ibv_get_device_name(*device)) == 0))
			consider_device(*device, port, &best);
	}
	ret = best.fit >= FIT_INACTIVE ? open_choice(hca, &best, datapath) : explain(&best, name);
	if (devices != NULL)
		ibv_free_device_list(devices);
	return ret;
}

void
ipoib_hca_close(struct ipoib_hca *hca)
{
	if (hca->pd != NULL)
		ibv_dealloc_pd(hca->pd);
	if (hca->context != NULL)
		ibv_close_device(hca->context);
	hca->pd = NULL;
	hca->context = NULL;
}

struct ibv_qp *
ipoib_hca_create_qp(const struct ipoib_hca *hca, struct ibv_qp_init_attr_ex *attr)
{
	/* Otherwise a short RC message lands in the CQE and not in its buffer. */
	struct mlx5dv_qp_init_attr direct = {
		.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
		.create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE,
	};
	struct ibv_qp_cap wanted = attr->cap;

	attr->comp_mask |= IBV_QP_INIT_ATTR_PD;
	attr->pd = hca->pd;
	for (;;) {
		struct ibv_qp *qp = hca->direct ? mlx5dv_create_qp(hca->context, attr, &direct)
						: ibv_create_qp_ex(hca->context, attr);

		/* No device attribute gives the inline limit. */
		if (qp != NULL || errno != EINVAL || wanted.max_inline_data == 0)
			return qp;
		wanted.max_inline_data /= 2;
		attr->cap = wanted;
	}
}

void
ipoib_hca_ah_attr(const struct ipoib_hca *hca, const struct ipoib_path *path, const void *dgid,
		  struct ibv_ah_attr *attr)
{
	*attr = (struct ibv_ah_attr){
		.dlid = path->dlid,
		.sl = path->sl,
		.static_rate = path->rate,
		.port_num = hca->port,
	};
	if (dgid == NULL)
		return;
	attr->is_global = 1;
	memcpy(&attr->grh.dgid, dgid, sizeof(attr->grh.dgid));
	attr->grh.flow_label = path->flow_label;
	attr->grh.hop_limit = path->hop_limit;
	attr->grh.traffic_class = path->traffic_class;
}

int
ipoib_hca_make_av(const struct ipoib_hca *hca, const struct ipoib_path *path, const void *dgid,
		  uint32_t qpn, uint32_t qkey, union ipoib_av *av)
{
	struct mlx5dv_ah direct = {0};
	struct mlx5dv_obj obj = {.ah.out = &direct};
	struct ibv_ah_attr attr;
	int ret;

	ipoib_hca_ah_attr(hca, path, dgid, &attr);
	obj.ah.in = ibv_create_ah(hca->pd, &attr);
	if (obj.ah.in == NULL)
		return ipoib_errno();
	if (!hca->direct) {
		av->verbs.ah = obj.ah.in;
		av->verbs.qpn = qpn;
		av->verbs.qkey = qkey;
		return 0;
	}
	/* On InfiniBand an AH is only this vector; libmlx5's _set_datagram_seg() completes it. */
	ret = mlx5dv_init_obj(&obj, MLX5DV_OBJ_AH);
	if (ret == 0) {
		av->direct = *direct.av;
		av->direct.dqp_dct = rte_cpu_to_be_32(qpn | MLX5_EXTENDED_UD_AV);
		av->direct.key.qkey.qkey = rte_cpu_to_be_32(qkey);
	}
	ibv_destroy_ah(obj.ah.in);
	return -abs(ret);
}
