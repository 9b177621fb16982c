/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Rx queues, and the receivers that turn completions into frames.
 *
 * A receiver is a gate and the rings behind it. Each queue has its own, except under
 * rx_spread=flow with several queues: then queue 0's has all the rings, whichever queue is polled
 * drains it, and packets reach their queues through hand-over rings.
 */

#ifndef IPOIB_RXTX_RX_H
#define IPOIB_RXTX_RX_H

#include <rte_ipoib_gro.h>

#include "ring/rq.h"
#include "rxtx/rss.h"
#include "table/tables.h"

/* The large pool and those for copybreak. */
#define IPOIB_MAX_POOLS 4
/* The most that a receiver is drained by in one call under rx_spread=flow. */
#define IPOIB_RX_DRAIN 64
#define IPOIB_RX_MEMO 64
#define IPOIB_RX_INJECT_MAX 64

/* Where a queue's packets are kept. */
struct ipoib_pools {
	struct rte_mempool *large;
	unsigned int nb_small;
	struct {
		struct rte_mempool *pool;
		uint32_t limit; /* The longest frame that is copied into it. */
	} small[IPOIB_MAX_POOLS - 1];
};

/* A range of IP packets, by the byte counts of their UD completions. */
struct ipoib_lengths {
	uint32_t least;
	uint32_t count;
};

struct ipoib_receiver;
struct ipoib_rxq;
struct ipoib_spread;

/* Returns up to n frames of one ring. */
typedef uint16_t ipoib_rx_loop(struct ipoib_receiver *rx, struct ipoib_rq *rq,
			       struct rte_mbuf **pkts, uint16_t n);

/* Finishes a burst of a queue with one ring, and leaves the gate. */
typedef uint16_t ipoib_rx_finisher(struct ipoib_rxq *rxq, struct rte_mbuf **pkts, uint16_t n);

struct ipoib_receiver {
	struct ipoib_gate gate;
	bool needs_service; /* A ring has failed. */
	uint16_t port_id;
	ipoib_rx_loop *loop;
	ipoib_rx_finisher *lone; /* Direct: for when ipoib_cq_next_is_alone(). */
	struct ipoib_tables *tables;
	uint64_t *counters;
	uint64_t *traffic;	    /* Takes IPOIB_RX_PACKETS and IPOIB_RX_BYTES. */
	uint64_t rearm;		    /* The rearm_data of a frame in a large mbuf. */
	struct ipoib_lengths large; /* The IP packets that the two kinds of run take. */
	struct ipoib_lengths small;
	struct ipoib_map sources; /* The handle of the table, one load nearer. */
	struct ipoib_pools pools;

	/*
	 * Hot rings have an advertised QPN or connections, and are polled in every burst. Cold ones
	 * get stray replies to a QP that sends, and take turns.
	 */
	uint8_t nb_hot;
	uint8_t nb_cold;
	uint8_t next_hot;
	uint8_t next_cold;
	struct ipoib_rq *hot[1 + IPOIB_MAX_QUEUES];
	struct ipoib_rq *cold[IPOIB_MAX_QUEUES];
	struct rte_ring *injected; /* Frames that the driver made; may be NULL. */

	struct ipoib_conf conf;
	struct ipoib_rss *rss;	     /* NULL if nothing is hashed. */
	struct ipoib_spread *spread; /* NULL unless this receiver serves all queues. */

	/* Senders that the control plane has lately been told of. */
	struct {
		uint64_t key;
		uint32_t at;
	} memo[IPOIB_RX_MEMO];
};

struct __rte_cache_aligned ipoib_rxq {
	struct ipoib_receiver own;
	struct ipoib_receiver *rx;
	bool started;  /* Changes inside the receiver's gate, as does the next. */
	bool sleeping; /* Its interrupt is enabled. */
	uint16_t index;
	uint64_t *counters;
	struct rte_ring *handover;
	uint64_t checksums; /* The RTE_ETH_RX_OFFLOAD_*_CKSUM bits in force. */
	struct rte_ipoib_gro *gro;
	uint32_t l2_len;

	struct ipoib_pools pools;
	struct ipoib_pool_regions *buffers;
	struct ipoib_rq srq; /* Connected mode. */
	uint16_t nb_desc;
	int socket;
	bool deferred_start;
	bool owns_small_pool;
	uint64_t offloads;
	int epoll_fd; /* What the application sleeps on; -1 without interrupts. */
	int wake_fd;
};

