/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * A port in a secondary process. It runs the primary's own bursts on the primary's queues, which
 * it reaches through a board. The control plane stays in the primary.
 */

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rte_cycles.h>
#include <rte_errno.h>

#include "ipoib_ethdev.h"
#include "port/board.h"
#include "rxtx/burst.h"

#define REPLY_WAIT_S 5
#define BURSTS_WAIT_MS 500

static struct attachment {
	struct rte_eth_dev *dev; /* NULL while there is none. */
	bool direct;
	int life_fd;
	struct ipoib_doorbell_pages doorbells;
	const rte_be32_t *clock;
	/* These stay, since an lcore may be on its way to a burst while the device is removed. */
	struct ipoib_board *board;
	void *rx[IPOIB_MAX_QUEUES];
	void *tx[IPOIB_MAX_QUEUES];
} attachments[RTE_MAX_ETHPORTS];

static struct ipoib_bursts bursts;

static __rte_always_inline void
leave(struct ipoib_board_entry *entry, bool burst)
{
	if (burst)
		IPOIB_RELEASE(entry->in_burst, 0);
	else
		rte_atomic_fetch_sub_explicit(&entry->asking, 1, rte_memory_order_release);
}

/*
 * Returns the queue, or NULL while the port does not run. A stopped port's entry is not marked, so
 * the primary finds all marks gone however many lcores poll.
 */
