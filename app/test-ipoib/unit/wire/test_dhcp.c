/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* DHCP clients, servers and relays on either side of the port. */

#include "packet.h"

#define MAC "020000000001"
#define PEER_MAC "020000000099"
#define RELAY "c00002fe"
#define DISCOVER "350101"
#define OFFER "350102"
#define MAC_ID "3d07 01" MAC
#define NO_ID "000000000000000000"
#define DUID_ID "3d07 ff 000000010002"
#define RELAY_INFO "5203 010107"
#define END "ff"

enum {
	REQUEST = 1,
	REPLY
};
enum direction {
	TO_IPOIB,
	TO_ETHER
};

struct fields {
	uint8_t op;
	uint32_t xid;
	const char *chaddr; /* NULL for the IPoIB form. */
	bool broadcast;
	bool to_relay;
	const char *ciaddr, *giaddr, *file;
	const char *options;
};

#define DHCP(...) build((struct fields){__VA_ARGS__})

static struct ipoib_dhcp dhcp;

static void
add_field(struct packet *pkt, const char *hex, uint32_t size)
{
	uint32_t end = pkt->len + size;

	packet_add(pkt, hex != NULL ? hex : "");
	packet_add_zeros(pkt, end - pkt->len);
}

static struct packet
build(struct fields f)
{
	struct packet pkt = packet_ip("192.0.2.1", "255.255.255.255", IPPROTO_UDP,
				      f.op == REPLY || f.giaddr != NULL ? "0043" : "0044");
	char head[32];

	packet_add(&pkt, f.op == REPLY && !f.to_relay ? "0044 00000000" : "0043 00000000");
	snprintf(head, sizeof(head), "%02x%s00%08x0000%s", f.op, f.chaddr != NULL ? "0106" : "2000",
		 f.xid, f.broadcast ? "8000" : "0000");
	packet_add(&pkt, head);
	add_field(&pkt, f.ciaddr, 12);
	add_field(&pkt, f.giaddr, 4);
	add_field(&pkt, f.chaddr, 16 + 64);
	add_field(&pkt, f.file, 128);
	packet_add(&pkt, "63825363");
	packet_add(&pkt, f.options);
	packet_seal(&pkt);
	return pkt;
}

static int
translate(enum direction direction, const struct packet *pkt, uint8_t *out, uint32_t room)
{
	static const struct rte_ether_addr peer = {{0x02, 0, 0, 0, 0, 0x99}};

	if (direction == TO_IPOIB)
		return ipoib_dhcp_to_ipoib(&dhcp, pkt->bytes, pkt->len, out, room);
	return ipoib_dhcp_to_ether(&dhcp, &peer, pkt->bytes, pkt->len, out, room);
}

static bool
becomes(enum direction direction, struct packet pkt, struct packet expected)
{
	uint8_t out[sizeof(pkt.bytes)];

	return translate(direction, &pkt, out, expected.len - 1) == -EMSGSIZE &&
	       packet_is(&expected, out, translate(direction, &pkt, out, expected.len));
}

static bool
passes(enum direction direction, struct packet pkt)
{
	uint8_t out[sizeof(pkt.bytes)];

	return translate(direction, &pkt, out, sizeof(out)) == 0;
}

static int
forget_exchanges(void)
{
	memset(&dhcp, 0, sizeof(dhcp));
	return TEST_SUCCESS;
}

static int
test_ethernet_client_without_an_identifier(void)
{
	TEST_ASSERT(becomes(TO_IPOIB, DHCP(REQUEST, 7, MAC, .options = DISCOVER END "0000"),
			    DHCP(REQUEST, 7, NULL, true, .options = DISCOVER MAC_ID END "0000")),
		    "request");
	TEST_ASSERT(becomes(TO_ETHER, DHCP(REPLY, 7, NULL, true, .options = OFFER END),
			    DHCP(REPLY, 7, MAC, true, .options = OFFER END)),
		    "reply without the identifier");
	TEST_ASSERT(becomes(TO_ETHER, DHCP(REPLY, 7, NULL, true, .options = OFFER MAC_ID END),
			    DHCP(REPLY, 7, MAC, true, .options = OFFER NO_ID END)),
		    "reply that echoes it");
	TEST_ASSERT(passes(TO_ETHER, DHCP(REPLY, 0x07000000, .options = OFFER END)),
		    "another client's reply");
	TEST_ASSERT(passes(TO_IPOIB, DHCP(REPLY, 7, MAC, .options = OFFER END)),
		    "reply of a server on the client's side");
	return TEST_SUCCESS;
}

