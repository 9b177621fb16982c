/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The thread that carries frames between the lcores and the mirrors. A write to a TAP device runs
 * the kernel's whole stack, which no lcore should wait for.
 */

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/thread.h"
#include "kernel/mirror.h"
#include "kernel/relay.h"
#include "kernel/translate.h"
#include "port/exchange.h"

static int poller;
static alignas(4) uint8_t buffer[UINT16_MAX + sizeof(struct link_header)];
static struct frame frame;

static void *
frame_header(void)
{
	return RTE_PTR_SUB(&frame.header + 1, frame.header_len);
}

static bool
write_frame(const struct rte_mbuf *m)
{
	const uint8_t *bytes =
		m->pkt_len <= sizeof(buffer) ? rte_pktmbuf_read(m, 0, m->pkt_len, buffer) : NULL;
	struct iovec parts[2];

	if (bytes == NULL || !translate_to_kernel(&ifaces[m->port], bytes, m->pkt_len, &frame))
		return false;
	parts[0] = (struct iovec){frame_header(), frame.header_len};
	parts[1] = (struct iovec){(void *)(uintptr_t)frame.packet, frame.len};
	return writev(mirrors[m->port].fd, parts, RTE_DIM(parts)) > 0;
}

static unsigned int
to_kernel(void)
{
	struct rte_mbuf *pkts[BURST];
	unsigned int count = exchange_take(pkts);

	for (unsigned int i = 0; i < count; i++)
		control_counters[write_frame(pkts[i]) ? TO_KERNEL : DROP_KERNEL]++;
	rte_pktmbuf_free_bulk(pkts, count);
	return count;
}

static struct rte_mbuf *
make_mbuf(struct rte_mempool *pool)
{
	struct rte_mbuf *m = rte_pktmbuf_alloc(pool), *last = m;

	if (m == NULL)
		return NULL;
	memcpy(rte_pktmbuf_prepend(m, frame.header_len), frame_header(), frame.header_len);
	for (uint32_t done = 0; done < frame.len;) {
		uint32_t len = RTE_MIN(frame.len - done, rte_pktmbuf_tailroom(last));

		memcpy(rte_pktmbuf_append(m, len), frame.packet + done, len);
		done += len;
		if (done < frame.len &&
		    ((last = rte_pktmbuf_alloc(pool)) == NULL || rte_pktmbuf_chain(m, last) < 0)) {
			rte_pktmbuf_free(last);
			rte_pktmbuf_free(m);
			return NULL;
		}
	}
	return m;
}

static void
from_kernel(const struct iface *iface)
{
	ssize_t len;

	for (int i = 0;
	     i < BURST && (len = read(mirrors[iface->index].fd, buffer, sizeof(buffer))) > 0; i++) {
		struct rte_mbuf *m;

		control_counters[FROM_KERNEL]++;
		if (!translate_from_kernel(iface, buffer, len, &frame)) {
			control_counters[DROP_KERNEL]++;
		} else if ((m = make_mbuf(iface->port->pool)) == NULL) {
			control_counters[DROP_NO_MBUF]++;
		} else {
			m->port = iface->index;
			exchange_give_ports(m);
		}
	}
}

static void
relay_round(void)
{
	struct epoll_event events[BURST];
	int count =
		epoll_wait(poller, events, RTE_DIM(events), to_kernel() != 0 ? 0 : THREAD_TICK_MS);
	eventfd_t rings;

	for (int i = 0; i < count; i++) {
		if (events[i].data.ptr == NULL)
			eventfd_read(exchange_doorbell(), &rings);
		else
			from_kernel(events[i].data.ptr);
	}
}

static int
watch(int fd, struct iface *iface)
{
	return epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.ptr = iface}});
}

int
relay_start(void)
{
	int ret;

	poller = epoll_create1(EPOLL_CLOEXEC);
	ret = watch(exchange_doorbell(), NULL);
	FOREACH_IFACE(iface) {
		if (ret == 0)
			ret = watch(mirrors[iface->index].fd, iface);
	}
	if (ret < 0)
		return complain("cannot watch the mirrors: %s", strerror(errno));
	return thread_start("l3fwd-relay", relay_round, true);
}
