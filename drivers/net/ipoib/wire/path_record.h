/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The parameters of a PathRecord, or of a group's MCMemberRecord. */

#ifndef IPOIB_WIRE_PATH_RECORD_H
#define IPOIB_WIRE_PATH_RECORD_H

#include <stdint.h>

/* In host byte order, without the selector bits of SA records. It has no padding. */
struct ipoib_path {
	uint32_t qkey; /* Of a group only. */
	uint32_t flow_label;
	uint16_t dlid;
	uint16_t slid; /* Of a path only, as is the P_Key. */
	uint16_t pkey;
	uint8_t sl;
	uint8_t mtu;  /* enum ibv_mtu */
	uint8_t rate; /* enum ibv_rate */
	uint8_t packet_life;
	uint8_t traffic_class;
	uint8_t hop_limit;
};

#endif /* IPOIB_WIRE_PATH_RECORD_H */
