/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The command line. Written at the start, before any thread that reads it exists. */

#ifndef L3FWD_OPTIONS_H
#define L3FWD_OPTIONS_H

#include <net/if.h>

#include "base/addr.h"
#include "base/limits.h"
#include "base/log.h"

#define MAX_IFACE_ADDRS 16
#define MAX_VLAN_ID 4094

/* The values of Linux's rp_filter. */
enum rp_filter {
	RP_OFF,
	RP_STRICT,
	RP_LOOSE,
};

struct iface_options {
	uint16_t port; /* these two are set for a VLAN only */
	uint16_t vlan;
	struct prefix addrs[MAX_IFACE_ADDRS];
	unsigned int nb_addrs;
	uint32_t mtu; /* 0 for the link's usual one */
	char name[IFNAMSIZ];
};

struct queue_option {
	uint32_t port;
	uint32_t queue;
	uint32_t lcore;
};

/* Arrays of two have IPv4, then IPv6. */
struct options {
	uint32_t port_mask; /* with --kernel, 0 until EAL has found the ports */
	struct iface_options ifaces[MAX_IFACES];
	unsigned int nb_vlans;
	struct queue_option queues[MAX_RX_QUEUES];
	unsigned int nb_queues;
	const char *rules[2];
	const char *access[2];
	union ip_addr metrics_addr;
	uint32_t metrics_port;	 /* 0 for none */
	uint32_t max_mss;	 /* 0 for no clamping */
	uint32_t icmp_rate;	 /* errors a second */
	uint32_t neighbour_time; /* seconds */
	uint32_t recovery_time;	 /* seconds, 0 for no limit */
	uint32_t stats_period;	 /* seconds, 0 for never */
	enum rp_filter rp_filter;
	bool kernel;
	bool promiscuous;
	bool copybreak;
	bool gro;
	bool interrupts;
	bool check;
	bool help;
};

extern struct options options;

/* Each returns 0, or -EINVAL with the cause printed. */

/* Parses what follows "--". */
int options_parse(int argc, char **argv);
/* Checks the other options against port_mask. */
int options_check_ports(void);

void options_usage(void);

static inline bool
port_enabled(uint32_t id)
{
	return id < MAX_PORTS && (options.port_mask >> id & 1);
}

static inline bool
iface_exists(uint32_t index)
{
	return index < MAX_PORTS ? port_enabled(index) : index < MAX_PORTS + options.nb_vlans;
}

static inline bool
access_enabled(void)
{
	return options.access[0] != NULL || options.access[1] != NULL;
}

/* Reads PORT or PORT.VLAN, which is 0 for the first. Returns 0 or -EINVAL. */
int iface_parse(const char *text, size_t len, uint32_t *port, uint32_t *vlan);
/* Returns the index of an interface that the options have, or NO_IFACE. */
uint16_t iface_find(uint32_t port, uint32_t vlan);

struct iface_text {
	char s[sizeof("65535.65535")];
};

struct iface_text iface_text(uint16_t index);

#endif /* L3FWD_OPTIONS_H */
