/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * What the control thread does for the Rx queues: it stands in for an application that does not
 * poll, sends ICMP errors, and counts what the adapter has dropped. Control plane.
 */

#include <sys/eventfd.h>

#include "port/port.h"

/* How often a port with ip= looks for unpolled packets, and how often while it finds some. */
#define STAND_IN_MS 50
#define STAND_IN_BUSY_MS 5

/* The kernel caches its counters for 10 ms, and reading one anew costs a firmware command. */
#define MISSED_SETTLE_MS 20
#define MISSED_INTERVAL_MS 200

/* The started ports, since those on one InfiniBand port share its counter. */
static LIST_HEAD(, ipoib_priv) ports;

static void
count_missed(void *arg)
{
	struct ipoib_priv *priv = arg, *other;
	struct ipoib_rx_service *service = &priv->rx_service;
	uint32_t value;

	service->read_at = ipoib_now();
	if (ipoib_hca_out_of_buffer(&priv->hca, &value) != 0)
		return;
	if (service->has_base)
		ipoib_count(priv->link.counters, IPOIB_RX_OUT_OF_BUFFER, value - service->base);
	LIST_FOREACH(other, &ports, rx_service.link) {
		if (other == priv ||
		    (service->has_base && other->hca.context == priv->hca.context &&
		     other->hca.port == priv->hca.port)) {
			other->rx_service.base = value;
			other->rx_service.has_base = true;
		}
	}
}

static void
serve_receiver(struct ipoib_priv *priv, struct ipoib_receiver *rx)
{
	struct ipoib_rx_service *service = &priv->rx_service;
	uint64_t now = ipoib_now();

	if (ipoib_take_mark(&rx->ran_out))
		ipoib_timer_within(&service->missed, RTE_MAX(service->read_at + MISSED_INTERVAL_MS,
							     now + MISSED_SETTLE_MS) -
							     now);
	if (IPOIB_ACQUIRE(rx->reply.len) != 0) {
		ipoib_queues_send(&priv->queues, &rx->reply.peer, rx->reply.type, rx->reply.packet,
				  rx->reply.len);
		IPOIB_RELEASE(rx->reply.len, 0);
	}
	if (ipoib_take_mark(&rx->ring_failed))
		ipoib_ud_qps_repair(&priv->ud_qps);
}

/* A Tx queue's error goes to the application. */
static void
deliver_error(struct ipoib_priv *priv, struct ipoib_icmp_error *error)
{
	if (IPOIB_ACQUIRE(error->len) == 0)
		return;
	if (priv->queues.nb_rx > 0)
		ipoib_rxq_inject(priv->queues.rx[0], &priv->link.conf, &error->peer,
				 error->peer_mac, error->local_mac, error->type, error->packet,
				 error->len);
	IPOIB_RELEASE(error->len, 0);
}

void
ipoib_rx_service_run(struct ipoib_priv *priv)
{
	for (unsigned int i = 0; i < priv->queues.nb_rx; i++) {
		struct ipoib_rxq *rxq = priv->queues.rx[i];

		serve_receiver(priv, &rxq->own);
		if (ipoib_take_mark(&rxq->wants_waking) && rxq->wake_fd >= 0)
			eventfd_write(rxq->wake_fd, 1);
	}
	for (unsigned int i = 0; i < priv->queues.nb_tx; i++)
		deliver_error(priv, &priv->queues.tx[i]->too_big);
}

/* Whether a queue has a receiver of its own, which has delivered nothing since *seen was noted. */
static bool
is_quiet(const struct ipoib_rxq *rxq, uint64_t *seen)
{
	const uint64_t *traffic = IPOIB_LOAD(rxq->own.traffic);
	uint64_t before = *seen;

	if (rxq->rx != &rxq->own)
		return false;
	*seen = IPOIB_LOAD(traffic[IPOIB_RX_PACKETS]);
	return *seen == before;
}

/* ARP and ND lie among the application's packets, so those are saved for it. */
static void
stand_in(void *arg)
{
	struct ipoib_priv *priv = arg;
	struct ipoib_rx_service *service = &priv->rx_service;
	bool found = false;

	for (unsigned int i = 0; i < priv->queues.nb_rx; i++) {
		if (is_quiet(priv->queues.rx[i], &service->seen_standing_in[i]))
			found |= ipoib_queues_stand_in(&priv->queues, i);
	}
	if (priv->link.conf.up && priv->link.conf.resolving)
		ipoib_timer_set(&service->stand_in, found ? STAND_IN_BUSY_MS : STAND_IN_MS);
}

void
ipoib_rx_service_follow(struct ipoib_priv *priv)
{
	if (priv->link.conf.up && priv->link.conf.resolving)
		ipoib_timer_within(&priv->rx_service.stand_in, STAND_IN_MS);
}

void
ipoib_rx_service_sweep(struct ipoib_priv *priv)
{
	for (unsigned int i = 0; i < priv->queues.nb_rx; i++) {
		struct ipoib_rxq *rxq = priv->queues.rx[i];

		ipoib_saved_free_taken(&rxq->own.saved);
		if (is_quiet(rxq, &priv->rx_service.seen_sweeping[i]) &&
		    ipoib_gate_claim(&rxq->own.gate)) {
			ipoib_receiver_check_rings(&rxq->own);
			ipoib_gate_leave(&rxq->own.gate);
		}
	}
}

void
ipoib_rx_service_start(struct ipoib_priv *priv)
{
	priv->rx_service = (struct ipoib_rx_service){
		.stand_in = {.fn = stand_in, .arg = priv},
		.missed = {.fn = count_missed, .arg = priv},
	};
	LIST_INSERT_HEAD(&ports, priv, rx_service.link);
	count_missed(priv);
}

void
ipoib_rx_service_stop(struct ipoib_priv *priv)
{
	struct ipoib_rx_service *service = &priv->rx_service;

	for (unsigned int i = 0; i < priv->queues.nb_rx; i++)
		ipoib_receiver_check_rings(&priv->queues.rx[i]->own);
	ipoib_rx_service_run(priv);
	if (service->missed.due != 0)
		count_missed(priv);
	ipoib_timer_stop(&service->missed);
	ipoib_timer_stop(&service->stand_in);
	LIST_REMOVE(priv, rx_service.link);
}
