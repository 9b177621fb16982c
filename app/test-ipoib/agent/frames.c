/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Sends and receives single frames, given and returned as bytes. Main thread. */

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <rte_ethdev.h>
#include <rte_mbuf_dyn.h>

#include "agent.h"

#define MAX_FRAMES 8192

int
agent_append(struct rte_mbuf **head, struct rte_mempool *pool, const uint8_t *data, size_t len)
{
	do {
		struct rte_mbuf *m = rte_pktmbuf_alloc(pool);

		if (m == NULL)
			return -ENOBUFS;
		m->data_len = RTE_MIN(len, (size_t)rte_pktmbuf_tailroom(m));
		m->pkt_len = m->data_len;
		memcpy(rte_pktmbuf_mtod(m, void *), data, m->data_len);
		data += m->data_len;
		len -= m->data_len;
		if (*head == NULL) {
			*head = m;
		} else if (rte_pktmbuf_chain(*head, m) != 0) {
			rte_pktmbuf_free(m);
			return -EOVERFLOW;
		}
	} while (len > 0);
	return 0;
}

/* 0 for none. */
static uint64_t
timestamp_of(const struct rte_mbuf *m)
{
	int bit = rte_mbuf_dynflag_lookup(RTE_MBUF_DYNFLAG_RX_TIMESTAMP_NAME, NULL);

	if (bit < 0 || !(m->ol_flags & RTE_BIT64(bit)))
		return 0;
	return *RTE_MBUF_DYNFIELD(m,
				  rte_mbuf_dynfield_lookup(RTE_MBUF_DYNFIELD_TIMESTAMP_NAME, NULL),
				  const rte_mbuf_timestamp_t *);
}

void
agent_reply_frame(const struct rte_mbuf *m)
{
	const char *reason = "";

	rte_mbuf_check(m, 1, &reason);
	reply_object(NULL);
	reply_text("broken", reason);
	reply_int("port", m->port);
	reply_int("ol_flags", m->ol_flags);
	reply_int("packet_type", m->packet_type);
	reply_int("rss", m->hash.rss);
	reply_int("mark", m->ol_flags & RTE_MBUF_F_RX_FDIR_ID ? (int64_t)m->hash.fdir.hi : -1);
	reply_int("tso_segsz", m->tso_segsz);
	reply_int("headroom", rte_pktmbuf_headroom(m));
	reply_int("private", m->priv_size);
	reply_text("pool", m->pool->name);
	reply_int("timestamp", timestamp_of(m));
	reply_list("segments");
	for (; m != NULL; m = m->next)
		reply_bytes(NULL, rte_pktmbuf_mtod(m, const void *), m->data_len);
	reply_end();
	reply_end();
}

static void
move_data(struct rte_mbuf *m, int64_t headroom)
{
	uint16_t offset = RTE_MIN(headroom, m->buf_len - m->data_len);

	memmove(RTE_PTR_ADD(m->buf_addr, offset), rte_pktmbuf_mtod(m, void *), m->data_len);
	m->data_off = offset;
}

/* Dots part the segments of a frame's text. */
static int
build(struct rte_mbuf **head, struct rte_mempool *pool, char *text)
{
	struct rte_mbuf *m;

	while (text != NULL) {
		char *segment = strsep(&text, ".");
		int ret = agent_append(head, pool, (uint8_t *)segment, hex_decode(segment));

		if (ret < 0)
			return ret;
	}
	m = *head;
	m->ol_flags = arg_int("ol_flags", 0);
	m->outer_l2_len = arg_int("outer_l2_len", 0);
	m->outer_l3_len = arg_int("outer_l3_len", 0);
	m->l2_len = arg_int("l2_len", 0);
	m->l3_len = arg_int("l3_len", 0);
	m->l4_len = arg_int("l4_len", 0);
	m->tso_segsz = arg_int("tso_segsz", 0);
	if (arg_given("headroom"))
		move_data(m, arg_int("headroom", 0));
	if (arg_int("hold", 0)) {
		rte_pktmbuf_refcnt_update(m, 1);
		agent_hold(m);
	}
	return 0;
}

static int
transmit(struct rte_mbuf **mbufs, uint16_t count)
{
	uint16_t port = arg_port(), queue = arg_queue(), sent = 0;
	int64_t deadline = arg_deadline();

	if (arg_int("prepare", 0) && rte_eth_tx_prepare(port, queue, mbufs, count) != count)
		return -rte_errno;
	for (;;) {
		uint16_t taken = rte_eth_tx_burst(port, queue, mbufs + sent, count - sent);

		sent += taken;
		if (sent == count || agent_now() >= deadline)
			return sent;
		if (taken != 0)
			jobs_hurry();
		jobs_run(-1);
	}
}

/* Offers the frames, which commas part, until they are taken or time is up. Returns how many. */
AGENT_COMMAND(send)
{
	struct rte_mbuf *mbufs[MAX_FRAMES];
	struct rte_mempool *pool = arg_pool();
	/* Every other frame may come from a second pool. */
	const char *odd_name = arg_text("odd_pool");
	struct rte_mempool *odd = odd_name != NULL ? rte_mempool_lookup(odd_name) : NULL;
	char *text = arg_text("frames");
	uint16_t count = 0, sent;
	int ret = pool == NULL ? -ENOENT : 0;

	while (text != NULL && ret == 0 && count < MAX_FRAMES) {
		mbufs[count] = NULL;
		ret = build(&mbufs[count], count % 2 && odd ? odd : pool, strsep(&text, ","));
		count++;
	}
	if (ret == 0)
		ret = text == NULL ? transmit(mbufs, count) : -E2BIG;
	sent = RTE_MAX(ret, 0);
	rte_pktmbuf_free_bulk(mbufs + sent, count - sent);
	return ret;
}

/* Polls a range of queues until "count" frames have come, or time is up and they are empty. */
AGENT_COMMAND(receive)
{
	uint16_t port = arg_port(), first = arg_queue(), queues = arg_int("queues", 1);
	int64_t left = arg_int("count", 1), burst = arg_int("burst", AGENT_BURST);
	int64_t deadline = arg_deadline();
	bool hold = arg_int("hold", 0);

	if (burst < 1 || burst > MAX_FRAMES)
		return -EINVAL;
	reply_list("frames");
	while (left > 0) {
		int64_t before = left;

		for (uint16_t queue = first; queue < first + queues && left > 0; queue++) {
			struct rte_mbuf *mbufs[MAX_FRAMES];
			uint16_t got = rte_eth_rx_burst(port, queue, mbufs, RTE_MIN(left, burst));

			for (uint16_t i = 0; i < got; i++) {
				reply_int(NULL, queue);
				agent_reply_frame(mbufs[i]);
				if (hold)
					agent_hold(mbufs[i]);
				else
					rte_pktmbuf_free(mbufs[i]);
			}
			left -= got;
		}
		if (left != before)
			jobs_hurry();
		else if (agent_now() >= deadline)
			break;
		else
			jobs_run(-1);
	}
	return 0;
}
