/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The packets that IPoIB carries: classifying them, translating those that hold link addresses,
 * and building our own. Pure functions over untrusted bytes, which need not be aligned. A packet
 * starts at its ARP or IP header.
 */

#ifndef IPOIB_WIRE_WIRE_H
#define IPOIB_WIRE_WIRE_H

#include <assert.h>

#include "wire/addr.h"
#include "wire/dhcp_exchange.h"

#define IPOIB_GRH_LEN 40u
/* The EtherType and two reserved bytes (RFC 4391, section 6). */
#define IPOIB_HDR_LEN 4u
#define IPOIB_NATIVE_LEN (IPOIB_GRH_LEN + IPOIB_HDR_LEN)
#define IPOIB_UD_MAX_MTU 4092u
#define IPOIB_RC_MAX_MTU 65520u

static_assert(sizeof(struct rte_pmd_ipoib_addr) == 20, "RFC 4391, section 9.1.1");
static_assert(sizeof(struct rte_pmd_ipoib_hdr) == IPOIB_NATIVE_LEN, "pcap link type 242");

/* The link whose addresses a packet holds. */
enum ipoib_form {
	IPOIB_FORM_ETHER,
	IPOIB_FORM_IPOIB,
};

enum ipoib_kind {
	IPOIB_KIND_DATA,      /* IP that holds no link address. */
	IPOIB_KIND_NEIGH,     /* ARP, or one of the five ND messages. */
	IPOIB_KIND_DHCP,      /* Unfragmented UDP/IPv4 from port 67 or 68 to port 67 or 68. */
	IPOIB_KIND_IGMP_MLD,  /* An IGMP or MLD report or leave. */
	IPOIB_KIND_FOREIGN,   /* Another EtherType. */
	IPOIB_KIND_MALFORMED, /* The IP header is cut, has the wrong version or claims too much. */
};

/* ipoib_classify() looks no further than this. */
#define IPOIB_CLASSIFY_LEN 128u

struct ipoib_l3 {
	enum ipoib_kind kind;
	uint32_t len;	     /* Without link padding; for ARP and foreign types, all that came. */
	uint32_t ptype;	     /* RTE_PTYPE_L3_IPV*_EXT_UNKNOWN and RTE_PTYPE_L4_*; 0 if not IP. */
	uint16_t l4_offset;  /* Past options and extension headers; 0 if out of sight. */
	struct ipoib_ip src; /* Zero if not IP. */
	struct ipoib_ip dst;
};

/*
 * Classifies a packet of len bytes, of which head holds the first IPOIB_CLASSIFY_LEN, or all.
 * Only the IP header is judged: a short L4 header is for the stack to refuse. The L4 type is TCP,
 * UDP, SCTP, ICMP (either version), FRAG or NONFRAG.
 */
void ipoib_classify(rte_be16_t type, const uint8_t *head, uint32_t len, struct ipoib_l3 *l3);

/* A link address in either form. */
union ipoib_lladdr {
	struct rte_ether_addr mac;
	struct rte_pmd_ipoib_addr addr;
};

enum ipoib_neigh_op {
	IPOIB_NEIGH_SOLICIT,   /* ARP request or NS. */
	IPOIB_NEIGH_ADVERTISE, /* ARP reply or NA. */
	IPOIB_NEIGH_ROUTER,    /* RS or RA. */
	IPOIB_NEIGH_REDIRECT,
};

/* What an ARP or ND message says. */
struct ipoib_neigh_msg {
	enum ipoib_neigh_op op;
	bool has_sender; /* The sender's link address is given. */
	bool has_target; /* Another node's is: the target of an ARP reply or of a redirect. */
	bool override; /* It may replace a known binding: false only for an NA without the flag. */
	bool router;   /* The sender is one: in an RA, a redirect, or an NA with the flag. */
	/* The address that the sender speaks for: of an NA, its target. Unspecified in a probe. */
	struct ipoib_ip sender_ip;
	/* The address asked about or redirected to; of a reply or an NA, the one answered. */
	struct ipoib_ip target_ip;
	union ipoib_lladdr sender;
	union ipoib_lladdr target;
};

