/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Gives callgrind the gateway's work on bursts of 32, and the same bursts passed from port to
 * port untouched. Prints each case's packet count; gateway.py does the sums.
 * With any argument, the router mirrors the kernel, and needs a network namespace of its own.
 */

#include <stdio.h>
#include <stdlib.h>

#include <valgrind/callgrind.h>

#include <rte_ethdev.h>
#include <rte_random.h>
#include <rte_tcp.h>

#include "base/thread.h"
#include "ip/output.h"
#include "ip/packet.h"
#include "kernel/follow.h"
#include "kernel/mirror.h"
#include "port/exchange.h"
#include "ring_router.h"
#include "table/access.h"

#define ROUNDS (HOSTS / BURST)
#define HOSTS 4096	/* on each side */
#define SMALL_PAYLOAD 6 /* with IPv4, the smallest Ethernet frame */
#define BULK_PAYLOAD 1440
#define ACCESS_RULES 1000

enum pattern {
	TO_HOSTS,     /* each packet to another host on the link */
	TO_SUBNETS,   /* each packet to another address behind a next hop */
	TO_MULTIPATH, /* likewise, behind four */
	ON_VLAN,      /* to hosts, with a tag on the Ethernet side */
	BULK,	      /* one TCP stream */
};

struct trial {
	uint16_t in;
	bool ipv4;
	enum pattern pattern;
};

static union ip_addr
host(uint16_t port, bool ipv4, uint16_t number)
{
	uint8_t v4[] = {10, port, number >> 8, number};
	uint8_t v6[] = {0x20, 0x01, 0x0d, 0xb8, 0, port, [14] = number >> 8, number};

	return ipv4 ? ip_from4(v4) : ip_from6(v6);
}

/* The third byte of the addresses on a side. */
static uint16_t
subnet(const struct trial *trial, uint16_t port)
{
	return port == ETHER_PORT && trial->pattern == ON_VLAN ? 2 : port;
}

static union ip_addr
destination(const struct trial *trial, uint32_t number)
{
	uint8_t far = (trial->pattern == TO_MULTIPATH ? 0x20 : 0x10) + !trial->in;
	uint8_t v4[] = {172, far, number >> 8, number};
	uint8_t v6[16] = {0x20, 0x01, 0x0d, 0xb8, 0, far, number >> 8, number, [15] = 1};

	if (trial->pattern == TO_SUBNETS || trial->pattern == TO_MULTIPATH)
		return trial->ipv4 ? ip_from4(v4) : ip_from6(v6);
	return host(subnet(trial, !trial->in), trial->ipv4,
		    2 + (trial->pattern == BULK ? 0 : number));
}

static void
learn_hosts(struct worker *w, const struct iface *iface, uint16_t net)
{
	for (int number = 2; number < 2 + HOSTS; number++) {
		union link_addr addr = {.bytes = {0, 0, 1, 2, number >> 8, number}};

		addr.ib.gid[0] &= 0x7f;
		ip_learn(w, iface, host(net, true, number), &addr, LEARN_CREATE);
		ip_learn(w, iface, host(net, false, number), &addr, LEARN_CREATE);
	}
}

/* A host, a subnet or a partition, among the addresses that the trials use. */
static struct ip_text
random_network(bool ipv4)
{
	unsigned int host_bits = (const unsigned int[]){0, 0, 4, 8, 8, 8, 16}[rte_rand_max(7)];
	struct prefix prefix = {.depth = host_bits == 16 && !ipv4 ? 64 : 128 - host_bits};

	prefix.addr =
		ip_and(host(rte_rand_max(16), ipv4, rte_rand_max(HOSTS)), ip_mask(prefix.depth));
	return prefix_text(&prefix);
}

/* Between random networks, for one service, a range of them or all. The last permits the rest. */
static char *
make_access_rules(bool ipv4)
{
	const char *any = ipv4 ? "0.0.0.0/0" : "::/0";
	char *text;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	for (int i = 1; i < ACCESS_RULES; i++) {
		unsigned int kind = rte_rand_max(10), port = 1 + rte_rand_max(10000);
		struct ip_text src = random_network(ipv4), dst = random_network(ipv4);

		/* Those for all services must not stop the trials' packets. */
		if (kind == 0)
			fprintf(out, "R%s %s 0 : 65535 0 : 65535 0/0\n", src.s, dst.s);
		else
			fprintf(out, "%c%s %s 0 : 65535 %u : %u %d/0xff\n", "@R"[i % 2],
				kind == 1 ? any : src.s, dst.s, port, port + (kind == 2 ? 100 : 0),
				kind < 8 ? IPPROTO_TCP : IPPROTO_UDP);
	}
	fprintf(out, "R%s %s 0 : 65535 0 : 65535 0/0\n", any, any);
	fclose(out);
	return text;
}

