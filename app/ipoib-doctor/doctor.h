/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * dpdk-ipoib-doctor checks a host and its fabric. Whatever touches the adapter runs in a child
 * process, so that a report comes even of an adapter that crashes or hangs the driver.
 */

#ifndef DOCTOR_H
#define DOCTOR_H

#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

#include <rte_common.h>

#define PKEY_FULL 0x8000u
#define NAME_LEN 32

enum verdict {
	VERDICT_OK,
	VERDICT_WARNING, /* The driver works, with a restriction. */
	VERDICT_PROBLEM,
};

/* The port under examination. What the user leaves open is empty or 0 until it is chosen. */
struct subject {
	char ibdev[IBV_SYSFS_NAME_MAX];
	unsigned int port;
	unsigned int pkey;

	struct ibv_port_attr attr;
	union ibv_gid gid;
	uint16_t pkey_index;
	uint16_t sa_pkey_index;
	bool limited; /* A limited member of the partition. */
	bool mlx5;
	bool umad;	     /* The port's umad device can be opened. */
	bool try_another;    /* What is wrong may be right in another partition. */
	unsigned int sa_ms;  /* How long the SA takes, as far as is known. */
	unsigned int mtu;    /* Of IP over UD. */
	uint32_t qkey;	     /* Of the broadcast group. */
	union ibv_gid group; /* Its MGID. */
};

struct ip_address {
	int family; /* 0 if not given. */
	uint8_t bytes[16];
	const char *text;
};

/* report.c. The findings lie in memory that child processes share. */
void *shared_zalloc(size_t size);
void report_init(void);
/* cure is NULL for VERDICT_OK. Returns whether the verdict is no problem. */
bool report(const char *check, enum verdict verdict, const char *cure, const char *format, ...)
	__rte_format_printf(4, 5);
unsigned int report_count(void);
bool report_has(const char *check);
/* Takes back the findings from first to before end; or the last one of a check. */
void report_cut(unsigned int first, unsigned int end);
void report_withdraw(const char *check);
/* Prints all findings, and returns the exit status. vdev may be NULL. */
int report_print(bool json, const char *vdev);

/* host.c */
void check_versions(void);
void check_hugepages(void);
void check_ib_ipoib(void);
void check_ibacm(void);
/* Finds the PCI address of an InfiniBand adapter that its driver holds and does not offer. */
bool find_withdrawn_adapter(char *address, size_t size);
bool check_control_access(struct subject *subject);
void check_connected_mode(const struct subject *subject);

/* adapter.c */
#define MAX_MEMBERSHIPS 32
struct membership {
	char ibdev[IBV_SYSFS_NAME_MAX];
	uint8_t port;
	uint16_t pkey; /* As in the table. */
};

/* Chooses the port, and returns whether the driver could use it now. */
bool check_adapter(struct subject *subject);
/* The first partitions of all active ports, or of those that the subject names. */
unsigned int list_memberships(const struct subject *of, struct membership *list);
struct ibv_context *open_adapter(const struct subject *subject);

struct kernel_interface {
	char name[16];
	uint32_t qpn;
	uint16_t pkey;
	uint64_t guid; /* Big-endian. */
};

/* Finds an IPoIB interface by its name, or with NULL one that is up on the port with that GUID. */
bool find_interface(const char *name, uint64_t guid, struct kernel_interface *found);

/* subnet.c. These ask the subnet manager directly, and so need umad. */
enum sa_state {
	SA_NOT_ASKED,
	SA_ANSWERS,
	SA_OFTEN_BUSY,
	SA_BUSY,
	SA_SILENT,  /* But its subnet manager answers. */
	SA_STOPPED, /* The host at its LID says that none runs there. */
	SA_UNREACHABLE,
};

enum sa_state ask_sa(struct subject *subject);
bool sa_answers_table_queries(const struct subject *subject);

/* port.c. These run the driver itself. */
struct port_conf {
	const char *devargs; /* May be NULL. */
	uint16_t mtu;	     /* 0 for as much as the group and the mbufs allow. */
	uint16_t tx_queues;  /* These three have defaults for 0. */
	uint16_t rx_descriptors;
	uint16_t tx_descriptors;
	bool large_mbufs;
	bool chains;
	bool interrupts;
};

struct rte_mempool;
bool port_eal_init(void);
struct rte_mempool *port_pool(bool large);
/* Whether the bytes behind every mbuf's buffer are as they were. */
bool port_guards_intact(void);
void port_format_devargs(const struct subject *subject, char *text, size_t size);
/* Returns the id of a port, or -1. */
int port_probe(const struct subject *subject, const char *devargs);
/* The same for a started port whose link is up. */
int port_open(const struct subject *subject, const struct port_conf *conf);
bool port_wait_link(const struct subject *subject, int port);
void port_close(int port);
uint64_t port_xstat(int port, const char *name);
/* The driver's last warning or error since the last probe, without its prefixes; or "". */
const char *port_last_message(void);

/* Nanoseconds, for deadlines. */
uint64_t now_ns(void);
static inline uint64_t
in_ms(uint64_t ms)
{
	return now_ns() + ms * 1000000;
}

/* Sets the 20 bytes of an IPv4 header. */
void set_ipv4_header(void *packet, unsigned int len, uint8_t proto, const void *src,
		     const void *dst);

/* partition.c. Completes the subject, and returns whether a port there comes up. */
bool check_partition(struct subject *subject);

/* ping.c */
void check_peer(const struct subject *subject, const struct ip_address *peer,
		const struct ip_address *source);

#endif /* DOCTOR_H */
