/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Runs ports of the driver in an EAL of our own, which needs no hugepages and leaves no files. */

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include <rte_cycles.h>
#include <rte_dev.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_ip.h>

#include "doctor.h"

#define DRIVER "net_ipoib"
/* Two Rx rings, of which one may have 4,096 descriptors, and what is on its way. */
#define POOL_SIZE 8191
#define LARGE_POOL_SIZE 3071
#define POOL_CACHE 128
#define RX_DESCRIPTORS 1024
#define TX_DESCRIPTORS 512
#define DEFAULT_MBUF_MTU 2044
#define LINK_WAIT_MS 10000
#define GUARD_LEN 64
#define GUARD_BYTE 0xa5

static struct rte_mempool *pools[2];

/* The driver logs on its own thread too. */
static struct {
	pthread_mutex_t lock;
	char last[512];
} driver_log = {.lock = PTHREAD_MUTEX_INITIALIZER};

uint64_t
now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * (uint64_t)NS_PER_S + now.tv_nsec;
}

void
set_ipv4_header(void *packet, unsigned int len, uint8_t proto, const void *src, const void *dst)
{
	struct rte_ipv4_hdr ip = {
		.version_ihl = RTE_IPV4_VHL_DEF,
		.total_length = rte_cpu_to_be_16(len),
		.time_to_live = IPDEFTTL,
		.next_proto_id = proto,
	};

	memcpy(&ip.src_addr, src, sizeof(ip.src_addr));
	memcpy(&ip.dst_addr, dst, sizeof(ip.dst_addr));
	ip.hdr_checksum = rte_ipv4_cksum(&ip);
	memcpy(packet, &ip, sizeof(ip));
}

/* Where the link may yet come, the driver ends with a clause that says so. */
static ssize_t
take_message(void *cookie __rte_unused, const char *data, size_t len)
{
	char line[sizeof(driver_log.last)], *text = line, *end;

	snprintf(line, sizeof(line), "%.*s", (int)len, data);
	line[strcspn(line, "\n")] = '\0';
	while (strncmp(text, DRIVER, strlen(DRIVER)) == 0 && strstr(text, ": ") != NULL)
		text = strstr(text, ": ") + 2;
	end = strstr(text, "; the link will follow");
	if (end != NULL)
		*end = '\0';
	pthread_mutex_lock(&driver_log.lock);
	if (text != line && rte_log_cur_msg_loglevel() <= (int)RTE_LOG_WARNING)
		snprintf(driver_log.last, sizeof(driver_log.last), "%s", text);
	pthread_mutex_unlock(&driver_log.lock);
	return len;
}

const char *
port_last_message(void)
{
	static char copy[sizeof(driver_log.last)];

	pthread_mutex_lock(&driver_log.lock);
	memcpy(copy, driver_log.last, sizeof(copy));
	pthread_mutex_unlock(&driver_log.lock);
	return copy;
}

static uint8_t *
guard_of(struct rte_mempool *pool, void *mbuf)
{
	return (uint8_t *)mbuf + pool->elt_size - GUARD_LEN;
}

static void
init_mbuf(struct rte_mempool *pool, void *arg, void *mbuf, unsigned int index)
{
	rte_pktmbuf_init(pool, arg, mbuf, index);
	memset(guard_of(pool, mbuf), GUARD_BYTE, GUARD_LEN);
}

static void
check_guard(struct rte_mempool *pool, void *intact, void *mbuf, unsigned int index __rte_unused)
{
	for (unsigned int i = 0; i < GUARD_LEN; i++)
		*(bool *)intact &= guard_of(pool, mbuf)[i] == GUARD_BYTE;
}

bool
port_guards_intact(void)
{
	bool intact = true;

	for (unsigned int i = 0; i < RTE_DIM(pools); i++)
		rte_mempool_obj_iter(pools[i], check_guard, &intact);
	return intact;
}

static struct rte_mempool *
make_pool(const char *name, unsigned int count, uint16_t room)
{
	struct rte_pktmbuf_pool_private sizes = {.mbuf_data_room_size = room};

	return rte_mempool_create(name, count, sizeof(struct rte_mbuf) + room + GUARD_LEN,
				  POOL_CACHE, sizeof(sizes), rte_pktmbuf_pool_init, &sizes,
				  init_mbuf, NULL, SOCKET_ID_ANY, RTE_MEMPOOL_F_NO_IOVA_CONTIG);
}

struct rte_mempool *
port_pool(bool large)
{
	return pools[large];
}