static int
test_ethernet_client_keeps_its_own_identifier(void)
{
	TEST_ASSERT(becomes(TO_IPOIB, DHCP(REQUEST, 0, MAC, .options = DISCOVER DUID_ID END),
			    DHCP(REQUEST, 0, NULL, true, .options = DISCOVER DUID_ID END)),
		    "request");
	TEST_ASSERT(becomes(TO_ETHER, DHCP(REPLY, 0, .options = OFFER DUID_ID END),
			    DHCP(REPLY, 0, MAC, .options = OFFER DUID_ID END)),
		    "reply");
	TEST_ASSERT(
		becomes(TO_IPOIB,
			DHCP(REQUEST, 1, MAC, .file = DUID_ID END, .options = "340101" END),
			DHCP(REQUEST, 1, NULL, true, .file = DUID_ID END, .options = "340101" END)),
		"identifier in an overloaded field");
	return TEST_SUCCESS;
}

static int
test_renewal_asks_for_no_broadcast(void)
{
	TEST_ASSERT(becomes(TO_IPOIB, DHCP(REQUEST, 7, MAC, .ciaddr = "c0000205", .options = END),
			    DHCP(REQUEST, 7, .ciaddr = "c0000205", .options = MAC_ID END)),
		    "request");
	return TEST_SUCCESS;
}

static int
test_clients_at_once_get_their_own_replies(void)
{
	char macs[200][16];

	for (uint32_t i = 0; i < RTE_DIM(macs); i++) {
		snprintf(macs[i], sizeof(macs[i]), "02%02x000000%02x", i, i);
		TEST_ASSERT(!passes(TO_IPOIB, DHCP(REQUEST, i << 16, macs[i], .options = END)),
			    "request %u", i);
	}
	for (uint32_t i = 0; i < RTE_DIM(macs); i++)
		TEST_ASSERT(becomes(TO_ETHER, DHCP(REPLY, i << 16, .options = END),
				    DHCP(REPLY, i << 16, macs[i], .options = END)),
			    "reply %u", i);
	return TEST_SUCCESS;
}

static int
test_ipoib_client(void)
{
	TEST_ASSERT(becomes(TO_ETHER, DHCP(REQUEST, 7, NULL, true, .options = DUID_ID END),
			    DHCP(REQUEST, 7, PEER_MAC, true, .options = DUID_ID END)),
		    "request");
	TEST_ASSERT(passes(TO_ETHER, DHCP(REPLY, 7, .options = DUID_ID END)),
		    "reply of a server on the client's side");
	TEST_ASSERT(becomes(TO_IPOIB, DHCP(REPLY, 7, PEER_MAC, true, .options = DUID_ID END),
			    DHCP(REPLY, 7, NULL, true, .options = DUID_ID END)),
		    "reply");
	return TEST_SUCCESS;
}

static int
test_relay_behind_the_port_serves_an_ipoib_client(void)
{
	TEST_ASSERT(!passes(TO_ETHER, DHCP(REQUEST, 7, .options = DUID_ID END)), "request");
	TEST_ASSERT(passes(TO_IPOIB,
			   DHCP(REQUEST, 7, PEER_MAC, .giaddr = RELAY, .options = DUID_ID END)),
		    "to the server");
	TEST_ASSERT(passes(TO_ETHER, DHCP(REPLY, 7, PEER_MAC, .to_relay = true, .giaddr = RELAY,
					  .options = DUID_ID END)),
		    "from the server");
	TEST_ASSERT(becomes(TO_IPOIB, DHCP(REPLY, 7, PEER_MAC, .giaddr = RELAY, .options = END),
			    DHCP(REPLY, 7, .giaddr = RELAY, .options = END)),
		    "to the client");
	return TEST_SUCCESS;
}

