/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * dpdk-ipoib-gro-pcap: runs a capture through the GRO library, burst by burst, and says how much
 * merged and why no more did. One thread.
 */

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <rte_eal.h>
#include <rte_errno.h>

#include <rte_ipoib_gro.h>

#include "capture.h"
#include "cooked.h"

#define EXIT_USAGE 2

#define DEFAULT_BURST 32
#define MAX_BURST 4096
#define POOL_MBUFS 16383
#define LINKS (RTE_IPOIB_GRO_LINK_IP + 1)

struct options {
	uint16_t burst;
	uint32_t flags;
	bool pcapng;
	const char *in;
	const char *out;
};

/* A packet of the burst. Its mbuf's hash.usr is its index. */
struct slot {
	struct packet packet;
	struct cooked_header cooked;
	struct rte_mbuf *m; /* set if it comes out */
};

/* The packets of the burst that have one kind of link header. */
struct link {
	struct rte_ipoib_gro *gro;
	uint16_t count;
	struct rte_mbuf *pkts[MAX_BURST];
};

struct merger {
	struct input in;
	struct output out;
	struct rte_mempool *pool;
	struct link links[LINKS];
	uint64_t other_links; /* packets that none of these can take */
	uint16_t count;
	struct slot slots[MAX_BURST];
};

static void
usage(FILE *to)
{
	fprintf(to,
		"usage: " PROGRAM " [--burst N] [--udp] [--pcapng] IN OUT\n"
		"Merges the TCP segments of capture IN (pcap or pcapng) into capture OUT.\n"
		"The link type may be IPoIB, Ethernet, raw IP or Linux cooked.\n"
		"'-' is standard input or output.\n"
		"  --burst N  merge within N packets at a time, 1 to %d (default %d)\n"
		"  --udp      also merge trains of UDP datagrams\n"
		"  --pcapng   write pcapng (default: pcap, unless IN has several link types)\n",
		MAX_BURST, DEFAULT_BURST);
}

static int
parse_burst(const char *text, uint16_t *burst)
{
	char *end;
	long value = strtol(text, &end, 10);

	if (*end != '\0' || value < 1 || value > MAX_BURST)
		return complain("--burst '%s': give a number from 1 to %d", text, MAX_BURST);
	*burst = value;
	return 0;
}

static int
parse_options(int argc, char **argv, struct options *options)
{
	static const struct option known[] = {
		{"burst", required_argument, NULL, 'b'},
		{"udp", no_argument, NULL, 'u'},
		{"pcapng", no_argument, NULL, 'n'},
		{"help", no_argument, NULL, 'h'},
		{NULL, 0, NULL, 0},
	};
	int option;

	*options = (struct options){.burst = DEFAULT_BURST};
	while ((option = getopt_long(argc, argv, "h", known, NULL)) != -1) {
		if (option == 'h') {
			usage(stdout);
			exit(EXIT_SUCCESS);
		}
		if (option == 'u')
			options->flags |= RTE_IPOIB_GRO_F_UDP;
		else if (option == 'n')
			options->pcapng = true;
		else if (option != 'b' || parse_burst(optarg, &options->burst) != 0)
			return -EINVAL;
	}
	if (argc - optind != 2)
		return complain("give one input file and one output file");
	options->in = argv[optind];
	options->out = argv[optind + 1];
	return 0;
}

static bool
is_cooked(int dlt)
{
	return dlt == DLT_LINUX_SLL || dlt == DLT_LINUX_SLL2;
}

/* Returns an enum rte_ipoib_gro_link, or -1. */
static int
link_of(int dlt)
{
	if (dlt == DLT_IPOIB || is_cooked(dlt))
		return RTE_IPOIB_GRO_LINK_NATIVE;
	if (dlt == DLT_EN10MB)
		return RTE_IPOIB_GRO_LINK_ETHER;
	return dlt == DLT_RAW || dlt == DLT_IPV4 || dlt == DLT_IPV6 ? RTE_IPOIB_GRO_LINK_IP : -1;
}

