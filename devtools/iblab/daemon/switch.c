/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Forwarding: by OpenSM's tables to a port, then by GID to a function and by QPN to a process. */

#include <string.h>

#include "daemon.h"

#define NEXT_HEADER_BTH 0x1b

static struct adapter *
function_for(struct port *port, const struct iblab_frame *frame)
{
	struct adapter *physical = port->functions[0];
	__be64 guid;

	if (physical == NULL || !(frame->flags & IBLAB_FLAG_GRH))
		return physical;
	for (int i = 0; i < PORT_FUNCTIONS && port->functions[i] != NULL; i++)
		if (memcmp(port->functions[i]->shared->port.gid, frame->grh.dgid, 16) == 0)
			return port->functions[i];
	memcpy(&guid, frame->grh.dgid + 8, sizeof(guid));
	if (be64toh(guid) == SA_WELL_KNOWN_GUID && physical->has_sm)
		return physical;
	IBLAB_COUNT(physical->shared, rx_bad_gid);
	return NULL;
}

/* Returns false if nobody is there. */
static bool
deliver(struct adapter *to, const struct packet *packet)
{
	struct object *qp;

	if (is_mad(&packet->frame)) {
		if (to->shared->settings.deaf_to_cm &&
		    packet->payload[offsetof(struct umad_hdr, mgmt_class)] == UMAD_CLASS_CM) {
			lab.counters.cm_dropped++;
			return true;
		}
		mad_count(to, false, packet);
		if (to->device != NULL)
			rmpp_to_host(to, packet);
		else
			mad_receive(to, packet);
		return true;
	}
	qp = object_find(to, be32toh(packet->frame.dqpn) & 0xffffff);
	if (qp == NULL) {
		IBLAB_COUNT(to->shared, rx_no_qp);
		return false;
	}
	link_send(qp->link, packet);
	return true;
}

/* Tells an RC sender that no answer will come, so that it need not guess from the clock. */
void
switch_refuse(struct adapter *from, const struct packet *packet, enum iblab_ack code)
{
	struct packet ack;

	if (from == NULL || packet->frame.type != IBLAB_FRAME_RC)
		return;
	ack = packet_ack(packet, code);
	deliver(from, &ack);
}

static void
forward_multicast(struct adapter *from, const struct packet *packet)
{
	const struct iblab_frame *frame = &packet->frame;

	if (frame->type != IBLAB_FRAME_UD || !(frame->flags & IBLAB_FLAG_GRH) ||
	    be32toh(frame->dqpn) != IBLAB_MULTICAST_QPN) {
		lab.counters.malformed++;
		switch_refuse(from, packet, IBLAB_ACK_SILENCE);
		return;
	}
	if (from != NULL)
		forgers_send(packet, true);
	FOREACH_PORT(port) {
		/* The sender's own adapter loops the packet back, whatever the switch does. */
		if (port_state(port) != IBV_PORT_ACTIVE ||
		    !(mft_has(be16toh(frame->dlid), port) || (from != NULL && from->port == port)))
			continue;
		for (int i = 0; i < PORT_FUNCTIONS && port->functions[i] != NULL; i++)
			objects_multicast(port->functions[i], packet);
	}
}

static void
forward_unicast(struct adapter *from, const struct packet *packet)
{
	struct port *port =
		switch_route(from != NULL ? from->port : NULL, be16toh(packet->frame.dlid));
	struct adapter *to;

	if (port == NULL || port->number == 0 || port_state(port) < IBV_PORT_ARMED) {
		if (from == NULL || !forgers_send(packet, false))
			lab.counters.no_route++;
		switch_refuse(from, packet, IBLAB_ACK_SILENCE);
		return;
	}
	to = function_for(port, &packet->frame);
	if (to == NULL || !deliver(to, packet))
		switch_refuse(from, packet, IBLAB_ACK_SILENCE);
}

void
switch_forward(struct adapter *from, struct packet *packet)
{
	struct iblab_frame *frame = &packet->frame;

	/* Transport headers, padded payload and ICRC. */
	frame->grh.payload_length = htobe16(12 + 8 + ((packet->length + 3) & ~3u) + 4);
	frame->grh.next_header = NEXT_HEADER_BTH;
	lab.counters.packets++;
	capture_packet(from, packet);
	if (be16toh(frame->dlid) >= FIRST_MLID)
		forward_multicast(from, packet);
	else
		forward_unicast(from, packet);
}
