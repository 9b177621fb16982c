/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The lab's daemon: one switch, the ports' subnet management agents, and the part of each host's
 * kernel that several processes share. One thread runs all of it and never blocks on a client.
 */

#ifndef IBLAB_DAEMON_H
#define IBLAB_DAEMON_H

#include <endian.h>
#include <stdio.h>
#include <sys/queue.h>
#include <sys/types.h>

#include <infiniband/umad_sm.h>
#include <infiniband/umad_types.h>
#include <infiniband/verbs.h>

#include "stream.h"

#define SWITCH_PORTS 95
#define PORT_FUNCTIONS 8 /* one block of GUIDInfo */
#define FIRST_MLID 0xc000
#define MAX_MLIDS 16352
#define PERMISSIVE_LID 0xffff
#define MAD_SIZE 256
#define GID_PREFIX UINT64_C(0xfe80000000000000)
#define SA_WELL_KNOWN_GUID UINT64_C(0x0200000000000002)
#define PHYS_POLLING 2
#define PHYS_LINK_UP 5
#define RMPP_TRANSFERS 64
#define OBJECT_BUCKETS 1024

/* X(name, default, least, most) */
#define SUBNET_SETTINGS(X)                                                                         \
	X(path_hop_limit, 0, 0, 255)                                                               \
	X(early_joins, 0, 0, 1)                                                                    \
	X(sa_delay_ms, 0, 0, 600000)                                                               \
	X(sa_loss, 0, 0, 100)                                                                      \
	X(sa_busy, 0, 0, 100)                                                                      \
	X(sa_max_groups, 0, 0, INT32_MAX)                                                          \
	X(sa_drop_tables, 0, 0, 1)                                                                 \
	X(sa_no_group_paths, 0, 0, 1)                                                              \
	X(cm_loss, 0, 0, 100)                                                                      \
	X(cm_drop, 0, 0, INT32_MAX)                                                                \
	X(cm_drop_attribute, 0, 0, 0xffff)                                                         \
	X(seed, 1, 0, INT32_MAX)

#define SUBNET_COUNTERS(X)                                                                         \
	X(packets)                                                                                 \
	X(port_inactive)                                                                           \
	X(no_route)                                                                                \
	X(malformed)                                                                               \
	X(receiver_stuck)                                                                          \
	X(sa_requests)                                                                             \
	X(sa_dropped)                                                                              \
	X(sa_refused_busy)                                                                         \
	X(cm_dropped)                                                                              \
	X(sweeps)

struct subnet_settings {
#define X(name, ...) _Atomic uint32_t name;
	SUBNET_SETTINGS(X)
#undef X
};

struct subnet_counters {
#define X(name) uint64_t name;
	SUBNET_COUNTERS(X)
#undef X
};

struct lab_options {
	const char *dir;
	const char *preload;
	const char *opensm;
	const char *opensm_libraries; /* NULL for an installed OpenSM */
	const char *partitions;
	const char *capture;
	const char *capture_ipoib;
	unsigned int hosts, adapters, multicast_lids;
	pid_t owner;
	bool no_sm, vfs;
};

/* The PortInfo attribute. A name with two parts is a byte with two fields, upper bits first. */
struct port_info {
	__be64 m_key, gid_prefix;
	__be16 lid, sm_lid;
	__be32 capabilities;
	__be16 diag_code, m_key_lease;
	uint8_t local_port, width_enabled, width_supported, width_active;
	uint8_t speeds_state, phys_default, protect_lmc, speed_active_enabled;
	uint8_t mtu_sl, vls_init, vl_high_limit, arb_high_cap, arb_low_cap, reply_mtu_cap;
	uint8_t stall_life, vls_enforce;
	__be16 violations[3];
	uint8_t guid_cap, reregister_timeout, response_time, error_limits;
	uint8_t rest[10];
};

/* One side of a cable. */
struct port_end {
	struct port_info info;
	__be16 pkeys[32];
};

/* A switch port and the adapter port cabled to it. Port 0 is the switch itself, in "host". */
struct port {
	unsigned int number;
	struct port_end host, peer;
	__be64 guids[PORT_FUNCTIONS];
	struct adapter *functions[PORT_FUNCTIONS]; /* the physical one first */
	uint16_t wanted_lid;
	bool aliases_known; /* the SA has the GUIDs of the virtual functions */
};

