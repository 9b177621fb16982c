/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * libFuzzer target for every parser behind wire/wire.h. An input is a byte of flags, a byte that
 * sizes the output buffer, and a packet. Buffers are exactly as long as they are said to be.
 */

#include <errno.h>
#include <stdlib.h>

#include "wire/inet.h"

#define FLAG_ARP 1
#define FLAG_IPV6 2
#define FLAG_IPOIB 4
#define FLAG_SEAL 8 /* Mutation alone seldom gets past a checksum. */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const union ipoib_lladdr stand_ins[] = {
	[IPOIB_FORM_ETHER] = {.mac = {{0x02, [5] = 1}}},
	[IPOIB_FORM_IPOIB] = {.addr = {.qpn = {0, 1, 0x48}, .gid = {0xfe, 0x80, [15] = 1}}},
};

static uint8_t *
copy_of(const uint8_t *bytes, size_t len)
{
	return memcpy(malloc(len), bytes, len);
}

/* What is rewritten must parse in its new form, and say the same. */
static void
fuzz_neigh(enum ipoib_form from, rte_be16_t type, const uint8_t *pkt, uint32_t len, uint8_t *out,
	   uint32_t room)
{
	enum ipoib_form to = from == IPOIB_FORM_ETHER ? IPOIB_FORM_IPOIB : IPOIB_FORM_ETHER;
	struct ipoib_neigh_msg msg, again;
	int ret;

	if (ipoib_neigh_parse(from, type, pkt, len, &msg) < 0)
		return;
	msg.sender = stand_ins[to];
	msg.target = stand_ins[to];
	ret = ipoib_neigh_rewrite(from, to, type, pkt, len, &msg, out, room);
	if (ret == -EMSGSIZE) {
		assert(room < len + 28);
		return;
	}
	assert(ipoib_neigh_parse(to, type, out, ret, &again) == 0);
	assert(again.op == msg.op && again.override == msg.override);
	assert(again.has_sender == msg.has_sender && again.has_target == msg.has_target);
	assert(ipoib_ip_same(&again.sender_ip, &msg.sender_ip));
	assert(ipoib_ip_same(&again.target_ip, &msg.target_ip));
}

static void
check_group(void *arg __rte_unused, const struct ipoib_ip *group, bool join __rte_unused)
{
	assert(ipoib_ip_is_multicast(group));
}

static void
check_built(enum ipoib_kind kind, const uint8_t *pkt, uint32_t len, uint8_t proto)
{
	struct ipoib_l3 l3;

	assert(ipoib_inet_is(kind, pkt, len, &l3) && l3.len == len);
	assert(ipoib_inet_cksum_ok(pkt, l3.l4_offset, len, proto));
}

static int
translate_dhcp(struct ipoib_dhcp *dhcp, bool to_ether, const uint8_t *pkt, uint32_t len,
	       uint8_t *out, uint32_t room)
{
	const struct rte_ether_addr *sender = &stand_ins[IPOIB_FORM_ETHER].mac;
	int ret = to_ether ? ipoib_dhcp_to_ether(dhcp, sender, pkt, len, out, room)
			   : ipoib_dhcp_to_ipoib(dhcp, pkt, len, out, room);

	if (ret > 0)
		check_built(IPOIB_KIND_DHCP, out, ret, IPPROTO_UDP);
	return ret;
}

/* A request with a new hardware type comes back as its own reply, which must be translated too. */
static void
fuzz_dhcp(bool to_ether, const uint8_t *pkt, const struct ipoib_l3 *l3, uint8_t *out, uint32_t room)
{
	struct ipoib_dhcp dhcp = {0};
	int len = translate_dhcp(&dhcp, to_ether, pkt, l3->len, out, room);
	uint8_t *reply;

	if (len <= 0 || (to_ether && out[l3->l4_offset + 9] == pkt[l3->l4_offset + 9]))
		return;
	reply = copy_of(out, len);
	ipoib_put16(reply + l3->l4_offset + 2, IPOIB_DHCP_CLIENT_PORT);
	reply[l3->l4_offset + 8] = 2;
	ipoib_inet_seal(reply, l3->l4_offset, len, IPPROTO_UDP);
	assert(translate_dhcp(&dhcp, !to_ether, reply, len, out, room) == len);
	free(reply);
}

static void
fuzz_head(rte_be16_t type, const uint8_t *pkt, uint32_t len, struct ipoib_l3 *l3)
{
	uint32_t head_len = RTE_MIN(len, IPOIB_CLASSIFY_LEN);
	uint8_t *head = copy_of(pkt, head_len);
	uint8_t answer[IPOIB_TOO_BIG_LEN];

	ipoib_classify(type, head, len, l3);
	assert(l3->len <= len && l3->l4_offset <= RTE_MIN(l3->len, IPOIB_CLASSIFY_LEN));
	len = ipoib_too_big_build(l3, head, head_len, 2044, answer);
	if (len != 0)
		check_built(IPOIB_KIND_DATA, answer, len,
			    ipoib_pkt_is_v4(answer) ? IPPROTO_ICMP : IPPROTO_ICMPV6);
	free(head);
}

static void
seal(uint8_t *pkt, const struct ipoib_l3 *l3)
{
	if (l3->kind == IPOIB_KIND_DATA || l3->l4_offset == 0 || l3->len < l3->l4_offset + 8u)
		return;
	if (l3->kind == IPOIB_KIND_DHCP)
		ipoib_inet_seal(pkt, l3->l4_offset, l3->len, IPPROTO_UDP);
	else
		ipoib_inet_seal(pkt, l3->l4_offset, l3->len,
				ipoib_pkt_is_v4(pkt) ? IPPROTO_IGMP : IPPROTO_ICMPV6);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	rte_be16_t type = RTE_BE16(RTE_ETHER_TYPE_IPV4);
	enum ipoib_form form;
	struct ipoib_l3 l3;
	uint8_t *pkt, *out;
	uint32_t len, room;

	if (size < 2)
		return 0;
	if (data[0] & (FLAG_ARP | FLAG_IPV6))
		type = rte_cpu_to_be_16(data[0] & FLAG_ARP ? RTE_ETHER_TYPE_ARP
							   : RTE_ETHER_TYPE_IPV6);
	form = data[0] & FLAG_IPOIB ? IPOIB_FORM_IPOIB : IPOIB_FORM_ETHER;
	len = size - 2;
	room = RTE_MAX((int)len + (int8_t)data[1], 0);
	pkt = copy_of(data + 2, len);
	out = malloc(room);

	fuzz_head(type, pkt, len, &l3);
	if (data[0] & FLAG_SEAL)
		seal(pkt, &l3);
	fuzz_neigh(form, type, pkt, len, out, room);
	ipoib_igmp_mld_parse(pkt, len, check_group, NULL);
	if (l3.kind == IPOIB_KIND_DHCP)
		fuzz_dhcp(form == IPOIB_FORM_IPOIB, pkt, &l3, out, room);

	free(out);
	free(pkt);
	return 0;
}