static struct rte_mbuf *
make_frame(struct worker *w, const struct trial *trial, uint32_t number)
{
	const struct port *port = &ports[trial->in];
	const struct iface *iface = &ifaces[subnet(trial, trial->in) == 2 ? VLAN_IFACE : trial->in];
	uint16_t payload = trial->pattern == BULK ? BULK_PAYLOAD : SMALL_PAYLOAD;
	union ip_addr src = host(subnet(trial, trial->in), trial->ipv4, 2),
		      dst = destination(trial, number);
	struct rte_mbuf *m = rte_pktmbuf_alloc(port->pool);
	struct rte_tcp_hdr *tcp = rte_pktmbuf_mtod(m, struct rte_tcp_hdr *);
	struct link_header header;

	m->pkt_len = m->data_len = sizeof(*tcp) + payload;
	memset(tcp + 1, (int)number, payload);
	*tcp = (struct rte_tcp_hdr){
		.dst_port = RTE_BE16(20000),
		.sent_seq = rte_cpu_to_be_32(number * payload),
		.data_off = sizeof(*tcp) << 2,
		.tcp_flags = RTE_TCP_ACK_FLAG,
	};
	if (trial->ipv4) {
		ip4_prepend(w, m, src, dst, IPPROTO_TCP);
		tcp->cksum = rte_ipv4_udptcp_cksum(rte_pktmbuf_mtod(m, void *), tcp);
	} else {
		ip6_prepend(m, src, dst, IPPROTO_TCP, 64);
		tcp->cksum = rte_ipv6_udptcp_cksum(rte_pktmbuf_mtod(m, void *), tcp);
	}
	link_header_build(iface, &port->addr,
			  trial->ipv4 ? RTE_ETHER_TYPE_IPV4 : RTE_ETHER_TYPE_IPV6, &header);
	memcpy(rte_pktmbuf_prepend(m, link_header_len(iface)), link_header_start(iface, &header),
	       link_header_len(iface));
	/* Ethernet adapters verify checksums; InfiniBand ones do not. */
	if (!port->native)
		m->ol_flags = RTE_MBUF_F_RX_IP_CKSUM_GOOD | RTE_MBUF_F_RX_L4_CKSUM_GOOD;
	return m;
}

static __rte_noinline void
counted_routing(struct worker *w)
{
	worker_poll(w);
}

static __rte_noinline void
counted_drivers(void)
{
	for (int id = 0; id < RING_PORTS; id++) {
		struct rte_mbuf *pkts[BURST];
		uint16_t count = rte_eth_rx_burst(id, 0, pkts, BURST);

		if (count != 0)
			rte_eth_tx_burst(!id, 0, pkts, count);
	}
}

static void
run(struct worker *w, const struct trial *trial, const char *suffix, bool route)
{
	static const char *const names[] = {"hosts", "subnets", "multipath", "vlan", "bulk"};
	uint64_t forwarded = w->counters[FORWARDED];
	unsigned int sent = 0;
	char label[64];
	void *m;

	for (uint32_t round = 0; round < ROUNDS; round++) {
		for (uint32_t i = 0; i < BURST; i++)
			rte_ring_enqueue(into_port[trial->in],
					 make_frame(w, trial, round * BURST + i));
		if (route)
			counted_routing(w);
		else
			counted_drivers();
		for (; rte_ring_dequeue(out_of_port[!trial->in], &m) == 0; sent++)
			rte_pktmbuf_free(m);
	}
	snprintf(label, sizeof(label), "%s-%d-%s%s", names[trial->pattern], trial->ipv4 ? 4 : 6,
		 trial->in == IB_PORT ? "ib" : "ether", suffix);
	CALLGRIND_DUMP_STATS_AT(label);
	if (route &&
	    (w->counters[FORWARDED] - forwarded != ROUNDS * BURST || w->counters[SLOW_PATH] != 0))
		rte_exit(EXIT_FAILURE, "%s: not every packet took the fast path\n", label);
	printf("case %s in=%u out=%u payload=%u\n", label, ROUNDS * BURST, sent,
	       trial->pattern == BULK ? BULK_PAYLOAD : SMALL_PAYLOAD);
}

