/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The plain reference for the bursts. */

#include <arpa/inet.h>

#include <rte_tcp.h>

#include "reference.h"

#define FINAL_DESTINATION 9

static void
put16(uint8_t *at, uint32_t value)
{
	at[0] = value >> 8;
	at[1] = value;
}

static uint32_t
sum(const uint8_t *bytes, uint32_t len, uint32_t total)
{
	for (uint32_t i = 0; i < len; i++)
		total += bytes[i] << (i % 2 == 0 ? 8 : 0);
	while (total > 0xffff)
		total = (total & 0xffff) + (total >> 16);
	return total;
}

static void
put_address(uint8_t *at, bool v6, unsigned int host)
{
	inet_pton(v6 ? AF_INET6 : AF_INET, v6 ? "fd00::" : "10.0.0.0", at);
	at[v6 ? 15 : 3] = host;
}

static void
seal_ipv4(uint8_t *ip, uint32_t len)
{
	put16(ip + 2, len);
	put16(ip + 10, 0);
	put16(ip + 10, ~sum(ip, (ip[0] & 15) * 4, 0));
}

/* Returns the length of the header with its options. */
static uint32_t
begin_ipv4(const struct packet_spec *spec, uint8_t *ip)
{
	static const uint8_t options[EXT_KINDS][8] = {
		[EXT_OPTIONS] = {0x94, 4, 0, 0, 1, 1, 1, 0},
		[EXT_ROUTE] = {1, 0x83, 7, 4, 10, 0, 0, FINAL_DESTINATION},
	};
	uint32_t len = options[spec->extension][0] != 0 ? 28 : 20;

	ip[0] = 0x40 | len / 4;
	put16(ip + 4, spec->id);
	put16(ip + 6, spec->extension == EXT_FRAGMENT ? 100 : spec->may_fragment ? 0 : 0x4000);
	ip[8] = 64;
	ip[9] = spec->proto;
	memcpy(ip + 20, options[spec->extension], len - 20);
	return len;
}

static uint32_t
begin_ipv6(const struct packet_spec *spec, uint8_t *ip)
{
	static const uint8_t types[EXT_KINDS] = {0, IPPROTO_DSTOPTS, IPPROTO_ROUTING,
						 IPPROTO_FRAGMENT};
	static const uint8_t headers[EXT_KINDS][8] = {
		[EXT_OPTIONS] = {0, 0, 1, 4},
		[EXT_ROUTE] = {0, 2, 4, 1}, /* Segment routing, with one segment left. */
		[EXT_FRAGMENT] = {0, 0, 1, 0},
	};

	ip[0] = 0x60;
	ip[6] = spec->extension == EXT_NONE ? spec->proto : types[spec->extension];
	ip[7] = 64;
	if (spec->extension == EXT_NONE)
		return 40;
	memcpy(ip + 40, headers[spec->extension], 8);
	ip[40] = spec->proto;
	if (spec->extension != EXT_ROUTE)
		return 48;
	put_address(ip + 48, true, FINAL_DESTINATION);
	return 64;
}

static uint32_t
ptype_of(const struct packet_spec *spec)
{
	uint32_t l3 = spec->v6 ? RTE_PTYPE_L3_IPV6_EXT_UNKNOWN : RTE_PTYPE_L3_IPV4_EXT_UNKNOWN;

	if (spec->extension == EXT_FRAGMENT)
		return l3 | RTE_PTYPE_L4_FRAG;
	if (spec->proto == (spec->v6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP))
		return l3 | RTE_PTYPE_L4_ICMP;
	if (spec->proto == IPPROTO_TCP)
		return l3 | RTE_PTYPE_L4_TCP;
	return l3 | (spec->proto == IPPROTO_UDP ? RTE_PTYPE_L4_UDP : RTE_PTYPE_L4_NONFRAG);
}

struct packet_layout
reference_build(const struct packet_spec *spec, bool sending, uint8_t *ip)
{
	const uint32_t address_len = spec->v6 ? 16 : 4, ours = spec->guest ? 7 : 1;
	uint8_t *src = ip + (spec->v6 ? 8 : 12), *dst = src + address_len, *l4, final[16];
	struct packet_layout at = {.ptype = ptype_of(spec)};
	uint32_t l4_len = 0, checksum;

	memset(ip, 0, 128);
	put_address(src, spec->v6, sending ? ours : 2);
	put_address(dst, spec->v6, sending ? 2 : ours);
	if (spec->multicast)
		inet_pton(spec->v6 ? AF_INET6 : AF_INET, spec->v6 ? "ff02::1:3" : "239.1.2.3", dst);
	at.l4 = spec->v6 ? begin_ipv6(spec, ip) : begin_ipv4(spec, ip);
	l4 = ip + at.l4;
	put16(l4, 1024);
	put16(l4 + 2, spec->port);
	if ((at.ptype & RTE_PTYPE_L4_MASK) == RTE_PTYPE_L4_TCP) {
		l4_len = 20 + 4 * spec->tcp_options;
		put16(l4 + 4, spec->seq >> 16);
		put16(l4 + 6, spec->seq);
		l4[12] = l4_len / 4 << 4;
		l4[13] = spec->tcp_flags;
		memset(l4 + 20, 1, l4_len - 20);
		at.l4_checksum = at.l4 + 16;
	} else if ((at.ptype & RTE_PTYPE_L4_MASK) == RTE_PTYPE_L4_UDP) {
		l4_len = 8;
		put16(l4 + 4, l4_len + spec->payload);
		at.l4_checksum = at.l4 + 6;
	} else if (spec->payload >= 4) {
		l4_len = 4;
	}
	for (uint32_t i = 0; i < spec->payload + spec->trailer; i++)
		l4[l4_len + i] =
			(spec->first_byte + i) * 2654435761u >> 24 & (l4_len > 0 ? 0xff : 0x7f);
	l4_len += spec->payload;
	at.len = at.l4 + l4_len + spec->trailer;
	if (spec->v6)
		put16(ip + 4, at.len - 40);
	else
		seal_ipv4(ip, at.len);
	if (at.l4_checksum == 0)
		return at;
	put_address(final, spec->v6, FINAL_DESTINATION);
	checksum = sum(spec->extension == EXT_ROUTE ? final : dst, address_len,
		       sum(src, address_len, spec->proto + l4_len));
	checksum = ~sum(l4, l4_len, checksum) & 0xffff;
	put16(ip + at.l4_checksum, checksum == 0 && spec->proto == IPPROTO_UDP ? 0xffff : checksum);
	return at;
}

