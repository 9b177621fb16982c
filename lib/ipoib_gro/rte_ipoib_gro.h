/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

#ifndef RTE_IPOIB_GRO_H
#define RTE_IPOIB_GRO_H

/**
 * @file
 * Generic receive offload for IPoIB, Ethernet and bare IP.
 *
 * Consecutive segments of a flow, called a run, become one mbuf chain. Every other packet comes
 * back untouched. Nothing is dropped, and the packets of a flow keep their order.
 *
 * A merged packet has right lengths and valid checksums. It is marked RTE_MBUF_F_RX_LRO,
 * RTE_MBUF_F_RX_L4_CKSUM_GOOD and, for IPv4, RTE_MBUF_F_RX_IP_CKSUM_GOOD; tso_segsz, l2_len, l3_len
 * and l4_len are set. Its other mbuf fields are those of its first segment.
 *
 * Of an input mbuf the library needs only the data, the port and ol_flags. It verifies the
 * checksums that ol_flags does not call good. Behind IPv6 extension headers it always verifies,
 * with the final destination of a routing header (types 0, 2, 3 and 4) and the source of a home
 * address option. It writes no verdict into a packet that passes through. The merged checksum is
 * derived from the segments' headers, so corruption that an mbuf wrongly vouched for still shows.
 *
 * One thread at a time, of any process, may use a context.
 */

#include <stdint.h>

#include <rte_bitops.h>
#include <rte_mbuf.h>