struct mad_count {
	bool sent;
	uint8_t mgmt_class, method;
	uint16_t attribute;
	uint64_t count;
};

struct adapter {
	struct iblab_adapter *shared;
	struct port *port;   /* NULL in Ethernet mode */
	struct link *device; /* to the PCI device, if the host runs Linux */
	struct transfer *transfers[RMPP_TRANSFERS];
	uint32_t held_events;
	uint32_t next_id;
	unsigned int groups, open_requests;
	bool has_sm;
	LIST_HEAD(, object) objects[OBJECT_BUCKETS];
	LIST_HEAD(, object) attachments[OBJECT_BUCKETS];
	LIST_HEAD(, mad_file) mad_files;
	struct mad_count mad_counts[64];
};

struct lab {
	struct lab_options options;
	struct iblab_state *state;
	struct adapter *adapters[IBLAB_MAX_ADAPTERS];
	struct port ports[SWITCH_PORTS + 1];
	uint8_t lft[FIRST_MLID];
	uint16_t lft_top;
	uint16_t mft[MAX_MLIDS][(SWITCH_PORTS + 1) / 16];
	struct subnet_settings settings;
	struct subnet_counters counters;
	bool stopping;
	/* The way back up, for what an adapter sends: switch_send() and sma_send(). */
	void (*send)(struct adapter *from, struct packet *packet);
	void (*send_smp)(struct adapter *from, struct packet *packet);
};

extern struct lab lab;

#define FOREACH_PORT(p)                                                                            \
	for (struct port * (p) = lab.ports + 1; (p) <= lab.ports + SWITCH_PORTS; (p)++)

static inline unsigned int
port_state(const struct port *port)
{
	return port->host.info.speeds_state & 15;
}

static inline bool
port_plugged(const struct port *port)
{
	return port->host.info.phys_default >> 4 == PHYS_LINK_UP;
}

static inline bool
mft_has(uint16_t mlid, const struct port *port)
{
	return mlid >= FIRST_MLID && mlid < FIRST_MLID + MAX_MLIDS &&
	       (lab.mft[mlid - FIRST_MLID][port->number / 16] >> (port->number % 16) & 1) != 0;
}

static inline bool
is_mad(const struct iblab_frame *frame)
{
	return frame->type == IBLAB_FRAME_UD && frame->dqpn == htobe32(1);
}

/* Each file calls only those above it. */

/* loop.c */
struct watch {
	int fd;
	uint32_t events;
	void (*ready)(struct watch *watch, uint32_t events);
};

struct timer {
	TAILQ_ENTRY(timer) entry;
	uint64_t due; /* 0 while stopped */
	void (*expired)(struct timer *timer);
};

int loop_init(void);
void loop_once(void);
int watch_add(struct watch *watch, int fd, void (*ready)(struct watch *, uint32_t));
void watch_change(struct watch *watch, uint32_t events);
void watch_remove(struct watch *watch);
void timer_start(struct timer *timer, uint64_t ms, void (*expired)(struct timer *));
void timer_stop(struct timer *timer);
void widen_socket(int fd);

/* lab.c */
bool host_name_valid(const char *name);
/* NAME is HOST or HOST:INDEX. */
struct adapter *adapter_find(const char *name);
struct port *switch_route(struct port *from, uint16_t lid);

/* sysfs.c */
int sysfs_add_host(const char *host);
/* BEFORE is the port as last written, or NULL to write everything. */
void sysfs_update(const struct adapter *adapter, const struct iblab_port_frame *before);
void sysfs_remove(const struct adapter *adapter);
void remove_tree(const char *path);

/* capture.c */
int capture_open(void);
void capture_packet(const struct adapter *from, const struct packet *packet);
void capture_flush(void);

/* link.c */
void link_accept(int fd);
/* Opens a verbs context; *FD is the model's end. */
struct link *link_open(struct adapter *adapter, int *fd);
/* The context's process has gone, or has closed it: forwards what it has sent. */
void link_drain(struct link *link);
void link_free(struct link *link);
void link_send(struct link *link, const struct packet *packet);
void links_send(struct adapter *adapter, const struct packet *packet);
bool forgers_send(const struct packet *packet, bool multicast);
void links_flush(void);

