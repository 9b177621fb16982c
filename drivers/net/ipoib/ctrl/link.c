/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Reads and explains the attributes of the adapter's port. Control plane. */

#include <stdlib.h>

#include "ctrl/link.h"

uint16_t
ipoib_link_ud_mtu(const struct ipoib_link *link)
{
	int mtu = RTE_MIN(link->broadcast.mtu, IBV_MTU_4096);

	return mtu >= IBV_MTU_256 ? (128u << mtu) - IPOIB_HDR_LEN : 0;
}

int
ipoib_link_query(struct ipoib_link *link)
{
	struct ipoib_ib_port *port = &link->port;
	struct ibv_port_attr attr;
	struct ipoib_pkeys keys;
	union ibv_gid gid;
	int ret = ibv_query_port(link->hca->context, port->num, &attr);

	if (ret != 0)
		return -abs(ret);
	if (ibv_query_gid(link->hca->context, port->num, 0, &gid) != 0)
		return ipoib_errno();
	ret = ipoib_hca_pkeys(link->hca, &attr, &keys);
	if (ret != 0)
		return ret;
	port->active = attr.state == IBV_PORT_ACTIVE || attr.state == IBV_PORT_ACTIVE_DEFER;
	port->grh_required = attr.flags & IBV_QPF_GRH_REQUIRED;
	port->sm_sl = attr.sm_sl;
	port->sm_lid = attr.sm_lid;
	port->lid = attr.lid;
	port->lmc = attr.lmc;
	port->mtu = attr.active_mtu;
	port->gid = gid;
	port->pkey = keys.data.pkey;
	port->pkey_index = keys.data.index;
	port->sa_pkey_index = keys.sa.index;
	link->speed = ipoib_port_speed(&attr);
	link->cabled = attr.state > IBV_PORT_DOWN;
	if (port->pkey != 0 || link->wanted_pkey != 0)
		link->id.pkey = port->pkey | link->wanted_pkey | IPOIB_PKEY_FULL;
	return 0;
}

void
ipoib_link_explain(const struct ipoib_link *link)
{
	const struct ipoib_ib_port *port = &link->port;

	if (!port->active && link->cabled)
		IPOIB_PORT_LOG(
			link, WARNING,
			"no subnet manager has made %s port %u active: start OpenSM or the switch's manager; the link will follow",
			port->ibdev, port->num);
	else if (!port->active)
		IPOIB_PORT_LOG(link, WARNING,
			       "%s port %u is down: check the cable; the link will follow",
			       port->ibdev, port->num);
	else if (port->pkey == 0 && link->wanted_pkey != 0)
		IPOIB_PORT_LOG(
			link, WARNING,
			"P_Key %#06x is not in the table of %s port %u: add the port to the partition in the subnet manager; the link will follow",
			link->wanted_pkey, port->ibdev, port->num);
	else if (port->pkey == 0)
		IPOIB_PORT_LOG(
			link, WARNING,
			"%s port %u has no P_Key in slot 0: put the port in a partition, or name one with pkey=; the link will follow",
			port->ibdev, port->num);
	else if (!(port->pkey & IPOIB_PKEY_FULL))
		IPOIB_PORT_LOG(
			link, NOTICE,
			"%s port %u is a limited member (P_Key %#06x), so only full members can be reached: make it a full member in the subnet manager to reach the others",
			port->ibdev, port->num, port->pkey);
}
