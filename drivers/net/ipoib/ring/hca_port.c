/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The choice of an adapter port and of its P_Keys, and its speed. Any thread. */

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "ring/hca_port.h"
#include "wire/addr.h"

#define DEFAULT_PARTITION 0x7fff

static uint16_t
partition_of(uint16_t pkey)
{
	return pkey & ~IPOIB_PKEY_FULL;
}

/* Returns the P_Key, or a negative errno. */
static int
read_slot(struct ibv_context *context, uint8_t port, unsigned int index)
{
	__be16 entry;

	return ibv_query_pkey(context, port, index, &entry) == 0 ? be16toh(entry) : ipoib_errno();
}

/* As the kernel's ib_find_pkey(): the membership bit is ignored, and a full member preferred. */
static int
search_table(struct ibv_context *context, uint8_t port, unsigned int len, uint16_t wanted,
	     struct ipoib_pkeys *keys)
{
	/* A partition that has gone keeps its index, which the QPs still have. */
	struct ipoib_pkeys found = {.data.index = keys->data.index};

	for (unsigned int i = 0; i < len; i++) {
		int pkey = read_slot(context, port, i);

		if (pkey < 0)
			return pkey;
		if (partition_of(pkey) != 0 && pkey > found.data.pkey &&
		    (wanted != 0 ? partition_of(pkey) == partition_of(wanted) : i == 0))
			found.data = (struct ipoib_pkey_slot){pkey, i};
		if (partition_of(pkey) == DEFAULT_PARTITION && pkey > found.sa.pkey)
			found.sa = (struct ipoib_pkey_slot){pkey, i};
		/* The SM's port is a full member, so any entry of its partition reaches it. */
		if (found.sa.pkey != 0 && (wanted == 0 || (found.data.pkey & IPOIB_PKEY_FULL)))
			break;
	}
	*keys = found;
	return 0;
}

static bool
still_holds(struct ibv_context *context, uint8_t port, struct ipoib_pkey_slot slot)
{
	return slot.pkey == 0 || read_slot(context, port, slot.index) == slot.pkey;
}

int
ipoib_pkeys_update(struct ibv_context *context, uint8_t port, const struct ibv_port_attr *attr,
		   uint16_t wanted, bool changed, struct ipoib_pkeys *keys)
{
	bool best = keys->sa.pkey != 0 && (wanted == 0 || (keys->data.pkey & IPOIB_PKEY_FULL));

	/* An SM fills the table before the port is active, when not every adapter tells of it. */
	if (keys->data.pkey != 0 && (best || !changed) && still_holds(context, port, keys->data) &&
	    (keys->sa.index == keys->data.index || still_holds(context, port, keys->sa)))
		return 0;
	return search_table(context, port, attr->pkey_tbl_len, wanted, keys);
}

static void
offer(struct ipoib_port_choice *best, struct ipoib_port_choice candidate)
{
	if (candidate.fit > best->fit)
		*best = candidate;
}

/* Returns an enum ipoib_fit, or a negative errno. */
static int
port_fit(struct ibv_context *context, uint8_t port, uint16_t pkey)
{
	struct ipoib_pkeys keys = {0};
	struct ibv_port_attr attr;
	int ret = ibv_query_port(context, port, &attr);

	if (ret != 0)
		return -abs(ret);
	if (attr.link_layer == IBV_LINK_LAYER_ETHERNET)
		return IPOIB_FIT_ETHERNET;
	if (attr.state != IBV_PORT_ACTIVE)
		return IPOIB_FIT_INACTIVE;
	if (pkey == 0)
		return IPOIB_FIT_ACTIVE;
	ret = search_table(context, port, attr.pkey_tbl_len, pkey, &keys);
	if (ret != 0)
		return ret;
	return keys.data.pkey != 0 ? IPOIB_FIT_ACTIVE : IPOIB_FIT_NO_PKEY;
}

static void
consider_device(struct ibv_device *device, uint8_t wanted, uint16_t pkey,
		struct ipoib_port_choice *best)
{
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_device_attr attr = {0};
	int ret = context != NULL ? -abs(ibv_query_device(context, &attr)) : ipoib_errno();

	offer(best, (struct ipoib_port_choice){IPOIB_FIT_NO_PORT, device, wanted, 0});
	for (unsigned int port = 1; ret >= 0 && port <= attr.phys_port_cnt; port++) {
		if (wanted != 0 && port != wanted)
			continue;
		ret = port_fit(context, port, pkey);
		if (ret >= 0)
			offer(best, (struct ipoib_port_choice){ret, device, port, 0});
	}
	if (ret < 0)
		offer(best,
		      (struct ipoib_port_choice){ipoib_fit_of_error(-ret), device, wanted, -ret});
	if (context != NULL)
		ibv_close_device(context);
}

struct ipoib_port_choice
ipoib_port_choose(struct ibv_device **devices, const char *name, uint8_t port, uint16_t pkey)
{
	struct ipoib_port_choice best = {.fit = IPOIB_FIT_NO_DEVICE};

	for (; devices != NULL && *devices != NULL && best.fit != IPOIB_FIT_ACTIVE; devices++) {
		if (name[0] == '\0' || strcmp(name, ibv_get_device_name(*devices)) == 0)
			consider_device(*devices, port, pkey, &best);
	}
	return best;
}

uint32_t
ipoib_port_speed(const struct ibv_port_attr *attr)
{
	/* By the bit that is set in each attribute. SDR to XDR, in Mb/s. */
	static const uint32_t lane_speeds[] = {2500,  5000,  10000,  10000, 14000,
					       25000, 50000, 100000, 200000};
	static const uint32_t lanes[] = {1, 4, 8, 12, 2};
	unsigned int speed = ffs(attr->active_speed) - 1;
	unsigned int width = ffs(attr->active_width) - 1;

#ifdef HAVE_IBV_ACTIVE_SPEED_EX
	/* The kernel caps active_speed at NDR. One from before XDR leaves this field 0. */
	if (attr->active_speed_ex != 0)
		speed = ffs(attr->active_speed_ex) - 1;
#endif
	if (speed >= RTE_DIM(lane_speeds) || width >= RTE_DIM(lanes))
		return UINT32_MAX;
	return lane_speeds[speed] * lanes[width];
}