static __rte_always_inline void *
enter(struct ipoib_board_entry *entry, bool burst)
{
	void *queue;

	if (unlikely(IPOIB_LOAD(entry->queue) == NULL))
		return NULL;
	if (burst)
		(void)rte_atomic_exchange_explicit(&entry->in_burst, 1, rte_memory_order_seq_cst);
	else
		rte_atomic_fetch_add_explicit(&entry->asking, 1, rte_memory_order_seq_cst);
	queue = rte_atomic_load_explicit(&entry->queue, rte_memory_order_seq_cst);
	if (unlikely(queue == NULL))
		leave(entry, burst);
	return queue;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared. */
#define THROUGH_BOARD(type, name, burst, params, call, when_stopped)                               \
	static type name params                                                                    \
	{                                                                                          \
		void *queue = enter(entry, burst);                                                 \
		type result;                                                                       \
                                                                                                   \
		if (queue == NULL)                                                                 \
			return when_stopped;                                                       \
		result = call;                                                                     \
		leave(entry, burst);                                                               \
		return result;                                                                     \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
THROUGH_BOARD(uint16_t, rx_burst, true, (void *entry, struct rte_mbuf **pkts, uint16_t n),
	      bursts.rx(queue, pkts, n), 0)
THROUGH_BOARD(uint16_t, tx_burst, true, (void *entry, struct rte_mbuf **pkts, uint16_t n),
	      bursts.tx(queue, pkts, n), 0)
THROUGH_BOARD(uint16_t, tx_prepare, false, (void *entry, struct rte_mbuf **pkts, uint16_t n),
	      ipoib_tx_prepare(queue, pkts, n), 0)
THROUGH_BOARD(ipoib_queue_count_t, rx_queue_count, false, (void *entry),
	      ipoib_rx_queue_count(queue), 0)
#if IPOIB_DPDK_SINCE(24, 3)
THROUGH_BOARD(int, tx_queue_count, false, (void *entry), ipoib_tx_queue_count(queue), 0)
#endif
THROUGH_BOARD(int, rx_descriptor_status, false, (void *entry, uint16_t offset),
	      ipoib_rx_descriptor_status(queue, offset), RTE_ETH_RX_DESC_UNAVAIL)
THROUGH_BOARD(int, tx_descriptor_status, false, (void *entry, uint16_t offset),
	      ipoib_tx_descriptor_status(queue, offset), RTE_ETH_TX_DESC_UNAVAIL)
/* clang-format on */

static uint16_t
refuse_burst(void *queue __rte_unused, struct rte_mbuf **pkts __rte_unused, uint16_t n __rte_unused)
{
	IPOIB_LOG_LIMITED(
		ERR,
		"a secondary process cannot send or receive on the verbs datapath, whose rings belong to the primary: use an mlx5 adapter with datapath=direct, or do that in the primary");
	rte_errno = ENOTSUP;
	return 0;
}

/* Returns the primary's result. */
static int
ask_primary(struct rte_mp_msg *request, struct rte_mp_msg *reply)
{
	struct rte_mp_reply replies;

	if (rte_mp_request_sync(request, &replies, &(struct timespec){.tv_sec = REPLY_WAIT_S}) != 0)
		return -ETIMEDOUT;
	if (replies.nb_received == 1)
		*reply = replies.msgs[0];
	free(replies.msgs);
	return replies.nb_received == 1 ? ipoib_mp_param(reply).result : -ETIMEDOUT;
}

#define ASK_PRIMARY(name, what)                                                                    \
	static int name(struct rte_eth_dev *dev, uint16_t queue)                                   \
	{                                                                                          \
		struct rte_mp_msg msg = ipoib_mp_message((struct ipoib_mp_param){                  \
			.type = (what), .port_id = dev->data->port_id, .queue = queue});           \
                                                                                                   \
		return ask_primary(&msg, &msg);                                                    \
	}

ASK_PRIMARY(rx_queue_start, IPOIB_MP_RX_QUEUE_START)
ASK_PRIMARY(rx_queue_stop, IPOIB_MP_RX_QUEUE_STOP)
ASK_PRIMARY(tx_queue_start, IPOIB_MP_TX_QUEUE_START)
ASK_PRIMARY(tx_queue_stop, IPOIB_MP_TX_QUEUE_STOP)

static int
read_clock(struct rte_eth_dev *dev, uint64_t *ticks)
{
	if (IPOIB_LOAD(ipoib_shared(dev)->removed))
		return -EIO;
	return ipoib_clock_read(attachments[dev->data->port_id].clock, ticks);
}

/* The primary takes a closed pipe to mean that no burst of ours will go on. */
static int
detach(struct rte_eth_dev *dev)
{
	const uint16_t port_id = dev - rte_eth_devices;
	struct attachment *port = &attachments[port_id];

	if (port->dev == NULL)
		return 0;
	ipoib_board_fill(port->board, NULL);
	for (unsigned int ms = 0; ipoib_board_in_use(port->board); ms++) {
		if (ms == BURSTS_WAIT_MS) {
			IPOIB_LOG(
				ERR,
				"port %u cannot close while an lcore is inside a burst: end the lcores first",
				port_id);
			return -EBUSY;
		}
		rte_delay_us_sleep(1000);
	}
	close(port->life_fd);
	if (port->direct) {
		ipoib_doorbell_pages_close(&port->doorbells);
		close(ipoib_request_fds[port_id]);
	}
	ipoib_clock_unmap(port->clock);
	port->clock = NULL;
	port->dev = NULL;
	return 0;
}

static const struct eth_dev_ops closed_ops = {.dev_close = detach};

static struct eth_dev_ops ops = {
	.dev_close = detach,
	.rx_queue_start = rx_queue_start,
	.rx_queue_stop = rx_queue_stop,
	.tx_queue_start = tx_queue_start,
	.tx_queue_stop = tx_queue_stop,
	.read_clock = read_clock,
};

/* The primary's operations that only read EAL's memory, or reset counters there. */
RTE_INIT(ipoib_secondary_init)
{
#define SHARE(op) ops.op = ipoib_dev_ops.op
	SHARE(link_update);
	SHARE(is_removed);
	SHARE(stats_get);
	SHARE(stats_reset);
	SHARE(xstats_get);
	SHARE(xstats_get_names);
	SHARE(xstats_reset);
	SHARE(dev_infos_get);
	SHARE(rxq_info_get);
	SHARE(txq_info_get);
	SHARE(rx_burst_mode_get);
	SHARE(tx_burst_mode_get);
	SHARE(fw_version_get);
	SHARE(flow_ctrl_get);
	SHARE(dev_supported_ptypes_get);
	SHARE(rss_hash_conf_get);
	SHARE(reta_query);
	SHARE(flow_ops_get);
}

/* The primary is about to free all that the operations read. */
static int
take_message(const struct rte_mp_msg *request, const void *peer)
{
	struct rte_eth_dev *dev = &rte_eth_devices[ipoib_mp_param(request).port_id];
	struct rte_mp_msg reply = *request;

	if (dev->dev_ops == &ops)
		dev->dev_ops = &closed_ops;
	return rte_mp_reply(&reply, peer);
}

/* Returns the memory file, or a negative errno. */
static int
make_board(struct attachment *port)
{
	int fd = memfd_create("ipoib_board", MFD_CLOEXEC), ret;
	struct ipoib_board *board = MAP_FAILED;

	if (fd < 0)
		return -errno;
	if (ftruncate(fd, sizeof(*board)) == 0)
		board = mmap(port->board, sizeof(*board), PROT_READ | PROT_WRITE,
			     MAP_SHARED | (port->board != NULL ? MAP_FIXED : 0), fd, 0);
	if (board == MAP_FAILED) {
		ret = -errno;
		close(fd);
		return ret;
	}
	port->board = board;
	for (unsigned int i = 0; i < IPOIB_MAX_QUEUES; i++) {
		port->rx[i] = &board->rx[i];
		port->tx[i] = &board->tx[i];
	}
	return fd;
}

static void
take_reply(struct rte_eth_dev *dev, const struct rte_mp_msg *reply)
{
	struct attachment *port = &attachments[dev->data->port_id];
	const struct ipoib_mp_param param = ipoib_mp_param(reply);

	if (!ipoib_is_secondary())
		ipoib_process = param.process;
	dev->process_private = param.priv;
	port->dev = dev;
	port->direct = reply->num_fds > 0;
	if (!port->direct)
		return;
	for (int i = 0; i < reply->num_fds; i++)
		fcntl(reply->fds[i], F_SETFD, FD_CLOEXEC);
	ipoib_doorbell_pages_open(&port->doorbells, &param.priv->hca, reply->fds[0], param.process);
	port->clock = ipoib_clock_map(&param.priv->hca, reply->fds[0]);
	ipoib_request_fds[dev->data->port_id] = reply->fds[1];
}

static int
attach(struct rte_eth_dev *dev)
{
	struct attachment *port = &attachments[dev->data->port_id];
	struct rte_mp_msg reply = {0}, request = ipoib_mp_message((struct ipoib_mp_param){
					       .type = IPOIB_MP_ATTACH,
					       .port_id = dev->data->port_id,
					       .layout = IPOIB_LAYOUT,
					       .process = ipoib_is_secondary() ? ipoib_process : 0,
				       });
	int life[2], ret;

	if (rte_mp_action_register(IPOIB_MP_NAME, take_message) != 0 && rte_errno != EEXIST)
		return -rte_errno;
	if (pipe2(life, O_CLOEXEC) != 0)
		return -errno;
	ret = make_board(port);
	if (ret >= 0) {
		request.fds[request.num_fds++] = ret;
		request.fds[request.num_fds++] = life[0];
		ret = ask_primary(&request, &reply);
		close(request.fds[0]);
	}
	close(life[0]);
	if (ret != 0) {
		close(life[1]);
		return ret;
	}
	port->life_fd = life[1];
	take_reply(dev, &reply);
	return 0;
}

/*
 * ethdev would pass a burst the entry of an array that the primary makes and frees. DPDK's mlx5
 * writes to rte_eth_fp_ops in a secondary process too.
 */
static void
set_bursts(uint16_t port_id)
{
	struct attachment *port = &attachments[port_id];
	struct rte_eth_fp_ops *fast = &rte_eth_fp_ops[port_id];

	fast->rxq.data = port->rx;
	fast->txq.data = port->tx;
	fast->rx_pkt_burst = port->direct ? rx_burst : refuse_burst;
	fast->tx_pkt_burst = port->direct ? tx_burst : refuse_burst;
	if (!port->direct)
		return;
	fast->tx_pkt_prepare = tx_prepare;
	fast->rx_queue_count = rx_queue_count;
#if IPOIB_DPDK_SINCE(24, 3)
	fast->tx_queue_count = tx_queue_count;
#endif
	fast->rx_descriptor_status = rx_descriptor_status;
	fast->tx_descriptor_status = tx_descriptor_status;
}

static const char *
cause_of(int error)
{
	switch (error) {
	case EPROTO:
		return "the primary process has another build of the driver: use the same in both";
	case EUSERS:
		return "it has " RTE_STR(RTE_MAX_LCORE) " secondary processes already";
	case ETIMEDOUT:
		return "the primary process does not answer";
	default:
		return strerror(error);
	}
}

int
ipoib_secondary_probe(struct rte_device *device)
{
	struct rte_eth_dev *dev = rte_eth_dev_attach_secondary(device->name);
	int ret;

	if (dev == NULL) {
		IPOIB_LOG(ERR, "the primary process has no port %s: create it there", device->name);
		return -ENODEV;
	}
	/* A port that the primary has closed may have had this number. */
	ret = detach(dev);
	if (ret == 0)
		ret = attach(dev);
	if (ret != 0) {
		IPOIB_LOG(ERR, "cannot attach to port %s: %s", device->name, cause_of(-ret));
		rte_eth_dev_release_port(dev);
		return ret;
	}
	bursts = ipoib_bursts_for(true, ipoib_vector_usable());
	dev->device = device;
	dev->dev_ops = &ops;
	dev->rx_pkt_burst = ipoib_priv(dev)->hca.direct ? bursts.rx : refuse_burst;
	dev->tx_pkt_burst = ipoib_priv(dev)->hca.direct ? bursts.tx : refuse_burst;
	rte_eth_dev_probing_finish(dev);
	set_bursts(dev->data->port_id);
	return 0;
}

bool
ipoib_secondary_has(uint16_t port_id)
{
	return rte_eth_devices[port_id].dev_ops == &ops;
}

/* A port that the primary has closed no longer has its name. */
int
ipoib_secondary_remove(const struct rte_device *device)
{
	for (unsigned int i = 0; i < RTE_DIM(attachments); i++) {
		struct rte_eth_dev *dev = attachments[i].dev;

		if (dev != NULL && dev->device == device)
			return detach(dev) == 0 ? rte_eth_dev_release_port(dev) : -EBUSY;
	}
	return 0;
}
