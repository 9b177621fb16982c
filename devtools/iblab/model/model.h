/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The one model of a ConnectX's queues: it reads WQEs, and writes packets and CQEs. It has two
 * fronts, which make the queues and pass the doorbells on: the preloaded library, and the PCI
 * device of a Linux host. A front lets one thread at a time in.
 *
 * It has UD, RC and shared receive queues, multicast, and completion and asynchronous events. A
 * WQE takes 30 gather or 31 scatter entries. Where hardware's behaviour is unknown or merely
 * permitted, the lab takes the harsher reading:
 *
 * - Without a GRH, its slot is filled with junk that often looks like multicast.
 * - All adapters hand out the same QPNs, and an RC completion has no source QPN.
 * - A region whose pages were replaced by munmap, mmap, mremap or madvise is stale, and an access
 *   to them fails. Hardware would silently use the old pages.
 * - Likewise the preloaded front stops a context for good if a live queue loses its pages.
 * - An arm that repeats the sequence number of the last completion event is ignored.
 * - Multicast must match an attachment's MLID as well as its MGID.
 * - A QP that stopped by itself cannot be restarted without a query or IBV_QP_CUR_STATE.
 * - A new subnet manager raises only IBV_EVENT_CLIENT_REREGISTER.
 * - Setting a Q_Key with its top bit on is refused, as it is for an unprivileged user.
 */

#ifndef IBLAB_MODEL_H
#define IBLAB_MODEL_H

#include <endian.h>
#include <errno.h>
#include <sys/queue.h>

#include <infiniband/mlx5dv.h>
#include <rdma/ib_user_verbs.h>

#include "host.h"
#include "stream.h"

#define MAX_QUEUE 32768
#define MAX_CQE (1 << 22)
#define MAX_SEND_ENTRIES 30
#define MAX_RECEIVE_ENTRIES 31
#define MAX_SEND_WQE 1024
#define MAX_RD_ATOMIC 16
#define SEGMENT 16 /* the unit of a WQE */

#define QP_BUCKETS 256
#define PSN_MASK 0xffffffu
/* The first arm is zero, so a CQ starts with something that no arm writes. */
#define NEVER_ARMED UINT32_MAX
#define GSI_QPN 1
#define FOREVER UINT64_MAX

/* The model reads the first three fields; the rest are for its front. */
struct object {
	enum iblab_object_kind kind;
	uint32_t handle;
	uint32_t id; /* the daemon's */
	uint32_t users;
	uint32_t async_events;
	uint64_t user_handle;
	size_t pinned;
};

struct cq {
	struct object object;
	LIST_ENTRY(cq) entry;	 /* only if it can raise events */
	struct channel *channel; /* the front's */
	const __be32 *arm;	 /* the last request for an event, or NEVER_ARMED */
	uint8_t *ring;
	__be32 *record;
	uint32_t size, stride, vector;
	uint32_t produced;
	uint32_t solicited; /* "produced" after the last solicited or failed completion */
	uint32_t events;
	int answered_arm; /* the sequence number of the arm that caused the last event */
	bool ignore_overrun, overrun;
};

struct srq {
	struct object object;
	struct object *pd;
	uint8_t *ring;
	__be32 *record;
	uint32_t size, stride, entries, head, limit;
	uint16_t consumed;
	bool starved;
};

/* A send WQE that has been executed and not yet completed. */
struct sent {
	uint32_t first_psn, last_psn;
	uint8_t blocks, opcode;
	bool signalled;
};

/* Counters are in 64-byte blocks: done <= next <= posted. */
struct send_queue {
	uint8_t *ring;
	struct sent *sent; /* by a WQE's first block */
	uint32_t size, psn;
	uint16_t done, next, posted;
	uint8_t failure; /* the syndrome of the WQE at "next", due when all before it are done */
	uint8_t retries, rnr_retries;
	bool fail_next;
	uint64_t progress_time; /* when the wait for the oldest acknowledgement began */
	uint64_t resume_time;	/* of an RNR wait */
	bool silence;		/* the oldest message is known to get no answer */
};

