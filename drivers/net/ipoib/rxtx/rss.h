/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Receive-side scaling in software: the Toeplitz hash and the redirection table. */

#ifndef IPOIB_RXTX_RSS_H
#define IPOIB_RXTX_RSS_H

#include <rte_ethdev.h>
#include <rte_ip.h>

#include "util/bytes.h"

#define IPOIB_RSS_KEY_LEN 40
#define IPOIB_RETA_SIZE 512

/* Those of net_mlx5. */
#define IPOIB_RSS_TYPES                                                                            \
	(RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_ESP |                    \
	 RTE_ETH_RSS_L3_SRC_ONLY | RTE_ETH_RSS_L3_DST_ONLY | RTE_ETH_RSS_L4_SRC_ONLY |             \
	 RTE_ETH_RSS_L4_DST_ONLY)

/* Two IPv6 addresses and two ports. */
#define IPOIB_RSS_MAX_INPUT 36

struct ipoib_rss_conf {
	uint64_t types;
	uint8_t key[IPOIB_RSS_KEY_LEN];
	uint8_t reta[IPOIB_RETA_SIZE];
};

/* The fields that are hashed, in their order. */
enum ipoib_rss_input {
	IPOIB_RSS_NONE = 0,
	IPOIB_RSS_SRC = 1 << 0,
	IPOIB_RSS_DST = 1 << 1,
	IPOIB_RSS_SRC_PORT = 1 << 2,
	IPOIB_RSS_DST_PORT = 1 << 3,
	IPOIB_RSS_SPI = 1 << 4, /* If the packet is ESP. */
	IPOIB_RSS_OF_IPV6 = 1 << 5,
	IPOIB_RSS_V4_PORTS =
		IPOIB_RSS_SRC | IPOIB_RSS_DST | IPOIB_RSS_SRC_PORT | IPOIB_RSS_DST_PORT,
};

/* A configuration made ready for hashing. */
struct ipoib_rss {
	uint8_t input[256]; /* By the L3 and L4 bits of the packet type. */
	uint8_t reta[IPOIB_RETA_SIZE];
	/* The hash is linear, so each input byte adds a share that depends on it alone. */
	uint32_t share[IPOIB_RSS_MAX_INPUT][256];
};

/* The well-known key, no hash types, and the queues in turn. */
void ipoib_rss_conf_init(struct ipoib_rss_conf *conf, unsigned int nb_queues);
void ipoib_rss_compile(struct ipoib_rss *rss, const struct ipoib_rss_conf *conf);

/* Returns false if the packet's type is not hashed. */
bool ipoib_rss_hash_any(const struct ipoib_rss *rss, const struct rte_mbuf *m, uint32_t l2_len,
			uint32_t *hash);

static __rte_always_inline uint32_t
ipoib_rss_sum(const struct ipoib_rss *rss, unsigned int first, const uint8_t *bytes, unsigned int n)
{
	uint32_t hash = 0;

	IPOIB_UNROLLED(i, n, 4, hash ^= rss->share[first + i][bytes[i]]);
	return hash;
}

static inline uint8_t
ipoib_rss_input_of(const struct ipoib_rss *rss, const struct rte_mbuf *m)
{
	return rss->input[(uint8_t)(m->packet_type >> 4)];
}

/* Puts the hash into a received packet, and returns its queue. */
static __rte_always_inline unsigned int
ipoib_rss_apply(const struct ipoib_rss *rss, struct rte_mbuf *m, uint32_t l2_len)
{
	const uint8_t *ip = rte_pktmbuf_mtod_offset(m, const uint8_t *, l2_len);
	uint32_t hash;

	if (likely(ipoib_rss_input_of(rss, m) == IPOIB_RSS_V4_PORTS && ip[0] == RTE_IPV4_VHL_DEF &&
		   m->data_len >= (uint16_t)(l2_len + sizeof(struct rte_ipv4_hdr) + 4))) {
		hash = ipoib_rss_sum(rss, 0, ip + offsetof(struct rte_ipv4_hdr, src_addr), 12);
	} else {
		uint32_t other;

		if (!ipoib_rss_hash_any(rss, m, l2_len, &other))
			return 0;
		hash = other;
	}
	m->hash.rss = hash;
	m->ol_flags |= RTE_MBUF_F_RX_RSS_HASH;
	return rss->reta[hash % IPOIB_RETA_SIZE];
}

#endif /* IPOIB_RXTX_RSS_H */
