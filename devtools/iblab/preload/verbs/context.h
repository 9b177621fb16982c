/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * A verbs context: the preloaded front of the adapter model. Its engine thread polls the doorbells
 * and runs the model. The kernel driver's commands run on the application's threads. The context's
 * lock covers everything here.
 */

#ifndef IBLAB_CONTEXT_H
#define IBLAB_CONTEXT_H

#include <pthread.h>

#include <rdma/mlx5-abi.h>

#include "model/model.h"
#include "preload/devices.h"

#define MAX_HANDLES 65536

/* A UAR page has the CQ doorbell and two send registers of two halves each. */
#define UAR_PAGE 4096
#define UAR_PAGES 32
#define UAR_CQ_DOORBELL 0x20
#define UAR_FIRST_REGISTER 0x800
#define REGISTER_SIZE 512
#define REGISTERS (2 * UAR_PAGES)

#define FIRST_KEY_INDEX 0x100

/* A pipe that the application reads events from. */
struct event_pipe {
	int fd;		    /* our own end: for both directions, and non-blocking */
	size_t record_size; /* a record starts with its object's user handle */
};

struct channel {
	struct object object;
	struct file file;
	struct context *context; /* NULL once that has been closed */
	struct event_pipe pipe;
	bool closed;
};

struct region {
	struct object object;
	struct object *pd;
	uint32_t key, access;
	uint64_t start, length, iova;
	uint8_t *stale; /* a bit for each page, or NULL */
};

struct context {
	struct hca hca;
	struct file file;
	LIST_ENTRY(context) entry;
	bool asked, refused; /* for the context, under fail_verbs */
	pthread_mutex_t lock;
	struct event_pipe async;

	struct object *objects[MAX_HANDLES];
	uint32_t last_handle, handle_limit;
	uint8_t key_variant;

	uint8_t *uar;
	__be64 *clock; /* the page that libmlx5 reads it from */
	LIST_HEAD(, qp) registers[REGISTERS];
	unsigned int next_register, vectors;
	bool blueflame, exact_doorbells;

	pthread_t engine;
	pthread_cond_t drained;
	int kick;
	bool started, stopping, paused;
	enum {
		DRAIN_NONE,
		DRAIN_WANTED,
		DRAIN_SYNCING
	} drain;
	uint64_t busy_time;
};

/* A command as libibverbs wrote it. Both replies are zeroed room that is copied out on success. */
struct command {
	const void *in, *vendor_in;
	void *out, *vendor_out;
	size_t out_size, vendor_out_size;
	bool extended;
};

typedef int command_fn(struct context *context, const struct command *command);

static inline uint32_t
region_key(uint32_t handle, uint8_t variant)
{
	return (FIRST_KEY_INDEX + handle) << 8 | variant;
}

static inline void *
user_pointer(uint64_t address)
{
	return (void *)(uintptr_t)address;
}

static inline struct context *
context_of(struct hca *hca)
{
	return CONTAINER_OF(hca, struct context, hca);
}

/* Each file calls only those above it. */

/* objects.c */
void contexts_add(struct context *context);
void contexts_remove(struct context *context);
void contexts_forget(void);
/* Calls VISIT on every context of the process, under its lock. */
void contexts_visit(void (*visit)(struct context *context, void *arg), void *arg);
void unpin(size_t bytes);
/* Gives OBJECT a handle, pins PINNED bytes for it and tells the daemon. */
int object_add(struct context *context, struct object *object, const struct iblab_object *is,
	       size_t pinned);
/* Undoes object_add() and frees. */
void object_remove(struct context *context, struct object *object);
void *object_get(const struct context *context, uint32_t handle, enum iblab_object_kind kind);

/* events.c */
/* Returns the application's descriptor. */
int event_pipe_open(struct event_pipe *pipe, size_t record_size);
/* Takes an object's unread events back, and returns their number. */
uint32_t event_pipe_withdraw(const struct event_pipe *pipe, uint64_t user_handle);
void async_event(struct hca *hca, struct object *object, enum ibv_event_type type);
void completion_event(struct hca *hca, struct cq *cq);
/* The asynchronous events of an object that the application has read. */
uint32_t async_events_read(struct context *context, const struct object *object);
struct channel *channel_of(const struct context *context, int fd);
void channel_release(struct context *context, struct channel *channel);
void channel_orphan(struct channel *channel);
command_fn create_comp_channel;

/* region.c */
const char *region_copy(struct hca *hca, const struct dma *dma, void *data);
command_fn reg_mr, dereg_mr;

/* doorbell.c */
/* Returns the index by which libmlx5 knows the QP's register. */
uint32_t doorbell_assign(struct context *context, struct qp *qp);
bool doorbells_poll(struct context *context);
void doorbells_trap(struct context *context, void *page);
void doorbells_untrap(struct context *context);

/* engine.c */
int engine_start(struct context *context);
void engine_stop(struct context *context);
void engine_kick(const struct context *context);

/* cq.c */
command_fn create_cq, destroy_cq;

/* srq.c */
command_fn create_srq, create_xsrq, modify_srq, query_srq, destroy_srq;

/* qp.c */
struct qp *qp_get(const struct context *context, uint32_t handle);
command_fn create_qp, destroy_qp, attach_mcast, detach_mcast;

/* qp_state.c */
command_fn modify_qp, query_qp;

/* device.c */
command_fn get_context, query_device, query_port, alloc_pd, dealloc_pd;

/* uverbs.c */
ssize_t uverbs_write(struct context *context, const void *data, size_t size);

#endif /* IBLAB_CONTEXT_H */
