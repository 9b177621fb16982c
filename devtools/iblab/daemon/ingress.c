/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* A packet's way into the subnet: the sender's port, then the lab's hold on MADs. */

#include "daemon.h"

void
switch_send(struct adapter *from, struct packet *packet)
{
	_Alignas(uint64_t) uint8_t mad[MAD_SIZE];
	struct packet copy;

	if (from != NULL) {
		if (from->port == NULL || from->shared->health != IBLAB_HEALTHY ||
		    port_state(from->port) != IBV_PORT_ACTIVE) {
			lab.counters.port_inactive++;
			switch_refuse(from, packet, IBLAB_ACK_SILENCE);
			return;
		}
		packet->frame.slid = from->port->host.info.lid;
	}
	if (!is_mad(&packet->frame)) {
		switch_forward(from, packet);
		return;
	}
	if (packet->length < sizeof(struct umad_hdr)) {
		lab.counters.malformed++;
		return;
	}
	if (from != NULL && rmpp_from_host(from, packet))
		return;
	if (from != NULL)
		mad_count(from, true, packet);
	copy = *packet;
	if (!sa_intercept(from, &copy, mad))
		switch_forward(from, &copy);
}
