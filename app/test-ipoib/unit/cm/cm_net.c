/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Plays the ports, the wire and the clock for two CMs. Aborts if a CM breaks its contract. */

#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../fake_clock.h"
#include "cm_net.h"

struct net net;

static void
require(bool condition, const char *what)
{
	if (!condition) {
		fprintf(stderr, "broken promise: %s\n", what);
		abort();
	}
}

static struct node *
other(const struct node *node)
{
	return node == &net.a ? &net.b : &net.a;
}

static void
env_send(void *arg, const struct ipoib_umad_addr *to, const struct umad_packet *mad)
{
	struct ipoib_cm_msg msg;

	require(ipoib_cm_msg_decode(mad, sizeof(*mad), &msg) == 0, "sends valid messages");
	net.sent[msg.type]++;
	if (net.count < NET_QUEUE)
		net.queue[net.count++] = (struct flight){.from = arg, .to = *to, .mad = *mad};
}

static struct conn *
conn_new(struct node *node)
{
	struct conn *conn = &node->conns[node->count];

	if (node->count == NODE_CONNS)
		return NULL;
	node->count++;
	*conn = (struct conn){.node = node, .qpn = node->next_qpn++};
	return conn;
}

static bool
on_listens(struct ipoib_cm_user *user, uint32_t ud_qpn)
{
	return ud_qpn == ((struct node *)user)->ud_qpn;
}

static int
on_accept(struct ipoib_cm_user *user, struct ipoib_cm_id *id, const struct ipoib_cm_link *link,
	  struct ipoib_cm_end *end)
{
	struct node *node = (struct node *)user;
	struct conn *conn;

	require(link->path.mtu >= IBV_MTU_256 && link->path.mtu <= node->port.mtu, "a usable MTU");
	require(link->path.dlid != 0 && link->path.dlid < 0xc000, "a unicast LID");
	require(link->remote_qpn > 1 && link->remote_ud_qpn > 1, "no management QP");
	if (node->accept_result != 0)
		return node->accept_result;
	conn = conn_new(node);
	if (conn == NULL)
		return -ENOSPC;
	conn->id = id;
	conn->link = *link;
	conn->passive = true;
	conn->ready = true;
	*end = (struct ipoib_cm_end){.owner = conn, .qpn = conn->qpn};
	return 0;
}

static bool
on_has_received(void *owner)
{
	struct conn *conn = owner;

	require(conn->id != NULL && conn->passive, "asks only about open passive connections");
	return conn->has_received;
}

static int
on_connected(void *owner, const struct ipoib_cm_link *link)
{
	struct conn *conn = owner;

	require(conn->id != NULL && !conn->ready, "connects once");
	conn->link = *link;
	conn->ready = conn->node->connected_result == 0;
	return conn->node->connected_result;
}

static void
on_closed(void *owner, int why)
{
	struct conn *conn = owner;

	require(conn->id != NULL && why < 0, "closes once, with a reason");
	conn->id = NULL;
	conn->why = why;
}

static void
node_start(struct node *node, unsigned int number)
{
	static const struct ipoib_cm_ops ops = {on_listens, on_accept, on_has_received,
						on_connected, on_closed};
	const struct ipoib_cm_env env = {env_send, node, net.seed++ << 32};
	uint64_t guid = UINT64_C(0x0002020000000000) + number;

	memset(node, 0, offsetof(struct node, conns));
	node->port = (struct ipoib_ib_port){
		.lid = number + 1,
		.mtu = IBV_MTU_4096,
		.pkey = 0xffff,
		.gid.global = {htobe64(UINT64_C(0xfe80) << 48), htobe64(guid)},
	};
	node->user = (struct ipoib_cm_user){
		.ops = &ops,
		.port = &node->port,
		.ca_guid = guid,
		.receive_size = NODE_RECEIVE_SIZE,
		.ack_delay = 15,
	};
	node->ud_qpn = number << 8 | 0x48;
	node->next_qpn = node->ud_qpn + 1;
	node->cm = ipoib_cm_create(&env);
	require(node->cm != NULL, "memory");
	ipoib_cm_add_user(node->cm, &node->user);
}

static void
node_stop(struct node *node)
{
	unsigned int on_wire = net.count;

	for (unsigned int i = 0; i < node->count; i++)
		conn_close(&node->conns[i]);
	ipoib_cm_remove_user(node->cm, &node->user);
	require(node_ids(node) <= IPOIB_CM_MAX_LINGERING, "a bounded table");
	ipoib_cm_destroy(node->cm);
	net.count = on_wire;
}