#ifdef __cplusplus
extern "C" {
#endif

/** What precedes the IP header, and so what tells one sender from another. */
enum rte_ipoib_gro_link {
	/** Ethernet with up to two VLAN tags. The sender is the source MAC address. */
	RTE_IPOIB_GRO_LINK_ETHER,
	/**
	 * The 44 bytes of pcap link type 242. The sender is the QPN in bytes 5-7 and the source GID
	 * in bytes 8-23. Bytes 0-3 are ignored.
	 */
	RTE_IPOIB_GRO_LINK_NATIVE,
	/**
	 * A verbs UD receive buffer: 40 bytes that may hold a GRH, then the IPoIB header. The
	 * caller fills in rte_ipoib_gro_source_get() for each packet. The sender is the QPN with
	 * the source GID, or with the LID if there is no GRH. A merged buffer keeps the GRH of its
	 * first segment, payload length included.
	 */
	RTE_IPOIB_GRO_LINK_UD,
	/** No link header. */
	RTE_IPOIB_GRO_LINK_IP,
};

/** Also merge trains of UDP datagrams. Only tso_segsz then tells where each one ends. */
#define RTE_IPOIB_GRO_F_UDP RTE_BIT32(0)

#define RTE_IPOIB_GRO_DEFAULT_FLOWS 64	      /**< Default of max_flows. */
#define RTE_IPOIB_GRO_DEFAULT_MBUFS 1024      /**< Default of max_mbufs. */
#define RTE_IPOIB_GRO_MAX_FLOWS RTE_BIT32(20) /**< Largest max_flows. */

/** Parameters of a context. A limit of zero selects its default. */
struct rte_ipoib_gro_conf {
	enum rte_ipoib_gro_link link; /**< Format of every packet. */
	uint32_t flags;		      /**< RTE_IPOIB_GRO_F_* */
	uint32_t max_flows;	      /**< Runs open at once. */
	uint32_t max_mbufs;	      /**< Mbufs in all open runs together. */
	uint32_t max_pkt_len; /**< Largest pkt_len that merging may produce. Default: IP's limit. */
	uint16_t max_segs;    /**< Largest nb_segs that merging may produce. Default: 65535. */
	int socket_id;	      /**< NUMA node of the context, or SOCKET_ID_ANY. */
	uint64_t timeout;     /**< Age at which a run expires, in the unit of the caller's clock. */
};

/** What the work completion says about a packet of RTE_IPOIB_GRO_LINK_UD. */
struct rte_ipoib_gro_source {
	uint32_t qpn : 24;    /**< ibv_wc.src_qp */
	uint32_t has_grh : 1; /**< IBV_WC_GRH is set. If not, the first 40 bytes never matter. */
	uint16_t lid;	      /**< ibv_wc.slid; names the sender when there is no GRH. */
	uint16_t partition;   /**< P_Key, or its index, of the receiving QP. */
};

/**
 * Why a packet came out when it did. Each output packet is counted under exactly one.
 *
 * The IPv4 ID must count up or, with DF, stand still. Headers are too long with over 8 extension
 * headers or 256 bytes, and unknown if they hide the ends of a route. Tunnels are not looked into.
 */
enum rte_ipoib_gro_reason {
	/* A run, of one segment or more, ended. */
	RTE_IPOIB_GRO_END_FLUSH,       /**< The burst ended, or the caller flushed. */
	RTE_IPOIB_GRO_END_TIMEOUT,     /**< It expired. */
	RTE_IPOIB_GRO_END_TABLE_FULL,  /**< A new flow needed its place. */
	RTE_IPOIB_GRO_END_MBUF_LIMIT,  /**< max_mbufs was reached. */
	RTE_IPOIB_GRO_END_SIZE_LIMIT,  /**< It would have become too long. */
	RTE_IPOIB_GRO_END_PUSH,	       /**< A segment with PSH or FIN joined. */
	RTE_IPOIB_GRO_END_SHORTER,     /**< A shorter segment joined. */
	RTE_IPOIB_GRO_END_LONGER,      /**< The next segment was longer than the first. */
	RTE_IPOIB_GRO_END_SEQUENCE,    /**< The next segment was out of sequence. */
	RTE_IPOIB_GRO_END_LINK_HEADER, /**< Destination or priority changed. */
	RTE_IPOIB_GRO_END_IP_HEADER,   /**< ECN, TOS, TTL, DF, label or extensions changed. */
	RTE_IPOIB_GRO_END_IP_ID,       /**< The IPv4 ID broke its pattern. */
	RTE_IPOIB_GRO_END_TCP_HEADER,  /**< ACK number, flags, window or options changed. */
	RTE_IPOIB_GRO_END_UNMERGEABLE, /**< The flow's next packet had to pass through. */
	/* A packet passed through. */
	RTE_IPOIB_GRO_PASS_PROTOCOL,   /**< Not TCP, or UDP if enabled, over IP. */
	RTE_IPOIB_GRO_PASS_LENGTH,     /**< Truncated, padded or malformed. */
	RTE_IPOIB_GRO_PASS_FRAGMENT,   /**< An IP fragment. */
	RTE_IPOIB_GRO_PASS_IP_OPTIONS, /**< IPv4 options, or too long or unknown headers. */
	RTE_IPOIB_GRO_PASS_NO_DATA,    /**< No payload. */
	RTE_IPOIB_GRO_PASS_TCP_FLAGS,  /**< SYN, RST or URG; PSH or FIN with no run to join. */
	RTE_IPOIB_GRO_PASS_CHECKSUM,   /**< A bad checksum, or a UDP datagram without one. */
	RTE_IPOIB_GRO_PASS_MBUF,       /**< Shared with another owner, or already merged. */
	RTE_IPOIB_GRO_PASS_LIMIT,      /**< The limits left no room for it. */
	RTE_IPOIB_GRO_REASONS	       /**< Number of reasons. */
};

/** Counters of a context. */
struct rte_ipoib_gro_stats {
	uint64_t packets_in;			 /**< Packets taken. */
	uint64_t packets_out;			 /**< Packets given back: the sum of reasons. */
	uint64_t merged;			 /**< Those of packets_out that were merged. */
	uint64_t reasons[RTE_IPOIB_GRO_REASONS]; /**< By enum rte_ipoib_gro_reason. */
	uint32_t held_flows;			 /**< Runs open now. */
	uint32_t held_mbufs;			 /**< Mbufs in them. */
};

/** A context: flow table, limits and counters. */
struct rte_ipoib_gro;

/**
 * Create a context. All the memory that it will ever use is taken here, from the EAL heap.
 *
 * @param conf
 *   Its parameters.
 * @return
 *   The context, or NULL with the cause logged and rte_errno set to EINVAL or ENOMEM.
 */
struct rte_ipoib_gro *rte_ipoib_gro_create(const struct rte_ipoib_gro_conf *conf);

/**
 * Free a context and any packets that it still holds.
 *
 * @param gro
 *   The context, or NULL.
 */
void rte_ipoib_gro_free(struct rte_ipoib_gro *gro);

/**
 * Merge within one burst, in place, and hold nothing. A merged packet takes the position of its
 * first segment.
 *
 * @param gro
 *   A context that holds no packets. One that does leaves the burst as it is.
 * @param pkts
 *   The packets; overwritten with the result.
 * @param nb_pkts
 *   Their number.
 * @return
 *   The number of packets now in pkts.
 */
uint16_t rte_ipoib_gro_burst(struct rte_ipoib_gro *gro, struct rte_mbuf **pkts, uint16_t nb_pkts);

/**
 * Merge across bursts: take packets, hold the runs that may still grow, and return the rest.
 *
 * @param gro
 *   The context.
 * @param pkts
 *   The packets.
 * @param nb_pkts
 *   Their number.
 * @param out
 *   Room for 2 * nb_pkts packets, since each may end a run and pass through. Not within pkts.
 * @param now
 *   The time, by any clock that does not run backwards, such as rte_rdtsc().
 * @return
 *   The number of packets in out.
 */
uint32_t rte_ipoib_gro_push(struct rte_ipoib_gro *gro, struct rte_mbuf *const *pkts,
			    uint16_t nb_pkts, struct rte_mbuf **out, uint64_t now);

/**
 * Return the runs whose first segment came at least the timeout ago, oldest first.
 *
 * @param gro
 *   The context.
 * @param out
 *   Receives the packets.
 * @param max
 *   Room in out. Further runs stay for the next call.
 * @param now
 *   The time, by the clock given to rte_ipoib_gro_push().
 * @return
 *   The number of packets in out.
 */
uint32_t rte_ipoib_gro_expire(struct rte_ipoib_gro *gro, struct rte_mbuf **out, uint32_t max,
			      uint64_t now);

/**
 * Return held runs whatever their age, oldest first.
 *
 * @param gro
 *   The context.
 * @param out
 *   Receives the packets.
 * @param max
 *   Room in out. Further runs stay for the next call.
 * @return
 *   The number of packets in out.
 */
uint32_t rte_ipoib_gro_flush(struct rte_ipoib_gro *gro, struct rte_mbuf **out, uint32_t max);

/**
 * Locate a packet's source. It lies in a dynamic mbuf field, so a merged packet keeps it.
 *
 * @param gro
 *   The context.
 * @param m
 *   The first mbuf of the packet.
 * @return
 *   The field, or NULL if the context's link is not RTE_IPOIB_GRO_LINK_UD.
 */
struct rte_ipoib_gro_source *rte_ipoib_gro_source_get(const struct rte_ipoib_gro *gro,
						      struct rte_mbuf *m);

/**
 * Read the counters. Any thread may; while the context is in use they can be a burst apart.
 *
 * @param gro
 *   The context.
 * @param stats
 *   Receives them.
 */
void rte_ipoib_gro_stats_get(const struct rte_ipoib_gro *gro, struct rte_ipoib_gro_stats *stats);

/**
 * Zero the counters, except those of what is held.
 *
 * @param gro
 *   The context.
 */
void rte_ipoib_gro_stats_reset(struct rte_ipoib_gro *gro);

/**
 * Name a reason, in the style of an xstat: "end_timeout", "pass_checksum".
 *
 * @param reason
 *   The reason.
 * @return
 *   Its name, or NULL if there is no such reason.
 */
const char *rte_ipoib_gro_reason_name(enum rte_ipoib_gro_reason reason);

#ifdef __cplusplus
}
#endif

#endif /* RTE_IPOIB_GRO_H */
