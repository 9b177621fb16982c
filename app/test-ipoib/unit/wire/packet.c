/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Packets for the wire suite, built and checked with none of the driver's code. */

#include <arpa/inet.h>
#include <stdlib.h>

#include <rte_debug.h>
#include <rte_hexdump.h>

#include "packet.h"

struct ipoib_ip
wire_ip(const char *text)
{
	struct ipoib_ip ip = {.bytes = {[10] = 0xff, [11] = 0xff}};

	if (inet_pton(AF_INET, text, &ip.bytes[12]) != 1)
		RTE_VERIFY(inet_pton(AF_INET6, text, ip.bytes) == 1);
	return ip;
}

bool
wire_ip_is(const void *bytes, const char *text)
{
	struct ipoib_ip ip = wire_ip(text);

	return memcmp(bytes, &ip, sizeof(ip)) == 0;
}

void
packet_add_zeros(struct packet *pkt, uint32_t count)
{
	RTE_VERIFY(pkt->len + count <= sizeof(pkt->bytes));
	memset(pkt->bytes + pkt->len, 0, count);
	pkt->len += count;
}

void
packet_add(struct packet *pkt, const char *hex)
{
	for (hex += strspn(hex, " "); *hex != '\0'; hex += 2 + strspn(hex + 2, " ")) {
		const char pair[] = {hex[0], hex[1], '\0'};
		char *end;

		packet_add_zeros(pkt, 1);
		pkt->bytes[pkt->len - 1] = strtoul(pair, &end, 16);
		RTE_VERIFY(end == pair + 2);
	}
}

struct packet
packet_hex(const char *hex)
{
	struct packet pkt = {0};

	packet_add(&pkt, hex);
	return pkt;
}

static void
put16(uint8_t *at, uint32_t value)
{
	at[0] = value >> 8;
	at[1] = value;
}

static uint32_t
sum(const uint8_t *bytes, uint32_t len)
{
	uint32_t total = 0;

	for (uint32_t i = 0; i < len; i++)
		total += i % 2 == 0 ? bytes[i] << 8 : bytes[i];
	return total;
}

static void
put_cksum(uint8_t *field, const uint8_t *bytes, uint32_t len, uint32_t total)
{
	put16(field, 0);
	total += sum(bytes, len);
	while (total > 0xffff)
		total = (total >> 16) + (total & 0xffff);
	put16(field, ~total);
}

void
packet_seal(struct packet *pkt)
{
	uint8_t *ip = pkt->bytes;
	uint8_t *l4 = ip + pkt->l4;
	uint32_t len = pkt->len - pkt->l4;
	uint32_t pseudo = pkt->proto + len;

	if (ip[0] >> 4 == 4) {
		put16(ip + 2, pkt->len);
		put_cksum(ip + 10, ip, pkt->l4, 0);
		pseudo += sum(ip + 12, 8);
	} else {
		put16(ip + 4, pkt->len - 40);
		pseudo += sum(ip + 8, 32);
	}
	if (pkt->proto == IPPROTO_UDP) {
		put16(l4 + 4, len);
		put_cksum(l4 + 6, l4, len, pseudo);
	} else if (pkt->proto == IPPROTO_ICMPV6) {
		put_cksum(l4 + 2, l4, len, pseudo);
	} else if (pkt->proto == IPPROTO_ICMP || pkt->proto == IPPROTO_IGMP) {
		put_cksum(l4 + 2, l4, len, 0);
	}
}

struct packet
packet_ip_options(const char *src, const char *dst, uint8_t first_header, const char *options,
		  uint8_t proto, const char *hex)
{
	struct packet pkt = {.proto = proto};
	uint8_t *ip = pkt.bytes;

	if (strchr(src, ':') == NULL) {
		packet_add(&pkt, "4500 0000 0000 0000 ff00 0000 00000000 00000000");
		packet_add(&pkt, options);
		ip[0] = 0x40 | pkt.len / 4;
		ip[9] = proto;
		RTE_VERIFY(inet_pton(AF_INET, src, ip + 12) && inet_pton(AF_INET, dst, ip + 16));
	} else {
		packet_add(&pkt, "60000000 0000 00ff");
		packet_add_zeros(&pkt, 32);
		packet_add(&pkt, options);
		ip[6] = first_header;
		RTE_VERIFY(inet_pton(AF_INET6, src, ip + 8) && inet_pton(AF_INET6, dst, ip + 24));
	}
	pkt.l4 = pkt.len;
	packet_add(&pkt, hex);
	packet_seal(&pkt);
	return pkt;
}

struct packet
packet_ip(const char *src, const char *dst, uint8_t proto, const char *hex)
{
	return packet_ip_options(src, dst, proto, "", proto, hex);
}

rte_be16_t
packet_type(const struct packet *pkt)
{
	if (pkt->l4 == 0)
		return TYPE_ARP;
	return pkt->bytes[0] >> 4 == 4 ? TYPE_IPV4 : TYPE_IPV6;
}

struct ipoib_l3
packet_classify(const struct packet *pkt)
{
	struct ipoib_l3 l3;

	ipoib_classify(packet_type(pkt), pkt->bytes, pkt->len, &l3);
	return l3;
}

bool
packet_is(const struct packet *pkt, const uint8_t *bytes, int len)
{
	if (len == (int)pkt->len && memcmp(pkt->bytes, bytes, len) == 0)
		return true;
	rte_hexdump(stdout, "expected", pkt->bytes, pkt->len);
	rte_hexdump(stdout, "got", bytes, RTE_MAX(len, 0));
	return false;
}
