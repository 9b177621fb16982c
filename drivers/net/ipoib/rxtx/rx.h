/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Rx queues, and the receivers that turn completions into frames.
 *
 * A receiver is a gate and the rings behind it. Each queue has its own, except under
 * rx_spread=flow with several queues: then queue 0's has all the rings, whichever queue is polled
 * drains it, and packets reach their queues through hand-over rings. Otherwise only flow rules move
 * packets to another queue, through its inbox.
 *
 * The control thread never takes an mbuf from the application's pools. What it has for a queue, it
 * saves as a copy in EAL's heap, and the next burst delivers that ahead of what the rings hold.
 */

#ifndef IPOIB_RXTX_RX_H
#define IPOIB_RXTX_RX_H

#include <rte_mbuf_dyn.h>

#include <rte_ipoib_gro.h>

#include "ring/rq.h"
#include "rxtx/inbox.h"
#include "rxtx/rss.h"
#include "rxtx/rx_saved.h"
#include "table/flow.h"
#include "table/tables.h"
#include "wire/parse.h"

/* The large pool and those for copybreak. */
#define IPOIB_MAX_POOLS 4
/* The most that a receiver is drained by in one call under rx_spread=flow. */
#define IPOIB_RX_DRAIN 64
#define IPOIB_RX_MEMO 64

/* Where a queue's packets are kept. */
struct ipoib_pools {
	struct rte_mempool *large;
	unsigned int nb_small;
	bool own_small; /* The driver made the small pool. */
	struct {
		struct rte_mempool *pool;
		uint32_t limit; /* The longest frame that is copied into it. */
	} small[IPOIB_MAX_POOLS - 1];
};

/* Where an mbuf has its timestamp. The flag is 0 on a port without that offload. */
struct ipoib_stamping {
	uint64_t flag;
	int offset;
};

struct ipoib_spread;

struct ipoib_receiver {
	struct ipoib_gate gate;
	bool plain;	/* Its queue is started, and has one ring and no pass. */
	bool has_saved; /* Set after a frame is added to "saved". */
	/* For the control thread, which clears them. */
	bool ring_failed;
	bool ran_out; /* The adapter may have dropped packets. */
	struct ipoib_tables *tables;
	uint64_t *counters;
	uint64_t *traffic;	  /* Takes IPOIB_RX_PACKETS and IPOIB_RX_BYTES. */
	struct ipoib_map sources; /* The handle of the table, one load nearer. */

	/*
	 * The first nb_hot rings are polled in every burst. The others belong to QPs that only
	 * send, and take turns until a reply arrives there.
	 */
	uint8_t nb_rings;
	uint8_t nb_hot;
	uint8_t next_hot;
	uint8_t next_cold;
	struct ipoib_rq *rings[2 * IPOIB_MAX_QUEUES];

	struct ipoib_conf conf;
	struct ipoib_rss *rss;	     /* NULL if nothing is hashed. */
	struct ipoib_spread *spread; /* NULL unless this receiver serves all queues. */
	struct ipoib_saved saved;
	uint16_t port_id;
	int wake_fd; /* Of a queue that drains it; -1 without interrupts. */

	const struct ipoib_flow_index *flows; /* NULL without a rule. */
	struct ipoib_inbox *const *inboxes;   /* Of all queues. */
	bool isolated;
	bool steers;	      /* The rules' pass runs. */
	uint8_t nb_receivers; /* Of the port. */
	/* The traffic, if not all of it is for the receiver's own queue. */
	uint64_t drained[IPOIB_NB_RX_COUNTERS];

	struct ipoib_pools pools;
	bool fast_free;	     /* A port of the process has MBUF_FAST_FREE. */
	uint64_t ports_seen; /* A digest of the ports' state, when that was found out. */
	struct ipoib_spares small[IPOIB_MAX_POOLS - 1];

	struct ipoib_stamping stamping;

	struct ipoib_icmp_error reply;
	uint32_t replied_at;

	/* Senders that the control plane has lately been told of. */
	struct {
		uint64_t key;
		uint32_t at;
	} memo[IPOIB_RX_MEMO];
};

struct __rte_cache_aligned ipoib_rxq {
	struct ipoib_receiver own;
	struct ipoib_receiver *rx;
	bool started;	   /* Changes inside the receiver's gate, as does the next. */
	bool sleeping;	   /* Its interrupt is enabled. */
	bool wants_waking; /* By the control thread, since only the primary has wake_fd. */
	uint16_t index;
	uint64_t *counters;
	struct rte_ring *handover;
	struct ipoib_inbox *inbox; /* Only under rx_spread=peer, for rules that name the queue. */
	uint64_t checksums;	   /* The RTE_ETH_RX_OFFLOAD_*_CKSUM bits in force. */
	struct rte_ipoib_gro *gro;
	uint32_t merging; /* The process that is using "gro", or has died doing so. */
	uint32_t l2_len;

