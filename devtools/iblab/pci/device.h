/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * A ConnectX-5 as Linux's mlx5_core and mlx5_ib see it: the PCI front of the adapter model. One
 * process, with one thread, is one PCI function. The guest is not trusted: an address or a size
 * that it gives is checked before use.
 *
 * The firmware refuses little. It has no QP 0, RDMA, indirect keys, or CQs and QPs made through
 * DEVX, and its RSS is always Toeplitz. The kernel's queues wait up to a second for a receive WQE,
 * since an emulated processor is slow.
 */

#ifndef IBLAB_DEVICE_H
#define IBLAB_DEVICE_H

#include "layout.h"
#include "model/bytes.h"
#include "model/model.h"

#define BAR_SIZE (32 << 20)
#define PAGE_SHIFT 12
#define PAGE_SIZE (1u << PAGE_SHIFT)
#define FIRST_UAR 16
#define VECTORS 64
#define MSIX_TABLE 0x3000
#define MSIX_PENDING 0x3800
/* Every command and every answer has this much room, so that no field lies outside it. */
#define LEAST_MESSAGE 8192

enum status {
	OK = 0,
	INTERNAL_ERROR = 1,
	BAD_OPCODE = 2,
	BAD_PARAMETER = 3,
	BAD_RESOURCE = 5,
	BAD_RESOURCE_STATE = 9,
	NO_RESOURCES = 15,
	BAD_QP_STATE = 16,
};

struct command {
	enum opcode opcode;
	uint16_t user; /* 0 for the kernel's own */
	uint16_t modifier;
	const uint8_t *in;
	uint8_t *out;
	size_t in_size, out_size;
};

struct event_queue {
	uint8_t *ring;
	uint32_t size, produced, consumed;
	bool armed;
};

struct key {
	uint8_t *pages; /* big-endian addresses */
	size_t pages_size;
};

/* What a command has made. QPs, SQs and RQs have the daemon's numbers; the rest share a range. */
struct resource {
	enum opcode kind; /* the command that made it */
	uint32_t id;
	uint32_t listed; /* its id in the daemon, or 0 */
	uint16_t user;
	uint8_t *in; /* that command, kept up to date */
	size_t in_size;
	void *map; /* its ring */
	size_t map_size;
	uint32_t uar;
	uint32_t target;       /* a CQ's EQ, or an underlay QP's flow table */
	__be32 arm;	       /* a CQ's last doorbell */
	struct object pd;      /* only the handle is used */
	struct resource *next; /* of a flow table: its entries, in order */
	union {
		struct event_queue eq;
		struct key key;
		struct cq cq;
		struct srq srq;
		struct qp qp;
	};
};

/* A ring's place: a list of big-endian page addresses, and an offset from the first. */
struct place {
	const uint8_t *pages, *end;
	unsigned int page_shift;
	uint64_t offset;
};

/* An access to the BAR. */
struct access {
	uint32_t offset, size;
	uint8_t data[8];
	bool write;
};

typedef enum status command_fn(const struct command *command);

extern struct hca hca;

/* Each file calls only those above it. */

/* qemu.c */
void qemu_connect(int proxy, int qtest, bool virtual_function);
/* Takes one request. Returns true if it is for the BAR, and so awaits qemu_reply(). */
bool qemu_serve(struct access *access);
void qemu_reply(uint64_t value);
/* Sends the messages of the VECTORS that are not masked in TABLE. Returns the others. */
uint64_t qemu_interrupt(uint64_t vectors, const uint8_t *table);
/* NULL if that is not all in the guest's memory. */
uint8_t *guest_memory(uint64_t address, size_t length);
bool guest_map(void *to, uint64_t address, size_t length);

/* resource.c */
/* FIELD is one of layout.h. */
uint64_t get(const uint8_t *message, uint32_t field);
void set(uint8_t *message, uint32_t field, uint64_t value);
#define AT(message, field) ((message) + FIELD_START(field) / 8)
/* Copies the command. The result has no number yet. */
struct resource *resource_new(const struct command *command);
bool resource_number(struct resource *resource);
struct resource *resource_find(enum opcode kind, uint32_t id);
/* The numbered resource with the highest number below *CURSOR. */
struct resource *resource_before(uint32_t *cursor);
void resource_list(struct resource *resource, const struct iblab_object *is);
void resource_free(struct resource *resource);
/* Makes the pages of a ring adjacent here. Returns the ring, or NULL. */
uint8_t *resource_map(struct resource *resource, const struct place *place, uint64_t size);

/* events.c */
extern uint64_t pending_vectors;
enum status eq_create(struct resource *eq);
void eq_doorbell(const uint8_t *data, bool arm);
bool commands_raise_events(void);
void command_event(unsigned int slot);
void async_event(struct hca *unused, struct object *object, enum ibv_event_type type);
void completion_event(struct hca *unused, struct cq *cq);

/* keys.c */
enum status key_create(struct resource *key);
const char *key_copy(struct hca *unused, const struct dma *dma, void *data);
uint8_t key_update(struct hca *unused, const struct qp *qp, const uint8_t *wqe, size_t size);

/* queues.c */
/* A QP, an SQ or an RQ. */
struct resource *queue_find(uint32_t number);
enum status cq_create(struct resource *cq);
enum status srq_create(struct resource *srq);
enum status qp_create(struct resource *qp);
enum status sq_create(struct resource *sq);
enum status rq_create(struct resource *rq);
void queue_destroy(struct resource *queue);
command_fn qp_modify, qp_query, qp_change_groups, queue_modify, queue_query, srq_modify, srq_query;

/* steering.c */
command_fn rqt_modify, tir_modify, table_modify, table_set_root, table_change_entry;
struct qp *steer(struct hca *unused, const struct qp *underlay, const struct packet *packet,
		 struct mlx5_cqe64 *cqe);

/* query.c */
command_fn query_issi, query_capabilities, query_adapter, access_register, query_port,
	query_port_state, query_gid, query_pkey, query_port_counters, query_queue_counters;

/* firmware.c */
/* Runs the commands in the SLOTS of the queue at ADDRESS. */
void firmware_run(uint64_t address, uint32_t slots);

/* registers.c */
uint64_t registers_read(const struct access *access);
void registers_write(const struct access *access);
void registers_interrupt(void);

#endif /* IBLAB_DEVICE_H */
