/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The tables of the software RSS, and the hash of its less usual packets. */

#include <netinet/in.h>

#include <rte_thash.h>

#include "rxtx/rss.h"

/* Two ports, or an SPI. */
#define L4_INPUT_LEN 4
#define PORT_LEN 2

#define IPV4_TYPES (RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_FRAG_IPV4 | RTE_ETH_RSS_NONFRAG_IPV4_OTHER)
#define IPV4_L4_TYPES (RTE_ETH_RSS_NONFRAG_IPV4_TCP | RTE_ETH_RSS_NONFRAG_IPV4_UDP)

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

/* Asking for the source alone and for the destination alone means both. */
static unsigned int
ends(bool src_only, bool dst_only, unsigned int src, unsigned int dst)
{
	return src_only == dst_only ? src | dst : src_only ? src : dst;
}

static unsigned int
input_for(uint32_t ptype, uint64_t types)
{
	const uint32_t l4 = ptype & RTE_PTYPE_L4_MASK;
	const bool v4 = RTE_ETH_IS_IPV4_HDR(ptype);
	const uint64_t family =
		types & (v4 ? IPV4_TYPES | IPV4_L4_TYPES : ~(IPV4_TYPES | IPV4_L4_TYPES));
	const bool ports = (l4 == RTE_PTYPE_L4_TCP && (family & RTE_ETH_RSS_TCP)) ||
			   (l4 == RTE_PTYPE_L4_UDP && (family & RTE_ETH_RSS_UDP));
	unsigned int input = IPOIB_RSS_NONE;

	if (!v4 && !RTE_ETH_IS_IPV6_HDR(ptype))
		return IPOIB_RSS_NONE;
	if (ports || (family & RTE_ETH_RSS_IP))
		input |= ends(types & RTE_ETH_RSS_L3_SRC_ONLY, types & RTE_ETH_RSS_L3_DST_ONLY,
			      IPOIB_RSS_SRC, IPOIB_RSS_DST);
	if (ports)
		input |= ends(types & RTE_ETH_RSS_L4_SRC_ONLY, types & RTE_ETH_RSS_L4_DST_ONLY,
			      IPOIB_RSS_SRC_PORT, IPOIB_RSS_DST_PORT);
	if (l4 == RTE_PTYPE_L4_NONFRAG && (types & RTE_ETH_RSS_ESP))
		input |= IPOIB_RSS_SPI;
	return input == IPOIB_RSS_NONE || v4 ? input : input | IPOIB_RSS_OF_IPV6;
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

struct sum {
	uint32_t hash;
	unsigned int len;
};

static __rte_always_inline void
add(struct sum *sum, const struct ipoib_rss *rss, const uint8_t *bytes, unsigned int len)
{
	sum->hash ^= ipoib_rss_sum(rss, sum->len, bytes, len);
	sum->len += len;
}

/* Adds either or both of a source and the destination that follows it. */
static __rte_always_inline void
add_ends(struct sum *sum, const struct ipoib_rss *rss, const uint8_t *src, unsigned int len,
	 bool with_src, bool with_dst)
{
	if (likely(with_src && with_dst))
		add(sum, rss, src, 2 * len);
	else if (with_src || with_dst)
		add(sum, rss, with_src ? src : src + len, len);
}

bool
ipoib_rss_hash_any(const struct ipoib_rss *rss, const struct rte_mbuf *m, uint32_t l2_len,
		   uint32_t *hash)
{
	const uint8_t *ip = rte_pktmbuf_mtod_offset(m, const uint8_t *, l2_len);
	const unsigned int input = ipoib_rss_input_of(rss, m);
	const bool src = input & IPOIB_RSS_SRC, dst = input & IPOIB_RSS_DST;
	struct sum sum = {0};
	uint32_t l4_offset;
	uint8_t next;

	if (input == IPOIB_RSS_NONE)
		return false;
	if (input & IPOIB_RSS_OF_IPV6) {
		add_ends(&sum, rss, ip + offsetof(struct rte_ipv6_hdr, src_addr),
			 sizeof(struct in6_addr), src, dst);
		l4_offset = sizeof(struct rte_ipv6_hdr);
		next = ip[offsetof(struct rte_ipv6_hdr, proto)];
	} else {
		add_ends(&sum, rss, ip + offsetof(struct rte_ipv4_hdr, src_addr),
			 sizeof(struct in_addr), src, dst);
		l4_offset = (ip[0] & RTE_IPV4_HDR_IHL_MASK) * 4;
		next = ip[offsetof(struct rte_ipv4_hdr, next_proto_id)];
	}
	if (likely(m->data_len >= l2_len + l4_offset + L4_INPUT_LEN)) {
		if (next == IPPROTO_TCP || next == IPPROTO_UDP)
			add_ends(&sum, rss, ip + l4_offset, PORT_LEN, input & IPOIB_RSS_SRC_PORT,
				 input & IPOIB_RSS_DST_PORT);
		else if (next == IPPROTO_ESP && (input & IPOIB_RSS_SPI))
			add(&sum, rss, ip + l4_offset, L4_INPUT_LEN);
	}
	*hash = sum.hash;
	return sum.len > 0;
}