/* Parses a whole IPOIB_KIND_NEIGH packet. Returns 0, or -EINVAL if a host would discard it. */
int ipoib_neigh_parse(enum ipoib_form form, rte_be16_t type, const uint8_t *pkt, uint32_t len,
		      struct ipoib_neigh_msg *msg);

/*
 * Writes a packet that ipoib_neigh_parse() accepted in form "from" anew in form "to", with the
 * link addresses of msg, which the caller has put in that form. Lengths and checksums follow.
 * Where the packet has a target address and has_target is now false, ARP gets zeros and ND loses
 * the option. Returns the new length, or -EMSGSIZE.
 */
int ipoib_neigh_rewrite(enum ipoib_form from, enum ipoib_form to, rte_be16_t type,
			const uint8_t *pkt, uint32_t len, const struct ipoib_neigh_msg *msg,
			uint8_t *out, uint32_t room);

#define IPOIB_NEIGH_BUILD_LEN 88u

/*
 * Builds a solicitation or an advertisement in IPoIB form, ARP or ND as the addresses are, and
 * returns its length. For ND, dst is the IP destination; an NA overrides, is solicited unless dst
 * is a group, and has the router flag of msg. A probe's NS has no link address.
 */
uint32_t ipoib_neigh_build(const struct ipoib_neigh_msg *msg, const struct ipoib_ip *dst,
			   uint8_t out[IPOIB_NEIGH_BUILD_LEN]);

/*
 * Calls back for each group that a whole IPOIB_KIND_IGMP_MLD packet joins or leaves. Returns 0, or
 * -EINVAL without any call if the packet is damaged.
 */
typedef void ipoib_igmp_mld_fn(void *arg, const struct ipoib_ip *group, bool join);
int ipoib_igmp_mld_parse(const uint8_t *pkt, uint32_t len, ipoib_igmp_mld_fn *fn, void *arg);

/*
 * Builds the IGMPv3 or MLDv2 query for one group, and returns its length. It comes from 0.0.0.0 or
 * from IPOIB_QUERIER, so that it loses every election against a real querier (RFC 4541, 2.1.1).
 */
#define IPOIB_QUERY_LEN 76u
#define IPOIB_QUERIER                                                                              \
	((const struct ipoib_ip){                                                                  \
		{0xfe, 0x80, [8] = 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xfe}})
uint32_t ipoib_query_build(const struct ipoib_ip *group, uint8_t out[IPOIB_QUERY_LEN]);

/*
 * Translate a whole IPOIB_KIND_DHCP packet (RFC 4390). They return the new length, 0 if the
 * packet should pass as it is, or a negative errno if it cannot be carried.
 *
 * Towards Ethernet, sender is the MAC that stands for the packet's IPoIB source.
 */
int ipoib_dhcp_to_ipoib(struct ipoib_dhcp *dhcp, const uint8_t *pkt, uint32_t len, uint8_t *out,
			uint32_t room);
int ipoib_dhcp_to_ether(struct ipoib_dhcp *dhcp, const struct rte_ether_addr *sender,
			const uint8_t *pkt, uint32_t len, uint8_t *out, uint32_t room);
/* The MAC, as a word, of the one node that may see a broadcast on its way to IPoIB; 0 for all. */
uint64_t ipoib_dhcp_addressee(const struct ipoib_dhcp *dhcp, const uint8_t *pkt, uint32_t len);

/*
 * Builds the ICMP or ICMPv6 "too big" for a packet, as from its destination, quoting head_len
 * bytes (at most IPOIB_CLASSIFY_LEN). Returns the length, or 0 where RFC 1122 or RFC 4443 forbids
 * an answer. A packet to a group is answered too, from its own source: the answer stays off the
 * link and nobody else sends one, so the reason for RFC 1122's ban does not apply.
 */
#define IPOIB_TOO_BIG_LEN (48u + IPOIB_CLASSIFY_LEN)
uint32_t ipoib_too_big_build(const struct ipoib_l3 *l3, const uint8_t *head, uint32_t head_len,
			     uint16_t mtu, uint8_t out[IPOIB_TOO_BIG_LEN]);

#endif /* IPOIB_WIRE_WIRE_H */
