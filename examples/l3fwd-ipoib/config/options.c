/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Parses and checks the command line. Main thread, before EAL starts. */

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_bitops.h>

#include "config/options.h"

#define MAX_MTU 65520
#define MIN_MSS 536

struct options options = {.icmp_rate = 1000, .neighbour_time = 60, .recovery_time = 60};

enum {
	OPT_ACCESS_IPV4 = 256,
	OPT_ACCESS_IPV6,
	OPT_ADDR,
	OPT_CHECK,
	OPT_CLAMP_MSS,
	OPT_CONFIG,
	OPT_COPYBREAK,
	OPT_GRO,
	OPT_ICMP_RATE,
	OPT_INTERRUPTS,
	OPT_KERNEL,
	OPT_METRICS,
	OPT_MTU,
	OPT_NAME,
	OPT_NEIGHBOUR_TIME,
	OPT_RECOVERY_TIME,
	OPT_RP_FILTER,
	OPT_RULE_IPV4,
	OPT_RULE_IPV6,
	OPT_STATS_PERIOD,
	OPT_VLAN,
};

static const struct option long_options[] = {
	{"addr", required_argument, NULL, OPT_ADDR},
	{"check", no_argument, NULL, OPT_CHECK},
	{"clamp-mss", optional_argument, NULL, OPT_CLAMP_MSS},
	{"config", required_argument, NULL, OPT_CONFIG},
	{"copybreak", no_argument, NULL, OPT_COPYBREAK},
	{"gro", no_argument, NULL, OPT_GRO},
	{"help", no_argument, NULL, 'h'},
	{"icmp-rate", required_argument, NULL, OPT_ICMP_RATE},
	{"interrupts", no_argument, NULL, OPT_INTERRUPTS},
	{"mtu", required_argument, NULL, OPT_MTU},
	{"neighbour-time", required_argument, NULL, OPT_NEIGHBOUR_TIME},
	{"rule_ipv4", required_argument, NULL, OPT_RULE_IPV4},
	{"rule_ipv6", required_argument, NULL, OPT_RULE_IPV6},
	{"stats-period", required_argument, NULL, OPT_STATS_PERIOD},
	{"access_ipv4", required_argument, NULL, OPT_ACCESS_IPV4},
	{"access_ipv6", required_argument, NULL, OPT_ACCESS_IPV6},
	{"kernel", no_argument, NULL, OPT_KERNEL},
	{"metrics", required_argument, NULL, OPT_METRICS},
	{"name", required_argument, NULL, OPT_NAME},
	{"recovery-time", required_argument, NULL, OPT_RECOVERY_TIME},
	{"rp-filter", optional_argument, NULL, OPT_RP_FILTER},
	{"vlan", required_argument, NULL, OPT_VLAN},
	{NULL, 0, NULL, 0},
};

