/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The TAP device that stands for each interface in Linux. */

#ifndef L3FWD_MIRROR_H
#define L3FWD_MIRROR_H

#include "port/port.h"

struct mirror {
	int fd;
	unsigned int ifindex;
	atomic_bool changed; /* in the kernel, perhaps by the operator */
	/* What the control thread last gave it. */
	bool carrier;
	uint16_t mtu;
};

extern struct mirror mirrors[MAX_IFACES];

/* The main thread's, once the ports have started. Returns 0, or says why not. */
int mirrors_open(void);
/* They stay, with their addresses and routes but without carrier. */
void mirrors_close(void);
/* For the control thread: passes on carriers and MTUs. Fails if a mirror has been deleted. */
int mirrors_update(void);
/* Any thread. Returns NULL if that interface of the kernel is no mirror. */
struct iface *mirrored_iface(unsigned int ifindex);

#endif /* L3FWD_MIRROR_H */
