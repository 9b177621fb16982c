/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Reads the groups out of IGMP and MLD reports, of every version. Any thread. */

#include <errno.h>
#include <netinet/icmp6.h>
#include <netinet/igmp.h>

#include "wire/inet.h"

/* IGMPv3 and MLDv2 differ only in the size of an address (RFC 3376, 4.2; RFC 3810, 5.2). */
struct report_hdr {
	uint8_t type;
	uint8_t unused[5];
	rte_be16_t records;
};

struct record_hdr {
	uint8_t type;
	uint8_t aux_words;
	rte_be16_t sources;
};

enum record_type {
	MODE_IS_INCLUDE = 1,
	MODE_IS_EXCLUDE,
	CHANGE_TO_INCLUDE,
	CHANGE_TO_EXCLUDE,
	ALLOW_NEW_SOURCES,
};

struct reader {
	uint32_t addr_len;
	ipoib_igmp_mld_fn *fn; /* NULL while checking. */
	void *arg;
};

static void
tell(const struct reader *reader, const uint8_t *addr, bool join)
{
	bool v4 = reader->addr_len == sizeof(struct in_addr);
	struct ipoib_ip group = v4 ? ipoib_ip_from_v4(addr) : ipoib_ip_from_v6(addr);

	if (reader->fn != NULL && ipoib_ip_is_multicast(&group) && ipoib_ip_is_v4(&group) == v4)
		reader->fn(reader->arg, &group, join);
}

/* The link cannot filter by source, so any source wanted is a join. Blocking some is no leave. */
static void
tell_record(const struct reader *reader, const struct record_hdr *record, const uint8_t *group)
{
	switch (record->type) {
	case MODE_IS_INCLUDE:
	case CHANGE_TO_INCLUDE:
		tell(reader, group, record->sources != 0);
		break;
	case MODE_IS_EXCLUDE:
	case CHANGE_TO_EXCLUDE:
		tell(reader, group, true);
		break;
	case ALLOW_NEW_SOURCES:
		if (record->sources != 0)
			tell(reader, group, true);
		break;
	default:
		break;
	}
}

static int
read_records(const struct reader *reader, const uint8_t *report, uint32_t len)
{
	uint32_t at = sizeof(struct report_hdr);

	for (uint16_t n = ipoib_get16(IPOIB_FIELD(report, report_hdr, records)); n > 0; n--) {
		struct record_hdr record;
		uint32_t size;

		if (len - at < sizeof(record))
			return -EINVAL;
		memcpy(&record, report + at, sizeof(record));
		size = sizeof(record) + (1 + rte_be_to_cpu_16(record.sources)) * reader->addr_len +
		       record.aux_words * sizeof(uint32_t);
		if (len - at < size)
			return -EINVAL;
		tell_record(reader, &record, report + at + sizeof(record));
		at += size;
	}
	return 0;
}

static int
read_report(const struct reader *reader, const uint8_t *report, uint32_t len)
{
	switch (report[0]) {
	case IPOIB_IGMP_V3_REPORT:
	case IPOIB_MLD_V2_REPORT:
		return read_records(reader, report, len);
	case MLD_LISTENER_REPORT:
	case MLD_LISTENER_REDUCTION:
		if (len < sizeof(struct mld_hdr))
			return -EINVAL;
		tell(reader, IPOIB_FIELD(report, mld_hdr, mld_addr),
		     report[0] == MLD_LISTENER_REPORT);
		return 0;
	default:
		tell(reader, IPOIB_FIELD(report, igmp, igmp_group),
		     report[0] != IGMP_V2_LEAVE_GROUP);
		return 0;
	}
}

int
ipoib_igmp_mld_parse(const uint8_t *pkt, uint32_t len, ipoib_igmp_mld_fn *fn, void *arg)
{
	struct reader reader = {.arg = arg};
	struct ipoib_l3 l3;
	bool v4;

	if (!ipoib_inet_is(IPOIB_KIND_IGMP_MLD, pkt, len, &l3))
		return -EINVAL;
	v4 = ipoib_pkt_is_v4(pkt);
	len = l3.len - l3.l4_offset;
	if (len < sizeof(struct report_hdr) ||
	    !ipoib_inet_cksum_ok(pkt, l3.l4_offset, l3.len, v4 ? IPPROTO_IGMP : IPPROTO_ICMPV6))
		return -EINVAL;

	reader.addr_len = v4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	/* A damaged report changes nothing, so it is read to its end first. */
	if (read_report(&reader, pkt + l3.l4_offset, len) < 0)
		return -EINVAL;
	reader.fn = fn;
	return read_report(&reader, pkt + l3.l4_offset, len);
}