	struct ipoib_pools pools;
	struct ipoib_pool_regions *buffers;
	struct ipoib_rq srq; /* Connected mode. */
	uint16_t nb_desc;
	int socket;
	bool deferred_start;
	uint64_t offloads;
	struct rte_ipoib_gro_conf gro_conf;
	int epoll_fd; /* What the application sleeps on; -1 without interrupts. */
	int wake_fd;
};

/* The state of handing over, used inside the receiver's gate. */
struct ipoib_spread {
	uint16_t nb_queues;
	bool same_pools;
	struct ipoib_lane {
		struct rte_mbuf **next;
		struct ipoib_rxq *rxq;
		struct rte_mbuf *staged[IPOIB_RX_DRAIN];
	} lanes[];
};

static inline bool
ipoib_same_pools(const struct ipoib_pools *a, const struct ipoib_pools *b)
{
	for (unsigned int i = 0; i < RTE_DIM(a->small); i++) {
		if (a->small[i].pool != b->small[i].pool)
			return false;
	}
	return a->large == b->large;
}

/* How many of the small pools may be used. */
static inline unsigned int
ipoib_rx_nb_small(const struct ipoib_receiver *rx, const struct ipoib_pools *pools)
{
	return pools->own_small && rx->fast_free ? 0 : pools->nb_small;
}

/* The local address that a packet from the subnet is for, or NULL. Notes its use. */
static inline struct ipoib_local_ip *
ipoib_rx_local_ip(const struct ipoib_receiver *rx, const uint8_t *ip, bool v4)
{
	const struct ipoib_local_ips *ips = &rx->tables->local_ips;
	struct ipoib_local_ip *local =
		v4 ? ipoib_local_ip_find4(ips, IPOIB_FIELD(ip, rte_ipv4_hdr, dst_addr))
		   : ipoib_local_ip_find6(ips, IPOIB_FIELD(ip, ip6_hdr, ip6_dst));

	if (local != NULL && unlikely(!IPOIB_LOAD(local->used)))
		IPOIB_STORE(local->used, true);
	return local;
}

static inline void
ipoib_rx_stamp(const struct ipoib_receiver *rx, struct rte_mbuf *m, uint64_t ticks)
{
	if (rx->stamping.flag == 0 || ticks == 0)
		return;
	*RTE_MBUF_DYNFIELD(m, rx->stamping.offset, rte_mbuf_timestamp_t *) = ticks;
	m->ol_flags |= rx->stamping.flag;
}

/* Writes the header of a native frame. dgid may lie there already. */
static __rte_always_inline void
ipoib_rx_native_header(uint8_t *ip, uint32_t flags_qpn, const uint8_t *sgid, const uint8_t *dgid,
		       rte_be16_t type)
{
	struct rte_pmd_ipoib_hdr *hdr = (void *)(ip - sizeof(*hdr));

	memmove(hdr->dgid, dgid, sizeof(hdr->dgid));
	memcpy(hdr->sgid, sgid, sizeof(hdr->sgid));
	ipoib_store32(hdr->version, RTE_BE32(0x60000000));
	ipoib_store32(&hdr->flags, flags_qpn);
	ipoib_store32(&hdr->ether_type, ipoib_header_word(type));
}

/* Each store's last two bytes are overwritten by the next. */
static __rte_always_inline void
ipoib_rx_ether_header(uint8_t *ip, uint64_t dst_mac, uint64_t src_mac, rte_be16_t type)
{
	ipoib_store64(ip - RTE_ETHER_HDR_LEN, dst_mac);
	ipoib_store64(ip - RTE_ETHER_HDR_LEN + RTE_ETHER_ADDR_LEN, src_mac);
	ipoib_store16(ip - sizeof(type), type);
}

/* A received packet, as the cold path knows it. */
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

/* rxtx/rx_pools.c. The first three are for the application's threads, inside the gate. */

/* An mbuf of the smallest pool that holds a frame, or else a chain of large ones; or NULL. */
struct rte_mbuf *ipoib_rx_alloc(const struct ipoib_receiver *rx, const struct ipoib_pools *pools,
				uint32_t frame_len);
/* Such a frame, from bytes. */
struct rte_mbuf *ipoib_rx_from_bytes(struct ipoib_receiver *rx, const void *frame, uint32_t len);
/* Brings rx->fast_free up to date. */
void ipoib_rx_watch_fast_free(struct ipoib_receiver *rx);
/* Whether a port has MBUF_FAST_FREE, beside which copybreak= is off. Says so once. */
bool ipoib_fast_free_in_use(void);

