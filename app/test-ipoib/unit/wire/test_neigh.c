/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* ARP and neighbour discovery in both forms. */

#include "packet.h"

#define MAC_A "020000000001"
#define MAC_B "020000000002"
#define IB_A "80000148 fe80000000000000 0002020000000001"
#define IB_B "00000248 fe80000000000000 0002020000000002"
#define IB_ZERO "00000000 0000000000000000 0000000000000000"
#define ARP_ETHER "0001 0800 0604"
#define ARP_IB "0020 0800 1404"
#define HEX_A4 "c0000201"
#define HEX_B4 "c0000202"

#define A "fe80::1"
#define B "fe80::2"
#define HEX_A "fe80000000000000 0000000000000001"
#define HEX_B "fe80000000000000 0000000000000002"
#define HEX_FAR "20010db800000000 0000000000000009"
#define HEX_GROUP "ff02000000000000 0000000000000001"
#define SOLICITED_B "ff02::1:ff00:2"

#define RS "8500 0000 00000000"
#define RA "8600 0000 40000708 00000000 00000000"
#define NS "8700 0000 00000000"
#define NA(flags) "8800 0000" flags "000000"
#define REDIRECT "8900 0000 00000000"
#define OPT_MTU "0501 0000 000007fc"
#define OPT_NONCE "0e01 010203040506"

/* An ND message, or ARP if src is NULL. */
static struct packet
message(const char *src, const char *dst, const char *hex)
{
	return src == NULL ? packet_hex(hex) : packet_ip(src, dst, IPPROTO_ICMPV6, hex);
}

static int
parse(enum ipoib_form form, const struct packet *pkt, struct ipoib_neigh_msg *msg)
{
	return ipoib_neigh_parse(form, packet_type(pkt), pkt->bytes, pkt->len, msg);
}

static union ipoib_lladdr
lladdr(const char *hex)
{
	struct packet bytes = packet_hex(hex);
	union ipoib_lladdr addr;

	memcpy(&addr, bytes.bytes, sizeof(addr));
	return addr;
}

static bool
lladdr_is(const union ipoib_lladdr *addr, const char *hex)
{
	struct packet bytes = packet_hex(hex);

	return memcmp(addr, bytes.bytes, bytes.len) == 0;
}

static const char *const senders[] = {[IPOIB_FORM_ETHER] = MAC_A, [IPOIB_FORM_IPOIB] = IB_A};
static const char *const targets[] = {[IPOIB_FORM_ETHER] = MAC_B, [IPOIB_FORM_IPOIB] = IB_B};

/* Tries every size of buffer up to the exact one, at an odd address. */
static int
check_rewrite(enum ipoib_form from, const struct packet *pkt, struct ipoib_neigh_msg *msg,
	      const struct packet *expected)
{
	enum ipoib_form to = from == IPOIB_FORM_ETHER ? IPOIB_FORM_IPOIB : IPOIB_FORM_ETHER;
	uint8_t buffer[256];
	uint8_t *out = buffer + 1;
	int len = 0;

	msg->sender = lladdr(senders[to]);
	msg->target = lladdr(targets[to]);
	for (uint32_t room = 0; room <= expected->len; room++) {
		memset(buffer, 0xa5, sizeof(buffer));
		len = ipoib_neigh_rewrite(from, to, packet_type(pkt), pkt->bytes, pkt->len, msg,
					  out, room);
		TEST_ASSERT(room == expected->len || len == -EMSGSIZE, "room for %u", room);
		TEST_ASSERT_EQUAL(out[room], 0xa5, "wrote past %u bytes", room);
	}
	TEST_ASSERT(packet_is(expected, out, len), "rewritten");
	return TEST_SUCCESS;
}

