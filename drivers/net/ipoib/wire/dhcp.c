/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * DHCP between Ethernet and IPoIB (RFC 4390). Any thread.
 *
 * An RFC 4390 client, such as dhclient or systemd-networkd, gives no hardware address, and a server
 * need not echo the identifier that replaces it. Only the transaction ID is left to tell whose a
 * reply is, and machines that boot together pick the same one. So a reply to such a client goes to
 * its node alone, and a client behind the port gets an ID on the link that depends on its MAC.
 *
 * Boot ROMs do give an address: iPXE a MAC of type 1, FlexBoot a MAC of type 32, gPXE the port's
 * GUID, and EDK II whatever its driver has, or the system's GUID. Servers reserve by it, and all
 * but gPXE check it in the reply, so it stays as it is.
 *
 * The hardware fields describe the client's link. They are translated between a client and its
 * server or first relay, and left alone between a relay and a server.
 */

#include <errno.h>
#include <net/if_arp.h>

#include <rte_udp.h>

#include "wire/inet.h"

/* RFC 2131, section 2. */
struct bootp {
	uint8_t op;
	uint8_t htype;
	uint8_t hlen;
	uint8_t hops;
	rte_be32_t xid;
	rte_be16_t secs;
	rte_be16_t flags;
	rte_be32_t ciaddr;
	rte_be32_t yiaddr;
	rte_be32_t siaddr;
	rte_be32_t giaddr;
	uint8_t chaddr[16];
	uint8_t sname[64];
	uint8_t file[128];
	rte_be32_t cookie;
};

static_assert(sizeof(struct bootp) == 240, "RFC 2131, figure 1");

#define BOOTREQUEST 1
#define BOOTREPLY 2
#define FLAG_BROADCAST RTE_BE16(0x8000)
#define COOKIE RTE_BE32(0x63825363)

#define OPT_PAD 0
#define OPT_OVERLOAD 52
#define OPT_CLIENT_ID 61
#define OPT_RELAY_INFO 82
#define OPT_END 255
#define OPT_HDR_LEN 2u
#define OVERLOAD_FILE 1
#define OVERLOAD_SNAME 2

/* The identifier of a client that gives none: hardware type and MAC (RFC 2132, section 9.14). */
#define MAC_ID_LEN (OPT_HDR_LEN + 1 + RTE_ETHER_ADDR_LEN)

/* A checked message. Offsets count from the IP header; 0 stands for none. */
struct message {
	struct bootp bootp;
	const uint8_t *pkt;
	uint32_t len;
	uint32_t udp;
	uint32_t client_id;
	uint32_t tail; /* Where an option can be added: the relay's must stay last (RFC 3046). */
	uint8_t overload;
	bool to_client;
};

/* Sets apart the exchanges of clients that have one transaction ID. */
static uint32_t
salt_of(const struct rte_ether_addr *mac)
{
	return ipoib_load16(mac->addr_bytes) * 0x85ebca6bu ^
	       ipoib_load32(mac->addr_bytes + 2) * 0xc2b2ae35u;
}

/* Returns where the options in [at, end) give way to a relay's or end, or 0 if one is cut. */
static uint32_t
scan_options(struct message *msg, uint32_t at, uint32_t end)
{
	const uint8_t *pkt = msg->pkt;
	uint32_t relay_info = 0;

	while (at < end && pkt[at] != OPT_END) {
		if (pkt[at] == OPT_PAD) {
			at++;
			continue;
		}
		if (end - at < OPT_HDR_LEN || end - at - OPT_HDR_LEN < pkt[at + 1])
			return 0;
		if (pkt[at] == OPT_CLIENT_ID && msg->client_id == 0)
			msg->client_id = at;
		else if (pkt[at] == OPT_RELAY_INFO && relay_info == 0)
			relay_info = at;
		else if (pkt[at] == OPT_OVERLOAD && pkt[at + 1] == 1 && msg->overload == 0)
			msg->overload = pkt[at + OPT_HDR_LEN];
		at += OPT_HDR_LEN + pkt[at + 1];
	}
	return relay_info != 0 ? relay_info : at;
}

