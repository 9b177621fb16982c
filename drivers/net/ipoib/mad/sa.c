/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Chooses a back end, and owns the window of open requests and their deadlines. Control plane. */

#include "mad/sa.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mad/sa_backend.h"
#include "mad/sa_netif.h"
#include "util/log.h"

static void
tell_client(const struct ipoib_sa *sa, const struct ipoib_sa_question *question,
	    const struct ipoib_sa_answer *answer)
{
	const struct ipoib_sa_client *client = sa->client;

	switch (question->kind) {
	case IPOIB_SA_PATH:
		client->path_done(sa->arg, &question->gid, answer->status, &answer->path);
		break;
	case IPOIB_SA_JOIN:
		client->join_done(sa->arg, &question->gid, question->states, answer->status,
				  &answer->path);
		break;
	case IPOIB_SA_LEAVE:
		client->leave_done(sa->arg, &question->gid);
		break;
	case IPOIB_SA_LIST:
		client->list_done(sa->arg, answer->status, answer->mgids, answer->count);
		break;
	case IPOIB_SA_FREE:
		break;
	}
}

void
ipoib_sa_finish(struct ipoib_sa_request *request, const struct ipoib_sa_answer *answer)
{
	/* The callback may take the slot again. */
	const struct ipoib_sa_question question = request->question;
	const struct ipoib_sa_answer copy = *answer;
	struct ipoib_sa *sa = request->sa;

	ipoib_timer_stop(&request->timer);
	sa->ops->end(request, copy.status);
	request->question.kind = IPOIB_SA_FREE;
	if (ipoib_sa_is_own(request))
		sa->ops->own_done(sa, &question, &copy);
	else
		tell_client(sa, &question, &copy);
}

void
ipoib_sa_finish_soon(struct ipoib_sa_request *request, int status, const struct ipoib_path *path)
{
	request->answer.status = status;
	if (path != NULL)
		request->answer.path = *path;
	ipoib_timer_set(&request->timer, 0);
}

static void
request_due(void *arg)
{
	struct ipoib_sa_request *request = arg;

	ipoib_sa_finish(request, &request->answer);
}

static void
start(struct ipoib_sa_request *request, const struct ipoib_sa_question *question)
{
	request->question = *question;
	request->answer = (struct ipoib_sa_answer){.status = -ETIMEDOUT};
	ipoib_timer_set(&request->timer, IPOIB_SA_TIMEOUT_MS);
	request->sa->ops->start(request);
}

void
ipoib_sa_ask_own(struct ipoib_sa *sa, const struct ipoib_sa_question *question)
{
	start(&sa->requests[IPOIB_SA_WINDOW], question);
}

static int
ask(struct ipoib_sa *sa, const struct ipoib_sa_question *question)
{
	for (unsigned int slot = 0; slot < IPOIB_SA_WINDOW; slot++) {
		if (sa->requests[slot].question.kind == IPOIB_SA_FREE) {
			start(&sa->requests[slot], question);
			return 0;
		}
	}
	return -EBUSY;
}

int
ipoib_sa_path(struct ipoib_sa *sa, const union ibv_gid *dgid, uint8_t traffic_class)
{
	const struct ipoib_sa_question question = {
		.kind = IPOIB_SA_PATH,
		.gid = *dgid,
		.traffic_class = traffic_class,
	};

	return ask(sa, &question);
}

int
ipoib_sa_join(struct ipoib_sa *sa, const union ibv_gid *mgid, enum ipoib_join state,
	      const struct ipoib_path *like)
{
	struct ipoib_sa_question question = {.kind = IPOIB_SA_JOIN, .gid = *mgid, .states = state};

	if (like != NULL) {
		question.create = true;
		question.like = *like;
	}
	return ask(sa, &question);
}

int
ipoib_sa_leave(struct ipoib_sa *sa, const union ibv_gid *mgid, unsigned int states)
{
	const struct ipoib_sa_question question = {
		.kind = IPOIB_SA_LEAVE,
		.gid = *mgid,
		.states = states & (IPOIB_JOIN_FULL | IPOIB_JOIN_SEND_ONLY),
	};

	return ask(sa, &question);
}

bool
ipoib_sa_can_list(const struct ipoib_sa *sa)
{
	return sa->ops->lists;
}

int
ipoib_sa_list(struct ipoib_sa *sa)
{
	const struct ipoib_sa_question question = {.kind = IPOIB_SA_LIST};

	return ask(sa, &question);
}

static void
describe_netif(const struct ipoib_netif *netif, char *text, size_t size)
{
	static const char *const states[] = {
		[IPOIB_NETIF_DOWN] = "is down",
		[IPOIB_NETIF_UP] = "has no IP address",
		[IPOIB_NETIF_ADDRESSED] = "is up",
	};

	if (netif->state >= IPOIB_NETIF_DOWN)
		snprintf(text, size, "the kernel's %s %s", netif->name, states[netif->state]);
	else if (netif->state == IPOIB_NETIF_HIDDEN)
		snprintf(text, size, "the kernel's interface is in another network namespace");
	else
		snprintf(text, size, "the kernel has no interface on the partition");
}

