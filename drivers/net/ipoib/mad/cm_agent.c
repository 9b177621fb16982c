/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Owns the process's claims on the CM class. Control plane. */

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include <rte_string_fns.h>

#include "mad/cm_agent.h"
#include "util/clock.h"
#include "util/log.h"

struct ipoib_cm_agent {
	LIST_ENTRY(ipoib_cm_agent) link;
	char ibdev[IBV_SYSFS_NAME_MAX];
	uint8_t port;
	unsigned int users;
	struct ipoib_umad *umad;
	struct ipoib_cm *cm;
};

static LIST_HEAD(, ipoib_cm_agent) agents;

static void
send_mad(void *arg, const struct ipoib_umad_addr *to, const struct umad_packet *mad)
{
	struct ipoib_cm_agent *agent = arg;
	int ret = ipoib_umad_send(agent->umad, to, mad, 0);

	if (ret != 0)
		IPOIB_LOG(DEBUG, "%s port %u: cannot send a CM message to LID %u: %s", agent->ibdev,
			  agent->port, to->lid, strerror(-ret));
}

static void
receive_mad(void *arg, const struct ipoib_umad_addr *from, const void *mad, size_t len)
{
	struct ipoib_cm_agent *agent = arg;

	ipoib_cm_receive(agent->cm, from, mad, len);
}

/* ib_cm has counters under each port that it serves; older kernels keep them elsewhere. */
static bool
kernel_has_cm(const struct ipoib_cm_agent *agent)
{
	char path[128];

	snprintf(path, sizeof(path), "/sys/class/infiniband/%s/ports/%u/cm_rx_msgs", agent->ibdev,
		 agent->port);
	return access(path, F_OK) == 0 || access("/sys/module/ib_cm", F_OK) == 0;
}

static void
log_failure(const struct ipoib_cm_agent *agent, int error)
{
	const char *why = ipoib_umad_error(error);

	if (error == -EADDRINUSE && kernel_has_cm(agent))
		why = "the kernel's ib_cm holds the CM class. Use mode=datagram, or unload ib_cm "
		      "with what needs it (ib_ipoib, rdma_cm, rdma_ucm, rpcrdma, ib_iser, ib_srp) "
		      "if this host runs no Lustre, NFS or MPI over RDMA";
	else if (error == -EADDRINUSE)
		why = "another process holds the CM class. Use mode=datagram, end that process "
		      "(fuser /dev/infiniband/umad* lists candidates), or open all connected ports "
		      "of the adapter port in one process";
	IPOIB_LOG(ERR, "mode=connected cannot listen on %s port %u: %s", agent->ibdev, agent->port,
		  why);
}

static int
agent_open(struct ipoib_cm_agent *agent)
{
	static const struct ipoib_umad_class cm_class = {
		.mgmt_class = UMAD_CLASS_CM,
		.version = IPOIB_CM_CLASS_VERSION,
		.methods = 1u << UMAD_METHOD_SEND,
	};
	struct ipoib_cm_env env = {.send = send_mad, .arg = agent};
	int ret;

	/* rte_rand() repeats itself in an application that seeds it. */
	if (getrandom(&env.seed, sizeof(env.seed), GRND_NONBLOCK) < 0)
		env.seed = ipoib_now() << 22 ^ getpid();
	agent->cm = ipoib_cm_create(&env);
	if (agent->cm == NULL)
		return -ENOMEM;
	ret = ipoib_umad_open(agent->ibdev, agent->port, &cm_class, receive_mad, agent,
			      &agent->umad);
	if (ret != 0)
		ipoib_cm_destroy(agent->cm);
	return ret;
}

int
ipoib_cm_agent_get(const char *ibdev, uint8_t port, struct ipoib_cm_agent **result)
{
	struct ipoib_cm_agent *agent;
	int ret;

	LIST_FOREACH(agent, &agents, link) {
		if (agent->port == port && strcmp(agent->ibdev, ibdev) == 0) {
			agent->users++;
			*result = agent;
			return 0;
		}
	}
	agent = calloc(1, sizeof(*agent));
	if (agent == NULL)
		return -ENOMEM;
	rte_strlcpy(agent->ibdev, ibdev, sizeof(agent->ibdev));
	agent->port = port;
	agent->users = 1;
	ret = agent_open(agent);
	if (ret != 0) {
		log_failure(agent, ret);
		free(agent);
		return ret;
	}
	IPOIB_LOG(
		NOTICE,
		"holding the CM class of %s port %u: an ib_cm loaded now (for Lustre, NFS or MPI) "
		"will not work on this adapter",
		ibdev, port);
	LIST_INSERT_HEAD(&agents, agent, link);
	*result = agent;
	return 0;
}

void
ipoib_cm_agent_put(struct ipoib_cm_agent *agent)
{
	if (--agent->users > 0)
		return;
	LIST_REMOVE(agent, link);
	ipoib_umad_close(agent->umad);
	ipoib_cm_destroy(agent->cm);
	free(agent);
}

struct ipoib_cm *
ipoib_cm_agent_cm(const struct ipoib_cm_agent *agent)
{
	return agent->cm;
}