/* One interface with a known link type is enough. The packets of the others pass through. */
static int
check_links(const struct input *in)
{
	int dlt = input_dlt(in, 0);
	const char *name = pcap_datalink_val_to_name(dlt);

	for (uint32_t i = 0; i < in->ng.nb_interfaces; i++)
		if (link_of(input_dlt(in, i)) >= 0)
			return 0;
	return complain("%s has link type %d (%s): give a capture of IPoIB, Ethernet or raw IP, "
			"or a Linux cooked one",
			in->name, dlt, name != NULL ? name : "unknown");
}

/* This EAL uses no device, hugepage or shared file, so it runs anywhere and beside others. */
static int
start_dpdk(struct merger *merger, const struct options *options)
{
	struct rte_ipoib_gro_conf conf = {
		.flags = options->flags,
		.max_flows = options->burst,
		.max_mbufs = POOL_MBUFS,
		.socket_id = SOCKET_ID_ANY,
	};
	const char *args[] = {
		PROGRAM,	  "--no-huge", "--no-pci", "--no-shconf",
		"--no-telemetry", "-m",	       "128",	   "--log-level=lib.eal:error"};

	if (rte_eal_init(RTE_DIM(args), (char **)(uintptr_t)args) < 0)
		return complain("EAL did not start: %s", rte_strerror(rte_errno));
	merger->pool = rte_pktmbuf_pool_create("capture", POOL_MBUFS, 0, 0,
					       RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
	for (conf.link = 0; conf.link < LINKS; conf.link++) {
		merger->links[conf.link].gro = rte_ipoib_gro_create(&conf);
		if (merger->pool == NULL || merger->links[conf.link].gro == NULL)
			return complain("no memory for a burst: %s", rte_strerror(rte_errno));
	}
	return 0;
}

static void
stop_dpdk(struct merger *merger)
{
	for (unsigned int i = 0; i < LINKS; i++)
		rte_ipoib_gro_free(merger->links[i].gro);
	rte_mempool_free(merger->pool);
	rte_eal_cleanup();
}

/* A merged packet has the time of its first segment, whose place it takes. */
static void
merge_and_write(struct merger *merger)
{
	static uint8_t copy[SNAPLEN];

	for (struct link *link = merger->links; link < merger->links + LINKS; link++) {
		uint16_t n = rte_ipoib_gro_burst(link->gro, link->pkts, link->count);

		for (uint16_t i = 0; i < n; i++)
			merger->slots[link->pkts[i]->hash.usr].m = link->pkts[i];
		link->count = 0;
	}
	for (struct slot *slot = merger->slots; slot < merger->slots + merger->count; slot++) {
		struct rte_mbuf *m = slot->m;

		if (m == NULL)
			continue;
		cooked_restore(m, &slot->cooked);
		if (m->ol_flags & RTE_MBUF_F_RX_LRO)
			slot->packet.record.len = slot->packet.record.caplen = m->pkt_len;
		slot->packet.data = rte_pktmbuf_read(m, 0, m->pkt_len, copy);
		output_write(&merger->out, &merger->in, &slot->packet);
		rte_pktmbuf_free(m);
	}
	merger->count = 0;
}

/* Returns NULL if the pool has run out. */
static struct rte_mbuf *
copy_to_mbufs(struct rte_mempool *pool, const uint8_t *data, uint32_t len)
{
	struct rte_mbuf *mbufs[SNAPLEN / RTE_MBUF_DEFAULT_DATAROOM + 1];
	uint32_t count = len / RTE_MBUF_DEFAULT_DATAROOM + 1;

	if (rte_pktmbuf_alloc_bulk(pool, mbufs, count) != 0)
		return NULL;
	for (uint32_t i = 0; i < count; i++) {
		uint16_t part = RTE_MIN(len, (uint32_t)RTE_MBUF_DEFAULT_DATAROOM);

		memcpy(rte_pktmbuf_append(mbufs[i], part), data, part);
		if (i > 0)
			rte_pktmbuf_chain(mbufs[0], mbufs[i]);
		data += part;
		len -= part;
	}
	return mbufs[0];
}

static void
gather(struct merger *merger, const struct packet *packet)
{
	int dlt = input_dlt(&merger->in, packet->interface), link = link_of(dlt);
	struct rte_mbuf *m;
	struct slot *slot;

	/* A burst of very large packets ends early, which frees the whole pool. */
	while ((m = copy_to_mbufs(merger->pool, packet->data, packet->record.caplen)) == NULL)
		merge_and_write(merger);
	/* The library itself sees that a packet is cut short, unless only a trailer is missing. */
	if (packet->record.caplen != packet->record.len)
		m->ol_flags |= RTE_MBUF_F_RX_L4_CKSUM_BAD;
	m->port = packet->interface;
	m->hash.usr = merger->count;
	slot = &merger->slots[merger->count++];
	*slot = (struct slot){.packet = *packet};
	if (is_cooked(dlt))
		cooked_to_native(m, dlt, &slot->cooked);
	if (link >= 0) {
		merger->links[link].pkts[merger->links[link].count++] = m;
	} else {
		slot->m = m;
		merger->other_links++;
	}
}

static int
merge_capture(struct merger *merger, uint16_t burst)
{
	const struct packet *packet;
	int ret = 0;

	while (!ferror(merger->out.file) && (packet = input_next(&merger->in)) != NULL &&
	       (ret = output_admit(&merger->out, &merger->in)) == 0) {
		gather(merger, packet);
		if (merger->count == burst)
			merge_and_write(merger);
	}
	merge_and_write(merger);
	if (output_close(&merger->out) != 0)
		return -EINVAL;
	return input_close(&merger->in, &merger->out) != 0 ? -EINVAL : ret;
}

static int
report(const struct merger *merger, FILE *to)
{
	uint64_t reasons[RTE_IPOIB_GRO_REASONS] = {[RTE_IPOIB_GRO_PASS_PROTOCOL] =
							   merger->other_links};
	uint64_t in = merger->in.packets, out = merger->other_links, merged = 0;

	for (unsigned int link = 0; link < LINKS; link++) {
		struct rte_ipoib_gro_stats stats;

		rte_ipoib_gro_stats_get(merger->links[link].gro, &stats);
		out += stats.packets_out;
		merged += stats.merged;
		for (unsigned int i = 0; i < RTE_IPOIB_GRO_REASONS; i++)
			reasons[i] += stats.reasons[i];
	}
	fprintf(to, "%" PRIu64 " packets in, %" PRIu64 " out, %" PRIu64 " of them merged\n", in,
		out, merged);
	fprintf(to, "merge ratio %.2f\n", out != 0 ? (double)in / out : 1.0);
	for (unsigned int i = 0; i < RTE_IPOIB_GRO_REASONS; i++)
		if (reasons[i] != 0)
			fprintf(to, "  %-16s %8" PRIu64 "\n", rte_ipoib_gro_reason_name(i),
				reasons[i]);
	return fflush(to) == 0 ? 0 : complain("cannot print the report: %s", strerror(errno));
}

int
main(int argc, char **argv)
{
	static struct merger merger;
	struct options options;
	int ret;

	if (parse_options(argc, argv, &options) != 0) {
		usage(stderr);
		return EXIT_USAGE;
	}
	if (input_open(&merger.in, options.in) != 0 || check_links(&merger.in) != 0 ||
	    start_dpdk(&merger, &options) != 0)
		return EXIT_FAILURE;

	ret = output_open(&merger.out, options.out, &merger.in, options.pcapng);
	if (ret == 0)
		ret = merge_capture(&merger, options.burst);
	if (ret == 0)
		ret = report(&merger, merger.out.is_stdout ? stderr : stdout);
	stop_dpdk(&merger);
	return ret == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