/* objects.c */
struct object {
	LIST_ENTRY(object) by_id, by_group;
	struct link *link;
	uint32_t id;
	pid_t pid;
	uint64_t packets; /* through an attachment */
	struct iblab_object is;
};

int object_add(struct adapter *adapter, struct link *link, pid_t pid,
	       const struct iblab_object *is);
int object_remove(struct adapter *adapter, struct link *link, uint32_t id);
void objects_remove_all(struct adapter *adapter, struct link *link);
struct object *object_find(struct adapter *adapter, uint32_t id);
void objects_multicast(struct adapter *adapter, const struct packet *packet);
void objects_print(const struct adapter *adapter, bool kernel, FILE *out);
void objects_print_counts(const struct adapter *adapter, FILE *out);

/* rmpp.c */
/* Gives a MAD to a Linux host, in segments if need be. */
void rmpp_to_host(struct adapter *to, const struct packet *packet);
/* Returns true if the MAD was a Linux host's word about those. */
bool rmpp_from_host(struct adapter *from, const struct packet *packet);

/* publish.c */
/* Brings what the host sees in line with the port, and raises the events that this implies. */
void adapter_publish(struct adapter *adapter, uint32_t events);
void port_publish(struct port *port, uint32_t events);

/* mad.c */
struct mad_file *mad_open(struct adapter *adapter, int *fd);
void mad_close(struct mad_file *file);
void mad_disconnect(struct adapter *adapter);
int mad_register(struct mad_file *file, const struct iblab_agent *agent);
int mad_unregister(struct mad_file *file, uint32_t id);
int mad_write(struct mad_file *file, uint8_t *data, size_t length);
void mad_receive(struct adapter *adapter, const struct packet *packet);
/* A packet that carries the MAD_SIZE bytes at MAD back to where REQUEST came from. */
struct packet mad_reply(const struct packet *request, const void *mad);
void mad_count(struct adapter *adapter, bool sent, const struct packet *packet);
void mad_print_counts(const struct adapter *adapter, FILE *out);

/* switch.c */
/* The second half of switch_send(), for a packet that was held back. */
void switch_forward(struct adapter *from, struct packet *packet);
void switch_refuse(struct adapter *from, const struct packet *packet, enum iblab_ack code);

/* sa.c */
/* Returns true if it has taken the MAD off the wire. MAD is room for a changed copy. */
bool sa_intercept(struct adapter *from, struct packet *packet, uint8_t *mad);
void sa_mft_changed(void);
void sa_forget_port(const struct port *port);
void sa_restarted(bool memberships_kept);
bool sa_settled(void);
/* Sends the lab's own requests that are due. */
void sa_ask(struct adapter *sm);

/* opensm.c */
int opensm_init(void);
int opensm_start(bool keep_memberships);
void opensm_stop(void);
/* ADD_HOST makes the standby's host, the first time. It sets errno on failure. */
int opensm_start_standby(int (*add_host)(const char *host));
int opensm_fail_over(void);
int opensm_set_partitions(const char *file);
void opensm_sweep(void);
void opensm_subnet_changed(void);
void opensm_sweep_began(const struct adapter *adapter);
struct adapter *opensm_master(void);
/* Returns 0, IBLAB_UNSETTLED, or -ECHILD if OpenSM has ended by itself. */
int opensm_settled(void);
/* Asks the SA until it has settled. */
void opensm_poll_sa(void);

/* sma.c */
void sma_init_port(struct port *port);
void sma_plug(struct port *port, bool plugged);
void sma_set_sm(struct adapter *adapter, bool has_sm);
void sma_send(struct adapter *from, struct packet *packet);

/* ingress.c */
/* FROM is NULL for a forged packet, which keeps its source LID. */
void switch_send(struct adapter *from, struct packet *packet);

/* topology.c */
int topology_init(void);
/* PORT is for a virtual function: the port to share. Sets errno on failure. */
struct adapter *adapter_add(const char *host, enum iblab_adapter_kind kind, struct port *port);
void adapter_set_health(struct adapter *adapter, enum iblab_health health);

/* command.c */
int command_run(int count, char **words, FILE *out);

/* server.c */
/* Runs the lab until it is told to end; READY is closed once it takes calls. */
int server_run(const struct lab_options *options, int ready);

#endif /* IBLAB_DAEMON_H */