struct receive_queue {
	uint8_t *ring;
	uint32_t size, stride, psn;
	uint16_t consumed;
	bool starved;
};

struct attachment {
	LIST_ENTRY(attachment) entry;
	uint32_t id;
	uint16_t mlid;
	uint8_t mgid[16];
};

/* A QP, or an SQ or RQ of enhanced IPoIB. It may lack either queue, and that one's CQ. */
struct qp {
	struct object object;
	LIST_ENTRY(qp) by_number, by_register, by_activity;
	LIST_HEAD(, attachment) attachments;
	struct object *pd;
	struct cq *send_cq, *receive_cq;
	struct srq *srq;
	__be32 *record;
	struct iblab_counters *counters;
	const struct qp *underlay; /* of an SQ: the QP in whose name it sends */
	uint32_t number, user_index;
	uint32_t source_qpn; /* in its datagrams, if not its number; 1 for a MAD QP */
	enum ibv_qp_state state;
	enum ibv_qp_state known_state; /* what the kernel driver believes */
	struct send_queue sq;
	struct receive_queue rq;
	bool active, scatter_to_cqe, block_own_multicast, established, flushed;
	bool kernel;   /* no program's: settings and faults for all QPs spare it */
	bool offloads; /* its WQEs have an Ethernet segment, and its CQEs checksum flags */
	bool is_rq;    /* a packet that is too long costs it only a WQE, as mlx5e expects */
	bool steered;  /* an underlay QP: flow tables choose an RQ for each packet */
	struct ib_uverbs_query_qp_resp attr;
};

#define QP_ADD(qp, counter, n)                                                                     \
	atomic_fetch_add_explicit(&(qp)->counters->counter, n, memory_order_relaxed)
#define QP_COUNT(qp, counter) QP_ADD(qp, counter, 1)

struct hca;

/* Bytes in registered memory. */
struct dma {
	const struct object *pd;
	uint32_t key;
	uint64_t address;
	size_t length;
	bool write;
};

struct hca_ops {
	/* Copies between DATA and a region. Returns NULL, or why it may not. */
	const char *(*copy)(struct hca *hca, const struct dma *dma, void *data);
	/* OBJECT is NULL for an event of the port or the device. */
	void (*event)(struct hca *hca, struct object *object, enum ibv_event_type type);
	void (*notify)(struct hca *hca, struct cq *cq);
	/* Only a front with kernel QPs has these. The first returns 0 or a syndrome. */
	uint8_t (*umr)(struct hca *hca, const struct qp *qp, const uint8_t *wqe, size_t size);
	struct qp *(*steer)(struct hca *hca, const struct qp *underlay, const struct packet *packet,
			    struct mlx5_cqe64 *cqe);
};

/* The queues behind one connection to the switch. */
struct hca {
	const struct hca_ops *ops;
	struct iblab_adapter *adapter;
	enum iblab_health health;
	int calls;
	struct stream stream;
	LIST_HEAD(, qp) qps[QP_BUCKETS];
	LIST_HEAD(, qp) active; /* with sends under way, or in error */
	LIST_HEAD(, cq) event_cqs;
	struct qp *gsi; /* receives for QP 1 */
	unsigned int qp_count;
	bool may_notify; /* a CQ doorbell has been rung */
	bool overrun;	 /* a CQ has overrun, and its QPs have yet to fail */
	bool synced;	 /* a SYNC frame has come back */
	bool cut_off;	 /* the lab has ended */
	uint64_t now, wake_time;
	uint64_t waiting_since; /* for a receive WQE; 0 if no packet waits */
	uint64_t junk;
};

/* The adapter's free-running clock. */
#define CLOCK_KHZ 156250

static inline uint64_t
hca_ticks(const struct hca *hca)
{
	return hca->now * 5 / 32;
}

/* What the adapter makes of an IPoIB packet. */
struct headers {
	uint8_t *ip, *addresses;
	uint8_t *l4;	      /* only for whole TCP and UDP */
	unsigned int version; /* 0 if it is not IP */
	unsigned int protocol, address_size, l4_length;
};