static int
test_relay_on_the_subnet_serves_an_ethernet_client(void)
{
	TEST_ASSERT(!passes(TO_IPOIB, DHCP(REQUEST, 7, MAC, .options = MAC_ID END)), "request");
	TEST_ASSERT(passes(TO_ETHER, DHCP(REQUEST, 7, .giaddr = RELAY, .options = MAC_ID END)),
		    "to a server behind the port");
	TEST_ASSERT(
		passes(TO_IPOIB, DHCP(REPLY, 7, .to_relay = true, .giaddr = RELAY, .options = END)),
		"from the server");
	TEST_ASSERT(becomes(TO_ETHER, DHCP(REPLY, 7, .giaddr = RELAY, .options = END),
			    DHCP(REPLY, 7, MAC, .giaddr = RELAY, .options = END)),
		    "to the client");
	return TEST_SUCCESS;
}

static int
test_relayed_client_has_the_identifier_it_will_renew_with(void)
{
	TEST_ASSERT(
		becomes(TO_IPOIB, DHCP(REQUEST, 7, MAC, .giaddr = RELAY, .options = RELAY_INFO END),
			DHCP(REQUEST, 7, MAC, .giaddr = RELAY, .options = MAC_ID RELAY_INFO END)),
		"request");
	TEST_ASSERT(becomes(TO_ETHER, DHCP(REPLY, 7, MAC, .to_relay = true, .options = MAC_ID END),
			    DHCP(REPLY, 7, MAC, .to_relay = true, .options = NO_ID END)),
		    "reply");
	return TEST_SUCCESS;
}

static int
test_absent_checksum_stays_absent(void)
{
	struct packet pkt = DHCP(REQUEST, 7, MAC, .options = END);
	struct packet expected = DHCP(REQUEST, 7, NULL, true, .options = MAC_ID END);

	memset(pkt.bytes + 26, 0, 2);
	memset(expected.bytes + 26, 0, 2);
	TEST_ASSERT(becomes(TO_IPOIB, pkt, expected), "request");
	return TEST_SUCCESS;
}

static int
test_damaged_messages_pass_untouched(void)
{
	static const uint32_t flips[] = {8, 25, 100};
	struct packet pkt;

	for (size_t i = 0; i < RTE_DIM(flips); i++) {
		pkt = DHCP(REQUEST, 7, MAC, .options = END);
		pkt.bytes[flips[i]] ^= 0x40;
		TEST_ASSERT(passes(TO_IPOIB, pkt), "byte %u", flips[i]);
	}
	TEST_ASSERT(passes(TO_IPOIB, DHCP(REQUEST, 7, MAC, .options = "35")), "no length");
	TEST_ASSERT(passes(TO_IPOIB, DHCP(REQUEST, 7, MAC, .options = "3502 01")), "cut option");
	TEST_ASSERT(
		passes(TO_IPOIB, DHCP(REQUEST, 7, MAC, .file = "0cff", .options = "340101" END)),
		"cut option in an overloaded field");
	pkt = DHCP(REQUEST, 7, MAC, .options = "");
	pkt.bytes[pkt.len - 1] = 0;
	packet_seal(&pkt);
	TEST_ASSERT(passes(TO_IPOIB, pkt), "no cookie");
	pkt = DHCP(REQUEST, 7, MAC, .options = "");
	pkt.len--;
	packet_seal(&pkt);
	TEST_ASSERT(passes(TO_IPOIB, pkt), "cut header");
	return TEST_SUCCESS;
}

#define DHCP_CASE(test) TEST_CASE_ST(forget_exchanges, NULL, test)

struct unit_test_suite wire_dhcp_suite = {
	.suite_name = "DHCP",
	.unit_test_cases =
		{
			DHCP_CASE(test_ethernet_client_without_an_identifier),
			DHCP_CASE(test_ethernet_client_keeps_its_own_identifier),
			DHCP_CASE(test_renewal_asks_for_no_broadcast),
			DHCP_CASE(test_clients_at_once_get_their_own_replies),
			DHCP_CASE(test_ipoib_client),
			DHCP_CASE(test_relay_behind_the_port_serves_an_ipoib_client),
			DHCP_CASE(test_relay_on_the_subnet_serves_an_ethernet_client),
			DHCP_CASE(test_relayed_client_has_the_identifier_it_will_renew_with),
			DHCP_CASE(test_absent_checksum_stays_absent),
			DHCP_CASE(test_damaged_messages_pass_untouched),
			TEST_CASES_END(),
		},
};
