/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The check that reaches a peer. */

#include <arpa/inet.h>
#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <stdio.h>
#include <string.h>

#include <rte_arp.h>
#include <rte_cycles.h>
#include <rte_ethdev.h>
#include <rte_ip.h>
#include <rte_random.h>

#include "doctor.h"

#define PING_TRIES 5
#define PING_WAIT_MS 1000

struct ping {
	const struct ip_address *peer;
	uint8_t dst_mac[RTE_ETHER_ADDR_LEN];
	uint16_t ether_type;
	unsigned int len;
	uint8_t packet[64];
};

/* It claims no address (RFC 5227). */
static void
build_arp_probe(struct ping *ping, int port)
{
	struct rte_arp_hdr arp = {
		.arp_hardware = RTE_BE16(RTE_ARP_HRD_ETHER),
		.arp_protocol = RTE_BE16(RTE_ETHER_TYPE_IPV4),
		.arp_hlen = RTE_ETHER_ADDR_LEN,
		.arp_plen = sizeof(arp.arp_data.arp_tip),
		.arp_opcode = RTE_BE16(RTE_ARP_OP_REQUEST),
	};
	struct rte_ether_addr own;

	rte_eth_macaddr_get(port, &own);
	arp.arp_data.arp_sha = own;
	memcpy(&arp.arp_data.arp_tip, ping->peer->bytes, arp.arp_plen);
	memset(ping->dst_mac, 0xff, sizeof(ping->dst_mac));
	ping->ether_type = RTE_ETHER_TYPE_ARP;
	ping->len = sizeof(arp);
	memcpy(ping->packet, &arp, sizeof(arp));
}

static void
build_echo4(struct ping *ping, const uint8_t *source)
{
	struct icmphdr echo = {.type = ICMP_ECHO};

	echo.checksum = ~rte_raw_cksum(&echo, sizeof(echo));
	ping->ether_type = RTE_ETHER_TYPE_IPV4;
	ping->len = sizeof(struct rte_ipv4_hdr) + sizeof(echo);
	set_ipv4_header(ping->packet, ping->len, IPPROTO_ICMP, source, ping->peer->bytes);
	memcpy(ping->packet + sizeof(struct rte_ipv4_hdr), &echo, sizeof(echo));
}

static void
build_echo6(struct ping *ping, const uint8_t *source)
{
	struct icmp6_hdr echo = {.icmp6_type = ICMP6_ECHO_REQUEST};
	struct ip6_hdr ip = {
		.ip6_flow = RTE_BE32(6 << 28),
		.ip6_plen = RTE_BE16(sizeof(echo)),
		.ip6_nxt = IPPROTO_ICMPV6,
		.ip6_hlim = IPDEFTTL,
	};

	memcpy(&ip.ip6_src, source, sizeof(ip.ip6_src));
	memcpy(&ip.ip6_dst, ping->peer->bytes, sizeof(ip.ip6_dst));
	echo.icmp6_cksum = rte_ipv6_udptcp_cksum((const void *)&ip, &echo);
	ping->ether_type = RTE_ETHER_TYPE_IPV6;
	ping->len = sizeof(ip) + sizeof(echo);
	memcpy(ping->packet, &ip, sizeof(ip));
	memcpy(ping->packet + sizeof(ip), &echo, sizeof(echo));
}

static bool
is_answer(const struct ping *ping, uint16_t type, const uint8_t *packet, unsigned int len)
{
	const uint8_t *peer = ping->peer->bytes;

	if (type != ping->ether_type || len < ping->len)
		return false;
	if (type == RTE_ETHER_TYPE_ARP)
		return packet[7] == RTE_ARP_OP_REPLY && memcmp(packet + 14, peer, 4) == 0;
	if (type == RTE_ETHER_TYPE_IPV4)
		return packet[9] == IPPROTO_ICMP && memcmp(packet + 12, peer, 4) == 0 &&
		       packet[20] == ICMP_ECHOREPLY;
	return packet[6] == IPPROTO_ICMPV6 && memcmp(packet + 8, peer, 16) == 0 &&
	       packet[40] == ICMP6_ECHO_REPLY;
}

