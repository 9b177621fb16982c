/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* A port, as the control plane and the ethdev operations see it. The control lock guards it. */

#ifndef IPOIB_H
#define IPOIB_H

#include <ethdev_driver.h>

#include "ctrl/mcast.h"
#include "ctrl/neigh.h"
#include "ctrl/path.h"
#include "ctrl/ud_qp.h"
#include "ipoib_args.h"
#include "port/link.h"
#include "port/service.h"
#include "port/takeover.h"
#include "rxtx/rx.h"
#include "rxtx/tx.h"
#include "util/log.h"

/* In dev_private: all that a secondary process can see. */
struct ipoib_shared {
	struct ipoib_counters counters;
	struct ipoib_counters at_reset;
	uint64_t gauges[IPOIB_NB_GAUGES];
	uint16_t max_mtu;
	uint16_t l2_len;
	bool removed;
	char fw_version[64];
};

struct ipoib_conns;

/* In process_private of the primary process. It lies in EAL's memory, for the tables' sake. */
struct ipoib_priv {
	struct rte_eth_dev *dev;
	const char *name;
	struct ipoib_shared *shared;
	uint64_t *counters; /* shared->counters.port */
	struct ipoib_args args;
	struct ipoib_hca hca;
	struct ipoib_ib_port port;
	struct ipoib_sa *sa;
	struct ipoib_tables tables;

	bool started; /* The queues run, and their gates are in tables.grace. */
	bool promiscuous;
	uint64_t mac;
	uint16_t mtu;
	struct ipoib_conf conf; /* As last published. */
	struct ipoib_rss_conf rss;
	uint16_t nb_rxqs;
	uint16_t nb_txqs;
	struct ipoib_rxq *rxqs[IPOIB_MAX_QUEUES];
	struct ipoib_txq *txqs[IPOIB_MAX_QUEUES];

	struct ipoib_ud_qps ud_qps;
	struct ipoib_link link;
	struct ipoib_mcast mcast;
	struct ipoib_resolver resolver;
	struct ipoib_neigh neigh;
	struct ipoib_service service;
	struct ipoib_takeover takeover;
	struct ipoib_conns *conns; /* NULL in datagram mode. */
};

#define IPOIB_PORT_LOG(priv, level, format, ...)                                                   \
	IPOIB_LOG(level, "%s: " format, (priv)->name, ##__VA_ARGS__)
#define IPOIB_PORT_LOG_LIMITED(priv, level, format, ...)                                           \
	IPOIB_LOG_LIMITED(level, "%s: " format, (priv)->name, ##__VA_ARGS__)

static inline struct ipoib_priv *
ipoib_priv(const struct rte_eth_dev *dev)
{
	return dev->process_private;
}

static inline struct ipoib_shared *
ipoib_shared(const struct rte_eth_dev *dev)
{
	return dev->data->dev_private;
}

#endif /* IPOIB_H */
