/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The kernel's side of a mirror is Ethernet without tags, whatever the port is. For a native port
 * that changes the link addresses in ARP and neighbour discovery too. One thread at a time.
 */

#ifndef L3FWD_TRANSLATE_H
#define L3FWD_TRANSLATE_H

#include "port/link.h"

/* What a translation may add to a packet: a few options of neighbour discovery that grow. */
#define TRANSLATE_SLACK 256

/* A frame in two parts, since the kernel and mbufs can both take it so. */
struct frame {
	struct link_header header;
	uint16_t header_len; /* it ends the block above */
	const uint8_t *packet;
	uint32_t len;
	/* The packet, if it had to be rewritten. */
	alignas(4) uint8_t rewritten[RTE_ETHER_MTU + TRANSLATE_SLACK];
};

/* Each returns false for a frame that cannot be translated. OUT may point into IN. */
bool translate_to_kernel(const struct iface *iface, const uint8_t *in, uint32_t len,
			 struct frame *out);
bool translate_from_kernel(const struct iface *iface, const uint8_t *in, uint32_t len,
			   struct frame *out);

#endif /* L3FWD_TRANSLATE_H */
