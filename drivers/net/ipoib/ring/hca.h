/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The adapter: opening it, its events, and the verbs objects that all rings need. Control plane.
 *
 * The ports of one adapter share a context and a PD, so that they can share memory regions.
 */

#ifndef IPOIB_RING_HCA_H
#define IPOIB_RING_HCA_H

#include <stdbool.h>
#include <sys/queue.h>

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <rte_byteorder.h>

#include "ring/hca_port.h"
#include "wire/path_record.h"

enum ipoib_datapath {
	IPOIB_DATAPATH_AUTO,
	IPOIB_DATAPATH_DIRECT,
	IPOIB_DATAPATH_VERBS,
};

/* What the control thread tells a port of its adapter. */
struct ipoib_hca_listener {
	/* The adapter has failed or was removed. Nothing follows. */
	void (*gone)(void *arg);
	/* Once for a batch of events. reregister: they were not only of the P_Key table. */
	void (*port_changed)(void *arg, unsigned int events, bool reregister);
	/* The object is a QP, CQ or SRQ, and may be another port's: only compare the pointer. */
	void (*object_event)(void *arg, enum ibv_event_type type, void *object);
};

struct ipoib_hca {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_pd *ring_pd; /* The same, for CQs, QPs and SRQs: see hca_memory.c. */
	struct ibv_device_attr attr;
	uint8_t port;
	bool direct; /* The driver works the mlx5 rings itself. */
	bool vector; /* It does so with the loops that need AVX2. */
	int socket;  /* The adapter's NUMA node, or SOCKET_ID_ANY. */
	/* Only mlx5 can: libmlx4 refuses a CQ with both the timestamp and the sender's LID. */
	bool can_stamp;
	bool stamps;		 /* New receive CQs must give timestamps. */
	const rte_be32_t *clock; /* The register, in the primary process; or NULL. */

	/* The rest is for hca.c alone. */
	struct ipoib_adapter *adapter;
	LIST_ENTRY(ipoib_hca) link;
	const struct ipoib_hca_listener *listener; /* NULL while not listening. */
	void *listener_arg;
	unsigned int port_events;
	bool reregister;
	bool pkeys_changed;
	uint16_t partition; /* As asked for. */
	struct ipoib_pkeys pkeys;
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
 * Opens the port that ipoib_port_choose() takes. A failure is logged with its cause and cure.
 * Opening and closing need no lock.
 */
int ipoib_hca_open(struct ipoib_hca *hca, const char *name, uint8_t port, uint16_t pkey,
		   enum ipoib_datapath datapath);
void ipoib_hca_close(struct ipoib_hca *hca);

/* Whether this process may use the loops that need AVX2. */
bool ipoib_vector_usable(void);

/* ring/hca_memory.c. A parent domain of pd, whose rings lie in EAL's heap; NULL with errno. */
struct ibv_pd *ipoib_ring_domain_create(struct ibv_pd *pd);
/* Runs fn with the calling thread's new rings and pages taken from a NUMA node. */
int ipoib_on_socket(int socket, int (*fn)(void *arg), void *arg);

/* ring/hca_clock.c. Any thread. The clock register of an mlx5 adapter, or NULL. */
const rte_be32_t *ipoib_clock_find(struct ibv_context *context);
/* The same for a secondary process, through the primary's verbs context. */
const rte_be32_t *ipoib_clock_map(const struct ipoib_hca *hca, int fd);
void ipoib_clock_unmap(const rte_be32_t *clock);
/* Returns -ENOTSUP if clock is NULL. */
int ipoib_clock_read(const rte_be32_t *clock, uint64_t *ticks);

/* Both need the control lock. Stopping is harmless if the port does not listen. */
int ipoib_hca_listen(struct ipoib_hca *hca, const struct ipoib_hca_listener *listener, void *arg);
void ipoib_hca_stop_listening(struct ipoib_hca *hca);

/* The present P_Keys. Without the default partition, the SA's slot has the index of the other. */
int ipoib_hca_pkeys(struct ipoib_hca *hca, const struct ibv_port_attr *attr,
		    struct ipoib_pkeys *keys);

/* The datagrams of all the port's users that have found no buffer. Only mlx5 has this counter. */
int ipoib_hca_out_of_buffer(const struct ipoib_hca *hca, uint32_t *value);

/* Registers memory for local access. Every region of the driver is made here. */
struct ibv_mr *ipoib_reg_mr(struct ibv_pd *pd, void *addr, size_t len, bool writable);

/*
 * Creates a QP in the adapter's PD, fit for either datapath. Where the adapter refuses as much
 * inline data or as many gather entries as attr->cap asks, it settles for less, and attr->cap
 * tells. NULL with errno on failure; a refusal is logged with the feature and the cure.
 */
struct ibv_qp *ipoib_hca_create_qp(const struct ipoib_hca *hca, struct ibv_qp_init_attr_ex *attr);

/* Fills in the address of a UD send or an RC QP. dgid is NULL for no GRH. */
void ipoib_hca_ah_attr(const struct ipoib_hca *hca, const struct ipoib_path *path, const void *dgid,
		       struct ibv_ah_attr *attr);

/* On the verbs path the caller owns av->verbs.ah afterwards. */
int ipoib_hca_make_av(const struct ipoib_hca *hca, const struct ipoib_path *path, const void *dgid,
		      uint32_t qpn, uint32_t qkey, union ipoib_av *av);

#endif /* IPOIB_RING_HCA_H */
