/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * On Ethernet the destination MAC names the next hop. Here all bridged hosts share one link
 * address, so it is inferred: a peer can only mean an address that it has resolved. Each peer has a
 * list of those, by IP address, so that a gateway's address may move between hosts.
 *
 * Of several, the host that has sent from the destination is meant. Until one has, they are ranked,
 * and a packet that fails with the best is followed by one to another.
 */

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include <rte_tcp.h>

#include "rxtx/next_hop.h"
#include "util/clock.h"
#include "wire/inet.h"

/* The packet for which a peer has resolved an address comes within this time. */
#define FRESH_MS 200
/* Packets that are closer than this belong to one attempt; TCP repeats a SYN after a second. */
#define ATTEMPT_MS 500
/* After so long, the best host gets another chance. */
#define FORGET_MS 10000
/* Fewer common bits than this do not suggest that two addresses share a route. */
#define LEAST_PREFIX 8

/* A rank is the sum of these, and of the bits that the destination shares with a forwarded source.
 */
#define RANK_FAMILY 0x800
#define RANK_FRESH 0x400
#define RANK_ROUTER 0x200
/* The driver does not see what the application forwards under its own MAC. */
#define RANK_OWN 0x100

/* The hosts that a peer may mean, the best first. */
struct choice {
	unsigned int count;
	struct {
		struct ipoib_local_ip *local;
		uint64_t mac;
		unsigned int rank;
	} hosts[IPOIB_NEXT_HOPS + 1];
};

/* How often a peer has failed to reach a destination. */
union failures {
	uint64_t word;
	struct {
		uint32_t at;
		uint32_t tag : 24;
		uint32_t count : 8;
	};
};

/* Names an address in a word that is read and written at once. */
static uint64_t
name_of(const struct ipoib_tables *tables, const struct ipoib_ip *ip)
{
	return ipoib_ip_is_v4(ip) ? ipoib_load32(&ip->bytes[12])
				  : ipoib_map_fold(&tables->local_ips.by_ip, ip);
}

static struct ipoib_local_ip *
find_named(const struct ipoib_tables *tables, uint64_t name)
{
	const uint64_t key = name <= UINT32_MAX ? name : name | IPOIB_LOCAL_IP_KEY6;
	struct ipoib_node *node =
		name != 0 ? ipoib_small_map_find(&tables->local_ips.by_ip, key) : NULL;

	while (node != NULL && name > UINT32_MAX &&
	       name_of(tables, &((struct ipoib_local_ip *)node)->ip) != name)
		node = ipoib_map_next(node);
	return (struct ipoib_local_ip *)node;
}

/* The leading bits of an address, as a number. */
static uint64_t
prefix_of(const struct ipoib_ip *ip)
{
	return ipoib_ip_is_v4(ip) ? (uint64_t)rte_be_to_cpu_32(ipoib_load32(&ip->bytes[12])) << 32
				  : rte_be_to_cpu_64(ipoib_load64(ip->bytes));
}

/* IPv6 routers say so. A host that announces an IPv4 source later has not forwarded it. */
static bool
is_router(const struct ipoib_tables *tables, const struct ipoib_local_ip *local)
{
	const uint64_t forwarded = IPOIB_LOAD(local->forwarded);
	const struct ipoib_local_ip *source;

	if (!ipoib_ip_is_v4(&local->ip))
		return IPOIB_LOAD(local->router);
	source = find_named(tables, rte_cpu_to_be_32(forwarded >> 32));
	return forwarded != 0 &&
	       (source == NULL || IPOIB_LOAD(source->origin) == IPOIB_LOCAL_IP_SEEN);
}

void
ipoib_next_hop_asked(struct ipoib_tables *tables, uint64_t mac, const struct ipoib_ip *ip)
{
	struct ipoib_local_ip *local = ipoib_local_ip_find(&tables->local_ips, ip);
	struct ipoib_peer *peer = ipoib_peer_by_mac(&tables->peers, mac);

	if (peer == NULL)
		return;
	/* The mark comes back if the peer wants the host itself. */
	if (local != NULL)
		IPOIB_STORE(local->used, false);
	IPOIB_STORE(peer->asked, name_of(tables, ip));
	IPOIB_STORE(peer->asked_at, ipoib_now());
}

/* An address keeps its place when it is confirmed, or packets would swing between hosts. */
void
ipoib_next_hop_told(struct ipoib_tables *tables, struct ipoib_peer *peer, const struct ipoib_ip *ip)
{
	const uint64_t name = name_of(tables, ip);
	unsigned int last = IPOIB_NEXT_HOPS - 1;

	if (name == 0)
		return;
	for (unsigned int i = 0; i < IPOIB_NEXT_HOPS; i++) {
		const uint64_t other = IPOIB_LOAD(peer->next_hops[i]);
		const struct ipoib_local_ip *local = find_named(tables, other);

		if (other == name)
			return;
		if (local == NULL || !is_router(tables, local))
			last = i;
	}
	for (; last > 0; last--)
		IPOIB_STORE(peer->next_hops[last], IPOIB_LOAD(peer->next_hops[last - 1]));
	IPOIB_STORE(peer->next_hops[0], name);
}

