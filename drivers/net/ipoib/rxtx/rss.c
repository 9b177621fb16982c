/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The tables of the software RSS, and the hash of its less usual packets. */

#include <netinet/in.h>

#include <rte_thash.h>

#include "rxtx/rss.h"

#define PORTS_LEN 4

void
ipoib_rss_conf_init(struct ipoib_rss_conf *conf, unsigned int nb_queues)
{
	/* The key of Microsoft's verification suite, which most adapters have by default. */
	static const uint8_t key[IPOIB_RSS_KEY_LEN] = {
		0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3,
		0x8f, 0xb0, 0xd0, 0xca, 0x2b, 0xcb, 0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3,
		0x80, 0x30, 0xf2, 0x0c, 0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa,
	};

	conf->types = 0;
	memcpy(conf->key, key, sizeof(key));
	for (unsigned int i = 0; i < IPOIB_RETA_SIZE; i++)
		conf->reta[i] = nb_queues > 0 ? i % nb_queues : 0;
}

static enum ipoib_rss_input
input_for(uint32_t ptype, uint64_t types)
{
	bool tcp = (ptype & RTE_PTYPE_L4_MASK) == RTE_PTYPE_L4_TCP;
	bool udp = (ptype & RTE_PTYPE_L4_MASK) == RTE_PTYPE_L4_UDP;

	if (RTE_ETH_IS_IPV4_HDR(ptype)) {
		if ((tcp && (types & RTE_ETH_RSS_NONFRAG_IPV4_TCP)) ||
		    (udp && (types & RTE_ETH_RSS_NONFRAG_IPV4_UDP)))
			return IPOIB_RSS_V4_PORTS;
		return types & IPOIB_RSS_V4 ? IPOIB_RSS_V4_ADDRESSES : IPOIB_RSS_NONE;
	}
	if (!RTE_ETH_IS_IPV6_HDR(ptype))
		return IPOIB_RSS_NONE;
	if ((tcp && (types & RTE_ETH_RSS_NONFRAG_IPV6_TCP)) ||
	    (udp && (types & RTE_ETH_RSS_NONFRAG_IPV6_UDP)))
		return IPOIB_RSS_V6_PORTS;
	return types & IPOIB_RSS_V6 ? IPOIB_RSS_V6_ADDRESSES : IPOIB_RSS_NONE;
}

void
ipoib_rss_compile(struct ipoib_rss *rss, const struct ipoib_rss_conf *conf)
{
	uint32_t key[IPOIB_RSS_KEY_LEN / sizeof(uint32_t)];

	memcpy(key, conf->key, sizeof(key));
	memcpy(rss->reta, conf->reta, sizeof(rss->reta));
	for (unsigned int i = 0; i < RTE_DIM(rss->input); i++)
		rss->input[i] = input_for(i << 4, conf->types);
	for (unsigned int at = 0; at < IPOIB_RSS_MAX_INPUT; at++) {
		for (uint32_t byte = 0; byte < 256; byte++) {
			uint32_t word = byte << (24 - at % 4 * 8);

			rss->share[at][byte] = rte_softrss(&word, 1, (const uint8_t *)&key[at / 4]);
		}
	}
}

bool
ipoib_rss_hash_any(const struct ipoib_rss *rss, const struct rte_mbuf *m, uint32_t l2_len,
		   uint32_t *hash)
{
	const uint8_t *ip = rte_pktmbuf_mtod_offset(m, const uint8_t *, l2_len);
	enum ipoib_rss_input input = ipoib_rss_input_of(rss, m);
	uint32_t addresses, l4_offset;

	if (input == IPOIB_RSS_NONE)
		return false;
	if (input == IPOIB_RSS_V4_ADDRESSES || input == IPOIB_RSS_V4_PORTS) {
		addresses = 8;
		l4_offset = rte_ipv4_hdr_len((const void *)ip);
		*hash = ipoib_rss_sum(rss, 0, ip + offsetof(struct rte_ipv4_hdr, src_addr), 8);
	} else {
		uint8_t next = ip[offsetof(struct rte_ipv6_hdr, proto)];

		addresses = 32;
		l4_offset = sizeof(struct rte_ipv6_hdr);
		*hash = ipoib_rss_sum(rss, 0, ip + offsetof(struct rte_ipv6_hdr, src_addr), 32);
		if (next != IPPROTO_TCP && next != IPPROTO_UDP)
			return true;
	}
	if ((input == IPOIB_RSS_V4_PORTS || input == IPOIB_RSS_V6_PORTS) &&
	    m->data_len >= l2_len + l4_offset + PORTS_LEN)
		*hash ^= ipoib_rss_sum(rss, addresses, ip + l4_offset, PORTS_LEN);
	return true;
}
