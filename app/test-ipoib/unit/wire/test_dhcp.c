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
#define NO_MAC "000000000000"
#define XID_OFFSET 32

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
	const char *form; /* Hardware type and length, if not those of Ethernet or RFC 4390. */
};

#define DHCP(...) build((struct fields){__VA_ARGS__})

static struct ipoib_dhcp dhcp;
static struct rte_ether_addr sender;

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
	const char *form = f.chaddr != NULL ? "0106" : "2000";
	char head[32];

	packet_add(&pkt, f.op == REPLY && !f.to_relay ? "0044 00000000" : "0043 00000000");
	snprintf(head, sizeof(head), "%02x%s00%08x0000%s", f.op, f.form != NULL ? f.form : form,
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
	if (direction == TO_IPOIB)
		return ipoib_dhcp_to_ipoib(&dhcp, pkt->bytes, pkt->len, out, room);
	return ipoib_dhcp_to_ether(&dhcp, &sender, pkt->bytes, pkt->len, out, room);
}

/* The transaction ID with which an Ethernet client's request goes onto the link. */
static uint32_t
link_xid(uint32_t xid, const char *mac)
{
	struct packet pkt = DHCP(REQUEST, xid, mac, .options = END);
	uint8_t out[sizeof(pkt.bytes)] = {0};

	translate(TO_IPOIB, &pkt, out, sizeof(out));
	return rte_be_to_cpu_32(ipoib_load32(out + XID_OFFSET));
}

static uint64_t
addressee(struct packet pkt)
{
	return ipoib_dhcp_addressee(&dhcp, pkt.bytes, pkt.len);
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
	sender = (struct rte_ether_addr){{0x02, 0, 0, 0, 0, 0x99}};
	return TEST_SUCCESS;
}