static int
try_backend(struct ipoib_sa *sa, const struct ipoib_sa_ops *ops, const char *reason,
	    const char **cause)
{
	int ret;

	*cause = NULL;
	sa->ops = ops;
	sa->backend = calloc(1, ops->size);
	ret = sa->backend != NULL ? ops->open(sa, cause) : -ENOMEM;
	if (ret == 0) {
		IPOIB_LOG(NOTICE, "%s port %u: control=%s, as %s", sa->port->ibdev, sa->port->num,
			  ops->name, reason);
		return 0;
	}
	free(sa->backend);
	if (*cause == NULL)
		*cause = strerror(-ret);
	return ret;
}

static int
open_rdmacm(struct ipoib_sa *sa, const char *reason, bool optional)
{
	const struct ipoib_ib_port *port = sa->port;
	const char *cause;
	int ret = try_backend(sa, &ipoib_sa_rdmacm_ops, reason, &cause);

	if (ret != 0 && optional)
		IPOIB_LOG(WARNING, "%s port %u: control=rdmacm: %s", port->ibdev, port->num, cause);
	else if (ret != 0)
		IPOIB_LOG(ERR, "%s port %u: control=rdmacm: %s", port->ibdev, port->num, cause);
	return ret;
}

static int
open_umad(struct ipoib_sa *sa, const char *reason)
{
	const char *cause;
	int ret = try_backend(sa, &ipoib_sa_umad_ops, reason, &cause);

	if (ret != 0)
		IPOIB_LOG(ERR, "%s port %u: control=umad: %s", sa->port->ibdev, sa->port->num,
			  cause);
	return ret;
}

/* The kernel joins on our behalf only by way of its own interface. */
static int
open_backend(struct ipoib_sa *sa, enum ipoib_control control, bool connected)
{
	const struct ipoib_netif netif = ipoib_netif_find(&sa->port->gid, ipoib_sa_pkey(sa));
	bool automatic = control == IPOIB_CONTROL_AUTO;
	int ret = -EADDRNOTAVAIL;
	char found[80];

	if (control == IPOIB_CONTROL_UMAD)
		return open_umad(sa, "asked");
	if (automatic && connected)
		return open_umad(sa, "connected mode needs it");
	describe_netif(&netif, found, sizeof(found));
	if (netif.state == IPOIB_NETIF_ADDRESSED) {
		ret = open_rdmacm(sa, automatic ? found : "asked", automatic);
		return ret != 0 && automatic ? open_umad(sa, "rdma_cm cannot be used") : ret;
	}
	if (automatic)
		ret = open_umad(sa, found);
	if (ret != 0)
		IPOIB_LOG(ERR,
			  "%s port %u: control=rdmacm: %s: bring up an IPoIB interface with an IP "
			  "address on the partition",
			  sa->port->ibdev, sa->port->num, found);
	return ret;
}

int
ipoib_sa_open(const struct ipoib_ib_port *port, uint16_t pkey, enum ipoib_control control,
	      bool connected, const struct ipoib_sa_client *client, void *arg,
	      struct ipoib_sa **result)
{
	struct ipoib_sa *sa = calloc(1, sizeof(*sa));
	int ret;

	if (sa == NULL) {
		IPOIB_LOG(ERR, "%s port %u: no memory for the SA client", port->ibdev, port->num);
		return -ENOMEM;
	}
	*sa = (struct ipoib_sa){.port = port, .pkey = pkey, .client = client, .arg = arg};
	for (unsigned int slot = 0; slot < IPOIB_SA_SLOTS; slot++) {
		sa->requests[slot] = (struct ipoib_sa_request){
			.sa = sa,
			.slot = slot,
			.timer = {.fn = request_due, .arg = &sa->requests[slot]},
		};
	}
	ret = ipoib_shares_open(&sa->shares, port->ibdev, port->num);
	if (ret != 0) {
		IPOIB_LOG(ERR, "cannot open /sys/class/infiniband/%s/ports/%u: %s; mount sysfs",
			  port->ibdev, port->num, strerror(-ret));
		goto free_sa;
	}
	ret = open_backend(sa, control, connected);
	if (ret == 0) {
		*result = sa;
		return 0;
	}
	ipoib_shares_close(&sa->shares);
free_sa:
	free(sa);
	return ret;
}

void
ipoib_sa_close(struct ipoib_sa *sa)
{
	if (sa == NULL)
		return;
	for (unsigned int slot = 0; slot < IPOIB_SA_SLOTS; slot++)
		ipoib_timer_stop(&sa->requests[slot].timer);
	sa->ops->close(sa);
	ipoib_shares_close(&sa->shares);
	free(sa->backend);
	free(sa);
}

const char *
ipoib_sa_name(const struct ipoib_sa *sa)
{
	return sa->ops->name;
}

bool
ipoib_sa_needs_refresh(struct ipoib_sa *sa)
{
	return sa->ops->needs_refresh(sa);
}

unsigned int
ipoib_sa_abandoned(const struct ipoib_sa *sa)
{
	return sa->abandoned;
}
