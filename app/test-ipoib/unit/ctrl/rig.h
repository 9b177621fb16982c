/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The modules of ctrl/ with no adapter, thread or queue: on a fake clock, against a scripted SA,
 * and with what they send recorded.
 */

#ifndef RIG_H
#define RIG_H

#include "ctrl/claim.h"
#include "ctrl/conn.h"
#include "ctrl/snoop.h"
#include "fake_clock.h"
#include "test.h"

#define RIG_MAX_PEERS 65536
#define RIG_REFRESH_MS 30000
#define RIG_SWEEP_MS 5000
#define RIG_LOG 64

#define CHECK(condition) TEST_ASSERT(condition, "%s", #condition)
#define RIG_CASE(function) TEST_CASE_ST(rig_open, rig_close, function)
#define RIG_SUITE(command, title, ...)                                                             \
	static struct unit_test_suite suite = {                                                    \
		.suite_name = (title),                                                             \
		.unit_test_cases = {__VA_ARGS__, TEST_CASES_END()},                                \
	};                                                                                         \
	static int run_suite(void)                                                                 \
	{                                                                                          \
		return unit_test_suite_runner(&suite);                                             \
	}                                                                                          \
	REGISTER_TEST_COMMAND(command, run_suite)

/* The SA knows the GIDs of rig_addr() with a LID, and no others. */
struct rig_sa {
	unsigned int delay_ms;
	int status;		 /* Of every answer, unless it is 0. */
	uint16_t lid_offset;	 /* Every peer has moved by this. */
	unsigned int max_groups; /* Beyond it, joins fail with -ENOSPC. */
	unsigned int nb_groups;	 /* That the port is in. */
	unsigned int paths;	 /* Requests so far, as are the next three. */
	unsigned int joins;
	unsigned int leaves;
	unsigned int probes;
	union ibv_gid existing; /* The one group that a probe finds. The SA lists none. */
};

struct rig_packet {
	uint64_t at;
	struct rte_pmd_ipoib_addr to; /* Of one that was sent. */
	struct ipoib_l3 l3;
	struct ipoib_neigh_msg msg; /* Of ARP and ND. */
	uint8_t bytes[128];
};

struct rig_log {
	unsigned int count;
	struct rig_packet packets[RIG_LOG]; /* The latest, in a ring. */
};

struct rig {
	struct ipoib_hca hca;
	struct ipoib_tables tables;
	uint64_t counters[IPOIB_NB_PORT_COUNTERS];
	uint64_t gauges[IPOIB_NB_GAUGES];
	struct ipoib_link link;
	struct ipoib_queues queues;
	struct ipoib_avs avs;
	struct ipoib_ud_qps ud_qps;
	struct ipoib_paths paths;
	struct ipoib_learner learner;
	struct ipoib_mcast mcast;
	struct ipoib_snoop snoop;
	struct ipoib_conns *conns;
	struct ipoib_neigh neigh;
	struct ipoib_announcer announcer;
	struct ipoib_resolver resolver;
	struct ipoib_claims claims;
	struct ipoib_timer sweep;

	struct rig_sa sa;
	unsigned int nb_attached;
	bool not_polled; /* The application takes no packet of the driver's. */
	struct rig_log sent;
	struct rig_log delivered;
};

extern struct rig rig;

/* The link is up afterwards, and the counts of the SA's requests are 0. */
int rig_open(void);
void rig_close(void);
/* Starts again with a smaller table. */
int rig_reopen(uint32_t max_peers);

/* Address number n of the node at a LID. Only number 0 is real. */
struct rte_pmd_ipoib_addr rig_addr(uint16_t lid, uint32_t n);
struct ipoib_ip rig_ip(const char *text);
/* The nth of 10.0.0.0/8, or of 239.0.0.0/8. */
struct ipoib_ip rig_host(uint32_t n);
struct ipoib_ip rig_group(uint32_t n);
struct ipoib_peer *rig_peer(uint16_t lid, uint32_t n);

/* The node at a LID asks for 10.0.0.1 by ARP, with one of its addresses. NULL if it is refused. */
struct ipoib_peer *rig_arp(uint16_t lid, uint32_t n, struct ipoib_ip from);
/* These do what a Tx queue does with a packet, and return whether it could leave. */
bool rig_send(struct ipoib_peer *peer);
bool rig_send_to_group(struct ipoib_ip group);

/* The packet that came "back" packets before the latest. */
const struct rig_packet *rig_latest(const struct rig_log *log, unsigned int back);

#endif /* RIG_H */
