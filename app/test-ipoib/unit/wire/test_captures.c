/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Takes every frame of real captures to Ethernet form and back. $IPOIB_WIRE_CAPTURES is a glob
 * of files of link type 242.
 */

#include <glob.h>
#include <stdlib.h>

#include "packet.h"
#include "wire/inet.h"

#define PCAP_MAGIC 0xa1b2c3d4u
#define LINKTYPE_IPOIB 242
#define ROOM 1024u
/* The target's link address in an ARP message. */
#define ARP_TARGET 32

struct pcap_file_hdr {
	uint32_t magic;
	uint32_t unused[4];
	uint32_t link_type;
};

struct pcap_record_hdr {
	uint32_t time[2];
	uint32_t len;
	uint32_t wire_len;
};

static const struct rte_ether_addr mac = {{0x02, 0, 0, 0, 0, 1}};
/* The ports at the two ends of an Ethernet segment. */
static struct ipoib_dhcp near_dhcp, far_dhcp;
static unsigned int kinds[IPOIB_KIND_MALFORMED + 1];

static int
check_neigh(rte_be16_t type, uint8_t *pkt, uint32_t len)
{
	struct ipoib_neigh_msg first, msg;
	uint8_t ether[ROOM], back[ROOM];
	int ret;

	TEST_ASSERT_SUCCESS(ipoib_neigh_parse(IPOIB_FORM_IPOIB, type, pkt, len, &first), "IPoIB");
	msg = first;
	msg.sender.mac = mac;
	msg.target.mac = mac;
	ret = ipoib_neigh_rewrite(IPOIB_FORM_IPOIB, IPOIB_FORM_ETHER, type, pkt, len, &msg, ether,
				  ROOM);
	TEST_ASSERT(ret > 0, "to Ethernet");
	TEST_ASSERT_SUCCESS(ipoib_neigh_parse(IPOIB_FORM_ETHER, type, ether, ret, &msg),
			    "Ethernet");
	msg.sender = first.sender;
	msg.target = first.target;
	ret = ipoib_neigh_rewrite(IPOIB_FORM_ETHER, IPOIB_FORM_IPOIB, type, ether, ret, &msg, back,
				  ROOM);
	/* Some stacks leave junk in the target field of a request. */
	if (type == TYPE_ARP && first.op == IPOIB_NEIGH_SOLICIT)
		memset(pkt + ARP_TARGET, 0, sizeof(first.target));
	TEST_ASSERT(ret == (int)len && memcmp(back, pkt, len) == 0, "changed");
	return TEST_SUCCESS;
}

/*
 * A request enters the segment at the near end, and its reply at the far end. Beyond that end the
 * exchange has another transaction ID.
 */
static int
check_dhcp(const uint8_t *pkt, const struct ipoib_l3 *l3)
{
	static uint8_t far_xid[4];
	uint32_t bootp = l3->l4_offset + 8, xid = bootp + 4;
	bool request = pkt[bootp] == 1;
	uint8_t far[ROOM], ether[ROOM], back[ROOM];
	int ret;

	memcpy(far, pkt, l3->len);
	memcpy(far + xid, far_xid, sizeof(far_xid));
	ipoib_inet_seal(far, l3->l4_offset, l3->len, IPPROTO_UDP);
	ret = ipoib_dhcp_to_ether(request ? &near_dhcp : &far_dhcp, &mac, request ? pkt : far,
				  l3->len, ether, ROOM);
	TEST_ASSERT(ret > 0 && memcmp(&ether[bootp + 28], &mac, sizeof(mac)) == 0, "to Ethernet");
	ret = ipoib_dhcp_to_ipoib(request ? &far_dhcp : &near_dhcp, ether, ret, back, ROOM);
	if (request) {
		memcpy(far_xid, back + xid, sizeof(far_xid));
		memcpy(back + xid, pkt + xid, sizeof(far_xid));
		ipoib_inet_seal(back, l3->l4_offset, l3->len, IPPROTO_UDP);
	}
	TEST_ASSERT(ret == (int)l3->len && memcmp(back, pkt, ret) == 0, "changed");
	return TEST_SUCCESS;
}

static void
count_group(void *arg, const struct ipoib_ip *group __rte_unused, bool join __rte_unused)
{
	++*(unsigned int *)arg;
}

