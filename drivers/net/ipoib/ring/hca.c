/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Opening the adapter, and passing its events to the ports that share it. Control plane. */

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_byteorder.h>
#include <rte_cpuflags.h>
#include <rte_memory.h>
#include <rte_vect.h>

#ifdef RTE_ARCH_X86
#include <cpuid.h>
#endif

#include "ring/hca.h"
#include "util/evloop.h"
#include "util/log.h"

struct ipoib_adapter {
	LIST_ENTRY(ipoib_adapter) link;
	unsigned int users;
	struct ibv_context *context;
	struct ibv_pd *pd;
	/* These are under the control lock. */
	bool gone;
	struct ipoib_watch events;
	LIST_HEAD(, ipoib_hca) listeners;
};

static LIST_HEAD(, ipoib_adapter) adapters;
static pthread_mutex_t adapters_lock = PTHREAD_MUTEX_INITIALIZER;

RTE_INIT(ipoib_hca_init)
{
	/* Otherwise libibverbs keeps the memory and descriptors of an adapter that was removed. */
	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0);
	/*
	 * Before Linux 5.12, fork() can leave the adapter with the child's copy of a ring, unless
	 * libibverbs keeps such pages from the child. It must be told before anything in the
	 * process is registered, so this is done on loading, as in DPDK's mlx5_glue_constructor().
	 */
	if (ibv_is_fork_initialized() != IBV_FORK_UNNEEDED) {
		setenv("RDMAV_HUGEPAGES_SAFE", "1", 0);
		ibv_fork_init();
	}
}