static bool
parse_options(struct message *msg, uint32_t bootp)
{
	uint32_t sname = bootp + offsetof(struct bootp, sname);
	uint32_t file = bootp + offsetof(struct bootp, file);

	msg->tail = scan_options(msg, bootp + sizeof(struct bootp), msg->len);
	if ((msg->overload & OVERLOAD_FILE) &&
	    scan_options(msg, file, file + sizeof(msg->bootp.file)) == 0)
		return false;
	if ((msg->overload & OVERLOAD_SNAME) && scan_options(msg, sname, file) == 0)
		return false;
	return msg->tail != 0;
}

/* What fails here passes untouched, so that a damaged packet never gains a good checksum. */
static bool
parse(const uint8_t *pkt, uint32_t len, struct message *msg)
{
	struct rte_udp_hdr udp;
	struct ipoib_l3 l3;

	if (!ipoib_inet_is(IPOIB_KIND_DHCP, pkt, len, &l3))
		return false;
	*msg = (struct message){.pkt = pkt, .udp = l3.l4_offset};
	memcpy(&udp, pkt + msg->udp, sizeof(udp));
	msg->len = msg->udp + rte_be_to_cpu_16(udp.dgram_len);
	if (msg->len > l3.len || msg->len < msg->udp + sizeof(udp) + sizeof(msg->bootp) ||
	    !ipoib_inet_cksum_ok(pkt, msg->udp, msg->len, IPPROTO_UDP))
		return false;
	memcpy(&msg->bootp, pkt + msg->udp + sizeof(udp), sizeof(msg->bootp));
	msg->to_client = udp.dst_port == RTE_BE16(IPOIB_DHCP_CLIENT_PORT);
	return msg->bootp.cookie == COOKIE && parse_options(msg, msg->udp + sizeof(udp));
}

static bool
is_ether(const struct bootp *bootp)
{
	return bootp->htype == ARPHRD_ETHER && bootp->hlen == RTE_ETHER_ADDR_LEN;
}

static bool
is_nameless(const struct bootp *bootp)
{
	static const uint8_t zeros[sizeof(bootp->chaddr)];

	return bootp->htype == ARPHRD_INFINIBAND &&
	       memcmp(bootp->chaddr, zeros, RTE_MIN((size_t)bootp->hlen, sizeof(zeros))) == 0;
}

static struct rte_ether_addr
mac_of(const struct bootp *bootp)
{
	struct rte_ether_addr mac;

	memcpy(&mac, bootp->chaddr, sizeof(mac));
	return mac;
}

/* Finds the exchange of the client that a message in Ethernet form names. */
static bool
find_client(const struct ipoib_dhcp *dhcp, const struct bootp *bootp, enum ipoib_dhcp_kind kind,
	    struct ipoib_dhcp_exchange *exchange)
{
	const struct rte_ether_addr mac = mac_of(bootp);

	return is_ether(bootp) &&
	       ipoib_dhcp_find(dhcp, bootp->xid ^ salt_of(&mac), kind, &mac, exchange);
}

/* Without an IP address, a client can be reached in no other way (RFC 4390, section 2.2). */
static void
ask_for_broadcast(struct bootp *bootp)
{
	if (bootp->ciaddr == 0)
		bootp->flags |= FLAG_BROADCAST;
}

static void
make_ipoib(struct bootp *bootp, uint8_t hlen)
{
	bootp->htype = ARPHRD_INFINIBAND;
	bootp->hlen = hlen;
	memset(bootp->chaddr, 0, sizeof(bootp->chaddr));
}