static int
check_mgid(const struct rte_pmd_ipoib_hdr *hdr, const struct ipoib_l3 *l3)
{
	const struct ipoib_link_id link = {hdr->dgid[4] << 8 | hdr->dgid[5], hdr->dgid[1] & 0x0f};
	union ibv_gid mgid = ipoib_mgid_from_ip(link, &l3->dst);

	TEST_ASSERT_BUFFERS_ARE_EQUAL(mgid.raw, hdr->dgid, sizeof(mgid), "MGID");
	return TEST_SUCCESS;
}

static int
check_frame(uint8_t *frame, uint32_t len)
{
	uint8_t *pkt = frame + IPOIB_NATIVE_LEN;
	struct rte_pmd_ipoib_hdr hdr;
	unsigned int groups = 0;
	struct ipoib_l3 l3;

	memcpy(&hdr, frame, sizeof(hdr));
	ipoib_classify(hdr.ether_type, pkt, len - IPOIB_NATIVE_LEN, &l3);
	kinds[l3.kind]++;
	TEST_ASSERT_EQUAL(l3.len, len - IPOIB_NATIVE_LEN, "IPoIB has no padding");
	/* Without a version, the header is a host's leftover memory and not a GRH. */
	if (hdr.version[0] >> 4 == 6 && hdr.dgid[0] == 0xff)
		TEST_ASSERT_SUCCESS(check_mgid(&hdr, &l3), "multicast");

	switch (l3.kind) {
	case IPOIB_KIND_NEIGH:
		return check_neigh(hdr.ether_type, pkt, l3.len);
	case IPOIB_KIND_DHCP:
		return check_dhcp(pkt, &l3);
	case IPOIB_KIND_IGMP_MLD:
		TEST_ASSERT(ipoib_igmp_mld_parse(pkt, l3.len, count_group, &groups) == 0 &&
				    groups > 0,
			    "report");
		return TEST_SUCCESS;
	default:
		TEST_ASSERT_EQUAL(l3.kind, IPOIB_KIND_DATA, "not IP");
		return TEST_SUCCESS;
	}
}

static int
check_file(FILE *file)
{
	static uint8_t frame[IPOIB_NATIVE_LEN + IPOIB_RC_MAX_MTU];
	struct pcap_record_hdr record;
	struct pcap_file_hdr hdr;
	bool swap;

	TEST_ASSERT(fread(&hdr, sizeof(hdr), 1, file) == 1, "no header");
	swap = hdr.magic != PCAP_MAGIC;
	TEST_ASSERT((swap ? rte_bswap32(hdr.link_type) : hdr.link_type) == LINKTYPE_IPOIB,
		    "link type");
	for (unsigned int n = 1; fread(&record, sizeof(record), 1, file) == 1; n++) {
		uint32_t len = swap ? rte_bswap32(record.len) : record.len;

		TEST_ASSERT(len >= IPOIB_NATIVE_LEN && len <= sizeof(frame) &&
				    fread(frame, len, 1, file) == 1,
			    "frame %u is cut", n);
		TEST_ASSERT_SUCCESS(check_frame(frame, len), "frame %u", n);
	}
	return TEST_SUCCESS;
}

static int
test_captured_frames_survive_the_round_trip(void)
{
	const char *pattern = getenv("IPOIB_WIRE_CAPTURES");
	int ret = TEST_SUCCESS;
	glob_t paths;

	if (pattern == NULL)
		return TEST_SKIPPED;
	TEST_ASSERT_SUCCESS(glob(pattern, 0, NULL, &paths), "nothing matches %s", pattern);
	for (size_t i = 0; i < paths.gl_pathc && ret == TEST_SUCCESS; i++) {
		FILE *file = fopen(paths.gl_pathv[i], "rb");

		printf("%s\n", paths.gl_pathv[i]);
		ret = file != NULL ? check_file(file) : TEST_FAILED;
		if (file != NULL)
			fclose(file);
	}
	globfree(&paths);
	printf("frames: data=%u neigh=%u dhcp=%u report=%u\n", kinds[IPOIB_KIND_DATA],
	       kinds[IPOIB_KIND_NEIGH], kinds[IPOIB_KIND_DHCP], kinds[IPOIB_KIND_IGMP_MLD]);
	return ret;
}

struct unit_test_suite wire_captures_suite = {
	.suite_name = "captures",
	.unit_test_cases =
		{
			TEST_CASE(test_captured_frames_survive_the_round_trip),
			TEST_CASES_END(),
		},
};
