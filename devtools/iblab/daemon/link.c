/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The sockets that carry frames: to verbs contexts, PCI devices and forgers.
 *
 * Like InfiniBand's credits, a full receiver stops the daemon from reading its senders. Like the
 * head-of-queue lifetime, a receiver that takes nothing for long loses its packets instead.
 */

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon.h"

#define FULL_BACKLOG ((size_t)256 * 1024)
/* A forger may be busy sending. It stops nobody, and loses packets beyond this. */
#define MAX_BACKLOG ((size_t)64 * 1024 * 1024)
#define STUCK_MS 2000

enum link_role {
	LINK_NEW,
	LINK_CONTEXT,
	LINK_FORGER,
};

struct link {
	LIST_ENTRY(link) entry;
	struct watch watch;
	struct stream stream;
	struct timer stuck_timer;
	enum link_role role;
	struct adapter *adapter;
	struct link *waits_for;
	bool stuck, wants_multicast;
};

static LIST_HEAD(, link) links;
/* The last full link that a frame went to. */
static struct link *congested;

static bool
is_full(const struct link *link)
{
	return link->role != LINK_FORGER && !link->stuck &&
	       stream_backlog(&link->stream) > FULL_BACKLOG;
}

static void
became_stuck(struct timer *timer)
{
	CONTAINER_OF(timer, struct link, stuck_timer)->stuck = true;
}

void
link_send(struct link *link, const struct packet *packet)
{
	if (link->stream.fd < 0)
		return;
	if ((link->stuck && packet->frame.type <= IBLAB_FRAME_ACK) ||
	    stream_backlog(&link->stream) > MAX_BACKLOG || stream_put(&link->stream, packet) < 0)
		lab.counters.receiver_stuck++;
	else if (is_full(link))
		congested = link;
}

void
links_send(struct adapter *adapter, const struct packet *packet)
{
	struct link *link;

	LIST_FOREACH(link, &links, entry)
		if (link->adapter == adapter)
			link_send(link, packet);
}

bool
forgers_send(const struct packet *packet, bool multicast)
{
	struct link *link;
	bool sent = false;

	LIST_FOREACH(link, &links, entry) {
		if (link->role == LINK_FORGER && (!multicast || link->wants_multicast)) {
			link_send(link, packet);
			sent = true;
		}
	}
	return sent;
}

/* A context's link outlives its socket, until link_free(). */
static void
disconnect(struct link *link)
{
	struct link *other;

	if (link->stream.fd < 0)
		return;
	watch_remove(&link->watch);
	timer_stop(&link->stuck_timer);
	stream_close(&link->stream);
	LIST_FOREACH(other, &links, entry)
		if (other->waits_for == link)
			other->waits_for = NULL;
}

void
link_free(struct link *link)
{
	disconnect(link);
	LIST_REMOVE(link, entry);
	free(link);
}

static int
refuse(struct link *link, const char *reason)
{
	link_send(link, &(struct packet){.frame.type = IBLAB_FRAME_REFUSED,
					 .payload = (const uint8_t *)reason,
					 .length = strlen(reason)});
	stream_flush(&link->stream);
	return -EPROTO;
}

static int
handle(struct link *link, struct packet *packet)
{
	switch (packet->frame.type) {
	case IBLAB_FRAME_UD:
	case IBLAB_FRAME_RC:
	case IBLAB_FRAME_ACK:
		if (link->role == LINK_NEW)
			break;
		lab.send(link->adapter, packet);
		return 0;
	case IBLAB_FRAME_SYNC:
		link_send(link, packet);
		return 0;
	case IBLAB_FRAME_FORGE:
		if (link->role != LINK_NEW)
			break;
		link->role = LINK_FORGER;
		link->wants_multicast = packet->frame.code != 0;
		return 0;
	default:
		break;
	}
	return refuse(link, "unexpected frame type");
}

/* Returns the bytes read, or a negative errno once the link is of no more use. */
static int
receive(struct link *link)
{
	int count = stream_fill(&link->stream), ret;
	struct packet packet;

	congested = NULL;
	while ((ret = stream_peek(&link->stream, &packet)) > 0) {
		stream_consume(&link->stream, &packet);
		ret = handle(link, &packet);
		if (ret < 0)
			break;
	}
	link->waits_for = congested;
	if (ret < 0)
		lab.counters.malformed++;
	return ret < 0 ? ret : count;
}

static void
link_ready(struct watch *watch, uint32_t events)
{
	struct link *link = CONTAINER_OF(watch, struct link, watch);

	if (events == EPOLLOUT || receive(link) >= 0)
		return;
	if (link->role == LINK_CONTEXT)
		disconnect(link);
	else
		link_free(link);
}

void
link_drain(struct link *link)
{
	/* Sends that have completed must still arrive. */
	while (link->stream.fd >= 0 && receive(link) > 0)
		;
	disconnect(link);
}

static struct link *
link_new(int fd)
{
	struct link *link = calloc(1, sizeof(*link));

	if (link == NULL || watch_add(&link->watch, fd, link_ready) < 0) {
		free(link);
		close(fd);
		return NULL;
	}
	link->stream.fd = fd;
	LIST_INSERT_HEAD(&links, link, entry);
	return link;
}

void
link_accept(int fd)
{
	link_new(fd);
}

struct link *
link_open(struct adapter *adapter, int *fd)
{
	struct link *link;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return NULL;
	*fd = pair[1];
	link = link_new(pair[0]);
	if (link != NULL) {
		link->role = LINK_CONTEXT;
		link->adapter = adapter;
	}
	return link;
}

static void
flush(struct link *link)
{
	int written = stream_flush(&link->stream);

	/* The peer has gone; reading finds that out, after what it has sent. */
	if (written < 0)
		link->stream.out.start = link->stream.out.end;
	if (written != 0) {
		link->stuck = false;
		timer_stop(&link->stuck_timer);
	}
	if (is_full(link) && link->stuck_timer.due == 0)
		timer_start(&link->stuck_timer, STUCK_MS, became_stuck);
}

void
links_flush(void)
{
	struct link *link;

	LIST_FOREACH(link, &links, entry)
		if (stream_backlog(&link->stream) != 0)
			flush(link);
	LIST_FOREACH(link, &links, entry) {
		if (link->waits_for != NULL && !is_full(link->waits_for))
			link->waits_for = NULL;
		if (link->stream.fd >= 0)
			watch_change(&link->watch,
				     (link->waits_for == NULL ? EPOLLIN : 0) |
					     (stream_backlog(&link->stream) ? EPOLLOUT : 0));
	}
}
