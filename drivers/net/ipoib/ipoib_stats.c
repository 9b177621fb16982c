/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Stats and xstats. They read counters only, in any thread or process. */

#include "ipoib_ethdev.h"

#define NAME(id, name) name,
static const char *const rx_names[] = {IPOIB_RX_COUNTERS(NAME)};
static const char *const tx_names[] = {IPOIB_TX_COUNTERS(NAME)};
static const char *const port_names[] = {IPOIB_PORT_COUNTERS(NAME)};
static const char *const gauge_names[] = {IPOIB_GAUGES(NAME)};

/*
 * A reset only notes the values, since the counters have other writers. The count of packets sent
 * can fall below its note, when the adapter turns out to have lost some.
 */
static uint64_t
since_reset(const struct ipoib_shared *shared, const uint64_t *counter)
{
	const uint64_t *at_reset =
		RTE_PTR_ADD(&shared->at_reset, RTE_PTR_DIFF(counter, &shared->counters));
	int64_t change = IPOIB_LOAD(*counter) - IPOIB_LOAD(*at_reset);

	return RTE_MAX(change, 0);
}

static uint64_t
rx_count(const struct ipoib_shared *shared, unsigned int queue, unsigned int id)
{
	return since_reset(shared, &shared->counters.rx[queue].n[id]);
}

static uint64_t
tx_count(const struct ipoib_shared *shared, unsigned int queue, unsigned int id)
{
	return since_reset(shared, &shared->counters.tx[queue].n[id]);
}

/* Of the counters from first to last in a queue's set. */
static uint64_t
sum_of(const struct ipoib_shared *shared, const uint64_t *set, unsigned int first,
       unsigned int last)
{
	uint64_t total = 0;

	for (unsigned int id = first; id <= last; id++)
		total += since_reset(shared, &set[id]);
	return total;
}

static uint64_t
rx_errors(const struct ipoib_shared *shared, unsigned int queue)
{
	return sum_of(shared, shared->counters.rx[queue].n, IPOIB_RX_DROP_MALFORMED,
		      IPOIB_RX_DROP_ADAPTER);
}

static uint64_t
rx_missed(const struct ipoib_shared *shared, unsigned int queue)
{
	return sum_of(shared, shared->counters.rx[queue].n, IPOIB_RX_DROP_UNKNOWN_SENDER,
		      IPOIB_RX_DROP_STOPPED);
}

static uint64_t
tx_errors(const struct ipoib_shared *shared, unsigned int queue)
{
	return sum_of(shared, shared->counters.tx[queue].n, IPOIB_TX_DROP_MALFORMED,
		      IPOIB_TX_DROP_STOPPED);
}

int
ipoib_stats_get(struct rte_eth_dev *dev, IPOIB_STATS_PARAMS(stats))
{
	const struct ipoib_shared *shared = ipoib_shared(dev);
	ipoib_queue_stats_t *queues = IPOIB_QUEUE_STATS(stats);

	for (unsigned int q = 0; q < IPOIB_MAX_QUEUES; q++) {
		stats->ipackets += rx_count(shared, q, IPOIB_RX_PACKETS);
		stats->ibytes += rx_count(shared, q, IPOIB_RX_BYTES);
		stats->rx_nombuf += rx_count(shared, q, IPOIB_RX_NOMBUF);
		stats->ierrors += rx_errors(shared, q);
		stats->imissed += rx_missed(shared, q);
		stats->opackets += tx_count(shared, q, IPOIB_TX_PACKETS);
		stats->obytes += tx_count(shared, q, IPOIB_TX_BYTES);
		stats->oerrors += tx_errors(shared, q);
	}
	stats->imissed += since_reset(shared, &shared->counters.port[IPOIB_RX_OUT_OF_BUFFER]);
	if (queues == NULL)
		return 0;
	for (int q = 0; q < RTE_MIN(RTE_ETHDEV_QUEUE_STAT_CNTRS, IPOIB_MAX_QUEUES); q++) {
		queues->q_ipackets[q] = rx_count(shared, q, IPOIB_RX_PACKETS);
		queues->q_ibytes[q] = rx_count(shared, q, IPOIB_RX_BYTES);
		queues->q_errors[q] = rx_errors(shared, q) + rx_missed(shared, q);
		queues->q_opackets[q] = tx_count(shared, q, IPOIB_TX_PACKETS);
		queues->q_obytes[q] = tx_count(shared, q, IPOIB_TX_BYTES);
	}
	return 0;
}

