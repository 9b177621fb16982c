/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * What the daemon, the command and the preloaded model share: the state file that they all map,
 * and the calls that the daemon serves.
 */

#ifndef IBLAB_SHARED_H
#define IBLAB_SHARED_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "flaws.h"
#include "wire.h"

#define IBLAB_STATE_FILE "state"
#define IBLAB_CALL_SOCKET "calls"
#define IBLAB_DIAGNOSES_FILE "diagnoses"
#define IBLAB_MAX_ADAPTERS 256
#define IBLAB_NAME_SIZE 32
#define IBLAB_MAX_VECTORS 64
#define IBLAB_MAX_GROUPS 8192
#define IBLAB_MAX_CALL (256 * 1024)

#define IBLAB_DEVICE_MAJOR 231
#define IBLAB_UMAD_MINOR 0
#define IBLAB_ISSM_MINOR 64
#define IBLAB_UVERBS_MINOR 192

#define ARRAY_SIZE(a) (sizeof(a) / sizeof((a)[0]))
#define CONTAINER_OF(p, type, member) ((type *)((char *)(p) - offsetof(type, member)))

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

/* help.c describes each setting and counter. X(name, default, least, most) */
#define IBLAB_SETTINGS(X)                                                                          \
	IBLAB_FLAWS(X)                                                                             \
	X(comp_vectors, 8, 1, IBLAB_MAX_VECTORS)                                                   \
	X(max_groups, IBLAB_MAX_GROUPS, 1, IBLAB_MAX_GROUPS)                                       \
	X(blueflame, 1, 0, 1)                                                                      \
	X(enhanced_ipoib, 1, 0, 1)                                                                 \
	X(lockstep, 0, 0, 2)                                                                       \
	X(shared_registers, 0, 0, 1)                                                               \
	X(exact_doorbells, 0, 0, 1)                                                                \
	X(mlx5dv, 1, 0, 1)                                                                         \
	X(memlock, 0, 0, 1)                                                                        \
	X(umad_access, 1, 0, 1)                                                                    \
	X(ib_cm, 0, 0, 1)                                                                          \
	X(deaf_to_cm, 0, 0, 1)                                                                     \
	X(blank_pkeys, 0, 0, 1)                                                                    \
	X(next_qpn, 0x108, 2, 0xfffffe)                                                            \
	X(granted_vectors, IBLAB_MAX_VECTORS, 1, IBLAB_MAX_VECTORS)                                \
	X(granted_inline, 1024, 0, 1024)                                                           \
	X(granted_send_sge, 32, 1, 32)                                                             \
	X(granted_recv_sge, 32, 1, 32)                                                             \
	X(hold_sends, 0, 0, 1)                                                                     \
	X(rx_patience_ms, 0, 0, 1000)                                                              \
	X(out_of_buffer_base, 0, 0, UINT32_MAX)                                                    \
	X(fail_verbs, 0, 0, INT32_MAX)                                                             \
	X(fail_umad, 0, 0, INT32_MAX)

#define IBLAB_COUNTERS(X)                                                                          \
	X(verbs_commands)                                                                          \
	X(firmware_commands)                                                                       \
	X(umad_calls)                                                                              \
	X(injected_failures)                                                                       \
	X(doorbells)                                                                               \
	X(send_wqes)                                                                               \
	X(send_blocks)                                                                             \
	X(inline_bytes)                                                                            \
	X(payload_reads)                                                                           \
	X(send_completions)                                                                        \
	X(error_completions)                                                                       \
	X(tx_packets)                                                                              \
	X(tx_bytes)                                                                                \
	X(rx_packets)                                                                              \
	X(rx_bytes)                                                                                \
	X(tx_rc)                                                                                   \
	X(rx_rc)                                                                                   \
	X(rx_unicast_grh)                                                                          \
	X(segmented_sends)                                                                         \
	X(rx_no_buffer)                                                                            \
	X(out_of_buffer_reads)                                                                     \
	X(out_of_buffer_queries)                                                                   \
	X(rx_no_qp)                                                                                \
	X(rx_bad_gid)                                                                              \
	X(rx_bad_pkey)                                                                             \
	X(rx_bad_qkey)                                                                             \
	X(rx_bad_psn)                                                                              \
	X(rnr_naks)                                                                                \
	X(retransmissions)                                                                         \
	X(stale_accesses)                                                                          \
	X(diagnoses)                                                                               \
	X(events_lost)                                                                             \
	X(mads_unclaimed)                                                                          \
	X(mads_lost)                                                                               \
	X(mad_timeouts)                                                                            \
	X(mad_requests_peak)

struct iblab_settings {
#define X(name, ...) _Atomic uint32_t name;
	IBLAB_SETTINGS(X)
#undef X
};

struct iblab_counters {
#define X(name) _Atomic uint64_t name;
	IBLAB_COUNTERS(X)
#undef X
	_Atomic uint64_t vector_events[IBLAB_MAX_VECTORS];
};

#define IBLAB_ADD(adapter, counter, n)                                                             \
	atomic_fetch_add_explicit(&(adapter)->counters.counter, n, memory_order_relaxed)
#define IBLAB_COUNT(adapter, counter) IBLAB_ADD(adapter, counter, 1)