static void
make_ether(struct bootp *bootp, const struct rte_ether_addr *mac)
{
	bootp->htype = ARPHRD_ETHER;
	bootp->hlen = RTE_ETHER_ADDR_LEN;
	memset(bootp->chaddr, 0, sizeof(bootp->chaddr));
	memcpy(bootp->chaddr, mac, RTE_ETHER_ADDR_LEN);
}

/* Writes the message with its header as it now is, and with an identifier if id is given. */
static int
emit(const struct message *msg, const struct rte_ether_addr *id, bool drop_id, uint8_t *out,
     uint32_t room)
{
	uint32_t added = id != NULL ? MAC_ID_LEN : 0;
	uint32_t len = msg->len + added;

	if (len > room || len > UINT16_MAX)
		return -EMSGSIZE;
	memcpy(out, msg->pkt, msg->tail);
	memcpy(out + msg->tail + added, msg->pkt + msg->tail, msg->len - msg->tail);
	memcpy(out + msg->udp + sizeof(struct rte_udp_hdr), &msg->bootp, sizeof(msg->bootp));
	if (id != NULL) {
		const uint8_t option[] = {OPT_CLIENT_ID, MAC_ID_LEN - OPT_HDR_LEN, ARPHRD_ETHER};

		memcpy(out + msg->tail, option, sizeof(option));
		memcpy(out + msg->tail + sizeof(option), id, RTE_ETHER_ADDR_LEN);
	}
	if (drop_id && msg->client_id != 0)
		memset(out + msg->client_id, OPT_PAD, OPT_HDR_LEN + msg->pkt[msg->client_id + 1]);
	ipoib_inet_seal(out, msg->udp, len, IPPROTO_UDP);
	return len;
}

/* Notes the exchange of a client behind the port, and returns its transaction ID on the link. */
static rte_be32_t
save_client(struct ipoib_dhcp *dhcp, rte_be32_t xid, struct ipoib_dhcp_exchange *exchange)
{
	struct ipoib_dhcp_exchange other;
	uint32_t key = xid ^ salt_of(&exchange->mac);

	while (exchange->skipped < UINT8_MAX &&
	       ipoib_dhcp_find(dhcp, key, IPOIB_DHCP_MADE_IPOIB, NULL, &other) &&
	       !rte_is_same_ether_addr(&other.mac, &exchange->mac)) {
		exchange->skipped++;
		key++;
	}
	ipoib_dhcp_save(dhcp, key, exchange);
	ipoib_dhcp_save(dhcp, xid, &(struct ipoib_dhcp_exchange){.kind = IPOIB_DHCP_AWAITED});
	return key;
}

/*
 * A relayed request gets the identifier too. Its client will renew without the relay, which
 * looks like any other client's request, and the server must find the same lease.
 */
static int
request_to_ipoib(struct ipoib_dhcp *dhcp, struct message *msg, uint8_t *out, uint32_t room)
{
	struct bootp *bootp = &msg->bootp;
	struct ipoib_dhcp_exchange exchange = {
		.mac = mac_of(bootp),
		.kind = bootp->giaddr == 0 ? IPOIB_DHCP_MADE_IPOIB : IPOIB_DHCP_RELAYED,
		.added_id = msg->client_id == 0,
	};

	if (exchange.kind == IPOIB_DHCP_MADE_IPOIB) {
		bootp->xid = save_client(dhcp, bootp->xid, &exchange);
		make_ipoib(bootp, 0);
		ask_for_broadcast(bootp);
	} else if (exchange.added_id) {
		ipoib_dhcp_save(dhcp, bootp->xid ^ salt_of(&exchange.mac), &exchange);
	} else {
		return 0;
	}
	return emit(msg, exchange.added_id ? &exchange.mac : NULL, false, out, room);
}

static bool
answers_nameless(const struct ipoib_dhcp *dhcp, const struct message *msg,
		 struct ipoib_dhcp_exchange *exchange)
{
	return msg->bootp.op == BOOTREPLY && msg->to_client &&
	       find_client(dhcp, &msg->bootp, IPOIB_DHCP_MADE_ETHER, exchange);
}