/* The state of handing over, used inside the receiver's gate. */
struct ipoib_spread {
	uint16_t nb_queues;
	bool same_pools;
	uint64_t traffic[IPOIB_NB_RX_COUNTERS];
	struct ipoib_lane {
		struct rte_mbuf **next;
		uint64_t bytes;
		struct ipoib_rxq *rxq;
		struct rte_mbuf *staged[IPOIB_RX_DRAIN];
	} lanes[];
};

/* Whether polling a ring could have any effect. */
static __rte_always_inline bool
ipoib_rq_worth_polling(const struct ipoib_rq *rq)
{
	return ipoib_cq_worth_polling(&rq->cq) || unlikely(rq->starved);
}

/* The smallest of the pools for copybreak that takes a frame and has an mbuf, or NULL. */
static inline struct rte_mbuf *
ipoib_pools_alloc_small(const struct ipoib_pools *pools, uint32_t frame_len)
{
	struct rte_mbuf *m = NULL;

	for (unsigned int i = 0; m == NULL && i < pools->nb_small; i++) {
		if (frame_len <= pools->small[i].limit)
			m = rte_pktmbuf_alloc(pools->small[i].pool);
	}
	return m;
}

/* With copybreak, large packets must leave this many buffers, so that small ones still arrive. */
static inline uint32_t
ipoib_rq_reserve(const struct ipoib_rq *rq)
{
	return rq->depth / 4;
}

/* rxtx/rx_fast.c. Sets the loop and its constants from the conf. */
void ipoib_rx_choose_loop(struct ipoib_receiver *rx, const struct ipoib_hca *hca);
/* Takes whatever waits. */
ipoib_rx_finisher ipoib_rx_poll_and_leave;

/* A received packet, as the general path knows it. */
struct ipoib_arrival {
	const struct ipoib_completion *done;
	bool connection;
	bool multicast;
	const uint8_t *sgid; /* NULL without a GRH. */
	union ibv_gid dgid;
	rte_be16_t type;
	struct ipoib_l3 l3;
	struct ipoib_neigh_msg neigh; /* Valid for IPOIB_KIND_NEIGH. */

	/* The sender, as the application is to see it. */
	struct rte_pmd_ipoib_addr from;
	uint64_t from_mac;
};

/*
 * rxtx/rx_sender.c. Names the sender, and tells the control plane what the packet reveals.
 * Returns false if a reply to that name would not arrive.
 */
bool ipoib_rx_identify(struct ipoib_receiver *rx, struct ipoib_arrival *arrival);
/* The MAC of a node that an ARP or ND message names as holding ip; 0 if it cannot have one. */
uint64_t ipoib_rx_name_target(struct ipoib_receiver *rx, const struct rte_pmd_ipoib_addr *addr,
			      const struct ipoib_ip *ip);

/* rxtx/rx_frame.c. Returns the frame for a completion, or NULL if there is none for the queue. */
struct rte_mbuf *ipoib_rx_receive(struct ipoib_receiver *rx, struct ipoib_rq *rq,
				  const struct ipoib_completion *done);
/*
 * Delivers a packet that the driver made, as from a peer or, if that is NULL, from the port.
 * dst_mac may be 0 for the port's. Runs inside a Tx queue's gate, with that queue's conf.
 */
void ipoib_rxq_inject(struct ipoib_rxq *rxq, const struct ipoib_conf *conf,
		      const struct ipoib_peer *from, uint64_t dst_mac, rte_be16_t type,
		      const void *packet, uint32_t len);

/* rxtx/rx.c. The simple ones serve one ring and no offloads; the last, rx_spread=flow. */
uint16_t ipoib_rx_burst_simple_verbs(void *queue, struct rte_mbuf **pkts, uint16_t n);
uint16_t ipoib_rx_burst_simple(void *queue, struct rte_mbuf **pkts, uint16_t n);
uint16_t ipoib_rx_burst(void *queue, struct rte_mbuf **pkts, uint16_t n);
uint16_t ipoib_rx_burst_spread(void *queue, struct rte_mbuf **pkts, uint16_t n);

/* These need the receiver's gate. */
/* Whether a receiver has something for any queue. */
bool ipoib_receiver_pending(struct ipoib_receiver *rx);
/* Drops what its rings hold, and returns how much that was. */
uint32_t ipoib_receiver_discard(struct ipoib_receiver *rx);
/* The packets that wait for a queue. */
uint32_t ipoib_rxq_count(struct ipoib_rxq *rxq);
/* Drops them. */
void ipoib_rxq_discard(struct ipoib_rxq *rxq);
/* Drops what the adapter has, once the control plane has been told what that reveals. */
void ipoib_rxq_overhear(struct ipoib_rxq *rxq);

#endif /* IPOIB_RXTX_RX_H */