enum iblab_adapter_kind {
	IBLAB_KIND_PHYSICAL,
	IBLAB_KIND_VIRTUAL,
	IBLAB_KIND_ETHERNET,
};

enum iblab_health {
	IBLAB_HEALTHY,
	IBLAB_FATAL,
	IBLAB_REMOVED,
};

/* The daemon writes all of this; the model reads it, and counts. */
struct iblab_adapter {
	char host[IBLAB_NAME_SIZE];
	uint32_t index; /* the N of mlx5_N, uverbsN and umadN */
	enum iblab_adapter_kind kind;
	_Atomic uint32_t health;
	uint32_t capabilities;
	struct iblab_port_frame port;
	struct iblab_settings settings;
	struct iblab_counters counters;
	struct iblab_counters kernel_counters; /* of the queues of a Linux host's kernel */
	/* What the preloaded library last read from the firmware, and when. */
	_Atomic uint32_t out_of_buffer;
	_Atomic uint64_t out_of_buffer_time;
};

/* The firmware's count of messages that found no receive WQE, on any QP of the port. */
static inline uint32_t
iblab_out_of_buffer(const struct iblab_adapter *adapter)
{
	return adapter->settings.out_of_buffer_base + adapter->counters.rx_no_buffer +
	       adapter->counters.rnr_naks;
}

struct iblab_state {
	_Atomic uint32_t adapter_count;
	struct iblab_adapter adapters[IBLAB_MAX_ADAPTERS];
};

enum iblab_fault {
	IBLAB_FAULT_QP_ERROR, /* these three name a QP in dqpn, or all with 0 */
	IBLAB_FAULT_SEND_ERROR,
	IBLAB_FAULT_CQ_OVERRUN,
	IBLAB_FAULT_FATAL,
	IBLAB_FAULT_REMOVE,
};

enum iblab_object_kind {
	IBLAB_OBJECT_CONTEXT,
	IBLAB_OBJECT_PD,
	IBLAB_OBJECT_MR,
	IBLAB_OBJECT_CHANNEL,
	IBLAB_OBJECT_CQ,
	IBLAB_OBJECT_SRQ,
	IBLAB_OBJECT_UD_QP,
	IBLAB_OBJECT_RC_QP,
	IBLAB_OBJECT_ATTACHMENT,
	IBLAB_OBJECT_KINDS,
};

struct iblab_object {
	enum iblab_object_kind kind;
	uint32_t number;
	uint64_t address;
	uint64_t length;
	uint32_t access;
	uint32_t mlid;
	uint8_t mgid[16];
	bool kernel; /* a Linux host's own */
};

struct iblab_agent {
	uint64_t methods[2];
	uint32_t qpn;
	uint8_t mgmt_class;
	uint8_t class_version;
	uint8_t rmpp_version;
};

/*
 * A call is one message on the SEQPACKET socket "calls", and so is its reply. What a connection
 * has opened lasts as long as the connection.
 */
enum iblab_op {
	IBLAB_OP_COMMAND,     /* data: words, each ending in NUL; the reply carries text */
	IBLAB_OP_OPEN_VERBS,  /* arg: adapter; the reply carries a socket for frames */
	IBLAB_OP_OPEN_DEVICE, /* the same for a Linux host's PCI device, which gets the MADs too */
	IBLAB_OP_ADD_OBJECT,  /* data: struct iblab_object; returns its id, for a QP the QPN */
	IBLAB_OP_REMOVE_OBJECT, /* arg: id */
	IBLAB_OP_OPEN_UMAD,	/* arg: adapter; the reply carries a socket for received MADs */
	IBLAB_OP_OPEN_ISSM,	/* arg: adapter */
	IBLAB_OP_REGISTER,	/* data: struct iblab_agent; returns its id */
	IBLAB_OP_UNREGISTER,	/* arg: id */
	IBLAB_OP_SEND_MAD,	/* data: struct ib_user_mad */
	IBLAB_OP_CLOSE,		/* so that the caller knows when it has been done */
};

/* Results of IBLAB_OP_COMMAND besides 0 and a negative errno. */
#define IBLAB_UNSETTLED 1 /* done, but the subnet manager has yet to catch up */

struct iblab_call {
	uint32_t op;
	uint32_t arg;
	const void *data;
	size_t length;
	/* Optional places for the rest of the reply. */
	int *fd;
	char *text;
	size_t text_size;
};

/* Returns a connected socket of TYPE, or a negative errno. */
int iblab_connect(const char *dir, const char *name, int type);
/* Returns the daemon's result; -EIO if it has gone. */
int iblab_call(int socket, const struct iblab_call *call);
/* Counts a call against a fail_ setting; true if this one must fail. */
bool iblab_must_fail(struct iblab_adapter *adapter, _Atomic uint32_t *countdown);
/* The index of the table's entry that admits a packet carrying PKEY, or -1. */
int iblab_pkey_find(const struct iblab_port_frame *port, __be16 pkey);
bool iblab_pkey_match(__be16 a, __be16 b);
/* Asks the scheduler to run the calling thread promptly, even beside busy pollers. */
void iblab_prefer_latency(void);
uint64_t iblab_now(void);

#endif /* IBLAB_SHARED_H */