int
ipoib_stats_reset(struct rte_eth_dev *dev)
{
	struct ipoib_shared *shared = ipoib_shared(dev);
	const uint64_t *counters = (const uint64_t *)&shared->counters;
	uint64_t *at_reset = (uint64_t *)&shared->at_reset;

	for (size_t i = 0; i < sizeof(shared->counters) / sizeof(uint64_t); i++)
		IPOIB_STORE(at_reset[i], IPOIB_LOAD(counters[i]));
	return 0;
}

/* Takes the names, the values, or only the number of the xstats. */
struct listing {
	struct rte_eth_xstat_name *names;
	struct rte_eth_xstat *values;
	unsigned int room;
	unsigned int count;
};

static void
put(struct listing *list, const char *name, uint64_t value)
{
	if (name == NULL)
		return;
	if (list->count < list->room && list->names != NULL)
		snprintf(list->names[list->count].name, RTE_ETH_XSTATS_NAME_SIZE, "%s", name);
	if (list->count < list->room && list->values != NULL)
		list->values[list->count] = (struct rte_eth_xstat){list->count, value};
	list->count++;
}

static void
put_queue(struct listing *list, const char *side, unsigned int queue, uint64_t packets,
	  uint64_t bytes, uint64_t errors)
{
	static const char *const kinds[] = {"packets", "bytes", "errors"};
	const uint64_t values[] = {packets, bytes, errors};
	char name[RTE_ETH_XSTATS_NAME_SIZE] = "";

	for (unsigned int i = 0; i < RTE_DIM(kinds); i++) {
		if (list->names != NULL)
			snprintf(name, sizeof(name), "%s_q%u_%s", side, queue, kinds[i]);
		put(list, name, values[i]);
	}
}

static int
list_xstats(const struct rte_eth_dev *dev, struct listing *list)
{
	const struct ipoib_shared *shared = ipoib_shared(dev);

	for (unsigned int id = 0; id < IPOIB_NB_RX_COUNTERS; id++) {
		uint64_t sum = 0;

		for (unsigned int q = 0; q < IPOIB_MAX_QUEUES; q++)
			sum += rx_count(shared, q, id);
		put(list, rx_names[id], sum);
	}
	for (unsigned int id = 0; id < IPOIB_NB_TX_COUNTERS; id++) {
		uint64_t sum = 0;

		for (unsigned int q = 0; q < IPOIB_MAX_QUEUES; q++)
			sum += tx_count(shared, q, id);
		put(list, tx_names[id], sum);
	}
	for (unsigned int id = 0; id < IPOIB_NB_PORT_COUNTERS; id++)
		put(list, port_names[id], since_reset(shared, &shared->counters.port[id]));
	for (unsigned int id = 0; id < IPOIB_NB_GAUGES; id++)
		put(list, gauge_names[id], IPOIB_LOAD(shared->gauges[id]));
	for (unsigned int q = 0; q < dev->data->nb_rx_queues; q++)
		put_queue(list, "rx", q, rx_count(shared, q, IPOIB_RX_PACKETS),
			  rx_count(shared, q, IPOIB_RX_BYTES),
			  rx_errors(shared, q) + rx_missed(shared, q));
	for (unsigned int q = 0; q < dev->data->nb_tx_queues; q++)
		put_queue(list, "tx", q, tx_count(shared, q, IPOIB_TX_PACKETS),
			  tx_count(shared, q, IPOIB_TX_BYTES), tx_errors(shared, q));
	return list->count;
}

int
ipoib_xstats_get(struct rte_eth_dev *dev, struct rte_eth_xstat *xstats, unsigned int n)
{
	return list_xstats(dev, &(struct listing){.values = xstats, .room = n});
}

int
ipoib_xstats_get_names(struct rte_eth_dev *dev, struct rte_eth_xstat_name *names, unsigned int n)
{
	return list_xstats(dev, &(struct listing){.names = names, .room = n});
}
