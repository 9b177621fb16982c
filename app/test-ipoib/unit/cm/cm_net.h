/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Two CMs on a wire that the test controls, with a clock that it turns. Single-threaded. */

#ifndef CM_NET_H
#define CM_NET_H

#include "mad/cm_id.h"
#include "util/timer.h"

#define NET_QUEUE 4096
#define NODE_CONNS 2048
#define NODE_RECEIVE_SIZE 65524

struct node;

/* What a port would keep for a connection. */
struct conn {
	struct node *node;
	struct ipoib_cm_id *id; /* NULL once closed. */
	struct ipoib_cm_link link;
	uint32_t qpn;
	bool passive;
	bool ready;
	bool has_received;
	int why; /* As closed() gave it. */
};

struct node {
	struct ipoib_cm_user user; /* First, so that a callback finds the node. */
	struct ipoib_ib_port port;
	struct ipoib_cm *cm;
	uint8_t lid_offset; /* Of both ends of its paths, from their base LIDs. */
	uint32_t ud_qpn;
	uint32_t next_qpn;
	int accept_result;
	int connected_result;
	unsigned int count;
	struct conn conns[NODE_CONNS];
};

struct flight {
	struct node *from;
	struct ipoib_umad_addr to;
	struct umad_packet mad;
};

struct net {
	uint64_t seed;
	struct node a, b; /* LIDs 2 and 3, with the addresses that Linux has in the captures. */
	unsigned int sent[UMAD_CM_ATTR_DREP + 1];
	unsigned int count;
	struct flight queue[NET_QUEUE]; /* Oldest first; what does not fit is lost. */
};

extern struct net net;

void net_start(uint64_t seed);
void net_stop(void);
/* Forgets everything without a word to the peer, and starts again with the same QPNs. */
void node_restart(struct node *node);
/* Returns NULL if the node's table is full. */
struct conn *node_connect(struct node *node);
void conn_close(struct conn *conn);
unsigned int node_open_conns(const struct node *node);
/* How many connections its CM has, closed ones included; and of those, how many await a DREP. */
unsigned int node_ids(const struct node *node);
unsigned int node_disconnecting(const struct node *node);

/* Takes a message off the wire. */
struct flight net_take(unsigned int index);
struct ipoib_cm_msg net_take_msg(void);
void net_deliver(const struct flight *flight);
/* As if the other node had sent it. */
void node_receive(struct node *node, const void *mad, size_t length);
void node_receive_msg(struct node *node, const struct ipoib_cm_msg *msg);
/* Delivers in order until the wire is empty. */
void net_flush(void);
/* Turns the clock to the next timer and runs that; false if none is due by "until". */
bool net_tick(uint64_t until);
/* Lets time pass on a faultless wire. */
void net_run(unsigned int ms);

#endif /* CM_NET_H */