struct packet_spec
reference_segment(const struct packet_spec *whole, uint32_t mss, uint32_t n)
{
	struct packet_spec part = *whole;

	part.id += n;
	part.seq += n * mss;
	part.first_byte += n * mss;
	part.payload = RTE_MIN(mss, whole->payload - n * mss);
	if (n > 0)
		part.tcp_flags &= ~RTE_TCP_CWR_FLAG;
	if ((n + 1) * mss < whole->payload)
		part.tcp_flags &= ~(RTE_TCP_FIN_FLAG | RTE_TCP_PSH_FLAG);
	return part;
}

uint32_t
reference_fragment(const uint8_t *ip, uint32_t len, uint32_t mtu, uint32_t n, uint8_t *out)
{
	const uint32_t room = (mtu - 20) / 8 * 8, start = 20 + n * room;
	uint32_t part = RTE_MIN(room, len - start);

	if (start >= len)
		return 0;
	memcpy(out, ip, 20);
	memcpy(out + 20, ip + start, part);
	put16(out + 6, n * room / 8 | (start + part < len ? 0x2000 : 0));
	seal_ipv4(out, 20 + part);
	return 20 + part;
}

static void
put_ether(uint8_t *frame, const struct packet_spec *spec, uint64_t dst, uint64_t src)
{
	static const uint8_t groups[2][6] = {{1, 0, 0x5e, 1, 2, 3}, {0x33, 0x33, 0, 1, 0, 3}};

	memcpy(frame, spec->multicast ? groups[spec->v6] : (const uint8_t *)&dst, 6);
	memcpy(frame + 6, &src, 6);
	put16(frame + 12, spec->v6 ? RTE_ETHER_TYPE_IPV6 : RTE_ETHER_TYPE_IPV4);
}

static void
put_native(uint8_t *frame, const struct rig *rig, const struct packet_spec *spec,
	   const struct rte_pmd_ipoib_addr *addr, const uint8_t *sgid, const uint8_t *dgid)
{
	memset(frame, 0, IPOIB_NATIVE_LEN);
	frame[0] = 0x60;
	memcpy(frame + 4, addr, 4);
	memcpy(frame + 8, sgid, 16);
	memcpy(frame + 24, spec->multicast ? rig->groups[spec->v6].mgid.raw : dgid, 16);
	put16(frame + 40, spec->v6 ? RTE_ETHER_TYPE_IPV6 : RTE_ETHER_TYPE_IPV4);
}

void
reference_sent_header(const struct rig *rig, const struct packet_spec *spec, unsigned int to,
		      uint8_t *frame)
{
	static const struct rte_pmd_ipoib_addr group = {.qpn = {0xff, 0xff, 0xff}};
	const struct ipoib_peer *peer = rig->peers[to % RIG_PEERS];

	if (rig->conf.native)
		put_native(frame, rig, spec, spec->multicast ? &group : &peer->addr,
			   rig->conf.addr.gid, peer->addr.gid);
	else
		put_ether(frame, spec, ipoib_peer_mac(peer), spec->guest ? RIG_GUEST_MAC : RIG_MAC);
}

void
reference_received_header(const struct rig *rig, const struct packet_spec *spec, unsigned int from,
			  uint8_t *frame)
{
	const struct ipoib_peer *peer = rig->peers[from];

	if (rig->conf.native)
		put_native(frame, rig, spec, &peer->addr, peer->addr.gid, rig->conf.addr.gid);
	else
		put_ether(frame, spec, spec->guest ? RIG_GUEST_MAC : RIG_MAC, ipoib_peer_mac(peer));
}

struct rte_mbuf *
reference_udp(const struct rig *rig, unsigned int to, uint16_t id, uint32_t payload)
{
	const struct packet_spec spec = {
		.proto = IPPROTO_UDP, .port = 9, .id = id, .payload = payload};
	struct rte_mbuf *m = rte_pktmbuf_alloc(rig_pools[0]);
	uint8_t *frame;

	RTE_VERIFY(m != NULL);
	frame = rte_pktmbuf_mtod(m, uint8_t *);
	reference_sent_header(rig, &spec, to, frame);
	rte_pktmbuf_append(m, rig->l2_len + reference_build(&spec, true, frame + rig->l2_len).len);
	return m;
}
