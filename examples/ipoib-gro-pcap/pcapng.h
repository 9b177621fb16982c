/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Reads and writes pcapng (draft-ietf-opsawg-pcapng). libpcap cannot write it, and does not read a
 * file whose interfaces differ, nor tell a packet's interface. One thread.
 */

#ifndef GRO_PCAP_PCAPNG_H
#define GRO_PCAP_PCAPNG_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include <pcap/pcap.h>

/* No pcap file begins with this. */
#define PCAPNG_FIRST_BYTE 0x0a
/* An interface's number must fit an mbuf's port. */
#define PCAPNG_MAX_INTERFACES 65535

struct pcapng_interface {
	int dlt;
	uint32_t snaplen;
	uint64_t ticks_per_second;
	int64_t offset_seconds;
};

struct pcapng_reader {
	FILE *file;
	const char *error; /* why the last call failed */
	bool in_section;
	bool swapped;
	/* The interfaces of all sections are numbered in one sequence. */
	uint32_t first_of_section;
	uint32_t nb_interfaces;
	struct pcapng_interface interfaces[PCAPNG_MAX_INTERFACES];
};

/*
 * Like pcap_next_ex() with nanosecond precision: returns 1, PCAP_ERROR_BREAK at the end of the
 * file, or PCAP_ERROR. The data last until the next call.
 */
int pcapng_read(struct pcapng_reader *reader, struct pcap_pkthdr *record, uint16_t *interface,
		const uint8_t **data);

/* These leave errors to ferror(). */
void pcapng_write_section(FILE *file);
void pcapng_write_interface(FILE *file, int dlt);
void pcapng_write_packet(FILE *file, const struct pcap_pkthdr *record, uint16_t interface,
			 const uint8_t *data);

#endif /* GRO_PCAP_PCAPNG_H */