static int
test_ethernet_client_without_an_identifier(void)
{
	const uint32_t xid = link_xid(7, MAC);

	TEST_ASSERT(becomes(TO_IPOIB, DHCP(REQUEST, 7, MAC, .options = DISCOVER END "0000"),
			    DHCP(REQUEST, xid, NULL, true, .options = DISCOVER MAC_ID END "0000")),
		    "request");
	TEST_ASSERT(becomes(TO_ETHER, DHCP(REPLY, xid, NULL, true, .options = OFFER END),
			    DHCP(REPLY, 7, MAC, true, .options = OFFER END)),
		    "reply without the identifier");
	TEST_ASSERT(becomes(TO_ETHER, DHCP(REPLY, xid, NULL, true, .options = OFFER MAC_ID END),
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
	const uint32_t xid = link_xid(0, MAC);

	TEST_ASSERT(becomes(TO_IPOIB, DHCP(REQUEST, 0, MAC, .options = DISCOVER DUID_ID END),
			    DHCP(REQUEST, xid, NULL, true, .options = DISCOVER DUID_ID END)),
		    "request");
	TEST_ASSERT(becomes(TO_ETHER, DHCP(REPLY, xid, .options = OFFER DUID_ID END),
			    DHCP(REPLY, 0, MAC, .options = OFFER DUID_ID END)),
		    "reply");
	TEST_ASSERT(becomes(TO_IPOIB,
			    DHCP(REQUEST, 0, MAC, .file = DUID_ID END, .options = "340101" END),
			    DHCP(REQUEST, xid, NULL, true, .file = DUID_ID END,
				 .options = "340101" END)),
		    "identifier in an overloaded field");
	return TEST_SUCCESS;
}

static int
test_renewal_asks_for_no_broadcast(void)
{
	const uint32_t xid = link_xid(7, MAC);

	TEST_ASSERT(becomes(TO_IPOIB, DHCP(REQUEST, 7, MAC, .ciaddr = "c0000205", .options = END),
			    DHCP(REQUEST, xid, .ciaddr = "c0000205", .options = MAC_ID END)),
		    "request");
	return TEST_SUCCESS;
}

/* All have one transaction ID, or each has the end of its MAC for one. */
static int
test_ethernet_clients_at_once_get_their_own_replies(void)
{
	static uint32_t xids[IPOIB_MAX_DHCP_EXCHANGES / 2];
	char mac[16];

	for (uint32_t step = 0; step < 2; step++) {
		for (uint32_t i = 0; i < RTE_DIM(xids); i++) {
			snprintf(mac, sizeof(mac), "0200%08x", i + 1);
			xids[i] = link_xid(1 + i * step, mac);
		}
		for (uint32_t i = 0; i < RTE_DIM(xids); i++) {
			snprintf(mac, sizeof(mac), "0200%08x", i + 1);
			TEST_ASSERT(becomes(TO_ETHER, DHCP(REPLY, xids[i], .options = END),
					    DHCP(REPLY, 1 + i * step, mac, .options = END)),
				    "reply %u", i);
		}
	}
	return TEST_SUCCESS;
}

static int
test_clients_never_share_an_id_on_the_link(void)
{
	const uint32_t xid = link_xid(7, MAC), clashing = xid ^ link_xid(0, PEER_MAC);
	const uint32_t other = link_xid(clashing, PEER_MAC);

	TEST_ASSERT_NOT_EQUAL(other, xid, "one ID");
	TEST_ASSERT_EQUAL(link_xid(clashing, PEER_MAC), other, "a repeated request");
	TEST_ASSERT(becomes(TO_ETHER, DHCP(REPLY, xid, .options = END),
			    DHCP(REPLY, 7, MAC, .options = END)),
		    "first client");
	TEST_ASSERT(becomes(TO_ETHER, DHCP(REPLY, other, .options = END),
			    DHCP(REPLY, clashing, PEER_MAC, .options = END)),
		    "second client");
	return TEST_SUCCESS;
}

static int
test_reply_to_another_node_with_the_same_id_names_nobody(void)
{
	link_xid(7, MAC);
	TEST_ASSERT(becomes(TO_ETHER, DHCP(REPLY, 7, .options = END),
			    DHCP(REPLY, 7, NO_MAC, .options = END)),
		    "RFC 4390");
	TEST_ASSERT(passes(TO_ETHER, DHCP(REPLY, 7, PEER_MAC, .options = END, .form = "2006")),
		    "a boot ROM's");
	return TEST_SUCCESS;
}

static void
become_node(uint32_t number, char mac[16])
{
	sender = (struct rte_ether_addr){{0x12, 0, 0, number >> 16, number >> 8, number}};
	snprintf(mac, 16, "1200%08x", number);
}

/* The table is full of older exchanges by then. */
static int
test_latest_ipoib_clients_get_their_own_replies(void)
{
	const uint32_t count = 4 * IPOIB_MAX_DHCP_EXCHANGES;
	char mac[16];

	for (uint32_t i = 0; i < count; i++) {
		become_node(i, mac);
		TEST_ASSERT(!passes(TO_ETHER, DHCP(REQUEST, i % 3, .options = END)), "request");
	}
	for (uint32_t i = count - IPOIB_MAX_DHCP_EXCHANGES; i < count; i++) {
		become_node(i, mac);
		TEST_ASSERT_EQUAL(addressee(DHCP(REPLY, i % 3, mac, .options = END)),
				  ipoib_mac_word(&sender), "reply %u", i);
	}
	return TEST_SUCCESS;
}

static int
test_boot_roms_keep_their_hardware_address(void)
{
	static const struct {
		const char *form, *chaddr;
	} roms[] = {
		{"0106", MAC},
		{"2006", MAC},
		{"2008", "0002c9030005cffb"},
		{"2010", "00112233445566778899aabbccddeeff"},
	};

	TEST_ASSERT(!passes(TO_ETHER, DHCP(REQUEST, 7, .options = END)), "a client with that ID");
	for (size_t i = 0; i < RTE_DIM(roms); i++) {
		const char *form = roms[i].form, *chaddr = roms[i].chaddr;
		struct packet request = DHCP(REQUEST, 7, chaddr, true, .options = END, form);
		struct packet reply = DHCP(REPLY, 7, chaddr, true, .options = END, form);

		TEST_ASSERT(passes(TO_ETHER, request), "request %s", form);
		TEST_ASSERT(passes(TO_IPOIB, reply) && addressee(reply) == 0, "reply %s", form);
		TEST_ASSERT(
			becomes(TO_ETHER, DHCP(REQUEST, 7, chaddr, .options = END, form), request),
			"request %s for a unicast", form);
	}
	return TEST_SUCCESS;
}

static int
test_address_of_zeros_names_nobody_and_keeps_its_length(void)
{
	TEST_ASSERT(becomes(TO_ETHER, DHCP(REQUEST, 7, .options = END, "2010"),
			    DHCP(REQUEST, 7, PEER_MAC, .options = END)),
		    "request");
	TEST_ASSERT(becomes(TO_IPOIB, DHCP(REPLY, 7, PEER_MAC, .options = END),
			    DHCP(REPLY, 7, .options = END, "2010")),
		    "reply");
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
	const uint32_t xid = link_xid(7, MAC);

	TEST_ASSERT(!passes(TO_IPOIB, DHCP(REQUEST, 7, MAC, .options = MAC_ID END)), "request");
	TEST_ASSERT(passes(TO_ETHER, DHCP(REQUEST, xid, .giaddr = RELAY, .options = MAC_ID END)),
		    "to a server behind the port");
	TEST_ASSERT(passes(TO_IPOIB,
			   DHCP(REPLY, xid, .to_relay = true, .giaddr = RELAY, .options = END)),
		    "from the server");
	TEST_ASSERT(becomes(TO_ETHER, DHCP(REPLY, xid, .giaddr = RELAY, .options = END),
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
	const uint32_t xid = link_xid(7, MAC);
	struct packet pkt = DHCP(REQUEST, 7, MAC, .options = END);
	struct packet expected = DHCP(REQUEST, xid, NULL, true, .options = MAC_ID END);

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
			DHCP_CASE(test_ethernet_clients_at_once_get_their_own_replies),
			DHCP_CASE(test_clients_never_share_an_id_on_the_link),
			DHCP_CASE(test_reply_to_another_node_with_the_same_id_names_nobody),
			DHCP_CASE(test_latest_ipoib_clients_get_their_own_replies),
			DHCP_CASE(test_boot_roms_keep_their_hardware_address),
			DHCP_CASE(test_address_of_zeros_names_nobody_and_keeps_its_length),
			DHCP_CASE(test_ipoib_client),
			DHCP_CASE(test_relay_behind_the_port_serves_an_ipoib_client),
			DHCP_CASE(test_relay_on_the_subnet_serves_an_ethernet_client),
			DHCP_CASE(test_relayed_client_has_the_identifier_it_will_renew_with),
			DHCP_CASE(test_absent_checksum_stays_absent),
			DHCP_CASE(test_damaged_messages_pass_untouched),
			TEST_CASES_END(),
		},
};
