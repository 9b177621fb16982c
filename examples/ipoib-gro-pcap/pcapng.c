/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The blocks of a pcapng file, trusting nothing in them. One thread. */

#include <errno.h>
#include <string.h>

#include <rte_byteorder.h>
#include <rte_common.h>
#include <rte_time.h>

#include "pcapng.h"

#define BLOCK_SECTION 0x0a0d0d0a
#define BLOCK_INTERFACE 1
#define BLOCK_OLD_PACKET 2
#define BLOCK_SIMPLE_PACKET 3
#define BLOCK_PACKET 6
#define BYTE_ORDER_MAGIC 0x1a2b3c4d
#define MAJOR_VERSION 1

#define OPTION_END 0
#define OPTION_RESOLUTION 9
#define OPTION_OFFSET 14
#define RESOLUTION_IS_BINARY 0x80
#define DEFAULT_TICKS_PER_SECOND 1000000

/* Its type, and its length before and after the body. */
#define BLOCK_OVERHEAD 12
/* libpcap's limit. */
#define MAX_BLOCK_LEN (16 << 20)
#define SECTION_FIXED_LEN 16
#define INTERFACE_FIXED_LEN 8
#define PACKET_FIXED_LEN 20
#define SIMPLE_PACKET_FIXED_LEN 4

/* Of the link types that this tool looks into, only this has another number in files. */
#define LINKTYPE_RAW 101

struct block {
	uint32_t type;
	uint32_t len; /* of the body */
	const uint8_t *body;
};

/* An unsigned number of up to 8 bytes, in the section's byte order. */
static uint64_t
number(const struct pcapng_reader *reader, const uint8_t *p, unsigned int bytes)
{
	bool big_endian = (RTE_BYTE_ORDER == RTE_BIG_ENDIAN) != reader->swapped;
	uint64_t value = 0;

	for (unsigned int i = 0; i < bytes; i++)
		value = value << 8 | p[big_endian ? i : bytes - 1 - i];
	return value;
}

static int
fail(struct pcapng_reader *reader, const char *why)
{
	reader->error = why;
	return PCAP_ERROR;
}

static int
fail_to_read(struct pcapng_reader *reader)
{
	return fail(reader, ferror(reader->file) ? strerror(errno) : "truncated block");
}

static int
read_block(struct pcapng_reader *reader, struct block *block)
{
	static uint8_t bytes[MAX_BLOCK_LEN];
	size_t got = fread(bytes, 1, BLOCK_OVERHEAD, reader->file);
	uint32_t len;

	if (got == 0 && feof(reader->file))
		return PCAP_ERROR_BREAK;
	if (got != BLOCK_OVERHEAD)
		return fail_to_read(reader);
	block->type = number(reader, bytes, 4);
	block->body = bytes + 8;
	if (block->type == BLOCK_SECTION) {
		if (number(reader, block->body, 4) != BYTE_ORDER_MAGIC)
			reader->swapped = !reader->swapped;
		reader->in_section = number(reader, block->body, 4) == BYTE_ORDER_MAGIC;
	}
	if (!reader->in_section)
		return fail(reader, "unknown file format");
	len = number(reader, bytes + 4, 4);
	if (len < BLOCK_OVERHEAD || len % 4 != 0)
		return fail(reader, "a block has an impossible length");
	if (len > MAX_BLOCK_LEN)
		return fail(reader, "a block is longer than 16 MB");
	block->len = len - BLOCK_OVERHEAD;
	if (fread(bytes + BLOCK_OVERHEAD, 1, block->len, reader->file) != block->len)
		return fail_to_read(reader);
	if (number(reader, block->body + block->len, 4) != len)
		return fail(reader, "a block's two lengths differ");
	return 0;
}

static int
begin_section(struct pcapng_reader *reader, const struct block *block)
{
	if (block->len < SECTION_FIXED_LEN || number(reader, block->body + 4, 2) != MAJOR_VERSION)
		return fail(reader, "a section is not of pcapng version 1");
	reader->first_of_section = reader->nb_interfaces;
	return 0;
}

/* Returns 0 if a second has more ticks than 64 bits hold. */
static uint64_t
ticks_per_second(uint8_t resolution)
{
	const uint64_t base = resolution & RESOLUTION_IS_BINARY ? 2 : 10;
	uint64_t ticks = 1;

	for (unsigned int i = 0; i < (resolution & (RESOLUTION_IS_BINARY - 1u)); i++) {
		if (ticks > UINT64_MAX / base)
			return 0;
		ticks *= base;
	}
	return ticks;
}

static int
add_interface(struct pcapng_reader *reader, const struct block *block)
{
	struct pcapng_interface interface = {.ticks_per_second = DEFAULT_TICKS_PER_SECOND};
	uint32_t len;

	if (block->len < INTERFACE_FIXED_LEN)
		return fail(reader, "an interface's block is too short");
	if (reader->nb_interfaces == PCAPNG_MAX_INTERFACES)
		return fail(reader, "there are over " RTE_STR(PCAPNG_MAX_INTERFACES) " interfaces");
	interface.dlt = (int)number(reader, block->body, 2);
	if (interface.dlt == LINKTYPE_RAW)
		interface.dlt = DLT_RAW;
	interface.snaplen = number(reader, block->body + 4, 4);
	for (uint32_t at = INTERFACE_FIXED_LEN; at < block->len; at += RTE_ALIGN_CEIL(len, 4)) {
		uint32_t code = number(reader, block->body + at, 2);

		len = number(reader, block->body + at + 2, 2);
		at += 4;
		if (code == OPTION_END)
			break;
		if (len > block->len - at)
			return fail(reader, "an option is longer than its block");
		if (code == OPTION_RESOLUTION && len == 1)
			interface.ticks_per_second = ticks_per_second(block->body[at]);
		else if (code == OPTION_OFFSET && len == 8)
			interface.offset_seconds = (int64_t)number(reader, block->body + at, 8);
	}
	if (interface.ticks_per_second == 0)
		return fail(reader, "an interface has an impossible time resolution");
	reader->interfaces[reader->nb_interfaces++] = interface;
	return 0;
}