bool
port_eal_init(void)
{
	char lcores[16], *argv[8];
	char words[] = "doctor --no-huge --no-pci --no-shconf --no-telemetry -m192 --lcores",
	     *rest = words;
	cpu_set_t allowed;
	int argc = 0;

	while (rest != NULL)
		argv[argc++] = strsep(&rest, " ");
	snprintf(lcores, sizeof(lcores), "0@%d", RTE_MAX(sched_getcpu(), 0));
	argv[argc++] = lcores;
	sched_getaffinity(0, sizeof(allowed), &allowed);
	rte_openlog_stream(fopencookie(NULL, "w", (cookie_io_functions_t){.write = take_message}));
	if (rte_eal_init(argc, argv) >= 0) {
		pools[0] = make_pool("default", POOL_SIZE, RTE_MBUF_DEFAULT_BUF_SIZE);
		pools[1] = make_pool("large", LARGE_POOL_SIZE, RTE_PKTMBUF_HEADROOM + 4096);
	}
	/* Our threads keep out of the way of others better if the kernel places them. */
	sched_setaffinity(0, sizeof(allowed), &allowed);
	return (pools[0] != NULL && pools[1] != NULL) ||
	       report("dpdk", VERDICT_PROBLEM, "install DPDK's mempool ring driver",
		      "EAL or a pool cannot be set up: %s", rte_strerror(rte_errno));
}

void
port_format_devargs(const struct subject *subject, char *text, size_t size)
{
	snprintf(text, size, "ibdev=%s,port=%u,pkey=%#06x", subject->ibdev, subject->port,
		 subject->pkey);
}

int
port_probe(const struct subject *subject, const char *devargs)
{
	char name[RTE_ETH_NAME_MAX_LEN], common[128], all[256];
	static unsigned int serial;
	uint16_t port;

	pthread_mutex_lock(&driver_log.lock);
	driver_log.last[0] = '\0';
	pthread_mutex_unlock(&driver_log.lock);
	snprintf(name, sizeof(name), DRIVER "%u", serial++);
	port_format_devargs(subject, common, sizeof(common));
	snprintf(all, sizeof(all), "%s%s%s", common, devargs != NULL ? "," : "",
		 devargs != NULL ? devargs : "");
	if (rte_eal_hotplug_add("vdev", name, all) != 0 ||
	    rte_eth_dev_get_port_by_name(name, &port) != 0)
		return -1;
	return port;
}

void
port_close(int port)
{
	if (port >= 0 && rte_eth_dev_stop(port) == 0)
		rte_eth_dev_close(port);
}

bool
port_wait_link(const struct subject *subject, int port)
{
	uint64_t deadline = in_ms(LINK_WAIT_MS + 3 * subject->sa_ms);
	struct rte_eth_link link = {0};

	while (rte_eth_link_get_nowait(port, &link) == 0 && !link.link_status &&
	       now_ns() < deadline)
		rte_delay_us_sleep(1000);
	return link.link_status;
}

static bool
start(const struct subject *subject, uint16_t port, const struct port_conf *conf)
{
	uint16_t mtu = conf->mtu ?: conf->large_mbufs ? UINT16_MAX : DEFAULT_MBUF_MTU;
	const struct rte_eth_conf eth = {
		.rxmode.mtu = RTE_MIN(mtu, subject->mtu),
		.txmode.offloads = conf->chains ? RTE_ETH_TX_OFFLOAD_MULTI_SEGS : 0,
		.intr_conf.rxq = conf->interrupts,
	};
	uint16_t tx_queues = conf->tx_queues ?: 1;

	if (rte_eth_dev_configure(port, 1, tx_queues, &eth) != 0 ||
	    rte_eth_rx_queue_setup(port, 0, conf->rx_descriptors ?: RX_DESCRIPTORS, SOCKET_ID_ANY,
				   NULL, port_pool(eth.rxmode.mtu > DEFAULT_MBUF_MTU)) != 0)
		return false;
	for (uint16_t queue = 0; queue < tx_queues; queue++) {
		if (rte_eth_tx_queue_setup(port, queue, conf->tx_descriptors ?: TX_DESCRIPTORS,
					   SOCKET_ID_ANY, NULL) != 0)
			return false;
	}
	return rte_eth_dev_start(port) == 0 && port_wait_link(subject, port);
}

int
port_open(const struct subject *subject, const struct port_conf *conf)
{
	int port = port_probe(subject, conf->devargs);

	if (port >= 0 && start(subject, port, conf))
		return port;
	port_close(port);
	return -1;
}

uint64_t
port_xstat(int port, const char *name)
{
	uint64_t id, value = 0;

	if (rte_eth_xstats_get_id_by_name(port, name, &id) == 0)
		rte_eth_xstats_get_by_id(port, &id, &value, 1);
	return value;
}