static const struct {
	const char *src, *dst;
	const char *hex[2];
	enum ipoib_neigh_op op;
	bool has_sender, has_target, override;
	const char *sender_ip, *target_ip;
} messages[] = {
	{NULL,
	 NULL,
	 {ARP_ETHER "0001" MAC_A HEX_A4 "000000000000" HEX_B4,
	  ARP_IB "0001" IB_A HEX_A4 IB_ZERO HEX_B4},
	 IPOIB_NEIGH_SOLICIT,
	 1,
	 0,
	 1,
	 "192.0.2.1",
	 "192.0.2.2"},
	{NULL,
	 NULL,
	 {ARP_ETHER "0001" MAC_A "00000000 000000000000" HEX_B4,
	  ARP_IB "0001" IB_A "00000000" IB_ZERO HEX_B4},
	 IPOIB_NEIGH_SOLICIT,
	 1,
	 0,
	 1,
	 "0.0.0.0",
	 "192.0.2.2"},
	{NULL,
	 NULL,
	 {ARP_ETHER "0002" MAC_A HEX_A4 MAC_B HEX_B4, ARP_IB "0002" IB_A HEX_A4 IB_B HEX_B4},
	 IPOIB_NEIGH_ADVERTISE,
	 1,
	 1,
	 1,
	 "192.0.2.1",
	 "192.0.2.2"},
	{A,
	 SOLICITED_B,
	 {NS HEX_B "0101" MAC_A, NS HEX_B "0103 0000" IB_A},
	 IPOIB_NEIGH_SOLICIT,
	 1,
	 0,
	 1,
	 A,
	 B},
	{"::",
	 SOLICITED_B,
	 {NS HEX_B OPT_NONCE, NS HEX_B OPT_NONCE},
	 IPOIB_NEIGH_SOLICIT,
	 0,
	 0,
	 1,
	 "::",
	 B},
	{A,
	 B,
	 {NA("60") HEX_FAR "0201" MAC_A, NA("60") HEX_FAR "0203 0000" IB_A},
	 IPOIB_NEIGH_ADVERTISE,
	 1,
	 0,
	 1,
	 "2001:db8::9",
	 B},
	{A, B, {NA("c0") HEX_A, NA("c0") HEX_A}, IPOIB_NEIGH_ADVERTISE, 0, 0, 0, A, B},
	{A,
	 "ff02::2",
	 {RS "0101" MAC_A, RS "0103 0000" IB_A},
	 IPOIB_NEIGH_ROUTER,
	 1,
	 0,
	 1,
	 A,
	 "::"},
	{A,
	 "ff02::1",
	 {RA OPT_NONCE "0101" MAC_A OPT_MTU, RA OPT_NONCE "0103 0000" IB_A OPT_MTU},
	 IPOIB_NEIGH_ROUTER,
	 1,
	 0,
	 1,
	 A,
	 "::"},
	{A,
	 "fe80::3",
	 {REDIRECT HEX_B HEX_FAR "0201" MAC_B, REDIRECT HEX_B HEX_FAR "0203 0000" IB_B},
	 IPOIB_NEIGH_REDIRECT,
	 0,
	 1,
	 1,
	 A,
	 B},
};

static int
check_message(size_t i, enum ipoib_form form)
{
	struct packet pkt = message(messages[i].src, messages[i].dst, messages[i].hex[form]);
	struct packet other = message(messages[i].src, messages[i].dst, messages[i].hex[!form]);
	struct ipoib_neigh_msg msg;

	for (struct packet cut = pkt; cut.len-- > 0;)
		TEST_ASSERT_EQUAL(parse(form, &cut, &msg), -EINVAL, "cut to %u bytes", cut.len);
	if (pkt.len != other.len)
		TEST_ASSERT_EQUAL(parse(form, &other, &msg), -EINVAL, "the other form");

	packet_add(&pkt, "ffffff"); /* Link padding. */
	TEST_ASSERT_SUCCESS(parse(form, &pkt, &msg), "refused");
	TEST_ASSERT(msg.op == messages[i].op && msg.has_sender == messages[i].has_sender &&
			    msg.has_target == messages[i].has_target &&
			    msg.override == messages[i].override,
		    "meaning");
	TEST_ASSERT(wire_ip_is(&msg.sender_ip, messages[i].sender_ip), "sender's IP");
	TEST_ASSERT(wire_ip_is(&msg.target_ip, messages[i].target_ip), "target's IP");
	TEST_ASSERT(!msg.has_sender || lladdr_is(&msg.sender, senders[form]), "sender");
	TEST_ASSERT(!msg.has_target || lladdr_is(&msg.target, targets[form]), "target");
	return check_rewrite(form, &pkt, &msg, &other);
}