/* Hosts 2 to 5 of each port share the way to 172.(32+P)/16 and 2001:db8:2P::/48. */
static void
configure_kernel(void)
{
	FILE *ip = popen("ip -batch -", "w");

	if (ip == NULL)
		rte_exit(EXIT_FAILURE, "cannot run ip\n");
	for (int p = 0; p <= RING_PORTS; p++) {
		const char *name = (const char *[]){"gw0", "gw1", "gw1.100"}[p];

		fprintf(ip, "address add 10.%d.0.1/16 dev %s\n", p, name);
		fprintf(ip, "address add 2001:db8:%d::1/64 dev %s nodad\n", p, name);
		fprintf(ip, "route add 172.%d.0.0/16 via 10.%d.0.2\n", 16 + p, p);
		fprintf(ip, "route add 2001:db8:1%d::/48 via 2001:db8:%d::2\n", p, p);
		fprintf(ip, "route add 172.%d.0.0/16", 32 + p);
		for (int host = 2; host <= 5; host++)
			fprintf(ip, " nexthop via 10.%d.0.%d", p, host);
		fprintf(ip, "\nroute add 2001:db8:2%d::/48", p);
		for (int host = 2; host <= 5; host++)
			fprintf(ip, " nexthop via 2001:db8:%d::%d", p, host);
		fputc('\n', ip);
	}
	require(pclose(ip) == 0, "configure the kernel");
}

static void
start_mirrors(void)
{
	require(exchange_init() == 0 && mirrors_open() == 0 && mirrors_update() == 0,
		"make the mirrors");
	configure_kernel();
	require(follow_start() == 0, "read the kernel's tables");
	/* Later news from the kernel would make the lcore forget its paths, and spoil a count. */
	stopping = true;
	threads_join();
	stopping = false;
}

/* Each direction and IP version, first with nothing remembered. */
static void
run_all(struct worker *w, enum pattern pattern, const char *suffix)
{
	for (int i = 0; i < 4; i++) {
		const struct trial trial = {.in = i % 2, .ipv4 = i / 2, .pattern = pattern};
		char first[32];

		snprintf(first, sizeof(first), "%s-first", suffix);
		paths_invalidate();
		run(w, &trial, first, true);
		run(w, &trial, suffix, true);
	}
}

int
main(int argc, char **argv __rte_unused)
{
	struct worker *w = ring_router_start(argc > 1 ? start_mirrors : NULL);

	learn_hosts(w, &ifaces[IB_PORT], IB_PORT);
	learn_hosts(w, &ifaces[ETHER_PORT], ETHER_PORT);
	run(w, &(struct trial){0}, "-drivers", false);
	run_all(w, TO_HOSTS, "");
	run_all(w, TO_SUBNETS, "");
	if (options.kernel)
		run_all(w, TO_MULTIPATH, "");

	/* The neighbour table holds the hosts of two interfaces. */
	neigh_forget(&ports[ETHER_PORT]);
	worker_poll(w);
	learn_hosts(w, &ifaces[VLAN_IFACE], 2);
	run_all(w, ON_VLAN, "");
	if (options.kernel)
		return 0;
	neigh_forget(&ports[ETHER_PORT]);
	worker_poll(w);
	learn_hosts(w, &ifaces[ETHER_PORT], ETHER_PORT);

	options.rp_filter = RP_STRICT;
	run_all(w, TO_HOSTS, "-rp");
	options.rp_filter = RP_OFF;
	rte_srand(1);
	ring_router_filter(w, make_access_rules(true), make_access_rules(false));
	run_all(w, TO_HOSTS, "-access");
	rte_rcu_qsbr_thread_offline(worker_rcu, 0);
	access_replace(NULL);
	rte_rcu_qsbr_thread_online(worker_rcu, 0);

	run_all(w, BULK, "");
	ring_router_enable_gro(w);
	run_all(w, BULK, "-gro");
	return 0;
}
