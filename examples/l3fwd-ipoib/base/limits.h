/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The sizes that several parts of the router share. */

#ifndef L3FWD_LIMITS_H
#define L3FWD_LIMITS_H

#define MAX_PORTS 32
#define MAX_VLANS 256 /* of all ports together */
/* Interface N below MAX_PORTS is port N without a tag. The VLANs follow. */
#define MAX_IFACES (MAX_PORTS + MAX_VLANS)
#define NO_IFACE UINT16_MAX
#define MAX_RX_QUEUES 256 /* of all ports together */
#define BURST 32
#define MAX_HELD_MBUFS 2048  /* waiting for neighbours */
#define MAX_KERNEL_MBUFS 512 /* in each of the three rings to and from the kernel */
#define IP6_MIN_MTU 1280

#endif /* L3FWD_LIMITS_H */