static int
test_every_message_is_translated_both_ways(void)
{
	for (size_t i = 0; i < RTE_DIM(messages); i++) {
		TEST_ASSERT_SUCCESS(check_message(i, IPOIB_FORM_ETHER), "Ethernet case %zu", i);
		TEST_ASSERT_SUCCESS(check_message(i, IPOIB_FORM_IPOIB), "IPoIB case %zu", i);
	}
	return TEST_SUCCESS;
}

static int
test_addresses_that_cannot_be_translated_are_left_out(void)
{
	static const struct {
		const char *src, *ether, *ipoib;
		bool unknown_target;
	} cases[] = {
		{NULL, ARP_ETHER "0002" MAC_A HEX_A4 MAC_B HEX_B4,
		 ARP_IB "0002" IB_A HEX_A4 IB_ZERO HEX_B4, true},
		{NULL, ARP_ETHER "0002" MAC_A HEX_A4 "ffffffffffff" HEX_A4,
		 ARP_IB "0002" IB_A HEX_A4 IB_ZERO HEX_A4, false},
		{NULL, ARP_ETHER "0001" MAC_A HEX_A4 MAC_B HEX_B4,
		 ARP_IB "0001" IB_A HEX_A4 IB_ZERO HEX_B4, false},
		{A, REDIRECT HEX_B HEX_FAR "0201" MAC_B OPT_NONCE, REDIRECT HEX_B HEX_FAR OPT_NONCE,
		 true},
		{A, NS HEX_B "0201" MAC_B "0101" MAC_A "0101" MAC_B, NS HEX_B "0103 0000" IB_A,
		 false},
	};

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		struct packet pkt = message(cases[i].src, B, cases[i].ether);
		struct packet expected = message(cases[i].src, B, cases[i].ipoib);
		struct ipoib_neigh_msg msg;

		TEST_ASSERT_SUCCESS(parse(IPOIB_FORM_ETHER, &pkt, &msg), "case %zu", i);
		TEST_ASSERT(!msg.has_sender || lladdr_is(&msg.sender, MAC_A), "case %zu", i);
		TEST_ASSERT_EQUAL(msg.has_target, cases[i].unknown_target, "case %zu", i);
		msg.has_target = false;
		TEST_ASSERT_SUCCESS(check_rewrite(IPOIB_FORM_ETHER, &pkt, &msg, &expected),
				    "case %zu", i);
	}
	return TEST_SUCCESS;
}

