/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The queue through which the datapath asks things of the control plane. */

#ifndef IPOIB_TABLE_REQUEST_H
#define IPOIB_TABLE_REQUEST_H

#include <rte_config.h>

#include "util/gate.h"
#include "wire/wire.h"

/* The size of a ring. What the application needs has one, and what is overheard another. */
#define IPOIB_MAX_REQUESTS 4096
#define IPOIB_REQUEST_RINGS 2

enum ipoib_request_type {
	IPOIB_REQUEST_LEARN,	/* addr sent a packet from lid and qpn, with source address ip. */
	IPOIB_REQUEST_PATH,	/* Packets go to addr. */
	IPOIB_REQUEST_GROUP,	/* Packets go to the group with addr.gid. */
	IPOIB_REQUEST_RESOLVE,	/* Packets go to ip. */
	IPOIB_REQUEST_LOCAL_IP, /* The application sent a packet from ip and mac. */
	IPOIB_REQUEST_IGMP_MLD, /* It joined or left the group ip, as mac. */
	IPOIB_REQUEST_CONNECT,	/* Tx queue "queue" has packets for addr. */
	IPOIB_REQUEST_REGION,	/* Packets come from memory near "memory". */
	IPOIB_REQUEST_VOID,	/* Its process died while it posted. It is not served. */
};

enum ipoib_request_flag {
	/* LEARN and LOCAL_IP: the packet is ARP or ND, and it speaks for ip. */
	IPOIB_REQUEST_F_NEIGH = 1 << 0,
	IPOIB_REQUEST_F_SOLICIT = 1 << 1,   /* It asks about target. */
	IPOIB_REQUEST_F_WEAK = 1 << 2,	    /* It must not replace a known binding. */
	IPOIB_REQUEST_F_MULTICAST = 1 << 3, /* It went to a group. */
	IPOIB_REQUEST_F_FLAGS = 1 << 4,	    /* LEARN: addr.flags are the peer's own word. */
	IPOIB_REQUEST_F_LEAVE = 1 << 5,	    /* IGMP_MLD. */
	IPOIB_REQUEST_F_ROUTER = 1 << 6,    /* LOCAL_IP: ip is a router's. */
};

struct ipoib_request {
	uint8_t type;
	uint8_t flags;
	union {
		uint16_t lid; /* 0 if the packet says nothing of where addr is. */
		uint16_t queue;
	};
	uint32_t qpn;
	union {
		uint64_t mac;
		uint64_t memory;
	};
	struct ipoib_ip ip;
	struct ipoib_ip target;
	struct rte_pmd_ipoib_addr addr;
	uint16_t slid; /* LEARN: the node whose share it counts against. */
};

/* An ICMP error that a burst leaves with its queue, for the control thread to pass on. */
struct ipoib_icmp_error {
	uint32_t len; /* 0 if there is none. It is set last, and cleared once the error has gone. */
	rte_be16_t type;
	struct rte_pmd_ipoib_addr peer;
	/* For one to the application. Either is 0 for the port's own. */
	uint64_t peer_mac;
	uint64_t local_mac;
	uint8_t packet[IPOIB_TOO_BIG_LEN];
};

/*
 * With rte_ring, a producer waits for those before it, so an lcore that is held up while it posts
 * would stop the other lcores and the control thread. Here each slot says for itself that it is
 * filled.
 */
struct ipoib_request_ring {
	struct ipoib_request_slot {
		uint32_t filled; /* The index of its request, plus one. */
		struct ipoib_request request;
	} *slots;
	uint32_t posted;
	uint32_t served;	/* The requests before this index have taken effect. */
	uint16_t waiting[1024]; /* By a hash of the node that caused them. */
};

struct ipoib_requests {
	struct ipoib_request_ring rings[IPOIB_REQUEST_RINGS];
	bool kicked;
	uint16_t port_id;
};

/*
 * For each port, the eventfd that wakes the control thread, as this process knows it. A secondary
 * process enters its copy here.
 */
extern int ipoib_request_fds[RTE_MAX_ETHPORTS];

int ipoib_requests_init(struct ipoib_requests *requests, uint16_t port_id);
void ipoib_requests_fini(struct ipoib_requests *requests);

/* Wakes the control thread, which then looks at the requests and the queues. Any thread. */
void ipoib_requests_kick(struct ipoib_requests *requests);

/* Returns false if the queue, or the share of the node in it, is full. Any thread. */
bool ipoib_requests_post(struct ipoib_requests *requests, const struct ipoib_request *request);

typedef void ipoib_request_fn(void *arg, const struct ipoib_request *request);

/* Passes the waiting requests to fn, the application's first. Control plane. */
void ipoib_requests_serve(struct ipoib_requests *requests, ipoib_request_fn *fn, void *arg);

/* A ticket stands for all requests posted so far: it has the low bits of each ring's index. */
static inline uint32_t
ipoib_requests_ticket(const struct ipoib_requests *requests)
{
	return IPOIB_ACQUIRE(requests->rings[1].posted) << 16 |
	       (uint16_t)IPOIB_ACQUIRE(requests->rings[0].posted);
}

/* Gives up on those of a ticket's requests that nobody will finish posting. Control plane. */
void ipoib_requests_void_unfinished(struct ipoib_requests *requests, uint32_t ticket);

static inline bool
ipoib_requests_served(const struct ipoib_requests *requests, uint32_t ticket)
{
	for (unsigned int i = 0; i < IPOIB_REQUEST_RINGS; i++, ticket >>= 16) {
		uint16_t ahead = ticket - IPOIB_ACQUIRE(requests->rings[i].served);

		if (ahead != 0 && ahead <= IPOIB_MAX_REQUESTS)
			return false;
	}
	return true;
}

#endif /* IPOIB_TABLE_REQUEST_H */
