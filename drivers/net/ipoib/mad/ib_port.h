/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The attributes of the local InfiniBand port that management datagrams (MADs) depend on. */

#ifndef IPOIB_MAD_IB_PORT_H
#define IPOIB_MAD_IB_PORT_H

#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

/* As of the port's last event. */
struct ipoib_ib_port {
	char ibdev[IBV_SYSFS_NAME_MAX];
	uint8_t num;
	bool active;
	bool grh_required;
	uint8_t sm_sl;
	uint16_t sm_lid;
	uint16_t lid;	     /* The base LID. */
	uint8_t lmc;	     /* The port has 2^lmc LIDs. */
	uint8_t mtu;	     /* enum ibv_mtu */
	uint16_t pkey;	     /* As in the table; 0 while the table lacks the partition. */
	uint16_t pkey_index; /* Of that entry. */
	/* Of the default partition, which SA requests use; pkey_index if the table lacks it. */
	uint16_t sa_pkey_index;
	union ibv_gid gid;
};

/* The source path bits that make the port send from one of its LIDs. */
static inline uint8_t
ipoib_ib_port_path_bits(const struct ipoib_ib_port *port, uint16_t lid)
{
	return lid >> port->lmc == port->lid >> port->lmc ? lid & ((1u << port->lmc) - 1) : 0;
}

/* Logs a message that begins with the port's name. Needs util/log.h. */
#define IPOIB_IB_LOG(port, level, format, ...)                                                     \
	IPOIB_LOG(level, "%s port %u: " format, (port)->ibdev, (port)->num, ##__VA_ARGS__)
#define IPOIB_IB_LOG_LIMITED(port, level, format, ...)                                             \
	IPOIB_LOG_LIMITED(level, "%s port %u: " format, (port)->ibdev, (port)->num, ##__VA_ARGS__)

#endif /* IPOIB_MAD_IB_PORT_H */
