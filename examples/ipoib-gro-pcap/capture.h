/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The input and the output file, whatever their formats. One thread. */

#ifndef GRO_PCAP_CAPTURE_H
#define GRO_PCAP_CAPTURE_H

#include <rte_common.h>

#include "pcapng.h"

#define PROGRAM "dpdk-ipoib-gro-pcap"
/* The most that libpcap reads or writes for the link types here. */
#define SNAPLEN 262144

struct packet {
	struct pcap_pkthdr record;
	uint16_t interface;
	const uint8_t *data;
};

struct input {
	const char *name;
	pcap_t *pcap; /* NULL for pcapng */
	/* Its file and its list of interfaces serve both formats. */
	struct pcapng_reader ng;
	bool microseconds;
	/* input_next() gives this packet if status is 1. */
	struct packet packet;
	int status;
	uint64_t packets;
};

struct output {
	const char *name;
	FILE *file;
	bool is_stdout;
	pcap_dumper_t *pcap;	/* NULL for pcapng */
	uint32_t nb_interfaces; /* described so far */
};

/* Prints an error and returns -EINVAL. The functions below call it for each failure. */
int complain(const char *format, ...) __rte_format_printf(1, 2);

/* Reads as far as the first packet, so that the interfaces before it are known. */
int input_open(struct input *in, const char *path);

/* Returns the next packet, which lasts until the next call, or NULL at the end or at damage. */
const struct packet *input_next(struct input *in);

/* Fails if the input was damaged. */
int input_close(struct input *in, const struct output *out);

static inline int
input_dlt(const struct input *in, uint16_t interface)
{
	return in->ng.interfaces[interface].dlt;
}

/* The output is pcapng if that is asked for, or if the interfaces known so far need it. */
int output_open(struct output *out, const char *path, const struct input *in, bool pcapng);

/* Fails if the output's format cannot hold the input's latest packet. */
int output_admit(const struct output *out, const struct input *in);

void output_write(struct output *out, const struct input *in, const struct packet *packet);

/* Fails if anything could not be written. */
int output_close(struct output *out);

#endif /* GRO_PCAP_CAPTURE_H */