void
ipoib_next_hop_advertised(struct ipoib_tables *tables, const struct ipoib_ip *ip)
{
	IPOIB_STORE(tables->advertised_router, name_of(tables, ip));
}

void
ipoib_next_hop_forwarded(struct ipoib_tables *tables, const struct ipoib_peer *peer, uint64_t mac,
			 const struct ipoib_ip *source)
{
	for (unsigned int i = 0; i < IPOIB_NEXT_HOPS; i++) {
		struct ipoib_local_ip *local = find_named(tables, IPOIB_LOAD(peer->next_hops[i]));

		if (local != NULL && IPOIB_LOAD(local->mac) == mac &&
		    ipoib_ip_is_v4(&local->ip) == ipoib_ip_is_v4(source))
			IPOIB_STORE(local->forwarded, prefix_of(source));
	}
}

/* A peer that has just resolved an address, and sends nothing to it, wants it as a gateway. */
static bool
is_fresh(const struct ipoib_tables *tables, const struct ipoib_peer *peer,
	 const struct ipoib_local_ip *local)
{
	return !IPOIB_LOAD(local->used) && IPOIB_LOAD(peer->asked) == name_of(tables, &local->ip) &&
	       (uint32_t)ipoib_now() - IPOIB_LOAD(peer->asked_at) < FRESH_MS;
}

static unsigned int
rank_of(const struct ipoib_tables *tables, const struct ipoib_peer *peer,
	const struct ipoib_local_ip *local, const struct ipoib_ip *dst)
{
	const unsigned int common = 64 - rte_fls_u64(IPOIB_LOAD(local->forwarded) ^ prefix_of(dst));
	unsigned int rank = IPOIB_LOAD(local->mac) == 0 ? RANK_OWN : 0;

	if (is_router(tables, local))
		rank = RANK_ROUTER + (common >= LEAST_PREFIX ? common : 0);
	if (ipoib_ip_is_v4(&local->ip) == ipoib_ip_is_v4(dst))
		rank += RANK_FAMILY;
	return is_fresh(tables, peer, local) ? rank + RANK_FRESH : rank;
}

/* Of equal ranks, the one that was resolved last comes first. A host counts once. */
static void
rank_hosts(const struct ipoib_tables *tables, const struct ipoib_peer *peer,
	   const struct ipoib_ip *dst, struct choice *choice)
{
	choice->count = 0;
	for (unsigned int i = 0; i < RTE_DIM(choice->hosts); i++) {
		struct ipoib_local_ip *local = find_named(
			tables, i < IPOIB_NEXT_HOPS ? IPOIB_LOAD(peer->next_hops[i])
						    : IPOIB_LOAD(tables->advertised_router));
		unsigned int at = 0, rank;
		uint64_t mac;

		if (local == NULL)
			continue;
		mac = IPOIB_LOAD(local->mac);
		rank = rank_of(tables, peer, local, dst);
		while (at < choice->count && choice->hosts[at].mac != mac)
			at++;
		if (at == choice->count)
			choice->count++;
		else if (choice->hosts[at].rank >= rank)
			continue;
		for (; at > 0 && choice->hosts[at - 1].rank < rank; at--)
			choice->hosts[at] = choice->hosts[at - 1];
		choice->hosts[at].local = local;
		choice->hosts[at].mac = mac;
		choice->hosts[at].rank = rank;
	}
}

/* Every other attempt is the best host's, since a packet may merely have been lost. */
static unsigned int
turn_of(const struct choice *choice, union failures failures)
{
	return failures.count % 2 == 0 ? 0 : 1 + failures.count / 2 % (choice->count - 1);
}

/* Unanswered openings are counted apart from refusals, which move all other packets. */
static uint64_t *
find_failures(struct ipoib_tables *tables, const struct ipoib_peer *peer,
	      const struct ipoib_ip *dst, uint64_t opening, uint32_t now, union failures *failures)
{
	const uint64_t multiplier = tables->local_ips.by_ip.multiplier;
	const uint64_t hash =
		((ipoib_peer_mac(peer) + opening) * multiplier + name_of(tables, dst)) * multiplier;
	uint64_t *slot = &tables->failures[hash >> (64 - IPOIB_FAILURES_BITS)];
	const union failures none = {.at = now, .tag = hash >> 24};

	failures->word = IPOIB_LOAD(*slot);
	if (failures->tag != none.tag || now - failures->at >= FORGET_MS)
		*failures = none;
	return slot;
}

bool
ipoib_next_hop_refused(struct ipoib_tables *tables, const struct ipoib_peer *peer, uint64_t mac,
		       const struct ipoib_ip *dst)
{
	const uint32_t now = ipoib_now();
	union failures failures;
	struct choice choice;
	uint64_t *slot;

	rank_hosts(tables, peer, dst, &choice);
	if (choice.count < 2 || ipoib_local_ip_find(&tables->local_ips, dst) != NULL)
		return false;
	slot = find_failures(tables, peer, dst, 0, now, &failures);
	if (choice.hosts[turn_of(&choice, failures)].mac == mac) {
		failures.count++;
		failures.at = now;
		IPOIB_STORE(*slot, failures.word);
	}
	return failures.count == 1 && now - failures.at < ATTEMPT_MS;
}

