/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * One Rx and one Tx queue on mlx5 rings that lie in memory, with no device and no control plane.
 * The test plays the adapter: it reads the WQEs that were rung, and writes packets and CQEs.
 */

#ifndef TEST_RXTX_RIG_H
#define TEST_RXTX_RIG_H

#include "rxtx/burst.h"
#include "rxtx/rx.h"
#include "rxtx/tx.h"

#define RIG_PEERS 6
/* On a connected port, so many of them take connections. */
#define RIG_CONNECTED 2
/* The group's number among the destinations. Its addresses are 239.1.2.3 and ff02::1:3. */
#define RIG_GROUP RIG_PEERS
#define RIG_UD_MTU 4092u
#define RIG_RC_MTU 20000u
#define RIG_PORT 5
#define RIG_MAC RTE_BE64(0x0200000000010000)
/* A bridged host, which has 10.0.0.7 and fd00::7. */
#define RIG_GUEST_MAC RTE_BE64(0x0200000000070000)

struct rig_conf {
	bool avx2;
	bool native;
	bool connected;
	bool bridging;
	bool checksums; /* On receive. */
	unsigned int max_inline;
	unsigned int depth;
	unsigned int copybreak;
};

struct rig_message {
	unsigned int who; /* The peer that it goes to or comes from. */
	bool multicast;
	bool grh;
	bool connection;
	unsigned int pointers; /* Of its WQE, behind one inline segment. */
	uint32_t len;
	uint8_t bytes[IPOIB_HDR_LEN + RIG_RC_MTU];
};

/* The adapter's side of a ring. */
struct rig_ring {
	uint8_t *wqes;
	struct mlx5_cqe64 *cqes;
	uint32_t size; /* Blocks or WQEs. */
	uint32_t cq_size;
	uint32_t next;
	uint32_t taken;
	uint32_t completed;
	rte_be32_t records[2];
	rte_be32_t cq_records[2];
	uint64_t doorbell[2];
};

struct rig {
	struct ipoib_txq txq;
	struct ipoib_rxq rxq;
	struct ipoib_sq sq;
	struct ipoib_rq rq;
	struct ipoib_rc_sq rc[RIG_CONNECTED];
	struct ipoib_rc_sq *rc_of[RIG_CONNECTED];
	struct rig_ring send[1 + RIG_CONNECTED], receive[2];
	struct ipoib_tables tables;
	struct ipoib_counters counters;
	struct ipoib_conf conf;
	struct ipoib_peer *peers[RIG_PEERS];
	struct ipoib_group groups[2];
	struct ipoib_pool_regions buffers;
	ipoib_burst *rx_burst, *tx_burst;
	uint32_t l2_len;
};

/* Two pools of default mbufs, one of small ones, and memory that no region covers. */
extern struct rte_mempool *rig_pools[3];
extern uint8_t rig_unregistered[1 << 20];

int rig_suite_setup(void);
void rig_suite_teardown(void);
bool rig_has_avx2(void);
/* Mbufs that are out of the pools. */
unsigned int rig_mbufs_in_use(void);

struct rig *rig_open(const struct rig_conf *conf);
/* Every WQE must have been taken. */
void rig_close(struct rig *rig);

/* Has the adapter send the next WQE of a ring: 0 for UD, or one plus a connected peer. */
bool rig_take(struct rig *rig, unsigned int ring, struct rig_message *message);
/* Has it receive a message. Returns false if no buffer is posted. */
bool rig_give(struct rig *rig, const struct rig_message *message);

/* Does what the control thread would for the Tx queue. */
void rig_service(struct rig *rig);

static inline uint64_t
rig_tx_count(const struct rig *rig, enum ipoib_tx_counter id)
{
	return rig->counters.tx[0].n[id];
}

static inline uint64_t
rig_rx_count(const struct rig *rig, enum ipoib_rx_counter id)
{
	return rig->counters.rx[0].n[id];
}

#endif /* TEST_RXTX_RIG_H */
