/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* A port as a whole: what the ethdev operations ask of the control plane. */

#ifndef IPOIB_PORT_PORT_H
#define IPOIB_PORT_PORT_H

#include "ipoib.h"

/* port/port.c. These three are called without the control lock. */

/* priv has its device, name, shared part and arguments. A failure is logged and undone. */
int ipoib_port_open(struct ipoib_priv *priv);
/*
 * A port that could not be stopped leaves the subnet too, but keeps all that a burst may touch,
 * and priv must then never be freed.
 */
void ipoib_port_close(struct ipoib_priv *priv);
/* port/status.c. Ends the application's callbacks, and waits for one that is under way. */
void ipoib_port_cancel_callbacks(struct ipoib_priv *priv);

/* The rest needs the lock. Those that wait release it meanwhile. */

/* The queues have their rings. */
int ipoib_port_start(struct ipoib_priv *priv);
/* Waits a moment for the link, unless it is known that it will not come. */
void ipoib_port_wait_link(struct ipoib_priv *priv);
/* Waits a moment for every burst to end. Returns -EBUSY, and logs why, if one does not. */
int ipoib_port_wait_bursts(struct ipoib_priv *priv);
/* The queues lose their rings next. */
void ipoib_port_stop(struct ipoib_priv *priv);
/* Forgets the QPs of a stopped port, and that it has failed. */
void ipoib_port_reset(struct ipoib_priv *priv);
void ipoib_port_set_promiscuous(struct ipoib_priv *priv, bool on);
/* Takes the link of a started port down, or lets it come up. Peers and memberships stay. */
void ipoib_port_set_link(struct ipoib_priv *priv, bool up);

/* port/status.c */

#define IPOIB_MTU_CURE "set mtu=5 on the partition in the subnet manager, or use mode=connected"

/* Follows a new broadcast group or MTU: raises max_mtu, or warns of an MTU beyond the group's. */
void ipoib_port_check_mtu(struct ipoib_priv *priv);
/* Brings the queues' settings and the link status up to date with the port. */
void ipoib_port_publish(struct ipoib_priv *priv);
/* The same for an application's thread, which waits a moment for lcores that are held up. */
void ipoib_port_apply(struct ipoib_priv *priv);
/* Enters a gate for an application's thread, however long that takes. */
void ipoib_port_enter_gate(struct ipoib_gate *gate);
/* Takes the link down for good, and tells the application. */
void ipoib_port_fail(struct ipoib_priv *priv, enum rte_eth_event_type event);

/* port/events.c */

/* Reads the port's attributes, and starts following its events. */
int ipoib_events_open(struct ipoib_priv *priv);
void ipoib_events_close(struct ipoib_priv *priv);
/* broadcast is that group's parameters, or NULL while it is not joined. */
void ipoib_events_broadcast(struct ipoib_priv *priv, const struct ipoib_path *broadcast);
/* Asks the application to reset the port. */
void ipoib_events_broken(struct ipoib_priv *priv, const char *cause);

/* port/dispatch.c */

int ipoib_dispatch_open(struct ipoib_priv *priv);
void ipoib_dispatch_close(struct ipoib_priv *priv);
/* Serves the requests that wait, so that the tables show what the application has seen. */
void ipoib_dispatch_requests(void *priv);
/* Looks after the queues that hold packets or have failed. */
void ipoib_dispatch_queues(void *priv);
/* The on_stale callback of the port's regions. Any thread. */
void ipoib_dispatch_regions_stale(void *priv);
/* Deregisters the stale regions at once. The port must be stopped. */
void ipoib_dispatch_retire_now(struct ipoib_priv *priv);

/* port/macs.c */

/* Gives an index of ethdev's, from 1 on, a unicast or multicast MAC, or none if that is NULL. */
int ipoib_macs_set(struct ipoib_priv *priv, uint32_t index, const struct rte_ether_addr *mac);
/* Replaces the multicast list. */
int ipoib_macs_set_list(struct ipoib_priv *priv, const struct rte_ether_addr *list, uint32_t count);

/* port/rx_service.c */

void ipoib_rx_service_start(struct ipoib_priv *priv);
/* No burst may be under way. */
void ipoib_rx_service_stop(struct ipoib_priv *priv);
/* Does what the receivers have asked for. */
void ipoib_rx_service_run(struct ipoib_priv *priv);
/* The link, or the addresses that the driver answers for, may have changed. */
void ipoib_rx_service_follow(struct ipoib_priv *priv);
/* Finds rings that have run out while nobody polls. */
void ipoib_rx_service_sweep(struct ipoib_priv *priv);

/* port/secondaries.c */

int ipoib_secondaries_open(struct ipoib_priv *priv);
/* Lets them use the queues of a started port, or has their new bursts return 0. */
void ipoib_secondaries_admit(struct ipoib_priv *priv, bool admitted);
bool ipoib_secondaries_in_bursts(struct ipoib_priv *priv);
/* Called without the control lock. No further one can attach. */
void ipoib_secondaries_tell_closing(struct ipoib_priv *priv);
void ipoib_secondaries_close(struct ipoib_priv *priv);

/* port/salvage.c. The process with this board and number has died inside a burst. */
struct ipoib_board;
void ipoib_port_salvage(struct ipoib_priv *priv, const struct ipoib_board *board, uint32_t process);

/* port/takeover.c */

void ipoib_takeover_open(struct ipoib_priv *priv);
void ipoib_takeover_close(struct ipoib_priv *priv);
/* The port's MAC has just been set, perhaps to what it was. */
void ipoib_takeover_mac_set(struct ipoib_priv *priv, uint64_t former);

#endif /* IPOIB_PORT_PORT_H */