/* As in libpcap, tv_usec holds nanoseconds. */
static struct timeval
time_of(const struct pcapng_interface *interface, uint64_t ticks)
{
	uint64_t per_second = interface->ticks_per_second, fraction = ticks % per_second;
	uint64_t seconds = ticks / per_second + interface->offset_seconds;

	/* Drop what is finer than a nanosecond, where the product would overflow. */
	while (per_second > UINT64_MAX / NSEC_PER_SEC) {
		unsigned int base = per_second % 10 == 0 ? 10 : 2;

		per_second /= base;
		fraction /= base;
	}
	return (struct timeval){(time_t)seconds,
				(suseconds_t)(fraction * NSEC_PER_SEC / per_second)};
}

static int
take_packet(struct pcapng_reader *reader, const struct block *block, struct pcap_pkthdr *record,
	    uint16_t *interface, const uint8_t **data)
{
	bool simple = block->type == BLOCK_SIMPLE_PACKET;
	uint32_t fixed_len = simple ? SIMPLE_PACKET_FIXED_LEN : PACKET_FIXED_LEN, id = 0;
	const struct pcapng_interface *from;
	const uint8_t *body = block->body;

	if (block->len < fixed_len)
		return fail(reader, "a packet's block is too short");
	if (!simple)
		id = number(reader, body, block->type == BLOCK_OLD_PACKET ? 2 : 4);
	if (id >= reader->nb_interfaces - reader->first_of_section)
		return fail(reader, "a packet names an interface that was not described");
	*interface = reader->first_of_section + id;
	from = &reader->interfaces[*interface];
	*record = (struct pcap_pkthdr){.len = number(reader, body + fixed_len - 4, 4)};
	if (simple) {
		record->caplen =
			from->snaplen != 0 ? RTE_MIN(record->len, from->snaplen) : record->len;
	} else {
		record->ts = time_of(from, number(reader, body + 4, 4) << 32 |
						   number(reader, body + 8, 4));
		record->caplen = number(reader, body + 12, 4);
	}
	if (record->caplen > block->len - fixed_len)
		return fail(reader, "a packet is longer than its block");
	*data = body + fixed_len;
	return 1;
}

int
pcapng_read(struct pcapng_reader *reader, struct pcap_pkthdr *record, uint16_t *interface,
	    const uint8_t **data)
{
	struct block block;
	int ret = 0;

	while (ret == 0 && (ret = read_block(reader, &block)) == 0) {
		if (block.type == BLOCK_SECTION)
			ret = begin_section(reader, &block);
		else if (block.type == BLOCK_INTERFACE)
			ret = add_interface(reader, &block);
		else if (block.type == BLOCK_PACKET || block.type == BLOCK_SIMPLE_PACKET ||
			 block.type == BLOCK_OLD_PACKET)
			ret = take_packet(reader, &block, record, interface, data);
	}
	return ret;
}

static void
write_block(FILE *file, uint32_t type, const void *fixed, uint32_t fixed_len, const void *data,
	    uint32_t data_len)
{
	static const uint8_t padding[3];
	const uint32_t head[] = {type, BLOCK_OVERHEAD + fixed_len + RTE_ALIGN_CEIL(data_len, 4)};

	fwrite(head, sizeof(head), 1, file);
	fwrite(fixed, fixed_len, 1, file);
	fwrite(data, data_len, 1, file);
	fwrite(padding, -data_len % 4, 1, file);
	fwrite(&head[1], sizeof(head[1]), 1, file);
}

void
pcapng_write_section(FILE *file)
{
	const struct {
		uint32_t magic;
		uint16_t version[2];
	} fixed = {BYTE_ORDER_MAGIC, {MAJOR_VERSION, 0}};
	const int64_t unknown_len = -1;

	write_block(file, BLOCK_SECTION, &fixed, sizeof(fixed), &unknown_len, sizeof(unknown_len));
}

void
pcapng_write_interface(FILE *file, int dlt)
{
	/* Two reserved bytes, no snap length, and the option's code and length. */
	const uint16_t fixed[] = {
		dlt == DLT_RAW ? LINKTYPE_RAW : dlt, 0, 0, 0, OPTION_RESOLUTION, 1};
	const uint8_t nanoseconds_then_end[8] = {9};

	write_block(file, BLOCK_INTERFACE, fixed, sizeof(fixed), nanoseconds_then_end,
		    sizeof(nanoseconds_then_end));
}

void
pcapng_write_packet(FILE *file, const struct pcap_pkthdr *record, uint16_t interface,
		    const uint8_t *data)
{
	uint64_t time = (uint64_t)record->ts.tv_sec * NSEC_PER_SEC + record->ts.tv_usec;
	const uint32_t fixed[] = {interface, time >> 32, time, record->caplen, record->len};

	write_block(file, BLOCK_PACKET, fixed, sizeof(fixed), data, record->caplen);
}
