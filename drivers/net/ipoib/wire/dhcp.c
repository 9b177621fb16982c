/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * DHCP between Ethernet and IPoIB (RFC 4390). Any thread.
 *
 * On IPoIB a message has no client hardware address, and a server need not echo the client
 * identifier that replaces it. So a reply is matched to its request by the transaction ID alone.
 *
 * The hardware fields describe the client's link. They are translated between a client and its
 * server or first relay, and left alone between a relay and a server.
 */

#include <errno.h>
#include <net/if_arp.h>

#include <rte_udp.h>

#include "util/compat.h"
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

/* What was done to a request, and must be undone to its replies. */
enum {
	MADE_IPOIB = 1,
	MADE_ETHER = 2,
	ADDED_ID = 4,
};

struct exchange {
	struct rte_ether_addr mac;
	uint16_t changes;
};

static_assert(sizeof(struct exchange) == 2 * sizeof(uint32_t), "half in each word of a slot");

/* A newer exchange takes the slot over; the loser's client asks again. */
static uint64_t *
exchange_slot(struct ipoib_dhcp *dhcp, uint32_t xid)
{
	uint32_t hash = xid ^ xid >> 16;

	return dhcp->exchanges[(hash ^ hash >> 8) % RTE_DIM(dhcp->exchanges)];
}

/* Each word holds the whole ID, so a slot that is being overwritten matches no exchange. */
static void
exchange_save(struct ipoib_dhcp *dhcp, uint32_t xid, const struct exchange *exchange)
{
	uint64_t *slot = exchange_slot(dhcp, xid);
	uint32_t halves[2];

	memcpy(halves, exchange, sizeof(halves));
	for (unsigned int i = 0; i < RTE_DIM(halves); i++)
		rte_atomic_store_explicit(&slot[i], (uint64_t)xid << 32 | halves[i],
					  rte_memory_order_relaxed);
}

/* An unknown exchange has no changes. */
static struct exchange
exchange_find(struct ipoib_dhcp *dhcp, uint32_t xid)
{
	const uint64_t *slot = exchange_slot(dhcp, xid);
	struct exchange exchange = {0};
	uint32_t halves[2];

	for (unsigned int i = 0; i < RTE_DIM(halves); i++) {
		uint64_t word = rte_atomic_load_explicit(&slot[i], rte_memory_order_relaxed);

		if (word >> 32 != xid)
			return exchange;
		halves[i] = word;
	}
	memcpy(&exchange, halves, sizeof(exchange));
	return exchange;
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

static void
make_ipoib(struct bootp *bootp)
{
	bootp->htype = ARPHRD_INFINIBAND;
	bootp->hlen = 0;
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

/*
 * A relayed request gets the identifier too. Its client will renew without the relay, which
 * looks like any other client's request, and the server must find the same lease.
 */
static int
request_to_ipoib(struct ipoib_dhcp *dhcp, struct message *msg, uint8_t *out, uint32_t room)
{
	struct exchange exchange = {.changes = msg->client_id == 0 ? ADDED_ID : 0};

	memcpy(&exchange.mac, msg->bootp.chaddr, sizeof(exchange.mac));
	if (msg->bootp.giaddr == 0) {
		exchange.changes |= MADE_IPOIB;
		make_ipoib(&msg->bootp);
		/* Without an IP address, the client can be reached in no other way (section 2.2).
		 */
		if (msg->bootp.ciaddr == 0)
			msg->bootp.flags |= FLAG_BROADCAST;
	}
	if (exchange.changes == 0)
		return 0;
	/* A bridge passes on both a client's broadcast and a relay's copy of it. */
	if (msg->bootp.giaddr != 0)
		exchange.changes |= exchange_find(dhcp, msg->bootp.xid).changes & MADE_IPOIB;
	exchange_save(dhcp, msg->bootp.xid, &exchange);
	return emit(msg, (exchange.changes & ADDED_ID) ? &exchange.mac : NULL, false, out, room);
}

int
ipoib_dhcp_to_ipoib(struct ipoib_dhcp *dhcp, const uint8_t *pkt, uint32_t len, uint8_t *out,
		    uint32_t room)
{
	struct message msg;

	if (!parse(pkt, len, &msg) || !is_ether(&msg.bootp))
		return 0;
	if (msg.bootp.op == BOOTREQUEST)
		return request_to_ipoib(dhcp, &msg, out, room);
	if (msg.bootp.op != BOOTREPLY || !msg.to_client ||
	    !(exchange_find(dhcp, msg.bootp.xid).changes & MADE_ETHER))
		return 0;
	make_ipoib(&msg.bootp);
	return emit(&msg, NULL, false, out, room);
}

static int
reply_to_ether(struct ipoib_dhcp *dhcp, struct message *msg, uint8_t *out, uint32_t room)
{
	struct exchange exchange = exchange_find(dhcp, msg->bootp.xid);
	/* A client discards a reply whose identifier is not its own (RFC 6842, section 3). */
	bool drop_id = (exchange.changes & ADDED_ID) && msg->client_id != 0;

	if ((exchange.changes & MADE_IPOIB) && msg->to_client &&
	    msg->bootp.htype == ARPHRD_INFINIBAND)
		make_ether(&msg->bootp, &exchange.mac);
	else if (!drop_id)
		return 0;
	return emit(msg, NULL, drop_id, out, room);
}

int
ipoib_dhcp_to_ether(struct ipoib_dhcp *dhcp, const struct rte_ether_addr *sender,
		    const uint8_t *pkt, uint32_t len, uint8_t *out, uint32_t room)
{
	const struct exchange exchange = {.mac = *sender, .changes = MADE_ETHER};
	struct message msg;

	if (!parse(pkt, len, &msg))
		return 0;
	if (msg.bootp.op == BOOTREPLY)
		return reply_to_ether(dhcp, &msg, out, room);
	if (msg.bootp.op != BOOTREQUEST || msg.bootp.htype != ARPHRD_INFINIBAND ||
	    msg.bootp.giaddr != 0)
		return 0;
	exchange_save(dhcp, msg.bootp.xid, &exchange);
	make_ether(&msg.bootp, sender);
	return emit(&msg, NULL, false, out, room);
}
