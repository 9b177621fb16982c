/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* What mad/sa.c and its back ends know of each other. Control plane. */

#ifndef IPOIB_MAD_SA_BACKEND_H
#define IPOIB_MAD_SA_BACKEND_H

#include "mad/sa.h"
#include "mad/sa_share.h"
#include "util/evloop.h"

/* The last slot is for a request of the back end's own. */
#define IPOIB_SA_SLOTS (IPOIB_SA_WINDOW + 1)

enum ipoib_sa_kind {
	IPOIB_SA_FREE,
	IPOIB_SA_PATH,
	IPOIB_SA_JOIN,
	IPOIB_SA_LEAVE,
	IPOIB_SA_LIST,
};

struct ipoib_sa_question {
	enum ipoib_sa_kind kind;
	union ibv_gid gid;
	unsigned int states; /* enum ipoib_join: one to join, any to leave. */
	uint8_t traffic_class;
	bool create; /* With the parameters in "like". */
	struct ipoib_path like;
};

struct ipoib_sa_answer {
	int status;
	struct ipoib_path path;
	const union ibv_gid *mgids;
	unsigned int count;
};

struct ipoib_sa_request {
	struct ipoib_sa *sa;
	unsigned int slot;
	struct ipoib_sa_question question;
	struct ipoib_sa_answer answer; /* What the timer delivers. */
	struct ipoib_timer timer;
};

struct ipoib_sa_ops {
	const char *name;
	bool lists;
	size_t size; /* Of sa->backend, which open() gets zeroed. */
	/* On failure it sets *cause where it knows more than the error says. */
	int (*open)(struct ipoib_sa *sa, const char **cause);
	void (*close)(struct ipoib_sa *sa);
	/* Must not call ipoib_sa_finish(). A request that is left alone times out. */
	void (*start)(struct ipoib_sa_request *request);
	/* Comes once for every start, before the answer goes out. */
	void (*end)(struct ipoib_sa_request *request, int status);
	/* Gets the answer to ipoib_sa_ask_own(). */
	void (*own_done)(struct ipoib_sa *sa, const struct ipoib_sa_question *question,
			 const struct ipoib_sa_answer *answer);
	bool (*needs_refresh)(struct ipoib_sa *sa);
};

struct ipoib_sa {
	const struct ipoib_sa_ops *ops;
	void *backend;
	const struct ipoib_ib_port *port;
	uint16_t pkey; /* As given to ipoib_sa_open(). */
	const struct ipoib_sa_client *client;
	void *arg;
	struct ipoib_shares shares;
	unsigned int abandoned;
	struct ipoib_sa_request requests[IPOIB_SA_SLOTS];
};

extern const struct ipoib_sa_ops ipoib_sa_rdmacm_ops;
extern const struct ipoib_sa_ops ipoib_sa_umad_ops;

/* The partition's P_Key; 0 while it is not known. */
static inline uint16_t
ipoib_sa_pkey(const struct ipoib_sa *sa)
{
	return sa->pkey != 0 ? sa->pkey : sa->port->pkey;
}

static inline bool
ipoib_sa_is_own(const struct ipoib_sa_request *request)
{
	return request->slot == IPOIB_SA_WINDOW;
}

/* The back end's previous request must have been answered. */
void ipoib_sa_ask_own(struct ipoib_sa *sa, const struct ipoib_sa_question *question);
/* Answers a request and frees its slot. */
void ipoib_sa_finish(struct ipoib_sa_request *request, const struct ipoib_sa_answer *answer);
/* The same on the next turn of the control loop; path may be NULL. */
void ipoib_sa_finish_soon(struct ipoib_sa_request *request, int status,
			  const struct ipoib_path *path);

#endif /* IPOIB_MAD_SA_BACKEND_H */