/*
 * Returns 0 unless a packet begins a conversation. Openings with one number repeat each other. The
 * answers that the application forwards are not seen, so there only the same SYN shows a failure.
 */
static uint64_t
opening_of(const struct ipoib_l3 *l3, const uint8_t *ip, uint32_t sight, bool answers_seen)
{
	const uint8_t *l4 = ip + l3->l4_offset;
	const uint32_t type = l3->l4_offset != 0 ? l3->ptype & RTE_PTYPE_L4_MASK : 0;

	if (type == RTE_PTYPE_L4_TCP && l3->l4_offset + sizeof(struct rte_tcp_hdr) <= sight &&
	    (*IPOIB_FIELD(l4, rte_tcp_hdr, tcp_flags) & (RTE_TCP_SYN_FLAG | RTE_TCP_ACK_FLAG)) ==
		    RTE_TCP_SYN_FLAG)
		return answers_seen
			       ? 1
			       : UINT64_C(2) + ipoib_load32(IPOIB_FIELD(l4, rte_tcp_hdr, sent_seq));
	return answers_seen && type == RTE_PTYPE_L4_ICMP && l3->l4_offset < sight &&
	       l4[0] == (ipoib_ip_is_v4(&l3->dst) ? ICMP_ECHO : ICMP6_ECHO_REQUEST);
}

/* Nothing has come from the destination, so an opening that follows another shows a failure. */
static unsigned int
take_turn(struct ipoib_tables *tables, const struct ipoib_peer *peer, const struct choice *choice,
	  const struct ipoib_ip *dst, uint64_t opening)
{
	const uint32_t now = ipoib_now();
	union failures failures;
	uint64_t *slot = find_failures(tables, peer, dst, opening, now, &failures);

	if (opening != 0 && now - failures.at >= ATTEMPT_MS) {
		failures.count++;
		failures.at = now;
	}
	if (opening != 0)
		IPOIB_STORE(*slot, failures.word);
	return turn_of(choice, failures);
}

/*
 * False only if the peer is known to have resolved other hosts, and none with this MAC. Its list
 * fills from the front, and a full one may have lost some.
 */
static bool
may_mean(const struct ipoib_tables *tables, const struct ipoib_peer *peer, uint64_t mac)
{
	bool others = false;

	for (unsigned int i = 0; i < IPOIB_NEXT_HOPS; i++) {
		const uint64_t name = IPOIB_LOAD(peer->next_hops[i]);
		const struct ipoib_local_ip *local;

		if (name == 0)
			return !others;
		local = find_named(tables, name);
		if (local != NULL && IPOIB_LOAD(local->mac) == mac)
			return true;
		others |= local != NULL;
	}
	return true;
}

static __rte_noinline uint64_t
choose(struct ipoib_tables *tables, const struct ipoib_peer *peer, const struct rte_mbuf *m,
       uint64_t seen)
{
	const struct rte_ether_hdr *ether = rte_pktmbuf_mtod(m, const struct rte_ether_hdr *);
	const uint32_t len = m->pkt_len - sizeof(*ether), sight = RTE_MIN(len, IPOIB_CLASSIFY_LEN);
	uint8_t copy[IPOIB_CLASSIFY_LEN];
	unsigned int turn = 0;
	struct choice choice;
	struct ipoib_l3 l3;
	const uint8_t *ip;

	ip = rte_pktmbuf_read(m, sizeof(*ether), sight, copy);
	ipoib_classify(ether->ether_type, ip, len, &l3);
	rank_hosts(tables, peer, &l3.dst, &choice);
	if (choice.count == 0 || l3.kind == IPOIB_KIND_NEIGH || !ipoib_ip_is_unicast(&l3.dst))
		return seen;
	/* The reply to an answer may come before the control plane has noted that. */
	if (choice.count > 1 && seen == 0 &&
	    IPOIB_LOAD(choice.hosts[0].local->forwarded) != prefix_of(&l3.dst))
		turn = take_turn(tables, peer, &choice, &l3.dst,
				 opening_of(&l3, ip, sight, choice.hosts[0].mac != 0));
	/* A gateway's own address must not give way in the table. */
	if (!(choice.hosts[turn].rank & RANK_FRESH))
		IPOIB_STORE(choice.hosts[turn].local->used, true);
	return choice.hosts[turn].mac;
}

uint64_t
ipoib_next_hop(struct ipoib_tables *tables, const struct rte_mbuf *m, uint64_t seen)
{
	const struct rte_ether_hdr *ether = rte_pktmbuf_mtod(m, const struct rte_ether_hdr *);
	const struct ipoib_peer *peer =
		ipoib_peer_by_mac(&tables->peers, ipoib_mac_word(&ether->src_addr));

	if (peer == NULL || (seen != 0 && may_mean(tables, peer, seen)))
		return seen;
	return choose(tables, peer, m, seen);
}
