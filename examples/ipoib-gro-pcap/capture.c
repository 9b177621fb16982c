/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Opens, reads and writes captures: pcap through libpcap, pcapng through pcapng.c. One thread. */

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <rte_byteorder.h>

#include "capture.h"

#define PCAP_MAGIC_MICROSECONDS 0xa1b2c3d4
#define GZIP_FIRST_BYTE 0x1f

int
complain(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	fputs(PROGRAM ": ", stderr);
	vfprintf(stderr, format, args);
	fputc('\n', stderr);
	va_end(args);
	return -EINVAL;
}

/* A path of "-" is the given standard stream. */
static bool
is_same_file(FILE *file, const char *path, FILE *standard)
{
	struct stat a, b;

	return fstat(fileno(file), &a) == 0 &&
	       (strcmp(path, "-") == 0 ? fstat(fileno(standard), &b) : stat(path, &b)) == 0 &&
	       a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static bool
is_regular(FILE *file)
{
	struct stat status;

	return fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode);
}

static void
read_packet(struct input *in)
{
	struct packet *packet = &in->packet;
	struct pcap_pkthdr *record;

	if (in->pcap == NULL) {
		in->status =
			pcapng_read(&in->ng, &packet->record, &packet->interface, &packet->data);
	} else {
		in->status = pcap_next_ex(in->pcap, &record, &packet->data);
		in->ng.error = pcap_geterr(in->pcap);
		if (in->status == 1)
			packet->record = *record;
	}
	if (in->status == 1 && packet->record.caplen > SNAPLEN) {
		in->ng.error = "a packet is longer than " RTE_STR(SNAPLEN) " bytes";
		in->status = PCAP_ERROR;
	}
}

/* Whether a pcap file that began at this offset has microseconds. A pipe's is taken not to. */
static bool
has_microseconds(FILE *file, off_t start)
{
	uint32_t magic;

	return pread(fileno(file), &magic, sizeof(magic), start) == sizeof(magic) &&
	       (magic == PCAP_MAGIC_MICROSECONDS ||
		magic == RTE_STATIC_BSWAP32(PCAP_MAGIC_MICROSECONDS));
}

int
input_open(struct input *in, const char *path)
{
	FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
	char error[PCAP_ERRBUF_SIZE];
	int first_byte;

	if (file == NULL)
		return complain("%s: %s", path, strerror(errno));
	in->name = file == stdin ? "standard input" : path;
	in->ng.file = file;
	in->microseconds = has_microseconds(file, ftello(file));
	first_byte = ungetc(getc(file), file);
	if (first_byte == GZIP_FIRST_BYTE)
		return complain("%s is compressed: pipe it through zcat, and give '-' as the input",
				in->name);
	if (first_byte != PCAPNG_FIRST_BYTE) {
		in->pcap = pcap_fopen_offline_with_tstamp_precision(
			file, PCAP_TSTAMP_PRECISION_NANO, error);
		if (in->pcap == NULL)
			return complain("%s is not a readable pcap or pcapng file: %s", in->name,
					error);
		in->ng.interfaces[in->ng.nb_interfaces++].dlt = pcap_datalink(in->pcap);
	}
	read_packet(in);
	if (in->ng.nb_interfaces == 0)
		return complain("%s is not a readable pcap or pcapng file: %s", in->name,
				in->status == PCAP_ERROR ? in->ng.error : "it has no interface");
	return 0;
}

const struct packet *
input_next(struct input *in)
{
	if (in->packets > 0 && in->status == 1)
		read_packet(in);
	if (in->status != 1)
		return NULL;
	in->packets++;
	return &in->packet;
}

int
input_close(struct input *in, const struct output *out)
{
	int ret = 0;

	if (in->status == PCAP_ERROR)
		ret = complain("%s is damaged after packet %" PRIu64
			       ": %s; %s has the packets before",
			       in->name, in->packets, in->ng.error, out->name);
	if (in->pcap != NULL)
		pcap_close(in->pcap);
	else
		fclose(in->ng.file);
	return ret;
}

static int
begin_pcap(struct output *out, const struct input *in)
{
	pcap_t *format = pcap_open_dead_with_tstamp_precision(
		input_dlt(in, 0), SNAPLEN,
		in->microseconds ? PCAP_TSTAMP_PRECISION_MICRO : PCAP_TSTAMP_PRECISION_NANO);
	int ret = 0;

	if (format == NULL)
		return complain("out of memory");
	out->pcap = pcap_dump_fopen(format, out->file);
	if (out->pcap == NULL)
		ret = complain("%s: %s", out->name, pcap_geterr(format));
	pcap_close(format);
	return ret;
}

static void
describe_new_interfaces(struct output *out, const struct input *in)
{
	while (out->nb_interfaces < in->ng.nb_interfaces)
		pcapng_write_interface(out->file, input_dlt(in, out->nb_interfaces++));
}

int
output_open(struct output *out, const char *path, const struct input *in, bool pcapng)
{
	/* Opening standard output anew would wipe a file behind ">>", and fail on a socket. */
	out->is_stdout = is_same_file(stdout, path, stdout);
	out->name = strcmp(path, "-") == 0 ? "standard output" : path;
	if (is_regular(in->ng.file) && is_same_file(in->ng.file, path, stdout))
		return complain("%s is the input file: name another for the output", out->name);
	out->file = out->is_stdout || strcmp(path, "-") == 0 ? stdout : fopen(path, "wb");
	if (out->file == NULL)
		return complain("%s: %s", path, strerror(errno));
	for (uint32_t i = 1; i < in->ng.nb_interfaces; i++)
		pcapng |= input_dlt(in, i) != input_dlt(in, 0);
	if (!pcapng)
		return begin_pcap(out, in);
	pcapng_write_section(out->file);
	describe_new_interfaces(out, in);
	return 0;
}

int
output_admit(const struct output *out, const struct input *in)
{
	if (out->pcap == NULL || input_dlt(in, in->packet.interface) == input_dlt(in, 0))
		return 0;
	return complain("%s brings in another link type at packet %" PRIu64
			", and pcap holds only one: give --pcapng; %s has the packets before",
			in->name, in->packets, out->name);
}

void
output_write(struct output *out, const struct input *in, const struct packet *packet)
{
	struct pcap_pkthdr record = packet->record;

	if (out->pcap == NULL) {
		describe_new_interfaces(out, in);
		pcapng_write_packet(out->file, &record, packet->interface, packet->data);
		return;
	}
	if (in->microseconds)
		record.ts.tv_usec /= 1000;
	pcap_dump((u_char *)out->pcap, &record, packet->data);
}

int
output_close(struct output *out)
{
	int ret = 0;

	if (fflush(out->file) != 0 || ferror(out->file))
		ret = complain("%s is incomplete: %s", out->name, strerror(errno));
	if (out->pcap != NULL)
		pcap_dump_close(out->pcap);
	else
		fclose(out->file);
	return ret;
}
