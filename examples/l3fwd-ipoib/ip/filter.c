/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Finds the access rule of each packet of a burst. Any lcore.
 *
 * rte_acl takes a step for each byte of the key in each of its tries, which costs more than two
 * forwardings. So each lcore remembers the verdicts on its recent flows, until the rules change.
 */

#include "ip/filter.h"

#define PORTS_LEN 4

static __rte_always_inline size_t
key_offset(bool ipv4)
{
	return ipv4 ? offsetof(struct rte_ipv4_hdr, next_proto_id)
		    : offsetof(struct rte_ipv6_hdr, proto);
}

/* Neither options, extension headers nor fragments may hide a packet from its rule. */
static __rte_noinline uint32_t
classify_odd(const struct access_set *set, const struct rte_mbuf *m, uint32_t offset)
{
	struct ip_packet packet = ip_describe(m, offset);
	size_t len = packet.ipv4 ? sizeof(struct rte_ipv4_hdr) : sizeof(struct rte_ipv6_hdr);
	uint8_t bare[sizeof(struct rte_ipv6_hdr) + PORTS_LEN] = {0};
	uint8_t *key = &bare[key_offset(packet.ipv4)];
	enum access_class class = ACCESS_NO_PORTS;
	uint32_t verdict;

	if (packet.l4_offset == 0 && !packet.later_fragment)
		return 0;
	memcpy(bare, rte_pktmbuf_mtod_offset(m, const void *, offset), len);
	*key = packet.protocol;
	if (protocol_has_ports(packet.protocol) && packet.later_fragment) {
		class = ACCESS_FRAGMENT;
	} else if (protocol_has_ports(packet.protocol)) {
		const void *ports =
			rte_pktmbuf_read(m, offset + packet.l4_offset, PORTS_LEN, &bare[len]);

		if (ports == NULL)
			return 0;
		memmove(&bare[len], ports, PORTS_LEN);
		class = ACCESS_PORTS;
	}
	access_classify(set, class, (const uint8_t *[]){key}, &verdict, 1);
	return verdict;
}

/* What the rules see of a packet that shows its ports. */
static __rte_always_inline struct access_flow
flow_of(const uint8_t *key, bool ipv4)
{
	const uint8_t *addrs = key + (ipv4 ? 3 : 2);
	struct access_flow flow = {.protocol = key[0]};

	for (int i = 0; i < (ipv4 ? 1 : 4); i++)
		flow.addrs[i] = load64(addrs, i);
	flow.ports = load32(addrs, ipv4 ? 2 : 8);
	return flow;
}

static __rte_always_inline void
run(const struct worker *w, struct filter_batch *batch, uint32_t offset, bool ipv4)
{
	const struct access_set *set = &w->access->sets[!ipv4];
	struct access_flow *flows = &set->flows[(size_t)w->index << ACCESS_FLOW_BITS],
			   *places[BURST];
	uint32_t found[BURST], *waiting[BURST];
	const uint8_t *keys[BURST];
	unsigned int misses = 0;

	for (size_t i = 0; i < batch->count; i++) {
		const struct rte_mbuf *m = batch->pkts[i];
		const uint8_t *ip = rte_pktmbuf_mtod_offset(m, const uint8_t *, offset);
		const uint8_t *key = ip + key_offset(ipv4);
		struct access_flow flow, *known;

		if (unlikely(!ip_shows_ports(m, ip, offset, ipv4))) {
			batch->verdicts[i] = classify_odd(set, m, offset);
			continue;
		}
		flow = flow_of(key, ipv4);
		known = &flows[ip_flow_hash(ip, true, ipv4) >> (64 - ACCESS_FLOW_BITS)];
		if (likely(known->ports == flow.ports && known->protocol == flow.protocol &&
			   known->addrs[0] == flow.addrs[0] &&
			   (ipv4 ||
			    (known->addrs[1] == flow.addrs[1] && known->addrs[2] == flow.addrs[2] &&
			     known->addrs[3] == flow.addrs[3])))) {
			batch->verdicts[i] = known->verdict;
			continue;
		}
		places[misses] = known;
		waiting[misses] = &batch->verdicts[i];
		keys[misses++] = key;
	}
	if (misses != 0)
		access_classify(set, ACCESS_PORTS, keys, found, misses);
	for (unsigned int i = 0; i < misses; i++) {
		*places[i] = flow_of(keys[i], ipv4);
		*waiting[i] = places[i]->verdict = found[i];
	}
}

void
filter_run(const struct worker *w, struct filter_batch *batch, uint32_t offset, bool ipv4)
{
	if (ipv4)
		run(w, batch, offset, true);
	else
		run(w, batch, offset, false);
}
