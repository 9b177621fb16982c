/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Makes ICMP messages (RFC 792, RFC 1812 section 4.3, RFC 4443). Any lcore. */

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include <rte_cycles.h>
#include <rte_ipoib_cksum.h>

#include "ip/icmp.h"
#include "table/address.h"

#define MAX_ERROR_LEN4 576
#define MAX_ERROR_LEN6 1280
#define ERROR_BURST 50

/* Type and code for IPv4, then for IPv6. Other drops are silent. */
static const uint8_t error_codes[NB_COUNTERS][2][2] = {
	[DROP_NO_ROUTE] = {{ICMP_DEST_UNREACH, ICMP_NET_UNREACH},
			   {ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_NOROUTE}},
	[DROP_UNRESOLVED] = {{ICMP_DEST_UNREACH, ICMP_HOST_UNREACH},
			     {ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_ADDR}},
	[DROP_UNREACHABLE] = {{ICMP_DEST_UNREACH, ICMP_HOST_UNREACH},
			      {ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_NOROUTE}},
	[DROP_PROHIBITED] = {{ICMP_DEST_UNREACH, ICMP_PKT_FILTERED},
			     {ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_ADMIN}},
	[DROP_PROTOCOL] = {{ICMP_DEST_UNREACH, ICMP_PORT_UNREACH},
			   {ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_NOPORT}},
	[DROP_TTL] = {{ICMP_TIME_EXCEEDED, ICMP_EXC_TTL},
		      {ICMP6_TIME_EXCEEDED, ICMP6_TIME_EXCEED_TRANSIT}},
	[DROP_TOO_BIG] = {{ICMP_DEST_UNREACH, ICMP_FRAG_NEEDED}, {ICMP6_PACKET_TOO_BIG, 0}},
};

/* Is 0xffff for a message whose checksum is right. */
static uint16_t
message_sum(const struct rte_mbuf *m, uint32_t offset, union ip_addr src, union ip_addr dst)
{
	uint32_t len = m->pkt_len - offset;
	uint64_t sum = rte_ipoib_cksum_partial_mbuf(m, offset, len);

	if (!ip_is4(src))
		sum += rte_ipoib_cksum_pseudo_ipv6(&src, &dst, IPPROTO_ICMPV6, len);
	return rte_ipoib_cksum_fold(sum);
}

bool
icmp_checksum_is_right(const struct rte_mbuf *m, uint32_t offset, union ip_addr src,
		       union ip_addr dst)
{
	return message_sum(m, offset, src, dst) == 0xffff;
}

void
icmp_set_checksum(struct rte_mbuf *m, uint32_t offset, union ip_addr src, union ip_addr dst)
{
	struct icmp_header *icmp = rte_pktmbuf_mtod_offset(m, void *, offset);

	icmp->checksum = 0;
	icmp->checksum = ~message_sum(m, offset, src, dst);
}

void
icmp_finish(struct worker *w, struct rte_mbuf *m, union ip_addr src, union ip_addr dst)
{
	icmp_set_checksum(m, 0, src, dst);
	if (ip_is4(dst))
		ip4_prepend(w, m, src, dst, IPPROTO_ICMP);
	else
		ip6_prepend(m, src, dst, IPPROTO_ICMPV6, IPDEFTTL);
}

bool
icmp_can_answer(const struct worker *w, const struct iface *iface, union ip_addr src)
{
	return ip_is_host(src) && !router_has_addr(w->addresses, iface, src) &&
	       !router_has_broadcast(w->addresses, src);
}

/* Errors about errors, or about each fragment of a datagram, would multiply. */
static bool
deserves_error(const struct rte_mbuf *m, const struct ip_packet *packet)
{
	const uint8_t *type;
	uint8_t copy;

	/* IPv6 allows them for later fragments, and path-MTU discovery can need that. */
	if (packet->l4_offset == 0)
		return !packet->ipv4;
	if (!is_icmp(packet))
		return true;
	type = rte_pktmbuf_read(m, packet->l4_offset, 1, &copy);
	if (type == NULL)
		return false;
	return packet->ipv4 ? ICMP_INFOTYPE(*type)
			    : (*type & ICMP6_INFOMSG_MASK) && *type != ND_REDIRECT;
}

/* A token bucket, kept as the time at which it will be full again. */
static bool
within_rate(uint64_t *due, uint64_t now)
{
	uint64_t interval = rte_get_timer_hz() / options.icmp_rate;

	if (*due > now + (ERROR_BURST - 1) * interval)
		return false;
	*due = RTE_MAX(*due, now) + interval;
	return true;
}

struct rte_mbuf *
icmp_error(struct worker *w, const struct rte_mbuf *m, enum counter reason, uint16_t mtu)
{
	const struct iface *iface = &ifaces[m->port];
	const union ip_addr *src;
	struct icmp_header *icmp;
	struct ip_packet packet;
	struct rte_mbuf *error;
	uint32_t room, quoted;

	if (error_codes[reason][0][0] == 0)
		return NULL;
	packet = ip_describe(m, 0);
	if (!icmp_can_answer(w, iface, packet.src) || !deserves_error(m, &packet))
		return NULL;
	/* Connections hang without "too big", so other errors must not use up its share. */
	if (!within_rate(&w->icmp_due[reason == DROP_TOO_BIG], w->now)) {
		w->counters[ICMP_LIMITED]++;
		return NULL;
	}
	src = reason == DROP_PROTOCOL ? &packet.dst : iface_source(w->addresses, iface, packet.src);
	room = packet.ipv4 ? MAX_ERROR_LEN4 - sizeof(struct rte_ipv4_hdr)
			   : MAX_ERROR_LEN6 - sizeof(struct rte_ipv6_hdr);
	quoted = RTE_MIN(m->pkt_len, room - sizeof(*icmp));
	error = src != NULL ? own_packet(w, sizeof(*icmp) + quoted) : NULL;
	if (error == NULL)
		return NULL;
	icmp = rte_pktmbuf_mtod(error, struct icmp_header *);
	icmp->type = error_codes[reason][!packet.ipv4][0];
	icmp->code = error_codes[reason][!packet.ipv4][1];
	icmp->value[1] = rte_cpu_to_be_16(mtu);
	memmove(icmp + 1, rte_pktmbuf_read(m, 0, quoted, icmp + 1), quoted);
	w->counters[ICMP_ERRORS]++;
	icmp_finish(w, error, *src, packet.src);
	return error;
}
