/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The primary's side of secondary processes: it lets them at the queues, shuts them out, and
 * notices when one has gone.
 *
 * Their messages arrive on EAL's thread for them, which must never wait for the control lock:
 * whoever holds that may be growing the heap, and so waiting for replies that the same thread
 * reads. So what is here has a lock of its own, which comes after the control lock.
 */

#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rte_alarm.h>
#include <rte_errno.h>

#include "port/board.h"
#include "port/port.h"

/* Each needs an lcore of its own, and EAL has 128 of those unless it is built with more. */
#define MAX_SECONDARIES RTE_MAX_LCORE
#define CLOSING_WAIT_S 1

struct ipoib_secondary {
	LIST_ENTRY(ipoib_secondary) link;
	struct ipoib_board *board;
	uint32_t process;
	int life_fd;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ipoib_priv *ports[RTE_MAX_ETHPORTS];
static const struct ipoib_priv *serving; /* One of its queues is being started or stopped. */
static uint32_t last_process = IPOIB_PRIMARY;
static uint64_t owner = RTE_ETH_DEV_NO_OWNER;

/* Needs the lock. On success it has taken over life_fd. */
static int
add_secondary(struct ipoib_priv *priv, uint32_t process, int board_fd, int life_fd)
{
	struct ipoib_secondaries *all = &priv->secondaries;
	struct ipoib_secondary *new;
	struct epoll_event event = {0};
	int ret;

	if (all->count == MAX_SECONDARIES)
		return -EUSERS;
	new = event.data.ptr = malloc(sizeof(*new));
	if (new == NULL)
		return -ENOMEM;
	new->process = process;
	new->life_fd = life_fd;
	new->board =
		mmap(NULL, sizeof(*new->board), PROT_READ | PROT_WRITE, MAP_SHARED, board_fd, 0);
	if (new->board == MAP_FAILED || fcntl(life_fd, F_SETFD, FD_CLOEXEC) != 0 ||
	    epoll_ctl(all->lives.fd, EPOLL_CTL_ADD, life_fd, &event) != 0) {
		ret = -errno;
		if (new->board != MAP_FAILED)
			munmap(new->board, sizeof(*new->board));
		free(new);
		return ret;
	}
	ipoib_board_fill(new->board, all->admitted ? priv : NULL);
	LIST_INSERT_HEAD(&all->list, new, link);
	all->count++;
	return 0;
}

/* Needs the lock. */
static void
remove_secondary(struct ipoib_secondaries *all, struct ipoib_secondary *gone)
{
	LIST_REMOVE(gone, link);
	all->count--;
	epoll_ctl(all->lives.fd, EPOLL_CTL_DEL, gone->life_fd, NULL);
	close(gone->life_fd);
	munmap(gone->board, sizeof(*gone->board));
	free(gone);
}

static int
attach(const struct rte_mp_msg *request, const void *peer)
{
	struct ipoib_mp_param param = ipoib_mp_param(request);
	const uint32_t process = param.process;
	struct rte_mp_msg reply;
	struct ipoib_priv *priv;
	int ret;

	/*
	 * Since DPDK 23.11, ethdev frees its shared data with the last port unless an owner exists.
	 * A secondary still points into that data, and needs it to release its side of the port.
	 */
	if (owner == RTE_ETH_DEV_NO_OWNER)
		rte_eth_dev_owner_new(&owner);
	pthread_mutex_lock(&lock);
	priv = param.priv = ports[param.port_id];
	param.process = ++last_process;
	if (priv == NULL)
		param.result = -ENODEV;
	else if (param.layout != IPOIB_LAYOUT || request->num_fds != 2)
		param.result = -EPROTO;
	else
		param.result = add_secondary(priv, process != 0 ? process : param.process,
					     request->fds[0], request->fds[1]);
	reply = ipoib_mp_message(param);
	if (priv != NULL && param.result == 0 && priv->hca.direct) {
		reply.fds[reply.num_fds++] = priv->hca.context->cmd_fd;
		reply.fds[reply.num_fds++] = ipoib_request_fds[param.port_id];
	}
	ret = rte_mp_reply(&reply, peer);
	pthread_mutex_unlock(&lock);
	for (int i = 0; i < (param.result == 0 ? 1 : request->num_fds); i++)
		close(request->fds[i]);
	return ret;
}

struct deferred {
	struct ipoib_mp_param param;
	char peer[];
};

/* Runs on EAL's interrupt thread, which may wait for the control lock. */
static void
start_or_stop_queue(void *arg)
{
	static int (*const calls[])(uint16_t port_id, uint16_t queue) = {
		[IPOIB_MP_RX_QUEUE_START] = rte_eth_dev_rx_queue_start,
		[IPOIB_MP_RX_QUEUE_STOP] = rte_eth_dev_rx_queue_stop,
		[IPOIB_MP_TX_QUEUE_START] = rte_eth_dev_tx_queue_start,
		[IPOIB_MP_TX_QUEUE_STOP] = rte_eth_dev_tx_queue_stop,
	};
	struct deferred *job = arg;
	struct rte_mp_msg reply;
	struct ipoib_priv *priv;

	/* The application may be stopping the port just now. It waits for this as for a burst. */
	pthread_mutex_lock(&lock);
	priv = ports[job->param.port_id];
	job->param.result = priv != NULL && priv->secondaries.admitted ? 0 : -EINVAL;
	if (job->param.result == 0) {
		serving = priv;
		pthread_mutex_unlock(&lock);
		job->param.result = calls[job->param.type](job->param.port_id, job->param.queue);
		pthread_mutex_lock(&lock);
		serving = NULL;
	}
	pthread_mutex_unlock(&lock);
	reply = ipoib_mp_message(job->param);
	rte_mp_reply(&reply, job->peer);
	free(job);
}

static int
take_message(const struct rte_mp_msg *request, const void *peer)
{
	struct ipoib_mp_param param = ipoib_mp_param(request);
	struct rte_mp_msg reply;
	struct deferred *job;

	if (param.type == IPOIB_MP_ATTACH)
		return attach(request, peer);
	job = malloc(sizeof(*job) + strlen(peer) + 1);
	if (job != NULL) {
		job->param = param;
		memcpy(job->peer, peer, strlen(peer) + 1);
		if (rte_eal_alarm_set(1, start_or_stop_queue, job) == 0)
			return 0;
	}
	free(job);
	param.result = -ENOMEM;
	reply = ipoib_mp_message(param);
	return rte_mp_reply(&reply, peer);
}

/* A pipe hangs up only when every thread of its process has ended. */
static void
bury(void *arg)
{
	struct ipoib_priv *priv = arg;
	struct ipoib_secondary *gone;
	struct epoll_event event;

	if (epoll_wait(priv->secondaries.lives.fd, &event, 1, 0) != 1)
		return;
	gone = event.data.ptr;
	/* It is on the list once its attachment has let go of the lock. */
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
	if (ipoib_board_in_use(gone->board))
		ipoib_port_salvage(priv, gone->board, gone->process);
	pthread_mutex_lock(&lock);
	remove_secondary(&priv->secondaries, gone);
	pthread_mutex_unlock(&lock);
}

int
ipoib_secondaries_open(struct ipoib_priv *priv)
{
	int fd, ret;

	/* EAL has no messages under --in-memory, and then no secondary can start. */
	if (rte_mp_action_register(IPOIB_MP_NAME, take_message) != 0 && rte_errno != EEXIST)
		return rte_errno == ENOTSUP ? 0 : -rte_errno;
	fd = epoll_create1(EPOLL_CLOEXEC);
	if (fd < 0)
		return -errno;
	ret = ipoib_watch_start(&priv->secondaries.lives, fd, bury, priv);
	if (ret != 0) {
		close(fd);
		return ret;
	}
	pthread_mutex_lock(&lock);
	ports[priv->dev->data->port_id] = priv;
	pthread_mutex_unlock(&lock);
	return 0;
}

void
ipoib_secondaries_admit(struct ipoib_priv *priv, bool admitted)
{
	const struct ipoib_secondary *each;

	pthread_mutex_lock(&lock);
	priv->secondaries.admitted = admitted;
	LIST_FOREACH(each, &priv->secondaries.list, link)
		ipoib_board_fill(each->board, admitted ? priv : NULL);
	pthread_mutex_unlock(&lock);
}

bool
ipoib_secondaries_in_bursts(struct ipoib_priv *priv)
{
	const struct ipoib_secondary *each;
	bool any;

	pthread_mutex_lock(&lock);
	any = serving == priv;
	LIST_FOREACH(each, &priv->secondaries.list, link)
		any |= ipoib_board_in_use(each->board);
	pthread_mutex_unlock(&lock);
	return any;
}

void
ipoib_secondaries_tell_closing(struct ipoib_priv *priv)
{
	const uint16_t port_id = priv->dev->data->port_id;
	struct rte_mp_msg request = ipoib_mp_message(
		(struct ipoib_mp_param){.type = IPOIB_MP_CLOSING, .port_id = port_id});
	struct rte_mp_reply replies;
	bool any;

	pthread_mutex_lock(&lock);
	ports[port_id] = NULL;
	any = priv->secondaries.count > 0;
	pthread_mutex_unlock(&lock);
	if (any && rte_mp_request_sync(&request, &replies,
				       &(struct timespec){.tv_sec = CLOSING_WAIT_S}) == 0)
		free(replies.msgs);
}

void
ipoib_secondaries_close(struct ipoib_priv *priv)
{
	struct ipoib_secondaries *all = &priv->secondaries;
	struct ipoib_secondary *each, *next;

	ipoib_timer_stop(&all->gaps);
	if (all->lives.fn == NULL)
		return;
	pthread_mutex_lock(&lock);
	for (each = LIST_FIRST(&all->list); each != NULL; each = next) {
		next = LIST_NEXT(each, link);
		remove_secondary(all, each);
	}
	pthread_mutex_unlock(&lock);
	ipoib_watch_stop(&all->lives);
	close(all->lives.fd);
}