void
options_usage(void)
{
	puts("Usage: " PROGRAM " [EAL options] -- --addr PORT,ADDRESS/LENGTH... [options]\n"
	     "       " PROGRAM " [EAL options] -- --kernel [options]\n"
	     "Routes IPv4 and IPv6 between IPoIB and Ethernet ports.\n"
	     "In --addr, --name, --mtu and routes, PORT may be PORT.ID for a VLAN.\n"
	     "\n"
	     "  --addr PORT,ADDRESS/LENGTH  give a port an address and its subnet; repeatable\n"
	     "  --rule_ipv4 FILE            routes, one a line: RPREFIX/LENGTH PORT [NEXT-HOP]\n"
	     "  --rule_ipv6 FILE            likewise; SIGHUP reads all files again\n"
	     "  --kernel                    mirror the ports in Linux, and follow its routes\n"
	     "  --name PORT,NAME            what Linux calls a port (default: gwPORT)\n"
	     "  --vlan PORT.ID              mirror a VLAN too; repeatable\n"
	     "  --access_ipv4 FILE          access rules, as for the ACL mode of l3fwd\n"
	     "  --access_ipv6 FILE          likewise; with either, only what a rule permits passes\n"
	     "  --rp-filter[=strict|loose]  drop packets whose source has no route back\n"
	     "  --check                     print the rules and exit, touching no device\n"
	     "  -p PORTMASK                 ports to use, in hex (default: those with an address;\n"
	     "                              with --kernel, all)\n"
	     "  -P                          make the ports promiscuous\n"
	     "  --config '(PORT,QUEUE,LCORE),...'\n"
	     "                              who polls which Rx queue (default: a queue an lcore)\n"
	     "  --mtu PORT,BYTES            default: 1500 on Ethernet, the most possible on IPoIB\n"
	     "  --clamp-mss[=BYTES]         lower TCP's MSS to fit both links, and to BYTES\n"
	     "  --copybreak                 copy small IPoIB packets into small mbufs\n"
	     "  --gro                       merge TCP segments for ports that can segment\n"
	     "  --interrupts                sleep while no packets arrive\n"
	     "  --icmp-rate N               ICMP errors a second from each lcore (default 1000)\n"
	     "  --neighbour-time SECONDS    how long a link address is trusted (default 60)\n"
	     "  --recovery-time SECONDS     exit if a device is lost longer (default 60; 0: never)\n"
	     "  --metrics [ADDRESS:]PORT    serve counters to Prometheus (default: on 127.0.0.1)\n"
	     "  --stats-period SECONDS      print counters this often (default: only at exit)\n"
	     "  -h, --help                  print this text\n"
	     "\n"
	     "Example:\n"
	     "  " PROGRAM " -l 1 -a 0000:3b:00.0 --vdev net_ipoib0,l2=native -- \\\n"
	     "      --addr 0,198.51.100.1/24 --addr 1,192.0.2.1/24");
}

static int
parse_number(const char *name, const char *text, uint32_t min, uint32_t max, uint32_t *value)
{
	if (number_parse(text, min, max, value) < 0)
		return complain("%s: '%s' is not a number from %u to %u", name, text, min, max);
	return 0;
}

int
iface_parse(const char *text, size_t len, uint32_t *port, uint32_t *vlan)
{
	char copy[32] = "", *dot;

	if (len < sizeof(copy))
		memcpy(copy, text, len);
	*vlan = 0;
	dot = strchr(copy, '.');
	if (dot != NULL) {
		*dot = '\0';
		if (number_parse(dot + 1, 1, MAX_VLAN_ID, vlan) < 0)
			return -EINVAL;
	}
	return number_parse(copy, 0, UINT16_MAX, port);
}

uint16_t
iface_find(uint32_t port, uint32_t vlan)
{
	if (vlan == 0)
		return port < MAX_PORTS ? port : NO_IFACE;
	for (unsigned int i = MAX_PORTS; i < MAX_PORTS + options.nb_vlans; i++)
		if (options.ifaces[i].port == port && options.ifaces[i].vlan == vlan)
			return i;
	return NO_IFACE;
}

struct iface_text
iface_text(uint16_t index)
{
	const struct iface_options *iface = &options.ifaces[index];
	struct iface_text text;

	if (index < MAX_PORTS)
		snprintf(text.s, sizeof(text.s), "%u", index);
	else
		snprintf(text.s, sizeof(text.s), "%u.%u", iface->port, iface->vlan);
	return text;
}

/* Naming a VLAN makes it. */
static struct iface_options *
add_iface(const char *name, uint32_t port, uint32_t vlan)
{
	uint16_t index = iface_find(port, vlan);

	if (index != NO_IFACE)
		return &options.ifaces[index];
	if (options.nb_vlans == MAX_VLANS) {
		complain("%s: at most %d VLANs", name, MAX_VLANS);
		return NULL;
	}
	index = MAX_PORTS + options.nb_vlans++;
	options.ifaces[index] = (struct iface_options){.port = port, .vlan = vlan};
	return &options.ifaces[index];
}