/* rxtx/rx_frame.c, the cold path. These need the gate. */

enum ipoib_rx_outcome {
	IPOIB_RX_FRAME,
	IPOIB_RX_NO_FRAME, /* The completion is consumed all the same. */
	IPOIB_RX_LATER,	   /* There is none, or it must wait for memory. */
};

/* Takes the next completion, of any kind. With m NULL, its frame is saved. */
enum ipoib_rx_outcome ipoib_rx_receive(struct ipoib_receiver *rx, struct ipoib_rq *rq,
				       struct rte_mbuf **m);
/*
 * Delivers a packet that the driver made, as from a peer or, if from_mac is 0, from the port.
 * dst_mac may be 0 for the port's. Needs the control lock and no gate. Returns false if there is
 * no room.
 */
bool ipoib_rxq_inject(struct ipoib_rxq *rxq, const struct ipoib_conf *conf,
		      const struct rte_pmd_ipoib_addr *from, uint64_t from_mac, uint64_t dst_mac,
		      rte_be16_t type, const void *packet, uint32_t len);

/*
 * rxtx/rx_flow.c. Applies the rules and hashes, inside the gate, and puts each packet that is left
 * into its queue's lane. One that no rule moves goes to "home" or, if that is NULL, by its hash.
 */
void ipoib_rx_apply_rules(struct ipoib_receiver *rx, struct rte_mbuf **pkts, size_t n,
			  struct ipoib_lane *lanes, struct ipoib_lane *home);

/* rxtx/rx_spread.c. These hand packets to their queues, inside the gate. */

void ipoib_rx_spread(struct ipoib_receiver *rx, struct rte_mbuf **pkts, size_t n);
/* For a queue's own receiver that steers. Returns how many packets stay. */
size_t ipoib_rxq_steer(struct ipoib_rxq *rxq, struct rte_mbuf **pkts, size_t n);

/* rxtx/rx.c */

/* Makes a queue's own receiver, with no ring. Its end is harmless on a zeroed one. */
int ipoib_receiver_init(struct ipoib_rxq *rxq, struct ipoib_tables *tables, uint16_t port_id);
void ipoib_receiver_fini(struct ipoib_receiver *rx);
void ipoib_rxq_free_gro(struct ipoib_rxq *rxq);

/* The rest needs the receiver's gate. */

void ipoib_rx_add_ring(struct ipoib_receiver *rx, struct ipoib_rq *rq, bool hot);
/* Gives a queue's own receiver the port's settings, and takes note of its rings. */
void ipoib_rxq_configure(struct ipoib_rxq *rxq, const struct ipoib_conf *conf);
/* Takes note of a change of the rules. */
void ipoib_rxq_choose_passes(struct ipoib_rxq *rxq);
/* For a ring that has failed or run out. */
void ipoib_rx_ring_trouble(struct ipoib_receiver *rx, const struct ipoib_rq *rq);
/* Returns up to n saved frames. */
size_t ipoib_rx_take_saved(struct ipoib_receiver *rx, struct rte_mbuf **pkts, size_t n);
/* Stamps the packets of the n completions that were consumed last. */
void ipoib_rx_stamp_run(const struct ipoib_receiver *rx, const struct ipoib_rq *rq,
			struct rte_mbuf **pkts, size_t n);
/* The passes that need the tables: bridged hosts' MACs, and a hash that picks no queue. */
void ipoib_rx_bridge(const struct ipoib_receiver *rx, struct rte_mbuf **pkts, size_t n);
void ipoib_rx_hash(const struct ipoib_receiver *rx, struct rte_mbuf **pkts, size_t n);

/* How many packets it has for any queue, counting no further than about limit. */
uint32_t ipoib_receiver_count(struct ipoib_receiver *rx, uint32_t limit);
/* Drops them, and returns how many they were. Any thread. */
uint32_t ipoib_receiver_discard(struct ipoib_receiver *rx);
/* Drops the packets that wait for a queue. Only on the application's threads. */
void ipoib_rxq_discard(struct ipoib_rxq *rxq, bool whole_port);
/*
 * For the control thread, while nobody polls: learns from what has come, and saves the frames.
 * Returns whether it took any packet.
 */
bool ipoib_receiver_stand_in(struct ipoib_receiver *rx);
/* Sets rx->ran_out if a ring has no buffer left. */
void ipoib_receiver_check_rings(struct ipoib_receiver *rx);

static __rte_always_inline void
ipoib_rx_commit(struct ipoib_receiver *rx, struct ipoib_rq *rq)
{
	if (unlikely(ipoib_rq_commit(rq)) || unlikely(rq->failed))
		ipoib_rx_ring_trouble(rx, rq);
}

#endif /* IPOIB_RXTX_RX_H */
