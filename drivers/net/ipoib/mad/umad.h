/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* One agent for one management class on QP 1 of a port, over libibumad. Control plane. */

#ifndef IPOIB_MAD_UMAD_H
#define IPOIB_MAD_UMAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <infiniband/verbs.h>

#define IPOIB_MAD_LEN 256
/* Longer multi-packet (RMPP) messages are dropped. */
#define IPOIB_MAD_MAX_LEN (16u << 20)

/* The other end of a MAD, in host byte order. The address of a received MAD serves to answer it. */
struct ipoib_umad_addr {
	union ibv_gid gid; /* This and the next three fields count only with grh. */
	uint32_t flow_label;
	uint8_t traffic_class;
	uint8_t hop_limit;
	bool grh;
	uint8_t sl;
	uint8_t path_bits; /* Choose our own LID, where the port has several. */
	uint16_t lid;
	uint16_t pkey_index;
};

/*
 * Gets every MAD of the agent, aligned to 8 bytes and zero-padded to IPOIB_MAD_LEN at least; len
 * is the length before padding. It may send, but not close the agent.
 */
typedef void ipoib_umad_recv_fn(void *arg, const struct ipoib_umad_addr *from, const void *mad,
				size_t len);

struct ipoib_umad_class {
	uint8_t mgmt_class;
	uint8_t version;
	bool rmpp;	  /* Has the kernel reassemble long messages. */
	uint32_t methods; /* Bit n claims the port's requests of method n; 0 for a mere client. */
};

struct ipoib_umad;

/*
 * Logs nothing. Returns 0, or:
 *   -EADDRINUSE  another agent, such as the kernel's ib_cm, holds one of the methods
 *   -EACCES      no permission for the port's umad device
 *   -ENODEV      the port has no umad device
 *   -ENOMEM, or what else the system reports
 */
int ipoib_umad_open(const char *ibdev, uint8_t port, const struct ipoib_umad_class *cls,
		    ipoib_umad_recv_fn *recv, void *arg, struct ipoib_umad **umad);
/* Takes NULL. */
void ipoib_umad_close(struct ipoib_umad *umad);
/* Cause and cure for a result of ipoib_umad_open(). */
const char *ipoib_umad_error(int error);

/*
 * Sends IPOIB_MAD_LEN bytes. The kernel replaces the upper half of the transaction ID of all but
 * responses.
 *
 * It passes on a response (a method with bit 7) only for timeout_ms. Its giving up is not
 * reported, so the caller keeps a timer. Methods that have no response, such as Send, take 0.
 */
int ipoib_umad_send(struct ipoib_umad *umad, const struct ipoib_umad_addr *to, const void *mad,
		    unsigned int timeout_ms);

#endif /* IPOIB_MAD_UMAD_H */