uint64_t
ipoib_dhcp_addressee(const struct ipoib_dhcp *dhcp, const uint8_t *pkt, uint32_t len)
{
	struct ipoib_dhcp_exchange exchange;
	struct message msg;

	if (!parse(pkt, len, &msg) || !answers_nameless(dhcp, &msg, &exchange))
		return 0;
	return ipoib_mac_word(&exchange.mac);
}

int
ipoib_dhcp_to_ipoib(struct ipoib_dhcp *dhcp, const uint8_t *pkt, uint32_t len, uint8_t *out,
		    uint32_t room)
{
	struct ipoib_dhcp_exchange exchange;
	struct message msg;

	if (!parse(pkt, len, &msg))
		return 0;
	if (msg.bootp.op == BOOTREQUEST && is_ether(&msg.bootp))
		return request_to_ipoib(dhcp, &msg, out, room);
	if (!answers_nameless(dhcp, &msg, &exchange))
		return 0;
	make_ipoib(&msg.bootp, exchange.hlen);
	return emit(&msg, NULL, false, out, room);
}

/* A client discards a reply whose identifier is not its own (RFC 6842, section 3). */
static int
reply_to_ether(const struct ipoib_dhcp *dhcp, struct message *msg, uint8_t *out, uint32_t room)
{
	struct bootp *bootp = &msg->bootp;
	struct ipoib_dhcp_exchange exchange;

	if (msg->client_id != 0 && find_client(dhcp, bootp, IPOIB_DHCP_RELAYED, &exchange))
		return emit(msg, NULL, true, out, room);
	if (!msg->to_client || !is_nameless(bootp))
		return 0;
	if (ipoib_dhcp_find(dhcp, bootp->xid, IPOIB_DHCP_MADE_IPOIB, NULL, &exchange))
		bootp->xid = (bootp->xid - exchange.skipped) ^ salt_of(&exchange.mac);
	/* Another node's reply gets a MAC of zeros, since EDK II would take an empty one. */
	else if (!ipoib_dhcp_find(dhcp, bootp->xid, IPOIB_DHCP_AWAITED, NULL, &exchange))
		return 0;
	make_ether(bootp, &exchange.mac);
	return emit(msg, NULL, exchange.added_id, out, room);
}

static int
request_to_ether(struct ipoib_dhcp *dhcp, const struct rte_ether_addr *sender, struct message *msg,
		 uint8_t *out, uint32_t room)
{
	struct bootp *bootp = &msg->bootp;
	const rte_be16_t flags = bootp->flags;

	if (is_nameless(bootp)) {
		ipoib_dhcp_save(dhcp, bootp->xid ^ salt_of(sender),
				&(struct ipoib_dhcp_exchange){.mac = *sender,
							      .kind = IPOIB_DHCP_MADE_ETHER,
							      .hlen = bootp->hlen});
		make_ether(bootp, sender);
		return emit(msg, NULL, false, out, room);
	}
	/* A frame to the address that a boot ROM gives would reach nobody. */
	ask_for_broadcast(bootp);
	return bootp->flags != flags ? emit(msg, NULL, false, out, room) : 0;
}

int
ipoib_dhcp_to_ether(struct ipoib_dhcp *dhcp, const struct rte_ether_addr *sender,
		    const uint8_t *pkt, uint32_t len, uint8_t *out, uint32_t room)
{
	struct message msg;

	if (!parse(pkt, len, &msg))
		return 0;
	if (msg.bootp.op == BOOTREPLY)
		return reply_to_ether(dhcp, &msg, out, room);
	if (msg.bootp.op != BOOTREQUEST || msg.bootp.giaddr != 0)
		return 0;
	return request_to_ether(dhcp, sender, &msg, out, room);
}
