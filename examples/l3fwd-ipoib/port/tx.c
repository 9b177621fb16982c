/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Hands an lcore's packets to a port. Runs on that lcore.
 *
 * GRO comes here, after routing, and not on receive: only now is it known that the port can cut a
 * merged packet up again, and TTL, MTU and ICMP have all seen the packets as they were sent.
 */

#include <errno.h>

#include <rte_ethdev.h>
#include <rte_ip.h>
#include <rte_ipoib_gro.h>

#include "port/tx.h"

/* Merging smaller frames saves little, and adapters refuse to cut very small segments. */
#define GRO_MIN_FRAME 512

int
tx_init(struct worker *w, struct port *port)
{
	struct tx_queue *queue = &w->tx_queues[w->nb_tx++];
	struct rte_ipoib_gro_conf conf = {
		.link = port->native ? RTE_IPOIB_GRO_LINK_NATIVE : RTE_IPOIB_GRO_LINK_ETHER,
		.max_pkt_len = UINT16_MAX,
		.max_segs = port->max_tso_segs,
		.socket_id = rte_lcore_to_socket_id(w->lcore),
	};

	w->tx[port->id] = queue;
	queue->port = port;
	queue->id = w->index % port->nb_tx_queues;
	if (port->nb_tx_queues < nb_workers)
		queue->lock = &port->tx_locks[queue->id];
	if (!port->tso)
		return 0;
	queue->gro = rte_ipoib_gro_create(&conf);
	return queue->gro == NULL ? complain("no memory for GRO: give EAL more") : 0;
}

/* GRO has set tso_segsz and the header lengths. Returns whether the port accepts the packet. */
static bool
request_tso(struct worker *w, const struct tx_queue *queue, struct rte_mbuf *m)
{
	struct rte_ipv4_hdr *ip = rte_pktmbuf_mtod_offset(m, void *, m->l2_len);
	uint32_t payload = m->pkt_len - m->l2_len - m->l3_len - m->l4_len;

	w->counters[GRO_PACKETS]++;
	w->counters[GRO_SEGMENTS] += (payload + m->tso_segsz - 1) / m->tso_segsz;
	m->ol_flags |= RTE_MBUF_F_TX_TCP_SEG | RTE_MBUF_F_TX_TCP_CKSUM;
	if (ip->version_ihl >> 4 == 4) {
		m->ol_flags |= RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IP_CKSUM;
		ip->hdr_checksum = 0;
	} else {
		m->ol_flags |= RTE_MBUF_F_TX_IPV6;
	}
	return rte_eth_tx_prepare(queue->ethdev, queue->id, &m, 1) == 1;
}

/* Merges within each stretch of large frames. Returns the number of packets left. */
static unsigned int
merge(struct worker *w, struct tx_queue *queue)
{
	struct rte_mbuf **pkts = queue->pkts;
	unsigned int kept = 0;

	for (unsigned int start = 0, end; start < queue->count; start = end) {
		unsigned int left = 1;

		end = start + 1;
		if (pkts[start]->pkt_len >= GRO_MIN_FRAME)
			while (end < queue->count && pkts[end]->pkt_len >= GRO_MIN_FRAME)
				end++;
		if (end - start > 1)
			left = rte_ipoib_gro_burst(queue->gro, &pkts[start], end - start);
		for (unsigned int i = start; i < start + left; i++) {
			if (!(pkts[i]->ol_flags & RTE_MBUF_F_RX_LRO) ||
			    request_tso(w, queue, pkts[i]))
				pkts[kept++] = pkts[i];
			else
				drop(w, pkts[i], DROP_TX);
		}
	}
	return kept;
}

void
tx_flush(struct worker *w, struct tx_queue *queue)
{
	unsigned int count = queue->count, sent = 0, taken;

	if (unlikely(!queue->running))
		goto out;
	if (queue->gro != NULL)
		count = merge(w, queue);
	if (queue->lock != NULL)
		rte_spinlock_lock(queue->lock);
	do {
		taken = rte_eth_tx_burst(queue->ethdev, queue->id, &queue->pkts[sent],
					 count - sent);
		sent += taken;
	} while (unlikely(sent < count) && taken != 0);
	if (queue->lock != NULL)
		rte_spinlock_unlock(queue->lock);
out:
	/* Waiting for one full port would hold up the traffic to all others. */
	if (unlikely(sent < count)) {
		w->counters[DROP_TX] += count - sent;
		rte_pktmbuf_free_bulk(&queue->pkts[sent], count - sent);
	}
	queue->count = 0;
}