static int
test_what_a_host_discards_is_refused(void)
{
	static const char *const cases[][4] = {
		{"RARP opcode", NULL, NULL, ARP_IB "0003" IB_A HEX_A4 IB_B HEX_B4},
		{"not IPv4", NULL, NULL, "0020 86dd 1404 0001" IB_A HEX_A4 IB_B HEX_B4},
		{"hardware type", NULL, NULL, "0001 0800 1404 0001" IB_A HEX_A4 IB_B HEX_B4},
		{"group as IP", NULL, NULL, ARP_IB "0001" IB_A "e0000001" IB_B HEX_B4},
		{"QP 1", NULL, NULL, ARP_IB "0001 00000001" HEX_A HEX_A4 IB_B HEX_B4},
		{"MGID", NULL, NULL, ARP_IB "0001 00000148" HEX_GROUP HEX_A4 IB_B HEX_B4},
		{"placeholder", NULL, NULL,
		 ARP_IB "0001 00000148 0000000000000000 0000000000000005" HEX_A4 IB_B HEX_B4},
		{"code", A, B, "8701 0000 00000000" HEX_B},
		{"short NS", A, B, NS "fe80"},
		{"empty option", A, B, NS HEX_B "0e00 000000000000"},
		{"cut option", A, B, NS HEX_B "0e02 000000000000"},
		{"trailing byte", A, B, NS HEX_B "00"},
		{"group as link address", A, B, NS HEX_B "0103 0000 00ffffff" HEX_GROUP},
		{"group as target", A, B, NS HEX_GROUP},
		{"group as source", "ff02::1", B, NS HEX_B},
		{"mapped target", A, B, NA("20") "0000000000000000 0000ffff" HEX_A4},
		{"mapped source", "::ffff:192.0.2.1", B, NS HEX_B},
		{"probe with address", "::", SOLICITED_B, NS HEX_B "0103 0000" IB_A},
		{"unicast probe", "::", B, NS HEX_B},
		{"anonymous RS with address", "::", "ff02::2", RS "0103 0000" IB_A},
		{"solicited NA to a group", A, "ff02::1", NA("60") HEX_A},
		{"global router", "2001:db8::1", "ff02::1", RA},
		{"redirect of a group", A, B, REDIRECT HEX_B HEX_GROUP},
		{"redirect to a global router", A, B, REDIRECT HEX_FAR HEX_B},
	};
	struct ipoib_neigh_msg msg;
	struct packet pkt;

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		pkt = message(cases[i][1], cases[i][2], cases[i][3]);
		TEST_ASSERT_EQUAL(parse(IPOIB_FORM_IPOIB, &pkt, &msg), -EINVAL, "%s", cases[i][0]);
	}
	pkt = message(A, B, NS HEX_B);
	pkt.bytes[7] = 254;
	TEST_ASSERT_EQUAL(parse(IPOIB_FORM_IPOIB, &pkt, &msg), -EINVAL, "routed");
	pkt = message(A, B, NS HEX_B);
	pkt.bytes[pkt.len - 1] ^= 1;
	TEST_ASSERT_EQUAL(parse(IPOIB_FORM_IPOIB, &pkt, &msg), -EINVAL, "checksum");
	return TEST_SUCCESS;
}

static int
test_own_messages(void)
{
	static const struct {
		enum ipoib_neigh_op op;
		bool router;
		const char *sender, *target, *dst, *hex;
	} cases[] = {
		{IPOIB_NEIGH_SOLICIT, false, "192.0.2.1", "192.0.2.2", NULL,
		 ARP_IB "0001" IB_A HEX_A4 IB_ZERO HEX_B4},
		{IPOIB_NEIGH_ADVERTISE, false, "192.0.2.1", "192.0.2.2", NULL,
		 ARP_IB "0002" IB_A HEX_A4 IB_B HEX_B4},
		{IPOIB_NEIGH_SOLICIT, true, A, B, SOLICITED_B, NS HEX_B "0103 0000" IB_A},
		{IPOIB_NEIGH_SOLICIT, false, "::", B, SOLICITED_B, NS HEX_B},
		{IPOIB_NEIGH_ADVERTISE, false, A, B, B, NA("60") HEX_A "0203 0000" IB_A},
		{IPOIB_NEIGH_ADVERTISE, true, A, "::", "ff02::1", NA("a0") HEX_A "0203 0000" IB_A},
	};

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		bool arp = cases[i].dst == NULL;
		const struct ipoib_neigh_msg msg = {
			.op = cases[i].op,
			.router = cases[i].router,
			.has_sender = true,
			.has_target = cases[i].op == IPOIB_NEIGH_ADVERTISE,
			.sender_ip = wire_ip(cases[i].sender),
			.target_ip = wire_ip(cases[i].target),
			.sender = lladdr(IB_A),
			.target = lladdr(IB_B),
		};
		struct packet pkt =
			message(arp ? NULL : cases[i].sender, cases[i].dst, cases[i].hex);
		struct ipoib_ip dst = wire_ip(arp ? "::" : cases[i].dst);
		uint8_t out[IPOIB_NEIGH_BUILD_LEN];

		TEST_ASSERT(packet_is(&pkt, out, ipoib_neigh_build(&msg, &dst, out)), "case %zu",
			    i);
	}
	return TEST_SUCCESS;
}

struct unit_test_suite wire_neigh_suite = {
	.suite_name = "ARP and ND",
	.unit_test_cases =
		{
			TEST_CASE(test_every_message_is_translated_both_ways),
			TEST_CASE(test_addresses_that_cannot_be_translated_are_left_out),
			TEST_CASE(test_what_a_host_discards_is_refused),
			TEST_CASE(test_own_messages),
			TEST_CASES_END(),
		},
};
