/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Turns a cooked header into a native one and back, within the first mbuf. One thread. */

#include <string.h>

#include <pcap/pcap.h>

#include "cooked.h"

/* The 44 bytes of RTE_IPOIB_GRO_LINK_NATIVE. */
struct native_header {
	uint8_t before[8];
	/* In the place of the source GID. */
	uint32_t interface;
	uint16_t hardware;
	uint8_t direction;
	uint8_t address_len;
	uint8_t address[SLL_ADDRLEN];
	uint8_t destination[16];
	rte_be16_t type;
	uint16_t reserved;
};

/* Returns the address, of which only address_len bytes are more than leftovers. */
static const uint8_t *
parse(const void *bytes, int dlt, struct native_header *native)
{
	const struct sll_header *v1 = bytes;
	const struct sll2_header *v2 = bytes;

	if (dlt == DLT_LINUX_SLL) {
		*native = (struct native_header){
			.hardware = v1->sll_hatype,
			.direction = rte_be_to_cpu_16(v1->sll_pkttype),
			.address_len = rte_be_to_cpu_16(v1->sll_halen),
			.type = v1->sll_protocol,
		};
		return v1->sll_addr;
	}
	*native = (struct native_header){
		.interface = v2->sll2_if_index,
		.hardware = v2->sll2_hatype,
		.direction = v2->sll2_pkttype,
		.address_len = v2->sll2_halen,
		.type = v2->sll2_protocol,
	};
	return v2->sll2_addr;
}

void
cooked_to_native(struct rte_mbuf *m, int dlt, struct cooked_header *saved)
{
	const uint8_t *bytes = rte_pktmbuf_mtod(m, const uint8_t *), *address;
	uint8_t len = dlt == DLT_LINUX_SLL ? SLL_HDR_LEN : SLL2_HDR_LEN;
	struct native_header native;

	saved->len = 0;
	if (m->data_len < len)
		return;
	address = parse(bytes, dlt, &native);
	memcpy(native.address, address, RTE_MIN(native.address_len, SLL_ADDRLEN));
	if (native.type == RTE_BE16(RTE_ETHER_TYPE_VLAN) && m->data_len >= len + RTE_VLAN_HLEN) {
		const struct rte_vlan_hdr *tag = (const void *)(bytes + len);

		m->ol_flags |= RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_VLAN_STRIPPED;
		m->vlan_tci = rte_be_to_cpu_16(tag->vlan_tci);
		native.type = tag->eth_proto;
		len += RTE_VLAN_HLEN;
	}
	saved->len = len;
	memcpy(saved->bytes, bytes, len);
	memcpy(rte_pktmbuf_prepend(m, sizeof(native) - len), &native, sizeof(native));
}

void
cooked_restore(struct rte_mbuf *m, const struct cooked_header *saved)
{
	if (saved->len != 0)
		memcpy(rte_pktmbuf_adj(m, sizeof(struct native_header) - saved->len), saved->bytes,
		       saved->len);
}