static int
explain(const struct ipoib_port_choice *best, const char *name)
{
	const char *found = best->device != NULL ? ibv_get_device_name(best->device) : name;

	switch (best->fit) {
	case IPOIB_FIT_NO_PORT:
		IPOIB_LOG(ERR, "%s has no port %u: ibstat lists its ports", found, best->port);
		return -ENODEV;
	case IPOIB_FIT_ETHERNET:
		IPOIB_LOG(
			ERR,
			"%s port %u is in Ethernet mode: use net_mlx5, or switch the port to InfiniBand",
			found, best->port);
		return -ENODEV;
	case IPOIB_FIT_FAILED:
		IPOIB_LOG(ERR, "cannot open %s: %s; see the kernel's log", found,
			  ipoib_memlock_error(best->error));
		return -best->error;
	case IPOIB_FIT_DENIED:
		IPOIB_LOG(ERR, "cannot open %s: %s; check that /dev/infiniband/%s is accessible",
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

bool
ipoib_vector_usable(void)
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

static void
free_adapter(struct ipoib_adapter *adapter)
{
	if (adapter->pd != NULL)
		ibv_dealloc_pd(adapter->pd);
	if (adapter->context != NULL)
		ibv_close_device(adapter->context);
	free(adapter);
}

/* Needs adapters_lock. */
static int
get_adapter(struct ipoib_hca *hca, struct ibv_device *device)
{
	struct ipoib_adapter *adapter;
	int ret;

	/* A context that has seen its adapter fail stays dead, even once the adapter is back. */
	LIST_FOREACH(adapter, &adapters, link) {
		if (adapter->context->device == device &&
		    !rte_atomic_load_explicit(&adapter->gone, rte_memory_order_relaxed) &&
		    ibv_query_device(adapter->context, &hca->attr) == 0)
			goto found;
	}
	adapter = calloc(1, sizeof(*adapter));
	if (adapter == NULL)
		return -ENOMEM;
	adapter->context = ibv_open_device(device);
	ret = adapter->context != NULL ? -abs(ibv_query_device(adapter->context, &hca->attr))
				       : ipoib_errno();
	if (ret == 0) {
		adapter->pd = ibv_alloc_pd(adapter->context);
		ret = adapter->pd != NULL ? 0 : ipoib_errno();
	}
	if (ret != 0) {
		free_adapter(adapter);
		return ret;
	}
	LIST_INSERT_HEAD(&adapters, adapter, link);
found:
	adapter->users++;
	hca->adapter = adapter;
	hca->context = adapter->context;
	hca->pd = adapter->pd;
	return 0;
}

static int
open_choice(struct ipoib_hca *hca, struct ipoib_port_choice *choice, enum ipoib_datapath datapath)
{
	const char *name = ibv_get_device_name(choice->device);
	bool mlx5 = mlx5dv_is_supported(choice->device);
	int ret;

	if (datapath == IPOIB_DATAPATH_DIRECT && !mlx5) {
		IPOIB_LOG(ERR, "%s is not an mlx5 adapter: use datapath=verbs", name);
		return -ENOTSUP;
	}
	hca->direct = mlx5 && datapath != IPOIB_DATAPATH_VERBS;
	hca->vector = hca->direct && ipoib_vector_usable();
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
	pthread_mutex_lock(&adapters_lock);
	ret = get_adapter(hca, choice->device);
	pthread_mutex_unlock(&adapters_lock);
	if (ret == 0) {
		hca->can_stamp = mlx5;
		hca->clock = mlx5 ? ipoib_clock_find(hca->context) : NULL;
		hca->ring_pd = hca->direct ? ipoib_ring_domain_create(hca->pd) : hca->pd;
		if (hca->ring_pd != NULL)
			return 0;
		ret = ipoib_errno();
		ipoib_hca_close(hca);
	}
	choice->error = -ret;
	choice->fit = ipoib_fit_of_error(-ret);
	return explain(choice, name);
}

int
ipoib_hca_open(struct ipoib_hca *hca, const char *name, uint8_t port, uint16_t pkey,
	       enum ipoib_datapath datapath)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ipoib_port_choice best = ipoib_port_choose(devices, name, port, pkey);
	int ret;

	*hca = (struct ipoib_hca){.partition = pkey};
	ret = best.fit >= IPOIB_FIT_INACTIVE ? open_choice(hca, &best, datapath)
					     : explain(&best, name);
	if (devices != NULL)
		ibv_free_device_list(devices);
	return ret;
}

void
ipoib_hca_close(struct ipoib_hca *hca)
{
	if (hca->direct && hca->ring_pd != NULL)
		ibv_dealloc_pd(hca->ring_pd);
	pthread_mutex_lock(&adapters_lock);
	if (hca->adapter != NULL && --hca->adapter->users == 0) {
		LIST_REMOVE(hca->adapter, link);
		free_adapter(hca->adapter);
	}
	pthread_mutex_unlock(&adapters_lock);
	hca->adapter = NULL;
	hca->pd = NULL;
	hca->ring_pd = NULL;
	hca->context = NULL;
}

static void
take_event(struct ipoib_hca *hca, const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_PORT_ACTIVE:
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_CLIENT_REREGISTER:
	case IBV_EVENT_SM_CHANGE:
	case IBV_EVENT_LID_CHANGE:
	case IBV_EVENT_PKEY_CHANGE:
	case IBV_EVENT_GID_CHANGE:
		if (event->element.port_num != hca->port)
			break;
		hca->port_events++;
		/* A port that has been down and up again looks unchanged. */
		if (event->event_type == IBV_EVENT_PKEY_CHANGE)
			hca->pkeys_changed = true;
		else
			hca->reregister = true;
		break;
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		hca->listener->object_event(hca->listener_arg, event->event_type,
					    event->element.qp);
		break;
	default:
		break;
	}
}

static void
adapter_gone(struct ipoib_adapter *adapter)
{
	struct ipoib_hca *hca, *next;

	rte_atomic_store_explicit(&adapter->gone, true, rte_memory_order_relaxed);
	for (hca = LIST_FIRST(&adapter->listeners); hca != NULL; hca = next) {
		const struct ipoib_hca_listener *listener = hca->listener;

		next = LIST_NEXT(hca, link);
		ipoib_hca_stop_listening(hca);
		listener->gone(hca->listener_arg);
	}
}

static void
take_events(void *arg)
{
	struct ipoib_adapter *adapter = arg;
	struct ibv_async_event event;
	struct ipoib_hca *hca;

	while (ibv_get_async_event(adapter->context, &event) == 0) {
		ibv_ack_async_event(&event);
		if (event.event_type == IBV_EVENT_DEVICE_FATAL) {
			adapter_gone(adapter);
			return;
		}
		LIST_FOREACH(hca, &adapter->listeners, link)
			take_event(hca, &event);
	}
	if (errno != EAGAIN && errno != EINTR) {
		adapter_gone(adapter);
		return;
	}
	LIST_FOREACH(hca, &adapter->listeners, link) {
		if (hca->port_events != 0)
			hca->listener->port_changed(hca->listener_arg, hca->port_events,
						    hca->reregister);
		hca->port_events = 0;
		hca->reregister = false;
	}
}

int
ipoib_hca_listen(struct ipoib_hca *hca, const struct ipoib_hca_listener *listener, void *arg)
{
	struct ipoib_adapter *adapter = hca->adapter;
	int ret = adapter->gone ? -EIO : 0;

	if (ret == 0 && LIST_EMPTY(&adapter->listeners))
		ret = ipoib_watch_start(&adapter->events, adapter->context->async_fd, take_events,
					adapter);
	if (ret != 0)
		return ret;
	hca->listener = listener;
	hca->listener_arg = arg;
	LIST_INSERT_HEAD(&adapter->listeners, hca, link);
	return 0;
}

void
ipoib_hca_stop_listening(struct ipoib_hca *hca)
{
	if (hca->listener == NULL)
		return;
	hca->listener = NULL;
	LIST_REMOVE(hca, link);
	if (LIST_EMPTY(&hca->adapter->listeners))
		ipoib_watch_stop(&hca->adapter->events);
}

int
ipoib_hca_pkeys(struct ipoib_hca *hca, const struct ibv_port_attr *attr, struct ipoib_pkeys *keys)
{
	int ret = ipoib_pkeys_update(hca->context, hca->port, attr, hca->partition,
				     hca->pkeys_changed, &hca->pkeys);

	if (ret != 0)
		return ret;
	hca->pkeys_changed = false;
	*keys = hca->pkeys;
	if (keys->sa.pkey == 0)
		keys->sa.index = keys->data.index;
	return 0;
}

/* As in DPDK's mlx5_common_verbs_reg_mr(), which spares the two processors that it slows down. */
static unsigned int
relaxed_ordering(void)
{
#ifdef RTE_ARCH_X86
	/* The models of Intel's family 6 that are Haswell and Broadwell. */
	static const uint8_t models[] = {0x3c, 0x3f, 0x45, 0x46, 0x3d, 0x47, 0x4f, 0x56};
	unsigned int eax, ebx, ecx, edx;

	__cpuid(0, eax, ebx, ecx, edx);
	if (ebx == signature_INTEL_ebx) {
		__cpuid(1, eax, ebx, ecx, edx);
		if ((eax >> 8 & 0xf) == 6 &&
		    memchr(models, (eax >> 12 & 0xf0) | (eax >> 4 & 0xf), sizeof(models)) != NULL)
			return 0;
	}
#endif
	return IBV_ACCESS_RELAXED_ORDERING;
}

struct ibv_mr *
ipoib_reg_mr(struct ibv_pd *pd, void *addr, size_t len, bool writable)
{
	return ibv_reg_mr(pd, addr, len,
			  (writable ? IBV_ACCESS_LOCAL_WRITE : 0) | relaxed_ordering());
}

void
ipoib_hca_ah_attr(const struct ipoib_hca *hca, const struct ipoib_path *path, const void *dgid,
		  struct ibv_ah_attr *attr)
{
	*attr = (struct ibv_ah_attr){
		.dlid = path->dlid,
		.sl = path->sl,
		/* Linux 6.1's ib_rate_to_mlx5() refuses newer rates. 0 is the port's own. */
		.static_rate = path->rate <= IBV_RATE_600_GBPS ? path->rate : IBV_RATE_MAX,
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