static void
send_ping(int port, const struct ping *ping)
{
	struct rte_mbuf *m = rte_pktmbuf_alloc(port_pool(false));
	struct rte_ether_hdr *header;

	if (m == NULL)
		return;
	header = (void *)rte_pktmbuf_append(m, sizeof(*header) + ping->len);
	memcpy(&header->dst_addr, ping->dst_mac, RTE_ETHER_ADDR_LEN);
	rte_eth_macaddr_get(port, &header->src_addr);
	header->ether_type = rte_cpu_to_be_16(ping->ether_type);
	memcpy(header + 1, ping->packet, ping->len);
	if (rte_eth_tx_burst(port, 0, &m, 1) == 0)
		rte_pktmbuf_free(m);
}

static bool
is_answered(int port, const struct ping *ping, unsigned int wait_ms)
{
	bool answered = false;

	for (unsigned int tries = 0; tries < PING_TRIES && !answered; tries++) {
		uint64_t deadline = in_ms(wait_ms);
		struct rte_mbuf *m;

		send_ping(port, ping);
		while (!answered && now_ns() < deadline) {
			const struct rte_ether_hdr *header;

			if (rte_eth_rx_burst(port, 0, &m, 1) == 0) {
				rte_delay_us_sleep(200);
				continue;
			}
			header = rte_pktmbuf_mtod(m, const void *);
			answered = is_answer(ping, rte_be_to_cpu_16(header->ether_type),
					     (const uint8_t *)(header + 1),
					     m->data_len - sizeof(*header));
			rte_pktmbuf_free(m);
		}
	}
	return answered;
}

enum outcome {
	ANSWERED,
	UNANSWERED,
	SOURCE_IN_USE,
	NO_PORT,
};

/* IPv6 can make up an address to ping from. IPv4 cannot, so without one it asks by ARP. */
static enum outcome
try_peer(const struct subject *subject, const struct ip_address *peer, struct ip_address own)
{
	/* With ip=, the driver resolves the destination of a frame to an unknown MAC. */
	struct ping ping = {.peer = peer, .dst_mac = {RTE_ETHER_LOCAL_ADMIN_ADDR}};
	char devargs[sizeof("ip=") + INET6_ADDRSTRLEN] = "ip=";
	enum outcome outcome = SOURCE_IN_USE;
	int port;

	if (own.family == 0 && peer->family == AF_INET6) {
		uint64_t random = rte_rand();

		own = (struct ip_address){.family = AF_INET6, .bytes = {0xfe, 0x80}};
		memcpy(&own.bytes[8], &random, sizeof(random));
	}
	if (own.family != 0)
		inet_ntop(own.family, own.bytes, devargs + strlen(devargs), INET6_ADDRSTRLEN);
	port = port_open(subject, &(struct port_conf){.devargs = own.family != 0 ? devargs : NULL});
	if (port < 0)
		return strstr(port_last_message(), "ip=") != NULL ? SOURCE_IN_USE : NO_PORT;
	if (own.family == AF_INET6)
		build_echo6(&ping, own.bytes);
	else if (own.family == AF_INET)
		build_echo4(&ping, own.bytes);
	else
		build_arp_probe(&ping, port);
	/* An address that another node holds does not keep the link down, but is of no use. */
	if (port_xstat(port, "address_conflicts") == 0)
		outcome = is_answered(port, &ping, PING_WAIT_MS + subject->sa_ms) ? ANSWERED
										  : UNANSWERED;
	port_close(port);
	return outcome;
}

void
check_peer(const struct subject *subject, const struct ip_address *peer,
	   const struct ip_address *source)
{
	const char *means = source->family == 0 && peer->family == AF_INET ? "ARP" : "ping";
	enum outcome outcome = try_peer(subject, peer, *source);

	if (outcome == ANSWERED)
		report("ping", VERDICT_OK, NULL, "%s answers %s", peer->text, means);
	else if (outcome == SOURCE_IN_USE && source->family != 0)
		report("ping", VERDICT_PROBLEM, "give --source another address, which nobody has",
		       "--source %s is in use, by this host or another", source->text);
	else if (outcome != UNANSWERED)
		report("ping", VERDICT_PROBLEM, "try again",
		       "the port to ping from does not come up: %s", port_last_message());
	else if (source->family != 0 && try_peer(subject, peer, (struct ip_address){0}) == ANSWERED)
		report("ping", VERDICT_PROBLEM,
		       "give --source an unused address in the peer's subnet, and check the peer's firewall",
		       "%s is there, but does not answer a ping from --source %s", peer->text,
		       source->text);
	else
		report("ping", VERDICT_PROBLEM,
		       "check that the peer's interface is up with that address, in the same partition, and that one of the two is a full member",
		       "%s does not answer %s in partition %#06x", peer->text, means,
		       subject->pkey);
}
