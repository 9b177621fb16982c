/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* What the control thread does for the datapath: requests, held packets, repairs and sweeps. */

#ifndef IPOIB_PORT_SERVICE_H
#define IPOIB_PORT_SERVICE_H

#include "table/dest.h"
#include "util/evloop.h"
#include "wire/addr.h"

/* Peers, neighbours and groups count as unused after a sweep in which nothing marked them. */
#define IPOIB_SWEEP_MS 5000

struct ipoib_priv;

/* An AH that a posted request may still name. */
struct ipoib_old_ah {
	struct ibv_ah *ah;
	uint64_t since;
	STAILQ_ENTRY(ipoib_old_ah) link;
};

struct ipoib_service {
	struct ipoib_watch requests;
	struct ipoib_timer queues;
	struct ipoib_timer repair;
	struct ipoib_timer regions;
	struct ipoib_timer sweep;
	bool regions_stale; /* Set by any thread. */
	bool retiring;
	uint64_t waiting; /* A bit for each Tx queue that holds packets. */
	unsigned int failed_repairs;
	STAILQ_HEAD(, ipoib_old_ah) old_ahs;
};

int ipoib_service_open(struct ipoib_priv *priv);
void ipoib_service_close(struct ipoib_priv *priv);

/* Something that held packets wait for may have happened. */
void ipoib_service_wake(struct ipoib_priv *priv);
/* Serves the requests that wait, so that the tables show what the application has seen. */
void ipoib_service_catch_up(struct ipoib_priv *priv);
/* A channel may need recovery. */
void ipoib_service_repair(struct ipoib_priv *priv);
/* The on_stale callback of the port's regions. Any thread. */
void ipoib_service_regions_stale(void *priv);
/* Deregisters the stale regions at once. The port must be stopped. */
void ipoib_service_retire_now(struct ipoib_priv *priv);

/* Sends a packet of the driver's own on the first Tx queue. */
void ipoib_service_send(struct ipoib_priv *priv, const struct rte_pmd_ipoib_addr *to,
			rte_be16_t type, const void *packet, uint32_t len);

/* Gives a destination an address vector, in place of any it had. May wait for a grace period. */
int ipoib_dest_set(struct ipoib_priv *priv, struct ipoib_dest *dest, const struct ipoib_path *path,
		   const void *dgid, uint32_t qpn, uint32_t qkey);
/* Makes it unusable. Until a grace period has passed, only this and the next may be called on it.
 */
void ipoib_dest_clear(struct ipoib_priv *priv, struct ipoib_dest *dest);
/* Notes a failure, and returns the time until the next try. Packets are dropped if it has no
 * vector. */
unsigned int ipoib_dest_fail(struct ipoib_dest *dest);

#endif /* IPOIB_PORT_SERVICE_H */