static inline bool
qp_is_ud(const struct qp *qp)
{
	return qp->object.kind == IBLAB_OBJECT_UD_QP;
}

static inline uint32_t
read_record(const __be32 *record)
{
	return be32toh(__atomic_load_n(record, __ATOMIC_ACQUIRE));
}

/* Whether PSN a is before or equal to b. */
static inline bool
psn_reached(uint32_t a, uint32_t b)
{
	return ((b - a) & PSN_MASK) < (PSN_MASK + 1) / 2;
}

static inline void
hca_wake_at(struct hca *hca, uint64_t time)
{
	if (time < hca->wake_time)
		hca->wake_time = time;
}

/* Each file calls only those above it. */

/* qp.c */
/* Tells the daemon of a new object. Returns its id, which for a QP is its number. */
int hca_add_object(const struct hca *hca, const struct iblab_object *is);
void hca_remove_object(const struct hca *hca, uint32_t id);
/* Enters a QP whose object has its id. */
void qp_insert(struct hca *hca, struct qp *qp);
void qp_remove(struct hca *hca, struct qp *qp);
void qp_free_parts(struct qp *qp);
struct qp *qp_find(const struct hca *hca, uint32_t number);
void qp_deactivate(struct qp *qp);
void qp_fail(struct hca *hca, struct qp *qp);
void qp_reset(struct qp *qp);
/* Its send doorbell has been rung. */
void qp_ring(struct hca *hca, struct qp *qp);
/* An MLID of 0 stands for any. */
int qp_attach(const struct hca *hca, struct qp *qp, const uint8_t *mgid, uint16_t mlid);
int qp_detach(const struct hca *hca, struct qp *qp, const uint8_t *mgid, uint16_t mlid);
void dma_copy(void *to, const void *from, size_t length);
/* Copies through the front. Returns false after a diagnosis. */
bool qp_dma(struct hca *hca, const struct qp *qp, const struct dma *dma, void *data);

/* cq.c */
/* CQE is the last 64 bytes of the entry; FRONT, if not NULL, the first 64 of a long one. */
void cq_put(struct hca *hca, struct cq *cq, const struct mlx5_cqe64 *cqe, const void *front,
	    bool solicited);
void cq_put_error(struct hca *hca, const struct qp *qp, bool send, uint16_t index,
		  uint8_t syndrome);
void cq_overrun(struct hca *hca, struct cq *cq);
void cq_raise_events(struct hca *hca);

/* offload.c */
struct headers offload_parse(const uint8_t *data, size_t length);
/* Sends a message as its Ethernet segment asks: with checksums, and in segments. */
const char *offload_send(struct hca *hca, const struct qp *qp, const struct iblab_frame *frame,
			 const struct mlx5_wqe_eth_seg *asked, uint8_t *data, size_t length);
void offload_describe(const struct packet *packet, struct mlx5_cqe64 *cqe);

/* wqe.c */
/* Turns the WQE at sq.next into a frame. Returns 0 or a syndrome. */
uint8_t wqe_execute(struct hca *hca, struct qp *qp, struct sent *sent);
unsigned int wqe_blocks(const struct qp *qp, uint16_t index);

/* send.c */
/* These return whether they did anything. */
bool send_execute(struct hca *hca, struct qp *qp);
bool send_complete(struct hca *hca, struct qp *qp);
bool send_flush(struct hca *hca, struct qp *qp);
void send_acknowledged(struct hca *hca, struct qp *qp, const struct iblab_frame *ack);
bool send_held(const struct hca *hca, const struct qp *qp);

/* receive.c */
/* Returns false if the packet is to be offered again. */
bool receive_packet(struct hca *hca, const struct packet *packet);
bool receive_flush(struct hca *hca, struct qp *qp);

/* hca.c */
/* Does what is due at hca->now, and sets wake_time. Returns whether there was anything. */
bool hca_step(struct hca *hca, bool readable);
bool hca_has_unsent_wqes(const struct hca *hca);
/* What to poll the stream for. */
short hca_poll_events(const struct hca *hca);

#endif /* IBLAB_MODEL_H */