/* Takes "PORT," or "PORT.VLAN," off the front of *TEXT. */
static struct iface_options *
parse_port(const char *name, const char **text)
{
	size_t len = strcspn(*text, ",");
	uint32_t port, vlan;

	if ((*text)[len] != ',' || iface_parse(*text, len, &port, &vlan) < 0 || port >= MAX_PORTS) {
		complain("%s: '%s' must start with a port from 0 to %d, perhaps a dot and a VLAN "
			 "from 1 to %d, and a comma",
			 name, *text, MAX_PORTS - 1, MAX_VLAN_ID);
		return NULL;
	}
	*text += len + 1;
	return add_iface(name, port, vlan);
}

static int
parse_vlan(const char *text)
{
	uint32_t port, vlan;

	if (iface_parse(text, strlen(text), &port, &vlan) < 0 || port >= MAX_PORTS || vlan == 0)
		return complain("--vlan: '%s' is not a port, a dot and a VLAN from 1 to %d", text,
				MAX_VLAN_ID);
	return add_iface("--vlan", port, vlan) != NULL ? 0 : -EINVAL;
}

static int
parse_name(const char *text)
{
	static const char letters[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
	struct iface_options *iface = parse_port("--name", &text);
	size_t len = strspn(text, letters);

	if (iface == NULL)
		return -EINVAL;
	if (len == 0 || len >= IFNAMSIZ || text[len] != '\0' || text[0] == '.')
		return complain("--name: '%s' is not 1 to %d letters, digits, '_', '-' and '.'",
				text, IFNAMSIZ - 1);
	for (unsigned int i = 0; i < MAX_IFACES; i++)
		if (strcmp(options.ifaces[i].name, text) == 0)
			return complain("--name: '%s' is given twice", text);
	memcpy(iface->name, text, len + 1);
	return 0;
}

static int
parse_metrics(const char *text)
{
	const char *colon = strrchr(text, ':');
	char addr[INET6_ADDRSTRLEN] = "127.0.0.1";

	if (colon != NULL) {
		int brackets = text[0] == '[' && colon[-1] == ']';

		snprintf(addr, sizeof(addr), "%.*s", (int)(colon - text) - 2 * brackets,
			 text + brackets);
	}
	if (ip_parse(addr, &options.metrics_addr) < 0 ||
	    number_parse(colon != NULL ? colon + 1 : text, 1, UINT16_MAX, &options.metrics_port) <
		    0)
		return complain("--metrics: '%s' is not like 9100, 192.0.2.1:9100 or [::]:9100",
				text);
	return 0;
}

static int
parse_rp_filter(const char *text)
{
	if (text != NULL && strcmp(text, "strict") != 0 && strcmp(text, "loose") != 0)
		return complain("--rp-filter: '%s' is neither strict nor loose", text);
	options.rp_filter = text != NULL && text[0] == 'l' ? RP_LOOSE : RP_STRICT;
	return 0;
}

static int
parse_addr(const char *text)
{
	struct iface_options *port = parse_port("--addr", &text);
	struct prefix prefix;
	const char *fault;

	if (port == NULL)
		return -EINVAL;
	fault = prefix_parse(text, &prefix);
	if (fault != NULL)
		return complain("--addr: '%s' %s", text, fault);
	if (!ip_is_host(prefix.addr))
		return complain("--addr: '%s' is not an address that a host can have", text);
	if (prefix_broadcasts_to(&prefix, prefix.addr) ||
	    (prefix.depth < 127 &&
	     ip_equal(prefix.addr, ip_and(prefix.addr, ip_mask(prefix.depth)))))
		return complain(
			"--addr: '%s' stands for the whole subnet: give the router's own address in it",
			text);
	if (port->nb_addrs == MAX_IFACE_ADDRS)
		return complain("--addr: a port takes at most %d addresses", MAX_IFACE_ADDRS);
	port->addrs[port->nb_addrs++] = prefix;
	return 0;
}

static int
parse_mtu(const char *text)
{
	struct iface_options *port = parse_port("--mtu", &text);

	return port == NULL ? -EINVAL
			    : parse_number("--mtu", text, IP6_MIN_MTU, MAX_MTU, &port->mtu);
}

static int
parse_port_mask(const char *text)
{
	char *end;
	unsigned long long mask = strtoull(text, &end, 16);

	if (*end != '\0' || mask == 0 || mask > UINT32_MAX)
		return complain("-p: '%s' is not a hexadecimal mask of ports, such as 0x3", text);
	options.port_mask = mask;
	return 0;
}

static int
parse_config(const char *text)
{
	do {
		char port[6], queue[6], lcore[6];
		struct queue_option *entry;
		int used = 0;

		if (sscanf(text, " ( %5[0-9] , %5[0-9] , %5[0-9] )%n", port, queue, lcore, &used) !=
			    3 ||
		    used == 0)
			return complain("--config: expected (PORT,QUEUE,LCORE) at '%s'", text);
		if (options.nb_queues == MAX_RX_QUEUES)
			return complain("--config: at most %d queues", MAX_RX_QUEUES);
		entry = &options.queues[options.nb_queues++];
		if (parse_number("--config port", port, 0, MAX_PORTS - 1, &entry->port) < 0 ||
		    parse_number("--config queue", queue, 0, MAX_RX_QUEUES - 1, &entry->queue) <
			    0 ||
		    parse_number("--config lcore", lcore, 0, RTE_MAX_LCORE - 1, &entry->lcore) < 0)
			return -EINVAL;
		text += used + strspn(text + used, ", ");
	} while (*text != '\0');
	return 0;
}

static int
set_file(const char *name, const char *path, const char **file)
{
	if (*file != NULL)
		return complain("%s is given twice: join the files into one", name);
	*file = path;
	return 0;
}

static int
parse_option(int option, const char *value, const char *word)
{
	switch (option) {
	case OPT_ADDR:
		return parse_addr(value);
	case OPT_MTU:
		return parse_mtu(value);
	case OPT_CONFIG:
		return parse_config(value);
	case 'p':
		return parse_port_mask(value);
	case OPT_CLAMP_MSS:
		options.max_mss = UINT16_MAX;
		return value == NULL ? 0
				     : parse_number("--clamp-mss", value, MIN_MSS, UINT16_MAX,
						    &options.max_mss);
	case OPT_ICMP_RATE:
		return parse_number("--icmp-rate", value, 1, 1000000, &options.icmp_rate);
	case OPT_NEIGHBOUR_TIME:
		return parse_number("--neighbour-time", value, 1, 86400, &options.neighbour_time);
	case OPT_STATS_PERIOD:
		return parse_number("--stats-period", value, 0, 86400, &options.stats_period);
	case OPT_RULE_IPV4:
		return set_file("--rule_ipv4", value, &options.rules[0]);
	case OPT_RULE_IPV6:
		return set_file("--rule_ipv6", value, &options.rules[1]);
	case OPT_ACCESS_IPV4:
		return set_file("--access_ipv4", value, &options.access[0]);
	case OPT_ACCESS_IPV6:
		return set_file("--access_ipv6", value, &options.access[1]);
	case OPT_RECOVERY_TIME:
		return parse_number("--recovery-time", value, 0, 86400, &options.recovery_time);
	case OPT_METRICS:
		return parse_metrics(value);
	case OPT_NAME:
		return parse_name(value);
	case OPT_RP_FILTER:
		return parse_rp_filter(value);
	case OPT_VLAN:
		return parse_vlan(value);
	case OPT_KERNEL:
		options.kernel = true;
		return 0;
	case OPT_CHECK:
		options.check = true;
		return 0;
	case OPT_COPYBREAK:
		options.copybreak = true;
		return 0;
	case OPT_GRO:
		options.gro = true;
		return 0;
	case OPT_INTERRUPTS:
		options.interrupts = true;
		return 0;
	case 'P':
		options.promiscuous = true;
		return 0;
	case 'h':
		options.help = true;
		return 0;
	case ':':
		return complain("%s needs a value; see --help", word);
	default:
		return complain("unknown option '%s'; see --help. EAL's options go before '--'",
				word);
	}
}

static uint32_t
port_bit(unsigned int index)
{
	return RTE_BIT32(index < MAX_PORTS ? index : options.ifaces[index].port);
}

/* Without --kernel, the addresses say which ports and VLANs there are. */
static int
check_addresses(void)
{
	uint32_t addressed = 0;

	for (unsigned int i = 0; i < MAX_PORTS + options.nb_vlans; i++)
		if (options.ifaces[i].nb_addrs != 0)
			addressed |= port_bit(i);
	if (addressed == 0)
		return complain("no port has an address: give --addr PORT,ADDRESS/LENGTH, or "
				"--kernel; see --help");
	if (options.port_mask == 0)
		options.port_mask = addressed;

	for (unsigned int i = 0; i < MAX_PORTS + options.nb_vlans; i++) {
		const struct iface_options *iface = &options.ifaces[i];
		bool lacks = i < MAX_PORTS ? !(addressed & port_bit(i)) : iface->nb_addrs == 0;

		if (iface->name[0] != '\0')
			return complain("--name is for the interfaces that --kernel makes");
		if (lacks && (iface_exists(i) || iface->mtu != 0))
			return complain("port %s has no address: give --addr %s,ADDRESS/LENGTH",
					iface_text(i).s, iface_text(i).s);
		if (iface->nb_addrs != 0 && !(options.port_mask & port_bit(i)))
			return complain("port %s has an address, but -p leaves it out",
					iface_text(i).s);
	}
	return 0;
}

static int
check_kernel(void)
{
	if (options.rules[0] != NULL || options.rules[1] != NULL)
		return complain(
			"with --kernel the routes are Linux's: use 'ip route', not a rule file");
	for (unsigned int i = 0; i < MAX_IFACES; i++)
		if (options.ifaces[i].nb_addrs != 0)
			return complain(
				"with --kernel the addresses are Linux's: use 'ip address', not --addr");
	return 0;
}

/* The queues of a port must be 0..N-1, each given once: one that nobody polls loses packets. */
static int
check_queues(unsigned int id)
{
	unsigned int given[MAX_RX_QUEUES] = {0};
	unsigned int count = 0;

	for (unsigned int i = 0; i < options.nb_queues; i++) {
		if (options.queues[i].port == id) {
			given[options.queues[i].queue]++;
			count++;
		}
	}
	if (!port_enabled(id))
		return count == 0 ? 0 : complain("--config: port %u is not in use", id);
	for (unsigned int queue = 0; queue < RTE_MAX(count, 1u); queue++)
		if (given[queue] != 1)
			return complain(
				"--config: queue %u of port %u must be given once, not %u times",
				queue, id, given[queue]);
	return 0;
}

int
options_check_ports(void)
{
	for (unsigned int i = 0; i < MAX_PORTS + options.nb_vlans; i++) {
		const struct iface_options *iface = &options.ifaces[i];

		if (!(options.port_mask & port_bit(i)) &&
		    (iface->vlan != 0 || iface->mtu != 0 || iface->name[0] != '\0'))
			return complain("the options name port %s, which is not in use",
					iface_text(i).s);
	}
	for (unsigned int id = 0; id < MAX_PORTS && options.nb_queues != 0; id++)
		if (check_queues(id) < 0)
			return -EINVAL;
	return 0;
}

int
options_parse(int argc, char **argv)
{
	optind = 0;
	for (;;) {
		const char *word = argv[RTE_MAX(optind, 1)];
		int option = getopt_long(argc, argv, "+:hp:P", long_options, NULL);

		if (option == -1)
			break;
		if (parse_option(option, optarg, word) < 0)
			return -EINVAL;
	}
	if (options.help)
		return 0;
	if (optind < argc)
		return complain("unexpected word '%s'; see --help", argv[optind]);
	if ((options.kernel ? check_kernel() : check_addresses()) < 0)
		return -EINVAL;
	return options.port_mask != 0 ? options_check_ports() : 0;
}