void
node_restart(struct node *node)
{
	node_stop(node);
	node_start(node, node == &net.a ? 1 : 2);
}

void
net_start(uint64_t seed)
{
	net.seed = seed;
	net.count = 0;
	memset(net.sent, 0, sizeof(net.sent));
	node_start(&net.a, 1);
	node_start(&net.b, 2);
}

void
net_stop(void)
{
	node_stop(&net.a);
	node_stop(&net.b);
}

struct conn *
node_connect(struct node *node)
{
	struct conn *conn = conn_new(node);
	const struct node *peer = other(node);
	struct ipoib_cm_request request = {
		.path = {.dlid = peer->port.lid + node->lid_offset,
			 .slid = node->port.lid + node->lid_offset,
			 .mtu = IBV_MTU_2048,
			 .rate = IBV_RATE_10_GBPS},
		.remote_gid = peer->port.gid,
		.remote_ud_qpn = peer->ud_qpn,
		.local_ud_qpn = node->ud_qpn,
	};

	if (conn == NULL)
		return NULL;
	request.end = (struct ipoib_cm_end){.owner = conn, .qpn = conn->qpn};
	conn->id = ipoib_cm_connect(node->cm, &node->user, &request);
	return conn;
}

void
conn_close(struct conn *conn)
{
	if (conn->id != NULL)
		ipoib_cm_close(conn->id);
	conn->id = NULL;
}

unsigned int
node_open_conns(const struct node *node)
{
	unsigned int open = 0;

	for (unsigned int i = 0; i < node->count; i++)
		open += node->conns[i].id != NULL;
	return open;
}

unsigned int
node_ids(const struct node *node)
{
	const struct ipoib_cm_id *id;
	unsigned int count = 0;

	for (unsigned int i = 0; i < IPOIB_CM_BUCKETS; i++) {
		LIST_FOREACH(id, &node->cm->by_id[i], by_id)
			count++;
	}
	return count;
}

unsigned int
node_disconnecting(const struct node *node)
{
	const struct ipoib_cm_id *id;
	unsigned int count = 0;

	TAILQ_FOREACH(id, &node->cm->lingering, by_age)
		count += id->state == IPOIB_CM_DREQ_SENT;
	return count;
}

struct flight
net_take(unsigned int index)
{
	struct flight flight = net.queue[index];

	require(index < net.count, "a message on the wire");
	net.count--;
	memmove(&net.queue[index], &net.queue[index + 1], (net.count - index) * sizeof(flight));
	return flight;
}

struct ipoib_cm_msg
net_take_msg(void)
{
	struct flight flight = net_take(0);
	struct ipoib_cm_msg msg;

	ipoib_cm_msg_decode(&flight.mad, sizeof(flight.mad), &msg);
	return msg;
}

void
node_receive(struct node *node, const void *mad, size_t length)
{
	const struct ipoib_umad_addr from = {.lid = other(node)->port.lid};

	ipoib_cm_receive(node->cm, &from, mad, length);
}

void
node_receive_msg(struct node *node, const struct ipoib_cm_msg *msg)
{
	struct umad_packet mad;

	ipoib_cm_msg_encode(msg, &mad);
	node_receive(node, &mad, sizeof(mad));
}

void
net_deliver(const struct flight *flight)
{
	struct node *to = other(flight->from);
	struct ipoib_umad_addr from = flight->to;
	struct umad_packet mad = flight->mad;

	if (flight->to.lid >> to->port.lmc != to->port.lid >> to->port.lmc)
		return;
	from.lid = flight->from->port.lid | flight->to.path_bits;
	from.path_bits = flight->to.lid - to->port.lid;
	from.gid = flight->from->port.gid;
	/* As the kernel does, with its agent's number. */
	mad.mad_hdr.tid = htobe64((uint64_t)from.lid << 32 | (uint32_t)be64toh(mad.mad_hdr.tid));
	ipoib_cm_receive(to->cm, &from, &mad, sizeof(mad));
}

void
net_flush(void)
{
	for (unsigned int n = 0; net.count > 0; n++) {
		struct flight flight = net_take(0);

		require(n < 4 * NET_QUEUE, "no endless exchange");
		net_deliver(&flight);
	}
}

bool
net_tick(uint64_t until)
{
	uint64_t due = ipoib_timers_next();
	bool fires = due != 0 && due <= until;

	fake_clock_advance((fires ? due : until) - ipoib_now());
	return fires;
}

void
net_run(unsigned int ms)
{
	uint64_t until = ipoib_now() + ms;

	do
		net_flush();
	while (net_tick(until));
}
