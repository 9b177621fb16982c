/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The rings between the lcores and the thread that relays frames to and from the kernel. An mbuf
 * in them starts at its link header. Its port is the interface, and towards the kernel its frame
 * has no VLAN tag.
 */

#ifndef L3FWD_EXCHANGE_H
#define L3FWD_EXCHANGE_H

#include "base/lcore.h"

/* Returns 0, or says why not. */
int exchange_init(void);
void exchange_free(void);

/* For any lcore. URGENT frames have a ring of their own, which a flood of others cannot fill. */
void exchange_give_kernel(struct worker *w, struct rte_mbuf *m, bool urgent);
/* For the first lcore: queues the kernel's frames for their ports. Returns how many. */
unsigned int exchange_transmit(struct worker *w);

/* The rest is for the relay. */

/* An eventfd that becomes readable when frames wait. */
int exchange_doorbell(void);
/* Takes up to BURST frames, the urgent first. Until it returns 0, the doorbell may be silent. */
unsigned int exchange_take(struct rte_mbuf **pkts);
void exchange_give_ports(struct rte_mbuf *m);

#endif /* L3FWD_EXCHANGE_H */
